/* When the commits that are not acknowledged yet were made, in a fixed space, for the lag. */
#ifndef WALSIFT_STREAM_COMMIT_AGES_H
#define WALSIFT_STREAM_COMMIT_AGES_H

#include "base/compiler.h"

#include <walsift/base.h>

enum {
    MOST_COMMIT_RUNS = 64
};

/* Commits that followed each other within the `width`. */
typedef struct {
    walsift_time first_time;
    walsift_lsn last_position;
} commit_run;

/* It starts as zero. The width grows with the lag, and stays near a thirtieth of it. */
typedef struct {
    commit_run newest;
    walsift_time width;
    uint32_t count;
    commit_run older[MOST_COMMIT_RUNS];
} commit_ages;

void walsift_ages_start_run(commit_ages *a, walsift_time time, walsift_lsn acknowledged);

/* The time of the oldest commit past `acknowledged`, or 0 if there is none. */
walsift_time walsift_ages_oldest(const commit_ages *a, walsift_lsn acknowledged);

static inline bool ages_need_run(const commit_ages *a, walsift_time time)
{
    return UNLIKELY((uint64_t)time - (uint64_t)a->newest.first_time > (uint64_t)a->width) &&
           time > a->newest.first_time;
}

#endif
