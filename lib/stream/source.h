/* Which server and slot a stream's positions belong to, and whether another can carry on from them. */
#ifndef WALSIFT_STREAM_SOURCE_H
#define WALSIFT_STREAM_SOURCE_H

#include <walsift/stream.h>

/* Replaces `*kept`, which owns its slot name and has no history. */
walsift_status walsift_source_keep(walsift_source *kept, const walsift_source *given,
                                   const walsift_allocator *allocator, walsift_error *error);

/* Fails unless `now` has all that `before` had up to `position`, and its slot still holds all from `needed`
 * on. */
walsift_status walsift_source_admit(const walsift_source *before, walsift_lsn needed, walsift_lsn position,
                                    const walsift_source *now, walsift_error *error);

/* The same for a cluster that `pg_upgrade` has made from that of `before`. */
walsift_status walsift_source_admit_upgraded(const walsift_source *before, walsift_lsn needed,
                                             walsift_lsn position, const walsift_source *now,
                                             walsift_error *error);

#endif
