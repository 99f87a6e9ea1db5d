/* What the library keeps beside each walsift_relation. */
#ifndef WALSIFT_PGOUTPUT_RELATION_H
#define WALSIFT_PGOUTPUT_RELATION_H

#include <walsift/catalog.h>

#include <stdatomic.h>

enum {
    /* The server's own limit on a table is 1,600. */
    MAX_COLUMNS = 1664
};

typedef struct {
    walsift_relation public;
    /* Per column, the kind of value that the wire's null marker means in an old row: [0] whole, [1] key. */
    uint8_t *old_null_kinds[2];
    atomic_size_t references;
    walsift_allocator allocator;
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

static inline bool column_is_in_old_rows(const walsift_column *column)
{
    return (column->flags & (WALSIFT_COLUMN_IDENTITY | WALSIFT_COLUMN_PARTITION_OMITS)) ==
           WALSIFT_COLUMN_IDENTITY;
}

/* Whether one can stand for the other in every use. */
bool walsift_relation_same(const walsift_relation *a, const walsift_relation *b);

/*
 * Takes the column flags from facts that arrived after the relation was parsed. Only the first call has an
 * effect, and it must come before the caller sees the relation.
 */
void walsift_relation_settle_facts(const walsift_relation *relation, const walsift_catalog *catalog);

#endif
