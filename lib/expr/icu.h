/* Collations of ICU. icu.c has these where the build has ICU; no_icu.c refuses to open one. */
#ifndef WALSIFT_EXPR_ICU_H
#define WALSIFT_EXPR_ICU_H

#include "expr/collation.h"

/* What an open collation of ICU does in place of the C library. */
typedef struct icu_methods {
    void (*close)(collation *c);
    walsift_status (*order)(const collation *c, walsift_bytes a, walsift_bytes b, int *order,
                            type_context *context);
    walsift_status (*fold)(const collation *c, walsift_bytes text, letter_case wanted, walsift_bytes *out,
                           type_context *context);
    uint32_t (*recase)(uint32_t code, bool upper);
    bool (*is_in_class)(uint32_t code, letter_class wanted);
} icu_methods;

/* `version` is the server's for this collation, or for Swedish. Gives why it cannot be opened, or NULL. */
const char *walsift_icu_open(const char *locale, const char *version, collation *out);

#endif
