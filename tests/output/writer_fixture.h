/* Tables, events and writers for the tests of the JSON formats. */
#ifndef TESTS_OUTPUT_WRITER_FIXTURE_H
#define TESTS_OUTPUT_WRITER_FIXTURE_H

#include "support/support.h"
#include "support/values.h"

#include <walsift/walsift.h>

/* The table t, with the key "id" and one more column. */
const walsift_relation *table_with(uint32_t oid, const char *column, uint32_t type_oid,
                                   const char *type_schema, const char *type_name);

walsift_json *writer_of(walsift_json_options options);

/* The event's lines, or the name of the status and the message. */
const char *write_with(walsift_json *json, walsift_event draft);

walsift_event insert_into(const walsift_relation *relation, const walsift_value *values);
void expect_part(const char *name, const char *got, const char *part);

#endif
