#include "pgoutput/encoder.h"

#include "base/error.h"
#include "base/options.h"
#include "pgoutput/encode.h"
#include "pgoutput/event.h"
#include "pgoutput/relation_emitter.h"
#include "pgoutput/wire.h"

#include <inttypes.h>

struct walsift_encoder {
    walsift_allocator allocator;
    uint32_t framing;
    buffer output;
};

walsift_status walsift_encoder_new(const walsift_encoder_options *options, walsift_encoder **out,
                                   walsift_error *error)
{
    *out = NULL;
    walsift_encoder_options chosen;
    TRY(walsift_options_load(&chosen, sizeof chosen, options, error));
    if (chosen.framing > WALSIFT_FRAMING_MESSAGE)
        return FAIL(error, WALSIFT_ERR_USAGE, "%" PRIu32 " is not a framing that can be written",
                    chosen.framing);
    walsift_allocator allocator = allocator_or_default(chosen.allocator);
    walsift_encoder *encoder = walsift_alloc(&allocator, sizeof *encoder);
    if (!encoder)
        return FAIL_NOMEM(error);
    *encoder = (walsift_encoder){ allocator, chosen.framing, { .allocator = &encoder->allocator } };
    *out = encoder;
    return WALSIFT_OK;
}

void walsift_encoder_free(walsift_encoder *encoder)
{
    if (!encoder)
        return;
    walsift_buffer_free(&encoder->output);
    walsift_dealloc(&encoder->allocator, encoder);
}

walsift_status walsift_refuse_flagged(const walsift_event *event, const char *format, walsift_error *error)
{
    if (!event->relation)
        return FAIL(error, WALSIFT_ERR_UNSUPPORTED,
                    "%s cannot mark a message of transaction %" PRIu32
                    " as possibly rolled back; write plain JSON lines, or read the slot without streaming",
                    format, event->xid);
    const char *change = event->kind == WALSIFT_EVENT_INSERT   ? "an insert"
                         : event->kind == WALSIFT_EVENT_UPDATE ? "an update"
                                                               : "a delete";
    return FAIL(
        error, WALSIFT_ERR_UNSUPPORTED,
        "%s cannot mark %s of %s.%s as %s, so a reader would apply it wrongly; write plain JSON lines "
        "(--format json, without --wal2json), which carry the mark. For later changes, REPLICA IDENTITY "
        "USING INDEX on the filter's columns, or REPLICA IDENTITY FULL, avoids it",
        format, change, event->relation->schema, event->relation->name,
        event->flags & WALSIFT_FLAG_UPDATE_ONLY ? "update-only" : "uncertain");
}

static void write_payload(buffer *out, const walsift_event *event)
{
    char *header = buffer_reserve(out, DATA_HEADER_BYTES);
    if (!header)
        return;
    store_u64(header + 1, event->lsn);
    if (UNLIKELY(event->kind == WALSIFT_EVENT_KEEPALIVE)) {
        header[0] = 'k';
        store_u64(header + 9, (uint64_t)event->send_time);
        header[17] = (char)((event->flags & WALSIFT_FLAG_REPLY_WANTED) != 0);
        out->size += KEEPALIVE_BYTES;
        return;
    }
    header[0] = 'w';
    store_u64(header + 9, event->wal_end);
    store_u64(header + 17, (uint64_t)event->send_time);
    out->size += DATA_HEADER_BYTES;
    walsift_encode_message(out, event);
}

static inline walsift_status add_message(walsift_encoder *encoder, const walsift_event *event,
                                         walsift_error *error)
{
    buffer *output = &encoder->output;
    size_t start = output->size;
    if (encoder->framing == WALSIFT_FRAMING_CAPTURE)
        buffer_add(output, "d....", FRAME_HEADER_BYTES);
    if (encoder->framing == WALSIFT_FRAMING_MESSAGE)
        walsift_encode_message(output, event);
    else
        write_payload(output, event);
    if (output->failed)
        return FAIL_NOMEM(error);
    size_t size = output->size - start;
    if (size > INT32_MAX)
        return FAIL(error, WALSIFT_ERR_LIMIT, "a message of %zu bytes does not fit in a frame", size);
    if (encoder->framing == WALSIFT_FRAMING_CAPTURE)
        store_u32(output->data + start + 1, (uint32_t)size - 1);
    return WALSIFT_OK;
}

/* A whole old row would show a value that was not sent as NULL. In a key, a null marker means "not sent". */
static walsift_status add_change_with_old_row(walsift_encoder *encoder, const walsift_event *event,
                                              walsift_error *error)
{
    for (uint32_t i = 0; i < event->relation->column_count; i++) {
        if (UNLIKELY(event->old_values[i].kind == WALSIFT_VALUE_NOT_SENT)) {
            walsift_event by_key = *event;
            by_key.flags |= WALSIFT_FLAG_OLD_KEY;
            return add_message(encoder, &by_key, error);
        }
    }
    return add_message(encoder, event, error);
}

/* A Reset precedes its table's Relation event, and a reader needs the definition to read a Truncate. */
COLD static walsift_status add_reset(walsift_encoder *encoder, const walsift_event *reset,
                                     walsift_error *error)
{
    if (encoder->framing == WALSIFT_FRAMING_CAPTURE) {
        relation_emitter definitions = { 0 };
        walsift_emitter_start(&definitions, reset, reset->relation, NULL);
        walsift_status status = WALSIFT_OK;
        for (const walsift_event *next; status == WALSIFT_OK && (next = walsift_emitter_next(&definitions));)
            status = add_message(encoder, next, error);
        walsift_emitter_clear(&definitions);
        TRY(status);
    }
    walsift_event truncate = event_beside(reset, WALSIFT_EVENT_TRUNCATE);
    truncate.relations = &reset->relation;
    truncate.relation_count = 1;
    return add_message(encoder, &truncate, error);
}

walsift_status walsift_encoder_write(walsift_encoder *encoder, const walsift_event *event, walsift_bytes *out,
                                     walsift_error *error)
{
    buffer *output = &encoder->output;
    if (UNLIKELY(output->capacity > MAX_KEPT_BYTES))
        walsift_buffer_free(output);
    buffer_clear(output);
    *out = buffer_bytes(output);
    if (UNLIKELY(event->flags & FLAGS_THAT_CHANGE_MEANING))
        return walsift_refuse_flagged(event, "a capture", error);
    if (event->old_values && !(event->flags & WALSIFT_FLAG_OLD_KEY))
        TRY(add_change_with_old_row(encoder, event, error));
    else if (walsift_wire_tag(event->kind) ||
             (event->kind == WALSIFT_EVENT_KEEPALIVE && encoder->framing != WALSIFT_FRAMING_MESSAGE))
        TRY(add_message(encoder, event, error));
    else if (event->kind == WALSIFT_EVENT_RESET_RANGE)
        return FAIL(error, WALSIFT_ERR_UNSUPPORTED,
                    "a capture has no form for a Reset Range, so the stream must not opt in to those");
    else if (event->kind == WALSIFT_EVENT_RESET)
        TRY(add_reset(encoder, event, error));
    *out = buffer_bytes(output);
    return WALSIFT_OK;
}
