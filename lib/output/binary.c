#include "output/binary.h"

#include "output/type_name.h"
#include "types/type.h"

enum {
    MAX_LABEL_BYTES = 63
};

static bool can_be_label(walsift_bytes bytes)
{
    if (bytes.size > MAX_LABEL_BYTES)
        return false;
    for (size_t i = 0; i < bytes.size; i++)
        if ((uint8_t)bytes.data[i] < ' ' || bytes.data[i] == 0x7F)
            return false;
    return walsift_json_is_utf8(bytes.data, bytes.size);
}

static walsift_status read_label(walsift_bytes input, datum *out, type_context *context)
{
    out->bytes = input;
    return can_be_label(input) ? WALSIFT_OK : FAIL_BINARY_FORMAT(context, "enum");
}

/* Of the types that users make, only an enum sends its text. Nearly all others send a zero or a version. */
static walsift_status take_for_enum(const walsift_column *column, bool is_array, walsift_bytes binary,
                                    walsift_bytes *out, type_context *context)
{
    sql_type label = walsift_type_enum;
    label.read_binary = read_label;
    sql_type type = is_array ? walsift_type_make_array(&label, column->type_oid, column->type_name) : label;
    datum value;
    walsift_status status = type_read_binary(&type, binary, &value, context);
    if (status == WALSIFT_ERR_VALUE)
        return FAIL_UNSUPPORTED(context,
                                "the binary form of type \"%s.%s\" is not supported; stream it as text",
                                column->type_schema, column->type_name);
    TRY(status);
    return type.print(&value, out, context);
}

walsift_status walsift_json_binary_to_text(walsift_json *json, const walsift_column *column,
                                           walsift_value *value, walsift_error *error)
{
    const walsift_database_facts *database = walsift_catalog_get_database(json->catalog);
    type_context context = { .arena = &json->scratch,
                             .error = error,
                             .server_version = database ? database->server_version : 0 };
    column_type type =
        column->type_name ? walsift_json_column_type(column, json->catalog) : (column_type){ 0 };
    walsift_bytes text;
    if (column->type_name && !type.builtin_oid && !type.has_facts &&
        !walsift_type_of_extension(NULL, type.name))
        TRY(take_for_enum(column, type.is_array, value_bytes(value), &text, &context));
    else
        TRY(walsift_binary_to_text(column, json->catalog, value_bytes(value), &text, &context));
    if (text.size > UINT32_MAX)
        return FAIL(error, WALSIFT_ERR_LIMIT, "the value's text is longer than 4 GiB");
    value->data = text.data;
    value->size = (uint32_t)text.size;
    return WALSIFT_OK;
}
