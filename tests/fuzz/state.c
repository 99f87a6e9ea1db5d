/*
 * Saved state. Input: u8 kind, u8 options, and the bytes. Sealed forms come without their checksum, which the
 * target adds, unless the options say that they have their own.
 */
#include "base/sealed.h"
#include "fuzz/fuzz.h"
#include "pq/poll/partition_changes.h"

#include <stdlib.h>

enum {
    OWN_CHECKSUM = 1,
    WITHOUT_SYNC = 1 << 1,
    ON_STANDBY = 1 << 2
};

typedef struct {
    uint8_t options;
    cursor input;
    const walsift_allocator *allocator;
} state_case;

static walsift_bytes sealed(const state_case *c, walsift_bytes bytes)
{
    if (c->options & OWN_CHECKSUM)
        return bytes;
    buffer *whole = kept_buffer();
    buffer_add(whole, bytes.data, bytes.size);
    REQUIRE(walsift_sealed_finish(whole, NULL) == WALSIFT_OK);
    return kept_copy(whole->data, whole->size);
}

static bool is_loaded(walsift_status status, walsift_error *error)
{
    REQUIRE(checked(status, error) == WALSIFT_OK || status == WALSIFT_ERR_CORRUPT ||
            status == WALSIFT_ERR_UNSUPPORTED);
    return status == WALSIFT_OK;
}

static void check_members(walsift_xid_set *set)
{
    const uint32_t *xids;
    uint32_t count;
    walsift_error error;
    REQUIRE_OK(walsift_xid_set_list(set, &xids, &count, &error));
    REQUIRE(count == walsift_xid_set_count(set));
    if (count == 0)
        return;
    uint32_t horizon = xids[count / 2];
    size_t purged = walsift_xid_set_purge(set, horizon);
    for (size_t i = 0; i < count; i++) {
        bool older = walsift_xid_precedes(xids[i], horizon);
        REQUIRE(walsift_xid_set_contains(set, xids[i]) == !older &&
                walsift_xid_set_remove(set, xids[i]) == !older);
        purged -= older;
    }
    REQUIRE(purged == 0 && walsift_xid_set_count(set) == 0);
}

/* These two forms have one spelling for each state, and a failed load changes nothing. */
static void check_xid_set(state_case *c)
{
    walsift_xid_set_options options = { .struct_size = sizeof options, .allocator = c->allocator };
    walsift_bytes given = sealed(c, take_rest(&c->input)), saved;
    walsift_xid_set *set;
    walsift_error error = { 0 };
    REQUIRE_OK(walsift_xid_set_new(&options, &set, &error));
    REQUIRE_OK(walsift_xid_set_add(set, 725, &error));
    bool loaded = is_loaded(walsift_xid_set_load(set, given.data, given.size, &error), &error);
    REQUIRE_OK(walsift_xid_set_save(set, &saved, &error));
    REQUIRE(loaded ? same_bytes(saved, given)
                   : walsift_xid_set_count(set) == 1 && walsift_xid_set_contains(set, 725));
    check_members(set);
    walsift_xid_set_free(set);
}

static void check_tracker(state_case *c)
{
    walsift_tracker_options options = { .struct_size = sizeof options,
                                        .allocator = c->allocator,
                                        .start_lsn = 4096 };
    walsift_bytes given = sealed(c, take_rest(&c->input)), saved;
    walsift_tracker *tracker;
    walsift_error error = { 0 };
    REQUIRE_OK(walsift_tracker_new(&options, &tracker, &error));
    REQUIRE_OK(walsift_tracker_save(tracker, &saved, &error));
    walsift_bytes before = kept_copy(saved.data, saved.size);
    bool loaded = is_loaded(walsift_tracker_load(tracker, given.data, given.size, &error), &error);
    REQUIRE_OK(walsift_tracker_save(tracker, &saved, &error));
    REQUIRE(same_bytes(saved, loaded ? given : before));
    walsift_tracker_free(tracker);
}

/* Meets the same server on the next timeline, with the given history. */
static void check_attach(const state_case *c, walsift_stream *stream, const char *history)
{
    walsift_source source = *walsift_stream_get_source(stream);
    source.flags = c->options & ON_STANDBY ? WALSIFT_SOURCE_STANDBY : 0U;
    source.slot = kept_string((walsift_bytes){ source.slot, strlen(source.slot) });
    source.timeline += *history != '\0';
    source.timeline_history = history;
    source.wal_end = source.slot_position;
    walsift_lsn start;
    walsift_error error = { 0 };
    walsift_status status = checked(walsift_stream_attach(stream, &source, &start, &error), &error);
    REQUIRE(status == WALSIFT_OK ? start == source.slot_position : status == WALSIFT_ERR_RESYNC && *history);

    const walsift_event *event;
    walsift_sync *sync = walsift_stream_sync(stream);
    while ((status = walsift_stream_next(stream, &event, &error)) == WALSIFT_OK)
        REQUIRE(sync);
    REQUIRE(status == WALSIFT_AGAIN);
    uint32_t tables = 0, pending = 0;
    for (const walsift_sync_table *table = NULL; sync && (table = walsift_sync_next_table(sync, table));
         tables++)
        pending += table->phase != WALSIFT_SYNC_STREAMING;
    const walsift_sync_counters *counters = sync ? walsift_sync_get_counters(sync) : NULL;
    REQUIRE(!sync || (counters->tables == tables && counters->tables_pending == pending));
}

/* Empty if the checkpoint is refused. */
static walsift_bytes resave_checkpoint(const state_case *c, walsift_bytes checkpoint, const char *history)
{
    walsift_stream_options options = { .struct_size = sizeof options,
                                       .flags = WALSIFT_STREAM_ROUTER |
                                                (c->options & WITHOUT_SYNC ? 0U : WALSIFT_STREAM_SYNC),
                                       .allocator = c->allocator,
                                       .checkpoint = checkpoint };
    walsift_stream *stream;
    walsift_bytes saved;
    walsift_error error = { 0 };
    walsift_status status = walsift_stream_new(&options, &stream, &error);
    if ((status == WALSIFT_ERR_USAGE && (c->options & WITHOUT_SYNC)) || !is_loaded(status, &error))
        return (walsift_bytes){ 0 };
    /* Routes of the checkpoint are given up, since their specs are unknown. */
    for (const char *id; (id = walsift_router_missing_route(walsift_stream_router(stream))) != NULL;)
        REQUIRE_OK(walsift_router_forget_route(walsift_stream_router(stream), id, &error));
    REQUIRE_OK(walsift_stream_checkpoint(stream, &saved, &error));
    saved = kept_copy(saved.data, saved.size);
    check_attach(c, stream, history);
    walsift_stream_free(stream);
    return saved;
}

/* Two pieces: a timeline history, and the checkpoint. */
static void check_checkpoint(state_case *c)
{
    const char *history = kept_string(take_piece(&c->input));
    walsift_bytes given = sealed(c, take_rest(&c->input));
    walsift_bytes first = given.size > 0 ? resave_checkpoint(c, given, history) : given;
    if (first.size == 0)
        return;
    /* Nothing is dropped from version 1, though a cut that is passed becomes 0. */
    REQUIRE(load_u32(given.data + sizeof(uint32_t)) > 1 || first.size > given.size);
    REQUIRE(same_bytes(resave_checkpoint(c, first, ""), first));
}

static void check_snapshot(state_case *c)
{
    walsift_snapshot_options options = { .struct_size = sizeof options, .allocator = c->allocator };
    const char *text = kept_string(take_rest(&c->input));
    walsift_snapshot *snapshot;
    walsift_error error = { 0 };
    if (checked(walsift_snapshot_new(text, &options, &snapshot, &error), &error) != WALSIFT_OK) {
        REQUIRE(error.offset <= strlen(text));
        return;
    }
    char *at;
    uint64_t xmin = strtoull(text, &at, 10);
    uint64_t xmax = strtoull(at + 1, &at, 10);
    REQUIRE(xmin == walsift_snapshot_xmin(snapshot) && xmax == walsift_snapshot_xmax(snapshot));
    REQUIRE((uint32_t)xmin == 1 || walsift_snapshot_is_visible(snapshot, (uint32_t)xmin - 1));
    for (uint32_t unseen = (uint32_t)xmax;; unseen = (uint32_t)strtoull(at + 1, &at, 10)) {
        REQUIRE(unseen < WALSIFT_XID_FIRST_NORMAL || !walsift_snapshot_is_visible(snapshot, unseen));
        if (!at[0] || !at[1])
            break;
    }
    walsift_snapshot_free(snapshot);
}

static void check_lsn(state_case *c)
{
    const char *text = kept_string(take_rest(&c->input));
    char printed[WALSIFT_LSN_TEXT_SIZE], *low;
    walsift_lsn lsn, again;
    walsift_error error = { 0 };
    if (checked(walsift_lsn_parse(text, &lsn, &error), &error) != WALSIFT_OK)
        return;
    REQUIRE(lsn >> 32 == strtoull(text, &low, 16) && (uint32_t)lsn == strtoull(low + 1, NULL, 16));
    REQUIRE_OK(walsift_lsn_parse(walsift_lsn_format(lsn, printed), &again, &error));
    REQUIRE(again == lsn);
}

/* A stamp from a checkpoint, against a fresh one. Rows are trusted only under the same membership. */
static void check_stamp(state_case *c)
{
    walsift_bytes stored = take_rest(&c->input);
    const walsift_column *columns[] = { &(walsift_column){ sizeof(walsift_column), .name = "v",
                                                           .number = 2 } };
    walsift_relation_options options = { sizeof options, 1, .name = "t", .column_count = 1,
                                         .columns = columns };
    published_table table = { .columns = &(published_column){ 0 }, .highest_number = 2 };
    REQUIRE(walsift_relation_new(&options, &table.relation, NULL) == WALSIFT_OK);
    REQUIRE(walsift_stamp_find_damage(stored, &table, NULL, 0) || load_u64(stored.data + 1) == 0);
    partition_changes changes = walsift_partitions_compare(stored, &table);
    for (partition_change change; (change = walsift_partitions_next_change(&changes)).kind != 0;)
        REQUIRE(change.kind == WALSIFT_PARTITION_REMOVED && strlen(change.before.bounds) < stored.size);
    walsift_relation_release(table.relation);
}

void fuzz_state(cursor input)
{
    static void (*const checks[])(state_case *) = { check_xid_set,  check_tracker, check_checkpoint,
                                                    check_snapshot, check_lsn,     check_stamp };
    size_t size = cursor_left(&input);
    size_t kind = cursor_u8(&input) % COUNT_OF(checks);
    fuzz_memory memory;
    state_case c = { .options = cursor_u8(&input), .allocator = memory_start(&memory, 0) };
    c.input = input;
    checks[kind](&c);
    memory_finish(&memory, size);
}
