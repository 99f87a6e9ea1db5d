/* What the index is made of, for route_index.c and index_search.c. */
#ifndef WALSIFT_MATCH_INDEX_POSTINGS_H
#define WALSIFT_MATCH_INDEX_POSTINGS_H

#include "match/range_tree.h"
#include "match/route_index.h"

/* Postings share a column index if a row is looked up for them in the same way. */
typedef struct {
    const sql_type *stored; /* NULL for postings without a key, which every row finds. */
    const sql_type *type;
    const subquery_site *site; /* For postings that the members of a subquery find; else NULL. */
    key_path path;
    uint32_t column;
    uint32_t actions;
    bool drops_unknown;
    bool remembers;
} lookup;

typedef struct {
    list_link link;
    lookup how;
    bool stable; /* As walsift_column_is_stable(). */
    size_t count;
    size_t hashed;
    size_t bucket_count; /* 0, or a power of two. */
    list_link **buckets; /* Points, if their type has a hash. Equal ones may be many, hence the lists. */
    range_tree ranges;   /* All other keys. */
    list_link *keyless;  /* With a site, all postings. A copy of the site or the field follows the struct. */
} column_index;

/*
 * One key of one item. What the bounds of a range point to follows it; of a hashed point only the hash stays.
 */
typedef struct posting {
    list_link link;
    uint64_t hash;
    index_item *item;
    index_hints hints;
    range_place leaf;
    column_index *index;
    struct posting *next; /* Of the item. */
} posting;

/* It is in its subquery's list too, so that a change of the result changes no index. */
typedef struct {
    posting posting;
    list_link in_set;
    subquery_set *set;
} set_posting;

static inline list_link **bucket_of(const column_index *c, uint64_t hash)
{
    return &c->buckets[hash & (c->bucket_count - 1)];
}

#endif
