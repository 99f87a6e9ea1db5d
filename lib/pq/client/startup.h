/* From a closed connection to running replication. Every check comes before a slot is created. */
#ifndef WALSIFT_PQ_CLIENT_STARTUP_H
#define WALSIFT_PQ_CLIENT_STARTUP_H

#include "pq/client/feedback.h"
#include "pq/copy/copier.h"

typedef enum {
    STARTUP_CLOSED,
    STARTUP_CONNECTING,
    STARTUP_INSPECTING,
    STARTUP_CREATING,
    STARTUP_EXPORTING, /* The copier makes the slot. */
    STARTUP_IDENTIFYING,
    STARTUP_READING_HISTORY,
    STARTUP_COPYING, /* Nothing would come of streaming while every table is being copied. */
    STARTUP_STARTING,
    STARTUP_DONE
} startup_step;

/* It starts as zero but for its pointers, and outlasts each connection. */
typedef struct {
    const client_context *context;
    session *session;    /* The context's `replication`. */
    server_role *server; /* The context's. */
    feedback *feedback;
    copier *copier; /* NULL without table sync. */
    startup_step step;
    walsift_source source;
    walsift_lsn start;    /* Where the stream wants replication to start. */
    bool created_slot;    /* And has not streamed from it yet. */
    bool omits_streaming; /* At the next start only. */
    instant slow_notice_at;
    int last_backend; /* The walsender of the last start. */
    uint64_t starts;
    instant started_at;
} startup;

/* WALSIFT_OK once replication runs. `error` is required. */
walsift_status walsift_startup_run(startup *s, walsift_error *error);

/* Makes the next connection go without streaming, so that the server leaves rolled-back rows out itself. */
void walsift_startup_omit_streaming(startup *s);

/* Closes the connection. It leaves no unfinished slot behind, nor one that is unused after a `final` failure.
 */
void walsift_startup_close(startup *s, bool final);

#endif
