#include "pq/client/intake.h"

#include "pq/connection/failure.h"
#include "pq/connection/frames.h"

#include <poll.h>

enum {
    /* libpq reads at least this much when it is there, so a shorter read has emptied the socket. */
    FULL_READ_BYTES = 8000,
    FILL_PAUSE_MS = 20,
    RELEASE_WAIT_MS = 500
};

void walsift_intake_reset(intake *in)
{
    walsift_buffer_free(&in->frames);
    *in = (intake){ .frames = in->frames };
}

static walsift_status fail_for_publication(walsift_error *error, const char *message)
{
    return FAIL_SQL(
        error, WALSIFT_ERR_SERVER, "42704",
        "%s; the server looks publications up as of each change, so a slot cannot pass changes from "
        "before its publication was created; create the slot again",
        message);
}

/* The server has left COPY mode, and is about to say why. */
static walsift_status await_ending(session *s, walsift_error *error)
{
    walsift_status status = walsift_session_step(s, error);
    if (status == WALSIFT_AGAIN)
        return status;
    if (status == WALSIFT_OK || status == WALSIFT_ERR_TIMEOUT || strcmp(error->sqlstate, "08006") == 0)
        return FAIL_SQL(error, WALSIFT_ERR_RETRY, "57P01",
                        "the server ended the stream, as it does when it shuts down");
    return strcmp(error->sqlstate, "42704") == 0 ? fail_for_publication(error, error->message) : status;
}

/* Whether the server may fall silent after a message with this tag. */
static bool finishes(char tag)
{
    return tag == 'C' || tag == 'E' || tag == 'P' || tag == 'K' || tag == 'c' || tag == 'p';
}

/* TLS can hold back the end of a record where poll() does not see it, so there it takes two empty reads. */
static bool should_read(const intake *in, const session *s)
{
    return !in->has_read || in->bytes_of_read >= FULL_READ_BYTES ||
           (in->empty_reads < 2 && session_is_encrypted(s));
}

static walsift_status run_dry(intake *in, feedback *f, walsift_error *error)
{
    in->has_read = false;
    in->empty_reads = 0;
    in->bytes_of_read = 0;
    walsift_pacing_note_dry(&in->pacing,
                            walsift_stream_get_counters(f->context->stream)->send_delay_microseconds,
                            f->synchronous);
    TRY(walsift_feedback_note_dry(f, in->pacing.pause_us != 0, error));
    return WALSIFT_AGAIN;
}

/* It frees the payload. */
static walsift_status add_payload(intake *in, recoder *r, char *data, size_t size, walsift_error *error)
{
    walsift_bytes payload = { data, size };
    char tag = size > PAYLOAD_TAG_OFFSET ? data[PAYLOAD_TAG_OFFSET] : '\0';
    in->bytes_of_read += size;
    in->empty_reads = 0;
    in->in_transaction = tag == 'B' || tag == 'b' || tag == 'S' || (in->in_transaction && !finishes(tag));
    pacing_note_message(&in->pacing, size, !tag || finishes(tag));
    walsift_status status = UNLIKELY(r->is_on) ? walsift_recode_payload(r, &payload, error) : WALSIFT_OK;
    char *place = status == WALSIFT_OK ? frames_add(&in->frames, payload.size) : NULL;
    if (place)
        memcpy(place, payload.data, payload.size);
    PQfreemem(data);
    return place ? WALSIFT_OK : FAIL_NOMEM(error);
}

static walsift_status receive(intake *in, feedback *f, walsift_error *error)
{
    session *s = f->context->replication;
    walsift_feedback_tend(f, clock_now());
    in->bytes_of_read = 0;
    in->has_read = true;
    in->empty_reads++;
    /* A failed write may have fetched the server's last words, so a closed connection goes round again. */
    if (!walsift_session_receive(s) && PQstatus(s->connection) == CONNECTION_OK)
        return walsift_failure_of_result(s->connection, NULL, error);
    return WALSIFT_OK;
}

/* Whatever ends the stream, the frames before it go first, and the next call finds it again. */
walsift_status walsift_intake_next(intake *in, feedback *f, recoder *r, bool to_boundary,
                                   unsigned *reads_left, walsift_error *error)
{
    session *s = f->context->replication;
    const walsift_error *skipped = &f->context->notices->skipped_publication;
    frames_clear(&in->frames);
    while (s->state == SESSION_COPYING) {
        char *payload = NULL;
        int size = PQgetCopyData(s->connection, &payload, 1);
        /* Nothing after that warning may be acknowledged. */
        if (skipped->status != WALSIFT_OK) {
            PQfreemem(payload);
            return in->frames.size > 0 ? WALSIFT_OK : fail_for_publication(error, skipped->message);
        }
        if (size > 0) {
            TRY(add_payload(in, r, payload, (size_t)size, error));
            if (in->frames.size >= ENOUGH_FRAME_BYTES || (to_boundary && !in->in_transaction))
                return WALSIFT_OK;
            continue;
        }
        if (size == -1)
            walsift_session_end_copy(s, deadline_after(s->connect_timeout_ms));
        if (in->frames.size > 0)
            return WALSIFT_OK;
        if (size == -1)
            break;
        if (size == -2 || PQstatus(s->connection) != CONNECTION_OK)
            return walsift_failure_of_result(s->connection, NULL, error);
        walsift_feedback_note_read(f, in->bytes_of_read > 0);
        if (!should_read(in, s))
            return run_dry(in, f, error);
        if (*reads_left == 0)
            return WALSIFT_AGAIN;
        --*reads_left;
        TRY(receive(in, f, error));
    }
    return await_ending(s, error);
}

/* The server answers our CopyDone only after it has taken the status before it. */
static walsift_status await_copy_done(session *s, instant deadline, walsift_error *error)
{
    bool paused = false;
    for (;;) {
        char *payload = NULL;
        int size = PQgetCopyData(s->connection, &payload, 1);
        bool is_data = size > 0 && *payload == 'w';
        PQfreemem(payload);
        if (size == -1)
            return WALSIFT_OK;
        /* In mid-transaction it looks at what we sent only when its own sending blocks. */
        if (is_data && !paused)
            paused = poll(NULL, 0, FILL_PAUSE_MS) == 0;
        if (size > 0)
            continue;
        walsift_session_flush(s);
        bool ready = walsift_session_block(s, earlier(deadline, deadline_after(FILL_PAUSE_MS)));
        if (size == -2 || !walsift_session_receive(s))
            return walsift_failure_of_result(s->connection, NULL, error);
        if (clock_now() >= deadline)
            return FAIL(error, WALSIFT_ERR_TIMEOUT,
                        "the server did not answer the last confirmation in time");
        paused = paused && ready;
    }
}

walsift_status walsift_intake_end(feedback *f, instant deadline, walsift_error *error)
{
    session *s = f->context->replication;
    walsift_feedback_send(f, false);
    if (PQputCopyEnd(s->connection, NULL) < 0)
        return walsift_failure_of_result(s->connection, NULL, error);
    TRY(await_copy_done(s, deadline, error));
    /* The slot is free when the command ends, which takes the rest of a transaction that is being sent. */
    walsift_session_end_copy(s, earlier(deadline, deadline_after(RELEASE_WAIT_MS)));
    walsift_error cause;
    walsift_status status = walsift_session_finish(s, &cause);
    return status == WALSIFT_OK || status == WALSIFT_ERR_TIMEOUT ? WALSIFT_OK : repeat_failure(error, &cause);
}
