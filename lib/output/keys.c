#include "output/keys.h"

#include "types/scan.h"
#include "types/type.h"

walsift_status walsift_json_add_time(walsift_json *json, buffer *out, walsift_time time, walsift_error *error)
{
    type_context context = { .arena = &json->scratch, .error = error };
    const sql_type *type = walsift_type_by_oid(OID_TIMESTAMPTZ);

    /* Reading it as the wire has it refuses a time outside the type's range. */
    char wire[8];
    store_u64(wire, (uint64_t)time);
    datum value;
    walsift_bytes text;
    TRY(type_read_binary(type, (walsift_bytes){ wire, sizeof wire }, &value, &context));
    TRY(type->print(&value, &text, &context));
    walsift_json_add_string(out, json->escape, text);
    return WALSIFT_OK;
}

void walsift_json_add_lsn(buffer *line, const char *key, walsift_lsn lsn)
{
    char text[WALSIFT_LSN_TEXT_SIZE];
    buffer_add_text(line, key);
    buffer_add_text(line, "\"");
    buffer_add_text(line, walsift_lsn_format(lsn, text));
    buffer_add_text(line, "\"");
}

walsift_status walsift_json_add_text(walsift_json *json, const char *key, walsift_bytes text,
                                     const char *what, walsift_error *error)
{
    buffer_add_text(&json->line, key);
    if (!walsift_json_add_string(&json->line, json->escape, text))
        return FAIL_SQL(error, WALSIFT_ERR_VALUE, "22021", "%s is not UTF-8, which JSON needs", what);
    return WALSIFT_OK;
}

walsift_status walsift_json_add_content(walsift_json *json, const char *key, const walsift_event *message,
                                        walsift_error *error)
{
    buffer_add_text(&json->line, key);
    if (!walsift_json_add_string(&json->line, json->escape, message_content(json, message)))
        return FAIL_SQL(error, WALSIFT_ERR_VALUE, "22021",
                        "a message's content is not UTF-8, which JSON needs; its prefix is \"%s\"",
                        message->name);
    return WALSIFT_OK;
}
