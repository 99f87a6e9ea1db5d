/* walsift-route: many table specs over one capture, each with a count and perhaps a file of its own. */
#include "../common/offline.h"
#include "../common/output.h"
#include "files.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    OPTION_ROUTES = FIRST_LONG_OPTION,
    OPTION_OUT
};

static const cli_option own_options[] = {
    { OPTION_ROUTES, "routes", "FILE", "a table spec on each line; blank lines and -- comments are skipped" },
    { OPTION_OUT, "out", "DIR", "also write each route's JSON lines to DIR/LINE.jsonl" },
    { 0 },
};

const cli_program program = {
    .name = "walsift-route",
    .synopsis = "--routes FILE [--out DIR] [OPTION]... [FILE]",
    .about = "Routes a capture to every table spec in the routes file. For each it prints its line number,\n"
             "a tab, and the row changes that it got in whole transactions." OFFLINE_ABOUT,
    .options = { own_options, filter_options, database_options, json_options, spill_options },
};

static route_list routes;
static route_files files = { .routes = &routes };

static walsift_status deliver(void *context, const walsift_event *event, walsift_error *error)
{
    /* Written once, however many routes get it. */
    walsift_bytes lines = { 0 };
    walsift_status status = files.folder ? walsift_json_write(context, event, &lines, error) : WALSIFT_OK;
    for (uint32_t i = 0; status == WALSIFT_OK && i < event->route_count; i++) {
        route *r = walsift_route_context(event->routes[i]);
        if (lines.size > 0)
            files_add(&files, r, lines);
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
        char line[48];
        int size = snprintf(line, sizeof line, "%zu\t%" PRIu64 "\n", r->line, r->rows);
        output_write((walsift_bytes){ line, (size_t)size }, NULL);
    }
    walsift_error error;
    if (output_flush(&error) == WALSIFT_OK)
        return EXIT_SUCCESS;
    return output_is_closed() ? EXIT_FAILURE : cli_report(&error, NULL);
}

int main(int argc, char **argv)
{
    stream_settings settings = STREAM_SETTINGS_INIT;
    const char *value;
    for (int id; (id = cli_next_option(argc, argv, &value)) != 0;) {
        if (id == OPTION_ROUTES && routes.path)
            cli_usage_error("it takes one routes file");
        else if (id == OPTION_ROUTES)
            routes.path = value;
        else if (id == OPTION_OUT)
            files.folder = value;
        else
            stream_take_option(&settings, id, value);
    }
    const char *path = cli_operand(argc, argv, "FILE");
    if (!routes.path)
        cli_usage_error("--routes FILE is required");
    settings.stream.flags |= WALSIFT_STREAM_ROUTER;
    walsift_stream *stream = offline_stream(&settings);
    routes_load(&routes, walsift_stream_router(stream));
    stream_check_format(&settings, false);
    output_open(OUTPUT_LINES, NULL);
    walsift_json *json;
    walsift_error error;
    cli_check(walsift_json_new(&settings.json, &json, &error), &error);
    if (files.folder)
        files_create(&files);

    bool failed = offline_run(stream, path, deliver, json) != EXIT_SUCCESS;
    files_flush(&files);
    failed |= print_counts() != EXIT_SUCCESS;
    walsift_json_free(json);
    routes_free(&routes);
    return failed || routes.failures > 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
