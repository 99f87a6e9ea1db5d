/*
 * The stream's main loop. It always takes from the last stage that holds something, so every event stays
 * valid while a later stage borrows it. A gate after the assembler drops repeats, asks for facts and finds
 * the end.
 */
#include "stream/stream.h"

#include <inttypes.h>

enum {
    /* How many events may pass without one for the caller before a keepalive is made up. */
    MOST_QUIET_EVENTS = 4096,
    /* The first record of a WAL page follows its header, so the two positions are the same point. */
    WAL_PAGE_BYTES = 8192,
    LONGEST_PAGE_HEADER = 40,
    FIRST_THAT_NOTICES_ATTACH = 150000
};

/* The server has to be checked before the end, and a copy waits for the routes that are catching up. */
static bool may_end(const walsift_stream *stream)
{
    return stream->end_lsn && !stream->history.check_until &&
           !(stream->sync && router_is_replaying(stream->router));
}

static walsift_lsn past_page_header(walsift_lsn position)
{
    return position + (position % WAL_PAGE_BYTES == 0 && position ? LONGEST_PAGE_HEADER : 0);
}

void walsift_stream_check_end(walsift_stream *stream, walsift_lsn position)
{
    if (may_end(stream))
        stream->ended |= past_page_header(position) >= stream->end_lsn;
}

static void note_received(walsift_stream *stream, walsift_lsn position)
{
    stream->counters.received = later_lsn(stream->counters.received, position);
    if (UNLIKELY(stream->end_lsn))
        walsift_stream_check_end(stream, position);
}

static walsift_status give_keepalive(walsift_stream *stream, const walsift_event **out)
{
    stream->made = event_beside(NULL, WALSIFT_EVENT_KEEPALIVE);
    *out = &stream->made;
    return WALSIFT_OK;
}

/* Where the record that finishes an event's transaction lies, by any position inside it; 0 for other events.
 */
static walsift_lsn finishing_record(const walsift_event *event)
{
    if (event_begins(event) || event->kind == WALSIFT_EVENT_COMMIT_PREPARED)
        return event->commit_lsn;
    bool alone = event->kind == WALSIFT_EVENT_ROLLBACK_PREPARED || event->kind == WALSIFT_EVENT_MESSAGE;
    return alone && event->position ? event->position - 1 : 0;
}

static bool catalog_describes(const walsift_catalog *catalog, const walsift_relation *relation)
{
    for (uint32_t i = 0; i < relation->column_count; i++) {
        const walsift_column *column = relation->columns[i];
        const walsift_column_facts *facts = walsift_catalog_find_column(catalog, relation->oid, column->name);
        if (!facts || facts->type_oid != column->type_oid)
            return false;
    }
    return walsift_catalog_get_table(catalog, relation->oid) != NULL;
}

static walsift_status hand_to_routes(walsift_stream *stream, const walsift_event *event, cohort_set audience)
{
    walsift_router *filter = stream_separate_filter(stream);
    stream->audience = audience;
    router_accept(filter ? filter : stream->router, event, filter ? FOR_ALL_ROUTES : audience);
    return MOVED;
}

static walsift_status pass_to_routes(walsift_stream *stream, const walsift_event *event, cohort_set audience)
{
    router_refuse_specs(stream->filter);
    if (!event || !audience)
        return MOVED;
    /* A position must be recorded even if it is for nobody, and a transaction ended even if its routes have
     * failed. */
    bool ends = stream->router->in_transaction &&
                (event->kind == WALSIFT_EVENT_COMMIT || event->kind == WALSIFT_EVENT_PREPARE);
    if (!(audience & stream->router->audiences) && !event->position && !ends)
        return MOVED;
    if (LIKELY(!stream_has_flag(stream, WALSIFT_STREAM_SCHEMA_CHANGES)) || !event->relation)
        return hand_to_routes(stream, event, audience);
    stream->announced = event;
    stream->announced_for = audience;
    stream->announcing_is_due = true;
    return MOVED;
}

/* A Schema Change goes before the first event with a new definition. */
static walsift_status announce(walsift_stream *stream, walsift_error *error)
{
    const walsift_event *event = stream->announced, *change = NULL;
    /* While the Begin is held back, the change comes before it, where no Discard or restart takes it back. */
    bool is_inside = stream->in_transaction && stream->router->open_count > 0;
    /* A cohort that is ahead of the main one would take the others back and forth. */
    if (stream->announcing_is_due &&
        (stream->announced_for & (COHORT_BIT(MAIN_COHORT) | COHORT_BIT(UNCOPIED_COHORT))))
        TRY(walsift_schema_log_see(&stream->schema, event, is_inside, &change, error));
    stream->announcing_is_due = false;
    if (change)
        return hand_to_routes(stream, change, FOR_ALL_ROUTES);
    stream->announced = NULL;
    return hand_to_routes(stream, event, stream->announced_for);
}

static walsift_status give_noted(walsift_stream *stream, walsift_error *error)
{
    const walsift_event *event;
    TRY(walsift_schema_log_next(&stream->schema, &event, error));
    return event ? hand_to_routes(stream, event, FOR_ALL_ROUTES) : MOVED;
}

static walsift_status pass_gate(walsift_stream *stream, const walsift_event *event, bool is_repeat)
{
    if (!stream->sync)
        return pass_to_routes(stream, event, FOR_ALL_ROUTES);
    if (UNLIKELY(stream->router->matcher.subqueries.count || stream->held.is_open) && !is_repeat &&
        walsift_stream_holds(stream, event))
        stream->held.input = event;
    else
        sync_accept(stream->sync, event, is_repeat);
    return MOVED;
}

static walsift_status admit_relation(walsift_stream *stream, const walsift_event *event,
                                     const walsift_event **out)
{
    if (!stream->asked && (!catalog_describes(stream->catalog, event->relation) ||
                           !walsift_relation_names_primary_key(event->relation) ||
                           walsift_matcher_wants_facts(&stream->router->matcher, event->relation) ||
                           (event->changes & ~(uint32_t)WALSIFT_CHANGE_NEW))) {
        *out = stream->asked = event;
        return WALSIFT_NEED_FACTS;
    }
    stream->asked = NULL;
    walsift_relation_settle_facts(event, stream->catalog);
    walsift_decoder_await_key(&stream->parser->decoder, event->relation);
    stream->doubts_are_old = stream->doubt_until != 0;
    return pass_gate(stream, event, false);
}

static walsift_status admit_keepalive(walsift_stream *stream, const walsift_event *event,
                                      const walsift_event **out)
{
    if (!stream->in_transaction) {
        if (!stream_has_flag(stream, WALSIFT_STREAM_OFFLINE))
            walsift_router_skip(stream->router, event->lsn);
        note_received(stream, event->lsn);
        /* One without a time only ends a range of a backlog. */
        if (event->send_time) {
            stream->counters.send_delay_microseconds = 0;
            stream->sent_at = event->send_time;
        }
        if (!stream->queue.events)
            walsift_fetched_clear(&stream->router->matcher.fetched);
        /* Routes that have joined wait for a position past their copy. */
        if (stream->sync &&
            stream->router->reached >= sync_awaited_position(stream->sync, stream_delivered(stream)))
            walsift_stream_flush_idle(stream);
    }
    if (!stream_has_flag(stream, WALSIFT_STREAM_KEEPALIVES))
        return MOVED;
    *out = event;
    return WALSIFT_OK;
}

static inline void note_finished(walsift_stream *stream, const walsift_event *event, bool has_changes)
{
    stream->in_transaction = stream->repeated = false;
    if (has_changes)
        history_note(&stream->history, event, stream->router->progress.furthest);
    if (has_changes && UNLIKELY(stream->sync_state.passed.enabled))
        walsift_passed_add(&stream->sync->passed, event->xid);
    if (UNLIKELY(stream->schema.changed))
        walsift_schema_log_end(&stream->schema, event->kind == WALSIFT_EVENT_DISCARD);
    note_received(stream, event->position);
    if (event->commit_time <= 0 || !event->position)
        return;
    stream->sent_at = event->send_time;
    if (event->send_time > event->commit_time)
        stream->counters.send_delay_microseconds = event->send_time - event->commit_time;
    if (ages_need_run(&stream->ages, event->commit_time))
        walsift_ages_start_run(&stream->ages, event->commit_time, walsift_router_position(stream->router));
    stream->ages.newest.last_position = event->position;
}

static bool has_changes(const walsift_stream *stream, const walsift_event *end)
{
    if (end->kind == WALSIFT_EVENT_COMMIT)
        return assembler_change_count(stream->assembler, end, parser_change_count(stream->parser)) > 0;
    return end->kind == WALSIFT_EVENT_PREPARE || end->kind == WALSIFT_EVENT_COMMIT_PREPARED;
}

/* Before PostgreSQL 15, two walsenders can differ on whether the changes of a partition are published. */
static bool decodings_may_differ(const walsift_catalog *catalog)
{
    const walsift_database_facts *database = walsift_catalog_get_database(catalog);
    if (!database || !database->server_version || database->server_version >= FIRST_THAT_NOTICES_ATTACH)
        return false;
    for (const walsift_table_facts *table = NULL;
         (table = walsift_catalog_next_table(catalog, table)) != NULL;) {
        if (table->flags & WALSIFT_TABLE_PARTITIONED)
            return true;
    }
    return false;
}

static walsift_status check_history(walsift_stream *stream, const walsift_event *event, bool ends_changes)
{
    commit_history *history = &stream->history;
    bool idle = event->kind == WALSIFT_EVENT_KEEPALIVE && !stream->in_transaction;
    TRY(walsift_history_reach(history, idle ? event->lsn : finishing_record(event), &stream->failure));
    if (history->check_until && (ends_changes || event->kind == WALSIFT_EVENT_COMMIT))
        TRY(walsift_history_check(history, event, ends_changes && !decodings_may_differ(stream->catalog),
                                  &stream->failure));
    return history->check_until ? walsift_history_reach(history, event->position, &stream->failure)
                                : WALSIFT_OK;
}

static bool is_repeat(const walsift_stream *stream, const walsift_event *event, walsift_lsn record)
{
    /* A transaction prepared before two-phase was on comes at its commit, so an old PREPARE may be new. */
    const commit_history *history = &stream->history;
    return record < stream_delivered(stream) &&
           (event->kind != WALSIFT_EVENT_BEGIN_PREPARE ||
            (history->check_until && (history->awaits_newest || record > history->newest.lsn)));
}

static walsift_status admit(walsift_stream *stream, gate_input input, const walsift_event **out)
{
    const walsift_event *event = input.event;
    if (UNLIKELY(stream->history.check_until) &&
        (stream->outcome = check_history(stream, event, input.ends_changes)) != WALSIFT_OK)
        return MOVED;
    if (event->kind == WALSIFT_EVENT_KEEPALIVE)
        return admit_keepalive(stream, event, out);
    if (event->kind == WALSIFT_EVENT_RELATION && stream_has_flag(stream, WALSIFT_STREAM_ASK_FOR_FACTS))
        return admit_relation(stream, event, out);

    walsift_lsn record = finishing_record(event);
    if (record && stream->sync && record >= stream->router->replay_end)
        walsift_router_skip(stream->router, stream->router->replay_end);
    if (record && record >= stream->end_lsn && may_end(stream)) {
        /* A lookup may yet move the end. */
        stream->arrived.event = stream->router->matcher.subqueries.count ? event : NULL;
        stream->ended = true;
        return MOVED;
    }
    if (record) {
        stream->in_transaction = true;
        stream->repeated = is_repeat(stream, event, record);
    }
    bool passes =
        !stream->repeated || event->kind == WALSIFT_EVENT_RELATION || event->kind == WALSIFT_EVENT_TYPE;
    if (event->position || event->kind == WALSIFT_EVENT_DISCARD)
        note_finished(stream, event, input.ends_changes);
    /* A copy that goes on after a restart holds its changes again. */
    return passes || (stream->sync && stream->sync->holding) ? pass_gate(stream, event, !passes) : MOVED;
}

static bool may_fetch_for(walsift_stream *stream, const walsift_event *event)
{
    route_matcher *matcher = &stream->filter->matcher;
    const matched_table *table =
        event_is_row(event) ? oid_map_get(&matcher->tables, event->relation->oid) : NULL;
    if (table && table->only && !table->only->binding.actions && !table->stale)
        return false;
    table = table ? oid_map_get(&stream->router->matcher.tables, event->relation->oid) : NULL;
    return stream->router->matcher.fetching == FETCH_ALL || !table || table->holders.entries.first;
}

/* Takes the event that has arrived through the gate. */
static walsift_status admit_arrived(walsift_stream *stream, const walsift_event **out, walsift_error *error)
{
    gate_input input = stream->arrived;
    bool is_queued = false;
    if (UNLIKELY(stream->router->matcher.fetching) && stream_has_flag(stream, WALSIFT_STREAM_TWO_PHASE))
        TRY(walsift_queue_follow_prepared(&stream->queue, input.event, may_fetch_for(stream, input.event),
                                          input.event->commit_lsn >= stream_delivered(stream),
                                          walsift_router_position(stream->router), &is_queued, error));
    stream->arrived.event = NULL;
    return is_queued ? MOVED : admit(stream, input, out);
}

/* A replay from a spool can run long without giving the caller an event. */
static bool is_keepalive_due(walsift_stream *stream)
{
    return ++stream->quiet_events % MOST_QUIET_EVENTS == 0 &&
           stream_has_flag(stream, WALSIFT_STREAM_KEEPALIVES) &&
           !stream_has_flag(stream, WALSIFT_STREAM_OFFLINE);
}

stream_place walsift_stream_place(const walsift_stream *stream)
{
    return (stream_place){
        .has_source = stream->source.slot != NULL,
        .at_rest =
            !stream->in_transaction && !stream->history.check_until && !router_is_replaying(stream->router),
        .received = stream->counters.received,
        .passed = later_lsn(past_page_header(stream->counters.received), stream->ended ? stream->end_lsn : 0),
        .delivered = stream_delivered(stream),
    };
}

static bool is_sync_busy(const walsift_stream *stream)
{
    if (!stream->sync)
        return false;
    stream_place place = walsift_stream_place(stream);
    return sync_is_busy(stream->sync, &place);
}

static walsift_status from_sync(walsift_stream *stream, const walsift_event **out, walsift_error *error)
{
    if (sync_is_replaying(stream->sync) && is_keepalive_due(stream))
        return give_keepalive(stream, out);
    const walsift_event *event;
    cohort_set audience;
    walsift_sync *sync = stream->sync;
    route_matcher *matcher = &stream->router->matcher;
    bool is_own = !sync->input && !sync_is_replaying(sync),
         is_lookup = sync->active && copy_is_lookup(sync->active);
    matcher_set_origin(matcher, is_lookup                 ? FROM_LOOKUP
                                : sync_is_replaying(sync) ? FROM_REPLAY
                                                          : FROM_STREAM_OR_COPY);
    stream_place place = walsift_stream_place(stream);
    TRY(is_lookup ? walsift_stream_from_lookup(stream, &event, &audience, error)
                  : walsift_tables_next(sync, &place, &event, &audience, error));
    if (UNLIKELY(matcher->subqueries.count) && is_own && event && event->relation && !event_is_row(event))
        event = walsift_stream_see_table_event(stream, event, audience);
    return pass_to_routes(stream, event, audience);
}

/* Reading ahead ends the life of the row in hand, so the router gets a copy. */
static walsift_status await_values(walsift_stream *stream, walsift_router *router, walsift_error *error)
{
    stream->gathers = !stream->queue.events && !stream->announced &&
                      !(stream->sync && (stream->sync->input || stream->sync->active));
    if (stream->gathers && router->input != stream->kept_row) {
        const walsift_event *copy;
        TRY(walsift_event_copy(router->input, &stream->allocator, &copy, error));
        walsift_event_free(stream->kept_row);
        router_replace_input(router, stream->kept_row = copy);
    }
    stream->fetching_for = router;
    return MOVED;
}

/* The stream asks once for fresher facts. Without any, a filter fails, and so do the routes that need them.
 */
static walsift_status from_router(walsift_stream *stream, walsift_router *router, const walsift_event **out,
                                  walsift_error *error)
{
    walsift_status status = walsift_router_next(router, out, error);
    if (UNLIKELY(router->matcher.outdated))
        walsift_tables_repeat_soon(stream->sync, matcher_take_outdated(&router->matcher));
    if (UNLIKELY(status == WALSIFT_NEED_VALUES))
        return await_values(stream, router, error);
    stream->asked_again = status == WALSIFT_ERR_STALE_FACTS &&
                          stream_has_flag(stream, WALSIFT_STREAM_ASK_FOR_FACTS) && !stream->asked_again;
    if (UNLIKELY(stream->asked_again)) {
        *out = router->input;
        return WALSIFT_NEED_FACTS;
    }
    if (status == WALSIFT_OK && router != stream->router) {
        uint32_t flags = (*out)->flags;
        matcher_supply(&stream->router->matcher,
                       flags & WALSIFT_FLAG_FETCHED
                           ? (fetched_row){ ROW_FOUND, { router->matcher.filter.supplied } }
                       : flags & WALSIFT_FLAG_OUTDATED ? (fetched_row){ ROW_GONE, { NULL } }
                                                       : (fetched_row){ ROW_UNAVAILABLE, { NULL } });
        router_accept(stream->router, *out, stream->audience);
        *out = NULL;
        return MOVED;
    }
    return status == WALSIFT_AGAIN || (status == WALSIFT_ERR_STALE_FACTS && !router->only) ? MOVED : status;
}

/* The input has ended, well or badly. What the routes have to report comes before the outcome. */
static walsift_status conclude(walsift_stream *stream, walsift_error *error)
{
    if (stream->doubt_until && stream->outcome >= 0) {
        TRY(walsift_stream_review_doubts(stream, true, error));
        return MOVED;
    }
    if (stream->schema.noted && stream->outcome >= 0)
        return give_noted(stream, error);
    if (walsift_stream_flush_idle(stream))
        return MOVED;
    if (stream->outcome < 0)
        return repeat_failure(error, &stream->failure);
    if (!stream_has_flag(stream, WALSIFT_STREAM_OFFLINE) || stream->router->finished)
        return WALSIFT_END;
    walsift_router_finish(stream->filter);
    walsift_router_finish(stream->router);
    return MOVED;
}

static walsift_status from_parser(walsift_stream *stream, walsift_error *error)
{
    const walsift_event *event;
    stream->ahead.next = NULL;
    walsift_status status = walsift_parser_next(stream->parser, &event, error);
    if (status == WALSIFT_OK) {
        assembler_accept(stream->assembler, event);
        return MOVED;
    }
    if (status != WALSIFT_END)
        return status;
    uint32_t unfinished = walsift_assembler_get_counters(stream->assembler)->open_transactions;
    stream->outcome =
        unfinished == 0
            ? WALSIFT_END
            : FAIL_AT(&stream->failure, WALSIFT_ERR_TRUNCATED, NULL, stream->parser->fed_bytes,
                      "the input is cut off: it ends in the middle of %" PRIu32 " streamed transaction%s",
                      unfinished, unfinished == 1 ? "" : "s");
    return MOVED;
}

/* Moves the input on, until an assembled event has `arrived`. */
static walsift_status from_input(walsift_stream *stream, const walsift_event **out, walsift_error *error)
{
    if (!stream->assembler->input)
        return from_parser(stream, error);
    if (stream->assembler->replaying && is_keepalive_due(stream))
        return give_keepalive(stream, out);
    const walsift_event *event;
    walsift_status status = walsift_assembler_next(stream->assembler, &event, error);
    if (status == WALSIFT_OK)
        stream->arrived = (gate_input){ event, has_changes(stream, event) };
    return status == WALSIFT_OK || status == WALSIFT_AGAIN ? MOVED : status;
}

/* While a row waits for values, what follows it goes into the queue. Bad input fails again once that is
 * empty. */
static walsift_status gather(walsift_stream *stream, const walsift_event **out, walsift_error *error)
{
    if (stream->arrived.event) {
        TRY(walsift_queue_add(&stream->queue, stream->arrived, error));
        stream->arrived.event = NULL;
    }
    if (!stream->gathers || stream->parser->finished ||
        walsift_queue_is_full(&stream->queue, stream->fetching_for->matcher.fetched.batch_rows))
        return WALSIFT_NEED_VALUES;
    walsift_status status = from_input(stream, out, error);
    stream->gathers = status >= 0 || status == WALSIFT_ERR_NOMEM;
    return stream->gathers ? status : MOVED;
}

/* Moves one event by one stage. */
static walsift_status step(walsift_stream *stream, const walsift_event **out, walsift_error *error)
{
    walsift_router *router = stream->router;
    if (UNLIKELY(stream->fetching_for))
        return gather(stream, out, error);
    if (!router_is_idle(router))
        return from_router(stream, router, out, error);
    if (!router_is_idle(stream->filter))
        return from_router(stream, stream->filter, out, error);
    if (UNLIKELY(stream->announced))
        return announce(stream, error);
    if (UNLIKELY(stream_exceptions_are_due(stream)))
        return walsift_stream_review_exceptions(stream, error);
    const subqueries *q = &router->matcher.subqueries;
    if (UNLIKELY(subqueries_need_upkeep(q, stream->catalog)) && stream->attached)
        return walsift_stream_keep_subqueries_up(stream, error);
    if (UNLIKELY(stream->held.input))
        return walsift_stream_hold(stream, error);
    if (UNLIKELY(stream->needs_position) && !stream->in_transaction && !stream->sync->input) {
        stream->needs_position = false;
        stream->idle_due |= router->reached > router->progress.delivered;
    }
    if (stream->idle_due && !(stream->sync && (stream->sync->input || stream->sync->active))) {
        stream->idle_due = false;
        stream->made = event_beside(NULL, WALSIFT_EVENT_POSITION);
        stream->made.position = router->reached;
        if (router->open_count == 0)
            router_accept(router, &stream->made, FOR_ALL_ROUTES);
        return MOVED;
    }
    if (walsift_router_wants_replay(router) && !(stream->sync && stream->sync->input))
        return FAIL(error, WALSIFT_ERR_RETRY, "the stream has to start again where a repaired route failed");
    if (q->memory)
        sync_postpone_synced(stream->sync, q->is_restored || !q->count ? q->copying : FOR_ALL_ROUTES);
    if (is_sync_busy(stream))
        return from_sync(stream, out, error);
    if (stream->asked)
        return admit_relation(stream, stream->asked, out);
    if (UNLIKELY(walsift_stream_merge_is_due(stream))) {
        TRY(walsift_stream_merge_cohort(stream, error));
        return MOVED;
    }
    if (stream->ended || stream->outcome != WALSIFT_OK)
        return conclude(stream, error);
    if (UNLIKELY(stream->doubt_until) &&
        (stream->doubts_are_old ||
         (!stream->in_transaction && stream->counters.received >= stream->doubt_until))) {
        TRY(walsift_stream_review_doubts(stream, !stream->doubts_are_old, error));
        stream->doubts_are_old = false;
        return MOVED;
    }
    if (UNLIKELY(stream->schema.noted) && !stream->in_transaction &&
        walsift_schema_log_due_at(&stream->schema) <= stream->counters.received)
        return give_noted(stream, error);
    if (!stream->arrived.event && stream->queue.events)
        stream->arrived = walsift_queue_take(&stream->queue);
    walsift_status status = stream->arrived.event ? MOVED : from_input(stream, out, error);
    if (UNLIKELY(stream->held.is_open) && stream->arrived.event &&
        stream->arrived.event->kind == WALSIFT_EVENT_COMMIT)
        return is_keepalive_due(stream) ? give_keepalive(stream, out)
                                        : walsift_stream_release(stream, out, error);
    return stream->arrived.event ? admit_arrived(stream, out, error) : status;
}

bool walsift_stream_is_empty(const walsift_stream *stream)
{
    /* What the assembler holds after the end is never given. */
    return stream_is_settled(stream) &&
           (stream->ended || !(stream->assembler->input || stream->queue.events || stream->arrived.event)) &&
           !stream->asked && !stream->held.input &&
           !(stream->router->discard_due && stream->router->open_count) && !is_sync_busy(stream);
}

static bool is_clear(const walsift_stream *stream)
{
    const walsift_router *router = stream->router;
    return router_is_idle(router) && walsift_stream_is_empty(stream) && !stream->idle_due && !stream->ended &&
           !stream->repeated && stream->outcome == WALSIFT_OK && !stream->history.check_until &&
           !router->repaired && !stream_separate_filter(stream) && !stream->doubt_until &&
           !stream->schema.noted && !router->joining_count && !stream->queue.open_xid &&
           !stream_has_flag(stream, WALSIFT_STREAM_EXPLAIN) && !router->matcher.subqueries.count &&
           !stream->held.is_open && !stream->needs_position &&
           (!stream->sync ||
            (sync_is_transparent(stream->sync, router->reached) && !router_is_replaying(router)));
}

walsift_status walsift_stream_step(walsift_stream *stream, const walsift_event **out, walsift_error *error)
{
    *out = NULL;
    const route_matcher *matcher = &stream->router->matcher;
    if (UNLIKELY(matcher->has_ranges && !look_ahead_has_room(&stream->ahead, matcher)) &&
        !walsift_look_ahead_reserve(&stream->ahead, matcher))
        return FAIL_NOMEM(error);
    walsift_status status = step(stream, out, error);
    if (stream->sync)
        walsift_stream_update_cap(stream);
    stream->clear = is_clear(stream);
    return status;
}

walsift_status walsift_stream_commit(walsift_stream *stream, const walsift_event *commit,
                                     const walsift_event **out, walsift_error *error)
{
    *out = NULL;
    note_finished(stream, commit, parser_change_count(stream->parser) > 0);
    walsift_status status = walsift_router_end_transaction(stream->router, commit, out, error);
    if (UNLIKELY(status < 0))
        router_accept(stream->router, commit, FOR_ALL_ROUTES);
    stream->clear = router_is_idle(stream->router) && !stream->ended;
    return status == WALSIFT_AGAIN ? MOVED : status;
}
