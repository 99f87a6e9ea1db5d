/*
 * The tables and types that the client knows: when the facts of each were read, and when they can be
 * forgotten.
 *
 * The stream never says that one is dropped. One query marks those that are missing from the server. Once all
 * before it is acknowledged, no change of theirs can come any more; a second query then rules out that their
 * OIDs have been used again.
 */
#ifndef WALSIFT_PQ_CATALOG_KNOWN_OBJECTS_H
#define WALSIFT_PQ_CATALOG_KNOWN_OBJECTS_H

#include "pq/context.h"

/* One answer with facts. */
typedef struct {
    size_t first;         /* The index of its first result. */
    bool is_whole;        /* It has every table that the publications touch. */
    uint64_t taken_after; /* `stores` before its snapshot was taken; UINT64_MAX if nothing can be newer. */
    walsift_lsn flushed;  /* The WAL's end before that snapshot; 0 if unknown. */
    uint32_t horizon;     /* It sees every transaction before this one. */
    bool was_overtaken;   /* Becomes true if some object had newer facts, or some that could not be read. */
} facts_read;

typedef struct {
    uint32_t oid;
    uint32_t xid; /* The object may be missing only because this transaction is not visible yet; or 0. */
    uint64_t stored_by;  /* The count of `stores` when its facts were last stored. */
    walsift_lsn flushed; /* These two are from the last read that had them. */
    uint32_t horizon;
    bool missing;
} known_object;

/* It starts as zero but for the allocator. */
typedef struct known_objects {
    const walsift_allocator *allocator;
    known_object *objects; /* By OID. A table and a type that share one are forgotten together. */
    size_t count;
    size_t capacity;
    size_t kept;           /* Objects that the last check left. */
    walsift_lsn missed_at; /* The end of the WAL when the marked objects were missing; 0 if none is marked. */
    uint64_t stores;
    uint32_t aging_generation; /* The catalog's history up to this is not needed from `aged_at` on. */
    walsift_lsn aged_at;       /* 0 once that is forgotten. */
} known_objects;

void walsift_objects_free(known_objects *k);

/* NULL if it is unknown. It lasts until another is noted. */
const known_object *walsift_objects_find(const known_objects *k, uint32_t oid);

/* Notes an object that a transaction of the stream has shown. False when out of memory. */
bool walsift_objects_note_shown(known_objects *k, uint32_t oid, uint32_t xid);

void walsift_objects_begin_store(known_objects *k, facts_read *read);
bool walsift_objects_is_newer(const known_objects *k, uint32_t oid, facts_read *read);
bool walsift_objects_note_read(known_objects *k, uint32_t oid, const facts_read *read);

/* Has the catalog forget the history that the slot has passed. The present facts hold from `position` on. */
void walsift_objects_age_history(known_objects *k, const client_context *context, walsift_lsn position);

/* Forgets that the marked objects were missing, because a crash or a failover can undo a drop. */
void walsift_objects_reset(known_objects *k);

/* Whether a query for drops is worth making. Those are so far apart that their cost is constant for each
 * object. */
bool walsift_drops_check_is_due(const known_objects *k, const walsift_stream *stream);

void walsift_drops_add_queries(buffer *command, const known_objects *k);

/* Takes their results. The stream must not have moved since they were sent. */
walsift_status walsift_drops_take(known_objects *k, const client_context *context, const session *s,
                                  walsift_error *error);

#endif
