/* Debezium's forms of strings, numbers, bytes and times. */
#include "output/debezium/values.h"

#include "types/datetime.h"

/* What its JDBC driver gives for the infinite timestamps, in any unit. */
#define DRIVER_INFINITY INT64_C(9223372036825200000)
#define DRIVER_MINUS_INFINITY INT64_C(-9223372036832400000)

/* A twelfth of 365.25 days. */
#define MICROS_PER_MONTH (2629800 * MICROS_PER_SECOND)

enum {
    SHORT_TEXT_BYTES = 48
};

bool walsift_convert_read(value_writer *w, uint32_t oid, walsift_bytes text, datum *out)
{
    type_context context = { .arena = &w->json->scratch };
    walsift_status status = type_read_text(walsift_type_by_oid(oid), text, out, &context);
    w->out->failed |= status == WALSIFT_ERR_NOMEM;
    return status == WALSIFT_OK;
}

void *walsift_convert_alloc(value_writer *w, size_t size)
{
    void *memory = arena_alloc(&w->json->scratch, size);
    w->out->failed |= !memory;
    return memory;
}

void walsift_convert_add_integer(buffer *out, int64_t value)
{
    char digits[SHORT_TEXT_BYTES];
    buffer_add(out, digits, (size_t)(put_integer(digits, value) - digits));
}

static bool end_at(buffer *out, const char *end)
{
    if (end)
        out->size = (size_t)(end - out->data);
    return end != NULL;
}

void walsift_convert_add_base64(buffer *out, const void *bytes, size_t size)
{
    char *at = reserve_room(out, (uint64_t)size / 3 * 4);
    if (!at)
        return;
    const uint8_t *p = bytes;
    *at++ = '"';
    for (size_t i = 0; i < size; i += 3) {
        uint32_t second = i + 1 < size ? p[i + 1] : 0, third = i + 2 < size ? p[i + 2] : 0;
        at = put_base64_group(at, (uint32_t)p[i] << 16 | second << 8 | third, size - i);
    }
    end_at(out, PUT_LITERAL(at, "\""));
}

bool walsift_convert_string(value_writer *w, walsift_bytes text)
{
    return walsift_json_add_string(w->out, w->json->escape, text);
}

bool walsift_convert_integer(value_writer *w, walsift_bytes text)
{
    datum value;
    if (!walsift_convert_read(w, OID_INT8, text, &value))
        return false;
    walsift_convert_add_integer(w->out, value.integer);
    return true;
}

bool walsift_convert_float(value_writer *w, walsift_bytes text)
{
    char *at = reserve_room(w->out, text.size);
    return at && end_at(w->out, put_float(at, text.data, text.size, w->json));
}

static bool add_truth(value_writer *w, walsift_bytes text, const char *yes, const char *no)
{
    buffer_add_text(w->out, text.size && bytes_abbreviate(text, yes) ? "true" : "false");
    return text.size && (bytes_abbreviate(text, yes) || bytes_abbreviate(text, no));
}

bool walsift_convert_boolean(value_writer *w, walsift_bytes text)
{
    return add_truth(w, text, "true", "false");
}

bool walsift_convert_bit(value_writer *w, walsift_bytes text)
{
    return add_truth(w, text, "1", "0");
}

/* The last bit is the lowest of the first byte, and bytes above the highest 1 are left out. */
bool walsift_convert_bits(value_writer *w, walsift_bytes text)
{
    uint8_t *bytes = walsift_convert_alloc(w, text.size / 8 + 1);
    if (!bytes)
        return false;
    memset(bytes, 0, text.size / 8 + 1);
    size_t size = 0;
    for (size_t place = 0; place < text.size; place++) {
        char bit = text.data[text.size - 1 - place];
        if (bit != '0' && bit != '1')
            return false;
        bytes[place / 8] |= (uint8_t)((bit - '0') << place % 8);
        size = bit == '1' ? place / 8 + 1 : size;
    }
    walsift_convert_add_base64(w->out, bytes, size);
    return true;
}

bool walsift_convert_bytea(value_writer *w, walsift_bytes text)
{
    datum value;
    if (!walsift_convert_read(w, OID_BYTEA, text, &value))
        return false;
    walsift_convert_add_base64(w->out, value.bytes.data, value.bytes.size);
    return true;
}

bool walsift_convert_date(value_writer *w, walsift_bytes text)
{
    datum value;
    if (!walsift_convert_read(w, OID_DATE, text, &value) || date_infinity(value.integer))
        return false;
    walsift_convert_add_integer(w->out, value.integer - UNIX_EPOCH_DAY);
    return true;
}

static bool add_time_of_day(value_writer *w, walsift_bytes text, int64_t unit)
{
    datum value;
    if (!walsift_convert_read(w, OID_TIME, text, &value))
        return false;
    walsift_convert_add_integer(w->out, value.integer / unit);
    return true;
}

bool walsift_convert_millis_of_day(value_writer *w, walsift_bytes text)
{
    return add_time_of_day(w, text, 1000);
}

bool walsift_convert_micros_of_day(value_writer *w, walsift_bytes text)
{
    return add_time_of_day(w, text, 1);
}

static bool is_in_time(char c)
{
    return c != '+' && c != '-';
}

bool walsift_convert_zoned_time(value_writer *w, walsift_bytes text)
{
    scanner s = scan_over(text);
    datum time;
    if (!walsift_convert_read(w, OID_TIME, scan_while(&s, is_in_time), &time))
        return false;
    int64_t utc = time.integer, sign = scan_minus(&s) ? 1 : -1;
    for (int64_t unit = MICROS_PER_HOUR; unit >= MICROS_PER_SECOND && !scan_done(&s); unit /= 60) {
        walsift_bytes digits = scan_while(&s, ascii_is_digit);
        if (digits.size != 2)
            return false;
        utc += sign * unit * digits_value(digits);
        scan_take(&s, ':');
    }
    utc = utc == MICROS_PER_DAY && time.integer == utc ? utc : floor_modulo(utc, MICROS_PER_DAY);
    char printed[SHORT_TEXT_BYTES] = "\"";
    buffer_add(w->out, printed,
               (size_t)(PUT_LITERAL(walsift_put_time(printed + 1, (uint64_t)utc), "Z\"") - printed));
    return scan_done(&s);
}

static bool add_timestamp(value_writer *w, walsift_bytes text, int64_t unit)
{
    datum value;
    if (!walsift_convert_read(w, OID_TIMESTAMP, text, &value))
        return false;
    int infinity = timestamp_infinity(value.integer);
    int64_t count = floor_divide(value.integer, unit), offset = WALSIFT_UNIX_EPOCH_OFFSET / unit;
    if (!infinity && count >= DRIVER_INFINITY - offset)
        return false;
    walsift_convert_add_integer(w->out, !infinity      ? count + offset
                                        : infinity > 0 ? DRIVER_INFINITY
                                                       : DRIVER_MINUS_INFINITY);
    return true;
}

bool walsift_convert_millis(value_writer *w, walsift_bytes text)
{
    return add_timestamp(w, text, 1000);
}

bool walsift_convert_micros(value_writer *w, walsift_bytes text)
{
    return add_timestamp(w, text, 1);
}

/* As ISO 8601, where 1 BC is the year 0 and a year of five digits has a sign. */
bool walsift_convert_zoned_timestamp(value_writer *w, walsift_bytes text)
{
    datum value;
    if (!walsift_convert_read(w, OID_TIMESTAMPTZ, text, &value))
        return false;
    if (timestamp_infinity(value.integer))
        return walsift_convert_string(w, text);
    civil_date date = walsift_civil_from_days(floor_divide(value.integer, MICROS_PER_DAY));
    char printed[SHORT_TEXT_BYTES], *at = PUT_LITERAL(printed, "\"");
    at = put_bytes(at, bytes_of(date.year < 0 ? "-" : date.year > 9999 ? "+" : ""));
    at = PUT_LITERAL(put_digits(at, magnitude_of(date.year), 4), "-");
    at = PUT_LITERAL(put_digits(at, (uint64_t)date.month, 2), "-");
    at = PUT_LITERAL(put_digits(at, (uint64_t)date.day, 2), "T");
    const char *point = at + strlen("00:00:00");
    at = walsift_put_time(at, (uint64_t)floor_modulo(value.integer, MICROS_PER_DAY));
    for (; w->scale > 0 && at <= point + w->scale; at++)
        *at = at == point ? '.' : '0';
    buffer_add(w->out, printed, (size_t)(PUT_LITERAL(at, "Z\"") - printed));
    return true;
}

bool walsift_convert_interval(value_writer *w, walsift_bytes text)
{
    datum value;
    int64_t months, days, micros;
    if (!walsift_convert_read(w, OID_INTERVAL, text, &value) ||
        __builtin_mul_overflow(value.interval.months, MICROS_PER_MONTH, &months) ||
        __builtin_mul_overflow(value.interval.days, MICROS_PER_DAY, &days) ||
        __builtin_add_overflow(months, days, &micros) ||
        __builtin_add_overflow(micros, value.interval.micros, &micros))
        return false;
    walsift_convert_add_integer(w->out, micros);
    return true;
}
