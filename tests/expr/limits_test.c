#include "fixture.h"

#include "expr/program.h"
#include "expr/syntax.h"

#include <pthread.h>

enum {
    STATED_STACK_BYTES = 256 * 1024,
    LONG_LIST = 100000
};

static const char *nested(const char *before, const char *core, const char *after, size_t levels)
{
    blob text = { 0 };
    for (size_t i = 0; i < levels; i++)
        blob_add(&text, before, strlen(before));
    blob_add(&text, core, strlen(core));
    for (size_t i = 0; i < levels; i++)
        blob_add(&text, after, strlen(after));
    return blob_keep(text).data;
}

typedef struct {
    const char *filter;
    int32_t outcome;
} job;

static void *run_job(void *argument)
{
    job *j = argument;
    j->outcome = fixture_run(&(filter_setup){ .row = "1|1|a|1|N|N|N|t" }, j->filter);
    return NULL;
}

static int32_t run_on_small_stack(const char *filter)
{
    job j = { filter, 0 };
    pthread_attr_t attributes;
    pthread_t thread;
    cr_assert(pthread_attr_init(&attributes) == 0 &&
              pthread_attr_setstacksize(&attributes, STATED_STACK_BYTES) == 0);
    cr_assert(pthread_create(&thread, &attributes, run_job, &j) == 0 && pthread_join(thread, NULL) == 0);
    pthread_attr_destroy(&attributes);
    return j.outcome;
}

Test(expr_limits, nesting_works_up_to_the_limit_and_is_refused_past_it)
{
    static const struct {
        const char *before, *after;
        size_t levels_each;
    } shapes[] = {
        { "(", ")", 1 },
        { "NOT NOT ", "", 2 },
        { "", "::int::bool", 2 },
        { "", " IS NOT FALSE", 2 },
        { "b = (", ")", 2 },
        { "(b AND (false OR ", "))", 4 },
        { "COALESCE(", ", b)", 1 },
        { "CASE WHEN b THEN ", " END", 1 },
        { "b IN (false, NOT b, ", ")", 1 },
        { "b = ANY (ARRAY[", "])", 3 },
        { "(true, b) <= (b, ", ")", 2 },
        { "CAST(", " AS bool)", 1 },
    };
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        size_t fitting = (MAX_NESTING - 2) / shapes[i].levels_each;
        cr_expect_eq(run_on_small_stack(nested(shapes[i].before, "b", shapes[i].after, fitting)),
                     WALSIFT_TRUTH_TRUE, "shape %zu", i);
        cr_expect_eq(run_on_small_stack(nested(shapes[i].before, "b", shapes[i].after, LONG_LIST)),
                     WALSIFT_ERR_LIMIT, "shape %zu", i);
    }
    cr_expect_eq(run_on_small_stack(format_text("ARRAY%s IS NULL", nested("[", "1", "]", LONG_LIST))),
                 WALSIFT_ERR_LIMIT);
}

Test(expr_limits, refuses_what_is_too_long_or_would_expand_too_far)
{
    cr_expect_eq(run_on_small_stack(nested(" ", "b", "", MAX_TEXT_BYTES - 1)), WALSIFT_TRUTH_TRUE);
    cr_expect_eq(run_on_small_stack(nested(" ", "b", "", MAX_TEXT_BYTES)), WALSIFT_ERR_LIMIT);
    cr_expect_eq(run_on_small_stack(nested("1 OR ", "1", "", MAX_TERMS)), WALSIFT_ERR_LIMIT);
    cr_expect_eq(run_on_small_stack(nested("(", "b", " BETWEEN b AND b)", 100)), WALSIFT_ERR_LIMIT);
}

Test(expr_limits, long_lists_and_chains_become_one_search)
{
    static const char *const shapes[][3] = { { "key IN (0", ", %zu", ")" },
                                             { "s IN ('0'", ", '%zu'", ")" },
                                             { "key = 0", " OR key = %zu", "" } };
    walsift_evaluator *evaluator;
    cr_assert_eq(walsift_evaluator_new(NULL, &evaluator, NULL), WALSIFT_OK);
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        blob text = { 0 };
        const char *pattern = shapes[i][1];
        int before = (int)strcspn(pattern, "%");
        blob_printf(&text, "%s", shapes[i][0]);
        for (size_t item = LONG_LIST - 1; item > 0; item--)
            blob_printf(&text, "%.*s%zu%s", before, pattern, item * 2, pattern + before + 3);
        blob_printf(&text, "%s", shapes[i][2]);
        walsift_program *program;
        cr_assert_eq(fixture_compile(&(filter_setup){ 0 }, blob_keep(text).data, &program), WALSIFT_OK);
        cr_expect_eq(program->step_count, 2);
        for (uint32_t value = 0, truth; value < 3 * LONG_LIST; value += 997) {
            walsift_value values[FIXTURE_COLUMNS];
            fixture_row(format_text("%u|N|%u", value, value), values);
            cr_assert_eq(walsift_evaluator_run(evaluator, program, values, &truth, NULL), WALSIFT_OK);
            cr_expect_eq(truth, value % 2 == 0 && value < 2 * LONG_LIST, "shape %zu on %u", i, value);
        }
        walsift_program_free(program);
    }
    walsift_evaluator_free(evaluator);
}

Test(expr_limits, a_simple_program_is_one_small_block)
{
    static const char *const filters[] = { "key = 42", "s = 'tenant-0042'", "key IN (1, 2, 3)",
                                           "key = 1 AND price > 9.99" };
    for (size_t i = 0; i < COUNT_OF(filters); i++) {
        test_allocator a;
        walsift_program *program;
        cr_assert_eq(fixture_compile(&(filter_setup){ .allocator = test_allocator_init(&a, 0, FAIL_NEVER) },
                                     filters[i], &program),
                     WALSIFT_OK);
        cr_expect(a.live == 1 && a.live_bytes <= 600, "%s: %zu bytes in %zu blocks", filters[i], a.live_bytes,
                  a.live);
        walsift_program_free(program);
    }
}

Test(expr_limits, a_jsonpath_at_its_limits_fits_the_stack)
{
    const struct {
        const char *path;
        int32_t wanted;
    } rows[] = {
        { nested("(", "$", ")", 47), WALSIFT_TRUTH_TRUE },
        { nested("(", "$", ")", 48), WALSIFT_ERR_UNSUPPORTED },
        { nested("$ ? (exists(", "$", "))", 23), WALSIFT_TRUTH_TRUE },
        { nested("", "$", "[0]", 148), WALSIFT_TRUTH_TRUE },
        { nested("", "$", " + 1", 149), WALSIFT_TRUTH_TRUE },
        { nested("", "$", "[0]", LONG_LIST), WALSIFT_ERR_UNSUPPORTED },
        { nested("", "$ > 0", " && $ > 0", LONG_LIST), WALSIFT_ERR_UNSUPPORTED },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        cr_expect_eq(run_on_small_stack(format_text("n::text::jsonb @? '%s'", rows[i].path)), rows[i].wanted,
                     "row %zu", i);
}
