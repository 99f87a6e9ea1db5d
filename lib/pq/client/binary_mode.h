/* Turns binary mode off for a client that has to print every value, when a type turns up that walsift cannot.
 */
#ifndef WALSIFT_PQ_CLIENT_BINARY_MODE_H
#define WALSIFT_PQ_CLIENT_BINARY_MODE_H

#include "pq/context.h"

static inline bool binary_must_print(const client_context *context)
{
    const uint32_t both = WALSIFT_CLIENT_BINARY | WALSIFT_CLIENT_PRINTABLE;
    return (context->options.flags & both) == both;
}

/* Looks at the published tables that the specs cover. */
void walsift_binary_check_catalog(client_context *context);

/* Looks at a definition that the stream shows. It fails with WALSIFT_ERR_RETRY if the mode has changed. */
walsift_status walsift_binary_check_relation(client_context *context, const walsift_relation *relation,
                                             walsift_error *error);

#endif
