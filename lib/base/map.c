#include "base/map.h"

#include <limits.h>

/* uthash's macros expand where `m` is the map. */
#define HASH_NONFATAL_OOM 1
#define uthash_malloc(size) walsift_alloc(m->allocator, size)
#define uthash_free(memory, size) walsift_dealloc(m->allocator, memory)
#include <uthash.h>

struct map_entry {
    UT_hash_handle hh;
    void *value;
    char key[];
};

static map_entry *find(const map *m, const void *key, size_t key_size)
{
    map_entry *entry = NULL;
    if (key_size <= UINT_MAX)
        HASH_FIND(hh, m->first, key, (unsigned)key_size, entry);
    return entry;
}

void *walsift_map_get(const map *m, const void *key, size_t key_size)
{
    const map_entry *entry = find(m, key, key_size);
    return entry ? entry->value : NULL;
}

bool walsift_map_put(map *m, const void *key, size_t key_size, void *value)
{
    map_entry *entry = find(m, key, key_size);
    if (!entry) {
        entry = key_size <= UINT_MAX ? walsift_alloc(m->allocator, sizeof *entry + key_size) : NULL;
        if (!entry)
            return false;
        memcpy(entry->key, key, key_size);
        HASH_ADD_KEYPTR(hh, m->first, entry->key, (unsigned)key_size, entry);
        if (!entry->hh.tbl) {
            walsift_dealloc(m->allocator, entry);
            return false;
        }
    }
    entry->value = value;
    return true;
}

void *walsift_map_remove(map *m, const void *key, size_t key_size)
{
    map_entry *entry = find(m, key, key_size);
    if (!entry)
        return NULL;
    void *value = entry->value;
    HASH_DEL(m->first, entry);
    walsift_dealloc(m->allocator, entry);
    return value;
}

size_t walsift_map_count(const map *m)
{
    return HASH_COUNT(m->first);
}

void walsift_map_clear(map *m)
{
    map_entry *entry = m->first;
    HASH_CLEAR(hh, m->first);
    while (entry) {
        map_entry *next = entry->hh.next;
        walsift_dealloc(m->allocator, entry);
        entry = next;
    }
}

map_entry *walsift_map_after(const map *m, const void *key, size_t key_size)
{
    const map_entry *entry = find(m, key, key_size);
    return entry ? entry->hh.next : NULL;
}

void *walsift_map_step(map_entry **position)
{
    const map_entry *entry = *position;
    if (!entry)
        return NULL;
    *position = entry->hh.next;
    return entry->value;
}

void walsift_map_free_values(map *m)
{
    void *value;
    MAP_FOREACH(value, m)
        walsift_dealloc(m->allocator, value);
    walsift_map_clear(m);
}
