/*
 * The net effect of one transaction on one table whose key is deferrable.
 *
 * Each change removes a whole old row, adds a new one, or does both. An addition and a removal of equal rows
 * cancel each other. The key is unique before and after the transaction, so each key is left with at most one
 * removal, of the row that it had, and one addition, of the row that it has now.
 */
#ifndef WALSIFT_KEYED_NET_EFFECT_H
#define WALSIFT_KEYED_NET_EFFECT_H

#include "base/arena.h"
#include "base/buffer.h"

#include <walsift/event.h>

/* All its rows have the columns of `relation`. Once `taken` is above 0, `rows` is sorted and must not grow.
 */
typedef struct {
    const walsift_relation *relation; /* Retained. */
    arena storage;                    /* Owns the rows. */
    buffer rows;                      /* Pointers to them. */
    size_t taken;                     /* How many of them net_effect_next() has passed. */
    uint64_t bytes;                   /* What they count against the limit. */
} net_effect;

/* The bytes that a change would count. `new_row` is its new row with the unchanged values filled in. */
uint64_t walsift_net_effect_cost(const walsift_event *change, const walsift_value *new_row);

/* False when out of memory, and then nothing is added. */
bool walsift_net_effect_add(net_effect *net, const walsift_event *change, const walsift_value *new_row);

/*
 * Fills in the next net change, or returns false after the last. `values` has room for two rows, and the
 * event's values borrow from `net`.
 */
bool walsift_net_effect_next(net_effect *net, walsift_event *event, walsift_value *values);

void walsift_net_effect_clear(net_effect *net);

#endif
