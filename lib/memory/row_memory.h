/*
 * Row memory: for each row that some route holds, which routes do. These are the store's spaces:
 *
 * - A table's OID: from a row's key to its holders. Each is a u32, a route's number times 4 plus HOLDS_*
 * bits.
 * - SIGNATURES: from a u32 OID to a u32 that stands for the form of the keys. Without one, the table's rows
 *   are not known.
 * - PREPARED: the u32 xids of the prepared transactions that have changed holders.
 * - FIRST_FREE_SPACE and above: see match/subquery_parts.h.
 * - PREPARED plus an xid: from a u32 OID and a key to the holders as they were, perhaps with no bits.
 */
#ifndef WALSIFT_MEMORY_ROW_MEMORY_H
#define WALSIFT_MEMORY_ROW_MEMORY_H

#include "memory/journal.h"

#define FIRST_FREE_SPACE (UINT64_C(3) << 32)

/* Specs can pass updates and deletes under different row filters, unless they have subqueries. */
enum {
    HOLDS_FOR_UPDATES = 1,
    HOLDS_FOR_DELETES = 2,
    HOLDS_BITS = 2,
    HOLDS_ALL = 3,
    HOLDS_OUTDATED = HOLDS_FOR_DELETES /* Under subqueries: the route has missed a change to the row. */
};

static inline uint32_t holder_of(uint32_t route_number, uint32_t holds)
{
    return route_number << HOLDS_BITS | holds;
}

/* While `in_transaction` or `undo_due` is set, `transaction_start` is where that transaction began to write.
 */
typedef struct {
    journal journal;
    bool is_open;
    journal_mark restored; /* That of the checkpoint, until the store is open. */
    bool in_transaction;
    bool undo_due;
    journal_mark transaction_start;
    uint32_t prepared_xid; /* Of the open transaction, if that is being prepared. */
    uint64_t undos;        /* Grows whenever what was read may no longer hold. */
    buffer checkpoints;    /* The position and the mark of each that the caller may still bring. */
    buffer old, new, changes, sorted, key, next_key, prepared_key;
    walsift_heartbeat heartbeat;
    size_t work;
} row_memory;

/* Free it even after a failure. */
walsift_status walsift_memory_init(row_memory *r, const walsift_row_store *store,
                                   const walsift_allocator *allocator, walsift_heartbeat heartbeat,
                                   walsift_error *error);
void walsift_memory_free(row_memory *r);

/* Opens the store, and finishes an undo. It comes before each use of the calls that can fail. */
walsift_status walsift_memory_settle(row_memory *r, walsift_error *error);

/* Writes from here on belong to a transaction. `prepared_xid` is 0 for an ordinary one. */
void walsift_memory_begin(row_memory *r, uint32_t prepared_xid);
void walsift_memory_end(row_memory *r, bool discarded);

/* Takes the outcome of a prepared transaction. */
walsift_status walsift_memory_conclude(row_memory *r, uint32_t xid, bool rolled_back, walsift_error *error);

/* `*out` becomes 0 without one. Setting 0 removes it. */
walsift_status walsift_memory_get_signature(row_memory *r, uint32_t oid, uint32_t *out, walsift_error *error);
walsift_status walsift_memory_set_signature(row_memory *r, uint32_t oid, uint32_t signature,
                                            walsift_error *error);

/* `out` receives big-endian u32 holders, in rising order. */
walsift_status walsift_memory_get(row_memory *r, uint32_t oid, walsift_bytes key, buffer *out,
                                  walsift_error *error);

/*
 * Sets the bits of some routes on a row, and leaves the others. `changes` are holders in any order, which it
 * sorts. Doing it twice has no further effect.
 */
walsift_status walsift_memory_change(row_memory *r, uint32_t oid, walsift_bytes key, uint32_t *changes,
                                     size_t count, walsift_error *error);

/* For a free space. An empty value removes the key. Neither may be a result of the store. */
walsift_status walsift_memory_put(row_memory *r, uint64_t space, walsift_bytes key, walsift_bytes value,
                                  walsift_error *error);

/* It may remove the key, but not scan. `value` lasts until it next uses row memory. */
typedef walsift_status key_visitor(void *context, walsift_bytes key, walsift_bytes value,
                                   walsift_error *error);
walsift_status walsift_memory_scan(row_memory *r, uint64_t space, key_visitor *visit, void *context,
                                   walsift_error *error);

/* Counts one row of a long pass, and beats now and then. */
void walsift_memory_count_work(row_memory *r);

typedef bool route_selector(void *context, uint32_t route_number);

/*
 * Takes the selected routes off every row of a table. Unless this is part of a transaction, the prepared ones
 * no longer concern those routes there either.
 */
walsift_status walsift_memory_forget(row_memory *r, uint32_t oid, route_selector *selects, void *context,
                                     walsift_error *error);

/* Flushes, and writes the mark of a checkpoint at `position`. The caller has stored one at `acknowledged`. */
walsift_status walsift_memory_save(row_memory *r, walsift_lsn position, walsift_lsn acknowledged, buffer *out,
                                   walsift_error *error);

/* `r` is NULL for a stream without a store. Such a stream saves an empty mark. */
void walsift_memory_restore(row_memory *r, cursor *body);

#endif
