/* Makes the Schema Change events, from the definitions that pass and from what a transport has seen. */
#ifndef WALSIFT_STREAM_SCHEMA_LOG_H
#define WALSIFT_STREAM_SCHEMA_LOG_H

#include "base/buffer.h"
#include "base/list.h"
#include "base/oid_map.h"

#include <walsift/event.h>

/* It must not move after walsift_schema_log_init(). */
typedef struct {
    oid_map tables;             /* The last definition that was told of each. */
    list_link *changed;         /* Those that the open transaction has changed. */
    list_link *noted;           /* The transport's events, each waiting for its position. */
    const walsift_event *given; /* The last of those that was given. Owned. */
    walsift_event made;         /* It retains its relations. */
} schema_log;

void walsift_schema_log_init(schema_log *log, const walsift_allocator *allocator);
void walsift_schema_log_free(schema_log *log);

/* `*out` becomes the Schema Change that has to go before `event`, or NULL. It lasts until the next call. */
walsift_status walsift_schema_log_see(schema_log *log, const walsift_event *event, bool in_transaction,
                                      const walsift_event **out, walsift_error *error);

/* Ends the open transaction. One that is discarded has its changes told again when it comes again. */
void walsift_schema_log_end(schema_log *log, bool discarded);

/* As walsift_stream_note_change(). */
walsift_status walsift_schema_log_note(schema_log *log, const walsift_event *event, walsift_lsn position,
                                       walsift_error *error);

/* The position of the first noted event; UINT64_MAX if there is none. */
walsift_lsn walsift_schema_log_due_at(const schema_log *log);

/* Takes that event. `*out` becomes NULL if it tells nothing new. */
walsift_status walsift_schema_log_next(schema_log *log, const walsift_event **out, walsift_error *error);

void walsift_schema_log_save(const schema_log *log, buffer *out);

/* `log` is NULL for a stream that has not opted in. */
walsift_status walsift_schema_log_restore(schema_log *log, const walsift_allocator *allocator, cursor *body,
                                          walsift_error *error);

#endif
