#include "pq/client/feedback.h"

#include <sys/ioctl.h>
#include <time.h>

enum {
    STATUS_BYTES = 34,
    /* Under load, acknowledgements are gathered for this long, unless commits wait for them. */
    GATHER_MS = 100,
    DEFAULT_IDLE_INTERVAL_MS = 1000,
    /* A server that works through a backlog of other tables says nothing unless it is asked. */
    END_PING_MS = 250,
    USUAL_SENDER_TIMEOUT_MS = 60000,
    LEAST_GRACE_MS = 4000,
    MOST_GRACE_MS = 15000
};

void walsift_feedback_configure(feedback *f, instant sender_timeout, bool synchronous)
{
    const walsift_client_options *options = &f->context->options;
    f->synchronous = synchronous;
    f->interval_ms =
        (uint32_t)earlier(options->status_interval_ms, sender_timeout ? sender_timeout / 4 + 1 : NEVER);
    instant timeout = sender_timeout ? sender_timeout : USUAL_SENDER_TIMEOUT_MS;
    instant grace = timeout < LEAST_GRACE_MS ? LEAST_GRACE_MS : earlier(timeout, MOST_GRACE_MS);
    instant silence = options->receive_timeout_ms ? options->receive_timeout_ms : timeout + grace;
    /* A server that is busy decoding is silent too. Growing patience keeps it from starting over for ever. */
    f->silence_limit_ms = (uint32_t)earlier(silence << earlier(f->silent_losses, 8), INT32_MAX);
}

static void send_status(feedback *f, walsift_lsn write, walsift_lsn flush, bool reply_wanted)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    char status[STATUS_BYTES] = { 'r' };
    store_u64(status + 1, write);
    store_u64(status + 9, flush);
    store_u64(status + 17, flush);
    store_u64(status + 25,
              (uint64_t)((int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000 - WALSIFT_UNIX_EPOCH_OFFSET));
    status[33] = (char)reply_wanted;
    /* A lost connection shows at the next read, after what the server still had to say. */
    PQputCopyData(f->context->replication->connection, status, sizeof status);
    walsift_session_flush(f->context->replication);
}

void walsift_feedback_note_received(feedback *f)
{
    f->received = walsift_stream_get_counters(f->context->stream)->received;
}

static void report(feedback *f, bool reply_wanted)
{
    f->confirmed = walsift_stream_position(f->context->stream);
    f->reported = f->received > f->confirmed ? f->received : f->confirmed;
    f->sent_at = clock_now();
    send_status(f, f->reported, f->confirmed, reply_wanted);
}

void walsift_feedback_send(feedback *f, bool reply_wanted)
{
    walsift_feedback_note_received(f);
    report(f, reply_wanted);
}

static instant ping_interval(const feedback *f)
{
    return earlier(f->silence_limit_ms / 3 + 1, f->context->end_lsn ? END_PING_MS : NEVER);
}

void walsift_feedback_note_confirmed(feedback *f, walsift_lsn position)
{
    f->confirmed = position;
}

void walsift_feedback_start(feedback *f)
{
    f->paced = false;
    f->heard_at = f->dry_at = f->ping_at = clock_now();
    walsift_feedback_send(f, true);
}

/*
 * At shutdown the server asks again and again until the flush position reaches what it sent. With none it
 * takes the write position instead, which lets it go without confirming anything.
 */
void walsift_feedback_take_keepalive(feedback *f, const walsift_event *keepalive)
{
    /* It got through what may have silenced it. */
    if (keepalive->lsn > f->reported)
        f->silent_losses = 0;
    if (!(keepalive->flags & WALSIFT_FLAG_REPLY_WANTED) || !context_has_walsender(f->context))
        return;
    walsift_feedback_send(f, false);
    if (f->confirmed != keepalive->lsn)
        send_status(f, keepalive->lsn, 0, false);
}

static instant next_idle_flush(const feedback *f)
{
    uint32_t interval = f->context->options.idle_interval_ms;
    if (interval == 0 && !f->synchronous)
        interval = DEFAULT_IDLE_INTERVAL_MS;
    return f->idle_flushed_at + interval;
}

static instant next_status(const feedback *f, bool dry)
{
    if (walsift_stream_position(f->context->stream) == f->confirmed)
        return f->sent_at + f->interval_ms;
    bool at_once = dry && (f->synchronous || !f->paced);
    return f->sent_at + (at_once ? 0 : earlier(f->synchronous ? 1 : GATHER_MS, f->interval_ms));
}

static instant next_ping(const feedback *f)
{
    return f->ping_at > f->heard_at ? NEVER : f->heard_at + ping_interval(f);
}

/* Counting from the request keeps time that the caller spent elsewhere from passing for silence. */
static instant give_up_at(const feedback *f)
{
    return f->ping_at > f->heard_at ? f->ping_at + f->silence_limit_ms - ping_interval(f) : NEVER;
}

static void report_if_due(feedback *f, instant now, bool dry)
{
    /* More reports would only pile up behind one that is stuck. */
    if (f->context->replication->wanted & WALSIFT_WAIT_WRITE)
        walsift_session_flush(f->context->replication);
    else if (now >= next_status(f, dry))
        report(f, false);
}

void walsift_feedback_tend(feedback *f, instant now)
{
    if (context_has_walsender(f->context))
        report_if_due(f, now, false);
}

void walsift_feedback_beat(void *context)
{
    feedback *f = context;
    walsift_feedback_tend(f, clock_now());
    if (f->context->heartbeat.beat)
        f->context->heartbeat.beat(f->context->heartbeat.context);
}

static bool bytes_wait(const feedback *f)
{
    int count = 0;
    return ioctl(PQsocket(f->context->replication->connection), FIONREAD, &count) == 0 && count > 0;
}

/* Part of one huge message is a sign of life too, though libpq does not show it. */
void walsift_feedback_note_read(feedback *f, bool gave_message)
{
    instant now = clock_now();
    if (gave_message || (now - f->heard_at >= f->silence_limit_ms / 4 && bytes_wait(f)))
        f->heard_at = now;
}

walsift_status walsift_feedback_note_dry(feedback *f, bool paced, walsift_error *error)
{
    instant now = clock_now();
    if (now >= give_up_at(f) && !bytes_wait(f)) {
        f->silent_losses++;
        return FAIL_SQL(error, WALSIFT_ERR_RETRY, "08006", "the server has been silent for %u ms",
                        f->silence_limit_ms);
    }
    walsift_feedback_note_received(f);
    f->dry_at = now;
    f->paced = paced;
    if (now >= next_ping(f)) {
        f->ping_at = now;
        walsift_feedback_send(f, true);
    } else {
        report_if_due(f, now, true);
    }
    return WALSIFT_OK;
}

bool walsift_feedback_flush_idle(feedback *f, instant now)
{
    if (!context_is_strict(f->context) || now < next_idle_flush(f) ||
        !walsift_stream_flush_idle(f->context->stream))
        return false;
    f->idle_flushed_at = now;
    return true;
}

instant walsift_feedback_deadline(const feedback *f, bool reading)
{
    bool stuck = f->context->replication->wanted & WALSIFT_WAIT_WRITE;
    instant deadline = stuck ? clock_now() + f->interval_ms : next_status(f, reading);
    if (!reading)
        return deadline;
    if (context_is_strict(f->context) && next_idle_flush(f) > f->dry_at)
        deadline = earlier(deadline, next_idle_flush(f));
    return earlier(earlier(deadline, next_ping(f)), give_up_at(f));
}
