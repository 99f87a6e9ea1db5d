/* Each kind of migration by itself, made while walsift-tail is down: what it gives, and what it costs. */
#include "examples/feed_fixture.h"

#include <string.h>

#define PLAIN "CREATE TABLE t (id int PRIMARY KEY, n int, v varchar(5), m mood, c pair);"
#define ROOT                                                                                                 \
    "CREATE TABLE t (id int, n int, v varchar(5), m mood, c pair) PARTITION BY RANGE (id);"                  \
    "CREATE TABLE low PARTITION OF t (PRIMARY KEY (id)) FOR VALUES FROM (0) TO (3);"                         \
    "CREATE TABLE high PARTITION OF t (PRIMARY KEY (id)) FOR VALUES FROM (3) TO (9);"
#define SPEC "t (id, n, v, m) WHERE (id <> 2 AND v <> 'x')"
#define VIEW "SELECT id, n, v, m FROM t"

typedef struct {
    const char *table, *spec;
    const char *migration; /* The program catches up at each "|" in it. */
    const char *rows;      /* A query of what the file must add up to. */
    bool copies;
    const char *line; /* A part of what it writes. */
} kind;

static const kind column_kinds[] = {
    { PLAIN, "t (id, n)", "ALTER TABLE t RENAME n TO k; UPDATE t SET k = 5 WHERE id = 1",
      "SELECT id, k FROM t", false, "{\"name\":\"k\",\"type\":\"integer\",\"number\":2}" },
    { PLAIN, "t (id, n) WHERE (n > 1)",
      "ALTER TABLE t RENAME n TO x; ALTER TABLE t RENAME v TO n; ALTER TABLE t RENAME x TO v; UPDATE t SET v "
      "= v - 1",
      "SELECT id, v FROM t WHERE v > 1", true, "\"change\":\"altered\"" },
    { "CREATE TABLE t (id int PRIMARY KEY, n int, v varchar(5), m mood);", "t",
      "ALTER TABLE t ADD w int DEFAULT 7; ALTER TABLE t ALTER w SET DEFAULT 8", "TABLE t", false,
      "\"existing_value\":\"7\"" },
    { "CREATE TABLE t (id int PRIMARY KEY, n int, v varchar(5), m mood);", "t (id, n, v, m)",
      "ALTER TABLE t ADD w int DEFAULT 7", VIEW, false, "" },
    { PLAIN, SPEC, "ALTER TABLE t ALTER v TYPE varchar(50)", VIEW " WHERE id <> 2", false,
      "character varying(50)" },
    { PLAIN, "t (id, n)", "ALTER TABLE t ALTER v TYPE int USING 1; ALTER TABLE t DROP m",
      "SELECT id, n FROM t", false, "" },
    { PLAIN, SPEC, "ALTER TABLE t ALTER n TYPE int USING n * 2", VIEW " WHERE id <> 2", true, "" },
    { PLAIN, SPEC, "ALTER TABLE t ALTER v TYPE varchar(5) COLLATE \"POSIX\"", VIEW " WHERE id <> 2", true,
      "" },
    { PLAIN, SPEC, "ALTER TYPE mood RENAME VALUE 'ok' TO 'fine'", VIEW " WHERE id <> 2", true, "fine" },
    { PLAIN, "t (id, c)", "ALTER TYPE pair ADD ATTRIBUTE z int", "SELECT id, c::text FROM t", true,
      "(1,2,)" },
};

#define SWAP "ALTER TABLE t RENAME n TO x; ALTER TABLE t RENAME v TO n; ALTER TABLE t RENAME x TO v;"
#define REPLACE_N(old)                                                                                       \
    "ALTER TABLE t ADD k int; UPDATE t SET k = 6 - id; ALTER TABLE t RENAME n TO " old                       \
    "; ALTER TABLE t RENAME k TO n;"

static const kind name_kinds[] = {
    { PLAIN, "t (id, n)", REPLACE_N("old") "| ALTER TABLE t DROP old", "SELECT id, n FROM t", true, "" },
    { PLAIN, "t (id) WHERE (n < 3)", REPLACE_N("old") "| ALTER TABLE t DROP old",
      "SELECT id FROM t WHERE n < 3", true, "" },
    { PLAIN, "t (id) WHERE (n < 3)", REPLACE_N("old") "ALTER TABLE t DROP old",
      "SELECT id FROM t WHERE n < 3", true, "" },
    { PLAIN, "t (id) WHERE (n < 3)", SWAP "|" SWAP "| UPDATE t SET n = n |" SWAP "UPDATE t SET v = v - 1",
      "SELECT id FROM t WHERE v < 3", true, "" },
    { PLAIN, "t (id, m)", "ALTER TYPE mood ADD VALUE 'new' | UPDATE t SET m = 'new'", "SELECT id, m FROM t",
      false, "new" },
    { PLAIN, "t (id, m)",
      "ALTER TYPE mood ADD VALUE 'typo'; COMMIT; UPDATE t SET m = 'typo'; ALTER TYPE mood RENAME VALUE "
      "'typo' TO 'right'",
      "SELECT id, m FROM t", true, "right" },
};

static const kind partition_kinds[] = {
    { ROOT, "t (id, n)", "UPDATE t SET n = 0", "SELECT id, n FROM t", false, "" },
    { ROOT, "t (id, n)",
      "CREATE TABLE late (LIKE t); INSERT INTO late VALUES (10, 1); ALTER TABLE t ATTACH PARTITION late FOR "
      "VALUES FROM (9) TO (20)",
      "SELECT id, n FROM t", false, "\"partition\":\"late\",\"bounds\":" },
    { ROOT, "t (id, n)", "UPDATE t SET n = 0; ALTER TABLE t DETACH PARTITION low", "SELECT id, n FROM t",
      true, "partition_removed" },
    { ROOT, "t (id, n)", "UPDATE t SET n = 0; DROP TABLE low", "SELECT id, n FROM t", true,
      "partition_removed" },
    { ROOT, "t (id, n)", "TRUNCATE low", "SELECT id, n FROM t", true, "partition_rewritten" },
};

static void expect_followed(test_server *s, const kind *k, size_t number)
{
    const char *path = scratch_path(format_text("out%zu", number));
    server_sql(s,
               "CREATE TYPE mood AS ENUM ('ok'); CREATE TYPE pair AS (a int, b int); %s"
               "INSERT INTO t SELECT i, i, 'v', 'ok' FROM generate_series(1, 5) i; %s"
               "CREATE PUBLICATION p FOR TABLE t WITH (publish_via_partition_root)",
               k->table, strstr(k->table, "pair") ? "UPDATE t SET c = (1, 2);" : "");
    feed f = feed_new(
        s, "s",
        format_text("walsift-tail --snapshot --schema-changes --table \"%s\" --file '%s'", k->spec, path));
    feed_finish(&f);
    size_t copied = file_read(path).size;
    for (const char *step = k->migration; step; step = strchr(step, '|') ? strchr(step, '|') + 1 : NULL) {
        server_sql(s, "%.*s", (int)strcspn(step, "|"), step);
        feed_finish(&f);
    }
    const char *added = file_read(path).data + copied;
    cr_expect_eq(strstr(added, "\"action\":\"T\"") != NULL, k->copies, "%s gave\n%s", k->migration, added);
    cr_expect(strstr(added, k->line), "%s gave\n%s", k->migration, added);
    server_sql(s, "CREATE TABLE wanted AS %s; ALTER TABLE t RENAME TO source; ALTER TABLE wanted RENAME TO t",
               k->rows);
    expect_same_lines(k->migration, replayed_rows(path, true), source_rows(s, "public.t", "true"));
    server_await(s, "SELECT NOT active FROM pg_replication_slots");
    server_sql(s, "SELECT pg_drop_replication_slot('s'); DROP PUBLICATION p; DROP SCHEMA public CASCADE; "
                  "CREATE SCHEMA public");
}

Test(migration_kinds, of_columns_and_types_are_followed_at_their_stated_cost)
{
    test_server *s = server_new(NULL);
    for (size_t i = 0; i < COUNT_OF(column_kinds); i++)
        expect_followed(s, &column_kinds[i], i);
}

Test(migration_kinds, of_names_that_pass_on_are_followed_at_their_stated_cost)
{
    test_server *s = server_new(NULL);
    for (size_t i = 0; i < COUNT_OF(name_kinds); i++)
        expect_followed(s, &name_kinds[i], i);
}

Test(migration_kinds, of_partitions_are_followed_at_their_stated_cost)
{
    test_server *s = server_new(NULL);
    for (size_t i = 0; i < COUNT_OF(partition_kinds); i++)
        expect_followed(s, &partition_kinds[i], i);
}

static test_server *with_backlog(const char *tables, const char *publication, const char *changes)
{
    test_server *s = server_new(NULL);
    server_sql(s, "CREATE TYPE mood AS ENUM ('ok'); CREATE TYPE pair AS (); %s CREATE PUBLICATION p FOR %s",
               tables, publication);
    server_sql(s, "SELECT pg_create_logical_replication_slot('s', 'pgoutput')");
    server_sql(s, "%s", changes);
    return s;
}

static process_result tail_without_state(test_server *s, const char *spec)
{
    server_await(s, "SELECT NOT active FROM pg_replication_slots");
    return shell_run("%s -E %s", feed_new(s, "s", format_text("walsift-tail --table '%s'", spec)).command,
                     server_lsn_text(s));
}

Test(migration_kinds, a_dropped_table_does_not_bar_its_backlog_and_a_misspelt_one_loses_nothing)
{
    test_server *s = with_backlog(PLAIN, "ALL TABLES", "INSERT INTO t VALUES (41); DROP TABLE t");
    process_result result = tail_without_state(s, "tt");
    cr_expect(result.status == 1 && strstr(result.err.data, "tt"), "%s", result.err.data);
    cr_expect(strstr(process_require_success("tail", tail_without_state(s, "t")).data, "\"value\":41"));
}

Test(migration_kinds, a_filter_on_a_new_column_reads_older_rows_as_the_table_does)
{
    test_server *s = with_backlog(PLAIN, "TABLE t",
                                  "INSERT INTO t VALUES (41); ALTER TABLE t ADD w int DEFAULT 7; ALTER TABLE "
                                  "t ALTER w SET DEFAULT 8; INSERT INTO t VALUES (42)");
    const char *lines = process_require_success("tail", tail_without_state(s, "t WHERE (w = 7)")).data;
    cr_expect(strstr(lines, "\"value\":41") && !strstr(lines, "\"value\":42"), "%s", lines);
}

Test(migration_kinds, a_detached_partition_without_state_stops_with_its_name)
{
    test_server *s =
        with_backlog(ROOT, "ALL TABLES", "INSERT INTO t VALUES (1); ALTER TABLE t DETACH PARTITION low");
    process_result result = tail_without_state(s, "t");
    cr_expect(result.status == 1 && strstr(result.err.data, "public.low"), "%d, %s", result.status,
              result.err.data);
    cr_expect(
        strstr(process_require_success("tail", tail_without_state(s, "t, low")).data, "\"table\":\"low\""));
}

Test(migration_kinds, a_table_that_leaves_the_publication_is_named)
{
    test_server *s =
        with_backlog(PLAIN "CREATE TABLE other ();", "TABLE t, other", "INSERT INTO t VALUES (41)");
    feed f = feed_new(s, "s", "walsift-tail --table t");
    feed_start(&f);
    process_await(f.process, f.process->out_path, "\"value\":41");
    server_sql(s, "ALTER PUBLICATION p DROP TABLE t");
    process_await(f.process, f.process->err_path, "public.t");
}

static feed running_feed_on(test_server *s, const char *tables, const char *spec)
{
    server_sql(s, "%s; CREATE PUBLICATION p FOR TABLE t WITH (publish_via_partition_root)", tables);
    feed f = feed_new(
        s, "s", format_text("walsift-tail --snapshot --table \"%s\" --file '%s'", spec, scratch_path("out")));
    feed_finish(&f);
    feed_start(&f);
    return f;
}

static feed running_feed(const char *tables, const char *spec)
{
    return running_feed_on(server_new(NULL), tables, spec);
}

/* A row with this id has to come. */
static void change(feed *f, const char *statements, int id)
{
    server_sql(f->server, "%s", statements);
    process_await(f->process, scratch_path("out"), format_text("\"value\":%d}", id));
}

static void expect_equal(feed *f, const char *condition)
{
    feed_finish(f);
    expect_same_lines(condition, replayed_rows(scratch_path("out"), true),
                      source_rows(f->server, "public.t", condition));
}

Test(migration_kinds, a_filter_follows_a_label_there_and_back_while_it_runs)
{
    feed f =
        running_feed("CREATE TYPE mood AS ENUM ('ok', 'bad'); CREATE TABLE t (id int PRIMARY KEY, m mood)",
                     "t WHERE (m = 'ok')");
    change(&f, "INSERT INTO t VALUES (41, 'ok'), (0, 'bad')", 41);
    change(&f, "ALTER TYPE mood RENAME VALUE 'ok' TO 'fine'; INSERT INTO t VALUES (42, 'fine')", 42);
    change(&f, "ALTER TYPE mood RENAME VALUE 'fine' TO 'ok'; INSERT INTO t VALUES (43, 'ok')", 43);
    expect_equal(&f, "m = 'ok'");
}

static void rename_label_before_poll(const char *settings, const char *spec)
{
    feed f =
        running_feed_on(server_new(&(server_options){ .settings = settings }),
                        "CREATE TYPE mood AS ENUM ('ok'); CREATE TABLE t (id int PRIMARY KEY, m mood)", spec);
    change(&f, "INSERT INTO t VALUES (41, 'ok')", 41);
    sleep_seconds(0.5); /* For the poll that follows the table's first Relation. */
    change(&f, "ALTER TYPE mood ADD VALUE 'typo'; COMMIT; INSERT INTO t VALUES (40, 'ok'), (42, 'typo')", 42);
    server_sql(f.server, "ALTER TYPE mood RENAME VALUE 'typo' TO 'right'");
    expect_equal(&f, "true");
}

Test(migration_kinds, a_label_that_came_in_a_row_is_renamed_before_the_next_poll)
{
    rename_label_before_poll(NULL, "t");
}

/* A client that does not fetch, such as a synchronous standby, filters such rows in runs. */
Test(migration_kinds, a_label_is_renamed_before_the_next_poll_under_an_integer_range)
{
    rename_label_before_poll("synchronous_standby_names = '*'\nsynchronous_commit = local",
                             "t WHERE (id < 100)");
}

Test(migration_kinds, a_name_that_passes_to_another_column_is_told_of)
{
    feed f = running_feed("CREATE TABLE t (id int PRIMARY KEY, n int)", "t WHERE (n = 1)");
    change(&f, REPLACE_N("old") "INSERT INTO t VALUES (41, 1, 2)", 41);
    process_await(f.process, f.process->err_path, "follows its column \"n\" to the name \"old\"");
}

/* Before PostgreSQL 15, the walsender that saw the load leaves the later changes out. */
Test(migration_kinds, a_partition_that_is_loaded_and_then_attached_goes_on_streaming)
{
    feed f = running_feed("CREATE TABLE t (id int PRIMARY KEY) PARTITION BY RANGE (id)", "t");
    server_sql(f.server, "CREATE TABLE late (id int PRIMARY KEY); INSERT INTO late VALUES (41)");
    change(&f, "ALTER TABLE t ATTACH PARTITION late FOR VALUES FROM (0) TO (99)", 41);
    change(&f, "INSERT INTO t VALUES (42)", 42);
    expect_equal(&f, "true");
}

Test(migration_kinds, a_child_that_is_not_published_is_named)
{
    feed f = running_feed("CREATE TABLE t (id int PRIMARY KEY)", "t");
    change(&f, "INSERT INTO t VALUES (41)", 41);
    server_sql(f.server, "CREATE TABLE child () INHERITS (t)");
    process_await(f.process, f.process->err_path, "\"public.child\" is a child");
}

Test(migration_kinds, a_partition_whose_detach_is_pending_is_not_copied)
{
    test_server *s = server_new(NULL);
    if (s->version < 14)
        cr_skip_test("DETACH CONCURRENTLY needs PostgreSQL 14");
    server_sql(s,
               "CREATE TYPE mood AS ENUM (); CREATE TYPE pair AS (); " ROOT "INSERT INTO t VALUES (1), (4);"
               "CREATE PUBLICATION p FOR TABLE t WITH (publish_via_partition_root)");
    PGconn *reader = server_connect(s, NULL), *detacher = server_connect(s, NULL);
    connection_sql(reader, "BEGIN; SELECT FROM t");
    PQsendQuery(detacher, "ALTER TABLE t DETACH PARTITION low CONCURRENTLY");
    server_await(s, "SELECT bool_or(inhdetachpending) FROM pg_inherits");
    server_sql(s, "SELECT pg_cancel_backend(%d)", PQbackendPID(detacher));
    PQclear(PQgetResult(detacher));
    PQfinish(detacher);
    PQfinish(reader);
    feed f = feed_new(
        s, "s", format_text("walsift-tail --snapshot --table 't (id)' --file '%s'", scratch_path("out")));
    feed_finish(&f);
    cr_expect_str_eq(replayed_rows(scratch_path("out"), true), "public.t id=4\n");
}
