#include "base/oid_map.h"

void walsift_oid_map_init(oid_map *m, const walsift_allocator *allocator)
{
    m->entries = (map){ .allocator = allocator };
    walsift_oid_cache_init(&m->cache);
}

void walsift_oid_map_clear(oid_map *m)
{
    walsift_map_clear(&m->entries);
    walsift_oid_cache_free(&m->cache, m->entries.allocator);
}

bool walsift_oid_map_put(oid_map *m, uint32_t oid, void *value)
{
    if (!walsift_oid_cache_reserve(&m->cache, walsift_map_count(&m->entries) + !oid_map_get(m, oid),
                                   m->entries.allocator) ||
        !walsift_map_put(&m->entries, &oid, sizeof oid, value))
        return false;
    walsift_oid_cache_put(&m->cache, oid, (oid_slot){ oid, value });
    return true;
}

void *walsift_oid_map_remove(oid_map *m, uint32_t oid)
{
    oid_cache_forget(&m->cache, oid);
    return walsift_map_remove(&m->entries, &oid, sizeof oid);
}

void *walsift_oid_map_search(oid_map *m, uint32_t oid)
{
    void *value = walsift_map_get(&m->entries, &oid, sizeof oid);
    if (value)
        walsift_oid_cache_put(&m->cache, oid, (oid_slot){ oid, value });
    return value;
}
