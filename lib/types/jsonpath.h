/* The syntax of jsonpath. A value of the type is its text; this is the tree that filters run. */
#ifndef WALSIFT_TYPES_JSONPATH_H
#define WALSIFT_TYPES_JSONPATH_H

#include "types/scan.h"
#include "types/type.h"

#define PATH_LAST_LEVEL UINT32_MAX

typedef enum {
    /* These start a path. */
    PATH_ROOT,
    PATH_CURRENT,
    PATH_LAST,
    PATH_LITERAL,    /* `text` is jsonb. */
    PATH_VARIABLE,   /* `text` is its name. */
    PATH_SIGN,       /* `detail` is + or -, before `left`. */
    PATH_ARITHMETIC, /* `detail` is the symbol. */
    /* These follow another. */
    PATH_MEMBER, /* `text` is the key. */
    PATH_EVERY_MEMBER,
    PATH_EVERY_ITEM,
    PATH_ITEMS,       /* `left` is the first of its PATH_SUBSCRIPTs. */
    PATH_SUBSCRIPT,   /* From `left` to `right`, which may be NULL. `next` is the next subscript. */
    PATH_DESCENDANTS, /* At the levels from `detail` to `deepest`. */
    PATH_FILTER,
    PATH_TYPE,
    PATH_SIZE,
    PATH_DOUBLE,
    PATH_ABS,
    PATH_FLOOR,
    PATH_CEILING,
    /* The rest are predicates. */
    PATH_AND,
    PATH_OR,
    PATH_NOT,
    PATH_IS_UNKNOWN,
    PATH_EXISTS,
    PATH_COMPARISON, /* `detail` has the bits 1, 2 and 4 if less, equal and greater make it true. */
    PATH_STARTS_WITH,
    PATH_LIKE_REGEX /* `text` is the pattern. */
} path_kind;

typedef struct path_node {
    path_kind kind;
    uint32_t detail, deepest;
    walsift_bytes text;
    struct path_node *left, *right;
    struct path_node *next; /* The step that takes each of its results. */
    /* Of PATH_LIKE_REGEX: */
    char flags[4];             /* As the regexp functions take them. */
    const struct regex *regex; /* For whoever runs the path to set. */
    struct path_node *other_regex;
} path_node;

typedef struct {
    path_node *first;
    path_node *regexes; /* Its PATH_LIKE_REGEX nodes. */
    bool is_strict, has_variables;
} jsonpath;

/* The tree lives in the context's arena, and borrows nothing from `text`. */
walsift_status walsift_jsonpath_parse(walsift_bytes text, jsonpath *out, type_context *context);

/* jsonpath_tokens.c */

typedef enum {
    PATH_TOKEN_END,
    PATH_TOKEN_MARK, /* Punctuation, or an operator. */
    PATH_TOKEN_WORD,
    PATH_TOKEN_NUMBER,
    PATH_TOKEN_STRING,  /* As jsonb prints it. */
    PATH_TOKEN_VARIABLE /* Its name. */
} path_token_kind;

typedef struct {
    path_token_kind kind;
    walsift_bytes text;
} path_token;

walsift_status walsift_jsonpath_next_token(scanner *s, path_token *out, type_context *context);

#endif
