/* The loop of a program that reads a file. */
#ifndef WALSIFT_EXAMPLES_OFFLINE_H
#define WALSIFT_EXAMPLES_OFFLINE_H

#include "stream_options.h"

/* The end of such a program's `about`. */
#define OFFLINE_ABOUT                                                                                        \
    "\nFILE is a capture, a file of pg_recvlogical, or pg_logical_slot_peek_binary_changes() as psql\n"      \
    "or COPY writes it. Without FILE it reads standard input."

typedef walsift_status event_handler(void *context, const walsift_event *event, walsift_error *error);

/*
 * A stream that assembles and filters. Without a router, it keeps empty and prepared transactions and
 * keepalives.
 */
walsift_stream *offline_stream(stream_settings *settings);

/* For a program without options of its own. Returns FILE, or NULL. */
const char *offline_read_arguments(int argc, char **argv, stream_settings *settings);

/*
 * Feeds the file, or standard input if `path` is NULL or "-", and hands each event but the stream's notices
 * to `handle`. It flushes the output, frees the stream, and returns the program's exit code.
 */
int offline_run(walsift_stream *stream, const char *path, event_handler *handle, void *context);

/* The same, and writes the events to the output in the chosen format. */
int offline_print(walsift_stream *stream, const char *path, stream_settings *settings, bool capture);

/* A handler that writes an event to the output. The context is a walsift_encoder. */
event_handler write_capture;

#endif
