/*
 * The stream, from framing to JSON. Input: u8 options, u8 stream flags, u8 JSON flags, u8 chunk size, u8
 * failing allocation, and then pieces: a table spec, and either a capture or one bare message each.
 */
#include "stream/stream.h"
#include "fuzz/events.h"

#include <stdlib.h>

enum {
    POLICY_BITS = 3,
    WHOLE_CAPTURE = 1 << 2,
    SMALL_LIMIT = 1 << 3,
    PASS_FAILED_ROWS = 1 << 4,
    WITH_ROUTER = 1 << 5,
    WITH_SYNC = 1 << 6
};

typedef struct {
    uint8_t options;
    uint32_t stream_flags;
    uint32_t json_flags;
    size_t chunk_size;
    size_t failing_allocation;
    const walsift_spec *spec;
    walsift_bytes capture;
} stream_case;

/* Pieces that start with 'k' become keepalives. */
static walsift_bytes frame_messages(cursor *input)
{
    buffer *capture = kept_buffer();
    for (uint64_t lsn = 1; cursor_left(input) > 0; lsn++) {
        walsift_bytes message = take_piece(input);
        bool keepalive = message.size > 0 && message.data[0] == 'k';
        buffer_add_u8(capture, 'd');
        buffer_add_u32(capture, (uint32_t)message.size + (keepalive ? 4 : 29));
        if (!keepalive) {
            buffer_add_u8(capture, 'w');
            for (uint64_t i = 0; i < 3; i++)
                buffer_add_u64(capture, lsn + i);
        }
        buffer_add(capture, message.data, message.size);
    }
    return buffer_bytes(capture);
}

typedef struct {
    walsift_encoder *encoder;
    cursor frames;
} round_trip;

static void expect_same_frame(void *context, const walsift_event *event)
{
    round_trip *trip = context;
    walsift_error error;
    walsift_bytes encoded;
    REQUIRE_OK(walsift_encoder_write(trip->encoder, event, &encoded, &error));
    if (event->kind == WALSIFT_EVENT_DISCARD)
        return;
    walsift_bytes frame = { (const char *)trip->frames.at, 1 + (size_t)load_u32(trip->frames.at + 1) };
    REQUIRE(cursor_take(&trip->frames, frame.size));

    /* These have spellings that no server sends: a reply flag above 1, and pg_catalog by its name. */
    const char *schema = event->kind == WALSIFT_EVENT_RELATION ? event->relation->schema : event->schema;
    if (event->flags & WALSIFT_FLAG_REPLY_WANTED)
        encoded.size = --frame.size;
    REQUIRE(same_bytes(encoded, frame) || (schema && strcmp(schema, "pg_catalog") == 0));
}

static void check_parser(const stream_case *c)
{
    walsift_error error;
    round_trip trip = { .frames = cursor_over(c->capture.data, c->capture.size) };
    REQUIRE_OK(walsift_encoder_new(NULL, &trip.encoder, &error));
    uint64_t limit = c->options & SMALL_LIMIT ? 100 : 0;
    parse_outcome whole = parse_all(
        c->capture, (parse_plan){ .max_message_bytes = limit, .visit = expect_same_frame, .context = &trip });
    REQUIRE(whole.status != WALSIFT_END || cursor_left(&trip.frames) == 0);
    walsift_encoder_free(trip.encoder);

    parse_outcome cut = parse_all(c->capture, (parse_plan){ .chunk_size = c->chunk_size,
                                                            .failing_allocation = c->failing_allocation,
                                                            .max_message_bytes = limit });
    REQUIRE(cut.status == whole.status && same_bytes(cut.notes, whole.notes));
    REQUIRE(cut.error.offset == whole.error.offset && strcmp(cut.error.message, whole.error.message) == 0);
}

static walsift_status spill_write(void *context, uint64_t offset, const void *data, size_t size,
                                  walsift_error *error)
{
    buffer *space = context;
    (void)error;
    REQUIRE(offset <= space->size && buffer_reserve(space, size));
    memcpy(space->data + offset, data, size);
    if (offset + size > space->size)
        space->size = (size_t)offset + size;
    return WALSIFT_OK;
}

static walsift_status spill_read(void *context, uint64_t offset, void *data, size_t size,
                                 walsift_error *error)
{
    const buffer *space = context;
    (void)error;
    REQUIRE(offset + size <= space->size);
    memcpy(data, space->data + offset, size);
    return WALSIFT_OK;
}

/* One pass over the capture. A hard one takes no hot path, gets chunks, spills, and is refused memory once.
 */
typedef struct {
    const stream_case *input;
    bool hard;
    fuzz_memory memory;
    walsift_stream *stream;
    walsift_route *route;
    buffer *notes;
    bool in_transaction;
    bool discarded;
    walsift_lsn acknowledged;

    /* The output, unless it is hard. */
    walsift_json *json;
    walsift_encoder *encoder;
    buffer *capture;
    buffer *rows;
} stream_run;

static void open_stream(stream_run *run)
{
    const stream_case *c = run->input;
    walsift_spill_store store = {
        .struct_size = sizeof store, .context = kept_buffer(), .write = spill_write, .read = spill_read
    };
    walsift_stream_options options = {
        .struct_size = sizeof options,
        .flags = c->stream_flags,
        .allocator = memory_start(&run->memory, 0),
        .policy = c->options & POLICY_BITS,
        .collation = "C",
        .memory_budget = run->hard ? 1 : 128 << 10,
        .spill_store = &store,
    };
    walsift_error error;
    REQUIRE_OK(walsift_stream_new(&options, &run->stream, &error));
    walsift_router *router = walsift_stream_router(run->stream);
    if (router)
        REQUIRE_OK(walsift_router_add_route(router, c->spec, NULL, &run->route, NULL, &error));
    else if (c->spec)
        REQUIRE_OK(walsift_filter_add_spec(walsift_stream_filter(run->stream), c->spec, &error));
    if (run->hard && c->failing_allocation)
        run->memory.counted.fail_at = run->memory.counted.calls + c->failing_allocation;
    run->notes = kept_buffer();
    if (run->hard)
        return;
    walsift_json_options json = { .struct_size = sizeof json, .flags = c->json_flags };
    REQUIRE_OK(walsift_json_new(&json, &run->json, &error));
    REQUIRE_OK(walsift_encoder_new(NULL, &run->encoder, &error));
}

static void check_nesting(stream_run *run, const walsift_event *event)
{
    uint32_t kind = event->kind;
    REQUIRE(kind < WALSIFT_EVENT_STREAM_START || kind > WALSIFT_EVENT_STREAM_PREPARE);
    if (kind == WALSIFT_EVENT_BEGIN || kind == WALSIFT_EVENT_BEGIN_PREPARE) {
        REQUIRE(!run->in_transaction);
        run->in_transaction = true;
    } else if (kind == WALSIFT_EVENT_COMMIT || kind == WALSIFT_EVENT_PREPARE ||
               kind == WALSIFT_EVENT_DISCARD) {
        REQUIRE(run->in_transaction);
        run->in_transaction = false;
        run->discarded |= kind == WALSIFT_EVENT_DISCARD;
    } else if (kind >= WALSIFT_EVENT_INSERT && kind <= WALSIFT_EVENT_TRUNCATE) {
        REQUIRE(run->in_transaction);
    }
}

static void acknowledge(stream_run *run, const walsift_event *event)
{
    walsift_error error;
    if (!event->position || (run->input->stream_flags & WALSIFT_STREAM_OFFLINE))
        return;
    if (event->route_count > 0)
        REQUIRE_OK(walsift_route_ack(run->route, event->position, &error));
    else if (!run->route)
        REQUIRE_OK(walsift_stream_ack(run->stream, event->position, &error));
    walsift_lsn position = walsift_stream_position(run->stream);
    REQUIRE(position >= run->acknowledged && (run->route || position >= event->position));
    run->acknowledged = position;
}

static void write_event(stream_run *run, const walsift_event *event)
{
    walsift_error error = { 0 };
    walsift_bytes frame;
    check_json(run->json, event);
    if (checked(walsift_encoder_write(run->encoder, event, &frame, &error), &error) != WALSIFT_OK)
        return;
    buffer_add(run->capture, frame.data, frame.size);
    note_row(run->rows, event);
}

static void take_event(stream_run *run, const walsift_event *event)
{
    walsift_error error;
    check_nesting(run, event);
    acknowledge(run, event);
    if (!run->hard) {
        note_event(run->notes, event);
        write_event(run, event);
    } else if (event->route_count > 0) {
        note_event(run->notes, event);
    } else {
        const walsift_event *copy;
        REQUIRE_OK(walsift_event_copy(event, NULL, &copy, &error));
        note_event(run->notes, copy);
        walsift_event_free(copy);
    }
}

static walsift_status next_event(stream_run *run, const walsift_event **event, walsift_error *error)
{
    walsift_status status = run->hard ? MOVED : walsift_stream_next(run->stream, event, error);
    while (status == MOVED) {
        run->stream->clear = false;
        status = walsift_stream_step(run->stream, event, error);
    }
    return checked(status, error);
}

/* Whether the stream can go on. */
static bool settle_failure(stream_run *run, walsift_status status, const walsift_error *failure)
{
    if (status == WALSIFT_ERR_NOMEM)
        return !run->memory.capped;
    note_failure(run->notes, failure);
    walsift_filter *filter = walsift_stream_filter(run->stream);
    uint32_t decision =
        run->input->options & PASS_FAILED_ROWS ? WALSIFT_DECISION_PASS : WALSIFT_DECISION_SKIP;
    return walsift_filter_failed_row(filter) && walsift_filter_decide(filter, decision, NULL) == WALSIFT_OK;
}

static void run_stream(stream_run *run)
{
    const stream_case *c = run->input;
    open_stream(run);
    chunker chunks = { .left = c->capture, .chunk_size = run->hard ? c->chunk_size : 0 };
    walsift_error error = { 0 };
    walsift_status status;
    do {
        const walsift_event *event;
        walsift_bytes chunk;
        status = next_event(run, &event, &error);
        if (status == WALSIFT_OK)
            take_event(run, event);
        else if (status == WALSIFT_AGAIN && next_chunk(&chunks, &chunk))
            REQUIRE_OK(walsift_stream_feed(run->stream, chunk.data, chunk.size, &error));
        else if (status == WALSIFT_AGAIN)
            walsift_stream_finish(run->stream);
    } while (status < 0 ? settle_failure(run, status, &error) : status != WALSIFT_END);
    REQUIRE(status != WALSIFT_END || !run->in_transaction);
    REQUIRE(status != WALSIFT_ERR_USAGE);

    const walsift_stream_counters *counters = walsift_stream_get_counters(run->stream);
    const uint64_t totals[] = {
        counters->rows_kept,         counters->rows_dropped,         counters->rows_skipped,
        counters->transactions_kept, counters->transactions_dropped, counters->delivered,
        counters->acknowledged
    };
    buffer_add(run->notes, totals, sizeof totals);
    free(chunks.block);
    walsift_stream_free(run->stream);
    walsift_json_free(run->json);
    walsift_encoder_free(run->encoder);
    memory_finish(&run->memory, c->spec ? ANY_SIZE : c->capture.size);
}

static void note_parsed_row(void *context, const walsift_event *event)
{
    note_row(context, event);
}

static void check_stream(const stream_case *c)
{
    stream_run easy = { .input = c, .capture = kept_buffer(), .rows = kept_buffer() };
    run_stream(&easy);

    stream_run hard = { .input = c, .hard = true };
    run_stream(&hard);
    REQUIRE(easy.memory.capped || hard.memory.capped ||
            same_bytes(buffer_bytes(easy.notes), buffer_bytes(hard.notes)));

    /* The output must be a capture that says the same. The wire shows a Discard only by a repeated Begin. */
    if (easy.discarded)
        return;
    buffer *rows = kept_buffer();
    parse_outcome again =
        parse_all(buffer_bytes(easy.capture), (parse_plan){ .visit = note_parsed_row, .context = rows });
    REQUIRE_THAT(again.status == (easy.in_transaction ? WALSIFT_ERR_TRUNCATED : WALSIFT_END),
                 again.error.message);
    REQUIRE(same_bytes(buffer_bytes(rows), buffer_bytes(easy.rows)));
}

void fuzz_stream(cursor input)
{
    stream_case c = { .options = cursor_u8(&input) };
    c.stream_flags = cursor_u8(&input) & (WALSIFT_STREAM_TWO_PHASE | WALSIFT_STREAM_UNCERTAIN_MESSAGES |
                                          WALSIFT_STREAM_KEEP_EMPTY | WALSIFT_STREAM_NO_IDLE_ADVANCE |
                                          WALSIFT_STREAM_OFFLINE | WALSIFT_STREAM_KEEPALIVES);
    c.json_flags = cursor_u8(&input) & (WALSIFT_JSON_NUMBERS_AS_STRINGS * 2 - 1);
    c.chunk_size = cursor_u8(&input);
    c.failing_allocation = cursor_u8(&input);
    walsift_spec_new(kept_string(take_piece(&input)), NULL, &c.spec, NULL);
    c.capture = c.options & WHOLE_CAPTURE ? take_rest(&input) : frame_messages(&input);
    if (c.spec && (c.options & WITH_ROUTER))
        c.stream_flags |= WALSIFT_STREAM_ROUTER;
    if (c.options & WITH_SYNC)
        c.stream_flags = WALSIFT_STREAM_SYNC | (c.stream_flags & ~(uint32_t)WALSIFT_STREAM_OFFLINE);
    check_parser(&c);
    check_stream(&c);
    walsift_spec_release(c.spec);
}
