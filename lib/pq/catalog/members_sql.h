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

/*
 * Goes on with that list:
 * - `derived`: the publications that are derived, and `missing`: whether one does not exist;
 * - `served`: each table of `rules` with its derived publication, unless another kind sends it too.
 */
void walsift_members_add_derived(buffer *command, const session *s, const char *publications,
                                 table_scope scope);

/* What that tells of table `c`, whose row of `served` is `d`. A filter can be long, so only column `a` number
 * 1 has it. */
#define DERIVED_COLUMNS_SQL                                                                                  \
    " CASE WHEN d.oid IS NOT NULL THEN d.pubname WHEN c.relkind IN ('r', 'p') AND c.relpersistence = 'p'"    \
    " THEN (SELECT pubname FROM derived ORDER BY 1 LIMIT 1) END AS derived_publication,"                     \
    " coalesce(d.actions, (SELECT actions FROM derived ORDER BY pubname LIMIT 1)) AS derived_actions,"       \
    " CASE WHEN a.attnum = 1 THEN d.filter END AS derived_filter, d.is_locked,"                              \
    " c.relkind = 'p' AND c.relpersistence = 'u' AS is_unlogged_root,"                                       \
    " c.relkind = 'p' AND c.oid IN (SELECT l.oid FROM listed l JOIN derived ON derived.oid = l.pub)"         \
    " AS is_derived_root,"                                                                                   \
    " c.relkind = 'r' AND c.relpersistence = 'p' AND (TABLE missing) AS could_be_published,"

#endif
