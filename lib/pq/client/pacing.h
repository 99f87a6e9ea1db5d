/*
 * Decides how to wait when the socket runs dry. The server sends each message by itself, so under load
 * waiting on the socket wakes us for every few, where a short sleep lets one read fetch hundreds.
 */
#ifndef WALSIFT_PQ_CLIENT_PACING_H
#define WALSIFT_PQ_CLIENT_PACING_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* It starts as zero. */
typedef struct {
    uint64_t messages; /* These two since the socket was last dry. */
    uint64_t bytes;
    uint64_t burst;      /* Messages since the last lull. */
    uint64_t unfinished; /* Messages since the last one that finished something. */
    uint32_t filling_us; /* About how long the server takes to fill most of the socket's buffer. */
    uint32_t pause_us;   /* How long to sleep now; 0 to wait on the socket. */
    bool has_slept; /* Since the socket was last dry. Only then do the messages tell how fast it fills. */
} pacing;

static inline void pacing_note_message(pacing *p, size_t size, bool finishes)
{
    p->messages++;
    p->bytes += size;
    p->unfinished = finishes ? 0 : p->unfinished + 1;
}

static inline void pacing_note_sleep(pacing *p)
{
    p->has_slept = true;
}

/* `synchronous` says that commits may be waiting for us. */
void walsift_pacing_note_dry(pacing *p, int64_t lag_us, bool synchronous);

#endif
