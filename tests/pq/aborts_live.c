/* The server omits the abort of a streamed savepoint whose rows it had spilled to its disk. */
#include "pq/reader.h"
#include "pq/sync_follower.h"

#include <string.h>

#define SETTINGS "logical_decoding_work_mem = 64kB\nmax_prepared_transactions = 2\nlog_statement = all"

static test_server *prepare(const char *epoch)
{
    test_server *s = source_without_slot(SETTINGS);
    if (s->version < 14)
        cr_skip_test("streaming needs PostgreSQL 14");
    server_sql(s, "ALTER TABLE t ALTER v SET STORAGE EXTERNAL");
    if (epoch) {
        server_stop(s, STOP_FAST);
        process_require_success("pg_resetwal",
                                server_run(s, ARGS("pg_resetwal", "-e", epoch, s->data_directory)));
        server_start(s);
    }
    return s;
}

/*
 * The server spills the large row, and streams it from its disk once the small ones fill its memory. It omits
 * the abort only if that takes more than one batch of 4096 changes, here TOAST chunks.
 */
static PGconn *begin_writing(test_server *s)
{
    PGconn *writer = server_connect(s, NULL);
    connection_sql(writer,
                   "BEGIN; INSERT INTO t VALUES (1); SAVEPOINT kept; INSERT INTO t VALUES (2); RELEASE kept;"
                   "SAVEPOINT undone;"
                   "INSERT INTO t VALUES (100, repeat('x', 9000000));"
                   "SAVEPOINT small; INSERT INTO t SELECT generate_series(200, 2000)");
    return writer;
}

static void expect_only_kept_rows(const char *name, test_server *s, reader *r, const char *ending,
                                  const char *want)
{
    reader_connect(r);
    PGconn *writer = begin_writing(s);
    server_sql(s, "INSERT INTO other VALUES (1)");
    reader_await(r, format_text("SELECT sent_lsn >= '%s' FROM pg_stat_replication", server_lsn_text(s)));
    connection_sql(writer, "ROLLBACK TO undone; INSERT INTO t VALUES (3); %s", ending);
    PQfinish(writer);
    const char *got = reader_take(r, 1);
    cr_expect_str_eq(got, want, "%s: %s", name, got);
}

Test(aborts, a_rolled_back_savepoint_is_left_out)
{
    static const struct {
        const char *name;
        const char *epoch;
        const char *sql;
        const char *notice;
    } rows[] = {
        { "plain", NULL, "", NULL },
        { "a later epoch", "7", "", NULL },
        { "the question is refused", NULL, "REVOKE ALL ON FUNCTION pg_xact_status FROM PUBLIC",
          "permission denied" },
        { "the status is unknown", NULL,
          "ALTER FUNCTION pg_xact_status RENAME TO old_status;"
          "CREATE FUNCTION pg_catalog.pg_xact_status(xid8) RETURNS text LANGUAGE sql AS 'SELECT NULL'",
          "forgotten" },
        { "the connection is lost", NULL,
          "ALTER FUNCTION pg_xact_status RENAME TO old_status; CREATE FUNCTION "
          "pg_catalog.pg_xact_status(xid8)"
          " RETURNS text LANGUAGE sql AS 'SELECT pg_terminate_backend(pg_backend_pid())::text'",
          "terminating" },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        test_server *s = prepare(rows[i].epoch);
        server_sql(s, "CREATE ROLE reader LOGIN REPLICATION; %s", rows[i].sql);
        source_add_slot(s);
        reader *r = READER(s, .client = { .flags = WALSIFT_CLIENT_STREAMING,
                                          .conninfo = format_text("%s user=reader", s->conninfo) });
        expect_only_kept_rows(rows[i].name, s, r, "COMMIT", "B 1..3 C");
        cr_expect_eq(reader_reconnects(r), rows[i].notice != NULL, "%s: %s", rows[i].name, r->notices.data);
        cr_expect(!rows[i].notice || strstr(r->notices.data, rows[i].notice), "%s: %s", rows[i].name,
                  r->notices.data);
        reader_free(r);
        server_stop(s, STOP_IMMEDIATE);
    }
}

Test(aborts, a_prepared_transaction_lacks_its_rolled_back_savepoint)
{
    test_server *s = prepare(NULL);
    if (s->version < 15)
        cr_skip_test("two-phase decoding needs PostgreSQL 15");
    source_add_slot(s);
    reader *r = READER(s, .client.flags = WALSIFT_CLIENT_STREAMING, .stream.flags = WALSIFT_STREAM_TWO_PHASE);
    expect_only_kept_rows("two-phase", s, r, "PREPARE TRANSACTION 'g'", "B 1..3 P");
    reader_free(r);
}

Test(aborts, a_route_gets_no_rolled_back_savepoint)
{
    test_server *s = prepare(NULL);
    source_add_slot(s);
    reader *r = READER(s, .client.flags = WALSIFT_CLIENT_STREAMING, .stream.flags = WALSIFT_STREAM_ROUTER);
    const walsift_spec *spec;
    walsift_route *route;
    cr_assert_eq(walsift_spec_new("t", NULL, &spec, NULL), WALSIFT_OK);
    walsift_router *router = walsift_stream_router(walsift_client_stream(r->client));
    walsift_lsn first;
    cr_assert_eq(walsift_router_add_route(router, spec, NULL, &route, &first, NULL), WALSIFT_OK);
    walsift_spec_release(spec);
    expect_only_kept_rows("route", s, r, "COMMIT", "B 1..3 C");
    reader_free(r);
}

Test(aborts, a_standby_answers_too)
{
    test_server *primary = prepare(NULL);
    if (primary->version < 16)
        cr_skip_test("decoding on a standby needs PostgreSQL 16");
    test_server *standby = server_new(
        &(server_options){ .settings = SETTINGS "\nhot_standby_feedback = on", .standby_of = primary });
    reader *r = READER(standby, .client.flags = WALSIFT_CLIENT_STREAMING | WALSIFT_CLIENT_CREATE_SLOT);
    for (deadline d = deadline_in(PATIENCE); !walsift_client_get_counters(r->client)->replicating;) {
        server_sql(primary, "SELECT pg_log_standby_snapshot()");
        cr_assert(reader_step(r, 20) >= 0 && deadline_pause(&d), "%s", r->error.message);
    }
    expect_only_kept_rows("standby", primary, r, "COMMIT", "B 1..3 C");
    cr_expect_eq(reader_reconnects(r), 0, "%s", r->notices.data);
    reader_free(r);
}

Test(aborts, a_copied_table_gets_no_rolled_back_savepoint)
{
    test_server *s = prepare(NULL);
    follower f = { s, .options.flags = WALSIFT_CLIENT_STREAMING, .stream.flags = WALSIFT_STREAM_STRICT };
    follower_start(&f);
    follower_catch_up(&f);
    PGconn *writer = begin_writing(s);
    server_sql(s, "INSERT INTO other VALUES (1)");
    follower_catch_up(&f);
    connection_sql(writer, "ROLLBACK TO undone; INSERT INTO t VALUES (3); COMMIT");
    follower_catch_up(&f);
    follower_expect_table(&f, "after the rollback", "t");
    follower_finish(&f);
}

Test(aborts, a_transaction_without_savepoints_costs_no_query)
{
    test_server *s = prepare(NULL);
    source_add_slot(s);
    reader *r = READER(s, .client.flags = WALSIFT_CLIENT_STREAMING);
    reader_connect(r);
    source_insert_wide(s, 1, 500);
    EXPECT_TAKES(r, 1, "B 1..500 C");
    reader_await(r, "SELECT stream_txns > 0 FROM pg_stat_replication_slots");
    cr_expect_null(strstr(server_log(s), "pg_xact_status"));
    reader_free(r);
}
