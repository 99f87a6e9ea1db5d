/* Sorts the stream's changes by the state of each copy: deliver, drop because the copy has them, or hold
 * back. */
#include "sync/table_sync.h"

#include <walsift/catalog.h>

typedef enum {
    DELIVER,
    DROP,
    HOLD,
    DECIDE_BY_ROW
} disposition;

static transaction_place place_of(const walsift_event *begin, const walsift_event *event)
{
    return (transaction_place){ event->xid, event->commit_lsn ? event->commit_lsn : begin->commit_lsn,
                                begin->kind == WALSIFT_EVENT_BEGIN_PREPARE };
}

static disposition disposition_of(const walsift_sync *sync, const table_copy *copy)
{
    transaction_place place = place_of(&sync->begin, sync->input);
    if (copy_is_lookup(copy))
        return DROP;
    bool streams = copy->phase == WALSIFT_SYNC_STREAMING;
    bool holds = !streams && (copy->kind != COPY_ALL || copy->phase != WALSIFT_SYNC_REQUESTED);
    if (sync->input_is_repeat)
        return holds && copy->in_holding.prev && place.lsn >= copy->held_from ? HOLD : DROP;
    /* A route that is repaired can need changes from before a partial copy began. */
    if (holds && (copy->kind == COPY_ALL || place.lsn >= copy->held_from || place.prepared))
        return copy->kind != COPY_DIFFERENCE && walsift_parts_cover(&copy->parts, place) == IN_ALL_PARTS
                   ? DROP
                   : HOLD;
    /* After a restart the stream can bring again what was held, since nothing was delivered in its place. */
    if ((!streams && !holds) || (streams && !place.prepared && place.lsn < copy->held_up_to))
        return DROP;
    part_coverage coverage = walsift_parts_cover(&copy->parts, place);
    return coverage == IN_ALL_PARTS ? DROP : coverage == IN_SOME_PARTS ? DECIDE_BY_ROW : DELIVER;
}

/* An update that takes a key from one part to another is in the copy only by half. */
static const walsift_event *half_of(walsift_sync *sync, const walsift_event *update, bool has_old,
                                    const walsift_value *new)
{
    sync->part = *update;
    if (has_old) {
        sync->part.kind = WALSIFT_EVENT_INSERT;
        sync->part.flags &= ~(uint32_t)WALSIFT_FLAG_OLD_KEY;
        sync->part.old_values = NULL;
        sync->part.new_values = new;
    } else {
        sync->part.kind = WALSIFT_EVENT_DELETE;
        sync->part.new_values = NULL;
    }
    return &sync->part;
}

static walsift_status place_row(walsift_sync *sync, table_copy *copy, const walsift_event *row,
                                transaction_place place, const walsift_event **out)
{
    const walsift_value *new = NULL;
    bool has_old = false, has_new = false;
    if (row->new_values) {
        buffer_clear(&sync->scratch);
        walsift_value *filled =
            (void *)buffer_reserve(&sync->scratch, row->relation->column_count * sizeof *filled);
        if (!filled)
            return WALSIFT_ERR_NOMEM;
        walsift_event_fill_row(row, filled);
        TRY(walsift_parts_hold_row(&copy->parts, &sync->tester, row->relation, new = filled, place,
                                   &has_new));
    }
    has_old = has_new;
    if (!new || walsift_event_changes_key(row, WALSIFT_KEY_IDENTITY))
        TRY(walsift_parts_hold_row(&copy->parts, &sync->tester, row->relation, row->old_values, place,
                                   &has_old));
    if (!new || has_old == has_new)
        *out = has_old ? NULL : row;
    else
        *out = half_of(sync, row, has_old, new);
    return WALSIFT_OK;
}

walsift_status walsift_copy_place(walsift_sync *sync, table_copy *copy, const walsift_event *change,
                                  const walsift_event **out, walsift_error *error)
{
    *out = NULL;
    transaction_place place = sync_is_replaying(sync) ? sync->replayed : place_of(&sync->begin, change);
    /* A Truncate between two snapshots leaves nothing to go by. */
    walsift_status status =
        event_is_row(change) ? place_row(sync, copy, change, place, out) : WALSIFT_ERR_UNSUPPORTED;
    if (status == WALSIFT_ERR_NOMEM)
        return FAIL_NOMEM(error);
    if (status != WALSIFT_OK)
        walsift_tables_repeat_soon(sync, copy->table->public.relation->oid);
    return WALSIFT_OK;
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

static walsift_status open_transaction(walsift_sync *sync, table_copy *copy, walsift_error *error)
{
    if (sync->begin.kind == WALSIFT_EVENT_BEGIN_PREPARE && !await_outcome(sync, sync->begin.xid))
        return FAIL_NOMEM(error);
    if (!copy->held) {
        copy->held = walsift_alloc(sync->allocator, sizeof *copy->held);
        if (!copy->held)
            return FAIL_NOMEM(error);
        walsift_spool_init(copy->held, sync->pages);
    }
    copy->opened_at = copy->held->size;
    walsift_status status = walsift_spool_append(copy->held, &sync->begin, &sync->scratch, error);
    if (status == WALSIFT_OK && sync->origin)
        status = walsift_spool_append(copy->held, sync->origin, &sync->scratch, error);
    if (status == WALSIFT_OK)
        walsift_list_append(&sync->open, &copy->in_open);
    else
        walsift_spool_cut(copy->held, copy->opened_at);
    return status;
}

static walsift_status hold(walsift_sync *sync, table_copy *copy, const walsift_event *change,
                           walsift_error *error)
{
    if (!copy->in_open.prev)
        TRY(open_transaction(sync, copy, error));
    return walsift_spool_append(copy->held, change, &sync->scratch, error);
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
    LIST_FOREACH(table_copy, copy, sync->open, in_open) {
        walsift_event commit = *end;
        commit.position = 0;
        if (end->kind == WALSIFT_EVENT_DISCARD)
            walsift_spool_cut(copy->held, copy->opened_at);
        else
            TRY(walsift_spool_append(copy->held, &commit, &sync->scratch, error));
        if (end->position > copy->held_up_to)
            copy->held_up_to = end->position;
        walsift_list_remove(&sync->open, &copy->in_open);
    }
    walsift_event_free(sync->origin);
    sync->origin = NULL;
    sync->begin.kind = WALSIFT_EVENT_BEGIN;
    return WALSIFT_OK;
}

/*
 * Takes a change of one table to each of its copies, and gathers in `audience` those that get it as it is. It
 * stops early, with `*half` set, for a copy that gets only half of an update.
 */
static walsift_status sort_change(walsift_sync *sync, const walsift_relation *relation,
                                  const walsift_event *change, const walsift_event **half,
                                  cohort_set *half_audience, walsift_error *error)
{
    synced_table *table = oid_map_get(&sync->tables, relation->oid);
    *half = NULL;
    if (!sync->input_is_repeat)
        sync->audience |= COHORT_BIT(UNCOPIED_COHORT) | (table || sync->strict ? 0 : COPIED_COHORTS);
    uint32_t index = 0;
    for (table_copy *copy = table ? &table->main : NULL; copy && !*half; copy = copy->next, index++) {
        if (index < sync->copies_sorted)
            continue;
        disposition found = disposition_of(sync, copy);
        const walsift_event *left = found == DELIVER ? change : NULL;
        if (found == HOLD)
            TRY(hold(sync, copy, change, error));
        else if (found == DECIDE_BY_ROW)
            TRY(walsift_copy_place(sync, copy, change, &left, error));
        else if (copy_is_lookup(copy) && !sync->input_is_repeat)
            walsift_lookup_note(sync, copy, change, place_of(&sync->begin, change));
        sync->copies_sorted++;
        if (left == change)
            sync->audience |= walsift_copy_audience(copy);
        else if ((*half = left) != NULL)
            *half_audience = walsift_copy_audience(copy);
    }
    return WALSIFT_OK;
}

/* Gives the Truncate to the cohorts that get the same tables as the first that is left. */
static void give_truncate(walsift_sync *sync, const walsift_event *event, const walsift_event **out,
                          cohort_set *audience)
{
    cohort_set *wanted = (void *)sync->truncated.data;
    cohort_set left = 0;
    for (uint32_t i = 0; i < event->relation_count; i++)
        left |= wanted[i];
    cohort_set first = left & (~left + 1);
    *audience = left;
    sync->part = *event;
    sync->part.relations = sync->passing;
    sync->part.relation_count = 0;
    for (uint32_t i = 0; i < event->relation_count; i++) {
        *audience &= wanted[i] & first ? wanted[i] : ~wanted[i];
        if (wanted[i] & first)
            sync->passing[sync->part.relation_count++] = event->relations[i];
    }
    for (uint32_t i = 0; i < event->relation_count; i++)
        wanted[i] &= ~*audience;
    *out = left ? &sync->part : NULL;
    sync->input = left == *audience ? NULL : event;
}

static walsift_status dispatch_truncate(walsift_sync *sync, const walsift_event *event,
                                        const walsift_event **out, cohort_set *audience, walsift_error *error)
{
    if (sync->tables_sorted == 0) {
        const walsift_relation **passing =
            walsift_grow(sync->allocator, sync->passing, &sync->passing_capacity, event->relation_count,
                         sizeof(const walsift_relation *));
        sync->passing = passing ? passing : sync->passing;
        buffer_clear(&sync->truncated);
        if (!passing || !buffer_reserve(&sync->truncated, event->relation_count * sizeof(cohort_set)))
            return FAIL_NOMEM(error);
    }
    if (sync->tables_sorted == event->relation_count) {
        give_truncate(sync, event, out, audience);
        return WALSIFT_OK;
    }
    walsift_event single = *event;
    single.relations += sync->tables_sorted++;
    single.relation_count = 1;
    walsift_status status = sort_change(sync, *single.relations, &single, out, audience, error);
    sync->tables_sorted -= status != WALSIFT_OK;
    TRY(status);
    buffer_add(&sync->truncated, &sync->audience, sizeof sync->audience);
    sync->audience = sync->copies_sorted = 0;
    return WALSIFT_OK;
}

/* Changes that are published under a root bring its definition, and then their partition's. */
static walsift_status note_partition(walsift_sync *sync, const walsift_event *event, bool *is_partition,
                                     walsift_error *error)
{
    synced_table *root = oid_map_get(&sync->tables, sync->last_described);
    const walsift_table_facts *facts =
        root ? walsift_catalog_get_table(sync->tester.options.catalog, sync->last_described) : NULL;
    *is_partition = facts && (facts->flags & WALSIFT_TABLE_PARTITIONED) && event->relation->oid != facts->oid;
    if (*is_partition && sync->strict && disposition_of(sync, &root->main) != DROP &&
        !walsift_table_note_partition(root, event->relation->oid, event->commit_lsn))
        return FAIL_NOMEM(error);
    return WALSIFT_OK;
}

static walsift_status dispatch_relation(walsift_sync *sync, const walsift_event *event, cohort_set *audience,
                                        walsift_error *error)
{
    synced_table *table = oid_map_get(&sync->tables, event->relation->oid);
    bool is_partition = false;
    if (!table)
        TRY(note_partition(sync, event, &is_partition, error));
    sync->last_described = event->relation->oid;
    sync->counters.surprises +=
        !table || walsift_relation_changes(table->public.relation, event->relation) != 0;
    *audience = COHORT_BIT(UNCOPIED_COHORT) | (table || sync->strict ? 0 : COPIED_COHORTS);
    /* The transaction may be a repeat, but the changes after it have no Relation of their own. */
    sync->input_is_repeat = false;
    for (table_copy *copy = table ? &table->main : NULL; copy; copy = copy->next) {
        disposition found = disposition_of(sync, copy);
        if (found != DELIVER && found != DECIDE_BY_ROW)
            continue;
        *audience |= walsift_copy_audience(copy);
        if (copy == &table->main) {
            walsift_table_set_relation(table, event->relation);
            table->described_at = event->commit_lsn;
        }
    }
    return WALSIFT_OK;
}

static walsift_status dispatch_other(walsift_sync *sync, const walsift_event *event, walsift_error *error)
{
    if (event_begins(event))
        return take_begin(sync, event, error);
    if (event->kind == WALSIFT_EVENT_COMMIT || event->kind == WALSIFT_EVENT_PREPARE ||
        event->kind == WALSIFT_EVENT_DISCARD)
        return close_transaction(sync, event, error);
    if (event->kind == WALSIFT_EVENT_COMMIT_PREPARED || event->kind == WALSIFT_EVENT_ROLLBACK_PREPARED) {
        prepared_outcome *outcome = oid_map_get(&sync->outcomes, event->xid);
        if (outcome)
            *outcome =
                (prepared_outcome){ event->kind, event->commit_lsn, event->end_lsn, event->commit_time };
    } else if (event->kind == WALSIFT_EVENT_ORIGIN && sync->counters.tables_pending > 0 && !sync->origin) {
        return walsift_event_copy(event, sync->allocator, &sync->origin, error);
    }
    return WALSIFT_OK;
}

walsift_status walsift_tables_dispatch(walsift_sync *sync, const walsift_event **out, cohort_set *audience,
                                       walsift_error *error)
{
    const walsift_event *event = sync->input;
    if (event->kind == WALSIFT_EVENT_TRUNCATE)
        return dispatch_truncate(sync, event, out, audience, error);
    if (event_is_row(event)) {
        TRY(sort_change(sync, event->relation, event, out, audience, error));
        if (*out)
            return WALSIFT_OK;
        *audience = sync->audience;
    } else if (event->kind == WALSIFT_EVENT_RELATION) {
        TRY(dispatch_relation(sync, event, audience, error));
    } else {
        TRY(dispatch_other(sync, event, error));
        /* A Type may belong to a table that is dropped here, and delivery makes the others again. */
        *audience = sync->input_is_repeat || event->kind == WALSIFT_EVENT_TYPE ? 0 : FOR_ALL_ROUTES;
    }
    if (event->kind != WALSIFT_EVENT_RELATION && event->kind != WALSIFT_EVENT_TYPE)
        sync->last_described = 0;
    *out = event;
    sync->input = NULL;
    return WALSIFT_OK;
}
