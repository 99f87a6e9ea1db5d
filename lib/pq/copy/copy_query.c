#include "pq/copy/copy_query.h"

#include <inttypes.h>

enum {
    FIRST_USER_TYPE = 10000
};

enum {
    RESULT_SHAPE,
    RESULT_LOCKS,
    RESULT_UNCHANGED
};

static void add_name(buffer *out, const walsift_relation *relation)
{
    buffer_add_identifier(out, relation->schema);
    buffer_add_text(out, ".");
    buffer_add_identifier(out, relation->name);
}

static bool is_binary(const client_context *context)
{
    return (context->options.flags & WALSIFT_CLIENT_BINARY) != 0;
}

/* With `as_binary`, one without a binary form is printed as the stream does, by format(), which a cast may
 * not. */
static void add_columns(buffer *out, const published_table *table, const uint8_t *uses, bool as_binary)
{
    for (uint32_t i = 0; i < table->relation->column_count; i++) {
        const char *name = table->relation->columns[i]->name;
        bool as_text = as_binary && !table->columns[i].has_binary;
        buffer_add_text(out, i ? ", " : "");
        if (!uses[i]) {
            buffer_add_text(out, "NULL");
            continue;
        }
        if (as_text) {
            buffer_add_text(out, "CASE WHEN num_nulls(");
            buffer_add_identifier(out, name);
            buffer_add_text(out, ") = 0 THEN format('%s', ");
        }
        buffer_add_identifier(out, name);
        buffer_add_text(out, as_text ? ") END" : "");
    }
}

static void add_condition(buffer *out, const session *s, const copied_table *copied, walsift_bytes parts)
{
    bool is_value = false;
    for (const char *part = parts.data; part < parts.data + parts.size;
         part += strlen(part) + 1, is_value = !is_value) {
        char *quoted = is_value ? PQescapeLiteral(s->connection, part, strlen(part)) : NULL;
        out->failed |= is_value && !quoted;
        buffer_add_text(out, quoted ? quoted : is_value ? "" : part);
        PQfreemem(quoted);
    }
    if (copied->row_filter)
        walsift_buffer_format(out, " AND (%s)", copied->row_filter);
}

static bool keeps_all_rows(const copied_table *copied, const walsift_sync_selection *selection)
{
    return !copied->row_filter && strncmp(selection->condition.data, "(true)", strlen("(true)")) == 0 &&
           !strstr(selection->condition.data, " AND (false");
}

static uint32_t end_partition(const copy_job *job)
{
    return job->end_partition ? job->end_partition : job->copied->table->partition_count;
}

/* The changes of an unlogged or foreign partition are not published, so its rows are not copied. */
static void add_logged_partitions(buffer *out, const copy_job *job)
{
    buffer_add_text(out, "'{0");
    for (uint32_t i = job->first_partition; i < end_partition(job); i++) {
        if (job->copied->table->partitions[i].is_logged)
            walsift_buffer_format(out, ",%" PRIu32, job->copied->table->partitions[i].oid);
    }
    buffer_add_text(out, "}'::oid[]");
}

/* Through the root, so that a grant on it suffices. The server cannot tell hash partitions from their
 * constraints. */
void walsift_copy_add_body_query(buffer *command, const session *s, const client_context *context,
                                 const copy_job *job, const walsift_sync_selection *selection)
{
    const published_table *table = job->copied->table;
    buffer head = session_new_command(s), tail = head;
    buffer_add_text(&head, "SELECT ");
    add_columns(&head, table, selection->columns, is_binary(context));
    buffer_add_text(&head, " FROM ");
    if (!table->is_hashed)
        add_name(&head, table->relation);
    buffer_add_text(&tail, " WHERE ");
    add_condition(&tail, s, job->copied, selection->condition);
    buffer_add_text(command,
                    table->is_hashed
                        ? "SELECT string_agg(head || p::regclass || tail, ' UNION ALL ')"
                        : "SELECT min(head || tail) || ' AND (' || "
                          "string_agg(coalesce(pg_get_partition_constraintdef(p), 'false'), ' OR ') || ')'");
    buffer_add_text(command, " FROM (VALUES (");
    buffer_add_literal(command, buffer_text(&head));
    buffer_add_text(command, ", ");
    buffer_add_literal(command, buffer_text(&tail));
    buffer_add_text(command, ")) v(head, tail), unnest((");
    add_logged_partitions(command, job);
    buffer_add_text(command, ")[2:]) p");
    command->failed |= head.failed || tail.failed;
    walsift_buffer_free(&head);
    walsift_buffer_free(&tail);
}

static bool has_unlogged(const published_table *table)
{
    for (uint32_t i = 0; i < table->partition_count; i++) {
        if (!table->partitions[i].is_logged)
            return true;
    }
    return false;
}

static void add_select(buffer *command, const session *s, const client_context *context, const copy_job *job,
                       const walsift_sync_selection *selection)
{
    const published_table *table = job->copied->table;
    buffer_add_text(command, "SELECT ");
    add_columns(command, table, selection->columns, is_binary(context));
    buffer_add_text(command, table->is_partitioned ? " FROM " : " FROM ONLY ");
    add_name(command, table->relation);
    buffer_add_text(command, " WHERE ");
    add_condition(command, s, job->copied, selection->condition);
    if (has_unlogged(table)) {
        buffer_add_text(command, " AND tableoid = ANY (");
        add_logged_partitions(command, job);
        buffer_add_text(command, ")");
    }
    if (job->first_block)
        walsift_buffer_format(command, " AND ctid >= '(%" PRIu64 ",0)'::tid", job->first_block);
    if (job->end_block)
        walsift_buffer_format(command, " AND ctid < '(%" PRIu64 ",0)'::tid", job->end_block);
}

static void add_order(buffer *command, const copy_job *job)
{
    const published_table *table = job->copied->table;
    for (uint32_t i = 0; i < table->key_count; i++)
        walsift_buffer_format(command, "%s%" PRIu32, i ? ", " : " ORDER BY ", table->key[i] + 1);
    walsift_buffer_format(command, " LIMIT %" PRIu64, job->row_limit);
}

/* A name resolves as of now, and a snapshot sees a table that was rewritten after it as empty. */
static void add_unchanged(buffer *command, const copy_job *job)
{
    const published_table *table = job->copied->table;
    buffer name = { .allocator = command->allocator };
    add_name(&name, table->relation);
    buffer_add_text(command, "SELECT ");
    buffer_add_literal(command, buffer_text(&name));
    walsift_buffer_format(command, "::regclass = %" PRIu32 "::oid", table->relation->oid);
    if (!table->is_partitioned)
        walsift_buffer_format(command, " AND pg_relation_filenode(%" PRIu32 ") = %" PRIu32,
                              table->relation->oid, table->file);
    for (uint32_t i = job->first_partition; i < end_partition(job); i++) {
        const published_partition *p = &table->partitions[i];
        if (p->is_logged)
            walsift_buffer_format(command, " AND pg_relation_filenode(%" PRIu32 ") = %" PRIu32, p->oid,
                                  p->file);
    }
    buffer_add_text(command, ";");
    command->failed |= name.failed;
    walsift_buffer_free(&name);
}

/* COPY reads a table that it names faster than a query. */
static bool is_plain(const client_context *context, const copy_job *job,
                     const walsift_sync_selection *selection)
{
    const published_table *table = job->copied->table;
    bool plain = table->relation->column_count > 0 && !table->is_partitioned && !job->first_block &&
                 !job->end_block && !job->row_limit && keeps_all_rows(job->copied, selection) &&
                 selection->condition.size == sizeof "(true)";
    for (uint32_t i = 0; i < table->relation->column_count; i++)
        plain &= selection->columns[i] && !table->columns[i].is_generated &&
                 (table->columns[i].has_binary || !is_binary(context));
    return plain;
}

/* The first two statements take the locks, so that what the checks find stays true. */
void walsift_copy_add_statements(buffer *command, const session *s, const client_context *context,
                                 const copy_job *job, const walsift_sync_selection *selection,
                                 const char *body)
{
    const published_table *table = job->copied->table;
    buffer select = session_new_command(s);
    if (body)
        buffer_add_text(&select, body);
    else
        add_select(&select, s, context, job, selection);
    buffer_add_text(command, "SELECT ");
    add_columns(command, table, selection->columns, false);
    buffer_add_text(command, " FROM ONLY ");
    add_name(command, table->relation);
    walsift_buffer_format(command, " WHERE false; %s LIMIT 0;",
                          table->is_partitioned ? buffer_text(&select) : "SELECT");
    add_unchanged(command, job);
    /* Otherwise the server may read and sort all that is left for each chunk. */
    if (job->row_limit && keeps_all_rows(job->copied, selection))
        buffer_add_text(command, "SET LOCAL enable_sort = off;");
    buffer_add_text(command, "COPY ");
    bool plain = is_plain(context, job, selection);
    if (plain)
        add_name(command, table->relation);
    buffer_add_text(command, "(");
    if (plain)
        add_columns(command, table, selection->columns, false);
    else
        buffer_add_text(command, buffer_text(&select));
    if (job->row_limit)
        add_order(command, job);
    buffer_add_text(command, is_binary(context) ? ") TO STDOUT (FORMAT binary)" : ") TO STDOUT");
    command->failed |= select.failed;
    walsift_buffer_free(&select);
}

/*
 * A name may have passed to another column, and some changes of type need no rewrite. The server describes a
 * domain by its base type, so only built-in types can be compared.
 */
bool walsift_copy_is_overtaken(const published_table *table, const session *s)
{
    if (s->result_count < COPY_CHECK_RESULTS)
        return false;
    const PGresult *shape = s->results[RESULT_SHAPE];
    for (int i = 0; i < (int)table->relation->column_count; i++) {
        const walsift_column *column = table->relation->columns[i];
        bool is_read = PQftable(shape, i) != InvalidOid;
        if (is_read && (PQftablecol(shape, i) != (int)column->number ||
                        (column->type_oid < FIRST_USER_TYPE && PQftype(shape, i) != column->type_oid)))
            return true;
    }
    return !row_bool(session_row(s, RESULT_UNCHANGED), NULL);
}
