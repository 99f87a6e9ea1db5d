/*
 * The server's regular expressions, matched in time linear in the text. A pattern becomes a tree (parse.c)
 * and then an NFA (compile.c). Matching (match.c) follows all of the NFA's paths at once, and never goes
 * back.
 */
#ifndef WALSIFT_EXPR_REGEX_H
#define WALSIFT_EXPR_REGEX_H

#include "expr/collation.h"

/* It never changes once it is made, so threads may share it. */
typedef struct regex regex;

/*
 * The result lives in the context's arena, and borrows `rules`. The work takes room in the context's scratch
 * arena. With `reused`, it also spends a bounded effort on making each match faster.
 */
walsift_status walsift_regex_compile(walsift_bytes pattern, bool any_case, const collation *rules,
                                     bool reused, const regex **out, type_context *context);

/* Whether the pattern matches anywhere in `text`. It allocates only in the context's scratch arena. */
walsift_status walsift_regex_search(const regex *r, walsift_bytes text, bool *found, type_context *context);

#endif
