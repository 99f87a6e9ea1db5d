/**
 * @file
 * The router: many table specs over one stream. Each route gets what a filter and a suppressor of its own
 * would give, at a cost that follows the matches and not the number of routes.
 *
 * It is a stage: push one event, then take events until WALSIFT_AGAIN. The pushed event must stay valid until
 * then. Each event that it gives names its recipients in `routes`. Routes that get the same event share it,
 * so a row is serialized once for all of them. An event without routes concerns the stream as a whole.
 *
 * Routes may be added, repaired and removed at any time, also while an event is being handled. That takes
 * effect between transactions.
 */
#ifndef WALSIFT_ROUTER_H
#define WALSIFT_ROUTER_H

#include <walsift/filter.h>

WALSIFT_BEGIN_DECLS

/** A router. */
typedef struct walsift_router walsift_router;
/** A route. Its router owns it, and it lasts as long as its Route Removed event does. */
typedef struct walsift_route walsift_route;

/** Options of a router. */
typedef struct walsift_router_options {
    uint32_t struct_size;               /**< sizeof, as the caller compiles it. */
    uint32_t policy;                    /**< For routes that name none; 0 means WALSIFT_POLICY_FAIL. */
    const walsift_allocator *allocator; /**< NULL means the C library's. */
    const walsift_catalog *catalog;     /**< Borrowed; read whenever a table is bound. May be NULL. */
    const char *collation;              /**< For text whose collation the catalog does not know. */
    /** How much WAL a failed route may hold back, after which it has lost its changes; 0 means 1 GiB. */
    uint64_t max_failed_bytes;
} walsift_router_options;

/** Flags of a route. */
enum walsift_route_flag {
    WALSIFT_ROUTE_NO_COPY =
        1 /**< In a stream with table sync, it gets only changes, and has no row memory. */
};

/** Options of a route. */
typedef struct walsift_route_options {
    uint32_t struct_size;  /**< sizeof, as the caller compiles it. */
    uint32_t policy;       /**< A WALSIFT_POLICY_* value; 0 means the router's. */
    walsift_lsn start_lsn; /**< It gets nothing that commits before this, such as its stored position. */
    void *context;         /**< The caller's own. */
    /**
     * In a stream with checkpoints, the name under which they keep the route. It is copied, and must be the
     * same after a restart. NULL derives one from the spec and its parameters.
     */
    const char *id;
    uint32_t flags;    /**< WALSIFT_ROUTE_NO_COPY, or 0. */
    uint32_t reserved; /**< 0. */
} walsift_route_options;

/** What a route is doing. */
enum walsift_route_phase {
    WALSIFT_ROUTE_WAITING = 1, /**< The stream has not come to its first transaction. */
    WALSIFT_ROUTE_RUNNING = 2, /**< It gets its changes. */
    WALSIFT_ROUTE_FAILED = 3,  /**< It gets nothing, and holds the slot, until it is repaired or removed. */
    WALSIFT_ROUTE_REPAIRED = 4 /**< It waits for the stream to start again where it failed. */
};

/** Where a route stands. */
typedef struct walsift_route_state {
    uint32_t struct_size; /**< sizeof, as the library compiles it. */
    uint32_t phase;       /**< A WALSIFT_ROUTE_* value. */
    /** All of its work before this is acknowledged. Give it as `start_lsn` after a restart. */
    walsift_lsn position;
    walsift_lsn delivered;        /**< The last position given to it; 0 before the first. */
    const walsift_spec *spec;     /**< Borrowed. */
    const walsift_error *failure; /**< NULL unless it has failed. The offset is in the spec's text. */
    uint32_t tables;              /**< Tables that it is bound to. Each binds at its next change. */
    uint32_t indexed_tables;      /**< Those where it costs nothing on rows far from its filter. */
} walsift_route_state;

/** What a router has done. */
typedef struct walsift_router_counters {
    uint32_t struct_size;          /**< sizeof, as the library compiles it. */
    uint32_t reserved;             /**< 0. */
    uint64_t routes;               /**< In any phase. */
    uint64_t failed_routes;        /**< Neither repaired nor removed. */
    uint64_t rows_kept;            /**< Inserts, updates and deletes that went to some route. */
    uint64_t rows_dropped;         /**< Those that went to none. */
    uint64_t evaluations;          /**< Times that a row was tried on a route. */
    uint64_t matches;              /**< Times that a row went to a route. */
    uint64_t transactions_dropped; /**< Those that went to no route. */
} walsift_router_counters;

/** Makes a router without routes. */
WALSIFT_API walsift_status walsift_router_new(const walsift_router_options *options, walsift_router **out,
                                              walsift_error *error);
/** Frees a router and its routes, which no other thread uses any more. */
WALSIFT_API void walsift_router_free(walsift_router *router);

/**
 * Adds a route, and retains its spec. In a stream with table sync it first gets the existing rows, unless it
 * has a `start_lsn`. A route that the stream's checkpoint knows goes on from its position there.
 *
 * @param out   Receives the route, which the router owns.
 * @param first Receives its first position: it gets what commits there or later. That lies past `start_lsn`
 * if the stream does, and 0 stands for wherever the stream will begin. May be NULL.
 */
WALSIFT_API walsift_status walsift_router_add_route(walsift_router *router, const walsift_spec *spec,
                                                    const walsift_route_options *options, walsift_route **out,
                                                    walsift_lsn *first, walsift_error *error);

/**
 * The id of a route that the stream's checkpoint knows, and that is neither added nor forgotten yet; or NULL.
 * The stream does not attach while there is one. It lasts until that route is forgotten or removed.
 */
WALSIFT_API const char *walsift_router_missing_route(walsift_router *router);

/**
 * Gives up a route of the checkpoint instead of adding it. An unknown id is ignored.
 *
 * @retval WALSIFT_ERR_USAGE It has been added, so remove it.
 */
WALSIFT_API walsift_status walsift_router_forget_route(walsift_router *router, const char *id,
                                                       walsift_error *error);

/**
 * Ties the routes to the tables that have their names in the catalog, now and as they are added, so that they
 * follow a later rename. At the first call, a route that covers no published table fails. One that is added
 * later gets a Notice instead, since its table may be newer than the catalog.
 */
WALSIFT_API walsift_status walsift_router_resolve(walsift_router *router, walsift_error *error);

/**
 * Hands over an assembled event. Fails with WALSIFT_ERR_USAGE until the last one is used up. A prepared
 * transaction counts at its PREPARE, and every running route gets its Begin Prepare, its Prepare and its
 * outcome.
 */
WALSIFT_API walsift_status walsift_router_push(walsift_router *router, const walsift_event *event,
                                               walsift_error *error);

/**
 * Takes the next event. A failure loses nothing, and the call may be repeated.
 *
 * A route's own failure is no failure here. The route gets a Discard if it had a Begin, then a Route Failed
 * event, and the others carry on.
 *
 * @retval WALSIFT_AGAIN           Push the next event.
 * @retval WALSIFT_ERR_STALE_FACTS Update the catalog and call again. Routes that it does not help then fail.
 */
WALSIFT_API walsift_status walsift_router_next(walsift_router *router, const walsift_event **out,
                                               walsift_error *error);

/** Records that nothing more comes up to `position`, as a keepalive says. Ignored inside a transaction. */
WALSIFT_API void walsift_router_skip(walsift_router *router, walsift_lsn position);

/** Says that no more input comes. The next events are a Notice for each spec that matched no table. */
WALSIFT_API void walsift_router_finish(walsift_router *router);

/** Whether a repaired route waits for walsift_router_reset(). Never true inside a transaction. */
WALSIFT_API bool walsift_router_wants_replay(const walsift_router *router);

/**
 * Prepares for a new connection. The next event is a Discard for the routes that are inside a transaction.
 *
 * @return Where the input must start again: earlier than it stopped if a route was repaired, in which case
 *         the others get nothing twice.
 */
WALSIFT_API walsift_lsn walsift_router_reset(walsift_router *router);

/** The position that is safe to confirm to the server. It only moves forward. Any thread. */
WALSIFT_API walsift_lsn walsift_router_position(const walsift_router *router);

/** A route that holds the position back, by unacknowledged work or by failure; or NULL. */
WALSIFT_API walsift_route *walsift_router_holder(walsift_router *router);

/** The counters as of now. They last until the next call on this router. */
WALSIFT_API const walsift_router_counters *walsift_router_get_counters(walsift_router *router);

/** The `context` of its options. Any thread. */
WALSIFT_API void *walsift_route_context(const walsift_route *route);

/** Where it stands. That lasts until the next call on its router, or on another of its routes. */
WALSIFT_API const walsift_route_state *walsift_route_get_state(walsift_route *route);

/** Whether it is bound to some table, and found through an index on each. Other routes are tried in turn. */
WALSIFT_API bool walsift_route_is_indexed(const walsift_route *route);

/**
 * Marks the route's work as done up to the `position` of one of its events. Any thread.
 *
 * @retval WALSIFT_ERR_USAGE `position` lies past all that it has been given, or the stream keeps checkpoints.
 */
WALSIFT_API walsift_status walsift_route_ack(walsift_route *route, walsift_lsn position,
                                             walsift_error *error);

/**
 * Lets a failed route go on from the transaction that it failed in, which then comes again whole. With table
 * sync it gets a Reset and a copy instead if its spec changes, or if it has missed a copy.
 *
 * A route that holds back more than `max_failed_bytes` gets a second Route Failed, with WALSIFT_ERR_RESYNC as
 * its failure, and lets the slot go. A repair then starts it at the present, with a copy if there is table
 * sync.
 *
 * @param spec    Replaces its spec, and is retained; NULL keeps the old one.
 * @param options Fields that are zero keep their values, and `id` is ignored. A `start_lsn` past the Route
 * Failed event's `commit_lsn` leaves that transaction out.
 * @retval WALSIFT_ERR_USAGE It has not had a Route Failed event, or it is removed.
 */
WALSIFT_API walsift_status walsift_route_repair(walsift_route *route, const walsift_spec *spec,
                                                const walsift_route_options *options, walsift_error *error);

/**
 * Gives a route another spec, such as the same with other parameters, and retains it. In a stream with table
 * sync, the rows that enter come as a partial copy, and those that leave as Deletes among them; then comes
 * Synced. If more than the row filters differ, or the process ends first, the route gets a Reset and a copy
 * instead. Without table sync the spec applies from the next transaction.
 *
 * @retval WALSIFT_ERR_USAGE It has failed, or is removed.
 */
WALSIFT_API walsift_status walsift_route_change(walsift_route *route, const walsift_spec *spec,
                                                walsift_error *error);

/**
 * Removes a route after the current transaction, which it still gets whole. Its last event is Route Removed,
 * and from then on it does not hold the slot. Calling this again has no effect.
 */
WALSIFT_API void walsift_route_remove(walsift_route *route);

WALSIFT_END_DECLS
#endif
