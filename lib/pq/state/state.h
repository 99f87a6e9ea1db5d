/*
 * A state's folder has two stores: `rows.db` for row memory, and `state.db`. In the second, space 0 has the
 * checkpoint's two parts and the program's data under "routes", "rest" and "data". Space 1 has each output by
 * its name: a u64 inode, a u64 size, a u32 CRC-32C of up to 512 bytes before that size, and a u8 that is 1 if
 * the file has older contents.
 */
#ifndef WALSIFT_PQ_STATE_STATE_H
#define WALSIFT_PQ_STATE_STATE_H

#include "base/list.h"
#include "base/map.h"
#include "pq/state/disk_store.h"

#include <walsift/state.h>

#include <errno.h>

enum {
    SPACE_OF_PARTS,
    SPACE_OF_OUTPUTS
};

/* Sizes count from the start of the file. committed <= written, and the end is `written` plus what is
 * `waiting`. */
struct walsift_output {
    walsift_state *state;
    list_link in_changed; /* While the next commit has work for it. */
    int descriptor;       /* -1 while it is closed, as it is between batches. */
    uint64_t inode;
    uint64_t committed, written;
    uint64_t transaction_start; /* While it is `in_transaction`. */
    uint32_t checksum;          /* Of the bytes before `committed`. */
    buffer waiting;
    bool in_transaction;
    bool needs_cut; /* The file may be longer than `written`. */
    bool is_unsynced;
    bool is_new; /* Its name is not durable yet. */
    bool has_older_contents;
    bool is_removed;
    const char *path;
    char name[];
};

struct walsift_state {
    walsift_allocator allocator;
    int lock; /* The folder. */
    walsift_row_store *parts, *rows;
    buffer checkpoint; /* As it was opened. */
    buffer data, committed_data;
    bool has_routes; /* The stored ones are those of the stream's last checkpoint. */

    map outputs; /* By name. */
    list_link *changed;
    size_t open_count;
    size_t waiting_bytes;
    bool has_unflushed_outputs; /* A file must not grow before the state knows its size. */
};

#define FAIL_ERRNO(error, verb, path)                                                                        \
    FAIL(error, WALSIFT_ERR_IO, "cannot %s %s: %s", verb, path, strerror(errno))

/* outputs.c */

/* Makes the outputs durable, and puts their sizes into the store. */
walsift_status walsift_outputs_prepare(walsift_state *state, walsift_error *error);

/* Call it once the store is flushed. */
void walsift_outputs_finish(walsift_state *state);
walsift_status walsift_outputs_roll_back(walsift_state *state, walsift_error *error);
void walsift_outputs_free(walsift_state *state);

/* output_file.c */

/* Opens the file, and takes over one that is new. `is_first` says that this process has not had it open yet.
 */
walsift_status walsift_output_open(walsift_output *o, bool is_first, walsift_error *error);
void walsift_output_close(walsift_output *o);

/* Puts its record into the store, for a file that is open and ends at `size`. */
walsift_status walsift_output_record(walsift_output *o, uint64_t size, walsift_error *error);

/* Makes the name of a file or a folder durable. */
walsift_status walsift_sync_parent(const char *path, const walsift_allocator *allocator,
                                   walsift_error *error);

#endif
