/* With checkpoints: tables that join, leave and change while the others stream, and crashes. */
#include "pq/sync_follower.h"

#include <signal.h>
#include <stdlib.h>

#define SLOT_WAITS "SELECT count(*) > 0 FROM pg_locks WHERE locktype = 'transactionid' AND NOT granted"

/* Table a is published, and b is not. */
static follower prepare(const server_options *options)
{
    test_server *s = server_new(options);
    make_table(s, "a", 3);
    make_table(s, "b", 3);
    server_sql(s, "CREATE PUBLICATION p FOR TABLE a");
    return (follower){ s, .stream.flags = WALSIFT_STREAM_STRICT };
}

static void start(follower *f)
{
    follower_start(f);
    follower_catch_up(f);
}

static void finish(follower *f, const char *name)
{
    follower_catch_up(f);
    follower_expect_table(f, name, "a");
    follower_expect_table(f, name, "b");
    server_await(f->server, "SELECT count(*) = 1 FROM pg_replication_slots");
    follower_finish(f);
}

static void repeat(follower *f, const char *table)
{
    uint32_t oid = (uint32_t)strtoul(server_value(f->server, "SELECT '%s'::regclass::oid", table), NULL, 10);
    cr_assert_eq(walsift_sync_repeat(walsift_stream_sync(walsift_client_stream(f->client)), oid, NULL),
                 WALSIFT_OK);
}

/* Runs a statement that will wait. */
static void send_aside(test_server *s, const char *sql)
{
    cr_assert(PQsendQuery(server_connect(s, NULL), sql));
}

Test(sync, a_joining_table_waits_for_an_open_writer_while_the_others_stream)
{
    follower f = prepare(NULL);
    PGconn *writer = server_connect(f.server, NULL);
    start(&f);
    connection_sql(writer, "BEGIN; INSERT INTO b VALUES (4, 'unpublished')");
    server_sql(f.server, "ALTER PUBLICATION p ADD TABLE b");
    follower_await_notice(&f, "has an open writing transaction");
    server_sql(f.server,
               "INSERT INTO a VALUES (4, 'meanwhile'); UPDATE b SET v = 'held and in the copy' WHERE id = 1");
    follower_await_words(&f, "Ia(4,meanwhile)");
    connection_sql(writer, "COMMIT");
    follower_await_words(&f, "Start(b)");
    server_sql(f.server, "UPDATE b SET v = 'after' WHERE id = 4");
    follower_catch_up(&f);
    cr_expect_eq(follower_count(&f, "Start("), 2);
    finish(&f, "open writer");
}

/* A new slot waits for the open writers, then for those that began meanwhile, and not for any later one. */
Test(sync, a_table_published_during_the_wait_for_the_snapshot_loses_nothing)
{
    follower f = prepare(NULL);
    PGconn *writers[3];
    for (size_t i = 0; i < COUNT_OF(writers); i++)
        writers[i] = server_connect(f.server, NULL);
    for (uint32_t strict = 0; strict < 2; strict++) {
        f.stream.flags = strict ? WALSIFT_STREAM_STRICT : 0;
        server_sql(f.server, "ALTER PUBLICATION p SET TABLE a");
        const char *first = connection_value(writers[0], "BEGIN; SELECT txid_current()");
        follower_start(&f);
        follower_await_query(&f, format_text(SLOT_WAITS " AND transactionid = '%s'", first));
        const char *second = connection_value(writers[1], "BEGIN; SELECT txid_current()");
        connection_sql(writers[0], "COMMIT");
        follower_await_query(&f, format_text(SLOT_WAITS " AND transactionid = '%s'", second));
        connection_sql(writers[2], "BEGIN; INSERT INTO b VALUES (%u, 'unpublished')", 4 + strict);
        server_sql(f.server, "ALTER PUBLICATION p ADD TABLE b");
        connection_sql(writers[1], "COMMIT");
        follower_await_notice(&f, "was published while");
        connection_sql(writers[2], "COMMIT");
        finish(&f, strict ? "with checkpoints" : "without");
    }
}

static void require_standby(test_server *s, const char *name)
{
    server_sql(s, "ALTER SYSTEM SET synchronous_standby_names = '%s'", name);
    server_sql(s, "SELECT pg_reload_conf()");
    server_await(s, "SELECT current_setting('synchronous_standby_names') = '%s'", name);
    /* The checkpointer is who turns the waiting on. */
    server_sql(s, "CHECKPOINT");
}

Test(sync, a_commit_that_is_streamed_but_not_visible_comes_once)
{
    follower f = prepare(&(server_options){ .settings = "synchronous_commit = local" });
    require_standby(f.server, "absent");
    start(&f);
    server_sql(f.server, "ALTER PUBLICATION p ADD TABLE b");
    send_aside(f.server,
               "SET synchronous_commit = on; INSERT INTO a VALUES (4, 'x'); INSERT INTO b VALUES (4, 'x')");
    server_await(f.server, "SELECT count(*) > 0 FROM pg_stat_activity WHERE wait_event = 'SyncRep'");
    follower_await_words(&f, "Ia(4,x)");
    follower_await_notice(&f, "a transaction that was delivered");
    cr_expect_str_eq(server_value(f.server, "SELECT count(*) FROM b"), "3");
    server_sql(f.server, "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'");
    server_await(f.server, "SELECT count(*) = 4 FROM b");
    finish(&f, "invisible");
}

Test(sync, a_table_joins_while_commits_wait_for_this_client)
{
    follower f = prepare(&(server_options){ .settings = "synchronous_commit = local" });
    require_standby(f.server, "walsift");
    start(&f);
    PGconn *writer = server_connect(f.server, NULL);
    connection_sql(writer, "BEGIN; SET LOCAL synchronous_commit = on; INSERT INTO b VALUES (4, 'before')");
    server_sql(f.server, "ALTER PUBLICATION p ADD TABLE b");
    follower_await_notice(&f, "has an open writing transaction");
    cr_assert(PQsendQuery(writer, "INSERT INTO b VALUES (5, 'held'); COMMIT"));
    follower_await_words(&f, "Handover(b)");
    cr_expect_eq(follower_count(&f, "+b("), 5);
    finish(&f, "synchronous");
}

/* The one worker takes the largest table first, and then waits for a lock before it gets to b. */
Test(sync, held_changes_spill_and_a_lost_worker_leaves_the_stream_alone)
{
    follower f = prepare(NULL);
    make_table(f.server, "larger", 9000);
    make_table(f.server, "locked", 8000);
    f.options.copy_workers = 1;
    f.stream.memory_budget = 64 * 1024;
    f.stream.spill_directory = scratch_path("");
    PGconn *locker = server_connect(f.server, NULL);
    start(&f);
    server_sql(f.server, "ALTER PUBLICATION p ADD TABLE b, larger, locked");
    for (int killed = 0; killed < 2; killed++) {
        follower_await_words(&f, "Start(larger)");
        connection_sql(locker, "BEGIN; LOCK locked");
        server_sql(f.server,
                   "INSERT INTO b SELECT id + g, repeat('x', 200) FROM (SELECT max(id) id FROM b) m, "
                   "generate_series(1, 2000) g;"
                   "DELETE FROM b WHERE id %% 7 = %d; UPDATE a SET v = 'at %d' WHERE id = 1",
                   killed, killed);
        follower_await_words(&f, format_text("at %d", killed));
        cr_expect_eq(follower_count(&f, "(b)"), 0);
        cr_expect_gt(walsift_stream_get_counters(walsift_client_stream(f.client))->spilled_bytes, 200000);
        follower_await_query(&f, "SELECT count(*) > 0 FROM pg_locks WHERE NOT granted");
        server_await(f.server, "SELECT count(*) = 1 FROM pg_replication_slots");
        if (killed == 0) {
            server_sql(f.server, "SELECT pg_terminate_backend(pid) FROM pg_locks WHERE NOT granted");
            follower_await_notice(&f, "table sync tries again");
            repeat(&f, "larger");
        }
        connection_sql(locker, "COMMIT");
    }
    follower_catch_up(&f);
    cr_expect_eq(follower_count(&f, " Ib("), 2000);
    cr_expect_eq(follower_count(&f, "Reset(larger)"), 2);
    cr_expect_eq(walsift_client_get_counters(f.client)->reconnects, 0);
    follower_expect_table(&f, "repeated", "larger");
    finish(&f, "spilled");
}

Test(sync, tables_that_join_together_share_one_snapshot_and_take_no_slot)
{
    follower f = prepare(&(server_options){ .settings = "log_statement = all" });
    start(&f);
    size_t before = strlen(server_log(f.server));
    server_sql(
        f.server,
        "DO $$ BEGIN FOR i IN 1..30 LOOP EXECUTE format('CREATE TABLE t%%s AS SELECT %%1$s AS id;"
        " ALTER PUBLICATION p ADD TABLE t%%1$s', i); END LOOP; END $$; ALTER PUBLICATION p ADD TABLE b");
    follower_await_words(&f, "Synced");
    cr_expect_eq(follower_count(&f, "Handover("), 32);
    cr_expect_eq(count_matches(server_log(f.server) + before, "CREATE_REPLICATION_SLOT"), 0);
    cr_expect_eq(count_matches(server_log(f.server) + before, "logical decoding found consistent point"), 0);
    cr_expect_eq(count_matches(server_log(f.server) + before, "pg_export_snapshot"), 1);
    follower_expect_table(&f, "together", "t30");
    finish(&f, "together");
}

typedef struct {
    const char *name;
    int since;
    const char *sql;   /* Between two polls. Each part that bars separate is a transaction. */
    size_t copies;     /* How often that has t copied again. */
    const char *table; /* What it is called afterwards; NULL if it has left. */
} change;

static void expect_changes(follower *f, const change *rows, size_t count, const char *setup)
{
    for (const change *row = rows; row < rows + count; row++) {
        if (f->server->version < row->since)
            continue;
        server_sql(f->server, "DROP TABLE IF EXISTS t, u; %s", setup);
        follower_catch_up(f);
        blob_clear(&f->replica.log);
        for (const char *part = row->sql; *part; part += strspn(part, "|")) {
            server_sql(f->server, "%.*s", (int)strcspn(part, "|"), part);
            part += strcspn(part, "|");
        }
        follower_catch_up(f);
        cr_expect_eq(follower_count(f, "Start(t)") + follower_count(f, "Start(u)"), row->copies, "%s: %s",
                     row->name, f->replica.log.data);
        if (row->table)
            follower_expect_table(f, row->name, row->table);
        else
            cr_expect_null(replica_rows(&f->replica, "t"), "%s", row->name);
    }
}

#define TABLE_T                                                                                              \
    "CREATE TABLE t (id int PRIMARY KEY, v text, n int); INSERT INTO t VALUES (1, 'x', 1), (2, 'y', 2);"
#define PUBLISH_T "ALTER PUBLICATION p ADD TABLE t;"
#define WRITE "INSERT INTO t (id) VALUES (3)"

Test(sync, a_column_change_has_a_table_copied_again_only_if_old_rows_would_be_wrong)
{
    static const change rows[] = {
        { "nothing", 13, WRITE, 0, "t" },
        { "added", 13, "ALTER TABLE t ADD c int", 0, "t" },
        { "added and written", 13, "ALTER TABLE t ADD c int|INSERT INTO t (id, c) VALUES (3, 3)", 0, "t" },
        { "dropped", 13, WRITE "|ALTER TABLE t DROP v", 0, "t" },
        { "a default for later rows", 13, "ALTER TABLE t ALTER n SET DEFAULT 5|" WRITE, 0, "t" },
        { "vacuumed", 13, "VACUUM FULL t", 0, "t" },
        { "truncated", 13, "TRUNCATE t|" WRITE, 0, "t" },
        { "the table is renamed", 13, "ALTER TABLE t RENAME TO u", 0, "u" },
        { "and renamed back", 13,
          "ALTER TABLE t RENAME TO u|DELETE FROM u WHERE id = 1|ALTER TABLE u RENAME TO t", 0, "t" },
        { "added with a default", 13, "ALTER TABLE t ADD c int DEFAULT 7", 1, "t" },
        { "added with a volatile default", 13, "ALTER TABLE t ADD c serial", 1, "t" },
        { "added with a default, and vacuumed", 13, "ALTER TABLE t ADD c int DEFAULT 7|VACUUM FULL t", 1,
          "t" },
        { "renamed", 13, "ALTER TABLE t RENAME v TO w", 1, "t" },
        { "retyped", 13, "ALTER TABLE t ALTER n TYPE numeric(4, 1)", 1, "t" },
        { "rewritten in the same type", 13, "ALTER TABLE t ALTER n TYPE int USING n + 1", 1, "t" },
        { "dropped and added", 13, "ALTER TABLE t DROP n, ADD n int", 1, "t" },
        { "added twice", 13, "ALTER TABLE t ADD c int|UPDATE t SET c = 1|ALTER TABLE t DROP c, ADD c int", 1,
          "t" },
    };
    follower f = prepare(NULL);
    f.options.poll_interval_ms = INT32_MAX;
    follower_start(&f);
    expect_changes(&f, rows, COUNT_OF(rows), TABLE_T PUBLISH_T);
    follower_finish(&f);
}

Test(sync, a_table_that_left_and_came_back_is_copied_again)
{
    static const change listed[] = {
        { "unpublished", 13, WRITE "|ALTER PUBLICATION p DROP TABLE t", 0, NULL },
        { "dropped", 13, "DROP TABLE t", 0, NULL },
        { "another one joins", 13, "ALTER PUBLICATION p ADD TABLE b", 0, "t" },
        { "back", 13, "ALTER PUBLICATION p DROP TABLE t|" WRITE "|" PUBLISH_T, 1, "t" },
        { "made anew", 13, "DROP TABLE t|" TABLE_T WRITE "|" PUBLISH_T, 1, "t" },
        { "a filter came and went", 15,
          "ALTER PUBLICATION p SET TABLE t WHERE (id < 0)|" WRITE "|ALTER PUBLICATION p SET TABLE t", 1,
          "t" },
        { "inserts were off", 13,
          "ALTER PUBLICATION p SET (publish = 'delete')|" WRITE
          "|ALTER PUBLICATION p SET (publish = 'insert, update, delete, truncate')",
          1, "t" },
    };
    static const change partitioned[] = {
        { "a new partition", 13, "CREATE TABLE t2 PARTITION OF t FOR VALUES IN (9)|INSERT INTO t VALUES (9)",
          0, "t" },
        { "a root's column had a default", 13,
          "ALTER TABLE t ADD c int DEFAULT 7|ALTER TABLE t ALTER c DROP DEFAULT", 1, "t" },
    };
    static const change by_schema[] = {
        { "in another schema", 15,
          "ALTER TABLE t SET SCHEMA other|INSERT INTO other.t VALUES (3)|ALTER TABLE other.t SET SCHEMA "
          "public",
          1, "t" },
        { "unlogged", 15, "ALTER TABLE t SET UNLOGGED|" WRITE "|ALTER TABLE t SET LOGGED", 1, "t" },
    };
    static const change without_toast[] = {
        { "unlogged", 15, "ALTER TABLE t SET UNLOGGED|" WRITE "|ALTER TABLE t SET LOGGED", 1, "t" },
        { "truncated", 15, "TRUNCATE t|" WRITE, 0, "t" },
    };
    follower f = prepare(NULL);
    f.options.poll_interval_ms = INT32_MAX;
    follower_start(&f);
    expect_changes(&f, listed, COUNT_OF(listed), TABLE_T PUBLISH_T);
    server_sql(f.server, "CREATE SCHEMA other; ALTER PUBLICATION p SET (publish_via_partition_root)");
    expect_changes(
        &f, partitioned, COUNT_OF(partitioned),
        "CREATE TABLE t (id int PRIMARY KEY) PARTITION BY LIST (id); CREATE TABLE t1 PARTITION OF t DEFAULT;"
        "INSERT INTO t VALUES (1);" PUBLISH_T);
    expect_changes(&f, by_schema, COUNT_OF(by_schema),
                   TABLE_T "ALTER PUBLICATION p SET TABLES IN SCHEMA public");
    expect_changes(&f, without_toast, COUNT_OF(without_toast), "CREATE TABLE t (id int PRIMARY KEY)");

    blob_clear(&f.replica.log);
    follower_crash(&f);
    f.options.poll_interval_ms = 0;
    start(&f);
    server_sql(f.server, "ALTER PUBLICATION p RENAME TO gone");
    cr_expect_eq(follower_run(&f), WALSIFT_ERR_SERVER);
    cr_expect(strstr(f.error.message, "\"p\" no longer exists"), "%s", f.error.message);
    cr_expect_eq(follower_count(&f, "Left(") + follower_count(&f, "Start("), 0, "%s", f.replica.log.data);
    follower_finish(&f);
}

Test(sync, partitions_that_come_and_go_bring_a_copy_with_checkpoints_and_a_notice_without)
{
    follower f = prepare(NULL);
    server_sql(f.server,
               "CREATE TABLE t (id int NOT NULL, v text) PARTITION BY RANGE (id);"
               "CREATE TABLE high PARTITION OF t FOR VALUES FROM (10) TO (20);"
               "ALTER PUBLICATION p SET TABLE t; ALTER PUBLICATION p SET (publish_via_partition_root)");
    for (uint32_t strict = 0; strict < 2; strict++) {
        f.stream.flags = strict ? WALSIFT_STREAM_STRICT : 0;
        server_sql(f.server, "INSERT INTO t VALUES (10, 'x')");
        start(&f);
        server_sql(f.server, "TRUNCATE high; ALTER TABLE t ATTACH PARTITION b FOR VALUES FROM (1) TO (10)");
        follower_catch_up(&f);
        if (!strict) {
            follower_await_notice(&f, "partition \"b\" of table \"public.t\" was attached");
            follower_await_notice(&f, "partition \"high\" of table \"public.t\" was truncated");
            cr_expect_str_eq(replica_rows(&f.replica, "t"), "10|x\n");
            repeat(&f, "t");
        }
        follower_catch_up(&f);
        follower_expect_table(&f, "repeated", "t");
        follower_finish(&f);
        server_sql(f.server, "ALTER TABLE t DETACH PARTITION b");
    }
}

Test(sync, a_slot_without_a_checkpoint_is_used_and_its_old_changes_are_not_repeated)
{
    follower f = prepare(NULL);
    server_sql(f.server, "SELECT pg_create_logical_replication_slot('s', 'pgoutput')");
    server_sql(f.server, "ALTER PUBLICATION p ADD TABLE b; INSERT INTO a VALUES (4, 'x')");
    follower_start(&f);
    finish(&f, "an old slot");
}

static void run_to_end(follower *f, walsift_lsn end)
{
    f->stream.end_lsn = end;
    follower_start(f);
    cr_assert_eq(follower_run(f), WALSIFT_END, "%s", f->error.message);
    follower_crash(f);
}

Test(sync, before_the_end_every_copy_finishes_and_the_next_run_goes_on_from_its_cut)
{
    follower f = prepare(&(server_options){ .settings = "logical_decoding_work_mem = 64kB" });
    f.options.flags = f.server->version >= 14 ? WALSIFT_CLIENT_STREAMING : 0;
    run_to_end(&f, 1);
    follower_expect_table(&f, "the end lies before the slot", "a");

    /* The first transaction past the end is a streamed one, so the stream stops in the middle of it. */
    PGconn *writer = server_connect(f.server, NULL);
    server_sql(f.server, "ALTER PUBLICATION p ADD TABLE b");
    connection_sql(writer, "BEGIN; INSERT INTO a SELECT g, 'large' FROM generate_series(4, 3000) g");
    walsift_lsn end = server_lsn(f.server) + 1;
    connection_sql(writer, "INSERT INTO b VALUES (4, 'in the copy'); COMMIT");
    server_sql(f.server, "ALTER TABLE a DROP v");
    run_to_end(&f, end);
    follower_expect_table(&f, "joined at the end", "b");
    cr_expect_str_eq(replica_rows(&f.replica, "a"), "1\n2\n3\n");

    f.stream.end_lsn = 0;
    start(&f);
    cr_expect_eq(follower_count(&f, "Start("), 2, "%s", strrchr(f.replica.log.data, 'C'));
    finish(&f, "the next run");
}

Test(sync, a_dropped_table_leaves_before_the_end_although_the_server_has_gone_on)
{
    follower f = prepare(NULL);
    server_sql(f.server, "ALTER PUBLICATION p ADD TABLE b");
    run_to_end(&f, 1);
    server_sql(f.server, "INSERT INTO b VALUES (4, 'last')");
    server_sql(f.server, "DROP TABLE b");
    walsift_lsn end = server_lsn(f.server);
    server_sql(f.server, "INSERT INTO a VALUES (4, 'past the end')");
    server_sql(f.server, "INSERT INTO a VALUES (5, 'past the end')");
    run_to_end(&f, end);
    const char *last_row = strstr(f.replica.log.data, "Ib(4,last)");
    cr_expect(last_row && strstr(last_row, "Left(b)"), "%s", f.replica.log.data);
    cr_expect_eq(follower_count(&f, "past the end"), 0);
    follower_finish(&f);
}

Test(sync, other_specs_have_a_table_copied_again)
{
    follower f = prepare(NULL);
    server_sql(f.server, "ALTER PUBLICATION p ADD TABLE b");
    f.spec = "a WHERE (id = 1)";
    run_to_end(&f, 1);
    cr_expect_str_eq(replica_rows(&f.replica, "a"), server_rows(f.server, "SELECT * FROM a WHERE id = 1"));
    cr_expect_null(replica_rows(&f.replica, "b"));
    f.spec = NULL;
    f.stream.end_lsn = 0;
    follower_start(&f);
    finish(&f, "no specs");
}

static test_process *start_load(test_server *s)
{
    static const char script[] =
        "\\set id random(1, 300)\n\\set gone random(1, 300)\nBEGIN;\n"
        "UPDATE a SET v = md5(v) WHERE id = :id;\n"
        "INSERT INTO b VALUES (:id, 'new') ON CONFLICT (id) DO UPDATE SET v = md5(b.v);\n"
        "\\sleep 1 ms\nCOMMIT;\nDELETE FROM b WHERE id = :gone;\n";
    file_write(scratch_path("load.sql"), script, strlen(script));
    return process_start(ARGS(format_text("%s/pgbench", s->bindir), "--no-vacuum", "--client=2", "--rate=300",
                              "--time=86400", "--file", scratch_path("load.sql"),
                              format_text("%s application_name=load", s->conninfo)),
                         NULL);
}

Test(sync, a_crash_at_any_kind_of_event_under_load_loses_and_repeats_nothing)
{
    static const char *const moments[] = { "Reset(b)", "Start(b)", " +b(", "End(b)", "Handover(b)", "Synced",
                                           " B",       " Ua",      " Ub",  " C=",    " =" };
    follower f = prepare(NULL);
    test_server *s = f.server;
    server_sql(s, "INSERT INTO a SELECT g, 'x' FROM generate_series(4, 300) g; INSERT INTO b SELECT * FROM a "
                  "WHERE id > 3");
    test_process *load = start_load(s);
    follower_start(&f);
    follower_await_words(&f, " +a(");
    follower_crash(&f);
    follower_start(&f);
    follower_await_words(&f, "Handover(a)");
    for (size_t i = 0; i < COUNT_OF(moments) * test_size(1); i++) {
        server_sql(s, "ALTER PUBLICATION p SET TABLE a; ALTER PUBLICATION p ADD TABLE b");
        follower_await_words(&f, moments[i % COUNT_OF(moments)]);
        follower_crash(&f);
        follower_start(&f);
    }
    follower_catch_up(&f);
    process_signal(load, SIGKILL);
    server_await(s, "SELECT count(*) = 0 FROM pg_stat_activity WHERE application_name = 'load'");
    cr_expect_eq(follower_count(&f, "Start(a)"), 2, "a finished table is kept");
    finish(&f, "crashes");
}
