#include "pq/copy/publication_poll.h"

#include <stdio.h>

enum {
    /* However often the stream shows a table or a column that the sync did not expect. */
    LEAST_POLL_GAP_MS = 200
};

static walsift_sync *sync_of(const publication_poll *p)
{
    return walsift_stream_sync(p->context->stream);
}

void walsift_poll_reset(publication_poll *p)
{
    walsift_session_close(&p->session);
    *p = (publication_poll){ .context = p->context };
}

instant walsift_poll_due_at(const publication_poll *p, bool ended)
{
    if (!context_is_strict(p->context) || (ended && p->after_end))
        return NEVER;
    bool surprised = walsift_sync_get_counters(sync_of(p))->surprises != p->surprises;
    return ended ? 0 : earlier(p->due_at, surprised ? p->polled_at + LEAST_POLL_GAP_MS : NEVER);
}

static fingerprint_difference compare(walsift_sync *sync, const published_table *table)
{
    const walsift_sync_table *known = walsift_sync_get_table(sync, table->relation->oid);
    walsift_bytes fingerprint = { table->fingerprint, table->fingerprint_size };
    return known && known->phase == WALSIFT_SYNC_STREAMING
               ? walsift_fingerprint_compare(known->stamp, fingerprint, table->last_filled)
               : FINGERPRINT_OUTDATED;
}

/*
 * A stream that has ended goes no further, so it is told now. Its next run may show older definitions again,
 * so the table keeps a fingerprint that will make that run tell it once more.
 */
static walsift_status update(const publication_poll *p, const published_table *table, walsift_lsn position,
                             walsift_error *error)
{
    walsift_bytes fingerprint = { table->fingerprint, table->fingerprint_size };
    walsift_lsn received = walsift_stream_get_counters(p->context->stream)->received;
    if (p->after_end && received < position) {
        walsift_bytes old = walsift_sync_get_table(sync_of(p), table->relation->oid)->stamp;
        fingerprint.size = old.size < fingerprint.size ? old.size : fingerprint.size;
        walsift_fingerprint_clear_label(memcpy(table->fingerprint, old.data, fingerprint.size));
        position = received;
    }
    return walsift_sync_update(sync_of(p), table->relation, fingerprint, position, error);
}

static walsift_status tell_sync(const publication_poll *p, published_tables *found, walsift_error *error)
{
    walsift_sync *sync = sync_of(p);
    TRY(walsift_published_read(found, p->context, &p->session, error));
    const published_table *end = found->tables + found->count;
    /* The requests go first, because the sync may not be ready after an update. */
    for (const published_table *table = found->tables; table < end; table++) {
        if (table->selected && compare(sync, table) == FINGERPRINT_OUTDATED)
            TRY(walsift_sync_request(sync, table->relation, error));
    }
    for (const published_table *table = found->tables; table < end; table++) {
        if (table->selected && compare(sync, table) == FINGERPRINT_HARMLESS)
            TRY(update(p, table, found->position, error));
    }
    /* The stream gets no further than its end, so the poll after that reports what it would never reach. */
    if (p->after_end)
        walsift_published_remove_others(found, sync, false,
                                        walsift_stream_get_counters(p->context->stream)->received);
    else if (!p->context->end_lsn || found->position <= p->context->end_lsn)
        walsift_published_remove_others(found, sync, false, found->position);
    return WALSIFT_OK;
}

static walsift_status take_signature(publication_poll *p, walsift_error *error)
{
    session *s = &p->session;
    TRY(walsift_session_expect(s, 2, error));
    /* Otherwise every table would seem to have left. */
    const char *missing = row_text(session_row(s, 1), NULL);
    if (missing)
        return FAIL_SQL(error, WALSIFT_ERR_SERVER, "42704", "publication \"%s\" no longer exists", missing);
    const char *signature = row_string(session_row(s, 0), NULL);
    bool same = !p->after_end && strcmp(p->signature, signature) == 0;
    snprintf(p->signature, sizeof p->signature, "%s", signature);
    buffer command = session_new_command(s);
    if (!same)
        walsift_published_add_queries(&command, s, p->context->publications, "false", "{}");
    /*
     * A pooler discards a connection that is closed in mid-transaction. Also, reading catalogs can write WAL,
     * and the stream reaches the list's position only once that is flushed.
     */
    buffer_add_text(&command, "COMMIT");
    p->state = same ? POLL_COMMITTING : POLL_LISTING;
    return walsift_session_send(s, &command, error);
}

walsift_status walsift_poll_step(publication_poll *p, bool ended, walsift_error *error)
{
    session *s = &p->session;
    if (p->state == POLL_IDLE) {
        p->state = POLL_CONNECTING;
        p->after_end = ended;
        p->surprises = walsift_sync_get_counters(sync_of(p))->surprises;
        return walsift_session_open_beside(s, p->context->replication, false, error);
    }
    TRY(walsift_session_step(s, error));
    if (p->state == POLL_CONNECTING) {
        buffer command = session_new_command(s);
        buffer_add_text(&command, "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;");
        walsift_published_add_signature(&command, s, p->context->publications);
        p->state = POLL_READING_SIGNATURE;
        return walsift_session_send(s, &command, error);
    }
    if (p->state == POLL_READING_SIGNATURE)
        return take_signature(p, error);
    published_tables found = { 0 };
    walsift_status status = p->state == POLL_LISTING ? tell_sync(p, &found, error) : WALSIFT_OK;
    walsift_published_free(&found, &p->context->endpoint.allocator);
    walsift_session_close(s);
    p->polled_at = clock_now();
    p->due_at = p->polled_at + p->context->options.poll_interval_ms;
    p->state = POLL_IDLE;
    return status;
}
