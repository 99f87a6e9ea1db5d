/* The formats and their options, where no server is needed. */
#include "output/writer_fixture.h"
#include "types/json_types.h"

#include <string.h>

#define EWKB "0101000020E6100000000000000000F83F00000000000000C0"
#define WKB_AND_SRID "{\"wkb\":\"AQEAACDmEAAAAAAAAAAA+D8AAAAAAAAAwA==\",\"srid\":4326"
#define CHANGE                                                                                               \
    "{\"kind\":\"insert\",\"table\":\"t\",\"columnnames\":[\"id\",\"v\"],\"columnvalues\":[1,\"a\"]}"

enum {
    NO_SCHEMAS = WALSIFT_JSON_NO_KEY_SCHEMA | WALSIFT_JSON_NO_VALUE_SCHEMA,
    TERSE = WALSIFT_JSON_NO_TYPES | WALSIFT_JSON_NO_SCHEMA_NAMES
};

static const walsift_value row[] = { TEXT("1"), TEXT("a") };
static const walsift_event begin = { .kind = WALSIFT_EVENT_BEGIN, .xid = 7, .commit_lsn = 16 };
static const walsift_event commit = {
    .kind = WALSIFT_EVENT_COMMIT, .xid = 7, .commit_lsn = 16, .end_lsn = 32
};

static const char *write_in(uint32_t format, uint32_t flags, walsift_event event)
{
    walsift_json *json = writer_of((walsift_json_options){ .format = format, .flags = flags });
    const char *lines = write_with(json, event);
    walsift_json_free(json);
    return lines;
}

static walsift_event update_of(const walsift_relation *t, const walsift_value *old,
                               const walsift_value *values)
{
    return (walsift_event){
        .kind = WALSIFT_EVENT_UPDATE, .relation = t, .old_values = old, .new_values = values
    };
}

/* The wanted values are worked out from Debezium's source. */
Test(debezium, maps_the_types_of_extensions_by_name)
{
    static const struct {
        const char *type;
        walsift_value value;
        const char *want, *name;
    } rows[] = {
        { "geometry", TEXT(EWKB), WKB_AND_SRID ",\"extensions\":null}", "geometry.Geometry" },
        { "geometry", TEXT("010700000000000000"),
          "{\"wkb\":\"AQcAAAAAAAAA\",\"srid\":null,\"extensions\":null}", "geometry.Geometry" },
        { "geography", TEXT(EWKB), WKB_AND_SRID "}", "geometry.Geography" },
        { "_geography", TEXT("{" EWKB ":NULL}"), "[" WKB_AND_SRID "},null]", "geometry.Geography" },
        { "vector", TEXT("[1,-2.5,1e-07]"), "[1.0,-2.5,1e-07]", "DoubleVector" },
        { "halfvec", TEXT("[0.5]"), "[0.5]", "FloatVector" },
        { "sparsevec", TEXT("{1:0.5,3:2}/5"), "{\"dimensions\":5,\"vector\":[[1,0.5],[3,2.0]]}",
          "SparseDoubleVector" },
        { "hstore", TEXT(""), "\"{}\"", "Json" },
        { "hstore", UNCHANGED,
          "\"{\\\"__debezium_unavailable_value\\\":\\\"__debezium_unavailable_value\\\"}\"", "Json" },
        { "sparsevec", TEXT("{1:1}/40000"), "\"{1:1}/40000\"", NULL },
        { "vector", TEXT("(a,b)"), "\"(a,b)\"", NULL },
        { "geometry", TEXT("01"), "\"01\"", NULL },
        { "hstore", TEXT("\"a\"=>"), "\"\\\"a\\\"=>\"", NULL },
    };
    const char *all = "";
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        const walsift_relation *t = table_with(1, "v", 20000, "gis", rows[i].type);
        const char *got = write_in(WALSIFT_FORMAT_DEBEZIUM, 0,
                                   insert_into(t, (walsift_value[]){ TEXT("1"), rows[i].value }));
        expect_part(rows[i].type, got, format_text("\"v\":%s},\"source\"", rows[i].want));
        expect_part(rows[i].type, got,
                    rows[i].name ? format_text("\"name\":\"io.debezium.data.%s\"", rows[i].name)
                                 : "{\"type\":\"string\",\"optional\":true,\"field\":\"v\"}");
        all = format_text("%s%s", all, got);
        walsift_relation_release(t);
    }
    const char *script = SOURCE_ROOT "/tests/output/formats.py";
    cr_expect_eq(count_matches(process_output(ARGS("python3", script, "debezium"), blob_of(all)).data, "\n"),
                 COUNT_OF(rows));
}

Test(debezium, an_envelope_has_every_field_in_order_and_the_callers_clock)
{
    const walsift_relation *t = table_with(1, "v", WALSIFT_OID_TEXT, NULL, NULL);
    walsift_json *json = writer_of((walsift_json_options){
        .format = WALSIFT_FORMAT_DEBEZIUM, .flags = NO_SCHEMAS, .topic_prefix = "p", .database = "d\"" });
    walsift_event event = insert_into(t, row);
    event.xid = 7;
    event.commit_time = 1234567;
    event.send_time = 2000000;
    write_with(json, commit);
    static const walsift_lsn lsns[] = { 99999, 100000, 100001, 9, 5000100001, 5000000000 };
    for (size_t i = 0; i < COUNT_OF(lsns); i++) {
        event.lsn = lsns[i];
        const char *lsn = format_text("%llu", (unsigned long long)lsns[i]),
                   *now = i ? "946684803" : "946684802";
        expect_same_lines(
            lsn, write_with(json, event),
            format_text(
                "{\"id\":1}\t{\"before\":null,\"after\":{\"id\":1,\"v\":\"a\"},\"source\":{\"version\":"
                "\"walsift-%s\",\"connector\":\"postgresql\",\"name\":\"p\",\"ts_ms\":946684801234,"
                "\"snapshot\":"
                "\"false\",\"db\":\"d\\\"\",\"sequence\":\"[\\\"32\\\",\\\"%s\\\"]\",\"ts_us\":"
                "946684801234567,"
                "\"ts_ns\":946684801234567000,\"schema\":\"public\",\"table\":\"t\",\"txId\":7,\"lsn\":%s,"
                "\"xmin\":null,\"origin\":null,\"origin_lsn\":null},\"transaction\":null,\"op\":\"c\","
                "\"ts_ms\":%s000,\"ts_us\":%s000000,\"ts_ns\":%s000000000}\n",
                walsift_version(), lsn, lsn, now, now, now));
        walsift_json_set_time(json, 3000000);
    }
    walsift_json_free(json);
    walsift_relation_release(t);
}

static const char *show(walsift_bytes bytes, int most)
{
    return bytes.data ? format_text("%.*s", (int)bytes.size < most ? (int)bytes.size : most, bytes.data)
                      : "absent";
}

Test(debezium, a_key_change_is_three_records_with_their_parts_apart)
{
    const walsift_relation *t = table_with(1, "v", WALSIFT_OID_TEXT, NULL, NULL);
    walsift_json *json =
        writer_of((walsift_json_options){ .format = WALSIFT_FORMAT_DEBEZIUM, .flags = NO_SCHEMAS });
    write_with(json, update_of(t, (walsift_value[]){ TEXT("2"), NOT_SENT }, row));
    const char *got = "";
    const walsift_record *r;
    for (uint32_t i = 0; (r = walsift_json_record(json, i)) != NULL; i++)
        got = format_text("%s%s %s %s %s %s\n", got, r->topic, show(r->key, 99), show(r->value, 17),
                          r->header, show(r->header_value, 99));
    expect_same_lines("records", got,
                      "walsift.public.t {\"id\":2} {\"before\":{\"id\":2 __debezium.newkey {\"id\":1}\n"
                      "walsift.public.t {\"id\":2} absent __debezium.newkey {\"id\":1}\n"
                      "walsift.public.t {\"id\":1} {\"before\":null,\"a __debezium.oldkey {\"id\":2}\n");
    write_with(json, begin);
    cr_expect_null(walsift_json_record(json, 0));
    walsift_json_free(json);
    walsift_relation_release(t);
}

Test(formats, refuse_what_they_would_misstate)
{
    const walsift_relation *t = table_with(1, "v", WALSIFT_OID_TEXT, NULL, NULL);
    const walsift_value gap[] = { TEXT("1"), UNCHANGED }, no_key[] = { UNCHANGED, TEXT("a") },
                        latin[] = { TEXT("1"), TEXT("\xe9") };
    const struct {
        const char *name;
        walsift_event event;
        uint32_t flags;
        const char *debezium, *format_1;
    } rows[] = {
        { "uncertain", update_of(t, NULL, row), WALSIFT_FLAG_UNCERTAIN, "\"op\":\"u\"", "cannot mark" },
        { "update-only", update_of(t, NULL, row), WALSIFT_FLAG_UPDATE_ONLY, "Debezium's format cannot mark",
          "cannot mark" },
        { "streamed", insert_into(t, row), WALSIFT_FLAG_STREAMED, "must be assembled", "must be assembled" },
        { "a gap", insert_into(t, gap), 0, "unavailable", "--fetch-unchanged" },
        { "an outdated row", insert_into(t, gap), WALSIFT_FLAG_OUTDATED, "unavailable",
          "\"columnvalues\":[1]" },
        { "no key", update_of(t, NULL, no_key), 0, "ERR_NOT_SENT: column \"id\"", "\"keyvalues\":[]" },
        { "Latin-1", insert_into(t, latin), 0, "\"v\" of table \"public.t\": the value is not UTF-8",
          "not UTF-8" },
        { "two-phase",
          { .kind = WALSIFT_EVENT_PREPARE, .name = "a" },
          0,
          "no line for a Prepare",
          "no line for a Prepare" },
        { "a Reset",
          { .kind = WALSIFT_EVENT_RESET, .relation = t },
          0,
          "\"op\":\"t\"",
          "{\"change\":[{\"kind\":\"truncate\",\"schema\":\"public\",\"table\":\"t\"}]}\n" },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        walsift_event event = rows[i].event;
        event.flags = rows[i].flags;
        expect_part(rows[i].name, write_in(WALSIFT_FORMAT_DEBEZIUM, NO_SCHEMAS, event), rows[i].debezium);
        expect_part(rows[i].name, write_in(WALSIFT_FORMAT_WAL2JSON_1, 0, event), rows[i].format_1);
    }
    walsift_relation_release(t);
}

Test(wal2json, format_1_keeps_each_destinations_place)
{
    const walsift_relation *t = table_with(1, "v", WALSIFT_OID_TEXT, NULL, NULL);
    walsift_json *json = writer_of(
        (walsift_json_options){ .format = WALSIFT_FORMAT_WAL2JSON_1, .flags = TERSE | WALSIFT_JSON_LSNS });
    const walsift_event insert = insert_into(t, row), discard = { .kind = WALSIFT_EVENT_DISCARD };
    const struct {
        size_t to;
        const walsift_event *event;
    } steps[] = { { 0, &begin },   { 0, &insert }, { 1, &begin },  { 1, &insert }, { 0, &insert },
                  { 1, &discard }, { 0, &commit }, { 1, &insert }, { 0, &begin } };
    const char *got[2] = { "", "" };
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        walsift_bytes bytes;
        cr_assert_eq(walsift_json_write_for(json, &got[steps[i].to], steps[i].event, &bytes, NULL),
                     WALSIFT_OK);
        got[steps[i].to] = format_text("%s%s", got[steps[i].to], show(bytes, 999));
    }
    expect_same_lines("first", got[0],
                      "{\"change\":[" CHANGE "," CHANGE "],\"nextlsn\":\"0/20\"}\n{\"change\":[");
    expect_same_lines("second", got[1], "{\"change\":[" CHANGE "\n{\"change\":[" CHANGE "]}\n");
    walsift_json_free(json);
    walsift_relation_release(t);
}

Test(json, options_of_our_own_lines)
{
    const walsift_relation *t = table_with(1, "v", WALSIFT_OID_TEXT, NULL, NULL),
                           *ints = table_with(2, "v", 1007, NULL, NULL),
                           *boxes = table_with(3, "v", 1020, NULL, NULL),
                           *docs = table_with(4, "v", 199, NULL, NULL),
                           *doc = table_with(5, "v", WALSIFT_OID_JSON, NULL, NULL);
    walsift_event copied = insert_into(t, row), uncertain = update_of(t, row, row);
    copied.flags = WALSIFT_FLAG_COPIED;
    uncertain.flags = WALSIFT_FLAG_UNCERTAIN;
#define WITH(value)                                                                                          \
    (walsift_value[])                                                                                        \
    {                                                                                                        \
        TEXT("1"), value                                                                                     \
    }
    const struct {
        const char *name;
        uint32_t flags;
        walsift_event event;
        const char *want;
    } rows[] = {
        { "key", WALSIFT_JSON_PRIMARY_KEY, insert_into(t, row), "\"a\"}],\"pk\":[{\"name\":\"id\"}]}\n" },
        { "copied", WALSIFT_JSON_MARK_COPIED, copied, "\"a\"}],\"copied\":true}\n" },
        { "not copied", WALSIFT_JSON_MARK_COPIED, insert_into(t, row), "\"a\"}]}\n" },
        { "no facts", WALSIFT_JSON_NOT_NULL | WALSIFT_JSON_POSITIONS, insert_into(t, row),
          "\"optional\":null,\"position\":null}" },
        { "changed", WALSIFT_JSON_CHANGED_ONLY, update_of(t, WITH(SQL_NULL), row),
          "\"columns\":[{\"name\":\"v\",\"value\":\"a\"}],\"identity\":[{" },
        { "nothing changed", WALSIFT_JSON_CHANGED_ONLY, update_of(t, row, row), "\"columns\":[]," },
        { "no old row", WALSIFT_JSON_CHANGED_ONLY, update_of(t, NULL, row),
          "\"columns\":[{\"name\":\"v\",\"value\":\"a\"}],\"identity\":[{\"name\":\"id\",\"value\":1}]}\n" },
        { "old value not sent", WALSIFT_JSON_CHANGED_ONLY, update_of(t, WITH(NOT_SENT), WITH(SQL_NULL)),
          "\"columns\":[{\"name\":\"v\",\"value\":null}]" },
        { "TOAST", WALSIFT_JSON_CHANGED_ONLY, update_of(t, NULL, WITH(UNCHANGED)),
          "\"columns\":[],\"identity\":[{\"name\":\"id\",\"value\":1}]}\n" },
        { "an upsert", WALSIFT_JSON_CHANGED_ONLY, uncertain, "\"columns\":[{\"name\":\"id\"" },
        { "quoted elements", WALSIFT_JSON_NESTED_VALUES | WALSIFT_JSON_NUMBERS_AS_STRINGS,
          insert_into(ints, WITH(TEXT("{1}"))), ":[\"1\"]}" },
        { "boxes", WALSIFT_JSON_NESTED_VALUES, insert_into(boxes, WITH(TEXT("{(1,1),(0,0)}"))),
          ":\"{(1,1),(0,0)}\"}" },
        { "JSON's null in an array", WALSIFT_JSON_NESTED_VALUES, insert_into(docs, WITH(TEXT("{\"null\"}"))),
          ":\"{\\\"null\\\"}\"}" },
        { "bad JSON", WALSIFT_JSON_NESTED_VALUES, insert_into(doc, WITH(TEXT("1},{"))),
          "ERR_VALUE: column \"v\"" },
        { "bad array", WALSIFT_JSON_NESTED_VALUES, insert_into(ints, WITH(TEXT("{x}"))),
          "ERR_VALUE: column \"v\"" },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        expect_part(rows[i].name, write_in(WALSIFT_FORMAT_LINES, TERSE | rows[i].flags, rows[i].event),
                    rows[i].want);
    const walsift_relation *all[] = { t, ints, boxes, docs, doc };
    for (size_t i = 0; i < COUNT_OF(all); i++)
        walsift_relation_release(all[i]);
}

static void expect_json_or_error(const char *name, const char *got)
{
    if (strstr(got, "ERR_VALUE: column"))
        return;
    const walsift_allocator allocator = allocator_or_default(NULL);
    arena memory = { .allocator = &allocator };
    const char *value = strchr(got, '\t') ? strchr(got, '\t') : got;
    cr_expect(walsift_json_check(bytes_of(value), false, &(type_context){ .arena = &memory }) == WALSIFT_OK &&
                  count_matches(got, "\n") == 1,
              "%s gives %s", name, got);
    walsift_arena_free(&memory);
}

Test(formats, a_damaged_value_gives_valid_json_or_an_error)
{
    static const struct {
        uint32_t oid;
        int32_t typmod;
        const char *name, *text;
    } rows[] = {
        { 23, -1, NULL, "-12" },
        { 701, -1, NULL, "1.5e+30" },
        { 1700, (9 << 16 | 2) + 4, NULL, "1234.56" },
        { 1700, (40 << 16 | 0x7FE) + 4, NULL, "-123456789012345678901200" },
        { 1700, -1, NULL, "0.00100" },
        { 790, -1, NULL, "-$1,234.56" },
        { 1184, -1, NULL, "2024-02-29 12:30:45.5+00" },
        { 1184, 0, NULL, "2024-02-29 12:30:45+00" },
        { 1266, -1, NULL, "12:30:45.5-05:30" },
        { 1186, -1, NULL, "1 year -2 days 03:00:00" },
        { 1562, -1, NULL, "0101010101" },
        { 1001, -1, NULL, "{\"\\\\x00ff\",NULL}" },
        { 199, -1, NULL, "{\"{\\\"a\\\": [1]}\"}" },
        { 1007, -1, NULL, "{{1,2},{3,4}}" },
        { 604, -1, NULL, "((0,0),(1,0),(0,1))" },
        { 718, -1, NULL, "<(1,2),3>" },
        { 20000, -1, "hstore", "\"a\"=>\"b\\\"\", \"c\"=>NULL" },
        { 20000, -1, "sparsevec", "{1:0.5}/5" },
        { 20000, -1, "_geometry", "{" EWKB ":NULL}" },
    };
    static const char bytes[] = "\"\\{}[](),:.-+09e \n\xff";
    walsift_json *writers[] = { writer_of((walsift_json_options){ .format = WALSIFT_FORMAT_DEBEZIUM,
                                                                  .flags = NO_SCHEMAS }),
                                writer_of((walsift_json_options){ .flags = WALSIFT_JSON_NESTED_VALUES }) };
    test_random r = random_start();
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        const walsift_column *column =
            NEW_COLUMN(.name = "v", .type_oid = rows[i].oid, .typmod = rows[i].typmod, .type_schema = "s",
                       .type_name = rows[i].name);
        walsift_relation_options options = {
            .struct_size = sizeof options, .name = "t", .column_count = 1, .columns = &column
        };
        const walsift_relation *t;
        cr_assert_eq(walsift_relation_new(&options, &t, NULL), WALSIFT_OK);
        for (size_t round = 0; round < test_size(200); round++) {
            size_t size = strlen(rows[i].text), start = random_one_in(&r, 4) ? random_below(&r, size) : 0;
            size = random_one_in(&r, 4) ? random_below(&r, size - start) : size - start;
            char *text = memcpy(test_memory(size + 1), rows[i].text + start, size);
            for (size_t k = size ? random_below(&r, 3) : 0; k > 0; k--)
                text[random_below(&r, size)] = bytes[random_below(&r, sizeof bytes - 1)];
            const walsift_value value = { text, (uint32_t)size, WALSIFT_VALUE_TEXT };
            for (size_t w = 0; w < COUNT_OF(writers); w++)
                expect_json_or_error(text, write_with(writers[w], insert_into(t, &value)));
        }
        walsift_relation_release(t);
    }
    for (size_t w = 0; w < COUNT_OF(writers); w++)
        walsift_json_free(writers[w]);
}

static const walsift_json_options busy_writers[] = {
    { .flags = WALSIFT_JSON_PRIMARY_KEY | WALSIFT_JSON_NESTED_VALUES | WALSIFT_JSON_CHANGED_ONLY,
      .message_prefixes = "p" },
    { .format = WALSIFT_FORMAT_WAL2JSON_1,
      .flags = WALSIFT_JSON_PRIMARY_KEY | WALSIFT_JSON_TIMESTAMPS | WALSIFT_JSON_TRUNCATES },
    { .format = WALSIFT_FORMAT_DEBEZIUM, .flags = WALSIFT_JSON_TRANSACTION_METADATA },
};

/* A transaction of each kind of change, `rounds` times over. A write that runs out of memory is repeated. */
static const char *write_transaction(walsift_json_options options, test_allocator *a, size_t rounds)
{
    options.struct_size = sizeof options;
    options.allocator = &a->allocator;
    walsift_json *json;
    if (walsift_json_new(&options, &json, NULL) == WALSIFT_ERR_NOMEM)
        cr_assert_eq(walsift_json_new(&options, &json, NULL), WALSIFT_OK);
    const walsift_relation *t = table_with(1, "v", 1231, NULL, NULL);
    const walsift_value old[] = { TEXT("2"), SQL_NULL },
                        values[] = { BINARY("\0\0\0\1"), TEXT("{1.5,123456789012345678901234567890}") };
    const walsift_event events[] = {
        begin,
        { .kind = WALSIFT_EVENT_ORIGIN, .name = "o" },
        insert_into(t, values),
        update_of(t, old, values),
        { .kind = WALSIFT_EVENT_MESSAGE, .name = "p", .flags = WALSIFT_FLAG_TRANSACTIONAL },
        { .kind = WALSIFT_EVENT_SCHEMA_CHANGE, .relation = t },
        { .kind = WALSIFT_EVENT_TRUNCATE, .relations = &t, .relation_count = 1 },
        commit
    };
    const char *all = "";
    for (size_t i = 0; i < COUNT_OF(events); i++) {
        walsift_event event = events[i];
        event.commit_lsn = 16;
        walsift_bytes bytes = { 0 };
        for (size_t round = event.new_values ? rounds : 1; round > 0; round--) {
            walsift_status status = walsift_json_write_for(json, a, &event, &bytes, NULL);
            cr_assert(status == WALSIFT_OK ||
                      (status == WALSIFT_ERR_NOMEM &&
                       walsift_json_write_for(json, a, &event, &bytes, NULL) == WALSIFT_OK));
        }
        all = format_text("%s%s", all, show(bytes, 99999));
    }
    walsift_json_free(json);
    walsift_relation_release(t);
    cr_assert_eq(a->live, 0);
    return all;
}

Test(formats, a_write_that_runs_out_of_memory_can_be_repeated)
{
    for (size_t i = 0; i < COUNT_OF(busy_writers); i++) {
        test_allocator a;
        test_allocator_init(&a, 0, FAIL_NEVER);
        const char *want = write_transaction(busy_writers[i], &a, 1);
        for (size_t n = 1, calls = a.calls; n <= calls; n++) {
            test_allocator_init(&a, n, FAIL_ONCE);
            expect_same_lines(format_text("writer %zu, allocation %zu", i, n),
                              write_transaction(busy_writers[i], &a, 1), want);
        }
    }
}

Test(formats, a_larger_transaction_allocates_nothing_more)
{
    for (size_t i = 0; i < COUNT_OF(busy_writers); i++) {
        test_allocator small, large;
        test_allocator_init(&small, 0, FAIL_NEVER);
        test_allocator_init(&large, 0, FAIL_NEVER);
        write_transaction(busy_writers[i], &small, 3);
        write_transaction(busy_writers[i], &large, 2000);
        cr_expect_eq(large.calls, small.calls, "writer %zu", i);
    }
}
