/* What no server can judge: values that were not sent, missing facts, parameters, memory and threads. */
#include "fixture.h"

#include "expr/program.h"

#include <pthread.h>

enum {
    NO = WALSIFT_TRUTH_FALSE,
    YES = WALSIFT_TRUTH_TRUE,
    NIL = WALSIFT_TRUTH_NULL,
    UNDECIDED = WALSIFT_TRUTH_UNDECIDED
};

typedef struct {
    const char *filter, *row;
    int32_t wanted;
} example;

static void expect_examples(filter_setup t, const example *examples, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        t.row = examples[i].row;
        int32_t got = fixture_run(&t, examples[i].filter);
        cr_expect_eq(got, examples[i].wanted, "%s on %s gives %d", examples[i].filter,
                     t.row ? t.row : "NULLs", got);
    }
}

Test(expr, is_undecided_only_when_a_missing_value_matters)
{
    static const example examples[] = {
        { "n > 5 AND key = 1", "2|?", NO },
        { "n > 5 AND key = 1", "1|?", UNDECIDED },
        { "n > 5 OR key = 1", "1|?", YES },
        { "n > 5 AND key = 1", "N|?", NO },
        { "NOT (n > 5 AND key = 1)", "N|?", UNDECIDED },
        { "n + key > 0", "N|?", NIL },
        { "s IS NULL", "1|1|U", NO },
        { "s IS NULL", "1|1|?", UNDECIDED },
        { "(s = 'a') IS UNKNOWN", "1|1|U", NO },
        { "COALESCE(s, 'a') IS NOT NULL", "1|1|?", YES },
        { "COALESCE(key, n) = 1", "1|?", YES },
        { "COALESCE(n, key) = 1", "1|?", UNDECIDED },
        { "n NOT IN (1, NULL)", "1|?", NO },
        { "key IN (n, 1)", "1|?", YES },
        { "CASE WHEN key = 1 THEN true ELSE n > 0 END", "1|?", YES },
        { "CASE WHEN n > 0 THEN key = 1 ELSE key < 2 END", "1|?", YES },
        { "CASE WHEN n > 0 THEN key = 1 ELSE key > 2 END", "1|?", UNDECIDED },
        { "CASE WHEN n > 0 THEN 1 ELSE 2 END = 1", "1|?", UNDECIDED },
        { "n <> 0 AND 1 / key > 0", "0|?", UNDECIDED },
        { "n <> 0 AND 1 / key > 0 AND key = 5", "0|?", NO },
        { "CASE WHEN n > 0 THEN true ELSE 1 / key > 0 END", "0|?", UNDECIDED },
        { "COALESCE(n, 1 / key) > 0", "0|?", UNDECIDED },
        { "1 / key > 0 AND n <> 0", "0|?", WALSIFT_ERR_VALUE },
        { "(n > 0 AND key = 1) OR 1 / key > 0", "0|?", WALSIFT_ERR_VALUE },
    };
    expect_examples((filter_setup){ 0 }, examples, COUNT_OF(examples));
}

Test(expr, converts_only_the_columns_that_it_reaches)
{
    static const example examples[] = {
        { "key + 0 = 1 OR price + 0 > 1", "1|1|a|junk", YES },
        { "key + 0 = 1 OR price + 0 > 1", "2|1|a|junk", WALSIFT_ERR_VALUE },
        { "(price IS NULL) = b", "1|1|a|junk|N|N|N|f", YES },
    };
    expect_examples((filter_setup){ 0 }, examples, COUNT_OF(examples));
}

Test(expr, reads_integers_of_every_length)
{
    test_random random = random_start();
    for (int64_t limit = 9; limit < INT32_MAX; limit = limit * 10 + 9) {
        for (int i = 0; i < 20; i++) {
            long long value = i ? random_between(&random, -limit, limit) : limit;
            cr_expect_eq(fixture_run(&(filter_setup){ .row = format_text("%lld", value) },
                                     format_text("key = %lld", value)),
                         YES, "%lld", value);
        }
    }
    static const example malformed[] = { { "key > 0", "12:45", WALSIFT_ERR_VALUE },
                                         { "key > 0", "1234/", WALSIFT_ERR_VALUE } };
    expect_examples((filter_setup){ 0 }, malformed, COUNT_OF(malformed));
}

Test(expr, refuses_to_guess_without_facts)
{
    static const char row[] = "1|1|a|1|ok|Ann|$1.00";
    static const example examples[] = {
        { "s = 'a' AND s LIKE 'a%'", row, YES },
        { "s < 'B'", row, WALSIFT_ERR_BIND },
        { "lower(s) = 'a'", row, WALSIFT_ERR_BIND },
        { "s < 'B' COLLATE \"C\"", row, NO },
        { "s < 'B' COLLATE pg_c_utf8", row, NO },
        { "upper(s COLLATE pg_c_utf8) = 'A'", row, WALSIFT_ERR_UNSUPPORTED },
        { "s < 'B' COLLATE \"en-x-icu\"", row, WALSIFT_ERR_UNSUPPORTED },
        { "s ~ '\\w'", row, WALSIFT_ERR_UNSUPPORTED },
        { "m = 'ok'::mood AND m IN ('ok', 'sad')", row, YES },
        { "m > 'ok'", row, WALSIFT_ERR_UNSUPPORTED },
        { "ci = 'ann'", row, WALSIFT_ERR_BIND },
        { "ci::text = 'Ann' AND ci IS NOT NULL", row, YES },
        { "cash > '1'", row, NO },
        { "cash::text = '$1.00'", row, YES },
    };
    expect_examples((filter_setup){ 0 }, examples, COUNT_OF(examples));
    cr_expect_eq(fixture_run(&(filter_setup){ .row = row, .collation = "C" },
                             "s > 'B' AND upper(s) = 'A' AND ci = 'ann'"),
                 YES);
    cr_expect_eq(fixture_run(&(filter_setup){ .row = row, .collation = "xx_NOWHERE" }, "s > 'B'"),
                 WALSIFT_ERR_UNSUPPORTED);
}

Test(expr, tells_what_it_reads_and_assumes)
{
    walsift_program *program;
    cr_assert_eq(
        fixture_compile(&(filter_setup){ 0 }, "m = 'ok' OR m = 'sad' OR (false AND n = 1)", &program),
        WALSIFT_OK);
    cr_expect_str_eq(walsift_program_notice_at(program, 0),
                     "without catalog facts, the type public.mood is taken for an enum");
    cr_expect_null(walsift_program_notice_at(program, 1));
    for (uint32_t column = 0; column < FIXTURE_COLUMNS; column++)
        cr_expect_eq(walsift_program_reads(program, column), column == 4);
    cr_expect(!walsift_program_uses_facts(program));
    walsift_program_free(program);
}

static walsift_catalog *catalog_with(const char *encoding)
{
    walsift_catalog *catalog;
    walsift_type_facts mood = {
        sizeof mood, MOOD_OID, "public", "mood", WALSIFT_TYPE_ENUM, 0, -1, 2, .labels = ARGS("sad", "ok")
    };
    walsift_database_facts database = { .struct_size = sizeof database, .encoding = encoding };
    cr_assert_eq(walsift_catalog_new(NULL, &catalog, NULL), WALSIFT_OK);
    cr_assert_eq(walsift_catalog_set_type(catalog, &mood, NULL), WALSIFT_OK);
    cr_assert_eq(walsift_catalog_set_database(catalog, &database, NULL), WALSIFT_OK);
    return catalog;
}

Test(expr, goes_by_the_facts)
{
    static const example examples[] = {
        { "m > 'sad'", "1|1|a|1|ok", YES },
        { "m > 'sad'", "1|1|a|1|new", WALSIFT_ERR_STALE_FACTS },
        { "m = 'sad'", "1|1|a|1|new", NO },
        { "length(s) = 1 AND lower(s) = 'a'", "1|1|a", YES },
        { "s < 'b'", "1|1|a", WALSIFT_ERR_UNSUPPORTED },
        { "octet_length(s) = 1", "1|1|a", WALSIFT_ERR_UNSUPPORTED },
    };
    walsift_catalog *catalog = catalog_with("WIN1252");
    filter_setup t = { .catalog = catalog, .collation = "C" };
    expect_examples(t, examples, COUNT_OF(examples));
    walsift_program *program;
    cr_assert_eq(fixture_compile(&t, "m > 'sad'", &program), WALSIFT_OK);
    cr_expect(walsift_program_uses_facts(program));
    walsift_program_free(program);
    walsift_catalog_free(catalog);
}

Test(expr, takes_parameters_as_values)
{
    static const example examples[] = {
        { "key = $1 AND s = $2", "42|1|' OR true --", YES },
        { "s = $2", "42|1|a", NO },
        { "key = $3", "42", NIL },
        { "key = ANY ($4)", "2", YES },
        { "key = $2", "42", WALSIFT_ERR_BIND },
        { "key = $5", "42", WALSIFT_ERR_SYNTAX },
        { "key = $0", "42", WALSIFT_ERR_SYNTAX },
    };
    const char *const parameters[] = { "42", "' OR true --", NULL, "{1,2}" };
    expect_examples((filter_setup){ .parameters = parameters, .parameter_count = 4 }, examples,
                    COUNT_OF(examples));
}

Test(expr, errors_name_the_place_and_the_cause)
{
    static const struct {
        const char *filter, *sqlstate, *message;
        uint64_t offset;
    } rows[] = {
        { "key = = 1", "42601", "syntax error at or near \"=\"", 6 },
        { "key >", "42601", "syntax error at end of input", 5 },
        { "s = 'é' AND nosuch", "42703", "column \"nosuch\" does not exist", 13 },
        { "key = 'abc'", "22P02", "invalid input syntax for type integer", 6 },
        { "s = 1", "42883", "operator does not exist: text = integer", 2 },
        { "b AND now() IS NULL", "0A000", "now() is not supported: it is not stable", 6 },
        { "s = '\xff'", "22021", "invalid byte sequence", 5 },
        { "s::int = 1", "22P02", "invalid input syntax for type integer", WALSIFT_NO_OFFSET },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        filter_setup t = { .row = "1|1|secret" };
        cr_expect_lt(fixture_run(&t, rows[i].filter), 0, "%s", rows[i].filter);
        cr_expect_str_eq(t.error.sqlstate, rows[i].sqlstate, "%s", rows[i].filter);
        cr_expect_eq(t.error.offset, rows[i].offset, "%s", rows[i].filter);
        cr_expect(strstr(t.error.message, rows[i].message) && !strstr(t.error.message, "secret"), "%s",
                  t.error.message);
    }
}

static const char busy_filter[] =
    "s ~* '^A.c' AND s SIMILAR TO s AND "
    "key IN (1, 2, 3) AND m > 'sad' AND s || U&'\\0078' LIKE 'a%x' AND price * 1e30 > -1e40 AND ARRAY[key] "
    "<@ '{1,2}' "
    "AND cash::text <> '' AND CASE n WHEN 1 THEN (key, n) < (1, 2) END AND s::char(2) BETWEEN 'a' AND 'b' "
    "AND regexp_replace(s, '(b|x)+(c)', '\\2') = 'ac' AND ('[' || n || ']')::jsonb @? '$[*] ? (@ like_regex "
    "\"b\" || -@ < 0)' "
    "AND (int4multirange(int4range(n, 5)) - '{[2,3)}')::text = '{[1,2),[3,5)}' AND cash > '0.5' "
    "AND extract(hour FROM to_timestamp(n) AT TIME ZONE 'Asia/Tokyo') = 9 AND hash_numeric(price) <> "
    "length(md5(s))";
static const char busy_row[] = "1|1|abc|1.5|ok|N|$1.00";

Test(expr, survives_each_allocation_failing)
{
    walsift_catalog *catalog = catalog_with(NULL);
    for (failure_mode mode = FAIL_ONCE; mode <= FAIL_FROM_THEN_ON; mode++) {
        for (size_t n = 1;; n++) {
            test_allocator a;
            filter_setup t = { .row = busy_row,
                               .catalog = catalog,
                               .collation = "C",
                               .allocator = test_allocator_init(&a, n, mode) };
            int32_t got = fixture_run(&t, busy_filter);
            cr_assert_eq(a.live, 0, "allocation %zu", n);
            cr_assert_eq(got, a.refused ? WALSIFT_ERR_NOMEM : YES, "allocation %zu gives %d: %s", n, got,
                         t.error.message);
            if (!a.refused)
                break;
        }
    }
    walsift_catalog_free(catalog);
}

/* Gives the program back if every answer was right, and no row after the first few allocated. */
static void *run_many_rows(void *program)
{
    test_allocator a;
    walsift_evaluator_options options = { .struct_size = sizeof options,
                                          .allocator = test_allocator_init(&a, 0, FAIL_NEVER) };
    walsift_evaluator *evaluator;
    walsift_value values[FIXTURE_COLUMNS];
    bool right = walsift_evaluator_new(&options, &evaluator, NULL) == WALSIFT_OK;
    size_t warm = 0;
    for (uint32_t i = 0, truth; right && i < 2000; i++) {
        fixture_row(i % 2 ? busy_row : "1|1|abc|1.5|sad", values);
        right =
            walsift_evaluator_run(evaluator, program, values, &truth, NULL) == WALSIFT_OK && truth == i % 2;
        warm = i < 10 ? a.calls : warm;
    }
    walsift_evaluator_free(evaluator);
    return right && a.calls == warm ? program : NULL;
}

Test(expr, threads_share_a_program_and_warm_ones_allocate_nothing)
{
    walsift_catalog *catalog = catalog_with(NULL);
    walsift_program *program;
    cr_assert_eq(
        fixture_compile(&(filter_setup){ .catalog = catalog, .collation = "C" }, busy_filter, &program),
        WALSIFT_OK);
    walsift_catalog_free(catalog);
    pthread_t threads[4];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        cr_assert_eq(pthread_create(&threads[i], NULL, run_many_rows, program), 0);
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        void *result;
        cr_assert_eq(pthread_join(threads[i], &result), 0);
        cr_expect_eq(result, program);
    }
    walsift_program_free(program);
}

Test(expr, programs_on_one_row_share_its_conversions)
{
    walsift_program *first, *second;
    walsift_evaluator *evaluator;
    cr_assert_eq(fixture_compile(&(filter_setup){ 0 }, "n + 1 = 8", &first), WALSIFT_OK);
    cr_assert_eq(fixture_compile(&(filter_setup){ 0 }, "n * 2 = 14", &second), WALSIFT_OK);
    cr_assert_eq(walsift_evaluator_new(NULL, &evaluator, NULL), WALSIFT_OK);
    char row[] = "1|7";
    walsift_value values[FIXTURE_COLUMNS];
    uint32_t truth;
    fixture_row(row, values);
    walsift_evaluator_start_row(evaluator);
    cr_expect(walsift_evaluator_run_on_row(evaluator, first, values, &truth, NULL) == WALSIFT_OK &&
              truth == YES);
    row[2] = '9'; /* Unseen, unless the column is converted again. */
    cr_expect(walsift_evaluator_run_on_row(evaluator, second, values, &truth, NULL) == WALSIFT_OK &&
              truth == YES);
    walsift_evaluator_start_row(evaluator);
    cr_expect(walsift_evaluator_run_on_row(evaluator, second, values, &truth, NULL) == WALSIFT_OK &&
              truth == NO);
    walsift_evaluator_free(evaluator);
    walsift_program_free(first);
    walsift_program_free(second);
}

Test(expr, looking_for_many_keys_takes_no_memory_for_each_pair)
{
    blob filter = { 0 }, row = { 0 };
    blob_printf(&filter, "s::jsonb ?| ARRAY[");
    blob_printf(&row, "1|1|{\"\\n\": 1");
    for (int i = 0; i < 500; i++) {
        blob_printf(&filter, "'absent %d', ", i);
        blob_printf(&row, ", \"\\tpresent %d\": 1", i);
    }
    blob_printf(&row, "}");
    test_allocator memory;
    filter_setup t = { .row = blob_keep(row).data, .allocator = test_allocator_init(&memory, 0, FAIL_NEVER) };
    cr_expect_eq(fixture_run(&t, format_text("%s'\n']", blob_keep(filter).data)), WALSIFT_TRUTH_TRUE);
    cr_expect_lt(memory.peak_bytes, 2 << 20);
}
