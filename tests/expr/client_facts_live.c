/* Filters that need what the client reads about types and tables, run through walsift-tail. */
#include "support/support.h"

#include <stdlib.h>
#include <string.h>

static process_result run_tail(test_server *s, const char *filter, const char *mode)
{
    server_sql(s, "SELECT pg_copy_logical_replication_slot('s', 'copy')");
    process_result result =
        process_run(ARGS("walsift-tail", "-d", s->conninfo, "-S", "copy", "--publication", "p", "-E",
                         server_lsn_text(s), "--table", format_text("t (id) WHERE (%s)", filter), mode),
                    NO_INPUT);
    server_await(s, "SELECT NOT active FROM pg_replication_slots WHERE slot_name = 'copy'");
    server_sql(s, "SELECT pg_drop_replication_slot('copy')");
    return result;
}

static void expect_kept_rows(test_server *s, const char *filter)
{
    const char *want = server_rows(s, "SELECT id FROM t WHERE %s ORDER BY id", filter);
    cr_assert_str_not_empty(want, "%s", filter);
    for (int binary = 0; binary <= (s->version >= 14); binary++) {
        process_result result = run_tail(s, filter, binary ? "--binary" : NULL);
        process_require_success(filter, result);
        blob ids = { 0 };
        blob_add(&ids, "", 0);
        for (const char *at = result.out.data; (at = strstr(at, "\"value\":")) != NULL; at++)
            blob_printf(&ids, "%ld\n", strtol(at + strlen("\"value\":"), NULL, 10));
        expect_same_lines(filter, blob_keep(ids).data, want);
    }
}

static void expect_refusal(test_server *s, const char *filter, const char *reason)
{
    process_result result = run_tail(s, filter, NULL);
    cr_expect(result.status != 0 && strstr(result.err.data, reason), "%s: %s", filter, result.err.data);
}

static test_server *server_with(const char *schema, const char *rows)
{
    test_server *s = server_new(NULL);
    server_sql(s, "%s; CREATE PUBLICATION p FOR TABLE t", schema);
    server_sql(s, "SELECT pg_create_logical_replication_slot('s', 'pgoutput')");
    server_sql(s, "%s", rows);
    return s;
}

Test(expr_client_facts, is_null_asks_about_the_fields)
{
    static const char *const filters[] = { "c IS NULL", "c IS NOT NULL",
                                           "NOT d IS NULL AND NOT d IS NOT NULL", "a IS NULL",
                                           "(d).y = 'b' OR a[1].x = ',,'" };
    test_server *s = server_with(
        "CREATE TYPE pair AS (x text, y text); CREATE DOMAIN named AS pair;"
        "CREATE TABLE t (id serial PRIMARY KEY, c pair, d named, a pair[])",
        "INSERT INTO t (c, d, a) SELECT v, v, ARRAY[v] FROM (VALUES (NULL::pair), ('(,)'), ('(a,)'), "
        "('(,b)'), ('(a,b)'),"
        " ('(\"\",\"\")'), ('(\",,\",\"\"\",\")'), ('(\"\"\"\",)')) x(v); INSERT INTO t DEFAULT VALUES");
    for (size_t i = 0; i < COUNT_OF(filters); i++)
        expect_kept_rows(s, filters[i]);
}

Test(expr_client_facts, a_field_is_never_taken_for_another_after_its_type_is_altered)
{
    test_server *s = server_with(
        "CREATE TYPE triple AS (x text, y text, z text); CREATE TABLE t (id int PRIMARY KEY, c triple)",
        "INSERT INTO t VALUES (1, '(a,b,c)'), (2, '(b,c,a)')");
    server_sql(s, "ALTER TYPE triple DROP ATTRIBUTE y; INSERT INTO t VALUES (3, '(a,b)')");
    expect_kept_rows(s, "(c).x = 'a'");
    expect_refusal(s, "(c).z = 'b'", "was dropped");
}

Test(expr_client_facts, rows_from_before_a_field_was_added_have_it_as_null)
{
    test_server *s =
        server_with("CREATE TYPE pair AS (x text, y text); CREATE TABLE t (id int PRIMARY KEY, c pair)",
                    "INSERT INTO t VALUES (1, '(a,b)'), (2, '(b,c)')");
    server_sql(s, "ALTER TYPE pair ADD ATTRIBUTE z text; INSERT INTO t VALUES (3, '(a,b,c)'), (4, '(b,b,)')");
    expect_kept_rows(s, "(c).x = 'a'");
    expect_kept_rows(s, "(c).z IS NULL");
}

Test(expr_client_facts, follows_the_databases_zone_and_its_range_types)
{
    test_server *s = server_with(
        "ALTER DATABASE postgres SET TimeZone = 'America/New_York'; SET TimeZone = 'America/New_York';"
        "CREATE TYPE stay AS RANGE (subtype = timestamptz); CREATE TYPE words AS RANGE (subtype = text);"
        "CREATE TABLE t (id int PRIMARY KEY, r stay, w words)",
        "INSERT INTO t VALUES (1, '[2024-07-01,)', '[a,c)'), (2, '[2024-07-01 00:00Z,)', 'empty')");
    expect_kept_rows(
        s, "r::text LIKE '%07-01 00:00:00-04%' AND lower(r)::date = '2024-07-01' AND w::text = '[a,c)'");
    expect_refusal(s, "w @> 'b'::text", "the type words has only");
}

Test(expr_client_facts, takes_the_bounds_of_hash_partitions_as_the_server_prints_them)
{
    test_server *s =
        server_with("CREATE TABLE t (id int, name varchar, u uuid, n numeric) PARTITION BY HASH (name, u, n);"
                    "CREATE TABLE t0 PARTITION OF t FOR VALUES WITH (MODULUS 3, REMAINDER 0);"
                    "CREATE TABLE t1 PARTITION OF t FOR VALUES WITH (MODULUS 3, REMAINDER 1);"
                    "CREATE TABLE t2 PARTITION OF t FOR VALUES WITH (MODULUS 3, REMAINDER 2)",
                    "INSERT INTO t SELECT g, nullif('n' || g % 7, 'n0'), md5(g::text)::uuid, g / 7.0 FROM "
                    "generate_series(1, 60) g");
    expect_kept_rows(s, server_value(s, "SELECT pg_get_partition_constraintdef('t1'::regclass)"));
    const char *oid = server_value(s, "SELECT 't'::regclass::oid");
    expect_kept_rows(s, format_text("satisfies_hash_partition(%s, 5, 4, name, u, n)", oid));
    expect_refusal(s, format_text("satisfies_hash_partition(%s, 5, 4, id)", oid), "partitioned by hash");
}

Test(expr_client_facts, reads_the_version_of_icu)
{
    test_server *s = server_new(&(server_options){ .bindir = debian_bindir() });
    server_sql(
        s,
        "CREATE TABLE t (id int PRIMARY KEY, s text COLLATE \"de-x-icu\"); CREATE PUBLICATION p FOR TABLE t");
    server_sql(s, "SELECT pg_create_logical_replication_slot('s', 'pgoutput')");
    server_sql(s, "INSERT INTO t VALUES (1, 'Äpfel'), (2, 'Zug'), (3, 'maß')");
    if (WALSIFT_HAS_ICU)
        expect_kept_rows(s, "s < 'b' OR upper(s) = 'MASS'");
    else
        expect_refusal(s, "s < 'b'", "built without ICU");
}
