#include "stage/stream.h"

#include "base/error.h"
#include "base/options.h"
#include "stage/router_stream.h"
#include "stage/source.h"
#include "stage/sync.h"

enum {
    KNOWN_FLAGS = (WALSIFT_STREAM_ASK_FOR_ABORTS << 1) - 1
};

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
    walsift_filter_options filter = { sizeof filter, chosen->policy, allocator, chosen->catalog,
                                      chosen->collation };
    walsift_suppressor_options suppressor = { sizeof suppressor, 0, allocator };
    walsift_progress_options progress = { sizeof progress, 0, allocator };
    TRY(walsift_parser_new(&parser, &stream->parser, error));
    TRY(walsift_assembler_new(&assembler, &stream->assembler, error));
    TRY(walsift_filter_new(&filter, &stream->filter, error));
    if (chosen->flags & WALSIFT_STREAM_ROUTER)
        TRY(walsift_stream_make_router(stream, chosen, error));
    else if (!(chosen->flags & WALSIFT_STREAM_KEEP_EMPTY))
        TRY(walsift_suppressor_new(&suppressor, &stream->suppressor, error));
    if ((chosen->flags & WALSIFT_STREAM_SYNC) && !(stream->sync = walsift_sync_new(stream)))
        return FAIL_NOMEM(error);
    return walsift_progress_new(&progress, &stream->progress, error);
}

walsift_status walsift_stream_new(const walsift_stream_options *options, walsift_stream **out,
                                  walsift_error *error)
{
    *out = NULL;
    walsift_stream_options chosen;
    TRY(walsift_options_load(&chosen, sizeof chosen, options, error));
    TRY(walsift_options_check_flags(chosen.flags, KNOWN_FLAGS, error));
    if (chosen.checkpoint.size > 0)
        chosen.flags |= WALSIFT_STREAM_STRICT;
    if ((chosen.flags & WALSIFT_STREAM_STRICT) && (chosen.flags & WALSIFT_STREAM_OFFLINE))
        return FAIL(error, WALSIFT_ERR_USAGE, "an offline stream has no checkpoints");
    uint32_t joins_prepared = WALSIFT_STREAM_SYNC | WALSIFT_STREAM_STRICT | WALSIFT_STREAM_TWO_PHASE;
    if ((chosen.flags & joins_prepared) == joins_prepared)
        return FAIL(error, WALSIFT_ERR_UNSUPPORTED,
                    "table sync with checkpoints does not support two-phase, because a transaction can be "
                    "prepared before a table's snapshot and committed after it");
    walsift_allocator allocator = allocator_or_default(chosen.allocator);
    walsift_stream *stream = walsift_alloc_zeroed(&allocator, 1, sizeof *stream);
    if (!stream)
        return FAIL_NOMEM(error);
    stream->allocator = allocator;
    stream->flags = chosen.flags;
    stream->end_lsn = chosen.end_lsn;
    stream->catalog = chosen.catalog;
    stream->counters.struct_size = sizeof stream->counters;
    stream->checkpoint.allocator = &stream->allocator;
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
    walsift_sync_free(stream->sync);
    walsift_progress_free(stream->progress);
    walsift_router_free(stream->router);
    walsift_suppressor_free(stream->suppressor);
    walsift_filter_free(stream->filter);
    walsift_assembler_free(stream->assembler);
    walsift_parser_free(stream->parser);
    walsift_buffer_free(&stream->checkpoint);
    walsift_dealloc(&stream->allocator, stream->source.slot);
    walsift_dealloc(&stream->allocator, stream);
}

walsift_assembler *walsift_stream_assembler(walsift_stream *stream)
{
    return stream->assembler;
}

walsift_filter *walsift_stream_filter(walsift_stream *stream)
{
    return stream->filter;
}

walsift_status walsift_stream_attach(walsift_stream *stream, const walsift_source *source, walsift_lsn *start,
                                     walsift_error *error)
{
    walsift_source given;
    TRY(walsift_options_load(&given, sizeof given, source, error));
    TRY(walsift_options_check_flags(given.flags, WALSIFT_SOURCE_STANDBY, error));
    TRY(walsift_options_check_flags(given.reserved, 0, error));
    if (!given.slot)
        return FAIL(error, WALSIFT_ERR_USAGE, "a source needs the name of its slot");
    bool first = !stream->source.slot;
    if (!first)
        TRY(walsift_source_admit(&stream->source, stream->counters.delivered, &given, error));
    if (!first && stream->sync)
        walsift_sync_check_cuts(stream->sync, &given);
    TRY(walsift_source_keep(&stream->source, &given, &stream->allocator, error));
    if (first) {
        stream->idle = stream->counters.delivered = stream->counters.received = given.slot_position;
        walsift_progress_skip(stream->progress, given.slot_position);
        if (stream->router)
            walsift_router_skip(stream->router, given.slot_position);
        /* Until the caller has a first checkpoint, it could not notice a gap. */
        stream->idle_due = stream->flags & WALSIFT_STREAM_STRICT;
    }
    stream->ended |= stream->end_lsn && stream->counters.delivered >= stream->end_lsn;
    stream->clear = false;
    *start = stream->counters.delivered;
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
    if ((stream->flags & WALSIFT_STREAM_STRICT) && stream->idle > stream->counters.delivered &&
        !stream->caller_in_transaction) {
        stream->idle_due = true;
        stream->clear = false;
    }
    return stream->idle_due;
}

void walsift_stream_reset(walsift_stream *stream)
{
    walsift_parser_reset(stream->parser);
    walsift_assembler_reset(stream->assembler);
    walsift_filter_reset(stream->filter);
    if (stream->sync)
        walsift_sync_reset(stream->sync);
    if (stream->suppressor)
        walsift_suppressor_reset(stream->suppressor);
    if (stream->router)
        walsift_stream_reset_router(stream);
    stream->discard_due = stream->caller_in_transaction;
    stream->ended = stream->ended && !stream->leaving && !stream->caller_in_transaction;
    stream->clear = stream->in_transaction = stream->repeated = stream->asked_again = false;
    stream->asked = stream->leaving = NULL;
    stream->clear_after_leaving = false;
    stream->ahead.next = NULL;
    stream->outcome = WALSIFT_OK;
}

static walsift_status refuse_ack(walsift_error *error)
{
    return FAIL(error, WALSIFT_ERR_USAGE, "a stream with a router is acknowledged route by route");
}

walsift_status walsift_stream_ack(walsift_stream *stream, walsift_lsn position, walsift_error *error)
{
    return stream->router ? refuse_ack(error) : walsift_progress_ack(stream->progress, position, error);
}

walsift_status walsift_stream_complete(walsift_stream *stream, walsift_lsn position, walsift_error *error)
{
    return stream->router ? refuse_ack(error) : walsift_progress_complete(stream->progress, position, error);
}

walsift_lsn walsift_stream_position(const walsift_stream *stream)
{
    walsift_lsn position = walsift_progress_position(stream->progress);
    walsift_lsn routed = stream->router ? walsift_router_position(stream->router) : 0;
    return routed > position ? routed : position;
}

const walsift_stream_counters *walsift_stream_get_counters(walsift_stream *stream)
{
    walsift_stream_counters *counters = &stream->counters;
    const walsift_assembler_counters *assembler = walsift_assembler_get_counters(stream->assembler);
    const walsift_filter_counters *filter = walsift_filter_get_counters(stream->filter);
    counters->acknowledged = walsift_stream_position(stream);
    counters->open_transactions = assembler->open_transactions;
    counters->spilled_bytes = assembler->spilled_bytes;
    counters->rows_kept = filter->rows_kept;
    counters->rows_dropped = filter->rows_dropped;
    counters->rows_skipped = filter->rows_skipped;
    if (stream->suppressor) {
        const walsift_suppressor_counters *suppressor = walsift_suppressor_get_counters(stream->suppressor);
        counters->transactions_dropped = suppressor->transactions_dropped;
        counters->bytes_saved = suppressor->bytes_saved;
    }
    if (stream->router) {
        const walsift_router_counters *router = walsift_router_get_counters(stream->router);
        counters->rows_kept = router->rows_kept;
        counters->rows_dropped += router->rows_dropped;
        counters->transactions_dropped = router->transactions_dropped;
    }
    return counters;
}
