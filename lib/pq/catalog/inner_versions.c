#include "pq/catalog/inner_versions.h"

#include <walsift/snapshot.h>

#include <inttypes.h>

enum {
    FIRST_WITH_SCHEMAS = 15
};

enum {
    RESULT_POSITION,
    RESULT_SNAPSHOT,
    RESULT_VERSIONS,
    RESULT_COUNT
};

/*
 * Every change to a catalog row gives it a new xmin, so a change that was undone shows too. `family` is the
 * table, those below it and those above it. The arrays make the planner follow the indexes.
 */
#define VERSION_SQL                                                                                          \
    "WITH RECURSIVE down(oid) AS (SELECT root UNION SELECT unnest(ARRAY(SELECT inhrelid FROM pg_inherits"    \
    " WHERE inhparent = oid)) FROM down),"                                                                   \
    " up(oid) AS (SELECT root UNION SELECT unnest(ARRAY(SELECT inhparent FROM pg_inherits"                   \
    " WHERE inhrelid = oid)) FROM up),"                                                                      \
    " family AS MATERIALIZED (SELECT oid, xmin, relnamespace FROM pg_class"                                  \
    " WHERE oid = ANY (ARRAY(TABLE down UNION ALL TABLE up))),"                                              \
    " columns AS MATERIALIZED (SELECT xmin, atttypid FROM pg_attribute WHERE attrelid = root AND attnum > "  \
    "0)"                                                                                                     \
    " SELECT sum(hashtextextended(x::text, root::int8) & 1099511627775) + 1"                                 \
    " FROM (SELECT xmin FROM family UNION ALL SELECT xmin FROM columns"                                      \
    " UNION ALL SELECT xmin FROM pg_inherits WHERE inhrelid = ANY (ARRAY(SELECT oid FROM family))"           \
    " UNION ALL SELECT xmin FROM pg_namespace WHERE oid = ANY (ARRAY(SELECT relnamespace FROM family))"      \
    " UNION ALL SELECT xmin FROM pg_enum WHERE enumtypid = ANY (ARRAY(SELECT unnest(ARRAY[oid, typelem,"     \
    " typbasetype]) FROM pg_type WHERE oid = ANY (ARRAY(SELECT atttypid FROM columns))))"                    \
    " UNION ALL SELECT xmin FROM pg_publication WHERE pubname IN (%s)"                                       \
    " UNION ALL SELECT xmin FROM pg_publication_rel WHERE prrelid = ANY (ARRAY(SELECT oid FROM family))"     \
    "%s) u(x)"

void walsift_versions_add_query(buffer *command, const session *s, const client_context *context)
{
    walsift_sync *sync = walsift_stream_sync(context->stream);
    uint32_t oid = walsift_sync_next_inner_table(sync, 0);
    if (!oid) {
        buffer_add_text(command, "SELECT WHERE false;");
        return;
    }
    walsift_buffer_format(command, "SELECT root, (" VERSION_SQL ") AS version FROM unnest('{%" PRIu32,
                          context->publications,
                          session_major_version(s) < FIRST_WITH_SCHEMAS
                              ? ""
                              : " UNION ALL SELECT xmin FROM pg_publication_namespace"
                                " WHERE pnnspid = ANY (ARRAY(SELECT relnamespace FROM family))",
                          oid);
    while ((oid = walsift_sync_next_inner_table(sync, oid)) != 0)
        walsift_buffer_format(command, ",%" PRIu32, oid);
    buffer_add_text(command, "}'::oid[]) root;");
}

walsift_status walsift_versions_take(const client_context *context, result_row row, bool are_unknown,
                                     walsift_error *error)
{
    for (; row_text(row, "root"); row.index++)
        TRY(walsift_sync_set_version(walsift_stream_sync(context->stream), row_u32(row, "root"),
                                     are_unknown ? 0 : row_number(row, "version"), error));
    return WALSIFT_OK;
}

/* A commit keeps its locks until it is visible, and DDL takes stronger ones than writing rows does. */
void walsift_versions_add_check(buffer *command, const session *s, const client_context *context,
                                uint32_t xid, bool reads_locks)
{
    buffer_add_text(command, "SELECT " FLUSHED_WAL_SQL " AS flushed");
    if (reads_locks)
        walsift_buffer_format(
            command,
            ", EXISTS (SELECT FROM pg_locks GROUP BY virtualtransaction"
            " HAVING bool_or(transactionid = '%" PRIu32 "'::xid AND mode = 'ExclusiveLock')"
            " AND bool_or(locktype IN ('relation', 'object') AND mode !~ '^(AccessShare|Row)')) AS hides_ddl",
            xid);
    buffer_add_text(command, "; SELECT pg_current_snapshot();");
    walsift_versions_add_query(command, s, context);
}

walsift_status walsift_versions_take_check(const client_context *context, const session *s, uint32_t xid,
                                           bool *is_visible, walsift_error *error)
{
    TRY(walsift_session_expect(s, RESULT_COUNT, error));
    result_row before = session_row(s, RESULT_POSITION);
    const char *text = row_string(session_row(s, RESULT_SNAPSHOT), NULL);
    walsift_snapshot *snapshot;
    walsift_snapshot_options options = { sizeof options, 0, &context->endpoint.allocator };
    TRY(walsift_snapshot_new(text, &options, &snapshot, error));
    *is_visible = walsift_snapshot_is_visible(snapshot, xid);
    walsift_snapshot_free(snapshot);
    if (!*is_visible && !row_text(before, "hides_ddl"))
        return WALSIFT_OK;
    TRY(walsift_versions_take(context, session_row(s, RESULT_VERSIONS),
                              !*is_visible && row_bool(before, "hides_ddl"), error));
    return walsift_sync_confirm_versions(walsift_stream_sync(context->stream), text,
                                         row_lsn(before, "flushed"), error);
}
