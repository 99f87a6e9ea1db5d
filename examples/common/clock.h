/* The time, for timeouts. */
#ifndef WALSIFT_EXAMPLES_CLOCK_H
#define WALSIFT_EXAMPLES_CLOCK_H

#include <stdint.h>
#include <time.h>

/* On a clock that never jumps. */
static inline int64_t now_ms(void)
{
    struct timespec clock;
    clock_gettime(CLOCK_MONOTONIC, &clock);
    return (int64_t)clock.tv_sec * 1000 + clock.tv_nsec / 1000000;
}

#endif
