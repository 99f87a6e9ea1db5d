/* walsift-nats under failures: every change is stored once, in order per key, before it is acknowledged. */
#include "examples/nats_fixture.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

TestSuite(nats_delivery, .fini = fixture_close);

enum {
    KEYS = 50
};

static const char counters[] = "CREATE TABLE t (id int PRIMARY KEY, version int);"
                               "INSERT INTO t SELECT generate_series(0, 49), 0";

/* Raises the version of each key, `rounds` times in each of the transactions. Returns the row changes. */
static uint64_t count_up(nats_fixture *f, size_t transactions, size_t rounds)
{
    for (size_t i = 0; i < transactions; i++)
        server_sql(f->db,
                   "DO $$ BEGIN FOR i IN 1..%zu LOOP UPDATE t SET version = version + 1; END LOOP; END $$",
                   rounds);
    return transactions * rounds * KEYS;
}

static size_t value_of(const char *body, const char *column)
{
    const char *opening = format_text("\"%s\",\"type\":\"integer\",\"value\":", column);
    const char *found = strstr(body, opening);
    if (!found)
        fail_test("no %s in %s", column, body);
    return strtoul(found + strlen(opening), NULL, 10);
}

/* Each key must count from 1 to the table's version, in one partition, without a gap or a repeat. */
static void expect_each_change_once_in_order(nats_fixture *f)
{
    size_t versions[KEYS] = { 0 };
    unsigned partitions[KEYS] = { 0 };
    stored_messages all = stream_read(f);
    for (const stored_message *m = all.items; m < all.items + all.count; m++) {
        if (!strstr(m->subject, ".public.t."))
            continue;
        size_t key = value_of(m->body, "id") % KEYS;
        size_t version = value_of(m->body, "version");
        if (version != ++versions[key] || (version > 1 && m->partition != partitions[key]))
            fail_test("message %td is version %zu of key %zu in partition %u, after version %zu in %u",
                      m - all.items + 1, version, key, m->partition, versions[key] - 1, partitions[key]);
        partitions[key] = m->partition;
    }
    blob got = { 0 };
    for (size_t key = 0; key < KEYS; key++)
        blob_printf(&got, "%zu|%zu\n", key, versions[key]);
    expect_same_lines("last versions", blob_keep(got).data, server_rows(f->db, "TABLE t ORDER BY id"));
}

static void await_confirmed(nats_fixture *f, test_process *p, const char *lsn)
{
    for (deadline d = deadline_in(PATIENCE); !fixture_has_confirmed(f, lsn);)
        if (!process_running(p) || !deadline_pause(&d))
            fail_test("the slot does not reach %s:\n%s", lsn, file_tail(p->err_path));
}

static void end_with(test_process *p, int signal_number)
{
    process_signal(p, signal_number);
    process_result result = process_wait(p, PATIENCE);
    cr_expect_eq(result.status, signal_number == SIGKILL ? 128 + SIGKILL : 0, "%s", result.err.data);
}

static nats_node *stream_leader(nats_fixture *f)
{
    jsStreamInfo *info = stream_info(f);
    long port = strtol(info->Cluster->Leader + 1, NULL, 10);
    cr_assert_eq(info->Config->Replicas, 3);
    jsStreamInfo_Destroy(info);
    for (size_t i = 0; i < f->node_count; i++)
        if (f->nodes[i].port == port)
            return &f->nodes[i];
    fail_test("the leader is none of our nodes");
}

Test(nats_delivery, a_cluster_loses_the_program_and_its_leader)
{
    nats_fixture *f = fixture_new(counters, 3, "");
    test_random r = random_start();
    fixture_publish(f, ARGS("--replicas", "3"));

    /* Large transactions, so that each kill leaves something stored and not acknowledged. */
    uint64_t total = count_up(f, test_size(3), 20);
    for (int kills = 0; kills < 3; kills++) {
        uint64_t next = stream_count(f) + 1 + random_below(&r, 200);
        test_process *doomed = fixture_start(f, NO_OPTIONS);
        stream_await(f, next < total ? next : total);
        end_with(doomed, SIGKILL);
    }

    nats_node *leader = stream_leader(f);
    test_process *p = fixture_start(f, NO_OPTIONS);
    stream_await(f, total);
    count_up(f, 1, 40);
    stream_await(f, total + 1 + random_below(&r, 200));
    node_kill(leader);
    count_up(f, 20, 1);
    await_confirmed(f, p, server_lsn_text(f->db));
    cr_expect_neq(stream_leader(f), leader);

    /* The new leader, too, must know the ids that the old one stored. */
    end_with(p, SIGKILL);
    fixture_rewind(f);
    count_up(f, 1, 1);
    fixture_publish(f, NO_OPTIONS);
    expect_each_change_once_in_order(f);
}

Test(nats_delivery, a_broker_that_dies_or_hangs_holds_the_slot)
{
    nats_fixture *f = fixture_new(counters, 1, "");
    nats_node *node = &f->nodes[0];
    test_process *p = fixture_start(f, NO_OPTIONS);
    stream_await(f, count_up(f, 1, 1));

    /* The copies that are sent again wait in the socket, and all arrive together. */
    process_signal(node->process, SIGSTOP);
    count_up(f, 1, 2);
    const char *end = server_lsn_text(f->db);
    process_await(p, p->err_path, "there is no answer");
    cr_expect_not(fixture_has_confirmed(f, end));
    process_signal(node->process, SIGCONT);
    await_confirmed(f, p, end);

    /* An orderly stop, since one node alone does not promise its last writes after a kill. */
    process_signal(node->process, SIGINT);
    process_wait(node->process, PATIENCE);
    count_up(f, 1, 2);
    node_start(node);
    await_confirmed(f, p, server_lsn_text(f->db));
    end_with(p, SIGTERM);
    expect_each_change_once_in_order(f);
}

static jsStreamConfig limit_stream(nats_fixture *f, int64_t bytes, const char *description)
{
    jsStreamConfig config = stream_config();
    config.Description = description;
    config.Discard = js_DiscardNew;
    config.MaxBytes = bytes;
    stream_create(f, config);
    return config;
}

static void lift_limit(nats_fixture *f, jsStreamConfig config)
{
    config.MaxBytes = -1;
    cr_assert_eq(js_UpdateStream(NULL, f->js, &config, NULL, NULL), NATS_OK);
}

Test(nats_delivery, a_refused_message_is_not_overtaken_nor_acknowledged)
{
    nats_fixture *f = fixture_new("CREATE TABLE t (id int PRIMARY KEY, v text)", 1, "");
    jsStreamConfig config = limit_stream(f, 4000, "walsift-partitions=16");
    server_sql(f->db, "INSERT INTO t VALUES (1, 'first')");
    const char *before = server_lsn_text(f->db);
    server_sql(f->db, "UPDATE t SET v = repeat('x', 5000)");
    const char *refused = server_lsn_text(f->db);
    server_sql(f->db, "UPDATE t SET v = 'would fit'");
    server_sql(f->db, "INSERT INTO t VALUES (2, 'another partition')");

    process_result result = fixture_run(f, ARGS("--broker-timeout", "1"));
    cr_expect_eq(result.status, 1);
    cr_expect(strstr(result.err.data, "for cdc.public.t.15 in 1 s: maximum bytes exceeded"), "%s",
              result.err.data);
    expect_same_lines(
        "while refused", stream_listing(f),
        "cdc.public.t.2 {action:I,schema:public,table:t,columns:[{id=2},{v=another partition}]}\n"
        "cdc.public.t.15 {action:I,schema:public,table:t,columns:[{id=1},{v=first}]}\n");
    cr_expect(fixture_has_confirmed(f, before));
    cr_expect_not(fixture_has_confirmed(f, refused));

    test_process *p = fixture_start(f, NO_OPTIONS);
    process_await(p, p->err_path, "maximum bytes exceeded");
    lift_limit(f, config);
    await_confirmed(f, p, server_lsn_text(f->db));
    stored_messages all = stream_read(f);
    cr_assert_eq(all.count, 4);
    cr_expect(strstr(all.items[2].body, "xxxxx") && strstr(all.items[3].body, "would fit"));
    end_with(p, SIGINT);
}

Test(nats_delivery, a_late_answer_does_not_count_for_the_next_message)
{
    nats_fixture *f = fixture_new("CREATE TABLE log (v text)", 1, "");
    jsStreamConfig config = limit_stream(f, 4000, "walsift-partitions=1");
    server_sql(f->db, "INSERT INTO log VALUES ('first')");
    test_process *p = fixture_start(f, NO_OPTIONS);
    stream_await(f, 1);

    /* The second row is sent twice, so its second answer comes while the third is being refused. */
    process_signal(f->nodes[0].process, SIGSTOP);
    server_sql(f->db, "INSERT INTO log VALUES ('second'), (repeat('x', 5000)), ('fourth')");
    process_await(p, p->err_path, "there is no answer");
    process_signal(f->nodes[0].process, SIGCONT);
    stream_await(f, 2);
    sleep_seconds(0.3);
    lift_limit(f, config);
    await_confirmed(f, p, server_lsn_text(f->db));
    end_with(p, SIGTERM);
    stored_messages all = stream_read(f);
    cr_assert_eq(all.count, 4);
    cr_expect(strstr(all.items[2].body, "xxxxx") && strstr(all.items[3].body, "fourth"));
}

Test(nats_delivery, a_reconnect_inside_a_transaction_repeats_nothing)
{
    nats_fixture *f = fixture_new(counters, 1, "");
    /* So short a window leaves it to the program not to send the first part again. */
    jsStreamConfig config = stream_config();
    config.Description = "walsift-partitions=16";
    config.Duplicates = INT64_C(100000000);
    config.Discard = js_DiscardNew;
    config.MaxBytes = 20000;
    stream_create(f, config);

    /* Rows wide enough that the backlog and the socket cannot hold the whole transaction. */
    server_sql(f->db, "ALTER TABLE t ADD pad text DEFAULT repeat('x', 1500); ALTER TABLE t ALTER pad SET "
                      "STORAGE PLAIN");
    count_up(f, 1, 120);
    test_process *p = fixture_start(f, NO_OPTIONS);
    process_await(p, p->err_path, "maximum bytes exceeded");
    server_stop(f->db, STOP_IMMEDIATE);
    server_start(f->db);
    server_sql(f->db, "ALTER TABLE t DROP pad");
    cr_expect_not(fixture_has_confirmed(f, server_lsn_text(f->db)));
    lift_limit(f, config);
    await_confirmed(f, p, server_lsn_text(f->db));
    end_with(p, SIGTERM);
    expect_each_change_once_in_order(f);
}

Test(nats_delivery, a_streamed_transaction_has_the_same_ids)
{
    nats_fixture *f = fixture_new(counters, 1, "");
    if (server_lacks(f->db, 14, "--streaming"))
        return;
    server_sql(f->db, "BEGIN");
    count_up(f, 1, 1);
    server_sql(f->db, "SAVEPOINT lost");
    count_up(f, 1, 30);
    server_sql(f->db, "ROLLBACK TO lost");
    count_up(f, 1, 2);
    server_sql(f->db, "COMMIT");
    fixture_publish(f, ARGS("--streaming"));
    server_await(f->db, "SELECT stream_txns > 0 FROM pg_stat_replication_slots WHERE slot_name = 's'");
    fixture_rewind(f);
    fixture_publish(f, NO_OPTIONS);
    expect_each_change_once_in_order(f);
}

Test(nats_delivery, two_slots_can_share_a_stream_at_once)
{
    nats_fixture *f = fixture_new(format_text("%s; CREATE TABLE log (v int)", counters), 1, "");
    test_process *first = fixture_start(f, ARGS("--table", "t"));
    f->slot = "start";
    test_process *second = fixture_start(f, ARGS("--table", "log"));
    for (int i = 0; i < 10; i++)
        server_sql(f->db,
                   "UPDATE t SET version = version + 1; INSERT INTO log SELECT generate_series(1, 50)");
    stream_await(f, 1000);
    end_with(first, SIGTERM);
    end_with(second, SIGTERM);
    expect_each_change_once_in_order(f);
    cr_expect_eq(count_matches(stream_listing(f), "cdc.public.log."), 500);
}

Test(nats_delivery, a_replay_past_the_window_ends_with_the_latest_change)
{
    nats_fixture *f = fixture_new("CREATE TABLE t (id int PRIMARY KEY, version int)", 1, "");
    server_sql(f->db, "INSERT INTO t VALUES (1, 1)");
    fixture_publish(f, ARGS("--duplicate-window", "2"));
    sleep_seconds(2.5);
    server_sql(f->db, "UPDATE t SET version = 2");
    fixture_publish(f, NO_OPTIONS);

    /* The broker has forgotten the insert and, unless the machine is very slow, not yet the update. */
    fixture_rewind(f);
    const char *notices = fixture_publish(f, NO_OPTIONS);
    stored_messages all = stream_read(f);
    cr_assert_eq(all.count, 4);
    for (size_t i = 0; i < all.count; i++)
        cr_expect_eq(value_of(all.items[i].body, "version"), i % 2 + 1);
    bool warned = strstr(notices, "stored twice");
    cr_expect_str_eq(all.items[3].id, format_text("%s%s", all.items[1].id, warned ? ":R3" : ""));
}

/* A message that no consumer wants leaves its id behind without a sequence, as a refused one can. */
Test(nats_delivery, a_duplicate_without_a_sequence_does_not_count_as_stored)
{
    nats_fixture *f = fixture_new(counters, 1, "");
    jsStreamConfig config = stream_config();
    config.Retention = js_InterestPolicy;
    stream_create(f, config);
    uint64_t total = count_up(f, 1, 1);
    fixture_publish(f, NO_OPTIONS);

    jsConsumerConfig consumer;
    jsConsumerConfig_Init(&consumer);
    consumer.Durable = "reader";
    consumer.AckPolicy = js_AckExplicit;
    cr_assert_eq(js_AddConsumer(NULL, f->js, "cdc", &consumer, NULL, NULL), NATS_OK);
    for (int replay = 1; replay <= 2; replay++) {
        fixture_rewind(f);
        fixture_publish(f, NO_OPTIONS);
        jsStreamInfo *info = stream_info(f);
        cr_expect_eq(info->State.Msgs, total, "replay %d: %ju stored", replay, (uintmax_t)info->State.Msgs);
        jsStreamInfo_Destroy(info);
    }
}

Test(nats_delivery, a_message_too_large_is_a_clear_error)
{
    static const struct {
        int32_t stream_limit;
        const char *words;
    } rows[] = { { -1, "the broker's max_payload is 8192" }, { 2000, "the stream's max_msg_size is 2000" } };
    nats_fixture *f = fixture_new("CREATE TABLE t (id int PRIMARY KEY, v text)", 1, "max_payload: 8192");
    server_sql(f->db, "INSERT INTO t VALUES (1, 'fits')");
    const char *before = server_lsn_text(f->db);
    /* The body alone fits the broker, but not with its header. */
    server_sql(f->db, "INSERT INTO t VALUES (2, repeat('x', 8020)), (3, 'later')");
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        jsStreamConfig config = stream_config();
        config.MaxMsgSize = rows[i].stream_limit;
        stream_create(f, config);
        fixture_rewind(f);
        process_result result = fixture_run(f, NO_OPTIONS);
        cr_expect_eq(result.status, 1);
        cr_expect(strstr(result.err.data, "for cdc.public.t.0 is too large") &&
                      strstr(result.err.data, rows[i].words) && !strstr(result.err.data, "xxx"),
                  "%s", result.err.data);
        cr_expect_eq(stream_count(f), 1);
        cr_expect(fixture_has_confirmed(f, before));
    }
    fixture_publish(f, ARGS("--table", "t (id)"));
    cr_expect_eq(stream_count(f), 3);
}

Test(nats_delivery, a_size_limit_that_comes_later_is_the_same_error)
{
    nats_fixture *f = fixture_new("CREATE TABLE log (v text)", 1, "");
    jsStreamConfig config = stream_config();
    stream_create(f, config);
    server_sql(f->db, "INSERT INTO log VALUES ('fits')");
    test_process *p = fixture_start(f, NO_OPTIONS);
    stream_await(f, 1);
    config.MaxMsgSize = 1000;
    cr_assert_eq(js_UpdateStream(NULL, f->js, &config, NULL, NULL), NATS_OK);
    server_sql(f->db, "INSERT INTO log VALUES (repeat('x', 1000)), ('later')");
    process_result result = process_wait(p, PATIENCE);
    cr_expect_eq(result.status, 1);
    cr_expect(strstr(result.err.data, "for cdc.public.log.0 is too large"), "%s", result.err.data);
    cr_expect_eq(stream_count(f), 1);
}
