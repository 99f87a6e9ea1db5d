/* The statements that list the published tables. published_tables.c reads their results. */
#include "pq/catalog/facts.h"
#include "pq/copy/published_tables.h"

void walsift_published_add_signature(buffer *command, const session *s, const char *publications)
{
    /* Every change to a catalog row gives it a new xmin. Temporary tables come and go, and are left out. */
    walsift_buffer_format(
        command,
        "WITH t AS (SELECT oid, xmin FROM pg_class WHERE relkind IN ('r', 'p') AND relpersistence = 'p' AND "
        "oid >= 16384)"
        " SELECT count(*) || '/' || coalesce(sum(hashtext(x::text)), 0) FROM (SELECT xmin FROM t"
        " UNION ALL SELECT xmin FROM pg_attribute WHERE attrelid >= 16384 AND attnum > 0 AND attrelid IN "
        "(SELECT oid FROM t)"
        " UNION ALL SELECT xmin FROM pg_namespace WHERE nspname !~ '^pg_' UNION ALL SELECT xmin FROM "
        "pg_inherits"
        " UNION ALL SELECT xmin FROM pg_index WHERE (indisprimary OR indisreplident) AND indrelid IN (SELECT "
        "oid FROM t)"
        " UNION ALL SELECT xmin FROM pg_publication UNION ALL SELECT xmin FROM pg_publication_rel%s) u(x);",
        session_major_version(s) >= 15 ? " UNION ALL SELECT xmin FROM pg_publication_namespace" : "");
    walsift_buffer_format(command, MISSING_PUBLICATIONS_SQL, publications);
}

void walsift_published_add_settled(buffer *command, const session *s)
{
    walsift_buffer_format(
        command,
        "SELECT coalesce(array_agg(DISTINCT x::text), '{}') FROM (SELECT xmin FROM pg_publication"
        " UNION ALL SELECT xmin FROM pg_publication_rel%s) u(x);",
        session_major_version(s) >= 15 ? " UNION ALL SELECT xmin FROM pg_publication_namespace" : "");
}

/*
 * `sent` has the tables under whose OID changes come: a partition's go under its highest published
 * ancestor's.
 */
static void add_sent(buffer *command)
{
    buffer_add_text(
        command,
        ", above(oid, ancestor) AS MATERIALIZED (SELECT l.* FROM lineage l JOIN candidates c ON c.oid = "
        "l.oid AND c.relispartition),"
        " offered(pub, oid) AS MATERIALIZED (SELECT m.pub, m.oid FROM members m JOIN pubs p ON p.oid = m.pub"
        " JOIN candidates c ON c.oid = m.oid WHERE CASE WHEN p.pubviaroot THEN NOT m.as_partition ELSE "
        "c.relkind = 'r' END),"
        " sent(pub, oid) AS MATERIALIZED (SELECT * FROM offered o WHERE NOT EXISTS ("
        " SELECT FROM above u JOIN offered a ON a.oid = u.ancestor WHERE u.oid = o.oid))");
}

/* Row filters are ORed over the publications that publish inserts, or over all if none does. */
static void add_rules(buffer *command, int version)
{
    walsift_buffer_format(
        command,
        ", rules AS (SELECT s.oid, s.pub, p.pubinsert, bool_or(p.pubinsert) OVER (PARTITION BY s.oid) AS "
        "any_inserts,"
        " p.oid || '.' || p.xmin AS actions, p.xmin::text NOT IN (SELECT * FROM settled) AS unsettled,"
        " %s AS with_generated, %s"
        " FROM sent s JOIN pg_publication p ON p.oid = s.pub JOIN candidates c ON c.oid = s.oid%s),"
        " ruled AS (SELECT oid, string_agg(actions, ',' ORDER BY pub) AS actions,"
        " bool_or(unsettled) AS unsettled, bool_or(with_generated) AS with_generated,"
        " CASE WHEN bool_and(listed IS NOT NULL) THEN string_agg(listed, ' ') END AS listed,"
        " CASE WHEN bool_and(filter IS NOT NULL) FILTER (WHERE pubinsert = any_inserts)"
        " THEN string_agg('(' || filter || ')', ' OR ' ORDER BY pub) FILTER (WHERE pubinsert = any_inserts) "
        "END AS filter"
        " FROM rules GROUP BY oid)",
        version >= 18 ? "p.pubgencols = 's'" : "false",
        version < 15 ? "NULL::text AS listed, NULL::text AS filter"
                     : "r.prattrs::text AS listed, CASE WHEN n.oid IS NULL AND r.prqual IS NOT NULL"
                       " AND s.oid IN (SELECT oid FROM to_copy) THEN coalesce(pg_get_expr(r.prqual, "
                       "r.prrelid), 'true') END AS filter",
        version < 15
            ? ""
            : " LEFT JOIN pg_publication_rel r ON r.prpubid = s.pub AND r.prrelid = s.oid"
              " LEFT JOIN pg_publication_namespace n ON n.pnpubid = s.pub AND n.pnnspid = c.relnamespace");
}

/* The catalog rows that make a table a member. Leaving and coming back replaces one of them. */
static void add_ties(buffer *command, int version)
{
    walsift_buffer_format(
        command,
        ", tied AS (SELECT u.oid, string_agg(t.tie, ',' ORDER BY t.tie) AS ties,"
        " bool_or(t.writer NOT IN (SELECT * FROM settled)) AS unsettled"
        " FROM (SELECT oid, oid FROM ruled UNION ALL SELECT * FROM above) u(oid, holder) JOIN ("
        " SELECT prrelid, 'r' || oid, xmin::text FROM pg_publication_rel WHERE prpubid IN (SELECT oid FROM "
        "pubs)"
        " UNION ALL SELECT inhrelid, 'p' || xmin, NULL FROM pg_inherits"
        " WHERE NOT EXISTS (SELECT FROM pubs WHERE puballtables)%s) t(holder, tie, writer) USING (holder) "
        "GROUP BY 1)",
        version < 15
            ? ""
            : " UNION ALL SELECT d.objid, concat('n', n.oid, '.', d.xmin), n.xmin::text"
              " FROM pg_publication_namespace n"
              " JOIN pg_depend d ON d.refclassid = 'pg_namespace'::regclass AND d.refobjid = n.pnnspid"
              " AND d.classid = 'pg_class'::regclass WHERE n.pnpubid IN (SELECT oid FROM pubs)");
}

/* A snapshot sees a table that was rewritten after it as empty. Its file's number shows that. */
static void add_storage(buffer *command)
{
    buffer_add_text(
        command,
        ", leaves AS MATERIALIZED (SELECT u.oid, c.oid AS leaf, c.relfilenode, c.reltuples,"
        " c.reltoastrelid,"
        " c.relkind = 'r' AND c.relpersistence = 'p' AS logged,"
        " CASE WHEN u.oid IN (SELECT oid FROM to_copy) THEN pg_relation_size(c.oid) END AS bytes"
        " FROM (SELECT oid, oid FROM ruled UNION ALL SELECT l.ancestor, l.oid FROM lineage l"
        " JOIN candidates root ON root.oid = l.ancestor AND root.relkind = 'p' JOIN ruled r ON r.oid = "
        "root.oid) u(oid, leaf)"
        " JOIN pg_class c ON c.oid = u.leaf AND c.relkind <> 'p'),"
        " stored AS (SELECT oid, string_agg(relfilenode::text, ',' ORDER BY leaf) AS files,"
        " min(reltoastrelid) FILTER (WHERE leaf = oid) AS toast,"
        " string_agg(concat(' AND pg_relation_filenode(', leaf, ') = ', relfilenode), '') FILTER (WHERE "
        "logged) AS unchanged,"
        " CASE WHEN NOT bool_and(logged) THEN concat('tableoid IN (0', string_agg(',' || leaf, '') FILTER "
        "(WHERE logged), ')')"
        " END AS only_logged, sum(greatest(reltuples, 0)::float8)::bigint AS tuples, sum(bytes) AS bytes,"
        " max(bytes) / current_setting('block_size')::int AS blocks FROM leaves GROUP BY oid)");
}

static void add_table_query(buffer *command, const session *s, const char *publications, const char *to_copy,
                            const char *settled)
{
    walsift_facts_add_members(command, s, publications, 0);
    buffer_add_text(command, ", settled AS MATERIALIZED (SELECT unnest(");
    buffer_add_literal(command, settled);
    walsift_buffer_format(
        command, "::text[])), to_copy AS MATERIALIZED (SELECT oid FROM candidates WHERE %s)", to_copy);
    add_sent(command);
    add_rules(command, session_major_version(s));
    add_ties(command, session_major_version(s));
    add_storage(command);
    buffer_add_text(
        command,
        " SELECT c.oid, n.nspname, c.relname, c.relreplident, c.relkind = 'p' AS partitioned, s.*,"
        " concat(r.actions, '/', t.ties) AS membership, r.listed, r.with_generated,"
        " concat_ws(' AND ', '(' || r.filter || ')', s.only_logged) AS row_filter,"
        " s.only_logged IS NULL AND has_table_privilege(c.oid, 'SELECT') AS splittable,"
        " r.unsettled OR t.unsettled AS unsettled, concat(c.xmin, '.', n.xmin) AS row_version"
        " FROM ruled r JOIN pg_class c ON c.oid = r.oid JOIN pg_namespace n ON n.oid = c.relnamespace"
        " LEFT JOIN tied t ON t.oid = c.oid LEFT JOIN stored s ON s.oid = c.oid ORDER BY 1;");
}

/* As in a Type message, a domain has the name of its ultimate base type. `with_money` has the types that hold
 * money. */
static void add_column_query(buffer *command, const session *s, const char *publications)
{
    walsift_facts_add_members(command, s, publications, 0);
    buffer_add_text(
        command,
        ", bases(oid, base) AS (SELECT oid, typbasetype FROM pg_type WHERE typtype = 'd'"
        " UNION ALL SELECT b.oid, t.typbasetype FROM bases b JOIN pg_type t ON t.oid = b.base AND t.typtype "
        "= 'd'),"
        " with_money(oid) AS (SELECT 790::oid UNION SELECT whole FROM with_money m JOIN ("
        " SELECT typelem, oid FROM pg_type UNION ALL SELECT base, oid FROM bases"
        " UNION ALL SELECT atttypid, reltype FROM pg_attribute JOIN pg_class c ON c.oid = attrelid"
        " UNION ALL SELECT rngsubtype, rngtypid FROM pg_range"
        " UNION ALL SELECT rngtypid, (to_jsonb(r) ->> 'rngmultitypid')::oid FROM pg_range r"
        ") u(part, whole) ON part = m.oid),"
        " filled(oid, name) AS MATERIALIZED (SELECT DISTINCT l.ancestor, a.attname FROM lineage l"
        " JOIN pg_attribute a ON a.attrelid = l.oid AND a.atthasmissing),"
        " domains AS MATERIALIZED (SELECT b.* FROM bases b JOIN pg_type t ON t.oid = b.base AND t.typtype <> "
        "'d')"
        " SELECT a.attrelid, a.attnum, CASE WHEN NOT a.attisdropped THEN a.attname END AS attname,"
        " a.atttypid, a.atttypmod, tn.nspname, CASE WHEN a.atttypid >= 10000 THEN named.typname END AS "
        "typname,"
        " c.relreplident = 'f' OR a.attnum = ANY ((i.indkey::int2[])[0:i.indnkeyatts - 1]) AS in_identity,"
        " a.attgenerated, t.typsend <> 0 AS has_binary, a.xmin,"
        " a.atthasmissing OR (c.relkind = 'p' AND f.oid IS NOT NULL) AS filled,"
        " CASE WHEN current_setting('lc_monetary') <> 'C' AND t.oid IN (TABLE with_money) THEN 1::money END"
        " AS money_form"
        " FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid AND a.attrelid >= 16384 AND a.attnum > 0"
        " LEFT JOIN pg_index i ON i.indrelid = c.oid AND i.indisvalid AND i.indimmediate"
        " AND CASE c.relreplident WHEN 'd' THEN i.indisprimary WHEN 'i' THEN i.indisreplident END"
        " LEFT JOIN filled f ON f.oid = c.oid AND f.name = a.attname"
        " LEFT JOIN pg_type t ON t.oid = a.atttypid LEFT JOIN domains d ON d.oid = t.oid"
        " LEFT JOIN pg_type named ON named.oid = coalesce(d.base, t.oid)"
        " LEFT JOIN pg_namespace tn ON tn.oid = named.typnamespace"
        " WHERE c.oid IN (SELECT oid FROM members) ORDER BY 1, 2;");
}

void walsift_published_add_queries(buffer *command, const session *s, const char *publications,
                                   const char *to_copy, const char *settled)
{
    walsift_facts_add_queries(command, s, publications, 0);
    add_table_query(command, s, publications, to_copy, settled);
    add_column_query(command, s, publications);
    buffer_add_text(command, "SELECT " END_OF_WAL_SQL ", pg_current_snapshot() AS snapshot;");
}
