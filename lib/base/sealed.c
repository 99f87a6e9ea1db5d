#include "base/sealed.h"

#include "base/crc32c.h"
#include "base/error.h"

#include <inttypes.h>

enum {
    MAGIC_SIZE = 4,
    HEADER_SIZE = 8,
    CHECKSUM_SIZE = 4
};

void walsift_sealed_begin(buffer *out, const sealed_format *format)
{
    buffer_clear(out);
    buffer_add(out, format->magic, MAGIC_SIZE);
    buffer_add_u32(out, format->version);
}

walsift_status walsift_sealed_finish(buffer *out, walsift_error *error)
{
    return walsift_sealed_finish_from(out, 0, 0, error);
}

walsift_status walsift_sealed_finish_from(buffer *out, size_t size, uint32_t checksum, walsift_error *error)
{
    if (!out->failed)
        buffer_add_u32(out, walsift_crc32c(checksum, out->data + size, out->size - size));
    return out->failed ? FAIL_NOMEM(error) : WALSIFT_OK;
}

walsift_status walsift_sealed_open(const sealed_format *format, const void *data, size_t size, cursor *body,
                                   uint32_t *version, walsift_error *error)
{
    const uint8_t *bytes = data;
    if (size < HEADER_SIZE + CHECKSUM_SIZE)
        return FAIL(error, WALSIFT_ERR_CORRUPT, "the saved %s is cut off after %zu bytes", format->name,
                    size);
    if (memcmp(bytes, format->magic, MAGIC_SIZE) != 0)
        return FAIL(error, WALSIFT_ERR_CORRUPT, "these bytes are not a saved %s", format->name);

    /* The checksum comes first, so that a damaged version is not taken for a newer one. */
    size -= CHECKSUM_SIZE;
    uint32_t found = load_u32(bytes + MAGIC_SIZE);
    if (walsift_crc32c(0, bytes, size) != load_u32(bytes + size) || found == 0)
        return FAIL(error, WALSIFT_ERR_CORRUPT, "the saved %s is damaged or cut off", format->name);
    if (found > format->version)
        return FAIL(error, WALSIFT_ERR_UNSUPPORTED,
                    "the saved %s has version %" PRIu32 ", and walsift %s reads up to version %" PRIu32,
                    format->name, found, walsift_version(), format->version);

    *body = cursor_over(bytes + HEADER_SIZE, size - HEADER_SIZE);
    if (version)
        *version = found;
    return WALSIFT_OK;
}

walsift_status walsift_sealed_close(const sealed_format *format, const cursor *body, walsift_error *error)
{
    if (body->failed || cursor_left(body) != 0)
        return FAIL(error, WALSIFT_ERR_CORRUPT, "the saved %s is malformed", format->name);
    return WALSIFT_OK;
}
