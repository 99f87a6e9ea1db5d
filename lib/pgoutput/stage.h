/* What every stage does the same way. */
#ifndef WALSIFT_PGOUTPUT_STAGE_H
#define WALSIFT_PGOUTPUT_STAGE_H

#include "base/error.h"
#include "pgoutput/event.h"

/* A cohort is the routes that share the state of their copies. Without table sync all are in the main one. */
enum {
    MAIN_COHORT,
    UNCOPIED_COHORT,     /* They get no copy, and every change as it comes. */
    NEW_COHORT,          /* They wait for their first round, and get no table's events until then. */
    RECOPIED_COHORT,     /* The same for routes that may have rows already. */
    FIRST_JOINED_COHORT, /* Each from here on has joined in one round, and goes to the main one after it. */
    COHORT_COUNT = 62
};

/* Which cohorts an event is for, a bit for each. The two highest bits are for those whose specs are changing.
 */
typedef uint64_t cohort_set;

#define COHORT_BIT(cohort) ((cohort_set)1 << (cohort))
#define FOR_ALL_ROUTES (COHORT_BIT(COHORT_COUNT) - 1)
#define WAITING_COHORTS (COHORT_BIT(NEW_COHORT) | COHORT_BIT(RECOPIED_COHORT))
#define COPIED_COHORTS (FOR_ALL_ROUTES & ~WAITING_COHORTS & ~COHORT_BIT(UNCOPIED_COHORT))
/* The old spec decides. */
#define UNDER_OLD_SPEC COHORT_BIT(COHORT_COUNT)
/* A copied row is given only where the two specs differ on it. */
#define AS_DIFFERENCE COHORT_BIT(COHORT_COUNT + 1)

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
