/* A round of copying, from its snapshot to its last table. */
#include "pq/copy/copier.h"

#include "pq/catalog/inner_versions.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    SLOW_SNAPSHOT_MS = 2000,
    LONGEST_PAUSE_MS = 128,
    RETRY_PAUSE_MS = 250,
    STALL_PAUSE_MS = 30,
    MOST_DOUBLINGS = 5,
    MOST_STALL_DOUBLINGS = 7,
    MOST_RESTARTS = 5,
    REPORT_INTERVAL_MS = 60000,
    /* A copy in order keeps a snapshot for a part of the time that it has run, so that it needs few of them.
     */
    SNAPSHOT_AGE_PART = 8,
    LEAST_SNAPSHOT_AGE_MS = 1000,
    MOST_SNAPSHOT_AGE_MS = 600000
};

copier *walsift_copier_new(const client_context *context, publication_poll *poll)
{
    buffer empty = { .allocator = &context->endpoint.allocator };
    walsift_sync_offer_versions(walsift_stream_sync(context->stream));
    copier *c = walsift_alloc(empty.allocator, sizeof *c);
    if (c)
        *c = (copier){ .context = context,
                       .poll = poll,
                       .sync = walsift_stream_sync(context->stream),
                       .workers = { .context = context, .import = empty },
                       .tables.memory.allocator = empty.allocator,
                       .snapshot = empty,
                       .writers = { .publishers = empty, .checked = empty, .busy = empty } };
    return c;
}

static void end_round(copier *c)
{
    if (c->state != COPIER_IDLE)
        walsift_poll_after_copy(c->poll);
    walsift_workers_stop(&c->workers);
    walsift_round_free(&c->tables);
    /* Closing would drop a temporary slot too, but only some time after we are gone. */
    if (c->state == COPIER_EXPORTING ? c->exporter.state == SESSION_BUSY
                                     : c->exporter_has_temporary && c->exporter.state == SESSION_IDLE)
        walsift_slot_abandon(&c->exporter, c->slot);
    walsift_session_close(&c->exporter);
    walsift_buffer_free(&c->snapshot);
    c->exporter_has_temporary = c->first = c->has_polled = false;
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
    walsift_writers_free(&c->writers);
    PQfreemem(c->workers.payload);
    walsift_dealloc(c->snapshot.allocator, c);
}

static session *reader_of(copier *c)
{
    return &c->workers.workers[0].session;
}

static session *preparer_of(copier *c)
{
    return c->uses_slot ? &c->exporter : reader_of(c);
}

static walsift_status start_round(copier *c, bool first, walsift_error *error)
{
    c->first = first;
    c->uses_slot = first || c->context->server->is_standby;
    c->busy_since = c->busy_since ? c->busy_since : clock_now();
    c->refusal.status = WALSIFT_OK;
    c->state = COPIER_CONNECTING;
    return walsift_session_open_beside(preparer_of(c), c->context->replication, c->uses_slot, error);
}

walsift_status walsift_copier_start_first(copier *c, walsift_error *error)
{
    return start_round(c, true, error);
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

/* Changes that have come so far committed before the snapshot. All later ones must wait. */
static walsift_status prepare(copier *c, walsift_error *error)
{
    if (!c->first)
        TRY(walsift_changes_add_unknown(&c->poll->changes, &c->poll->tables, error));
    walsift_sync_hold(c->sync);
    buffer command = session_new_command(preparer_of(c));
    walsift_writers_add_queries(&command, preparer_of(c), c->context, &c->poll->tables);
    c->state = COPIER_PREPARING;
    c->slow_notice_at = deadline_after(SLOW_SNAPSHOT_MS);
    c->pause_ms = 1;
    return walsift_session_send(preparer_of(c), &command, error);
}

static walsift_status look(copier *c, walsift_error *error)
{
    buffer command = session_new_command(reader_of(c));
    buffer_add_text(&command, c->uses_slot ? buffer_text(&c->workers.import)
                                           : "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;");
    command.failed |= c->workers.import.failed;
    walsift_published_add_look(&command, reader_of(c), c->context->publications);
    c->state = COPIER_LOOKING;
    return walsift_session_send(reader_of(c), &command, error);
}

static walsift_status export_snapshot(copier *c, walsift_error *error)
{
    bool own = c->first && (context_is_strict(c->context) || wants_temporary(c));
    if (own)
        snprintf(c->slot, sizeof c->slot, "%s", c->context->options.slot);
    else
        snprintf(c->slot, sizeof c->slot, "walsift_sync_%" PRIu32, c->exporter.backend);
    uint32_t flags = (own ? c->context->options.slot_flags : WALSIFT_SLOT_TEMPORARY) | SLOT_EXPORTS_SNAPSHOT;
    TRY(walsift_slot_send_create(&c->exporter, c->slot, flags,
                                 c->first ? c->context->options.slot_timeout_ms : 0, error));
    c->exporter_has_temporary = flags & WALSIFT_SLOT_TEMPORARY;
    c->state = COPIER_EXPORTING;
    return WALSIFT_OK;
}

static walsift_status take_snapshot(copier *c, walsift_error *error)
{
    TRY(walsift_writers_read(&c->writers, preparer_of(c), error));
    c->origin.stores = c->context->objects->stores;
    return c->uses_slot ? export_snapshot(c, error) : look(c, error);
}

static void report_slow_snapshot(copier *c, const char *cause)
{
    if (clock_now() < c->slow_notice_at)
        return;
    c->slow_notice_at = NEVER;
    walsift_notify(c->context->notices, "", "the copy's snapshot waits for %s", cause);
}

static walsift_status await_export(copier *c, walsift_error *error)
{
    walsift_status status = walsift_slot_step_create(&c->exporter, c->slot, error);
    const server_wait *wait = walsift_session_take_wait(&c->exporter);
    if (wait) {
        char cause[SLOT_WAIT_BYTES];
        walsift_slot_describe_wait(wait, c->context->server->is_standby, cause);
        walsift_notify(c->context->notices, "", "the copy's snapshot waits for %s", cause);
    }
    TRY(status);
    c->state = COPIER_AWAITING_WORKER;
    const char *name = row_text(session_row(&c->exporter, 0), "snapshot_name");
    c->cut = row_lsn(session_row(&c->exporter, 0), "consistent_point");
    if (!name || !c->cut)
        return FAIL(error, WALSIFT_ERR_PROTOCOL, "the server exported no snapshot");
    c->slot_is_ready |= c->first && context_is_strict(c->context);
    walsift_workers_set_snapshot(&c->workers, name);
    return walsift_session_open_beside(reader_of(c), c->context->replication, false, error);
}

static walsift_status take_look(copier *c, walsift_error *error)
{
    catalog_look found;
    bool sees_all = true;
    TRY(walsift_published_read_look(&found, reader_of(c), error));
    if (!c->uses_slot)
        TRY(walsift_sync_see(c->sync, found.snapshot, &sees_all, error));
    if (!sees_all) {
        report_slow_snapshot(
            c, "a transaction that was delivered, but is only prepared or waits for a synchronous standby");
        c->resume_at = clock_now() + c->pause_ms;
        c->pause_ms = earlier(c->pause_ms * 2, LONGEST_PAUSE_MS);
        c->state = COPIER_PAUSING;
        return walsift_session_send_format(reader_of(c), error, "COMMIT");
    }
    buffer_add_text(&c->snapshot, found.snapshot);
    c->position = found.position;
    c->cut = c->uses_slot ? c->cut : found.position;
    c->has_new_publishers = strcmp(found.publishers, buffer_text(&c->writers.publishers)) != 0;
    c->state = walsift_poll_has_list(c->poll, &found, &c->origin) ? COPIER_CHOOSING : COPIER_LISTING;
    if (c->state == COPIER_CHOOSING)
        return WALSIFT_OK;
    buffer command = session_new_command(reader_of(c));
    walsift_published_add_queries(&command, reader_of(c), c->context->publications);
    return walsift_session_send(reader_of(c), &command, error);
}

static walsift_status take_list(copier *c, walsift_error *error)
{
    c->state = COPIER_CHOOSING;
    TRY(walsift_poll_take_list(c->poll, reader_of(c), &c->origin, c->position, error));
    /* They come in the next round, for which the routes of this one then wait too. */
    return c->first || !context_is_strict(c->context)
               ? WALSIFT_OK
               : walsift_changes_add_unknown(&c->poll->changes, &c->poll->tables, error);
}

static walsift_status choose(copier *c, walsift_error *error)
{
    TRY(walsift_round_choose(&c->tables, c->context, &c->poll->tables, c->first, error));
    buffer command = session_new_command(reader_of(c));
    walsift_round_add_query(&command, reader_of(c), &c->tables);
    walsift_versions_add_query(&command, reader_of(c), c->context);
    buffer_add_text(&command, c->uses_slot ? "SAVEPOINT job" : "SELECT pg_export_snapshot(); SAVEPOINT job");
    c->state = COPIER_MEASURING;
    return walsift_session_send(reader_of(c), &command, error);
}

/* `why` is NULL for a wait that is too short to speak of. */
static walsift_status put_off(copier *c, const copied_table *copied, const char *why, walsift_error *error)
{
    const walsift_relation *relation = copied->table->relation;
    c->restarts += makes_slot_last(c);
    if (makes_slot_last(c))
        return FAIL_SQL(error, c->restarts < MOST_RESTARTS ? WALSIFT_ERR_RETRY : WALSIFT_ERR_SERVER, "40001",
                        "table \"%s.%s\" %s, so the copy has to start over", relation->schema, relation->name,
                        why);
    if (why)
        walsift_notify(c->context->notices, "40001", "table \"%s.%s\" %s; it gets a new one",
                       relation->schema, relation->name, why);
    return walsift_sync_suspend(c->sync, relation->oid, false, error);
}

static walsift_status plan(copier *c, walsift_error *error)
{
    session *s = reader_of(c);
    TRY(walsift_session_expect(s, c->uses_slot ? 2 : 3, error));
    TRY(walsift_versions_take(c->context, session_row(s, 1), false, error));
    if (!c->uses_slot)
        walsift_workers_set_snapshot(&c->workers, row_string(session_row(s, 2), NULL));
    c->has_copied = true;
    for (size_t i = 0; i < c->tables.count; i++) {
        copied_table *copied = &c->tables.tables[i];
        copied->has_failed =
            walsift_writers_may_remain(&c->writers, c->has_new_publishers, copied->table,
                                       walsift_sync_get_table(c->sync, copied->table->relation->oid));
        copied->needs_repeat =
            !c->first && !c->ending &&
            walsift_sender_may_be_wrong(&c->poll->changes.sender, c->context, copied->table);
        const char *why = c->has_new_publishers ? "was published while the copy's snapshot was being taken"
                          : c->setbacks == MOST_STALL_DOUBLINGS - 1
                              ? "has an open writing transaction, which its snapshot has to see"
                              : NULL;
        if (copied->has_failed)
            TRY(put_off(c, copied, why, error));
    }
    walsift_sync_plan_options common = { .struct_size = sizeof common,
                                         .cut = c->cut,
                                         .snapshot = buffer_text(&c->snapshot) };
    TRY(c->snapshot.failed ? FAIL_NOMEM(error)
                           : walsift_round_plan(&c->tables, c->context, s, &common, c->first, error));
    walsift_sync_end_plans(c->sync);
    c->state = COPIER_COPYING;
    instant age = earlier((clock_now() - c->busy_since) / SNAPSHOT_AGE_PART, MOST_SNAPSHOT_AGE_MS);
    return walsift_workers_start(&c->workers, c->tables.tables, c->tables.count,
                                 clock_now() + (age > LEAST_SNAPSHOT_AGE_MS ? age : LEAST_SNAPSHOT_AGE_MS),
                                 error);
}

static walsift_status finish_round(copier *c)
{
    /* Only the session that made a temporary slot can stream from it. */
    if (c->first && wants_temporary(c))
        walsift_session_move(c->context->replication, &c->exporter);
    c->slot_is_ready |= c->first;
    uint32_t pending = walsift_sync_get_counters(c->sync)->tables_pending;
    c->stalled = c->workers.has_copied || c->tables.count == 0 ? 0 : pending;
    c->retry_at = deadline_after((uint32_t)STALL_PAUSE_MS << earlier(c->setbacks, MOST_STALL_DOUBLINGS));
    c->setbacks = c->stalled ? c->setbacks + 1 : 0;
    c->busy_since = pending ? c->busy_since : 0;
    if (c->refusal.status == WALSIFT_OK || clock_now() >= c->report_at)
        c->report_at = c->refusal.status == WALSIFT_OK ? 0 : deadline_after(REPORT_INTERVAL_MS);
    end_round(c);
    return WALSIFT_OK;
}

static walsift_status give_up_table(copier *c, const copied_table *copied, walsift_error *error)
{
    const walsift_error *refusal = &c->workers.refusal;
    if (refusal->status == WALSIFT_OK)
        return put_off(c, copied, "was rewritten, truncated, altered or dropped after the copy's snapshot",
                       error);
    if (makes_slot_last(c))
        return repeat_failure(error, refusal);
    c->refusal = *refusal;
    if (clock_now() >= c->report_at)
        walsift_notify(c->context->notices, refusal->sqlstate,
                       "%s; the other tables go on, and this one is tried again", refusal->message);
    return walsift_sync_suspend(c->sync, copied->table->relation->oid, false, error);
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
        return give_up_table(c, c->workers.given_up, error);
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

instant walsift_copier_due_at(const copier *c)
{
    const walsift_sync_counters *counters = walsift_sync_get_counters(c->sync);
    instant due = counters->routes_waiting > 0 || counters->tables_pending > c->stalled ? 0
                  : counters->tables_pending > 0                                        ? c->retry_at
                                                                                        : NEVER;
    return due > c->resume_at ? due : c->resume_at;
}

static walsift_status start_next_round(copier *c, walsift_error *error)
{
    const walsift_sync_counters *counters = walsift_sync_get_counters(c->sync);
    /* After the end the caller waits for an outcome, and all that could be copied is. */
    if (c->ending && c->refusal.status != WALSIFT_OK && c->stalled &&
        counters->tables_pending <= c->stalled && counters->routes_waiting == 0)
        return repeat_failure(error, &c->refusal);
    /* Without checkpoints a table gets no copy unless the sync knows it when its routes join. */
    if (!context_is_strict(c->context) && !c->has_polled) {
        c->has_polled = true;
        walsift_poll_reset(c->poll);
        return WALSIFT_OK;
    }
    return start_round(c, false, error);
}

static walsift_status advance_reader(copier *c, walsift_error *error)
{
    /* A checkpoint has to name its server, so the first event waits for that. */
    if (c->state > COPIER_LOOKING && context_is_strict(c->context) &&
        !walsift_stream_get_source(c->context->stream))
        return WALSIFT_AGAIN;
    TRY(walsift_session_step(reader_of(c), error));
    switch (c->state) {
    case COPIER_AWAITING_WORKER:
        return look(c, error);
    case COPIER_PAUSING:
        return clock_now() < c->resume_at ? WALSIFT_AGAIN : look(c, error);
    case COPIER_LOOKING:
        return take_look(c, error);
    case COPIER_LISTING:
        return take_list(c, error);
    case COPIER_CHOOSING:
        return choose(c, error);
    default:
        return plan(c, error);
    }
}

static walsift_status advance(copier *c, bool *more, walsift_error *error)
{
    switch (c->state) {
    case COPIER_COPYING:
        return copy(c, more, error);
    case COPIER_IDLE:
        return start_next_round(c, error);
    case COPIER_CONNECTING:
    case COPIER_PREPARING:
        TRY(walsift_session_step(preparer_of(c), error));
        return c->state == COPIER_CONNECTING ? prepare(c, error) : take_snapshot(c, error);
    case COPIER_EXPORTING:
        return await_export(c, error);
    case COPIER_AWAITING_ACK:
        return persist(c, error);
    case COPIER_PERSISTING:
        return await_persisted(c, error);
    default:
        return advance_reader(c, error);
    }
}

/* A round that lacks a connection or a slot is tried again later, while the stream goes on. */
static walsift_status postpone(copier *c, walsift_error *error)
{
    uint32_t pause = (uint32_t)RETRY_PAUSE_MS << earlier(c->setbacks++, MOST_DOUBLINGS);
    walsift_notify(c->context->notices, error->sqlstate, "%s; table sync tries again in %" PRIu32 " ms",
                   error->message, pause);
    walsift_copier_stop(c);
    c->resume_at = deadline_after(pause);
    for (const walsift_sync_table *table = NULL; (table = walsift_sync_next_table(c->sync, table)) != NULL;)
        TRY(walsift_sync_suspend(c->sync, table->relation->oid, true, error));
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
    return c->state == COPIER_IDLE && walsift_copier_due_at(c) == NEVER;
}

void walsift_copier_watch(const copier *c, wait_list *list)
{
    walsift_workers_watch(&c->workers, list);
    if (session_is_working(&c->exporter))
        walsift_session_watch(&c->exporter, list);
    if (c->state == COPIER_PAUSING && !session_is_working(&c->workers.workers[0].session))
        list->deadline = earlier(list->deadline, c->resume_at);
    else if (c->state == COPIER_AWAITING_ACK && is_acknowledged(c))
        list->deadline = 0;
}
