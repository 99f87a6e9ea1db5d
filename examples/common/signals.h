/* The signals of a live program, and the thread that keeps its connection alive while it is held up. */
#ifndef WALSIFT_EXAMPLES_SIGNALS_H
#define WALSIFT_EXAMPLES_SIGNALS_H

#include <walsift/pq.h>

/* Has SIGINT and SIGTERM interrupt the client, and starts the thread. It exits if that fails. */
void signals_start(walsift_client *kept);

/* After this the client may be closed. */
void signals_stop(void);

/* Whether SIGINT or SIGTERM has come. */
bool signals_ask_to_stop(void);

/* From here on SIGHUP interrupts the client too. The second call tells of each such signal once. */
void signals_catch_hangup(void);
bool signals_take_hangup(void);

#endif
