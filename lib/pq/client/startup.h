/* From a closed connection to running replication. Every check comes before a slot is created. */
#ifndef WALSIFT_PQ_CLIENT_STARTUP_H
#define WALSIFT_PQ_CLIENT_STARTUP_H

#include "pq/catalog/catalog_connection.h"
#include "pq/catch_up/catch_up.h"
#include "pq/check/problems.h"
#include "pq/client/feedback.h"
#include "pq/client/host_search.h"
#include "pq/client/recode.h"
#include "pq/copy/copier.h"

enum {
    PROCESS_NAME_BYTES = 48
};

typedef enum {
    STARTUP_CLOSED,
    STARTUP_CONNECTING,
    STARTUP_INSPECTING,
    STARTUP_ENDING_SENDER,
    STARTUP_READING_TABLE, /* One that the catalog connection could not read. */
    STARTUP_PUBLISHING,
    STARTUP_CREATING,
    STARTUP_EXPORTING, /* The copier makes the slot. */
    STARTUP_IDENTIFYING,
    STARTUP_READING_HISTORY,
    STARTUP_COPYING,     /* Nothing would come of streaming while every table is being copied. */
    STARTUP_CATCHING_UP, /* The changes come already, but not from this connection. */
    STARTUP_CLEARING_CACHES,
    STARTUP_SETTING_ENCODING,
    STARTUP_STARTING,
    STARTUP_DONE
} startup_step;

/* It starts as zero but for its pointers, and outlasts each connection. */
typedef struct {
    client_context *context;
    session *session;    /* The context's `replication`. */
    server_role *server; /* The context's. */
    feedback *feedback;
    copier *copier; /* NULL without table sync. */
    catalog_connection *catalog;
    const recoder *recoder;
    catch_up *catch_up;
    startup_step step;
    host_search search;
    problem_list problems;
    walsift_source source;
    walsift_lsn start; /* Where the stream wants replication to start. */
    bool created_slot; /* And has not streamed from it yet. */
    bool has_backlog;  /* The slot is older than this connection. */
    bool is_failover;
    bool omits_streaming; /* At the next start only. */
    uint32_t slot_xmin;
    instant slot_rest_ms; /* How long the slot may go unused during the first copy; 0 for any time. */
    instant touch_at;
    char sender[PROCESS_NAME_BYTES];      /* The walsender of this connection. */
    char last_sender[PROCESS_NAME_BYTES]; /* That of the last start. */
    uint64_t starts;
    instant started_at;
} startup;

/* WALSIFT_OK once replication runs, or the catch-up does. `error` is required. */
walsift_status walsift_startup_run(startup *s, walsift_error *error);

/* Ends the catch-up, on a connection that is idle. Run it again afterwards. */
walsift_status walsift_startup_stream_from(startup *s, walsift_lsn position, walsift_error *error);

/* The first part of that: WALSIFT_OK once the session has the inspection of the host with the slot. */
walsift_status walsift_startup_inspect(startup *s, bool replication, walsift_error *error);

/* Keeps the slot from counting as idle during the first copy. `error` is required. */
walsift_status walsift_startup_tend(startup *s, walsift_error *error);

static inline instant startup_due_at(const startup *s)
{
    return s->step == STARTUP_COPYING && s->session->state == SESSION_IDLE ? s->touch_at : NEVER;
}

/* Makes the next connection go without streaming, so that the server leaves rolled-back rows out itself. */
void walsift_startup_omit_streaming(startup *s);

/* Closes the connection. It leaves no unfinished slot behind, nor one that is unused after a `final` failure.
 */
void walsift_startup_close(startup *s, bool final);

#endif
