/* Items ordered by a position, the earliest first. Any of them can move or leave. */
#ifndef WALSIFT_DELIVER_LSN_HEAP_H
#define WALSIFT_DELIVER_LSN_HEAP_H

#include "base/alloc.h"

/* It lives in the item: one more than its index in the heap, or 0 outside it. */
typedef size_t heap_place;

typedef struct {
    walsift_lsn position;
    heap_place *place;
} heap_entry;

/* It starts as zero. The owner frees `entries`. */
typedef struct {
    heap_entry *entries;
    size_t count;
    size_t capacity;
} lsn_heap;

/* Makes room for so many items. False when out of memory. */
bool walsift_heap_reserve(lsn_heap *heap, size_t items, const walsift_allocator *allocator);

/* Adds the item, for which there must be room, or moves it. */
void walsift_heap_set(lsn_heap *heap, heap_place *place, walsift_lsn position);

/* Does nothing for an item that is outside. */
void walsift_heap_remove(lsn_heap *heap, heap_place *place);

#endif
