/* The router's main loop: what it has to report about routes, and then what the event in hand becomes. */
#include "deliver/router.h"

#include "pgoutput/parser.h"

walsift_status walsift_router_push(walsift_router *router, const walsift_event *event, walsift_error *error)
{
    if (UNLIKELY(event_is_unassembled(event) || (event->flags & WALSIFT_FLAG_STREAMED)))
        return FAIL(error, WALSIFT_ERR_USAGE, "a streamed transaction must pass through an assembler first");
    TRY(stage_accept(&router->input, event, error));
    router_accept(router, event, FOR_ALL_ROUTES);
    router->started = true;
    return WALSIFT_OK;
}

static walsift_event *copy_to_output(walsift_router *router, const walsift_event *event)
{
    if (event != &router->output)
        router->output = *event;
    return &router->output;
}

static walsift_status give(walsift_router *router, const walsift_event *event, walsift_route *const *routes,
                           size_t count, const walsift_event **out)
{
    *out = event;
    if (router->only)
        return WALSIFT_OK;
    *out = copy_to_output(router, event);
    router->output.routes = count ? routes : NULL;
    router->output.route_count = (uint32_t)count;
    return WALSIFT_OK;
}

static walsift_event *make(walsift_router *router, uint32_t kind)
{
    router->output = event_beside(router->in_transaction ? &router->begin : NULL, kind);
    return &router->output;
}

/* Not through `recipients`, which may hold those of a definition under way. */
static walsift_status give_to_one(walsift_router *router, const walsift_event *event, walsift_route *route,
                                  const walsift_event **out)
{
    router->addressee = route;
    return give(router, event, &router->addressee, route != NULL, out);
}

/* The arrays grow here and not as routes are added, since the caller may be reading one then. */
static bool make_room(walsift_router *router)
{
    if (router->route_count <= router->capacity)
        return true;
    size_t wanted = router->route_count < 2 * router->capacity ? 2 * router->capacity : router->route_count;
    void *recipients =
        walsift_realloc(&router->allocator, (void *)router->recipients, wanted * sizeof(walsift_route *));
    router->recipients = recipients ? recipients : router->recipients;
    void *open = walsift_realloc(&router->allocator, (void *)router->open, wanted * sizeof(walsift_route *));
    router->open = open ? open : router->open;
    if (!recipients || !open || !walsift_matcher_reserve(&router->matcher, wanted))
        return false;
    router->capacity = wanted;
    return true;
}

/* Leaves the routes that have failed since out of `open`. */
static size_t count_open(walsift_router *router)
{
    size_t count = 0;
    for (size_t i = 0; i < router->open_count; i++) {
        if (router->open[i]->open)
            router->open[count++] = router->open[i];
    }
    return router->open_count = count;
}

static void leave_transaction(walsift_router *router, bool discarded)
{
    matcher_end_transaction(&router->matcher, discarded);
    for (size_t i = 0; i < router->open_count; i++)
        router->open[i]->open = false;
    router->open_count = 0;
    router->in_transaction = router->has_origin = false;
    router->has_news |=
        router->removed || router->repaired || router->changing_now || router_may_lose_routes(router);
    if (UNLIKELY(router->held.fresh || router->held.types.size))
        walsift_held_end_transaction(&router->held);
}

static walsift_status report_failure(walsift_router *router, walsift_route *route, const walsift_event **out)
{
    if (route->open) {
        route->open = false;
        return give_to_one(router, make(router, WALSIFT_EVENT_DISCARD), route, out);
    }
    walsift_list_remove(&router->failing, &route->in_queue);
    walsift_route_stop(route);
    route->phase = WALSIFT_ROUTE_FAILED;
    walsift_event *event = make(router, WALSIFT_EVENT_ROUTE_FAILED);
    event->name = route->specs.failure->sqlstate;
    event->content = (walsift_bytes){ route->specs.failure->message, strlen(route->specs.failure->message) };
    return give_to_one(router, event, route, out);
}

static walsift_status report_removed(walsift_router *router, const walsift_event **out)
{
    size_t count = 0;
    LIST_FOREACH(walsift_route, route, router->removed, in_removed)
        walsift_route_unlink(router->recipients[count++] = route);
    return give(router, make(router, WALSIFT_EVENT_ROUTE_REMOVED), router->recipients, count, out);
}

/* WALSIFT_AGAIN once nothing but the input is left. */
static NOINLINE walsift_status report_news(walsift_router *router, const walsift_event **out,
                                           walsift_error *error)
{
    walsift_router_free_removed(router);
    if (!make_room(router))
        return FAIL_NOMEM(error);
    if (router->unmatched_due && !router->input) {
        LIST_FOREACH(walsift_route, route, router->routes, in_router)
            TRY(walsift_matcher_report_unmatched(&router->matcher, &route->specs, error));
        router->unmatched_due = false;
    }
    if (notices_waiting(&router->matcher.notices)) {
        void *route;
        const walsift_event *notice = walsift_notices_next(&router->matcher.notices, &route);
        return give_to_one(router, notice, route, out);
    }
    if (router->failing)
        return report_failure(router, OWNER_OF(router->failing, walsift_route, in_queue), out);
    if (router->discard_due) {
        router->discard_due = false;
        walsift_event *discard = make(router, WALSIFT_EVENT_DISCARD);
        size_t count = count_open(router);
        leave_transaction(router, true);
        /* Whoever wires the filter or the suppressor by hand knows of the reset. */
        if (count > 0 && (!router->only || router->settings.in_stream))
            return give(router, discard, router->open, count, out);
    }
    /* A copied row has no transaction, but its groups name their routes until it is given. */
    bool is_between = !router->in_transaction && (!router->input || router->step == TO_MATCH);
    if (is_between && router->removed)
        return report_removed(router, out);
    if (is_between)
        TRY(walsift_router_apply_changes(router, false, error));
    if (is_between && router_may_lose_routes(router))
        TRY(walsift_router_give_up_failed(router, error));
    if (router->failing)
        return report_failure(router, OWNER_OF(router->failing, walsift_route, in_queue), out);
    router->has_news =
        router->unmatched_due || (!router->in_transaction && (router->removed || router->changing_now));
    return WALSIFT_AGAIN;
}

static size_t list_running(walsift_router *router)
{
    size_t count = 0;
    LIST_FOREACH(walsift_route, route, router->routes, in_router) {
        if (route->specs.running && (router->audience >> route->specs.cohort & 1))
            router->recipients[count++] = route;
    }
    return count;
}

static void enter(walsift_router *router, walsift_route *route)
{
    if (!route->open)
        router->open[router->open_count++] = route;
    route->open = true;
}

static void enter_running(walsift_router *router)
{
    for (size_t i = 0, count = list_running(router); i < count; i++)
        enter(router, router->recipients[i]);
}

/* Records the position of an event for these routes, and gives it. A failure changes nothing. */
static inline walsift_status deliver(walsift_router *router, const walsift_event *event,
                                     walsift_route *const *routes, size_t count, const walsift_event **out,
                                     walsift_error *error)
{
    walsift_progress *progress = &router->progress;
    walsift_lsn position = event->position;
    position_tracking tracking = position ? router->settings.tracking : TRACK_NOTHING;
    if (tracking != TRACK_NOTHING && position < progress->delivered && event->kind == WALSIFT_EVENT_PREPARE) {
        /* A transaction prepared before two-phase was on comes at its commit, and only that has a position.
         */
        position = 0;
    } else if (tracking == TRACK_STREAM) {
        TRY(walsift_progress_add_unit(progress, later_lsn(position, progress->delivered), error));
        position = progress->furthest;
    }
    if (position && tracking != TRACK_NOTHING && !router->only)
        walsift_progress_add_for_routes(progress, routes, count, position);
    router->reached = later_lsn(router->reached, event->position);
    if (UNLIKELY(position != event->position)) {
        copy_to_output(router, event)->position = position;
        event = &router->output;
    }
    return give(router, event, routes, count, out);
}

/* Ends something that no route wants. */
static walsift_status pass_over(walsift_router *router, walsift_lsn position, const walsift_event **out)
{
    router->input = NULL;
    walsift_router_skip(router, position);
    if (router->settings.in_stream)
        return WALSIFT_AGAIN;
    make(router, WALSIFT_EVENT_POSITION)->position = position;
    return give(router, &router->output, NULL, 0, out);
}

/* Hands on the event in hand as it is. */
static walsift_status pass(walsift_router *router, walsift_route *const *routes, size_t count,
                           const walsift_event **out, walsift_error *error)
{
    TRY(deliver(router, router->input, routes, count, out, error));
    router->input = NULL;
    return WALSIFT_OK;
}

static walsift_status drop(walsift_router *router)
{
    router->input = NULL;
    return WALSIFT_AGAIN;
}

static bool is_sent(const route_binding *b)
{
    return relation_is_sent(&b->sent, b->binding.output, b->table->generation);
}

/* Starts sending a definition to the bindings from `b` on that lack it, and last got the same one. */
static NOINLINE void start_definition(walsift_router *router, route_binding *b, bool alone)
{
    const walsift_relation *relation = b->binding.output;
    const walsift_relation *previous = b->sent.relation;
    walsift_emitter_start(&router->emitter, router->input, relation, previous);
    walsift_held_release(&router->held, relation->oid, true);
    for (router->recipient_count = 0; b; b = alone ? NULL : b->next_in_group) {
        if (is_sent(b) || b->sent.relation != previous || b->binding.output != relation)
            continue;
        relation_mark_sent(&b->sent, relation, b->table->generation);
        router->recipients[router->recipient_count++] = route_of(b->route);
    }
}

/* Whether a definition has to go first. Those of the open transaction all do, as the server sent them. */
static bool has_definition(walsift_router *router, const route_group *group)
{
    while (UNLIKELY(router->held.fresh) && !router->emitter.active) {
        uint32_t oid = walsift_held_first_fresh(&router->held);
        const matched_table *table = oid_map_get(&router->matcher.tables, oid);
        if (table->only->binding.output)
            start_definition(router, table->only, true);
        else
            walsift_held_release(&router->held, oid, false);
    }
    for (route_binding *b = group ? group->first : NULL; b && !router->emitter.active; b = b->next_in_group) {
        if (UNLIKELY(!is_sent(b)))
            start_definition(router, b, false);
    }
    return router->emitter.active;
}

static walsift_status give_definition(walsift_router *router, const walsift_event **out)
{
    walsift_held_restore_frame(&router->held, copy_to_output(router, walsift_emitter_next(&router->emitter)));
    return give(router, &router->output, router->recipients, router->recipient_count, out);
}

/* Only the last group gets the position, since the event is done only then. */
static walsift_status give_group(walsift_router *router, const walsift_event **out, walsift_error *error)
{
    const route_group *group = &router->matcher.groups[router->groups_given];
    matched_table *table = group->first->table;
    const walsift_event *event;
    TRY(walsift_group_event(&router->matcher, group, router->input, &event, error));
    size_t count = 0;
    for (const route_binding *b = group->first; b;
         b = group->kind == WALSIFT_EVENT_TRUNCATE ? NULL : b->next_in_group)
        router->recipients[count++] = route_of(b->route);
    bool last = router->groups_given + 1 == router->matcher.group_count;
    if (UNLIKELY(event->position) && !last) {
        copy_to_output(router, event)->position = 0;
        event = &router->output;
    }
    TRY(deliver(router, event, router->recipients, count, out, error));
    if (router->only && event_is_row(event))
        matched_table_set_ready(&router->matcher, table, true);
    router->groups_given++;
    router->input = last ? NULL : router->input;
    return WALSIFT_OK;
}

static walsift_status match(walsift_router *router, walsift_error *error)
{
    router->groups_given = 0;
    walsift_status status = walsift_matcher_match(&router->matcher, router->input, router->audience, error);
    if (UNLIKELY(router->matcher.failed || notices_waiting(&router->matcher.notices)))
        walsift_router_after_matcher(router, status);
    return status;
}

/* An event of a copy comes outside transactions, so no Begin has started the routes that it is for. */
static inline walsift_status before_copy_event(walsift_router *router, walsift_error *error)
{
    router->copy_events += (router->audience >> MAIN_COHORT & 1) && router->matcher.origin != FROM_LOOKUP;
    return router->waiting.count ? walsift_router_start_routes(router, router->reached, error) : WALSIFT_OK;
}

/* Opens the transaction for the recipients of the change in hand. The newcomers end `open`. */
static void enter_recipients(walsift_router *router, bool is_message)
{
    size_t before = router->open_count;
    if (is_message)
        enter_running(router);
    for (size_t i = 0; !is_message && router->in_transaction && i < router->matcher.group_count; i++) {
        for (const route_binding *b = router->matcher.groups[i].first; b; b = b->next_in_group)
            enter(router, route_of(b->route));
    }
    router->newcomers = router->open_count - before;
}

/* Gives the newcomers the Begin, and at the next call the Origin. False once they have both. */
static inline bool give_opening(walsift_router *router, const walsift_event **out)
{
    bool begins = router->step <= TO_BEGIN;
    router->step = begins && router->newcomers && router->has_origin ? TO_GIVE_ORIGIN : TO_GIVE_GROUPS;
    if (begins && !router->newcomers)
        return false;
    router->has_origin &= begins || !router->only;
    give(router, begins ? &router->begin : &router->origin,
         router->open + router->open_count - router->newcomers, router->newcomers, out);
    return true;
}

/* A row, a Truncate, or a message inside a transaction. WALSIFT_AGAIN with the event in hand means go round.
 */
static walsift_status take_change(walsift_router *router, const walsift_event **out, walsift_error *error)
{
    bool is_message = router->input->kind == WALSIFT_EVENT_MESSAGE;
    if (router->step == TO_MATCH && !is_message) {
        if (UNLIKELY(router->input->flags & WALSIFT_FLAG_COPIED))
            TRY(before_copy_event(router, error));
        TRY(match(router, error));
        if (router->matcher.group_count == 0)
            return drop(router);
        router->step = TO_BEGIN;
        if (UNLIKELY(router->has_news))
            return WALSIFT_AGAIN;
    }
    if (router->step <= TO_BEGIN)
        enter_recipients(router, is_message);
    if (router->step < TO_GIVE_GROUPS && give_opening(router, out))
        return WALSIFT_OK;
    if (has_definition(router, is_message ? NULL : &router->matcher.groups[router->groups_given]))
        return give_definition(router, out);
    if (!is_message)
        return give_group(router, out, error);
    size_t count = list_running(router);
    return count ? pass(router, router->recipients, count, out, error) : drop(router);
}

static walsift_status take_relation(walsift_router *router, const walsift_event **out, walsift_error *error)
{
    if (router->step == TO_MATCH) {
        matched_table *table;
        TRY(walsift_router_after_matcher(router,
                                         walsift_matcher_define(&router->matcher, router->input->relation,
                                                                router->audience, &table, error)));
        if (!router->only)
            return drop(router);
        TRY(walsift_held_add_relation(&router->held, router->input, table->only->binding.output, error));
        matched_table_set_ready(&router->matcher, table, true);
        router->step = TO_GIVE_GROUPS;
        return WALSIFT_AGAIN;
    }
    return router->settings.keeps_empty && has_definition(router, NULL) ? give_definition(router, out)
                                                                        : drop(router);
}

/* Every route gets a prepared transaction, since after a restart nobody could tell whom its outcome concerns.
 */
static walsift_status take_begin(walsift_router *router, const walsift_event **out, walsift_error *error)
{
    const walsift_event *begin = router->input;
    bool prepared = begin->kind == WALSIFT_EVENT_BEGIN_PREPARE;
    TRY(walsift_router_start_routes(
        router, prepared ? later_lsn(begin->commit_lsn, router->reached) : begin->commit_lsn, error));
    if (router->in_transaction)
        leave_transaction(router, true);
    router_hold_begin(router, begin);
    if (prepared || router->settings.keeps_empty)
        enter_running(router);
    return router->open_count ? pass(router, router->open, router->open_count, out, error) : drop(router);
}

static walsift_status take_origin(walsift_router *router, const walsift_event **out, walsift_error *error)
{
    if (count_open(router) > 0)
        return pass(router, router->open, router->open_count, out, error);
    buffer_clear(&router->origin_name);
    buffer_add_string(&router->origin_name, router->input->name);
    if (router->origin_name.failed)
        return FAIL_NOMEM(error);
    router->origin = *router->input;
    router->origin.name = router->origin_name.data;
    router->has_origin = true;
    return drop(router);
}

walsift_status walsift_router_end_transaction(walsift_router *router, const walsift_event *end,
                                              const walsift_event **out, walsift_error *error)
{
    bool discards = end->kind == WALSIFT_EVENT_DISCARD;
    size_t count = router->only ? router->open_count : count_open(router);
    if (count > 0) {
        TRY(deliver(router, end, router->open, count, out, error));
        router->transactions_kept += !discards;
    } else if (!discards) {
        router->transactions_dropped++;
        router->bytes_dropped +=
            2 * HEADERS_BYTES + BEGIN_BYTES + COMMIT_BYTES +
            (router->has_origin ? HEADERS_BYTES + 1 + sizeof(walsift_lsn) + router->origin_name.size : 0);
    }
    leave_transaction(router, discards);
    router->input = NULL;
    if (UNLIKELY(discards))
        walsift_matcher_forget_sent(&router->matcher);
    return count > 0 ? WALSIFT_OK : discards ? WALSIFT_AGAIN : pass_over(router, end->position, out);
}

/* An event outside transactions that is for every route. Its record in the WAL ends at its position. */
static walsift_status take_for_all(walsift_router *router, const walsift_event **out, walsift_error *error)
{
    const walsift_event *event = router->input;
    bool from_sync = event->kind == WALSIFT_EVENT_SYNCED;
    TRY(walsift_router_start_routes(
        router, from_sync || !event->position ? router->reached : event->position - 1, error));
    if (router->matcher.memory &&
        (event->kind == WALSIFT_EVENT_COMMIT_PREPARED || event->kind == WALSIFT_EVENT_ROLLBACK_PREPARED)) {
        TRY(walsift_memory_settle(router->matcher.memory, error));
        TRY(walsift_memory_conclude(router->matcher.memory, event->xid,
                                    event->kind == WALSIFT_EVENT_ROLLBACK_PREPARED, error));
    }
    size_t count = list_running(router);
    return count || from_sync ? pass(router, router->recipients, count, out, error)
                              : pass_over(router, event->position, out);
}

/* An event of table sync. If no route covers its table, it concerns the stream as a whole. */
static walsift_status take_table_event(walsift_router *router, const walsift_event **out,
                                       walsift_error *error)
{
    if (router->step == TO_MATCH) {
        TRY(router->input->kind == WALSIFT_EVENT_TABLE_CHANGED
                ? walsift_router_start_routes(router, router->reached, error)
                : before_copy_event(router, error));
        TRY(match(router, error));
        router->copy_events +=
            (router->audience >> MAIN_COHORT & 1) && router->input->kind != WALSIFT_EVENT_TABLE_CHANGED;
        router->step = TO_GIVE_GROUPS;
        return WALSIFT_AGAIN;
    }
    return router->matcher.group_count ? give_group(router, out, error) : pass(router, NULL, 0, out, error);
}

/* Each route with a column list gets an event of its own, and then the others share one. */
static walsift_status give_schema_change(walsift_router *router, const walsift_event **out,
                                         walsift_error *error)
{
    if (router->step < TO_GIVE_GROUPS && give_opening(router, out))
        return WALSIFT_OK;
    while (router->groups_given < router->recipient_count) {
        walsift_route *route = router->recipients[router->groups_given];
        const walsift_event *event;
        TRY(walsift_listed_change(&router->matcher, &route->specs, router->input, &event, error));
        router->groups_given++;
        if (event == router->input)
            router->recipients[router->unlisted_count++] = route;
        else if (event)
            return give_to_one(router, event, route, out);
    }
    return router->unlisted_count ? pass(router, router->recipients, router->unlisted_count, out, error)
                                  : drop(router);
}

/* Only the names of such a table may be known, or an older definition, so nothing is bound to it. */
static walsift_status take_for_covering(walsift_router *router, const walsift_event **out,
                                        walsift_error *error)
{
    const walsift_event *event = router->input;
    const walsift_relation *relation = event->relation ? event->relation : event->previous_relation;
    bool has_left = event->kind == WALSIFT_EVENT_TABLE_LEFT;
    if (!router->in_transaction)
        TRY(has_left ? before_copy_event(router, error)
                     : walsift_router_start_routes(router, router->reached, error));
    if (has_left && router->matcher.memory) {
        TRY(walsift_holders_forget_table(&router->matcher, relation->oid, error));
        TRY(walsift_wanted_finish(&router->matcher.subqueries, relation->oid, true, error));
    }
    size_t count = 0;
    for (size_t i = 0, running = list_running(router); i < running; i++) {
        bool covers;
        TRY(walsift_matcher_covers(&router->matcher, &router->recipients[i]->specs, relation, &covers,
                                   error));
        router->recipients[count] = router->recipients[i];
        count += covers;
    }
    if (event->kind == WALSIFT_EVENT_SCHEMA_CHANGE) {
        router->recipient_count = count;
        router->groups_given = router->unlisted_count = 0;
        /* A Discard has to take it back for all of them or for none. */
        size_t before = router->open_count;
        for (size_t i = 0; before > 0 && i < count; i++)
            enter(router, router->recipients[i]);
        router->newcomers = router->open_count - before;
        router->step = TO_BEGIN;
        return WALSIFT_AGAIN;
    }
    matched_table *table = has_left ? oid_map_get(&router->matcher.tables, relation->oid) : NULL;
    if (table)
        matched_table_set_ready(&router->matcher, table, false);
    return count || has_left ? pass(router, router->recipients, count, out, error) : drop(router);
}

static walsift_status take(walsift_router *router, const walsift_event **out, walsift_error *error)
{
    const walsift_event *event = router->input;
    bool is_change = event_is_row(event) || event->kind == WALSIFT_EVENT_TRUNCATE;
    if (LIKELY(router->in_transaction ? is_change || event->kind == WALSIFT_EVENT_MESSAGE
                                      : is_change && (router->only || (event->flags & WALSIFT_FLAG_COPIED))))
        return take_change(router, out, error);
    if (is_change || (event_begins(event) && router->in_transaction && !router->only)) {
        router->input = NULL;
        return FAIL(error, WALSIFT_ERR_USAGE,
                    "a router takes whole transactions, and this %s is out of place",
                    walsift_event_kind_name(event->kind));
    }
    switch (event->kind) {
    case WALSIFT_EVENT_BEGIN:
    case WALSIFT_EVENT_BEGIN_PREPARE:
        return take_begin(router, out, error);
    case WALSIFT_EVENT_COMMIT:
    case WALSIFT_EVENT_PREPARE:
    case WALSIFT_EVENT_DISCARD:
        if (router->only && !router->in_transaction)
            router_release_begin(router);
        return walsift_router_end_transaction(router, event, out, error);
    case WALSIFT_EVENT_ORIGIN:
        return take_origin(router, out, error);
    case WALSIFT_EVENT_MESSAGE:
    case WALSIFT_EVENT_COMMIT_PREPARED:
    case WALSIFT_EVENT_ROLLBACK_PREPARED:
    case WALSIFT_EVENT_SYNCED:
        return take_for_all(router, out, error);
    case WALSIFT_EVENT_RELATION:
        return take_relation(router, out, error);
    case WALSIFT_EVENT_TYPE:
        /* The emitter makes them again, for the columns that each route keeps. */
        if (router->only)
            TRY(walsift_held_add_type(&router->held, event, error));
        return drop(router);
    case WALSIFT_EVENT_SCHEMA_CHANGE:
        return router->step == TO_MATCH ? take_for_covering(router, out, error)
                                        : give_schema_change(router, out, error);
    case WALSIFT_EVENT_TABLE_LEFT:
    case WALSIFT_EVENT_PARTITION_CHANGE:
        return take_for_covering(router, out, error);
    default:
        return event->relation ? take_table_event(router, out, error) : pass(router, NULL, 0, out, error);
    }
}

walsift_status walsift_router_next(walsift_router *router, const walsift_event **out, walsift_error *error)
{
    *out = NULL;
    for (;;) {
        walsift_status status = UNLIKELY(router->has_news) ? report_news(router, out, error) : WALSIFT_AGAIN;
        if (status != WALSIFT_AGAIN || !router->input)
            return status;
        status = take(router, out, error);
        if (status != WALSIFT_AGAIN)
            return status;
    }
}

walsift_status walsift_router_decide(walsift_router *router, uint32_t decision, walsift_error *error)
{
    TRY(walsift_matcher_decide(&router->matcher, router->input, decision, error));
    router->step = TO_BEGIN;
    router->input = router->matcher.group_count ? router->input : NULL;
    return WALSIFT_OK;
}
