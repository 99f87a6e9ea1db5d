/*
 * A checkpoint of version 2. Strings are terminated. Parts 1 and 2 seldom change.
 *
 * 1. Routes: the u32 number of the last, and a u32 count. Each has its id, a u32 fingerprint, a u32 number,
 * the u32 generation of its names, and a u8 that is 1 if it takes no copies.
 * 2. The catalog, after a u32 size; see base/catalog_saved.c.
 * 3. The source: u64 system identifier, u32 timeline, u32 flags, u64 position, and the slot's name.
 * 4. The last commit: a u32 checksum of the plugin's options, u64 LSN, u32 xid and u64 time.
 * 5. The filter: a u32 fingerprint, and the u32 generation of its names.
 * 6. Row memory: a u64 block, a u32 offset and a u32 checksum; see memory/journal.h.
 * 7. Routes that are elsewhere: a u8 that is 2 if it has lost changes or else 1, its id, a u64 position and a
 * u8 cohort; then a u8 0.
 * 8. The definitions that were told; see schema_log.c.
 * 9. With table sync, the tables; see sync/saved_tables.c.
 *
 * Version 1 has only parts 3 and 9.
 */
#include "base/catalog.h"
#include "base/crc32c.h"
#include "base/sealed.h"
#include "stream/source.h"
#include "stream/stream.h"

static const sealed_format format = { "checkpoint", "WSCP", 2 };

walsift_status walsift_stream_require_routes(walsift_stream *stream, walsift_error *error)
{
    const char *id = walsift_router_missing_route(stream->router);
    if (!id)
        return WALSIFT_OK;
    return FAIL(
        error, WALSIFT_ERR_USAGE,
        "the checkpoint knows route \"%s\", which would miss changes; add it to a stream with a router, or "
        "give it up with walsift_router_forget_route()",
        id);
}

/* Without specs, only the keys that the stream does not name are worth keeping. */
static bool is_worth_saving(void *context, const table_entry *table)
{
    walsift_stream *stream = context;
    const walsift_table_facts *facts = &table->facts;
    for (uint32_t i = 0; !(facts->flags & WALSIFT_TABLE_PUBLISHED) && i < facts->ancestor_count; i++) {
        const walsift_table_facts *root = walsift_catalog_get_table(stream->catalog, facts->ancestor_oids[i]);
        if (root && (root->flags & WALSIFT_TABLE_PUBLISHED) && (root->flags & WALSIFT_TABLE_PARTITIONED))
            return false;
    }
    if (stream->router->only && stream->router->only->specs.count == 0)
        return facts->identity != WALSIFT_IDENTITY_DEFAULT && facts->ancestor_count == 0;
    return walsift_matcher_names_table(&stream->router->matcher, facts->oid) ||
           walsift_subqueries_read_table(&stream->router->matcher.subqueries, facts->oid) ||
           (stream->filter != stream->router &&
            walsift_matcher_names_table(&stream->filter->matcher, facts->oid));
}

/* True if the saved catalog is another than before. */
static bool save_catalog(walsift_stream *stream, bool routes_changed)
{
    saved_checkpoint *saved = &stream->checkpoint;
    if (!stream->catalog || !saved->keeps_catalog ||
        (!routes_changed && saved->catalog_version == stream->catalog->version))
        return false;
    buffer now = { .allocator = &stream->allocator };
    walsift_catalog_save(stream->catalog, is_worth_saving, stream, &now);
    bool differs =
        now.failed || now.size != saved->catalog.size || memcmp(now.data, saved->catalog.data, now.size) != 0;
    walsift_buffer_free(&saved->catalog);
    saved->catalog = now;
    saved->catalog_version = stream->catalog->version;
    return differs;
}

static void save_first_parts(walsift_stream *stream)
{
    saved_checkpoint *saved = &stream->checkpoint;
    const route_registry *routes = &stream->router->registry;
    saved->routes_changed = saved->routes_size == 0 || saved->routes_version != routes->version;
    saved->routes_changed |= save_catalog(stream, saved->routes_changed);
    if (!saved->routes_changed) {
        saved->bytes.size = saved->routes_size;
        return;
    }
    walsift_sealed_begin(&saved->bytes, &format);
    walsift_registry_save(routes, &saved->bytes);
    buffer_add_u32(&saved->bytes, (uint32_t)saved->catalog.size);
    buffer_add(&saved->bytes, saved->catalog.data, saved->catalog.size);
    saved->bytes.failed |= saved->catalog.failed;
    saved->routes_size = saved->bytes.size;
    saved->routes_checksum = walsift_crc32c(0, buffer_bytes(&saved->bytes).data, saved->routes_size);
    saved->routes_version = routes->version;
}

static walsift_status save_place(walsift_stream *stream, buffer *out, walsift_error *error)
{
    walsift_progress *progress = &stream->router->progress;
    const route_specs *filter = &stream->filter->only->specs;
    buffer_add_u64(out, stream->source.system_id);
    buffer_add_u32(out, stream->source.timeline);
    buffer_add_u32(out, stream->source.flags);
    buffer_add_u64(out, progress->furthest);
    buffer_add_string(out, stream->source.slot);
    walsift_history_save(&stream->history, progress->furthest, out);
    /* Until the specs are tied, what the last checkpoint said of them stays. */
    buffer_add_u32(out, filter->named_at ? walsift_route_fingerprint(filter)
                                         : stream->checkpoint.filter_fingerprint);
    buffer_add_u32(out, filter->named_at ? filter->named_at : stream->checkpoint.filter_named_at);
    TRY(walsift_memory_save(stream->memory, progress->furthest, walsift_progress_position(progress), out,
                            error));
    walsift_router_save_routes(stream->router, out);
    walsift_schema_log_save(&stream->schema, out);
    if (stream->sync)
        walsift_tables_save(stream->sync, walsift_progress_needed(progress, NULL), stream_is_settled(stream),
                            out);
    return WALSIFT_OK;
}

walsift_status walsift_stream_checkpoint(walsift_stream *stream, walsift_bytes *out, walsift_error *error)
{
    *out = (walsift_bytes){ 0 };
    if (!stream_has_flag(stream, WALSIFT_STREAM_STRICT))
        return FAIL(error, WALSIFT_ERR_USAGE,
                    "checkpoints need WALSIFT_STREAM_STRICT, or an idle slot would move past them");
    if (!stream->source.slot)
        return FAIL(error, WALSIFT_ERR_USAGE, "there is no checkpoint before the first connection");
    TRY(walsift_stream_require_routes(stream, error));
    saved_checkpoint *saved = &stream->checkpoint;
    save_first_parts(stream);
    walsift_status status = save_place(stream, &saved->bytes, error);
    if (status == WALSIFT_OK)
        status = walsift_sealed_finish_from(&saved->bytes, saved->routes_size, saved->routes_checksum, error);
    if (status != WALSIFT_OK) {
        saved->routes_size = 0;
        return status;
    }
    walsift_stream_note_checkpoint(stream);
    *out = buffer_bytes(&saved->bytes);
    return WALSIFT_OK;
}

bool walsift_stream_checkpoint_routes(const walsift_stream *stream, size_t *size)
{
    *size = stream->checkpoint.routes_size;
    return stream->checkpoint.routes_changed;
}

walsift_status walsift_stream_share_history(walsift_stream *stream, walsift_catalog *catalog,
                                            walsift_error *error)
{
    saved_checkpoint *saved = &stream->checkpoint;
    if (!catalog || catalog != stream->catalog || saved->keeps_catalog)
        return FAIL(error, WALSIFT_ERR_USAGE,
                    "a stream shares its history once, and with the catalog of its options");
    cursor body = cursor_over(saved->catalog.data, saved->catalog.size);
    if (saved->catalog.size > 0) {
        TRY(walsift_catalog_restore(catalog, &body, error));
        TRY(walsift_sealed_close(&format, &body, error));
    }
    saved->keeps_catalog = true;
    return WALSIFT_OK;
}

static walsift_status restore_first_parts(walsift_stream *stream, cursor *body, walsift_error *error)
{
    TRY(walsift_registry_restore(&stream->router->registry, body, error));
    size_t size = cursor_u32(body);
    const uint8_t *catalog = cursor_take(body, size);
    if (!body->failed && size > 0)
        buffer_add(&stream->checkpoint.catalog, catalog, size);
    return stream->checkpoint.catalog.failed ? FAIL_NOMEM(error) : WALSIFT_OK;
}

walsift_status walsift_stream_restore(walsift_stream *stream, walsift_bytes checkpoint, walsift_error *error)
{
    cursor body;
    uint32_t version;
    saved_checkpoint *saved = &stream->checkpoint;
    TRY(walsift_sealed_open(&format, checkpoint.data, checkpoint.size, &body, &version, error));
    if (version > 1)
        TRY(restore_first_parts(stream, &body, error));
    walsift_source source = { .struct_size = sizeof source };
    source.system_id = cursor_u64(&body);
    source.timeline = cursor_u32(&body);
    source.flags = cursor_u32(&body);
    walsift_lsn position = source.slot_position = cursor_u64(&body);
    source.slot = cursor_string(&body);
    saved->had_any_filter = version == 1;
    if (version > 1) {
        walsift_history_restore(&stream->history, &body);
        saved->filter_fingerprint = cursor_u32(&body);
        saved->filter_named_at = cursor_u32(&body);
        walsift_memory_restore(stream->memory, &body);
        source.slot_position = walsift_registry_restore_positions(&stream->router->registry, &body, position);
        TRY(walsift_schema_log_restore(
            stream_has_flag(stream, WALSIFT_STREAM_SCHEMA_CHANGES) ? &stream->schema : NULL,
            &stream->allocator, &body, error));
    }
    if (stream->sync)
        TRY(walsift_tables_restore(stream->sync, &body, version, error));
    else if (!body.failed && cursor_left(&body) > 0)
        return FAIL(
            error, WALSIFT_ERR_USAGE,
            "the checkpoint holds the state of table sync, so it needs WALSIFT_STREAM_SYNC (--snapshot)");
    TRY(walsift_sealed_close(&format, &body, error));
    TRY(walsift_source_keep(&stream->source, &source, &stream->allocator, error));
    stream->counters.received = source.slot_position;
    walsift_router_begin_at(stream->router, source.slot_position, position);
    return WALSIFT_OK;
}
