/* The router against a filter and a suppressor for each route, on random routes, changes, DDL and outages. */
#include "deliver/router_fixture.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    TABLES = 3,
    MOST_ROUTES = 150,
    MOST_COLUMNS = 9
};

static const struct {
    const char *name;
    const char *type;
    const char *values[6];
} columns[MOST_COLUMNS] = {
    { "id", "int4", { "1", "2", "3", "4", "5", "6" } },
    { "n", "int8", { "-7", "0", "3", "4", "12", "5000000000" } },
    { "t", "text", { "a", "ab", "b", "B", "z", "é" } },
    { "p", "numeric", { "1.5", "1.50", "-2", "NaN", "100000000000000000000.5", "100000000000000000001" } },
    { "f", "float8", { "0", "-0", "2.5", "NaN", "-Infinity", "1e+100" } },
    { "b", "bool", { "t", "f", "t", "f", "t", "f" } },
    { "e", "enum", { "sad", "ok", "glad", "sad", "ok", "glad" } },
    { "c", "bpchar", { "x", "x  ", "y ", "y", "xy", "w" } },
    { "ip", "inet", { "10.0.0.1", "10.0.0.0/8", "::1", "9.0.0.1", "10.0.0.2", "10.0.0.1/24" } },
};

/* What one consumer has been given. Definitions count where a change needs them, not where they came. */
typedef struct {
    blob log;
    blob types;
    blob definitions[TABLES];
    const walsift_relation *told[TABLES];
    bool open;
    bool failed;
    walsift_lsn delivered;
} consumer;

typedef struct {
    char *text;
    walsift_route *route;
    walsift_filter *filter;
    walsift_suppressor *suppressor;
    consumer routed, alone;
    walsift_lsn first;
    bool running, removed;
    walsift_lsn done; /* Where it holds the slot, while that is before `routed.delivered` or it has failed. */
} twin;

typedef struct {
    test_random random;
    walsift_router *router;
    twin *twins[MOST_ROUTES];
    size_t count;
    const walsift_relation *tables[TABLES];
    size_t layout[TABLES][MOST_COLUMNS]; /* Which of `columns` each is. */
    walsift_lsn reached, commit_lsn, safe;
    size_t changes, failures, indexed;
} world;

/* Once memory has run out, a route may be told a definition that it has already. */
static bool repeats_allowed;

static bool chance(world *w, size_t n)
{
    return random_one_in(&w->random, n);
}

static const char *some_value(world *w, size_t column)
{
    return RANDOM_PICK(&w->random, columns[column].values);
}

static void add_comparison(world *w, blob *text)
{
    static const char *const operators[] = { "=", "=", "<", "<=", ">", ">=", "<>" };
    static const char *const others[] = { "b",
                                          "NOT b",
                                          "t IS NULL",
                                          "id = $1",
                                          "n > $1",
                                          "id % 2 = 0",
                                          "t LIKE 'a%'",
                                          "n = NULL",
                                          "b IS TRUE",
                                          "id < 2.5",
                                          "n IN (3, NULL)",
                                          "id < n",
                                          "NOT (id > 3)",
                                          "id = ANY ('{1,5}')",
                                          "(id, n) = (3, 3)",
                                          "id IN (1, n)" };
    size_t column = chance(w, 3) ? 0 : random_below(&w->random, MOST_COLUMNS);
    const char *name = columns[column].name;
    const char *first = some_value(w, column);
    const char *second = some_value(w, column);
    bool ordered = strcmp(name, "e") != 0;
    const char *operator= ordered ? RANDOM_PICK(&w->random, operators) : "=";
    if (chance(w, 60))
        blob_printf(text, "12 / n = 4");
    else if (chance(w, 5))
        blob_printf(text, "%s", RANDOM_PICK(&w->random, others));
    else if (chance(w, 5))
        blob_printf(text, "%s %sIN ('%s', '%s')", name, chance(w, 6) ? "NOT " : "", first, second);
    else if (ordered && chance(w, 4))
        blob_printf(text, "%s BETWEEN '%s' AND '%s'", name, first, second);
    else if (chance(w, 4))
        blob_printf(text, "'%s' %s %s", first, operator, name);
    else
        blob_printf(text, "%s %s '%s'", name, operator, first);
}

// NOLINTNEXTLINE(misc-no-recursion)
static void add_condition(world *w, blob *text, int depth)
{
    if (depth == 0 || chance(w, 3)) {
        add_comparison(w, text);
        return;
    }
    const char *connective = chance(w, 2) ? " AND " : " OR ";
    blob_printf(text, "%s(", chance(w, 12) ? "NOT " : "");
    for (int64_t left = random_between(&w->random, 2, 3); left > 0; left--) {
        add_condition(w, text, depth - 1);
        blob_printf(text, "%s", left > 1 ? connective : ")");
    }
}

static char *random_spec(world *w)
{
    static const char *const names[] = { "a", "a", "k", "s.c", "s.c", "renamed" };
    static const char *const lists[] = { "", "", "", " (id, t)", " (t, id)", " (id, e, n)", " (t)" };
    static const char *const actions[] = { "insert", "update", "update, delete", "truncate, insert" };
    blob text = { 0 };
    const char *list = RANDOM_PICK(&w->random, lists);
    do {
        blob_printf(&text, "%sTABLE %s%s", text.size ? ", " : "", RANDOM_PICK(&w->random, names), list);
        if (!chance(w, 10)) {
            blob_printf(&text, " WHERE (");
            add_condition(w, &text, 2);
            blob_printf(&text, ")");
        }
    } while (chance(w, 5));
    if (chance(w, 20))
        blob_printf(&text, ", TABLES IN SCHEMA s");
    if (chance(w, 6))
        blob_printf(&text, " WITH (publish = '%s')", RANDOM_PICK(&w->random, actions));
    return text.data;
}

static void add_route(world *w)
{
    twin *t = w->twins[w->count++] = calloc(1, sizeof *t);
    t->text = random_spec(w);
    const walsift_spec *spec = routing_spec(t->text, "3");
    uint32_t policy = (uint32_t)random_below(&w->random, 4);
    walsift_route_options options = {
        sizeof options, policy, chance(w, 8) ? w->reached + 250 : 0, t, NULL, 0, 0
    };
    walsift_status status;
    while ((status = walsift_router_add_route(w->router, spec, &options, &t->route, &t->first, NULL)) ==
           WALSIFT_ERR_NOMEM) {
    }
    cr_assert_eq(status, WALSIFT_OK);
    walsift_filter_options alone = { sizeof alone, policy ? policy : WALSIFT_POLICY_FAIL, .collation = "C" };
    cr_assert_eq(walsift_filter_new(&alone, &t->filter, NULL), WALSIFT_OK);
    cr_assert_eq(walsift_filter_add_spec(t->filter, spec, NULL), WALSIFT_OK);
    cr_assert_eq(walsift_suppressor_new(NULL, &t->suppressor, NULL), WALSIFT_OK);
    walsift_spec_release(spec);
}

static void free_consumer(consumer *c)
{
    blob_free(&c->log);
    blob_free(&c->types);
    for (size_t i = 0; i < TABLES; i++) {
        blob_free(&c->definitions[i]);
        walsift_relation_release(c->told[i]);
    }
}

static void free_twin(world *w, size_t index)
{
    twin *t = w->twins[index];
    w->twins[index] = w->twins[--w->count];
    walsift_filter_free(t->filter);
    walsift_suppressor_free(t->suppressor);
    free_consumer(&t->routed);
    free_consumer(&t->alone);
    free(t->text);
    free(t);
}

static void take_definition(consumer *c, const walsift_event *event)
{
    size_t table = event->relation->oid - 1;
    if (event->changes != walsift_relation_changes(c->told[table], event->relation) ||
        !event->previous_relation != !c->told[table])
        blob_printf(&c->log, " (changes from a definition that it never had)");
    walsift_relation_release(c->told[table]);
    c->told[table] = walsift_relation_retain(event->relation);
    if (event->changes || !repeats_allowed) {
        blob_clear(&c->definitions[table]);
        blob_printf(&c->definitions[table], " %s %s", event->relation->name,
                    c->types.size ? c->types.data : "");
        routing_describe(&c->definitions[table], event);
    }
    blob_clear(&c->types);
}

static void use_definition(consumer *c, const walsift_relation *relation)
{
    size_t table = relation->oid - 1;
    blob_add(&c->log, c->definitions[table].data, c->definitions[table].size);
    blob_clear(&c->definitions[table]);
    if (walsift_relation_changes(c->told[table], relation))
        blob_printf(&c->log, " (not the definition that it was told)");
}

static void consume(consumer *c, const walsift_event *event)
{
    if (event->kind == WALSIFT_EVENT_NOTICE || event->kind == WALSIFT_EVENT_POSITION)
        return;
    if (event->kind == WALSIFT_EVENT_TYPE || event->kind == WALSIFT_EVENT_RELATION) {
        event->kind == WALSIFT_EVENT_TYPE ? routing_describe(&c->types, event) : take_definition(c, event);
        return;
    }
    if (event->relation)
        use_definition(c, event->relation);
    for (uint32_t i = 0; i < event->relation_count; i++)
        use_definition(c, event->relations[i]);
    routing_describe(&c->log, event);
    if (event->kind == WALSIFT_EVENT_ROUTE_FAILED)
        blob_add(&c->log, event->content.data, event->content.size);
    else
        blob_printf(&c->log, "#%" PRIu32 ".%" PRIu64, event->xid, event->sequence);
    c->failed |= event->kind == WALSIFT_EVENT_ROUTE_FAILED;
    c->open = event->kind == WALSIFT_EVENT_BEGIN ||
              (c->open && event->kind != WALSIFT_EVENT_COMMIT && event->kind != WALSIFT_EVENT_DISCARD);
    c->delivered = event->position ? event->position : c->delivered;
}

static void drain_router(world *w)
{
    const walsift_event *event;
    walsift_error error;
    for (walsift_status status; (status = walsift_router_next(w->router, &event, &error)) != WALSIFT_AGAIN;) {
        if (status != WALSIFT_OK && status != WALSIFT_ERR_NOMEM)
            fail_test("%s", error.message);
        for (uint32_t i = 0; event && i < event->route_count; i++) {
            twin *t = walsift_route_context(event->routes[i]);
            if (t->done >= t->routed.delivered && !t->routed.failed)
                t->done = w->reached > t->first ? w->reached : t->first;
            w->changes += event->new_values || event->old_values;
            w->failures += event->kind == WALSIFT_EVENT_ROUTE_FAILED;
            w->indexed += event->kind == WALSIFT_EVENT_COMMIT && walsift_route_is_indexed(t->route);
            if (event->kind == WALSIFT_EVENT_ROUTE_REMOVED)
                t->route = NULL;
            else
                consume(&t->routed, event);
        }
    }
}

static void discard_alone(world *w, twin *t)
{
    walsift_event discard = routing_event(WALSIFT_EVENT_DISCARD, w->commit_lsn);
    if (t->alone.open)
        consume(&t->alone, &discard);
}

static void push_alone(world *w, twin *t, const walsift_event *event)
{
    walsift_filter_push(t->filter, event, NULL);
    walsift_error error;
    for (walsift_status status; (status = walsift_filter_next(t->filter, &event, &error)) != WALSIFT_AGAIN;) {
        /* The index may skip a route whose evaluation would have failed. */
        if (status == WALSIFT_ERR_VALUE && !t->routed.failed &&
            walsift_route_get_state(t->route)->indexed_tables > 0) {
            walsift_filter_decide(t->filter, WALSIFT_DECISION_SKIP, NULL);
        } else if (status != WALSIFT_OK) {
            walsift_event failed = { .kind = WALSIFT_EVENT_ROUTE_FAILED,
                                     .name = error.sqlstate,
                                     .content = { error.message, strlen(error.message) } };
            discard_alone(w, t);
            consume(&t->alone, &failed);
            return;
        } else {
            walsift_suppressor_push(t->suppressor, event, NULL);
            while (walsift_suppressor_next(t->suppressor, &event, NULL) == WALSIFT_OK)
                consume(&t->alone, event);
        }
    }
}

static void compare(const world *w, twin *t)
{
    if (!blob_equal(t->routed.log, t->alone.log))
        fail_test("seed %" PRIu64 ", %s:\nrouted: %s\n alone: %s", w->random.seed, t->text,
                  t->routed.log.size ? t->routed.log.data : "", t->alone.log.size ? t->alone.log.data : "");
    blob_clear(&t->routed.log);
    blob_clear(&t->alone.log);
}

static void push(world *w, walsift_event event)
{
    cr_assert_eq(walsift_router_push(w->router, &event, NULL), WALSIFT_OK);
    drain_router(w);
    bool begins =
        event.kind == WALSIFT_EVENT_BEGIN || (event.kind == WALSIFT_EVENT_MESSAGE && event.position);
    for (size_t i = 0; i < w->count; i++) {
        twin *t = w->twins[i];
        if (begins)
            t->running = !t->removed && t->first <= (event.position ? event.position - 1 : event.commit_lsn);
        if (t->running && !t->alone.failed)
            push_alone(w, t, &event);
        compare(w, t);
    }
    w->reached = event.position ? event.position : w->reached;
}

static void redefine(world *w, size_t table)
{
    static const char *const names[TABLES] = { "a", "k", "s.c" };
    size_t count = w->tables[table] && chance(w, 6) ? MOST_COLUMNS - 1 : MOST_COLUMNS;
    size_t shift = random_below(&w->random, count);
    blob list = { 0 };
    for (size_t i = 0; i < count; i++) {
        size_t column = w->layout[table][i] = (i + shift) % count;
        bool in_key = table == 1 && (column == 0 || (column == 2 && shift % 2));
        blob_printf(&list, "%s:%s%s ", columns[column].name,
                    column == 0 && chance(w, 4) ? "int8" : columns[column].type, in_key ? "*" : "");
    }
    walsift_relation_release(w->tables[table]);
    w->tables[table] =
        routing_relation((uint32_t)table + 1, chance(w, 8) ? "renamed" : names[table], list.data);
    blob_free(&list);
}

static void fill_row(world *w, size_t table, walsift_value *values, const walsift_value *like, bool key_only)
{
    for (uint32_t i = 0; i < w->tables[table]->column_count; i++) {
        const walsift_column *column = w->tables[table]->columns[i];
        const char *text = some_value(w, w->layout[table][i]);
        values[i] = (walsift_value){ text, (uint32_t)strlen(text), WALSIFT_VALUE_TEXT };
        if (key_only && !(column->flags & WALSIFT_COLUMN_IDENTITY))
            values[i] = (walsift_value){ .kind = WALSIFT_VALUE_NOT_SENT };
        else if (like && w->layout[table][i] / 2 == 1 && chance(w, 8))
            values[i] = (walsift_value){ .kind = WALSIFT_VALUE_UNCHANGED };
        else if (like && like[i].kind != WALSIFT_VALUE_NOT_SENT && chance(w, 2))
            values[i] = like[i];
        else if (chance(w, 10))
            values[i] = (walsift_value){ .kind = WALSIFT_VALUE_NULL };
        else if (strcmp(column->name, "b") == 0 && chance(w, 3))
            values[i] = (walsift_value){ *text == 't' ? "\1" : "\0", 1, WALSIFT_VALUE_BINARY };
    }
}

static void push_row(world *w, size_t table, uint64_t sequence)
{
    walsift_value old[MOST_COLUMNS] = { 0 };
    walsift_value new[MOST_COLUMNS];
    walsift_event event =
        routing_event(WALSIFT_EVENT_INSERT + (uint32_t)random_below(&w->random, 3), w->commit_lsn);
    bool keyed = w->tables[table]->identity != WALSIFT_IDENTITY_FULL;
    bool updates = event.kind == WALSIFT_EVENT_UPDATE;
    fill_row(w, table, old, NULL, keyed);
    fill_row(w, table, new, updates ? old : NULL, false);
    event.relation = w->tables[table];
    event.sequence = sequence;
    event.new_values = event.kind == WALSIFT_EVENT_DELETE ? NULL : new;
    event.old_values =
        event.kind == WALSIFT_EVENT_INSERT || (updates && chance(w, keyed ? 2 : 40)) ? NULL : old;
    event.flags = event.old_values && keyed ? WALSIFT_FLAG_OLD_KEY : 0;
    push(w, event);
}

static void push_something(world *w, uint64_t sequence)
{
    size_t table = random_below(&w->random, TABLES);
    walsift_event event = routing_event(WALSIFT_EVENT_RELATION, w->commit_lsn);
    if (chance(w, 12)) {
        if (chance(w, 2))
            redefine(w, table);
        event.relation = w->tables[table];
    } else if (chance(w, 30)) {
        event.kind = WALSIFT_EVENT_TRUNCATE;
        event.relations = w->tables + table;
        event.relation_count = (uint32_t)(TABLES - table);
    } else if (chance(w, 60)) {
        event.kind = WALSIFT_EVENT_MESSAGE;
        event.name = "inside";
    } else {
        push_row(w, table, sequence);
        return;
    }
    push(w, event);
}

static void change_routes(world *w)
{
    while (w->count < MOST_ROUTES && chance(w, 2))
        add_route(w);
    twin *t = w->count ? w->twins[random_below(&w->random, w->count)] : NULL;
    if (t && t->route && (t->routed.failed || chance(w, 3))) {
        t->removed = true;
        walsift_route_remove(t->route);
    }
}

static void cut_off(world *w)
{
    cr_assert_eq(walsift_router_reset(w->router), w->reached);
    drain_router(w);
    for (size_t i = 0; i < w->count; i++) {
        walsift_filter_reset(w->twins[i]->filter);
        walsift_suppressor_reset(w->twins[i]->suppressor);
        discard_alone(w, w->twins[i]);
        compare(w, w->twins[i]);
    }
}

static void run_transaction(world *w)
{
    w->commit_lsn += 100;
    walsift_event event = routing_event(WALSIFT_EVENT_MESSAGE, 0);
    event.name = "alone";
    if (chance(w, 50)) {
        event.position = w->commit_lsn;
        push(w, event);
        return;
    }
    push(w, routing_event(WALSIFT_EVENT_BEGIN, w->commit_lsn));
    event = routing_event(WALSIFT_EVENT_ORIGIN, w->commit_lsn);
    event.name = "elsewhere";
    if (chance(w, 10))
        push(w, event);
    for (uint64_t sequence = 1; !chance(w, 4); sequence++) {
        push_something(w, sequence);
        change_routes(w);
    }
    if (chance(w, 25))
        cut_off(w);
    else
        push(w, routing_event(chance(w, 40) ? WALSIFT_EVENT_DISCARD : WALSIFT_EVENT_COMMIT, w->commit_lsn));
}

/* Between transactions: acknowledges some work, and checks the position against every route's. */
static void settle(world *w)
{
    drain_router(w);
    walsift_lsn safe = w->reached;
    for (size_t i = w->count; i-- > 0;) {
        twin *t = w->twins[i];
        cr_assert_eq(t->route == NULL, t->removed);
        if (t->removed) {
            free_twin(w, i);
            continue;
        }
        if (t->done < t->routed.delivered && !chance(w, 4)) {
            cr_assert_eq(walsift_route_ack(t->route, t->routed.delivered, NULL), WALSIFT_OK);
            t->done = t->routed.delivered;
        }
        walsift_lsn holds = t->done < t->routed.delivered ? t->done
                            : t->routed.failed            ? walsift_route_get_state(t->route)->position
                                                          : safe;
        safe = holds < safe ? holds : safe;
    }
    cr_assert_eq(walsift_router_position(w->router), safe, "seed %" PRIu64, w->random.seed);
    cr_assert_geq(safe, w->safe);
    w->safe = safe;
}

static world run(size_t transactions, size_t first_routes, const walsift_allocator *allocator)
{
    world w = { .random = random_start() };
    walsift_router_options options = { sizeof options, .allocator = allocator, .collation = "C" };
    while (walsift_router_new(&options, &w.router, NULL) == WALSIFT_ERR_NOMEM) {
    }
    for (size_t i = 0; i < TABLES; i++)
        redefine(&w, i);
    while (w.count < first_routes)
        add_route(&w);
    for (size_t i = 0; i < transactions; i++) {
        run_transaction(&w);
        change_routes(&w);
        settle(&w);
    }
    walsift_router_free(w.router);
    while (w.count > 0)
        free_twin(&w, 0);
    for (size_t i = 0; i < TABLES; i++)
        walsift_relation_release(w.tables[i]);
    return w;
}

Test(router_random, equals_a_filter_and_a_suppressor_for_each_route)
{
    world w = run(test_size(3000), MOST_ROUTES / 2, NULL);
    cr_expect_gt(w.changes, 10000);
    cr_expect_gt(w.indexed, 3000);
    cr_expect_gt(w.failures, 100);
}

Test(router_random, loses_nothing_when_any_one_allocation_fails)
{
    repeats_allowed = true;
    for (size_t n = 1;; n++) {
        test_allocator a;
        run(8, 8, test_allocator_init(&a, n, FAIL_ONCE));
        cr_assert_eq(a.live, 0, "allocation %zu", n);
        if (!a.refused)
            break;
    }
}
