/*
 * What the server's catalogs list: every built-in function, operator and cast, whether we have it or not. A
 * call is resolved among all of them, so it is "not supported" where the server has it, and never mistaken
 * for another overload.
 */
#ifndef WALSIFT_EXPR_SIGNATURES_H
#define WALSIFT_EXPR_SIGNATURES_H

#include "expr/function.h"

extern const char *const walsift_signature_table[];
extern const size_t walsift_signature_count;

/* The signatures of a name, for walsift_signature_next(); NULL if the server has no such name. */
const char *walsift_signatures_of(const char *name);

/* Takes the next one that this version has, as a row without a name, a result or a body. */
bool walsift_signature_next(const char **signatures, uint32_t server_version, sql_function *out);

bool walsift_server_has_cast(uint32_t from, uint32_t to, bool implicit, uint32_t server_version);

/* Why we lack a function of the server's, to follow "is not supported". It may be empty. */
const char *walsift_function_absence(const char *name);

#endif
