/* The table of tables, and the calls that a transport makes on it. */
#include "sync/table_sync.h"

#include "base/error.h"
#include "base/lsn.h"

#include <inttypes.h>

void walsift_tables_init(walsift_sync *sync, pager *pages, bool strict)
{
    *sync = (walsift_sync){ .pages = pages, .strict = strict, .first_due = UINT64_MAX, .fresh = true };
    sync->allocator = sync->scratch.allocator = sync->gid.allocator = sync->replay.record.allocator =
        pages->allocator;
    sync->counters.struct_size = sizeof sync->counters;
    walsift_oid_map_init(&sync->tables, sync->allocator);
    walsift_oid_map_init(&sync->outcomes, sync->allocator);
}

void walsift_table_cancel_due(walsift_sync *sync, synced_table *table)
{
    walsift_relation_release(table->due_relation);
    walsift_dealloc(sync->allocator, table->due_stamp.data);
    table->due = NOTHING_DUE;
    table->due_relation = NULL;
    table->due_stamp = (walsift_bytes){ 0 };
}

void walsift_table_set_phase(walsift_sync *sync, synced_table *table, uint32_t phase)
{
    walsift_sync_counters *counters = &sync->counters;
    bool was_pending = table->public.phase != 0 && table->public.phase != WALSIFT_SYNC_STREAMING;
    bool is_pending = phase != WALSIFT_SYNC_STREAMING;
    if (is_pending && counters->tables_pending == 0)
        *counters =
            (walsift_sync_counters){ .struct_size = sizeof *counters, .surprises = counters->surprises };
    counters->tables_pending += (uint32_t)is_pending - (uint32_t)was_pending;
    table->public.phase = phase;
    table->started = table->repeats = false;
    walsift_copy_reader_free(table->reader);
    table->reader = NULL;
    if (table->held)
        walsift_spool_free(table->held);
    walsift_dealloc(sync->allocator, table->held);
    table->held = NULL;
    walsift_list_remove(&sync->open, &table->in_open);
    if (counters->tables_pending > 0)
        return;
    const prepared_outcome *outcome;
    MAP_FOREACH(outcome, &sync->outcomes.entries)
        walsift_dealloc(sync->allocator, outcome);
    walsift_oid_map_clear(&sync->outcomes);
}

void walsift_table_drop(walsift_sync *sync, synced_table *table)
{
    walsift_table_set_phase(sync, table, WALSIFT_SYNC_STREAMING);
    walsift_table_cancel_due(sync, table);
    walsift_oid_map_remove(&sync->tables, table->public.relation->oid);
    walsift_relation_release(table->public.relation);
    walsift_snapshot_free(table->snapshot);
    walsift_dealloc(sync->allocator, table->public.stamp.data);
    walsift_dealloc(sync->allocator, table);
}

void walsift_tables_reset(walsift_sync *sync)
{
    synced_table *table;
    MAP_FOREACH(table, &sync->tables.entries) {
        if (table->public.phase != WALSIFT_SYNC_STREAMING)
            walsift_table_set_phase(sync, table, WALSIFT_SYNC_REQUESTED);
    }
    walsift_event_free(sync->origin);
    sync->input = sync->origin = sync->row = NULL;
    sync->active = NULL;
    sync->begin = (walsift_event){ 0 };
    sync->tables_sorted = 0;
    sync->wrapping = false;
}

void walsift_tables_check_cuts(walsift_sync *sync, walsift_lsn shared)
{
    sync->highest_cut = sync->highest_cut < shared ? sync->highest_cut : shared;
    synced_table *table;
    MAP_FOREACH(table, &sync->tables.entries) {
        if (table->cut <= shared && table->held_up_to <= shared)
            continue;
        table->cut = table->held_up_to = 0;
        walsift_table_cancel_due(sync, table);
        walsift_table_set_phase(sync, table, WALSIFT_SYNC_REQUESTED);
    }
}

void walsift_tables_free(walsift_sync *sync)
{
    walsift_tables_reset(sync);
    synced_table *table;
    MAP_FOREACH(table, &sync->tables.entries)
        walsift_table_drop(sync, table);
    walsift_oid_map_clear(&sync->tables);
    walsift_buffer_free(&sync->gid);
    walsift_spool_reader_free(&sync->replay);
    walsift_buffer_free(&sync->scratch);
    walsift_relation_release(sync->made.relation);
    walsift_dealloc(sync->allocator, sync->passing);
}

void walsift_table_set_relation(synced_table *table, const walsift_relation *relation)
{
    const walsift_relation *old = table->public.relation;
    table->public.relation = walsift_relation_retain(relation);
    walsift_relation_release(old);
}

walsift_status walsift_tables_request(walsift_sync *sync, const walsift_relation *relation,
                                      walsift_error *error)
{
    synced_table *table = oid_map_get(&sync->tables, relation->oid);
    if (!table) {
        table = walsift_alloc_zeroed(sync->allocator, 1, sizeof *table);
        if (!table || !walsift_oid_map_put(&sync->tables, relation->oid, table)) {
            walsift_dealloc(sync->allocator, table);
            return FAIL_NOMEM(error);
        }
        table->public.struct_size = sizeof table->public;
        table->needs_reset = !sync->fresh;
    }
    walsift_table_set_relation(table, relation);
    walsift_table_cancel_due(sync, table);
    walsift_table_set_phase(sync, table, WALSIFT_SYNC_REQUESTED);
    return WALSIFT_OK;
}

void walsift_tables_repeat(walsift_sync *sync, uint32_t oid)
{
    synced_table *table = oid_map_get(&sync->tables, oid);
    if (table->public.phase == WALSIFT_SYNC_STREAMING && table->due != REMOVAL_DUE) {
        walsift_table_cancel_due(sync, table);
        walsift_table_set_phase(sync, table, WALSIFT_SYNC_REQUESTED);
    }
    /* A held table's snapshot may already be older than the caller's reason. */
    table->repeats = table->public.phase == WALSIFT_SYNC_HELD || table->public.phase == WALSIFT_SYNC_COPYING;
}

void walsift_sync_hold(walsift_sync *sync)
{
    synced_table *table;
    MAP_FOREACH(table, &sync->tables.entries) {
        if (table->public.phase == WALSIFT_SYNC_REQUESTED)
            table->public.phase = WALSIFT_SYNC_HELD;
    }
}

static bool set_stamp(walsift_sync *sync, walsift_bytes *stamp, walsift_bytes value)
{
    char *copy = walsift_alloc(sync->allocator, value.size);
    if (!copy)
        return false;
    if (value.size > 0)
        memcpy(copy, value.data, value.size);
    walsift_dealloc(sync->allocator, stamp->data);
    *stamp = (walsift_bytes){ copy, value.size };
    return true;
}

walsift_status walsift_table_set_cut(walsift_sync *sync, synced_table *table, walsift_lsn cut,
                                     const char *snapshot, walsift_bytes stamp, walsift_error *error)
{
    if (!set_stamp(sync, &table->public.stamp, stamp))
        return FAIL_NOMEM(error);
    walsift_snapshot *parsed = NULL;
    if (snapshot)
        TRY(walsift_snapshot_new(
            snapshot, &(walsift_snapshot_options){ sizeof(walsift_snapshot_options), 0, sync->allocator },
            &parsed, error));
    walsift_snapshot_free(table->snapshot);
    table->snapshot = parsed;
    table->cut = cut;
    sync->highest_cut = cut > sync->highest_cut ? cut : sync->highest_cut;
    return WALSIFT_OK;
}

walsift_status walsift_tables_plan(walsift_sync *sync, const walsift_sync_plan_options *plan,
                                   walsift_lsn seen, walsift_error *error)
{
    if (!plan->relation || !plan->cut || plan->stamp.size > UINT32_MAX)
        return FAIL(error, WALSIFT_ERR_USAGE, "a plan needs a relation and a cut");
    synced_table *table = oid_map_get(&sync->tables, plan->relation->oid);
    uint32_t phase = table ? table->public.phase : 0;
    if (phase != WALSIFT_SYNC_HELD && (phase != WALSIFT_SYNC_REQUESTED || seen >= plan->cut))
        return FAIL(error, WALSIFT_ERR_USAGE, "table \"%s.%s\" was not held before its snapshot at %s",
                    plan->relation->schema, plan->relation->name, LSN_TEXT(plan->cut));

    walsift_copy_reader_options reader = { sizeof reader, 0, sync->allocator, plan->relation,
                                           plan->binary_kinds };
    TRY(walsift_table_set_cut(sync, table, plan->cut, plan->snapshot, plan->stamp, error));
    TRY(walsift_copy_reader_new(&reader, &table->reader, error));
    walsift_table_set_relation(table, plan->relation);
    walsift_table_cancel_due(sync, table);
    table->public.phase = WALSIFT_SYNC_COPYING;
    table->public.rows = 0;
    table->public.estimated_rows = plan->estimated_rows;
    sync->counters.estimated_rows += plan->estimated_rows;
    sync->counters.estimated_bytes += plan->estimated_bytes;
    return WALSIFT_OK;
}

walsift_status walsift_tables_feed(walsift_sync *sync, uint32_t oid, const walsift_bytes *row,
                                   walsift_error *error)
{
    synced_table *table = oid_map_get(&sync->tables, oid);
    if (UNLIKELY(!table || table->public.phase != WALSIFT_SYNC_COPYING))
        return FAIL(error, WALSIFT_ERR_USAGE, "no copy of table %" PRIu32 " is planned", oid);
    sync->row = NULL;
    if (row) {
        walsift_status status =
            walsift_copy_reader_read(table->reader, row->data, row->size, &sync->row, error);
        if (status != WALSIFT_OK)
            return status == WALSIFT_AGAIN ? WALSIFT_OK : status;
        table->public.rows++;
        sync->counters.rows++;
        sync->counters.bytes += row->size;
    }
    sync->active = table;
    sync->step = !table->started ? SYNC_BEGIN : row ? SYNC_ROW : SYNC_END;
    return WALSIFT_OK;
}

static void make_due(walsift_sync *sync, synced_table *table, due_kind kind, walsift_lsn position)
{
    table->due = kind;
    table->due_at = position;
    sync->due_cursor = NULL;
    if (position < sync->first_due)
        sync->first_due = position;
}

walsift_status walsift_tables_update(walsift_sync *sync, const walsift_relation *relation,
                                     walsift_bytes stamp, walsift_lsn position, walsift_error *error)
{
    synced_table *table = oid_map_get(&sync->tables, relation->oid);
    if (!table || table->public.phase != WALSIFT_SYNC_STREAMING)
        return FAIL(error, WALSIFT_ERR_USAGE, "table \"%s.%s\" is not streaming", relation->schema,
                    relation->name);
    if (!set_stamp(sync, &table->due_stamp, stamp))
        return FAIL_NOMEM(error);
    walsift_relation_retain(relation);
    walsift_relation_release(table->due_relation);
    table->due_relation = relation;
    make_due(sync, table, UPDATE_DUE, position);
    return WALSIFT_OK;
}

void walsift_tables_remove(walsift_sync *sync, uint32_t oid, walsift_lsn position)
{
    synced_table *table = oid_map_get(&sync->tables, oid);
    if (!table || (table->due == REMOVAL_DUE && table->due_at <= position))
        return;
    /* Should it come back first, it has missed changes. Only a streaming table has any left to deliver. */
    table->public.stamp.size = 0;
    make_due(sync, table, REMOVAL_DUE, table->public.phase == WALSIFT_SYNC_STREAMING ? position : 0);
}

const walsift_sync_table *walsift_sync_get_table(walsift_sync *sync, uint32_t table_oid)
{
    return oid_map_get(&sync->tables, table_oid);
}

const walsift_sync_table *walsift_sync_next_table(walsift_sync *sync, const walsift_sync_table *previous)
{
    const map *entries = &sync->tables.entries;
    map_entry *position =
        previous ? walsift_map_after(entries, &previous->relation->oid, sizeof(uint32_t)) : entries->first;
    return walsift_map_step(&position);
}

const walsift_sync_counters *walsift_sync_get_counters(walsift_sync *sync)
{
    sync->counters.tables = (uint32_t)walsift_map_count(&sync->tables.entries);
    return &sync->counters;
}
