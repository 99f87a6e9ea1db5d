/* What each type of PostgreSQL is in Debezium's records. */
#ifndef WALSIFT_OUTPUT_DEBEZIUM_MAPPINGS_H
#define WALSIFT_OUTPUT_DEBEZIUM_MAPPINGS_H

#include "output/debezium/values.h"
#include "output/type_name.h"

/* Of a schema in Kafka Connect's JSON. */
#define SCHEMA_FIELD(type, optional, name)                                                                   \
    "{\"type\":\"" type "\",\"optional\":" #optional ",\"field\":\"" name "\"}"
#define SCHEMA_NAME(name, version) ",\"name\":\"" name "\",\"version\":" #version

typedef struct {
    const char *type;        /* The schema's "type". */
    const char *contents;    /* Its "fields" or "items", after a comma; else "". */
    const char *annotations; /* Its "name" and what follows, likewise. */
    value_converter *convert;
    /* These two are text for the converter. */
    const char *filler; /* For a NOT NULL column that an old row lacks. */
    const char
        *generated; /* For a default that a function makes. NULL if the type's defaults are not read. */
    uint8_t style;
} mapping;

/* A column's mapping, with what its modifier adds. */
typedef struct {
    const mapping *mapping; /* That of each element, in an array. */
    int32_t scale;
    int32_t precision; /* Of a numeric, or the length of a bit string; else 0. */
    bool is_array;
    uint8_t inner_arrays;
    bool is_money;
    char delimiter;
} mapped_type;

mapped_type walsift_debezium_map_type(const walsift_json *json, const value_type *type);

/* Adds the schema's "parameters", after a comma, if it has any. False if a label is not UTF-8. */
bool walsift_debezium_add_parameters(walsift_json *json, buffer *out, const mapped_type *mapped,
                                     const value_type *type);

/* Each adds a value, or else adds nothing and returns false. */
bool walsift_debezium_add_value(walsift_json *json, buffer *out, const mapped_type *type, walsift_bytes text);
bool walsift_debezium_add_filler(walsift_json *json, buffer *out, const mapped_type *type);
bool walsift_debezium_add_default(walsift_json *json, buffer *out, const mapped_type *type,
                                  const value_type *declared, const char *expression);

/* For a TOAST value that was left out. If the type has no placeholder, it adds a string and returns false. */
bool walsift_debezium_add_placeholder(buffer *out, const mapped_type *type);

#endif
