/* DDL on an inner table can revoke access, and the stream does not carry it. */
#include "examples/feed_fixture.h"

#include <string.h>

#define PLAIN "CREATE TABLE m (id int PRIMARY KEY, u int, p int);"
#define PARTED                                                                                               \
    "CREATE TABLE m (id int PRIMARY KEY, u int, p int) PARTITION BY RANGE (id);"                             \
    "CREATE TABLE m1 PARTITION OF m FOR VALUES FROM (0) TO (10);"
#define TWO_PARTS PARTED "CREATE TABLE m2 PARTITION OF m FOR VALUES FROM (10) TO (20);"
#define VIA_ROOT "FOR ALL TABLES WITH (publish_via_partition_root)"
#define MEMBER "p IN (SELECT p FROM m WHERE u = 7)"
#define NO_MEMBER "p NOT IN (SELECT p FROM m WHERE u = 8)"
#define ATTACH_BLOCK                                                                                         \
    "CREATE TABLE m3 (LIKE m); INSERT INTO m3 VALUES (25, 8, 1), (26, 8, 2);"                                \
    "ALTER TABLE m ATTACH PARTITION m3 FOR VALUES FROM (20) TO (30);"

enum {
    CAUGHT_UP_CASES = 4 /* The first so many also run while the program does. */
};

typedef struct {
    const char *name, *tables, *publication, *condition;
    const char *ddl; /* It revokes the access to `p` 1 and 2, in the transaction that writes the secret. */
} revocation;

static const revocation revocations[] = {
    { "swap", PLAIN, "FOR ALL TABLES", MEMBER,
      "CREATE TABLE m_new (LIKE m INCLUDING ALL); DROP TABLE m; ALTER TABLE m_new RENAME TO m;" },
    { "detach", TWO_PARTS, "FOR ALL TABLES", MEMBER, "ALTER TABLE m DETACH PARTITION m1;" },
    { "drop of the last partition", PARTED, "FOR ALL TABLES", MEMBER, "DROP TABLE m1;" },
    { "drop under the root", TWO_PARTS, VIA_ROOT, MEMBER, "DROP TABLE m1;" },
    { "truncate under the root", TWO_PARTS, VIA_ROOT, MEMBER, "TRUNCATE m1;" },

    { "rewrite", PLAIN, "FOR ALL TABLES", MEMBER, "ALTER TABLE m ALTER u TYPE int USING u + 1;" },
    { "unlogged", PLAIN, "FOR ALL TABLES", MEMBER,
      "ALTER TABLE m SET UNLOGGED; DELETE FROM m; ALTER TABLE m SET LOGGED;" },
    { "unpublished for a while", PLAIN, "FOR TABLE t, m", MEMBER,
      "ALTER PUBLICATION p DROP TABLE m; COMMIT; DELETE FROM m; COMMIT; ALTER PUBLICATION p ADD TABLE m;" },
    { "attach", TWO_PARTS, "FOR ALL TABLES", NO_MEMBER, ATTACH_BLOCK },
    { "attach under the root", TWO_PARTS, VIA_ROOT, NO_MEMBER, ATTACH_BLOCK },
    { "a partition that came and went", TWO_PARTS, VIA_ROOT, "p IN (SELECT p FROM m WHERE u = 9)",
      "CREATE TABLE m3 PARTITION OF m DEFAULT; INSERT INTO m VALUES (25, 9, 1); COMMIT; DROP TABLE m3;" },
};

#define LINES format_text("%s/%s/r.jsonl", scratch_path("out"), f.slot)

/* Each case has a slot and a folder of its own, on tables that are made anew. */
static feed start_case(test_server *s, const revocation *r, size_t number)
{
    server_await(s, "SELECT NOT EXISTS (SELECT FROM pg_replication_slots WHERE active)");
    server_sql(s, "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots");
    server_sql(
        s,
        "DROP PUBLICATION IF EXISTS p; DROP TABLE IF EXISTS t, m, m1; %s"
        "CREATE TABLE t (id int PRIMARY KEY, p int, v text); INSERT INTO m VALUES (1, 7, 1), (2, 7, 2);"
        "INSERT INTO t VALUES (1, 1, 'first'); CREATE PUBLICATION p %s",
        r->tables, r->publication);
    const char *routes = format_text("r: t WHERE (%s)\n", r->condition), *slot = format_text("s%zu", number);
    file_write(scratch_path("routes"), routes, strlen(routes));
    shell_run("mkdir -p '%s'", scratch_path("out"));
    feed f = feed_new(s, slot,
                      format_text("walsift-route --snapshot --routes '%s' --out '%s/%s'",
                                  scratch_path("routes"), scratch_path("out"), slot));
    feed_finish(&f);
    return f;
}

static void expect_revoked(feed f, const revocation *r)
{
    const char *messages = feed_finish(&f), *lines = file_read(LINES).data;
    cr_expect_null(strstr(lines, "secret"), "%s: %s", r->name, lines);
    cr_expect_null(strstr(lines, "\"action\":\"T\""), "%s: %s", r->name, lines);
    cr_expect_str_empty(replayed_rows(LINES, true), "%s: %s%s", r->name, lines, messages);
}

#define SECRETS "INSERT INTO t VALUES (2, 1, 'secret'); UPDATE t SET v = 'secret' WHERE id = 1"

Test(subquery_ddl, a_backlog_delivers_nothing_that_was_written_after_it)
{
    test_server *s = server_new(NULL);
    for (size_t i = 0; i < COUNT_OF(revocations); i++) {
        feed f = start_case(s, &revocations[i], i);
        server_sql(s, "%s" SECRETS, revocations[i].ddl);
        expect_revoked(f, &revocations[i]);
    }
}

Test(subquery_ddl, nor_does_a_stream_that_has_caught_up)
{
    test_server *s = server_new(NULL);
    for (size_t i = 0; i < CAUGHT_UP_CASES; i++) {
        feed f = start_case(s, &revocations[i], i);
        feed_start(&f);
        server_sql(s, "INSERT INTO t VALUES (3, 2, 'caught up')");
        process_await(f.process, LINES, "caught up");
        server_sql(s, "%s" SECRETS, revocations[i].ddl);
        process_await(f.process, LINES, "\"action\":\"D\"");
        expect_revoked(f, &revocations[i]);
    }
}

Test(subquery_ddl, a_table_that_has_left_the_publication_fails_its_route_before_the_next_row)
{
    test_server *s = server_new(NULL);
    feed f = start_case(s, &(revocation){ "", PLAIN, "FOR TABLE t, m", MEMBER, "" }, 0);
    feed_start(&f);
    server_sql(s, "INSERT INTO t VALUES (3, 2, 'caught up')");
    process_await(f.process, LINES, "caught up");
    server_sql(s, "ALTER PUBLICATION p DROP TABLE m; DELETE FROM m;" SECRETS);
    process_await(f.process, f.process->err_path, "must be published with all actions");
    feed_kill(&f);
    cr_expect_null(strstr(file_read(LINES).data, "secret"));
}

Test(subquery_ddl, a_table_without_partitions_is_empty_until_it_gets_one)
{
    static const revocation r = { "", PARTED, "FOR ALL TABLES", "p NOT IN (SELECT p FROM m)", "" };
    test_server *s = server_new(NULL);
    feed f = start_case(s, &r, 0);
    server_sql(s, "UPDATE t SET v = 'secret'; COMMIT; UPDATE t SET v = 'open'; DROP TABLE m1");
    feed_finish(&f);
    feed_start(&f);
    server_sql(s, "INSERT INTO t VALUES (3, 2, 'caught up')");
    process_await(f.process, LINES, "caught up");
    cr_expect_not_null(strstr(file_read(LINES).data, "open"));
    server_sql(s, ATTACH_BLOCK SECRETS);
    process_await(f.process, LINES, "\"action\":\"D\"");
    expect_revoked(f, &r);
}

Test(subquery_ddl, a_commit_that_is_not_visible_yet_is_judged_by_its_locks)
{
    test_server *s = server_new(NULL);
    feed f = start_case(s, &revocations[1], 0);
    server_sql(s, "ALTER SYSTEM SET synchronous_standby_names = 'absent'");
    server_sql(s, "SELECT pg_reload_conf()");
    server_await(s, "SELECT current_setting('synchronous_standby_names') <> ''");
    feed_start(&f);
    PGconn *plain = server_connect(s, NULL), *altering = server_connect(s, NULL);
    PQsendQuery(plain, "SET synchronous_commit = on; INSERT INTO t VALUES (3, 2, 'waits')");
    process_await(f.process, LINES, "waits");
    PQsendQuery(altering, format_text("SET synchronous_commit = on; %s" SECRETS, revocations[1].ddl));
    server_await(s, "SELECT count(*) = 2 FROM pg_stat_activity WHERE wait_event = 'SyncRep'");
    server_await(s, "SELECT confirmed_flush_lsn >= '%s' FROM pg_replication_slots",
                 server_value(s, "SELECT pg_current_wal_flush_lsn()"));
    server_sql(s, "ALTER SYSTEM RESET synchronous_standby_names");
    server_sql(s, "SELECT pg_reload_conf()");
    server_await(s, "SELECT count(*) = 0 FROM pg_stat_activity WHERE wait_event = 'SyncRep'");
    expect_revoked(f, &revocations[1]);
    PQfinish(plain);
    PQfinish(altering);
}

Test(subquery_ddl, without_any_the_rows_keep_their_transactions)
{
    test_server *s = server_new(NULL);
    feed f = start_case(s, &revocations[1], 0);
    server_sql(
        s, "INSERT INTO t VALUES (3, 2, 'replaced'); COMMIT; CREATE TABLE other (); UPDATE t SET v = 'last'");
    server_sql(s, "VACUUM (FREEZE, ANALYZE)");
    feed_finish(&f);
    cr_expect_not_null(strstr(file_read(LINES).data, "replaced"));
    cr_expect_eq(count_matches(file_read(LINES).data, "\"action\":\"U\""), 2);
}
