/* How walsift-mirror follows DDL, and what it calls its tables. */
#include "examples/mirror_fixture.h"

#include <string.h>

/* A trigger goes with its table, so it tells a table that was altered from one that was replaced. */
static void mark(const char *table)
{
    expect_mirror_rows(
        format_text("CREATE TRIGGER mark_%s AFTER DELETE ON %s BEGIN SELECT 1; END", table, table), "");
}

static bool is_marked(const char *table)
{
    return *mirror_rows(format_text("SELECT 1 FROM sqlite_master WHERE name = 'mark_%s'", table)) == '1';
}

static const struct {
    const char *table;
    const char *change;
    bool in_place;
} column_changes[] = {
    { "added", "ADD c numeric", true },
    { "dropped", "DROP b", true },
    { "identity", "REPLICA IDENTITY FULL", true },
    { "key_dropped", "REPLICA IDENTITY FULL, DROP id", true },
    { "defaulted", "ADD c int DEFAULT 7", true },
    { "computed", "ADD c float8 DEFAULT random()", false },
    { "retyped", "ALTER a TYPE numeric USING a + 0.12345678901234567890", false },
    { "rewritten", "ALTER a TYPE int USING a * 2", false },
    { "renamed", "RENAME b TO \"B\"", true },
    { "readded", "DROP b, ADD b text", false },
};

static void create_tables(test_server *s, const char *suffix)
{
    for (size_t i = 0; i < COUNT_OF(column_changes); i++) {
        const char *table = format_text("%s%s", column_changes[i].table, suffix);
        server_sql(s,
                   "CREATE TABLE %s (id int PRIMARY KEY, a int, b text); INSERT INTO %s VALUES (1, 1, 'x'), "
                   "(2, 2, 'y')",
                   table, table);
    }
}

Test(mirror, follows_column_changes_with_and_without_later_rows)
{
    static const char *const suffixes[] = { "_quiet", "_busy" };
    test_server *s = mirror_server(PUBLISH_ALL);
    for (size_t k = 0; k < COUNT_OF(suffixes); k++)
        create_tables(s, suffixes[k]);
    mirror_run(s, "");
    for (size_t i = 0; i < COUNT_OF(column_changes) * 2; i++) {
        const char *table = format_text("%s%s", column_changes[i / 2].table, suffixes[i % 2]);
        const char *write = i % 2 ? format_text("UPDATE %s SET a = a + 10 WHERE a > 1", table) : "";
        mark(table);
        server_sql(s, "%s; ALTER TABLE %s %s; %s", write, table, column_changes[i / 2].change, write);
    }
    mirror_run(s, "");
    for (size_t i = 0; i < COUNT_OF(column_changes) * 2; i++) {
        const char *table = format_text("%s%s", column_changes[i / 2].table, suffixes[i % 2]);
        expect_mirrored(s, table);
        cr_expect_eq(is_marked(table), column_changes[i / 2].in_place, "%s", table);
    }
    expect_mirror_rows("SELECT DISTINCT state FROM _walsift_tables; SELECT name FROM sqlite_master WHERE "
                       "name GLOB '*_copy_*'",
                       "ready\n");
}

Test(mirror, stops_at_the_end_position_and_goes_on_past_later_ddl)
{
    test_server *s = mirror_server("CREATE TABLE a (id int PRIMARY KEY, v int); CREATE TABLE b (LIKE a);"
                                   "CREATE TABLE c (LIKE a); INSERT INTO a VALUES (0, 0);" PUBLISH_ALL);
    mirror_run(s, "-E 0/1");
    expect_mirrored(s, "a");
    server_sql(s, "INSERT INTO a VALUES (1, 1)");
    const char *end = format_text("-E %s", server_lsn_text(s));
    server_sql(s, "INSERT INTO a VALUES (2, 2); INSERT INTO b TABLE a; INSERT INTO c TABLE a;"
                  "ALTER TABLE a DROP v; ALTER TABLE b ADD w int; ALTER TABLE c RENAME TO d");
    mirror_run(s, end);
    expect_mirror_rows("SELECT id FROM a", "0\n1\n");
    mirror_run(s, "");
    expect_mirrored(s, "a b d");
    expect_mirror_rows(MIRRORED_NAMES, "a\nb\nd\n");
}

Test(mirror, follows_tables_that_join_leave_and_trade_names)
{
    static const struct {
        const char *change;
        const char *names;
    } rows[] = {
        { "CREATE TABLE c AS SELECT 3 AS z; ALTER PUBLICATION p ADD TABLE c; INSERT INTO c VALUES (4)",
          "a b c" },
        { "ALTER TABLE a RENAME TO t; ALTER TABLE b RENAME TO a; ALTER TABLE t RENAME TO b;"
          "INSERT INTO a VALUES (5)",
          "a b c" },
        { "INSERT INTO c VALUES (6); DROP TABLE c; CREATE TABLE c AS SELECT 'new' AS w;"
          "ALTER PUBLICATION p ADD TABLE c",
          "a b c" },
        { "ALTER PUBLICATION p DROP TABLE a; DROP TABLE c", "b" },
        { "INSERT INTO a VALUES (7); ALTER PUBLICATION p ADD TABLE a; CREATE SCHEMA other;"
          "ALTER TABLE b SET SCHEMA other",
          "a other.b" },
        { "TRUNCATE a, other.b; INSERT INTO a VALUES (8)", "a other.b" },
    };
    test_server *s = mirror_server("CREATE TABLE a AS SELECT 1 AS x; CREATE TABLE b AS SELECT 2 AS y;"
                                   "CREATE PUBLICATION p FOR TABLE a, b");
    mirror_run(s, "");
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        server_sql(s, "%s", rows[i].change);
        mirror_run(s, "");
        expect_mirror_rows("SELECT group_concat(name, ' ') FROM (" MIRRORED_NAMES ")",
                           format_text("%s\n", rows[i].names));
        expect_mirrored(s, rows[i].names);
    }
}

Test(mirror, gives_a_spare_name_where_sqlite_cannot_have_the_real_one)
{
    /* The first of each pair is there first. */
    static const struct {
        const char *source;
        const char *name;
        bool spare;
    } rows[] = {
        { "t", "t", false },
        { "\"T\"", "T", true },
        { "a.b", "a.b", false },
        { "\"a.b\"", "a.b", true },
        { "\"Order \"\"x\"\" 'y' %s\"", "Order \"x\" 'y' %s", false },
        { "sqlite_master", "sqlite_master", true },
        { "a.sqlite_x", "a.sqlite_x", false },
        { "_walsift_tables", "_walsift_tables", true },
    };
    test_server *s = mirror_server("CREATE SCHEMA a;" PUBLISH_ALL);
    for (size_t parity = 0; parity < 2; parity++) {
        for (size_t i = parity; i < COUNT_OF(rows); i += 2)
            server_sql(s, "CREATE TABLE %s AS SELECT %zu AS \"select \"\"%%\"", rows[i].source, i);
        cr_expect_eq(count_matches(mirror_run(s, ""), "is taken or reserved"), parity * 4);
    }
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        server_sql(s, "INSERT INTO %s VALUES (100)", rows[i].source);
    mirror_run(s, "");
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        const char *oid = server_value(s, "SELECT $$%s$$::regclass::oid", rows[i].source);
        expect_mirrored_as(s, rows[i].spare ? format_text("_walsift_%s_%s", oid, rows[i].name) : rows[i].name,
                           format_text("TABLE %s", rows[i].source));
    }

    server_sql(s, "DROP TABLE t; ALTER TABLE a.sqlite_x RENAME TO \"SQLITE_X\"");
    mirror_run(s, "");
    expect_mirrored_as(s, "T", "TABLE \"T\"");
    expect_mirror_rows("SELECT name FROM sqlite_master WHERE lower(name) IN ('t', 'a.sqlite_x') ORDER BY 1",
                       "T\na.SQLITE_X\n");
}

Test(mirror, refuses_columns_that_sqlite_cannot_tell_apart)
{
    test_server *s = mirror_server("CREATE TABLE t AS SELECT 1 AS a, 2 AS \"A\";" PUBLISH_ALL);
    expect_mirror_exit(mirror_try(s, ""), 1,
                       "table \"public.t\": SQLite cannot tell column \"A\" from its \"a\"");
    mirror_run(s, "--table 't (a)'");
    expect_mirrored_as(s, "t", "SELECT a FROM t");
    server_sql(s, "ALTER TABLE t RENAME \"A\" TO _rowid_");
    expect_mirror_exit(mirror_try(s, ""), 1, "column \"_rowid_\"");
}

Test(mirror, keeps_the_rows_of_a_table_without_columns)
{
    test_server *s = mirror_server("CREATE TABLE t (); ALTER TABLE t REPLICA IDENTITY FULL;"
                                   "INSERT INTO t SELECT FROM generate_series(1, 3);" PUBLISH_ALL);
    mirror_run(s, "");
    server_sql(s, "DELETE FROM t WHERE ctid = '(0,1)'; INSERT INTO t SELECT FROM generate_series(1, 2)");
    cr_expect_str_empty(mirror_run(s, ""));
    expect_mirror_rows("SELECT count(*) FROM t", "4\n");
    server_sql(s, "ALTER TABLE t ADD a int");
    mirror_run(s, "");
    expect_mirrored(s, "t");
    server_sql(s, "ALTER TABLE t DROP a");
    mirror_run(s, "");
    expect_mirror_rows("SELECT count(*), count(_walsift_row) FROM t", "4|0\n");
}

Test(mirror, keeps_a_readers_views_and_copies_past_an_index_in_the_way)
{
    test_server *s = mirror_server("CREATE TABLE t AS SELECT 1 AS a, 2 AS b;" PUBLISH_ALL);
    mirror_run(s, "");
    expect_mirror_rows("CREATE VIEW v AS SELECT a FROM t; CREATE INDEX mine ON t (b)", "");
    server_sql(s, "ALTER TABLE t DROP b");
    cr_expect(strstr(mirror_run(s, ""), "will be copied again"));
    expect_mirrored(s, "t");
    expect_mirror_rows("SELECT * FROM v", "1\n");
}

Test(mirror, alters_one_of_many_tables_and_keeps_its_index_and_a_readers)
{
    test_server *s =
        mirror_server("CREATE TABLE t (id int PRIMARY KEY, a int, b text, gone int) PARTITION BY RANGE (id);"
                      "DO $$ BEGIN FOR i IN 0..59 LOOP EXECUTE format('CREATE TABLE t%s PARTITION OF t FOR "
                      "VALUES FROM (%s) TO (%s)',"
                      " i, i * 2, i * 2 + 2); END LOOP; END $$; INSERT INTO t SELECT i, i, 'x', 0 FROM "
                      "generate_series(0, 119) i;" PUBLISH_ALL);
    mirror_run(s, "");
    expect_mirror_rows("CREATE INDEX mine ON t1 (a); CREATE VIEW seen AS SELECT id FROM t2", "");
    server_sql(s, "ALTER TABLE t ADD w int DEFAULT 7; ALTER TABLE t RENAME a TO c; UPDATE t SET b = 'y' "
                  "WHERE id IN (0, 2, 4);"
                  "ALTER TABLE t DROP gone");
    const char *said = mirror_run(s, "");
    cr_expect(!strstr(said, "copied again"), "%s", said);
    expect_mirrored(s, "t0 t1 t2 t59");
    expect_mirror_rows(
        "SELECT count(*), sum(name = 'mine') FROM sqlite_master WHERE type = 'index' AND tbl_name GLOB 't*'",
        "61|1\n");
    expect_mirror_rows("SELECT * FROM seen ORDER BY 1", "4\n5\n");
}

Test(mirror, deletes_only_the_range_of_a_dropped_partition)
{
    test_server *s = mirror_server(
        "CREATE TABLE t (id int PRIMARY KEY) PARTITION BY RANGE (id);"
        "CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (3);"
        "CREATE TABLE high PARTITION OF t FOR VALUES FROM (3) TO (9); INSERT INTO t VALUES (1), (4);"
        "CREATE PUBLICATION p FOR TABLE t WITH (publish_via_partition_root)");
    mirror_run(s, "");
    /* A new copy of the whole table would take this index with it. */
    expect_mirror_rows("CREATE INDEX mine ON t (id)", "");
    server_sql(s, "DROP TABLE low");
    mirror_run(s, "");
    expect_mirrored(s, "t");
    expect_mirror_rows("SELECT count(*) FROM sqlite_master WHERE name = 'mine'", "1\n");
}

static void change_many(test_server *s, const char *statements)
{
    server_sql(s, "DO $$ BEGIN FOR g IN 1..150 LOOP EXECUTE format('%s', g); END LOOP; END $$", statements);
}

static void expect_many(test_server *s, const char *prefix, const char *entries)
{
    expect_mirror_rows("PRAGMA integrity_check", "ok\n");
    expect_mirror_rows("SELECT type, count(*) FROM sqlite_master GROUP BY 1", entries);
    for (int i = 1; i <= 150; i += 7)
        expect_mirrored(s, format_text("%s%d", prefix, i));
}

/* With so many, a batch hides the tables that it is not working on from SQLite. */
Test(mirror, creates_replaces_renames_and_drops_many_tables)
{
    test_server *s = mirror_server(PUBLISH_ALL);
    change_many(s, "CREATE TABLE t%1$s (id int PRIMARY KEY, v int); INSERT INTO t%1$s VALUES (%1$s, 1)");
    server_sql(s, "CREATE TABLE \"T1\" AS SELECT 5 AS n");
    cr_expect(strstr(mirror_run(s, ""), "the name \"T1\" is taken"));
    expect_many(s, "t", "index|150\ntable|154\n");

    mirror_rows("CREATE INDEX own ON t8 (v); CREATE TABLE notes (n); INSERT INTO notes VALUES (1)");
    change_many(s, "ALTER TABLE t%1$s RENAME TO u%1$s; UPDATE u%1$s SET v = 2");
    mirror_run(s, "");
    expect_many(s, "u", "index|151\ntable|155\n");
    expect_mirror_rows("SELECT tbl_name FROM sqlite_master WHERE name = 'own'; SELECT n FROM \"T1\"",
                       "u8\n5\n");

    change_many(s, "ALTER TABLE u%1$s ALTER v TYPE text USING v + id");
    mirror_run(s, "");
    expect_many(s, "u", "index|150\ntable|155\n");

    change_many(s, "DROP TABLE u%1$s");
    mirror_run(s, "");
    expect_mirror_rows(MIRRORED_NAMES "; PRAGMA integrity_check; SELECT n FROM notes", "T1\nnotes\nok\n1\n");
}
