#include "types/time_zone.h"

#include "types/float_digits.h"
#include "types/zone_rules.h"

#include <stdio.h>

enum {
    LONGEST_ABBREVIATION = 5,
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

static bool take_offset(scanner *s, int64_t *micros)
{
    int32_t seconds;
    bool found = walsift_scan_zone_offset(s, &seconds);
    *micros = seconds * MICROS_PER_SECOND;
    return found;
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
    /* A name that is cut short must not pass for another. */
    if (zone.named && strlen(text) >= sizeof zone.name)
        zone.name[sizeof zone.name - 2] = '?';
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
    if (*out && own->named)
        return false;
    return bytes_spell(word, "z") || bytes_spell(word, "utc") || bytes_spell(word, "gmt") ||
           bytes_spell(word, "zulu") || bytes_spell(word, "uct");
}

/* The server looks a word up among its abbreviations first, and these have no zone's rules. */
static bool may_be_abbreviation(walsift_bytes name)
{
    static const char *const files[] = { "cuba",  "egypt", "eire", "gb",  "iran", "japan",
                                         "libya", "nz",    "prc",  "roc", "rok" };
    scanner s = scan_over(name);
    bool may = name.size <= LONGEST_ABBREVIATION && scan_while(&s, ascii_is_letter).size == name.size;
    for (size_t i = 0; may && i < COUNT_OF(files); i++)
        may = !bytes_spell(name, files[i]);
    return may;
}

walsift_status walsift_zone_by_name(walsift_bytes name, time_zone *out, type_context *context)
{
    if (may_be_abbreviation(name) || name.size >= sizeof out->name || memchr(name.data, 0, name.size))
        return FAIL_UNSUPPORTED(
            context, "an abbreviation of a time zone, other than UTC and GMT, is not supported, as "
                     "its meaning is a setting: write a name such as 'Europe/Paris'");
    *out = (time_zone){ .named = true };
    put_bytes(out->name, name);
    const zone_rules *rules;
    return walsift_zone_rules_find(out->name, &rules, context);
}

/* `seconds` count from 2000, and `offset_at` says whether they are an instant or a local time. */
static walsift_status find_offset(const time_zone *zone, int32_t (*offset_at)(const zone_rules *, int64_t),
                                  int64_t seconds, int64_t *east, type_context *context)
{
    bool is_sessions = zone && zone == session_zone(context);
    *east = zone ? zone->east : 0;
    if (is_sessions && context->session->zone_used)
        *context->session->zone_used = true;
    if (!zone || !zone->named)
        return WALSIFT_OK;
    const zone_rules *rules;
    walsift_status status = walsift_zone_rules_find(zone->name, &rules, context);
    if (status == WALSIFT_OK)
        *east = offset_at(rules, seconds - (int64_t)UNIX_EPOCH_DAY * SECONDS_PER_DAY) * MICROS_PER_SECOND;
    else if (is_sessions)
        walsift_error_prefix(context->error, "this depends on the database's time zone \"%s\": ", zone->name);
    return status;
}

walsift_status walsift_zone_at_instant(const time_zone *zone, int64_t instant, int64_t *east,
                                       type_context *context)
{
    return find_offset(zone, walsift_zone_rules_at_instant, floor_divide(instant, MICROS_PER_SECOND), east,
                       context);
}

walsift_status walsift_zone_at_local(const time_zone *zone, int64_t days, int64_t time, int64_t *east,
                                     type_context *context)
{
    return find_offset(zone, walsift_zone_rules_at_local,
                       days * SECONDS_PER_DAY + floor_divide(time, MICROS_PER_SECOND), east, context);
}

walsift_status walsift_zone_today(const time_zone *zone, int64_t *east, type_context *context)
{
    if (zone && zone->named)
        return FAIL_UNSUPPORTED(
            context, "a time without a date is not supported in a named time zone, since its offset would be "
                     "today's: write the offset, as in '12:00+09'");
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
