/* The state behind walsift/field.h. */
#ifndef WALSIFT_FIELDS_FIELDS_H
#define WALSIFT_FIELDS_FIELDS_H

#include "base/arena.h"
#include "base/error.h"

#include <walsift/field.h>

#include <string.h>

enum {
    /* Enough that few of a table's 1,600 columns have to share a place. */
    HINT_SET_BITS = 11,
    HINTS_A_SET = 4
};

struct walsift_row {
    walsift_fields *fields; /* The object that holds this row. */
};

struct walsift_fields {
    walsift_allocator allocator;
    const walsift_catalog *catalog; /* Borrowed; may be NULL. */
    walsift_value_reader *reader;
    arena results;              /* Strings and keys of the current event. */
    const walsift_event *event; /* Borrowed; may be NULL, or no row change. */
    walsift_row new_row;
    walsift_row old_row;
    /*
     * Column indexes that recently answered the names of each hash, the newest first. A hint is used only
     * after the column's name is compared, so any content is safe, and a redefined table needs no reset.
     */
    uint16_t hints[1 << HINT_SET_BITS][HINTS_A_SET];
};

/* Fails unless the current event is an Insert, an Update or a Delete. */
walsift_status walsift_fields_check_event(const walsift_fields *fields, walsift_error *error);

/* One value of a row of such an event. What a row lacks is taken from the other, where it must be the same.
 */
const walsift_value *walsift_row_value(const walsift_row *row, uint32_t index);

/* FNV-1a. Keys' hashes are stored by users, so it must never change. */
static inline uint64_t hash_bytes(walsift_bytes bytes)
{
    uint64_t hash = UINT64_C(0xCBF29CE484222325);
    for (size_t i = 0; i < bytes.size; i++)
        hash = (hash ^ (unsigned char)bytes.data[i]) * UINT64_C(0x100000001B3);
    return hash;
}

#endif
