#include "assemble/pager.h"
#include "stream/scripted_stream.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

Test(assembler, turns_blocks_into_transactions)
{
    static const scripted_case cases[] = {
        { "commit order", NULL, "S3 Ra Ia(1,x) E S2 Ra Ia(2,x) E B1 Ra Ia(3,x) C s3 Ua(1,y) E c2 c3",
          "B1 Ra Ia(3,x) C B2 Ra Ia(2,x) C B3 Ra Ia(1,x) Ua(1,y) C", NULL },
        { "every change", NULL, "S1 Oeu Y Ra(id*,e) Rb UaK(1,-)(2,~) DbO(1,-) Ta,b Mx E c1",
          "B1 Oeu Y Ra(id*,e) UaK(1,?)(2,~) Rb DbO(1,-) Ta,b Mx C", NULL },
        { "an abort", NULL, "S1 Ra Ia(1,x) E A1", "", NULL },
        { "a rolled-back savepoint", NULL, "S1 Ra Ia(1,x) @2 Ia(2,x) E A1.2 s1 Ra Ia(3,x) E c1",
          "B1 Ra Ia(1,x) Ia(3,x) C", NULL },
        { "a released child goes with its parent", NULL, "S1 Ra Ia(1,x) @3 Ia(2,x) @2 Ia(3,x) E A1.3 A1.2 c1",
          "B1 Ra Ia(1,x) C", NULL },
        { "a parent outlives its child", NULL,
          "S1 @2 Ra Ia(1,x) @3 Ia(2,x) E A1.3 s1 @2 Ra Ia(3,x) @4 Ia(4,x) E c1",
          "B1 Ra Ia(1,x) Ia(3,x) Ia(4,x) C", NULL },
        { "unknown xids", NULL, "A9 A9.10 S1 @2 Ra Ia(1,x) E A1.5 c1", "B1 Ra Ia(1,x) C", NULL },
        { "xids wrap around", NULL,
          "S4294967294 @4294967295 Ra Ia(1,x) @3 Ia(2,x) E A4294967294.3 c4294967294",
          "B4294967294 Ra Ia(1,x) C", NULL },
        { "DDL stays in its transaction", NULL,
          "B1 Ra Ia(1,x) C S3 Ra(id*,v,w) Ia(2,x,y) E B2 Ia(3,x) C c3 B4 Ia(4,x,y) C",
          "B1 Ra Ia(1,x) C B2 Ia(3,x) C B3 Ra(id*,v,w) Ia(2,x,y) C B4 Ia(4,x,y) C", NULL },
        { "aborted DDL", NULL, "B1 Ra Ia(1,x) C S2 Ra(id*) Ia(2) E A2 B3 Ia(3,x) C",
          "B1 Ra Ia(1,x) C B3 Ia(3,x) C", NULL },
        { "rolled-back DDL", NULL, "B1 Ra Ia(1,x) C S2 @3 Ra(id*) Ia(2) E A2.3 c2 B4 Ia(3,x) C",
          "B1 Ra Ia(1,x) C B2 C B4 Ia(3,x) C", NULL },
        { "two layouts in one", NULL, "S1 Ra Ia(1,x) Ra(id*) Ia(2) E c1", "B1 Ra Ia(1,x) Ra(id*) Ia(2) C",
          NULL },
        { "a newer definition wins", NULL, "S2 Ra Ia(1,x) E B1 Rabc Ia(2,x) C c2 B3 Ia(3,x) C",
          "B1 Rabc Iabc(2,x) C B2 Ra Ia(1,x) C B3 Rabc Iabc(3,x) C", NULL },
        { "a definition without rows", NULL, "S1 Y Ra(id*,e) E c1 B2 Ia(1,x) C",
          "B1 C B2 Y Ra(id*,e) Ia(1,x) C", NULL },
        { "a definition whose rows are filtered out", "a WHERE (id > 1)", "S1 Ra Ia(1,x) E c1 B2 Ia(2,x) C",
          "B1 Ra C B2 Ia(2,x) C", NULL },
        { "streamed again after a reconnect", NULL, "S1 Ra Ia(1,x) E S1 Ra Ia(1,x) Ia(2,x) E c1",
          "B1 Ra Ia(1,x) Ia(2,x) C", NULL },
        { "whole after a reconnect", NULL, "S1 Ra Ia(1,x) E B1 Ra Ia(1,x) C", "B1 Ra Ia(1,x) C", NULL },
        { "messages that are certain", NULL, "S1 Ra Mkept Ia(1,x) @2 Ia(2,x) Mgone E A1.2 s1 Mlater E c1",
          "B1 Mkept Ra Ia(1,x) Mlater C", NULL },
        { "a message in doubt", NULL, "S1 Mx @2 Ra Ia(2,x) E A1.2 c1", "",
          "whether that undid one of its messages" },
        { "a doubt that is rolled back too", NULL, "S1 @2 Ra Ia(1,x) Mx @3 Ia(2,x) E A1.3 A1.2 c1", "B1 C",
          NULL },
        { "a prepared transaction", NULL, "B1 C b2 P", "B1 C", "two-phase slot" },
        { "a streamed prepared one", NULL, "S1 Ra Ia(1,x) E p1", "", "two-phase slot" },
        { "a lone Commit Prepared", NULL, "K1", "", "two-phase slot" },
    };
    scripted_expect_cases((stream_setup){ .stream.flags = WALSIFT_STREAM_KEEP_EMPTY }, cases,
                          COUNT_OF(cases));
}

Test(assembler, delivers_more_after_an_opt_in)
{
    static const scripted_case cases[] = {
        { "two-phase", NULL, "S2 Ra Ia(1,x) E b1 Rb Ib(1,x) P p2 r1 K2",
          "b1 Rb Ib(1,x) P b2 Ra Ia(1,x) P r1 K2", NULL },
        { "before a savepoint's first row", NULL, "S1 Ra Ma Ia(1,x) Mb Mc @2 Ia(2,x) Md E A1.2 s1 Me E c1",
          "B1 Ma Ra Ia(1,x) Mb? Mc? Me C", NULL },
        { "a savepoint without rows", NULL, "S1 Ma E A1.2 s1 Ra Ia(1,x) Mb Ia(2,x) Mc E A1.3 c1",
          "B1 Ma? Ra Ia(1,x) Mb Ia(2,x) Mc? C", NULL },
    };
    uint32_t flags = WALSIFT_STREAM_KEEP_EMPTY | WALSIFT_STREAM_TWO_PHASE | WALSIFT_STREAM_UNCERTAIN_MESSAGES;
    scripted_expect_cases((stream_setup){ .stream.flags = flags }, cases, COUNT_OF(cases));
}

static void note_fields(void *context, const walsift_event *e)
{
    blob_printf(context, "%u %#x %u %u %llu %llu %llu %lld %llu %s\n", e->kind, e->flags, e->xid, e->subxid,
                (unsigned long long)e->sequence, (unsigned long long)e->commit_lsn,
                (unsigned long long)e->end_lsn, (long long)e->commit_time, (unsigned long long)e->position,
                e->name ? e->name : "");
}

static const char *fields_of(const char *script)
{
    blob fields = { 0 };
    stream_setup r = { .stream.flags = WALSIFT_STREAM_TWO_PHASE, .watch = note_fields, .context = &fields };
    cr_assert_eq(scripted_run(&r, script_capture(script)).status, WALSIFT_END);
    return blob_keep(fields).data;
}

Test(assembler, the_fields_are_those_of_an_ordinary_transaction)
{
    expect_same_lines(
        "fields",
        fields_of("S1 Oeu Ra Ia(1,x) @2 Ia(2,x) E A1.2 s1 @3 Ra DaK(1,-) Mx Ta E c1 S5 Ra Ia(1,x) E p5"),
        fields_of("B1 Oeu Ra Ia(1,x) DaK(1,-) Mx Ta C b5 Ia(1,x) P"));
}

Test(assembler, an_unfinished_transaction_is_a_cut_off_input)
{
    scripted_result result = scripted_run(&(stream_setup){ 0 }, script_capture("S2 Ra Ia(1,x) E B1 Mx C"));
    cr_expect_str_eq(result.words, "B1 Mx C");
    cr_expect(result.status == WALSIFT_ERR_TRUNCATED && result.counters.open_transactions == 1);
}

typedef struct {
    walsift_spill_store store;
    blob bytes;
    size_t clears;
    bool full;
    bool unreadable;
    bool forgetful;
} memory_store;

static walsift_status store_write(void *context, uint64_t offset, const void *data, size_t size,
                                  walsift_error *error)
{
    memory_store *m = context;
    if (offset > m->bytes.size)
        fail_test("a write starts past the end of the store");
    if (m->full)
        return walsift_error_set(error, WALSIFT_ERR_IO, "the store is full");
    if (offset == m->bytes.size)
        blob_add(&m->bytes, data, size);
    else
        memcpy(m->bytes.data + offset, data, size);
    return WALSIFT_OK;
}

static walsift_status store_read(void *context, uint64_t offset, void *data, size_t size,
                                 walsift_error *error)
{
    const memory_store *m = context;
    if (offset + size > m->bytes.size)
        fail_test("a read ends past the end of the store");
    if (m->unreadable)
        return walsift_error_set(error, WALSIFT_ERR_IO, "the store is unreadable");
    if (m->forgetful)
        memset(data, 0, size);
    else
        memcpy(data, m->bytes.data + offset, size);
    return WALSIFT_OK;
}

static void store_clear(void *context)
{
    memory_store *m = context;
    blob_free(&m->bytes);
    *m = (memory_store){ .store = m->store, .clears = m->clears + 1 };
}

static stream_setup spilling_to(memory_store *m)
{
    *m = (memory_store){ .store = { sizeof m->store, 0, m, store_write, store_read, store_clear } };
    return (stream_setup){ .stream = { .memory_budget = PAGE_BYTES, .spill_store = &m->store } };
}

enum {
    WRITERS = 4,
    DEEPEST = 4
};

typedef struct {
    uint32_t xid; /* 0 while there is no transaction. */
    size_t depth;
    uint32_t subxids[DEEPEST + 1];
    size_t marks[DEEPEST + 1];
    blob rows;
} writer;

typedef struct {
    test_random random;
    uint32_t last_xid;
    blob script;
    blob rows; /* Those committed, with a C after each transaction. */
} model;

static void write_block(model *m, writer *w)
{
    bool first = w->xid == 0;
    if (first)
        w->xid = w->subxids[0] = ++m->last_xid;
    blob_printf(&m->script, "%c%u Ra ", first ? 'S' : 's', w->xid);
    for (size_t left = random_below(&m->random, 5); left > 0; left--) {
        if (w->depth < DEEPEST && random_one_in(&m->random, 3)) {
            w->subxids[++w->depth] = ++m->last_xid;
            w->marks[w->depth] = w->rows.size;
            left++;
            continue;
        }
        int width = (int)random_below(&m->random, random_one_in(&m->random, 8) ? 2 * PAGE_BYTES : 3000) + 2;
        size_t start = w->rows.size;
        blob_printf(&w->rows, "Ia(1,%0*zu) ", width, m->script.size);
        blob_printf(&m->script, "@%u %s", w->subxids[w->depth], w->rows.data + start);
        w->depth -= w->depth > 0 && random_one_in(&m->random, 3);
    }
    blob_printf(&m->script, "E ");
}

static void end_transaction(model *m, writer *w, bool commit)
{
    blob_printf(&m->script, "%c%u ", commit ? 'c' : 'A', w->xid);
    if (commit) {
        blob_add(&m->rows, w->rows.data, w->rows.size);
        blob_printf(&m->rows, "C ");
    }
    blob_free(&w->rows);
    *w = (writer){ 0 };
}

static void make_history(model *m, size_t steps)
{
    writer writers[WRITERS] = { 0 };
    for (size_t i = 0; i < steps; i++) {
        writer *w = &writers[random_below(&m->random, WRITERS)];
        blob_add(&w->rows, "", 0);
        if (w->xid && random_one_in(&m->random, 8)) {
            end_transaction(m, w, !random_one_in(&m->random, 4));
        } else if (w->depth > 0 && random_one_in(&m->random, 3)) {
            blob_printf(&m->script, "A%u.%u ", w->xid, w->subxids[w->depth]);
            w->rows.size = w->marks[w->depth--];
        } else {
            write_block(m, w);
        }
    }
    for (writer *w = writers; w < writers + WRITERS; w++) {
        if (w->xid)
            end_transaction(m, w, true);
    }
}

static void note_rows(void *context, const walsift_event *event)
{
    if (event->kind == WALSIFT_EVENT_INSERT || event->kind == WALSIFT_EVENT_COMMIT)
        script_describe(context, event);
}

static walsift_stream_counters expect_history(stream_setup r, blob capture, const model *m, const char *name)
{
    blob rows = { 0 };
    r.stream.flags = WALSIFT_STREAM_KEEP_EMPTY;
    r.watch = note_rows;
    r.context = &rows;
    scripted_result result = scripted_run(&r, capture);
    blob_printf(&rows, " ");
    if (result.status != WALSIFT_END || !blob_equal(rows, m->rows))
        fail_test("%s, seed %llu: %s", name, (unsigned long long)m->random.seed, result.error.message);
    blob_free(&rows);
    return result.counters;
}

static blob history(model *m, size_t steps)
{
    *m = (model){ .random = random_start() };
    make_history(m, steps);
    m->rows = blob_keep(m->rows);
    return script_capture(blob_keep(m->script).data);
}

Test(assembler, random_histories_survive_any_budget)
{
    model m;
    blob capture = history(&m, test_size(400));
    cr_expect_eq(expect_history((stream_setup){ 0 }, capture, &m, "in memory").spilled_bytes, 0);

    const char *folder = scratch_path("spill");
    cr_assert_eq(mkdir(folder, 0700), 0);
    for (uint64_t budget = 1; budget < 8 * PAGE_BYTES; budget += 3 * PAGE_BYTES) {
        stream_setup in_file = { .stream = { .memory_budget = budget, .spill_directory = folder } };
        cr_expect_gt(expect_history(in_file, capture, &m, "in a file").spilled_bytes, 0);
    }
    cr_expect_eq(rmdir(folder), 0, "the spill file is left behind");

    memory_store store;
    cr_expect_gt(expect_history(spilling_to(&store), capture, &m, "in a store").spilled_bytes, 0);
    cr_expect(store.clears > 0 && store.bytes.size == 0);
}

Test(assembler, a_failed_allocation_while_spilling_loses_nothing)
{
    model m;
    blob capture = history(&m, 14);
    test_allocator a = { .refused = 1 };
    for (size_t n = 1; a.refused; n++) {
        memory_store store;
        stream_setup r = spilling_to(&store);
        r.stream.allocator = test_allocator_init(&a, n, FAIL_ONCE);
        expect_history(r, capture, &m, format_text("allocation %zu", n));
        cr_assert_eq(a.live, 0, "allocation %zu", n);
    }
}

static blob large_transaction(size_t rows)
{
    blob script = { 0 };
    blob_printf(&script, "S1 Ra ");
    for (size_t i = 0; i < rows; i++)
        blob_printf(&script, "Ia(%zu,%01000d) ", i, 0);
    blob_printf(&script, "E c1 k900");
    return script_capture(blob_keep(script).data);
}

Test(assembler, memory_stays_within_the_budget)
{
    test_allocator a;
    stream_setup r = { .stream = { .allocator = test_allocator_init(&a, 0, FAIL_NEVER),
                                   .memory_budget = 8 * PAGE_BYTES,
                                   .spill_directory = scratch_path("") } };
    cr_expect_eq(count_matches(scripted_run(&r, large_transaction(4000)).words, "Ia("), 4000);
    cr_expect_lt(a.peak_bytes, 10 * PAGE_BYTES);
}

Test(assembler, a_failing_store_acknowledges_nothing_and_can_recover)
{
    blob capture = large_transaction(200);
    memory_store store;
    stream_setup r = spilling_to(&store);
    walsift_stream *stream = scripted_stream_new(&r);
    store.full = true;
    scripted_result result = scripted_feed(&r, stream, capture);
    cr_expect(result.status == WALSIFT_ERR_IO && !*result.words && result.counters.acknowledged == 0);
    cr_expect_str_eq(result.error.message, "the store is full");

    store.full = false;
    store.unreadable = true;
    result = scripted_feed(&r, stream, NO_INPUT);
    cr_expect(result.status == WALSIFT_ERR_IO && result.counters.delivered == 0);
    cr_expect_str_eq(result.error.message, "the store is unreadable");

    store.unreadable = false;
    result = scripted_feed(&r, stream, NO_INPUT);
    cr_expect(result.status == WALSIFT_AGAIN && count_matches(result.words, "Ia(") == 200);
    walsift_stream_free(stream);

    r = spilling_to(&store);
    store.forgetful = true;
    cr_expect_eq(scripted_run(&r, capture).status, WALSIFT_ERR_CORRUPT);
}

Test(assembler, a_full_disk_or_a_missing_folder_is_named)
{
    blob capture = large_transaction(200);
    stream_setup r = { .stream = { .memory_budget = 1, .spill_directory = scratch_path("absent") } };
    scripted_result missing = scripted_run(&r, capture);
    cr_expect(missing.status == WALSIFT_ERR_IO && strstr(missing.error.message, "absent\": No such file"),
              "%s", missing.error.message);

    r.stream.spill_directory = scratch_path("");
    walsift_stream *stream = scripted_stream_new(&r);
    struct rlimit usual;
    cr_assert_eq(getrlimit(RLIMIT_FSIZE, &usual), 0);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){ PAGE_BYTES * 5 / 2, usual.rlim_max });
    scripted_result full = scripted_feed(&r, stream, capture);
    setrlimit(RLIMIT_FSIZE, &usual);
    cr_expect(full.status == WALSIFT_ERR_IO && strstr(full.error.message, "cannot write the spill file in"),
              "%s", full.error.message);
    cr_expect(!*full.words && full.counters.acknowledged == 0);
    cr_expect_eq(count_matches(scripted_feed(&r, stream, NO_INPUT).words, "Ia("), 200);
    walsift_stream_free(stream);
}

Test(assembler, ordinary_transactions_pass_without_a_copy)
{
    const walsift_event **events = parse_events(script_capture("B1 Ra Ia(1,x) C"));
    walsift_assembler *assembler;
    cr_assert_eq(walsift_assembler_new(NULL, &assembler, NULL), WALSIFT_OK);
    for (size_t i = 0; events[i]; i++) {
        const walsift_event *out;
        cr_assert_eq(walsift_assembler_push(assembler, events[i], NULL), WALSIFT_OK);
        cr_expect_eq(walsift_assembler_push(assembler, events[i], NULL), WALSIFT_ERR_USAGE);
        cr_assert_eq(walsift_assembler_next(assembler, &out, NULL), WALSIFT_OK);
        cr_expect(out == events[i] || out->kind == WALSIFT_EVENT_RELATION);
        cr_expect_eq(walsift_assembler_next(assembler, &out, NULL), WALSIFT_AGAIN);
    }
    cr_expect_eq(walsift_assembler_get_counters(assembler)->memory_bytes, 0);
    walsift_assembler_free(assembler);
    free_events(events);
}

Test(assembler, leaves_out_the_subtransactions_that_the_transport_calls_aborted)
{
    static const struct {
        const char *name;
        const char *script;
        size_t asked; /* 0 if it must not ask. */
        uint32_t aborted;
        const char *words;
    } rows[] = {
        { "no subtransactions", "S1 Ra Ia(1,x) E c1", 0, 0, "B1 Ra Ia(1,x) C" },
        { "not streamed", "B1 Ra Ia(1,x) C", 0, 0, "B1 Ra Ia(1,x) C" },
        { "none aborted", "S1 @2 Ra Ia(1,x) E c1", 1, 0, "B1 Ra Ia(1,x) C" },
        { "one aborted", "S1 Ra Ia(1,x) @2 Ia(2,x) @3 Ia(3,x) @2 Ta E c1", 2, 2, "B1 Ra Ia(1,x) Ia(3,x) C" },
        { "in a prepared transaction", "S1 @2 Ra Ia(2,x) E p1", 1, 2, "b1 P" },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        stream_setup r = { .stream.flags = WALSIFT_STREAM_ASK_FOR_ABORTS | WALSIFT_STREAM_TWO_PHASE };
        walsift_stream *stream = scripted_stream_new(&r);
        walsift_assembler *assembler = walsift_stream_assembler(stream);
        scripted_result result = scripted_feed(&r, stream, script_capture(rows[i].script));
        size_t asked;
        walsift_assembler_subtransactions(assembler, &asked);
        cr_expect(asked == rows[i].asked && (result.status == WALSIFT_NEED_ABORTS) == (asked > 0), "%s",
                  rows[i].name);
        cr_expect_eq(walsift_assembler_set_aborted(assembler, &(uint32_t){ 99 }, 1, NULL), WALSIFT_ERR_USAGE);
        if (asked > 0) {
            cr_expect_str_eq(result.words, "", "%s", rows[i].name);
            cr_expect_eq(
                walsift_assembler_set_aborted(assembler, &rows[i].aborted, rows[i].aborted != 0, NULL),
                WALSIFT_OK);
            result = scripted_feed(&r, stream, NO_INPUT);
        }
        cr_expect_str_eq(result.words, rows[i].words, "%s: %s", rows[i].name, result.words);
        walsift_stream_free(stream);
    }
}
