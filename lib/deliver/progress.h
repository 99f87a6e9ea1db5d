/*
 * The position tracker: what is given out, what is acknowledged, and from that what is safe to confirm.
 *
 * Work is acknowledged either for the whole stream, and then each unit waits in a ring, or route by route,
 * and then each route with outstanding work has a hold in a heap. A route that has failed has a hold either
 * way.
 */
#ifndef WALSIFT_DELIVER_PROGRESS_H
#define WALSIFT_DELIVER_PROGRESS_H

#include "deliver/lsn_heap.h"

#include <walsift/event.h>
#include <walsift/progress.h>

#include <pthread.h>
#include <stdatomic.h>

typedef struct {
    walsift_lsn position;
    walsift_lsn reaches; /* Where the slot may go once this and all before it are done. */
    bool done;
} work_unit;

/* One route's part. It starts as zero. */
typedef struct {
    heap_place hold;
    walsift_lsn start; /* It needs nothing before this. */
    walsift_lsn delivered;
    bool pinned; /* It holds at `start` even with everything acknowledged. */
} route_position;

/* One thread delivers, and may read the positions without the lock. Any thread may acknowledge. */
struct walsift_progress {
    _Atomic walsift_lsn safe; /* It only moves forward. */
    walsift_lsn delivered;    /* All before this is given out or skipped. It goes back for a replay. */
    walsift_lsn furthest;     /* The most that `delivered` has been. */
    walsift_lsn first;        /* The input began here, so nothing can hold the slot further back. */
    walsift_lsn last_reach;   /* That of the newest unit or skip. */
    walsift_lsn finished;     /* The position of the last unit that has left the ring. */
    bool by_route;            /* Routes acknowledge, so a hold that moves changes `safe` at once. */
    pthread_mutex_t lock;
    work_unit *ring;
    size_t capacity; /* A power of two. */
    size_t oldest;
    size_t count;
    lsn_heap holds;
    walsift_allocator allocator;
};

static inline walsift_lsn later_lsn(walsift_lsn a, walsift_lsn b)
{
    return a > b ? a : b;
}

static inline walsift_lsn earlier_lsn(walsift_lsn a, walsift_lsn b)
{
    return a < b ? a : b;
}

void walsift_progress_init(walsift_progress *p, bool by_route, const walsift_allocator *allocator);
void walsift_progress_clear(walsift_progress *p);

/* The input begins at `first`, and all before `furthest` was delivered in an earlier run. */
void walsift_progress_begin(walsift_progress *p, walsift_lsn first, walsift_lsn furthest);

/* Records a unit of the stream's work. During a replay it is acknowledged by `furthest`, not by `position`.
 */
walsift_status walsift_progress_add_unit(walsift_progress *p, walsift_lsn position, walsift_error *error);

/* Records work for some routes. A route starts with its route_position. */
void walsift_progress_add_for_routes(walsift_progress *p, struct walsift_route *const *routes, size_t count,
                                     walsift_lsn position);

walsift_status walsift_progress_ack_route(walsift_progress *p, route_position *route, walsift_lsn position,
                                          walsift_error *error);

/* Makes room for the holds of so many routes, so that no later call needs memory. False without it. */
bool walsift_progress_reserve(walsift_progress *p, size_t routes);

/* Moves the route's start up to `start`, and sets whether it holds there. */
void walsift_progress_pin(walsift_progress *p, route_position *route, walsift_lsn start, bool pinned);

void walsift_progress_forget(walsift_progress *p, route_position *route);

/* Goes back to `position`, which a pinned route holds. */
void walsift_progress_rewind(walsift_progress *p, walsift_lsn position);

/* Where the route could resume. Without one, the earliest position that any route needs. */
walsift_lsn walsift_progress_needed(walsift_progress *p, const route_position *route);

/* The route with the earliest hold, or NULL. */
route_position *walsift_progress_holder(walsift_progress *p);

#endif
