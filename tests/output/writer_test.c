#include "output/writer_fixture.h"

#include <string.h>
#include <walsift/walsift.h>

#define NAMES "\"schema\":\"public\",\"table\":\"t\""
#define ID "{\"name\":\"id\",\"type\":\"integer\",\"value\":1}"

enum {
    ALL_KEYS = WALSIFT_JSON_XIDS | WALSIFT_JSON_LSNS | WALSIFT_JSON_TIMESTAMPS
};

static walsift_status open_writer(uint32_t flags, const walsift_allocator *allocator, walsift_json **out)
{
    const walsift_json_options options = {
        .struct_size = sizeof options, .flags = flags, .allocator = allocator, .catalog = NULL
    };
    return walsift_json_new(&options, out, NULL);
}

static const char *write_once(uint32_t flags, walsift_event event)
{
    walsift_json *json;
    cr_assert_eq(open_writer(flags, NULL, &json), WALSIFT_OK);
    const char *lines = write_with(json, event);
    walsift_json_free(json);
    return lines;
}

Test(json, values)
{
    static const struct {
        const char *name;
        uint32_t flags;
        uint32_t type_oid;
        const char *type_schema, *type_name;
        walsift_value value;
        const char *want;
    } rows[] = {
        { "NaN", 0, 1700, NULL, NULL, TEXT("NaN"), ":\"NaN\"}" },
        { "infinity", 0, 701, NULL, NULL, TEXT("-Infinity"), ":\"-Infinity\"}" },
        { "exponent", 0, 701, NULL, NULL, TEXT("-1.5e+300"), ":-1.5e+300}" },
        { "quoted number", WALSIFT_JSON_NUMBERS_AS_STRINGS, 20, NULL, NULL, TEXT("7"), ":\"7\"}" },
        { "quoted NaN", WALSIFT_JSON_NUMBERS_AS_STRINGS | WALSIFT_JSON_WAL2JSON, 700, NULL, NULL, TEXT("NaN"),
          ":\"NaN\"}" },
        { "leading zero", 0, 23, NULL, NULL, TEXT("01"), "ERR_VALUE: column \"v\" of table \"public.t\"" },
        { "empty number", 0, 23, NULL, NULL, TEXT(""), "not a number" },
        { "bare minus", 0, 23, NULL, NULL, TEXT("-"), "not a number" },
        { "bare point", 0, 1700, NULL, NULL, TEXT("1."), "not a number" },
        { "bare exponent", 0, 701, NULL, NULL, TEXT("1e+"), "not a number" },
        { "JSON in a number", 0, 23, NULL, NULL, TEXT("1,\"a\":2"), "not a number" },
        { "bad boolean", 0, 16, NULL, NULL, TEXT("x"), "not a boolean" },
        { "bytea in escape format", 0, 17, NULL, NULL, TEXT("abc"), "bytea_output" },
        { "Latin-1", 0, 25, NULL, NULL, TEXT("caf\xe9"), "not UTF-8" },
        { "domain", 0, 20000, "pg_catalog", "int4", TEXT("7"), "\"integer\",\"value\":7}" },
        { "binary domain", 0, 20000, "pg_catalog", "int2", BINARY("\xff\xfe"), ":-2}" },
        { "short binary", 0, 23, NULL, NULL, BINARY("\x01"), "ERR_VALUE: column \"v\"" },
        { "binary label", 0, 20000, "public", "mood", BINARY("très"), "\"mood\",\"value\":\"très\"}" },
        { "binary composite", 0, 20000, "public", "pair", BINARY("\0\0\0\0"), "ERR_UNSUPPORTED" },
        { "binary with a version", 0, 20000, "public", "route", BINARY("\1a.b"), "type \"public.route\"" },
        { "binary array of no labels", 0, 20000, "public", "_pair",
          BINARY("\0\0\0\1\0\0\0\0\0\0\x4e\x21\0\0\0\1\0\0\0\1\0\0\0\1\2"), "ERR_UNSUPPORTED" },
        { "future type", 0, 9999, NULL, NULL, TEXT("a"), "\"type\":\"9999\",\"value\":\"a\"}" },
        { "binary future type", 0, 9999, NULL, NULL, BINARY("a"), "ERR_UNSUPPORTED" },
        { "quoted schema", WALSIFT_JSON_WAL2JSON, 20000, "A", "b", TEXT(""), "\"type\":\"\\\"A\\\".b\"" },
        { "name in Latin-1", 0, 20000, "public", "caf\xe9", TEXT(""), "with OID 1 is not UTF-8" },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        const walsift_relation *t =
            table_with(1, "v", rows[i].type_oid, rows[i].type_schema, rows[i].type_name);
        const walsift_value values[] = { TEXT("1"), rows[i].value };
        expect_part(rows[i].name, write_once(rows[i].flags, insert_into(t, values)), rows[i].want);
        walsift_relation_release(t);
    }
}

/* Values of up to 16 bytes take their own paths. */
Test(json, an_odd_byte_is_seen_anywhere_in_a_short_value)
{
    const walsift_relation *text = table_with(1, "v", 25, NULL, NULL);
    const walsift_relation *number = table_with(2, "v", 1700, NULL, NULL);
    for (int size = 1; size <= 18; size++) {
        for (int at = 0; at < size; at++) {
            char bytes[] = "123456789012345678";
            const char *want = format_text(":\"%.*s\\\"%.*s\"}", at, bytes, size - at - 1, bytes + at + 1);
            const walsift_value values[] = { TEXT("1"), { bytes, (uint32_t)size, WALSIFT_VALUE_TEXT } };
            expect_part("digits", write_once(0, insert_into(number, values)),
                        format_text(":%.*s}", size, bytes));
            bytes[at] = '"';
            expect_part("quote", write_once(0, insert_into(text, values)), want);
            bytes[at] = "/:\xb5"[at % 3];
            expect_part("no digit", write_once(0, insert_into(number, values)), "not a number");
        }
    }
    walsift_relation_release(text);
    walsift_relation_release(number);
}

Test(json, what_wal2json_cannot_say)
{
    const walsift_relation *t = table_with(1, "v", 25, NULL, NULL);
    const walsift_value values[] = { TEXT("1"), { .kind = WALSIFT_VALUE_UNCHANGED } };
    const walsift_value key[] = { TEXT("1"), { .kind = WALSIFT_VALUE_NOT_SENT } };
    const struct {
        const char *name;
        walsift_event event;
        const char *ours;
        const char *theirs; /* A part of the result; "" for none at all. */
    } rows[] = {
        { "update",
          { .kind = WALSIFT_EVENT_UPDATE,
            .flags = WALSIFT_FLAG_UPDATE_ONLY,
            .relation = t,
            .new_values = values },
          "{\"action\":\"U\"," NAMES ",\"columns\":[" ID "],\"identity\":[" ID
          "],\"unchanged\":[\"v\"],\"update_only\":true}\n",
          "UNSUPPORTED: wal2json's format cannot mark an update of public.t as update-only" },
        { "insert without a value", insert_into(t, values),
          "{\"action\":\"I\"," NAMES ",\"columns\":[" ID "],\"unchanged\":[\"v\"]}\n",
          "UNSUPPORTED: wal2json's format cannot say that an insert of public.t lacks a TOAST value" },
        { "uncertain message",
          { .kind = WALSIFT_EVENT_MESSAGE,
            .flags = WALSIFT_FLAG_UNCERTAIN,
            .name = "p",
            .content = { "a", 1 } },
          "{\"action\":\"M\",\"transactional\":false,\"prefix\":\"p\",\"content\":\"a\",\"uncertain\":true}"
          "\n",
          "as possibly rolled back" },
        { "reset",
          { .kind = WALSIFT_EVENT_RESET, .relation = t },
          "{\"action\":\"T\"," NAMES "}\n",
          "{\"action\":\"T\"," NAMES "}\n" },
        { "delete",
          { .kind = WALSIFT_EVENT_DELETE, .flags = WALSIFT_FLAG_UNCERTAIN, .relation = t, .old_values = key },
          "{\"action\":\"D\"," NAMES ",\"identity\":[" ID "],\"uncertain\":true}\n",
          "UNSUPPORTED: wal2json's format cannot mark a delete of public.t as uncertain" },
        { "copied row",
          { .kind = WALSIFT_EVENT_INSERT, .flags = WALSIFT_FLAG_COPIED, .relation = t, .new_values = key },
          "{\"action\":\"I\"," NAMES ",\"columns\":[" ID "]}\n",
          "]}\n" },
        { "truncate",
          { .kind = WALSIFT_EVENT_TRUNCATE,
            .flags = WALSIFT_FLAG_CASCADE | WALSIFT_FLAG_RESTART_IDENTITY,
            .relations = &t,
            .relation_count = 1 },
          "{\"action\":\"T\"," NAMES ",\"cascade\":true,\"restart_identity\":true}\n",
          NAMES "}\n" },
        { "zero in a message",
          { .kind = WALSIFT_EVENT_MESSAGE, .name = "p", .content = { "a\0b", 3 } },
          "{\"action\":\"M\",\"transactional\":false,\"prefix\":\"p\",\"content\":\"a\\u0000b\"}\n",
          "\"content\":\"a\"}" },
        { "binary message",
          { .kind = WALSIFT_EVENT_MESSAGE, .name = "p", .content = { "\xff\n", 2 } },
          "{\"action\":\"M\",\"transactional\":false,\"prefix\":\"p\",\"content_hex\":\"ff0a\"}\n",
          "content is not UTF-8" },
        { "discard", { .kind = WALSIFT_EVENT_DISCARD }, "{\"action\":\"X\"}\n", "" },
        { "keepalive", { .kind = WALSIFT_EVENT_KEEPALIVE }, "", "" },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        expect_same_lines(rows[i].name, write_once(0, rows[i].event), rows[i].ours);
        const char *theirs = write_once(WALSIFT_JSON_WAL2JSON, rows[i].event);
        if (*rows[i].theirs)
            expect_part(rows[i].name, theirs, rows[i].theirs);
        else
            expect_same_lines(rows[i].name, theirs, "");
    }
    walsift_relation_release(t);
}

Test(json, refusals_leave_the_writer_usable)
{
    const walsift_relation *t = table_with(1, "v", 25, NULL, NULL);
    const walsift_value values[] = { TEXT("1"), TEXT("a") };
    walsift_json *json;
    cr_expect_lt(open_writer(1U << 30, NULL, &json), 0);
    cr_assert_eq(open_writer(ALL_KEYS | WALSIFT_JSON_WAL2JSON, NULL, &json), WALSIFT_OK);

    walsift_event event = insert_into(t, values);
    event.flags = WALSIFT_FLAG_STREAMED;
    expect_part("streamed row", write_with(json, event), "must be assembled");
    event = (walsift_event){ .kind = WALSIFT_EVENT_STREAM_COMMIT };
    expect_part("stream commit", write_with(json, event), "must be assembled");
    event = (walsift_event){ .kind = WALSIFT_EVENT_PREPARE, .name = "g" };
    expect_part("prepare", write_with(json, event), "no line for a Prepare");
    event = (walsift_event){ .kind = WALSIFT_EVENT_BEGIN, .xid = 5, .commit_time = INT64_MAX - 1 };
    expect_part("time out of range", write_with(json, event), "ERR_VALUE");
    expect_part("no transaction", write_with(json, insert_into(t, values)),
                "{\"action\":\"I\",\"xid\":null,\"timestamp\":null,\"lsn\":\"0/0\"," NAMES);
    walsift_json_free(json);
    walsift_relation_release(t);
}

Test(json, a_large_value_takes_little_more_than_its_size)
{
    enum {
        SIZE = 20 << 20
    };
    char *bytes = memset(test_memory(SIZE), 'a', SIZE);
    memset(bytes + 1000, '\1', 1000);
    const walsift_relation *t = table_with(1, "v", 25, NULL, NULL);
    test_allocator a;
    walsift_json *json;
    cr_assert_eq(open_writer(0, test_allocator_init(&a, 0, FAIL_NEVER), &json), WALSIFT_OK);

    walsift_value values[] = { TEXT("1"), { bytes, 0, WALSIFT_VALUE_TEXT } };
    size_t frame = strlen(write_with(json, insert_into(t, values)));
    values[1].size = SIZE;
    cr_expect_eq(strlen(write_with(json, insert_into(t, values))), frame + SIZE + 5000);
    cr_expect_lt(a.peak_bytes, 2 * SIZE);
    write_with(json, (walsift_event){ .kind = WALSIFT_EVENT_COMMIT });
    cr_expect_lt(a.live_bytes, 10000);
    walsift_json_free(json);
    walsift_relation_release(t);
}

/* Each definition is freed before the next is made, so an address alone would not tell them apart. */
Test(json, follows_definitions_and_bounds_their_cache)
{
    const walsift_value values[] = { TEXT("1"), TEXT("a") };
    test_allocator a;
    walsift_json *json;
    cr_assert_eq(open_writer(0, test_allocator_init(&a, 0, FAIL_NEVER), &json), WALSIFT_OK);
    for (uint32_t i = 0; i < 200000; i++) {
        const walsift_relation *t = table_with(1 + i / 100 * i, i % 2 ? "odd" : "even", 25, NULL, NULL);
        if (!strstr(write_with(json, insert_into(t, values)), i % 2 ? "odd" : "even"))
            fail_test("definition %u is written as an earlier one", i);
        walsift_relation_release(t);
    }
    cr_expect_lt(a.peak_bytes, 32 << 20);
    walsift_json_free(json);
    cr_expect_eq(a.live, 0);
}

/* All the lines of a small transaction. Out of memory, it tries once more if `retry` is set. */
static const char *write_transaction(walsift_json *json, const walsift_relation *t, bool retry)
{
    const walsift_value values[] = { BINARY("\0\0\0\1"), BINARY("some bytes") };
    const walsift_event events[] = {
        { .kind = WALSIFT_EVENT_BEGIN, .xid = 9 },
        { .kind = WALSIFT_EVENT_MESSAGE, .name = "p", .content = { format_text("\xff%999d", 1), 1000 } },
        insert_into(t, values),
        { .kind = WALSIFT_EVENT_TRUNCATE, .xid = 9, .relations = &t, .relation_count = 1 },
        { .kind = WALSIFT_EVENT_COMMIT, .xid = 9, .end_lsn = 7 },
    };
    const char *all = "";
    for (size_t i = 0; i < COUNT_OF(events); i++) {
        const char *lines = write_with(json, events[i]);
        if (retry && strstr(lines, "ERR_NOMEM"))
            lines = write_with(json, events[i]);
        all = format_text("%s%s", all, lines);
    }
    return all;
}

Test(json, allocates_nothing_once_warm_and_survives_each_failure)
{
    const walsift_relation *t = table_with(1, "v", 17, NULL, NULL);
    test_allocator a;
    walsift_json *json;
    cr_assert_eq(open_writer(ALL_KEYS, test_allocator_init(&a, 0, FAIL_NEVER), &json), WALSIFT_OK);
    const char *want = write_transaction(json, t, false);
    size_t calls = a.calls;
    cr_expect_eq(count_matches(want, "\n"), 5, "%s", want);
    expect_same_lines("again", write_transaction(json, t, false), want);
    cr_expect_eq(a.calls, calls);
    walsift_json_free(json);

    for (size_t i = 0; i < calls * 2; i++) {
        bool once = i % 2;
        test_allocator_init(&a, i / 2 + 1, once ? FAIL_ONCE : FAIL_FROM_THEN_ON);
        if (open_writer(ALL_KEYS, &a.allocator, &json) == WALSIFT_OK) {
            const char *got = write_transaction(json, t, once);
            cr_expect(strcmp(got, want) == 0 || (!once && strstr(got, "ERR_NOMEM")), "run %zu: %s", i, got);
        }
        walsift_json_free(json);
        cr_expect_eq(a.live, 0, "run %zu", i);
    }
    walsift_relation_release(t);
}
