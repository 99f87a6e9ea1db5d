/* The table of tables, and the calls that a transport makes on it. */
#include "sync/table_sync.h"

#include "base/error.h"
#include "base/lsn.h"

#include <inttypes.h>

void walsift_tables_init(walsift_sync *sync, pager *pages, const walsift_catalog *catalog, uint32_t flags)
{
    const walsift_allocator *allocator = pages->allocator;
    bool strict = flags & WALSIFT_STREAM_STRICT;
    *sync = (walsift_sync){ .allocator = allocator,
                            .pages = pages,
                            .strict = strict,
                            .resumes = strict && (flags & WALSIFT_STREAM_RESUME_COPIES),
                            .cohorts = { .open = COHORT_BIT(MAIN_COHORT), .merge_due_at = UINT64_MAX },
                            .tester.options = { sizeof sync->tester.options, .allocator = allocator,
                                                .catalog = catalog },
                            .first_due = UINT64_MAX,
                            .fresh = true,
                            .counters.struct_size = sizeof sync->counters };
    sync->scratch = sync->gid = sync->replay.record = sync->truncated = sync->passed.xids = sync->condition =
        sync->needed_columns = (buffer){ .allocator = allocator };
    walsift_oid_map_init(&sync->tables, allocator);
    walsift_oid_map_init(&sync->outcomes, allocator);
}

void walsift_table_cancel_due(walsift_sync *sync, synced_table *table)
{
    walsift_relation_release(table->due_relation);
    walsift_dealloc(sync->allocator, table->due_stamp.data);
    table->due = NOTHING_DUE;
    table->due_relation = NULL;
    table->due_stamp = (walsift_bytes){ 0 };
}

void walsift_table_drop(walsift_sync *sync, synced_table *table)
{
    while (table->main.next)
        walsift_copy_free(sync, table->main.next);
    walsift_copy_free(sync, &table->main);
    walsift_table_cancel_due(sync, table);
    walsift_oid_map_remove(&sync->tables, table->public.relation->oid);
    walsift_relation_release(table->public.relation);
    walsift_buffer_free(&table->partitions);
    walsift_dealloc(sync->allocator, table->public.stamp.data);
    walsift_dealloc(sync->allocator, table);
}

void walsift_tables_reset(walsift_sync *sync, bool settled)
{
    walsift_tables_repeat_due(sync);
    synced_table *table;
    MAP_FOREACH(table, &sync->tables.entries) {
        /* The main copy comes last, because it may take the others in. */
        for (table_copy *copy = table->main.next ? table->main.next : &table->main; copy;
             copy = copy == &table->main ? NULL
                    : copy->next         ? copy->next
                                         : &table->main) {
            if (copy->phase == WALSIFT_SYNC_STREAMING)
                continue;
            walsift_copy_drop_held(sync, copy);
            walsift_copy_suspend(sync, copy, walsift_copy_is_resumable(sync, copy, settled));
        }
    }
    walsift_event_free(sync->origin);
    sync->input = sync->origin = sync->row = NULL;
    sync->active = NULL;
    sync->begin = (walsift_event){ 0 };
    sync->last_described = 0;
    sync->wrapping = sync->commit_due = false;
}

void walsift_tables_check_cuts(walsift_sync *sync, walsift_lsn shared)
{
    sync->highest_cut = sync->highest_cut < shared ? sync->highest_cut : shared;
    sync->main_cut = sync->main_cut < shared ? sync->main_cut : shared;
    synced_table *table;
    MAP_FOREACH(table, &sync->tables.entries) {
        bool is_ahead = false;
        for (table_copy *copy = &table->main; copy; copy = copy->next) {
            is_ahead |= copy_passed_at(copy) > shared;
            copy->held_up_to = copy->held_up_to > shared ? 0 : copy->held_up_to;
        }
        if (is_ahead) {
            walsift_table_cancel_due(sync, table);
            walsift_copy_suspend(sync, &table->main, false);
        }
    }
}

void walsift_tables_check_held(walsift_sync *sync, walsift_lsn earliest)
{
    while (sync->holding && sync_held_from(sync) < earliest)
        walsift_copy_suspend(sync, OWNER_OF(sync->holding, table_copy, in_holding), false);
}

void walsift_tables_free(walsift_sync *sync)
{
    walsift_tables_reset(sync, false);
    synced_table *table;
    MAP_FOREACH(table, &sync->tables.entries)
        walsift_table_drop(sync, table);
    walsift_oid_map_clear(&sync->tables);
    buffer *buffers[] = { &sync->gid,         &sync->scratch,   &sync->truncated,
                          &sync->passed.xids, &sync->condition, &sync->needed_columns };
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        walsift_buffer_free(buffers[i]);
    walsift_spool_reader_free(&sync->replay);
    walsift_evaluator_free(sync->tester.evaluator);
    walsift_relation_release(sync->made.relation);
    walsift_dealloc(sync->allocator, sync->passing);
}

void walsift_table_set_relation(synced_table *table, const walsift_relation *relation)
{
    const walsift_relation *old = table->public.relation;
    table->public.relation = walsift_relation_retain(relation);
    walsift_relation_release(old);
}

synced_table *walsift_tables_add(walsift_sync *sync, const walsift_relation *relation)
{
    synced_table *table = walsift_alloc_zeroed(sync->allocator, 1, sizeof *table);
    if (!table || !walsift_oid_map_put(&sync->tables, relation->oid, table)) {
        walsift_dealloc(sync->allocator, table);
        return NULL;
    }
    table->public.struct_size = sizeof table->public;
    table->public.phase = WALSIFT_SYNC_STREAMING;
    table->partitions.allocator = sync->allocator;
    walsift_copy_init(sync, &table->main, table);
    walsift_table_set_relation(table, relation);
    return table;
}

walsift_status walsift_tables_request(walsift_sync *sync, const walsift_relation *relation,
                                      walsift_error *error)
{
    synced_table *table = oid_map_get(&sync->tables, relation->oid);
    bool is_new = !table;
    if (is_new && (table = walsift_tables_add(sync, relation)) == NULL)
        return FAIL_NOMEM(error);
    walsift_table_set_relation(table, relation);
    walsift_table_cancel_due(sync, table);
    table_copy *other = walsift_table_copy_in_round(table);
    if (other)
        walsift_copy_suspend(sync, other, false);
    walsift_copy_suspend(sync, &table->main, false);
    if (is_new) {
        table->main.without_rows = sync->fresh ? FOR_ALL_ROUTES : sync->cohorts.unlisted & sync->cohorts.new;
        walsift_copy_await(sync, &table->main, sync->cohorts.unlisted);
    }
    return WALSIFT_OK;
}

walsift_status walsift_tables_request_range(walsift_sync *sync, const walsift_sync_range *range,
                                            const stream_place *place, walsift_error *error)
{
    synced_table *table = oid_map_get(&sync->tables, range->relation->oid);
    table_copy *lookup = table ? walsift_table_lookup(table) : NULL;
    if (lookup && lookup->phase == WALSIFT_SYNC_REQUESTED)
        walsift_copy_free(sync, lookup);
    if (!table || table->main.phase != WALSIFT_SYNC_STREAMING || table->main.next ||
        table->due == REMOVAL_DUE)
        return walsift_tables_request(sync, range->relation, error);
    table_copy *copy = &table->main;
    buffer_add(&copy->stamp, range->stamp.data, range->stamp.size);
    copy->range = copy->stamp.failed ? NULL : walsift_strdup(sync->allocator, range->filter);
    if (!copy->range) {
        walsift_buffer_free(&copy->stamp);
        return FAIL_NOMEM(error);
    }
    walsift_table_cancel_due(sync, table);
    walsift_copy_set_kind(sync, copy, range->flags & WALSIFT_RANGE_IS_NEW ? COPY_NEW_RANGE : COPY_RANGE,
                          false);
    walsift_copy_set_phase(sync, copy, WALSIFT_SYNC_REQUESTED);
    walsift_copy_hold_from(sync, copy, place->delivered);
    return WALSIFT_OK;
}

static void repeat(walsift_sync *sync, synced_table *table)
{
    table->repeat_due = false;
    if (table->due == REMOVAL_DUE)
        return;
    walsift_table_cancel_due(sync, table);
    if (sync->active && sync->active->table == table)
        sync->active->repeats = true;
    walsift_copy_repeat(sync, &table->main);
}

void walsift_tables_repeat_soon(walsift_sync *sync, uint32_t oid)
{
    synced_table *table = oid_map_get(&sync->tables, oid);
    /* The copies of a table must stay as they are while a change is being sorted among them. */
    if (table && sync->input)
        table->repeat_due = sync->repeats_due = true;
    else if (table)
        repeat(sync, table);
}

void walsift_tables_repeat_due(walsift_sync *sync)
{
    synced_table *table;
    MAP_FOREACH(table, sync->repeats_due ? &sync->tables.entries : &(map){ 0 }) {
        if (table->repeat_due)
            repeat(sync, table);
    }
    sync->repeats_due = false;
}

void walsift_tables_stop_resuming(walsift_sync *sync)
{
    sync->resumes = false;
}

/* A round takes one copy of each table. The main one and the others take turns, and so does a lookup. */
static table_copy *choose_copy(walsift_sync *sync, synced_table *table)
{
    table_copy *main = table->main.phase == WALSIFT_SYNC_REQUESTED ? &table->main : NULL;
    if (main && main->kind == COPY_ALL)
        walsift_copy_start_over(sync, main);
    table_copy *other = table->main.next;
    while (other && (other->phase != WALSIFT_SYNC_REQUESTED || copy_is_lookup(other)))
        other = other->next;
    table_copy *lookup = walsift_table_lookup(table);
    if ((table->lookup_was_last = lookup && !main && !(other && table->lookup_was_last)))
        return lookup;
    table_copy *chosen = other && !(main && table->main_is_next) ? other : main;
    table->main_is_next = chosen && chosen != main;
    return chosen;
}

void walsift_tables_hold(walsift_sync *sync, const stream_place *place)
{
    passed_await_all(&sync->passed);
    synced_table *table;
    MAP_FOREACH(table, &sync->tables.entries) {
        table_copy *copy = walsift_table_copy_in_round(table) ? NULL : choose_copy(sync, table);
        if (!copy)
            continue;
        walsift_copy_set_phase(sync, copy, WALSIFT_SYNC_HELD);
        if (copy->kind == COPY_ALL && !copy_is_lookup(copy))
            walsift_copy_hold_from(sync, copy, place->delivered);
    }
}

bool walsift_table_set_stamp(walsift_sync *sync, walsift_bytes *stamp, walsift_bytes value)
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

/* Whether what the copy has done, or was asked for, still fits the table. */
static bool still_fits(const table_copy *copy, const walsift_sync_plan_options *plan)
{
    if (copy->kind == COPY_ALL || copy->kind == COPY_DIFFERENCE)
        return true;
    const buffer *key = &copy->parts.key;
    bool fits =
        copy->stamp.size == plan->stamp.size &&
        (plan->stamp.size == 0 || memcmp(copy->stamp.data, plan->stamp.data, plan->stamp.size) == 0) &&
        (copy->kind != COPY_IN_ORDER || key->size == plan->key_count * sizeof(uint32_t));
    for (uint32_t i = 0; fits && copy->kind == COPY_IN_ORDER && i < plan->key_count; i++)
        fits = load_u32(key->data + i * sizeof(uint32_t)) == plan->key_columns[i] &&
               plan->key_columns[i] < plan->relation->column_count;
    return fits;
}

static walsift_status add_planned_part(walsift_sync *sync, table_copy *copy,
                                       const walsift_sync_plan_options *plan, walsift_error *error)
{
    if (copy->kind == COPY_IN_ORDER)
        return walsift_parts_continue(&copy->parts, &sync->tester, plan->relation, plan->cut, plan->snapshot,
                                      error);
    if (copy->range)
        return walsift_parts_add(&copy->parts, true, plan->cut, plan->snapshot, copy->range, error);
    walsift_parts_clear(&copy->parts);
    bool in_order = false;
    if (sync->resumes && copy->kind == COPY_ALL && plan->key_count > 0 && !copy_is_lookup(copy))
        TRY(walsift_parts_set_key(&copy->parts, &sync->tester, plan->relation, plan->key_columns,
                                  plan->key_count, &in_order, error));
    buffer_clear(&copy->stamp);
    buffer_add(&copy->stamp, plan->stamp.data, in_order ? plan->stamp.size : 0);
    TRY(copy->stamp.failed ? FAIL_NOMEM(error)
                           : walsift_parts_add(&copy->parts, false, plan->cut, plan->snapshot, NULL, error));
    if (in_order)
        walsift_copy_set_kind(sync, copy, COPY_IN_ORDER, false);
    else
        walsift_list_remove(&sync->holding, &copy->in_holding);
    return WALSIFT_OK;
}

walsift_status walsift_tables_plan(walsift_sync *sync, const walsift_sync_plan_options *plan,
                                   const stream_place *place, walsift_lsn seen, walsift_error *error)
{
    if (!plan->relation || !plan->cut || plan->stamp.size > UINT32_MAX ||
        (plan->key_count && !plan->key_columns))
        return FAIL(error, WALSIFT_ERR_USAGE,
                    "a plan needs a relation, a cut and every column of the key that it counts");
    synced_table *table = oid_map_get(&sync->tables, plan->relation->oid);
    table_copy *copy = table ? walsift_table_copy_in_round(table) : NULL;
    if (!copy && table && table->main.phase == WALSIFT_SYNC_REQUESTED && seen < plan->cut)
        copy = &table->main;
    if (!copy || copy->phase == WALSIFT_SYNC_COPYING)
        return FAIL(error, WALSIFT_ERR_USAGE, "table \"%s.%s\" was not held before its snapshot at %s",
                    plan->relation->schema, plan->relation->name, LSN_TEXT(plan->cut));
    if (!still_fits(copy, plan))
        walsift_copy_start_over(sync, copy);
    if (!copy->held_from && !copy_is_lookup(copy))
        walsift_copy_hold_from(sync, copy, place->delivered);

    walsift_copy_reader_options options = { sizeof options, 0, sync->allocator, plan->relation,
                                            plan->binary_kinds };
    walsift_copy_reader *reader;
    TRY(walsift_copy_reader_new(&options, &reader, error));
    walsift_status status =
        copy != &table->main || walsift_table_set_stamp(sync, &table->public.stamp, plan->stamp)
            ? add_planned_part(sync, copy, plan, error)
            : FAIL_NOMEM(error);
    if (status != WALSIFT_OK) {
        walsift_copy_reader_free(reader);
        return status;
    }
    copy->reader = reader;
    walsift_copy_set_relation(copy, plan->relation);
    walsift_copy_set_phase(sync, copy, WALSIFT_SYNC_COPYING);
    if (copy_is_lookup(copy))
        walsift_lookup_planned(copy);
    if (copy_is_lookup(copy) || copy->kind == COPY_DIFFERENCE)
        sync->awaited_cut = plan->cut;
    if (copy == &table->main) {
        walsift_table_set_relation(table, plan->relation);
        walsift_table_cancel_due(sync, table);
    }
    sync->highest_cut = plan->cut > sync->highest_cut ? plan->cut : sync->highest_cut;
    sync->first_cut = plan->cut;
    table->public.rows = 0;
    table->public.estimated_rows = plan->estimated_rows;
    sync->counters.estimated_rows += copy->has_rows || copy_is_lookup(copy) ? 0 : plan->estimated_rows;
    sync->counters.estimated_bytes += copy->has_rows || copy_is_lookup(copy) ? 0 : plan->estimated_bytes;
    return WALSIFT_OK;
}

static inline walsift_status find_planned(walsift_sync *sync, uint32_t oid, table_copy **out,
                                          walsift_error *error)
{
    synced_table *table = oid_map_get(&sync->tables, oid);
    if (UNLIKELY(!table || table->public.phase != WALSIFT_SYNC_COPYING))
        return FAIL(error, WALSIFT_ERR_USAGE, "no copy of table %" PRIu32 " is planned", oid);
    *out = LIKELY(table->main.reader) ? &table->main : walsift_table_copy_in_round(table);
    return WALSIFT_OK;
}

walsift_status walsift_tables_feed(walsift_sync *sync, uint32_t oid, const walsift_bytes *row,
                                   const stream_place *place, walsift_error *error)
{
    table_copy *copy;
    TRY(find_planned(sync, oid, &copy, error));
    if (UNLIKELY(copy->kind == COPY_DIFFERENCE || copy_is_lookup(copy)) &&
        place->passed < copy->parts.last_cut)
        return FAIL(error, WALSIFT_ERR_USAGE,
                    "the copy of table %" PRIu32 " waits for the stream to reach its cut", oid);
    sync->row = NULL;
    if (row) {
        walsift_status status =
            walsift_copy_reader_read(copy->reader, row->data, row->size, &sync->row, error);
        if (status != WALSIFT_OK)
            return status == WALSIFT_AGAIN ? WALSIFT_OK : status;
        if (copy->kind == COPY_IN_ORDER &&
            UNLIKELY(!walsift_parts_note_row(&copy->parts, sync->row->new_values)))
            return FAIL_NOMEM(error);
        copy->table->public.rows++;
        sync->counters.rows++;
        sync->counters.bytes += row->size;
    }
    sync->last_fed = sync->active = copy;
    sync->step = !copy->announced ? SYNC_BEGIN : row ? SYNC_ROW : SYNC_END;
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
    if (!table && !sync->strict) {
        table = walsift_tables_add(sync, relation);
        return table && walsift_table_set_stamp(sync, &table->public.stamp, stamp) ? WALSIFT_OK
                                                                                   : FAIL_NOMEM(error);
    }
    if (!table || table->main.phase != WALSIFT_SYNC_STREAMING)
        return FAIL(error, WALSIFT_ERR_USAGE, "table \"%s.%s\" is not streaming", relation->schema,
                    relation->name);
    if (!walsift_table_set_stamp(sync, &table->due_stamp, stamp))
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
    bool streams = true;
    for (const table_copy *copy = &table->main; copy; copy = copy->next)
        streams &= copy->phase == WALSIFT_SYNC_STREAMING || copy_is_lookup(copy);
    make_due(sync, table, REMOVAL_DUE, streams ? position : 0);
}

static void show_partitions(synced_table *table)
{
    table->public.partitions = (const void *)table->partitions.data;
    table->public.partition_count = table->partitions.size / sizeof(walsift_sync_partition);
}

bool walsift_table_note_partition(synced_table *table, uint32_t oid, walsift_lsn commit_lsn)
{
    walsift_sync_partition added = { oid, 0, commit_lsn };
    table->partitions.failed = false;
    if (!buffer_reserve(&table->partitions, sizeof added))
        return false;
    walsift_sync_partition *all = (void *)table->partitions.data;
    size_t count = table->partitions.size / sizeof added, place = count;
    while (place > 0 && all[place - 1].oid >= oid)
        place--;
    if (place == count || all[place].oid != oid) {
        memmove(all + place + 1, all + place, (count - place) * sizeof added);
        table->partitions.size += sizeof added;
    }
    all[place] = added;
    show_partitions(table);
    return true;
}

void walsift_sync_forget_partitions(walsift_sync *sync, uint32_t table_oid, walsift_lsn position)
{
    synced_table *table = oid_map_get(&sync->tables, table_oid);
    if (!table)
        return;
    walsift_sync_partition *all = (void *)table->partitions.data;
    size_t kept = 0;
    for (size_t i = 0; i < table->public.partition_count; i++) {
        if (all[i].commit_lsn >= position)
            all[kept++] = all[i];
    }
    table->partitions.size = kept * sizeof *all;
    show_partitions(table);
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
