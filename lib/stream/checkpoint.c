/*
 * A checkpoint of version 2. Strings are terminated.
 *
 * 1. Routes: a u32 count, and for each its id, a u32 fingerprint, and a u8 that is 1 if it takes copies or
 * else 2.
 * 2. The source: u64 system identifier, u32 timeline, u32 flags, u64 position, and the slot's name.
 * 3. The last commit: a u32 checksum of the plugin's options, u64 LSN, u32 xid and u64 time.
 * 4. Routes that are elsewhere: a u8 that is 2 if it needs a copy or else 1, its id and a u64 position; then
 * a u8 0.
 * 5. With table sync, a u32 count, and for each table: u32 OID, u8 1 if it is handed over, u64 cut or 0, its
 *    schema, its name, its stamp after a u32 size, and its snapshot or "".
 *
 * Version 1 has only parts 2 and 5, without the snapshots.
 */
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

static void save_routes(saved_checkpoint *saved, const route_registry *routes)
{
    saved->routes_changed = saved->routes_size == 0 || saved->routes_version != routes->version;
    if (!saved->routes_changed) {
        saved->bytes.size = saved->routes_size;
        return;
    }
    walsift_sealed_begin(&saved->bytes, &format);
    walsift_registry_save(routes, &saved->bytes);
    saved->routes_size = saved->bytes.size;
    saved->routes_checksum = walsift_crc32c(0, buffer_bytes(&saved->bytes).data, saved->routes_size);
    saved->routes_version = routes->version;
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
    walsift_progress *progress = &stream->router->progress;
    save_routes(saved, &stream->router->registry);
    buffer_add_u64(&saved->bytes, stream->source.system_id);
    buffer_add_u32(&saved->bytes, stream->source.timeline);
    buffer_add_u32(&saved->bytes, stream->source.flags);
    buffer_add_u64(&saved->bytes, progress->furthest);
    buffer_add_string(&saved->bytes, stream->source.slot);
    walsift_history_save(&stream->history, progress->furthest, &saved->bytes);
    walsift_router_save_routes(stream->router, &saved->bytes);
    if (stream->sync)
        walsift_tables_save(stream->sync, walsift_progress_needed(progress, NULL), &saved->bytes);
    walsift_status status =
        walsift_sealed_finish_from(&saved->bytes, saved->routes_size, saved->routes_checksum, error);
    if (status == WALSIFT_OK)
        *out = buffer_bytes(&saved->bytes);
    else
        saved->routes_size = 0;
    return status;
}

bool walsift_stream_checkpoint_routes(const walsift_stream *stream, size_t *size)
{
    *size = stream->checkpoint.routes_size;
    return stream->checkpoint.routes_changed;
}

walsift_status walsift_stream_restore(walsift_stream *stream, walsift_bytes checkpoint, walsift_error *error)
{
    cursor body;
    uint32_t version;
    route_registry *routes = &stream->router->registry;
    TRY(walsift_sealed_open(&format, checkpoint.data, checkpoint.size, &body, &version, error));
    if (version > 1)
        TRY(walsift_registry_restore(routes, &body, error));
    walsift_source source = { .struct_size = sizeof source };
    source.system_id = cursor_u64(&body);
    source.timeline = cursor_u32(&body);
    source.flags = cursor_u32(&body);
    walsift_lsn position = source.slot_position = cursor_u64(&body);
    source.slot = cursor_string(&body);
    if (version > 1) {
        walsift_history_restore(&stream->history, &body);
        source.slot_position = walsift_registry_restore_positions(routes, &body, position);
    }
    if (stream->sync)
        TRY(walsift_tables_restore(stream->sync, &body, version, error));
    else if (!body.failed && cursor_left(&body) > 0)
        return FAIL(error, WALSIFT_ERR_USAGE,
                    "the checkpoint holds the state of table sync, so it needs WALSIFT_STREAM_SYNC");
    TRY(walsift_sealed_close(&format, &body, error));
    TRY(walsift_source_keep(&stream->source, &source, &stream->allocator, error));
    stream->counters.received = source.slot_position;
    walsift_router_begin_at(stream->router, source.slot_position, position);
    return WALSIFT_OK;
}
