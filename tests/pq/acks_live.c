/* What is confirmed to the server, and where a new client resumes. */
#include "reader.h"

#include <pthread.h>
#include <string.h>

Test(acks, what_is_only_received_comes_again)
{
    test_server *s = source_new(NULL);
    reader *r = READER(s, .spec = NULL);
    source_insert(s, 1, 1);
    EXPECT_TAKES(r, 1, "B 1 C");
    server_sql(s, "INSERT INTO other VALUES (1)");
    reader_catch_up(r);
    cr_expect_lt(source_confirmed(s), r->position);
    cr_expect_str_eq(
        server_value(s, "SELECT flush_lsn < '%s' FROM pg_stat_replication", lsn_text(r->position)), "t");
    reader_free(r);

    r = READER(s, .spec = NULL);
    EXPECT_TAKES(r, 1, "B 1 C");
    reader_free(r);
}

Test(acks, dropped_transactions_wait_behind_unacknowledged_work)
{
    test_server *s = source_new(NULL);
    source_insert(s, 1, 1);
    source_insert(s, 100, 105);
    server_sql(s, "INSERT INTO other VALUES (1)");
    walsift_lsn end = server_lsn(s);
    reader *r = READER(s, .spec = "t WHERE (id < 100)");
    EXPECT_TAKES(r, 1, "B 1 C");
    reader_catch_up(r);
    cr_expect_lt(source_confirmed(s), r->position);
    reader_ack(r);
    reader_await(r, slot_reaches(end));
    reader_free(r);
}

Test(acks, closing_inside_a_transaction_discards_it)
{
    test_server *s = source_new(NULL);
    source_insert(s, 1, 3);
    reader *r = READER(s, .spec = NULL);
    while (r->range_last == 0)
        cr_assert_eq(reader_step(r, PATIENCE * 1000), WALSIFT_OK, "%s", r->error.message);
    cr_expect_eq(walsift_client_close(r->client, PATIENCE * 1000, NULL), WALSIFT_OK);
    EXPECT_TAKES(r, 1, "B 1 X");
    cr_expect_eq(reader_step(r, -1), WALSIFT_END);
    reader_free(r);

    r = READER(s, .spec = NULL);
    EXPECT_TAKES(r, 1, "B 1..3 C");
    reader_free(r);
}

Test(acks, the_position_is_exactly_the_end_of_the_commit)
{
    test_server *s = source_new(NULL);
    PGconn *second = server_connect(s, NULL);
    connection_sql(second, "BEGIN; INSERT INTO t VALUES (2)");
    source_insert(s, 1, 1);
    connection_sql(second, "COMMIT");
    PQfinish(second);

    reader *r = READER(s, .client.status_interval_ms = NEVER_MS);
    EXPECT_TAKES(r, 1, "B 1 C");
    walsift_lsn first = r->position;
    EXPECT_TAKES(r, 1, "B 2 C");
    cr_expect_eq(walsift_client_ack(r->client, first, NULL), WALSIFT_OK);
    cr_expect_eq(walsift_client_close(r->client, PATIENCE * 1000, &r->error), WALSIFT_OK, "%s",
                 r->error.message);
    cr_expect_eq(source_confirmed(s), first);
    cr_expect_eq(reader_step(r, 0), WALSIFT_END);
    reader_free(r);

    r = READER(s, .spec = NULL);
    EXPECT_TAKES(r, 1, "B 2 C");
    reader_free(r);
}

Test(acks, a_copy_that_is_cut_off_comes_again_whole)
{
    test_server *s = source_new(NULL);
    server_sql(s, "COPY (SELECT generate_series(1, 1000)) TO '%s'", scratch_path("ids"));
    server_sql(s, "COPY t (id) FROM '%s'", scratch_path("ids"));
    reader *r = READER(s, .spec = NULL);
    while (r->range_last < 500)
        cr_assert_eq(reader_step(r, PATIENCE * 1000), WALSIFT_OK);
    reader_free(r);

    r = READER(s, .spec = NULL);
    EXPECT_TAKES(r, 1, "B 1..1000 C");
    reader_free(r);
}

Test(acks, are_cumulative_go_only_forward_and_need_a_delivery)
{
    test_server *s = source_new(NULL);
    walsift_lsn positions[200];
    server_sql(s, "DO $$BEGIN FOR i IN 1..200 LOOP INSERT INTO t VALUES (i); COMMIT; END LOOP; END$$");
    reader *r = READER(s, .spec = NULL);
    for (size_t i = 0; i < COUNT_OF(positions); i++) {
        EXPECT_TAKES(r, 1, format_text("B %zu C", i + 1));
        positions[i] = r->position;
    }
    cr_expect_eq(walsift_client_ack(r->client, positions[149], NULL), WALSIFT_OK);
    cr_expect_eq(walsift_client_ack(r->client, positions[10], NULL), WALSIFT_OK);
    cr_expect_eq(walsift_client_ack(r->client, positions[170] + 1, NULL), WALSIFT_ERR_USAGE);
    cr_expect_eq(walsift_client_complete(r->client, positions[199] + 4096, &r->error), WALSIFT_ERR_USAGE);
    cr_expect(strstr(r->error.message, "never delivered"));
    reader_free(r);

    r = READER(s, .spec = NULL);
    EXPECT_TAKES(r, 1, "B 151 C");
    reader_free(r);
}

enum {
    WORKERS = 4,
    JOBS = 400
};

typedef struct {
    pthread_t thread;
    walsift_client *client;
    const walsift_lsn *positions;
    int first;
    size_t failures;
} worker;

/* Each goes backwards through its share, and none completes job 0. */
static void *complete_share(void *context)
{
    worker *w = context;
    for (int i = w->first; i > 0; i -= WORKERS)
        w->failures += walsift_client_complete(w->client, w->positions[i], NULL) != WALSIFT_OK;
    return NULL;
}

Test(acks, follow_the_prefix_that_other_threads_have_completed)
{
    test_server *s = source_new(NULL);
    server_sql(s, "DO $$BEGIN FOR i IN 1..%d LOOP INSERT INTO t VALUES (i); COMMIT; END LOOP; END$$", JOBS);
    reader *r = READER(s, .spec = NULL);
    walsift_lsn positions[JOBS];
    for (size_t i = 0; i < JOBS; i++) {
        reader_take(r, 1);
        positions[i] = r->position;
    }
    worker workers[WORKERS];
    for (int i = 0; i < WORKERS; i++) {
        workers[i] = (worker){ .client = r->client, .positions = positions, .first = JOBS - 1 - i };
        cr_assert_eq(pthread_create(&workers[i].thread, NULL, complete_share, &workers[i]), 0);
    }
    reader_catch_up(r);
    for (int i = 0; i < WORKERS; i++) {
        pthread_join(workers[i].thread, NULL);
        cr_expect_eq(workers[i].failures, 0);
    }
    server_sql(s, "INSERT INTO other VALUES (1)");
    reader_catch_up(r);
    cr_expect_lt(source_confirmed(s), positions[0]);
    cr_expect_eq(walsift_client_complete(r->client, positions[0], NULL), WALSIFT_OK);
    reader_await(r, slot_reaches(positions[JOBS - 1]));
    reader_free(r);
}

Test(acks, a_lone_message_is_a_unit_of_its_own)
{
    test_server *s = source_new(NULL);
    server_sql(s,
               "BEGIN; SELECT pg_logical_emit_message(false, 'p', 'x'); INSERT INTO t VALUES (9); ROLLBACK");
    server_sql(s, "INSERT INTO t VALUES (1); SELECT pg_logical_emit_message(true, 'p', 'y')");
    reader *r = READER(s, .client.flags = WALSIFT_CLIENT_MESSAGES);
    SKIP_BEFORE(r, 14, "the messages option");
    EXPECT_TAKES(r, 1, "M");
    reader_ack(r);
    reader_free(r);
    r = READER(s, .client.flags = WALSIFT_CLIENT_MESSAGES);
    EXPECT_TAKES(r, 1, "B 1 M C");
    reader_free(r);
}

/* Idle positions can come at any time, so this leaves them out. */
static const char *take_transaction(reader *r)
{
    const char *taken;
    do
        taken = reader_take(r, 1);
    while (strcmp(taken, "@") == 0);
    return taken;
}

Test(acks, a_checkpoint_resumes_exactly_whatever_the_slot_says)
{
    test_server *s = source_new(NULL);
    reader *r = READER(s, .stream.flags = WALSIFT_STREAM_STRICT);
    EXPECT_TAKES(r, 1, "@");
    source_insert(s, 1, 1);
    cr_expect_str_eq(take_transaction(r), "B 1 C");
    walsift_bytes checkpoint = reader_checkpoint(r);
    reader_free(r);

    /* It was stored, but the server was never told. */
    source_insert(s, 2, 2);
    r = READER(s, .stream.checkpoint = checkpoint);
    cr_expect_str_eq(take_transaction(r), "B 2 C");
    checkpoint = reader_checkpoint(r);
    reader_ack(r);
    reader_free(r);

    /* The server was told, but forgets it. */
    server_stop(s, STOP_IMMEDIATE);
    server_start(s);
    source_insert(s, 3, 3);
    r = READER(s, .stream.checkpoint = checkpoint);
    cr_expect_str_eq(take_transaction(r), "B 3 C");
    reader_free(r);
}

Test(acks, in_strict_mode_an_idle_slot_moves_only_to_stored_positions)
{
    test_server *s = source_new(NULL);
    walsift_lsn start = source_confirmed(s);
    server_sql(s, "INSERT INTO other VALUES (1)");
    walsift_lsn end = server_lsn(s);
    reader *r = READER(s, .stream.flags = WALSIFT_STREAM_STRICT, .client.idle_interval_ms = 30);
    while (r->position < end)
        EXPECT_TAKES(r, 1, "@");
    const char *reported = format_text("SELECT write_lsn >= '%s' FROM pg_stat_replication", lsn_text(end));
    for (deadline d = deadline_in(PATIENCE); strcmp(server_rows(s, "%s", reported), "t\n") != 0;
         walsift_client_keepalive(r->client))
        cr_assert(deadline_pause(&d));
    cr_expect_eq(source_confirmed(s), start);

    walsift_bytes checkpoint = reader_checkpoint(r);
    reader_ack(r);
    reader_free(r);
    cr_expect_eq(source_confirmed(s), r->position);
    source_insert(s, 1, 1);
    r = READER(s, .stream.checkpoint = checkpoint);
    cr_expect_str_eq(take_transaction(r), "B 1 C");
    reader_free(r);
}

/* Acknowledges all that comes until a statement, which waits for that, is done. */
static void release_commit(reader *r, PGconn *writer, const char *sql)
{
    cr_assert(PQsendQuery(writer, sql));
    for (double end = seconds_now() + PATIENCE; PQconsumeInput(writer) && PQisBusy(writer);) {
        cr_assert(reader_step(r, 5) >= 0 && seconds_now() < end, "the commit still waits: %s", sql);
        if (r->position)
            reader_ack(r);
    }
    for (PGresult *result; (result = PQgetResult(writer)) != NULL; PQclear(result))
        cr_expect_eq(PQresultStatus(result), PGRES_COMMAND_OK, "%s", PQresultErrorMessage(result));
}

Test(acks, a_synchronous_standby_confirms_without_a_timer)
{
    test_server *s = source_new(
        "synchronous_standby_names = 'walsift'\nsynchronous_commit = local\nwal_sender_timeout = 0");
    PGconn *writer = server_connect(s, "options='-c synchronous_commit=on'");
    for (int strict = 0; strict <= 1; strict++) {
        reader *r =
            READER(s, .spec = "t WHERE (id < 100)", .stream.flags = strict ? WALSIFT_STREAM_STRICT : 0,
                   .client = { .status_interval_ms = NEVER_MS, .receive_timeout_ms = NEVER_MS });
        reader_connect(r);
        release_commit(r, writer, "INSERT INTO other VALUES (1)");
        cr_expect_str_eq(
            server_rows(s, "SELECT sync_state FROM pg_stat_replication WHERE state <> 'startup'"), "sync\n");
        for (int i = 1 + 10 * strict; i <= 5 + 10 * strict; i++) {
            release_commit(r, writer, format_text("INSERT INTO t VALUES (%d)", i));
            release_commit(r, writer, format_text("INSERT INTO t VALUES (%d)", 100 + i));
            release_commit(r, writer, "INSERT INTO other VALUES (1)");
        }
        /* The second connection must not wait for the lock that this commit holds. */
        release_commit(
            r, writer,
            format_text("ALTER TABLE t ADD c%d int; INSERT INTO t VALUES (%d)", strict, 50 + strict));
        cr_expect_eq(reader_count(r)->transactions_kept, 6);
        reader_free(r);
        server_await(s, "SELECT count(*) = 0 FROM pg_stat_replication");
    }
    PQfinish(writer);
}

Test(acks, counters_tell_where_the_client_stands)
{
    test_server *s = source_new(NULL);
    source_insert(s, 98, 102);
    source_insert(s, 200, 203);
    source_insert(s, 1, 1);
    sleep_seconds(0.2);
    reader *r = READER(s, .spec = "t WHERE (id < 100)");
    cr_expect_eq(walsift_client_get_counters(r->client)->replicating, 0);
    EXPECT_TAKES(r, 1, "B 98..99 C");
    walsift_lsn first = r->position;
    cr_expect_geq(reader_count(r)->lag_microseconds, 200000);
    EXPECT_TAKES(r, 1, "B 1 C");
    cr_expect_eq(walsift_client_ack(r->client, first, NULL), WALSIFT_OK);
    walsift_lsn acknowledged = reader_count(r)->acknowledged;
    cr_expect(acknowledged >= first && acknowledged < r->position);
    cr_expect_lt(walsift_client_get_counters(r->client)->confirmed, first);
    server_sql(s, "CHECKPOINT");
    reader_catch_up(r);

    walsift_stream_counters stream = *reader_count(r);
    cr_expect_gt(stream.received, r->position);
    cr_expect_geq(stream.lag_microseconds, 200000, "the second transaction is not acknowledged");
    cr_expect_eq(stream.send_delay_microseconds, 0);
    cr_expect(stream.rows_kept == 3 && stream.rows_dropped == 7);
    cr_expect(stream.transactions_kept == 2 && stream.transactions_dropped == 1);
    const walsift_client_counters *client = walsift_client_get_counters(r->client);
    cr_expect(client->replicating == 1 && client->reconnects == 0 && client->confirmed == acknowledged);
    cr_expect_eq(source_confirmed(s), acknowledged);
    cr_expect_str_eq(
        server_value(
            s,
            "SELECT reply_time BETWEEN now() - '1 h'::interval AND now() + '1 h' FROM pg_stat_replication"),
        "t");
    reader_free(r);
}
