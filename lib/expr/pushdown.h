/*
 * Turns row filters into one SQL condition for the server. It holds for every row that one of them passes,
 * and perhaps for more. It has only comparisons that cannot fail, and that mean the same on the server.
 */
#ifndef WALSIFT_EXPR_PUSHDOWN_H
#define WALSIFT_EXPR_PUSHDOWN_H

#include "expr/subquery.h"

/* It starts as zero but for the allocators of `terms` and `lists`. */
typedef struct {
    buffer terms; /* Each starts with " OR ". */
    size_t term_count;
    map lists; /* From a column and a type, as SQL, to the values that it may equal. */
    size_t value_count;
    size_t tuple_count;
    bool keeps_all;
    bool uses_results;    /* Subqueries count with the results that they have now. */
    bool is_row_filter;   /* It is for a publication, where long lists become searches. */
    const bool *readable; /* Whether a filter may read each column of the relation; NULL if all. */
} pushdown;

/* With `among_many` it prefers one equality, which joins a list, to the whole filter. */
walsift_status walsift_pushdown_add(pushdown *p, const walsift_expr *expr, const walsift_relation *relation,
                                    const walsift_program_options *options, bool among_many,
                                    walsift_error *error);

/* Adds the rows whose answer at a site this member may decide. False if no list of values names them. */
bool walsift_pushdown_add_member(pushdown *p, const subquery_site *site, walsift_bytes member,
                                 const walsift_relation *relation, const walsift_catalog *catalog);

/* Adds one row. `key` has the values of these columns, all of one kind, each after its u32 size. */
void walsift_pushdown_add_row(pushdown *p, walsift_bytes key, uint32_t kind, const uint32_t *columns,
                              uint32_t column_count, const walsift_relation *relation,
                              const walsift_catalog *catalog);

/* Writes the condition, in which each value stands between two terminators, and frees `p`. */
void walsift_pushdown_finish(pushdown *p, buffer *out);

#endif
