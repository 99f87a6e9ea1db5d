/* Operators and casts of money. */
#include "types/money.h"

#include "expr/function.h"
#include "types/float_types.h"
#include "types/numeric.h"

static walsift_status check_overflow(bool overflowed, function_call *call)
{
    return overflowed ? FAIL_VALUE(&call->context, "22003", "money out of range") : WALSIFT_OK;
}

/* With another amount, or an integer. */
static walsift_status compute(const datum *arguments, datum *out, function_call *call)
{
    int64_t a = arguments[0].integer, b = arguments[1].integer;
    switch (call->function->name[0]) {
    case '+':
        return check_overflow(__builtin_add_overflow(a, b, &out->integer), call);
    case '-':
        return check_overflow(__builtin_sub_overflow(a, b, &out->integer), call);
    case '*':
        return check_overflow(__builtin_mul_overflow(a, b, &out->integer), call);
    default:
        break;
    }
    if (b == 0)
        return FAIL_DIVISION_BY_ZERO(&call->context);
    if (call->function->result == OID_FLOAT8)
        out->real = (double)a / (double)b;
    else if (a == INT64_MIN && b == -1)
        return FAIL_UNSUPPORTED(&call->context, "dividing the least amount of money by -1 is not supported");
    else
        out->integer = a / b;
    return WALSIFT_OK;
}

static walsift_status scale(const datum *arguments, datum *out, function_call *call)
{
    size_t side = call->function->arguments[0] != OID_MONEY;
    double result;
    TRY(walsift_float_compute((double)arguments[side].integer, call->function->name[0], arguments[!side].real,
                              OID_FLOAT8, &result, &call->context));
    return walsift_float_to_integer(result, OID_INT8, &out->integer, &call->context);
}

static walsift_status to_money(const datum *arguments, datum *out, function_call *call)
{
    int64_t unit = walsift_powers_of_ten[walsift_money_decimals(&call->context)];
    if (call->function->arguments[0] != OID_NUMERIC)
        return check_overflow(__builtin_mul_overflow(arguments[0].integer, unit, &out->integer), call);
    numeric factor = short_numeric(unit, 0), units;
    TRY(walsift_numeric_multiply(&arguments[0].numeric, &factor, &units, &call->context));
    return walsift_numeric_to_integer(&units, OID_INT8, &out->integer, &call->context);
}

static walsift_status to_numeric(const datum *arguments, datum *out, function_call *call)
{
    return walsift_numeric_from_integer(arguments[0].integer, walsift_money_decimals(&call->context),
                                        &out->numeric, &call->context);
}

#define SCALED_BY(type, body)                                                                                \
    FUNCTION("*", (OID_MONEY, type), OID_MONEY, body), FUNCTION("*", (type, OID_MONEY), OID_MONEY, body),    \
        FUNCTION("/", (OID_MONEY, type), OID_MONEY, body)
#define BY_LOCALE(from, to, body) CAST(from, to, body, .flags = FUNCTION_STABLE | FUNCTION_READS_SETTINGS)

const sql_function walsift_money_functions[] = {
    FUNCTION("+", (OID_MONEY, OID_MONEY), OID_MONEY, compute),
    FUNCTION("-", (OID_MONEY, OID_MONEY), OID_MONEY, compute),
    FUNCTION("/", (OID_MONEY, OID_MONEY), OID_FLOAT8, compute),
    SCALED_BY(OID_INT2, compute),
    SCALED_BY(OID_INT4, compute),
    SCALED_BY(OID_INT8, compute),
    SCALED_BY(OID_FLOAT4, scale),
    SCALED_BY(OID_FLOAT8, scale),
    BY_LOCALE(OID_INT4, OID_MONEY, to_money),
    BY_LOCALE(OID_INT8, OID_MONEY, to_money),
    BY_LOCALE(OID_NUMERIC, OID_MONEY, to_money),
    BY_LOCALE(OID_MONEY, OID_NUMERIC, to_numeric),
    END_OF_FUNCTIONS,
};
