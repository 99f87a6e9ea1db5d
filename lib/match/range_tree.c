#include "match/range_tree.h"

enum {
    NODE_SLOTS = 16,
    EDGE_SLOTS = 3
};

typedef union {
    struct range_node *child;
    range_place *item;
} range_target;

typedef struct {
    key_bound bound;
    int64_t rank;
} ranked_bound;

typedef struct {
    ranked_bound low, high; /* Above the leaves, the lowest and the highest beneath. */
    range_target to;
} range_slot;

typedef struct range_node {
    struct range_node *parent;
    uint32_t count;
    bool is_leaf;
    /* All that most searches read, copied from the slots. */
    uint8_t highest[NODE_SLOTS]; /* Of the slots up to this one, that with the highest upper end. */
    int64_t low_ranks[NODE_SLOTS];
    int64_t high_ranks[NODE_SLOTS];
    range_target targets[NODE_SLOTS];

    range_slot slots[NODE_SLOTS];
} range_node;

static ranked_bound with_rank(const range_tree *tree, const key_bound *bound)
{
    return (ranked_bound){ *bound, walsift_bound_rank(tree->type, bound) };
}

/* How many slots begin at or before `point`. */
static inline uint32_t count_up_to(const range_tree *tree, const range_node *node, const ranked_bound *point)
{
    uint32_t low = 0;
    uint32_t high = 0;
    for (uint32_t i = 0; i < node->count; i++) {
        low += node->low_ranks[i] < point->rank;
        high += node->low_ranks[i] <= point->rank;
    }
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (compare_bounds(tree->type->compare, &node->slots[middle].low.bound, &point->bound) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static inline bool ends_before(const range_tree *tree, const range_node *node, uint32_t index,
                               const ranked_bound *point)
{
    if (node->high_ranks[index] != point->rank)
        return node->high_ranks[index] < point->rank;
    return compare_bounds(tree->type->compare, &node->slots[index].high.bound, &point->bound) < 0;
}

static uint32_t index_in_parent(const range_node *node)
{
    uint32_t index = 0;
    while (node->parent->slots[index].to.child != node)
        index++;
    return index;
}

/* Brings the copies, and the parent's slot, up to date. */
static void summarize(const range_tree *tree, range_node *node)
{
    uint8_t best = 0;
    for (uint32_t i = 0; i < node->count; i++) {
        node->low_ranks[i] = node->slots[i].low.rank;
        node->high_ranks[i] = node->slots[i].high.rank;
        node->targets[i] = node->slots[i].to;
        if (i > 0 && ends_before(tree, node, best, &node->slots[i].high))
            best = (uint8_t)i;
        node->highest[i] = best;
    }
    if (node->parent)
        node->parent->slots[index_in_parent(node)] =
            (range_slot){ node->slots[0].low, node->slots[best].high, .to.child = node };
}

static void summarize_upwards(const range_tree *tree, range_node *node)
{
    for (; node; node = node->parent)
        summarize(tree, node);
}

static void insert_slot(range_node *node, uint32_t index, range_slot slot)
{
    memmove(&node->slots[index + 1], &node->slots[index], (node->count++ - index) * sizeof slot);
    node->slots[index] = slot;
    *(node->is_leaf ? slot.to.item : &slot.to.child->parent) = node;
}

static void remove_slot(range_node *node, uint32_t index)
{
    memmove(&node->slots[index], &node->slots[index + 1], (--node->count - index) * sizeof(range_slot));
}

static range_node *new_node(const range_tree *tree, bool is_leaf)
{
    range_node *node = walsift_alloc_zeroed(tree->allocator, 1, sizeof *node);
    if (node)
        node->is_leaf = is_leaf;
    return node;
}

/*
 * Moves the later slots of a full node to a new one beside it. Its parent has room. Ranges often come in
 * order, so a split at either end leaves the far node nearly full.
 */
static bool split(range_tree *tree, range_node *node, uint32_t next_index)
{
    range_node *sibling = new_node(tree, node->is_leaf);
    range_node *parent = node->parent || !sibling ? node->parent : new_node(tree, false);
    if (!sibling || !parent) {
        walsift_dealloc(tree->allocator, sibling);
        return false;
    }
    if (!node->parent) {
        insert_slot(parent, 0, (range_slot){ .to.child = node });
        tree->root = parent;
    }
    node->count = next_index <= 1            ? EDGE_SLOTS
                  : next_index == NODE_SLOTS ? NODE_SLOTS - EDGE_SLOTS
                                             : NODE_SLOTS / 2;
    for (uint32_t i = node->count; i < NODE_SLOTS; i++)
        insert_slot(sibling, sibling->count, node->slots[i]);
    insert_slot(parent, index_in_parent(node) + 1, (range_slot){ .to.child = sibling });
    summarize(tree, node);
    summarize(tree, sibling);
    summarize(tree, parent);
    return true;
}

bool walsift_ranges_add(range_tree *tree, range_place *item, const key_bound *low, const key_bound *high)
{
    if (!tree->root && (tree->root = new_node(tree, true)) == NULL)
        return false;
    range_slot slot = { with_rank(tree, low), with_rank(tree, high), .to.item = item };
    range_node *node = tree->root;
    for (;;) {
        if (node->count == NODE_SLOTS) {
            if (!split(tree, node, count_up_to(tree, node, &slot.low)))
                return false;
            node = node->parent;
        }
        uint32_t index = count_up_to(tree, node, &slot.low);
        if (node->is_leaf) {
            insert_slot(node, index, slot);
            summarize_upwards(tree, node);
            return true;
        }
        node = node->slots[index > 0 ? index - 1 : 0].to.child;
    }
}

/*
 * Moves a node's slots to the one before it, if both are thin, so that memory follows the number of ranges.
 */
static void merge_backwards(const range_tree *tree, range_node *parent, uint32_t index)
{
    range_node *before = parent->slots[index - 1].to.child;
    range_node *node = parent->slots[index].to.child;
    if (before->count + node->count > NODE_SLOTS / 2)
        return;
    for (uint32_t i = 0; i < node->count; i++)
        insert_slot(before, before->count, node->slots[i]);
    remove_slot(parent, index);
    walsift_dealloc(tree->allocator, node);
    summarize(tree, before);
}

void walsift_ranges_remove(range_tree *tree, range_place *item)
{
    range_node *node = *item;
    uint32_t index = 0;
    while (node->slots[index].to.item != item)
        index++;
    remove_slot(node, index);
    for (range_node *parent; (parent = node->parent) != NULL; node = parent) {
        index = index_in_parent(node);
        if (node->count == 0) {
            remove_slot(parent, index);
            walsift_dealloc(tree->allocator, node);
        } else {
            summarize(tree, node);
            if (parent->count > 1)
                merge_backwards(tree, parent, index > 0 ? index : 1);
        }
    }
    while (node && (node->count == 0 || (node->count == 1 && !node->is_leaf))) {
        tree->root = node->count ? node->slots[0].to.child : NULL;
        walsift_dealloc(tree->allocator, node);
        node = tree->root;
    }
    if (node) {
        node->parent = NULL;
        summarize(tree, node);
    }
}

/* It recurses as deep as the tree is, which is logarithmic. */
// NOLINTNEXTLINE(misc-no-recursion)
static bool search(const range_tree *tree, const range_node *node, const ranked_bound *point,
                   range_visitor *visit, void *context)
{
    prefetch_bytes(node, offsetof(range_node, slots));
    for (uint32_t i = point ? count_up_to(tree, node, point) : node->count; i-- > 0;) {
        if (point && ends_before(tree, node, i, point)) {
            if (ends_before(tree, node, node->highest[i], point))
                break;
        } else if (!(node->is_leaf ? visit(context, node->targets[i].item)
                                   : search(tree, node->targets[i].child, point, visit, context))) {
            return false;
        }
    }
    return true;
}

void walsift_ranges_search(const range_tree *tree, const key_bound *point, range_visitor *visit,
                           void *context)
{
    if (!tree->root)
        return;
    ranked_bound ranked = point ? with_rank(tree, point) : (ranked_bound){ 0 };
    search(tree, tree->root, point ? &ranked : NULL, visit, context);
}

range_place *walsift_ranges_approach(const range_node **node, int64_t rank)
{
    const range_node *at = *node;
    uint32_t count = 0;
    for (uint32_t i = 0; i < at->count; i++)
        count += at->low_ranks[i] <= rank;
    *node = NULL;
    if (count == 0 || at->high_ranks[count - 1] < rank)
        return NULL;
    if (at->is_leaf)
        return at->targets[count - 1].item;
    *node = at->targets[count - 1].child;
    prefetch_bytes(*node, offsetof(range_node, slots));
    return NULL;
}
