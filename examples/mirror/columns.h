/* The columns and the key of an SQLite table, held against those of a relation. */
#ifndef WALSIFT_MIRROR_COLUMNS_H
#define WALSIFT_MIRROR_COLUMNS_H

#include <walsift/walsift.h>

/* Whether the old row of every change holds this column. Partitions with keys of their own can share a value.
 */
static inline bool is_key(const walsift_column *column)
{
    return walsift_column_is_key(column, WALSIFT_KEY_IDENTITY) ||
           (column->flags & WALSIFT_COLUMN_PARTITION_KEY);
}

/* For CREATE TABLE, and then sqlite3_free(). It exits if SQLite cannot have such columns. */
char *columns_define(const walsift_relation *relation, const walsift_value_reader *reader);

/* Notes the numbers of a new table's columns, by which a rename is followed. */
void columns_note_numbers(const walsift_relation *relation);

/* Indexes the columns by which changes find their rows. */
void columns_index(const walsift_relation *relation, const char *target);

/*
 * Renames columns, and adds those that the table lacks. Those that the relation lacks go only if it is the
 * `latest`: after a run that ended at -E, a row's relation can be older than the table. False if only a new
 * copy will do.
 */
bool columns_align(const walsift_relation *relation, const char *target, bool latest,
                   walsift_value_reader *reader, const walsift_catalog *catalog);

#endif
