/* Values of composite types. Reading one only finds its fields, so that one of an unknown type does no harm.
 */
#ifndef WALSIFT_TYPES_RECORD_H
#define WALSIFT_TYPES_RECORD_H

#include "types/type.h"

typedef struct record_field {
    uint32_t type_oid;
    const sql_type *type; /* NULL if it is unknown. */
} record_field;

typedef struct {
    walsift_value value; /* NULL, text or binary. */
    uint32_t type_oid;   /* Of a binary one. */
} record_item;

typedef struct record {
    const sql_type *type;
    size_t count; /* It differs from the type's if that was altered since. */
    record_item items[];
} record;

/* A composite type without a name. It borrows the fields, which leave out those that were dropped. */
sql_type walsift_type_make_record(const record_field *fields, uint32_t count);

/* No field before `index` was dropped. WALSIFT_ERR_STALE_FACTS if the type may have changed since the facts.
 */
walsift_status walsift_record_item(const record *r, uint32_t index, const walsift_value **out,
                                   type_context *context);

#endif
