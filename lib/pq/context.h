/* What the parts of one client share. */
#ifndef WALSIFT_PQ_CONTEXT_H
#define WALSIFT_PQ_CONTEXT_H

#include "pq/connection/notices.h"
#include "pq/connection/slot_usage.h"

/* What the last connection found. */
typedef struct {
    instant sender_timeout_ms; /* 0 for none. */
    bool is_standby;
    bool needs_conversion; /* It has failed to convert some text, so the client does that. */
    bool is_synchronous;   /* Commits can wait for this client. */
    uint32_t upgrade_xid; /* If this client has crossed an upgrade, the first transaction after it; else 0. */
} server_role;

/* It is fixed once the client is made, but that binary mode can be given up. A part changes what it points to
 * only through that object's calls. */
typedef struct {
    walsift_client_options options; /* With the defaults filled in. Of its pointers, only `slot` is kept. */
    uint32_t stream_flags;          /* The caller's, and WALSIFT_STREAM_STRICT if there is a checkpoint. */
    walsift_lsn end_lsn;
    walsift_heartbeat heartbeat; /* The caller's. */
    endpoint endpoint;
    const char *publications;     /* As SQL literals with commas. */
    const char *plugin_options;   /* Those of START_REPLICATION that decide which transactions come. */
    const char *function_options; /* The same as arguments of the SQL functions that decode. */

    walsift_stream *stream;
    walsift_catalog *catalog;
    session *replication;
    const server_role *server;
    notice_queue *notices;
    slot_usage *usage;
    struct known_objects *objects;
} client_context;

static inline bool context_is_strict(const client_context *context)
{
    return (context->stream_flags & WALSIFT_STREAM_STRICT) != 0;
}

/* Whether a change that the stream does not show can be mended by a copy, which a restart would not forget.
 */
static inline bool context_copies_again(const client_context *context)
{
    return context_is_strict(context) && (context->stream_flags & WALSIFT_STREAM_SYNC);
}

/* A client that would derive a publication of all tables needs them all later too. */
static inline uint32_t context_publication_flags(const client_context *context)
{
    return context->options.flags & WALSIFT_CLIENT_CREATE_PUBLICATION ? WALSIFT_PUBLICATION_ALL_TABLES : 0U;
}

static inline bool context_has_walsender(const client_context *context)
{
    return context->replication->state == SESSION_COPYING;
}

/* From the walsender, or in ranges. */
static inline bool context_is_replicating(const client_context *context)
{
    return context_has_walsender(context) || context->replication->is_catching_up;
}

#endif
