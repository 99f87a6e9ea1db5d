/* Decides what one row change becomes under a binding: itself, another kind of change, or nothing. */
#ifndef WALSIFT_MATCH_ROW_FILTER_H
#define WALSIFT_MATCH_ROW_FILTER_H

#include "match/binding.h"
#include "memory/row_memory.h"

#include <walsift/filter.h>

typedef enum {
    FETCH_NEVER,
    FETCH_ENTERING, /* Only where the route may lack the values, or its filter needs them. */
    FETCH_ALL,
    FETCH_FOR_ROUTES /* Always, for a filter before a router. The row keeps its gaps, as each route decides.
                      */
} fetch_mode;

/* A row as it was read from the server after its change. It starts as zero. */
typedef struct {
    enum {
        ROW_NOT_ASKED_FOR,
        ROW_FOUND,
        ROW_GONE,
        ROW_PREPARED, /* Its transaction is not committed yet, so it is read later. */
        ROW_UNAVAILABLE,
        ROW_REFUSED
    } outcome;
    union {
        /* Once it is found. Those that nothing needed are not sent, and those that were omitted are
         * unchanged. */
        const walsift_value *values;
        const walsift_error *refusal;
    };
} fetched_row;

/* What decides a change beside its binding. It starts as zero but for the policy. */
typedef struct {
    uint32_t policy;
    fetch_mode fetching; /* FETCH_NEVER for a row without gaps. */
    fetched_row fetched;
    const walsift_spec *ignored; /* While a route's spec changes, the one that does not count. */
    const walsift_spec *other;   /* To give only what differs between the two, the one that counts. */
    bool remembers;
    bool remembered_before; /* It did so under the old spec too. */
    bool is_suspended;      /* Its subqueries cannot answer for this change. */
    bool defers;            /* Becomes true if the row has to be looked up. */
    uint8_t held;           /* If it remembers, the HOLDS_* bits from before the change. */
    uint8_t holds;          /* Becomes those after it. */
} row_circumstances;

/* Working memory, which serves any binding. */
typedef struct {
    const walsift_allocator *allocator;
    walsift_evaluator *evaluator;
    walsift_evaluator *old_evaluator; /* For old rows; NULL unless conversions are shared. */
    walsift_value *values;            /* Room for the scratch rows. */
    size_t row_size;
    size_t value_capacity;
    walsift_event made;
    const walsift_value
        *supplied; /* Under FETCH_FOR_ROUTES, what is kept of the last row that was fetched. */
    const walsift_spec *failed_spec; /* The spec whose row filter failed last. */
} row_filter;

/*
 * Free it even after a failure. Shared conversions are for many bindings of one relation on each row: a
 * column is then converted once for all of them.
 */
walsift_status walsift_row_filter_init(row_filter *f, const walsift_evaluator_options *options,
                                       bool shares_conversions, walsift_error *error);
void walsift_row_filter_free(row_filter *f);

/* With shared conversions, call this before each row. */
void walsift_row_filter_start_row(row_filter *f);

/* Makes room for the rows of a relation, before the first of them. False when out of memory. */
bool walsift_row_filter_prepare(row_filter *f, const walsift_relation *relation);

/* `*out` becomes `row`, an event that lasts until the next call, or NULL. A failure names the table and the
 * LSN. */
walsift_status walsift_row_filter_apply(row_filter *f, const binding *b, uint32_t policy,
                                        const walsift_event *row, const walsift_event **out,
                                        walsift_error *error);

/* The same with more than a policy. WALSIFT_NEED_VALUES asks for `fetched`. */
walsift_status walsift_row_filter_apply_in(row_filter *f, const binding *b, row_circumstances *c,
                                           const walsift_event *row, const walsift_event **out,
                                           walsift_error *error);

/* The row with only the column list applied, flagged uncertain. */
const walsift_event *walsift_row_filter_pass(row_filter *f, const binding *b, const walsift_event *row);

static inline uint32_t action_of(const walsift_event *row)
{
    return 1U << (row->kind - WALSIFT_EVENT_INSERT);
}

/* Refuses what is no WALSIFT_POLICY_* value. */
walsift_status walsift_policy_check(uint32_t policy, walsift_error *error);

#endif
