/*
 * Between the files that keep subqueries. These are their spaces of row memory:
 *
 * - SUBQUERY_SPACE: from what a subquery says to its u32 number, a u8 that is 1 once it has been ready, and
 *   the u32 OIDs of its tables. The inner rows have been kept for it since then.
 * - INNER_TABLE_SPACE: from a u32 OID to a u32 signature of the table's definition, the u8 kind of its keys,
 *   a u8 that is 1 if it keeps all rows, and perhaps a u8 for each column that is 1 if all of them have it.
 * - INNER_VERSION_SPACE: from an inner_name's key to the u64 version under which its tables are read.
 * - WANTED_SPACE: a wanted_item's key, to one byte.
 * - INNER_ROW_SPACES plus an OID: from a row's key to a u8 1 and its values, each a u16 column, a u8 kind, a
 *   u32 size and the bytes.
 */
#ifndef WALSIFT_MATCH_SUBQUERY_PARTS_H
#define WALSIFT_MATCH_SUBQUERY_PARTS_H

#include "expr/syntax.h"
#include "match/matcher.h"

#define SUBQUERY_SPACE (FIRST_FREE_SPACE + 0)
#define INNER_TABLE_SPACE (FIRST_FREE_SPACE + 1)
#define WANTED_SPACE (FIRST_FREE_SPACE + 2)
#define INNER_VERSION_SPACE (FIRST_FREE_SPACE + 3)
#define INNER_ROW_SPACES (FIRST_FREE_SPACE + (UINT64_C(1) << 32))

#define INNER_TABLE_NEEDS_KEY                                                                                \
    "a subquery reads table \"%s.%s\", which needs a primary key that is not deferrable, or a replica "      \
    "identity index"

/* What a name after FROM means. All subqueries with that name share it. */
typedef struct {
    size_t references;
    uint64_t resolved_at; /* One more than the catalog's version then. */
    uint32_t named_at;
    const walsift_relation *relation; /* Retained; NULL after a refusal. */
    walsift_error refusal;
    uint32_t root;
    buffer oids; /* Of the published tables that have its rows, each a u32. */
    size_t key_size;
    char key[]; /* A u8 for ONLY, the schema and the name. */
} inner_name;

typedef struct {
    list_link link;
    struct scoped_expr *user;
    struct subquery *used;
    bool is_direct; /* It is not nested in another of the user's subqueries. */
} subquery_use;

/* A route's row filter or a subquery, with every subquery in it at any depth. */
typedef struct scoped_expr {
    walsift_expr expr;
    subquery_scope scope;
    subqueries *owner;
    route_specs *route;      /* NULL for a subquery. */
    struct subquery *parent; /* NULL for a route. */
    const walsift_spec *spec;
    subquery_use uses[];
} scoped_expr;

typedef struct subquery {
    subquery_set set;         /* It retains the relation. */
    const walsift_spec *spec; /* Retained. That of its first user, which has its text. */
    scoped_expr *select;
    inner_name *from;
    list_link *uses;
    list_link *sources;
    uint32_t number;                  /* 0 until the store knows it. */
    uint32_t checked_at;              /* The catalog's generation when it last fitted; 0 before that. */
    bool has_rows;                    /* Those of all of its tables. */
    bool is_ready;                    /* So have the subqueries in it. */
    bool was_ready;                   /* Before that no route has rows by it, so its changes want none. */
    bool is_in_doubt;                 /* While it is restored: its results may be others than before. */
    bool has_parents;                 /* Some subquery has had it nested. */
    walsift_error *failure;           /* Owned. */
    const struct inner_table *due_in; /* During a pass over that table's rows, it is tried on them anew. */
    buffer outer_oids; /* The tables of its direct users, as u32; valid while the next is set. */
    bool knows_outer_oids;
    list_link *changes; /* While a lookup is being described, its wanted_items. */
    size_t identity_size;
    char identity[];
} subquery;

/* A subquery on one of its tables. */
typedef struct {
    index_item item;
    subquery *subquery;
    struct inner_table *table;
    walsift_program *program; /* NULL while it does not fit the table. */
    list_link in_table, in_subquery;
    bool needs_binding;
    bool is_new;     /* No rows have been kept for it. */
    bool is_loading; /* Its rows are wanted. */
    bool is_due;     /* It has to be tried on every kept row. */
    bool is_dropped;
} inner_source;

/* It keeps the rows that pass some source, with the columns that some source reads. */
typedef struct inner_table {
    uint32_t oid;
    const walsift_relation *relation; /* Retained, like the next. The sources are bound to it. */
    const walsift_relation *seen;     /* The last that was found to be like it. */
    uint32_t bound_at;                /* The catalog's generation. */
    uint32_t signature;
    uint8_t key_kind;
    /* A row that fails may pass later without a change that shows all of its values. */
    bool keeps_all;
    bool has_work; /* Some source needs binding, is due or is dropped. */
    bool is_distrusted;
    bool is_new;
    buffer uses;    /* A u8 for each column, like the next two. */
    buffer whole;   /* Empty unless all rows are here, each with these columns. */
    buffer reading; /* What `whole` becomes at the end of the lookup under way. */
    list_link *sources;
    size_t source_count;
    route_index index;
    map rows;
    list_link *columns; /* The indexes of rows by a column that a nested subquery is compared with. */
} inner_table;

typedef enum {
    WANTS_INNER_ROWS = 'L', /* All that a subquery needs. */
    WANTS_MEMBER = 'M',     /* Those that a subquery's key may decide, or without a key any that it may. */
    WANTS_ALL_ROWS = 'R',   /* Those that a route keeps. */
    WANTS_ROW = 'K'         /* One for a route, by the table's u32 signature and its key in row memory. */
} wanted_kind;

enum {
    ITEM_KIND_AT = sizeof(uint32_t),
    ITEM_NUMBER_AT = ITEM_KIND_AT + 1,
    ITEM_DETAIL_AT = ITEM_NUMBER_AT + sizeof(uint32_t)
};

typedef struct {
    list_link in_changes;
    bool is_taken;
    uint32_t size;
    char key[]; /* A u32 OID, a u8 kind, the u32 number of a subquery or a route, and what the kind adds. */
} wanted_item;

typedef struct {
    uint32_t oid;
    map items;
    bool has_due;
    bool takes_inner_rows, takes_outer_rows; /* Of the last lookup. */
} wanted_table;

static inline route_matcher *matcher_of(const subqueries *q)
{
    return OWNER_OF(q, route_matcher, subqueries);
}

static inline const walsift_allocator *allocator_of(const subqueries *q)
{
    return q->all.allocator;
}

static inline uint32_t item_number(const wanted_item *item)
{
    return load_u32(item->key + ITEM_NUMBER_AT);
}

static inline walsift_bytes item_detail(const wanted_item *item)
{
    return (walsift_bytes){ item->key + ITEM_DETAIL_AT, item->size - ITEM_DETAIL_AT };
}

static inline bool has_oid(walsift_bytes oids, uint32_t oid)
{
    for (size_t at = 0; at + sizeof oid <= oids.size; at += sizeof oid) {
        if (load_u32(oids.data + at) == oid)
            return true;
    }
    return false;
}

/* subqueries.c */

/* The options to bind it with. */
walsift_program_options walsift_subquery_options(const subqueries *q, const subquery *s);

/* Brings its `from` up to the catalog, and fails for lack of memory alone. */
walsift_status walsift_subquery_resolve(subqueries *q, subquery *s, walsift_error *error);

/* As walsift_subqueries_prepare(), for its own program. */
walsift_status walsift_subquery_prepare(subqueries *q, subquery *s, walsift_error *error);

walsift_status walsift_subquery_fail(subqueries *q, subquery *s, const walsift_error *cause,
                                     walsift_error *error);

/* It must have no sources and no members. */
void walsift_subquery_free(subqueries *q, subquery *s);

/* subquery_upkeep.c */

/* Opens row memory, and makes what is written next a part of the open transaction. */
walsift_status walsift_subqueries_begin_writing(subqueries *q, walsift_error *error);

/* Returns `status`. After a failure, all is worked out from the store again. */
walsift_status walsift_subqueries_note_outcome(subqueries *q, walsift_status status);

/* inner_tables.c */

walsift_status walsift_inner_add_source(subqueries *q, subquery *s, uint32_t oid, bool is_new,
                                        walsift_error *error);
inner_source *walsift_inner_find_source(const subquery *s, uint32_t oid);
void walsift_inner_drop_source(inner_source *source);

/* Suspends the subquery until the table has been read for it. */
walsift_status walsift_inner_reload(subqueries *q, inner_source *source, walsift_error *error);

/* Does the table's work. One that is left without sources is freed. */
walsift_status walsift_inner_refresh(subqueries *q, inner_table *table, walsift_error *error);

/* Takes the definition of the next rows. If it is `is_current`, a subquery that does not fit it fails. */
walsift_status walsift_inner_define(subqueries *q, inner_table *table, const walsift_relation *relation,
                                    bool is_current, walsift_error *error);

/* Forgets its rows, and reloads every source. */
walsift_status walsift_inner_start_over(subqueries *q, inner_table *table, walsift_error *error);
walsift_status walsift_inner_keep_all(subqueries *q, inner_table *table, walsift_error *error);
walsift_status walsift_inner_save(subqueries *q, const inner_table *table, walsift_error *error);

/* Removes from the store the tables that no subquery reads. */
walsift_status walsift_inner_sweep(subqueries *q, walsift_error *error);

/* It leaves the store as it is, and the members of the results to the caller. */
void walsift_inner_free(subqueries *q, inner_table *table);

/* inner_rows.c */

walsift_status walsift_rows_restore(subqueries *q, inner_table *table, walsift_error *error);
walsift_status walsift_rows_apply(subqueries *q, inner_table *table, const walsift_event *change,
                                  walsift_error *error);
walsift_status walsift_rows_remove_all(subqueries *q, inner_table *table, walsift_error *error);

/* Tries the subqueries that are `due_in` the table on each row. */
walsift_status walsift_rows_judge_all(subqueries *q, inner_table *table, walsift_error *error);

/* Tries a source on the rows whose column has a part of a key. */
walsift_status walsift_rows_judge_some(subqueries *q, inner_source *source, const site_operand *operand,
                                       walsift_bytes part, walsift_error *error);
void walsift_rows_free(subqueries *q, inner_table *table);

/* wanted_rows.c */

walsift_status walsift_want(subqueries *q, uint32_t oid, wanted_kind kind, uint32_t number,
                            walsift_bytes detail, walsift_error *error);
bool walsift_is_wanted(subqueries *q, uint32_t oid, wanted_kind kind, uint32_t number);
walsift_status walsift_wanted_restore(subqueries *q, walsift_error *error);
/* Works out `has_due` and `copying`. */
void walsift_wanted_review(subqueries *q);
void walsift_wanted_free(subqueries *q);

#endif
