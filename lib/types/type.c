/* Finding types: by OID, by name, and for a column. */
#include "types/type.h"

#include "types/array.h"
#include "types/bits.h"
#include "types/datetime.h"
#include "types/float_types.h"
#include "types/inet.h"
#include "types/integer.h"
#include "types/json_types.h"
#include "types/ltree.h"
#include "types/money.h"
#include "types/numeric.h"
#include "types/opaque_types.h"
#include "types/range.h"
#include "types/resolve.h"
#include "types/string_types.h"

#include <string.h>

/* Each type, its OID, and its array's OID and name. First come those that walsift/value.h has accessors for.
 */
#define ACCESSED_TYPES(X)                                                                                    \
    X(bool, OID_BOOL, 1000, "boolean[]")                                                                     \
    X(bytea, OID_BYTEA, 1001, "bytea[]")                                                                     \
    X(char, OID_CHAR, 1002, "\"char\"[]")                                                                    \
    X(name, OID_NAME, OID_NAME_ARRAY, "name[]")                                                              \
    X(int8, OID_INT8, 1016, "bigint[]")                                                                      \
    X(int2, OID_INT2, 1005, "smallint[]")                                                                    \
    X(int4, OID_INT4, 1007, "integer[]")                                                                     \
    X(text, OID_TEXT, OID_TEXT_ARRAY, "text[]")                                                              \
    X(oid, OID_OID, 1028, "oid[]")                                                                           \
    X(float4, OID_FLOAT4, 1021, "real[]")                                                                    \
    X(float8, OID_FLOAT8, 1022, "double precision[]")                                                        \
    X(bpchar, OID_BPCHAR, 1014, "character[]")                                                               \
    X(varchar, OID_VARCHAR, 1015, "character varying[]")                                                     \
    X(numeric, OID_NUMERIC, 1231, "numeric[]")                                                               \
    X(uuid, OID_UUID, 2951, "uuid[]")                                                                        \
    X(date, OID_DATE, 1182, "date[]")                                                                        \
    X(time, OID_TIME, 1183, "time without time zone[]")                                                      \
    X(timestamp, OID_TIMESTAMP, 1115, "timestamp without time zone[]")                                       \
    X(timestamptz, OID_TIMESTAMPTZ, 1185, "timestamp with time zone[]")                                      \
    X(interval, OID_INTERVAL, 1187, "interval[]")                                                            \
    X(json, OID_JSON, 199, "json[]")                                                                         \
    X(jsonb, OID_JSONB, 3807, "jsonb[]")                                                                     \
    X(inet, OID_INET, 1041, "inet[]")                                                                        \
    X(cidr, OID_CIDR, 651, "cidr[]")

#define BUILT_IN_TYPES(X)                                                                                    \
    ACCESSED_TYPES(X)                                                                                        \
    X(timetz, OID_TIMETZ, 1270, "time with time zone[]")                                                     \
    X(money, OID_MONEY, 791, "money[]")                                                                      \
    X(bit, OID_BIT, 1561, "bit[]")                                                                           \
    X(varbit, OID_VARBIT, 1563, "bit varying[]")                                                             \
    X(macaddr, OID_MACADDR, 1040, "macaddr[]")                                                               \
    X(macaddr8, OID_MACADDR8, 775, "macaddr8[]")                                                             \
    X(jsonpath, OID_JSONPATH, 4073, "jsonpath[]")                                                            \
    X(int4range, 3904, 3905, "int4range[]")                                                                  \
    X(int8range, 3926, 3927, "int8range[]")                                                                  \
    X(numrange, 3906, 3907, "numrange[]")                                                                    \
    X(daterange, 3912, 3913, "daterange[]")                                                                  \
    X(tsrange, 3908, 3909, "tsrange[]")                                                                      \
    X(tstzrange, 3910, 3911, "tstzrange[]")                                                                  \
    X(int4multirange, 4451, 6150, "int4multirange[]")                                                        \
    X(int8multirange, 4536, 6157, "int8multirange[]")                                                        \
    X(nummultirange, 4532, 6151, "nummultirange[]")                                                          \
    X(datemultirange, 4535, 6155, "datemultirange[]")                                                        \
    X(tsmultirange, 4533, 6152, "tsmultirange[]")                                                            \
    X(tstzmultirange, 4534, 6153, "tstzmultirange[]")                                                        \
    X(citext, OID_CITEXT, OID_CITEXT_ARRAY, "citext[]")                                                      \
    X(ltree, OID_LTREE, OID_LTREE_ARRAY, "ltree[]")                                                          \
    X(lquery, OID_LQUERY, OID_LQUERY_ARRAY, "lquery[]")

#define LACKS_ORDER(oid)                                                                                     \
    ((int)(oid) == OID_JSON || (int)(oid) == OID_JSONPATH || (int)(oid) == OID_CITEXT ||                     \
     (int)(oid) == OID_LQUERY)
#define IS_STRING(oid)                                                                                       \
    ((int)(oid) == OID_CITEXT || (int)(oid) == OID_TEXT || (int)(oid) == OID_NAME ||                         \
     (int)(oid) == OID_BPCHAR || (int)(oid) == OID_VARCHAR)

#define DEFINE_ARRAY(type, element_oid, array_oid, display)                                                  \
    static const sql_type array_of_##type = {                                                                \
        .oid = (array_oid),                                                                                  \
        .name = "_" #type,                                                                                   \
        .display_name = (display),                                                                           \
        .category = CATEGORY_ARRAY,                                                                          \
        .collatable = IS_STRING(element_oid),                                                                \
        .element = &walsift_type_##type,                                                                     \
        .print = walsift_array_print,                                                                        \
        .compare = LACKS_ORDER(element_oid) ? NULL : walsift_array_compare,                                  \
    };
BUILT_IN_TYPES(DEFINE_ARRAY)

static const sql_type array_of_enum = {
    .oid = WALSIFT_OID_ANYARRAY,
    .name = "anyarray",
    .display_name = "anyenum[]",
    .category = CATEGORY_ARRAY,
    .element = &walsift_type_enum,
    .print = walsift_array_print,
    .compare = walsift_array_compare,
};

#define LIST_ARRAY(type, element_oid, array_oid, display) &array_of_##type,
static const sql_type *const array_types[] = { BUILT_IN_TYPES(LIST_ARRAY) };

#define CASES_BY_OID(type, element_oid, array_oid, display)                                                  \
    case element_oid:                                                                                        \
        return &walsift_type_##type;                                                                         \
    case array_oid:                                                                                          \
        return &array_of_##type;

static const sql_type *accessed_by_oid(uint32_t oid)
{
    switch (oid) {
        ACCESSED_TYPES(CASES_BY_OID)
    default:
        return NULL;
    }
}

const sql_type *walsift_type_by_oid(uint32_t oid)
{
    switch (oid) {
        BUILT_IN_TYPES(CASES_BY_OID)
    default:
        break;
    }
    for (const opaque_type_pair *pair = walsift_opaque_types;
         oid && oid <= OID_HSTORE_ARRAY && pair->scalar.name; pair++)
        if (pair->scalar.oid == oid || pair->array.oid == oid)
            return pair->scalar.oid == oid ? &pair->scalar : &pair->array;
    return NULL;
}

static const sql_type *any_by_name(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(array_types); i++) {
        const sql_type *type = name[0] == '_' ? array_types[i] : array_types[i]->element;
        if (strcmp(type->name, name) == 0)
            return type;
    }
    for (const opaque_type_pair *pair = walsift_opaque_types; pair->scalar.name; pair++)
        if (strcmp(pair->scalar.name, name + (name[0] == '_')) == 0)
            return name[0] == '_' ? pair->scalar.array : &pair->scalar;
    return NULL;
}

const sql_type *walsift_type_by_name(const char *name)
{
    const sql_type *type = any_by_name(name);
    return type && !is_extension_oid(type->oid) ? type : NULL;
}

const sql_type *walsift_type_of_extension(const char *extension, const char *name)
{
    const sql_type *type = any_by_name(name);
    if (!type || !is_extension_oid(type->oid) || type->element)
        return NULL;
    const char *own = type->oid == OID_LQUERY || type->oid == OID_LTXTQUERY ? "ltree" : name;
    return !extension || strcmp(extension, own) == 0 ? type : NULL;
}

const sql_type *walsift_type_array_of(const sql_type *element)
{
    for (size_t i = 0; i < COUNT_OF(array_types); i++)
        if (array_types[i]->element == element)
            return array_types[i];
    return element == &walsift_type_enum ? &array_of_enum : element->array;
}

sql_type walsift_type_make_array(const sql_type *element, uint32_t oid, const char *name)
{
    return (sql_type){ .oid = oid,
                       .name = name,
                       .display_name = name,
                       .category = CATEGORY_ARRAY,
                       .collatable = element->collatable,
                       .element = element,
                       .print = walsift_array_print,
                       .compare = element->compare ? walsift_array_compare : NULL };
}

static const sql_type *accessed_by_facts(const walsift_catalog *catalog, uint32_t oid)
{
    bool in_array = false;
    const walsift_type_facts *facts = walsift_catalog_get_type(catalog, oid);
    for (int depth = 0; facts && depth < MAX_TYPE_DEPTH;
         depth++, facts = walsift_catalog_get_type(catalog, oid)) {
        if (facts->kind != WALSIFT_TYPE_DOMAIN && (facts->kind != WALSIFT_TYPE_ARRAY || in_array))
            break;
        in_array = in_array || facts->kind == WALSIFT_TYPE_ARRAY;
        oid = facts->base_oid;
    }
    const sql_type *type = oid == OID_ANYENUM || (facts && facts->kind == WALSIFT_TYPE_ENUM)
                               ? &walsift_type_enum
                               : accessed_by_oid(oid);
    return type && in_array ? walsift_type_array_of(type) : type;
}

const sql_type *walsift_type_of_column(const walsift_column *column, const walsift_catalog *catalog)
{
    const sql_type *type = accessed_by_oid(column->type_oid);
    if (LIKELY(type))
        return type;
    if (!type_is_named_built_in(column))
        return accessed_by_facts(catalog, column->type_oid);
    type = walsift_type_by_name(column->type_name);
    return type ? accessed_by_oid(type->oid) : NULL;
}

walsift_status walsift_type_read(const sql_type *type, walsift_bytes input, bool binary, datum *out,
                                 type_context *context)
{
    if (type->element)
        return (binary ? walsift_array_read_binary : walsift_array_read_text)(type->element, input, out,
                                                                              context);
    if (type->read_parts)
        return type->read_parts(type, input, binary, out, context);
    type_reader *read = binary ? type->read_binary : type->read_text;
    return read ? read(input, out, context) : walsift_type_refuse_binary(type->name, context);
}

walsift_status walsift_type_print_binary(const sql_type *type, walsift_bytes binary, walsift_bytes *out,
                                         type_context *context)
{
    datum value = { .bytes = binary };
    /* JSON comes as its text, and passing that on needs no parsing. */
    if (type->oid == OID_JSONB)
        TRY(walsift_versioned_text_show(binary, &value, context));
    else if (type->oid != OID_JSON)
        TRY(type_read_binary(type, binary, &value, context));
    return type->print(&value, out, context);
}

walsift_status walsift_type_apply_typmod(const sql_type *type, datum *value, int32_t typmod,
                                         type_context *context)
{
    const sql_type *scalar = type->element ? type->element : type;
    if (typmod < 0 || !scalar->apply_typmod)
        return WALSIFT_OK;
    if (!type->element)
        return type->apply_typmod(value, typmod, context);
    array *copy;
    datum *items;
    TRY_ALLOC(context, copy, 1);
    TRY_ALLOC(context, items, value->array->count);
    *copy = *value->array;
    for (size_t i = 0; i < copy->count; i++) {
        items[i] = copy->items[i];
        if (!copy->nulls[i])
            TRY(scalar->apply_typmod(&items[i], typmod, context));
    }
    copy->items = items;
    value->array = copy;
    return WALSIFT_OK;
}
