/* Looks at the publications, and tells the sync which tables have joined, changed or left. */
#ifndef WALSIFT_PQ_COPY_PUBLICATION_POLL_H
#define WALSIFT_PQ_COPY_PUBLICATION_POLL_H

#include "pq/copy/published_tables.h"

typedef enum {
    POLL_IDLE,
    POLL_CONNECTING,
    POLL_READING_SIGNATURE,
    POLL_LISTING,
    POLL_COMMITTING
} poll_state;

/* It starts as zero but for the context, and is then due at once. The session is closed while it is idle. */
typedef struct {
    const client_context *context;
    poll_state state;
    session session;
    char signature[64]; /* Of the catalogs, as the last poll found them. */
    instant due_at;
    instant polled_at;
    uint64_t surprises; /* The sync's count when the last poll began. */
    bool after_end;     /* The last poll began after the stream had ended. */
} publication_poll;

/* When the next poll should begin. Only a client that keeps checkpoints polls. */
instant walsift_poll_due_at(const publication_poll *p, bool ended);

/* Begins a poll, or goes on with it. WALSIFT_OK if it has moved. The sync must be ready. */
walsift_status walsift_poll_step(publication_poll *p, bool ended, walsift_error *error);

/* Gives up a poll that is under way. The next one is due at once, and lists every table. */
void walsift_poll_reset(publication_poll *p);

#endif
