/*
 * Reading dates, times and timestamps. The server also takes spellings whose meaning depends on DateStyle,
 * the clock or its zone database, so what has digits but fits no form here is unsupported, not invalid.
 */
#include "types/datetime.h"
#include "types/float_digits.h"
#include "types/numeric.h"
#include "types/time_zone.h"

#include <math.h>

enum {
    MAX_INPUT_BYTES = 100 /* The server's own limit is a little higher, and differs by type. */
};

typedef struct {
    scanner text;
    int64_t year, month, day;
    int64_t hour, minute, second, micros;
    int64_t zone_hours, zone_minutes, zone_seconds;
    int zone_sign;                /* 0 without a zone. */
    const time_zone *worded_zone; /* What a word such as UTC stands for. */
    walsift_bytes zone_name;      /* Such as Europe/Paris. */
    bool before_christ;
    char half_of_day; /* 'a', 'p' or 0. */
} fields;

double walsift_fraction_value(walsift_bytes digits)
{
    return walsift_float_nearest(digits, -(int64_t)digits.size, &walsift_double_format);
}

int64_t walsift_fraction_micros(walsift_bytes digits)
{
    if (digits.size <= FRACTION_DIGITS)
        return digits_value(digits) * walsift_powers_of_ten[FRACTION_DIGITS - digits.size];
    return (int64_t)rint(walsift_fraction_value(digits) * (double)MICROS_PER_SECOND);
}

static inline bool take_number(scanner *s, size_t fewest_digits, size_t most_digits, int64_t *out)
{
    const char *at = s->at;
    uint64_t value = 0;
    for (; at < s->end && ascii_is_digit(*at); at++)
        value = value * 10 + (uint64_t)(*at - '0');
    size_t count = (size_t)(at - s->at);
    if (count < fewest_digits || count > most_digits)
        return false;
    *out = (int64_t)value;
    s->at = at;
    return true;
}

/*
 * Takes the next word if it is one of `names`, or its first three letters. Returns its number from 1, or 0.
 */
static int take_name(scanner *s, const char *const *names, int count)
{
    scanner ahead = *s;
    walsift_bytes word = scan_while(&ahead, ascii_is_letter);
    for (int i = 0; i < count; i++)
        if (word.size == 3 ? bytes_abbreviate(word, names[i]) : bytes_spell(word, names[i])) {
            *s = ahead;
            return i + 1;
        }
    return 0;
}

static bool take_month(scanner *s, int64_t *out)
{
    static const char *const names[] = {
        "january", "february", "march",     "april",   "may",      "june",
        "july",    "august",   "september", "october", "november", "december"
    };
    *out = take_name(s, names, MONTHS_PER_YEAR);
    return *out != 0;
}

static bool is_gap(char c)
{
    return c == ',' || ascii_is_space(c);
}

static bool take_gap(scanner *s)
{
    return scan_while(s, is_gap).size > 0;
}

static void skip_weekday(scanner *s)
{
    static const char *const names[] = { "monday", "tuesday",  "wednesday", "thursday",
                                         "friday", "saturday", "sunday" };
    scanner ahead = *s;
    if (take_name(&ahead, names, (int)COUNT_OF(names)) && take_gap(&ahead))
        *s = ahead;
}

/*
 * 2024-02-29, also with slashes, or 20240229. A year of three digits or more comes first in every DateStyle.
 */
static inline bool take_numeric_date(fields *f)
{
    scanner *s = &f->text;
    const char *start = s->at;
    if (!take_number(s, 3, 9, &f->year))
        return false;
    char separator = scan_peek(s);
    if (LIKELY(separator == '-' || separator == '/'))
        return scan_take(s, separator) && take_number(s, 1, 2, &f->month) && scan_take(s, separator) &&
               take_number(s, 1, 2, &f->day);
    f->day = f->year % 100;
    f->month = f->year / 100 % 100;
    f->year /= 10000;
    return s->at - start == 8;
}

/* February 29, 2024; 29 Feb 2024; 2024-Feb-29; and their like. */
static bool take_worded_date(fields *f)
{
    scanner *s = &f->text;
    skip_weekday(s);
    bool month_first = take_month(s, &f->month), year_first = !month_first && take_number(s, 3, 5, &f->year);
    if (!month_first && !year_first && !take_number(s, 1, 2, &f->day))
        return false;
    bool hyphens = scan_take(s, '-');
    if (!(hyphens || take_gap(s)) ||
        !(month_first ? take_number(s, 1, 2, &f->day) : take_month(s, &f->month)))
        return false;
    return (hyphens ? scan_take(s, '-') : take_gap(s)) &&
           (year_first ? take_number(s, 1, 2, &f->day) : take_number(s, 3, 5, &f->year)) &&
           (scan_done(s) || is_gap(*s->at));
}

static inline bool take_date(fields *f)
{
    scanner start = f->text;
    if (LIKELY(take_numeric_date(f)))
        return scan_peek(&f->text) != '-';
    f->text = start;
    return take_worded_date(f);
}

static inline bool take_fraction(fields *f)
{
    if (!scan_take(&f->text, '.'))
        return true;
    walsift_bytes digits = scan_while(&f->text, ascii_is_digit);
    f->micros = walsift_fraction_micros(digits);
    return digits.size > 0;
}

/* HHMM or HHMMSS, whose ranges the server does not check. */
static bool take_compact_time(fields *f)
{
    int64_t packed;
    if (take_number(&f->text, 4, 4, &packed))
        packed *= 100;
    else if (!take_number(&f->text, 6, 6, &packed) || !take_fraction(f))
        return false;
    f->hour = packed / 10000;
    f->minute = packed / 100 % 100;
    f->second = packed % 100;
    return f->hour < 24 && f->minute < 60 && f->second < 60 && scan_peek(&f->text) != '-';
}

static inline bool take_time(fields *f)
{
    scanner *s = &f->text;
    if (!take_number(s, 1, 2, &f->hour))
        return take_compact_time(f);
    return scan_take(s, ':') && take_number(s, 1, 2, &f->minute) &&
           (!scan_take(s, ':') || (take_number(s, 1, 2, &f->second) && take_fraction(f)));
}

/* +5, -05:30, +05:30:15 or +0530. */
static inline bool take_offset(fields *f)
{
    scanner *s = &f->text;
    f->zone_sign = scan_minus(s) ? -1 : 1;
    if (take_number(s, 1, 2, &f->zone_hours))
        return !scan_take(s, ':') || (take_number(s, 1, 2, &f->zone_minutes) &&
                                      (!scan_take(s, ':') || take_number(s, 1, 2, &f->zone_seconds)));
    if (!take_number(s, 3, 4, &f->zone_hours))
        return false;
    f->zone_minutes = f->zone_hours % 100;
    f->zone_hours /= 100;
    return true;
}

static bool is_in_zone_name(char c)
{
    return ascii_is_letter(c) || ascii_is_digit(c) || c == '/' || c == '_' || c == '+' || c == '-';
}

/* AM or PM, a zone and an era, each at most once. */
static bool take_suffixes(fields *f, bool has_time, const type_context *context)
{
    scanner *s = &f->text;
    bool has_era = false;
    for (scan_spaces(s); !scan_done(s); scan_spaces(s)) {
        walsift_bytes word = scan_while(s, ascii_is_letter);
        if (!word.size) {
            if (f->zone_sign || (*s->at != '+' && *s->at != '-') || !take_offset(f))
                return false;
        } else if (!f->zone_sign && scan_peek(s) == '/' && ascii_is_space(word.data[-1])) {
            f->zone_name = (walsift_bytes){ word.data, word.size + scan_while(s, is_in_zone_name).size };
            f->zone_sign = 1;
        } else if (!f->zone_sign && walsift_zone_from_word(word, &f->worded_zone, context)) {
            f->zone_sign = 1;
        } else if (!has_era && (bytes_spell(word, "bc") || bytes_spell(word, "ad"))) {
            has_era = true;
            f->before_christ = bytes_spell(word, "bc");
        } else if (has_time && !f->half_of_day && (bytes_spell(word, "am") || bytes_spell(word, "pm"))) {
            f->half_of_day = ascii_to_lower(word.data[0]);
        } else {
            return false;
        }
        if (!scan_done(s) && !ascii_is_space(*s->at))
            return false;
    }
    return true;
}

static inline bool take_date_and_time(fields *f, const type_context *context)
{
    scanner *s = &f->text;
    if (!take_date(f))
        return false;
    bool marked = scan_take(s, 'T') || scan_take(s, 't');
    bool has_time = marked || (take_gap(s) && ascii_is_digit(scan_peek(s)));
    return (!has_time || take_time(f)) && (scan_done(s) || take_suffixes(f, has_time, context));
}

static COLD walsift_status refuse(walsift_bytes input, const char *type_name, type_context *context)
{
    static const char *const clock_words[] = { "now", "today", "tomorrow", "yesterday" };
    bool has_digits = false, has_special = false;
    for (scanner s = scan_over(input); !scan_done(&s);) {
        walsift_bytes word = scan_while(&s, ascii_is_letter);
        for (size_t i = 0; i < COUNT_OF(clock_words); i++)
            if (bytes_spell(word, clock_words[i]))
                return FAIL_UNSUPPORTED(context, "a %s that depends on the clock (\"%s\") is not supported",
                                        type_name, clock_words[i]);
        has_special =
            has_special ||
            (word.size < input.size &&
             (bytes_spell(word, "epoch") || bytes_spell(word, "infinity") || bytes_spell(word, "allballs")));
        if (!word.size && ascii_is_digit(*s.at++))
            has_digits = true;
    }
    if (!has_digits && !has_special)
        return FAIL_TIME_SYNTAX(context, type_name);
    return FAIL_UNSUPPORTED(
        context,
        "this spelling of a %s is not supported, as it may depend on settings: use ISO 8601, "
        "with an offset or a name such as Europe/Paris for a zone",
        type_name);
}

static walsift_status compute_time(const fields *f, int64_t *time, int64_t *offset, type_context *context)
{
    TRY(walsift_time_from_fields(f->hour, f->minute, f->second, f->micros, time, context));
    if (f->zone_hours > MAX_ZONE_HOURS || f->zone_minutes > 59 || f->zone_seconds > 59)
        return FAIL_VALUE(context, "22009", "time zone displacement out of range");
    *offset =
        f->zone_sign * ((f->zone_hours * 60 + f->zone_minutes) * 60 + f->zone_seconds) * MICROS_PER_SECOND;
    if (f->half_of_day && f->hour > 12)
        return FAIL_TIME_RANGE(context, "date/time field value");
    if (f->half_of_day)
        *time += ((f->half_of_day == 'p') - (f->hour == 12)) * (12 * MICROS_PER_HOUR);
    return WALSIFT_OK;
}

typedef struct {
    int infinity;
    int64_t days, time, offset;
    const time_zone *zone; /* NULL where `offset` says all. */
} moment;

/* Too large for any field, unless both are digits. */
static inline int64_t two_digits(const char *at)
{
    unsigned tens = (unsigned)(at[0] - '0'), ones = (unsigned)(at[1] - '0');
    return tens > 9 || ones > 9 ? 10000 : tens * 10 + ones;
}

/* What follows the date in "2024-02-29 12:30:45.5+00". */
static inline bool read_printed_time(scanner s, moment *out)
{
    if (s.end - s.at < 9 || s.at[0] != ' ' || s.at[3] != ':' || s.at[6] != ':')
        return false;
    int64_t hour = two_digits(s.at + 1), minute = two_digits(s.at + 4), second = two_digits(s.at + 7),
            fraction;
    out->time = ((hour * 60 + minute) * 60 + second) * MICROS_PER_SECOND;
    s.at += 9;
    if (scan_take(&s, '.')) {
        const char *start = s.at;
        if (!take_number(&s, 1, FRACTION_DIGITS, &fraction))
            return false;
        out->time += fraction * walsift_powers_of_ten[FRACTION_DIGITS - (s.at - start)];
    }
    if (s.end - s.at == 3 && memcmp(s.at, "+00", 3) == 0) {
        s.at = s.end;
        out->zone = NULL;
    }
    return hour < 24 && minute < 60 && second < 60 && scan_done(&s);
}

/* The fast path, for what the server prints in UTC for the years 1 to 9999. */
static inline bool read_printed_moment(walsift_bytes input, const time_zone *zone, moment *out)
{
    const char *at = input.data;
    if (input.size < 10 || at[4] != '-' || at[7] != '-')
        return false;
    civil_date date = { two_digits(at) * 100 + two_digits(at + 2), (int)two_digits(at + 5),
                        (int)two_digits(at + 8) };
    if (date.year < 1 || date.year > 9999 || date.month < 1 || date.month > MONTHS_PER_YEAR || date.day < 1 ||
        (date.day > 28 && date.day > walsift_days_in_month(date.year, date.month)))
        return false;
    *out = (moment){ .days = walsift_days_from_civil(date), .zone = zone };
    return input.size == 10 || read_printed_time((scanner){ at + 10, at + input.size }, out);
}

static NOINLINE walsift_status read_any_moment(walsift_bytes input, const char *type_name, moment *out,
                                               type_context *context)
{
    input = bytes_trim(input);
    fields f = { .text = scan_over(input) };
    *out = (moment){ .days = UNIX_EPOCH_DAY };
    if (LIKELY(input.size <= MAX_INPUT_BYTES && take_date_and_time(&f, context))) {
        out->zone = f.zone_sign ? f.worded_zone : session_zone(context);
        if (f.zone_name.size) {
            time_zone *named;
            TRY_ALLOC(context, named, 1);
            TRY(walsift_zone_by_name(f.zone_name, named, context));
            out->zone = named;
        }
        TRY(compute_time(&f, &out->time, &out->offset, context));
        return walsift_days_from_fields(f.year, f.month, f.day, f.before_christ, &out->days, context);
    }
    if (bytes_spell(input, "+infinity") && !server_at_least(context, 16))
        return FAIL_TIME_SYNTAX(context, type_name);
    if (bytes_spell(input, "infinity") || bytes_spell(input, "+infinity"))
        out->infinity = 1;
    else if (bytes_spell(input, "-infinity"))
        out->infinity = -1;
    else if (!bytes_spell(input, "epoch"))
        return refuse(input, type_name, context);
    return WALSIFT_OK;
}

static walsift_status read_moment(walsift_bytes input, const char *type_name, moment *out,
                                  type_context *context)
{
    return LIKELY(read_printed_moment(input, session_zone(context), out))
               ? WALSIFT_OK
               : read_any_moment(input, type_name, out, context);
}

walsift_status walsift_date_read(walsift_bytes input, datum *out, type_context *context)
{
    moment m;
    TRY(read_moment(input, "date", &m, context));
    out->integer = infinite_date(m.infinity);
    return m.infinity ? WALSIFT_OK : walsift_date_make(m.days, &out->integer, context);
}

static walsift_status read_timestamp(walsift_bytes input, bool zoned, datum *out, type_context *context)
{
    moment m;
    TRY(read_moment(input, zoned ? "timestamp with time zone" : "timestamp", &m, context));
    out->integer = infinite_timestamp(m.infinity);
    if (UNLIKELY(zoned && m.zone))
        TRY(walsift_zone_at_local(m.zone, m.days, m.time, &m.offset, context));
    return m.infinity
               ? WALSIFT_OK
               : walsift_timestamp_make(m.days, m.time - (zoned ? m.offset : 0), &out->integer, context);
}

walsift_status walsift_timestamp_read(walsift_bytes input, datum *out, type_context *context)
{
    return read_timestamp(input, false, out, context);
}

walsift_status walsift_timestamptz_read(walsift_bytes input, datum *out, type_context *context)
{
    return read_timestamp(input, true, out, context);
}

static walsift_status read_time(walsift_bytes input, bool zoned, zoned_time *out, type_context *context)
{
    input = bytes_trim(input);
    fields f = { .text = scan_over(input) };
    /* A date with hyphens may come first. */
    bool dated = scan_peek_at(&f.text, 4) == '-' && take_numeric_date(&f) && take_gap(&f.text) &&
                 scan_peek_at(&f.text, 2) == ':';
    if (!dated)
        f.text = scan_over(input);
    if (input.size > MAX_INPUT_BYTES || !take_time(&f) || !take_suffixes(&f, true, context) ||
        f.zone_name.size) {
        *out = (zoned_time){ 0 };
        return bytes_spell(input, "allballs") ? WALSIFT_OK : refuse(input, "time", context);
    }
    TRY(compute_time(&f, &out->micros, &out->east, context));
    if (out->micros > MICROS_PER_DAY)
        return FAIL_TIME_RANGE(context, "date/time field value");
    int64_t days = 0;
    if (dated)
        TRY(walsift_days_from_fields(f.year, f.month, f.day, f.before_christ, &days, context));
    const time_zone *zone = f.zone_sign ? f.worded_zone : session_zone(context);
    if (!zoned || !zone)
        return WALSIFT_OK;
    return dated ? walsift_zone_at_local(zone, days, out->micros, &out->east, context)
                 : walsift_zone_today(zone, &out->east, context);
}

walsift_status walsift_time_read(walsift_bytes input, datum *out, type_context *context)
{
    zoned_time time;
    TRY(read_time(input, false, &time, context));
    out->integer = time.micros;
    return WALSIFT_OK;
}

walsift_status walsift_timetz_read(walsift_bytes input, datum *out, type_context *context)
{
    return read_time(input, true, &out->timetz, context);
}

walsift_status walsift_zone_read(walsift_bytes name, time_zone *out, type_context *context)
{
    *out = (time_zone){ 0 };
    const time_zone *worded;
    if (walsift_zone_from_word(name, &worded, context) || bytes_spell(name, "etc/utc") ||
        bytes_spell(name, "etc/gmt")) {
        if (worded)
            *out = *worded;
        return WALSIFT_OK;
    }
    fields f = { .text = scan_over(name) };
    walsift_bytes prefix = scan_while(&f.text, ascii_is_letter);
    /* Here the server reads an offset as POSIX does: west is positive, and 0530 is a number of hours. */
    bool packed = ascii_is_digit(scan_peek_at(&f.text, 1)) && ascii_is_digit(scan_peek_at(&f.text, 2)) &&
                  scan_peek_at(&f.text, 3) != ':' &&
                  (ascii_is_digit(*f.text.at) || f.text.end - f.text.at > 3);
    int64_t ignored;
    if ((prefix.size && !bytes_spell(prefix, "utc") && !bytes_spell(prefix, "gmt")) || packed ||
        !take_offset(&f) || !scan_done(&f.text) ||
        compute_time(&f, &ignored, &out->east, context) != WALSIFT_OK)
        return walsift_zone_by_name(name, out, context);
    out->east = -out->east;
    return WALSIFT_OK;
}
