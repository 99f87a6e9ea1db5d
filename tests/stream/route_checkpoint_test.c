#include "stream/scripted_stream.h"

#define FROZEN_CHECKPOINT SOURCE_ROOT "/tests/stream/fixtures/routes-2.checkpoint"

static const stream_setup plain = { 0 };

static walsift_stream *router_from(walsift_bytes checkpoint)
{
    return scripted_stream_new(&(stream_setup){
        .stream = { .flags = WALSIFT_STREAM_ROUTER | WALSIFT_STREAM_STRICT, .checkpoint = checkpoint } });
}

static walsift_status add(walsift_stream *stream, const char *id, const char *text, walsift_route **route)
{
    const walsift_spec *spec;
    walsift_route *added;
    cr_assert_eq(walsift_spec_new(text, NULL, &spec, NULL), WALSIFT_OK);
    walsift_route_options options = { sizeof options, .id = id };
    walsift_status status = walsift_router_add_route(walsift_stream_router(stream), spec, &options,
                                                     route ? route : &added, NULL, NULL);
    walsift_spec_release(spec);
    return status;
}

static walsift_status attach(walsift_stream *stream, walsift_lsn slot_position, walsift_lsn *start,
                             walsift_error *error)
{
    walsift_source source = { sizeof source, .system_id = 42, .wal_end = 100000,
                              .timeline = 1, .slot = "s",     .slot_position = slot_position };
    return walsift_stream_attach(stream, &source, start, error);
}

static walsift_bytes frozen(void)
{
    blob bytes = file_read(FROZEN_CHECKPOINT);
    return (walsift_bytes){ bytes.data, bytes.size };
}

/* Route "fails" fails in the second transaction, so it stays at 110 while "sound" goes on to 310. */
Test(route_checkpoint, is_the_frozen_one_and_holds_the_slot_for_a_failed_route)
{
    walsift_stream *stream = router_from((walsift_bytes){ 0 });
    walsift_route *sound;
    walsift_lsn start;
    walsift_bytes saved;
    cr_assert(!add(stream, "sound", "a", &sound) && !add(stream, "fails", "a WHERE (1 / id = 1)", NULL));
    cr_assert_eq(attach(stream, 50, &start, NULL), WALSIFT_OK);
    blob input = script_capture("B1 Ra Ia(1,x) C B2 Ia(0,x) C B3 Ia(1,y) C");
    cr_assert_eq(walsift_stream_feed(stream, input.data, input.size, NULL), WALSIFT_OK);
    for (const walsift_event *event; walsift_stream_next(stream, &event, NULL) == WALSIFT_OK;)
        continue;
    cr_assert_eq(walsift_stream_checkpoint(stream, &saved, NULL), WALSIFT_OK);
    cr_expect(
        blob_equal((blob){ (char *)saved.data, saved.size, 0 },
                   frozen_fixture("tests/stream/fixtures/routes-2.checkpoint", saved.data, saved.size)));
    cr_expect_eq(walsift_route_ack(sound, 310, NULL), WALSIFT_ERR_USAGE);
    cr_expect_eq(walsift_stream_ack(stream, 310, NULL), WALSIFT_OK);
    cr_expect_eq(walsift_stream_position(stream), 110);
    walsift_stream_free(stream);
}

Test(route_checkpoint, a_route_that_is_behind_catches_up_and_is_told_of_its_new_spec)
{
    walsift_stream *stream = router_from(frozen());
    walsift_lsn start;
    walsift_error error;
    cr_assert(!add(stream, "sound", "a", NULL) && !add(stream, "fails", "a WHERE (id = 1)", NULL));
    cr_expect_eq(add(stream, "sound", "b", NULL), WALSIFT_ERR_USAGE);
    cr_expect_eq(attach(stream, 200, &start, &error), WALSIFT_ERR_RESYNC);
    cr_assert_eq(attach(stream, 110, &start, NULL), WALSIFT_OK);
    cr_expect_eq(start, 110);
    cr_expect_str_eq(scripted_feed(&plain, stream, script_capture("B2 Ra Ia(0,x) C B3 Ia(1,y) C")).words,
                     "! B3 Ra Ia(1,y) C");
    walsift_stream_free(stream);
}

Test(route_checkpoint, a_route_that_the_caller_forgot_is_an_error_until_it_is_given_up)
{
    walsift_stream *stream = router_from(frozen());
    walsift_router *router = walsift_stream_router(stream);
    walsift_lsn start;
    walsift_error error;
    walsift_bytes saved;
    cr_assert_eq(add(stream, "sound", "a", NULL), WALSIFT_OK);
    cr_expect_str_eq(walsift_router_missing_route(router), "fails");
    cr_expect_eq(walsift_stream_checkpoint(stream, &saved, NULL), WALSIFT_ERR_USAGE);
    cr_expect_eq(attach(stream, 110, &start, &error), WALSIFT_ERR_USAGE);
    cr_expect(strstr(error.message, "route \"fails\""), "%s", error.message);
    cr_expect_eq(walsift_router_forget_route(router, "sound", NULL), WALSIFT_ERR_USAGE);
    cr_assert_eq(walsift_router_forget_route(router, "fails", NULL), WALSIFT_OK);
    cr_expect_null(walsift_router_missing_route(router));
    cr_assert_eq(attach(stream, 200, &start, NULL), WALSIFT_OK);
    cr_expect_eq(start, 310);
    walsift_stream_free(stream);

    stream = scripted_stream_new(&(stream_setup){ .stream.checkpoint = frozen() });
    cr_expect_eq(attach(stream, 110, &start, NULL), WALSIFT_ERR_USAGE, "a stream without a router");
    walsift_stream_free(stream);
}

Test(route_checkpoint, idle_routes_add_nothing_to_the_part_that_changes)
{
    size_t changing[2];
    for (size_t many = 0; many < 2; many++) {
        walsift_stream *stream = router_from((walsift_bytes){ 0 });
        for (int i = 0; i < (many ? 1000 : 1); i++)
            cr_assert_eq(add(stream, NULL, format_text("a WHERE (id = %d)", i), NULL), WALSIFT_OK);
        walsift_lsn start;
        cr_assert_eq(attach(stream, 50, &start, NULL), WALSIFT_OK);
        for (int xid = 1; xid <= 2; xid++) {
            walsift_bytes saved;
            size_t size;
            scripted_feed(&plain, stream, script_capture(format_text("B%d Ra Ia(0,x) C", xid)));
            cr_assert_eq(walsift_stream_checkpoint(stream, &saved, NULL), WALSIFT_OK);
            cr_expect_eq(walsift_stream_checkpoint_routes(stream, &size), xid == 1);
            changing[many] = saved.size - size;
        }
        walsift_stream_free(stream);
    }
    cr_expect_eq(changing[0], changing[1]);
}
