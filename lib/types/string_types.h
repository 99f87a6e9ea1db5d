/* Input and output of text, varchar, char(n), name, "char", bytea and uuid. Text is UTF-8. */
#ifndef WALSIFT_TYPES_STRING_TYPES_H
#define WALSIFT_TYPES_STRING_TYPES_H

#include "types/type.h"

extern const sql_type walsift_type_text, walsift_type_varchar, walsift_type_bpchar, walsift_type_name,
    walsift_type_char, walsift_type_bytea, walsift_type_uuid, walsift_type_citext;

/* For every type that lives in datum.bytes as it prints. */
walsift_status walsift_bytes_print(const datum *value, walsift_bytes *out, type_context *context);
type_reader walsift_bytes_borrow;
type_comparer walsift_bytes_compare;
uint64_t walsift_bytes_hash(const datum *value);

static inline bool type_is_bytes(const sql_type *type)
{
    return type->print == walsift_bytes_print || type->oid == OID_BYTEA;
}

/* A char(n) value as text. */
static inline walsift_bytes without_padding(walsift_bytes text)
{
    while (text.size && text.data[text.size - 1] == ' ')
        text.size--;
    return text;
}

#endif
