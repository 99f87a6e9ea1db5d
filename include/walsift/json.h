/**
 * @file
 * Events as JSON lines, in the shape of wal2json's format version 2. Output is valid JSON in UTF-8, or an
 * error.
 */
#ifndef WALSIFT_JSON_H
#define WALSIFT_JSON_H

#include <walsift/catalog.h>
#include <walsift/event.h>

WALSIFT_BEGIN_DECLS

/** A JSON writer. */
typedef struct walsift_json walsift_json;

/** Flags of a JSON writer. */
enum walsift_json_flag {
    WALSIFT_JSON_WAL2JSON = 1,           /**< That plugin's exact bytes, in which NaN is null. */
    WALSIFT_JSON_XIDS = 2,               /**< As its `include-xids`. */
    WALSIFT_JSON_LSNS = 4,               /**< As its `include-lsn`. */
    WALSIFT_JSON_TIMESTAMPS = 8,         /**< As its `include-timestamp`. */
    WALSIFT_JSON_NUMBERS_AS_STRINGS = 16 /**< As its `numeric-data-types-as-string`. */
};

/** Options of a JSON writer. */
typedef struct walsift_json_options {
    uint32_t struct_size;               /**< sizeof, as the caller compiles it. */
    uint32_t flags;                     /**< WALSIFT_JSON_* bits. */
    const walsift_allocator *allocator; /**< NULL means the C library's. */
    const walsift_catalog *catalog;     /**< Borrowed; helps with binary values of the user's types. */
} walsift_json_options;

/** Makes a JSON writer. It retains the definitions of the tables that it has written lately. */
WALSIFT_API walsift_status walsift_json_new(const walsift_json_options *options, walsift_json **out,
                                            walsift_error *error);
/** Frees a JSON writer. */
WALSIFT_API void walsift_json_free(walsift_json *json);

/**
 * Writes one event. After a failure the writer can be used again. A Reset is written as a Truncate.
 *
 * @param out Receives whole lines, each with its newline: one for most events, one per table for a Truncate,
 *            none for a Relation, a keepalive and the like. They last until the next call on this writer.
 * @retval WALSIFT_ERR_VALUE       Text is not UTF-8, or a value is malformed.
 * @retval WALSIFT_ERR_UNSUPPORTED A binary value has an unknown type, or the event is not assembled. Or
 *                                 wal2json's format cannot say it: it is two-phase, uncertain or
 *                                 update-only, or an Insert that lacks a TOAST value.
 */
WALSIFT_API walsift_status walsift_json_write(walsift_json *json, const walsift_event *event,
                                              walsift_bytes *out, walsift_error *error);

WALSIFT_END_DECLS
#endif
