#include "pq/connection/liveness.h"

#include "pq/connection/notices.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    FIRST_SILENCE_MS = 2000,
    /* Looking at the socket before each read would slow a copy down. */
    HEARING_STEP_MS = 100,
    /* The session that asks is seldom open, so it is stepped by the clock and needs no descriptor. */
    ASKING_STEP_MS = 20
};

typedef enum {
    PROCESS_BEING_ASKED_FOR,
    PROCESS_WORKS,
    PROCESS_UNKNOWN,
    PROCESS_NOT_WORKING
} process_state;

static void close_asking(session *s)
{
    session *asking = s->liveness.asking;
    if (!asking)
        return;
    walsift_session_close(asking);
    walsift_dealloc(&s->endpoint->allocator, asking);
    s->liveness.asking = NULL;
}

void walsift_liveness_stop(session *s)
{
    close_asking(s);
    s->liveness = (liveness){ .is_off = s->liveness.is_off };
}

static void note_heard(session *s)
{
    liveness *l = &s->liveness;
    close_asking(s);
    l->heard_at = clock_now();
    l->ask_at = l->heard_at + earlier(l->has_asked ? NEVER : FIRST_SILENCE_MS, s->connect_timeout_ms);
}

void walsift_liveness_start(session *s)
{
    walsift_liveness_stop(s);
    if (!s->liveness.is_off)
        note_heard(s);
}

void walsift_liveness_note_read(session *s)
{
    if (s->liveness.ask_at && clock_now() - s->liveness.heard_at >= HEARING_STEP_MS &&
        walsift_session_poll(s, 0))
        note_heard(s);
}

static walsift_status send_question(const session *s, session *asking, walsift_error *error)
{
    TRY(walsift_session_send_format(
        asking, error,
        "SELECT coalesce(wait_event NOT IN ('ClientRead', 'ClientWrite'), true) AS works,"
        " wait_event ILIKE '%%WaitForWal' AS for_wal, CASE wait_event_type WHEN 'Lock' THEN"
        " (SELECT string_agg(CASE p WHEN 0 THEN 'a prepared transaction' ELSE 'server process ' || p END, ' "
        "and ')"
        " FROM unnest(pg_blocking_pids(pid)) p) END AS blockers, (SELECT min(relation::regclass::text) FROM "
        "pg_locks l WHERE l.pid = a.pid AND NOT granted) AS locked FROM pg_stat_get_activity(%" PRIu32
        ") a; COMMIT",
        s->backend));
    walsift_session_set_deadline(asking, deadline_after(s->connect_timeout_ms));
    return walsift_session_step(asking, error);
}

static walsift_status start_asking(session *s, walsift_error *error)
{
    session *asking = s->liveness.asking = walsift_alloc_zeroed(&s->endpoint->allocator, 1, sizeof *asking);
    if (!asking)
        return FAIL_NOMEM(error);
    TRY(walsift_session_open_beside(asking, s, false, error));
    asking->liveness.is_off = true;
    return WALSIFT_OK;
}

/* A server that refuses the question, or a pooler that has no connection free, says nothing about the
 * process. */
static process_state ask(session *s)
{
    walsift_error cause;
    walsift_status status = s->liveness.asking ? WALSIFT_OK : start_asking(s, &cause);
    session *asking = s->liveness.asking;
    if (status == WALSIFT_OK)
        status = walsift_session_step(asking, &cause);
    if (status == WALSIFT_OK && !asking->backend)
        status = send_question(s, asking, &cause);
    if (status != WALSIFT_OK)
        return status == WALSIFT_AGAIN                ? PROCESS_BEING_ASKED_FOR
               : strcmp(cause.sqlstate, "08001") == 0 ? PROCESS_NOT_WORKING
                                                      : PROCESS_UNKNOWN;
    result_row process = session_row(asking, 0);
    server_wait *wait = &s->liveness.wait;
    wait->is_known = true;
    wait->is_for_wal = row_bool(process, "for_wal");
    snprintf(wait->blockers, sizeof wait->blockers, "%s", row_string(process, "blockers"));
    if (row_text(process, "locked") && !s->liveness.has_asked && s->endpoint->notice_context)
        walsift_notify(s->endpoint->notice_context, "55P03", "reading table %s waits for a lock of %s",
                       row_string(process, "locked"), wait->blockers);
    return row_bool(process, "works") ? PROCESS_WORKS : PROCESS_NOT_WORKING;
}

walsift_status walsift_liveness_check(session *s, walsift_error *error)
{
    liveness *l = &s->liveness;
    instant now = clock_now();
    if (!l->ask_at || now < l->ask_at)
        return WALSIFT_AGAIN;
    /* Without a process id it is the settings that get no answer, and those never take long. */
    process_state state = s->backend ? ask(s) : PROCESS_NOT_WORKING;
    l->ask_at = now + ASKING_STEP_MS;
    if (state == PROCESS_BEING_ASKED_FOR)
        return WALSIFT_AGAIN;
    close_asking(s);
    /* The process may have finished just now. */
    if (walsift_session_poll(s, 0))
        return WALSIFT_AGAIN;
    if (state != PROCESS_NOT_WORKING) {
        l->wait.is_news |= !l->has_asked;
        l->has_asked = true;
        l->heard_at = now;
    }
    l->ask_at = l->heard_at + s->connect_timeout_ms;
    return now < l->ask_at
               ? WALSIFT_AGAIN
               : session_close_after(s, FAIL_SQL(error, WALSIFT_ERR_RETRY, "08006",
                                                 "a connection has been silent for %" PRIu32
                                                 " ms, and the server is not working on its command",
                                                 s->connect_timeout_ms));
}

const server_wait *walsift_session_take_wait(session *s)
{
    bool is_news = s->liveness.wait.is_news;
    s->liveness.wait.is_news = false;
    return is_news ? &s->liveness.wait : NULL;
}
