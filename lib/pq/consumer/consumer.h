/* A consumer's state. consumer.c makes it, and batches.c decides when it commits and rolls back. */
#ifndef WALSIFT_PQ_CONSUMER_CONSUMER_H
#define WALSIFT_PQ_CONSUMER_CONSUMER_H

#include "pq/connection/clock.h"
#include "pq/consumer/steps.h"

/*
 * A Roll Back undoes a whole batch, but only the last transaction would come again. So a transaction waits in
 * the spool until it is complete, or until the batch before it is committed.
 */
typedef enum {
    BETWEEN_TRANSACTIONS,
    SPOOLING,
    PASSING /* The store gets the open transaction as it comes. */
} transaction_state;

struct walsift_consumer {
    uint32_t flags;
    uint32_t batch_ms;
    uint64_t batch_bytes;
    walsift_client *client;
    walsift_stream *stream;
    walsift_sync *sync;
    walsift_state *state;
    walsift_row_store *memory_store; /* NULL unless it is the consumer's own. */
    walsift_event_spool *spool;
    step_maker steps;

    const walsift_event *taken; /* From the client, and not yet handed on. */
    transaction_state transaction;
    bool is_draining;  /* The spool's events go before the client's. */
    bool is_replaying; /* The changes that waited for a copy are coming, and no checkpoint can cover some of
                          them. */
    bool had_position; /* The last event did. */

    /* The batch. */
    instant began_at;                   /* 0 while it is empty. */
    instant commit_began_at, commit_ms; /* Of the last commit. */
    bool stretches;                     /* During a copy, slow commits make batches longer than `batch_ms`. */
    bool has_commit;                    /* Of the source, and not just a position without changes. */
    uint64_t bytes;
    walsift_lsn position;
    walsift_lsn earlier_position; /* That from before the event whose steps are being given. */

    walsift_status outcome; /* To give after the last Commit; else WALSIFT_OK. */
    walsift_error failure;
    walsift_allocator allocator;
};

#endif
