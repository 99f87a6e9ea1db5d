/* The partition that a change's primary key puts it in. */
#ifndef WALSIFT_EXAMPLES_NATS_KEY_H
#define WALSIFT_EXAMPLES_NATS_KEY_H

#include <walsift/walsift.h>

/* Stored messages depend on the result, so it must never change. */
walsift_status key_partition(walsift_value_reader *reader, const walsift_event *change, uint32_t partitions,
                             uint32_t *out, walsift_error *error);

#endif
