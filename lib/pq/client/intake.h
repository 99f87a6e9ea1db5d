/* Takes payloads from the socket, notices when the connection has ended, and ends it. */
#ifndef WALSIFT_PQ_CLIENT_INTAKE_H
#define WALSIFT_PQ_CLIENT_INTAKE_H

#include "pq/client/feedback.h"
#include "pq/client/pacing.h"

/* It starts as zero. */
typedef struct {
    char *payload; /* From libpq. The stream borrows it until it asks for the next. */
    size_t size;
    size_t bytes_of_read; /* In the payloads since the last read. */
    uint32_t empty_reads;
    pacing pacing;
    bool has_read; /* Since the caller last waited. */
} intake;

/* Frees the payload, and prepares for a new connection. */
void walsift_intake_reset(intake *in);

/* WALSIFT_OK with the next payload. `*reads_left` bounds one turn. A failure means that the connection is
 * over. */
walsift_status walsift_intake_next(intake *in, feedback *f, unsigned *reads_left, walsift_error *error);

/* Confirms what is acknowledged, and blocks until the server has taken note and released the slot. */
walsift_status walsift_intake_end(feedback *f, instant deadline, walsift_error *error);

#endif
