/*
 * Tells a command that takes long from a connection that has died, as one can behind a proxy without a sign.
 * When a command has been silent for a while, another connection asks the server what its process is doing.
 */
#ifndef WALSIFT_PQ_CONNECTION_LIVENESS_H
#define WALSIFT_PQ_CONNECTION_LIVENESS_H

#include "pq/connection/session.h"

void walsift_liveness_start(session *s);
void walsift_liveness_stop(session *s);

/* For a command with nothing to read. WALSIFT_AGAIN unless the connection is dead, which closes the session.
 */
walsift_status walsift_liveness_check(session *s, walsift_error *error);

/* Call it before each read. */
void walsift_liveness_note_read(session *s);

#endif
