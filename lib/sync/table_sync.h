/* Table sync joins each table's copy to the stream. It sits between the assembler and the matcher. */
#ifndef WALSIFT_SYNC_TABLE_SYNC_H
#define WALSIFT_SYNC_TABLE_SYNC_H

#include "assemble/spool.h"
#include "base/list.h"

#include <walsift/copy.h>
#include <walsift/snapshot.h>
#include <walsift/sync.h>

typedef enum {
    NOTHING_DUE,
    UPDATE_DUE,
    REMOVAL_DUE
} due_kind;

/* `reader` is set only while it is copying, and `held` only while it is held or copying. */
typedef struct {
    walsift_sync_table public;  /* It owns the stamp, and retains the relation. */
    walsift_lsn cut;            /* The copy holds what commits before this. */
    walsift_snapshot *snapshot; /* Tells that for a prepared transaction; NULL if the copy holds none. */
    walsift_lsn described_at;   /* The commit of the stream's last Relation for it. */
    bool needs_reset;           /* The caller may have rows of it. */
    bool started;
    bool repeats; /* It was asked for again after its snapshot. */
    walsift_copy_reader *reader;

    spool *held;        /* Whole transactions, each with this table's changes alone. */
    list_link in_open;  /* While it holds a change of the open transaction. */
    uint64_t opened_at; /* The size of `held` before that transaction. */
    walsift_lsn held_up_to;

    due_kind due;
    walsift_lsn due_at;
    const walsift_relation *due_relation;
    walsift_bytes due_stamp;
} synced_table;

/* What comes next for the active table. */
typedef enum {
    SYNC_BEGIN,
    SYNC_RESET,
    SYNC_START,
    SYNC_ROW,
    SYNC_END,
    SYNC_REPLAY,
    SYNC_HANDOVER,
    SYNC_CONCLUDE,
    SYNC_COMMIT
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
    walsift_lsn delivered;
} stream_place;

/* At most one of `input` and `active` is set. */
struct walsift_sync {
    const walsift_allocator *allocator;
    pager *pages; /* The assembler's, so that both share a memory budget. */
    bool strict;
    oid_map tables;
    walsift_lsn highest_cut;

    const walsift_event *input;
    uint32_t tables_sorted; /* Of the Truncate in hand. */
    walsift_event begin;    /* The last that came this way. The stream's fast path goes round. */
    buffer gid;
    const walsift_event *origin; /* An owned copy, while a table is pending. */
    list_link *open;
    oid_map outcomes; /* By xid, while a table is pending. */

    synced_table *active; /* Whose copy is giving events. */
    sync_step step;
    const walsift_event *row; /* NULL when the active table is finishing. */
    bool replay_skips;
    bool wrapping; /* The Begin of a first copy has been given. */
    spool_reader replay;

    walsift_lsn first_due; /* No update or removal is due before this; UINT64_MAX if none is. */
    map_entry *due_cursor; /* Where the search for those goes on. */
    bool synced_due;       /* The last pending table has left. */
    bool fresh;            /* No copy has started, and there was no checkpoint. */

    walsift_event made; /* It retains its relation. */
    walsift_event truncate;
    const walsift_relation **passing;
    size_t passing_capacity;
    buffer scratch;
    walsift_sync_counters counters;
};

/* table_sync.c */

/* It must not move afterwards, and must be freed before `pages`. */
void walsift_tables_init(walsift_sync *sync, pager *pages, bool strict);
void walsift_tables_free(walsift_sync *sync);
void walsift_tables_reset(walsift_sync *sync);

/* Asks again for each copy that holds anything from `shared` on, which a new source may never have had. */
void walsift_tables_check_cuts(walsift_sync *sync, walsift_lsn shared);

/* These are the calls of walsift/sync.h, for a stream that is ready. `seen` is the last commit with changes.
 */
walsift_status walsift_tables_request(walsift_sync *sync, const walsift_relation *relation,
                                      walsift_error *error);
void walsift_tables_repeat(walsift_sync *sync, uint32_t oid);
walsift_status walsift_tables_plan(walsift_sync *sync, const walsift_sync_plan_options *plan,
                                   walsift_lsn seen, walsift_error *error);
/* A NULL `row` finishes the copy. */
walsift_status walsift_tables_feed(walsift_sync *sync, uint32_t oid, const walsift_bytes *row,
                                   walsift_error *error);
walsift_status walsift_tables_update(walsift_sync *sync, const walsift_relation *relation,
                                     walsift_bytes stamp, walsift_lsn position, walsift_error *error);
void walsift_tables_remove(walsift_sync *sync, uint32_t oid, walsift_lsn position);

/* Takes a table out of any copy, and drops what waits for it. */
void walsift_table_set_phase(walsift_sync *sync, synced_table *table, uint32_t phase);
void walsift_table_drop(walsift_sync *sync, synced_table *table);
void walsift_table_cancel_due(walsift_sync *sync, synced_table *table);
void walsift_table_set_relation(synced_table *table, const walsift_relation *relation);
walsift_status walsift_table_set_cut(walsift_sync *sync, synced_table *table, walsift_lsn cut,
                                     const char *snapshot, walsift_bytes stamp, walsift_error *error);

/* saved_tables.c */

/* The stream may start again as early as `earliest`. */
void walsift_tables_save(const walsift_sync *sync, walsift_lsn earliest, buffer *out);

/* The body of a checkpoint without tables is used up already. */
walsift_status walsift_tables_restore(walsift_sync *sync, cursor *body, uint32_t version,
                                      walsift_error *error);

/* sync_dispatch.c */

/* Works out what `input` becomes, and for which routes; `*out` may become NULL. A failure loses nothing. */
walsift_status walsift_tables_dispatch(walsift_sync *sync, const walsift_event **out, uint32_t *audience,
                                       walsift_error *error);

/* Whether the table's copy has the transaction whose commit or PREPARE is at `lsn`. */
bool walsift_table_copy_has(const synced_table *table, uint32_t xid, walsift_lsn lsn, bool prepared);

/* sync_events.c */

/* Takes one step while it is busy. `*out` may become NULL. */
walsift_status walsift_tables_next(walsift_sync *sync, const stream_place *place, const walsift_event **out,
                                   uint32_t *audience, walsift_error *error);

static inline void sync_accept(walsift_sync *sync, const walsift_event *event)
{
    sync->input = event;
}

static inline bool sync_is_busy(const walsift_sync *sync, const stream_place *place)
{
    return sync->input || sync->active || sync->synced_due ||
           (sync->first_due <= place->received && sync->first_due != UINT64_MAX && place->at_rest);
}

static inline bool sync_is_replaying(const walsift_sync *sync)
{
    return sync->active && sync->step == SYNC_REPLAY;
}

/* Whether an idle sync hands on, as they are, all changes from `reached` on to the tables that it knows. */
static inline bool sync_is_transparent(const walsift_sync *sync, walsift_lsn reached)
{
    return sync->counters.tables_pending == 0 && sync->first_due == UINT64_MAX &&
           reached >= sync->highest_cut;
}

#endif
