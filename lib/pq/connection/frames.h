/* Gathers payloads as the frames of a capture, which the stream reads much faster than one payload at a time.
 */
#ifndef WALSIFT_PQ_CONNECTION_FRAMES_H
#define WALSIFT_PQ_CONNECTION_FRAMES_H

#include "base/buffer.h"

enum {
    /* So much stays in the processor's cache until it is parsed. */
    ENOUGH_FRAME_BYTES = 64 * 1024,
    PAYLOAD_TAG_OFFSET = 25
};

/* A huge value must not hold its memory for good. */
static inline void frames_clear(buffer *frames)
{
    buffer_clear(frames);
    if (frames->capacity > (size_t)16 * ENOUGH_FRAME_BYTES)
        walsift_buffer_free(frames);
}

/* Returns the place for a payload of this size, or NULL when out of memory. */
static inline char *frames_add(buffer *frames, size_t size)
{
    char *frame = buffer_reserve(frames, 1 + sizeof(uint32_t) + size);
    if (!frame)
        return NULL;
    *frame = 'd';
    store_u32(frame + 1, (uint32_t)(sizeof(uint32_t) + size));
    frames->size += 1 + sizeof(uint32_t) + size;
    return frame + 1 + sizeof(uint32_t);
}

#endif
