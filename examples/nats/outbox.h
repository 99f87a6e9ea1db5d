/*
 * Messages on their way to the broker. Partitions publish side by side, but each sends a message only once
 * the one before it is stored, so none can be overtaken. A position is acknowledged once all before it is
 * stored.
 *
 * JetStream's headers for expectations cannot keep a longer pipeline in order; docs/nats.md says why.
 */
#ifndef WALSIFT_EXAMPLES_NATS_OUTBOX_H
#define WALSIFT_EXAMPLES_NATS_OUTBOX_H

#include "broker.h"

#include <walsift/pq.h>

typedef struct outbox outbox;

typedef struct {
    uint32_t partition;
    const char *subject;
    const char *id;
    walsift_bytes key; /* Of a Debezium record, for a header; else empty. */
    walsift_bytes body;
    walsift_time commit_time;
} message;

walsift_status outbox_new(const broker *b, walsift_client *client, outbox **out, walsift_error *error);
void outbox_free(outbox *o);

/* Copies a message, and never waits. Fails with WALSIFT_ERR_LIMIT if it is too large for the broker. */
walsift_status outbox_add(outbox *o, const message *m, walsift_error *error);

/* Has the position acknowledged once all that was added so far is stored. */
walsift_status outbox_add_position(outbox *o, walsift_lsn position, walsift_error *error);

/* Waits up to `timeout_ms` for answers, and sends what is due. A failure is final. */
walsift_status outbox_work(outbox *o, int32_t timeout_ms, walsift_error *error);

bool outbox_is_empty(const outbox *o);
bool outbox_is_full(const outbox *o);

#endif
