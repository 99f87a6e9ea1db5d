/* The events that table sync adds: around each copy, and for tables that change or leave. */
#include "sync/table_sync.h"

static walsift_event *make_event(walsift_sync *sync, uint32_t kind, const walsift_relation *relation,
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

/* The transaction was held before the snapshots were known. */
static void begin_replayed(walsift_sync *sync, const table_copy *copy, const walsift_event *begin,
                           const prepared_outcome *outcome)
{
    sync->replayed =
        (transaction_place){ begin->xid, begin->commit_lsn, begin->kind == WALSIFT_EVENT_BEGIN_PREPARE };
    sync->replayed_in = walsift_parts_cover(&copy->parts, sync->replayed);
    /* Before a difference comes what its snapshot sees. */
    if (sync->step == SYNC_REPLAY_OLD)
        sync->replayed_in = sync->replayed_in == IN_ALL_PARTS ? IN_NO_PART : IN_ALL_PARTS;
    if (outcome && outcome->kind == WALSIFT_EVENT_ROLLBACK_PREPARED)
        sync->replayed_in = IN_ALL_PARTS;
}

static walsift_status replay_next(walsift_sync *sync, table_copy *copy, const walsift_event **out,
                                  walsift_error *error)
{
    walsift_event *event;
    uint64_t offset = sync->replay.offset;
    walsift_status status =
        copy->held ? walsift_spool_reader_next(&sync->replay, &event, error) : WALSIFT_END;
    if (status == WALSIFT_END)
        sync->step++;
    if (status != WALSIFT_OK)
        return status == WALSIFT_END ? WALSIFT_OK : status;
    const prepared_outcome *outcome =
        sync->outcomes.entries.first ? oid_map_get(&sync->outcomes, event->xid) : NULL;
    if (event_begins(event))
        begin_replayed(sync, copy, event, outcome);
    if (outcome && outcome->kind == WALSIFT_EVENT_COMMIT_PREPARED)
        apply_outcome(event, outcome);
    if (event_begins(event))
        spool_reader_set_transaction(&sync->replay, event);
    const walsift_relation *const *changed;
    bool is_change = changed_tables(event, &changed) > 0;
    /* Once the copy is known to be outdated, its changes may no longer fit what the caller has. */
    if (sync->replayed_in == IN_ALL_PARTS || (is_change && copy->repeats))
        return WALSIFT_OK;
    *out = event;
    if (is_change && sync->replayed_in == IN_SOME_PARTS &&
        (status = walsift_copy_place(sync, copy, event, out, error)) != WALSIFT_OK)
        sync->replay.offset = offset;
    /* The hand-over must not take the caller back to the copy's definition. */
    if (*out && is_change && sync->step == SYNC_REPLAY && sync->replayed_in == IN_NO_PART &&
        *changed != copy->relation)
        walsift_copy_set_relation(copy, *changed);
    return status;
}

static const walsift_event *hand_over(walsift_sync *sync, table_copy *copy, const stream_place *place)
{
    sync->active = NULL;
    if (copy->repeats) {
        walsift_copy_suspend(sync, copy, false);
        return NULL;
    }
    make_event(sync, WALSIFT_EVENT_HANDOVER, copy->relation, sync->strict ? place->delivered : 0);
    if (copy == &copy->table->main) {
        walsift_table_set_relation(copy->table, copy->relation);
        sync->main_cut = copy_passed_at(copy) > sync->main_cut ? copy_passed_at(copy) : sync->main_cut;
    }
    walsift_copy_set_phase(sync, copy, WALSIFT_SYNC_STREAMING);
    if (copy->held_up_to > sync->highest_cut)
        sync->highest_cut = copy->held_up_to;
    sync->counters.tables_copied++;
    return &sync->made;
}

static const walsift_event *reset(walsift_sync *sync, const table_copy *copy, cohort_set *audience)
{
    if (copy->kind == COPY_RANGE) {
        make_event(sync, WALSIFT_EVENT_RESET_RANGE, copy->relation, 0)->content =
            (walsift_bytes){ copy->range, strlen(copy->range) };
        return &sync->made;
    }
    *audience &= ~copy->without_rows;
    return copy->kind == COPY_ALL || (copy->kind == COPY_IN_ORDER && !copy->has_rows)
               ? make_event(sync, WALSIFT_EVENT_RESET, copy->relation, 0)
               : NULL;
}

static const walsift_event *start(walsift_sync *sync, table_copy *copy)
{
    bool is_partial = copy->kind == COPY_IN_ORDER ? copy->has_rows : copy->kind != COPY_ALL;
    make_event(sync, WALSIFT_EVENT_COPY_START, copy->relation, 0)->flags =
        is_partial ? WALSIFT_FLAG_PARTIAL : 0;
    walsift_copy_set_kind(sync, copy, copy->kind, true);
    copy->announced = true;
    copy->without_rows = 0;
    sync->fresh = false;
    return &sync->made;
}

/* Takes any step but a replay, and gives its event or NULL. */
static const walsift_event *advance_copy(walsift_sync *sync, const stream_place *place, cohort_set *audience)
{
    table_copy *copy = sync->active;
    switch (sync->step) {
    case SYNC_ROW:
        sync->active = NULL;
        *audience |= copy->kind == COPY_DIFFERENCE ? AS_DIFFERENCE : 0;
        return sync->row;
    case SYNC_BEGIN:
        sync->step = copy->kind == COPY_DIFFERENCE ? SYNC_REPLAY_OLD : SYNC_RESET;
        walsift_spool_reader_start(&sync->replay, copy->held);
        if (place->has_source || sync->wrapping)
            return NULL;
        sync->wrapping = true;
        return make_event(sync, WALSIFT_EVENT_BEGIN, NULL, 0);
    case SYNC_RESET:
        sync->step = SYNC_START;
        return reset(sync, copy, audience);
    case SYNC_START:
        sync->step = sync->row ? SYNC_ROW : SYNC_END;
        return start(sync, copy);
    case SYNC_END:
        walsift_spool_reader_start(&sync->replay, copy->held);
        sync->step = SYNC_REPLAY;
        return make_event(sync, WALSIFT_EVENT_COPY_END, copy->relation, 0);
    default:
        return hand_over(sync, copy, place);
    }
}

static const walsift_event *apply_update(walsift_sync *sync, synced_table *table, const stream_place *place,
                                         cohort_set *audience)
{
    /* The stream may have shown a still later definition, and the caller must not go back from that. */
    if (table->described_at < table->due_at)
        walsift_table_set_relation(table, table->due_relation);
    walsift_bytes old_stamp = table->public.stamp;
    table->public.stamp = table->due_stamp;
    table->due_stamp = old_stamp;
    walsift_table_cancel_due(sync, table);
    for (const table_copy *copy = table->main.next; copy; copy = copy->next) {
        if (copy->phase != WALSIFT_SYNC_STREAMING && !copy_is_lookup(copy))
            *audience &= ~COHORT_BIT(copy->cohort);
    }
    return make_event(sync, WALSIFT_EVENT_TABLE_CHANGED, table->public.relation, place->delivered);
}

static const walsift_event *apply_removal(walsift_sync *sync, synced_table *table, const stream_place *place)
{
    make_event(sync, WALSIFT_EVENT_TABLE_LEFT, table->public.relation, place->delivered);
    walsift_table_drop(sync, table);
    return &sync->made;
}

/* One pass over the tables gives an event for each that is due, and finds when the next one will be. */
static const walsift_event *apply_due(walsift_sync *sync, const stream_place *place, cohort_set *audience)
{
    sync->due_cursor = sync->due_cursor ? sync->due_cursor : sync->tables.entries.first;
    synced_table *table;
    while ((table = walsift_map_step(&sync->due_cursor)) != NULL) {
        if (table->due != NOTHING_DUE && table->due_at <= place->received)
            return table->due == UPDATE_DUE ? apply_update(sync, table, place, audience)
                                            : apply_removal(sync, table, place);
    }
    sync->first_due = UINT64_MAX;
    MAP_FOREACH(table, &sync->tables.entries) {
        if (table->due != NOTHING_DUE && table->due_at < sync->first_due)
            sync->first_due = table->due_at;
    }
    return NULL;
}

static const walsift_event *give_synced(walsift_sync *sync, const stream_place *place, cohort_set *audience)
{
    cohort_states *states = &sync->cohorts;
    *audience = sync_synced_due(sync);
    states->unsynced &= ~*audience;
    states->synced_due &= ~*audience;
    states->merge_due_at = states->open == COHORT_BIT(MAIN_COHORT) ? UINT64_MAX : 0;
    sync->commit_due = sync->wrapping && sync->counters.tables_pending == 0;
    return make_event(sync, WALSIFT_EVENT_SYNCED, NULL, sync->wrapping ? 0 : place->delivered);
}

static const walsift_event *end_first_copy(walsift_sync *sync)
{
    sync->wrapping = sync->commit_due = false;
    walsift_event *commit = make_event(sync, WALSIFT_EVENT_COMMIT, NULL, sync->first_cut);
    commit->end_lsn = commit->lsn = commit->wal_end = commit->position;
    return commit;
}

walsift_status walsift_tables_next(walsift_sync *sync, const stream_place *place, const walsift_event **out,
                                   cohort_set *audience, walsift_error *error)
{
    *out = NULL;
    *audience = sync->active ? walsift_copy_audience(sync->active) : COPIED_COHORTS;
    walsift_status status = WALSIFT_OK;
    if (sync->input) {
        status = walsift_tables_dispatch(sync, out, audience, error);
    } else if (sync_is_replaying(sync)) {
        *audience |= sync->step == SYNC_REPLAY_OLD ? UNDER_OLD_SPEC : 0;
        status = replay_next(sync, sync->active, out, error);
    } else if (sync->active) {
        *out = advance_copy(sync, place, audience);
    } else {
        *out = sync->commit_due        ? end_first_copy(sync)
               : sync_synced_due(sync) ? give_synced(sync, place, audience)
                                       : apply_due(sync, place, audience);
    }
    if (UNLIKELY(sync->repeats_due) && !sync->input)
        walsift_tables_repeat_due(sync);
    return status;
}
