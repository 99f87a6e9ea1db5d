#include "pq/catalog/members_sql.h"

#include <inttypes.h>

enum {
    FIRST_WITH_CONCURRENT_DETACH = 14,
    FIRST_WITH_FILTERS = 15,
    FIRST_WITH_GENERATED = 18,
    FIRST_WITH_EXCEPT = 19
};

/* A root holds no rows, so its logged partitions are sent under it even if it is unlogged. */
#define CANDIDATES_SQL                                                                                       \
    " candidates AS MATERIALIZED (SELECT oid, relnamespace, relkind, relispartition FROM pg_class"           \
    " WHERE (relkind = 'r' AND relpersistence = 'p' OR relkind = 'p' AND relpersistence <> 't') AND oid >= " \
    "16384"
#define PARENTS_SQL "LATERAL (SELECT inhparent FROM inherits WHERE inhrelid = child OFFSET 0) i"

static void add_lineage_of_all(buffer *command)
{
    buffer_add_text(command, " lineage(oid, ancestor) AS (SELECT inhrelid, inhparent FROM inherits"
                             " UNION SELECT l.oid, i.inhparent FROM lineage l JOIN inherits i ON i.inhrelid "
                             "= l.ancestor)," CANDIDATES_SQL ")");
}

/*
 * Each new table brings this query, so it follows the indexes, and takes in the other partitions only for a
 * family or a published root. The arrays keep the planner's estimates, and so its hash tables, small.
 */
static void add_lineage_of_one(buffer *command, table_scope scope)
{
    walsift_buffer_format(
        command,
        " up(child) AS (SELECT %" PRIu32 "::oid UNION SELECT inhparent FROM up, " PARENTS_SQL "),"
        " family(oid) AS (SELECT unnest(ARRAY(TABLE up)) UNION"
        " SELECT unnest(ARRAY(SELECT inhrelid FROM inherits WHERE inhparent = f.oid)) FROM family f%s),"
        " lineage(oid, ancestor) AS (SELECT child, inhparent FROM unnest(ARRAY(TABLE family)) "
        "child, " PARENTS_SQL " UNION SELECT l.oid, inhparent FROM lineage l(oid, child), " PARENTS_SQL
        ")," CANDIDATES_SQL " AND oid = ANY (ARRAY(TABLE %s)))",
        scope.table, scope.with_family ? "" : " WHERE EXISTS (SELECT FROM pubs WHERE pubviaroot)",
        scope.with_family ? "family" : "up");
}

static void add_members(buffer *command, int version, table_scope scope)
{
    bool has_except = version >= FIRST_WITH_EXCEPT;
    walsift_buffer_format(
        command,
        ", listed(pub, oid) AS MATERIALIZED (SELECT p.oid, c.oid FROM pubs p, candidates c WHERE "
        "p.puballtables%s"
        " UNION SELECT prpubid, prrelid FROM pg_publication_rel WHERE prpubid IN (SELECT oid FROM pubs)%s%s",
        has_except
            ? " EXCEPT SELECT prpubid, u.oid FROM pg_publication_rel JOIN (SELECT oid, oid FROM candidates"
              " UNION ALL TABLE above) u(oid, holder) ON holder = prrelid WHERE prexcept"
            : "",
        has_except ? " AND NOT prexcept" : "",
        scope.table ? " AND prrelid = ANY (ARRAY(SELECT oid FROM candidates))" : "");
    if (version >= FIRST_WITH_FILTERS)
        buffer_add_text(
            command,
            " UNION SELECT n.pnpubid, c.oid FROM pg_publication_namespace n"
            " JOIN candidates c ON c.relnamespace = n.pnnspid WHERE n.pnpubid IN (SELECT oid FROM pubs)");
    buffer_add_text(command,
                    "), members(pub, oid, as_partition) AS ("
                    " SELECT pub, oid, bool_or(below) FROM (SELECT pub, oid, false FROM listed"
                    " UNION ALL SELECT m.pub, l.oid, true FROM listed m JOIN above l ON l.ancestor = m.oid)"
                    " u(pub, oid, below) GROUP BY 1, 2)");
}

/* A partition's changes go under its highest published ancestor. A whole schema overrides a row filter. */
static void add_rules(buffer *command, int version)
{
    bool has_filters = version >= FIRST_WITH_FILTERS;
    walsift_buffer_format(
        command,
        ", offered AS MATERIALIZED (SELECT m.pub, m.oid, c.relnamespace, p.pubinsert, p.pubupdate, "
        "p.pubdelete,"
        " p.pubtruncate, p.xmin AS writer, %s AS with_generated"
        " FROM members m JOIN pubs p ON p.oid = m.pub JOIN candidates c ON c.oid = m.oid"
        " WHERE CASE WHEN p.pubviaroot THEN NOT m.as_partition ELSE c.relkind = 'r' END),"
        " rules AS MATERIALIZED (SELECT o.*, %s FROM offered o%s WHERE NOT EXISTS ("
        " SELECT FROM above u JOIN offered a ON a.oid = u.ancestor WHERE u.oid = o.oid))",
        version >= FIRST_WITH_GENERATED ? "p.pubgencols = 's'" : "false",
        has_filters ? "r.prattrs::text AS listed, CASE WHEN n.oid IS NULL AND r.prqual IS NOT NULL THEN "
                      "r.oid END AS filter"
                    : "NULL::text AS listed, NULL::oid AS filter",
        has_filters
            ? " LEFT JOIN pg_publication_rel r ON r.prpubid = o.pub AND r.prrelid = o.oid"
              " LEFT JOIN pg_publication_namespace n ON n.pnpubid = o.pub AND n.pnnspid = o.relnamespace"
            : "");
}

/* Printing a row filter would wait for its table's lock, so that of a locked table is left out. */
void walsift_members_add_derived(buffer *command, const session *s, const char *publications,
                                 table_scope scope)
{
    walsift_buffer_format(
        command,
        ", derived AS MATERIALIZED (SELECT oid, pubname, pubinsert::int + 2 * pubupdate::int + 4 * "
        "pubdelete::int"
        " + 8 * pubtruncate::int AS actions FROM pubs"
        " WHERE starts_with(obj_description(oid, 'pg_publication'), '" WALSIFT_PUBLICATION_COMMENT "')),"
        " missing AS MATERIALIZED (SELECT %s AND NOT ARRAY[%s]::name[] <@ ARRAY(SELECT pubname FROM pubs)),"
        " served AS MATERIALIZED (SELECT oid, pubname, actions, is_locked, %s AS filter"
        " FROM (SELECT DISTINCT ON (r.oid) r.oid, d.pubname, d.actions, r.filter AS rule,"
        " CASE WHEN d.oid IS NOT NULL AND r.filter IS NOT NULL THEN r.oid IN (SELECT relation FROM pg_locks"
        " WHERE mode = 'AccessExclusiveLock' AND relation IS NOT NULL) END AS is_locked"
        " FROM rules r LEFT JOIN derived d ON d.oid = r.pub ORDER BY r.oid, d.pubname NULLS FIRST) u)",
        scope.table ? "false" : "true", publications,
        session_major_version(s) >= FIRST_WITH_FILTERS
            ? "CASE WHEN NOT is_locked THEN (SELECT pg_get_expr(prqual, prrelid) FROM pg_publication_rel"
              " WHERE oid = u.rule) END"
            : "NULL::text");
}

void walsift_members_add_sql(buffer *command, const session *s, const char *publications, table_scope scope)
{
    int version = session_major_version(s);
    /* After a burst of DDL the catalogs' statistics are stale, and nested loops would take quadratic time. */
    if (!scope.table || scope.with_family)
        buffer_add_text(command, "SET LOCAL enable_nestloop = off;");
    walsift_buffer_format(
        command,
        "WITH RECURSIVE inherits AS NOT MATERIALIZED (SELECT inhrelid, inhparent FROM pg_inherits%s),"
        " pubs AS (SELECT xmin, * FROM pg_publication WHERE pubname IN (%s)),",
        version >= FIRST_WITH_CONCURRENT_DETACH ? " WHERE NOT inhdetachpending" : "", publications);
    if (scope.table)
        add_lineage_of_one(command, scope);
    else
        add_lineage_of_all(command);
    buffer_add_text(command, ", above(oid, ancestor) AS MATERIALIZED (SELECT l.* FROM lineage l"
                             " JOIN candidates c ON c.oid = l.ancestor AND c.relkind = 'p')");
    add_members(command, version, scope);
    add_rules(command, version);
}
