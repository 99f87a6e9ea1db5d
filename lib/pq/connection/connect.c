#include "pq/connection/connect.h"

#include "pq/connection/failure.h"

#include <stdlib.h>
#include <sys/socket.h>

enum {
    DEFAULT_CONNECT_TIMEOUT_MS = 30000,
    OLDEST_SERVER = 13
};

static void ignore_notice(void *context, const PGresult *notice)
{
    (void)context;
    (void)notice;
}

static const char *option_value(const PQconninfoOption *options, const char *keyword)
{
    while (options && options->keyword && strcmp(options->keyword, keyword) != 0)
        options++;
    return options && options->keyword && options->val ? options->val : "";
}

/* NULL after the last item of a list with commas. */
static const char *after_item(const char *list)
{
    return strchr(list, ',') ? strchr(list, ',') + 1 : NULL;
}

static unsigned count_items(const char *list)
{
    unsigned count = 0;
    for (; list; list = after_item(list))
        count++;
    return count;
}

static const char *host_names(const PQconninfoOption *options)
{
    return option_value(options, *option_value(options, "host") ? "host" : "hostaddr");
}

/* libpq applies connect_timeout only when it blocks. */
static void take_options(session *s)
{
    PQconninfoOption *options = PQconninfo(s->connection);
    long seconds = strtol(option_value(options, "connect_timeout"), NULL, 10);
    s->connect_timeout_ms = s->endpoint->connect_timeout_ms             ? s->endpoint->connect_timeout_ms
                            : seconds > 0 && seconds < INT32_MAX / 1000 ? (uint32_t)seconds * 1000
                                                                        : DEFAULT_CONNECT_TIMEOUT_MS;
    s->host_count = count_items(host_names(options));
    const char *kinds = option_value(options, "target_session_attrs");
    s->is_choosy = *kinds && strcmp(kinds, "any") != 0 && strcmp(kinds, "prefer-standby") != 0;
    PQconninfoFree(options);
}

/* Once the stream runs, the login is known to be right, so a refusal is about a password that is being
 * renewed. */
static walsift_status fail_login(session *s, walsift_error *error)
{
    walsift_status status = walsift_failure_of_connect(s->connection, error);
    status = s->serves_stream ? WALSIFT_ERR_RETRY : status;
    if (error)
        error->status = status;
    return session_close_after(s, status);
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
    /* Old poolers refuse the parameter with any value, so it is left out unless the conninfo may set it. */
    const char *kind = replication                                                              ? "database"
                       : strstr(to->conninfo, "replication") || strstr(to->conninfo, "service") ? "false"
                                                                                                : NULL;
    /* Later keywords override those that the conninfo in `dbname` expands to. */
    const char *const keywords[] = {
        "fallback_application_name", "dbname",   "replication", "client_encoding", "host", "hostaddr", "port",
        "target_session_attrs",      "password", NULL
    };
    const char *const values[] = { "walsift",
                                   to->conninfo,
                                   kind,
                                   "UTF8",
                                   where.host,
                                   where.hostaddr,
                                   where.port,
                                   where.target_session_attrs,
                                   to->password.get ? to->password.get(to->password.context) : NULL,
                                   NULL };
    walsift_session_close(s);
    s->connection = PQconnectStartParams(keywords, values, 1);
    if (!s->connection)
        return FAIL_NOMEM(error);
    if (PQstatus(s->connection) == CONNECTION_BAD)
        return session_close_after(s, walsift_failure_of_connect(s->connection, error));
    PQsetErrorVerbosity(s->connection, PQERRORS_VERBOSE);
    PQsetNoticeReceiver(s->connection, to->receive_notice ? to->receive_notice : ignore_notice,
                        to->notice_context);
    s->endpoint = to;
    s->replication = replication;
    s->state = SESSION_CONNECTING;
    s->wanted = WALSIFT_WAIT_WRITE;
    take_options(s);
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
    s->checks_client = other->checks_client;
    s->serves_stream = other->is_catching_up || (other->replication && other->state == SESSION_COPYING);
    return WALSIFT_OK;
}

static walsift_status finish_login(session *s, walsift_error *error)
{
    if (session_major_version(s) < OLDEST_SERVER)
        return session_close_after(s, FAIL(error, WALSIFT_ERR_UNSUPPORTED,
                                           "the server is PostgreSQL %d; walsift needs 13 or later",
                                           session_major_version(s)));
    if (PQsetnonblocking(s->connection, 1) != 0)
        return session_close_after(s, walsift_failure_of_result(s->connection, NULL, error));
    s->state = SESSION_IDLE;
    s->deadline = NEVER;
    return WALSIFT_OK;
}

walsift_status walsift_connect_time_out(session *s, walsift_error *error)
{
    return session_close_after(s, FAIL_SQL(error, WALSIFT_ERR_RETRY, "08001",
                                           "the server did not answer a new connection within %u ms",
                                           s->connect_timeout_ms));
}

/* An empty item stands for a default, which may be anything. */
static bool starts_with_item(const char *list, const char *item)
{
    size_t size = strcspn(list, ",");
    return size == 0 || (strlen(item) == size && strncmp(list, item, size) == 0);
}

/* Appends the items of a list, but for those from `first` to `last`. A single item holds for every host. */
static void add_other_items(buffer *out, const char *list, unsigned first, unsigned last)
{
    bool is_single = !strchr(list, ',');
    for (unsigned i = 0, kept = 0; list; i++, list = after_item(list)) {
        if (!is_single && i >= first && i <= last)
            continue;
        buffer_add_text(out, kept++ ? "," : "");
        buffer_add(out, list, strcspn(list, ","));
    }
    buffer_add_u8(out, 0);
}

static unsigned current_host(const PGconn *connection, const PQconninfoOption *options)
{
    const char *ports = option_value(options, "port");
    unsigned index = 0;
    for (const char *names = host_names(options); after_item(names); names = after_item(names), index++) {
        if (starts_with_item(names, PQhost(connection)) && starts_with_item(ports, PQport(connection)))
            break;
        ports = after_item(ports) ? after_item(ports) : ports;
    }
    return index;
}

/* Once a host has accepted the connection, libpq cannot be made to leave it, so this starts anew. */
static walsift_status leave_host(session *s, bool and_earlier, walsift_error *error)
{
    PQconninfoOption *options = PQconninfo(s->connection);
    unsigned last = current_host(s->connection, options), first = and_earlier ? 0 : last;
    bool has_others =
        count_items(host_names(options)) > last - first + 1 && s->hosts_left + 1 < s->host_count;
    buffer lists = session_new_command(s);
    add_other_items(&lists, option_value(options, "host"), first, last);
    size_t addresses = lists.size;
    add_other_items(&lists, option_value(options, "hostaddr"), first, last);
    size_t ports = lists.size;
    add_other_items(&lists, option_value(options, "port"), first, last);
    session before = *s;
    walsift_status status =
        !options || lists.failed ? FAIL_NOMEM(error)
        : !has_others
            ? WALSIFT_END
            : open_session(s, s->endpoint, s->replication,
                           (destination){ lists.data, lists.data + addresses, lists.data + ports, NULL },
                           error);
    if (status == WALSIFT_OK) {
        s->host_count = before.host_count;
        s->hosts_left = before.hosts_left + 1;
    }
    PQconninfoFree(options);
    walsift_buffer_free(&lists);
    return status;
}

walsift_status walsift_session_try_other_hosts(session *s, walsift_error *error)
{
    return leave_host(s, false, error);
}

static walsift_status try_later_hosts(session *s, walsift_error *error)
{
    walsift_status status = leave_host(s, true, error);
    return status == WALSIFT_OK    ? WALSIFT_AGAIN
           : status == WALSIFT_END ? walsift_connect_time_out(s, error)
                                   : status;
}

walsift_status walsift_connect_step(session *s, walsift_error *error)
{
    for (;;) {
        if (!walsift_session_poll(s, 0)) {
            if (clock_now() < s->deadline)
                return WALSIFT_AGAIN;
            if (PQstatus(s->connection) != CONNECTION_STARTED)
                return try_later_hosts(s, error);
            /* Aborting an unanswered attempt makes libpq go on to the next address, or host. */
            shutdown(PQsocket(s->connection), SHUT_RDWR);
            if (!walsift_session_poll(s, 0))
                return try_later_hosts(s, error);
            s->timed_out = true;
            s->deadline = deadline_after(s->connect_timeout_ms);
        }
        PostgresPollingStatusType next = PQconnectPoll(s->connection);
        if (next == PGRES_POLLING_OK)
            return finish_login(s, error);
        if (next == PGRES_POLLING_FAILED)
            return s->timed_out ? walsift_connect_time_out(s, error) : fail_login(s, error);
        s->timed_out = s->timed_out && next == PGRES_POLLING_WRITING;
        s->wanted = next == PGRES_POLLING_READING ? WALSIFT_WAIT_READ : WALSIFT_WAIT_WRITE;
    }
}
