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

void walsift_stream_identify_filter(walsift_stream *stream)
{
    const saved_checkpoint *saved = &stream->checkpoint;
    route_specs *filter = &stream->filter->only->specs;
    bool is_same = saved->filter_named_at && saved->filter_fingerprint == walsift_route_fingerprint(filter);
    if (!filter->named_at && (is_same || saved->had_any_filter))
        walsift_matcher_identify_route(&stream->filter->matcher, filter, filter->number,
                                       saved->filter_named_at, true);
}

walsift_status walsift_stream_check_specs(walsift_stream *stream, walsift_lsn backlog_end,
                                          walsift_error *error)
{
    walsift_stream_identify_filter(stream);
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

walsift_status walsift_stream_review_exceptions(walsift_stream *stream, walsift_error *error)
{
    TRY(walsift_router_review_exceptions(stream->filter, stream->round_has_listed, error));
    if (stream->router != stream->filter)
        TRY(walsift_router_review_exceptions(stream->router, stream->round_has_listed, error));
    stream->exceptions_version = stream->catalog->version;
    stream->round_has_listed = false;
    return MOVED;
}

walsift_status walsift_stream_next_spec_problem(walsift_stream *stream, uint64_t *place,
                                                const walsift_spec **spec, walsift_error *problem)
{
    uint64_t skipped = *place;
    *spec = NULL;
    for (walsift_router *router = stream->filter; router;
         router = router == stream->router ? NULL : stream->router) {
        LIST_FOREACH(walsift_route, route, router->routes, in_router) {
            size_t first = skipped < route->specs.count ? (size_t)skipped : route->specs.count;
            skipped -= first;
            for (size_t i = first; i < route->specs.count; i++) {
                ++*place;
                *spec = route->specs.matchers[i].spec;
                walsift_status status =
                    walsift_matcher_find_problem(&router->matcher, &route->specs, i, problem);
                if (status != WALSIFT_OK)
                    return status == WALSIFT_ERR_NOMEM ? status : WALSIFT_OK;
            }
        }
    }
    return WALSIFT_END;
}

/* Whether the stream shows the table as the catalog has it, but for columns of built-in types at its end. */
static bool only_adds_columns(const walsift_catalog *catalog, const walsift_relation *relation)
{
    const walsift_table_facts *table = walsift_catalog_get_table(catalog, relation->oid);
    if (!table || !(table->flags & WALSIFT_TABLE_PUBLISHED) || table->identity != relation->identity ||
        strcmp(table->schema, relation->schema) != 0 || strcmp(table->name, relation->name) != 0)
        return false;
    const walsift_column_facts *known = walsift_catalog_next_column(catalog, relation->oid, NULL);
    for (uint32_t i = 0; i < relation->column_count; i++) {
        const walsift_column *column = relation->columns[i];
        bool is_key =
            relation->identity != WALSIFT_IDENTITY_FULL && (column->flags & WALSIFT_COLUMN_IDENTITY);
        while (known && (known->flags & WALSIFT_COLUMN_UNPUBLISHED))
            known = walsift_catalog_next_column(catalog, relation->oid, known);
        if (known ? strcmp(known->name, column->name) != 0 || known->type_oid != column->type_oid ||
                        ((known->flags ^ column->flags) & WALSIFT_COLUMN_IDENTITY)
                  : is_key || column->type_name)
            return false;
        known = known ? walsift_catalog_next_column(catalog, relation->oid, known) : NULL;
    }
    return true;
}

bool walsift_stream_can_do_without_facts(walsift_stream *stream)
{
    route_matcher *m = &stream->router->matcher;
    if (!stream->asked || !m->only || m->fetching ||
        stream_has_flag(stream, WALSIFT_STREAM_SYNC | WALSIFT_STREAM_SCHEMA_CHANGES) ||
        !only_adds_columns(stream->catalog, stream->asked->relation))
        return false;
    const matched_table *table = oid_map_get(&m->tables, stream->asked->relation->oid);
    return m->only->count == 0 ||
           (table && table->only && !walsift_binding_needs_fresh_facts(m, &table->only->binding));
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
