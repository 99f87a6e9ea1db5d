/*
 * A second, ordinary connection, for what the stream needs to know while the first one is busy with it: facts
 * about a table, the versions of inner tables, which tables are dropped, which subtransactions were rolled
 * back, TOAST values, and whether the server is shutting down. It is open only around its use.
 */
#ifndef WALSIFT_PQ_CATALOG_CATALOG_CONNECTION_H
#define WALSIFT_PQ_CATALOG_CATALOG_CONNECTION_H

#include "pq/catalog/fetch_query.h"
#include "pq/catalog/members_sql.h"

typedef enum {
    CATALOG_UNUSED,
    CATALOG_PROBING, /* Only to see whether the server is shutting down, and what the slot holds. */
    CATALOG_CONNECTING,
    CATALOG_QUERYING,
    CATALOG_PAUSING /* Until the transaction that the request is about is visible, or the next login. */
} catalog_task;

/* It starts as zero but for the context and `fetch`. While a request is open, the stream must not move. */
typedef struct {
    const client_context *context;
    session session;
    catalog_task task;
    struct {
        const walsift_event *event; /* Whose table's facts the stream waits for; NULL if none. */
        table_scope scope;
        instant pause_ms; /* Before the next attempt, while that transaction is not visible. */
        instant longest_pause_ms;
        const walsift_event *commit; /* It waits for the versions of the inner tables; NULL if none. */
        bool reads_locks;
        bool drops;
        bool aborts;
        bool values;
    } request;
    struct {
        uint32_t table; /* One whose facts could not be read, so that the next start reads them; else 0. */
        uint32_t xid;
    } leftover;
    instant refused_since; /* 0 unless the request waits for a login. */
    instant drops_at;      /* No check for dropped tables starts earlier. */
    instant versions_at;   /* No check of versions starts earlier, so that commits share them. */
    fetch_query fetch;
    uint32_t visible_xid; /* The last transaction for which facts were read. */
    instant resume_at;
    instant close_at;
    instant probe_at;
} catalog_connection;

static inline bool catalog_connection_is_awaited(const catalog_connection *c)
{
    return c->request.event || c->request.commit || c->request.drops || c->request.aborts ||
           c->request.values;
}

/* Takes the event of WALSIFT_NEED_FACTS, which must last until the request is answered. */
walsift_status walsift_catalog_connection_request_facts(catalog_connection *c, const walsift_event *event,
                                                        walsift_error *error);

/* For a stream in which a change waits for values. */
void walsift_catalog_connection_request_values(catalog_connection *c);

/* True if a check for dropped tables is due, and the stream now waits for it. */
bool walsift_catalog_connection_request_drops(catalog_connection *c);

/* Takes WALSIFT_NEED_ABORTS. */
void walsift_catalog_connection_request_aborts(catalog_connection *c);

/* Works on the request: WALSIFT_OK once it is answered. `error` is required. */
walsift_status walsift_catalog_connection_answer(catalog_connection *c, walsift_error *error);

static inline bool catalog_connection_has_leftover(const catalog_connection *c)
{
    return c->leftover.table != 0;
}

/* These read the facts of that table on another session. */
walsift_status walsift_catalog_connection_send_leftover(const catalog_connection *c, session *s,
                                                        walsift_error *error);
walsift_status walsift_catalog_connection_take_leftover(catalog_connection *c, const session *s,
                                                        walsift_error *error);

/* Closes an idle connection. While the client is `behind` it probes, and fails if the server is shutting
 * down. */
walsift_status walsift_catalog_connection_tend(catalog_connection *c, instant now, bool behind,
                                               walsift_error *error);
void walsift_catalog_connection_watch(const catalog_connection *c, wait_list *list);

/* Closing keeps the request, and resetting drops it too. */
void walsift_catalog_connection_close(catalog_connection *c);
void walsift_catalog_connection_reset(catalog_connection *c);

#endif
