/* The statements that list the published tables. published_tables.c reads their results. */
#include "pq/catalog/facts.h"
#include "pq/poll/published_tables.h"

static bool has_schema_publications(const session *s)
{
    return session_major_version(s) >= 15;
}

void walsift_published_add_publishers(buffer *command, const session *s)
{
    walsift_buffer_format(
        command,
        "(SELECT ' ' || string_agg(DISTINCT x::text, ' ') || ' ' FROM (SELECT xmin FROM pg_publication"
        " UNION ALL SELECT xmin FROM pg_publication_rel%s) u(x)) AS publishers",
        has_schema_publications(s) ? " UNION ALL SELECT xmin FROM pg_publication_namespace" : "");
}

/* Every change to a catalog row gives it a new xmin. Temporary tables come and go, and are left out. */
void walsift_published_add_look(buffer *command, const session *s, const char *publications)
{
    buffer_add_text(command,
                    "SELECT pg_current_snapshot() AS snapshot, " END_OF_WAL_SQL " AS position; SELECT ");
    walsift_published_add_publishers(command, s);
    walsift_buffer_format(
        command,
        ", (WITH t AS (SELECT oid, xmin FROM pg_class WHERE relkind IN ('r', 'p', 'c') AND relpersistence <> "
        "'t' AND oid >= 16384)"
        " SELECT count(*) || '/' || coalesce(sum(hashtext(x::text)), 0) FROM (SELECT xmin FROM t"
        " UNION ALL SELECT xmin FROM pg_attribute WHERE attrelid >= 16384 AND attnum > 0 AND attrelid IN "
        "(SELECT oid FROM t)"
        " UNION ALL SELECT xmin FROM pg_namespace WHERE nspname !~ '^pg_' UNION ALL SELECT xmin FROM "
        "pg_inherits"
        " UNION ALL SELECT xmin FROM pg_index WHERE (indisprimary OR indisreplident) AND indrelid IN (SELECT "
        "oid FROM t)"
        " UNION ALL SELECT xmin FROM pg_enum UNION ALL SELECT xmin FROM pg_publication"
        " UNION ALL SELECT xmin FROM pg_publication_rel%s) u(x)) AS signature;" MISSING_PUBLICATIONS_SQL,
        has_schema_publications(s) ? " UNION ALL SELECT xmin FROM pg_publication_namespace" : "",
        publications);
}

/* Row filters are ORed over the publications that publish inserts, or over all if none does. */
static void add_ruled(buffer *command)
{
    buffer_add_text(command,
                    ", ruled AS (SELECT oid, string_agg(pub || '.' || writer, ',' ORDER BY pub) AS actions,"
                    " string_agg(writer::text, ' ') AS writers, CASE WHEN bool_and(filter IS NOT NULL) "
                    "FILTER (WHERE counts)"
                    " THEN string_agg(filter::text, ',') FILTER (WHERE counts) END AS filters"
                    " FROM (SELECT *, pubinsert = bool_or(pubinsert) OVER (PARTITION BY oid) AS counts FROM "
                    "rules) r GROUP BY oid)");
}

/* The catalog rows that make a table a member. Leaving and coming back replaces one of them. */
static void add_ties(buffer *command, const session *s)
{
    walsift_buffer_format(
        command,
        ", tied AS (SELECT u.oid, string_agg(t.tie, ',' ORDER BY t.tie) AS ties, string_agg(t.writer, ' ') "
        "AS writers"
        " FROM (SELECT oid, oid FROM ruled UNION ALL SELECT * FROM above) u(oid, holder) JOIN ("
        " SELECT prrelid, 'r' || oid, xmin::text FROM pg_publication_rel WHERE prpubid IN (SELECT oid FROM "
        "pubs)"
        " UNION ALL SELECT inhrelid, 'p' || xmin, NULL FROM pg_inherits"
        " WHERE NOT EXISTS (SELECT FROM pubs WHERE puballtables)%s) t(holder, tie, writer) USING (holder) "
        "GROUP BY 1)",
        !has_schema_publications(s)
            ? ""
            : " UNION ALL SELECT d.objid, concat('n', n.oid, '.', d.xmin), n.xmin::text FROM "
              "pg_publication_namespace n"
              " JOIN pg_depend d ON d.refclassid = 'pg_namespace'::regclass AND d.refobjid = n.pnnspid"
              " AND d.classid = 'pg_class'::regclass WHERE n.pnpubid IN (SELECT oid FROM pubs)");
}

/*
 * SET UNLOGGED is refused for a table that a publication names, and gives another a new TOAST table. TRUNCATE
 * numbers an index's new file right after the table's, whereas a rewrite spends numbers in between.
 */
static void add_table_query(buffer *command, const session *s, const char *publications)
{
    walsift_members_add_sql(command, s, publications, (table_scope){ 0 });
    add_ruled(command);
    add_ties(command, s);
    buffer_add_text(
        command,
        " SELECT c.oid, c.relfilenode, c.reltoastrelid, concat(r.actions, '/', t.ties) AS membership, "
        "r.filters,"
        " concat_ws(' ', r.writers, t.writers) AS publishers, concat(c.xmin, '.', n.xmin) AS row_version,"
        " c.reltoastrelid = 0 AND named.oid IS NULL AND truncated.oid IS NULL AS may_have_been_unlogged"
        " FROM ruled r JOIN pg_class c ON c.oid = r.oid JOIN pg_namespace n ON n.oid = c.relnamespace"
        " LEFT JOIN tied t ON t.oid = c.oid LEFT JOIN (SELECT DISTINCT prrelid FROM pg_publication_rel) "
        "named(oid) ON named.oid = c.oid"
        " LEFT JOIN (SELECT indrelid, relfilenode::int8 - 1 FROM pg_index JOIN pg_class ON oid = indexrelid) "
        "truncated(oid, file)"
        " ON truncated.oid = c.oid AND truncated.file = c.relfilenode::int8 ORDER BY 1;");
}

/*
 * The bounds come from relpartbound, since pg_get_partition_constraintdef() waits for the table's lock. A
 * column that the command which created the table made as inherited shows that the table was never without
 * its parent.
 */
static void add_links(buffer *command)
{
    buffer_add_text(
        command,
        ", keys AS MATERIALIZED (SELECT partrelid AS oid, partstrat, partnatts, (SELECT CASE"
        " WHEN bool_and(a.attname IS NOT NULL AND o.opcdefault AND u.coll = a.attcollation)"
        " THEN string_agg(quote_ident(a.attname), ', ' ORDER BY u.place) END"
        " FROM unnest(partattrs::int2[], partclass::oid[], partcollation::oid[]) WITH ORDINALITY u(number, "
        "class, coll, place),"
        " LATERAL (SELECT opcdefault FROM pg_opclass WHERE oid = u.class OFFSET 0) o LEFT JOIN LATERAL"
        " (SELECT * FROM pg_attribute WHERE attrelid = partrelid AND attnum = u.number OFFSET 0) a ON true) "
        "AS names"
        " FROM pg_partitioned_table),"
        " links AS MATERIALIZED (SELECT c.oid, i.xmin::text AS tie, k.partstrat = 'h' AS hashed,"
        " (SELECT true FROM pg_type t, LATERAL (SELECT FROM pg_attribute a WHERE a.attrelid = c.oid AND "
        "a.attinhcount > 0"
        " AND a.xmin = t.xmin AND a.cmin = t.cmin OFFSET 0) a WHERE t.oid = c.reltype LIMIT 1) AS born,"
        " CASE WHEN bare LIKE 'FOR VALUES IN %' THEN '(' || names || substr(bound, 11) ||"
        " CASE WHEN bare LIKE '%NULL%' THEN ' OR ' || names || ' IS NULL)' ELSE ')' END"
        " WHEN bare LIKE 'FOR VALUES FROM %' AND (partnatts = 1 OR bare !~ 'M..VALUE') AND names IS NOT NULL "
        "THEN"
        " (SELECT concat('(', names, ') IS NOT NULL', ' AND (' || names || ') >= (' || nullif(m[1], "
        "'MINVALUE') || ')',"
        " ' AND (' || names || ') < (' || nullif(m[2], 'MAXVALUE') || ')')"
        " FROM regexp_match(bound, $$^FOR VALUES FROM \\(((?:[^']|'[^']*')*)\\) TO \\((.*)\\)$$ || '$') m) "
        "END AS term"
        " FROM pg_class c JOIN pg_inherits i ON i.inhrelid = c.oid JOIN keys k ON k.oid = i.inhparent,"
        " pg_get_expr(c.relpartbound, 0) bound, regexp_replace(bound, $$'[^']*'$$, '', 'g') bare"
        " WHERE c.oid IN (SELECT oid FROM below))");
}

static void add_partition_query(buffer *command, const session *s, const char *publications)
{
    walsift_members_add_sql(command, s, publications, (table_scope){ 0 });
    buffer_add_text(
        command, ", below AS MATERIALIZED (SELECT * FROM above WHERE ancestor IN (SELECT oid FROM rules))");
    add_links(command);
    buffer_add_text(command, " SELECT b.ancestor AS root, c.oid, n.nspname, c.relname, c.relfilenode, "
                             "c.relkind = 'r' AND c.relpersistence = 'p' AS logged,"
                             " string_agg(l.tie, ',' ORDER BY l.oid) AS ties, bool_and(l.born IS NOT NULL) "
                             "AS born, bool_or(l.hashed) AS hashed,"
                             " CASE WHEN bool_and(l.term IS NOT NULL) THEN string_agg(l.term, ' AND ' ORDER "
                             "BY l.oid) END AS bounds"
                             " FROM below b JOIN pg_class c ON c.oid = b.oid AND c.relkind <> 'p' JOIN "
                             "pg_namespace n ON n.oid = c.relnamespace"
                             " JOIN (SELECT oid, oid FROM below UNION ALL TABLE above) path(oid, node) ON "
                             "path.oid = c.oid JOIN links l ON l.oid = path.node"
                             " GROUP BY 1, 2, 3, 4, 5, 6 ORDER BY 1, 2;");
}

/* `parts` has all that a type is made of. As in a Type message, a domain has the name of its ultimate base
 * type. */
static void add_type_query(buffer *command)
{
    buffer_add_text(
        command,
        "SET LOCAL enable_nestloop = on; WITH RECURSIVE parts(oid, part, is_base) AS ("
        " SELECT DISTINCT atttypid, atttypid, true FROM pg_attribute WHERE attrelid >= 16384 AND attnum > 0"
        " UNION SELECT p.oid, u.part, p.is_base AND u.is_base FROM parts p, LATERAL (SELECT * FROM pg_type "
        "WHERE oid = p.part OFFSET 0) t,"
        " LATERAL (SELECT t.typbasetype, true UNION ALL SELECT t.typelem, false"
        " UNION ALL SELECT atttypid, false FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0"
        " UNION ALL SELECT rngsubtype, false FROM pg_range r WHERE t.typtype IN ('r', 'm')"
        " AND t.oid IN (rngtypid, (to_jsonb(r) ->> 'rngmultitypid')::oid)) u(part, is_base) WHERE u.part <> "
        "0)"
        " SELECT p.oid, bool_or(t.oid = p.oid AND t.typsend <> 0) AS has_binary,"
        " min((SELECT nspname::text FROM pg_namespace WHERE oid = t.typnamespace)) FILTER (WHERE is_base AND "
        "typtype <> 'd') AS nspname,"
        " min(t.typname::text) FILTER (WHERE is_base AND typtype <> 'd' AND p.oid >= 10000) AS typname,"
        " CASE WHEN current_setting('lc_monetary') <> 'C' AND bool_or(t.oid = 790) THEN 1::money END AS "
        "money_form,"
        " string_agg((SELECT string_agg(attnum || ':' || atttypid, ' ' ORDER BY attnum) FROM pg_attribute"
        " WHERE attrelid = t.typrelid AND attnum > 0), ',' ORDER BY t.oid) AS fields,"
        " string_agg((SELECT string_agg(oid || ' ' || xmin, ' ') FROM pg_enum WHERE enumtypid = t.oid), ' ') "
        "AS labels"
        " FROM parts p, LATERAL (SELECT * FROM pg_type WHERE oid = p.part OFFSET 0) t GROUP BY 1 ORDER BY "
        "1;");
}

void walsift_published_add_queries(buffer *command, const session *s, const char *publications)
{
    walsift_facts_add_queries(command, s, publications, (table_scope){ 0 });
    add_table_query(command, s, publications);
    add_partition_query(command, s, publications);
    add_type_query(command);
}
