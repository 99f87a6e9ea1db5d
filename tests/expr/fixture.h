/* A small table, and one call that compiles a filter for it and runs it on a row. */
#ifndef TESTS_EXPR_FIXTURE_H
#define TESTS_EXPR_FIXTURE_H

#include "support/support.h"

#include <walsift/expr.h>

/* key integer, n integer, s text, price numeric, m public.mood, ci public.citext, cash money, b boolean. */
enum {
    FIXTURE_COLUMNS = 8,
    MOOD_OID = 20000
};

const walsift_relation *fixture_relation(void);

/* Text values between bars, where N is NULL, U unchanged and ? not sent. Those left out are NULL. */
void fixture_row(const char *text, walsift_value *values);

typedef struct {
    const char *row; /* NULL means all NULLs. */
    const walsift_allocator *allocator;
    const walsift_catalog *catalog;
    const char *collation;
    const char *const *parameters;
    uint32_t parameter_count;
    walsift_heartbeat heartbeat;
    walsift_error error;
} filter_setup;

walsift_status fixture_compile(filter_setup *t, const char *filter, walsift_program **out);

/* A WALSIFT_TRUTH_* value, or the status of whichever step failed. */
int32_t fixture_run(filter_setup *t, const char *filter);

#endif
