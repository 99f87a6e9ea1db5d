#include "stream/scripted_stream.h"

/* With a router, the specs are one route's. */
static walsift_stream *stream_for(const stream_setup *r)
{
    walsift_stream *stream = scripted_stream_new(r);
    const walsift_spec *spec;
    walsift_route *route;
    if (r->stream.flags & WALSIFT_STREAM_ROUTER) {
        cr_assert_eq(walsift_spec_new(r->specs, NULL, &spec, NULL), WALSIFT_OK);
        cr_assert_eq(walsift_router_add_route(walsift_stream_router(stream), spec, NULL, &route, NULL, NULL),
                     WALSIFT_OK);
        walsift_spec_release(spec);
    }
    return stream;
}

static const char *give(const stream_setup *r, walsift_stream *stream, const char *script)
{
    scripted_result result = scripted_feed(r, stream, script_capture(script));
    return result.status < 0 ? format_text("%s", result.error.message) : result.words;
}

Test(stream_forget, leaves_nothing_of_a_table_in_any_stage)
{
    static const struct {
        uint32_t flags;
        const char *specs;
    } rows[] = {
        { 0, NULL },
        { 0, "a, TABLES IN SCHEMA public" },
        { 0, "a" },
        { WALSIFT_STREAM_KEEP_EMPTY, "TABLES IN SCHEMA public" },
        { WALSIFT_STREAM_SYNC, "TABLES IN SCHEMA public" },
        { WALSIFT_STREAM_ROUTER, "TABLES IN SCHEMA public" },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        test_allocator a;
        stream_setup r = { .stream = { .flags = rows[i].flags | WALSIFT_STREAM_OFFLINE,
                                       .allocator = test_allocator_init(&a, 0, FAIL_NEVER) },
                           .specs = rows[i].specs };
        walsift_stream *stream = stream_for(&r);
        cr_expect_str_eq(give(&r, stream, "B1 Ra Ia(1,x) C"), "B1 Ra Ia(1,x) C");
        size_t warm = 0;
        for (int t = 'b'; t <= 'z'; t++) {
            /* The last definition stays with the suppressor. */
            give(&r, stream, format_text("B2 R%c I%c(1,x) C S3 R%c I%c(2,x) E c3 B4 R%c C", t, t, t, t, t));
            cr_assert_eq(walsift_stream_forget_table(stream, SCRIPT_TABLE_OID(t), NULL), WALSIFT_OK);
            warm = t <= 'c' ? a.live : warm;
        }
        cr_expect_eq(a.live, warm, "row %zu: %zu blocks, after %zu", i, a.live, warm);
        cr_expect_str_eq(give(&r, stream, "B5 Ia(2,x) C"), "B5 Ia(2,x) C", "row %zu", i);
        walsift_stream_free(stream);
        cr_expect_eq(a.live, 0);
    }
}

Test(stream_forget, a_spec_lets_go_of_the_oid_and_keeps_its_other_tables)
{
    for (uint32_t flags = 0; flags <= WALSIFT_STREAM_ROUTER; flags += WALSIFT_STREAM_ROUTER) {
        stream_setup r = { .stream.flags = flags | WALSIFT_STREAM_OFFLINE, .specs = "a, b" };
        walsift_stream *stream = stream_for(&r);
        give(&r, stream, "B1 Ra Ia(1,x) Rb Ib(1,x) C");
        cr_assert_eq(walsift_stream_forget_table(stream, SCRIPT_TABLE_OID('a'), NULL), WALSIFT_OK);
        cr_expect_str_eq(give(&r, stream, "B2 Rabc Ia(2,x) Rbcd Ib(2,x) C"), "B2 Rbcd Ibcd(2,x) C");
        walsift_stream_free(stream);
    }
}

Test(stream_forget, a_table_that_still_exists_fails_and_is_not_skipped)
{
    stream_setup r = { .stream.flags = WALSIFT_STREAM_OFFLINE, .specs = "a WHERE (id > 0)" };
    walsift_stream *stream = scripted_stream_new(&r);
    give(&r, stream, "B1 Ra Ia(1,x) Ia(2,x) C");
    cr_expect_eq(walsift_stream_forget_table(stream, SCRIPT_TABLE_OID('z'), NULL), WALSIFT_OK);
    cr_expect_eq(walsift_stream_forget_table(stream, SCRIPT_TABLE_OID('a'), NULL), WALSIFT_OK);
    cr_expect(strstr(give(&r, stream, "B2 Ia(3,x) C"), "no Relation message has described table"));
    walsift_stream_free(stream);
}

Test(stream_forget, is_refused_while_the_table_or_an_event_is_under_way)
{
    static const struct {
        const char *script;
        uint32_t flags;
        char table;
        walsift_status want;
    } rows[] = {
        { "B1 Ra Ia(1,x) C", 0, 'z', WALSIFT_ERR_USAGE },
        { "B1 Ra", 0, 'a', WALSIFT_ERR_USAGE },
        { "B1 Ra C", 0, 'a', WALSIFT_OK },
        { "B1 Ra", WALSIFT_STREAM_ASK_FOR_FACTS, 'a', WALSIFT_ERR_USAGE },
        { "B1 Ra", WALSIFT_STREAM_ASK_FOR_FACTS, 'z', WALSIFT_OK },
        { "S1 Ra Rb E c1 B2 Ta,b", WALSIFT_STREAM_ASK_FOR_FACTS, 'b', WALSIFT_ERR_USAGE },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        walsift_stream *stream =
            scripted_stream_new(&(stream_setup){ .stream.flags = rows[i].flags | WALSIFT_STREAM_OFFLINE });
        blob capture = script_capture(rows[i].script);
        const walsift_event *event;
        cr_assert_eq(walsift_stream_feed(stream, capture.data, capture.size, NULL), WALSIFT_OK);
        cr_assert_geq(walsift_stream_next(stream, &event, NULL), 0);
        cr_expect_eq(walsift_stream_forget_table(stream, SCRIPT_TABLE_OID(rows[i].table), NULL), rows[i].want,
                     "row %zu", i);
        walsift_stream_free(stream);
    }
}

Test(stream_forget, is_refused_while_the_table_waits_for_its_copy)
{
    walsift_stream *stream = scripted_stream_new(&(stream_setup){ .stream.flags = WALSIFT_STREAM_SYNC });
    walsift_relation_options options = { .struct_size = sizeof options, .oid = 7, .name = "t" };
    const walsift_relation *relation;
    cr_assert_eq(walsift_relation_new(&options, &relation, NULL), WALSIFT_OK);
    cr_assert_eq(walsift_sync_request(walsift_stream_sync(stream), relation, NULL), WALSIFT_OK);
    cr_expect_eq(walsift_stream_forget_table(stream, 7, NULL), WALSIFT_ERR_USAGE);
    walsift_relation_release(relation);
    walsift_stream_free(stream);
}
