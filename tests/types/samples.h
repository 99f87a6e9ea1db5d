/* Texts of each type, for comparing with a server. */
#ifndef TESTS_TYPES_SAMPLES_H
#define TESTS_TYPES_SAMPLES_H

#include "support/support.h"
#include "types/session.h"
#include "types/type.h"

enum {
    SAMPLE_BYTES = 1024
};

typedef struct {
    const char *type_name;
    /* Separated by "|". We must accept or refuse each just as the server does. */
    const char *spellings;
    /*
     * Separated by "|". In these, # is a digit, @ a hexadecimal digit, * up to 20 digits, and ~ may be a
     * minus.
     */
    const char *patterns;
} type_samples;

/* Ends in a row of NULLs. */
extern const type_samples all_samples[];

/* Copies the first of a list into `out`, and returns the rest, or NULL after the last. */
const char *next_in_list(const char *list, char *out);

void random_from_list(test_random *r, const char *list, char *out);

/* A spelling, or a pattern filled in. Some are not valid. */
void random_sample(test_random *r, const sql_type *type, char *out);

/* A server, and a context that follows its version. It must not move. */
typedef struct {
    test_server *server;
    test_random random;
    walsift_allocator allocator;
    arena memory;
    walsift_error error;
    session session;
    type_context context;
    size_t disagreements;
} server_comparison;

void comparison_start(server_comparison *c);
/* Fails the test if there was a disagreement. */
void comparison_finish(server_comparison *c);

/* A sample that we can read, in the comparison's arena. */
const char *comparison_valid_sample(server_comparison *c, const sql_type *type, datum *out);

/* A copy from malloc() with nothing after it, so that a sanitizer sees any read past its end. */
char *exact_copy(const char *data, size_t size);
/* Prints damaged copies of a binary value, each of which must give text or WALSIFT_ERR_VALUE. */
void comparison_survive_damage(server_comparison *c, uint32_t oid, walsift_bytes binary);

/* Compares our outcome with the server's result, and frees that. NULL `ours.data` is SQL NULL. */
void comparison_expect_same(server_comparison *c, const char *what, walsift_status status, walsift_bytes ours,
                            PGresult *theirs);

#endif
