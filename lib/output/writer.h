/* The state of a JSON writer, shared by its files. */
#ifndef WALSIFT_OUTPUT_WRITER_H
#define WALSIFT_OUTPUT_WRITER_H

#include "base/arena.h"
#include "base/oid_map.h"
#include "output/escape.h"

#include <walsift/json.h>

struct walsift_json {
    uint32_t flags;
    text_escaper *escape;
    const walsift_catalog *catalog;
    buffer line;
    oid_map tables; /* Of json_table. */
    size_t table_bytes;
    arena scratch; /* For the text of binary values and times. */

    /* The "xid" and "timestamp" keys, which stay the same through a transaction. */
    struct {
        uint32_t xid;
        walsift_time time;
        buffer text;
    } transaction_keys;

    walsift_allocator allocator;
};

#endif
