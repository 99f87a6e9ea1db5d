/* Answers the stream's request for TOAST values, in two commands of one transaction. */
#ifndef WALSIFT_PQ_CATALOG_FETCH_QUERY_H
#define WALSIFT_PQ_CATALOG_FETCH_QUERY_H

#include "pq/context.h"

/* It is zero between requests, but for the allocator of `snapshot`. */
typedef struct {
    const walsift_fetch_request *request;
    buffer snapshot; /* From before the rows were read. */
    bool is_reading; /* The second command is sent. */
    bool is_finished;
} fetch_query;

/* Adds the first command, which finds the table and its columns as they are now. */
void walsift_fetch_add_lookup(const fetch_query *q, const client_context *context, buffer *command);

/*
 * Goes on with either command. WALSIFT_OK leaves the session in no transaction. Unless the query
 * `is_finished` then, the transaction is not visible yet or DDL came in between, and it has to start again.
 */
walsift_status walsift_fetch_step(fetch_query *q, const client_context *context, session *s,
                                  walsift_error *error);

void walsift_fetch_reset(fetch_query *q);

/* Puts the request's table before a failure's message. */
void walsift_fetch_explain(const fetch_query *q, walsift_error *error);

#endif
