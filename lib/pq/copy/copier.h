/*
 * Drives table sync for a client, in rounds that each copy under one snapshot. That is an ordinary one, but a
 * new slot's for the first round and on a standby.
 */
#ifndef WALSIFT_PQ_COPY_COPIER_H
#define WALSIFT_PQ_COPY_COPIER_H

#include "pq/connection/slot.h"
#include "pq/copy/old_writers.h"
#include "pq/copy/round_tables.h"
#include "pq/copy/workers.h"
#include "pq/poll/publication_poll.h"

typedef enum {
    COPIER_IDLE,
    COPIER_CONNECTING,
    COPIER_PREPARING,
    COPIER_EXPORTING, /* These two only with a slot. */
    COPIER_AWAITING_WORKER,
    COPIER_PAUSING, /* Until an ordinary snapshot may see all that the stream has passed. */
    COPIER_LOOKING,
    COPIER_LISTING,
    COPIER_CHOOSING,
    COPIER_MEASURING,
    COPIER_COPYING,
    /* The end of a first round without checkpoints. */
    COPIER_AWAITING_ACK,
    COPIER_PERSISTING
} copier_state;

/* A round and a poll never overlap, since they share the list of tables. */
typedef struct {
    const client_context *context;
    publication_poll *poll;
    walsift_sync *sync;
    copier_state state;

    /* The round. Its sessions are closed and its lists empty while the copier is idle. */
    copy_workers workers;
    round_tables tables;
    session exporter;
    char slot[LONGEST_NAME + 1]; /* The exporter's. */
    bool first;                  /* This round makes the client's own slot, and takes every table. */
    bool uses_slot;
    list_origin origin;
    buffer snapshot;
    walsift_lsn cut, position;
    bool has_new_publishers;
    bool exporter_has_temporary;
    bool needs_failover;
    instant slow_notice_at;
    instant pause_ms;

    old_writers writers;
    bool slot_is_ready; /* The client's own, at `cut`. */
    bool has_copied;    /* So the connection string is known to work. */
    instant busy_since; /* When tables last began to be pending; 0 while none is. */
    instant resume_at;  /* No round starts earlier, and a pause ends then. */
    unsigned restarts;
    unsigned setbacks; /* Rounds that have failed, or copied nothing, since one last did. */
    uint32_t stalled;  /* So many copies were pending after a round that copied nothing. They wait for
                          `retry_at`. */
    instant retry_at;
    instant report_at;     /* Tables that fail again are named again only from then on. */
    walsift_error refusal; /* Why the last round could not read a table. */
    bool has_polled;       /* Since routes began to wait. */
    bool ending;           /* The stream has ended. */
} copier;

/* NULL when out of memory. */
copier *walsift_copier_new(const client_context *context, publication_poll *poll);
void walsift_copier_free(copier *c);

/* Closes its connections, and leaves no slot of a round behind. */
void walsift_copier_stop(copier *c);

/* When the next round should start. */
instant walsift_copier_due_at(const copier *c);

/* Starts the round that creates the client's slot. */
walsift_status walsift_copier_start_first(copier *c, walsift_error *error);

/*
 * Starts a round, or goes on with it. WALSIFT_OK if it has moved, and the stream may have events.
 * WALSIFT_AGAIN sets
 * `*more` if another step is worth it at once. The sync must be ready, and `error` is required.
 */
walsift_status walsift_copier_step(copier *c, bool *more, walsift_error *error);

/* Tells it that the stream has ended. True once it has finished every copy. */
bool walsift_copier_conclude(copier *c);

void walsift_copier_watch(const copier *c, wait_list *list);

#endif
