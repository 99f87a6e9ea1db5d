/**
 * @file
 * A client as a store sees it: only the steps that the store has to take, in batches that each end with a
 * commit. It is part of walsift-pq.
 *
 * By default it creates the slot, copies the tables, keeps checkpoints, resumes an interrupted copy, filters
 * exactly, and gives each row whole and under one key. A store that takes every step, and commits atomically
 * with the checkpoint, has each change exactly once.
 */
#ifndef WALSIFT_CONSUMER_H
#define WALSIFT_CONSUMER_H

#include <walsift/pq.h>
#include <walsift/state.h>

WALSIFT_BEGIN_DECLS

/** A consumer. */
typedef struct walsift_consumer walsift_consumer;

/** Flags of a consumer. Each gives up a default. */
enum walsift_consumer_flag {
    WALSIFT_CONSUMER_NO_COPY = 1 << 0,        /**< Gives only changes, and does not create the slot. */
    WALSIFT_CONSUMER_NO_CHECKPOINTS = 1 << 1, /**< The slot is the only record, so a change can come twice. */
    /** For a store without transactions. It never gets a Roll Back or a Discard, and an interrupted copy
     * starts over. */
    WALSIFT_CONSUMER_WHOLE_TRANSACTIONS = 1 << 2,
    /** An interrupted copy starts over, since the store may keep what it got after its last commit. */
    WALSIFT_CONSUMER_NO_RESUME = 1 << 3,
    /** No commit covers a part of a copy that would start over, so a store that only appends gets each row
     * once. */
    WALSIFT_CONSUMER_WHOLE_COPIES = 1 << 4,
    WALSIFT_CONSUMER_KEEP_KEY_CHANGES =
        1 << 5, /**< An update of the key is one Put, and not a Delete and a Put. */
    WALSIFT_CONSUMER_KEEP_UNCHANGED =
        1 << 6, /**< A Put may lack the TOAST values that the store has already. */
    /**
     * Gives the stream's events as they are, and Commit steps between them. A router or two-phase implies
     * this, and a router also keeps key changes. Without checkpoints, or as the last step with a state, a
     * Commit can come inside a transaction, and covers what came before that.
     */
    WALSIFT_CONSUMER_EVENTS = 1 << 7,
    WALSIFT_CONSUMER_NOTICES =
        1 << 8 /**< Gives notices as Event steps, and does not print them on standard error. */
};

/** Options of a consumer. */
typedef struct walsift_consumer_options {
    uint32_t struct_size;     /**< sizeof, as the caller compiles it. */
    uint32_t flags;           /**< WALSIFT_CONSUMER_* bits. */
    const char *conninfo;     /**< As libpq takes it; NULL means that of `client`, or libpq's defaults. */
    const char *slot;         /**< NULL means that of `client`. */
    const char *publication;  /**< A raw name; NULL means those of `client`. */
    const char *spec;         /**< As walsift_spec_new() takes it; may be NULL. Add others to the client. */
    walsift_bytes checkpoint; /**< That of the store's last commit; empty at the first start. */
    /**
     * Instead of that, a folder for a walsift_state. Without one, or a row store in the stream's options, row
     * memory lives in memory, and a table that needs it is copied again after each start.
     */
    const char *state;
    const walsift_client_options *client; /**< All other options, those of the stream too; may be NULL. */
    uint64_t batch_bytes;                 /**< A batch ends when its values have this size; 0 means 64 MiB. */
    uint64_t max_held_bytes;              /**< As for a walsift_keyed. */
    /**
     * Or at this age, or when the stream pauses. 0 means 250 ms, or during a copy 40 times what the last
     * commit took, if that is longer, but at most 30 s.
     */
    uint32_t batch_ms;
    uint32_t reserved; /**< 0. */
} walsift_consumer_options;

/** Kinds of step. A store of one table needs only the first five. */
enum walsift_step_kind {
    WALSIFT_STEP_PUT = 1,    /**< Store `row` under its key, in place of any that is there. */
    WALSIFT_STEP_DELETE = 2, /**< Delete the row with the key of `row`, if there is one. */
    WALSIFT_STEP_EMPTY = 3,  /**< Delete every row of `table`. */
    /** Commit all since the last Commit, with `checkpoint`, and then call walsift_consumer_commit(). */
    WALSIFT_STEP_COMMIT = 4,
    WALSIFT_STEP_ROLL_BACK =
        5, /**< Undo all since the last Commit; it comes again. A state is rolled back already. */
    WALSIFT_STEP_DEFINE =
        6, /**< Create `table`, or alter it if it differs. This comes before its other steps. */
    WALSIFT_STEP_READY = 7,  /**< The copy of `table` is complete. */
    WALSIFT_STEP_REMOVE = 8, /**< `table`, which was just emptied, is dropped or no longer published. */
    /** Only after an opt-in: a notice, a message, a Reset Range, a change of schema, or with that flag any
     * event. */
    WALSIFT_STEP_EVENT = 9
};

/** One step. It lasts, with all that it points to, until the next is taken. */
typedef struct walsift_step {
    uint32_t struct_size;          /**< sizeof, as the library compiles it. */
    uint32_t kind;                 /**< A WALSIFT_STEP_* value. */
    const walsift_relation *table; /**< NULL for a Commit, a Roll Back and some events. */
    walsift_row *row;              /**< For the calls of walsift/field.h; NULL unless it is about a row. */
    const walsift_event *event;    /**< What it was made from; NULL for a Commit and a Roll Back. */
    walsift_bytes checkpoint;      /**< For a Commit, unless there is a state or are no checkpoints. */
    walsift_lsn position; /**< For a Commit, what it acknowledges; 0 if it holds only a part of a copy. */
    /**
     * For walsift_row_key(), the key that the Puts and Deletes of `table` go by. It is the primary key if
     * every change carries that, and otherwise the replica identity.
     */
    uint32_t key;
    uint32_t reserved; /**< 0. */
} walsift_step;

/** Makes a consumer, with the failures of walsift_client_new(), walsift_spec_new() and walsift_state_new().
 */
WALSIFT_API walsift_status walsift_consumer_new(const walsift_consumer_options *options,
                                                walsift_consumer **out, walsift_error *error);

/** Frees a consumer with its client and its state. */
WALSIFT_API void walsift_consumer_free(walsift_consumer *consumer);

/** The client, which the consumer owns: for specs, routes, counters, interrupts, keepalives and closing. */
WALSIFT_API walsift_client *walsift_consumer_client(walsift_consumer *consumer);

/** The state, which the consumer owns; NULL without one. Leave its commits to the consumer. */
WALSIFT_API walsift_state *walsift_consumer_state(walsift_consumer *consumer);

/**
 * Takes the next step, with the outcomes of walsift_client_wait(). What is complete gets its Commit before
 * the end, an interrupt or a failure. After WALSIFT_AGAIN an event loop waits as the client's watch says.
 *
 * @param timeout_ms Negative means no limit.
 */
WALSIFT_API walsift_status walsift_consumer_next(walsift_consumer *consumer, int32_t timeout_ms,
                                                 const walsift_step **out, walsift_error *error);

/**
 * For a store that cannot take the last step: gives a Commit for what was complete before its transaction, if
 * there can be one. Take no step afterwards.
 *
 * @retval WALSIFT_END There can be none, so all since the last Commit comes again.
 */
WALSIFT_API walsift_status walsift_consumer_stop(walsift_consumer *consumer, const walsift_step **out,
                                                 walsift_error *error);

/**
 * Says that the store has made a Commit step durable. It commits the state, if there is one, and
 * acknowledges. A store that finishes later, and has no state, may instead give the step's `position` to
 * walsift_client_ack().
 *
 * @retval WALSIFT_ERR_USAGE The last step was no Commit.
 */
WALSIFT_API walsift_status walsift_consumer_commit(walsift_consumer *consumer, walsift_error *error);

WALSIFT_END_DECLS
#endif
