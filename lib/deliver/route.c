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

static void unsettle(walsift_route *route)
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
}

/* Takes the route's start and copy state from the checkpoint, or enters it for the next one. */
static walsift_status enter_in_registry(walsift_route *route, const char *id, walsift_lsn *start,
                                        walsift_error *error)
{
    walsift_router *router = route->router;
    bool known;
    TRY(walsift_registry_claim(&router->registry, id, route->specs.matchers->spec, &route->registered, &known,
                               error));
    registered_route *saved = route->registered;
    uint32_t fingerprint = walsift_route_fingerprint(&route->specs);
    bool changed = known && saved->fingerprint != fingerprint;
    *start = known ? saved->position : later_lsn(*start, router->progress.furthest);
    route->specs.audience = known ? saved->audience : route->specs.audience;
    route->needs_copy = router->settings.has_sync && route->specs.audience == FOR_COPIED_ROUTES &&
                        (!known || changed || saved->needs_copy);
    walsift_registry_update(&router->registry, saved, fingerprint, route->specs.audience);
    route->spec_changed = changed;
    return WALSIFT_OK;
}

walsift_status walsift_router_add_route(walsift_router *router, const walsift_spec *spec,
                                        const walsift_route_options *options, walsift_route **out,
                                        walsift_lsn *first, walsift_error *error)
{
    *out = NULL;
    walsift_route_options chosen;
    TRY(walsift_options_load(&chosen, sizeof chosen, options, error));
    TRY(walsift_policy_check(chosen.policy, error));
    if (!spec)
        return FAIL(error, WALSIFT_ERR_USAGE, "a route needs a spec");
    bool has_room = walsift_heap_reserve(&router->waiting, router->route_count + 1, &router->allocator) &&
                    walsift_progress_reserve(&router->progress, router->route_count + 1);
    walsift_route *route = has_room ? walsift_alloc(&router->allocator, sizeof *route) : NULL;
    if (!route)
        return FAIL_NOMEM(error);
    bool late = router->settings.has_sync && (router->has_first_routes || chosen.start_lsn);
    *route = (walsift_route){ .router = router,
                              .context = chosen.context,
                              .specs = {
                                  (uint8_t)(chosen.policy ? chosen.policy : router->settings.options.policy),
                                  late ? FOR_LATE_ROUTES : FOR_COPIED_ROUTES, .owner = route } };
    walsift_lsn start = later_lsn(chosen.start_lsn, next_boundary(router));
    walsift_status status = walsift_matcher_add_spec(&router->matcher, &route->specs, spec, error);
    if (status == WALSIFT_OK && router->settings.has_checkpoints)
        status = enter_in_registry(route, chosen.id, &start, error);
    if (status != WALSIFT_OK) {
        walsift_matcher_free_route(&router->matcher, &route->specs);
        walsift_dealloc(&router->allocator, route);
        return status;
    }
    walsift_list_prepend(&router->routes, &route->in_router);
    walsift_route_wait(route, start);
    if (start != router->progress.furthest || route->needs_copy)
        unsettle(route);
    router->audiences |= route->specs.audience;
    router->route_count++;
    router->has_news = true;
    if (first)
        *first = start;
    *out = route;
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
                               route->needs_copy
                                   ? "its spec or policy has changed, so its tables are copied again"
                                   : "its spec or policy has changed, which applies from here on",
                               error));
        route->spec_changed = false;
        TRY(walsift_router_after_matcher(
            router, walsift_matcher_start_route(&router->matcher, &route->specs, error)));
        walsift_heap_remove(&router->waiting, &route->waiting);
        route->phase = WALSIFT_ROUTE_RUNNING;
    }
    return WALSIFT_OK;
}

void walsift_route_stop(walsift_route *route)
{
    walsift_matcher_stop_route(&route->router->matcher, &route->specs);
    walsift_heap_remove(&route->router->waiting, &route->waiting);
}

walsift_status walsift_router_after_matcher(walsift_router *router, walsift_status status)
{
    for (const route_specs *failed; (failed = walsift_matcher_take_failed(&router->matcher)) != NULL;) {
        walsift_route *route = route_of(failed);
        walsift_progress_pin(&router->progress, &route->position, router->progress.delivered, true);
        walsift_heap_remove(&router->waiting, &route->waiting);
        walsift_list_prepend(&router->failing, &route->in_queue);
        /* It misses every copy that is made meanwhile, and the changes that such a copy holds. */
        route->needs_copy = router->settings.has_sync && failed->audience == FOR_COPIED_ROUTES;
        unsettle(route);
        router->failed_count++;
    }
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
    if (spec)
        TRY(walsift_matcher_add_spec(&router->matcher, &route->specs, spec, error));
    walsift_matcher_repair_route(&router->matcher, &route->specs,
                                 chosen.policy ? chosen.policy : route->specs.policy);
    if (route->registered)
        walsift_registry_update(&router->registry, route->registered,
                                walsift_route_fingerprint(&route->specs), route->specs.audience);
    route->context = chosen.context ? chosen.context : route->context;
    router->failed_count--;
    /* Copies are asked for on a new connection, and wait until this route is running. */
    walsift_lsn boundary = next_boundary(router);
    walsift_lsn start =
        later_lsn(route->position.start,
                  route->needs_copy ? earlier_lsn(chosen.start_lsn, boundary) : chosen.start_lsn);
    if (start >= boundary && !route->needs_copy) {
        walsift_route_wait(route, start);
        return WALSIFT_OK;
    }
    walsift_progress_pin(&router->progress, &route->position, start, true);
    route->phase = WALSIFT_ROUTE_REPAIRED;
    walsift_list_prepend(&router->repaired, &route->in_queue);
    router->has_news = true;
    return WALSIFT_OK;
}

walsift_status walsift_router_needs_copy_of(walsift_router *router, const walsift_relation *relation,
                                            bool *out, walsift_error *error)
{
    *out = false;
    LIST_FOREACH(walsift_route, route, router->unsettled, in_unsettled) {
        if (route->needs_copy && !route->position.pinned)
            TRY(walsift_matcher_covers(&router->matcher, &route->specs, relation, out, error));
        if (*out)
            break;
    }
    return WALSIFT_OK;
}

void walsift_router_copies_requested(walsift_router *router)
{
    LIST_FOREACH(walsift_route, route, router->unsettled, in_unsettled)
        route->needs_copy = route->needs_copy && route->position.pinned;
}

void walsift_router_save_routes(walsift_router *router, buffer *out)
{
    LIST_FOREACH(walsift_route, route, router->unsettled, in_unsettled) {
        walsift_lsn position = walsift_progress_needed(&router->progress, &route->position);
        if (position != router->progress.furthest || route->needs_copy || route->position.pinned)
            walsift_registry_save_position(out, route->registered, position, route->needs_copy);
        else
            walsift_list_remove(&router->unsettled, &route->in_unsettled);
    }
    walsift_registry_save_position(out, NULL, 0, false);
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
    walsift_progress_forget(&router->progress, &route->position);
    walsift_registry_remove(&router->registry, route->registered);
    walsift_list_remove(route->specs.failure ? &router->failing : &router->repaired, &route->in_queue);
    walsift_list_remove(&router->removed, &route->in_removed);
    walsift_list_remove(&router->unsettled, &route->in_unsettled);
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
