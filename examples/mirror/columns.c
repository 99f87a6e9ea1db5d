#include "columns.h"

#include "registry.h"
#include "sql.h"
#include "values.h"

#include <stdlib.h>
#include <string.h>

/* SQLite has no tables without columns. */
#define PLACEHOLDER "_walsift_row"

static void check_name(const walsift_relation *relation, uint32_t index)
{
    const char *name = relation->columns[index]->name;
    const char *clash = sqlite3_stricmp(name, "_rowid_") == 0 ? "_rowid_" : NULL;
    for (uint32_t i = 0; i < index && !clash; i++)
        clash = sqlite3_stricmp(name, relation->columns[i]->name) == 0 ? relation->columns[i]->name : NULL;
    if (clash)
        sql_refuse(
            "table \"%s.%s\": SQLite cannot tell column \"%s\" from its \"%s\"; rename it, or leave it "
            "out with a column list in --table",
            relation->schema, relation->name, name, clash);
}

char *columns_define(const walsift_relation *relation, const walsift_value_reader *reader)
{
    sqlite3_str *list = sqlite3_str_new(NULL);
    for (uint32_t i = 0; i < relation->column_count; i++) {
        const walsift_column *column = relation->columns[i];
        check_name(relation, i);
        sql_list_add(list, "\"%w\" %s", column->name, storage_name(storage_of(reader, column)));
    }
    if (relation->column_count == 0)
        sql_list_add(list, PLACEHOLDER);
    return sql_finish(list);
}

static uint32_t count_columns(const walsift_relation *relation, bool (*counts)(const walsift_column *))
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < relation->column_count; i++)
        count += counts(relation->columns[i]);
    return count;
}

void columns_index(const walsift_relation *relation, const char *target)
{
    /* Under FULL a primary key finds the row as quickly as all columns do, in far less space. */
    bool by_primary = count_columns(relation, walsift_keyed_is_key) > 0 &&
                      (relation->identity == WALSIFT_IDENTITY_FULL || count_columns(relation, is_key) == 0);
    sqlite3_str *list = sqlite3_str_new(NULL);
    for (uint32_t i = 0; i < relation->column_count; i++) {
        if (by_primary ? walsift_keyed_is_key(relation->columns[i]) : is_key(relation->columns[i]))
            sql_list_add(list, "\"%w\"", relation->columns[i]->name);
    }
    char *columns = sql_finish(list);
    registry_set_index(relation->oid, target, columns);
    sqlite3_free(columns);
}

/* How a table differs from a relation. */
typedef struct {
    bool *present; /* For each column of the relation. */
    uint32_t missing;
    bool retyped;
    char *drops; /* Statements that drop the columns which the relation lacks. */
} difference;

static difference compare(const walsift_relation *relation, const char *target,
                          const walsift_value_reader *reader)
{
    difference found = { .present = check_alloc(calloc(relation->column_count + 1, sizeof(bool))),
                         .missing = relation->column_count };
    sqlite3_str *drops = sqlite3_str_new(NULL);
    sqlite3_stmt *query = sql_prepare("SELECT name, type FROM pragma_table_info(%Q)", target);
    while (sql_step(query)) {
        const char *name = (const char *)sqlite3_column_text(query, 0);
        const char *type = (const char *)sqlite3_column_text(query, 1);
        int32_t index = walsift_relation_find_column(relation, name);
        if (index >= 0) {
            found.present[index] = true;
            found.missing--;
            found.retyped |= strcmp(type, storage_name(storage_of(reader, relation->columns[index]))) != 0;
        } else if (relation->column_count > 0 || strcmp(name, PLACEHOLDER) != 0) {
            sqlite3_str_appendf(drops, "ALTER TABLE \"%w\" DROP COLUMN \"%w\";", target, name);
        }
    }
    sqlite3_finalize(query);
    found.drops = sql_finish(drops);
    return found;
}

bool columns_align(const walsift_relation *relation, const char *target, bool latest,
                   const walsift_value_reader *reader)
{
    difference found = compare(relation, target, reader);
    /* One column gone and another new may be a rename. */
    bool fits = !found.retyped && !(*found.drops && (found.missing > 0 || relation->column_count == 0));
    for (uint32_t i = 0; fits && i < relation->column_count; i++) {
        if (found.present[i])
            continue;
        check_name(relation, i);
        sql_run("ALTER TABLE \"%w\" ADD COLUMN \"%w\" %s", target, relation->columns[i]->name,
                storage_name(storage_of(reader, relation->columns[i])));
    }
    if (fits && latest && *found.drops) {
        columns_index(relation, target);
        /* A reader's index or view can stand in the way. */
        fits = sql_try(found.drops);
    }
    free(found.present);
    sqlite3_free(found.drops);
    return fits;
}
