/* The queue of Notice events: the server's, and the client's own. */
#ifndef WALSIFT_PQ_CONNECTION_NOTICES_H
#define WALSIFT_PQ_CONNECTION_NOTICES_H

#include "pq/connection/session.h"

/* It starts as zero but for the allocator. */
typedef struct {
    const walsift_allocator *allocator;
    struct notice_node *list; /* Oldest first. With `first_is_given`, the caller still reads the first. */
    size_t count;
    size_t dropped; /* A last notice gives their number. */
    bool first_is_given;
    walsift_error skipped_publication; /* The server's warning that it leaves a publication's changes out. */
} notice_queue;

/* A notice is only for the log, so one that finds no memory is dropped. Control characters are escaped. */
void walsift_notify(notice_queue *q, const char *sqlstate, const char *format, ...) PRINTF_LIKE(3, 4);

/* A PQnoticeReceiver whose context is the queue. */
void walsift_notice_queue_receive(void *context, const PGresult *notice);

/* Frees the notice that it gave last, and gives the next, or NULL. */
const walsift_event *walsift_notice_queue_next(notice_queue *q);

#endif
