/*
 * The parser's cache of relations and types. Each running streamed transaction has relations of its own,
 * since they can show DDL that nobody else sees yet.
 */
#ifndef WALSIFT_PGOUTPUT_DEFINITIONS_H
#define WALSIFT_PGOUTPUT_DEFINITIONS_H

#include "base/oid_map.h"
#include "pgoutput/head_cache.h"

#include <walsift/relation.h>

typedef struct {
    const walsift_relation *relation;
    uint32_t column_count; /* The relation's, here to spare the hot path a load. */
    uint64_t arrival;      /* Tells which of two definitions came later. */
} definition;

typedef struct {
    const char *schema;
    const char *name;
} type_name;

typedef struct {
    oid_map committed;                /* OID to definition. */
    oid_cache heads;                  /* Some of those, as head_cache.h has them. */
    oid_map streams;                  /* Top-level xid to that transaction's own relations. */
    oid_map types;                    /* OID to type_name. The server repeats them before each Relation. */
    struct stream_definitions *block; /* Those of the open stream block, or NULL. */
    uint64_t arrivals;
    const walsift_relation *replaced; /* Kept alive for the event that names it as the previous one. */
} definitions;

void walsift_definitions_init(definitions *d, const walsift_allocator *allocator);
void walsift_definitions_free(definitions *d);

/* As the open block sees it, or ordinary traffic outside one. NULL if it is unknown. */
const definition *walsift_definitions_find(definitions *d, uint32_t oid);

/*
 * Takes over `*relation`, and swaps it for the known object if nothing changed, so that pointers tell whether
 * to rebind. `*previous` lasts until the next call. Every bool here is false when out of memory.
 */
bool walsift_definitions_add(definitions *d, const walsift_relation **relation,
                             const walsift_relation **previous);

/* Puts a relation in the place of the committed one of its table, which must exist. */
void walsift_definitions_replace(definitions *d, const walsift_relation *relation);

/* Running streamed transactions keep their own. */
void walsift_definitions_forget(definitions *d, uint32_t oid);

bool walsift_definitions_add_type(definitions *d, uint32_t oid, const char *schema, const char *name);

bool walsift_definitions_has_stream(definitions *d, uint32_t xid);
bool walsift_definitions_enter_block(definitions *d, uint32_t xid, bool first);

/* The server takes a committed stream's relations as known to everyone, and does not send them again. */
bool walsift_definitions_commit_stream(definitions *d, uint32_t xid);

/* Ignores an unknown xid. */
void walsift_definitions_abort_stream(definitions *d, uint32_t xid, bool whole);
void walsift_definitions_drop_streams(definitions *d);

#endif
