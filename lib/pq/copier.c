/* A round of copying, from its snapshot to its last table. */
#include "pq/copier.h"

#include "pq/client.h"
#include "pq/slot.h"

#include <inttypes.h>
#include <string.h>

enum {
    DEFAULT_WORKERS = 2,
    DEFAULT_SPLIT_BYTES = 64 * 1024 * 1024,
    SLOW_EXPORT_MS = 2000,
    RETRY_PAUSE_MS = 250,
    MOST_DOUBLINGS = 5,
    MOST_RESTARTS = 5
};

copier *walsift_copier_new(walsift_client *client)
{
    const walsift_client_options *options = &client->options;
    copier *c = walsift_pq_zeroed(&client->endpoint.allocator, sizeof *c);
    if (!c)
        return NULL;
    c->sync = walsift_stream_sync(client->stream);
    c->strict = client->stream_flags & WALSIFT_STREAM_STRICT;
    c->poll_wanted = true;
    c->pool.size = options->copy_workers ? options->copy_workers : DEFAULT_WORKERS;
    c->pool.split_bytes = options->copy_split_bytes ? options->copy_split_bytes : DEFAULT_SPLIT_BYTES;
    c->pool.binary = options->flags & WALSIFT_CLIENT_BINARY;
    c->pool.import = c->slot = c->settled = c->signature = c->next_signature =
        (text){ .allocator = &client->endpoint.allocator };
    return c;
}

static void end_round(copier *c)
{
    walsift_pool_stop(&c->pool);
    walsift_survey_free(&c->survey, c->slot.allocator);
    /* Closing would drop a temporary slot too, but only some time after we are gone. */
    if (c->state == COPIER_EXPORTING ? c->exporter.state == SESSION_BUSY
                                     : c->exporter_has_temporary && c->exporter.state == SESSION_IDLE)
        walsift_slot_abandon(&c->exporter, c->slot.data);
    walsift_session_close(&c->exporter);
    walsift_text_free(&c->slot);
    walsift_text_free(&c->settled);
    c->exporter_has_temporary = c->first = false;
    c->state = COPIER_IDLE;
}

void walsift_copier_stop(copier *c)
{
    end_round(c);
    walsift_text_free(&c->signature);
    walsift_text_free(&c->next_signature);
    c->slot_is_ready = c->polled_after_end = false;
    c->poll_wanted = true;
}

void walsift_copier_free(copier *c)
{
    if (!c)
        return;
    walsift_copier_stop(c);
    PQfreemem(c->pool.payload);
    walsift_pq_release(c->slot.allocator, c);
}

static walsift_status start_round(walsift_client *client, bool first, walsift_error *error)
{
    copier *c = client->copier;
    c->first = first;
    c->state = COPIER_CONNECTING;
    return walsift_session_open_beside(&c->exporter, &client->main, true, error);
}

walsift_status walsift_copier_start_first(walsift_client *client, walsift_error *error)
{
    if (client->options.slot_flags & WALSIFT_SLOT_FAILOVER)
        PROCEED(walsift_require_version(&client->main, 17, "a failover slot", error));
    return start_round(client, true, error);
}

static bool wants_temporary(const walsift_client *client)
{
    return (client->options.slot_flags & WALSIFT_SLOT_TEMPORARY) != 0;
}

/* Without checkpoints, only the slot's existence can record that the copy was stored. So it is made last. */
static bool makes_slot_last(const copier *c)
{
    return c->first && !c->strict;
}

static walsift_status prepare(walsift_client *client, walsift_error *error)
{
    copier *c = client->copier;
    text command = { .allocator = &client->endpoint.allocator };
    walsift_survey_add_settled(&command, &c->exporter);
    walsift_text_add(&command, "SELECT current_setting('max_replication_slots')::int - count(*) >= 2"
                               " FROM pg_replication_slots");
    c->state = COPIER_PREPARING;
    return walsift_session_send(&c->exporter, &command, error);
}

static walsift_status export_snapshot(walsift_client *client, walsift_error *error)
{
    copier *c = client->copier;
    PROCEED(walsift_session_expect(&c->exporter, 2, error));
    if (makes_slot_last(c) && !wants_temporary(client) && !walsift_cell_bool(c->exporter.results[1], 0, 0))
        return REFUSE_SQL(
            error, WALSIFT_ERR_SERVER, "53400",
            "the copy needs two free replication slots, since its temporary one is copied at the "
            "end; free one, or raise max_replication_slots");
    const char *settled = walsift_cell_text(c->exporter.results[0], 0, 0);
    walsift_text_add(&c->settled, settled ? settled : "");
    bool own = c->first && (c->strict || wants_temporary(client));
    if (own)
        walsift_text_add_text(&c->slot, &client->slot, false);
    else
        walsift_text_format(&c->slot, "walsift_sync_%d", PQbackendPID(c->exporter.connection));
    if (c->slot.failed || c->settled.failed)
        return REFUSE_NOMEM(error);
    /* Changes that have come so far committed before the new slot's start. All later ones must wait. */
    walsift_sync_hold(c->sync);
    uint32_t flags = (own ? client->options.slot_flags : WALSIFT_SLOT_TEMPORARY) | SLOT_EXPORTS_SNAPSHOT;
    PROCEED(walsift_slot_send_create(&c->exporter, c->slot.data, flags,
                                     c->first ? client->options.slot_timeout_ms : 0, error));
    c->exporter_has_temporary = flags & WALSIFT_SLOT_TEMPORARY;
    c->slow_notice_at = deadline_after(SLOW_EXPORT_MS);
    c->state = COPIER_EXPORTING;
    return WALSIFT_OK;
}

static walsift_status await_snapshot(walsift_client *client, walsift_error *error)
{
    copier *c = client->copier;
    walsift_status status = walsift_slot_step_create(&c->exporter, c->slot.data, error);
    if (status == WALSIFT_AGAIN && walsift_pq_now() >= c->slow_notice_at) {
        c->slow_notice_at = NEVER;
        walsift_client_notify(client, "",
                              "the copy's snapshot waits for the cluster's open writing transactions to end");
    }
    PROCEED(status);
    c->state = COPIER_AWAITING_WORKER;
    const char *snapshot = walsift_cell_text(c->exporter.results[0], 0, CREATED_SNAPSHOT);
    c->cut = walsift_cell_lsn(c->exporter.results[0], 0, CREATED_POSITION);
    if (!snapshot || !c->cut)
        return REFUSE(error, WALSIFT_ERR_PROTOCOL, "the server exported no snapshot");
    c->slot_is_ready |= c->first && c->strict;
    walsift_text_add(&c->pool.import,
                     "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SET TRANSACTION SNAPSHOT ");
    walsift_text_add_literal(&c->pool.import, snapshot);
    walsift_text_add(&c->pool.import, "; SAVEPOINT job;");
    if (c->pool.import.failed)
        return REFUSE_NOMEM(error);
    return walsift_session_open_beside(&c->pool.workers[0].session, &client->main, false, error);
}

static walsift_status survey_snapshot(walsift_client *client, walsift_error *error)
{
    copier *c = client->copier;
    text command = { .allocator = &client->endpoint.allocator };
    text to_copy = command;
    walsift_text_add_text(&command, &c->pool.import, false);
    walsift_text_add(&to_copy, c->first ? "true" : "oid IN (SELECT unnest('{0");
    for (const walsift_sync_table *table = NULL;
         !c->first && (table = walsift_sync_next_table(c->sync, table)) != NULL;) {
        if (table->phase == WALSIFT_SYNC_HELD)
            walsift_text_format(&to_copy, ",%" PRIu32, table->relation->oid);
    }
    walsift_text_add(&to_copy, c->first ? "" : "}'::oid[]))");
    c->state = COPIER_SURVEYING;
    return walsift_copier_send_survey(client, &command, &to_copy, error);
}

static walsift_status retry_table(walsift_client *client, const surveyed_table *table, walsift_error *error)
{
    copier *c = client->copier;
    const walsift_relation *relation = table->relation;
    const char *why = table->unsettled
                          ? "was published while the copy's snapshot was being taken"
                          : "was rewritten, truncated, altered or dropped after the copy's snapshot";
    c->restarts += makes_slot_last(c);
    if (makes_slot_last(c))
        return REFUSE_SQL(error, c->restarts < MOST_RESTARTS ? WALSIFT_ERR_RETRY : WALSIFT_ERR_SERVER,
                          "40001", "table \"%s.%s\" %s, so the copy has to start over", relation->schema,
                          relation->name, why);
    walsift_client_notify(client, "40001", "table \"%s.%s\" %s; it gets a new one", relation->schema,
                          relation->name, why);
    c->resume_at = deadline_after(RETRY_PAUSE_MS);
    return walsift_sync_request(c->sync, relation, error);
}

static walsift_status plan_table(walsift_client *client, surveyed_table *table, walsift_error *error)
{
    copier *c = client->copier;
    table->failed = table->unsettled;
    if (table->failed)
        return retry_table(client, table, error);
    walsift_sync_plan_options options = {
        .struct_size = sizeof options,
        .relation = table->relation,
        .binary_kinds = c->pool.binary ? table->binary_kinds.data : NULL,
        .cut = c->cut,
        .stamp = { table->stamp, table->stamp_size },
        .estimated_rows = table->rows,
        .estimated_bytes = table->bytes,
    };
    if (c->first)
        PROCEED(walsift_sync_request(c->sync, table->relation, error));
    return walsift_sync_plan(c->sync, &options, error);
}

static walsift_status plan(walsift_client *client, walsift_error *error)
{
    copier *c = client->copier;
    PROCEED(walsift_copier_take_survey(client, error));
    client->has_copied = true;
    for (surveyed_table *table = c->survey.tables; table < c->survey.tables + c->survey.count; table++) {
        const walsift_sync_table *known = walsift_sync_get_table(c->sync, table->relation->oid);
        table->selected &= c->first || (known && known->phase == WALSIFT_SYNC_HELD);
        if (table->selected)
            PROCEED(plan_table(client, table, error));
    }
    walsift_copier_remove_missing(c, !c->first);
    c->state = COPIER_COPYING;
    return walsift_pool_start(&c->pool, &c->survey, &client->main, error);
}

static walsift_status finish_round(walsift_client *client)
{
    copier *c = client->copier;
    if (c->first && wants_temporary(client)) {
        /* Only the session that made a temporary slot can stream from it. */
        walsift_session_close(&client->main);
        client->main = c->exporter;
        c->exporter = (session){ 0 };
        PQsetNoticeReceiver(client->main.connection, client->endpoint.receive_notice,
                            client->endpoint.notice_context);
    }
    c->slot_is_ready |= c->first;
    c->setbacks = 0;
    end_round(c);
    /* DDL during the copy shows only to a look after it. */
    walsift_text_free(&c->signature);
    c->polled_after_end = false;
    c->poll_wanted = true;
    return WALSIFT_OK;
}

static walsift_status copy(walsift_client *client, walsift_error *error)
{
    copier *c = client->copier;
    if (c->pool.jobs_done == c->pool.job_count && makes_slot_last(c)) {
        walsift_pool_stop(&c->pool);
        c->state = COPIER_AWAITING_ACK;
        return WALSIFT_OK;
    }
    if (c->pool.jobs_done == c->pool.job_count)
        return finish_round(client);
    walsift_status status = walsift_pool_step(&c->pool, c->sync, &client->intake.more, error);
    if (status == WALSIFT_OK && c->pool.given_up)
        return retry_table(client, c->pool.given_up, error);
    /* The slot of a later round would only hold WAL from here on. */
    if (status == WALSIFT_AGAIN && !c->first && c->exporter.state == SESSION_IDLE &&
        walsift_pool_has_imported(&c->pool))
        walsift_session_close(&c->exporter);
    return status;
}

static bool is_acknowledged(const walsift_client *client)
{
    const walsift_stream_counters *counters = walsift_stream_get_counters(client->stream);
    return counters->acknowledged >= counters->delivered;
}

static walsift_status persist(walsift_client *client, walsift_error *error)
{
    copier *c = client->copier;
    if (!is_acknowledged(client))
        return WALSIFT_AGAIN;
    if (wants_temporary(client))
        return finish_round(client);
    text command = { .allocator = &client->endpoint.allocator };
    walsift_text_add(&command, "SELECT pg_copy_logical_replication_slot(");
    walsift_text_add_text(&command, &c->slot, true);
    walsift_text_add(&command, ", ");
    walsift_text_add_text(&command, &client->slot, true);
    walsift_text_add(&command, ", false)");
    c->state = COPIER_PERSISTING;
    c->needs_failover = client->options.slot_flags & WALSIFT_SLOT_FAILOVER;
    return walsift_session_send(&c->exporter, &command, error);
}

static walsift_status await_persisted(walsift_client *client, walsift_error *error)
{
    copier *c = client->copier;
    PROCEED(walsift_session_step(&c->exporter, error));
    if (!c->needs_failover)
        return finish_round(client);
    /* The copy of a slot does not inherit this. */
    c->needs_failover = false;
    text command = { .allocator = &client->endpoint.allocator };
    walsift_text_add(&command, "ALTER_REPLICATION_SLOT ");
    walsift_text_add_identifier(&command, client->slot.data);
    walsift_text_add(&command, " (FAILOVER true)");
    return walsift_session_send(&c->exporter, &command, error);
}

static instant next_round(const walsift_client *client)
{
    return walsift_sync_get_counters(client->copier->sync)->tables_pending > 0 ? 0 : NEVER;
}

static instant next_start(const walsift_client *client)
{
    instant due = earlier(walsift_copier_next_poll(client), next_round(client));
    return due > client->copier->resume_at ? due : client->copier->resume_at;
}

/* A poll goes first, so that tables that join together share a round. */
static walsift_status start_something(walsift_client *client, walsift_error *error)
{
    instant now = walsift_pq_now();
    if (client->phase != PHASE_STREAMING || now < next_start(client))
        return WALSIFT_AGAIN;
    /* Polls also find tables that never come in the stream. */
    if (walsift_side_request_census(client))
        return WALSIFT_OK;
    return now >= walsift_copier_next_poll(client) ? walsift_copier_step_poll(client, error)
                                                   : start_round(client, false, error);
}

static walsift_status advance(walsift_client *client, walsift_error *error)
{
    copier *c = client->copier;
    switch (c->state) {
    case COPIER_COPYING:
        return copy(client, error);
    case COPIER_IDLE:
        return start_something(client, error);
    case COPIER_CONNECTING:
        PROCEED(walsift_session_step(&c->exporter, error));
        return prepare(client, error);
    case COPIER_PREPARING:
        PROCEED(walsift_session_step(&c->exporter, error));
        return export_snapshot(client, error);
    case COPIER_EXPORTING:
        return await_snapshot(client, error);
    case COPIER_AWAITING_WORKER:
        PROCEED(walsift_session_step(&c->pool.workers[0].session, error));
        return survey_snapshot(client, error);
    case COPIER_SURVEYING:
        /* A checkpoint has to name its server, so the first event waits for that. */
        if (c->strict && !walsift_stream_get_source(client->stream))
            return WALSIFT_AGAIN;
        PROCEED(walsift_session_step(&c->pool.workers[0].session, error));
        return plan(client, error);
    case COPIER_AWAITING_ACK:
        return persist(client, error);
    case COPIER_PERSISTING:
        return await_persisted(client, error);
    default:
        return walsift_copier_step_poll(client, error);
    }
}

/* A poll or a round that lacks a connection or a slot is tried again later, while the stream goes on. */
static walsift_status postpone(walsift_client *client, walsift_error *error)
{
    copier *c = client->copier;
    uint32_t pause = (uint32_t)RETRY_PAUSE_MS << earlier(c->setbacks++, MOST_DOUBLINGS);
    walsift_client_notify(client, error->sqlstate, "%s; table sync tries again in %" PRIu32 " ms",
                          error->message, pause);
    walsift_copier_stop(c);
    c->resume_at = deadline_after(pause);
    for (const walsift_sync_table *table = NULL; (table = walsift_sync_next_table(c->sync, table)) != NULL;) {
        if (table->phase != WALSIFT_SYNC_STREAMING)
            PROCEED(walsift_sync_request(c->sync, table->relation, error));
    }
    return WALSIFT_OK;
}

walsift_status walsift_copier_step(walsift_client *client, walsift_error *error)
{
    walsift_status status = advance(client, error);
    if (status >= 0 || client->phase != PHASE_STREAMING ||
        (client->options.flags & WALSIFT_CLIENT_NO_RECONNECT))
        return status;
    bool passing = status == WALSIFT_ERR_RETRY || strcmp(error->sqlstate, "53400") == 0;
    /* After the end nothing streams, and the caller waits for an outcome. */
    return passing && !client->copier->ending ? postpone(client, error) : status;
}

bool walsift_copier_conclude(walsift_client *client)
{
    copier *c = client->copier;
    c->ending = true;
    return c->state == COPIER_IDLE && walsift_copier_next_poll(client) == NEVER &&
           next_round(client) == NEVER;
}

void walsift_copier_watch(const walsift_client *client, wait_list *list)
{
    const copier *c = client->copier;
    walsift_pool_watch(&c->pool, list);
    if (session_is_working(&c->exporter))
        walsift_session_watch(&c->exporter, list);
    if (c->state == COPIER_IDLE && client->phase == PHASE_STREAMING)
        list->deadline = earlier(list->deadline, next_start(client));
    else if (c->state == COPIER_EXPORTING)
        list->deadline = earlier(list->deadline, c->slow_notice_at);
    else if (c->state == COPIER_AWAITING_ACK && is_acknowledged(client))
        list->deadline = 0;
}
