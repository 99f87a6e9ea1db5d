/*
 * How a match is shared out among the groups that capture. As on the server, the whole match is found first.
 * Then each part, from left to right, takes the most or the least text that lets the rest match.
 */
#ifndef WALSIFT_EXPR_REGEX_PARTS_H
#define WALSIFT_EXPR_REGEX_PARTS_H

#include "expr/regex_nfa.h"

typedef enum {
    PART_CAPTURE, /* It sets the group `number`, and goes on with `inner`. */
    PART_SPLIT,   /* `inner` takes what `head` matches, and `next` what `tail` does. */
    PART_BRANCH,  /* `inner` takes all if `head` matches it, and otherwise `next` does. */
    PART_LOOP /* `head` matches up to `number` times, and `inner` takes the last. `tail` is the whole loop. */
} part_kind;

/* A NULL part holds no group. */
typedef struct regex_part {
    part_kind kind;
    uint32_t number;
    bool shortest;        /* What `head` prefers. */
    automaton head, tail; /* The head runs forwards and the tail backwards. */
    const struct regex_part *inner, *next;
} regex_part;

typedef struct regex_plan {
    automaton starts; /* Finds every place where a match starts. */
    automaton whole;
    bool shortest;
    uint32_t group_count;
    const regex_part *first;
} regex_plan;

/* It adds its automata to the builder. */
walsift_status walsift_regex_plan(const regex_tree *tree, nfa_builder *b, const regex_plan **out,
                                  type_context *context);

#endif
