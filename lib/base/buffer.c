#include "base/buffer.h"

#include <stdio.h>

enum {
    FIRST_CAPACITY = 64
};

char *walsift_buffer_grow(buffer *b, size_t extra)
{
    char *grown = NULL;
    if (!b->failed && extra < SIZE_MAX - b->size) {
        size_t wanted = b->size + extra + 1;
        grown = walsift_grow(b->allocator, b->data, &b->capacity,
                             wanted < FIRST_CAPACITY ? FIRST_CAPACITY : wanted, 1);
    }
    if (!grown) {
        b->failed = true;
        return NULL;
    }
    b->data = grown;
    return grown + b->size;
}

void walsift_buffer_free(buffer *b)
{
    walsift_dealloc(b->allocator, b->data);
    *b = (buffer){ .allocator = b->allocator };
}

void walsift_buffer_vformat(buffer *b, const char *format, va_list arguments)
{
    va_list again;
    va_copy(again, arguments);
    int size = vsnprintf(NULL, 0, format, arguments);
    char *room = size < 0 ? NULL : buffer_reserve(b, (size_t)size);
    if (room)
        b->size += (size_t)vsnprintf(room, (size_t)size + 1, format, again);
    b->failed |= !room;
    va_end(again);
}

void walsift_buffer_format(buffer *b, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    walsift_buffer_vformat(b, format, arguments);
    va_end(arguments);
}

void walsift_buffer_add_quoted(buffer *b, const char *raw, char quote)
{
    buffer_add(b, &quote, 1);
    for (; *raw; raw++) {
        if (*raw == quote)
            buffer_add(b, &quote, 1);
        buffer_add(b, raw, 1);
    }
    buffer_add(b, &quote, 1);
}
