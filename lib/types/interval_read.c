/* Reading intervals: in the server's own styles, in SQL's, and in ISO 8601's with designators. */
#include "types/float_digits.h"
#include "types/integer.h"
#include "types/time_unit.h"

#include <math.h>

enum {
    MAX_TERMS = 12, /* With their units, they stay within the server's 25 fields. */
    MAX_INPUT_BYTES = 200
};

#define UNIT_BIT(unit) (1U << (unit))
#define SECONDS_BITS (UNIT_BIT(UNIT_SECOND) | UNIT_BIT(UNIT_MILLISECOND) | UNIT_BIT(UNIT_MICROSECOND))
#define CLOCK_BITS (SECONDS_BITS | UNIT_BIT(UNIT_MINUTE) | UNIT_BIT(UNIT_HOUR))

typedef struct {
    int64_t whole;
    double fraction; /* With the sign of the whole term. */
    time_unit unit;  /* UNIT_NONE where none is written. */
    bool is_clock;   /* Such as 12:30:00; `whole` is in microseconds. */
    bool overflows;
} term;

typedef struct {
    int32_t years, months, days;
    int64_t micros;
    bool overflows;
    bool wide; /* A term is at the edge of 32 bits, or past it. */
} interval_sum;

static void add_micros(interval_sum *sum, int64_t whole, double fraction, int64_t size)
{
    int64_t product;
    double part = fraction * (double)size, rest = part - trunc(part);
    sum->overflows |=
        __builtin_mul_overflow(whole, size, &product) ||
        __builtin_add_overflow(sum->micros, product, &sum->micros) ||
        __builtin_add_overflow(sum->micros, (int64_t)part + (rest > 0.5) - (rest < -0.5), &sum->micros);
}

static void add_count(interval_sum *sum, int32_t *field, int64_t count, int64_t size)
{
    int32_t product;
    sum->overflows |=
        __builtin_mul_overflow(count, size, &product) || __builtin_add_overflow(*field, product, field);
}

static void add_fraction_of_days(interval_sum *sum, double days)
{
    add_count(sum, &sum->days, (int64_t)days, 1);
    add_micros(sum, 0, days - trunc(days), MICROS_PER_DAY);
}

static void add_term(interval_sum *sum, const term *t, const type_context *context)
{
    sum->overflows |= t->overflows;
    sum->wide |= magnitude_of(t->whole) / (t->is_clock ? MICROS_PER_HOUR : 1) >= INT32_MAX;
    if (t->is_clock) {
        sum->micros = t->whole; /* As on the server, this replaces the fraction of a term to its right. */
    } else if (t->unit <= UNIT_HOUR) {
        add_micros(sum, t->whole, t->fraction, micros_in(t->unit));
    } else if (t->unit <= UNIT_WEEK) {
        int days = t->unit == UNIT_WEEK ? 7 : 1;
        add_count(sum, &sum->days, t->whole, days);
        add_fraction_of_days(sum, t->fraction * days);
    } else if (t->unit == UNIT_MONTH) {
        add_count(sum, &sum->months, t->whole, 1);
        add_fraction_of_days(sum, t->fraction * DAYS_PER_MONTH);
    } else {
        int64_t years = months_in(t->unit) / MONTHS_PER_YEAR;
        add_count(sum, &sum->years, t->whole, years);
        double months =
            server_at_least(context, 15)
                ? rint(t->fraction * (double)years * MONTHS_PER_YEAR)
                : trunc(sum->months + t->fraction * MONTHS_PER_YEAR * (double)years) - sum->months;
        add_count(sum, &sum->months, (int64_t)months, 1);
    }
}

static walsift_status finish(interval_sum sum, bool ago, interval *out, type_context *context)
{
    if ((sum.overflows || sum.wide) && context->session && !server_at_least(context, 15))
        return FAIL_UNSUPPORTED(
            context,
            "so large a field of an interval is not supported before version 15, where it can wrap around");
    if (sum.overflows || (ago && (sum.micros == INT64_MIN || sum.days == INT32_MIN ||
                                  sum.months == INT32_MIN || sum.years == INT32_MIN)))
        return FAIL_VALUE(context, "22015", "interval field value out of range");
    int sign = ago ? -1 : 1;
    int64_t months = sign * ((int64_t)sum.years * MONTHS_PER_YEAR + sum.months);
    *out = (interval){ sign * sum.micros, sign * sum.days, (int32_t)months };
    return fits_int32(months) ? WALSIFT_OK : FAIL_TIME_RANGE(context, "interval");
}

static walsift_status refuse(type_context *context)
{
    return FAIL_UNSUPPORTED(context, "this spelling of an interval is not supported: write it as in "
                                     "'1 year 2 months 3 days 04:05:06' or 'P1Y2M3DT4H5M6S'");
}

static bool take_count(scanner *s, int64_t *out)
{
    walsift_bytes digits = scan_while(s, ascii_is_digit);
    *out = digits_value(digits);
    return digits.size > 0;
}

/* Digits are added with their sign, since the least integer has no positive counterpart. */
static bool take_whole(scanner *s, int sign, term *out)
{
    walsift_bytes digits = scan_while(s, ascii_is_digit);
    for (size_t i = 0; i < digits.size && !out->overflows; i++)
        out->overflows = __builtin_mul_overflow(out->whole, 10, &out->whole) ||
                         __builtin_add_overflow(out->whole, sign * (digits.data[i] - '0'), &out->whole);
    out->whole = out->overflows ? 0 : out->whole;
    return digits.size > 0;
}

/* What follows the first colon of H:M, H:M:S[.f] or M:S.f. */
static bool take_clock(scanner *s, int sign, term *out)
{
    int64_t hours = out->whole == INT64_MIN ? INT64_MAX : sign * out->whole, minutes, seconds = 0, micros = 0;
    if (!take_count(s, &minutes))
        return false;
    if (scan_peek(s) == '.') {
        seconds = minutes;
        minutes = hours;
        hours = 0;
    } else if (scan_take(s, ':') && !take_count(s, &seconds)) {
        return false;
    }
    if (scan_take(s, '.')) {
        walsift_bytes digits = scan_while(s, ascii_is_digit);
        if (!digits.size)
            return false;
        micros = walsift_fraction_micros(digits);
    }
    interval_sum sum = { .overflows = out->overflows || minutes > 59 || seconds > 60 };
    add_micros(&sum, sign * hours, 0, MICROS_PER_HOUR);
    add_micros(&sum, sign * minutes, 0, MICROS_PER_MINUTE);
    add_micros(&sum, sign * seconds, 0, MICROS_PER_SECOND);
    add_micros(&sum, sign * micros, 0, 1);
    *out = (term){ .whole = sum.micros, .is_clock = true, .overflows = sum.overflows };
    return true;
}

/* What follows the hyphen of Y-M. */
static bool take_months(scanner *s, int sign, term *out)
{
    int64_t months;
    if (!take_count(s, &months))
        return false;
    out->unit = UNIT_MONTH;
    out->overflows = out->overflows || months >= MONTHS_PER_YEAR || !fits_int32(out->whole);
    out->whole = out->overflows ? 0 : out->whole * MONTHS_PER_YEAR + sign * months;
    return true;
}

static bool is_gap(char c)
{
    return ascii_is_space(c) || c == ',' || c == '@';
}

static walsift_status take_amount(scanner *s, term *out, type_context *context)
{
    const char *start = s->at;
    int sign = scan_minus(s) ? -1 : 1;
    bool has_sign = s->at != start;
    scan_spaces(s);
    *out = (term){ 0 };
    bool has_digits = take_whole(s, sign, out), sound = has_digits;
    if (has_digits && scan_take(s, ':')) {
        int64_t hours = out->overflows ? INT64_MAX : out->whole;
        sound = take_clock(s, sign, out);
        /* The server prints the least time in this form, but cannot read it back from a filter. */
        out->overflows = out->overflows || (out->whole == INT64_MIN && context->session);
        /* The server then tries the field as a number, and fails on its colon. */
        if (sound && out->overflows && has_sign &&
            (magnitude_of(hours) < INT32_MAX || server_at_least(context, 15)))
            return FAIL_TIME_SYNTAX(context, "interval");
    } else if (has_digits && scan_take(s, '-')) {
        sound = take_months(s, sign, out);
    } else if ((has_digits || !has_sign) && scan_take(s, '.')) {
        walsift_bytes digits = scan_while(s, ascii_is_digit);
        out->fraction = sign * walsift_fraction_value(digits);
        sound = digits.size > 0;
    }
    return sound && (scan_done(s) || is_gap(*s->at) || ascii_is_letter(*s->at)) ? WALSIFT_OK
                                                                                : refuse(context);
}

static walsift_status take_unit(scanner *s, term *t, type_context *context)
{
    scan_while(s, is_gap);
    scanner ahead = *s;
    walsift_bytes word = scan_while(&ahead, ascii_is_letter);
    if (!word.size || bytes_spell(word, "ago"))
        return WALSIFT_OK;
    *s = ahead;
    /* Only a few words may run into the next number, as in 1h30m. */
    bool runs_on =
        ascii_is_digit(scan_peek(s)) && word.size == 1 && strchr("dhmsy", ascii_to_lower(word.data[0]));
    if (t->is_clock || t->unit != UNIT_NONE || !(runs_on || scan_done(s) || is_gap(*s->at)))
        return refuse(context);
    /* Since version 17, these words of timestamps slip through. */
    if (bytes_spell(word, "on") || bytes_spell(word, "at") || bytes_spell(word, "mm"))
        return refuse(context);
    t->unit = walsift_time_unit(word);
    if (t->unit == UNIT_NONE || t->unit == UNIT_QUARTER || t->unit >= UNIT_ZONE)
        return FAIL_TIME_SYNTAX(context, "interval");
    return WALSIFT_OK;
}

/* From the right, since a bare number takes its unit from the term after it. */
static walsift_status sum_terms(term *terms, size_t count, bool ago, interval *out, type_context *context)
{
    interval_sum sum = { 0 };
    unsigned seen = 0;
    time_unit unit = UNIT_SECOND;
    for (size_t i = count; i-- > 0 && !sum.overflows;) {
        term *t = &terms[i];
        if (!t->is_clock && t->unit == UNIT_NONE) {
            if (ago && i + 1 == count)
                return FAIL_TIME_SYNTAX(context, "interval");
            t->unit = unit;
        }
        add_term(&sum, t, context);
        unsigned bits = t->unit == UNIT_SECOND && t->fraction != 0 ? SECONDS_BITS : UNIT_BIT(t->unit);
        bits = t->is_clock ? CLOCK_BITS : bits;
        if ((seen & bits) && !sum.overflows)
            return FAIL_TIME_SYNTAX(context, "interval");
        seen |= bits;
        unit = t->is_clock || t->unit == UNIT_HOUR ? UNIT_DAY : t->unit;
    }
    return finish(sum, ago, out, context);
}

/* In IntervalStyle sql_standard, a leading minus applies to all fields unless a later one has a sign. */
static bool depends_on_style(scanner s, size_t term_count)
{
    scan_while(&s, is_gap);
    if (term_count < 2 || !scan_take(&s, '-'))
        return false;
    for (; !scan_done(&s); s.at++)
        if (is_gap(*s.at) && (scan_peek_at(&s, 1) == '+' || scan_peek_at(&s, 1) == '-'))
            return false;
    return true;
}

static walsift_status read_terms(scanner s, interval *out, type_context *context)
{
    term terms[MAX_TERMS];
    size_t count = 0;
    scanner whole = s;
    for (scan_while(&s, is_gap); !scan_done(&s) && !bytes_spell(scan_rest(&s), "ago");
         scan_while(&s, is_gap)) {
        if (count == MAX_TERMS)
            return refuse(context);
        TRY(take_amount(&s, &terms[count], context));
        TRY(take_unit(&s, &terms[count++], context));
    }
    if (context->session && context->session->sql_standard_intervals && depends_on_style(whole, count))
        return FAIL_UNSUPPORTED(context, "an interval with a sign on its first field alone is not supported "
                                         "with IntervalStyle sql_standard: give each field its sign");
    return sum_terms(terms, count, !scan_done(&s), out, context);
}

static time_unit designated_unit(char letter, bool in_time)
{
    if (in_time)
        return letter == 'H'   ? UNIT_HOUR
               : letter == 'M' ? UNIT_MINUTE
               : letter == 'S' ? UNIT_SECOND
                               : UNIT_NONE;
    if (letter == 'Y' || letter == 'M')
        return letter == 'Y' ? UNIT_YEAR : UNIT_MONTH;
    return letter == 'W' ? UNIT_WEEK : letter == 'D' ? UNIT_DAY : UNIT_NONE;
}

/* What follows the P. Here the server reads each number as a double. */
static walsift_status read_iso_8601(scanner s, interval *out, type_context *context)
{
    interval_sum sum = { 0 };
    for (bool in_time = false; !scan_done(&s);) {
        if (scan_take(&s, 'T')) {
            in_time = true;
            continue;
        }
        int sign = scan_take(&s, '-') ? -1 : 1;
        walsift_bytes whole = scan_while(&s, ascii_is_digit);
        size_t places = scan_take(&s, '.') ? scan_while(&s, ascii_is_digit).size : 0;
        time_unit unit = designated_unit(scan_peek(&s), in_time);
        if (!whole.size || whole.size > 15 || unit == UNIT_NONE)
            return refuse(context);
        double value = sign * walsift_float_nearest(bytes_between(whole.data, s.at++), -(int64_t)places,
                                                    &walsift_double_format);
        add_term(&sum, &(term){ .whole = (int64_t)value, .fraction = value - trunc(value), .unit = unit },
                 context);
    }
    return finish(sum, false, out, context);
}

walsift_status walsift_interval_read(walsift_bytes input, datum *out, type_context *context)
{
    scanner s = scan_over(input);
    if (input.size > MAX_INPUT_BYTES)
        return refuse(context);
    if (scan_peek(&s) == 'P' && input.size > 1 && (input.data[1] == 'T' || !ascii_is_letter(input.data[1]))) {
        s.at++;
        return read_iso_8601(s, &out->interval, context);
    }
    s = scan_over(bytes_trim(input));
    for (size_t i = 0; i < input.size; i++)
        if (ascii_is_digit(input.data[i]) || input.data[i] == '.')
            return read_terms(s, &out->interval, context);
    out->interval = infinite_interval(scan_minus(&s) ? -1 : 1);
    scan_spaces(&s);
    return bytes_spell(scan_rest(&s), "infinity") && server_at_least(context, 17)
               ? WALSIFT_OK
               : FAIL_TIME_SYNTAX(context, "interval");
}
