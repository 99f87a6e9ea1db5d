/* Lost, half-open and unanswered connections. */
#include "reader.h"
#include "support/proxy.h"

#include <stdlib.h>
#include <string.h>

Test(reconnects, no_finished_transaction_comes_twice)
{
    test_server *s = source_new(NULL);
    reader *r = READER(s, .client.reconnect_max_ms = 100);
    for (int id = 1; id <= 3; id++) {
        source_insert(s, id, id);
        EXPECT_TAKES(r, 1, format_text("B %d C", id));
        if (id == 1) {
            server_sql(s, "SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots");
            server_await(s, "SELECT NOT active FROM pg_replication_slots");
            continue;
        }
        server_stop(s, STOP_IMMEDIATE);
        blob_clear(&r->notices);
        reader_await_notice(r, "08001");
        server_start(s);
    }
    /* What was delivered on an earlier connection can still be acknowledged. */
    reader_ack(r);
    reader_await(r, slot_reaches(r->position));
    reader_await_notice(r, "connected again");
    cr_expect_eq(reader_reconnects(r), 3);
    reader_free(r);
}

Test(reconnects, a_transaction_that_is_cut_off_is_discarded_and_comes_again)
{
    test_server *s = source_new("logical_decoding_work_mem = 64kB");
    test_proxy *proxy = proxy_new(s);
    reader *r = READER(s, .client.conninfo = proxy_conninfo(proxy));
    reader_catch_up(r);
    proxy_cut_after(proxy, 100000);
    source_insert_wide(s, 1, 300);
    const char *cut = reader_take(r, 1);
    cr_expect(strncmp(cut, "B 1..", 5) == 0 && strchr(cut, 'X'), "%s", cut);
    EXPECT_TAKES(r, 1, "B 1..300 C");
    reader_ack(r);
    reader_free(r);

    /* With streaming the caller has seen nothing of it yet. */
    r = READER(s, .client = { .conninfo = proxy_conninfo(proxy), .flags = WALSIFT_CLIENT_STREAMING });
    if (s->version < 14) {
        expect_refusal(r, WALSIFT_ERR_UNSUPPORTED, "0A000", "streaming needs PostgreSQL 14");
    } else {
        reader_catch_up(r);
        proxy_cut_after(proxy, 100000);
        source_insert_wide(s, 301, 600);
        EXPECT_TAKES(r, 1, "B 301..600 C");
        cr_expect_eq(reader_reconnects(r), 1);
        reader_free(r);
    }
    proxy_free(proxy);
}

/* The server never gives the old connection up, so the client has to take the slot from it. */
static void expect_half_open_found(double pause_between_calls)
{
    test_server *s = source_new("wal_sender_timeout = 0");
    test_proxy *proxy = proxy_new(s);
    reader *r = READER(s, .client = { .conninfo = proxy_conninfo(proxy), .receive_timeout_ms = 600 });
    reader_catch_up(r);
    proxy_stall(proxy);
    source_insert(s, 1, 1);
    for (double end = seconds_now() + PATIENCE; !strstr(r->notices.data, "silent");
         sleep_seconds(pause_between_calls))
        cr_assert(reader_step(r, 10) >= 0 && seconds_now() < end);
    EXPECT_TAKES(r, 1, "B 1 C");
    reader_free(r);
    proxy_free(proxy);
}

Test(reconnects, a_half_open_connection_is_found)
{
    expect_half_open_found(0);
}

Test(reconnects, a_half_open_connection_is_found_by_a_caller_that_seldom_calls)
{
    expect_half_open_found(0.4);
}

Test(reconnects, neither_a_quiet_server_nor_an_absent_caller_is_taken_for_a_dead_connection)
{
    test_server *s = source_new("wal_sender_timeout = 0");
    reader *r = READER(s, .client = { .receive_timeout_ms = 1500, .status_interval_ms = NEVER_MS });
    reader_connect(r);
    cr_expect_eq(reader_step(r, 2000), WALSIFT_AGAIN, "%s", r->notices.data);
    sleep_seconds(1.7);
    cr_expect_eq(reader_step(r, 100), WALSIFT_AGAIN, "%s", r->notices.data);
    reader_free(r);
}

Test(reconnects, connecting_has_a_deadline)
{
    test_server *s = source_new(NULL);
    test_proxy *proxy = proxy_new(NULL);
    expect_refusal(READER(s, .client = { .conninfo = proxy_conninfo(proxy), .connect_timeout_ms = 100 }),
                   WALSIFT_ERR_RETRY, "08001", "within 100 ms");
    expect_refusal(READER(s, .client.conninfo = format_text("%s connect_timeout=1", proxy_conninfo(proxy))),
                   WALSIFT_ERR_RETRY, "08001", "within 1000 ms");
    proxy_free(proxy);
}

Test(reconnects, a_host_that_accepts_but_never_answers_does_not_hide_the_next)
{
    test_server *s = source_new(NULL);
    source_insert(s, 1, 1);
    test_proxy *frozen = proxy_new(NULL);
    const char *both =
        format_text("%s host=127.0.0.1,%s port=%d,%d", s->conninfo, s->host, proxy_port(frozen), s->port);
    reader *r = READER(s, .client = { .conninfo = both, .connect_timeout_ms = 2000 });
    EXPECT_TAKES(r, 1, "B 1 C");
    reader_free(r);
    proxy_free(frozen);
}

Test(reconnects, the_second_connection_goes_to_the_server_that_streams)
{
    test_server *s = source_new(NULL);
    server_stop(s, STOP_FAST);
    test_server *second = source_new(NULL);
    const char *both =
        format_text("%s port=%d,%d host=%s,%s", s->conninfo, s->port, second->port, s->host, s->host);
    reader *r = READER(second, .client.conninfo = both);
    reader_connect(r);
    server_start(s);
    server_sql(second,
               "CREATE TABLE late (id int); ALTER PUBLICATION p ADD TABLE late; INSERT INTO late VALUES (1)");
    EXPECT_TAKES(r, 1, "B 1 C");
    cr_expect_not_null(walsift_catalog_find_table(walsift_client_catalog(r->client), "public", "late"));
    reader_free(r);
}

Test(reconnects, the_wait_doubles_up_to_a_limit_and_an_outage_can_time_out)
{
    test_server *s = source_new(NULL);
    reader *r =
        READER(s, .client = { .reconnect_min_ms = 8, .reconnect_max_ms = 64, .reconnect_timeout_ms = 2000 });
    reader_catch_up(r);
    server_stop(s, STOP_IMMEDIATE);
    reader_expect_failure(r, WALSIFT_ERR_RETRY, "08001", "failed");
    long full = 8;
    for (const char *at = r->notices.data; (at = strstr(at, "connecting again in ")) != NULL;
         full *= full < 64 ? 2 : 1) {
        at += strlen("connecting again in ");
        long wait = strtol(at, NULL, 10);
        cr_expect(wait <= full && wait >= full * 3 / 4, "it waits %ld ms instead of about %ld", wait, full);
    }
    cr_expect_eq(full, 64);

    server_start(s);
    source_insert(s, 1, 1);
    EXPECT_TAKES(r, 1, "B 1 C");
    reader_free(r);
}

Test(reconnects, can_be_left_to_the_caller)
{
    test_server *s = source_new(NULL);
    source_insert(s, 1, 1);
    reader *r = READER(s, .client.flags = WALSIFT_CLIENT_NO_RECONNECT);
    EXPECT_TAKES(r, 1, "B 1 C");
    for (int id = 2; id <= 3; id++) {
        server_sql(s, "SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots");
        server_await(s, "SELECT NOT active FROM pg_replication_slots");
        /* A report is due by now, and failing to send it must not cost the server's reason. */
        sleep_seconds(0.1);
        walsift_client_keepalive(r->client);
        reader_expect_failure(r, WALSIFT_ERR_RETRY, "57P01", "administrator");
        source_insert(s, id, id);
        if (id == 2)
            EXPECT_TAKES(r, 1, "B 2 C");
    }
    reader_ack(r);
    cr_expect_eq(walsift_client_close(r->client, 0, &r->error), WALSIFT_ERR_RETRY);
    cr_expect(strstr(r->error.message, "come again"));
    reader_free(r);
}

Test(reconnects, closing_has_a_deadline)
{
    test_server *s = source_new(NULL);
    test_proxy *proxy = proxy_new(s);
    reader *r = READER(s, .client.conninfo = proxy_conninfo(proxy));
    reader_catch_up(r);
    proxy_stall(proxy);
    cr_expect_eq(walsift_client_close(r->client, 100, NULL), WALSIFT_ERR_TIMEOUT);
    reader_free(r);
    proxy_free(proxy);
}

Test(reconnects, a_slot_in_use_is_waited_for_and_its_reader_left_alone)
{
    test_server *s = source_new(NULL);
    reader *first = READER(s, .spec = NULL);
    reader_catch_up(first);
    expect_refusal(READER(s, .client.flags = WALSIFT_CLIENT_NO_RECONNECT), WALSIFT_ERR_RETRY, "55006",
                   "in use");
    reader *second = READER(s, .spec = NULL);
    cr_expect_eq(reader_step(second, 200), WALSIFT_AGAIN);
    source_insert(s, 1, 1);
    EXPECT_TAKES(first, 1, "B 1 C");
    cr_expect_eq(reader_reconnects(first), 0);
    reader_free(first);
    EXPECT_TAKES(second, 1, "B 1 C");
    reader_free(second);
}
