/* Ties a stream's specs to the catalog. One that only the backlog can bear out stays in doubt until that has
 * passed. */
#include "stream/stream.h"

static walsift_status check(walsift_stream *stream, check_mode mode, walsift_error *error)
{
    unsigned doubts = 0;
    stream->clear = false;
    TRY(walsift_router_check(stream->filter, mode, &doubts, error));
    stream->doubt_until = doubts ? stream->doubt_until : 0;
    stream->lacks_table = doubts & DOUBTS_TABLE;
    walsift_stream_update_cap(stream);
    return WALSIFT_OK;
}

walsift_status walsift_stream_check_specs(walsift_stream *stream, walsift_lsn backlog_end,
                                          walsift_error *error)
{
    const saved_checkpoint *saved = &stream->checkpoint;
    route_specs *filter = &stream->filter->only->specs;
    bool is_same = saved->filter_named_at && saved->filter_fingerprint == walsift_route_fingerprint(filter);
    if (!filter->named_at && (is_same || saved->had_any_filter))
        walsift_matcher_identify_route(&stream->filter->matcher, filter, filter->number,
                                       saved->filter_named_at, true);
    check_mode mode = backlog_end ? CHECK_BEFORE_BACKLOG : CHECK_ALL;
    stream->doubt_until = stream->doubt_until ? stream->doubt_until : backlog_end;
    TRY(check(stream, mode, error));
    return stream->router == stream->filter
               ? WALSIFT_OK
               : walsift_router_check(stream->router, mode, &(unsigned){ 0 }, error);
}

walsift_status walsift_stream_review_doubts(walsift_stream *stream, bool backlog_is_over,
                                            walsift_error *error)
{
    walsift_status status =
        check(stream, backlog_is_over ? CHECK_ALL : CHECK_BEFORE_BACKLOG, &stream->failure);
    if (status == WALSIFT_ERR_NOMEM)
        return FAIL_NOMEM(error);
    if (status != WALSIFT_OK) {
        stream->outcome = status;
        stream->doubt_until = 0;
    }
    return WALSIFT_OK;
}

bool walsift_stream_covers(walsift_stream *stream, const walsift_table_facts *table)
{
    return walsift_router_covers_facts(stream->filter, table) &&
           (stream->router == stream->filter || walsift_router_covers_facts(stream->router, table));
}

walsift_status walsift_stream_note_change(walsift_stream *stream, const walsift_event *event,
                                          walsift_lsn position, walsift_error *error)
{
    if (event->kind != WALSIFT_EVENT_PARTITION_CHANGE &&
        (event->kind != WALSIFT_EVENT_SCHEMA_CHANGE || !(event->relation || event->previous_relation)))
        return FAIL(error, WALSIFT_ERR_USAGE,
                    "only a Schema Change with a relation, or a Partition Change, can be noted");
    stream->clear = false;
    return stream_has_flag(stream, WALSIFT_STREAM_SCHEMA_CHANGES)
               ? walsift_schema_log_note(&stream->schema, event, position, error)
               : WALSIFT_OK;
}
