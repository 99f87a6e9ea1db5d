/**
 * @file
 * Events: what every stage takes and gives.
 *
 * An event borrows from the input and from the object that gave it, and lasts until the next call that feeds,
 * pushes to, takes from, resets or frees that object. walsift_event_copy() makes one that lasts. Threads may
 * read an event together while it lasts.
 */
#ifndef WALSIFT_EVENT_H
#define WALSIFT_EVENT_H

#include <walsift/relation.h>

WALSIFT_BEGIN_DECLS

struct walsift_route;

/** What a value is. Only text and binary values have bytes. */
enum walsift_value_kind {
    WALSIFT_VALUE_TEXT = 't',      /**< Present, as the type prints itself. */
    WALSIFT_VALUE_BINARY = 'b',    /**< Present, in the type's binary form. */
    WALSIFT_VALUE_NULL = 'n',      /**< SQL NULL. */
    WALSIFT_VALUE_UNCHANGED = 'u', /**< A TOAST value that the update left alone, and the server left out. */
    WALSIFT_VALUE_NOT_SENT = '?'   /**< Unknown: a column of an old row outside the replica identity. */
};

/** One column of a row. The layout is frozen. */
typedef struct walsift_value {
    const char *data; /**< Not terminated. Meaningful for text and binary values only. */
    uint32_t size;    /**< In bytes; 0 for the other kinds. */
    uint32_t kind;    /**< A WALSIFT_VALUE_* value. */
} walsift_value;

/** Kinds of event, with the fields that each adds. A new kind appears only after an opt-in. */
enum walsift_event_kind {
    WALSIFT_EVENT_BEGIN = 1,      /**< `commit_lsn`, `commit_time`. */
    WALSIFT_EVENT_COMMIT = 2,     /**< The same, `end_lsn` and `position`. */
    WALSIFT_EVENT_INSERT = 3,     /**< `relation`, `new_values`. */
    WALSIFT_EVENT_UPDATE = 4,     /**< `relation`, `new_values`, and `old_values` if the server sent them. */
    WALSIFT_EVENT_DELETE = 5,     /**< `relation`, `old_values`. */
    WALSIFT_EVENT_TRUNCATE = 6,   /**< `relations`, `relation_count`. */
    WALSIFT_EVENT_MESSAGE = 7,    /**< `name` is the prefix; `content`, `end_lsn`; `position` if alone. */
    WALSIFT_EVENT_RELATION = 8,   /**< `relation`, `previous_relation`, `changes`. */
    WALSIFT_EVENT_TYPE = 9,       /**< `type_oid`, `schema`, `name`. */
    WALSIFT_EVENT_ORIGIN = 10,    /**< `name`, `origin_lsn`. */
    WALSIFT_EVENT_KEEPALIVE = 11, /**< `lsn` is how far the server has decoded. */

    WALSIFT_EVENT_STREAM_START = 12,  /**< Opens a block of a transaction that is still running. */
    WALSIFT_EVENT_STREAM_STOP = 13,   /**< Closes the block. */
    WALSIFT_EVENT_STREAM_COMMIT = 14, /**< As Commit. */
    /** `subxid`, which equals `xid` for the whole transaction; maybe `end_lsn` and `commit_time`. */
    WALSIFT_EVENT_STREAM_ABORT = 15,
    WALSIFT_EVENT_STREAM_PREPARE = 16, /**< As Prepare. */

    /** `name` is the GID; `commit_lsn`, `end_lsn` and `commit_time` are those of the PREPARE. */
    WALSIFT_EVENT_BEGIN_PREPARE = 17,
    WALSIFT_EVENT_PREPARE = 18,         /**< The same, and `position`. */
    WALSIFT_EVENT_COMMIT_PREPARED = 19, /**< As Commit, and the GID in `name`. */
    /** `name`, `prepare_end_lsn`, `prepare_time`, `position`; `end_lsn` and `commit_time` of the rollback. */
    WALSIFT_EVENT_ROLLBACK_PREPARED = 20,

    WALSIFT_EVENT_POSITION = 21, /**< Nothing is left to deliver up to `position`. */
    WALSIFT_EVENT_DISCARD = 22,  /**< Forget all since the last Begin; it comes again whole. */
    WALSIFT_EVENT_NOTICE = 23,   /**< For the log: `content` is the text, `name` the SQLSTATE or "". */

    /* Table sync; see walsift/sync.h. All but the last have `relation`. */
    WALSIFT_EVENT_RESET = 24,         /**< Delete every row that you have of the table; a copy follows. */
    WALSIFT_EVENT_COPY_START = 25,    /**< Its rows follow, among other tables' and whole transactions. */
    WALSIFT_EVENT_COPY_END = 26,      /**< The changes that waited for them follow, without a `position`. */
    WALSIFT_EVENT_HANDOVER = 27,      /**< The table streams from here on. In strict mode, `position`. */
    WALSIFT_EVENT_TABLE_CHANGED = 28, /**< A new name, or a column dropped or added as NULL; `position`. */
    WALSIFT_EVENT_TABLE_LEFT = 29,    /**< It is dropped, or no longer published; `position`. */
    WALSIFT_EVENT_SYNCED = 30,        /**< Every table is handed over; `position`, unless a Commit follows. */

    /* From a router. */
    WALSIFT_EVENT_ROUTE_FAILED = 31,  /**< `content` says why, and `name` is the SQLSTATE or "". */
    WALSIFT_EVENT_ROUTE_REMOVED = 32, /**< The last event of its routes, which end with it. */

    /** Delete the rows of `relation` for which the row filter in `content` is true; a copy of those follows.
     */
    WALSIFT_EVENT_RESET_RANGE = 33,
    /** The table was `previous_relation`, and is now `relation`. One of them is NULL if it is new or gone. */
    WALSIFT_EVENT_SCHEMA_CHANGE = 34,
    /** Of `relation`: `changes` is a WALSIFT_PARTITION_* value, and `content` the bounds as a row filter or
     * "". */
    WALSIFT_EVENT_PARTITION_CHANGE = 35
};

/** What happened to a partition, whose `schema` and `name` the event has unless it is dropped. */
enum walsift_partition_change {
    WALSIFT_PARTITION_ADDED = 1,    /**< It was created or attached. */
    WALSIFT_PARTITION_REMOVED = 2,  /**< It was detached or dropped. */
    WALSIFT_PARTITION_REWRITTEN = 3 /**< It was truncated or rewritten, or detached and attached again. */
};

/** Flags of an event. */
enum walsift_event_flag {
    WALSIFT_FLAG_OLD_KEY = 1 << 0,          /**< `old_values` came as a key, not as a whole row. */
    WALSIFT_FLAG_STREAMED = 1 << 1,         /**< Inside a stream block, so not committed yet. */
    WALSIFT_FLAG_FIRST_BLOCK = 1 << 2,      /**< Stream Start: the transaction's first block. */
    WALSIFT_FLAG_TRANSACTIONAL = 1 << 3,    /**< Message: part of its transaction. */
    WALSIFT_FLAG_CASCADE = 1 << 4,          /**< Truncate: with CASCADE. */
    WALSIFT_FLAG_RESTART_IDENTITY = 1 << 5, /**< Truncate: with RESTART IDENTITY. */
    WALSIFT_FLAG_REPLY_WANTED = 1 << 6,     /**< Keepalive: the server asks for a status now. */
    WALSIFT_FLAG_ABORT_DETAILS = 1 << 7,    /**< Stream Abort: it has an LSN and a time. */
    /** Row: the consumer may not have it, so upsert, or ignore its absence. Message: maybe rolled back. */
    WALSIFT_FLAG_UNCERTAIN = 1 << 8,
    WALSIFT_FLAG_UPDATE_ONLY = 1 << 9, /**< Update: apply it if the row is there, and never insert it. */
    /** Insert: an existing row, from table sync. Delete: one that a route's new parameters leave out. */
    WALSIFT_FLAG_COPIED = 1 << 10,
    WALSIFT_FLAG_FETCHED = 1 << 11, /**< Row: its TOAST values were read later, and may be newer than it. */
    /** Row: its TOAST values stay unchanged, since by now it is gone or outside the filter. A change follows.
     */
    WALSIFT_FLAG_OUTDATED = 1 << 12,
    WALSIFT_FLAG_PARTIAL = 1 << 13 /**< Copy Start: keep the rows that you have, since it adds to them. */
};

/**
 * One event. Fields that its kind does not name are zero, except that everything inside a transaction has
 * that transaction's `xid`, and outside stream blocks also its `commit_lsn` and `commit_time`.
 */
typedef struct walsift_event {
    uint32_t struct_size;             /**< sizeof, as its writer compiles it. */
    uint32_t xid;                     /**< The top-level transaction. */
    uint32_t kind;                    /**< A WALSIFT_EVENT_* value. */
    uint32_t flags;                   /**< WALSIFT_FLAG_* bits. */
    const walsift_relation *relation; /**< The table. */
    const walsift_value *old_values;  /**< One per column, or NULL. */
    const walsift_value *new_values;  /**< One per column, or NULL. */
    /** Place among the transaction's rows, truncates and messages, from 1, before any filter of ours. */
    uint64_t sequence;
    walsift_lsn lsn;        /**< From the frame. Neither unique nor increasing: never acknowledge it. */
    walsift_lsn wal_end;    /**< The frame's second LSN, which servers set equal to the first. */
    walsift_time send_time; /**< The server's clock when it sent the frame. */

    /** What to acknowledge once this event and all before it are stored; 0 if it finishes nothing. */
    walsift_lsn position;
    walsift_lsn commit_lsn;   /**< Start of the commit record. */
    walsift_lsn end_lsn;      /**< End of the record. */
    walsift_time commit_time; /**< With an origin, the time there; so it need not increase. */

    uint32_t subxid;                           /**< In a stream block, the (sub)transaction that wrote it. */
    uint32_t relation_count;                   /**< Length of `relations`. */
    const walsift_relation *const *relations;  /**< The truncated tables. */
    const walsift_relation *previous_relation; /**< The table's definition before this one, or NULL. */
    uint32_t changes;                          /**< WALSIFT_CHANGE_* bits since `previous_relation`. */
    uint32_t type_oid;                         /**< The type described. */
    const char *schema;                        /**< Its schema. */
    const char *name;                          /**< Depends on the kind. */
    walsift_bytes content;                     /**< Depends on the kind. */
    walsift_lsn origin_lsn;                    /**< A position on another server. */
    walsift_lsn prepare_end_lsn;               /**< End of the PREPARE that is rolled back. */
    walsift_time prepare_time;                 /**< Its time. */

    /** From a router, those that it is for, each once and in no set order. A copy of the event has none. */
    struct walsift_route *const *routes;
    uint32_t route_count; /**< Length of `routes`. */
    uint32_t reserved;    /**< 0. */
} walsift_event;

/**
 * Makes an event that owns its bytes and retains its relations. Any thread may read it or free it.
 *
 * This is also the way to build an event: fill a walsift_event as you would an options struct, and copy it.
 * Other functions take only events that the library made.
 *
 * @param allocator NULL means the C library's.
 * @retval WALSIFT_ERR_USAGE A field that the kind needs is missing.
 */
WALSIFT_API walsift_status walsift_event_copy(const walsift_event *event, const walsift_allocator *allocator,
                                              const walsift_event **out, walsift_error *error);

/** Frees what walsift_event_copy() made. Any thread. */
WALSIFT_API void walsift_event_free(const walsift_event *event);

/** Whether a value has bytes, as text or in binary. Any thread. */
WALSIFT_API bool walsift_value_is_present(const walsift_value *value);

/**
 * Copies the new row of an Insert or an Update, and takes each unchanged TOAST value from the old row if that
 * holds it. Any thread.
 *
 * @param out Receives one value per column. They borrow from the event.
 * @return How many are still WALSIFT_VALUE_UNCHANGED.
 */
WALSIFT_API uint32_t walsift_event_fill_row(const walsift_event *event, walsift_value *out);

/**
 * Whether it is an Update whose old and new row differ in the key that a WALSIFT_KEY_* value names. Bytes are
 * compared, and an old value that was not sent counts as different. Any thread.
 */
WALSIFT_API bool walsift_event_changes_key(const walsift_event *event, uint32_t key);

/** The name of a kind, such as "Stream Start". The string is static. Any thread. */
WALSIFT_API const char *walsift_event_kind_name(uint32_t kind);

WALSIFT_END_DECLS
#endif
