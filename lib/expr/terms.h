/* The terms that AND and OR join in an expression's text, to say which of them decided a row. */
#ifndef WALSIFT_EXPR_TERMS_H
#define WALSIFT_EXPR_TERMS_H

#include "base/arena.h"
#include "base/buffer.h"

#include <walsift/expr.h>

typedef enum {
    JOINED_BY_NOTHING,
    JOINED_BY_AND,
    JOINED_BY_OR
} term_joint;

/* The expression's own part of its text, which may be a whole spec. It is empty when out of memory. */
walsift_bytes walsift_expr_whole_term(const walsift_expr *expr, arena *memory);

/* Fills `parts` with the walsift_bytes that the weakest joint of a term joins. */
term_joint walsift_expr_split_term(const walsift_expr *expr, walsift_bytes term, arena *memory,
                                   buffer *parts);

/* As walsift_program_new(), for one term. */
walsift_status walsift_term_program_new(const walsift_expr *expr, walsift_bytes term, arena *memory,
                                        const walsift_relation *relation,
                                        const walsift_program_options *options, walsift_program **out);

#endif
