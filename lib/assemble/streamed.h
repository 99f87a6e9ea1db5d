/* One streamed transaction that is still running: its changes, and where each subtransaction starts. */
#ifndef WALSIFT_ASSEMBLE_STREAMED_H
#define WALSIFT_ASSEMBLE_STREAMED_H

#include "assemble/spool.h"

typedef struct {
    uint32_t age;           /* Its xid minus the top-level one, which orders xids across a wraparound. */
    uint64_t offset;        /* Of its first change. */
    uint64_t messages_from; /* Start of the run of messages just before that. */
} subtransaction;

typedef struct {
    uint64_t from;
    uint64_t to;
} spool_range;

typedef struct {
    uint32_t xid;
    walsift_lsn first_lsn;
    const walsift_event *origin; /* An owned copy, or NULL. */
    spool changes;

    subtransaction *subtransactions; /* By age and by offset. */
    size_t subtransaction_count;
    size_t subtransaction_capacity;

    /*
     * The subtransactions that have changes in the spool. An xid can repeat until
     * walsift_streamed_list_writers(). After walsift_streamed_set_aborted() only the rolled-back ones are
     * left.
     */
    uint32_t *writers;
    size_t writer_count;
    size_t writer_capacity;
    bool has_messages;

    uint64_t messages_from; /* The spool ends in messages alone from here on. */
    spool_range *doubts;    /* Messages that a rolled-back subtransaction may have emitted, in order. */
    size_t doubt_count;
    size_t doubt_capacity;
} streamed;

/* NULL when out of memory. */
streamed *walsift_streamed_new(pager *pages, uint32_t xid);
void walsift_streamed_free(streamed *transaction);

/* Takes a row, a Truncate, a Message or an Origin. In both, a failure changes nothing. */
walsift_status walsift_streamed_add(streamed *transaction, const walsift_event *event, buffer *scratch,
                                    walsift_error *error);
walsift_status walsift_streamed_roll_back(streamed *transaction, uint32_t subxid, walsift_error *error);

/* Sorts `writers` and removes repeats, once the transaction has ended. */
void walsift_streamed_list_writers(streamed *transaction);

/* Takes the server's word on which writers were rolled back. A failure changes nothing. */
walsift_status walsift_streamed_set_aborted(streamed *transaction, const uint32_t *xids, size_t count,
                                            walsift_error *error);

bool walsift_streamed_is_writer(const streamed *transaction, uint32_t subxid);

#endif
