/* Values by name, changed columns and keys, on events that are made here. */
#include "support/support.h"
#include "support/values.h"

#include <walsift/field.h>

#include <stdio.h>
#include <string.h>

#define COLUMN(name, type, flags)                                                                            \
    {                                                                                                        \
        sizeof(walsift_column), flags, name, WALSIFT_OID_##type, -1, NULL, NULL, 0, 0                        \
    }

enum {
    IDENTITY = WALSIFT_COLUMN_IDENTITY,
    KEY = WALSIFT_COLUMN_IDENTITY | WALSIFT_COLUMN_PRIMARY_KEY,
    WIDEST = 1600
};

static test_allocator memory;
static walsift_fields *fields;
static const walsift_event *event;
static walsift_error error;

static void start(void)
{
    walsift_fields_options options = { sizeof options,
                                       .allocator = test_allocator_init(&memory, 0, FAIL_NEVER) };
    cr_assert_eq(walsift_fields_new(&options, &fields, NULL), WALSIFT_OK);
}

static void finish(void)
{
    walsift_fields_free(fields);
    walsift_event_free(event);
    cr_expect_eq(memory.live, 0);
}

TestSuite(fields, .init = start, .fini = finish);

/* Each call defines the same table anew, and frees the earlier definition first. */
static walsift_row *change(uint32_t identity, const walsift_column *columns, uint32_t count,
                           const walsift_value *old_values, const walsift_value *new_values, uint32_t kind)
{
    const walsift_column *pointers[WIDEST];
    for (uint32_t i = 0; i < count; i++)
        pointers[i] = &columns[i];
    walsift_relation_options options = { sizeof options,       16384,
                                         .schema = "s",        .name = "t",
                                         .identity = identity, .column_count = count,
                                         .columns = pointers };
    walsift_event given = { sizeof given, .kind = kind, .old_values = old_values, .new_values = new_values };
    walsift_event_free(event);
    cr_assert_eq(walsift_relation_new(&options, &given.relation, &error), WALSIFT_OK, "%s", error.message);
    cr_assert_eq(walsift_event_copy(&given, NULL, &event, &error), WALSIFT_OK, "%s", error.message);
    walsift_relation_release(given.relation);
    return walsift_fields_row(fields, event);
}

static walsift_row *insert(const walsift_column *columns, uint32_t count, const walsift_value *values)
{
    return change(WALSIFT_IDENTITY_DEFAULT, columns, count, NULL, values, WALSIFT_EVENT_INSERT);
}

/* The value, or the status that stands in its place. */
static const char *shown(walsift_row *row, const char *name)
{
    const char *text = "stale";
    walsift_status status = walsift_field_string(row, name, &text, &error);
    cr_expect_eq(status == WALSIFT_OK, text != NULL, "%s", name);
    return status == WALSIFT_OK ? text : walsift_status_name(status) + strlen("WALSIFT_");
}

Test(fields, tell_the_old_and_the_new_value_and_whether_they_differ)
{
    enum {
        NO = WALSIFT_CHANGED_NO,
        YES = WALSIFT_CHANGED_YES,
        UNKNOWN = WALSIFT_CHANGED_UNKNOWN,
        UPDATE = WALSIFT_EVENT_UPDATE
    };
    static const struct {
        const char *name;
        uint32_t kind, identity, flags;
        walsift_value before, after; /* A kind of 0 means that there is no such row. */
        const char *want_old, *want_row;
        uint32_t changed;
    } rows[] = {
        { "insert", WALSIFT_EVENT_INSERT, 'd', KEY, { 0 }, TEXT("1"), "IS_NOT_SENT", "1", YES },
        { "delete", WALSIFT_EVENT_DELETE, 'd', KEY, TEXT("1"), { 0 }, "1", "1", YES },
        { "delete, outside the key",
          WALSIFT_EVENT_DELETE,
          'd',
          0,
          NOT_SENT,
          { 0 },
          "IS_NOT_SENT",
          "IS_NOT_SENT",
          YES },
        { "another value", UPDATE, 'f', IDENTITY, TEXT("1"), TEXT("2"), "1", "2", YES },
        { "the same value", UPDATE, 'f', IDENTITY, TEXT("1"), TEXT("1"), "1", "1", NO },
        { "the same in two forms", UPDATE, 'f', IDENTITY, BINARY("\0\0\0\1"), TEXT("1"), "1", "1", NO },
        { "another in two forms", UPDATE, 'f', IDENTITY, TEXT("1"), BINARY("\0\0\0\2"), "1", "2", YES },
        { "to NULL", UPDATE, 'f', IDENTITY, TEXT("1"), SQL_NULL, "1", "IS_NULL", YES },
        { "still NULL", UPDATE, 'f', IDENTITY, SQL_NULL, SQL_NULL, "IS_NULL", "IS_NULL", NO },
        { "unchanged, in the old row", UPDATE, 'f', IDENTITY, TEXT("1"), UNCHANGED, "1", "1", NO },
        { "unchanged, and nowhere", UPDATE, 'd', 0, { 0 }, UNCHANGED, "IS_NOT_SENT", "IS_UNCHANGED", NO },
        { "a key without an old row", UPDATE, 'd', KEY, { 0 }, TEXT("1"), "1", "1", NO },
        { "no key and no old row", UPDATE, 'd', 0, { 0 }, TEXT("1"), "IS_NOT_SENT", "1", UNKNOWN },
        { "outside the old key", UPDATE, 'd', 0, NOT_SENT, SQL_NULL, "IS_NOT_SENT", "IS_NULL", UNKNOWN },
        { "FULL without an old row", UPDATE, 'f', IDENTITY, { 0 }, TEXT("1"), "IS_NOT_SENT", "1", UNKNOWN },
        { "a key that a partition omits",
          UPDATE,
          'd',
          KEY | WALSIFT_COLUMN_PARTITION_OMITS,
          { 0 },
          TEXT("1"),
          "IS_NOT_SENT",
          "1",
          UNKNOWN },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        walsift_column column = COLUMN("c", INT4, rows[i].flags);
        walsift_row *row = change(rows[i].identity, &column, 1, rows[i].before.kind ? &rows[i].before : NULL,
                                  rows[i].after.kind ? &rows[i].after : NULL, rows[i].kind);
        uint32_t changed;
        cr_expect_str_eq(shown(row, "c"), rows[i].want_row, "%s: the row", rows[i].name);
        cr_expect_str_eq(shown(walsift_row_old(row), "c"), rows[i].want_old, "%s: the old row", rows[i].name);
        cr_expect_eq(walsift_field_changed(row, "c", &changed, NULL), WALSIFT_OK, "%s", rows[i].name);
        cr_expect_eq(changed, rows[i].changed, "%s: changed", rows[i].name);
    }
}

Test(fields, name_the_cause_of_a_failure_and_zero_the_result)
{
    static const walsift_column columns[] = { COLUMN("total", INT4, 0), COLUMN("note", TEXT, 0),
                                              COLUMN("bad", INT4, 0) };
    static const struct {
        const char *column;
        walsift_status status;
        const char *message;
    } rows[] = {
        { "total", WALSIFT_IS_NULL, "" },
        { "Total", WALSIFT_ERR_BIND, "no column \"Total\" in table \"s.t\"" },
        { "", WALSIFT_ERR_BIND, "no column \"\"" },
        { "note", WALSIFT_ERR_USAGE, "column \"note\"" },
        { "bad", WALSIFT_ERR_VALUE, "column \"bad\"" },
    };
    walsift_row *row = insert(columns, 3, (walsift_value[]){ SQL_NULL, TEXT("1"), TEXT("x") });
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        int64_t number = 7;
        cr_expect_eq(walsift_field_int64(row, rows[i].column, &number, &error), rows[i].status, "%s",
                     rows[i].column);
        cr_expect(strstr(error.message, rows[i].message), "%s: %s", rows[i].column, error.message);
        cr_expect_eq(number, 0, "%s", rows[i].column);
    }
}

Test(fields, refuse_an_event_without_a_row)
{
    walsift_event begin = { sizeof begin, .kind = WALSIFT_EVENT_BEGIN };
    walsift_bytes key;
    cr_assert_eq(walsift_event_copy(&begin, NULL, &event, NULL), WALSIFT_OK);
    cr_expect_str_eq(shown(walsift_fields_row(fields, NULL), "c"), "ERR_USAGE");
    walsift_row *row = walsift_fields_row(fields, event);
    cr_expect_eq(walsift_row_event(row), event);
    cr_expect_str_eq(shown(walsift_row_old(row), "c"), "ERR_USAGE");
    cr_expect(strstr(error.message, "Begin"), "%s", error.message);
    cr_expect_eq(walsift_row_key(row, WALSIFT_KEY_PRIMARY, &key, NULL), WALSIFT_ERR_USAGE);
}

Test(fields, follow_a_redefined_table_through_one_name_buffer)
{
    static walsift_column columns[WIDEST];
    static walsift_value values[WIDEST];
    static const struct {
        uint32_t count, shift;
    } definitions[] = { { WIDEST, 0 }, { WIDEST, 1 }, { 3, 2 }, { 0, 0 }, { WIDEST, 0 } };
    for (size_t d = 0; d < COUNT_OF(definitions); d++) {
        uint32_t count = definitions[d].count;
        for (uint32_t i = 0; i < count; i++) {
            const char *name = format_text("c%u", (i + definitions[d].shift) % count);
            columns[i] = (walsift_column)COLUMN(name, TEXT, 0);
            values[i] = (walsift_value){ name, (uint32_t)strlen(name), WALSIFT_VALUE_TEXT };
        }
        walsift_row *row = insert(columns, count, values);
        for (uint32_t i = 0; i < 2 * WIDEST; i++) {
            static char name[16];
            snprintf(name, sizeof name, "c%u", i % WIDEST);
            if (strcmp(shown(row, name), i % WIDEST < count ? name : "ERR_BIND") != 0)
                fail_test("definition %zu: %s is %s", d, name, shown(row, name));
        }
    }
}

static const walsift_column key_columns[] = {
    COLUMN("id", INT4, IDENTITY),        COLUMN("zone", TEXT, IDENTITY), COLUMN("other", TEXT, 0),
    COLUMN("at", TIMESTAMPTZ, IDENTITY), COLUMN("null", TEXT, IDENTITY), COLUMN("empty", TEXT, IDENTITY),
};
static const walsift_value key_values[] = {
    BINARY("\0\0\0\x2A"),
    TEXT("é"),
    TEXT("no part of it"),
    TEXT("2026-01-02 08:34:05.5+05:30"),
    SQL_NULL,
    TEXT(""),
};

Test(fields, give_the_key_of_format_1_in_any_order_of_the_columns)
{
    enum {
        COUNT = COUNT_OF(key_columns)
    };
    blob frozen = file_read(SOURCE_ROOT "/tests/fields/fixtures/key-1.saved");
    for (size_t shift = 0; shift < COUNT; shift++) {
        walsift_column columns[COUNT];
        walsift_value values[COUNT];
        for (size_t i = 0; i < COUNT; i++) {
            columns[i] = key_columns[(i + shift) % COUNT];
            values[i] = key_values[(i + shift) % COUNT];
        }
        walsift_row *row = insert(columns, COUNT, values);
        walsift_bytes key;
        uint64_t hash;
        cr_assert_eq(walsift_row_key(row, WALSIFT_KEY_IDENTITY, &key, &error), WALSIFT_OK, "%s",
                     error.message);
        cr_assert_eq(walsift_row_key_hash(row, WALSIFT_KEY_IDENTITY, &hash, NULL), WALSIFT_OK);
        cr_expect(key.size == frozen.size && memcmp(key.data, frozen.data, key.size) == 0, "shift %zu",
                  shift);
        cr_expect_eq(hash, UINT64_C(0xF727F177F3F18B54), "shift %zu", shift);
    }
}

Test(fields, refuse_a_key_that_would_not_name_the_row)
{
    static const struct {
        const char *name;
        uint32_t flags[2], key;
        walsift_value second;
        walsift_status status;
    } rows[] = {
        { "a whole key", { KEY, KEY }, WALSIFT_KEY_PRIMARY, TEXT("2"), WALSIFT_OK },
        { "no primary key", { IDENTITY, 0 }, WALSIFT_KEY_PRIMARY, TEXT("2"), WALSIFT_ERR_BIND },
        { "no identity", { 0, 0 }, WALSIFT_KEY_IDENTITY, TEXT("2"), WALSIFT_ERR_BIND },
        { "half an identity",
          { KEY, KEY | WALSIFT_COLUMN_PARTITION_OMITS },
          WALSIFT_KEY_IDENTITY,
          TEXT("2"),
          WALSIFT_ERR_BIND },
        { "a value that was not sent", { KEY, KEY }, WALSIFT_KEY_PRIMARY, NOT_SENT, WALSIFT_ERR_NOT_SENT },
        { "a damaged value", { KEY, KEY }, WALSIFT_KEY_PRIMARY, BINARY("x"), WALSIFT_ERR_VALUE },
        { "an unknown kind of key", { KEY, KEY }, 0, TEXT("2"), WALSIFT_ERR_USAGE },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        walsift_column columns[] = { COLUMN("a", INT4, rows[i].flags[0]),
                                     COLUMN("b", INT4, rows[i].flags[1]) };
        walsift_row *row = change(WALSIFT_IDENTITY_INDEX, columns, 2,
                                  (walsift_value[]){ TEXT("1"), rows[i].second }, NULL, WALSIFT_EVENT_DELETE);
        walsift_bytes key;
        cr_expect_eq(walsift_row_key(row, rows[i].key, &key, NULL), rows[i].status, "%s", rows[i].name);
    }
}

static walsift_status read_some(walsift_fields *reading)
{
    walsift_row *row = walsift_fields_row(reading, event);
    const char *text;
    uint64_t hash;
    walsift_status status = walsift_field_string(row, "id", &text, NULL);
    return status == WALSIFT_OK ? walsift_row_key_hash(row, WALSIFT_KEY_IDENTITY, &hash, NULL) : status;
}

Test(fields, allocate_nothing_once_warm)
{
    insert(key_columns, COUNT_OF(key_columns), key_values);
    cr_assert_eq(read_some(fields), WALSIFT_OK);
    size_t warm = memory.calls;
    for (int i = 0; i < 1000; i++)
        cr_assert_eq(read_some(fields), WALSIFT_OK);
    cr_expect_eq(memory.calls, warm);
}

Test(fields, survive_each_allocation_failing)
{
    insert(key_columns, COUNT_OF(key_columns), key_values);
    for (size_t n = 1;; n++) {
        test_allocator a;
        walsift_fields_options options = { sizeof options,
                                           .allocator = test_allocator_init(&a, n, FAIL_ONCE) };
        walsift_fields *made;
        walsift_status status = walsift_fields_new(&options, &made, NULL);
        status = status == WALSIFT_OK ? read_some(made) : status;
        walsift_fields_free(made);
        cr_assert_eq(a.live, 0);
        cr_assert_eq(status, a.refused ? WALSIFT_ERR_NOMEM : WALSIFT_OK, "allocation %zu", n);
        if (!a.refused)
            break;
    }
}
