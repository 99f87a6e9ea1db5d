/* Drives a router with made-up events, and writes down what each route gets. */
#ifndef TESTS_DELIVER_ROUTER_FIXTURE_H
#define TESTS_DELIVER_ROUTER_FIXTURE_H

#include "support/support.h"

#include <walsift/walsift.h>

/* The `context` of a route. */
typedef struct {
    walsift_route *route; /* NULL once it is removed. */
    walsift_lsn first;
    blob log;
} routing_route;

/*
 * `columns` is like "id:int4* note:text mood:enum", where a star marks the key. Without one the identity is
 * FULL. `name` may have a schema. The caller releases it.
 */
const walsift_relation *routing_relation(uint32_t oid, const char *name, const char *columns);

/* From "1|_|?|~", for a value, NULL, not sent and unchanged. They borrow from `text`, and last as the test
 * does.
 */
const walsift_value *routing_values(const char *text);

walsift_event routing_event(uint32_t kind, walsift_lsn commit_lsn);

/* Adds a word such as "Insert(1|a)" or "Commit@110", after a space unless it is the first. */
void routing_describe(blob *log, const walsift_event *event);

/* `parameter` is $1, or NULL. */
const walsift_spec *routing_spec(const char *text, const char *parameter);

/* A transaction that commits at N ends at N + 10. */
typedef struct {
    walsift_router *router;
    walsift_lsn commit_lsn;
    size_t events; /* Given out, however many routes each had. */
    blob unaddressed;
} routing;

routing routing_open(const walsift_router_options *options);
void routing_close(routing *r);

/* `options` may be NULL. The result lasts as the test does. */
routing_route *routing_add(routing *r, const char *spec, const walsift_route_options *options);

/* Adds an event to the log of each of its routes. */
void routing_record(routing *r, const walsift_event *event);

/* Takes events until WALSIFT_AGAIN or a failure, and returns that. */
walsift_status routing_drain(routing *r);

/* Each of these pushes and drains. */
void routing_push(routing *r, walsift_event event);
void routing_begin(routing *r, walsift_lsn commit_lsn);
void routing_commit(routing *r);
void routing_define(routing *r, const walsift_relation *relation);
/* An insert without `old`, a delete without `new`, or else an update; "" is an update's missing old row. */
walsift_event routing_row(const routing *r, const walsift_relation *relation, const char *old,
                          const char *new);
void routing_change(routing *r, const walsift_relation *relation, const char *old, const char *new);
/* A whole transaction of one insert. */
void routing_insert(routing *r, walsift_lsn commit_lsn, const walsift_relation *relation, const char *row);

/* What the route has got since the last call. */
const char *routing_take(routing_route *route);

#endif
