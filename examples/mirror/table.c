#include "table.h"

#include "columns.h"
#include "sql.h"

#include <stdlib.h>

table *table_new(const walsift_relation *relation, char *target, walsift_value_reader *reader)
{
    uint32_t count = relation->column_count;
    table *t = check_alloc(calloc(1, sizeof *t));
    t->relation = walsift_relation_retain(relation);
    t->target = target;
    t->reader = reader;
    t->storages = check_alloc(calloc(count + 1, sizeof *t->storages));
    t->scratch_row = check_alloc(calloc(count + 1, sizeof *t->scratch_row));
    for (uint32_t i = 0; i < count; i++) {
        t->storages[i] = storage_of(reader, relation->columns[i]);
        t->key_count += is_key(relation->columns[i]);
    }
    t->whole_row_is_key = relation->identity == WALSIFT_IDENTITY_FULL && t->key_count == count;
    return t;
}

void table_free(table *t)
{
    if (!t)
        return;
    for (int i = 0; i < STATEMENT_COUNT; i++)
        sqlite3_finalize(t->statements[i]);
    walsift_relation_release(t->relation);
    sqlite3_free(t->target);
    free(t->storages);
    free(t->scratch_row);
    free(t);
}

static bool uses_column(statement_kind kind, const walsift_column *column)
{
    switch (kind) {
    case DO_UPDATE_BESIDE_KEY:
        return !is_key(column);
    case FIND_BY_KEY:
        return is_key(column);
    case FIND_BY_IDENTITY:
        return (column->flags & WALSIFT_COLUMN_IDENTITY) != 0;
    default:
        return kind != DO_DELETE;
    }
}

/* Parameters come in the order of the columns. In an update, each has one before it that says "unchanged". */
static sqlite3_stmt *prepare(const table *t, statement_kind kind)
{
    bool updates = kind == DO_UPDATE || kind == DO_UPDATE_BESIDE_KEY;
    sqlite3_str *name_list = sqlite3_str_new(NULL);
    sqlite3_str *value_list = sqlite3_str_new(NULL);
    for (uint32_t i = 0; i < t->relation->column_count; i++) {
        const walsift_column *column = t->relation->columns[i];
        if (!uses_column(kind, column))
            continue;
        sql_list_add(name_list, "\"%w\"", column->name);
        sql_list_add(value_list, updates ? "iif(?, \"%w\", ?)" : "?", column->name);
    }
    /* This keeps the lists from being empty. */
    if (sqlite3_str_length(name_list) == 0) {
        sql_list_add(name_list, "_rowid_");
        sql_list_add(value_list, kind == DO_INSERT ? "NULL" : "_rowid_");
    }
    const char *format = kind == DO_INSERT   ? "INSERT INTO \"%w\" (%s) VALUES (%s)"
                         : kind == DO_DELETE ? "DELETE FROM \"%w\" WHERE _rowid_ = ?"
                         : updates           ? "UPDATE \"%w\" SET (%s) = (%s) WHERE _rowid_ = ?"
                                             : "SELECT _rowid_ FROM \"%w\" WHERE (%s) IS (%s)";
    char *names = sql_finish(name_list);
    char *values = sql_finish(value_list);
    sqlite3_stmt *statement = sql_prepare(format, t->target, names, values);
    sqlite3_free(names);
    sqlite3_free(values);
    return statement;
}

/* The statement, ready to run. Only updates and deletes use `id`. */
static sqlite3_stmt *bind_row(table *t, statement_kind kind, const walsift_value *row, row_id id)
{
    if (!t->statements[kind])
        t->statements[kind] = prepare(t, kind);
    sqlite3_stmt *statement = t->statements[kind];
    int parameter = 1;
    for (uint32_t i = 0; row && i < t->relation->column_count; i++) {
        const walsift_column *column = t->relation->columns[i];
        if (!uses_column(kind, column))
            continue;
        if (id != ROW_ABSENT)
            sql_check(sqlite3_bind_int(statement, parameter++, row[i].kind == WALSIFT_VALUE_UNCHANGED));
        walsift_error error;
        walsift_status status =
            bind_value(statement, parameter++, t->storages[i], t->reader, column, &row[i], &error);
        if (status < 0)
            sql_refuse("table \"%s.%s\": %s", t->relation->schema, t->relation->name, error.message);
    }
    if (id != ROW_ABSENT)
        sql_check(sqlite3_bind_int64(statement, parameter, id));
    return statement;
}

static row_id find_by(table *t, statement_kind kind, const walsift_value *row)
{
    for (uint32_t i = 0; i < t->relation->column_count; i++) {
        if (!walsift_value_is_present(&row[i]) && row[i].kind != WALSIFT_VALUE_NULL &&
            uses_column(kind, t->relation->columns[i]))
            return ROW_UNKNOWN;
    }
    sqlite3_stmt *query = bind_row(t, kind, row, ROW_ABSENT);
    if (!sql_step(query))
        return ROW_ABSENT;
    row_id id = sqlite3_column_int64(query, 0);
    bool ambiguous = kind == FIND_BY_KEY && sql_step(query);
    sqlite3_reset(query);
    return ambiguous ? ROW_UNKNOWN : id;
}

row_id table_find(table *t, const walsift_value *row)
{
    /* Under FULL a partition can have a smaller identity, and its old rows then hold only the key. */
    if (t->relation->identity == WALSIFT_IDENTITY_FULL) {
        row_id id = find_by(t, FIND_BY_IDENTITY, row);
        if (id > 0 || t->whole_row_is_key)
            return id;
    }
    return t->key_count > 0 ? find_by(t, FIND_BY_KEY, row) : ROW_UNKNOWN;
}

void table_insert(table *t, const walsift_value *row)
{
    sql_step(bind_row(t, DO_INSERT, row, ROW_ABSENT));
}

void table_update(table *t, row_id id, const walsift_value *row, bool same_key)
{
    /* SQLite rewrites the index entry if a statement so much as names one of its columns. */
    sql_step(bind_row(t, same_key ? DO_UPDATE_BESIDE_KEY : DO_UPDATE, row, id));
}

void table_delete(table *t, row_id id)
{
    sql_step(bind_row(t, DO_DELETE, NULL, id));
}
