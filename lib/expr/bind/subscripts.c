/* Subscripts of arrays and jsonb, and slices of arrays. */
#include "expr/bind.h"

/* Subscripts of jsonb are a path. */
static bound_node *subscript_jsonb(binding *b, const syntax *s, bound_node **operands)
{
    if (s->variant)
        return walsift_bind_fail(b, "42804", s->offset, "jsonb subscript does not support slices");
    for (uint32_t i = 1; i < s->count; i++)
        if (!walsift_casts_implicitly(operands[i]->type, built_in(OID_TEXT)) &&
            !walsift_casts_implicitly(operands[i]->type, built_in(OID_INT4)))
            return walsift_bind_fail(b, "42804", operands[i]->offset, "subscript type %s is not supported",
                                     walsift_bind_type_label(b, operands[i]->type));
    bound_node *path = walsift_bind_array(b, operands + 1, s->count - 1, built_in(OID_TEXT_ARRAY), s->offset);
    return walsift_bind_infix(b, "#>", s->offset, operands[0], path);
}

static bound_node *bind_index(binding *b, bound_node *index)
{
    if (!is_unknown(index->type) &&
        (index->type.sql->category != CATEGORY_NUMERIC || index->type.sql->oid == OID_MONEY))
        return walsift_bind_fail(b, "42804", index->offset, "array subscript must have type integer");
    return walsift_bind_cast(b, index, built_in(OID_INT4), -1, index->offset);
}

bound_node *walsift_bind_subscript(binding *b, const syntax *s, bound_node **operands)
{
    bound_type type = operands[0]->type;
    if (type.sql->oid == OID_JSONB && server_at_least(&b->context, 14))
        return subscript_jsonb(b, s, operands);
    if (!type.sql->element)
        return walsift_bind_fail(b, type.sql->opaque || type.sql->oid == OID_NAME ? "0A000" : "42804",
                                 s->offset, "a subscript is not supported on the type %s",
                                 walsift_bind_type_label(b, type));
    if (s->count - 1 > ARRAY_MAX_DIMENSIONS)
        return walsift_bind_fail(b, "54000", s->offset,
                                 "number of array dimensions exceeds the maximum allowed (%d)",
                                 ARRAY_MAX_DIMENSIONS);
    bound_node *arguments[1 + 2 * ARRAY_MAX_DIMENSIONS] = { operands[0] };
    uint32_t count = 1;
    const syntax *written = s->first->next;
    for (uint32_t i = 1; i < s->count && b->status == WALSIFT_OK; i++, written = written->next) {
        bool has_bounds = written->kind == SYNTAX_BOUNDS;
        /* Beside a slice, a lone subscript is an upper bound. */
        if (s->variant)
            arguments[count++] = has_bounds ? bind_index(b, operands[i]->operands[0])
                                            : walsift_node_constant(b, built_in(OID_INT4),
                                                                    &(datum){ .integer = 1 }, s->offset);
        arguments[count++] = bind_index(b, has_bounds ? operands[i]->operands[1] : operands[i]);
    }
    return walsift_node_intrinsic(b, s->variant ? INTRINSIC_SLICE : INTRINSIC_SUBSCRIPT,
                                  s->variant ? type : element_of(type), NULL, 0, s->offset, arguments, count);
}
