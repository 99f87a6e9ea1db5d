/* A growing run of bytes. Running out of memory sticks, so a writer checks `failed` once, at its end. */
#ifndef WALSIFT_BASE_BUFFER_H
#define WALSIFT_BASE_BUFFER_H

#include "base/alloc.h"
#include "base/cursor.h"

#include <stdarg.h>

typedef struct {
    const walsift_allocator *allocator; /* Borrowed. The other fields start as zero. */
    char *data;
    size_t size;
    size_t capacity;
    bool failed;
} buffer;

char *walsift_buffer_grow(buffer *b, size_t extra);

/* Gives the memory back, and leaves the buffer empty and usable. */
void walsift_buffer_free(buffer *b);

/* Room for `extra` more bytes, or NULL. The caller adds what it wrote to `size`. */
static inline char *buffer_reserve(buffer *b, size_t extra)
{
    return LIKELY(extra < b->capacity - b->size) ? b->data + b->size : walsift_buffer_grow(b, extra);
}

static inline void buffer_clear(buffer *b)
{
    b->size = 0;
    b->failed = false;
}

static inline void buffer_add(buffer *b, const void *data, size_t size)
{
    char *room = buffer_reserve(b, size);
    if (LIKELY(room && size)) {
        memcpy(room, data, size);
        b->size += size;
    }
}

/* Without its terminator. */
static inline void buffer_add_text(buffer *b, const char *text)
{
    buffer_add(b, text, strlen(text));
}

/* With its terminator. */
static inline void buffer_add_string(buffer *b, const char *text)
{
    buffer_add(b, text, strlen(text) + 1);
}

static inline void buffer_add_u8(buffer *b, uint8_t value)
{
    buffer_add(b, &value, 1);
}

static inline void buffer_add_u16(buffer *b, uint16_t value)
{
    uint8_t bytes[2] = { (uint8_t)(value >> 8), (uint8_t)value };
    buffer_add(b, bytes, sizeof bytes);
}

static inline void buffer_add_u32(buffer *b, uint32_t value)
{
    uint8_t bytes[4];
    store_u32(bytes, value);
    buffer_add(b, bytes, sizeof bytes);
}

static inline void buffer_add_u64(buffer *b, uint64_t value)
{
    uint8_t bytes[8];
    store_u64(bytes, value);
    buffer_add(b, bytes, sizeof bytes);
}

void walsift_buffer_vformat(buffer *b, const char *format, va_list arguments) PRINTF_LIKE(2, 0);
void walsift_buffer_format(buffer *b, const char *format, ...) PRINTF_LIKE(2, 3);

/* Adds `raw` between two quotes, and doubles each quote in it. */
void walsift_buffer_add_quoted(buffer *b, const char *raw, char quote);

/* Right for replication commands, and for SQL under standard_conforming_strings. */
static inline void buffer_add_literal(buffer *b, const char *raw)
{
    walsift_buffer_add_quoted(b, raw, '\'');
}

static inline void buffer_add_identifier(buffer *b, const char *raw)
{
    walsift_buffer_add_quoted(b, raw, '"');
}

/* The contents as a string, until the next change. A buffer always has room for the terminator. */
static inline const char *buffer_text(const buffer *b)
{
    if (!b->data)
        return "";
    b->data[b->size] = '\0';
    return b->data;
}

static inline walsift_bytes buffer_bytes(const buffer *b)
{
    return (walsift_bytes){ b->data ? b->data : "", b->size };
}

#endif
