/* What every stage does the same way. */
#ifndef WALSIFT_PGOUTPUT_STAGE_H
#define WALSIFT_PGOUTPUT_STAGE_H

#include "base/error.h"
#include "pgoutput/event.h"

/* Which routes an event is for. Without table sync it is for all. */
enum {
    FOR_COPIED_ROUTES = 1, /* Those that get each table's copy, and then its changes from the cut on. */
    FOR_LATE_ROUTES = 2,   /* Those that joined later, and get every change as it comes. */
    FOR_ALL_ROUTES = 3
};

/* Puts a pushed event in the stage's hand, `*input`. */
static inline walsift_status stage_accept(const walsift_event **input, const walsift_event *event,
                                          walsift_error *error)
{
    if (UNLIKELY(*input))
        return FAIL(error, WALSIFT_ERR_USAGE,
                    "the last event is not used up; take events until WALSIFT_AGAIN");
    *input = event;
    return WALSIFT_OK;
}

/* Hands `event` on, and empties the stage's hand. */
static inline walsift_status stage_give(const walsift_event **input, const walsift_event *event,
                                        const walsift_event **out)
{
    *input = NULL;
    *out = event;
    return event ? WALSIFT_OK : WALSIFT_AGAIN;
}

/* The tables that an event changes: one for a row, any number for a Truncate. */
static inline uint32_t changed_tables(const walsift_event *event, const walsift_relation *const **tables)
{
    *tables = event_is_row(event) ? &event->relation : event->relations;
    return event_is_row(event) ? 1 : event->relation_count;
}

#endif
