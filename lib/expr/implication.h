/* Proves that a publication's row filter passes every row that one of ours does. */
#ifndef WALSIFT_EXPR_IMPLICATION_H
#define WALSIFT_EXPR_IMPLICATION_H

#include <walsift/expr.h>

/* A row filter as the server prints it, bound once for many proofs. */
typedef struct server_filter server_filter;

typedef enum {
    PROOF_HOLDS,
    PROOF_FAILS,
    /* The server's filter cannot be read, or the search was too long. A wider filter would fare no better. */
    PROOF_GIVEN_UP
} proof_outcome;

/* It borrows the relation and what `options` points to. NULL when out of memory. */
server_filter *walsift_server_filter_new(const char *text, const walsift_relation *relation,
                                         const walsift_program_options *options);
/* Accepts NULL. */
void walsift_server_filter_free(server_filter *filter);

/* It can prove all that pushdown.h writes for `ours`. It fails as binding `ours` to that relation does. */
walsift_status walsift_server_filter_passes(const server_filter *filter, const walsift_expr *ours,
                                            const walsift_program_options *options, proof_outcome *out,
                                            walsift_error *error);

#endif
