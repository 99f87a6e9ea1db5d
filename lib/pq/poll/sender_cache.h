/*
 * Before PostgreSQL 15, a walsender that has decoded a change to a table never notices that the table was
 * attached or detached since. It leaves its changes out, or sends them under the wrong table. So the copy
 * that follows such a change waits for a new walsender, which starts after it.
 */
#ifndef WALSIFT_PQ_POLL_SENDER_CACHE_H
#define WALSIFT_PQ_POLL_SENDER_CACHE_H

#include "pq/poll/published_tables.h"

/* It starts as zero. */
typedef struct {
    uint64_t links;       /* A hash of which partitions the last list has; 0 on a server that notices. */
    walsift_lsn links_at; /* They were all as they are by then. */
    bool is_awaited;      /* Some copy waits for a walsender that starts there. */
} sender_cache;

/* Takes each new list. All that it shows committed before `position`. */
void walsift_sender_note_list(sender_cache *cache, const client_context *context,
                              const published_tables *list, walsift_lsn position);

/* Whether the walsender may be wrong about a table, and the client can replace it. The sync must be ready. */
bool walsift_sender_may_be_wrong(const sender_cache *cache, const client_context *context,
                                 const published_table *table);

/* Whether it may be wrong about some table of the list. If so, a new one is awaited. */
bool walsift_sender_await_new(sender_cache *cache, const client_context *context,
                              const published_tables *list);

/* Fails with WALSIFT_ERR_RETRY once the slot is where the new one has to start. */
walsift_status walsift_sender_replace_if_due(sender_cache *cache, walsift_lsn confirmed,
                                             walsift_error *error);

#endif
