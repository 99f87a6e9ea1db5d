/* What identifies a row, and what a change does to that. */
#include "pgoutput/event.h"
#include "pgoutput/relation.h"

bool walsift_column_is_key(const walsift_column *column, uint32_t key)
{
    if (key == WALSIFT_KEY_PRIMARY)
        return (column->flags & WALSIFT_COLUMN_PRIMARY_KEY) != 0;
    if (key == WALSIFT_KEY_ANY_PRIMARY)
        return (column->flags & (WALSIFT_COLUMN_PRIMARY_KEY | WALSIFT_COLUMN_DEFERRABLE_KEY)) != 0;
    return key == WALSIFT_KEY_IDENTITY && column_is_in_old_rows(column) &&
           !(column->flags & WALSIFT_COLUMN_PARTIAL_KEY);
}

bool walsift_relation_sends_primary_key(const walsift_relation *relation)
{
    bool found = false;
    for (uint32_t i = 0; i < relation->column_count; i++) {
        const walsift_column *column = relation->columns[i];
        if (!(column->flags & WALSIFT_COLUMN_PRIMARY_KEY))
            continue;
        /* Without an identity the server publishes no old rows at all. */
        bool needed = relation->identity != WALSIFT_IDENTITY_NOTHING ||
                      (column->flags & WALSIFT_COLUMN_PARTITION_OMITS);
        if (needed && !column_is_in_old_rows(column))
            return false;
        found = true;
    }
    return found;
}

bool walsift_event_changes_key(const walsift_event *event, uint32_t key)
{
    if (event->kind != WALSIFT_EVENT_UPDATE || !event->old_values)
        return false;
    for (uint32_t i = 0; i < event->relation->column_count; i++) {
        if (walsift_column_is_key(event->relation->columns[i], key) &&
            event->new_values[i].kind != WALSIFT_VALUE_UNCHANGED &&
            !same_value(&event->old_values[i], &event->new_values[i]))
            return true;
    }
    return false;
}

bool walsift_relation_has_unique_key(const walsift_relation *relation)
{
    if (relation->identity == WALSIFT_IDENTITY_FULL)
        return walsift_relation_sends_primary_key(relation);
    bool found = false;
    for (uint32_t i = 0; i < relation->column_count; i++) {
        const walsift_column *column = relation->columns[i];
        if ((column->flags & WALSIFT_COLUMN_IDENTITY) && !column_finds_row(relation, column))
            return false;
        found |= column->flags & WALSIFT_COLUMN_IDENTITY;
    }
    return found;
}

uint32_t walsift_add_row_key(buffer *out, const walsift_relation *relation, const walsift_value *values,
                             const walsift_value *old)
{
    uint32_t kind = 0;
    for (uint32_t i = 0; i < relation->column_count; i++) {
        if (!column_finds_row(relation, relation->columns[i]))
            continue;
        const walsift_value *value = values[i].kind == WALSIFT_VALUE_UNCHANGED && old ? &old[i] : &values[i];
        if (!value_is_present(value))
            return 0;
        kind = kind ? kind : value->kind;
        buffer_add_u32(out, value->size);
        buffer_add(out, value->data, value->size);
    }
    return kind;
}
