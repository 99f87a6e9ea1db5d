/**
 * @file
 * A column's value as a C value, the same whether the stream sent it as text or in binary.
 *
 * Each accessor takes a reader, the column, its value from a row, the result and the error. A domain counts
 * as its base type. Beside WALSIFT_OK and WALSIFT_ERR_NOMEM, each can give these, and then leaves `out`
 * alone:
 *
 * - WALSIFT_IS_NULL, WALSIFT_IS_UNCHANGED or WALSIFT_IS_NOT_SENT for a value without bytes;
 * - WALSIFT_ERR_USAGE if the accessor does not take the column's type;
 * - WALSIFT_ERR_VALUE if the bytes are no value of that type;
 * - WALSIFT_ERR_UNSUPPORTED for a date in a DateStyle other than ISO, or a binary type that is not known.
 *
 * A result may borrow from the value's bytes and from the reader. It lasts while those bytes do, until
 * walsift_value_reader_reset(). Reset once a row or so: a warm reader then allocates nothing.
 */
#ifndef WALSIFT_VALUE_H
#define WALSIFT_VALUE_H

#include <walsift/catalog.h>
#include <walsift/event.h>

WALSIFT_BEGIN_DECLS

/** The memory behind the accessors' results. It serves any table, on one thread at a time. */
typedef struct walsift_value_reader walsift_value_reader;

/** Options of a reader. */
typedef struct walsift_value_reader_options {
    uint32_t struct_size;               /**< sizeof, as the caller compiles it. */
    uint32_t flags;                     /**< 0. */
    const walsift_allocator *allocator; /**< NULL means the C library's. */
    /** Borrowed; may be NULL. It tells enums, and arrays of enums and domains, from other types. */
    const walsift_catalog *catalog;
} walsift_value_reader_options;

/** A date. The layout is frozen. */
typedef struct walsift_date {
    int32_t days; /**< Since 2000-01-01. INT32_MAX is infinity and INT32_MIN -infinity; the rest is then 0. */
    int32_t year; /**< In the Gregorian calendar, where 0 is 1 BC. */
    int32_t month; /**< From 1. */
    int32_t day;   /**< From 1. */
} walsift_date;

/** An interval. Infinity has each field at its largest, and -infinity at its least. The layout is frozen. */
typedef struct walsift_interval {
    int64_t microseconds; /**< May exceed a day. */
    int32_t days;         /**< May exceed a month. */
    int32_t months;       /**< Twelve to a year. */
} walsift_interval;

/** A uuid. The layout is frozen. */
typedef struct walsift_uuid {
    uint8_t bytes[16]; /**< In the order in which they print. */
} walsift_uuid;

/** A host or a network. The layout is frozen. */
typedef struct walsift_inet {
    uint8_t version;     /**< 4 or 6. */
    uint8_t prefix;      /**< The bits that name the network. */
    uint8_t address[16]; /**< In network order; IPv4 takes the first four. */
} walsift_inet;

/** An array. Read an element by passing `element` and one of `values` to an accessor. */
typedef struct walsift_array {
    uint32_t struct_size;          /**< sizeof, as the library compiles it. */
    uint32_t count;                /**< Length of `values`. */
    const walsift_value *values;   /**< Text, binary or NULL values; the last subscript runs fastest. */
    const walsift_column *element; /**< The array's column, with the type of an element. */
    const int32_t *lengths;        /**< One for each dimension. */
    const int32_t *lower_bounds;   /**< Each dimension's first subscript, usually 1. */
    uint32_t dimension_count;      /**< 0 for an empty array. */
    uint32_t reserved;             /**< 0. */
} walsift_array;

/** Makes a reader. */
WALSIFT_API walsift_status walsift_value_reader_new(const walsift_value_reader_options *options,
                                                    walsift_value_reader **out, walsift_error *error);
/** Frees a reader, and with it every result. */
WALSIFT_API void walsift_value_reader_free(walsift_value_reader *reader);
/** Ends every result so far, so that their memory is used again. */
WALSIFT_API void walsift_value_reader_reset(walsift_value_reader *reader);

/**
 * The OID of the built-in type that a column's values have, through any domains. It is
 * WALSIFT_OID_ANYENUM for an enum, WALSIFT_OID_ANYARRAY for an array of enums, and 0 where only
 * walsift_value_text() applies.
 */
WALSIFT_API uint32_t walsift_value_type(const walsift_value_reader *reader, const walsift_column *column);

/**
 * Whether every value that a binary stream sends for a column of this type can be printed, by
 * walsift_value_text() and by the JSON writer. It looks through domains, arrays, ranges and composite types,
 * for which it needs their facts; `catalog` may be NULL. Any thread that may look up facts may call it.
 */
WALSIFT_API bool walsift_value_can_print_binary(const walsift_catalog *catalog, uint32_t type_oid);

/** Any value as the server prints it. A text value comes back as it is, whatever its type. */
WALSIFT_API walsift_status walsift_value_text(walsift_value_reader *reader, const walsift_column *column,
                                              const walsift_value *value, walsift_bytes *out,
                                              walsift_error *error);
/** A boolean. */
WALSIFT_API walsift_status walsift_value_bool(walsift_value_reader *reader, const walsift_column *column,
                                              const walsift_value *value, bool *out, walsift_error *error);
/** A smallint, an integer, a bigint or an oid. */
WALSIFT_API walsift_status walsift_value_int64(walsift_value_reader *reader, const walsift_column *column,
                                               const walsift_value *value, int64_t *out,
                                               walsift_error *error);
/** A real or a double precision; or the double nearest to an integer or a numeric, if there is one. */
WALSIFT_API walsift_status walsift_value_double(walsift_value_reader *reader, const walsift_column *column,
                                                const walsift_value *value, double *out,
                                                walsift_error *error);
/** A numeric or an integer as exact text: digits without an exponent, NaN, Infinity or -Infinity. */
WALSIFT_API walsift_status walsift_value_numeric(walsift_value_reader *reader, const walsift_column *column,
                                                 const walsift_value *value, walsift_bytes *out,
                                                 walsift_error *error);
/** The bytes of a bytea, or of a text, varchar, char(n), name or enum label. */
WALSIFT_API walsift_status walsift_value_bytes(walsift_value_reader *reader, const walsift_column *column,
                                               const walsift_value *value, walsift_bytes *out,
                                               walsift_error *error);
/** A uuid. */
WALSIFT_API walsift_status walsift_value_uuid(walsift_value_reader *reader, const walsift_column *column,
                                              const walsift_value *value, walsift_uuid *out,
                                              walsift_error *error);
/** A date. */
WALSIFT_API walsift_status walsift_value_date(walsift_value_reader *reader, const walsift_column *column,
                                              const walsift_value *value, walsift_date *out,
                                              walsift_error *error);
/** A time, in microseconds since midnight, up to 24:00. */
WALSIFT_API walsift_status walsift_value_time(walsift_value_reader *reader, const walsift_column *column,
                                              const walsift_value *value, int64_t *out, walsift_error *error);
/** A timestamptz, or a timestamp taken as UTC. INT64_MAX is infinity, and INT64_MIN -infinity. */
WALSIFT_API walsift_status walsift_value_timestamp(walsift_value_reader *reader, const walsift_column *column,
                                                   const walsift_value *value, walsift_time *out,
                                                   walsift_error *error);
/** An interval. */
WALSIFT_API walsift_status walsift_value_interval(walsift_value_reader *reader, const walsift_column *column,
                                                  const walsift_value *value, walsift_interval *out,
                                                  walsift_error *error);
/** An inet or a cidr. */
WALSIFT_API walsift_status walsift_value_inet(walsift_value_reader *reader, const walsift_column *column,
                                              const walsift_value *value, walsift_inet *out,
                                              walsift_error *error);
/** The text of a json or a jsonb, checked to be well formed. */
WALSIFT_API walsift_status walsift_value_json(walsift_value_reader *reader, const walsift_column *column,
                                              const walsift_value *value, walsift_bytes *out,
                                              walsift_error *error);
/** An array of any type for which walsift_value_type() is not 0. */
WALSIFT_API walsift_status walsift_value_array(walsift_value_reader *reader, const walsift_column *column,
                                               const walsift_value *value, const walsift_array **out,
                                               walsift_error *error);

WALSIFT_END_DECLS
#endif
