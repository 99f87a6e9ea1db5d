/* Moves routes between cohorts: as they join, as their specs change, and once their copies are passed. */
#include "deliver/router.h"

static bool is_waiting(uint8_t cohort)
{
    return (WAITING_COHORTS >> cohort & 1) != 0;
}

void walsift_route_leave_cohort(walsift_route *route)
{
    walsift_router *router = route->router;
    uint8_t cohort = route->specs.cohort;
    if (!route->in_cohort.prev)
        return;
    walsift_list_remove(&router->cohorts[cohort], &route->in_cohort);
    router->joining_count -= is_waiting(cohort);
    if (!router->cohorts[cohort] && cohort != MAIN_COHORT)
        router->audiences &= ~COHORT_BIT(cohort);
    router->changing_count -= route->in_changing.prev && route->awaits_round;
    walsift_list_remove(route->awaits_round ? &router->changing : &router->changing_now, &route->in_changing);
}

static bool same_name(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

static bool same_names(const char *const *a, uint32_t a_count, const char *const *b, uint32_t b_count)
{
    bool same = a_count == b_count;
    for (uint32_t i = 0; same && i < a_count; i++)
        same = same_name(a[i], b[i]);
    return same;
}

/* Whether two specs differ only in what their row filters say, and a copy's rows can be tried on those. */
static bool have_same_shape(const walsift_spec *a, const walsift_spec *b)
{
    for (uint32_t i = 0;; i++) {
        const walsift_spec_table *x = walsift_spec_table_at(a, i), *y = walsift_spec_table_at(b, i);
        if (!x || !y)
            return x == y;
        bool same = x->actions == y->actions && x->only == y->only &&
                    same_name(x->name_pattern, y->name_pattern) &&
                    x->except_table_count + y->except_table_count == 0 &&
                    same_names(x->columns, x->column_count, y->columns, y->column_count) &&
                    same_names(x->columns, x->except_column_count, y->columns, y->except_column_count) &&
                    same_names(x->update_columns, x->update_column_count, y->update_columns,
                               y->update_column_count) &&
                    !x->where == !y->where && !x->subquery_count && !y->subquery_count &&
                    same_name(x->schema, y->schema) && same_name(x->name, y->name);
        if (!same)
            return false;
    }
}

/* A route in a cohort that has joined gets its difference once it is in the main one. */
static void queue_change(walsift_route *route)
{
    walsift_router *router = route->router;
    uint8_t cohort = route->specs.cohort;
    if (!route->next_spec || route->specs.failure)
        return;
    route->awaits_round = router->settings.has_sync && (COPIED_COHORTS >> cohort & 1) &&
                          have_same_shape(route->specs.matchers->spec, route->next_spec);
    if (route->awaits_round && cohort != MAIN_COHORT)
        return;
    walsift_list_append(route->awaits_round ? &router->changing : &router->changing_now, &route->in_changing);
    router->changing_count += route->awaits_round;
    router->has_news = true;
}

void walsift_route_enter_cohort(walsift_route *route, uint8_t cohort)
{
    walsift_router *router = route->router;
    walsift_route_leave_cohort(route);
    matcher_set_cohort(&route->specs, cohort);
    walsift_list_append(&router->cohorts[cohort], &route->in_cohort);
    router->joining_count += is_waiting(cohort);
    router->audiences |= COHORT_BIT(cohort);
    if (cohort > UNCOPIED_COHORT)
        walsift_route_unsettle(route);
    queue_change(route);
}

walsift_status walsift_route_change(walsift_route *route, const walsift_spec *spec, walsift_error *error)
{
    if (!spec || route->specs.failure || route->removed || route->phase == WALSIFT_ROUTE_REPAIRED)
        return FAIL(
            error, WALSIFT_ERR_USAGE,
            "only a route that is running or waiting can take a new spec; repair one that has failed");
    TRY(walsift_subqueries_admit(&route->router->matcher.subqueries, spec,
                                 route->specs.cohort != UNCOPIED_COHORT, error));
    walsift_spec_retain(spec);
    walsift_spec_release(route->next_spec);
    route->next_spec = spec;
    route_note_new_spec(route);
    if (spec == route->specs.matchers->spec) {
        walsift_spec_release(spec);
        route->next_spec = NULL;
    }
    walsift_route_enter_cohort(route, route->specs.cohort);
    return WALSIFT_OK;
}

/* The route starts again, with other entries, before the next event that could concern it. */
static walsift_status replace_entries(walsift_route *route, const walsift_spec *spec, const walsift_spec *old,
                                      walsift_error *error)
{
    route_matcher *matcher = &route->router->matcher;
    bool keeps_names = have_same_shape(route->specs.matchers->spec, spec);
    walsift_route_stop(route);
    walsift_status status = keeps_names
                                ? walsift_matcher_change_spec(matcher, &route->specs, spec, old, error)
                                : walsift_matcher_add_spec(matcher, &route->specs, spec, error);
    walsift_route_wait(route, 0);
    walsift_route_update_registry(route);
    return status;
}

static walsift_status take_next_spec(walsift_route *route, const walsift_spec *old, uint8_t cohort,
                                     walsift_error *error)
{
    TRY(replace_entries(route, route->next_spec, old, error));
    walsift_spec_release(route->next_spec);
    route->next_spec = NULL;
    walsift_route_enter_cohort(route, cohort);
    return WALSIFT_OK;
}

static walsift_status change_at_once(walsift_router *router, list_link *routes, walsift_error *error)
{
    LIST_FOREACH(walsift_route, route, routes, in_changing) {
        uint8_t cohort = route->specs.cohort;
        bool has_rows = router->settings.has_sync && (COPIED_COHORTS >> cohort & 1);
        TRY(take_next_spec(route, NULL, has_rows ? RECOPIED_COHORT : cohort, error));
    }
    return WALSIFT_OK;
}

walsift_status walsift_router_apply_changes(walsift_router *router, bool all, walsift_error *error)
{
    TRY(change_at_once(router, router->changing_now, error));
    return all ? change_at_once(router, router->changing, error) : WALSIFT_OK;
}

walsift_status walsift_router_begin_changes(walsift_router *router, uint8_t cohort, walsift_error *error)
{
    LIST_FOREACH(walsift_route, route, router->changing, in_changing)
        TRY(take_next_spec(route, route->specs.matchers->spec, cohort, error));
    return WALSIFT_OK;
}

walsift_status walsift_router_move_cohort(walsift_router *router, uint8_t from, uint8_t to,
                                          walsift_error *error)
{
    LIST_FOREACH(walsift_route, route, router->cohorts[from], in_cohort) {
        if (route->specs.old_spec)
            TRY(replace_entries(route, route->specs.matchers->spec, NULL, error));
        walsift_route_enter_cohort(route, to);
    }
    return WALSIFT_OK;
}

walsift_status walsift_router_covers(walsift_router *router, list_link *routes, size_t link_offset,
                                     const walsift_relation *relation, bool *out, walsift_error *error)
{
    *out = false;
    for (list_link *link = routes; link && !*out; link = link->next) {
        walsift_route *route = list_item(link, link_offset);
        TRY(walsift_matcher_covers(&router->matcher, &route->specs, relation, out, error));
    }
    return WALSIFT_OK;
}
