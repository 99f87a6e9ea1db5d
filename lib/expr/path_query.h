/* Running a jsonpath on a jsonb document. Its items are jsonb text, mostly slices of the document. */
#ifndef WALSIFT_EXPR_PATH_QUERY_H
#define WALSIFT_EXPR_PATH_QUERY_H

#include "types/jsonpath.h"

typedef struct {
    walsift_bytes *items;
    size_t count, capacity;
    bool opens_arrays; /* An array that is added gives its items. */
    bool needs_one;    /* It only asks whether there is an item, so the query stops at the first. */
} path_results;

/*
 * The path's regular expressions are compiled, and `variables` is an object. With `silent`, the errors that
 * the server can suppress set `*failed`, and leave the results that came before them.
 */
walsift_status walsift_path_query(const jsonpath *path, walsift_bytes document, walsift_bytes variables,
                                  bool silent, path_results *results, bool *failed, type_context *context);

#endif
