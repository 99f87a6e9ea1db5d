/*
 * Usage: formats CAPTURE ROUNDS
 * Writes a capture from memory in each format. Prints the bytes for each CPU second of the best round, with
 * the parser's time and without it, and the allocations that the writer made in the second half.
 */
#include "support.h"

#include <walsift/walsift.h>

typedef struct {
    const char *name;
    uint32_t format, flags;
    double best, bytes, allocations;
} contender;

static walsift_error error;

static void *count_resize(void *context, void *memory, size_t size)
{
    ++*(double *)context;
    return realloc(memory, size);
}

static void release(void *context, void *memory)
{
    (void)context;
    free(memory);
}

/* The clock moves at every event, as a program's does. */
static void run(contender *c, walsift_bytes capture, bool writes)
{
    walsift_allocator counting = { &c->allocations, count_resize, release };
    walsift_json_options options = {
        .struct_size = sizeof options, .allocator = &counting, .format = c->format, .flags = c->flags
    };
    walsift_json *json;
    walsift_parser *parser;
    bench_check(walsift_json_new(&options, &json, &error), &error);
    bench_check(walsift_parser_new(NULL, &parser, &error), &error);
    size_t bytes = 0, half = capture.size / 2;
    walsift_time now = INT64_C(800000000000000);
    double start = cpu_seconds();
    for (size_t offset = 0; offset <= half; offset += half) {
        c->allocations = 0;
        walsift_status status =
            walsift_parser_feed(parser, capture.data + offset, offset ? capture.size - half : half, &error);
        const walsift_event *event;
        walsift_bytes out = { 0 };
        while (status == WALSIFT_OK && (status = walsift_parser_next(parser, &event, &error)) == WALSIFT_OK) {
            if (c->format == WALSIFT_FORMAT_DEBEZIUM)
                walsift_json_set_time(json, ++now);
            status = writes ? walsift_json_write(json, event, &out, &error) : WALSIFT_OK;
            bytes += out.size;
        }
        bench_check(status, &error);
    }
    keep_best(&c->best, cpu_seconds() - start);
    c->bytes = (double)bytes;
    walsift_parser_free(parser);
    walsift_json_free(json);
}

int main(int argc, char **argv)
{
    contender parser = { .name = "parser" };
    contender formats[] = {
        { .name = "our own lines" },
        { .name = "wal2json's format 1", .format = WALSIFT_FORMAT_WAL2JSON_1 },
        { .name = "Debezium without schemas",
          .format = WALSIFT_FORMAT_DEBEZIUM,
          .flags = WALSIFT_JSON_NO_KEY_SCHEMA | WALSIFT_JSON_NO_VALUE_SCHEMA },
        { .name = "Debezium with schemas", .format = WALSIFT_FORMAT_DEBEZIUM },
    };
    size_t count = sizeof formats / sizeof formats[0];
    if (argc != 3)
        bench_fail("usage: formats CAPTURE ROUNDS");
    walsift_bytes capture = read_whole_file(argv[1]);
    for (size_t round = bench_number(argv[2]); round > 0; round--) {
        run(&parser, capture, false);
        for (size_t i = 0; i < count; i++)
            run(&formats[i], capture, true);
    }
    for (const contender *c = formats; c < formats + count; c++) {
        bench_report(c->bytes / c->best, "%s", c->name);
        bench_report(c->bytes / (c->best - parser.best), "%s, alone", c->name);
        bench_report(c->allocations, "%s, allocations", c->name);
    }
    return EXIT_SUCCESS;
}
