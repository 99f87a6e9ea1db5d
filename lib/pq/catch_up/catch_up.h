/*
 * Reads a backlog in ranges, side by side and through SQL, and gives them in order as the walsender would.
 * The server decodes several times faster that way, since it need not send each message by itself.
 */
#ifndef WALSIFT_PQ_CATCH_UP_CATCH_UP_H
#define WALSIFT_PQ_CATCH_UP_CATCH_UP_H

#include "pq/catch_up/range_reader.h"
#include "pq/catch_up/slot_keeper.h"

typedef enum {
    CATCH_UP_OFF,
    CATCH_UP_DECIDING,
    CATCH_UP_READING,
    CATCH_UP_FINISHING
} catch_up_state;

/* It starts as zero but for the context. `given` <= `assigned`, and the readers' ranges fill the gap. */
typedef struct {
    const client_context *context;
    catch_up_state state;
    slot_keeper keeper;
    range_reader *readers; /* One for each of the client's workers; NULL until they are needed. */
    walsift_lsn given;     /* All that commits before this has been given. */
    walsift_lsn assigned;
    walsift_lsn stop_at; /* Why it goes no further than this is in `hindrance`; 0 if nothing hinders it. */
    walsift_error hindrance;
    walsift_lsn resume_at; /* After a hindrance, it is not tried again before the stream is here. */
    uint64_t expansion;    /* How many times larger than its WAL the last range's messages were, or 0. */
    instant tended_at;
    instant held_ms; /* How long the server has had the current range ready. */
    bool awaits_look;
    bool was_mentioned; /* To a client without the option. */
} catch_up;

/* Whether a connection that is ready to stream from `start` should try this first. If not, a notice may say
 * why. */
bool walsift_catch_up_start(catch_up *c, walsift_lsn start, walsift_lsn slot_position);

/* Whether a client that streams, and has received all before `received`, should connect again to catch up. */
bool walsift_catch_up_is_due(catch_up *c, walsift_lsn received);

/*
 * WALSIFT_OK once it has added frames, and WALSIFT_END when replication should start at `given`. After a
 * failure the stream has to be reset. `error` is required.
 */
walsift_status walsift_catch_up_next(catch_up *c, buffer *frames, walsift_error *error);

/* Keeps the slot up with the acknowledgements, and gives up on a slow consumer. Any thread that has the
 * client's lock. */
walsift_status walsift_catch_up_tend(catch_up *c, instant now, walsift_error *error);

void walsift_catch_up_watch(const catch_up *c, bool is_reading, wait_list *list);

/* Closes the readers. The replication connection may still be busy. */
void walsift_catch_up_stop(catch_up *c);

#endif
