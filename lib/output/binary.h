/* Binary values as the text that the server would have sent. */
#ifndef WALSIFT_OUTPUT_BINARY_H
#define WALSIFT_OUTPUT_BINARY_H

#include "output/writer.h"

/* Turns a binary value into a text value, whose bytes may be in the writer's scratch arena. */
walsift_status walsift_json_binary_to_text(walsift_json *json, const walsift_column *column,
                                           walsift_value *value, walsift_error *error);

#endif
