/*
 * Delivery. A router holds Begin back until a route gets a change, sends the definitions that the change
 * needs, and records positions. The filter, the suppressor and a plain stream are each a router with only one
 * route.
 */
#ifndef WALSIFT_DELIVER_ROUTER_H
#define WALSIFT_DELIVER_ROUTER_H

#include "deliver/held_definitions.h"
#include "deliver/progress.h"
#include "deliver/route_registry.h"
#include "match/matcher.h"

#include <walsift/router.h>
#include <walsift/suppressor.h>

/* What each match reads comes first. */
struct walsift_route {
    route_position position;
    walsift_router *router;
    void *context;
    uint8_t phase;
    bool open;         /* It has had a Begin, and no end yet. */
    bool needs_copy;   /* It has failed, and what it missed cannot all come again as changes. */
    bool is_lost;      /* It has failed, and no longer holds the slot. */
    bool awaits_round; /* `in_changing` is in `changing`, and not in `changing_now`. */
    bool spec_changed; /* Since the checkpoint. It is told when it starts. */
    bool removed;
    bool is_doubted; /* It seemed to need more than a derived publication sends. */
    route_specs specs;

    heap_place waiting;
    list_link in_router;
    list_link in_queue; /* Of the failures to report, or of the repaired routes. */
    list_link in_removed;
    list_link in_unsettled;
    list_link in_cohort;
    list_link in_changing;
    list_link in_unchecked;
    const walsift_spec *next_spec; /* Retained. The one that it is to change to, or NULL. */
    uint64_t copy_events_seen;     /* The router's count when it failed. */
    registered_route *registered;  /* NULL without checkpoints. */
};

typedef enum {
    TRACK_NOTHING,
    TRACK_STREAM, /* Work is acknowledged for all routes at once. */
    TRACK_ROUTES
} position_tracking;

typedef struct {
    walsift_router_options options;
    walsift_heartbeat heartbeat;
    position_tracking tracking;
    bool one_route;
    bool keeps_empty;
    bool defers_idle; /* A position without work counts as delivered only when it is pushed as a Position. */
    bool has_checkpoints; /* So routes need ids. */
    bool has_sync;
    bool in_stream; /* It is the last stage of a stream, which gives no Position for a dropped transaction. */
} router_settings;

/* What is left to do for the event in hand, in order. */
typedef enum {
    TO_MATCH,
    TO_BEGIN,
    TO_GIVE_ORIGIN,
    TO_GIVE_GROUPS
} router_step;

/*
 * A waiting route is in `waiting`, a running one is started in the matcher, and a failed or repaired one is
 * pinned in `progress`. `reached` is never before `progress.delivered`.
 */
struct walsift_router {
    const walsift_event *input;
    cohort_set audience; /* Of the input. */
    router_step step;
    bool has_news; /* Something other than the input may be due: see report_news(). */
    bool in_transaction;
    bool has_origin;
    bool discard_due;
    bool started;           /* It has bound or taken something, so the only route gets no more specs. */
    cohort_set audiences;   /* The main cohort, and each other that has routes. */
    walsift_route *only;    /* NULL with many routes. */
    size_t open_count;      /* Of `open`, which may still list a route that has failed since. */
    walsift_lsn reached;    /* Everything before this is given out or dropped. */
    walsift_lsn replay_end; /* Until `reached` is here, some routes wait for others to catch up. */
    walsift_event begin;
    held_definitions held;
    route_matcher matcher;
    router_settings settings;
    walsift_progress progress;
    uint64_t transactions_kept, transactions_dropped, bytes_dropped;

    /* The two arrays and the matcher have room for `capacity` routes. */
    size_t capacity;
    walsift_route **open;
    size_t newcomers; /* The last of `open`, which the change in hand has brought in. */
    walsift_route **recipients;
    size_t recipient_count; /* Of the definition or the Schema Change under way. */
    size_t unlisted_count; /* For the latter, those found so far that have no column list. They come first. */
    walsift_route *addressee;
    size_t groups_given;
    walsift_event output;
    walsift_event origin;
    buffer origin_name;
    relation_emitter emitter;

    size_t route_count, failed_count;
    lsn_heap waiting; /* By their start. */
    list_link *routes;
    list_link *failing;
    list_link *repaired;
    list_link *removed;
    list_link *unsettled;  /* At least those that need a copy, or whose position is not the stream's. */
    list_link *unchecked;  /* Their specs have yet to be compared with a derived publication. */
    list_link *freed_next; /* Removed routes that the last event still names. */
    list_link *cohorts[COHORT_COUNT]; /* A failed route is in the main one, unless it takes no copies. */
    list_link *changing;              /* Their next specs wait for a round. */
    list_link *changing_now;          /* Theirs wait only for the end of the transaction. */
    size_t joining_count, changing_count;
    uint64_t copy_events; /* Those of the main cohort, which a failed route misses. */
    walsift_lsn
        loss_due_at; /* No failed route holds too much before the input is here; 0 if none has failed. */
    bool finished, unmatched_due;
    route_registry registry;

    union {
        walsift_router_counters router;
        walsift_filter_counters filter;
        walsift_suppressor_counters suppressor;
    } counters;
    walsift_route_state state;
    walsift_allocator allocator;
};

struct walsift_filter {
    walsift_router router;
};

static inline uint64_t router_bytes_saved(const walsift_router *router)
{
    return router->bytes_dropped + router->held.bytes;
}

static inline walsift_route *route_of(const route_specs *specs)
{
    return OWNER_OF(specs, walsift_route, specs);
}

static inline void route_note_new_spec(walsift_route *route)
{
    route->is_doubted = false;
    if (!route->in_unchecked.prev)
        walsift_list_append(&route->router->unchecked, &route->in_unchecked);
}

/* router.c */

walsift_status walsift_router_make(const router_settings *settings, walsift_router **out,
                                   walsift_error *error);

/* The input begins at `first`. An earlier run has delivered all before `furthest` to the routes that are not
 * behind. */
void walsift_router_begin_at(walsift_router *router, walsift_lsn first, walsift_lsn furthest);

/* Ties every route to the catalog. `*doubts` gets DOUBTS_* bits. */
walsift_status walsift_router_check(walsift_router *router, check_mode mode, unsigned *doubts,
                                    walsift_error *error);

/* Checks the tables after EXCEPT again. Fresh facts are newer than every route that does not wait for a
 * round. */
walsift_status walsift_router_review_exceptions(walsift_router *router, bool has_fresh_facts,
                                                walsift_error *error);

bool walsift_router_covers_facts(walsift_router *router, const walsift_table_facts *table);

/* After a checkpoint, moves past the input that only routes which are now forgotten were waiting for. */
void walsift_router_skip_forgotten(walsift_router *router);

/* Binds every route to a definition that does not come from the stream. */
walsift_status walsift_router_bind(walsift_router *router, const walsift_relation *relation,
                                   matched_table **out, walsift_error *error);

void walsift_router_forget_table(walsift_router *router, uint32_t oid);

/* route.c */

/* `start` is the least that it starts at. */
void walsift_route_wait(walsift_route *route, walsift_lsn start);
void walsift_route_stop(walsift_route *route);

/* Makes the routes run that want a transaction whose finishing record is at `record`. */
walsift_status walsift_router_start_routes(walsift_router *router, walsift_lsn record, walsift_error *error);

/* Pins the routes that the matcher has failed, and notes its news. Returns `status`, that of the matcher's
 * call. */
walsift_status walsift_router_after_matcher(walsift_router *router, walsift_status status);

/* Takes a route out of everything. It lasts until walsift_router_free_removed(). */
void walsift_route_unlink(walsift_route *route);
void walsift_router_free_removed(walsift_router *router);

/* Lets the failed routes go that hold back too much. */
walsift_status walsift_router_give_up_failed(walsift_router *router, walsift_error *error);

void walsift_route_unsettle(walsift_route *route);
void walsift_route_update_registry(walsift_route *route);

/* Writes the list of routes that are not at the stream's position, at no cost for the others. */
void walsift_router_save_routes(walsift_router *router, buffer *out);

/* route_cohorts.c */

void walsift_route_enter_cohort(walsift_route *route, uint8_t cohort);
void walsift_route_leave_cohort(walsift_route *route);

/* These are for a router between transactions. After a failure, the routes that are left are as they were. */

walsift_status walsift_router_move_cohort(walsift_router *router, uint8_t from, uint8_t to,
                                          walsift_error *error);

/* Gives their next specs to the routes that need no difference or, with `all`, can no longer get one. */
walsift_status walsift_router_apply_changes(walsift_router *router, bool all, walsift_error *error);

/* Moves the routes that wait for a difference into a cohort, each with both of its specs. */
walsift_status walsift_router_begin_changes(walsift_router *router, uint8_t cohort, walsift_error *error);

/* Whether a route of a list covers the table. The list's links are at `link_offset` in their routes. */
walsift_status walsift_router_covers(walsift_router *router, list_link *routes, size_t link_offset,
                                     const walsift_relation *relation, bool *out, walsift_error *error);

/* router_next.c */

/* As walsift_filter_decide(). */
walsift_status walsift_router_decide(walsift_router *router, uint32_t decision, walsift_error *error);

/* Takes a Commit, a Prepare or a Discard while no other event is in hand. A failure changes nothing. */
walsift_status walsift_router_end_transaction(walsift_router *router, const walsift_event *end,
                                              const walsift_event **out, walsift_error *error);

/* As walsift_router_push(), for a router whose hand is known to be empty. */
static inline void router_accept(walsift_router *router, const walsift_event *event, cohort_set audience)
{
    router->input = event;
    router->audience = audience;
    router->step = TO_MATCH;
}

/* Has it hold a copy of the event in hand instead. */
static inline void router_replace_input(walsift_router *router, const walsift_event *copy)
{
    router->input = copy;
}

static inline void router_refuse_specs(walsift_router *router)
{
    router->started = true;
}

static inline bool router_is_idle(const walsift_router *router)
{
    return !router->input && !router->has_news;
}

static inline bool router_may_lose_routes(const walsift_router *router)
{
    return UNLIKELY(router->loss_due_at) && router->reached >= router->loss_due_at;
}

static inline bool router_is_replaying(const walsift_router *router)
{
    return router->reached < router->replay_end;
}

/* The rest lets the stream's fast path skip the main loop of an idle router. */

/* Whether a Begin needs only router_hold_begin() and, where empty transactions stay, router_release_begin().
 */
static inline bool router_begins_quickly(const walsift_router *router)
{
    return router->only || (!router->settings.keeps_empty && router->waiting.count == 0);
}

static inline void router_hold_begin(walsift_router *router, const walsift_event *begin)
{
    walsift_event *held = &router->begin;
    held->xid = begin->xid;
    held->lsn = begin->lsn;
    held->wal_end = begin->wal_end;
    held->send_time = begin->send_time;
    held->commit_lsn = begin->commit_lsn;
    held->commit_time = begin->commit_time;
    router->in_transaction = true;
    matcher_begin_transaction(&router->matcher, begin->kind == WALSIFT_EVENT_BEGIN_PREPARE ? begin->xid : 0);
}

/* Opens the transaction for the only route, and gives the Begin. */
static inline const walsift_event *router_release_begin(walsift_router *router)
{
    router->only->open = true;
    router->open[0] = router->only;
    router->open_count = 1;
    return &router->begin;
}

/* Whether no definition has to go before this row of a table that is ready. */
static inline bool router_holds_no_definition_for(walsift_router *router, const walsift_event *row)
{
    return LIKELY(router->held.count == 0) ||
           (!router->held.fresh && !oid_map_get(&router->held.tables, row->relation->oid));
}

#endif
