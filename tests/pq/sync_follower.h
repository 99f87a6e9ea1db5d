/* A client with table sync on publication p and slot s, which feeds a replica and acknowledges at once. */
#ifndef TESTS_PQ_SYNC_FOLLOWER_H
#define TESTS_PQ_SYNC_FOLLOWER_H

#include "sync/sync_replica.h"

#include <walsift/pq.h>

typedef struct {
    test_server *server;
    walsift_client_options options; /* What is left zero, the first start fills in. */
    walsift_stream_options stream;  /* With WALSIFT_STREAM_STRICT it keeps checkpoints. */
    const char *spec;

    walsift_client *client;
    replica replica;
    blob notices;
    walsift_error error;
    uint32_t last_kind; /* 0 if the last step gave no event. */
} follower;

/* Makes the client, from the replica's checkpoint if it has one. */
void follower_start(follower *f);

/* Frees the client, and forgets all that was not stored. */
void follower_crash(follower *f);

/* Frees everything, and drops the slot. */
void follower_finish(follower *f);

/* Takes an event, or waits a moment for one. */
walsift_status follower_step(follower *f);

/* Steps until a failure or the end. */
walsift_status follower_run(follower *f);

/* These step until something has happened, and fail the test if the client fails. */
void follower_await_words(follower *f, const char *words);
void follower_await_notice(follower *f, const char *part);
void follower_await_query(follower *f, const char *query);
/* Until it has all that is committed, and has acted on the publications as they are. */
void follower_catch_up(follower *f);

/* How often the log has the words. */
size_t follower_count(const follower *f, const char *words);

/* Compares the replica's table with the server's. */
void follower_expect_table(follower *f, const char *test_name, const char *table);

/* A table (id, v) with the keys from 1 to `rows`. Its old rows come whole, so the replica can check them. */
void make_table(test_server *s, const char *name, int rows);

#endif
