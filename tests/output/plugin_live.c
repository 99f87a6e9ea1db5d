/* Both of wal2json's formats from walsift-tail, beside the real plugin's output under each of its options. */
#include "output/plugin_fixture.h"

#include <string.h>

#define ALL_FACTS                                                                                            \
    "include-xids=1 include-lsn=1 include-timestamp=1 include-pk=1 include-type-oids=1 include-not-null=1 "  \
    "include-default=1 include-column-positions=1"

static const char *const option_sets[] = {
    "",
    "include-xids=1",
    "include-lsn=1",
    "include-timestamp=1",
    "include-pk=1",
    "include-type-oids=1",
    "include-typmod=0",
    "include-not-null=1",
    "include-default=1",
    "include-column-positions=1",
    "include-domain-data-type=1",
    "include-types=0",
    "include-schemas=0",
    "include-transaction=0",
    "pretty-print=1",
    "write-in-chunks=1",
    "actions=update,delete",
    "add-msg-prefixes=alone,random",
    "filter-msg-prefixes=random",
    (ALL_FACTS),
    (ALL_FACTS " pretty-print=1 include-domain-data-type=1"),
    (ALL_FACTS
     " pretty-print=1 write-in-chunks=1 include-schemas=0 include-typmod=0 include-domain-data-type=1"),
    (ALL_FACTS " include-types=0 include-domain-data-type=1"),
};

/* `options` are as in option_sets. `more` is only for walsift-tail. */
static void expect_same_as_plugin(test_server *s, int version, const char *options, const char *more)
{
    const char *ours = format_text("--messages --format wal2json-%d %s", version, more), *theirs = "";
    for (const char *at = options; *at; at += strspn(at, " ")) {
        int name = (int)strcspn(at, "="), size = (int)strcspn(at, " ");
        ours = format_text("%s -o %.*s", ours, size, at);
        theirs = format_text("%s, '%.*s', '%.*s'", theirs, name, at, size - name - 1, at + name + 1);
        at += size;
    }
    /* Version 2.5 of the plugin can put a comma before a message that stands alone, which is no JSON. */
    const char *want =
        server_rows(s,
                    "SELECT regexp_replace(data, '^(\\{\\s*\"change\": ?\\[\\s*),', '\\1') FROM "
                    "pg_logical_slot_peek_changes('theirs', NULL, NULL, 'format-version', '%d' %s)",
                    version, theirs);
    cr_expect_gt(strlen(want), 1000, "%s", ours);
    expect_same_lines(ours, replayed_slot(s, ours), want);
}

static void create_described_tables(test_server *s)
{
    server_sql(
        s,
        "CREATE DOMAIN code AS varchar(5); CREATE DOMAIN low AS score; CREATE DOMAIN feeling AS mood;"
        "CREATE DOMAIN scores AS integer[]; CREATE FUNCTION public.zero() RETURNS int AS 'SELECT 0' LANGUAGE "
        "sql;"
        "CREATE TABLE a (gone int, n serial, k code, m mood DEFAULT 'ok', l low NOT NULL DEFAULT zero() + 1,"
        " f feeling, ss scores, sa score[], note text DEFAULT 'public.it''s', at timestamptz(3) DEFAULT "
        "now(),"
        " PRIMARY KEY (k, n));"
        "ALTER TABLE a DROP gone, ALTER note SET STORAGE EXTERNAL;"
        "CREATE TABLE b (n serial, v numeric(6,2), note text); ALTER TABLE b REPLICA IDENTITY FULL;"
        "CREATE TABLE c (n serial PRIMARY KEY, u bigserial UNIQUE, v bool, note text);"
        "ALTER TABLE c REPLICA IDENTITY USING INDEX c_u_key; ALTER PUBLICATION everything ADD TABLE a, b, c");
}

static const char *random_statement(test_random *r)
{
    static const char *const notes[] = { "NULL", "''", "E'\\\\ \"\\n\\x01'", "'日本語'",
                                         "repeat('long', 900)" };
    const char *table = RANDOM_PICK(r, ((const char *[]){ "a", "b", "c" })), *note = RANDOM_PICK(r, notes);
    const char *rows = format_text("WHERE n %% 7 = %zu", random_below(r, 7));
    switch (random_below(r, 9)) {
    case 0:
        return format_text("INSERT INTO a (k, f, ss, sa, note) VALUES ('k', 'sad', '{1}', '{2,NULL}', %s)",
                           note);
    case 1:
        return format_text("INSERT INTO b (v, note) VALUES (%zu / 100.0, %s)", random_below(r, 99999), note);
    case 2:
        return format_text("UPDATE %s SET note = %s %s", table, note, rows);
    case 3:
        return format_text("UPDATE %s SET n = DEFAULT %s", table, rows);
    case 4:
        return format_text("UPDATE a SET l = 2 %s; UPDATE c SET u = DEFAULT, v = true %s", rows, rows);
    case 5:
        return format_text("DELETE FROM %s %s", table, rows);
    case 6:
        return format_text("SAVEPOINT s; DELETE FROM %s; ROLLBACK TO s", table);
    case 7:
        return format_text("SELECT pg_logical_emit_message(%s, 'random', 'é\"')",
                           random_one_in(r, 2) ? "true" : "false");
    default:
        return random_one_in(r, 8) ? "TRUNCATE b, c" : "INSERT INTO a (k) VALUES ('x'), ('y')";
    }
}

static test_server *server_with_workload(void)
{
    test_server *s = server_with_plugin();
    create_awkward_table(s);
    create_described_tables(s);
    create_slots(s);
    change_awkward_table(s);
    test_random r = random_start();
    for (size_t i = 0; i < test_size(40); i++) {
        server_sql(s, "BEGIN; INSERT INTO c DEFAULT VALUES");
        for (size_t k = random_below(&r, 8); k > 0; k--)
            server_sql(s, "%s", random_statement(&r));
        server_sql(s, "COMMIT");
    }
    return s;
}

static void compare_under_each_option(int version)
{
    test_server *s = server_with_workload();
    for (size_t i = 0; i < COUNT_OF(option_sets); i++)
        expect_same_as_plugin(s, version, option_sets[i], "");
    expect_same_as_plugin(s, version, ALL_FACTS, "--binary --memory-budget 64kB");
    server_sql(s, "SET search_path = ''");
    expect_same_as_plugin(s, version, ALL_FACTS, "-o empty-search-path");
}

Test(wal2json, format_1_equals_the_plugin_under_each_option)
{
    compare_under_each_option(1);
}

Test(wal2json, format_2_equals_the_plugin_under_each_option)
{
    compare_under_each_option(2);
}

Test(wal2json, facts_that_the_plugin_leaves_out_or_that_are_gone)
{
    test_server *s = server_new(NULL);
    server_sql(s,
               "CREATE TABLE t (id int PRIMARY KEY, gone int NOT NULL); ALTER TABLE t REPLICA IDENTITY FULL;"
               "CREATE PUBLICATION everything FOR TABLE t");
    server_sql(s, "SELECT pg_create_logical_replication_slot('ours', 'pgoutput')");
    server_sql(s, "INSERT INTO t VALUES (1, 2); ALTER TABLE t DROP gone");
    const char *got = replayed_slot(s, "--format wal2json-1 -o include-every-pk -o include-not-null");
    cr_expect(strstr(got, "[false,null],\"columnvalues\":[1,2],\"pk\":{\"pknames\":[\"id\"]"), "%s", got);
    blob capture = server_capture(s, "ours", "proto_version '1', publication_names 'everything'");
    cr_expect(strstr(process_output(ARGS("walsift-dump", "--primary-key"), capture).data, "\"pk\":null}"));
}

Test(wal2json, format_1_names_every_type_as_the_plugin_does)
{
    test_server *s = server_with_plugin();
    server_sql(s, "CREATE SCHEMA s; CREATE TYPE s.mood AS ENUM (); CREATE TYPE \"My Mood\" AS ENUM ()");
    create_table_of_all_types(s);
    create_slots(s);
    server_sql(s, "INSERT INTO t DEFAULT VALUES");
    expect_same_as_plugin(s, 1, "include-type-oids=1", "");
    expect_same_as_plugin(s, 1, "include-typmod=0", "");
}

Test(wal2json, a_capture_and_a_streamed_transaction_give_the_same_bytes)
{
    test_server *s = server_with_plugin();
    server_sql(s, "ALTER SYSTEM SET logical_decoding_work_mem = '64kB'");
    server_sql(s, "SELECT pg_reload_conf(); CREATE TABLE t (id int PRIMARY KEY, v text); CREATE PUBLICATION "
                  "everything FOR TABLE t");
    create_slots(s);
    server_sql(s, "INSERT INTO t SELECT i, md5(i::text) FROM generate_series(1, 5000) i");
    server_sql(s, "UPDATE t SET id = -id WHERE id < 9");
    expect_same_as_plugin(s, 1, ALL_FACTS, "--streaming --uncertain-messages --memory-budget 64kB");
    cr_expect(strstr(server_log(s), "streaming 'on'"));

    blob capture =
        server_capture(s, "ours", "proto_version '2', publication_names 'everything', streaming 'on'");
    const char *want = server_rows(s, "SELECT data FROM pg_logical_slot_peek_changes('theirs', NULL, NULL, "
                                      "'include-lsn', '1', 'include-pk', '1')");
    expect_same_lines(
        "walsift-dump",
        process_output(ARGS("walsift-dump", "--format", "wal2json-1", "--lsns", "--primary-key"), capture)
            .data,
        want);
    file_write(scratch_path("routes"), "all: t\nfew: t WHERE (id = 1)\n",
               strlen("all: t\nfew: t WHERE (id = 1)\n"));
    process_output(ARGS("walsift-route", "--routes", scratch_path("routes"), "--out", scratch_path("out"),
                        "--format", "wal2json-1", "--lsns", "--primary-key"),
                   capture);
    expect_same_lines("walsift-route", file_read(scratch_path("out/all.jsonl")).data, want);
    cr_expect_eq(
        count_matches(as_own_lines("wal2json-1", file_read(scratch_path("out/few.jsonl")).data), "\n"), 2);
}

Test(json, nested_values_are_those_of_to_json)
{
    test_server *s = server_new(NULL);
    server_sql(s, "%s", server_cases_sql(s));
    server_sql(s, "ALTER TABLE t ADD doc json DEFAULT E'{\"a\":\\n[1,\\t2]}', ADD docs jsonb[] DEFAULT "
                  "ARRAY['{}', NULL]::jsonb[],"
                  " ADD scores score[] DEFAULT '{1,2}', ADD flags bool[] DEFAULT '{{t},{f}}', ADD moods "
                  "mood[] DEFAULT '{ok}'");
    server_sql(s, "SELECT pg_create_logical_replication_slot('ours', 'pgoutput')");
    server_sql(s, "CALL fill(); ALTER TABLE t RENAME c TO padded");
    const char *lines = replayed_slot(s, "--nested-values");
    expect_same_lines("binary", replayed_slot(s, "--nested-values --binary"), lines);
    server_sql(s,
               "CREATE TEMP TABLE got AS SELECT (line -> 'columns' -> 0 -> 'value')::int AS id, c FROM"
               " (SELECT unnest(string_to_array(rtrim($x$%s$x$, E'\\n'), E'\\n'))::jsonb) l (line),"
               " jsonb_array_elements(line -> 'columns') c WHERE c ->> 'type' ~ 'json|\\[\\]'",
               lines);
    expect_same_lines(
        "those that differ, and all",
        server_rows(
            s, "SELECT count(*) FILTER (WHERE c -> 'value' <> CASE WHEN c ->> 'name' = 'ints' AND"
               " array_lower(ints, 1) = 0 THEN to_jsonb(ints::text) ELSE to_jsonb(t) -> (c ->> 'name') END"
               " OR (c ? 'json_null') <> (c ->> 'name' = 'j' AND j IS NOT DISTINCT FROM 'null')), count(*)"
               " FROM got JOIN t USING (id)"),
        "0|1920\n");
}
