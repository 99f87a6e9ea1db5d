/* The life of a matcher, and of its part of each route. */
#include "match/matcher.h"

#include "match/identity_advice.h"

walsift_status walsift_matcher_init(route_matcher *m, route_specs *only,
                                    const walsift_program_options *options, walsift_heartbeat heartbeat,
                                    walsift_error *error)
{
    const walsift_allocator *allocator = options->allocator;
    *m = (route_matcher){ .only = only, .options = *options };
    m->notices.records.allocator = m->scratch.allocator = m->names.allocator = m->search.memory.allocator =
        allocator;
    walsift_oid_map_init(&m->tables, allocator);
    if (options->collation && !(m->options.collation = walsift_strdup(allocator, options->collation)))
        return FAIL_NOMEM(error);
    walsift_evaluator_options evaluating = { .struct_size = sizeof evaluating,
                                             .allocator = allocator,
                                             .heartbeat = heartbeat };
    return walsift_row_filter_init(&m->filter, &evaluating, !only, error);
}

void walsift_matcher_free(route_matcher *m)
{
    const walsift_allocator *allocator = m->options.allocator;
    const matched_table *table;
    MAP_FOREACH(table, &m->tables.entries)
        walsift_matcher_forget_table(m, table->oid);
    walsift_oid_map_clear(&m->tables);
    walsift_row_filter_free(&m->filter);
    walsift_arena_free(&m->search.memory);
    walsift_buffer_free(&m->notices.records);
    walsift_buffer_free(&m->scratch);
    walsift_dealloc(allocator, m->search.found);
    walsift_dealloc(allocator, m->groups);
    walsift_dealloc(allocator, m->covering);
    walsift_dealloc(allocator, m->truncated);
    walsift_dealloc(allocator, m->options.collation);
}

bool walsift_matcher_reserve(route_matcher *m, size_t routes)
{
    void *found = walsift_realloc(m->options.allocator, m->search.found, routes * sizeof(index_item *));
    m->search.found = found ? found : m->search.found;
    void *groups = walsift_realloc(m->options.allocator, m->groups, routes * sizeof *m->groups);
    m->groups = groups ? groups : m->groups;
    return found && groups;
}

/* Ties an entry to the table that has its name now. Not covering a published one is WALSIFT_ERR_BIND. */
static walsift_status tie(route_matcher *m, const route_specs *route, table_matcher *t, walsift_error *error)
{
    const walsift_table_facts *named =
        m->only ? NULL : walsift_table_matcher_named_table(t, m->options.catalog);
    matched_table *table = named ? walsift_matcher_table(m, named->oid) : NULL;
    if (named && (!table || !walsift_table_add_name(m, table, named->schema, named->name)))
        return FAIL_NOMEM(error);
    return walsift_table_matcher_resolve(t, route->matchers, route->count, &m->options, error);
}

static void free_entries(route_matcher *m, const route_specs *route)
{
    for (size_t i = 0; i < route->count; i++) {
        walsift_table_matcher_free(&route->matchers[i], m->options.allocator);
        walsift_name_release(m, route->names ? route->names[i].name : NULL);
    }
    walsift_dealloc(m->options.allocator, route->matchers);
}

static void add_entries(route_specs *route, const walsift_spec *spec, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        route->matchers[route->count++] =
            (table_matcher){ .spec = walsift_spec_retain(spec), .entry = walsift_spec_table_at(spec, i) };
}

static walsift_status replace_spec(route_matcher *m, route_specs *route, const walsift_spec *spec,
                                   uint32_t count, walsift_error *error)
{
    route_specs fresh = { .matchers = walsift_alloc_zeroed(m->options.allocator, count,
                                                           sizeof *fresh.matchers + sizeof *fresh.names) };
    if (!fresh.matchers)
        return FAIL_NOMEM(error);
    fresh.names = (named_entry *)(void *)(fresh.matchers + count);
    add_entries(&fresh, spec, count);
    for (uint32_t i = 0; i < count; i++) {
        const walsift_spec_table *entry = fresh.matchers[i].entry;
        fresh.names[i] =
            (named_entry){ .name = walsift_name_get(m, entry->schema, entry->name), .route = route };
        if (!fresh.names[i].name ||
            (m->resolved && tie(m, &fresh, &fresh.matchers[i], NULL) == WALSIFT_ERR_NOMEM)) {
            free_entries(m, &fresh);
            return FAIL_NOMEM(error);
        }
    }
    free_entries(m, route);
    route->matchers = fresh.matchers;
    route->names = fresh.names;
    route->count = count;
    return WALSIFT_OK;
}

walsift_status walsift_matcher_add_spec(route_matcher *m, route_specs *route, const walsift_spec *spec,
                                        walsift_error *error)
{
    uint32_t count = 0;
    while (walsift_spec_table_at(spec, count))
        count++;
    if (!m->only)
        return replace_spec(m, route, spec, count, error);
    table_matcher *matchers = walsift_grow(m->options.allocator, route->matchers, &m->only_capacity,
                                           route->count + count, sizeof *matchers);
    if (!matchers)
        return FAIL_NOMEM(error);
    route->matchers = matchers;
    add_entries(route, spec, count);
    return WALSIFT_OK;
}

void walsift_matcher_repair_route(route_matcher *m, route_specs *route, uint32_t policy)
{
    walsift_dealloc(m->options.allocator, route->failure);
    route->failure = NULL;
    route->policy = (uint8_t)policy;
}

static walsift_status report_identity(route_matcher *m, route_specs *route, table_matcher *t,
                                      walsift_error *error)
{
    m->notices.route = route->owner;
    return policy_of(route) == WALSIFT_POLICY_FAIL
               ? walsift_report_identity(t, &m->options, &m->notices, error)
               : WALSIFT_OK;
}

walsift_status walsift_matcher_resolve_route(route_matcher *m, route_specs *route, bool required,
                                             walsift_error *error)
{
    for (size_t i = 0; i < route->count && !route->failure; i++) {
        walsift_error cause;
        walsift_status status = tie(m, route, &route->matchers[i], &cause);
        if (status == WALSIFT_OK)
            TRY(report_identity(m, route, &route->matchers[i], error));
        else if (status == WALSIFT_ERR_NOMEM || required)
            TRY(walsift_matcher_fail_route(m, route, &cause, error));
    }
    return WALSIFT_OK;
}

void walsift_matcher_set_resolved(route_matcher *m)
{
    m->resolved = true;
}

walsift_status walsift_matcher_start_route(route_matcher *m, route_specs *route, walsift_error *error)
{
    for (table_matcher *t = route->matchers; m->resolved && t < route->matchers + route->count; t++) {
        walsift_error cause;
        walsift_status status = t->matched ? WALSIFT_OK : tie(m, route, t, &cause);
        if (status == WALSIFT_ERR_NOMEM)
            return FAIL_NOMEM(error);
        TRY(report_identity(m, route, t, error));
        /* A route that came after the catalog was read may know better than it, so this is no failure. */
        if (status != WALSIFT_OK)
            TRY(walsift_notices_add(&m->notices, error, "for now, %s", cause.message));
    }
    route->running = true;
    route->started = ++m->starts;
    for (size_t i = 0; route->names && i < route->count; i++)
        walsift_list_prepend(&route->names[i].name->entries, &route->names[i].link);
    return WALSIFT_OK;
}

void walsift_matcher_stop_route(route_matcher *m, route_specs *route)
{
    LIST_FOREACH(route_binding, b, route->bindings, in_route)
        walsift_route_binding_free(m, b);
    for (size_t i = 0; route->names && i < route->count; i++)
        walsift_list_remove(&route->names[i].name->entries, &route->names[i].link);
    route->running = false;
}

void walsift_matcher_free_route(route_matcher *m, route_specs *route)
{
    walsift_matcher_stop_route(m, route);
    free_entries(m, route);
    walsift_dealloc(m->options.allocator, route->failure);
}

walsift_status walsift_matcher_fail_route(route_matcher *m, route_specs *route, const walsift_error *cause,
                                          walsift_error *error)
{
    if (m->only || cause->status == WALSIFT_ERR_NOMEM)
        return repeat_failure(error, cause);
    route->failure = walsift_alloc(m->options.allocator, sizeof *cause);
    if (!route->failure)
        return FAIL_NOMEM(error);
    *route->failure = *cause;
    route->running = false;
    route->next_failed = m->failed;
    m->failed = route;
    return WALSIFT_OK;
}

route_specs *walsift_matcher_take_failed(route_matcher *m)
{
    route_specs *route = m->failed;
    m->failed = route ? route->next_failed : NULL;
    return route;
}

walsift_status walsift_matcher_report_unmatched(route_matcher *m, route_specs *route, walsift_error *error)
{
    m->notices.route = route->owner;
    for (size_t i = 0; i < route->count && !route->failure; i++) {
        table_matcher *t = &route->matchers[i];
        if (!t->matched && !t->unmatched_reported)
            TRY(walsift_notices_add(&m->notices, error,
                                    "the spec for \"%s.%s\" matched no table in the input", t->entry->schema,
                                    t->entry->name ? t->entry->name : "*"));
        t->unmatched_reported = true;
    }
    return WALSIFT_OK;
}
