/* The calls of walsift/fetch.h, which gather the rows of one request from all that the stream holds. */
#include "stream/stream.h"

bool walsift_stream_fetch_is_due(const walsift_stream *stream)
{
    return stream->fetching_for != NULL;
}

static walsift_status ask_if_needed(route_matcher *matcher, const walsift_event *event, const uint8_t *uses,
                                    walsift_error *error)
{
    if (!event_is_row(event) || event->relation != matcher->fetched.request.relation ||
        !walsift_matcher_would_fetch(matcher, event))
        return WALSIFT_OK;
    return walsift_fetched_ask(&matcher->fetched, event, uses, matcher->fetching == FETCH_FOR_ROUTES, error);
}

/* The changes that waited for a copy or for their commit come from a spool, and not through the queue. */
static walsift_status ask_for_replay(const spool_reader *replay, route_matcher *matcher, const uint8_t *uses,
                                     walsift_error *error)
{
    enum {
        MOST_EVENTS_FOR_A_ROW = 8
    };
    spool_reader ahead = { .record.allocator = replay->record.allocator };
    walsift_spool_reader_start(&ahead, replay->source);
    spool_reader_seek(&ahead, replay->offset);
    walsift_event *event;
    walsift_status status = WALSIFT_OK;
    for (size_t left = (size_t)matcher->fetched.batch_rows * MOST_EVENTS_FOR_A_ROW;
         status == WALSIFT_OK && left > 0 && fetched_has_room(&matcher->fetched) &&
         (status = walsift_spool_reader_next(&ahead, &event, error)) == WALSIFT_OK;
         left--)
        status = ask_if_needed(matcher, event, uses, error);
    walsift_spool_reader_free(&ahead);
    return status == WALSIFT_END ? WALSIFT_OK : status;
}

walsift_status walsift_stream_fetch_start(walsift_stream *stream, const walsift_fetch_request **out,
                                          walsift_error *error)
{
    *out = NULL;
    if (!stream->fetching_for)
        return FAIL(error, WALSIFT_ERR_USAGE, "no change waits for values");
    const walsift_event *row = stream->fetching_for->input;
    route_matcher *matcher = &stream->fetching_for->matcher;
    const uint8_t *uses =
        ((const matched_table *)oid_map_get(&matcher->tables, row->relation->oid))->column_uses;
    TRY(walsift_fetched_open(&matcher->fetched, row, error));
    TRY(walsift_fetched_ask(&matcher->fetched, row, uses, matcher->fetching == FETCH_FOR_ROUTES, error));
    if (stream->sync && sync_is_replaying(stream->sync))
        TRY(ask_for_replay(&stream->sync->replay, matcher, uses, error));
    if (stream->held.is_releasing)
        TRY(ask_for_replay(&stream->held.reader, matcher, uses, error));
    LIST_FOREACH(const queued_event, queued, stream->queue.events, link) {
        if (!fetched_has_room(&matcher->fetched))
            break;
        TRY(ask_if_needed(matcher, queued->input.event, uses, error));
    }
    *out = &matcher->fetched.request;
    return WALSIFT_OK;
}

static walsift_status find_open(walsift_stream *stream, fetched_rows **out, walsift_error *error)
{
    *out = stream->fetching_for ? &stream->fetching_for->matcher.fetched : NULL;
    return *out && (*out)->open && (*out)->request.row_count > 0
               ? WALSIFT_OK
               : FAIL(error, WALSIFT_ERR_USAGE, "no fetch is started");
}

walsift_status walsift_stream_fetch_feed(walsift_stream *stream, const void *data, size_t size,
                                         walsift_error *error)
{
    fetched_rows *fetched;
    TRY(find_open(stream, &fetched, error));
    return walsift_fetched_feed(fetched, (walsift_bytes){ data, size }, error);
}

walsift_status walsift_stream_fetch_omit(walsift_stream *stream, uint32_t column, walsift_error *error)
{
    fetched_rows *fetched;
    TRY(find_open(stream, &fetched, error));
    if (column >= fetched->request.relation->column_count ||
        (fetched->request.columns[column] & (WALSIFT_FETCH_KEY | WALSIFT_FETCH_FILTERED)))
        return FAIL(error, WALSIFT_ERR_USAGE, "only a column that no key and no filter has can be omitted");
    walsift_fetched_omit(fetched, column);
    return WALSIFT_OK;
}

walsift_status walsift_stream_fetch_refuse(walsift_stream *stream, const walsift_error *cause,
                                           walsift_error *error)
{
    fetched_rows *fetched;
    TRY(find_open(stream, &fetched, error));
    TRY(walsift_fetched_refuse(fetched, cause, error));
    stream->fetching_for = NULL;
    return WALSIFT_OK;
}

walsift_status walsift_stream_fetch_finish(walsift_stream *stream, const char *snapshot, walsift_error *error)
{
    fetched_rows *fetched;
    TRY(find_open(stream, &fetched, error));
    TRY(walsift_fetched_finish(fetched, snapshot, error));
    if (!snapshot && stream->router->matcher.can_copy)
        walsift_tables_repeat_soon(stream->sync, stream->fetching_for->input->relation->oid);
    stream->fetching_for = NULL;
    return WALSIFT_OK;
}
