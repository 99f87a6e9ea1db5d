#include "stream/commit_ages.h"
#include "support/support.h"

Test(commit_ages, stay_close_to_the_oldest_open_commit_at_any_lag)
{
    enum {
        COMMITS = 50000
    };
    test_random random = random_start();
    walsift_time *times = test_memory((COMMITS + 2) * sizeof *times), now = 1;
    commit_ages ages = { 0 };
    walsift_lsn acknowledged = 0;
    walsift_time worst_lag = 0;
    for (walsift_lsn position = 1; position <= COMMITS; position++) {
        times[position] = now +=
            (walsift_time)random_below(&random, random_one_in(&random, 500) ? 1000000 : 3000);
        if (ages_need_run(&ages, now))
            walsift_ages_start_run(&ages, now, acknowledged);
        ages.newest.last_position = position;
        worst_lag = now - times[acknowledged + 1] > worst_lag ? now - times[acknowledged + 1] : worst_lag;
        if (random_one_in(&random, 2000))
            acknowledged += random_below(&random, position - acknowledged + 1);
        walsift_time oldest = walsift_ages_oldest(&ages, acknowledged),
                     exact = acknowledged < position ? times[acknowledged + 1] : 0;
        cr_assert(oldest <= exact && exact - oldest <= worst_lag / 8 + 4000, "seed %ju, commit %ju",
                  (uintmax_t)random.seed, (uintmax_t)position);
    }
    cr_expect_eq(walsift_ages_oldest(&ages, COMMITS), 0);
}
