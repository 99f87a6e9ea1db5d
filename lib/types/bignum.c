#include "types/bignum.h"

#include "types/scan.h"

enum {
    LIMB_WORK = 4
};

const int64_t walsift_powers_of_ten[19] = {
    1,
    10,
    100,
    1000,
    10000,
    100000,
    1000000,
    10000000,
    100000000,
    1000000000,
    10000000000,
    100000000000,
    1000000000000,
    10000000000000,
    100000000000000,
    1000000000000000,
    10000000000000000,
    100000000000000000,
    1000000000000000000,
};

bignum walsift_bignum_over(const uint32_t *limbs, size_t count, bool negative)
{
    while (count && !limbs[count - 1])
        count--;
    return (bignum){ limbs, count, negative && count };
}

bignum walsift_bignum_of(int64_t value, uint32_t storage[INT64_LIMBS])
{
    uint64_t rest = magnitude_of(value);
    for (size_t i = 0; i < INT64_LIMBS; i++, rest /= LIMB_BASE)
        storage[i] = (uint32_t)(rest % LIMB_BASE);
    return walsift_bignum_over(storage, INT64_LIMBS, value < 0);
}

bool walsift_bignum_to_int64(bignum a, int64_t *out)
{
    *out = 0;
    for (size_t i = a.count; i-- > 0;) {
        int64_t limb = a.limbs[i];
        if (__builtin_mul_overflow(*out, LIMB_BASE, out) ||
            __builtin_add_overflow(*out, a.negative ? -limb : limb, out))
            return false;
    }
    return true;
}

/* out = in * factor + carry, over `count` limbs. Returns what is carried out of them. */
static uint32_t multiply_limbs(uint32_t *out, const uint32_t *in, size_t count, uint32_t factor,
                               uint64_t carry)
{
    for (size_t i = 0; i < count; i++, carry /= LIMB_BASE) {
        carry += (uint64_t)in[i] * factor;
        out[i] = (uint32_t)(carry % LIMB_BASE);
    }
    return (uint32_t)carry;
}

static size_t read_decimal(walsift_bytes digits, uint32_t *limbs)
{
    size_t place = 0;
    for (size_t i = digits.size; i-- > 0;) {
        if (!ascii_is_digit(digits.data[i]))
            continue;
        uint32_t worth = (uint32_t)walsift_powers_of_ten[place % LIMB_DIGITS];
        limbs[place++ / LIMB_DIGITS] += (uint32_t)(digits.data[i] - '0') * worth;
    }
    return place / LIMB_DIGITS + 1;
}

static size_t read_other_base(walsift_bytes digits, unsigned base, uint32_t *limbs,
                              const type_context *context)
{
    size_t count = 0;
    uint32_t chunk = 0, worth = 1;
    for (size_t i = 0; i < digits.size; i++) {
        if (hex_value(digits.data[i]) < base) {
            chunk = chunk * base + hex_value(digits.data[i]);
            worth *= base;
        }
        if (worth >= LIMB_BASE / base || i + 1 == digits.size) {
            limbs[count] = multiply_limbs(limbs, limbs, count, worth, chunk);
            count += limbs[count] != 0;
            count_work(context, count * LIMB_WORK);
            chunk = 0;
            worth = 1;
        }
    }
    return count;
}

static walsift_status zeroed_limbs(size_t count, uint32_t **out, type_context *context)
{
    TRY_ALLOC(context, *out, count);
    memset(*out, 0, count * sizeof **out);
    return WALSIFT_OK;
}

walsift_status walsift_bignum_read(walsift_bytes digits, unsigned base, bignum *out, type_context *context)
{
    uint32_t *limbs;
    TRY(zeroed_limbs(digits.size / 7 + 2, &limbs, context)); /* A limb holds 7 hexadecimal digits. */
    size_t count = base == 10 ? read_decimal(digits, limbs) : read_other_base(digits, base, limbs, context);
    *out = walsift_bignum_over(limbs, count, false);
    return WALSIFT_OK;
}

int64_t walsift_bignum_digit_count(bignum a)
{
    if (!a.count)
        return 0;
    int64_t in_last = 1;
    while (a.limbs[a.count - 1] >= walsift_powers_of_ten[in_last])
        in_last++;
    return (int64_t)(a.count - 1) * LIMB_DIGITS + in_last;
}

unsigned walsift_bignum_digit(bignum a, int64_t place)
{
    if (place < 0 || (uint64_t)place / LIMB_DIGITS >= a.count)
        return 0;
    return a.limbs[place / LIMB_DIGITS] / (uint32_t)walsift_powers_of_ten[place % LIMB_DIGITS] % 10;
}

int walsift_bignum_compare_magnitudes(bignum a, bignum b)
{
    if (a.count != b.count)
        return THREE_WAY(a.count, b.count);
    for (size_t i = a.count; i-- > 0;)
        if (a.limbs[i] != b.limbs[i])
            return THREE_WAY(a.limbs[i], b.limbs[i]);
    return 0;
}

/* Adds `factor` times `b` to `count` limbs, and returns the carry, which is negative for a borrow. */
static int64_t add_multiple(uint32_t *limbs, size_t count, bignum b, int64_t factor)
{
    int64_t carry = 0;
    for (size_t i = 0; i < count; i++) {
        int64_t sum = carry + limbs[i] + (i < b.count ? factor * b.limbs[i] : 0);
        int64_t rest = sum % LIMB_BASE;
        carry = sum / LIMB_BASE - (rest < 0);
        limbs[i] = (uint32_t)(rest < 0 ? rest + LIMB_BASE : rest);
    }
    return carry;
}

walsift_status walsift_bignum_add(bignum a, bignum b, bignum *out, type_context *context)
{
    bool a_leads = walsift_bignum_compare_magnitudes(a, b) >= 0;
    bignum larger = a_leads ? a : b, smaller = a_leads ? b : a;
    uint32_t *limbs;
    TRY_ALLOC(context, limbs, larger.count + 1);
    memcpy(limbs, larger.limbs, larger.count * sizeof *limbs);
    limbs[larger.count] =
        (uint32_t)add_multiple(limbs, larger.count, smaller, a.negative == b.negative ? 1 : -1);
    *out = walsift_bignum_over(limbs, larger.count + 1, larger.negative);
    return WALSIFT_OK;
}

walsift_status walsift_bignum_multiply(bignum a, bignum b, bignum *out, type_context *context)
{
    uint32_t *limbs;
    TRY(zeroed_limbs(a.count + b.count, &limbs, context));
    for (size_t i = 0; i < a.count; i++) {
        count_work(context, b.count * LIMB_WORK);
        if (a.limbs[i])
            limbs[i + b.count] = (uint32_t)add_multiple(limbs + i, b.count, b, a.limbs[i]);
    }
    *out = walsift_bignum_over(limbs, a.count + b.count, a.negative != b.negative);
    return WALSIFT_OK;
}

/* One limb of a quotient: takes as many divisors as fit from the divisor.count + 1 limbs at `rest`. */
static uint32_t divide_step(uint32_t *rest, bignum divisor)
{
    size_t n = divisor.count;
    uint64_t guess = ((uint64_t)rest[n] * LIMB_BASE + rest[n - 1]) / divisor.limbs[n - 1];
    if (guess >= LIMB_BASE)
        guess = LIMB_BASE - 1;
    int64_t borrow = guess ? add_multiple(rest, n + 1, divisor, -(int64_t)guess) : 0;
    for (; borrow < 0; guess--)
        borrow += add_multiple(rest, n + 1, divisor, 1);
    return (uint32_t)guess;
}

walsift_status walsift_bignum_divide(bignum a, bignum b, bignum *out, type_context *context)
{
    size_t count = a.count < b.count ? 0 : a.count - b.count + 1;
    uint32_t *quotient, *rest, *divisor;
    TRY_ALLOC(context, quotient, count);
    TRY_ALLOC(context, rest, a.count + 1);
    TRY_ALLOC(context, divisor, b.count);
    /* With the divisor's last limb at half the base or more, a guess is at most two too high. */
    uint32_t factor = LIMB_BASE / (b.limbs[b.count - 1] + 1);
    rest[a.count] = multiply_limbs(rest, a.limbs, a.count, factor, 0);
    multiply_limbs(divisor, b.limbs, b.count, factor, 0);
    for (size_t i = count; i-- > 0;) {
        count_work(context, b.count * LIMB_WORK);
        quotient[i] = divide_step(rest + i, (bignum){ divisor, b.count, false });
    }
    *out = walsift_bignum_over(quotient, count, a.negative != b.negative);
    return WALSIFT_OK;
}

walsift_status walsift_bignum_shift(bignum a, int64_t places, bignum *out, type_context *context)
{
    *out = a;
    if (!places || !a.count)
        return WALSIFT_OK;
    /* Up by 0 to 8 digits, then up or down by whole limbs. */
    int64_t digits = (places % LIMB_DIGITS + LIMB_DIGITS) % LIMB_DIGITS,
            whole = (places - digits) / LIMB_DIGITS;
    size_t added = whole > 0 ? (size_t)whole : 0, count = added + a.count + 1;
    size_t dropped = whole >= 0 ? 0 : (uint64_t)-whole < count ? (size_t)-whole : count;
    uint32_t *limbs;
    TRY(zeroed_limbs(count, &limbs, context));
    limbs[count - 1] =
        multiply_limbs(limbs + added, a.limbs, a.count, (uint32_t)walsift_powers_of_ten[digits], 0);
    *out = walsift_bignum_over(limbs + dropped, count - dropped, a.negative);
    return WALSIFT_OK;
}

walsift_status walsift_bignum_power(bignum a, uint32_t exponent, bignum *out, type_context *context)
{
    static const uint32_t one = 1;
    *out = (bignum){ &one, 1, false };
    for (; exponent; exponent >>= 1) {
        if (exponent & 1)
            TRY(walsift_bignum_multiply(*out, a, out, context));
        if (exponent > 1)
            TRY(walsift_bignum_multiply(a, a, &a, context));
    }
    return WALSIFT_OK;
}

/* Newton's method, which falls towards the root from a `guess` above it. */
static walsift_status descend_to_root(bignum a, bignum guess, bignum *out, type_context *context)
{
    uint32_t limbs[INT64_LIMBS];
    do {
        *out = guess;
        TRY(walsift_bignum_divide(a, *out, &guess, context));
        TRY(walsift_bignum_add(guess, *out, &guess, context));
        TRY(walsift_bignum_divide(guess, walsift_bignum_of(2, limbs), &guess, context));
    } while (walsift_bignum_compare_magnitudes(guess, *out) < 0);
    return WALSIFT_OK;
}

/* The root of the leading digits is the guess for twice as many, so that few steps run at full length. */
walsift_status walsift_bignum_square_root(bignum a, bignum *out, type_context *context)
{
    static const uint32_t nine = 9, one = 1;
    int64_t pairs = (walsift_bignum_digit_count(a) + 1) / 2;
    *out = pairs ? (bignum){ &nine, 1, false } : a;
    for (int64_t known = 1, halvings = 32; pairs && halvings-- > 0;) {
        int64_t wanted = ((pairs - 1) >> halvings) + 1;
        if (wanted == known && halvings < 31)
            continue;
        bignum leading, guess;
        TRY(walsift_bignum_shift(a, 2 * (wanted - pairs), &leading, context));
        TRY(walsift_bignum_add(*out, (bignum){ &one, 1, false }, &guess, context));
        TRY(walsift_bignum_shift(guess, wanted - known, &guess, context));
        TRY(descend_to_root(leading, guess, out, context));
        known = wanted;
    }
    return WALSIFT_OK;
}
