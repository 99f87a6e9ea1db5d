/*
 * The envelope of every saved form: a magic of four bytes, a 32-bit version, the body, and a CRC-32C of all
 * that. Numbers are big-endian.
 */
#ifndef WALSIFT_BASE_SEALED_H
#define WALSIFT_BASE_SEALED_H

#include "base/buffer.h"

typedef struct {
    const char *name;  /* For messages, such as "checkpoint". */
    const char *magic; /* Four characters. */
    uint32_t version;  /* What this build writes, from 1. It opens every earlier one too. */
} sealed_format;

/* Empties `out` and writes the header. The caller then adds the body. */
void walsift_sealed_begin(buffer *out, const sealed_format *format);

/* Adds the checksum. Fails with WALSIFT_ERR_NOMEM if any write since the beginning did. */
walsift_status walsift_sealed_finish(buffer *out, walsift_error *error);

/* The same, given the CRC-32C of the first `size` bytes. */
walsift_status walsift_sealed_finish_from(buffer *out, size_t size, uint32_t checksum, walsift_error *error);

/*
 * Checks the envelope, and gives a cursor over the body and, unless `version` is NULL, its version.
 * Fails with WALSIFT_ERR_CORRUPT for damage or another format, and WALSIFT_ERR_UNSUPPORTED for a newer
 * version.
 */
walsift_status walsift_sealed_open(const sealed_format *format, const void *data, size_t size, cursor *body,
                                   uint32_t *version, walsift_error *error);

/*
 * Fails with WALSIFT_ERR_CORRUPT unless the body was read exactly to its end. Set `failed` for a bad field.
 */
walsift_status walsift_sealed_close(const sealed_format *format, const cursor *body, walsift_error *error);

#endif
