/*
 * What a table looked like when it was copied, boiled down so that a later look can tell whether the copy and
 * the stream still add up to its contents. The sync keeps it as the table's `stamp`, in checkpoints
 * too, so the layout is fixed. Version 1, big-endian: u8 version, u64 membership, u32 storage, u32 column
 * versions, u32 label, then a u32 for each column number, 0 where no column is sent.
 */
#ifndef WALSIFT_PQ_COPY_TABLE_FINGERPRINT_H
#define WALSIFT_PQ_COPY_TABLE_FINGERPRINT_H

#include <walsift/base.h>

#define EMPTY_HASH UINT64_C(0xCBF29CE484222325)

/* FNV-1a over a text and its terminator. NULL counts as empty. */
uint64_t walsift_fingerprint_hash(uint64_t hash, const char *text);

typedef struct {
    uint64_t membership; /* Changes if changes may have gone unpublished, or other rows are selected. */
    uint64_t storage;    /* Changes when the table is rewritten or truncated. */
    /* Changes when any column is altered, or ALTER TABLE makes a new TOAST table. */
    uint64_t column_versions;
    uint64_t label; /* Changes when the table's name or keys may have. */
} fingerprint_head;

size_t walsift_fingerprint_size(uint32_t highest_column);
void walsift_fingerprint_set_head(char *fingerprint, const fingerprint_head *head);
void walsift_fingerprint_set_column(char *fingerprint, uint32_t number, uint64_t hash);

/* After this it is the same as no other. */
void walsift_fingerprint_clear_label(char *fingerprint);

typedef enum {
    FINGERPRINT_SAME,
    FINGERPRINT_HARMLESS, /* Rows that were delivered are still right. */
    FINGERPRINT_OUTDATED  /* They may not be. */
} fingerprint_difference;

/* `last_filled` is the highest number of a column that was added with a value for existing rows, or 0. */
fingerprint_difference walsift_fingerprint_compare(walsift_bytes old, walsift_bytes new,
                                                   uint32_t last_filled);

#endif
