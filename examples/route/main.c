/* walsift-route: many table specs over one capture or one slot, each with a file of its own. */
#include "../common/formatter.h"
#include "../common/offline.h"
#include "files.h"

#ifdef WITH_LIVE
#include "live.h"
#endif

#include <inttypes.h>
#include <stdio.h>

enum {
    OPTION_ROUTES = FIRST_LONG_OPTION,
    OPTION_OUT
};

static const cli_option own_options[] = {
    { OPTION_ROUTES, "routes", "FILE",
      "a table spec on each line, perhaps after NAME:; -- starts a comment" },
    { OPTION_OUT, "out", "DIR", "write each route's JSON lines to DIR/NAME.jsonl, or DIR/LINE.jsonl" },
    { 0 },
};

const cli_program program = {
    .name = "walsift-route",
    .synopsis = "--routes FILE [--out DIR] [OPTION]... [FILE | -S SLOT --publication NAME...]",
    .about =
        "Routes a stream to every table spec in the routes file. From a slot, it appends to each route's\n"
        "file exactly once, and SIGHUP has it read the routes again. From a capture, it prints for each\n"
        "route its name or line number, a tab, and the row changes that it got." OFFLINE_ABOUT,
    .options = { own_options, filter_options, database_options, format_options, json_options, spill_options,
#ifdef WITH_LIVE
                 connection_options, live_options, feed_options, recvlogical_options
#endif
    },
};

static route_list routes;
static route_files files = { .routes = &routes };

static walsift_status put_in_file(void *destination, const walsift_event *event, walsift_bytes lines,
                                  walsift_error *error)
{
    (void)event;
    (void)error;
    if (lines.size > 0)
        files_add(&files, destination, lines);
    return WALSIFT_OK;
}

static walsift_status deliver(void *context, const walsift_event *event, walsift_error *error)
{
    formatter *f = context;
    f->formatted = NULL;
    walsift_status status = WALSIFT_OK;
    for (uint32_t i = 0; status == WALSIFT_OK && i < event->route_count; i++) {
        route *r = walsift_route_context(event->routes[i]);
        if (files.folder)
            status = formatter_write(f, r, event, error);
        if (event->kind == WALSIFT_EVENT_BEGIN)
            r->uncommitted_rows = 0;
        else if (event->old_values || event->new_values)
            r->uncommitted_rows++;
        else if (event->kind == WALSIFT_EVENT_COMMIT)
            r->rows += r->uncommitted_rows;
        else if (event->kind == WALSIFT_EVENT_ROUTE_FAILED)
            routes_report(&routes, r, walsift_route_get_state(event->routes[i])->failure);
        else if (event->kind == WALSIFT_EVENT_NOTICE)
            cli_say("%s, line %zu: %.*s", routes.path, r->line, (int)event->content.size,
                    event->content.data);
    }
    return status;
}

static int print_counts(void)
{
    for (const route *r = routes.all; r < routes.all + routes.count; r++) {
        char line[256];
        int size = snprintf(line, sizeof line, "%s\t%" PRIu64 "\n", r->name, r->rows);
        output_write((walsift_bytes){ line, (size_t)size }, NULL);
    }
    walsift_error error;
    if (output_flush(&error) == WALSIFT_OK)
        return EXIT_SUCCESS;
    return output_is_closed() ? EXIT_FAILURE : cli_report(&error, NULL);
}

static void add_routes(walsift_router *router)
{
    if (!routes_load(&routes))
        exit(routes.failures ? EXIT_USAGE : EXIT_FAILURE);
    if (routes.count == 0) {
        cli_say("%s holds no table spec", routes.path);
        exit(EXIT_USAGE);
    }
    for (route *r = routes.all; r < routes.all + routes.count; r++) {
        walsift_route_options options = { .struct_size = sizeof options, .context = r };
        walsift_route *added;
        walsift_error error;
        cli_check(walsift_router_add_route(router, r->spec, &options, &added, NULL, &error), &error);
    }
}

static int route_capture(stream_settings settings, const char *path)
{
    walsift_stream *stream = offline_stream(&settings);
    add_routes(walsift_stream_router(stream));
    stream_check_format(&settings, false);
    output_open(OUTPUT_LINES, NULL);
    formatter f = { .put = put_in_file, .is_routed = true };
    formatter_open(&f, &settings, false);
    if (files.folder)
        files_create(&files);

    bool failed = offline_run(stream, path, deliver, &f) != EXIT_SUCCESS;
    files_flush(&files);
    failed |= print_counts() != EXIT_SUCCESS;
    formatter_close(&f);
    routes_free(&routes);
    return failed || routes.failures > 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    stream_settings settings = STREAM_SETTINGS_INIT;
    settings.stream.flags = WALSIFT_STREAM_ROUTER;
#ifdef WITH_LIVE
    static live_settings live = LIVE_SETTINGS_INIT;
    bool is_live = false;
#endif
    const char *value;
    for (int id; (id = cli_next_option(argc, argv, &value)) != 0;) {
        if (id == OPTION_ROUTES && routes.path)
            cli_usage_error("it takes one routes file");
        else if (id == OPTION_ROUTES)
            routes.path = value;
        else if (id == OPTION_OUT)
            files.folder = value;
#ifdef WITH_LIVE
        else if (id == 'o' && !format_has_option(value))
            is_live = live_take_option(&live, id, value);
#endif
        else if (!stream_take_option(&settings, id, value)) {
#ifdef WITH_LIVE
            is_live = live_take_option(&live, id, value);
#endif
        }
    }
    const char *path = cli_operand(argc, argv, "FILE");
#ifdef WITH_LIVE
    live_finish_options(&live);
#endif
    if (!routes.path)
        cli_usage_error("--routes FILE is required");
#ifdef WITH_LIVE
    if (is_live && (path || (!files.folder && !live.checks)))
        cli_usage_error(path ? "it reads a capture or a slot, but not both"
                             : "--out DIR is required for a slot");
    settings.stream.flags |= live.shared.stream.flags;
    settings.stream.end_lsn = live.shared.stream.end_lsn;
    live.shared = settings;
    if (is_live)
        return route_live(&live, routes.path, files.folder);
#endif
    return route_capture(settings, path);
}
