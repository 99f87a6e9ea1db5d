/* What an operator sees and steers: lag, metrics, the flags of pg_recvlogical, binary mode and upgrades. */
#include "feed_fixture.h"
#include "pq/reader.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

static process_result tail(test_server *s, const char *arguments)
{
    return shell_run("walsift-tail -d '%s' -S s %s -E %s", s->conninfo, arguments, server_lsn_text(s));
}

static double read_metric(const char *path, const char *name)
{
    const char *start = format_text("\nwalsift_%s{slot=\"s\"} ", name);
    const char *line = access(path, F_OK) == 0 ? strstr(file_read(path).data, start) : NULL;
    return line ? strtod(line + strlen(start), NULL) : -1;
}

static void await_metric(const char *path, const char *name, double least, double most)
{
    for (deadline d = deadline_in(PATIENCE);
         read_metric(path, name) < least || read_metric(path, name) > most;)
        cr_assert(deadline_pause(&d), "%s is not from %g to %g:\n%s", name, least, most,
                  file_read(path).data);
}

Test(operating, lag_is_the_age_of_the_oldest_commit_that_is_not_acknowledged)
{
    test_server *s = source_new(NULL);
    reader *r = READER(s, .spec = NULL);
    reader_connect(r);
    double first = seconds_now();
    source_insert(s, 1, 1);
    EXPECT_TAKES(r, 1, "B 1 C");
    walsift_lsn position = r->position;
    sleep_seconds(0.6);
    double second = seconds_now();
    source_insert(s, 2, 2);
    EXPECT_TAKES(r, 1, "B 2 C");
    double lag = (double)reader_count(r)->lag_microseconds / 1e6;
    cr_expect(lag >= 0.55 && lag <= seconds_now() - first + 0.05, "%f", lag);
    walsift_client_ack(r->client, position, NULL);
    cr_expect_leq((double)reader_count(r)->lag_microseconds / 1e6, seconds_now() - second + 0.05);
    reader_ack(r);
    for (deadline d = deadline_in(PATIENCE); reader_count(r)->lag_microseconds > 0; reader_step(r, 0))
        cr_assert(deadline_pause(&d));
    reader_free(r);
}

Test(operating, metrics_stay_fresh_while_the_reader_stalls)
{
    test_server *s = source_without_slot("max_slot_wal_keep_size = 1GB");
    source_insert(s, 1, 10);
    const char *path = scratch_path("metrics"), *gate = scratch_path("gate");
    test_process *p =
        process_start(ARGS("sh", "-c",
                           format_text("walsift-tail -d '%s' -S s --publication p --snapshot --metrics %s | "
                                       "{ until [ -e %s ]; do sleep 0.1; done; cat; }",
                                       s->conninfo, path, gate)),
                      NULL);
    await_metric(path, "replicating", 1, 1);
    await_metric(path, "copy_rows_total", 10, 10);
    source_insert_wide(s, 11, 3000);
    await_metric(path, "lag_seconds", 2, PATIENCE);
    await_metric(path, "retained_wal_bytes", 3e6, 1e8);
    await_metric(path, "wal_room_bytes", 9e8, 1.1e9);
    file_write(gate, "", 0);
    await_metric(path, "rows_kept_total", 3000, 3000);
    await_metric(path, "lag_seconds", 0, 0);
    kill(-p->pid, SIGKILL);
    process_result refused = tail(s, "--publication p --metrics /nowhere/metrics");
    cr_expect(refused.status == 1 && strstr(refused.err.data, "cannot write /nowhere/metrics"), "%s",
              refused.err.data);
}

Test(operating, takes_the_command_lines_of_pg_recvlogical)
{
    test_server *s = source_without_slot(NULL);
    server_sql(s, "CREATE PUBLICATION \"Q,\"\"q\" FOR TABLE other WITH (publish = 'insert')");
    const char *start =
        format_text("PGDATABASE=postgres walsift-tail -h %s -p %d -U postgres -w -S s", s->host, s->port);
    for (int i = 0; i < 2; i++)
        process_require_success("creating", shell_run("%s --create-slot --if-not-exists -P pgoutput", start));
    source_insert(s, 1, 1);
    const char *from = server_lsn_text(s);
    server_sql(s, "INSERT INTO t VALUES (2); INSERT INTO other VALUES (3)");
    process_result run = shell_run("%s --start -f - -n -s 1 -F 1 -v -I %s -E %s -o proto_version=1 -o "
                                   "'publication_names=P, \"Q,\"\"q\"'",
                                   start, from, server_lsn_text(s));
    cr_expect(run.status == 0 && count_matches(run.out.data, "\"I\"") == 2 &&
                  !strstr(run.out.data, "\"value\":1}"),
              "%s%s", run.out.data, run.err.data);
    cr_expect(strstr(run.err.data, " lag "), "%s", run.err.data);
    cr_expect_eq(shell_run("%s -P test_decoding --create-slot", start).status, 2);
    cr_expect_eq(shell_run("%s -o include_xids=1", start).status, 2);
    process_require_success("dropping", shell_run("%s --drop-slot", start));
    cr_expect_str_eq(slot_names(s), "");
    cr_expect_eq(shell_run("walsift-mirror -d '%s' -S s --drop-slot", s->conninfo).status, 1);
}

Test(operating, binary_mode_turns_to_text_at_a_type_that_it_cannot_print)
{
    test_server *s = source_new(NULL);
    if (server_lacks(s, 14, "--binary"))
        cr_skip_test("binary mode needs PostgreSQL 14");
    server_sql(s, "CREATE EXTENSION cube");
    const char *path = scratch_path("lines");
    test_process *p = process_start(
        ARGS("walsift-tail", "-d", s->conninfo, "-S", "s", "--publication", "p", "--binary", "-f", path),
        NULL);
    server_await(s, "SELECT active FROM pg_replication_slots");
    server_sql(s,
               "INSERT INTO t VALUES (1); ALTER TABLE t ADD c cube; INSERT INTO t VALUES (2, '', '(1,2)')");
    process_await(p, p->err_path, "so all values come as text");
    cr_expect_eq(count_matches(process_await(p, path, "\"(1, 2)\"").data, "\"I\""), 2);
    process_signal(p, SIGTERM);
    process_require_success("the first run", process_wait(p, PATIENCE));
    server_sql(s, "INSERT INTO t VALUES (3, '', '(3)')");
    process_result next = tail(s, "--publication p --binary");
    cr_expect(next.status == 0 && strstr(next.out.data, "\"(3)\"") && strstr(next.err.data, "cube") &&
                  !strstr(next.err.data, "again"),
              "%s", next.err.data);
}

static test_server *upgrade(test_server *old)
{
    server_sql(
        old, "SELECT pg_replication_slot_advance(slot_name, pg_current_wal_lsn()) FROM pg_replication_slots");
    server_stop(old, STOP_FAST);
    /* A cluster that is copied from the template has the identifier of the old one. */
    test_server *new = server_new(&(server_options){ .initdb_arguments = ARGS("--no-instructions") });
    server_stop(new, STOP_FAST);
    process_options as_server = { .as_server_user = true };
    process_require_success(
        "pg_upgrade",
        process_wait(
            process_start(
                ARGS("sh", "-c",
                     format_text("cd %s && %s/pg_upgrade -b %s -d %s -D %s -U postgres --no-sync", old->host,
                                 old->bindir, old->bindir, old->data_directory, new->data_directory)),
                &as_server),
            PATIENCE));
    server_start(new);
    return new;
}

Test(operating, one_step_goes_on_after_an_upgrade_without_a_new_copy)
{
    test_server *old = source_without_slot(NULL);
    if (old->version < 17)
        cr_skip_test("pg_upgrade keeps slots from PostgreSQL 17 on");
    server_sql(
        old,
        "CREATE TYPE mood AS ENUM ('ok'); ALTER TABLE t ADD gone int, ADD m mood; ALTER TABLE t DROP gone");
    source_insert(old, 1, 3);
    const char *path = scratch_path("lines");
    const char *arguments =
        format_text("--publication p --snapshot -f %s --table \"t WHERE (v IS NULL)\"", path);
    process_require_success("before", tail(old, arguments));
    test_server *s = upgrade(old);
    server_sql(s, "INSERT INTO t VALUES (4); UPDATE t SET v = '' WHERE id = 1");

    process_result refused = tail(s, arguments);
    cr_expect(refused.status == 1 && strstr(refused.err.data, "--after-upgrade"), "%s", refused.err.data);
    refused = tail(s, format_text("--publication p --snapshot -f %s --after-upgrade", path));
    cr_expect(refused.status == 1 && strstr(refused.err.data, "needs the specs"), "%s", refused.err.data);
    process_require_success("the step", tail(s, format_text("%s --after-upgrade", arguments)));
    source_insert(s, 5, 5);
    process_require_success("afterwards", tail(s, arguments));
    cr_expect_str_eq(replayed_rows(path, true), source_rows(s, "public.t", "v IS NULL"));
    cr_expect_eq(count_matches(file_read(path).data, "\"action\":\"I\""), 5, "%s", file_read(path).data);
}

Test(operating, the_step_after_an_upgrade_refuses_a_cluster_that_is_none)
{
    test_server *first = source_new(NULL);
    const char *arguments = format_text("--publication p --state %s --after-upgrade", scratch_path("state"));
    source_insert_wide(first, 1, 20000);
    process_require_success("before", tail(first, format_text("%s --table 't WHERE (id < 2)'", arguments)));
    test_server *other = server_new(&(server_options){ .initdb_arguments = ARGS("--no-instructions") });
    source_add_tables(other);
    source_add_slot(other);
    process_result refused = tail(other, arguments);
    cr_expect(refused.status == 1 && strstr(refused.err.data, "no upgrade of ours"), "%s", refused.err.data);
}
