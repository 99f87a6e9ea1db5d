#include "types/zone_rules.h"

#include "types/datetime.h"

enum {
    HOURS_PER_WEEK = 168, /* The server takes any smaller offset. */
    USUAL_CHANGE_TIME = 2 * 3600,
    WEEKDAY_OF_DAY_ZERO = 6 /* 2000-01-01 was a Saturday. */
};

static bool take_within(scanner *s, int32_t least, int32_t most, int32_t *out)
{
    walsift_bytes digits = scan_while(s, ascii_is_digit);
    bool fits = digits.size && digits_value(digits) >= least && digits_value(digits) <= most;
    *out = fits ? (int32_t)digits_value(digits) : 0;
    return fits;
}

bool walsift_scan_zone_offset(scanner *s, int32_t *out)
{
    int32_t sign = scan_minus(s) ? -1 : 1, unit = 3600;
    *out = 0;
    do {
        int32_t part;
        if (!take_within(s, 0, unit == 3600 ? HOURS_PER_WEEK - 1 : 59, &part))
            return false;
        *out += sign * part * unit;
        unit /= 60;
    } while (unit && scan_take(s, ':'));
    return true;
}

static bool is_in_brackets(char c)
{
    return c != '>';
}

static bool take_abbreviation(scanner *s)
{
    bool bracketed = scan_take(s, '<');
    return scan_while(s, bracketed ? is_in_brackets : ascii_is_letter).size && bracketed == scan_take(s, '>');
}

/* Such as ",M3.5.0/3", ",J60" or ",59". */
static bool take_change(scanner *s, yearly_change *out)
{
    if (!scan_take(s, ','))
        return false;
    *out = (yearly_change){ .form = (char)(scan_take(s, 'M')   ? 'M'
                                           : scan_take(s, 'J') ? 'J'
                                                               : 'N'),
                            .time = USUAL_CHANGE_TIME };
    bool has_day = out->form == 'M' ? take_within(s, 1, MONTHS_PER_YEAR, &out->month) && scan_take(s, '.') &&
                                          take_within(s, 1, 5, &out->week) && scan_take(s, '.') &&
                                          take_within(s, 0, 6, &out->day)
                                    : take_within(s, out->form == 'J', 365, &out->day);
    return has_day && (!scan_take(s, '/') || walsift_scan_zone_offset(s, &out->time));
}

/* Summer time without dates is refused: EST5EDT, say, is also a file that the server may have. */
bool walsift_zone_rules_parse(walsift_bytes posix, zone_rules *out)
{
    scanner s = scan_over(posix);
    int32_t west;
    if (!take_abbreviation(&s) || !walsift_scan_zone_offset(&s, &west))
        return false;
    out->standard = -west;
    out->repeats = !scan_done(&s);
    west -= 3600;
    if (out->repeats &&
        (!take_abbreviation(&s) || (scan_peek(&s) != ',' && !walsift_scan_zone_offset(&s, &west)) ||
         !take_change(&s, &out->summer_start) || !take_change(&s, &out->summer_end)))
        return false;
    out->summer = -west;
    return scan_done(&s);
}

static int64_t change_in_year(const yearly_change *change, int64_t year, int32_t offset_before)
{
    int64_t first = walsift_days_from_civil((civil_date){ year, change->form == 'M' ? change->month : 1, 1 });
    int64_t skipped = change->day;
    if (change->form == 'J') {
        skipped += (change->day >= 60 && walsift_days_in_month(year, 2) == 29) - 1;
    } else if (change->form == 'M') {
        skipped = floor_modulo(change->day - first - WEEKDAY_OF_DAY_ZERO, 7) + 7 * (change->week - 1);
        skipped -= skipped >= walsift_days_in_month(year, change->month) ? 7 : 0;
    }
    return (first + skipped - UNIX_EPOCH_DAY) * SECONDS_PER_DAY + change->time - offset_before;
}

/* The offset at an instant, and the first change after it, which is at INT64_MAX if there is none. */
typedef struct {
    int32_t offset, next_offset;
    int64_t until;
} zone_period;

static zone_period yearly_period(const zone_rules *rules, int64_t instant)
{
    int64_t year = walsift_civil_from_days(floor_divide(instant, SECONDS_PER_DAY) + UNIX_EPOCH_DAY).year;
    int64_t since = INT64_MIN;
    zone_period period = { rules->standard, rules->standard, INT64_MAX };
    /* Of two changes at one instant the later year's counts, which is how summer time lasts all year. */
    for (int i = 0; i < 6; i++) {
        bool ends = i % 2;
        int64_t at = change_in_year(ends ? &rules->summer_end : &rules->summer_start, year - 1 + i / 2,
                                    ends ? rules->summer : rules->standard);
        if (at <= instant && at >= since) {
            since = at;
            period.offset = ends ? rules->standard : rules->summer;
        } else if (at > instant && at <= period.until) {
            period.until = at;
            period.next_offset = ends ? rules->standard : rules->summer;
        }
    }
    return period;
}

static zone_period period_at(const zone_rules *rules, int64_t instant)
{
    size_t passed = 0;
    for (size_t end = rules->change_count; passed < end;) {
        size_t middle = passed + (end - passed) / 2;
        if (rules->changes[middle] <= instant)
            passed = middle + 1;
        else
            end = middle;
    }
    if (passed < rules->change_count)
        return (zone_period){ rules->offsets[passed], rules->offsets[passed + 1], rules->changes[passed] };
    if (rules->repeats)
        return yearly_period(rules, instant);
    int32_t last = passed ? rules->offsets[passed] : rules->standard;
    return (zone_period){ last, last, INT64_MAX };
}

int32_t walsift_zone_rules_at_instant(const zone_rules *rules, int64_t instant)
{
    return period_at(rules, instant).offset;
}

int32_t walsift_zone_rules_at_local(const zone_rules *rules, int64_t local)
{
    /* No zone is a day from Greenwich, and none changes twice in two days. */
    zone_period period = period_at(rules, local - SECONDS_PER_DAY);
    return local - period.next_offset >= period.until ? period.next_offset : period.offset;
}
