/* date, time, timetz, timestamp, timestamptz and interval. */
#ifndef WALSIFT_TYPES_DATETIME_H
#define WALSIFT_TYPES_DATETIME_H

#include "types/scan.h"
#include "types/session.h"
#include "types/type.h"

#define MICROS_PER_SECOND INT64_C(1000000)
#define MICROS_PER_MINUTE (60 * MICROS_PER_SECOND)
#define MICROS_PER_HOUR (60 * MICROS_PER_MINUTE)
#define MICROS_PER_DAY (24 * MICROS_PER_HOUR)

#define TIMESTAMP_INFINITY INT64_MAX
#define TIMESTAMP_MINUS_INFINITY INT64_MIN
#define DATE_INFINITY INT32_MAX
#define DATE_MINUS_INFINITY INT32_MIN

enum {
    SECONDS_PER_DAY = 86400,
    DAYS_PER_MONTH = 30, /* In intervals. */
    MONTHS_PER_YEAR = 12,
    FRACTION_DIGITS = 6,
    MAX_ZONE_HOURS = 15,           /* Of an offset that is written after a time. */
    FIRST_DAY = -2451545,          /* 4714-11-24 BC, day 0 of the Julian count. */
    END_OF_DATES = 2145031949,     /* 5874898-01-01. */
    END_OF_TIMESTAMPS = 106751983, /* 294277-01-01. */
    UNIX_EPOCH_DAY = -10957
};

extern const sql_type walsift_type_date, walsift_type_time, walsift_type_timestamp, walsift_type_timestamptz,
    walsift_type_interval, walsift_type_timetz;

/* In the proleptic Gregorian calendar. Year 0 is 1 BC. */
typedef struct {
    int64_t year;
    int month;
    int day;
} civil_date;

static inline int64_t floor_divide(int64_t a, int64_t b)
{
    return a / b - (a % b < 0);
}

static inline int64_t floor_modulo(int64_t a, int64_t b)
{
    return a % b + (a % b < 0 ? b : 0);
}

/* These three give 1 or -1 for an infinity, and 0 for a finite value. */
static inline int date_infinity(int64_t date)
{
    return (date == DATE_INFINITY) - (date == DATE_MINUS_INFINITY);
}

static inline int timestamp_infinity(int64_t timestamp)
{
    return (timestamp == TIMESTAMP_INFINITY) - (timestamp == TIMESTAMP_MINUS_INFINITY);
}

static inline int interval_infinity(const interval *span)
{
    int sign = timestamp_infinity(span->micros);
    return sign == date_infinity(span->days) && sign == date_infinity(span->months) ? sign : 0;
}

static inline int64_t infinite_date(int sign)
{
    return sign < 0 ? DATE_MINUS_INFINITY : DATE_INFINITY;
}

static inline int64_t infinite_timestamp(int sign)
{
    return sign < 0 ? TIMESTAMP_MINUS_INFINITY : TIMESTAMP_INFINITY;
}

static inline interval infinite_interval(int sign)
{
    return (interval){ infinite_timestamp(sign), (int32_t)infinite_date(sign), (int32_t)infinite_date(sign) };
}

#define FAIL_TIME_RANGE(context, what) FAIL_VALUE(context, "22008", "%s out of range", what)
#define FAIL_TIME_SYNTAX(context, type_name)                                                                 \
    FAIL_VALUE(context, "22007", "invalid input syntax for type %s", type_name)

/* calendar.c. Days count from 2000-01-01, and the checks are the server's. */
int64_t walsift_days_from_civil(civil_date date);
civil_date walsift_civil_from_days(int64_t days);
int walsift_days_in_month(int64_t year, int month);
/* `year` counts from 1, backwards if `before_christ`. */
walsift_status walsift_days_from_fields(int64_t year, int64_t month, int64_t day, bool before_christ,
                                        int64_t *out, type_context *context);
walsift_status walsift_time_from_fields(int64_t hour, int64_t minute, int64_t second, int64_t micros,
                                        int64_t *out, type_context *context);
walsift_status walsift_date_make(int64_t days, int64_t *out, type_context *context);
/* `micros` may lie outside the day. */
walsift_status walsift_timestamp_make(int64_t days, int64_t micros, int64_t *out, type_context *context);
/* Fails if a part does not fit, or if they spell an infinity. */
walsift_status walsift_interval_make(int64_t months, int64_t days, int64_t micros, interval *out,
                                     type_context *context);

/* datetime_read.c */
type_reader walsift_date_read, walsift_time_read, walsift_timetz_read, walsift_timestamp_read,
    walsift_timestamptz_read;
/* The value of the digits after a point, and the same in microseconds. */
double walsift_fraction_value(walsift_bytes digits);
int64_t walsift_fraction_micros(walsift_bytes digits);
/* The zone that AT TIME ZONE names. */
walsift_status walsift_zone_read(walsift_bytes name, time_zone *out, type_context *context);

/* interval_read.c */
type_reader walsift_interval_read;

/* datetime_types.c. Writes HH:MM:SS and any fraction. */
char *walsift_put_time(char *at, uint64_t micros);

/* datetime_math.c */
walsift_status walsift_date_to_timestamp(int64_t date, int64_t *out, type_context *context);
int64_t walsift_timestamp_to_date(int64_t timestamp);
/* Unlike the cast, this works for dates past the last timestamp. */
int walsift_date_compare_timestamp(int64_t date, int64_t timestamp);
/* Months and days are counted in `zone`. */
walsift_status walsift_timestamp_add(int64_t timestamp, const interval *span, const time_zone *zone,
                                     int64_t *out, type_context *context);
walsift_status walsift_timestamp_add_micros(int64_t timestamp, int64_t micros, int64_t *out,
                                            type_context *context);
walsift_status walsift_timestamp_difference(int64_t a, int64_t b, interval *out, type_context *context);
walsift_status walsift_timestamp_age(int64_t a, int64_t b, interval *out, type_context *context);
walsift_status walsift_timestamp_bin(const interval *stride, int64_t timestamp, int64_t origin, int64_t *out,
                                     type_context *context);
walsift_status walsift_timestamp_from_unix(double seconds, int64_t *out, type_context *context);
/* `sign` is 1 to add `b`, and -1 to subtract it. */
walsift_status walsift_interval_add(const interval *a, int sign, const interval *b, interval *out,
                                    type_context *context);
walsift_status walsift_interval_scale(const interval *span, double factor, bool divide, interval *out,
                                      type_context *context);
/* Carries whole days out of the time, whole months out of the days, or both. */
walsift_status walsift_interval_justify(const interval *span, bool hours, bool days, interval *out,
                                        type_context *context);

#endif
