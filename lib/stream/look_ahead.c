#include "stream/look_ahead.h"

#include "pgoutput/parser.h"

bool walsift_look_ahead(look_ahead *ahead, const oid_map *tables, const uint8_t *at, const uint8_t *end)
{
    look_ahead_space *space = ahead->space;
    kept_row *slot = space->rows;
    walsift_value *values = space->values;
    size_t dropped = 0;
    while (LIKELY(end - at > NEW_VALUES_AT)) {
        size_t length = load_u32(at + 1);
        uint64_t head = load_u64(at + HEADERS_BYTES);
        const matched_table *table = oid_map_cached(tables, head_oid(head));
        if (!table || (head != table->rule.heads[0] && head != table->rule.heads[1]))
            break;
        if (UNLIKELY(*at != 'd' || at[FRAME_HEADER_BYTES] != 'w' || length >= (size_t)(end - at) ||
                     !table->ready_for || !table->rule.range_actions))
            break;
        PREFETCH((const void *)((uintptr_t)at + PREFETCH_DISTANCE)); // NOLINT(performance-no-int-to-ptr)
        const uint8_t *next = at + length + 1;
        uint32_t count = head_column_count(head);
        slot->frame = at;
        slot->relation = table->ready_for;
        slot->values = values;
        slot->dropped_before = dropped;
        uint64_t digits;
        if (UNLIKELY(count > (size_t)(space->values + AHEAD_VALUES - values) ||
                     decode_values(at + NEW_VALUES_AT, next, values, count, NULL) != next ||
                     !read_short_digits(&values[table->rule.range.column], &digits)))
            break;

        size_t kept = digit_range_keeps(&table->rule.range, digits);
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
