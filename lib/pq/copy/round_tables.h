/* The tables of one round: which they are, and their plans. */
#ifndef WALSIFT_PQ_COPY_ROUND_TABLES_H
#define WALSIFT_PQ_COPY_ROUND_TABLES_H

#include "pq/copy/copy_query.h"

/* It starts as zero but for the allocator of `memory`, which holds the rest. */
typedef struct {
    arena memory;
    copied_table *tables;
    size_t count;
} round_tables;

/* Takes those that the sync holds or, for the `first` round, all that it selects. It may not be ready
 * afterwards. */
walsift_status walsift_round_choose(round_tables *r, const client_context *context,
                                    const published_tables *found, bool first, walsift_error *error);

/* Adds a statement for their sizes, grants and row filters. It locks each table for a moment. */
void walsift_round_add_query(buffer *command, const session *s, const round_tables *r);

/* Takes its result, and gives the sync a plan for each table that has not failed. */
walsift_status walsift_round_plan(round_tables *r, const client_context *context, const session *s,
                                  const walsift_sync_plan_options *common, bool first, walsift_error *error);

void walsift_round_free(round_tables *r);

#endif
