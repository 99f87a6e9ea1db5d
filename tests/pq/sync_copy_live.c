/* The first copy: its connections, and what can happen to a table after the snapshot. */
#include "pq/client/client.h"
#include "pq/sync_follower.h"

static void copy_once(follower *f)
{
    f->stream.end_lsn = 1;
    follower_start(f);
    cr_assert_eq(follower_run(f), WALSIFT_END, "%s", f->error.message);
}

Test(sync, workers_are_reused_and_share_the_largest_table_first)
{
    test_server *s = server_new(&(server_options){ .settings = "log_statement = all\nlog_connections = on" });
    for (int i = 0; i < 20; i++)
        make_table(s, format_text("small%d", i), i);
    make_table(s, "large", 20000);
    server_sql(s, "ANALYZE; CREATE PUBLICATION p FOR ALL TABLES");
    size_t before = strlen(server_log(s));
    follower f = { s, .options = { .copy_workers = 3, .copy_split_bytes = 500000 } };
    copy_once(&f);
    follower_expect_table(&f, "split", "large");
    follower_expect_table(&f, "whole", "small19");

    const char *log = server_log(s) + before;
    cr_expect_leq(count_matches(log, "connection authorized"), 3 + 2);
    cr_expect_eq(count_matches(log, "exported logical decoding snapshot"), 1);
    cr_expect_eq(count_matches(log, "AS may_have_been_unlogged"), 1);
    size_t parts = s->version >= 14 ? 3 : 1;
    cr_expect_eq(count_matches(log, "TO STDOUT"), 20 + parts);
    cr_expect_eq(count_matches(log, "ctid >="), parts - 1);
    cr_expect(s->version < 14 ||
              strstr(log, "\"large\" WHERE false") < strstr(log, "\"small19\" WHERE false"));

    const walsift_sync_counters *counters =
        walsift_sync_get_counters(walsift_stream_sync(walsift_client_stream(f.client)));
    cr_expect(counters->tables == 21 && counters->tables_copied == 21 && counters->tables_pending == 0);
    cr_expect(counters->rows == 20190 && counters->estimated_rows == counters->rows);
    cr_expect(counters->bytes > 20190 * 34 && counters->estimated_bytes > counters->bytes);
    cr_expect_eq(follower_count(&f, "Handover("), 21);
    cr_expect_eq(follower_count(&f, "Synced C="), 1);
    follower_finish(&f);
}

/* One worker is still busy with the first table while the second, whose turn is next, changes. */
static void start_and_interfere(follower *f, const char *sql)
{
    server_sql(f->server,
               "DROP TABLE IF EXISTS t, old, other; CREATE TABLE other (id int PRIMARY KEY, v text)");
    make_table(f->server, "t", 3);
    f->options.copy_workers = 1;
    follower_start(f);
    follower_await_words(f, "Start(first)");
    server_sql(f->server, "%s", sql);
}

Test(sync, a_table_that_changes_after_the_snapshot_is_copied_under_another)
{
    static const struct {
        const char *name;
        const char *sql;
        const char *table; /* What it is called afterwards. */
    } rows[] = {
        { "rewritten", "ALTER TABLE t ALTER v TYPE text USING v || '!'", "t" },
        { "truncated", "TRUNCATE t; INSERT INTO t VALUES (7, 'new')", "t" },
        { "renamed", "ALTER TABLE t RENAME TO old", "old" },
        { "dropped", "DROP TABLE t", NULL },
        { "its name is taken", "ALTER TABLE t RENAME TO old; ALTER TABLE other RENAME TO t", "old" },
        { "a column is dropped", "ALTER TABLE t DROP v", "t" },
        { "a column's name is taken", "ALTER TABLE t DROP v, ADD v text DEFAULT 'new'", "t" },
        { "retyped without a rewrite", "ALTER TABLE t ALTER v TYPE varchar", "t" },
    };
    test_server *s = server_new(NULL);
    make_table(s, "first", 500);
    server_sql(s, "CREATE PUBLICATION p FOR ALL TABLES");
    for (size_t i = 0; i < 2 * COUNT_OF(rows); i++) {
        bool strict = i % 2;
        const char *name = format_text("%s%s", rows[i / 2].name, strict ? ", with checkpoints" : "");
        follower f = { s, .stream.flags = strict ? WALSIFT_STREAM_STRICT : 0 };
        start_and_interfere(&f, rows[i / 2].sql);
        follower_catch_up(&f);
        cr_expect(strstr(f.notices.data, "after the copy's snapshot"), "%s: %s", name, f.notices.data);
        cr_expect_eq(follower_count(&f, "Start(first)"), strict ? 1 : 2, "%s", name);
        follower_expect_table(&f, name, "first");
        if (rows[i / 2].table)
            follower_expect_table(&f, name, rows[i / 2].table);
        else
            cr_expect_null(replica_rows(&f.replica, "t"), "%s", name);
        follower_finish(&f);
    }
}

Test(sync, a_name_that_passes_on_while_the_copy_waits_for_its_lock_is_noticed)
{
    test_server *s = server_new(NULL);
    PGconn *swapper = server_connect(s, NULL);
    make_table(s, "first", 500);
    server_sql(s, "CREATE PUBLICATION p FOR ALL TABLES");
    follower f = { .server = s };
    start_and_interfere(&f, "SELECT");
    connection_sql(swapper, "BEGIN; ALTER TABLE t RENAME TO old; ALTER TABLE other RENAME TO t");
    follower_await_query(&f, "SELECT count(*) > 0 FROM pg_locks WHERE NOT granted");
    connection_sql(swapper, "COMMIT");
    follower_catch_up(&f);
    follower_expect_table(&f, "swapped", "old");
    follower_expect_table(&f, "swapped", "t");
    follower_finish(&f);
}

Test(sync, a_copy_without_checkpoints_does_not_start_over_for_ever)
{
    test_server *s = server_new(NULL);
    make_table(s, "first", 500);
    server_sql(s, "CREATE PUBLICATION p FOR ALL TABLES");
    follower f = { s, .options.reconnect_max_ms = 10 };
    start_and_interfere(&f, "TRUNCATE t");
    for (int attempt = 2; attempt <= 5; attempt++) {
        follower_await_words(&f, "Start(first)");
        server_sql(s, "TRUNCATE t");
    }
    cr_expect_eq(follower_run(&f), WALSIFT_ERR_SERVER);
    cr_expect_str_eq(f.error.sqlstate, "40001");
    cr_expect_eq(follower_count(&f, " X"), 5);
    server_await(s, "SELECT count(*) = 0 FROM pg_replication_slots");
    follower_finish(&f);
}

Test(sync, refuses_to_copy_less_than_everything)
{
    static const struct {
        const char *name;
        const char *sql;
        const char *spec;
        uint32_t flags;
        const char *message; /* NULL if it succeeds. */
        const char *mend;    /* What the only notice says; NULL for none. */
    } rows[] = {
        { "no privilege", "SELECT", NULL, 0, "needs SELECT", "GRANT SELECT ON public.t" },
        { "column privileges", "GRANT SELECT (id, v) ON t TO reader", NULL, 0, NULL, NULL },
        { "row-level security",
          "ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY few ON t USING (id < 3)", NULL, 0,
          "BYPASSRLS", "ALTER ROLE reader BYPASSRLS" },
        { "bypassed", "ALTER ROLE reader BYPASSRLS", NULL, 0, NULL, NULL },
        { "a filter on a column that is not sent", "ALTER TABLE t ADD g int GENERATED ALWAYS AS (id) STORED",
          "t WHERE (g > 1)", 0, "\"g\"", NULL },
        { "an array without a binary form",
          "ALTER TABLE t DROP g, ADD a aclitem[] DEFAULT '{=r/postgres}'; GRANT SELECT ON t TO reader", NULL,
          WALSIFT_CLIENT_BINARY, "binary", NULL },
    };
    test_server *s = server_new(NULL);
    make_table(s, "t", 500);
    server_sql(s, "CREATE ROLE reader LOGIN REPLICATION; CREATE PUBLICATION p FOR TABLE t");
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        server_sql(s, "%s", rows[i].sql);
        follower f = { s,
                       { .flags = rows[i].flags, .conninfo = "user=reader", .copy_split_bytes = 8192 },
                       .stream = { .end_lsn = 1 },
                       .spec = rows[i].spec };
        follower_start(&f);
        walsift_status status = follower_run(&f);
        if (rows[i].message) {
            cr_expect(status < 0 && strstr(f.error.message, rows[i].message), "%s: %s", rows[i].name,
                      f.error.message);
            cr_expect(count_matches(f.notices.data, "\n") == (rows[i].mend != NULL) &&
                          (!rows[i].mend || strstr(f.notices.data, rows[i].mend)),
                      "%s: %s", rows[i].name, f.notices.data);
            server_await(s, "SELECT count(*) = 0 FROM pg_replication_slots");
        } else {
            cr_expect_eq(status, WALSIFT_END, "%s: %s", rows[i].name, f.error.message);
            follower_expect_table(&f, rows[i].name, "t");
        }
        follower_finish(&f);
    }
}

Test(sync, outlasts_session_timeouts_and_starts_over_when_a_worker_dies)
{
    test_server *s = server_new(NULL);
    make_table(s, "first", 20000);
    server_sql(s,
               "CREATE PUBLICATION p FOR ALL TABLES; ALTER DATABASE postgres SET statement_timeout = 500;"
               "ALTER DATABASE postgres SET idle_in_transaction_session_timeout = 500;%s%s",
               s->version >= 14 ? "ALTER DATABASE postgres SET idle_session_timeout = 500;" : "",
               s->version >= 17 ? "ALTER DATABASE postgres SET transaction_timeout = 500;" : "");
    follower f = { .server = s };
    start_and_interfere(&f, "SELECT pg_sleep(0.8)");
    follower_catch_up(&f);
    cr_expect_str_eq(f.notices.data, "");
    follower_expect_table(&f, "slow", "t");
    follower_finish(&f);

    static const char *const victims[] = { "client backend", "walsender" };
    for (size_t i = 0; i < COUNT_OF(victims); i++) {
        start_and_interfere(
            &f, format_text("UPDATE t SET v = 'later'; SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
                            " WHERE application_name = 'walsift' AND backend_type = '%s'",
                            victims[i]));
        follower_catch_up(&f);
        cr_expect_eq(follower_count(&f, "Reset(first)"), 1, "%s", victims[i]);
        follower_expect_table(&f, victims[i], "first");
        follower_expect_table(&f, victims[i], "t");
        follower_finish(&f);
    }
}

Test(sync, makes_do_with_few_connections_and_says_when_slots_are_short)
{
    test_server *s = server_new(&(server_options){
        .settings = "max_connections = 3\nsuperuser_reserved_connections = 0\nmax_replication_slots = 2" });
    for (int i = 0; i < 8; i++)
        make_table(s, format_text("t%d", i), 2000);
    server_sql(s, "CREATE PUBLICATION p FOR ALL TABLES");
    follower f = { s, .options.copy_workers = 8 };
    copy_once(&f);
    for (int i = 0; i < 8; i++)
        follower_expect_table(&f, "few connections", format_text("t%d", i));
    follower_finish(&f);

    server_sql(s, "SELECT pg_create_physical_replication_slot('taken')");
    follower_start(&f);
    cr_expect_eq(follower_run(&f), WALSIFT_ERR_SERVER);
    cr_expect(strstr(f.error.message, "two free replication slots"), "%s", f.error.message);
    cr_expect_str_eq(f.replica.log.data, "", "it must fail before the copy");
    follower_crash(&f);

    /* With checkpoints one slot does for the first copy, and a table that joins needs no other. */
    f.stream = (walsift_stream_options){ .flags = WALSIFT_STREAM_STRICT };
    follower_start(&f);
    follower_catch_up(&f);
    make_table(s, "late", 3);
    follower_await_words(&f, "Handover(late)");
    server_sql(s, "SELECT pg_drop_replication_slot('taken')");
    follower_catch_up(&f);
    follower_expect_table(&f, "few slots", "late");
    cr_expect_eq(walsift_client_get_counters(f.client)->reconnects, 0);
    follower_finish(&f);
}

/*
 * From the start of the first copy to the end of the poll after it. Every few runs go on after the failure.
 */
Test(sync, survives_each_allocation_failing)
{
    test_server *s = server_new(NULL);
    make_table(s, "t", 2);
    server_sql(s, "DELETE FROM pg_collation WHERE oid > 1000; CREATE PUBLICATION p FOR TABLE t");
    size_t failures = 0;
    for (bool refused = true; refused; failures++) {
        test_allocator a;
        follower f = { s, .options.allocator = test_allocator_init(&a, 0, FAIL_ONCE),
                       .stream = { .flags = WALSIFT_STREAM_STRICT, .end_lsn = 1 } };
        follower_start(&f);
        const walsift_event *none;
        while (f.client->startup.step < STARTUP_EXPORTING) {
            cr_assert_eq(walsift_client_next(f.client, &none, NULL), WALSIFT_AGAIN);
            sleep_seconds(0.001);
        }
        a.fail_at = a.calls + failures + 1;
        walsift_status status = follower_run(&f);
        if (status == WALSIFT_ERR_NOMEM && failures % 8 == 0)
            status = follower_run(&f);
        if (status == WALSIFT_END)
            follower_expect_table(&f, format_text("allocation %zu", failures), "t");
        else
            cr_assert(status == WALSIFT_ERR_NOMEM && failures % 8, "allocation %zu: %s", failures,
                      f.error.message);
        follower_finish(&f);
        cr_assert_eq(a.live, 0, "allocation %zu", failures);
        refused = a.refused > 0;
    }
    cr_expect_gt(failures, 50);
}
