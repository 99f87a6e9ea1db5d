/* Compares our answers on the table t with a server's, from real captures in text and in binary. */
#ifndef TESTS_EXPR_ORACLE_H
#define TESTS_EXPR_ORACLE_H

#include "support/support.h"

#include <walsift/expr.h>

enum {
    ORACLE_MAX_ROWS = 240
};

typedef struct {
    test_server *server;
    walsift_catalog *catalog;
    walsift_evaluator *evaluator;
    /* Text, and binary. The row at index i has the id i + 1. */
    const walsift_event *rows[2][ORACLE_MAX_ROWS];
    size_t row_count;
    const char *time_zone; /* As it was set, which is how the client finds it; SHOW would rewrite it. */
    walsift_error error;   /* Our last. */
} oracle;

typedef enum {
    AGREED,
    BOTH_REFUSED,
    WE_LACK_IT, /* WALSIFT_ERR_UNSUPPORTED, for the expression or a row. */
    DISAGREED   /* This has failed the test. */
} verdict;

/* Captures what `fill` inserts into t, which has an `id` and is in the publication "everything". */
void oracle_open(oracle *o, test_server *server, const char *fill);
/* The same on a new server, with the table of the filter cases and, from version 14 on, more_columns.sql. */
void oracle_open_cases(oracle *o);
void oracle_close(oracle *o);

/* Changes a setting of the server's session, and the facts with it. */
void oracle_set(oracle *o, const char *name, const char *value);

/* NULL if we refuse it. */
walsift_program *oracle_compile(oracle *o, const char *expression);

verdict oracle_compare_rows(oracle *o, const char *expression, size_t first, size_t count);
verdict oracle_compare(oracle *o, const char *expression);

/* Logs how often each verdict came. Fails the test on a disagreement, or if too few agreed. */
void oracle_expect_tally(const size_t verdicts[DISAGREED + 1], const test_random *random,
                         size_t least_percent);

/* Fails the test unless that is the verdict. */
void oracle_expect(oracle *o, const char *expression, verdict wanted);

#endif
