/* The names of column types, as wal2json prints them. */
#ifndef WALSIFT_OUTPUT_TYPE_NAME_H
#define WALSIFT_OUTPUT_TYPE_NAME_H

#include "base/buffer.h"

#include <walsift/catalog.h>

/* A column's type, under any domains. For an array, the other fields describe its element. */
typedef struct {
    uint32_t builtin_oid; /* 0 if it is not a built-in type that we know. */
    bool is_array;
    bool has_facts;     /* The catalog describes it. */
    const char *schema; /* These two are NULL if the stream gave only an OID. They are borrowed. */
    const char *name;
} column_type;

/* `catalog` may be NULL. */
column_type walsift_json_column_type(const walsift_column *column, const walsift_catalog *catalog);

/* Adds the name with its modifier, not yet escaped. */
void walsift_json_add_type_name(buffer *out, const walsift_column *column, const column_type *type);

#endif
