/* Ordering, folding and classifying text under a locale of the C library or of ICU. A NULL collation is "C".
 */
#ifndef WALSIFT_EXPR_COLLATION_H
#define WALSIFT_EXPR_COLLATION_H

#include "types/datum.h"

#include <locale.h>

typedef struct collation {
    const char *refusal; /* Why characters cannot be classified; then it has neither of the next two. */
    locale_t locale;
    const struct icu_methods *icu;
    struct UCollator *collator; /* These two are ICU's. */
    struct UCaseMap *case_map;
    bool nondeterministic;  /* Different bytes can be equal. */
    struct collation *next; /* The program's other collations. */
} collation;

typedef enum {
    CASE_LOWER,
    CASE_UPPER,
    CASE_TITLE
} letter_case;

/* The classes of characters that depend on the locale. */
typedef enum {
    CLASS_ALNUM,
    CLASS_ALPHA,
    CLASS_DIGIT,
    CLASS_GRAPH,
    CLASS_LOWER,
    CLASS_PRINT,
    CLASS_PUNCT,
    CLASS_SPACE,
    CLASS_UPPER
} letter_class;

/* A UTF-8 locale for the categories in `mask`; (locale_t)0 if there is none by this name here. */
locale_t walsift_locale_open(const char *name, int mask);
void walsift_collation_close(collation *c);

/* The version that a server on this C library would record for its collations; "" if there is none. */
const char *walsift_locale_version(void);

/* In these two, `c` is not NULL. */
bool walsift_collation_classify(const collation *c, uint32_t code, letter_class wanted);
walsift_status walsift_collation_order(const collation *c, walsift_bytes a, walsift_bytes b, int *order,
                                       type_context *context);

uint32_t walsift_collation_recase(const collation *c, uint32_t code, bool upper);
walsift_status walsift_collation_fold(const collation *c, walsift_bytes text, letter_case wanted,
                                      walsift_bytes *out, type_context *context);

#endif
