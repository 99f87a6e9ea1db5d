/* A transport without a socket, for a strict stream. Each call gives the replica all events that follow from
 * it, and repeats what runs out of memory. Tables are as in scripts: named by a letter, with the columns
 * (id,v). */
#ifndef TESTS_SYNC_SYNC_TRANSPORT_H
#define TESTS_SYNC_SYNC_TRANSPORT_H

#include "stream/scripted_stream.h"
#include "sync/sync_replica.h"

typedef struct {
    stream_setup setup;
    uint32_t later_timelines; /* 1 after a failover that forked at 100000. */
    test_random *crashes;     /* Unless NULL, any event may be the last before `crashed`. */

    bool crashed;
    walsift_stream *stream;
    walsift_sync *sync;
    walsift_lsn start; /* Of this connection. */
    replica replica;
} transport;

/* Starts from the replica's checkpoint, after a crash if it was running. */
void transport_restart(transport *t);
void transport_reconnect(transport *t);
void transport_free(transport *t);

/* The caller releases it. */
const walsift_relation *transport_relation(const char *name);

void transport_drain(transport *t);
void transport_send(transport *t, const char *bytes, size_t size);
void transport_request(transport *t, const char *name);
walsift_status transport_plan(transport *t, const char *name, walsift_lsn cut);
/* A row of COPY's text, or NULL to finish. */
walsift_status transport_copy(transport *t, const char *name, const char *row);
walsift_status transport_update(transport *t, const char *name, walsift_lsn position);

#endif
