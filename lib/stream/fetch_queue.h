/* The events that the stream has read ahead, so that one query can fetch the TOAST values of many changes. */
#ifndef WALSIFT_STREAM_FETCH_QUEUE_H
#define WALSIFT_STREAM_FETCH_QUEUE_H

#include "base/buffer.h"
#include "base/list.h"

#include <walsift/event.h>

#include <stdatomic.h>

/* An assembled event that has not passed the gate. */
typedef struct {
    const walsift_event *event;
    bool ends_changes; /* It ends a transaction that had some. */
} gate_input;

typedef struct {
    list_link link;
    gate_input input; /* It owns the event. */
} queued_event;

/* The rows of one prepared transaction whose values are read after its commit. */
typedef struct {
    list_link link;
    uint32_t xid;
    walsift_lsn prepared_at;
    walsift_lsn ended_at; /* The position of its outcome; 0 until that has come. */
    buffer rows;          /* Pointers to events, which it owns. */
} prepared_rows;

/* It starts as zero but for the allocator. */
typedef struct {
    const walsift_allocator *allocator;
    list_link *events;
    size_t event_count, bytes, rows_with_gaps; /* Since it was last empty. */
    const walsift_event *taken;                /* The last that left it. Owned. */

    list_link *prepared; /* The oldest first. */
    uint32_t open_xid;   /* The transaction that is being prepared, or 0. */
    walsift_lsn open_lsn;
    /* The slot stays at `cap` until it can go to `cap_lifted_at`, so that a restart finds those rows again.
     */
    _Atomic walsift_lsn cap, cap_lifted_at;
} fetch_queue;

/* Forgets the events. The rows of prepared transactions stay, unless this is `final`. */
void walsift_queue_clear(fetch_queue *q, bool final);

walsift_status walsift_queue_add(fetch_queue *q, gate_input input, walsift_error *error);
bool walsift_queue_is_full(const fetch_queue *q, uint32_t batch_rows);

/* The queue must not be empty. The event lasts until the next call. */
gate_input walsift_queue_take(fetch_queue *q);

/*
 * Sees each event of a two-phase stream before the gate. `wanted` says whether a row needs its values. Where
 * a Commit Prepared is `new`, and has rows, it goes back into the queue with a transaction of those after it,
 * and
 * `*is_queued` is set. Everything before `safe` is acknowledged.
 */
walsift_status walsift_queue_follow_prepared(fetch_queue *q, const walsift_event *event, bool wanted,
                                             bool is_new, walsift_lsn safe, bool *is_queued,
                                             walsift_error *error);

#endif
