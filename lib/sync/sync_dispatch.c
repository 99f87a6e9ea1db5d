/* Sorts the stream's changes by their table's state: deliver, drop because a copy has them, or hold back. */
#include "pgoutput/stage.h"
#include "sync/table_sync.h"

typedef enum {
    DELIVER,
    DROP,
    HOLD
} disposition;

bool walsift_table_copy_has(const synced_table *table, uint32_t xid, walsift_lsn lsn, bool prepared)
{
    /* A transaction can be prepared before the snapshot and committed after it. */
    return lsn < table->cut &&
           (!prepared || (table->snapshot && walsift_snapshot_is_visible(table->snapshot, xid)));
}

static disposition disposition_of(walsift_sync *sync, const walsift_relation *relation, synced_table **out)
{
    const synced_table *table = *out = oid_map_get(&sync->tables, relation->oid);
    if (!table)
        return sync->strict ? DROP : DELIVER;
    const walsift_event *begin = &sync->begin;
    walsift_lsn lsn = sync->input->commit_lsn ? sync->input->commit_lsn : begin->commit_lsn;
    if (table->public.phase == WALSIFT_SYNC_REQUESTED ||
        walsift_table_copy_has(table, begin->xid, lsn, begin->kind == WALSIFT_EVENT_BEGIN_PREPARE))
        return DROP;
    return table->public.phase == WALSIFT_SYNC_STREAMING ? DELIVER : HOLD;
}

static bool await_outcome(walsift_sync *sync, uint32_t xid)
{
    if (oid_map_get(&sync->outcomes, xid))
        return true;
    prepared_outcome *outcome = walsift_alloc_zeroed(sync->allocator, 1, sizeof *outcome);
    if (outcome && walsift_oid_map_put(&sync->outcomes, xid, outcome))
        return true;
    walsift_dealloc(sync->allocator, outcome);
    return false;
}

static walsift_status open_transaction(walsift_sync *sync, synced_table *table, walsift_error *error)
{
    if (sync->begin.kind == WALSIFT_EVENT_BEGIN_PREPARE && !await_outcome(sync, sync->begin.xid))
        return FAIL_NOMEM(error);
    if (!table->held) {
        table->held = walsift_alloc(sync->allocator, sizeof *table->held);
        if (!table->held)
            return FAIL_NOMEM(error);
        walsift_spool_init(table->held, sync->pages);
    }
    table->opened_at = table->held->size;
    walsift_status status = walsift_spool_append(table->held, &sync->begin, &sync->scratch, error);
    if (status == WALSIFT_OK && sync->origin)
        status = walsift_spool_append(table->held, sync->origin, &sync->scratch, error);
    if (status == WALSIFT_OK)
        walsift_list_append(&sync->open, &table->in_open);
    else
        walsift_spool_cut(table->held, table->opened_at);
    return status;
}

static walsift_status hold(walsift_sync *sync, synced_table *table, const walsift_event *change,
                           walsift_error *error)
{
    if (!table->in_open.prev)
        TRY(open_transaction(sync, table, error));
    return walsift_spool_append(table->held, change, &sync->scratch, error);
}

static walsift_status take_begin(walsift_sync *sync, const walsift_event *begin, walsift_error *error)
{
    sync->begin = *begin;
    if (!begin->name)
        return WALSIFT_OK;
    buffer_clear(&sync->gid);
    buffer_add_string(&sync->gid, begin->name);
    sync->begin.name = sync->gid.data;
    return sync->gid.failed ? FAIL_NOMEM(error) : WALSIFT_OK;
}

/* A held transaction has no position: the stream's own has long been acknowledged when it is delivered. */
static walsift_status close_transaction(walsift_sync *sync, const walsift_event *end, walsift_error *error)
{
    LIST_FOREACH(synced_table, table, sync->open, in_open) {
        walsift_event commit = *end;
        commit.position = 0;
        if (end->kind == WALSIFT_EVENT_DISCARD)
            walsift_spool_cut(table->held, table->opened_at);
        else
            TRY(walsift_spool_append(table->held, &commit, &sync->scratch, error));
        if (end->position > table->held_up_to)
            table->held_up_to = end->position;
        walsift_list_remove(&sync->open, &table->in_open);
    }
    walsift_event_free(sync->origin);
    sync->origin = NULL;
    sync->begin.kind = WALSIFT_EVENT_BEGIN;
    return WALSIFT_OK;
}

/* Gives the tables that are delivered to the routes with copies. The event stays in hand for the late ones.
 */
static walsift_status dispatch_truncate(walsift_sync *sync, const walsift_event *event,
                                        const walsift_event **out, walsift_error *error)
{
    if (sync->tables_sorted == 0) {
        const walsift_relation **passing =
            walsift_grow(sync->allocator, sync->passing, &sync->passing_capacity, event->relation_count,
                         sizeof(const walsift_relation *));
        if (!passing)
            return FAIL_NOMEM(error);
        sync->truncate = *event;
        sync->truncate.relations = sync->passing = passing;
        sync->truncate.relation_count = 0;
    }
    for (; sync->tables_sorted < event->relation_count; sync->tables_sorted++) {
        walsift_event single = *event;
        single.relations += sync->tables_sorted;
        single.relation_count = 1;
        synced_table *table;
        disposition found = disposition_of(sync, *single.relations, &table);
        if (found == HOLD)
            TRY(hold(sync, table, &single, error));
        else if (found == DELIVER)
            sync->passing[sync->truncate.relation_count++] = *single.relations;
    }
    *out = sync->truncate.relation_count ? &sync->truncate : NULL;
    return WALSIFT_OK;
}

static walsift_status dispatch_table_event(walsift_sync *sync, const walsift_event *event, uint32_t *audience,
                                           walsift_error *error)
{
    synced_table *table;
    disposition found = disposition_of(sync, event->relation, &table);
    *audience = found == DELIVER ? FOR_ALL_ROUTES : FOR_LATE_ROUTES;
    if (event_is_row(event))
        return found == HOLD ? hold(sync, table, event, error) : WALSIFT_OK;
    sync->counters.surprises +=
        !table || walsift_relation_changes(table->public.relation, event->relation) != 0;
    if (table && found == DELIVER) {
        walsift_table_set_relation(table, event->relation);
        table->described_at = event->commit_lsn;
    }
    return WALSIFT_OK;
}

walsift_status walsift_tables_dispatch(walsift_sync *sync, const walsift_event **out, uint32_t *audience,
                                       walsift_error *error)
{
    const walsift_event *event = sync->input;
    *audience = FOR_ALL_ROUTES;
    if (event->relation) {
        TRY(dispatch_table_event(sync, event, audience, error));
    } else if (event->kind == WALSIFT_EVENT_TRUNCATE) {
        *audience = sync->tables_sorted < event->relation_count ? FOR_COPIED_ROUTES : FOR_LATE_ROUTES;
        if (*audience == FOR_COPIED_ROUTES)
            return dispatch_truncate(sync, event, out, error);
        sync->tables_sorted = 0;
    } else if (event_begins(event)) {
        TRY(take_begin(sync, event, error));
    } else if (event->kind == WALSIFT_EVENT_COMMIT || event->kind == WALSIFT_EVENT_PREPARE ||
               event->kind == WALSIFT_EVENT_DISCARD) {
        TRY(close_transaction(sync, event, error));
    } else if (event->kind == WALSIFT_EVENT_COMMIT_PREPARED ||
               event->kind == WALSIFT_EVENT_ROLLBACK_PREPARED) {
        prepared_outcome *outcome = oid_map_get(&sync->outcomes, event->xid);
        if (outcome)
            *outcome =
                (prepared_outcome){ event->kind, event->commit_lsn, event->end_lsn, event->commit_time };
    } else if (event->kind == WALSIFT_EVENT_ORIGIN && sync->counters.tables_pending > 0 && !sync->origin) {
        TRY(walsift_event_copy(event, sync->allocator, &sync->origin, error));
    }
    /* A Type may belong to a table that is dropped here, and delivery makes the others again. */
    *out = event->kind == WALSIFT_EVENT_TYPE ? NULL : event;
    sync->input = NULL;
    return WALSIFT_OK;
}
