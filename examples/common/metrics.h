/* Keeps a client's counters in a file, in Prometheus's text format. */
#ifndef WALSIFT_EXAMPLES_METRICS_H
#define WALSIFT_EXAMPLES_METRICS_H

#include <walsift/pq.h>

enum {
    METRICS_INTERVAL_MS = 1000
};

/* Writes the file for the first time, and exits if that fails. The strings must last. */
void metrics_start(const char *path, const char *slot, walsift_client *client);

/* For the thread that takes events: writes the file if that is due. Call it with each event in hand. */
void metrics_update(walsift_client *client);

/* Writes it for the last time, once the client is closed and the other thread has ended. */
void metrics_finish(walsift_client *client);

/* For another thread: keeps the file fresh while the first one is held up. */
void metrics_update_if_stalled(walsift_client *client);

/* The client's counters, read so that the two threads do not meet. */
walsift_client_counters metrics_client_counters(walsift_client *client);

#endif
