/* A row or a key as an object from column names to values. */
#include "output/debezium/table.h"

enum {
    SHORT_NAME_BYTES = 32
};

/* All that the loop below does not write itself. */
NOINLINE static walsift_status add_unusual(walsift_json *json, const json_table *table, size_t index,
                                           const walsift_value *value, uint8_t *departures,
                                           walsift_error *error)
{
    const field *f = &((const record_table *)table->details)->fields[index];
    buffer *line = &json->line;
    departure how = AS_DECLARED;
    if (value->kind == WALSIFT_VALUE_NOT_SENT) {
        buffer_add(line, f->filler.data, f->filler.size);
    } else if (value->kind == WALSIFT_VALUE_NULL) {
        /* The facts can be newer than the row. */
        buffer_add_text(line, "null");
        how = f->is_optional ? AS_DECLARED : AS_OPTIONAL;
    } else if (value->kind == WALSIFT_VALUE_UNCHANGED) {
        how = walsift_debezium_add_placeholder(line, &f->mapped) ? AS_DECLARED : AS_STRING;
    } else if (!walsift_debezium_add_value(json, line, &f->mapped, value_bytes(value))) {
        how = AS_STRING;
        if (!walsift_json_add_string(line, json->escape, value_bytes(value)))
            return walsift_json_refuse_value(error, table, index);
    }
    if (departures)
        departures[index] = (uint8_t)how;
    return WALSIFT_OK;
}

static inline char *put_usual(char *at, const json_column *column, const walsift_value *value,
                              const walsift_json *json)
{
    switch (column->style) {
    case STYLE_STRING:
        return put_string(at, value->data, value->size, json->escape);
    case STYLE_NUMBER:
        return put_number(at, value->data, value->size, json);
    case STYLE_BOOLEAN:
        return put_boolean(at, value->data, value->size);
    case STYLE_FLOAT:
        return put_float(at, value->data, value->size, json);
    case STYLE_DECIMAL:
        return put_decimal(at, value->data, value->size, column->scale);
    case STYLE_ZONED_TIMESTAMP:
        return put_zoned_timestamp(at, value->data, value->size, column->scale);
    default:
        return NULL;
    }
}

/* A name is far shorter than the fragments of the other formats. */
static inline char *put_name(char *at, fragment name)
{
    memcpy(at, name.data, SHORT_NAME_BYTES);
    return LIKELY(name.size <= SHORT_NAME_BYTES) ? at + name.size : put_fragment(at, name);
}

/* `order` is NULL for all columns. */
ALWAYS_INLINE static inline walsift_status add_object(walsift_json *json, const json_table *table,
                                                      const text_row *row, const uint32_t *order,
                                                      size_t count, uint8_t *departures, walsift_error *error)
{
    buffer *line = &json->line;
    char *at = reserve_room(line, row->room);
    if (!at)
        return FAIL_NOMEM(error);
    *at++ = '{';
    const walsift_value *values = row->values;
    for (size_t k = 0; k < count; k++) {
        size_t i = order ? order[k] : k;
        char *start = put_name(at, table->columns[i].opening);
        at = LIKELY(values[i].kind == WALSIFT_VALUE_TEXT)
                 ? put_usual(start, &table->columns[i], &values[i], json)
             : values[i].kind == WALSIFT_VALUE_NULL && !departures ? PUT_LITERAL(start, "null")
                                                                   : NULL;
        if (UNLIKELY(!at)) {
            line->size = (size_t)(start - line->data);
            TRY(add_unusual(json, table, i, &values[i], departures, error));
            if ((at = reserve_room(line, row->room)) == NULL)
                return FAIL_NOMEM(error);
        }
        *at++ = ',';
    }
    line->size = (size_t)(close_list(at, '}') - line->data);
    return WALSIFT_OK;
}

walsift_status walsift_debezium_add_row(walsift_json *json, const json_table *table, const text_row *row,
                                        uint8_t *departures, walsift_error *error)
{
    return add_object(json, table, row, NULL, table->column_count, departures, error);
}

walsift_status walsift_debezium_add_key(walsift_json *json, const json_table *table, const text_row *row,
                                        uint8_t *departures, walsift_error *error)
{
    const record_table *details = table->details;
    for (uint32_t k = 0; k < details->key_count; k++) {
        uint32_t kind = row->values[details->key[k]].kind;
        if (UNLIKELY(kind == WALSIFT_VALUE_UNCHANGED || kind == WALSIFT_VALUE_NOT_SENT)) {
            walsift_error_format(error, WALSIFT_ERR_NOT_SENT, NULL, WALSIFT_NO_OFFSET,
                                 "the server did not send it, and it is part of the record's key");
            walsift_json_name_column(error, table->relation, details->key[k]);
            return WALSIFT_ERR_NOT_SENT;
        }
    }
    return add_object(json, table, row, details->key, details->key_count, departures, error);
}
