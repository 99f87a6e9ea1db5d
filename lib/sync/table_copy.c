/* The life of one copy, and the counts that follow from the phases of all. */
#include "sync/table_sync.h"

static bool is_pending(const table_copy *copy)
{
    return copy->phase != WALSIFT_SYNC_STREAMING;
}

static bool is_in_round(const table_copy *copy)
{
    return copy->phase == WALSIFT_SYNC_HELD || copy->phase == WALSIFT_SYNC_COPYING;
}

void walsift_copy_init(walsift_sync *sync, table_copy *copy, synced_table *table)
{
    buffer empty = { .allocator = sync->allocator };
    *copy = (table_copy){ .table = table,
                          .phase = WALSIFT_SYNC_STREAMING,
                          .stamp = empty,
                          .parts = { empty, 0, empty, empty },
                          .lookup = { .changed.allocator = sync->allocator, .key = empty } };
}

table_copy *walsift_copy_add(walsift_sync *sync, synced_table *table, uint8_t cohort)
{
    table_copy *copy = walsift_alloc(sync->allocator, sizeof *copy);
    if (!copy)
        return NULL;
    walsift_copy_init(sync, copy, table);
    copy->cohort = cohort;
    table_copy **end = &table->main.next;
    while (*end)
        end = &(*end)->next;
    *end = copy;
    walsift_copy_set_phase(sync, copy, WALSIFT_SYNC_REQUESTED);
    return copy;
}

void walsift_copy_free(walsift_sync *sync, table_copy *copy)
{
    walsift_copy_set_phase(sync, copy, WALSIFT_SYNC_STREAMING);
    walsift_parts_clear(&copy->parts);
    if (copy == &copy->table->main)
        return;
    table_copy **link = &copy->table->main.next;
    while (*link != copy)
        link = &(*link)->next;
    *link = copy->next;
    walsift_dealloc(sync->allocator, copy);
}

table_copy *walsift_table_copy_in_round(synced_table *table)
{
    table_copy *copy = &table->main;
    while (copy && !is_in_round(copy))
        copy = copy->next;
    return copy;
}

cohort_set walsift_copy_audience(const table_copy *copy)
{
    if (copy->cohort != MAIN_COHORT)
        return COHORT_BIT(copy->cohort);
    cohort_set audience = COPIED_COHORTS;
    while ((copy = copy->next) != NULL)
        audience &= ~COHORT_BIT(copy->cohort);
    return audience;
}

void walsift_copy_await(walsift_sync *sync, table_copy *copy, cohort_set cohorts)
{
    cohort_states *states = &sync->cohorts;
    cohort_set added = cohorts & ~copy->awaited_by;
    for (uint8_t cohort = 0; added >> cohort; cohort++)
        states->pending[cohort] += added >> cohort & 1;
    copy->awaited_by |= added;
    states->unsynced |= added;
    states->synced_due &= ~added;
}

static void end_waiting(walsift_sync *sync, table_copy *copy)
{
    cohort_states *states = &sync->cohorts;
    for (uint8_t cohort = 0; copy->awaited_by >> cohort; cohort++) {
        if ((copy->awaited_by >> cohort & 1) && --states->pending[cohort] == 0)
            states->synced_due |= COHORT_BIT(cohort) & ~states->unlisted;
    }
    copy->awaited_by = 0;
    /* A cohort may have waited for the main copy before it could go into the main cohort. */
    states->merge_due_at = states->open == COHORT_BIT(MAIN_COHORT) ? UINT64_MAX : 0;
}

static bool is_unsaved(const walsift_sync *sync, const table_copy *copy)
{
    return copy->has_rows && !(sync->resumes && (copy->kind == COPY_IN_ORDER || copy->kind == COPY_RANGE));
}

void walsift_copy_set_kind(walsift_sync *sync, table_copy *copy, copy_kind kind, bool has_rows)
{
    sync->unsaved -= is_unsaved(sync, copy);
    copy->kind = kind;
    copy->has_rows = has_rows;
    sync->unsaved += is_unsaved(sync, copy);
    if (kind == COPY_RANGE || kind == COPY_NEW_RANGE)
        return;
    walsift_dealloc(sync->allocator, copy->range);
    copy->range = NULL;
}

bool walsift_copy_is_resumable(const walsift_sync *sync, const table_copy *copy, bool settled)
{
    return sync->resumes && copy->kind != COPY_ALL && copy->kind != COPY_DIFFERENCE &&
           !is_unsaved(sync, copy) && !copy->repeats && copy != sync->active &&
           (settled || copy != sync->last_fed);
}

void walsift_copy_set_relation(table_copy *copy, const walsift_relation *relation)
{
    const walsift_relation *old = copy->relation;
    copy->relation = walsift_relation_retain(relation);
    walsift_relation_release(old);
}

void walsift_copy_hold_from(walsift_sync *sync, table_copy *copy, walsift_lsn position)
{
    copy->held_from = position;
    walsift_list_remove(&sync->holding, &copy->in_holding);
    if (!sync->resumes || position == 0)
        return;
    /* Only a checkpoint brings them out of order. */
    list_link *later = NULL;
    while (sync->holding && OWNER_OF(sync->holding->prev, table_copy, in_holding)->held_from > position) {
        list_link *last = sync->holding->prev;
        walsift_list_remove(&sync->holding, last);
        walsift_list_prepend(&later, last);
    }
    walsift_list_append(&sync->holding, &copy->in_holding);
    while (later) {
        list_link *first = later;
        walsift_list_remove(&later, first);
        walsift_list_append(&sync->holding, first);
    }
}

void walsift_copy_drop_held(walsift_sync *sync, table_copy *copy)
{
    if (copy->held)
        walsift_spool_free(copy->held);
    walsift_dealloc(sync->allocator, copy->held);
    copy->held = NULL;
    walsift_list_remove(&sync->open, &copy->in_open);
}

static void count_pending(walsift_sync *sync, int change)
{
    walsift_sync_counters *counters = &sync->counters;
    if (change > 0 && counters->tables_pending == 0)
        *counters =
            (walsift_sync_counters){ .struct_size = sizeof *counters, .surprises = counters->surprises };
    counters->tables_pending += (uint32_t)change;
    if (counters->tables_pending > 0)
        return;
    const prepared_outcome *outcome;
    MAP_FOREACH(outcome, &sync->outcomes.entries)
        walsift_dealloc(sync->allocator, outcome);
    walsift_oid_map_clear(&sync->outcomes);
}

void walsift_copy_set_phase(walsift_sync *sync, table_copy *copy, uint32_t phase)
{
    int change = (phase != WALSIFT_SYNC_STREAMING) - is_pending(copy);
    copy->phase = phase;
    if (change)
        count_pending(sync, change);
    if (change > 0 && !copy_is_lookup(copy))
        walsift_copy_await(sync, copy, COHORT_BIT(copy->cohort));
    const table_copy *shown = walsift_table_copy_in_round(copy->table);
    copy->table->public.phase = (shown ? shown : &copy->table->main)->phase;
    if (is_in_round(copy))
        return;
    copy->announced = copy->repeats = false;
    walsift_lookup_clear(&copy->lookup);
    walsift_copy_reader_free(copy->reader);
    copy->reader = NULL;
    walsift_copy_set_relation(copy, NULL);
    sync->last_fed = sync->last_fed == copy ? NULL : sync->last_fed;
    if (phase == WALSIFT_SYNC_STREAMING) {
        end_waiting(sync, copy);
        walsift_copy_set_kind(sync, copy, COPY_ALL, false);
        walsift_buffer_free(&copy->stamp);
    }
    if (copy->kind == COPY_ALL) {
        walsift_copy_drop_held(sync, copy);
        walsift_copy_hold_from(sync, copy, 0);
    }
}

void walsift_copy_start_over(walsift_sync *sync, table_copy *copy)
{
    walsift_copy_set_kind(sync, copy, COPY_ALL, false);
    walsift_parts_clear(&copy->parts);
    walsift_buffer_free(&copy->stamp);
    for (table_copy *other = copy->cohort == MAIN_COHORT ? copy->next : NULL, *next; other; other = next) {
        next = other->next;
        if (is_in_round(other))
            continue;
        cohort_set bit = copy_is_lookup(other) ? 0 : COHORT_BIT(other->cohort);
        copy->without_rows = (copy->without_rows & ~bit) | (other->without_rows & bit);
        walsift_copy_await(sync, copy, bit);
        walsift_copy_free(sync, other);
    }
}

void walsift_copy_suspend(walsift_sync *sync, table_copy *copy, bool goes_on)
{
    /* A range that was begun can only be begun again if the caller deletes it first. */
    goes_on &= copy->kind != COPY_ALL && !copy->repeats && !is_unsaved(sync, copy);
    if (!goes_on)
        walsift_copy_set_kind(sync, copy, COPY_ALL, false);
    walsift_copy_set_phase(sync, copy, WALSIFT_SYNC_REQUESTED);
    if (!goes_on)
        walsift_copy_start_over(sync, copy);
}

void walsift_copy_repeat(walsift_sync *sync, table_copy *copy)
{
    /* A held copy's snapshot may already be older than the reason. */
    if (is_in_round(copy))
        copy->repeats = true;
    else
        walsift_copy_suspend(sync, copy, false);
}
