/* Not hurting the server: idle slots, slow consumers and shutdown. */
#include "reader.h"

#include <signal.h>
#include <string.h>

#define SHORT_TIMEOUT "wal_sender_timeout = 2s\nlogical_decoding_work_mem = 64kB"
#define PAST_THE_TIMEOUT 4.0

static void write_elsewhere(test_server *s, int kind)
{
    if (kind == 0) {
        server_sql(s, "INSERT INTO other SELECT generate_series(1, 1000)");
    } else if (kind == 1) {
        PGconn *elsewhere = server_connect(s, "dbname=template1");
        connection_sql(elsewhere, "CREATE TABLE far AS SELECT 1");
        PQfinish(elsewhere);
    } else {
        source_insert(s, 100, 1000);
    }
}

Test(retention, an_idle_or_fully_filtered_slot_advances)
{
    test_server *s = source_new("wal_sender_timeout = 0");
    reader *r = READER(s, .spec = "t WHERE (id < 100)",
                       .client = { .status_interval_ms = NEVER_MS, .receive_timeout_ms = NEVER_MS });
    for (int kind = 0; kind < 3; kind++) {
        write_elsewhere(s, kind);
        reader_await(r, slot_reaches(server_lsn(s)));
    }
    /* Checkpoints let the server find a later point to restart decoding from, which is what frees WAL. */
    const char *freed =
        format_text("SELECT restart_lsn >= '%s' FROM pg_replication_slots", server_lsn_text(s));
    for (int round = 0; strcmp(server_value(s, "%s", freed), "t") != 0; round++) {
        cr_assert_lt(round, 20, "the slot keeps its WAL");
        server_sql(s, "CHECKPOINT");
        reader_await(r, slot_reaches(server_lsn(s)));
    }
    reader_free(r);
}

Test(retention, idle_advance_has_an_off_switch)
{
    test_server *s = source_new(NULL);
    reader *r = READER(s, .spec = "t WHERE (id < 100)", .stream.flags = WALSIFT_STREAM_NO_IDLE_ADVANCE);
    source_insert(s, 1, 1);
    EXPECT_TAKES(r, 1, "B 1 C");
    reader_ack(r);
    for (int kind = 0; kind < 3; kind++)
        write_elsewhere(s, kind);
    reader_catch_up(r);
    reader_free(r);
    cr_expect_eq(source_confirmed(s), r->position);
}

static void take_first_row(reader *r)
{
    while (r->range_last == 0)
        cr_assert_eq(reader_step(r, PATIENCE * 1000), WALSIFT_OK, "%s", r->error.message);
}

/* Only a live connection can confirm, and it must still be the first. */
static void expect_first_connection(reader *r)
{
    reader_ack(r);
    reader_await(r, slot_reaches(r->position));
    cr_expect_eq(reader_reconnects(r), 0, "%s", r->notices.data);
    reader_free(r);
}

Test(retention, keepalive_holds_the_connection_in_mid_transaction)
{
    test_server *s = source_new(SHORT_TIMEOUT);
    source_insert_wide(s, 1, 3000);
    reader *r = READER(s, .client.status_interval_ms = NEVER_MS);
    take_first_row(r);
    const walsift_event *row;
    cr_assert_eq(walsift_client_wait(r->client, -1, &row, NULL), WALSIFT_OK);
    for (double end = seconds_now() + PAST_THE_TIMEOUT; seconds_now() < end;)
        sleep_seconds(walsift_client_keepalive(r->client) / 1000.0);
    reader_note(r, row);
    EXPECT_TAKES(r, 1, "B 1..3000 C");
    expect_first_connection(r);
}

Test(retention, without_keepalive_a_stall_costs_a_reconnect_but_no_change)
{
    test_server *s = source_new("wal_sender_timeout = 1s");
    source_insert_wide(s, 1, 3000);
    reader *r = READER(s, .spec = NULL);
    take_first_row(r);
    server_await(s, "SELECT NOT active FROM pg_replication_slots");
    cr_expect(strchr(reader_take(r, 1), 'X'));
    EXPECT_TAKES(r, 1, "B 1..3000 C");
    reader_free(r);
}

/* A streamed transaction is replayed from the assembler, with no read from the socket in between. */
Test(retention, a_slow_walk_through_a_replayed_transaction_holds_the_connection)
{
    test_server *s = source_new(SHORT_TIMEOUT);
    source_insert_wide(s, 1, 400);
    reader *r = READER(s, .client = { .flags = WALSIFT_CLIENT_STREAMING, .status_interval_ms = NEVER_MS },
                       .stream.memory_budget = 65536);
    SKIP_BEFORE(r, 14, "streaming");
    while (r->position == 0) {
        cr_assert_eq(reader_step(r, PATIENCE * 1000), WALSIFT_OK);
        sleep_seconds(PAST_THE_TIMEOUT / 400);
    }
    cr_expect_str_eq(reader_transcript(r), "B 1..400 C");
    cr_expect_gt(reader_count(r)->spilled_bytes, 0);
    expect_first_connection(r);
}

static walsift_status store_write(void *context, uint64_t offset, const void *data, size_t size,
                                  walsift_error *error)
{
    (void)error;
    blob *store = context;
    size_t inside = store->size - offset < size ? store->size - offset : size;
    if (inside > 0)
        memcpy(store->data + offset, data, inside);
    blob_add(store, (const char *)data + inside, size - inside);
    return WALSIFT_OK;
}

/* Reading all of it back takes longer than the server waits. */
static walsift_status store_read_slowly(void *context, uint64_t offset, void *data, size_t size,
                                        walsift_error *error)
{
    (void)error;
    const blob *store = context;
    sleep_seconds(PAST_THE_TIMEOUT * (double)size / (double)store->size);
    memcpy(data, store->data + offset, size);
    return WALSIFT_OK;
}

Test(retention, a_long_replay_that_gives_no_event_holds_the_connection)
{
    test_server *s = source_new(SHORT_TIMEOUT);
    source_insert(s, 1, 80000);
    blob stored = { 0 };
    walsift_spill_store store = { sizeof store, 0, &stored, store_write, store_read_slowly, NULL };
    reader *r =
        READER(s, .spec = "t WHERE (id = 80000)", .stream = { .memory_budget = 65536, .spill_store = &store },
               .client = { .flags = WALSIFT_CLIENT_STREAMING, .status_interval_ms = NEVER_MS });
    SKIP_BEFORE(r, 14, "streaming");
    EXPECT_TAKES(r, 1, "B 80000 C");
    cr_expect_gt(stored.size, 0);
    expect_first_connection(r);
    blob_free(&stored);
}

/* Without wal_sender_timeout, a server that waits for the client does so for ever. */
static void shut_down_beside(reader *r, bool reading)
{
    test_server *s = r->server;
    PQfinish(s->connection);
    process_signal(s->process, SIGINT);
    for (double end = seconds_now() + PATIENCE; process_running(s->process);) {
        cr_assert_lt(seconds_now(), end, "the shutdown hangs:\n%s", server_log(s));
        if (reading)
            cr_assert_geq(reader_step(r, 20), 0, "%s", r->error.message);
        else
            sleep_seconds(walsift_client_keepalive(r->client) / 1000.0);
    }
    cr_expect_eq(s->process->status, 0);
    server_start(s);
}

Test(retention, fast_shutdown_does_not_wait_for_a_client_that_reads)
{
    test_server *s = source_new("wal_sender_timeout = 0");
    for (int acknowledged = 0; acknowledged <= 1; acknowledged++) {
        reader *r = READER(s, .client.status_interval_ms = NEVER_MS);
        if (!acknowledged)
            source_insert(s, 1, 1);
        /* The second time, this shows that letting the server go confirmed nothing. */
        EXPECT_TAKES(r, 1, "B 1 C");
        if (acknowledged)
            reader_ack(r);
        shut_down_beside(r, true);
        reader_await_notice(r, "57P01");
        reader_free(r);
    }
}

Test(retention, fast_shutdown_does_not_wait_for_a_stalled_client)
{
    test_server *s = source_new("wal_sender_timeout = 0");
    source_insert_wide(s, 1, 3000);
    reader *r = READER(s, .spec = NULL);
    take_first_row(r);
    shut_down_beside(r, false);
    cr_expect(strchr(reader_take(r, 1), 'X'));
    EXPECT_TAKES(r, 1, "B 1..3000 C");

    /* Now with an empty socket, and the transaction unacknowledged. */
    shut_down_beside(r, false);
    reader_free(r);
    r = READER(s, .spec = NULL);
    EXPECT_TAKES(r, 1, "B 1..3000 C");
    reader_free(r);
}
