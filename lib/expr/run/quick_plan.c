/* Picks the parts of a tree that quick tests can answer. They are planned backwards, each with its targets.
 */
#include "expr/program.h"

#include "expr/pattern.h"
#include "types/integer.h"

enum {
    /* A longer list is faster by binary search. */
    LONGEST_LIST = 6
};

static uint8_t add_test(quick_plan *plan, quick_test test, uint8_t on_true, uint8_t on_false)
{
    if (plan->count == MAX_QUICK_TESTS)
        return EXIT_TO_STEPS;
    test.on_true = on_true;
    test.on_false = on_false;
    plan->tests[plan->count] = test;
    return plan->count++;
}

static uint8_t integer_size(const sql_type *type)
{
    return type->oid == OID_INT2 ? 2 : type->oid == OID_INT4 ? 4 : type->oid == OID_INT8 ? 8 : 0;
}

/* Whether the wire has, in text and in binary, the very bytes that its equality compares. */
static bool is_plain_text(const sql_type *type)
{
    return type->oid == OID_TEXT || type->oid == OID_VARCHAR || type == &walsift_type_enum;
}

static uint8_t plan_comparison(quick_plan *plan, const column_condition *c, const datum *value,
                               uint8_t on_true, uint8_t on_false)
{
    quick_test test = { .column = c->column };
    /* Of <, = and >, either one is accepted or one is not; the test is for that one. */
    bool inverted =
        c->accepts != ACCEPTS_LESS && c->accepts != ACCEPTS_EQUAL && c->accepts != ACCEPTS_GREATER;
    uint32_t single = inverted ? c->accepts ^ (ACCEPTS_UNEQUAL | ACCEPTS_EQUAL) : c->accepts;
    if (integer_size(c->stored) && integer_size(c->set.type) && value->integer != INT64_MIN &&
        value->integer != INT64_MAX) {
        int64_t low = single == ACCEPTS_LESS ? INT64_MIN : value->integer + (single == ACCEPTS_GREATER);
        int64_t high = single == ACCEPTS_GREATER ? INT64_MAX : value->integer - (single == ACCEPTS_LESS);
        test.kind = QUICK_INTEGER;
        test.detail = integer_size(c->stored);
        test.range.low = (uint64_t)low;
        test.range.span = (uint64_t)high - (uint64_t)low;
    } else if (c->stored->oid == OID_NUMERIC && value->numeric.form == NUMERIC_SHORT) {
        test.kind = QUICK_NUMERIC;
        test.detail = (uint8_t)single;
        test.number = value->numeric;
    } else if (single == ACCEPTS_EQUAL && is_plain_text(c->stored) && is_plain_text(c->set.type)) {
        test.kind = QUICK_TEXT;
        test.text = value->bytes;
    } else if (single == ACCEPTS_EQUAL && c->stored->oid == OID_BOOL && c->set.type == c->stored) {
        test.kind = QUICK_BOOLEAN;
        inverted = inverted == (value->integer != 0);
    } else {
        return EXIT_TO_STEPS;
    }
    return inverted ? add_test(plan, test, on_false, on_true) : add_test(plan, test, on_true, on_false);
}

/* How many bytes of a pattern, from `start` on, stand for themselves. */
static size_t plain_bytes(walsift_bytes pattern, size_t start)
{
    size_t end = start;
    while (end < pattern.size && pattern.data[end] && !is_like_special(pattern.data[end]))
        end++;
    return end - start;
}

static uint8_t plan_like(quick_plan *plan, const bound_node *node, uint8_t on_true, uint8_t on_false)
{
    const bound_node *column = node->operands[0], *pattern = node->operands[1];
    if (column->kind != NODE_COLUMN || !is_plain_text(column->column.stored) ||
        pattern->kind != NODE_CONSTANT || pattern->is_null)
        return EXIT_TO_STEPS;
    walsift_bytes text = pattern->value.bytes;
    size_t literal = plain_bytes(text, 0);
    quick_test test = { .column = column->column.index, .kind = QUICK_LIKE, .text = text };
    if (literal == text.size || (literal + 1 == text.size && text.data[literal] == '%')) {
        test.kind = literal == text.size ? QUICK_TEXT : QUICK_PREFIX;
        test.text.size = literal;
    } else if (text.size - 3 < sizeof(uint64_t) && text.data[0] == '%' && text.data[text.size - 1] == '%' &&
               plain_bytes(text, 1) == text.size - 2) {
        test.kind = QUICK_CONTAINS;
    }
    bool negated = node->call->function->variant & MATCH_NEGATED;
    return negated ? add_test(plan, test, on_false, on_true) : add_test(plan, test, on_true, on_false);
}

NOINLINE static uint8_t plan_leaf(quick_plan *plan, const bound_node *node, uint8_t on_true, uint8_t on_false)
{
    const bound_node *column = node->kind == NODE_IS_NULL ? node->operands[0] : node;
    if (column->kind == NODE_COLUMN) {
        quick_test test = { .column = column->column.index,
                            .kind = column == node ? QUICK_BOOLEAN : QUICK_IS_NULL };
        return add_test(plan, test, on_true, on_false);
    }
    if (node->kind == NODE_CALL && walsift_function_is_like(node->call->function))
        return plan_like(plan, node, on_true, on_false);
    column_condition condition;
    if (!walsift_node_is_condition(node, &condition) || condition.set.count > LONGEST_LIST)
        return EXIT_TO_STEPS;
    uint8_t next = condition.set.has_null ? EXIT_TO_STEPS : on_false;
    for (uint32_t i = 0; i < condition.set.count; i++)
        next = plan_comparison(plan, &condition, &condition.set.values[i], on_true, next);
    return next;
}

static uint8_t plan_node(quick_plan *plan, const bound_node *node, uint8_t on_true, uint8_t on_false)
{
    if (node->kind == NODE_NOT)
        return plan_node(plan, node->operands[0], on_false, on_true);
    if (node->kind != NODE_AND && node->kind != NODE_OR)
        return plan_leaf(plan, node, on_true, on_false);
    uint8_t before = plan->count;
    uint8_t next = node->kind == NODE_AND ? on_true : on_false;
    for (uint32_t i = node->count; i-- > 0;) {
        next = node->kind == NODE_AND ? plan_node(plan, node->operands[i], next, on_false)
                                      : plan_node(plan, node->operands[i], on_true, next);
        /* Nothing leads to the later operands now. */
        if (next == EXIT_TO_STEPS)
            plan->count = before;
    }
    return next;
}

void walsift_plan_quick_tests(const bound_node *root, quick_plan *plan)
{
    plan->count = 0;
    plan->entry = plan_node(plan, root, EXIT_TRUE, EXIT_FALSE);
}
