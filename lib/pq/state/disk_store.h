/* Values by key in an SQLite file. Version 1 has one table, `entries (space, key, value)`. */
#ifndef WALSIFT_PQ_STATE_DISK_STORE_H
#define WALSIFT_PQ_STATE_DISK_STORE_H

#include "base/buffer.h"
#include "base/error.h"

#include <walsift/row_store.h>

/* Opens or creates the file, which no other process may be using. The allocator is borrowed. */
walsift_status walsift_disk_store_new(const char *path, const walsift_allocator *allocator,
                                      walsift_row_store **out, walsift_error *error);

/* Gives up what is not flushed. Accepts NULL. */
void walsift_disk_store_free(walsift_row_store *store);

#endif
