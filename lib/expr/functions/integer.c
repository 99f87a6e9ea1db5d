/* Arithmetic on smallint, integer and bigint, and the casts among them, oid and boolean. */
#include "expr/function.h"

#include "types/integer.h"
#include "types/scan.h"

static walsift_status give(int64_t value, bool overflowed, datum *out, function_call *call)
{
    out->integer = value;
    if (overflowed)
        return walsift_integer_out_of_range(call->function->result, &call->context);
    return walsift_integer_check_range(value, call->function->result, &call->context);
}

static walsift_status add(const datum *arguments, datum *out, function_call *call)
{
    int64_t sum;
    bool overflowed = __builtin_add_overflow(arguments[0].integer, arguments[1].integer, &sum);
    return give(sum, overflowed, out, call);
}

static walsift_status subtract(const datum *arguments, datum *out, function_call *call)
{
    int64_t difference;
    bool overflowed = __builtin_sub_overflow(arguments[0].integer, arguments[1].integer, &difference);
    return give(difference, overflowed, out, call);
}

static walsift_status multiply(const datum *arguments, datum *out, function_call *call)
{
    int64_t product;
    bool overflowed = __builtin_mul_overflow(arguments[0].integer, arguments[1].integer, &product);
    return give(product, overflowed, out, call);
}

static walsift_status negate(const datum *arguments, datum *out, function_call *call)
{
    return subtract((datum[]){ { .integer = 0 }, arguments[0] }, out, call);
}

static walsift_status divide(const datum *arguments, datum *out, function_call *call)
{
    if (arguments[1].integer == 0)
        return FAIL_DIVISION_BY_ZERO(&call->context);
    if (arguments[1].integer == -1)
        return negate(arguments, out, call);
    return give(arguments[0].integer / arguments[1].integer, false, out, call);
}

static walsift_status modulo(const datum *arguments, datum *out, function_call *call)
{
    if (arguments[1].integer == 0)
        return FAIL_DIVISION_BY_ZERO(&call->context);
    out->integer = arguments[1].integer == -1 ? 0 : arguments[0].integer % arguments[1].integer;
    return WALSIFT_OK;
}

static walsift_status narrow(const datum *arguments, datum *out, function_call *call)
{
    return give(arguments[0].integer, false, out, call);
}

static walsift_status absolute(const datum *arguments, datum *out, function_call *call)
{
    return arguments[0].integer < 0 ? negate(arguments, out, call) : narrow(arguments, out, call);
}

static uint64_t common_divisor(uint64_t a, uint64_t b)
{
    while (b) {
        uint64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

static walsift_status gcd(const datum *arguments, datum *out, function_call *call)
{
    uint64_t divisor = common_divisor(magnitude_of(arguments[0].integer), magnitude_of(arguments[1].integer));
    return give((int64_t)divisor, divisor > INT64_MAX, out, call);
}

static walsift_status lcm(const datum *arguments, datum *out, function_call *call)
{
    uint64_t a = magnitude_of(arguments[0].integer), b = magnitude_of(arguments[1].integer);
    uint64_t divisor = common_divisor(a, b);
    int64_t multiple = 0;
    bool overflowed = divisor && __builtin_mul_overflow(a / divisor, b, &multiple);
    return give(multiple, overflowed, out, call);
}

static walsift_status bitwise(const datum *arguments, datum *out, function_call *call)
{
    int64_t a = arguments[0].integer;
    char symbol = call->function->name[0];
    out->integer = symbol == '~'   ? ~a
                   : symbol == '&' ? a & arguments[1].integer
                   : symbol == '|' ? a | arguments[1].integer
                                   : a ^ arguments[1].integer;
    return WALSIFT_OK;
}

/* The server leaves the count to the processor, which takes it modulo 32, or 64 for bigint. */
static walsift_status shift(const datum *arguments, datum *out, function_call *call)
{
    uint32_t type = call->function->result;
    unsigned count = (unsigned)arguments[1].integer & (type == OID_INT8 ? 63U : 31U);
    int64_t value = call->function->name[0] == '<' ? (int64_t)((uint64_t)arguments[0].integer << count)
                                                   : arguments[0].integer >> count;
    out->integer = type == OID_INT2 ? (int16_t)value : type == OID_INT4 ? (int32_t)value : value;
    return WALSIFT_OK;
}

static walsift_status to_boolean(const datum *arguments, datum *out, function_call *call)
{
    (void)call;
    out->integer = arguments[0].integer != 0;
    return WALSIFT_OK;
}

static walsift_status boolean_to_text(const datum *arguments, datum *out, function_call *call)
{
    (void)call;
    out->bytes = bytes_of(arguments[0].integer ? "true" : "false");
    return WALSIFT_OK;
}

/* Between integer and oid the 32 bits stay as they are. */
static walsift_status cast_oid(const datum *arguments, datum *out, function_call *call)
{
    int64_t value = arguments[0].integer;
    if (call->function->arguments[0] == OID_INT8 && (value < 0 || value > UINT32_MAX))
        return FAIL_VALUE(&call->context, "22003", "OID out of range");
    out->integer = call->function->result == OID_OID ? (int64_t)(uint32_t)value : (int32_t)value;
    return WALSIFT_OK;
}

static walsift_status to_hex(const datum *arguments, datum *out, function_call *call)
{
    enum {
        DIGITS = 16
    };
    uint64_t value = call->function->arguments[0] == OID_INT4 ? (uint32_t)arguments[0].integer
                                                              : (uint64_t)arguments[0].integer;
    char *text;
    TRY_ALLOC(&call->context, text, DIGITS);
    char *at = text + DIGITS;
    do
        *--at = "0123456789abcdef"[value & 15];
    while (value >>= 4);
    out->bytes = bytes_between(at, text + DIGITS);
    return WALSIFT_OK;
}

/* `variant` is 1 to count NULLs, and 0 to count the others. */
static walsift_status count_nulls(const datum *arguments, datum *out, function_call *call)
{
    (void)arguments;
    out->integer = 0;
    for (uint32_t i = 0; i < call->count; i++)
        out->integer += call->nulls[i] == call->function->variant;
    return WALSIFT_OK;
}

#define ARITHMETIC(a, b, result)                                                                             \
    FUNCTION("+", (a, b), result, add), FUNCTION("-", (a, b), result, subtract),                             \
        FUNCTION("*", (a, b), result, multiply), FUNCTION("/", (a, b), result, divide)
#define ONE_WIDTH(type)                                                                                      \
    ARITHMETIC(type, type, type), FUNCTION("%", (type, type), type, modulo),                                 \
        FUNCTION("mod", (type, type), type, modulo), FUNCTION("-", (type), type, negate),                    \
        FUNCTION("+", (type), type, narrow), FUNCTION("@", (type), type, absolute),                          \
        FUNCTION("abs", (type), type, absolute), FUNCTION("&", (type, type), type, bitwise),                 \
        FUNCTION("|", (type, type), type, bitwise), FUNCTION("#", (type, type), type, bitwise),              \
        FUNCTION("~", (type), type, bitwise), FUNCTION("<<", (type, OID_INT4), type, shift),                 \
        FUNCTION(">>", (type, OID_INT4), type, shift)
#define TWO_WIDTHS(small, large)                                                                             \
    ARITHMETIC(small, large, large), ARITHMETIC(large, small, large),                                        \
        CAST(small, large, NULL, .flags = FUNCTION_IMPLICIT), CAST(large, small, narrow)
#define WIDE_ONLY(type)                                                                                      \
    FUNCTION("gcd", (type, type), type, gcd), FUNCTION("lcm", (type, type), type, lcm),                      \
        FUNCTION("to_hex", (type), OID_TEXT, to_hex)

const sql_function walsift_integer_functions[] = {
    ONE_WIDTH(OID_INT2),
    ONE_WIDTH(OID_INT4),
    ONE_WIDTH(OID_INT8),
    TWO_WIDTHS(OID_INT2, OID_INT4),
    TWO_WIDTHS(OID_INT2, OID_INT8),
    TWO_WIDTHS(OID_INT4, OID_INT8),
    WIDE_ONLY(OID_INT4),
    WIDE_ONLY(OID_INT8),
    CAST(OID_INT2, OID_OID, cast_oid, .flags = FUNCTION_IMPLICIT),
    CAST(OID_INT4, OID_OID, cast_oid, .flags = FUNCTION_IMPLICIT),
    CAST(OID_INT8, OID_OID, cast_oid, .flags = FUNCTION_IMPLICIT),
    CAST(OID_OID, OID_INT4, cast_oid),
    CAST(OID_OID, OID_INT8, NULL),
    CAST(OID_INT4, OID_BOOL, to_boolean),
    CAST(OID_BOOL, OID_INT4, to_boolean),
    CAST(OID_BOOL, OID_TEXT, boolean_to_text),
    CAST(OID_BOOL, OID_VARCHAR, boolean_to_text),
    CAST(OID_BOOL, OID_BPCHAR, boolean_to_text),
    CAST(OID_BOOL, OID_CITEXT, boolean_to_text),
    FUNCTION("num_nulls", (OID_ANY), OID_INT4, count_nulls, .flags = FUNCTION_TAKES_NULLS | FUNCTION_VARIADIC,
             .variant = 1),
    FUNCTION("num_nonnulls", (OID_ANY), OID_INT4, count_nulls,
             .flags = FUNCTION_TAKES_NULLS | FUNCTION_VARIADIC),
    END_OF_FUNCTIONS,
};
