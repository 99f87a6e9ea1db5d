#include "types/server_hash.h"

#include "types/bits.h"
#include "types/datetime.h"
#include "types/inet.h"
#include "types/numeric.h"
#include "types/string_types.h"

#include <math.h>

enum {
    BLOCK_BYTES = 12,
    SERVER_DIGIT_WIDTH = 4 /* The server keeps a numeric in base 10,000. */
};

static uint32_t rotate(uint32_t word, int bits)
{
    return word << bits | word >> (32 - bits);
}

/* The two steps of Bob Jenkins's lookup3, which is in the public domain. */
static void stir(uint32_t state[3])
{
    static const int rotations[] = { 4, 6, 8, 16, 19, 4 };
    for (size_t i = 0; i < COUNT_OF(rotations); i++) {
        uint32_t *target = &state[i % 3], *source = &state[(i + 2) % 3];
        *target = (*target - *source) ^ rotate(*source, rotations[i]);
        *source += state[(i + 1) % 3];
    }
}

static void settle(uint32_t state[3])
{
    static const int rotations[] = { 14, 11, 25, 16, 4, 14, 24 };
    for (size_t i = 0; i < COUNT_OF(rotations); i++) {
        uint32_t *target = &state[(i + 2) % 3], source = state[(i + 1) % 3];
        *target = (*target ^ source) - rotate(source, rotations[i]);
    }
}

static uint64_t hash_bytes(const void *data, size_t size, uint64_t seed)
{
    const uint8_t *at = data;
    uint32_t start = 0x9e3779b9 + (uint32_t)size + 3923095, state[3] = { start, start, start };
    if (seed) {
        state[0] += (uint32_t)(seed >> 32);
        state[1] += (uint32_t)seed;
        stir(state);
    }
    for (; size >= BLOCK_BYTES; size -= BLOCK_BYTES, at += BLOCK_BYTES) {
        for (size_t i = 0; i < BLOCK_BYTES; i++)
            state[i / 4] += (uint32_t)at[i] << 8 * (i % 4);
        stir(state);
    }
    /* The last block leaves the lowest byte of the third word alone. */
    for (size_t i = 0; i < size; i++)
        state[i / 4] += (uint32_t)at[i] << 8 * (i % 4 + (i >= 8));
    settle(state);
    return (uint64_t)state[1] << 32 | state[2];
}

static uint64_t hash_word(uint64_t word, size_t size, uint64_t seed)
{
    uint8_t bytes[8];
    for (size_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)(word >> 8 * i);
    return hash_bytes(bytes, size, seed);
}

/* Integers of all widths hash alike. */
static uint64_t hash_integer(int64_t value, uint64_t seed)
{
    uint64_t high = (uint64_t)value >> 32;
    return hash_word((uint64_t)value ^ (value < 0 ? ~high : high), 4, seed);
}

static uint64_t hash_real(double real, uint64_t seed)
{
    uint64_t bits = UINT64_C(0x7FF8000000000000);
    if (!isnan(real))
        memcpy(&bits, &real, sizeof bits);
    return real == 0 ? seed : hash_word(bits, 8, seed);
}

/* Its digits between the zeros at both ends, and the place of the first. The sign does not count. */
static walsift_status hash_numeric(const numeric *value, uint64_t seed, uint64_t *out, type_context *context)
{
    *out = numeric_is_finite(value) ? seed - 1 : seed;
    if (!numeric_is_finite(value) || !walsift_numeric_sign(value))
        return WALSIFT_OK;
    bignum digits = DIGITS_OF(value);
    int64_t weight = floor_divide(walsift_bignum_digit_count(digits) - 1 - value->scale, SERVER_DIGIT_WIDTH);
    size_t count = (size_t)(weight - floor_divide(-value->scale, SERVER_DIGIT_WIDTH) + 1), used = 0;
    uint8_t *bytes;
    TRY_ALLOC(context, bytes, 2 * count);
    for (size_t i = 0; i < count; i++) {
        unsigned group = 0;
        for (int k = SERVER_DIGIT_WIDTH - 1; k >= 0; k--)
            group = group * 10 + walsift_bignum_digit(digits, (weight - (int64_t)i) * SERVER_DIGIT_WIDTH + k +
                                                                  value->scale);
        bytes[2 * i] = (uint8_t)group;
        bytes[2 * i + 1] = (uint8_t)(group >> 8);
        used = group ? i + 1 : used;
    }
    *out = hash_bytes(bytes, 2 * used, seed) ^ (uint64_t)weight;
    return WALSIFT_OK;
}

static uint64_t hash_inet(const inet *value, uint64_t seed)
{
    uint8_t bytes[2 + sizeof value->address] = { value->width == IPV4_BITS ? 2 : 3, value->prefix };
    memcpy(bytes + 2, value->address, sizeof value->address);
    return hash_bytes(bytes, 2 + value->width / 8U, seed);
}

static uint64_t hash_scalar(uint32_t oid, const datum *value, uint64_t seed)
{
    const interval *span = &value->interval;
    switch (oid) {
    case OID_OID:
        return hash_word((uint64_t)value->integer, 4, seed);
    case OID_FLOAT4:
    case OID_FLOAT8:
        return hash_real(value->real, seed);
    case OID_TEXT:
    case OID_VARCHAR:
    case OID_NAME:
    case OID_BYTEA:
        return hash_bytes(value->bytes.data, value->bytes.size, seed);
    case OID_BPCHAR:
        return hash_bytes(value->bytes.data, without_padding(value->bytes).size, seed);
    case OID_UUID:
        return hash_bytes(value->uuid, sizeof value->uuid, seed);
    case OID_MACADDR:
    case OID_MACADDR8:
        return hash_bytes(value->uuid, oid == OID_MACADDR ? MACADDR_BYTES : MACADDR8_BYTES, seed);
    case OID_INET:
    case OID_CIDR:
        return hash_inet(value->inet, seed);
    case OID_TIMETZ:
        return hash_integer(value->timetz.micros, seed) ^
               hash_integer(-value->timetz.east / MICROS_PER_SECOND, seed);
    case OID_INTERVAL:
        return hash_integer(
            (int64_t)((uint64_t)((int64_t)span->months * DAYS_PER_MONTH + span->days) * MICROS_PER_DAY +
                      (uint64_t)span->micros),
            seed);
    default:
        return hash_integer(value->integer, seed);
    }
}

bool walsift_type_has_server_hash(const sql_type *type)
{
    static const uint32_t known[] = { OID_BOOL,     OID_INT2,      OID_INT4,        OID_INT8,    OID_OID,
                                      OID_FLOAT4,   OID_FLOAT8,    OID_NUMERIC,     OID_TEXT,    OID_VARCHAR,
                                      OID_BPCHAR,   OID_NAME,      OID_BYTEA,       OID_UUID,    OID_MACADDR,
                                      OID_MACADDR8, OID_INET,      OID_CIDR,        OID_DATE,    OID_TIME,
                                      OID_TIMETZ,   OID_TIMESTAMP, OID_TIMESTAMPTZ, OID_INTERVAL };
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (scalar_of(type)->oid == known[i])
            return true;
    return false;
}

walsift_status walsift_server_hash(const sql_type *type, const datum *value, uint64_t seed, uint64_t *out,
                                   type_context *context)
{
    if (type->oid == OID_NUMERIC)
        return hash_numeric(&value->numeric, seed, out, context);
    *out = type->element ? 1 : hash_scalar(type->oid, value, seed);
    for (uint32_t i = 0; type->element && i < value->array->count; i++) {
        uint64_t item = 0;
        count_work(context, STEP_WORK);
        if (!value->array->nulls[i])
            TRY(walsift_server_hash(type->element, &value->array->items[i], seed, &item, context));
        *out = *out * 31 + item;
    }
    return WALSIFT_OK;
}
