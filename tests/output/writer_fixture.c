#include "output/writer_fixture.h"

#include <string.h>

const walsift_relation *table_with(uint32_t oid, const char *column, uint32_t type_oid,
                                   const char *type_schema, const char *type_name)
{
    const walsift_column *const columns[] = {
        NEW_COLUMN(.name = "id", .type_oid = 23, .typmod = -1, .flags = WALSIFT_COLUMN_IDENTITY),
        NEW_COLUMN(.name = column, .type_oid = type_oid, .typmod = -1, .type_schema = type_schema,
                   .type_name = type_name),
    };
    walsift_relation_options options = WALSIFT_INIT(walsift_relation_options);
    options.oid = oid;
    options.name = "t";
    options.column_count = COUNT_OF(columns);
    options.columns = columns;
    const walsift_relation *relation;
    walsift_error error;
    if (walsift_relation_new(&options, &relation, &error) != WALSIFT_OK)
        fail_test("%s", error.message);
    return relation;
}

const char *write_with(walsift_json *json, walsift_event draft)
{
    draft.struct_size = sizeof draft;
    const walsift_event *event;
    walsift_error error;
    if (walsift_event_copy(&draft, NULL, &event, &error) != WALSIFT_OK)
        fail_test("%s", error.message);
    walsift_bytes out;
    walsift_status status = walsift_json_write(json, event, &out, &error);
    walsift_event_free(event);
    if (status != WALSIFT_OK)
        return format_text("%s: %s", walsift_status_name(status), error.message);
    return format_text("%.*s", (int)out.size, out.data);
}

walsift_event insert_into(const walsift_relation *relation, const walsift_value *values)
{
    return (walsift_event){ .kind = WALSIFT_EVENT_INSERT, .relation = relation, .new_values = values };
}

void expect_part(const char *name, const char *got, const char *part)
{
    cr_expect(strstr(got, part), "%s: %s lacks %s", name, got, part);
}

walsift_json *writer_of(walsift_json_options options)
{
    options.struct_size = sizeof options;
    walsift_json *json;
    walsift_error error;
    if (walsift_json_new(&options, &json, &error) != WALSIFT_OK)
        fail_test("%s", error.message);
    return json;
}
