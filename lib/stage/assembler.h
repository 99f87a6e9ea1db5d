/* The assembler's state, here so that the stream can take short cuts through it. */
#ifndef WALSIFT_STAGE_ASSEMBLER_H
#define WALSIFT_STAGE_ASSEMBLER_H

#include "stage/herald.h"
#include "stage/streamed.h"

typedef enum {
    REPLAY_ASKING, /* The caller has to say which subtransactions were rolled back. */
    REPLAY_BEGIN,
    REPLAY_ORIGIN,
    REPLAY_CHANGES
} replay_step;

struct walsift_assembler {
    const walsift_event *input;
    /* Whether a Relation has come inside a block. Until then the server's own Relation messages suffice. */
    bool reordered;
    herald herald;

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

/* Whether an idle assembler would hand on this row of an ordinary transaction as it is. */
static inline bool assembler_passes_row(const walsift_assembler *assembler, const walsift_event *row)
{
    return LIKELY(!assembler->reordered) || herald_has_told(&assembler->herald, row->relation);
}

#endif
