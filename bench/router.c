/*
 * Usage: router frames|batches|life SPEC ROWS ROUNDS ROUTES...
 *
 * With `frames`, prints the CPU nanoseconds that a row costs with each number of routes, from the bytes of a
 * capture to the acknowledgement. `batches` feeds what one read of a socket brings, as a client does. Rows
 * pick their routes at random, so that caches help as little as they can, and match the same number at every
 * size. `life` prints what one route costs instead. In SPEC, $1 is the route's number, and $2 the next one.
 */
#include "support.h"

#include <walsift/walsift.h>

#include <string.h>

enum {
    FIRST_SIZE_ARGUMENT = 5,
    MOST_SIZES = 8,
    ROWS_A_TRANSACTION = 10,
    COLUMNS = 6,
    VALUE_BYTES = 48,
    BATCH_BYTES = 8192, /* What a walsender flushes at once. */
    MESSAGE_AT = 30,
    /* What malloc adds to each block. */
    BLOCK_OVERHEAD = 16
};

typedef struct {
    const char *spec;
    size_t rows;
    size_t rounds;
    size_t sizes[MOST_SIZES]; /* Numbers of routes, each at least 2. */
    size_t size_count;
} settings;

typedef enum {
    INSERTS,
    UPDATES, /* The row stays with its route. */
    MOVES,   /* It leaves one and enters another. */
    WORKLOADS
} workload;

typedef struct {
    char *data;
    size_t size, capacity;
} capture;

static walsift_error error;
static size_t live_bytes;
static bool in_batches;

static void emit(capture *c, walsift_encoder *encoder, walsift_event event)
{
    const walsift_event *made;
    walsift_bytes frame;
    event.struct_size = sizeof event;
    bench_check(walsift_event_copy(&event, NULL, &made, &error), &error);
    bench_check(walsift_encoder_write(encoder, made, &frame, &error), &error);
    if (c->size + frame.size > c->capacity) {
        c->capacity = 2 * (c->size + frame.size);
        c->data = realloc(c->data, c->capacity);
    }
    if (!c->data)
        abort();
    memcpy(c->data + c->size, frame.data, frame.size);
    c->size += frame.size;
    walsift_event_free(made);
}

static const walsift_relation *make_table(const char *last_column)
{
    const char *names[COLUMNS] = { "id", "tenant", "account", "total", "status", last_column };
    static const uint32_t types[COLUMNS] = { 20, 23, 25, 1700, 25, 25 };
    walsift_column defined[COLUMNS];
    const walsift_column *columns[COLUMNS];
    for (size_t i = 0; i < COLUMNS; i++) {
        defined[i] =
            (walsift_column){ sizeof *defined, WALSIFT_COLUMN_IDENTITY, names[i], types[i], .typmod = -1 };
        columns[i] = &defined[i];
    }
    walsift_relation_options options = { sizeof options,        16384,   .name = "orders",
                                         WALSIFT_IDENTITY_FULL, COLUMNS, columns };
    const walsift_relation *table;
    bench_check(walsift_relation_new(&options, &table, &error), &error);
    return table;
}

static void fill(walsift_value *values, char text[COLUMNS][VALUE_BYTES], size_t id, size_t route)
{
    snprintf(text[0], VALUE_BYTES, "%zu", id);
    snprintf(text[1], VALUE_BYTES, "%zu", route);
    snprintf(text[2], VALUE_BYTES, "account-%zu", route);
    snprintf(text[3], VALUE_BYTES, "%zu.25", route);
    snprintf(text[4], VALUE_BYTES, "open");
    snprintf(text[5], VALUE_BYTES, "a note about order %zu", id);
    for (size_t i = 0; i < COLUMNS; i++)
        values[i] = (walsift_value){ text[i], (uint32_t)strlen(text[i]), WALSIFT_VALUE_TEXT };
}

static capture make_capture(workload kind, size_t routes, size_t rows, const char *last_column)
{
    capture c = { 0 };
    walsift_encoder *encoder;
    bench_check(walsift_encoder_new(NULL, &encoder, &error), &error);
    const walsift_relation *table = make_table(last_column);
    uint64_t random = 1;
    for (size_t id = 0; id < rows; id++) {
        walsift_lsn lsn = 100 * (id / ROWS_A_TRANSACTION + 1);
        if (id % ROWS_A_TRANSACTION == 0)
            emit(&c, encoder, (walsift_event){ .kind = WALSIFT_EVENT_BEGIN, .xid = 7, .commit_lsn = lsn });
        if (id == 0)
            emit(&c, encoder, (walsift_event){ .kind = WALSIFT_EVENT_RELATION, .relation = table });
        random = random * UINT64_C(6364136223846793005) + 1;
        size_t route = (random >> 40) % routes;
        char text[2][COLUMNS][VALUE_BYTES];
        walsift_value values[2][COLUMNS];
        fill(values[0], text[0], id,
             kind == MOVES ? (route + 1 + (random >> 16) % (routes - 1)) % routes : route);
        fill(values[1], text[1], id, route);
        emit(&c, encoder,
             (walsift_event){ .kind = kind == INSERTS ? WALSIFT_EVENT_INSERT : WALSIFT_EVENT_UPDATE,
                              .relation = table,
                              .old_values = kind == INSERTS ? NULL : values[0],
                              .new_values = values[1] });
        if ((id + 1) % ROWS_A_TRANSACTION == 0)
            emit(&c, encoder,
                 (walsift_event){ .kind = WALSIFT_EVENT_COMMIT, .commit_lsn = lsn, .end_lsn = lsn + 10 });
    }
    walsift_relation_release(table);
    walsift_encoder_free(encoder);
    return c;
}

/* Each block starts with its size. */
static void *counted_resize(void *context, void *memory, size_t size)
{
    (void)context;
    max_align_t *block = memory ? (max_align_t *)memory - 1 : NULL;
    live_bytes -= block ? *(size_t *)block : 0;
    block = realloc(block, sizeof *block + size);
    if (!block)
        abort();
    live_bytes += *(size_t *)block = size + BLOCK_OVERHEAD;
    return block + 1;
}

static void counted_release(void *context, void *memory)
{
    (void)context;
    max_align_t *block = (max_align_t *)memory - 1;
    live_bytes -= *(size_t *)block;
    free(block);
}

/* `routes` may be NULL. */
static walsift_stream *make_stream(const char *text, size_t count, const walsift_allocator *allocator,
                                   walsift_route **routes)
{
    walsift_stream_options options = { sizeof options, WALSIFT_STREAM_ROUTER, .allocator = allocator,
                                       .policy = WALSIFT_POLICY_FAIL };
    walsift_stream *stream;
    bench_check(walsift_stream_new(&options, &stream, &error), &error);
    for (size_t i = 0; i < count; i++) {
        char numbers[2][24];
        snprintf(numbers[0], sizeof numbers[0], "%zu", i);
        snprintf(numbers[1], sizeof numbers[1], "%zu", i + 1);
        walsift_expr_options parsing = { sizeof parsing, 2, allocator,
                                         (const char *const[]){ numbers[0], numbers[1] } };
        const walsift_spec *spec;
        walsift_route *route;
        bench_check(walsift_spec_new(text, &parsing, &spec, &error), &error);
        bench_check(walsift_router_add_route(walsift_stream_router(stream), spec, NULL,
                                             routes ? &routes[i] : &route, NULL, &error),
                    &error);
        walsift_spec_release(spec);
    }
    return stream;
}

/* Moves the capture's transactions past those that the stream has had, since it would leave out repeats. */
static void advance(capture *c)
{
    static walsift_lsn lsn;
    for (char *at = c->data; at < c->data + c->size; at += frame_size(at)) {
        unsigned char *message = (unsigned char *)at + MESSAGE_AT;
        lsn += *message == 'B' ? 100 : 0;
        for (int i = 0; i < 8; i++) {
            if (*message == 'B' || *message == 'C')
                message[1 + (*message == 'C') + i] = (unsigned char)(lsn >> (56 - 8 * i));
            if (*message == 'C')
                message[10 + i] = (unsigned char)((lsn + 10) >> (56 - 8 * i));
        }
    }
}

/* Returns the matches. */
static size_t consume(walsift_stream *stream, const char *data, size_t size)
{
    size_t matches = 0;
    bench_check(walsift_stream_feed(stream, data, size, &error), &error);
    const walsift_event *event;
    walsift_status status;
    while ((status = walsift_stream_next(stream, &event, &error)) == WALSIFT_OK) {
        matches += event->old_values || event->new_values ? event->route_count : 0;
        for (uint32_t i = 0; event->position && i < event->route_count; i++)
            bench_check(walsift_route_ack(event->routes[i], event->position, &error), &error);
    }
    bench_check(status, &error);
    return matches;
}

/* Returns the CPU seconds, and ends the program unless the rows had that many matches. */
static double play(walsift_stream *stream, capture *c, size_t matches)
{
    advance(c);
    double start = cpu_seconds();
    if (!in_batches)
        matches -= consume(stream, c->data, c->size);
    for (size_t at = 0, size; in_batches && at < c->size; at += size) {
        static char batch[2 * BATCH_BYTES];
        for (size = 0; size < BATCH_BYTES && at + size < c->size;)
            size += frame_size(c->data + at + size);
        memcpy(batch, c->data + at, size);
        matches -= consume(stream, batch, size);
    }
    if (matches != 0)
        bench_fail("the rows did not match as expected");
    return cpu_seconds() - start;
}

static void measure_rows(const settings *given)
{
    static const char *const names[WORKLOADS] = { "insert", "update", "move" };
    walsift_stream *streams[MOST_SIZES];
    for (size_t s = 0; s < given->size_count; s++)
        streams[s] = make_stream(given->spec, given->sizes[s], NULL, NULL);
    for (workload kind = INSERTS; kind < WORKLOADS; kind++) {
        capture captures[MOST_SIZES];
        double best[MOST_SIZES] = { 0 };
        for (size_t s = 0; s < given->size_count; s++)
            captures[s] = make_capture(kind, given->sizes[s], given->rows, "note");
        for (size_t round = 0; round < given->rounds; round++) {
            for (size_t s = 0; s < given->size_count; s++)
                keep_best(&best[s], play(streams[s], &captures[s], given->rows * (kind == MOVES ? 2 : 1)));
        }
        for (size_t s = 0; s < given->size_count; s++) {
            bench_report(best[s] * 1e9 / (double)given->rows, "%s, %zu routes", names[kind], given->sizes[s]);
            free(captures[s].data);
        }
    }
    for (size_t s = 0; s < given->size_count; s++)
        walsift_stream_free(streams[s]);
}

typedef struct {
    size_t bytes;
    double adding, rebinding, removing;
} life_costs;

/* Keeps the least of each time in `best`. */
static void live_once(const char *spec, size_t count, life_costs *best)
{
    walsift_allocator counted = { NULL, counted_resize, counted_release };
    walsift_route **routes = calloc(count, sizeof(walsift_route *));
    if (!routes)
        abort();
    capture before = make_capture(INSERTS, count, ROWS_A_TRANSACTION, "note");
    capture after = make_capture(INSERTS, count, ROWS_A_TRANSACTION, "remark");
    double start = cpu_seconds();
    walsift_stream *stream = make_stream(spec, count, &counted, routes);
    play(stream, &before, ROWS_A_TRANSACTION);
    keep_best(&best->adding, cpu_seconds() - start);
    keep_best(&best->rebinding, play(stream, &after, ROWS_A_TRANSACTION));
    best->bytes = live_bytes;
    start = cpu_seconds();
    for (size_t i = 0; i < count; i++)
        walsift_route_remove(routes[i * 7919 % count]);
    play(stream, &after, 0);
    keep_best(&best->removing, cpu_seconds() - start);
    walsift_stream_free(stream);
    free(routes);
    free(before.data);
    free(after.data);
}

static void measure_life(const settings *given)
{
    for (size_t s = 0; s < given->size_count; s++) {
        size_t count = given->sizes[s];
        life_costs best = { 0 };
        for (size_t round = 0; round < given->rounds; round++)
            live_once(given->spec, count, &best);
        bench_report((double)best.bytes / (double)count, "bytes, %zu routes", count);
        bench_report(best.adding * 1e6 / (double)count, "us to add, %zu routes", count);
        bench_report(best.rebinding * 1e6 / (double)count, "us to bind again, %zu routes", count);
        bench_report(best.removing * 1e6 / (double)count, "us to remove, %zu routes", count);
    }
}

int main(int argc, char **argv)
{
    if (argc <= FIRST_SIZE_ARGUMENT || argc > FIRST_SIZE_ARGUMENT + MOST_SIZES)
        bench_fail("usage: router frames|batches|life SPEC ROWS ROUNDS ROUTES...");
    settings given = { argv[2], bench_number(argv[3]), .rounds = bench_number(argv[4]) };
    for (int i = FIRST_SIZE_ARGUMENT; i < argc; i++)
        given.sizes[given.size_count++] = bench_number(argv[i]);
    in_batches = strcmp(argv[1], "batches") == 0;
    if (strcmp(argv[1], "life") == 0)
        measure_life(&given);
    else
        measure_rows(&given);
    return EXIT_SUCCESS;
}
