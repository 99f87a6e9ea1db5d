/* Each route keeps a Schema Change exactly once, wherever a transaction is cut off. */
#include "stream/scripted_stream.h"

#include <string.h>

static walsift_route *add_route(walsift_stream *stream, const char *text)
{
    const walsift_spec *spec;
    walsift_route *route;
    cr_assert_eq(walsift_spec_new(text, NULL, &spec, NULL), WALSIFT_OK);
    walsift_route_options options = { sizeof options, .id = text };
    cr_assert_eq(walsift_router_add_route(walsift_stream_router(stream), spec, &options, &route, NULL, NULL),
                 WALSIFT_OK);
    walsift_spec_release(spec);
    return route;
}

static bool is_for(const walsift_event *event, const walsift_route *route)
{
    bool found = !route;
    for (uint32_t i = 0; route && i < event->route_count; i++)
        found |= event->routes[i] == route;
    return found;
}

/* A letter for each event but definitions. The stream connects anew for each script. */
static const char *letters_of(const char *route, const char *const *scripts)
{
    static const char letters[] = {
        [WALSIFT_EVENT_BEGIN] = 'B',  [WALSIFT_EVENT_COMMIT] = 'C',  [WALSIFT_EVENT_INSERT] = 'I',
        [WALSIFT_EVENT_ORIGIN] = 'O', [WALSIFT_EVENT_DISCARD] = 'X', [WALSIFT_EVENT_SCHEMA_CHANGE] = 'S'
    };
    static const walsift_source source = { sizeof source, .system_id = 42, .wal_end = 100000,
                                           .timeline = 1, .slot = "s",     .slot_position = 50 };
    walsift_stream *stream = scripted_stream_new(&(stream_setup){
        .stream.flags = WALSIFT_STREAM_SCHEMA_CHANGES | (route ? WALSIFT_STREAM_ROUTER : 0U) });
    const walsift_route *watched = NULL;
    if (route) {
        const walsift_route *a = add_route(stream, "a"), *b = add_route(stream, "b");
        watched = strcmp(route, "a") == 0 ? a : b;
    }
    const char *log = "";
    for (; *scripts; scripts++) {
        walsift_lsn start;
        blob input = script_capture(*scripts);
        cr_assert_eq(walsift_stream_attach(stream, &source, &start, NULL), WALSIFT_OK);
        cr_assert_eq(walsift_stream_feed(stream, input.data, input.size, NULL), WALSIFT_OK);
        for (const walsift_event *event; walsift_stream_next(stream, &event, NULL) == WALSIFT_OK;) {
            if (event->kind < sizeof letters && letters[event->kind] && is_for(event, watched))
                log = format_text("%s%c", log, letters[event->kind]);
        }
        walsift_stream_reset(stream);
    }
    walsift_stream_free(stream);
    return log;
}

Test(schema_log, a_change_before_a_begin_is_not_told_again)
{
    cr_expect_str_eq(letters_of(NULL, ARGS("B1 Ra", "B1 Ra Ia(1,x) C")), "SBIC");
    cr_expect_str_eq(letters_of(NULL, ARGS("B1 Ra Ia(1,x)", "B1 Ra Ia(1,x) C")), "SBIXBIC");
}

Test(schema_log, a_change_inside_a_transaction_goes_with_it_for_every_route)
{
    const char *const *scripts = ARGS("B1 Oeu Ra Ia(1,x) Rb Ib(1,x)", "B1 Oeu Ra Ia(1,x) Rb Ib(1,x) C");
    cr_expect_str_eq(letters_of(NULL, scripts), "SBOISIXBOISIC");
    cr_expect_str_eq(letters_of("a", scripts), "SBOIXBOIC");
    cr_expect_str_eq(letters_of("b", scripts), "BOSIXBOSIC");
}
