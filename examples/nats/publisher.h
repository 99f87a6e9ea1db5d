/* Turns events into messages, each for its partition. */
#ifndef WALSIFT_EXAMPLES_NATS_PUBLISHER_H
#define WALSIFT_EXAMPLES_NATS_PUBLISHER_H

#include "outbox.h"

/* The caller sets the first seven, and frees what they point to. */
typedef struct {
    const broker *broker;
    outbox *outbox;
    walsift_client *client;
    walsift_json *json;
    const walsift_json_options *options; /* Those of `json`. */
    walsift_value_reader *reader;
    uint64_t run; /* It differs from that of every earlier run. */

    uint64_t unplaced;       /* Messages so far that have no place in the WAL. */
    walsift_lsn commit_lsn;  /* Of the open transaction; else 0. */
    uint64_t schema_changes; /* Those so far in it. */
    bool told_of_unchanged;
} publisher;

/* Puts the event's messages into the outbox. */
walsift_status publisher_add(publisher *p, const walsift_event *event, walsift_error *error);

#endif
