/* What the library keeps beside each walsift_relation. */
#ifndef WALSIFT_PGOUTPUT_RELATION_H
#define WALSIFT_PGOUTPUT_RELATION_H

#include "base/buffer.h"

#include <walsift/catalog.h>

#include <stdatomic.h>

enum {
    /* The server's own limit on a table is 1,600. */
    MAX_COLUMNS = 1664
};

enum {
    FACT_FLAGS = WALSIFT_COLUMN_PRIMARY_KEY | WALSIFT_COLUMN_PARTITION_OMITS | WALSIFT_COLUMN_DEFERRABLE_KEY |
                 WALSIFT_COLUMN_PARTITION_KEY,
    PRIMARY_KEY_FLAGS = WALSIFT_COLUMN_PRIMARY_KEY | WALSIFT_COLUMN_DEFERRABLE_KEY
};

typedef struct {
    walsift_relation public;
    /* Per column, the kind of value that the wire's null marker means in an old row: [0] whole, [1] key. */
    uint8_t *old_null_kinds[2];
    atomic_size_t references;
    walsift_allocator allocator;
    uint32_t described_by; /* The transaction of its last Relation message; 0 if it is from the catalog. */
    /* If the facts' primary key may be newer than that transaction: the first that is sure to have it. Else
     * 0. */
    uint32_t key_known_from;
    bool facts_settled;
    /* The replica identity has a generated column that the stream leaves out, so old rows are ambiguous. */
    bool identity_is_partial;
} relation_object;

static inline const uint8_t *relation_old_null_kinds(const walsift_relation *relation, bool key)
{
    return ((const relation_object *)relation)->old_null_kinds[key];
}

static inline bool relation_identity_is_partial(const walsift_relation *relation)
{
    return ((const relation_object *)relation)->identity_is_partial;
}

static inline uint32_t relation_xid(const walsift_relation *relation)
{
    return ((const relation_object *)relation)->described_by;
}

static inline uint32_t relation_key_known_from(const walsift_relation *relation)
{
    return ((const relation_object *)relation)->key_known_from;
}

/* Whether the stream itself names the primary key. Otherwise only the facts can. */
bool walsift_relation_names_primary_key(const walsift_relation *relation);

/* These two are for a relation that nobody has seen yet. */
void walsift_relation_derive_flags(relation_object *object, const walsift_catalog *catalog);
/* Part of a key is no key. `missing` has the flags of the columns that the relation lacks. */
void walsift_relation_mark_partial_keys(const walsift_relation *relation, uint32_t missing);

static inline bool column_is_in_old_rows(const walsift_column *column)
{
    return (column->flags & (WALSIFT_COLUMN_IDENTITY | WALSIFT_COLUMN_PARTITION_OMITS)) ==
           WALSIFT_COLUMN_IDENTITY;
}

/* Whether it is one of the columns by which a change finds its row. The table may have none. */
static inline bool column_finds_row(const walsift_relation *relation, const walsift_column *column)
{
    if (column->flags & WALSIFT_COLUMN_PARTITION_KEY)
        return true;
    return walsift_column_is_key(column, WALSIFT_KEY_IDENTITY) &&
           (relation->identity != WALSIFT_IDENTITY_FULL || (column->flags & WALSIFT_COLUMN_PRIMARY_KEY));
}

/* Whether those columns are known to name at most one row. */
bool walsift_relation_has_unique_key(const walsift_relation *relation);

/*
 * Appends the values of those columns, each after its u32 size. An unchanged one is taken from `old`, which
 * may be NULL. Returns the kind of the first, or 0 if one has no bytes.
 */
uint32_t walsift_add_row_key(buffer *out, const walsift_relation *relation, const walsift_value *values,
                             const walsift_value *old);

/* Whether one can stand for the other in every use. */
bool walsift_relation_same(const walsift_relation *a, const walsift_relation *b);

/*
 * Takes the column numbers and flags of a Relation event from facts that arrived after it was parsed. Only
 * the first call for a relation does that, and it must come before the caller sees the relation.
 */
void walsift_relation_settle_facts(const walsift_event *event, const walsift_catalog *catalog);

/* For a relation that nobody has seen yet, as transaction `xid` saw the table. That is 0 if it is unknown. */
void walsift_relation_number_columns(const walsift_relation *relation, const walsift_catalog *catalog,
                                     uint32_t xid);

/* Makes a relation for the same table, with these columns. A key that loses a column is none. */
walsift_status walsift_relation_with_columns(const walsift_relation *table,
                                             const walsift_column *const *columns, uint32_t count,
                                             const walsift_allocator *allocator, const walsift_relation **out,
                                             walsift_error *error);

/* Whether its name, identity or columns differ. What is known of its primary key does not count. */
bool walsift_relation_was_altered(const walsift_relation *a, const walsift_relation *b);

#endif
