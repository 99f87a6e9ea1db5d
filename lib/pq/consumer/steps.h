/* Turns the events of whole transactions and of copies into the steps of a store. */
#ifndef WALSIFT_PQ_CONSUMER_STEPS_H
#define WALSIFT_PQ_CONSUMER_STEPS_H

#include "base/error.h"
#include "base/oid_map.h"

#include <walsift/consumer.h>

/* It must not move after walsift_steps_init(). */
typedef struct {
    uint32_t flags;       /* The consumer's. */
    walsift_keyed *keyed; /* NULL if key changes are kept. */
    walsift_fields *fields;
    oid_map defined;            /* The relation that the store last got for each table, retained. */
    const walsift_event *event; /* The one in hand, or NULL. */
    uint32_t given;             /* Its steps so far, without a Define. */
    bool has_defined;           /* For the next of those. */
    bool has_pushed;            /* The keyed stage may have more. */
    walsift_event made;
    const walsift_relation *last_table; /* Of a step. Retained. */
    uint32_t last_key;                  /* Its key. */
    walsift_step step;
} step_maker;

/* Free it even after a failure. */
walsift_status walsift_steps_init(step_maker *m, uint32_t flags, const walsift_keyed_options *keyed,
                                  const walsift_catalog *catalog, walsift_error *error);
void walsift_steps_free(step_maker *m);

/* The event must last until walsift_steps_next() gives WALSIFT_AGAIN. */
void walsift_steps_push(step_maker *m, const walsift_event *event);

/* Fills `step`. A failure loses nothing. */
walsift_status walsift_steps_next(step_maker *m, walsift_error *error);

/* After a Roll Back the store has to hear of each table again. */
void walsift_steps_reset(step_maker *m);

#endif
