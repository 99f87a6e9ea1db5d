/* Which specs cover a table whose parents change, though its own definition does not. */
#include "examples/feed_fixture.h"

#include <string.h>

#define TABLES                                                                                               \
    "CREATE TABLE a (id int PRIMARY KEY) PARTITION BY RANGE (id); CREATE TABLE b (LIKE a) PARTITION BY "     \
    "RANGE (id); CREATE TABLE low PARTITION OF a FOR VALUES FROM (0) TO (100);"                              \
    "CREATE TABLE high PARTITION OF b FOR VALUES FROM (100) TO (200);"                                       \
    "CREATE TABLE rest PARTITION OF a FOR VALUES FROM (500) TO (600);"                                       \
    "CREATE TABLE parent (id int PRIMARY KEY); CREATE TABLE child (PRIMARY KEY (id)) INHERITS (parent);"     \
    "CREATE TABLE alone (id int PRIMARY KEY); CREATE TABLE z (id int PRIMARY KEY, other text);"
#define ATTACH(root, table) "ALTER TABLE " root " ATTACH PARTITION " table " FOR VALUES FROM (0) TO (100);"

static const char *inserted_ids(const char *path)
{
    const char *ids = "", *key = "\"name\":\"id\",\"type\":\"integer\",\"value\":";
    for (const char *at = file_read(path).data; (at = strstr(at, key)) != NULL;) {
        at += strlen(key);
        ids = format_text("%s%.*s ", ids, (int)strcspn(at, "}"), at);
    }
    return ids;
}

static void start_over(test_server *s, const char *publication)
{
    server_await(s, "SELECT NOT EXISTS (SELECT FROM pg_replication_slots WHERE active)");
    server_sql(s, "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots;"
                  "DROP PUBLICATION IF EXISTS p; DROP SCHEMA public CASCADE; CREATE SCHEMA public");
    server_sql(s, TABLES "CREATE PUBLICATION p FOR %s", publication);
    server_sql(s, "SELECT pg_create_logical_replication_slot('s', 'pgoutput')");
}

/* Row 1 binds the table before the change, and 3 and 60 come after it. The rows of z show how far it is. */
Test(lineage, a_running_stream_follows_a_table_to_its_new_parent)
{
    static const struct {
        const char *publication, *specs, *table, *change, *ids;
    } rows[] = {
        { "TABLE a, b, z", "'a WHERE (id < 10), b WHERE (id > 50), z'", "low",
          "ALTER TABLE a DETACH PARTITION low;" ATTACH("b", "low"), "1 998 60 999 " },
        { "ALL TABLES", "'a, z'", "low", "ALTER TABLE a DETACH PARTITION low", "1 998 999 " },
        { "ALL TABLES", "'parent, z'", "child", "ALTER TABLE child NO INHERIT parent", "1 998 999 " },
        { "ALL TABLES", "'alone WHERE (id < 2), z' --table 'b WHERE (id > 50)'", "alone",
          ATTACH("b", "alone"), "1 998 60 999 " },
        { "ALL TABLES", "'ALL TABLES EXCEPT (TABLE b)'", "alone", ATTACH("b", "alone"), "1 998 999 " },
        { "ALL TABLES WITH (publish_via_partition_root)", "'a, z'", "low",
          "ALTER TABLE a DETACH PARTITION low", "1 998 999 " },
    };
    test_server *s = server_new(NULL);
    if (s->version < 15)
        cr_skip_test("a walsender notices ATTACH and DETACH from PostgreSQL 15 on");
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        start_over(s, rows[i].publication);
        feed f = feed_new(s, "s", format_text("walsift-tail --table %s", rows[i].specs));
        feed_start(&f);
        server_sql(s, "INSERT INTO %s VALUES (1); INSERT INTO z VALUES (998)", rows[i].table);
        process_await(f.process, f.process->out_path, "\"value\":998}");
        server_sql(s, "%s", rows[i].change);
        server_sql(s, "INSERT INTO %s VALUES (3), (60); INSERT INTO z VALUES (999)", rows[i].table);
        process_await(f.process, f.process->out_path, "\"value\":999}");
        const char *ids = inserted_ids(f.process->out_path);
        cr_expect_str_eq(ids, rows[i].ids, "%s gave %s", rows[i].specs, ids);
        feed_kill(&f);
    }
}

/* The rewrite would bring a new copy of the partition if it still counted. */
Test(lineage, a_detached_partition_leaves_a_running_copy)
{
    test_server *s = server_new(NULL);
    start_over(s, "ALL TABLES");
    server_sql(s, "SELECT pg_drop_replication_slot('s'); INSERT INTO a VALUES (5), (505)");
    const char *path = scratch_path("out");
    feed f = feed_new(s, "s", format_text("walsift-tail --snapshot --table a --file '%s'", path));
    feed_finish(&f);
    feed_start(&f);
    server_sql(s, "INSERT INTO a VALUES (1)");
    process_await(f.process, path, "\"value\":1}");
    server_sql(s, "ALTER TABLE a DETACH PARTITION low");
    server_sql(s, "VACUUM FULL low");
    process_await(f.process, path, "{\"action\":\"T\",\"schema\":\"public\",\"table\":\"low\"}");
    feed_finish(&f);
    cr_expect_str_eq(replayed_rows(path, true), "public.rest id=505\n");
    cr_expect_eq(count_matches(file_read(path).data, "\"value\":5}"), 1);
}

Test(lineage, a_partition_that_is_gone_again_is_judged_by_its_renamed_root)
{
    static const struct {
        const char *publication, *spec, *ids, *words;
        int status;
    } rows[] = {
        { "TABLE a", "a", "101 ", "taken for one of its partitions", 0 },
        { "TABLE a, z", "a, z", "101 ", "taken for one of its partitions", 0 },
        { "ALL TABLES", "a", "", "nothing tells whether it was a partition", 1 },
        { "ALL TABLES", "ALL TABLES EXCEPT (TABLE a)", "", "", 0 },
    };
    test_server *s = server_new(NULL);
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        start_over(s, rows[i].publication);
        const char *path = scratch_path(format_text("out%zu", i));
        feed f = feed_new(s, "s", format_text("walsift-tail --table '%s' --file '%s'", rows[i].spec, path));
        feed_finish(&f);
        server_sql(s, "ALTER TABLE a RENAME TO renamed");
        feed_finish(&f);
        server_sql(s, "CREATE TABLE brief PARTITION OF renamed DEFAULT; INSERT INTO renamed VALUES (101)");
        server_sql(s, "DROP TABLE brief");
        server_await(s, "SELECT NOT active FROM pg_replication_slots");
        process_result run = shell_run("%s -E %s", f.command, server_lsn_text(s));
        cr_expect(run.status == rows[i].status && strstr(run.err.data, rows[i].words), "%s: %s", rows[i].spec,
                  run.err.data);
        cr_expect_str_eq(inserted_ids(path), rows[i].ids, "%s gave %s", rows[i].spec, inserted_ids(path));
    }
}
