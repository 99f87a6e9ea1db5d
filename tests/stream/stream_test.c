#include "stream/scripted_stream.h"

#include <stdlib.h>

#define FROZEN_CHECKPOINT SOURCE_ROOT "/tests/stream/fixtures/version-2.checkpoint"
#define FIRST_CHECKPOINT SOURCE_ROOT "/tests/stream/fixtures/version-1.checkpoint"

static const walsift_source primary = { .struct_size = sizeof primary,
                                        .system_id = 42,
                                        .wal_end = 100000,
                                        .timeline = 1,
                                        .slot = "s",
                                        .slot_position = 50 };

static walsift_stream *attached(const stream_setup *r)
{
    walsift_stream *stream = scripted_stream_new(r);
    walsift_lsn start;
    walsift_status status;
    PERSIST(status, walsift_stream_attach(stream, &primary, &start, NULL));
    if (status != WALSIFT_OK || start != primary.slot_position)
        fail_test("cannot attach");
    return stream;
}

static void take_step(const stream_setup *r, walsift_stream *stream, const char *step, blob *log)
{
    walsift_lsn lsn = strtoul(step + strcspn(step, " "), NULL, 10);
    walsift_status status = WALSIFT_OK;
    blob input = NO_INPUT;
    if (strncmp(step, "ack", 3) == 0) {
        status = walsift_stream_ack(stream, lsn, NULL);
    } else if (strncmp(step, "complete", 8) == 0) {
        status = walsift_stream_complete(stream, lsn, NULL);
    } else if (strcmp(step, "flush") == 0) {
        walsift_stream_flush_idle(stream);
    } else if (strcmp(step, "reconnect") == 0) {
        walsift_stream_reset(stream);
        PERSIST(status, walsift_stream_attach(stream, &primary, &lsn, NULL));
        blob_printf(log, "from %llu ", (unsigned long long)lsn);
    } else {
        input = script_capture(step);
    }
    scripted_result result = scripted_feed(r, stream, input);
    blob_printf(log, "%s%s%s%s<%llu>", result.words, *result.words ? " " : "",
                status < 0 || result.status < 0 ? "error " : "", result.status == WALSIFT_END ? "end " : "",
                (unsigned long long)result.counters.acknowledged);
}

/* Steps are separated by bars. After each, the log has the events and then the position that is safe. */
static const char *play(const stream_setup *r, const char *steps)
{
    walsift_stream *stream = attached(r);
    blob log = { 0 };
    for (;; steps++) {
        int size = (int)strcspn(steps, "|");
        take_step(r, stream, format_text("%.*s", size, steps), &log);
        steps += size;
        if (!*steps)
            break;
        blob_printf(&log, "|");
    }
    walsift_stream_free(stream);
    return blob_keep(log).data;
}

Test(stream, confirms_only_what_is_safe)
{
    static const struct {
        const char *name;
        uint32_t flags;
        walsift_lsn end_lsn;
        const char *steps;
        const char *log;
    } rows[] = {
        { "nothing before the caller's word", 0, 0, "B1 Mx C k150|ack 100|ack 111|ack 110",
          "B1 Mx C <50>|error <50>|error <50>|<150>" },
        { "an empty transaction waits", 0, 0, "B1 Mx C B2 C|ack 110|B3 C", "B1 Mx C <50>|<210>|<310>" },
        { "cumulative", 0, 0, "B1 Mx C N150 B2 Mx C|ack 150|ack 110",
          "B1 Mx C N150 B2 Mx C <50>|<150>|<150>" },
        { "out of order", 0, 0, "B1 Mx C B2 Mx C|complete 210|complete 110",
          "B1 Mx C B2 Mx C <50>|<50>|<210>" },
        { "keepalives", 0, 0, "k70|k60|B1 k100 Mx|k100", "<70>|<70>|B1 Mx <70>|<70>" },
        { "an open streamed transaction holds nothing up", 0, 0, "S2 Mx E k150|c2|ack 210",
          "<150>|B2 Mx C <150>|<210>" },
        { "keepalives on request", WALSIFT_STREAM_KEEPALIVES, 0, "k70", "k70 <70>" },
        { "no idle advance", WALSIFT_STREAM_NO_IDLE_ADVANCE, 0, "k70 B1 Mx C B2 C k300|ack 110",
          "B1 Mx C <50>|<110>" },
        { "repeats", 0, 0, "B1 Ra Ia(1,x) C N150|reconnect|B1 Ra Ia(1,x) C N150 B2 Ia(2,x) C",
          "B1 Ra Ia(1,x) C N150 <50>|from 150 <50>|B2 Ra Ia(2,x) C <50>" },
        { "a streamed repeat", 0, 0, "B1 Mx C|reconnect|S1 Ra Ia(1,x) E c1 B2 Ia(2,x) C",
          "B1 Mx C <50>|from 110 <50>|B2 Ra Ia(2,x) C <50>" },
        { "a commit right at the position", 0, 0, "N100 B1 Mx C", "N100 B1 Mx C <50>" },
        { "cut off", 0, 0, "B1 Ra Ia(1,x)|reconnect|reconnect|B1 Ra Ia(1,x) C",
          "B1 Ra Ia(1,x) <50>|from 50 X <50>|from 50 <50>|B1 Ra Ia(1,x) C <50>" },
        { "cut off before anything shows", 0, 0, "B1 Y|reconnect|B1 Y Ra(id*,e) Ia(1,x) C",
          "<50>|from 50 <50>|B1 Y Ra(id*,e) Ia(1,x) C <50>" },
        { "unfinished blocks go", 0, 0, "S1 Mx E s1 My|reconnect|S1 Mz E c1",
          "<50>|from 50 <50>|B1 Mz C <50>" },
        { "an end at a transaction's end", 0, 110, "B1 Mx C B2 Mx C|ack 110", "B1 Mx C end <50>|end <110>" },
        { "an end at a commit's start", 0, 200, "B1 Mx C B2 Mx C", "B1 Mx C end <50>" },
        { "an end on an idle server", 0, 300, "k299|k300", "<299>|end <300>" },
        { "an end that is behind us", 0, 40, "", "end <50>" },
        { "strict", WALSIFT_STREAM_STRICT, 0, "B1 C k150|ack 50|flush|flush|ack 150",
          "=50 <50>|<50>|=150 <50>|<50>|<150>" },
        { "strict, in a transaction", WALSIFT_STREAM_STRICT, 0, "k70 B1 Mx|flush|C1|flush",
          "=50 B1 Mx <50>|<50>|C <50>|<50>" },
        { "strict, at the end", WALSIFT_STREAM_STRICT, 300, "k300", "=50 =300 end <50>" },
        { "two-phase", WALSIFT_STREAM_TWO_PHASE, 0, "b1 Mx P k120|ack 110|K1|ack 160|reconnect|K1 r2",
          "b1 Mx P <50>|<120>|K1 <120>|<160>|from 160 <160>|r2 <160>" },
        { "prepared before two-phase was on", WALSIFT_STREAM_TWO_PHASE, 0, "k130 b1 Mx P K1|ack 160",
          "b1 Mx P K1 <130>|<160>" },
        { "two-phase without the opt-in", 0, 0, "b1 Mx P k500", "error <50>" },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        test_allocator a = { .refused = 1 };
        for (size_t n = 1; a.refused; n++) {
            stream_setup r = { .stream = { .flags = rows[i].flags,
                                           .end_lsn = rows[i].end_lsn,
                                           .allocator = test_allocator_init(&a, n, FAIL_ONCE) } };
            const char *log = play(&r, rows[i].steps);
            if (strcmp(log, rows[i].log) != 0 || a.live > 0) {
                cr_expect_fail("%s, allocation %zu, %zu leaks: %s", rows[i].name, n, a.live, log);
                break;
            }
        }
    }
}

Test(stream, a_failed_row_holds_the_position_until_the_decision)
{
    stream_setup r = { .specs = "a WHERE (10 / id > 1)" };
    walsift_stream *stream = attached(&r);
    scripted_result result = scripted_feed(&r, stream, script_capture("B1 Ra Ia(1,x) Ia(0,x) C k500"));
    cr_expect(result.status == WALSIFT_ERR_VALUE && result.counters.delivered == 50);
    cr_expect_eq(scripted_feed(&r, stream, NO_INPUT).status, WALSIFT_ERR_VALUE);
    cr_expect_eq(walsift_filter_decide(walsift_stream_filter(stream), WALSIFT_DECISION_SKIP, NULL),
                 WALSIFT_OK);
    result = scripted_feed(&r, stream, NO_INPUT);
    cr_expect_str_eq(result.words, "C");
    cr_expect(result.counters.rows_kept == 1 && result.counters.rows_skipped == 1 &&
              result.counters.received == 500);
    walsift_stream_free(stream);
}

Test(stream, a_long_silent_replay_gives_keepalives)
{
    blob script = { 0 };
    blob_printf(&script, "S1 Ra ");
    for (int i = 0; i < 10000; i++)
        blob_printf(&script, "Ia(1,x) ");
    blob_printf(&script, "E c1");
    stream_setup r = { .stream.flags = WALSIFT_STREAM_KEEPALIVES, .specs = "b" };
    cr_expect_str_eq(play(&r, blob_keep(script).data), "k0 k0 <110>");
}

/* A strict stream that has delivered up to 210. The bytes are kept. */
static blob checkpoint_at_210(void)
{
    stream_setup r = { .stream.flags = WALSIFT_STREAM_STRICT };
    walsift_stream *stream = attached(&r);
    scripted_feed(&r, stream, script_capture("B2 Mx C k300 B4 Mx"));
    walsift_bytes bytes;
    blob copy = { 0 };
    cr_assert_eq(walsift_stream_checkpoint(stream, &bytes, NULL), WALSIFT_OK);
    blob_add(&copy, bytes.data, bytes.size);
    walsift_stream_free(stream);
    return blob_keep(copy);
}

static void expect_resumes_at_210(blob frozen)
{
    stream_setup r = { .stream.checkpoint = { frozen.data, frozen.size } };
    walsift_stream *stream = scripted_stream_new(&r);
    cr_expect_str_eq(walsift_stream_get_source(stream)->slot, "s");
    walsift_lsn start;
    cr_assert_eq(walsift_stream_attach(stream, &primary, &start, NULL), WALSIFT_OK);
    cr_expect_eq(start, 210);
    scripted_result result = scripted_feed(&r, stream, script_capture("B1 Mx C B2 Mx C k250 B3 Mx C"));
    cr_expect_str_eq(result.words, "B3 Mx C");
    cr_expect_eq(result.counters.acknowledged, 210);
    walsift_stream_free(stream);
}

Test(stream, a_checkpoint_is_the_frozen_one_and_each_version_resumes_exactly)
{
    blob now = checkpoint_at_210();
    cr_expect(
        blob_equal(now, frozen_fixture("tests/stream/fixtures/version-2.checkpoint", now.data, now.size)));
    expect_resumes_at_210(file_read(FROZEN_CHECKPOINT));
    expect_resumes_at_210(file_read(FIRST_CHECKPOINT));
}

Test(stream, any_damage_to_a_checkpoint_is_refused)
{
    blob frozen = file_read(FROZEN_CHECKPOINT);
    for (size_t bit = 0; bit < frozen.size * 8; bit++) {
        uint8_t *byte = (uint8_t *)frozen.data + bit / 8;
        walsift_stream_options options = { .struct_size = sizeof options,
                                           .checkpoint = { frozen.data, frozen.size } };
        walsift_stream *stream;
        *byte ^= (uint8_t)(1 << bit % 8);
        cr_assert_lt(walsift_stream_new(&options, &stream, NULL), 0, "bit %zu", bit);
        *byte ^= (uint8_t)(1 << bit % 8);
        options.checkpoint.size = bit / 8 ? bit / 8 : frozen.size + 1;
        cr_assert_eq(walsift_stream_new(&options, &stream, NULL), WALSIFT_ERR_CORRUPT, "%zu bytes", bit / 8);
    }
}

Test(stream, checkpoints_need_strict_mode_and_a_source)
{
    walsift_bytes bytes;
    walsift_stream *lax = attached(&(stream_setup){ 0 });
    walsift_stream *unattached =
        scripted_stream_new(&(stream_setup){ .stream.flags = WALSIFT_STREAM_STRICT });
    cr_expect_eq(walsift_stream_checkpoint(lax, &bytes, NULL), WALSIFT_ERR_USAGE);
    cr_expect_eq(walsift_stream_checkpoint(unattached, &bytes, NULL), WALSIFT_ERR_USAGE);
    cr_expect_null(walsift_stream_get_source(unattached));
    walsift_stream_free(lax);
    walsift_stream_free(unattached);
}

Test(stream, attaches_only_where_nothing_is_missing)
{
    static const struct {
        walsift_source source;
        walsift_status status;
        const char *message;
    } rows[] = {
        { { .system_id = 42, .wal_end = 900, .timeline = 1, .slot = "s", .slot_position = 210 },
          WALSIFT_OK,
          "" },
        { { .system_id = 42,
            .wal_end = 900,
            .timeline = 3,
            .timeline_history = "1\t0/D2\tno recovery target\n\n2\t0/200\tpromoted\n",
            .slot = "s",
            .slot_position = 50 },
          WALSIFT_OK,
          "" },
        { { .system_id = 43, .wal_end = 900, .timeline = 1, .slot = "s", .slot_position = 50 },
          WALSIFT_ERR_RESYNC,
          "another cluster" },
        { { .system_id = 42, .wal_end = 900, .timeline = 1, .slot = "t", .slot_position = 50 },
          WALSIFT_ERR_RESYNC,
          "belongs to slot \"s\"" },
        { { .system_id = 42, .wal_end = 900, .timeline = 1, .slot = "s", .slot_position = 211 },
          WALSIFT_ERR_RESYNC,
          "past our position" },
        { { .system_id = 42, .wal_end = 209, .timeline = 1, .slot = "s", .slot_position = 50 },
          WALSIFT_ERR_RESYNC,
          "older backup" },
        { { .flags = WALSIFT_SOURCE_STANDBY,
            .system_id = 42,
            .wal_end = 209,
            .timeline = 1,
            .slot = "s",
            .slot_position = 50 },
          WALSIFT_ERR_RETRY,
          "short of our position" },
        { { .system_id = 42,
            .wal_end = 900,
            .timeline = 2,
            .timeline_history = "1\t0/D1\tpromoted\n",
            .slot = "s",
            .slot_position = 50 },
          WALSIFT_ERR_RESYNC,
          "forked at 0/D1" },
        { { .system_id = 42,
            .wal_end = 900,
            .timeline = 12,
            .timeline_history = "11\t0/500\tpromoted\n",
            .slot = "s",
            .slot_position = 50 },
          WALSIFT_ERR_RESYNC,
          "does not descend" },
        { { .system_id = 42, .wal_end = 900, .timeline = 1, .slot_position = 50 },
          WALSIFT_ERR_USAGE,
          "name of its slot" },
    };
    blob checkpoint = checkpoint_at_210();
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        walsift_stream *stream =
            scripted_stream_new(&(stream_setup){ .stream.checkpoint = { checkpoint.data, checkpoint.size } });
        walsift_source source = rows[i].source;
        source.struct_size = sizeof source;
        walsift_error error = { 0 };
        walsift_lsn start;
        cr_expect_eq(walsift_stream_attach(stream, &source, &start, &error), rows[i].status, "row %zu: %s", i,
                     error.message);
        cr_expect(strstr(error.message, rows[i].message), "row %zu: %s", i, error.message);
        walsift_stream_free(stream);
    }
}
