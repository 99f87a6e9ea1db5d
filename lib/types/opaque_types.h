/* The types that we can print, but not compute with. A value is its text, in datum.bytes. */
#ifndef WALSIFT_TYPES_OPAQUE_TYPES_H
#define WALSIFT_TYPES_OPAQUE_TYPES_H

#include "types/type.h"

typedef struct {
    sql_type scalar, array; /* An OID of 0 means that there is no array. */
} opaque_type_pair;

/* It ends in a pair without names. */
extern const opaque_type_pair walsift_opaque_types[];

/* Each gives the text of a binary value. */
type_reader walsift_tsvector_show, walsift_tsquery_show;
/* For the types whose binary form is the byte 1 and their text. */
type_reader walsift_versioned_text_show;

#endif
