/* Patterns, EXCEPT, UPDATE OF and virtual columns, through a copy and the stream. */
#include "examples/feed_fixture.h"
#include "examples/mirror_fixture.h"

#include <string.h>

#define LINES scratch_path("tail.jsonl")

static feed tail_feed(test_server *s, const char *spec)
{
    return feed_new(s, "s", format_text("walsift-tail --snapshot --file '%s' --table \"%s\"", LINES, spec));
}

Test(choice_live, what_is_left_out_stays_out_through_copies_partitions_and_renames)
{
    test_server *s = server_new(NULL);
    server_sql(s,
               "CREATE TABLE app_a (id int PRIMARY KEY, token text DEFAULT 'secret');"
               "CREATE TABLE app_keys (id int PRIMARY KEY, k text DEFAULT 'secret') PARTITION BY LIST (id);"
               "CREATE TABLE app_keys_1 PARTITION OF app_keys FOR VALUES IN (1, 2); CREATE TABLE other (id "
               "int PRIMARY KEY);"
               "INSERT INTO app_a VALUES (1); INSERT INTO app_keys VALUES (1); INSERT INTO other VALUES "
               "(1);" PUBLISH_ALL);
    feed f = tail_feed(s, "TABLES LIKE 'app%' EXCEPT (TABLE app_keys) EXCEPT COLUMNS (token)");
    feed_finish(&f);
    cr_expect_str_eq(replayed_rows(LINES, true), "public.app_a id=1\n");
    server_sql(s, "INSERT INTO app_a VALUES (2); CREATE TABLE app_keys_2 PARTITION OF app_keys DEFAULT;"
                  "INSERT INTO app_keys VALUES (2), (3); CREATE TABLE app_b (LIKE app_a INCLUDING ALL); "
                  "INSERT INTO app_b VALUES (5)");
    feed_finish(&f);
    server_sql(s, "ALTER TABLE other RENAME TO app_c; INSERT INTO app_c VALUES (2); ALTER TABLE app_keys "
                  "RENAME TO app_d;"
                  "INSERT INTO app_d VALUES (4); ALTER TABLE app_a RENAME token TO renamed; INSERT INTO "
                  "app_a VALUES (3)");
    feed_finish(&f);
    cr_expect_str_eq(replayed_rows(LINES, true), "public.app_a id=1\npublic.app_a id=2\npublic.app_a id=3\n"
                                                 "public.app_b id=5\npublic.app_c id=1\npublic.app_c id=2\n");
    cr_expect_null(strstr(file_read(LINES).data, "secret"));

    process_result slip = shell_run("walsift-tail -d '%s' -S other --create-slot --publication p -E 0/1 "
                                    "--table 'ALL TABLES EXCEPT (TABLE nope)'",
                                    s->conninfo);
    cr_expect(slip.status != 0 && strstr(slip.err.data, "check the spelling"), "%s", slip.err.data);
}

Test(choice_live, update_of_passes_changes_of_its_columns_and_of_the_key)
{
    test_server *s = server_new(NULL);
    server_sql(s, "CREATE TABLE t (id int PRIMARY KEY, a int, seen int); ALTER TABLE t REPLICA IDENTITY FULL;"
                  "INSERT INTO t VALUES (1, 0, 0);" PUBLISH_ALL);
    feed f = tail_feed(s, "t (id, a) UPDATE OF (a)");
    feed_finish(&f);
    server_sql(s, "UPDATE t SET seen = 1; UPDATE t SET a = a; UPDATE t SET a = 1; UPDATE t SET id = 2; "
                  "UPDATE t SET seen = 2");
    feed_finish(&f);
    cr_expect_str_eq(replayed_rows(LINES, true), "public.t a=1,id=2\n");
    cr_expect_eq(count_matches(file_read(LINES).data, "\"action\":\"U\""), 2);
}

Test(choice_live, a_virtual_column_is_computed_and_its_new_expression_brings_a_copy)
{
    test_server *s = server_new(NULL);
    if (s->version < 18)
        cr_skip_test("virtual generated columns need PostgreSQL 18");
    server_sql(
        s,
        "CREATE TABLE t (id int PRIMARY KEY, a int, v numeric(3, 0) GENERATED ALWAYS AS (a / 4.0) VIRTUAL);"
        "CREATE TABLE i (id int PRIMARY KEY, w int GENERATED ALWAYS AS (id + 10) VIRTUAL);"
        "INSERT INTO t SELECT n, n FROM generate_series(1, 20) n;" PUBLISH_ALL);
    static const char condition[] = "v = 2 OR id IN (SELECT w FROM i)";
    static const char *const steps[] = {
        "SELECT",
        "UPDATE t SET a = a + 2; INSERT INTO i VALUES (5)",
        "ALTER TABLE t ALTER v SET EXPRESSION AS (a % 5); INSERT INTO t VALUES (30, 7), (31, 8)",
        "ALTER TABLE i ALTER w SET EXPRESSION AS (id + 11); INSERT INTO i VALUES (7)",
    };
    feed f = tail_feed(s, format_text("t (id) WHERE (%s)", condition));
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        server_sql(s, "%s", steps[i]);
        feed_finish(&f);
        expect_same_lines(
            steps[i], replayed_rows(LINES, true),
            server_rows(s, "SELECT 'public.t id=' || id FROM t WHERE %s ORDER BY id", condition));
    }
}
