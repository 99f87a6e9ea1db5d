/* A filter is a router with only one route, which keeps empty transactions. */
#include "base/options.h"
#include "deliver/router.h"

walsift_status walsift_filter_new(const walsift_filter_options *options, walsift_filter **out,
                                  walsift_error *error)
{
    *out = NULL;
    walsift_filter_options chosen;
    TRY(walsift_options_load(&chosen, sizeof chosen, options, error));
    router_settings settings = { .options = { 0, chosen.policy, chosen.allocator, chosen.catalog,
                                              chosen.collation, 0 },
                                 .one_route = true,
                                 .keeps_empty = true };
    walsift_router *router;
    TRY(walsift_router_make(&settings, &router, error));
    *out = (walsift_filter *)router;
    return WALSIFT_OK;
}

void walsift_filter_free(walsift_filter *filter)
{
    walsift_router_free((walsift_router *)filter);
}

walsift_status walsift_filter_add_spec(walsift_filter *filter, const walsift_spec *spec, walsift_error *error)
{
    walsift_router *router = &filter->router;
    if (router->started)
        return FAIL(error, WALSIFT_ERR_USAGE, "a filter takes specs only before its first event");
    return walsift_matcher_add_spec(&router->matcher, &router->only->specs, spec, error);
}

walsift_status walsift_filter_resolve(walsift_filter *filter, walsift_error *error)
{
    return walsift_router_resolve(&filter->router, error);
}

walsift_status walsift_filter_push(walsift_filter *filter, const walsift_event *event, walsift_error *error)
{
    return walsift_router_push(&filter->router, event, error);
}

walsift_status walsift_filter_next(walsift_filter *filter, const walsift_event **out, walsift_error *error)
{
    return walsift_router_next(&filter->router, out, error);
}

const walsift_event *walsift_filter_failed_row(const walsift_filter *filter)
{
    return filter->router.matcher.row_failed ? filter->router.input : NULL;
}

const walsift_spec *walsift_filter_failed_spec(const walsift_filter *filter)
{
    return filter->router.matcher.failed_spec;
}

walsift_status walsift_filter_decide(walsift_filter *filter, uint32_t decision, walsift_error *error)
{
    return walsift_router_decide(&filter->router, decision, error);
}

void walsift_filter_finish(walsift_filter *filter)
{
    walsift_router_finish(&filter->router);
}

void walsift_filter_reset(walsift_filter *filter)
{
    walsift_router_reset(&filter->router);
}

const walsift_filter_counters *walsift_filter_get_counters(walsift_filter *filter)
{
    const route_matcher *m = &filter->router.matcher;
    walsift_filter_counters *counters = &filter->router.counters.filter;
    *counters =
        (walsift_filter_counters){ sizeof *counters, 0, m->rows_kept, m->rows_dropped, m->rows_skipped };
    return counters;
}
