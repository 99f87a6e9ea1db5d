/* The events that table sync adds: around each copy, and for tables that change or leave. */
#include "pgoutput/stage.h"
#include "sync/table_sync.h"

static const walsift_event *make_event(walsift_sync *sync, uint32_t kind, const walsift_relation *relation,
                                       walsift_lsn position)
{
    const walsift_relation *old = sync->made.relation;
    sync->made = event_beside(NULL, kind);
    sync->made.relation = walsift_relation_retain(relation);
    sync->made.position = position;
    walsift_relation_release(old);
    return &sync->made;
}

/* A prepared transaction that has been committed meanwhile comes as an ordinary one. */
static void apply_outcome(walsift_event *event, const prepared_outcome *outcome)
{
    event->commit_lsn = outcome->commit_lsn;
    event->commit_time = outcome->commit_time;
    if (event->kind != WALSIFT_EVENT_BEGIN_PREPARE && event->kind != WALSIFT_EVENT_PREPARE)
        return;
    event->end_lsn = event->kind == WALSIFT_EVENT_PREPARE ? outcome->end_lsn : 0;
    event->kind = event->kind == WALSIFT_EVENT_PREPARE ? WALSIFT_EVENT_COMMIT : WALSIFT_EVENT_BEGIN;
    event->name = NULL;
}

static walsift_status replay_next(walsift_sync *sync, synced_table *table, const walsift_event **out,
                                  walsift_error *error)
{
    walsift_event *event;
    walsift_status status =
        table->held ? walsift_spool_reader_next(&sync->replay, &event, error) : WALSIFT_END;
    if (status == WALSIFT_END)
        sync->step = SYNC_HANDOVER;
    if (status != WALSIFT_OK)
        return status == WALSIFT_END ? WALSIFT_OK : status;
    const prepared_outcome *outcome =
        sync->outcomes.entries.first ? oid_map_get(&sync->outcomes, event->xid) : NULL;
    /* It was held before the cut was known. */
    if (event_begins(event))
        sync->replay_skips = walsift_table_copy_has(table, event->xid, event->commit_lsn,
                                                    event->kind == WALSIFT_EVENT_BEGIN_PREPARE) ||
                             (outcome && outcome->kind == WALSIFT_EVENT_ROLLBACK_PREPARED);
    if (outcome && outcome->kind == WALSIFT_EVENT_COMMIT_PREPARED)
        apply_outcome(event, outcome);
    if (event_begins(event))
        spool_reader_set_transaction(&sync->replay, event);
    if (sync->replay_skips)
        return WALSIFT_OK;
    /* The hand-over must not take the caller back to the copy's definition. */
    const walsift_relation *const *changed;
    if (changed_tables(event, &changed) > 0 && *changed != table->public.relation)
        walsift_table_set_relation(table, *changed);
    *out = event;
    return WALSIFT_OK;
}

static const walsift_event *hand_over(walsift_sync *sync, synced_table *table, const stream_place *place)
{
    if (table->repeats) {
        walsift_table_set_phase(sync, table, WALSIFT_SYNC_REQUESTED);
        sync->active = NULL;
        return NULL;
    }
    walsift_table_set_phase(sync, table, WALSIFT_SYNC_STREAMING);
    /* After a restart the stream can bring again what was held, since nothing was delivered in its place. */
    if (table->held_up_to > table->cut)
        table->cut = table->held_up_to;
    if (table->cut > sync->highest_cut)
        sync->highest_cut = table->cut;
    sync->counters.tables_copied++;
    sync->step = SYNC_CONCLUDE;
    return make_event(sync, WALSIFT_EVENT_HANDOVER, table->public.relation,
                      sync->strict ? place->delivered : 0);
}

/* Takes any step but the replay, and gives its event or NULL. */
static const walsift_event *advance_copy(walsift_sync *sync, const stream_place *place)
{
    synced_table *table = sync->active;
    const walsift_relation *relation = table->public.relation;
    switch (sync->step) {
    case SYNC_ROW:
        sync->active = NULL;
        return sync->row;
    case SYNC_BEGIN:
        sync->step = SYNC_RESET;
        if (place->has_source || sync->wrapping)
            return NULL;
        sync->wrapping = true;
        return make_event(sync, WALSIFT_EVENT_BEGIN, NULL, 0);
    case SYNC_RESET:
        sync->step = SYNC_START;
        return table->needs_reset ? make_event(sync, WALSIFT_EVENT_RESET, relation, 0) : NULL;
    case SYNC_START:
        table->started = table->needs_reset = true;
        sync->fresh = false;
        sync->step = sync->row ? SYNC_ROW : SYNC_END;
        return make_event(sync, WALSIFT_EVENT_COPY_START, relation, 0);
    case SYNC_END:
        walsift_spool_reader_start(&sync->replay, table->held);
        sync->step = SYNC_REPLAY;
        return make_event(sync, WALSIFT_EVENT_COPY_END, relation, 0);
    case SYNC_HANDOVER:
        return hand_over(sync, table, place);
    case SYNC_CONCLUDE:
        sync->step = SYNC_COMMIT;
        if (sync->counters.tables_pending > 0 || !sync->wrapping)
            sync->active = NULL;
        if (sync->counters.tables_pending > 0)
            return NULL;
        return make_event(sync, WALSIFT_EVENT_SYNCED, NULL, sync->wrapping ? 0 : place->delivered);
    default:
        sync->active = NULL;
        sync->wrapping = false;
        make_event(sync, WALSIFT_EVENT_COMMIT, NULL, table->cut);
        sync->made.end_lsn = sync->made.lsn = sync->made.wal_end = table->cut;
        return &sync->made;
    }
}

static const walsift_event *apply_update(walsift_sync *sync, synced_table *table, const stream_place *place)
{
    /* The stream may have shown a still later definition, and the caller must not go back from that. */
    if (table->described_at < table->due_at)
        walsift_table_set_relation(table, table->due_relation);
    walsift_bytes old_stamp = table->public.stamp;
    table->public.stamp = table->due_stamp;
    table->due_stamp = old_stamp;
    walsift_table_cancel_due(sync, table);
    return make_event(sync, WALSIFT_EVENT_TABLE_CHANGED, table->public.relation, place->delivered);
}

static const walsift_event *apply_removal(walsift_sync *sync, synced_table *table, const stream_place *place)
{
    make_event(sync, WALSIFT_EVENT_TABLE_LEFT, table->public.relation, place->delivered);
    sync->synced_due = table->public.phase != WALSIFT_SYNC_STREAMING && sync->counters.tables_pending == 1;
    walsift_table_drop(sync, table);
    return &sync->made;
}

/* One pass over the tables gives an event for each that is due, and finds when the next one will be. */
static const walsift_event *apply_due(walsift_sync *sync, const stream_place *place)
{
    if (sync->synced_due) {
        sync->synced_due = false;
        return make_event(sync, WALSIFT_EVENT_SYNCED, NULL, place->delivered);
    }
    sync->due_cursor = sync->due_cursor ? sync->due_cursor : sync->tables.entries.first;
    synced_table *table;
    while ((table = walsift_map_step(&sync->due_cursor)) != NULL) {
        if (table->due != NOTHING_DUE && table->due_at <= place->received)
            return table->due == UPDATE_DUE ? apply_update(sync, table, place)
                                            : apply_removal(sync, table, place);
    }
    sync->first_due = UINT64_MAX;
    MAP_FOREACH(table, &sync->tables.entries) {
        if (table->due != NOTHING_DUE && table->due_at < sync->first_due)
            sync->first_due = table->due_at;
    }
    return NULL;
}

walsift_status walsift_tables_next(walsift_sync *sync, const stream_place *place, const walsift_event **out,
                                   uint32_t *audience, walsift_error *error)
{
    *out = NULL;
    *audience = FOR_COPIED_ROUTES;
    if (sync->input)
        return walsift_tables_dispatch(sync, out, audience, error);
    if (sync_is_replaying(sync))
        return replay_next(sync, sync->active, out, error);
    *out = sync->active ? advance_copy(sync, place) : apply_due(sync, place);
    return WALSIFT_OK;
}
