#include "pq/poll/publication_poll.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    /* However often the stream shows a table or a column that the sync did not expect. */
    LEAST_POLL_GAP_MS = 200,
    RETRY_PAUSE_MS = 250,
    MOST_DOUBLINGS = 5
};

static walsift_sync *sync_of(const publication_poll *p)
{
    return walsift_stream_sync(p->context->stream);
}

void walsift_poll_init(publication_poll *p, const client_context *context)
{
    buffer empty = { .allocator = &context->endpoint.allocator };
    *p = (publication_poll){
        .context = context,
        .tables.memory.allocator = empty.allocator,
        .changes = { .context = context, .stamp = empty, .old_stamp = empty, .removed = empty, .born = empty }
    };
}

void walsift_poll_free(publication_poll *p)
{
    walsift_session_close(&p->session);
    walsift_published_free(&p->tables);
    walsift_changes_free(&p->changes);
}

void walsift_poll_reset(publication_poll *p)
{
    walsift_session_close(&p->session);
    p->state = POLL_IDLE;
    p->is_applied = p->after_end = false;
    p->due_at = 0;
}

void walsift_poll_after_copy(publication_poll *p)
{
    walsift_poll_reset(p);
    p->changes.after_copy = true;
}

static bool is_surprised(const publication_poll *p)
{
    return context_copies_again(p->context) &&
           walsift_sync_get_counters(sync_of(p))->surprises != p->surprises;
}

walsift_status walsift_poll_check_sender(publication_poll *p, walsift_lsn confirmed, walsift_error *error)
{
    return walsift_sender_replace_if_due(&p->changes.sender, confirmed, error);
}

walsift_status walsift_poll_check_specs(publication_poll *p, walsift_error *error)
{
    uint32_t flags = context_publication_flags(p->context);
    if (p->has_fresh_facts)
        TRY(walsift_stream_check_publication(p->context->stream, flags | WALSIFT_PUBLICATION_FRESH_FACTS,
                                             error));
    else if (p->is_awaited)
        return WALSIFT_OK;
    walsift_status status = walsift_stream_check_publication(p->context->stream, flags, error);
    p->has_fresh_facts = false;
    p->is_awaited = status == WALSIFT_NEED_FACTS;
    p->due_at = p->is_awaited ? 0 : p->due_at;
    return status < 0 ? status : WALSIFT_OK;
}

instant walsift_poll_due_at(const publication_poll *p, bool ended)
{
    if (ended)
        return p->after_end || !(context_copies_again(p->context) ||
                                 (p->context->stream_flags & WALSIFT_STREAM_SCHEMA_CHANGES))
                   ? NEVER
                   : 0;
    return earlier(p->due_at, is_surprised(p) && p->failures == 0 ? p->polled_at + LEAST_POLL_GAP_MS : NEVER);
}

bool walsift_poll_has_list(const publication_poll *p, const catalog_look *look, list_origin *origin)
{
    snprintf(origin->signature, sizeof origin->signature, "%s", look->signature);
    return strcmp(p->tables.signature, origin->signature) == 0;
}

walsift_status walsift_poll_take_list(publication_poll *p, const session *s, const list_origin *origin,
                                      walsift_lsn position, walsift_error *error)
{
    published_tables found = { .memory.allocator = p->tables.memory.allocator };
    facts_read read = { .is_whole = true, .taken_after = origin->stores };
    p->changes.position = position;
    walsift_status status = walsift_published_read(&found, p->context, s, &read, error);
    if (status == WALSIFT_OK)
        status = walsift_changes_report(&p->changes, &p->tables, &found, error);
    walsift_published_free(status == WALSIFT_OK ? &p->tables : &found);
    TRY(status);
    p->tables = found;
    p->is_applied = false;
    /* The facts that were passed over may be the newer ones after all, so then the next look lists again. */
    snprintf(p->tables.signature, sizeof p->tables.signature, "%s",
             read.was_overtaken ? "?" : origin->signature);
    return WALSIFT_OK;
}

static walsift_status begin(publication_poll *p, bool ended, walsift_error *error)
{
    p->state = POLL_CONNECTING;
    p->after_end = p->changes.after_end = ended;
    p->is_applied &= !ended && !is_surprised(p);
    p->surprises = sync_of(p) ? walsift_sync_get_counters(sync_of(p))->surprises : 0;
    p->changes.received = walsift_stream_get_counters(p->context->stream)->received;
    p->origin.stores = p->context->objects->stores;
    return walsift_session_open_beside(&p->session, p->context->replication, false, error);
}

static walsift_status send(publication_poll *p, poll_state next, buffer *command, walsift_error *error)
{
    p->state = next;
    TRY(walsift_session_send(&p->session, command, error));
    walsift_session_set_deadline(&p->session, session_command_deadline(&p->session));
    return WALSIFT_OK;
}

static walsift_status take_look(publication_poll *p, walsift_error *error)
{
    catalog_look look;
    TRY(walsift_published_read_look(&look, &p->session, error));
    if (sync_of(p) && !p->context->server->is_standby)
        TRY(walsift_sync_see(sync_of(p), look.snapshot, NULL, error));
    p->changes.position = look.position;
    bool has_list = walsift_poll_has_list(p, &look, &p->origin);
    buffer command = session_new_command(&p->session);
    if (!has_list)
        walsift_published_add_queries(&command, &p->session, p->context->publications);
    else
        usage_add_query(&command, p->context->options.slot);
    /* A pooler discards a connection that is closed in mid-transaction. */
    buffer_add_text(&command, "COMMIT");
    return send(p, has_list ? POLL_COMMITTING : POLL_LISTING, &command, error);
}

static walsift_status finish(publication_poll *p, walsift_error *error)
{
    if (p->state == POLL_LISTING)
        TRY(walsift_poll_take_list(p, &p->session, &p->origin, p->changes.position, error));
    else
        usage_take(p->context->usage, session_row(&p->session, 0));
    if (sync_of(p) && !p->is_applied)
        TRY(walsift_changes_apply(&p->changes, &p->tables, error));
    /* Comparing a table with its stamp needs the history, and a pending table has yet to be compared. */
    if (!sync_of(p) ||
        (walsift_sync_get_counters(sync_of(p))->tables_pending == 0 && !p->changes.sender.is_awaited))
        walsift_objects_age_history(p->context->objects, p->context, p->changes.position);
    walsift_session_close(&p->session);
    p->is_applied = !p->changes.sender.is_awaited;
    p->has_fresh_facts = true;
    p->polled_at = clock_now();
    p->due_at = p->polled_at + p->context->options.poll_interval_ms;
    p->state = POLL_IDLE;
    p->failures = 0;
    return WALSIFT_OK;
}

static walsift_status advance(publication_poll *p, bool ended, walsift_error *error)
{
    if (p->state == POLL_IDLE)
        return begin(p, ended, error);
    TRY(walsift_session_step(&p->session, error));
    if (p->state != POLL_CONNECTING)
        return p->state == POLL_LOOKING ? take_look(p, error) : finish(p, error);
    buffer command = session_new_command(&p->session);
    buffer_add_text(&command, "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;");
    walsift_published_add_look(&command, &p->session, p->context->publications);
    return send(p, POLL_LOOKING, &command, error);
}

walsift_status walsift_poll_step(publication_poll *p, bool ended, walsift_error *error)
{
    walsift_status status = advance(p, ended, error);
    if (status == WALSIFT_ERR_TIMEOUT)
        status = error->status = WALSIFT_ERR_RETRY;
    bool may_pass = status == WALSIFT_ERR_RETRY && !(p->context->options.flags & WALSIFT_CLIENT_NO_RECONNECT);
    /* After the end nothing streams, and the caller waits for an outcome. */
    if (status >= 0 || status == WALSIFT_ERR_NOMEM || ended ||
        (context_copies_again(p->context) && !may_pass))
        return status;
    uint32_t pause = (uint32_t)RETRY_PAUSE_MS << earlier(p->failures, MOST_DOUBLINGS);
    if (p->failures++ == 0 || context_copies_again(p->context))
        walsift_notify(p->context->notices, error->sqlstate,
                       "%s; the look at the publications tries again in %" PRIu32 " ms", error->message,
                       pause);
    walsift_poll_reset(p);
    p->due_at = deadline_after(pause);
    return WALSIFT_OK;
}
