/* Servers behind proxies, with standbys, with little room, few rights or passwords that change. */
#include "reader.h"
#include "support/proxy.h"
#include "sync_follower.h"

#include <signal.h>

static const char *hosts_of(const test_server *first, const test_server *second)
{
    return format_text("host=%s,%s port=%d,%d user=postgres dbname=postgres", first->host, second->host,
                       first->port, second->port);
}

Test(deployments, finds_the_host_with_the_slot_through_restarts_of_the_primary)
{
    test_server *primary = source_without_slot(NULL),
                *standby = server_new(&(server_options){ .standby_of = primary });
    source_add_slot(primary);
    const char *const lists[] = { hosts_of(primary, standby), hosts_of(standby, primary) };
    for (int i = 0; i < 2; i++) {
        reader *r = READER(primary, .client = { .conninfo = lists[i], .flags = WALSIFT_CLIENT_CREATE_SLOT });
        source_insert(primary, 10 * i, 10 * i);
        EXPECT_TAKES(r, 1, format_text("B %d C", 10 * i));
        reader_ack(r);
        reader_catch_up(r);
        server_stop(primary, STOP_IMMEDIATE);
        reader_await_notice(r, "another may have it");
        server_start(primary);
        source_insert(primary, 10 * i + 1, 10 * i + 1);
        EXPECT_TAKES(r, 1, format_text("B %d C", 10 * i + 1));
        reader_ack(r);
        reader_free(r);
    }
    cr_expect_str_eq(slot_names(standby), "");

    reader *r = READER(primary, .client.conninfo = lists[1], .stream.flags = WALSIFT_STREAM_STRICT);
    reader_take(r, 1);
    walsift_bytes checkpoint = reader_checkpoint(r);
    reader_free(r);
    walsift_slot_options slot = { sizeof slot, .conninfo = lists[1], .slot = "s" };
    cr_expect_eq(walsift_slot_drop(&slot, NULL), WALSIFT_OK);
    expect_refusal(READER(primary, .client.conninfo = lists[1], .stream.checkpoint = checkpoint),
                   WALSIFT_ERR_RESYNC, "42704", "no longer exists");
}

Test(deployments, outlasts_an_outage_that_a_proxy_reports_with_its_own_code)
{
    test_server *s = source_new(NULL);
    test_proxy *proxy = proxy_new(s);
    reader *r = READER(s, .client.conninfo = proxy_conninfo(proxy));
    static const char *const codes[] = { "XX000", "08P01" };
    for (int i = 0; i < 2; i++) {
        reader_connect(r);
        proxy_report_outages_as(proxy, codes[i]);
        server_stop(s, STOP_IMMEDIATE);
        reader_await_notice(r, codes[i]);
        server_start(s);
        source_insert(s, i, i);
        EXPECT_TAKES(r, 1, format_text("B %d C", i));
    }
    reader_free(r);
    proxy_free(proxy);
}

Test(deployments, needs_no_right_to_end_its_own_walsender)
{
    test_server *s = source_new(NULL);
    server_sql(s,
               "CREATE ROLE u LOGIN REPLICATION; REVOKE EXECUTE ON FUNCTION pg_terminate_backend FROM public;"
               "REVOKE SELECT ON pg_stat_activity, pg_stat_replication FROM public");
    test_proxy *proxy = proxy_new(s);
    reader *r = READER(s, .client = { .conninfo = format_text("%s user=u", proxy_conninfo(proxy)),
                                      .receive_timeout_ms = 300 });
    reader_connect(r);
    proxy_stall(proxy);
    reader_await_notice(r, "ends at wal_sender_timeout");
    proxy_cut(proxy);
    source_insert(s, 1, 1);
    EXPECT_TAKES(r, 1, "B 1 C");
    reader_free(r);
    proxy_free(proxy);
}

static const char *give_password(void *context)
{
    return *(const char **)context;
}

static test_server *source_with_password(void)
{
    test_server *s = source_new(NULL);
    static const char rules[] = "local all u md5\nlocal all all trust\n";
    file_write(format_text("%s/pg_hba.conf", s->data_directory), rules, sizeof rules - 1);
    server_sql(s, "CREATE ROLE u LOGIN REPLICATION PASSWORD 'first'");
    server_stop(s, STOP_FAST);
    server_start(s);
    return s;
}

Test(deployments, a_refused_password_delays_only_what_needs_facts_until_it_is_renewed)
{
    test_server *s = source_with_password();
    const char *password = "first";
    reader *r = READER(s,
                       .client = { .conninfo = format_text("%s user=u", s->conninfo),
                                   .flags = WALSIFT_CLIENT_FEW_FACTS,
                                   .password = { (void *)&password, give_password } },
                       .spec = "t WHERE (id > 0)");
    source_insert(s, 1, 1);
    EXPECT_TAKES(r, 1, "B 1 C");
    server_sql(s, "ALTER ROLE u PASSWORD 'second'; SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
                  " WHERE usename = 'u' AND backend_type = 'client backend'");
    server_sql(s, "ALTER TABLE t ADD w int; INSERT INTO t VALUES (2)");
    EXPECT_TAKES(r, 1, "B 2 C");
    server_sql(s, "ALTER TABLE t RENAME id TO key; INSERT INTO t VALUES (3)");
    reader_await_notice(r, "the stream waits");
    password = "second";
    EXPECT_TAKES(r, 1, "B 3 C");
    cr_expect_eq(reader_reconnects(r), 0);
    reader_free(r);
}

Test(deployments, passes_dropped_tables_without_room_for_a_second_connection)
{
    test_server *s = source_without_slot(NULL);
    server_sql(s,
               "CREATE ROLE u LOGIN REPLICATION CONNECTION LIMIT 0; CREATE PUBLICATION every FOR ALL TABLES");
    source_add_slot(s);
    reader *r = READER(s, .client.conninfo = format_text("%s user=u", s->conninfo), .publication = "every");
    reader_connect(r);
    server_sql(s, "CREATE TABLE a (id int); CREATE TABLE b (id int); INSERT INTO a VALUES (1); INSERT INTO b "
                  "VALUES (2);"
                  "DROP TABLE a, b; INSERT INTO t VALUES (3)");
    const char *words;
    while (strchr(words = reader_take(r, 1), 'X')) {
    }
    cr_expect_str_eq(words, "B 1..3 C");
    reader_free(r);
}

Test(deployments, gives_up_a_silent_connection_but_not_one_that_waits_for_a_lock)
{
    test_server *s = server_new(NULL);
    make_table(s, "a", 3);
    server_sql(s, "CREATE PUBLICATION p FOR ALL TABLES");
    test_proxy *proxy = proxy_new(s);
    follower f = { s, .stream.flags = WALSIFT_STREAM_STRICT,
                   .options = {
                       .conninfo = proxy_conninfo(proxy), .connect_timeout_ms = 1000, .copy_workers = 1 } };
    follower_start(&f);
    follower_catch_up(&f);
    proxy_stall_at(proxy, "TO STDOUT");
    server_sql(s, "CREATE TABLE b (id int PRIMARY KEY); INSERT INTO b VALUES (1)");
    follower_await_notice(&f, "the server is not working on its command");
    follower_catch_up(&f);
    follower_expect_table(&f, "after a silent connection", "b");
    follower_finish(&f);

    PGconn *locker = server_connect(s, NULL);
    f = (follower){ s, .stream.flags = WALSIFT_STREAM_STRICT, .options.connect_timeout_ms = 1000 };
    follower_start(&f);
    follower_catch_up(&f);
    server_sql(s, "CREATE TABLE c (id int PRIMARY KEY); INSERT INTO c VALUES (1)");
    connection_sql(locker, "BEGIN; LOCK c");
    for (double end = seconds_now() + 2.5; seconds_now() < end;)
        cr_assert_geq(follower_step(&f), 0, "%s", f.error.message);
    follower_await_notice(&f, format_text("waits for a lock of server process %d", PQbackendPID(locker)));
    connection_sql(locker, "COMMIT");
    follower_catch_up(&f);
    follower_expect_table(&f, "after a lock", "c");
    cr_expect(!strstr(f.notices.data, "not working"), "%s", f.notices.data);
    follower_finish(&f);
    proxy_free(proxy);
}

Test(deployments, a_wait_for_a_slot_names_its_cause_and_ends_with_a_killed_client)
{
    test_server *s = source_without_slot(NULL);
    PGconn *writer = server_connect(s, NULL);
    connection_sql(writer, "BEGIN; INSERT INTO t VALUES (1)");
    test_process *tail = process_start(
        ARGS("walsift-tail", "-d", s->conninfo, "-S", "s", "--publication", "p", "--snapshot"), NULL);
    process_await(tail, tail->err_path, format_text("now for server process %d", PQbackendPID(writer)));
    process_signal(tail, SIGKILL);
    if (s->version < 14)
        cr_skip_test("the server notices a client that is gone from PostgreSQL 14 on");
    server_await(s, "SELECT NOT EXISTS (SELECT FROM pg_replication_slots) AND NOT EXISTS (SELECT FROM "
                    "pg_stat_replication)");
}

Test(deployments, a_standby_names_its_idle_primary_and_its_missing_feedback)
{
    test_server *primary = source_without_slot("bgwriter_delay = 10s");
    if (primary->version < 16)
        cr_skip_test("decoding on a standby needs PostgreSQL 16");
    test_server *standby = server_new(&(server_options){ .standby_of = primary });
    server_sql(standby, "CHECKPOINT");
    source_insert(primary, 1, 1);
    server_await(standby, "SELECT count(*) = 1 FROM t");
    reader *r = READER(standby, .client.flags = WALSIFT_CLIENT_CREATE_SLOT);
    reader_await_notice(r, "hot_standby_feedback off");
    reader_await_notice(r, "pg_log_standby_snapshot()");
    server_sql(primary, "SELECT pg_log_standby_snapshot(); INSERT INTO other VALUES (1)");
    reader_await_notice(r, "created slot");
    reader_free(r);
}

Test(deployments, a_long_first_copy_keeps_its_slot_from_counting_as_idle)
{
    test_server *s = server_new(NULL);
    if (s->version < 18)
        cr_skip_test("idle_replication_slot_timeout needs PostgreSQL 18");
    make_table(s, "a", 3);
    server_sql(s, "CREATE PUBLICATION p FOR ALL TABLES");
    server_sql(s, "ALTER SYSTEM SET idle_replication_slot_timeout = '2s'");
    server_stop(s, STOP_FAST);
    server_start(s);
    follower f = { s, .stream.flags = WALSIFT_STREAM_STRICT };
    follower_start(&f);
    while (f.last_kind != WALSIFT_EVENT_COPY_START)
        cr_assert_geq(follower_step(&f), 0, "%s", f.error.message);
    for (double end = seconds_now() + 3; seconds_now() < end;)
        sleep_seconds(walsift_client_keepalive(f.client) / 1000.0);
    server_sql(s, "CHECKPOINT");
    follower_catch_up(&f);
    follower_expect_table(&f, "after a slow copy", "a");
    follower_finish(&f);
}

Test(deployments, creates_no_slot_while_a_host_that_may_have_it_is_away)
{
    test_server *primary = source_without_slot(NULL);
    if (primary->version < 17)
        cr_skip_test("failover slots need PostgreSQL 17");
    test_server *standby = server_new(&(server_options){ .standby_of = primary });
    const char *hosts = hosts_of(standby, primary);
    walsift_slot_options slot = { sizeof slot, WALSIFT_SLOT_FAILOVER, .conninfo = hosts, .slot = "a" };
    cr_expect_eq(walsift_slot_create(&slot, NULL, NULL), WALSIFT_OK);
    reader *r = READER(primary, .client = { .conninfo = hosts,
                                            .slot = "b",
                                            .flags = WALSIFT_CLIENT_CREATE_SLOT,
                                            .slot_flags = WALSIFT_SLOT_FAILOVER });
    reader_connect(r);
    reader_free(r);
    server_stop(standby, STOP_IMMEDIATE);
    expect_refusal(READER(primary, .client = { .conninfo = hosts, .flags = WALSIFT_CLIENT_CREATE_SLOT }),
                   WALSIFT_ERR_RETRY, "08001", "another may have it");
    cr_expect_str_eq(slot_names(primary), "a b");
}
