#include "assemble/pager.h"

#include "base/error.h"
#include "base/options.h"

#include <string.h>
#include <utlist.h>

#define NO_SLOT UINT64_MAX

enum {
    DEFAULT_BUDGET = 64 * 1024 * 1024,
    MOST_SPARE_PAGES = 64
};

walsift_status walsift_pager_init(pager *p, const walsift_allocator *allocator, uint64_t memory_budget,
                                  const char *spill_directory, const walsift_spill_store *store,
                                  walsift_error *error)
{
    uint64_t pages = (memory_budget ? memory_budget : DEFAULT_BUDGET) / PAGE_BYTES;
    *p = (pager){ .allocator = allocator, .resident_limit = pages > UINT32_MAX ? UINT32_MAX : (size_t)pages };
    if (p->resident_limit == 0)
        p->resident_limit = 1;
    if (!store)
        return walsift_spill_file_init(&p->file, spill_directory, allocator, &p->store) ? WALSIFT_OK
                                                                                        : FAIL_NOMEM(error);
    TRY(walsift_options_load(&p->store, sizeof p->store, store, error));
    TRY(walsift_options_check_flags(p->store.flags, 0, error));
    if (!p->store.write || !p->store.read)
        return FAIL(error, WALSIFT_ERR_USAGE, "a spill store needs a write and a read function");
    return WALSIFT_OK;
}

static void destroy(pager *p, page *unused)
{
    walsift_dealloc(p->allocator, unused->memory);
    walsift_dealloc(p->allocator, unused);
}

static page *take_spare(pager *p)
{
    page *spare = p->spare;
    if (spare) {
        LL_DELETE(p->spare, spare);
        p->spare_count--;
    }
    return spare;
}

void walsift_pager_free(pager *p)
{
    for (page *spare; (spare = take_spare(p)) != NULL;)
        destroy(p, spare);
    walsift_dealloc(p->allocator, p->free_slots);
    walsift_dealloc(p->allocator, p->file.path);
}

static void add_resident(pager *p, page *resident)
{
    DL_APPEND(p->resident, resident);
    p->resident_count++;
}

static void remove_resident(pager *p, const page *resident)
{
    DL_DELETE(p->resident, resident);
    p->resident_count--;
}

static bool take_slot(pager *p, uint64_t *slot)
{
    if (p->free_slot_count > 0) {
        *slot = p->free_slots[--p->free_slot_count];
        return true;
    }
    uint64_t *slots = walsift_grow(p->allocator, p->free_slots, &p->free_slot_capacity,
                                   (size_t)p->slot_count + 1, sizeof *slots);
    if (!slots)
        return false;
    p->free_slots = slots;
    *slot = p->slot_count++;
    return true;
}

/* A caller's store may leave the error untouched, or return something that is no failure. */
static walsift_status store_result(walsift_status status, const walsift_error *cause, walsift_error *error)
{
    if (status == WALSIFT_OK)
        return WALSIFT_OK;
    return FAIL_SQL(error, status < 0 ? status : WALSIFT_ERR_IO, cause->sqlstate, "%s",
                    *cause->message ? cause->message : "the spill store failed");
}

static walsift_status spill_oldest(pager *p, char **memory, walsift_error *error)
{
    page *oldest = p->resident;
    if (oldest->slot == NO_SLOT && !take_slot(p, &oldest->slot))
        return FAIL_NOMEM(error);
    walsift_error cause = { 0 };
    TRY(store_result(
        p->store.write(p->store.context, oldest->slot * PAGE_BYTES, oldest->memory, PAGE_BYTES, &cause),
        &cause, error));
    p->spilled_bytes += PAGE_BYTES;
    remove_resident(p, oldest);
    *memory = oldest->memory;
    oldest->memory = NULL;
    return WALSIFT_OK;
}

static walsift_status find_memory(pager *p, char **memory, walsift_error *error)
{
    page *spare = take_spare(p);
    if (spare) {
        *memory = spare->memory;
        walsift_dealloc(p->allocator, spare);
        return WALSIFT_OK;
    }
    if (p->resident_count >= p->resident_limit)
        return spill_oldest(p, memory, error);
    /* Zeroed, because the unused end of a page goes to the store too. */
    *memory = walsift_alloc_zeroed(p->allocator, 1, PAGE_BYTES);
    return *memory ? WALSIFT_OK : FAIL_NOMEM(error);
}

walsift_status walsift_pager_get(pager *p, page **out, walsift_error *error)
{
    page *fresh = take_spare(p);
    if (!fresh) {
        fresh = walsift_alloc_zeroed(p->allocator, 1, sizeof *fresh);
        walsift_status status = fresh ? find_memory(p, &fresh->memory, error) : FAIL_NOMEM(error);
        if (status != WALSIFT_OK) {
            walsift_dealloc(p->allocator, fresh);
            return status;
        }
    }
    fresh->slot = NO_SLOT;
    add_resident(p, fresh);
    *out = fresh;
    return WALSIFT_OK;
}

walsift_status walsift_pager_copy(pager *p, const page *source, char *out, size_t size, walsift_error *error)
{
    if (source->memory) {
        memcpy(out, source->memory, size);
        return WALSIFT_OK;
    }
    walsift_error cause = { 0 };
    return store_result(p->store.read(p->store.context, source->slot * PAGE_BYTES, out, PAGE_BYTES, &cause),
                        &cause, error);
}

walsift_status walsift_pager_load(pager *p, page *spilled, walsift_error *error)
{
    char *memory;
    TRY(find_memory(p, &memory, error));
    walsift_status status = walsift_pager_copy(p, spilled, memory, PAGE_BYTES, error);
    if (status != WALSIFT_OK) {
        walsift_dealloc(p->allocator, memory);
        return status;
    }
    spilled->memory = memory;
    add_resident(p, spilled);
    return WALSIFT_OK;
}

void walsift_pager_put(pager *p, page *unused)
{
    if (unused->slot != NO_SLOT) {
        p->free_slots[p->free_slot_count++] = unused->slot;
        if (p->free_slot_count == p->slot_count) {
            p->slot_count = p->free_slot_count = 0;
            if (p->store.clear)
                p->store.clear(p->store.context);
        }
    }
    if (unused->memory)
        remove_resident(p, unused);
    if (unused->memory && p->spare_count < MOST_SPARE_PAGES) {
        LL_PREPEND(p->spare, unused);
        p->spare_count++;
    } else {
        destroy(p, unused);
    }
}
