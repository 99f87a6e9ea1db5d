/* Finding, writing and deleting single rows of one SQLite table. */
#ifndef WALSIFT_MIRROR_TABLE_H
#define WALSIFT_MIRROR_TABLE_H

#include "values.h"

/* SQLite numbers rows from 1. */
typedef int64_t row_id;
enum {
    ROW_ABSENT = 0,
    ROW_UNKNOWN = -1 /* The values do not single out a row. */
};

typedef enum {
    DO_INSERT,
    DO_UPDATE,
    DO_UPDATE_BESIDE_KEY,
    DO_DELETE,
    FIND_BY_IDENTITY,
    FIND_BY_KEY,
    STATEMENT_COUNT
} statement_kind;

/* A table as one relation describes it. Rows have a value for each of that relation's columns. */
typedef struct {
    const walsift_relation *relation;
    char *target;
    walsift_value_reader *reader;
    storage *storages;
    walsift_value *scratch_row;
    uint32_t key_count;
    bool whole_row_is_key; /* So equal rows can stand in for each other. */
    sqlite3_stmt *statements[STATEMENT_COUNT];
} table;

/* It takes over `target`, the SQLite table's name. */
table *table_new(const walsift_relation *relation, char *target, walsift_value_reader *reader);
void table_free(table *t);

/* The row with the same replica identity. */
row_id table_find(table *t, const walsift_value *row);

void table_insert(table *t, const walsift_value *row);
/* Unchanged values stay as they are. */
void table_update(table *t, row_id id, const walsift_value *row, bool same_key);
void table_delete(table *t, row_id id);

#endif
