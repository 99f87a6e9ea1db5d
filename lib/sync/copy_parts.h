/* The snapshots that one copy was read under, and which of them holds a given row. */
#ifndef WALSIFT_SYNC_COPY_PARTS_H
#define WALSIFT_SYNC_COPY_PARTS_H

#include "base/buffer.h"

#include <walsift/expr.h>
#include <walsift/snapshot.h>

typedef struct {
    walsift_lsn cut; /* It holds nothing that commits from here on. */
    walsift_snapshot
        *snapshot; /* Tells which earlier transactions it holds; NULL if it holds all committed ones. */
    char *filter;  /* Its rows, among those of no earlier part; NULL for all of those. */
    walsift_program *program; /* The filter for `bound_to`, which is retained. Both are NULL until needed. */
    const walsift_relation *bound_to;
} copy_part;

/* It starts as zero but for the allocators of its buffers. */
typedef struct {
    buffer list;          /* Of copy_part. */
    walsift_lsn last_cut; /* The highest. */
    buffer key;           /* For a copy in order, the u32 indexes of the key's columns. */
    buffer last_key;      /* Their values in the last row: each a u8 kind, a u32 size and the bytes. */
} copy_parts;

/* What evaluating filters takes. It starts as zero but for `options`. */
typedef struct {
    walsift_program_options options;
    walsift_evaluator *evaluator;
} part_tester;

/* A transaction, by the place of its commit or PREPARE. */
typedef struct {
    uint32_t xid;
    walsift_lsn lsn;
    bool prepared;
} transaction_place;

typedef enum {
    IN_NO_PART,
    IN_SOME_PARTS,
    IN_ALL_PARTS
} part_coverage;

void walsift_parts_clear(copy_parts *parts);

/* Adds a part before or after the others. `snapshot` and `filter` may be NULL, and are copied. */
walsift_status walsift_parts_add(copy_parts *parts, bool first, walsift_lsn cut, const char *snapshot,
                                 const char *filter, walsift_error *error);

/* Forgets all parts if the stream has passed them. */
void walsift_parts_drop_passed(copy_parts *parts, walsift_lsn position);

part_coverage walsift_parts_cover(const copy_parts *parts, transaction_place place);

/* Whether the part of this row holds the transaction. A failure other than for memory means that nobody can
 * tell. */
walsift_status walsift_parts_hold_row(copy_parts *parts, part_tester *tester,
                                      const walsift_relation *relation, const walsift_value *values,
                                      transaction_place place, bool *out);

/* Whether rows can be tested against a filter here, with the server's answers. */
walsift_status walsift_parts_check_filter(const part_tester *tester, const walsift_relation *relation,
                                          const char *filter, bool *usable, walsift_error *error);

/* Sets the key, if filters order it as the server does. `*usable` says whether they do. */
walsift_status walsift_parts_set_key(copy_parts *parts, part_tester *tester, const walsift_relation *relation,
                                     const uint32_t *columns, uint32_t count, bool *usable,
                                     walsift_error *error);

/* False when out of memory. */
bool walsift_parts_note_row(copy_parts *parts, const walsift_value *values);

/* Ends the last part at the last row, and adds one for the rest. */
walsift_status walsift_parts_continue(copy_parts *parts, const part_tester *tester,
                                      const walsift_relation *relation, walsift_lsn cut, const char *snapshot,
                                      walsift_error *error);

/* Adds " AND" and a condition for the rows after the last, in the form that walsift_sync_selection states. */
walsift_status walsift_parts_add_rest(const copy_parts *parts, const part_tester *tester,
                                      const walsift_relation *relation, buffer *condition,
                                      walsift_error *error);

void walsift_parts_save(const copy_parts *parts, buffer *out);
walsift_status walsift_parts_restore(copy_parts *parts, cursor *body, walsift_error *error);

#endif
