/**
 * @file
 * Changes by key: for a store that holds one row for each primary key, such as a cache or a search index.
 *
 * It is a stage: push one event, then take events until WALSIFT_AGAIN. The pushed event must stay valid until
 * then. One thread may use it at a time. Behind a router, give each route a stage of its own.
 *
 * For a table that walsift_keyed_has_key() accepts, each change that comes out concerns one key. An Insert or
 * an Update puts the row there, and a Delete removes it. All other events pass as they are.
 *
 * An Update that changes the key becomes a Delete and an Insert, both with its `sequence`. If the server left
 * out a TOAST value, the Insert has it as WALSIFT_VALUE_UNCHANGED and keeps the `old_values`, whose key names
 * the row that held the value.
 *
 * Rows can share a deferrable key until their transaction ends. So the changes of such a table are held in
 * memory, and their net effect comes before the Commit or Prepare: at most one change for each key, in no set
 * order, with the `sequence` of one of the changes that it stands for. It also comes before a change to the
 * table's columns, so a transaction must not rename a column while rows share a key.
 */
#ifndef WALSIFT_KEYED_H
#define WALSIFT_KEYED_H

#include <walsift/event.h>

WALSIFT_BEGIN_DECLS

/** The stage. */
typedef struct walsift_keyed walsift_keyed;

/** Options of the stage. */
typedef struct walsift_keyed_options {
    uint32_t struct_size;               /**< sizeof, as the caller compiles it. */
    uint32_t flags;                     /**< 0. */
    const walsift_allocator *allocator; /**< NULL means the C library's. */
    /**
     * The most that it holds for one transaction; 0 means 1 GiB. Each old or new row counts its values, its
     * key again, 5 bytes for each of those, and 56 more.
     */
    uint64_t max_held_bytes;
} walsift_keyed_options;

/** Makes the stage. Free it with walsift_keyed_free(). */
WALSIFT_API walsift_status walsift_keyed_new(const walsift_keyed_options *options, walsift_keyed **out,
                                             walsift_error *error);
/** Frees the stage. Accepts NULL. */
WALSIFT_API void walsift_keyed_free(walsift_keyed *keyed);

/**
 * Whether a store can hold the table by WALSIFT_KEY_ANY_PRIMARY: the key is known, and every change carries
 * it. A deferrable key is known only from catalog facts, and needs REPLICA IDENTITY FULL. Any thread.
 */
WALSIFT_API bool walsift_keyed_has_key(const walsift_relation *relation);

/** Hands over an assembled event. Fails with WALSIFT_ERR_USAGE until the last one is used up. */
WALSIFT_API walsift_status walsift_keyed_push(walsift_keyed *keyed, const walsift_event *event,
                                              walsift_error *error);

/**
 * Takes the next event, which lasts until the next call on this stage. A failure loses nothing, and the call
 * may be repeated.
 *
 * @retval WALSIFT_AGAIN     Push the next event.
 * @retval WALSIFT_ERR_LIMIT The transaction needs more than `max_held_bytes`.
 */
WALSIFT_API walsift_status walsift_keyed_next(walsift_keyed *keyed, const walsift_event **out,
                                              walsift_error *error);

/** Forgets the pushed event and all that is held. A Discard event does the same for what is held. */
WALSIFT_API void walsift_keyed_reset(walsift_keyed *keyed);

WALSIFT_END_DECLS
#endif
