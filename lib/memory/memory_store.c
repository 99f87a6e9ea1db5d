/* A row store on the heap: a map from each space to a map of its keys. */
#include "base/error.h"
#include "base/map.h"

#include <walsift/row_store.h>

#include <string.h>

typedef struct {
    uint32_t key_size, value_size;
    char bytes[]; /* The key, and then the value. */
} stored_value;

typedef struct {
    walsift_row_store public;
    map spaces;
    walsift_allocator allocator;
} memory_store;

static map *find_space(const memory_store *store, uint64_t space)
{
    return walsift_map_get(&store->spaces, &space, sizeof space);
}

static walsift_status get(void *context, uint64_t space, walsift_bytes key, walsift_bytes *value,
                          walsift_error *error)
{
    (void)error;
    const map *keys = find_space(context, space);
    const stored_value *found = keys ? walsift_map_get(keys, key.data, key.size) : NULL;
    *value = found ? (walsift_bytes){ found->bytes + found->key_size, found->value_size }
                   : (walsift_bytes){ "", 0 };
    return WALSIFT_OK;
}

static map *add_space(memory_store *store, uint64_t space)
{
    map *keys = walsift_alloc(&store->allocator, sizeof *keys);
    if (keys && walsift_map_put(&store->spaces, &space, sizeof space, keys)) {
        *keys = (map){ .allocator = &store->allocator };
        return keys;
    }
    walsift_dealloc(&store->allocator, keys);
    return NULL;
}

static walsift_status put(void *context, uint64_t space, walsift_bytes key, walsift_bytes value,
                          walsift_error *error)
{
    memory_store *store = context;
    map *keys = find_space(store, space);
    if (value.size == 0) {
        walsift_dealloc(&store->allocator, keys ? walsift_map_remove(keys, key.data, key.size) : NULL);
        if (keys && !keys->first)
            walsift_dealloc(&store->allocator, walsift_map_remove(&store->spaces, &space, sizeof space));
        return WALSIFT_OK;
    }
    keys = keys ? keys : add_space(store, space);
    stored_value *stored =
        keys ? walsift_alloc(&store->allocator, sizeof *stored + key.size + value.size) : NULL;
    if (!stored)
        return FAIL_NOMEM(error);
    *stored = (stored_value){ (uint32_t)key.size, (uint32_t)value.size };
    memcpy(stored->bytes, key.data, key.size);
    memcpy(stored->bytes + key.size, value.data, value.size);
    stored_value *old = walsift_map_get(keys, key.data, key.size);
    bool added = walsift_map_put(keys, key.data, key.size, stored);
    walsift_dealloc(&store->allocator, added ? old : stored);
    return added ? WALSIFT_OK : FAIL_NOMEM(error);
}

static walsift_status next(void *context, uint64_t space, walsift_bytes after, walsift_bytes *key,
                           walsift_error *error)
{
    (void)error;
    const map *keys = find_space(context, space);
    map_entry *position = !keys        ? NULL
                          : after.size ? walsift_map_after(keys, after.data, after.size)
                                       : keys->first;
    const stored_value *found = walsift_map_step(&position);
    if (found)
        *key = (walsift_bytes){ found->bytes, found->key_size };
    return found ? WALSIFT_OK : WALSIFT_END;
}

static walsift_status clear(void *context, walsift_error *error)
{
    (void)error;
    memory_store *store = context;
    map *keys;
    MAP_FOREACH(keys, &store->spaces)
        walsift_map_free_values(keys);
    walsift_map_free_values(&store->spaces);
    return WALSIFT_OK;
}

static walsift_status flush(void *context, walsift_error *error)
{
    (void)context;
    (void)error;
    return WALSIFT_OK;
}

walsift_status walsift_memory_store_new(const walsift_allocator *allocator, walsift_row_store **out,
                                        walsift_error *error)
{
    walsift_allocator chosen = allocator_or_default(allocator);
    memory_store *store = walsift_alloc(&chosen, sizeof *store);
    *out = store ? &store->public : NULL;
    if (!store)
        return FAIL_NOMEM(error);
    *store = (memory_store){ { sizeof store->public, 0, store, get, put, next, clear, flush },
                             { .allocator = &store->allocator },
                             chosen };
    return WALSIFT_OK;
}

void walsift_memory_store_free(walsift_row_store *store)
{
    if (!store)
        return;
    memory_store *whole = store->context;
    clear(whole, NULL);
    walsift_dealloc(&whole->allocator, whole);
}
