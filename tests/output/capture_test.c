/* Events that the server never sends, written to a capture. */
#include "pgoutput/script.h"

/* Changes an event before it is encoded. False leaves it out. */
typedef bool event_editor(walsift_event *event);

static blob encode_edited(const char *script, event_editor *edit)
{
    blob input = script_capture(script);
    blob output = { 0 };
    walsift_parser *parser;
    walsift_encoder *encoder;
    cr_assert_eq(walsift_parser_new(NULL, &parser, NULL), WALSIFT_OK);
    cr_assert_eq(walsift_encoder_new(NULL, &encoder, NULL), WALSIFT_OK);
    walsift_parser_feed(parser, input.data, input.size, NULL);
    for (const walsift_event *parsed; walsift_parser_next(parser, &parsed, NULL) == WALSIFT_OK;) {
        walsift_event event = *parsed;
        walsift_bytes frames;
        if (!edit(&event))
            continue;
        cr_assert_eq(walsift_encoder_write(encoder, &event, &frames, NULL), WALSIFT_OK);
        blob_add(&output, frames.data, frames.size);
    }
    walsift_encoder_free(encoder);
    walsift_parser_free(parser);
    return blob_keep(output);
}

static bool reset_instead_of_definitions(walsift_event *event)
{
    if (event->kind == WALSIFT_EVENT_RELATION)
        event->kind = WALSIFT_EVENT_RESET;
    return event->kind != WALSIFT_EVENT_TYPE;
}

/* This is how the row of a partition with a smaller identity looks when its root's identity is FULL. */
static bool call_old_rows_whole(walsift_event *event)
{
    event->flags &= ~(uint32_t)WALSIFT_FLAG_OLD_KEY;
    return true;
}

Test(capture, a_value_that_was_not_sent_does_not_become_null)
{
    static const char script[] = "B1 Ra!(id,v) DaK(1,-) DaO(2,-) C";
    cr_expect(blob_equal(encode_edited(script, call_old_rows_whole), script_capture(script)));
}

Test(capture, a_reset_is_a_truncate_after_its_definition)
{
    blob capture = encode_edited("B1 Y Ra(id*,e) Ia(1,x) C", reset_instead_of_definitions);
    walsift_parser *parser;
    cr_assert_eq(walsift_parser_new(NULL, &parser, NULL), WALSIFT_OK);
    walsift_parser_feed(parser, capture.data, capture.size, NULL);
    blob kinds = { 0 };
    for (const walsift_event *event; walsift_parser_next(parser, &event, NULL) == WALSIFT_OK;)
        blob_printf(&kinds, "%s ", walsift_event_kind_name(event->kind));
    cr_expect_str_eq(blob_keep(kinds).data, "Begin Type Relation Truncate Insert Commit ");
    walsift_parser_free(parser);
}
