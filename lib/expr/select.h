/* Subqueries in the parser and the binder. */
#ifndef WALSIFT_EXPR_SELECT_H
#define WALSIFT_EXPR_SELECT_H

#include "expr/bind.h"
#include "expr/subquery.h"

typedef struct select_syntax {
    spec_subquery described;
    const char *alias; /* NULL without one. */
    syntax *targets;   /* Its children, which leave out a star. */
    syntax *where;     /* NULL without one. */
    bool is_positive;  /* Only AND and OR stand above it, so a NULL answer does what a false one does. */
    struct select_syntax *next; /* The parser's next, by their starts. */
} select_syntax;

/* Reads what is between the parentheses. NULL after a failure. */
select_syntax *walsift_parse_select(sql_parser *p, bool is_for_exists);

/* Their calls have a subquery_site as what was prepared. */
extern const sql_function walsift_subquery_lookup, walsift_subquery_emit;

static inline const subquery_site *node_site(const bound_node *node)
{
    return node->kind == NODE_CALL && node->call->function == &walsift_subquery_lookup ? node->call->prepared
                                                                                       : NULL;
}

#endif
