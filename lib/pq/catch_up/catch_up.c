#include "pq/catch_up/catch_up.h"

#include "pq/connection/frames.h"

#include <inttypes.h>

enum {
    /* A backlog is worth a word, or a new connection, from these parts of the largest range on. */
    MENTIONED_BACKLOG_PART = 4,
    RECONNECTING_BACKLOG_PART = 8,
    /* Where a range's messages are less than this part of its WAL, a walsender is as fast. */
    LEAST_MESSAGE_PART = 50,
    KEEPALIVE_PAYLOAD_BYTES = 18,
    TEND_INTERVAL_MS = 500,
    LONGEST_HOLD_MS = 60000
};

static uint64_t most_range(const catch_up *c)
{
    return c->context->options.catch_up_range_bytes;
}

static uint64_t least_range(const catch_up *c)
{
    return catch_up_least_range(c->context);
}

/* The WAL from one position up to another, or to the stream's end. */
static uint64_t backlog(const catch_up *c, walsift_lsn from, walsift_lsn to)
{
    to = c->context->end_lsn && c->context->end_lsn < to ? c->context->end_lsn : to;
    return to > from ? to - from : 0;
}

static const char *find_obstacle(const client_context *context)
{
    if (context->stream_flags & WALSIFT_STREAM_TWO_PHASE)
        return "a copy of a slot does not decode prepared transactions";
    if (context->options.slot_flags & WALSIFT_SLOT_TEMPORARY)
        return "a temporary slot lasts only as long as its connection";
    if (context->server->is_synchronous)
        return "commits wait for this client, which they can do only while it streams";
    return context->server->needs_conversion ? "the server cannot convert some text" : NULL;
}

static bool is_wanted(catch_up *c, uint64_t bytes)
{
    const client_context *context = c->context;
    if (context->options.flags & WALSIFT_CLIENT_CATCH_UP)
        return true;
    if (!c->was_mentioned && bytes >= most_range(c) / MENTIONED_BACKLOG_PART && !find_obstacle(context)) {
        c->was_mentioned = true;
        walsift_notify(context->notices, "",
                       "slot \"%s\" is %" PRIu64 " MB behind; --catch-up would read that faster",
                       context->options.slot, megabytes(bytes));
    }
    return false;
}

bool walsift_catch_up_start(catch_up *c, walsift_lsn start, walsift_lsn slot_position)
{
    const client_context *context = c->context;
    start = start > slot_position ? start : slot_position;
    uint64_t bytes = backlog(c, start, context->usage->flushed);
    if (!is_wanted(c, bytes) ||
        (c->resume_at && walsift_stream_get_counters(context->stream)->received < c->resume_at))
        return false;
    const char *obstacle = find_obstacle(context);
    if (obstacle && bytes >= least_range(c))
        walsift_notify(context->notices, "", "streaming, and not catching up through SQL: %s", obstacle);
    if (obstacle)
        return false;
    walsift_keeper_start(&c->keeper, context, slot_position);
    c->state = CATCH_UP_DECIDING;
    c->given = c->assigned = start;
    c->stop_at = c->resume_at = c->expansion = 0;
    c->held_ms = 0;
    return true;
}

/* Connecting again and deciding take time too, so this asks for more than a start does. */
bool walsift_catch_up_is_due(catch_up *c, walsift_lsn received)
{
    const client_context *context = c->context;
    uint64_t bytes = backlog(c, received, context->usage->flushed);
    return bytes >= most_range(c) / RECONNECTING_BACKLOG_PART && is_wanted(c, bytes) &&
           received >= c->resume_at && !find_obstacle(context) &&
           !(context->options.flags & WALSIFT_CLIENT_NO_RECONNECT);
}

static range_reader *readers_end(const catch_up *c)
{
    return c->readers ? c->readers + c->context->options.copy_workers : NULL;
}

static void close_readers(catch_up *c)
{
    for (range_reader *r = c->readers; r != readers_end(c); r++)
        walsift_reader_close(r);
    walsift_dealloc(&c->context->endpoint.allocator, c->readers);
    c->readers = NULL;
}

void walsift_catch_up_stop(catch_up *c)
{
    close_readers(c);
    c->keeper = (slot_keeper){ 0 };
    c->state = CATCH_UP_OFF;
}

/* The earliest hindrance counts. Ranges past it are given up. */
static void hinder(catch_up *c, walsift_lsn position, const walsift_error *cause)
{
    if (c->stop_at && c->stop_at <= position)
        return;
    c->stop_at = position;
    c->hindrance = *cause;
    c->resume_at =
        c->context->usage->flushed > c->keeper.readable ? c->context->usage->flushed : c->keeper.readable;
    for (range_reader *r = c->readers; r != readers_end(c); r++) {
        if (r->state <= READER_FREE || r->start >= position)
            walsift_reader_close(r);
    }
}

static unsigned count_readers(const catch_up *c, reader_state least)
{
    unsigned count = 0;
    for (const range_reader *r = c->readers; r != readers_end(c); r++)
        count += r->state >= least;
    return count;
}

/* The others can do without a reader that gets no connection or no slot. */
static void give_up_reader(catch_up *c, range_reader *r, const walsift_error *cause)
{
    walsift_lsn start = r->state > READER_FREE ? r->start : 0;
    walsift_reader_close(r);
    if (start || count_readers(c, READER_CONNECTING) == 0)
        hinder(c, start ? start : c->assigned, cause);
}

/*
 * Each range makes the server read again from its restart point, so they are as large as they may be. They
 * end together, so that the last one is not read alone.
 */
static walsift_lsn next_range_end(const catch_up *c)
{
    uint64_t left = c->stop_at ? 0 : backlog(c, c->assigned, c->keeper.readable);
    bool reaches_end = c->context->end_lsn && c->assigned + left >= c->context->end_lsn;
    uint64_t readers = count_readers(c, READER_CONNECTING);
    if (readers == 0 || left == 0 || (left < least_range(c) && !reaches_end))
        return 0;
    uint64_t waiting = readers - count_readers(c, READER_ADVANCING);
    uint64_t ranges = (left - 1) * (c->expansion ? c->expansion : 1) / most_range(c) + 1;
    ranges = ranges <= waiting ? waiting : (ranges + readers - 1) / readers * readers;
    ranges = ranges > left / least_range(c) ? left / least_range(c) : ranges;
    return c->assigned + (ranges > 1 ? (left - 1) / ranges + 1 : left);
}

static void step_readers(catch_up *c)
{
    for (range_reader *r = c->readers; r != readers_end(c); r++) {
        walsift_error cause;
        walsift_status status =
            r->state == READER_OFF ? WALSIFT_AGAIN : walsift_reader_step(r, c->context, &cause);
        walsift_lsn end = status == WALSIFT_OK && r->state == READER_FREE ? next_range_end(c) : 0;
        if (end) {
            status = walsift_reader_assign(r, c->context, c->assigned, end, &cause);
            c->assigned = end;
        }
        if (status < 0)
            give_up_reader(c, r, &cause);
    }
}

static const char *find_obstacle_in_slot(const catch_up *c, uint64_t bytes)
{
    if (!c->keeper.may_advance)
        return "the user may not call pg_replication_slot_advance()";
    if (bytes < least_range(c))
        return "the synchronized standbys have not confirmed the backlog";
    return (c->keeper.confirmed - c->keeper.restart) / MOST_REREAD_RANGES > bytes
               ? "the server would read more WAL again than the backlog has"
               : NULL;
}

static walsift_status decide(catch_up *c, walsift_error *error)
{
    const client_context *context = c->context;
    uint64_t bytes = backlog(c, c->given, c->keeper.readable);
    walsift_error cause;
    c->state = CATCH_UP_FINISHING;
    if (bytes < least_range(c) && backlog(c, c->given, context->usage->flushed) < 2 * least_range(c))
        return WALSIFT_OK;
    c->state = CATCH_UP_READING;
    c->tended_at = clock_now();
    const char *obstacle = find_obstacle_in_slot(c, bytes);
    if (obstacle) {
        (void)FAIL(&cause, WALSIFT_ERR_LIMIT, "%s", obstacle);
        hinder(c, c->given, &cause);
        return WALSIFT_OK;
    }
    c->readers =
        walsift_alloc_zeroed(&context->endpoint.allocator, context->options.copy_workers, sizeof *c->readers);
    if (!c->readers)
        return FAIL_NOMEM(error);
    for (uint32_t i = 0; i < context->options.copy_workers && i < bytes / least_range(c) && !c->stop_at;
         i++) {
        if (walsift_reader_open(&c->readers[i], context, &cause) != WALSIFT_OK)
            give_up_reader(c, &c->readers[i], &cause);
    }
    walsift_notify(context->notices, "", "catching up on %" PRIu64 " MB of WAL through SQL",
                   megabytes(bytes));
    return WALSIFT_OK;
}

static range_reader *current_reader(const catch_up *c)
{
    for (range_reader *r = c->readers; r != readers_end(c); r++) {
        if (r->state > READER_FREE && r->start == c->given)
            return r;
    }
    return NULL;
}

/* A keepalive without a time says where the stream is, but not that it is idle. */
static void end_range(catch_up *c, const range_reader *r, buffer *frames)
{
    char *keepalive = frames_add(frames, KEEPALIVE_PAYLOAD_BYTES);
    if (keepalive) {
        memset(keepalive, 0, KEEPALIVE_PAYLOAD_BYTES);
        *keepalive = 'k';
        store_u64(keepalive + 1, r->end);
    }
    c->given = r->end;
    c->expansion = r->bytes / (r->end - r->start);
    c->held_ms = 0;
    keeper_doubt(&c->keeper);
    if (r->bytes < (r->end - r->start) / LEAST_MESSAGE_PART && r->end - r->start > most_range(c) / 2 &&
        backlog(c, c->assigned, c->keeper.readable) >= least_range(c)) {
        walsift_error cause;
        (void)FAIL(
            &cause, WALSIFT_ERR_LIMIT,
            "this WAL is mostly of other tables, or of one large transaction, so that would not be faster");
        hinder(c, c->assigned, &cause);
    }
}

/* A range that has given nothing yet can be left to the walsender without a new start. */
static walsift_status read_range(catch_up *c, range_reader *r, buffer *frames, walsift_error *error)
{
    walsift_error cause;
    walsift_status status =
        walsift_reader_take(r, usage_server_time(c->context->usage, clock_now()), frames, &cause);
    if (status == WALSIFT_END)
        end_range(c, r, frames);
    if (frames->failed)
        return FAIL_NOMEM(error);
    if (status >= 0)
        return frames->size > 0 ? WALSIFT_OK : WALSIFT_AGAIN;
    bool is_cut_off = r->bytes > 0;
    give_up_reader(c, r, &cause);
    return is_cut_off ? FAIL_SQL(error, WALSIFT_ERR_RETRY, cause.sqlstate,
                                 "a range of the backlog broke off: %s", cause.message)
                      : WALSIFT_END;
}

static void finish(catch_up *c)
{
    char position[WALSIFT_LSN_TEXT_SIZE];
    close_readers(c);
    if (c->stop_at)
        walsift_notify(c->context->notices, c->hindrance.sqlstate,
                       "streaming from %s, and not catching up through SQL: %s",
                       walsift_lsn_format(c->given, position), c->hindrance.message);
    else
        walsift_notify(c->context->notices, "", "caught up; streaming from %s",
                       walsift_lsn_format(c->given, position));
    walsift_keeper_prepare_streaming(&c->keeper);
    keeper_doubt(&c->keeper);
    c->state = CATCH_UP_FINISHING;
}

/* WALSIFT_END when no range is left. */
static walsift_status read_ranges(catch_up *c, buffer *frames, walsift_error *error)
{
    step_readers(c);
    range_reader *r = current_reader(c);
    if (r ? r->state < READER_SENDING : !c->stop_at && count_readers(c, READER_FREE) == 0)
        return WALSIFT_AGAIN;
    walsift_status status = walsift_keeper_verify(&c->keeper, error);
    c->awaits_look = status == WALSIFT_AGAIN;
    TRY(status);
    if (r)
        return read_range(c, r, frames, error);
    /* That look may have shown more WAL. */
    step_readers(c);
    return current_reader(c) ? WALSIFT_AGAIN : WALSIFT_END;
}

walsift_status walsift_catch_up_next(catch_up *c, buffer *frames, walsift_error *error)
{
    TRY(walsift_keeper_tend(&c->keeper, error));
    if (c->state == CATCH_UP_DECIDING) {
        TRY(walsift_keeper_verify(&c->keeper, error));
        TRY(decide(c, error));
    }
    if (c->state == CATCH_UP_READING) {
        walsift_status status = read_ranges(c, frames, error);
        if (status != WALSIFT_END)
            return status;
        finish(c);
    }
    TRY(walsift_keeper_release(&c->keeper, error));
    c->state = CATCH_UP_OFF;
    return WALSIFT_END;
}

/* Until it has sent its range, a reader holds back vacuum, and its slot holds WAL. */
static walsift_status limit_hold(catch_up *c, instant now, walsift_error *error)
{
    if (now - c->tended_at < TEND_INTERVAL_MS)
        return WALSIFT_OK;
    step_readers(c);
    const range_reader *r = current_reader(c);
    c->held_ms = r && r->state >= READER_SENDING ? c->held_ms + now - c->tended_at : 0;
    c->tended_at = now;
    instant timeout_ms = c->context->server->sender_timeout_ms;
    if (c->held_ms < earlier(timeout_ms ? timeout_ms : NEVER, LONGEST_HOLD_MS))
        return WALSIFT_OK;
    (void)FAIL(error, WALSIFT_ERR_RETRY,
               "the reader is too slow to catch up through SQL, which holds back vacuum; it streams instead");
    hinder(c, c->given, error);
    return WALSIFT_ERR_RETRY;
}

walsift_status walsift_catch_up_tend(catch_up *c, instant now, walsift_error *error)
{
    if (c->state == CATCH_UP_READING)
        TRY(limit_hold(c, now, error));
    return c->state == CATCH_UP_OFF ? WALSIFT_OK : walsift_keeper_tend(&c->keeper, error);
}

void walsift_catch_up_watch(const catch_up *c, bool is_reading, wait_list *list)
{
    walsift_keeper_watch(&c->keeper, list);
    const range_reader *current = current_reader(c);
    for (const range_reader *r = c->readers; is_reading && r != readers_end(c); r++) {
        /* Rows that wait for a look at the slot would wake the loop without end. */
        if (r == current && r->state >= READER_SENDING ? !c->awaits_look : session_is_working(&r->session))
            walsift_session_watch(&r->session, list);
    }
}
