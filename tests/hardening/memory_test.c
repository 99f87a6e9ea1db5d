/* Each allocation fails in turn, on the paths that no one module's own test of that takes. */
#include "expr/fixture.h"
#include "stream/scripted_stream.h"
#include "wal/sample.h"

#include <walsift/pq.h>

/* `job` returns the first failure, and has freed all that it made. */
static void fail_each_allocation(const char *name, walsift_status (*job)(const walsift_allocator *allocator))
{
    for (failure_mode mode = FAIL_ONCE; mode <= FAIL_FROM_THEN_ON; mode++) {
        test_allocator a = { .refused = 1 };
        for (size_t n = 1; a.refused; n++) {
            walsift_status status = job(test_allocator_init(&a, n, mode));
            if (a.live > 0 || a.calls == 0 || status != (a.refused ? WALSIFT_ERR_NOMEM : WALSIFT_OK))
                fail_test("%s, allocation %zu: %s, %zu leaks", name, n, walsift_status_name(status), a.live);
        }
    }
}

/* Defines make_NAME(). The arguments after the name are those of its constructor, up to the options. */
#define MAKER(name, fields, ...)                                                                             \
    static walsift_status make_##name(const walsift_allocator *allocator)                                    \
    {                                                                                                        \
        walsift_##name##_options options = { .struct_size = sizeof options, .allocator = allocator };        \
        fields;                                                                                              \
        walsift_##name *made = (void *)&options;                                                             \
        walsift_status status = walsift_##name##_new(__VA_ARGS__, &made, NULL);                              \
        if ((status == WALSIFT_OK) != (made != NULL))                                                        \
            fail_test("the handle of a " #name " does not go with its status");                              \
        walsift_##name##_free(made);                                                                         \
        return status;                                                                                       \
    }

static walsift_wal_segment segment = WALSIFT_INIT(walsift_wal_segment);
static const walsift_relation *copied;
static const char *const publications[] = { "p", "q" };
static const walsift_stream_options syncing = { .struct_size = sizeof syncing, .flags = WALSIFT_STREAM_SYNC };

MAKER(assembler, options.spill_directory = "spill", &options)
MAKER(catalog, , &options)
MAKER(client,
      (options.slot = "s", options.publications = publications, options.publication_count = 2,
       options.stream = &syncing),
      &options)
MAKER(copy_reader, (options.relation = copied, options.binary_kinds = "bbbbbbbb"), &options)
MAKER(encoder, , &options)
MAKER(evaluator, , &options)
MAKER(filter, options.collation = "C", &options)
MAKER(json, , &options)
MAKER(parser, , &options)
MAKER(progress, , &options)
MAKER(router, options.collation = "C", &options)
MAKER(stream, (options.flags = WALSIFT_STREAM_ROUTER, options.collation = "C"), &options)
MAKER(suppressor, , &options)
MAKER(tracker, , &options)
MAKER(value_reader, , &options)
MAKER(wal_reader, , &segment, &options)
MAKER(xid_set, , &options)

Test(memory, every_constructor_fails_cleanly)
{
    copied = fixture_relation();
    blob wal = sample_wal();
    cr_assert_eq(walsift_wal_identify(wal.data, wal.size, &segment, NULL), WALSIFT_OK);
    walsift_status (*const makers[])(const walsift_allocator *) = {
        make_assembler,  make_catalog, make_client,       make_copy_reader, make_encoder, make_evaluator,
        make_filter,     make_json,    make_parser,       make_progress,    make_router,  make_stream,
        make_suppressor, make_tracker, make_value_reader, make_wal_reader,  make_xid_set,
    };
    for (size_t i = 0; i < COUNT_OF(makers); i++)
        fail_each_allocation(format_text("constructor %zu", i), makers[i]);
    walsift_relation_release(copied);
}

static walsift_status rename_in_catalog(const walsift_allocator *allocator)
{
    walsift_catalog_options options = { sizeof options, 0, allocator };
    walsift_table_facts table = { .struct_size = sizeof table, .oid = 1, .schema = "public", .name = "old" };
    walsift_column_facts column = { .struct_size = sizeof column, .table_oid = 1, .name = "id" };
    walsift_catalog *catalog;
    walsift_status status;
    if (!(status = walsift_catalog_new(&options, &catalog, NULL)) &&
        !(status = walsift_catalog_set_table(catalog, &table, NULL)) &&
        !(status = walsift_catalog_set_column(catalog, &column, NULL))) {
        table.name = "new";
        status = walsift_catalog_set_table(catalog, &table, NULL);
        const walsift_table_facts *known = walsift_catalog_get_table(catalog, 1);
        cr_expect(known && walsift_catalog_find_table(catalog, "public", status ? "old" : "new") == known);
        cr_expect_null(walsift_catalog_find_table(catalog, "public", status ? "new" : "old"));
        cr_expect_eq(walsift_catalog_find_column(catalog, 1, "id") != NULL, status != WALSIFT_OK);
    }
    walsift_catalog_free(catalog);
    return status;
}

Test(memory, a_catalog_keeps_the_facts_that_it_could_not_replace)
{
    fail_each_allocation("a rename", rename_in_catalog);
}

/* a is partitioned, and b is its partition. Table c is unknown, but has the same columns. */
static walsift_catalog *partitioned_catalog(void)
{
    uint32_t root = SCRIPT_TABLE_OID('a');
    const walsift_table_facts tables[] = {
        { .struct_size = sizeof *tables,
          .oid = root,
          .schema = "public",
          .name = "a",
          .flags = WALSIFT_TABLE_PARTITIONED },
        { .struct_size = sizeof *tables,
          .oid = SCRIPT_TABLE_OID('b'),
          .schema = "public",
          .name = "b",
          .flags = WALSIFT_TABLE_PUBLISHED,
          .ancestor_count = 1,
          .ancestor_oids = &root },
    };
    walsift_catalog *catalog;
    cr_assert_eq(walsift_catalog_new(NULL, &catalog, NULL), WALSIFT_OK);
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        walsift_column_facts id = {
            .struct_size = sizeof id, .table_oid = tables[i].oid, .name = "id", .type_oid = 23
        };
        cr_assert(!walsift_catalog_set_table(catalog, &tables[i], NULL) &&
                  !walsift_catalog_set_column(catalog, &id, NULL));
    }
    return catalog;
}

static void add_route(walsift_router *router, const char *text)
{
    const walsift_spec *spec;
    walsift_route *route;
    walsift_status status;
    cr_assert_eq(walsift_spec_new(text, NULL, &spec, NULL), WALSIFT_OK);
    PERSIST(status, walsift_router_add_route(router, spec, NULL, &route, NULL, NULL));
    cr_assert_eq(status, WALSIFT_OK);
    walsift_spec_release(spec);
}

Test(memory, specs_that_are_resolved_against_partitions_lose_nothing)
{
    walsift_catalog *catalog = partitioned_catalog();
    blob capture = script_capture("B1 Rb(id*) Ib(1) Ib(2) Rb(id*) Rc(id*) Ic(3) Tb,c C");
    test_allocator a = { .refused = 1 };
    for (size_t n = 1; a.refused; n++) {
        stream_setup r = { .stream = { .flags = WALSIFT_STREAM_OFFLINE | WALSIFT_STREAM_ROUTER,
                                       .allocator = test_allocator_init(&a, n, FAIL_ONCE),
                                       .catalog = catalog },
                           .specs = "a" };
        walsift_stream *stream = scripted_stream_new(&r);
        walsift_router *router = walsift_stream_router(stream);
        walsift_status filter_status;
        walsift_status router_status;
        add_route(router, "a WHERE (id > 1)");
        PERSIST(filter_status, walsift_filter_resolve(walsift_stream_filter(stream), NULL));
        PERSIST(router_status, walsift_router_resolve(router, NULL));
        cr_assert(filter_status == WALSIFT_OK && router_status == WALSIFT_OK);
        add_route(router, "later");
        const char *words = scripted_feed(&r, stream, capture).words;
        walsift_stream_finish(stream);
        words = format_text("%s | %s", words, scripted_feed(&r, stream, NO_INPUT).words);
        walsift_stream_free(stream);
        cr_assert_str_eq(words, "! B1 Rb(id*) Ib(2) ! ! Rc(id*) Ic(3) Rb(id*) Tb,c C | !",
                         "allocation %zu: %s", n, words);
        cr_assert_eq(a.live, 0, "allocation %zu", n);
    }
    walsift_catalog_free(catalog);
}

static const char *padded_filter;

static walsift_status run_filter(const walsift_allocator *allocator)
{
    int32_t got = fixture_run(
        &(filter_setup){ .row = "1|1|abc|1.5|ok", .allocator = allocator, .collation = "C" }, padded_filter);
    return got == WALSIFT_TRUTH_TRUE ? WALSIFT_OK : got < 0 ? got : WALSIFT_ERR_VALUE;
}

/* Most parts of a filter come out of an arena. The padding moves the end of its blocks from part to part. */
Test(memory, a_filter_fails_cleanly_wherever_its_arena_ends)
{
    static const char *const filters[] = {
        "CASE key WHEN 2 THEN false WHEN 1 THEN true END AND COALESCE(NULLIF(n, 2), 3) = GREATEST(key, 0)",
        "key IN (5, n, 7) AND (n = 4 OR n = 1 OR n = 9 OR s = 'x') AND key NOT IN (2, 3) AND n = ANY "
        "('{1,2}')",
        "(key, s) IS DISTINCT FROM (1, $q$x$q$) AND upper(s COLLATE \"C\") > E'\\x41' AND m::text = "
        "U&'o\\006B'",
        "ARRAY[[key], [n]] <> '{}' AND CAST(price AS numeric(40, 30)) ^ 2 > 2 AND '{\"a\": [1]}'::jsonb @> "
        "'{}'",
    };
    blob padding = { 0 };
    for (int step = 0; step < 40; step++) {
        blob_printf(&padding, "%s", step % 2 ? "n <> 7 AND " : "NOT key IS NULL AND ");
        for (size_t i = 0; i < COUNT_OF(filters); i++) {
            padded_filter = format_text("%s%s", padding.data, filters[i]);
            fail_each_allocation(padded_filter, run_filter);
        }
    }
    blob_free(&padding);
}
