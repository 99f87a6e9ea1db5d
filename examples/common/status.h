/* The line on a terminal that says where a client stands, or how far its copy is. */
#ifndef WALSIFT_EXAMPLES_STATUS_H
#define WALSIFT_EXAMPLES_STATUS_H

#include <walsift/pq.h>

enum {
    STATUS_INTERVAL_MS = 250
};

/* Draws it again, unless that was done within the interval. With `line_interval_ms` it is a line that stays.
 */
void status_show(walsift_client *client, int64_t line_interval_ms);

#endif
