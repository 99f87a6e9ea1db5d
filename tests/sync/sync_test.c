#include "base/crc32c.h"
#include "base/cursor.h"
#include "sync/sync_transport.h"

#include <stdlib.h>

#define FROZEN_CHECKPOINT SOURCE_ROOT "/tests/stream/fixtures/sync-2.checkpoint"
#define FIRST_CHECKPOINT SOURCE_ROOT "/tests/stream/fixtures/sync-1.checkpoint"

static bool is(const char *step, const char *verb)
{
    return strncmp(step, verb, strlen(verb)) == 0;
}

/* A step is a verb, then maybe a table and a number; or else a script for the stream. */
static walsift_status take_step(transport *t, const char *step)
{
    const char *rest = step + strcspn(step, " ");
    rest += *rest == ' ';
    const char *name = format_text("%.*s", (int)strcspn(rest, " "), rest);
    walsift_lsn number = strtoul(rest + strlen(name), NULL, 10);
    if (is(step, "plan"))
        return transport_plan(t, name, number);
    if (is(step, "row") || is(step, "finish"))
        return transport_copy(t, name, is(step, "row") ? format_text("%d\tx\n", (int)number) : NULL);
    if (is(step, "update"))
        return transport_update(t, name, number);
    if (is(step, "repeat"))
        return walsift_sync_repeat(t->sync, SCRIPT_TABLE_OID(*name), NULL);
    t->later_timelines += is(step, "failover");
    if (is(step, "request")) {
        transport_request(t, name);
    } else if (is(step, "hold")) {
        walsift_sync_hold(t->sync);
    } else if (is(step, "remove")) {
        walsift_sync_remove(t->sync, SCRIPT_TABLE_OID(*name), number);
    } else if (is(step, "reconnect")) {
        transport_reconnect(t);
    } else if (is(step, "crash") || is(step, "failover")) {
        transport_restart(t);
    } else {
        blob capture = script_capture(step);
        transport_send(t, capture.data, capture.size);
    }
    transport_drain(t);
    return WALSIFT_OK;
}

static void play(transport *t, const char *steps)
{
    transport_restart(t);
    for (; *steps; steps += strspn(steps, "|")) {
        const char *step = format_text("%.*s", (int)strcspn(steps, "|"), steps);
        if (take_step(t, step) == WALSIFT_ERR_USAGE)
            blob_printf(&t->replica.log, " refused");
        steps += strlen(step);
    }
}

#define A_STREAMS "request a|plan a 50|finish a|"
#define A_WORDS "=50 Start(a) End(a) Handover(a)=50 Synced=50 "
#define B_JOINS "request b|hold|"

Test(sync, hands_over_also_with_each_allocation_failing)
{
    static const struct {
        const char *name;
        const char *steps;
        const char *words; /* After those of table a. */
        const char *specs;
    } rows[] = {
        { "an unknown table is dropped", "B1 Rb Ib(1,x) Ra Ia(1,x) C", "B1 Ra Ia(1,x) C=110", NULL },
        { "held from the cut on",
          B_JOINS "B1 Rb Ib(1,x) C B2 Oeu Ib(2,x) Ra Ia(2,x) C|plan b 200|row b 1|finish b|B3 Ib(3,x) C",
          "B2 Oeu Ra Ia(2,x) C=210 Reset(b) Start(b) Rb +b(1,x) End(b) B2 Oeu Rb Ib(2,x) C Handover(b)=210 "
          "Synced=210 B3 Ib(3,x) C=310",
          NULL },
        { "the cut outlasts a crash",
          B_JOINS "plan b 200|row b 1|finish b|crash|B1 Rb Ib(1,x) C B2 Ib(2,x) C",
          "Reset(b) Start(b) Rb +b(1,x) End(b) Handover(b)=50 Synced=50 crash B2 Rb Ib(2,x) C=210", NULL },
        { "what was held does not come again",
          B_JOINS "plan b 60|B1 Rb Ib(1,x) C|finish b|crash|B1 Rb Ib(1,x) C B2 Ib(2,x) C",
          "Reset(b) Start(b) End(b) B1 Rb Ib(1,x) C Handover(b)=50 Synced=50 crash B2 Rb Ib(2,x) C=210",
          NULL },
        { "an unfinished copy starts again",
          B_JOINS "plan b 60|row b 1|B1 Ra Ia(1,x) C|crash|row b 2|hold|plan b 200|finish b",
          "Reset(b) Start(b) Rb +b(1,x) B1 Ra Ia(1,x) C=110 crash refused Reset(b) Start(b) End(b) "
          "Handover(b)=110 Synced=110",
          NULL },
        { "a failover loses the snapshot",
          B_JOINS "plan b 200000|finish b|failover|hold|B1 Rb Ib(1,x) C|plan b 60|finish b",
          "Reset(b) Start(b) End(b) Handover(b)=50 Synced=50 crash Reset(b) Start(b) End(b) B1 Rb Ib(1,x) C "
          "Handover(b)=50 Synced=50",
          NULL },
        { "one truncate, two fates", B_JOINS "plan b 60|B1 Ra Rb Ta,b C|finish b",
          "B1 Ra Ta C=110 Reset(b) Start(b) End(b) B1 Rb Tb C Handover(b)=110 Synced=110", NULL },
        { "a held rename stays", B_JOINS "plan b 60|B1 Rbc Ib(1,x) C|finish b",
          "Reset(b) Start(b) End(b) B1 Rbc Ibc(1,x) C Handover(bc)=50 Synced=50", NULL },
        { "not held in time", "request b|B1 Rb Ib(1,x) C|plan b 100|plan c 200|repeat c",
          "refused refused refused", NULL },
        { "not inside a transaction", B_JOINS "plan b 60|B1|row b 1|finish b", "refused refused", NULL },
        { "repeated inside one", "B1 Ra Ia(1,x)|repeat a|reconnect|hold|plan a 200|row a 1|finish a",
          "B1 Ra Ia(1,x) X Reset(a) Start(a) Ra +a(1,x) End(a) Handover(a)=50 Synced=50", NULL },
        { "repeated after its snapshot", B_JOINS "repeat b|plan b 60|finish b|hold|plan b 70|finish b",
          "Reset(b) Start(b) End(b) Reset(b) Start(b) End(b) Handover(b)=50 Synced=50", NULL },
        { "an update waits for the stream", "update ab 200|B1 Ra Ia(1,x) C|k200|update b 200",
          "B1 Ra Ia(1,x) C=110 Changed(ab)=110 refused", NULL },
        { "and never goes back", "update ab 150|B2 Rac Ia(1,x) C", "B2 Rac Iac(1,x) C=210 Changed(ac)=210",
          NULL },
        { "a removal waits too", "remove a 150|B1 Ra Ia(1,x) C k150 B2 Ia(2,x) C",
          "B1 Ra Ia(1,x) C=110 Left(a)=110", NULL },
        { "the last pending table leaves", B_JOINS "remove b 150", "Left(b)=50 Synced=50", NULL },
        { "the same filter", "repeat a|hold|plan a 60|B1 Ra Ia(1,x) C B2 Ia(9,x) C|row a 2|row a 8|finish a",
          "Reset(a) Start(a) Ra +a(8,x) End(a) B2 Ra Ia(9,x) C Handover(a)=50 Synced=50",
          "a WHERE (id > 5)" },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        test_allocator a = { .refused = 1 };
        for (size_t failing = 1; a.refused; failing++) {
            transport t = { .setup = { .stream.allocator = test_allocator_init(&a, failing, FAIL_ONCE),
                                       .specs = rows[i].specs } };
            play(&t, format_text(A_STREAMS "%s", rows[i].steps));
            const char *words = format_text("%s", t.replica.log.data);
            transport_free(&t);
            cr_assert_eq(a.live, 0, "%s, allocation %zu", rows[i].name, failing);
            bool right = strcmp(words, format_text(A_WORDS "%s", rows[i].words)) == 0;
            cr_expect(right, "%s, allocation %zu: %s", rows[i].name, failing, words);
            if (!right)
                break;
        }
    }
}

static void expect_resumes_from(blob frozen)
{
    transport t = { .stream = NULL };
    play(&t, A_STREAMS "request b|request c|hold|plan b 300|plan c 300|row c 1|finish b|B1 Ra Ia(1,x) C");
    blob now = t.replica.checkpoint;
    cr_expect(blob_equal(now, frozen_fixture("tests/stream/fixtures/sync-2.checkpoint", now.data, now.size)));

    blob_clear(&t.replica.checkpoint);
    blob_add(&t.replica.checkpoint, frozen.data, frozen.size);
    blob_clear(&t.replica.log);
    play(&t, "B2 Rb Ib(1,x) Rc Ic(1,x) C B3 Ib(2,x) Ic(2,x) C");
    cr_expect_str_eq(t.replica.log.data, " crash B3 Rb Ib(2,x) C=310");
    const walsift_sync_table *b = walsift_sync_get_table(t.sync, SCRIPT_TABLE_OID('b'));
    cr_expect(b->phase == WALSIFT_SYNC_STREAMING && b->stamp.size == 7 &&
              memcmp(b->stamp.data, "planned", 7) == 0);
    cr_expect_eq(walsift_sync_next_table(t.sync, b)->phase, WALSIFT_SYNC_REQUESTED);
    /* Only a cut that is still needed has a table copied again on another timeline. */
    play(&t, "failover");
    cr_expect_eq(walsift_sync_get_counters(t.sync)->tables_pending, 1);
    transport_free(&t);

    walsift_stream_options options = { .struct_size = sizeof options,
                                       .checkpoint = { frozen.data, frozen.size } };
    walsift_stream *stream;
    cr_expect_eq(walsift_stream_new(&options, &stream, NULL), WALSIFT_ERR_USAGE,
                 "without WALSIFT_STREAM_SYNC");
}

Test(sync, the_checkpoint_is_the_frozen_one_and_each_version_drops_a_cut_that_is_passed)
{
    expect_resumes_from(file_read(FIRST_CHECKPOINT));
    expect_resumes_from(file_read(FROZEN_CHECKPOINT));
}

/* The client mixes it into the stamps that checkpoints hold, so a change would have tables copied again. */
Test(sync, the_fingerprint_of_specs_is_frozen)
{
    static const struct {
        const char *spec;
        uint64_t fingerprint;
        walsift_stream_options stream;
    } rows[] = {
        { "a", 1, { 0 } },
        { "b", 0, { 0 } },
        { "a WITH (publish = 'insert')", 0x10100, { 0 } },
        { "a (id)", UINT64_C(0x154330D6000F0F00), { 0 } },
        { "a WHERE (id > $1)", UINT64_C(0x118F3C1F00000F00), { 0 } },
        { "a WHERE (id > $1)",
          UINT64_C(0x97CD0F6600000F00),
          { .policy = WALSIFT_POLICY_DROP, .collation = "C" } },
    };
    walsift_expr_options options = { .struct_size = sizeof options,
                                     .parameters = ARGS("7"),
                                     .parameter_count = 1 };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        transport t = { .setup.stream = rows[i].stream };
        transport_restart(&t);
        const walsift_spec *spec;
        cr_assert_eq(walsift_spec_new(rows[i].spec, &options, &spec, NULL), WALSIFT_OK);
        cr_assert_eq(walsift_filter_add_spec(walsift_stream_filter(t.stream), spec, NULL), WALSIFT_OK);
        const walsift_relation *relation = transport_relation("a");
        uint64_t fingerprint;
        cr_assert_eq(walsift_sync_select(t.sync, relation, &fingerprint, NULL), WALSIFT_OK);
        cr_expect_eq(fingerprint, rows[i].fingerprint, "%s: %llX", rows[i].spec,
                     (unsigned long long)fingerprint);
        walsift_relation_release(relation);
        walsift_spec_release(spec);
        transport_free(&t);
    }
}

Test(sync, refuses_a_checkpoint_that_lists_a_table_twice)
{
    blob saved = file_read(FROZEN_CHECKPOINT);
    size_t body_size = saved.size - sizeof(uint32_t);
    for (size_t at = 0; at + sizeof(uint32_t) <= body_size; at++) {
        if (load_u32(saved.data + at) == SCRIPT_TABLE_OID('c'))
            store_u32(saved.data + at, SCRIPT_TABLE_OID('b'));
    }
    store_u32(saved.data + body_size, walsift_crc32c(0, saved.data, body_size));
    walsift_stream_options options = { .struct_size = sizeof options,
                                       .flags = WALSIFT_STREAM_SYNC,
                                       .checkpoint = { saved.data, saved.size } };
    walsift_stream *stream;
    walsift_error error;
    cr_assert_eq(walsift_stream_new(&options, &stream, &error), WALSIFT_ERR_CORRUPT);
    cr_expect_str_eq(error.message, "the saved checkpoint is malformed");
}

Test(sync, nothing_is_due_at_the_last_position_of_all)
{
    static const char keepalive[] = "k\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF"
                                    "12345678";
    walsift_stream_options options = { .struct_size = sizeof options,
                                       .flags = WALSIFT_STREAM_SYNC,
                                       .framing = WALSIFT_FRAMING_PAYLOAD };
    walsift_stream *stream;
    const walsift_event *event;
    cr_assert_eq(walsift_stream_new(&options, &stream, NULL), WALSIFT_OK);
    cr_assert_eq(walsift_stream_feed(stream, keepalive, sizeof keepalive, NULL), WALSIFT_OK);
    cr_expect_eq(walsift_stream_next(stream, &event, NULL), WALSIFT_AGAIN);
    cr_expect_eq(walsift_stream_get_counters(stream)->received, UINT64_MAX);
    walsift_stream_free(stream);
}
