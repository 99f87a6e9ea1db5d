#include "pgoutput/saved.h"

#include "base/error.h"
#include "pgoutput/message_length.h"
#include "pgoutput/parser.h"
#include "pgoutput/psql_text.h"

#include <inttypes.h>

enum {
    WINDOW_STEP_BYTES = 64 * 1024,
    /* What a line holds besides two digits for each byte of its message. */
    LINE_MARGIN_BYTES = 256
};

void walsift_saved_clear(saved_input *saved)
{
    walsift_buffer_free(&saved->message);
    *saved = (saved_input){ .message = saved->message };
}

static walsift_status fill_to(walsift_parser *parser, size_t size)
{
    return parser->carry.size < size ? walsift_parser_carry(parser, size - parser->carry.size) : WALSIFT_OK;
}

walsift_status walsift_saved_detect(walsift_parser *parser)
{
    const buffer *start = &parser->carry;
    TRY(fill_to(parser, FRAME_HEADER_BYTES));
    if (start->size == 0 || (start->size < FRAME_HEADER_BYTES && !parser->finished))
        return WALSIFT_AGAIN;
    if (walsift_detect_is_capture(buffer_bytes(start))) {
        parser->framing = WALSIFT_FRAMING_CAPTURE;
        return WALSIFT_OK;
    }
    TRY(fill_to(parser, FORM_PROBE_BYTES));
    if (start->size < FORM_PROBE_BYTES && !parser->finished)
        return WALSIFT_AGAIN;
    return walsift_detect_form(buffer_bytes(start), &parser->saved.form, &parser->failure);
}

static walsift_bytes unread(const walsift_parser *parser)
{
    walsift_bytes window = buffer_bytes(&parser->carry);
    return (walsift_bytes){ window.data + parser->saved.consumed, window.size - parser->saved.consumed };
}

static uint64_t unread_offset(const walsift_parser *parser)
{
    return parser_input_offset(parser) - unread(parser).size;
}

/*
 * Moves the window on. It at least doubles while the input lasts, so a long message is looked at few times.
 */
static walsift_status slide(walsift_parser *parser)
{
    buffer *window = &parser->carry;
    walsift_bytes rest = unread(parser);
    if (parser->saved.consumed > 0)
        memmove(window->data, rest.data, rest.size);
    window->size = rest.size;
    parser->saved.consumed = 0;
    if (parser_input_left(parser) == 0)
        return WALSIFT_AGAIN;
    return walsift_parser_carry(parser, rest.size > WINDOW_STEP_BYTES ? rest.size : WINDOW_STEP_BYTES);
}

static walsift_status check_unfinished(walsift_parser *parser, uint64_t least_size)
{
    if (least_size <= parser->max_message_bytes)
        return WALSIFT_OK;
    return FAIL_AT(&parser->failure, WALSIFT_ERR_LIMIT, NULL, unread_offset(parser),
                   "a message has more than the limit of %" PRIu64 " bytes", parser->max_message_bytes);
}

/* Gives an event the LSNs that its frame would have had, as far as they are known. */
static void place(walsift_event *event, walsift_lsn lsn)
{
    bool describes = event->kind == WALSIFT_EVENT_RELATION || event->kind == WALSIFT_EVENT_TYPE;
    event->lsn = event->wal_end = describes ? 0 : lsn ? lsn : event->position;
}

static walsift_status next_recvlogical(walsift_parser *parser, walsift_event **out)
{
    for (;;) {
        walsift_bytes bytes = unread(parser);
        cursor c = cursor_over(bytes.data, bytes.size);
        walsift_skip_message(&c, parser->decoder.place == IN_BLOCK);
        size_t size = bytes.size - cursor_left(&c);
        uint8_t terminator = cursor_u8(&c);
        if (c.failed) {
            TRY(check_unfinished(parser, bytes.size));
            TRY(slide(parser));
            continue;
        }
        uint64_t offset = unread_offset(parser);
        TRY(walsift_parser_read_unit(parser, (const uint8_t *)bytes.data, size, offset, out));
        if (terminator != '\n')
            return FAIL_AT(
                &parser->failure, WALSIFT_ERR_PROTOCOL, NULL, offset + size,
                "a message is not followed by the newline that pg_recvlogical writes; was the file "
                "converted as text?");
        place(*out, 0);
        if (parser_consumes(*out))
            parser->saved.consumed += size + 1;
        return WALSIFT_OK;
    }
}

/* The next line without its newline. Only the last line of a finished input can lack one. */
static walsift_status find_line(walsift_parser *parser, walsift_bytes *line, bool *terminated)
{
    saved_input *saved = &parser->saved;
    for (;;) {
        *line = unread(parser);
        const char *end = memchr(line->data + saved->searched, '\n', line->size - saved->searched);
        *terminated = end != NULL;
        if (end)
            line->size = (size_t)(end - line->data);
        if (end || (line->size > 0 && parser->finished && parser_input_left(parser) == 0))
            return WALSIFT_OK;
        /* One line can be all of a huge foreign file, so it is refused by its start. */
        if (saved->searched < WINDOW_STEP_BYTES && line->size >= WINDOW_STEP_BYTES &&
            walsift_detect_name_text((walsift_bytes){ line->data, WINDOW_STEP_BYTES }))
            return WALSIFT_OK;
        saved->searched = line->size;
        if (line->size > LINE_MARGIN_BYTES)
            TRY(check_unfinished(parser, (line->size - LINE_MARGIN_BYTES) / 2));
        TRY(slide(parser));
    }
}

static walsift_status read_listed_message(walsift_parser *parser, walsift_lsn lsn, walsift_event **out)
{
    walsift_bytes message = buffer_bytes(&parser->saved.message);
    walsift_status status =
        walsift_parser_read_unit(parser, (const uint8_t *)message.data, message.size, 0, out);
    if (status == WALSIFT_OK)
        place(*out, lsn);
    /* The binary functions serve the text plugins too. */
    bool textual = status == WALSIFT_ERR_PROTOCOL && !memchr(message.data, 0, message.size);
    const char *meaning = textual ? walsift_detect_name_text(message) : NULL;
    return meaning ? FAIL(&parser->failure, status, "%s", meaning) : status;
}

/* `*out` stays NULL for a line without a message. */
static walsift_status read_line(walsift_parser *parser, walsift_bytes text, walsift_event **out)
{
    saved_input *saved = &parser->saved;
    psql_line line;
    TRY(walsift_psql_text_read(text, &line, &saved->message, &parser->failure));
    if (line.kind == LINE_MESSAGE) {
        TRY(read_listed_message(parser, line.lsn, out));
        saved->rows += parser_consumes(*out);
    } else if (line.kind == LINE_FOOTER && line.row_count != saved->rows) {
        return FAIL(&parser->failure, WALSIFT_ERR_PROTOCOL,
                    "psql counted %" PRIu64 " rows, but %" PRIu64 " stand before this line", line.row_count,
                    saved->rows);
    } else if (line.kind != LINE_BLANK) {
        saved->rows = 0;
    }
    return WALSIFT_OK;
}

static walsift_status blame_line(walsift_parser *parser, walsift_bytes text, bool terminated)
{
    walsift_error *error = &parser->failure;
    bool cut_off = error->status == WALSIFT_ERR_PROTOCOL && !terminated &&
                   (parser->saved.lines > 0 || memchr(text.data, '\\', text.size)) &&
                   !walsift_detect_name_text(text);
    if (cut_off)
        return FAIL_AT(error, WALSIFT_ERR_TRUNCATED, NULL, parser->fed_bytes,
                       "the input is cut off: it ends inside line %" PRIu64, parser->saved.lines + 1);
    walsift_error_prefix(error, "line %" PRIu64 ": ", parser->saved.lines + 1);
    error->offset = unread_offset(parser);
    return error->status;
}

static walsift_status next_listed(walsift_parser *parser, walsift_event **out)
{
    saved_input *saved = &parser->saved;
    for (*out = NULL; !*out;) {
        walsift_bytes text;
        bool terminated;
        TRY(find_line(parser, &text, &terminated));
        if (read_line(parser, text, out) != WALSIFT_OK)
            return blame_line(parser, text, terminated);
        if (!*out || parser_consumes(*out)) {
            saved->consumed += text.size + terminated;
            saved->searched = 0;
            saved->lines++;
        }
    }
    return WALSIFT_OK;
}

walsift_status walsift_saved_next(walsift_parser *parser, walsift_event **out)
{
    return parser->saved.form == FORM_RECVLOGICAL ? next_recvlogical(parser, out) : next_listed(parser, out);
}
