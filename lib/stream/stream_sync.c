/* The calls of table sync that depend on the other stages: on whether they are empty, and on what they
 * select. */
#include "base/options.h"
#include "stream/stream.h"

#include <inttypes.h>

/* Sync may have something to do after such a call, so the fast path must stop. */
static walsift_stream *interrupt(walsift_sync *sync)
{
    walsift_stream *stream = OWNER_OF(sync, walsift_stream, sync_state);
    stream->clear = false;
    return stream;
}

walsift_sync *walsift_stream_sync(walsift_stream *stream)
{
    return stream->sync;
}

bool walsift_sync_is_ready(const walsift_sync *sync)
{
    const walsift_stream *stream = OWNER_OF(sync, const walsift_stream, sync_state);
    return walsift_stream_place(stream).at_rest && walsift_stream_is_empty(stream);
}

static walsift_status require_ready(walsift_sync *sync, walsift_error *error)
{
    walsift_router_end_first_routes(interrupt(sync)->router);
    if (LIKELY(walsift_sync_is_ready(sync)))
        return WALSIFT_OK;
    return FAIL(error, WALSIFT_ERR_USAGE,
                "table sync is not ready: take events until WALSIFT_AGAIN between two transactions");
}

walsift_status walsift_sync_select(walsift_sync *sync, const walsift_relation *relation,
                                   uint64_t *fingerprint, walsift_error *error)
{
    TRY(require_ready(sync, error));
    const walsift_stream *stream = interrupt(sync);
    TRY(walsift_router_select(stream->filter, relation, fingerprint, &relation, error));
    uint64_t routed = 1;
    if (*fingerprint && stream->router != stream->filter)
        TRY(walsift_router_select(stream->router, relation, &routed, &relation, error));
    *fingerprint *= routed;
    return WALSIFT_OK;
}

walsift_status walsift_sync_request(walsift_sync *sync, const walsift_relation *relation,
                                    walsift_error *error)
{
    TRY(require_ready(sync, error));
    return walsift_tables_request(sync, relation, error);
}

walsift_status walsift_sync_repeat(walsift_sync *sync, uint32_t table_oid, walsift_error *error)
{
    if (!walsift_sync_get_table(sync, table_oid) || !interrupt(sync)->source.slot)
        return FAIL(error, WALSIFT_ERR_USAGE, "table %" PRIu32 " has no first copy yet", table_oid);
    walsift_tables_repeat(sync, table_oid);
    return WALSIFT_OK;
}

walsift_status walsift_sync_plan(walsift_sync *sync, const walsift_sync_plan_options *options,
                                 walsift_error *error)
{
    walsift_sync_plan_options plan;
    TRY(walsift_options_load(&plan, sizeof plan, options, error));
    TRY(walsift_options_check_flags(plan.flags, 0, error));
    TRY(require_ready(sync, error));
    const walsift_stream *stream = interrupt(sync);
    /* A slot that starts at the cut sends no prepared transaction that the copy has. */
    if (!stream_has_flag(stream, WALSIFT_STREAM_TWO_PHASE) || !stream->source.slot)
        plan.snapshot = NULL;
    else if (!plan.snapshot)
        return FAIL(error, WALSIFT_ERR_USAGE, "with two-phase, a plan needs the copy's snapshot");
    return walsift_tables_plan(sync, &plan, stream->history.newest.lsn, error);
}

walsift_status walsift_sync_feed(walsift_sync *sync, uint32_t table_oid, const void *data, size_t size,
                                 walsift_error *error)
{
    TRY(require_ready(sync, error));
    return walsift_tables_feed(sync, table_oid, &(walsift_bytes){ data, size }, error);
}

walsift_status walsift_sync_finish(walsift_sync *sync, uint32_t table_oid, walsift_error *error)
{
    TRY(require_ready(sync, error));
    return walsift_tables_feed(sync, table_oid, NULL, error);
}

walsift_status walsift_sync_update(walsift_sync *sync, const walsift_relation *relation, walsift_bytes stamp,
                                   walsift_lsn position, walsift_error *error)
{
    interrupt(sync);
    return walsift_tables_update(sync, relation, stamp, position, error);
}

void walsift_sync_remove(walsift_sync *sync, uint32_t table_oid, walsift_lsn position)
{
    interrupt(sync);
    walsift_tables_remove(sync, table_oid, position);
}

walsift_status walsift_stream_request_copies(walsift_stream *stream, const walsift_source *source,
                                             walsift_error *error)
{
    walsift_lsn furthest = stream->router->progress.furthest;
    if (stream->source.slot)
        walsift_tables_check_cuts(stream->sync, source->timeline == stream->source.timeline
                                                    ? later_lsn(source->wal_end, furthest)
                                                    : furthest);
    for (const walsift_sync_table *table = NULL;
         (table = walsift_sync_next_table(stream->sync, table)) != NULL;) {
        bool needed;
        TRY(walsift_router_needs_copy_of(stream->router, table->relation, &needed, error));
        if (needed)
            walsift_tables_repeat(stream->sync, table->relation->oid);
    }
    walsift_router_copies_requested(stream->router);
    return WALSIFT_OK;
}
