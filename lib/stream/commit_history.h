/*
 * Notices a server that was put back to a disk snapshot and has written past our position. Positions cannot
 * tell, since a slot also goes back after a crash. So where the slot is behind, the server has to send our
 * last commit again, and no other before our position.
 */
#ifndef WALSIFT_STREAM_COMMIT_HISTORY_H
#define WALSIFT_STREAM_COMMIT_HISTORY_H

#include "base/buffer.h"

#include <walsift/stream.h>

#include <stdatomic.h>

/* A commit or PREPARE with changes. An `xid` of 0 says only that none is known to follow `lsn`. */
typedef struct {
    walsift_lsn lsn;
    walsift_time time;
    uint32_t xid;
} commit_mark;

/* It starts as zero. Empty transactions do not count, since not every decoding sends them. */
typedef struct {
    commit_mark newest;  /* It may lie past our position. */
    commit_mark settled; /* The last one before our position, if `newest` is not. */
    uint32_t options;    /* A checksum of the plugin's options, under which the marks hold; 0 if unknown. */
    walsift_lsn check_until; /* Our position while the check runs; else 0. */
    bool awaits_newest;
    _Atomic walsift_lsn cap; /* While the check runs, the slot must stay here; else 0. Any thread reads it. */
} commit_history;

/* Starts a connection for a stream at `position`. Returns the latest point at which replication may start. */
walsift_lsn walsift_history_attach(commit_history *h, const walsift_source *source, walsift_lsn position);

/* While the check runs: everything that commits before `lsn` has come. */
walsift_status walsift_history_reach(commit_history *h, walsift_lsn lsn, walsift_error *error);

/* While the check runs: a transaction has ended. With `must_be_known`, one after our last commit is an error.
 */
walsift_status walsift_history_check(commit_history *h, const walsift_event *end, bool must_be_known,
                                     walsift_error *error);

void walsift_history_save(const commit_history *h, walsift_lsn position, buffer *out);
void walsift_history_restore(commit_history *h, cursor *body);

/* Notes the end of a transaction with changes, for a stream at `position`. */
static inline void history_note(commit_history *h, const walsift_event *end, walsift_lsn position)
{
    if (end->commit_lsn <= h->newest.lsn)
        return;
    if (h->newest.lsn < position)
        h->settled = h->newest;
    h->newest = (commit_mark){ end->commit_lsn, end->commit_time, end->xid };
}

#endif
