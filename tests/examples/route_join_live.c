/* Routes that join, change and leave a running walsift-route, under the default replica identity. */
#include "examples/feed_fixture.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    TENANTS = 6,
    KEYS = 300,
    MOST_ROUTES = 2000
};

#define TABLE                                                                                                \
    "CREATE TABLE t (id int PRIMARY KEY, tenant int, n int, note text); ALTER TABLE t ALTER note SET "       \
    "STORAGE EXTERNAL;"                                                                                      \
    "CREATE PUBLICATION p FOR ALL TABLES;"

static feed route_feed(test_server *s)
{
    return feed_new(s, "s",
                    format_text("walsift-route --snapshot --routes '%s' --out '%s'", scratch_path("routes"),
                                scratch_path("out")));
}

static const char *route_path(const char *name)
{
    return format_text("%s/%s.jsonl", scratch_path("out"), name);
}

static void write_routes(const char *text)
{
    file_write(scratch_path("routes.new"), text, strlen(text));
    cr_assert_eq(rename(scratch_path("routes.new"), scratch_path("routes")), 0);
}

/* A name is never used again, so each file is one route's whole life. */
typedef struct {
    int tenants[MOST_ROUTES]; /* -1 once it has left. */
    int count;
} route_model;

static void publish_routes(const route_model *m)
{
    blob text = { 0 };
    blob_printf(&text, "first: t WHERE (tenant = 0)\n");
    for (int i = 0; i < m->count; i++) {
        if (m->tenants[i] >= 0)
            blob_printf(&text, "r%d: t WHERE (tenant = %d)\n", i, m->tenants[i]);
    }
    write_routes(text.data);
    blob_free(&text);
}

static void change_routes(route_model *m, test_random *r)
{
    int route = (int)random_below(r, (size_t)m->count + 1);
    if (route == m->count || m->tenants[route] < 0 || random_one_in(r, 3))
        route = m->count++;
    else if (random_one_in(r, 4))
        route = -route - 1;
    m->tenants[route < 0 ? -route - 1 : route] = route < 0 ? -1 : (int)random_below(r, TENANTS);
    publish_routes(m);
}

static const char *random_change(test_random *r)
{
    size_t id = random_below(r, KEYS), other = random_below(r, KEYS), tenant = random_below(r, TENANTS);
    switch (random_below(r, 7)) {
    case 0:
        return format_text("INSERT INTO t VALUES (%zu, %zu, 0, repeat('%zu', 2100)) ON CONFLICT DO NOTHING",
                           id, tenant, other);
    case 1:
        return format_text("DELETE FROM t WHERE id = %zu", id);
    case 2:
        return format_text("UPDATE t SET note = repeat('%zu', 2100) WHERE id = %zu", other, id);
    case 3:
        return format_text("UPDATE t SET id = %zu WHERE id = %zu AND %zu NOT IN (SELECT id FROM t)", other,
                           id, other);
    case 4:
        return format_text("UPDATE t SET n = n + 1 WHERE id BETWEEN %zu AND %zu", id, id + 10);
    default:
        return format_text("UPDATE t SET tenant = %zu WHERE id IN (%zu, %zu)", tenant, id, other);
    }
}

/* The commit is in the WAL, and so in the stream, but waits for a standby that never comes. */
static PGconn *commit_invisibly(test_server *s, test_random *r)
{
    PGconn *writer = server_connect(s, NULL);
    PQsendQuery(writer, format_text("SET synchronous_commit = on; INSERT INTO t SELECT %zu + i, i, 0, '' "
                                    "FROM generate_series(0, %d) i ON CONFLICT DO NOTHING",
                                    KEYS * 10 + random_below(r, 1000000) * 10, TENANTS - 1));
    server_await(s, "SELECT count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'SyncRep'");
    return writer;
}

static void make_visible(test_server *s, PGconn *writer)
{
    server_sql(s, "SELECT pg_cancel_backend(%d)", PQbackendPID(writer));
    server_await(s, "SELECT count(*) = 0 FROM pg_stat_activity WHERE wait_event = 'SyncRep'");
    PQfinish(writer);
}

/* Before the program has a handler, the signal would end it. Its own connection tells that it has. */
static void have_reread(feed *f)
{
    if (!f->process)
        return;
    server_await(f->server, "SELECT active FROM pg_replication_slots WHERE slot_name = 's'");
    process_signal(f->process, SIGHUP);
}

/* A strict replay fails at another tenant's key, since that is a change to an absent row. */
Test(route_join, each_route_equals_its_query_through_joins_changes_and_kills)
{
    test_random r = random_start();
    test_server *s = server_new(
        &(server_options){ .settings = "synchronous_standby_names = absent\nsynchronous_commit = local" });
    server_sql(
        s, TABLE "INSERT INTO t SELECT i, i %% %d, 0, repeat(i::text, 2100) FROM generate_series(0, %d, 2) i",
        TENANTS - 1, KEYS);
    static route_model m;
    publish_routes(&m);
    feed f = route_feed(s);
    feed_finish(&f);
    for (size_t round = 0; round < test_size(40) && m.count < MOST_ROUTES; round++) {
        feed_start(&f);
        PGconn *invisible = random_one_in(&r, 5) ? commit_invisibly(s, &r) : NULL;
        change_routes(&m, &r);
        have_reread(&f);
        for (size_t i = random_below(&r, 40); i > 0; i--) {
            server_sql(s, "%s", random_change(&r));
            sleep_seconds(0.002);
        }
        if (invisible)
            make_visible(s, invisible);
        if (random_one_in(&r, 3))
            feed_kill(&f);
    }
    feed_finish(&f);
    expect_same_lines("first", replayed_rows(route_path("first"), true),
                      source_rows(s, "public.t", "tenant = 0"));
    cr_expect_eq(count_matches(file_read(route_path("first")).data, "\"action\":\"T\""), 0);
    for (int i = 0; i < m.count; i++) {
        const char *path = route_path(format_text("r%d", i));
        const char *rows = m.tenants[i] >= 0 || access(path, F_OK) == 0 ? replayed_rows(path, true) : "";
        if (m.tenants[i] >= 0)
            expect_same_lines(path, rows,
                              source_rows(s, "public.t", format_text("tenant = %d", m.tenants[i])));
    }
}

Test(route_join, a_join_takes_no_slot_and_passes_an_open_transaction)
{
    test_server *s = server_new(&(server_options){ .settings = "max_replication_slots = 1" });
    server_sql(s, TABLE "CREATE TABLE other (id int); INSERT INTO t VALUES (1, 1), (2, 2), (3, 3)");
    write_routes("a: t WHERE (tenant = 1)\n");
    feed f = route_feed(s);
    feed_finish(&f);
    feed_start(&f);
    server_await(s, "SELECT active FROM pg_replication_slots");
    PGconn *open = server_connect(s, NULL);
    connection_sql(open, "BEGIN; INSERT INTO other VALUES (1); INSERT INTO t VALUES (4, 2)");
    write_routes("a: t WHERE (tenant IN (1, 3))\nb: t WHERE (tenant = 2)\n");
    have_reread(&f);
    process_await(f.process, route_path("a"), "\"value\":3}");
    process_await(f.process, route_path("b"), "\"value\":2}");
    connection_sql(open, "COMMIT");
    process_await(f.process, route_path("b"), "\"value\":4}");
    feed_finish(&f);
    expect_same_lines("b", replayed_rows(route_path("b"), true), source_rows(s, "public.t", "tenant = 2"));
    cr_expect_eq(count_matches(file_read(route_path("a")).data, "\"action\":\"I\""), 2,
                 "a row that stays came again");
    PQfinish(open);
}

Test(route_join, a_filter_on_the_key_changes_to_one_that_needs_row_memory_and_back_under_load)
{
    static const char *const conditions[] = { "id < 50", "tenant = 1", "id >= 30", "tenant = 2" };
    test_random r = random_start();
    test_server *s = server_new(NULL);
    server_sql(s, TABLE "INSERT INTO t SELECT i, i %% 3, 0, '' FROM generate_series(0, 99) i");
    write_routes("a: t WHERE (id < 50)\n");
    feed f = route_feed(s);
    feed_finish(&f);
    feed_start(&f);
    for (size_t i = 1; i <= 3 * COUNT_OF(conditions); i++) {
        write_routes(format_text("a: t WHERE (%s)\n", conditions[i % COUNT_OF(conditions)]));
        have_reread(&f);
        for (int k = 0; k < 100; k++)
            server_sql(s, "UPDATE t SET tenant = %zu WHERE id = %zu", random_below(&r, 3),
                       random_below(&r, 100));
    }
    feed_finish(&f);
    expect_same_lines("a", replayed_rows(route_path("a"), true), source_rows(s, "public.t", conditions[0]));
}

Test(route_join, a_table_that_cannot_be_read_holds_up_no_other_route)
{
    test_server *s = server_new(NULL);
    server_sql(s, TABLE "CREATE TABLE closed (id int PRIMARY KEY); INSERT INTO closed VALUES (5); INSERT "
                        "INTO t VALUES (1, 1);"
                        "CREATE ROLE reader LOGIN REPLICATION; GRANT SELECT (id, tenant) ON t TO reader");
    write_routes("a: t (id) WHERE (tenant = 1)\nb: closed\n");
    feed f = route_feed(s);
    f.command = format_text("%s -d '%s user=reader'", f.command, s->conninfo);
    feed_start(&f);
    process_await(f.process, f.process->err_path, "permission denied");
    server_sql(s, "INSERT INTO t VALUES (2, 1)");
    process_await(f.process, route_path("a"), "\"value\":2}");
    server_sql(s, "GRANT SELECT ON closed TO reader");
    feed_finish(&f);
    cr_expect_str_eq(replayed_rows(route_path("a"), true), "public.t id=1\npublic.t id=2\n");
    cr_expect_str_eq(replayed_rows(route_path("b"), true), "public.closed id=5\n");
}

Test(route_join, a_value_that_cannot_be_fetched_fails_only_its_route)
{
    test_server *s = server_new(NULL);
    server_sql(s,
               TABLE "CREATE TABLE u (id int PRIMARY KEY); INSERT INTO t VALUES (1, 2, 0, repeat('x', 5000));"
                     "CREATE ROLE reader LOGIN REPLICATION; GRANT SELECT ON t, u TO reader");
    write_routes("a: t WHERE (tenant = 1)\nb: u\n");
    feed f = route_feed(s);
    f.command = format_text("%s -d '%s user=reader'", f.command, s->conninfo);
    feed_finish(&f);
    server_sql(s, "REVOKE SELECT ON t FROM reader; UPDATE t SET tenant = 1; INSERT INTO u VALUES (41)");
    feed_start(&f);
    process_await(f.process, f.process->err_path, "GRANT SELECT");
    process_await(f.process, route_path("b"), "\"value\":41}");
    server_sql(s, "GRANT SELECT ON t TO reader");
    feed_finish(&f);
    expect_same_lines("a", replayed_rows(route_path("a"), true), source_rows(s, "public.t", "true"));
    cr_expect_str_eq(replayed_rows(route_path("b"), true), "public.u id=41\n");
}

Test(route_join, serves_more_routes_than_it_may_open_files)
{
    test_server *s = server_new(NULL);
    server_sql(s, TABLE "INSERT INTO t SELECT i, i FROM generate_series(0, 299) i");
    static route_model m = { .count = 300 };
    for (int i = 0; i < m.count; i++)
        m.tenants[i] = i;
    publish_routes(&m);
    feed f = route_feed(s);
    f.command = format_text("ulimit -n 64; %s", f.command);
    feed_finish(&f);
    server_sql(s, "UPDATE t SET tenant = 299 - tenant");
    feed_finish(&f);
    cr_expect_str_eq(replayed_rows(route_path("r7"), true), source_rows(s, "public.t", "tenant = 7"));
    cr_expect_str_eq(shell_run("cat '%s'/r*.jsonl | grep -c '\"[ID]\"'", scratch_path("out")).out.data,
                     "900\n");
}

Test(route_join, a_name_cannot_lead_outside_the_folder)
{
    test_server *s = server_new(NULL);
    server_sql(s, TABLE);
    write_routes("../outside: t\n");
    process_result result = shell_run("%s -E 0/1", route_feed(s).command);
    cr_expect_eq(result.status, 2, "%s", result.err.data);
    cr_expect_neq(access(scratch_path("outside.jsonl"), F_OK), 0);
}
