/* Table sync joins each table's copy to the stream. It sits between the assembler and the matcher. */
#ifndef WALSIFT_SYNC_TABLE_SYNC_H
#define WALSIFT_SYNC_TABLE_SYNC_H

#include "assemble/spool.h"
#include "base/list.h"
#include "pgoutput/stage.h"
#include "sync/copy_parts.h"
#include "sync/passed_xids.h"

#include <walsift/copy.h>
#include <walsift/sync.h>

typedef enum {
    NOTHING_DUE,
    UPDATE_DUE,
    REMOVAL_DUE
} due_kind;

/* Which rows a pending copy is to bring. */
typedef enum {
    COPY_ALL,       /* Every row, under one snapshot. An interruption starts it over. */
    COPY_IN_ORDER,  /* Every row in the order of the key, so it can go on after `parts.last_key`. */
    COPY_RANGE,     /* Those of `range`, which the caller deletes first. */
    COPY_NEW_RANGE, /* Those of `range`, of which the caller has none. */
    COPY_DIFFERENCE /* Those on which the old and the new specs of its cohort differ. */
} copy_kind;

/* What a lookup has seen of the stream since it was held. */
typedef struct {
    map changed;                        /* By key, the rows that its snapshot may be too old for. */
    const walsift_relation *changed_as; /* Retained. Their definition. */
    bool is_void;                       /* It cannot tell how its rows stand, and so gives no more. */
    buffer key;
} row_lookup;

/* Those routes get no copies, so one for their cohort is a lookup. It is never saved, and nothing awaits it.
 */
#define LOOKUP_COHORT UNCOPIED_COHORT

/*
 * One table's copy for one cohort. The main cohort's also serves every other that has none of its own.
 * `reader` is set only while it is copying. Changes wait in `held` while it is held or copying, and unless
 * its kind is COPY_ALL also while it is requested.
 */
typedef struct table_copy {
    struct table_copy *next; /* Of the table. */
    struct synced_table *table;
    uint8_t cohort;
    uint32_t phase;
    copy_kind kind;
    cohort_set awaited_by;   /* Their Synced waits for it. */
    cohort_set without_rows; /* They have never had rows of the table, and so get no Reset. */
    bool has_rows;           /* The caller has had a Copy Start since it was last started over. */
    bool announced;          /* It has had one in this round. */
    bool repeats;            /* It was asked for again after its snapshot. */
    char *range;
    buffer stamp; /* What the table must still be like for it to go on. */
    copy_parts parts;
    const walsift_relation *relation; /* As planned, or as its held changes last showed. Retained. */
    walsift_copy_reader *reader;
    row_lookup lookup;

    spool *held;            /* Whole transactions, each with this table's changes alone. */
    list_link in_open;      /* While it holds a change of the open transaction. */
    list_link in_holding;   /* While a restart would read the changes from `held_from` again. */
    uint64_t opened_at;     /* The size of `held` before that transaction. */
    walsift_lsn held_from;  /* While it is pending, it has all changes from here on; else 0. */
    walsift_lsn held_up_to; /* The end of the last transaction that it held. */
} table_copy;

typedef struct synced_table {
    walsift_sync_table public; /* It owns the stamp, and retains the relation. */
    table_copy main;
    walsift_lsn described_at; /* The commit of the stream's last Relation for it. */
    buffer partitions;        /* Of walsift_sync_partition, by OID. */
    bool repeat_due;          /* It is to be copied again, once the change in hand is sorted. */
    bool lookup_was_last;
    bool was_given;    /* Only a subquery reads it now, but the last run may have given its rows. */
    bool main_is_next; /* The last round took another cohort's copy. */

    due_kind due;
    walsift_lsn due_at;
    const walsift_relation *due_relation;
    walsift_bytes due_stamp;
} synced_table;

/* What comes next for the active copy. */
typedef enum {
    SYNC_BEGIN,
    SYNC_REPLAY_OLD,
    SYNC_RESET,
    SYNC_START,
    SYNC_ROW,
    SYNC_END,
    SYNC_REPLAY,
    SYNC_HANDOVER
} sync_step;

/* How a prepared transaction with held changes has ended. It is zero until then. */
typedef struct {
    uint32_t kind;
    walsift_lsn commit_lsn, end_lsn;
    walsift_time commit_time;
} prepared_outcome;

/* Where the stream stands. */
typedef struct {
    bool has_source;
    bool at_rest; /* It is between transactions, and every route has caught up. */
    walsift_lsn received;
    walsift_lsn passed; /* No commit before this is still to come. It may be a little past `received`. */
    walsift_lsn delivered;
} stream_place;

/* The cohorts that have joined, and the main one. Each set is a part of `open`. */
typedef struct {
    cohort_set open;
    cohort_set new;      /* Their routes have never had rows. */
    cohort_set unlisted; /* Their round may still find tables for them. */
    cohort_set unsynced; /* Their Synced is still to come. */
    cohort_set synced_due;
    cohort_set postponed;           /* Their Synced waits for rows that are looked up. */
    uint32_t pending[COHORT_COUNT]; /* The copies that each awaits. */
    walsift_lsn merge_due_at;       /* None can go into the main one before this; UINT64_MAX if none waits. */
} cohort_states;

/* At most one of `input` and `active` is set. */
struct walsift_sync {
    const walsift_allocator *allocator;
    pager *pages; /* The assembler's, so that both share a memory budget. */
    bool strict;
    bool resumes;
    oid_map tables;
    walsift_lsn highest_cut;
    walsift_lsn awaited_cut; /* That of the last copy whose rows wait for the stream. */
    walsift_lsn main_cut;    /* The same among the main copies. */
    cohort_states cohorts;
    passed_xids passed;
    part_tester tester;
    list_link *holding; /* By their `held_from`. */

    const walsift_event *input;
    bool input_is_repeat;    /* It was delivered before, and is only for the copies that hold it again. */
    uint32_t tables_sorted;  /* Of the input. */
    uint32_t copies_sorted;  /* Of that table. */
    cohort_set audience;     /* Those found so far that get the input as it is. */
    buffer truncated;        /* That for each table of a Truncate. */
    uint32_t last_described; /* The table of the last event, if that was a Relation. */
    walsift_event begin;     /* The last that came this way. The stream's fast path goes round. */
    buffer gid;
    const walsift_event *origin; /* An owned copy, while a table is pending. */
    list_link *open;
    oid_map outcomes; /* By xid, while a table is pending. */

    table_copy *active;         /* It is giving events. */
    const table_copy *last_fed; /* A later stage may still have its last row in hand. */
    sync_step step;
    const walsift_event *row; /* NULL when the active copy is finishing. */
    transaction_place replayed;
    part_coverage replayed_in;
    bool repeats_due;      /* Some table has `repeat_due` set. */
    walsift_lsn first_cut; /* That of the last plan. A first copy has only one. */
    bool wrapping;         /* The Begin of a first copy has been given. */
    bool commit_due;       /* So has its Synced. */
    spool_reader replay;

    walsift_lsn first_due; /* No update or removal is due before this; UINT64_MAX if none is. */
    map_entry *due_cursor; /* Where the search for those goes on. */
    bool fresh;            /* No copy has started, now or before the checkpoint. */
    uint32_t unsaved;      /* Copies that have given rows, and that a restart would start over. */

    walsift_event made; /* It retains its relation. */
    walsift_event part; /* A Truncate of fewer tables, or one half of an Update. */
    const walsift_relation **passing;
    size_t passing_capacity;
    buffer scratch;
    buffer condition, needed_columns;
    walsift_sync_selection selection;
    walsift_sync_counters counters;
};

/* table_sync.c */

/* It must not move afterwards, and must be freed before `pages`. `flags` are the stream's. */
void walsift_tables_init(walsift_sync *sync, pager *pages, const walsift_catalog *catalog, uint32_t flags);
void walsift_tables_free(walsift_sync *sync);

/* `settled` says that the later stages have given all that they were handed. */
void walsift_tables_reset(walsift_sync *sync, bool settled);

/* Asks again for each copy that holds anything from `shared` on, which a new source may never have had. */
void walsift_tables_check_cuts(walsift_sync *sync, walsift_lsn shared);

/* Starts the copies over whose changes cannot be read again from `earliest` on. */
void walsift_tables_check_held(walsift_sync *sync, walsift_lsn earliest);

/* From here on every copy starts over after an interruption. None may be holding changes for that. */
void walsift_tables_stop_resuming(walsift_sync *sync);

/* Asks again for the tables whose repeat had to wait for the change in hand. */
void walsift_tables_repeat_due(walsift_sync *sync);

/* Makes a table that is handed over, without a copy. NULL when out of memory. */
synced_table *walsift_tables_add(walsift_sync *sync, const walsift_relation *relation);

/* These are the calls of walsift/sync.h, for a stream that is ready. `seen` is the last commit with changes.
 */
walsift_status walsift_tables_request(walsift_sync *sync, const walsift_relation *relation,
                                      walsift_error *error);
walsift_status walsift_tables_request_range(walsift_sync *sync, const walsift_sync_range *range,
                                            const stream_place *place, walsift_error *error);
void walsift_tables_repeat_soon(walsift_sync *sync, uint32_t oid);
void walsift_tables_hold(walsift_sync *sync, const stream_place *place);
walsift_status walsift_tables_plan(walsift_sync *sync, const walsift_sync_plan_options *plan,
                                   const stream_place *place, walsift_lsn seen, walsift_error *error);
/* A NULL `row` finishes the copy. */
walsift_status walsift_tables_feed(walsift_sync *sync, uint32_t oid, const walsift_bytes *row,
                                   const stream_place *place, walsift_error *error);
walsift_status walsift_tables_update(walsift_sync *sync, const walsift_relation *relation,
                                     walsift_bytes stamp, walsift_lsn position, walsift_error *error);
void walsift_tables_remove(walsift_sync *sync, uint32_t oid, walsift_lsn position);

void walsift_table_drop(walsift_sync *sync, synced_table *table);
void walsift_table_cancel_due(walsift_sync *sync, synced_table *table);
void walsift_table_set_relation(synced_table *table, const walsift_relation *relation);
bool walsift_table_set_stamp(walsift_sync *sync, walsift_bytes *stamp, walsift_bytes value);
/* Notes that the stream has shown a partition of the table. False when out of memory. */
bool walsift_table_note_partition(synced_table *table, uint32_t oid, walsift_lsn commit_lsn);

/* table_copy.c */

/* Sets up the main copy of a new table, as handed over. */
void walsift_copy_init(walsift_sync *sync, table_copy *copy, synced_table *table);

/* Gives a cohort a copy of its own, which is requested. NULL when out of memory. */
table_copy *walsift_copy_add(walsift_sync *sync, synced_table *table, uint8_t cohort);
void walsift_copy_free(walsift_sync *sync, table_copy *copy);

void walsift_copy_set_phase(walsift_sync *sync, table_copy *copy, uint32_t phase);
void walsift_copy_set_kind(walsift_sync *sync, table_copy *copy, copy_kind kind, bool has_rows);
void walsift_copy_await(walsift_sync *sync, table_copy *copy, cohort_set cohorts);
void walsift_copy_set_relation(table_copy *copy, const walsift_relation *relation);

/* Its changes wait from `position` on. */
void walsift_copy_hold_from(walsift_sync *sync, table_copy *copy, walsift_lsn position);
void walsift_copy_drop_held(walsift_sync *sync, table_copy *copy);

/* Forgets what it has done, so that it brings every row after a Reset. The main one takes the others in. */
void walsift_copy_start_over(walsift_sync *sync, table_copy *copy);

/* The same, and requests it. One that is in a round finishes that first. */
void walsift_copy_repeat(walsift_sync *sync, table_copy *copy);

/* Takes it out of its round, and requests it. */
void walsift_copy_suspend(walsift_sync *sync, table_copy *copy, bool goes_on);

/* Whether it could go on from here after a restart. */
bool walsift_copy_is_resumable(const walsift_sync *sync, const table_copy *copy, bool settled);

/* The table's copy that is held or copying, or NULL. */
table_copy *walsift_table_copy_in_round(synced_table *table);

cohort_set walsift_copy_audience(const table_copy *copy);

/* The stream brings nothing that it has, or has held, from here on. */
static inline walsift_lsn copy_passed_at(const table_copy *copy)
{
    return copy->parts.last_cut > copy->held_up_to ? copy->parts.last_cut : copy->held_up_to;
}

static inline bool copy_is_lookup(const table_copy *copy)
{
    return copy->cohort == LOOKUP_COHORT;
}

static inline void walsift_table_forget_given(synced_table *table)
{
    table->was_given = false;
}

/* lookups.c */

/* NULL without one. */
table_copy *walsift_table_lookup(const synced_table *table);

/* The cohorts that get the table's changes as they come. */
cohort_set walsift_lookup_audience(const synced_table *table);

void walsift_lookup_clear(row_lookup *lookup);
void walsift_lookup_planned(table_copy *copy);
void walsift_lookup_note(walsift_sync *sync, table_copy *copy, const walsift_event *change,
                         transaction_place place);

/* These are for the active copy. The row that was fed comes as it is now, or is NULL if it is not needed. */
const walsift_event *walsift_lookup_row(walsift_sync *sync);
void walsift_lookup_end(walsift_sync *sync);

/* cohorts.c */

/* Opens a cohort for the routes of one round, and gives its number; 0 if none is free. */
uint8_t walsift_cohort_open(walsift_sync *sync, bool is_new);

/* Has a table copied for a cohort. False when out of memory. */
bool walsift_cohort_add_table(walsift_sync *sync, uint8_t cohort, synced_table *table, bool as_difference,
                              const stream_place *place);

/* Frees the cohort's copies. Its routes go back to where they were, or on to the main cohort. */
void walsift_cohort_close(walsift_sync *sync, uint8_t cohort);

void walsift_cohorts_set_listed(walsift_sync *sync);

/* A cohort that gets from here on just what the main one gets, or 0. */
uint8_t walsift_cohorts_next_to_merge(walsift_sync *sync, walsift_lsn delivered);

/* saved_tables.c */

/* The stream may start again as early as `earliest`. */
void walsift_tables_save(walsift_sync *sync, walsift_lsn earliest, bool settled, buffer *out);
walsift_status walsift_tables_restore(walsift_sync *sync, cursor *body, uint32_t version,
                                      walsift_error *error);

/* sync_dispatch.c */

/* Works out what `input` becomes, and for which routes; `*out` may become NULL. A failure loses nothing. */
walsift_status walsift_tables_dispatch(walsift_sync *sync, const walsift_event **out, cohort_set *audience,
                                       walsift_error *error);

/*
 * What is left of a change beside a planned or finished copy: itself, one half of it, or NULL. If that cannot
 * be told, the copy is asked for again.
 */
walsift_status walsift_copy_place(walsift_sync *sync, table_copy *copy, const walsift_event *change,
                                  const walsift_event **out, walsift_error *error);

/* sync_events.c */

/* Takes one step while it is busy. `*out` may become NULL. */
walsift_status walsift_tables_next(walsift_sync *sync, const stream_place *place, const walsift_event **out,
                                   cohort_set *audience, walsift_error *error);

static inline void sync_accept(walsift_sync *sync, const walsift_event *event, bool is_repeat)
{
    sync->input = event;
    sync->input_is_repeat = is_repeat;
    sync->tables_sorted = sync->copies_sorted = 0;
    sync->audience = 0;
}

static inline void sync_postpone_synced(walsift_sync *sync, cohort_set cohorts)
{
    sync->cohorts.postponed = cohorts;
}

static inline cohort_set sync_synced_due(const walsift_sync *sync)
{
    return sync->cohorts.synced_due & ~sync->cohorts.postponed;
}

static inline bool sync_is_busy(const walsift_sync *sync, const stream_place *place)
{
    return sync->input || sync->active || sync->commit_due ||
           (place->at_rest &&
            (sync_synced_due(sync) || (sync->first_due <= place->received && sync->first_due != UINT64_MAX)));
}

/* The row that was just fed, if nothing has to go before it and the main cohort gets it; else NULL. */
static inline const walsift_event *sync_plain_row(const walsift_sync *sync)
{
    return sync->active && sync->step == SYNC_ROW && sync->active->cohort == MAIN_COHORT ? sync->row : NULL;
}

static inline void sync_pass_row(walsift_sync *sync)
{
    sync->active = NULL;
}

static inline bool sync_is_replaying(const walsift_sync *sync)
{
    return sync->active && (sync->step == SYNC_REPLAY || sync->step == SYNC_REPLAY_OLD);
}

/* Where the changes begin that a restart would have to read again; 0 if there are none. */
static inline walsift_lsn sync_held_from(const walsift_sync *sync)
{
    return sync->holding ? OWNER_OF(sync->holding, table_copy, in_holding)->held_from : 0;
}

/* The next position past `delivered` that a cohort or a change of specs waits for; else UINT64_MAX. */
static inline walsift_lsn sync_awaited_position(const walsift_sync *sync, walsift_lsn delivered)
{
    walsift_lsn merge = sync->cohorts.merge_due_at > delivered ? sync->cohorts.merge_due_at : UINT64_MAX;
    return sync->main_cut > delivered && sync->main_cut < merge ? sync->main_cut : merge;
}

/* Whether an idle sync hands on, as they are, all changes from `reached` on to the tables that it knows. */
static inline bool sync_is_transparent(const walsift_sync *sync, walsift_lsn reached)
{
    return sync->counters.tables_pending == 0 && sync->first_due == UINT64_MAX &&
           reached >= sync->highest_cut && sync->cohorts.open == COHORT_BIT(MAIN_COHORT);
}

#endif
