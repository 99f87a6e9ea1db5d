/* The cost of a row follows its matches. It is counted in evaluations and allocations, never timed. */
#include "deliver/router_fixture.h"
#include "match/range_tree.h"

#include <stdio.h>
#include <string.h>

static const char columns[] = "id:int4 n:int8 t:text p:numeric d:date b:bool u:uuid a:_int4 s:_text j:jsonb";
static const char row[] = "500|500|v500|500.0|2001-05-15|t|00000000-0000-0000-0000-000000000500"
                          "|{7,NULL,500,7}|{v500}|{\"k\": \"v500\", \"n\": 7, \"z\": null}";

/* Puts the number wherever the filter has a `#`. */
static const char *spec_for(const char *filter, int number)
{
    blob text = { 0 };
    blob_printf(&text, "t WHERE (");
    for (; *filter; filter++)
        *filter == '#' ? blob_printf(&text, "%03d", number) : blob_add(&text, filter, 1);
    blob_printf(&text, ")");
    return blob_keep(text).data;
}

Test(router_index, tries_only_the_routes_near_a_row)
{
    static const struct {
        const char *filter;
        uint64_t matches;
        uint64_t most_tried; /* Of 1,000. */
    } rows[] = {
        { "id = #", 1, 1 },
        { "# = n", 1, 1 },
        { "t = 'v#'", 1, 1 },
        { "p = #", 1, 1 },
        { "u = '00000000-0000-0000-0000-000000000#'", 1, 1 },
        { "id IN (#, # + 1, 5000)", 2, 2 },
        { "id = ANY (ARRAY[#, -1])", 1, 1 },
        { "id = $1::int + #", 1, 1 },
        { "id BETWEEN # AND # + 2", 3, 3 },
        { "n > # AND n < # + 2", 1, 1 },
        { "id > 496 + #", 4, 4 },
        { "p >= # AND b AND p < # + 0.5", 1, 1 },
        { "t >= 'v#' AND t < 'v#a'", 1, 1 },
        { "d >= DATE '2000-01-01' + # AND d < DATE '2000-01-02' + #", 1, 1 },
        { "id = # OR n BETWEEN # + 100 AND # + 101", 3, 3 },
        { "id = # AND length(t) > 1", 1, 1 },
        { "t = 'v500' AND id = #", 1, 2 },
        { "t = 'v500' AND n BETWEEN # AND # + 1", 2, 8 },
        { "b AND n > 0 AND (id = # OR id = -#)", 1, 1 },
        { "id = # AND false", 0, 0 },
        { "a @> ARRAY[#]", 2, 2 },
        { "ARRAY[#, 7] <@ a", 2, 8 },
        { "a && '{#, NULL, 5000}'", 2, 2 },
        { "# = ANY (a)", 2, 2 },
        { "'v#' = ANY (s)", 1, 1 },
        { "j ->> 'k' = 'v#'", 1, 1 },
        { "j ->> 'n' IN ('x#', '#'::int::text) OR 'v#' = j ->> 'k'", 2, 2 },
        { "j ->> 'z' = 'v#'", 0, 0 },
        { "a @> '{}' AND # > 0", 999, 1000 },
        { "a <@ ARRAY[#]", 0, 1000 },
        { "# <> ANY (a)", 1000, 1000 },
        { "# = ALL (a)", 0, 1000 },
        { "id + 1 = #", 1, 1000 },
        { "id = # OR t LIKE '%x'", 1, 1000 },
        { "id <> #", 999, 1000 },
    };
    const walsift_relation *table = routing_relation(1, "t", columns);
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        routing r =
            routing_open(&(walsift_router_options){ sizeof(walsift_router_options), .collation = "C" });
        routing_route *last = NULL;
        for (int number = 0; number < 1000; number++)
            last = routing_add(&r, spec_for(rows[i].filter, number), NULL);
        cr_expect_not(walsift_route_is_indexed(last->route));
        routing_insert(&r, 100, table, row);
        const walsift_router_counters *counters = walsift_router_get_counters(r.router);
        cr_expect_eq(counters->matches, rows[i].matches, "%s: %d matches", rows[i].filter,
                     (int)counters->matches);
        cr_expect_leq(counters->evaluations, rows[i].most_tried, "%s: %d tried", rows[i].filter,
                      (int)counters->evaluations);
        cr_expect_eq(walsift_route_is_indexed(last->route), rows[i].most_tried < 1000, "%s", rows[i].filter);
        routing_close(&r);
    }
    walsift_relation_release(table);
}

Test(router_index, a_value_that_was_not_sent_reaches_the_routes_whose_policy_cares)
{
    static const struct {
        const char *name, *filter, *old, *new;
        uint32_t policy;
        uint64_t tried;
    } rows[] = {
        { "old and new values", "n = #", "1|3|a", "1|4|a", WALSIFT_POLICY_FAIL, 2 },
        { "a key that stays", "id = #", "", "1|4|a", WALSIFT_POLICY_FAIL, 1 },
        { "no old value", "n = #", "", "1|4|a", WALSIFT_POLICY_FAIL, 100 },
        { "no old value for ranges", "n BETWEEN # AND #", "1|?|?", NULL, WALSIFT_POLICY_CONVERGE, 100 },
        { "no old value under drop", "n = #", "", "1|4|a", WALSIFT_POLICY_DROP, 1 },
        { "unchanged, with the old value", "t = '#'", "1|1|007", "1|1|~", WALSIFT_POLICY_FAIL, 1 },
        { "unchanged, without it", "t = '#'", "1|?|?", "1|1|~", WALSIFT_POLICY_CONVERGE, 100 },
        { "NULL", "n = #", NULL, "1|_|a", WALSIFT_POLICY_FAIL, 0 },
        { "a value that cannot be read", "n = #", NULL, "1|x|a", WALSIFT_POLICY_FAIL, 100 },
    };
    const walsift_relation *table = routing_relation(1, "t", "id:int4* n:int4 t:text");
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        routing r = routing_open(
            &(walsift_router_options){ sizeof(walsift_router_options), .policy = rows[i].policy });
        for (int number = 0; number < 100; number++)
            routing_add(&r, spec_for(rows[i].filter, number), NULL);
        routing_begin(&r, 100);
        routing_change(&r, table, rows[i].old, rows[i].new);
        cr_expect_eq(walsift_router_get_counters(r.router)->evaluations, rows[i].tried, "%s", rows[i].name);
        routing_close(&r);
    }
    walsift_relation_release(table);
}

/* A conversion that is kept does not see the value change under it, and one made for each route would. */
Test(router_index, routes_without_an_index_share_one_conversion_of_each_row)
{
    const walsift_relation *table = routing_relation(1, "t", "d:date");
    char old[] = "2000-01-01";
    char new[] = "2000-01-02";
    routing r = routing_open(NULL);
    for (int number = 0; number < 2; number++)
        routing_add(&r, "t WHERE (d + 1 = '2000-01-03')", NULL);
    routing_begin(&r, 100);
    walsift_event update = routing_row(&r, table, old, new);
    const walsift_event *event;
    cr_assert_eq(walsift_router_push(r.router, &update, NULL), WALSIFT_OK);
    cr_assert_eq(walsift_router_next(r.router, &event, NULL), WALSIFT_OK);
    old[0] = new[0] = 'x';
    cr_expect_eq(routing_drain(&r), WALSIFT_AGAIN, "making the Insert evaluates the filter again");
    cr_expect_eq(walsift_router_get_counters(r.router)->matches, 2);
    routing_close(&r);
    walsift_relation_release(table);
}

Test(router_index, memory_stays_under_2_kib_a_route_and_a_warm_router_allocates_nothing)
{
    static const char *const filters[] = { "id = #", "t = 'tenant-#' AND n > 5", "p BETWEEN # AND #.5",
                                           "id IN (#, 1#, 2#)" };
    enum {
        ROUTES = 4100 /* Just after every array has doubled. */
    };
    const walsift_relation *table = routing_relation(1, "t", columns);
    for (size_t i = 0; i < COUNT_OF(filters); i++) {
        test_allocator a;
        walsift_expr_options parsing = { sizeof parsing,
                                         .allocator = test_allocator_init(&a, 0, FAIL_NEVER) };
        routing r = routing_open(
            &(walsift_router_options){ sizeof(walsift_router_options), .allocator = &a.allocator });
        routing_route shared = { 0 };
        walsift_route_options options = { sizeof options, .context = &shared };
        walsift_route **routes = test_memory(ROUTES * sizeof(walsift_route *));
        for (int number = 0; number < ROUTES; number++) {
            const walsift_spec *spec;
            if (walsift_spec_new(spec_for(filters[i], number), &parsing, &spec, NULL) != WALSIFT_OK ||
                walsift_router_add_route(r.router, spec, &options, &routes[number], NULL, NULL) != WALSIFT_OK)
                fail_test("%s", filters[i]);
            walsift_spec_release(spec);
        }
        routing_insert(&r, 100, table, row);
        routing_insert(&r, 200, table, row);
        cr_expect_leq(a.peak_bytes / ROUTES, 2048, "%s: %zu bytes", filters[i], a.peak_bytes / ROUTES);

        size_t calls = a.calls;
        routing_begin(&r, 300);
        routing_define(&r, table);
        routing_change(&r, table, row, row);
        routing_commit(&r);
        cr_expect_leq(a.calls - calls, 1, "%s: a repeated Relation binds nothing again", filters[i]);

        for (int number = 0; number < ROUTES; number++)
            walsift_route_remove(routes[number]);
        routing_drain(&r);
        cr_expect_lt(a.live, 40, "%s: removed routes leave nothing behind", filters[i]);
        routing_close(&r);
    }
    walsift_relation_release(table);
}

typedef struct {
    range_place place;
    key_bound low, high;
    bool present;
    size_t visits;
} range;

static bool count_visit(void *context, range_place *item)
{
    (void)context;
    ((range *)item)->visits++;
    return true;
}

static key_bound random_bound(test_random *random, int64_t value, int infinite)
{
    key_bound bound = { .value.integer = value };
    bound.edge = random_one_in(random, 100) ? infinite : (int)random_between(random, JUST_BEFORE, JUST_AFTER);
    return bound;
}

static void check_search(const range_tree *tree, range *ranges, size_t count, int64_t value)
{
    key_bound point = { { .integer = value }, AT_VALUE };
    walsift_ranges_search(tree, &point, count_visit, NULL);
    for (range *one = ranges; one < ranges + count; one++) {
        bool holds = one->present && compare_bounds(tree->type->compare, &one->low, &point) <= 0 &&
                     compare_bounds(tree->type->compare, &point, &one->high) <= 0;
        if (one->visits != holds)
            fail_test("range %d was visited %zu times", (int)(one - ranges), one->visits);
        one->visits = 0;
    }
}

Test(router_index, the_tree_of_ranges_equals_a_scan_as_it_grows_and_empties)
{
    enum {
        RANGES = 3000
    };
    test_random random = random_start();
    test_allocator a;
    range_tree tree = { NULL, walsift_type_by_oid(OID_INT8), test_allocator_init(&a, 0, FAIL_NEVER) };
    range *ranges = test_memory(RANGES * sizeof *ranges);
    for (size_t step = 0; step < test_size(60000); step++) {
        range *one = &ranges[random_below(&random, RANGES)];
        bool growing = step / 15000 % 2 == 0;
        if (one->present && (!growing || random_one_in(&random, 4))) {
            walsift_ranges_remove(&tree, &one->place);
            one->present = false;
        } else if (!one->present && growing) {
            int64_t low = random_between(&random, 0, 500);
            one->low = random_bound(&random, low, BEFORE_ALL);
            one->high = random_bound(&random, low + random_between(&random, -1, 8), AFTER_ALL);
            a.mode = random_one_in(&random, 4) ? FAIL_ONCE : FAIL_NEVER;
            a.fail_at = a.calls + 1 + random_below(&random, 2);
            one->present = walsift_ranges_add(&tree, &one->place, &one->low, &one->high);
        }
        if (step % 40 == 0)
            check_search(&tree, ranges, RANGES, random_between(&random, -2, 510));
    }
    for (range *one = ranges; one < ranges + RANGES; one++) {
        if (one->present)
            walsift_ranges_remove(&tree, &one->place);
    }
    cr_expect_null(tree.root);
    cr_expect_eq(a.live, 0);
}

Test(router_index, ranks_never_contradict_the_order_of_a_type)
{
    static const struct {
        uint32_t type;
        const char *values[24];
    } rows[] = {
        { OID_NUMERIC,
          { "-Infinity",
            "-1e30",
            "-100000000000000",
            "-99999999999999.9999",
            "-1.50001",
            "-1.5",
            "-1.500000",
            "-1e-25",
            "0",
            "0.000",
            "1e-25",
            "0.00019",
            "1.5",
            "1.50000000000000000000000",
            "1.5001",
            "10000000000.0001",
            "10000000000.00010",
            "99999999999999",
            "100000000000000",
            "1e30",
            "Infinity",
            "NaN" } },
        { OID_FLOAT8, { "-Infinity", "-2", "-1e-300", "-0", "0", "1e-300", "2", "Infinity", "NaN" } },
        { OID_TEXT, { "", "a", "abcdefg", "abcdefgh", "abcdefghi", "abcdefgi", "b", "é" } },
    };
    arena memory = { .allocator = &(walsift_allocator){ 0 } };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        const sql_type *type = walsift_type_by_oid(rows[i].type);
        key_bound last = { .edge = BEFORE_ALL };
        for (const char *const *text = rows[i].values; *text; text++) {
            key_bound next = { .edge = AT_VALUE };
            cr_assert_eq(type_read_text(type, (walsift_bytes){ *text, strlen(*text) }, &next.value,
                                        &(type_context){ .arena = &memory }),
                         WALSIFT_OK);
            int order = compare_bounds(type->compare, &last, &next);
            int64_t before = walsift_bound_rank(type, &last);
            int64_t after = walsift_bound_rank(type, &next);
            cr_expect(order < 0 ? before <= after : order == 0 && before == after, "%s %s", type->name,
                      *text);
            last = next;
        }
    }
    walsift_arena_free(&memory);
}
