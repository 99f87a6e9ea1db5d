/* Standard output, buffered, for a reader that may stall or leave. */
#ifndef WALSIFT_EXAMPLES_OUTPUT_H
#define WALSIFT_EXAMPLES_OUTPUT_H

#include <walsift/walsift.h>

typedef enum {
    OUTPUT_LINES,
    OUTPUT_EVENT_LINES, /* JSON lines in which a Discard ends a transaction that was broken off. */
    OUTPUT_OBJECTS,     /* wal2json's format 1, in which an object can take many lines. */
    OUTPUT_RECORDS,     /* Lines of a key, a tab and a value. */
    OUTPUT_CAPTURE
} output_form;

/*
 * Exits with EXIT_USAGE rather than send a capture to a terminal. If the output continues a file, this first
 * repairs the file's end; see append.h. `should_stop` is asked when a signal interrupts a write, and may be
 * NULL.
 */
void output_open(output_form form, bool (*should_stop)(void));

/* A failure sticks: after one, nothing more is written. */
walsift_status output_write(walsift_bytes bytes, walsift_error *error);
walsift_status output_flush(walsift_error *error);

/* Flushes, and if the output is a file, waits until that is on disk. */
walsift_status output_sync(walsift_error *error);

/* Bytes that wait in the buffer, and bytes written since the last sync. */
size_t output_buffered(void);
uint64_t output_unsynced(void);

/* Whether the reader has closed its end, which otherwise shows only at the next write. */
bool output_is_closed(void);

#endif
