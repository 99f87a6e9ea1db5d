/**
 * @file
 * Statuses, errors, the allocator and LSNs, and the rules that hold for every header.
 *
 * - **Errors.** The last argument of a call that can fail is a walsift_error, filled on failure only. It may
 *   be NULL. Results come through the arguments before it, and a handle there is NULL after a failure. No
 *   other pointer may be NULL unless its declaration says so.
 * - **Options** start with `struct_size`; zero in any other field, or a NULL pointer to the whole, means the
 *   default. They are copied, strings included, unless a field says that it is borrowed or retained. A field
 *   or flag that the library does not know yet is refused with WALSIFT_ERR_UNSUPPORTED.
 * - **Results** that start with `struct_size` grow at the end. Hold them by pointer; in a copy that you hand
 *   back, set `struct_size` to your own sizeof. Only structs whose layout is frozen form arrays.
 * - **Ownership.** What `_new` gives is the caller's until `_free`, or `_release` where there is a `_retain`;
 *   these accept NULL. Any other pointer that a call gives is borrowed from the object asked. An argument is
 *   not kept after the call unless the declaration says so, and what is borrowed must outlive the borrower.
 * - **Threads.** One thread at a time uses an object and the parts that it owns, unless a declaration
 *   allows more. Objects share nothing that the caller did not hand to both.
 * - **Text** is UTF-8, and terminated unless it comes with a size. Names are raw: never quoted or folded.
 *
 * Names follow these rules:
 *
 * | Name | Meaning |
 * |---|---|
 * | `walsift_OBJECT_VERB` | takes the object, then inputs, options, results and the error |
 * | `feed`, `push`, `next` | bytes go in, an event goes in, an event comes out |
 * | `finish`, `reset` | the input is over; the input starts again, as after a reconnect |
 * | `get_`, `find_`, `_at` | lends a struct: the object's own or one by OID, one by name, one by index |
 * | a noun alone | gives a plain value, or a part that the object owns |
 * | `save`, `load` | to and from bytes that later versions read too |
 * | `_count`, `size`, `_bytes` | a uint32_t of elements; a size_t in memory; a uint64_t amount |
 * | `_oid`, `_lsn`, `_ms` | an OID, a place in the WAL, milliseconds |
 * | `position` | an LSN before which all is delivered, stored or confirmed |
 */
#ifndef WALSIFT_BASE_H
#define WALSIFT_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if defined(__GNUC__)
#define WALSIFT_API __attribute__((visibility("default")))
#else
#define WALSIFT_API
#endif

#ifdef __cplusplus
#define WALSIFT_BEGIN_DECLS extern "C" {
#define WALSIFT_END_DECLS }
/** Initializes an options struct of the given type with its size and every default. */
#define WALSIFT_INIT(type)                                                                                   \
    ([] {                                                                                                    \
        type options{};                                                                                      \
        options.struct_size = sizeof(type);                                                                  \
        return options;                                                                                      \
    }())
#else
#define WALSIFT_BEGIN_DECLS
#define WALSIFT_END_DECLS
/** Initializes an options struct of the given type with its size and every default. */
#define WALSIFT_INIT(type)                                                                                   \
    {                                                                                                        \
        .struct_size = sizeof(type)                                                                          \
    }
#endif

/** The version of these headers, for `#if`: 10203 stands for 1.2.3. */
#define WALSIFT_VERSION_NUMBER 10100

WALSIFT_BEGIN_DECLS

/** Zero is success, positive values are normal outcomes, negative values are failures. */
typedef int32_t walsift_status;

/** Values of walsift_status. Numbers are never reused. Treat an unknown negative one as fatal. */
enum walsift_status_code {
    WALSIFT_OK = 0,
    WALSIFT_AGAIN = 1,        /**< Nothing more for now: feed, push or wait, then call again. */
    WALSIFT_END = 2,          /**< The input or the requested range is over. */
    WALSIFT_INTERRUPTED = 3,  /**< A blocking call was interrupted on request. */
    WALSIFT_NEED_FACTS = 4,   /**< Update the catalog facts, then call again. Only after an opt-in. */
    WALSIFT_IS_NULL = 5,      /**< The value asked for is SQL NULL. */
    WALSIFT_IS_UNCHANGED = 6, /**< It is a TOAST value that the update left alone. */
    WALSIFT_IS_NOT_SENT = 7,  /**< It is part of an old row, outside the replica identity. */
    WALSIFT_NEED_ABORTS = 8,  /**< Say which subtransactions were rolled back. Only after an opt-in. */
    WALSIFT_NEED_VALUES = 9,  /**< Read the values that walsift/fetch.h asks for. Only after an opt-in. */

    WALSIFT_ERR_NOMEM = -1,        /**< The allocator refused. */
    WALSIFT_ERR_PROTOCOL = -2,     /**< The input is malformed, or out of order. */
    WALSIFT_ERR_TRUNCATED = -3,    /**< The input ends inside a message or a transaction. */
    WALSIFT_ERR_USAGE = -4,        /**< An argument, or the order of calls, is wrong. */
    WALSIFT_ERR_LIMIT = -5,        /**< A documented limit is exceeded. */
    WALSIFT_ERR_UNSUPPORTED = -6,  /**< Valid, but this build or this server cannot do it. */
    WALSIFT_ERR_SYNTAX = -7,       /**< An expression or a table spec does not parse. */
    WALSIFT_ERR_BIND = -8,         /**< Its names or types do not fit the table. */
    WALSIFT_ERR_VALUE = -9,        /**< A value cannot be read, computed or written. */
    WALSIFT_ERR_NOT_SENT = -10,    /**< The answer needs a value that the server did not send. */
    WALSIFT_ERR_STALE_FACTS = -11, /**< A row contradicts the catalog facts, as a new enum label does. */
    WALSIFT_ERR_CORRUPT = -12,     /**< Saved bytes or WAL are damaged. */
    WALSIFT_ERR_IO = -13,          /**< The spill store or the operating system failed. */
    WALSIFT_ERR_SERVER = -14,      /**< The server refused, and will again until somebody acts. */
    WALSIFT_ERR_RETRY = -15,       /**< The connection failed; the same request may work later. */
    WALSIFT_ERR_RESYNC = -16,      /**< Changes are missing for good: copy the tables again. */
    WALSIFT_ERR_TIMEOUT = -17      /**< A deadline passed. */
};

/** The `offset` of an error that has none. */
#define WALSIFT_NO_OFFSET UINT64_MAX

/** Why a call failed. Owned by the caller; the layout is frozen. */
typedef struct walsift_error {
    uint64_t offset;       /**< Byte of the input or the filter text, from 0, or WALSIFT_NO_OFFSET. */
    walsift_status status; /**< What the call returned. */
    char sqlstate[6];      /**< The server's code for the same failure; empty where it has none. */
    char message[494];     /**< For people; always terminated. It holds no row data and no password. */
} walsift_error;

/** Borrowed bytes, not terminated. The layout is frozen. */
typedef struct walsift_bytes {
    const char *data; /**< May be NULL when `size` is 0. */
    size_t size;      /**< In bytes. */
} walsift_bytes;

/**
 * Replaces the C library's allocator for one object and all that it makes. The layout is frozen.
 *
 * The struct is copied. `context` must outlive everything allocated, retained relations and event copies
 * included, and the functions run on whichever thread uses or frees those.
 */
typedef struct walsift_allocator {
    void *context; /**< The first argument of each function. */
    /** As realloc(): `memory` may be NULL, `size` is never 0, and NULL means that nothing changed. */
    void *(*resize)(void *context, void *memory, size_t size);
    /** As free(); `memory` is never NULL. */
    void (*release)(void *context, void *memory);
} walsift_allocator;

/**
 * Lets a transport report to its server during long work that gives no event, such as a filter on a large
 * value. It is optional, and the
 * layout is frozen. The struct is copied, and `context` must outlive the object that it is given to.
 */
typedef struct walsift_heartbeat {
    void *context; /**< The argument of `beat`. */
    /** Runs every few milliseconds of that work, on its thread. It may only read counters and positions. */
    void (*beat)(void *context);
} walsift_heartbeat;

/** A position in the WAL; 0 means none. */
typedef uint64_t walsift_lsn;

/** Microseconds since 2000-01-01 00:00 UTC, as PostgreSQL counts. */
typedef int64_t walsift_time;

/** Add this to a walsift_time for microseconds since 1970-01-01 00:00 UTC. */
#define WALSIFT_UNIX_EPOCH_OFFSET INT64_C(946684800000000)

/** Bytes that are enough for a value as text, with its terminator. */
enum {
    WALSIFT_LSN_TEXT_SIZE = 18,    /**< For walsift_lsn_format(). */
    WALSIFT_TIME_TEXT_SIZE = 40,   /**< For walsift_time_format(). */
    WALSIFT_ERROR_TEXT_SIZE = 1024 /**< For walsift_error_render(). */
};

/** The library's version, such as "1.0.0". The string is static. Any thread. */
WALSIFT_API const char *walsift_version(void);

/** The name of a status, such as "WALSIFT_ERR_NOMEM". The string is static. Any thread. */
WALSIFT_API const char *walsift_status_name(walsift_status status);

/** Fills `error`, which may be NULL, with a copy of `message`, and returns `status`. Any thread. */
WALSIFT_API walsift_status walsift_error_set(walsift_error *error, walsift_status status,
                                             const char *message);

/**
 * Prints an error for people into `out`, which holds WALSIFT_ERROR_TEXT_SIZE bytes, and returns `out`: the
 * message, then its offset and SQLSTATE if it has them. There is no newline at the end. Any thread.
 *
 * @param text The filter or the spec that the error is about, or NULL. With it, two more lines stand for the
 *             offset, as in psql: the line of `text`, and a caret under the place.
 */
WALSIFT_API const char *walsift_error_render(const walsift_error *error, const char *text, char *out);

/** Reads an LSN as the server prints it, "16/B374D848". Fails with WALSIFT_ERR_VALUE. Any thread. */
WALSIFT_API walsift_status walsift_lsn_parse(const char *text, walsift_lsn *out, walsift_error *error);

/** Prints an LSN into `out`, which holds WALSIFT_LSN_TEXT_SIZE bytes, and returns `out`. Any thread. */
WALSIFT_API const char *walsift_lsn_format(walsift_lsn lsn, char *out);

/**
 * Prints a time as the server does in UTC, "2026-12-25 06:57:51.25+00", into `out`, which holds
 * WALSIFT_TIME_TEXT_SIZE bytes, and returns `out`. Any thread.
 */
WALSIFT_API const char *walsift_time_format(walsift_time time, char *out);

WALSIFT_END_DECLS
#endif
