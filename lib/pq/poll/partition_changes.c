#include "pq/poll/partition_changes.h"

enum {
    /* Each change that waits for the copy is tested against all of them. */
    MOST_IN_A_RANGE = 100
};

partition_changes walsift_partitions_compare(walsift_bytes stamp, const published_table *table)
{
    partition_changes changes = { .table = table, .old = walsift_stamp_partitions(stamp) };
    changes.before = walsift_stamp_next_partition(&changes.old);
    return changes;
}

partition_change walsift_partitions_next_change(partition_changes *changes)
{
    for (;;) {
        const published_partition *now = changes->index < changes->table->partition_count
                                             ? &changes->table->partitions[changes->index]
                                             : NULL;
        published_partition before = changes->before;
        if (now && (!before.oid || now->oid < before.oid)) {
            changes->index++;
            bool is_rewritten = now->was_born && now->file != now->oid && now->is_logged;
            return (partition_change){ is_rewritten ? WALSIFT_PARTITION_REWRITTEN : WALSIFT_PARTITION_ADDED,
                                       .now = now, .is_harmless = now->was_born && now->file == now->oid };
        }
        if (!before.oid)
            return (partition_change){ 0 };
        changes->before = walsift_stamp_next_partition(&changes->old);
        if (!now || before.oid < now->oid)
            return (partition_change){ WALSIFT_PARTITION_REMOVED, .before = before };
        changes->index++;
        if (before.file != now->file || before.ties != now->ties)
            return (partition_change){ WALSIFT_PARTITION_REWRITTEN, before, now, false };
    }
}

static void add_bounds(changed_range *range, const char *bounds)
{
    range->needs_all |= !*bounds || ++range->count > MOST_IN_A_RANGE;
    if (!range->needs_all)
        walsift_buffer_format(&range->filter, "%s%s", range->filter.size ? " OR " : "", bounds);
}

void walsift_range_add(changed_range *range, const partition_change *change)
{
    if (change->is_harmless)
        return;
    range->has_old_rows |= change->kind != WALSIFT_PARTITION_ADDED || change->now->was_born;
    if (change->now)
        add_bounds(range, change->now->bounds);
    if (change->before.oid && (!change->now || change->before.ties != change->now->ties))
        add_bounds(range, change->before.bounds);
}
