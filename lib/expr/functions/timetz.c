/* Operators, functions and casts of time with time zone. */
#include "expr/time_functions.h"
#include "types/time_zone.h"

static walsift_status shift(const datum *arguments, datum *out, function_call *call)
{
    size_t side = call->function->arguments[0] != OID_TIMETZ;
    out->timetz = arguments[side].timetz;
    return walsift_time_shift(&out->timetz.micros, &arguments[!side].interval, call);
}

static walsift_status on_date(const datum *arguments, datum *out, function_call *call)
{
    size_t side = call->function->arguments[0] != OID_TIMETZ;
    const zoned_time *time = &arguments[side].timetz;
    TRY(walsift_date_to_timestamp(arguments[!side].integer, &out->integer, &call->context));
    return walsift_timestamp_add_micros(out->integer, time->micros - time->east, &out->integer,
                                        &call->context);
}

static walsift_status at_time_zone(const datum *arguments, datum *out, function_call *call)
{
    time_zone zone = { 0 };
    TRY(walsift_zone_of_argument(&arguments[0], &zone, call));
    TRY(walsift_zone_today(&zone, &out->timetz.east, &call->context));
    const zoned_time *time = &arguments[1].timetz;
    out->timetz.micros = floor_modulo(time->micros - time->east + out->timetz.east, MICROS_PER_DAY);
    return WALSIFT_OK;
}

static walsift_status check_fixed_zone(const datum *const *constants, function_call *call)
{
    datum ignored;
    return constants[0] ? at_time_zone((const datum[]){ *constants[0], { .timetz = { 0 } } }, &ignored, call)
                        : WALSIFT_OK;
}

static walsift_status from_time(const datum *arguments, datum *out, function_call *call)
{
    out->timetz.micros = arguments[0].integer;
    return walsift_zone_today(session_zone(&call->context), &out->timetz.east, &call->context);
}

static walsift_status from_instant(const datum *arguments, datum *out, function_call *call)
{
    int64_t instant = arguments[0].integer, local;
    call->returns_null = timestamp_infinity(instant);
    TRY(walsift_zone_to_local(session_zone(&call->context), instant, &local, &call->context));
    out->timetz = (zoned_time){ floor_modulo(local, MICROS_PER_DAY), local - instant };
    return WALSIFT_OK;
}

static walsift_status to_time(const datum *arguments, datum *out, function_call *call)
{
    (void)call;
    out->integer = arguments[0].timetz.micros;
    return WALSIFT_OK;
}

const sql_function walsift_timetz_functions[] = {
    FUNCTION("+", (OID_TIMETZ, OID_INTERVAL), OID_TIMETZ, shift),
    FUNCTION("+", (OID_INTERVAL, OID_TIMETZ), OID_TIMETZ, shift),
    FUNCTION("-", (OID_TIMETZ, OID_INTERVAL), OID_TIMETZ, shift),
    FUNCTION("+", (OID_DATE, OID_TIMETZ), OID_TIMESTAMPTZ, on_date),
    FUNCTION("+", (OID_TIMETZ, OID_DATE), OID_TIMESTAMPTZ, on_date),
    FUNCTION("extract", (OID_TEXT, OID_TIMETZ), OID_NUMERIC, walsift_extract_field, .since = 14),
    FUNCTION("date_part", (OID_TEXT, OID_TIMETZ), OID_FLOAT8, walsift_extract_field),
    FUNCTION("timezone", (OID_TEXT, OID_TIMETZ), OID_TIMETZ, at_time_zone, .prepare = check_fixed_zone,
             .flags = FUNCTION_STABLE | FUNCTION_TAKES_ZONE),
    FUNCTION("timezone", (OID_INTERVAL, OID_TIMETZ), OID_TIMETZ, at_time_zone),
    CAST(OID_TIME, OID_TIMETZ, from_time, .flags = FUNCTION_IMPLICIT | FUNCTION_STABLE | FUNCTION_IN_ZONE),
    CAST(OID_TIMESTAMPTZ, OID_TIMETZ, from_instant, .flags = FUNCTION_STABLE | FUNCTION_IN_ZONE),
    CAST(OID_TIMETZ, OID_TIME, to_time),
    END_OF_FUNCTIONS,
};
