/* Turns events into messages, each for its partition. */
#ifndef WALSIFT_EXAMPLES_NATS_PUBLISHER_H
#define WALSIFT_EXAMPLES_NATS_PUBLISHER_H

#include "outbox.h"

/* The caller sets the first six, and frees what they point to. */
typedef struct {
    const broker *broker;
    outbox *outbox;
    walsift_stream *stream;
    walsift_keyed *keyed;
    walsift_json *json;
    walsift_value_reader *reader;

    walsift_lsn commit_lsn; /* Of the last transaction that began. */
    uint64_t sequence;      /* The place of its last change that was pushed. */
    uint64_t furthest;      /* The greatest such place, which is ahead after a reconnect. */
    bool repeating;         /* What the pushed event gives has been published already. */
    bool told_of_unchanged;
} publisher;

/* The event must stay valid until publisher_step() returns WALSIFT_AGAIN. */
walsift_status publisher_push(publisher *p, const walsift_event *event, walsift_error *error);

/* Puts the next change that the pushed event gives into the outbox. WALSIFT_AGAIN asks for the next event. */
walsift_status publisher_step(publisher *p, walsift_error *error);

#endif
