/*
 * Reads the saved forms other than a capture. Their messages have no length, so they pass through a window.
 */
#ifndef WALSIFT_PGOUTPUT_SAVED_H
#define WALSIFT_PGOUTPUT_SAVED_H

#include "base/buffer.h"
#include "pgoutput/detect.h"

#include <walsift/parser.h>

/* It starts as zero but for the allocator of `message`. The window is the parser's `carry`. */
typedef struct {
    saved_form form;
    size_t consumed; /* Of the window. */
    size_t searched; /* Bytes after those that hold no newline. */
    uint64_t lines;  /* Consumed. */
    uint64_t rows;   /* Messages since the last header or footer. */
    buffer message;  /* Decoded from hex. */
} saved_input;

/* Gives the memory back, and makes it ready for other input. */
void walsift_saved_clear(saved_input *saved);

/*
 * Works out the form, and switches the parser's framing if that is a capture. Like walsift_saved_next(), it
 * fails into the parser's `failure`.
 */
walsift_status walsift_saved_detect(walsift_parser *parser);

/* After WALSIFT_AGAIN the parser's `carry` holds only the start of an unfinished message. */
walsift_status walsift_saved_next(walsift_parser *parser, walsift_event **out);

#endif
