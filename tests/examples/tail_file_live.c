/* walsift-tail --file holds each change once, whatever happens to the program or the file. */
#include "examples/feed_fixture.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define ROWS(from, to)                                                                                       \
    "INSERT INTO t SELECT i, i % 7, md5(i::text) FROM generate_series(" #from ", " #to ") i"

static feed begin(const char *rows, const char *options)
{
    test_server *s = server_new(NULL);
    server_sql(s,
               "CREATE TABLE t (id int PRIMARY KEY, tenant int, note text); CREATE PUBLICATION p FOR TABLE t;"
               "ALTER TABLE t ALTER note SET STORAGE EXTERNAL; %s",
               rows);
    return feed_new(s, "s",
                    format_text("walsift-tail --snapshot --file '%s' %s", scratch_path("out"), options));
}

static void expect_exact(feed *f, const char *path, const char *condition)
{
    expect_same_lines(path, replayed_rows(path, true), source_rows(f->server, "public.t", condition));
}

Test(tail_file, holds_each_row_once_when_it_is_killed_under_load)
{
    test_random r = random_start();
    feed f = begin(ROWS(1, 60000), "");
    PGconn *writer = server_connect(f.server, NULL);
    PQsendQuery(writer, "DO $$ BEGIN FOR i IN 60001..200000 LOOP INSERT INTO t VALUES (i, 0, ''); COMMIT;"
                        " PERFORM pg_sleep(0.001); END LOOP; END $$");
    for (size_t i = 0; i < test_size(14); i++) {
        feed_start(&f);
        sleep_seconds(0.02 + 0.001 * (double)random_below(&r, 40 + 20 * (i % 14)));
        feed_kill(&f);
    }
    server_sql(f.server, "SELECT pg_terminate_backend(%d)", PQbackendPID(writer));
    server_await(f.server, "SELECT NOT EXISTS (SELECT FROM pg_stat_activity WHERE pid = %d)",
                 PQbackendPID(writer));
    PQfinish(writer);
    feed_finish(&f);
    expect_exact(&f, scratch_path("out"), "true");
    cr_expect_eq(count_matches(file_read(scratch_path("out")).data, "\"action\":\"T\""), 0);
}

Test(tail_file, loses_nothing_to_a_full_disk)
{
    feed f = begin(ROWS(1, 10), "");
    feed_finish(&f);
    server_sql(f.server, "%s", ROWS(11, 20000));
    process_result full =
        shell_run("trap '' XFSZ; ulimit -f 1000; %s -E %s", f.command, server_lsn_text(f.server));
    cr_expect(full.status == 1 && strstr(full.err.data, "File too large"), "%d, %s", full.status,
              full.err.data);
    feed_finish(&f);
    expect_exact(&f, scratch_path("out"), "true");
}

Test(tail_file, goes_on_in_a_new_file_after_a_rotation)
{
    feed f = begin(ROWS(1, 10), "");
    const char *out = scratch_path("out"), *rotated = scratch_path("out.1");
    feed_finish(&f);
    feed_start(&f);
    server_sql(f.server, "%s", ROWS(11, 11));
    process_await(f.process, out, "\"value\":11}");
    server_sql(f.server, "%s", ROWS(12, 5000));
    cr_assert_eq(rename(out, rotated), 0);
    process_signal(f.process, SIGHUP);
    for (deadline d = deadline_in(PATIENCE); access(out, F_OK) != 0;)
        cr_assert(deadline_pause(&d), "no new file");
    server_sql(f.server, "%s", ROWS(5001, 5001));
    feed_finish(&f);
    cr_expect(strstr(file_read(out).data, "\"value\":5001}"));
    process_require_success("cat", shell_run("cat '%s' '%s' >'%s'", rotated, out, scratch_path("both")));
    expect_exact(&f, scratch_path("both"), "true");
}

Test(tail_file, refuses_a_second_process_and_a_slot_that_was_made_again)
{
    feed f = begin(ROWS(1, 10), "");
    feed_start(&f);
    server_await(f.server, "SELECT count(*) = 1 FROM pg_stat_replication WHERE state = 'streaming'");
    process_result second = shell_run("%s", f.command);
    cr_expect(second.status != 0 && strstr(second.err.data, "process"), "%s", second.err.data);
    feed_finish(&f);

    server_await(f.server, "SELECT NOT active FROM pg_replication_slots");
    server_sql(f.server, "SELECT pg_drop_replication_slot('s'); %s", ROWS(11, 11));
    server_sql(f.server, "SELECT pg_create_logical_replication_slot('s', 'pgoutput')");
    blob before = file_read(scratch_path("out"));
    process_result again = shell_run("%s -E %s", f.command, server_lsn_text(f.server));
    cr_expect(again.status == 1 && strstr(again.err.data, "resync needed"), "%s", again.err.data);
    cr_expect(blob_equal(before, file_read(scratch_path("out"))));
}

Test(tail_file, fetches_a_value_only_for_a_row_that_still_passes)
{
    feed f = begin("INSERT INTO t SELECT i, 1, repeat(i::text, 3000) FROM generate_series(1, 3) i",
                   "--fetch-unchanged --table 't WHERE (tenant < 5)'");
    feed_finish(&f);
    size_t copied = file_read(scratch_path("out")).size;
    server_sql(f.server, "UPDATE t SET tenant = 2");
    server_sql(
        f.server,
        "UPDATE t SET tenant = 9, note = repeat('secret', 3000) WHERE id = 2; DELETE FROM t WHERE id = 3");
    feed_finish(&f);
    const char *added = file_read(scratch_path("out")).data + copied;
    cr_expect_eq(count_matches(added, "\"fetched\":true"), 1);
    cr_expect_eq(count_matches(added, "\"outdated\":true"), 2);
    cr_expect(strstr(added, "1111111") && !strstr(added, "secret"));
    expect_exact(&f, scratch_path("out"), "tenant < 5");
}

Test(tail_file, refuses_to_go_on_in_the_other_format)
{
    feed f = begin(ROWS(1, 3), "");
    feed_finish(&f);
    server_sql(f.server, "%s", ROWS(4, 5));
    process_result result = shell_run("%s --format capture -E %s", f.command, server_lsn_text(f.server));
    cr_expect(result.status == 1 && strstr(result.err.data, "not a capture"), "%s", result.err.data);
    feed_finish(&f);
    expect_exact(&f, scratch_path("out"), "true");
}

Test(tail_file, refuses_to_fetch_as_the_synchronous_standby)
{
    feed f = begin("", "--fetch-unchanged");
    server_sql(f.server, "ALTER SYSTEM SET synchronous_standby_names = walsift");
    server_stop(f.server, STOP_FAST);
    server_start(f.server);
    process_result result = shell_run("%s", f.command);
    cr_expect(result.status == 1 && strstr(result.err.data, "synchronous"), "%s", result.err.data);
}
