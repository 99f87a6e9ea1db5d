/* A map from OIDs or xids to pointers, with a cache in front of it for lookups on every row. */
#ifndef WALSIFT_BASE_OID_MAP_H
#define WALSIFT_BASE_OID_MAP_H

#include "base/compiler.h"
#include "base/map.h"
#include "base/oid_cache.h"

/* It must not move after walsift_oid_map_init(). Iterate with MAP_FOREACH over `entries`. */
typedef struct {
    oid_cache cache;
    map entries;
} oid_map;

void walsift_oid_map_init(oid_map *m, const walsift_allocator *allocator);

/* Removes every entry, and leaves the map usable; the values stay the caller's to free. */
void walsift_oid_map_clear(oid_map *m);

/* As their counterparts in map.h. */
bool walsift_oid_map_put(oid_map *m, uint32_t oid, void *value);
void *walsift_oid_map_remove(oid_map *m, uint32_t oid);
void *walsift_oid_map_search(oid_map *m, uint32_t oid);

/* NULL if the OID is absent or merely not in the cache. */
static inline void *oid_map_cached(const oid_map *m, uint32_t oid)
{
    const oid_slot *slot = oid_cache_slot(&m->cache, oid);
    return LIKELY(slot->key == oid) ? slot->value : NULL;
}

/* It updates the cache, so threads cannot share it. */
static inline void *oid_map_get(oid_map *m, uint32_t oid)
{
    void *value = oid_map_cached(m, oid);
    return LIKELY(value) ? value : walsift_oid_map_search(m, oid);
}

#endif
