/* What lines and wal2json's format 1 say about a column. Each `add` adds `key` as it is, and then a value. */
#ifndef WALSIFT_OUTPUT_COLUMN_H
#define WALSIFT_OUTPUT_COLUMN_H

#include "output/table.h"

/* The style of a built-in type's values, in an array or not; a string for 0. */
value_style walsift_json_style_of(const walsift_json *json, uint32_t oid);

/* Returns the OID of the type that it names. */
uint32_t walsift_builder_add_type(table_builder *b, const char *key, const walsift_column *column);

/* These three are null where the facts lack the column. */
void walsift_builder_add_optional(table_builder *b, const char *key, const walsift_column *column);
void walsift_builder_add_position(table_builder *b, const char *key, const walsift_column *column);
void walsift_builder_add_default(table_builder *b, const char *key, const walsift_column *column);

/* The plugin does not count a deferrable key. */
static inline bool is_in_primary_key(const walsift_json *json, const walsift_column *column)
{
    return walsift_column_is_key(column,
                                 imitates_wal2json(json) ? WALSIFT_KEY_PRIMARY : WALSIFT_KEY_ANY_PRIMARY);
}

#endif
