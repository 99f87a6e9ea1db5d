/* Commands that create and drop slots, on a replication session. */
#ifndef WALSIFT_PQ_CONNECTION_SLOT_H
#define WALSIFT_PQ_CONNECTION_SLOT_H

#include "pq/connection/session.h"

enum {
    KNOWN_SLOT_FLAGS = WALSIFT_SLOT_TEMPORARY | WALSIFT_SLOT_TWO_PHASE | WALSIFT_SLOT_FAILOVER,
    /* Ours alone: the result names a snapshot, which lasts until the session's next command. */
    SLOT_EXPORTS_SNAPSHOT = 1 << 16,
    LONGEST_NAME = 63,
    SLOT_WAIT_BYTES = 200
};

/* A name that passes needs no escaping in a command, which the other calls rely on. */
walsift_status walsift_slot_check_name(const char *slot, walsift_error *error);

/* Refuses a feature, by name, on a server before `major`. */
walsift_status walsift_require_version(const session *s, int major, const char *feature,
                                       walsift_error *error);

walsift_status walsift_slot_send_create(session *s, const char *slot, uint32_t flags, uint32_t timeout_ms,
                                        walsift_error *error);

/* As walsift_session_step(), for a creation. One that times out is abandoned. */
walsift_status walsift_slot_step_create(session *s, const char *slot, walsift_error *error);

/* What a creation waits for, to follow the words "waits for". */
void walsift_slot_describe_wait(const server_wait *wait, bool is_standby, char out[SLOT_WAIT_BYTES]);

/*
 * Cancels a creation that still runs, drops the slot if it was made, and closes the session. Closing alone
 * would leave the server to finish it. This blocks for a moment.
 */
void walsift_slot_abandon(session *s, const char *slot);

#endif
