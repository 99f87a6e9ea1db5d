#include "pq/connection/session.h"

#include "pq/connection/connect.h"
#include "pq/connection/failure.h"
#include "pq/connection/liveness.h"

#include <poll.h>
#include <stdio.h>

static void clear_results(session *s)
{
    while (s->result_count > 0)
        PQclear(s->results[--s->result_count]);
    PQclear(s->refusal);
    s->refusal = NULL;
}

void walsift_session_close(session *s)
{
    clear_results(s);
    walsift_liveness_stop(s);
    PQfinish(s->connection);
    walsift_buffer_free(&s->queued);
    *s = (session){ 0 };
}

void walsift_session_move(session *to, session *from)
{
    walsift_session_close(to);
    *to = *from;
    *from = (session){ 0 };
    PQsetNoticeReceiver(to->connection, to->endpoint->receive_notice, to->endpoint->notice_context);
}

void walsift_session_note_monetary(session *s, const char *monetary)
{
    snprintf(s->monetary, sizeof s->monetary, "%s", monetary);
}

/* It frees `command`. */
static walsift_status send_now(session *s, buffer *command, walsift_error *error)
{
    clear_results(s);
    bool built = !command->failed;
    bool sent = built && PQsendQuery(s->connection, buffer_text(command));
    walsift_buffer_free(command);
    if (!built)
        return FAIL_NOMEM(error);
    if (!sent)
        return session_close_after(s, walsift_failure_of_result(s->connection, NULL, error));
    s->state = SESSION_BUSY;
    s->wanted = WALSIFT_WAIT_READ | WALSIFT_WAIT_WRITE;
    s->deadline = NEVER;
    walsift_liveness_start(s);
    return WALSIFT_OK;
}

static walsift_status pin_settings(session *s, walsift_error *error)
{
    buffer command = session_new_command(s);
    walsift_session_add_settings(s, &command);
    s->backend = 0;
    walsift_status status = send_now(s, &command, error);
    return status == WALSIFT_OK ? status : session_close_after(s, status);
}

walsift_status walsift_session_send(session *s, buffer *command, walsift_error *error)
{
    if (command->failed || s->replication || PQtransactionStatus(s->connection) != PQTRANS_IDLE)
        return send_now(s, command, error);
    /* The settings go first and alone, because they change how the command is parsed. */
    s->queued = *command;
    return pin_settings(s, error);
}

walsift_status walsift_session_send_format(session *s, walsift_error *error, const char *format, ...)
{
    buffer command = session_new_command(s);
    va_list arguments;
    va_start(arguments, format);
    walsift_buffer_vformat(&command, format, arguments);
    va_end(arguments);
    return walsift_session_send(s, &command, error);
}

void walsift_session_set_deadline(session *s, instant deadline)
{
    s->deadline = deadline;
}

void walsift_session_end_copy(session *s, instant deadline)
{
    s->state = SESSION_BUSY;
    s->deadline = deadline;
    walsift_liveness_start(s);
}

void walsift_session_flush(session *s)
{
    s->wanted = WALSIFT_WAIT_READ | (PQflush(s->connection) > 0 ? WALSIFT_WAIT_WRITE : 0U);
}

bool walsift_session_poll(const session *s, int timeout_ms)
{
    struct pollfd watched = { .fd = PQsocket(s->connection) };
    watched.events = (short)((s->wanted & WALSIFT_WAIT_READ ? POLLIN : 0) |
                             (s->wanted & WALSIFT_WAIT_WRITE ? POLLOUT : 0));
    return watched.fd < 0 || poll(&watched, 1, timeout_ms) > 0;
}

bool walsift_session_block(const session *s, instant deadline)
{
    while (!walsift_session_poll(s, clock_until(deadline))) {
        if (clock_now() >= deadline)
            return false;
    }
    return true;
}

bool walsift_session_receive(session *s)
{
    walsift_liveness_note_read(s);
    return PQconsumeInput(s->connection) != 0;
}

walsift_status walsift_session_next_row(session *s, char **row, size_t *size, walsift_error *error)
{
    for (;;) {
        int result = PQgetCopyData(s->connection, row, 1);
        *size = result > 0 ? (size_t)result : 0;
        if (result == -1)
            walsift_session_end_copy(s, NEVER);
        if (result > 0 || result == -1)
            return WALSIFT_OK;
        /* Encryption can hold back bytes where poll() does not see them; a second read gets those. */
        if (result == 0 && s->reads++ > (unsigned)session_is_encrypted(s)) {
            s->reads = 0;
            return walsift_liveness_check(s, error);
        }
        if (result == -2 || !walsift_session_receive(s))
            return session_close_after(s, walsift_failure_of_result(s->connection, NULL, error));
    }
}

/* True if the result starts a COPY. */
static bool keep_result(session *s, PGresult *result)
{
    ExecStatusType kind = PQresultStatus(result);
    if (kind == PGRES_TUPLES_OK && s->result_count < MOST_RESULTS)
        s->results[s->result_count++] = result;
    else if (kind == PGRES_FATAL_ERROR && !s->refusal)
        s->refusal = result;
    else
        PQclear(result);
    return kind == PGRES_COPY_BOTH || kind == PGRES_COPY_OUT;
}

/* Takes the results that have arrived. WALSIFT_AGAIN if more are to come. */
static walsift_status collect(session *s, walsift_error *error)
{
    while (!PQisBusy(s->connection)) {
        PGresult *result = PQgetResult(s->connection);
        bool starts_stream = PQresultStatus(result) == PGRES_COPY_BOTH;
        if (result && !keep_result(s, result))
            continue;
        s->state = result ? SESSION_COPYING : SESSION_IDLE;
        s->deadline = NEVER;
        s->reads = 0;
        /* The stream has its own rule for silence. */
        if (!result || starts_stream)
            walsift_liveness_stop(s);
        if (result || !s->refusal)
            return WALSIFT_OK;
        walsift_status status = walsift_failure_of_result(s->connection, s->refusal, error);
        return PQstatus(s->connection) == CONNECTION_OK ? status : session_close_after(s, status);
    }
    return WALSIFT_AGAIN;
}

static walsift_status step_command(session *s, walsift_error *error)
{
    int unsent = PQflush(s->connection);
    s->wanted = WALSIFT_WAIT_READ | (unsent > 0 ? WALSIFT_WAIT_WRITE : 0U);
    walsift_status status = collect(s, error);
    /* TLS can hold back the end of a record where poll() does not see it; a second read gets that. */
    for (int reads = session_is_encrypted(s) ? 2 : 1; reads > 0 && status == WALSIFT_AGAIN; reads--) {
        if (!walsift_session_receive(s) || unsent < 0)
            return session_close_after(s, walsift_failure_of_result(s->connection, s->refusal, error));
        status = collect(s, error);
    }
    if (status != WALSIFT_AGAIN)
        return status;
    if (clock_now() < s->deadline)
        return walsift_liveness_check(s, error);
    if (s->state == SESSION_PINNING)
        return walsift_connect_time_out(s, error);
    return FAIL_SQL(error, WALSIFT_ERR_TIMEOUT, "57014", "the server did not answer in time");
}

static walsift_status await_setup(session *s, walsift_status sent, walsift_error *error)
{
    TRY(sent);
    s->state = SESSION_PINNING;
    s->deadline = deadline_after(s->connect_timeout_ms);
    return step_command(s, error);
}

/* Only a walsender knows the first command. Through a pooler, the settings would stay for the application. */
static walsift_status set_up_replication(session *s, walsift_error *error)
{
    walsift_status status =
        s->state == SESSION_IDLE
            ? await_setup(s, walsift_session_send_format(s, error, "IDENTIFY_SYSTEM"), error)
            : step_command(s, error);
    if (status < 0 && !s->is_walsender && s->refusal && PQresultErrorField(s->refusal, PG_DIAG_SQLSTATE) &&
        strcmp(PQresultErrorField(s->refusal, PG_DIAG_SQLSTATE), "42601") == 0)
        return session_close_after(s, FAIL_SQL(error, WALSIFT_ERR_SERVER, "0A000",
                                               "this is no replication connection; " POOLER_ADVICE));
    if (status == WALSIFT_OK && !s->is_walsender) {
        s->is_walsender = true;
        status = await_setup(s, pin_settings(s, error), error);
    }
    TRY(status);
    s->backend = row_u32(session_row(s, 0), NULL);
    s->checks_client = row_text(session_row(s, 0), "checks_client") != NULL;
    return WALSIFT_OK;
}

walsift_status walsift_session_step(session *s, walsift_error *error)
{
    bool is_new = s->state == SESSION_CONNECTING;
    if (is_new)
        TRY(walsift_connect_step(s, error));
    if (s->replication && (is_new || s->state == SESSION_PINNING))
        return set_up_replication(s, error);
    if (s->state == SESSION_CLOSED)
        return FAIL_SQL(error, WALSIFT_ERR_RETRY, "08003", "the connection is closed");
    instant deadline = s->deadline;
    if (session_is_working(s))
        TRY(step_command(s, error));
    if (!s->queued.data)
        return WALSIFT_OK;
    s->backend = row_u32(session_row(s, 0), NULL);
    TRY(send_now(s, &s->queued, error));
    s->deadline = deadline;
    return step_command(s, error);
}

walsift_status walsift_session_finish(session *s, walsift_error *error)
{
    walsift_status status;
    while ((status = walsift_session_step(s, error)) == WALSIFT_AGAIN)
        walsift_session_block(s, session_due_at(s));
    return status;
}

void walsift_session_cancel(const session *s)
{
    char ignored[256];
    PGcancel *cancel = PQgetCancel(s->connection);
    if (cancel)
        PQcancel(cancel, ignored, sizeof ignored);
    PQfreeCancel(cancel);
}

void walsift_session_watch(const session *s, wait_list *list)
{
    int descriptor = PQsocket(s->connection);
    if (descriptor >= 0 && s->wanted)
        list->descriptors[list->count++] = (walsift_descriptor){ descriptor, s->wanted };
    list->deadline = earlier(list->deadline, descriptor >= 0 ? session_due_at(s) : 0);
}

walsift_status walsift_session_expect(const session *s, size_t count, walsift_error *error)
{
    if (s->result_count == count)
        return WALSIFT_OK;
    return FAIL(error, WALSIFT_ERR_PROTOCOL, "the server answered with %zu results, not %zu", s->result_count,
                count);
}
