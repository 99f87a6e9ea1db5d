/*
 * The stream's fast path. While no stage holds an event or has anything to add, it does for the rows, Begin
 * and Commit of an ordinary transaction what the stages would. Before it changes any state it makes sure of
 * that, and otherwise leaves the event with the first stage, for stream_next.c.
 */
#include "stream/stream.h"

enum {
    /* From here on the routes no longer fit in the processor's cache. */
    MANY_ROUTES = 1000
};

typedef enum {
    ROW_DROPPED,
    ROW_KEPT,
    ROW_UNSURE
} row_outcome;

static NOINLINE row_outcome run_program(const route_matcher *matcher, const walsift_program *program,
                                        const walsift_value *values)
{
    uint32_t truth;
    if (walsift_evaluator_run(matcher->filter.evaluator, program, values, &truth, NULL) != WALSIFT_OK ||
        truth == WALSIFT_TRUTH_UNDECIDED)
        return ROW_UNSURE;
    return truth == WALSIFT_TRUTH_TRUE ? ROW_KEPT : ROW_DROPPED;
}

static inline ALWAYS_INLINE row_outcome test_without_range(const route_matcher *matcher,
                                                           const plain_rule *rule,
                                                           const walsift_value *values)
{
    if (rule->program)
        return run_program(matcher, rule->program, values);
    return rule->keeps ? ROW_KEPT : ROW_DROPPED;
}

/* For a row that has one tuple to test and comes out as it is, or not at all. */
static inline ALWAYS_INLINE row_outcome test_row(const route_matcher *matcher, const matched_table *table,
                                                 const walsift_event *row)
{
    const plain_rule *rule = &table->rule;
    bool has_both = row->kind == WALSIFT_EVENT_UPDATE && row->old_values;
    if (UNLIKELY(!(rule->actions & action_of(row)) || (has_both && rule->program)))
        return ROW_UNSURE;
    const walsift_value *values = row->kind == WALSIFT_EVENT_DELETE ? row->old_values : row->new_values;
    uint64_t digits;
    if (LIKELY(rule->range_actions && read_short_digits(&values[rule->range.column], &digits)))
        return digit_range_keeps(&rule->range, digits) ? ROW_KEPT : ROW_DROPPED;
    return test_without_range(matcher, rule, values);
}

static NOINLINE walsift_status take_slowly(walsift_stream *stream, const walsift_event *event,
                                           const walsift_event **out, walsift_error *error)
{
    assembler_accept(stream->assembler, event);
    return walsift_stream_step(stream, out, error);
}

static NOINLINE row_outcome filter_row(route_matcher *matcher, const matched_table *table,
                                       const walsift_event **row)
{
    const walsift_event *kept;
    if (walsift_row_filter_apply(&matcher->filter, &table->only->binding, policy_of(matcher->only), *row,
                                 &kept, NULL) != WALSIFT_OK)
        return ROW_UNSURE;
    *row = kept;
    return kept ? ROW_KEPT : ROW_DROPPED;
}

/* Whether a row that the only route keeps can be given with at most a Begin before it. */
static inline bool is_unhindered(walsift_router *router, const walsift_event *row)
{
    return LIKELY(!router->has_origin) && router_holds_no_definition_for(router, row);
}

/* It makes no call, so that its callers need no stack frame. */
static inline ALWAYS_INLINE walsift_status give_row(walsift_stream *stream, const walsift_event *row,
                                                    const walsift_event **out)
{
    matcher_count_rows(&stream->router->matcher, 1, 0);
    *out = row;
    if (stream->router->open_count == 0) {
        stream->next_row = row;
        *out = router_release_begin(stream->router);
    }
    return WALSIFT_OK;
}

/* Hands a row that the stages before would pass as it is straight to the router. */
static NOINLINE walsift_status route_row(walsift_stream *stream, const walsift_event *row,
                                         const walsift_event **out, walsift_error *error)
{
    router_accept(stream->router, row, FOR_ALL_ROUTES);
    return walsift_stream_step(stream, out, error);
}

static NOINLINE walsift_status give_row_carefully(walsift_stream *stream, const walsift_event *row,
                                                  const walsift_event **out, walsift_error *error)
{
    /* The router keeps the row too, and so gives an event or fails. */
    return is_unhindered(stream->router, row) ? give_row(stream, row, out)
                                              : route_row(stream, row, out, error);
}

/* These two bring the parser and the matcher forward, as if they had read each row on the way. */
static NOINLINE walsift_status take_kept(walsift_stream *stream, const walsift_event **out,
                                         walsift_error *error)
{
    const kept_row *kept = stream->ahead.next++;
    walsift_router *router = stream->router;
    matcher_count_rows(&router->matcher, 0, kept->dropped_before);
    const walsift_event *row = parser_take_decoded_row(stream->parser, kept->dropped_before, kept->frame,
                                                       kept->relation, kept->values);
    if (UNLIKELY(router->held.count || router->has_origin))
        return give_row_carefully(stream, row, out, error);
    return give_row(stream, row, out);
}

static inline void end_run(walsift_stream *stream)
{
    const kept_row *end = stream->ahead.end;
    parser_skip_rows(stream->parser, end->frame, end->dropped_before);
    matcher_count_rows(&stream->router->matcher, 0, end->dropped_before);
    stream->ahead.next = NULL;
}

/* The matcher's tables stand for the parser's only while every definition has passed through both. */
static inline bool looks_ahead(walsift_stream *stream)
{
    const walsift_parser *parser = stream->parser;
    const route_matcher *matcher = &stream->router->matcher;
    return look_ahead_has_room(&stream->ahead, matcher) && parser_may_have_row(parser) &&
           !stream->assembler->reordered &&
           walsift_look_ahead(&stream->ahead, matcher, parser->at, parser->quick_end);
}

static NOINLINE walsift_status take_row_for_many(walsift_stream *stream, const walsift_event *row,
                                                 const walsift_event **out, walsift_error *error)
{
    if (stream->sync && !walsift_sync_get_table(stream->sync, row->relation->oid))
        return take_slowly(stream, row, out, error);
    return route_row(stream, row, out, error);
}

static NOINLINE bool passes_look(const route_matcher *matcher, const matched_table *table,
                                 const walsift_event *row)
{
    uint8_t uses = (table->uses_labels ? COLUMN_LABELS : 0) | (table->keeps_labels ? COLUMN_KEPT : 0);
    return !(matcher->fetching && row_has_gaps(row)) &&
           (!uses || (!walsift_labels_were_renamed(matcher, table) &&
                      walsift_labels_are_current(matcher, table, row, uses)));
}

static inline ALWAYS_INLINE walsift_status take_row(walsift_stream *stream, const walsift_event *event,
                                                    const walsift_event **out, walsift_error *error)
{
    route_matcher *matcher = &stream->router->matcher;
    if (UNLIKELY(!assembler_passes_row(stream->assembler, event)))
        return take_slowly(stream, event, out, error);
    if (matcher->passes_all && is_unhindered(stream->router, event))
        return give_row(stream, event, out);
    if (!matcher->only)
        return take_row_for_many(stream, event, out, error);
    const matched_table *table = oid_map_get(&matcher->tables, event->relation->oid);
    if (UNLIKELY(!table || table->ready_for != event->relation))
        return take_slowly(stream, event, out, error);
    if (UNLIKELY(table->rule.needs_look) && !passes_look(matcher, table, event))
        return route_row(stream, event, out, error);
    const walsift_event *row = event;
    row_outcome outcome = test_row(matcher, table, event);
    if (UNLIKELY(outcome == ROW_UNSURE)) {
        const walsift_event *filtered = event;
        outcome = filter_row(matcher, table, &filtered);
        row = filtered;
    }
    if (outcome == ROW_DROPPED) {
        matcher_count_rows(matcher, 0, 1);
        return MOVED;
    }
    return LIKELY(outcome == ROW_KEPT && is_unhindered(stream->router, event))
               ? give_row(stream, row, out)
               : route_row(stream, event, out, error);
}

void walsift_stream_take_copied(walsift_stream *stream)
{
    walsift_router *router = stream->router;
    const walsift_event *row = sync_plain_row(stream->sync);
    const matched_table *table =
        row && router->only ? oid_map_get(&router->matcher.tables, row->relation->oid) : NULL;
    if (!table || table->ready_for != row->relation || table->uses_labels || router->has_news ||
        !is_unhindered(router, row))
        return;
    /* The test of a range reads the bytes before a value, and a copied row may have none there. */
    row_outcome outcome = table->rule.actions & WALSIFT_ACTION_INSERT
                              ? test_without_range(&router->matcher, &table->rule, row->new_values)
                              : ROW_UNSURE;
    if (outcome == ROW_UNSURE)
        return;
    matcher_count_rows(&router->matcher, outcome == ROW_KEPT, outcome == ROW_DROPPED);
    sync_pass_row(stream->sync);
    stream->next_row = outcome == ROW_KEPT ? row : NULL;
    stream->awaits_copied_row = true;
}

static inline walsift_status take_begin(walsift_stream *stream, const walsift_event *event,
                                        const walsift_event **out, walsift_error *error)
{
    walsift_router *router = stream->router;
    /* An end of 0, which is none, wraps to the largest position. */
    bool is_new = event->commit_lsn >= router->progress.delivered && event->commit_lsn <= stream->end_lsn - 1;
    if (UNLIKELY(!is_new || !assembler_passes_begin(stream->assembler) || !router_begins_quickly(router) ||
                 !stream->filter->started))
        return take_slowly(stream, event, out, error);
    stream->in_transaction = true;
    router_hold_begin(router, event);
    if (!router->settings.keeps_empty)
        return MOVED;
    *out = router_release_begin(router);
    return WALSIFT_OK;
}

static NOINLINE void prefetch_routes(walsift_stream *stream)
{
    const walsift_parser *parser = stream->parser;
    if (stream->router->route_count >= MANY_ROUTES && parser_input_offset(parser) >= stream->prefetched)
        stream->prefetched =
            parser_input_offset(parser) +
            walsift_matcher_prefetch(&stream->router->matcher, parser->at, parser->quick_end);
}

static NOINLINE walsift_status take_next(walsift_stream *stream, const walsift_event **out,
                                         walsift_error *error)
{
    walsift_status status = MOVED;
    while (status == MOVED) {
        if (UNLIKELY(!stream->clear)) {
            status = walsift_stream_step(stream, out, error);
            continue;
        }
        if (stream->ahead.next || looks_ahead(stream)) {
            if (stream->ahead.next == stream->ahead.end)
                end_run(stream);
            else
                status = take_kept(stream, out, error);
            continue;
        }
        if (UNLIKELY(stream_has_flag(stream, WALSIFT_STREAM_ROUTER)))
            prefetch_routes(stream);
        const walsift_event *event = parser_next_quickly(stream->parser);
        if (UNLIKELY(!event)) {
            *out = NULL;
            status =
                parser_is_drained(stream->parser) ? WALSIFT_AGAIN : walsift_stream_step(stream, out, error);
        } else if (event->kind == WALSIFT_EVENT_BEGIN) {
            status = take_begin(stream, event, out, error);
        } else if (event->kind == WALSIFT_EVENT_COMMIT) {
            status = walsift_stream_commit(stream, event, out, error);
        } else {
            status = take_row(stream, event, out, error);
        }
    }
    return status;
}

/* In a stream of small transactions a run starts after each Begin and ends at its Commit. */
static NOINLINE walsift_status take_from_begin(walsift_stream *stream, const walsift_event **out,
                                               walsift_error *error)
{
    const walsift_event *begin = parser_next_boundary(stream->parser, 'B', BEGIN_BYTES);
    walsift_status status = begin ? take_begin(stream, begin, out, error) : MOVED;
    if (status != MOVED)
        return status;
    if (begin && stream->clear && looks_ahead(stream) && stream->ahead.next != stream->ahead.end)
        return take_kept(stream, out, error);
    return take_next(stream, out, error);
}

static NOINLINE walsift_status take_after_run(walsift_stream *stream, const walsift_event **out,
                                              walsift_error *error)
{
    end_run(stream);
    const walsift_event *commit = parser_next_boundary(stream->parser, 'C', COMMIT_BYTES);
    if (!commit)
        return take_next(stream, out, error);
    /* Only the Commit of a suppressed transaction gives no event. */
    if (LIKELY(stream->router->open_count > 0))
        return walsift_stream_commit(stream, commit, out, error);
    walsift_status status = walsift_stream_commit(stream, commit, out, error);
    return status == MOVED ? take_next(stream, out, error) : status;
}

/* Between two rows of a copy the stages stay empty, unless the caller has asked for something. */
static NOINLINE walsift_status take_unless_copying(walsift_stream *stream, const walsift_event **out,
                                                   walsift_error *error)
{
    bool is_empty = stream->awaits_copied_row && !stream->idle_due && !stream->router->has_news &&
                    stream->outcome == WALSIFT_OK && parser_is_drained(stream->parser);
    stream->awaits_copied_row = false;
    if (!is_empty)
        return take_next(stream, out, error);
    *out = NULL;
    return stream->ended ? WALSIFT_END : WALSIFT_AGAIN;
}

walsift_status walsift_stream_next(walsift_stream *stream, const walsift_event **out, walsift_error *error)
{
    if (UNLIKELY(stream->next_row)) {
        *out = stream->next_row;
        stream->next_row = NULL;
        return WALSIFT_OK;
    }
    if (UNLIKELY(!stream->clear))
        return take_unless_copying(stream, out, error);
    if (stream->ahead.next)
        return stream->ahead.next != stream->ahead.end ? take_kept(stream, out, error)
                                                       : take_after_run(stream, out, error);
    /* The caller may have added, repaired or removed a route since the last call. */
    if (UNLIKELY(stream_has_flag(stream, WALSIFT_STREAM_ROUTER) && stream->router->has_news)) {
        stream->clear = false;
        return take_next(stream, out, error);
    }
    if (parser_is_drained(stream->parser)) {
        *out = NULL;
        return WALSIFT_AGAIN;
    }
    return stream->in_transaction ? take_next(stream, out, error) : take_from_begin(stream, out, error);
}
