/* Turns events into the bytes of the chosen format, for one destination or many. */
#ifndef WALSIFT_EXAMPLES_FORMATTER_H
#define WALSIFT_EXAMPLES_FORMATTER_H

#include "stream_options.h"

typedef walsift_status bytes_handler(void *destination, const walsift_event *event, walsift_bytes bytes,
                                     walsift_error *error);

/* The caller sets the first four fields, and the others start as zero. */
typedef struct {
    bytes_handler *put;
    const walsift_catalog *catalog; /* NULL for a capture that is read offline. */
    bool can_cut;                   /* `put` takes back a part of a transaction when it gets a Discard. */
    bool is_routed;                 /* There are many destinations. */

    walsift_json *json; /* One of these two is NULL. */
    walsift_encoder *encoder;
    bool skips_errors;
    walsift_json_options options;
    bool is_shared; /* The same bytes serve every destination. */
    bool holds;     /* Transactions wait for their Commit. */
    walsift_assembler_options spilling;
    struct held_transaction *held;
    const walsift_event *formatted; /* The event of `bytes`. Set it to NULL before each new event. */
    walsift_bytes bytes;
} formatter;

/* It exits if it fails. */
void formatter_open(formatter *f, const stream_settings *settings, bool capture);
void formatter_close(formatter *f);

/*
 * Hands the event's bytes to `put`, now or at the Commit; unless `put` can cut, they then come with the
 * Commit as their event. They are made once if they serve all destinations.
 */
walsift_status formatter_write(formatter *f, void *destination, const walsift_event *event,
                               walsift_error *error);

#endif
