/*
 * The bound tree: an expression with its types resolved and its constants folded. It exists only between
 * walsift_binding_open() and walsift_binding_close(), for the code generator and for whoever indexes filters.
 */
#ifndef WALSIFT_EXPR_TREE_H
#define WALSIFT_EXPR_TREE_H

#include "expr/function.h"
#include "types/resolve.h"
#include "types/session.h"

#include <walsift/expr.h>

/* An enum, or a type that we do not know. A binding has one object for each. */
typedef struct user_type {
    const char *schema, *name;
    const walsift_type_facts *facts; /* An enum's, if its labels are known. */
    const struct enum_order *order;  /* Made when first needed. */
    const sql_type *unknown;         /* Stands for a type of which we know only the name. */
    bool assumed;                    /* Taken for an enum, and no notice has said so yet. */
    struct user_type *next;
} user_type;

typedef struct {
    const sql_type *sql; /* Static, or as lasting as the program. */
    user_type *user;     /* Which enum or array of an enum it is; otherwise NULL. */
} bound_type;

typedef enum {
    NODE_CONSTANT,
    NODE_COLUMN,
    NODE_CALL,
    NODE_SEARCH, /* Whether its operand is among `set`. */
    NODE_AND,
    NODE_OR,
    NODE_NOT,
    NODE_IS_NULL,
    NODE_IS_TRUTH, /* Whether its operand is `truth`. */
    NODE_CASE,     /* Pairs of a condition and a result, and then the default. */
    NODE_COALESCE,
    NODE_ROW /* Never in a finished tree. */
} node_kind;

typedef struct {
    const sql_type *type;
    const datum *values; /* At least one, in the order of the type's `compare`. */
    uint32_t count;
    bool has_null; /* So a value that is not found gives NULL. */
} value_set;

typedef struct bound_node {
    uint8_t kind;
    uint8_t collation_strength;
    bool is_null;    /* Of a constant. */
    bool late;       /* The server computes it for each row, so even as a constant it simplifies nothing. */
    bool eager;      /* A call that the planner does not simplify, even for a NULL argument. */
    bool reads_row;  /* It has a column somewhere. */
    uint32_t offset; /* In the text. */
    uint32_t weight; /* Its nodes, with a shared one counted each time. */
    uint32_t count;  /* Of `operands`. */
    bound_type type;
    struct collation_choice *collation;
    struct bound_node **operands;
    struct bound_node *folded;
    union {
        datum value;
        struct {
            uint32_t index;
            const sql_type *stored; /* Reads it; `type` can be wider, or another name for the same datum. */
        } column;
        function_call *call;
        const value_set *set;
        uint32_t truth;
    };
} bound_node;

/* What a program keeps besides its own block. Simple ones have nothing here. */
typedef struct {
    arena memory;
    struct collation *collations;
    struct notice *notices;
} program_extras;

typedef struct notice {
    struct notice *next;
    char text[];
} notice;

/* It must not move while it is open. */
typedef struct {
    bound_node *root;

    const walsift_relation *relation;
    const walsift_catalog *catalog;
    const char *fallback_collation;
    uint32_t named_at;
    const struct subquery_scope *scope;       /* The expression's, or NULL. */
    const struct select_parts *select_around; /* If the expression is a subquery, its parts. */
    walsift_allocator allocator;
    arena memory;
    session session;
    workspace workspace;
    type_context context;
    walsift_status status; /* The first failure. */
    program_extras extras;
    type_resolver types;
    user_type *user_types;
    struct collation_choice *collations;
    size_t node_count;
    bool in_virtual_column;
    bool uses_facts;
    bool uses_labels; /* It compares or orders the labels of an enum whose facts are known. */
    bool zone_used;
    bool reads_settings; /* Some call needs the session, if not its time zone. */
} binding;

/* Takes the arguments of walsift_program_new(), and borrows them. Close it after a failure too. */
walsift_status walsift_binding_open(binding *b, const walsift_expr *expr, const walsift_relation *relation,
                                    const walsift_program_options *options, walsift_error *error);
/* At most once. The tree stays readable until the binding is closed or the program freed. */
walsift_status walsift_binding_compile(binding *b, walsift_program **out);
void walsift_binding_close(binding *b);

void walsift_program_extras_free(program_extras *extras);

/* The outcomes of a comparison that make it true. */
enum {
    ACCEPTS_LESS = 1,
    ACCEPTS_EQUAL = 2,
    ACCEPTS_GREATER = 4,
    ACCEPTS_UNEQUAL = ACCEPTS_LESS | ACCEPTS_GREATER
};

static inline bool order_accepted(int order, uint32_t accepts)
{
    return accepts >> (THREE_WAY(order, 0) + 1) & 1;
}

/* True where `type->compare(column, value)` is accepted for one of the values. It never fails. */
typedef struct {
    uint32_t column;
    uint32_t accepts;       /* ACCEPTS_EQUAL if there are several values. */
    const sql_type *stored; /* Reads the column. */
    value_set set;
} column_condition;

/* Recognizes a column against a constant, on either side, or in a list of constants. */
bool walsift_node_is_condition(const bound_node *node, column_condition *out);

#endif
