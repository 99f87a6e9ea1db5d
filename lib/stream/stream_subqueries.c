/* The stream's part in subqueries: it holds transactions for their commits, and has wanted rows looked up. */
#include "stream/stream.h"

enum {
    /* After so many lookups past the end that each brought more changes, the rest wait for the next run. */
    MOST_EXTENSIONS = 3
};

static subqueries *subqueries_of(const walsift_stream *stream)
{
    return &stream->router->matcher.subqueries;
}

walsift_status walsift_stream_keep_subqueries_up(walsift_stream *stream, walsift_error *error)
{
    subqueries *q = subqueries_of(stream);
    bool is_first = !stream->has_kept_up;
    TRY(walsift_router_after_matcher(stream->router, walsift_subqueries_keep_up(q, error)));
    stream->has_kept_up = true;
    synced_table *table;
    MAP_FOREACH(table, is_first && q->count ? &stream->sync->tables.entries : &(map){ 0 })
        table->was_given = walsift_subqueries_table_is_new(q, table->public.relation->oid) &&
                           table->main.phase == WALSIFT_SYNC_STREAMING;
    return MOVED;
}

void walsift_stream_drop_held(walsift_stream *stream)
{
    held_transaction *held = &stream->held;
    if (held->is_open)
        walsift_spool_free(&held->events);
    held->input = NULL;
    held->is_open = held->is_releasing = held->input_is_applied = held->needs_versions = false;
}

void walsift_stream_forget_versions(walsift_stream *stream)
{
    walsift_snapshot_free(stream->versions.snapshot);
    stream->versions = (version_check){ .is_offered = stream->versions.is_offered };
}

static walsift_stream *stream_of(walsift_sync *sync)
{
    return OWNER_OF(sync, walsift_stream, sync_state);
}

void walsift_sync_offer_versions(walsift_sync *sync)
{
    stream_of(sync)->versions.is_offered = true;
}

uint32_t walsift_sync_next_inner_table(walsift_sync *sync, uint32_t previous_oid)
{
    return walsift_subqueries_next_root(subqueries_of(stream_of(sync)), previous_oid);
}

walsift_status walsift_sync_set_version(walsift_sync *sync, uint32_t table_oid, uint64_t version,
                                        walsift_error *error)
{
    subqueries *q = subqueries_of(stream_of(sync));
    TRY(walsift_subqueries_set_version(q, table_oid, version, error));
    return q->is_restored ? walsift_subqueries_settle(q, error) : WALSIFT_OK;
}

walsift_status walsift_sync_confirm_versions(walsift_sync *sync, const char *snapshot, walsift_lsn position,
                                             walsift_error *error)
{
    walsift_stream *stream = stream_of(sync);
    walsift_snapshot *parsed;
    walsift_snapshot_options options = { sizeof options, 0, sync->allocator };
    TRY(walsift_snapshot_new(snapshot, &options, &parsed, error));
    walsift_snapshot_free(stream->versions.snapshot);
    stream->versions.snapshot = parsed;
    stream->versions.position = position;
    stream->held.needs_versions = false;
    return WALSIFT_OK;
}

/* A table whose bindings are out of date may turn out to have a route with subqueries. */
static bool may_be_judged(walsift_stream *stream, const walsift_event *event)
{
    route_matcher *m = &stream->router->matcher;
    if (!event->new_values || !oid_map_get(&stream->sync->tables, event->relation->oid))
        return false;
    const matched_table *table = oid_map_get(&m->tables, event->relation->oid);
    return !table || table->stale || table->has_unbound || table->relation != event->relation ||
           table->starts_seen != m->starts || table->holders.entries.first;
}

static bool awaits_versions(const walsift_stream *stream, const walsift_event *commit)
{
    const version_check *last = &stream->versions;
    return stream->held.needs_versions && last->is_offered &&
           !(last->snapshot && commit->commit_lsn < last->position &&
             walsift_snapshot_is_visible(last->snapshot, commit->xid));
}

/* The results are past a transaction that comes again for a repaired route. */
bool walsift_stream_holds(walsift_stream *stream, const walsift_event *event)
{
    const walsift_router *router = stream->router;
    if (event->kind == WALSIFT_EVENT_DISCARD)
        walsift_stream_drop_held(stream);
    /* Changes that are published under a root bring its definition, and then their partition's. */
    uint32_t described = event->kind == WALSIFT_EVENT_RELATION ? event->relation->oid : 0;
    if (described && stream->versions.last_described && !stream->repeated)
        walsift_subqueries_see_partition(subqueries_of(stream), stream->versions.last_described, described);
    if (event->kind != WALSIFT_EVENT_TYPE)
        stream->versions.last_described = described;
    if (!stream->in_transaction || !router->in_transaction || event->kind == WALSIFT_EVENT_TYPE)
        return false;
    return stream->held.is_open || ((event_is_row(event) || event->kind == WALSIFT_EVENT_TRUNCATE) &&
                                    router->begin.commit_lsn >= router->progress.furthest);
}

walsift_status walsift_stream_hold(walsift_stream *stream, walsift_error *error)
{
    held_transaction *held = &stream->held;
    if (!held->is_open) {
        walsift_spool_init(&held->events, &stream->assembler->pager);
        held->opened_at = stream->memory->journal.end;
        held->is_open = true;
    }
    if (!held->input_is_applied && held->input->kind != WALSIFT_EVENT_RELATION)
        TRY(walsift_subqueries_apply(subqueries_of(stream), held->input, error));
    held->input_is_applied = true;
    held->needs_versions = held->needs_versions || may_be_judged(stream, held->input);
    TRY(walsift_spool_append(&held->events, held->input, &held->scratch, error));
    held->input = NULL;
    held->input_is_applied = false;
    return MOVED;
}

walsift_status walsift_stream_release(walsift_stream *stream, const walsift_event **out, walsift_error *error)
{
    held_transaction *held = &stream->held;
    if (awaits_versions(stream, stream->arrived.event)) {
        *out = stream->arrived.event;
        return WALSIFT_NEED_FACTS;
    }
    held->needs_versions = false;
    TRY(walsift_subqueries_settle(subqueries_of(stream), error));
    if (!held->is_releasing) {
        walsift_spool_reader_start(&held->reader, &held->events);
        spool_reader_set_transaction(&held->reader, &stream->router->begin);
        held->is_releasing = true;
    }
    walsift_event *event;
    walsift_status status = walsift_spool_reader_next(&held->reader, &event, error);
    if (status == WALSIFT_OK)
        sync_accept(stream->sync, event, false);
    if (status != WALSIFT_END)
        return status == WALSIFT_OK ? MOVED : status;
    /* Even if no route gets it, a transaction that has changed row memory must not come again. */
    journal_mark now = stream->memory->journal.end;
    stream->needs_position |= now.block != held->opened_at.block || now.offset != held->opened_at.offset;
    walsift_stream_drop_held(stream);
    return MOVED;
}

static bool may_look_up(const synced_table *table)
{
    return table && table->main.phase == WALSIFT_SYNC_STREAMING && table->due != REMOVAL_DUE;
}

uint32_t walsift_stream_count_due_lookups(const walsift_stream *stream)
{
    subqueries *q = subqueries_of(stream);
    uint32_t count = 0;
    for (uint32_t oid = 0; (oid = walsift_wanted_next_table(q, oid)) != 0;) {
        const synced_table *table = oid_map_get(&stream->sync->tables, oid);
        count += may_look_up(table) && !walsift_table_lookup(table);
    }
    return count;
}

/* One that finds no memory waits for the next round. */
void walsift_stream_request_lookups(walsift_stream *stream)
{
    subqueries *q = subqueries_of(stream);
    walsift_sync *sync = stream->sync;
    synced_table *table;
    MAP_FOREACH(table, &sync->tables.entries) {
        table_copy *lookup = walsift_table_lookup(table);
        if (lookup && lookup->phase == WALSIFT_SYNC_REQUESTED)
            walsift_copy_free(sync, lookup);
    }
    for (uint32_t oid = 0; (oid = walsift_wanted_next_table(q, oid)) != 0;) {
        table = oid_map_get(&sync->tables, oid);
        if (may_look_up(table) && !walsift_table_lookup(table) &&
            walsift_copy_add(sync, table, LOOKUP_COHORT))
            walsift_wanted_take(q, oid);
    }
}

/* Only the changes up to a lookup's snapshot tell how its rows stand, so the stream has to go on to there. */
void walsift_stream_extend_end(walsift_stream *stream, walsift_lsn cut)
{
    if (!stream->end_lsn || stream->end_lsn >= cut)
        return;
    stream->extensions += stream->history.newest.lsn >= stream->extended_from && stream->extended_from;
    if (stream->extensions == MOST_EXTENSIONS)
        walsift_wanted_wind_up(subqueries_of(stream));
    stream->extended_from = stream->end_lsn;
    stream->end_lsn = cut;
    stream->ended = false;
    walsift_stream_check_end(stream, stream->counters.received);
}

static walsift_status give_position(walsift_stream *stream)
{
    stream->made = event_beside(NULL, WALSIFT_EVENT_POSITION);
    stream->made.position = stream->router->reached;
    router_accept(stream->router, &stream->made, FOR_ALL_ROUTES);
    return MOVED;
}

walsift_status walsift_stream_from_lookup(walsift_stream *stream, const walsift_event **event,
                                          cohort_set *audience, walsift_error *error)
{
    walsift_sync *sync = stream->sync;
    const table_copy *copy = sync->active;
    *event = NULL;
    /* The rows are those of this point, so after a restart the stream must not bring what came before it. */
    if (stream->router->reached > stream_delivered(stream))
        return give_position(stream);
    if (!sync->row) {
        if (!copy->lookup.is_void)
            TRY(walsift_wanted_finish(subqueries_of(stream), copy->relation->oid, false, error));
        walsift_lookup_end(sync);
        return give_position(stream);
    }
    const walsift_event *row = walsift_lookup_row(sync);
    bool is_for_routes = false;
    if (row)
        TRY(walsift_wanted_take_row(subqueries_of(stream), row, &is_for_routes, error));
    *event = is_for_routes ? row : NULL;
    *audience = walsift_lookup_audience(copy->table) | AS_DIFFERENCE;
    sync_pass_row(sync);
    return WALSIFT_OK;
}

/* The only route hears of every table that is synced, but must not of one that just a subquery reads. */
static const walsift_event *hide_inner_table(walsift_stream *stream, const walsift_event *event)
{
    walsift_router *router = stream->router;
    synced_table *table = oid_map_get(&stream->sync->tables, event->relation->oid);
    bool covers = true;
    if (!router->only || !walsift_subqueries_read_table(subqueries_of(stream), event->relation->oid) ||
        walsift_matcher_covers(&router->matcher, &router->only->specs, event->relation, &covers, NULL) !=
            WALSIFT_OK ||
        covers)
        return event;
    bool has_left = table && table->was_given && event->kind == WALSIFT_EVENT_RESET;
    if (has_left)
        walsift_table_forget_given(table);
    stream->made = event_beside(NULL, has_left ? WALSIFT_EVENT_TABLE_LEFT : WALSIFT_EVENT_POSITION);
    stream->made.relation = has_left ? event->relation : NULL;
    stream->made.position = event->position;
    return has_left || event->position ? &stream->made : NULL;
}

const walsift_event *walsift_stream_see_table_event(walsift_stream *stream, const walsift_event *event,
                                                    cohort_set audience)
{
    if (event->kind == WALSIFT_EVENT_COPY_START && (audience & COHORT_BIT(MAIN_COHORT)))
        walsift_subqueries_distrust_table(subqueries_of(stream), event->relation->oid);
    return hide_inner_table(stream, event);
}
