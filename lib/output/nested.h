/* Arrays, json and jsonb as JSON values, for lines with WALSIFT_JSON_NESTED_VALUES. */
#ifndef WALSIFT_OUTPUT_NESTED_H
#define WALSIFT_OUTPUT_NESTED_H

#include "output/table.h"

typedef struct {
    bool is_array;
    uint8_t inner_arrays;
    uint8_t style; /* Of the value, or of each element. STYLE_NESTED stands for json and jsonb. */
} nested_type;

/* False if the column's values stay as they are. */
bool walsift_json_nested_type(const walsift_json *json, const walsift_column *column, nested_type *out);

/* Turns a text value into what follows "value": in a line. Its bytes are in the writer's scratch arena. */
walsift_status walsift_json_nest_value(walsift_json *json, nested_type type, walsift_value *value,
                                       walsift_error *error);

#endif
