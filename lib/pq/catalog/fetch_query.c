#include "pq/catalog/fetch_query.h"

#include "pq/connection/failure.h"

#include <inttypes.h>

enum {
    RESULT_SNAPSHOT,
    RESULT_COLUMNS,
    LOOKUP_RESULTS
};

void walsift_fetch_reset(fetch_query *q)
{
    walsift_buffer_free(&q->snapshot);
    *q = (fetch_query){ .snapshot = q->snapshot };
}

static bool is_key(const walsift_fetch_request *request, uint32_t column)
{
    return (request->columns[column] & WALSIFT_FETCH_KEY) != 0;
}

/* A standby's snapshot lists no running transactions. An extension's type has its equality in its own schema.
 */
void walsift_fetch_add_lookup(const fetch_query *q, const client_context *context, buffer *command)
{
    const walsift_relation *relation = q->request->relation;
    buffer_add_text(
        command,
        !context->server->is_standby
            ? "SELECT pg_current_snapshot();"
            : "SELECT concat(low, ':', high, ':', (SELECT string_agg(x::text, ',' ORDER BY x) FROM"
              " generate_series(low, high - 1) x WHERE pg_xact_status(x::text::xid8) = 'in progress'))"
              " FROM pg_current_snapshot() s, CAST(pg_snapshot_xmin(s)::text AS int8) low,"
              " CAST(pg_snapshot_xmax(s)::text AS int8) high;");
    buffer_add_text(command, "SELECT c.oid::regclass AS name, c.relkind = 'p' AS partitioned, a.attnum, "
                             "quote_ident(a.attname) AS attname,"
                             " a.atttypid = w.type OR ARRAY[a.atttypid, w.type] <@ '{25,1043}' AS fits, "
                             "format_type(a.atttypid, -1) AS type,"
                             " coalesce((SELECT format('OPERATOR(%s.=)', oprnamespace::regnamespace) FROM "
                             "pg_type t JOIN pg_operator"
                             " ON oprname = '=' AND oprleft IN (t.oid, t.typbasetype) AND oprright = oprleft"
                             " WHERE t.oid = a.atttypid AND t.oid >= 16384 LIMIT 1), '=') AS equals FROM "
                             "pg_class c CROSS JOIN (VALUES ");
    for (uint32_t i = 0; i < relation->column_count; i++) {
        const walsift_column *column = relation->columns[i];
        walsift_buffer_format(command, "%s(%" PRIu32 ", %" PRIu32 ", %" PRIu32 "::oid, ", i ? ", " : "", i,
                              column->number, column->type_oid);
        buffer_add_literal(command, column->name);
        buffer_add_text(command, ")");
    }
    walsift_buffer_format(
        command,
        ") w(place, number, type, name) LEFT JOIN pg_attribute a ON a.attrelid = c.oid AND NOT a.attisdropped"
        " AND CASE w.number WHEN 0 THEN a.attname = w.name ELSE a.attnum = w.number END"
        " WHERE c.oid = %" PRIu32 "::oid ORDER BY w.place",
        relation->oid);
}

static result_row column_row(const session *s, uint32_t column)
{
    return (result_row){ s->results[RESULT_COLUMNS], (int)column };
}

static void add_key_array(buffer *command, const walsift_fetch_request *request, uint32_t wanted,
                          uint32_t key_count)
{
    const char *text = request->keys;
    buffer_add_text(command, wanted ? ", ARRAY[" : "ARRAY[");
    for (size_t i = 0; i < (size_t)request->row_count * key_count; i++, text += strlen(text) + 1) {
        if (i % key_count != wanted)
            continue;
        buffer_add_text(command, i < key_count ? "" : ",");
        buffer_add_literal(command, text);
    }
    buffer_add_text(command, "]::text[]");
}

static void add_join(buffer *command, const walsift_fetch_request *request, const session *s)
{
    uint32_t count = request->relation->column_count, key_count = 0;
    for (uint32_t i = 0; i < count; i++)
        key_count += is_key(request, i);
    buffer_add_text(command, " JOIN unnest(");
    for (uint32_t key = 0; key < key_count; key++)
        add_key_array(command, request, key, key_count);
    buffer_add_text(command, ") WITH ORDINALITY k(");
    for (uint32_t i = 0; i < count; i++) {
        if (is_key(request, i))
            walsift_buffer_format(command, "c%" PRIu32 ", ", i);
    }
    buffer_add_text(command, "place) ON true");
    for (uint32_t i = 0; i < count; i++) {
        result_row row = column_row(s, i);
        if (is_key(request, i))
            walsift_buffer_format(command, " AND t.%s %s k.c%" PRIu32 "::%s", row_string(row, "attname"),
                                  row_string(row, "equals"), i, row_string(row, "type"));
    }
}

/* The first statement takes the lock. The second fails if DDL has given a name to something else by then. */
static walsift_status send_read(const fetch_query *q, session *s, walsift_error *error)
{
    const walsift_fetch_request *request = q->request;
    const char *table = row_string(column_row(s, 0), "name");
    buffer command = session_new_command(s);
    walsift_buffer_format(
        &command,
        "SELECT FROM ONLY %s WHERE false; SELECT 1 / (count(*) = 0)::int FROM (VALUES (0, '', 0::oid)",
        table);
    for (uint32_t i = 0; i < request->relation->column_count; i++) {
        if (!(request->columns[i] & (WALSIFT_FETCH_KEY | WALSIFT_FETCH_VALUE)))
            continue;
        walsift_buffer_format(&command, ", (%s, ", row_string(column_row(s, i), "attnum"));
        buffer_add_literal(&command, row_string(column_row(s, i), "attname"));
        buffer_add_text(&command, ", ");
        buffer_add_literal(&command, row_string(column_row(s, i), "type"));
        buffer_add_text(&command, "::regtype)");
    }
    walsift_buffer_format(
        &command,
        " OFFSET 1) w(number, name, type) WHERE NOT EXISTS (SELECT FROM pg_attribute WHERE attnum = number"
        " AND quote_ident(attname) = name AND atttypid = type AND attrelid = %" PRIu32
        "::oid AND attrelid = ",
        request->relation->oid);
    buffer_add_literal(&command, table);
    /* The planner would rather read a table whole for each batch than look up some thousand keys. */
    buffer_add_text(&command, "::regclass); SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = "
                              "off; COPY (SELECT k.place - 1");
    for (uint32_t i = 0; i < request->relation->column_count; i++) {
        bool wanted = request->columns[i] & WALSIFT_FETCH_VALUE;
        walsift_buffer_format(&command, wanted ? ", t.%s" : ", %s",
                              wanted ? row_string(column_row(s, i), "attname") : "NULL");
    }
    walsift_buffer_format(&command, " FROM %s%s t", row_bool(column_row(s, 0), "partitioned") ? "" : "ONLY ",
                          table);
    add_join(&command, request, s);
    buffer_add_text(&command, ") TO STDOUT; COMMIT");
    return walsift_session_send(s, &command, error);
}

static walsift_status finish(fetch_query *q, const client_context *context, bool has_values,
                             walsift_error *error)
{
    q->is_finished = true;
    return walsift_stream_fetch_finish(context->stream, has_values ? buffer_text(&q->snapshot) : NULL, error);
}

static walsift_status take_lookup(fetch_query *q, const client_context *context, session *s,
                                  walsift_error *error)
{
    TRY(walsift_session_expect(s, LOOKUP_RESULTS, error));
    buffer_clear(&q->snapshot);
    buffer_add_text(&q->snapshot, row_string(session_row(s, RESULT_SNAPSHOT), NULL));
    if (q->snapshot.failed)
        return FAIL_NOMEM(error);
    walsift_snapshot *snapshot;
    TRY(walsift_snapshot_new(
        buffer_text(&q->snapshot),
        &(walsift_snapshot_options){ sizeof(walsift_snapshot_options), 0, q->snapshot.allocator }, &snapshot,
        error));
    bool is_visible = walsift_snapshot_is_visible(snapshot, q->request->xid);
    walsift_snapshot_free(snapshot);
    bool exists = row_text(column_row(s, 0), "name") != NULL, fits = true;
    for (uint32_t i = 0; i < q->request->relation->column_count; i++) {
        if (row_bool(column_row(s, i), "fits"))
            continue;
        if (q->request->columns[i] & (WALSIFT_FETCH_KEY | WALSIFT_FETCH_FILTERED))
            fits = false;
        else
            TRY(walsift_stream_fetch_omit(context->stream, i, error));
    }
    if (is_visible && fits) {
        q->is_reading = true;
        return send_read(q, s, error);
    }
    /* The rows of a dropped table are gone. Those whose key has changed merely cannot be read. */
    if (is_visible)
        TRY(finish(q, context, !exists, error));
    return walsift_session_send_format(s, error, "COMMIT");
}

static walsift_status take_rows(const client_context *context, session *s, walsift_error *error)
{
    for (;;) {
        char *row;
        size_t size;
        TRY(walsift_session_next_row(s, &row, &size, error));
        if (!row)
            return WALSIFT_OK;
        walsift_status status = walsift_stream_fetch_feed(context->stream, row, size, error);
        PQfreemem(row);
        TRY(status);
    }
}

void walsift_fetch_explain(const fetch_query *q, walsift_error *error)
{
    walsift_error_prefix(error, "cannot fetch the values that a change of table \"%s.%s\" left out: ",
                         q->request->relation->schema, q->request->relation->name);
}

/* Only the routes that need the table fail. */
static walsift_status refuse(fetch_query *q, const client_context *context, session *s, walsift_error *error)
{
    walsift_error cause = *error;
    walsift_fetch_explain(q, &cause);
    TRY(walsift_stream_fetch_refuse(context->stream, &cause, error));
    q->is_reading = false;
    q->is_finished = true;
    return walsift_session_send_format(s, error, "ROLLBACK");
}

walsift_status walsift_fetch_step(fetch_query *q, const client_context *context, session *s,
                                  walsift_error *error)
{
    for (;;) {
        if (s->state == SESSION_COPYING)
            TRY(take_rows(context, s, error));
        walsift_status status = walsift_session_step(s, error);
        if (status < 0 && q->is_reading && s->state == SESSION_IDLE &&
            (walsift_failure_is_from_ddl(error) || strcmp(error->sqlstate, "22012") == 0)) {
            q->is_reading = false;
            status = walsift_session_send_format(s, error, "ROLLBACK");
        }
        if (status < 0 && q->is_reading && s->state == SESSION_IDLE &&
            strcmp(error->sqlstate, "42501") == 0 && walsift_stream_router(context->stream))
            status = refuse(q, context, s, error);
        TRY(status);
        if (s->state != SESSION_IDLE)
            continue;
        if (PQtransactionStatus(s->connection) == PQTRANS_IDLE)
            return q->is_reading ? finish(q, context, true, error) : WALSIFT_OK;
        TRY(take_lookup(q, context, s, error));
    }
}
