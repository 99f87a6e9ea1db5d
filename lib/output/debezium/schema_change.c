/* A change of schema, in the shape that Debezium's other connectors give it. That for PostgreSQL has none. */
#include "output/schema_change.h"

#include "base/catalog.h"
#include "output/debezium/records.h"
#include "output/debezium/values.h"
#include "output/keys.h"
#include "output/type_name.h"

#include <inttypes.h>

/* The constants of java.sql.Types. */
static int jdbc_type(const value_type *type)
{
    enum {
        ARRAY = 2003,
        OTHER = 1111
    };
    static const struct {
        uint32_t oid;
        int code;
    } codes[] = { { OID_BOOL, -7 },      { OID_INT2, 5 },        { OID_INT4, 4 },   { OID_INT8, -5 },
                  { OID_OID, -5 },       { OID_FLOAT4, 7 },      { OID_FLOAT8, 8 }, { OID_NUMERIC, 2 },
                  { OID_TEXT, 12 },      { OID_VARCHAR, 12 },    { OID_NAME, 12 },  { OID_BPCHAR, 1 },
                  { OID_CHAR, 1 },       { OID_BYTEA, -2 },      { OID_DATE, 91 },  { OID_TIME, 92 },
                  { OID_TIMESTAMP, 93 }, { OID_TIMESTAMPTZ, 93 } };
    for (size_t i = 0; !type->is_array && i < COUNT_OF(codes); i++) {
        if (codes[i].oid == type->builtin_oid)
            return codes[i].code;
    }
    return type->is_array ? ARRAY : OTHER;
}

static walsift_status add_string(walsift_json *json, const char *key, const char *text, walsift_error *error)
{
    if (text)
        return walsift_json_add_text(json, key, bytes_of(text), "a name in a change of schema", error);
    walsift_buffer_format(&json->line, "%snull", key);
    return WALSIFT_OK;
}

/* Empties the spare buffer, whose text it adds as a string. */
static walsift_status add_spare(walsift_json *json, const char *key, walsift_error *error)
{
    walsift_status status =
        json->spare.failed ? FAIL_NOMEM(error) : add_string(json, key, buffer_text(&json->spare), error);
    buffer_clear(&json->spare);
    return status;
}

static walsift_status add_column(walsift_json *json, const walsift_relation *table, uint32_t index,
                                 walsift_error *error)
{
    const walsift_column *column = table->columns[index];
    const walsift_column_facts *facts = walsift_catalog_describe_column(json->catalog, table->oid, column);
    column_type named = walsift_json_column_type(column, json->catalog);
    value_type type = walsift_json_value_type(column, json->catalog);
    TRY(add_string(json, index ? ",{\"name\":" : "{\"name\":", column->name, error));
    walsift_buffer_format(&json->line, ",\"jdbcType\":%d,\"nativeType\":%" PRId32, jdbc_type(&type),
                          (int32_t)column->type_oid);
    walsift_json_add_catalog_name(&json->spare, column, &named);
    TRY(add_spare(json, ",\"typeName\":", error));
    walsift_json_add_type_name(&json->spare, column, &named);
    TRY(add_spare(json, ",\"typeExpression\":", error));
    walsift_buffer_format(&json->line, ",\"position\":%" PRIu32 ",\"optional\":%s", index + 1,
                          !facts            ? "null"
                          : facts->not_null ? "false"
                                            : "true");
    TRY(add_string(json, ",\"defaultValueExpression\":", facts ? facts->default_expression : NULL, error));
    buffer_add_text(&json->line, "}");
    return WALSIFT_OK;
}

static walsift_status add_table(walsift_json *json, const walsift_relation *table, walsift_error *error)
{
    buffer_add_text(&json->line, "{\"primaryKeyColumnNames\":[");
    for (uint32_t i = 0, count = 0; i < table->column_count; i++) {
        if (walsift_column_is_key(table->columns[i], WALSIFT_KEY_ANY_PRIMARY))
            TRY(add_string(json, count++ ? "," : "", table->columns[i]->name, error));
    }
    buffer_add_text(&json->line, "],\"columns\":[");
    for (uint32_t i = 0; i < table->column_count; i++)
        TRY(add_column(json, table, i, error));
    buffer_add_text(&json->line, "]}");
    return WALSIFT_OK;
}

/* Moves what the line has from `start` on to the spare buffer. */
static void move_to_spare(walsift_json *json, size_t start)
{
    buffer_clear(&json->spare);
    buffer_add(&json->spare, buffer_bytes(&json->line).data + start, json->line.size - start);
    json->line.failed |= json->spare.failed;
    json->line.size = start;
}

/* The string "walsift" holds the keys of our own line, which say more: renames, partitions and old columns.
 */
static walsift_status add_own_line(walsift_json *json, const walsift_event *event, walsift_error *error)
{
    size_t start = json->line.size;
    buffer_add_text(&json->line, "{\"action\":\"S\"");
    TRY(walsift_json_add_schema_change(json, event, error));
    buffer_add_text(&json->line, "}");
    move_to_spare(json, start);
    return json->line.failed ? FAIL_NOMEM(error) : add_spare(json, ",\"walsift\":", error);
}

walsift_status walsift_debezium_add_schema_change(walsift_json *json, const walsift_event *event,
                                                  walsift_error *error)
{
    const walsift_relation *table = event->relation ? event->relation : event->previous_relation;
    debezium_writer *d = json->debezium;
    buffer *line = &json->line;
    size_t start = line->size;
    TRY(add_string(json, ",\"schema\":", table->schema, error));
    TRY(add_string(json, ",\"table\":", table->name, error));
    move_to_spare(json, start);
    walsift_debezium_add_source(json, event, buffer_bytes(&json->spare));
    if (line->failed)
        return FAIL_NOMEM(error);
    line->data[start] = '{';
    walsift_debezium_add_millis(json, time_of_writing(d, event));
    walsift_buffer_format(line, ",\"databaseName\":%s", buffer_text(&d->database));
    TRY(add_string(json, ",\"schemaName\":", table->schema, error));

    bool is_new = event->kind == WALSIFT_EVENT_SCHEMA_CHANGE && !event->previous_relation;
    walsift_buffer_format(line, ",\"ddl\":null,\"tableChanges\":[{\"type\":\"%s\"",
                          !event->relation ? "DROP"
                          : is_new         ? "CREATE"
                                           : "ALTER");
    buffer_clear(&json->spare);
    buffer_add_identifier(&json->spare, table->schema);
    buffer_add_text(&json->spare, ".");
    buffer_add_identifier(&json->spare, table->name);
    TRY(add_spare(json, ",\"id\":", error));
    buffer_add_text(line, event->relation ? ",\"table\":" : ",\"table\":null");
    if (event->relation)
        TRY(add_table(json, table, error));
    buffer_add_text(line, "}]");
    TRY(add_own_line(json, event, error));
    buffer_add_text(line, "}");
    return WALSIFT_OK;
}
