/* Bytes that grow. */
#ifndef WALSIFT_ROUTE_BYTES_H
#define WALSIFT_ROUTE_BYTES_H

#include "../common/failure.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    char *data;
    size_t size;
    size_t capacity;
} bytes;

/* Leaves a terminator after them. */
static inline void append(bytes *b, const char *data, size_t size)
{
    if (size >= b->capacity - b->size) {
        b->capacity = 2 * (b->size + size) + 1;
        b->data = check_alloc(realloc(b->data, b->capacity));
    }
    memcpy(b->data + b->size, data, size);
    b->size += size;
    b->data[b->size] = '\0';
}

#endif
