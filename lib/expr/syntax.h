/* The syntax tree, and the parser that builds it. */
#ifndef WALSIFT_EXPR_SYNTAX_H
#define WALSIFT_EXPR_SYNTAX_H

#include "expr/lexer.h"

#include <walsift/spec.h>

enum {
    /* Every walk over a tree recurses, so this bounds the stack. */
    MAX_NESTING = 400,
    /* Names, literals, operators and calls. */
    MAX_TERMS = 1000000
};

/* The children of each kind are in its comment. SQL's special forms of functions become plain calls. */
typedef enum {
    SYNTAX_NULL,
    SYNTAX_BOOLEAN, /* `variant` is its value. */
    SYNTAX_NUMBER,
    SYNTAX_STRING,     /* A parameter's value too. */
    SYNTAX_COLUMN,     /* Its qualifiers, as strings, outermost first. */
    SYNTAX_OPERATOR,   /* One or two operands. */
    SYNTAX_FUNCTION,   /* Arguments. */
    SYNTAX_CAST,       /* Operand. */
    SYNTAX_COLLATE,    /* Operand. */
    SYNTAX_AND,        /* Operands. */
    SYNTAX_OR,         /* Operands. */
    SYNTAX_NOT,        /* Operand. */
    SYNTAX_IS_NULL,    /* Operand; `variant` negates. */
    SYNTAX_IS_TRUTH,   /* Operand; `variant` is the WALSIFT_TRUTH_* value asked for. */
    SYNTAX_DISTINCT,   /* Two operands. */
    SYNTAX_BETWEEN,    /* Operand and bounds; `variant` has BETWEEN_* bits. */
    SYNTAX_IN,         /* Operand and items; `variant` negates. */
    SYNTAX_QUANTIFIED, /* Operand and array; `variant` is 1 for ALL. */
    SYNTAX_CASE,       /* A subject if `variant` is 1, pairs of WHEN and THEN, and ELSE. */
    SYNTAX_COALESCE,   /* Arguments. */
    SYNTAX_NULLIF,     /* Two arguments. */
    SYNTAX_EXTREME,    /* Arguments; `variant` is 1 for GREATEST. */
    SYNTAX_ARRAY,      /* Elements. */
    SYNTAX_ROW,        /* Fields. */
    SYNTAX_SUBQUERY,   /* The left side of an IN; none for EXISTS. */
    SYNTAX_FIELD,      /* A composite value. */
    SYNTAX_BOUNDS,     /* The lower and the upper one of a slice. */
    SYNTAX_SUBSCRIPT   /* Container, and indexes or bounds; `variant` is 1 if there are bounds. */
} syntax_kind;

enum {
    BETWEEN_NEGATED = 1,
    BETWEEN_SYMMETRIC = 2
};

typedef struct {
    const char *schema; /* NULL without one. */
    const char *name;   /* As the catalog has it: "int4" for INTEGER. */
    int32_t typmod;
    uint32_t offset;
    bool array;
} type_name;

typedef struct syntax {
    uint8_t kind;
    uint8_t variant;
    bool in_catalog; /* An operator or a function that is named with pg_catalog. */
    uint16_t height;
    uint32_t offset;
    uint32_t count;
    union {
        const char *text; /* A literal's value, or a name. */
        const type_name *type;
        struct select_syntax *select;
    };
    struct syntax *first, *last, *next;
} syntax;

/* An expression is its checked text, parsed again for each binding: a tree would be many times larger. */
struct walsift_expr {
    const char *text;
    const char *const *parameters;
    uint32_t parameter_count;
    uint32_t start;
    const struct subquery_scope *scope; /* NULL unless a stream keeps the results of its subqueries. */
};

typedef struct {
    lexer tokens;
    const walsift_expr *expr;
    uint32_t nesting;
    uint32_t terms;
    bool allows_subqueries;
    uint32_t select_count, select_depth;
    struct select_syntax *first_select, *last_select;
    syntax placeholder; /* Stands for any node once `tokens` has failed. */
} sql_parser;

void walsift_parse_open(sql_parser *p, const walsift_expr *expr, arena *memory, walsift_error *error);
/* Gives the first failure, if there was one. */
walsift_status walsift_parse_close(sql_parser *p);

/* Stops before the first token that cannot continue the expression. */
syntax *walsift_parse_expression(sql_parser *p);

/* Between the parser's files. */

syntax *walsift_syntax_new(sql_parser *p, syntax_kind kind, uint32_t offset, const char *text);
/* Returns the parent. */
syntax *walsift_syntax_add(sql_parser *p, syntax *parent, syntax *child);
/* Counts a level of nesting, which the caller takes off `nesting` again. */
void walsift_parse_descend(sql_parser *p);

/* Without AND, LIKE, IN and the like, where those words belong to the surrounding syntax. */
syntax *walsift_parse_restricted(sql_parser *p);
syntax *walsift_parse_primary(sql_parser *p);
/* Adds expressions, separated by commas, to `parent`, and returns it. */
syntax *walsift_parse_list(sql_parser *p, syntax *parent);
/* The rest of a name in pg_catalog or, where `any_schema` allows it, elsewhere. */
const char *walsift_parse_catalog_name(sql_parser *p, bool any_schema);

syntax *walsift_parse_exists(sql_parser *p);
/* Turns an IN, an ANY or an ALL that has only its left side so far into a subquery. */
syntax *walsift_parse_in_select(sql_parser *p, syntax *node, bool negated);
/* With ONLY before it, or a star after it. */
void walsift_parse_table_name(lexer *l, walsift_spec_table *table);

/* A cast to the type that the next tokens name. */
syntax *walsift_parse_cast(sql_parser *p, syntax *operand, uint32_t offset);
/* A literal such as DATE '2024-01-01'; NULL, with nothing consumed, if there is none. */
syntax *walsift_parse_typed_literal(sql_parser *p);

#endif
