/* The functions that text and bytea share. They count characters, or bytes if the first argument is bytea. */
#ifndef WALSIFT_EXPR_STRING_FUNCTIONS_H
#define WALSIFT_EXPR_STRING_FUNCTIONS_H

#include "expr/function.h"

/* The `variant` of walsift_string_trim(). */
enum {
    TRIM_START = 1,
    TRIM_END = 2
};

/* The `variant` of walsift_string_octets() is how much each counts. */
function_body walsift_string_concatenate, walsift_string_octets, walsift_string_substring,
    walsift_string_overlay, walsift_string_position, walsift_string_trim;

/* Room for a result, or the server's error for one that no value could hold. */
walsift_status walsift_string_allocate(uint64_t size, char **out, type_context *context);

/* Comparing so few bytes at each place is still linear, and needs no setup. */
enum {
    LONGEST_SHORT_NEEDLE = 16
};

/* The first occurrence, or NULL. `context` only counts the work, and may be NULL. */
const char *walsift_string_find(walsift_bytes text, walsift_bytes sought, const type_context *context);

#endif
