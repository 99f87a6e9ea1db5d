/* Operators, functions and casts of dates, times, timestamps and intervals. */
#include "expr/function.h"
#include "types/time_unit.h"

#include <math.h>

/* For a row of "+" or "-". */
static int sign_of(const function_call *call)
{
    return call->function->name[0] == '-' ? -1 : 1;
}

/* The argument that has the type `oid`, and the other one, of an operator that commutes. */
static size_t side_of(const function_call *call, uint32_t oid)
{
    return call->function->arguments[0] != oid;
}

static walsift_status as_timestamp(const datum *arguments, size_t index, int64_t *out, function_call *call)
{
    *out = arguments[index].integer;
    return call->function->arguments[index] == OID_DATE ? walsift_date_to_timestamp(*out, out, &call->context)
                                                        : WALSIFT_OK;
}

static walsift_status order_moments(const datum *arguments, datum *out, function_call *call)
{
    int64_t a = arguments[0].integer, b = arguments[1].integer;
    if (call->function->arguments[0] == OID_DATE)
        out->integer = walsift_date_compare_timestamp(a, b);
    else if (call->function->arguments[1] == OID_DATE)
        out->integer = -walsift_date_compare_timestamp(b, a);
    else
        out->integer = THREE_WAY(a, b);
    return WALSIFT_OK;
}

static walsift_status add_days(const datum *arguments, datum *out, function_call *call)
{
    size_t side = side_of(call, OID_DATE);
    out->integer = arguments[side].integer;
    if (date_infinity(out->integer))
        return WALSIFT_OK;
    return walsift_date_make(out->integer + sign_of(call) * arguments[!side].integer, &out->integer,
                             &call->context);
}

static walsift_status subtract_dates(const datum *arguments, datum *out, function_call *call)
{
    if (date_infinity(arguments[0].integer) || date_infinity(arguments[1].integer))
        return FAIL_VALUE(&call->context, "22008", "cannot subtract infinite dates");
    out->integer = arguments[0].integer - arguments[1].integer;
    return WALSIFT_OK;
}

static walsift_status add_time_to_date(const datum *arguments, datum *out, function_call *call)
{
    size_t side = side_of(call, OID_DATE);
    TRY(as_timestamp(arguments, side, &out->integer, call));
    return walsift_timestamp_add_micros(out->integer, arguments[!side].integer, &out->integer,
                                        &call->context);
}

static walsift_status negate(const datum *arguments, datum *out, function_call *call)
{
    return walsift_interval_add(&(interval){ 0 }, -1, &arguments[0].interval, &out->interval, &call->context);
}

static walsift_status shift_moment(const datum *arguments, datum *out, function_call *call)
{
    size_t side = side_of(call, OID_INTERVAL);
    datum span = arguments[side];
    TRY(as_timestamp(arguments, !side, &out->integer, call));
    /* An infinite timestamp stays so, even by an interval that has no negative. */
    if (sign_of(call) < 0 && (!timestamp_infinity(out->integer) || server_at_least(&call->context, 17)))
        TRY(negate(&arguments[side], &span, call));
    return walsift_timestamp_add(out->integer, &span.interval, &out->integer, &call->context);
}

static walsift_status shift_time(const datum *arguments, datum *out, function_call *call)
{
    size_t side = side_of(call, OID_INTERVAL);
    if (interval_infinity(&arguments[side].interval))
        return FAIL_VALUE(&call->context, "22008", "cannot shift a time by an infinite interval");
    /* The server lets this sum wrap around. */
    uint64_t shift = (uint64_t)arguments[side].interval.micros * (uint64_t)(int64_t)sign_of(call);
    out->integer = floor_modulo((int64_t)((uint64_t)arguments[!side].integer + shift), MICROS_PER_DAY);
    return WALSIFT_OK;
}

static walsift_status time_as_interval(const datum *arguments, datum *out, function_call *call)
{
    bool subtracts = call->function->arguments[1] == OID_TIME;
    out->interval = (interval){ .micros = arguments[0].integer - (subtracts ? arguments[1].integer : 0) };
    return WALSIFT_OK;
}

static walsift_status subtract_timestamps(const datum *arguments, datum *out, function_call *call)
{
    return walsift_timestamp_difference(arguments[0].integer, arguments[1].integer, &out->interval,
                                        &call->context);
}

static walsift_status age(const datum *arguments, datum *out, function_call *call)
{
    return walsift_timestamp_age(arguments[0].integer, arguments[1].integer, &out->interval, &call->context);
}

static walsift_status add_intervals(const datum *arguments, datum *out, function_call *call)
{
    return walsift_interval_add(&arguments[0].interval, sign_of(call), &arguments[1].interval, &out->interval,
                                &call->context);
}

static walsift_status scale_interval(const datum *arguments, datum *out, function_call *call)
{
    size_t side = side_of(call, OID_INTERVAL);
    return walsift_interval_scale(&arguments[side].interval, arguments[!side].real,
                                  call->function->name[0] == '/', &out->interval, &call->context);
}

enum {
    JUSTIFY_HOURS = 1,
    JUSTIFY_DAYS = 2
};

static walsift_status justify(const datum *arguments, datum *out, function_call *call)
{
    int32_t parts = call->function->variant;
    return walsift_interval_justify(&arguments[0].interval, parts & JUSTIFY_HOURS, parts & JUSTIFY_DAYS,
                                    &out->interval, &call->context);
}

static walsift_status is_finite(const datum *arguments, datum *out, function_call *call)
{
    uint32_t oid = call->function->arguments[0];
    out->integer = !(oid == OID_INTERVAL ? interval_infinity(&arguments[0].interval)
                     : oid == OID_DATE   ? date_infinity(arguments[0].integer)
                                         : timestamp_infinity(arguments[0].integer));
    return WALSIFT_OK;
}

static walsift_status extract(const datum *arguments, datum *out, function_call *call)
{
    bool exact = call->function->result == OID_NUMERIC;
    uint32_t oid = call->function->arguments[1];
    datum value = arguments[1];
    if (oid == OID_DATE && !exact) {
        oid = OID_TIMESTAMP;
        TRY(as_timestamp(arguments, 1, &value.integer, call));
    }
    return walsift_time_extract(arguments[0].bytes, oid, &value, exact, out, &call->returns_null,
                                &call->context);
}

static walsift_status truncate_to_unit(const datum *arguments, datum *out, function_call *call)
{
    int64_t east = 0;
    if (call->count > 2)
        TRY(walsift_zone_offset(arguments[2].bytes, &east, &call->context));
    return walsift_time_truncate(arguments[0].bytes, call->function->result, &arguments[1], east, out,
                                 &call->context);
}

static walsift_status bin(const datum *arguments, datum *out, function_call *call)
{
    return walsift_timestamp_bin(&arguments[0].interval, arguments[1].integer, arguments[2].integer,
                                 &out->integer, &call->context);
}

static walsift_status offset_of_zone(const datum *zone, int64_t *east, function_call *call)
{
    if (call->function->arguments[0] == OID_TEXT)
        return walsift_zone_offset(zone->bytes, east, &call->context);
    if (zone->interval.months || zone->interval.days)
        return FAIL_VALUE(&call->context, "22023",
                          "interval time zone must be finite, without months or days");
    *east = (int32_t)(zone->interval.micros / MICROS_PER_SECOND) * MICROS_PER_SECOND;
    return WALSIFT_OK;
}

static walsift_status at_time_zone(const datum *arguments, datum *out, function_call *call)
{
    int64_t east = 0;
    if (!timestamp_infinity(arguments[1].integer))
        TRY(offset_of_zone(&arguments[0], &east, call));
    return walsift_timestamp_add_micros(arguments[1].integer,
                                        call->function->result == OID_TIMESTAMP ? east : -east, &out->integer,
                                        &call->context);
}

/* Refuses a constant zone that we lack. `variant` is its place among the arguments. */
static walsift_status check_zone(const datum *const *constants, function_call *call)
{
    const datum *zone = constants[call->function->variant];
    int64_t ignored;
    return zone ? walsift_zone_offset(zone->bytes, &ignored, &call->context) : WALSIFT_OK;
}

static walsift_status make_date(const datum *arguments, datum *out, function_call *call)
{
    int64_t year = arguments[0].integer;
    TRY(walsift_days_from_fields(year < 0 ? -year : year, arguments[1].integer, arguments[2].integer,
                                 year < 0, &out->integer, &call->context));
    return walsift_date_make(out->integer, &out->integer, &call->context);
}

static walsift_status make_time(const datum *arguments, datum *out, function_call *call)
{
    double micros = rint(arguments[2].real * (double)MICROS_PER_SECOND);
    if (!(micros >= 0 && micros <= (double)MICROS_PER_MINUTE))
        return FAIL_TIME_RANGE(&call->context, "time field value");
    return walsift_time_from_fields(arguments[0].integer, arguments[1].integer, 0, (int64_t)micros,
                                    &out->integer, &call->context);
}

static walsift_status from_unix(const datum *arguments, datum *out, function_call *call)
{
    return walsift_timestamp_from_unix(arguments[0].real, &out->integer, &call->context);
}

static walsift_status to_timestamp(const datum *arguments, datum *out, function_call *call)
{
    return as_timestamp(arguments, 0, &out->integer, call);
}

static walsift_status to_date(const datum *arguments, datum *out, function_call *call)
{
    (void)call;
    out->integer = walsift_timestamp_to_date(arguments[0].integer);
    return WALSIFT_OK;
}

static walsift_status timestamp_to_time(const datum *arguments, datum *out, function_call *call)
{
    call->returns_null = timestamp_infinity(arguments[0].integer);
    out->integer = floor_modulo(arguments[0].integer, MICROS_PER_DAY);
    return WALSIFT_OK;
}

static walsift_status interval_to_time(const datum *arguments, datum *out, function_call *call)
{
    if (interval_infinity(&arguments[0].interval))
        return FAIL_VALUE(&call->context, "22008", "cannot convert infinite interval to time");
    out->integer = floor_modulo(arguments[0].interval.micros, MICROS_PER_DAY);
    return WALSIFT_OK;
}

#define BOTH_WAYS(name, a, b, result, ...)                                                                   \
    FUNCTION(name, (a, b), result, __VA_ARGS__), FUNCTION(name, (b, a), result, __VA_ARGS__)

#define SHIFTS(type, amount, result, ...)                                                                    \
    BOTH_WAYS("+", type, amount, result, __VA_ARGS__), FUNCTION("-", (type, amount), result, __VA_ARGS__)

#define FIELDS(type, stability)                                                                              \
    FUNCTION("extract", (OID_TEXT, type), OID_NUMERIC, extract, .flags = (stability), .since = 14),          \
        FUNCTION("date_part", (OID_TEXT, type), OID_FLOAT8, extract, .flags = (stability))

#define FOR_EITHER_TIMESTAMP(type, other, stability)                                                         \
    BOTH_WAYS(ORDER_NAME, OID_DATE, type, OID_INT4, order_moments, .flags = (stability)),                    \
        FUNCTION(ORDER_NAME, (type, other), OID_INT4, order_moments, .flags = FUNCTION_STABLE),              \
        SHIFTS(type, OID_INTERVAL, type, shift_moment, .flags = (stability)), FIELDS(type, stability),       \
        FUNCTION("-", (type, type), OID_INTERVAL, subtract_timestamps),                                      \
        FUNCTION("age", (type, type), OID_INTERVAL, age), FUNCTION("isfinite", (type), OID_BOOL, is_finite), \
        FUNCTION("date_trunc", (OID_TEXT, type), type, truncate_to_unit, .flags = (stability)),              \
        FUNCTION("date_bin", (OID_INTERVAL, type, type), type, bin, .since = 14),                            \
        FUNCTION("timezone", (OID_TEXT, type), other, at_time_zone, .prepare = check_zone),                  \
        FUNCTION("timezone", (OID_INTERVAL, type), other, at_time_zone),                                     \
        FUNCTION("date", (type), OID_DATE, to_date, .flags = (stability)),                                   \
        CAST(OID_DATE, type, to_timestamp, .flags = FUNCTION_IMPLICIT | (stability)),                        \
        CAST(type, OID_DATE, to_date, .flags = (stability)),                                                 \
        CAST(type, OID_TIME, timestamp_to_time, .flags = (stability))

const sql_function walsift_time_functions[] = {
    FOR_EITHER_TIMESTAMP(OID_TIMESTAMP, OID_TIMESTAMPTZ, 0),
    FOR_EITHER_TIMESTAMP(OID_TIMESTAMPTZ, OID_TIMESTAMP, FUNCTION_STABLE),
    CAST(OID_TIMESTAMP, OID_TIMESTAMPTZ, NULL, .flags = FUNCTION_IMPLICIT | FUNCTION_STABLE),
    CAST(OID_TIMESTAMPTZ, OID_TIMESTAMP, NULL, .flags = FUNCTION_STABLE),
    FUNCTION("date_trunc", (OID_TEXT, OID_TIMESTAMPTZ, OID_TEXT), OID_TIMESTAMPTZ, truncate_to_unit,
             .prepare = check_zone, .variant = 2),
    FUNCTION("to_timestamp", (OID_FLOAT8), OID_TIMESTAMPTZ, from_unix),
    FUNCTION("to_timestamp", (OID_TEXT, OID_TEXT), OID_TIMESTAMPTZ, NULL),

    SHIFTS(OID_DATE, OID_INT4, OID_DATE, add_days),
    SHIFTS(OID_DATE, OID_INTERVAL, OID_TIMESTAMP, shift_moment),
    BOTH_WAYS("+", OID_DATE, OID_TIME, OID_TIMESTAMP, add_time_to_date),
    FUNCTION("-", (OID_DATE, OID_DATE), OID_INT4, subtract_dates),
    FIELDS(OID_DATE, 0),
    FUNCTION("isfinite", (OID_DATE), OID_BOOL, is_finite),
    FUNCTION("make_date", (OID_INT4, OID_INT4, OID_INT4), OID_DATE, make_date),

    SHIFTS(OID_TIME, OID_INTERVAL, OID_TIME, shift_time),
    FUNCTION("-", (OID_TIME, OID_TIME), OID_INTERVAL, time_as_interval),
    FIELDS(OID_TIME, 0),
    FUNCTION("make_time", (OID_INT4, OID_INT4, OID_FLOAT8), OID_TIME, make_time),
    CAST(OID_TIME, OID_INTERVAL, time_as_interval, .flags = FUNCTION_IMPLICIT),

    FUNCTION("+", (OID_INTERVAL, OID_INTERVAL), OID_INTERVAL, add_intervals),
    FUNCTION("-", (OID_INTERVAL, OID_INTERVAL), OID_INTERVAL, add_intervals),
    FUNCTION("-", (OID_INTERVAL), OID_INTERVAL, negate),
    BOTH_WAYS("*", OID_INTERVAL, OID_FLOAT8, OID_INTERVAL, scale_interval),
    FUNCTION("/", (OID_INTERVAL, OID_FLOAT8), OID_INTERVAL, scale_interval),
    FIELDS(OID_INTERVAL, 0),
    FUNCTION("isfinite", (OID_INTERVAL), OID_BOOL, is_finite),
    FUNCTION("date_trunc", (OID_TEXT, OID_INTERVAL), OID_INTERVAL, truncate_to_unit),
    FUNCTION("justify_hours", (OID_INTERVAL), OID_INTERVAL, justify, .variant = JUSTIFY_HOURS),
    FUNCTION("justify_days", (OID_INTERVAL), OID_INTERVAL, justify, .variant = JUSTIFY_DAYS),
    FUNCTION("justify_interval", (OID_INTERVAL), OID_INTERVAL, justify,
             .variant = JUSTIFY_HOURS | JUSTIFY_DAYS),
    CAST(OID_INTERVAL, OID_TIME, interval_to_time),
    END_OF_FUNCTIONS,
};
