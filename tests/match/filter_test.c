#include "stream/scripted_stream.h"

static const stream_setup keeping = { .stream.flags = WALSIFT_STREAM_KEEP_EMPTY };

Test(filter, follows_the_rules_of_a_publication)
{
    static const scripted_case cases[] = {
        { "other tables", "a", "B1 Y Rb(id*,e) Ib(1,x) Ra Ia(1,x) Mx C", "B1 Ra Ia(1,x) Mx C", NULL },
        { "NULL is not true", "a WHERE (v <> 'x')", "B1 Ra! Ia(1,-) Ia(2,y) DaO(1,-) DaO(2,y) C",
          "B1 Ra! Ia(2,y) DaO(2,y) C", NULL },
        { "the four updates", "a WHERE (v = 'in')",
          "B1 Ra! UaO(1,a)(1,b) UaO(2,a)(2,in) UaO(3,in)(3,b) UaO(4,in)(5,in) C",
          "B1 Ra! Ia(2,in) DaO(3,in) UaO(4,in)(5,in) C", NULL },
        { "a filter on the key", "a WHERE (id > 5)",
          "B1 Ra Ua(1,x) Ua(6,x) UaK(1,-)(7,~) UaK(7,-)(1,x) DaK(1,-) DaK(6,-) C",
          "B1 Ra Ua(6,x) Ia(7,~) DaK(7,?) DaK(6,?) C", NULL },
        { "TOAST from the old row", "a WHERE (id > 5 AND v = 'big')",
          "B1 Ra! UaO(1,big)(6,~) UaO(6,big)(7,~) UaO(6,no)(7,~) C", "B1 Ra! Ia(6,big) UaO(6,big)(7,~) C",
          NULL },
        { "ORed specs", "a WHERE (id = 1);a WHERE (id = 3)", "B1 Ra Ia(1,x) Ia(2,x) Ia(3,x) UaK(1,-)(3,x) C",
          "B1 Ra Ia(1,x) Ia(3,x) UaK(1,?)(3,x) C", NULL },
        { "one spec without a filter", "a WHERE (id = 1);a", "B1 Ra Ia(2,x) C", "B1 Ra Ia(2,x) C", NULL },
        { "a filter for each action",
          "a WHERE (id = 1) WITH (publish = 'insert');a WHERE (id = 2) WITH (publish = 'update')",
          "B1 Ra Ia(1,x) Ia(2,x) Ua(1,x) UaK(3,-)(2,x) UaK(2,-)(1,x) DaK(2,-) Ta C",
          "B1 Ra Ia(1,x) Ia(2,x) DaK(2,?) C", NULL },
        { "truncates", "a WHERE (false), c", "B1 Ra Rb Rc Ta,b,c Tb C", "B1 Ra Rc Ta,c C", NULL },
        { "a schema", "TABLES IN SCHEMA public", "B1 Ra Rb Ib(1,x) C", "B1 Ra Rb Ib(1,x) C", NULL },
        { "a column list", "a (w, id) WHERE (v = 'x')", "B1 Y Ra(id*,e,v,w) Ia(1,a,x,y) Ia(2,a,z,y) Ta C",
          "B1 Ra(id*,w) Ia(1,y) Ta C", NULL },
        { "old rows under a list", "a (id, e)", "B1 Y Ra(id*,v,e) UaK(1,-,-)(2,x,y) DaK(2,-,-) C",
          "B1 Y Ra(id*,e) UaK(1,?)(2,y) DaK(2,?) C", NULL },
        { "a list without the key", "a (v)", "B1 Ra Ia(1,x) Ua(1,y) C", "B1 Ra(v) Ia(x)",
          "leaves out \"id\"" },
        { "different lists", "a (id);a (id, v)", "B1 Ra C", "B1", "different column lists" },
        { "an unknown column in a list", "a (id, w)", "B1 Ra C", "B1", "table \"public.a\": column \"w\"" },
        { "a rename", "a WHERE (id > 1)", "B1 Ra Rabc Ia(1,x) Ia(2,x) C", "B1 Ra Rabc Iabc(2,x) C", NULL },
        { "a rename into the spec", "abc", "B1 Ra Ia(1,x) Rabc Ia(2,x) C", "B1 Rabc Iabc(2,x) C", NULL },
        { "columns move", "a WHERE (n > 5)", "B1 Ra!(id,n) Ia(1,9) Ra!(n,id) Ia(1,9) Ia(9,1) C",
          "B1 Ra!(id,n) Ia(1,9) Ra!(n,id) Ia(9,1) C", NULL },
        { "a column goes", "a WHERE (v = 'x')", "B1 Ra Ia(1,x) Ra(id*) Ia(2) C", "B1 Ra Ia(1,x)",
          "column \"v\" does not exist" },
        { "a spec that matches nothing", "a;typo", "B1 Ra C", "B1 Ra C !", NULL },
        { "an assumed enum", "a WHERE (e = 'x')", "B1 Y Ra(id*,e) Ia(1,x) Ia(2,y) Y Ra(id*,e,v) C",
          "B1 ! Y Ra(id*,e) Ia(1,x) Y Ra(id*,e,v) C", NULL },
        { "two assumptions", "a WHERE (e = 'x');a WHERE (e = 'y')", "B1 Y Ra(id*,e) C",
          "B1 ! ! Y Ra(id*,e) C", NULL },
        { "no collation", "a WHERE (v < 'x')", "B1 Ra C", "B1", "collation" },
        { "a failure on a row", "a WHERE (1 / id = 1)", "B1 Ra Ia(1,x) Ia(0,x) C", "B1 Ra Ia(1,x)",
          "Insert on table \"public.a\" at LSN 0/0: division by zero" },
    };
    scripted_expect_cases(keeping, cases, COUNT_OF(cases));
}

Test(filter, the_policy_decides_about_values_that_were_not_sent)
{
    static const struct {
        const char *filter;
        const char *row;
        const char *converge;
        const char *drop;
        const char *missing; /* The column that the fail policy names; NULL if the answer is certain. */
    } rows[] = {
        { "v = 'in'", "Ua(1,in,5)", "Ua(1,in,5)? ", "Ua(1,in,5)? ", "v" },
        { "v = 'in'", "Ua(1,out,5)", "DaK(1,?,?)? ", "", "v" },
        { "v = 'in'", "UaK(1,-,-)(2,out,5)", "DaK(1,?,?)? ", "", "v" },
        { "v IS NULL", "DaK(1,-,-)", "DaK(1,?,?)? ", "", "v" },
        { "v = 'in'", "Ua(1,~,5)", "Ua(1,~,5)^ ", "", "v" },
        { "v = 'in' AND n > 1", "Ua(1,~,5)", "Ua(1,~,5)^? ", "", "v" },
        { "v = 'in' AND n > 9", "Ua(1,~,5)", "DaK(1,?,?)? ", "", "v" },
        { "n > 1", "Ua(1,~,5)", "Ua(1,~,5)? ", "Ua(1,~,5)? ", "n" },
        { "id > 5 AND v = 'in'", "Ua(1,~,5)", "", "", NULL },
        { "id < 5 OR v = 'in'", "DaK(1,-,-)", "DaK(1,?,?) ", "DaK(1,?,?) ", NULL },
        { "id > 5 AND v = 'in'", "UaK(1,-,-)(6,in,5)", "Ia(6,in,5) ", "Ia(6,in,5) ", NULL },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        for (uint32_t policy = WALSIFT_POLICY_DEFAULT; policy <= WALSIFT_POLICY_FAIL; policy++) {
            bool fails =
                (policy == WALSIFT_POLICY_DEFAULT || policy == WALSIFT_POLICY_FAIL) && rows[i].missing;
            scripted_case c = {
                format_text("%s, %s, policy %u", rows[i].filter, rows[i].row, policy),
                format_text("a WHERE (%s)", rows[i].filter),
                format_text("B1 Ra(id*,v,n) %s C", rows[i].row),
                fails ? "B1 Ra(id*,v,n)"
                      : format_text("B1 Ra(id*,v,n) %sC",
                                    policy == WALSIFT_POLICY_DROP ? rows[i].drop : rows[i].converge),
                fails ? format_text(
                            "column \"%s\", which the server did not send; this row takes --policy converge",
                            rows[i].missing)
                      : NULL,
            };
            stream_setup r = keeping;
            r.stream.policy = policy;
            scripted_expect_cases(r, &c, 1);
        }
    }
}

Test(filter, the_caller_passes_or_skips_a_failed_row)
{
    scripted_case c = { "pass", "a (id) WHERE (6 / id > 2)", "B1 Ra Ia(0,x) Ia(1,x) Ia(3,x) Ia(0,y) C",
                        "B1 Ra(id*) Ia(0)? Ia(1) Ia(0)? C", NULL };
    stream_setup r = keeping;
    r.decision = WALSIFT_DECISION_PASS;
    scripted_expect_cases(r, &c, 1);
    r.decision = WALSIFT_DECISION_SKIP;
    c.name = "skip";
    c.words = "B1 Ra(id*) Ia(1) C";
    scripted_expect_cases(r, &c, 1);
    r.specs = c.specs;
    walsift_stream_counters counters = scripted_run(&r, script_capture(c.script)).counters;
    cr_expect(counters.rows_kept == 1 && counters.rows_dropped == 1 && counters.rows_skipped == 2);
}

Test(filter, a_failure_shows_its_row_and_its_spec)
{
    stream_setup r = { .specs = "b;a WHERE (1 / id = 1)" };
    walsift_stream *stream = scripted_stream_new(&r);
    walsift_filter *filter = walsift_stream_filter(stream);
    cr_expect_eq(walsift_filter_decide(filter, WALSIFT_DECISION_SKIP, NULL), WALSIFT_ERR_USAGE);
    cr_expect_str_eq(scripted_feed(&r, stream, script_capture("B1 Ra Ia(0,x)")).error.sqlstate, "22012");
    cr_expect_eq(*walsift_filter_failed_row(filter)->new_values[1].data, 'x');
    const walsift_spec *spec = walsift_filter_failed_spec(filter);
    cr_expect_str_eq(walsift_spec_text(spec), "a WHERE (1 / id = 1)");
    cr_expect_eq(walsift_filter_decide(filter, 99, NULL), WALSIFT_ERR_USAGE);
    cr_expect_eq(walsift_filter_add_spec(filter, spec, NULL), WALSIFT_ERR_USAGE);
    walsift_stream_reset(stream);
    cr_expect(!walsift_filter_failed_row(filter) && !walsift_filter_failed_spec(filter));
    walsift_stream_free(stream);
}

static void set_table(walsift_catalog *catalog, const char *name, uint32_t flags, char parent,
                      uint32_t v_flags)
{
    uint32_t ancestor = SCRIPT_TABLE_OID(parent);
    walsift_table_facts table = { .struct_size = sizeof table,
                                  .oid = SCRIPT_TABLE_OID(*name),
                                  .schema = "public",
                                  .name = name,
                                  .flags = flags,
                                  .ancestor_count = parent != 0,
                                  .ancestor_oids = &ancestor };
    walsift_column_facts id = { sizeof id, table.oid, "id", 23, 0, WALSIFT_COLUMN_PRIMARY_KEY, .number = 1 };
    walsift_column_facts v = { sizeof v, table.oid, "v", 25, 0, v_flags, .number = 2 };
    if (walsift_catalog_set_table(catalog, &table, NULL) || walsift_catalog_set_column(catalog, &id, NULL) ||
        walsift_catalog_set_column(catalog, &v, NULL))
        fail_test("cannot describe table %s", name);
}

/*
 * p has the partition q, and t the child u. r is published as a root, over a leaf l of the default identity.
 */
static walsift_catalog *family_catalog(void)
{
    walsift_catalog *catalog;
    cr_assert_eq(walsift_catalog_new(NULL, &catalog, NULL), WALSIFT_OK);
    set_table(catalog, "p", WALSIFT_TABLE_PARTITIONED, 0, 0);
    set_table(catalog, "q", WALSIFT_TABLE_PUBLISHED, 'p', 0);
    set_table(catalog, "t", WALSIFT_TABLE_PUBLISHED, 0, 0);
    set_table(catalog, "u", WALSIFT_TABLE_PUBLISHED, 't', 0);
    set_table(catalog, "r", WALSIFT_TABLE_PUBLISHED | WALSIFT_TABLE_PARTITIONED, 0,
              WALSIFT_COLUMN_PARTITION_OMITS);
    set_table(catalog, "l", 0, 'r', 0);
    return catalog;
}

Test(filter, the_catalog_brings_in_partitions_and_children)
{
    static const scripted_case cases[] = {
        { "a partition with its own order", "p WHERE (id > 1)", "B1 Rq(v,id*) Iq(x,1) Iq(x,2) C",
          "B1 Rq(v,id*) Iq(x,2) C", NULL },
        { "a partition that is gone", "p", "B1 Rx Ix(1,x) Ry(id*,w) Iy(1,x) C", "B1 ! Rx Ix(1,x) C", NULL },
        { "a partition's own entry replaces its root's", "p, q WHERE (id > 1)", "B1 Rq Iq(1,x) Iq(2,x) C",
          "B1 Rq Iq(2,x) C", NULL },
        { "in either order", "q WHERE (id > 1), p WHERE (id = 1)", "B1 Rq Iq(1,x) Iq(2,x) C",
          "B1 Rq Iq(2,x) C", NULL },
        { "but not that of another spec", "p;q WHERE (id > 1)", "B1 Rq Iq(1,x) C", "B1 Rq Iq(1,x) C", NULL },
        { "nor a whole schema", "TABLES IN SCHEMA public, TABLE q WHERE (id > 1)", "B1 Rq Iq(1,x) C",
          "B1 Rq Iq(1,x) C", NULL },
        { "a child", "t WHERE (id > 1)", "B1 Ru Iu(1,x) Iu(2,x) C", "B1 Ru Iu(2,x) C", NULL },
        { "ONLY", "ONLY t", "B1 Ru Iu(1,x) Rt It(1,x) Tt,u C", "B1 Rt It(1,x) Tt C", NULL },
        { "an older name", "t", "B1 Rtemp It(1,x) C", "B1 Rtemp Itemp(1,x) C", NULL },
        { "a FULL root over a default leaf", "r WHERE (v = 'in')",
          "B1 Rr! Ur(1,out) UrO(1,-)(2,in) DrO(2,-) C", "B1 Rr! DrK(1,?)? UrO(1,?)(2,in)? DrO(2,?)? C",
          NULL },
        { "a list under FULL needs the primary key", "t (v)", "B1 Rt! DtO(1,x) C", "B1 Rt!(v)",
          "leaves out \"id\"" },
    };
    walsift_catalog *catalog = family_catalog();
    stream_setup r = keeping;
    r.stream.catalog = catalog;
    r.stream.policy = WALSIFT_POLICY_CONVERGE;
    scripted_expect_cases(r, cases, COUNT_OF(cases));
    walsift_catalog_free(catalog);
}

Test(filter, resolving_refuses_a_spec_that_covers_nothing)
{
    static const struct {
        const char *spec;
        const char *message;
    } rows[] = {
        { "p;t;r;TABLES IN SCHEMA public", "" },
        { "\"T\"", "check the spelling" },
        { "l", "under its partitioned root" },
        { "r WHERE (id > 1), l WHERE (id < 1)", "" },
        { "r;l", "under its partitioned root" },
        { "ONLY p", "leave ONLY out" },
        { "TABLES IN SCHEMA other", "no table of schema \"other\"" },
    };
    walsift_catalog *catalog = family_catalog();
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        walsift_stream *stream =
            scripted_stream_new(&(stream_setup){ .stream.catalog = catalog, .specs = rows[i].spec });
        walsift_error error = { 0 };
        cr_expect_eq(walsift_filter_resolve(walsift_stream_filter(stream), &error),
                     *rows[i].message ? WALSIFT_ERR_BIND : WALSIFT_OK);
        cr_expect(strstr(error.message, rows[i].message), "%s: %s", rows[i].spec, error.message);
        walsift_stream_free(stream);
    }
    walsift_catalog_free(catalog);
}

static size_t allocations_for(size_t transactions)
{
    blob script = { 0 };
    blob_printf(&script, "B1 Ra!(id,v,w) Rb C ");
    for (size_t i = 0; i < transactions; i++)
        blob_printf(&script, "B2 Ia(1,x,y) UaO(1,x,y)(2,~,z) Ib(1,x) Ta,b C B3 Ib(1,x) C ");
    test_allocator a;
    stream_setup r = { .stream.allocator = test_allocator_init(&a, 0, FAIL_NEVER),
                       .specs = "a (id, v) WHERE (id > 1 AND v || w LIKE 'x%')" };
    cr_assert_eq(scripted_run(&r, script_capture(blob_keep(script).data)).counters.rows_kept, transactions);
    return a.calls;
}

Test(filter, rows_allocate_nothing_in_any_stage)
{
    cr_expect_eq(allocations_for(300), allocations_for(3));
}
