/* Queries on a connection of our own to the source. While one waits, the live client stays connected. */
#ifndef WALSIFT_MIRROR_QUERY_CONNECTION_H
#define WALSIFT_MIRROR_QUERY_CONNECTION_H

#include <libpq-fe.h>
#include <stdint.h>

typedef struct {
    const char *conninfo;
    PGconn *connection; /* NULL until it is needed. */
    char failure[256];
} query_connection;

/*
 * Gives values in the same form as the stream does. It returns NULL with a `failure` if the query fails, the
 * deadline passes, or a signal stops the program.
 */
PGresult *query_connection_run(query_connection *queries, const char *query, int parameter_count,
                               const char *const *parameters, int64_t deadline_ms);
void query_connection_close(query_connection *queries);

#endif
