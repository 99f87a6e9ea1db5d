/* Files in the other formats hold each change once, and standard output holds only whole transactions. */
#include "examples/feed_fixture.h"
#include "output/plugin_fixture.h"
#include "support/proxy.h"

#include <string.h>

#define ROWS(from, to)                                                                                       \
    "INSERT INTO t SELECT i, i % 2, md5(i::text) FROM generate_series(" #from ", " #to ") i"

static const struct {
    const char *format, *options;
} formats[] = {
    { "debezium", "-o schemas.enable=false" },
    { "wal2json-1", "" },
    { "wal2json-1", "--lsns" },
    { "debezium", "-o schemas.enable=false -o provide.transaction.metadata" },
};

static test_server *server_with_rows(void)
{
    test_server *s = server_new(NULL);
    server_sql(
        s, "CREATE TABLE t (id int PRIMARY KEY, tenant int, note text); CREATE PUBLICATION p FOR TABLE t; %s",
        ROWS(1, 200));
    return s;
}

static void expect_exact(test_server *s, size_t index, const char *path, const char *condition)
{
    const char *lines = as_own_lines(formats[index].format, file_read(path).data);
    file_write(scratch_path("lines"), lines, strlen(lines));
    expect_same_lines(path, replayed_rows(scratch_path("lines"), true),
                      source_rows(s, "public.t", condition));
}

Test(formats, a_connection_that_breaks_inside_a_transaction_repeats_nothing)
{
    test_server *s = server_with_rows();
    struct {
        test_proxy *proxy;
        const char *command;
        test_process *process;
    } runs[2 * COUNT_OF(formats)];
    for (size_t i = 0; i < COUNT_OF(runs); i++) {
        runs[i].proxy = proxy_new(s);
        runs[i].command =
            format_text("walsift-tail -d '%s' -S s%zu --publication p --format %s %s %s '%s%zu'",
                        proxy_conninfo(runs[i].proxy), i, formats[i / 2].format, formats[i / 2].options,
                        i % 2 ? ">>" : "--snapshot --file", scratch_path("out"), i);
        process_require_success("copy", shell_run("%s --snapshot -E 0/1", runs[i].command));
        const char *copy = file_read(scratch_path(format_text("out%zu", i))).data;
        cr_expect_eq(count_matches(copy, "\n"), 200, "a line for each copied row: %.600s", copy);
    }
    server_sql(s, "%s; UPDATE t SET id = -id WHERE id < 9; DELETE FROM t WHERE id = 9", ROWS(201, 1800));
    for (size_t i = 0; i < COUNT_OF(runs); i++) {
        proxy_cut_after(runs[i].proxy, 100000);
        runs[i].process = process_start(
            ARGS("sh", "-c", format_text("%s -E %s", runs[i].command, server_lsn_text(s))), NULL);
    }
    for (size_t i = 0; i < COUNT_OF(runs); i++) {
        process_result result = process_wait(runs[i].process, PATIENCE);
        cr_expect(result.status == 0 && strstr(result.err.data, "connect"), "%s: %s", runs[i].command,
                  result.err.data);
        expect_exact(s, i / 2, scratch_path(format_text("out%zu", i)), "true");
        proxy_free(runs[i].proxy);
    }
}

Test(formats, a_copy_that_starts_over_on_standard_output_comes_after_a_truncate)
{
    test_server *s = server_with_rows();
    server_sql(s, "%s", ROWS(201, 3000));
    for (size_t i = 0; i < 2; i++) {
        test_proxy *proxy = proxy_new(s);
        proxy_cut_after(proxy, 100000);
        const char *path = scratch_path("out");
        process_require_success(
            "copy",
            shell_run("walsift-tail -d '%s' -S s%zu --publication p --snapshot -E 0/1 --format %s %s >'%s'",
                      proxy_conninfo(proxy), i, formats[i].format, formats[i].options, path));
        cr_expect_gt(count_matches(file_read(path).data, "\n"), 3001, "the copy did not start over");
        expect_exact(s, i, path, "true");
        proxy_free(proxy);
    }
}

Test(formats, each_route_has_each_row_once_when_it_is_killed_under_load)
{
    static const char routes[] = "all: t\nodd: t WHERE (id % 2 = 1)\n";
    test_server *s = server_with_rows();
    file_write(scratch_path("routes"), routes, strlen(routes));
    feed feeds[COUNT_OF(formats)];
    for (size_t i = 0; i < COUNT_OF(feeds); i++)
        feeds[i] = feed_new(s, format_text("s%zu", i),
                            format_text("walsift-route --snapshot --routes '%s' --out '%s%zu' --format %s %s",
                                        scratch_path("routes"), scratch_path("out"), i, formats[i].format,
                                        formats[i].options));
    test_random r = random_start();
    for (size_t round = 0; round < test_size(3); round++) {
        for (size_t i = 0; i < COUNT_OF(feeds); i++) {
            feed_start(&feeds[i]);
            for (size_t k = 0; k < 3; k++) {
                server_sql(
                    s,
                    "INSERT INTO t SELECT max(id) + i, 0, '' FROM t, generate_series(1, 40) i GROUP BY i;"
                    "UPDATE t SET note = note || 'x' WHERE id %% 97 = %zu",
                    random_below(&r, 97));
                sleep_seconds(0.001 * (double)random_below(&r, 60));
            }
            feed_kill(&feeds[i]);
        }
    }
    for (size_t i = 0; i < COUNT_OF(feeds); i++) {
        feed_finish(&feeds[i]);
        expect_exact(s, i, scratch_path(format_text("out%zu/all.jsonl", i)), "true");
        expect_exact(s, i, scratch_path(format_text("out%zu/odd.jsonl", i)), "id % 2 = 1");
    }
}
