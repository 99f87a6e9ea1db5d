/*
 * A lookup reads some rows of a streaming table, and gives each as it is at the stream's position. It holds
 * no change back. Instead its rows wait until the stream has passed its snapshot, and one that has changed
 * since then is left out, because the routes have had that change.
 */
#include "sync/table_sync.h"

#include "pgoutput/relation.h"

/* The last change to a key. */
typedef struct {
    transaction_place place;
    const walsift_event *partial; /* Owned. If every change left TOAST values out, what they did set. */
    size_t key_size;
    char key[];
} changed_row;

table_copy *walsift_table_lookup(const synced_table *table)
{
    table_copy *copy = table->main.next;
    while (copy && !copy_is_lookup(copy))
        copy = copy->next;
    return copy;
}

cohort_set walsift_lookup_audience(const synced_table *table)
{
    cohort_set audience = 0;
    for (const table_copy *copy = &table->main; copy; copy = copy->next)
        audience |= copy->phase == WALSIFT_SYNC_STREAMING ? walsift_copy_audience(copy) : 0;
    return audience;
}

static void forget_row(row_lookup *lookup, changed_row *row)
{
    walsift_event_free(row->partial);
    walsift_dealloc(lookup->changed.allocator, walsift_map_remove(&lookup->changed, row->key, row->key_size));
}

void walsift_lookup_clear(row_lookup *lookup)
{
    changed_row *row;
    MAP_FOREACH(row, &lookup->changed)
        forget_row(lookup, row);
    walsift_relation_release(lookup->changed_as);
    walsift_buffer_free(&lookup->key);
    *lookup = (row_lookup){ .changed = lookup->changed, .key = lookup->key };
}

static bool is_in_snapshot(const table_copy *copy, transaction_place place)
{
    return copy->phase == WALSIFT_SYNC_COPYING && walsift_parts_cover(&copy->parts, place) == IN_ALL_PARTS;
}

void walsift_lookup_planned(table_copy *copy)
{
    row_lookup *lookup = &copy->lookup;
    changed_row *row;
    MAP_FOREACH(row, &lookup->changed) {
        if (is_in_snapshot(copy, row->place))
            forget_row(lookup, row);
    }
    lookup->is_void |= lookup->changed.first && walsift_relation_changes(lookup->changed_as, copy->relation);
    walsift_relation_release(lookup->changed_as);
    lookup->changed_as = walsift_relation_retain(copy->relation);
    copy->announced = true;
}

static bool make_key(row_lookup *lookup, const walsift_event *row, const walsift_value *values)
{
    buffer_clear(&lookup->key);
    lookup->is_void |=
        !walsift_add_row_key(&lookup->key, row->relation, values, row->old_values) || lookup->key.failed;
    return !lookup->is_void;
}

/* `top` where it has values, and else `bottom`. It lasts until the sync's next step. */
static const walsift_event *lay_over(walsift_sync *sync, const walsift_event *model, const walsift_value *top,
                                     const walsift_value *bottom)
{
    uint32_t count = model->relation->column_count;
    buffer_clear(&sync->scratch);
    walsift_value *values = (void *)buffer_reserve(&sync->scratch, count * sizeof *values);
    for (uint32_t i = 0; values && i < count; i++)
        values[i] = top[i].kind == WALSIFT_VALUE_UNCHANGED && bottom ? bottom[i] : top[i];
    sync->part = *model;
    sync->part.new_values = values;
    return values ? &sync->part : NULL;
}

/* A row that keeps changing without its TOAST values would otherwise never be read. */
static void note_key(walsift_sync *sync, row_lookup *lookup, const walsift_event *partial,
                     transaction_place place)
{
    changed_row *row = walsift_map_get(&lookup->changed, lookup->key.data, lookup->key.size);
    const walsift_event *before = row ? row->partial : NULL, *kept = NULL;
    if (partial && (!row || before)) {
        partial = lay_over(sync, partial, partial->new_values, before ? before->new_values : NULL);
        lookup->is_void |=
            !partial || walsift_event_copy(partial, sync->allocator, &kept, NULL) != WALSIFT_OK;
    }
    if (!row) {
        row = walsift_alloc(sync->allocator, sizeof *row + lookup->key.size);
        if (!row || !walsift_map_put(&lookup->changed, lookup->key.data, lookup->key.size, row)) {
            walsift_dealloc(sync->allocator, row);
            walsift_event_free(kept);
            lookup->is_void = true;
            return;
        }
        memcpy(row->key, lookup->key.data, row->key_size = lookup->key.size);
    }
    walsift_event_free(before);
    row->partial = kept;
    row->place = place;
}

static bool changes_key(const walsift_event *row)
{
    for (uint32_t i = 0; row->old_values && i < row->relation->column_count; i++) {
        if (column_finds_row(row->relation, row->relation->columns[i]) &&
            row->new_values[i].kind != WALSIFT_VALUE_UNCHANGED &&
            !same_value(&row->old_values[i], &row->new_values[i]))
            return true;
    }
    return false;
}

void walsift_lookup_note(walsift_sync *sync, table_copy *copy, const walsift_event *change,
                         transaction_place place)
{
    row_lookup *lookup = &copy->lookup;
    if (copy->phase == WALSIFT_SYNC_REQUESTED || is_in_snapshot(copy, place))
        return;
    lookup->is_void |=
        !event_is_row(change) || (lookup->changed_as && lookup->changed_as != change->relation &&
                                  walsift_relation_changes(lookup->changed_as, change->relation));
    if (lookup->is_void)
        return;
    lookup->changed_as = lookup->changed_as ? lookup->changed_as : walsift_relation_retain(change->relation);
    bool moves = !change->new_values || changes_key(change);
    if (moves && make_key(lookup, change, change->old_values))
        note_key(sync, lookup, NULL, place);
    if (change->new_values && make_key(lookup, change, change->new_values))
        note_key(sync, lookup, !moves && row_has_gaps(change) ? change : NULL, place);
}

const walsift_event *walsift_lookup_row(walsift_sync *sync)
{
    row_lookup *lookup = &sync->active->lookup;
    const walsift_event *row = sync->row;
    if (!lookup->changed.first || !make_key(lookup, row, row->new_values))
        return lookup->is_void ? NULL : row;
    const changed_row *changed = walsift_map_get(&lookup->changed, lookup->key.data, lookup->key.size);
    if (!changed || !changed->partial)
        return changed ? NULL : row;
    row = lay_over(sync, row, changed->partial->new_values, row->new_values);
    lookup->is_void = !row;
    return row;
}

void walsift_lookup_end(walsift_sync *sync)
{
    table_copy *copy = sync->active;
    sync->active = NULL;
    walsift_copy_free(sync, copy);
}
