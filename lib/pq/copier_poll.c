/* Looking at the publications: which tables have joined, changed or left. */
#include "pq/client.h"
#include "pq/copier.h"
#include "pq/facts.h"

#include <string.h>

enum {
    DEFAULT_POLL_INTERVAL_MS = 5000,
    /* However many surprises the stream brings. */
    LEAST_POLL_GAP_MS = 200
};

walsift_status walsift_copier_send_survey(walsift_client *client, text *command, text *to_copy,
                                          walsift_error *error)
{
    copier *c = client->copier;
    session *s = &c->pool.workers[0].session;
    walsift_facts_add_queries(command, s, &client->publication_literals, 0);
    walsift_survey_add_queries(command, s, &client->publication_literals, to_copy,
                               c->settled.size ? c->settled.data : "{}");
    /*
     * Reading catalogs can write WAL, and the stream reaches the survey's position only once that is flushed.
     */
    walsift_text_add(command, c->state == COPIER_POLL_SURVEY ? "COMMIT" : "");
    walsift_text_free(to_copy);
    return walsift_session_send(s, command, error);
}

walsift_status walsift_copier_take_survey(walsift_client *client, walsift_error *error)
{
    copier *c = client->copier;
    const session *s = &c->pool.workers[0].session;
    PROCEED(walsift_session_expect(s, FACTS_RESULTS + SURVEY_RESULTS, error));
    PROCEED(walsift_facts_store(client->catalog, &client->census, s, 0, error));
    PROCEED(walsift_survey_read(&c->survey, s, FACTS_RESULTS, client->catalog, c->pool.binary, error));
    for (surveyed_table *table = c->survey.tables; table < c->survey.tables + c->survey.count; table++) {
        uint64_t fingerprint;
        PROCEED(walsift_sync_select(c->sync, table->relation, &fingerprint, error));
        table->selected = fingerprint != 0;
        table->head.membership ^= fingerprint;
        walsift_stamp_set_head(table->stamp, &table->head);
    }
    return WALSIFT_OK;
}

void walsift_copier_remove_missing(copier *c, bool only_held)
{
    for (const walsift_sync_table *known = NULL; (known = walsift_sync_next_table(c->sync, known)) != NULL;) {
        const surveyed_table *table = walsift_survey_find(&c->survey, known->relation->oid);
        if ((!table || !table->selected) && (!only_held || known->phase == WALSIFT_SYNC_HELD))
            walsift_sync_remove(c->sync, known->relation->oid, c->survey.position);
    }
}

/*
 * A stream that has ended goes no further, so it is told now. Its next run may show older definitions again,
 * so the table keeps a stamp that will make that run tell it once more.
 */
static walsift_status update(walsift_client *client, surveyed_table *table, walsift_error *error)
{
    copier *c = client->copier;
    walsift_bytes stamp = { table->stamp, table->stamp_size };
    walsift_lsn position = c->survey.position;
    walsift_lsn received = walsift_stream_get_counters(client->stream)->received;
    if (c->polled_after_end && received < position) {
        walsift_bytes old = walsift_sync_get_table(c->sync, table->relation->oid)->stamp;
        stamp.size = old.size < stamp.size ? old.size : stamp.size;
        walsift_stamp_clear_label(memcpy(table->stamp, old.data, stamp.size));
        position = received;
    }
    return walsift_sync_update(c->sync, table->relation, stamp, position, error);
}

static walsift_status act_on_survey(walsift_client *client, walsift_error *error)
{
    copier *c = client->copier;
    surveyed_table *end = c->survey.tables + c->survey.count;
    for (surveyed_table *table = c->survey.tables; table < end; table++) {
        const walsift_sync_table *known = walsift_sync_get_table(c->sync, table->relation->oid);
        walsift_bytes stamp = { table->stamp, table->stamp_size };
        table->difference = known && known->phase == WALSIFT_SYNC_STREAMING
                                ? walsift_stamp_compare(known->stamp, stamp, table->last_filled)
                                : STAMP_OUTDATED;
        if (table->selected && table->difference == STAMP_OUTDATED)
            PROCEED(walsift_sync_request(c->sync, table->relation, error));
    }
    for (surveyed_table *table = c->survey.tables; table < end; table++) {
        if (table->selected && table->difference == STAMP_HARMLESS)
            PROCEED(update(client, table, error));
    }
    walsift_copier_remove_missing(c, false);
    return WALSIFT_OK;
}

instant walsift_copier_next_poll(const walsift_client *client)
{
    const copier *c = client->copier;
    if (!c->strict || (c->ending && c->polled_after_end))
        return NEVER;
    if (c->poll_wanted || c->ending)
        return 0;
    instant interval =
        client->options.poll_interval_ms ? client->options.poll_interval_ms : DEFAULT_POLL_INTERVAL_MS;
    bool surprised = walsift_sync_get_counters(c->sync)->surprises != c->surprises;
    return c->polled_at + earlier(interval, surprised ? LEAST_POLL_GAP_MS : NEVER);
}

static walsift_status finish_poll(walsift_client *client)
{
    copier *c = client->copier;
    walsift_pool_stop(&c->pool);
    walsift_survey_free(&c->survey, &client->endpoint.allocator);
    walsift_text_free(&c->signature);
    c->signature = c->next_signature;
    c->next_signature = (text){ .allocator = c->signature.allocator };
    c->polled_at = walsift_pq_now();
    c->state = COPIER_IDLE;
    return WALSIFT_OK;
}

static walsift_status take_signature(walsift_client *client, session *s, walsift_error *error)
{
    copier *c = client->copier;
    PROCEED(walsift_session_expect(s, 2, error));
    /* Otherwise every table would seem to have left. */
    const char *missing = walsift_cell_text(s->results[1], 0, 0);
    if (missing)
        return REFUSE_SQL(error, WALSIFT_ERR_SERVER, "42704", "publication \"%s\" no longer exists", missing);
    const char *signature = walsift_cell_text(s->results[0], 0, 0);
    walsift_text_add(&c->next_signature, signature ? signature : "");
    if (c->next_signature.failed)
        return REFUSE_NOMEM(error);
    if (!c->polled_after_end && c->signature.size > 0 &&
        strcmp(c->signature.data, c->next_signature.data) == 0) {
        /* A pooler would have to discard a connection that is closed in mid-transaction. */
        c->state = COPIER_POLL_COMMITTING;
        return walsift_session_send_words(s, "COMMIT", error);
    }
    text command = { .allocator = &client->endpoint.allocator };
    text to_copy = command;
    walsift_text_add(&to_copy, "false");
    c->state = COPIER_POLL_SURVEY;
    return walsift_copier_send_survey(client, &command, &to_copy, error);
}

walsift_status walsift_copier_step_poll(walsift_client *client, walsift_error *error)
{
    copier *c = client->copier;
    session *s = &c->pool.workers[0].session;
    if (c->state == COPIER_IDLE) {
        c->state = COPIER_POLL_CONNECTING;
        c->poll_wanted = false;
        c->polled_after_end = c->ending;
        c->surprises = walsift_sync_get_counters(c->sync)->surprises;
        return walsift_session_open_beside(s, &client->main, false, error);
    }
    PROCEED(walsift_session_step(s, error));
    if (c->state == COPIER_POLL_SIGNATURE)
        return take_signature(client, s, error);
    if (c->state == COPIER_POLL_COMMITTING)
        return finish_poll(client);
    if (c->state == COPIER_POLL_SURVEY) {
        PROCEED(walsift_copier_take_survey(client, error));
        PROCEED(act_on_survey(client, error));
        return finish_poll(client);
    }
    text command = { .allocator = &client->endpoint.allocator };
    walsift_text_add(&command, "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;");
    walsift_survey_add_signature(&command, s, &client->publication_literals);
    c->state = COPIER_POLL_SIGNATURE;
    return walsift_session_send(s, &command, error);
}
