#include "base/arena.h"
#include "base/buffer.h"
#include "base/oid_map.h"
#include "support/support.h"

Test(base, a_buffer_remembers_running_out_of_memory)
{
    test_allocator a;
    buffer b = { .allocator = test_allocator_init(&a, 2, FAIL_ONCE) };
    for (uint32_t i = 0; i < 10000; i++)
        buffer_add_u32(&b, i);
    cr_expect(b.failed);

    buffer_clear(&b);
    buffer_add_text(&b, "ab");
    buffer_add_u16(&b, 0x6364);
    cr_expect_not(b.failed);
    cr_expect_arr_eq(b.data, "abcd", 4);
    walsift_buffer_free(&b);
    cr_expect_eq(a.live, 0);
}

Test(base, a_warm_arena_allocates_nothing)
{
    test_allocator a;
    arena memory = { .allocator = test_allocator_init(&a, 0, FAIL_NEVER) };
    size_t calls_before = 0;
    for (int round = 0; round < 6; round++) {
        calls_before = a.calls;
        for (size_t size = 0; size < 300; size++) {
            void *block = arena_alloc(&memory, size);
            cr_assert(block && (uintptr_t)block % 8 == 0);
        }
        walsift_arena_reset(&memory);
    }
    cr_expect_eq(a.calls, calls_before);
    walsift_arena_free(&memory);
    cr_expect_eq(a.live, 0);
}

/* The keys share their low bits, so that they collide in the cache. */
static void compare_map_with_array(test_allocator *a)
{
    void *want[512] = { 0 };
    test_random r = random_start();
    oid_map m;
    walsift_oid_map_init(&m, &a->allocator);
    for (int step = 0; step < 1500; step++) {
        size_t i = random_below(&r, COUNT_OF(want));
        uint32_t oid = (uint32_t)i * 64;
        if (walsift_oid_map_search(&m, oid) != want[i] || oid_map_get(&m, oid) != want[i])
            fail_test("OID %u is wrong at step %d, failing allocation %zu", oid, step, a->fail_at);
        if (random_one_in(&r, 3)) {
            walsift_oid_map_remove(&m, oid);
            want[i] = NULL;
        } else if (walsift_oid_map_put(&m, oid, &want[i])) {
            want[i] = &want[i];
        }
    }
    walsift_oid_map_clear(&m);
}

/* Few at a time keep the cache small, and so it runs out of slots again and again. */
Test(base, an_oid_map_stays_right_while_its_oids_come_and_go)
{
    static char values[3000];
    oid_map m;
    walsift_oid_map_init(&m, &(walsift_allocator){ 0 });
    for (uint32_t newest = 20; newest < COUNT_OF(values); newest++) {
        cr_assert(walsift_oid_map_put(&m, newest * 3, &values[newest]));
        walsift_oid_map_remove(&m, (newest - 10) * 3);
        for (uint32_t i = newest - 20; i <= newest; i++) {
            if (oid_map_get(&m, i * 3) != (i >= 20 && i > newest - 10 ? &values[i] : NULL))
                fail_test("OID %u is wrong after %u", i * 3, newest * 3);
        }
        cr_assert_eq(oid_map_cached(&m, (newest - 10) * 3), NULL);
    }
    walsift_oid_map_clear(&m);
}

Test(base, an_oid_map_stays_right_whichever_allocation_fails)
{
    for (size_t n = 1;; n++) {
        test_allocator a;
        test_allocator_init(&a, n, n % 2 ? FAIL_ONCE : FAIL_FROM_THEN_ON);
        compare_map_with_array(&a);
        cr_assert_eq(a.live, 0, "failing allocation %zu", n);
        if (!a.refused)
            break;
    }
}
