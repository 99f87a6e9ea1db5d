/* Growing text or bytes, and whole files. */
#ifndef TESTS_SUPPORT_BLOB_H
#define TESTS_SUPPORT_BLOB_H

#include "base/compiler.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>

/* Starts as { 0 }. After the first addition, even of nothing, `data` is terminated. */
typedef struct {
    char *data;
    size_t size;
    size_t capacity;
} blob;

void blob_add(blob *b, const void *data, size_t size);
void blob_printf(blob *b, const char *format, ...) PRINTF_LIKE(2, 3);
void blob_vprintf(blob *b, const char *format, va_list arguments) PRINTF_LIKE(2, 0);
void blob_clear(blob *b);
void blob_free(blob *b);
bool blob_equal(blob a, blob b);

/* Hands the bytes to the test, which frees them at its end. The result must not grow or be freed. */
blob blob_keep(blob b);

/* A view of a string, for a process's input. It must not grow or be freed. */
blob blob_of(const char *text);

/* Formatted text that lasts until the test ends. */
const char *format_text(const char *format, ...) PRINTF_LIKE(1, 2);
const char *format_text_v(const char *format, va_list arguments) PRINTF_LIKE(1, 0);

/* Zeroed memory that lasts until the test ends. */
void *test_memory(size_t size);

/* How often `part` occurs in `text`, without overlap. */
size_t count_matches(const char *text, const char *part);

/* Fails the test, without stopping it, at the first line that differs. */
void expect_same_lines(const char *name, const char *got, const char *want);

/* The result is kept, as by blob_keep(). */
blob file_read(const char *path);
void file_write(const char *path, const void *data, size_t size);

/* The fixture at this path in the project. With WALSIFT_FREEZE=1, one that is missing is first made of
 * `data`. */
blob frozen_fixture(const char *path, const void *data, size_t size);

/* The last few lines, for a failure message. */
const char *text_tail(blob text);
const char *file_tail(const char *path);

/* Stops the test as failed. Unlike Criterion's macros, it tells the static analyzer so. */
_Noreturn void fail_test(const char *format, ...) PRINTF_LIKE(1, 2);

#endif
