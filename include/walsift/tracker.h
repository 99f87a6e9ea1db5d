/**
 * @file
 * The catalog tracker: WAL records in, committed catalog changes out. It needs `wal_level = logical`.
 */
#ifndef WALSIFT_TRACKER_H
#define WALSIFT_TRACKER_H

#include <walsift/wal.h>
#include <walsift/xid.h>

WALSIFT_BEGIN_DECLS

/** Flags of a catalog change. */
enum walsift_catalog_change_flag {
    /**
     * The commit has invalidations, but no record of a change was read: the transaction may have begun before
     * the first record, or `wal_level` is too low for such records.
     */
    WALSIFT_CATALOG_CHANGE_UNCERTAIN = 1,
    WALSIFT_CATALOG_CHANGE_PREPARED = 2, /**< It was committed by COMMIT PREPARED. */
    /** It invalidated every relation, as a publication of all tables does. */
    WALSIFT_CATALOG_CHANGE_ALL_RELATIONS = 4
};

/** A committed transaction that changed the catalog. */
typedef struct walsift_catalog_change {
    uint32_t struct_size;          /**< sizeof, as the library compiles it. */
    uint32_t flags;                /**< WALSIFT_CATALOG_CHANGE_* bits. */
    uint32_t xid;                  /**< The top-level transaction. */
    uint32_t database_oid;         /**< The OID of the database that it ran in. */
    walsift_lsn commit_lsn;        /**< The start of its commit record, as in pgoutput's Begin and Commit. */
    walsift_lsn end_lsn;           /**< The end of that record. */
    walsift_time commit_time;      /**< By the clock of the server that wrote the WAL. */
    const uint32_t *relation_oids; /**< Those invalidated, ascending; indexes are among them. */
    uint32_t relation_count;       /**< 0 for a change to a function or a role, say. */
    uint32_t reserved;             /**< 0. */
} walsift_catalog_change;

/** A catalog tracker. */
typedef struct walsift_tracker walsift_tracker;

/** Options of a tracker. */
typedef struct walsift_tracker_options {
    uint32_t struct_size;               /**< sizeof, as the caller compiles it. */
    uint32_t flags;                     /**< 0. */
    const walsift_allocator *allocator; /**< NULL means the C library's. */
    walsift_lsn start_lsn;              /**< The position to report and save until a record is pushed. */
} walsift_tracker_options;

/** Makes a tracker that has seen nothing. */
WALSIFT_API walsift_status walsift_tracker_new(const walsift_tracker_options *options, walsift_tracker **out,
                                               walsift_error *error);
/** Frees a tracker. */
WALSIFT_API void walsift_tracker_free(walsift_tracker *tracker);

/**
 * Hands over the next record; every record must be pushed, in order. It is not needed after the call. After a
 * failure the record counts as not pushed.
 *
 * @retval WALSIFT_ERR_RESYNC  It does not follow the last one: it is from another cluster or another branch
 *                             of history, or records were left out.
 * @retval WALSIFT_ERR_CORRUPT Its contents are malformed.
 * @retval WALSIFT_ERR_USAGE   A change is waiting to be taken.
 */
WALSIFT_API walsift_status walsift_tracker_push(walsift_tracker *tracker, const walsift_wal_record *record,
                                                walsift_error *error);

/**
 * Takes the change that the last record committed.
 *
 * @param out Receives the change, which lasts until the next push, load or free, or NULL.
 * @retval WALSIFT_AGAIN There is none; push the next record.
 */
WALSIFT_API walsift_status walsift_tracker_next(walsift_tracker *tracker, const walsift_catalog_change **out,
                                                walsift_error *error);

/** The end of the last record pushed, which is the `start_lsn` for a reader that resumes. */
WALSIFT_API walsift_lsn walsift_tracker_position(const walsift_tracker *tracker);

/** The system identifier of the cluster whose records were pushed; 0 before the first. */
WALSIFT_API uint64_t walsift_tracker_system_id(const walsift_tracker *tracker);

/** Whether the records show `wal_level` below `logical` now, so that changes are uncertain or missed. */
WALSIFT_API bool walsift_tracker_is_level_too_low(const walsift_tracker *tracker);

/**
 * The open transactions and subtransactions seen changing the catalog. One that crashed, or committed without
 * invalidations, stays until the next purge. The set is kept current, and lasts as long as the tracker.
 */
WALSIFT_API const walsift_xid_set *walsift_tracker_xids(const walsift_tracker *tracker);

/**
 * Saves the position and all that is known there, in a versioned, checksummed, endian-independent form.
 *
 * @param out Receives bytes that last until the next save or free.
 * @retval WALSIFT_ERR_USAGE A change is waiting to be taken, and would be lost.
 */
WALSIFT_API walsift_status walsift_tracker_save(walsift_tracker *tracker, walsift_bytes *out,
                                                walsift_error *error);

/**
 * Replaces the state with a saved one. After a failure the tracker is unchanged.
 *
 * @retval WALSIFT_ERR_CORRUPT     The bytes are damaged, or are not a saved tracker.
 * @retval WALSIFT_ERR_UNSUPPORTED A newer walsift saved them.
 */
WALSIFT_API walsift_status walsift_tracker_load(walsift_tracker *tracker, const void *data, size_t size,
                                                walsift_error *error);

WALSIFT_END_DECLS
#endif
