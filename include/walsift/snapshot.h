/**
 * @file
 * A server's snapshot, to tell which transactions of the stream a query has already seen.
 */
#ifndef WALSIFT_SNAPSHOT_H
#define WALSIFT_SNAPSHOT_H

#include <walsift/base.h>

WALSIFT_BEGIN_DECLS

/** A snapshot. It never changes, so threads may share it. */
typedef struct walsift_snapshot walsift_snapshot;

/** Options of a snapshot. */
typedef struct walsift_snapshot_options {
    uint32_t struct_size;               /**< sizeof, as the caller compiles it. */
    uint32_t flags;                     /**< 0. */
    const walsift_allocator *allocator; /**< NULL means the C library's. */
} walsift_snapshot_options;

/**
 * Reads what `pg_current_snapshot()` prints: "xmin:xmax:running,running", with 64-bit xids. Take it on a
 * primary: on a standby the text lists no running transactions, so they would all count as visible.
 *
 * @retval WALSIFT_ERR_VALUE The text is not a snapshot; the error has the offset.
 */
WALSIFT_API walsift_status walsift_snapshot_new(const char *text, const walsift_snapshot_options *options,
                                                walsift_snapshot **out, walsift_error *error);
/** Frees a snapshot. */
WALSIFT_API void walsift_snapshot_free(walsift_snapshot *snapshot);

/**
 * Whether the snapshot sees the changes of a committed transaction.
 *
 * @param xid The top-level xid, from Begin or Stream Start: a snapshot does not list subtransactions. It is
 *            taken for the one nearest to xmax, so retire a snapshot before it is 2^31 transactions old.
 */
WALSIFT_API bool walsift_snapshot_is_visible(const walsift_snapshot *snapshot, uint32_t xid);

/** Every transaction before this one had ended when the snapshot was taken. */
WALSIFT_API uint64_t walsift_snapshot_xmin(const walsift_snapshot *snapshot);

/** No transaction from this one on had ended when the snapshot was taken. */
WALSIFT_API uint64_t walsift_snapshot_xmax(const walsift_snapshot *snapshot);

/** The text that the snapshot was made from, to store it. It lasts as long as the snapshot. */
WALSIFT_API const char *walsift_snapshot_text(const walsift_snapshot *snapshot);

WALSIFT_END_DECLS
#endif
