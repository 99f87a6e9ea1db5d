/*
 * The results of subqueries, and how programs use them. A subquery's own program adds a key to a set for each
 * row that passes it, and the filter around it looks keys up there.
 *
 * A key has the values of the correlating equalities, and then those of an IN's select list. Each is a u8
 * form, which is 0 for NULL, and then its bytes after a u32 size. Equal values have the same bytes. Row
 * memory stores keys, so this must not change.
 */
#ifndef WALSIFT_EXPR_SUBQUERY_H
#define WALSIFT_EXPR_SUBQUERY_H

#include "base/buffer.h"
#include "base/list.h"
#include "base/map.h"
#include "types/type.h"

#include <walsift/spec.h>

#define SUBQUERIES_NEED_STATE                                                                                \
    "a subquery needs a live stream with a copy and a state that keeps row memory (--snapshot --state)"

/* What all sets of a stream share. It starts as zero but for the allocators. */
typedef struct {
    map members;                     /* By their set's address and their key. */
    map keys;                        /* Of shared_key. */
    list_link *changed;              /* The members whose `rows` may no longer agree with `is_visible`. */
    buffer sought;                   /* A set's address and a key. */
    buffer emitted;                  /* The same, for the row that a subquery's program last passed. */
    const struct set_member *recent; /* The index found it, so a filter is about to ask for it. */
} subquery_results;

/* It starts as zero but for `results`. */
typedef struct {
    subquery_results *results;
    uint32_t form;                     /* Stands for the forms of its keys' values. */
    list_link *members, *null_members; /* The visible ones, without and with a NULL. */
    list_link *postings;               /* The route index's. */
    const walsift_relation *relation;  /* Its table as the catalog has it; needed to bind a filter with it. */
    uint32_t named_at;
} subquery_set;

/* The members of all sets that have one key. */
typedef struct {
    list_link *members;
} shared_key;

typedef struct set_member {
    list_link in_key;
    subquery_set *set;
    bool is_visible; /* Programs go by this alone, so that a set changes only where its owner looks. */
    bool has_null;
    uint32_t rows;
    shared_key *shared;
    list_link in_set, in_changed;
    uint32_t size;
    char bytes[]; /* Its key in `members`. */
} set_member;

static inline walsift_bytes member_key(const set_member *member)
{
    return (walsift_bytes){ member->bytes + sizeof(void *), member->size - sizeof(void *) };
}

/* The sets for the subqueries of an expression, nested ones included. It must outlive the programs. */
typedef struct subquery_scope {
    subquery_set *result; /* If the expression is itself a subquery, the set that it fills. */
    bool is_for_exists;
    uint32_t count;
    struct scoped_set {
        uint32_t start; /* Of its SELECT in the text. They rise. */
        subquery_set *set;
    } * sets;
} subquery_scope;

enum {
    NO_COLUMN = INT32_MAX,
    MOST_KEY_VALUES = 32
};

typedef struct {
    uint32_t column;        /* NO_COLUMN unless it is a bare one. */
    const sql_type *stored; /* Reads that column. */
    const sql_type *type;
} site_operand;

/* A place where a program looks a key up. It lasts as long as the program. */
typedef struct subquery_site {
    subquery_set *set;
    uint32_t form;
    uint32_t width, correlated;
    bool sees_nulls;     /* A NULL answer may lead elsewhere than a false one. */
    walsift_bytes fixed; /* The key, if it is the same for every row; else its `data` is NULL. */
    site_operand operands[];
} subquery_site;

static inline size_t site_size(const subquery_site *site)
{
    return sizeof *site + site->width * sizeof *site->operands;
}

/* Whether both look a row up by the same columns, in the same way. */
static inline bool sites_read_alike(const subquery_site *a, const subquery_site *b)
{
    bool same = a->width == b->width;
    for (uint32_t i = 0; same && i < a->width; i++)
        same = a->operands[i].column == b->operands[i].column && a->operands[i].type == b->operands[i].type;
    return same;
}

/* A subquery of a spec's entry, as its `subquery_tables` point to them. */
typedef struct {
    walsift_spec_table table;
    uint32_t start, end; /* In the spec's text. */
    bool is_for_exists;
} spec_subquery;

/* parse/select.c */

/* Appends what two subqueries share if, and only if, they are written alike and have the same parameters. */
walsift_status walsift_subquery_identify(const walsift_expr *where, const spec_subquery *subquery,
                                         buffer *out, walsift_error *error);

/* run/subquery_set.c */

/* The form that a type's values have in a key; 0 if they have none. */
uint8_t walsift_key_form(const sql_type *type);

/* A NULL `value` is SQL NULL. A failure sets `out->failed`. */
void walsift_key_add(buffer *out, const sql_type *type, const datum *value, type_context *context);

/* The value at an index with its head, or nothing if it is NULL or the key has fewer. */
walsift_bytes walsift_key_part(walsift_bytes key, uint32_t index);

/* Reads a part for a column of this type, and gives the type that it has then; NULL if it does not fit. */
const sql_type *walsift_key_read(walsift_bytes part, const sql_type *type, datum *out, type_context *context);

/* Whether a member could decide the answer for a key. An empty one stands for any. */
bool walsift_key_may_match(const subquery_site *site, walsift_bytes key, walsift_bytes member);

/* Counts a row for the key that was emitted last. NULL when out of memory. */
set_member *walsift_set_add_emitted(subquery_results *results);
void walsift_set_remove_row(set_member *member);

/* Makes the next change visible, and gives its member; NULL if there is none. Then call the one below. */
set_member *walsift_set_next_change(subquery_results *results);
void walsift_set_finish_change(set_member *member);

/* Frees every member, and all other memory. The sets are empty afterwards. */
void walsift_results_clear(subquery_results *results);

/* The first site from step `*at` on, which starts as 0; NULL after the last. */
const subquery_site *walsift_program_next_site(const walsift_program *program, uint32_t *at);

/* The `form` of the keys that a subquery's program emits; 0 if it never does. */
uint32_t walsift_program_result_form(const walsift_program *program);

#endif
