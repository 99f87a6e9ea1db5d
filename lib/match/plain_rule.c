#include "match/plain_rule.h"

#include "expr/integer_range.h"

enum {
    LARGEST_SHORT_NUMBER = 99999999
};

static uint64_t spread_digits(int64_t number)
{
    uint64_t digits = 0;
    for (unsigned shift = 0; number > 0; shift += 8, number /= 10)
        digits |= (uint64_t)(number % 10) << shift;
    return digits;
}

static digit_range digit_range_of(const integer_range *range)
{
    int64_t low = range->low < 0 ? 0 : range->low;
    int64_t high = range->high > LARGEST_SHORT_NUMBER ? LARGEST_SHORT_NUMBER : range->high;
    /* No digits spread to the largest word, so that alone is an empty range. */
    uint64_t first = low > high ? UINT64_MAX : spread_digits(low);
    uint64_t last = low > high ? UINT64_MAX : spread_digits(high);
    return range->true_inside ? (digit_range){ range->column, first, last - first }
                              : (digit_range){ range->column, last + 1, first - 1 - (last + 1) };
}

plain_rule walsift_plain_rule(const binding *b)
{
    if (b->actions == 0)
        return (plain_rule){ .actions = ROW_ACTIONS };
    if (b->kept_columns || b->partial_identity || b->watching)
        return (plain_rule){ 0 };
    if (b->unconditional || b->condition_count != 1)
        return (plain_rule){ .actions = (uint8_t)b->unconditional, .keeps = true };

    const walsift_program *program = b->conditions[0].program;
    uint32_t actions = b->actions & ~(b->reads_only_key ? 0U : WALSIFT_ACTION_UPDATE);
    plain_rule rule = { .actions = (uint8_t)actions, .program = program };
    integer_range range;
    if (walsift_program_integer_range(program, &range)) {
        rule.range = digit_range_of(&range);
        rule.range_actions = rule.actions;
    }
    return rule;
}
