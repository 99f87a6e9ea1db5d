/* Filling a walsift_error, which may always be NULL. Formats avoid %f and %g, which follow the locale. */
#ifndef WALSIFT_BASE_ERROR_H
#define WALSIFT_BASE_ERROR_H

#include "base/compiler.h"

#include <walsift/base.h>

#include <stdarg.h>

enum {
    LONGEST_MESSAGE = 2048
};

/*
 * Formats one line for people. Names come from the database, so control characters are written as \xNN and
 * cannot forge a line or steer a terminal. `size` is from 4 to LONGEST_MESSAGE, and text that does not
 * fit ends in "...". An argument may point into `out`.
 */
void walsift_message_format(char *out, size_t size, const char *format, va_list arguments) PRINTF_LIKE(3, 0);

/* `sqlstate` may be NULL. */
COLD void walsift_error_format(walsift_error *error, walsift_status status, const char *sqlstate,
                               uint64_t offset, const char *format, ...) PRINTF_LIKE(5, 6);

/* Puts context, such as a table's name, before the message of an error that is already filled. */
COLD void walsift_error_prefix(walsift_error *error, const char *format, ...) PRINTF_LIKE(2, 3);

/* These give `status`, so `return FAIL(...)` works. Macros, so that the static analyzer sees that too. */
#define FAIL_AT(error, status, sqlstate, offset, ...)                                                        \
    (walsift_error_format(error, status, sqlstate, offset, __VA_ARGS__), (walsift_status)(status))
#define FAIL_SQL(error, status, sqlstate, ...)                                                               \
    FAIL_AT(error, status, sqlstate, WALSIFT_NO_OFFSET, __VA_ARGS__)
#define FAIL(error, status, ...) FAIL_AT(error, status, NULL, WALSIFT_NO_OFFSET, __VA_ARGS__)
#define FAIL_NOMEM(error) FAIL(error, WALSIFT_ERR_NOMEM, "out of memory")

/* Returns from the calling function unless the call gives WALSIFT_OK. */
#define TRY(call)                                                                                            \
    do {                                                                                                     \
        walsift_status try_status = (call);                                                                  \
        if (UNLIKELY(try_status != WALSIFT_OK))                                                              \
            return try_status;                                                                               \
    } while (0)

/* Reports a failure that an object has kept. */
static inline walsift_status repeat_failure(walsift_error *error, const walsift_error *kept)
{
    if (error)
        *error = *kept;
    return kept->status;
}

#endif
