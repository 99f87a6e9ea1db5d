/*
 * The SQL that tells which tables the publications send. It follows pgoutput and not pg_publication_tables,
 * which waits for each table's lock, ignores the transaction's snapshot, and leaves out an unlogged root.
 */
#ifndef WALSIFT_PQ_CATALOG_MEMBERS_SQL_H
#define WALSIFT_PQ_CATALOG_MEMBERS_SQL_H

#include "pq/connection/session.h"

/* A format that takes the publications, and lists those that do not exist. */
#define MISSING_PUBLICATIONS_SQL                                                                             \
    "SELECT wanted FROM unnest(ARRAY[%s]::name[]) wanted WHERE wanted NOT IN (SELECT pubname FROM "          \
    "pg_publication);"

/* Which tables a statement is about. With a `table` of 0 it is all that the publications touch. */
typedef struct {
    uint32_t table;   /* It comes with its ancestors. */
    bool with_family; /* And with every table below those. */
} table_scope;

/*
 * Starts a statement with a WITH list:
 * - `lineage`: each table's ancestors, and `above`: the same for partitions alone;
 * - `candidates`: the tables that can be published, and `pubs`: the publications;
 * - `members`: each table that a publication takes in, itself or as a partition;
 * - `rules`: each table under whose OID changes come, with each publication that sends them.
 */
void walsift_members_add_sql(buffer *command, const session *s, const char *publications, table_scope scope);

#endif
