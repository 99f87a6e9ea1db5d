#include "stream/scripted_stream.h"

static void add_specs(walsift_filter *filter, const char *specs)
{
    while (specs && *specs) {
        int size = (int)strcspn(specs, ";");
        const walsift_spec *spec;
        walsift_error error;
        walsift_status status = walsift_spec_new(format_text("%.*s", size, specs), NULL, &spec, &error);
        if (status == WALSIFT_OK)
            PERSIST(status, walsift_filter_add_spec(filter, spec, &error));
        if (status != WALSIFT_OK)
            fail_test("%s: %s", specs, error.message);
        walsift_spec_release(spec);
        specs += size + (specs[size] == ';');
    }
}

walsift_stream *scripted_stream_new(const stream_setup *r)
{
    walsift_stream_options options = r->stream;
    options.struct_size = sizeof options;
    walsift_stream *stream;
    walsift_error error;
    walsift_status status;
    PERSIST(status, walsift_stream_new(&options, &stream, &error));
    if (status != WALSIFT_OK)
        fail_test("cannot make a stream: %s", error.message);
    add_specs(walsift_stream_filter(stream), r->specs);
    return stream;
}

static bool decides(const stream_setup *r, walsift_filter *filter)
{
    return r->decision && walsift_filter_failed_row(filter) &&
           walsift_filter_decide(filter, r->decision, NULL) == WALSIFT_OK;
}

static scripted_result drain(const stream_setup *r, walsift_stream *stream)
{
    scripted_result result = { 0 };
    blob words = { 0 };
    blob_add(&words, "", 0);
    do {
        const walsift_event *event;
        PERSIST(result.status, walsift_stream_next(stream, &event, &result.error));
        if (result.status == WALSIFT_OK && r->watch)
            r->watch(r->context, event);
        if (result.status == WALSIFT_OK)
            script_describe(&words, event);
    } while (result.status == WALSIFT_OK || decides(r, walsift_stream_filter(stream)));
    result.words = blob_keep(words).data;
    result.counters = *walsift_stream_get_counters(stream);
    return result;
}

static void feed(walsift_stream *stream, blob capture)
{
    walsift_error error;
    if (capture.size > 0 && walsift_stream_feed(stream, capture.data, capture.size, &error) != WALSIFT_OK)
        fail_test("cannot feed the stream: %s", error.message);
}

scripted_result scripted_feed(const stream_setup *r, walsift_stream *stream, blob capture)
{
    feed(stream, capture);
    return drain(r, stream);
}

scripted_result scripted_run(const stream_setup *r, blob capture)
{
    stream_setup offline = *r;
    offline.stream.flags |= WALSIFT_STREAM_OFFLINE;
    walsift_stream *stream = scripted_stream_new(&offline);
    feed(stream, capture);
    walsift_stream_finish(stream);
    scripted_result result = drain(r, stream);
    walsift_stream_free(stream);
    return result;
}

typedef struct {
    const stream_setup *setup;
    walsift_assembler *assembler;
    walsift_filter *filter;
    walsift_suppressor *suppressor;
    blob words;
    walsift_error error;
} stages;

static walsift_status suppress(stages *s, const walsift_event *event)
{
    if (s->setup->stream.flags & WALSIFT_STREAM_KEEP_EMPTY) {
        script_describe(&s->words, event);
        return WALSIFT_AGAIN;
    }
    walsift_status status = walsift_suppressor_push(s->suppressor, event, &s->error);
    while (status == WALSIFT_OK &&
           (status = walsift_suppressor_next(s->suppressor, &event, &s->error)) == WALSIFT_OK)
        script_describe(&s->words, event);
    return status;
}

static walsift_status drain_filter(stages *s)
{
    for (;;) {
        const walsift_event *event;
        walsift_status status = walsift_filter_next(s->filter, &event, &s->error);
        if (status == WALSIFT_OK ? (status = suppress(s, event)) < 0 : !decides(s->setup, s->filter))
            return status;
    }
}

static walsift_status assemble(stages *s, const walsift_event *event)
{
    walsift_status status = walsift_assembler_push(s->assembler, event, &s->error);
    while (status >= 0 && (status = walsift_assembler_next(s->assembler, &event, &s->error)) == WALSIFT_OK) {
        status = walsift_filter_push(s->filter, event, &s->error);
        if (status == WALSIFT_OK)
            status = drain_filter(s);
    }
    return status;
}

scripted_result scripted_run_stages(const stream_setup *r, blob capture)
{
    walsift_assembler_options assembling = {
        .struct_size = sizeof assembling,
        .flags =
            (r->stream.flags & WALSIFT_STREAM_TWO_PHASE ? WALSIFT_ASSEMBLER_TWO_PHASE : 0U) |
            (r->stream.flags & WALSIFT_STREAM_UNCERTAIN_MESSAGES ? WALSIFT_ASSEMBLER_UNCERTAIN_MESSAGES : 0U),
    };
    walsift_filter_options filtering = { sizeof filtering, r->stream.policy, NULL, r->stream.catalog,
                                         r->stream.collation };
    walsift_parser_options parsing = { .struct_size = sizeof parsing, .catalog = r->stream.catalog };
    stages s = { .setup = r };
    walsift_parser *parser;
    if (walsift_parser_new(&parsing, &parser, &s.error) ||
        walsift_assembler_new(&assembling, &s.assembler, &s.error) ||
        walsift_filter_new(&filtering, &s.filter, &s.error) ||
        walsift_suppressor_new(NULL, &s.suppressor, &s.error) ||
        walsift_parser_feed(parser, capture.data, capture.size, &s.error))
        fail_test("cannot make the stages: %s", s.error.message);
    add_specs(s.filter, r->specs);
    blob_add(&s.words, "", 0);
    walsift_parser_finish(parser);

    const walsift_event *event;
    walsift_status status = WALSIFT_OK;
    while (status >= 0 && (status = walsift_parser_next(parser, &event, &s.error)) == WALSIFT_OK)
        status = event->kind == WALSIFT_EVENT_KEEPALIVE ? WALSIFT_OK : assemble(&s, event);
    if (status == WALSIFT_END) {
        walsift_filter_finish(s.filter);
        drain_filter(&s);
    }
    const walsift_suppressor_counters *counted = walsift_suppressor_get_counters(s.suppressor);
    scripted_result result = { status,
                               s.error,
                               blob_keep(s.words).data,
                               { .transactions_kept = counted->transactions_kept,
                                 .transactions_dropped = counted->transactions_dropped,
                                 .bytes_saved = counted->bytes_saved } };
    walsift_suppressor_free(s.suppressor);
    walsift_filter_free(s.filter);
    walsift_assembler_free(s.assembler);
    walsift_parser_free(parser);
    return result;
}

/* A stream keeps its suppressor's positions to itself. */
static const char *without_positions(const char *words)
{
    blob kept = { 0 };
    blob_add(&kept, "", 0);
    for (; *words; words += strspn(words, " ")) {
        int size = (int)strcspn(words, " ");
        if (*words != '=')
            blob_printf(&kept, "%s%.*s", kept.size ? " " : "", size, words);
        words += size;
    }
    return blob_keep(kept).data;
}

static bool holds(const scripted_case *c, const char *how, scripted_result result, const char *words)
{
    bool ends_right = c->message ? result.status < 0 && strstr(result.error.message, c->message)
                                 : result.status == WALSIFT_END;
    if (ends_right && strcmp(result.words, words) == 0)
        return true;
    cr_expect_fail("%s, %s:\n  got  %s\n  want %s\n  %s", c->name, how, result.words, words,
                   result.status < 0 ? result.error.message : "no error");
    return false;
}

void scripted_expect_cases(stream_setup r, const scripted_case *cases, size_t count)
{
    for (const scripted_case *c = cases; c < cases + count; c++) {
        blob capture = script_capture(c->script);
        const char *streamed = without_positions(c->words);
        r.specs = c->specs;
        bool well = holds(c, "by hand", scripted_run_stages(&r, capture), c->words);
        test_allocator a = { .refused = 1 };
        for (size_t n = 1; well && a.refused; n++) {
            r.stream.allocator = test_allocator_init(&a, n, FAIL_ONCE);
            well = holds(c, format_text("allocation %zu", n), scripted_run(&r, capture), streamed);
            if (a.live > 0)
                fail_test("%s leaks after allocation %zu", c->name, n);
        }
    }
}
