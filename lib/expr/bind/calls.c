/* Calls of operators and functions. */
#include "expr/overloads.h"

#include "expr/signatures.h"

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

static const bound_node *sealed_operand(const call_request *request)
{
    for (uint32_t i = 0; i < request->count; i++)
        if (is_sealed(request->operands[i]->type.sql))
            return request->operands[i];
    return NULL;
}

static bool has_extension_operand(const call_request *request)
{
    for (uint32_t i = 0; i < request->count; i++)
        if (is_extension_oid(request->operands[i]->type.sql->oid))
            return true;
    return false;
}

/* Whether the server may have a call that none of its built-in signatures fits. */
static bool may_exist(const binding *b, const written_call *call)
{
    return has_extension_operand(&call->request) || strncmp(call->written, "pg_", 3) == 0 ||
           walsift_catalog_find_type(b->catalog, NULL, call->written) ||
           (call->request.count > MAX_FUNCTION_ARGUMENTS && walsift_signatures_of(call->written));
}

COLD static void *fail_choice(binding *b, const written_call *call, size_t fitting)
{
    const char *signature = describe(b, call);
    const char *kind = call->request.is_operator ? "operator" : "function";
    const bound_node *sealed = sealed_operand(&call->request);
    if (sealed)
        return walsift_bind_fail(b, "0A000", call->offset,
                                 "%s %s is not supported: the type %s has only %sIS NULL and ::text", kind,
                                 signature, walsift_bind_type_label(b, sealed->type),
                                 sealed->type.sql->fields ? "its fields, " : "");
    if (fitting == 1 || (fitting == 0 && may_exist(b, call)))
        return walsift_bind_fail(b, "0A000", call->offset, "%s %s is not supported%s", kind, signature,
                                 walsift_function_absence(call->written));
    const char *problem = fitting ? "is not unique" : "does not exist";
    const char *sqlstate = fitting ? "42725" : "42883";
    const char *scope = fitting ? "" : " (a filter sees only the built-in ones)";
    if (call->request.is_operator)
        return walsift_bind_fail(b, sqlstate, call->offset, "operator %s: %s%s", problem, signature, scope);
    return walsift_bind_fail(b, sqlstate, call->offset, "function %s %s%s", signature, problem, scope);
}

/* Whether the server can compare the items of an array, and we cannot. */
static bool lacks_item_order(const sql_type *type)
{
    return type->element && !type->compare && type->element->oid != OID_JSON;
}

/* citext folds both sides by the default collation, and only its order goes by theirs. */
static bound_node *collate_citext(binding *b, bound_node *comparison, bound_node *order, bool orders)
{
    order->call->prepared = walsift_bind_default_characters(b, true, order->offset);
    if (orders)
        walsift_require_collation(b, order, FUNCTION_ORDERS_TEXT);
    return b->status == WALSIFT_OK ? comparison : NULL;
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
    if (order && type.sql->oid == OID_CITEXT)
        return collate_citext(b, node, order, orders);
    if (!type.sql->compare)
        return fail_choice(b, call, lacks_item_order(type.sql));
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

/* A function named as a type is a cast to it, unless it is one of ours. */
static const sql_type *type_called(const call_request *request, const sql_function *row)
{
    const sql_type *type =
        request->count == 1 && !request->is_operator ? walsift_type_by_name(request->name) : NULL;
    /* On a composite value, name(x) may also mean its field. */
    if (type && request->operands[0]->type.sql->category == CATEGORY_COMPOSITE)
        return NULL;
    return type && (!row || is_unknown(request->operands[0]->type)) ? type : NULL;
}

/* Without an operand of theirs, the rows of ltree count only for its own functions, or among bare literals.
 */
static bool needs_extensions(const binding *b, const call_request *request)
{
    bool only_literals = true;
    for (uint32_t i = 0; i < request->count; i++)
        only_literals = only_literals && is_unknown(request->operands[i]->type);
    return has_extension_operand(request) ||
           ((only_literals || (!request->is_operator && !walsift_signatures_of(request->name))) &&
            walsift_catalog_find_type(b->catalog, NULL, "ltree"));
}

static bound_node *bind_call(binding *b, written_call *call)
{
    const call_request *request = &call->request;
    call->request.with_extensions = needs_extensions(b, request);
    const sql_function *row = NULL;
    size_t fitting = sealed_operand(request) ? 0 : walsift_choose_overload(request, &row);
    const sql_type *target = type_called(request, fitting == 1 ? row : NULL);
    if (target && !target->opaque)
        return walsift_bind_cast(b, request->operands[0], (bound_type){ target, NULL }, -1, call->offset);
    bool compares = request->name != call->written;
    if (fitting != 1 || !row || (!row->body && !compares))
        return fail_choice(b, call, target ? 1 : fitting);
    if (row->flags & FUNCTION_MATCHES_TEXT && lacks_item_order(request->operands[0]->type.sql))
        return fail_choice(b, call, 1);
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
    bound_node *node = result.sql ? walsift_node_call(b, row, result, call->offset, arguments, request->count)
                                  : fail_choice(b, call, 1);
    return node && row->flags & FUNCTION_HASHES ? walsift_bind_hash(b, node) : node;
}

bound_node *walsift_bind_operator(binding *b, const char *name, uint32_t offset, bound_node *const *operands,
                                  uint32_t count)
{
    if (!operands[0] || !operands[count - 1])
        return NULL;
    written_call call = { { name, operands, count, true, b->context.server_version, false }, name, offset };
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
    written_call call = { { name, operands, count, false, b->context.server_version, false }, name, offset };
    /* A quoted name could spell an operator. */
    return starts_word(name[0]) ? bind_call(b, &call) : fail_choice(b, &call, 0);
}
