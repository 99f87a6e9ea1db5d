/* Text of unknown length, built in a context's arena. A failure sticks, and text_finish() reports it. */
#ifndef WALSIFT_TYPES_TEXT_BUILDER_H
#define WALSIFT_TYPES_TEXT_BUILDER_H

#include "types/datum.h"
#include "types/scan.h"

typedef struct {
    type_context *context; /* The other fields start as zero. */
    char *data;
    size_t size, capacity;
    walsift_status status;
} text_builder;

void walsift_text_add(text_builder *t, walsift_bytes text);
void walsift_text_add_number(text_builder *t, uint64_t number);
/* Puts `escape` before each of the `special` characters, or doubles them if `escape` is zero. */
void walsift_text_add_quoted(text_builder *t, walsift_bytes text, char quote, const char *special,
                             char escape);

static inline void text_add(text_builder *t, const char *text)
{
    walsift_text_add(t, bytes_of(text));
}

static inline void text_add_char(text_builder *t, char c)
{
    walsift_text_add(t, (walsift_bytes){ &c, 1 });
}

static inline walsift_status text_finish(const text_builder *t, walsift_bytes *out)
{
    *out = (walsift_bytes){ t->data ? t->data : "", t->size };
    return t->status;
}

/* A bound of a range, or a field of a composite value: in quotes if it is empty or has any of `marks`. */
void walsift_text_add_part(text_builder *t, walsift_bytes text, const char *marks);
/*
 * Takes such a part, up to one of the `ends`. It has NULL `data` if it is left out. If the text ends first,
 * the scanner is done.
 */
walsift_status walsift_scan_part(scanner *s, const char *ends, walsift_bytes *out, type_context *context);

#endif
