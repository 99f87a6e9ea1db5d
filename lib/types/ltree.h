/* The types ltree and lquery of the extension ltree. Both live in datum.bytes as text. */
#ifndef WALSIFT_TYPES_LTREE_H
#define WALSIFT_TYPES_LTREE_H

#include "types/scan.h"
#include "types/type.h"

enum {
    LTREE_MAX_LEVELS = 65535
};

extern const sql_type walsift_type_ltree, walsift_type_lquery;

/* Takes a label and the dot after it. It is empty at the end of the path. */
static inline walsift_bytes ltree_next_label(scanner *path)
{
    const char *start = path->at;
    while (!scan_done(path) && *path->at != '.')
        path->at++;
    walsift_bytes label = bytes_between(start, path->at);
    scan_take(path, '.');
    return label;
}

static inline int64_t ltree_levels(walsift_bytes path)
{
    int64_t levels = path.size > 0;
    for (size_t i = 0; i < path.size; i++)
        levels += path.data[i] == '.';
    return levels;
}

walsift_status walsift_lquery_match(walsift_bytes path, walsift_bytes query, bool *out,
                                    type_context *context);

#endif
