#include "base/oid_cache.h"

#include <string.h>

enum {
    /* OIDs that have gone keep their slots until none is left, so there have to be spare ones. */
    SLOTS_PER_OID = 2,
    MOST_SLOTS = 1 << 15
};

void walsift_oid_cache_init(oid_cache *cache)
{
    *cache = (oid_cache){ .places = &cache->only_place, .slots = &cache->only_slot };
}

void walsift_oid_cache_free(oid_cache *cache, const walsift_allocator *allocator)
{
    if (cache->mask)
        walsift_dealloc(allocator, cache->slots);
    walsift_oid_cache_init(cache);
}

bool walsift_oid_cache_reserve(oid_cache *cache, size_t count, const walsift_allocator *allocator)
{
    size_t wanted = count > 1 ? SLOTS_PER_OID : 0;
    while (wanted && wanted < MOST_SLOTS && wanted < count * SLOTS_PER_OID)
        wanted *= 2;
    if (wanted < oid_cache_capacity(cache))
        return true;
    size_t places = wanted * PLACES_PER_SLOT;
    oid_slot *slots =
        walsift_alloc_zeroed(allocator, 1, (wanted + 1) * sizeof *slots + places * sizeof *cache->places);
    if (!slots)
        return false;
    walsift_oid_cache_free(cache, allocator);
    cache->slots = slots;
    cache->places = (uint16_t *)(void *)(slots + wanted + 1);
    cache->mask = (uint32_t)places - 1;
    return true;
}

void walsift_oid_cache_put(oid_cache *cache, uint32_t oid, oid_slot slot)
{
    uint16_t *place = &cache->places[oid & cache->mask];
    if (cache->mask && *place == 0) {
        if (cache->used == oid_cache_capacity(cache) - 1) {
            memset(cache->places, 0, ((size_t)cache->mask + 1) * sizeof *cache->places);
            cache->used = 0;
        }
        *place = ++cache->used;
    }
    cache->slots[*place] = slot;
}
