/* The routes that join in one round have copies of their own, until the stream has passed those. */
#include "sync/table_sync.h"

uint8_t walsift_cohort_open(walsift_sync *sync, bool is_new)
{
    cohort_states *states = &sync->cohorts;
    uint8_t cohort = FIRST_JOINED_COHORT;
    while (cohort < COHORT_COUNT && (states->open & COHORT_BIT(cohort)))
        cohort++;
    if (cohort == COHORT_COUNT)
        return 0;
    cohort_set bit = COHORT_BIT(cohort);
    states->open |= bit;
    states->unlisted |= bit;
    states->unsynced |= bit;
    states->new |= is_new ? bit : 0;
    return cohort;
}

bool walsift_cohort_add_table(walsift_sync *sync, uint8_t cohort, synced_table *table, bool as_difference,
                              const stream_place *place)
{
    cohort_set bit = COHORT_BIT(cohort);
    table_copy *copy = &table->main;
    if (copy->phase != WALSIFT_SYNC_REQUESTED || copy->kind != COPY_ALL)
        copy = walsift_copy_add(sync, table, cohort);
    if (!copy)
        return false;
    walsift_copy_await(sync, copy, bit);
    copy->without_rows = (copy->without_rows & ~bit) | (sync->cohorts.new &bit);
    if (as_difference && copy != &table->main) {
        walsift_copy_set_kind(sync, copy, COPY_DIFFERENCE, false);
        copy->held_from = place->delivered;
    }
    return true;
}

void walsift_cohort_close(walsift_sync *sync, uint8_t cohort)
{
    cohort_set others = ~COHORT_BIT(cohort);
    synced_table *table;
    MAP_FOREACH(table, &sync->tables.entries) {
        table->main.awaited_by &= others;
        table->main.without_rows &= others;
        table_copy *copy = table->main.next;
        while (copy && copy->cohort != cohort)
            copy = copy->next;
        if (copy)
            walsift_copy_free(sync, copy);
    }
    cohort_states *states = &sync->cohorts;
    states->pending[cohort] = 0;
    states->open &= others;
    states->new &= others;
    states->unlisted &= others;
    states->unsynced &= others;
    states->synced_due &= others;
}

void walsift_cohorts_set_listed(walsift_sync *sync)
{
    cohort_states *states = &sync->cohorts;
    for (uint8_t cohort = 0; states->unlisted >> cohort; cohort++) {
        if (states->pending[cohort] == 0)
            states->synced_due |= states->unlisted & COHORT_BIT(cohort);
    }
    states->unlisted = 0;
}

uint8_t walsift_cohorts_next_to_merge(walsift_sync *sync, walsift_lsn delivered)
{
    cohort_states *states = &sync->cohorts;
    walsift_lsn due_at[COHORT_COUNT] = { 0 };
    const synced_table *table;
    MAP_FOREACH(table, &sync->tables.entries) {
        for (const table_copy *copy = table->main.next; copy; copy = copy->next) {
            walsift_lsn own = copy_passed_at(copy);
            walsift_lsn main =
                table->main.phase == WALSIFT_SYNC_STREAMING ? copy_passed_at(&table->main) : UINT64_MAX;
            own = own > main ? own : main;
            due_at[copy->cohort] = own > due_at[copy->cohort] ? own : due_at[copy->cohort];
        }
    }
    states->merge_due_at = UINT64_MAX;
    for (uint8_t cohort = FIRST_JOINED_COHORT; cohort < (uint8_t)COHORT_COUNT; cohort++) {
        if (!(states->open & ~states->unsynced & COHORT_BIT(cohort)))
            continue;
        states->merge_due_at = due_at[cohort] < states->merge_due_at ? due_at[cohort] : states->merge_due_at;
        if (due_at[cohort] <= delivered)
            return cohort;
    }
    return 0;
}
