/*
 * A program has two forms of its expression. Steps run on a stack, and handle everything. Quick tests compare
 * a column's bytes with a constant and branch; at a NULL or anything else unusual they give way to the steps.
 */
#ifndef WALSIFT_EXPR_PROGRAM_H
#define WALSIFT_EXPR_PROGRAM_H

#include "expr/shared_row.h"
#include "expr/tree.h"

typedef enum {
    STEP_CONSTANT, /* Pushes `constant`, or NULL without one. */
    STEP_COLUMN,   /* Pushes column `number`, read as `type`. */
    STEP_PRESENCE, /* Pushes only whether column `number` is NULL. */
    STEP_CALL,     /* Replaces the arguments of `call` with its result. */
    STEP_SEARCH,   /* Replaces a value with whether it is in `set`. */
    STEP_NOT,
    STEP_IS_NULL,
    STEP_IS_TRUTH, /* `number` is the WALSIFT_TRUTH_* value. */
    STEP_AND,      /* Joins the top two, unless it is `first`; jumps to `number` if that is false. */
    STEP_OR,       /* Likewise, if that is true. */
    STEP_CHOOSE,   /* Pushes the place for the result of a CASE or a COALESCE. */
    STEP_WHEN,     /* Pops a condition; unless it is true, jumps to `number`, right after the next THEN. */
    STEP_THEN,     /* Pops the result, of `type`, and jumps to `number`. */
    STEP_THEN_UNLESS_NULL /* The same, unless it is NULL. */
} step_kind;

typedef struct {
    uint8_t kind;
    bool first;
    uint32_t number;
    union {
        const datum *constant;
        const sql_type *type;
        const function_call *call;
        const value_set *set;
    };
} program_step;

typedef enum {
    QUICK_INTEGER, /* In the range. */
    QUICK_NUMERIC, /* Its order against `number` is among `detail`. */
    QUICK_BOOLEAN,
    QUICK_IS_NULL,
    QUICK_TEXT,
    QUICK_PREFIX,
    QUICK_CONTAINS, /* LIKE, with up to eight plain bytes between two percent signs. */
    QUICK_LIKE
} quick_kind;

/* A target is the index of a test, or one of these. */
enum {
    MAX_QUICK_TESTS = 128,
    EXIT_FALSE = MAX_QUICK_TESTS + WALSIFT_TRUTH_FALSE,
    EXIT_TRUE = MAX_QUICK_TESTS + WALSIFT_TRUTH_TRUE,
    EXIT_TO_STEPS
};

typedef struct {
    uint32_t column;
    uint8_t kind;
    uint8_t detail; /* ACCEPTS_* bits, or the size of a binary integer. */
    uint8_t on_false, on_true;
    union {
        struct {
            uint64_t low, span;
        } range;
        numeric number;
        walsift_bytes text;
    };
} quick_test;

struct walsift_program {
    const program_step *steps;
    uint32_t step_count;
    uint32_t stack_size;
    uint32_t column_count; /* One more than the last that it reads. */
    uint32_t server_version;
    walsift_allocator allocator;
    program_extras *extras; /* NULL if it needs none. */
    const session *session; /* NULL if the settings of the stream give the same answers. */
    bool uses_facts;
    bool uses_labels;
    bool zone_used;
    uint8_t entry;
    quick_test tests[];
};

typedef struct {
    quick_test tests[MAX_QUICK_TESTS]; /* Their text is still the tree's. */
    uint8_t count;
    uint8_t entry;
} quick_plan;

void walsift_plan_quick_tests(const bound_node *root, quick_plan *plan);

#endif
