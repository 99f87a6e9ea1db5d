/* The state behind walsift/field.h. */
#ifndef WALSIFT_FIELDS_FIELDS_H
#define WALSIFT_FIELDS_FIELDS_H

#include "base/arena.h"
#include "base/error.h"
#include "pgoutput/event.h"

#include <walsift/field.h>

#include <string.h>

enum {
    /* Enough that few of a table's 1,600 columns have to share a place. */
    HINT_SET_BITS = 11,
    HINTS_A_SET = 4,
    ADDRESS_HINTS = 256
};

struct walsift_row {
    walsift_fields *fields;      /* The object that holds this row. */
    const walsift_value *values; /* As the event has them, or NULL. */
};

struct walsift_fields {
    walsift_allocator allocator;
    const walsift_catalog *catalog; /* Borrowed; may be NULL. */
    walsift_value_reader *reader;
    arena results;                 /* Strings and keys of the current event. */
    const walsift_event *event;    /* Borrowed; may be NULL, or no row change. */
    const walsift_relation *table; /* The event's; NULL, as the rows' values are, if it is no row change. */
    walsift_row new_row;
    walsift_row old_row;
    /*
     * The hints are column indexes that answered earlier names. One is used only after the column's name is
     * compared, so any content is safe: neither a reused name buffer nor a redefined table needs a reset.
     */
    uint16_t hints_by_address[ADDRESS_HINTS];                /* These spare a string literal the hashing. */
    uint16_t hints_by_name[1 << HINT_SET_BITS][HINTS_A_SET]; /* Each set has the newest first. */
};

/* Fails unless the current event is an Insert, an Update or a Delete. */
walsift_status walsift_fields_check_event(const walsift_fields *fields, walsift_error *error);

/* One value of a row of such an event. What a row lacks is taken from the other, where it must be the same.
 */
const walsift_value *walsift_row_value(const walsift_row *row, uint32_t index);

static inline uint16_t *hint_for_address(walsift_fields *fields, const char *name)
{
    uintptr_t address = (uintptr_t)name;
    return &fields->hints_by_address[(address ^ address / ADDRESS_HINTS) % ADDRESS_HINTS];
}

static inline bool column_has_name(const walsift_relation *table, uint32_t index, const char *name)
{
    return index < table->column_count && strcmp(table->columns[index]->name, name) == 0;
}

/* As walsift_field_find(), with the usual case inline: a name that was read before, and a value with bytes.
 */
static inline walsift_status find_field(walsift_row *row, const char *name, const walsift_column **column,
                                        const walsift_value **value, walsift_error *error)
{
    const walsift_relation *table = row->fields->table;
    uint32_t index = *hint_for_address(row->fields, name);
    if (UNLIKELY(!row->values || !column_has_name(table, index, name) ||
                 !value_is_present(&row->values[index])))
        return walsift_field_find(row, name, column, value, error);
    *column = table->columns[index];
    *value = &row->values[index];
    return WALSIFT_OK;
}

/* FNV-1a. Keys' hashes are stored by users, so it must never change. */
static inline uint64_t hash_bytes(walsift_bytes bytes)
{
    uint64_t hash = UINT64_C(0xCBF29CE484222325);
    for (size_t i = 0; i < bytes.size; i++)
        hash = (hash ^ (unsigned char)bytes.data[i]) * UINT64_C(0x100000001B3);
    return hash;
}

#endif
