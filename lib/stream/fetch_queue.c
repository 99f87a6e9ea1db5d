#include "stream/fetch_queue.h"

#include "base/error.h"
#include "pgoutput/event.h"
#include "pgoutput/relation.h"

enum {
    MOST_EVENTS = 32768,
    MOST_BYTES = 8 << 20
};

static void free_events(const fetch_queue *q, list_link **events)
{
    LIST_FOREACH(queued_event, queued, *events, link) {
        walsift_event_free(queued->input.event);
        walsift_dealloc(q->allocator, queued);
    }
    *events = NULL;
}

static const walsift_event **rows_of(const prepared_rows *prepared)
{
    return (const walsift_event **)(void *)prepared->rows.data;
}

static void free_prepared(fetch_queue *q, prepared_rows *prepared)
{
    for (size_t i = 0; i < prepared->rows.size / sizeof(void *); i++)
        walsift_event_free(rows_of(prepared)[i]);
    walsift_buffer_free(&prepared->rows);
    walsift_list_remove(&q->prepared, &prepared->link);
    walsift_dealloc(q->allocator, prepared);
}

void walsift_queue_clear(fetch_queue *q, bool final)
{
    free_events(q, &q->events);
    walsift_event_free(q->taken);
    q->taken = NULL;
    q->event_count = q->bytes = q->rows_with_gaps = 0;
    q->open_xid = 0;
    LIST_FOREACH(prepared_rows, prepared, final ? q->prepared : NULL, link)
        free_prepared(q, prepared);
}

static walsift_status append(const fetch_queue *q, list_link **events, gate_input input, walsift_error *error)
{
    queued_event *queued = walsift_alloc_zeroed(q->allocator, 1, sizeof *queued);
    walsift_status status = queued
                                ? walsift_event_copy(input.event, q->allocator, &queued->input.event, error)
                                : FAIL_NOMEM(error);
    if (status != WALSIFT_OK) {
        walsift_dealloc(q->allocator, queued);
        return status;
    }
    queued->input.ends_changes = input.ends_changes;
    walsift_list_append(events, &queued->link);
    return WALSIFT_OK;
}

walsift_status walsift_queue_add(fetch_queue *q, gate_input input, walsift_error *error)
{
    const walsift_event *event = input.event;
    TRY(append(q, &q->events, input, error));
    q->event_count++;
    q->bytes += event->content.size;
    q->rows_with_gaps += event_is_row(event) && row_has_gaps(event);
    for (uint32_t i = 0; event_is_row(event) && i < event->relation->column_count; i++)
        q->bytes += (event->old_values ? event->old_values[i].size : 0) +
                    (event->new_values ? event->new_values[i].size : 0) + sizeof(walsift_value);
    return WALSIFT_OK;
}

bool walsift_queue_is_full(const fetch_queue *q, uint32_t batch_rows)
{
    return q->event_count >= MOST_EVENTS || q->bytes >= MOST_BYTES || q->rows_with_gaps + 1 >= batch_rows;
}

gate_input walsift_queue_take(fetch_queue *q)
{
    queued_event *first = OWNER_OF(q->events, queued_event, link);
    gate_input input = first->input;
    walsift_list_remove(&q->events, &first->link);
    walsift_dealloc(q->allocator, first);
    walsift_event_free(q->taken);
    q->taken = input.event;
    if (!q->events)
        q->event_count = q->bytes = q->rows_with_gaps = 0;
    return input;
}

static prepared_rows *find_prepared(const fetch_queue *q, uint32_t xid)
{
    LIST_FOREACH(prepared_rows, prepared, q->prepared, link) {
        if (prepared->xid == xid)
            return prepared;
    }
    return NULL;
}

static void update_cap(fetch_queue *q, walsift_lsn safe)
{
    walsift_lsn cap = UINT64_MAX, lifted_at = 0;
    LIST_FOREACH(prepared_rows, prepared, q->prepared, link) {
        walsift_lsn end = prepared->ended_at ? prepared->ended_at : UINT64_MAX;
        if (end <= safe) {
            free_prepared(q, prepared);
            continue;
        }
        cap = prepared->prepared_at < cap ? prepared->prepared_at : cap;
        lifted_at = end > lifted_at ? end : lifted_at;
    }
    atomic_store(&q->cap, cap);
    atomic_store(&q->cap_lifted_at, lifted_at);
}

/* An update that names the row, and leaves every other value to be fetched. It has no sequence. */
static walsift_status keep_key(prepared_rows *prepared, const walsift_event *row, walsift_error *error)
{
    const walsift_allocator *allocator = prepared->rows.allocator;
    const walsift_relation *relation = row->relation;
    walsift_value *values = walsift_alloc_zeroed(allocator, relation->column_count, sizeof *values);
    prepared->rows.failed = false;
    walsift_status status =
        values && buffer_reserve(&prepared->rows, sizeof(void *)) ? WALSIFT_OK : FAIL_NOMEM(error);
    if (status == WALSIFT_OK) {
        walsift_event_fill_row(row, values);
        for (uint32_t i = 0; i < relation->column_count; i++) {
            if (!column_finds_row(relation, relation->columns[i]))
                values[i] = (walsift_value){ .kind = WALSIFT_VALUE_UNCHANGED };
        }
        walsift_event update = event_beside(row, WALSIFT_EVENT_UPDATE);
        update.relation = relation;
        update.new_values = values;
        status = walsift_event_copy(&update, allocator,
                                    rows_of(prepared) + prepared->rows.size / sizeof(void *), error);
    }
    prepared->rows.size += status == WALSIFT_OK ? sizeof(void *) : 0;
    walsift_dealloc(allocator, values);
    return status;
}

static walsift_status note_row(fetch_queue *q, const walsift_event *row, walsift_lsn safe,
                               walsift_error *error)
{
    prepared_rows *prepared = find_prepared(q, q->open_xid);
    if (!prepared) {
        prepared = walsift_alloc(q->allocator, sizeof *prepared);
        if (!prepared)
            return FAIL_NOMEM(error);
        *prepared =
            (prepared_rows){ .xid = q->open_xid, .prepared_at = q->open_lsn, .rows.allocator = q->allocator };
        walsift_list_append(&q->prepared, &prepared->link);
        update_cap(q, safe);
    }
    return keep_key(prepared, row, error);
}

/* Only the last event has the position, so that it is acknowledged when all are stored. */
static walsift_status queue_follow_up(fetch_queue *q, const prepared_rows *prepared,
                                      const walsift_event *commit, walsift_error *error)
{
    list_link *events = NULL;
    walsift_event event = *commit;
    event.position = 0;
    walsift_status status = append(q, &events, (gate_input){ &event, false }, error);
    event = event_beside(commit, WALSIFT_EVENT_BEGIN);
    for (size_t i = 0, count = prepared->rows.size / sizeof(void *); status == WALSIFT_OK && i <= count;
         i++) {
        status = append(q, &events, (gate_input){ &event, false }, error);
        event = i < count ? *rows_of(prepared)[i] : *commit;
        event.commit_lsn = commit->commit_lsn;
        event.commit_time = commit->commit_time;
    }
    event.kind = WALSIFT_EVENT_COMMIT;
    event.name = NULL;
    if (status == WALSIFT_OK)
        status = append(q, &events, (gate_input){ &event, true }, error);
    while (status == WALSIFT_OK && events) {
        list_link *last = events->prev;
        walsift_list_remove(&events, last);
        walsift_list_prepend(&q->events, last);
    }
    free_events(q, &events);
    return status;
}

walsift_status walsift_queue_follow_prepared(fetch_queue *q, const walsift_event *event, bool wanted,
                                             bool is_new, walsift_lsn safe, bool *is_queued,
                                             walsift_error *error)
{
    *is_queued = false;
    if (event_is_row(event))
        return q->open_xid && wanted && row_has_gaps(event) ? note_row(q, event, safe, error) : WALSIFT_OK;
    if (event_begins(event) || event->kind == WALSIFT_EVENT_PREPARE) {
        q->open_xid = event->kind == WALSIFT_EVENT_BEGIN_PREPARE ? event->xid : 0;
        q->open_lsn = event->commit_lsn;
    }
    bool commits = event->kind == WALSIFT_EVENT_COMMIT_PREPARED && event->position;
    bool ends = commits || event->kind == WALSIFT_EVENT_ROLLBACK_PREPARED;
    prepared_rows *prepared =
        ends || event->kind == WALSIFT_EVENT_BEGIN_PREPARE ? find_prepared(q, event->xid) : NULL;
    if (!prepared)
        return WALSIFT_OK;
    if (!ends) {
        free_prepared(q, prepared);
        return WALSIFT_OK;
    }
    if (commits && is_new)
        TRY(queue_follow_up(q, prepared, event, error));
    *is_queued = commits && is_new;
    prepared->ended_at = event->position;
    update_cap(q, safe);
    return WALSIFT_OK;
}
