#include "routes.h"

#include "../common/cli.h"

#include <errno.h>
#include <stdio.h>

enum {
    MOST_CARETS = 10,
    LONGEST_NAME = 200
};

/* Every line then ends in a newline alone. Returns how many there are, or 0 after a failure. */
static size_t read_text(route_list *routes)
{
    FILE *file = fopen(routes->path, "rbe");
    size_t lines = 1;
    for (int byte, last = 0; file && !routes->failures && (byte = getc(file)) != EOF; last = byte) {
        if (byte == '\0') {
            cli_say("%s, line %zu: this is not UTF-8 text; if it is UTF-16, save it as UTF-8", routes->path,
                    lines);
            routes->failures++;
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
    bool is_read = file && !ferror(file);
    if (!is_read)
        cli_say("cannot read %s: %s", routes->path, strerror(errno));
    if (file)
        fclose(file);
    append(&routes->text, "\n", 1);
    return is_read && !routes->failures ? lines : 0;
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

static const char blanks[] = " \t\f\v";

static void refuse(route_list *routes, const route *r, const char *message)
{
    walsift_error error;
    walsift_error_set(&error, WALSIFT_ERR_USAGE, message);
    routes_report(routes, r, &error);
}

/* A spec has a colon only inside quotes, parentheses or a comment. */
static void take_name(route_list *routes, route *r)
{
    const char *text = routes->text.data + r->offset;
    size_t size = strcspn(text, ":\"('\n");
    char *name = r->name = check_alloc(strndup(text, size));
    if (text[size] != ':' || strstr(name, " --") || strstr(name, "\t--") || strstr(name, "/*")) {
        free(name);
        r->name = cli_format("%zu", r->line);
        return;
    }
    r->offset += size + 1;
    while (size > 0 && strchr(blanks, name[size - 1]))
        name[--size] = '\0';
    bool is_safe = size > 0 && size <= LONGEST_NAME && *name != '.' && !strpbrk(name, "/\\");
    for (size_t i = 0; i < size; i++)
        is_safe &= (unsigned char)name[i] >= ' ' && name[i] != '\x7F';
    if (!is_safe)
        refuse(routes, r,
               "a route's name becomes that of a file, so it has 1 to 200 bytes, no slash or control "
               "character, and no dot at its start");
}

static void take_line(route_list *routes, route *r)
{
    take_name(routes, r);
    r->offset += strspn(routes->text.data + r->offset, blanks);
    const char *text = routes->text.data + r->offset;
    size_t size = strcspn(text, "\n");
    /* A change to the text has the route copied again, which a blank at its end should not. */
    while (size > 0 && strchr(blanks, text[size - 1]))
        size--;
    char *spec = check_alloc(strndup(text, size));
    walsift_error error;
    if (walsift_spec_new(spec, NULL, &r->spec, &error) != WALSIFT_OK)
        routes_report(routes, r, &error);
    free(spec);
}

static int compare_names(const void *a, const void *b)
{
    const route *x = a, *y = b;
    int order = strcmp(x->name, y->name);
    return order ? order : x->line < y->line ? -1 : 1;
}

static void refuse_duplicates(route_list *routes)
{
    route *sorted = check_alloc(calloc(routes->count + 1, sizeof *sorted));
    memcpy(sorted, routes->all, routes->count * sizeof *sorted);
    qsort(sorted, routes->count, sizeof *sorted, compare_names);
    for (size_t i = 1; i < routes->count; i++) {
        if (strcmp(sorted[i - 1].name, sorted[i].name) != 0)
            continue;
        char *message = cli_format("line %zu has the name \"%s\" too", sorted[i - 1].line, sorted[i].name);
        refuse(routes, &sorted[i], message);
        free(message);
    }
    free(sorted);
}

bool routes_load(route_list *routes)
{
    size_t lines = read_text(routes);
    routes->all = check_alloc(calloc(lines + 1, sizeof *routes->all));
    for (size_t line = 1, offset = 0; line <= lines; line++) {
        const char *first = routes->text.data + offset + strspn(routes->text.data + offset, blanks);
        if (*first != '\n' && strncmp(first, "--", 2) != 0) {
            routes->all[routes->count] =
                (route){ .line = line, .offset = (size_t)(first - routes->text.data) };
            take_line(routes, &routes->all[routes->count++]);
        }
        offset += strcspn(routes->text.data + offset, "\n") + 1;
    }
    refuse_duplicates(routes);
    return lines > 0 && routes->failures == 0;
}

void routes_free(route_list *routes)
{
    for (size_t i = 0; i < routes->count; i++) {
        walsift_spec_release(routes->all[i].spec);
        free(routes->all[i].name);
    }
    free(routes->all);
    free(routes->text.data);
}
