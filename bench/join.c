/*
 * Usage: join CONNINFO STATE END ROUTES [JOINS EACH]
 * Runs the routes "t WHERE (tenant = N)" on the slot "s" and the publication "p". With END it drains up to
 * there. Otherwise it times how long EACH more routes take to join, JOINS times over.
 */
#include "support.h"

#include <malloc.h>
#include <walsift/consumer.h>

static walsift_error error;
static walsift_consumer *consumer;
static size_t route_count, rows, most_heap;

static double wall_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static void add_routes(size_t count)
{
    walsift_router *router = walsift_stream_router(walsift_client_stream(walsift_consumer_client(consumer)));
    for (size_t end = route_count + count; route_count < end; route_count++) {
        char text[64];
        snprintf(text, sizeof text, "t WHERE (tenant = %zu)", route_count);
        const walsift_spec *spec;
        walsift_route *route;
        walsift_route_options options = { .struct_size = sizeof options, .id = text };
        bench_check(walsift_spec_new(text, NULL, &spec, &error), &error);
        bench_check(walsift_router_add_route(router, spec, &options, &route, NULL, &error), &error);
        walsift_spec_release(spec);
    }
}

static void commit(void)
{
    struct mallinfo2 heap = mallinfo2();
    most_heap = heap.arena + heap.hblkhd > most_heap ? heap.arena + heap.hblkhd : most_heap;
    bench_check(walsift_consumer_commit(consumer, &error), &error);
}

/* Until so many routes have had their Synced, or the stream ends. */
static void take_steps(size_t awaited)
{
    const walsift_step *step;
    while (awaited > 0 &&
           bench_check(walsift_consumer_next(consumer, -1, &step, &error), &error) == WALSIFT_OK) {
        if (step->kind == WALSIFT_STEP_COMMIT)
            commit();
        else if (step->event->kind == WALSIFT_EVENT_ROUTE_FAILED)
            bench_fail("a route has failed");
        else if (step->event->kind == WALSIFT_EVENT_SYNCED)
            awaited -= step->event->route_count;
        else if (step->row)
            rows += step->event->route_count;
    }
}

int main(int argc, char **argv)
{
    if (argc != 5 && argc != 7)
        bench_fail("usage: join CONNINFO STATE END ROUTES [JOINS EACH]");
    walsift_stream_options stream = { sizeof stream, .flags = WALSIFT_STREAM_ROUTER };
    bench_check(walsift_lsn_parse(argv[3], &stream.end_lsn, &error), &error);
    walsift_client_options client = { .struct_size = sizeof client, .stream = &stream };
    walsift_consumer_options options = { sizeof options,   0, argv[1], "s", "p", .state = argv[2],
                                         .client = &client };
    bench_check(walsift_consumer_new(&options, &consumer, &error), &error);
    add_routes(bench_number(argv[4]));
    take_steps(stream.end_lsn ? SIZE_MAX : route_count);
    for (size_t i = 0; argc == 7 && i < bench_number(argv[5]); i++) {
        double start = wall_seconds();
        add_routes(bench_number(argv[6]));
        take_steps(bench_number(argv[6]));
        bench_report(wall_seconds() - start, "join %zu", i);
    }
    bench_report((double)rows, "rows");
    bench_report((double)most_heap / (1 << 20), "heap");
    walsift_consumer_free(consumer);
    return 0;
}
