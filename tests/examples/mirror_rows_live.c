/* What walsift-mirror makes of values, keys, unchanged TOAST values and filters. */
#include "examples/mirror_fixture.h"

#include <string.h>

/* Text and binary in turn, where the server has both. */
static const char *form(const test_server *s, size_t turn)
{
    return turn % 2 == 1 && s->version >= 14 ? "--binary" : "";
}

/* A new copy would hide a change that was applied wrongly. */
static void stream_quietly(test_server *s, const char *more)
{
    expect_mirror_rows("CREATE TABLE IF NOT EXISTS seen AS SELECT name, rootpage FROM sqlite_master", "");
    const char *said = mirror_run(s, more);
    cr_expect_eq(count_matches(said, "\n"),
                 count_matches(said, "without a key") + count_matches(said, "part of the key"), "%s", said);
    expect_mirror_rows("SELECT * FROM seen WHERE rootpage EXCEPT SELECT name, rootpage FROM sqlite_master",
                       "");
}

Test(mirror, keeps_every_value_exactly_in_text_and_in_binary)
{
    test_server *s = mirror_server(
        "CREATE TYPE mood AS ENUM ('sad', '007'); CREATE DOMAIN amount AS bigint;"
        "CREATE TABLE samples (a int2, b int8, c oid, d amount, n numeric, r real, f float8, yes bool, raw "
        "bytea,"
        " t text, padded char(4), m mood, at timestamptz, span interval, j jsonb, list numeric[], cash "
        "money);"
        "INSERT INTO samples VALUES (-32768, 9223372036854775807, 4294967295, 9007199254740993,"
        " (repeat('1234567890', 20) || '.10')::numeric, 0.1, 0.1::float8 + 0.2, true, '\\x00ff00', '007', "
        "'1',"
        " '007', '0044-03-15 12:00 BC', '1 mon 2 s', '{\"a\": 1.10}', '{1.0,NULL}', 12.5),"
        " (0, -9223372036854775808, 0, 0, 1.50, 3.4028235e38, 5e-324, false, '', '', '', 'sad', 'infinity',"
        " '0', 'null', '{}', 0);"
        "INSERT INTO samples (n, r, f, t) VALUES ('NaN', 'NaN', 'NaN', 'null'), (100, 'Infinity', "
        "'-Infinity', '\\N'),"
        " (1e-30, 16777216, 1.7976931348623157e308, E'żółw\\t\\n'), (0.0, '-0', 9007199254740992, '1e3'),"
        " (NULL, NULL, NULL, NULL);"
        "CREATE TABLE v (LIKE samples); ALTER TABLE v REPLICA IDENTITY FULL; CREATE PUBLICATION p FOR TABLE "
        "v");
    for (size_t i = 0; i < 2; i++) {
        server_sql(s, "TRUNCATE v; INSERT INTO v TABLE samples");
        mirror_run(s, form(s, i));
        expect_mirrored(s, "v");
        /* The streamed form of each value has to find the copied one. */
        server_sql(s, "UPDATE v SET a = 1; INSERT INTO v TABLE samples");
        stream_quietly(s, form(s, i));
        expect_mirrored(s, "v");
        expect_mirror_rows("SELECT DISTINCT n, r, b, hex(raw) FROM v WHERE yes = 0",
                           "1.50|3.4028235e+38|-9223372036854775808|\n");
        mirror_erase(s);
    }

    server_sql(s, "ALTER TABLE v ADD pair samples; UPDATE v SET pair = (SELECT s FROM samples s LIMIT 1)");
    mirror_run(s, form(s, 1));
    expect_mirrored(s, "v");
}

Test(mirror, finds_rows_under_every_replica_identity)
{
    static const struct {
        const char *table;
        const char *setup;
        const char *changes;
        const char *indexed;
    } rows[] = {
        { "plain",
          "(a int, b text, c int, PRIMARY KEY (a, b)); INSERT INTO plain VALUES (1, 'x', 1), (1, 'y', 2)",
          "UPDATE plain SET c = 5 WHERE b = 'x'; UPDATE plain SET a = 2 WHERE b = 'y';"
          "DELETE FROM plain WHERE a = 1; INSERT INTO plain VALUES (1, 'x', 9)",
          "a\nb\n" },
        { "keyless",
          "(a int, b text); ALTER TABLE keyless REPLICA IDENTITY FULL;"
          "INSERT INTO keyless SELECT nullif(i % 2, 0), NULL FROM generate_series(1, 8) i",
          "DELETE FROM keyless WHERE ctid IN ('(0,1)', '(0,2)'); UPDATE keyless SET b = '' WHERE ctid = "
          "'(0,4)';"
          "INSERT INTO keyless VALUES (1, NULL), (1, NULL)",
          "a\nb\n" },
        { "appended", "(a int); INSERT INTO appended VALUES (1)", "INSERT INTO appended VALUES (1), (NULL)",
          "" },
        { "by_index",
          "(id int PRIMARY KEY, u int NOT NULL UNIQUE); INSERT INTO by_index VALUES (1, 10), (2, 20);"
          "ALTER TABLE by_index REPLICA IDENTITY USING INDEX by_index_u_key",
          "UPDATE by_index SET id = id + 5; UPDATE by_index SET u = 11 WHERE u = 10; DELETE FROM by_index "
          "WHERE u = 20",
          "u\n" },
        { "swapped",
          "(id int PRIMARY KEY DEFERRABLE INITIALLY DEFERRED, v text); ALTER TABLE swapped REPLICA IDENTITY "
          "FULL;"
          "INSERT INTO swapped VALUES (1, 'a'), (2, 'b'), (3, 'c')",
          "UPDATE swapped SET id = 3 - id WHERE id < 3; UPDATE swapped SET id = id + 1;"
          "INSERT INTO swapped VALUES (4, 'new'); DELETE FROM swapped WHERE v = 'c'",
          "id\n" },
        { "only_key", "(id numeric PRIMARY KEY); INSERT INTO only_key VALUES (1.0), (2)",
          "UPDATE only_key SET id = id; UPDATE only_key SET id = 1.00 WHERE id = 1", "id\n" },
        { "toasted",
          "(id int PRIMARY KEY, n int, big text);" EXTERNAL(
              "toasted", "big") "INSERT INTO toasted VALUES (1, 0, " BIG("'a'") "), (2, 0, " BIG("'b'") ")",
          "UPDATE toasted SET n = 1; UPDATE toasted SET id = 3 WHERE id = 2", "id\n" },
        { "toasted_full",
          "(n int, big text); ALTER TABLE toasted_full REPLICA IDENTITY FULL;" EXTERNAL(
              "toasted_full",
              "big") "INSERT INTO toasted_full VALUES (0, " BIG("'a'") "), (0, " BIG("'b'") ")",
          "UPDATE toasted_full SET n = 1 WHERE big > 'b'", "n\nbig\n" },
        { "toasted_key",
          "(k text PRIMARY KEY, n int);" EXTERNAL(
              "toasted_key",
              "k") "INSERT INTO toasted_key VALUES (repeat('a', 2300), 0), (repeat('b', 2300), 0)",
          "UPDATE toasted_key SET n = 1; DELETE FROM toasted_key WHERE k > 'b'", "k\n" },
        { "emptied", "(id int PRIMARY KEY); INSERT INTO emptied VALUES (1), (2)",
          "INSERT INTO emptied VALUES (3); TRUNCATE emptied; INSERT INTO emptied VALUES (2)", "id\n" },
        { "parted",
          "(id int PRIMARY KEY, v text) PARTITION BY RANGE (id); ALTER TABLE parted REPLICA IDENTITY FULL;"
          "CREATE TABLE low PARTITION OF parted FOR VALUES FROM (0) TO (10); CREATE TABLE high PARTITION OF "
          "parted"
          " DEFAULT; ALTER TABLE high REPLICA IDENTITY FULL; INSERT INTO parted VALUES (1, 'a'), (2, 'b'), "
          "(11, 'c')",
          "UPDATE parted SET v = v || 'x'; UPDATE parted SET id = 12 WHERE id = 2; UPDATE parted SET id = 3 "
          "WHERE id = 1",
          "id\n" },
        { "shadows", "(rowid int PRIMARY KEY, oid int); INSERT INTO shadows VALUES (7, 1), (1, 1)",
          "UPDATE shadows SET oid = 2 WHERE rowid = 7; DELETE FROM shadows WHERE rowid = 1", "rowid\n" },
    };
    test_server *s = mirror_server("CREATE PUBLICATION p FOR ALL TABLES WITH (publish_via_partition_root)");
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        server_sql(s, "CREATE TABLE %s %s", rows[i].table, rows[i].setup);
    mirror_run(s, "");
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        server_sql(s, "%s", rows[i].changes);
    stream_quietly(s, "");
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        expect_mirrored(s, rows[i].table);
        expect_mirror_rows(
            format_text("SELECT c.name FROM pragma_index_list('%s') i, pragma_index_info(i.name) c",
                        rows[i].table),
            rows[i].indexed);
    }
}

Test(mirror, follows_a_keyless_table_of_the_greatest_width)
{
    blob columns = { 0 };
    for (int i = 2; i <= 1600; i++)
        blob_printf(&columns, ", c%d bool", i);
    test_server *s =
        mirror_server(format_text("CREATE TABLE wide (c1 int %s); INSERT INTO wide VALUES (1), (2);"
                                  "ALTER TABLE wide REPLICA IDENTITY FULL;" PUBLISH_ALL,
                                  blob_keep(columns).data));
    mirror_run(s, "");
    server_sql(s, "UPDATE wide SET c1600 = true; DELETE FROM wide WHERE c1 = 1");
    stream_quietly(s, "");
    expect_mirrored(s, "wide");
}

#define DOCUMENTS                                                                                            \
    "CREATE TABLE t (id int PRIMARY KEY, shown bool, big text, days date[]);" EXTERNAL("t", "big")           \
        EXTERNAL("t", "days") "INSERT INTO t SELECT i, false, " BIG(                                         \
            "i::text") ", array_fill('2020-02-01'::date, '{900}') FROM generate_series(1, 5) i;"

Test(mirror, fetches_what_a_row_lacks_when_it_enters_a_filter)
{
    static const struct {
        const char *spec;
        const char *changes;
        const char *query;
    } rows[] = {
        { "t WHERE (shown)", "UPDATE t SET shown = true WHERE id < 4; DELETE FROM t WHERE id IN (2, 5)",
          "SELECT * FROM t WHERE shown" },
        { "t WHERE (id > 4)", "UPDATE t SET id = 9 WHERE id = 1; UPDATE t SET id = 1 WHERE id = 5",
          "SELECT * FROM t WHERE id > 4" },
        /* Key 1 has passed to another row by the time that it is fetched. */
        { "t WHERE (shown)",
          "UPDATE t SET shown = true WHERE id = 1; UPDATE t SET id = 9 WHERE id = 1;"
          "INSERT INTO t VALUES (1, true, 'next owner')",
          "SELECT * FROM t WHERE shown" },
        /* The filter reads the unchanged value, and the column list hides it. */
        { "t (id, shown) WHERE (shown = (big < '3'))", "UPDATE t SET shown = true WHERE id IN (1, 3)",
          "SELECT id, shown FROM t WHERE shown = (big < '3')" },
    };
    test_server *s = mirror_server("ALTER ROLE postgres SET DateStyle = German;" PUBLISH_ALL);
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        const char *more = format_text("%s --table \"%s\"", form(s, i), rows[i].spec);
        server_sql(s, "DROP TABLE IF EXISTS t;" DOCUMENTS);
        mirror_run(s, more);
        server_sql(s, "%s", rows[i].changes);
        stream_quietly(s, more);
        expect_mirrored_as(s, "t", rows[i].query);
        mirror_erase(s);
    }
}

/* Behind a transaction pooler, a setting made outside a transaction would stay for the application. */
Test(mirror, fetches_with_settings_that_end_with_their_transaction)
{
    test_server *s = mirror_server(DOCUMENTS PUBLISH_ALL);
    const char *more =
        format_text("--table 't WHERE (shown)' -d \"%s options='-c log_statement=all'\"", s->conninfo);
    mirror_run(s, more);
    server_sql(s, "UPDATE t SET shown = true WHERE id = 1");
    stream_quietly(s, more);
    const char *pattern = "s/.*\\(\\[[0-9]*\\]\\) LOG: .*WITH ORDINALITY k.*/\\1/p";
    const char *log = s->process->err_path;
    const char *sent = shell_run("grep -F \"$(sed -n '%s' %s | tail -n 1)\" %s", pattern, log, log).out.data;
    cr_expect(count_matches(sent, "SET LOCAL ") > 0 &&
                  count_matches(sent, "SET ") - count_matches(sent, "OFFSET ") ==
                      count_matches(sent, "SET LOCAL ") &&
                  count_matches(sent, "statement: BEGIN") == count_matches(sent, "COMMIT\n"),
              "%s", sent);
}

Test(mirror, fetches_what_a_row_lacks_when_it_enters_the_publications_filter)
{
    test_server *s = mirror_server(DOCUMENTS);
    if (s->version < 15)
        cr_skip_test("publications have row filters from PostgreSQL 15 on");
    server_sql(s, "CREATE PUBLICATION p FOR TABLE t WHERE (id > 4)");
    mirror_run(s, "");
    server_sql(s, "UPDATE t SET id = 9 WHERE id = 1");
    stream_quietly(s, "");
    expect_mirrored_as(s, "t", "SELECT * FROM t WHERE id > 4");
}

Test(mirror, waits_until_a_commit_is_visible_before_it_fetches)
{
    test_server *s = mirror_server(DOCUMENTS PUBLISH_ALL);
    test_process *p = mirror_start(s, "--table 't WHERE (shown)'");
    mirror_await(p, "SELECT state FROM _walsift_tables", "ready\n");
    server_sql(s, "ALTER SYSTEM SET synchronous_standby_names = absent");
    server_stop(s, STOP_FAST);
    server_start(s);
    PGconn *writer = server_connect(s, NULL);
    PQsendQuery(writer, "SET synchronous_commit = on; UPDATE t SET shown = true WHERE id = 1");
    server_await(s, "SELECT count(*) = 2 FROM pg_stat_activity WHERE wait_event = 'SyncRep' OR"
                    " (application_name = 'walsift' AND query = 'COMMIT' AND state = 'idle')");
    server_sql(s, "SELECT pg_cancel_backend(%d)", PQbackendPID(writer));
    mirror_await(p, "SELECT id, length(big) FROM t", "1|3000\n");
    mirror_stop(p);
}

Test(mirror, needs_no_copy_to_fetch_past_a_dropped_column_or_to_use_a_partitions_key)
{
    test_server *s = mirror_server(
        DOCUMENTS
        "CREATE TABLE root (id int, v int) PARTITION BY LIST (id);"
        "CREATE TABLE leaf PARTITION OF root (PRIMARY KEY (id)) DEFAULT; INSERT INTO root VALUES (1), (2);"
        "CREATE PUBLICATION p FOR ALL TABLES WITH (publish_via_partition_root)");
    const char *specs = "--table 't (id, big) WHERE (shown)' --table root";
    mirror_run(s, specs);
    server_sql(s, "UPDATE t SET shown = true WHERE id = 1; UPDATE root SET v = 1 WHERE id = 2");
    server_sql(s, "ALTER TABLE t DROP days");
    stream_quietly(s, specs);
    expect_mirrored_as(s, "t", "SELECT id, big FROM t WHERE shown");
    expect_mirrored(s, "root");
}

static const char *random_change(test_random *r)
{
    size_t id = random_below(r, 12);
    size_t other = random_below(r, 12);
    switch (random_below(r, 6)) {
    case 0:
        return format_text("INSERT INTO t VALUES (%zu, true, " BIG("'%zu'") ") ON CONFLICT DO NOTHING", id,
                           other);
    case 1:
        return format_text("DELETE FROM t WHERE id = %zu AND %zu < 5", id, other);
    case 2:
        return format_text("UPDATE t SET big = " BIG("'%zu'") " WHERE id = %zu", other, id);
    case 3:
        return format_text("UPDATE t SET shown = NOT shown WHERE id = %zu", id);
    default:
        return format_text("UPDATE t SET id = %zu WHERE id = %zu AND %zu NOT IN (SELECT id FROM t)", other,
                           id, other);
    }
}

Test(mirror, converges_under_filters_on_unsent_values)
{
    static const char *const conditions[] = { "shown", "big < '5'", "id > 3 AND (shown OR big < '5')" };
    test_random r = random_start();
    test_server *s = mirror_server(DOCUMENTS PUBLISH_ALL);
    for (size_t i = 0; i < COUNT_OF(conditions); i++) {
        const char *spec = format_text("--table \"t WHERE (%s)\"", conditions[i]);
        mirror_run(s, spec);
        for (size_t round = 0; round < test_size(3); round++) {
            for (int change = 0; change < 80; change++)
                server_sql(s, "%s", random_change(&r));
            cr_expect_str_empty(mirror_run(s, spec));
            expect_mirrored_as(s, "t", format_text("SELECT * FROM t WHERE %s", conditions[i]));
        }
    }
}

Test(mirror, follows_specs_that_change_between_runs)
{
    test_server *s = mirror_server("CREATE TABLE a (id int PRIMARY KEY, v int); CREATE TABLE b (LIKE a);"
                                   "INSERT INTO a SELECT i, i % 2 FROM generate_series(1, 6) i;"
                                   "INSERT INTO b TABLE a;" PUBLISH_ALL);
    static const struct {
        const char *options;
        const char *query;
        const char *names;
    } rows[] = {
        { "--table 'a WHERE (id < 3)'", "SELECT * FROM a WHERE id < 3", "a\n" },
        { "--table 'a WHERE (id > $1)' --parameter 4 --table b", "SELECT * FROM a WHERE id > 4", "a\nb\n" },
        { "--table 'a WHERE (id > $1)' --parameter 1", "SELECT * FROM a WHERE id > 1", "a\n" },
        { "", "TABLE a", "a\nb\n" },
        { "--table 'a (v)'", "SELECT v FROM a", "a\n" },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        mirror_run(s, rows[i].options);
        server_sql(s, "INSERT INTO a VALUES (%zu, 1)", 10 + i);
        mirror_run(s, rows[i].options);
        expect_mirrored_as(s, "a", rows[i].query);
        expect_mirror_rows(MIRRORED_NAMES, rows[i].names);
    }
    server_sql(s, "DELETE FROM a WHERE id = 1");
    expect_mirror_exit(mirror_try(s, "--table 'a (v)'"), 1, "leaves out \"id\"");
}

Test(mirror, copies_again_under_another_policy)
{
    test_server *s = mirror_server(
        "CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 1), (2, 1);" PUBLISH_ALL);
    mirror_run(s, "--table 't WHERE (v = 1)' --policy drop");
    server_sql(s, "DELETE FROM t WHERE id = 1");
    mirror_run(s, "--table 't WHERE (v = 1)' --policy drop");
    expect_mirror_rows("SELECT id FROM t ORDER BY id", "1\n2\n");
    mirror_run(s, "--table 't WHERE (v = 1)'");
    expect_mirrored_as(s, "t", "TABLE t");
}

Test(mirror, keeps_inserts_apart_when_a_column_list_leaves_out_part_of_the_key)
{
    test_server *s = mirror_server(
        "CREATE TABLE t (a int, b int, PRIMARY KEY (a, b)); INSERT INTO t VALUES (1, 1);" PUBLISH_ALL);
    mirror_run(s, "--table 't (a)'");
    server_sql(s, "INSERT INTO t VALUES (1, 2), (1, 3)");
    stream_quietly(s, "--table 't (a)'");
    expect_mirrored_as(s, "t", "SELECT a FROM t");
}
