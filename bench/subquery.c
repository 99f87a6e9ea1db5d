/*
 * Usage: subquery CONNINFO STATE FILTER ROUTES ROWS MEMBERSHIPS
 * Runs the routes "t WHERE (FILTER)", each with its number as $1, on the slot "s" and the publication "p". It
 * measures the CPU time for a row of `t`, and the time from a new row of `members` to the rows that it
 * brings.
 */
#include "support.h"

#include <libpq-fe.h>
#include <walsift/consumer.h>

enum {
    ROWS_OF_A_MEMBERSHIP = 100,
    REST_MS = 150
};

static walsift_error error;
static walsift_consumer *consumer;
static PGconn *writer;

static double seconds_of(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static void run_sql(const char *sql)
{
    PGresult *result = PQexec(writer, sql);
    if (PQresultStatus(result) != PGRES_COMMAND_OK)
        bench_fail(PQerrorMessage(writer));
    PQclear(result);
}

/* Until so many routes have had an event of this kind, and then until that is committed. It gives the time
 * between. */
static double take(uint32_t kind, size_t awaited)
{
    double arrived = 0;
    for (;;) {
        const walsift_step *step;
        bench_check(walsift_consumer_next(consumer, -1, &step, &error), &error);
        if (step->kind == WALSIFT_STEP_COMMIT) {
            bench_check(walsift_consumer_commit(consumer, &error), &error);
            if (awaited == 0)
                return arrived;
        } else if (step->event->kind == WALSIFT_EVENT_ROUTE_FAILED) {
            bench_fail("a route has failed");
        } else if (step->event->kind == kind && (awaited -= step->event->route_count) == 0) {
            arrived = seconds_of(CLOCK_MONOTONIC);
        }
    }
}

/* Lets the client finish what follows a lookup. */
static void rest(void)
{
    const walsift_step *step;
    while (bench_check(walsift_consumer_next(consumer, REST_MS, &step, &error), &error) == WALSIFT_OK) {
        if (step->kind == WALSIFT_STEP_COMMIT)
            bench_check(walsift_consumer_commit(consumer, &error), &error);
    }
}

/* The statement changes the ten rows from `i` on. */
static void measure_rows(const char *name, uint32_t kind, size_t rows, const char *statement)
{
    char sql[512];
    snprintf(sql, sizeof sql, "DO $$ BEGIN FOR i IN 1..%zu BY 10 LOOP %s; COMMIT; END LOOP; END $$", rows,
             statement);
    run_sql(sql);
    double start = seconds_of(CLOCK_PROCESS_CPUTIME_ID);
    take(kind, rows);
    bench_report((seconds_of(CLOCK_PROCESS_CPUTIME_ID) - start) * 1e9 / (double)rows, "%s", name);
}

static void add_route(const char *text, size_t number)
{
    char id[32];
    snprintf(id, sizeof id, "%zu", number);
    walsift_expr_options parsing = { sizeof parsing, .parameter_count = 1,
                                     .parameters = (const char *[]){ id } };
    walsift_route_options options = { .struct_size = sizeof options, .id = id };
    walsift_router *router = walsift_stream_router(walsift_client_stream(walsift_consumer_client(consumer)));
    const walsift_spec *spec;
    walsift_route *route;
    bench_check(walsift_spec_new(text, &parsing, &spec, &error), &error);
    bench_check(walsift_router_add_route(router, spec, &options, &route, NULL, &error), &error);
    walsift_spec_release(spec);
}

int main(int argc, char **argv)
{
    if (argc != 7)
        bench_fail("usage: subquery CONNINFO STATE FILTER ROUTES ROWS MEMBERSHIPS");
    size_t routes = bench_number(argv[4]), rows = bench_number(argv[5]) / 10 * 10;
    if (routes == 0 || rows == 0)
        bench_fail("it needs a route and ten rows");
    walsift_stream_options stream = { sizeof stream, .flags = WALSIFT_STREAM_ROUTER };
    walsift_client_options client = { .struct_size = sizeof client, .stream = &stream };
    walsift_consumer_options options = { sizeof options,   0, argv[1], "s", "p", .state = argv[2],
                                         .client = &client };
    bench_check(walsift_consumer_new(&options, &consumer, &error), &error);
    writer = PQconnectdb(argv[1]);
    char text[512];
    snprintf(text, sizeof text, "t WHERE (%s)", argv[3]);
    double start = seconds_of(CLOCK_MONOTONIC);
    for (size_t i = 0; i < routes; i++)
        add_route(text, i);
    bench_report(take(WALSIFT_EVENT_SYNCED, routes) - start, "start");

    run_sql("SET synchronous_commit = off");
    snprintf(
        text, sizeof text,
        "INSERT INTO t SELECT g, 0, md5(g::text), g * 7919::int8 %% %zu FROM generate_series(i, i + 9) g",
        routes);
    measure_rows("insert", WALSIFT_EVENT_INSERT, rows, text);
    measure_rows("update", WALSIFT_EVENT_UPDATE, rows, "UPDATE t SET total = 1 WHERE id BETWEEN i AND i + 9");
    run_sql("SET synchronous_commit = on");
    for (size_t i = 0; i < bench_number(argv[6]); i++) {
        snprintf(text, sizeof text, "INSERT INTO members VALUES (%zu, -1 - %zu)", i % routes, i);
        if (i % 2 == 0)
            rest();
        start = seconds_of(CLOCK_MONOTONIC);
        run_sql(text);
        bench_report(take(WALSIFT_EVENT_INSERT, ROWS_OF_A_MEMBERSHIP) - start, "%s %zu",
                     i % 2 ? "next" : "alone", i);
    }
    PQfinish(writer);
    walsift_consumer_free(consumer);
    return 0;
}
