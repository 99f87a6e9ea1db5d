/* Casts, the typing of quoted literals, and common types. */
#include "expr/bind.h"

#include "expr/signatures.h"
#include "types/scan.h"

static const sql_function *find_cast(bound_type from, bound_type to)
{
    for (function_cursor c = { 0 }; walsift_function_next(&c, CAST_NAME);)
        if (c.row->arguments[0] == from.sql->oid && c.row->result == to.sql->oid)
            return c.row;
    return NULL;
}

bool walsift_casts_implicitly(bound_type from, bound_type to)
{
    if (!to.sql)
        return false;
    if (from.sql->element && to.sql->element) {
        from = element_of(from);
        to = element_of(to);
    }
    if (same_type(from, to) || is_unknown(from))
        return true;
    if (to.sql->opaque)
        return walsift_server_has_cast(from.sql->oid, to.sql->oid, true, 0);
    /* This saves most searches, since only these two types leave their category unasked. */
    if (from.sql->category != to.sql->category && from.sql->oid != OID_TIME && from.sql->oid != OID_CHAR)
        return false;
    const sql_function *cast = find_cast(from, to);
    return cast && cast->flags & FUNCTION_IMPLICIT;
}

/* A label that was renamed becomes its present one, as it does in the rows. */
static bool check_label(binding *b, const user_type *type, walsift_bytes *label, uint32_t offset)
{
    const char *current = walsift_catalog_current_label(b->catalog, type->facts, *label);
    if (!current) {
        walsift_bind_fail(b, "22P02", offset, "invalid input value for enum %s: \"%.*s\"", type->name,
                          (int)label->size, label->data);
        return false;
    }
    *label = bytes_of(current);
    b->uses_labels = true;
    return true;
}

static bool check_labels(binding *b, bound_type type, datum *value, uint32_t offset)
{
    if (!type.user || !type.user->facts)
        return true;
    if (!type.sql->element)
        return check_label(b, type.user, &value->bytes, offset);
    datum *items = (datum *)value->array->items;
    for (uint32_t i = 0; i < value->array->count; i++)
        if (!value->array->nulls[i] && !check_label(b, type.user, &items[i].bytes, offset))
            return false;
    return true;
}

/* In INTERVAL '1' DAY the fields say what a number without a unit means. */
static walsift_bytes with_interval_unit(binding *b, walsift_bytes text, int32_t typmod, uint32_t offset)
{
    static const struct {
        int bit;
        const char *unit;
    } smallest_first[] = { { 12, " second" }, { 11, " minute" }, { 10, " hour" },
                           { 3, " day" },     { 1, " month" },   { 2, " year" } };
    int32_t fields = typmod >> 16;
    if (fields == (1 << 11 | 1 << 12) && memchr(text.data, ':', text.size))
        walsift_bind_fail(b, "0A000", offset, "a time in an interval of MINUTE TO SECOND is not supported");
    text = bytes_trim(text);
    size_t start = text.size;
    while (start && (ascii_is_digit(text.data[start - 1]) || text.data[start - 1] == '.'))
        start--;
    size_t word = start - (start && (text.data[start - 1] == '-' || text.data[start - 1] == '+'));
    if (start == text.size || (word && !ascii_is_space(text.data[word - 1])))
        return text;
    size_t field = 0;
    while (field + 1 < COUNT_OF(smallest_first) && !(fields >> smallest_first[field].bit & 1))
        field++;
    walsift_bytes unit = bytes_of(smallest_first[field].unit);
    char *longer = walsift_bind_alloc(b, text.size + unit.size);
    return longer ? bytes_between(longer, put_bytes(put_bytes(longer, text), unit)) : text;
}

static bound_node *type_literal(binding *b, const bound_node *literal, bound_type to, int32_t typmod)
{
    datum value = { 0 };
    if (!literal->is_null) {
        if (is_sealed(scalar_of(to.sql)))
            return walsift_bind_fail(b, "0A000", literal->offset, "a literal of the type %s is not supported",
                                     walsift_bind_type_label(b, to));
        walsift_bytes text = literal->value.bytes;
        if (to.sql->oid == OID_INTERVAL && typmod >= 0)
            text = with_interval_unit(b, text, typmod, literal->offset);
        if (b->status != WALSIFT_OK ||
            !walsift_bind_check(b, type_read_text(to.sql, text, &value, &b->context), literal->offset) ||
            !check_labels(b, to, &value, literal->offset))
            return NULL;
    }
    bound_node *node = walsift_node_constant(b, to, literal->is_null ? NULL : &value, literal->offset);
    if (node && to.sql->collatable && literal->collation) {
        node->collation = literal->collation;
        node->collation_strength = literal->collation_strength;
    }
    return node;
}

static bound_node *cast_scalar(binding *b, bound_node *node, bound_type to, int32_t typmod, uint32_t offset)
{
    bound_type from = node->type;
    const sql_function *cast = find_cast(from, to);
    if (cast && cast->body) {
        node = walsift_node_call(b, cast, to, offset, &node, 1);
        if (node)
            node->call->detail = typmod;
        return node;
    }
    if (cast || to.sql->range == from.sql)
        return walsift_node_relabel(b, node, to);
    bool to_text = to.sql->category == CATEGORY_STRING;
    if (to_text || (from.sql->category == CATEGORY_STRING && !to.user && !is_unknown(to))) {
        walsift_bind_note_enum(b, from);
        return walsift_node_intrinsic(b, INTRINSIC_CAST_BY_TEXT, to, NULL, 0, offset, &node, 1);
    }
    bool lacking = from.sql->opaque || from.sql->category == CATEGORY_STRING ||
                   walsift_server_has_cast(from.sql->oid, to.sql->oid, false, b->context.server_version);
    return walsift_bind_fail(b, lacking ? "0A000" : "42846", offset,
                             lacking ? "a cast from the type %s to %s is not supported"
                                     : "cannot cast type %s to %s",
                             walsift_bind_type_label(b, from), walsift_bind_type_label(b, to));
}

static bound_node *cast_array(binding *b, bound_node *node, bound_type to, int32_t typmod, uint32_t offset)
{
    bound_node *element = walsift_node_constant(b, element_of(node->type), NULL, offset);
    element = element ? cast_scalar(b, element, element_of(to), typmod, offset) : NULL;
    if (!element)
        return NULL;
    return walsift_node_intrinsic(b, INTRINSIC_CAST_ELEMENTS, to, element->kind == NODE_CALL ? element : NULL,
                                  0, offset, &node, 1);
}

bound_node *walsift_bind_cast(binding *b, bound_node *node, bound_type to, int32_t typmod, uint32_t offset)
{
    if (!node || !to.sql)
        return NULL;
    if (!same_type(node->type, to)) {
        if (is_unknown(node->type))
            node = type_literal(b, node, to, typmod);
        else if (node->type.sql->element && to.sql->element)
            node = cast_array(b, node, to, typmod, offset);
        else
            node = cast_scalar(b, node, to, typmod, offset);
    }
    if (typmod < 0)
        return node;
    node = walsift_node_intrinsic(b, INTRINSIC_TYPMOD, to, NULL, typmod, offset, &node, 1);
    if (node && to.sql->collatable)
        walsift_require_collation(b, node, FUNCTION_COUNTS_CHARACTERS);
    return b->status == WALSIFT_OK ? node : NULL;
}

bound_node *walsift_bind_as_boolean(binding *b, bound_node *node, const char *construct)
{
    if (!node)
        return NULL;
    if (node->type.sql->oid != OID_BOOL && !is_unknown(node->type))
        return walsift_bind_fail(b, "42804", node->offset, "argument of %s must be type boolean, not type %s",
                                 construct, walsift_bind_type_label(b, node->type));
    return walsift_bind_cast(b, node, built_in(OID_BOOL), -1, node->offset);
}

bool walsift_widen_common_type(bound_type *common, bound_type next)
{
    if (is_unknown(next) || same_type(*common, next))
        return true;
    if (!is_unknown(*common) && common->sql->category != next.sql->category)
        return false;
    if (is_unknown(*common) || (!common->sql->preferred && walsift_casts_implicitly(*common, next) &&
                                !walsift_casts_implicitly(next, *common)))
        *common = next;
    return true;
}

bound_type walsift_bind_unify(binding *b, bound_node **nodes, uint32_t count, const char *construct)
{
    bound_type common = { &walsift_type_unknown, NULL };
    for (uint32_t i = 0; i < count && b->status == WALSIFT_OK; i++)
        if (!walsift_widen_common_type(&common, nodes[i]->type))
            walsift_bind_fail(b, common.sql->opaque || nodes[i]->type.sql->opaque ? "0A000" : "42804",
                              nodes[i]->offset, "%s types %s and %s cannot be matched", construct,
                              walsift_bind_type_label(b, common), walsift_bind_type_label(b, nodes[i]->type));
    if (is_unknown(common))
        common = built_in(OID_TEXT);
    for (uint32_t i = 0; i < count && b->status == WALSIFT_OK; i++) {
        if (common.sql->opaque)
            walsift_bind_fail(b, "0A000", nodes[i]->offset, "%s on the type %s is not supported", construct,
                              walsift_bind_type_label(b, common));
        else if (!walsift_casts_implicitly(nodes[i]->type, common))
            walsift_bind_fail(b, "42846", nodes[i]->offset, "%s could not convert type %s to %s", construct,
                              walsift_bind_type_label(b, nodes[i]->type), walsift_bind_type_label(b, common));
        else
            nodes[i] = walsift_bind_cast(b, nodes[i], common, -1, nodes[i]->offset);
    }
    return b->status == WALSIFT_OK ? common : (bound_type){ 0 };
}
