/*
 * Reads catalog facts from the server. The queries lock no user table: as a synchronous standby we may be
 * what the holder of such a lock is waiting for.
 */
#ifndef WALSIFT_PQ_CATALOG_FACTS_H
#define WALSIFT_PQ_CATALOG_FACTS_H

#include "pq/catalog/drop_detector.h"

/* A format that takes the publications, and lists those that do not exist. */
#define MISSING_PUBLICATIONS_SQL                                                                             \
    "SELECT wanted FROM unnest(ARRAY[%s]::name[]) wanted WHERE wanted NOT IN (SELECT pubname FROM "          \
    "pg_publication);"

enum {
    FACTS_RESULTS = 3
};

/*
 * Adds the statements for one table and its ancestors, or with `table` 0 for all that the publications touch.
 */
void walsift_facts_add_queries(buffer *command, const session *s, const char *publications, uint32_t table);

/*
 * Starts a statement with a WITH list: `lineage` (each table's ancestors), `candidates` (tables that can be
 * published), `pubs`, and `members` (each table that a publication takes in, itself or as a partition).
 */
void walsift_facts_add_members(buffer *command, const session *s, const char *publications, uint32_t table);

/* Takes their results, which start at index `first` of the session's, and tells the drop detector of them. */
walsift_status walsift_facts_store(const client_context *context, const session *s, size_t first,
                                   walsift_error *error);

#endif
