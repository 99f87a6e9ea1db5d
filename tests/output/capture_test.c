/* Events that the server never sends, written to a capture. */
#include "pgoutput/script.h"

/* Encodes each event of the script, with a Reset in the place of a Relation and without Type events. */
static blob encode_with_resets(const char *script)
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
        if (event.kind == WALSIFT_EVENT_TYPE)
            continue;
        if (event.kind == WALSIFT_EVENT_RELATION)
            event.kind = WALSIFT_EVENT_RESET;
        cr_assert_eq(walsift_encoder_write(encoder, &event, &frames, NULL), WALSIFT_OK);
        blob_add(&output, frames.data, frames.size);
    }
    walsift_encoder_free(encoder);
    walsift_parser_free(parser);
    return blob_keep(output);
}

Test(capture, a_reset_is_a_truncate_after_its_definition)
{
    blob capture = encode_with_resets("B1 Y Ra(id*,e) Ia(1,x) C");
    walsift_parser *parser;
    cr_assert_eq(walsift_parser_new(NULL, &parser, NULL), WALSIFT_OK);
    walsift_parser_feed(parser, capture.data, capture.size, NULL);
    blob kinds = { 0 };
    for (const walsift_event *event; walsift_parser_next(parser, &event, NULL) == WALSIFT_OK;)
        blob_printf(&kinds, "%s ", walsift_event_kind_name(event->kind));
    cr_expect_str_eq(blob_keep(kinds).data, "Begin Type Relation Truncate Insert Commit ");
    walsift_parser_free(parser);
}
