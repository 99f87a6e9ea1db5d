#include "stream/commit_ages.h"

enum {
    LEAST_WIDTH_US = 1000
};

/* Drops the runs that are acknowledged, and joins those that the width now covers. */
static void compact(commit_ages *a, walsift_lsn acknowledged)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < a->count; i++) {
        if (a->older[i].last_position <= acknowledged)
            continue;
        if (kept > 0 && a->older[i].first_time - a->older[kept - 1].first_time <= a->width)
            a->older[kept - 1].last_position = a->older[i].last_position;
        else
            a->older[kept++] = a->older[i];
    }
    a->count = kept;
}

void walsift_ages_start_run(commit_ages *a, walsift_time time, walsift_lsn acknowledged)
{
    if (a->newest.last_position <= acknowledged)
        a->count = 0;
    else
        a->older[a->count++] = a->newest;
    a->width = a->count == 0 ? LEAST_WIDTH_US : a->width;
    if (a->count == MOST_COMMIT_RUNS) {
        walsift_time oldest = walsift_ages_oldest(a, acknowledged);
        a->width = (time - oldest) / (MOST_COMMIT_RUNS / 2) + LEAST_WIDTH_US;
        compact(a, acknowledged);
    }
    a->newest.first_time = time;
}

walsift_time walsift_ages_oldest(const commit_ages *a, walsift_lsn acknowledged)
{
    if (a->newest.last_position <= acknowledged)
        return 0;
    uint32_t low = 0;
    for (uint32_t high = a->count; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        if (a->older[middle].last_position <= acknowledged)
            low = middle + 1;
        else
            high = middle;
    }
    return low < a->count ? a->older[low].first_time : a->newest.first_time;
}
