#include "types/record.h"

#include "base/cursor.h"
#include "types/resolve.h"
#include "types/session.h"
#include "types/text_builder.h"

static walsift_status open_record(const sql_type *type, size_t most, record **out, type_context *context)
{
    *out = arena_alloc(context->arena, sizeof **out + most * sizeof(record_item));
    if (!*out)
        return FAIL_NOMEM(context->error);
    **out = (record){ .type = type };
    return WALSIFT_OK;
}

static void add_item(record *r, walsift_bytes bytes, uint32_t kind, uint32_t type_oid)
{
    r->items[r->count++] =
        (record_item){ { bytes.data, (uint32_t)bytes.size, bytes.data ? kind : WALSIFT_VALUE_NULL },
                       type_oid };
}

/* A count, and then each field's type, length and bytes. */
static walsift_status receive_fields(const sql_type *type, walsift_bytes input, record **out,
                                     type_context *context)
{
    cursor c = cursor_over(input.data, input.size);
    size_t count = cursor_u32(&c);
    if (count > cursor_left(&c) / 8)
        return FAIL_BINARY_FORMAT(context, "record");
    TRY(open_record(type, count, out, context));
    for (size_t i = 0; i < count; i++) {
        uint32_t type_oid = cursor_u32(&c), size = cursor_u32(&c);
        const char *data = size == UINT32_MAX ? NULL : (const char *)cursor_take(&c, size);
        add_item(*out, (walsift_bytes){ data, data ? size : 0 }, WALSIFT_VALUE_BINARY, type_oid);
    }
    return c.failed || cursor_left(&c) ? FAIL_BINARY_FORMAT(context, "record") : WALSIFT_OK;
}

static walsift_status read_fields(const sql_type *type, walsift_bytes input, record **out,
                                  type_context *context)
{
    size_t most = 1;
    for (size_t i = 0; i < input.size; i++)
        most += input.data[i] == ',';
    TRY(open_record(type, most, out, context));
    scanner s = scan_over(bytes_trim(input));
    bool opened = scan_take(&s, '(');
    /* "()" is also one NULL. */
    bool has_none = type->fields && !type->field_count && scan_peek(&s) == ')';
    for (bool more = opened && !has_none; more; more = scan_take(&s, ',')) {
        walsift_bytes field;
        TRY(walsift_scan_part(&s, ",)", &field, context));
        add_item(*out, field, WALSIFT_VALUE_TEXT, 0);
    }
    return opened && scan_take(&s, ')') && scan_done(&s)
               ? WALSIFT_OK
               : FAIL_VALUE(context, "22P02", "malformed record literal");
}

static walsift_status read_record(const sql_type *type, walsift_bytes input, bool binary, datum *out,
                                  type_context *context)
{
    record *r;
    TRY((binary ? receive_fields : read_fields)(type, input, &r, context));
    out->record = r;
    return WALSIFT_OK;
}

static walsift_status fail_altered(const record *r, type_context *context)
{
    return FAIL(
        context->error, WALSIFT_ERR_STALE_FACTS,
        "a value of the type %s has other fields than the catalog facts list; if the type was altered, "
        "leave it out of the filter until the older changes have passed",
        r->type->name);
}

walsift_status walsift_record_item(const record *r, uint32_t index, const walsift_value **out,
                                   type_context *context)
{
    static const walsift_value absent = { .kind = WALSIFT_VALUE_NULL };
    const bool *fresh = context->workspace ? context->workspace->facts_are_fresh : NULL;
    /* Fields are added at the end, so more of them move none. Fewer could mean that any was dropped since. */
    if (r->count < r->type->field_count && !(fresh && *fresh))
        return fail_altered(r, context);
    *out = index < r->count ? &r->items[index].value : &absent;
    uint32_t sent_type = index < r->count ? r->items[index].type_oid : 0;
    return !sent_type || sent_type == r->type->fields[index].type_oid ? WALSIFT_OK : fail_altered(r, context);
}

/* A binary field names its type, so it can be printed whatever became of the composite type. */
static walsift_status find_field_type(const record *r, size_t index, const sql_type **out,
                                      type_context *context)
{
    const record_field *field = index < r->type->field_count ? &r->type->fields[index] : NULL;
    uint32_t oid = r->items[index].type_oid;
    if (r->items[index].value.kind == WALSIFT_VALUE_TEXT) {
        /* Text is as the server would print it, except in another time zone. */
        bool is_rezoned =
            r->type->fields && context->session &&
            context->session->unlike_stream & walsift_type_text_settings(r->type) & SETTING_TIME_ZONE;
        *out = field && is_rezoned ? field->type : NULL;
        return !is_rezoned || r->count == r->type->field_count ? WALSIFT_OK : fail_altered(r, context);
    }
    type_resolver resolver = { .catalog = context->catalog, .memory = context->arena };
    *out = field && field->type_oid == oid ? field->type : walsift_type_resolve(&resolver, oid);
    if (resolver.out_of_memory)
        return FAIL_NOMEM(context->error);
    return *out ? WALSIFT_OK : walsift_type_refuse_binary(r->type->name, context);
}

static walsift_status print_item(const record *r, size_t index, walsift_bytes *out, type_context *context)
{
    const walsift_value *value = &r->items[index].value;
    const sql_type *type;
    TRY(find_field_type(r, index, &type, context));
    *out = value_bytes(value);
    if (!type || (value->kind == WALSIFT_VALUE_TEXT && scalar_of(type)->opaque))
        return WALSIFT_OK;
    type_context stream = *context;
    stream.session = NULL;
    datum read;
    TRY(type_read_value(type, value, &read, &stream));
    return type->print(&read, out, context);
}

static walsift_status print_record(const datum *value, walsift_bytes *out, type_context *context)
{
    /* Binary data could claim that a type holds itself. */
    if (context->record_depth == MAX_TYPE_DEPTH)
        return FAIL_BINARY_FORMAT(context, "record");
    type_context inside = *context;
    inside.record_depth++;
    text_builder t = { .context = context };
    text_add(&t, "(");
    for (size_t i = 0; i < value->record->count; i++) {
        text_add(&t, i ? "," : "");
        if (value->record->items[i].value.kind == WALSIFT_VALUE_NULL)
            continue;
        walsift_bytes text;
        TRY(print_item(value->record, i, &text, &inside));
        walsift_text_add_part(&t, text, "(),");
    }
    text_add(&t, ")");
    return text_finish(&t, out);
}

sql_type walsift_type_make_record(const record_field *fields, uint32_t count)
{
    return (sql_type){ .category = CATEGORY_COMPOSITE,
                       .fields = fields,
                       .field_count = count,
                       .read_parts = read_record,
                       .print = print_record };
}
