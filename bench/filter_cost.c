/*
 * Usage: filter-cost CAPTURE SPEC ROUNDS
 * Feeds a capture to a stream one payload at a time, as the client does. Prints the best CPU time in
 * microseconds without the spec and with it, compiling and binding included.
 */
#include "support.h"

#include <walsift/walsift.h>

enum {
    FRAME_HEADER_BYTES = 5
};

static walsift_error error;

static void add_spec(walsift_stream *stream, const char *text)
{
    const walsift_spec *spec;
    bench_check(walsift_spec_new(text, NULL, &spec, &error), &error);
    bench_check(walsift_filter_add_spec(walsift_stream_filter(stream), spec, &error), &error);
    walsift_spec_release(spec);
}

static double replay(walsift_bytes capture, const char *spec)
{
    double start = cpu_seconds();
    walsift_stream_options options = WALSIFT_INIT(walsift_stream_options);
    options.framing = WALSIFT_FRAMING_PAYLOAD;
    options.flags = WALSIFT_STREAM_OFFLINE;
    options.policy = WALSIFT_POLICY_FAIL;
    walsift_stream *stream;
    bench_check(walsift_stream_new(&options, &stream, &error), &error);
    if (spec)
        add_spec(stream, spec);
    for (size_t at = 0, size; at < capture.size; at += size) {
        size = frame_size(capture.data + at);
        walsift_status status = walsift_stream_feed(stream, capture.data + at + FRAME_HEADER_BYTES,
                                                    size - FRAME_HEADER_BYTES, &error);
        for (const walsift_event *event; status == WALSIFT_OK;)
            status = walsift_stream_next(stream, &event, &error);
        bench_check(status, &error);
    }
    const walsift_stream_counters *counters = walsift_stream_get_counters(stream);
    if (counters->rows_kept == 0 || counters->rows_dropped > 0)
        bench_fail("the spec should pass every row");
    walsift_stream_free(stream);
    return cpu_seconds() - start;
}

int main(int argc, char **argv)
{
    if (argc != 4)
        bench_fail("usage: filter-cost CAPTURE SPEC ROUNDS");
    walsift_bytes capture = read_whole_file(argv[1]);
    double best[2] = { 0 };
    for (size_t round = bench_number(argv[3]); round > 0; round--) {
        keep_best(&best[0], replay(capture, NULL));
        keep_best(&best[1], replay(capture, argv[2]));
    }
    bench_report(best[0] * 1e6, "us without the spec");
    bench_report(best[1] * 1e6, "us with the spec");
    return EXIT_SUCCESS;
}
