/* IS NULL and IS NOT NULL on a composite column, which ask about its fields. */
#include "expr/bind.h"

#include "base/cursor.h"

enum {
    SOME_NULL = 1,
    SOME_PRESENT = 2
};

static walsift_status keep_bytes(walsift_bytes input, datum *out, type_context *context)
{
    (void)context;
    out->bytes = input;
    return WALSIFT_OK;
}

static const sql_type raw_record = { .name = "record",
                                     .display_name = "record",
                                     .category = CATEGORY_USER,
                                     .read_text = keep_bytes,
                                     .read_binary = keep_bytes };

/* A NULL field is empty. The server quotes any other that is, or holds a comma, and doubles quotes inside. */
static int32_t inspect_text_fields(walsift_bytes record)
{
    int32_t found = 0;
    bool quoted = false;
    for (size_t i = 1, start = 1; i < record.size; i++) {
        quoted ^= record.data[i] == '"';
        if (i + 1 == record.size || (record.data[i] == ',' && !quoted)) {
            found |= i == start ? SOME_NULL : SOME_PRESENT;
            start = i + 1;
        }
    }
    return found;
}

/* A count, and then each field's type, length and bytes. -1 if it is malformed. */
static int32_t inspect_binary_fields(walsift_bytes record)
{
    int32_t found = 0;
    cursor c = cursor_over(record.data, record.size);
    for (uint32_t count = cursor_u32(&c); count > 0 && !c.failed; count--) {
        cursor_u32(&c);
        uint32_t size = cursor_u32(&c);
        found |= size == UINT32_MAX ? SOME_NULL : SOME_PRESENT;
        cursor_take(&c, size == UINT32_MAX ? 0 : size);
    }
    return c.failed ? -1 : found;
}

/* True unless a field is what the function's `variant` names. */
static walsift_status has_no_such_field(const datum *arguments, datum *out, function_call *call)
{
    walsift_bytes record = arguments[0].bytes;
    int32_t found = record.size > 0 && record.data[0] == '(' ? inspect_text_fields(record)
                                                             : inspect_binary_fields(record);
    if (found < 0)
        return FAIL_SQL(call->context.error, WALSIFT_ERR_VALUE, "22P03", "a composite value is malformed");
    out->integer = !(found & call->function->variant);
    return WALSIFT_OK;
}

static const sql_function field_tests[] = {
    FUNCTION("IS NULL", (0), OID_BOOL, has_no_such_field, .variant = SOME_PRESENT),
    FUNCTION("IS NOT NULL", (0), OID_BOOL, has_no_such_field, .variant = SOME_NULL),
};

bool walsift_is_composite_column(const binding *b, const bound_node *node)
{
    if (node->kind != NODE_COLUMN || node->type.sql != &walsift_type_opaque)
        return false;
    const walsift_type_facts *facts =
        walsift_catalog_base_type(b->catalog, b->relation->columns[node->column.index]->type_oid);
    return facts && facts->kind == WALSIFT_TYPE_COMPOSITE;
}

bound_node *walsift_bind_composite_is_null(binding *b, bound_node *column, bool negated)
{
    bound_node *raw = walsift_node_relabel(b, column, (bound_type){ &raw_record, NULL });
    if (!raw)
        return NULL;
    raw->column.stored = &raw_record;
    bound_node *fields =
        walsift_node_call(b, &field_tests[negated], built_in(OID_BOOL), column->offset, &raw, 1);
    bound_node *whole = walsift_node_unary(b, NODE_IS_NULL, column);
    return negated ? walsift_node_binary(b, NODE_AND, walsift_node_unary(b, NODE_NOT, whole), fields)
                   : walsift_node_binary(b, NODE_OR, whole, fields);
}
