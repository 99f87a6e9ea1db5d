/*
 * One connection that decodes ranges of the WAL through SQL, on a temporary copy of the slot. It is a
 * replication connection, since a pooler would keep the copy of an ordinary one.
 */
#ifndef WALSIFT_PQ_CATCH_UP_RANGE_READER_H
#define WALSIFT_PQ_CATCH_UP_RANGE_READER_H

#include "pq/connection/slot.h"
#include "pq/context.h"

enum {
    /* This bounds the work for each range, and with the range's own size the result that the server holds. */
    MOST_REREAD_RANGES = 2,
    LEAST_RANGE_PART = 64,
    /* Compressed values can make a result much larger than its WAL. */
    MOST_RESULT_RANGES = 4
};

/* Less WAL than this is not worth a command of its own. */
static inline uint64_t catch_up_least_range(const client_context *context)
{
    return context->options.catch_up_range_bytes / LEAST_RANGE_PART + 1;
}

static inline uint64_t megabytes(uint64_t bytes)
{
    return (bytes + (1 << 20) - 1) >> 20;
}

typedef enum {
    READER_OFF,
    READER_CONNECTING,
    READER_COPYING_SLOT,
    READER_FREE,
    READER_ADVANCING, /* From here on it has a range. */
    READER_DECODING,
    READER_SENDING,
    READER_FINISHING
} reader_state;

/* It starts as zero, and must not move. */
typedef struct {
    session session;
    reader_state state;
    char slot[LONGEST_NAME + 1];
    walsift_lsn confirmed, restart; /* Of that slot, as last seen. */
    walsift_lsn start, end;         /* The range has what commits from `start` on, and before `end`. */
    uint64_t bytes;                 /* Of its messages so far. */
    unsigned advances;
    bool has_warning;
} range_reader;

walsift_status walsift_reader_open(range_reader *r, const client_context *context, walsift_error *error);

/* Leaves no slot behind, and blocks for a moment to make sure of that. */
void walsift_reader_close(range_reader *r);

/* For a free reader. This or a step fails with WALSIFT_ERR_LIMIT if the server would read too much again. */
walsift_status walsift_reader_assign(range_reader *r, const client_context *context, walsift_lsn start,
                                     walsift_lsn end, walsift_error *error);

/* Works until it is free or sending, which is WALSIFT_OK. `error` is required. */
walsift_status walsift_reader_step(range_reader *r, const client_context *context, walsift_error *error);

/* Adds the messages that have come as the walsender's frames. WALSIFT_END once the range is whole. */
walsift_status walsift_reader_take(range_reader *r, walsift_time now, buffer *frames, walsift_error *error);

#endif
