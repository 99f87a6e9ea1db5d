/* The heartbeat runs once for a fixed amount of work, so its count measures work without a clock. */
#include "fixture.h"

#include <string.h>

enum {
    SMALL_COUNT = 100000,
    GROWTH = 4
};

static void count_beat(void *context)
{
    ++*(size_t *)context;
}

typedef struct {
    const char *filter;
    const char *start, *repeated, *end; /* The value of s. */
    int32_t wanted;
} workload;

static const char *repeated_text(const workload *w, size_t count)
{
    blob text = { 0 };
    blob_printf(&text, "1|1|%s", w->start);
    for (size_t i = 0; i < count; i++)
        if (strcmp(w->repeated, "each number") == 0)
            blob_printf(&text, "%zu,", i);
        else
            blob_add(&text, w->repeated, strlen(w->repeated));
    blob_printf(&text, "%s", w->end);
    return blob_keep(text).data;
}

static size_t count_beats(const workload *w, size_t count)
{
    size_t beats = 0;
    filter_setup t = { .row = repeated_text(w, count),
                       .collation = "C",
                       .heartbeat = { &beats, count_beat } };
    cr_expect_eq(fixture_run(&t, w->filter), w->wanted, "%s: %s", w->filter, t.error.message);
    return beats;
}

Test(expr_work, grows_with_the_value_and_calls_the_heartbeat)
{
    static const char run[] = "aaaaaaaaaaaaaaaaaaaaaaaa";
    static const workload rows[] = {
        { "s ~ 'error.*log.*timeout'", "", "error in the log, twice ", "t", WALSIFT_TRUTH_FALSE },
        { "s ~ '^(a|aa)+$'", "", run, "!", WALSIFT_TRUTH_FALSE },
        { "s ~* '^([a-z0-9]+[._-]?)+@\\w+\\.com$'", "", run, "@x.com", WALSIFT_TRUTH_TRUE },
        { "s ~ '(?=.*b)a(?<!^a*)'", "", "aaaa", "b", WALSIFT_TRUTH_FALSE },
        { "s SIMILAR TO '%a%(b|c)%'", "", run, "", WALSIFT_TRUTH_FALSE },
        { "s LIKE '%aab%'", "", run, "", WALSIFT_TRUTH_FALSE },
        { "s ILIKE '%' || left(s, length(s) / 2) || 'b%'", "", run, "", WALSIFT_TRUTH_FALSE },
        { "replace(s, 'a', '') = ''", "", "aaaa", "", WALSIFT_TRUTH_TRUE },
        { "btrim(s, 'a') = translate(s, 'a', '')", "", "aaaa", "", WALSIFT_TRUTH_TRUE },
        { "regexp_replace(s, '(a)(a*?)', '\\2', 'g') = ''", "", "aaaa", "", WALSIFT_TRUTH_TRUE },
        { "substring(s FROM '^(a|b)*c') = 'b'", "", "aaab", "c", WALSIFT_TRUTH_TRUE },
        { "s::jsonb @? '$.** ? (@ < 0)'", "[", "each number", "0]", WALSIFT_TRUTH_FALSE },
        { "s::int4multirange @> s::int4multirange", "{", "[1,3),[5,9),", "empty}", WALSIFT_TRUTH_TRUE },
        { "cardinality(string_to_array(md5(s) || s, ',')) > 0", "", "each number", "", WALSIFT_TRUTH_TRUE },
        { "s::int[] @> s::int[]", "{", "each number", "0}", WALSIFT_TRUTH_TRUE },
        { "-1 = ANY (s::int[])", "{", "each number", "0}", WALSIFT_TRUTH_FALSE },
        { "s::jsonb @> s::jsonb", "[", "each number", "0]", WALSIFT_TRUTH_TRUE },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        size_t small = count_beats(&rows[i], SMALL_COUNT),
               large = count_beats(&rows[i], (size_t)GROWTH * SMALL_COUNT);
        cr_expect(small > 0 && large > small && large <= (small + 1) * GROWTH * 3 / 2,
                  "%s: %zu and %zu beats", rows[i].filter, small, large);
    }
}

/* A search that starts over at each byte would compare some 10^12 of them. */
Test(expr_work, a_long_text_is_found_in_one_pass)
{
    static const workload rows[] = {
        { "s || 'b' LIKE '%' || left(s, length(s) / 2)", "", "aaaaaaaa", "", WALSIFT_TRUTH_FALSE },
        { "strpos(s || 'b', left(s, length(s) / 2) || 'b') = length(s) / 2 + 1", "", "aaaaaaaa", "",
          WALSIFT_TRUTH_TRUE },
        { "strpos(repeat('.', 1048570) || left(s, 20), left(s, 20)) = 1048571", "", "aaaaaaaa", "",
          WALSIFT_TRUTH_TRUE },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        cr_expect_gt(count_beats(&rows[i], (size_t)GROWTH * SMALL_COUNT), 0, "%s", rows[i].filter);
}

Test(expr_work, long_arithmetic_calls_the_heartbeat_and_an_ordinary_filter_does_not)
{
    cr_expect_gt(
        count_beats(&(workload){ "s::numeric * s::numeric > 0", "", "7", "", WALSIFT_TRUTH_TRUE }, 30000),
        10);
    cr_expect_eq(
        count_beats(&(workload){ "lower(s) ~ 'a+' AND key = n", "", "A", "", WALSIFT_TRUTH_TRUE }, 100), 0);
}

Test(expr_work, a_regular_expression_past_its_limits_is_refused)
{
    cr_expect_eq(fixture_run(&(filter_setup){ 0 }, "s ~ '((a{255}){255}){255}'"), WALSIFT_ERR_UNSUPPORTED);
    cr_expect_eq(fixture_run(&(filter_setup){ 0 }, "s ~ '(((){255}){255}){255}'"), WALSIFT_ERR_UNSUPPORTED);
    cr_expect_eq(fixture_run(&(filter_setup){ .row = "1|1|a" }, "repeat(s, 300000) ~ repeat('(?=a)', 1000)"),
                 WALSIFT_ERR_LIMIT);
    cr_expect_eq(fixture_run(&(filter_setup){ .row = "1|1|a\xc3" }, "s ~ 'b'"), WALSIFT_ERR_VALUE);
    cr_expect_eq(fixture_run(&(filter_setup){ .row = "1|1|a\xa9" }, "s ~ '^(?=a)'"), WALSIFT_ERR_VALUE);
}
