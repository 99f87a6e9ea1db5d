/* The calls of table sync that depend on the other stages: on whether they are empty, and on what they
 * select. */
#include "base/catalog.h"
#include "base/options.h"
#include "stream/stream.h"

#include <inttypes.h>

/* Sync may have something to do after such a call, so the fast path must stop. */
static walsift_stream *interrupt(walsift_sync *sync)
{
    walsift_stream *stream = OWNER_OF(sync, walsift_stream, sync_state);
    stream->clear = stream->awaits_copied_row = false;
    return stream;
}

walsift_sync *walsift_stream_sync(walsift_stream *stream)
{
    return stream->sync;
}

bool walsift_sync_is_ready(const walsift_sync *sync)
{
    const walsift_stream *stream = OWNER_OF(sync, const walsift_stream, sync_state);
    return walsift_stream_place(stream).at_rest && walsift_stream_is_empty(stream);
}

static inline walsift_status require_ready(walsift_sync *sync, stream_place *place, walsift_error *error)
{
    const walsift_stream *stream = interrupt(sync);
    *place = walsift_stream_place(stream);
    if (LIKELY(place->at_rest && walsift_stream_is_empty(stream)))
        return WALSIFT_OK;
    return FAIL(error, WALSIFT_ERR_USAGE,
                "table sync is not ready: take events until WALSIFT_AGAIN between two transactions");
}

walsift_status walsift_sync_select(walsift_sync *sync, const walsift_relation *relation,
                                   uint64_t *fingerprint, walsift_error *error)
{
    stream_place place;
    TRY(require_ready(sync, &place, error));
    const walsift_stream *stream = interrupt(sync);
    matched_table *table;
    TRY(walsift_router_bind(stream->filter, relation, &table, error));
    *fingerprint = walsift_table_fingerprint(&stream->filter->matcher, table);
    if (*fingerprint && stream->router != stream->filter) {
        TRY(walsift_router_bind(stream->router, table->only->binding.output, &table, error));
        *fingerprint *= walsift_table_fingerprint(&stream->router->matcher, table);
    }
    /* For the only route it is unlike any other, so that a table that it comes to keep is copied. */
    if (!*fingerprint && walsift_subqueries_read_table(&stream->router->matcher.subqueries, relation->oid))
        *fingerprint = stream->router->only ? 2 : 1;
    return WALSIFT_OK;
}

/* Fills `needed_columns`, and `sql` unless that is NULL, from the filter and from the routes behind it. */
static walsift_status select_for(walsift_stream *stream, const walsift_relation *relation,
                                 cohort_set audience, buffer *sql, uint32_t *flags, walsift_error *error)
{
    buffer *needed = &stream->sync->needed_columns;
    buffer_clear(needed);
    uint8_t *uses = (uint8_t *)buffer_reserve(needed, 2 * (size_t)relation->column_count);
    if (!uses)
        return FAIL_NOMEM(error);
    memset(uses, 0, 2 * (size_t)relation->column_count);
    matched_table *table;
    if (*flags & WALSIFT_SELECTION_LOOKUP) {
        TRY(walsift_router_bind(stream->router, relation, &table, error));
        return walsift_wanted_select(&stream->router->matcher.subqueries, table, audience, uses, sql, error);
    }
    TRY(walsift_router_bind(stream->filter, relation, &table, error));
    bool is_alone = stream->router == stream->filter;
    TRY(walsift_matcher_select(&stream->filter->matcher, table, is_alone ? audience : FOR_ALL_ROUTES, uses,
                               flags, sql, error));
    const binding *filter = &table->only->binding;
    if (is_alone || !filter->output || filter->added_values)
        return WALSIFT_OK;
    uint8_t *routed = uses + relation->column_count;
    if (sql)
        buffer_add_text(sql, " AND ");
    TRY(walsift_router_bind(stream->router, filter->output, &table, error));
    TRY(walsift_matcher_select(&stream->router->matcher, table, audience, routed, flags, sql, error));
    for (uint32_t i = 0; i < filter->output->column_count; i++) {
        uint8_t *use = &uses[filter->kept_columns ? filter->kept_columns[i] : i];
        *use = (*use & COLUMN_READ) | routed[i];
    }
    return WALSIFT_OK;
}

static walsift_status describe_copy(walsift_sync *sync, const table_copy *copy, walsift_error *error)
{
    walsift_sync_selection *selection = &sync->selection;
    if (copy->range)
        walsift_buffer_format(&sync->condition, " AND (%s)", copy->range);
    if (copy->kind == COPY_IN_ORDER) {
        selection->flags |= WALSIFT_SELECTION_IN_ORDER;
        TRY(walsift_parts_add_rest(&copy->parts, &sync->tester, copy->relation, &sync->condition, error));
        for (size_t at = 0; at < copy->parts.key.size; at += sizeof(uint32_t))
            sync->needed_columns.data[load_u32(copy->parts.key.data + at)] |= COLUMN_READ;
    }
    buffer_add_u8(&sync->condition, 0);
    selection->condition = buffer_bytes(&sync->condition);
    return sync->condition.failed ? FAIL_NOMEM(error) : WALSIFT_OK;
}

walsift_status walsift_sync_get_selection(walsift_sync *sync, const walsift_relation *relation,
                                          const walsift_sync_selection **out, walsift_error *error)
{
    *out = NULL;
    stream_place place;
    TRY(require_ready(sync, &place, error));
    walsift_stream *stream = interrupt(sync);
    synced_table *table = oid_map_get(&sync->tables, relation->oid);
    table_copy *copy =
        table && table->public.phase == WALSIFT_SYNC_COPYING ? walsift_table_copy_in_round(table) : NULL;
    if (copy && copy->relation != relation)
        return FAIL(error, WALSIFT_ERR_USAGE, "a planned table's selection is for the relation of its plan");
    if (copy && copy->kind == COPY_DIFFERENCE && place.passed < copy->parts.last_cut) {
        if (!stream->ended)
            return WALSIFT_AGAIN;
        /* The stream will never bring what the snapshot sees, so the routes get every row. */
        walsift_copy_set_kind(sync, copy, COPY_ALL, false);
    }
    bool is_lookup = copy && copy_is_lookup(copy);
    if (is_lookup && place.passed < copy->parts.last_cut)
        return WALSIFT_AGAIN;
    cohort_set audience =
        !copy       ? FOR_ALL_ROUTES
        : is_lookup ? walsift_lookup_audience(table)
                    : walsift_copy_audience(copy) | (copy->kind == COPY_DIFFERENCE ? AS_DIFFERENCE : 0);
    sync->selection = (walsift_sync_selection){ .struct_size = sizeof sync->selection,
                                                .flags = is_lookup ? WALSIFT_SELECTION_LOOKUP : 0,
                                                .condition = { "", 0 } };
    buffer_clear(&sync->condition);
    TRY(select_for(stream, relation, audience, copy ? &sync->condition : NULL, &sync->selection.flags,
                   error));
    sync->selection.columns = (const uint8_t *)sync->needed_columns.data;
    if (copy)
        TRY(describe_copy(sync, copy, error));
    for (uint32_t i = 0; i < relation->column_count; i++) {
        sync->needed_columns.data[i] &= COLUMN_READ | COLUMN_KEPT;
        uint32_t label = walsift_catalog_last_renamed_label(stream->catalog, relation->columns[i]->type_oid);
        if (sync->needed_columns.data[i] && label > sync->selection.renamed_label)
            sync->selection.renamed_label = label;
    }
    *out = &sync->selection;
    return WALSIFT_OK;
}

_Static_assert((int)COLUMN_READ == WALSIFT_USE_FILTERED && (int)COLUMN_KEPT == WALSIFT_USE_KEPT,
               "a selection has these bits");

walsift_status walsift_sync_request(walsift_sync *sync, const walsift_relation *relation,
                                    walsift_error *error)
{
    stream_place place;
    TRY(require_ready(sync, &place, error));
    return walsift_tables_request(sync, relation, error);
}

/* Each route needs the columns that the filter reads. Row memory has only keys, so it could not follow. */
static walsift_status routes_can_delete(walsift_stream *stream, const walsift_sync_range *range, bool *out,
                                        walsift_error *error)
{
    matched_table *table;
    TRY(walsift_router_bind(stream->filter, range->relation, &table, error));
    const walsift_relation *checked = range->relation;
    if (stream->router != stream->filter && table->only->binding.output)
        TRY(walsift_router_bind(stream->router, table->only->binding.output, &table, error));
    LIST_FOREACH(const route_binding, b, table->bindings, in_table) {
        *out &= !b->remembers;
        if (*out && b->binding.output && b->binding.output != checked)
            TRY(walsift_parts_check_filter(&stream->sync->tester, checked = b->binding.output, range->filter,
                                           out, error));
    }
    return WALSIFT_OK;
}

walsift_status walsift_sync_request_range(walsift_sync *sync, const walsift_sync_range *range,
                                          walsift_error *error)
{
    walsift_sync_range given;
    stream_place place;
    TRY(walsift_options_load(&given, sizeof given, range, error));
    TRY(walsift_options_check_flags(given.flags, WALSIFT_RANGE_IS_NEW, error));
    if (!given.relation || !given.filter || !*given.filter)
        return FAIL(error, WALSIFT_ERR_USAGE, "a range needs a relation and a row filter");
    TRY(require_ready(sync, &place, error));
    walsift_stream *stream = interrupt(sync);
    if (stream_has_flag(stream, WALSIFT_STREAM_RANGE_RESETS))
        given.flags = 0;
    /* The caller may not have opted in, or the filter may be one that only the server can evaluate. */
    bool is_usable = stream_has_flag(stream, given.flags ? WALSIFT_STREAM_CHEAP_MIGRATIONS
                                                         : WALSIFT_STREAM_RANGE_RESETS) &&
                     place.delivered;
    if (is_usable)
        TRY(walsift_parts_check_filter(&sync->tester, given.relation, given.filter, &is_usable, error));
    if (is_usable && !given.flags)
        TRY(routes_can_delete(stream, &given, &is_usable, error));
    return is_usable ? walsift_tables_request_range(sync, &given, &place, error)
                     : walsift_tables_request(sync, given.relation, error);
}

walsift_status walsift_sync_repeat(walsift_sync *sync, uint32_t table_oid, walsift_error *error)
{
    if (!walsift_sync_get_table(sync, table_oid) || !interrupt(sync)->source.slot)
        return FAIL(error, WALSIFT_ERR_USAGE, "table %" PRIu32 " has no first copy yet", table_oid);
    walsift_tables_repeat_soon(sync, table_oid);
    return WALSIFT_OK;
}

/* Gives the cohort a copy of each table that one of these routes covers. */
static walsift_status add_tables(walsift_stream *stream, uint8_t cohort, list_link *routes,
                                 size_t link_offset, bool as_difference, const stream_place *place)
{
    synced_table *table;
    MAP_FOREACH(table, &stream->sync->tables.entries) {
        bool covered;
        TRY(walsift_router_covers(stream->router, routes, link_offset, table->public.relation, &covered,
                                  NULL));
        if (covered && table->due != REMOVAL_DUE &&
            !walsift_cohort_add_table(stream->sync, cohort, table,
                                      as_difference && table->main.phase == WALSIFT_SYNC_STREAMING, place))
            return WALSIFT_ERR_NOMEM;
    }
    return WALSIFT_OK;
}

/* The old spec must hold for all that the stream still brings. */
static bool can_begin_changes(const walsift_stream *stream)
{
    return stream->ended || stream_delivered(stream) >= stream->sync->main_cut;
}

/* Routes that find no cohort, or no memory, wait for the next round. */
static void open_cohorts(walsift_stream *stream, const stream_place *place)
{
    walsift_sync *sync = stream->sync;
    walsift_router *router = stream->router;
    walsift_router_apply_changes(router, stream->ended, NULL);
    if (sync->fresh && !place->has_source)
        walsift_router_move_cohort(router, NEW_COHORT, MAIN_COHORT, NULL);
    for (uint8_t waiting = NEW_COHORT; waiting <= (uint8_t)RECOPIED_COHORT; waiting++) {
        uint8_t cohort = router->cohorts[waiting] ? walsift_cohort_open(sync, waiting == NEW_COHORT) : 0;
        if (cohort && add_tables(stream, cohort, router->cohorts[waiting], offsetof(walsift_route, in_cohort),
                                 false, place) == WALSIFT_OK)
            walsift_router_move_cohort(router, waiting, cohort, NULL);
        else if (cohort)
            walsift_cohort_close(sync, cohort);
    }
    uint8_t cohort = router->changing && can_begin_changes(stream) ? walsift_cohort_open(sync, false) : 0;
    if (cohort && add_tables(stream, cohort, router->changing, offsetof(walsift_route, in_changing), true,
                             place) == WALSIFT_OK)
        walsift_router_begin_changes(router, cohort, NULL);
    else if (cohort)
        walsift_cohort_close(sync, cohort);
}

void walsift_sync_hold(walsift_sync *sync)
{
    walsift_stream *stream = interrupt(sync);
    stream_place place = walsift_stream_place(stream);
    if (walsift_sync_is_ready(sync))
        open_cohorts(stream, &place);
    if (stream->memory)
        walsift_stream_request_lookups(stream);
    walsift_tables_hold(sync, &place);
}

walsift_status walsift_sync_see(walsift_sync *sync, const char *snapshot, bool *sees_all,
                                walsift_error *error)
{
    walsift_snapshot *parsed;
    TRY(walsift_snapshot_new(
        snapshot, &(walsift_snapshot_options){ sizeof(walsift_snapshot_options), 0, sync->allocator },
        &parsed, error));
    bool sees = walsift_passed_see(&sync->passed, parsed);
    if (sees_all)
        *sees_all = sees;
    walsift_snapshot_free(parsed);
    return WALSIFT_OK;
}

walsift_status walsift_sync_plan(walsift_sync *sync, const walsift_sync_plan_options *options,
                                 walsift_error *error)
{
    walsift_sync_plan_options plan;
    stream_place place;
    TRY(walsift_options_load(&plan, sizeof plan, options, error));
    TRY(walsift_options_check_flags(plan.flags | plan.reserved, 0, error));
    TRY(require_ready(sync, &place, error));
    walsift_stream *stream = interrupt(sync);
    /* A slot that starts at the cut sends nothing that the copy has. */
    if (!place.has_source)
        plan.snapshot = NULL;
    else if (!plan.snapshot && stream_has_flag(stream, WALSIFT_STREAM_TWO_PHASE))
        return FAIL(error, WALSIFT_ERR_USAGE, "with two-phase, a plan needs the copy's snapshot");
    if (sync->fresh && !place.has_source)
        open_cohorts(stream, &place);
    TRY(walsift_tables_plan(sync, &plan, &place, stream->history.newest.lsn, error));
    if (copy_is_lookup(walsift_table_copy_in_round(oid_map_get(&sync->tables, plan.relation->oid))))
        walsift_stream_extend_end(stream, plan.cut);
    walsift_stream_update_cap(stream);
    return WALSIFT_OK;
}

void walsift_sync_end_plans(walsift_sync *sync)
{
    walsift_stream *stream = interrupt(sync);
    stream->round_has_listed = stream->router->matcher.has_exceptions;
    walsift_cohorts_set_listed(sync);
}

walsift_status walsift_sync_suspend(walsift_sync *sync, uint32_t table_oid, bool may_go_on,
                                    walsift_error *error)
{
    stream_place place;
    TRY(require_ready(sync, &place, error));
    synced_table *table = oid_map_get(&sync->tables, table_oid);
    table_copy *copy = table ? walsift_table_copy_in_round(table) : NULL;
    if (copy)
        walsift_copy_suspend(sync, copy, may_go_on);
    return WALSIFT_OK;
}

walsift_status walsift_sync_feed(walsift_sync *sync, uint32_t table_oid, const void *data, size_t size,
                                 walsift_error *error)
{
    stream_place place;
    TRY(require_ready(sync, &place, error));
    TRY(walsift_tables_feed(sync, table_oid, &(walsift_bytes){ data, size }, &place, error));
    walsift_stream_take_copied(OWNER_OF(sync, walsift_stream, sync_state));
    return WALSIFT_OK;
}

walsift_status walsift_sync_finish(walsift_sync *sync, uint32_t table_oid, walsift_error *error)
{
    stream_place place;
    TRY(require_ready(sync, &place, error));
    TRY(walsift_tables_feed(sync, table_oid, NULL, &place, error));
    walsift_cohorts_set_listed(sync);
    return WALSIFT_OK;
}

walsift_status walsift_sync_update(walsift_sync *sync, const walsift_relation *relation, walsift_bytes stamp,
                                   walsift_lsn position, walsift_error *error)
{
    interrupt(sync);
    return walsift_tables_update(sync, relation, stamp, position, error);
}

void walsift_sync_remove(walsift_sync *sync, uint32_t table_oid, walsift_lsn position)
{
    interrupt(sync);
    walsift_tables_remove(sync, table_oid, position);
}

const walsift_sync_counters *walsift_sync_get_counters(walsift_sync *sync)
{
    const walsift_stream *stream = OWNER_OF(sync, walsift_stream, sync_state);
    const walsift_router *router = stream->router;
    walsift_sync_counters *counters = &sync->counters;
    counters->tables = (uint32_t)walsift_map_count(&sync->tables.entries);
    counters->routes_waiting =
        router->joining_count + (can_begin_changes(stream) ? router->changing_count : 0);
    if ((sync->cohorts.open & COPIED_COHORTS) == COPIED_COHORTS)
        counters->routes_waiting = 0;
    /* A checkpoint can have been taken while a round was being planned. */
    counters->routes_waiting += sync->cohorts.unlisted != 0;
    counters->routes_waiting += walsift_stream_count_due_lookups(stream);
    counters->awaits_stream = counters->tables_pending > 0 && !stream->ended &&
                              walsift_stream_place(stream).passed < sync->awaited_cut;
    counters->copies_unsaved =
        sync->unsaved + (sync->active || (sync->last_fed && !stream_is_settled(stream)));
    return counters;
}

bool walsift_stream_merge_is_due(const walsift_stream *stream)
{
    return stream->sync && stream->sync->cohorts.merge_due_at <= stream_delivered(stream) &&
           stream->sync->cohorts.merge_due_at != UINT64_MAX && walsift_stream_place(stream).at_rest;
}

walsift_status walsift_stream_merge_cohort(walsift_stream *stream, walsift_error *error)
{
    uint8_t cohort = walsift_cohorts_next_to_merge(stream->sync, stream_delivered(stream));
    if (cohort) {
        TRY(walsift_router_move_cohort(stream->router, cohort, MAIN_COHORT, error));
        walsift_cohort_close(stream->sync, cohort);
    }
    return WALSIFT_OK;
}

walsift_lsn walsift_stream_attach_sync(walsift_stream *stream, const walsift_source *source)
{
    walsift_sync *sync = stream->sync;
    walsift_lsn furthest = stream->router->progress.furthest;
    bool is_synchronous = source->flags & WALSIFT_SOURCE_SYNCHRONOUS;
    /* Only while the check of the last commit runs can repeats be told from new prepared transactions. */
    walsift_tables_check_held(sync, is_synchronous                ? UINT64_MAX
                                    : stream->history.check_until ? source->slot_position
                                                                  : furthest);
    if (is_synchronous)
        walsift_tables_stop_resuming(sync);
    walsift_stream_update_cap(stream);
    return sync_held_from(sync) ? sync_held_from(sync) : UINT64_MAX;
}
