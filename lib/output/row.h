/* The rest of an insert's, update's or delete's line. */
#ifndef WALSIFT_OUTPUT_ROW_H
#define WALSIFT_OUTPUT_ROW_H

#include "output/writer.h"

/* Adds the keys from "schema" on to the writer's line. */
walsift_status walsift_json_add_row(walsift_json *json, const walsift_event *event, walsift_error *error);

#endif
