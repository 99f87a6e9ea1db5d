/*
 * Usage: empty CONNINFO SLOT PUBLICATION [SPEC]
 * Reads a live stream up to a Truncate, acknowledging at once. Prints the bytes of capture that went into the
 * suppressor and that came out of it, those of the keepalives that bypassed it, and those of the Relation
 * messages that came out.
 */
#include "support.h"

#include <walsift/pq.h>

static walsift_error error;

static size_t encoded_size(walsift_encoder *encoder, const walsift_event *event)
{
    walsift_bytes frame;
    bench_check(walsift_encoder_write(encoder, event, &frame, &error), &error);
    return frame.size;
}

static walsift_client *open_client(int argc, char **argv)
{
    walsift_stream_options stream = WALSIFT_INIT(walsift_stream_options);
    stream.flags = WALSIFT_STREAM_KEEP_EMPTY | WALSIFT_STREAM_KEEPALIVES;
    stream.policy = WALSIFT_POLICY_FAIL;
    walsift_client_options options = WALSIFT_INIT(walsift_client_options);
    options.conninfo = argv[1];
    options.slot = argv[2];
    options.publications = (const char *[]){ argv[3] };
    options.publication_count = 1;
    options.stream = &stream;
    walsift_client *client;
    bench_check(walsift_client_new(&options, &client, &error), &error);
    if (argc > 4) {
        const walsift_spec *spec;
        bench_check(walsift_spec_new(argv[4], NULL, &spec, &error), &error);
        bench_check(walsift_client_add_spec(client, spec, &error), &error);
        walsift_spec_release(spec);
    }
    return client;
}

int main(int argc, char **argv)
{
    if (argc < 4)
        bench_fail("usage: empty CONNINFO SLOT PUBLICATION [SPEC]");
    walsift_client *client = open_client(argc, argv);
    walsift_suppressor *suppressor;
    walsift_encoder *encoder;
    bench_check(walsift_suppressor_new(NULL, &suppressor, &error), &error);
    bench_check(walsift_encoder_new(NULL, &encoder, &error), &error);

    size_t in = 0;
    size_t out = 0;
    size_t keepalives = 0;
    size_t definitions = 0;
    for (bool truncated = false, done = false; !done;) {
        const walsift_event *event;
        bench_check(walsift_client_wait(client, -1, &event, &error), &error);
        if (event->kind == WALSIFT_EVENT_KEEPALIVE) {
            keepalives += encoded_size(encoder, event);
            continue;
        }
        in += encoded_size(encoder, event);
        truncated |= event->kind == WALSIFT_EVENT_TRUNCATE;
        done = truncated && event->position;
        walsift_status status = walsift_suppressor_push(suppressor, event, &error);
        while (status == WALSIFT_OK &&
               (status = walsift_suppressor_next(suppressor, &event, &error)) == WALSIFT_OK) {
            size_t size = encoded_size(encoder, event);
            out += size;
            definitions += event->kind == WALSIFT_EVENT_RELATION ? size : 0;
            if (event->position)
                status = walsift_client_ack(client, event->position, &error);
        }
        bench_check(status, &error);
    }
    printf("%zu\t%zu\t%zu\t%zu\n", in, out, keepalives, definitions);
    walsift_encoder_free(encoder);
    walsift_suppressor_free(suppressor);
    walsift_client_free(client);
    return EXIT_SUCCESS;
}
