/* The tables' part of a checkpoint, which stream/checkpoint.c describes. */
#include "base/error.h"
#include "sync/table_sync.h"

void walsift_tables_save(const walsift_sync *sync, walsift_lsn earliest, buffer *out)
{
    const synced_table *table;
    buffer_add_u32(out, (uint32_t)walsift_map_count(&sync->tables.entries));
    MAP_FOREACH(table, &sync->tables.entries) {
        bool streaming = table->public.phase == WALSIFT_SYNC_STREAMING;
        bool has_cut = streaming && table->cut > earliest;
        buffer_add_u32(out, table->public.relation->oid);
        buffer_add_u8(out, streaming);
        buffer_add_u64(out, has_cut ? table->cut : 0);
        buffer_add_string(out, table->public.relation->schema);
        buffer_add_string(out, table->public.relation->name);
        buffer_add_u32(out, (uint32_t)table->public.stamp.size);
        buffer_add(out, table->public.stamp.data, table->public.stamp.size);
        buffer_add_string(out, has_cut && table->snapshot ? walsift_snapshot_text(table->snapshot) : "");
    }
}

static walsift_status restore_table(walsift_sync *sync, cursor *body, uint32_t version, walsift_error *error)
{
    walsift_relation_options name = { .struct_size = sizeof name,
                                      .oid = cursor_u32(body),
                                      .allocator = sync->allocator };
    uint8_t streaming = cursor_u8(body);
    walsift_lsn cut = cursor_u64(body);
    name.schema = cursor_string(body);
    name.name = cursor_string(body);
    walsift_bytes stamp = { .size = cursor_u32(body) };
    stamp.data = (const char *)cursor_take(body, stamp.size);
    const char *snapshot = version > 1 ? cursor_string(body) : "";
    body->failed |= streaming > 1 || oid_map_get(&sync->tables, name.oid);
    if (body->failed)
        return WALSIFT_OK;

    const walsift_relation *relation;
    TRY(walsift_relation_new(&name, &relation, error));
    walsift_status status = walsift_tables_request(sync, relation, error);
    walsift_relation_release(relation);
    TRY(status);
    synced_table *table = oid_map_get(&sync->tables, name.oid);
    if (streaming)
        walsift_table_set_phase(sync, table, WALSIFT_SYNC_STREAMING);
    status = walsift_table_set_cut(sync, table, cut, *snapshot ? snapshot : NULL, stamp, error);
    body->failed = status == WALSIFT_ERR_VALUE;
    return body->failed ? WALSIFT_OK : status;
}

walsift_status walsift_tables_restore(walsift_sync *sync, cursor *body, uint32_t version,
                                      walsift_error *error)
{
    sync->fresh = false;
    for (uint32_t count = cursor_left(body) > 0 ? cursor_u32(body) : 0; count > 0 && !body->failed; count--)
        TRY(restore_table(sync, body, version, error));
    return WALSIFT_OK;
}
