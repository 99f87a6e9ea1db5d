/* Arithmetic on dates, timestamps and intervals. */
#include "types/datetime.h"
#include "types/integer.h"
#include "types/time_zone.h"

#include <math.h>

walsift_status walsift_date_to_timestamp(int64_t date, int64_t *out, type_context *context)
{
    if (!date_infinity(date) && date >= END_OF_TIMESTAMPS)
        return FAIL_VALUE(context, "22008", "date out of range for timestamp");
    *out = date_infinity(date) ? infinite_timestamp(date_infinity(date)) : date * MICROS_PER_DAY;
    return WALSIFT_OK;
}

int64_t walsift_timestamp_to_date(int64_t timestamp)
{
    int infinity = timestamp_infinity(timestamp);
    return infinity ? infinite_date(infinity) : floor_divide(timestamp, MICROS_PER_DAY);
}

int walsift_date_compare_timestamp(int64_t date, int64_t timestamp)
{
    int64_t its_date = walsift_timestamp_to_date(timestamp);
    if (date != its_date || date_infinity(date))
        return THREE_WAY(date, its_date);
    return timestamp % MICROS_PER_DAY ? -1 : 0;
}

walsift_status walsift_timestamp_add_micros(int64_t timestamp, int64_t micros, int64_t *out,
                                            type_context *context)
{
    *out = timestamp;
    if (timestamp_infinity(timestamp))
        return WALSIFT_OK;
    if (__builtin_add_overflow(timestamp, micros, &micros))
        return FAIL_TIME_RANGE(context, "timestamp");
    return walsift_timestamp_make(0, micros, out, context);
}

/* The day stays, unless the month is too short for it. */
static int64_t add_months(int64_t days, int64_t months)
{
    civil_date date = walsift_civil_from_days(days);
    months += date.month - 1;
    date.year += floor_divide(months, MONTHS_PER_YEAR);
    date.month = (int)floor_modulo(months, MONTHS_PER_YEAR) + 1;
    int last = walsift_days_in_month(date.year, date.month);
    date.day = date.day < last ? date.day : last;
    return walsift_days_from_civil(date);
}

/* Moves the local date, and keeps the local time. */
static walsift_status shift_date(int64_t *timestamp, int32_t months, int32_t days, const time_zone *zone,
                                 type_context *context)
{
    int64_t local;
    TRY(walsift_zone_to_local(zone, *timestamp, &local, context));
    int64_t date = floor_divide(local, MICROS_PER_DAY);
    return walsift_zone_to_instant(zone, (months ? add_months(date, months) : date) + days,
                                   floor_modulo(local, MICROS_PER_DAY), timestamp, context);
}

walsift_status walsift_timestamp_add(int64_t timestamp, const interval *span, const time_zone *zone,
                                     int64_t *out, type_context *context)
{
    int infinity = interval_infinity(span);
    if (infinity || timestamp_infinity(timestamp)) {
        *out = infinity ? infinite_timestamp(infinity) : timestamp;
        return infinity == -timestamp_infinity(timestamp) ? FAIL_TIME_RANGE(context, "timestamp")
                                                          : WALSIFT_OK;
    }
    /* Each of the three steps must stay in range. */
    if (span->months)
        TRY(shift_date(&timestamp, span->months, 0, zone, context));
    if (span->days)
        TRY(shift_date(&timestamp, 0, span->days, zone, context));
    return walsift_timestamp_add_micros(timestamp, span->micros, out, context);
}

/* The sum of two values of which one at least is infinite, given as their signs of infinity. */
static walsift_status add_infinities(int a, int b, interval *out, type_context *context)
{
    *out = infinite_interval(a + b);
    return a + b && server_at_least(context, 17) ? WALSIFT_OK : FAIL_TIME_RANGE(context, "interval");
}

walsift_status walsift_timestamp_difference(int64_t a, int64_t b, interval *out, type_context *context)
{
    if (timestamp_infinity(a) || timestamp_infinity(b))
        return add_infinities(timestamp_infinity(a), -timestamp_infinity(b), out, context);
    int64_t micros;
    /* Older servers let the difference wrap around. */
    if (__builtin_sub_overflow(a, b, &micros) && server_at_least(context, 16))
        return FAIL_TIME_RANGE(context, "interval");
    return walsift_interval_make(0, micros / MICROS_PER_DAY, micros % MICROS_PER_DAY, out, context);
}

walsift_status walsift_timestamp_age(int64_t a, int64_t b, interval *out, type_context *context)
{
    /* Older servers refuse -infinity, and take infinity for the time that its bits spell. */
    if (a == TIMESTAMP_MINUS_INFINITY || b == TIMESTAMP_MINUS_INFINITY ||
        ((a == TIMESTAMP_INFINITY || b == TIMESTAMP_INFINITY) && server_at_least(context, 17)))
        return add_infinities(timestamp_infinity(a), -timestamp_infinity(b), out, context);
    int64_t later = a < b ? b : a, earlier = a < b ? a : b, sign = a < b ? -1 : 1;
    civil_date to = walsift_civil_from_days(floor_divide(later, MICROS_PER_DAY));
    civil_date from = walsift_civil_from_days(floor_divide(earlier, MICROS_PER_DAY));
    int64_t micros = floor_modulo(later, MICROS_PER_DAY) - floor_modulo(earlier, MICROS_PER_DAY);
    int64_t days = to.day - from.day - (micros < 0);
    int64_t months = (to.year - from.year) * MONTHS_PER_YEAR + to.month - from.month - (days < 0);
    if (days < 0)
        days += walsift_days_in_month(from.year, from.month);
    return walsift_interval_make(sign * months, sign * days, sign * floor_modulo(micros, MICROS_PER_DAY), out,
                                 context);
}

walsift_status walsift_timestamp_bin(const interval *stride, int64_t timestamp, int64_t origin, int64_t *out,
                                     type_context *context)
{
    *out = timestamp;
    if (timestamp_infinity(timestamp))
        return WALSIFT_OK;
    if (timestamp_infinity(origin) || interval_infinity(stride))
        return FAIL_TIME_RANGE(context, "origin or stride");
    if (stride->months)
        return FAIL_VALUE(context, "0A000",
                          "timestamps cannot be binned into intervals containing months or years");
    int64_t width, distance;
    if (__builtin_mul_overflow(stride->days, MICROS_PER_DAY, &width) ||
        __builtin_add_overflow(width, stride->micros, &width) ||
        __builtin_sub_overflow(timestamp, origin, &distance))
        return FAIL_TIME_RANGE(context, "interval");
    if (width <= 0)
        return FAIL_VALUE(context, "22008", "stride must be greater than zero");
    return walsift_timestamp_add_micros(timestamp, -floor_modulo(distance, width), out, context);
}

static bool fits_micros(double value)
{
    return value >= -0x1p63 && value < 0x1p63;
}

walsift_status walsift_timestamp_from_unix(double seconds, int64_t *out, type_context *context)
{
    *out = infinite_timestamp(seconds < 0 ? -1 : 1);
    if (isinf(seconds))
        return WALSIFT_OK;
    double micros = rint((seconds + (double)UNIX_EPOCH_DAY * SECONDS_PER_DAY) * (double)MICROS_PER_SECOND);
    return fits_micros(micros) ? walsift_timestamp_make(0, (int64_t)micros, out, context)
                               : FAIL_TIME_RANGE(context, "timestamp");
}

walsift_status walsift_interval_add(const interval *a, int sign, const interval *b, interval *out,
                                    type_context *context)
{
    if (interval_infinity(a) || interval_infinity(b))
        return add_infinities(interval_infinity(a), sign * interval_infinity(b), out, context);
    int64_t micros;
    if (sign < 0 ? __builtin_sub_overflow(a->micros, b->micros, &micros)
                 : __builtin_add_overflow(a->micros, b->micros, &micros))
        return FAIL_TIME_RANGE(context, "interval");
    return walsift_interval_make(a->months + (int64_t)sign * b->months, a->days + (int64_t)sign * b->days,
                                 micros, out, context);
}

static double scaled(double value, double factor, bool divide)
{
    return divide ? value / factor : value * factor;
}

static double round_to_millionths(double value)
{
    return rint(value * 1e6) / 1e6;
}

/* Fractions of months go to the days, and fractions of days to the time; nothing is carried upwards. */
static walsift_status scale_finite(const interval *span, double factor, bool divide, interval *out,
                                   type_context *context)
{
    double months = scaled(span->months, factor, divide), days = scaled(span->days, factor, divide);
    if (!(months >= INT32_MIN && months < 0x1p31 && days >= INT32_MIN && days < 0x1p31))
        return FAIL_TIME_RANGE(context, "interval");
    double spare_days = round_to_millionths((months - trunc(months)) * DAYS_PER_MONTH);
    double seconds =
        round_to_millionths((days - trunc(days) + spare_days - trunc(spare_days)) * SECONDS_PER_DAY);
    double carried = trunc(seconds / SECONDS_PER_DAY);
    seconds -= carried * SECONDS_PER_DAY;
    double micros = rint(scaled((double)span->micros, factor, divide) + seconds * (double)MICROS_PER_SECOND);
    if (!fits_micros(micros))
        return FAIL_TIME_RANGE(context, "interval");
    return walsift_interval_make((int64_t)months, (int64_t)days + (int64_t)carried + (int64_t)spare_days,
                                 (int64_t)micros, out, context);
}

walsift_status walsift_interval_scale(const interval *span, double factor, bool divide, interval *out,
                                      type_context *context)
{
    if (divide && factor == 0)
        return FAIL_DIVISION_BY_ZERO(context);
    if (!interval_infinity(span) && (divide || !isinf(factor)))
        return scale_finite(span, factor, divide, out, context);
    int sign = walsift_type_interval.compare(&(datum){ .interval = *span }, &(datum){ .interval = { 0 } });
    return add_infinities(divide && isinf(factor) ? 0 : sign * THREE_WAY(factor, 0), 0, out, context);
}

/* Lends one `large` to `small` if their signs differ; `sign` is that of all that is below `large`. */
static void match_signs(int64_t *large, int64_t *small, int64_t size, int sign)
{
    if (THREE_WAY(*large, 0) * sign < 0) {
        *large += sign;
        *small -= sign * size;
    }
}

walsift_status walsift_interval_justify(const interval *span, bool hours, bool days, interval *out,
                                        type_context *context)
{
    int64_t month_count = span->months, day_count = span->days, micros = span->micros;
    if (interval_infinity(span)) {
        *out = *span;
        return WALSIFT_OK;
    }
    if (hours) {
        day_count += micros / MICROS_PER_DAY;
        micros %= MICROS_PER_DAY;
    }
    if (days) {
        month_count += day_count / DAYS_PER_MONTH;
        day_count %= DAYS_PER_MONTH;
    }
    if (!fits_int32(month_count) || !fits_int32(day_count))
        return FAIL_TIME_RANGE(context, "interval");
    if (days)
        match_signs(&month_count, &day_count, DAYS_PER_MONTH,
                    day_count || !hours ? THREE_WAY(day_count, 0) : THREE_WAY(micros, 0));
    if (hours)
        match_signs(&day_count, &micros, MICROS_PER_DAY, THREE_WAY(micros, 0));
    return walsift_interval_make(month_count, day_count, micros, out, context);
}
