/*
 * Between the binder's files. A function that gives a node gives NULL once the binding has failed, and takes
 * NULL for a node, so that failure needs no check at each step.
 */
#ifndef WALSIFT_EXPR_BIND_H
#define WALSIFT_EXPR_BIND_H

#include "base/catalog.h"
#include "expr/intrinsics.h"
#include "expr/syntax.h"
#include "expr/tree.h"

/* The types of a quoted literal that nothing has typed yet, and of a row or a column that we can only print.
 */
extern const sql_type walsift_type_unknown, walsift_type_opaque;

static inline bound_type built_in(uint32_t oid)
{
    return (bound_type){ walsift_type_by_oid(oid), NULL };
}

static inline bool same_type(bound_type a, bound_type b)
{
    return a.sql == b.sql && a.user == b.user;
}

static inline bool is_unknown(bound_type type)
{
    return type.sql == &walsift_type_unknown;
}

static inline bound_type element_of(bound_type type)
{
    return (bound_type){ type.sql->element, type.user };
}

/* Its `sql` is NULL if there is none. */
static inline bound_type array_of(bound_type type)
{
    return (bound_type){ walsift_type_array_of(type.sql), type.user };
}

/* Whether we can neither read its literals, nor call anything on it. */
static inline bool is_sealed(const sql_type *type)
{
    return type->opaque || type->category == CATEGORY_COMPOSITE || (type->subtype && !type->compare);
}

static inline bool is_null_constant(const bound_node *node)
{
    return node->kind == NODE_CONSTANT && node->is_null && !node->late;
}

/* bind.c */

bound_node *walsift_bind_syntax(binding *b, const syntax *s);

/* subqueries.c */

/* Parses and binds a whole expression that has a scope. */
bound_node *walsift_bind_scoped(binding *b, const walsift_expr *expr);
bound_node *walsift_bind_subquery(binding *b, const syntax *s);

/* virtual_columns.c */

/* NULL unless the name, which the relation lacks, is that of a virtual generated column. */
const walsift_column_facts *walsift_find_virtual_column(const binding *b, const char *name,
                                                        const walsift_column_facts *added);
bound_node *walsift_bind_virtual_column(binding *b, const walsift_column_facts *facts, bound_type type,
                                        uint32_t offset);

/* nodes.c */

/* SQLSTATE 0A000 is WALSIFT_ERR_UNSUPPORTED, class 54 WALSIFT_ERR_LIMIT, and any other WALSIFT_ERR_BIND. */
COLD void *walsift_bind_fail(binding *b, const char *sqlstate, uint32_t offset, const char *format, ...)
    PRINTF_LIKE(4, 5);
/* Takes over the outcome of work in `b->context`; false if that failed. */
bool walsift_bind_check(binding *b, walsift_status status, uint32_t offset);
/* Adds a notice to the program, unless it has the same one. */
void walsift_bind_notice(binding *b, const char *format, ...) PRINTF_LIKE(2, 3);
/* Zeroed memory that lasts as long as the binding, or as the program. */
void *walsift_bind_alloc(binding *b, size_t size);
void *walsift_bind_alloc_lasting(binding *b, size_t size);
const char *walsift_bind_keep_text(binding *b, const char *text);
bound_node **walsift_bind_list(binding *b, size_t count);

/* Copies the list of operands. */
bound_node *walsift_node_new(binding *b, node_kind kind, bound_type type, uint32_t offset,
                             bound_node *const *operands, uint32_t count);
/* A NULL `value` is SQL NULL. */
bound_node *walsift_node_constant(binding *b, bound_type type, const datum *value, uint32_t offset);
bound_node *walsift_node_relabel(binding *b, const bound_node *node, bound_type type);
/* A boolean node over one operand, or two. */
bound_node *walsift_node_unary(binding *b, node_kind kind, bound_node *operand);
bound_node *walsift_node_binary(binding *b, node_kind kind, bound_node *left, bound_node *right);
bound_node *walsift_node_is_truth(binding *b, bound_node *operand, uint32_t truth);
/* The operands already have the types that the function takes. */
bound_node *walsift_node_call(binding *b, const sql_function *function, bound_type result, uint32_t offset,
                              bound_node *const *operands, uint32_t count);
/* A call of an intrinsic that makes the call of `inner`, which may be NULL. */
bound_node *walsift_node_intrinsic(binding *b, intrinsic which, bound_type result, const bound_node *inner,
                                   int32_t detail, uint32_t offset, bound_node *const *operands,
                                   uint32_t count);

/* names.c */

bound_node *walsift_bind_column(binding *b, const syntax *reference);
/* The `sql` of these two is NULL after a failure. */
bound_type walsift_bind_type_of(binding *b, const walsift_column *column);
bound_type walsift_bind_type_name(binding *b, const type_name *name);
const char *walsift_bind_type_label(binding *b, bound_type type);
/* Gives the notice, if the type was only taken for an enum. */
void walsift_bind_note_enum(binding *b, bound_type type);
const enum_order *walsift_bind_enum_order(binding *b, user_type *type, uint32_t offset);

/* composite.c */

bound_node *walsift_bind_composite_is_null(binding *b, bound_node *value, bool negated);
bound_node *walsift_bind_field(binding *b, const syntax *s, bound_node **operands);

/* hashes.c */

/* Gives the call back, if we can compute it. */
bound_node *walsift_bind_hash(binding *b, bound_node *call);

/* subscripts.c */

bound_node *walsift_bind_subscript(binding *b, const syntax *s, bound_node **operands);

/* casts.c */

bool walsift_casts_implicitly(bound_type from, bound_type to);
/* Any cast that can be written. */
bound_node *walsift_bind_cast(binding *b, bound_node *node, bound_type to, int32_t typmod, uint32_t offset);
bound_node *walsift_bind_as_boolean(binding *b, bound_node *node, const char *construct);
/* The better of two types as the common type of both; false if their categories differ. */
bool walsift_widen_common_type(bound_type *common, bound_type next);
/* Casts the nodes, in place, to their common type. Its `sql` is NULL after a failure. */
bound_type walsift_bind_unify(binding *b, bound_node **nodes, uint32_t count, const char *construct);

/* calls.c */

/* The ACCEPTS_* bits of a comparison; 0 for another operator. */
uint32_t walsift_comparison_accepts(const char *name);
/* A prefix operator has a `count` of 1. */
bound_node *walsift_bind_operator(binding *b, const char *name, uint32_t offset, bound_node *const *operands,
                                  uint32_t count);
bound_node *walsift_bind_infix(binding *b, const char *name, uint32_t offset, bound_node *left,
                               bound_node *right);
bound_node *walsift_bind_function(binding *b, const char *name, uint32_t offset, bound_node *const *operands,
                                  uint32_t count);

/* lists.c: each takes a construct, and its children already bound. */

typedef bound_node *construct_binder(binding *b, const syntax *s, bound_node **operands);
construct_binder walsift_bind_in, walsift_bind_quantified, walsift_bind_between, walsift_bind_distinct;
/* An operator on two values, or a comparison of two rows. */
bound_node *walsift_bind_pair(binding *b, const char *name, uint32_t offset, bound_node *left,
                              bound_node *right);
/* `target` is the array type of a cast around it, or has a NULL `sql`. */
bound_node *walsift_bind_array(binding *b, bound_node **elements, uint32_t count, bound_type target,
                               uint32_t offset);

/* collations.c */

/* Sets a new node's collation from those of its operands. */
void walsift_derive_collation(binding *b, bound_node *node);
void walsift_bind_column_collation(binding *b, bound_node *column, const walsift_column *definition);
/* For a column or a field. An `oid` of 0 changes nothing. */
void walsift_bind_known_collation(binding *b, bound_node *node, uint32_t oid);
/* How the database's default collation classifies characters. If it `folds`, that must be possible. */
const struct collation *walsift_bind_default_characters(binding *b, bool folds, uint32_t offset);
bound_node *walsift_bind_collate(binding *b, bound_node *operand, const char *name, uint32_t offset);
/*
 * Gives a call the collation of its operands, or fails if we cannot do with it what the FUNCTION_* flags ask.
 */
void walsift_require_collation(binding *b, bound_node *call, uint32_t flags);

/* settings.c */

/* Notes whether a call needs the time zone. False, after a failure, if it needs a setting that we lack. */
bool walsift_bind_check_settings(binding *b, const bound_node *call);

/* fold.c */

bound_node *walsift_fold(binding *b, bound_node *node);

/* value_sets.c: these give the node itself where no set serves. */

bound_node *walsift_search_for_quantifier(binding *b, bound_node *call);
bound_node *walsift_search_in_chain(binding *b, bound_node *connective);

#endif
