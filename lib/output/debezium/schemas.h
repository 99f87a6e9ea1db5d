/* The "schema" blocks, as Kafka Connect's JSON converter writes them. */
#ifndef WALSIFT_OUTPUT_DEBEZIUM_SCHEMAS_H
#define WALSIFT_OUTPUT_DEBEZIUM_SCHEMAS_H

#include "output/debezium/table.h"

#define SCHEMA_KEY "{\"schema\":"
#define PAYLOAD_KEY ",\"payload\":"

typedef struct {
    const char *key, *value;
} fixed_schemas;

extern const fixed_schemas walsift_message_schemas, walsift_transaction_schemas,
    walsift_schema_change_schemas;

/* The arrays hold each column's departure, and are NULL if there is none. */
void walsift_debezium_add_key_schema(buffer *out, const json_table *table, const uint8_t *departures);
void walsift_debezium_add_envelope_schema(buffer *out, const json_table *table, const uint8_t *before,
                                          const uint8_t *after);

#endif
