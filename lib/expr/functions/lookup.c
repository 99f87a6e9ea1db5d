/* The families of functions, and the types that compare. */
#include "expr/function.h"

#define ALIKE(type) FUNCTION(ORDER_NAME, (type, type), OID_INT4, NULL)
#define MIXED(a, b) FUNCTION(ORDER_NAME, (a, b), OID_INT4, NULL), FUNCTION(ORDER_NAME, (b, a), OID_INT4, NULL)

/* Here a row needs no body: the left type's `compare` serves. */
const sql_function walsift_comparison_functions[] = {
    ALIKE(OID_INT4),
    ALIKE(OID_TEXT),
    ALIKE(OID_INT8),
    ALIKE(OID_INT2),
    MIXED(OID_INT2, OID_INT4),
    MIXED(OID_INT2, OID_INT8),
    MIXED(OID_INT4, OID_INT8),
    ALIKE(OID_FLOAT4),
    ALIKE(OID_FLOAT8),
    MIXED(OID_FLOAT4, OID_FLOAT8),
    ALIKE(OID_NAME),
    MIXED(OID_NAME, OID_TEXT),
    ALIKE(OID_BPCHAR),
    ALIKE(OID_CHAR),
    ALIKE(OID_BOOL),
    ALIKE(OID_BYTEA),
    ALIKE(OID_OID),
    ALIKE(OID_NUMERIC),
    ALIKE(OID_UUID),
    ALIKE(OID_DATE),
    ALIKE(OID_TIME),
    ALIKE(OID_TIMESTAMP),
    ALIKE(OID_TIMESTAMPTZ),
    ALIKE(OID_INTERVAL),
    ALIKE(OID_INET),
    ALIKE(OID_JSONB),
    ALIKE(OID_TIMETZ),
    ALIKE(OID_MONEY),
    ALIKE(OID_BIT),
    ALIKE(OID_VARBIT),
    ALIKE(OID_MACADDR),
    ALIKE(OID_MACADDR8),
    ALIKE(OID_LTREE),
    ALIKE(OID_ANYRANGE),
    ALIKE(OID_ANYMULTIRANGE),
    ALIKE(OID_ANYENUM),
    ALIKE(OID_ANYARRAY),
    END_OF_FUNCTIONS,
};

const sql_function *const walsift_function_families[] = {
    walsift_comparison_functions, walsift_integer_functions,
    walsift_text_functions,       walsift_pattern_functions,
    walsift_bytea_functions,      walsift_numeric_functions,
    walsift_float_functions,      walsift_time_functions,
    walsift_json_functions,       walsift_inet_functions,
    walsift_array_functions,      walsift_range_functions,
    walsift_money_functions,      walsift_bit_functions,
    walsift_timetz_functions,     walsift_ltree_functions,
    walsift_citext_functions,     walsift_hash_functions,
    walsift_jsonpath_functions,   walsift_regexp_functions,
    walsift_encoding_functions,   NULL,
};

bool walsift_function_next(function_cursor *previous, const char *name)
{
    const sql_function *row = previous->row ? previous->row + 1 : walsift_function_families[0];
    for (; row; row = walsift_function_families[++previous->family]) {
        for (; row->name; row++) {
            if (row->name[0] == name[0] && strcmp(row->name, name) == 0) {
                previous->row = row;
                return true;
            }
        }
    }
    return false;
}
