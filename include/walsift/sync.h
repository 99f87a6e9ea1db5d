/**
 * @file
 * The hand-over of table sync: it joins each table's copy to the stream so that no change is lost or comes
 * twice. The libpq client drives it by itself; only its counters and tables concern the client's users.
 *
 * Another transport takes a table through these steps, each while walsift_sync_is_ready():
 * 1. walsift_sync_request(). The table's changes are dropped from here on, since the copy will hold them.
 * 2. walsift_sync_hold(), and only then take a snapshot. Changes now wait. The snapshot is one that a new
 * slot exports, or on a primary an ordinary one that walsift_sync_see() accepts.
 * 3. walsift_sync_plan() for each table that is held, and then walsift_sync_end_plans().
 * 4. walsift_sync_feed() for each row, then walsift_sync_finish(). Changes that the snapshot lacks follow the
 * copy.
 *
 * Steps 2 to 4 are a round. One is due while tables are pending or routes are waiting. Routes that join need
 * no request: their tables are held in the next round, and the other routes go on meanwhile.
 *
 * Events come out of the stream. Resetting the stream takes every unfinished table back to step 2. In strict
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

/** A partition whose changes the stream has given under its root. The layout is frozen. */
typedef struct walsift_sync_partition {
    uint32_t oid;           /**< The partition's. */
    uint32_t reserved;      /**< 0. */
    walsift_lsn commit_lsn; /**< Of the last transaction that described it. */
} walsift_sync_partition;

/** One table. It lasts until the next call that changes the sync, or takes an event. */
typedef struct walsift_sync_table {
    uint32_t struct_size;             /**< sizeof, as the library compiles it. */
    uint32_t phase;                   /**< A WALSIFT_SYNC_* value. */
    const walsift_relation *relation; /**< Its last known definition; without columns after a checkpoint. */
    walsift_bytes stamp;              /**< What the transport said of it when it was planned or updated. */
    uint64_t rows;                    /**< Fed for its current or last copy. */
    uint64_t estimated_rows;          /**< As planned. */
    /** In strict mode, those that a transport has yet to check: one may have come and gone between two looks.
     */
    const walsift_sync_partition *partitions;
    size_t partition_count; /**< Length of `partitions`, which is sorted by OID. */
} walsift_sync_table;

/** The copy of one table. */
typedef struct walsift_sync_plan_options {
    uint32_t struct_size;             /**< sizeof, as the caller compiles it. */
    uint32_t flags;                   /**< 0. */
    const walsift_relation *relation; /**< As the stream would describe the table at the cut; retained. */
    const char *binary_kinds;         /**< As for a walsift_copy_reader. */
    /** The slot's consistent point, or the WAL's insert position just after an ordinary snapshot. */
    walsift_lsn cut;
    walsift_bytes stamp;      /**< Kept with the table, so that the transport can tell later changes. */
    uint64_t estimated_rows;  /**< For progress bars; 0 if unknown. */
    uint64_t estimated_bytes; /**< Likewise. */
    /** What `pg_current_snapshot()` gives in the copy's transaction. Only a slot's needs none, without
     * two-phase. */
    const char *snapshot;
    /** The indexes of the key's columns, if the transport can read the rows in that order; else NULL. */
    const uint32_t *key_columns;
    uint32_t key_count; /**< Length of `key_columns`. */
    uint32_t reserved;  /**< 0. */
} walsift_sync_plan_options;

/** Flags of a range. */
enum walsift_range_flag {
    WALSIFT_RANGE_IS_NEW = 1 /**< The caller has had none of its rows. */
};

/** Some rows of a table that changed without the stream showing it, such as those of a partition. */
typedef struct walsift_sync_range {
    uint32_t struct_size;             /**< sizeof, as the caller compiles it. */
    uint32_t flags;                   /**< WALSIFT_RANGE_* bits. */
    const walsift_relation *relation; /**< The table. */
    const char *filter;               /**< A row filter that the server can evaluate too; copied. */
    walsift_bytes stamp;              /**< If the plan has another, every row is copied. */
} walsift_sync_range;

/** Flags of a selection. */
enum walsift_selection_flag {
    WALSIFT_SELECTION_IN_ORDER = 1,   /**< The rows must come in the order of the plan's key. */
    WALSIFT_SELECTION_REMEMBERED = 2, /**< Some route has row memory for the table. */
    /** A spec names a column by a name that a dropped one has had, so it may have meant that one until now.
     */
    WALSIFT_SELECTION_NAME_REUSED = 4,
    WALSIFT_SELECTION_LOOKUP = 8 /**< The rows are for subqueries, and an index will usually find them. */
};

/** What the routes do with a column. */
enum walsift_column_use {
    WALSIFT_USE_FILTERED = 1, /**< A row filter reads it. */
    WALSIFT_USE_KEPT = 2      /**< Some route gets it. */
};

/** What the routes need of a table. It lasts until the next call on the sync. */
typedef struct walsift_sync_selection {
    uint32_t struct_size;   /**< sizeof, as the library compiles it. */
    uint32_t flags;         /**< WALSIFT_SELECTION_* bits. */
    const uint8_t *columns; /**< WALSIFT_USE_* bits for each column. One without any may be fed as NULL. */
    /**
     * For a planned table, an SQL condition that the rows still needed all meet. It is terminated strings:
     * SQL, then a value that is to be quoted as a literal, then SQL again, and so on.
     */
    walsift_bytes condition;
    uint32_t
        renamed_label; /**< The highest OID of a label in those columns that the catalog saw renamed, or 0. */
    uint32_t reserved; /**< 0. */
} walsift_sync_selection;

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
    uint64_t routes_waiting; /**< For a round: they have joined, their specs have changed, or subqueries want
                                rows. */
    uint32_t
        copies_unsaved; /**< Those whose rows would all come again after a checkpoint that is taken now. */
    uint32_t awaits_stream; /**< 1 while walsift_sync_get_selection() says WALSIFT_AGAIN for some table. */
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
 * Asks for a range of a streaming table to be copied again. Where the stream has not opted in to that, or
 * cannot evaluate the filter, it requests the whole table.
 */
WALSIFT_API walsift_status walsift_sync_request_range(walsift_sync *sync, const walsift_sync_range *range,
                                                      walsift_error *error);

/**
 * Asks for a known table to be copied again. Unlike the other calls it may come at any time, and a client's
 * user may make it. In strict mode the next checkpoint remembers it.
 *
 * @retval WALSIFT_ERR_USAGE The table is unknown, or the stream has no source yet.
 */
WALSIFT_API walsift_status walsift_sync_repeat(walsift_sync *sync, uint32_t table_oid, walsift_error *error);

/** Makes the changes of every requested table wait, and those that waiting routes need. */
WALSIFT_API void walsift_sync_hold(walsift_sync *sync);

/**
 * Shows the sync an ordinary snapshot. From the first call on, it remembers the transactions that the stream
 * passes until a snapshot sees them. So call it before the stream starts, and then every few seconds, at any
 * time.
 *
 * @param sees_all Receives whether it sees all that was passed before the last hold. If not, a copy under it
 *                 would lose changes, so take another. May be NULL.
 */
WALSIFT_API walsift_status walsift_sync_see(walsift_sync *sync, const char *snapshot, bool *sees_all,
                                            walsift_error *error);

/**
 * Announces a table's copy. It must be held, or requested on a stream that has not reached the cut.
 *
 * @retval WALSIFT_ERR_USAGE It is not, so changes could be missing.
 */
WALSIFT_API walsift_status walsift_sync_plan(walsift_sync *sync, const walsift_sync_plan_options *options,
                                             walsift_error *error);

/** Says that the round has no further tables, so that routes which cover none get their Synced. */
WALSIFT_API void walsift_sync_end_plans(walsift_sync *sync);

/**
 * Tells what to read of a planned table, given the relation of its plan. For another table it tells only what
 * the routes do with the columns.
 *
 * @retval WALSIFT_AGAIN The copy is for subqueries, or for routes whose specs change, and can start only when
 * the stream is at its cut. For subqueries the stream goes on to there even past its `end_lsn`.
 */
WALSIFT_API walsift_status walsift_sync_get_selection(walsift_sync *sync, const walsift_relation *relation,
                                                      const walsift_sync_selection **out,
                                                      walsift_error *error);

/**
 * Takes a table out of its round, so that the next round holds it again. Any other table is ignored.
 *
 * @param may_go_on Lets a copy in order go on after its last row. Its changes keep waiting, and hold the
 * slot.
 */
WALSIFT_API walsift_status walsift_sync_suspend(walsift_sync *sync, uint32_t table_oid, bool may_go_on,
                                                walsift_error *error);

/** Hands over a planned table's CopyData payload, which must stay as it is until the sync is ready. */
WALSIFT_API walsift_status walsift_sync_feed(walsift_sync *sync, uint32_t table_oid, const void *data,
                                             size_t size, walsift_error *error);

/** Says that a planned table has no more rows. */
WALSIFT_API walsift_status walsift_sync_finish(walsift_sync *sync, uint32_t table_oid, walsift_error *error);

/**
 * Notes a change to a streaming table that needs no copy. Once the stream has passed `position` the table
 * takes the stamp, and a Table Changed event comes. A later update, removal or request replaces it. It
 * retains `relation`, and copies `stamp`. Without checkpoints, an unknown table is taken as copied already.
 */
WALSIFT_API walsift_status walsift_sync_update(walsift_sync *sync, const walsift_relation *relation,
                                               walsift_bytes stamp, walsift_lsn position,
                                               walsift_error *error);

/**
 * Notes that a table is no longer published, and clears its stamp. Once the stream has passed `position`, a
 * Table Left event comes.
 */
WALSIFT_API void walsift_sync_remove(walsift_sync *sync, uint32_t table_oid, walsift_lsn position);

/** Forgets those of a table's `partitions` that were last described before `position`. */
WALSIFT_API void walsift_sync_forget_partitions(walsift_sync *sync, uint32_t table_oid, walsift_lsn position);

/**
 * Says that the transport reports versions of the tables that subqueries read. Without those, a subquery goes
 * by its old rows after DDL, until its table is copied again.
 *
 * The transport then calls walsift_sync_set_version() for each such table: under each round's snapshot before
 * its plans, and whenever WALSIFT_NEED_FACTS gives a Commit. For that it also calls
 * walsift_sync_confirm_versions().
 */
WALSIFT_API void walsift_sync_offer_versions(walsift_sync *sync);

/** The OID of the next table that a subquery names, or of the first one after 0. It is 0 after the last. */
WALSIFT_API uint32_t walsift_sync_next_inner_table(walsift_sync *sync, uint32_t previous_oid);

/**
 * Reports a number that changes with all DDL on such a table, on its partitions, and on how they are
 * published. 0 means that it is unknown. Unless it is the one from before, the table is read again, and rows
 * wait for that.
 */
WALSIFT_API walsift_status walsift_sync_set_version(walsift_sync *sync, uint32_t table_oid, uint64_t version,
                                                    walsift_error *error);

/**
 * Lets the Commit of WALSIFT_NEED_FACTS go on, and each later one that is before `position` and in the
 * snapshot.
 *
 * @param snapshot What `pg_current_snapshot()` gave before the versions were read.
 * @param position Up to where the WAL was flushed or, on a standby, replayed before that.
 */
WALSIFT_API walsift_status walsift_sync_confirm_versions(walsift_sync *sync, const char *snapshot,
                                                         walsift_lsn position, walsift_error *error);

/** A table by OID; NULL if it is unknown. */
WALSIFT_API const walsift_sync_table *walsift_sync_get_table(walsift_sync *sync, uint32_t table_oid);

/** The table after `previous`, or the first one if that is NULL. */
WALSIFT_API const walsift_sync_table *walsift_sync_next_table(walsift_sync *sync,
                                                              const walsift_sync_table *previous);

/** The counters as of now. They last until the next call on this sync or its stream. */
WALSIFT_API const walsift_sync_counters *walsift_sync_get_counters(walsift_sync *sync);

WALSIFT_END_DECLS
#endif
