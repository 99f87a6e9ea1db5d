/**
 * @file
 * The values of a changed row by column name, whether a column changed, and the row's key.
 *
 * Each walsift_field_* reader takes a row, a column's raw name, the result and the error. It takes the same
 * types as the accessor of that name in walsift/value.h, and gives the same result for a text and a binary
 * stream. Beside WALSIFT_OK and that accessor's failures, each can give these:
 *
 * - WALSIFT_IS_NULL for SQL NULL;
 * - WALSIFT_IS_UNCHANGED for a TOAST value that an update left alone, and that the old row does not hold;
 * - WALSIFT_IS_NOT_SENT for a value of the old row that the event does not tell;
 * - WALSIFT_ERR_BIND if the table has no such column;
 * - WALSIFT_ERR_USAGE if the event is no Insert, Update or Delete.
 *
 * With any status but WALSIFT_OK the result is set to zeros, so it never keeps an earlier row's value.
 * Results borrow from the event and from the walsift_fields. They last as long as the event does, and at
 * most until the next walsift_fields_row(). Names are not kept. Once warm, no call allocates.
 */
#ifndef WALSIFT_FIELD_H
#define WALSIFT_FIELD_H

#include <walsift/value.h>

WALSIFT_BEGIN_DECLS

/** Reads the rows of one event after another, of any table. It and its rows serve one thread at a time. */
typedef struct walsift_fields walsift_fields;

/** The new or the old row of the current event. Its walsift_fields owns it. */
typedef struct walsift_row walsift_row;

/** Options of a walsift_fields. */
typedef struct walsift_fields_options {
    uint32_t struct_size;               /**< sizeof, as the caller compiles it. */
    uint32_t flags;                     /**< 0. */
    const walsift_allocator *allocator; /**< NULL means the C library's. */
    /** Borrowed; may be NULL. It tells enums, and arrays of enums and domains, from other types. */
    const walsift_catalog *catalog;
} walsift_fields_options;

/** Whether an event changed a column. */
enum walsift_changed {
    WALSIFT_CHANGED_NO = 0,     /**< The column has the value that it had. */
    WALSIFT_CHANGED_YES = 1,    /**< It has another, or the row is inserted or deleted. */
    WALSIFT_CHANGED_UNKNOWN = 2 /**< The server did not send the old value. */
};

/** Makes a walsift_fields. */
WALSIFT_API walsift_status walsift_fields_new(const walsift_fields_options *options, walsift_fields **out,
                                              walsift_error *error);
/** Frees it, with its rows and every result. */
WALSIFT_API void walsift_fields_free(walsift_fields *fields);

/**
 * Makes `event` the current one, and ends every earlier result.
 *
 * @param event Borrowed until the next call. It may be of any kind, or NULL.
 * @return The new row of an Insert or an Update, or the old row of a Delete; never NULL.
 */
WALSIFT_API walsift_row *walsift_fields_row(walsift_fields *fields, const walsift_event *event);

/**
 * The row as it was before the event; never NULL. If an Update comes without an old row, its replica identity
 * did not change, so those columns can still be read. An Insert's old values count as not sent, unless
 * it has `old_values`.
 */
WALSIFT_API walsift_row *walsift_row_old(walsift_row *row);

/** The event that the row belongs to. */
WALSIFT_API const walsift_event *walsift_row_event(const walsift_row *row);

/**
 * The row's key as bytes. They are the same for a text and a binary stream, for a copied and a streamed row,
 * in any order of the columns, and in later versions. They do not name the table.
 *
 * The first byte is the format's version, 1. Then come the key's columns, in the byte order of their names.
 * Each is a big-endian 32-bit length and that much text, or 0xFFFFFFFF for NULL. The text is what the server
 * prints with DateStyle ISO, TimeZone UTC, IntervalStyle postgres and bytea_output hex.
 *
 * @param key A WALSIFT_KEY_* value.
 * @retval WALSIFT_ERR_BIND     The table has no such key, or the stream does not tell all its columns.
 * @retval WALSIFT_ERR_NOT_SENT The event lacks a value of the key.
 */
WALSIFT_API walsift_status walsift_row_key(walsift_row *row, uint32_t key, walsift_bytes *out,
                                           walsift_error *error);

/**
 * A hash of walsift_row_key(), to spread rows over workers. It is the same on every machine and in later
 * versions: 64-bit FNV-1a, then the finalizer of SplitMix64. It is not keyed, so collisions can be chosen.
 */
WALSIFT_API walsift_status walsift_row_key_hash(walsift_row *row, uint32_t key, uint64_t *out,
                                                walsift_error *error);

/**
 * Whether the row's event changed a column. Values are compared as they print, so 1.0 differs from 1.00.
 *
 * @param out Receives a WALSIFT_CHANGED_* value, which after a failure is WALSIFT_CHANGED_UNKNOWN.
 */
WALSIFT_API walsift_status walsift_field_changed(walsift_row *row, const char *name, uint32_t *out,
                                                 walsift_error *error);

/** A column and its value as the stream has it, of whatever kind. So it never gives a WALSIFT_IS_* status. */
WALSIFT_API walsift_status walsift_field_find(walsift_row *row, const char *name,
                                              const walsift_column **column, const walsift_value **value,
                                              walsift_error *error);

/** Any value as the server prints it, in a terminated copy. */
WALSIFT_API walsift_status walsift_field_string(walsift_row *row, const char *name, const char **out,
                                                walsift_error *error);
/** The same without a copy, and so without a terminator. */
WALSIFT_API walsift_status walsift_field_text(walsift_row *row, const char *name, walsift_bytes *out,
                                              walsift_error *error);
/** A boolean. */
WALSIFT_API walsift_status walsift_field_bool(walsift_row *row, const char *name, bool *out,
                                              walsift_error *error);
/** A smallint, an integer, a bigint or an oid. */
WALSIFT_API walsift_status walsift_field_int64(walsift_row *row, const char *name, int64_t *out,
                                               walsift_error *error);
/** A real or a double precision; or the double nearest to an integer or a numeric. */
WALSIFT_API walsift_status walsift_field_double(walsift_row *row, const char *name, double *out,
                                                walsift_error *error);
/** A numeric or an integer as exact text. */
WALSIFT_API walsift_status walsift_field_numeric(walsift_row *row, const char *name, walsift_bytes *out,
                                                 walsift_error *error);
/** The bytes of a bytea, of a text type or of an enum label. */
WALSIFT_API walsift_status walsift_field_bytes(walsift_row *row, const char *name, walsift_bytes *out,
                                               walsift_error *error);
/** A uuid. */
WALSIFT_API walsift_status walsift_field_uuid(walsift_row *row, const char *name, walsift_uuid *out,
                                              walsift_error *error);
/** A date. */
WALSIFT_API walsift_status walsift_field_date(walsift_row *row, const char *name, walsift_date *out,
                                              walsift_error *error);
/** A time of day, in microseconds since midnight. */
WALSIFT_API walsift_status walsift_field_time(walsift_row *row, const char *name, int64_t *out,
                                              walsift_error *error);
/** A timestamptz, or a timestamp taken as UTC, in microseconds since 2000; see walsift_time. */
WALSIFT_API walsift_status walsift_field_timestamp(walsift_row *row, const char *name, walsift_time *out,
                                                   walsift_error *error);
/** An interval. */
WALSIFT_API walsift_status walsift_field_interval(walsift_row *row, const char *name, walsift_interval *out,
                                                  walsift_error *error);
/** An inet or a cidr. */
WALSIFT_API walsift_status walsift_field_inet(walsift_row *row, const char *name, walsift_inet *out,
                                              walsift_error *error);
/** The text of a json or a jsonb. */
WALSIFT_API walsift_status walsift_field_json(walsift_row *row, const char *name, walsift_bytes *out,
                                              walsift_error *error);
/** An array. Read its elements with walsift/value.h and walsift_row_reader(). */
WALSIFT_API walsift_status walsift_field_array(walsift_row *row, const char *name, const walsift_array **out,
                                               walsift_error *error);

/** The reader behind the row, for an array's elements. walsift_fields_row() resets it. */
WALSIFT_API walsift_value_reader *walsift_row_reader(walsift_row *row);

WALSIFT_END_DECLS
#endif
