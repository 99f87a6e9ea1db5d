/*
 * Finds the ranges that hold a value. It is a B-tree on their lower ends, in which each slot also knows the
 * highest upper end beneath it. A search compares ranks, which lie close together, and only breaks ties by
 * the type's own order. So it has few cache misses.
 */
#ifndef WALSIFT_MATCH_RANGE_TREE_H
#define WALSIFT_MATCH_RANGE_TREE_H

#include "expr/keys.h"

/* It lives in the item: the leaf that holds it. */
typedef struct range_node *range_place;

/* `root` starts as NULL, and is that again once every item has left. */
typedef struct {
    struct range_node *root;
    const sql_type *type;
    const walsift_allocator *allocator;
} range_tree;

/* What the bounds point to must last until the item leaves. False when out of memory. */
bool walsift_ranges_add(range_tree *tree, range_place *item, const key_bound *low, const key_bound *high);

void walsift_ranges_remove(range_tree *tree, range_place *item);

/* Returns false to end the search. */
typedef bool range_visitor(void *context, range_place *item);

/* Visits each range that holds `point` or, if that is NULL, every range. */
void walsift_ranges_search(const range_tree *tree, const key_bound *point, range_visitor *visit,
                           void *context);

/*
 * One level of a rough search, which only serves to load memory. It moves `*node` down and starts loading
 * that, or at a leaf sets it to NULL and returns the likeliest item, if there is one.
 */
range_place *walsift_ranges_approach(const struct range_node **node, int64_t rank);

#endif
