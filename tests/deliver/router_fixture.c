#include "deliver/router_fixture.h"

#include "types/type.h"

#include <inttypes.h>
#include <string.h>

enum {
    MOST_COLUMNS = 16,
    ENUM_OID = 20000
};

const walsift_relation *routing_relation(uint32_t oid, const char *name, const char *columns)
{
    walsift_column defined[MOST_COLUMNS];
    const walsift_column *listed[MOST_COLUMNS];
    const char *dot = strchr(name, '.');
    walsift_relation_options options = { .struct_size = sizeof options, .oid = oid, .columns = listed };
    options.schema = dot ? format_text("%.*s", (int)(dot - name), name) : NULL;
    options.name = dot ? dot + 1 : name;
    options.identity = strchr(columns, '*') ? WALSIFT_IDENTITY_DEFAULT : WALSIFT_IDENTITY_FULL;
    for (const char *at = columns; *at; at += strspn(at, "* ")) {
        const char *type_name = strchr(at, ':') + 1;
        int size = (int)strcspn(type_name, "* ");
        const sql_type *type = walsift_type_by_name(format_text("%.*s", size, type_name));
        bool key = type_name[size] == '*' || options.identity == WALSIFT_IDENTITY_FULL;
        listed[options.column_count] = &defined[options.column_count];
        defined[options.column_count++] = (walsift_column){
            .struct_size = sizeof *defined,
            .name = format_text("%.*s", (int)(type_name - 1 - at), at),
            .type_schema = type ? NULL : "public",
            .type_name = type ? NULL : "mood",
            .type_oid = type ? type->oid : ENUM_OID,
            .typmod = -1,
            .flags = key ? WALSIFT_COLUMN_IDENTITY : 0,
        };
        at = type_name + size;
    }
    const walsift_relation *relation;
    cr_assert_eq(walsift_relation_new(&options, &relation, NULL), WALSIFT_OK);
    return relation;
}

const walsift_value *routing_values(const char *text)
{
    walsift_value *values = test_memory((count_matches(text, "|") + 1) * sizeof *values);
    for (walsift_value *value = values;; value++) {
        uint32_t size = (uint32_t)strcspn(text, "|");
        *value = *text == '_'   ? (walsift_value){ .kind = WALSIFT_VALUE_NULL }
                 : *text == '?' ? (walsift_value){ .kind = WALSIFT_VALUE_NOT_SENT }
                 : *text == '~' ? (walsift_value){ .kind = WALSIFT_VALUE_UNCHANGED }
                                : (walsift_value){ text, size, WALSIFT_VALUE_TEXT };
        if (!text[size])
            return values;
        text += size + 1;
    }
}

walsift_event routing_event(uint32_t kind, walsift_lsn commit_lsn)
{
    walsift_event event = {
        .struct_size = sizeof event, .kind = kind, .commit_lsn = commit_lsn, .xid = (uint32_t)commit_lsn
    };
    if (kind == WALSIFT_EVENT_COMMIT)
        event.position = event.end_lsn = commit_lsn + 10;
    return event;
}

static void describe_row(blob *log, const walsift_relation *relation, const walsift_value *values)
{
    for (uint32_t i = 0; values && i < relation->column_count; i++) {
        blob_add(log, i ? "|" : "(", 1);
        if (values[i].kind == WALSIFT_VALUE_TEXT)
            blob_add(log, values[i].data, values[i].size);
        for (uint32_t k = 0; values[i].kind == WALSIFT_VALUE_BINARY && k < values[i].size; k++)
            blob_printf(log, "%02x", (unsigned char)values[i].data[k]);
        if (values[i].size == 0)
            blob_add(log,
                     values[i].kind == WALSIFT_VALUE_NULL        ? "_"
                     : values[i].kind == WALSIFT_VALUE_UNCHANGED ? "~"
                                                                 : "?",
                     1);
    }
    blob_add(log, ")", values != NULL);
}

void routing_describe(blob *log, const walsift_event *event)
{
    blob_printf(log, "%s%s", log->size ? " " : "", walsift_event_kind_name(event->kind));
    if (event->flags)
        blob_printf(log, "+%" PRIx32, event->flags);
    describe_row(log, event->relation, event->old_values);
    describe_row(log, event->relation, event->new_values);
    for (uint32_t i = 0; event->kind == WALSIFT_EVENT_RELATION && i < event->relation->column_count; i++)
        blob_printf(log, "%c%s", i ? ',' : ':', event->relation->columns[i]->name);
    for (uint32_t i = 0; i < event->relation_count; i++)
        blob_printf(log, ":%s", event->relations[i]->name);
    if (event->name && *event->name)
        blob_printf(log, ":%s", event->name);
    if (event->position)
        blob_printf(log, "@%" PRIu64, event->position);
}

const walsift_spec *routing_spec(const char *text, const char *parameter)
{
    walsift_expr_options options = { sizeof options, parameter != NULL, NULL, &parameter };
    const walsift_spec *spec;
    walsift_error error;
    if (walsift_spec_new(text, &options, &spec, &error) != WALSIFT_OK)
        fail_test("%s: %s", text, error.message);
    return spec;
}

routing routing_open(const walsift_router_options *options)
{
    routing r = { 0 };
    cr_assert_eq(walsift_router_new(options, &r.router, NULL), WALSIFT_OK);
    return r;
}

void routing_close(routing *r)
{
    walsift_router_free(r->router);
    blob_free(&r->unaddressed);
}

routing_route *routing_add(routing *r, const char *spec, const walsift_route_options *options)
{
    routing_route *added = test_memory(sizeof *added);
    walsift_route_options chosen = options ? *options : (walsift_route_options){ 0 };
    chosen.struct_size = sizeof chosen;
    chosen.context = added;
    const walsift_spec *parsed = routing_spec(spec, "7");
    if (walsift_router_add_route(r->router, parsed, &chosen, &added->route, &added->first, NULL) !=
        WALSIFT_OK)
        fail_test("cannot add %s", spec);
    walsift_spec_release(parsed);
    return added;
}

/* A route's log is the test's memory, so that no test has to free it. */
static void append(routing_route *route, blob word)
{
    if (route->log.size + word.size + 2 > route->log.capacity) {
        blob old = route->log;
        route->log.capacity = 2 * (old.size + word.size + 2);
        route->log.data = memcpy(test_memory(route->log.capacity), old.data ? old.data : "", old.size);
    }
    if (route->log.size > 0)
        route->log.data[route->log.size++] = ' ';
    memcpy(route->log.data + route->log.size, word.data, word.size);
    route->log.size += word.size;
}

void routing_record(routing *r, const walsift_event *event)
{
    r->events++;
    if (event->route_count == 0)
        routing_describe(&r->unaddressed, event);
    blob word = { 0 };
    routing_describe(&word, event);
    for (uint32_t i = 0; i < event->route_count; i++) {
        routing_route *route = walsift_route_context(event->routes[i]);
        append(route, word);
        if (event->kind == WALSIFT_EVENT_ROUTE_REMOVED)
            route->route = NULL;
    }
    blob_free(&word);
}

walsift_status routing_drain(routing *r)
{
    const walsift_event *event;
    walsift_status status;
    while ((status = walsift_router_next(r->router, &event, NULL)) == WALSIFT_OK)
        routing_record(r, event);
    return status;
}

void routing_push(routing *r, walsift_event event)
{
    if (walsift_router_push(r->router, &event, NULL) != WALSIFT_OK || routing_drain(r) != WALSIFT_AGAIN)
        fail_test("the router failed on a %s", walsift_event_kind_name(event.kind));
}

void routing_begin(routing *r, walsift_lsn commit_lsn)
{
    r->commit_lsn = commit_lsn;
    routing_push(r, routing_event(WALSIFT_EVENT_BEGIN, commit_lsn));
}

void routing_commit(routing *r)
{
    routing_push(r, routing_event(WALSIFT_EVENT_COMMIT, r->commit_lsn));
}

void routing_define(routing *r, const walsift_relation *relation)
{
    walsift_event event = routing_event(WALSIFT_EVENT_RELATION, r->commit_lsn);
    event.relation = relation;
    routing_push(r, event);
}

walsift_event routing_row(const routing *r, const walsift_relation *relation, const char *old,
                          const char *new)
{
    walsift_event event = routing_event(!old  ? WALSIFT_EVENT_INSERT
                                        : new ? WALSIFT_EVENT_UPDATE
                                              : WALSIFT_EVENT_DELETE,
                                        r->commit_lsn);
    event.relation = relation;
    event.old_values = old && *old ? routing_values(old) : NULL;
    event.new_values = new ? routing_values(new) : NULL;
    return event;
}

void routing_change(routing *r, const walsift_relation *relation, const char *old, const char *new)
{
    routing_push(r, routing_row(r, relation, old, new));
}

void routing_insert(routing *r, walsift_lsn commit_lsn, const walsift_relation *relation, const char *row)
{
    routing_begin(r, commit_lsn);
    routing_change(r, relation, NULL, row);
    routing_commit(r);
}

const char *routing_take(routing_route *route)
{
    const char *text = format_text("%.*s", (int)route->log.size, route->log.data ? route->log.data : "");
    route->log.size = 0;
    return text;
}
