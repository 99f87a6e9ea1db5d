/* With subqueries, a transaction's changes wait for its commit, because the results at the commit judge them.
 */
#ifndef WALSIFT_STREAM_HELD_TRANSACTION_H
#define WALSIFT_STREAM_HELD_TRANSACTION_H

#include "assemble/spool.h"
#include "match/subqueries.h"

/* It starts as zero. The spool is set up while it `is_open`. */
typedef struct {
    const walsift_event *input; /* It has passed the gate, and is not in the spool yet. */
    bool input_is_applied;
    bool is_open;
    bool is_releasing;
    journal_mark opened_at; /* Where row memory stood. */
    spool events;
    spool_reader reader;
    buffer scratch;
} held_transaction;

#endif
