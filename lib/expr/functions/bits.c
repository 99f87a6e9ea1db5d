/* Operators, functions and casts of bit strings and MAC addresses. */
#include "types/bits.h"

#include "expr/string_functions.h"
#include "types/integer.h"
#include "types/scan.h"

static unsigned apply(char symbol, unsigned a, unsigned b)
{
    return symbol == '&' ? a & b : symbol == '|' ? a | b : symbol == '#' ? a ^ b : ~a;
}

static walsift_status open_bits(size_t size, char **digits, datum *out, function_call *call)
{
    TRY(walsift_string_allocate(size, digits, &call->context));
    out->bytes = (walsift_bytes){ *digits, size };
    return WALSIFT_OK;
}

static walsift_status combine_bits(const datum *arguments, datum *out, function_call *call)
{
    walsift_bytes a = arguments[0].bytes, b = arguments[call->count - 1].bytes;
    if (a.size != b.size)
        return FAIL_VALUE(&call->context, "22026", "cannot combine bit strings of different sizes");
    char *digits;
    TRY(open_bits(a.size, &digits, out, call));
    for (size_t i = 0; i < a.size; i++)
        digits[i] =
            (char)('0' + (apply(call->function->name[0], (uint8_t)a.data[i], (uint8_t)b.data[i]) & 1));
    return WALSIFT_OK;
}

static walsift_status shift(const datum *arguments, datum *out, function_call *call)
{
    walsift_bytes bits = arguments[0].bytes;
    int64_t left = call->function->name[0] == '<' ? arguments[1].integer : -arguments[1].integer;
    char *digits;
    TRY(open_bits(bits.size, &digits, out, call));
    for (int64_t i = 0; i < (int64_t)bits.size; i++)
        digits[i] = (char)(i + left >= 0 && i + left < (int64_t)bits.size ? bits.data[i + left] : '0');
    return WALSIFT_OK;
}

static walsift_status count_octets(const datum *arguments, datum *out, function_call *call)
{
    (void)call;
    out->integer = (int64_t)(arguments[0].bytes.size + 7) / 8;
    return WALSIFT_OK;
}

static walsift_status count_ones(const datum *arguments, datum *out, function_call *call)
{
    (void)call;
    out->integer = 0;
    for (size_t i = 0; i < arguments[0].bytes.size; i++)
        out->integer += arguments[0].bytes.data[i] & 1;
    return WALSIFT_OK;
}

static walsift_status position(const datum *arguments, datum *out, function_call *call)
{
    out->integer = 0;
    return arguments[0].bytes.size ? walsift_string_position(arguments, out, call) : WALSIFT_OK;
}

/* get_bit, and with a third argument set_bit. Bits count from the left. */
static walsift_status access_bit(const datum *arguments, datum *out, function_call *call)
{
    walsift_bytes bits = arguments[0].bytes;
    int64_t index = arguments[1].integer;
    if (index < 0 || index >= (int64_t)bits.size)
        return FAIL_VALUE(&call->context, "2202E", "bit index out of valid range");
    out->integer = bits.data[index] & 1;
    if (call->count == 2)
        return WALSIFT_OK;
    if (arguments[2].integer != 0 && arguments[2].integer != 1)
        return FAIL_VALUE(&call->context, "22023", "new bit must be 0 or 1");
    char *digits;
    TRY(open_bits(bits.size, &digits, out, call));
    put_bytes(digits, bits);
    digits[index] = (char)('0' + arguments[2].integer);
    return WALSIFT_OK;
}

static walsift_status to_integer(const datum *arguments, datum *out, function_call *call)
{
    bool wide = call->function->result == OID_INT8;
    if (arguments[0].bytes.size > (wide ? 64U : 32U))
        return walsift_integer_out_of_range(call->function->result, &call->context);
    uint64_t value = 0;
    for (size_t i = 0; i < arguments[0].bytes.size; i++)
        value = value << 1 | (arguments[0].bytes.data[i] & 1);
    out->integer = wide ? (int64_t)value : (int32_t)value;
    return WALSIFT_OK;
}

/* The lowest bits, as many as the cast's modifier in `detail` says. */
static walsift_status from_integer(const datum *arguments, datum *out, function_call *call)
{
    size_t size = call->detail > 0 ? (size_t)call->detail : 1;
    char *digits;
    TRY(open_bits(size, &digits, out, call));
    for (size_t i = 0; i < size; i++)
        digits[size - 1 - i] = (char)('0' + ((uint64_t)arguments[0].integer >> (i < 63 ? i : 63) & 1));
    return WALSIFT_OK;
}

static walsift_status combine_addresses(const datum *arguments, datum *out, function_call *call)
{
    *out = arguments[0];
    for (size_t i = 0; i < (call->function->result == OID_MACADDR ? MACADDR_BYTES : MACADDR8_BYTES); i++)
        out->uuid[i] =
            (uint8_t)apply(call->function->name[0], out->uuid[i], arguments[call->count - 1].uuid[i]);
    return WALSIFT_OK;
}

static walsift_status keep_maker(const datum *arguments, datum *out, function_call *call)
{
    (void)call;
    *out = (datum){ .uuid = { arguments[0].uuid[0], arguments[0].uuid[1], arguments[0].uuid[2] } };
    return WALSIFT_OK;
}

static walsift_status set_seventh_bit(const datum *arguments, datum *out, function_call *call)
{
    (void)call;
    *out = arguments[0];
    out->uuid[0] |= 2;
    return WALSIFT_OK;
}

static walsift_status convert_address(const datum *arguments, datum *out, function_call *call)
{
    const uint8_t *a = arguments[0].uuid;
    if (call->function->result == OID_MACADDR8)
        *out = widened_macaddr(a);
    else if (a[3] == 0xFF && a[4] == 0xFE)
        *out = (datum){ .uuid = { a[0], a[1], a[2], a[5], a[6], a[7] } };
    else
        return FAIL_VALUE(&call->context, "22003", "macaddr8 data out of range to convert to macaddr");
    return WALSIFT_OK;
}

#define LOGIC(type, body)                                                                                    \
    FUNCTION("&", (type, type), type, body), FUNCTION("|", (type, type), type, body),                        \
        FUNCTION("~", (type), type, body)

const sql_function walsift_bit_functions[] = {
    LOGIC(OID_BIT, combine_bits),
    FUNCTION("#", (OID_BIT, OID_BIT), OID_BIT, combine_bits),
    FUNCTION("<<", (OID_BIT, OID_INT4), OID_BIT, shift),
    FUNCTION(">>", (OID_BIT, OID_INT4), OID_BIT, shift),
    FUNCTION("||", (OID_VARBIT, OID_VARBIT), OID_VARBIT, walsift_string_concatenate),
    FUNCTION("length", (OID_BIT), OID_INT4, walsift_string_octets, .variant = 1),
    FUNCTION("bit_length", (OID_BIT), OID_INT4, walsift_string_octets, .variant = 1),
    FUNCTION("octet_length", (OID_BIT), OID_INT4, count_octets),
    FUNCTION("bit_count", (OID_BIT), OID_INT8, count_ones, .since = 14),
    FUNCTION("position", (OID_BIT, OID_BIT), OID_INT4, position),
    FUNCTION("substring", (OID_BIT, OID_INT4), OID_BIT, walsift_string_substring),
    FUNCTION("substring", (OID_BIT, OID_INT4, OID_INT4), OID_BIT, walsift_string_substring),
    FUNCTION("overlay", (OID_BIT, OID_BIT, OID_INT4), OID_BIT, walsift_string_overlay),
    FUNCTION("overlay", (OID_BIT, OID_BIT, OID_INT4, OID_INT4), OID_BIT, walsift_string_overlay),
    FUNCTION("get_bit", (OID_BIT, OID_INT4), OID_INT4, access_bit),
    FUNCTION("set_bit", (OID_BIT, OID_INT4, OID_INT4), OID_BIT, access_bit),
    CAST(OID_BIT, OID_VARBIT, NULL, .flags = FUNCTION_IMPLICIT),
    CAST(OID_VARBIT, OID_BIT, NULL, .flags = FUNCTION_IMPLICIT),
    CAST(OID_BIT, OID_INT4, to_integer),
    CAST(OID_BIT, OID_INT8, to_integer),
    CAST(OID_INT4, OID_BIT, from_integer),
    CAST(OID_INT8, OID_BIT, from_integer),

    LOGIC(OID_MACADDR, combine_addresses),
    LOGIC(OID_MACADDR8, combine_addresses),
    FUNCTION("trunc", (OID_MACADDR), OID_MACADDR, keep_maker),
    FUNCTION("trunc", (OID_MACADDR8), OID_MACADDR8, keep_maker),
    FUNCTION("macaddr8_set7bit", (OID_MACADDR8), OID_MACADDR8, set_seventh_bit),
    CAST(OID_MACADDR, OID_MACADDR8, convert_address, .flags = FUNCTION_IMPLICIT),
    CAST(OID_MACADDR8, OID_MACADDR, convert_address, .flags = FUNCTION_IMPLICIT),
    END_OF_FUNCTIONS,
};
