/* What an expression and a table spec share: checking, and then keeping, the text and the parameters. */
#ifndef WALSIFT_EXPR_EXPR_TEXT_H
#define WALSIFT_EXPR_EXPR_TEXT_H

#include "base/pack.h"
#include "expr/syntax.h"

/* `expr` borrows from the arguments. */
walsift_status walsift_expr_check(const char *text, const walsift_expr_options *options, walsift_expr *expr,
                                  walsift_allocator *allocator, walsift_error *error);

/* The same expression, pointing into the pack. */
walsift_expr walsift_expr_pack(pack *p, const walsift_expr *expr);

#endif
