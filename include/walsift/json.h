/**
 * @file
 * Events as JSON: lines in the shape of wal2json's format version 2, that plugin's format version 1, or
 * Debezium's records. Output is valid JSON in UTF-8, or an error. One thread may use a writer at a time.
 */
#ifndef WALSIFT_JSON_H
#define WALSIFT_JSON_H

#include <walsift/catalog.h>
#include <walsift/event.h>

WALSIFT_BEGIN_DECLS

/** A JSON writer. */
typedef struct walsift_json walsift_json;

/** What a writer writes. */
enum walsift_json_format {
    WALSIFT_FORMAT_LINES = 0,      /**< A line for each event. */
    WALSIFT_FORMAT_WAL2JSON_1 = 1, /**< An object for each transaction, which comes in pieces. */
    WALSIFT_FORMAT_DEBEZIUM = 2    /**< Records, each as a line of its key, a tab and its value. */
};

/** Flags of a JSON writer. A format ignores those that are not for it. */
enum walsift_json_flag {
    WALSIFT_JSON_WAL2JSON = 1, /**< Lines: that plugin's exact bytes, in which NaN is null. */

    /* For lines and wal2json's format 1. */
    WALSIFT_JSON_XIDS = 2,                  /**< As its `include-xids`. */
    WALSIFT_JSON_LSNS = 4,                  /**< As its `include-lsn`. */
    WALSIFT_JSON_TIMESTAMPS = 8,            /**< As its `include-timestamp`. */
    WALSIFT_JSON_NUMBERS_AS_STRINGS = 16,   /**< As its `numeric-data-types-as-string`. */
    WALSIFT_JSON_PRIMARY_KEY = 1 << 5,      /**< As its `include-pk`. */
    WALSIFT_JSON_TYPE_OIDS = 1 << 6,        /**< As its `include-type-oids`. */
    WALSIFT_JSON_NOT_NULL = 1 << 7,         /**< As its `include-not-null`; null without catalog facts. */
    WALSIFT_JSON_DEFAULTS = 1 << 8,         /**< As its `include-default`; likewise. */
    WALSIFT_JSON_POSITIONS = 1 << 9,        /**< As its `include-column-positions`; likewise. */
    WALSIFT_JSON_DOMAIN_NAMES = 1 << 10,    /**< As without its `include-domain-data-type`, from the facts. */
    WALSIFT_JSON_QUALIFIED_NAMES = 1 << 11, /**< As with an empty `search_path`, so `public` is named. */
    WALSIFT_JSON_NO_TYPES = 1 << 12,        /**< As without its `include-types`. */
    WALSIFT_JSON_NO_SCHEMA_NAMES = 1 << 13, /**< As without its `include-schemas`. */
    WALSIFT_JSON_NO_TRANSACTIONS = 1 << 14, /**< Lines: as without its `include-transaction`. */
    WALSIFT_JSON_NO_TYPMODS = 1 << 15,      /**< Format 1: as without its `include-typmod`. */
    WALSIFT_JSON_PRETTY = 1 << 16,          /**< Format 1: as its `pretty-print`. */
    WALSIFT_JSON_CHUNKS = 1 << 17,    /**< Format 1: as its `write-in-chunks`, with a newline after each. */
    WALSIFT_JSON_TRUNCATES = 1 << 18, /**< Format 1: writes truncates, which the plugin leaves out. */
    /** Format 1: names the primary key under every replica identity. Version 2.5 does so under the default.
     */
    WALSIFT_JSON_EVERY_PRIMARY_KEY = 1 << 19,

    /* For lines. */
    WALSIFT_JSON_MARK_COPIED = 1 << 20,   /**< Adds `"copied":true` to an event with WALSIFT_FLAG_COPIED. */
    WALSIFT_JSON_NESTED_VALUES = 1 << 21, /**< Arrays, json and jsonb are JSON values, and not strings. */
    WALSIFT_JSON_CHANGED_ONLY = 1 << 22,  /**< An update leaves out the columns known not to have changed. */

    /* For Debezium's format. */
    WALSIFT_JSON_NO_KEY_SCHEMA = 1 << 23,        /**< As without `key.converter.schemas.enable`. */
    WALSIFT_JSON_NO_VALUE_SCHEMA = 1 << 24,      /**< As without `value.converter.schemas.enable`. */
    WALSIFT_JSON_NO_TOMBSTONES = 1 << 25,        /**< As without `tombstones.on.delete`. */
    WALSIFT_JSON_TRANSACTION_METADATA = 1 << 26, /**< As `provide.transaction.metadata`. */
    WALSIFT_JSON_TOPICS = 1 << 27,               /**< Each line starts with the topic and a tab. */
    /** The events have passed walsift/keyed.h, so a deferrable primary key can be a record's key. */
    WALSIFT_JSON_KEYED = 1 << 28
};

/** Kinds of change that a writer can skip. Copied rows and Resets are never skipped. */
enum walsift_json_action {
    WALSIFT_JSON_INSERT = 1,  /**< Inserts. */
    WALSIFT_JSON_UPDATE = 2,  /**< Updates. */
    WALSIFT_JSON_DELETE = 4,  /**< Deletes. */
    WALSIFT_JSON_TRUNCATE = 8 /**< Truncates. */
};

/** Debezium's `decimal.handling.mode`, for numeric and money. */
enum walsift_json_decimals {
    WALSIFT_DECIMALS_PRECISE = 0, /**< The unscaled integer, in base64. */
    WALSIFT_DECIMALS_DOUBLE = 1,  /**< A number. */
    WALSIFT_DECIMALS_STRING = 2   /**< A string of the digits. */
};

/** Options of a JSON writer. It copies the strings. */
typedef struct walsift_json_options {
    uint32_t struct_size;               /**< sizeof, as the caller compiles it. */
    uint32_t flags;                     /**< WALSIFT_JSON_* bits. */
    const walsift_allocator *allocator; /**< NULL means the C library's. */
    /** Borrowed; may be NULL. It knows the user's types, and the columns' nullability and defaults. */
    const walsift_catalog *catalog;
    uint32_t format;          /**< A WALSIFT_FORMAT_* value. */
    uint32_t skipped_actions; /**< Bits of walsift_json_action. */
    /** The prefixes of the only messages to write, with commas between them; NULL or empty for all. */
    const char *message_prefixes;
    const char *skipped_message_prefixes; /**< Likewise those of the messages to skip; NULL for none. */
    /** Debezium's `topic.prefix`: up to 200 ASCII letters, digits and `._-`. NULL means "walsift". */
    const char *topic_prefix;
    const char *database; /**< For Debezium's `source.db`. NULL means the catalog's, or else "". */
    uint32_t decimals;    /**< A WALSIFT_DECIMALS_* value. */
    uint32_t reserved;    /**< 0. */
} walsift_json_options;

/** What a Kafka producer sends. Absent bytes have a NULL `data`. */
typedef struct walsift_record {
    uint32_t struct_size;       /**< sizeof, as the library compiles it. */
    uint32_t reserved;          /**< 0. */
    const char *topic;          /**< Terminated. It is empty in a format other than Debezium's. */
    walsift_bytes key;          /**< Absent for a table without a key, a truncate, and in other formats. */
    walsift_bytes value;        /**< Without a newline at its end. Absent for a tombstone. */
    const char *header;         /**< `__debezium.newkey` or `__debezium.oldkey` in a key change; else NULL. */
    walsift_bytes header_value; /**< The other key. */
} walsift_record;

/** Makes a JSON writer. It retains the definitions of the tables that it has written lately. */
WALSIFT_API walsift_status walsift_json_new(const walsift_json_options *options, walsift_json **out,
                                            walsift_error *error);
/** Frees a JSON writer. */
WALSIFT_API void walsift_json_free(walsift_json *json);

/**
 * Sets the clock for the `ts_ms` of Debezium's records from here on. Until then, each has its event's
 * `send_time`, or else its `commit_time`.
 */
WALSIFT_API void walsift_json_set_time(walsift_json *json, walsift_time now);

/**
 * Says where a stream resumes, such as the `delivered` of its counters. Until the next Commit, that is the
 * first LSN in the `source.sequence` of Debezium's records, which is otherwise null.
 */
WALSIFT_API void walsift_json_set_position(walsift_json *json, walsift_lsn position);

/**
 * Writes one event. After a failure the writer can be used again. A Reset is written as a Truncate.
 *
 * In wal2json's format 1 a Begin opens an object, and its Commit closes it. A copied row, or a change outside
 * a transaction, is an object of its own. A Discard ends the line and leaves its object open, so that it does
 * not parse. `nextlsn` comes last unless the Begin has an `end_lsn`, which walsift/spool.h gives it.
 *
 * @param out Receives the bytes, which last until the next call on this writer. Except in format 1 they are
 *            whole lines, each with its newline: one for most events, one per table for a Truncate, none for
 * a Relation, a keepalive and the like.
 * @retval WALSIFT_ERR_VALUE       Text is not UTF-8, or a value is malformed.
 * @retval WALSIFT_ERR_NOT_SENT    The server left out a part of a record's key.
 * @retval WALSIFT_ERR_UNSUPPORTED A binary value has an unknown type, or the event is not assembled. Or the
 *                                 format is another's, and cannot say it: it is two-phase, update-only, a
 *                                 Reset Range or an uncertain message. wal2json's formats also lack uncertain
 *                                 rows, and Inserts without a TOAST value.
 */
WALSIFT_API walsift_status walsift_json_write(walsift_json *json, const walsift_event *event,
                                              walsift_bytes *out, walsift_error *error);

/**
 * Whether an event's bytes depend on what came before it in its transaction, as in wal2json's format 1 and
 * with Debezium's transaction metadata. If not, they serve every route of the event.
 */
WALSIFT_API bool walsift_json_depends_on_destination(const walsift_json *json);

/**
 * As walsift_json_write(), for one of several outputs that get different parts of a transaction.
 *
 * @param destination Any address that stands for the output, such as its route. It is never read, and is
 *                    remembered from a Begin to its Commit or Discard. NULL is that of walsift_json_write().
 */
WALSIFT_API walsift_status walsift_json_write_for(walsift_json *json, const void *destination,
                                                  const walsift_event *event, walsift_bytes *out,
                                                  walsift_error *error);

/**
 * The last event that was written, as records. In a format other than Debezium's, its bytes are one record.
 *
 * @return NULL past the last. The struct lasts until the next call on this writer, and what it points to
 * until the next event is written.
 */
WALSIFT_API const walsift_record *walsift_json_record(walsift_json *json, uint32_t index);

WALSIFT_END_DECLS
#endif
