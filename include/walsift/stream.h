/**
 * @file
 * The stream: parser, assembler, table sync and routes wired together, with what is safe to acknowledge. It
 * is all of a replication client but the socket.
 *
 * A transport calls walsift_stream_attach() on each connection, starts replication at the position that it
 * gives, feeds what arrives, confirms walsift_stream_position(), and calls walsift_stream_reset() when the
 * connection is lost. A reader of files sets WALSIFT_STREAM_OFFLINE, and only feeds.
 */
#ifndef WALSIFT_STREAM_H
#define WALSIFT_STREAM_H

#include <walsift/assembler.h>
#include <walsift/filter.h>
#include <walsift/parser.h>
#include <walsift/router.h>
#include <walsift/row_store.h>

WALSIFT_BEGIN_DECLS

/** A stream. */
typedef struct walsift_stream walsift_stream;

/** Flags of a stream. */
enum walsift_stream_flag {
    WALSIFT_STREAM_TWO_PHASE = 1 << 0,          /**< As WALSIFT_ASSEMBLER_TWO_PHASE. */
    WALSIFT_STREAM_UNCERTAIN_MESSAGES = 1 << 1, /**< As WALSIFT_ASSEMBLER_UNCERTAIN_MESSAGES. */
    WALSIFT_STREAM_KEEP_EMPTY = 1 << 2,         /**< Gives Begin and Commit also around nothing. */
    /**
     * For a caller that keeps checkpoints. Idle positions become Position events, to be stored and
     * acknowledged like a Commit, so a slot ahead of the checkpoint is always a gap.
     */
    WALSIFT_STREAM_STRICT = 1 << 3,
    /** The position moves only by acknowledgement. A quiet slot then holds WAL without limit. */
    WALSIFT_STREAM_NO_IDLE_ADVANCE = 1 << 4,
    /** Tracks no progress: nothing is acknowledged, and transactions that the input repeats come again. */
    WALSIFT_STREAM_OFFLINE = 1 << 5,
    /**
     * Delivers keepalives. Unless offline it adds some of its own, with an `lsn` of 0, during long work that
     * gives no event, so that a transport can keep its connection alive.
     */
    WALSIFT_STREAM_KEEPALIVES = 1 << 6,
    /** Returns WALSIFT_NEED_FACTS where the catalog may be out of date for a table. */
    WALSIFT_STREAM_ASK_FOR_FACTS = 1 << 7,
    /** Takes copied rows, and gives the events of walsift/sync.h. A client then copies the tables. */
    WALSIFT_STREAM_SYNC = 1 << 8,
    /** Serves many routes; see walsift_stream_router(). */
    WALSIFT_STREAM_ROUTER = 1 << 9,
    /** As WALSIFT_ASSEMBLER_ASK_FOR_ABORTS; answer on walsift_stream_assembler(). */
    WALSIFT_STREAM_ASK_FOR_ABORTS = 1 << 10,
    /** Fills in the TOAST values that the server left out; see walsift/fetch.h. */
    WALSIFT_STREAM_FETCH_UNCHANGED = 1 << 11,
    /** The same only where a route may lack them, as when a row enters its filter, or a filter needs them. */
    WALSIFT_STREAM_FETCH_ENTERING = 1 << 12,
    /**
     * With checkpoints, an interrupted copy goes on inside its table, after a partial Copy Start. A
     * checkpoint then covers the copied rows that were taken before it, and the slot waits while such a copy
     * runs.
     */
    WALSIFT_STREAM_RESUME_COPIES = 1 << 13,
    /**
     * The caller follows a renamed column by its number, gives its rows the `missing_value` of a new column,
     * and takes a partial Copy Start for an attached partition. So these need no new copy of the table.
     */
    WALSIFT_STREAM_CHEAP_MIGRATIONS = 1 << 14,
    /** Gives Reset Range, and not a Reset, where a partition was removed or truncated. */
    WALSIFT_STREAM_RANGE_RESETS = 1 << 15,
    WALSIFT_STREAM_SCHEMA_CHANGES = 1 << 16, /**< Gives Schema Change and Partition Change events. */
    /** Gives a Notice for each row and route, with the key and the term that kept or dropped it. It is slow.
     */
    WALSIFT_STREAM_EXPLAIN = 1 << 17,
    WALSIFT_STREAM_KEYS_IN_ERRORS = 1 << 18, /**< A filter's failure on a row names that row's key. */
    /**
     * The checkpoint may be from before a `pg_upgrade` that kept the slot. The first attach then takes a
     * newer cluster, and goes on where its slot stands. Nothing can show that nobody else has read that slot.
     */
    WALSIFT_STREAM_AFTER_UPGRADE = 1 << 19
};

/** Options of a stream. Most belong to a stage, whose header explains them. */
typedef struct walsift_stream_options {
    uint32_t struct_size;                   /**< sizeof, as the caller compiles it. */
    uint32_t flags;                         /**< WALSIFT_STREAM_* bits. */
    const walsift_allocator *allocator;     /**< NULL means the C library's. */
    const walsift_catalog *catalog;         /**< Borrowed; may be NULL. */
    uint32_t framing;                       /**< The parser's. */
    uint32_t policy;                        /**< The filter's. */
    const char *collation;                  /**< The filter's. */
    uint64_t max_message_bytes;             /**< The parser's. */
    uint64_t memory_budget;                 /**< The assembler's. */
    const char *spill_directory;            /**< The assembler's. */
    const walsift_spill_store *spill_store; /**< The assembler's. */
    walsift_lsn end_lsn; /**< Ends the stream after all that commits before this position; 0 means never. */
    walsift_bytes checkpoint;    /**< Resumes there, in strict mode; empty means at the slot's position. */
    walsift_heartbeat heartbeat; /**< The evaluator's and the assembler's. */
    /** For row memory, which needs table sync and checkpoints. Its context must outlive the stream. May be
     * NULL. */
    const walsift_row_store *row_store;
    uint64_t max_failed_bytes; /**< The router's. */
    /**
     * A WALSIFT_DECISION_* value for every row that a row filter fails on, each time with a Notice. With 0
     * the stream fails, or with a router that route does.
     */
    uint32_t on_error;
    uint32_t reserved; /**< 0. */
} walsift_stream_options;

/** Flags of a source. */
enum walsift_source_flag {
    /** The server is in recovery, so its timeline can change in mid-connection. */
    WALSIFT_SOURCE_STANDBY = 1,
    /** Commits can wait for this stream's acknowledgement. So it fetches nothing, and no copy holds the slot.
     */
    WALSIFT_SOURCE_SYNCHRONOUS = 2
};

/** The server and slot that a transport has connected to. */
typedef struct walsift_source {
    uint32_t struct_size;         /**< sizeof, as its writer compiles it. */
    uint32_t flags;               /**< WALSIFT_SOURCE_* bits. */
    uint64_t system_id;           /**< From IDENTIFY_SYSTEM. */
    walsift_lsn wal_end;          /**< From IDENTIFY_SYSTEM, or better the insert position. */
    uint32_t timeline;            /**< From IDENTIFY_SYSTEM. */
    uint32_t reserved;            /**< 0. */
    const char *timeline_history; /**< What TIMELINE_HISTORY gives for it; NULL on timeline 1. */
    const char *slot;             /**< The slot's name. */
    walsift_lsn slot_position;    /**< Its `confirmed_flush_lsn`. */
    /**
     * Any text that stands for the options which decide what transactions the server sends: the publications,
     * the origin and two-phase. With it the stream notices a server that was put back to a disk snapshot, for
     * which replication must start exactly where walsift_stream_attach() says. NULL turns that check off.
     */
    const char *plugin_options;
} walsift_source;

/** Where a stream stands, and what it has done. */
typedef struct walsift_stream_counters {
    uint32_t struct_size;       /**< sizeof, as the library compiles it. */
    uint32_t open_transactions; /**< Streamed, and neither committed nor aborted. */
    walsift_lsn received;       /**< Everything that commits before this has arrived. */
    walsift_lsn delivered;      /**< All before this is delivered or dropped; a reconnect starts here. */
    walsift_lsn acknowledged;   /**< As walsift_stream_position(). */
    /**
     * The age of the oldest commit that is not acknowledged, at the time of walsift_stream_set_time().
     * Without that call, it is the age when the server sent its last commit.
     */
    int64_t lag_microseconds;
    uint64_t rows_kept;            /**< The filter's. */
    uint64_t rows_dropped;         /**< The filter's. */
    uint64_t rows_skipped;         /**< The filter's. */
    uint64_t transactions_kept;    /**< Delivered whole. */
    uint64_t transactions_dropped; /**< The suppressor's. */
    uint64_t bytes_saved;          /**< The suppressor's. */
    uint64_t spilled_bytes;        /**< The assembler's. */
    /** The part of the lag that is the server's: from the last commit to its sending; 0 once it is idle. */
    int64_t send_delay_microseconds;
} walsift_stream_counters;

/**
 * Makes a stream.
 *
 * @retval WALSIFT_ERR_CORRUPT The checkpoint is damaged.
 */
WALSIFT_API walsift_status walsift_stream_new(const walsift_stream_options *options, walsift_stream **out,
                                              walsift_error *error);
/** Frees a stream that no other thread uses any more. */
WALSIFT_API void walsift_stream_free(walsift_stream *stream);

/** The stream's assembler, which the stream owns. Use it only to answer WALSIFT_NEED_ABORTS. */
WALSIFT_API walsift_assembler *walsift_stream_assembler(walsift_stream *stream);

/**
 * The stream's filter, which the stream owns. Add specs to it, resolve them, and decide about failed rows
 * there; leave pushing, taking, finishing and resetting to the stream.
 */
WALSIFT_API walsift_filter *walsift_stream_filter(walsift_stream *stream);

/**
 * The stream's router, which the stream owns; NULL without WALSIFT_STREAM_ROUTER. It has the stream's policy
 * and collation, and gets what the filter passes. Add, repair and remove routes there; leave pushing, taking,
 * skipping, finishing and resetting to the stream. Acknowledge route by route or, in strict mode, on the
 * stream.
 *
 * After a repair, walsift_stream_next() fails with WALSIFT_ERR_RETRY until the transport resets the stream
 * and starts again.
 */
WALSIFT_API walsift_router *walsift_stream_router(walsift_stream *stream);

/**
 * Puts the facts that the stream's checkpoint has into the empty catalog of its options, and has later
 * checkpoints keep those of the tables that its specs name. Call it once, before any facts are set.
 */
WALSIFT_API walsift_status walsift_stream_share_history(walsift_stream *stream, walsift_catalog *catalog,
                                                        walsift_error *error);

/**
 * Resolves the filter and the routes, and tries their specs on the catalog's tables. Call it on each
 * connection.
 *
 * @param backlog_end Where the WAL ended when the facts were read; 0 for a new slot. A spec that does not
 * fit, but that may fit older changes, gets a Notice. The stream fails once it is there without such a
 *                    change, and until it has met an unknown table it confirms nothing.
 */
WALSIFT_API walsift_status walsift_stream_check_specs(walsift_stream *stream, walsift_lsn backlog_end,
                                                      walsift_error *error);

/**
 * Lists all that is wrong with the specs on the catalog's tables, where walsift_stream_check_specs() stops at
 * the first. Call it before the first event, again and again until it gives WALSIFT_END.
 *
 * @param place   Starts as 0.
 * @param spec    Receives the spec in whose text the problem's offset lies. It lasts as its route does.
 * @param problem Its status is WALSIFT_ERR_NOT_SENT where only updates and deletes would fail.
 */
WALSIFT_API walsift_status walsift_stream_next_spec_problem(walsift_stream *stream, uint64_t *place,
                                                            const walsift_spec **spec,
                                                            walsift_error *problem);

/**
 * After WALSIFT_NEED_FACTS: whether the answers are the same without fresh facts. That holds for a table that
 * has only gained columns of built-in types, in a stream that neither copies nor routes, and whose filter
 * does not rest on facts. A transport that cannot reach the catalog may then go on.
 */
WALSIFT_API bool walsift_stream_can_do_without_facts(walsift_stream *stream);

/** Whether the stream's specs cover a table of its catalog. Without specs they cover all. */
WALSIFT_API bool walsift_stream_covers(walsift_stream *stream, const walsift_table_facts *table);

/**
 * Has a copy of a Schema Change or a Partition Change given once the stream has passed `position`. Of a
 * Schema Change it reads only the present definition, or the one of a table that is gone, and gives it if it
 * is news. Without WALSIFT_STREAM_SCHEMA_CHANGES it does nothing.
 */
WALSIFT_API walsift_status walsift_stream_note_change(walsift_stream *stream, const walsift_event *event,
                                                      walsift_lsn position, walsift_error *error);

/**
 * Checks that a server can carry on where the checkpoint, or the last connection, left off. It copies
 * `source`.
 *
 * @param start Receives the position for START_REPLICATION. If the slot is behind the last commit that was
 *              delivered, that commit has to come again, to show that the server still has it. It is not
 *              delivered twice, and walsift_stream_position() stays at the slot's until it has come.
 * @retval WALSIFT_ERR_RESYNC It is another cluster or slot, its timeline forked before our position, its WAL
 *                            ends before it, or the slot is past it.
 * @retval WALSIFT_ERR_USAGE  The checkpoint knows a route that is neither added nor forgotten.
 */
WALSIFT_API walsift_status walsift_stream_attach(walsift_stream *stream, const walsift_source *source,
                                                 walsift_lsn *start, walsift_error *error);

/**
 * What the stream is attached to or, before that, what its checkpoint names; NULL without either. It lasts
 * until the next attach, which for a client's stream is any call that takes an event.
 */
WALSIFT_API const walsift_source *walsift_stream_get_source(const walsift_stream *stream);

/** As walsift_parser_feed(). */
WALSIFT_API walsift_status walsift_stream_feed(walsift_stream *stream, const void *data, size_t size,
                                               walsift_error *error);

/** Says that no more input comes. Take events until WALSIFT_END or an error. */
WALSIFT_API void walsift_stream_finish(walsift_stream *stream);

/**
 * Takes the next event, with the failures of the stages. Transactions before the delivered position are left
 * out, so none comes twice. The event lasts as walsift/event.h says.
 *
 * @retval WALSIFT_AGAIN      The input is used up; feed more.
 * @retval WALSIFT_END        The input is finished and was whole, or `end_lsn` is reached.
 * @retval WALSIFT_NEED_FACTS `*out` is an event, not yet delivered, whose `relation` needs fresh facts.
 *                            After walsift_sync_offer_versions() it can also be a Commit.
 * @retval WALSIFT_NEED_VALUES A change waits for TOAST values; see walsift/fetch.h.
 * @retval WALSIFT_ERR_RESYNC The server does not have the transactions that were delivered.
 */
WALSIFT_API walsift_status walsift_stream_next(walsift_stream *stream, const walsift_event **out,
                                               walsift_error *error);

/**
 * In strict mode, lets the idle position gathered so far come as the next event, and says whether there is
 * one. Each costs the caller a stored checkpoint, so the transport picks the moments.
 */
WALSIFT_API bool walsift_stream_flush_idle(walsift_stream *stream);

/** Prepares for a new connection. If a transaction was cut off, the next event is a Discard. */
WALSIFT_API void walsift_stream_reset(walsift_stream *stream);

/**
 * Frees what the stages keep for a dropped table. The stream never says that a table is dropped, so a
 * transport asks the server, and calls this once walsift_stream_position() has passed the drop. The client
 * does so by itself. Should the table still exist, its next change fails with WALSIFT_ERR_PROTOCOL.
 *
 * Call it after WALSIFT_AGAIN, or after WALSIFT_NEED_FACTS for a Relation. An unknown table is ignored.
 *
 * @retval WALSIFT_ERR_USAGE An event is under way, or table sync is copying the table. Nothing has changed.
 */
WALSIFT_API walsift_status walsift_stream_forget_table(walsift_stream *stream, uint32_t table_oid,
                                                       walsift_error *error);

/**
 * Saves the place after the last event with a `position`. Store it atomically with the data up to that event,
 * then acknowledge. Needs strict mode and an attached source.
 *
 * @param out Receives opaque bytes, which last until the next checkpoint of this stream.
 */
WALSIFT_API walsift_status walsift_stream_checkpoint(walsift_stream *stream, walsift_bytes *out,
                                                     walsift_error *error);

/**
 * The last checkpoint starts with `*size` bytes that list the routes and the facts. Returns whether they
 * differ from those of the checkpoint before it. With many routes, store them apart and only then, and join
 * the parts to resume.
 */
WALSIFT_API bool walsift_stream_checkpoint_routes(const walsift_stream *stream, size_t *size);

/** As walsift_progress_ack(), for an event's `position`. Any thread. */
WALSIFT_API walsift_status walsift_stream_ack(walsift_stream *stream, walsift_lsn position,
                                              walsift_error *error);

/** As walsift_progress_complete(), for an event's `position`. Any thread. */
WALSIFT_API walsift_status walsift_stream_complete(walsift_stream *stream, walsift_lsn position,
                                                   walsift_error *error);

/** The position that is safe to confirm to the server as flushed. Any thread. */
WALSIFT_API walsift_lsn walsift_stream_position(const walsift_stream *stream);

/**
 * Tells the stream the time by the server's clock, for its lag. The client does so by itself.
 *
 * @param has_input Whether the transport may hold input that it has not fed yet.
 */
WALSIFT_API void walsift_stream_set_time(walsift_stream *stream, walsift_time now, bool has_input);

/** The counters as of now. They last until the next call on this stream. */
WALSIFT_API const walsift_stream_counters *walsift_stream_get_counters(walsift_stream *stream);

WALSIFT_END_DECLS
#endif
