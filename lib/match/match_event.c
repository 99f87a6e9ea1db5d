/* Works out which routes get an event, and groups those that get the same one. */
#include "match/matcher.h"

#include <inttypes.h>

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
    matched_table_set_ready(m, b->table, false);
    return repeat_failure(error, cause);
}

/* For a route whose spec changes. Returns whether the spec that counts needs row memory, as only one of the
 * two may. */
static bool choose_spec(const route_matcher *m, const route_binding *b, row_circumstances *c)
{
    const walsift_spec *old = b->route->old_spec, *new = b->route->matchers->spec;
    bool is_old = m->audience & UNDER_OLD_SPEC;
    bool needs_memory = walsift_binding_spec_reads_outside(&b->binding, is_old ? old : new);
    c->ignored = is_old ? new : old;
    c->other = m->audience & AS_DIFFERENCE ? new : NULL;
    c->remembered_before = c->remembers && walsift_binding_spec_reads_outside(&b->binding, old);
    c->remembers &= needs_memory || c->other;
    return needs_memory;
}

static NOINLINE walsift_status apply_in_circumstances(route_matcher *m, route_binding *b,
                                                      const walsift_event *row, const walsift_event **out,
                                                      walsift_error *error)
{
    row_circumstances c = m->circumstances;
    const route_specs *route = b->route;
    c.policy = policy_of(route);
    if (c.remembers && (c.remembers = b->remembers))
        c.held = binding_held(m, b);
    c.is_suspended = b->binding.has_subqueries &&
                     (m->origin == FROM_REPLAY || !walsift_route_is_ready(&m->subqueries, route) ||
                      (m->origin != FROM_LOOKUP && walsift_route_needs_lookups(&m->subqueries, route)));
    bool keeps_holds = !route->old_spec || choose_spec(m, b, &c);
    TRY(walsift_row_filter_apply_in(&m->filter, &b->binding, &c, row, out, error));
    if (c.remembers) {
        b->holds = keeps_holds ? c.holds : 0;
        b->defers = c.defers;
        b->decided_in = m->search.serial;
    }
    return WALSIFT_OK;
}

static inline walsift_status apply(route_matcher *m, route_binding *b, const walsift_event *row,
                                   const walsift_event **out, walsift_error *error)
{
    if (UNLIKELY(m->circumstances.fetching || m->circumstances.remembers || b->route->old_spec))
        return apply_in_circumstances(m, b, row, out, error);
    return walsift_row_filter_apply(&m->filter, &b->binding, policy_of(b->route), row, out, error);
}

/* Returns what the route gets of a row that its filter has failed on. */
static const walsift_event *decide(route_matcher *m, route_binding *b, const walsift_event *row,
                                   uint32_t decision)
{
    b->defers = false;
    /* The route has had the change that made the row what it is. */
    if (m->origin == FROM_LOOKUP && binding_held(m, b))
        return NULL;
    /* The consumer keeps a row that is skipped, though not under a new key. */
    if (m->circumstances.remembers && b->remembers &&
        (decision == WALSIFT_DECISION_PASS || row->old_values)) {
        b->holds = decision == WALSIFT_DECISION_PASS ? HOLDS_ALL : 0;
        b->decided_in = m->search.serial;
    }
    m->rows_skipped += decision == WALSIFT_DECISION_SKIP;
    return decision == WALSIFT_DECISION_PASS ? walsift_row_filter_pass(&m->filter, &b->binding, row) : NULL;
}

/* WALSIFT_OK if the standing decision settles the failure in `cause`. */
static COLD walsift_status settle_failure(route_matcher *m, route_binding *b, const walsift_event *row,
                                          const walsift_event **out, walsift_error *cause)
{
    walsift_status status = cause->status;
    if (status != WALSIFT_ERR_VALUE && status != WALSIFT_ERR_UNSUPPORTED && status != WALSIFT_ERR_LIMIT &&
        status != WALSIFT_ERR_NOT_SENT)
        return status;
    TRY(walsift_explain_failure(m, b, row, cause));
    bool passes = m->on_error == WALSIFT_DECISION_PASS;
    bool lacks_key =
        row->kind != WALSIFT_EVENT_INSERT && (b->binding.omitted_key || b->binding.partial_identity);
    if (!m->on_error || (passes && lacks_key))
        return status;
    m->notices.route = b->route->owner;
    TRY(walsift_notices_add(&m->notices, cause, "%s a row: %s", passes ? "passed" : "skipped",
                            cause->message));
    *out = decide(m, b, row, m->on_error);
    return WALSIFT_OK;
}

/* Even fresh facts do not know the label. A new copy gets past that, or else the routes that ask fail. */
static walsift_status refuse_label(route_matcher *m, matched_table *table, bool asked_for_facts,
                                   const walsift_error *cause, walsift_error *error)
{
    if (cause->status == WALSIFT_ERR_NOMEM)
        return repeat_failure(error, cause);
    LIST_FOREACH(route_binding, b, table->bindings, in_table) {
        if (!b->binding.uses_labels || !binding_is_addressed(b, m->audience))
            continue;
        if (asked_for_facts && m->can_copy && b->route->cohort != UNCOPIED_COHORT)
            m->outdated = table->oid;
        else
            TRY(take_failure(m, b, asked_for_facts, cause, error));
    }
    return WALSIFT_OK;
}

/* A label that was added and renamed between two looks at the catalog shows only in the rows that have it. */
static walsift_status check_kept_labels(route_matcher *m, matched_table *table, const walsift_event *row,
                                        walsift_error *error)
{
    if ((row->flags & WALSIFT_FLAG_COPIED) || !(m->audience & COPIED_COHORTS) ||
        walsift_labels_are_current(m, table, row, COLUMN_KEPT))
        return WALSIFT_OK;
    if (!m->asked_for_facts) {
        m->asked_for_facts = true;
        table->stale |= table->uses_labels;
        return FAIL(error, WALSIFT_ERR_STALE_FACTS,
                    "table \"%s.%s\" holds an enum's label that the catalog lacks", table->relation->schema,
                    table->relation->name);
    }
    m->outdated = table->oid;
    /* The copy will mend the other rows too, and watches again when it starts. */
    table->keeps_labels = false;
    return WALSIFT_OK;
}

static walsift_status find_fetched(route_matcher *m, const walsift_event *row, walsift_error *error)
{
    row_circumstances *c = &m->circumstances;
    c->fetching = m->fetching;
    c->fetched = m->prepared_xid ? (fetched_row){ ROW_PREPARED, { NULL } } : m->supplied;
    return c->fetched.outcome ? WALSIFT_OK : walsift_fetched_find(&m->fetched, row, &c->fetched, error);
}

/* Lists the routes to try, and works out what they all share. */
static inline walsift_status find_candidates(route_matcher *m, matched_table *table, const walsift_event *row,
                                             walsift_error *error)
{
    m->circumstances = (row_circumstances){ 0 };
    if (table->only) {
        m->search.serial++;
        m->search.found[0] = &table->only->item;
        m->search.count = 1;
    } else {
        walsift_index_search(&table->index, row, &m->search);
        walsift_row_filter_start_row(&m->filter);
    }
    if (UNLIKELY(m->fetching) && row_has_gaps(row))
        TRY(find_fetched(m, row, error));
    if (UNLIKELY(table->holders.entries.first))
        TRY(walsift_holders_find(m, table, row, m->audience, &m->circumstances.remembers, error));
    return WALSIFT_OK;
}

static walsift_status match_row(route_matcher *m, const walsift_event *row, cohort_set audience,
                                walsift_error *error)
{
    bool asked_for_facts = m->asked_for_facts;
    matched_table *table;
    walsift_error cause;
    TRY(walsift_matcher_bind(m, row->relation, audience, &table, error));
    if (UNLIKELY(table->keeps_labels))
        TRY(check_kept_labels(m, table, row, error));
    bool lacks_label =
        UNLIKELY(table->uses_labels) && walsift_labels_update(m, table, &row, &cause) != WALSIFT_OK;
    if (UNLIKELY(lacks_label))
        TRY(refuse_label(m, table, asked_for_facts, &cause, error));
    m->row = row;
    TRY(find_candidates(m, table, row, error));
    bool lacks_memory = table->holders.entries.first && !m->circumstances.remembers;
    /* A copy is not at the stream's position, so routes with subqueries take lookups, and only they do. */
    bool is_lookup = m->origin == FROM_LOOKUP;
    bool is_for_some = UNLIKELY(row->flags & WALSIFT_FLAG_COPIED) && (m->subqueries.count || is_lookup);
    uint64_t matches = 0, skipped = m->rows_skipped;
    for (size_t i = 0; i < m->search.count; i++) {
        route_binding *b = OWNER_OF(m->search.found[i], route_binding, item);
        if (!binding_is_addressed(b, audience) ||
            UNLIKELY((lacks_memory && b->remembers) || (lacks_label && b->binding.uses_labels) ||
                     (is_for_some && b->binding.has_subqueries != is_lookup)))
            continue;
        const walsift_event *event;
        walsift_status status = apply(m, b, row, &event, &cause);
        if (UNLIKELY(status == WALSIFT_NEED_VALUES))
            return status;
        if (UNLIKELY(status != WALSIFT_OK) && settle_failure(m, b, row, &event, &cause) != WALSIFT_OK) {
            TRY(take_failure(m, b, asked_for_facts, &cause, error));
            continue;
        }
        /* A row that the filter has made lasts only until it tries the next route. */
        if (event)
            add_match(m, b, event, event == row || m->search.count == 1 ? event : NULL);
        matches += event != NULL;
    }
    if (UNLIKELY(m->explains))
        TRY(walsift_explain_row(m, table, row, error));
    if (UNLIKELY(m->circumstances.remembers))
        TRY(walsift_holders_update(m, table, row, error));
    m->asked_for_facts = false;
    m->evaluations += m->search.count;
    m->matches += matches;
    matcher_count_rows(m, matches > 0, matches == 0 && skipped == m->rows_skipped);
    return WALSIFT_OK;
}

bool walsift_matcher_would_fetch(route_matcher *m, const walsift_event *row)
{
    matched_table *table = oid_map_get(&m->tables, row->relation->oid);
    if (!table || table->relation != row->relation || table->stale || !row_has_gaps(row) ||
        find_candidates(m, table, row, NULL) != WALSIFT_OK)
        return false;
    m->circumstances.fetched = (fetched_row){ 0 };
    for (size_t i = 0; i < m->search.count; i++) {
        route_binding *b = OWNER_OF(m->search.found[i], route_binding, item);
        const walsift_event *event;
        if (b->route->running && apply(m, b, row, &event, NULL) == WALSIFT_NEED_VALUES)
            return true;
    }
    return false;
}

static walsift_status match_truncate(route_matcher *m, const walsift_event *event, cohort_set audience,
                                     walsift_error *error)
{
    const walsift_relation **kept = walsift_grow(m->options.allocator, m->truncated, &m->truncated_capacity,
                                                 event->relation_count, sizeof(const walsift_relation *));
    if (!kept)
        return FAIL_NOMEM(error);
    m->truncated = kept;
    matched_table *table;
    for (uint32_t i = 0; i < event->relation_count; i++)
        TRY(walsift_matcher_bind(m, event->relations[i], audience, &table, error));
    for (uint32_t i = 0; m->memory && i < event->relation_count; i++)
        TRY(walsift_holders_forget(m, event->relations[i]->oid, audience, error));
    m->visits++;
    m->search.serial++;
    for (uint32_t i = event->relation_count; i > 0; i--) {
        table = oid_map_get(&m->tables, event->relations[i - 1]->oid);
        LIST_FOREACH(route_binding, b, table->bindings, in_table) {
            route_specs *route = b->route;
            if (!binding_is_addressed(b, audience) || !(b->binding.actions & WALSIFT_ACTION_TRUNCATE) ||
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

static walsift_status match_table(route_matcher *m, const walsift_event *event, cohort_set audience,
                                  walsift_error *error)
{
    matched_table *table;
    TRY(walsift_matcher_bind(m, event->relation, audience, &table, error));
    if (event->kind == WALSIFT_EVENT_COPY_START)
        walsift_labels_watch(m, table);
    if (m->memory && event->kind == WALSIFT_EVENT_RESET)
        TRY(walsift_holders_forget(m, table->oid, audience, error));
    if (m->memory && event->kind == WALSIFT_EVENT_COPY_START && !(event->flags & WALSIFT_FLAG_PARTIAL))
        TRY(walsift_holders_start_copy(m, table, audience, error));
    m->search.serial++;
    LIST_FOREACH(route_binding, b, table->bindings, in_table) {
        if (event->kind == WALSIFT_EVENT_COPY_START && b->binding.has_subqueries &&
            binding_is_addressed(b, audience))
            TRY(walsift_want_all_rows(&m->subqueries, b->route, table->oid, error));
        if (binding_is_addressed(b, audience) && (b->binding.actions || m->only))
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

walsift_status walsift_matcher_match(route_matcher *m, const walsift_event *event, cohort_set audience,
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
    matched_table *table = oid_map_get(&m->tables, row->relation->oid);
    TRY(find_candidates(m, table, row, error));
    const walsift_event *passed = decide(m, table->only, row, decision);
    if (m->circumstances.remembers)
        TRY(walsift_holders_update(m, table, row, error));
    walsift_matcher_clear(m);
    m->asked_for_facts = false;
    if (passed)
        add_match(m, table->only, row, passed);
    m->rows_kept += passed != NULL;
    return WALSIFT_OK;
}

walsift_status walsift_group_event(route_matcher *m, const route_group *group, const walsift_event *event,
                                   const walsift_event **out, walsift_error *error)
{
    const route_binding *b = group->first;
    *out = group->event;
    if (*out)
        return WALSIFT_OK;
    if (event_is_row(event)) {
        walsift_status status = apply(m, group->first, m->row, out, error);
        if (LIKELY(status >= 0) || status == WALSIFT_ERR_NOMEM || m->on_error != WALSIFT_DECISION_PASS)
            return status;
        *out = walsift_row_filter_pass(&m->filter, &group->first->binding, m->row);
        return WALSIFT_OK;
    }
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
