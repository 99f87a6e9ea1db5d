/*
 * The built-in types. They read and print as a server does with the stream's settings: DateStyle ISO,
 * IntervalStyle postgres, extra_float_digits 3, bytea_output hex and, without a session, TimeZone UTC.
 */
#ifndef WALSIFT_TYPES_TYPE_H
#define WALSIFT_TYPES_TYPE_H

#include "types/datum.h"

#include <string.h>
#include <walsift/catalog.h>
#include <walsift/event.h>

/* Short names, for the tables of types and functions. */
enum {
    OID_BOOL = WALSIFT_OID_BOOL,
    OID_BYTEA = WALSIFT_OID_BYTEA,
    OID_CHAR = WALSIFT_OID_CHAR,
    OID_NAME = WALSIFT_OID_NAME,
    OID_INT8 = WALSIFT_OID_INT8,
    OID_INT2 = WALSIFT_OID_INT2,
    OID_INT4 = WALSIFT_OID_INT4,
    OID_TEXT = WALSIFT_OID_TEXT,
    OID_OID = WALSIFT_OID_OID,
    OID_JSON = WALSIFT_OID_JSON,
    OID_CIDR = WALSIFT_OID_CIDR,
    OID_FLOAT4 = WALSIFT_OID_FLOAT4,
    OID_FLOAT8 = WALSIFT_OID_FLOAT8,
    OID_INET = WALSIFT_OID_INET,
    OID_NAME_ARRAY = 1003,
    OID_TEXT_ARRAY = 1009,
    OID_BPCHAR = WALSIFT_OID_BPCHAR,
    OID_VARCHAR = WALSIFT_OID_VARCHAR,
    OID_DATE = WALSIFT_OID_DATE,
    OID_TIME = WALSIFT_OID_TIME,
    OID_TIMESTAMP = WALSIFT_OID_TIMESTAMP,
    OID_TIMESTAMPTZ = WALSIFT_OID_TIMESTAMPTZ,
    OID_INTERVAL = WALSIFT_OID_INTERVAL,
    OID_NUMERIC = WALSIFT_OID_NUMERIC,
    OID_UUID = WALSIFT_OID_UUID,
    OID_ANYENUM = WALSIFT_OID_ANYENUM,
    OID_JSONB = WALSIFT_OID_JSONB,
    OID_MACADDR8 = 774,
    OID_MONEY = 790,
    OID_MACADDR = 829,
    OID_TIMETZ = 1266,
    OID_BIT = 1560,
    OID_VARBIT = 1562,
    OID_JSONPATH = 4072
};

/* The types of extensions have other OIDs in each database. These stand for them, and no server uses them. */
enum {
    OID_CITEXT = 9980,
    OID_CITEXT_ARRAY,
    OID_LTREE,
    OID_LTREE_ARRAY,
    OID_LQUERY,
    OID_LQUERY_ARRAY,
    OID_LTXTQUERY,
    OID_LTXTQUERY_ARRAY,
    OID_HSTORE,
    OID_HSTORE_ARRAY
};

static inline bool is_extension_oid(uint32_t oid)
{
    return oid >= OID_CITEXT && oid <= OID_HSTORE_ARRAY;
}

/* As pg_type.typcategory. */
enum {
    CATEGORY_ARRAY = 'A',
    CATEGORY_BOOLEAN = 'B',
    CATEGORY_COMPOSITE = 'C',
    CATEGORY_DATETIME = 'D',
    CATEGORY_ENUM = 'E',
    CATEGORY_GEOMETRIC = 'G',
    CATEGORY_NETWORK = 'I',
    CATEGORY_NUMERIC = 'N',
    CATEGORY_RANGE = 'R',
    CATEGORY_STRING = 'S',
    CATEGORY_TIMESPAN = 'T',
    CATEGORY_USER = 'U',
    CATEGORY_BITS = 'V',
    CATEGORY_INTERNAL = 'Z'
};

/* `out` may borrow from `input`, which is not terminated. */
typedef walsift_status type_reader(walsift_bytes input, datum *out, type_context *context);
/* `out` is not terminated, and may borrow from what `value` points to. */
typedef walsift_status type_printer(const datum *value, walsift_bytes *out, type_context *context);
/* Negative, zero or positive, in the order of the server's default B-tree. Text is in byte order. */
typedef int type_comparer(const datum *a, const datum *b);

/* Read through the type_read_* functions below, which also serve arrays. */
typedef struct sql_type {
    uint32_t oid;
    const char *name;         /* As pg_type.typname: "int4", "_int4". */
    const char *display_name; /* As messages name it: "integer", "integer[]". */
    char category;
    bool preferred;
    bool collatable; /* Not set for jsonb, though the strings in it are ordered by the default collation. */
    bool opaque;     /* We can only print it. Without `read_binary`, we cannot even do that from binary. */
    bool text_only;  /* The server has no binary form for it. */
    char delimiter;  /* Between the items of its array, if that is not a comma. */
    uint32_t field_count;
    const struct record_field *fields; /* Of a composite type, if they are known. */
    const struct sql_type *element;    /* NULL unless it is an array. */
    const struct sql_type *array;   /* Its array type, unless walsift_type_array_of() has that in a table. */
    const struct sql_type *subtype; /* Of a range's or a multirange's bounds. */
    const struct sql_type *range;   /* Of a multirange's ranges. */
    /* Reads a range or a composite value, in place of the next two. */
    walsift_status (*read_parts)(const struct sql_type *type, walsift_bytes input, bool binary, datum *out,
                                 type_context *context);
    type_reader *read_text; /* All that a literal may hold. */
    type_reader *read_binary;
    type_printer *print;
    type_comparer *compare;               /* NULL for json and json[], which have no equality. */
    uint64_t (*hash)(const datum *value); /* Alike for values that compare equal. NULL if not cheap. */
    /* As an explicit cast does it; `typmod` is the server's, and not negative. NULL if the type takes none.
     */
    walsift_status (*apply_typmod)(datum *value, int32_t typmod, type_context *context);
} sql_type;

/* Any enum, as its label. It compares bytes, which serves equality only. Copy it to give it a name. */
extern const sql_type walsift_type_enum;

/* NULL for a type that is not built in. */
const sql_type *walsift_type_by_oid(uint32_t oid);
/* By pg_type.typname. The grammar's own spellings, such as "double precision", are the parser's. */
const sql_type *walsift_type_by_name(const char *name);

/* A type of an extension that we know, by its name. A NULL `extension` fits any. */
const sql_type *walsift_type_of_extension(const char *extension, const char *name);

static inline const sql_type *scalar_of(const sql_type *type)
{
    while (type->element)
        type = type->element;
    return type;
}

static inline bool is_range(const sql_type *type)
{
    return type->subtype && !type->range;
}

/* The array of `element`; NULL if there is none. */
const sql_type *walsift_type_array_of(const sql_type *element);
/* An array type for any element, such as a copy of walsift_type_enum. It borrows the element and the name. */
sql_type walsift_type_make_array(const sql_type *element, uint32_t oid, const char *name);

/* Whether the stream names a built-in type for the column, as it does for the base type of a domain. */
static inline bool type_is_named_built_in(const walsift_column *column)
{
    return column->type_name && (!column->type_schema || !column->type_schema[0] ||
                                 strcmp(column->type_schema, "pg_catalog") == 0);
}

/*
 * The type that a column's values have, through any domains, by the column's type name or the facts.
 * An enum that the facts know gives walsift_type_enum, and its array an array of that. NULL for a type that
 * has no accessor in walsift/value.h; resolve.h knows those too.
 * `catalog` may be NULL.
 */
const sql_type *walsift_type_of_column(const walsift_column *column, const walsift_catalog *catalog);

walsift_status walsift_array_read_text(const sql_type *element, walsift_bytes input, datum *out,
                                       type_context *context);
walsift_status walsift_array_read_binary(const sql_type *element, walsift_bytes input, datum *out,
                                         type_context *context);

/* For any type. The next two are quicker for the most common ones. */
walsift_status walsift_type_read(const sql_type *type, walsift_bytes input, bool binary, datum *out,
                                 type_context *context);

static inline walsift_status type_read_text(const sql_type *type, walsift_bytes input, datum *out,
                                            type_context *context)
{
    return type->read_text ? type->read_text(input, out, context)
                           : walsift_type_read(type, input, false, out, context);
}

static inline walsift_status type_read_binary(const sql_type *type, walsift_bytes input, datum *out,
                                              type_context *context)
{
    return type->read_binary ? type->read_binary(input, out, context)
                             : walsift_type_read(type, input, true, out, context);
}

walsift_status walsift_type_print_binary(const sql_type *type, walsift_bytes binary, walsift_bytes *out,
                                         type_context *context);

static inline walsift_bytes value_bytes(const walsift_value *value)
{
    return (walsift_bytes){ value->data ? value->data : "", value->size };
}

/* `value` is text or binary. */
static inline walsift_status type_read_value(const sql_type *type, const walsift_value *value, datum *out,
                                             type_context *context)
{
    /* Only a literal is cut to 63 bytes. A stored name can outgrow them when it is converted to UTF-8. */
    if (UNLIKELY(type->oid == OID_NAME || type->oid == OID_NAME_ARRAY))
        type = walsift_type_by_oid(type->element ? OID_TEXT_ARRAY : OID_TEXT);
    return value->kind == WALSIFT_VALUE_BINARY ? type_read_binary(type, value_bytes(value), out, context)
                                               : type_read_text(type, value_bytes(value), out, context);
}

/* Applies a typmod, to each element of an array. Does nothing for -1. */
walsift_status walsift_type_apply_typmod(const sql_type *type, datum *value, int32_t typmod,
                                         type_context *context);

/*
 * A column's binary value as the text that the server would have sent.
 * WALSIFT_ERR_UNSUPPORTED names a type that it does not know. `catalog` may be NULL.
 */
walsift_status walsift_binary_to_text(const walsift_column *column, const walsift_catalog *catalog,
                                      walsift_bytes binary, walsift_bytes *out, type_context *context);

#endif
