/* The rows that a transport has read for their TOAST values, and the request for more. */
#ifndef WALSIFT_MATCH_FETCHED_ROWS_H
#define WALSIFT_MATCH_FETCHED_ROWS_H

#include "base/arena.h"
#include "base/oid_map.h"
#include "match/row_filter.h"

#include <walsift/copy.h>
#include <walsift/fetch.h>
#include <walsift/snapshot.h>

/* The last answer for one table. */
typedef struct {
    const walsift_relation *relation; /* Retained. */
    walsift_snapshot *snapshot;       /* NULL until it is finished, and if the values cannot be had. */
    const walsift_error *refusal;     /* In `memory`, or NULL. */
    bool is_finished;
    map rows; /* From a key to a fetched_row in `memory`. */
    arena memory;
    size_t bytes;
} fetched_table;

/* It must not move after walsift_fetched_init(). While `open` is set, `request` is about that table. */
typedef struct {
    oid_map tables;
    size_t bytes;
    uint32_t batch_rows; /* It shrinks where values are large. */
    fetched_table *open;
    walsift_fetch_request request;
    buffer columns, keys;
    buffer asked; /* A pointer to the fetched_row of each row of the request. */
    buffer key;
    walsift_copy_reader *reader;
    const walsift_catalog *catalog;
} fetched_rows;

void walsift_fetched_init(fetched_rows *f, const walsift_allocator *allocator,
                          const walsift_catalog *catalog);

/* Forgets every row and the request. It also frees all memory. */
void walsift_fetched_clear(fetched_rows *f);

/* What is known of the row that a change has left. */
walsift_status walsift_fetched_find(fetched_rows *f, const walsift_event *row, fetched_row *out,
                                    walsift_error *error);

/* Starts a request for the table of a change, in place of the last. */
walsift_status walsift_fetched_open(fetched_rows *f, const walsift_event *row, walsift_error *error);

/* Adds a change's row. `uses` are the COLUMN_* bits of its columns. With `all_kept`, sent values are read
 * too. */
walsift_status walsift_fetched_ask(fetched_rows *f, const walsift_event *row, const uint8_t *uses,
                                   bool all_kept, walsift_error *error);

static inline bool fetched_has_room(const fetched_rows *f)
{
    return f->request.row_count < f->batch_rows;
}

/* These are the calls of walsift/fetch.h. */
void walsift_fetched_omit(fetched_rows *f, uint32_t column);
walsift_status walsift_fetched_refuse(fetched_rows *f, const walsift_error *cause, walsift_error *error);
walsift_status walsift_fetched_feed(fetched_rows *f, walsift_bytes line, walsift_error *error);
walsift_status walsift_fetched_finish(fetched_rows *f, const char *snapshot, walsift_error *error);

#endif
