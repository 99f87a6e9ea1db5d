/* Calls of operators and functions. */
#include "expr/overloads.h"

#include <stdio.h>

enum {
    /* The server's own limit. */
    MAX_CALL_ARGUMENTS = 100,
    SIGNATURE_BYTES = 256
};

typedef struct {
    call_request request;
    const char *written; /* A comparison's own symbol, where the request has ORDER_NAME. */
    uint32_t offset;
} written_call;

uint32_t walsift_comparison_accepts(const char *name)
{
    static const char *const by_bits[] = { "", "<", "=", "<=", ">", "<>", ">=" };
    for (uint32_t bits = 1; bits < COUNT_OF(by_bits); bits++)
        if (strcmp(name, by_bits[bits]) == 0)
            return bits;
    return 0;
}

static const char *describe(binding *b, const written_call *call)
{
    const call_request *r = &call->request;
    char *text = walsift_bind_alloc(b, SIGNATURE_BYTES);
    if (!text)
        return "";
    if (r->is_operator) {
        (void)snprintf(text, SIGNATURE_BYTES, "%s%s%s %s",
                       r->count == 2 ? walsift_bind_type_label(b, r->operands[0]->type) : "",
                       r->count == 2 ? " " : "", call->written,
                       walsift_bind_type_label(b, r->operands[r->count - 1]->type));
        return text;
    }
    (void)snprintf(text, SIGNATURE_BYTES, "%s(%s", call->written, r->count ? "" : ")");
    for (uint32_t i = 0; i < r->count; i++)
        (void)snprintf(text + strlen(text), SIGNATURE_BYTES - strlen(text), "%s%s",
                       walsift_bind_type_label(b, r->operands[i]->type), i + 1 < r->count ? ", " : ")");
    return text;
}

static const bound_node *opaque_operand(const call_request *request)
{
    for (uint32_t i = 0; i < request->count; i++)
        if (request->operands[i]->type.sql == &walsift_type_opaque)
            return request->operands[i];
    return NULL;
}

COLD static void *fail_choice(binding *b, const written_call *call, size_t fitting)
{
    const char *signature = describe(b, call);
    const char *kind = call->request.is_operator ? "operator" : "function";
    const char *absence = walsift_function_absence(call->written);
    const bound_node *opaque = opaque_operand(&call->request);
    if (opaque)
        return walsift_bind_fail(b, "0A000", call->offset,
                                 "%s %s is not supported: the type %s has only IS NULL and ::text", kind,
                                 signature, walsift_bind_type_label(b, opaque->type));
    if (fitting == 1 || (fitting == 0 && absence))
        return walsift_bind_fail(b, "0A000", call->offset, "%s %s is not supported%s", kind, signature,
                                 absence ? absence : "");
    const char *problem = fitting ? "is not unique" : "does not exist";
    const char *sqlstate = fitting ? "42725" : "42883";
    if (call->request.is_operator)
        return walsift_bind_fail(b, sqlstate, call->offset, "operator %s: %s", problem, signature);
    return walsift_bind_fail(b, sqlstate, call->offset, "function %s %s", signature, problem);
}

static bound_node *cast_argument(binding *b, const written_call *call, const sql_function *row,
                                 uint32_t index)
{
    bound_node *operand = call->request.operands[index];
    uint32_t oid = walsift_declared_type(row, index);
    if (row->flags & FUNCTION_TAKES_ANY_AS_TEXT || (oid == OID_ANY && is_unknown(operand->type)))
        oid = OID_TEXT;
    if (oid == OID_ANY)
        return operand;
    bound_type type = walsift_actual_type(&call->request, row, oid);
    if (!type.sql && !walsift_type_by_oid(oid) && !is_polymorphic(oid))
        return fail_choice(b, call, 1);
    if (!type.sql)
        return walsift_bind_fail(b, "42804", call->offset,
                                 "could not determine polymorphic type because input has type unknown");
    return walsift_bind_cast(b, operand, type, -1, operand->offset);
}

static bound_node *bind_comparison(binding *b, const written_call *call, const sql_function *row,
                                   bound_node **pair)
{
    uint32_t accepts = walsift_comparison_accepts(call->written);
    bound_node *order =
        row->body ? walsift_node_call(b, row, built_in(OID_INT4), call->offset, pair, 2) : NULL;
    bound_node *node = walsift_node_intrinsic(b, INTRINSIC_COMPARE, built_in(OID_BOOL), order,
                                              (int32_t)accepts, call->offset, pair, 2);
    if (!node)
        return NULL;
    bound_type type = node->operands[0]->type;
    bool orders = comparison_orders(accepts);
    if (!type.sql->compare)
        return fail_choice(b, call, 0);
    walsift_bind_note_enum(b, type);
    walsift_require_collation(b, node, orders ? FUNCTION_ORDERS_TEXT : FUNCTION_MATCHES_TEXT);
    if (orders && type.user && type.sql->element)
        return fail_choice(b, call, 1);
    if (orders && type.user)
        node->call->prepared = walsift_bind_enum_order(b, type.user, call->offset);
    if (node->call->collation && (type.sql->element || !type.sql->collatable))
        return walsift_bind_fail(b, "0A000", call->offset,
                                 "ordering %s is not supported under a collation other than \"C\"",
                                 type.sql->display_name);
    return b->status == WALSIFT_OK ? node : NULL;
}

/* The server rewrites `1 + date` and its like as `date + 1`, which decides whose error comes first. */
static bool is_commuted(const sql_function *row)
{
    const sql_type *right = walsift_type_by_oid(row->arguments[1]);
    return strcmp(row->name, "+") == 0 && right && row->arguments[0] != OID_DATE &&
           (right->category == CATEGORY_DATETIME || right->category == CATEGORY_NETWORK);
}

/* A function named as a type is a cast to it. */
static const sql_type *type_called(const call_request *request)
{
    return request->count == 1 && !request->is_operator
               ? walsift_type_of_column(&(walsift_column){ .type_name = request->name }, NULL)
               : NULL;
}

static bound_node *bind_call(binding *b, const written_call *call)
{
    const call_request *request = &call->request;
    const sql_function *row = NULL;
    size_t fitting = opaque_operand(request) ? 0 : walsift_choose_overload(request, &row);
    if (type_called(request) && (fitting != 1 || is_unknown(request->operands[0]->type)))
        return walsift_bind_cast(b, request->operands[0], (bound_type){ type_called(request), NULL }, -1,
                                 call->offset);
    bool compares = request->name != call->written;
    if (fitting != 1 || (!row->body && !compares))
        return fail_choice(b, call, fitting);
    bound_node **arguments = walsift_bind_list(b, request->count);
    for (uint32_t i = 0; arguments && i < request->count; i++)
        arguments[i] = b->status == WALSIFT_OK ? cast_argument(b, call, row, i) : NULL;
    if (b->status != WALSIFT_OK)
        return NULL;
    if (compares)
        return bind_comparison(b, call, row, arguments);
    if (is_commuted(row))
        return walsift_bind_infix(b, row->name, call->offset, arguments[1], arguments[0]);
    bound_type result = walsift_actual_type(request, row, row->result);
    return result.sql ? walsift_node_call(b, row, result, call->offset, arguments, request->count)
                      : fail_choice(b, call, 1);
}

bound_node *walsift_bind_operator(binding *b, const char *name, uint32_t offset, bound_node *const *operands,
                                  uint32_t count)
{
    if (!operands[0] || !operands[count - 1])
        return NULL;
    written_call call = { { name, operands, count, true, b->context.server_version }, name, offset };
    if (count == 2 && walsift_comparison_accepts(name))
        call.request.name = ORDER_NAME;
    else if (strcmp(name, ORDER_NAME) == 0)
        return fail_choice(b, &call, 0);
    return bind_call(b, &call);
}

bound_node *walsift_bind_infix(binding *b, const char *name, uint32_t offset, bound_node *left,
                               bound_node *right)
{
    return walsift_bind_operator(b, name, offset, (bound_node *[]){ left, right }, 2);
}

bound_node *walsift_bind_function(binding *b, const char *name, uint32_t offset, bound_node *const *operands,
                                  uint32_t count)
{
    if (count > MAX_CALL_ARGUMENTS)
        return walsift_bind_fail(b, "54023", offset, "cannot pass more than %d arguments to a function",
                                 MAX_CALL_ARGUMENTS);
    written_call call = { { name, operands, count, false, b->context.server_version }, name, offset };
    /* A quoted name could spell an operator. */
    return starts_word(name[0]) ? bind_call(b, &call) : fail_choice(b, &call, 0);
}
