/* From a conninfo to a session that has logged in, on one of its hosts. session.h has the calls that start
 * it. */
#ifndef WALSIFT_PQ_CONNECTION_CONNECT_H
#define WALSIFT_PQ_CONNECTION_CONNECT_H

#include "pq/connection/session.h"

/* WALSIFT_OK once the session is idle. A failure closes it. */
walsift_status walsift_connect_step(session *s, walsift_error *error);

/* Closes a session that was not ready in time, and fails. */
walsift_status walsift_connect_time_out(session *s, walsift_error *error);

#endif
