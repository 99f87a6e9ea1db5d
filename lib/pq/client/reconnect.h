/* Decides whether to connect again after a failure, and when. */
#ifndef WALSIFT_PQ_CLIENT_RECONNECT_H
#define WALSIFT_PQ_CLIENT_RECONNECT_H

#include "pq/context.h"

/* It starts as zero, and is zeroed again once a connection has worked. */
typedef struct {
    instant connect_at;
    instant outage_since; /* 0 unless the client is retrying. */
    uint32_t wait_ms;     /* The last wait, before its random part was taken off. */
} backoff;

/* Sets `connect_at`. False if the caller must hear of `cause` first. `has_worked` is about any connection. */
bool walsift_backoff_schedule(backoff *b, const client_context *context, const walsift_error *cause,
                              bool has_worked);

#endif
