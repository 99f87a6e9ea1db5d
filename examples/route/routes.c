#include "routes.h"

#include "../common/cli.h"

#include <stdio.h>

enum {
    MOST_CARETS = 10
};

/* Every line then ends in a newline alone. Returns how many there are. */
static size_t read_text(route_list *routes)
{
    FILE *file = fopen(routes->path, "rbe");
    if (!file)
        cli_exit_errno("read", routes->path);
    size_t lines = 1;
    for (int byte, last = 0; (byte = getc(file)) != EOF; last = byte) {
        if (byte == '\0') {
            cli_say("%s, line %zu: this is not UTF-8 text; if it is UTF-16, save it as UTF-8", routes->path,
                    lines);
            exit(EXIT_USAGE);
        }
        if (byte == '\n' && last == '\r')
            continue;
        lines += byte == '\n' || byte == '\r';
        append(&routes->text, &(char){ (char)(byte == '\r' ? '\n' : byte) }, 1);
        /* Files that were joined can have a byte-order mark on any line. */
        size_t mark = routes->text.size - 3;
        if (routes->text.size >= 3 && memcmp(routes->text.data + mark, "\xEF\xBB\xBF", 3) == 0 &&
            (mark == 0 || routes->text.data[mark - 1] == '\n'))
            routes->text.size = mark;
    }
    if (ferror(file))
        cli_exit_errno("read", routes->path);
    fclose(file);
    append(&routes->text, "\n", 1);
    return lines;
}

void routes_report(route_list *routes, const route *r, const walsift_error *cause)
{
    walsift_error error;
    fail(&error, cause->status, "%.200s, line %zu: %s", routes->path, r->line, cause->message);
    memcpy(error.sqlstate, cause->sqlstate, sizeof error.sqlstate);
    if (routes->failures++ < MOST_CARETS && cause->offset != WALSIFT_NO_OFFSET)
        error.offset = r->offset + cause->offset;
    cli_report(&error, routes->text.data);
}

static void add_route(route_list *routes, walsift_router *router, route *r, size_t size)
{
    char *line = check_alloc(strndup(routes->text.data + r->offset, size));
    const walsift_spec *spec;
    walsift_error error;
    if (walsift_spec_new(line, NULL, &spec, &error) == WALSIFT_OK) {
        walsift_route_options options = WALSIFT_INIT(walsift_route_options);
        options.context = r;
        walsift_route *added;
        cli_check(walsift_router_add_route(router, spec, &options, &added, NULL, &error), &error);
        walsift_spec_release(spec);
    } else {
        routes_report(routes, r, &error);
    }
    free(line);
}

void routes_load(route_list *routes, walsift_router *router)
{
    size_t lines = read_text(routes);
    routes->all = check_alloc(calloc(lines, sizeof *routes->all));
    for (size_t line = 1, offset = 0; line <= lines; line++) {
        const char *text = routes->text.data + offset;
        size_t size = strcspn(text, "\n");
        const char *first = text + strspn(text, " \t\f\v");
        if (*first != '\n' && strncmp(first, "--", 2) != 0) {
            routes->all[routes->count] = (route){ .line = line, .offset = offset };
            add_route(routes, router, &routes->all[routes->count++], size);
        }
        offset += size + 1;
    }
    if (routes->count == 0)
        cli_say("%s holds no table spec", routes->path);
    if (routes->count == 0 || routes->failures > 0)
        exit(EXIT_USAGE);
}

void routes_free(route_list *routes)
{
    free(routes->all);
    free(routes->text.data);
}
