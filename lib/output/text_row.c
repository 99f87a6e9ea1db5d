#include "output/text_row.h"

#include "output/binary.h"

void walsift_json_name_column(walsift_error *error, const walsift_relation *relation, size_t index)
{
    walsift_error_prefix(error, "column \"%s\" of table \"%s.%s\": ", relation->columns[index]->name,
                         relation->schema, relation->name);
}

walsift_status walsift_json_refuse_value(walsift_error *error, const json_table *table, size_t index)
{
    static const struct {
        const char *sqlstate;
        const char *message;
    } causes[] = {
        [STYLE_STRING] = { "22021", "the value is not UTF-8, which JSON needs" },
        [STYLE_NUMBER] = { "22P02", "the value is not a number" },
        [STYLE_BOOLEAN] = { "22P02", "the value is not a boolean" },
        [STYLE_BYTEA] = { "22P02", "the value is not in hex; stream with bytea_output set to hex" },
    };
    uint8_t style =
        table->columns[index].style < COUNT_OF(causes) ? table->columns[index].style : STYLE_STRING;
    walsift_error_format(error, WALSIFT_ERR_VALUE, causes[style].sqlstate, WALSIFT_NO_OFFSET, "%s",
                         causes[style].message);
    walsift_json_name_column(error, table->relation, index);
    return WALSIFT_ERR_VALUE;
}

walsift_value *walsift_json_copy_row(walsift_json *json, const json_table *table, text_row *row)
{
    walsift_value *values =
        walsift_arena_copy(&json->scratch, row->values, table->column_count * sizeof *values);
    row->values = values;
    return values;
}

walsift_status walsift_json_convert_binary(walsift_json *json, const json_table *table, text_row *row,
                                           walsift_error *error)
{
    const walsift_relation *relation = table->relation;
    walsift_value *values = walsift_json_copy_row(json, table, row);
    if (!values)
        return FAIL_NOMEM(error);
    for (size_t i = 0; i < relation->column_count; i++) {
        if (values[i].kind != WALSIFT_VALUE_BINARY)
            continue;
        values[i].kind = WALSIFT_VALUE_TEXT;
        if (table->columns[i].binary_is_text)
            continue;
        walsift_status status = walsift_json_binary_to_text(json, relation->columns[i], &values[i], error);
        if (status != WALSIFT_OK) {
            walsift_json_name_column(error, relation, i);
            return status;
        }
    }
    return WALSIFT_OK;
}

void walsift_json_measure_row(const json_table *table, text_row *row)
{
    row->room = table->fixed_size;
    for (size_t i = 0; i < table->column_count; i++) {
        const walsift_value *value = &row->values[i];
        row->room += value->size > SMALL_ROW / 16 ? walsift_json_escaped_bound(value->data, value->size)
                                                  : (uint64_t)value->size * ESCAPE_GROWTH;
    }
}
