#include "output/nested.h"

#include "output/column.h"
#include "output/put.h"
#include "output/type_name.h"
#include "types/json_types.h"
#include "types/string_types.h"

typedef struct {
    walsift_json *json;
    type_context context;
    uint8_t style;
    uint8_t inner_arrays;
    const array *elements;
    uint32_t next;
} nester;

bool walsift_json_nested_type(const walsift_json *json, const walsift_column *column, nested_type *out)
{
    value_type type = walsift_json_value_type(column, json->catalog);
    bool is_json = type.builtin_oid == OID_JSON || type.builtin_oid == OID_JSONB;
    out->is_array = type.is_array;
    out->inner_arrays = type.inner_arrays;
    out->style = (uint8_t)(is_json ? STYLE_NESTED : walsift_json_style_of(json, type.builtin_oid));
    return type.is_array ? type.delimiter == ',' : is_json;
}

static bool is_json_null(walsift_bytes text)
{
    return bytes_spell(bytes_trim(text), "null");
}

static walsift_status add_scalar(nester *n, walsift_bytes text)
{
    buffer *out = &n->json->spare;
    if (n->style == STYLE_NESTED)
        TRY(walsift_json_check(text, false, &n->context));
    char *start = reserve_room(out, walsift_json_escaped_bound(text.data, text.size) + sizeof "false");
    if (!start)
        return FAIL_NOMEM(n->context.error);
    char *end = put_value(start, &(walsift_value){ text.data, (uint32_t)text.size, 0 }, n->style, n->json);
    if (!end || (n->style == STYLE_NESTED && !walsift_json_is_utf8(text.data, text.size)))
        return FAIL_VALUE(&n->context, "22P02", "the value is malformed, or is not UTF-8, which JSON needs");
    /* In valid JSON a control character is white space, and a newline would end the line. */
    for (char *at = start; n->style == STYLE_NESTED && at < end; at++)
        *at = (char)((uint8_t)*at < ' ' ? ' ' : *at);
    out->size += (size_t)(end - start);
    return WALSIFT_OK;
}

static walsift_status add_array(nester *n, walsift_bytes text);

static walsift_status add_element(nester *n, walsift_bytes text)
{
    if (n->inner_arrays == 0)
        return add_scalar(n, text);
    nester inner = {
        .json = n->json, .context = n->context, .style = n->style, .inner_arrays = n->inner_arrays - 1
    };
    return add_array(&inner, text);
}

/* The recursion ends at ARRAY_MAX_DIMENSIONS in each of the type's levels. */
static walsift_status add_list(nester *n, uint32_t dimension)
{
    const array *a = n->elements;
    buffer *out = &n->json->spare;
    buffer_add_text(out, "[");
    for (int32_t i = 0; a->count && i < a->lengths[dimension]; i++) {
        buffer_add_text(out, i ? "," : "");
        if (dimension + 1 < a->dimension_count)
            TRY(add_list(n, dimension + 1));
        else if (a->nulls[n->next++])
            buffer_add_text(out, "null");
        else
            TRY(add_element(n, a->items[n->next - 1].bytes));
    }
    buffer_add_text(out, "]");
    return WALSIFT_OK;
}

/* A JSON array has no bounds, and cannot tell NULL from JSON's null. Such an array stays a string. */
static walsift_status add_array(nester *n, walsift_bytes text)
{
    datum value;
    TRY(walsift_array_read_text(&walsift_type_text, text, &value, &n->context));
    const array *a = n->elements = value.array;
    /* In an array of arrays, a further level of lists could belong to either. */
    bool fits = text.data[0] != '[' && (n->inner_arrays == 0 || a->dimension_count <= 1);
    for (uint32_t i = 0; n->style == STYLE_NESTED && i < a->count; i++)
        fits &= a->nulls[i] || !is_json_null(a->items[i].bytes);
    n->style = fits ? n->style : STYLE_STRING;
    return fits ? add_list(n, 0) : add_scalar(n, text);
}

walsift_status walsift_json_nest_value(walsift_json *json, nested_type type, walsift_value *value,
                                       walsift_error *error)
{
    nester n = { .json = json,
                 .context = { .arena = &json->scratch, .error = error },
                 .style = type.style,
                 .inner_arrays = type.inner_arrays };
    buffer *out = &json->spare;
    walsift_bytes text = value_bytes(value);
    buffer_clear(out);
    TRY(type.is_array ? add_array(&n, text) : add_scalar(&n, text));
    if (!type.is_array && is_json_null(text))
        buffer_add_text(out, ",\"json_null\":true");
    if (out->size > UINT32_MAX)
        return FAIL(error, WALSIFT_ERR_LIMIT, "the value is longer than 4 GiB as JSON");
    value->data = out->failed ? NULL : walsift_arena_copy(&json->scratch, out->data, out->size);
    value->size = (uint32_t)out->size;
    return value->data ? WALSIFT_OK : FAIL_NOMEM(error);
}
