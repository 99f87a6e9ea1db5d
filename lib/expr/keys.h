/* What an index can know of a row filter: ranges of columns, outside which it cannot be true. */
#ifndef WALSIFT_EXPR_KEYS_H
#define WALSIFT_EXPR_KEYS_H

#include "base/pack.h"
#include "expr/subquery.h"

/* A place in a type's order. */
typedef struct {
    datum value;
    enum {
        BEFORE_ALL = -2, /* Without a value. */
        JUST_BEFORE = -1,
        AT_VALUE = 0,
        JUST_AFTER = 1,
        AFTER_ALL = 2 /* Likewise. */
    } edge;
} key_bound;

static inline bool bound_is_infinite(const key_bound *bound)
{
    return bound->edge == BEFORE_ALL || bound->edge == AFTER_ALL;
}

static inline int compare_bounds(type_comparer *compare, const key_bound *a, const key_bound *b)
{
    int order = bound_is_infinite(a) || bound_is_infinite(b) ? 0 : compare(&a->value, &b->value);
    return order ? order : a->edge - b->edge;
}

typedef enum {
    KEY_POINT,  /* The column equals `low`, which `high` repeats. */
    KEY_RANGE,  /* It lies from `low` to `high`. */
    KEY_IN_SET, /* The columns of `site` have a key of its set. */
    KEY_ALL_OF,
    KEY_ANY_OF /* Without parts, it holds for no row. */
} key_kind;

/* Which values of a column a point or a range is about. It is zero for the column's own. */
typedef struct {
    bool in_array;                     /* Any of its elements. */
    const struct sql_function *getter; /* Or the text that this operator gives for `field`. Static. */
    walsift_bytes field;
} key_path;

/* Something that holds for every row on which the filter is true. It is no deeper than the expression. */
typedef struct row_key {
    key_kind kind;
    uint32_t column;
    const sql_type *stored; /* Reads the column. Static. */
    const sql_type *type;   /* Compares and hashes it. Static. */
    key_bound low, high;
    key_path path;
    const subquery_site *site;
    struct row_key *parts;
    struct row_key *next; /* Among its parent's parts. */
} row_key;

/* Takes the arguments of walsift_program_new(). The result lives in `memory`, and is NULL if nothing is
 * known.
 */
walsift_status walsift_keys_extract(const walsift_expr *expr, const walsift_relation *relation,
                                    const walsift_program_options *options, arena *memory, row_key **out,
                                    walsift_error *error);

/* Replaces a document with the text of the path's field. WALSIFT_END if that is NULL. */
walsift_status walsift_key_get_field(const key_path *path, const sql_type *stored, datum *value,
                                     type_context *context);

/* What running a program most likely reads beyond its first bytes; NULL if nothing. */
const void *walsift_program_operands(const walsift_program *program);

/* A number that never falls as bounds rise. Only bounds of equal rank need compare_bounds(). */
int64_t walsift_bound_rank(const sql_type *type, const key_bound *bound);

/* A bound whose value borrows only from the pack. */
key_bound walsift_bound_pack(pack *p, const sql_type *type, key_bound bound);

#endif
