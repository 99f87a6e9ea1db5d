#include "assemble/assembler.h"

#include "base/options.h"
#include "pgoutput/stage.h"

#include <inttypes.h>

enum {
    CHANGES_PER_HEARTBEAT = 4096
};

walsift_status walsift_assembler_new(const walsift_assembler_options *options, walsift_assembler **out,
                                     walsift_error *error)
{
    *out = NULL;
    walsift_assembler_options chosen;
    TRY(walsift_options_load(&chosen, sizeof chosen, options, error));
    TRY(walsift_options_check_flags(chosen.flags, (WALSIFT_ASSEMBLER_ASK_FOR_ABORTS << 1) - 1, error));
    walsift_allocator allocator = allocator_or_default(chosen.allocator);
    walsift_assembler *assembler = walsift_alloc_zeroed(&allocator, 1, sizeof *assembler);
    if (!assembler)
        return FAIL_NOMEM(error);
    assembler->allocator = allocator;
    assembler->flags = chosen.flags;
    assembler->heartbeat = chosen.heartbeat;
    assembler->scratch.allocator = assembler->reader.record.allocator = &assembler->allocator;
    walsift_sent_relations_init(&assembler->sent, &assembler->allocator);
    walsift_oid_map_init(&assembler->running, &assembler->allocator);
    walsift_status status = walsift_pager_init(&assembler->pager, &assembler->allocator, chosen.memory_budget,
                                               chosen.spill_directory, chosen.spill_store, error);
    if (status == WALSIFT_OK)
        *out = assembler;
    else
        walsift_assembler_free(assembler);
    return status;
}

void walsift_assembler_reset(walsift_assembler *assembler)
{
    streamed *transaction;
    MAP_FOREACH(transaction, &assembler->running.entries)
        walsift_streamed_free(transaction);
    walsift_oid_map_clear(&assembler->running);
    walsift_sent_relations_reset(&assembler->sent);
    assembler->block = assembler->replaying = NULL;
    assembler->input = assembler->change = NULL;
}

void walsift_assembler_free(walsift_assembler *assembler)
{
    if (!assembler)
        return;
    walsift_assembler_reset(assembler);
    walsift_sent_relations_free(&assembler->sent);
    walsift_spool_reader_free(&assembler->reader);
    walsift_buffer_free(&assembler->scratch);
    walsift_pager_free(&assembler->pager);
    walsift_dealloc(&assembler->allocator, assembler);
}

const walsift_assembler_counters *walsift_assembler_get_counters(walsift_assembler *assembler)
{
    assembler->counters = (walsift_assembler_counters){
        .struct_size = sizeof assembler->counters,
        .open_transactions = (uint32_t)walsift_map_count(&assembler->running.entries),
        .memory_bytes = (uint64_t)assembler->pager.resident_count * PAGE_BYTES,
        .spilled_bytes = assembler->pager.spilled_bytes,
    };
    return &assembler->counters;
}

walsift_status walsift_assembler_push(walsift_assembler *assembler, const walsift_event *event,
                                      walsift_error *error)
{
    return stage_accept(&assembler->input, event, error);
}

static void drop(walsift_assembler *assembler, uint32_t xid)
{
    streamed *transaction = walsift_oid_map_remove(&assembler->running, xid);
    if (transaction == assembler->block)
        assembler->block = NULL;
    walsift_streamed_free(transaction);
}

static walsift_status not_started(const walsift_event *event, walsift_error *error)
{
    return FAIL(error, WALSIFT_ERR_PROTOCOL, "%s of transaction %" PRIu32 " comes without its first block",
                walsift_event_kind_name(event->kind), event->xid);
}

static walsift_status open_block(walsift_assembler *assembler, const walsift_event *event,
                                 walsift_error *error)
{
    if (event->flags & WALSIFT_FLAG_FIRST_BLOCK) {
        drop(assembler, event->xid);
        streamed *transaction = walsift_streamed_new(&assembler->pager, event->xid);
        if (!transaction || !walsift_oid_map_put(&assembler->running, event->xid, transaction)) {
            walsift_streamed_free(transaction);
            return FAIL_NOMEM(error);
        }
    }
    assembler->block = oid_map_get(&assembler->running, event->xid);
    return assembler->block ? WALSIFT_OK : not_started(event, error);
}

/* Takes in an event that gives nothing for now. */
static walsift_status absorb(walsift_assembler *assembler, const walsift_event *event, walsift_error *error)
{
    switch (event->kind) {
    case WALSIFT_EVENT_STREAM_START:
        return open_block(assembler, event, error);
    case WALSIFT_EVENT_STREAM_STOP:
        assembler->block = NULL;
        return WALSIFT_OK;
    case WALSIFT_EVENT_STREAM_ABORT: {
        streamed *transaction = oid_map_get(&assembler->running, event->xid);
        if (transaction && event->subxid != event->xid)
            return walsift_streamed_roll_back(transaction, event->subxid, error);
        if (transaction)
            drop(assembler, event->xid);
        return WALSIFT_OK;
    }
    case WALSIFT_EVENT_RELATION:
    case WALSIFT_EVENT_TYPE:
        /* Each change keeps its own relation, which is sent when that change is delivered. */
        assembler->reordered = true;
        return WALSIFT_OK;
    default:
        return assembler->block ? walsift_streamed_add(assembler->block, event, &assembler->scratch, error)
                                : not_started(event, error);
    }
}

static walsift_status start_replay(walsift_assembler *assembler, const walsift_event *end,
                                   walsift_error *error)
{
    streamed *transaction = oid_map_get(&assembler->running, end->xid);
    if (!transaction)
        return not_started(end, error);
    if (!(assembler->flags & WALSIFT_ASSEMBLER_ASK_FOR_ABORTS))
        transaction->writer_count = 0;
    walsift_streamed_list_writers(transaction);
    walsift_spool_reader_start(&assembler->reader, &transaction->changes);
    assembler->replaying = transaction;
    assembler->step = transaction->writer_count > 0 ? REPLAY_ASKING : REPLAY_BEGIN;
    assembler->sequence = assembler->doubts_passed = 0;
    return WALSIFT_OK;
}

static bool is_asking(const walsift_assembler *assembler)
{
    return assembler->replaying && assembler->step == REPLAY_ASKING;
}

const uint32_t *walsift_assembler_subtransactions(const walsift_assembler *assembler, size_t *count)
{
    *count = is_asking(assembler) ? assembler->replaying->writer_count : 0;
    return *count ? assembler->replaying->writers : NULL;
}

walsift_status walsift_assembler_set_aborted(walsift_assembler *assembler, const uint32_t *xids, size_t count,
                                             walsift_error *error)
{
    if (!is_asking(assembler))
        return FAIL(error, WALSIFT_ERR_USAGE, "the assembler has not asked about any subtransaction");
    TRY(walsift_streamed_set_aborted(assembler->replaying, xids, count, error));
    assembler->step = REPLAY_BEGIN;
    return WALSIFT_OK;
}

/* Makes a streamed event look like one of the ordinary transaction that `end` finishes. */
static walsift_event *make_ordinary(walsift_event *event, const walsift_event *end)
{
    event->flags &= ~(uint32_t)WALSIFT_FLAG_STREAMED;
    event->subxid = 0;
    event->xid = end->xid;
    event->commit_lsn = end->commit_lsn;
    event->commit_time = end->commit_time;
    return event;
}

static const walsift_event *make_begin(walsift_assembler *assembler, const walsift_event *end)
{
    const streamed *transaction = assembler->replaying;
    walsift_event *begin = &assembler->made;
    *begin = event_beside(end, WALSIFT_EVENT_BEGIN);
    if (!transaction->origin)
        begin->lsn = begin->wal_end = transaction->first_lsn ? transaction->first_lsn : end->commit_lsn;
    if (end->kind == WALSIFT_EVENT_STREAM_PREPARE) {
        begin->kind = WALSIFT_EVENT_BEGIN_PREPARE;
        begin->end_lsn = end->end_lsn;
        begin->name = end->name;
    }
    return begin;
}

static bool is_in_doubt(walsift_assembler *assembler, uint64_t offset)
{
    const streamed *transaction = assembler->replaying;
    size_t *passed = &assembler->doubts_passed;
    while (*passed < transaction->doubt_count && transaction->doubts[*passed].to <= offset)
        ++*passed;
    return *passed < transaction->doubt_count && transaction->doubts[*passed].from <= offset;
}

static walsift_status replay_change(walsift_assembler *assembler, const walsift_event **out,
                                    walsift_error *error)
{
    while (!assembler->change) {
        uint64_t offset = assembler->reader.offset;
        walsift_event *change;
        TRY(walsift_spool_reader_next(&assembler->reader, &change, error));
        if (UNLIKELY(walsift_streamed_is_writer(assembler->replaying, change->subxid))) {
            if (++assembler->skipped % CHANGES_PER_HEARTBEAT == 0 && assembler->heartbeat.beat)
                assembler->heartbeat.beat(assembler->heartbeat.context);
            continue;
        }
        make_ordinary(change, assembler->input)->sequence = ++assembler->sequence;
        if (change->kind == WALSIFT_EVENT_MESSAGE && is_in_doubt(assembler, offset))
            change->flags |= WALSIFT_FLAG_UNCERTAIN;
        assembler->change = change;
    }
    walsift_status status = walsift_sent_relations_precede(&assembler->sent, assembler->change, out, error);
    return status == WALSIFT_AGAIN ? stage_give(&assembler->change, assembler->change, out) : status;
}

static walsift_status replay(walsift_assembler *assembler, const walsift_event **out, walsift_error *error)
{
    const walsift_event *end = assembler->input;
    if (!assembler->replaying)
        TRY(start_replay(assembler, end, error));
    if (assembler->step == REPLAY_ASKING)
        return WALSIFT_NEED_ABORTS;
    if (assembler->step == REPLAY_BEGIN) {
        if (assembler->replaying->doubt_count > 0 &&
            !(assembler->flags & WALSIFT_ASSEMBLER_UNCERTAIN_MESSAGES))
            return FAIL(
                error, WALSIFT_ERR_UNSUPPORTED,
                "streamed transaction %" PRIu32 " rolled back to a savepoint, and the stream does not say "
                "whether that undid one of its messages; read the slot without streaming, or opt in to "
                "uncertain messages",
                end->xid);
        assembler->step = assembler->replaying->origin ? REPLAY_ORIGIN : REPLAY_CHANGES;
        *out = make_begin(assembler, end);
        return WALSIFT_OK;
    }
    if (assembler->step == REPLAY_ORIGIN) {
        assembler->step = REPLAY_CHANGES;
        assembler->made = *assembler->replaying->origin;
        *out = make_ordinary(&assembler->made, end);
        return WALSIFT_OK;
    }
    walsift_status status = replay_change(assembler, out, error);
    if (status != WALSIFT_END)
        return status;
    assembler->made = *end;
    assembler->made.kind =
        end->kind == WALSIFT_EVENT_STREAM_COMMIT ? WALSIFT_EVENT_COMMIT : WALSIFT_EVENT_PREPARE;
    assembler->replaying = NULL;
    drop(assembler, end->xid);
    return stage_give(&assembler->input, &assembler->made, out);
}

static walsift_status pass_through(walsift_assembler *assembler, const walsift_event **out,
                                   walsift_error *error)
{
    const walsift_event *event = assembler->input;
    if (event->kind == WALSIFT_EVENT_RELATION) {
        TRY(walsift_sent_relations_relay(&assembler->sent, event, &event, error));
    } else if (event->kind == WALSIFT_EVENT_DISCARD) {
        walsift_sent_relations_reset(&assembler->sent);
    } else if (event_begins(event)) {
        /* In a file that spans a reconnect, a streamed transaction can come again as an ordinary one. */
        if (walsift_map_count(&assembler->running.entries) > 0)
            drop(assembler, event->xid);
    } else if (assembler->reordered) {
        walsift_status status = walsift_sent_relations_precede(&assembler->sent, event, out, error);
        if (status != WALSIFT_AGAIN)
            return status;
    }
    return stage_give(&assembler->input, event, out);
}

walsift_status walsift_assembler_next(walsift_assembler *assembler, const walsift_event **out,
                                      walsift_error *error)
{
    *out = NULL;
    const walsift_event *event = assembler->input;
    if (!event)
        return WALSIFT_AGAIN;
    if (event->kind >= WALSIFT_EVENT_STREAM_PREPARE && event->kind <= WALSIFT_EVENT_ROLLBACK_PREPARED &&
        !(assembler->flags & WALSIFT_ASSEMBLER_TWO_PHASE))
        return FAIL(
            error, WALSIFT_ERR_UNSUPPORTED,
            "transaction %" PRIu32 " comes from a two-phase slot, which sends changes that may still be "
            "rolled back; opt in to two-phase, or use an ordinary slot, which gives committed data only",
            event->xid);
    if (event->kind == WALSIFT_EVENT_STREAM_COMMIT || event->kind == WALSIFT_EVENT_STREAM_PREPARE)
        return replay(assembler, out, error);
    if (!event_is_unassembled(event) && !(event->flags & WALSIFT_FLAG_STREAMED))
        return pass_through(assembler, out, error);
    TRY(absorb(assembler, event, error));
    return stage_give(&assembler->input, NULL, out);
}
