/* Takes the place of disk_store.c in a build without SQLite. */
#include "pq/state/disk_store.h"

walsift_status walsift_disk_store_new(const char *path, const walsift_allocator *allocator,
                                      walsift_row_store **out, walsift_error *error)
{
    (void)allocator;
    *out = NULL;
    return FAIL(error, WALSIFT_ERR_UNSUPPORTED,
                "%s: state on disk needs a build of walsift with the option sqlite", path);
}

void walsift_disk_store_free(walsift_row_store *store)
{
    (void)store;
}
