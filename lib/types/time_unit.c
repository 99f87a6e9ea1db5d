#include "types/time_unit.h"

#include "types/numeric.h"
#include "types/time_zone.h"

#include <math.h>

enum {
    SIGNIFICANT_LETTERS = 10 /* The server ignores the rest of a unit's name. */
};

#define NAME(text, unit)                                                                                     \
    {                                                                                                        \
        text, sizeof(text) - 1, UNIT_##unit                                                                  \
    }

time_unit walsift_time_unit(walsift_bytes name)
{
    /* The usual spellings come first. */
    static const struct {
        char text[SIGNIFICANT_LETTERS + 1];
        uint8_t size;
        time_unit unit;
    } names[] = {
        NAME("day", DAY),
        NAME("days", DAY),
        NAME("year", YEAR),
        NAME("years", YEAR),
        NAME("mon", MONTH),
        NAME("mons", MONTH),
        NAME("month", MONTH),
        NAME("hour", HOUR),
        NAME("minute", MINUTE),
        NAME("second", SECOND),
        NAME("epoch", EPOCH),
        NAME("dow", DAY_OF_WEEK),
        NAME("week", WEEK),
        NAME("quarter", QUARTER),
        NAME("doy", DAY_OF_YEAR),
        NAME("isodow", ISO_DAY_OF_WEEK),
        NAME("isoyear", ISO_YEAR),
        NAME("microsecon", MICROSECOND),
        NAME("us", MICROSECOND),
        NAME("usec", MICROSECOND),
        NAME("usecs", MICROSECOND),
        NAME("usecond", MICROSECOND),
        NAME("useconds", MICROSECOND),
        NAME("millisecon", MILLISECOND),
        NAME("ms", MILLISECOND),
        NAME("msec", MILLISECOND),
        NAME("msecs", MILLISECOND),
        NAME("msecond", MILLISECOND),
        NAME("mseconds", MILLISECOND),
        NAME("s", SECOND),
        NAME("sec", SECOND),
        NAME("secs", SECOND),
        NAME("seconds", SECOND),
        NAME("m", MINUTE),
        NAME("min", MINUTE),
        NAME("mins", MINUTE),
        NAME("minutes", MINUTE),
        NAME("h", HOUR),
        NAME("hr", HOUR),
        NAME("hrs", HOUR),
        NAME("hours", HOUR),
        NAME("d", DAY),
        NAME("w", WEEK),
        NAME("weeks", WEEK),
        NAME("months", MONTH),
        NAME("qtr", QUARTER),
        NAME("y", YEAR),
        NAME("yr", YEAR),
        NAME("yrs", YEAR),
        NAME("dec", DECADE),
        NAME("decs", DECADE),
        NAME("decade", DECADE),
        NAME("decades", DECADE),
        NAME("c", CENTURY),
        NAME("cent", CENTURY),
        NAME("century", CENTURY),
        NAME("centuries", CENTURY),
        NAME("mil", MILLENNIUM),
        NAME("mils", MILLENNIUM),
        NAME("millennium", MILLENNIUM),
        NAME("millennia", MILLENNIUM),
        NAME("timezone", ZONE),
        NAME("timezone_h", ZONE_HOUR),
        NAME("timezone_m", ZONE_MINUTE),
        NAME("j", JULIAN),
        NAME("jd", JULIAN),
        NAME("julian", JULIAN),
    };
    if (name.size > SIGNIFICANT_LETTERS)
        name.size = SIGNIFICANT_LETTERS;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (names[i].size == name.size && bytes_abbreviate(name, names[i].text))
            return names[i].unit;
    return UNIT_NONE;
}

static walsift_status fail_unit(time_unit unit, uint32_t oid, type_context *context)
{
    const char *type_name = walsift_type_by_oid(oid)->display_name;
    if (unit == UNIT_NONE || ((oid == OID_TIME || oid == OID_TIMETZ) && !server_at_least(context, 15)))
        return FAIL_VALUE(context, "22023", "unit not recognized for type %s", type_name);
    return FAIL_VALUE(context, "0A000", "unit not supported for type %s", type_name);
}

/* Where a field goes, and in which form. */
typedef struct {
    bool exact;
    datum *out;
    bool *is_null;
    type_context *context;
} field_target;

static walsift_status give_whole(const field_target *to, int64_t value)
{
    if (to->exact)
        to->out->numeric = short_numeric(value, 0);
    else
        to->out->real = (double)value;
    return WALSIFT_OK;
}

/* A field that only grows with the value is infinite with it; one that goes round is NULL. */
static walsift_status give_infinite(const field_target *to, int sign, bool grows)
{
    *to->is_null = !grows;
    if (to->exact)
        to->out->numeric = numeric_infinity(sign);
    else
        to->out->real = sign < 0 ? -INFINITY : INFINITY;
    return WALSIFT_OK;
}

/* For the units up to UNIT_HOUR. */
static walsift_status give_clock_field(const field_target *to, time_unit unit, int64_t micros)
{
    if (unit == UNIT_HOUR)
        return give_whole(to, micros / MICROS_PER_HOUR);
    if (unit == UNIT_MINUTE)
        return give_whole(to, micros / MICROS_PER_MINUTE % 60);
    int64_t in_minute = micros % MICROS_PER_MINUTE, fraction = micros % MICROS_PER_SECOND;
    double size = (double)micros_in(unit);
    if (to->exact)
        to->out->numeric = short_numeric(in_minute, 3 * (int32_t)(unit - UNIT_MICROSECOND));
    else
        to->out->real = (double)(in_minute - fraction) / size + (double)fraction / size;
    return WALSIFT_OK;
}

static walsift_status give_seconds(const field_target *to, int64_t micros)
{
    if (to->exact)
        return walsift_numeric_from_integer(micros, FRACTION_DIGITS, &to->out->numeric, to->context);
    to->out->real = (double)micros / (double)MICROS_PER_SECOND;
    return WALSIFT_OK;
}

static walsift_status give_timestamp_epoch(const field_target *to, int64_t timestamp)
{
    if (timestamp < INT64_MAX - WALSIFT_UNIX_EPOCH_OFFSET)
        return give_seconds(to, timestamp + WALSIFT_UNIX_EPOCH_OFFSET);
    if (!to->exact) {
        to->out->real = ((double)timestamp + (double)WALSIFT_UNIX_EPOCH_OFFSET) / (double)MICROS_PER_SECOND;
        return WALSIFT_OK;
    }
    /* In the last thirty years the server divides numerics, which keeps only four digits of the fraction. */
    numeric *out = &to->out->numeric, offset = short_numeric(WALSIFT_UNIX_EPOCH_OFFSET, 0);
    numeric million = short_numeric(MICROS_PER_SECOND, 0);
    TRY(walsift_numeric_from_integer(timestamp, 0, out, to->context));
    TRY(walsift_numeric_add(out, &offset, out, to->context));
    TRY(walsift_numeric_divide(out, &million, out, to->context));
    return walsift_numeric_round(out, FRACTION_DIGITS, ROUND_HALF_AWAY, out, to->context);
}

static walsift_status give_julian_time(const field_target *to, int64_t days, int64_t time)
{
    if (!to->exact) {
        int64_t whole_seconds = time / MICROS_PER_SECOND;
        double seconds =
            (double)whole_seconds + (double)(time % MICROS_PER_SECOND) / (double)MICROS_PER_SECOND;
        to->out->real = (double)(days - FIRST_DAY) + seconds / SECONDS_PER_DAY;
        return WALSIFT_OK;
    }
    numeric part = short_numeric(time, 0), day = short_numeric(MICROS_PER_DAY, 0);
    numeric whole = short_numeric(days - FIRST_DAY, 0);
    TRY(walsift_numeric_divide(&part, &day, &part, to->context));
    return walsift_numeric_add(&whole, &part, &to->out->numeric, to->context);
}

static int64_t days_since_monday(int64_t days)
{
    return floor_modulo(days + 5, 7); /* 2000-01-01 was a Saturday. */
}

static int64_t day_of_year(int64_t days)
{
    return days - walsift_days_from_civil((civil_date){ walsift_civil_from_days(days).year, 1, 1 }) + 1;
}

/* Which span of `years` years holds `year`. They count from 1 in both directions. */
static int64_t ordinal(int64_t year, int64_t years)
{
    int64_t index = floor_divide(year - 1, years);
    return index + (index >= 0);
}

static int64_t calendar_field(time_unit unit, int64_t days)
{
    /* An ISO week belongs to the year of its Thursday. */
    int64_t thursday = days - days_since_monday(days) + 3;
    civil_date date = walsift_civil_from_days(unit == UNIT_ISO_YEAR ? thursday : days);
    switch (unit) {
    case UNIT_DAY:
        return date.day;
    case UNIT_WEEK:
        return (day_of_year(thursday) + 6) / 7;
    case UNIT_MONTH:
        return date.month;
    case UNIT_QUARTER:
        return (date.month + 2) / 3;
    case UNIT_DECADE:
        return floor_divide(date.year, 10);
    case UNIT_CENTURY:
    case UNIT_MILLENNIUM:
        return ordinal(date.year, months_in(unit) / MONTHS_PER_YEAR);
    case UNIT_DAY_OF_WEEK:
        return (days_since_monday(days) + 1) % 7;
    case UNIT_ISO_DAY_OF_WEEK:
        return days_since_monday(days) + 1;
    case UNIT_DAY_OF_YEAR:
        return day_of_year(days);
    case UNIT_JULIAN:
        return days - FIRST_DAY;
    case UNIT_EPOCH:
        return (days - UNIX_EPOCH_DAY) * SECONDS_PER_DAY;
    default:
        return ordinal(date.year, 1);
    }
}

static bool grows_with_time(time_unit unit)
{
    return (unit >= UNIT_YEAR && unit <= UNIT_MILLENNIUM) || unit >= UNIT_ISO_YEAR;
}

static bool is_zone_unit(time_unit unit)
{
    return unit >= UNIT_ZONE && unit <= UNIT_ZONE_MINUTE;
}

static walsift_status give_zone_field(const field_target *to, time_unit unit, int64_t east)
{
    return unit == UNIT_ZONE ? give_whole(to, east / MICROS_PER_SECOND)
                             : give_clock_field(to, unit == UNIT_ZONE_HOUR ? UNIT_HOUR : UNIT_MINUTE, east);
}

static walsift_status extract_from_date(const field_target *to, time_unit unit, int64_t date)
{
    if (unit <= UNIT_HOUR || is_zone_unit(unit))
        return fail_unit(unit, OID_DATE, to->context);
    if (date_infinity(date))
        return give_infinite(to, date_infinity(date), grows_with_time(unit));
    return give_whole(to, calendar_field(unit, date));
}

static walsift_status extract_from_timestamp(const field_target *to, time_unit unit, uint32_t oid,
                                             int64_t value)
{
    if (timestamp_infinity(value))
        return give_infinite(to, timestamp_infinity(value), grows_with_time(unit));
    if (unit == UNIT_EPOCH)
        return give_timestamp_epoch(to, value);
    int64_t local;
    TRY(walsift_zone_to_local(zone_of_type(oid, to->context), value, &local, to->context));
    int64_t days = floor_divide(local, MICROS_PER_DAY), time = floor_modulo(local, MICROS_PER_DAY);
    if (unit <= UNIT_HOUR)
        return give_clock_field(to, unit, time);
    if (is_zone_unit(unit) && oid != OID_TIMESTAMPTZ)
        return fail_unit(unit, oid, to->context);
    if (is_zone_unit(unit))
        return give_zone_field(to, unit, local - value);
    return unit == UNIT_JULIAN ? give_julian_time(to, days, time)
                               : give_whole(to, calendar_field(unit, days));
}

/* A year counts as 365.25 days here. */
static walsift_status give_interval_epoch(const field_target *to, const interval *span)
{
    int64_t years = span->months / MONTHS_PER_YEAR, months = span->months % MONTHS_PER_YEAR;
    int64_t parts[] = { years * 1461 * (SECONDS_PER_DAY / 4), months * DAYS_PER_MONTH * SECONDS_PER_DAY,
                        (int64_t)span->days * SECONDS_PER_DAY };
    TRY(give_seconds(to, span->micros));
    if (to->exact) {
        numeric whole = short_numeric(parts[0] + parts[1] + parts[2], 0);
        return walsift_numeric_add(&to->out->numeric, &whole, &to->out->numeric, to->context);
    }
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        to->out->real += (double)parts[i];
    return WALSIFT_OK;
}

static walsift_status extract_from_interval(const field_target *to, time_unit unit, const interval *span)
{
    bool modern = server_at_least(to->context, 18);
    if ((unit >= UNIT_ZONE && unit != UNIT_EPOCH) || (unit == UNIT_WEEK && !modern))
        return fail_unit(unit, OID_INTERVAL, to->context);
    if (interval_infinity(span))
        return give_infinite(to, interval_infinity(span),
                             unit == UNIT_HOUR || unit == UNIT_DAY || grows_with_time(unit));
    if (unit <= UNIT_HOUR)
        return give_clock_field(to, unit, span->micros);
    switch (unit) {
    case UNIT_DAY:
        return give_whole(to, span->days);
    case UNIT_WEEK:
        return give_whole(to, span->days / 7);
    case UNIT_MONTH:
        return give_whole(to, span->months % MONTHS_PER_YEAR);
    case UNIT_QUARTER:
        return give_whole(to, span->months % MONTHS_PER_YEAR / 3 + (modern && span->months < 0 ? -1 : 1));
    case UNIT_EPOCH:
        return give_interval_epoch(to, span);
    default:
        return give_whole(to, span->months / months_in(unit));
    }
}

walsift_status walsift_time_extract(walsift_bytes unit_name, uint32_t oid, const datum *value, bool exact,
                                    datum *out, bool *is_null, type_context *context)
{
    field_target to = { exact, out, is_null, context };
    time_unit unit = bytes_spell(unit_name, "mm") ? UNIT_MINUTE : walsift_time_unit(unit_name);
    *is_null = false;
    if (unit == UNIT_NONE)
        return fail_unit(unit, oid, context);
    if (oid == OID_DATE)
        return extract_from_date(&to, unit, value->integer);
    if (oid == OID_INTERVAL)
        return extract_from_interval(&to, unit, &value->interval);
    if (oid != OID_TIME && oid != OID_TIMETZ)
        return extract_from_timestamp(&to, unit, oid, value->integer);
    zoned_time time = oid == OID_TIME ? (zoned_time){ value->integer, 0 } : value->timetz;
    if (unit == UNIT_EPOCH) {
        TRY(give_seconds(&to, exact ? time.micros - time.east : time.micros));
        if (!exact)
            out->real -= (double)time.east / (double)MICROS_PER_SECOND;
        return WALSIFT_OK;
    }
    if (oid == OID_TIMETZ && is_zone_unit(unit))
        return give_zone_field(&to, unit, time.east);
    return unit <= UNIT_HOUR ? give_clock_field(&to, unit, time.micros) : fail_unit(unit, oid, context);
}

static walsift_status truncate_timestamp(time_unit unit, int64_t value, const time_zone *zone, int64_t *out,
                                         type_context *context)
{
    /* Offsets are whole seconds, so the smallest units need no zone. */
    int64_t local;
    TRY(walsift_zone_to_local(unit > UNIT_SECOND ? zone : NULL, value, &local, context));
    if (unit < UNIT_DAY)
        return walsift_timestamp_make(0, value - floor_modulo(local, micros_in(unit)), out, context);
    int64_t days = floor_divide(local, MICROS_PER_DAY);
    if (unit <= UNIT_WEEK)
        return walsift_zone_to_instant(zone, days - (unit == UNIT_WEEK ? days_since_monday(days) : 0), 0, out,
                                       context);
    civil_date date = walsift_civil_from_days(days);
    /* Centuries and millennia start in year 1, decades in year 0. */
    int64_t months = date.year * MONTHS_PER_YEAR + date.month - 1;
    months -= floor_modulo(months - (unit >= UNIT_CENTURY ? MONTHS_PER_YEAR : 0), months_in(unit));
    date = (civil_date){ floor_divide(months, MONTHS_PER_YEAR),
                         (int)floor_modulo(months, MONTHS_PER_YEAR) + 1, 1 };
    return walsift_zone_to_instant(zone, walsift_days_from_civil(date), 0, out, context);
}

static interval truncate_interval(time_unit unit, interval span)
{
    if (unit <= UNIT_HOUR)
        return (interval){ span.micros - span.micros % micros_in(unit), span.days, span.months };
    if (unit == UNIT_DAY)
        return (interval){ 0, span.days, span.months };
    return (interval){ .months = span.months - (int32_t)(span.months % months_in(unit)) };
}

walsift_status walsift_time_truncate(walsift_bytes unit_name, uint32_t oid, const datum *value,
                                     const time_zone *zone, datum *out, type_context *context)
{
    time_unit unit = walsift_time_unit(unit_name);
    bool infinite =
        oid == OID_INTERVAL ? interval_infinity(&value->interval) : timestamp_infinity(value->integer);
    bool known = unit != UNIT_NONE && unit < UNIT_ZONE && (unit != UNIT_WEEK || oid != OID_INTERVAL);
    if (!known && (!infinite || server_at_least(context, 18)))
        return fail_unit(unit > UNIT_ZONE_MINUTE ? UNIT_NONE : unit, oid, context);
    if (infinite)
        *out = *value;
    else if (oid == OID_INTERVAL)
        out->interval = truncate_interval(unit, value->interval);
    else
        return truncate_timestamp(unit, value->integer, zone, &out->integer, context);
    return WALSIFT_OK;
}
