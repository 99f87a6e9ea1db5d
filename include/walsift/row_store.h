/**
 * @file
 * The store behind row memory. With one, a stream remembers which routes hold each row, so that a filter on a
 * column outside the replica identity is exact. walsift/state.h has a store on disk.
 *
 * The stream keeps its own undo log in the store, and so takes it back to the checkpoint that it starts from.
 * If the store is lost, or does not belong to that checkpoint, the tables that need it are copied again.
 */
#ifndef WALSIFT_ROW_STORE_H
#define WALSIFT_ROW_STORE_H

#include <walsift/base.h>

WALSIFT_BEGIN_DECLS

/**
 * Values by key, in numbered spaces. One stream uses a store at a time, on its own thread. What a call gives
 * lasts until the next call. After a crash the store must hold exactly what some `flush` left, or nothing.
 */
typedef struct walsift_row_store {
    uint32_t struct_size; /**< sizeof, as its writer compiles it. */
    uint32_t reserved;    /**< 0. */
    void *context;        /**< Passed to each function. */
    /** Gives a key's value, which is empty if the key is absent. */
    walsift_status (*get)(void *context, uint64_t space, walsift_bytes key, walsift_bytes *value,
                          walsift_error *error);
    /** Stores copies of both. An empty value removes the key. */
    walsift_status (*put)(void *context, uint64_t space, walsift_bytes key, walsift_bytes value,
                          walsift_error *error);
    /**
     * Gives the key that follows `after` in an order of the store's choice, or WALSIFT_END. `after` is a key
     * of the space, or empty for the first.
     */
    walsift_status (*next)(void *context, uint64_t space, walsift_bytes after, walsift_bytes *key,
                           walsift_error *error);
    /** Removes everything. */
    walsift_status (*clear)(void *context, walsift_error *error);
    /** Makes all writes so far durable, at once. It is called for each checkpoint that follows a write. */
    walsift_status (*flush)(void *context, walsift_error *error);
} walsift_row_store;

/**
 * Makes a store in memory, at about 110 bytes a row. After a restart, the tables that need it are copied
 * again.
 *
 * @param allocator NULL means the C library's.
 */
WALSIFT_API walsift_status walsift_memory_store_new(const walsift_allocator *allocator,
                                                    walsift_row_store **out, walsift_error *error);

/** Frees such a store, after the stream that uses it. Accepts NULL. */
WALSIFT_API void walsift_memory_store_free(walsift_row_store *store);

WALSIFT_END_DECLS
#endif
