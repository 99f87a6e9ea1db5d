/* The calls of walsift-pq that any thread may make. tests/run --threads runs these under ThreadSanitizer. */
#include "hardening/thread_group.h"
#include "pq/reader.h"

#include <stdio.h>

enum {
    TRANSACTIONS = 200
};

typedef struct {
    walsift_client *client;
    walsift_route *route; /* NULL without a router. */
    walsift_lsn positions[TRANSACTIONS];
    atomic_size_t count;
} handed_out;

static bool settle(void *shared, size_t number)
{
    handed_out *h = shared;
    bool right = true;
    for (size_t i = number; i < TRANSACTIONS; i += THREAD_COUNT) {
        await_count(&h->count, i);
        if (h->route)
            right &= !walsift_client_ack_route(h->client, h->route, h->positions[i], NULL);
        else
            right &=
                !(number ? walsift_client_complete : walsift_client_ack)(h->client, h->positions[i], NULL);
        walsift_client_interrupt(h->client);
    }
    return right;
}

static void settle_from_threads(test_server *s, reader *r, walsift_route *route)
{
    handed_out h = { .client = r->client, .route = route };
    thread_group threads;
    thread_group_start(&threads, settle, &h);
    for (size_t count = 0; count < TRANSACTIONS; count++) {
        source_insert(s, (int)count, (int)count);
        for (double end = seconds_now() + PATIENCE;
             count ? r->position == h.positions[count - 1] : !r->position;)
            cr_assert(reader_step(r, PATIENCE * 1000) >= 0 && seconds_now() < end, "%s", r->error.message);
        h.positions[count] = r->position;
        atomic_store_explicit(&h.count, count + 1, memory_order_release);
    }
    reader_transcript(r);
    reader_await(r, slot_reaches(r->position));
    thread_group_join(&threads);
    reader_free(r);
}

Test(threads, acknowledge_complete_and_interrupt_while_the_client_runs)
{
    test_server *s = source_new(NULL);
    settle_from_threads(s, READER(s, .spec = NULL), NULL);
}

Test(threads, acknowledge_a_route_while_the_client_runs)
{
    test_server *s = source_new(NULL);
    reader *r = READER(s, .stream.flags = WALSIFT_STREAM_ROUTER);
    const walsift_spec *spec;
    walsift_route *route;
    cr_assert_eq(walsift_spec_new("t", NULL, &spec, NULL), WALSIFT_OK);
    cr_assert(!walsift_router_add_route(walsift_stream_router(walsift_client_stream(r->client)), spec, NULL,
                                        &route, NULL, NULL));
    walsift_spec_release(spec);
    settle_from_threads(s, r, route);
}

static bool create_and_drop(void *shared, size_t number)
{
    char name[16];
    snprintf(name, sizeof name, "slot%zu", number);
    walsift_slot_options options = { .struct_size = sizeof options,
                                     .conninfo = ((test_server *)shared)->conninfo,
                                     .slot = name };
    return !walsift_slot_create(&options, NULL, NULL) && !walsift_slot_drop(&options, NULL) &&
           walsift_slot_drop(&options, NULL) == WALSIFT_ERR_SERVER;
}

Test(threads, create_and_drop_slots_side_by_side)
{
    thread_group threads;
    thread_group_start(&threads, create_and_drop, server_new(NULL));
    thread_group_join(&threads);
}
