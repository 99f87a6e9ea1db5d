/* The servers and helpers that test walsift-nats: PostgreSQL, and real NATS servers on loopback. The stream
 * is named "cdc". */
#ifndef TESTS_EXAMPLES_NATS_FIXTURE_H
#define TESTS_EXAMPLES_NATS_FIXTURE_H

#include "support/support.h"

#include <nats/nats.h>

#define NO_OPTIONS ((const char *const[]){ NULL })

typedef struct {
    int port;
    int route_port;
    const char *config_path;
    test_process *process;
} nats_node;

typedef struct {
    test_server *db;
    const char *slot;
    nats_node nodes[3];
    size_t node_count;
    const char *urls;
    natsConnection *connection;
    jsCtx *js;
} nats_fixture;

typedef struct {
    const char *subject;
    const char *id;
    const char *key; /* Empty without that header. */
    const char *body;
    unsigned partition;
} stored_message;

typedef struct {
    stored_message *items;
    size_t count;
} stored_messages;

/* Runs `schema`, then makes the publication "p" of all tables and the slot "s". `settings` are for NATS. */
nats_fixture *fixture_new(const char *schema, size_t node_count, const char *settings);

/* The `.fini` of each suite. */
void fixture_close(void);

/* A loopback port that stays the test's own, and where nothing listens yet. */
int reserve_port(void);
void node_configure(nats_node *node, const char *settings);
void node_start(nats_node *node);
void node_kill(nats_node *node);

/* Starts walsift-nats, or runs it to the end of the WAL. Later options override earlier ones. */
test_process *fixture_start(nats_fixture *f, const char *const *options);
process_result fixture_run(nats_fixture *f, const char *const *options);
/* The same, but it must succeed. Returns its standard error. */
const char *fixture_publish(nats_fixture *f, const char *const *options);

/* Takes the slot back to where it was made, as if nothing had been acknowledged. */
void fixture_rewind(nats_fixture *f);
void fixture_await_slot_free(nats_fixture *f);
bool fixture_has_confirmed(nats_fixture *f, const char *lsn);

/* As walsift-nats would make it, with one partition. */
jsStreamConfig stream_config(void);
void stream_create(nats_fixture *f, jsStreamConfig config);
/* Waits for the stream to exist and have a leader. The caller destroys the result. */
jsStreamInfo *stream_info(nats_fixture *f);
uint64_t stream_count(nats_fixture *f);
void stream_await(nats_fixture *f, uint64_t count);
stored_messages stream_read(nats_fixture *f);

/* A line "subject body" for each message, by partition and then in the stream's order. Types are left out. */
const char *stream_listing(nats_fixture *f);

#endif
