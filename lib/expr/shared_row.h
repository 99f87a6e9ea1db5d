#ifndef WALSIFT_EXPR_SHARED_ROW_H
#define WALSIFT_EXPR_SHARED_ROW_H

#include <walsift/expr.h>

/*
 * Many programs on one row: start the row, and then run each. A column is converted once for all of them.
 * The programs are bound to one relation, and walsift_evaluator_run() ends the row.
 */
void walsift_evaluator_start_row(walsift_evaluator *evaluator);
walsift_status walsift_evaluator_run_on_row(walsift_evaluator *evaluator, const walsift_program *program,
                                            const walsift_value *values, uint32_t *truth,
                                            walsift_error *error);

/*
 * `*are_fresh` tells, whenever a program runs, that the catalog facts were read after its row was written.
 * A composite value that lacks fields is then older than those, and not a sign of stale facts. Accepts a
 * NULL evaluator.
 */
void walsift_evaluator_watch_facts(walsift_evaluator *evaluator, const bool *are_fresh);

#endif
