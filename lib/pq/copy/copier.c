/* A round of copying, from its snapshot to its last table. */
#include "pq/copy/copier.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    SLOW_EXPORT_MS = 2000,
    RETRY_PAUSE_MS = 250,
    MOST_DOUBLINGS = 5,
    MOST_RESTARTS = 5
};

copier *walsift_copier_new(const client_context *context, catalog_connection *catalog)
{
    const walsift_allocator *allocator = &context->endpoint.allocator;
    copier *c = walsift_alloc(allocator, sizeof *c);
    if (c)
        *c = (copier){ .context = context,
                       .catalog = catalog,
                       .sync = walsift_stream_sync(context->stream),
                       .poll.context = context,
                       .workers.context = context,
                       .settled.allocator = allocator };
    return c;
}

static void end_round(copier *c)
{
    /* DDL during the copy shows only to a poll after it. */
    walsift_poll_reset(&c->poll);
    walsift_workers_stop(&c->workers);
    walsift_published_free(&c->tables, c->settled.allocator);
    /* Closing would drop a temporary slot too, but only some time after we are gone. */
    if (c->state == COPIER_EXPORTING ? c->exporter.state == SESSION_BUSY
                                     : c->exporter_has_temporary && c->exporter.state == SESSION_IDLE)
        walsift_slot_abandon(&c->exporter, c->slot);
    walsift_session_close(&c->exporter);

    walsift_buffer_free(&c->settled);
    c->exporter_has_temporary = c->first = false;
    c->state = COPIER_IDLE;
}

void walsift_copier_stop(copier *c)
{
    end_round(c);
    c->slot_is_ready = false;
}

void walsift_copier_free(copier *c)
{
    if (!c)
        return;
    walsift_copier_stop(c);
    PQfreemem(c->workers.payload);
    walsift_dealloc(c->settled.allocator, c);
}

walsift_status walsift_copier_start_round(copier *c, bool first, walsift_error *error)
{
    if (first && (c->context->options.slot_flags & WALSIFT_SLOT_FAILOVER))
        TRY(walsift_require_version(c->context->replication, 17, "a failover slot", error));
    c->first = first;
    c->state = COPIER_CONNECTING;
    return walsift_session_open_beside(&c->exporter, c->context->replication, true, error);
}

static bool wants_temporary(const copier *c)
{
    return (c->context->options.slot_flags & WALSIFT_SLOT_TEMPORARY) != 0;
}

/* Without checkpoints, only the slot's existence can record that the copy was stored. So it is made last. */
static bool makes_slot_last(const copier *c)
{
    return c->first && !context_is_strict(c->context);
}

static walsift_status prepare(copier *c, walsift_error *error)
{
    buffer command = session_new_command(&c->exporter);
    walsift_published_add_settled(&command, &c->exporter);
    buffer_add_text(&command, "SELECT current_setting('max_replication_slots')::int - count(*) >= 2"
                              " FROM pg_replication_slots");
    c->state = COPIER_PREPARING;
    return walsift_session_send(&c->exporter, &command, error);
}

static walsift_status export_snapshot(copier *c, walsift_error *error)
{
    TRY(walsift_session_expect(&c->exporter, 2, error));
    if (makes_slot_last(c) && !wants_temporary(c) && !row_bool(session_row(&c->exporter, 1), NULL))
        return FAIL_SQL(error, WALSIFT_ERR_SERVER, "53400",
                        "the copy needs two free replication slots, since its temporary one is copied at the "
                        "end; free one, or raise max_replication_slots");
    buffer_add_text(&c->settled, row_string(session_row(&c->exporter, 0), NULL));
    bool own = c->first && (context_is_strict(c->context) || wants_temporary(c));
    if (own)
        snprintf(c->slot, sizeof c->slot, "%s", c->context->options.slot);
    else
        snprintf(c->slot, sizeof c->slot, "walsift_sync_%d", PQbackendPID(c->exporter.connection));
    if (c->settled.failed)
        return FAIL_NOMEM(error);
    /* Changes that have come so far committed before the new slot's start. All later ones must wait. */
    walsift_sync_hold(c->sync);
    uint32_t flags = (own ? c->context->options.slot_flags : WALSIFT_SLOT_TEMPORARY) | SLOT_EXPORTS_SNAPSHOT;
    TRY(walsift_slot_send_create(&c->exporter, c->slot, flags,
                                 c->first ? c->context->options.slot_timeout_ms : 0, error));
    c->exporter_has_temporary = flags & WALSIFT_SLOT_TEMPORARY;
    c->slow_notice_at = deadline_after(SLOW_EXPORT_MS);
    c->state = COPIER_EXPORTING;
    return WALSIFT_OK;
}

static walsift_status await_snapshot(copier *c, walsift_error *error)
{
    walsift_status status = walsift_slot_step_create(&c->exporter, c->slot, error);
    if (status == WALSIFT_AGAIN && clock_now() >= c->slow_notice_at) {
        c->slow_notice_at = NEVER;
        walsift_notify(c->context->notices, "",
                       "the copy's snapshot waits for the cluster's open writing transactions to end");
    }
    TRY(status);
    c->state = COPIER_AWAITING_WORKER;
    const char *snapshot = row_text(session_row(&c->exporter, 0), "snapshot_name");
    c->cut = row_lsn(session_row(&c->exporter, 0), "consistent_point");
    if (!snapshot || !c->cut)
        return FAIL(error, WALSIFT_ERR_PROTOCOL, "the server exported no snapshot");
    c->slot_is_ready |= c->first && context_is_strict(c->context);
    return walsift_workers_open(&c->workers, snapshot, error);
}

static walsift_status list_tables(copier *c, session *s, walsift_error *error)
{
    buffer command = session_new_command(s);
    buffer to_copy = command;
    buffer_add_text(&to_copy, c->first ? "true" : "oid IN (SELECT unnest('{0");
    for (const walsift_sync_table *table = NULL;
         !c->first && (table = walsift_sync_next_table(c->sync, table)) != NULL;) {
        if (table->phase == WALSIFT_SYNC_HELD)
            walsift_buffer_format(&to_copy, ",%" PRIu32, table->relation->oid);
    }
    buffer_add_text(&to_copy, c->first ? "" : "}'::oid[]))");
    buffer_add_text(&command, buffer_text(&c->workers.import));
    walsift_published_add_queries(&command, s, c->context->publications, buffer_text(&to_copy),
                                  buffer_text(&c->settled));
    command.failed |= to_copy.failed;
    walsift_buffer_free(&to_copy);
    c->state = COPIER_LISTING;
    return walsift_session_send(s, &command, error);
}

static walsift_status retry_table(copier *c, const published_table *table, walsift_error *error)
{
    const walsift_relation *relation = table->relation;
    const char *why = table->unsettled
                          ? "was published while the copy's snapshot was being taken"
                          : "was rewritten, truncated, altered or dropped after the copy's snapshot";
    c->restarts += makes_slot_last(c);
    if (makes_slot_last(c))
        return FAIL_SQL(error, c->restarts < MOST_RESTARTS ? WALSIFT_ERR_RETRY : WALSIFT_ERR_SERVER, "40001",
                        "table \"%s.%s\" %s, so the copy has to start over", relation->schema, relation->name,
                        why);
    walsift_notify(c->context->notices, "40001", "table \"%s.%s\" %s; it gets a new one", relation->schema,
                   relation->name, why);
    c->resume_at = deadline_after(RETRY_PAUSE_MS);
    return walsift_sync_request(c->sync, relation, error);
}

static walsift_status plan_table(copier *c, const published_table *table, walsift_error *error)
{
    if (table->unsettled)
        return retry_table(c, table, error);
    walsift_sync_plan_options options = {
        .struct_size = sizeof options,
        .relation = table->relation,
        .binary_kinds =
            c->context->options.flags & WALSIFT_CLIENT_BINARY ? buffer_text(&table->binary_kinds) : NULL,
        .cut = c->cut,
        .stamp = { table->fingerprint, table->fingerprint_size },
        .estimated_rows = table->rows,
        .estimated_bytes = table->bytes,
        .snapshot = c->tables.snapshot,
    };
    if (c->first)
        TRY(walsift_sync_request(c->sync, table->relation, error));
    return walsift_sync_plan(c->sync, &options, error);
}

static walsift_status plan(copier *c, walsift_error *error)
{
    TRY(walsift_published_read(&c->tables, c->context, &c->workers.workers[0].session, error));
    c->has_copied = true;
    for (published_table *table = c->tables.tables; table < c->tables.tables + c->tables.count; table++) {
        const walsift_sync_table *known = walsift_sync_get_table(c->sync, table->relation->oid);
        if (table->selected && (c->first || (known && known->phase == WALSIFT_SYNC_HELD)))
            TRY(plan_table(c, table, error));
    }
    walsift_published_remove_others(&c->tables, c->sync, !c->first, c->tables.position);
    c->state = COPIER_COPYING;
    return walsift_workers_start(&c->workers, &c->tables, c->sync, error);
}

static walsift_status finish_round(copier *c)
{
    /* Only the session that made a temporary slot can stream from it. */
    if (c->first && wants_temporary(c))
        walsift_session_move(c->context->replication, &c->exporter);
    c->slot_is_ready |= c->first;
    c->setbacks = 0;
    end_round(c);
    return WALSIFT_OK;
}

static walsift_status copy(copier *c, bool *more, walsift_error *error)
{
    if (c->workers.jobs_done == c->workers.job_count && makes_slot_last(c)) {
        walsift_workers_stop(&c->workers);
        c->state = COPIER_AWAITING_ACK;
        return WALSIFT_OK;
    }
    if (c->workers.jobs_done == c->workers.job_count)
        return finish_round(c);
    walsift_status status = walsift_workers_step(&c->workers, c->sync, more, error);
    if (status == WALSIFT_OK && c->workers.given_up)
        return retry_table(c, c->workers.given_up, error);
    /* The slot of a later round would only hold WAL from here on. */
    if (status == WALSIFT_AGAIN && !c->first && c->exporter.state == SESSION_IDLE &&
        walsift_workers_has_imported(&c->workers))
        walsift_session_close(&c->exporter);
    return status;
}

static bool is_acknowledged(const copier *c)
{
    const walsift_stream_counters *counters = walsift_stream_get_counters(c->context->stream);
    return counters->acknowledged >= counters->delivered;
}

static walsift_status persist(copier *c, walsift_error *error)
{
    if (!is_acknowledged(c))
        return WALSIFT_AGAIN;
    if (wants_temporary(c))
        return finish_round(c);

    c->state = COPIER_PERSISTING;
    c->needs_failover = c->context->options.slot_flags & WALSIFT_SLOT_FAILOVER;
    return walsift_session_send_format(&c->exporter, error,
                                       "SELECT pg_copy_logical_replication_slot('%s', '%s', false)", c->slot,
                                       c->context->options.slot);
}

static walsift_status await_persisted(copier *c, walsift_error *error)
{
    TRY(walsift_session_step(&c->exporter, error));
    if (!c->needs_failover)
        return finish_round(c);
    /* The copy of a slot does not inherit this. */
    c->needs_failover = false;
    return walsift_session_send_format(&c->exporter, error, "ALTER_REPLICATION_SLOT \"%s\" (FAILOVER true)",
                                       c->context->options.slot);
}

static instant next_round(const copier *c)
{
    return walsift_sync_get_counters(c->sync)->tables_pending > 0 ? 0 : NEVER;
}

static instant next_start(const copier *c)
{
    instant due = earlier(walsift_poll_due_at(&c->poll, c->ending), next_round(c));
    return due > c->resume_at ? due : c->resume_at;
}

/* A poll goes first, so that tables that join together share a round. */
static walsift_status start_poll_or_round(copier *c, walsift_error *error)
{
    if (c->poll.state != POLL_IDLE)
        return walsift_poll_step(&c->poll, c->ending, error);
    instant now = clock_now();
    if (!context_is_replicating(c->context) || now < next_start(c))
        return WALSIFT_AGAIN;
    /* Polls also find tables that never come in the stream. */
    if (walsift_catalog_connection_request_drops(c->catalog))
        return WALSIFT_OK;
    return now >= walsift_poll_due_at(&c->poll, c->ending) ? walsift_poll_step(&c->poll, c->ending, error)
                                                           : walsift_copier_start_round(c, false, error);
}

static walsift_status advance(copier *c, bool *more, walsift_error *error)
{
    switch (c->state) {
    case COPIER_COPYING:
        return copy(c, more, error);
    case COPIER_IDLE:
        return start_poll_or_round(c, error);
    case COPIER_CONNECTING:
        TRY(walsift_session_step(&c->exporter, error));
        return prepare(c, error);
    case COPIER_PREPARING:
        TRY(walsift_session_step(&c->exporter, error));
        return export_snapshot(c, error);
    case COPIER_EXPORTING:
        return await_snapshot(c, error);
    case COPIER_AWAITING_WORKER:
        TRY(walsift_session_step(&c->workers.workers[0].session, error));
        return list_tables(c, &c->workers.workers[0].session, error);
    case COPIER_LISTING:
        /* A checkpoint has to name its server, so the first event waits for that. */
        if (context_is_strict(c->context) && !walsift_stream_get_source(c->context->stream))
            return WALSIFT_AGAIN;
        TRY(walsift_session_step(&c->workers.workers[0].session, error));
        return plan(c, error);
    case COPIER_AWAITING_ACK:
        return persist(c, error);
    default:
        return await_persisted(c, error);
    }
}

/* A poll or a round that lacks a connection or a slot is tried again later, while the stream goes on. */
static walsift_status postpone(copier *c, walsift_error *error)
{
    uint32_t pause = (uint32_t)RETRY_PAUSE_MS << earlier(c->setbacks++, MOST_DOUBLINGS);
    walsift_notify(c->context->notices, error->sqlstate, "%s; table sync tries again in %" PRIu32 " ms",
                   error->message, pause);
    walsift_copier_stop(c);
    c->resume_at = deadline_after(pause);
    for (const walsift_sync_table *table = NULL; (table = walsift_sync_next_table(c->sync, table)) != NULL;) {
        if (table->phase != WALSIFT_SYNC_STREAMING)
            TRY(walsift_sync_request(c->sync, table->relation, error));
    }
    return WALSIFT_OK;
}

walsift_status walsift_copier_step(copier *c, bool *more, walsift_error *error)
{
    walsift_status status = advance(c, more, error);
    if (status >= 0 || !context_is_replicating(c->context) ||
        (c->context->options.flags & WALSIFT_CLIENT_NO_RECONNECT))
        return status;
    bool passing = status == WALSIFT_ERR_RETRY || strcmp(error->sqlstate, "53400") == 0;
    /* After the end nothing streams, and the caller waits for an outcome. */
    return passing && !c->ending ? postpone(c, error) : status;
}

bool walsift_copier_conclude(copier *c)
{
    c->ending = true;
    return c->state == COPIER_IDLE && c->poll.state == POLL_IDLE &&
           walsift_poll_due_at(&c->poll, c->ending) == NEVER && next_round(c) == NEVER;
}

void walsift_copier_watch(const copier *c, wait_list *list)
{
    walsift_workers_watch(&c->workers, list);
    if (session_is_working(&c->exporter))
        walsift_session_watch(&c->exporter, list);
    if (c->poll.state != POLL_IDLE)
        walsift_session_watch(&c->poll.session, list);
    else if (c->state == COPIER_IDLE && context_is_replicating(c->context))
        list->deadline = earlier(list->deadline, next_start(c));
    else if (c->state == COPIER_EXPORTING)
        list->deadline = earlier(list->deadline, c->slow_notice_at);
    else if (c->state == COPIER_AWAITING_ACK && is_acknowledged(c))
        list->deadline = 0;
}
