/* With subqueries, a transaction's changes wait for its commit, because the results at the commit judge them.
 */
#ifndef WALSIFT_STREAM_HELD_TRANSACTION_H
#define WALSIFT_STREAM_HELD_TRANSACTION_H

#include "assemble/spool.h"
#include "match/subqueries.h"

#include <walsift/snapshot.h>

/* It starts as zero. The spool is set up while it `is_open`. */
typedef struct {
    const walsift_event *input; /* It has passed the gate, and is not in the spool yet. */
    bool input_is_applied;
    bool is_open;
    bool is_releasing;
    bool needs_versions; /* A subquery may judge one of its rows, and no check of the versions covers it yet.
                          */
    journal_mark opened_at; /* Where row memory stood. */
    spool events;
    spool_reader reader;
    buffer scratch;
} held_transaction;

/* The transport's last look at the versions of the inner tables. It covers the commits that both of these do.
 */
typedef struct {
    bool is_offered;
    walsift_lsn position;
    walsift_snapshot *snapshot; /* Owned; NULL before the first on a connection. */
    uint32_t last_described;    /* The table of the last event, if that was a Relation. */
} version_check;

#endif
