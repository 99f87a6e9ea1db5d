#include "pq/client/pacing.h"

enum {
    LOADED_MESSAGES = 256,
    LULL_MESSAGES = 4,
    SHORTEST_PAUSE_US = 50,
    /* The most for a stream that keeps up, where every commit would be late by it. */
    USUAL_PAUSE_US = 200,
    LONGEST_PAUSE_US = 2000,
    BEHIND_US = 100 * 1000,
    /*
     * A full buffer stalls the server. Linux gives a Unix socket 208 kB, and charges each message for its
     * bookkeeping too. TCP holds more.
     */
    MESSAGE_OVERHEAD_BYTES = 700,
    LOW_WATER_BYTES = 140 * 1024,
    HIGH_WATER_BYTES = 190 * 1024
};

static uint32_t clamp(uint64_t value, uint32_t least, uint32_t most)
{
    return value < least ? least : value > most ? most : (uint32_t)value;
}

/* A pause must be small beside the delay that the next commit has anyway. */
static uint32_t longest_pause(const pacing *p, int64_t lag_us, bool synchronous)
{
    bool in_large_transaction = p->unfinished >= LOADED_MESSAGES;
    if (p->messages == 0)
        return 0;
    if (synchronous)
        return in_large_transaction ? USUAL_PAUSE_US : 0;
    if (lag_us >= BEHIND_US)
        return LONGEST_PAUSE_US;
    /* The server takes over a microsecond for each message. */
    if (in_large_transaction)
        return clamp(p->unfinished, USUAL_PAUSE_US, LONGEST_PAUSE_US);
    return p->burst >= LOADED_MESSAGES ? USUAL_PAUSE_US : 0;
}

static uint32_t filling_time(const pacing *p)
{
    uint64_t filled = p->bytes + p->messages * MESSAGE_OVERHEAD_BYTES;
    if (!p->has_slept || p->messages == 0)
        return p->filling_us ? p->filling_us : USUAL_PAUSE_US;
    uint32_t step = p->pause_us / 8;
    uint32_t next = filled < LOW_WATER_BYTES    ? p->pause_us + step
                    : filled > HIGH_WATER_BYTES ? p->pause_us - step
                                                : p->pause_us;
    return clamp(next, SHORTEST_PAUSE_US, LONGEST_PAUSE_US);
}

void walsift_pacing_note_dry(pacing *p, int64_t lag_us, bool synchronous)
{
    p->burst = p->messages < LULL_MESSAGES ? 0 : p->burst + p->messages;
    p->filling_us = filling_time(p);
    p->pause_us = clamp(p->filling_us, 0, longest_pause(p, lag_us, synchronous));
    p->messages = p->bytes = 0;
    p->has_slept = false;
}
