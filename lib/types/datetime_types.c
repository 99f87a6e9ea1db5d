/* The date and time types: binary input, printing, order and precision. */
#include "base/cursor.h"
#include "types/bignum.h"
#include "types/datetime.h"
#include "types/integer.h"
#include "types/time_zone.h"

enum {
    MOMENT_TEXT_BYTES = sizeof "5874897-12-31 23:59:59.999999+167:59:59 BC",
    INTERVAL_TEXT_BYTES = sizeof "-178956970 years -11 mons -2147483648 days -2562047788:00:54.775808"
};

/* An interval's typmod holds its fields, as in INTERVAL DAY TO MINUTE, above its precision. */
enum {
    FIELD_MONTH = 1 << 1,
    FIELD_DAY = 1 << 3,
    FIELD_HOUR = 1 << 10,
    FIELD_MINUTE = 1 << 11,
    FIELD_SECOND = 1 << 12,
    FIELDS_SHIFT = 16,
    PRECISION_MASK = 0xFFFF
};

static walsift_status receive_date(walsift_bytes input, datum *out, type_context *context)
{
    if (input.size != 4)
        return FAIL_BINARY_FORMAT(context, "date");
    out->integer = (int32_t)load_u32(input.data);
    return date_infinity(out->integer) ? WALSIFT_OK : walsift_date_make(out->integer, &out->integer, context);
}

static walsift_status receive_time(walsift_bytes input, datum *out, type_context *context)
{
    if (input.size != 8)
        return FAIL_BINARY_FORMAT(context, "time");
    out->integer = (int64_t)load_u64(input.data);
    return out->integer >= 0 && out->integer <= MICROS_PER_DAY ? WALSIFT_OK
                                                               : FAIL_TIME_RANGE(context, "time");
}

static walsift_status receive_timestamp(walsift_bytes input, datum *out, type_context *context)
{
    if (input.size != 8)
        return FAIL_BINARY_FORMAT(context, "timestamp");
    out->integer = (int64_t)load_u64(input.data);
    return timestamp_infinity(out->integer) ? WALSIFT_OK
                                            : walsift_timestamp_make(0, out->integer, &out->integer, context);
}

static walsift_status receive_interval(walsift_bytes input, datum *out, type_context *context)
{
    if (input.size != 16)
        return FAIL_BINARY_FORMAT(context, "interval");
    out->interval = (interval){ (int64_t)load_u64(input.data), (int32_t)load_u32(input.data + 8),
                                (int32_t)load_u32(input.data + 12) };
    return WALSIFT_OK;
}

static char *put_field(char *at, char separator, uint64_t value)
{
    at[0] = separator;
    at[1] = (char)('0' + value / 10);
    at[2] = (char)('0' + value % 10);
    return at + 3;
}

char *walsift_put_time(char *at, uint64_t micros)
{
    uint64_t seconds = micros / MICROS_PER_SECOND, fraction = micros % MICROS_PER_SECOND;
    at = put_field(put_field(put_digits(at, seconds / 3600, 2), ':', seconds / 60 % 60), ':', seconds % 60);
    if (fraction) {
        *at++ = '.';
        for (at = put_digits(at, fraction, FRACTION_DIGITS); at[-1] == '0';)
            at--;
    }
    return at;
}

static walsift_status print_infinity(int sign, walsift_bytes *out)
{
    *out = bytes_of(sign < 0 ? "-infinity" : "infinity");
    return WALSIFT_OK;
}

/* `zone` is NULL for a date alone. */
static char *put_moment(char *at, int64_t days, int64_t time, const char *zone)
{
    civil_date date = walsift_civil_from_days(days);
    at = put_digits(at, (uint64_t)(date.year > 0 ? date.year : 1 - date.year), 4);
    at = put_field(put_field(at, '-', (uint64_t)date.month), '-', (uint64_t)date.day);
    if (zone) {
        *at++ = ' ';
        at = put_bytes(walsift_put_time(at, (uint64_t)time), bytes_of(zone));
    }
    return date.year > 0 ? at : put_bytes(at, bytes_of(" BC"));
}

const char *walsift_time_format(walsift_time time, char *out)
{
    walsift_bytes infinity;
    print_infinity(timestamp_infinity(time), &infinity);
    char *end = timestamp_infinity(time) ? put_bytes(out, infinity)
                                         : put_moment(out, floor_divide(time, MICROS_PER_DAY),
                                                      floor_modulo(time, MICROS_PER_DAY), "+00");
    *end = 0;
    return out;
}

static walsift_status print_moment(int64_t days, int64_t time, const char *zone, walsift_bytes *out,
                                   type_context *context)
{
    char *text;
    TRY_ALLOC(context, text, MOMENT_TEXT_BYTES);
    *out = bytes_between(text, put_moment(text, days, time, zone));
    return WALSIFT_OK;
}

static walsift_status print_date(const datum *value, walsift_bytes *out, type_context *context)
{
    int infinity = date_infinity(value->integer);
    return infinity ? print_infinity(infinity, out) : print_moment(value->integer, 0, NULL, out, context);
}

static walsift_status print_in_zone(int64_t value, const char *zone, walsift_bytes *out,
                                    type_context *context)
{
    if (timestamp_infinity(value))
        return print_infinity(timestamp_infinity(value), out);
    return print_moment(floor_divide(value, MICROS_PER_DAY), floor_modulo(value, MICROS_PER_DAY), zone, out,
                        context);
}

static walsift_status print_timestamp(const datum *value, walsift_bytes *out, type_context *context)
{
    return print_in_zone(value->integer, "", out, context);
}

static walsift_status print_timestamptz(const datum *value, walsift_bytes *out, type_context *context)
{
    if (timestamp_infinity(value->integer))
        return print_infinity(timestamp_infinity(value->integer), out);
    int64_t east;
    char offset[OFFSET_TEXT_BYTES];
    TRY(walsift_zone_at_instant(session_zone(context), value->integer, &east, context));
    *walsift_put_offset(offset, east) = '\0';
    return print_in_zone(value->integer + east, offset, out, context);
}

static walsift_status print_time(const datum *value, walsift_bytes *out, type_context *context)
{
    char *text;
    TRY_ALLOC(context, text, MOMENT_TEXT_BYTES);
    *out = bytes_between(text, walsift_put_time(text, (uint64_t)value->integer));
    return WALSIFT_OK;
}

/* Starts a part of an interval. After a negative `previous` part, a plus is written out. */
static char *put_sign(char *at, int64_t value, int64_t previous)
{
    if (previous)
        *at++ = ' ';
    if (value < 0 || previous < 0)
        *at++ = value < 0 ? '-' : '+';
    return at;
}

static walsift_status print_interval(const datum *value, walsift_bytes *out, type_context *context)
{
    static const char *const units[] = { " year", " mon", " day" };
    const interval *span = &value->interval;
    if (interval_infinity(span) && server_at_least(context, 17))
        return print_infinity(interval_infinity(span), out);
    if (!fits_int32(span->micros / MICROS_PER_HOUR) && !server_at_least(context, 15))
        return FAIL_TIME_RANGE(context, "interval");
    char *text;
    TRY_ALLOC(context, text, INTERVAL_TEXT_BYTES);
    char *at = text;
    int64_t parts[] = { span->months / MONTHS_PER_YEAR, span->months % MONTHS_PER_YEAR, span->days },
            previous = 0;
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (!parts[i])
            continue;
        at = put_bytes(put_digits(put_sign(at, parts[i], previous), magnitude_of(parts[i]), 1),
                       bytes_of(units[i]));
        if (parts[i] != 1)
            *at++ = 's';
        previous = parts[i];
    }
    if (span->micros || !previous)
        at = walsift_put_time(put_sign(at, span->micros, previous), magnitude_of(span->micros));
    *out = bytes_between(text, at);
    return WALSIFT_OK;
}

static int64_t whole_days(const interval *span)
{
    return (int64_t)span->months * DAYS_PER_MONTH + span->days + floor_divide(span->micros, MICROS_PER_DAY);
}

static int compare_intervals(const datum *a, const datum *b)
{
    int64_t x = whole_days(&a->interval), y = whole_days(&b->interval);
    if (x == y) {
        x = floor_modulo(a->interval.micros, MICROS_PER_DAY);
        y = floor_modulo(b->interval.micros, MICROS_PER_DAY);
    }
    return THREE_WAY(x, y);
}

/* Half away from zero. False if the result does not fit. */
static bool round_micros(int64_t *micros, int32_t precision)
{
    int64_t unit = walsift_powers_of_ten[precision < FRACTION_DIGITS ? FRACTION_DIGITS - precision : 0];
    if (__builtin_add_overflow(*micros, *micros < 0 ? -(unit / 2) : unit / 2, micros))
        return false;
    *micros -= *micros % unit;
    return true;
}

static walsift_status round_time(datum *value, int32_t typmod, type_context *context)
{
    (void)context;
    if (!timestamp_infinity(value->integer))
        round_micros(&value->integer, typmod);
    return WALSIFT_OK;
}

/* Drops what is finer than the last of its fields, and rounds the seconds. */
static walsift_status restrict_interval(datum *value, int32_t typmod, type_context *context)
{
    interval *span = &value->interval;
    int32_t fields = typmod >> FIELDS_SHIFT;
    if (interval_infinity(span))
        return WALSIFT_OK;
    if (fields & FIELD_SECOND)
        return round_micros(&span->micros, typmod & PRECISION_MASK) ? WALSIFT_OK
                                                                    : FAIL_TIME_RANGE(context, "interval");
    if (fields & (FIELD_MINUTE | FIELD_HOUR))
        span->micros -= span->micros % (fields & FIELD_MINUTE ? MICROS_PER_MINUTE : MICROS_PER_HOUR);
    else if (fields & FIELD_DAY)
        span->micros = 0;
    else
        *span = (interval){ .months =
                                span->months - (fields & FIELD_MONTH ? 0 : span->months % MONTHS_PER_YEAR) };
    return WALSIFT_OK;
}

#define DATETIME_TYPE(type_oid, type, display)                                                               \
    .oid = (type_oid), .name = #type, .display_name = (display), .category = CATEGORY_DATETIME,              \
    .read_text = walsift_##type##_read, .print = print_##type, .compare = walsift_integer_compare,           \
    .hash = walsift_integer_hash

const sql_type walsift_type_date = { DATETIME_TYPE(OID_DATE, date, "date"), .read_binary = receive_date };

const sql_type walsift_type_time = {
    DATETIME_TYPE(OID_TIME, time, "time without time zone"),
    .read_binary = receive_time,
    .apply_typmod = round_time,
};

const sql_type walsift_type_timestamp = {
    DATETIME_TYPE(OID_TIMESTAMP, timestamp, "timestamp without time zone"),
    .read_binary = receive_timestamp,
    .apply_typmod = round_time,
};

const sql_type walsift_type_timestamptz = {
    DATETIME_TYPE(OID_TIMESTAMPTZ, timestamptz, "timestamp with time zone"),
    .preferred = true,
    .read_binary = receive_timestamp,
    .apply_typmod = round_time,
};

static walsift_status receive_timetz(walsift_bytes input, datum *out, type_context *context)
{
    if (input.size != 12)
        return FAIL_BINARY_FORMAT(context, "time with time zone");
    datum time;
    TRY(receive_time((walsift_bytes){ input.data, 8 }, &time, context));
    out->timetz = (zoned_time){ time.integer, (int32_t)load_u32(input.data + 8) * -MICROS_PER_SECOND };
    return WALSIFT_OK;
}

static walsift_status print_timetz(const datum *value, walsift_bytes *out, type_context *context)
{
    char *text;
    TRY_ALLOC(context, text, MOMENT_TEXT_BYTES);
    *out = bytes_between(
        text, walsift_put_offset(walsift_put_time(text, (uint64_t)value->timetz.micros), value->timetz.east));
    return WALSIFT_OK;
}

/* By the time in UTC, and then from east to west. */
static int compare_timetz(const datum *a, const datum *b)
{
    int64_t x = a->timetz.micros - a->timetz.east, y = b->timetz.micros - b->timetz.east;
    return x != y ? THREE_WAY(x, y) : THREE_WAY(b->timetz.east, a->timetz.east);
}

static walsift_status round_timetz(datum *value, int32_t typmod, type_context *context)
{
    (void)context;
    round_micros(&value->timetz.micros, typmod);
    return WALSIFT_OK;
}

const sql_type walsift_type_timetz = {
    .oid = OID_TIMETZ,
    .name = "timetz",
    .display_name = "time with time zone",
    .category = CATEGORY_DATETIME,
    .read_text = walsift_timetz_read,
    .read_binary = receive_timetz,
    .print = print_timetz,
    .compare = compare_timetz,
    .apply_typmod = round_timetz,
};

const sql_type walsift_type_interval = {
    .oid = OID_INTERVAL,
    .name = "interval",
    .display_name = "interval",
    .category = CATEGORY_TIMESPAN,
    .preferred = true,
    .read_text = walsift_interval_read,
    .read_binary = receive_interval,
    .print = print_interval,
    .compare = compare_intervals,
    .apply_typmod = restrict_interval,
};
