/* Makes the Type events and the Relation event that describe a relation, as the server would send them. */
#ifndef WALSIFT_PGOUTPUT_RELATION_EMITTER_H
#define WALSIFT_PGOUTPUT_RELATION_EMITTER_H

#include <walsift/event.h>

/* Starts as zero. */
typedef struct {
    walsift_event relation_event;
    walsift_event type_event;
    uint32_t column;
    bool active;
} relation_emitter;

/* `neighbour` gives the transaction. It retains both relations until the next start or clear. */
void walsift_emitter_start(relation_emitter *e, const walsift_event *neighbour,
                           const walsift_relation *relation, const walsift_relation *previous);

/* NULL once the Relation has been given. */
const walsift_event *walsift_emitter_next(relation_emitter *e);

/* Gives the Relation at once, with the frame of `original`. */
const walsift_event *walsift_emitter_skip_types(relation_emitter *e, const walsift_event *original);

void walsift_emitter_clear(relation_emitter *e);

#endif
