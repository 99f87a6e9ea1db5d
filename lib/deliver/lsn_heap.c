#include "deliver/lsn_heap.h"

bool walsift_heap_reserve(lsn_heap *heap, size_t items, const walsift_allocator *allocator)
{
    heap_entry *entries = walsift_grow(allocator, heap->entries, &heap->capacity, items, sizeof *entries);
    heap->entries = entries ? entries : heap->entries;
    return entries != NULL;
}

static void put(lsn_heap *heap, size_t index, heap_entry entry)
{
    heap->entries[index] = entry;
    *entry.place = index + 1;
}

/* Puts the entry where it belongs, starting from a hole at `index`. */
static void settle(lsn_heap *heap, size_t index, heap_entry entry)
{
    const heap_entry *entries = heap->entries;
    for (; index > 0 && entry.position < entries[(index - 1) / 2].position; index = (index - 1) / 2)
        put(heap, index, entries[(index - 1) / 2]);
    for (size_t child; (child = 2 * index + 1) < heap->count; index = child) {
        child += child + 1 < heap->count && entries[child + 1].position < entries[child].position;
        if (entries[child].position >= entry.position)
            break;
        put(heap, index, entries[child]);
    }
    put(heap, index, entry);
}

void walsift_heap_set(lsn_heap *heap, heap_place *place, walsift_lsn position)
{
    settle(heap, *place ? *place - 1 : heap->count++, (heap_entry){ position, place });
}

void walsift_heap_remove(lsn_heap *heap, heap_place *place)
{
    if (!*place)
        return;
    size_t index = *place - 1;
    *place = 0;
    if (index < --heap->count)
        settle(heap, index, heap->entries[heap->count]);
}
