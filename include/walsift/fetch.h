/**
 * @file
 * How a transport reads the TOAST values that the server left out of a change. The libpq client does this by
 * itself, so its users need only WALSIFT_STREAM_FETCH_UNCHANGED or WALSIFT_STREAM_FETCH_ENTERING.
 *
 * When a change needs such a value, the stream holds it back and reads ahead for others, so that one query
 * serves many. It returns WALSIFT_NEED_VALUES once it has enough. Until then it returns WALSIFT_AGAIN, and
 * the transport should answer as soon as it has no more input. Take no event between these calls.
 */
#ifndef WALSIFT_FETCH_H
#define WALSIFT_FETCH_H

#include <walsift/stream.h>

WALSIFT_BEGIN_DECLS

/** What a request wants of a column. */
enum walsift_fetch_column {
    WALSIFT_FETCH_KEY = 1,     /**< The rows are found by it. */
    WALSIFT_FETCH_VALUE = 2,   /**< Its value is needed. */
    WALSIFT_FETCH_FILTERED = 4 /**< A filter reads it, so the answer is of no use without it. */
};

/** Rows of one table to read. It lasts until walsift_stream_fetch_finish(), or a reset. */
typedef struct walsift_fetch_request {
    uint32_t struct_size;             /**< sizeof, as the library compiles it. */
    uint32_t row_count;               /**< At least 1. */
    const walsift_relation *relation; /**< As the changes describe the table, which may have changed since. */
    const uint8_t *columns;           /**< WALSIFT_FETCH_* bits for each of its columns. */
    const char *keys;                 /**< For each row, the terminated text of each of the key's columns. */
    uint32_t xid;                     /**< The first row's transaction, which the query has to see. */
    uint32_t reserved;                /**< 0. */
} walsift_fetch_request;

/** Whether a change waits for values. */
WALSIFT_API bool walsift_stream_fetch_is_due(const walsift_stream *stream);

/**
 * Starts an answer.
 *
 * @retval WALSIFT_ERR_USAGE No change waits for values.
 */
WALSIFT_API walsift_status walsift_stream_fetch_start(walsift_stream *stream,
                                                      const walsift_fetch_request **out,
                                                      walsift_error *error);

/**
 * Hands over one row in COPY's text format: its index in the request, and then every column of the relation.
 * Those that are not needed may be NULL. A row that is not handed over counts as gone.
 */
WALSIFT_API walsift_status walsift_stream_fetch_feed(walsift_stream *stream, const void *data, size_t size,
                                                     walsift_error *error);

/**
 * Says, before the rows, that a column is dropped or has another type. The request no longer wants its value,
 * and the changes go on without it.
 */
WALSIFT_API walsift_status walsift_stream_fetch_omit(walsift_stream *stream, uint32_t column,
                                                     walsift_error *error);

/**
 * Ends the answer. The stream asks again for the changes whose transactions the snapshot does not see.
 *
 * @param snapshot What `pg_current_snapshot()` gave in the query's transaction. NULL says that the values
 *                 cannot be had, as after a change to the key. The changes then go on without them, and
 *                 table sync copies the table again.
 */
WALSIFT_API walsift_status walsift_stream_fetch_finish(walsift_stream *stream, const char *snapshot,
                                                       walsift_error *error);

/**
 * Ends the answer when the server refuses to give the table's rows. The routes that need them fail with
 * `cause`, and the others go on. Without routes, walsift_stream_next() returns it.
 */
WALSIFT_API walsift_status walsift_stream_fetch_refuse(walsift_stream *stream, const walsift_error *cause,
                                                       walsift_error *error);

WALSIFT_END_DECLS
#endif
