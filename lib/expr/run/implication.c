#include "expr/implication.h"

#include "expr/tree.h"

enum {
    /* Nested ANDs and ORs can take exponential time. */
    MOST_STEPS = 64000000,
    /* A step with one value of a list counts as one, since each value may have to pass many searches. */
    STEP_WEIGHT = 32
};

struct server_filter {
    walsift_allocator allocator;
    walsift_expr *expr; /* NULL if it does not parse, and then the binding was never opened. */
    const walsift_relation *relation;
    bool is_bound;
    binding binding;
};

/* That a node is true, or that it is false. Neither holds where it is NULL. */
typedef struct {
    const bound_node *node;
    bool truth;
    const datum *value; /* Narrows a list to one of its values; else NULL. */
} claim;

static claim claim_of(const bound_node *node, bool truth)
{
    for (; node->kind == NODE_NOT ||
           (node->kind == NODE_IS_TRUTH && node->truth == WALSIFT_TRUTH_TRUE && truth);
         node = node->operands[0])
        truth ^= node->kind == NODE_NOT;
    return (claim){ node, truth, NULL };
}

static claim part_of(claim c, uint32_t index)
{
    return claim_of(c.node->operands[index], c.truth);
}

static bool needs_all_parts(claim c)
{
    return c.node->kind == (c.truth ? NODE_AND : NODE_OR);
}

static bool needs_any_part(claim c)
{
    return c.node->kind == (c.truth ? NODE_OR : NODE_AND);
}

static bool is_constant(claim c, bool holds)
{
    return c.node->kind == NODE_CONSTANT &&
           (!c.node->is_null && (c.node->value.integer != 0) == c.truth) == holds;
}

/* With several values, ACCEPTS_UNEQUAL means that the column has none of them. */
static bool as_condition(claim c, column_condition *out)
{
    static const datum yes = { .integer = 1 };
    if (c.node->kind == NODE_COLUMN)
        *out = (column_condition){
            c.node->column.index, ACCEPTS_EQUAL, c.node->column.stored, { c.node->type.sql, &yes, 1, false }
        };
    else if (!walsift_node_is_condition(c.node, out))
        return false;
    out->accepts ^= c.truth ? 0U : ACCEPTS_EQUAL | ACCEPTS_UNEQUAL;
    if (c.value)
        out->set = (value_set){ out->set.type, c.value, 1, false };
    return true;
}

static bool accepts(const column_condition *c, const datum *value)
{
    int order = 0;
    for (uint32_t low = 0, high = c->set.count; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        order = c->set.type->compare(value, &c->set.values[middle]);
        low = order >= 0 ? middle + 1 : low;
        high = order <= 0 ? middle : high;
    }
    return order_accepted(order, c->accepts);
}

static bool is_integer(const sql_type *type)
{
    return type->oid == OID_INT2 || type->oid == OID_INT4 || type->oid == OID_INT8;
}

static bool compare_alike(const sql_type *a, const sql_type *b)
{
    return a->compare == b->compare && (a->oid == b->oid || (is_integer(a) && is_integer(b)) ||
                                        (a->category == CATEGORY_STRING && b->category == CATEGORY_STRING));
}

static bool condition_implies(const column_condition *ours, const column_condition *theirs)
{
    if (ours->column != theirs->column || !compare_alike(ours->set.type, theirs->set.type) ||
        (theirs->set.has_null && theirs->accepts != ACCEPTS_EQUAL))
        return false;
    if (ours->accepts == ACCEPTS_EQUAL)
        return accepts(theirs, ours->set.values);
    if (theirs->accepts == ACCEPTS_UNEQUAL) {
        uint32_t i = 0;
        while (i < theirs->set.count && !accepts(ours, &theirs->set.values[i]))
            i++;
        return i == theirs->set.count;
    }
    if (ours->accepts == ACCEPTS_UNEQUAL || theirs->accepts == ACCEPTS_EQUAL)
        return false;
    int order = ours->set.type->compare(ours->set.values, theirs->set.values);
    uint32_t side = order < 0 ? ACCEPTS_LESS : ACCEPTS_GREATER;
    return order == 0 ? !(ours->accepts & ~theirs->accepts)
                      : (ours->accepts & ACCEPTS_UNEQUAL) == side && (theirs->accepts & side);
}

/* The column that a claim tests for NULL, or UINT32_MAX. */
static uint32_t null_tested(claim c)
{
    bool is_test = c.node->kind == NODE_IS_NULL && c.node->operands[0]->kind == NODE_COLUMN;
    return is_test ? c.node->operands[0]->column.index : UINT32_MAX;
}

static bool term_implies(claim ours, claim theirs)
{
    column_condition our_condition, their_condition;
    bool is_condition = as_condition(ours, &our_condition);
    if (null_tested(theirs) == UINT32_MAX)
        return is_condition && as_condition(theirs, &their_condition) &&
               condition_implies(&our_condition, &their_condition);
    return is_condition ? !theirs.truth && our_condition.column == null_tested(theirs)
                        : ours.truth == theirs.truth && null_tested(ours) == null_tested(theirs);
}

static bool implies(claim ours, claim theirs, uint32_t *steps)
{
    *steps += ours.value ? 1 : STEP_WEIGHT;
    if (*steps > MOST_STEPS)
        return false;
    if (is_constant(ours, false) || is_constant(theirs, true))
        return true;
    uint32_t i = 0;
    if (needs_any_part(ours)) {
        while (i < ours.node->count && implies(part_of(ours, i), theirs, steps))
            i++;
        return i == ours.node->count;
    }
    if (needs_all_parts(theirs)) {
        while (i < theirs.node->count && implies(ours, part_of(theirs, i), steps))
            i++;
        return i == theirs.node->count;
    }
    if (ours.node->kind == NODE_SEARCH && ours.truth && !ours.value) {
        const value_set *set = ours.node->set;
        while (i < set->count && implies((claim){ ours.node, true, &set->values[i] }, theirs, steps))
            i++;
        return i == set->count;
    }
    for (i = 0; needs_any_part(theirs) && i < theirs.node->count; i++) {
        if (implies(ours, part_of(theirs, i), steps))
            return true;
    }
    for (i = 0; needs_all_parts(ours) && i < ours.node->count; i++) {
        if (implies(part_of(ours, i), theirs, steps))
            return true;
    }
    return term_implies(ours, theirs);
}

server_filter *walsift_server_filter_new(const char *text, const walsift_relation *relation,
                                         const walsift_program_options *options)
{
    server_filter *filter = walsift_alloc_zeroed(options->allocator, 1, sizeof *filter);
    if (!filter)
        return NULL;
    filter->allocator = allocator_or_default(options->allocator);
    filter->relation = relation;
    walsift_expr_options parsing = { .struct_size = sizeof parsing, .allocator = options->allocator };
    /* The server has printed it with today's names. */
    walsift_program_options today = *options;
    today.named_at = 0;
    walsift_status status = walsift_expr_new(text, &parsing, &filter->expr, NULL);
    if (status == WALSIFT_OK)
        status = walsift_binding_open(&filter->binding, filter->expr, relation, &today, NULL);
    filter->is_bound = status == WALSIFT_OK;
    if (status != WALSIFT_ERR_NOMEM)
        return filter;
    walsift_server_filter_free(filter);
    return NULL;
}

void walsift_server_filter_free(server_filter *filter)
{
    if (!filter)
        return;
    if (filter->expr)
        walsift_binding_close(&filter->binding);
    walsift_expr_free(filter->expr);
    walsift_allocator allocator = filter->allocator;
    walsift_dealloc(&allocator, filter);
}

walsift_status walsift_server_filter_passes(const server_filter *filter, const walsift_expr *ours,
                                            const walsift_program_options *options, proof_outcome *out,
                                            walsift_error *error)
{
    binding b;
    uint32_t steps = 0;
    walsift_status status = walsift_binding_open(&b, ours, filter->relation, options, error);
    if (status == WALSIFT_OK && filter->is_bound &&
        implies(claim_of(b.root, true), claim_of(filter->binding.root, true), &steps))
        *out = PROOF_HOLDS;
    else
        *out = filter->is_bound && steps <= MOST_STEPS ? PROOF_FAILS : PROOF_GIVEN_UP;
    walsift_binding_close(&b);
    return status;
}
