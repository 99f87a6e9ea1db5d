/*
 * The side connection: fresh facts for one table, a census, and a look at whether the server is shutting
 * down.
 */
#include "pq/client.h"
#include "pq/facts.h"

#include <inttypes.h>
#include <string.h>

enum {
    /* An idle session would hold up a smart shutdown. */
    LINGER_MS = 2000,
    PROBE_INTERVAL_MS = 2000,
    /* The pause doubles from 1 ms. A commit that waits for our own acknowledgement never becomes visible. */
    MOST_ATTEMPTS = 8
};

void walsift_side_close(walsift_client *client)
{
    walsift_session_close(&client->side.session);
    client->side.task = SIDE_UNUSED;
}

void walsift_side_request(walsift_client *client, const walsift_event *event)
{
    /* What committed before the catalog was read is in it, or has changed again since. */
    if (event->kind == WALSIFT_EVENT_RELATION && event->commit_lsn < client->facts_position &&
        walsift_catalog_get_table(client->catalog, event->relation->oid))
        return;
    client->side.table = event->relation->oid;
    client->side.xid = event->xid;
    client->side.attempts = 0;
    /* Without the memory to count it, the table is merely never forgotten. */
    if (event->kind == WALSIFT_EVENT_RELATION &&
        walsift_census_note(&client->census, &client->census.tables, event->relation->oid, event->xid))
        walsift_side_request_census(client);
}

bool walsift_side_request_census(walsift_client *client)
{
    return client->side.counting = walsift_census_is_due(&client->census, client->stream);
}

static void add_facts_queries(const walsift_client *client, text *command)
{
    const side_connection *side = &client->side;
    /* A commit reaches us before others see it. Its lock goes only after that. */
    walsift_text_format(command,
                        "SELECT EXISTS (SELECT FROM pg_locks WHERE transactionid = '%" PRIu32 "'::xid"
                        " AND mode = 'ExclusiveLock' AND pid IS NOT NULL);",
                        side->xid);
    walsift_facts_add_queries(command, &side->session, &client->publication_literals, side->table);
}

static walsift_status send_queries(walsift_client *client, walsift_error *error)
{
    side_connection *side = &client->side;
    text command = { .allocator = &client->endpoint.allocator };
    if (side->table)
        add_facts_queries(client, &command);
    else
        walsift_census_add_queries(&command, &client->census);
    walsift_text_add(&command, ";COMMIT");
    PROCEED(walsift_session_send(&side->session, &command, error));
    side->session.deadline = deadline_after(side->session.connect_timeout_ms);
    side->task = SIDE_QUERYING;
    return WALSIFT_OK;
}

static void rest(side_connection *side)
{
    side->task = SIDE_UNUSED;
    side->close_at = deadline_after(LINGER_MS);
}

static walsift_status take_census(walsift_client *client, walsift_error *error)
{
    PROCEED(
        walsift_census_take(&client->census, &client->side.session, client->stream, client->catalog, error));
    client->side.counting = false;
    rest(&client->side);
    return WALSIFT_OK;
}

static walsift_status take_facts(walsift_client *client, walsift_error *error)
{
    side_connection *side = &client->side;
    PROCEED(walsift_session_expect(&side->session, 1 + FACTS_RESULTS, error));
    PROCEED(walsift_facts_store(client->catalog, &client->census, &side->session, 1, error));
    bool invisible = walsift_cell_bool(side->session.results[0], 0, 0);
    if (invisible && side->attempts < (client->feedback.synchronous ? 1 : MOST_ATTEMPTS)) {
        side->resume_at = walsift_pq_now() + (1 << side->attempts++);
        side->task = SIDE_PAUSING;
    } else {
        side->table = 0;
        rest(side);
    }
    return WALSIFT_OK;
}

static walsift_status advance(walsift_client *client, walsift_error *error)
{
    side_connection *side = &client->side;
    if (side->task == SIDE_PAUSING && walsift_pq_now() < side->resume_at)
        return WALSIFT_AGAIN;
    /* The server or a pooler may have closed a connection that was idle. The second read sees its end. */
    if (side->session.state == SESSION_IDLE &&
        !(walsift_session_receive(&side->session) && walsift_session_receive(&side->session)))
        walsift_session_close(&side->session);
    if (side->session.state == SESSION_CLOSED)
        PROCEED(walsift_session_open_beside(&side->session, &client->main, false, error));
    if (side->task != SIDE_QUERYING)
        side->task = SIDE_CONNECTING;
    PROCEED(walsift_session_step(&side->session, error));
    if (side->task != SIDE_QUERYING)
        return send_queries(client, error);
    return side->table ? take_facts(client, error) : take_census(client, error);
}

walsift_status walsift_side_refresh(walsift_client *client, walsift_error *error)
{
    walsift_status status = WALSIFT_OK;
    while (status == WALSIFT_OK && side_is_awaited(&client->side))
        status = advance(client, error);
    if (status >= 0)
        return status;
    walsift_side_close(client);
    return REFUSE_SQL(error, status == WALSIFT_ERR_TIMEOUT ? WALSIFT_ERR_RETRY : status, error->sqlstate,
                      "cannot read the catalog on a second connection: %s", error->message);
}

/*
 * A walsender does not leave at shutdown while we report but do not read. Only a new connection tells of it.
 */
static void probe(walsift_client *client, instant now)
{
    side_connection *side = &client->side;
    walsift_error cause;
    walsift_status status = WALSIFT_OK;
    if (side->task != SIDE_PROBING)
        status = walsift_session_open_beside(&side->session, &client->main, false, &cause);
    side->task = SIDE_PROBING;
    if (status == WALSIFT_OK)
        status = walsift_session_step(&side->session, &cause);
    if (status == WALSIFT_AGAIN)
        return;
    walsift_side_close(client);
    side->probe_at = now + PROBE_INTERVAL_MS;
    if (status < 0 && strcmp(cause.sqlstate, "57P03") == 0)
        walsift_client_lose(client, &cause);
}

void walsift_side_tend(walsift_client *client, instant now, bool behind)
{
    side_connection *side = &client->side;
    if (side_is_awaited(side))
        return;
    if (side->task == SIDE_PROBING || (behind && now >= side->probe_at))
        probe(client, now);
    else if (side->session.state != SESSION_CLOSED && now >= side->close_at)
        walsift_side_close(client);
}

void walsift_side_watch(const walsift_client *client, wait_list *list)
{
    const side_connection *side = &client->side;
    if (session_is_working(&side->session))
        walsift_session_watch(&side->session, list);
    else if (side->session.state != SESSION_CLOSED)
        list->deadline =
            earlier(list->deadline, side->task == SIDE_PAUSING ? side->resume_at : side->close_at);
}
