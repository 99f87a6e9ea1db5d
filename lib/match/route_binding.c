/* Binds routes to tables. */
#include "match/matcher.h"

#include "base/catalog.h"
#include "base/crc32c.h"
#include "expr/keys.h"
#include "pgoutput/relation.h"

matched_table *walsift_matcher_table(route_matcher *m, uint32_t oid)
{
    const walsift_allocator *allocator = m->options.allocator;
    matched_table *table = oid_map_get(&m->tables, oid);
    if (table)
        return table;
    table = walsift_alloc(allocator, sizeof *table);
    if (!table || !walsift_oid_map_put(&m->tables, oid, table)) {
        walsift_dealloc(allocator, table);
        return NULL;
    }
    *table = (matched_table){ .oid = oid,
                              .index.allocator = allocator,
                              .projections.allocator = allocator,
                              .facts.allocator = allocator };
    walsift_oid_map_init(&table->holders, allocator);
    return table;
}

static walsift_bytes projection_key(const binding *b)
{
    if (!b->kept_columns)
        return (walsift_bytes){ "", 1 };
    return (walsift_bytes){ (const char *)b->kept_columns,
                            b->output->column_count * sizeof *b->kept_columns };
}

static void set_output(route_binding *b, const walsift_relation *output)
{
    walsift_relation_retain(output);
    walsift_relation_release(b->binding.output);
    b->binding.output = output;
}

static bool share_projection(route_matcher *m, route_binding *b)
{
    walsift_bytes key = projection_key(&b->binding);
    projection *shared = walsift_map_get(&b->table->projections, key.data, key.size);
    if (!shared) {
        shared = walsift_alloc(m->options.allocator, sizeof *shared);
        if (!shared || !walsift_map_put(&b->table->projections, key.data, key.size, shared)) {
            walsift_dealloc(m->options.allocator, shared);
            return false;
        }
        *shared = (projection){ .relation = b->binding.output };
    }
    set_output(b, shared->relation);
    shared->references++;
    b->projection = shared;
    return true;
}

static void unbind(route_matcher *m, route_binding *b)
{
    walsift_index_remove(&b->table->index, &b->item);
    if (b->remembers)
        walsift_oid_map_remove(&b->table->holders, b->route->number);
    if (b->projection && --b->projection->references == 0) {
        walsift_bytes key = projection_key(&b->binding);
        walsift_dealloc(m->options.allocator, walsift_map_remove(&b->table->projections, key.data, key.size));
    }
    walsift_binding_free(&b->binding, m->options.allocator);
    b->binding = (binding){ 0 };
    b->projection = NULL;
    b->scanned = b->remembers = false;
}

void walsift_route_binding_free(route_matcher *m, route_binding *b)
{
    b->table->removed_holders += b->remembers;
    unbind(m, b);
    walsift_list_remove(&b->table->bindings, &b->in_table);
    walsift_list_remove(&b->route->bindings, &b->in_route);
    b->table->only = NULL;
    walsift_relation_release(b->sent.relation);
    walsift_dealloc(m->options.allocator, b);
}

void walsift_matcher_forget_table(route_matcher *m, uint32_t oid)
{
    matched_table *table = walsift_oid_map_remove(&m->tables, oid);
    if (!table)
        return;
    matched_table_set_ready(m, table, false);
    LIST_FOREACH(route_binding, b, table->bindings, in_table) {
        for (size_t i = 0; i < b->route->count; i++)
            walsift_table_matcher_forget(&b->route->matchers[i], oid);
        walsift_route_binding_free(m, b);
    }
    walsift_table_release_names(m, table);
    walsift_relation_release(table->relation);
    walsift_buffer_free(&table->facts);
    walsift_oid_map_clear(&table->holders);
    walsift_dealloc(m->options.allocator, table->column_uses);
    walsift_dealloc(m->options.allocator, table);
}

/* While a route's spec changes, one of the two may do without row memory. */
static bool is_found_by_memory(const route_binding *b)
{
    const route_specs *route = b->route;
    return b->remembers &&
           (!route->old_spec || (walsift_binding_spec_reads_outside(&b->binding, route->old_spec) &&
                                 walsift_binding_spec_reads_outside(&b->binding, route->matchers->spec)));
}

static walsift_status index_entries(route_matcher *m, route_binding *b, size_t count, walsift_error *error)
{
    const walsift_program *first = b->binding.condition_count ? b->binding.conditions[0].program : NULL;
    index_request request = { .hints = { b->route->owner, b->binding.conditions, first,
                                         first ? walsift_program_operands(first) : NULL },
                              .relation = b->table->relation,
                              .options = &m->options,
                              .drops_unknown =
                                  b->route->policy == WALSIFT_POLICY_DROP && !m->fetching && !b->remembers,
                              .remembers = is_found_by_memory(b) };
    for (size_t i = 0; i < count; i++) {
        request.entry = m->covering[i]->entry;
        request.where = table_matcher_where(m->covering[i]);
        TRY(walsift_index_add(&b->table->index, &b->item, &request, &m->search, &b->scanned, error));
    }
    return WALSIFT_OK;
}

/* Fills `covering` with the route's entries that apply to the table. */
static walsift_status find_entries(route_matcher *m, route_specs *route, const walsift_relation *relation,
                                   notice_queue *notices, size_t *count, walsift_error *error)
{
    table_matcher **covering = walsift_grow(m->options.allocator, (void *)m->covering, &m->covering_capacity,
                                            route->count + 1, sizeof(table_matcher *));
    m->covering = covering ? covering : m->covering;
    if (!covering || !walsift_route_list_candidates(m, route, relation, covering, count))
        return FAIL_NOMEM(error);
    m->options.named_at = route->named_at;
    return walsift_table_matchers_find(relation, &m->options, notices, covering, count, error);
}

walsift_status walsift_matcher_covers(route_matcher *m, route_specs *route, const walsift_relation *relation,
                                      bool *out, walsift_error *error)
{
    size_t count;
    TRY(find_entries(m, route, relation, NULL, &count, error));
    *out = count > 0 || route->count == 0;
    return WALSIFT_OK;
}

/* The binding has no actions afterwards if the route does not cover the table. */
static walsift_status compile(route_matcher *m, route_binding *b, walsift_error *error)
{
    static const walsift_spec_table every_change = { .actions = EVERY_ACTION };
    table_matcher everything = { .entry = &every_change };
    size_t count;
    TRY(find_entries(m, b->route, b->table->relation, &m->notices, &count, error));
    if (b->route->count == 0)
        m->covering[count++] = &everything;
    TRY(walsift_binding_init(&b->binding, b->table->relation, m->covering, count, &m->options,
                             &m->failed_spec, error));
    /* After binding again for fresher facts, the definition that was sent still holds. */
    if (b->binding.kept_columns && b->sent.relation &&
        walsift_relation_same(b->sent.relation, b->binding.output))
        set_output(b, b->sent.relation);
    b->remembers = walsift_matcher_would_remember(m, b->route, &b->binding);
    if ((b->remembers && !walsift_oid_map_put(&b->table->holders, b->route->number, b)) ||
        (b->binding.output && !walsift_row_filter_prepare(&m->filter, b->binding.output)))
        return FAIL_NOMEM(error);
    walsift_binding_add_uses(&b->binding, b->remembers, b->table->column_uses);
    b->table->uses_labels |= b->binding.uses_labels;
    if (!m->only && count > 0)
        TRY(share_projection(m, b) ? index_entries(m, b, count, error) : FAIL_NOMEM(error));
    if (!b->reported)
        TRY(walsift_binding_report(&b->binding, &m->notices, error));
    b->reported = true;
    return walsift_binding_report_moved_name(&b->binding, &m->options, &m->notices, &b->reported_moved_name,
                                             error);
}

/* Among many routes, a binding is freed if it has failed, or covers nothing and has sent nothing. */
static walsift_status bind_route(route_matcher *m, route_binding *b, walsift_error *error)
{
    walsift_error cause;
    size_t earlier_notices = notices_waiting(&m->notices);
    b->route->visit = m->visits;
    m->notices.route = b->route->owner;
    walsift_status status = compile(m, b, &cause);
    if (status != WALSIFT_OK) {
        notices_withdraw(&m->notices, earlier_notices);
        if (status == WALSIFT_ERR_NOMEM || binding_is_addressed(b, m->audience))
            TRY(walsift_matcher_fail_route(m, b->route, &cause, error));
        else
            b->table->has_unbound = true;
    }
    if (!m->only && (status != WALSIFT_OK || (!b->projection && !b->sent.relation)))
        walsift_route_binding_free(m, b);
    return WALSIFT_OK;
}

static walsift_status add_binding(route_matcher *m, matched_table *table, route_specs *route,
                                  walsift_error *error)
{
    route_binding *b = walsift_alloc(m->options.allocator, sizeof *b);
    if (!b)
        return FAIL_NOMEM(error);
    *b = (route_binding){ .route = route, .table = table };
    walsift_list_prepend(&table->bindings, &b->in_table);
    walsift_list_prepend(&route->bindings, &b->in_route);
    table->only = m->only ? b : NULL;
    return bind_route(m, b, error);
}

/* Binds the routes that have started since the table last looked. They lead each name's list. */
static walsift_status bind_new_routes(route_matcher *m, matched_table *table, walsift_error *error)
{
    if (m->only)
        return table->only ? WALSIFT_OK : add_binding(m, table, m->only, error);
    if (!walsift_table_learn_names(m, table, table->relation))
        return FAIL_NOMEM(error);
    for (size_t i = 0; i < table->name_count; i++) {
        LIST_FOREACH(named_entry, entry, table->names[i]->entries, link) {
            if (entry->route->started <= table->starts_seen)
                break;
            if (entry->route->visit != m->visits && entry->route->running)
                TRY(add_binding(m, table, entry->route, error));
        }
    }
    return WALSIFT_OK;
}

static uint32_t ancestors_checksum(const route_matcher *m, const walsift_relation *relation)
{
    uint32_t count;
    const uint32_t *ancestors =
        walsift_catalog_ancestors(m->options.catalog, relation->oid, relation_xid(relation), &count);
    return count ? walsift_crc32c(0, ancestors, count * sizeof *ancestors) : 0;
}

static walsift_status bind_again(route_matcher *m, matched_table *table, const walsift_relation *relation,
                                 walsift_error *error)
{
    LIST_FOREACH(route_binding, b, table->bindings, in_table)
        unbind(m, b);
    /* A new name can bring the table under a route's pattern, and the stream has none of its rows for that.
     */
    if (m->has_patterns && m->can_copy && !m->only && table->relation &&
        (strcmp(table->relation->name, relation->name) != 0 ||
         strcmp(table->relation->schema, relation->schema) != 0))
        m->outdated = table->oid;
    table->virtual_columns = walsift_virtual_columns_checksum(m->options.catalog, table->oid);
    table->ancestors = ancestors_checksum(m, relation);
    walsift_relation_retain(relation);
    walsift_relation_release(table->relation);
    table->relation = relation;
    table->starts_seen = 0;
    table->has_unbound = false;
    table->signature_relation = NULL;
    table->uses_labels = false;
    table->label_renames = m->options.catalog ? m->options.catalog->label_renames : 0;
    walsift_dealloc(m->options.allocator, table->column_uses);
    table->column_uses = walsift_alloc_zeroed(m->options.allocator, relation->column_count, 1);
    if (!m->only)
        walsift_describe_facts(&table->facts, m->options.catalog, relation);
    if (!table->column_uses || table->facts.failed || !walsift_row_filter_prepare(&m->filter, relation))
        return FAIL_NOMEM(error);
    LIST_FOREACH(route_binding, b, table->bindings, in_table) {
        if (b->route->running)
            TRY(bind_route(m, b, error));
    }
    return WALSIFT_OK;
}

walsift_status walsift_matcher_bind(route_matcher *m, const walsift_relation *relation, cohort_set audience,
                                    matched_table **out, walsift_error *error)
{
    matched_table *table = *out = walsift_matcher_table(m, relation->oid);
    if (!table)
        return FAIL_NOMEM(error);
    bool whole = table->stale || table->relation != relation ||
                 (UNLIKELY(table->uses_labels) && walsift_labels_were_renamed(m, table)) ||
                 (UNLIKELY(table->has_unbound) && (audience & ~table->bound_for));
    m->audience = audience;
    if (!whole && table->starts_seen == m->starts)
        return WALSIFT_OK;
    m->visits++;
    /* After a failure, the next attempt starts over. */
    table->stale = true;
    matched_table_set_ready(m, table, false);
    if (whole)
        TRY(bind_again(m, table, relation, error));
    TRY(bind_new_routes(m, table, error));
    table->starts_seen = m->starts;
    table->stale = false;
    if (table->only && !m->explains)
        table->rule = walsift_plain_rule(&table->only->binding);
    table->bound_for = whole ? audience : table->bound_for & audience;
    walsift_labels_watch(m, table);
    table->rule.needs_look = m->fetching || table->uses_labels || table->keeps_labels;
    m->passes_all &= table->rule.keeps;
    m->has_ranges |= table->rule.range_actions != 0 && !m->fetching;
    return WALSIFT_OK;
}

bool walsift_binding_needs_fresh_facts(const route_matcher *m, const binding *b)
{
    /* A new or a lost parent can bring a table under other entries, and leaves its Relation the same. */
    bool passes_everything =
        !b->condition_count && !b->kept_columns && !b->watching && b->actions == EVERY_ACTION;
    return b->uses_facts || b->actions == 0 || b->partitioned || m->has_exceptions ||
           (m->only->count > 1 && !passes_everything);
}

bool walsift_matcher_wants_facts(route_matcher *m, const walsift_relation *relation)
{
    if (!m->only || m->only->count == 0)
        return !m->only;
    const matched_table *table = oid_map_get(&m->tables, relation->oid);
    return !table || !table->only || table->relation != relation ||
           walsift_binding_needs_fresh_facts(m, &table->only->binding);
}

static bool is_plain_text(uint32_t type_oid)
{
    return type_oid == WALSIFT_OID_TEXT || type_oid == WALSIFT_OID_VARCHAR;
}

/* A column that the stream shows otherwise than the catalog was altered after the copy, even if that is
 * undone by now. */
static bool was_altered_since(const route_matcher *m, const matched_table *table)
{
    for (uint32_t i = 0; i < table->relation->column_count; i++) {
        const walsift_column *column = table->relation->columns[i];
        const walsift_column_facts *now =
            table->column_uses[i] ? walsift_catalog_find_column(m->options.catalog, table->oid, column->name)
                                  : NULL;
        if (table->column_uses[i] && (!now || now->number != column->number))
            now = walsift_catalog_column_by_number(m->options.catalog, table->oid, column->number);
        if (!now || !column->number)
            continue;
        if ((now->type_oid != column->type_oid &&
             !(is_plain_text(now->type_oid) && is_plain_text(column->type_oid))) ||
            (!m->follows_renames && (table->column_uses[i] & COLUMN_KEPT) &&
             strcmp(now->name, column->name) != 0))
            return true;
    }
    return false;
}

void walsift_matcher_review_table(route_matcher *m, uint32_t oid)
{
    matched_table *table = oid_map_get(&m->tables, oid);
    if (table && table->relation &&
        (table->virtual_columns != walsift_virtual_columns_checksum(m->options.catalog, oid) ||
         table->ancestors != ancestors_checksum(m, table->relation))) {
        table->stale = true;
        matched_table_set_ready(m, table, false);
    }
}

walsift_status walsift_matcher_define(route_matcher *m, const walsift_relation *relation, cohort_set audience,
                                      matched_table **out, walsift_error *error)
{
    matched_table *table = oid_map_get(&m->tables, relation->oid);
    m->failed_spec = NULL;
    walsift_matcher_review_table(m, relation->oid);
    if (table && m->only) {
        table->stale |= m->options.catalog && walsift_matcher_wants_facts(m, relation);
    } else if (table && table->relation == relation) {
        buffer *now = &m->scratch;
        walsift_describe_facts(now, m->options.catalog, relation);
        table->stale |= now->failed || now->size != table->facts.size ||
                        memcmp(now->data, table->facts.data, now->size) != 0;
    }
    TRY(walsift_matcher_bind(m, relation, audience, out, error));
    if (m->memory && (audience & COPIED_COHORTS))
        TRY(walsift_holders_check_table(m, *out, error));
    if (m->can_copy && (audience & COPIED_COHORTS) && was_altered_since(m, *out))
        m->outdated = relation->oid;
    (*out)->generation++;
    return WALSIFT_OK;
}

void walsift_matcher_forget_sent(route_matcher *m)
{
    matched_table *table;
    MAP_FOREACH(table, &m->tables.entries) {
        m->passes_all = false;
        table->generation++;
        matched_table_set_ready(m, table, false);
    }
}
