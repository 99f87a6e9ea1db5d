/* The statements that read the facts. facts.c takes their results. */
#include "pq/catalog/facts.h"

#include <inttypes.h>

#define KEY_OF(INDEX) "(" INDEX ".indkey::int2[])[0:" INDEX ".indnkeyatts - 1]"
#define IS_IDENTITY(INDEX, TABLE)                                                                            \
    " " INDEX ".indrelid = " TABLE ".oid AND " INDEX ".indisvalid AND " INDEX                                \
    ".indimmediate AND CASE " TABLE ".relreplident"                                                          \
    " WHEN 'd' THEN " INDEX ".indisprimary WHEN 'i' THEN " INDEX ".indisreplident END"

/* This waits for the table's lock, unless a commit that holds it may be waiting for us as its standby. */
#define VIRTUAL_EXPRESSION                                                                                   \
    " WHEN a.attgenerated = 'v' AND (current_setting('synchronous_standby_names') = '' OR NOT EXISTS "       \
    "(SELECT"                                                                                                \
    " FROM pg_locks WHERE relation = c.oid AND mode = 'AccessExclusiveLock')) THEN (SELECT"                  \
    " pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE adrelid = c.oid AND adnum = a.attnum)"

#define HASH_KEY                                                                                             \
    " CASE WHEN c.relkind = 'p' THEN (SELECT string_agg(o.opcintype::text, ' ' ORDER BY place)"              \
    " FROM pg_partitioned_table, generate_series(0, partnatts - 1) place, pg_opclass o"                      \
    " WHERE partrelid = c.oid AND partstrat = 'h' AND o.oid = partclass[place] HAVING "                      \
    "bool_and(o.opcdefault AND"                                                                              \
    " (SELECT collisdeterministic FROM pg_collation WHERE oid = partcollation[place]) IS NOT FALSE)) END"

/* Whether a partitioned table has, or may get, partitions that no publication has. */
#define OMITS_PARTITIONS                                                                                     \
    " c.relkind = 'p' AND (c.oid NOT IN (SELECT oid FROM members) OR EXISTS (SELECT FROM pg_inherits"        \
    " JOIN pg_class leaf ON leaf.oid = inhrelid WHERE inhparent = c.oid"                                     \
    " AND (leaf.relkind = 'f' OR leaf.relkind = 'r' AND leaf.relpersistence <> 'p')))"

/*
 * Renaming and reindexing leave the rows of pg_depend alone. An xmin in the future has wrapped around. Only a
 * table's first row is read for this.
 */
#define KEY_XIDS                                                                                             \
    " CASE WHEN a.attnum = 1 AND k.indrelid IS NOT NULL THEN (SELECT xmin FROM pg_depend"                    \
    " WHERE classid = 'pg_constraint'::regclass AND refobjid = c.oid AND refobjsubid > 0"                    \
    " AND objid = (SELECT oid FROM pg_constraint WHERE conrelid = c.oid AND contype = 'p')"                  \
    " AND age(xmin) > -1000000 AND NOT xmin = (SELECT xmin FROM pg_depend"                                   \
    " WHERE classid = 'pg_type'::regclass AND objid = c.reltype AND deptype = 'i' LIMIT 1) LIMIT 1) END AS " \
    "key_xid,"                                                                                               \
    " (SELECT txid_snapshot_xmax(txid_current_snapshot()) & 4294967295) AS unfinished_xid,"

/* Inheritance children come too, so that one outside the publications can be named. */
static void add_wanted(buffer *command, table_scope scope)
{
    buffer_add_text(command,
                    ", ruled AS MATERIALIZED (SELECT oid, bool_or(with_generated) AS with_generated,"
                    " NOT (bool_or(pubdelete) AND bool_or(pubtruncate)) AS omits_removals,"
                    " NOT (bool_or(pubinsert AND filter IS NULL) AND bool_or(pubupdate AND filter IS NULL)"
                    " AND bool_or(pubdelete AND filter IS NULL)) AS omits_rows,"
                    " CASE WHEN bool_and(listed IS NOT NULL) THEN string_agg(listed, ' ') END AS "
                    "listed FROM rules GROUP BY oid),"
                    " wanted(oid) AS (");
    buffer_add_text(command,
                    scope.table
                        ? "SELECT oid FROM candidates)"
                        : "SELECT oid FROM members JOIN candidates USING (oid)"
                          " UNION SELECT oid FROM candidates WHERE EXISTS (TABLE derived) OR (TABLE missing)"
                          " UNION SELECT l.ancestor FROM members m JOIN lineage l ON l.oid = m.oid"
                          " UNION SELECT l.oid FROM members m JOIN lineage l ON l.ancestor = m.oid"
                          " JOIN candidates c ON c.oid = l.oid)");
}

/* The stream names a published root, but its keys and the values of its old rows are those of the partitions.
 */
static void add_partition_columns(buffer *command)
{
    buffer_add_text(command,
                    ", below AS MATERIALIZED (SELECT l.ancestor AS root, own.attname,"
                    " bool_or(own.attnum <> ALL (" KEY_OF(
                        "i") ")) AS omitted,"
                             " bool_and(coalesce(own.attnum = ANY (" KEY_OF(
                                 "i") "), false)) AS in_all_keys,"
                                      " min(array_to_string(own.attmissingval, '')) AS missing, "
                                      "max(array_to_string(own.attmissingval, '')) AS other_missing,"
                                      " bool_or(leaf.relfilenode <> leaf.oid) AS rewritten"
                                      " FROM ruled r JOIN above l ON l.ancestor = r.oid JOIN pg_class leaf "
                                      "ON leaf.oid = l.oid AND leaf.relkind = 'r'"
                                      " JOIN pg_attribute own ON own.attrelid = leaf.oid AND own.attnum > 0 "
                                      "AND NOT own.attisdropped"
                                      " LEFT JOIN pg_index i ON" IS_IDENTITY(
                                          "i", "leaf") " GROUP BY 1, 2),"
                                                       " deferred(oid) AS MATERIALIZED (SELECT l.ancestor "
                                                       "FROM above l, LATERAL (SELECT FROM pg_index"
                                                       " WHERE indrelid = l.oid AND indisprimary AND NOT "
                                                       "indimmediate OFFSET 0) i)");
}

/*
 * A default cannot refer to a column, so pg_get_expr() need not name the table, which would wait for its
 * lock. The xmin of a frozen row can have wrapped around, and then the oldest xid that may be unfrozen stands
 * for it.
 */
static void add_table_query(buffer *command, const session *s, const char *publications, table_scope scope)
{
    walsift_members_add_sql(command, s, publications, scope);
    walsift_members_add_derived(command, s, publications, scope);
    add_wanted(command, scope);
    add_partition_columns(command);
    buffer_add_text(command, " SELECT c.oid," KEY_XIDS);
    walsift_buffer_format(
        command,
        " n.nspname, c.relname, p.oid IS NOT NULL AS published, c.relkind = 'p' AS "
        "partitioned, g.ancestors,"
        " p.omits_removals, p.omits_rows OR" OMITS_PARTITIONS " AS omits_rows," HASH_KEY
        " AS hash_key," DERIVED_COLUMNS_SQL
        " c.relreplident, p.listed, coalesce(p.with_generated, true) AS with_generated, (SELECT xmin FROM "
        "pg_type WHERE oid = c.reltype) AS "
        "created,"
        " NOT EXISTS (SELECT FROM pubs WHERE puballtables%s) AS named_alone,"
        " NOT k.indimmediate OR c.oid IN (TABLE deferred) AS key_deferred,"
        " a.attnum, CASE WHEN NOT a.attisdropped THEN a.attname END AS attname, a.atttypid, a.atttypmod, "
        "a.attcollation,"
        " a.attnotnull, a.attgenerated, a.xmin, CASE WHEN age(a.xmin) < -1000000"
        " THEN (SELECT relfrozenxid FROM pg_class WHERE oid = 'pg_attribute'::regclass) ELSE a.xmin END AS "
        "altered,"
        " array_position(" KEY_OF(
            "k") ", a.attnum) AS key_position,"
                 " array_position(CASE c.relreplident WHEN 'f' THEN " KEY_OF("k") " ELSE " KEY_OF(
                     "r") " END, a.attnum) AS order_position,"
                          " CASE WHEN a.atthasdef AND a.attgenerated = '' THEN (SELECT pg_get_expr(adbin, 0) "
                          "FROM pg_attrdef"
                          "  WHERE adrelid = c.oid AND adnum = a.attnum)" VIRTUAL_EXPRESSION
                          " END AS default_expression,"
                          " c.relreplident = 'f' OR a.attnum = ANY (" KEY_OF(
                              "r") ") AS in_identity, b.omitted,"
                                   " b.in_all_keys AND r.indrelid IS NULL AND c.relreplident <> 'f' AS "
                                   "in_partition_key,"
                                   " coalesce(b.missing, array_to_string(a.attmissingval, '')) AS missing,"
                                   " coalesce(b.missing <> b.other_missing, NOT a.atthasmissing AND "
                                   "(b.rewritten OR c.relfilenode NOT IN (0, c.oid))"
                                   "  AND (a.atthasdef OR a.attnotnull OR a.attidentity <> '')) AS "
                                   "missing_is_unknown"
                                   " FROM wanted w JOIN pg_class c ON c.oid = w.oid JOIN pg_namespace n ON "
                                   "n.oid = c.relnamespace"
                                   " LEFT JOIN ruled p ON p.oid = c.oid LEFT JOIN served d ON d.oid = c.oid"
                                   " LEFT JOIN (SELECT oid, string_agg(ancestor::text, ' ') FROM lineage "
                                   "GROUP BY 1) g(oid, ancestors) ON g.oid = c.oid"
                                   " LEFT JOIN pg_index k ON k.indrelid = c.oid AND k.indisprimary LEFT JOIN "
                                   "pg_index r ON" IS_IDENTITY(
                                       "r",
                                       "c") " LEFT JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0"
                                            " LEFT JOIN below b ON b.root = c.oid AND b.attname = a.attname "
                                            "ORDER BY c.oid, a.attnum;",
        session_major_version(s) >= 15 ? " OR oid IN (SELECT pnpubid FROM pg_publication_namespace)" : "");
}

/* What a type `t` is made of. Multiranges came with version 14. */
static void add_base_type(buffer *command, const session *s)
{
    walsift_buffer_format(
        command,
        " CASE t.typtype WHEN 'd' THEN t.typbasetype"
        " WHEN 'r' THEN (SELECT rngsubtype FROM pg_range WHERE rngtypid = t.oid)%s ELSE t.typelem END",
        session_major_version(s) >= 14
            ? " WHEN 'm' THEN (SELECT rngtypid FROM pg_range WHERE rngmultitypid = t.oid)"
            : "");
}

static void add_type_query(buffer *command, const session *s, uint32_t table)
{
    buffer_add_text(
        command,
        "SET LOCAL enable_nestloop = on;"
        " WITH RECURSIVE used(oid) AS (SELECT atttypid FROM pg_attribute WHERE atttypid >= 10000 AND ");
    if (table)
        walsift_buffer_format(command, "attrelid = %" PRIu32 "::oid", table);
    else
        buffer_add_text(command, "attrelid >= 16384 UNION SELECT oid FROM pg_type WHERE typtype IN ('e', 'd')"
                                 " OR (typtype IN ('b', 'r', 'm') AND typelem = 0 AND oid >= 16384)");
    buffer_add_text(
        command,
        " UNION SELECT part FROM used u, LATERAL (SELECT * FROM pg_type WHERE oid = u.oid OFFSET 0) t,"
        " LATERAL (SELECT");
    add_base_type(command, s);
    buffer_add_text(
        command,
        " UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0) p(part))"
        " SELECT t.oid, (SELECT nspname FROM pg_namespace WHERE oid = t.typnamespace), t.typname, "
        "t.typtypmod,"
        " p.part, p.part_oid, p.part_collation, t.typsend = 0 AS text_only,"
        " CASE WHEN t.typtype <> 'b' THEN t.typtype::text WHEN t.typinput = 'array_in'::regproc THEN 'a' END "
        "AS kind,"
        " CASE WHEN t.typtype = 'b' THEN (SELECT extname FROM pg_depend d JOIN pg_extension x ON x.oid = "
        "d.refobjid"
        "  WHERE d.classid = 'pg_type'::regclass AND d.objid = t.oid AND d.deptype = 'e' LIMIT 1) END AS "
        "extname,"
        " CASE WHEN t.typtype = 'r' THEN (SELECT rngcanonical <> 0 OR NOT opcdefault"
        "  FROM pg_range JOIN pg_opclass c ON c.oid = rngsubopc WHERE rngtypid = t.oid) END AS own_order,");
    add_base_type(command, s);
    buffer_add_text(
        command,
        " AS base FROM used u, LATERAL (SELECT * FROM pg_type WHERE oid = u.oid OFFSET 0) t LEFT JOIN "
        "LATERAL ("
        " SELECT enumlabel, oid, 0::oid, enumsortorder FROM pg_enum WHERE enumtypid = t.oid UNION ALL"
        " SELECT CASE WHEN attisdropped THEN '' ELSE attname END, atttypid, attcollation, attnum FROM "
        "pg_attribute"
        "  WHERE attrelid = t.typrelid AND attnum > 0 OFFSET 0) p(part, part_oid, part_collation, place) ON "
        "true"
        " WHERE t.oid >= 10000 ORDER BY t.oid, p.place;");
}

/* The columns that name a locale changed in 15 and in 17; going through JSON reads whichever exist. */
static void add_collation_query(buffer *command, uint32_t table)
{
    buffer_add_text(
        command,
        "WITH db AS (SELECT encoding, datcollate::text, datctype::text, to_jsonb(d) AS j FROM pg_database d"
        " WHERE datname = current_database()),"
        " known(oid, name, provider, deterministic, libc_collate, libc_ctype, locale, rules) AS ("
        " SELECT 100::oid, 'default', coalesce(j ->> 'datlocprovider', 'c'), true, datcollate, datctype,"
        " coalesce(j ->> 'datlocale', j ->> 'daticulocale'), j ->> 'daticurules' FROM db"
        " UNION ALL SELECT c.oid, collname::text, collprovider::text, collisdeterministic, collcollate::text,"
        " collctype::text, coalesce(to_jsonb(c) ->> 'colllocale', to_jsonb(c) ->> 'colliculocale'),"
        " to_jsonb(c) ->> 'collicurules'"
        " FROM pg_collation c, db WHERE c.oid <> 100 AND collencoding IN (-1, db.encoding)");
    if (table)
        walsift_buffer_format(
            command,
            " AND c.oid IN (SELECT attcollation FROM pg_attribute WHERE attrelid = %" PRIu32 "::oid)", table);
    buffer_add_text(
        command, ") SELECT oid, name, provider, deterministic, coalesce(locale, libc_collate) AS lc_collate,"
                 " coalesce(locale, libc_ctype) AS lc_ctype,"
                 " CASE WHEN provider = 'c' AND libc_collate !~* '^(C|POSIX)([.]|$)' THEN"
                 " (SELECT pg_collation_actual_version(oid) FROM pg_collation"
                 "  WHERE collprovider = 'c' AND collcollate !~* '^(C|POSIX)([.]|$)' ORDER BY oid LIMIT 1)"
                 " WHEN provider = 'i' THEN (SELECT pg_collation_actual_version(oid) FROM pg_collation"
                 "  WHERE collname = 'sv-x-icu' AND collnamespace = 'pg_catalog'::regnamespace) END"
                 " AS version, rules FROM known ORDER BY oid;");
}

void walsift_facts_add_queries(buffer *command, const session *s, const char *publications, table_scope scope)
{
    add_table_query(command, s, publications, scope);
    add_type_query(command, s, scope.table);
    add_collation_query(command, scope.table);
}
