/* The routes file: on each line a table spec, perhaps after a name and a colon, as people type them. */
#ifndef WALSIFT_ROUTE_ROUTES_H
#define WALSIFT_ROUTE_ROUTES_H

#include "bytes.h"

/* One line. */
typedef struct {
    char *name; /* Its number, unless it has one. It is safe as the name of a file. */
    size_t line;
    size_t offset; /* Of its spec, in the file's text. */
    const walsift_spec *spec;
    uint64_t rows;
    uint64_t uncommitted_rows;
    bytes waiting; /* JSON lines that its own file does not have yet. */
} route;

typedef struct {
    const char *path;
    bytes text;
    route *all;
    size_t count;
    size_t failures;
} route_list;

/* Reads `path`, and reports every wrong line. False if there is one, or the file cannot be read. */
bool routes_load(route_list *routes);
void routes_free(route_list *routes);

/* Prints and counts a failure of one route, with its line. */
void routes_report(route_list *routes, const route *r, const walsift_error *cause);

#endif
