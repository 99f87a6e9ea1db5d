#include "stream/look_ahead.h"

#include "pgoutput/parser.h"

bool walsift_look_ahead_reserve(look_ahead *ahead, const route_matcher *matcher)
{
    const walsift_allocator *allocator = matcher->options.allocator;
    if (!ahead->space && !(ahead->space = walsift_alloc(allocator, sizeof *ahead->space)))
        return false;
    size_t count = oid_cache_capacity(&matcher->tables.cache);
    walsift_dealloc(allocator, ahead->rules);
    ahead->rules = walsift_alloc_zeroed(allocator, count, sizeof *ahead->rules);
    ahead->rule_count = ahead->rules ? count : 0;
    return ahead->rules;
}

void walsift_look_ahead_free(look_ahead *ahead, const walsift_allocator *allocator)
{
    walsift_dealloc(allocator, ahead->space);
    walsift_dealloc(allocator, ahead->rules);
}

static inline bool decides(const copied_rule *rule, uint64_t head)
{
    return head == rule->heads[0] || head == rule->heads[1];
}

static NOINLINE bool copy_rule(copied_rule *rule, const route_matcher *matcher, uint64_t head)
{
    const matched_table *table = oid_map_cached(&matcher->tables, head_oid(head));
    if (!table || !table->ready_for || !table->rule.range_actions || table->rule.needs_look)
        return false;
    uint64_t insert = new_row_head('I', table->ready_for), update = new_row_head('U', table->ready_for);
    bool inserts = table->rule.range_actions & WALSIFT_ACTION_INSERT;
    bool updates = table->rule.range_actions & WALSIFT_ACTION_UPDATE;
    if (!inserts && !updates)
        return false;
    *rule = (copied_rule){ { inserts ? insert : update, updates ? update : insert },
                           table->ready_for,
                           table->rule.range,
                           matcher->withdrawn_rules + 1 };
    return decides(rule, head);
}

bool walsift_look_ahead(look_ahead *ahead, const route_matcher *matcher, const uint8_t *at,
                        const uint8_t *end)
{
    look_ahead_space *space = ahead->space;
    kept_row *slot = space->rows;
    walsift_value *values = space->values;
    size_t dropped = 0;
    while (LIKELY(end - at > NEW_VALUES_AT)) {
        size_t length = load_u32(at + 1);
        uint64_t head = load_u64(at + HEADERS_BYTES);
        copied_rule *rule = &ahead->rules[oid_cache_place(&matcher->tables.cache, head_oid(head))];
        if (UNLIKELY(!decides(rule, head) || rule->version <= matcher->withdrawn_rules) &&
            ((at[HEADERS_BYTES] != 'I' && at[HEADERS_BYTES] != 'U') || !copy_rule(rule, matcher, head)))
            break;
        if (UNLIKELY(*at != 'd' || at[FRAME_HEADER_BYTES] != 'w' || length >= (size_t)(end - at)))
            break;
        PREFETCH((const void *)((uintptr_t)at + PREFETCH_DISTANCE)); // NOLINT(performance-no-int-to-ptr)
        const uint8_t *next = at + length + 1;
        uint32_t count = head_column_count(head);
        slot->frame = at;
        slot->relation = rule->relation;
        slot->values = values;
        slot->dropped_before = dropped;
        uint64_t digits;
        if (UNLIKELY(count > (size_t)(space->values + AHEAD_VALUES - values) ||
                     decode_values(at + NEW_VALUES_AT, next, values, count, NULL) != next ||
                     !read_short_digits(&values[rule->range.column], &digits)))
            break;

        size_t kept = digit_range_keeps(&rule->range, digits);
        slot += kept;
        /* Reusing these too would make each row wait for the answer on the last. */
        values += count;
        dropped = (dropped + 1) & (kept - 1);
        at = next;
    }
    slot->frame = at;
    slot->dropped_before = dropped;
    ahead->next = values == space->values ? NULL : space->rows;
    ahead->end = slot;
    return ahead->next != NULL;
}
