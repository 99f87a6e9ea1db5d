/*
 * Drives table sync for a client. A round copies every requested table under one slot's snapshot. Between
 * rounds, a client that keeps checkpoints polls the publications for tables that have joined, changed or
 * left.
 */
#ifndef WALSIFT_PQ_COPY_COPIER_H
#define WALSIFT_PQ_COPY_COPIER_H

#include "pq/catalog/catalog_connection.h"
#include "pq/connection/slot.h"
#include "pq/copy/publication_poll.h"
#include "pq/copy/workers.h"

typedef enum {
    COPIER_IDLE, /* Between rounds; a poll may be under way. */
    COPIER_CONNECTING,
    COPIER_PREPARING,
    COPIER_EXPORTING,
    COPIER_AWAITING_WORKER,
    COPIER_LISTING,
    COPIER_COPYING,
    /* The end of a first round without checkpoints. */
    COPIER_AWAITING_ACK,
    COPIER_PERSISTING
} copier_state;

/* A round and a poll never overlap. */
typedef struct {
    const client_context *context;
    catalog_connection *catalog;
    walsift_sync *sync;
    copier_state state;
    publication_poll poll;

    /* The round. Its sessions are closed and its lists empty while the copier is idle. */
    copy_workers workers;
    published_tables tables;
    session exporter;
    char slot[LONGEST_NAME + 1]; /* The exporter's. */
    buffer settled;              /* See walsift_published_add_settled(). */
    bool first;                  /* This round makes the client's own slot, and takes every table. */
    walsift_lsn cut;
    bool exporter_has_temporary;
    bool needs_failover;
    instant slow_notice_at;

    bool slot_is_ready; /* The client's own, at `cut`. */
    bool has_copied;    /* So the connection string is known to work. */
    instant resume_at;  /* No poll or round starts earlier. */
    unsigned restarts;
    unsigned setbacks; /* Polls and rounds that have failed since a round last got through. */
    bool ending;       /* The stream has ended. */
} copier;

/* NULL when out of memory. */
copier *walsift_copier_new(const client_context *context, catalog_connection *catalog);
void walsift_copier_free(copier *c);

/* Closes its connections, and leaves no slot of a round behind. */
void walsift_copier_stop(copier *c);

/* Starts a round. The `first` creates the client's slot; the copier starts the others itself. */
walsift_status walsift_copier_start_round(copier *c, bool first, walsift_error *error);

/*
 * WALSIFT_OK if it has moved, and the stream may have events. WALSIFT_AGAIN sets `*more` if another step is
 * worth it at once. The sync must be ready, and `error` is required.
 */
walsift_status walsift_copier_step(copier *c, bool *more, walsift_error *error);

/* Tells it that the stream has ended. True once it has polled again, and finished every copy. */
bool walsift_copier_conclude(copier *c);

void walsift_copier_watch(const copier *c, wait_list *list);

#endif
