#include "pq/copy/table_fingerprint.h"

#include "base/cursor.h"

enum {
    VERSION = 1,
    MEMBERSHIP_AT = 1,
    STORAGE_AT = 9,
    COLUMN_VERSIONS_AT = 13,
    LABEL_AT = 17,
    COLUMNS_AT = 21,
    FIELD_BYTES = 4
};

uint64_t walsift_fingerprint_hash(uint64_t hash, const char *text)
{
    const char *at = text ? text : "";
    do
        hash = (hash ^ (unsigned char)*at) * UINT64_C(0x100000001B3);
    while (*at++);
    return hash;
}

size_t walsift_fingerprint_size(uint32_t highest_column)
{
    return COLUMNS_AT + (size_t)highest_column * FIELD_BYTES;
}

/* Never 0. */
static uint32_t fold(uint64_t hash)
{
    return (uint32_t)(hash ^ hash >> 32) | 1;
}

void walsift_fingerprint_set_head(char *fingerprint, const fingerprint_head *head)
{
    fingerprint[0] = VERSION;
    store_u64(fingerprint + MEMBERSHIP_AT, head->membership);
    store_u32(fingerprint + STORAGE_AT, fold(head->storage));
    store_u32(fingerprint + COLUMN_VERSIONS_AT, fold(head->column_versions));
    store_u32(fingerprint + LABEL_AT, fold(head->label));
}

void walsift_fingerprint_set_column(char *fingerprint, uint32_t number, uint64_t hash)
{
    store_u32(fingerprint + walsift_fingerprint_size(number - 1), fold(hash));
}

void walsift_fingerprint_clear_label(char *fingerprint)
{
    store_u32(fingerprint + LABEL_AT, 0);
}

static uint32_t field(walsift_bytes fingerprint, size_t offset)
{
    return offset + FIELD_BYTES <= fingerprint.size ? load_u32(fingerprint.data + offset) : 0;
}

fingerprint_difference walsift_fingerprint_compare(walsift_bytes old, walsift_bytes new, uint32_t last_filled)
{
    if (old.size == new.size && memcmp(old.data, new.data, new.size) == 0)
        return FINGERPRINT_SAME;
    if (old.size < COLUMNS_AT || memcmp(old.data, new.data, STORAGE_AT) != 0 ||
        walsift_fingerprint_size(last_filled) > old.size)
        return FINGERPRINT_OUTDATED;
    /*
     * A rewrite by ALTER TABLE changes values without a word in the stream. Others leave the columns alone.
     */
    if (field(old, STORAGE_AT) != field(new, STORAGE_AT) &&
        field(old, COLUMN_VERSIONS_AT) != field(new, COLUMN_VERSIONS_AT))
        return FINGERPRINT_OUTDATED;

    bool dropped = false;
    bool added = false;
    for (size_t at = COLUMNS_AT; at < old.size || at < new.size; at += FIELD_BYTES) {
        /* A column that came and went unseen may have been streamed. */
        if (field(old, at) == field(new, at) && at < old.size)
            continue;
        /* It is renamed or retyped, or it has values and was not published. */
        if (field(new, at) != 0 && at < old.size)
            return FINGERPRINT_OUTDATED;
        dropped |= field(new, at) == 0;
        added |= field(new, at) != 0;
    }
    /* The new column may have the old one's name, and then the stream shows no change at all. */
    return dropped && added ? FINGERPRINT_OUTDATED : FINGERPRINT_HARMLESS;
}
