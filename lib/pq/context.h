/* What the parts of one client share. */
#ifndef WALSIFT_PQ_CONTEXT_H
#define WALSIFT_PQ_CONTEXT_H

#include "pq/connection/notices.h"

/* It is fixed once the client is made. A part changes what it points to only through that object's calls. */
typedef struct {
    walsift_client_options options; /* With the defaults filled in. Of its pointers, only `slot` is kept. */
    uint32_t stream_flags;          /* The caller's, and WALSIFT_STREAM_STRICT if there is a checkpoint. */
    walsift_lsn end_lsn;
    walsift_heartbeat heartbeat; /* The caller's. */
    endpoint endpoint;
    const char *publications;   /* As SQL literals with commas. */
    const char *plugin_options; /* Those of START_REPLICATION that decide which transactions come. */

    walsift_stream *stream;
    walsift_catalog *catalog;
    session *replication;
    notice_queue *notices;
    struct drop_detector *drops;
} client_context;

static inline bool context_is_strict(const client_context *context)
{
    return (context->stream_flags & WALSIFT_STREAM_STRICT) != 0;
}

static inline bool context_is_replicating(const client_context *context)
{
    return context->replication->state == SESSION_COPYING;
}

#endif
