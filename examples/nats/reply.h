/* JetStream's answer to a published message. */
#ifndef WALSIFT_EXAMPLES_NATS_REPLY_H
#define WALSIFT_EXAMPLES_NATS_REPLY_H

#include <nats/nats.h>

enum {
    CAUSE_SIZE = 128
};

typedef struct {
    uint64_t sequence;      /* Where the stream has the message; 0 if it was not stored. */
    bool duplicate;         /* The broker has seen its id before. */
    bool too_large;         /* Sending it again is of no use. */
    char cause[CAUSE_SIZE]; /* Why it was not stored. */
} reply;

reply reply_read(natsMsg *answer);

#endif
