/*
 * Filters a run of rows before any of them is delivered. Whether a row passes is a coin toss to the
 * processor, and a wrong guess costs more than decoding the row; here it decides only whether a slot is
 * reused, without a branch. Looking ahead changes no state, so its result can be thrown away at any time.
 */
#ifndef WALSIFT_STREAM_LOOK_AHEAD_H
#define WALSIFT_STREAM_LOOK_AHEAD_H

#include "match/matcher.h"

enum {
    AHEAD_VALUES = 384
};

typedef struct {
    const uint8_t *frame;
    const walsift_relation *relation;
    const walsift_value *values;
    size_t dropped_before; /* Since the last one kept. */
} kept_row;

/* What a row needs of its table. Among many tables these stay in the processor's cache, and the tables do
 * not. */
typedef struct {
    uint64_t heads[2]; /* The first bytes of the inserts and of the updates that it decides. */
    const walsift_relation *relation;
    digit_range range;
    uint64_t version; /* One more than the matcher's `withdrawn_rules` when it was copied. */
} copied_rule;

typedef struct {
    kept_row rows[AHEAD_VALUES + 1]; /* Each has a value at least. */
    walsift_value values[AHEAD_VALUES];
} look_ahead_space;

typedef struct {
    const kept_row *next;
    const kept_row *end; /* Its `frame` is where the run stops, and it counts the dropped rows before that. */
    look_ahead_space *space; /* NULL until some table has a rule with a range. */
    copied_rule *rules;      /* One for each slot in the cache of the matcher's tables. */
    size_t rule_count;
} look_ahead;

static inline bool look_ahead_has_room(const look_ahead *ahead, const route_matcher *matcher)
{
    return ahead->rule_count > matcher->tables.cache.used;
}

/* Makes room for the matcher's tables. False when out of memory. */
bool walsift_look_ahead_reserve(look_ahead *ahead, const route_matcher *matcher);
void walsift_look_ahead_free(look_ahead *ahead, const walsift_allocator *allocator);

/*
 * Takes the frames from `at` on while they are inserts, or updates without an old row, of the matcher's
 * tables that are filtered by an integer range. False if the first is not. It must have room.
 */
bool walsift_look_ahead(look_ahead *ahead, const route_matcher *matcher, const uint8_t *at,
                        const uint8_t *end);

#endif
