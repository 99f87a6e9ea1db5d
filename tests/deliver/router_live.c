/* The router inside a client, against a real server. */
#include "deliver/router_fixture.h"

#include <string.h>
#include <walsift/pq.h>

static test_server *db;
static walsift_client *client;
static routing r;

static void start_server(void)
{
    db = server_new(NULL);
    server_sql(
        db, "CREATE TYPE mood AS ENUM ('sad', 'ok'); CREATE TABLE t (id int, n int, e mood);"
            "ALTER TABLE t REPLICA IDENTITY FULL; CREATE TABLE unpublished (id int);"
            "CREATE TABLE parted (id int) PARTITION BY LIST (id); CREATE PUBLICATION p FOR TABLE t, parted");
    server_sql(db, "SELECT pg_create_logical_replication_slot('s', 'pgoutput')");
}

static void close_client(void)
{
    walsift_client_free(client);
    client = NULL;
    blob_free(&r.unaddressed);
}

TestSuite(router_live, .init = start_server, .fini = close_client);

static void open_client(walsift_lsn end)
{
    walsift_stream_options stream = { sizeof stream, WALSIFT_STREAM_ROUTER, .end_lsn = end };
    walsift_client_options options = { sizeof options,    .conninfo = db->conninfo, "s", ARGS("p"), 1,
                                       .stream = &stream, .status_interval_ms = 20 };
    cr_assert_eq(walsift_client_new(&options, &client, NULL), WALSIFT_OK);
    r = (routing){ .router = walsift_stream_router(walsift_client_stream(client)) };
}

/* Positions differ from run to run, so the logs leave them out. */
static walsift_status take(void)
{
    const walsift_event *event;
    walsift_error error;
    walsift_status status = walsift_client_wait(client, 10, &event, &error);
    if (status < 0)
        fail_test("%s", error.message);
    if (status == WALSIFT_OK && event->kind != WALSIFT_EVENT_TYPE && event->kind != WALSIFT_EVENT_RELATION) {
        walsift_event plain = *event;
        plain.position = 0;
        routing_record(&r, &plain);
    }
    return status;
}

#define TAKE_UNTIL(condition)                                                                                \
    for (double end = seconds_now() + PATIENCE; !(condition); take())                                        \
        if (seconds_now() > end)                                                                             \
    fail_test("gave up waiting for %s", #condition)

static void expect_next(routing_route *route, const char *want)
{
    TAKE_UNTIL(route->log.size >= strlen(want));
    cr_expect_str_eq(routing_take(route), want);
}

static void ack(const routing_route *route)
{
    walsift_lsn position = walsift_route_get_state(route->route)->delivered;
    cr_assert_eq(walsift_client_ack_route(client, route->route, position, NULL), WALSIFT_OK);
}

static walsift_lsn slot_position(void)
{
    walsift_lsn lsn;
    cr_assert_eq(walsift_lsn_parse(server_value(db, "SELECT confirmed_flush_lsn FROM pg_replication_slots"),
                                   &lsn, NULL),
                 WALSIFT_OK);
    return lsn;
}

static void expect_slot_to_catch_up(void)
{
    server_sql(db, "INSERT INTO unpublished VALUES (1)");
    walsift_lsn now = server_lsn(db);
    TAKE_UNTIL(slot_position() >= now);
}

Test(router_live, the_slot_waits_for_the_slowest_route_and_a_restart_repeats_only_its_work)
{
    open_client(0);
    routing_route *slow = routing_add(&r, "t (id) WHERE (n = 1)", NULL);
    routing_route *fast = routing_add(&r, "t (id)", NULL);
    expect_slot_to_catch_up();
    server_sql(db, "INSERT INTO t VALUES (1, 1)");
    expect_next(slow, "Begin Insert(1) Commit");
    ack(slow);
    walsift_lsn first = walsift_route_get_state(slow->route)->delivered;
    server_sql(db, "INSERT INTO t VALUES (2, 1)");
    server_sql(db, "INSERT INTO t VALUES (3, 2)");
    expect_next(fast, "Begin Insert(1) Commit Begin Insert(2) Commit Begin Insert(3) Commit");
    ack(fast);
    cr_expect_eq(walsift_router_holder(r.router), slow->route);
    cr_expect_eq(walsift_client_ack(client, first, NULL), WALSIFT_ERR_USAGE);
    walsift_route_options slow_start = { .start_lsn = walsift_route_get_state(slow->route)->position };
    walsift_route_options fast_start = { .start_lsn = walsift_route_get_state(fast->route)->position };
    cr_assert_eq(walsift_client_close(client, PATIENCE * 1000, NULL), WALSIFT_OK);
    close_client();
    cr_expect_geq(slow_start.start_lsn, first);
    cr_expect_eq(slot_position(), slow_start.start_lsn);

    server_sql(db, "INSERT INTO t VALUES (4, 1)");
    open_client(0);
    slow = routing_add(&r, "t (id) WHERE (n = 1)", &slow_start);
    fast = routing_add(&r, "t (id)", &fast_start);
    expect_next(slow, "Begin Insert(2) Commit Begin Insert(4) Commit");
    expect_next(fast, "Begin Insert(4) Commit");
    ack(slow);
    ack(fast);
    expect_slot_to_catch_up();
}

Test(router_live, a_failed_route_holds_the_slot_and_catches_up_once_it_is_repaired)
{
    open_client(0);
    routing_route *broken = routing_add(&r, "t (id) WHERE (6 / n > 1)", NULL);
    routing_route *misspelt = routing_add(&r, "tt", NULL);
    routing_route *sound = routing_add(&r, "t (id)", NULL);
    server_sql(db, "INSERT INTO t VALUES (1, 1), (2, 0)");
    walsift_lsn after_failure = server_lsn(db);
    server_sql(db, "INSERT INTO t VALUES (3, 1)");
    expect_next(sound, "Begin Insert(1) Insert(2) Commit Begin Insert(3) Commit");
    expect_next(broken, "Begin Insert(1) Discard Route Failed:22012");
    expect_next(misspelt, "Route Failed:42P01");
    ack(sound);
    cr_expect_lt(walsift_stream_position(walsift_client_stream(client)), after_failure);

    const walsift_spec *spec = routing_spec("t (id) WHERE (n < 6)", NULL);
    routing_route *const failed[] = { broken, misspelt };
    for (size_t i = 0; i < COUNT_OF(failed); i++) {
        cr_assert_eq(walsift_route_repair(failed[i]->route, spec, NULL, NULL), WALSIFT_OK);
        expect_next(failed[i], "Begin Insert(1) Insert(2) Commit Begin Insert(3) Commit");
        ack(failed[i]);
    }
    walsift_spec_release(spec);
    server_sql(db, "INSERT INTO t VALUES (4, 9)");
    expect_next(sound, "Begin Insert(4) Commit");
    ack(sound);
    expect_slot_to_catch_up();
    cr_expect_str_eq(routing_take(broken), "");
}

Test(router_live, a_route_can_be_repaired_after_the_end_is_reached)
{
    server_sql(db, "INSERT INTO t VALUES (1, 0)");
    open_client(server_lsn(db));
    routing_route *route = routing_add(&r, "t (id) WHERE (6 / n > 1)", NULL);
    TAKE_UNTIL(take() == WALSIFT_END);
    const walsift_spec *spec = routing_spec("t (id)", NULL);
    cr_assert_eq(walsift_route_repair(route->route, spec, NULL, NULL), WALSIFT_OK);
    walsift_spec_release(spec);
    TAKE_UNTIL(take() == WALSIFT_END);
    cr_expect_str_eq(routing_take(route), "Route Failed:22012 Begin Insert(1) Commit");
}

Test(router_live, a_lost_connection_is_a_discard_for_each_route_inside_the_transaction)
{
    server_sql(db, "INSERT INTO t SELECT g, CASE g WHEN 1 THEN 1 WHEN 100000 THEN 2 END FROM "
                   "generate_series(1, 100000) g");
    open_client(0);
    routing_route *early = routing_add(&r, "t (id) WHERE (n = 1)", NULL);
    routing_route *also_early = routing_add(&r, "t (n) WHERE (id < 2)", NULL);
    routing_route *late = routing_add(&r, "t (id) WHERE (n = 2)", NULL);
    expect_next(early, "Begin Insert(1)");
    /* The socket holds far less than the rest of the transaction. */
    server_sql(db, "SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots");
    expect_next(early, "Discard Begin Insert(1) Commit");
    expect_next(also_early, "Begin Insert(1) Discard Begin Insert(1) Commit");
    expect_next(late, "Begin Insert(100000) Commit");
}

Test(router_live, facts_are_refreshed_for_new_labels_and_partitions_and_routes_come_and_go)
{
    server_sql(db, "CREATE TABLE first PARTITION OF parted FOR VALUES IN (1)");
    open_client(0);
    routing_route *ordering = routing_add(&r, "t (id) WHERE (e > 'sad')", NULL);
    server_sql(db, "INSERT INTO t VALUES (1, 1, 'ok')");
    expect_next(ordering, "Begin Insert(1) Commit");
    routing_route *parent = routing_add(&r, "parted", NULL);
    server_sql(db, "ALTER TYPE mood ADD VALUE 'glad'");
    server_sql(db, "INSERT INTO t VALUES (2, 1, 'glad')");
    server_sql(db,
               "CREATE TABLE second PARTITION OF parted FOR VALUES IN (2); INSERT INTO parted VALUES (2)");
    expect_next(parent, "Begin Insert(2) Commit");
    expect_next(ordering, "Begin Insert(2) Commit");
    ack(parent);
    walsift_route_remove(ordering->route);
    expect_next(ordering, "Route Removed");
    expect_slot_to_catch_up();
}
