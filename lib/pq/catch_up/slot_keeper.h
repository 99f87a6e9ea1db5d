/*
 * Stands in for the walsender while ranges are read: it moves the slot to what is acknowledged, and notices
 * if somebody else takes or moves it. It uses the replication connection, and of the stream only what any
 * thread may.
 */
#ifndef WALSIFT_PQ_CATCH_UP_SLOT_KEEPER_H
#define WALSIFT_PQ_CATCH_UP_SLOT_KEEPER_H

#include "pq/context.h"

typedef enum {
    KEEPER_IDLE,
    KEEPER_LOOKING,
    KEEPER_ADVANCING
} keeper_state;

typedef struct {
    const client_context *context;
    keeper_state state;
    bool has_looked;
    bool may_advance;      /* The user has the right to. */
    walsift_lsn confirmed; /* Where the slot stands. Until the first look, it may stand earlier. */
    walsift_lsn restart;
    walsift_lsn readable; /* Up to here the WAL is flushed and, for a failover slot, on the standbys. */
    instant sent_at;      /* The last command. */
    instant looked_at;    /* When the last look that has come back was sent. */
    instant round_trip_ms;
    instant advance_at;
    unsigned advances_due; /* Whatever the time, and even if the slot stands where it should. */
} slot_keeper;

void walsift_keeper_start(slot_keeper *k, const client_context *context, walsift_lsn slot_position);

/* Does what is due. `error` is required. */
walsift_status walsift_keeper_tend(slot_keeper *k, walsift_error *error);

/* The same, but WALSIFT_AGAIN unless the slot was ours a moment ago. */
walsift_status walsift_keeper_verify(slot_keeper *k, walsift_error *error);

/* Makes the next verification wait for a new look. */
static inline void keeper_doubt(slot_keeper *k)
{
    k->looked_at = 0;
}

/* Brings the slot's restart point up, so that a walsender has little to read again. */
void walsift_keeper_prepare_streaming(slot_keeper *k);

/* WALSIFT_OK once the slot is verified, and the connection is idle. */
walsift_status walsift_keeper_release(slot_keeper *k, walsift_error *error);

void walsift_keeper_watch(const slot_keeper *k, wait_list *list);

#endif
