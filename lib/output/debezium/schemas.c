#include "output/debezium/schemas.h"

/* clang-format off */
#define STRUCT(fields, optional) "{\"type\":\"struct\",\"fields\":[" fields "],\"optional\":" #optional
#define ARRAY(items, optional, name) "{\"type\":\"array\",\"items\":" items ",\"optional\":" #optional AS(name)
#define AS(name) ",\"field\":\"" name "\"}"
#define REQUIRED(type, name) SCHEMA_FIELD(type, false, name)
#define OPTIONAL(type, name) SCHEMA_FIELD(type, true, name)
#define STRINGS(name) ARRAY("{\"type\":\"string\",\"optional\":false}", true, name)
#define CONNECTOR(name) SCHEMA_NAME("io.debezium.connector." name, 1)

#define SNAPSHOT \
    "{\"type\":\"string\",\"optional\":true" SCHEMA_NAME("io.debezium.data.Enum", 1) ",\"parameters\":" \
    "{\"allowed\":\"true,first,first_in_data_collection,last_in_data_collection,last,false,incremental\"}," \
    "\"default\":\"false\"" AS("snapshot")
#define SOURCE \
    STRUCT(REQUIRED("string", "version") "," REQUIRED("string", "connector") "," REQUIRED("string", "name") "," \
           REQUIRED("int64", "ts_ms") "," SNAPSHOT "," REQUIRED("string", "db") "," \
           OPTIONAL("string", "sequence") "," OPTIONAL("int64", "ts_us") "," OPTIONAL("int64", "ts_ns") "," \
           REQUIRED("string", "schema") "," REQUIRED("string", "table") "," OPTIONAL("int64", "txId") "," \
           OPTIONAL("int64", "lsn") "," OPTIONAL("int64", "xmin") "," OPTIONAL("string", "origin") "," \
           OPTIONAL("int64", "origin_lsn"), false) \
    CONNECTOR("postgresql.Source") AS("source")
#define TRANSACTION \
    STRUCT(REQUIRED("string", "id") "," REQUIRED("int64", "total_order") "," \
           REQUIRED("int64", "data_collection_order"), true) \
    SCHEMA_NAME("event.block", 1) AS("transaction")
#define AFTER_ROWS \
    SOURCE "," TRANSACTION "," REQUIRED("string", "op") "," OPTIONAL("int64", "ts_ms") "," \
    OPTIONAL("int64", "ts_us") "," OPTIONAL("int64", "ts_ns")

#define MESSAGE \
    STRUCT(OPTIONAL("string", "prefix") "," OPTIONAL("bytes", "content"), false) \
    CONNECTOR("postgresql.Message") AS("message")

const fixed_schemas walsift_message_schemas = {
    STRUCT(OPTIONAL("string", "prefix"), false) CONNECTOR("postgresql.MessageKey") "}",
    STRUCT(REQUIRED("string", "op") "," OPTIONAL("int64", "ts_ms") "," SOURCE "," TRANSACTION "," MESSAGE, false)
    CONNECTOR("postgresql.MessageValue") "}",
};

#define COLLECTION \
    STRUCT(REQUIRED("string", "data_collection") "," REQUIRED("int64", "event_count"), true) \
    SCHEMA_NAME("event.collection", 1) "}"

const fixed_schemas walsift_transaction_schemas = {
    STRUCT(REQUIRED("string", "id"), false) CONNECTOR("common.TransactionMetadataKey") "}",
    STRUCT(REQUIRED("string", "status") "," REQUIRED("string", "id") "," OPTIONAL("int64", "event_count") ","
           ARRAY(COLLECTION, true, "data_collections") "," REQUIRED("int64", "ts_ms"), false)
    CONNECTOR("common.TransactionMetadataValue") "}",
};

#define COLUMN \
    STRUCT(REQUIRED("string", "name") "," REQUIRED("int32", "jdbcType") "," OPTIONAL("int32", "nativeType") "," \
           REQUIRED("string", "typeName") "," OPTIONAL("string", "typeExpression") "," \
           REQUIRED("int32", "position") "," OPTIONAL("boolean", "optional") "," \
           OPTIONAL("string", "defaultValueExpression"), false) \
    CONNECTOR("schema.Column") "}"
#define TABLE \
    STRUCT(STRINGS("primaryKeyColumnNames") "," ARRAY(COLUMN, false, "columns"), true) \
    CONNECTOR("schema.Table") AS("table")
#define CHANGE \
    STRUCT(REQUIRED("string", "type") "," REQUIRED("string", "id") "," TABLE, false) CONNECTOR("schema.Change") "}"

const fixed_schemas walsift_schema_change_schemas = {
    STRUCT(REQUIRED("string", "databaseName"), false) CONNECTOR("postgresql.SchemaChangeKey") "}",
    STRUCT(SOURCE "," REQUIRED("int64", "ts_ms") "," OPTIONAL("string", "databaseName") ","
           OPTIONAL("string", "schemaName") "," OPTIONAL("string", "ddl") "," ARRAY(CHANGE, false, "tableChanges") ","
           "{\"type\":\"string\",\"optional\":false" SCHEMA_NAME("io.debezium.data.Json", 1) AS("walsift"), false)
    CONNECTOR("postgresql.SchemaChangeValue") "}",
};
/* clang-format on */

static void add_fragment(buffer *out, fragment piece)
{
    buffer_add(out, piece.data, piece.size);
}

static void add_field(buffer *out, const json_table *table, size_t index, departure how)
{
    const field *f = &((const record_table *)table->details)->fields[index];
    add_fragment(out, how == AS_STRING ? bytes_of("{\"type\":\"string\"") : f->type);
    buffer_add_text(out, f->is_optional || how == AS_OPTIONAL ? ",\"optional\":true" : ",\"optional\":false");
    if (how != AS_STRING)
        add_fragment(out, f->annotations);
    if (how == AS_DECLARED)
        add_fragment(out, f->default_value);
    buffer_add_text(out, ",\"field\":");
    buffer_add(out, table->columns[index].opening.data, table->columns[index].name_size);
    buffer_add_text(out, "}");
}

/* `order` is NULL for all columns. It leaves the struct open after its topic, inside its name. */
static void add_struct(buffer *out, const json_table *table, const uint32_t *order, size_t count,
                       const uint8_t *departures)
{
    buffer_add_text(out, "{\"type\":\"struct\",\"fields\":[");
    for (size_t k = 0; k < count; k++) {
        size_t i = order ? order[k] : k;
        buffer_add_text(out, k ? "," : "");
        add_field(out, table, i, departures ? (departure)departures[i] : AS_DECLARED);
    }
    buffer_add_text(out, order ? "],\"optional\":false,\"name\":\"" : "],\"optional\":true,\"name\":\"");
    add_fragment(out, ((const record_table *)table->details)->topic);
}

void walsift_debezium_add_key_schema(buffer *out, const json_table *table, const uint8_t *departures)
{
    const record_table *details = table->details;
    add_struct(out, table, details->key, details->key_count, departures);
    buffer_add_text(out, ".Key\"}");
}

void walsift_debezium_add_envelope_schema(buffer *out, const json_table *table, const uint8_t *before,
                                          const uint8_t *after)
{
    buffer_add_text(out, "{\"type\":\"struct\",\"fields\":[");
    add_struct(out, table, NULL, table->column_count, before);
    buffer_add_text(out, ".Value\"" AS("before") ",");
    add_struct(out, table, NULL, table->column_count, after);
    buffer_add_text(out, ".Value\"" AS("after") "," AFTER_ROWS "],\"optional\":false,\"name\":\"");
    add_fragment(out, ((const record_table *)table->details)->topic);
    buffer_add_text(out, ".Envelope\",\"version\":2}");
}
