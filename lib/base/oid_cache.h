/*
 * A cache by the low bits of OIDs or xids. Both are handed out in sequence, so few collide. A table takes
 * several OIDs, though, so the bits only choose a small number, and the slots in use lie side by side. With
 * many tables that keeps them in the processor's cache.
 */
#ifndef WALSIFT_BASE_OID_CACHE_H
#define WALSIFT_BASE_OID_CACHE_H

#include "base/alloc.h"

enum {
    /* A table takes about so many OIDs, with its types, indexes, constraints and TOAST table. */
    PLACES_PER_SLOT = 8
};

typedef struct {
    uint64_t key; /* The owner's, from which it can tell the OID. It is 0 in an empty slot. */
    void *value;
} oid_slot;

/* It must not move after walsift_oid_cache_init(). */
typedef struct {
    uint16_t *places; /* Indexes into `slots`. Those that have none yet share slot 0. */
    oid_slot *slots;
    uint32_t mask;
    uint16_t used;
    uint16_t only_place;
    oid_slot only_slot;
} oid_cache;

void walsift_oid_cache_init(oid_cache *cache);

/* Leaves it empty and usable. */
void walsift_oid_cache_free(oid_cache *cache, const walsift_allocator *allocator);

/* Makes room for so many OIDs. False when out of memory. This and the next may forget any other OID. */
bool walsift_oid_cache_reserve(oid_cache *cache, size_t count, const walsift_allocator *allocator);
void walsift_oid_cache_put(oid_cache *cache, uint32_t oid, oid_slot slot);

/* How many slots it has. */
static inline size_t oid_cache_capacity(const oid_cache *cache)
{
    return ((size_t)cache->mask + 1) / PLACES_PER_SLOT + 1;
}

static inline size_t oid_cache_place(const oid_cache *cache, uint32_t oid)
{
    return cache->places[oid & cache->mask];
}

/* It may be empty, or hold another OID. */
static inline oid_slot *oid_cache_slot(const oid_cache *cache, uint32_t oid)
{
    return &cache->slots[oid_cache_place(cache, oid)];
}

static inline void oid_cache_forget(oid_cache *cache, uint32_t oid)
{
    *oid_cache_slot(cache, oid) = (oid_slot){ 0 };
}

#endif
