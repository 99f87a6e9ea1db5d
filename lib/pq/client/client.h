/* A client is its parts. client.c makes them, loop.c steps them, and wait.c sleeps between steps. */
#ifndef WALSIFT_PQ_CLIENT_CLIENT_H
#define WALSIFT_PQ_CLIENT_CLIENT_H

#include "pq/catalog/catalog_connection.h"
#include "pq/client/intake.h"
#include "pq/client/reconnect.h"
#include "pq/client/startup.h"

#include <pthread.h>
#include <stdatomic.h>

typedef enum {
    PHASE_WAITING, /* For the time to connect. */
    PHASE_STARTING,
    PHASE_STREAMING, /* Until the server has also said why it stopped. */
    PHASE_LOST,      /* Every connection is closed, and the stream still has to give what it holds. */
    PHASE_OVER       /* Closed, or failed for good. */
} client_phase;

/* Changed by loop.c. */
typedef struct {
    client_phase phase;
    walsift_error failure; /* Why the connection is lost, or the client over. */
    instant tended_at;
    bool waiting;       /* The last step gave WALSIFT_AGAIN. */
    bool more;          /* It did so only to take turns. */
    bool is_sides_turn; /* That of the poll and the copier. */
    bool lags;          /* The server sends old commits, so a look at the end of the WAL is worth it. */
    bool ended;         /* The stream has, and wants no more input. */
} loop_state;

/* Changed by wait.c. Other threads and signal handlers use only the atomics and `sockets[1]`. */
typedef struct {
    int sockets[2]; /* A byte is under way only while `woken` is set. */
    atomic_bool sleeping;
    atomic_bool woken;
    atomic_bool interrupted;
    /* For the workers, the readers of ranges, `sockets[0]`, and the replication, catalog, polling and
     * exporting sessions. */
    walsift_descriptor descriptors[2 * MOST_WORKERS + 5];
    walsift_watch watch;
} wait_state;

struct walsift_client {
    pthread_mutex_t
        lock; /* Held by whichever call uses the connections, since any thread may keep them alive. */
    client_context context;
    buffer strings; /* Those that the context points to. */
    session replication;
    notice_queue notices;
    server_role server;
    known_objects objects;
    publication_poll poll;
    catalog_connection catalog;
    copier *copier; /* NULL without table sync. */
    startup startup;
    feedback feedback;
    intake intake;
    catch_up catch_up;
    recoder recoder;
    slot_usage usage;
    backoff backoff;
    loop_state loop;
    wait_state wait;
    walsift_client_counters counters;
};

/* As walsift_client_next(), for a caller that holds the lock. */
walsift_status walsift_loop_next(walsift_client *client, const walsift_event **out, walsift_error *error);

/* Adds what the parts wait for. */
void walsift_loop_watch(const walsift_client *client, wait_list *list);

/* How long to sleep instead of waiting on the socket, in microseconds. */
uint32_t walsift_loop_pause(const walsift_client *client);

/* Notes that the client is awake, so that other threads need not wake it. */
void walsift_wait_end(wait_state *w);

#endif
