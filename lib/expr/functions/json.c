/* Operators, functions and casts of json and jsonb. */
#include "expr/function.h"
#include "types/array.h"
#include "types/json_types.h"
#include "types/numeric.h"

static const char *const kind_names[] = { "null", "string", "number", "boolean", "array", "object" };

static bool takes_jsonb(const function_call *call)
{
    return call->function->arguments[0] == OID_JSONB;
}

/* To look into json the server decodes all its strings, so a bad escape anywhere is an error. */
static walsift_status open_document(const datum *argument, walsift_bytes *out, function_call *call)
{
    *out = takes_jsonb(call) ? argument->bytes : bytes_trim(argument->bytes);
    if (takes_jsonb(call) || !memchr(out->data, '\\', out->size))
        return WALSIFT_OK;
    return walsift_json_check(*out, true, &call->context);
}

/* As text if that is the row's result. */
static walsift_status give_part(walsift_bytes part, datum *out, function_call *call)
{
    out->bytes = part;
    if (part.data && call->function->result == OID_TEXT)
        TRY(walsift_json_as_text(part, &out->bytes, &call->context));
    call->returns_null = !out->bytes.data;
    return WALSIFT_OK;
}

static walsift_status get_member(const datum *arguments, datum *out, function_call *call)
{
    walsift_bytes part;
    TRY(open_document(arguments, &part, call));
    TRY(walsift_json_member(part, takes_jsonb(call), arguments[1].bytes, &part, &call->context));
    return give_part(part, out, call);
}

static walsift_status get_item(const datum *arguments, datum *out, function_call *call)
{
    walsift_bytes document;
    int64_t index = arguments[1].integer;
    TRY(open_document(arguments, &document, call));
    /* A lone jsonb scalar is stored as an array of one, and this operator shows it. */
    bool is_itself = takes_jsonb(call) && json_kind_of(document) < JSON_ARRAY && (index == 0 || index == -1);
    return give_part(is_itself ? document : walsift_json_item(document, index), out, call);
}

static walsift_status get_path(const datum *arguments, datum *out, function_call *call)
{
    walsift_bytes part = { 0 };
    if (walsift_array_find(arguments[1].array, NULL, 0) < 0)
        TRY(open_document(arguments, &part, call));
    TRY(walsift_json_follow(part, takes_jsonb(call), arguments[1].array, &part, &call->context));
    return give_part(part, out, call);
}

/* The arguments from the second on, as a text[]. */
static walsift_status gather_names(const datum *arguments, datum *out, function_call *call)
{
    array_builder builder;
    TRY(walsift_array_builder_open(walsift_type_by_oid(OID_TEXT), call->count - 1, &builder, &call->context));
    memcpy(builder.items, arguments + 1, (call->count - 1) * sizeof *arguments);
    out->array = builder.array;
    return WALSIFT_OK;
}

static walsift_status extract_path(const datum *arguments, datum *out, function_call *call)
{
    datum operands[2] = { arguments[0] };
    TRY(gather_names(arguments, &operands[1], call));
    return get_path(operands, out, call);
}

static walsift_status type_of(const datum *arguments, datum *out, function_call *call)
{
    (void)call;
    out->bytes = bytes_of(kind_names[json_kind_of(bytes_trim(arguments[0].bytes))]);
    return WALSIFT_OK;
}

static walsift_status array_length(const datum *arguments, datum *out, function_call *call)
{
    walsift_bytes document = bytes_trim(arguments[0].bytes);
    if (json_kind_of(document) != JSON_ARRAY)
        return FAIL_VALUE(&call->context, "22023", "cannot get array length of a %s",
                          json_kind_of(document) == JSON_OBJECT ? "non-array" : "scalar");
    out->integer = (int64_t)walsift_json_count(document);
    return WALSIFT_OK;
}

/* `variant` is the place of the outer document. */
static walsift_status contains(const datum *arguments, datum *out, function_call *call)
{
    int32_t outer = call->function->variant;
    bool holds;
    TRY(walsift_jsonb_contains(arguments[outer].bytes, arguments[!outer].bytes, &holds, &call->context));
    out->integer = holds;
    return WALSIFT_OK;
}

static walsift_status has_name(const datum *arguments, datum *out, function_call *call)
{
    (void)call;
    out->integer = walsift_jsonb_has(arguments[0].bytes, arguments[1].bytes);
    return WALSIFT_OK;
}

/* All of them if `variant` is set, otherwise any. */
static walsift_status has_names(const datum *arguments, datum *out, function_call *call)
{
    const array *names = arguments[1].array;
    bool all = call->function->variant, found = all;
    for (size_t i = 0; i < names->count && found == all; i++) {
        count_work(&call->context, arguments[0].bytes.size + STEP_WORK);
        if (!names->nulls[i])
            found = walsift_jsonb_has(arguments[0].bytes, names->items[i].bytes);
    }
    out->integer = found;
    return WALSIFT_OK;
}

static walsift_status concatenate(const datum *arguments, datum *out, function_call *call)
{
    return walsift_jsonb_concatenate(arguments[0].bytes, arguments[1].bytes, &out->bytes, &call->context);
}

static walsift_status remove_names(const datum *arguments, datum *out, function_call *call)
{
    datum names = arguments[1];
    if (call->function->arguments[1] == OID_TEXT)
        TRY(gather_names(arguments, &names, call));
    return walsift_jsonb_remove_names(arguments[0].bytes, names.array, &out->bytes, &call->context);
}

static walsift_status remove_item(const datum *arguments, datum *out, function_call *call)
{
    return walsift_jsonb_remove_item(arguments[0].bytes, arguments[1].integer, &out->bytes, &call->context);
}

static walsift_status to_jsonb(const datum *arguments, datum *out, function_call *call)
{
    return walsift_type_jsonb.read_text(arguments[0].bytes, out, &call->context);
}

static walsift_status to_scalar(const datum *arguments, datum *out, function_call *call)
{
    const sql_type *type = walsift_type_by_oid(call->function->result);
    json_kind kind = json_kind_of(arguments[0].bytes);
    call->returns_null = kind == JSON_NULL && server_at_least(&call->context, 18);
    if (call->returns_null)
        return WALSIFT_OK;
    if (kind != (type->oid == OID_BOOL ? JSON_BOOLEAN : JSON_NUMBER))
        return FAIL_VALUE(&call->context, "22023", "cannot cast jsonb %s to type %s", kind_names[kind],
                          type->display_name);
    if (type->oid != OID_INT2 && type->oid != OID_INT4 && type->oid != OID_INT8)
        return type->read_text(arguments[0].bytes, out, &call->context);
    datum number;
    TRY(walsift_type_numeric.read_text(arguments[0].bytes, &number, &call->context));
    return walsift_numeric_to_integer(&number.numeric, type->oid, &out->integer, &call->context);
}

#define FOR_EITHER_JSON(prefix, type)                                                                        \
    FUNCTION("->", (type, OID_TEXT), type, get_member),                                                      \
        FUNCTION("->>", (type, OID_TEXT), OID_TEXT, get_member),                                             \
        FUNCTION("->", (type, OID_INT4), type, get_item),                                                    \
        FUNCTION("->>", (type, OID_INT4), OID_TEXT, get_item),                                               \
        FUNCTION("#>", (type, OID_TEXT_ARRAY), type, get_path),                                              \
        FUNCTION("#>>", (type, OID_TEXT_ARRAY), OID_TEXT, get_path),                                         \
        FUNCTION(prefix "_extract_path", (type, OID_TEXT), type, extract_path, .flags = FUNCTION_VARIADIC),  \
        FUNCTION(prefix "_extract_path_text", (type, OID_TEXT), OID_TEXT, extract_path,                      \
                 .flags = FUNCTION_VARIADIC),                                                                \
        FUNCTION(prefix "_typeof", (type), OID_TEXT, type_of),                                               \
        FUNCTION(prefix "_array_length", (type), OID_INT4, array_length)

const sql_function walsift_json_functions[] = {
    FOR_EITHER_JSON("json", OID_JSON),
    FOR_EITHER_JSON("jsonb", OID_JSONB),
    FUNCTION("@>", (OID_JSONB, OID_JSONB), OID_BOOL, contains),
    FUNCTION("<@", (OID_JSONB, OID_JSONB), OID_BOOL, contains, .variant = 1),
    FUNCTION("?", (OID_JSONB, OID_TEXT), OID_BOOL, has_name),
    FUNCTION("?|", (OID_JSONB, OID_TEXT_ARRAY), OID_BOOL, has_names),
    FUNCTION("?&", (OID_JSONB, OID_TEXT_ARRAY), OID_BOOL, has_names, .variant = true),
    FUNCTION("jsonb_exists", (OID_JSONB, OID_TEXT), OID_BOOL, has_name),
    FUNCTION("||", (OID_JSONB, OID_JSONB), OID_JSONB, concatenate),
    FUNCTION("-", (OID_JSONB, OID_TEXT), OID_JSONB, remove_names),
    FUNCTION("-", (OID_JSONB, OID_TEXT_ARRAY), OID_JSONB, remove_names),
    FUNCTION("-", (OID_JSONB, OID_INT4), OID_JSONB, remove_item),
    CAST(OID_JSON, OID_JSONB, to_jsonb),
    CAST(OID_JSONB, OID_JSON, NULL),
    CAST(OID_JSONB, OID_BOOL, to_scalar),
    CAST(OID_JSONB, OID_INT2, to_scalar),
    CAST(OID_JSONB, OID_INT4, to_scalar),
    CAST(OID_JSONB, OID_INT8, to_scalar),
    CAST(OID_JSONB, OID_NUMERIC, to_scalar),
    CAST(OID_JSONB, OID_FLOAT4, to_scalar),
    CAST(OID_JSONB, OID_FLOAT8, to_scalar),
    END_OF_FUNCTIONS,
};
