/* Creating and dropping slots, and their kinds. */
#include "reader.h"

#include <string.h>

static walsift_slot_options slot_of(const test_server *s, uint32_t flags, uint32_t timeout_ms)
{
    return (
        walsift_slot_options){ sizeof(walsift_slot_options), flags, NULL, s->conninfo, "s", timeout_ms, 0 };
}

Test(slots, are_created_and_dropped)
{
    test_server *s = source_without_slot(NULL);
    walsift_slot_options options = slot_of(s, 0, 0);
    walsift_error error;
    walsift_lsn start;
    source_insert(s, 1, 1);
    cr_assert_eq(walsift_slot_create(&options, &start, &error), WALSIFT_OK, "%s", error.message);
    cr_expect_eq(start, source_confirmed(s));
    cr_expect_eq(walsift_slot_create(&options, NULL, &error), WALSIFT_ERR_SERVER);
    cr_expect_str_eq(error.sqlstate, "42710");

    source_insert(s, 2, 2);
    reader *r = READER(s, .client.flags = WALSIFT_CLIENT_CREATE_SLOT);
    EXPECT_TAKES(r, 1, "B 2 C");
    walsift_slot_options impatient = slot_of(s, 0, 100);
    cr_expect_eq(walsift_slot_drop(&impatient, &error), WALSIFT_ERR_TIMEOUT);
    cr_expect(strstr(error.message, "in use"));
    reader_free(r);
    server_await(s, "SELECT count(*) = 0 FROM pg_stat_replication");
    cr_expect_str_eq(slot_names(s), "s", "a drop that timed out went on");

    cr_expect_eq(walsift_slot_drop(&options, NULL), WALSIFT_OK);
    cr_expect_eq(walsift_slot_drop(&options, &error), WALSIFT_ERR_SERVER);
    cr_expect_str_eq(error.sqlstate, "42704");
}

Test(slots, creation_that_is_given_up_leaves_no_orphan)
{
    test_server *s = source_without_slot(NULL);
    PGconn *writer = server_connect(s, NULL);
    connection_sql(writer, "BEGIN; INSERT INTO t VALUES (1)");
    walsift_slot_options options = slot_of(s, 0, 100);
    walsift_error error;
    cr_expect_eq(walsift_slot_create(&options, NULL, &error), WALSIFT_ERR_TIMEOUT);
    cr_expect(strstr(error.message, "open writing transaction"), "%s", error.message);
    cr_expect_str_eq(slot_names(s), "");

    expect_refusal(READER(s, .client = { .flags = WALSIFT_CLIENT_CREATE_SLOT, .slot_timeout_ms = 100 }),
                   WALSIFT_ERR_TIMEOUT, "57014", "timed out");
    cr_expect_str_eq(slot_names(s), "");

    reader *r = READER(s, .client.flags = WALSIFT_CLIENT_CREATE_SLOT);
    reader_await_notice(r, "waits for the cluster's open writing transactions");
    cr_expect_str_eq(slot_names(s), "s");
    reader_free(r);
    cr_expect_str_eq(slot_names(s), "");
    PQfinish(writer);
}

Test(slots, a_temporary_one_goes_with_its_connection)
{
    test_server *s = source_without_slot(NULL);
    walsift_slot_options options = slot_of(s, WALSIFT_SLOT_TEMPORARY, 0);
    cr_expect_eq(walsift_slot_create(&options, NULL, NULL), WALSIFT_ERR_USAGE);
    for (int id = 1; id <= 2; id++) {
        reader *r = READER(
            s, .client = { .flags = WALSIFT_CLIENT_CREATE_SLOT, .slot_flags = WALSIFT_SLOT_TEMPORARY });
        reader_connect(r);
        source_insert(s, id, id);
        EXPECT_TAKES(r, 1, format_text("B %d C", id));
        if (id == 2) {
            server_sql(s, "SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots");
            reader_expect_failure(r, WALSIFT_ERR_RESYNC, "42704", "no longer exists");
        }
        reader_free(r);
        server_await(s, "SELECT count(*) = 0 FROM pg_replication_slots");
    }
}

Test(slots, a_two_phase_one_needs_the_opt_in_and_sends_each_prepare_once)
{
    test_server *s = source_without_slot(NULL);
    walsift_slot_options options = slot_of(s, WALSIFT_SLOT_TWO_PHASE, 0);
    walsift_error error;
    walsift_status status = walsift_slot_create(&options, NULL, &error);
    if (s->version < 15) {
        cr_expect(status == WALSIFT_ERR_UNSUPPORTED &&
                  strstr(error.message, "a two-phase slot needs PostgreSQL 15"));
        cr_skip_test("a two-phase slot needs PostgreSQL 15");
    }
    cr_assert_eq(status, WALSIFT_OK, "%s", error.message);
    expect_refusal(READER(s, .spec = NULL), WALSIFT_ERR_UNSUPPORTED, "55000", "an ordinary slot");

    server_sql(s, "BEGIN; INSERT INTO t VALUES (1); PREPARE TRANSACTION 'a'");
    server_sql(s, "BEGIN; INSERT INTO t VALUES (2); PREPARE TRANSACTION 'b'");
    reader *r = READER(s, .stream.flags = WALSIFT_STREAM_TWO_PHASE);
    EXPECT_TAKES(r, 1, "B 1 P");
    reader_ack(r);
    EXPECT_TAKES(r, 1, "B 2 P");
    server_sql(s, "SELECT pg_terminate_backend(active_pid, 60000) FROM pg_replication_slots");
    server_sql(s, "ROLLBACK PREPARED 'a'");
    server_sql(s, "COMMIT PREPARED 'b'");
    EXPECT_TAKES(r, 2, "R K");
    reader_free(r);

    r = READER(s, .stream.flags = WALSIFT_STREAM_TWO_PHASE);
    EXPECT_TAKES(r, 3, "B 2 P R K");
    reader_free(r);
}

Test(slots, origin_none_leaves_out_replicated_changes)
{
    test_server *s = source_new(NULL);
    server_sql(s, "SELECT pg_replication_origin_create('upstream')");
    server_sql(s, "SELECT pg_replication_origin_session_setup('upstream')");
    server_sql(s, "SELECT pg_replication_origin_xact_setup('FF/0', now()); INSERT INTO t VALUES (1)");
    server_sql(s, "SELECT pg_replication_origin_session_reset()");
    source_insert(s, 2, 2);
    reader *r = READER(s, .spec = NULL);
    EXPECT_TAKES(r, 2, "B 1 C B 2 C");
    reader_free(r);
    r = READER(s, .client.flags = WALSIFT_CLIENT_ORIGIN_NONE);
    SKIP_BEFORE(r, 16, "the origin option");
    EXPECT_TAKES(r, 1, "B 2 C");
    reader_free(r);
}

Test(slots, one_on_a_standby_streams_through_its_promotion)
{
    test_server *primary = source_without_slot(NULL);
    test_server *standby =
        server_new(&(server_options){ .standby_of = primary, .settings = "hot_standby_feedback = on" });
    reader *r = READER(standby, .client.flags = WALSIFT_CLIENT_CREATE_SLOT);
    SKIP_BEFORE(r, 16, "decoding on a standby");
    /* Creating the slot waits for the primary to log which transactions run. */
    for (double end = seconds_now() + PATIENCE; !walsift_client_get_counters(r->client)->replicating;) {
        cr_assert(reader_step(r, 50) >= 0 && seconds_now() < end, "%s", r->error.message);
        server_sql(primary, "SELECT pg_log_standby_snapshot()");
    }
    source_insert(primary, 1, 1);
    EXPECT_TAKES(r, 1, "B 1 C");
    source_promote(standby);
    for (int id = 2; id <= 3; id++) {
        source_insert(standby, id, id);
        EXPECT_TAKES(r, 1, format_text("B %d C", id));
        server_sql(standby, "SELECT pg_terminate_backend(active_pid, 60000) FROM pg_replication_slots");
    }
    reader_free(r);
}

Test(slots, an_existing_one_that_is_not_as_asked_gets_a_notice)
{
    test_server *s = source_new(NULL);
    reader *r =
        READER(s, .client = { .flags = WALSIFT_CLIENT_CREATE_SLOT, .slot_flags = WALSIFT_SLOT_FAILOVER });
    source_insert(s, 1, 1);
    EXPECT_TAKES(r, 1, "B 1 C");
    cr_expect(r->notices.data && strstr(r->notices.data, "is not a failover slot"));
    reader_free(r);
}

Test(slots, a_notice_says_that_a_new_slot_lacks_earlier_changes)
{
    test_server *s = source_without_slot(NULL);
    for (size_t created = 2; created-- > 0;) {
        reader *r = READER(s, .client.flags = WALSIFT_CLIENT_CREATE_SLOT);
        reader_connect(r);
        cr_expect_eq(count_matches(r->notices.data, "starts afresh"), created, "%s", r->notices.data);
        reader_free(r);
    }
}
