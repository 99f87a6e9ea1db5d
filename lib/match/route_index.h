/* Finds the routes of one table that a row may concern. It may find too many, and never too few. */
#ifndef WALSIFT_MATCH_ROUTE_INDEX_H
#define WALSIFT_MATCH_ROUTE_INDEX_H

#include "base/arena.h"
#include "base/list.h"

#include <walsift/spec.h>

/* Lives in whatever is to be found, and starts as zero. */
typedef struct {
    uint64_t found_by; /* The last search that found it. */
    struct posting *postings;
} index_item;

/* It starts as zero but for the allocator, and holds no memory once every item has left. */
typedef struct {
    const walsift_allocator *allocator;
    list_link *columns;
} route_index;

/* Working memory and results, which serve any index. It starts as zero but for the allocator of `memory`. */
typedef struct {
    arena memory;
    uint64_t serial;
    index_item **found; /* The owner gives it room for every item of an index. */
    size_t count;
} index_search;

/*
 * What whoever finds an item reads next. Among many routes each is a cache miss, so they are loaded at once.
 */
typedef struct {
    const void *route, *conditions, *program, *operands;
} index_hints;

typedef struct {
    index_hints hints;
    const walsift_spec_table *entry;
    const walsift_expr *where; /* The entry's row filter, tied to its subqueries. */
    const walsift_relation *relation;
    const walsift_program_options *options;
    bool drops_unknown; /* The item wants only rows that are known to match. */
    bool remembers;     /* Row memory finds it for old rows, and it has to see every new one. */
} index_request;

/*
 * Lets rows that may pass one entry of a spec find the item. `*scanned` is set if every row then has to be
 * tried on a row filter. After a failure, remove the item.
 */
walsift_status walsift_index_add(route_index *index, index_item *item, const index_request *request,
                                 index_search *search, bool *scanned, walsift_error *error);

void walsift_index_remove(route_index *index, index_item *item);

static inline void index_search_add(index_search *search, index_item *item)
{
    if (item->found_by != search->serial) {
        item->found_by = search->serial;
        search->found[search->count++] = item;
    }
}

/* Lists, once each, the items for a row of the relation that they were added with. */
void walsift_index_search(const route_index *index, const walsift_event *row, index_search *search);

enum {
    MOST_PROBES = 48
};

/* A lookup under way, in a hash table or in a tree. It is over once all of its pointers are NULL. */
typedef struct {
    list_link *const *bucket;
    const struct range_node *node;
    const struct posting *posting;
    uint64_t hash;
    int64_t rank;
} index_probe;

/*
 * A search among many routes is a chain of cache misses. Those of several rows overlap if their chains are
 * followed in step, before the rows are due. That changes no result. `count` starts as zero.
 */
typedef struct {
    size_t count;
    index_probe probes[MOST_PROBES];
} index_probes;

/* Adds the lookups of a row, as far as there is room. */
void walsift_index_add_probes(const route_index *index, const walsift_event *row, index_search *search,
                              index_probes *f);

/* Loads what the lookups will read. No index may have changed since the first was added. */
void walsift_index_run_probes(index_probes *f);

#endif
