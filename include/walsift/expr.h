/**
 * @file
 * SQL row filters, with PostgreSQL's answers. They need no stream.
 *
 * Text becomes an expression (syntax), an expression and a relation become a program (names and types), and
 * an evaluator runs a program on a row. Expressions and programs never change, and threads may share them.
 */
#ifndef WALSIFT_EXPR_H
#define WALSIFT_EXPR_H

#include <walsift/catalog.h>
#include <walsift/event.h>

WALSIFT_BEGIN_DECLS

/** A parsed expression. */
typedef struct walsift_expr walsift_expr;
/** An expression bound to one relation. */
typedef struct walsift_program walsift_program;
/** The working memory of evaluation. It serves any program, on one thread at a time. */
typedef struct walsift_evaluator walsift_evaluator;

/** Options of an expression or a table spec. */
typedef struct walsift_expr_options {
    uint32_t struct_size;               /**< sizeof, as the caller compiles it. */
    uint32_t parameter_count;           /**< Length of `parameters`. */
    const walsift_allocator *allocator; /**< NULL means the C library's. */
    /** Values of `$1`, `$2` and so on, as text, typed like quoted literals. A NULL element is SQL NULL. */
    const char *const *parameters;
} walsift_expr_options;

/** Options of a program. */
typedef struct walsift_program_options {
    uint32_t struct_size;               /**< sizeof, as the caller compiles it. */
    uint32_t flags;                     /**< 0. */
    const walsift_allocator *allocator; /**< NULL means the C library's. */
    const walsift_catalog *catalog;     /**< Read while binding, not kept; may be NULL. */
    const char *collation;              /**< For text whose collation the catalog does not know. */
    /** Names mean what they did at this walsift_catalog_generation(); 0 means now. */
    uint32_t named_at;
    uint32_t reserved; /**< 0. */
} walsift_program_options;

/** Options of an evaluator. */
typedef struct walsift_evaluator_options {
    uint32_t struct_size;               /**< sizeof, as the caller compiles it. */
    uint32_t flags;                     /**< 0. */
    const walsift_allocator *allocator; /**< NULL means the C library's. */
    walsift_heartbeat heartbeat;        /**< Runs during a slow evaluation; none if `beat` is NULL. */
} walsift_evaluator_options;

/** The result of an evaluation. Only true passes a filter. */
enum walsift_truth {
    WALSIFT_TRUTH_FALSE = 0,    /**< SQL false. */
    WALSIFT_TRUTH_TRUE = 1,     /**< SQL true. */
    WALSIFT_TRUTH_NULL = 2,     /**< SQL NULL. */
    WALSIFT_TRUTH_UNDECIDED = 3 /**< It depends on a value that is unchanged TOAST, or was not sent. */
};

/**
 * Parses a boolean expression in UTF-8. Errors give the byte offset in `text`.
 *
 * @retval WALSIFT_ERR_SYNTAX      The server would not parse it either.
 * @retval WALSIFT_ERR_UNSUPPORTED It uses valid syntax that walsift lacks.
 * @retval WALSIFT_ERR_LIMIT       It is too long, or nested too deeply.
 */
WALSIFT_API walsift_status walsift_expr_new(const char *text, const walsift_expr_options *options,
                                            walsift_expr **out, walsift_error *error);
/** Frees an expression. Its programs stay valid. */
WALSIFT_API void walsift_expr_free(walsift_expr *expr);

/**
 * Binds an expression to a relation's columns, and folds its constants. It keeps neither argument. The
 * program follows the time zone in the catalog's database facts, or UTC if there is none.
 *
 * @retval WALSIFT_ERR_BIND        A name, a type or a literal does not fit, or a collation is missing.
 * @retval WALSIFT_ERR_UNSUPPORTED The server could evaluate it, but walsift could only guess: it needs a
 *                                 collation that is not installed here, for example.
 */
WALSIFT_API walsift_status walsift_program_new(const walsift_expr *expr, const walsift_relation *relation,
                                               const walsift_program_options *options, walsift_program **out,
                                               walsift_error *error);
/** Frees a program. */
WALSIFT_API void walsift_program_free(walsift_program *program);

/** Whether some evaluation can read the column with this index. */
WALSIFT_API bool walsift_program_reads(const walsift_program *program, uint32_t column);

/** Whether it rests on facts that can change while the relation does not: a collation, enum labels. */
WALSIFT_API bool walsift_program_uses_facts(const walsift_program *program);

/** What binding had to assume: a sentence for each `index`, then NULL. It lasts as long as the program. */
WALSIFT_API const char *walsift_program_notice_at(const walsift_program *program, uint32_t index);

/** Makes an evaluator. */
WALSIFT_API walsift_status walsift_evaluator_new(const walsift_evaluator_options *options,
                                                 walsift_evaluator **out, walsift_error *error);
/** Frees an evaluator. */
WALSIFT_API void walsift_evaluator_free(walsift_evaluator *evaluator);

/**
 * Evaluates a program on one row. Once the evaluator is warm, this allocates nothing.
 *
 * @param values One per column of the program's relation, text or binary.
 * @param truth  Receives a WALSIFT_TRUTH_* value. Where a missing value only decides between false and
 *               NULL, that is false.
 * @retval WALSIFT_ERR_VALUE       The server fails on this row too, with the same SQLSTATE.
 * @retval WALSIFT_ERR_UNSUPPORTED The server may have an answer for this row, but walsift could only guess.
 * @retval WALSIFT_ERR_LIMIT       A value is nested too deeply, or too long for a pattern's many lookarounds.
 * @retval WALSIFT_ERR_STALE_FACTS The row holds an enum label whose order the program does not know.
 */
WALSIFT_API walsift_status walsift_evaluator_run(walsift_evaluator *evaluator, const walsift_program *program,
                                                 const walsift_value *values, uint32_t *truth,
                                                 walsift_error *error);

WALSIFT_END_DECLS
#endif
