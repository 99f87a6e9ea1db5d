/* The stream's state, shared by its set-up, its main loop, its fast path and its checkpoints. */
#ifndef WALSIFT_STREAM_STREAM_H
#define WALSIFT_STREAM_STREAM_H

#include "assemble/assembler.h"
#include "deliver/router.h"
#include "pgoutput/parser.h"
#include "stream/commit_ages.h"
#include "stream/commit_history.h"
#include "stream/fetch_queue.h"
#include "stream/held_transaction.h"
#include "stream/look_ahead.h"
#include "stream/schema_log.h"
#include "sync/table_sync.h"

/* Not a status of the API: an event has moved on inside the stream. */
#define MOVED INT32_MAX

/* The last checkpoint. Its list of routes is written again only when that has changed. */
typedef struct {
    buffer bytes;
    size_t routes_size; /* With the header; 0 before the first. */
    uint32_t routes_checksum;
    uint64_t routes_version;
    bool routes_changed;
    buffer catalog; /* As it was restored, until the stream `keeps_catalog`. */
    uint64_t catalog_version;
    bool keeps_catalog;
    uint32_t filter_fingerprint, filter_named_at; /* As they were restored. */
    bool had_any_filter;                          /* The restored one does not say which. */
} saved_checkpoint;

struct walsift_stream {
    /* Whether every stage is empty and nothing is due, so that the fast path may run. */
    bool clear;
    const walsift_event *next_row; /* The fast path gives it next: after its Begin, or from a copy. */
    bool awaits_copied_row;        /* The last call to table sync fed a row that the fast path took. */
    uint32_t flags;
    walsift_parser *parser;
    walsift_assembler *assembler;
    walsift_sync *sync; /* `sync_state`, or NULL without table sync. */
    walsift_router
        *filter; /* The same as `router`, unless that has many routes; skipped while it has no spec. */
    walsift_router *router;
    look_ahead ahead; /* Its `next` is NULL unless it starts where the parser stands. */

    /* The gate after the assembler. */
    bool in_transaction;
    bool repeated; /* That transaction was delivered before. */
    bool ended;
    walsift_lsn end_lsn;
    commit_history history;
    const walsift_event *asked; /* A Relation that waits for facts. */
    bool asked_again;           /* For the row that a filter fails on. */
    uint32_t quiet_events;
    gate_input arrived; /* From the assembler or the queue. It stays here if the next step fails. */
    walsift_lsn
        doubt_until;     /* A spec does not fit the catalog, but may fit the changes before this; else 0. */
    bool lacks_table;    /* Such a spec names an unknown table, whose changes it may be dropping. */
    bool doubts_are_old; /* A Relation has passed since they were last reviewed. */
    uint64_t exceptions_version; /* The catalog's, when the tables after EXCEPT were last checked. */
    bool round_has_listed;       /* Since then, so the facts are newer than the routes of that round. */

    held_transaction held;
    version_check versions;
    bool needs_position; /* Row memory is ahead of the last position, until the transaction has ended. */
    bool has_kept_up;    /* Subqueries have had their first upkeep. */
    uint32_t extensions; /* Times that changes came after lookups had moved `end_lsn`. */
    walsift_lsn extended_from;

    walsift_router *fetching_for;  /* Its row in hand waits for values; else NULL. */
    bool gathers;                  /* More events may go into the queue before those values are read. */
    const walsift_event *kept_row; /* An owned copy of that row. */
    fetch_queue queue;

    cohort_set audience;            /* Of the event that a separate filter has in hand. */
    const walsift_event *announced; /* It follows the Schema Change that the routes have in hand. */
    cohort_set announced_for;
    bool announcing_is_due; /* The schema log has yet to see that event. */
    schema_log schema;

    /* The slot stays at or before these, unless they are 0. Any thread reads them. */
    _Atomic walsift_lsn cap;            /* For what is under way now. */
    _Atomic walsift_lsn checkpoint_cap; /* For the copies of the last checkpoint. */
    _Atomic walsift_lsn stored_cap;     /* For those of any that the caller may still bring. */
    bool idle_due;
    bool attached;
    walsift_event made;
    uint64_t prefetched;    /* The index has looked at the input up to this offset. */
    walsift_status outcome; /* Once the input is used up, or turns out to be from another history. */
    walsift_error failure;

    walsift_source source; /* `slot` is NULL while there is none. */
    walsift_stream_counters counters;
    walsift_time now;     /* By the server's clock; 0 unless the transport tells it. */
    walsift_time sent_at; /* When the server sent the last commit or keepalive. */
    bool has_input;
    commit_ages ages;
    saved_checkpoint checkpoint;
    walsift_sync sync_state;
    row_memory *memory; /* `memory_state`, or NULL without row memory. */
    row_memory memory_state;
    struct derived_publication *publication; /* Owned; NULL until it is needed. */
    const walsift_catalog *catalog;
    walsift_allocator allocator;
};

static inline bool stream_has_flag(const walsift_stream *stream, uint32_t flags)
{
    return (stream->flags & flags) != 0;
}

/* All before this is delivered or dropped. An offline stream gives again what its input repeats. */
static inline walsift_lsn stream_delivered(const walsift_stream *stream)
{
    return stream_has_flag(stream, WALSIFT_STREAM_OFFLINE) ? 0 : stream->router->progress.delivered;
}

/* Whether the routes have been given all that table sync has handed on. */
static inline bool stream_is_settled(const walsift_stream *stream)
{
    return !stream->router->input && !stream->filter->input && !stream->announced && !stream->next_row;
}

/* The filter before a router with many routes, or NULL if there is nothing to filter there. */
static inline walsift_router *stream_separate_filter(const walsift_stream *stream)
{
    return stream->filter != stream->router && stream->filter->only->specs.count > 0 ? stream->filter : NULL;
}

/* Moves one event by one stage. As walsift_stream_next(), or MOVED. */
walsift_status walsift_stream_step(walsift_stream *stream, const walsift_event **out, walsift_error *error);

/* The same for a Commit from the parser, through every stage of a clear stream. */
walsift_status walsift_stream_commit(walsift_stream *stream, const walsift_event *commit,
                                     const walsift_event **out, walsift_error *error);

/* Takes the row that was just fed to table sync past the stages, if they would not alter it. */
void walsift_stream_take_copied(walsift_stream *stream);

stream_place walsift_stream_place(const walsift_stream *stream);

/* Whether no stage holds an event. */
bool walsift_stream_is_empty(const walsift_stream *stream);

/* Ends the stream if all before `end_lsn` has come by `position`, and nothing else has to come first. */
void walsift_stream_check_end(walsift_stream *stream, walsift_lsn position);

/* Takes the source, the position, the routes and the tables of a new stream from a checkpoint. */
walsift_status walsift_stream_restore(walsift_stream *stream, walsift_bytes checkpoint, walsift_error *error);

/* Fails if the checkpoint knows a route that was neither added nor forgotten. */
walsift_status walsift_stream_require_routes(walsift_stream *stream, walsift_error *error);

/* Sets `cap`, after anything that can have moved it. */
void walsift_stream_update_cap(walsift_stream *stream);
void walsift_stream_note_checkpoint(walsift_stream *stream);

/* Prepares the copies for a source. Returns the latest point at which replication may start for them. */
walsift_lsn walsift_stream_attach_sync(walsift_stream *stream, const walsift_source *source);

/* Whether a cohort may be ready to go into the main one, and the step that finds out. */
bool walsift_stream_merge_is_due(const walsift_stream *stream);
walsift_status walsift_stream_merge_cohort(walsift_stream *stream, walsift_error *error);

/* stream_subqueries.c. Those that give a status give MOVED for a step of the main loop. */

walsift_status walsift_stream_keep_subqueries_up(walsift_stream *stream, walsift_error *error);

/* Whether an event that has passed the gate has to wait for its commit. It then becomes `held.input`. */
bool walsift_stream_holds(walsift_stream *stream, const walsift_event *event);
walsift_status walsift_stream_hold(walsift_stream *stream, walsift_error *error);

/* Hands the next held event to table sync, once the Commit has arrived. It may first ask for versions. */
walsift_status walsift_stream_release(walsift_stream *stream, const walsift_event **out,
                                      walsift_error *error);
void walsift_stream_drop_held(walsift_stream *stream);
void walsift_stream_forget_versions(walsift_stream *stream);

/* Counts the tables that want a lookup and have none, and requests those. */
uint32_t walsift_stream_count_due_lookups(const walsift_stream *stream);
void walsift_stream_request_lookups(walsift_stream *stream);
void walsift_stream_extend_end(walsift_stream *stream, walsift_lsn cut);

/* As walsift_tables_next(), while the active copy is a lookup. */
walsift_status walsift_stream_from_lookup(walsift_stream *stream, const walsift_event **event,
                                          cohort_set *audience, walsift_error *error);

/* What the routes get of an event of table sync about a table: itself, another, or NULL. */
const walsift_event *walsift_stream_see_table_event(walsift_stream *stream, const walsift_event *event,
                                                    cohort_set audience);

/* Has the filter's names mean what they did by the checkpoint, if its specs are the same. */
void walsift_stream_identify_filter(walsift_stream *stream);

void walsift_stream_free_publication(walsift_stream *stream);

static inline bool stream_exceptions_are_due(const walsift_stream *stream)
{
    return (stream->filter->matcher.has_exceptions || stream->router->matcher.has_exceptions) &&
           stream->catalog &&
           (stream->round_has_listed || stream->exceptions_version != stream->catalog->version);
}

/* Fails the routes whose EXCEPT does not hold by the present facts. Gives MOVED. */
walsift_status walsift_stream_review_exceptions(walsift_stream *stream, walsift_error *error);

/* Tries the specs that are in doubt again. One that fails for good becomes the stream's outcome. */
walsift_status walsift_stream_review_doubts(walsift_stream *stream, bool backlog_is_over,
                                            walsift_error *error);

#endif
