/* Keys and values that are not a row's. Each `key` is added as it is, before the value. */
#ifndef WALSIFT_OUTPUT_KEYS_H
#define WALSIFT_OUTPUT_KEYS_H

#include "output/writer.h"

/* As the server prints it in UTC. */
walsift_status walsift_json_add_time(walsift_json *json, buffer *out, walsift_time time,
                                     walsift_error *error);

void walsift_json_add_lsn(buffer *line, const char *key, walsift_lsn lsn);

/* Adds a string to the writer's line. An error calls it `what`. */
walsift_status walsift_json_add_text(walsift_json *json, const char *key, walsift_bytes text,
                                     const char *what, walsift_error *error);

/* wal2json takes the content for a C string. */
static inline walsift_bytes message_content(const walsift_json *json, const walsift_event *event)
{
    walsift_bytes content = event->content;
    if (imitates_wal2json(json) && content.size)
        content.size = strnlen(content.data, content.size);
    return content;
}

/* The same for a message's content. A failure names its prefix. */
walsift_status walsift_json_add_content(walsift_json *json, const char *key, const walsift_event *message,
                                        walsift_error *error);

#endif
