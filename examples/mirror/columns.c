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

static bool is_primary(const walsift_column *column)
{
    return walsift_column_is_key(column, WALSIFT_KEY_ANY_PRIMARY);
}

void columns_index(const walsift_relation *relation, const char *target)
{
    /* Under FULL a primary key finds the row as quickly as all columns do, in far less space. */
    bool by_primary = count_columns(relation, is_primary) > 0 &&
                      (relation->identity == WALSIFT_IDENTITY_FULL || count_columns(relation, is_key) == 0);
    sqlite3_str *list = sqlite3_str_new(NULL);
    for (uint32_t i = 0; i < relation->column_count; i++) {
        if (by_primary ? is_primary(relation->columns[i]) : is_key(relation->columns[i]))
            sql_list_add(list, "\"%w\"", relation->columns[i]->name);
    }
    char *columns = sql_finish(list);
    registry_set_index(relation->oid, target, columns);
    sqlite3_free(columns);
}

static void note_number(uint32_t oid, const walsift_column *column)
{
    if (column->number)
        sql_run("REPLACE INTO _walsift_columns VALUES (%u, %Q, %u)", oid, column->name, column->number);
}

void columns_note_numbers(const walsift_relation *relation)
{
    sql_run("DELETE FROM _walsift_columns WHERE oid = %u", relation->oid);
    for (uint32_t i = 0; i < relation->column_count; i++)
        note_number(relation->oid, relation->columns[i]);
}

/* How a table differs from a relation. The texts are statements. */
typedef struct {
    bool *present; /* For each column of the relation. */
    uint32_t missing;
    bool fits;
    bool is_numbered;   /* Every column that both have has its number. */
    bool lacks_numbers; /* Some column that only the table has has none. */
    sqlite3_str *set_aside, *renames, *drops;
    bool must_drop; /* One of `drops` frees a name that the relation has. */
} difference;

static int32_t find_column(const walsift_relation *relation, const char *name, uint32_t number)
{
    for (uint32_t i = 0; i < relation->column_count; i++) {
        const walsift_column *column = relation->columns[i];
        if (number && column->number ? column->number == number : strcmp(column->name, name) == 0)
            return (int32_t)i;
    }
    return -1;
}

static void add_drop(difference *d, const walsift_relation *relation, const char *target, const char *name,
                     uint32_t number)
{
    sqlite3_str_appendf(
        d->drops,
        "ALTER TABLE \"%w\" DROP COLUMN \"%w\"; DELETE FROM _walsift_columns WHERE oid = %u AND name = %Q;",
        target, name, relation->oid, name);
    d->lacks_numbers |= !number;
    for (uint32_t i = 0; i < relation->column_count; i++) {
        bool takes_name = sqlite3_stricmp(relation->columns[i]->name, name) == 0;
        d->must_drop |= takes_name;
        /* The relation is older than the table. */
        d->fits &= !takes_name || number < relation->columns[relation->column_count - 1]->number;
    }
}

/* Two columns can swap their names, so each takes one in between. */
static void add_rename(difference *d, const walsift_relation *relation, const char *target, const char *name,
                       uint32_t index)
{
    check_name(relation, index);
    sqlite3_str_appendf(d->set_aside,
                        "ALTER TABLE \"%w\" RENAME \"%w\" TO _walsift_%u; DELETE FROM _walsift_columns WHERE "
                        "oid = %u AND name = %Q;",
                        target, name, index, relation->oid, name);
    sqlite3_str_appendf(d->renames, "ALTER TABLE \"%w\" RENAME _walsift_%u TO \"%w\";", target, index,
                        relation->columns[index]->name);
}

static void compare(difference *d, const walsift_relation *relation, const char *target,
                    const walsift_value_reader *reader)
{
    sqlite3_stmt *query = sql_prepare("SELECT i.name, type, number FROM pragma_table_info(%Q) i LEFT JOIN "
                                      "_walsift_columns c ON c.oid = %u AND c.name = i.name",
                                      target, relation->oid);
    while (sql_step(query)) {
        const char *name = (const char *)sqlite3_column_text(query, 0);
        uint32_t number = (uint32_t)sqlite3_column_int64(query, 2);
        int32_t index = find_column(relation, name, number);
        if (index < 0 || d->present[index]) {
            if (relation->column_count > 0 || strcmp(name, PLACEHOLDER) != 0)
                add_drop(d, relation, target, name, number);
            continue;
        }
        const walsift_column *column = relation->columns[index];
        d->present[index] = true;
        d->missing--;
        d->is_numbered &= number == column->number;
        d->fits &= strcmp((const char *)sqlite3_column_text(query, 1),
                          storage_name(storage_of(reader, column))) == 0;
        if (strcmp(name, column->name) != 0)
            add_rename(d, relation, target, name, (uint32_t)index);
    }
    sqlite3_finalize(query);
}

/* The rows that the table has read as the value that the column was added with. */
static bool add_column(const walsift_relation *relation, uint32_t index, const char *target,
                       walsift_value_reader *reader, const walsift_catalog *catalog)
{
    const walsift_column *column = relation->columns[index];
    const walsift_column_facts *facts = NULL;
    while ((facts = walsift_catalog_next_column(catalog, relation->oid, facts)) != NULL &&
           facts->number != column->number)
        continue;
    const char *text = facts && facts->type_oid == column->type_oid ? facts->missing_value : NULL;
    walsift_value value = { text, text ? (uint32_t)strlen(text) : 0,
                            text ? WALSIFT_VALUE_TEXT : WALSIFT_VALUE_NULL };
    storage kind = storage_of(reader, column);
    sqlite3_stmt *quote =
        sql_prepare("SELECT replace(quote(?1), iif(typeof(?1) = 'real', 'Inf', ''), '9e999')");
    bool is_known = !(text && facts->missing_is_unknown) &&
                    bind_value(quote, 1, kind, reader, column, &value, NULL) == WALSIFT_OK && sql_step(quote);
    char *literal = is_known ? sql_format("%s", sqlite3_column_text(quote, 0)) : NULL;
    sqlite3_finalize(quote);
    check_name(relation, index);
    if (literal)
        sql_run("ALTER TABLE \"%w\" ADD COLUMN \"%w\" %s%s%s", target, column->name, storage_name(kind),
                text ? " DEFAULT " : "", text ? literal : "");
    sqlite3_free(literal);
    return is_known;
}

bool columns_align(const walsift_relation *relation, const char *target, bool latest,
                   walsift_value_reader *reader, const walsift_catalog *catalog)
{
    difference d = { check_alloc(calloc(relation->column_count + 1, sizeof(bool))),
                     relation->column_count,
                     true,
                     true,
                     false,
                     sqlite3_str_new(NULL),
                     sqlite3_str_new(NULL),
                     sqlite3_str_new(NULL),
                     false };
    compare(&d, relation, target, reader);
    char *set_aside = sql_finish(d.set_aside), *renames = sql_finish(d.renames), *drops = sql_finish(d.drops);
    /* Without numbers, one column gone and another new may be a rename. */
    bool fits = d.fits && !(*drops && ((d.missing > 0 && d.lacks_numbers) || relation->column_count == 0));
    bool is_temporary = fits && (*renames || d.missing > 0 || (*drops && (latest || d.must_drop))) &&
                        registry_make_temporary(relation->oid, target);
    if (fits && d.must_drop)
        registry_set_index(relation->oid, target, "");
    /* A reader's index or view can stand in the way. */
    fits = fits && sql_try(set_aside) && sql_try(d.must_drop ? drops : "") && sql_try(renames);
    for (uint32_t i = 0; fits && i < relation->column_count; i++) {
        fits = d.present[i] || add_column(relation, i, target, reader, catalog);
        if (fits && (!d.present[i] || *renames || !d.is_numbered))
            note_number(relation->oid, relation->columns[i]);
    }
    if (fits && latest && *drops && !d.must_drop) {
        columns_index(relation, target);
        fits = sql_try(drops);
    }
    if (is_temporary)
        registry_make_permanent(relation->oid, target);
    free(d.present);
    sqlite3_free(set_aside);
    sqlite3_free(renames);
    sqlite3_free(drops);
    return fits;
}
