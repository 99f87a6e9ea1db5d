/* Notices that wait to be given as events, each for one route. */
#ifndef WALSIFT_MATCH_NOTICES_H
#define WALSIFT_MATCH_NOTICES_H

#include "base/buffer.h"

#include <walsift/event.h>

/* It starts as zero but for the allocator of `records`, which the owner frees. */
typedef struct {
    buffer records; /* Each is a route's pointer and a terminated text. */
    size_t given;   /* The records before this offset are given. */
    void *route;    /* The route that notices are added for, or NULL for none. */
    walsift_event event;
} notice_queue;

/* It ends the life of the last event given. */
walsift_status walsift_notices_add(notice_queue *n, walsift_error *error, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* How many bytes wait. Passing that to notices_withdraw() takes back what was added since. */
static inline size_t notices_waiting(const notice_queue *n)
{
    return n->records.size - n->given;
}

static inline void notices_withdraw(notice_queue *n, size_t waiting)
{
    n->records.size = n->given + waiting;
}

/* The text of the first notice that was added since then. */
static inline const char *notices_text_after(const notice_queue *n, size_t waiting)
{
    return n->records.data + n->given + waiting + sizeof n->route;
}

/* Gives the oldest notice and its route. One must be waiting. */
const walsift_event *walsift_notices_next(notice_queue *n, void **route);

#endif
