/* The promises of the support itself, on which the other tests rely. */
#include "support/support.h"

#include <signal.h>
#include <string.h>

Test(support, a_capture_can_be_taken_again_after_a_crash)
{
    test_server *s = server_new(NULL);
    server_sql(s, "%s", server_cases_sql(s));
    server_sql(s, "CREATE TABLE notes (body text); CREATE PUBLICATION p FOR TABLE notes");
    server_sql(s, "SELECT pg_create_logical_replication_slot('s', 'pgoutput')");
    server_sql(s, "INSERT INTO notes VALUES ('%s')", "needle");

    for (int round = 0; round < 2; round++) {
        blob capture = server_capture(s, "s", "proto_version '1', publication_names 'p'");
        cr_expect_str_eq(process_output(ARGS("grep", "-ac", "needle"), capture).data, "1\n");
        server_stop(s, round ? STOP_FAST : STOP_IMMEDIATE);
        server_start(s);
    }
    cr_expect_str_eq(server_run(s, ARGS("psql", "-XAtc", "TABLE notes")).out.data, "needle\n");
}

Test(support, a_standby_follows_its_primary)
{
    test_server *primary = server_new(&(server_options){ .tcp = true, .settings = "work_mem = 5MB" });
    test_server *standby = server_new(&(server_options){ .standby_of = primary });
    server_sql(primary, "CREATE TABLE t AS SELECT 7 AS n");
    server_await(standby, "SELECT pg_last_wal_replay_lsn() >= '%s'", server_lsn_text(primary));
    cr_expect_str_eq(server_rows(standby, "SELECT n, current_setting('work_mem') FROM t"), "7|5MB\n");
}

Test(support, a_background_process_takes_signals)
{
    test_process *p = process_start(ARGS("sh", "-c", "echo ready; exec sleep 100"), NULL);
    process_await(p, p->out_path, "ready");
    process_signal(p, SIGINT);
    cr_expect_eq(process_wait(p, PATIENCE).status, 128 + SIGINT);
}
