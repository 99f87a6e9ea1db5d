#include "types/time_zone.h"

#include "types/float_digits.h"

#include <stdio.h>

enum {
    HOURS_PER_WEEK = 168 /* The server takes any smaller offset. */
};

char *walsift_put_offset(char *at, int64_t east)
{
    uint64_t seconds = magnitude_of(east) / MICROS_PER_SECOND;
    *at++ = east < 0 ? '-' : '+';
    at = put_digits(at, seconds / 3600, 2);
    for (uint64_t unit = 60; seconds % (unit * 60); unit /= 60) {
        *at++ = ':';
        at = put_digits(at, seconds / unit % 60, 2);
        if (unit == 1)
            break;
    }
    return at;
}

static bool take_prefix(scanner *s, const char *prefix)
{
    size_t size = strlen(prefix);
    bool found = scan_rest(s).size >= size && bytes_spell((walsift_bytes){ s->at, size }, prefix);
    s->at += found ? size : 0;
    return found;
}

/* A signed H, H:M or H:M:S. */
static bool take_offset(scanner *s, int64_t *out)
{
    int64_t sign = scan_minus(s) ? -1 : 1, unit = MICROS_PER_HOUR;
    *out = 0;
    do {
        walsift_bytes digits = scan_while(s, ascii_is_digit);
        if (!digits.size || digits_value(digits) >= (unit == MICROS_PER_HOUR ? HOURS_PER_WEEK : 60))
            return false;
        *out += sign * digits_value(digits) * unit;
        unit /= 60;
    } while (unit >= MICROS_PER_SECOND && scan_take(s, ':'));
    return true;
}

/* A number of hours east, such as -3.5. */
static bool read_hours(scanner s, int64_t *east)
{
    int64_t sign = scan_minus(&s) ? -1 : 1;
    const char *start = s.at;
    size_t whole = scan_while(&s, ascii_is_digit).size;
    size_t places = scan_take(&s, '.') ? scan_while(&s, ascii_is_digit).size : 0;
    if (!scan_done(&s) || whole + places == 0)
        return false;
    double hours =
        walsift_float_nearest(bytes_between(start, s.at), -(int64_t)places, &walsift_double_format);
    if (hours >= HOURS_PER_WEEK)
        return false;
    *east = sign * (int64_t)(hours * 3600) * MICROS_PER_SECOND;
    return true;
}

/* INTERVAL '05:30:00', which is how SET TIME ZONE INTERVAL is stored. */
static bool read_interval(scanner s, int64_t *east)
{
    return take_prefix(&s, "interval '") && memchr(s.at, ':', scan_rest(&s).size) && take_offset(&s, east) &&
           scan_take(&s, '\'') && scan_done(&s);
}

static bool is_in_brackets(char c)
{
    return c != '>';
}

/* A POSIX zone without daylight saving time, such as JST-9 or <+0530>-05:30, where west is positive. */
static bool read_posix(scanner s, time_zone *zone)
{
    bool bracketed = scan_take(&s, '<');
    walsift_bytes word = scan_while(&s, bracketed ? is_in_brackets : ascii_is_letter);
    if (bytes_spell(word, "utc") || bytes_spell(word, "gmt"))
        for (size_t i = 0; i < word.size; i++)
            zone->redefined_word[i] = ascii_to_lower(word.data[i]);
    int64_t west;
    if (bracketed != scan_take(&s, '>') || !take_offset(&s, &west) || !scan_done(&s))
        return false;
    zone->east = -west;
    return true;
}

/* The files of the zone database that hold a fixed offset. */
static bool read_file_name(scanner s, int64_t *east)
{
    static const char *const utc_names[] = { "utc", "uct", "universal", "zulu", "gmt", "gmt0", "greenwich" };
    take_prefix(&s, "posix/");
    bool in_etc = take_prefix(&s, "etc/");
    for (size_t i = 0; i < COUNT_OF(utc_names); i++)
        if (bytes_spell(scan_rest(&s), utc_names[i]))
            return true;
    int64_t west;
    if (!in_etc || !take_prefix(&s, "gmt") || !take_offset(&s, &west) || !scan_done(&s))
        return false;
    *east = -west;
    return true;
}

time_zone walsift_zone_from_setting(const char *text)
{
    time_zone zone = { 0 };
    scanner s = scan_over(bytes_of(text));
    zone.named = !read_file_name(s, &zone.east) && !read_hours(s, &zone.east) && !read_posix(s, &zone) &&
                 !read_interval(s, &zone.east);
    if (zone.named)
        zone.east = 0;
    if (zone.east)
        walsift_put_offset(zone.name, zone.east);
    else
        (void)snprintf(zone.name, sizeof zone.name, "%s", zone.named ? text : "UTC");
    if (!zone.named && !zone.east)
        zone.redefined_word[0] = '\0';
    return zone;
}

bool walsift_zone_from_word(walsift_bytes word, const time_zone **out, const type_context *context)
{
    /* From version 18 on, the abbreviations of the session's own zone come before the usual ones. */
    const time_zone *own = session_zone(context);
    *out = own && word.size && bytes_spell(word, own->redefined_word) && server_at_least(context, 18) ? own
                                                                                                      : NULL;
    return bytes_spell(word, "z") || bytes_spell(word, "utc") || bytes_spell(word, "gmt") ||
           bytes_spell(word, "zulu") || bytes_spell(word, "uct");
}

walsift_status walsift_zone_refuse(const time_zone *zone, type_context *context)
{
    return FAIL_UNSUPPORTED(context,
                            "this depends on the database's time zone \"%s\", and named zones are not "
                            "supported: write the offset, as in '2024-03-01 00:00+09', or convert with AT "
                            "TIME ZONE INTERVAL '+09:00'",
                            zone->name);
}

static walsift_status fixed_offset(const time_zone *zone, int64_t *east, type_context *context)
{
    *east = zone ? zone->east : 0;
    if (zone && zone == session_zone(context) && context->session->zone_used)
        *context->session->zone_used = true;
    return zone && zone->named ? walsift_zone_refuse(zone, context) : WALSIFT_OK;
}

walsift_status walsift_zone_at_instant(const time_zone *zone, int64_t instant, int64_t *east,
                                       type_context *context)
{
    (void)instant;
    return fixed_offset(zone, east, context);
}

walsift_status walsift_zone_at_local(const time_zone *zone, int64_t days, int64_t time, int64_t *east,
                                     type_context *context)
{
    (void)days;
    (void)time;
    return fixed_offset(zone, east, context);
}

walsift_status walsift_zone_today(const time_zone *zone, int64_t *east, type_context *context)
{
    if (zone && zone->named)
        return FAIL_UNSUPPORTED(context,
                                "a time without a date is not supported in the zone \"%s\", since its offset "
                                "would be today's: write the offset, as in '12:00+09'",
                                zone->name);
    return walsift_zone_at_instant(zone, 0, east, context);
}

walsift_status walsift_zone_to_local(const time_zone *zone, int64_t instant, int64_t *out,
                                     type_context *context)
{
    int64_t east = 0;
    if (zone && !timestamp_infinity(instant))
        TRY(walsift_zone_at_instant(zone, instant, &east, context));
    *out = instant + east; /* The last timestamp is more than a week below the largest integer. */
    return WALSIFT_OK;
}

walsift_status walsift_zone_to_instant(const time_zone *zone, int64_t days, int64_t time, int64_t *out,
                                       type_context *context)
{
    int64_t east = 0;
    if (zone)
        TRY(walsift_zone_at_local(zone, days, time, &east, context));
    return walsift_timestamp_make(days, time - east, out, context);
}
