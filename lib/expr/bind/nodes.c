/* Making the nodes of a bound tree. */
#include "expr/bind.h"

#include <stdarg.h>
#include <stdio.h>

enum {
    /* BETWEEN and IN repeat their operand, so nesting them could double the program at each level. */
    MAX_WEIGHT = 4 * MAX_TERMS
};

void *walsift_bind_fail(binding *b, const char *sqlstate, uint32_t offset, const char *format, ...)
{
    if (b->status != WALSIFT_OK)
        return NULL;
    char message[sizeof b->context.error->message];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    walsift_status status = strcmp(sqlstate, "0A000") == 0    ? WALSIFT_ERR_UNSUPPORTED
                            : strncmp(sqlstate, "54", 2) == 0 ? WALSIFT_ERR_LIMIT
                                                              : WALSIFT_ERR_BIND;
    b->status = FAIL_AT(b->context.error, status, sqlstate, offset, "%s", message);
    return NULL;
}

bool walsift_bind_check(binding *b, walsift_status status, uint32_t offset)
{
    if (status == WALSIFT_OK)
        return true;
    b->status = status == WALSIFT_ERR_VALUE ? WALSIFT_ERR_BIND : status;
    if (b->context.error && status != WALSIFT_ERR_NOMEM) {
        b->context.error->status = b->status;
        b->context.error->offset = offset;
    }
    return false;
}

static void *alloc_in(binding *b, arena *memory, size_t size)
{
    if (b->status != WALSIFT_OK)
        return NULL;
    void *block = arena_alloc(memory, size);
    if (block)
        return memset(block, 0, size);
    b->status = FAIL_NOMEM(b->context.error);
    return NULL;
}

void *walsift_bind_alloc(binding *b, size_t size)
{
    return alloc_in(b, &b->memory, size);
}

void *walsift_bind_alloc_lasting(binding *b, size_t size)
{
    return alloc_in(b, &b->extras.memory, size);
}

const char *walsift_bind_keep_text(binding *b, const char *text)
{
    char *copy = text ? walsift_bind_alloc_lasting(b, strlen(text) + 1) : NULL;
    return copy ? memcpy(copy, text, strlen(text)) : NULL;
}

void walsift_bind_notice(binding *b, const char *format, ...)
{
    char text[sizeof b->context.error->message];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    notice **last = &b->extras.notices;
    for (; *last; last = &(*last)->next)
        if (strcmp((*last)->text, text) == 0)
            return;
    *last = walsift_bind_alloc_lasting(b, sizeof **last + strlen(text) + 1);
    if (*last)
        memcpy((*last)->text, text, strlen(text));
}

bound_node **walsift_bind_list(binding *b, size_t count)
{
    return walsift_bind_alloc(b, count * sizeof(void *));
}

bound_node *walsift_node_new(binding *b, node_kind kind, bound_type type, uint32_t offset,
                             bound_node *const *operands, uint32_t count)
{
    bound_node *node = walsift_bind_alloc(b, sizeof *node);
    bound_node **list = walsift_bind_list(b, count);
    if (!node || !list)
        return NULL;
    *node = (bound_node){
        .kind = (uint8_t)kind, .type = type, .offset = offset, .operands = list, .count = count
    };
    uint64_t weight = 1;
    for (uint32_t i = 0; i < count; i++) {
        if (!operands[i])
            return NULL;
        list[i] = operands[i];
        weight += list[i]->weight;
        node->reads_row = node->reads_row || list[i]->reads_row;
    }
    if (weight > MAX_WEIGHT || ++b->node_count > MAX_WEIGHT)
        return walsift_bind_fail(b, "54001", offset, "the expression expands to more than %d terms",
                                 MAX_WEIGHT);
    node->weight = (uint32_t)weight;
    walsift_derive_collation(b, node);
    return b->status == WALSIFT_OK ? node : NULL;
}

bound_node *walsift_node_constant(binding *b, bound_type type, const datum *value, uint32_t offset)
{
    bound_node *node = walsift_node_new(b, NODE_CONSTANT, type, offset, NULL, 0);
    if (node && value)
        node->value = *value;
    else if (node)
        node->is_null = true;
    return node;
}

bound_node *walsift_node_relabel(binding *b, const bound_node *node, bound_type type)
{
    bound_node *copy = node ? walsift_bind_alloc(b, sizeof *copy) : NULL;
    if (copy) {
        *copy = *node;
        copy->type = type;
    }
    return copy;
}

bound_node *walsift_node_unary(binding *b, node_kind kind, bound_node *operand)
{
    return operand ? walsift_node_new(b, kind, built_in(OID_BOOL), operand->offset, &operand, 1) : NULL;
}

bound_node *walsift_node_binary(binding *b, node_kind kind, bound_node *left, bound_node *right)
{
    bound_node *operands[] = { left, right };
    return left ? walsift_node_new(b, kind, built_in(OID_BOOL), left->offset, operands, 2) : NULL;
}

bound_node *walsift_node_is_truth(binding *b, bound_node *operand, uint32_t truth)
{
    bound_node *node = walsift_node_unary(b, NODE_IS_TRUTH, operand);
    if (node)
        node->truth = truth;
    return node;
}

bound_node *walsift_node_call(binding *b, const sql_function *function, bound_type result, uint32_t offset,
                              bound_node *const *operands, uint32_t count)
{
    bound_node *node = walsift_node_new(b, NODE_CALL, result, offset, operands, count);
    function_call *call = walsift_bind_alloc(b, sizeof *call);
    const sql_type **types = walsift_bind_alloc(b, count * sizeof(void *));
    if (!node || !call || !types)
        return NULL;
    for (uint32_t i = 0; i < count; i++)
        types[i] = node->operands[i]->type.sql;
    *call =
        (function_call){ .function = function, .types = types, .result_type = result.sql, .count = count };
    node->call = call;
    walsift_require_collation(b, node, function->flags);
    return b->status == WALSIFT_OK ? node : NULL;
}

bound_node *walsift_node_intrinsic(binding *b, intrinsic which, bound_type result, const bound_node *inner,
                                   int32_t detail, uint32_t offset, bound_node *const *operands,
                                   uint32_t count)
{
    bound_node *node = walsift_node_call(b, &walsift_intrinsics[which], result, offset, operands, count);
    if (node) {
        node->call->inner = inner ? inner->call : NULL;
        node->call->detail = detail;
    }
    return node;
}

bool walsift_node_is_condition(const bound_node *node, column_condition *out)
{
    if (node->kind == NODE_SEARCH && node->operands[0]->kind == NODE_COLUMN) {
        const bound_node *column = node->operands[0];
        *out = (column_condition){ column->column.index, ACCEPTS_EQUAL, column->column.stored, *node->set };
        return true;
    }
    if (node->kind != NODE_CALL || !call_is_plain_comparison(node->call))
        return false;
    bool swapped = node->operands[0]->kind == NODE_CONSTANT;
    const bound_node *column = node->operands[swapped];
    const bound_node *constant = node->operands[!swapped];
    if (column->kind != NODE_COLUMN || constant->kind != NODE_CONSTANT || constant->is_null)
        return false;
    uint32_t accepts = (uint32_t)node->call->detail;
    if (swapped && comparison_orders(accepts))
        accepts ^= ACCEPTS_UNEQUAL;
    *out = (column_condition){ column->column.index,
                               accepts,
                               column->column.stored,
                               { .type = column->type.sql, .values = &constant->value, .count = 1 } };
    return true;
}
