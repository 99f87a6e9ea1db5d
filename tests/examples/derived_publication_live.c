/* --create-publication in the programs that copy, and with routes that change while they run. */
#include "examples/feed_fixture.h"
#include "examples/mirror_fixture.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

#define TABLES                                                                                               \
    "CREATE TABLE t (id int, tenant int, note text, PRIMARY KEY (id, tenant));"                              \
    "ALTER TABLE t ALTER note SET STORAGE EXTERNAL; CREATE TABLE members (tenant int PRIMARY KEY, n int);"   \
    "INSERT INTO t SELECT g, g, repeat('x', 2100) FROM generate_series(1, 30) g;"                            \
    "INSERT INTO members VALUES (1, 1), (2, 0);"

static void write_routes(int count, const char *more)
{
    blob text = { 0 };
    for (int i = 1; i <= count; i++)
        blob_printf(&text, "r%d: t WHERE (tenant = %d AND id > 0)\n", i, i);
    blob_printf(&text, "%s", more);
    file_write(scratch_path("routes"), text.data, text.size);
    blob_free(&text);
}

static void expect_route(test_server *s, const char *name, const char *condition)
{
    cr_expect_str_eq(replayed_rows(format_text("%s/%s.jsonl", scratch_path("out"), name), true),
                     source_rows(s, "public.t", condition), "route %s", name);
}

static void await_route(const feed *f, const char *name)
{
    const char *path = format_text("%s/%s.jsonl", scratch_path("out"), name);
    for (deadline d = deadline_in(PATIENCE); access(path, F_OK) != 0 && deadline_pause(&d);) {
    }
    process_await(f->process, path, "\"action\":\"I\"");
}

Test(derived_publication, refuses_a_route_that_joins_or_changes_until_it_is_widened)
{
    test_server *s = server_new(NULL);
    if (s->version < 15)
        cr_skip_test("row filters need PostgreSQL 15");
    server_sql(s, TABLES);
    write_routes(20, "changed: t WHERE (tenant = 3)\n");
    feed f = feed_new(s, "s",
                      format_text("walsift-route --snapshot --create-publication --routes '%s' --out '%s'",
                                  scratch_path("routes"), scratch_path("out")));
    feed_start(&f);
    await_route(&f, "changed");
    cr_expect(strstr(server_value(s, "SELECT rowfilter FROM pg_publication_tables"), "tenant = ANY (ARRAY["));

    write_routes(20, "changed: t WHERE (tenant = 24)\nwithin: t WHERE (tenant IN (1, 2))\n"
                     "beyond: t WHERE (tenant = 25)\n");
    process_signal(f.process, SIGHUP);
    await_route(&f, "within");
    const char *said = process_await(f.process, f.process->err_path, "COMMIT;").data;
    const char *start = strstr(said, "BEGIN; ");
    server_sql(s, "%.*sCOMMIT", (int)(strstr(start, "COMMIT;") - start), start);
    process_signal(f.process, SIGHUP);
    await_route(&f, "beyond");
    server_sql(s, "UPDATE t SET tenant = tenant + 1");
    cr_expect_eq(count_matches(file_read(f.process->err_path).data, "does not send all the wanted rows"), 2);
    feed_finish(&f);
    expect_route(s, "r20", "tenant = 20");
    expect_route(s, "within", "tenant IN (1, 2)");
    expect_route(s, "beyond", "tenant = 25");
    expect_route(s, "changed", "tenant = 24");
}

Test(derived_publication, sends_all_of_the_tables_that_subqueries_read)
{
    test_server *s = server_new(NULL);
    server_sql(s, TABLES);
    write_routes(0, "a: t WHERE (tenant IN (SELECT tenant FROM members WHERE n = 1))\n"
                    "b: members WHERE (tenant = 1) WITH (publish = 'insert')\n");
    feed f = feed_new(s, "s",
                      format_text("walsift-route --snapshot --create-publication --routes '%s' --out '%s'",
                                  scratch_path("routes"), scratch_path("out")));
    feed_finish(&f);
    server_sql(s, "UPDATE members SET n = 1 - n");
    feed_finish(&f);
    expect_route(s, "a", "tenant = 2");
}

/* The server turns the update into an insert that lacks the unchanged value. */
Test(derived_publication, gives_a_mirror_whole_rows_that_enter_the_servers_filter)
{
    test_server *s = mirror_server(TABLES);
    const char *options = "--create-publication --table 't WHERE (tenant < 4)'";
    mirror_run(s, options);
    server_sql(s, "UPDATE t SET tenant = 31 - tenant");
    mirror_run(s, options);
    mirror_run(s, options);
    expect_mirrored_as(s, "t", "SELECT * FROM t WHERE tenant < 4");
}
