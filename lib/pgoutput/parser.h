/* The parser's state and its hot path, here so that the stream can inline it. */
#ifndef WALSIFT_PGOUTPUT_PARSER_H
#define WALSIFT_PGOUTPUT_PARSER_H

#include "base/buffer.h"
#include "pgoutput/decoder.h"
#include "pgoutput/saved.h"
#include "pgoutput/wire.h"

#include <walsift/parser.h>

struct walsift_parser {
    const uint8_t *at;        /* The unread input. */
    const uint8_t *quick_end; /* `end` while whole frames can be read in place; otherwise `at`. */
    const uint8_t *end;
    bool has_unit;          /* A payload or bare message waits, though it may be empty. */
    bool has_quick_payload; /* It is a payload that the hot path has yet to try. */
    decoder decoder;

    uint64_t max_message_bytes;
    uint64_t fed_bytes; /* The offset of `end`. */
    uint32_t chosen_framing;
    uint32_t framing; /* The same, until a capture is detected. */
    bool finished;
    buffer carry; /* A frame that arrives in pieces. */
    bool carry_is_read;
    saved_input saved;
    walsift_error failure;
    walsift_allocator allocator;
};

enum {
    HEADERS_BYTES = FRAME_HEADER_BYTES + DATA_HEADER_BYTES,
    ROW_HEAD_BYTES = 5,                                                  /* A tag and an OID. */
    NEW_VALUES_AT = HEADERS_BYTES + ROW_HEAD_BYTES + TUPLE_HEADER_BYTES, /* In a row without an old one. */
    PREFETCH_DISTANCE = 1024
};

static inline size_t parser_input_left(const walsift_parser *parser)
{
    return (size_t)(parser->end - parser->at);
}

static inline uint64_t parser_input_offset(const walsift_parser *parser)
{
    return parser->fed_bytes - parser_input_left(parser);
}

/* A Discard comes before the message that implies it, so that message is read once more. */
static inline bool parser_consumes(const walsift_event *event)
{
    return event->kind != WALSIFT_EVENT_DISCARD;
}

/* Moves up to `most` bytes of the input to `carry`. This and the next fail into `failure`. */
walsift_status walsift_parser_carry(walsift_parser *parser, size_t most);

/* Reads the payload or bare message that starts at `offset` of the input. */
walsift_status walsift_parser_read_unit(walsift_parser *parser, const uint8_t *data, size_t size,
                                        uint64_t offset, walsift_event **out);

static inline void read_data_header(walsift_event *event, const uint8_t *header)
{
    event->lsn = load_u64(header + 1);
    event->wal_end = load_u64(header + 9);
    event->send_time = (walsift_time)load_u64(header + 17);
}

static inline ALWAYS_INLINE walsift_event *decode_row_quickly(decoder *d, uint32_t kind,
                                                              const uint8_t *message, const uint8_t *end)
{
    const definition *table = oid_map_cached(&d->definitions.committed, load_u32(message + 1));
    if (UNLIKELY(!table || d->place != IN_TRANSACTION ||
                 !decode_row(&d->row, kind, table->relation, table->column_count, d->values,
                             message + ROW_HEAD_BYTES, end)))
        return NULL;
    d->row.sequence++;
    return &d->row;
}

static inline ALWAYS_INLINE walsift_event *decode_boundary_quickly(decoder *d, const uint8_t *message,
                                                                   const uint8_t *end)
{
    if (*message == 'B' && end - message == BEGIN_BYTES && d->place == BETWEEN_TRANSACTIONS)
        return decode_begin(d, message);
    if (*message == 'C' && end - message == COMMIT_BYTES && message[1] == 0 && d->place == IN_TRANSACTION)
        return decode_commit(d, message);
    return NULL;
}

/* Takes a well-formed row, Begin or Commit of an ordinary transaction from a payload that has room for a
 * row's head. */
static inline ALWAYS_INLINE const walsift_event *decode_payload_quickly(decoder *d, const uint8_t *payload,
                                                                        const uint8_t *end)
{
    const uint8_t *message = payload + DATA_HEADER_BYTES;
    walsift_event *event = NULL;
    if (UNLIKELY(*payload != 'w'))
        return NULL;
    if (*message == 'I')
        event = decode_row_quickly(d, WALSIFT_EVENT_INSERT, message, end);
    else if (*message == 'U')
        event = decode_row_quickly(d, WALSIFT_EVENT_UPDATE, message, end);
    else if (*message == 'D')
        event = decode_row_quickly(d, WALSIFT_EVENT_DELETE, message, end);
    else
        event = decode_boundary_quickly(d, message, end);
    if (LIKELY(event))
        read_data_header(event, payload);
    return event;
}

/* The end of the next frame, if it can be read in place and has room for a row's head; else NULL. */
static inline ALWAYS_INLINE const uint8_t *parser_quick_frame_end(const walsift_parser *parser)
{
    const uint8_t *frame = parser->at;
    ptrdiff_t left = parser->quick_end - frame;
    if (UNLIKELY(left < NEW_VALUES_AT))
        return NULL;
    size_t length = load_u32(frame + 1);
    if (UNLIKELY(*frame != 'd' || length >= (size_t)left || length < NEW_VALUES_AT - 1))
        return NULL;
    PREFETCH((const void *)((uintptr_t)frame + PREFETCH_DISTANCE)); // NOLINT(performance-no-int-to-ptr)
    return frame + length + 1;
}

/* Takes such a message from the next frame or payload of the input. For all else it gives NULL, and moves
 * nothing. */
static inline ALWAYS_INLINE const walsift_event *parser_next_quickly(walsift_parser *parser)
{
    const uint8_t *payload = parser->at;
    const uint8_t *end = parser_quick_frame_end(parser);
    if (LIKELY(end)) {
        payload += FRAME_HEADER_BYTES;
    } else if (parser->has_quick_payload) {
        parser->has_quick_payload = false;
        end = parser->end;
    } else {
        return NULL;
    }
    const walsift_event *event = decode_payload_quickly(&parser->decoder, payload, end);
    if (LIKELY(event)) {
        parser->at = end;
        parser->has_unit = false;
    }
    return event;
}

/* Takes the next frame if it is the Begin or Commit with this tag and size. */
static inline ALWAYS_INLINE const walsift_event *parser_next_boundary(walsift_parser *parser, uint8_t tag,
                                                                      int size)
{
    const uint8_t *frame = parser->at;
    ptrdiff_t frame_size = HEADERS_BYTES + size;
    if (parser->quick_end - frame < frame_size || frame[HEADERS_BYTES] != tag || *frame != 'd' ||
        load_u32(frame + 1) != (uint32_t)frame_size - 1 || frame[FRAME_HEADER_BYTES] != 'w')
        return NULL;
    walsift_event *event =
        decode_boundary_quickly(&parser->decoder, frame + HEADERS_BYTES, frame + frame_size);
    if (LIKELY(event)) {
        read_data_header(event, frame + FRAME_HEADER_BYTES);
        parser->at = frame + frame_size;
    }
    return event;
}

/* Moves past rows of an ordinary transaction that were decoded elsewhere, up to the frame at `to`. */
static inline void parser_skip_rows(walsift_parser *parser, const uint8_t *to, size_t count)
{
    parser->at = to;
    parser->decoder.row.sequence += count;
}

/* Takes the frame after `skipped` such rows: an insert, or an update without an old row, with these values.
 */
static inline const walsift_event *parser_take_decoded_row(walsift_parser *parser, size_t skipped,
                                                           const uint8_t *frame,
                                                           const walsift_relation *relation,
                                                           const walsift_value *values)
{
    walsift_event *row = &parser->decoder.row;
    parser_skip_rows(parser, frame + 1 + load_u32(frame + 1), skipped + 1);
    row->kind = frame[HEADERS_BYTES] == 'I' ? WALSIFT_EVENT_INSERT : WALSIFT_EVENT_UPDATE;
    row->flags = 0;
    row->relation = relation;
    row->old_values = NULL;
    row->new_values = values;
    read_data_header(row, frame + FRAME_HEADER_BYTES);
    return row;
}

/* Whether the next frame can be read in place, and may be a row of an ordinary transaction. */
static inline bool parser_may_have_row(const walsift_parser *parser)
{
    return parser->decoder.place == IN_TRANSACTION && parser->quick_end - parser->at > HEADERS_BYTES &&
           parser->at[HEADERS_BYTES] != 'C';
}

/* How many changes the last ordinary or prepared transaction has had. */
static inline uint64_t parser_change_count(const walsift_parser *parser)
{
    return parser->decoder.row.sequence;
}

static inline void parser_forget_table(walsift_parser *parser, uint32_t oid)
{
    walsift_definitions_forget(&parser->decoder.definitions, oid);
}

/* Whether walsift_parser_next() would only ask for more input. */
static inline bool parser_is_drained(const walsift_parser *parser)
{
    return parser->at == parser->end && parser->framing <= WALSIFT_FRAMING_PAYLOAD && !parser->has_unit &&
           !parser->carry.size && !parser->finished && parser->failure.status == WALSIFT_OK;
}

#endif
