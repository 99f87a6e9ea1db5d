/* walsift-mirror under kills, lost connections and readers: each change is stored once, and whole. */
#include "examples/mirror_fixture.h"
#include "support/proxy.h"

#include <signal.h>
#include <string.h>

#define PGBENCH_TABLES "pgbench_accounts pgbench_branches pgbench_tellers pgbench_history"
#define CHECKPOINT "SELECT hex(checkpoint) FROM _walsift_mirror"
#define UNFINISHED "SELECT count(*) > 0 FROM _walsift_tables WHERE state <> 'ready'"

static test_process *start_pgbench(test_server *s, size_t scale)
{
    process_require_success("pgbench",
                            server_run(s, ARGS("pgbench", "-qi", "-s", format_text("%zu", scale))));
    return process_start(
        ARGS(format_text("%s/pgbench", s->bindir), "-n", "-c2", "-R500", "-T3600", s->conninfo), NULL);
}

static void stop_pgbench(test_server *s, test_process *load)
{
    cr_expect(process_running(load), "%s", file_tail(load->err_path));
    process_signal(load, SIGKILL);
    server_await(s, "SELECT count(*) = 0 FROM pg_stat_activity WHERE application_name = 'pgbench'");
}

static void kill_mirror(test_process *p)
{
    process_signal(p, SIGKILL);
    process_result result = process_wait(p, PATIENCE);
    cr_assert_eq(result.status, 128 + SIGKILL, "it had ended by itself: %s", result.err.data);
}

/* pgbench moves each amount in all its tables at once. */
static void expect_balanced(void)
{
    const char *sums = mirror_rows(
        "SELECT count(DISTINCT total) FROM (SELECT total(abalance) AS total FROM pgbench_accounts UNION ALL"
        " SELECT total(bbalance) FROM pgbench_branches UNION ALL SELECT total(delta) FROM pgbench_history)");
    cr_expect_str_eq(sums, "1\n");
}

static void await_more_history(test_process *p, const char *count)
{
    mirror_await(p, format_text("SELECT count(*) > %s FROM pgbench_history", count), "1\n");
}

Test(mirror, ends_equal_to_the_source_after_random_kills_under_pgbench)
{
    static const char *const options[] = { "", "-j 1", "--binary", "--streaming",
                                           "-j 4 --binary --streaming" };
    test_random r = random_start();
    test_server *s = mirror_server("CREATE TABLE late (id int PRIMARY KEY, n int)");
    test_process *load = start_pgbench(s, test_size(1));
    server_sql(s,
               "CREATE PUBLICATION p FOR TABLE pgbench_accounts, pgbench_branches, pgbench_tellers,"
               " pgbench_history; INSERT INTO late SELECT i, 0 FROM generate_series(1, %zu) i",
               test_size(20000));

    size_t kills = test_size(12);
    size_t unfinished = 0;
    for (size_t i = 0; i < kills; i++) {
        const char *stored = i == 0 ? "" : mirror_rows(CHECKPOINT);
        test_process *p =
            mirror_start(s, options[random_below(&r, s->version >= 14 ? COUNT_OF(options) : 2)]);
        if (i == kills / 2)
            server_sql(s, "ALTER PUBLICATION p ADD TABLE late");
        server_sql(s, "UPDATE late SET n = n + 1 WHERE id %% 50 = %zu", random_below(&r, 50));
        /* Most kills are timed from a commit, so that they hit copies and streams on a slow machine too. */
        bool copy_starts = i == 0 || i == kills / 2;
        if (copy_starts)
            mirror_await(p, format_text("SELECT count(*) > %d FROM _walsift_tables", i == 0 ? 0 : 4), "1\n");
        else if (random_below(&r, 4) > 0)
            mirror_await(p,
                         format_text("SELECT (" CHECKPOINT ") NOT IN ('', '%.*s')",
                                     (int)strcspn(stored, "\n"), stored),
                         "1\n");
        if (i == kills / 3 || i == kills * 5 / 6)
            mirror_await(p, UNFINISHED, "0\n");
        sleep_seconds((double)random_below(&r, copy_starts ? 20 : 300) / 1000);
        kill_mirror(p);
        unfinished += *mirror_rows(UNFINISHED) == '1';
    }
    stop_pgbench(s, load);
    mirror_run(s, "");
    expect_mirrored(s, PGBENCH_TABLES " late");
    expect_mirror_rows("PRAGMA integrity_check;" UNFINISHED, "ok\n0\n");
    server_await(s, "SELECT array_agg(slot_name) = '{s}' FROM pg_replication_slots");
    cr_log_info("seed %llu: %zu kills, %zu with part of a copy stored, %s transactions",
                (unsigned long long)r.seed, kills, unfinished,
                server_value(s, "SELECT count(*) FROM pgbench_history"));
}

Test(mirror, shows_readers_only_whole_transactions)
{
    test_server *s = mirror_server(PUBLISH_ALL);
    test_process *load = start_pgbench(s, 1);
    mirror_run(s, "");
    test_process *p = mirror_start(s, "");
    await_more_history(p, server_value(s, "SELECT count(*) FROM pgbench_history"));

    /* A reader that stays in its snapshot does not hold the mirror up. */
    sqlite3 *reader = mirror_connect();
    cr_assert_eq(sqlite3_exec(reader, "BEGIN; SELECT * FROM pgbench_branches", NULL, NULL, NULL), SQLITE_OK);
    for (int i = 0; i < 10; i++) {
        await_more_history(p, mirror_rows("SELECT count(*) FROM pgbench_history"));
        expect_balanced();
    }
    sqlite3_close(reader);
    mirror_stop(p);
    expect_balanced();
    stop_pgbench(s, load);
}

#define FILLER(count) "INSERT INTO t SELECT i, repeat('x', 200) FROM generate_series(1, " #count ") i;"

/* It runs through a proxy, which cuts a connection in the middle of the rows. */
static process_result run_with_a_cut(test_server *s)
{
    test_proxy *proxy = proxy_new(s);
    proxy_cut_after(proxy, 1000000);
    process_result result = mirror_try(s, format_text("-d '%s'", proxy_conninfo(proxy)));
    proxy_free(proxy);
    return result;
}

/* A trigger on the checkpoint notes what each commit shows to readers. */
#define NOTE_COMMITS                                                                                         \
    "CREATE TABLE shown (state, count); CREATE TRIGGER note AFTER UPDATE ON _walsift_mirror BEGIN"           \
    " INSERT INTO shown SELECT state, (SELECT count(*) FROM t) FROM _walsift_tables; END;"
#define FAIL_AT_HANDOVER                                                                                     \
    "CREATE TRIGGER crash AFTER UPDATE OF state ON _walsift_tables WHEN new.state = 'ready' BEGIN"           \
    " SELECT RAISE(FAIL, 'crashed'); END;"

/* Part of the copy is committed only if the cut falls on it, and not on a keepalive. */
static void crash_in_state(test_server *s, const char *state)
{
    const char *query = format_text("SELECT 1 FROM _walsift_tables WHERE state = '%s'", state);
    for (int attempt = 0; strcmp(mirror_rows(query), "1\n") != 0; attempt++) {
        cr_assert_lt(attempt, 30, "no run left the table %s", state);
        expect_mirror_exit(run_with_a_cut(s), 1, "crashed");
    }
}

Test(mirror, starts_an_unfinished_copy_again_and_keeps_the_old_rows_for_readers)
{
    test_server *s = mirror_server("CREATE TABLE t (id int, v text); CREATE PUBLICATION p;" FILLER(20000));
    mirror_run(s, "");
    server_sql(s, "ALTER PUBLICATION p ADD TABLE t");
    expect_mirror_rows(FAIL_AT_HANDOVER, "");
    crash_in_state(s, "copying");
    expect_mirror_rows("SELECT state, count(*) > 0 FROM _walsift_tables, t; DROP TRIGGER crash",
                       "copying|1\n");
    mirror_run(s, "");
    expect_mirrored(s, "t");

    server_sql(s, "ALTER TABLE t ADD w int DEFAULT random()");
    expect_mirror_rows(NOTE_COMMITS FAIL_AT_HANDOVER, "");
    crash_in_state(s, "replacing");
    expect_mirror_rows("SELECT state FROM _walsift_tables; DROP TRIGGER crash", "replacing\n");
    mirror_run(s, "");
    expect_mirrored(s, "t");
    expect_mirror_rows("SELECT DISTINCT * FROM shown ORDER BY 1", "ready|20000\nreplacing|20000\n");
}

Test(mirror, undoes_only_the_transaction_that_was_cut_off)
{
    test_server *s =
        mirror_server("CREATE TABLE t (id int, v text); ALTER TABLE t REPLICA IDENTITY FULL;" PUBLISH_ALL);
    mirror_run(s, "");
    expect_mirror_rows(NOTE_COMMITS, "");
    /* A cut can hit another connection, or come before the mirror has seen a row, so several are made. */
    for (int attempt = 0, cuts = 0; cuts < 3; attempt++) {
        cr_assert_lt(attempt, 30, "the stream was cut only %d times", cuts);
        server_sql(s, "DELETE FROM t");
        mirror_run(s, "");
        server_sql(s, FILLER(3));
        server_sql(s, FILLER(10) "ALTER TABLE t ADD w%d int;" FILLER(10000), attempt);
        expect_mirror_rows("DELETE FROM shown", "");
        process_result result = run_with_a_cut(s);
        cr_expect_eq(result.status, 0, "%s", result.err.data);
        expect_mirrored(s, "t");
        expect_mirror_rows("SELECT * FROM shown WHERE state <> 'ready' OR count NOT IN (0, 3, 10013)", "");
        cuts += strstr(result.err.data, "connecting again") &&
                *mirror_rows("SELECT 1 FROM shown WHERE count = 3");
    }
}

Test(mirror, stores_what_came_before_a_row_that_the_filter_fails_on)
{
    test_server *s = mirror_server("CREATE TABLE t (id int);" PUBLISH_ALL);
    const char *spec = "--table 't WHERE (10 / id > 0)'";
    mirror_run(s, spec);
    server_sql(s, "INSERT INTO t VALUES (1)");
    server_sql(s, "INSERT INTO t VALUES (2), (0)");
    for (int run = 0; run < 2; run++) {
        expect_mirror_exit(mirror_try(s, spec), 1, "division by zero");
        expect_mirror_rows("SELECT id FROM t", "1\n");
    }
}

static void expect_slot_not_past_the_file(test_server *s)
{
    const char *confirmed =
        server_value(s, "SELECT confirmed_flush_lsn FROM pg_replication_slots WHERE slot_name = 's'");
    cr_expect_str_eq(server_value(s, "SELECT '%s' <= rtrim('%s', E'\\n')::pg_lsn", confirmed,
                                  mirror_rows("SELECT position FROM _walsift_mirror")),
                     "t");
}

Test(mirror, acknowledges_only_what_is_stored_and_stays_connected_while_locked_out)
{
    test_server *s = mirror_server("CREATE TABLE t (id int, v text);" PUBLISH_ALL);
    test_process *p = mirror_start(s, format_text("-d \"%s options=-cwal_sender_timeout=2s\"", s->conninfo));
    mirror_await(p, "SELECT state FROM _walsift_tables", "ready\n");
    sqlite3 *writer = mirror_connect();
    cr_assert_eq(sqlite3_exec(writer, "BEGIN IMMEDIATE", NULL, NULL, NULL), SQLITE_OK);
    server_sql(s, FILLER(1));
    process_await(p, p->err_path, "waiting for another program");
    server_await(s, "SELECT bool_or(reply_time > '%s') FROM pg_stat_replication",
                 server_value(s, "SELECT now()"));
    expect_slot_not_past_the_file(s);
    sqlite3_close(writer);
    server_await(s, "SELECT confirmed_flush_lsn >= '%s' FROM pg_replication_slots WHERE slot_name = 's'",
                 server_lsn_text(s));
    kill_mirror(p);
    expect_mirrored(s, "t");

    /* The file may not grow past 1 MB, as on a full disk. */
    server_sql(s, FILLER(10000));
    expect_mirror_exit(shell_run("trap '' XFSZ; ulimit -f 2048; %s",
                                 mirror_command(s, format_text("-E %s", server_lsn_text(s)))),
                       1, "mirror.db: disk");
    expect_slot_not_past_the_file(s);
    mirror_run(s, "");
    expect_mirrored(s, "t");
}

Test(mirror, draws_a_progress_bar_on_a_terminal)
{
    test_server *s = mirror_server("CREATE TABLE t (id int);" PUBLISH_ALL);
    mirror_run(s, "");
    /* A lock holds up the copy of the new table. */
    PGconn *writer = server_connect(s, NULL);
    server_sql(s, "CREATE TABLE later AS SELECT 1 AS id");
    connection_sql(writer, "BEGIN; LOCK later");
    const char *command = mirror_command(s, format_text("-E %s", server_lsn_text(s)));
    test_process *p =
        process_start(ARGS("script", "--quiet", "--flush", "--return", "--command", command, "/dev/null"),
                      &(process_options){ .environment = ARGS("SHELL=/bin/sh") });
    process_await(p, p->out_path, "\rcopying [");
    connection_sql(writer, "ROLLBACK");
    process_require_success("script", process_wait(p, PATIENCE));
    expect_mirrored(s, "later");
}
