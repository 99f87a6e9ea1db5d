/*
 * Finds the relation of an insert, or of an update without an old row, by the first eight bytes of its
 * message. One comparison checks them, and with many tables it touches one cache line where the map touches
 * two.
 */
#ifndef WALSIFT_PGOUTPUT_HEAD_CACHE_H
#define WALSIFT_PGOUTPUT_HEAD_CACHE_H

#include "base/oid_cache.h"

#include <walsift/relation.h>

/* Those bytes: the message's tag, its table, its tuple's tag and its count of columns. */
static inline uint64_t new_row_head(char tag, const walsift_relation *relation)
{
    return (uint64_t)tag << 56 | (uint64_t)relation->oid << 24 | (uint64_t)'N' << 16 | relation->column_count;
}

static inline uint32_t head_oid(uint64_t head)
{
    return (uint32_t)(head >> 24);
}

static inline uint32_t head_column_count(uint64_t head)
{
    return (uint16_t)head;
}

/* Without the message's tag, and never that of an empty slot. */
static inline uint64_t head_key(uint64_t head)
{
    return head << 8 | 1;
}

/* The cache borrows the relation. */
static inline void head_cache_put(oid_cache *cache, const walsift_relation *relation)
{
    walsift_oid_cache_put(cache, relation->oid,
                          (oid_slot){ head_key(new_row_head(0, relation)), (void *)relation });
}

static inline bool head_cache_find(const oid_cache *cache, uint64_t head, const walsift_relation **out)
{
    const oid_slot *slot = oid_cache_slot(cache, head_oid(head));
    *out = slot->value;
    return slot->key == head_key(head);
}

#endif
