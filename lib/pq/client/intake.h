/* Gathers payloads from the socket, notices when the connection has ended, and ends it. */
#ifndef WALSIFT_PQ_CLIENT_INTAKE_H
#define WALSIFT_PQ_CLIENT_INTAKE_H

#include "pq/client/feedback.h"
#include "pq/client/pacing.h"
#include "pq/client/recode.h"

/* It starts as zero but for the allocator of `frames`. */
typedef struct {
    buffer frames;        /* The stream borrows them until it asks for more. */
    size_t bytes_of_read; /* In the payloads since the last read. */
    uint32_t empty_reads;
    pacing pacing;
    bool in_transaction; /* By the last message, or in a block of a streamed one. */
    bool has_read;       /* Since the caller last waited. */
} intake;

/* Frees the frames, and prepares for a new connection. */
void walsift_intake_reset(intake *in);

/*
 * WALSIFT_OK with all that has arrived in `frames`, or with `to_boundary` all up to the end of a transaction.
 * `*reads_left` bounds one turn. A failure means that the connection is over.
 */
walsift_status walsift_intake_next(intake *in, feedback *f, recoder *r, bool to_boundary,
                                   unsigned *reads_left, walsift_error *error);

/* Confirms what is acknowledged, and blocks until the server has taken note and released the slot. */
walsift_status walsift_intake_end(feedback *f, instant deadline, walsift_error *error);

#endif
