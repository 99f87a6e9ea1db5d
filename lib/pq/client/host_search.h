/*
 * Finds, among the hosts of the conninfo, the one where the slot can be read. If none has it in that state, a
 * second pass goes back to the host that says best what is wrong, or can create the slot.
 */
#ifndef WALSIFT_PQ_CLIENT_HOST_SEARCH_H
#define WALSIFT_PQ_CLIENT_HOST_SEARCH_H

#include "pq/context.h"

typedef enum {
    HOST_CANNOT_DECODE,
    HOST_LACKS_SLOT,
    HOST_HAS_FAILOVER_COPY,
    HOST_HAS_LOST_SLOT,
    HOST_HAS_SLOT
} host_rank;

/* It starts as zero for each connect. */
typedef struct {
    unsigned answers;
    unsigned host_count;
    bool has_last_word;
    bool is_second_pass;
    host_rank best;
} host_search;

/* Takes a session that is inspected. `*stays` is false if that is now connecting to another host. */
walsift_status walsift_search_take_host(host_search *h, session *s, const client_context *context,
                                        bool *stays, walsift_error *error);

/* Takes the failure of a login, and returns it unless the session is now connecting again. */
walsift_status walsift_search_take_failure(host_search *h, session *s, bool replication,
                                           const client_context *context, walsift_error *error);

#endif
