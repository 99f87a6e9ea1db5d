/*
 * Finds the tables and types that have been dropped, which the stream never says, and has them forgotten. One
 * query marks those that are missing from the server. Once all before it is acknowledged, no change of theirs
 * can come any more; a second query then rules out that their OIDs have been used again.
 */
#ifndef WALSIFT_PQ_CATALOG_DROP_DETECTOR_H
#define WALSIFT_PQ_CATALOG_DROP_DETECTOR_H

#include "pq/context.h"

typedef struct {
    uint32_t oid;
    uint32_t xid; /* The object may be missing only because this transaction is not visible yet; or 0. */
    bool missing;
} known_object;

/* It starts as zero but for the allocator. */
typedef struct drop_detector {
    const walsift_allocator *allocator;
    known_object *objects; /* By OID. A table and a type that share one are forgotten together. */
    size_t count;
    size_t capacity;
    size_t kept;           /* Objects that the last check left. */
    walsift_lsn missed_at; /* The end of the WAL when the marked objects were missing; 0 if none is marked. */
} drop_detector;

void walsift_drops_free(drop_detector *d);

/* Notes an object. `xid` is 0 if the server has just shown it. False when out of memory. */
bool walsift_drops_note(drop_detector *d, uint32_t oid, uint32_t xid);

/* Forgets that the marked objects were missing, because a crash or a failover can undo a drop. */
void walsift_drops_reset(drop_detector *d);

/* Whether a query is worth making. Those are so far apart that their cost is constant for each object. */
bool walsift_drops_check_is_due(const drop_detector *d, const walsift_stream *stream);

void walsift_drops_add_queries(buffer *command, const drop_detector *d);

/* Takes their results. The stream must not have moved since they were sent. */
walsift_status walsift_drops_take(drop_detector *d, const client_context *context, const session *s,
                                  walsift_error *error);

#endif
