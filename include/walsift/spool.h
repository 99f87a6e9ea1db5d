/**
 * @file
 * A queue of events that takes bounded memory, and spills the rest to a file. It holds a transaction back
 * until its Commit has come. One thread may use it at a time.
 */
#ifndef WALSIFT_SPOOL_H
#define WALSIFT_SPOOL_H

#include <walsift/assembler.h>

WALSIFT_BEGIN_DECLS

/** A spool. */
typedef struct walsift_event_spool walsift_event_spool;

/** Makes an empty spool. Of the options it reads the allocator, the memory budget and where to spill. */
WALSIFT_API walsift_status walsift_event_spool_new(const walsift_assembler_options *options,
                                                   walsift_event_spool **out, walsift_error *error);
/** Frees a spool. Accepts NULL. */
WALSIFT_API void walsift_event_spool_free(walsift_event_spool *spool);

/**
 * Appends a copy of an event, without its routes. Rows take their transaction from the last Begin. A Relation
 * or a Type is left out, since each row keeps its own definition. A failure changes nothing.
 */
WALSIFT_API walsift_status walsift_event_spool_add(walsift_event_spool *spool, const walsift_event *event,
                                                   walsift_error *error);

/**
 * Takes the oldest event, which lasts until the next call on this spool. The Begin of the last Commit that
 * was added has that Commit's `end_lsn`.
 *
 * @retval WALSIFT_AGAIN The spool is empty.
 */
WALSIFT_API walsift_status walsift_event_spool_next(walsift_event_spool *spool, const walsift_event **out,
                                                    walsift_error *error);

/** Forgets every event. */
WALSIFT_API void walsift_event_spool_clear(walsift_event_spool *spool);

/** The bytes that were added since it was last empty. */
WALSIFT_API uint64_t walsift_event_spool_size(const walsift_event_spool *spool);

WALSIFT_END_DECLS
#endif
