/* Binary values as text, for every type that a server lists. */
#include "samples.h"
#include "types/scan.h"

#include <stdlib.h>
#include <walsift/value.h>

/* Spellings are separated by backticks. The types of `all_samples` are checked with those. */
static const type_samples further_samples[] = {
    { .type_name = "point", .spellings = "(1.5,-1e300)`(NaN,0)" },
    { .type_name = "lseg", .spellings = "[(1,2),(3.5,4)]" },
    { .type_name = "path", .spellings = "[(1,2),(3,4)]`((0,0),(1,1),(2,0))" },
    { .type_name = "box", .spellings = "(0,0),(1,2.5)" },
    { .type_name = "polygon", .spellings = "((0,0),(1,1),(2,0))" },
    { .type_name = "line", .spellings = "{1,-1,0.25}" },
    { .type_name = "circle", .spellings = "<(1,2),3.5>" },
    { .type_name = "tid", .spellings = "(4294967295,65535)" },
    { .type_name = "xid", .spellings = "4294967295" },
    { .type_name = "cid", .spellings = "7" },
    { .type_name = "xid8", .spellings = "18446744073709551615" },
    { .type_name = "pg_lsn", .spellings = "0/0`16/B374D848" },
    { .type_name = "pg_snapshot", .spellings = "10:20:`10:9000000000:10,14,8000000000" },
    { .type_name = "txid_snapshot", .spellings = "10:20:10,14" },
    { .type_name = "tsvector", .spellings = "`a`fat:2B,4C,16383A cat:5 'it''s' 'a\\\\b' é" },
    { .type_name = "tsquery",
      .spellings =
          "`a`!a`!!a:*`é:AD & 'it''s':*BC`a | b & c`(a | b) & !(c & d)`a <-> (b <2> c)`(a <-> b) <0> c`"
          "a <-> !(b <-> c) | !d <13> (e & f)`a & (b & c)" },
    { .type_name = "xml", .spellings = "<a b=\"c\">é</a>`<?xml version=\"1.1\"?><a/>" },
    { .type_name = "refcursor", .spellings = "a b" },
    { .type_name = "int2vector", .spellings = "`1 -2 3" },
    { .type_name = "oidvector", .spellings = "23 4294967295" },
    { .type_name = "jsonpath", .spellings = "strict $.a[*] ? (@ > 1)" },
};

/* Only the server can print these: the names of objects, and the planner's statistics. */
#define UNPRINTABLE                                                                                          \
    "typname ~ '^_?reg' OR typname ~ '^(pg_brin_|pg_ndistinct|pg_dependencies)' OR typname IN ('_aclitem', " \
    "'_gtsvector')"

static uint32_t oid_of(test_server *s, const char *name)
{
    return (uint32_t)strtoul(server_value(s, "SELECT oid FROM pg_type WHERE typname = '%s'", name), NULL, 10);
}

static void check_value(server_comparison *c, const char *value)
{
    PGresult *binary = PQexecParams(c->server->connection, value, 0, NULL, NULL, NULL, NULL, 1);
    cr_assert_eq(PQntuples(binary), 1, "%s: %s", value, PQresultErrorMessage(binary));
    walsift_bytes bytes = { PQgetvalue(binary, 0, 0), (size_t)PQgetlength(binary, 0, 0) }, ours = { 0 };
    walsift_status status = walsift_binary_to_text(&(walsift_column){ .type_oid = PQftype(binary, 0) }, NULL,
                                                   bytes, &ours, &c->context);
    comparison_expect_same(c, value, status, ours, PQexec(c->server->connection, value));
    comparison_survive_damage(c, PQftype(binary, 0), bytes);
    PQclear(binary);
}

static bool has_samples(const type_samples *rows, size_t count, const char *name)
{
    for (size_t i = 0; i < count && rows[i].type_name; i++)
        if (strcmp(rows[i].type_name, name) == 0)
            return true;
    return false;
}

Test(types_binary, prints_every_type_that_the_server_lists)
{
    server_comparison c;
    comparison_start(&c);
    server_sql(c.server, "SET client_min_messages = error; CREATE TABLE t AS SELECT 1 a, 2 b;"
                         "CREATE STATISTICS s (mcv) ON a, b FROM t; INSERT INTO t TABLE t; ANALYZE t");
    check_value(&c, "SELECT ev_action FROM pg_rewrite LIMIT 1");
    check_value(&c, "SELECT stxdmcv FROM pg_statistic_ext_data");
    for (size_t i = 0; i < COUNT_OF(further_samples); i++) {
        const char *name = further_samples[i].type_name;
        char *rest = (char *)format_text("%s", further_samples[i].spellings);
        for (const char *text; (text = strsep(&rest, "`"));) {
            check_value(&c, format_text("SELECT $v$%s$v$::%s", text, name));
            check_value(&c,
                        format_text("SELECT array_fill($v$%s$v$::%s, '{2}') || NULL::%s", text, name, name));
        }
    }
    PGresult *types =
        PQexec(c.server->connection,
               "SELECT oid, typname, " UNPRINTABLE ", typsend <> 0 AND typname !~ '^_|^pg_(node|mcv)'"
               " FROM pg_type WHERE oid < 10000 AND typtype NOT IN ('p', 'c') AND typelem NOT IN"
               " (SELECT oid FROM pg_type WHERE typtype IN ('p', 'c'))");
    cr_assert_gt(PQntuples(types), 130);
    for (int i = 0; i < PQntuples(types); i++) {
        const char *name = PQgetvalue(types, i, 1);
        bool printable = PQgetvalue(types, i, 2)[0] == 'f';
        cr_expect_eq(walsift_value_can_print_binary(NULL, oid_of(c.server, name)), printable, "%s", name);
        if (printable && PQgetvalue(types, i, 3)[0] == 't')
            cr_expect(has_samples(all_samples, SIZE_MAX, name) ||
                          has_samples(further_samples, COUNT_OF(further_samples), name),
                      "%s has no samples", name);
    }
    PQclear(types);
    comparison_finish(&c);
}

Test(types_binary, streams_the_types_of_users_as_text_mode_does)
{
    test_server *s = server_new(NULL);
    server_sql(
        s,
        "CREATE EXTENSION citext; CREATE EXTENSION ltree; CREATE EXTENSION hstore; CREATE EXTENSION isn;"
        "CREATE TYPE mood AS ENUM ('ok', 'so so'); CREATE DOMAIN pair AS int[];"
        "CREATE TYPE words AS RANGE (subtype = text); CREATE TYPE moods AS RANGE (subtype = mood);"
        "CREATE TYPE inside AS (m mood[], gone int, at timestamptz, b box[]); ALTER TYPE inside DROP "
        "ATTRIBUTE gone;"
        "CREATE TYPE outside AS (i inside, w words, t text, n money); CREATE TYPE nothing AS ();"
        "CREATE TABLE t (c citext[], l ltree, q lquery, x ltxtquery, h hstore, p pair[], w words_multirange,"
        " m moods, o outside[], n nothing, i isbn, a aclitem); CREATE PUBLICATION p FOR TABLE t");
    server_sql(
        s, "SELECT pg_create_logical_replication_slot(name, 'pgoutput') FROM unnest('{t,b}'::text[]) name");
    server_sql(
        s, "%s",
        "INSERT INTO t VALUES ('{Ab}', 'a.b', '*.a|b@{1,2}', 'a & !b%', 'a=>NULL, \"b\\\"\"=>\"\\\\\"',"
        " '{\"{1,2}\",\"{}\"}', '{[\"\",\"a \"\"b\"), [x,)}', '[ok,so so]',"
        " ARRAY[(('{ok,so so}', '2024-01-01', '{(0,0),(1,1);(2,2),(3,3)}'), '(a,]', '', 5)::outside,"
        " (NULL, 'empty', 'a,\\', NULL)::outside], '()', '0-393-04002-X', '=r/postgres')");
    const char *lines[2];
    for (int binary = 0; binary < 2; binary++)
        lines[binary] =
            process_output(ARGS("walsift-tail", "-d", s->conninfo, "-S", binary ? "b" : "t", "--publication",
                                "p", "-E", server_lsn_text(s), binary ? "--binary" : NULL),
                           NO_INPUT)
                .data;
    cr_expect(strstr(lines[0], "so so"));
    expect_same_lines("binary", lines[1], lines[0]);
}
