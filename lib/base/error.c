#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum {
    ESCAPE_BYTES = sizeof "\\x00" - 1
};

/* The C1 controls, U+0080 to U+009F, take two bytes in UTF-8. */
static bool is_control(const char *text, size_t index)
{
    const unsigned char *at = (const unsigned char *)text + index;
    return *at < 0x20 || *at == 0x7F || (*at == 0xC2 && (at[1] & 0xE0) == 0x80) ||
           ((*at & 0xE0) == 0x80 && index > 0 && at[-1] == 0xC2);
}

void walsift_message_format(char *out, size_t size, const char *format, va_list arguments)
{
    char raw[LONGEST_MESSAGE + 1];
    vsnprintf(raw, sizeof raw, format, arguments);
    size_t end = 0;
    size_t cut_at = 0;
    for (size_t i = 0; raw[i]; i++) {
        unsigned char byte = (unsigned char)raw[i];
        if ((byte & 0xC0) != 0x80 && end + sizeof "..." <= size)
            cut_at = end;
        bool escaped = is_control(raw, i);
        if (end + (escaped ? ESCAPE_BYTES : 1) >= size) {
            memcpy(out + cut_at, "...", sizeof "...");
            return;
        }
        if (escaped)
            end += (size_t)snprintf(out + end, size - end, "\\x%02x", byte);
        else
            out[end++] = raw[i];
    }
    out[end] = '\0';
}

void walsift_error_format(walsift_error *error, walsift_status status, const char *sqlstate, uint64_t offset,
                          const char *format, ...)
{
    if (!error)
        return;
    error->status = status;
    error->offset = offset;
    snprintf(error->sqlstate, sizeof error->sqlstate, "%s", sqlstate ? sqlstate : "");

    va_list arguments;
    va_start(arguments, format);
    walsift_message_format(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
}

void walsift_error_prefix(walsift_error *error, const char *format, ...)
{
    if (!error)
        return;
    walsift_error cause = *error;
    char context[sizeof error->message];

    va_list arguments;
    va_start(arguments, format);
    vsnprintf(context, sizeof context, format, arguments);
    va_end(arguments);
    walsift_error_format(error, cause.status, cause.sqlstate, cause.offset, "%s%s", context, cause.message);
}

walsift_status walsift_error_set(walsift_error *error, walsift_status status, const char *message)
{
    return FAIL(error, status, "%s", message ? message : walsift_status_name(status));
}

const char *walsift_status_name(walsift_status status)
{
#define NAME(constant)                                                                                       \
    case constant:                                                                                           \
        return #constant
    switch (status) {
        NAME(WALSIFT_OK);
        NAME(WALSIFT_AGAIN);
        NAME(WALSIFT_END);
        NAME(WALSIFT_INTERRUPTED);
        NAME(WALSIFT_NEED_FACTS);
        NAME(WALSIFT_IS_NULL);
        NAME(WALSIFT_IS_UNCHANGED);
        NAME(WALSIFT_IS_NOT_SENT);
        NAME(WALSIFT_NEED_ABORTS);
        NAME(WALSIFT_ERR_NOMEM);
        NAME(WALSIFT_ERR_PROTOCOL);
        NAME(WALSIFT_ERR_TRUNCATED);
        NAME(WALSIFT_ERR_USAGE);
        NAME(WALSIFT_ERR_LIMIT);
        NAME(WALSIFT_ERR_UNSUPPORTED);
        NAME(WALSIFT_ERR_SYNTAX);
        NAME(WALSIFT_ERR_BIND);
        NAME(WALSIFT_ERR_VALUE);
        NAME(WALSIFT_ERR_NOT_SENT);
        NAME(WALSIFT_ERR_STALE_FACTS);
        NAME(WALSIFT_ERR_CORRUPT);
        NAME(WALSIFT_ERR_IO);
        NAME(WALSIFT_ERR_SERVER);
        NAME(WALSIFT_ERR_RETRY);
        NAME(WALSIFT_ERR_RESYNC);
        NAME(WALSIFT_ERR_TIMEOUT);
    default:
        return "unknown status";
    }
#undef NAME
}
