/* What the core's headers let threads share. tests/run --threads runs these under ThreadSanitizer. */
#include "expr/fixture.h"
#include "hardening/thread_group.h"
#include "stream/scripted_stream.h"
#include "wal/sample.h"

enum {
    ROUNDS = 50,
    TRANSACTIONS = 400
};

typedef struct {
    walsift_catalog *catalog;
    walsift_xid_set *xids;
    walsift_snapshot *snapshot;
    walsift_expr *expr;
    walsift_program *program;
    const walsift_spec *spec; /* With a reference for each thread. */
    const walsift_relation *relation;
    blob wal;
    blob capture;
} constants;

#define FILTER "s LIKE 'a%' AND price * 2 > 2.5 AND m < 'sad' AND upper(s) <> '' AND key IN (1, 2, 3)"
#define PATTERN " AND s ~ '^a.c$'"

static bool call_plain_functions(const constants *c)
{
    char text[WALSIFT_LSN_TEXT_SIZE];
    walsift_lsn lsn;
    walsift_error error;
    walsift_wal_segment segment = WALSIFT_INIT(walsift_wal_segment);
    return *walsift_version() && *walsift_status_name(WALSIFT_END) &&
           *walsift_event_kind_name(WALSIFT_EVENT_BEGIN) &&
           walsift_error_set(&error, WALSIFT_ERR_IO, "full") == WALSIFT_ERR_IO &&
           !walsift_lsn_parse(walsift_lsn_format(77, text), &lsn, NULL) && lsn == 77 &&
           walsift_xid_precedes(3, 4) && !walsift_wal_identify(c->wal.data, c->wal.size, &segment, NULL);
}

static bool look_up(const constants *c)
{
    const walsift_catalog *catalog = c->catalog;
    const walsift_table_facts *table = walsift_catalog_next_table(catalog, NULL);
    return table && walsift_catalog_get_table(catalog, table->oid) == table &&
           walsift_catalog_find_table(catalog, "public", "a") == table &&
           !walsift_catalog_next_table(catalog, table) &&
           !walsift_catalog_find_column(catalog, table->oid, "absent") &&
           !walsift_catalog_get_database(catalog) &&
           walsift_catalog_find_type(catalog, NULL, "mood") == walsift_catalog_get_type(catalog, MOOD_OID) &&
           !walsift_catalog_get_collation(catalog, 1) && !walsift_catalog_find_collation(catalog, "absent") &&
           walsift_xid_set_count(c->xids) == 1 && walsift_xid_set_contains(c->xids, 700) &&
           walsift_xid_set_contains_any(c->xids, 699, (uint32_t[]){ 700 }, 1) &&
           walsift_xid_set_changed_catalog(c->xids, 700, NULL, 0, true) &&
           walsift_snapshot_is_visible(c->snapshot, 11) && !walsift_snapshot_is_visible(c->snapshot, 12) &&
           *walsift_snapshot_text(c->snapshot) &&
           walsift_snapshot_xmin(c->snapshot) < walsift_snapshot_xmax(c->snapshot) &&
           walsift_relation_find_column(c->relation, "s") == 2 &&
           !walsift_relation_changes(c->relation, c->relation);
}

static walsift_status bind_expr(const constants *c, walsift_program **out)
{
    walsift_program_options options = { .struct_size = sizeof options,
                                        .catalog = c->catalog,
                                        .collation = "C" };
    return walsift_program_new(c->expr, c->relation, &options, out, NULL);
}

static bool bind_and_evaluate(const constants *c)
{
    walsift_value row[FIXTURE_COLUMNS];
    walsift_program *own = NULL;
    walsift_evaluator *evaluator = NULL;
    uint32_t truths[2] = { 0 };
    fixture_row("1|1|abc|1.5|ok", row);
    bool ran = !bind_expr(c, &own) && !walsift_evaluator_new(NULL, &evaluator, NULL) &&
               !walsift_evaluator_run(evaluator, own, row, &truths[0], NULL) &&
               !walsift_evaluator_run(evaluator, c->program, row, &truths[1], NULL);
    walsift_evaluator_free(evaluator);
    walsift_program_free(own);
    return ran && truths[0] == WALSIFT_TRUTH_TRUE && truths[1] == WALSIFT_TRUTH_TRUE;
}

static bool run_own_stream(const constants *c)
{
    walsift_stream_options options = { .struct_size = sizeof options,
                                       .flags = WALSIFT_STREAM_OFFLINE,
                                       .catalog = c->catalog };
    walsift_stream *stream;
    const walsift_event *event;
    bool fed = !walsift_stream_new(&options, &stream, NULL) &&
               !walsift_filter_add_spec(walsift_stream_filter(stream), c->spec, NULL) &&
               !walsift_stream_feed(stream, c->capture.data, c->capture.size, NULL);
    size_t rows = 0;
    while (fed && walsift_stream_next(stream, &event, NULL) == WALSIFT_OK)
        rows += event->kind == WALSIFT_EVENT_INSERT;
    walsift_stream_free(stream);
    return rows == 2;
}

static bool use_constants(void *shared, size_t number)
{
    (void)number;
    const constants *c = shared;
    bool right = true;
    for (int i = 0; i < ROUNDS && right; i++)
        right = call_plain_functions(c) && look_up(c) && bind_and_evaluate(c) && run_own_stream(c);
    walsift_spec_release(c->spec);
    return right;
}

Test(threads, share_what_never_changes)
{
    constants c = { .relation = fixture_relation(),
                    .wal = sample_wal(),
                    .capture = script_capture("B1 Ra Ia(1,x) Ia(2,x) C S2 Ra Ia(3,x) E c2") };
    walsift_type_facts mood = { sizeof mood,
                                MOOD_OID,
                                "public",
                                "mood",
                                WALSIFT_TYPE_ENUM,
                                .label_count = 2,
                                .labels = ARGS("ok", "sad") };
    walsift_table_facts table = { sizeof table, SCRIPT_TABLE_OID('a'), "public", "a",
                                  .flags = WALSIFT_TABLE_PUBLISHED };
    cr_assert(!walsift_catalog_new(NULL, &c.catalog, NULL) &&
              !walsift_catalog_set_type(c.catalog, &mood, NULL) &&
              !walsift_catalog_set_table(c.catalog, &table, NULL));
    cr_assert(!walsift_xid_set_new(NULL, &c.xids, NULL) && !walsift_xid_set_add(c.xids, 700, NULL));
    cr_assert(!walsift_snapshot_new("10:20:12,15", NULL, &c.snapshot, NULL));
    cr_assert(!walsift_expr_new(FILTER PATTERN, NULL, &c.expr, NULL) && !bind_expr(&c, &c.program));
    cr_assert(!walsift_spec_new("a WHERE (id > 1)", NULL, &c.spec, NULL));
    for (int i = 1; i < THREAD_COUNT; i++)
        walsift_spec_retain(c.spec);
    thread_group threads;
    thread_group_start(&threads, use_constants, &c);
    thread_group_join(&threads);
    walsift_program_free(c.program);
    walsift_expr_free(c.expr);
    walsift_snapshot_free(c.snapshot);
    walsift_xid_set_free(c.xids);
    walsift_catalog_free(c.catalog);
    walsift_relation_release(c.relation);
}

/* A stream on the main thread, and the work that it has handed out. */
typedef struct {
    walsift_stream *stream;
    walsift_route *routes[THREAD_COUNT];
    const walsift_event *rows[TRANSACTIONS];
    walsift_lsn positions[TRANSACTIONS];
    atomic_size_t count;
} pipeline;

static void hand_out(void *context, const walsift_event *event)
{
    pipeline *p = context;
    size_t count = atomic_load_explicit(&p->count, memory_order_relaxed);
    if (event->kind == WALSIFT_EVENT_INSERT)
        cr_assert_eq(walsift_event_copy(event, NULL, &p->rows[count], NULL), WALSIFT_OK);
    if (event->position) {
        p->positions[count] = event->position;
        atomic_store_explicit(&p->count, count + 1, memory_order_release);
    }
}

/* Every other transaction replaces the definition, so that its last release can be any thread's. */
static void run_pipeline(pipeline *p, uint32_t flags, thread_job *job)
{
    stream_setup r = { .stream.flags = flags, .watch = hand_out, .context = p };
    p->stream = scripted_stream_new(&r);
    const walsift_spec *spec;
    cr_assert_eq(walsift_spec_new("a", NULL, &spec, NULL), WALSIFT_OK);
    for (size_t i = 0; i < THREAD_COUNT && (flags & WALSIFT_STREAM_ROUTER); i++) {
        walsift_route_options options = { .struct_size = sizeof options, .context = p };
        cr_assert(!walsift_router_add_route(walsift_stream_router(p->stream), spec, &options, &p->routes[i],
                                            NULL, NULL));
    }
    walsift_spec_release(spec);
    thread_group threads;
    thread_group_start(&threads, job, p);
    for (int xid = 1; xid <= TRANSACTIONS; xid++) {
        const char *script = format_text("B%d Ra(id*,v%d) Ia(1,x) C k%d", xid, xid / 2, xid * 100 + 50);
        cr_assert_eq(scripted_feed(&r, p->stream, script_capture(script)).status, WALSIFT_AGAIN);
        if (xid % 16 == 0)
            sleep_seconds(0.0005);
    }
    thread_group_join(&threads);
    cr_expect_eq(walsift_stream_position(p->stream), TRANSACTIONS * 100 + 50);
    walsift_stream_free(p->stream);
}

/* The last thread acknowledges all up to its own transactions, once the others have completed theirs. */
static bool write_and_complete(void *shared, size_t number)
{
    pipeline *p = shared;
    walsift_json *json;
    bool right = walsift_json_new(NULL, &json, NULL) == WALSIFT_OK;
    for (size_t i = number; i < TRANSACTIONS && right; i += THREAD_COUNT) {
        await_count(&p->count, i);
        walsift_bytes line;
        right = !walsift_json_write(json, p->rows[i], &line, NULL) && line.size > 0 &&
                walsift_stream_position(p->stream) < p->positions[i];
        walsift_event_free(p->rows[i]);
        bool cumulative = number == THREAD_COUNT - 1;
        while (cumulative && walsift_stream_position(p->stream) < p->positions[i - 1])
            sleep_seconds(0.0001);
        right &=
            !(cumulative ? walsift_stream_ack : walsift_stream_complete)(p->stream, p->positions[i], NULL);
    }
    walsift_json_free(json);
    return right;
}

Test(threads, write_copied_events_and_complete_them_while_the_stream_runs)
{
    run_pipeline(test_memory(sizeof(pipeline)), 0, write_and_complete);
}

static bool acknowledge_own_route(void *shared, size_t number)
{
    pipeline *p = shared;
    const walsift_router *router = walsift_stream_router(p->stream);
    bool right = true;
    for (size_t i = 0; i < TRANSACTIONS; i++) {
        await_count(&p->count, i);
        if (i % THREAD_COUNT == number)
            walsift_event_free(p->rows[i]);
        right &= walsift_route_context(p->routes[number]) == p &&
                 walsift_router_position(router) < p->positions[i] &&
                 !walsift_route_ack(p->routes[number], p->positions[i], NULL);
    }
    return right;
}

Test(threads, acknowledge_their_routes_while_the_router_runs)
{
    run_pipeline(test_memory(sizeof(pipeline)), WALSIFT_STREAM_ROUTER, acknowledge_own_route);
}
