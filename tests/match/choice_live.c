/* Patterns, EXCEPT, UPDATE OF and virtual columns, through a copy and the stream. */
#include "examples/feed_fixture.h"
#include "examples/mirror_fixture.h"

#include <signal.h>
#include <string.h>

#define LINES scratch_path("tail.jsonl")

static feed tail_feed(test_server *s, const char *spec)
{
    return feed_new(s, "s", format_text("walsift-tail --snapshot --file '%s' --table \"%s\"", LINES, spec));
}

Test(choice_live, what_is_left_out_stays_out_through_copies_partitions_and_renames)
{
    test_server *s = server_new(NULL);
    server_sql(s,
               "CREATE TABLE app_a (id int PRIMARY KEY, token text DEFAULT 'secret');"
               "CREATE TABLE app_keys (id int PRIMARY KEY, k text DEFAULT 'secret') PARTITION BY LIST (id);"
               "CREATE TABLE app_keys_1 PARTITION OF app_keys FOR VALUES IN (1, 2); CREATE TABLE other (id "
               "int PRIMARY KEY);"
               "INSERT INTO app_a VALUES (1); INSERT INTO app_keys VALUES (1); INSERT INTO other VALUES "
               "(1);" PUBLISH_ALL);
    feed f = tail_feed(s, "TABLES LIKE 'app%' EXCEPT (TABLE app_keys) EXCEPT COLUMNS (token)");
    feed_finish(&f);
    cr_expect_str_eq(replayed_rows(LINES, true), "public.app_a id=1\n");
    server_sql(s, "INSERT INTO app_a VALUES (2); CREATE TABLE app_keys_2 PARTITION OF app_keys DEFAULT;"
                  "INSERT INTO app_keys VALUES (2), (3); CREATE TABLE app_b (LIKE app_a INCLUDING ALL); "
                  "INSERT INTO app_b VALUES (5)");
    feed_finish(&f);
    server_sql(s, "ALTER TABLE other RENAME TO app_c; INSERT INTO app_c VALUES (2); ALTER TABLE app_keys "
                  "RENAME TO app_d;"
                  "INSERT INTO app_d VALUES (4); ALTER TABLE app_a RENAME token TO renamed; INSERT INTO "
                  "app_a VALUES (3)");
    feed_finish(&f);
    const char *messages = feed_finish(&f);
    cr_expect_null(strstr(messages, "EXCEPT"), "%s", messages);
    cr_expect_str_eq(replayed_rows(LINES, true), "public.app_a id=1\npublic.app_a id=2\npublic.app_a id=3\n"
                                                 "public.app_b id=5\npublic.app_c id=1\npublic.app_c id=2\n");
    cr_expect_null(strstr(file_read(LINES).data, "secret"));

    process_result slip = shell_run("walsift-tail -d '%s' -S other --create-slot --publication p -E 0/1 "
                                    "--table 'ALL TABLES EXCEPT (TABLE nope)'",
                                    s->conninfo);
    cr_expect(slip.status != 0 && strstr(slip.err.data, "check the spelling"), "%s", slip.err.data);
}

#define EXCEPTED_TABLES                                                                                      \
    "CREATE TABLE o (id int PRIMARY KEY, v text); CREATE TABLE keys (LIKE o INCLUDING ALL); CREATE SCHEMA "  \
    "audit;"                                                                                                 \
    "CREATE TABLE audit.log (LIKE o INCLUDING ALL); CREATE TABLE s (LIKE o INCLUDING ALL) PARTITION BY "     \
    "LIST (id);"                                                                                             \
    "CREATE TABLE s1 PARTITION OF s FOR VALUES IN (1, 2, 3); INSERT INTO o VALUES (1, 'first');"             \
    "CREATE PUBLICATION p FOR ALL TABLES WITH (publish_via_partition_root);"

static const struct {
    const char *exceptions, *message;
} wrong[] = {
    { "TABLE kyes", "EXCEPT names table \"public.kyes\"" },
    { "TABLES IN SCHEMA audti", "EXCEPT names schema \"audti\"" },
    { "TABLES LIKE 'adit.%'", "EXCEPT names schema \"adit\"" },
    { "TABLE s1", "\"public.s1\" cannot be left out" },
    { "TABLES LIKE 's_'", "\"public.s1\" cannot be left out" },
};

static void write_routes(const char *text, bool with_wrong)
{
    for (size_t i = 0; with_wrong && i < COUNT_OF(wrong); i++)
        text = format_text("%swrong%zu: ALL TABLES EXCEPT (%s)\n", text, i, wrong[i].exceptions);
    file_write(scratch_path("routes"), text, strlen(text));
}

static feed route_feed(test_server *s, const char *options)
{
    return feed_new(s, "s",
                    format_text("walsift-route %s --routes '%s' --out '%s'", options, scratch_path("routes"),
                                scratch_path("out")));
}

static const char *route_path(const char *name)
{
    return format_text("%s/%s.jsonl", scratch_path("out"), name);
}

static void expect_all_refused(const char *messages)
{
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        cr_expect_not_null(strstr(messages, wrong[i].message), "%s: %s", wrong[i].exceptions, messages);
    cr_expect_null(strstr(messages, "for now"), "%s", messages);
    cr_expect_str_empty(shell_run("cat '%s'/wrong* | grep '\"action\":\"I\"'", scratch_path("out")).out.data);
}

static process_result run_to_end(const feed *f)
{
    server_await(f->server, "SELECT NOT EXISTS (SELECT FROM pg_replication_slots WHERE active)");
    return shell_run("%s -E %s", f->command, server_value(f->server, "SELECT pg_current_wal_lsn()"));
}

Test(choice_live, a_wrong_exception_fails_its_route_at_every_start)
{
    test_server *s = server_new(NULL);
    server_sql(s, EXCEPTED_TABLES);
    write_routes("right: o\nnone: ALL TABLES EXCEPT (TABLES LIKE '%.%')\n", true);
    feed f = route_feed(s, "--snapshot");
    for (int run = 2; run < 5; run++) {
        const char *messages = run_to_end(&f).err.data;
        expect_all_refused(messages);
        cr_expect(run > 2 || strstr(messages, "EXCEPT leaves out every published table"), "%s", messages);
        write_routes("right: o\n", true);
        server_sql(s, "INSERT INTO keys VALUES (%d)", run);
    }
}

static void add_routes_while_running(const char *options, const char *right)
{
    test_server *s = server_new(NULL);
    server_sql(s, EXCEPTED_TABLES);
    write_routes("old: o\n", false);
    feed f = route_feed(s, options);
    feed_finish(&f);
    feed_start(&f);
    server_sql(s, "INSERT INTO o VALUES (2, 'running')");
    process_await(f.process, route_path("old"), "running");
    server_sql(s, "CREATE TABLE young (id int PRIMARY KEY)");
    write_routes(format_text("old: o\nright: ALL TABLES EXCEPT (%s)\n", right), true);
    process_signal(f.process, SIGHUP);
    for (int id = 10; !strstr(shell_run("cat '%s'", route_path("right")).out.data, "later"); id++) {
        cr_assert_lt(id, 500, "%s", file_read(f.process->err_path).data);
        server_sql(s, "INSERT INTO o VALUES (%d, 'later'); INSERT INTO keys VALUES (%d, 'secret')", id, id);
        sleep_seconds(0.02);
    }
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        process_await(f.process, f.process->err_path, format_text("line %zu: ", i + 3));
    expect_all_refused(file_read(f.process->err_path).data);
    feed_kill(&f);
    server_sql(s, "DROP TABLE keys, young; INSERT INTO o VALUES (3, 'after the drop')");
    expect_all_refused(run_to_end(&f).err.data);
    cr_expect_not_null(strstr(file_read(route_path("right")).data, "after the drop"));
    cr_expect_null(strstr(file_read(route_path("right")).data, "secret"));
}

Test(choice_live, so_it_does_when_it_is_added_and_a_right_one_may_name_a_new_table)
{
    add_routes_while_running("--snapshot", "TABLE keys, young, s, s1, TABLES LIKE 'tmp%'");
}

Test(choice_live, so_it_does_without_a_copy)
{
    add_routes_while_running("--create-slot", "TABLE keys");
}

Test(choice_live, a_partition_that_comes_under_an_exception_later_stops_the_stream_before_its_rows)
{
    test_server *s = server_new(NULL);
    server_sql(s, EXCEPTED_TABLES);
    feed f = tail_feed(s, "ALL TABLES EXCEPT (TABLES IN SCHEMA audit)");
    feed_finish(&f);
    feed_start(&f);
    server_sql(s, "INSERT INTO s VALUES (2, 'running')");
    process_await(f.process, LINES, "running");
    server_sql(s, "CREATE TABLE audit.s2 PARTITION OF s DEFAULT; INSERT INTO s VALUES (9, 'secret')");
    process_wait(f.process, PATIENCE);
    cr_expect_not_null(strstr(file_read(f.process->err_path).data, "\"audit.s2\" cannot be left out"));
    cr_expect_neq(run_to_end(&f).status, 0);
    cr_expect_null(strstr(file_read(LINES).data, "secret"));
}

Test(choice_live, a_backlog_is_no_excuse_for_a_wrong_exception)
{
    test_server *s = server_new(NULL);
    server_sql(s, EXCEPTED_TABLES);
    server_sql(s, "SELECT pg_create_logical_replication_slot('s', 'pgoutput')");
    server_sql(s, "INSERT INTO keys VALUES (1, 'secret')");
    process_result slip =
        shell_run("walsift-tail -d '%s' -S s --publication p --table 'ALL TABLES EXCEPT (TABLE kyes)' -E %s",
                  s->conninfo, server_value(s, "SELECT pg_current_wal_lsn()"));
    cr_expect_neq(slip.status, 0);
    cr_expect_null(strstr(slip.out.data, "secret"));
}

Test(choice_live, update_of_passes_changes_of_its_columns_and_of_the_key)
{
    test_server *s = server_new(NULL);
    server_sql(s, "CREATE TABLE t (id int PRIMARY KEY, a int, seen int); ALTER TABLE t REPLICA IDENTITY FULL;"
                  "INSERT INTO t VALUES (1, 0, 0);" PUBLISH_ALL);
    feed f = tail_feed(s, "t (id, a) UPDATE OF (a)");
    feed_finish(&f);
    server_sql(s, "UPDATE t SET seen = 1; UPDATE t SET a = a; UPDATE t SET a = 1; UPDATE t SET id = 2; "
                  "UPDATE t SET seen = 2");
    feed_finish(&f);
    cr_expect_str_eq(replayed_rows(LINES, true), "public.t a=1,id=2\n");
    cr_expect_eq(count_matches(file_read(LINES).data, "\"action\":\"U\""), 2);
}

Test(choice_live, a_virtual_column_is_computed_and_its_new_expression_brings_a_copy)
{
    test_server *s = server_new(NULL);
    if (s->version < 18)
        cr_skip_test("virtual generated columns need PostgreSQL 18");
    server_sql(
        s,
        "CREATE TABLE t (id int PRIMARY KEY, a int, v numeric(3, 0) GENERATED ALWAYS AS (a / 4.0) VIRTUAL);"
        "CREATE TABLE i (id int PRIMARY KEY, w int GENERATED ALWAYS AS (id + 10) VIRTUAL);"
        "INSERT INTO t SELECT n, n FROM generate_series(1, 20) n;" PUBLISH_ALL);
    static const char condition[] = "v = 2 OR id IN (SELECT w FROM i)";
    static const char *const steps[] = {
        "SELECT",
        "UPDATE t SET a = a + 2; INSERT INTO i VALUES (5)",
        "ALTER TABLE t ALTER v SET EXPRESSION AS (a % 5); INSERT INTO t VALUES (30, 7), (31, 8)",
        "ALTER TABLE i ALTER w SET EXPRESSION AS (id + 11); INSERT INTO i VALUES (7)",
    };
    feed f = tail_feed(s, format_text("t (id) WHERE (%s)", condition));
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        server_sql(s, "%s", steps[i]);
        feed_finish(&f);
        expect_same_lines(
            steps[i], replayed_rows(LINES, true),
            server_rows(s, "SELECT 'public.t id=' || id FROM t WHERE %s ORDER BY id", condition));
    }
}
