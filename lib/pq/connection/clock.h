/* Deadlines. */
#ifndef WALSIFT_PQ_CONNECTION_CLOCK_H
#define WALSIFT_PQ_CONNECTION_CLOCK_H

#include <stdint.h>
#include <time.h>

/* Milliseconds on a clock that never jumps. It is cheap, and may be a few milliseconds behind. */
typedef int64_t instant;
#define NEVER INT64_MAX

static inline instant clock_now(void)
{
    struct timespec now;
#ifdef CLOCK_MONOTONIC_COARSE
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
#else
    clock_gettime(CLOCK_MONOTONIC, &now);
#endif
    return (instant)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static inline instant earlier(instant a, instant b)
{
    return a < b ? a : b;
}

/* When a timeout option runs out, with 0 for none. */
static inline instant deadline_after(uint32_t timeout_ms)
{
    return timeout_ms ? clock_now() + timeout_ms : NEVER;
}

/* A timeout for poll(). */
static inline int32_t clock_until(instant then)
{
    instant left = then - clock_now();
    return left <= 0 ? 0 : (int32_t)earlier(left, INT32_MAX);
}

#endif
