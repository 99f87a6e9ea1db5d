#include "pq/copy/round_tables.h"

#include "pq/poll/table_stamp.h"

#include <inttypes.h>

enum {
    /* A table that is smaller than this part of `copy_split_bytes` is quicker to read again than to read in
     * order. */
    IN_ORDER_FROM_PART = 64
};

walsift_status walsift_round_choose(round_tables *r, const client_context *context,
                                    const published_tables *found, bool first, walsift_error *error)
{
    walsift_sync *sync = walsift_stream_sync(context->stream);
    r->tables = arena_alloc(&r->memory, (found->count + 1) * sizeof *r->tables);
    if (!r->tables)
        return FAIL_NOMEM(error);
    for (size_t i = 0; i < found->count; i++) {
        published_table *table = &found->tables[i];
        const walsift_sync_table *known = walsift_sync_get_table(sync, table->relation->oid);
        if (!first && (!known || known->phase != WALSIFT_SYNC_HELD))
            continue;
        TRY(walsift_published_select(table, context, error));
        if (table->specs)
            r->tables[r->count++] = (copied_table){ .table = table };
    }
    for (const walsift_sync_table *known = NULL; (known = walsift_sync_next_table(sync, known)) != NULL;) {
        const published_table *table = walsift_published_find(found, known->relation->oid);
        if ((!table || !table->specs) && (first || known->phase == WALSIFT_SYNC_HELD))
            walsift_sync_remove(sync, known->relation->oid, 0);
    }
    return WALSIFT_OK;
}

void walsift_round_add_query(buffer *command, const session *s, const round_tables *r)
{
    walsift_buffer_format(
        command,
        "SELECT s.*, has_table_privilege(t.oid, 'SELECT') AS granted, %s AS row_filter FROM (VALUES (-1, "
        "0::oid, '{}'::oid[], '{}'::oid[])",
        session_major_version(s) < 15
            ? "NULL"
            : "(SELECT string_agg('(' || coalesce(pg_get_expr(prqual, prrelid), 'true') || ')', ' OR ')"
              " FROM pg_publication_rel WHERE oid = ANY (t.filters))");
    for (size_t i = 0; i < r->count; i++) {
        const published_table *table = r->tables[i].table;
        walsift_buffer_format(command, ",(%zu,%" PRIu32 ",'{%s}','{%" PRIu32, i, table->relation->oid,
                              table->filters ? table->filters : "", table->relation->oid);
        for (uint32_t k = 0; k < table->partition_count; k++)
            walsift_buffer_format(command, ",%" PRIu32, table->partitions[k].oid);
        buffer_add_text(command, "}')");
    }
    buffer_add_text(command,
                    ") t(place, oid, filters, parts), LATERAL (SELECT sum(greatest(reltuples, "
                    "0)::float8)::int8 AS tuples, sum(bytes) AS bytes,"
                    " max(bytes) / current_setting('block_size')::int AS blocks, "
                    "bool_and(has_table_privilege(oid, 'SELECT')) AS all_granted"
                    " FROM unnest(parts) part, LATERAL (SELECT oid, reltuples, pg_relation_size(oid) AS "
                    "bytes FROM pg_class"
                    " WHERE oid = part AND relkind = 'r' OFFSET 0) c) s WHERE place >= 0 ORDER BY place;");
}

static walsift_status plan_table(copied_table *copied, const client_context *context,
                                 walsift_sync_plan_options plan, buffer *scratch, walsift_error *error)
{
    const published_table *table = copied->table;
    walsift_sync *sync = walsift_stream_sync(context->stream);
    walsift_stamp_write(table, context->stream_flags, scratch);
    if (copied->needs_repeat)
        walsift_stamp_mark_for_repeat(scratch);
    plan.stamp.size = scratch->size;
    for (uint32_t i = 0; i < table->relation->column_count; i++)
        buffer_add_u8(scratch, table->columns[i].has_binary ? WALSIFT_VALUE_BINARY : WALSIFT_VALUE_TEXT);
    if (scratch->failed)
        return FAIL_NOMEM(error);
    plan.stamp.data = buffer_text(scratch);
    plan.binary_kinds =
        context->options.flags & WALSIFT_CLIENT_BINARY ? plan.stamp.data + plan.stamp.size : NULL;
    plan.relation = table->relation;
    plan.estimated_rows = copied->rows;
    plan.estimated_bytes = copied->bytes;
    if (copied->bytes >= context->options.copy_split_bytes / IN_ORDER_FROM_PART &&
        table->partition_count <= MOST_LOCKED_PARTITIONS) {
        plan.key_columns = table->key;
        plan.key_count = table->key_count;
    }
    TRY(walsift_sync_plan(sync, &plan, error));
    const walsift_sync_selection *selection = NULL;
    walsift_status status =
        plan.key_count ? walsift_sync_get_selection(sync, table->relation, &selection, error) : WALSIFT_OK;
    copied->is_in_order = selection && (selection->flags & WALSIFT_SELECTION_IN_ORDER);
    copied->is_lookup =
        status == WALSIFT_AGAIN || (selection && (selection->flags & WALSIFT_SELECTION_LOOKUP));
    return status < 0 ? status : WALSIFT_OK;
}

walsift_status walsift_round_plan(round_tables *r, const client_context *context, const session *s,
                                  const walsift_sync_plan_options *common, bool first, walsift_error *error)
{
    buffer scratch = session_new_command(s);
    walsift_status status =
        (size_t)PQntuples(s->results[0]) == r->count
            ? WALSIFT_OK
            : FAIL(error, WALSIFT_ERR_PROTOCOL, "the server's lists of tables do not agree");
    for (result_row row = session_row(s, 0); status == WALSIFT_OK && (size_t)row.index < r->count;
         row.index++) {
        copied_table *copied = &r->tables[row.index];
        const char *filter = row_text(row, "row_filter");
        copied->row_filter = filter ? walsift_arena_copy(&r->memory, filter, strlen(filter)) : NULL;
        copied->rows = row_number(row, "tuples");
        copied->bytes = row_number(row, "bytes");
        copied->blocks = row_number(row, "blocks");
        copied->is_granted_whole = row_bool(row, "granted");
        copied->has_granted_partitions = row_bool(row, "all_granted");
        if (filter && !copied->row_filter)
            status = FAIL_NOMEM(error);
        else if (first)
            status =
                walsift_sync_request(walsift_stream_sync(context->stream), copied->table->relation, error);
        if (status == WALSIFT_OK && !copied->has_failed)
            status = plan_table(copied, context, *common, &scratch, error);
    }
    walsift_buffer_free(&scratch);
    return status;
}

void walsift_round_free(round_tables *r)
{
    walsift_arena_free(&r->memory);
    *r = (round_tables){ .memory.allocator = r->memory.allocator };
}
