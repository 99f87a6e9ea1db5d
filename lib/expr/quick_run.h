/* Runs a program's quick tests. Inline, so that a stage can decide most rows without a call. */
#ifndef WALSIFT_EXPR_QUICK_RUN_H
#define WALSIFT_EXPR_QUICK_RUN_H

#include "base/cursor.h"
#include "base/words.h"
#include "expr/pattern.h"
#include "expr/program.h"
#include "types/integer.h"
#include "types/numeric.h"

enum {
    /* In a longer text, LIKE's search through memchr() is faster. */
    LONGEST_SHORT_TEXT = 32,
    /* Only the steps call the heartbeat, so they take each LIKE that could be slow. */
    MOST_QUICK_WORK = 64 * 1024
};

static inline uint32_t quick_target(const quick_test *test, bool outcome)
{
    return outcome ? test->on_true : test->on_false;
}

/* Where both targets are exits no later test waits for the choice, so it is made without a branch to
 * mispredict. */
static inline uint32_t quick_exit_or_target(const quick_test *test, bool outcome)
{
    if (test->on_true >= MAX_QUICK_TESTS && test->on_false >= MAX_QUICK_TESTS)
        return test->on_false + (uint32_t)outcome * (uint32_t)(test->on_true - test->on_false);
    return quick_target(test, outcome);
}

/* Reads four to eight digits at once, through two loads that may overlap. */
static inline bool read_short_digits(const char *text, uint32_t size, int64_t *out)
{
    const uint64_t each = UINT64_C(0x0101010101010101);
    uint64_t head = load_reversed_u32(text) ^ 0x30303030,
             tail = load_reversed_u32(text + size - 4) ^ 0x30303030;
    uint64_t digits = head << 8 * (8 - size) | tail << 32;
    if ((digits | (digits + each * 6)) & each * 0xf0)
        return false;
    uint64_t pairs = (digits * (10 * 256 + 1)) >> 8 & UINT64_C(0x00ff00ff00ff00ff);
    uint64_t fours = (pairs * (100 * 65536 + 1)) >> 16 & UINT64_C(0x0000ffff0000ffff);
    *out = (int64_t)((fours * ((UINT64_C(10000) << 32) + 1)) >> 32);
    return true;
}

ALWAYS_INLINE static inline uint32_t quick_integer(const quick_test *test, const walsift_value *value)
{
    int64_t number;
    if (LIKELY(value->kind == WALSIFT_VALUE_TEXT)) {
        bool read = value->size - 4 <= 4 && read_short_digits(value->data, value->size, &number);
        if (!read && !integer_read_plain((walsift_bytes){ value->data, value->size }, &number))
            return EXIT_TO_STEPS;
    } else if (value->kind == WALSIFT_VALUE_BINARY && value->size == test->detail) {
        number = value->size == 4   ? (int32_t)load_u32(value->data)
                 : value->size == 8 ? (int64_t)load_u64(value->data)
                                    : (int16_t)load_u16(value->data);
    } else {
        return EXIT_TO_STEPS;
    }
    return quick_exit_or_target(test, (uint64_t)number - test->range.low <= test->range.span);
}

static inline uint32_t quick_numeric(const quick_test *test, const walsift_value *value)
{
    if (value->kind != WALSIFT_VALUE_TEXT || value->size - 1 >= NUMERIC_SHORT_DIGITS)
        return EXIT_TO_STEPS;
    const char *text = value->data;
    uint32_t negative = value->size > 1 && text[0] == '-';
    numeric number = short_numeric(0, 0);
    for (uint32_t i = negative; i < value->size; i++) {
        unsigned digit = (unsigned)(text[i] - '0');
        if (LIKELY(digit <= 9))
            number.coefficient = number.coefficient * 10 + digit;
        else if (text[i] == '.' && !number.scale && i + 1 < value->size)
            number.scale = (int32_t)(value->size - i - 1);
        else
            return EXIT_TO_STEPS;
    }
    number.coefficient = negative ? -number.coefficient : number.coefficient;
    int64_t x, y;
    if (!align_short_numerics(&number, &test->number, &x, &y))
        return EXIT_TO_STEPS;
    return quick_target(test, order_accepted(THREE_WAY(x, y), test->detail));
}

static inline uint32_t quick_boolean(const quick_test *test, const walsift_value *value)
{
    if (value->size != 1)
        return EXIT_TO_STEPS;
    if (value->kind == WALSIFT_VALUE_BINARY)
        return quick_target(test, value->data[0] != 0);
    return value->data[0] == 't' ? test->on_true : value->data[0] == 'f' ? test->on_false : EXIT_TO_STEPS;
}

/* Compares at every place, since stopping at a match would cost more in wrong guesses. */
static inline bool short_text_contains(const char *text, size_t size, const char *part, size_t part_size)
{
    if (size < part_size)
        return false;
    uint64_t wanted = load_short(part, part_size);
    uint64_t mask = UINT64_MAX >> (64 - 8 * part_size);
    bool found = false;
    for (; size > sizeof wanted; size--)
        found |= (load_short(text++, sizeof wanted) & mask) == wanted;
    /* The part holds no zero byte, so it cannot match past the end. */
    uint64_t rest = load_short(text, size);
    for (size_t i = part_size; i <= sizeof wanted; i++, rest >>= 8)
        found |= (rest & mask) == wanted;
    return found;
}

static inline uint32_t quick_text(const quick_test *test, const walsift_value *value)
{
    if (value->kind != WALSIFT_VALUE_TEXT && value->kind != WALSIFT_VALUE_BINARY)
        return EXIT_TO_STEPS;
    if (test->kind == QUICK_CONTAINS && value->size <= LONGEST_SHORT_TEXT)
        return quick_target(
            test, short_text_contains(value->data, value->size, test->text.data + 1, test->text.size - 2));
    if (test->kind >= QUICK_CONTAINS) {
        if ((uint64_t)value->size * test->text.size > MOST_QUICK_WORK)
            return EXIT_TO_STEPS;
        like_outcome outcome = walsift_like(value_bytes(value), test->text, true, NULL);
        return outcome == LIKE_BAD_ESCAPE ? EXIT_TO_STEPS : quick_target(test, outcome == LIKE_TRUE);
    }
    size_t size = test->text.size;
    if (test->kind == QUICK_TEXT ? value->size != size : value->size < size)
        return test->on_false;
    return quick_target(test, size == 0 || (value->data[0] == test->text.data[0] &&
                                            memcmp(value->data, test->text.data, size) == 0));
}

/* Goes on from `target`. False if the row needs the steps. */
ALWAYS_INLINE static inline bool resume_quick_tests(const walsift_program *program, uint32_t target,
                                                    const walsift_value *values, uint32_t *truth)
{
    while (target < MAX_QUICK_TESTS) {
        const quick_test *test = &program->tests[target];
        const walsift_value *value = &values[test->column];
        if (test->kind == QUICK_INTEGER)
            target = quick_integer(test, value);
        else if (test->kind >= QUICK_TEXT)
            target = quick_text(test, value);
        else if (test->kind == QUICK_NUMERIC)
            target = quick_numeric(test, value);
        else if (test->kind == QUICK_BOOLEAN)
            target = quick_boolean(test, value);
        else
            target = value->kind == WALSIFT_VALUE_NOT_SENT
                         ? EXIT_TO_STEPS
                         : quick_target(test, value->kind == WALSIFT_VALUE_NULL);
    }
    *truth = target - EXIT_FALSE;
    return target != EXIT_TO_STEPS;
}

ALWAYS_INLINE static inline bool run_quick_tests(const walsift_program *program, const walsift_value *values,
                                                 uint32_t *truth)
{
    return resume_quick_tests(program, program->entry, values, truth);
}

#endif
