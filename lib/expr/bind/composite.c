/* The fields of composite values, and IS NULL and IS NOT NULL on such values, which ask about the fields. */
#include "expr/bind.h"

#include "expr/signatures.h"
#include "types/record.h"

/* True if every field is NULL, or with a `variant` of 0 if none is. */
static walsift_status test_fields(const datum *arguments, datum *out, function_call *call)
{
    const record *r = arguments[0].record;
    out->integer = true;
    for (size_t i = 0; i < r->count; i++)
        out->integer &= (r->items[i].value.kind == WALSIFT_VALUE_NULL) == call->function->variant;
    return WALSIFT_OK;
}

/* `detail` is its index. Its bytes are the stream's, whatever the session's settings. */
static walsift_status get_field(const datum *arguments, datum *out, function_call *call)
{
    const walsift_value *value;
    TRY(walsift_record_item(arguments[0].record, (uint32_t)call->detail, &value, &call->context));
    call->returns_null = value->kind == WALSIFT_VALUE_NULL;
    call->context.session = NULL;
    return call->returns_null ? WALSIFT_OK : type_read_value(call->result_type, value, out, &call->context);
}

static const sql_function field_tests[] = {
    FUNCTION("IS NULL", (0), OID_BOOL, test_fields, .variant = 1),
    FUNCTION("IS NOT NULL", (0), OID_BOOL, test_fields),
};

static const sql_function field_selection = FUNCTION("a field", (0), 0, get_field);

bound_node *walsift_bind_composite_is_null(binding *b, bound_node *value, bool negated)
{
    bound_node *fields =
        walsift_node_call(b, &field_tests[negated], built_in(OID_BOOL), value->offset, &value, 1);
    bound_node *whole = walsift_node_unary(b, NODE_IS_NULL, value);
    return negated ? walsift_node_binary(b, NODE_AND, walsift_node_unary(b, NODE_NOT, whole), fields)
                   : walsift_node_binary(b, NODE_OR, whole, fields);
}

static bound_node *bind_numbered_field(binding *b, const syntax *s, bound_node *value,
                                       const walsift_type_facts *facts, uint32_t index)
{
    bound_type type = walsift_bind_type_of(b, &(walsift_column){ .type_oid = facts->field_types[index] });
    if (type.user && type.user->facts &&
        walsift_catalog_last_renamed_label(b->catalog, type.user->facts->oid))
        return walsift_bind_fail(b, "0A000", s->offset,
                                 "the field \"%s\" is not supported, since a label of its enum was renamed",
                                 s->text);
    bound_node *node = walsift_node_call(b, &field_selection, type, s->offset, &value, 1);
    if (!node)
        return NULL;
    node->call->detail = (int32_t)index;
    walsift_bind_known_collation(b, node, facts->field_collations[index]);
    b->uses_facts = true;
    return b->status == WALSIFT_OK ? node : NULL;
}

bound_node *walsift_bind_field(binding *b, const syntax *s, bound_node **operands)
{
    bound_type type = operands[0]->type;
    const walsift_type_facts *facts =
        type.sql->fields ? walsift_catalog_get_type(b->catalog, type.sql->oid) : NULL;
    bool after_dropped = false;
    for (uint32_t i = 0; facts && i < facts->field_count; i++) {
        after_dropped |= !facts->field_types[i];
        if (strcmp(facts->field_names[i], s->text) != 0)
            continue;
        if (!after_dropped)
            return bind_numbered_field(b, s, operands[0], facts, i);
        return walsift_bind_fail(
            b, "0A000", s->offset,
            "the field \"%s\" is not supported: one before it was dropped from the type %s, "
            "and a value does not tell whether it is older than that",
            s->text, facts->name);
    }
    /* The server also takes (x).f for f(x). */
    if (facts && !walsift_signatures_of(s->text))
        return walsift_bind_fail(b, "42703", s->offset, "column \"%s\" not found in data type %s", s->text,
                                 facts->name);
    return walsift_bind_fail(
        b, "0A000", s->offset,
        "selecting \"%s\" is not supported on the type %s: the catalog facts list no such field", s->text,
        walsift_bind_type_label(b, type));
}
