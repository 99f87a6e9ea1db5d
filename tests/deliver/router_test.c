#include "deliver/router_fixture.h"

#include <pthread.h>
#include <string.h>

static const walsift_relation *full;
static const walsift_relation *keyed;
static routing r;

static void open_router(void)
{
    full = routing_relation(1, "t", "id:int4 n:int4 note:text");
    keyed = routing_relation(2, "k", "id:int4* n:int4");
    r = routing_open(NULL);
}

static void close_router(void)
{
    routing_close(&r);
    walsift_relation_release(full);
    walsift_relation_release(keyed);
}

TestSuite(router, .init = open_router, .fini = close_router);

#define EXPECT_GOT(route, want) expect_same_lines(#route, routing_take(route), want)

static walsift_lsn safe(void)
{
    return walsift_router_position(r.router);
}

static void ack(const routing_route *route, walsift_lsn position)
{
    cr_assert_eq(walsift_route_ack(route->route, position, NULL), WALSIFT_OK);
}

Test(router, gives_each_route_its_own_form_of_an_update)
{
    routing_route *left = routing_add(&r, "t WHERE (n = 1)", NULL);
    routing_route *entered = routing_add(&r, "t (id) WHERE (n = 2)", NULL);
    routing_route *stayed = routing_add(&r, "t WHERE (n < 3)", NULL);
    routing_route *outside = routing_add(&r, "t WHERE (n = 3)", NULL);
    routing_begin(&r, 100);
    routing_change(&r, full, "5|1|a", "5|2|a");
    routing_commit(&r);
    EXPECT_GOT(left, "Begin Relation:id,n,note Delete(5|1|a) Commit@110");
    EXPECT_GOT(entered, "Begin Relation:id Insert(5) Commit@110");
    EXPECT_GOT(stayed, "Begin Relation:id,n,note Update(5|1|a)(5|2|a) Commit@110");
    EXPECT_GOT(outside, "");
}

Test(router, routes_that_get_the_same_share_one_event)
{
    for (int i = 0; i < 100; i++)
        routing_add(&r, format_text("t (%s) WHERE (n < %d)", i % 2 ? "id, n" : "n, id", i + 1), NULL);
    routing_insert(&r, 100, full, "1|0|a");
    cr_expect_eq(r.events, 4);
    cr_expect_eq(walsift_router_get_counters(r.router)->matches, 100);
}

Test(router, reveals_a_key_outside_the_filter_only_under_converge)
{
    static const struct {
        uint32_t policy;
        const char *update, *delete;
    } rows[] = {
        { WALSIFT_POLICY_DEFAULT, "Route Failed:42P10", "" },
        { WALSIFT_POLICY_FAIL, "Route Failed:42P10", "" },
        { WALSIFT_POLICY_DROP, "", "" },
        { WALSIFT_POLICY_CONVERGE, "Begin Relation:id,n Delete+101(8|?)", "Delete+100(9|?)" },
    };
    routing_route *routes[COUNT_OF(rows)];
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        routes[i] = routing_add(&r, "k WHERE (n = 1)", &(walsift_route_options){ .policy = rows[i].policy });
    routing_begin(&r, 100);
    routing_change(&r, keyed, "", "8|2");
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        EXPECT_GOT(routes[i], rows[i].update);
    routing_change(&r, keyed, "9|?", NULL);
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        EXPECT_GOT(routes[i], rows[i].delete);
}

Test(router, additions_and_removals_wait_for_the_end_of_the_transaction)
{
    routing_route *leaving = routing_add(&r, "t", NULL);
    routing_begin(&r, 100);
    routing_change(&r, full, NULL, "1|1|a");
    routing_route *coming = routing_add(&r, "t", NULL);
    walsift_route_remove(leaving->route);
    walsift_route_remove(leaving->route);
    routing_change(&r, full, NULL, "2|1|a");
    routing_commit(&r);
    cr_expect_eq(safe(), 110);
    routing_route *between = routing_add(&r, "t", &(walsift_route_options){ .start_lsn = 50 });
    routing_insert(&r, 110, full, "3|1|a");
    EXPECT_GOT(leaving, "Begin Relation:id,n,note Insert(1|1|a) Insert(2|1|a) Commit@110 Route Removed");
    EXPECT_GOT(coming, "Begin Relation:id,n,note Insert(3|1|a) Commit@120");
    EXPECT_GOT(between, "Begin Relation:id,n,note Insert(3|1|a) Commit@120");
    cr_expect_eq(leaving->first, 0);
    cr_expect_eq(coming->first, 101);
    cr_expect_eq(between->first, 110);
}

Test(router, routes_can_be_added_while_an_event_is_read)
{
    routing_route *first = routing_add(&r, "t", NULL);
    routing_begin(&r, 100);
    walsift_event row = routing_row(&r, full, NULL, "1|1|a");
    cr_assert_eq(walsift_router_push(r.router, &row, NULL), WALSIFT_OK);
    size_t events = 0;
    for (const walsift_event *event; walsift_router_next(r.router, &event, NULL) == WALSIFT_OK; events++) {
        for (int i = 0; i < 100; i++)
            routing_add(&r, "t", NULL);
        cr_assert_eq(event->route_count, 1);
        cr_assert_eq(event->routes[0], first->route);
    }
    cr_expect_eq(events, 3);
}

Test(router, a_route_is_not_bound_to_a_definition_from_before_its_time)
{
    const walsift_relation *wider = routing_relation(1, "t", "id:int4 n:int4 note:text extra:int4");
    routing_route *ahead =
        routing_add(&r, "t (extra) WHERE (extra = 1)", &(walsift_route_options){ .start_lsn = 200 });
    routing_insert(&r, 100, full, "1|1|a");
    routing_route *fresh = routing_add(&r, "t (extra) WHERE (extra = 1)", NULL);
    cr_expect_eq(walsift_route_get_state(ahead->route)->phase, WALSIFT_ROUTE_WAITING);
    routing_insert(&r, 200, wider, "2|1|a|1");
    EXPECT_GOT(ahead, "Begin Relation:extra Insert(1) Commit@210");
    EXPECT_GOT(fresh, "Begin Relation:extra Insert(1) Commit@210");
    walsift_relation_release(wider);
}

Test(router, a_failed_route_is_discarded_and_holds_the_slot_until_it_is_removed)
{
    routing_route *broken = routing_add(&r, "t WHERE (6 / n > 1)", NULL);
    routing_route *unbound = routing_add(&r, "k WHERE (missing = 1)", NULL);
    routing_route *sound = routing_add(&r, "t (id)", NULL);
    walsift_router_skip(r.router, 90);
    routing_begin(&r, 100);
    routing_change(&r, full, NULL, "1|1|a");
    routing_change(&r, full, NULL, "2|0|a");
    routing_change(&r, full, NULL, "3|1|a");
    routing_commit(&r);
    routing_insert(&r, 200, keyed, "1|1");
    EXPECT_GOT(broken, "Begin Relation:id,n,note Insert(1|1|a) Discard Route Failed:22012");
    EXPECT_GOT(unbound, "Route Failed:42703");
    EXPECT_GOT(sound, "Begin Relation:id Insert(1) Insert(2) Insert(3) Commit@110");
    const walsift_route_state *state = walsift_route_get_state(unbound->route);
    cr_expect_eq(state->phase, WALSIFT_ROUTE_FAILED);
    cr_expect_eq(state->failure->offset, strlen("k WHERE ("));
    cr_expect_eq(walsift_router_get_counters(r.router)->failed_routes, 2);

    ack(sound, 110);
    cr_expect_eq(safe(), 90);
    cr_expect_eq(walsift_router_holder(r.router), broken->route);
    walsift_route_remove(broken->route);
    routing_drain(&r);
    cr_expect_eq(safe(), 110);
    cr_expect_eq(walsift_router_holder(r.router), unbound->route);
    walsift_route_remove(unbound->route);
    routing_drain(&r);
    cr_expect_eq(safe(), 210);
    cr_expect_null(walsift_router_holder(r.router));
}

static void play_from(walsift_lsn start)
{
    static const char *const rows[] = { "1|1|a", "2|0|a", "3|1|a" };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        if ((i + 1) * 100 >= start)
            routing_insert(&r, (i + 1) * 100, full, rows[i]);
    }
}

Test(router, a_repaired_route_catches_up_and_the_others_get_nothing_twice)
{
    routing_route *mended = routing_add(&r, "t (id) WHERE (6 / n > 1)", NULL);
    routing_route *skipping = routing_add(&r, "t (id) WHERE (6 / n > 1)", NULL);
    routing_route *sound = routing_add(&r, "t (id) WHERE (id > 2)", NULL);
    cr_expect_eq(walsift_route_repair(sound->route, NULL, NULL, NULL), WALSIFT_ERR_USAGE);
    play_from(0);
    ack(mended, 110);
    ack(skipping, 110);
    ack(sound, 310);
    routing_take(mended);
    routing_take(skipping);
    routing_take(sound);

    const walsift_spec *spec = routing_spec("t (id) WHERE (n < 6)", NULL);
    walsift_route_options past = { sizeof past, .start_lsn = 201 };
    cr_assert_eq(walsift_route_repair(mended->route, spec, NULL, NULL), WALSIFT_OK);
    cr_assert_eq(walsift_route_repair(skipping->route, NULL, &past, NULL), WALSIFT_OK);
    walsift_spec_release(spec);
    cr_expect(walsift_router_wants_replay(r.router));
    cr_expect_eq(walsift_route_get_state(mended->route)->phase, WALSIFT_ROUTE_REPAIRED);
    cr_assert_eq(walsift_router_reset(r.router), 110);
    cr_expect_not(walsift_router_wants_replay(r.router));
    play_from(110);
    cr_expect_eq(safe(), 110);
    routing_insert(&r, 400, full, "4|9|a");
    EXPECT_GOT(mended, "Begin Relation:id Insert(2) Commit@210 Begin Insert(3) Commit@310");
    EXPECT_GOT(skipping, "Begin Relation:id Insert(3) Commit@310");
    EXPECT_GOT(sound, "Begin Relation:id Insert(4) Commit@410");
    ack(mended, 310);
    ack(skipping, 310);
    cr_expect_eq(safe(), 310);
}

Test(router, a_route_repaired_inside_its_failed_transaction_gets_that_whole)
{
    routing_route *route = routing_add(&r, "k WHERE (n = 1)", NULL);
    walsift_route_options lenient = { sizeof lenient, .policy = WALSIFT_POLICY_DROP };
    walsift_router_skip(r.router, 90);
    for (int attempt = 0; attempt < 2; attempt++) {
        routing_begin(&r, 100);
        routing_change(&r, keyed, "9|?", NULL);
        if (attempt == 0)
            cr_assert_eq(walsift_route_repair(route->route, NULL, &lenient, NULL), WALSIFT_OK);
        cr_expect_not(walsift_router_wants_replay(r.router));
        routing_change(&r, keyed, NULL, "1|1");
        routing_commit(&r);
        if (attempt == 0)
            cr_assert_eq(walsift_router_reset(r.router), 90);
    }
    EXPECT_GOT(route, "Route Failed:42P10 Begin Relation:id,n Insert(1|1) Commit@110");
}

Test(router, the_slot_follows_the_slowest_route_with_outstanding_work)
{
    routing_route *slow = routing_add(&r, "t WHERE (n = 1)", NULL);
    routing_route *fast = routing_add(&r, "t WHERE (n > 0)", NULL);
    routing_route *idle = routing_add(&r, "t WHERE (n = -1)", NULL);
    routing_insert(&r, 100, full, "1|0|a");
    cr_expect_eq(safe(), 110);
    cr_expect_str_eq(r.unaddressed.data, "Position@110");
    routing_insert(&r, 200, full, "2|1|a");
    routing_insert(&r, 300, full, "3|1|a");
    routing_insert(&r, 400, full, "4|2|a");
    walsift_router_skip(r.router, 500);
    ack(fast, 410);
    cr_expect_eq(safe(), 110);
    cr_expect_eq(walsift_router_holder(r.router), slow->route);
    cr_expect_eq(walsift_route_ack(slow->route, 410, NULL), WALSIFT_ERR_USAGE);
    ack(slow, 210);
    ack(slow, 110);
    cr_expect_eq(safe(), 210);
    cr_expect_eq(walsift_route_get_state(slow->route)->position, 210);
    cr_expect_eq(walsift_route_get_state(fast->route)->position, 500);
    cr_expect_eq(walsift_route_get_state(idle->route)->position, 500);
    ack(slow, 310);
    cr_expect_eq(safe(), 500);
    cr_expect_null(walsift_router_holder(r.router));
}

Test(router, a_restart_repeats_nothing_for_a_route_that_was_ahead)
{
    routing_route *behind = routing_add(&r, "t (id)", &(walsift_route_options){ .start_lsn = 110 });
    routing_route *ahead = routing_add(&r, "t (id)", &(walsift_route_options){ .start_lsn = 210 });
    play_from(110);
    EXPECT_GOT(behind, "Begin Relation:id Insert(2) Commit@210 Begin Insert(3) Commit@310");
    EXPECT_GOT(ahead, "Begin Relation:id Insert(3) Commit@310");
}

Test(router, a_reset_discards_only_for_routes_inside_the_transaction)
{
    routing_route *inside = routing_add(&r, "t (id) WHERE (n = 1)", NULL);
    routing_route *outside = routing_add(&r, "t (id) WHERE (n = 2)", NULL);
    walsift_router_skip(r.router, 90);
    routing_begin(&r, 100);
    routing_change(&r, full, NULL, "1|1|a");
    walsift_router_skip(r.router, 95);
    cr_expect_eq(walsift_router_reset(r.router), 90);
    routing_insert(&r, 100, full, "1|1|a");
    EXPECT_GOT(inside, "Begin Relation:id Insert(1) Discard Begin Relation:id Insert(1) Commit@110");
    EXPECT_GOT(outside, "");
}

Test(router, notices_go_to_the_route_that_they_are_about)
{
    const walsift_relation *moods = routing_relation(3, "m", "e:enum");
    routing_route *assuming = routing_add(&r, "m WHERE (e = 'sad')", NULL);
    routing_route *misspelt = routing_add(&r, "nowhere, nor_here", NULL);
    routing_route *plain = routing_add(&r, "m", NULL);
    routing_insert(&r, 100, moods, "ok");
    walsift_router_finish(r.router);
    routing_drain(&r);
    EXPECT_GOT(assuming, "Notice");
    EXPECT_GOT(misspelt, "Notice Notice");
    EXPECT_GOT(plain, "Begin Type:mood Relation:e Insert(ok) Commit@110");
    walsift_relation_release(moods);
}

Test(router, refuses_wrong_use)
{
    walsift_route *route;
    walsift_router *other;
    walsift_error error;
    cr_expect_eq(walsift_router_new(&(walsift_router_options){ sizeof(walsift_router_options), .policy = 9 },
                                    &other, NULL),
                 WALSIFT_ERR_USAGE);
    cr_expect_eq(walsift_router_add_route(r.router, NULL, NULL, &route, NULL, NULL), WALSIFT_ERR_USAGE);
    walsift_event event = routing_event(WALSIFT_EVENT_STREAM_START, 100);
    cr_expect_eq(walsift_router_push(r.router, &event, &error), WALSIFT_ERR_USAGE);
    cr_expect(strstr(error.message, "assembler"));
    event = routing_row(&r, full, NULL, "1|1|a");
    cr_assert_eq(walsift_router_push(r.router, &event, NULL), WALSIFT_OK);
    cr_expect_eq(walsift_router_push(r.router, &event, NULL), WALSIFT_ERR_USAGE);
    cr_expect_eq(routing_drain(&r), WALSIFT_ERR_USAGE);
}

enum {
    THREADED_TRANSACTIONS = 3000
};

static _Atomic walsift_lsn handed_over;

static void *acknowledge_all(void *route)
{
    for (walsift_lsn done = 0; done < THREADED_TRANSACTIONS * 100 + 10;) {
        done = handed_over;
        if (walsift_route_ack(route, done, NULL) != WALSIFT_OK)
            return route;
        sched_yield();
    }
    return NULL;
}

Test(router, another_thread_can_acknowledge_while_routes_are_added)
{
    routing_route *route = routing_add(&r, "t (id)", NULL);
    pthread_t thread;
    cr_assert_eq(pthread_create(&thread, NULL, acknowledge_all, route->route), 0);
    for (walsift_lsn lsn = 100; lsn <= (walsift_lsn)THREADED_TRANSACTIONS * 100; lsn += 100) {
        routing_add(&r, "k", NULL);
        routing_insert(&r, lsn, full, "1|1|a");
        cr_assert_lt(safe(), lsn);
        handed_over = lsn + 10;
    }
    void *refused;
    pthread_join(thread, &refused);
    cr_expect_null(refused);
    cr_expect_eq(safe(), handed_over);
}
