/* A program's own failures, in the form of the library's. */
#ifndef WALSIFT_EXAMPLES_FAILURE_H
#define WALSIFT_EXAMPLES_FAILURE_H

#include <walsift/walsift.h>

/* Fills `error`, and returns `status`. */
walsift_status fail(walsift_error *error, walsift_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

static inline walsift_status fail_without_memory(walsift_error *error)
{
    walsift_error_set(error, WALSIFT_ERR_NOMEM, "out of memory");
    return WALSIFT_ERR_NOMEM;
}

/* For a program that cannot go on without the memory: exits if the allocation failed. */
void *check_alloc(void *allocated);

#endif
