/* Big-endian bytes, and the one bounds-checked way to read them. */
#ifndef WALSIFT_BASE_CURSOR_H
#define WALSIFT_BASE_CURSOR_H

#include "base/compiler.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <walsift/base.h>

static inline uint16_t load_u16(const void *bytes)
{
    const uint8_t *p = bytes;
    return (uint16_t)(p[0] << 8 | p[1]);
}

static inline uint32_t load_u32(const void *bytes)
{
    const uint8_t *p = bytes;
    return (uint32_t)p[0] << 24 | (uint32_t)p[1] << 16 | (uint32_t)p[2] << 8 | p[3];
}

static inline uint64_t load_u64(const void *bytes)
{
    return (uint64_t)load_u32(bytes) << 32 | load_u32((const uint8_t *)bytes + 4);
}

static inline void store_u32(void *bytes, uint32_t value)
{
    uint8_t ordered[4] = { (uint8_t)(value >> 24), (uint8_t)(value >> 16), (uint8_t)(value >> 8),
                           (uint8_t)value };
    memcpy(bytes, ordered, sizeof ordered);
}

static inline void store_u64(void *bytes, uint64_t value)
{
    store_u32(bytes, (uint32_t)(value >> 32));
    store_u32((uint8_t *)bytes + 4, (uint32_t)value);
}

/* Failure sticks and reads then give zero, so a reader checks `failed` once, before it changes any state. */
typedef struct {
    const uint8_t *at;
    const uint8_t *end;
    bool failed;
} cursor;

static inline cursor cursor_over(const void *data, size_t size)
{
    const uint8_t *start = size ? data : (const void *)"";
    return (cursor){ .at = start, .end = start + size };
}

static inline size_t cursor_left(const cursor *c)
{
    return (size_t)(c->end - c->at);
}

static inline const uint8_t *cursor_take(cursor *c, size_t size)
{
    if (UNLIKELY(c->failed || size > cursor_left(c))) {
        c->failed = true;
        return NULL;
    }
    c->at += size;
    return c->at - size;
}

static inline uint8_t cursor_u8(cursor *c)
{
    const uint8_t *p = cursor_take(c, 1);
    return p ? *p : 0;
}

static inline uint16_t cursor_u16(cursor *c)
{
    const uint8_t *p = cursor_take(c, 2);
    return p ? load_u16(p) : 0;
}

static inline uint32_t cursor_u32(cursor *c)
{
    const uint8_t *p = cursor_take(c, 4);
    return p ? load_u32(p) : 0;
}

static inline uint64_t cursor_u64(cursor *c)
{
    const uint8_t *p = cursor_take(c, 8);
    return p ? load_u64(p) : 0;
}

/* Bytes after their length; none on failure. */
static inline walsift_bytes take_counted(cursor *c)
{
    uint32_t size = cursor_u32(c);
    const uint8_t *p = cursor_take(c, size);
    return p ? (walsift_bytes){ (const char *)p, size } : (walsift_bytes){ "", 0 };
}

/* A terminated string, in place; "" on failure. */
static inline const char *cursor_string(cursor *c)
{
    const uint8_t *nul = memchr(c->at, 0, cursor_left(c));
    const uint8_t *p = cursor_take(c, nul ? (size_t)(nul - c->at) + 1 : SIZE_MAX);
    return p ? (const char *)p : "";
}

#endif
