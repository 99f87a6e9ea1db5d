/* Writes a live stream's events as JSON lines or a capture, for readers that know tables by their names. */
#ifndef WALSIFT_EXAMPLES_WRITER_H
#define WALSIFT_EXAMPLES_WRITER_H

#include "formatter.h"

#include <walsift/consumer.h>

/* Where events go. It starts as zero but for `file`. */
typedef struct destination {
    walsift_output *file; /* NULL for standard output. */
    bool in_transaction;
    bool is_wrapped; /* A Begin of ours stands before its copied rows, and lacks its Commit. */
    bool is_listed;
    bool gets_own; /* The event that it is getting is one of ours. */
    struct destination *next;
} destination;

typedef struct {
    walsift_client *client;
    formatter format;
    destination *listed; /* At least those that are wrapped. */
} event_writer;

/* It exits if it fails. */
void writer_open(event_writer *w, walsift_client *client, const stream_settings *settings, bool capture,
                 bool to_files);
void writer_close(event_writer *w);

/* Call it for each event, and then writer_write() for each of its destinations. */
walsift_status writer_take(event_writer *w, const walsift_event *event, walsift_error *error);
walsift_status writer_write(event_writer *w, destination *to, const walsift_event *event,
                            walsift_error *error);

/* Ends the transactions around copied rows. Call it before a commit, and before a destination goes. */
walsift_status writer_finish(event_writer *w, walsift_error *error);

/* A Truncate empties a name, so a table that has taken the name of one that left has to be copied again. */
walsift_status repeat_successor(walsift_client *client, const walsift_relation *left, walsift_error *error);

#endif
