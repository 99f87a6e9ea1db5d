#include "pq/catalog/catalog_connection.h"

#include "pq/catalog/facts.h"
#include "pq/catalog/inner_versions.h"

#include <inttypes.h>

enum {
    /* An idle session would hold up a smart shutdown. */
    LINGER_MS = 2000,
    PROBE_INTERVAL_MS = 2000,
    /* The pause doubles from 1 ms. A commit that waits for our own acknowledgement never becomes visible. */
    LONGEST_PAUSE_MS = 128,
    VERSIONS_GAP_MS = 10,
    REFUSED_PAUSE_MS = 1000,
    DROPS_PAUSE_MS = 60000
};

void walsift_catalog_connection_close(catalog_connection *c)
{
    walsift_session_close(&c->session);
    c->task = CATALOG_UNUSED;
}

void walsift_catalog_connection_reset(catalog_connection *c)
{
    walsift_catalog_connection_close(c);
    memset(&c->request, 0, sizeof c->request);
    c->refused_since = 0;
    walsift_fetch_reset(&c->fetch);
}

static bool facts_describe(const walsift_catalog *catalog, const walsift_relation *relation)
{
    for (uint32_t i = 0; i < relation->column_count; i++) {
        const walsift_column_facts *facts =
            walsift_catalog_find_column(catalog, relation->oid, relation->columns[i]->name);
        if (!facts || facts->type_oid != relation->columns[i]->type_oid)
            return false;
    }
    return true;
}

static walsift_status request_versions(catalog_connection *c, const walsift_event *commit)
{
    c->request.commit = commit;
    c->request.reads_locks = c->context->server->is_synchronous;
    if (c->task == CATALOG_UNUSED) {
        c->resume_at = c->versions_at;
        c->task = CATALOG_PAUSING;
    }
    return WALSIFT_OK;
}

walsift_status walsift_catalog_connection_request_facts(catalog_connection *c, const walsift_event *event,
                                                        walsift_error *error)
{
    const client_context *context = c->context;
    if (event->kind == WALSIFT_EVENT_COMMIT)
        return request_versions(c, event);
    uint32_t oid = event->relation->oid;
    bool is_relation = event->kind == WALSIFT_EVENT_RELATION;
    const walsift_table_facts *facts = walsift_catalog_get_table(context->catalog, oid);
    const known_object *known = walsift_objects_find(context->objects, oid);
    known = facts || (known && known->flushed) ? known : NULL;
    bool was_read_since = known && event->commit_lsn < known->flushed;
    /* What committed before the facts were read is in them, or has changed again, unless it was not visible
     * yet. */
    if (is_relation && was_read_since &&
        (event->xid == c->visible_xid || walsift_xid_precedes(event->xid, known->horizon) ||
         facts_describe(context->catalog, event->relation)))
        return walsift_catalog_note_relation(context->catalog, event, error);
    c->request.event = event;
    /* The other partitions have most likely changed too, and one query for each would take quadratic time. */
    bool has_family = is_relation && facts && known && !was_read_since &&
                      (facts->ancestor_count > 0 || (facts->flags & WALSIFT_TABLE_PARTITIONED));
    /* The facts of a published root take in all its partitions anyway. */
    c->request.scope =
        (table_scope){ oid, has_family &&
                                ((event->changes & ~(uint32_t)WALSIFT_CHANGE_NEW) ||
                                 !facts_describe(context->catalog, event->relation) ||
                                 (facts->flags & (WALSIFT_TABLE_PUBLISHED | WALSIFT_TABLE_PARTITIONED)) !=
                                     WALSIFT_TABLE_PUBLISHED) };
    c->request.pause_ms = 1;
    c->request.longest_pause_ms = context->server->is_synchronous ? 1 : LONGEST_PAUSE_MS;
    /* Without the memory to note it, the table is merely never forgotten. */
    if (is_relation && walsift_objects_note_shown(context->objects, oid, event->xid))
        walsift_catalog_connection_request_drops(c);
    return WALSIFT_OK;
}

void walsift_catalog_connection_request_values(catalog_connection *c)
{
    c->request.values = true;
    c->request.pause_ms = 1;
}

bool walsift_catalog_connection_request_drops(catalog_connection *c)
{
    return c->request.drops = clock_now() >= c->drops_at &&
                              walsift_drops_check_is_due(c->context->objects, c->context->stream);
}

void walsift_catalog_connection_request_aborts(catalog_connection *c)
{
    c->request.aborts = true;
}

/* The stream's xids lack their epoch, which is the one that puts them nearest to the server's newest. */
static void add_aborts_query(const catalog_connection *c, buffer *command)
{
    size_t count;
    const uint32_t *xids =
        walsift_assembler_subtransactions(walsift_stream_assembler(c->context->stream), &count);
    buffer_add_text(command, "SELECT x, s IS NULL AS unknown FROM unnest('{");
    for (size_t i = 0; i < count; i++)
        walsift_buffer_format(command, "%s%" PRIu32, i ? "," : "", xids[i]);
    buffer_add_text(
        command,
        "}'::int8[]) x, CAST(pg_snapshot_xmax(pg_current_snapshot())::text AS int8) newest,"
        " pg_xact_status((newest + ((x - newest + 2147483648) & 4294967295) - 2147483648)::text::xid8) s"
        " WHERE s IS NULL OR s = 'aborted' ORDER BY 2 DESC");
}

static walsift_status take_aborts(catalog_connection *c, walsift_error *error)
{
    TRY(walsift_session_expect(&c->session, 1, error));
    if (row_bool(session_row(&c->session, 0), "unknown"))
        return FAIL(error, WALSIFT_ERR_RETRY, "the server has forgotten how a subtransaction ended");
    buffer xids = session_new_command(&c->session);
    for (result_row row = session_row(&c->session, 0); row_text(row, NULL); row.index++)
        buffer_add(&xids, &(uint32_t){ row_u32(row, NULL) }, sizeof(uint32_t));
    walsift_status status =
        xids.failed
            ? FAIL_NOMEM(error)
            : walsift_assembler_set_aborted(walsift_stream_assembler(c->context->stream),
                                            (const void *)xids.data, xids.size / sizeof(uint32_t), error);
    walsift_buffer_free(&xids);
    c->request.aborts = status != WALSIFT_OK;
    return status;
}

/* A commit reaches us before others see it. Its lock goes only after that. */
static void add_facts_queries(const catalog_connection *c, const session *s, uint32_t xid, table_scope scope,
                              buffer *command)
{
    walsift_buffer_format(command,
                          "SELECT EXISTS (SELECT FROM pg_locks WHERE transactionid = '%" PRIu32 "'::xid"
                          " AND mode = 'ExclusiveLock' AND pid IS NOT NULL), " FLUSHED_WAL_SQL " AS flushed,"
                          " pg_snapshot_xmin(pg_current_snapshot()) AS horizon;",
                          xid);
    walsift_facts_add_queries(command, s, c->context->publications, scope);
}

static facts_read describe_read(const session *s)
{
    result_row before = session_row(s, 0);
    return (facts_read){ .first = 1,
                         .taken_after = UINT64_MAX,
                         .flushed = row_bool(before, NULL) ? 0 : row_lsn(before, "flushed"),
                         .horizon = row_u32(before, "horizon") };
}

walsift_status walsift_catalog_connection_send_leftover(const catalog_connection *c, session *s,
                                                        walsift_error *error)
{
    buffer command = session_new_command(s);
    add_facts_queries(c, s, c->leftover.xid, (table_scope){ c->leftover.table, false }, &command);
    return walsift_session_send(s, &command, error);
}

/* A table that is gone has no facts, so only the note of this read keeps the stream from asking again. */
walsift_status walsift_catalog_connection_take_leftover(catalog_connection *c, const session *s,
                                                        walsift_error *error)
{
    TRY(walsift_session_expect(s, 1 + FACTS_RESULTS, error));
    facts_read read = describe_read(s);
    TRY(walsift_facts_store(c->context, s, &read, error));
    if (!walsift_objects_note_read(c->context->objects, c->leftover.table, &read))
        return FAIL_NOMEM(error);
    c->visible_xid = c->leftover.xid;
    c->leftover.table = 0;
    return WALSIFT_OK;
}

static walsift_status send_queries(catalog_connection *c, walsift_error *error)
{
    buffer command = session_new_command(&c->session);
    if (c->request.event) {
        add_facts_queries(c, &c->session, c->request.event->xid, c->request.scope, &command);
    } else if (c->request.commit) {
        walsift_versions_add_check(&command, &c->session, c->context, c->request.commit->xid,
                                   c->request.reads_locks);
    } else if (c->request.values) {
        if (!c->fetch.request)
            TRY(walsift_stream_fetch_start(c->context->stream, &c->fetch.request, error));
        walsift_fetch_add_lookup(&c->fetch, c->context, &command);
    } else if (c->request.aborts) {
        add_aborts_query(c, &command);
    } else {
        walsift_drops_add_queries(&command, c->context->objects);
    }
    buffer_add_text(&command, c->request.values ? "" : ";COMMIT");
    TRY(walsift_session_send(&c->session, &command, error));
    walsift_session_set_deadline(&c->session, deadline_after(c->session.connect_timeout_ms));
    c->task = CATALOG_QUERYING;
    return WALSIFT_OK;
}

static walsift_status ask_again_later(catalog_connection *c)
{
    c->resume_at = clock_now() + earlier(c->request.pause_ms, LONGEST_PAUSE_MS);
    c->request.pause_ms = earlier(c->request.pause_ms, LONGEST_PAUSE_MS) * 2;
    c->task = CATALOG_PAUSING;
    return WALSIFT_OK;
}

static walsift_status take_facts(catalog_connection *c, walsift_error *error)
{
    TRY(walsift_session_expect(&c->session, 1 + FACTS_RESULTS, error));
    if (row_bool(session_row(&c->session, 0), NULL) && c->request.pause_ms <= c->request.longest_pause_ms)
        return ask_again_later(c);
    facts_read read = describe_read(&c->session);
    TRY(walsift_facts_store(c->context, &c->session, &read, error));
    TRY(walsift_catalog_note_relation(c->context->catalog, c->request.event, error));
    c->visible_xid = c->request.event->xid;
    c->request.event = NULL;
    c->leftover.table = 0;
    return WALSIFT_OK;
}

/* A commit that is not visible may be waiting for our acknowledgement, so its locks have to tell instead. */
static walsift_status take_versions(catalog_connection *c, walsift_error *error)
{
    bool is_visible;
    TRY(walsift_versions_take_check(c->context, &c->session, c->request.commit->xid, &is_visible, error));
    if (is_visible || c->request.reads_locks)
        c->request.commit = NULL;
    c->request.reads_locks = true;
    c->versions_at = is_visible ? deadline_after(VERSIONS_GAP_MS) : 0;
    return WALSIFT_OK;
}

static walsift_status take_values(catalog_connection *c)
{
    if (!c->fetch.is_finished)
        return ask_again_later(c);
    walsift_fetch_reset(&c->fetch);
    c->request.values = false;
    return WALSIFT_OK;
}

static walsift_status take_answer(catalog_connection *c, walsift_error *error)
{
    c->task = CATALOG_UNUSED;
    c->close_at = deadline_after(LINGER_MS);
    c->refused_since = 0;
    if (c->request.event)
        return take_facts(c, error);
    if (c->request.commit)
        return take_versions(c, error);
    if (c->request.values)
        return take_values(c);
    if (c->request.aborts)
        return take_aborts(c, error);
    TRY(walsift_drops_take(c->context->objects, c->context, &c->session, error));
    c->request.drops = false;
    return WALSIFT_OK;
}

static walsift_status advance(catalog_connection *c, walsift_error *error)
{
    session *s = &c->session;
    if (c->task == CATALOG_PAUSING && clock_now() < c->resume_at)
        return WALSIFT_AGAIN;
    if (c->task == CATALOG_PROBING && s->state == SESSION_BUSY)
        walsift_session_close(s);
    /* The server or a pooler may have closed a connection that was idle. The second read sees its end. */
    for (int reads = 0; reads < 2 && s->state == SESSION_IDLE; reads++) {
        if (!walsift_session_receive(s))
            walsift_session_close(s);
    }
    if (s->state == SESSION_CLOSED)
        TRY(walsift_session_open_beside(s, c->context->replication, false, error));
    if (c->task != CATALOG_QUERYING)
        c->task = CATALOG_CONNECTING;
    TRY(c->task == CATALOG_QUERYING && c->request.values ? walsift_fetch_step(&c->fetch, c->context, s, error)
                                                         : walsift_session_step(s, error));
    return c->task == CATALOG_QUERYING ? take_answer(c, error) : send_queries(c, error);
}

/*
 * Connecting again would read the facts on the replication connection, but that needs a login too. So a
 * refused password gets some time to be renewed, and a full server to make room for what only this connection
 * can do.
 */
static walsift_status await_login(catalog_connection *c, const walsift_error *cause)
{
    const client_context *context = c->context;
    bool waits = strncmp(cause->sqlstate, "28", 2) == 0 ||
                 ((c->request.values || c->request.commit) && strcmp(cause->sqlstate, "53300") == 0);
    if (!waits || (context->options.flags & WALSIFT_CLIENT_NO_RECONNECT) ||
        (c->refused_since && clock_now() - c->refused_since >=
                                 (instant)context->replication->connect_timeout_ms * COMMAND_TIMEOUT_FACTOR))
        return cause->status;
    if (!c->refused_since)
        walsift_notify(context->notices, cause->sqlstate, "%s; the stream waits, and tries again",
                       cause->message);
    c->refused_since = c->refused_since ? c->refused_since : clock_now();
    c->resume_at = deadline_after(REFUSED_PAUSE_MS);
    c->task = CATALOG_PAUSING;
    return WALSIFT_AGAIN;
}

/* WALSIFT_OK if the stream can go on without the answer. */
static walsift_status do_without(catalog_connection *c, walsift_error *cause)
{
    const client_context *context = c->context;
    bool needs_facts = c->request.event && !((context->options.flags & WALSIFT_CLIENT_FEW_FACTS) &&
                                             walsift_stream_can_do_without_facts(context->stream));
    if (needs_facts) {
        c->leftover.table = c->request.event->relation->oid;
        c->leftover.xid = c->request.event->xid;
    }
    if (needs_facts || c->request.commit || c->request.values || c->request.aborts)
        return await_login(c, cause);
    walsift_notify(context->notices, cause->sqlstate, "%s; the stream goes on without it", cause->message);
    walsift_catalog_connection_reset(c);
    c->drops_at = deadline_after(DROPS_PAUSE_MS);
    return WALSIFT_OK;
}

walsift_status walsift_catalog_connection_answer(catalog_connection *c, walsift_error *error)
{
    walsift_status status = WALSIFT_OK;
    while (status == WALSIFT_OK && catalog_connection_is_awaited(c))
        status = advance(c, error);
    if (status >= 0)
        return status;
    if (c->fetch.request && !c->fetch.is_finished)
        walsift_fetch_explain(&c->fetch, error);
    else
        walsift_error_prefix(error, "cannot read the catalog on a second connection: ");
    error->status = status == WALSIFT_ERR_TIMEOUT ? WALSIFT_ERR_RETRY : status;
    return error->status == WALSIFT_ERR_RETRY ? do_without(c, error) : status;
}

/* A walsender does not leave at shutdown while we report but do not read. Only a new connection tells of it.
 */
static walsift_status probe(catalog_connection *c, instant now, walsift_error *error)
{
    walsift_status status = WALSIFT_OK;
    if (c->task != CATALOG_PROBING)
        status = walsift_session_open_beside(&c->session, c->context->replication, false, error);
    c->task = CATALOG_PROBING;
    if (status == WALSIFT_OK)
        status = walsift_session_step(&c->session, error);
    /* A client that is behind does not poll, and its slot holds the most WAL. */
    if (status == WALSIFT_OK && !c->session.backend) {
        buffer command = session_new_command(&c->session);
        usage_add_query(&command, c->context->options.slot);
        buffer_add_text(&command, "COMMIT");
        status = walsift_session_send(&c->session, &command, error);
        walsift_session_set_deadline(&c->session, deadline_after(PROBE_INTERVAL_MS));
        status = status == WALSIFT_OK ? WALSIFT_AGAIN : status;
    }
    if (status == WALSIFT_AGAIN)
        return WALSIFT_OK;
    if (status == WALSIFT_OK)
        usage_take(c->context->usage, session_row(&c->session, 0));
    walsift_catalog_connection_close(c);
    c->probe_at = now + PROBE_INTERVAL_MS;
    return status < 0 && strcmp(error->sqlstate, "57P03") == 0 ? status : WALSIFT_OK;
}

walsift_status walsift_catalog_connection_tend(catalog_connection *c, instant now, bool behind,
                                               walsift_error *error)
{
    if (catalog_connection_is_awaited(c))
        return WALSIFT_OK;
    if (c->task == CATALOG_PROBING || (behind && now >= c->probe_at))
        return probe(c, now, error);
    if (c->session.state != SESSION_CLOSED && now >= c->close_at)
        walsift_catalog_connection_close(c);
    return WALSIFT_OK;
}

void walsift_catalog_connection_watch(const catalog_connection *c, wait_list *list)
{
    if (session_is_working(&c->session) || c->session.state == SESSION_COPYING)
        walsift_session_watch(&c->session, list);
    else if (c->session.state != SESSION_CLOSED || c->task == CATALOG_PAUSING)
        list->deadline = earlier(list->deadline, c->task == CATALOG_PAUSING ? c->resume_at : c->close_at);
}
