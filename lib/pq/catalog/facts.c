#include "pq/catalog/facts.h"

#include <inttypes.h>

#define CANDIDATES_SQL                                                                                       \
    " candidates AS MATERIALIZED (SELECT oid, relnamespace, relkind, relispartition FROM pg_class"           \
    " WHERE relkind IN ('r', 'p') AND relpersistence = 'p' AND oid >= 16384"
#define PARENTS_SQL "LATERAL (SELECT inhparent FROM pg_inherits WHERE inhrelid = child OFFSET 0) i"

/* After a burst of DDL the catalogs' statistics are stale, and nested loops would take quadratic time. */
static void add_lineage_of_all(buffer *command)
{
    buffer_add_text(command, "SET LOCAL enable_nestloop = off; WITH RECURSIVE lineage(oid, ancestor) AS ("
                             " SELECT inhrelid, inhparent FROM pg_inherits"
                             " UNION SELECT l.oid, i.inhparent FROM lineage l JOIN pg_inherits i ON "
                             "i.inhrelid = l.ancestor)," CANDIDATES_SQL);
}

/*
 * Each new table brings this query, so it follows the indexes, and takes in the other partitions only for a
 * published root. The arrays keep the planner's estimates, and so its hash tables, small.
 */
static void add_lineage_of_one(buffer *command, uint32_t table)
{
    walsift_buffer_format(
        command,
        "WITH RECURSIVE up(child) AS (SELECT %" PRIu32 "::oid UNION SELECT inhparent FROM up, " PARENTS_SQL
        "),"
        " family(oid) AS (SELECT unnest(ARRAY(TABLE up)) UNION ALL"
        " SELECT unnest(ARRAY(SELECT inhrelid FROM pg_inherits WHERE inhparent = f.oid)) FROM family f"
        " WHERE EXISTS (SELECT FROM pubs WHERE pubviaroot)),"
        " lineage(oid, ancestor) AS (SELECT child, inhparent FROM unnest(ARRAY(TABLE family)) "
        "child, " PARENTS_SQL " UNION SELECT l.oid, inhparent FROM lineage l(oid, child), " PARENTS_SQL
        ")," CANDIDATES_SQL " AND oid = ANY (ARRAY(TABLE up))",
        table);
}

void walsift_facts_add_members(buffer *command, const session *s, const char *publications, uint32_t table)
{
    if (table)
        add_lineage_of_one(command, table);
    else
        add_lineage_of_all(command);
    walsift_buffer_format(
        command,
        "), pubs AS (SELECT oid, puballtables, pubviaroot FROM pg_publication WHERE pubname IN (%s)),"
        " listed(pub, oid) AS MATERIALIZED ("
        " SELECT p.oid, c.oid FROM pubs p, candidates c WHERE p.puballtables"
        " UNION SELECT prpubid, prrelid FROM pg_publication_rel WHERE prpubid IN (SELECT oid FROM pubs)%s",
        publications, table ? " AND prrelid = ANY (ARRAY(TABLE up))" : "");
    if (session_major_version(s) >= 15)
        buffer_add_text(
            command,
            " UNION SELECT n.pnpubid, c.oid FROM pg_publication_namespace n"
            " JOIN candidates c ON c.relnamespace = n.pnnspid WHERE n.pnpubid IN (SELECT oid FROM pubs)");
    buffer_add_text(
        command, "), members(pub, oid, as_partition) AS ("
                 " SELECT pub, oid, bool_or(below) FROM (SELECT pub, oid, false FROM listed"
                 " UNION ALL SELECT m.pub, l.oid, true FROM listed m JOIN lineage l ON l.ancestor = m.oid"
                 " JOIN pg_class c ON c.oid = l.oid AND c.relispartition) u(pub, oid, below) GROUP BY 1, 2)");
}

static void add_table_query(buffer *command, const session *s, const char *publications, uint32_t table)
{
    walsift_facts_add_members(command, s, publications, table);
    buffer_add_text(
        command,
        ", wanted(oid, published) AS (SELECT oid, bool_or(published) FROM ("
        " SELECT m.oid, CASE WHEN p.pubviaroot THEN NOT m.as_partition ELSE c.relkind = 'r' END"
        " FROM members m JOIN pubs p ON p.oid = m.pub JOIN candidates c ON c.oid = m.oid UNION ALL ");
    buffer_add_text(command, table
                                 ? "SELECT oid, false FROM candidates"
                                 : "SELECT l.ancestor, false FROM members m JOIN lineage l ON l.oid = m.oid");
    buffer_add_text(
        command,
        ") u(oid, published) GROUP BY 1),"
        /* A partition's key can be deferrable although its root's is not. */
        " deferred(oid) AS MATERIALIZED (SELECT l.ancestor FROM lineage l, LATERAL (SELECT FROM pg_index"
        " WHERE indrelid = l.oid AND indisprimary AND NOT indimmediate OFFSET 0) i)"
        " SELECT c.oid, n.nspname, c.relname, w.published, c.relkind = 'p' AS partitioned, g.ancestors,"
        " c.relreplident, NOT k.indimmediate OR (c.relkind = 'p' AND c.oid IN (TABLE deferred)) AS "
        "key_deferred,"
        " a.attname, a.atttypid, a.attcollation, a.attnum, a.attnotnull,"
        " array_position((k.indkey::int2[])[0:k.indnkeyatts - 1], a.attnum) AS key_position,"
        /* A default cannot refer to a column, so the table need not be named, which would wait for its lock.
         */
        " CASE WHEN a.atthasdef AND a.attgenerated = '' THEN (SELECT pg_get_expr(adbin, 0) FROM pg_attrdef"
        "  WHERE adrelid = c.oid AND adnum = a.attnum) END AS default_expression,"
        " a.attnum = ANY ((k.indkey::int2[])[0:k.indnkeyatts - 1]) AS in_key,"
        " c.relreplident = 'f' OR a.attnum = ANY ((r.indkey::int2[])[0:r.indnkeyatts - 1]) AS in_identity,"
        " a.attgenerated <> '' AS generated, CASE WHEN c.relkind = 'p' AND w.published THEN EXISTS ("
        "  SELECT FROM lineage l JOIN pg_class leaf ON leaf.oid = l.oid AND leaf.relkind = 'r'"
        "  JOIN pg_index i ON i.indrelid = leaf.oid"
        "   AND CASE leaf.relreplident WHEN 'd' THEN i.indisprimary WHEN 'i' THEN i.indisreplident END"
        "  JOIN pg_attribute own ON own.attrelid = leaf.oid AND own.attname = a.attname"
        "  WHERE l.ancestor = c.oid AND own.attnum <> ALL ((i.indkey::int2[])[0:i.indnkeyatts - 1])) END"
        " AS omitted FROM wanted w JOIN pg_class c ON c.oid = w.oid JOIN pg_namespace n ON n.oid = "
        "c.relnamespace"
        " LEFT JOIN (SELECT oid, string_agg(ancestor::text, ' ') FROM lineage GROUP BY 1) g(oid, ancestors) "
        "ON g.oid = c.oid"
        " LEFT JOIN pg_index k ON k.indrelid = c.oid AND k.indisprimary"
        " LEFT JOIN pg_index r ON r.indrelid = c.oid AND r.indisvalid AND r.indimmediate"
        " AND CASE c.relreplident WHEN 'd' THEN r.indisprimary WHEN 'i' THEN r.indisreplident END"
        " LEFT JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped"
        " ORDER BY c.oid, a.attnum;");
}

static void add_type_query(buffer *command, uint32_t table)
{
    buffer_add_text(
        command,
        "WITH RECURSIVE used(oid) AS (SELECT atttypid FROM pg_attribute WHERE atttypid >= 10000 AND ");
    if (table)
        walsift_buffer_format(command, "attrelid = %" PRIu32 "::oid", table);
    else
        buffer_add_text(command,
                        "attrelid >= 16384 UNION SELECT oid FROM pg_type WHERE typtype IN ('e', 'd')");
    buffer_add_text(
        command,
        " UNION SELECT CASE t.typtype WHEN 'd' THEN t.typbasetype ELSE t.typelem END"
        " FROM used JOIN pg_type t USING (oid)) SELECT t.oid, n.nspname, t.typname, t.typtypmod, e.enumlabel,"
        " CASE WHEN t.typtype IN ('e', 'd', 'c') THEN t.typtype::text"
        " WHEN t.typinput = 'array_in'::regproc THEN 'a' END AS kind,"
        " CASE t.typtype WHEN 'd' THEN t.typbasetype ELSE t.typelem END AS base"
        " FROM used JOIN pg_type t USING (oid) JOIN pg_namespace n ON n.oid = t.typnamespace"
        " LEFT JOIN pg_enum e ON e.enumtypid = t.oid WHERE t.oid >= 10000 ORDER BY t.oid, e.enumsortorder;");
}

/* The columns that name a locale changed in 15 and in 17; going through JSON reads whichever exist. */
static void add_collation_query(buffer *command, uint32_t table)
{
    buffer_add_text(
        command,
        "WITH db AS (SELECT encoding, datcollate::text, datctype::text, to_jsonb(d) AS j FROM pg_database d"
        " WHERE datname = current_database()),"
        " known(oid, name, provider, deterministic, libc_collate, libc_ctype, locale) AS ("
        " SELECT 100::oid, 'default', coalesce(j ->> 'datlocprovider', 'c'), true, datcollate, datctype,"
        " coalesce(j ->> 'datlocale', j ->> 'daticulocale') FROM db"
        " UNION ALL SELECT c.oid, collname::text, collprovider::text, collisdeterministic, collcollate::text,"
        " collctype::text, coalesce(to_jsonb(c) ->> 'colllocale', to_jsonb(c) ->> 'colliculocale')"
        " FROM pg_collation c, db WHERE c.oid <> 100 AND collencoding IN (-1, db.encoding)");
    if (table)
        walsift_buffer_format(
            command,
            " AND c.oid IN (SELECT attcollation FROM pg_attribute WHERE attrelid = %" PRIu32 "::oid)", table);
    buffer_add_text(
        command,
        ") SELECT oid, name, provider, deterministic, coalesce(locale, libc_collate) AS lc_collate,"
        " coalesce(locale, libc_ctype) AS lc_ctype,"
        " CASE WHEN provider = 'c' AND libc_collate !~* '^(C|POSIX)([.]|$)' THEN"
        " (SELECT pg_collation_actual_version(oid) FROM pg_collation"
        "  WHERE collprovider = 'c' AND collcollate !~* '^(C|POSIX)([.]|$)' ORDER BY oid LIMIT 1) END"
        " AS version FROM known ORDER BY oid;");
}

void walsift_facts_add_queries(buffer *command, const session *s, const char *publications, uint32_t table)
{
    add_table_query(command, s, publications, table);
    add_type_query(command, table);
    add_collation_query(command, table);
}

/* The row after the last that has the same OID as `row`. */
static result_row next_object(result_row row)
{
    uint32_t oid = row_u32(row, NULL);
    while (row_text(row, NULL) && row_u32(row, NULL) == oid)
        row.index++;
    return row;
}

static walsift_status store_table(walsift_catalog *catalog, result_row row,
                                  const walsift_allocator *allocator, walsift_error *error)
{
    const char *list = row_text(row, "ancestors");
    uint32_t *ancestors = walsift_alloc(allocator, list ? strlen(list) * sizeof *ancestors : 0);
    if (!ancestors)
        return FAIL_NOMEM(error);
    walsift_table_facts table = {
        .struct_size = sizeof table,
        .oid = row_u32(row, "oid"),
        .schema = row_text(row, "nspname"),
        .name = row_text(row, "relname"),
        .flags = (row_bool(row, "published") ? WALSIFT_TABLE_PUBLISHED : 0U) |
                 (row_bool(row, "partitioned") ? WALSIFT_TABLE_PARTITIONED : 0U),
        .ancestor_oids = ancestors,
        .identity = (unsigned char)*row_string(row, "relreplident"),
    };
    for (; list && *list; list = strchr(list + 1, ' '))
        ancestors[table.ancestor_count++] = (uint32_t)strtoul(list, NULL, 10);
    walsift_status status = walsift_catalog_set_table(catalog, &table, error);
    walsift_dealloc(allocator, ancestors);
    return status;
}

static walsift_status store_columns(walsift_catalog *catalog, result_row row, int end, walsift_error *error)
{
    for (; row.index < end && row_text(row, "attname"); row.index++) {
        uint32_t key_flag =
            row_bool(row, "key_deferred") ? WALSIFT_COLUMN_DEFERRABLE_KEY : WALSIFT_COLUMN_PRIMARY_KEY;
        walsift_column_facts column = {
            .struct_size = sizeof column,
            .table_oid = row_u32(row, "oid"),
            .name = row_text(row, "attname"),
            .type_oid = row_u32(row, "atttypid"),
            .collation_oid = row_u32(row, "attcollation"),
            .flags = (row_bool(row, "in_key") ? key_flag : 0U) |
                     (row_bool(row, "in_identity") ? WALSIFT_COLUMN_IDENTITY : 0U) |
                     (row_bool(row, "generated") ? WALSIFT_COLUMN_GENERATED : 0U) |
                     (row_bool(row, "omitted") ? WALSIFT_COLUMN_PARTITION_OMITS : 0U),
            .number = row_u32(row, "attnum"),
            .default_expression = row_text(row, "default_expression"),
            .not_null = row_bool(row, "attnotnull"),
            .key_position = row_u32(row, "key_position"),
        };

        TRY(walsift_catalog_set_column(catalog, &column, error));
    }
    return WALSIFT_OK;
}

static walsift_status store_type(walsift_catalog *catalog, result_row row, const walsift_allocator *allocator,
                                 walsift_error *error)
{
    int end = next_object(row).index;
    const char **labels = walsift_alloc(allocator, (size_t)(end - row.index) * sizeof *labels);
    if (!labels)
        return FAIL_NOMEM(error);

    walsift_type_facts type = {
        .struct_size = sizeof type,
        .oid = row_u32(row, "oid"),
        .schema = row_text(row, "nspname"),
        .name = row_text(row, "typname"),
        .kind = (unsigned char)*row_string(row, "kind"),
        .base_oid = row_u32(row, "base"),
        .base_typmod = (int32_t)row_u32(row, "typtypmod"),
        .labels = labels,
    };
    for (; row.index < end && row_text(row, "enumlabel"); row.index++)
        labels[type.label_count++] = row_text(row, "enumlabel");
    walsift_status status = walsift_catalog_set_type(catalog, &type, error);
    walsift_dealloc(allocator, labels);
    return status;
}

static walsift_status store_collation(walsift_catalog *catalog, result_row row, walsift_error *error)
{

    walsift_collation_facts collation = {
        .struct_size = sizeof collation,
        .oid = row_u32(row, "oid"),
        .name = row_text(row, "name"),
        .provider = (unsigned char)*row_string(row, "provider"),
        .nondeterministic = !row_bool(row, "deterministic"),
        .collate = row_text(row, "lc_collate"),
        .ctype = row_text(row, "lc_ctype"),
        .version = row_text(row, "version"),
    };
    return walsift_catalog_set_collation(catalog, &collation, error);
}

walsift_status walsift_facts_store(const client_context *context, const session *s, size_t first,
                                   walsift_error *error)
{
    const walsift_allocator *allocator = &s->endpoint->allocator;
    walsift_catalog *catalog = context->catalog;
    drop_detector *drops = context->drops;
    for (result_row row = session_row(s, first + 1); row_text(row, NULL); row = next_object(row)) {
        if (!walsift_drops_note(drops, row_u32(row, NULL), 0))
            return FAIL_NOMEM(error);
        TRY(store_type(catalog, row, allocator, error));
    }
    for (result_row row = session_row(s, first + 2); row_text(row, NULL); row.index++)
        TRY(store_collation(catalog, row, error));
    for (result_row row = session_row(s, first); row_text(row, NULL); row = next_object(row)) {
        if (!walsift_drops_note(drops, row_u32(row, NULL), 0))
            return FAIL_NOMEM(error);
        TRY(store_table(catalog, row, allocator, error));
        TRY(store_columns(catalog, row, next_object(row).index, error));
    }
    return WALSIFT_OK;
}
