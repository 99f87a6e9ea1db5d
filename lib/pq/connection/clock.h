/* Deadlines. */
#ifndef WALSIFT_PQ_CONNECTION_CLOCK_H
#define WALSIFT_PQ_CONNECTION_CLOCK_H

#include <stdint.h>

/* Milliseconds on a clock that never jumps. It is cheap, and may be a few milliseconds behind. */
typedef int64_t instant;
#define NEVER INT64_MAX
instant walsift_clock_now(void);

static inline instant earlier(instant a, instant b)
{
    return a < b ? a : b;
}

/* When a timeout option runs out, with 0 for none. */
static inline instant deadline_after(uint32_t timeout_ms)
{
    return timeout_ms ? walsift_clock_now() + timeout_ms : NEVER;
}

/* A timeout for poll(). */
int32_t walsift_clock_until(instant deadline);

#endif
