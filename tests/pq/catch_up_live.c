/* A backlog that is read through SQL. */
#include "reader.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>

#define CATCHING_UP(range) .flags = WALSIFT_CLIENT_CATCH_UP, .catch_up_range_bytes = (range)
#define ONLY_OUR_SLOT "SELECT count(*) = 1 FROM pg_replication_slots"

/* Transactions of ten rows of a kilobyte. The checkpoints let the slot's restart point move. */
static void write_backlog(test_server *s, int first, int transactions)
{
    for (int i = 0; i < transactions; i++) {
        source_insert_wide(s, first + 10 * i + 1, first + 10 * i + 10);
        if (i % 20 == 19)
            server_sql(s, "CHECKPOINT");
    }
}

static void expect_backlog(reader *r, int first, int transactions)
{
    for (int i = 0; i < transactions; i++) {
        const char *got = reader_take(r, 1),
                   *want = format_text("B %d..%d C", first + 10 * i + 1, first + 10 * i + 10);
        cr_assert_str_eq(got, want, "%s, not %s:\n%s", got, want, r->notices.data);
    }
}

/* Lets the client work, but takes no event. */
static void keep_alive_until(reader *r, test_server *s, const char *condition)
{
    for (deadline d = deadline_in(PATIENCE); *server_value(s, "%s", condition) != 't';
         walsift_client_keepalive(r->client))
        cr_assert(deadline_pause(&d), "never true: %s\n%s", condition, r->notices.data);
}

Test(catch_up, gives_the_backlog_moves_the_slot_only_by_acknowledgement_and_then_streams)
{
    test_server *s = source_new(NULL);
    walsift_lsn start = source_confirmed(s);
    write_backlog(s, 0, 200);
    reader *r = READER(s, .client = { CATCHING_UP(512 << 10), .copy_workers = 3 });
    expect_backlog(r, 0, 50);
    cr_expect_eq(walsift_client_get_counters(r->client)->catching_up, 1);
    keep_alive_until(r, s, "SELECT count(*) = 3 FROM pg_replication_slots WHERE temporary");
    walsift_lsn acknowledged = r->position;
    expect_backlog(r, 500, 10);
    cr_expect_eq(source_confirmed(s), start);
    walsift_client_ack(r->client, acknowledged, NULL);
    for (deadline d = deadline_in(PATIENCE); source_confirmed(s) == start;
         walsift_client_keepalive(r->client))
        cr_assert(deadline_pause(&d));
    cr_expect(source_confirmed(s) >= acknowledged && source_confirmed(s) < acknowledged + 10000);
    expect_backlog(r, 600, 140);
    reader_await_notice(r, "caught up");
    source_insert(s, 5000, 5000);
    EXPECT_TAKES(r, 1, "B 5000 C");
    cr_expect(reader_reconnects(r) == 0, "%s", r->notices.data);
    server_await(s, ONLY_OUR_SLOT);
    reader_free(r);
}

Test(catch_up, confirms_what_is_acknowledged_when_it_is_closed_on_the_way)
{
    test_server *s = source_new(NULL);
    write_backlog(s, 0, 100);
    reader *r = READER(s, .client = { CATCHING_UP(512 << 10) });
    expect_backlog(r, 0, 5);
    reader_ack(r);
    cr_expect_eq(walsift_client_close(r->client, -1, &r->error), WALSIFT_OK, "%s", r->error.message);
    cr_expect_eq(source_confirmed(s), r->position);
    reader_free(r);
    server_await(s, ONLY_OUR_SLOT);
}

Test(catch_up, stops_if_somebody_else_takes_moves_or_drops_the_slot)
{
    test_server *s = source_new(NULL);
    write_backlog(s, 0, 200);
    static const struct {
        const char *sql;
        walsift_status status;
        const char *words;
    } rows[] = {
        { NULL, WALSIFT_ERR_SERVER, "has taken slot" },
        { "SELECT pg_replication_slot_advance('c', pg_current_wal_flush_lsn())", WALSIFT_ERR_RESYNC,
          "has moved slot" },
        { "SELECT pg_drop_replication_slot('c')", WALSIFT_ERR_RESYNC, "was dropped" },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        server_sql(
            s, "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = 'c';"
               "SELECT pg_copy_logical_replication_slot('s', 'c')");
        reader *r = READER(s, .client = { CATCHING_UP(512 << 10), .slot = "c" });
        expect_backlog(r, 0, 1);
        PGconn *other = server_connect(s, "replication=database");
        PQclear(PQexec(
            other, rows[i].sql
                       ? rows[i].sql
                       : "START_REPLICATION SLOT c LOGICAL 0/0 (proto_version '1', publication_names 'p')"));
        sleep_seconds(0.5);
        walsift_status status;
        size_t more = 0;
        while ((status = reader_step(r, PATIENCE * 1000)) == WALSIFT_OK)
            more++;
        cr_expect(status == rows[i].status && strstr(r->error.message, rows[i].words), "%s",
                  r->error.message);
        cr_expect_lt(more, 100, "only what had been read before may come");
        PQfinish(other);
        reader_free(r);
        server_await(s, "SELECT NOT bool_or(active) FROM pg_replication_slots");
    }
}

Test(catch_up, streams_and_says_why_where_it_cannot_or_should_not)
{
    test_server *s = source_new("max_replication_slots = 2");
    PGconn *old = server_connect(s, NULL);
    connection_sql(old, "BEGIN; INSERT INTO other VALUES (1)");
    write_backlog(s, 0, 200);
    reader *r = READER(s, .client = { CATCHING_UP(256 << 10) });
    expect_backlog(r, 0, 200);
    cr_expect(strstr(r->notices.data, "a long transaction"), "%s", r->notices.data);
    reader_free(r);

    server_await(s, ONLY_OUR_SLOT);
    server_sql(s, "SELECT pg_create_physical_replication_slot('last')");
    r = READER(s, .client = { CATCHING_UP(8 << 20) });
    expect_backlog(r, 0, 200);
    cr_expect(strstr(r->notices.data, "not catching up through SQL: all replication slots are in use"), "%s",
              r->notices.data);
    reader_free(r);

    server_sql(s, "SELECT pg_drop_replication_slot('last'); CREATE ROLE u LOGIN REPLICATION;"
                  "REVOKE EXECUTE ON FUNCTION pg_logical_slot_get_binary_changes FROM public");
    r = READER(s, .client = { CATCHING_UP(8 << 20), .conninfo = format_text("%s user=u", s->conninfo) });
    expect_backlog(r, 0, 200);
    cr_expect(strstr(r->notices.data, "not catching up through SQL: permission denied"), "%s",
              r->notices.data);
    reader_free(r);

    server_sql(s, "REVOKE EXECUTE ON FUNCTION pg_replication_slot_advance FROM public");
    r = READER(s, .client = { CATCHING_UP(8 << 20), .conninfo = format_text("%s user=u", s->conninfo) });
    expect_backlog(r, 0, 200);
    cr_expect(strstr(r->notices.data, "may not call pg_replication_slot_advance"), "%s", r->notices.data);
    reader_free(r);

    r = READER(s, .client.catch_up_range_bytes = 4 << 20);
    expect_backlog(r, 0, 200);
    cr_expect_eq(count_matches(r->notices.data, "--catch-up would read that faster"), 1, "%s",
                 r->notices.data);
    reader_free(r);
    if (s->version < 15)
        return;
    r = READER(s, .client = { CATCHING_UP(8 << 20) }, .stream.flags = WALSIFT_STREAM_TWO_PHASE);
    expect_backlog(r, 0, 200);
    cr_expect(strstr(r->notices.data, "prepared transactions"), "%s", r->notices.data);
    reader_free(r);
}

Test(catch_up, lets_go_of_the_server_while_the_consumer_stalls)
{
    test_server *s = source_new("wal_sender_timeout = 1s");
    write_backlog(s, 0, 200);
    reader *r = READER(s, .client = { CATCHING_UP(8 << 20), .copy_workers = 1 });
    expect_backlog(r, 0, 1);
    keep_alive_until(r, s, ONLY_OUR_SLOT);
    while (reader_count(r)->transactions_kept < 200)
        cr_assert_eq(reader_step(r, PATIENCE * 1000), WALSIFT_OK, "%s", r->error.message);
    cr_expect(strstr(r->notices.data, "too slow to catch up"), "%s", r->notices.data);
    cr_expect_eq(count_matches(r->notices.data, "catching up on"), 1, "%s", r->notices.data);
    reader_free(r);
}

Test(catch_up, streams_where_compressed_values_would_fill_the_servers_disk)
{
    test_server *s = source_new("work_mem = 64kB");
    server_sql(s, "INSERT INTO t SELECT g, repeat('x', 150000) FROM generate_series(1, 100) g");
    reader *r = READER(s, .client = { CATCHING_UP(1 << 20) });
    EXPECT_TAKES(r, 1, "B 1..100 C");
    cr_expect(strstr(r->notices.data, "temp_file_limit"), "%s", r->notices.data);
    reader_free(r);
}

Test(catch_up, starts_again_when_the_client_falls_behind)
{
    test_server *s = source_new(NULL);
    reader *r = READER(s, .client = { CATCHING_UP(4 << 20), .poll_interval_ms = 20 });
    reader_catch_up(r);
    pid_t sender = (pid_t)strtol(server_value(s, "SELECT pid FROM pg_stat_replication"), NULL, 10);
    cr_assert_eq(kill(sender, SIGSTOP), 0);
    write_backlog(s, 0, 100);
    reader_await_notice(r, "fallen behind");
    cr_assert_eq(kill(sender, SIGCONT), 0);
    expect_backlog(r, 0, 100);
    cr_expect(strstr(r->notices.data, "catching up on"), "%s", r->notices.data);
    reader_free(r);
}

Test(catch_up, reads_nothing_that_the_standbys_of_a_failover_slot_lack)
{
    test_server *s = source_without_slot(NULL);
    if (s->version < 17)
        cr_skip_test("failover slots need PostgreSQL 17");
    server_sql(s, "SELECT pg_create_physical_replication_slot('standby', true), "
                  "pg_create_logical_replication_slot('s', 'pgoutput', failover => true)");
    write_backlog(s, 0, 50);
    server_sql(s, "SELECT pg_replication_slot_advance('standby', '%s')", server_lsn_text(s));
    write_backlog(s, 500, 50);
    server_sql(s, "ALTER SYSTEM SET synchronized_standby_slots = 'standby'");
    server_sql(s, "SELECT pg_reload_conf()");
    server_await(s, "SELECT current_setting('synchronized_standby_slots') = 'standby'");
    reader *r = READER(s, .client = { CATCHING_UP(1 << 20) });
    expect_backlog(r, 0, 50);
    reader_await_notice(r, "streaming from");
    reader_await(r, "SELECT active FROM pg_replication_slots WHERE slot_name = 's'");
    server_sql(s, "SELECT pg_replication_slot_advance('standby', '%s')", server_lsn_text(s));
    expect_backlog(r, 500, 50);
    reader_free(r);
}

enum {
    WRITERS = 3,
    STATEMENTS = 400
};

/* Each writer has its own table, so that none waits for another. */
static void write_at_random(PGconn *c, int table, test_random *random, int serial)
{
    bool is_open = PQtransactionStatus(c) == PQTRANS_INTRANS;
    size_t choice = random_below(random, 20),
           rows = 1 + random_below(random, random_one_in(random, 25) ? 1500 : 30);
    const char *insert = format_text(
        "INSERT INTO w%d SELECT nextval('ids'), repeat('é', i %% 90) FROM generate_series(1, %zu) i", table,
        rows);
    if (choice < 3)
        connection_sql(c, is_open ? (choice ? "COMMIT" : "ROLLBACK") : "BEGIN");
    else if (choice < 5 && is_open)
        connection_sql(c, "SAVEPOINT a; %s; %s a", insert, choice == 3 ? "ROLLBACK TO" : "RELEASE");
    else if (choice == 5 && is_open)
        connection_sql(c, "PREPARE TRANSACTION 'g%d'", table);
    else if (choice == 6)
        connection_sql(c, "ALTER TABLE w%d DROP IF EXISTS extra; ALTER TABLE w%d ADD extra %s", table, table,
                       serial % 2 ? "int" : "mood");
    else if (choice == 7)
        connection_sql(c, "SELECT pg_logical_emit_message(%s, 'note', '%d')", serial % 2 ? "true" : "false",
                       serial);
    else if (choice == 8 && random_one_in(random, 4))
        connection_sql(c, "TRUNCATE w%d", table);
    else if (choice < 12)
        connection_sql(c, "%s w%d %s WHERE id %% 50 = %d", choice % 2 ? "UPDATE" : "DELETE FROM", table,
                       choice % 2 ? "SET v = 'new'" : "", serial % 50);
    else
        connection_sql(c, "%s", insert);
    if (choice == 5 && is_open)
        connection_sql(c, "%s PREPARED 'g%d'", serial % 3 ? "COMMIT" : "ROLLBACK", table);
}

static void write_workload(test_server *s, test_random *random)
{
    PGconn *writers[WRITERS];
    for (int i = 0; i < WRITERS; i++)
        connection_sql(writers[i] = server_connect(s, NULL), "SET client_min_messages = error");
    connection_sql(writers[0], "SELECT pg_replication_origin_session_setup('far')");
    for (int serial = 0; serial < STATEMENTS; serial++) {
        int table = (int)random_below(random, WRITERS);
        write_at_random(writers[table], table, random, serial);
        if (random_one_in(random, 15))
            server_sql(s, "CHECKPOINT");
    }
    for (int i = 0; i < WRITERS; i++) {
        connection_sql(writers[i], "COMMIT");
        PQfinish(writers[i]);
    }
}

/* The same seed gives the same output without the option, whatever is killed or restarted on the way. */
Test(catch_up, gives_what_streaming_gives_on_a_random_workload_under_faults)
{
    test_random random = random_start();
    test_server *s = server_new(&(server_options){ .settings = "logical_decoding_work_mem = 64kB" });
    server_sql(s, "CREATE SEQUENCE ids; CREATE TYPE mood AS ENUM ('ok'); SELECT "
                  "pg_replication_origin_create('far'); CREATE PUBLICATION p FOR ALL TABLES");
    for (int i = 0; i < WRITERS; i++)
        server_sql(s, "CREATE TABLE w%d (id int PRIMARY KEY, v text)", i);
    server_sql(s, "SELECT pg_create_logical_replication_slot('plain', 'pgoutput'), "
                  "pg_copy_logical_replication_slot('plain', 'fast')");
    write_workload(s, &random);
    const char *modes = s->version < 14             ? ""
                        : random_one_in(&random, 2) ? "--messages"
                                                    : "--binary --streaming";
    const char *tail =
        format_text("exec walsift-tail -d '%s' --publication p --xids --lsns --timestamps %s -E %s",
                    s->conninfo, modes, server_lsn_text(s));
    process_require_success("streaming", shell_run("%s -S plain -f %s", tail, scratch_path("plain")));

    blob said = { 0 };
    for (int faults = 6; faults >= 0; faults--) {
        const char *command =
            format_text("%s -S fast -f %s --catch-up --catch-up-range %zukB -j %zu", tail,
                        scratch_path("fast"), 200 + random_below(&random, 800), 1 + random_below(&random, 4));
        test_process *p = process_start(ARGS("sh", "-c", command), NULL);
        sleep_seconds((double)random_below(&random, 150) / 1000);
        if (faults % 3 == 1) {
            server_stop(s, random_one_in(&random, 2) ? STOP_FAST : STOP_IMMEDIATE);
            server_start(s);
        } else if (faults % 3 == 2) {
            server_sql(
                s,
                "SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE temporary LIMIT 1");
        }
        sleep_seconds((double)random_below(&random, 50) / 1000);
        if (faults > 0 && process_running(p))
            process_signal(p, SIGKILL);
        process_result run = process_wait(p, PATIENCE);
        blob_printf(&said, "%s", run.err.data);
        cr_assert((run.status == 0 || faults > 0) && !strstr(run.err.data, "resync") &&
                      !strstr(run.err.data, "has taken"),
                  "seed %" PRIu64 ": %s", random.seed, run.err.data);
        server_await(s, "SELECT NOT bool_or(temporary OR active) FROM pg_replication_slots");
    }
    cr_expect(strstr(said.data, "catching up on"), "seed %" PRIu64 ": %s", random.seed, said.data);
    cr_expect_gt(file_read(scratch_path("plain")).size, 100000);
    expect_same_lines(format_text("seed %" PRIu64, random.seed), file_read(scratch_path("fast")).data,
                      file_read(scratch_path("plain")).data);
    blob_free(&said);
}
