/* Operators, functions and casts of real and double precision. */
#include "expr/function.h"
#include "types/float_types.h"

#include <math.h>

/* Functions of one argument that cannot fail. */
typedef enum {
    SAME,
    NEGATED,
    ABSOLUTE,
    SIGN,
    NEAREST,
    TRUNCATED,
    CEILING,
    FLOOR
} simple_function;

static double apply(simple_function function, double x)
{
    switch (function) {
    case NEGATED:
        return -x;
    case ABSOLUTE:
        return fabs(x);
    case SIGN:
        return THREE_WAY(x, 0);
    case NEAREST:
        return rint(x);
    case TRUNCATED:
        return trunc(x);
    case CEILING:
        return ceil(x);
    case FLOOR:
        return floor(x);
    default:
        return x;
    }
}

static walsift_status simple(const datum *arguments, datum *out, function_call *call)
{
    out->real = apply((simple_function)call->function->variant, arguments[0].real);
    return WALSIFT_OK;
}

static walsift_status compute(const datum *arguments, datum *out, function_call *call)
{
    return walsift_float_compute(arguments[0].real, call->function->name[0], arguments[1].real,
                                 call->function->result, &out->real, &call->context);
}

static walsift_status power(const datum *arguments, datum *out, function_call *call)
{
    return walsift_float_power(arguments[0].real, arguments[1].real, &out->real, &call->context);
}

static walsift_status square_root(const datum *arguments, datum *out, function_call *call)
{
    if (arguments[0].real < 0)
        return FAIL_VALUE(&call->context, "2201F", "cannot take square root of a negative number");
    out->real = sqrt(arguments[0].real);
    return WALSIFT_OK;
}

static walsift_status narrow(const datum *arguments, datum *out, function_call *call)
{
    double x = arguments[0].real;
    return walsift_float_check((float)x, isinf(x), x == 0, &out->real, &call->context);
}

static walsift_status from_integer(const datum *arguments, datum *out, function_call *call)
{
    int64_t value = arguments[0].integer;
    out->real = call->function->result == OID_FLOAT4 ? (double)(float)value : (double)value;
    return WALSIFT_OK;
}

static walsift_status to_integer(const datum *arguments, datum *out, function_call *call)
{
    return walsift_float_to_integer(arguments[0].real, call->function->result, &out->integer, &call->context);
}

static walsift_status from_numeric(const datum *arguments, datum *out, function_call *call)
{
    return walsift_float_from_numeric(&arguments[0].numeric, call->function->result, &out->real,
                                      &call->context);
}

static walsift_status to_numeric(const datum *arguments, datum *out, function_call *call)
{
    return walsift_float_to_numeric(arguments[0].real, call->function->arguments[0], &out->numeric,
                                    &call->context);
}

#define SIMPLE(name, type, function) FUNCTION(name, (type), type, simple, .variant = (function))

#define ARITHMETIC(left, right, result)                                                                      \
    FUNCTION("+", (left, right), result, compute), FUNCTION("-", (left, right), result, compute),            \
        FUNCTION("*", (left, right), result, compute), FUNCTION("/", (left, right), result, compute)

#define INTEGER_CASTS(integer, type)                                                                         \
    CAST(integer, type, from_integer, .flags = FUNCTION_IMPLICIT), CAST(type, integer, to_integer)

#define FOR_EITHER_FLOAT(type)                                                                               \
    SIMPLE("+", type, SAME), SIMPLE("-", type, NEGATED), SIMPLE("@", type, ABSOLUTE),                        \
        SIMPLE("abs", type, ABSOLUTE), INTEGER_CASTS(OID_INT2, type), INTEGER_CASTS(OID_INT4, type),         \
        INTEGER_CASTS(OID_INT8, type), CAST(OID_NUMERIC, type, from_numeric, .flags = FUNCTION_IMPLICIT),    \
        CAST(type, OID_NUMERIC, to_numeric)

const sql_function walsift_float_functions[] = {
    ARITHMETIC(OID_FLOAT4, OID_FLOAT4, OID_FLOAT4),
    ARITHMETIC(OID_FLOAT4, OID_FLOAT8, OID_FLOAT8),
    ARITHMETIC(OID_FLOAT8, OID_FLOAT4, OID_FLOAT8),
    ARITHMETIC(OID_FLOAT8, OID_FLOAT8, OID_FLOAT8),
    FOR_EITHER_FLOAT(OID_FLOAT4),
    FOR_EITHER_FLOAT(OID_FLOAT8),
    SIMPLE("sign", OID_FLOAT8, SIGN),
    SIMPLE("round", OID_FLOAT8, NEAREST),
    SIMPLE("trunc", OID_FLOAT8, TRUNCATED),
    SIMPLE("ceil", OID_FLOAT8, CEILING),
    SIMPLE("ceiling", OID_FLOAT8, CEILING),
    SIMPLE("floor", OID_FLOAT8, FLOOR),
    FUNCTION("sqrt", (OID_FLOAT8), OID_FLOAT8, square_root),
    FUNCTION("|/", (OID_FLOAT8), OID_FLOAT8, square_root),
    FUNCTION("^", (OID_FLOAT8, OID_FLOAT8), OID_FLOAT8, power),
    FUNCTION("power", (OID_FLOAT8, OID_FLOAT8), OID_FLOAT8, power),
    FUNCTION("pow", (OID_FLOAT8, OID_FLOAT8), OID_FLOAT8, power),
    CAST(OID_FLOAT4, OID_FLOAT8, NULL, .flags = FUNCTION_IMPLICIT),
    CAST(OID_FLOAT8, OID_FLOAT4, narrow),
    END_OF_FUNCTIONS,
};
