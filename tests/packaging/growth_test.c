/* Every public struct can grow, so that programs and libraries of different ages work together. */
#include "support/support.h"

#include <string.h>
#include <walsift/consumer.h>

/* Hands a struct to the call that reads it, and frees what that made. */
typedef walsift_status taker(const void *given);

#define CONSTRUCTS(object, ...)                                                                              \
    static walsift_status take_##object(const void *given)                                                   \
    {                                                                                                        \
        walsift_##object *made;                                                                              \
        walsift_status status = walsift_##object##_new(__VA_ARGS__, &made, NULL);                            \
        walsift_##object##_free(made);                                                                       \
        return status;                                                                                       \
    }

static const walsift_wal_segment segment = {
    .struct_size = sizeof segment, .major_version = 15, .segment_size = 1 << 24, .page_size = 8192
};

CONSTRUCTS(assembler, given)
CONSTRUCTS(catalog, given)
CONSTRUCTS(client, given)
CONSTRUCTS(copy_reader, given)
CONSTRUCTS(encoder, given)
CONSTRUCTS(evaluator, given)
CONSTRUCTS(expr, "true", given)
CONSTRUCTS(fields, given)
CONSTRUCTS(filter, given)
CONSTRUCTS(json, given)
CONSTRUCTS(keyed, given)
CONSTRUCTS(parser, given)
CONSTRUCTS(progress, given)
CONSTRUCTS(router, given)
CONSTRUCTS(snapshot, "5:5:", given)
CONSTRUCTS(stream, given)
CONSTRUCTS(suppressor, given)
CONSTRUCTS(tracker, given)
CONSTRUCTS(value_reader, given)
CONSTRUCTS(wal_reader, &segment, given)
CONSTRUCTS(xid_set, given)

static struct {
    const walsift_relation *table;
    const walsift_spec *spec;
    walsift_catalog *catalog;
} fixture;

static void make_fixture(void)
{
    walsift_relation_options table = { .struct_size = sizeof table, .oid = 1, .name = "t" };
    walsift_table_facts facts = { .struct_size = sizeof facts, .schema = "public", .name = "t" };
    cr_assert(!walsift_relation_new(&table, &fixture.table, NULL) &&
              !walsift_spec_new("t WHERE (true)", NULL, &fixture.spec, NULL) &&
              !walsift_catalog_new(NULL, &fixture.catalog, NULL) &&
              !walsift_catalog_set_table(fixture.catalog, &facts, NULL));
}

static void free_fixture(void)
{
    walsift_relation_release(fixture.table);
    walsift_spec_release(fixture.spec);
    walsift_catalog_free(fixture.catalog);
}

CONSTRUCTS(program, walsift_spec_table_at(fixture.spec, 0)->where, fixture.table, given)

#define SETS(subject)                                                                                        \
    static walsift_status take_##subject##_facts(const void *given)                                          \
    {                                                                                                        \
        return walsift_catalog_set_##subject(fixture.catalog, given, NULL);                                  \
    }

SETS(database)
SETS(type)
SETS(collation)
SETS(table)
SETS(column)

static walsift_status take_relation(const void *given)
{
    const walsift_relation *made;
    walsift_status status = walsift_relation_new(given, &made, NULL);
    walsift_relation_release(made);
    return status;
}

static walsift_status take_column(const void *given)
{
    const walsift_column *column = given;
    return take_relation(&(walsift_relation_options){ .struct_size = sizeof(walsift_relation_options),
                                                      .name = "t",
                                                      .column_count = 1,
                                                      .columns = &column });
}

static walsift_status take_event(const void *given)
{
    const walsift_event *made;
    walsift_status status = walsift_event_copy(given, NULL, &made, NULL);
    walsift_event_free(made);
    return status;
}

static walsift_status take_route(const void *given)
{
    walsift_router *router;
    walsift_route *route;
    cr_assert_eq(walsift_router_new(NULL, &router, NULL), WALSIFT_OK);
    walsift_status status = walsift_router_add_route(router, fixture.spec, given, &route, NULL, NULL);
    walsift_router_free(router);
    return status;
}

static walsift_status take_spill_store(const void *given)
{
    return take_assembler(&(walsift_assembler_options){ .struct_size = sizeof(walsift_assembler_options),
                                                        .spill_store = given });
}

static walsift_status take_segment(const void *given)
{
    walsift_wal_reader *made;
    walsift_status status = walsift_wal_reader_new(given, NULL, &made, NULL);
    walsift_wal_reader_free(made);
    return status;
}

static walsift_stream *syncing_stream(void)
{
    walsift_stream_options options = { .struct_size = sizeof options, .flags = WALSIFT_STREAM_SYNC };
    walsift_stream *stream;
    cr_assert_eq(walsift_stream_new(&options, &stream, NULL), WALSIFT_OK);
    return stream;
}

static walsift_status take_source(const void *given)
{
    walsift_stream *stream = syncing_stream();
    walsift_lsn start;
    walsift_status status = walsift_stream_attach(stream, given, &start, NULL);
    walsift_stream_free(stream);
    return status;
}

static walsift_status take_sync_plan(const void *given)
{
    walsift_stream *stream = syncing_stream();
    cr_assert_eq(walsift_sync_request(walsift_stream_sync(stream), fixture.table, NULL), WALSIFT_OK);
    walsift_status status = walsift_sync_plan(walsift_stream_sync(stream), given, NULL);
    walsift_stream_free(stream);
    return status;
}

static walsift_status take_sync_range(const void *given)
{
    walsift_stream *stream = syncing_stream();
    walsift_status status = walsift_sync_request_range(walsift_stream_sync(stream), given, NULL);
    walsift_stream_free(stream);
    return status;
}

static walsift_status take_row_store(const void *given)
{
    walsift_stream_options options = { sizeof options, WALSIFT_STREAM_SYNC | WALSIFT_STREAM_STRICT,
                                       .row_store = given };
    return take_stream(&options);
}

static walsift_status take_consumer(const void *given)
{
    walsift_consumer *consumer;
    walsift_status status = walsift_consumer_new(given, &consumer, NULL);
    walsift_consumer_free(consumer);
    return status;
}

/* Options that were accepted lead to a connection, which fails in a folder without a server. */
static walsift_status take_slot(const void *given)
{
    walsift_status status = walsift_slot_drop(given, NULL);
    return status == WALSIFT_ERR_RETRY ? WALSIFT_OK : status;
}

static walsift_status never_write(void *context, uint64_t offset, const void *data, size_t size,
                                  walsift_error *error)
{
    fail_test("a write of %p %p %zu %p", context, data, size + (size_t)offset, (void *)error);
}

static walsift_status never_read(void *context, uint64_t offset, void *data, size_t size,
                                 walsift_error *error)
{
    return never_write(context, offset, data, size, error);
}

typedef struct {
    const char *name;
    taker *take;
    size_t size;
    size_t needed; /* Up to the end of its last required field. */
    const void *valid;
    size_t reserved; /* The offset of that field; 0 without one. */
} struct_row;

/* The struct as a program has it that knows `size` bytes of it, with other data behind. */
static walsift_status take_sized(const struct_row *row, uint32_t size, size_t byte_to_set)
{
    char *bytes = test_memory(row->size + 64);
    memset(bytes + size, 0xA5, row->size + 64 - size);
    if (row->valid)
        memcpy(bytes, row->valid, size < row->size ? size : row->size);
    memcpy(bytes, &size, sizeof size);
    if (byte_to_set)
        bytes[byte_to_set] = 1;
    return row->take(bytes);
}

#define OPTIONS(object)                                                                                      \
    {                                                                                                        \
#object, take_##object, sizeof(walsift_##object##_options), 8, NULL, 0                               \
    }
#define NEEDING(taken, type, last, ...)                                                                      \
#type, take_##taken, sizeof(type), offsetof(type, last) + 8, .valid = &(type)                            \
    {                                                                                                        \
        __VA_ARGS__                                                                                          \
    }

Test(growth, every_struct_that_a_caller_fills_may_be_older_or_newer, .init = make_fixture,
     .fini = free_fixture)
{
    walsift_row_store *store;
    cr_assert_eq(walsift_memory_store_new(NULL, &store, NULL), WALSIFT_OK);
    const struct_row rows[] = {
        OPTIONS(assembler),
        OPTIONS(catalog),
        OPTIONS(encoder),
        OPTIONS(evaluator),
        OPTIONS(expr),
        OPTIONS(fields),
        OPTIONS(filter),
        OPTIONS(json),
        OPTIONS(keyed),
        OPTIONS(parser),
        OPTIONS(program),
        OPTIONS(progress),
        OPTIONS(route),
        OPTIONS(router),
        OPTIONS(snapshot),
        OPTIONS(stream),
        OPTIONS(suppressor),
        OPTIONS(tracker),
        OPTIONS(value_reader),
        OPTIONS(wal_reader),
        OPTIONS(xid_set),
        { NEEDING(client, walsift_client_options, publication_count, .slot = "s", .publications = ARGS("p"),
                  .publication_count = 1) },
        { NEEDING(copy_reader, walsift_copy_reader_options, relation, .relation = fixture.table) },
        { NEEDING(relation, walsift_relation_options, name, .name = "t") },
        { NEEDING(sync_plan, walsift_sync_plan_options, cut, .relation = fixture.table, .cut = 100) },
        { NEEDING(slot, walsift_slot_options, slot, .conninfo = format_text("host='%s'", scratch_path("")),
                  .slot = "s"),
          offsetof(walsift_slot_options, reserved) },
        { NEEDING(source, walsift_source, slot, .slot = "s"), offsetof(walsift_source, reserved) },
        { NEEDING(event, walsift_event, kind, .kind = WALSIFT_EVENT_BEGIN),
          offsetof(walsift_event, reserved) },
        { NEEDING(column, walsift_column, name, .name = "c") },
        { NEEDING(spill_store, walsift_spill_store, read, .write = never_write, .read = never_read) },
        { NEEDING(consumer, walsift_consumer_options, publication, .slot = "s", .publication = "p"),
          offsetof(walsift_consumer_options, reserved) },
        { NEEDING(sync_range, walsift_sync_range, filter, .relation = fixture.table, .filter = "true") },
        { "row store", take_row_store, sizeof *store, sizeof *store, store, 0 },
        { "segment", take_segment, sizeof segment, sizeof segment, &segment, 0 },
        { NEEDING(database_facts, walsift_database_facts, struct_size, 0) },
        { NEEDING(type_facts, walsift_type_facts, name, .schema = "public", .name = "mood") },
        { NEEDING(collation_facts, walsift_collation_facts, name, .name = "C") },
        { NEEDING(table_facts, walsift_table_facts, name, .schema = "public", .name = "t") },
        { NEEDING(column_facts, walsift_column_facts, name, .name = "c") },
    };
    process_result declared =
        shell_run("cat '%s'/include/walsift/*.h | grep -E 'struct_size;.*(caller|writer)' -c", SOURCE_ROOT);
    expect_same_lines("structs in the headers", declared.out.data, format_text("%zu\n", COUNT_OF(rows)));

    for (const struct_row *row = rows; row < rows + COUNT_OF(rows); row++) {
        uint32_t size = (uint32_t)row->size;
        for (uint32_t known = (uint32_t)row->needed; known <= size + 16; known += 8)
            cr_expect_eq(take_sized(row, known, 0), WALSIFT_OK, "%s of %u bytes", row->name, known);
        cr_expect_eq(take_sized(row, size + 16, size), WALSIFT_ERR_UNSUPPORTED, "%s", row->name);
        cr_expect_eq(take_sized(row, size + 16, size + 15), WALSIFT_ERR_UNSUPPORTED, "%s", row->name);
        cr_expect_eq(take_sized(row, 0, 0), WALSIFT_ERR_USAGE, "%s", row->name);
        if (row->reserved)
            cr_expect_eq(take_sized(row, size, row->reserved), WALSIFT_ERR_UNSUPPORTED, "%s", row->name);
    }
    walsift_memory_store_free(store);
}

Test(growth, a_segment_is_filled_as_far_as_the_caller_knows_it)
{
    blob wal = file_read(SOURCE_ROOT "/tests/wal/fixtures/version-15.wal");
    struct {
        walsift_wal_segment known;
        uint64_t newer;
    } out = { .known = { .struct_size = offsetof(walsift_wal_segment, page_size), .page_size = 7 },
              .newer = 7 };
    cr_expect_eq(walsift_wal_identify(wal.data, wal.size, &out.known, NULL), WALSIFT_OK);
    cr_expect(out.known.major_version == 15 && out.known.page_size == 7 && out.newer == 7);
    out.known.struct_size = sizeof out;
    cr_expect_eq(walsift_wal_identify(wal.data, wal.size, &out.known, NULL), WALSIFT_OK);
    cr_expect(out.known.struct_size == sizeof out && out.known.page_size == 8192 && out.newer == 0);
}

/* A field added in padding would not change `struct_size`, and older programs leave garbage there. */
Test(growth, no_struct_has_padding)
{
    if (sizeof(void *) == 8)
        process_output(ARGS("cc", "-Wpadded", "-Werror", "-fsyntax-only", "-I",
                            format_text("%s/include", SOURCE_ROOT), "-xc", "-"),
                       blob_of("#include <walsift/consumer.h>\n"));
    cr_expect_eq(sizeof(walsift_error), 512);
}
