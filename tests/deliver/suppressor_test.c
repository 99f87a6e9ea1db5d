#include "stream/scripted_stream.h"

Test(suppressor, holds_back_what_no_change_needs_yet)
{
    static const scripted_case cases[] = {
        { "empty", NULL, "B1 C B2 C", "=110 =210", NULL },
        { "nothing to drop", NULL, "B1 Oeu Y Ra(id*,e) Rb Ia(1,x) Ib(1,x) C",
          "B1 Oeu Y Ra(id*,e) Rb Ia(1,x) Ib(1,x) C", NULL },
        { "an origin alone", NULL, "B1 Oeu C B2 Ra Ia(1,x) C", "=110 B2 Ra Ia(1,x) C", NULL },
        { "a held table", NULL, "B1 Y Ra(id*,e) C B2 Oeu Ia(1,x) Ia(2,x) C",
          "=110 B2 Oeu Y Ra(id*,e) Ia(1,x) Ia(2,x) C", NULL },
        { "only the table in need", NULL, "B1 Ra Rb C B2 Ib(1,x) Ib(2,x) Ia(1,x) C",
          "=110 B2 Rb Ib(1,x) Ib(2,x) Ra Ia(1,x) C", NULL },
        { "the latest definition", NULL, "B1 Y Ra(id*,e) C B2 Rb Ra(id*,w) Rc Ra C B3 Ia(1,x) C",
          "=110 =210 B3 Ra Ia(1,x) C", NULL },
        { "one after the last change", NULL, "B1 Ra Ia(1,x) Rb C B2 Ib(1,x) C",
          "B1 Ra Ia(1,x) C B2 Rb Ib(1,x) C", NULL },
        { "a truncate", NULL, "B1 Ra Rb Rc C B2 Tc,a C", "=110 B2 Rc Ra Tc,a C", NULL },
        { "messages", NULL, "B1 Oeu Mx C N150 B2 C", "B1 Oeu Mx C N150 =210", NULL },
        { "streamed and empty", NULL, "S1 E s1 E c1 S2 @3 Ra Ia(1,x) E A2.3 c2", "=110 =210", NULL },
        { "prepared and empty", NULL, "b1 P K1 S2 E p2 r2", "b1 P K1 b2 P r2", NULL },
        { "a table for a prepared one", NULL, "B1 Ra C b2 Ia(1,x) P", "=110 b2 Ra Ia(1,x) P", NULL },
        { "cut off while held", NULL, "B1 Oeu Ra B1 Ra Ia(1,x) C", "B1 Ra Ia(1,x) C", NULL },
        { "cut off when open", NULL, "B1 Ra Ia(1,x) B1 C", "B1 Ra Ia(1,x) X =110", NULL },
        { "cut off after a type", NULL, "B1 Y B1 Y Ra(id*,e) Ia(1,x) C", "B1 Y Ra(id*,e) Ia(1,x) C", NULL },
    };
    scripted_expect_cases((stream_setup){ .stream.flags = WALSIFT_STREAM_TWO_PHASE }, cases, COUNT_OF(cases));
}

Test(suppressor, counts_exactly_what_it_saves)
{
    test_random r = random_start();
    static const char *const parts[] = { "", "", "Ra ", "Y Rb(id*,e) ", "Ia(1,x) ", "Ib(1,x) ", "Mx " };
    for (size_t round = 0; round < test_size(100); round++) {
        blob script = { 0 };
        uint64_t kept = 0;
        blob_printf(&script, "B1 Ra Y Rb(id*,e) C ");
        for (int xid = 2; xid <= 10; xid++) {
            const char *first = RANDOM_PICK(&r, parts);
            const char *second = RANDOM_PICK(&r, parts);
            blob_printf(&script, "B%d %s%s%sC ", xid, random_one_in(&r, 3) ? "Oeu " : "", first, second);
            kept += strpbrk(first, "IM") || strpbrk(second, "IM");
        }
        blob input = script_capture(blob_keep(script).data);
        scripted_result result = scripted_run(&(stream_setup){ 0 }, input);
        cr_assert_eq(result.counters.bytes_saved, input.size - script_capture(result.words).size, "round %zu",
                     round);
        cr_assert(result.counters.transactions_kept == kept &&
                  result.counters.transactions_dropped == 10 - kept);
        cr_assert_eq(parse_input(script_capture(result.words), 0, NULL).status, WALSIFT_END, "%s",
                     result.words);
    }
}

static size_t peak_for(size_t transactions)
{
    blob script = { 0 };
    for (size_t i = 0; i < transactions; i++)
        blob_printf(&script, "B1 Oeu Y Ra(id*,e) Rb Ra(id*,v%zu) C ", i % 10);
    test_allocator a;
    stream_setup r = { .stream.allocator = test_allocator_init(&a, 0, FAIL_NEVER) };
    cr_assert_eq(scripted_run(&r, script_capture(blob_keep(script).data)).counters.transactions_dropped,
                 transactions);
    return a.peak_bytes;
}

Test(suppressor, memory_is_constant_per_table)
{
    cr_expect_eq(peak_for(2000), peak_for(20));
}

Test(suppressor, refuses_unassembled_events_and_a_second_push)
{
    const walsift_event **events = parse_events(script_capture("S1 Ra E c1 B2 C"));
    walsift_suppressor *suppressor;
    cr_assert_eq(walsift_suppressor_new(NULL, &suppressor, NULL), WALSIFT_OK);
    for (size_t i = 0; i < 6; i++)
        cr_expect_eq(walsift_suppressor_push(suppressor, events[i], NULL),
                     i == 4 ? WALSIFT_OK : WALSIFT_ERR_USAGE, "%zu", i);
    walsift_suppressor_free(suppressor);
    free_events(events);
}
