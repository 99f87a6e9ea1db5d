/* What the routes need of a table from a copy: which columns, and which rows at most. */
#include "base/catalog.h"
#include "expr/pushdown.h"
#include "match/matcher.h"
#include "pgoutput/relation.h"

#include <walsift/sync.h>

void walsift_binding_add_uses(const binding *b, bool remembers, uint8_t *uses)
{
    const walsift_relation *relation = b->input;
    for (uint32_t i = 0; b->actions && i < relation->column_count; i++) {
        if (walsift_binding_reads(b, ROW_ACTIONS, i))
            uses[i] |= COLUMN_READ | (b->uses_labels ? COLUMN_LABELS : 0);
        if (!b->kept_columns || (remembers && column_finds_row(relation, relation->columns[i])))
            uses[i] |= COLUMN_KEPT;
    }
    for (uint32_t i = 0; b->kept_columns && i < b->output->column_count; i++) {
        if (b->kept_columns[i] < ADDED_COLUMNS)
            uses[b->kept_columns[i]] |= COLUMN_KEPT;
    }
}

static walsift_status add_conditions(route_matcher *m, const route_binding *b, bool as_difference,
                                     bool among_many, pushdown *p, walsift_error *error)
{
    const binding *bound = &b->binding;
    uint32_t actions = b->remembers ? ROW_ACTIONS : WALSIFT_ACTION_INSERT;
    p->keeps_all |= (bound->unconditional & actions) && !as_difference;
    m->options.named_at = b->route->named_at;
    for (uint32_t i = 0; i < bound->condition_count; i++) {
        if (bound->conditions[i].actions & actions)
            TRY(walsift_pushdown_add(p, bound->conditions[i].where, bound->input, &m->options, among_many,
                                     error));
    }
    return WALSIFT_OK;
}

static bool uses_name_of_dropped_column(const route_matcher *m, const matched_table *table)
{
    for (uint32_t i = 0; i < table->relation->column_count; i++) {
        if (!walsift_catalog_name_was_dropped(m->options.catalog, table->oid,
                                              table->relation->columns[i]->name))
            continue;
        LIST_FOREACH(const route_binding, b, table->bindings, in_table) {
            if (walsift_binding_names_column(&b->binding, i))
                return true;
        }
    }
    return false;
}

walsift_status walsift_matcher_select(route_matcher *m, const matched_table *table, cohort_set audience,
                                      uint8_t *uses, uint32_t *flags, buffer *sql, walsift_error *error)
{
    size_t count = 0;
    LIST_FOREACH(const route_binding, b, table->bindings, in_table) {
        if (!binding_is_addressed(b, audience))
            continue;
        walsift_binding_add_uses(&b->binding, b->remembers, uses);
        *flags |= b->remembers ? WALSIFT_SELECTION_REMEMBERED : 0U;
        count++;
    }
    *flags |= uses_name_of_dropped_column(m, table) ? WALSIFT_SELECTION_NAME_REUSED : 0U;
    walsift_subqueries_add_uses(&m->subqueries, table->relation, uses);
    if (!sql)
        return WALSIFT_OK;
    pushdown p = { .terms.allocator = m->options.allocator, .lists.allocator = m->options.allocator };
    walsift_status status = WALSIFT_OK;
    LIST_FOREACH(const route_binding, b, table->bindings, in_table) {
        /* Subqueries decide at the stream's position, so such a route has its rows looked up afterwards. */
        if (status == WALSIFT_OK && binding_is_addressed(b, audience) && !b->binding.has_subqueries)
            status = add_conditions(m, b, audience & AS_DIFFERENCE, count > FEW_ROUTES, &p, error);
    }
    walsift_pushdown_finish(&p, sql);
    return status;
}
