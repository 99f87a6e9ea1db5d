/* The consumer's loop: which events go into a batch, and when that ends. */
#include "pq/consumer/consumer.h"

#include <stdio.h>

enum {
    /* A commit costs a store far more than this wait for the next transaction. */
    PAUSE_MS = 2,
    LARGE_TRANSACTION_BYTES = 1 << 20,
    ROW_OVERHEAD_BYTES = 32,
    /* A commit takes time for each table, so batches of one length would make a copy of many quadratic. */
    COPY_BATCH_IN_COMMITS = 40,
    MANY_TABLES = 64,
    LONGEST_COPY_BATCH_MS = 30000
};

/* Not a status of the API: go round again. */
#define CONTINUE INT32_MAX

static bool has_flag(const walsift_consumer *c, uint32_t flags)
{
    return (c->flags & flags) != 0;
}

static walsift_status give_own(walsift_consumer *c, uint32_t kind, const walsift_event *event)
{
    c->steps.step = (walsift_step){ .struct_size = sizeof(walsift_step), .kind = kind, .event = event };
    return WALSIFT_OK;
}

static void end_batch(walsift_consumer *c)
{
    c->began_at = 0;
    c->has_commit = false;
    c->bytes = c->position = c->earlier_position = 0;
}

/* Commits that wait for this consumer cannot also wait for the end of a copy. */
static bool covers_whole_copies(const walsift_consumer *c)
{
    return !c->sync || !has_flag(c, WALSIFT_CONSUMER_WHOLE_COPIES) ||
           walsift_sync_get_counters(c->sync)->copies_unsaved == 0 ||
           (walsift_stream_get_source(c->stream)->flags & WALSIFT_SOURCE_SYNCHRONOUS);
}

/* Whether the store has exactly what a checkpoint would say. */
static bool can_commit(const walsift_consumer *c)
{
    bool is_events = has_flag(c, WALSIFT_CONSUMER_EVENTS);
    if (!c->began_at)
        return false;
    if (has_flag(c, WALSIFT_CONSUMER_NO_CHECKPOINTS))
        return c->position && (is_events || c->transaction != PASSING);
    if (!walsift_stream_get_source(c->stream) ||
        (c->transaction == PASSING && !(is_events && c->state && c->outcome != WALSIFT_OK)))
        return false;
    bool is_settled = c->transaction != BETWEEN_TRANSACTIONS
                          ? !c->is_replaying
                          : c->had_position || !c->sync || walsift_sync_is_ready(c->sync);
    return is_settled && covers_whole_copies(c);
}

static walsift_status give_commit(walsift_consumer *c, walsift_error *error)
{
    walsift_bytes checkpoint = { 0 };
    c->commit_began_at = clock_now();
    if (!c->state && !has_flag(c, WALSIFT_CONSUMER_NO_CHECKPOINTS))
        TRY(walsift_stream_checkpoint(c->stream, &checkpoint, error));
    give_own(c, WALSIFT_STEP_COMMIT, NULL);
    c->steps.step.checkpoint = checkpoint;
    c->steps.step.position = c->position;
    end_batch(c);
    return WALSIFT_OK;
}

static walsift_status hand_on(walsift_consumer *c, const walsift_event *event)
{
    if (!c->began_at && event->kind != WALSIFT_EVENT_KEEPALIVE)
        c->began_at = clock_now();
    const walsift_value *values = event->new_values ? event->new_values : event->old_values;
    for (uint32_t i = 0; values && i < event->relation->column_count; i++)
        c->bytes += values[i].size;
    c->bytes += ROW_OVERHEAD_BYTES;
    c->had_position = event->position != 0;
    c->has_commit |= event->position && event->kind != WALSIFT_EVENT_POSITION;
    c->position = event->position ? event->position : c->position;
    c->is_replaying = event->kind == WALSIFT_EVENT_COPY_END ||
                      (c->is_replaying && !event->position && !(event->flags & WALSIFT_FLAG_COPIED));
    walsift_steps_push(&c->steps, event);
    return CONTINUE;
}

static walsift_status take_notice(walsift_consumer *c, const walsift_event *notice)
{
    if (has_flag(c, WALSIFT_CONSUMER_NOTICES))
        return give_own(c, WALSIFT_STEP_EVENT, notice);
    fprintf(stderr, "walsift: %.*s\n", (int)notice->content.size, notice->content.data);
    return CONTINUE;
}

static walsift_status take_discard(walsift_consumer *c, const walsift_event *discard, walsift_error *error)
{
    transaction_state was = c->transaction;
    /* With a router, the other routes' transaction may go on. */
    bool goes_on = discard->route_count == 1 && walsift_route_get_state(discard->routes[0])->failure;
    c->transaction = goes_on ? was : BETWEEN_TRANSACTIONS;
    walsift_event_spool_clear(c->spool);
    if (was == SPOOLING)
        return CONTINUE;
    if (has_flag(c, WALSIFT_CONSUMER_EVENTS))
        return hand_on(c, discard);
    walsift_steps_reset(&c->steps);
    end_batch(c);
    if (c->state)
        TRY(walsift_state_roll_back(c->state, error));
    return give_own(c, WALSIFT_STEP_ROLL_BACK, NULL);
}

static walsift_status take(walsift_consumer *c, const walsift_event *event, walsift_error *error)
{
    if (UNLIKELY(event->kind == WALSIFT_EVENT_NOTICE))
        return take_notice(c, event);
    if (UNLIKELY(event->kind == WALSIFT_EVENT_DISCARD))
        return take_discard(c, event, error);
    if (event->kind == WALSIFT_EVENT_BEGIN || event->kind == WALSIFT_EVENT_BEGIN_PREPARE)
        c->transaction = has_flag(c, WALSIFT_CONSUMER_WHOLE_TRANSACTIONS) ||
                                 (c->began_at && !has_flag(c, WALSIFT_CONSUMER_EVENTS))
                             ? SPOOLING
                             : PASSING;
    bool spools = c->transaction == SPOOLING;
    if (spools)
        TRY(walsift_event_spool_add(c->spool, event, error));
    /* A position also ends the transaction of a route that failed as its only recipient. */
    if (event->kind == WALSIFT_EVENT_COMMIT || event->kind == WALSIFT_EVENT_PREPARE || event->position) {
        c->is_draining = spools;
        c->transaction = BETWEEN_TRANSACTIONS;
    }
    return spools ? CONTINUE : hand_on(c, event);
}

static walsift_status drain(walsift_consumer *c, walsift_error *error)
{
    const walsift_event *event;
    walsift_status status = walsift_event_spool_next(c->spool, &event, error);
    c->is_draining = status != WALSIFT_AGAIN;
    return status == WALSIFT_OK ? hand_on(c, event) : status == WALSIFT_AGAIN ? CONTINUE : status;
}

static bool is_copying(const walsift_consumer *c)
{
    return c->sync && walsift_sync_get_counters(c->sync)->tables_pending > 0;
}

static instant batch_end(const walsift_consumer *c)
{
    instant stretched = earlier(c->commit_ms * COPY_BATCH_IN_COMMITS, LONGEST_COPY_BATCH_MS);
    bool copies_many = c->sync && walsift_sync_get_counters(c->sync)->tables_pending > MANY_TABLES;
    return c->began_at + (c->stretches && stretched > c->batch_ms && copies_many ? stretched : c->batch_ms);
}

/* A copy pauses whenever its server is slower, and nobody waits for its commits. */
static int32_t time_to_commit(const walsift_consumer *c)
{
    bool may_wait =
        !c->position || (!c->has_commit && batch_end(c) > c->began_at + c->batch_ms &&
                         !(walsift_stream_get_source(c->stream)->flags & WALSIFT_SOURCE_SYNCHRONOUS));
    if (may_wait && is_copying(c))
        return clock_until(batch_end(c));
    return has_flag(c, WALSIFT_CONSUMER_EVENTS) ? 0 : PAUSE_MS;
}

static walsift_status wait_for_event(walsift_consumer *c, int32_t timeout_ms, walsift_error *error)
{
    walsift_status status = walsift_client_wait(c->client, 0, &c->taken, &c->failure);
    if (status == WALSIFT_AGAIN) {
        int32_t pause_ms = can_commit(c) ? time_to_commit(c) : -1;
        bool commits = pause_ms >= 0 && (timeout_ms < 0 || pause_ms <= timeout_ms || timeout_ms <= PAUSE_MS);
        int32_t wait_ms = commits && (timeout_ms < 0 || pause_ms < timeout_ms) ? pause_ms : timeout_ms;
        /* The stream can come to rest without an event, and a batch that could not end then can. */
        bool looks_again = c->began_at && pause_ms < 0 && (wait_ms < 0 || wait_ms > (int32_t)c->batch_ms);
        if (wait_ms != 0)
            status = walsift_client_wait(c->client, looks_again ? (int32_t)c->batch_ms : wait_ms, &c->taken,
                                         &c->failure);
        if (status == WALSIFT_AGAIN && commits && can_commit(c) &&
            (pause_ms <= PAUSE_MS || time_to_commit(c) == 0))
            return give_commit(c, error);
        if (status == WALSIFT_AGAIN)
            return timeout_ms < 0 ? CONTINUE : status;
    }
    c->outcome = status;
    return CONTINUE;
}

static bool is_batch_full(const walsift_consumer *c)
{
    return c->bytes >= c->batch_bytes || clock_now() >= batch_end(c);
}

static walsift_status step(walsift_consumer *c, int32_t timeout_ms, walsift_error *error)
{
    walsift_status status = walsift_steps_next(&c->steps, error);
    if (status != WALSIFT_AGAIN)
        return status;
    c->earlier_position = c->position;
    if (c->is_draining)
        return drain(c, error);
    if (c->taken) {
        status = take(c, c->taken, error);
        c->taken = status < 0 ? c->taken : NULL;
        return status;
    }
    bool is_large = c->transaction == SPOOLING && !has_flag(c, WALSIFT_CONSUMER_WHOLE_TRANSACTIONS) &&
                    walsift_event_spool_size(c->spool) > LARGE_TRANSACTION_BYTES;
    if (c->began_at && (c->transaction != PASSING || c->outcome != WALSIFT_OK) &&
        (is_large || c->outcome != WALSIFT_OK || is_batch_full(c)) && can_commit(c))
        return give_commit(c, error);
    if (UNLIKELY(c->outcome != WALSIFT_OK)) {
        status = c->outcome;
        c->outcome = WALSIFT_OK;
        return status < 0 ? repeat_failure(error, &c->failure) : status;
    }
    if (UNLIKELY(is_large && !c->began_at)) {
        c->transaction = PASSING;
        c->is_draining = true;
        return CONTINUE;
    }
    return wait_for_event(c, timeout_ms, error);
}

walsift_status walsift_consumer_next(walsift_consumer *c, int32_t timeout_ms, const walsift_step **out,
                                     walsift_error *error)
{
    walsift_status status;
    c->steps.step.kind = 0;
    do
        status = step(c, timeout_ms, error);
    while (status == CONTINUE);
    *out = status == WALSIFT_OK ? &c->steps.step : NULL;
    return status;
}

/* The stream's checkpoint would cover a step that is outside a transaction, or comes from the spool. */
walsift_status walsift_consumer_stop(walsift_consumer *c, const walsift_step **out, walsift_error *error)
{
    *out = NULL;
    c->outcome = WALSIFT_END;
    bool is_apart = has_flag(c, WALSIFT_CONSUMER_NO_CHECKPOINTS)
                        ? has_flag(c, WALSIFT_CONSUMER_EVENTS)
                        : c->transaction == PASSING && !c->is_draining;
    c->position = c->earlier_position;
    if (!is_apart || !can_commit(c))
        return WALSIFT_END;
    TRY(give_commit(c, error));
    *out = &c->steps.step;
    return WALSIFT_OK;
}

walsift_status walsift_consumer_commit(walsift_consumer *c, walsift_error *error)
{
    const walsift_step *last = &c->steps.step;
    if (last->kind != WALSIFT_STEP_COMMIT)
        return FAIL(error, WALSIFT_ERR_USAGE, "only a Commit step can be committed");
    if (c->state)
        TRY(walsift_state_commit(c->state, c->stream, error));
    c->commit_ms = clock_now() - c->commit_began_at;
    return last->position ? walsift_client_ack(c->client, last->position, error) : WALSIFT_OK;
}
