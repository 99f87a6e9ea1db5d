/*
 * For the only route, the Relation and Type messages that have come but are not sent yet. Only their frames
 * are kept, so that a stream without empty transactions passes unaltered.
 */
#ifndef WALSIFT_DELIVER_HELD_DEFINITIONS_H
#define WALSIFT_DELIVER_HELD_DEFINITIONS_H

#include "base/buffer.h"
#include "base/list.h"
#include "base/oid_map.h"

#include <walsift/event.h>

/* It must not move after walsift_held_init(). */
typedef struct {
    size_t count;     /* Of `tables`. */
    list_link *fresh; /* Those of the open transaction, in order. They all go before its next change. */
    oid_map tables;   /* A later definition of a table replaces the one held. */
    uint64_t bytes;   /* Of a capture, for every definition that was held and not released. */
    buffer types;     /* The frames of the Type messages whose Relation is still to come. */
    buffer released;  /* The frames of the definition that is being sent. */
    size_t frames_given;
} held_definitions;

void walsift_held_init(held_definitions *h, const walsift_allocator *allocator);
void walsift_held_free(held_definitions *h);

walsift_status walsift_held_add_type(held_definitions *h, const walsift_event *type, walsift_error *error);

/* `output` is what the route sees of the table; if it is NULL, nothing is held. */
walsift_status walsift_held_add_relation(held_definitions *h, const walsift_event *event,
                                         const walsift_relation *output, walsift_error *error);

/* The table of the oldest fresh definition. There must be one. */
uint32_t walsift_held_first_fresh(const held_definitions *h);

bool walsift_held_is_fresh(held_definitions *h, uint32_t oid);

/* Stops holding the table's definition, if it does. With `sent`, its frames go on the events that follow. */
void walsift_held_release(held_definitions *h, uint32_t oid, bool sent);

/* Gives a Type or Relation event of the definition last released the frame that it came in. */
void walsift_held_restore_frame(held_definitions *h, walsift_event *event);

/* The definitions of the transaction stay held, but each now waits for a change of its own table. */
void walsift_held_end_transaction(held_definitions *h);

#endif
