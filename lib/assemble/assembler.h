/* The assembler's state, here so that the stream's fast path can inline the functions below. */
#ifndef WALSIFT_ASSEMBLE_ASSEMBLER_H
#define WALSIFT_ASSEMBLE_ASSEMBLER_H

#include "assemble/sent_relations.h"
#include "assemble/streamed.h"

typedef enum {
    REPLAY_ASKING, /* The caller has to say which subtransactions were rolled back. */
    REPLAY_BEGIN,
    REPLAY_ORIGIN,
    REPLAY_CHANGES
} replay_step;

/* While `replaying` is set, `input` is the Stream Commit or Stream Prepare of that transaction. */
struct walsift_assembler {
    const walsift_event *input;
    /* Whether a Relation has come inside a block. Until then the server's own Relation messages suffice. */
    bool reordered;
    sent_relations sent;

    streamed *block; /* The transaction of the open block. */
    oid_map running; /* By xid. */
    pager pager;
    buffer scratch;

    streamed *replaying; /* That of the Stream Commit or Stream Prepare in hand. */
    replay_step step;
    spool_reader reader;
    const walsift_event *change; /* Read from the spool, and waiting behind its Relation. */
    uint64_t sequence;
    size_t doubts_passed;
    uint64_t skipped; /* Changes of rolled-back subtransactions. */
    walsift_heartbeat heartbeat;
    walsift_event made;

    uint32_t flags;
    walsift_assembler_counters counters;
    walsift_allocator allocator;
};

/* As walsift_assembler_push(), for an assembler whose hand is known to be empty. */
static inline void assembler_accept(walsift_assembler *assembler, const walsift_event *event)
{
    assembler->input = event;
}

/* Whether an idle assembler would hand on the Begin of an ordinary transaction, and do nothing else. */
static inline bool assembler_passes_begin(const walsift_assembler *assembler)
{
    return !assembler->running.entries.first;
}

/* How many changes the transaction had that `end` finishes. `parsed` is that number for an ordinary one. */
static inline uint64_t assembler_change_count(const walsift_assembler *assembler, const walsift_event *end,
                                              uint64_t parsed)
{
    return end == &assembler->made ? assembler->sequence : parsed;
}

static inline void assembler_forget_table(walsift_assembler *assembler, uint32_t oid)
{
    walsift_sent_relations_forget(&assembler->sent, oid);
}

/* Whether an idle assembler would hand on this row of an ordinary transaction as it is. */
static inline bool assembler_passes_row(const walsift_assembler *assembler, const walsift_event *row)
{
    return LIKELY(!assembler->reordered) || sent_relations_include(&assembler->sent, row->relation);
}

#endif
