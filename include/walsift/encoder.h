/**
 * @file
 * The encoder: events back to wire bytes. Parsing and then encoding a server's stream gives the same bytes.
 */
#ifndef WALSIFT_ENCODER_H
#define WALSIFT_ENCODER_H

#include <walsift/parser.h>

WALSIFT_BEGIN_DECLS

/** An encoder. It keeps nothing between events but its buffer. */
typedef struct walsift_encoder walsift_encoder;

/** Options of an encoder. */
typedef struct walsift_encoder_options {
    uint32_t struct_size;               /**< sizeof, as the caller compiles it. */
    uint32_t framing;                   /**< A WALSIFT_FRAMING_* value. */
    const walsift_allocator *allocator; /**< NULL means the C library's. */
} walsift_encoder_options;

/** Makes an encoder. */
WALSIFT_API walsift_status walsift_encoder_new(const walsift_encoder_options *options, walsift_encoder **out,
                                               walsift_error *error);
/** Frees an encoder. */
WALSIFT_API void walsift_encoder_free(walsift_encoder *encoder);

/**
 * Writes one event. After a failure the encoder can be used again.
 *
 * A Reset is written as a Truncate. In a capture the table's definition precedes it; the other framings hold
 * one message, so their reader must have that definition already. An old row with a value that was not sent
 * is written as a key, so that the value is not read as NULL.
 *
 * @param out Receives the bytes, which last until the next call on this encoder. They are empty for an event
 *            that the wire has no form for, such as a Position, a Notice or a Discard. (A parser recovers the
 *            Discard from the repeated Begin.)
 * @retval WALSIFT_ERR_UNSUPPORTED The event is uncertain or update-only. The wire has no such flags, so a
 *                                 reader would apply it wrongly.
 * @retval WALSIFT_ERR_LIMIT       The event does not fit in a frame.
 */
WALSIFT_API walsift_status walsift_encoder_write(walsift_encoder *encoder, const walsift_event *event,
                                                 walsift_bytes *out, walsift_error *error);

WALSIFT_END_DECLS
#endif
