/* How walsift-nats starts: its command line, its connection, and the stream that it finds or creates. */
#include "examples/nats_fixture.h"

#include <string.h>

TestSuite(nats_setup, .fini = fixture_close);

static void expect_failure(const char *name, process_result result, int status, const char *words)
{
    cr_expect_eq(result.status, status, "%s: %s", name, result.err.data);
    cr_expect(strstr(result.err.data, words), "%s: %s", name, result.err.data);
    cr_expect_null(strstr(result.err.data, "secret"), "%s: %s", name, result.err.data);
}

/* None of these has -S, so none gets as far as connecting. */
Test(nats_setup, wrong_usage_is_named)
{
    static const struct {
        const char *name, *arguments[4], *words;
    } rows[] = {
        { "no broker", { "--stream=s" }, "--nats URL is required" },
        { "empty URL", { "--nats=" }, "--nats takes URLs" },
        { "no host", { "--nats=nats://user:secret@:1" }, "--nats takes URLs" },
        { "empty second URL", { "--nats=127.0.0.1:1, " }, "--nats takes URLs" },
        { "no stream", { "--nats=127.0.0.1:1" }, "--stream NAME is required" },
        { "wildcard", { "--nats=127.0.0.1:1", "--stream=a.*" }, "--stream takes" },
        { "no partitions", { "--partitions=0" }, "from 1 to 1024" },
        { "many replicas", { "--replicas=6" }, "from 1 to 5" },
        { "no slot", { "--nats=127.0.0.1:1", "--stream=s" }, "-S SLOT is required" },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        expect_failure(
            rows[i].name,
            process_run(ARGS("walsift-nats", rows[i].arguments[0], rows[i].arguments[1]), NO_INPUT), 2,
            rows[i].words);
    cr_expect(strstr(process_output(ARGS("walsift-nats", "--help"), NO_INPUT).data, "--partitions N"));
}

Test(nats_setup, a_wrong_broker_shows_no_password_and_leaves_no_slot)
{
    nats_fixture *f = fixture_new("SELECT", 1, "");
    nats_node plain = { .port = reserve_port() };
    node_configure(&plain, "authorization { user: me, password: secret }");
    node_start(&plain);
    const struct {
        const char *name, *url, *words;
    } rows[] = {
        { "nobody there", format_text("nats://me:secret@127.0.0.1:%d", reserve_port()), "cannot connect" },
        { "wrong password", format_text("nats://me:secret2@127.0.0.1:%d", plain.port), "Authentication" },
        { "no TLS", format_text("tls://me:secret@127.0.0.1:%d", plain.port), "Secure Connection" },
        { "no JetStream", format_text("nats://me:secret@127.0.0.1:%d", plain.port), "not run JetStream" },
    };
    f->slot = "new";
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        expect_failure(rows[i].name, fixture_run(f, ARGS("--create-slot", "--nats", rows[i].url)), 1,
                       rows[i].words);
    expect_failure("replicas on one node", fixture_run(f, ARGS("--create-slot", "--replicas", "3")), 1,
                   "cannot create the stream cdc: replicas > 1 not supported");
    cr_expect_str_eq(server_value(f->db, "SELECT count(*) FROM pg_replication_slots WHERE slot_name = 'new'"),
                     "0");
}

Test(nats_setup, a_new_stream_keeps_its_settings)
{
    nats_fixture *f = fixture_new("CREATE TABLE t (id int PRIMARY KEY)", 1, "");
    fixture_publish(f, ARGS("--partitions", "4", "--duplicate-window", "600"));
    jsStreamInfo *info = stream_info(f);
    cr_expect_str_eq(info->Config->Description, "walsift-partitions=4");
    cr_expect_eq(info->Config->Duplicates, INT64_C(600000000000));
    cr_expect_eq(info->Config->Storage, js_FileStorage);
    jsStreamInfo_Destroy(info);

    server_sql(f->db, "INSERT INTO t VALUES (1)");
    expect_failure("another count", fixture_run(f, ARGS("--partitions", "8")), 1, "has 4 partitions, not 8");
    const char *notices = fixture_publish(f, ARGS("--replicas", "3", "--duplicate-window", "5"));
    cr_expect(strstr(notices, "replica count of 1") && strstr(notices, "window of 600 s"), "%s", notices);
    cr_expect_str_eq(stream_listing(f), "cdc.public.t.3 {action:I,schema:public,table:t,columns:[{id=1}]}\n");
}

Test(nats_setup, an_existing_stream_must_fit)
{
    static const struct {
        const char *name, *stream, *subject, *description;
        bool no_ack;
        int status;
        const char *words;
    } rows[] = {
        { "other subjects", "cdc", "orders.>", NULL, false, 1, "cdc.> is not among its subjects" },
        { "some subjects", "cdc", "cdc.public.>", NULL, false, 1, "cdc.> is not among its subjects" },
        { "no answers", "cdc", "cdc.>", NULL, true, 1, "not to acknowledge" },
        { "bad count", "cdc", "cdc.>", "walsift-partitions=0", false, 1, "a number from 1 to 1024" },
        { "no count", "cdc", "cdc.>", "ours", false, 0, "add walsift-partitions=16 to the description" },
        { "subjects taken", "rival", "cdc.>", NULL, false, 1, "overlap" },
    };
    nats_fixture *f = fixture_new("SELECT", 1, "");
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        jsStreamConfig config = stream_config();
        config.Name = rows[i].stream;
        config.Subjects = (const char *[]){ rows[i].subject };
        config.Description = rows[i].description;
        config.NoAck = rows[i].no_ack;
        stream_create(f, config);
        expect_failure(rows[i].name, fixture_run(f, NO_OPTIONS), rows[i].status, rows[i].words);
        cr_assert_eq(js_DeleteStream(f->js, config.Name, NULL, NULL), NATS_OK);
    }
}

Test(nats_setup, a_stream_that_one_crash_can_lose_must_be_asked_for)
{
    nats_fixture *f = fixture_new("SELECT", 3, "");
    fixture_publish(f, NO_OPTIONS);
    jsStreamInfo *info = stream_info(f);
    cr_expect_eq(info->Config->Replicas, 3);
    jsStreamInfo_Destroy(info);

    cr_assert_eq(js_DeleteStream(f->js, "cdc", NULL, NULL), NATS_OK);
    fixture_publish(f, ARGS("--replicas", "1"));
    expect_failure("one replica", fixture_run(f, NO_OPTIONS), 1, "accept that with --replicas 1");
}

Test(nats_setup, a_stream_in_memory_must_be_asked_for)
{
    nats_fixture *f = fixture_new("SELECT", 1, "");
    jsStreamConfig config = stream_config();
    config.Storage = js_MemoryStorage;
    stream_create(f, config);
    expect_failure("in memory", fixture_run(f, NO_OPTIONS), 1, "in one server's memory");
    cr_expect_str_empty(fixture_publish(f, ARGS("--replicas", "1")));
}
