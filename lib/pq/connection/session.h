/* One libpq connection, driven without blocking, with every setting that shapes a value pinned. */
#ifndef WALSIFT_PQ_CONNECTION_SESSION_H
#define WALSIFT_PQ_CONNECTION_SESSION_H

#include "base/buffer.h"
#include "base/error.h"
#include "pq/connection/clock.h"
#include "pq/connection/result.h"

#include <walsift/pq.h>

/* All that a session sees has committed before this position. */
#define END_OF_WAL_SQL                                                                                       \
    "CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_insert_lsn() END"

/* A session that starts now sees all that has committed before this position, but for commits in flight. */
#define FLUSHED_WAL_SQL                                                                                      \
    "CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_flush_lsn() END"

/* The lc_monetary to pin. It also decides where the decimal point goes, so C fits only some currencies. */
#define MONETARY_SQL "CASE scale(0::money::numeric) WHEN 2 THEN 'C' ELSE current_setting('lc_monetary') END"

/* What the sessions of one client share. */
typedef struct {
    walsift_allocator allocator;
    const char *conninfo;
    uint32_t connect_timeout_ms;
    PQnoticeReceiver receive_notice; /* NULL drops notices. */
    void *notice_context;            /* A notice_queue, or NULL. */
    walsift_password_source password;
} endpoint;

typedef enum {
    SESSION_CLOSED,
    SESSION_CONNECTING,
    SESSION_PINNING,
    SESSION_IDLE,
    SESSION_BUSY,
    SESSION_COPYING
} session_state;

enum {
    MOST_RESULTS = 16,
    COMMAND_TIMEOUT_FACTOR = 4
};

/* What the server's process was doing when a command had been silent for a while. */
typedef struct {
    bool is_news;       /* walsift_session_take_wait() has not given it yet. */
    bool is_known;      /* The server could be asked. */
    bool is_for_wal;    /* It waits for more WAL to be written or replayed. */
    char blockers[100]; /* Those whose locks it waits for, in words; empty if none, or if that is unknown. */
} server_wait;

/* Changed by liveness.c. */
typedef struct {
    instant heard_at;
    instant ask_at;         /* 0 unless a command runs. */
    struct session *asking; /* Owned; NULL unless the server is being asked. */
    bool has_asked;
    bool is_off; /* This is the session that asks. */
    server_wait wait;
} liveness;

/* It starts as zero, and is zero again once closed. `connection` is NULL exactly then. */
typedef struct session {
    PGconn *connection;
    session_state state;
    uint32_t wanted;  /* WALSIFT_WAIT_* bits. */
    instant deadline; /* Of connecting, or of the command. */
    uint32_t connect_timeout_ms;
    bool replication;
    bool is_walsender;   /* It has taken a replication command. */
    bool serves_stream;  /* It was opened beside running replication. */
    bool checks_client;  /* The server can look whether we are still there while it waits. */
    bool is_choosy;      /* The conninfo takes only some kinds of host. */
    bool is_catching_up; /* Others read its slot's changes meanwhile. */
    bool timed_out;
    uint32_t backend;    /* The server's process, as it says itself; 0 until the settings are pinned. */
    unsigned host_count; /* In the conninfo. */
    unsigned hosts_left; /* Those that accepted a connection, and were given up. */
    liveness liveness;
    unsigned reads;                  /* Of a COPY, since it last gave WALSIFT_AGAIN. */
    char monetary[128];              /* The pinned lc_monetary; empty until it is chosen. */
    PGresult *results[MOST_RESULTS]; /* The last command's results that have rows to give. */
    size_t result_count;
    PGresult *refusal; /* Its first error. */
    buffer queued;     /* The command that waits for its transaction to begin. */
    const endpoint *endpoint;
} session;

/* Starts connecting. */
walsift_status walsift_session_open(session *s, const endpoint *to, bool replication, walsift_error *error);

/*
 * The same, to the very server that an open session has reached, whichever others the conninfo or its host
 * name stand for. Notices are dropped, since the other session has had those of the login.
 */
walsift_status walsift_session_open_beside(session *s, const session *other, bool replication,
                                           walsift_error *error);

/* Leaves the host that it has reached, and starts connecting to the others. WALSIFT_END if there is none. */
walsift_status walsift_session_try_other_hosts(session *s, walsift_error *error);
void walsift_session_close(session *s);

static inline walsift_status session_close_after(session *s, walsift_status failure)
{
    walsift_session_close(s);
    return failure;
}

/* Adds the statements that pin the settings. Their one result starts with the server's process id. */
void walsift_session_add_settings(const session *s, buffer *command);

/* Notes the lc_monetary that the caller has set, for the sessions that are opened beside this one. */
void walsift_session_note_monetary(session *s, const char *monetary);

/* Closes `to`, and moves `from` into its place. */
void walsift_session_move(session *to, session *from);

/*
 * Starts one or more statements on an idle session, and takes `command` over. An ordinary session that is in
 * no transaction first begins a read-only one with the pinned settings, which the caller ends.
 */
walsift_status walsift_session_send(session *s, buffer *command, walsift_error *error);
walsift_status walsift_session_send_format(session *s, walsift_error *error, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* Limits the command that was just sent. Otherwise it may run for as long as the server works on it. */
void walsift_session_set_deadline(session *s, instant deadline);

/* A deadline for a command that should be quick, but may have a large catalog to read. */
static inline instant session_command_deadline(const session *s)
{
    return clock_now() + (instant)s->connect_timeout_ms * COMMAND_TIMEOUT_FACTOR;
}

/* After the last CopyData, makes the session wait for the command's result. */
void walsift_session_end_copy(session *s, instant deadline);

/* Takes a row of a COPY, for the caller to free with PQfreemem(). After the last it gives NULL, and the
 * session is busy. */
walsift_status walsift_session_next_row(session *s, char **row, size_t *size, walsift_error *error);

/* Sends what libpq still holds, as far as the socket takes it. */
void walsift_session_flush(session *s);

/*
 * Goes on with connecting or the command: WALSIFT_AGAIN until it is done or a COPY has started. After a
 * failure the session is idle if the server merely refused, still busy after WALSIFT_ERR_TIMEOUT, and else
 * closed.
 */
walsift_status walsift_session_step(session *s, walsift_error *error);

/* The same, but blocks. */
walsift_status walsift_session_finish(session *s, walsift_error *error);

/* When it needs a step even though its socket is not ready. */
static inline instant session_due_at(const session *s)
{
    return earlier(s->deadline, s->liveness.ask_at ? s->liveness.ask_at : NEVER);
}

/* Once for each command that has been silent for two seconds: what it waits for. Otherwise NULL. */
const server_wait *walsift_session_take_wait(session *s);

/* Whether the socket becomes ready as wanted within the time. */
bool walsift_session_poll(const session *s, int timeout_ms);

/* Blocks until the socket is ready as wanted. False at the deadline. */
bool walsift_session_block(const session *s, instant deadline);

/* Reads what has arrived, without blocking. False if the connection is lost. */
bool walsift_session_receive(session *s);

/* Asks the server to cancel the command. libpq blocks for the moment that this takes. */
void walsift_session_cancel(const session *s);

/* The descriptors and the deadline that one turn of an event loop waits for. */
typedef struct {
    walsift_descriptor *descriptors; /* With room for all. */
    uint32_t count;
    instant deadline;
} wait_list;

void walsift_session_watch(const session *s, wait_list *list);

static inline buffer session_new_command(const session *s)
{
    return (buffer){ .allocator = &s->endpoint->allocator };
}

/* The first row of one of the last command's results. */
static inline result_row session_row(const session *s, size_t result)
{
    return (result_row){ s->results[result], 0 };
}

static inline int session_major_version(const session *s)
{
    return PQserverVersion(s->connection) / 10000;
}

static inline void session_set_catching_up(session *s, bool is_catching_up)
{
    s->is_catching_up = is_catching_up;
}

static inline bool session_is_working(const session *s)
{
    return s->state == SESSION_CONNECTING || s->state == SESSION_PINNING || s->state == SESSION_BUSY;
}

static inline bool session_is_encrypted(const session *s)
{
    return PQsslInUse(s->connection) || PQgssEncInUse(s->connection);
}

/* Fails unless the last command gave `count` results, as a real server does. */
walsift_status walsift_session_expect(const session *s, size_t count, walsift_error *error);

#endif
