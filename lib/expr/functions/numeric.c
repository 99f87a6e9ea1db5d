/* Operators, functions and casts of numeric. */
#include "types/numeric.h"
#include "expr/function.h"

#define DEFINE_OPERATOR(name)                                                                                \
    static walsift_status name(const datum *arguments, datum *out, function_call *call)                      \
    {                                                                                                        \
        return walsift_numeric_##name(&arguments[0].numeric, &arguments[1].numeric, &out->numeric,           \
                                      &call->context);                                                       \
    }

DEFINE_OPERATOR(add)
DEFINE_OPERATOR(subtract)
DEFINE_OPERATOR(multiply)
DEFINE_OPERATOR(divide)
DEFINE_OPERATOR(divide_whole)
DEFINE_OPERATOR(modulo)
DEFINE_OPERATOR(power)

/* Refuses a constant exponent that no row could be raised to. */
static walsift_status check_exponent(const datum *const *constants, function_call *call)
{
    const numeric one = short_numeric(1, 0);
    numeric ignored;
    return constants[1] ? walsift_numeric_power(&one, &constants[1]->numeric, &ignored, &call->context)
                        : WALSIFT_OK;
}

/* Negates a value whose sign is `variant`, or any value if that is 0. */
static walsift_status negate(const datum *arguments, datum *out, function_call *call)
{
    *out = arguments[0];
    if (call->function->variant && call->function->variant != walsift_numeric_sign(&out->numeric))
        return WALSIFT_OK;
    return walsift_numeric_negate(&arguments[0].numeric, &out->numeric, &call->context);
}

static walsift_status unary_plus(const datum *arguments, datum *out, function_call *call)
{
    (void)call;
    out->numeric = arguments[0].numeric;
    return WALSIFT_OK;
}

static walsift_status sign(const datum *arguments, datum *out, function_call *call)
{
    (void)call;
    const numeric *a = &arguments[0].numeric;
    out->numeric = a->form == NUMERIC_NAN ? *a : short_numeric(walsift_numeric_sign(a), 0);
    return WALSIFT_OK;
}

static walsift_status round_to_scale(const datum *arguments, datum *out, function_call *call)
{
    return walsift_numeric_round(&arguments[0].numeric, call->count > 1 ? arguments[1].integer : 0,
                                 (rounding)call->function->variant, &out->numeric, &call->context);
}

static walsift_status square_root(const datum *arguments, datum *out, function_call *call)
{
    return walsift_numeric_square_root(&arguments[0].numeric, &out->numeric, &call->context);
}

/* The least one if `variant` is set. */
static walsift_status scale_of(const datum *arguments, datum *out, function_call *call)
{
    const numeric *a = &arguments[0].numeric;
    call->returns_null = !numeric_is_finite(a);
    out->integer = call->function->variant && !call->returns_null ? walsift_numeric_least_scale(a) : a->scale;
    return WALSIFT_OK;
}

static walsift_status trim_scale(const datum *arguments, datum *out, function_call *call)
{
    const numeric *a = &arguments[0].numeric;
    return walsift_numeric_round(a, numeric_is_finite(a) ? walsift_numeric_least_scale(a) : 0,
                                 ROUND_TOWARDS_ZERO, &out->numeric, &call->context);
}

static walsift_status from_integer(const datum *arguments, datum *out, function_call *call)
{
    return walsift_numeric_from_integer(arguments[0].integer, 0, &out->numeric, &call->context);
}

static walsift_status to_integer(const datum *arguments, datum *out, function_call *call)
{
    return walsift_numeric_to_integer(&arguments[0].numeric, call->function->result, &out->integer,
                                      &call->context);
}

#define UNARY(name, ...) FUNCTION(name, (OID_NUMERIC), OID_NUMERIC, __VA_ARGS__)
#define BINARY(name, ...) FUNCTION(name, (OID_NUMERIC, OID_NUMERIC), OID_NUMERIC, __VA_ARGS__)

const sql_function walsift_numeric_functions[] = {
    BINARY("+", add),
    BINARY("-", subtract),
    BINARY("*", multiply),
    BINARY("/", divide),
    BINARY("%", modulo),
    BINARY("^", power, .prepare = check_exponent),
    BINARY("power", power, .prepare = check_exponent),
    BINARY("pow", power, .prepare = check_exponent),
    BINARY("mod", modulo),
    BINARY("div", divide_whole),
    UNARY("+", unary_plus),
    UNARY("-", negate),
    UNARY("@", negate, .variant = -1),
    UNARY("abs", negate, .variant = -1),
    UNARY("sign", sign),
    UNARY("sqrt", square_root),
    UNARY("round", round_to_scale, .variant = ROUND_HALF_AWAY),
    UNARY("trunc", round_to_scale, .variant = ROUND_TOWARDS_ZERO),
    UNARY("ceil", round_to_scale, .variant = ROUND_UP),
    UNARY("ceiling", round_to_scale, .variant = ROUND_UP),
    UNARY("floor", round_to_scale, .variant = ROUND_DOWN),
    UNARY("trim_scale", trim_scale),
    FUNCTION("round", (OID_NUMERIC, OID_INT4), OID_NUMERIC, round_to_scale, .variant = ROUND_HALF_AWAY),
    FUNCTION("trunc", (OID_NUMERIC, OID_INT4), OID_NUMERIC, round_to_scale, .variant = ROUND_TOWARDS_ZERO),
    FUNCTION("scale", (OID_NUMERIC), OID_INT4, scale_of),
    FUNCTION("min_scale", (OID_NUMERIC), OID_INT4, scale_of, .variant = true),
    /* The server has these for the integers too, so they take part in resolving a call. */
    CAST(OID_INT2, OID_NUMERIC, from_integer, .flags = FUNCTION_IMPLICIT),
    CAST(OID_INT4, OID_NUMERIC, from_integer, .flags = FUNCTION_IMPLICIT),
    CAST(OID_INT8, OID_NUMERIC, from_integer, .flags = FUNCTION_IMPLICIT),
    CAST(OID_NUMERIC, OID_INT2, to_integer),
    CAST(OID_NUMERIC, OID_INT4, to_integer),
    CAST(OID_NUMERIC, OID_INT8, to_integer),
    END_OF_FUNCTIONS,
};
