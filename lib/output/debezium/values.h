/*
 * A value's text as Debezium's JSON. A converter returns false if its mapping cannot hold the value, and the
 * caller then takes back what it added. Running out of memory sticks in the buffer.
 */
#ifndef WALSIFT_OUTPUT_DEBEZIUM_VALUES_H
#define WALSIFT_OUTPUT_DEBEZIUM_VALUES_H

#include "output/put.h"
#include "types/type.h"

typedef struct {
    walsift_json *json;
    buffer *out;
    int32_t scale; /* The digits after the point, of a decimal or a timestamp. */
} value_writer;

typedef bool value_converter(value_writer *w, walsift_bytes text);

/* values.c */
value_converter walsift_convert_string, walsift_convert_integer, walsift_convert_float, walsift_convert_boolean,
    walsift_convert_bit, walsift_convert_bits, walsift_convert_bytea, walsift_convert_date,
    walsift_convert_millis_of_day, walsift_convert_micros_of_day, walsift_convert_zoned_time,
    walsift_convert_millis, walsift_convert_micros, walsift_convert_zoned_timestamp, walsift_convert_interval;

/* decimals.c. Money goes through the converter for numeric that `inner` names. */
value_converter walsift_convert_decimal, walsift_convert_variable_decimal, walsift_convert_decimal_string;
bool walsift_convert_money(value_writer *w, walsift_bytes text, value_converter *inner);

/* shapes.c */
value_converter walsift_convert_point, walsift_convert_box, walsift_convert_segment, walsift_convert_path,
    walsift_convert_polygon, walsift_convert_circle, walsift_convert_line, walsift_convert_geometry,
    walsift_convert_geography, walsift_convert_vector, walsift_convert_sparse_vector, walsift_convert_hstore;

/* Reads a value of the built-in type with that OID. */
bool walsift_convert_read(value_writer *w, uint32_t oid, walsift_bytes text, datum *out);

/* Memory that lasts until the next event, or NULL. */
void *walsift_convert_alloc(value_writer *w, size_t size);

void walsift_convert_add_integer(buffer *out, int64_t value);
/* Both write a string, with its quotes. */
void walsift_convert_add_base64(buffer *out, const void *bytes, size_t size);
char *walsift_convert_put_base64(char *at, const uint8_t *bytes, size_t size);

/* The usual values of three styles, as in put.h. The converters take the others. */

static inline char *put_float(char *at, const char *text, size_t size, const walsift_json *json)
{
    char *end = put_number(at, text, size, json);
    for (size_t i = 0; end && i < size; i++) {
        if (text[i] > '9' || text[i] == '.')
            return end;
    }
    return end ? PUT_LITERAL(end, ".0") : NULL;
}

/* Up to 18 digits, of which exactly `scale` follow the point. */
char *walsift_convert_put_decimal(char *at, const char *text, size_t size, size_t scale);

/* 2024-02-29 12:30:45.5+00, with at most `scale` digits after the point. */
static inline char *put_zoned_timestamp(char *at, const char *text, size_t size, size_t scale)
{
    enum {
        SECONDS_END = sizeof "2024-02-29 12:30:45" - 1,
        ZONE_SIZE = sizeof "+00" - 1
    };
    size_t fraction = size - SECONDS_END - ZONE_SIZE, padded = scale ? scale + 1 : 0;
    if (fraction > padded || text[10] != ' ' || memcmp(text + size - ZONE_SIZE, "+00", ZONE_SIZE) != 0 ||
        (fraction && text[SECONDS_END] != '.'))
        return NULL;
    word_pair start = copy_short(at + 1, text, 16);
    memcpy(at + 1 + SECONDS_END, ".000000", 8);
    word_pair end = copy_short(at + 1 + 11, text + 11, size - ZONE_SIZE - 11);
    if (word_needs_care(start.first) | word_needs_care(start.last) | word_needs_care(end.first) | word_needs_care(end.last))
        return NULL;
    at[0] = '"';
    at[1 + 10] = 'T';
    return PUT_LITERAL(at + 1 + SECONDS_END + padded, "Z\"");
}

#endif
