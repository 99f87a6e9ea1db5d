/* Our lines from pgoutput's stream, beside those of the real wal2json plugin for the same changes. */
#include "output/plugin_fixture.h"

#include <stdlib.h>
#include <string.h>
#include <walsift/walsift.h>

#define TEXT_STREAM "proto_version '1', publication_names 'everything', messages 'true'"
#define BINARY_STREAM TEXT_STREAM ", binary 'true'"

/* The nearest that pgoutput comes to a domain is the name of its base type. */
#define BASE_TYPES ", 'include-domain-data-type', '1'"

static const char *lines_of(blob capture, uint32_t flags, const walsift_catalog *catalog)
{
    const walsift_json_options options = {
        .struct_size = sizeof options, .flags = flags, .allocator = NULL, .catalog = catalog
    };
    walsift_parser *parser;
    walsift_json *json;
    walsift_error error;
    if (walsift_parser_new(NULL, &parser, &error) || walsift_json_new(&options, &json, &error) ||
        walsift_parser_feed(parser, capture.data, capture.size, &error))
        fail_test("%s", error.message);
    walsift_parser_finish(parser);

    blob lines = { 0 };
    const walsift_event *event;
    walsift_bytes out;
    walsift_status status;
    while ((status = walsift_parser_next(parser, &event, &error)) == WALSIFT_OK &&
           (status = walsift_json_write(json, event, &out, &error)) == WALSIFT_OK)
        blob_add(&lines, out.data, out.size);
    if (status != WALSIFT_END)
        blob_printf(&lines, "error: %s\n", error.message);
    walsift_json_free(json);
    walsift_parser_free(parser);
    return blob_keep(lines).data;
}

/* A Begin loses its "nextlsn", which pgoutput tells only at the Commit. */
static const char *plugin_lines(test_server *s, const char *options)
{
    return server_rows(
        s,
        "SELECT regexp_replace(data, '^(\\{\"action\":\"B\".*),\"nextlsn\":\"[^\"]*\"', '\\1') "
        "FROM pg_logical_slot_peek_changes('theirs', NULL, NULL, 'format-version', '2' %s)",
        options);
}

Test(json, equals_wal2json_with_each_option)
{
    static const struct {
        uint32_t flags;
        const char *options;
    } rows[] = {
        { 0, BASE_TYPES },
        { WALSIFT_JSON_XIDS, BASE_TYPES ", 'include-xids', '1'" },
        { WALSIFT_JSON_LSNS, BASE_TYPES ", 'include-lsn', '1'" },
        { WALSIFT_JSON_TIMESTAMPS, BASE_TYPES ", 'include-timestamp', '1'" },
        { WALSIFT_JSON_XIDS | WALSIFT_JSON_LSNS | WALSIFT_JSON_TIMESTAMPS,
          BASE_TYPES ", 'include-xids', '1', 'include-lsn', '1', 'include-timestamp', '1'" },
    };
    test_server *s = server_with_plugin();
    create_awkward_table(s);
    create_slots(s);
    change_awkward_table(s);
    server_sql(s, "ALTER TABLE t DROP i2; INSERT INTO t (id) VALUES (2)");
    blob capture = server_capture(s, "ours", TEXT_STREAM);
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        const char *want = plugin_lines(s, rows[i].options);
        cr_expect_gt(count_matches(want, "\n"), 400);
        expect_same_lines(rows[i].options, lines_of(capture, WALSIFT_JSON_WAL2JSON | rows[i].flags, NULL),
                          want);
    }
    expect_same_lines("walsift-dump", process_output(ARGS("walsift-dump", "--wal2json"), capture).data,
                      plugin_lines(s, BASE_TYPES));
}

/* Before version 2.6 the plugin lacks the option. It then prints the same strings for a text column. */
Test(json, quotes_numbers_as_wal2json_does)
{
    test_server *s = server_with_plugin();
    server_sql(
        s, "CREATE TABLE t (a smallint, b integer, c bigint, d oid, e real, f float8, g numeric, h boolean);"
           "CREATE PUBLICATION everything FOR TABLE t");
    create_slots(s);
    server_sql(s, "INSERT INTO t VALUES (-1, 2, 9007199254740993, 4, 'NaN', '-Infinity', 1.50, true), "
                  "(NULL, 0, 0, 0, 1e30, -0.1, 'NaN', false)");
    const char *got = lines_of(server_capture(s, "ours", TEXT_STREAM),
                               WALSIFT_JSON_WAL2JSON | WALSIFT_JSON_NUMBERS_AS_STRINGS, NULL);
    server_sql(s, "SELECT pg_replication_slot_advance('theirs', pg_current_wal_lsn())");
    server_sql(s, "CREATE TABLE texts AS SELECT a::text, b::text, c::text, d::text, e::text, f::text, "
                  "g::text, h FROM t");
    blob want = process_output(ARGS("sed", "-E", "s/\"texts\"/\"t\"/; s/\"type\":\"[^\"]*\",//g"),
                               blob_of(plugin_lines(s, "")));
    cr_expect_eq(count_matches(want.data, "\n"), 4);
    expect_same_lines("without types",
                      process_output(ARGS("sed", "-E", "s/\"type\":\"[^\"]*\",//g"), blob_of(got)).data,
                      want.data);
}

Test(json, text_and_binary_streams_give_the_same_valid_lines)
{
    test_server *s = server_new(NULL);
    if (server_lacks(s, 14, "--binary"))
        return;
    create_awkward_table(s);
    server_sql(s,
               "ALTER TABLE t ADD moods mood[] DEFAULT '{sad,NULL,ok}', ADD doc json DEFAULT '{\"a\": 1}'");
    server_sql(s, "SELECT pg_create_logical_replication_slot('ours', 'pgoutput')");
    change_awkward_table(s);
    const char *text = lines_of(server_capture(s, "ours", TEXT_STREAM), 0, NULL);
    expect_same_lines("binary", lines_of(server_capture(s, "ours", BINARY_STREAM), 0, NULL), text);
    cr_expect_eq(count_matches(text, "\"unchanged\":[\"s\"]"), 3);

    const char *parse =
        "import json, sys\nfor line in sys.stdin.buffer: json.loads(line, parse_constant=int)";
    cr_expect_eq(process_run(ARGS("python3", "-c", parse), blob_of(text)).status, 0);
}

Test(json, names_types_as_wal2json_does)
{
    test_server *s = server_with_plugin();
    server_sql(s, "CREATE SCHEMA s; CREATE TYPE mood AS ENUM (); CREATE TYPE \"My Mood\" AS ENUM (); "
                  "CREATE TYPE s.mood AS ENUM (); CREATE TYPE s.\"order\" AS ENUM (); CREATE TYPE "
                  "s.\"a\"\"b\" AS ENUM (); "
                  "CREATE TYPE \"position\" AS (x integer); CREATE TYPE public.point AS (x integer); "
                  "CREATE TYPE span AS RANGE (subtype = text)");
    create_table_of_all_types(s);
    create_slots(s);
    server_sql(s, "INSERT INTO t DEFAULT VALUES");
    const char *want = plugin_lines(s, "");
    cr_expect_gt(count_matches(want, "\"type\""), 200);
    expect_same_lines("names", lines_of(server_capture(s, "ours", TEXT_STREAM), WALSIFT_JSON_WAL2JSON, NULL),
                      want);
}

Test(json, knows_every_built_in_type_of_this_server)
{
    test_server *s = server_new(NULL);
    create_table_of_all_types(s);
    server_sql(s, "SELECT pg_create_logical_replication_slot('ours', 'pgoutput')");
    server_sql(s, "INSERT INTO t DEFAULT VALUES");
    const char *want = server_rows(
        s, "SELECT "
           "'{\"action\":\"B\"}\n{\"action\":\"I\",\"schema\":\"public\",\"table\":\"t\",\"columns\":[' || "
           "string_agg(format('{\"name\":\"%%s\",\"type\":%%s,\"value\":null}', attname, "
           "to_json(regexp_replace(format_type(atttypid, atttypmod), '^\"(.*)\"$', '\\1'))), ',' ORDER BY "
           "attnum) "
           "|| ']}\n{\"action\":\"C\"}' FROM pg_attribute WHERE attrelid = 't'::regclass AND attnum > 0");
    cr_expect_gt(count_matches(want, "\"type\""), 180);
    blob capture = server_capture(s, "ours", "proto_version '1', publication_names 'everything'");
    expect_same_lines("names", lines_of(capture, 0, NULL), want);
}

static void learn_type(test_server *s, walsift_catalog *catalog, const char *name, uint32_t kind)
{
    walsift_type_facts facts = {
        .struct_size = sizeof facts, .schema = "public", .name = name, .kind = kind, .base_typmod = -1
    };
    const char *oids =
        server_rows(s, "SELECT oid, greatest(typelem, typbasetype) FROM pg_type WHERE typname = '%s'", name);
    char *end;
    facts.oid = (uint32_t)strtoul(oids, &end, 10);
    facts.base_oid = (uint32_t)strtoul(end + 1, NULL, 10);
    cr_assert_eq(walsift_catalog_set_type(catalog, &facts, NULL), WALSIFT_OK);
}

Test(json, catalog_facts_settle_what_a_name_cannot)
{
    test_server *s = server_new(NULL);
    if (server_lacks(s, 14, "--binary"))
        return;
    server_sql(s, "CREATE TYPE _odd AS ENUM (E'a\\tb'); CREATE DOMAIN score AS integer; "
                  "CREATE TABLE t (a _odd, b score[]); CREATE PUBLICATION everything FOR TABLE t");
    server_sql(s, "SELECT pg_create_logical_replication_slot('ours', 'pgoutput')");
    server_sql(s, "INSERT INTO t VALUES (E'a\\tb', '{1,2}')");
    blob capture = server_capture(s, "ours", BINARY_STREAM);
    cr_expect_eq(count_matches(lines_of(capture, 0, NULL), "type \"public._odd\" is not supported"), 1);

    walsift_catalog *catalog;
    cr_assert_eq(walsift_catalog_new(NULL, &catalog, NULL), WALSIFT_OK);
    learn_type(s, catalog, "_odd", WALSIFT_TYPE_ENUM);
    learn_type(s, catalog, "score", WALSIFT_TYPE_DOMAIN);
    learn_type(s, catalog, "_score", WALSIFT_TYPE_ARRAY);
    const char *lines = lines_of(capture, 0, catalog);
    cr_expect(strstr(lines, "\"type\":\"_odd\",\"value\":\"a\\tb\"},{\"name\":\"b\",\"type\":\"score[]\","
                            "\"value\":\"{1,2}\"}"),
              "%s", lines);
    walsift_catalog_free(catalog);
}

Test(json, prepared_transactions)
{
    test_server *s = server_new(NULL);
    if (server_lacks(s, 15, "--two-phase --format capture"))
        return;
    server_sql(s, "CREATE TABLE t (); CREATE PUBLICATION everything FOR TABLE t");
    server_sql(s, "SELECT pg_create_logical_replication_slot('ours', 'pgoutput', false, true)");
    server_sql(s, "BEGIN; INSERT INTO t DEFAULT VALUES; PREPARE TRANSACTION 'a\"'");
    server_sql(s, "COMMIT PREPARED 'a\"'");
    server_sql(s, "BEGIN; CREATE TABLE unpublished (); PREPARE TRANSACTION 'b'");
    server_sql(s, "ROLLBACK PREPARED 'b'");
    blob capture =
        server_capture(s, "ours", "proto_version '3', publication_names 'everything', two_phase 'on'");
    expect_same_lines("lines", lines_of(capture, 0, NULL),
                      "{\"action\":\"B\",\"gid\":\"a\\\"\"}\n"
                      "{\"action\":\"I\",\"schema\":\"public\",\"table\":\"t\",\"columns\":[]}\n"
                      "{\"action\":\"P\",\"gid\":\"a\\\"\"}\n"
                      "{\"action\":\"K\",\"gid\":\"a\\\"\"}\n"
                      "{\"action\":\"B\",\"gid\":\"b\"}\n"
                      "{\"action\":\"P\",\"gid\":\"b\"}\n"
                      "{\"action\":\"R\",\"gid\":\"b\"}\n");
}
