/**
 * @file
 * The hand-over of table sync: it joins each table's copy to the stream so that no change is lost or comes
 * twice. The libpq client drives it by itself; only its counters and tables concern the client's users.
 *
 * Another transport takes a table through these steps, each while walsift_sync_is_ready():
 * 1. walsift_sync_request(). The table's changes are dropped from here on, since the copy will hold them.
 * 2. walsift_sync_hold(), and only then create a slot that exports a snapshot. Changes now wait.
 * 3. walsift_sync_plan(), with that slot's consistent point as the cut.
 * 4. walsift_sync_feed() for each row, then walsift_sync_finish(). Changes from the cut on follow the copy.
 *
 * Events come out of the stream. Resetting the stream takes every unfinished table back to step 1. In strict
 * mode the checkpoint holds each table's state, and the changes of a table never requested are dropped.
 *
 * A copy made before the stream has a source is all or nothing: it comes as one transaction with an `xid` of
 * 0, and the transport creates the slot once that is acknowledged.
 */
#ifndef WALSIFT_SYNC_H
#define WALSIFT_SYNC_H

#include <walsift/stream.h>

WALSIFT_BEGIN_DECLS

/** The tables of one stream. The stream owns it. */
typedef struct walsift_sync walsift_sync;

/** How far a table has come. */
enum walsift_sync_phase {
    WALSIFT_SYNC_REQUESTED = 1, /**< It needs a snapshot. */
    WALSIFT_SYNC_HELD = 2,      /**< Its snapshot is on the way. */
    WALSIFT_SYNC_COPYING = 3,   /**< It is planned. */
    WALSIFT_SYNC_STREAMING = 4  /**< It is handed over. */
};

/** One table. It lasts until the next call that changes the sync, or takes an event. */
typedef struct walsift_sync_table {
    uint32_t struct_size;             /**< sizeof, as the library compiles it. */
    uint32_t phase;                   /**< A WALSIFT_SYNC_* value. */
    const walsift_relation *relation; /**< Its last known definition; without columns after a checkpoint. */
    walsift_bytes stamp;              /**< What the transport said of it when it was planned or updated. */
    uint64_t rows;                    /**< Fed for its current or last copy. */
    uint64_t estimated_rows;          /**< As planned. */
} walsift_sync_table;

/** The copy of one table. */
typedef struct walsift_sync_plan_options {
    uint32_t struct_size;             /**< sizeof, as the caller compiles it. */
    uint32_t flags;                   /**< 0. */
    const walsift_relation *relation; /**< As the stream would describe the table at the cut; retained. */
    const char *binary_kinds;         /**< As for a walsift_copy_reader. */
    walsift_lsn cut;                  /**< The snapshot shows exactly what commits before this. */
    walsift_bytes stamp;      /**< Kept with the table, so that the transport can tell later changes. */
    uint64_t estimated_rows;  /**< For progress bars; 0 if unknown. */
    uint64_t estimated_bytes; /**< Likewise. */
    /** What `pg_current_snapshot()` gives in the copy's transaction. A two-phase stream with a source needs
     * it. */
    const char *snapshot;
} walsift_sync_plan_options;

/** For progress bars. All but `tables` and `surprises` count from when the last table was up to date. */
typedef struct walsift_sync_counters {
    uint32_t struct_size;     /**< sizeof, as the library compiles it. */
    uint32_t tables;          /**< In any phase. */
    uint32_t tables_pending;  /**< Not handed over yet. */
    uint32_t tables_copied;   /**< Handed over. */
    uint64_t rows;            /**< Fed, before the filter. */
    uint64_t bytes;           /**< Fed. */
    uint64_t estimated_rows;  /**< Of all that is planned. */
    uint64_t estimated_bytes; /**< Likewise. */
    /** Times that the stream showed an unknown table or a changed one: a hint to look at the publications. */
    uint64_t surprises;
} walsift_sync_counters;

/** The stream's sync, which the stream owns; NULL without WALSIFT_STREAM_SYNC. */
WALSIFT_API walsift_sync *walsift_stream_sync(walsift_stream *stream);

/** Whether the stream is between transactions and has given all that it holds. */
WALSIFT_API bool walsift_sync_is_ready(const walsift_sync *sync);

/**
 * Tells what the stream's filter does with a table, with the filter's failures.
 *
 * @param fingerprint Receives 0 if it drops the table, and else a number that changes with the specs' text
 *                    or parameters, or with the policy or collation of a row filter.
 */
WALSIFT_API walsift_status walsift_sync_select(walsift_sync *sync, const walsift_relation *relation,
                                               uint64_t *fingerprint, walsift_error *error);

/** Asks for a table to be copied, or copied again, whatever its state. It retains `relation`. */
WALSIFT_API walsift_status walsift_sync_request(walsift_sync *sync, const walsift_relation *relation,
                                                walsift_error *error);

/**
 * Asks for a known table to be copied again. Unlike the other calls it may come at any time, and a client's
 * user may make it. In strict mode the next checkpoint remembers it.
 *
 * @retval WALSIFT_ERR_USAGE The table is unknown, or the stream has no source yet.
 */
WALSIFT_API walsift_status walsift_sync_repeat(walsift_sync *sync, uint32_t table_oid, walsift_error *error);

/** Makes the changes of every requested table wait. */
WALSIFT_API void walsift_sync_hold(walsift_sync *sync);

/**
 * Announces a table's copy. It must be held, or requested on a stream that has not reached the cut.
 *
 * @retval WALSIFT_ERR_USAGE It is not, so changes could be missing.
 */
WALSIFT_API walsift_status walsift_sync_plan(walsift_sync *sync, const walsift_sync_plan_options *options,
                                             walsift_error *error);

/** Hands over a planned table's CopyData payload, which must stay as it is until the sync is ready. */
WALSIFT_API walsift_status walsift_sync_feed(walsift_sync *sync, uint32_t table_oid, const void *data,
                                             size_t size, walsift_error *error);

/** Says that a planned table has no more rows. */
WALSIFT_API walsift_status walsift_sync_finish(walsift_sync *sync, uint32_t table_oid, walsift_error *error);

/**
 * Notes a change to a streaming table that needs no copy. Once the stream has passed `position` the table
 * takes the stamp, and a Table Changed event comes. A later update, removal or request replaces it. It
 * retains `relation`, and copies `stamp`.
 */
WALSIFT_API walsift_status walsift_sync_update(walsift_sync *sync, const walsift_relation *relation,
                                               walsift_bytes stamp, walsift_lsn position,
                                               walsift_error *error);

/**
 * Notes that a table is no longer published, and clears its stamp. Once the stream has passed `position`, a
 * Table Left event comes.
 */
WALSIFT_API void walsift_sync_remove(walsift_sync *sync, uint32_t table_oid, walsift_lsn position);

/** A table by OID; NULL if it is unknown. */
WALSIFT_API const walsift_sync_table *walsift_sync_get_table(walsift_sync *sync, uint32_t table_oid);

/** The table after `previous`, or the first one if that is NULL. */
WALSIFT_API const walsift_sync_table *walsift_sync_next_table(walsift_sync *sync,
                                                              const walsift_sync_table *previous);

/** The counters as of now. They last until the next call on this sync or its stream. */
WALSIFT_API const walsift_sync_counters *walsift_sync_get_counters(walsift_sync *sync);

WALSIFT_END_DECLS
#endif
