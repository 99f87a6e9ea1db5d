/* Acts on a list of the published tables: it has them copied again, or tells of what has changed. */
#ifndef WALSIFT_PQ_POLL_TABLE_CHANGES_H
#define WALSIFT_PQ_POLL_TABLE_CHANGES_H

#include "pq/poll/sender_cache.h"

/* It starts as zero but for the context and the allocators of its buffers. */
typedef struct {
    const client_context *context;
    buffer stamp, old_stamp;
    buffer removed; /* The OIDs of partitions whose removal was acted on, while the stream may still show
                       them. */
    buffer born;    /* Likewise those that were told of, but are not in their table's stamp yet. */
    walsift_lsn remembered_until;
    sender_cache sender;
    walsift_lsn position; /* All that the list shows committed before this. */
    walsift_lsn received; /* The stream had all before this when the list's snapshot was taken. */
    bool after_end;       /* The stream had ended by then. */
    bool after_copy; /* A copy since the last list may have read a partition that was attached meanwhile. */
} table_changes;

/* Gives the notices and the schema changes for the step from one list to the next. */
walsift_status walsift_changes_report(table_changes *c, const published_tables *before, published_tables *now,
                                      walsift_error *error);

/* Tells a sync that is ready of the tables that it should have, but does not know. */
walsift_status walsift_changes_add_unknown(table_changes *c, published_tables *now, walsift_error *error);

/*
 * With checkpoints, the same, and of those that have changed or left. The sync may not be ready afterwards.
 * Both do nothing while a new walsender is awaited.
 */
walsift_status walsift_changes_apply(table_changes *c, published_tables *now, walsift_error *error);

void walsift_changes_free(table_changes *c);

#endif
