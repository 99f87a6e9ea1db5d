/* Works out which routes get an event, and groups those that get the same one. */
#include "match/matcher.h"

#include <inttypes.h>

static bool is_addressed(const route_binding *b, uint32_t audience)
{
    return b->route->running && (b->route->audience & audience);
}

static void add_to_group(route_group *group, route_binding *b)
{
    b->next_in_group = group->first;
    group->first = b;
}

/* Under one projection, the kind and the flags determine the whole event. `kept` may be NULL. */
static void add_match(route_matcher *m, route_binding *b, const walsift_event *event,
                      const walsift_event *kept)
{
    projection unshared = { 0 };
    projection *p = b->projection ? b->projection : &unshared;
    if (p->search != m->search.serial) {
        p->search = m->search.serial;
        p->newest_group = 0;
    }
    size_t found = p->newest_group;
    while (found && (m->groups[found - 1].kind != event->kind || m->groups[found - 1].flags != event->flags))
        found = m->groups[found - 1].earlier;
    if (!found) {
        m->groups[m->group_count] = (route_group){ NULL, kept, event->kind, event->flags, p->newest_group };
        found = p->newest_group = ++m->group_count;
    }
    add_to_group(&m->groups[found - 1], b);
}

static walsift_status take_failure(route_matcher *m, route_binding *b, bool asked_for_facts,
                                   const walsift_error *cause, walsift_error *error)
{
    m->row_failed = m->only && cause->status != WALSIFT_ERR_NOMEM;
    m->failed_spec = m->filter.failed_spec;
    if (cause->status != WALSIFT_ERR_STALE_FACTS || (asked_for_facts && !m->only))
        return walsift_matcher_fail_route(m, b->route, cause, error);
    m->asked_for_facts = b->table->stale = true;
    b->table->ready_for = NULL;
    return repeat_failure(error, cause);
}

static walsift_status match_row(route_matcher *m, const walsift_event *row, uint32_t audience,
                                walsift_error *error)
{
    bool asked_for_facts = m->asked_for_facts;
    matched_table *table;
    TRY(walsift_matcher_bind(m, row->relation, &table, error));
    if (table->only) {
        m->search.found[0] = &table->only->item;
        m->search.count = 1;
    } else {
        walsift_index_search(&table->index, row, &m->search);
        walsift_row_filter_start_row(&m->filter);
    }
    uint64_t matches = 0;
    for (size_t i = 0; i < m->search.count; i++) {
        route_binding *b = OWNER_OF(m->search.found[i], route_binding, item);
        const walsift_event *event;
        walsift_error cause;
        if (!is_addressed(b, audience))
            continue;
        if (UNLIKELY(walsift_row_filter_apply(&m->filter, &b->binding, policy_of(b->route), row, &event,
                                              &cause))) {
            TRY(take_failure(m, b, asked_for_facts, &cause, error));
        } else if (event) {
            /* A row that the filter has made lasts only until it tries the next route. */
            add_match(m, b, event, event == row || m->search.count == 1 ? event : NULL);
            matches++;
        }
    }
    m->asked_for_facts = false;
    m->evaluations += m->search.count;
    m->matches += matches;
    matcher_count_rows(m, matches > 0, matches == 0);
    return WALSIFT_OK;
}

static walsift_status match_truncate(route_matcher *m, const walsift_event *event, uint32_t audience,
                                     walsift_error *error)
{
    const walsift_relation **kept = walsift_grow(m->options.allocator, m->truncated, &m->truncated_capacity,
                                                 event->relation_count, sizeof(const walsift_relation *));
    if (!kept)
        return FAIL_NOMEM(error);
    m->truncated = kept;
    matched_table *table;
    for (uint32_t i = 0; i < event->relation_count; i++)
        TRY(walsift_matcher_bind(m, event->relations[i], &table, error));
    m->visits++;
    m->search.serial++;
    for (uint32_t i = event->relation_count; i > 0; i--) {
        table = oid_map_get(&m->tables, event->relations[i - 1]->oid);
        LIST_FOREACH(route_binding, b, table->bindings, in_table) {
            route_specs *route = b->route;
            if (!is_addressed(b, audience) || !(b->binding.actions & WALSIFT_ACTION_TRUNCATE) ||
                b->item.found_by == m->search.serial)
                continue;
            b->item.found_by = m->search.serial;
            if (route->visit != m->visits) {
                route->visit = m->visits;
                route->group = m->group_count++;
                m->groups[route->group] = (route_group){ .kind = WALSIFT_EVENT_TRUNCATE };
            }
            add_to_group(&m->groups[route->group], b);
        }
    }
    return WALSIFT_OK;
}

static walsift_status match_table(route_matcher *m, const walsift_event *event, uint32_t audience,
                                  walsift_error *error)
{
    matched_table *table;
    TRY(walsift_matcher_bind(m, event->relation, &table, error));
    m->search.serial++;
    LIST_FOREACH(route_binding, b, table->bindings, in_table) {
        if (is_addressed(b, audience) && (b->binding.actions || m->only))
            add_match(m, b, event, b->binding.kept_columns ? NULL : event);
    }
    return WALSIFT_OK;
}

void walsift_matcher_clear(route_matcher *m)
{
    m->group_count = 0;
    m->row_failed = false;
    m->failed_spec = m->filter.failed_spec = NULL;
}

walsift_status walsift_matcher_match(route_matcher *m, const walsift_event *event, uint32_t audience,
                                     walsift_error *error)
{
    walsift_matcher_clear(m);
    if (LIKELY(event_is_row(event)))
        return match_row(m, event, audience, error);
    return event->kind == WALSIFT_EVENT_TRUNCATE ? match_truncate(m, event, audience, error)
                                                 : match_table(m, event, audience, error);
}

walsift_status walsift_matcher_decide(route_matcher *m, const walsift_event *row, uint32_t decision,
                                      walsift_error *error)
{
    if (!m->row_failed)
        return FAIL(error, WALSIFT_ERR_USAGE, "there is no failed row to decide about");
    if (decision != WALSIFT_DECISION_PASS && decision != WALSIFT_DECISION_SKIP)
        return FAIL(error, WALSIFT_ERR_USAGE, "%" PRIu32 " is not a decision", decision);
    walsift_matcher_clear(m);
    const matched_table *table = oid_map_get(&m->tables, row->relation->oid);
    if (decision == WALSIFT_DECISION_PASS)
        add_match(m, table->only, row, walsift_row_filter_pass(&m->filter, &table->only->binding, row));
    ++*(decision == WALSIFT_DECISION_PASS ? &m->rows_kept : &m->rows_skipped);
    return WALSIFT_OK;
}

walsift_status walsift_group_event(route_matcher *m, const route_group *group, const walsift_event *event,
                                   const walsift_event **out, walsift_error *error)
{
    const route_binding *b = group->first;
    *out = group->event;
    if (*out)
        return WALSIFT_OK;
    if (event_is_row(event))
        return walsift_row_filter_apply(&m->filter, &b->binding, policy_of(b->route), event, out, error);
    m->made = *event;
    *out = &m->made;
    if (event->kind != WALSIFT_EVENT_TRUNCATE) {
        m->made.relation = b->binding.output;
        return WALSIFT_OK;
    }
    m->made.relations = m->truncated;
    for (m->made.relation_count = 0; b; b = b->next_in_group)
        m->truncated[m->made.relation_count++] = b->binding.output;
    return WALSIFT_OK;
}
