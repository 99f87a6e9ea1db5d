#include "deliver/progress.h"

#include "base/alloc.h"
#include "base/error.h"
#include "base/list.h"
#include "base/lsn.h"
#include "base/options.h"

#include <string.h>

enum {
    FIRST_CAPACITY = 64
};

void walsift_progress_init(walsift_progress *p, bool by_route, const walsift_allocator *allocator)
{
    *p = (walsift_progress){ .by_route = by_route,
                             .lock = PTHREAD_MUTEX_INITIALIZER,
                             .allocator = *allocator };
}

void walsift_progress_clear(walsift_progress *p)
{
    pthread_mutex_destroy(&p->lock);
    walsift_dealloc(&p->allocator, p->ring);
    walsift_dealloc(&p->allocator, p->holds.entries);
}

walsift_status walsift_progress_new(const walsift_progress_options *options, walsift_progress **out,
                                    walsift_error *error)
{
    *out = NULL;
    walsift_progress_options chosen;
    TRY(walsift_options_load(&chosen, sizeof chosen, options, error));
    TRY(walsift_options_check_flags(chosen.flags, 0, error));
    walsift_allocator allocator = allocator_or_default(chosen.allocator);
    *out = walsift_alloc(&allocator, sizeof **out);
    if (!*out)
        return FAIL_NOMEM(error);
    walsift_progress_init(*out, false, &allocator);
    return WALSIFT_OK;
}

void walsift_progress_free(walsift_progress *progress)
{
    if (!progress)
        return;
    walsift_progress_clear(progress);
    walsift_dealloc(&progress->allocator, progress);
}

static work_unit *unit_at(const walsift_progress *p, size_t index)
{
    return &p->ring[(p->oldest + index) & (p->capacity - 1)];
}

static walsift_lsn earliest_needed(const walsift_progress *p)
{
    walsift_lsn held = p->holds.count > 0 ? later_lsn(p->holds.entries[0].position, p->first) : p->delivered;
    return earlier_lsn(held, p->delivered);
}

static void raise_safe(walsift_progress *p, walsift_lsn position)
{
    if (position > atomic_load_explicit(&p->safe, memory_order_relaxed))
        atomic_store_explicit(&p->safe, position, memory_order_release);
}

/* Nothing needs delivering up to `position`, and no acknowledgement for the stream will come for it. */
static void skip_locked(walsift_progress *p, walsift_lsn position)
{
    p->delivered = later_lsn(p->delivered, position);
    p->furthest = later_lsn(p->furthest, position);
    p->last_reach = earliest_needed(p);
    if (p->count > 0)
        unit_at(p, p->count - 1)->reaches = p->last_reach;
    else
        raise_safe(p, p->last_reach);
}

/* With acknowledgements for the stream, the slot must wait for a checkpoint that has the change too. */
static void unlock_after_holds_moved(walsift_progress *p)
{
    if (p->by_route)
        raise_safe(p, earliest_needed(p));
    pthread_mutex_unlock(&p->lock);
}

void walsift_progress_skip(walsift_progress *progress, walsift_lsn position)
{
    if (position <= progress->delivered)
        return;
    pthread_mutex_lock(&progress->lock);
    skip_locked(progress, position);
    pthread_mutex_unlock(&progress->lock);
}

void walsift_progress_begin(walsift_progress *p, walsift_lsn first, walsift_lsn furthest)
{
    pthread_mutex_lock(&p->lock);
    p->first = first;
    p->furthest = later_lsn(p->furthest, furthest);
    skip_locked(p, first);
    pthread_mutex_unlock(&p->lock);
}

static bool grow_ring(walsift_progress *p)
{
    size_t capacity = p->capacity ? p->capacity * 2 : FIRST_CAPACITY;
    work_unit *ring = walsift_alloc_zeroed(&p->allocator, capacity, sizeof *ring);
    if (!ring)
        return false;
    for (size_t i = 0; i < p->count; i++)
        ring[i] = *unit_at(p, i);
    walsift_dealloc(&p->allocator, p->ring);
    p->ring = ring;
    p->capacity = capacity;
    p->oldest = 0;
    return true;
}

walsift_status walsift_progress_add_unit(walsift_progress *p, walsift_lsn position, walsift_error *error)
{
    pthread_mutex_lock(&p->lock);
    bool has_room = LIKELY(p->count < p->capacity) || grow_ring(p);
    if (has_room) {
        p->delivered = position;
        /* One acknowledgement covers all units with its position, so they must all reach equally far. */
        if (position > p->furthest) {
            p->furthest = position;
            p->last_reach = earliest_needed(p);
        }
        *unit_at(p, p->count++) = (work_unit){ p->furthest, p->last_reach, false };
    }
    pthread_mutex_unlock(&p->lock);
    return has_room ? WALSIFT_OK : FAIL_NOMEM(error);
}

walsift_status walsift_progress_deliver(walsift_progress *progress, walsift_lsn position,
                                        walsift_error *error)
{
    if (position < progress->furthest)
        return FAIL(error, WALSIFT_ERR_USAGE, "position %s is delivered after %s", LSN_TEXT(position),
                    LSN_TEXT(progress->furthest));
    return walsift_progress_add_unit(progress, position, error);
}

/* The first unit at or past `position`. Usually that is the very first. */
static size_t search(const walsift_progress *p, walsift_lsn position)
{
    if (p->count == 0 || unit_at(p, 0)->position >= position)
        return 0;
    size_t low = 1;
    size_t high = p->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (unit_at(p, middle)->position < position)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static walsift_status refuse_position(walsift_lsn position, const char *to, walsift_error *error)
{
    return FAIL(error, WALSIFT_ERR_USAGE,
                "position %s was never delivered%s; acknowledge an event's `position`", LSN_TEXT(position),
                to);
}

static walsift_status finish(walsift_progress *p, walsift_lsn position, bool cumulative, walsift_error *error)
{
    pthread_mutex_lock(&p->lock);
    size_t index = search(p, position);
    bool known = position <= later_lsn(p->finished, walsift_progress_position(p));
    size_t finished = 0;
    /* Units can share a position. Acknowledging covers them all, and completing takes them one by one. */
    for (; index < p->count && unit_at(p, index)->position == position; index++) {
        known = true;
        if (cumulative) {
            finished = index + 1;
        } else if (!unit_at(p, index)->done) {
            unit_at(p, index)->done = true;
            break;
        }
    }
    while (finished < p->count && unit_at(p, finished)->done)
        finished++;
    if (finished > 0) {
        raise_safe(p, unit_at(p, finished - 1)->reaches);
        p->finished = unit_at(p, finished - 1)->position;
        p->oldest += finished;
        p->count -= finished;
    }
    pthread_mutex_unlock(&p->lock);
    return known ? WALSIFT_OK : refuse_position(position, "", error);
}

walsift_status walsift_progress_ack(walsift_progress *progress, walsift_lsn position, walsift_error *error)
{
    return finish(progress, position, true, error);
}

walsift_status walsift_progress_complete(walsift_progress *progress, walsift_lsn position,
                                         walsift_error *error)
{
    return finish(progress, position, false, error);
}

walsift_lsn walsift_progress_position(const walsift_progress *progress)
{
    return atomic_load_explicit(&((walsift_progress *)progress)->safe, memory_order_acquire);
}

static walsift_lsn position_of(const walsift_progress *p, const route_position *route)
{
    return route->hold ? p->holds.entries[route->hold - 1].position : later_lsn(route->start, p->delivered);
}

/* The route has done all of its work before `position`. */
static void hold_at(walsift_progress *p, route_position *route, walsift_lsn position)
{
    if (position < route->delivered && p->by_route)
        walsift_heap_set(&p->holds, &route->hold, position);
    else if (route->pinned)
        walsift_heap_set(&p->holds, &route->hold, route->start);
    else
        walsift_heap_remove(&p->holds, &route->hold);
}

void walsift_progress_add_for_routes(walsift_progress *p, struct walsift_route *const *routes, size_t count,
                                     walsift_lsn position)
{
    pthread_mutex_lock(&p->lock);
    for (size_t i = 0; i < count; i++) {
        route_position *route = (route_position *)routes[i];
        route->delivered = later_lsn(route->delivered, position);
        if (!route->hold)
            hold_at(p, route, position_of(p, route));
    }
    if (p->by_route)
        skip_locked(p, position);
    pthread_mutex_unlock(&p->lock);
}

walsift_status walsift_progress_ack_route(walsift_progress *p, route_position *route, walsift_lsn position,
                                          walsift_error *error)
{
    pthread_mutex_lock(&p->lock);
    walsift_lsn done = position_of(p, route);
    bool known = position <= route->delivered || position <= done;
    if (known && position > done)
        hold_at(p, route, position);
    unlock_after_holds_moved(p);
    return known ? WALSIFT_OK : refuse_position(position, " to this route", error);
}

bool walsift_progress_reserve(walsift_progress *p, size_t routes)
{
    pthread_mutex_lock(&p->lock);
    bool reserved = walsift_heap_reserve(&p->holds, routes, &p->allocator);
    pthread_mutex_unlock(&p->lock);
    return reserved;
}

void walsift_progress_pin(walsift_progress *p, route_position *route, walsift_lsn start, bool pinned)
{
    pthread_mutex_lock(&p->lock);
    walsift_lsn done = position_of(p, route);
    route->start = later_lsn(route->start, start);
    route->pinned = pinned;
    hold_at(p, route, done);
    unlock_after_holds_moved(p);
}

void walsift_progress_forget(walsift_progress *p, route_position *route)
{
    pthread_mutex_lock(&p->lock);
    walsift_heap_remove(&p->holds, &route->hold);
    unlock_after_holds_moved(p);
}

void walsift_progress_rewind(walsift_progress *p, walsift_lsn position)
{
    pthread_mutex_lock(&p->lock);
    p->delivered = position;
    pthread_mutex_unlock(&p->lock);
}

walsift_lsn walsift_progress_needed(walsift_progress *p, const route_position *route)
{
    pthread_mutex_lock(&p->lock);
    walsift_lsn position = route ? later_lsn(position_of(p, route), p->first) : earliest_needed(p);
    pthread_mutex_unlock(&p->lock);
    return position;
}

route_position *walsift_progress_holder(walsift_progress *p)
{
    pthread_mutex_lock(&p->lock);
    heap_place *first = p->holds.count > 0 ? p->holds.entries[0].place : NULL;
    pthread_mutex_unlock(&p->lock);
    return first ? OWNER_OF(first, route_position, hold) : NULL;
}
