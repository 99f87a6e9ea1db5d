/*
 * The transactions that the stream has passed, and that no snapshot is known to see yet. A commit can be sent
 * before it is visible, and an ordinary snapshot that lacks such a one would lose its changes.
 */
#ifndef WALSIFT_SYNC_PASSED_XIDS_H
#define WALSIFT_SYNC_PASSED_XIDS_H

#include "base/buffer.h"

#include <walsift/snapshot.h>

/* It stands for every xid from `first` to `last`. Both are 0 if it is empty. */
typedef struct {
    uint32_t first, last;
} xid_span;

/* It starts as zero but for the allocator of `xids`. */
typedef struct {
    bool enabled;
    buffer xids;       /* In the order of the stream. */
    xid_span overflow; /* Those that found no room, or that the checkpoint had only as a span. */
    size_t awaited;    /* So many of `xids` were passed before the last hold. */
    xid_span older;    /* Covers the first `older_count` of `xids`, for checkpoints. */
    size_t older_count;
} passed_xids;

void walsift_passed_add(passed_xids *p, uint32_t xid);

static inline void passed_await_all(passed_xids *p)
{
    p->awaited = p->xids.size / sizeof(uint32_t);
}

/* Forgets those that the snapshot sees, and says whether it sees all that are awaited. */
bool walsift_passed_see(passed_xids *p, const walsift_snapshot *snapshot);

void walsift_passed_save(passed_xids *p, buffer *out);
void walsift_passed_restore(passed_xids *p, cursor *body);

#endif
