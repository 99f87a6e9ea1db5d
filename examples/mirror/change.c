#include "change.h"

#include "registry.h"

static const char unidentified[] = "a change does not identify its row";

/* An insert's or an update's new row, with each unchanged value that the old row holds. */
typedef struct {
    walsift_value *values;
    bool has_gaps;
    bool key_changed;
} new_row;

/*
 * What a fetch reads is newer than the stream. The changes in between still come and put that right, except
 * when the row moves to another key: what was fetched under the old one may belong to its next owner.
 */
static bool needs_fetch(const table *t, const walsift_event *change, const new_row *row, row_id id)
{
    bool update_only = change->flags & WALSIFT_FLAG_UPDATE_ONLY;
    if (!row->has_gaps && !update_only)
        return false;
    if (change->kind == WALSIFT_EVENT_INSERT || (row->key_changed && t->fetched))
        return true;
    return update_only ? (change->flags & WALSIFT_FLAG_UNCERTAIN) != 0 : id == ROW_ABSENT;
}

static void upsert(table *t, row_id id, const new_row *row)
{
    if (id == ROW_ABSENT)
        table_insert(t, row->values);
    else
        table_update(t, id, row->values, !row->key_changed);
}

static const char *fetch_and_store(table *t, fetcher *fetch, uint32_t xid, row_id id, const new_row *row)
{
    if (!t->fetched)
        registry_set_fetched(t->relation->oid);
    t->fetched = true;
    fetch_outcome outcome = fetch_row(fetch, t->relation, xid, row->values);
    if (outcome == FETCH_FOUND)
        upsert(t, id, row);
    else if (outcome == FETCH_GONE && id != ROW_ABSENT)
        table_delete(t, id);
    return outcome == FETCH_FAILED ? fetch_failure(fetch) : NULL;
}

static const char *write_row(table *t, fetcher *fetch, const walsift_event *change)
{
    new_row row = { .values = t->scratch_row,
                    .has_gaps = walsift_event_fill_row(change, t->scratch_row) > 0,
                    .key_changed = walsift_event_changes_key(change, WALSIFT_KEY_IDENTITY) };
    row_id id = ROW_ABSENT;
    if (change->kind == WALSIFT_EVENT_UPDATE)
        id = table_find(t, change->old_values ? change->old_values : row.values);
    if (id == ROW_UNKNOWN)
        return unidentified;
    if (needs_fetch(t, change, &row, id))
        return fetch_and_store(t, fetch, change->xid, id, &row);
    if (id != ROW_ABSENT || !(change->flags & WALSIFT_FLAG_UPDATE_ONLY))
        upsert(t, id, &row);
    return NULL;
}

const char *change_apply(table *t, fetcher *fetch, const walsift_event *change)
{
    walsift_value_reader_reset(t->reader);
    if (change->flags & WALSIFT_FLAG_COPIED) {
        table_insert(t, change->new_values);
        return NULL;
    }
    if (change->kind != WALSIFT_EVENT_DELETE)
        return write_row(t, fetch, change);
    row_id id = table_find(t, change->old_values);
    if (id > 0)
        table_delete(t, id);
    return id == ROW_UNKNOWN ? unidentified : NULL;
}
