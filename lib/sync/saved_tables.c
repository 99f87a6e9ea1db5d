/*
 * The tables' part of a checkpoint. In version 2 it has a u8 that is 1 if no copy has started, the passed
 * xids, four u64 sets of cohorts (open, new, unlisted, unsynced), and a u32 count of tables. Each has its u32
 * OID, schema, name, stamp, a list of partitions (u32 OID, u64 LSN) and a u8 count of copies, which is 0 if
 * there is only the main one and the stream has passed it. A copy has:
 *
 * - a u8 cohort, and a u8 that is 0 if it is handed over, or else 1 plus its kind;
 * - if it is handed over, the u64 end of what it held, and its parts;
 * - else the u64 cohorts that await it and those without rows. Unless it starts over, there follow a u8 that
 * is 1 if it has given rows, the u64 from which it holds changes, its stamp, its range or "", and its parts.
 *
 * Lists and stamps have a u32 length first. In version 1 the count comes first, and a table is its OID, a u8
 * that is 1 if it is handed over, a u64 cut or 0, its schema, its name and its stamp.
 */
#include "base/error.h"
#include "sync/table_sync.h"

static void save_sized(walsift_bytes bytes, buffer *out)
{
    buffer_add_u32(out, (uint32_t)bytes.size);
    buffer_add(out, bytes.data, bytes.size);
}

static walsift_bytes read_sized(cursor *body)
{
    walsift_bytes bytes = { .size = cursor_u32(body) };
    bytes.data = (const char *)cursor_take(body, bytes.size);
    return bytes;
}

static void save_copy(const walsift_sync *sync, const table_copy *copy, bool settled, buffer *out)
{
    buffer_add_u8(out, copy->cohort);
    if (copy->phase == WALSIFT_SYNC_STREAMING && !copy->table->repeat_due) {
        buffer_add_u8(out, 0);
        buffer_add_u64(out, copy->held_up_to);
        walsift_parts_save(&copy->parts, out);
        return;
    }
    bool resumes = walsift_copy_is_resumable(sync, copy, settled) && !copy->table->repeat_due;
    buffer_add_u8(out, (uint8_t)(1 + (resumes ? copy->kind : COPY_ALL)));
    buffer_add_u64(out, copy->awaited_by);
    /* A caller that has not opted in may have stored rows after its checkpoint. */
    buffer_add_u64(out, sync->resumes ? copy->without_rows : 0);
    if (!resumes)
        return;
    buffer_add_u8(out, copy->has_rows);
    buffer_add_u64(out, copy->held_from);
    save_sized(buffer_bytes(&copy->stamp), out);
    buffer_add_string(out, copy->range ? copy->range : "");
    walsift_parts_save(&copy->parts, out);
}

static void save_table(const walsift_sync *sync, synced_table *table, walsift_lsn earliest, bool settled,
                       buffer *out)
{
    const walsift_sync_table *public = &table->public;
    buffer_add_u32(out, public->relation->oid);
    buffer_add_string(out, public->relation->schema);
    buffer_add_string(out, public->relation->name);
    save_sized(public->stamp, out);
    buffer_add_u32(out, (uint32_t) public->partition_count);
    for (size_t i = 0; i < public->partition_count; i++) {
        buffer_add_u32(out, public->partitions[i].oid);
        buffer_add_u64(out, public->partitions[i].commit_lsn);
    }
    uint8_t count = 0;
    for (table_copy *copy = &table->main; copy; copy = copy->next) {
        count = (uint8_t)(count + !copy_is_lookup(copy));
        if (copy->phase == WALSIFT_SYNC_STREAMING)
            walsift_parts_drop_passed(&copy->parts, earliest);
    }
    bool passed = count == 1 && !table->repeat_due && table->main.phase == WALSIFT_SYNC_STREAMING &&
                  copy_passed_at(&table->main) <= earliest;
    buffer_add_u8(out, passed ? 0 : count);
    for (const table_copy *copy = passed ? NULL : &table->main; copy; copy = copy->next) {
        if (!copy_is_lookup(copy))
            save_copy(sync, copy, settled, out);
    }
}

void walsift_tables_save(walsift_sync *sync, walsift_lsn earliest, bool settled, buffer *out)
{
    const cohort_states *states = &sync->cohorts;
    buffer_add_u8(out, sync->fresh && sync->resumes);
    walsift_passed_save(&sync->passed, out);
    const cohort_set sets[] = { states->open, states->new, states->unlisted, states->unsynced };
    for (size_t i = 0; i < COUNT_OF(sets); i++)
        buffer_add_u64(out, sets[i]);
    buffer_add_u32(out, (uint32_t)walsift_map_count(&sync->tables.entries));
    synced_table *table;
    MAP_FOREACH(table, &sync->tables.entries)
        save_table(sync, table, earliest, settled, out);
}

static walsift_status restore_progress(walsift_sync *sync, table_copy *copy, copy_kind kind, cursor *body,
                                       walsift_error *error)
{
    bool has_rows = cursor_u8(body);
    walsift_lsn held_from = cursor_u64(body);
    walsift_bytes stamp = read_sized(body);
    const char *range = cursor_string(body);
    body->failed =
        body->failed || kind == COPY_DIFFERENCE || (kind == COPY_IN_ORDER) != !*range || !held_from;
    if (body->failed)
        return WALSIFT_OK;
    walsift_copy_set_kind(sync, copy, kind, has_rows);
    walsift_copy_hold_from(sync, copy, held_from);
    buffer_add(&copy->stamp, stamp.data, stamp.size);
    if (copy->stamp.failed || (*range && !(copy->range = walsift_strdup(sync->allocator, range))))
        return FAIL_NOMEM(error);
    return walsift_parts_restore(&copy->parts, body, error);
}

static walsift_status restore_copy(walsift_sync *sync, synced_table *table, uint8_t last, cursor *body,
                                   walsift_error *error)
{
    uint8_t cohort = cursor_u8(body);
    uint8_t state = cursor_u8(body);
    body->failed |= cohort >= COHORT_COUNT || !(sync->cohorts.open >> cohort & 1) ||
                    state > 1 + COPY_DIFFERENCE || (cohort == MAIN_COHORT) != (last == 0);
    if (body->failed)
        return WALSIFT_OK;
    table_copy *copy = cohort == MAIN_COHORT ? &table->main : walsift_copy_add(sync, table, cohort);
    if (!copy)
        return FAIL_NOMEM(error);
    walsift_copy_set_phase(sync, copy, state ? WALSIFT_SYNC_REQUESTED : WALSIFT_SYNC_STREAMING);
    if (state == 0) {
        copy->held_up_to = cursor_u64(body);
        TRY(walsift_parts_restore(&copy->parts, body, error));
    } else {
        walsift_copy_await(sync, copy, cursor_u64(body) & sync->cohorts.open);
        copy->without_rows = cursor_u64(body);
    }
    if (state > 1 + COPY_ALL)
        TRY(restore_progress(sync, copy, (copy_kind)(state - 1), body, error));
    sync->highest_cut = copy_passed_at(copy) > sync->highest_cut ? copy_passed_at(copy) : sync->highest_cut;
    return WALSIFT_OK;
}

static walsift_status restore_table(walsift_sync *sync, cursor *body, uint32_t version, walsift_error *error)
{
    walsift_relation_options name = { .struct_size = sizeof name,
                                      .oid = cursor_u32(body),
                                      .allocator = sync->allocator };
    uint8_t streaming = version == 1 ? cursor_u8(body) : 1;
    walsift_lsn cut = version == 1 ? cursor_u64(body) : 0;
    name.schema = cursor_string(body);
    name.name = cursor_string(body);
    walsift_bytes stamp = read_sized(body);
    body->failed |= streaming > 1 || oid_map_get(&sync->tables, name.oid);
    if (body->failed)
        return WALSIFT_OK;

    const walsift_relation *relation;
    TRY(walsift_relation_new(&name, &relation, error));
    synced_table *table = walsift_tables_add(sync, relation);
    walsift_relation_release(relation);
    if (!table || !walsift_table_set_stamp(sync, &table->public.stamp, stamp))
        return FAIL_NOMEM(error);
    if (version == 1) {
        walsift_copy_set_phase(sync, &table->main,
                               streaming ? WALSIFT_SYNC_STREAMING : WALSIFT_SYNC_REQUESTED);
        sync->highest_cut = cut > sync->highest_cut ? cut : sync->highest_cut;
        return cut ? walsift_parts_add(&table->main.parts, false, cut, NULL, NULL, error) : WALSIFT_OK;
    }
    for (uint32_t count = cursor_u32(body); count > 0 && !body->failed; count--) {
        uint32_t oid = cursor_u32(body);
        if (!walsift_table_note_partition(table, oid, cursor_u64(body)))
            return FAIL_NOMEM(error);
    }
    for (uint8_t i = 0, count = cursor_u8(body); i < count && !body->failed; i++)
        TRY(restore_copy(sync, table, i, body, error));
    return WALSIFT_OK;
}

/* The saved copies say which cohorts await them, but not which have had their Synced. */
static void restore_cohorts(cohort_states *states, cohort_set unsynced)
{
    states->unsynced = unsynced & states->open;
    states->synced_due = 0;
    for (uint8_t cohort = 0; cohort < (uint8_t)COHORT_COUNT; cohort++) {
        if (states->pending[cohort] > 0)
            states->unsynced |= COHORT_BIT(cohort);
        else
            states->synced_due |= states->unsynced & ~states->unlisted & COHORT_BIT(cohort);
    }
    states->merge_due_at = states->open == COHORT_BIT(MAIN_COHORT) ? UINT64_MAX : 0;
}

walsift_status walsift_tables_restore(walsift_sync *sync, cursor *body, uint32_t version,
                                      walsift_error *error)
{
    cohort_states *states = &sync->cohorts;
    cohort_set unsynced = 0;
    sync->fresh = false;
    /* It is a checkpoint from a stream without table sync. */
    if (cursor_left(body) == 0)
        return WALSIFT_OK;
    if (version > 1) {
        sync->fresh = cursor_u8(body);
        walsift_passed_restore(&sync->passed, body);
        states->open |= cursor_u64(body) & COPIED_COHORTS;
        states->new = cursor_u64(body) & states->open;
        states->unlisted = cursor_u64(body) & states->open;
        unsynced = cursor_u64(body);
    }
    for (uint32_t count = cursor_u32(body); count > 0 && !body->failed; count--)
        TRY(restore_table(sync, body, version, error));
    restore_cohorts(states, unsynced);
    sync->main_cut = sync->highest_cut;
    if (!sync->resumes) {
        walsift_tables_reset(sync, false);
        sync->fresh = false;
    }
    return WALSIFT_OK;
}
