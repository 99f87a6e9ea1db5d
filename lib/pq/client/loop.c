/* The step that takes an event without blocking, and what follows when the connection is lost or closed. */
#include "pq/client/binary_mode.h"
#include "pq/client/client.h"
#include "pq/connection/frames.h"

enum {
    /* Bounds one call while everything that arrives is filtered out. */
    READS_PER_TURN = 64,
    PROBE_STEP_MS = 20,
    LONGEST_KEEPALIVE_MS = 500,
    BUSY_KEEPALIVE_MS = 100,
    BEHIND_AFTER_MS = 1000,
    /* A connection that lasted this long, or moved the slot, was no failed attempt. */
    STABLE_MS = 1000
};

/* Not a status of the API: go round again. */
#define CONTINUE INT32_MAX

static bool may_pass(walsift_status failure)
{
    return failure == WALSIFT_ERR_RETRY || failure == WALSIFT_ERR_NOMEM;
}

/* Closes the connections, and keeps `cause` until the stream has given what it holds. */
static walsift_status lose(walsift_client *client, const walsift_error *cause)
{
    const startup *s = &client->startup;
    if (client->loop.phase == PHASE_STREAMING &&
        (clock_now() - s->started_at >= STABLE_MS || client->feedback.confirmed > s->source.slot_position))
        client->backoff = (backoff){ 0 };
    walsift_startup_close(&client->startup, cause->status < 0 && !may_pass(cause->status));
    walsift_catalog_connection_close(&client->catalog);
    walsift_poll_reset(&client->poll);
    if (client->copier)
        walsift_copier_stop(client->copier);
    client->loop.failure = *cause;
    client->loop.phase = PHASE_LOST;
    return CONTINUE;
}

/* Drops what the stream holds of a connection, which is lost for `cause` unless it is lost already. */
static walsift_status start_over(walsift_client *client, const walsift_error *cause, walsift_error *error)
{
    const walsift_error *failure = &client->loop.failure;
    if (client->loop.phase == PHASE_OVER)
        return failure->status < 0 ? repeat_failure(error, failure) : failure->status;
    if (client->loop.phase != PHASE_LOST)
        lose(client, cause);
    walsift_stream_reset(client->context.stream);
    walsift_catalog_connection_reset(&client->catalog);
    walsift_objects_reset(&client->objects);
    client->loop.phase = may_pass(failure->status) ? PHASE_WAITING : PHASE_OVER;
    bool has_worked = client->startup.starts > 0 || (client->copier && client->copier->has_copied);
    if (client->loop.phase == PHASE_OVER ||
        walsift_backoff_schedule(&client->backoff, &client->context, failure, has_worked))
        return CONTINUE;
    return repeat_failure(error, failure);
}

/* Does what falls due with time. Of the stream it uses only what any thread may. */
static void keep_alive(walsift_client *client, instant now)
{
    walsift_error cause;
    if (walsift_startup_tend(&client->startup, &cause) != WALSIFT_OK ||
        walsift_catch_up_tend(&client->catch_up, now, &cause) != WALSIFT_OK)
        lose(client, &cause);
    if (client->catch_up.state != CATCH_UP_OFF)
        walsift_feedback_note_confirmed(&client->feedback, client->catch_up.keeper.confirmed);
    if (!context_is_replicating(&client->context))
        return;
    walsift_feedback_tend(&client->feedback, now);
    bool behind = client->loop.lags || (now - client->feedback.dry_at >= BEHIND_AFTER_MS &&
                                        now - client->startup.started_at >= BEHIND_AFTER_MS);
    if (walsift_catalog_connection_tend(&client->catalog, now, behind, &cause) != WALSIFT_OK)
        lose(client, &cause);
}

static void tend(walsift_client *client, instant now)
{
    walsift_stream_set_time(client->context.stream, usage_server_time(&client->usage, now),
                            !client->loop.waiting || client->loop.more ||
                                client->catch_up.state == CATCH_UP_READING);
    client->loop.lags = (client->context.options.flags & WALSIFT_CLIENT_CATCH_UP) &&
                        context_has_walsender(&client->context) &&
                        walsift_stream_get_counters(client->context.stream)->send_delay_microseconds >=
                            (int64_t)BEHIND_AFTER_MS * 1000;
    walsift_feedback_note_received(&client->feedback);
    if (context_is_replicating(&client->context))
        client->loop.more |= walsift_feedback_flush_idle(&client->feedback, now);
    keep_alive(client, now);
}

static walsift_status take_keepalive(walsift_client *client, const walsift_event *keepalive,
                                     unsigned *reads_left)
{
    if (keepalive->lsn) {
        walsift_feedback_take_keepalive(&client->feedback, keepalive);
        return client->context.stream_flags & WALSIFT_STREAM_KEEPALIVES ? WALSIFT_OK : CONTINUE;
    }
    /* The stream's own keepalives come during long work, and count against the turn. */
    tend(client, clock_now());
    client->loop.more = *reads_left == 0;
    *reads_left -= *reads_left > 0;
    return client->loop.more ? WALSIFT_AGAIN : CONTINUE;
}

/* The poll and the copier work beside the stream, on connections of their own. */
static bool sides_can_work(const walsift_client *client)
{
    return (client->loop.phase == PHASE_STARTING || context_is_replicating(&client->context)) &&
           !catalog_connection_is_awaited(&client->catalog) &&
           !walsift_stream_fetch_is_due(client->context.stream) &&
           (!client->copier || walsift_sync_is_ready(client->copier->sync));
}

static bool is_copying(const walsift_client *client)
{
    return client->copier && client->copier->state != COPIER_IDLE;
}

static instant next_round(const walsift_client *client)
{
    return client->copier ? walsift_copier_due_at(client->copier) : NEVER;
}

/* A poll goes before a round, so that tables that join together share one. */
static walsift_status step_sides(walsift_client *client, walsift_error *error)
{
    if (is_copying(client))
        return walsift_copier_step(client->copier, &client->loop.more, error);
    if (client->poll.state != POLL_IDLE)
        return walsift_poll_step(&client->poll, client->loop.ended, error);
    if (!context_is_replicating(&client->context))
        return WALSIFT_AGAIN;
    bool had_fresh_facts = client->poll.has_fresh_facts;
    TRY(walsift_poll_check_specs(&client->poll, error));
    /* The stream may have a route's failure to give. */
    if (had_fresh_facts)
        return WALSIFT_OK;
    if (!client->loop.ended)
        TRY(walsift_poll_check_sender(&client->poll, client->feedback.confirmed, error));
    instant now = clock_now();
    if (now < walsift_poll_due_at(&client->poll, client->loop.ended))
        return now >= next_round(client) ? walsift_copier_step(client->copier, &client->loop.more, error)
                                         : WALSIFT_AGAIN;
    /* Polls also find tables that never come in the stream. */
    return walsift_catalog_connection_request_drops(&client->catalog)
               ? WALSIFT_OK
               : walsift_poll_step(&client->poll, client->loop.ended, error);
}

/* Their turn is one pass over their connections. It comes again when the stream pauses, or in a moment. */
static bool sides_move(walsift_client *client)
{
    walsift_error cause;
    walsift_status status = step_sides(client, &cause);
    if (status == WALSIFT_ERR_TIMEOUT && client->loop.phase == PHASE_STREAMING)
        cause.status = WALSIFT_ERR_RETRY;
    if (status < 0)
        lose(client, &cause);
    client->loop.is_sides_turn = status != WALSIFT_AGAIN;
    return client->loop.is_sides_turn;
}

static walsift_status start(walsift_client *client)
{
    walsift_error cause;
    startup_step before = client->startup.step;
    client->loop.phase = PHASE_STARTING;
    walsift_status status = walsift_startup_run(&client->startup, &cause);
    if (status < 0)
        return lose(client, &cause);
    if (status == WALSIFT_OK) {
        walsift_intake_reset(&client->intake);
        recoder_start_connection(&client->recoder);
        client->loop.phase = PHASE_STREAMING;
        /* This connection may have to read up to the end again. */
        client->loop.ended = false;
    }
    /* The copier may have been waiting for this step. */
    client->loop.more |= client->startup.step != before;
    return status == WALSIFT_OK || client->notices.count > 0 ? CONTINUE : status;
}

static bool is_reading(const walsift_client *client)
{
    return !catalog_connection_is_awaited(&client->catalog) &&
           !(client->loop.ended && context_is_replicating(&client->context));
}

/* Binary values hold text where only the server could find it, so they end here too. */
static void convert_from_now_on(walsift_client *client, walsift_error *cause)
{
    const walsift_database_facts *database = walsift_catalog_get_database(client->context.catalog);
    if (strcmp(cause->sqlstate, "22P05") != 0 || client->recoder.is_on ||
        !walsift_recoder_start(&client->recoder, database->encoding))
        return;
    client->context.options.flags &= ~(uint32_t)WALSIFT_CLIENT_BINARY;
    client->server.needs_conversion = true;
    (void)FAIL_SQL(cause, WALSIFT_ERR_RETRY, "22P05", "%.*s, so the client converts the text from here on",
                   (int)strcspn(cause->message, ";"), cause->message);
}

/* A client that is slower than its walsender would gain nothing, and a copy would have to start over. */
static bool should_catch_up(walsift_client *client)
{
    const walsift_stream_counters *counters = walsift_stream_get_counters(client->context.stream);
    return walsift_catch_up_is_due(&client->catch_up, counters->received) &&
           counters->open_transactions == 0 && clock_now() - client->feedback.dry_at < BEHIND_AFTER_MS &&
           !is_copying(client) && !walsift_stream_fetch_is_due(client->context.stream) &&
           context_has_walsender(&client->context);
}

/* A connection that has streamed cannot do so again, so catching up takes a new one. */
static walsift_status take_messages(walsift_client *client, unsigned *reads_left, walsift_error *cause)
{
    bool leaves = should_catch_up(client);
    if (leaves && !client->intake.in_transaction) {
        walsift_feedback_send(&client->feedback, false);
        return FAIL(cause, WALSIFT_ERR_RETRY, "the stream has fallen behind, and is to catch up");
    }
    walsift_status status =
        walsift_intake_next(&client->intake, &client->feedback, &client->recoder, leaves, reads_left, cause);
    if (status < 0)
        convert_from_now_on(client, cause);
    return status;
}

static walsift_status take_ranges(walsift_client *client, unsigned *reads_left, walsift_error *cause)
{
    if (*reads_left == 0)
        return WALSIFT_AGAIN;
    frames_clear(&client->intake.frames);
    walsift_status status = walsift_catch_up_next(&client->catch_up, &client->intake.frames, cause);
    *reads_left -= status == WALSIFT_OK;
    if (status != WALSIFT_END)
        return status;
    TRY(walsift_startup_stream_from(&client->startup, client->catch_up.given, cause));
    client->loop.phase = PHASE_STARTING;
    return CONTINUE;
}

/* The stream has nothing to give. */
static walsift_status supply(walsift_client *client, unsigned *reads_left, walsift_error *error)
{
    client_phase phase = client->loop.phase;
    if (client->loop.is_sides_turn && sides_can_work(client) && sides_move(client))
        return CONTINUE;
    if (phase >= PHASE_LOST)
        return start_over(client, &client->loop.failure, error);
    if (phase != PHASE_STREAMING)
        return phase == PHASE_WAITING && clock_now() < client->backoff.connect_at ? WALSIFT_AGAIN
                                                                                  : start(client);
    if (!is_reading(client))
        return WALSIFT_AGAIN;
    walsift_error cause;
    walsift_status status = client->startup.step == STARTUP_CATCHING_UP
                                ? take_ranges(client, reads_left, &cause)
                                : take_messages(client, reads_left, &cause);
    if (status == CONTINUE)
        return status;
    /* Waiting for more changes would make the batch larger, but hold up those that have come. */
    if (status == WALSIFT_AGAIN && *reads_left > 0 && walsift_stream_fetch_is_due(client->context.stream)) {
        walsift_catalog_connection_request_values(&client->catalog);
        return CONTINUE;
    }
    if (status != WALSIFT_OK) {
        client->loop.more |= *reads_left == 0;
        return status < 0 ? lose(client, &cause) : status;
    }
    TRY(walsift_stream_feed(client->context.stream, client->intake.frames.data, client->intake.frames.size,
                            error));
    return CONTINUE;
}

/* The stream cannot go on without the answer, so it starts over if there is none. */
static walsift_status await_catalog(walsift_client *client, walsift_error *error)
{
    if (client->loop.phase >= PHASE_LOST)
        return start_over(client, &client->loop.failure, error);
    walsift_error cause;
    walsift_status status = walsift_catalog_connection_answer(&client->catalog, &cause);
    if (status < 0 && status != WALSIFT_ERR_NOMEM && client->catalog.request.aborts) {
        walsift_startup_omit_streaming(&client->startup);
        walsift_error_prefix(&cause, "the next connection goes without streaming: ");
        cause.status = WALSIFT_ERR_RETRY;
    }
    return status < 0 ? start_over(client, &cause, error) : status == WALSIFT_OK ? CONTINUE : status;
}

/* At the end the slot must exist, what is acknowledged needs a connection, and every copy has to finish. */
static bool may_end(walsift_client *client)
{
    client->loop.ended = true;
    bool has_polled = walsift_poll_due_at(&client->poll, true) == NEVER &&
                      !(client->poll.after_end && client->poll.state != POLL_IDLE);
    if (client->copier)
        return walsift_copier_conclude(client->copier) && has_polled &&
               context_is_replicating(&client->context);
    return client->loop.phase >= PHASE_STREAMING && (has_polled || !context_is_replicating(&client->context));
}

/* A definition that is held back comes again on the next connection. */
static walsift_status check_binary_types(walsift_client *client, const walsift_relation *relation,
                                         walsift_error *error)
{
    walsift_error cause;
    return walsift_binary_check_relation(&client->context, relation, &cause) == WALSIFT_OK
               ? WALSIFT_OK
               : start_over(client, &cause, error);
}

static walsift_status step(walsift_client *client, unsigned *reads_left, const walsift_event **out,
                           walsift_error *error)
{
    if (client->notices.list && (*out = walsift_notice_queue_next(&client->notices)) != NULL)
        return WALSIFT_OK;
    if (catalog_connection_is_awaited(&client->catalog))
        return await_catalog(client, error);
    walsift_error cause;
    walsift_status status = walsift_stream_next(client->context.stream, out, &cause);
    if (status == WALSIFT_OK && UNLIKELY(binary_must_print(&client->context)) &&
        ((*out)->kind == WALSIFT_EVENT_RELATION || (*out)->kind == WALSIFT_EVENT_COPY_START))
        return check_binary_types(client, (*out)->relation, error);
    if (status == WALSIFT_OK)
        return (*out)->kind == WALSIFT_EVENT_KEEPALIVE ? take_keepalive(client, *out, reads_left) : status;
    /* A stream that had ended goes on to the cut of a lookup. */
    client->loop.ended &= status != WALSIFT_AGAIN;
    if (status == WALSIFT_AGAIN || (status == WALSIFT_END && !may_end(client)))
        return supply(client, reads_left, error);
    if (status == WALSIFT_NEED_FACTS) {
        TRY(walsift_catalog_connection_request_facts(&client->catalog, *out, error));
        return CONTINUE;
    }
    if (status == WALSIFT_NEED_VALUES) {
        walsift_catalog_connection_request_values(&client->catalog);
        return CONTINUE;
    }
    if (status == WALSIFT_NEED_ABORTS) {
        walsift_catalog_connection_request_aborts(&client->catalog);
        return CONTINUE;
    }
    if (status == WALSIFT_ERR_RETRY && walsift_stream_router(client->context.stream)) {
        walsift_error_set(&cause, status, "a repaired route needs the changes that it missed");
        return start_over(client, &cause, error);
    }
    if (status == WALSIFT_ERR_RESYNC)
        return start_over(client, &cause, error);
    return status < 0 ? repeat_failure(error, &cause) : status;
}

walsift_status walsift_loop_next(walsift_client *client, const walsift_event **out, walsift_error *error)
{
    loop_state *loop = &client->loop;
    walsift_wait_end(&client->wait);
    loop->more = false;
    unsigned reads_left = READS_PER_TURN;
    walsift_status status;
    do
        status = step(client, &reads_left, out, error);
    while (status == CONTINUE);
    loop->waiting = status == WALSIFT_AGAIN;
    /* A caller can take long over each event, and those that have arrived can be many. */
    instant now = clock_now();
    if (now != loop->tended_at || status != WALSIFT_OK) {
        loop->tended_at = now;
        loop->is_sides_turn = true;
        tend(client, now);
    }
    if (status != WALSIFT_OK)
        *out = NULL;
    return status;
}

walsift_status walsift_client_next(walsift_client *client, const walsift_event **out, walsift_error *error)
{
    pthread_mutex_lock(&client->lock);
    walsift_status status = walsift_loop_next(client, out, error);
    pthread_mutex_unlock(&client->lock);
    return status;
}

static void watch_sides(const walsift_client *client, wait_list *list)
{
    if (client->copier)
        walsift_copier_watch(client->copier, list);
    if (client->poll.state != POLL_IDLE)
        walsift_session_watch(&client->poll.session, list);
    else if (!is_copying(client) && context_is_replicating(&client->context))
        list->deadline =
            earlier(list->deadline,
                    earlier(walsift_poll_due_at(&client->poll, client->loop.ended), next_round(client)));
}

void walsift_loop_watch(const walsift_client *client, wait_list *list)
{
    const session *s = &client->replication;
    if (s->state == SESSION_COPYING)
        list->deadline = walsift_feedback_deadline(&client->feedback, is_reading(client));
    else if (client->loop.phase == PHASE_WAITING)
        list->deadline = client->backoff.connect_at;
    else
        list->deadline = startup_due_at(&client->startup);
    if (client->startup.step == STARTUP_CATCHING_UP)
        walsift_catch_up_watch(&client->catch_up, is_reading(client), list);
    else if (s->state != SESSION_CLOSED && s->state != SESSION_IDLE && is_reading(client))
        walsift_session_watch(s, list);
    walsift_catalog_connection_watch(&client->catalog, list);
    if (sides_can_work(client))
        watch_sides(client, list);
    if (!client->loop.waiting || client->loop.more || client->loop.phase >= PHASE_LOST ||
        client->notices.count > client->notices.first_is_given)
        list->deadline = 0;
}

uint32_t walsift_loop_pause(const walsift_client *client)
{
    return context_is_replicating(&client->context) && is_reading(client) ? client->intake.pacing.pause_us
                                                                          : 0;
}

int32_t walsift_client_keepalive(walsift_client *client)
{
    /* Whoever holds the lock keeps the connection alive, but may leave it at any moment. */
    if (pthread_mutex_trylock(&client->lock) != 0)
        return BUSY_KEEPALIVE_MS;
    instant now = clock_now();
    keep_alive(client, now);
    client->loop.waiting = false;
    instant next =
        now + (client->catalog.task == CATALOG_PROBING || client->catch_up.keeper.state != KEEPER_IDLE
                   ? PROBE_STEP_MS
                   : LONGEST_KEEPALIVE_MS);
    if (context_has_walsender(&client->context))
        next = earlier(walsift_feedback_deadline(&client->feedback, false), next);
    next = earlier(startup_due_at(&client->startup), next);
    pthread_mutex_unlock(&client->lock);
    return clock_until(next) > 0 ? clock_until(next) : 1;
}

/* A walsender takes a position at once, where moving the slot by SQL would read the WAL up to it. */
static walsift_status confirm_after_catch_up(walsift_client *client, instant deadline, walsift_error *error)
{
    session *s = &client->replication;
    walsift_error cause;
    walsift_status status = WALSIFT_OK;
    walsift_catch_up_stop(&client->catch_up);
    if (client->startup.step == STARTUP_CATCHING_UP) {
        walsift_session_set_deadline(s, deadline);
        status = walsift_session_finish(s, &cause);
    }
    if (status == WALSIFT_OK && client->startup.step == STARTUP_CATCHING_UP)
        status = walsift_startup_stream_from(&client->startup, client->catch_up.given, &cause);
    while (status >= 0 && (status = walsift_startup_run(&client->startup, &cause)) == WALSIFT_AGAIN) {
        if (!walsift_session_block(s, deadline))
            status =
                FAIL(&cause, WALSIFT_ERR_TIMEOUT, "the server did not answer the last confirmation in time");
    }
    return status == WALSIFT_OK ? walsift_intake_end(&client->feedback, deadline, error)
                                : repeat_failure(error, &cause);
}

walsift_status walsift_client_close(walsift_client *client, int32_t timeout_ms, walsift_error *error)
{
    walsift_stream *stream = client->context.stream;
    walsift_status status = WALSIFT_OK;
    pthread_mutex_lock(&client->lock);
    instant deadline = timeout_ms < 0 ? NEVER : clock_now() + timeout_ms;
    if (context_has_walsender(&client->context))
        status = walsift_intake_end(&client->feedback, deadline, error);
    else if (context_is_replicating(&client->context))
        status = confirm_after_catch_up(client, deadline, error);
    else if (client->startup.starts > 0 && walsift_stream_position(stream) > client->feedback.confirmed)
        status = FAIL_SQL(error, WALSIFT_ERR_RETRY, "08003",
                          "there is no connection to confirm the last changes on, so they will come again");
    lose(client, &(walsift_error){ .status = WALSIFT_END });
    if (stream)
        start_over(client, &client->loop.failure, NULL);
    pthread_mutex_unlock(&client->lock);
    return status;
}
