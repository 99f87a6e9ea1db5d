/* Random well-typed filters on the table of the filter cases, drawn from the tables of functions. */
#ifndef TESTS_EXPR_GENERATOR_H
#define TESTS_EXPR_GENERATOR_H

#include "support/support.h"

/* Replaces what `out` holds. */
void generate_filter(test_random *random, int server_version, blob *out);

/* Adds a jsonpath on the keys k, n, o and tags. It may name the variable x. */
void generate_jsonpath(test_random *random, bool with_variable, blob *out);

#endif
