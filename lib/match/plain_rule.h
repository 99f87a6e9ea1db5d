/* What a binding comes down to for the changes that it passes as they are or not at all. */
#ifndef WALSIFT_MATCH_PLAIN_RULE_H
#define WALSIFT_MATCH_PLAIN_RULE_H

#include "base/cursor.h"
#include "match/binding.h"

/*
 * An integer range over the numbers of up to eight digits, with a byte for each digit, which keeps their
 * order. It may wrap around.
 */
typedef struct {
    uint32_t column;
    uint64_t low;
    uint64_t span;
} digit_range;

/*
 * Reads up to eight digits without a branch on their number. The value is part of a message, so the bytes
 * before it can be loaded too.
 */
static inline bool read_short_digits(const walsift_value *value, uint64_t *out)
{
    static const uint64_t last_bytes[] = { UINT64_MAX >> 56, UINT64_MAX >> 48, UINT64_MAX >> 40,
                                           UINT64_MAX >> 32, UINT64_MAX >> 24, UINT64_MAX >> 16,
                                           UINT64_MAX >> 8,  UINT64_MAX };
    if (UNLIKELY(value->kind != WALSIFT_VALUE_TEXT || value->size - 1 >= sizeof(uint64_t)))
        return false;
    uint64_t ones = UINT64_C(0x0101010101010101);
    uint64_t digits = load_u64(value->data + value->size - sizeof(uint64_t)) ^ ones * '0';
    *out = digits &= last_bytes[value->size - 1];
    return !(((digits + ones * (0x80 - 10)) | digits) & ones * 0x80);
}

static inline bool digit_range_keeps(const digit_range *range, uint64_t digits)
{
    return digits - range->low <= range->span;
}

typedef struct {
    uint8_t actions;       /* The changes that it decides. With a program, an update must have no old row. */
    bool keeps;            /* Without a program, the answer for every row. */
    bool needs_look;       /* It holds only for rows that have no gaps, and only present labels. */
    uint8_t range_actions; /* The same as `actions` if `range` stands for the program; else 0. */
    digit_range range;
    const walsift_program *program; /* Borrowed from the binding. */
} plain_rule;

plain_rule walsift_plain_rule(const binding *b);

#endif
