/**
 * @file
 * The pgoutput parser: bytes in, events out, for protocols 1 to 4. It copies and allocates nothing per row.
 */
#ifndef WALSIFT_PARSER_H
#define WALSIFT_PARSER_H

#include <walsift/catalog.h>
#include <walsift/event.h>

WALSIFT_BEGIN_DECLS

/** A parser, with its cache of relations and types. */
typedef struct walsift_parser walsift_parser;

/** How messages are wrapped. */
enum walsift_framing {
    WALSIFT_FRAMING_CAPTURE = 0, /**< CopyData frames as the server sent them, in chunks cut anywhere. */
    WALSIFT_FRAMING_PAYLOAD = 1, /**< One CopyData payload at a time, as PQgetCopyData() gives it. */
    WALSIFT_FRAMING_MESSAGE = 2, /**< One bare pgoutput message at a time. */
    /**
     * For reading only: a saved stream in chunks cut anywhere, whose first bytes tell its form. That is a
     * capture, a file of pg_recvlogical, or pg_logical_slot_peek_binary_changes() as psql or COPY writes it.
     * Only a capture is read without a copy, and has keepalives and send times.
     */
    WALSIFT_FRAMING_DETECT = 3
};

/** Options of a parser. */
typedef struct walsift_parser_options {
    uint32_t struct_size;               /**< sizeof, as the caller compiles it. */
    uint32_t framing;                   /**< A WALSIFT_FRAMING_* value. */
    const walsift_allocator *allocator; /**< NULL means the C library's. */
    const walsift_catalog *catalog;     /**< Borrowed; adds flags to the columns of relations. */
    uint64_t max_message_bytes;         /**< 0 means 2 GiB, above all that a server can send. */
} walsift_parser_options;

/** Makes a parser. */
WALSIFT_API walsift_status walsift_parser_new(const walsift_parser_options *options, walsift_parser **out,
                                              walsift_error *error);
/** Frees a parser. Relations that the caller retained stay valid. */
WALSIFT_API void walsift_parser_free(walsift_parser *parser);

/**
 * Hands over input, which must stay as it is until walsift_parser_next() returns WALSIFT_AGAIN.
 *
 * @retval WALSIFT_ERR_USAGE Earlier input is not used up, or the input was finished.
 */
WALSIFT_API walsift_status walsift_parser_feed(walsift_parser *parser, const void *data, size_t size,
                                               walsift_error *error);

/** Says that no more input comes. Take events until WALSIFT_END or an error. */
WALSIFT_API void walsift_parser_finish(walsift_parser *parser);

/**
 * Takes the next event from the input fed so far. An error's offset counts every byte fed since the start or
 * the last reset.
 *
 * A Begin that repeats the open transaction, or an earlier one, is what a reconnect leaves in a file. The
 * parser gives a Discard before it.
 *
 * @param out Receives the event, or NULL unless the result is WALSIFT_OK.
 * @retval WALSIFT_AGAIN         The input is used up; feed more.
 * @retval WALSIFT_END           The input is finished, and was whole.
 * @retval WALSIFT_ERR_NOMEM     Nothing is consumed; the call may be repeated.
 * @retval WALSIFT_ERR_PROTOCOL  The input is malformed; later calls fail the same way.
 * @retval WALSIFT_ERR_TRUNCATED The finished input ends inside a message or a transaction.
 * @retval WALSIFT_ERR_LIMIT     A message is larger than `max_message_bytes`.
 */
WALSIFT_API walsift_status walsift_parser_next(walsift_parser *parser, const walsift_event **out,
                                               walsift_error *error);

/**
 * Prepares for a new connection: forgets unread input, unfinished transactions and any failure. It keeps the
 * committed definitions, so that the next Relation is still compared with the last.
 */
WALSIFT_API void walsift_parser_reset(walsift_parser *parser);

WALSIFT_END_DECLS
#endif
