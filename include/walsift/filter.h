/**
 * @file
 * The filter: applies table specs to assembled transactions, as a publication on the server would.
 *
 * It is a stage: push one event, then take events until WALSIFT_AGAIN. The pushed event must stay valid until
 * then. Transactions that it empties stay; the suppressor removes them.
 */
#ifndef WALSIFT_FILTER_H
#define WALSIFT_FILTER_H

#include <walsift/spec.h>

WALSIFT_BEGIN_DECLS

/** A filter. */
typedef struct walsift_filter walsift_filter;

/** What to do when a row filter needs a value that the server did not send. */
enum walsift_policy {
    WALSIFT_POLICY_DEFAULT = 0,  /**< As WALSIFT_POLICY_FAIL, so exact or an error. */
    WALSIFT_POLICY_CONVERGE = 1, /**< Deliver flagged changes that leave a replica right; reveals keys. */
    WALSIFT_POLICY_DROP = 2,     /**< Deliver only rows that are known to match. */
    WALSIFT_POLICY_FAIL = 3      /**< Fail on that row with WALSIFT_ERR_NOT_SENT. */
};

/** The caller's word on a row that the filter failed on. */
enum walsift_decision {
    WALSIFT_DECISION_PASS = 1, /**< Deliver it, flagged uncertain. */
    WALSIFT_DECISION_SKIP = 2  /**< Drop it, and count that. */
};

/** Options of a filter. */
typedef struct walsift_filter_options {
    uint32_t struct_size;               /**< sizeof, as the caller compiles it. */
    uint32_t policy;                    /**< A WALSIFT_POLICY_* value. */
    const walsift_allocator *allocator; /**< NULL means the C library's. */
    const walsift_catalog *catalog;     /**< Borrowed; read whenever a table is bound. May be NULL. */
    const char *collation;              /**< For text whose collation the catalog does not know. */
} walsift_filter_options;

/** What a filter has done with inserts, updates and deletes. */
typedef struct walsift_filter_counters {
    uint32_t struct_size;  /**< sizeof, as the library compiles it. */
    uint32_t reserved;     /**< 0. */
    uint64_t rows_kept;    /**< Delivered, perhaps as another kind. */
    uint64_t rows_dropped; /**< Outside every spec. */
    uint64_t rows_skipped; /**< Dropped by the caller's decision. */
} walsift_filter_counters;

/** Makes a filter. Until it has a spec, everything passes. */
WALSIFT_API walsift_status walsift_filter_new(const walsift_filter_options *options, walsift_filter **out,
                                              walsift_error *error);
/** Frees a filter. */
WALSIFT_API void walsift_filter_free(walsift_filter *filter);

/** Retains a spec. Specs are ORed, and tables outside all of them are dropped. Only before the first push. */
WALSIFT_API walsift_status walsift_filter_add_spec(walsift_filter *filter, const walsift_spec *spec,
                                                   walsift_error *error);

/**
 * Ties the specs to the tables that have their names in the catalog now, so that they follow a later rename.
 * Under the default policy, a Notice follows for each row filter that reads outside the replica identity.
 *
 * @retval WALSIFT_ERR_BIND A spec covers no table that the catalog calls published.
 */
WALSIFT_API walsift_status walsift_filter_resolve(walsift_filter *filter, walsift_error *error);

/** Hands over an assembled event. Fails with WALSIFT_ERR_USAGE until the last one is used up. */
WALSIFT_API walsift_status walsift_filter_push(walsift_filter *filter, const walsift_event *event,
                                               walsift_error *error);

/**
 * Takes the next event. A failure names the table, loses nothing, and comes again until its cause is gone or
 * the caller decides about the row.
 *
 * @retval WALSIFT_AGAIN           Push the next event.
 * @retval WALSIFT_ERR_BIND        A spec does not fit the table's definition.
 * @retval WALSIFT_ERR_VALUE       The row filter fails on this row, as it would on the server.
 * @retval WALSIFT_ERR_NOT_SENT    It needs a value that was not sent, or the key is sent only in part.
 * @retval WALSIFT_ERR_STALE_FACTS Update the catalog and call again.
 */
WALSIFT_API walsift_status walsift_filter_next(walsift_filter *filter, const walsift_event **out,
                                               walsift_error *error);

/** The row that the last call failed on, or NULL. It is the pushed event, and lasts as that does. */
WALSIFT_API const walsift_event *walsift_filter_failed_row(const walsift_filter *filter);

/** The spec in whose text the last failure's offset lies, or NULL. It lasts as long as the filter. */
WALSIFT_API const walsift_spec *walsift_filter_failed_spec(const walsift_filter *filter);

/** Settles the failed row with a WALSIFT_DECISION_* value. Fails with WALSIFT_ERR_USAGE without one. */
WALSIFT_API walsift_status walsift_filter_decide(walsift_filter *filter, uint32_t decision,
                                                 walsift_error *error);

/** Says that no more input comes. The next events are a Notice for each spec that matched no table. */
WALSIFT_API void walsift_filter_finish(walsift_filter *filter);

/** Prepares for a new connection: forgets the event in hand. */
WALSIFT_API void walsift_filter_reset(walsift_filter *filter);

/** The counters as of now. They last until the next call on this filter. */
WALSIFT_API const walsift_filter_counters *walsift_filter_get_counters(walsift_filter *filter);

WALSIFT_END_DECLS
#endif
