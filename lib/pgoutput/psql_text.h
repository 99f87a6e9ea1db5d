/* Reads one line of pg_logical_slot_peek_binary_changes(), as psql prints it or as COPY writes it. */
#ifndef WALSIFT_PGOUTPUT_PSQL_TEXT_H
#define WALSIFT_PGOUTPUT_PSQL_TEXT_H

#include "base/buffer.h"

typedef struct {
    enum {
        LINE_BLANK, /* Or a rule. */
        LINE_HEADER,
        LINE_MESSAGE,
        LINE_FOOTER
    } kind;
    walsift_lsn lsn;    /* Of a message; 0 without that column. */
    uint64_t row_count; /* Of a footer. */
} psql_line;

/* `message` receives the bytes of a LINE_MESSAGE. */
walsift_status walsift_psql_text_read(walsift_bytes text, psql_line *out, buffer *message,
                                      walsift_error *error);

#endif
