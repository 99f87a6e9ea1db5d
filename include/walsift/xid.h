/**
 * @file
 * A set of 32-bit transaction IDs that is right across wraparound. Lookups take constant time.
 *
 * Any number of threads may make the calls that take a `const` set, while none changes it.
 */
#ifndef WALSIFT_XID_H
#define WALSIFT_XID_H

#include <walsift/base.h>

WALSIFT_BEGIN_DECLS

/** The special xids, which the counter skips when it wraps. */
enum walsift_special_xid {
    WALSIFT_XID_INVALID = 0,     /**< No transaction; never a member of a set. */
    WALSIFT_XID_BOOTSTRAP = 1,   /**< What initdb's first rows carry. */
    WALSIFT_XID_FROZEN = 2,      /**< Older than every running transaction. */
    WALSIFT_XID_FIRST_NORMAL = 3 /**< The lowest ordinary xid. */
};

/**
 * Whether `a` is older than `b`, as the server compares: ordinary xids lie on a circle, where 2^31 precede
 * each one, and special xids precede them all. Any thread.
 */
WALSIFT_API bool walsift_xid_precedes(uint32_t a, uint32_t b);

/** A set of xids. */
typedef struct walsift_xid_set walsift_xid_set;

/** Options of an xid set. */
typedef struct walsift_xid_set_options {
    uint32_t struct_size;               /**< sizeof, as the caller compiles it. */
    uint32_t flags;                     /**< 0. */
    const walsift_allocator *allocator; /**< NULL means the C library's. */
} walsift_xid_set_options;

/** Makes an empty set. */
WALSIFT_API walsift_status walsift_xid_set_new(const walsift_xid_set_options *options, walsift_xid_set **out,
                                               walsift_error *error);
/** Frees a set. */
WALSIFT_API void walsift_xid_set_free(walsift_xid_set *set);

/**
 * Adds an xid, unless it is there already.
 *
 * @retval WALSIFT_ERR_NOMEM The set is unchanged.
 * @retval WALSIFT_ERR_USAGE The xid is WALSIFT_XID_INVALID.
 */
WALSIFT_API walsift_status walsift_xid_set_add(walsift_xid_set *set, uint32_t xid, walsift_error *error);

/** Removes an xid, and returns whether it was there. */
WALSIFT_API bool walsift_xid_set_remove(walsift_xid_set *set, uint32_t xid);

/** Removes every xid that precedes `horizon`, and returns how many. An emptied set gives its memory back. */
WALSIFT_API uint32_t walsift_xid_set_purge(walsift_xid_set *set, uint32_t horizon);

/** How many xids the set holds. */
WALSIFT_API uint32_t walsift_xid_set_count(const walsift_xid_set *set);

/** Whether the set holds an xid. */
WALSIFT_API bool walsift_xid_set_contains(const walsift_xid_set *set, uint32_t xid);

/** Whether the set holds a transaction or any of its subtransactions. `subxids` may be NULL for none. */
WALSIFT_API bool walsift_xid_set_contains_any(const walsift_xid_set *set, uint32_t xid,
                                              const uint32_t *subxids, uint32_t subxid_count);

/**
 * The question at a commit record: did this transaction change the catalog, given a set of those seen doing
 * so?
 *
 * A change that takes effect sends invalidations. So when the record has none the answer is no, and neither
 * the set nor `subxids` is read. Otherwise it is that of walsift_xid_set_contains_any().
 */
WALSIFT_API bool walsift_xid_set_changed_catalog(const walsift_xid_set *set, uint32_t xid,
                                                 const uint32_t *subxids, uint32_t subxid_count,
                                                 bool has_invalidations);

/**
 * Lists the members, oldest first. Should they spread over half the circle or more, where no xid is the
 * oldest, the ordinary ones start after the widest gap.
 *
 * @param out Receives walsift_xid_set_count() xids. The array lasts until the next list, load or free, so the
 *            caller may add and remove while walking it.
 */
WALSIFT_API walsift_status walsift_xid_set_list(walsift_xid_set *set, const uint32_t **out, uint32_t *count,
                                                walsift_error *error);

/**
 * Saves the set in a versioned, checksummed form. Equal sets give equal bytes, on any machine.
 *
 * @param out Receives bytes that last until the next save, load or free.
 */
WALSIFT_API walsift_status walsift_xid_set_save(walsift_xid_set *set, walsift_bytes *out,
                                                walsift_error *error);

/**
 * Replaces the members with saved ones. After a failure the set is unchanged.
 *
 * @retval WALSIFT_ERR_CORRUPT     The bytes are damaged, or are not a saved set.
 * @retval WALSIFT_ERR_UNSUPPORTED A newer walsift saved them.
 */
WALSIFT_API walsift_status walsift_xid_set_load(walsift_xid_set *set, const void *data, size_t size,
                                                walsift_error *error);

WALSIFT_END_DECLS
#endif
