#include "expr/string_functions.h"

/* `variant` is the width in bits of what it gets. Bits count from the low end of each byte. */
static walsift_status get_part(const datum *arguments, datum *out, function_call *call)
{
    int64_t width = call->function->variant, index = arguments[1].integer;
    if (index < 0 || index >= (int64_t)arguments[0].bytes.size * 8 / width)
        return FAIL_VALUE(&call->context, "2202E", "index out of valid range");
    out->integer =
        (unsigned char)arguments[0].bytes.data[index * width / 8] >> index * width % 8 & ((1 << width) - 1);
    return WALSIFT_OK;
}

const sql_function walsift_bytea_functions[] = {
    FUNCTION("||", (OID_BYTEA, OID_BYTEA), OID_BYTEA, walsift_string_concatenate),
    FUNCTION("length", (OID_BYTEA), OID_INT4, walsift_string_octets, .variant = 1),
    FUNCTION("octet_length", (OID_BYTEA), OID_INT4, walsift_string_octets, .variant = 1),
    FUNCTION("bit_length", (OID_BYTEA), OID_INT4, walsift_string_octets, .variant = 8),
    FUNCTION("substring", (OID_BYTEA, OID_INT4), OID_BYTEA, walsift_string_substring),
    FUNCTION("substring", (OID_BYTEA, OID_INT4, OID_INT4), OID_BYTEA, walsift_string_substring),
    FUNCTION("substr", (OID_BYTEA, OID_INT4), OID_BYTEA, walsift_string_substring),
    FUNCTION("substr", (OID_BYTEA, OID_INT4, OID_INT4), OID_BYTEA, walsift_string_substring),
    FUNCTION("overlay", (OID_BYTEA, OID_BYTEA, OID_INT4), OID_BYTEA, walsift_string_overlay),
    FUNCTION("overlay", (OID_BYTEA, OID_BYTEA, OID_INT4, OID_INT4), OID_BYTEA, walsift_string_overlay),
    FUNCTION("position", (OID_BYTEA, OID_BYTEA), OID_INT4, walsift_string_position),
    FUNCTION("btrim", (OID_BYTEA, OID_BYTEA), OID_BYTEA, walsift_string_trim,
             .variant = TRIM_START | TRIM_END),
    FUNCTION("ltrim", (OID_BYTEA, OID_BYTEA), OID_BYTEA, walsift_string_trim, .variant = TRIM_START,
             .since = 14),
    FUNCTION("rtrim", (OID_BYTEA, OID_BYTEA), OID_BYTEA, walsift_string_trim, .variant = TRIM_END,
             .since = 14),
    FUNCTION("get_byte", (OID_BYTEA, OID_INT4), OID_INT4, get_part, .variant = 8),
    FUNCTION("get_bit", (OID_BYTEA, OID_INT8), OID_INT4, get_part, .variant = 1),
    END_OF_FUNCTIONS,
};
