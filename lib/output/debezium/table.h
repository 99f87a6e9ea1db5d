/* A table as Debezium's records show it, and its rows. */
#ifndef WALSIFT_OUTPUT_DEBEZIUM_TABLE_H
#define WALSIFT_OUTPUT_DEBEZIUM_TABLE_H

#include "output/debezium/mappings.h"
#include "output/text_row.h"

/* A field's schema is `type`, "optional", `annotations`, `default_value` and its name. */
typedef struct {
    mapped_type mapped;
    fragment type;          /* {"type":"int32" */
    fragment annotations;   /* ,"name":"io.debezium.time.Date","version":1 */
    fragment default_value; /* ,"default":0 or nothing. */
    fragment filler;        /* Its value in an old row that lacks it. */
    bool is_optional;
} field;

/* The `details` of a json_table. */
typedef struct {
    fragment topic;      /* A terminator follows it. */
    fragment collection; /* "public.orders", with the quotes. */
    /* {"schema":…,"payload": for a key and a value in which nothing departs; empty if it is not written. */
    fragment key_opening, value_opening;
    uint32_t *key; /* The indexes of the key's columns, in its order. */
    uint32_t key_count;
    field fields[];
} record_table;

/* How a value departs from its field's schema. The schema in its record then says so. */
typedef enum {
    AS_DECLARED,
    AS_STRING,
    AS_OPTIONAL
} departure;

/*
 * Each adds an object to the writer's line. `departures` has a zeroed byte for each column, and is NULL if no
 * schema is written.
 */
walsift_status walsift_debezium_add_row(walsift_json *json, const json_table *table, const text_row *row,
                                        uint8_t *departures, walsift_error *error);
walsift_status walsift_debezium_add_key(walsift_json *json, const json_table *table, const text_row *row,
                                        uint8_t *departures, walsift_error *error);

#endif
