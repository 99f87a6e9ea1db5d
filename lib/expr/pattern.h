/* LIKE, SIMILAR TO and regular expressions. */
#ifndef WALSIFT_EXPR_PATTERN_H
#define WALSIFT_EXPR_PATTERN_H

#include "expr/function.h"

/* The `variant` of an operator that matches. */
enum {
    MATCH_NEGATED = 1,
    MATCH_ANY_CASE = 2
};

typedef enum {
    LIKE_FALSE,
    LIKE_TRUE,
    LIKE_BAD_ESCAPE /* The match came to a backslash that ends the pattern. */
} like_outcome;

static inline bool is_like_special(char c)
{
    return c == '%' || c == '_' || c == '\\';
}

/* `context` only counts the work, and may be NULL. */
like_outcome walsift_like(walsift_bytes text, walsift_bytes pattern, bool by_characters,
                          const type_context *context);

/* A pattern of SIMILAR TO as a regular expression. */
walsift_status walsift_similar_to_regex(walsift_bytes pattern, walsift_bytes escape, walsift_bytes *out,
                                        type_context *context);

/* Whether it is LIKE or NOT LIKE on text. */
bool walsift_function_is_like(const sql_function *function);

#endif
