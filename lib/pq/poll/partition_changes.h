/* Finds the partitions of a published root that came, went or were emptied, none of which the stream shows.
 */
#ifndef WALSIFT_PQ_POLL_PARTITION_CHANGES_H
#define WALSIFT_PQ_POLL_PARTITION_CHANGES_H

#include "pq/poll/table_stamp.h"

typedef struct {
    uint32_t kind;                  /* A WALSIFT_PARTITION_* value; 0 after the last. */
    published_partition before;     /* Zero for one that is added. */
    const published_partition *now; /* NULL for one that is removed. */
    bool is_harmless;               /* The stream brings all its rows. */
} partition_change;

typedef struct {
    const published_table *table;
    uint32_t index;
    cursor old;
    published_partition before;
} partition_changes;

partition_changes walsift_partitions_compare(walsift_bytes stamp, const published_table *table);
partition_change walsift_partitions_next_change(partition_changes *changes);

/* The rows to copy again. It starts as zero but for the allocator of `filter`. */
typedef struct {
    buffer filter;
    uint32_t count;
    bool needs_all;
    bool has_old_rows;
} changed_range;

void walsift_range_add(changed_range *range, const partition_change *change);

#endif
