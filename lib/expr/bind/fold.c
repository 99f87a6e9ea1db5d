/*
 * Folds constants where the server's planner does, and in its order. That decides which errors there are:
 * `false AND 1/0 = 1` is false, `b AND 1/0 = 1` is refused, and `1/x = 1 AND false` never divides.
 */
#include "expr/bind.h"

#include "types/range.h"

static bool is_constant(const bound_node *node)
{
    return node->kind == NODE_CONSTANT && !node->late;
}

static uint32_t truth_of(const bound_node *constant)
{
    return constant->is_null ? WALSIFT_TRUTH_NULL : constant->value.integer != 0;
}

NOINLINE static bound_node *truth_constant(binding *b, const bound_node *node, uint32_t truth)
{
    datum value = { .integer = truth };
    return walsift_node_constant(b, node->type, truth == WALSIFT_TRUTH_NULL ? NULL : &value, node->offset);
}

/* The node over other operands. */
static bound_node *rebuilt(binding *b, const bound_node *node, bound_node **operands, uint32_t count)
{
    bound_node *copy = walsift_node_relabel(b, node, node->type);
    if (copy) {
        copy->operands = operands;
        copy->count = count;
    }
    return copy;
}

static bool depends_on_settings(const sql_type *type)
{
    static const char categories[] = { CATEGORY_DATETIME, CATEGORY_TIMESPAN, CATEGORY_ENUM,
                                       CATEGORY_ARRAY,    CATEGORY_RANGE,    0 };
    return strchr(categories, type->category) || type->oid == OID_MONEY;
}

/* Whether the planner leaves it for each row. */
static bool is_stable(const binding *b, const function_call *call)
{
    for (; call; call = call->inner) {
        if (call->function->flags & FUNCTION_STABLE)
            return true;
        /* With a time zone of its own, it is immutable from version 16 on. */
        if (call->count == 3 && strcmp(call->function->name, "date_trunc") == 0 &&
            !server_at_least(&b->context, 16))
            return true;
        bool prints = call_is(call, INTRINSIC_CAST_BY_TEXT);
        if (prints && ((depends_on_settings(call->types[0]) && call->types[0]->oid != OID_TIME &&
                        call->types[0]->oid != OID_TIMETZ) ||
                       depends_on_settings(call->result_type)))
            return true;
    }
    return false;
}

static bound_node *compute_call(binding *b, bound_node *node, bool late)
{
    datum *arguments = walsift_bind_alloc(b, node->count * sizeof *arguments);
    uint8_t *nulls = walsift_bind_alloc(b, node->count);
    if (!arguments || !nulls)
        return NULL;
    for (uint32_t i = 0; i < node->count; i++) {
        arguments[i] = node->operands[i]->value;
        nulls[i] = node->operands[i]->is_null;
    }
    datum value = { 0 };
    bool is_null;
    walsift_status status = make_call(node->call, arguments, nulls, &value, &is_null, &b->context);
    if (late && status == WALSIFT_ERR_VALUE)
        return node;
    if (!walsift_bind_check(b, status, node->offset))
        return NULL;
    bound_node *constant = walsift_node_constant(b, node->type, is_null ? NULL : &value, node->offset);
    if (constant)
        constant->late = late;
    return constant;
}

/* From version 17 on, an empty range holds nothing and an unbounded one everything, even a NULL. */
static const range_set *range_that_decides(const binding *b, const bound_node *node)
{
    const sql_function *function = node->call->function;
    size_t side = function->arguments[0] == OID_ANYELEMENT;
    if (function->arguments[side] != OID_ANYRANGE || function->arguments[!side] != OID_ANYELEMENT ||
        !server_at_least(&b->context, 17) || !is_constant(node->operands[side]))
        return NULL;
    const range_set *range = &node->operands[side]->value.range;
    return !range->count || (range->spans->lower.infinite && range->spans->upper.infinite) ? range : NULL;
}

NOINLINE static bound_node *fold_call(binding *b, bound_node *node)
{
    const function_call *call = node->call;
    bool all_constant = true, late = node->eager || is_stable(b, call);
    /* The planner takes these three for constructs of their own, and does not look for a NULL in them. */
    bool strict = !node->eager && !(call->function->flags & FUNCTION_TAKES_NULLS) &&
                  !call_is(call, INTRINSIC_SUBSCRIPT) && !call_is(call, INTRINSIC_SLICE) &&
                  !call_is(call, INTRINSIC_CAST_ELEMENTS);
    for (uint32_t i = 0; i < node->count; i++) {
        /* Repeated arguments are one array to the server, which is not NULL. */
        bool repeated = call->function->flags & FUNCTION_VARIADIC &&
                        (i + 1 >= MAX_FUNCTION_ARGUMENTS || !call->function->arguments[i + 1]);
        if (strict && !repeated && is_null_constant(node->operands[i]))
            return walsift_node_constant(b, node->type, NULL, node->offset);
        all_constant = all_constant && node->operands[i]->kind == NODE_CONSTANT;
        late = late || node->operands[i]->late;
    }
    if (!walsift_bind_check_settings(b, node))
        return NULL;
    const range_set *range = range_that_decides(b, node);
    if (range)
        return truth_constant(b, node, range->count > 0);
    if (call_is(call, INTRINSIC_NULLIF) && !server_at_least(&b->context, 14))
        return node;
    if (call_is(call, INTRINSIC_NULLIF) &&
        (is_null_constant(node->operands[0]) || is_null_constant(node->operands[1])))
        return node->operands[0];
    if (all_constant)
        return compute_call(b, node, late);
    return call_is(call, INTRINSIC_QUANTIFIED) ? walsift_search_for_quantifier(b, node) : node;
}

NOINLINE static bound_node *fold_test(binding *b, bound_node *node)
{
    const bound_node *operand = node->operands[0];
    if (!is_constant(operand))
        return node;
    if (node->kind == NODE_IS_NULL)
        return truth_constant(b, node, operand->is_null);
    if (node->kind == NODE_IS_TRUTH)
        return truth_constant(b, node, truth_of(operand) == node->truth);
    return truth_constant(b, node, operand->is_null ? WALSIFT_TRUTH_NULL : !truth_of(operand));
}

/* Each of the following fills `kept`, which has room for all operands. */

NOINLINE static bound_node *fold_operands(binding *b, const bound_node *node, bound_node **kept)
{
    for (uint32_t i = 0; i < node->count; i++) {
        kept[i] = walsift_fold(b, node->operands[i]);
        if (!kept[i])
            return NULL;
    }
    bound_node *copy = rebuilt(b, node, kept, node->count);
    return !copy ? NULL : node->kind == NODE_CALL ? fold_call(b, copy) : fold_test(b, copy);
}

NOINLINE static bound_node *fold_connective(binding *b, const bound_node *node, bound_node **kept)
{
    uint32_t decisive = node->kind == NODE_OR, count = 0;
    bound_node *null = NULL;
    for (uint32_t i = 0; i < node->count; i++) {
        bound_node *operand = walsift_fold(b, node->operands[i]);
        if (!operand || (is_constant(operand) && truth_of(operand) == decisive))
            return operand;
        if (!is_constant(operand))
            kept[count++] = operand;
        else if (operand->is_null)
            null = operand;
    }
    if (null)
        kept[count++] = null;
    if (count <= 1)
        return count ? kept[0] : truth_constant(b, node, !decisive);
    return walsift_search_in_chain(b, rebuilt(b, node, kept, count));
}

NOINLINE static bound_node *fold_case(binding *b, const bound_node *node, bound_node **kept)
{
    uint32_t count = 0, last = node->count - 1;
    for (uint32_t i = 0; i < last; i += 2) {
        bound_node *condition = walsift_fold(b, node->operands[i]);
        if (!condition)
            return NULL;
        if (!is_constant(condition)) {
            kept[count++] = condition;
            kept[count++] = walsift_fold(b, node->operands[i + 1]);
        } else if (truth_of(condition) == WALSIFT_TRUTH_TRUE) {
            last = i + 1;
        }
    }
    kept[count++] = walsift_fold(b, node->operands[last]);
    return count == 1 ? kept[0] : rebuilt(b, node, kept, count);
}

NOINLINE static bound_node *fold_coalesce(binding *b, const bound_node *node, bound_node **kept)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < node->count; i++) {
        bound_node *operand = walsift_fold(b, node->operands[i]);
        if (!operand)
            return NULL;
        if (is_null_constant(operand) && (count || i + 1 < node->count))
            continue;
        kept[count++] = operand;
        if (is_constant(operand))
            break;
    }
    return count == 1 ? kept[0] : rebuilt(b, node, kept, count);
}

bound_node *walsift_fold(binding *b, bound_node *node)
{
    if (node->kind == NODE_CONSTANT || node->kind == NODE_COLUMN)
        return b->status == WALSIFT_OK ? node : NULL;
    if (node->folded)
        return node->folded;
    bound_node **kept = walsift_bind_list(b, node->count);
    if (!kept)
        return NULL;
    if (node->kind == NODE_AND || node->kind == NODE_OR)
        node->folded = fold_connective(b, node, kept);
    else if (node->kind == NODE_CASE)
        node->folded = fold_case(b, node, kept);
    else if (node->kind == NODE_COALESCE)
        node->folded = fold_coalesce(b, node, kept);
    else
        node->folded = fold_operands(b, node, kept);
    return node->folded;
}
