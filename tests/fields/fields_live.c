/* Values by name and keys on a real server: streamed and copied, as text and in binary. */
#include "support/support.h"

#include <walsift/walsift.h>

#include <string.h>

#define OK(call) cr_assert_eq(call, WALSIFT_OK, "%s", error.message)

/* In the byte order of their names. The table has them the other way round. */
static const struct {
    const char *name, *type, *literal;
} key_columns[] = {
    { "at", "timestamptz", "2000-01-01 05:30:00.5+05:30" },
    { "clock", "time", "00:00:01" },
    { "code", "char(4)", "é" },
    { "day", "date", "2000-01-03" },
    { "doc", "jsonb", "{\"b\":1,\"a\":2}" },
    { "host", "inet", "192.0.2.1/24" },
    { "id", "bigint", "-9223372036854775808" },
    { "list", "timestamptz[]", "{2020-06-01 12:00+00,NULL}" },
    { "paid", "boolean", "yes" },
    { "ratio", "double precision", "0.25" },
    { "raw", "bytea", "\\x00ff" },
    { "span", "interval", "1 year -2 days 3 us" },
    { "token", "uuid", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11" },
    { "total", "numeric", "12.50" },
};

static walsift_fields *fields;
static walsift_error error;

static void start(void)
{
    OK(walsift_fields_new(NULL, &fields, &error));
}

static void finish(void)
{
    walsift_fields_free(fields);
}

TestSuite(fields_stream, .init = start, .fini = finish);

static bool holds(walsift_bytes bytes, const char *data, size_t size)
{
    return bytes.size == size && memcmp(bytes.data, data, size) == 0;
}

static void expect_values(walsift_row *row, const char *how)
{
    union {
        bool truth;
        int64_t number;
        double real;
        walsift_bytes bytes;
        walsift_uuid uuid;
        walsift_date date;
        walsift_interval span;
        walsift_inet inet;
        const walsift_array *list;
    } v;
#define EXPECT(reader, name, member, condition)                                                              \
    cr_expect(walsift_field_##reader(row, name, &v.member, NULL) == WALSIFT_OK && (condition), "%s: %s",     \
              how, name)
    EXPECT(timestamp, "at", number, v.number == 500000);
    EXPECT(time, "clock", number, v.number == 1000000);
    EXPECT(text, "code", bytes, holds(v.bytes, "é   ", 5));
    EXPECT(date, "day", date, v.date.days == 2);
    EXPECT(json, "doc", bytes, holds(v.bytes, "{\"a\": 2, \"b\": 1}", 16));
    EXPECT(inet, "host", inet, v.inet.prefix == 24);
    EXPECT(int64, "id", number, v.number == INT64_MIN);
    EXPECT(bool, "paid", truth, v.truth);
    EXPECT(double, "ratio", real, v.real == 0.25);
    EXPECT(bytes, "raw", bytes, holds(v.bytes, "\0\xff", 2));
    EXPECT(interval, "span", span, v.span.months == 12 && v.span.days == -2);
    EXPECT(uuid, "token", uuid, v.uuid.bytes[0] == 0xA0);
    EXPECT(numeric, "total", bytes, holds(v.bytes, "12.50", 5));
    OK(walsift_field_array(row, "list", &v.list, &error));
    walsift_time element;
    cr_expect_eq(
        walsift_value_timestamp(walsift_row_reader(row), v.list->element, &v.list->values[1], &element, NULL),
        WALSIFT_IS_NULL, "%s: list", how);
}

static void expect_row(walsift_row *row, blob key, const char *how)
{
    walsift_bytes got;
    expect_values(row, how);
    OK(walsift_row_key(row, WALSIFT_KEY_PRIMARY, &got, &error));
    cr_expect(holds(got, key.data, key.size), "%s: the key", how);
}

static void expect_copied_row(test_server *server, const walsift_relation *table, bool binary, blob key)
{
    char kinds[COUNT_OF(key_columns) + 2] = "";
    memset(kinds, WALSIFT_VALUE_BINARY, sizeof kinds - 1);
    walsift_copy_reader_options options = { sizeof options, .relation = table,
                                            .binary_kinds = binary ? kinds : NULL };
    walsift_copy_reader *reader;
    OK(walsift_copy_reader_new(&options, &reader, &error));
    PGconn *connection = server_connect(server, "options='-c TimeZone=Asia/Kolkata -c bytea_output=escape'");
    PQclear(PQexec(connection, binary ? "COPY kept TO STDOUT (FORMAT binary)" : "COPY kept TO STDOUT"));
    char *data;
    int size = PQgetCopyData(connection, &data, 0);
    cr_assert_gt(size, 0, "%s", PQerrorMessage(connection));
    const walsift_event *event;
    OK(walsift_copy_reader_read(reader, data, (size_t)size, &event, &error));
    expect_row(walsift_fields_row(fields, event), key, binary ? "binary copy" : "text copy in another zone");
    PQfreemem(data);
    PQfinish(connection);
    walsift_copy_reader_free(reader);
}

static void expect_stream(test_server *server, bool binary, blob key)
{
    const char *options =
        format_text("proto_version '1', publication_names 'p', binary '%s'", binary ? "on" : "off");
    blob capture = server_capture(server, "s", options);
    walsift_parser *parser;
    OK(walsift_parser_new(NULL, &parser, &error));
    OK(walsift_parser_feed(parser, capture.data, capture.size, &error));
    blob seen = { 0 };
    for (const walsift_event *event; walsift_parser_next(parser, &event, NULL) == WALSIFT_OK;) {
        if (event->kind == WALSIFT_EVENT_INSERT)
            expect_copied_row(server, event->relation, binary, key);
        if (!event->old_values && !event->new_values)
            continue;
        walsift_row *row = walsift_fields_row(fields, event);
        const char *how = format_text("%s, %s", walsift_event_kind_name(event->kind), options);
        expect_row(row, key, how);
        if (event->kind == WALSIFT_EVENT_UPDATE)
            expect_row(walsift_row_old(row), key, how);
        walsift_bytes note;
        uint32_t changed;
        OK(walsift_field_changed(row, "note", &changed, &error));
        blob_printf(&seen, "%s %u\n", walsift_status_name(walsift_field_text(row, "note", &note, NULL)),
                    changed);
    }
    expect_same_lines(options, blob_keep(seen).data,
                      "WALSIFT_OK 1\nWALSIFT_IS_UNCHANGED 0\nWALSIFT_IS_NULL 2\nWALSIFT_IS_NOT_SENT 1\n");
    walsift_parser_free(parser);
}

Test(fields_stream, gives_the_same_values_and_key_however_the_row_comes)
{
    test_server *server = server_new(NULL);
    server_sql(server, "CREATE TABLE t (note text); ALTER TABLE t ALTER note SET STORAGE EXTERNAL");
    blob names = { 0 };
    for (size_t i = COUNT_OF(key_columns); i-- > 0;) {
        server_sql(server, "ALTER TABLE t ADD %s %s DEFAULT '%s'", key_columns[i].name, key_columns[i].type,
                   key_columns[i].literal);
        blob_printf(&names, "%s%s", key_columns[i].name, i ? ", " : "");
    }
    server_sql(server, "ALTER TABLE t ADD PRIMARY KEY (%s); CREATE PUBLICATION p FOR TABLE t",
               blob_keep(names).data);
    server_sql(server, "SELECT pg_create_logical_replication_slot('s', 'pgoutput')");
    server_sql(server, "INSERT INTO t VALUES (repeat('x', 10000)); CREATE TABLE kept AS TABLE t;"
                       "UPDATE t SET id = id; UPDATE t SET note = NULL; DELETE FROM t");

    blob key = { 0 };
    blob_add(&key, "\1", 1);
    for (size_t i = 0; i < COUNT_OF(key_columns); i++) {
        const char *text = server_value(server, "SELECT %s FROM kept", key_columns[i].name);
        blob_add(&key, (char[]){ 0, 0, 0, (char)strlen(text) }, 4);
        blob_add(&key, text, strlen(text));
    }
    expect_stream(server, false, key);
    expect_stream(server, true, key);
    blob_free(&key);
}
