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
value_converter walsift_convert_string, walsift_convert_integer, walsift_convert_float,
    walsift_convert_boolean, walsift_convert_bit, walsift_convert_bits, walsift_convert_bytea,
    walsift_convert_date, walsift_convert_millis_of_day, walsift_convert_micros_of_day,
    walsift_convert_zoned_time, walsift_convert_millis, walsift_convert_micros,
    walsift_convert_zoned_timestamp, walsift_convert_interval;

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
/* As a string, with its quotes. */
void walsift_convert_add_base64(buffer *out, const void *bytes, size_t size);

/* Of the three bytes, those past the first `count` are zero, and become padding. */
static inline char *put_base64_group(char *at, uint32_t three_bytes, size_t count)
{
    static const char letters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/=";
    char group[] = { letters[three_bytes >> 18], letters[three_bytes >> 12 & 63],
                     letters[(three_bytes >> 6 & 63) | (size_t)(count < 2) << 6],
                     letters[(three_bytes & 63) | (size_t)(count < 3) << 6] };
    memcpy(at, group, sizeof group);
    return at + sizeof group;
}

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

/* The same, and quicker for the positive amounts that fit a word as text and three bytes as a number. */
static inline char *put_decimal(char *at, const char *text, size_t size, size_t scale)
{
    if (size > 8 || size < scale + 2 || scale == 0 || text[size - scale - 1] != '.')
        return walsift_convert_put_decimal(at, text, size, scale);
    uint64_t word = (load_short(text, size) ^ EACH_BYTE('0')) << 8 * (8 - size),
             whole = UINT64_MAX >> 8 * scale;
    word = (word & ~whole) | (word << 8 & whole);
    uint64_t others = (word | (word + EACH_BYTE(0x7F - 9))) & EACH_BYTE(0x80);
    /* Each step joins pairs of neighbours: digits, then hundreds, then ten thousands. */
    word = (word * (10 << 8 | 1) >> 8) & UINT64_C(0x00FF00FF00FF00FF);
    word = (word * (100 << 16 | 1) >> 16) & UINT64_C(0x0000FFFF0000FFFF);
    uint32_t value = (uint32_t)(word * (UINT64_C(10000) << 32 | 1) >> 32);
    if (others || value >= 1 << 23)
        return walsift_convert_put_decimal(at, text, size, scale);
    *at++ = '"';
    at = value >= 1 << 15  ? put_base64_group(at, value, 3)
         : value >= 1 << 7 ? put_base64_group(at, value << 8, 2)
                           : put_base64_group(at, value << 16, 1);
    return PUT_LITERAL(at, "\"");
}

/* Copies 8 bytes. A byte of the result has its top bit set if one of them is no digit or sign of a timestamp.
 */
static inline uint64_t copy_time_word(char *at, const char *text)
{
    uint64_t word;
    memcpy(&word, text, sizeof word);
    memcpy(at, &word, sizeof word);
    return word | (word - EACH_BYTE('-')) | (word + EACH_BYTE(0x7F - ':'));
}

/* 2024-02-29 12:30:45.5+00, with at most `scale` digits after the point. */
static inline char *put_zoned_timestamp(char *at, const char *text, size_t size, size_t scale)
{
    enum {
        DATE_END = sizeof "2024-02-29" - 1,
        SECONDS_END = sizeof "2024-02-29 12:30:45" - 1,
        ZONE_SIZE = sizeof "+00" - 1
    };
    size_t end = size - ZONE_SIZE, padded = scale ? scale + 1 : 0;
    if (end - SECONDS_END > padded || text[DATE_END] != ' ' || memcmp(text + end, "+00", ZONE_SIZE) != 0 ||
        (end > SECONDS_END && text[SECONDS_END] != '.'))
        return NULL;
    *at++ = '"';
    at[DATE_END] = 'T';
    memcpy(at + SECONDS_END, ".000000", 8);
    uint64_t others = copy_time_word(at, text) | copy_time_word(at + DATE_END - 8, text + DATE_END - 8) |
                      copy_time_word(at + SECONDS_END - 8, text + SECONDS_END - 8) |
                      copy_time_word(at + end - 8, text + end - 8);
    return others & EACH_BYTE(0x80) ? NULL : PUT_LITERAL(at + SECONDS_END + padded, "Z\"");
}

#endif
