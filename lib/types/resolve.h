/* The types of a database, put together from the built-in ones and the catalog facts. */
#ifndef WALSIFT_TYPES_RESOLVE_H
#define WALSIFT_TYPES_RESOLVE_H

#include "types/type.h"

enum {
    /* Real types are shallow; this ends a circle in facts that a caller made up. */
    MAX_TYPE_DEPTH = 64
};

/* It gives the same pointer each time for one type. The types keep no pointer into the catalog. */
typedef struct {
    const walsift_catalog *catalog; /* May be NULL. */
    arena *memory;                  /* Holds the types. The other fields start as zero. */
    arena *notes;                   /* Holds what only the resolver needs. NULL means `memory`. */
    struct resolved_type *known;
    uint32_t depth;
    bool out_of_memory;
} type_resolver;

/* A domain is its base type, and an enum is walsift_type_enum. NULL for a type of which we know nothing. */
const sql_type *walsift_type_resolve(type_resolver *r, uint32_t oid);
/* The same, also by the name that the stream gives. */
const sql_type *walsift_type_resolve_column(type_resolver *r, const walsift_column *column);

/* The SETTING_* bits of those that the text of a value may depend on. */
uint32_t walsift_type_text_settings(const sql_type *type);

/* WALSIFT_ERR_UNSUPPORTED, for a binary value of this type. */
COLD walsift_status walsift_type_refuse_binary(const char *name, type_context *context);

#endif
