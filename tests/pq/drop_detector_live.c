/* The client forgets dropped tables and types, and nothing that can still come. */
#include "reader.h"
#include "sync_follower.h"

#include "pq/client/client.h"

#include <stdlib.h>

enum {
    /* With a table and a type each, 128 turns bring a check. */
    TURNS = 3 * 136
};

/* Enough objects for a check. */
#define MANY_TYPES                                                                                           \
    "DO $$BEGIN FOR i IN 1..260 LOOP EXECUTE 'CREATE TYPE e' || i || ' AS ENUM ()'; END LOOP; END$$;"

static test_server *publishing_all(const char *settings, const char *sql)
{
    test_server *s = server_new(&(server_options){ .settings = settings });
    server_sql(s, "DELETE FROM pg_collation WHERE oid > 1000; CREATE PUBLICATION p FOR ALL TABLES; %s", sql);
    source_add_slot(s);
    return s;
}

static uint32_t oid_of(test_server *s, const char *object)
{
    return (uint32_t)strtoul(server_value(s, "SELECT %s::oid", object), NULL, 10);
}

static bool has_table(const reader *r, uint32_t oid)
{
    return walsift_catalog_get_table(walsift_client_catalog(r->client), oid) != NULL;
}

/* A new table makes the client ask the server, and check for drops if one is due. */
static void add_table(reader *r)
{
    static int count;
    count++;
    server_sql(r->server, "CREATE TABLE new%d (id int); INSERT INTO new%d VALUES (7)", count, count);
    EXPECT_TAKES(r, 1, "B 7 C");
}

/* A poll would make its own check, at a moment that the test does not choose. */
static reader *connect_without_polls(test_server *s)
{
    reader *r = READER(s, .spec = NULL);
    r->client->poll.due_at = NEVER;
    reader_connect(r);
    return r;
}

Test(drop_detector, memory_stays_level_while_tables_come_and_go)
{
    test_server *s = publishing_all(
        NULL, "CREATE TYPE mood AS ENUM ('ok'); CREATE TABLE t (m mood); CREATE TABLE quiet (id int)");
    test_allocator a;
    reader *r = READER(s, .client.allocator = test_allocator_init(&a, 0, FAIL_NEVER),
                       .spec = "t WHERE (m = 'ok'), quiet");
    server_sql(s, "INSERT INTO quiet VALUES (1)");
    EXPECT_TAKES(r, 1, "B 1 C");
    size_t most_blocks[3] = { 0 };
    for (int turn = 0; turn < TURNS; turn++) {
        server_sql(
            s,
            "DROP TABLE t; DROP TYPE mood; CREATE TYPE mood AS ENUM ('ok'); CREATE TABLE t (id int, m mood);"
            "INSERT INTO t VALUES (2, 'ok'), (3, NULL)");
        EXPECT_TAKES(r, 1, "B 2 C");
        reader_ack(r);
        size_t *most = &most_blocks[turn * 3 / TURNS];
        *most = a.live > *most ? a.live : *most;
    }
    /* The first third leads up to the first check. A turn takes over 20 blocks, and a check may be late. */
    cr_expect_lt(most_blocks[2], most_blocks[1] * 9 / 8, "%zu blocks, after %zu", most_blocks[2],
                 most_blocks[1]);
    /* The server does not describe this table again. */
    server_sql(s, "INSERT INTO quiet VALUES (4)");
    EXPECT_TAKES(r, 1, "B 4 C");
    cr_expect_eq(reader_reconnects(r), 0);
    reader_free(r);
    cr_expect_eq(a.live, 0);
}

Test(drop_detector, a_dropped_table_stays_until_its_drop_is_acknowledged)
{
    test_server *s = publishing_all(NULL, MANY_TYPES "CREATE TABLE t (id int)");
    uint32_t table = oid_of(s, "'t'::regclass");
    uint32_t type = oid_of(s, "'e1'::regtype");
    reader *r = connect_without_polls(s);
    /* The check at table u finds t missing, while a change of it is still to come. */
    server_sql(s, "INSERT INTO t VALUES (1); CREATE TABLE u (id int); INSERT INTO u VALUES (2); CREATE TABLE "
                  "v (id int);"
                  "INSERT INTO v VALUES (3); INSERT INTO t VALUES (4); DROP TABLE t; DROP TYPE e1");
    EXPECT_TAKES(r, 1, "B 1..4 C");
    cr_assert_neq(r->client->objects.missed_at, 0);
    add_table(r);
    cr_expect(has_table(r, table));
    reader_ack(r);
    add_table(r);
    cr_expect(!has_table(r, table) && has_table(r, oid_of(s, "'u'::regclass")));
    cr_expect_null(walsift_catalog_get_type(walsift_client_catalog(r->client), type));
    cr_expect_not_null(walsift_catalog_find_type(walsift_client_catalog(r->client), NULL, "e2"));
    reader_free(r);
}

Test(drop_detector, a_table_that_is_not_visible_yet_is_not_taken_for_dropped)
{
    test_server *s =
        publishing_all("synchronous_standby_names = 'absent'\nsynchronous_commit = local", MANY_TYPES);
    reader *r = connect_without_polls(s);
    PGconn *waiting = server_connect(s, NULL);
    cr_assert(PQsendQuery(waiting,
                          "SET synchronous_commit = on; CREATE TABLE t (id int); INSERT INTO t VALUES (1)"));
    EXPECT_TAKES(r, 1, "B 1 C");
    cr_assert_null(server_value(s, "SELECT to_regclass('t')"));
    const known_objects *c = &r->client->objects;
    cr_expect(c->kept > 0 && c->objects[c->count - 1].xid != 0 && c->missed_at == 0);
    PQfinish(waiting);
    reader_free(r);
}

Test(drop_detector, a_lost_connection_voids_the_marks)
{
    test_server *s = publishing_all(NULL, MANY_TYPES "CREATE TABLE t (id int)");
    reader *r = connect_without_polls(s);
    server_sql(s, "DROP TABLE t");
    add_table(r);
    cr_assert_neq(r->client->objects.missed_at, 0);
    server_sql(s, "SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots");
    reader_await_notice(r, "connecting again");
    cr_expect_eq(r->client->objects.missed_at, 0);
    reader_free(r);
}

Test(drop_detector, finds_tables_that_only_table_sync_has_seen)
{
    test_server *s = server_new(NULL);
    make_table(s, "t", 2);
    server_sql(s, MANY_TYPES "CREATE TABLE gone (id int PRIMARY KEY); CREATE PUBLICATION p FOR ALL TABLES");
    uint32_t gone = oid_of(s, "'gone'::regclass");
    follower f = { s, .stream.flags = WALSIFT_STREAM_STRICT, .options.idle_interval_ms = 1 };
    follower_start(&f);
    follower_catch_up(&f);
    server_sql(s, "DROP TABLE gone");
    f.client->objects.kept = 0;
    for (deadline d = deadline_in(PATIENCE);
         walsift_catalog_get_table(walsift_client_catalog(f.client), gone);) {
        cr_assert(deadline_pause(&d));
        server_sql(s, "UPDATE t SET v = md5(v)");
        follower_catch_up(&f);
    }
    follower_catch_up(&f);
    cr_expect_eq(follower_count(&f, "Left(gone)"), 1);
    follower_expect_table(&f, "after a check", "t");
    follower_finish(&f);
}

/* Such as a reader meets in a backlog. Each allocation on the way fails in turn. */
Test(drop_detector, forgets_a_table_that_was_gone_before_it_came_whichever_allocation_fails)
{
    test_server *s = publishing_all(NULL, MANY_TYPES);
    test_allocator a;
    reader *r =
        READER(s, .client = { .allocator = test_allocator_init(&a, 0, FAIL_ONCE), .reconnect_min_ms = 1 });
    reader_connect(r);
    known_objects *c = &r->client->objects;
    size_t failing = 0;
    size_t types = c->count;
    do {
        a.refused = 0;
        a.fail_at = a.calls + ++failing;
        /* One transaction brings the query that marks, the next the one that forgets. */
        for (int half = 0; half < 2; half++) {
            c->kept = 0;
            server_sql(s, "CREATE TABLE brief (id int); INSERT INTO brief VALUES (1); DROP TABLE brief");
            server_sql(s, "CREATE TEMP TABLE moves_the_wal_on (); DROP TABLE moves_the_wal_on");
            walsift_lsn before = r->position;
            for (double end = seconds_now() + PATIENCE; r->position == before;) {
                walsift_status status = reader_step(r, 5);
                cr_assert((status >= 0 || status == WALSIFT_ERR_NOMEM) && seconds_now() < end, "%s",
                          r->error.message);
            }
            const char *taken = reader_transcript(r);
            cr_assert_str_eq(strchr(taken, 'X') ? strrchr(taken, 'X') + 2 : taken, "B 1 C", "allocation %zu",
                             failing);
            reader_ack(r);
            while (walsift_stream_position(r->client->context.stream) < c->missed_at)
                cr_assert_neq(reader_step(r, 5), WALSIFT_ERR_SERVER);
        }
    } while (a.refused);
    cr_expect(failing > 20 && c->count < types + 10, "%zu allocations, %zu tables", failing,
              c->count - types);
    reader_free(r);
    cr_expect_eq(a.live, 0);
}
