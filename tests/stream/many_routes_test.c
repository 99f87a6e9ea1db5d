/*
 * Many routes on one stream with checkpoints, under kills, lost connections, failures and repairs. Each route
 * replays its events strictly, so a change that is lost, repeated or misrouted fails the test.
 */
#include "stream/model_server.h"

/* An assertion of the test runner is too slow for these loops. */
#define REQUIRE_OK(call) ((call) == WALSIFT_OK ? (void)0 : fail_test("line %d fails", __LINE__))

enum {
    ROUTES = 24,
    FIRST_ROUTES = 16,
    MOST_WAITING = 40
};

typedef struct {
    uint32_t xid;
    model_change change;
} waiting_change;

typedef struct {
    bool exists, repaired, open;
    model_tables rows;
    size_t count;
    waiting_change waiting[MOST_WAITING]; /* Of the open transaction, and of prepared ones. */
    size_t count_at_begin;
} route_store;

/* What a kill takes back to its last stored copy. */
typedef struct {
    route_store routes[ROUTES];
} store;

typedef struct {
    test_random *random;
    model_server server;
    uint32_t flags;
    bool filtered;
    store live, stored;
    blob checkpoint, route_list;
    walsift_stream *stream;
    walsift_route *handles[ROUTES];
    walsift_lsn slot, earlier_slot;
    uint32_t next;    /* The record to send. */
    uint32_t written; /* The server has written at least this far. */
    bool calm;        /* No more kills, so that the run ends. */
    bool killed;
    uint32_t cut;
    int copied[MODEL_TABLES];
} world;

static bool has(const world *w, uint32_t flag)
{
    return (w->flags & flag) != 0;
}

static bool wants(int route, int table, int n)
{
    return n != ABSENT && (route % 3 == 2 || table == route % 3) && n >= route % 5 &&
           n <= route % 5 + route % 7;
}

/* The filter of every eighth route fails on the value 7, until it is repaired. */
static const walsift_spec *spec_of(int route, bool repaired)
{
    const char *filter = format_text("WHERE (%s BETWEEN %d AND %d)",
                                     route % 8 == 0 && !repaired ? "n + 0 * (1 / (n - 7))" : "n", route % 5,
                                     route % 5 + route % 7);
    const char *text = route % 3 == 2 ? format_text("a %s, b %s", filter, filter)
                                      : format_text("%c %s", 'a' + route % 3, filter);
    const walsift_spec *spec;
    REQUIRE_OK(walsift_spec_new(text, NULL, &spec, NULL));
    return spec;
}

static model_tables filtered(int route, model_tables tables)
{
    for (int i = 0; i < MODEL_TABLES * MODEL_IDS; i++) {
        if (!wants(route, i / MODEL_IDS, tables.n[i / MODEL_IDS][i % MODEL_IDS]))
            tables.n[i / MODEL_IDS][i % MODEL_IDS] = ABSENT;
    }
    return tables;
}

static walsift_lsn add_route(world *w, int route)
{
    const walsift_spec *spec = spec_of(route, w->live.routes[route].repaired);
    walsift_route_options options = { sizeof options, .context = &w->live.routes[route],
                                      .id = format_text("route %d", route) };
    walsift_lsn first;
    REQUIRE_OK(walsift_router_add_route(walsift_stream_router(w->stream), spec, &options, &w->handles[route],
                                        &first, NULL));
    walsift_spec_release(spec);
    return first;
}

static void apply(route_store *r, model_change c)
{
    if (c.id == EVERY_ID) {
        memset(r->rows.n[c.table], ABSENT, MODEL_IDS);
        return;
    }
    if (r->rows.n[c.table][c.id] != c.before)
        fail_test("row %d of table %d is %d, but a change says %d", c.id, c.table, r->rows.n[c.table][c.id],
                  c.before);
    r->rows.n[c.table][c.id] = c.after;
}

/* Applies or forgets the waiting changes of one transaction, or forgets those of one table. */
static void settle(route_store *r, uint32_t xid, int table, bool commits)
{
    size_t kept = 0;
    for (size_t i = 0; i < r->count; i++) {
        if (r->waiting[i].xid != xid && r->waiting[i].change.table != table)
            r->waiting[kept++] = r->waiting[i];
        else if (commits)
            apply(r, r->waiting[i].change);
    }
    r->count = kept;
}

static int8_t number(const walsift_value *values, int column)
{
    int sum = values ? 0 : ABSENT;
    for (uint32_t i = 0; values && i < values[column].size; i++)
        sum = sum * 10 + values[column].data[i] - '0';
    return (int8_t)sum;
}

static void take_change(route_store *r, const walsift_event *event)
{
    const walsift_relation *relation = event->relation ? event->relation : event->relations[0];
    model_change c = { (int8_t)(*relation->name - 'a'),
                       number(event->new_values ? event->new_values : event->old_values, 0),
                       number(event->old_values, 1), number(event->new_values, 1) };
    if (r->open == ((event->flags & WALSIFT_FLAG_COPIED) != 0) || r->count == MOST_WAITING)
        fail_test("a change is out of place, after %zu that wait", r->count);
    if (r->open)
        r->waiting[r->count++] = (waiting_change){ event->xid, c };
    else
        apply(r, c);
}

static void take(world *w, route_store *r, const walsift_event *event)
{
    uint32_t kind = event->kind;
    bool begins = kind == WALSIFT_EVENT_BEGIN || kind == WALSIFT_EVENT_BEGIN_PREPARE;
    if (begins || kind == WALSIFT_EVENT_COMMIT || kind == WALSIFT_EVENT_PREPARE ||
        kind == WALSIFT_EVENT_DISCARD) {
        if (r->open == begins)
            fail_test("a %s is out of place", walsift_event_kind_name(kind));
        r->open = begins;
        r->count_at_begin = begins ? r->count : r->count_at_begin;
    }
    if (kind >= WALSIFT_EVENT_INSERT && kind <= WALSIFT_EVENT_TRUNCATE)
        take_change(r, event);
    else if (kind == WALSIFT_EVENT_DISCARD)
        r->count = r->count_at_begin;
    else if (kind == WALSIFT_EVENT_COMMIT || kind == WALSIFT_EVENT_COMMIT_PREPARED ||
             kind == WALSIFT_EVENT_ROLLBACK_PREPARED)
        settle(r, event->xid, -1, kind != WALSIFT_EVENT_ROLLBACK_PREPARED);
    if (kind == WALSIFT_EVENT_RESET) {
        settle(r, 0, *event->relation->name - 'a', false);
        apply(r, (model_change){ (int8_t)(*event->relation->name - 'a'), EVERY_ID, 0, 0 });
    } else if (kind == WALSIFT_EVENT_ROUTE_REMOVED) {
        r->exists = false;
        w->handles[r - w->live.routes] = NULL;
    }
}

/* The list of routes is stored apart, and only when the stream says that it has changed. */
static void store_checkpoint(world *w, walsift_lsn position)
{
    walsift_bytes bytes;
    size_t size;
    REQUIRE_OK(walsift_stream_checkpoint(w->stream, &bytes, NULL));
    if (walsift_stream_checkpoint_routes(w->stream, &size)) {
        blob_clear(&w->route_list);
        blob_add(&w->route_list, bytes.data, size);
    }
    blob_clear(&w->checkpoint);
    blob_add(&w->checkpoint, w->route_list.data, w->route_list.size);
    blob_add(&w->checkpoint, bytes.data + size, bytes.size - size);
    w->stored = w->live;
    if (!w->calm && random_one_in(w->random, 4))
        return;
    REQUIRE_OK(walsift_stream_ack(w->stream, position, NULL));
    w->earlier_slot = random_one_in(w->random, 5) ? w->slot : w->earlier_slot;
    if (walsift_stream_position(w->stream) > w->slot)
        w->slot = walsift_stream_position(w->stream);
}

static void connect_stream(world *w)
{
    /* A server that has crashed has an older slot. */
    w->slot = random_one_in(w->random, 4) ? w->earlier_slot : w->slot;
    walsift_source source = { sizeof source, .system_id = 1,           .wal_end = UINT32_MAX, .timeline = 1,
                              .slot = "s",   .slot_position = w->slot, .plugin_options = "p" };
    walsift_lsn start;
    walsift_stream_reset(w->stream);
    REQUIRE_OK(walsift_stream_attach(w->stream, &source, &start, NULL));
    if (start < w->slot)
        fail_test("the stream starts before its slot");
    for (w->next = 1; model_lsn(&w->server, w->next) < start;)
        w->next++;
}

static void change_routes(world *w)
{
    int route = (int)random_below(w->random, ROUTES);
    route_store *r = &w->live.routes[route];
    if (!w->handles[route] && !w->calm && w->checkpoint.size > 0) {
        *r = (route_store){ .exists = true };
        r->rows = filtered(route, model_tables_at(&w->server, add_route(w, route), true));
        if (has(w, WALSIFT_STREAM_SYNC))
            memset(&r->rows, ABSENT, sizeof r->rows);
    } else if (w->handles[route] &&
               walsift_route_get_state(w->handles[route])->phase == WALSIFT_ROUTE_FAILED) {
        const walsift_spec *spec = spec_of(route, true);
        r->repaired |= walsift_route_repair(w->handles[route], spec, NULL, NULL) == WALSIFT_OK;
        walsift_spec_release(spec);
    } else if (w->handles[route] && !w->calm && random_one_in(w->random, 20)) {
        walsift_route_remove(w->handles[route]);
    }
}

static void drain(world *w)
{
    while (!w->killed) {
        const walsift_event *event;
        walsift_error error;
        walsift_status status = walsift_stream_next(w->stream, &event, &error);
        if (status == WALSIFT_AGAIN)
            return;
        if (status == WALSIFT_ERR_RETRY) {
            connect_stream(w);
            continue;
        }
        if (status != WALSIFT_OK)
            fail_test("%s", error.message);
        for (uint32_t i = 0; i < event->route_count; i++)
            take(w, walsift_route_context(event->routes[i]), event);
        if (event->position && (w->calm || !w->checkpoint.size || !random_one_in(w->random, 3)))
            store_checkpoint(w, event->position);
        if (random_one_in(w->random, 6))
            change_routes(w);
        if (!w->calm && random_one_in(w->random, 250))
            connect_stream(w);
        w->killed = !w->calm && random_one_in(w->random, 250);
    }
}

static void restart(world *w)
{
    walsift_stream_free(w->stream);
    w->live = w->stored;
    w->killed = false;
    walsift_stream_options options = { sizeof options, w->flags,
                                       .checkpoint = { w->checkpoint.data, w->checkpoint.size } };
    REQUIRE_OK(walsift_stream_new(&options, &w->stream, NULL));
    const walsift_spec *spec;
    REQUIRE_OK(walsift_spec_new("a WHERE (n >= 0), b", NULL, &spec, NULL));
    if (w->filtered)
        REQUIRE_OK(walsift_filter_add_spec(walsift_stream_filter(w->stream), spec, NULL));
    walsift_spec_release(spec);
    for (int route = 0; route < ROUTES; route++) {
        w->handles[route] = NULL;
        if (w->live.routes[route].exists)
            add_route(w, route);
    }
    connect_stream(w);
}

static void send_next(world *w)
{
    uint32_t index = w->next;
    const char *script =
        index <= MODEL_RECORDS ? model_script(&w->server, index, random_one_in(w->random, 4)) : "";
    w->next += index <= MODEL_RECORDS;
    w->written = w->next > w->written ? w->next : w->written;
    bool idles = !*script || random_one_in(w->random, 4);
    blob capture =
        script_capture(idles ? format_text("%s%sk%u", script, *script ? " " : "", w->next * 100) : script);
    REQUIRE_OK(walsift_stream_feed(w->stream, capture.data, capture.size, NULL));
    drain(w);
    if (!w->killed && random_one_in(w->random, 3))
        walsift_stream_flush_idle(w->stream);
}

/* A slot's snapshot waits for the transactions that are prepared when it is asked for. */
static void take_snapshot(world *w, walsift_sync *sync)
{
    walsift_sync_hold(sync);
    w->cut = w->written + (uint32_t)random_below(w->random, 4);
    for (uint32_t i = 1; i < w->written && i <= MODEL_RECORDS; i++) {
        if (w->server.records[i].kind == 'P' && w->server.records[i].partner >= w->cut)
            w->cut = w->server.records[i].partner + 1;
    }
    w->written = w->cut = w->cut > MODEL_RECORDS ? MODEL_RECORDS + 1 : w->cut;
}

static bool has_phase(walsift_sync *sync, uint32_t phase)
{
    const walsift_sync_table *table = NULL;
    while ((table = walsift_sync_next_table(sync, table)) != NULL && table->phase != phase)
        continue;
    return table != NULL;
}

static void advance_copy(world *w, walsift_sync *sync, int table, const walsift_relation *relation)
{
    const walsift_sync_table *known = walsift_sync_get_table(sync, relation->oid);
    uint64_t selected;
    REQUIRE_OK(walsift_sync_select(sync, relation, &selected, NULL));
    if (!known || (!w->calm && random_one_in(w->random, 150))) {
        REQUIRE_OK(walsift_sync_request(sync, relation, NULL));
    } else if (!has_phase(sync, WALSIFT_SYNC_HELD) && !has_phase(sync, WALSIFT_SYNC_COPYING)) {
        const walsift_sync_counters *counters = walsift_sync_get_counters(sync);
        if (counters->tables == MODEL_TABLES && (counters->tables_pending || counters->routes_waiting))
            take_snapshot(w, sync);
    } else if (known->phase == WALSIFT_SYNC_HELD) {
        walsift_sync_plan_options plan = { sizeof plan, .relation = relation, .cut = w->cut * UINT64_C(100),
                                           .snapshot = model_snapshot(&w->server, w->cut) };
        REQUIRE_OK(walsift_sync_plan(sync, &plan, NULL));
        w->copied[table] = 0;
    } else if (known->phase == WALSIFT_SYNC_COPYING) {
        model_tables rows = model_tables_at(&w->server, w->cut * UINT64_C(100), false);
        int id = w->copied[table]++;
        const char *row = id < MODEL_IDS ? format_text("%d\t%d\n", id, rows.n[table][id]) : NULL;
        if (!row)
            REQUIRE_OK(walsift_sync_finish(sync, relation->oid, NULL));
        else if (rows.n[table][id] != ABSENT)
            REQUIRE_OK(walsift_sync_feed(sync, relation->oid, row, strlen(row), NULL));
    }
    if (!has_phase(sync, WALSIFT_SYNC_HELD))
        walsift_sync_end_plans(sync);
}

static bool is_settled(world *w)
{
    walsift_sync *sync = walsift_stream_sync(w->stream);
    const walsift_sync_counters *copies = sync ? walsift_sync_get_counters(sync) : NULL;
    return w->next > MODEL_RECORDS &&
           walsift_router_get_counters(walsift_stream_router(w->stream))->failed_routes == 0 &&
           !walsift_router_wants_replay(walsift_stream_router(w->stream)) &&
           (!sync ||
            (copies->tables == MODEL_TABLES && copies->tables_pending == 0 && copies->routes_waiting == 0));
}

static void run(world *w, const walsift_relation *const *relations)
{
    restart(w);
    for (int steps = 0; !w->calm || !is_settled(w); steps++) {
        if (steps > 100000)
            fail_test("the run does not end");
        w->calm |= w->next > MODEL_RECORDS;
        walsift_sync *sync = walsift_stream_sync(w->stream);
        int table = (int)random_below(w->random, MODEL_TABLES);
        drain(w);
        if (!w->killed && sync && walsift_sync_is_ready(sync) && !random_one_in(w->random, 8))
            advance_copy(w, sync, table, relations[table]);
        else if (!w->killed)
            send_next(w);
        if (w->calm && !w->killed)
            change_routes(w);
        drain(w);
        if (w->killed)
            restart(w);
    }
}

static const walsift_relation *relation_of(const char *name)
{
    const walsift_column *const columns[] = {
        NEW_COLUMN(.name = "id", .type_oid = 23, .typmod = -1, .flags = WALSIFT_COLUMN_IDENTITY),
        NEW_COLUMN(.name = "n", .type_oid = 23, .typmod = -1, .flags = WALSIFT_COLUMN_IDENTITY),
    };
    walsift_relation_options options = { sizeof options,    SCRIPT_TABLE_OID(*name),
                                         .name = name,      .identity = WALSIFT_IDENTITY_FULL,
                                         .column_count = 2, .columns = columns };
    const walsift_relation *relation;
    REQUIRE_OK(walsift_relation_new(&options, &relation, NULL));
    return relation;
}

Test(many_routes, each_gets_what_the_model_gives_under_every_combination_of_flags)
{
    static const uint32_t optional[] = { WALSIFT_STREAM_TWO_PHASE, WALSIFT_STREAM_SYNC,
                                         WALSIFT_STREAM_KEEP_EMPTY, WALSIFT_STREAM_NO_IDLE_ADVANCE };
    const walsift_relation *relations[] = { relation_of("a"), relation_of("b") };
    test_random random = random_start();
    static world w;
    for (size_t round = 0; round < test_size(2880); round++) {
        w = (world){ &random,
                     .flags = WALSIFT_STREAM_ROUTER | WALSIFT_STREAM_STRICT,
                     .filtered = round >> COUNT_OF(optional) & 1,
                     .slot = 50,
                     .earlier_slot = 50,
                     .written = 1 };
        for (size_t i = 0; i < COUNT_OF(optional); i++)
            w.flags |= round >> i & 1 ? optional[i] : 0;
        model_generate(&w.server, &random, has(&w, WALSIFT_STREAM_SYNC), has(&w, WALSIFT_STREAM_TWO_PHASE));
        for (int route = 0; route < FIRST_ROUTES; route++) {
            w.stored.routes[route].exists = true;
            memset(&w.stored.routes[route].rows, ABSENT, sizeof(model_tables));
        }
        run(&w, relations);
        for (int route = 0; route < ROUTES; route++) {
            model_tables want = filtered(route, model_tables_at(&w.server, UINT32_MAX, false));
            const route_store *r = &w.live.routes[route];
            cr_assert(!r->exists || (memcmp(&want, &r->rows, sizeof want) == 0 && r->count == 0),
                      "round %zu, flags %#x, route %d", round, w.flags, route);
        }
        walsift_stream_free(w.stream);
        blob_free(&w.checkpoint);
        blob_free(&w.route_list);
    }
    walsift_relation_release(relations[0]);
    walsift_relation_release(relations[1]);
}
