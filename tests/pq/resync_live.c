/* Every way in which changes can be gone for good must be noticed, and a sound failover must not be. */
#include "reader.h"
#include "support/proxy.h"

#include <string.h>

#define EXPECT_RESYNC(s, saved, sqlstate, words)                                                             \
    expect_refusal(READER(s, .stream.checkpoint = (saved), .client.flags = WALSIFT_CLIENT_CREATE_SLOT),      \
                   WALSIFT_ERR_RESYNC, sqlstate, words)

/* Writes a row, and gives the checkpoint after it, which is not acknowledged. */
static walsift_bytes checkpoint_after(test_server *s, int id)
{
    source_insert(s, id, id);
    reader *r = READER(s, .stream.flags = WALSIFT_STREAM_STRICT);
    while (strcmp(reader_take(r, 1), format_text("B %d C", id)) != 0) {
    }
    walsift_bytes checkpoint = reader_checkpoint(r);
    reader_free(r);
    server_await(s, "SELECT NOT active FROM pg_replication_slots WHERE slot_name = 's'");
    return checkpoint;
}

static void copy_cluster(const char *from, const char *to)
{
    process_require_success("cp", shell_run("rm -rf '%s' && cp -a '%s' '%s'", to, from, to));
}

Test(resync, an_advanced_missing_recreated_or_other_slot_is_a_gap)
{
    test_server *s = source_new(NULL);
    walsift_bytes checkpoint = checkpoint_after(s, 1);
    source_insert(s, 2, 2);
    server_sql(s, "SELECT pg_copy_logical_replication_slot('s', 'twin')");
    expect_refusal(READER(s, .stream.checkpoint = checkpoint, .client.slot = "twin"), WALSIFT_ERR_RESYNC, "",
                   "belongs to slot \"s\"");
    server_sql(s, "SELECT pg_replication_slot_advance('s', '%s')", server_lsn_text(s));
    EXPECT_RESYNC(s, checkpoint, "", "past our position");

    server_sql(s, "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots");
    EXPECT_RESYNC(s, checkpoint, "42704", "resync needed: slot \"s\" no longer exists");
    expect_refusal(READER(s, .spec = NULL), WALSIFT_ERR_RESYNC, "42704", "check the name");
    cr_expect_str_eq(slot_names(s), "");

    source_add_slot(s);
    EXPECT_RESYNC(s, checkpoint, "", "recreated");
    cr_expect_str_eq(slot_names(s), "s");
}

Test(resync, a_reconnect_neither_recreates_the_slot_nor_accepts_a_new_one)
{
    test_server *s = source_without_slot(NULL);
    for (int recreated = 0; recreated <= 1; recreated++) {
        reader *r = READER(s, .client.flags = WALSIFT_CLIENT_CREATE_SLOT);
        reader_catch_up(r);
        server_sql(s, "SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots");
        server_await(s, "SELECT NOT active FROM pg_replication_slots");
        source_insert(s, 1 + recreated, 1 + recreated);
        server_sql(s, "SELECT pg_drop_replication_slot('s')");
        if (recreated)
            source_add_slot(s);
        /* The failure is final. */
        reader_expect_failure(r, WALSIFT_ERR_RESYNC, recreated ? "" : "42704", "resync needed");
        expect_refusal(r, WALSIFT_ERR_RESYNC, recreated ? "" : "42704", "resync needed");
        cr_expect_str_eq(slot_names(s), recreated ? "s" : "");
    }
}

Test(resync, a_slot_that_has_lost_its_wal)
{
    test_server *s = server_new(&(server_options){ .settings = "max_slot_wal_keep_size = 1MB" });
    source_add_tables(s);
    source_add_slot(s);
    for (int i = 0; i < 2; i++) {
        source_insert(s, i, i);
        server_sql(s, "SELECT pg_switch_wal(); CHECKPOINT");
    }
    expect_refusal(READER(s, .client.flags = WALSIFT_CLIENT_CREATE_SLOT), WALSIFT_ERR_RESYNC, "55000",
                   "invalidated slot \"s\"");
}

Test(resync, another_cluster_behind_the_same_address)
{
    test_server *s = source_new(NULL);
    /* Servers made with the same arguments are copies of one cluster. */
    test_server *stranger = server_new(&(server_options){ .initdb_arguments = ARGS("--encoding=LATIN1") });
    source_add_tables(stranger);
    source_add_slot(stranger);
    EXPECT_RESYNC(stranger, checkpoint_after(s, 1), "", "another cluster");

    test_proxy *proxy = proxy_new(s);
    reader *r = READER(s, .client.conninfo = proxy_conninfo(proxy));
    EXPECT_TAKES(r, 1, "B 1 C");
    proxy_point_at(proxy, stranger);
    proxy_cut(proxy);
    expect_refusal(r, WALSIFT_ERR_RESYNC, "", "another cluster");
    proxy_free(proxy);
}

Test(resync, a_disk_snapshot_that_has_grown_past_the_checkpoint_is_a_final_failure)
{
    test_server *s = source_new(NULL);
    const char *snapshot = scratch_path("snapshot");
    server_stop(s, STOP_FAST);
    copy_cluster(s->data_directory, snapshot);
    server_start(s);
    walsift_bytes checkpoint = checkpoint_after(s, 1);
    server_stop(s, STOP_FAST);
    copy_cluster(snapshot, s->data_directory);
    server_start(s);
    server_sql(s, "INSERT INTO other SELECT generate_series(1, 5000)");
    source_insert(s, 2, 2);

    walsift_lsn confirmed = source_confirmed(s);
    reader *r = READER(s, .stream.checkpoint = checkpoint);
    reader_expect_failure(r, WALSIFT_ERR_RESYNC, "", "resync needed");
    cr_expect_eq(walsift_client_get_counters(r->client)->replicating, 0);
    expect_refusal(r, WALSIFT_ERR_RESYNC, "", "resync needed");
    cr_expect_eq(source_confirmed(s), confirmed);
}

/* Starts a copy of the cluster, slot and all, on a new timeline. */
static void restore_and_promote(test_server *s, const char *backup)
{
    server_stop(s, STOP_FAST);
    copy_cluster(backup, s->data_directory);
    file_write(format_text("%s/standby.signal", s->data_directory), "", 0);
    server_start(s);
    source_promote(s);
}

Test(resync, a_restored_backup_and_a_timeline_that_forked_too_early)
{
    test_server *s = source_new(NULL);
    const char *backup = scratch_path("backup");
    walsift_bytes before_backup = checkpoint_after(s, 1);
    server_stop(s, STOP_FAST);
    copy_cluster(s->data_directory, backup);
    server_start(s);
    server_sql(s, "INSERT INTO other SELECT generate_series(1, 1000)");
    walsift_bytes after_backup = checkpoint_after(s, 2);

    server_stop(s, STOP_FAST);
    copy_cluster(backup, s->data_directory);
    server_start(s);
    EXPECT_RESYNC(s, after_backup, "", "older backup");

    /* The new timeline grows past our position, so only its history tells. */
    restore_and_promote(s, backup);
    server_sql(s, "INSERT INTO other SELECT generate_series(1, 5000)");
    source_insert(s, 3, 3);
    EXPECT_RESYNC(s, after_backup, "", "forked");

    reader *r = READER(s, .stream.checkpoint = before_backup);
    const char *taken;
    while (strcmp(taken = reader_take(r, 1), "@") == 0) {
    }
    cr_expect_str_eq(taken, "B 3 C");
    reader_free(r);
}

Test(resync, a_promoted_standby_without_the_slot)
{
    test_server *primary = source_new(NULL);
    walsift_bytes checkpoint = checkpoint_after(primary, 1);
    test_server *standby = server_new(&(server_options){ .standby_of = primary });
    source_promote(standby);
    EXPECT_RESYNC(standby, checkpoint, "42704", "no longer exists");
    cr_expect_str_eq(slot_names(standby), "");
}

static test_server *standby_with_synchronized_slots(test_server *primary)
{
    server_sql(primary, "SELECT pg_create_physical_replication_slot('standby', true)");
    test_server *standby = server_new(&(server_options){
        .standby_of = primary, .settings = "primary_slot_name = 'standby'\nhot_standby_feedback = on" });
    server_sql(standby, "ALTER SYSTEM SET primary_conninfo = '%s'", primary->conninfo);
    server_stop(standby, STOP_FAST);
    server_start(standby);
    server_sql(primary, "ALTER SYSTEM SET synchronized_standby_slots = 'standby'");
    server_sql(primary, "SELECT pg_reload_conf()");
    return standby;
}

/* The copy lasts only once the primary's slot has moved past what the standby has already removed. */
static void synchronize_slot(reader *r, test_server *standby)
{
    for (deadline d = deadline_in(PATIENCE);
         strcmp(server_rows(standby, "SELECT synced AND NOT temporary FROM pg_replication_slots"), "t\n") !=
         0;) {
        cr_assert(deadline_pause(&d), "%s", server_log(standby));
        server_sql(r->server, "SELECT pg_log_standby_snapshot()");
        reader_await(r, slot_reaches(server_lsn(r->server)));
        server_await(standby, "SELECT pg_last_wal_replay_lsn() >= '%s'",
                     lsn_text(source_confirmed(r->server)));
        PQclear(PQexec(standby->connection, "SELECT pg_sync_replication_slots()"));
    }
}

Test(resync, is_not_needed_when_a_failover_slot_moves_to_a_promoted_standby)
{
    test_server *primary = source_without_slot(NULL);
    reader_options options = { .client = { .flags = WALSIFT_CLIENT_CREATE_SLOT,
                                           .slot_flags = WALSIFT_SLOT_FAILOVER,
                                           .reconnect_max_ms = 100 } };
    if (primary->version < 17) {
        expect_refusal(reader_new(primary, options), WALSIFT_ERR_UNSUPPORTED, "0A000",
                       "a failover slot needs PostgreSQL 17");
        cr_expect_str_eq(slot_names(primary), "");
        cr_skip_test("a failover slot needs PostgreSQL 17");
    }
    test_server *standby = standby_with_synchronized_slots(primary);
    options.client.conninfo = format_text("%s host=%s,%s port=%d,%d", primary->conninfo, primary->host,
                                          standby->host, primary->port, standby->port);
    reader *r = reader_new(primary, options);
    reader_connect(r);
    synchronize_slot(r, standby);

    /* One is acknowledged, one only delivered, and one not even read, when the primary crashes. */
    source_insert(primary, 1, 1);
    EXPECT_TAKES(r, 1, "B 1 C");
    reader_ack(r);
    source_insert(primary, 2, 2);
    EXPECT_TAKES(r, 1, "B 2 C");
    server_sql(
        primary,
        "SELECT pg_terminate_backend(active_pid, 60000) FROM pg_replication_slots WHERE slot_name = 's'");
    source_insert(primary, 3, 3);
    server_await(standby, "SELECT count(*) = 3 FROM t");
    server_stop(primary, STOP_IMMEDIATE);

    r->server = standby;
    reader_await_notice(r, "usable once this standby is promoted");
    source_promote(standby);
    source_insert(standby, 4, 4);
    EXPECT_TAKES(r, 2, "B 3 C B 4 C");
    reader_ack(r);
    reader_await(r, slot_reaches(r->position));
    cr_expect_eq(walsift_stream_get_source(walsift_client_stream(r->client))->timeline, 2);
    reader_free(r);
}
