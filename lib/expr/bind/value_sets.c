/* Turns lists of constants, and chains of equalities on one column, into sorted sets. */
#include "expr/bind.h"

#include "types/array.h"

enum {
    /* Shorter chains are as fast as they stand. */
    SHORTEST_CHAIN = 4
};

/* `values` are the set's own, still writable. */
static bound_node *search_node(binding *b, bound_node *operand, value_set set, datum *values, bool negated)
{
    value_set *kept = walsift_bind_alloc(b, sizeof *kept);
    bound_node *node = walsift_node_unary(b, NODE_SEARCH, operand);
    if (!kept || !node)
        return NULL;
    walsift_sort_values(values, set.count, set.type->compare, &b->context);
    set.values = values;
    *kept = set;
    node->set = kept;
    return negated ? walsift_node_unary(b, NODE_NOT, node) : node;
}

bound_node *walsift_search_for_quantifier(binding *b, bound_node *call)
{
    const function_call *test = call->call->inner;
    const bound_node *list = call->operands[1];
    bool all = call->call->detail;
    if (list->kind != NODE_CONSTANT || list->is_null || !call_is_plain_comparison(test) ||
        test->detail != (all ? ACCEPTS_UNEQUAL : ACCEPTS_EQUAL))
        return call;
    const array *items = list->value.array;
    datum *values = walsift_bind_alloc(b, items->count * sizeof *values);
    if (!values)
        return NULL;
    value_set set = { .type = test->types[0] };
    for (uint32_t i = 0; i < items->count; i++)
        if (!items->nulls[i])
            values[set.count++] = items->items[i];
    set.has_null = set.count < items->count;
    return set.count ? search_node(b, call->operands[0], set, values, all) : call;
}

/* The side of `x = constant`, or under AND of `x <> constant`, that is the constant; -1 for anything else. */
static int constant_side(const bound_node *node, bool negated)
{
    if (node->kind != NODE_CALL || !call_is_plain_comparison(node->call) ||
        node->call->detail != (negated ? ACCEPTS_UNEQUAL : ACCEPTS_EQUAL))
        return -1;
    int side = node->operands[1]->kind == NODE_CONSTANT;
    const bound_node *constant = node->operands[side];
    return constant->kind == NODE_CONSTANT && !constant->is_null && node->operands[!side]->kind == NODE_COLUMN
               ? side
               : -1;
}

/* How many of the terms, from the first on, test one column as one type. */
static uint32_t run_length(bound_node *const *terms, uint32_t count, bool negated)
{
    const bound_node *first = NULL;
    for (uint32_t i = 0; i < count; i++) {
        int side = constant_side(terms[i], negated);
        if (side < 0)
            return i;
        const bound_node *column = terms[i]->operands[!side];
        first = first ? first : column;
        if (column->column.index != first->column.index || column->type.sql != first->type.sql)
            return i;
    }
    return count;
}

static bound_node *search_for_run(binding *b, bound_node *const *terms, uint32_t count, bool negated)
{
    datum *values = walsift_bind_alloc(b, count * sizeof *values);
    if (!values)
        return NULL;
    bound_node *column = terms[0]->operands[!constant_side(terms[0], negated)];
    for (uint32_t i = 0; i < count; i++)
        values[i] = terms[i]->operands[constant_side(terms[i], negated) != 0]->value;
    return search_node(b, column, (value_set){ .type = column->type.sql, .count = count }, values, negated);
}

bound_node *walsift_search_in_chain(binding *b, bound_node *connective)
{
    if (!connective)
        return NULL;
    bound_node **terms = connective->operands;
    bool negated = connective->kind == NODE_AND;
    uint32_t count = 0;
    for (uint32_t i = 0; i < connective->count;) {
        uint32_t run = run_length(terms + i, connective->count - i, negated);
        bound_node *term = run >= SHORTEST_CHAIN ? search_for_run(b, terms + i, run, negated) : terms[i];
        if (!term)
            return NULL;
        terms[count++] = term;
        i += run >= SHORTEST_CHAIN ? run : 1;
    }
    connective->count = count;
    return count == 1 ? terms[0] : connective;
}
