/*
 * A row store with an undo log, so that it can go back to any recent mark. Space 0 is the journal's own.
 * There the key "H" has a u8 version, 1, a u8 that is 1 between a write and the next flush, the u64 numbers
 * of the first and the next block, and a u32 checksum of all records. A block's key is its u64 number. Its
 * value is the u32 checksum before it, and records: a u64 space, and the key and its old value, each after a
 * u32 size.
 */
#ifndef WALSIFT_MEMORY_JOURNAL_H
#define WALSIFT_MEMORY_JOURNAL_H

#include "base/buffer.h"

#include <walsift/row_store.h>

/* A place in the log. Zero is the start of an empty store. */
typedef struct {
    uint64_t block;
    uint32_t offset; /* In its records. */
    uint32_t checksum;
} journal_mark;

/* The blocks from `first_block` up to `end.block` are in the store, and `records` is that last one. */
typedef struct {
    walsift_row_store store;
    uint64_t first_block;
    journal_mark end;
    uint32_t checksum_before_block;
    buffer records;
    buffer block;   /* One that is being written or undone. */
    buffer offsets; /* Of its records. */
    bool unflushed;
} journal;

/* Free it even after a failure. */
walsift_status walsift_journal_init(journal *j, const walsift_row_store *store,
                                    const walsift_allocator *allocator, walsift_error *error);
void walsift_journal_free(journal *j);

/* Takes the store back to `mark`, or empties it if it cannot get there. It comes before every call below. */
walsift_status walsift_journal_open(journal *j, journal_mark mark, walsift_error *error);

static inline walsift_status journal_get(journal *j, uint64_t space, walsift_bytes key, walsift_bytes *value,
                                         walsift_error *error)
{
    return j->store.get(j->store.context, space, key, value, error);
}

static inline walsift_status journal_next(journal *j, uint64_t space, walsift_bytes after, walsift_bytes *key,
                                          walsift_error *error)
{
    return j->store.next(j->store.context, space, after, key, error);
}

/* `old` is the key's present value. No argument may be a result of the store. */
walsift_status walsift_journal_put(journal *j, uint64_t space, walsift_bytes key, walsift_bytes old,
                                   walsift_bytes value, walsift_error *error);

/* Undoes all since `mark`, which becomes the end of the log. It may be repeated after a failure. */
walsift_status walsift_journal_undo(journal *j, journal_mark mark, walsift_error *error);

/* Flushes the store, and gives up the blocks before `oldest`. */
walsift_status walsift_journal_flush(journal *j, journal_mark oldest, walsift_error *error);

#endif
