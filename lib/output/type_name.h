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
    bool names_public; /* The caller may set it, to have the schema "public" printed too. */
} column_type;

/* `catalog` may be NULL. */
column_type walsift_json_column_type(const walsift_column *column, const walsift_catalog *catalog);

/* Adds the name with its modifier, not yet escaped. */
void walsift_json_add_type_name(buffer *out, const walsift_column *column, const column_type *type);

/* Adds the name that pg_type has, such as "_int4". */
void walsift_json_add_catalog_name(buffer *out, const walsift_column *column, const column_type *type);

/* That of the built-in type, or of its array. */
uint32_t walsift_json_builtin_oid(const column_type *type);

/* What a column's values are, or its array's elements, once every domain is looked through. */
typedef struct {
    uint32_t builtin_oid; /* 0 if it is not a built-in type that we know. */
    int32_t typmod;
    bool is_array;
    uint8_t inner_arrays; /* The further levels of an array whose elements are a domain over an array. */
    char delimiter;       /* Between its array's elements. */
    const char *extension_name;      /* Of a type that may be an extension's; else "". It is borrowed. */
    const walsift_type_facts *facts; /* NULL if it is built in, or unknown. */
} value_type;

value_type walsift_json_value_type(const walsift_column *column, const walsift_catalog *catalog);

#endif
