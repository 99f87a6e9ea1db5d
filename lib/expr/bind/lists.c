/* The constructs over several values: rows, IN, BETWEEN, ANY and ALL, arrays and subscripts. */
#include "expr/bind.h"

static bool both_rows(const bound_node *left, const bound_node *right)
{
    return left && right && left->kind == NODE_ROW && right->kind == NODE_ROW;
}

static bool check_row_lengths(binding *b, const bound_node *left, const bound_node *right, uint32_t offset)
{
    if (left->count != right->count)
        walsift_bind_fail(b, "42601", offset, "unequal number of entries in row expressions");
    else if (left->count == 0)
        walsift_bind_fail(b, "0A000", offset, "comparing rows without fields is not supported");
    return b->status == WALSIFT_OK;
}

/* The planner simplifies nothing in an ordering of rows. */
static bound_node *compare_fields(binding *b, const char *name, uint32_t offset, bound_node *left,
                                  bound_node *right)
{
    bound_node *node = walsift_bind_infix(b, name, offset, left, right);
    if (node)
        node->eager = true;
    return node;
}

/* The first pair that is not equal decides. */
static bound_node *order_rows(binding *b, const char *name, uint32_t offset, bound_node **left,
                              bound_node **right, uint32_t count)
{
    bound_node **arms = walsift_bind_list(b, 2 * (size_t)count);
    uint32_t used = 0;
    for (uint32_t i = 0; arms && i < count; i++) {
        if (i + 1 < count) {
            bound_node *equal = compare_fields(b, "=", offset, left[i], right[i]);
            arms[used++] =
                walsift_node_unary(b, NODE_NOT, walsift_node_is_truth(b, equal, WALSIFT_TRUTH_TRUE));
        }
        arms[used++] = compare_fields(b, name, offset, left[i], right[i]);
    }
    return walsift_node_new(b, NODE_CASE, built_in(OID_BOOL), offset, arms, used);
}

bound_node *walsift_bind_pair(binding *b, const char *name, uint32_t offset, bound_node *left,
                              bound_node *right)
{
    uint32_t accepts = walsift_comparison_accepts(name);
    if (!accepts || !both_rows(left, right))
        return walsift_bind_infix(b, name, offset, left, right);
    if (!check_row_lengths(b, left, right, offset))
        return NULL;
    if (comparison_orders(accepts))
        return order_rows(b, name, offset, left->operands, right->operands, left->count);
    bound_node **pairs = walsift_bind_list(b, left->count);
    for (uint32_t i = 0; pairs && i < left->count; i++)
        pairs[i] = walsift_bind_infix(b, name, offset, left->operands[i], right->operands[i]);
    return walsift_node_new(b, accepts == ACCEPTS_EQUAL ? NODE_AND : NODE_OR, built_in(OID_BOOL), offset,
                            pairs, left->count);
}

static bound_node *distinct_values(binding *b, uint32_t offset, bound_node *left, bound_node *right)
{
    bound_node *equal = walsift_bind_infix(b, "=", offset, left, right);
    return equal ? walsift_node_intrinsic(b, INTRINSIC_DISTINCT, equal->type, equal, 0, offset,
                                          equal->operands, 2)
                 : NULL;
}

bound_node *walsift_bind_distinct(binding *b, const syntax *s, bound_node **operands)
{
    bound_node *left = operands[0], *right = operands[1];
    bound_node *beside_null = s->last->kind == SYNTAX_NULL    ? left
                              : s->first->kind == SYNTAX_NULL ? right
                                                              : NULL;
    if (beside_null && beside_null->kind != NODE_ROW)
        return walsift_node_unary(b, NODE_NOT, walsift_node_unary(b, NODE_IS_NULL, beside_null));
    if (!both_rows(left, right))
        return distinct_values(b, s->offset, left, right);
    bound_node **pairs =
        check_row_lengths(b, left, right, s->offset) ? walsift_bind_list(b, left->count) : NULL;
    for (uint32_t i = 0; pairs && i < left->count; i++)
        pairs[i] = distinct_values(b, s->offset, left->operands[i], right->operands[i]);
    return walsift_node_new(b, NODE_OR, built_in(OID_BOOL), s->offset, pairs, left->count);
}

static bound_node *bind_range(binding *b, const syntax *s, bound_node *value, bound_node *low,
                              bound_node *high)
{
    bool negated = s->variant & BETWEEN_NEGATED;
    bound_node *lower = walsift_bind_pair(b, negated ? "<" : ">=", s->offset, value, low);
    bound_node *upper = lower ? walsift_bind_pair(b, negated ? ">" : "<=", s->offset, value, high) : NULL;
    return walsift_node_binary(b, negated ? NODE_OR : NODE_AND, lower, upper);
}

bound_node *walsift_bind_between(binding *b, const syntax *s, bound_node **operands)
{
    bound_node *range = bind_range(b, s, operands[0], operands[1], operands[2]);
    if (!range || !(s->variant & BETWEEN_SYMMETRIC))
        return range;
    return walsift_node_binary(b, s->variant & BETWEEN_NEGATED ? NODE_AND : NODE_OR, range,
                               bind_range(b, s, operands[0], operands[2], operands[1]));
}

static bound_node *quantify(binding *b, const char *name, bool all, uint32_t offset, bound_node *value,
                            bound_node *list)
{
    if (!list)
        return NULL;
    bool untyped = is_unknown(list->type);
    if (!untyped && !list->type.sql->element)
        return walsift_bind_fail(b, list->type.user || list->type.sql->opaque ? "0A000" : "42809", offset,
                                 "ANY and ALL are not supported on the type %s: they need an array",
                                 walsift_bind_type_label(b, list->type));
    /* A NULL that stands for each element, and has the array's collation. */
    bound_node *element =
        walsift_node_constant(b, untyped ? list->type : element_of(list->type), NULL, offset);
    if (!element)
        return NULL;
    element->collation = list->collation;
    element->collation_strength = list->collation_strength;
    bound_node *test = walsift_bind_infix(b, name, offset, value, element);
    if (!test)
        return NULL;
    if (test->type.sql->oid != OID_BOOL)
        return walsift_bind_fail(b, "42809", offset, "op ANY/ALL (array) requires operator to yield boolean");
    bound_type wanted = array_of(test->operands[1]->type);
    if (!wanted.sql)
        return walsift_bind_fail(b, "42704", offset, "could not find array type for data type %s",
                                 walsift_bind_type_label(b, test->operands[1]->type));
    bound_node *pair[] = { test->operands[0], walsift_bind_cast(b, list, wanted, -1, offset) };
    return walsift_node_intrinsic(b, INTRINSIC_QUANTIFIED, test->type, test, all, offset, pair, 2);
}

bound_node *walsift_bind_quantified(binding *b, const syntax *s, bound_node **operands)
{
    return quantify(b, s->text, s->variant, s->offset, operands[0], operands[1]);
}

/*
 * The array type that holds the items without columns; its `sql` is NULL if they are to be tested one by one.
 */
static bound_type type_of_list(bound_node *const *operands, uint32_t count)
{
    bound_type common = operands[0]->type;
    uint32_t members = 0;
    for (uint32_t i = 1; i < count; i++) {
        members += !operands[i]->reads_row;
        if (!operands[i]->reads_row && !walsift_widen_common_type(&common, operands[i]->type))
            return (bound_type){ 0 };
    }
    if (is_unknown(common))
        common = built_in(OID_TEXT);
    for (uint32_t i = 0; i < count; i++)
        if ((i == 0 || !operands[i]->reads_row) && !walsift_casts_implicitly(operands[i]->type, common))
            return (bound_type){ 0 };
    return members > 1 ? array_of(common) : (bound_type){ 0 };
}

bound_node *walsift_bind_in(binding *b, const syntax *s, bound_node **operands)
{
    const char *name = s->variant ? "<>" : "=";
    bound_type list_type = type_of_list(operands, s->count);
    bound_node **members = walsift_bind_list(b, s->count);
    bound_node **tests = walsift_bind_list(b, s->count);
    if (!members || !tests)
        return NULL;
    uint32_t member_count = 0, test_count = 0;
    for (uint32_t i = 1; list_type.sql && i < s->count; i++)
        if (!operands[i]->reads_row)
            members[member_count++] = operands[i];
    if (list_type.sql)
        tests[test_count++] = quantify(b, name, s->variant, s->offset, operands[0],
                                       walsift_bind_array(b, members, member_count, list_type, s->offset));
    for (uint32_t i = 1; i < s->count && b->status == WALSIFT_OK; i++)
        if (!list_type.sql || operands[i]->reads_row)
            tests[test_count++] = walsift_bind_pair(b, name, s->offset, operands[0], operands[i]);
    return walsift_node_new(b, s->variant ? NODE_AND : NODE_OR, built_in(OID_BOOL), s->offset, tests,
                            test_count);
}

bound_node *walsift_bind_array(binding *b, bound_node **elements, uint32_t count, bound_type target,
                               uint32_t offset)
{
    if (target.sql) {
        bool nested = false;
        for (uint32_t i = 0; i < count; i++)
            nested = nested || elements[i]->type.sql->element;
        for (uint32_t i = 0; i < count && b->status == WALSIFT_OK; i++)
            elements[i] = walsift_bind_cast(b, elements[i], nested ? target : element_of(target), -1,
                                            elements[i]->offset);
    } else if (count == 0) {
        return walsift_bind_fail(b, "42P18", offset, "cannot determine type of empty array");
    } else {
        target = walsift_bind_unify(b, elements, count, "ARRAY");
        if (target.sql && !target.sql->element && !(target = array_of(target)).sql)
            return walsift_bind_fail(b, "0A000", offset, "an array of this type is not supported");
    }
    return walsift_node_intrinsic(b, INTRINSIC_ARRAY, target, NULL, 0, offset, elements, count);
}
