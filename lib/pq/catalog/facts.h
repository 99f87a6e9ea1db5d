/*
 * Reads catalog facts from the server. The queries lock no user table: as a synchronous standby we may be
 * what the holder of such a lock is waiting for.
 */
#ifndef WALSIFT_PQ_CATALOG_FACTS_H
#define WALSIFT_PQ_CATALOG_FACTS_H

#include "pq/catalog/known_objects.h"
#include "pq/catalog/members_sql.h"

/* The first result has a row for each column number of each table, in order. */
enum {
    FACTS_OF_TABLES,
    FACTS_OF_TYPES,
    FACTS_OF_COLLATIONS,
    FACTS_RESULTS
};

void walsift_facts_add_queries(buffer *command, const session *s, const char *publications,
                               table_scope scope);

/* Takes their results into the catalog, and names the tables of the specs that are not published. */
walsift_status walsift_facts_store(const client_context *context, const session *s, facts_read *read,
                                   walsift_error *error);

/* The row after the last that has the same OID as `row`. */
result_row walsift_facts_next_object(result_row row);

/* Whether the stream carries the column of a row of the first result. */
bool walsift_facts_is_sent(const session *s, result_row column);

#endif
