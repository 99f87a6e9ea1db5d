/* A suppressor is a router with only one route, which has no spec. */
#include "base/options.h"
#include "deliver/router.h"

struct walsift_suppressor {
    walsift_router router;
};

walsift_status walsift_suppressor_new(const walsift_suppressor_options *options, walsift_suppressor **out,
                                      walsift_error *error)
{
    *out = NULL;
    walsift_suppressor_options chosen;
    TRY(walsift_options_load(&chosen, sizeof chosen, options, error));
    TRY(walsift_options_check_flags(chosen.flags, 0, error));
    walsift_router *router;
    TRY(walsift_router_make(&(router_settings){ .options.allocator = chosen.allocator, .one_route = true },
                            &router, error));
    *out = (walsift_suppressor *)router;
    return WALSIFT_OK;
}

void walsift_suppressor_free(walsift_suppressor *suppressor)
{
    walsift_router_free((walsift_router *)suppressor);
}

walsift_status walsift_suppressor_push(walsift_suppressor *suppressor, const walsift_event *event,
                                       walsift_error *error)
{
    return walsift_router_push(&suppressor->router, event, error);
}

walsift_status walsift_suppressor_next(walsift_suppressor *suppressor, const walsift_event **out,
                                       walsift_error *error)
{
    return walsift_router_next(&suppressor->router, out, error);
}

void walsift_suppressor_reset(walsift_suppressor *suppressor)
{
    walsift_router_reset(&suppressor->router);
}

const walsift_suppressor_counters *walsift_suppressor_get_counters(walsift_suppressor *suppressor)
{
    walsift_router *router = &suppressor->router;
    walsift_suppressor_counters *counters = &router->counters.suppressor;
    *counters = (walsift_suppressor_counters){ sizeof *counters, 0, router->transactions_kept,
                                               router->transactions_dropped, router_bytes_saved(router) };
    return counters;
}
