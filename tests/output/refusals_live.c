/* What the programs do with a change or an option that their format cannot hold. */
#include "output/plugin_fixture.h"

#include <string.h>

#define ENTERING "--table 't WHERE (id > 1)'"

static test_server *server_with_long_value(void)
{
    test_server *s = server_new(NULL);
    server_sql(s,
               "CREATE DOMAIN list AS int[]; CREATE TABLE t (id int PRIMARY KEY, body text, lists list[]);"
               "ALTER TABLE t ALTER body SET STORAGE EXTERNAL; INSERT INTO t VALUES (1, repeat('x', 4000));"
               "CREATE PUBLICATION everything FOR ALL TABLES");
    server_sql(s, "SELECT pg_create_logical_replication_slot('ours', 'pgoutput')");
    return s;
}

static process_result run_tail(test_server *s, const char *options)
{
    return shell_run("walsift-tail -d '%s' -S ours --publication everything -E %s %s", s->conninfo,
                     server_lsn_text(s), options);
}

Test(format_refusals, an_error_leaves_no_part_of_an_object_and_can_be_skipped)
{
    test_server *s = server_with_long_value();
    server_sql(s, "INSERT INTO t VALUES (4)");
    server_sql(s, "INSERT INTO t SELECT generate_series(5, 3000); UPDATE t SET id = 2 WHERE id = 1");
    static const char *const options[] = { "", "--lsns", "-o write-in-chunks", "--memory-budget 65536" };
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        process_result r = run_tail(s, format_text("--format wal2json-1 " ENTERING " %s", options[i]));
        cr_expect(r.status == 1 && strstr(r.err.data, "--on-error skip"), "%s: %s", options[i], r.err.data);
        cr_expect_str_eq(r.out.data,
                         i ? ""
                           : "{\"change\":[{\"kind\":\"insert\",\"schema\":\"public\",\"table\":\"t\","
                             "\"columnnames\":[\"id\",\"body\",\"lists\"],\"columntypes\":[\"integer\","
                             "\"text\",\"list[]\"],"
                             "\"columnvalues\":[4,null,null]}]}\n");
    }
    process_result r = run_tail(s, "--format wal2json-1 --on-error skip --memory-budget 65536 " ENTERING);
    cr_expect(r.status == 0 && strstr(r.err.data, "skipped a row"), "%s", r.err.data);
    cr_expect_eq(count_matches(as_own_lines("wal2json-1", r.out.data), "\"I\""), 2996);
}

Test(format_refusals, the_advice_for_a_binary_message_works)
{
    test_server *s = server_with_long_value();
    server_sql(s, "SELECT pg_logical_emit_message(true, 'bin', '\\xff'::bytea), "
                  "pg_logical_emit_message(true, 'a', 'fine')");
    for (int version = 1; version <= 2; version++) {
        const char *format = format_text("--messages --format wal2json-%d", version);
        process_result r = run_tail(s, format);
        cr_expect(r.status == 1 && strstr(r.err.data, "its prefix is \"bin\"") &&
                      strstr(r.err.data, "filter-msg-prefixes"),
                  "%s", r.err.data);
        const char *filtered = replayed_slot(s, format_text("%s -o filter-msg-prefixes=bin", format));
        cr_expect(strstr(filtered, "fine"), "%s", filtered);
        cr_expect_str_eq(replayed_slot(s, format_text("%s --on-error skip", format)), filtered);
    }
}

Test(format_refusals, options_fit_their_formats)
{
    test_server *s = server_with_long_value();
    server_sql(s, "UPDATE t SET id = 2");
    server_sql(s, "UPDATE t SET lists = '{\"{1,2}\",NULL,\"{3}\"}'");
    const char *lines = replayed_slot(s, "--changed-only --fetch-unchanged --nested-values " ENTERING);
    cr_expect_eq(count_matches(lines, "\"body\""), 1, "only the row that enters has it: %s", lines);
    cr_expect(strstr(lines, "\"value\":[[1,2],null,[3]]"), "%s", lines);
    cr_expect_str_eq(replayed_slot(s, "-o include-origin=0 -o 'add-tables=*.*' -o filter-tables="),
                     replayed_slot(s, ""));
    static const char *const refused[] = { "--changed-only", "--nested-values", "--mark-copied",
                                           "-o include-origin" };
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        cr_expect_eq(run_tail(s, format_text("--format wal2json-2 %s", refused[i])).status, 2, "%s",
                     refused[i]);
}
