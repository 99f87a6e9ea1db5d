#include "pq/check/inspection.h"

#include "pq/connection/slot_usage.h"

enum {
    FIRST_WITH_FILTERS = 15,
    FIRST_WITH_GENERATED = 18
};

#define IDENTITY_SQL                                                                                         \
    "(SELECT (indkey::int2[])[0:indnkeyatts - 1] FROM pg_index WHERE indrelid = c.oid AND indisvalid"        \
    " AND indimmediate AND CASE c.relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END)"
#define LINEAGE_SQL "(SELECT c.oid UNION SELECT relid FROM pg_partition_ancestors(c.oid))"

static void add_settings(buffer *command)
{
    buffer_add_text(
        command,
        "SELECT r.*, synchronous_standby_names <> '' AS synchronous, pg_is_in_recovery() AS standby,"
        " EXISTS (SELECT FROM regexp_matches(synchronous_standby_names, "
        "'\"((?:[^\"]|\"\")*)\"|([^\\s,()]+)', 'g') m"
        " WHERE lower(coalesce(replace(m[1], '\"\"', '\"'), m[2])) IN ('*', "
        "lower(current_setting('application_name'))))"
        " AS awaited, pg_current_snapshot() AS snapshot, " FLUSHED_WAL_SQL " AS flushed, " END_OF_WAL_SQL
        " AS wal_end,"
        " n::money AS positive, (-n)::money AS negative, quote_ident(current_user) AS role,"
        " has_function_privilege('pg_logical_slot_peek_binary_changes'::regproc, 'EXECUTE') AS may_peek,"
        " has_database_privilege(current_database(), 'CREATE') AS may_create,"
        " current_setting('effective_wal_level', true) AS effective_wal_level,"
        " current_setting('primary_slot_name', true) AS primary_slot_name,"
        " to_regrole('rds_replication') IS NOT NULL AS on_rds, extract(epoch FROM "
        "pg_postmaster_start_time()) AS started,"
        " current_setting('cloudsql.logical_decoding', true) IS NOT NULL AS on_cloud_sql,"
        " (SELECT count(*) FROM pg_replication_slots) AS slots, (SELECT count(*) FROM "
        "pg_stat_get_wal_senders()) AS senders"
        " FROM CAST(repeat('1', 19 - scale(0::money::numeric)) AS numeric) n,"
        " jsonb_to_record((SELECT jsonb_object_agg(lower(name), reset_val) FROM pg_settings))"
        " r(wal_level text, wal_sender_timeout text, synchronous_standby_names text, timezone text, "
        "datestyle text,"
        " intervalstyle text, bytea_output text, extra_float_digits text, max_replication_slots "
        "text, max_wal_senders text,"
        " max_connections text, max_slot_wal_keep_size text, hot_standby_feedback text, "
        "idle_replication_slot_timeout text);");
}

static void add_publications(buffer *command, const session *s, const char *publications)
{
    bool has_filters = session_major_version(s) >= FIRST_WITH_FILTERS;
    walsift_buffer_format(
        command,
        "SELECT wanted, quote_ident(wanted) AS quoted, p.oid, p.oid IS NULL AS missing,"
        " pubupdate OR pubdelete AS has_old_rows, concat_ws(', ', CASE WHEN NOT pubinsert THEN 'inserts' END,"
        " CASE WHEN NOT pubupdate THEN 'updates' END, CASE WHEN NOT pubdelete THEN 'deletes' END,"
        " CASE WHEN NOT pubtruncate THEN 'truncates' END) AS omitted, puballtables%s AS is_open,"
        " starts_with(obj_description(p.oid, 'pg_publication'), '" WALSIFT_PUBLICATION_COMMENT
        "') AS is_derived,"
        " EXISTS (SELECT FROM pg_publication_rel WHERE prpubid = p.oid) AS names_tables,"
        " EXISTS (SELECT FROM pg_publication_rel WHERE prpubid = p.oid AND %s) AS has_rules"
        " FROM unnest(ARRAY[%s]::name[]) wanted LEFT JOIN pg_publication p ON pubname = wanted ORDER BY 1;",
        has_filters ? " OR EXISTS (SELECT FROM pg_publication_namespace WHERE pnpubid = p.oid)" : "",
        has_filters ? "(prqual IS NOT NULL OR prattrs IS NOT NULL)" : "false", publications);
}

/* Each comes with the publications that have it. None of this locks a table. */
static void add_doubtful_tables(buffer *command, const session *s, const char *publications)
{
    bool has_generated = session_major_version(s) >= FIRST_WITH_GENERATED;
    walsift_buffer_format(
        command,
        "SELECT c.*, p.* FROM (SELECT c.oid, format('%%I.%%I', nspname, relname) AS name,"
        " quote_ident(nspname) AS schema, relkind = 'r' AND relreplident <> 'f' AND " IDENTITY_SQL
        " IS NULL AS keyless,"
        " NOT has_any_column_privilege(c.oid, 'SELECT') AS unreadable,"
        " CASE WHEN NOT has_table_privilege(c.oid, 'SELECT') THEN (SELECT string_agg(quote_ident(attname), "
        "', ')"
        " FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped"
        " AND NOT has_column_privilege(c.oid, attnum, 'SELECT')) END AS denied,"
        " NOT has_schema_privilege(n.oid, 'USAGE') AS hidden, relrowsecurity AND row_security_active(c.oid) "
        "AS secured,"
        " relkind = 'r' AND relreplident = 'f' AND EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid"
        " AND attgenerated = 'v' AND NOT attisdropped OFFSET 0) AS virtual_key,"
        " NOT pg_has_role(relowner, 'USAGE') AND NOT ARRAY[%s]::name[] <@"
        " ARRAY(SELECT pubname FROM pg_publication) AS may_not_publish,"
        " %s AS generated_key FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace"
        " WHERE relkind IN ('r', 'p') AND relpersistence = 'p' AND c.oid >= 16384 OFFSET 0) c,"
        " LATERAL (SELECT string_agg(p.oid::text, ' ') AS publications, bool_or(pubupdate OR pubdelete) AS "
        "has_old_rows,"
        " bool_or((pubupdate OR pubdelete) AND %s) AS omits_generated FROM pg_publication p WHERE pubname IN "
        "(%s) AND (puballtables"
        " OR EXISTS (SELECT FROM pg_publication_rel WHERE prpubid = p.oid AND prrelid = ANY "
        "(ARRAY" LINEAGE_SQL "))%s)) p"
        " WHERE keyless OR denied IS NOT NULL OR unreadable OR hidden OR secured OR generated_key"
        " OR may_not_publish ORDER BY name;",
        publications,
        has_generated ? "relkind = 'r' AND EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND "
                        "attgenerated <> ''"
                        " AND NOT attisdropped AND (relreplident = 'f' OR ARRAY[attnum] <@ " IDENTITY_SQL
                        ") OFFSET 0)"
                      : "false",
        has_generated
            ? "pubgencols <> 's' AND NOT EXISTS (SELECT FROM pg_publication_rel WHERE prpubid = p.oid"
              " AND prrelid = ANY (ARRAY" LINEAGE_SQL ") AND prattrs IS NOT NULL)"
            : "false",
        publications,
        session_major_version(s) < FIRST_WITH_FILTERS
            ? ""
            : " OR EXISTS (SELECT FROM pg_publication_namespace JOIN pg_class a ON a.relnamespace = pnnspid"
              " WHERE pnpubid = p.oid AND a.oid = ANY (ARRAY" LINEAGE_SQL "))");
}

/* The publications' own row filters and column lists that make the server refuse updates and deletes. */
static void add_unsafe_rules(buffer *command, const session *s, const char *publications)
{
    if (session_major_version(s) < FIRST_WITH_FILTERS) {
        buffer_add_text(command, "SELECT WHERE false;");
        return;
    }
    walsift_buffer_format(
        command,
        "SELECT c.oid, c.oid::regclass AS name, pubname, by_list, CASE WHEN by_list AND relreplident <> 'f' "
        "THEN"
        " format('BEGIN; ALTER PUBLICATION %%1$I DROP TABLE %%2$s; ALTER PUBLICATION %%1$I ADD TABLE %%2$s "
        "(%%3$s)%%4$s; COMMIT;',"
        " pubname, 'ONLY ' || prrelid::regclass, (SELECT string_agg(DISTINCT quote_ident(a), ', ') FROM "
        "unnest(listed || key) a),"
        " ' WHERE (' || pg_get_expr(prqual, prrelid) || ')') END AS wider_list"
        " FROM (SELECT pubname, prrelid, prqual, prattrs, ARRAY(SELECT attname FROM pg_attribute WHERE "
        "attrelid = prrelid"
        " AND attnum = ANY (prattrs::int2[])) AS listed, ARRAY(SELECT attname FROM pg_attribute WHERE "
        "attrelid = prrelid"
        " AND attnum IN (SELECT m[1]::int2 FROM regexp_matches(prqual::text, ':varattno (\\d+)', 'g') m)) AS "
        "read"
        " FROM pg_publication p JOIN pg_publication_rel ON prpubid = p.oid WHERE pubname IN (%s)"
        " AND (pubupdate OR pubdelete) AND (prattrs IS NOT NULL OR prqual IS NOT NULL) OFFSET 0) r,"
        " LATERAL (WITH RECURSIVE below(oid) AS (SELECT prrelid UNION SELECT inhrelid FROM below b JOIN "
        "pg_inherits ON inhparent = b.oid"
        " JOIN pg_class i ON i.oid = inhrelid AND i.relispartition) TABLE below) b JOIN pg_class c ON c.oid "
        "= b.oid AND relkind = 'r',"
        " LATERAL (SELECT ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND ARRAY[attnum] "
        "<@ " IDENTITY_SQL ")) k(key),"
        " LATERAL (SELECT prattrs IS NOT NULL AND (relreplident = 'f' OR NOT key <@ listed)) l(by_list)"
        " WHERE by_list OR (relreplident <> 'f' AND NOT read <@ key) ORDER BY 1, 3;",
        publications);
}

walsift_status walsift_inspection_send(session *s, const client_context *context, walsift_error *error)
{
    buffer command = session_new_command(s);
    buffer_add_text(&command, *s->monetary ? "SET lc_monetary = 'C';" : "");
    add_settings(&command);
    buffer_add_text(&command, "SELECT set_config('lc_monetary', " MONETARY_SQL ", false);");
    add_publications(&command, s, context->publications);
    walsift_buffer_format(
        &command,
        "SELECT *, database = current_database() AS is_here, coalesce(j ->> 'invalidation_reason',"
        " nullif(wal_status = 'lost' OR (j ->> 'conflicting')::bool, false)::text) AS lost"
        " FROM (SELECT *, to_jsonb(s) AS j FROM pg_replication_slots s) s WHERE slot_name = '%s';",
        context->options.slot);
    add_doubtful_tables(&command, s, context->publications);
    add_unsafe_rules(&command, s, context->publications);
    walsift_facts_add_queries(&command, s, context->publications, (table_scope){ 0 });
    usage_add_query(&command, context->options.slot);
    /* That undoes the settings, which would otherwise stay in a pooler's session. */
    buffer_add_text(&command, s->replication ? "" : "ROLLBACK");
    return walsift_session_send(s, &command, error);
}

walsift_status walsift_inspection_store(session *s, const client_context *context, walsift_error *error)
{
    result_row settings = session_row(s, INSPECTED_SETTINGS);
    walsift_database_facts database = {
        .struct_size = sizeof database,
        .server_version = (uint32_t)PQserverVersion(s->connection),
        .encoding = PQparameterStatus(s->connection, "server_encoding"),
        .time_zone = row_text(settings, "timezone"),
        .date_style = row_text(settings, "datestyle"),
        .interval_style = row_text(settings, "intervalstyle"),
        .bytea_output = row_text(settings, "bytea_output"),
        .extra_float_digits = row_text(settings, "extra_float_digits"),
        .money_sample = row_text(settings, "positive"),
        .negative_money_sample = row_text(settings, "negative"),
        .name = PQdb(s->connection),
    };
    walsift_session_note_monetary(s, row_string(session_row(s, INSPECTED_MONETARY), NULL));
    TRY(walsift_catalog_set_database(context->catalog, &database, error));
    /* The snapshot's text starts with its xmin. */
    facts_read read = {
        INSPECTED_FACTS, true, UINT64_MAX, row_lsn(settings, "flushed"), row_u32(settings, "snapshot"), false
    };
    return walsift_facts_store(context, s, &read, error);
}
