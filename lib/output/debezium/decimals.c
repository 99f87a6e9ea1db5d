/* Debezium's forms of numeric and money. Bytes are an unscaled integer, big-endian and in two's complement.
 */
#include "output/debezium/values.h"

#include "base/cursor.h"
#include "types/numeric.h"

typedef struct {
    bool is_negative;
    walsift_bytes whole, fraction;
} decimal_digits;

/* UINT64_MAX if a byte besides the point is no digit. */
static uint64_t read_unscaled(const char *text, size_t size, size_t point)
{
    uint64_t value = 0;
    for (size_t i = 0; i < size; i += i + 1 == point ? 2 : 1) {
        if (!ascii_is_digit(text[i]))
            return UINT64_MAX;
        value = value * 10 + (uint64_t)(text[i] - '0');
    }
    return value;
}

char *walsift_convert_put_decimal(char *at, const char *text, size_t size, size_t scale)
{
    size_t sign = size > 0 && text[0] == '-';
    text += sign;
    size -= sign;
    size_t point = size - (scale ? scale + 1 : 0);
    if (size > NUMERIC_SHORT_DIGITS || point - 1 >= size || (scale && text[point] != '.'))
        return NULL;
    uint64_t value = read_unscaled(text, size, point);
    if (value == UINT64_MAX)
        return NULL;
    /* One bit more than the magnitude needs holds the sign. */
    uint64_t magnitude = value - (sign && value);
    size_t count = (size_t)(71 - __builtin_clzll(magnitude << 1 | 1)) / 8;
    uint64_t bits = (sign ? 0 - value : value) << 8 * (8 - count);
    *at++ = '"';
    for (size_t done = 0; done < count; done += 3, bits <<= 24)
        at = put_base64_group(at, (uint32_t)(bits >> 40), count - done);
    return PUT_LITERAL(at, "\"");
}

/* The limits keep the conversion, which takes quadratic time, to what the server can send. */
static bool read_digits(walsift_bytes text, decimal_digits *out)
{
    scanner s = scan_over(text);
    out->is_negative = scan_take(&s, '-');
    out->whole = scan_while(&s, ascii_is_digit);
    scan_take(&s, '.');
    out->fraction = scan_while(&s, ascii_is_digit);
    return scan_done(&s) && out->whole.size > 0 && out->whole.size <= NUMERIC_MAX_WHOLE_DIGITS &&
           out->fraction.size <= NUMERIC_MAX_SCALE;
}

/* Zeros go on after the last. */
static uint32_t digit_at(const decimal_digits *d, size_t i)
{
    if (i < d->whole.size)
        return (uint32_t)(d->whole.data[i] - '0');
    return i - d->whole.size < d->fraction.size ? (uint32_t)(d->fraction.data[i - d->whole.size] - '0') : 0;
}

/* The first `count` digits in base 2^32, the lowest limb first. Returns the limbs that it used. */
static size_t to_binary(const decimal_digits *d, size_t count, uint32_t *limbs)
{
    size_t used = 0;
    for (size_t i = 0; i < count;) {
        uint64_t carry = 0, factor = 1;
        for (; i < count && factor < LIMB_BASE; factor *= 10)
            carry = carry * 10 + digit_at(d, i++);
        for (size_t k = 0; k < used; k++, carry >>= 32) {
            carry += limbs[k] * factor;
            limbs[k] = (uint32_t)carry;
        }
        if (carry)
            limbs[used++] = (uint32_t)carry;
    }
    return used;
}

/* False if a digit lies beyond the scale. */
static bool add_unscaled(value_writer *w, const decimal_digits *d, int64_t scale)
{
    size_t count = (int64_t)d->whole.size > -scale ? (size_t)((int64_t)d->whole.size + scale) : 0;
    for (size_t i = count; i < d->whole.size + d->fraction.size; i++) {
        if (digit_at(d, i))
            return false;
    }
    size_t most = count / LIMB_DIGITS + 2;
    uint32_t *limbs = walsift_convert_alloc(w, 2 * most * sizeof *limbs);
    if (!limbs)
        return false;
    size_t used = to_binary(d, count, limbs);
    limbs[used++] = 0;
    uint8_t *bytes = (uint8_t *)(limbs + most);
    uint64_t carry = d->is_negative;
    for (size_t k = 0; k < used; k++, carry >>= 32) {
        carry += d->is_negative ? ~limbs[k] : limbs[k];
        store_u32(bytes + 4 * (used - 1 - k), (uint32_t)carry);
    }
    size_t size = 4 * used;
    for (; size > 1 && bytes[0] == (bytes[1] & 0x80 ? 0xFF : 0); size--)
        bytes++;
    walsift_convert_add_base64(w->out, bytes, size);
    return true;
}

bool walsift_convert_decimal(value_writer *w, walsift_bytes text)
{
    decimal_digits d;
    return read_digits(text, &d) && add_unscaled(w, &d, w->scale);
}

bool walsift_convert_variable_decimal(value_writer *w, walsift_bytes text)
{
    decimal_digits d;
    if (!read_digits(text, &d))
        return false;
    while (d.fraction.size && d.fraction.data[d.fraction.size - 1] == '0')
        d.fraction.size--;
    buffer_add_text(w->out, "{\"scale\":");
    walsift_convert_add_integer(w->out, (int64_t)d.fraction.size);
    buffer_add_text(w->out, ",\"value\":");
    bool fits = add_unscaled(w, &d, (int64_t)d.fraction.size);
    buffer_add_text(w->out, "}");
    return fits;
}

bool walsift_convert_decimal_string(value_writer *w, walsift_bytes text)
{
    return walsift_convert_string(w, bytes_spell(text, "nan")         ? bytes_of("NAN")
                                     : bytes_spell(text, "infinity")  ? bytes_of("POSITIVE_INFINITY")
                                     : bytes_spell(text, "-infinity") ? bytes_of("NEGATIVE_INFINITY")
                                                                      : text);
}

/* The locale chooses the signs around the digits. A value whose last group is not the fraction does not fit.
 */
bool walsift_convert_money(value_writer *w, walsift_bytes text, value_converter *inner)
{
    size_t scale = (size_t)w->scale, last_group = 0;
    char *plain = walsift_convert_alloc(w, text.size + 2), *at = plain;
    if (!plain)
        return false;
    if (memchr(text.data, '-', text.size) || memchr(text.data, '(', text.size))
        *at++ = '-';
    for (size_t i = 0; i < text.size; i++) {
        if (ascii_is_digit(text.data[i])) {
            last_group = i > 0 && ascii_is_digit(text.data[i - 1]) ? last_group + 1 : 1;
            *at++ = text.data[i];
        }
    }
    if (scale) {
        if (last_group != scale)
            return false;
        memmove(at - scale + 1, at - scale, scale);
        *(at++ - scale) = '.';
    }
    return inner(w, bytes_between(plain, at));
}
