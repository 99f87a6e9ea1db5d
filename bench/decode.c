/*
 * Usage: decode CAPTURE SPEC ROUNDS
 * Decodes a capture from memory in several ways. Prints for each the best CPU time a message in nanoseconds,
 * and the allocations that all of them made in the second half.
 */
#include "floor.h"
#include "support.h"

#include <walsift/walsift.h>

#include <string.h>

static walsift_bytes capture;
static const walsift_spec *spec;
static walsift_error error;
static size_t allocations;

static void *count_resize(void *context, void *memory, size_t size)
{
    (void)context;
    allocations++;
    return realloc(memory, size);
}

static void release(void *context, void *memory)
{
    (void)context;
    free(memory);
}

static const walsift_allocator counting = { NULL, count_resize, release };

/*
 * Each contender decodes the halves in turn. What it allocates in the second is what it allocates once warm.
 */
static walsift_bytes halves[2];

static void run_floor(void)
{
    if (floor_decode(halves[0]) == 0 || floor_decode(halves[1]) == 0)
        bench_fail("the floor cannot read the capture");
}

static void run_memcpy(void)
{
    static char *copy;
    copy = copy ? copy : malloc(capture.size);
    if (!copy)
        bench_fail("out of memory");
    keep(memcpy(copy, capture.data, capture.size));
}

static void parse(walsift_json *json)
{
    walsift_parser_options options = WALSIFT_INIT(walsift_parser_options);
    options.allocator = &counting;
    walsift_parser *parser;
    bench_check(walsift_parser_new(&options, &parser, &error), &error);
    for (int half = 0; half < 2; half++) {
        allocations = 0;
        walsift_status status = walsift_parser_feed(parser, halves[half].data, halves[half].size, &error);
        const walsift_event *event;
        walsift_bytes lines;
        while (!json && status == WALSIFT_OK)
            status = walsift_parser_next(parser, &event, &error);
        while (status == WALSIFT_OK && (status = walsift_parser_next(parser, &event, &error)) == WALSIFT_OK)
            status = walsift_json_write(json, event, &lines, &error);
        bench_check(status, &error);
    }
    walsift_parser_free(parser);
}

static void run_parser(void)
{
    parse(NULL);
}

static void run_json(void)
{
    walsift_json_options options = WALSIFT_INIT(walsift_json_options);
    options.allocator = &counting;
    walsift_json *json;
    bench_check(walsift_json_new(&options, &json, &error), &error);
    parse(json);
    walsift_json_free(json);
}

static void run_stream(void)
{
    walsift_stream_options options = WALSIFT_INIT(walsift_stream_options);
    options.allocator = &counting;
    options.flags = WALSIFT_STREAM_OFFLINE;
    options.policy = WALSIFT_POLICY_CONVERGE;
    walsift_stream *stream;
    bench_check(walsift_stream_new(&options, &stream, &error), &error);
    bench_check(walsift_filter_add_spec(walsift_stream_filter(stream), spec, &error), &error);
    for (int half = 0; half < 2; half++) {
        allocations = 0;
        walsift_status status = walsift_stream_feed(stream, halves[half].data, halves[half].size, &error);
        for (const walsift_event *event; status == WALSIFT_OK;)
            status = walsift_stream_next(stream, &event, &error);
        bench_check(status, &error);
    }
    const walsift_stream_counters *counters = walsift_stream_get_counters(stream);
    if (counters->rows_kept == 0 || counters->rows_dropped == 0)
        bench_fail("the spec should keep some rows and drop others");
    walsift_stream_free(stream);
}

static void split_capture(void)
{
    size_t middle = 0;
    while (middle < capture.size / 2)
        middle += frame_size(capture.data + middle);
    halves[0] = (walsift_bytes){ capture.data, middle };
    halves[1] = (walsift_bytes){ capture.data + middle, capture.size - middle };
}

int main(int argc, char **argv)
{
    struct {
        const char *name;
        void (*run)(void);
        double best;
        size_t allocations;
    } contenders[] = {
        { "floor", run_floor, 0, 0 },          { "memcpy", run_memcpy, 0, 0 },
        { "parser", run_parser, 0, 0 },        { "parser, filter and suppressor", run_stream, 0, 0 },
        { "parser and JSON", run_json, 0, 0 },
    };
    size_t count = sizeof contenders / sizeof contenders[0];
    if (argc != 4)
        bench_fail("usage: decode CAPTURE SPEC ROUNDS");
    capture = read_whole_file(argv[1]);
    size_t messages = floor_decode(capture);
    if (messages == 0)
        bench_fail("that is not a whole capture");
    split_capture();
    bench_check(walsift_spec_new(argv[2], NULL, &spec, &error), &error);

    for (size_t round = bench_number(argv[3]); round > 0; round--) {
        for (size_t i = 0; i < count; i++) {
            allocations = 0;
            double start = cpu_seconds();
            contenders[i].run();
            keep_best(&contenders[i].best, cpu_seconds() - start);
            contenders[i].allocations = allocations;
        }
    }
    size_t total = 0;
    for (size_t i = 0; i < count; i++) {
        bench_report(contenders[i].best * 1e9 / (double)messages, "%s", contenders[i].name);
        total += contenders[i].allocations;
    }
    bench_report((double)total, "allocations");
    walsift_spec_release(spec);
    return EXIT_SUCCESS;
}
