/* A compiled regular expression. */
#ifndef WALSIFT_EXPR_REGEX_NFA_H
#define WALSIFT_EXPR_REGEX_NFA_H

#include "expr/regex_tree.h"

typedef enum {
    NFA_MATCH,
    NFA_CHARACTER, /* Takes a character of `set`. The others take none. */
    NFA_SPLIT,     /* Goes on at both `next` and `other`. */
    NFA_CONSTRAINT,
    NFA_IF_FOUND, /* Goes on where the automaton with the index `other` matches. */
    NFA_UNLESS_FOUND
} nfa_operation;

typedef struct {
    nfa_operation operation;
    uint32_t next;
    union {
        const character_set *set;
        uint32_t other;
        uint32_t sides;
    };
} nfa_instruction;

/*
 * One pass over the text. A lookbehind's finds each place where its pattern ends. A lookahead's runs its
 * pattern backwards from the end of the text, and so finds each place where it starts.
 */
typedef struct {
    uint32_t start;
    bool backwards;
    bool anchored; /* It starts only at the edge of the text. */
    bool pinned;   /* It starts only where a scan does. */
    bool asks_lookarounds;
    const uint32_t *states; /* All of its DFA, if that was small enough to build ahead; else NULL. */
} automaton;

/*
 * Characters that no set tells apart are one symbol, which is a column in each state of the DFA. Column 0 is
 * the end of the text. The last column stands for all symbols that have none, and is never filled.
 */
enum {
    ASCII_CODES = 128,
    MAX_COLUMNS = 1024
};

struct regex {
    const nfa_instruction *instructions;
    uint32_t instruction_count;
    automaton *automata; /* The lookarounds by their indexes, and then the pattern itself. */
    uint32_t lookaround_count;
    regex_alphabet alphabet;
    const uint32_t *range_starts; /* Ascending from 0. No set's range starts or ends between two of them. */
    uint32_t range_count;
    uint32_t column_count;
    const struct regex_plan *plan; /* NULL unless it was compiled to locate. */
    uint16_t ascii_columns[ASCII_CODES];
};

/* A character, as the sets see it. */
typedef struct {
    uint32_t code;
    uint32_t classes;
} regex_character;

static inline regex_character classify(const regex_alphabet *alphabet, uint32_t code)
{
    regex_character c = { code, 0 };
    for (uint32_t i = 0; i < alphabet->class_count; i++) {
        const locale_class *class = &alphabet->classes[i];
        if (walsift_collation_classify(alphabet->rules, code, class->type) ||
            (class->has_underscore && code == '_'))
            c.classes |= 1U << i;
    }
    return c;
}

static inline uint32_t column_of(const regex *r, regex_character c)
{
    uint32_t low = 0;
    for (uint32_t high = r->range_count; high - low > 1;) {
        uint32_t middle = low + (high - low) / 2;
        *(r->range_starts[middle] <= c.code ? &low : &high) = middle;
    }
    uint32_t column = 1 + (low << r->alphabet.class_count | c.classes);
    return column < r->column_count ? column : r->column_count - 1;
}

/* Gives each automaton its `states`, where they are few. Every symbol must have a column. */
walsift_status walsift_regex_build_states(regex *r, type_context *context);

/* compile.c */

typedef struct {
    nfa_instruction *instructions; /* The first is the one NFA_MATCH. */
    uint32_t count, capacity;
    automaton *current;
} nfa_builder;

/* Adds a pinned automaton for the neighbours from `first` to `last`, which may be one node. */
walsift_status walsift_nfa_add_pinned(nfa_builder *b, const regex_node *first, const regex_node *last,
                                      bool backwards, automaton *out, type_context *context);

/* match.c */

typedef struct regex_matcher regex_matcher;

/* One run of an automaton over a part of the text. Its constraints still see all of the text. */
typedef struct {
    size_t from, to;        /* In the automaton's direction. */
    uint8_t *marks;         /* If not NULL, it gets a bit for each offset at which the automaton matches. */
    const uint8_t *allowed; /* If not NULL, only these offsets count. */
    bool stops_at_first;
    bool found;
    size_t place; /* The last that counted. */
} regex_scan;

/* It lives in the scratch arena. */
walsift_status walsift_regex_matcher_open(const regex *r, walsift_bytes text, regex_matcher **out,
                                          type_context *context);
walsift_status walsift_regex_scan(regex_matcher *m, const automaton *a, regex_scan *scan);

#endif
