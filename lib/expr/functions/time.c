/* Operators, functions and casts of dates, times, timestamps and intervals. */
#include "expr/time_functions.h"

#include "types/time_unit.h"
#include "types/time_zone.h"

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

/* An argument's date and time on the session's clock, if it is a timestamptz, or else as it stands. */
static walsift_status as_local(const datum *arguments, size_t index, int64_t *out, function_call *call)
{
    const time_zone *zone = zone_of_type(call->function->arguments[index], &call->context);
    return walsift_zone_to_local(zone, arguments[index].integer, out, &call->context);
}

/* Unlike the casts, this works where the narrower value is no valid value of the wider type. */
static walsift_status order_moments(const datum *arguments, datum *out, function_call *call)
{
    const uint32_t *oids = call->function->arguments;
    size_t wide = oids[0] == OID_DATE || oids[1] == OID_TIMESTAMPTZ;
    int64_t narrow = arguments[!wide].integer, other = arguments[wide].integer, east = 0;
    bool is_date = oids[!wide] == OID_DATE;
    const time_zone *zone = zone_of_type(oids[wide], &call->context);
    if (zone && !timestamp_infinity(other))
        TRY(walsift_zone_at_local(zone, is_date ? narrow : floor_divide(narrow, MICROS_PER_DAY),
                                  is_date ? 0 : floor_modulo(narrow, MICROS_PER_DAY), &east, &call->context));
    int order =
        is_date ? walsift_date_compare_timestamp(narrow, other + east) : THREE_WAY(narrow, other + east);
    out->integer = wide ? order : -order;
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
    return walsift_timestamp_add(out->integer, &span.interval,
                                 zone_of_type(call->function->result, &call->context), &out->integer,
                                 &call->context);
}

walsift_status walsift_time_shift(int64_t *time, const interval *span, function_call *call)
{
    if (interval_infinity(span))
        return FAIL_VALUE(&call->context, "22008", "cannot shift a time by an infinite interval");
    /* The server lets this sum wrap around. */
    uint64_t shift = (uint64_t)span->micros * (uint64_t)(int64_t)sign_of(call);
    *time = floor_modulo((int64_t)((uint64_t)*time + shift), MICROS_PER_DAY);
    return WALSIFT_OK;
}

static walsift_status shift_time(const datum *arguments, datum *out, function_call *call)
{
    size_t side = side_of(call, OID_INTERVAL);
    out->integer = arguments[!side].integer;
    return walsift_time_shift(&out->integer, &arguments[side].interval, call);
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
    int64_t local[2], first = arguments[0].integer, second = arguments[1].integer;
    /* Older servers take infinity for a time. Its local time fits once both are moved back by 400 years. */
    bool moves = (first == TIMESTAMP_INFINITY || second == TIMESTAMP_INFINITY) &&
                 first != TIMESTAMP_MINUS_INFINITY && second != TIMESTAMP_MINUS_INFINITY &&
                 !server_at_least(&call->context, 17);
    for (size_t i = 0; i < 2; i++) {
        int64_t east = 0;
        if (moves || !timestamp_infinity(arguments[i].integer))
            TRY(walsift_zone_at_instant(zone_of_type(call->function->arguments[i], &call->context),
                                        arguments[i].integer, &east, &call->context));
        local[i] = arguments[i].integer - (moves ? 146097 * MICROS_PER_DAY : 0) + east;
    }
    if (THREE_WAY(local[0], local[1]) * THREE_WAY(first, second) < 0)
        return FAIL_UNSUPPORTED(
            &call->context, "age() is not supported on two times whose order the clocks' change reverses");
    return walsift_timestamp_age(local[0], local[1], &out->interval, &call->context);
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

walsift_status walsift_extract_field(const datum *arguments, datum *out, function_call *call)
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
    uint32_t oid = call->function->result;
    time_zone given;
    if (call->count > 2)
        TRY(walsift_zone_read(arguments[2].bytes, &given, &call->context));
    return walsift_time_truncate(arguments[0].bytes, oid, &arguments[1],
                                 call->count > 2 ? &given : zone_of_type(oid, &call->context), out,
                                 &call->context);
}

static walsift_status bin(const datum *arguments, datum *out, function_call *call)
{
    return walsift_timestamp_bin(&arguments[0].interval, arguments[1].integer, arguments[2].integer,
                                 &out->integer, &call->context);
}

/* Between timestamp and timestamptz, in whichever direction the row has. */
static walsift_status change_zone(const time_zone *zone, int64_t value, datum *out, function_call *call)
{
    out->integer = value;
    if (timestamp_infinity(value))
        return WALSIFT_OK;
    if (call->function->result == OID_TIMESTAMPTZ)
        return walsift_zone_to_instant(zone, floor_divide(value, MICROS_PER_DAY),
                                       floor_modulo(value, MICROS_PER_DAY), &out->integer, &call->context);
    int64_t east;
    TRY(walsift_zone_at_instant(zone, value, &east, &call->context));
    return walsift_timestamp_add_micros(value, east, &out->integer, &call->context);
}

walsift_status walsift_zone_of_argument(const datum *zone, time_zone *out, function_call *call)
{
    if (call->function->arguments[0] == OID_TEXT)
        return walsift_zone_read(zone->bytes, out, &call->context);
    if (zone->interval.months || zone->interval.days)
        return FAIL_VALUE(&call->context, "22023",
                          "interval time zone must be finite, without months or days");
    out->east = (int32_t)(zone->interval.micros / MICROS_PER_SECOND) * MICROS_PER_SECOND;
    return WALSIFT_OK;
}

static walsift_status at_time_zone(const datum *arguments, datum *out, function_call *call)
{
    time_zone zone = { 0 };
    if (!timestamp_infinity(arguments[1].integer))
        TRY(walsift_zone_of_argument(&arguments[0], &zone, call));
    return change_zone(&zone, arguments[1].integer, out, call);
}

static walsift_status at_session_zone(const datum *arguments, datum *out, function_call *call)
{
    return change_zone(session_zone(&call->context), arguments[0].integer, out, call);
}

/* Refuses a constant zone that we lack. `variant` is its place among the arguments. */
static walsift_status check_zone(const datum *const *constants, function_call *call)
{
    const datum *zone = constants[call->function->variant];
    time_zone ignored;
    return zone ? walsift_zone_read(zone->bytes, &ignored, &call->context) : WALSIFT_OK;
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
    TRY(as_timestamp(arguments, 0, &out->integer, call));
    return call->function->result == OID_TIMESTAMPTZ
               ? change_zone(session_zone(&call->context), out->integer, out, call)
               : WALSIFT_OK;
}

static walsift_status to_date(const datum *arguments, datum *out, function_call *call)
{
    TRY(as_local(arguments, 0, &out->integer, call));
    out->integer = walsift_timestamp_to_date(out->integer);
    return WALSIFT_OK;
}

static walsift_status timestamp_to_time(const datum *arguments, datum *out, function_call *call)
{
    call->returns_null = timestamp_infinity(arguments[0].integer);
    TRY(as_local(arguments, 0, &out->integer, call));
    out->integer = floor_modulo(out->integer, MICROS_PER_DAY);
    return WALSIFT_OK;
}

static walsift_status interval_to_time(const datum *arguments, datum *out, function_call *call)
{
    if (interval_infinity(&arguments[0].interval))
        return FAIL_VALUE(&call->context, "22008", "cannot convert infinite interval to time");
    out->integer = floor_modulo(arguments[0].interval.micros, MICROS_PER_DAY);
    return WALSIFT_OK;
}

#define ZONED (FUNCTION_STABLE | FUNCTION_IN_ZONE)

#define BOTH_WAYS(name, a, b, result, ...)                                                                   \
    FUNCTION(name, (a, b), result, __VA_ARGS__), FUNCTION(name, (b, a), result, __VA_ARGS__)

#define SHIFTS(type, amount, result, ...)                                                                    \
    BOTH_WAYS("+", type, amount, result, __VA_ARGS__), FUNCTION("-", (type, amount), result, __VA_ARGS__)

#define FIELDS(type, stability)                                                                              \
    FUNCTION("extract", (OID_TEXT, type), OID_NUMERIC, walsift_extract_field, .flags = (stability),          \
             .since = 14),                                                                                   \
        FUNCTION("date_part", (OID_TEXT, type), OID_FLOAT8, walsift_extract_field, .flags = (stability))

#define FOR_EITHER_TIMESTAMP(type, other, stability)                                                         \
    BOTH_WAYS(ORDER_NAME, OID_DATE, type, OID_INT4, order_moments, .flags = (stability)),                    \
        FUNCTION(ORDER_NAME, (type, other), OID_INT4, order_moments, .flags = ZONED),                        \
        SHIFTS(type, OID_INTERVAL, type, shift_moment, .flags = (stability)), FIELDS(type, stability),       \
        FUNCTION("-", (type, type), OID_INTERVAL, subtract_timestamps),                                      \
        FUNCTION("age", (type, type), OID_INTERVAL, age, .flags = (stability)&FUNCTION_IN_ZONE),             \
        FUNCTION("isfinite", (type), OID_BOOL, is_finite),                                                   \
        FUNCTION("date_trunc", (OID_TEXT, type), type, truncate_to_unit, .flags = (stability)),              \
        FUNCTION("date_bin", (OID_INTERVAL, type, type), type, bin, .since = 14),                            \
        FUNCTION("timezone", (OID_TEXT, type), other, at_time_zone, .prepare = check_zone,                   \
                 .flags = FUNCTION_TAKES_ZONE),                                                              \
        FUNCTION("timezone", (OID_INTERVAL, type), other, at_time_zone),                                     \
        FUNCTION("date", (type), OID_DATE, to_date, .flags = (stability)),                                   \
        CAST(OID_DATE, type, to_timestamp, .flags = FUNCTION_IMPLICIT | (stability)),                        \
        CAST(type, OID_DATE, to_date, .flags = (stability)),                                                 \
        CAST(type, OID_TIME, timestamp_to_time, .flags = (stability))

const sql_function walsift_time_functions[] = {
    FOR_EITHER_TIMESTAMP(OID_TIMESTAMP, OID_TIMESTAMPTZ, 0),
    FOR_EITHER_TIMESTAMP(OID_TIMESTAMPTZ, OID_TIMESTAMP, ZONED),
    CAST(OID_TIMESTAMP, OID_TIMESTAMPTZ, at_session_zone, .flags = FUNCTION_IMPLICIT | ZONED),
    CAST(OID_TIMESTAMPTZ, OID_TIMESTAMP, at_session_zone, .flags = ZONED),
    FUNCTION("date_trunc", (OID_TEXT, OID_TIMESTAMPTZ, OID_TEXT), OID_TIMESTAMPTZ, truncate_to_unit,
             .prepare = check_zone, .variant = 2, .flags = FUNCTION_TAKES_ZONE),
    FUNCTION("to_timestamp", (OID_FLOAT8), OID_TIMESTAMPTZ, from_unix),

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
