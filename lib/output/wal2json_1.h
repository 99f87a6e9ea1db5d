/* What the two files of wal2json's format version 1 share. */
#ifndef WALSIFT_OUTPUT_WAL2JSON_1_H
#define WALSIFT_OUTPUT_WAL2JSON_1_H

#include "output/writer.h"

static inline bool is_pretty(const walsift_json *json)
{
    return json->flags & WALSIFT_JSON_PRETTY;
}

/* When pretty, starts a new line with `depth` tabs, which are 4 at most. */
static inline void add_break(const walsift_json *json, buffer *out, size_t depth)
{
    if (is_pretty(json))
        buffer_add(out, "\n\t\t\t\t", 1 + depth);
}

/* Adds `before`, which is a comma or a brace, and a member's name. */
static inline void add_member(const walsift_json *json, buffer *out, char before, size_t depth,
                              const char *name)
{
    buffer_add(out, &before, 1);
    add_break(json, out, depth);
    buffer_add_text(out, "\"");
    buffer_add_text(out, name);
    buffer_add(out, "\": ", is_pretty(json) ? 3 : 2);
}

/* Adds an insert, an update or a delete to the writer's line, without its closing brace. */
walsift_status walsift_json_add_change(walsift_json *json, const walsift_event *event, walsift_error *error);

#endif
