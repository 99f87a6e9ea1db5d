#include "fetch.h"

#include "../common/clock.h"
#include "../common/live.h"
#include "columns.h"
#include "query_connection.h"
#include "sql.h"
#include "values.h"

#include <stdlib.h>

enum {
    /* The wait must end: a commit may stay invisible, or hold a lock, until we acknowledge it. */
    TIMEOUT_MS = 5000,
    VISIBILITY_PAUSE_MS = 5
};

/* The columns of the answer. */
enum {
    ANSWER_IS_SAME_TABLE,
    ANSWER_SNAPSHOT,
    ANSWER_FOUND,
    ANSWER_VALUES
};

struct fetcher {
    walsift_sync *sync;
    const walsift_catalog *catalog;
    walsift_filter *filter;
    walsift_value_reader *reader;
    query_connection queries;
    const walsift_event *current; /* The row last read, with all published columns. */
    char *failure;
};

fetcher *fetcher_new(walsift_client *client, const char *conninfo, stream_settings *specs)
{
    fetcher *f = check_alloc(calloc(1, sizeof *f));
    f->sync = walsift_stream_sync(walsift_client_stream(client));
    f->catalog = walsift_client_catalog(client);
    f->queries.conninfo = conninfo;
    walsift_filter_options filter = { .struct_size = sizeof filter,
                                      .catalog = f->catalog,
                                      .policy = WALSIFT_POLICY_CONVERGE,
                                      .collation = specs->stream.collation };
    walsift_value_reader_options reader = { .struct_size = sizeof reader, .catalog = f->catalog };
    walsift_error error;
    cli_check(walsift_filter_new(&filter, &f->filter, &error), &error);
    cli_check(walsift_value_reader_new(&reader, &f->reader, &error), &error);
    stream_add_specs(specs, f->filter);
    return f;
}

void fetcher_free(fetcher *f)
{
    query_connection_close(&f->queries);
    walsift_filter_free(f->filter);
    walsift_event_free(f->current);
    walsift_value_reader_free(f->reader);
    sqlite3_free(f->failure);
    free(f);
}

void fetcher_resolve(fetcher *f)
{
    walsift_error error;
    cli_check(walsift_filter_resolve(f->filter, &error), &error);
}

const char *fetch_failure(const fetcher *f)
{
    return f->failure;
}

static fetch_outcome record_failure(fetcher *f, const char *reason)
{
    sqlite3_free(f->failure);
    f->failure = sql_format("a value that the stream left out could not be fetched: %s", reason);
    return FETCH_FAILED;
}

/* $1 is the table's name, and the key's values follow. */
typedef struct {
    char *query;
    char **parameters;
    int parameter_count;
} request;

static bool add_key(fetcher *f, request *r, sqlite3_str *query, const walsift_relation *relation,
                    const walsift_value *row)
{
    walsift_value_reader_reset(f->reader);
    for (uint32_t i = 0; i < relation->column_count; i++) {
        const walsift_column *column = relation->columns[i];
        walsift_bytes text;
        if (!is_key(column))
            continue;
        if (walsift_value_text(f->reader, column, &row[i], &text, NULL) != WALSIFT_OK)
            return false;
        r->parameters[r->parameter_count++] = sql_format("%.*s", (int)text.size, text.data);
        sqlite3_str_appendf(query, " AND \"%w\" = $%d", column->name, r->parameter_count);
    }
    return true;
}

/* One statement, so that its snapshot is the row's, and so that it tells if the name is another table's. */
static bool make_request(fetcher *f, request *r, const walsift_relation *published,
                         const walsift_relation *relation, const walsift_value *row)
{
    const walsift_table_facts *facts = walsift_catalog_get_table(f->catalog, relation->oid);
    if (!facts)
        return false;
    r->parameters = check_alloc(calloc(relation->column_count + 1, sizeof *r->parameters));
    r->parameters[r->parameter_count++] = sql_format("\"%w\".\"%w\"", facts->schema, facts->name);
    sqlite3_str *query = sqlite3_str_new(NULL);
    sqlite3_str_appendf(query,
                        "SELECT $1::regclass::oid = %u::oid, pg_current_snapshot(), found.*"
                        " FROM (SELECT) once LEFT JOIN (SELECT true",
                        relation->oid);
    for (uint32_t i = 0; i < published->column_count; i++)
        sqlite3_str_appendf(query, ", \"%w\"", published->columns[i]->name);
    sqlite3_str_appendf(query, " FROM %s %s WHERE true",
                        facts->flags & WALSIFT_TABLE_PARTITIONED ? "" : "ONLY", r->parameters[0]);
    bool has_key = add_key(f, r, query, relation, row);
    sqlite3_str_appendall(query, " LIMIT 2) found ON true");
    r->query = sql_finish(query);
    return has_key;
}

static void free_request(request *r)
{
    while (r->parameter_count > 0)
        sqlite3_free(r->parameters[--r->parameter_count]);
    free(r->parameters);
    sqlite3_free(r->query);
}

static bool sees_transaction(const PGresult *answer, uint32_t xid)
{
    walsift_snapshot *snapshot;
    walsift_error error;
    cli_check(walsift_snapshot_new(PQgetvalue(answer, 0, ANSWER_SNAPSHOT), NULL, &snapshot, &error), &error);
    bool visible = walsift_snapshot_is_visible(snapshot, xid);
    walsift_snapshot_free(snapshot);
    return visible;
}

/* The stream can bring a commit before queries see it. */
static fetch_outcome ask(fetcher *f, const request *r, uint32_t xid, PGresult **answer)
{
    for (int64_t deadline_ms = now_ms() + TIMEOUT_MS; now_ms() < deadline_ms;) {
        PQclear(*answer);
        *answer = query_connection_run(&f->queries, r->query, r->parameter_count,
                                       (const char *const *)r->parameters, deadline_ms);
        if (live_keepalive() < 0)
            return FETCH_INTERRUPTED;
        if (!*answer)
            return record_failure(f, f->queries.failure);
        if (PQntuples(*answer) != 1 || *PQgetvalue(*answer, 0, ANSWER_IS_SAME_TABLE) != 't')
            return record_failure(f, "the table's name or key has changed");
        if (sees_transaction(*answer, xid))
            return PQgetisnull(*answer, 0, ANSWER_FOUND) ? FETCH_GONE : FETCH_FOUND;
        sqlite3_sleep(VISIBILITY_PAUSE_MS);
    }
    return record_failure(f, "its transaction is not visible yet");
}

/* As an update that changes nothing, it passes exactly if the row is inside the filter. */
static void keep_row(fetcher *f, const walsift_relation *published, const PGresult *answer)
{
    walsift_value *values = check_alloc(calloc(published->column_count + 1, sizeof *values));
    for (uint32_t i = 0; i < published->column_count; i++) {
        int field = ANSWER_VALUES + (int)i;
        values[i] =
            (walsift_value){ PQgetvalue(answer, 0, field), (uint32_t)PQgetlength(answer, 0, field),
                             PQgetisnull(answer, 0, field) ? WALSIFT_VALUE_NULL : WALSIFT_VALUE_TEXT };
    }
    walsift_event update = { .struct_size = sizeof update,
                             .kind = WALSIFT_EVENT_UPDATE,
                             .relation = published,
                             .old_values = values,
                             .new_values = values };
    walsift_error error;
    walsift_event_free(f->current);
    cli_check(walsift_event_copy(&update, NULL, &f->current, &error), &error);
    free(values);
}

static fetch_outcome apply_filter(fetcher *f)
{
    fetch_outcome outcome = FETCH_GONE;
    walsift_error error;
    walsift_status status = walsift_filter_push(f->filter, f->current, &error);
    while (status == WALSIFT_OK) {
        const walsift_event *passed;
        status = walsift_filter_next(f->filter, &passed, &error);
        if (status == WALSIFT_OK && passed->kind == WALSIFT_EVENT_UPDATE)
            outcome = FETCH_FOUND;
    }
    if (status == WALSIFT_AGAIN)
        return outcome;
    walsift_filter_reset(f->filter);
    return record_failure(f, error.message);
}

static fetch_outcome fill_gaps(fetcher *f, const walsift_relation *relation, walsift_value *row)
{
    for (uint32_t i = 0; i < relation->column_count; i++) {
        if (row[i].kind != WALSIFT_VALUE_UNCHANGED)
            continue;
        int32_t index = walsift_relation_find_column(f->current->relation, relation->columns[i]->name);
        if (index < 0)
            return record_failure(f, "the table's columns have changed");
        row[i] = f->current->new_values[index];
    }
    return FETCH_FOUND;
}

fetch_outcome fetch_row(fetcher *f, const walsift_relation *relation, uint32_t xid, walsift_value *row)
{
    /* The filter may read columns that its column list leaves out of `relation`. */
    const walsift_sync_table *known = walsift_sync_get_table(f->sync, relation->oid);
    const walsift_relation *published =
        known && known->relation->column_count > 0 ? known->relation : relation;
    request r = { 0 };
    PGresult *answer = NULL;
    fetch_outcome outcome = make_request(f, &r, published, relation, row)
                                ? ask(f, &r, xid, &answer)
                                : record_failure(f, "its key is unknown");
    if (outcome == FETCH_FOUND) {
        keep_row(f, published, answer);
        outcome = apply_filter(f);
    }
    PQclear(answer);
    free_request(&r);
    return outcome == FETCH_FOUND ? fill_gaps(f, relation, row) : outcome;
}
