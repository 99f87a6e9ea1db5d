/*
 * A transaction that wrote to a table before it was published has changes that the stream never brings, so
 * the copy's snapshot must not come before its end. This tells which tables may still have such writers.
 */
#ifndef WALSIFT_PQ_COPY_OLD_WRITERS_H
#define WALSIFT_PQ_COPY_OLD_WRITERS_H

#include "pq/poll/published_tables.h"

/* It starts as zero but for the allocators, and outlasts each round. */
typedef struct {
    buffer publishers;   /* As walsift_published_add_publishers() gave them before the snapshot. */
    buffer checked;      /* The same, at the last look for writers. */
    uint32_t checked_at; /* An xid from when those were first seen. */
    buffer busy;         /* The OIDs of the tables that older transactions had written to. */
} old_writers;

/* Adds statements for the time before a snapshot, whose first result has the column "has_two_slots". */
void walsift_writers_add_queries(buffer *command, const session *s, const client_context *context,
                                 const published_tables *found);
walsift_status walsift_writers_read(old_writers *w, const session *s, walsift_error *error);
void walsift_writers_free(old_writers *w);

/* `has_new_publishers` says that the snapshot sees others than there were before it. */
bool walsift_writers_may_remain(const old_writers *w, bool has_new_publishers, const published_table *table,
                                const walsift_sync_table *known);

#endif
