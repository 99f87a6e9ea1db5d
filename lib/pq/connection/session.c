#include "pq/connection/session.h"

#include "pq/connection/failure.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>

enum {
    DEFAULT_CONNECT_TIMEOUT_MS = 30000,
    OLDEST_SERVER = 13
};

/* Those that bear on a value's text, or on which rows a query sees. */
#define VALUE_SETTINGS(SET)                                                                                  \
    SET "DateStyle = 'ISO, YMD';" SET "TimeZone = 'UTC';" SET "IntervalStyle = postgres;" SET                \
        "extra_float_digits = 3;" SET "bytea_output = hex;" SET "search_path = pg_catalog;" SET              \
        "quote_all_identifiers = off;" SET "standard_conforming_strings = on;" SET "array_nulls = on;" SET   \
        "transform_null_equals = off;" SET "row_security = off;" SET                                         \
        "default_transaction_isolation = 'read committed';"

/* A SET outranks the server's, the role's and the conninfo's settings, and holds through a reload. */
#define ALL_SETTINGS(SET)                                                                                    \
    SET "statement_timeout = 0;" SET "lock_timeout = 0;" SET "idle_in_transaction_session_timeout = 0;" SET  \
        "client_min_messages = notice;" SET "jit = off;" VALUE_SETTINGS(SET)

/* A currency sign that the database's encoding lacks fails any use of money, so there is none without need.
 */
#define CALLERS_SETTINGS(SET, LOCAL)                                                                         \
    VALUE_SETTINGS(SET)                                                                                      \
    "SELECT set_config('client_encoding', CASE e WHEN 'SQL_ASCII' THEN e ELSE 'UTF8' END, " LOCAL "),"       \
    " set_config('lc_monetary', CASE WHEN e = 'UTF8' OR EXISTS (SELECT FROM pg_attribute"                    \
    " WHERE atttypid IN (790, 791) UNION ALL SELECT FROM pg_type WHERE typbasetype IN (790, 791)"            \
    ") THEN " MONETARY_SQL " ELSE 'C' END, " LOCAL ")"                                                       \
    " FROM current_setting('server_encoding') e"

const char *walsift_connection_settings(void)
{
    return CALLERS_SETTINGS("SET ", "false");
}

const char *walsift_transaction_settings(void)
{
    return CALLERS_SETTINGS("SET LOCAL ", "true");
}

static void ignore_notice(void *context, const PGresult *notice)
{
    (void)context;
    (void)notice;
}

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

static walsift_status close_after(session *s, walsift_status failure)
{
    walsift_session_close(s);
    return failure;
}

static const char *option_value(const PQconninfoOption *options, const char *keyword)
{
    while (options && options->keyword && strcmp(options->keyword, keyword) != 0)
        options++;
    return options && options->keyword && options->val ? options->val : "";
}

/* libpq applies connect_timeout only when it blocks. */
static uint32_t own_connect_timeout(PGconn *connection)
{
    PQconninfoOption *options = PQconninfo(connection);
    long seconds = strtol(option_value(options, "connect_timeout"), NULL, 10);
    PQconninfoFree(options);
    return seconds > 0 && seconds < INT32_MAX / 1000 ? (uint32_t)seconds * 1000 : DEFAULT_CONNECT_TIMEOUT_MS;
}

/* Overrides the conninfo, where it is neither NULL nor empty. The first three are lists with commas. */
typedef struct {
    const char *host;
    const char *hostaddr;
    const char *port;
    const char *target_session_attrs;
} destination;

static walsift_status open_session(session *s, const endpoint *to, bool replication, destination where,
                                   walsift_error *error)
{
    /* Later keywords override those that the conninfo in `dbname` expands to. */
    const char *const keywords[] = {
        "fallback_application_name", "dbname", "replication", "client_encoding", "host", "hostaddr", "port",
        "target_session_attrs",      NULL
    };
    const char *const values[] = {
        "walsift",      to->conninfo, replication ? "database" : "false", "UTF8", where.host,
        where.hostaddr, where.port,   where.target_session_attrs,         NULL
    };
    walsift_session_close(s);
    s->connection = PQconnectStartParams(keywords, values, 1);
    if (!s->connection)
        return FAIL_NOMEM(error);
    if (PQstatus(s->connection) == CONNECTION_BAD)
        return close_after(s, walsift_failure_of_connect(s->connection, error));
    PQsetErrorVerbosity(s->connection, PQERRORS_VERBOSE);
    PQsetNoticeReceiver(s->connection, to->receive_notice ? to->receive_notice : ignore_notice,
                        to->notice_context);
    s->endpoint = to;
    s->replication = replication;
    s->state = SESSION_CONNECTING;
    s->wanted = WALSIFT_WAIT_WRITE;
    s->connect_timeout_ms =
        to->connect_timeout_ms ? to->connect_timeout_ms : own_connect_timeout(s->connection);
    s->deadline = deadline_after(s->connect_timeout_ms);
    return WALSIFT_OK;
}

walsift_status walsift_session_open(session *s, const endpoint *to, bool replication, walsift_error *error)
{
    return open_session(s, to, replication, (destination){ 0 }, error);
}

walsift_status walsift_session_open_beside(session *s, const session *other, bool replication,
                                           walsift_error *error)
{
    const PGconn *beside = other->connection;
    destination where = { PQhost(beside), PQhostaddr(beside), PQport(beside), "any" };
    TRY(open_session(s, other->endpoint, replication, where, error));
    PQsetNoticeReceiver(s->connection, ignore_notice, NULL);
    walsift_session_note_monetary(s, other->monetary);
    return WALSIFT_OK;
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
        return close_after(s, walsift_failure_of_result(s->connection, NULL, error));
    s->state = SESSION_BUSY;
    s->wanted = WALSIFT_WAIT_READ | WALSIFT_WAIT_WRITE;
    s->deadline = NEVER;
    return WALSIFT_OK;
}

/* A pooler hands an ordinary connection to others between transactions, so there only SET LOCAL will do. */
static walsift_status pin_settings(session *s, walsift_error *error)
{
    const char *set = s->replication ? "SET" : "SET LOCAL";
    buffer command = session_new_command(s);
    buffer_add_text(&command, s->replication ? ALL_SETTINGS("SET ")
                                             : "BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY;" ALL_SETTINGS(
                                                   "SET LOCAL "));
    if (session_major_version(s) >= 14)
        walsift_buffer_format(&command, "%s idle_session_timeout = 0;", set);
    if (session_major_version(s) >= 17)
        walsift_buffer_format(&command, "%s transaction_timeout = 0;", set);
    if (*s->monetary) {
        walsift_buffer_format(&command, "%s lc_monetary = ", set);
        buffer_add_literal(&command, s->monetary);
        buffer_add_text(&command, ";");
    }
    /* Such a database holds any bytes, and asking for UTF-8 would end the stream at the first that is not. */
    const char *encoding = PQparameterStatus(s->connection, "server_encoding");
    if (encoding && strcmp(encoding, "SQL_ASCII") == 0)
        walsift_buffer_format(&command, "%s client_encoding = 'SQL_ASCII';", set);
    walsift_status status = send_now(s, &command, error);
    return status == WALSIFT_OK ? status : close_after(s, status);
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
}

void walsift_session_flush(session *s)
{
    s->wanted = WALSIFT_WAIT_READ | (PQflush(s->connection) > 0 ? WALSIFT_WAIT_WRITE : 0U);
}

static bool poll_socket(const session *s, int timeout_ms)
{
    struct pollfd watched = { .fd = PQsocket(s->connection) };
    watched.events = (short)((s->wanted & WALSIFT_WAIT_READ ? POLLIN : 0) |
                             (s->wanted & WALSIFT_WAIT_WRITE ? POLLOUT : 0));
    return watched.fd < 0 || poll(&watched, 1, timeout_ms) > 0;
}

bool walsift_session_block(const session *s, instant deadline)
{
    while (!poll_socket(s, clock_until(deadline))) {
        if (clock_now() >= deadline)
            return false;
    }
    return true;
}

static walsift_status finish_login(session *s, walsift_error *error)
{
    if (session_major_version(s) < OLDEST_SERVER)
        return close_after(s, FAIL(error, WALSIFT_ERR_UNSUPPORTED,
                                   "the server is PostgreSQL %d; walsift needs 13 or later",
                                   session_major_version(s)));
    if (PQsetnonblocking(s->connection, 1) != 0)
        return close_after(s, walsift_failure_of_result(s->connection, NULL, error));
    s->state = SESSION_IDLE;
    s->deadline = NEVER;
    if (!s->replication)
        return WALSIFT_OK;
    TRY(pin_settings(s, error));
    s->state = SESSION_PINNING;
    s->deadline = deadline_after(s->connect_timeout_ms);
    return WALSIFT_OK;
}

static walsift_status connect_timed_out(session *s, walsift_error *error)
{
    return close_after(s, FAIL_SQL(error, WALSIFT_ERR_RETRY, "08001",
                                   "the server did not answer a new connection within %u ms",
                                   s->connect_timeout_ms));
}

/* An empty item stands for a default, which may be anything. */
static bool starts_with_item(const char *list, const char *item)
{
    size_t size = strcspn(list, ",");
    return size == 0 || (strlen(item) == size && strncmp(list, item, size) == 0);
}

/* A list of one item holds for every host. */
static const char *after_item(const char *list)
{
    return strchr(list, ',') ? strchr(list, ',') + 1 : list;
}

/* Cuts the lists down to the hosts after the one being tried. False if there is none. */
static bool skip_current_host(const PGconn *connection, destination *where)
{
    const char **names = *where->host ? &where->host : &where->hostaddr;
    while (strchr(*names, ',')) {
        bool current =
            starts_with_item(*names, PQhost(connection)) && starts_with_item(where->port, PQport(connection));
        *where = (destination){ after_item(where->host), after_item(where->hostaddr), after_item(where->port),
                                NULL };
        if (current)
            return **names != '\0';
    }
    return false;
}

/*
 * Once a host has accepted the connection, libpq cannot be made to leave it for the next, so this starts
 * anew.
 */
static walsift_status try_later_hosts(session *s, walsift_error *error)
{
    PQconninfoOption *options = PQconninfo(s->connection);
    destination where = { option_value(options, "host"), option_value(options, "hostaddr"),
                          option_value(options, "port"), NULL };
    walsift_status status = skip_current_host(s->connection, &where)
                                ? open_session(s, s->endpoint, s->replication, where, error)
                                : connect_timed_out(s, error);
    PQconninfoFree(options);
    return status == WALSIFT_OK ? WALSIFT_AGAIN : status;
}

static walsift_status step_connecting(session *s, walsift_error *error)
{
    for (;;) {
        if (!poll_socket(s, 0)) {
            if (clock_now() < s->deadline)
                return WALSIFT_AGAIN;
            if (PQstatus(s->connection) != CONNECTION_STARTED)
                return try_later_hosts(s, error);
            /* Aborting an unanswered attempt makes libpq go on to the next address, or host. */
            shutdown(PQsocket(s->connection), SHUT_RDWR);
            if (!poll_socket(s, 0))
                return try_later_hosts(s, error);
            s->timed_out = true;
            s->deadline = deadline_after(s->connect_timeout_ms);
        }
        PostgresPollingStatusType next = PQconnectPoll(s->connection);
        if (next == PGRES_POLLING_OK)
            return finish_login(s, error);
        if (next == PGRES_POLLING_FAILED)
            return s->timed_out ? connect_timed_out(s, error)
                                : close_after(s, walsift_failure_of_connect(s->connection, error));
        s->timed_out = s->timed_out && next == PGRES_POLLING_WRITING;
        s->wanted = next == PGRES_POLLING_READING ? WALSIFT_WAIT_READ : WALSIFT_WAIT_WRITE;
    }
}

bool walsift_session_receive(session *s)
{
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
            return WALSIFT_AGAIN;
        }
        if (result == -2 || !walsift_session_receive(s))
            return close_after(s, walsift_failure_of_result(s->connection, NULL, error));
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
        if (result && !keep_result(s, result))
            continue;
        s->state = result ? SESSION_COPYING : SESSION_IDLE;
        s->deadline = NEVER;
        s->reads = 0;
        if (result || !s->refusal)
            return WALSIFT_OK;
        walsift_status status = walsift_failure_of_result(s->connection, s->refusal, error);
        return PQstatus(s->connection) == CONNECTION_OK ? status : close_after(s, status);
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
            return close_after(s, walsift_failure_of_result(s->connection, s->refusal, error));
        status = collect(s, error);
    }
    if (status != WALSIFT_AGAIN || clock_now() < s->deadline)
        return status;
    if (s->state == SESSION_PINNING)
        return connect_timed_out(s, error);
    return FAIL_SQL(error, WALSIFT_ERR_TIMEOUT, "57014", "the server did not answer in time");
}

walsift_status walsift_session_step(session *s, walsift_error *error)
{
    if (s->state == SESSION_CONNECTING)
        TRY(step_connecting(s, error));
    if (s->state == SESSION_CLOSED)
        return FAIL_SQL(error, WALSIFT_ERR_RETRY, "08003", "the connection is closed");
    instant deadline = s->deadline;
    if (session_is_working(s))
        TRY(step_command(s, error));
    if (!s->queued.data)
        return WALSIFT_OK;
    TRY(send_now(s, &s->queued, error));
    s->deadline = deadline;
    return step_command(s, error);
}

walsift_status walsift_session_finish(session *s, walsift_error *error)
{
    walsift_status status;
    while ((status = walsift_session_step(s, error)) == WALSIFT_AGAIN)
        walsift_session_block(s, s->deadline);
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
    list->deadline = earlier(list->deadline, descriptor >= 0 ? s->deadline : 0);
}

walsift_status walsift_session_expect(const session *s, size_t count, walsift_error *error)
{
    if (s->result_count == count)
        return WALSIFT_OK;
    return FAIL(error, WALSIFT_ERR_PROTOCOL, "the server answered with %zu results, not %zu", s->result_count,
                count);
}
