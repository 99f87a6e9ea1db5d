#include "generator.h"
#include "oracle.h"

enum {
    ROWS_EACH = 8,
    FILTERS_PER_ZONE = 100,
    MOST_DISAGREEMENTS = 40
};

Test(expr_random, finds_no_disagreement)
{
    static const char *const zones[] = { "UTC", "9", "UTC", "-3.5", "Asia/Tokyo", "America/New_York" };
    oracle o;
    oracle_open_cases(&o);
    if (o.server->version < 14)
        cr_skip_test("the generator's table needs PostgreSQL 14");
    test_random random = random_start();
    size_t total = test_size(2000), verdicts[DISAGREED + 1] = { 0 };
    blob filter = { 0 };
    for (size_t i = 0; i < total && verdicts[DISAGREED] < MOST_DISAGREEMENTS; i++) {
        if (i % FILTERS_PER_ZONE == 0)
            oracle_set(&o, "TimeZone", zones[i / FILTERS_PER_ZONE % COUNT_OF(zones)]);
        generate_filter(&random, o.server->version, &filter);
        verdicts[oracle_compare_rows(&o, filter.data, random_below(&random, o.row_count - ROWS_EACH + 1),
                                     ROWS_EACH)]++;
    }
    oracle_expect_tally(verdicts, &random, 85);
    blob_free(&filter);
    oracle_close(&o);
}
