/* Follows which open transactions have changed the catalog, and reports them when they commit. */
#include "base/error.h"
#include "base/lsn.h"
#include "base/options.h"
#include "base/sealed.h"
#include "wal/outcome.h"
#include "wal/record.h"
#include "xid/set.h"

#include <inttypes.h>
#include <walsift/tracker.h>

/* The numbers of both enums are saved. */
typedef enum {
    LEVEL_UNKNOWN = 0,
    LEVEL_LOGICAL = 1,
    LEVEL_TOO_LOW = 2
} wal_level;

/* Which transactions may have changed the catalog before the first record that we read. */
typedef enum {
    UNSEEN_ANY = 0,
    UNSEEN_OLDER = 1, /* Those that precede `first_seen_xid`. */
    UNSEEN_NONE = 2
} unseen_transactions;

typedef struct {
    uint64_t system_id;      /* 0 until a record is pushed, as `last_record` is. */
    walsift_lsn last_record; /* Where the last record starts; the next one must link back to it. */
    walsift_lsn position;    /* Where it ends, so never before `last_record`. */
    uint32_t first_seen_xid; /* It has a meaning only under UNSEEN_OLDER. */
    unseen_transactions unseen;
    wal_level level;
} tracker_state;

struct walsift_tracker {
    tracker_state state;
    bool change_waits;      /* `change` has not been taken, so pushing and saving are refused. */
    walsift_xid_set marked; /* Transactions that were seen changing the catalog, and not seen ending. */
    walsift_catalog_change change;
    uint32_t *relations; /* `change` borrows its OIDs from here. */
    size_t relation_capacity;
    buffer saved;
    walsift_allocator allocator;
};

/* Places in the main data of records. */
enum {
    RUNNING_NEXT_XID_AT = 12,
    RUNNING_OLDEST_XID_AT = 16,
    PARAMETER_LEVEL_AT = 20,
    PARAMETER_LEVEL_LOGICAL = 2
};

static const sealed_format tracker_format = { "tracker state", "WSCT", 1 };

static COLD walsift_status malformed(const walsift_wal_record *record, const char *kind, walsift_error *error)
{
    return FAIL_AT(error, WALSIFT_ERR_CORRUPT, NULL, record->lsn, "the %s record at %s is malformed", kind,
                   LSN_TEXT(record->lsn));
}

static bool read_field(const walsift_wal_record *record, size_t offset, uint32_t *out)
{
    cursor c = cursor_over(record->main_data.data, record->main_data.size);
    cursor_take(&c, offset);
    *out = cursor_native_u32(&c);
    return !c.failed;
}

static walsift_status mark(walsift_tracker *t, uint32_t xid, uint32_t top_xid, walsift_error *error)
{
    if (xid != WALSIFT_XID_INVALID)
        TRY(walsift_xid_set_add(&t->marked, xid, error));
    return top_xid != WALSIFT_XID_INVALID ? walsift_xid_set_add(&t->marked, top_xid, error) : WALSIFT_OK;
}

/* The server writes one for each catalog row that changes, and only with `wal_level = logical`. */
static walsift_status on_new_command_id(walsift_tracker *t, const walsift_wal_record *record,
                                        walsift_error *error)
{
    uint32_t top_xid = 0;
    if (!read_field(record, 0, &top_xid))
        return malformed(record, "command ID", error);
    t->state.level = LEVEL_LOGICAL;
    return mark(t, record->xid, top_xid, error);
}

/* Returns whether the transaction or any of its subtransactions was marked. */
static bool forget(walsift_tracker *t, const outcome *o)
{
    bool marked = walsift_xid_set_remove(&t->marked, o->xid);
    for (size_t i = 0; i < o->subxid_count; i++)
        marked = walsift_xid_set_remove(&t->marked, outcome_subxid(o, i)) || marked;
    return marked;
}

/* Whether a catalog change of this transaction would have been among the records read. */
static bool seen_whole(const tracker_state *state, uint32_t xid)
{
    if (state->level != LEVEL_LOGICAL || state->unseen == UNSEEN_ANY)
        return false;
    return state->unseen == UNSEEN_NONE || !walsift_xid_precedes(xid, state->first_seen_xid);
}

static walsift_status report(walsift_tracker *t, const walsift_wal_record *record, const outcome *o,
                             walsift_error *error)
{
    /* First, so that a failure changes nothing. */
    uint32_t *relations = walsift_grow(&t->allocator, t->relations, &t->relation_capacity,
                                       o->invalidation_count, sizeof *relations);
    if (!relations)
        return FAIL_NOMEM(error);
    t->relations = relations;

    bool marked = forget(t, o);
    if (!marked && seen_whole(&t->state, o->xid))
        return WALSIFT_OK;
    size_t count = walsift_outcome_relations(o, relations);
    bool all = count > 0 && relations[0] == 0;
    t->change = (walsift_catalog_change){
        .struct_size = sizeof t->change,
        .xid = o->xid,
        .database_oid = o->database,
        .commit_lsn = record->lsn,
        .end_lsn = record->end_lsn,
        .commit_time = o->time,
        .relation_oids = relations + all,
        .relation_count = (uint32_t)count - all,
    };
    if (!marked)
        t->change.flags |= WALSIFT_CATALOG_CHANGE_UNCERTAIN;
    if (kind_of_record(record) == RECORD_COMMIT_PREPARED)
        t->change.flags |= WALSIFT_CATALOG_CHANGE_PREPARED;
    if (all)
        t->change.flags |= WALSIFT_CATALOG_CHANGE_ALL_RELATIONS;
    t->change_waits = true;
    return WALSIFT_OK;
}

static walsift_status on_commit(walsift_tracker *t, const walsift_wal_record *record, walsift_error *error)
{
    outcome o;
    if (!walsift_outcome_read(record, &o))
        return malformed(record, "commit", error);
    if (UNLIKELY(o.invalidation_count > 0))
        return report(t, record, &o, error);
    /* No lookup: a mark that came to nothing, as after ROLLBACK TO, is left to the next purge. */
    t->state.level = o.database ? LEVEL_LOGICAL : LEVEL_TOO_LOW;
    return WALSIFT_OK;
}

static walsift_status on_abort(walsift_tracker *t, const walsift_wal_record *record, walsift_error *error)
{
    outcome o;
    if (!walsift_outcome_read(record, &o))
        return malformed(record, "abort", error);
    forget(t, &o);
    return WALSIFT_OK;
}

static walsift_status on_running_transactions(walsift_tracker *t, const walsift_wal_record *record,
                                              walsift_error *error)
{
    tracker_state *state = &t->state;
    uint32_t next_xid = 0;
    uint32_t oldest_xid = 0;
    if (!read_field(record, RUNNING_NEXT_XID_AT, &next_xid) ||
        !read_field(record, RUNNING_OLDEST_XID_AT, &oldest_xid))
        return malformed(record, "running-transactions", error);
    walsift_xid_set_purge(&t->marked, oldest_xid);

    /* The server hands out no xid while it writes this record, so those from `next_xid` on write after it. */
    if (state->unseen == UNSEEN_ANY) {
        state->unseen = UNSEEN_OLDER;
        state->first_seen_xid = next_xid;
    }
    /* Dropping the bound once it is passed keeps it from coming round the circle. */
    if (state->unseen == UNSEEN_OLDER && !walsift_xid_precedes(oldest_xid, state->first_seen_xid))
        state->unseen = UNSEEN_NONE;
    return WALSIFT_OK;
}

static walsift_status on_parameter_change(walsift_tracker *t, const walsift_wal_record *record,
                                          walsift_error *error)
{
    uint32_t setting = 0;
    if (!read_field(record, PARAMETER_LEVEL_AT, &setting))
        return malformed(record, "parameter change", error);
    /* A transaction that was prepared under a lower level left no marks. */
    if (t->state.level != LEVEL_LOGICAL)
        t->state.unseen = UNSEEN_ANY;
    t->state.level = setting == PARAMETER_LEVEL_LOGICAL ? LEVEL_LOGICAL : LEVEL_TOO_LOW;
    return WALSIFT_OK;
}

static walsift_status apply(walsift_tracker *t, const walsift_wal_record *record, walsift_error *error)
{
    switch (kind_of_record(record)) {
    case RECORD_COMMIT:
    case RECORD_COMMIT_PREPARED:
        return on_commit(t, record, error);
    case RECORD_ABORT:
    case RECORD_ABORT_PREPARED:
        return on_abort(t, record, error);
    case RECORD_NEW_COMMAND_ID:
        return on_new_command_id(t, record, error);
    case RECORD_INVALIDATIONS:
        return mark(t, record->xid, record->top_xid, error);
    case RECORD_UPDATE_IN_PLACE:
        /*
         * Version 13 does not log invalidations before the commit, so this is its only sign of such a change.
         */
        return record->major_version < 14 ? mark(t, record->xid, WALSIFT_XID_INVALID, error) : WALSIFT_OK;
    case RECORD_RUNNING_TRANSACTIONS:
        return on_running_transactions(t, record, error);
    case RECORD_PARAMETER_CHANGE:
        return on_parameter_change(t, record, error);
    default:
        return WALSIFT_OK;
    }
}

static COLD walsift_status refuse_record(const tracker_state *state, const walsift_wal_record *record,
                                         walsift_error *error)
{
    if (record->system_id != state->system_id)
        return FAIL(error, WALSIFT_ERR_RESYNC,
                    "this WAL is of the cluster %" PRIu64 ", but the tracker follows %" PRIu64,
                    record->system_id, state->system_id);
    return FAIL_AT(error, WALSIFT_ERR_RESYNC, NULL, record->lsn,
                   "the record at %s follows %s, but the tracker stopped after %s: records are missing, or "
                   "history has forked",
                   LSN_TEXT(record->lsn), LSN_TEXT(record->previous_lsn), LSN_TEXT(state->last_record));
}

static walsift_status refuse_while_change_waits(walsift_error *error)
{
    return FAIL(error, WALSIFT_ERR_USAGE, "take the waiting change with walsift_tracker_next() first");
}

walsift_status walsift_tracker_push(walsift_tracker *tracker, const walsift_wal_record *record,
                                    walsift_error *error)
{
    tracker_state *state = &tracker->state;
    if (UNLIKELY(tracker->change_waits))
        return refuse_while_change_waits(error);
    if (UNLIKELY(record->previous_lsn != state->last_record || record->system_id != state->system_id) &&
        state->last_record)
        return refuse_record(state, record, error);
    TRY(apply(tracker, record, error));
    state->system_id = record->system_id;
    state->last_record = record->lsn;
    state->position = record->end_lsn;
    return WALSIFT_OK;
}

walsift_status walsift_tracker_next(walsift_tracker *tracker, const walsift_catalog_change **out,
                                    walsift_error *error)
{
    (void)error; /* Nothing here can fail, but every stage has this shape. */
    *out = tracker->change_waits ? &tracker->change : NULL;
    tracker->change_waits = false;
    return *out ? WALSIFT_OK : WALSIFT_AGAIN;
}

walsift_lsn walsift_tracker_position(const walsift_tracker *tracker)
{
    return tracker->state.position;
}

uint64_t walsift_tracker_system_id(const walsift_tracker *tracker)
{
    return tracker->state.system_id;
}

bool walsift_tracker_is_level_too_low(const walsift_tracker *tracker)
{
    return tracker->state.level == LEVEL_TOO_LOW;
}

const walsift_xid_set *walsift_tracker_xids(const walsift_tracker *tracker)
{
    return &tracker->marked;
}

walsift_status walsift_tracker_save(walsift_tracker *tracker, walsift_bytes *out, walsift_error *error)
{
    const tracker_state *state = &tracker->state;
    buffer *saved = &tracker->saved;
    *out = (walsift_bytes){ 0 };
    if (tracker->change_waits)
        return refuse_while_change_waits(error);
    walsift_sealed_begin(saved, &tracker_format);
    buffer_add_u64(saved, state->system_id);
    buffer_add_u64(saved, state->last_record);
    buffer_add_u64(saved, state->position);
    buffer_add_u32(saved, state->first_seen_xid);
    buffer_add_u8(saved, (uint8_t)state->unseen);
    buffer_add_u8(saved, (uint8_t)state->level);
    walsift_xid_set_write(&tracker->marked, saved);
    TRY(walsift_sealed_finish(saved, error));
    *out = buffer_bytes(saved);
    return WALSIFT_OK;
}

static tracker_state read_state(cursor *in)
{
    tracker_state state;
    state.system_id = cursor_u64(in);
    state.last_record = cursor_u64(in);
    state.position = cursor_u64(in);
    state.first_seen_xid = cursor_u32(in);
    state.unseen = (unseen_transactions)cursor_u8(in);
    state.level = (wal_level)cursor_u8(in);
    if (state.unseen > UNSEEN_NONE || state.level > LEVEL_TOO_LOW || state.position < state.last_record)
        in->failed = true;
    return state;
}

walsift_status walsift_tracker_load(walsift_tracker *tracker, const void *data, size_t size,
                                    walsift_error *error)
{
    cursor body;
    TRY(walsift_sealed_open(&tracker_format, data, size, &body, NULL, error));
    tracker_state state = read_state(&body);
    TRY(walsift_xid_set_read(&tracker->marked, &tracker_format, &body, error));
    tracker->state = state;
    tracker->change_waits = false;
    return WALSIFT_OK;
}

walsift_status walsift_tracker_new(const walsift_tracker_options *options, walsift_tracker **out,
                                   walsift_error *error)
{
    *out = NULL;
    walsift_tracker_options chosen;
    TRY(walsift_options_load(&chosen, sizeof chosen, options, error));
    TRY(walsift_options_check_flags(chosen.flags, 0, error));
    walsift_allocator allocator = allocator_or_default(chosen.allocator);
    walsift_tracker *tracker = walsift_alloc(&allocator, sizeof *tracker);
    if (!tracker)
        return FAIL_NOMEM(error);
    *tracker = (walsift_tracker){ .state = { .position = chosen.start_lsn },
                                  .saved = { .allocator = &tracker->allocator },
                                  .allocator = allocator };
    walsift_xid_set_init(&tracker->marked, &allocator);
    *out = tracker;
    return WALSIFT_OK;
}

void walsift_tracker_free(walsift_tracker *tracker)
{
    if (!tracker)
        return;
    walsift_xid_set_destroy(&tracker->marked);
    walsift_buffer_free(&tracker->saved);
    walsift_dealloc(&tracker->allocator, tracker->relations);
    walsift_dealloc(&tracker->allocator, tracker);
}
