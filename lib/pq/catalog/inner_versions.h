/* Reads the versions of the tables that subqueries read, by which the stream notices their DDL. */
#ifndef WALSIFT_PQ_CATALOG_INNER_VERSIONS_H
#define WALSIFT_PQ_CATALOG_INNER_VERSIONS_H

#include "pq/context.h"

/* Adds one statement, which takes no lock on those tables. Without any table it gives no rows. */
void walsift_versions_add_query(buffer *command, const session *s, const client_context *context);

/* Reports its rows to table sync. With `are_unknown`, each table counts as changed. */
walsift_status walsift_versions_take(const client_context *context, result_row row, bool are_unknown,
                                     walsift_error *error);

/* Adds the statements that check the tables for a commit. `reads_locks` serves one that is not visible yet.
 */
void walsift_versions_add_check(buffer *command, const session *s, const client_context *context,
                                uint32_t xid, bool reads_locks);

/* Lets the commit go on, unless it turns out not to be visible, and the check did not read its locks. */
walsift_status walsift_versions_take_check(const client_context *context, const session *s, uint32_t xid,
                                           bool *is_visible, walsift_error *error);

#endif
