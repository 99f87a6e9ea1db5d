/*
 * Usage: router-client CONNINFO SLOT PUBLICATION END_LSN SPEC...
 * Turns each route's events into JSON, and prints how many rows the routes got.
 */
#include "support.h"

#include <walsift/pq.h>

enum {
    FIRST_SPEC = 5,
    CLOSE_TIMEOUT_MS = 60000
};

static walsift_error error;

int main(int argc, char **argv)
{
    if (argc <= FIRST_SPEC)
        bench_fail("usage: router-client CONNINFO SLOT PUBLICATION END_LSN SPEC...");
    walsift_stream_options stream = { sizeof stream, .flags = WALSIFT_STREAM_ROUTER,
                                      .policy = WALSIFT_POLICY_FAIL };
    bench_check(walsift_lsn_parse(argv[4], &stream.end_lsn, &error), &error);
    walsift_client_options options = {
        sizeof options, .conninfo = argv[1], argv[2], (const char *const[]){ argv[3] }, 1, .stream = &stream
    };
    walsift_client *client;
    walsift_json *json;
    bench_check(walsift_client_new(&options, &client, &error), &error);
    bench_check(walsift_json_new(NULL, &json, &error), &error);
    for (int i = FIRST_SPEC; i < argc; i++) {
        const walsift_spec *spec;
        walsift_route *route;
        bench_check(walsift_spec_new(argv[i], NULL, &spec, &error), &error);
        bench_check(walsift_router_add_route(walsift_stream_router(walsift_client_stream(client)), spec, NULL,
                                             &route, NULL, &error),
                    &error);
        walsift_spec_release(spec);
    }

    uint64_t rows = 0;
    for (const walsift_event *event;
         bench_check(walsift_client_wait(client, -1, &event, &error), &error) == WALSIFT_OK;) {
        walsift_bytes lines;
        bench_check(walsift_json_write(json, event, &lines, &error), &error);
        rows += event->old_values || event->new_values ? event->route_count : 0;
        for (uint32_t i = 0; event->position && i < event->route_count; i++)
            bench_check(walsift_client_ack_route(client, event->routes[i], event->position, &error), &error);
    }
    bench_check(walsift_client_close(client, CLOSE_TIMEOUT_MS, &error), &error);
    walsift_client_free(client);
    walsift_json_free(json);
    bench_report((double)rows, "rows");
    return EXIT_SUCCESS;
}
