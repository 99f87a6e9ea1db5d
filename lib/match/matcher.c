/* The life of a matcher, and of its part of each route. */
#include "match/matcher.h"

#include "base/catalog.h"
#include "expr/shared_row.h"

walsift_status walsift_matcher_init(route_matcher *m, route_specs *only,
                                    const walsift_program_options *options, walsift_heartbeat heartbeat,
                                    walsift_error *error)
{
    const walsift_allocator *allocator = options->allocator;
    *m = (route_matcher){ .only = only, .passes_all = only != NULL, .options = *options };
    m->notices.records.allocator = m->scratch.allocator = m->names.allocator = m->search.memory.allocator =
        m->old_key.allocator = m->new_key.allocator = m->relabelled_values.allocator = allocator;
    walsift_oid_map_init(&m->numbered, allocator);
    walsift_subqueries_init(&m->subqueries, allocator);
    walsift_fetched_init(&m->fetched, allocator, options->catalog);
    walsift_oid_map_init(&m->tables, allocator);
    if (options->collation && !(m->options.collation = walsift_strdup(allocator, options->collation)))
        return FAIL_NOMEM(error);
    walsift_evaluator_options evaluating = { .struct_size = sizeof evaluating,
                                             .allocator = allocator,
                                             .heartbeat = heartbeat };
    TRY(walsift_row_filter_init(&m->filter, &evaluating, !only, error));
    walsift_evaluator_watch_facts(m->filter.evaluator, &m->asked_for_facts);
    walsift_evaluator_watch_facts(m->filter.old_evaluator, &m->asked_for_facts);
    return WALSIFT_OK;
}

void walsift_matcher_free(route_matcher *m)
{
    const walsift_allocator *allocator = m->options.allocator;
    const matched_table *table;
    MAP_FOREACH(table, &m->tables.entries)
        walsift_matcher_forget_table(m, table->oid);
    walsift_oid_map_clear(&m->tables);
    walsift_subqueries_free(&m->subqueries);
    walsift_row_filter_free(&m->filter);
    walsift_evaluator_free(m->explainer);
    walsift_arena_free(&m->search.memory);
    walsift_buffer_free(&m->notices.records);
    walsift_buffer_free(&m->scratch);
    walsift_buffer_free(&m->old_key);
    walsift_buffer_free(&m->new_key);
    walsift_buffer_free(&m->relabelled_values);
    walsift_fetched_clear(&m->fetched);
    walsift_listed_change_clear(m);
    walsift_oid_map_clear(&m->numbered);
    walsift_dealloc(allocator, m->search.found);
    walsift_dealloc(allocator, m->groups);
    walsift_dealloc(allocator, m->covering);
    walsift_dealloc(allocator, m->truncated);
    walsift_dealloc(allocator, m->options.collation);
}

void walsift_matcher_configure(route_matcher *m, fetch_mode fetching, row_memory *memory,
                               uint32_t stream_flags)
{
    m->fetching = fetching;
    m->memory = memory;
    m->passes_all &= !fetching && !(stream_flags & WALSIFT_STREAM_SYNC);
    m->has_checkpoints = stream_flags & WALSIFT_STREAM_STRICT;
    m->can_copy = m->has_checkpoints && (stream_flags & WALSIFT_STREAM_SYNC);
    m->explains = stream_flags & WALSIFT_STREAM_EXPLAIN;
    m->names_keys = stream_flags & WALSIFT_STREAM_KEYS_IN_ERRORS;
    m->follows_renames = stream_flags & WALSIFT_STREAM_CHEAP_MIGRATIONS;
}

bool walsift_matcher_identify_route(route_matcher *m, route_specs *route, uint32_t number, uint32_t named_at,
                                    bool is_known)
{
    route->number = number;
    route->named_at = named_at;
    route->is_known = is_known;
    for (size_t i = 0; named_at && i < route->count; i++)
        route->matchers[i].exceptions_exist = true;
    return !m->memory || walsift_oid_map_put(&m->numbered, number, route);
}

bool walsift_matcher_reserve(route_matcher *m, size_t routes)
{
    void *found = walsift_realloc(m->options.allocator, m->search.found, routes * sizeof(index_item *));
    m->search.found = found ? found : m->search.found;
    void *groups = walsift_realloc(m->options.allocator, m->groups, routes * sizeof *m->groups);
    m->groups = groups ? groups : m->groups;
    return found && groups;
}

static void forget_order(route_matcher *m, route_specs *route)
{
    walsift_dealloc(m->options.allocator, (const void *)route->by_name);
    route->by_name = NULL;
}

static void free_entries(route_matcher *m, route_specs *route)
{
    forget_order(m, route);
    for (size_t i = 0; i < route->count; i++) {
        walsift_name_release(m, route->matchers[i].name);
        walsift_table_matcher_free(&route->matchers[i], m->options.allocator);
    }
    walsift_dealloc(m->options.allocator, route->matchers);
}

static uint32_t count_entries(const walsift_spec *spec)
{
    uint32_t count = 0;
    while (spec && walsift_spec_table_at(spec, count))
        count++;
    return count;
}

/* `into` must have room for them. After a failure it has some. */
static walsift_status add_entries(route_matcher *m, route_specs *route, route_specs *into,
                                  const walsift_spec *spec, walsift_error *error)
{
    for (uint32_t i = 0, count = count_entries(spec); i < count; i++) {
        const walsift_spec_table *entry = walsift_spec_table_at(spec, i);
        table_name *name = walsift_name_get(m, entry->name_pattern ? ANY_SCHEMA : entry->schema, entry->name);
        if (!name)
            return FAIL_NOMEM(error);
        m->has_patterns |= entry->name_pattern != NULL;
        m->has_exceptions |= entry->except_table_count > 0;
        table_matcher *added = &into->matchers[into->count++];
        *added = (table_matcher){ .spec = walsift_spec_retain(spec), .entry = entry, .name = name };
        if (entry->subquery_count > 0)
            TRY(walsift_subqueries_use(&m->subqueries, route, spec, entry, &added->scoped, error));
    }
    return WALSIFT_OK;
}

static walsift_status replace_spec(route_matcher *m, route_specs *route, const walsift_spec *spec,
                                   const walsift_spec *old, uint32_t named_at, walsift_error *error)
{
    uint32_t count = count_entries(spec) + count_entries(old);
    route_specs fresh = { .named_at = named_at,
                          .matchers = walsift_alloc_zeroed(m->options.allocator, count,
                                                           sizeof *fresh.matchers + sizeof *fresh.names) };
    walsift_status status = fresh.matchers ? add_entries(m, route, &fresh, spec, error) : FAIL_NOMEM(error);
    status = status == WALSIFT_OK ? add_entries(m, route, &fresh, old, error) : status;
    for (uint32_t i = 0; status == WALSIFT_OK && m->resolved && i < count; i++) {
        if (walsift_matcher_tie(m, &fresh, &fresh.matchers[i], NULL) == WALSIFT_ERR_NOMEM)
            status = FAIL_NOMEM(error);
    }
    if (status != WALSIFT_OK) {
        free_entries(m, &fresh);
        return status;
    }
    free_entries(m, route);
    route->matchers = fresh.matchers;
    route->names = (named_entry *)(void *)(fresh.matchers + count);
    route->count = count;
    route->old_spec = old;
    route->named_at = named_at;
    for (uint32_t i = 0; i < count; i++)
        route->names[i] = (named_entry){ .route = route };
    return WALSIFT_OK;
}

walsift_status walsift_matcher_change_spec(route_matcher *m, route_specs *route, const walsift_spec *spec,
                                           const walsift_spec *old, walsift_error *error)
{
    TRY(replace_spec(m, route, spec, old, route->named_at, error));
    /* The notices about the tables have been given for the spec before. */
    for (size_t i = 0; i < route->count; i++)
        route->matchers[i].checked = true;
    return WALSIFT_OK;
}

walsift_status walsift_matcher_add_spec(route_matcher *m, route_specs *route, const walsift_spec *spec,
                                        walsift_error *error)
{
    if (!m->only)
        return replace_spec(m, route, spec, NULL, 0, error);
    size_t before = route->count;
    m->passes_all = false;
    forget_order(m, route);
    table_matcher *matchers = walsift_grow(m->options.allocator, route->matchers, &m->only_capacity,
                                           before + count_entries(spec), sizeof *matchers);
    route->matchers = matchers ? matchers : route->matchers;
    walsift_status status = matchers ? add_entries(m, route, route, spec, error) : FAIL_NOMEM(error);
    while (status != WALSIFT_OK && route->count > before) {
        walsift_name_release(m, route->matchers[--route->count].name);
        walsift_table_matcher_free(&route->matchers[route->count], m->options.allocator);
    }
    return status;
}

static bool has_name(const route_matcher *m, const char *schema, const char *name)
{
    char key[NAME_KEY_BYTES];
    size_t size = walsift_name_key(key, schema, name);
    return size &&
           (walsift_map_get(&m->names, key, size) || walsift_map_get(&m->names, key, strlen(schema) + 1));
}

static bool names_itself(const route_matcher *m, const table_entry *table)
{
    const former_name *former;
    if (!table || has_name(m, table->facts.schema, table->facts.name))
        return table != NULL;
    MAP_FOREACH(former, table->history ? &table->history->names : &(map){ 0 }) {
        if (has_name(m, former->key, former->key + strlen(former->key) + 1))
            return true;
    }
    return false;
}

bool walsift_matcher_names_table(route_matcher *m, uint32_t oid)
{
    const table_entry *table = catalog_entry(m->options.catalog, oid);
    bool named = m->has_patterns || names_itself(m, table);
    for (uint32_t i = 0; !named && table && i < table->facts.ancestor_count; i++)
        named = names_itself(m, catalog_entry(m->options.catalog, table->facts.ancestor_oids[i]));
    for (uint32_t i = 0; !named && table && table->history && i < table->history->ancestor_count; i++)
        named = names_itself(m, catalog_entry(m->options.catalog, table->history->ancestors[i]));
    return named;
}

void walsift_matcher_repair_route(route_matcher *m, route_specs *route, uint32_t policy)
{
    walsift_dealloc(m->options.allocator, route->failure);
    route->failure = NULL;
    route->policy = (uint8_t)policy;
}

void walsift_matcher_set_resolved(route_matcher *m)
{
    m->resolved = true;
}

walsift_status walsift_matcher_start_route(route_matcher *m, route_specs *route, walsift_error *error)
{
    if (m->resolved)
        TRY(walsift_matcher_check_new_route(m, route, error));
    if (route->failure)
        return WALSIFT_OK;
    walsift_subqueries_note_route(&m->subqueries, route, true);
    route->running = true;
    route->started = ++m->starts;
    for (size_t i = 0; route->names && i < route->count; i++)
        walsift_list_prepend(&route->matchers[i].name->entries, &route->names[i].link);
    return WALSIFT_OK;
}

void walsift_matcher_stop_route(route_matcher *m, route_specs *route)
{
    LIST_FOREACH(route_binding, b, route->bindings, in_route)
        walsift_route_binding_free(m, b);
    for (size_t i = 0; route->names && i < route->count; i++)
        walsift_list_remove(&route->matchers[i].name->entries, &route->names[i].link);
    walsift_subqueries_note_route(&m->subqueries, route, false);
    route->running = false;
}

void walsift_matcher_free_route(route_matcher *m, route_specs *route)
{
    walsift_matcher_stop_route(m, route);
    free_entries(m, route);
    if (oid_map_get(&m->numbered, route->number) == route)
        walsift_oid_map_remove(&m->numbered, route->number);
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
                                    t->entry->name           ? t->entry->name
                                    : t->entry->name_pattern ? t->entry->name_pattern
                                                             : "*"));
        t->unmatched_reported = true;
    }
    return WALSIFT_OK;
}
