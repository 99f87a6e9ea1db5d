/* The life of a route: added, started, failed, repaired and removed. */
#include "base/options.h"
#include "deliver/router.h"

/* The earliest start that misses nothing without going back. */
static walsift_lsn next_boundary(const walsift_router *router)
{
    return router->in_transaction && !router->discard_due
               ? later_lsn(router->reached, router->begin.commit_lsn + 1)
               : router->reached;
}

void walsift_route_unsettle(walsift_route *route)
{
    if (!route->in_unsettled.prev)
        walsift_list_append(&route->router->unsettled, &route->in_unsettled);
}

void walsift_route_wait(walsift_route *route, walsift_lsn start)
{
    walsift_router *router = route->router;
    walsift_progress_pin(&router->progress, &route->position, start, false);
    route->phase = WALSIFT_ROUTE_WAITING;
    walsift_heap_set(&router->waiting, &route->waiting, route->position.start);
    /* It would miss the events of a copy, so none may come before it runs. */
    if (router->settings.has_sync && route->specs.cohort != UNCOPIED_COHORT)
        router->replay_end = later_lsn(router->replay_end, route->position.start);
}

void walsift_route_update_registry(walsift_route *route)
{
    if (route->registered)
        walsift_registry_update(
            &route->router->registry, route->registered, walsift_route_fingerprint(&route->specs),
            walsift_route_settled_names(&route->specs), route->specs.cohort == UNCOPIED_COHORT);
}

/* Takes the route's start and cohort from the checkpoint, or enters it for the next one. */
static walsift_status enter_in_registry(walsift_route *route, const char *id, walsift_lsn *start,
                                        uint8_t *cohort, walsift_error *error)
{
    walsift_router *router = route->router;
    bool known;
    TRY(walsift_registry_claim(&router->registry, id, route->specs.matchers->spec, &route->registered, &known,
                               error));
    const registered_route *saved = route->registered;
    bool is_same = known && saved->fingerprint == walsift_route_fingerprint(&route->specs);
    if (!walsift_matcher_identify_route(&router->matcher, &route->specs, saved->number,
                                        is_same ? saved->named_at : 0, is_same)) {
        walsift_registry_release(&router->registry, route->registered, known);
        return FAIL_NOMEM(error);
    }
    route->spec_changed = known && !is_same;
    *start = known ? saved->position : later_lsn(*start, router->progress.furthest);
    if (known && router->settings.has_sync)
        *cohort = saved->takes_no_copy ? UNCOPIED_COHORT : saved->cohort;
    if (known && router->settings.has_sync && (COPIED_COHORTS >> *cohort & 1) && (!is_same || saved->is_lost))
        *cohort = RECOPIED_COHORT;
    route->is_lost = saved->is_lost && !(WAITING_COHORTS >> *cohort & 1);
    return WALSIFT_OK;
}

static walsift_status refuse_lost(walsift_route *route, walsift_error *error)
{
    walsift_router *router = route->router;
    walsift_error cause;
    (void)FAIL(&cause, WALSIFT_ERR_RESYNC,
               "resync needed: the route has failed and held back too much WAL, so the changes since then "
               "are gone; repair it, "
               "and %s",
               router->settings.has_sync && route->specs.cohort != UNCOPIED_COHORT ? "it gets a new copy"
                                                                                   : "copy its tables again");
    TRY(walsift_matcher_fail_route(&router->matcher, &route->specs, &cause, error));
    route->is_lost = true;
    return walsift_router_after_matcher(router, WALSIFT_OK);
}

walsift_status walsift_router_add_route(walsift_router *router, const walsift_spec *spec,
                                        const walsift_route_options *options, walsift_route **out,
                                        walsift_lsn *first, walsift_error *error)
{
    *out = NULL;
    walsift_route_options chosen;
    TRY(walsift_options_load(&chosen, sizeof chosen, options, error));
    TRY(walsift_options_check_flags(chosen.flags, WALSIFT_ROUTE_NO_COPY, error));
    TRY(walsift_options_check_flags(chosen.reserved, 0, error));
    TRY(walsift_policy_check(chosen.policy, error));
    if (!spec)
        return FAIL(error, WALSIFT_ERR_USAGE, "a route needs a spec");
    bool has_room = walsift_heap_reserve(&router->waiting, router->route_count + 1, &router->allocator) &&
                    walsift_progress_reserve(&router->progress, router->route_count + 1);
    walsift_route *route = has_room ? walsift_alloc(&router->allocator, sizeof *route) : NULL;
    if (!route)
        return FAIL_NOMEM(error);
    uint8_t cohort = !router->settings.has_sync         ? MAIN_COHORT
                     : chosen.flags || chosen.start_lsn ? UNCOPIED_COHORT
                                                        : NEW_COHORT;
    *route = (walsift_route){ .router = router,
                              .context = chosen.context,
                              .specs = {
                                  (uint8_t)(chosen.policy ? chosen.policy : router->settings.options.policy),
                                  .owner = route } };
    walsift_lsn start = later_lsn(chosen.start_lsn, next_boundary(router));
    walsift_status status = walsift_matcher_add_spec(&router->matcher, &route->specs, spec, error);
    if (status == WALSIFT_OK && router->settings.has_checkpoints)
        status = enter_in_registry(route, chosen.id, &start, &cohort, error);
    if (status == WALSIFT_OK && cohort == UNCOPIED_COHORT &&
        (status = walsift_subqueries_admit(&router->matcher.subqueries, spec, false, error)) != WALSIFT_OK &&
        route->registered)
        walsift_registry_release(&router->registry, route->registered, route->registered->fingerprint != 0);
    if (status != WALSIFT_OK) {
        walsift_matcher_free_route(&router->matcher, &route->specs);
        walsift_dealloc(&router->allocator, route);
        return status;
    }
    /* One that waits for a copy needs no change, and must be running when its round comes. */
    if (WAITING_COHORTS >> cohort & 1)
        start = later_lsn(router->reached, router->progress.furthest);
    walsift_list_prepend(&router->routes, &route->in_router);
    route_note_new_spec(route);
    walsift_route_enter_cohort(route, cohort);
    walsift_route_update_registry(route);
    walsift_route_wait(route, start);
    if (start != router->progress.furthest || route->is_lost)
        walsift_route_unsettle(route);
    router->loss_due_at = route->is_lost ? 1 : router->loss_due_at;
    router->route_count++;
    router->has_news = true;
    if (first)
        *first = start;
    *out = route;
    return WALSIFT_OK;
}

walsift_status walsift_router_give_up_failed(walsift_router *router, walsift_error *error)
{
    uint64_t most = router->settings.options.max_failed_bytes;
    walsift_lsn next = 0;
    LIST_FOREACH(walsift_route, route, router->unsettled, in_unsettled) {
        walsift_lsn start = route->position.start;
        bool holds = route->phase == WALSIFT_ROUTE_FAILED && !route->is_lost && most < UINT64_MAX - start;
        if (holds && start + most < router->reached) {
            walsift_matcher_repair_route(&router->matcher, &route->specs, route->specs.policy);
            router->failed_count--;
            route->phase = WALSIFT_ROUTE_WAITING;
            route->is_lost = true;
        }
        if (route->is_lost && !route->specs.failure)
            TRY(refuse_lost(route, error));
        else if (holds && (!next || start + most < next))
            next = start + most + 1;
    }
    router->loss_due_at = next;
    return WALSIFT_OK;
}

walsift_status walsift_router_forget_route(walsift_router *router, const char *id, walsift_error *error)
{
    return walsift_registry_forget(&router->registry, id, error);
}

const char *walsift_router_missing_route(walsift_router *router)
{
    return walsift_registry_unclaimed(&router->registry);
}

walsift_status walsift_router_start_routes(walsift_router *router, walsift_lsn record, walsift_error *error)
{
    while (router->waiting.count > 0 && router->waiting.entries[0].position <= record) {
        walsift_route *route = OWNER_OF(router->waiting.entries[0].place, walsift_route, waiting);
        if (route->spec_changed)
            TRY(matcher_notify(&router->matcher, &route->specs,
                               route->specs.cohort == RECOPIED_COHORT
                                   ? "its spec or policy has changed, so its tables are copied again"
                                   : "its spec or policy has changed, which applies from here on",
                               error));
        route->spec_changed = false;
        TRY(walsift_router_after_matcher(
            router, walsift_matcher_start_route(&router->matcher, &route->specs, error)));
        walsift_heap_remove(&router->waiting, &route->waiting);
        walsift_route_update_registry(route);
        if (!route->specs.failure)
            route->phase = WALSIFT_ROUTE_RUNNING;
    }
    return WALSIFT_OK;
}

void walsift_route_stop(walsift_route *route)
{
    walsift_matcher_stop_route(&route->router->matcher, &route->specs);
    walsift_heap_remove(&route->router->waiting, &route->waiting);
}

static uint64_t count_copy_events(const walsift_router *router)
{
    return router->copy_events + router->matcher.memory_resets;
}

/* Whether the stream could not bring a failed route up to date by sending its changes again. */
static bool needs_copy(const walsift_route *route)
{
    const walsift_router *router = route->router;
    return router->settings.has_sync && route->specs.cohort != UNCOPIED_COHORT &&
           (route->needs_copy || route->is_lost || route->copy_events_seen != count_copy_events(router));
}

static void take_failure(walsift_router *router, walsift_route *route)
{
    const route_specs *specs = &route->specs;
    /* Row memory does not take back a transaction for one route alone, and subqueries do not go back. */
    route->needs_copy |= specs->cohort != MAIN_COHORT || walsift_route_has_subqueries(specs) ||
                         (router->input && (router->input->flags & WALSIFT_FLAG_COPIED)) ||
                         (router->in_transaction && router->matcher.memory &&
                          specs->remembered_in == router->matcher.transactions);
    route->copy_events_seen = count_copy_events(router);
    walsift_route_enter_cohort(route, specs->cohort == UNCOPIED_COHORT ? UNCOPIED_COHORT : MAIN_COHORT);
    walsift_progress_pin(&router->progress, &route->position, router->progress.delivered, !route->is_lost);
    if (route->is_lost)
        walsift_progress_forget(&router->progress, &route->position);
    walsift_heap_remove(&router->waiting, &route->waiting);
    walsift_list_prepend(&router->failing, &route->in_queue);
    walsift_route_unsettle(route);
    router->failed_count++;
    router->loss_due_at = 1;
}

walsift_status walsift_router_after_matcher(walsift_router *router, walsift_status status)
{
    for (const route_specs *failed; (failed = walsift_matcher_take_failed(&router->matcher)) != NULL;)
        take_failure(router, route_of(failed));
    router->has_news |= router->failing || notices_waiting(&router->matcher.notices);
    return status;
}

walsift_status walsift_route_repair(walsift_route *route, const walsift_spec *spec,
                                    const walsift_route_options *options, walsift_error *error)
{
    walsift_router *router = route->router;
    walsift_route_options chosen;
    TRY(walsift_options_load(&chosen, sizeof chosen, options, error));
    TRY(walsift_policy_check(chosen.policy, error));
    if (route->phase != WALSIFT_ROUTE_FAILED || route->removed)
        return FAIL(error, WALSIFT_ERR_USAGE,
                    "only a route that has failed, and is not removed, can be repaired");
    uint32_t before = walsift_route_fingerprint(&route->specs);
    spec = spec                    ? spec
           : route->next_spec      ? route->next_spec
           : route->specs.old_spec ? route->specs.matchers->spec
                                   : NULL;
    if (spec)
        TRY(walsift_matcher_add_spec(&router->matcher, &route->specs, spec, error));
    walsift_spec_release(route->next_spec);
    route->next_spec = NULL;
    route->needs_copy |= before != walsift_route_fingerprint(&route->specs);
    walsift_matcher_repair_route(&router->matcher, &route->specs,
                                 chosen.policy ? chosen.policy : route->specs.policy);
    walsift_route_update_registry(route);
    route_note_new_spec(route);
    route->context = chosen.context ? chosen.context : route->context;
    router->failed_count--;
    walsift_lsn boundary = next_boundary(router);
    walsift_lsn start = later_lsn(route->position.start,
                                  route->is_lost ? later_lsn(chosen.start_lsn, boundary) : chosen.start_lsn);
    bool is_copied = needs_copy(route);
    route->needs_copy = route->is_lost = false;
    if (is_copied)
        walsift_route_enter_cohort(route, RECOPIED_COHORT);
    if (is_copied || start >= boundary) {
        walsift_route_wait(route, is_copied ? later_lsn(router->reached, router->progress.furthest) : start);
        return WALSIFT_OK;
    }
    walsift_progress_pin(&router->progress, &route->position, start, true);
    route->phase = WALSIFT_ROUTE_REPAIRED;
    walsift_list_prepend(&router->repaired, &route->in_queue);
    router->has_news = true;
    return WALSIFT_OK;
}

void walsift_router_save_routes(walsift_router *router, buffer *out)
{
    walsift_lsn furthest = router->progress.furthest;
    LIST_FOREACH(walsift_route, route, router->unsettled, in_unsettled) {
        walsift_lsn position =
            route->is_lost ? furthest : walsift_progress_needed(&router->progress, &route->position);
        uint8_t cohort = route->specs.failure && needs_copy(route) ? RECOPIED_COHORT : route->specs.cohort;
        if (position != furthest || cohort > UNCOPIED_COHORT || route->position.pinned || route->is_lost)
            walsift_registry_save_position(out, route->registered,
                                           WAITING_COHORTS >> cohort & 1 ? furthest : position, cohort,
                                           route->is_lost);
        else
            walsift_list_remove(&router->unsettled, &route->in_unsettled);
    }
    walsift_registry_save_position(out, NULL, 0, 0, false);
}

void walsift_route_remove(walsift_route *route)
{
    if (route->removed)
        return;
    route->removed = route->router->has_news = true;
    walsift_list_prepend(&route->router->removed, &route->in_removed);
}

void walsift_route_unlink(walsift_route *route)
{
    walsift_router *router = route->router;
    walsift_route_stop(route);
    walsift_route_leave_cohort(route);
    walsift_spec_release(route->next_spec);
    route->next_spec = NULL;
    walsift_progress_forget(&router->progress, &route->position);
    walsift_registry_remove(&router->registry, route->registered);
    walsift_list_remove(route->specs.failure ? &router->failing : &router->repaired, &route->in_queue);
    walsift_list_remove(&router->removed, &route->in_removed);
    walsift_list_remove(&router->unsettled, &route->in_unsettled);
    walsift_list_remove(&router->unchecked, &route->in_unchecked);
    walsift_list_remove(&router->routes, &route->in_router);
    walsift_list_prepend(&router->freed_next, &route->in_router);
    router->route_count--;
    router->failed_count -= route->specs.failure != NULL;
}

void walsift_router_free_removed(walsift_router *router)
{
    LIST_FOREACH(walsift_route, route, router->freed_next, in_router) {
        walsift_matcher_free_route(&router->matcher, &route->specs);
        walsift_dealloc(&router->allocator, route == router->only ? NULL : route);
    }
    router->freed_next = NULL;
}

void *walsift_route_context(const walsift_route *route)
{
    return route->context;
}

static void count_tables(const walsift_route *route, walsift_route_state *state)
{
    LIST_FOREACH(const route_binding, b, route->specs.bindings, in_route) {
        state->tables += b->projection != NULL;
        state->indexed_tables += b->projection && !b->scanned;
    }
}

const walsift_route_state *walsift_route_get_state(walsift_route *route)
{
    walsift_route_state *state = &route->router->state;
    *state = (walsift_route_state){
        .struct_size = sizeof *state,
        .phase = route->phase,
        .position = walsift_progress_needed(&route->router->progress, &route->position),
        .delivered = route->position.delivered,
        .spec = route->specs.matchers->spec,
        .failure = route->specs.failure,
    };
    count_tables(route, state);
    return state;
}

bool walsift_route_is_indexed(const walsift_route *route)
{
    walsift_route_state state = { 0 };
    count_tables(route, &state);
    return state.tables > 0 && state.indexed_tables == state.tables;
}

walsift_status walsift_route_ack(walsift_route *route, walsift_lsn position, walsift_error *error)
{
    if (route->registered)
        return FAIL(error, WALSIFT_ERR_USAGE,
                    "one checkpoint covers all routes, so acknowledge it on the stream");
    return walsift_progress_ack_route(&route->router->progress, &route->position, position, error);
}
