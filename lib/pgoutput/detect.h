/* Tells the form of saved input from its first bytes, and names input that is no pgoutput at all. */
#ifndef WALSIFT_PGOUTPUT_DETECT_H
#define WALSIFT_PGOUTPUT_DETECT_H

#include <walsift/base.h>

typedef enum {
    FORM_UNDECIDED,
    FORM_RECVLOGICAL, /* Bare messages, each followed by a newline. */
    FORM_PSQL_TEXT    /* A line of text for each message, as psql or COPY writes it. */
} saved_form;

enum {
    FORM_PROBE_BYTES = 16
};

/* By the first FRAME_HEADER_BYTES, or all of a shorter input. */
bool walsift_detect_is_capture(walsift_bytes start);

/* For all other input: by the first FORM_PROBE_BYTES, or all of a shorter input. */
walsift_status walsift_detect_form(walsift_bytes start, saved_form *out, walsift_error *error);

/* What a line of foreign text looks like, with a hint; NULL if it is nothing known. */
const char *walsift_detect_name_text(walsift_bytes line);

#endif
