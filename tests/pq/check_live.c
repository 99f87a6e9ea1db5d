/* What a check lists, and what a connect makes of the same problems. */
#include "reader.h"

/* A line for each problem: E or W, its message, and its mend. With `mends`, those are run instead. */
static const char *check(test_server *s, reader_options options, bool mends)
{
    reader *r = reader_new(s, options);
    cr_assert_eq(walsift_client_check(r->client, &r->error), WALSIFT_OK, "%s", r->error.message);
    blob lines = { 0 };
    blob_add(&lines, "", 0);
    const walsift_problem *p;
    for (uint32_t i = 0; (p = walsift_client_problem_at(r->client, i)) != NULL; i++) {
        blob_printf(&lines, "%c %s | %s\n", p->severity == WALSIFT_SEVERITY_ERROR ? 'E' : 'W', p->message,
                    p->sql ? p->sql : "");
        if (mends && p->sql)
            process_output(
                ARGS(format_text("%s/psql", s->bindir), "-X", "-v", "ON_ERROR_STOP=1", s->conninfo),
                blob_of(p->sql));
    }
    reader_free(r);
    return blob_keep(lines).data;
}

static void expect_lines(const char *lines, const char *const *parts)
{
    size_t count = 0;
    for (; parts[count]; count++)
        cr_expect(strstr(lines, parts[count]), "no \"%s\" in:\n%s", parts[count], lines);
    cr_expect_eq(count_matches(lines, "\n"), count, "%s", lines);
}

Test(check, lists_every_problem_at_once_and_its_sql_mends_it)
{
    test_server *s = server_new(&(server_options){ .settings = "max_replication_slots = 1" });
    server_sql(s, "SELECT pg_create_physical_replication_slot('other')");
    server_sql(
        s,
        "CREATE ROLE \"a reader\" LOGIN; CREATE SCHEMA \"My;\"; CREATE TABLE \"My;\".t (id int PRIMARY KEY);"
        "CREATE TABLE keyless (n int); GRANT SELECT ON keyless TO \"a reader\";"
        "ALTER TABLE keyless ENABLE ROW LEVEL SECURITY;"
        "CREATE PUBLICATION p FOR ALL TABLES WITH (publish = 'insert, update')");
    reader_options options = { .client = { .conninfo = format_text("%s user='a reader'", s->conninfo),
                                           .flags = WALSIFT_CLIENT_CREATE_SLOT,
                                           .publications = ARGS("p", "Absent"),
                                           .publication_count = 2 },
                               .stream.flags = WALSIFT_STREAM_SYNC | WALSIFT_STREAM_STRICT };
    expect_lines(check(s, options, true),
                 ARGS("ALTER ROLE \"a reader\" REPLICATION;", "E publication \"Absent\" does not exist",
                      "W max_slot_wal_keep_size sets no bound", "E a new replication slot is needed",
                      "W publication \"p\" leaves out deletes, truncates", "GRANT USAGE ON SCHEMA \"My;\"",
                      "GRANT SELECT ON \"My;\".t", "E table public.keyless has row-level security",
                      "W table public.keyless is published without a key"));
    cr_expect_str_eq(slot_names(s), "other");
    server_stop(s, STOP_FAST);
    server_start(s);
    cr_expect_str_eq(check(s, options, false), "");
    cr_expect_str_eq(slot_names(s), "other");
}

Test(check, goes_on_where_no_replication_connection_can_be_had)
{
    test_server *s = server_new(&(server_options){
        .settings = "wal_level = minimal\nmax_wal_senders = 0\nmax_slot_wal_keep_size = 1GB" });
    server_sql(s, "CREATE PUBLICATION p");
    expect_lines(check(s, (reader_options){ 0 }, false),
                 ARGS("ALTER SYSTEM SET max_wal_senders = 10;", "ALTER SYSTEM SET wal_level = logical;",
                      "E slot \"s\" does not exist", "E publication \"p\" is empty"));
    server_sql(s, "CREATE ROLE rds_replication");
    cr_expect(strstr(check(s, (reader_options){ 0 }, false), "rds.logical_replication to 1"));
    server_stop(s, STOP_FAST);
    expect_lines(check(s, (reader_options){ 0 }, false), ARGS("E connection to server"));
}

Test(check, names_a_login_that_a_managed_service_or_a_limit_refuses)
{
    test_server *s = source_new("max_slot_wal_keep_size = 1GB");
    server_sql(s, "CREATE ROLE rds_replication; CREATE ROLE u LOGIN");
    reader_options options = { .client.conninfo = format_text("%s user=u", s->conninfo) };
    expect_lines(check(s, options, false), ARGS("GRANT rds_replication TO u;"));
    server_sql(s, "ALTER ROLE u REPLICATION CONNECTION LIMIT 0");
    expect_lines(check(s, options, true), ARGS("E an ordinary connection fails"));
    cr_expect_str_eq(check(s, options, false), "");
}

Test(check, mends_a_revoked_right_to_peek)
{
    test_server *s = source_new("max_slot_wal_keep_size = 1GB");
    server_sql(s, "CREATE ROLE u LOGIN REPLICATION; REVOKE EXECUTE ON FUNCTION "
                  "pg_logical_slot_peek_binary_changes FROM public");
    reader_options options = { .client.conninfo = format_text("%s user=u", s->conninfo) };
    expect_lines(check(s, options, true), ARGS("E the user may not peek"));
    cr_expect_str_eq(check(s, options, false), "");
}

Test(check, tries_every_spec)
{
    test_server *s = source_new("max_slot_wal_keep_size = 1GB");
    server_sql(s,
               "CREATE TYPE mood AS ENUM ('ok'); CREATE TABLE u (id int PRIMARY KEY, m mood, n int NOT NULL);"
               "CREATE TABLE w (LIKE u INCLUDING ALL); CREATE TABLE x (LIKE u INCLUDING ALL);"
               "ALTER PUBLICATION p ADD TABLE u, w, x");
    reader_options options = {
        .spec = "t WHERE (vv = ''), u WHERE (m = 'okay'), w (n), x WHERE (n > 1), nowhere"
    };
    expect_lines(check(s, options, true), ARGS("column \"vv\" does not exist", "\"okay\"",
                                               "leaves out \"id\"", "| CREATE UNIQUE INDEX", "nowhere\" "));
    options.spec = "x WHERE (n > 1)";
    cr_expect_str_eq(check(s, options, false), "");
}

Test(check, finds_a_publications_own_rules_that_make_updates_fail)
{
    test_server *s = source_new("max_slot_wal_keep_size = 1GB");
    if (s->version < 15)
        cr_skip_test("row filters and column lists need PostgreSQL 15");
    server_sql(
        s, "CREATE TABLE listed (LIKE t INCLUDING ALL); CREATE TABLE filtered (LIKE t INCLUDING ALL);"
           "CREATE TABLE sound (LIKE t INCLUDING ALL);"
           "ALTER PUBLICATION p ADD TABLE listed (v), filtered WHERE (v = ''), sound (id) WHERE (id > 1)");
    expect_lines(check(s, (reader_options){ 0 }, true),
                 ARGS("public.listed fail, since publication \"p\" has a column list",
                      "public.filtered fail, since publication \"p\" has a row filter"));
    server_sql(s, "UPDATE listed SET v = ''; UPDATE filtered SET v = ''; UPDATE sound SET v = ''");
    cr_expect_str_eq(check(s, (reader_options){ 0 }, false), "");
}

Test(check, a_connect_gives_notices_once_and_only_for_its_own_risks)
{
    test_server *s = source_new(NULL);
    server_sql(s, "CREATE TABLE mine (n int); ALTER PUBLICATION p ADD TABLE other, mine;"
                  "ALTER PUBLICATION p SET (publish = 'insert, update, delete')");
    reader *r = READER(s, .spec = "t, mine");
    reader_connect(r);
    server_sql(s, "SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots");
    reader_await_notice(r, "connected again");
    expect_lines(r->notices.data, ARGS("leaves out truncates", "public.mine is published without a key",
                                       "connecting again", "connected again"));
    reader_free(r);
    expect_refusal(READER(s, .client = { .slot = "new", .flags = WALSIFT_CLIENT_CREATE_SLOT },
                          .spec = "t WHERE (vv = '')"),
                   WALSIFT_ERR_BIND, "42703", "vv");
    cr_expect_str_eq(slot_names(s), "s");
}

Test(check, the_programs_exit_with_1_only_for_errors_and_create_nothing)
{
    test_server *s = source_without_slot(NULL);
    file_write(scratch_path("routes"), "a: t\n", 5);
    static const char *const programs[] = {
        "tail --snapshot -f made", "mirror made.db",
        "tail --snapshot -f made --policy converge --table 't WHERE (id IN (SELECT id FROM t))'",
        "route --snapshot --routes routes --out made"
    };
    for (size_t i = 0; i < COUNT_OF(programs); i++) {
        const char *command = format_text("cd %s; walsift-%s --check -d '%s' -S s --publication",
                                          scratch_path(""), programs[i], s->conninfo);
        process_result sound = shell_run("%s p", command), broken = shell_run("%s q", command);
        cr_expect(sound.status == 0 && strstr(sound.out.data, "0 errors, 1 warning\n"), "%s%s",
                  sound.out.data, sound.err.data);
        cr_expect(broken.status == 1 && strstr(broken.out.data, "\n    CREATE PUBLICATION q "), "%s%s",
                  broken.out.data, broken.err.data);
    }
    cr_expect_neq(shell_run("ls -d %s*", scratch_path("made")).status, 0);
    cr_expect_str_eq(slot_names(s), "");
}

Test(check, no_mend_breaks_the_application_or_publishes_more_than_the_key)
{
    test_server *s = source_new("max_slot_wal_keep_size = 1GB");
    server_sql(
        s, "CREATE PUBLICATION log FOR TABLE other WITH (publish = 'insert'); INSERT INTO other VALUES (1)");
    reader_options both = { .client = { .publications = ARGS("p", "log"), .publication_count = 2 } };
    expect_lines(check(s, both, true), ARGS("leaves out updates, deletes, truncates"));
    server_sql(s, "DELETE FROM other");
    if (s->version < 15)
        return;
    server_sql(s, "CREATE TABLE c (id int PRIMARY KEY, a int, secret text); CREATE TABLE r (id int PRIMARY "
                  "KEY, x int) PARTITION BY HASH (id);"
                  "CREATE TABLE leaf PARTITION OF r FOR VALUES WITH (MODULUS 1, REMAINDER 0);"
                  "ALTER PUBLICATION p SET (publish_via_partition_root); ALTER PUBLICATION p ADD TABLE c (a) "
                  "WHERE (id > 5), r WHERE (x > 0)");
    expect_lines(check(s, (reader_options){ 0 }, true), ARGS("public.c fail", "public.leaf fail"));
    server_sql(s, "UPDATE c SET a = 1; UPDATE r SET x = 1");
    cr_expect_str_eq(
        server_rows(s, "SELECT attnames, rowfilter FROM pg_publication_tables WHERE tablename = 'c'"),
        "{id,a}|(id > 5)\n");
    if (s->version < 18)
        return;
    server_sql(s, "ALTER TABLE t ADD g int GENERATED ALWAYS AS (id) STORED, REPLICA IDENTITY FULL");
    expect_lines(check(s, (reader_options){ 0 }, false),
                 ARGS("has a generated column that is not published"));
}

Test(check, a_grant_on_some_columns_does_not_do_for_a_whole_copy)
{
    test_server *s = source_new("max_slot_wal_keep_size = 1GB");
    server_sql(s, "CREATE ROLE u LOGIN REPLICATION; GRANT SELECT (id) ON t TO u");
    reader_options options = { .client.conninfo = format_text("%s user=u", s->conninfo),
                               .stream.flags = WALSIFT_STREAM_SYNC };
    expect_lines(check(s, options, false), ARGS("E the user lacks SELECT on v of table public.t"));
    options.spec = "t (id)";
    expect_lines(check(s, options, false), ARGS("W the user lacks SELECT on v"));
}
