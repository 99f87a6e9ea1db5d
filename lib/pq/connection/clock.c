#include "pq/connection/clock.h"

#include <time.h>

instant walsift_clock_now(void)
{
    struct timespec now;
#ifdef CLOCK_MONOTONIC_COARSE
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
#else
    clock_gettime(CLOCK_MONOTONIC, &now);
#endif
    return (instant)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

int32_t walsift_clock_until(instant deadline)
{
    instant left = deadline - walsift_clock_now();
    return left <= 0 ? 0 : (int32_t)earlier(left, INT32_MAX);
}
