/* Turns what libpq and the server report into a classed error that says what to do. */
#ifndef WALSIFT_PQ_CONNECTION_FAILURE_H
#define WALSIFT_PQ_CONNECTION_FAILURE_H

#include <walsift/base.h>

#include <libpq-fe.h>

#define POOLER_ADVICE                                                                                        \
    "a pooler has to pass replication on, as PgBouncer does from 1.23, so name the server itself"

/*
 * Each returns the status that it sets. `result` may be NULL, or lack a SQLSTATE: the connection is then
 * lost.
 */
walsift_status walsift_failure_of_result(const PGconn *connection, const PGresult *result,
                                         walsift_error *error);

/* The connection must have had PQERRORS_VERBOSE, the only way to learn the SQLSTATE of a refused login. */
walsift_status walsift_failure_of_connect(const PGconn *connection, walsift_error *error);

/* Whether a query failed because a table, a schema, a column or a type is gone, or has another kind. */
bool walsift_failure_is_from_ddl(const walsift_error *failure);

/* Refuses a malformed conninfo here, because libpq's own message could quote the password. */
walsift_status walsift_failure_check_conninfo(const char *conninfo, walsift_error *error);

#endif
