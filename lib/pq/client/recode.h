/*
 * Converts the stream to UTF-8 here, once the server has failed on a character that has no such form. The
 * server would stop there for good, even for a column that no spec keeps. Each byte of such a character comes
 * after a byte 0xFF, so the value is never taken for valid text.
 */
#ifndef WALSIFT_PQ_CLIENT_RECODE_H
#define WALSIFT_PQ_CLIENT_RECODE_H

#include "base/buffer.h"
#include "base/error.h"

#include <iconv.h>

/* It starts as zero but for the allocator of `out`. */
typedef struct {
    bool is_on;
    bool in_stream; /* Messages have an xid. */
    int encoding;   /* libpq's number. */
    iconv_t to_utf8, from_utf8;
    buffer out;
} recoder;

/* False if the C library lacks the encoding, which has the server's name for it. */
bool walsift_recoder_start(recoder *r, const char *encoding);
void walsift_recoder_free(recoder *r);

static inline void recoder_start_connection(recoder *r)
{
    r->in_stream = false;
}

/* `*payload` becomes one that lasts until the next call. What is malformed is left for the parser. */
walsift_status walsift_recode_payload(recoder *r, walsift_bytes *payload, walsift_error *error);

/* Adds UTF-8 text to a command, in the server's encoding. */
void walsift_recode_for_server(const recoder *r, const char *text, buffer *command);

#endif
