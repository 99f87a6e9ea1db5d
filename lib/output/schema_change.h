/* The rest of the line for a Schema Change or a Partition Change. */
#ifndef WALSIFT_OUTPUT_SCHEMA_CHANGE_H
#define WALSIFT_OUTPUT_SCHEMA_CHANGE_H

#include "output/writer.h"

/* Adds the keys from "change" on to the writer's line. */
walsift_status walsift_json_add_schema_change(walsift_json *json, const walsift_event *event,
                                              walsift_error *error);

#endif
