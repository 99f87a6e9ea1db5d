/* A hash map from bytes to pointers. It wraps uthash, with the caller's allocator and no exit on failure. */
#ifndef WALSIFT_BASE_MAP_H
#define WALSIFT_BASE_MAP_H

#include "base/alloc.h"

typedef struct map_entry map_entry;

typedef struct {
    const walsift_allocator *allocator; /* Borrowed. `first` starts as NULL. */
    map_entry *first;
} map;

/* NULL if the key is absent. */
void *walsift_map_get(const map *m, const void *key, size_t key_size);

/* Copies the key. `value` is not NULL. False when out of memory, which replacing a value never is. */
bool walsift_map_put(map *m, const void *key, size_t key_size, void *value);

/* Returns the value removed, or NULL. */
void *walsift_map_remove(map *m, const void *key, size_t key_size);

size_t walsift_map_count(const map *m);

/* Removes every entry; the values stay the caller's to free. */
void walsift_map_clear(map *m);

/* The same, and frees the values with the map's allocator. */
void walsift_map_free_values(map *m);

/* The entry after that of `key`, in order of insertion; NULL at the end. */
map_entry *walsift_map_after(const map *m, const void *key, size_t key_size);

/* Gives the value at `*position`, or NULL at the end, and moves on; so that entry may then be removed. */
void *walsift_map_step(map_entry **position);

/* Visits the values in order of insertion. `value` is a pointer variable that the caller declares. */
#define MAP_FOREACH(value, m)                                                                                \
    for (map_entry *value##_at = (m)->first; ((value) = walsift_map_step(&value##_at)) != NULL;)

#endif
