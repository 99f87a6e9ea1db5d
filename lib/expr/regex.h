/*
 * The server's regular expressions, matched in time linear in the text. A pattern becomes a tree (parse.c)
 * and then an NFA (compile.c). Matching (match.c) follows all of the NFA's paths at once, and never goes
 * back.
 */
#ifndef WALSIFT_EXPR_REGEX_H
#define WALSIFT_EXPR_REGEX_H

#include "expr/collation.h"

/* It never changes once it is made, so threads may share it. */
typedef struct regex regex;

typedef struct {
    bool any_case;          /* Unless the flags or the pattern say otherwise. */
    walsift_bytes flags;    /* The letters that the regexp functions take. A g changes nothing here. */
    const collation *rules; /* Borrowed. */
    bool reused;            /* Spends a bounded effort on making each match faster. */
    bool locates;           /* Prepares for a locator (plan.c). */
} regex_options;

/* The result lives in the context's arena. The work takes room in the context's scratch arena. */
walsift_status walsift_regex_compile(walsift_bytes pattern, const regex_options *options, const regex **out,
                                     type_context *context);

/* Whether the pattern matches anywhere in `text`. It allocates only in the context's scratch arena. */
walsift_status walsift_regex_search(const regex *r, walsift_bytes text, bool *found, type_context *context);

/* Finds the matches in one text. It lives in the scratch arena, and borrows the text and the context. */
typedef struct regex_locator regex_locator;

typedef struct {
    bool found;
    uint32_t group_count;
    /* The whole match, and then each group, with NULL `data` if it took no part. Valid until the next match.
     */
    const walsift_bytes *groups;
} regex_match;

walsift_status walsift_regex_locator_open(const regex *r, walsift_bytes text, regex_locator **out,
                                          type_context *context);
/* The first match that starts at the byte `from` or later. Only with `captures` does it set the groups. */
walsift_status walsift_regex_locate(regex_locator *l, size_t from, bool captures, regex_match *out);

#endif
