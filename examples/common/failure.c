#include "failure.h"

#include "cli.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

walsift_status fail(walsift_error *error, walsift_status status, const char *format, ...)
{
    /* Longer than the error holds, which cuts it between two characters. */
    char message[2 * sizeof error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    return walsift_error_set(error, status, message);
}

void *check_alloc(void *allocated)
{
    if (allocated)
        return allocated;
    cli_say("out of memory");
    exit(EXIT_FAILURE);
}
