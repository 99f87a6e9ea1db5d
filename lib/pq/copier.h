/*
 * Drives table sync for a client. A round copies every requested table under one slot's snapshot. Between
 * rounds, a client that keeps checkpoints polls the publications for tables that have joined, changed or
 * left.
 */
#ifndef WALSIFT_PQ_COPIER_H
#define WALSIFT_PQ_COPIER_H

#include "pq/pool.h"

typedef enum {
    COPIER_IDLE,
    /* A poll. */
    COPIER_POLL_CONNECTING,
    COPIER_POLL_SIGNATURE,
    COPIER_POLL_SURVEY,
    COPIER_POLL_COMMITTING,
    /* A round. */
    COPIER_CONNECTING,
    COPIER_PREPARING,
    COPIER_EXPORTING,
    COPIER_AWAITING_WORKER,
    COPIER_SURVEYING,
    COPIER_COPYING,
    /* The end of a first round without checkpoints. */
    COPIER_AWAITING_ACK,
    COPIER_PERSISTING
} copier_state;

typedef struct copier {
    copier_state state;
    walsift_sync *sync;
    bool strict;
    pool pool;
    survey survey;

    session exporter;
    text slot;          /* The exporter's. */
    text settled;       /* See walsift_survey_add_settled(). */
    bool first;         /* This round makes the client's own slot, and takes every table. */
    bool slot_is_ready; /* The client's own, at `cut`. */
    walsift_lsn cut;
    bool exporter_has_temporary;
    bool needs_failover;
    instant slow_notice_at;
    instant resume_at; /* No poll or round starts earlier. */
    unsigned restarts;
    unsigned setbacks; /* Polls and rounds that have failed since a round last got through. */

    text signature; /* Of the last survey that a poll acted on. */
    text next_signature;
    instant polled_at;
    bool poll_wanted;
    uint64_t surprises;
    bool ending; /* The stream has ended. */
    bool polled_after_end;
} copier;

struct walsift_client;

/* NULL when out of memory. */
copier *walsift_copier_new(struct walsift_client *client);
void walsift_copier_free(copier *c);

/* Closes its connections, and leaves no slot of a round behind. */
void walsift_copier_stop(copier *c);

/* Starts the round that creates the client's slot. */
walsift_status walsift_copier_start_first(struct walsift_client *client, walsift_error *error);

/*
 * WALSIFT_OK if it has moved, and the stream may have events. Only while the sync is ready. `error` is
 * required.
 */
walsift_status walsift_copier_step(struct walsift_client *client, walsift_error *error);

/*
 * Tells it that the stream has ended. True once it has looked at the publications again, and finished every
 * copy.
 */
bool walsift_copier_conclude(struct walsift_client *client);

void walsift_copier_watch(const struct walsift_client *client, wait_list *list);

/* For the files of the copier. */
walsift_status walsift_copier_step_poll(struct walsift_client *client, walsift_error *error);
instant walsift_copier_next_poll(const struct walsift_client *client);
/* Sends the facts' and the survey's statements after those in `command`, on the first worker. */
walsift_status walsift_copier_send_survey(struct walsift_client *client, text *command, text *to_copy,
                                          walsift_error *error);
/* Takes their answer, and marks the tables that the filter keeps as selected, with their stamps complete. */
walsift_status walsift_copier_take_survey(struct walsift_client *client, walsift_error *error);
/* Removes the tables that the survey did not select. The sync may not be ready afterwards. */
void walsift_copier_remove_missing(copier *c, bool only_held);

#endif
