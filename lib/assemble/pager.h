/*
 * Pages of bytes under one memory budget. Past it the oldest page moves to the spill store. All pages share
 * one store, so a thousand open transactions need one file, not a thousand.
 */
#ifndef WALSIFT_ASSEMBLE_PAGER_H
#define WALSIFT_ASSEMBLE_PAGER_H

#include "assemble/spill_file.h"
#include "base/alloc.h"

enum {
    PAGE_BYTES = 32 * 1024
};

typedef struct page {
    char *memory;  /* NULL while it is spilled. */
    uint64_t slot; /* Its place in the store, once it has one. */
    struct page *prev, *next;
} page;

typedef struct {
    const walsift_allocator *allocator;
    walsift_spill_store store;
    spill_file file;

    page *resident; /* The pages in memory, the oldest first. */
    size_t resident_count;
    size_t resident_limit;
    page *spare; /* Freed pages that still have their memory. */
    size_t spare_count;

    uint64_t slot_count;
    uint64_t *free_slots; /* It has room for every slot, so freeing a page cannot fail. */
    size_t free_slot_count;
    size_t free_slot_capacity;
    uint64_t spilled_bytes;
} pager;

/* It must not move afterwards. Free it even after a failure. */
walsift_status walsift_pager_init(pager *p, const walsift_allocator *allocator, uint64_t memory_budget,
                                  const char *spill_directory, const walsift_spill_store *store,
                                  walsift_error *error);

/* After all of its pages. */
void walsift_pager_free(pager *p);

/* A new page, in memory. Getting or loading one page may spill any other. */
walsift_status walsift_pager_get(pager *p, page **out, walsift_error *error);

/* Brings a spilled page back into memory, for writing. */
walsift_status walsift_pager_load(pager *p, page *spilled, walsift_error *error);

/* Copies at least a page's first `size` bytes, wherever they are. `out` has room for all. */
walsift_status walsift_pager_copy(pager *p, const page *source, char *out, size_t size, walsift_error *error);

void walsift_pager_put(pager *p, page *unused);

#endif
