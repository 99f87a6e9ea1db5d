/* A parsed regular expression. */
#ifndef WALSIFT_EXPR_REGEX_TREE_H
#define WALSIFT_EXPR_REGEX_TREE_H

#include "expr/regex.h"

enum {
    /* Of instructions, once repeats are written out, and of ranges of characters. */
    MAX_REGEX_SIZE = 100000,
    MAX_LOCALE_CLASSES = 10,
    REPEAT_FOREVER = UINT16_MAX
};

typedef struct code_range {
    uint32_t first, last;
    struct code_range *next;
} code_range;

/* A character is in it if it is in a range or a class or outside a complement; `negated` turns that round. */
typedef struct character_set {
    code_range *ranges;
    uint32_t range_count;
    uint16_t classes, complements; /* Bits that index the `classes` of the alphabet. */
    bool negated;
    struct character_set *next; /* The pattern's other sets. */
} character_set;

typedef struct {
    letter_class type;
    bool has_underscore; /* Word characters are the alphanumeric ones and this. */
} locale_class;

/* What a pattern can tell about a character. */
typedef struct {
    character_set *sets;
    uint32_t range_count;      /* Of all sets. */
    const character_set *word; /* NULL unless a constraint asks for word characters. */
    bool sees_newline;         /* A constraint asks for line breaks. */
    const collation *rules;
    uint32_t class_count;
    locale_class classes[MAX_LOCALE_CLASSES]; /* Only a locale's classes. The others are ranges. */
} regex_alphabet;

/* What stands on one side of a place in the text. */
typedef enum {
    SIDE_EDGE,
    SIDE_NEWLINE,
    SIDE_WORD,
    SIDE_OTHER
} regex_side;

/* A constraint is a set of pairs of sides, in 16 bits. These give the pairs with a side before or after. */
#define BEFORE_IS(side) (0xfU << 4 * (side))
#define AFTER_IS(side) (0x1111U << (side))

typedef enum {
    REGEX_CHARACTER,
    REGEX_CONSTRAINT,
    REGEX_SEQUENCE,
    REGEX_CHOICE, /* The whole pattern, or a group. Its children are sequences. */
    REGEX_REPEAT,
    REGEX_LOOKAROUND
} regex_kind;

typedef struct regex_node {
    regex_kind kind;
    uint32_t size; /* At least its instructions, and at most MAX_REGEX_SIZE. */
    bool anchored; /* It can match only in a match that starts where the text does. */
    struct regex_node *children, *prev, *next; /* As utlist.h links them. */
    union {
        const character_set *set;
        uint32_t sides;
        uint32_t capture; /* Of a choice: its number among the groups that capture, or 0. */
        struct {
            uint16_t fewest, most;
            bool prefers_fewest;
            bool is_exact; /* Written with one number, so that it prefers nothing. */
        } repeat;
        struct {
            uint32_t index; /* One inside another has the lower index. */
            bool behind, negated;
            struct regex_node *earlier; /* The one with the index before. */
        } look;
    };
} regex_node;

/* Captures and preferences do not change whether there is a match, only which part of the text it is. */
typedef struct {
    regex_node *root;
    regex_node *last_lookaround;
    uint32_t lookaround_count, capture_count;
    uint32_t size; /* Of the root and of each lookaround's own pattern. */
    regex_alphabet alphabet;
} regex_tree;

/* The nodes live in the context's scratch arena, and the sets in its arena. */
walsift_status walsift_regex_parse(walsift_bytes pattern, const regex_options *options, regex_tree *out,
                                   type_context *context);

#endif
