#include "stream/stream.h"

#include "base/options.h"
#include "stream/source.h"

#include <inttypes.h>

enum {
    KNOWN_FLAGS = (WALSIFT_STREAM_AFTER_UPGRADE << 1) - 1,
    /* A server that has sent nothing for so long has no backlog. */
    IDLE_AFTER_US = 1000000
};

static void configure_matchers(walsift_stream *stream, bool may_fetch)
{
    fetch_mode mode = !may_fetch                                                ? FETCH_NEVER
                      : stream_has_flag(stream, WALSIFT_STREAM_FETCH_UNCHANGED) ? FETCH_ALL
                      : stream_has_flag(stream, WALSIFT_STREAM_FETCH_ENTERING)  ? FETCH_ENTERING
                                                                                : FETCH_NEVER;
    walsift_matcher_configure(&stream->filter->matcher, mode ? FETCH_FOR_ROUTES : FETCH_NEVER, NULL,
                              stream->flags);
    walsift_matcher_configure(&stream->router->matcher, mode, stream->memory, stream->flags);
}

static walsift_status make_stages(walsift_stream *stream, const walsift_stream_options *chosen,
                                  walsift_error *error)
{
    const walsift_allocator *allocator = &stream->allocator;
    walsift_parser_options parser = { sizeof parser, chosen->framing, allocator, chosen->catalog,
                                      chosen->max_message_bytes };
    walsift_assembler_options assembler = {
        .struct_size = sizeof assembler,
        .flags =
            (chosen->flags & WALSIFT_STREAM_TWO_PHASE ? WALSIFT_ASSEMBLER_TWO_PHASE : 0U) |
            (chosen->flags & WALSIFT_STREAM_UNCERTAIN_MESSAGES ? WALSIFT_ASSEMBLER_UNCERTAIN_MESSAGES : 0U) |
            (chosen->flags & WALSIFT_STREAM_ASK_FOR_ABORTS ? WALSIFT_ASSEMBLER_ASK_FOR_ABORTS : 0U),
        .allocator = allocator,
        .memory_budget = chosen->memory_budget,
        .spill_directory = chosen->spill_directory,
        .spill_store = chosen->spill_store,
        .heartbeat = chosen->heartbeat,
    };
    bool routed = stream_has_flag(stream, WALSIFT_STREAM_ROUTER);
    bool strict = stream_has_flag(stream, WALSIFT_STREAM_STRICT);
    router_settings filter = { .options = { 0, chosen->policy, allocator, chosen->catalog, chosen->collation,
                                            chosen->max_failed_bytes },
                               .heartbeat = chosen->heartbeat,
                               .one_route = true,
                               .keeps_empty = true };
    router_settings router = {
        .options = filter.options,
        .heartbeat = chosen->heartbeat,
        .tracking = routed && !strict                                 ? TRACK_ROUTES
                    : stream_has_flag(stream, WALSIFT_STREAM_OFFLINE) ? TRACK_NOTHING
                                                                      : TRACK_STREAM,
        .one_route = !routed,
        .keeps_empty = stream_has_flag(stream, WALSIFT_STREAM_KEEP_EMPTY),
        .defers_idle = stream_has_flag(stream, WALSIFT_STREAM_STRICT | WALSIFT_STREAM_NO_IDLE_ADVANCE),
        .has_checkpoints = strict,
        .has_sync = stream_has_flag(stream, WALSIFT_STREAM_SYNC),
        .in_stream = true,
    };
    TRY(walsift_parser_new(&parser, &stream->parser, error));
    TRY(walsift_assembler_new(&assembler, &stream->assembler, error));
    if (router.has_sync)
        walsift_tables_init(stream->sync = &stream->sync_state, &stream->assembler->pager, chosen->catalog,
                            stream->flags);
    if (router.has_sync && strict && chosen->row_store)
        TRY(walsift_memory_init(stream->memory = &stream->memory_state, chosen->row_store, allocator,
                                chosen->heartbeat, error));
    TRY(walsift_router_make(&router, &stream->router, error));
    stream->filter = stream->router;
    if (routed)
        TRY(walsift_router_make(&filter, &stream->filter, error));
    configure_matchers(stream, true);
    walsift_subqueries_configure(&stream->router->matcher.subqueries, stream->memory,
                                 routed ? &stream->filter->only->specs : NULL,
                                 stream_has_flag(stream, WALSIFT_STREAM_TWO_PHASE));
    matcher_set_on_error(&stream->filter->matcher, chosen->on_error);
    matcher_set_on_error(&stream->router->matcher, chosen->on_error);
    return routed || walsift_matcher_identify_route(&stream->router->matcher, &stream->router->only->specs, 1,
                                                    0, false)
               ? WALSIFT_OK
               : FAIL_NOMEM(error);
}

walsift_status walsift_stream_new(const walsift_stream_options *options, walsift_stream **out,
                                  walsift_error *error)
{
    *out = NULL;
    walsift_stream_options chosen;
    TRY(walsift_options_load(&chosen, sizeof chosen, options, error));
    TRY(walsift_options_check_flags(chosen.flags, KNOWN_FLAGS, error));
    TRY(walsift_options_check_flags(chosen.reserved, 0, error));
    if (chosen.on_error > WALSIFT_DECISION_SKIP)
        return FAIL(error, WALSIFT_ERR_USAGE, "%" PRIu32 " is not a decision", chosen.on_error);
    if (chosen.checkpoint.size > 0)
        chosen.flags |= WALSIFT_STREAM_STRICT;
    if ((chosen.flags & WALSIFT_STREAM_STRICT) && (chosen.flags & WALSIFT_STREAM_OFFLINE))
        return FAIL(error, WALSIFT_ERR_USAGE, "an offline stream has no checkpoints");
    walsift_allocator allocator = allocator_or_default(chosen.allocator);
    walsift_stream *stream = walsift_alloc_zeroed(&allocator, 1, sizeof *stream);
    if (!stream)
        return FAIL_NOMEM(error);
    stream->allocator = allocator;
    stream->flags = chosen.flags;
    stream->end_lsn = chosen.end_lsn;
    stream->catalog = chosen.catalog;
    stream->counters.struct_size = sizeof stream->counters;
    stream->checkpoint.bytes.allocator = stream->checkpoint.catalog.allocator = stream->queue.allocator =
        &stream->allocator;
    stream->held.scratch.allocator = stream->held.reader.record.allocator = &stream->allocator;
    walsift_schema_log_init(&stream->schema, &stream->allocator);
    walsift_status status = make_stages(stream, &chosen, error);
    if (status == WALSIFT_OK && chosen.checkpoint.size > 0)
        status = walsift_stream_restore(stream, chosen.checkpoint, error);
    if (status == WALSIFT_OK)
        *out = stream;
    else
        walsift_stream_free(stream);
    return status;
}

void walsift_stream_free(walsift_stream *stream)
{
    if (!stream)
        return;
    /* It uses the router's allocator. */
    walsift_stream_free_publication(stream);
    walsift_stream_drop_held(stream);
    walsift_stream_forget_versions(stream);
    walsift_spool_reader_free(&stream->held.reader);
    walsift_buffer_free(&stream->held.scratch);
    if (stream->sync)
        walsift_tables_free(stream->sync);
    if (stream->filter != stream->router)
        walsift_router_free(stream->filter);
    walsift_router_free(stream->router);
    walsift_assembler_free(stream->assembler);
    walsift_parser_free(stream->parser);
    if (stream->memory)
        walsift_memory_free(stream->memory);
    walsift_queue_clear(&stream->queue, true);
    walsift_event_free(stream->kept_row);
    walsift_schema_log_free(&stream->schema);
    walsift_buffer_free(&stream->checkpoint.bytes);
    walsift_buffer_free(&stream->checkpoint.catalog);
    walsift_look_ahead_free(&stream->ahead, &stream->allocator);
    walsift_dealloc(&stream->allocator, stream->source.slot);
    walsift_dealloc(&stream->allocator, stream);
}

walsift_assembler *walsift_stream_assembler(walsift_stream *stream)
{
    return stream->assembler;
}

walsift_filter *walsift_stream_filter(walsift_stream *stream)
{
    return (walsift_filter *)stream->filter;
}

walsift_router *walsift_stream_router(walsift_stream *stream)
{
    return stream->router->only ? NULL : stream->router;
}

/* The upgrade has left no change between our position and the slot's, or it would have refused to run. */
static walsift_status admit_upgraded(walsift_stream *stream, const walsift_source *source,
                                     walsift_error *error)
{
    walsift_progress *progress = &stream->router->progress;
    const saved_checkpoint *saved = &stream->checkpoint;
    TRY(walsift_source_admit_upgraded(&stream->source, walsift_progress_needed(progress, NULL),
                                      progress->furthest, source, error));
    if (stream->sync && saved->filter_named_at &&
        saved->filter_fingerprint != walsift_route_fingerprint(&stream->filter->only->specs))
        return FAIL(
            error, WALSIFT_ERR_USAGE,
            "the first run after an upgrade needs the specs and the policy of the last run before it");
    return WALSIFT_OK;
}

walsift_status walsift_stream_attach(walsift_stream *stream, const walsift_source *source, walsift_lsn *start,
                                     walsift_error *error)
{
    walsift_source given;
    TRY(walsift_options_load(&given, sizeof given, source, error));
    TRY(walsift_options_check_flags(given.flags, WALSIFT_SOURCE_STANDBY | WALSIFT_SOURCE_SYNCHRONOUS, error));
    TRY(walsift_options_check_flags(given.reserved, 0, error));
    if (!given.slot)
        return FAIL(error, WALSIFT_ERR_USAGE, "a source needs the name of its slot");
    TRY(walsift_stream_require_routes(stream, error));
    walsift_router *router = stream->router;
    walsift_progress *progress = &router->progress;
    bool first = !stream->source.slot;
    if (!first && !stream->attached)
        walsift_router_skip_forgotten(router);
    bool is_upgraded = !first && !stream->attached && stream_has_flag(stream, WALSIFT_STREAM_AFTER_UPGRADE) &&
                       given.system_id != stream->source.system_id;
    if (is_upgraded)
        TRY(admit_upgraded(stream, &given, error));
    else if (!first)
        TRY(walsift_source_admit(&stream->source, walsift_progress_needed(progress, NULL), progress->furthest,
                                 &given, error));
    if (stream->sync && !first)
        walsift_tables_check_cuts(stream->sync, given.timeline == stream->source.timeline && !is_upgraded
                                                    ? later_lsn(given.wal_end, progress->furthest)
                                                    : progress->furthest);
    TRY(walsift_source_keep(&stream->source, &given, &stream->allocator, error));
    if (first || is_upgraded) {
        stream->counters.received = given.slot_position;
        walsift_router_begin_at(router, given.slot_position, given.slot_position);
        /* Until the caller has a first checkpoint, it could not notice a gap. */
        stream->idle_due = stream_has_flag(stream, WALSIFT_STREAM_STRICT);
    }
    *start = earlier_lsn(progress->delivered,
                         walsift_history_attach(&stream->history, &given, progress->furthest));
    if (stream->sync)
        *start = earlier_lsn(*start, walsift_stream_attach_sync(stream, &given));
    configure_matchers(stream, !(given.flags & WALSIFT_SOURCE_SYNCHRONOUS));
    /* The slot may have waited for a prepared transaction whose values are still to be fetched. */
    if (router->matcher.fetching && stream_has_flag(stream, WALSIFT_STREAM_TWO_PHASE) &&
        stream->history.check_until)
        *start = earlier_lsn(*start, given.slot_position);
    walsift_stream_update_cap(stream);
    stream->ended = stream->clear = false;
    stream->attached = true;
    walsift_stream_check_end(stream, progress->delivered);
    return WALSIFT_OK;
}

const walsift_source *walsift_stream_get_source(const walsift_stream *stream)
{
    return stream->source.slot ? &stream->source : NULL;
}

walsift_status walsift_stream_feed(walsift_stream *stream, const void *data, size_t size,
                                   walsift_error *error)
{
    return walsift_parser_feed(stream->parser, data, size, error);
}

void walsift_stream_finish(walsift_stream *stream)
{
    walsift_parser_finish(stream->parser);
}

bool walsift_stream_flush_idle(walsift_stream *stream)
{
    const walsift_router *router = stream->router;
    if (stream_has_flag(stream, WALSIFT_STREAM_STRICT) &&
        !stream_has_flag(stream, WALSIFT_STREAM_NO_IDLE_ADVANCE) &&
        router->reached > router->progress.delivered && router->open_count == 0) {
        stream->idle_due = true;
        stream->clear = false;
    }
    return stream->idle_due;
}

void walsift_stream_reset(walsift_stream *stream)
{
    /* The next connection tells whether the end is reached. */
    if (stream->router->input || stream->router->in_transaction || stream->router->repaired ||
        stream->next_row)
        stream->ended = false;
    walsift_parser_reset(stream->parser);
    walsift_assembler_reset(stream->assembler);
    if (stream->sync)
        walsift_tables_reset(stream->sync, stream_is_settled(stream));
    if (stream->filter != stream->router)
        walsift_router_reset(stream->filter);
    walsift_router_reset(stream->router);
    walsift_stream_drop_held(stream);
    walsift_stream_forget_versions(stream);
    stream->awaits_copied_row = stream->needs_position = false;
    stream->clear = stream->in_transaction = stream->repeated = stream->asked_again = false;
    stream->asked = stream->next_row = stream->announced = stream->arrived.event = NULL;
    stream->fetching_for = NULL;
    walsift_queue_clear(&stream->queue, false);
    walsift_schema_log_end(&stream->schema, true);
    stream->ahead.next = NULL;
    stream->prefetched = 0;
    stream->outcome = WALSIFT_OK;
    walsift_stream_update_cap(stream);
}

static bool changes_table(const walsift_event *event, uint32_t oid)
{
    const walsift_relation *const *tables;
    for (uint32_t i = 0, count = event ? changed_tables(event, &tables) : 0; i < count; i++) {
        if (tables[i]->oid == oid)
            return true;
    }
    return false;
}

static bool is_in_use(walsift_stream *stream, uint32_t oid)
{
    const walsift_sync_table *synced = stream->sync ? walsift_sync_get_table(stream->sync, oid) : NULL;
    if ((synced && synced->phase != WALSIFT_SYNC_STREAMING) ||
        (stream->held.is_open && oid_map_get(&stream->held.events.indexes, oid)) ||
        walsift_held_is_fresh(&stream->router->held, oid))
        return true;
    /* While a Relation waits for facts, the stages after the assembler are empty. */
    if (stream->asked)
        return stream->asked->relation->oid == oid || changes_table(stream->assembler->input, oid);
    return !walsift_stream_is_empty(stream);
}

walsift_status walsift_stream_forget_table(walsift_stream *stream, uint32_t table_oid, walsift_error *error)
{
    if (is_in_use(stream, table_oid))
        return FAIL(error, WALSIFT_ERR_USAGE,
                    "table %" PRIu32 " cannot be forgotten while the stream has events or a copy under way",
                    table_oid);
    stream->ahead.next = NULL;
    parser_forget_table(stream->parser, table_oid);
    assembler_forget_table(stream->assembler, table_oid);
    walsift_router_forget_table(stream->filter, table_oid);
    walsift_router_forget_table(stream->router, table_oid);
    return WALSIFT_OK;
}

static walsift_status require_stream_acks(const walsift_stream *stream, walsift_error *error)
{
    if (LIKELY(!stream->router->progress.by_route))
        return WALSIFT_OK;
    return FAIL(error, WALSIFT_ERR_USAGE,
                "a stream with a router and no checkpoints is acknowledged route by route");
}

/* 0 stands for no cap. */
static walsift_lsn lower_cap(walsift_lsn a, walsift_lsn b)
{
    return a && b ? earlier_lsn(a, b) : a | b;
}

void walsift_stream_update_cap(walsift_stream *stream)
{
    walsift_lsn cap = lower_cap(stream->sync ? sync_held_from(stream->sync) : 0,
                                stream->lacks_table ? stream->router->progress.first : 0);
    if (cap != atomic_load_explicit(&stream->cap, memory_order_relaxed))
        atomic_store(&stream->cap, cap);
}

void walsift_stream_note_checkpoint(walsift_stream *stream)
{
    walsift_lsn cap = stream->sync ? sync_held_from(stream->sync) : 0;
    atomic_store(&stream->checkpoint_cap, cap);
    atomic_store(&stream->stored_cap, lower_cap(cap, atomic_load(&stream->stored_cap)));
}

/* Were the caller to bring an earlier checkpoint after all, its unfinished copies would merely start over. */
static void release_stored_cap(walsift_stream *stream)
{
    if (UNLIKELY(atomic_load_explicit(&stream->stored_cap, memory_order_relaxed)))
        atomic_store(&stream->stored_cap, atomic_load(&stream->checkpoint_cap));
}

walsift_status walsift_stream_ack(walsift_stream *stream, walsift_lsn position, walsift_error *error)
{
    TRY(require_stream_acks(stream, error));
    TRY(walsift_progress_ack(&stream->router->progress, position, error));
    release_stored_cap(stream);
    return WALSIFT_OK;
}

walsift_status walsift_stream_complete(walsift_stream *stream, walsift_lsn position, walsift_error *error)
{
    TRY(require_stream_acks(stream, error));
    TRY(walsift_progress_complete(&stream->router->progress, position, error));
    release_stored_cap(stream);
    return WALSIFT_OK;
}

walsift_lsn walsift_stream_position(const walsift_stream *stream)
{
    walsift_lsn position = walsift_router_position(stream->router);
    walsift_stream *shared = (walsift_stream *)stream;
    walsift_lsn cap = lower_cap(atomic_load(&shared->history.cap),
                                lower_cap(atomic_load(&shared->cap), atomic_load(&shared->stored_cap)));
    if (position < atomic_load(&shared->queue.cap_lifted_at))
        cap = lower_cap(cap, atomic_load(&shared->queue.cap));
    return cap ? earlier_lsn(position, cap) : position;
}

void walsift_stream_set_time(walsift_stream *stream, walsift_time now, bool has_input)
{
    stream->now = now;
    stream->has_input = has_input;
}

/* With all acknowledged that has come, the next commit is no older than the last. */
static int64_t find_lag(const walsift_stream *stream)
{
    int64_t delay = stream->counters.send_delay_microseconds;
    walsift_time now = stream->now > stream->sent_at ? stream->now : stream->sent_at;
    walsift_time oldest = walsift_ages_oldest(&stream->ages, walsift_router_position(stream->router));
    if (stream_has_flag(stream, WALSIFT_STREAM_OFFLINE) || stream->sent_at < 0)
        return delay;
    if (!oldest && stream->router->in_transaction)
        oldest = stream->router->begin.commit_time;
    if (oldest > 0)
        return now > oldest ? now - oldest : 0;
    if (stream->has_input && delay > 0)
        return now - (stream->sent_at - delay);
    return now - stream->sent_at < IDLE_AFTER_US ? delay : 0;
}

const walsift_stream_counters *walsift_stream_get_counters(walsift_stream *stream)
{
    walsift_stream_counters *counters = &stream->counters;
    const walsift_assembler_counters *assembler = walsift_assembler_get_counters(stream->assembler);
    const walsift_router *router = stream->router;
    counters->delivered = stream_delivered(stream);
    counters->acknowledged = walsift_stream_position(stream);
    counters->open_transactions = assembler->open_transactions;
    counters->spilled_bytes = assembler->spilled_bytes;
    counters->rows_kept = router->matcher.rows_kept;
    counters->rows_dropped =
        router->matcher.rows_dropped + (router->only ? 0 : stream->filter->matcher.rows_dropped);
    counters->rows_skipped =
        router->matcher.rows_skipped + (router->only ? 0 : stream->filter->matcher.rows_skipped);
    counters->lag_microseconds = find_lag(stream);
    counters->transactions_kept = router->transactions_kept;
    counters->transactions_dropped = router->transactions_dropped;
    counters->bytes_saved = router_bytes_saved(router);
    return counters;
}
