#include "change.h"

#include "sql.h"

static const char unidentified[] = "a change does not identify its row";

static const char *write_row(table *t, const walsift_event *change)
{
    walsift_value *row = t->scratch_row;
    bool has_gaps = walsift_event_fill_row(change, row) > 0;
    bool is_uncertain = change->flags & WALSIFT_FLAG_UNCERTAIN,
         is_update_only = change->flags & WALSIFT_FLAG_UPDATE_ONLY;
    bool changes_key = change->old_values && (t->relation->identity != WALSIFT_IDENTITY_FULL ||
                                              walsift_event_changes_key(change, WALSIFT_KEY_IDENTITY));
    row_id id = change->kind == WALSIFT_EVENT_INSERT
                    ? ROW_ABSENT
                    : table_find(t, change->old_values ? change->old_values : row);
    if (id == ROW_UNKNOWN)
        return unidentified;
    /* Otherwise a row that is absent was found gone at a fetch, and the change that takes it away is coming.
     */
    bool enters = change->kind == WALSIFT_EVENT_INSERT || is_uncertain ||
                  walsift_event_changes_key(change, WALSIFT_KEY_IDENTITY);
    if (is_update_only ? is_uncertain : id == ROW_ABSENT && has_gaps && enters)
        return "a value that the stream left out could not be fetched";
    if (id != ROW_ABSENT)
        table_update(t, id, row, !changes_key);
    else if (!has_gaps && !is_update_only)
        table_insert(t, row);
    return NULL;
}

const char *change_apply(table *t, const walsift_event *change)
{
    walsift_value_reader_reset(t->reader);
    if (change->kind == WALSIFT_EVENT_INSERT && (change->flags & WALSIFT_FLAG_COPIED)) {
        table_insert(t, change->new_values);
        return NULL;
    }
    if (change->kind != WALSIFT_EVENT_DELETE)
        return write_row(t, change);
    row_id id = table_find(t, change->old_values);
    if (id > 0)
        table_delete(t, id);
    return id == ROW_UNKNOWN ? unidentified : NULL;
}

/* Each value that the filter reads comes as text that PostgreSQL's type would take. */
static sqlite3_stmt *select_rows(const table *t, const walsift_program *filter)
{
    sqlite3_str *list = sqlite3_str_new(NULL);
    sql_list_add(list, "_rowid_");
    for (uint32_t i = 0; i < t->relation->column_count; i++) {
        const char *name = t->relation->columns[i]->name;
        sql_list_add(list,
                     !walsift_program_reads(filter, i) ? "NULL"
                     : t->storages[i] == STORE_BOOLEAN ? "CASE \"%w\" WHEN 1 THEN 't' WHEN 0 THEN 'f' END"
                     : t->storages[i] == STORE_BLOB    ? "iif(\"%w\" IS NULL, NULL, '\\x' || hex(\"%w\"))"
                     : t->storages[i] == STORE_REAL
                         ? "iif(typeof(\"%w\") = 'real', printf('%%!.17g', \"%w\"), \"%w\")"
                         : "\"%w\"",
                     name, name, name);
    }
    char *columns = sql_finish(list);
    sqlite3_stmt *query = sql_prepare("SELECT %s FROM \"%w\"", columns, t->target);
    sqlite3_free(columns);
    return query;
}

static walsift_status delete_passing(table *t, const walsift_program *filter, walsift_evaluator *evaluator)
{
    sqlite3_stmt *query = select_rows(t, filter);
    walsift_status status = WALSIFT_OK;
    while (status == WALSIFT_OK && sql_step(query)) {
        for (int i = 0; i < (int)t->relation->column_count; i++) {
            const char *text = (const char *)sqlite3_column_text(query, i + 1);
            t->scratch_row[i] = (walsift_value){ text, (uint32_t)sqlite3_column_bytes(query, i + 1),
                                                 text ? WALSIFT_VALUE_TEXT : WALSIFT_VALUE_NULL };
        }
        uint32_t truth;
        status = walsift_evaluator_run(evaluator, filter, t->scratch_row, &truth, NULL);
        if (status == WALSIFT_OK && truth == WALSIFT_TRUTH_TRUE)
            table_delete(t, sqlite3_column_int64(query, 0));
    }
    sqlite3_finalize(query);
    return status;
}

const char *change_delete_range(table *t, const walsift_event *reset, const walsift_catalog *catalog)
{
    char *text = sql_format("%.*s", (int)reset->content.size, reset->content.data);
    walsift_program_options options = { .struct_size = sizeof options, .catalog = catalog };
    walsift_expr *expr = NULL;
    walsift_program *filter = NULL;
    walsift_evaluator *evaluator = NULL;
    bool failed = walsift_expr_new(text, NULL, &expr, NULL) ||
                  walsift_program_new(expr, t->relation, &options, &filter, NULL) ||
                  walsift_evaluator_new(NULL, &evaluator, NULL) || delete_passing(t, filter, evaluator);
    walsift_evaluator_free(evaluator);
    walsift_program_free(filter);
    walsift_expr_free(expr);
    sqlite3_free(text);
    return failed ? "its rows cannot be tested against the bounds of a partition" : NULL;
}
