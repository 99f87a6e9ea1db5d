/* The life of a router, and where its input stands. */
#include "deliver/router.h"

#include "base/options.h"

enum {
    DEFAULT_MAX_FAILED_BYTES = 1 << 30
};

walsift_status walsift_router_make(const router_settings *settings, walsift_router **out,
                                   walsift_error *error)
{
    *out = NULL;
    const walsift_router_options *options = &settings->options;
    TRY(walsift_policy_check(options->policy, error));
    walsift_allocator given = allocator_or_default(options->allocator);
    walsift_router *router = walsift_alloc_zeroed(&given, 1, sizeof *router + sizeof *router->only);
    if (!router)
        return FAIL_NOMEM(error);
    router->allocator = given;
    const walsift_allocator *allocator = &router->allocator;
    router->settings = *settings;
    router->begin = event_beside(NULL, WALSIFT_EVENT_BEGIN);
    router->origin_name.allocator = router->registry.routes.allocator = allocator;
    router->audiences = COHORT_BIT(MAIN_COHORT);
    if (!options->max_failed_bytes)
        router->settings.options.max_failed_bytes = DEFAULT_MAX_FAILED_BYTES;
    router->has_news = true;
    if (settings->one_route) {
        walsift_route *only = router->only = (walsift_route *)(router + 1);
        only->router = router;
        only->specs = (route_specs){ (uint8_t)options->policy, MAIN_COHORT, .running = true, .owner = only };
        walsift_list_append(&router->routes, &only->in_router);
        router->route_count = 1;
    }
    walsift_progress_init(&router->progress, settings->tracking == TRACK_ROUTES, allocator);
    walsift_held_init(&router->held, allocator);
    walsift_program_options binding_options = { .struct_size = sizeof binding_options,
                                                .allocator = allocator,
                                                .catalog = options->catalog,
                                                .collation = options->collation };
    walsift_status status = walsift_matcher_init(&router->matcher, router->only ? &router->only->specs : NULL,
                                                 &binding_options, settings->heartbeat, error);
    if (status == WALSIFT_OK)
        *out = router;
    else
        walsift_router_free(router);
    return status;
}

walsift_status walsift_router_new(const walsift_router_options *options, walsift_router **out,
                                  walsift_error *error)
{
    *out = NULL;
    router_settings settings = { .tracking = TRACK_ROUTES };
    TRY(walsift_options_load(&settings.options, sizeof settings.options, options, error));
    return walsift_router_make(&settings, out, error);
}

void walsift_router_free(walsift_router *router)
{
    if (!router)
        return;
    LIST_FOREACH(walsift_route, route, router->routes, in_router)
        walsift_route_unlink(route);
    walsift_router_free_removed(router);
    walsift_registry_free(&router->registry);
    walsift_matcher_free(&router->matcher);
    walsift_held_free(&router->held);
    walsift_progress_clear(&router->progress);
    walsift_emitter_clear(&router->emitter);
    walsift_buffer_free(&router->origin_name);
    walsift_dealloc(&router->allocator, router->recipients);
    walsift_dealloc(&router->allocator, router->open);
    walsift_dealloc(&router->allocator, router->waiting.entries);
    walsift_dealloc(&router->allocator, router);
}

walsift_status walsift_router_check(walsift_router *router, check_mode mode, unsigned *doubts,
                                    walsift_error *error)
{
    LIST_FOREACH(walsift_route, route, router->routes, in_router) {
        bool required = router->only || (!router->matcher.resolved && route->phase != WALSIFT_ROUTE_REPAIRED);
        TRY(walsift_router_after_matcher(router, walsift_matcher_check_route(&router->matcher, &route->specs,
                                                                             required ? mode : CHECK_QUIETLY,
                                                                             doubts, error)));
        walsift_route_update_registry(route);
    }
    walsift_matcher_set_resolved(&router->matcher);
    return WALSIFT_OK;
}

walsift_status walsift_router_review_exceptions(walsift_router *router, bool has_fresh_facts,
                                                walsift_error *error)
{
    LIST_FOREACH(walsift_route, route, router->matcher.resolved ? router->routes : NULL, in_router) {
        /* A repaired route cannot fail before it starts, and is checked then. */
        if (route->phase == WALSIFT_ROUTE_REPAIRED)
            continue;
        bool judges_names = has_fresh_facts && !(WAITING_COHORTS >> route->specs.cohort & 1);
        TRY(walsift_router_after_matcher(
            router, walsift_matcher_check_exceptions(&router->matcher, &route->specs, judges_names, error)));
        if (judges_names && !route->specs.failure)
            walsift_route_update_registry(route);
    }
    return WALSIFT_OK;
}

walsift_status walsift_router_resolve(walsift_router *router, walsift_error *error)
{
    return walsift_router_check(router, CHECK_NAMES, &(unsigned){ 0 }, error);
}

bool walsift_router_covers_facts(walsift_router *router, const walsift_table_facts *table)
{
    if (router->only && router->only->specs.count == 0)
        return true;
    LIST_FOREACH(walsift_route, route,
                 walsift_matcher_names_table(&router->matcher, table->oid) ? router->routes : NULL,
                 in_router) {
        walsift_program_options options = router->matcher.options;
        options.named_at = route->specs.named_at;
        for (size_t i = 0; i < route->specs.count; i++) {
            if (walsift_table_matcher_covers_facts(&route->specs.matchers[i], table, &options))
                return true;
        }
    }
    return false;
}

void walsift_router_begin_at(walsift_router *router, walsift_lsn first, walsift_lsn furthest)
{
    walsift_progress_begin(&router->progress, first, furthest);
    router->reached = later_lsn(router->reached, first);
    router->replay_end = later_lsn(router->replay_end, furthest);
}

void walsift_router_skip_forgotten(walsift_router *router)
{
    walsift_lsn furthest = router->progress.furthest;
    walsift_lsn first =
        earlier_lsn(furthest, router->waiting.count ? router->waiting.entries[0].position : furthest);
    const route_position *failed = walsift_progress_holder(&router->progress);
    walsift_router_begin_at(router, failed ? earlier_lsn(first, failed->start) : first, furthest);
}

walsift_status walsift_router_bind(walsift_router *router, const walsift_relation *relation,
                                   matched_table **out, walsift_error *error)
{
    router->started = true;
    TRY(walsift_router_start_routes(router, router->reached, error));
    walsift_matcher_review_table(&router->matcher, relation->oid);
    return walsift_router_after_matcher(
        router, walsift_matcher_bind(&router->matcher, relation, FOR_ALL_ROUTES, out, error));
}

void walsift_router_forget_table(walsift_router *router, uint32_t oid)
{
    walsift_held_release(&router->held, oid, false);
    walsift_matcher_forget_table(&router->matcher, oid);
}

void walsift_router_skip(walsift_router *router, walsift_lsn position)
{
    if ((router->in_transaction && !router->discard_due) || router->input)
        return;
    router->reached = later_lsn(router->reached, position);
    if (!router->settings.defers_idle && router->settings.tracking != TRACK_NOTHING)
        walsift_progress_skip(&router->progress, position);
    router->has_news |= router_may_lose_routes(router);
}

void walsift_router_finish(walsift_router *router)
{
    if (!router->finished)
        router->finished = router->unmatched_due = router->has_news = true;
}

bool walsift_router_wants_replay(const walsift_router *router)
{
    return router->repaired && !router->in_transaction;
}

/* Routes that are ahead of where the input starts again step aside until it is back, old definitions
 * included. */
static void rewind_input(walsift_router *router)
{
    walsift_lsn delivered = router->progress.delivered;
    walsift_lsn restart = delivered;
    LIST_FOREACH(walsift_route, route, router->repaired, in_queue)
        restart = earlier_lsn(restart, later_lsn(route->position.start, router->progress.first));
    LIST_FOREACH(walsift_route, route, restart < router->reached ? router->routes : NULL, in_router) {
        if (!route->position.pinned && later_lsn(route->position.start, delivered) > restart) {
            walsift_route_stop(route);
            walsift_route_wait(route, delivered);
        }
    }
    walsift_progress_rewind(&router->progress, restart);
    router->reached = restart;
    router->replay_end = later_lsn(router->replay_end, delivered);
    LIST_FOREACH(walsift_route, route, router->repaired, in_queue) {
        walsift_list_remove(&router->repaired, &route->in_queue);
        walsift_route_wait(route, 0);
    }
}

walsift_lsn walsift_router_reset(walsift_router *router)
{
    router->input = NULL;
    router->finished = router->unmatched_due = false;
    router->discard_due = router->in_transaction;
    router->has_news = true;
    walsift_emitter_clear(&router->emitter);
    walsift_held_end_transaction(&router->held);
    walsift_matcher_clear(&router->matcher);
    walsift_fetched_clear(&router->matcher.fetched);
    matcher_supply(&router->matcher, (fetched_row){ 0 });
    if (router->in_transaction)
        matcher_end_transaction(&router->matcher, true);
    walsift_matcher_forget_sent(&router->matcher);
    rewind_input(router);
    return router->reached;
}

walsift_lsn walsift_router_position(const walsift_router *router)
{
    return walsift_progress_position(&router->progress);
}

walsift_route *walsift_router_holder(walsift_router *router)
{
    return (walsift_route *)walsift_progress_holder(&router->progress);
}

const walsift_router_counters *walsift_router_get_counters(walsift_router *router)
{
    const route_matcher *m = &router->matcher;
    router->counters.router = (walsift_router_counters){
        .struct_size = sizeof router->counters.router,
        .routes = router->route_count,
        .failed_routes = router->failed_count,
        .rows_kept = m->rows_kept,
        .rows_dropped = m->rows_dropped,
        .evaluations = m->evaluations,
        .matches = m->matches,
        .transactions_dropped = router->transactions_dropped,
    };
    return &router->counters.router;
}
