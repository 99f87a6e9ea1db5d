#include "assemble/streamed.h"

#include "pgoutput/stage.h"

#include <inttypes.h>
#include <stdlib.h>

static const walsift_allocator *allocator_of(const streamed *transaction)
{
    return transaction->changes.pager->allocator;
}

streamed *walsift_streamed_new(pager *pages, uint32_t xid)
{
    streamed *transaction = walsift_alloc_zeroed(pages->allocator, 1, sizeof *transaction);
    if (transaction) {
        transaction->xid = xid;
        walsift_spool_init(&transaction->changes, pages);
    }
    return transaction;
}

void walsift_streamed_free(streamed *transaction)
{
    if (!transaction)
        return;
    walsift_event_free(transaction->origin);
    walsift_spool_free(&transaction->changes);
    walsift_dealloc(allocator_of(transaction), transaction->subtransactions);
    walsift_dealloc(allocator_of(transaction), transaction->doubts);
    walsift_dealloc(allocator_of(transaction), transaction->writers);
    walsift_dealloc(allocator_of(transaction), transaction);
}

static walsift_status set_origin(streamed *transaction, const walsift_event *event, walsift_error *error)
{
    const walsift_event *copy;
    TRY(walsift_event_copy(event, allocator_of(transaction), &copy, error));
    walsift_event_free(transaction->origin);
    transaction->origin = copy;
    return WALSIFT_OK;
}

walsift_status walsift_streamed_add(streamed *transaction, const walsift_event *event, buffer *scratch,
                                    walsift_error *error)
{
    if (event->kind == WALSIFT_EVENT_ORIGIN)
        return set_origin(transaction, event, error);

    size_t count = transaction->subtransaction_count;
    subtransaction sub = { event->subxid - transaction->xid, transaction->changes.size,
                           transaction->messages_from };
    bool youngest = sub.age > (count ? transaction->subtransactions[count - 1].age : 0);
    if (youngest) {
        subtransaction *grown = walsift_grow(allocator_of(transaction), transaction->subtransactions,
                                             &transaction->subtransaction_capacity, count + 1, sizeof *grown);
        if (!grown)
            return FAIL_NOMEM(error);
        transaction->subtransactions = grown;
    }
    size_t writers = transaction->writer_count;
    bool new_writer = sub.age != 0 && (writers == 0 || transaction->writers[writers - 1] != event->subxid);
    if (new_writer) {
        uint32_t *grown = walsift_grow(allocator_of(transaction), transaction->writers,
                                       &transaction->writer_capacity, writers + 1, sizeof *grown);
        if (!grown)
            return FAIL_NOMEM(error);
        transaction->writers = grown;
    }
    TRY(walsift_spool_append(&transaction->changes, event, scratch, error));
    if (new_writer)
        transaction->writers[transaction->writer_count++] = event->subxid;
    transaction->has_messages |= event->kind == WALSIFT_EVENT_MESSAGE;
    if (youngest)
        transaction->subtransactions[transaction->subtransaction_count++] = sub;
    if (event->kind != WALSIFT_EVENT_MESSAGE)
        transaction->messages_from = transaction->changes.size;
    if (sub.offset == 0)
        transaction->first_lsn = event->lsn;
    return WALSIFT_OK;
}

static size_t first_at_least(const streamed *transaction, uint32_t age)
{
    size_t low = 0;
    size_t high = transaction->subtransaction_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (transaction->subtransactions[middle].age < age)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool reserve_doubt(streamed *transaction)
{
    spool_range *doubts =
        walsift_grow(allocator_of(transaction), transaction->doubts, &transaction->doubt_capacity,
                     transaction->doubt_count + 1, sizeof *doubts);
    if (doubts)
        transaction->doubts = doubts;
    return doubts != NULL;
}

/*
 * A rollback undoes everything since a savepoint, and xids are assigned in order. So it covers every xid from
 * `subxid` on, and all that arrived since the first change of any of them. Messages carry only the top-level
 * xid: those just before that change may lie on either side of the savepoint.
 */
walsift_status walsift_streamed_roll_back(streamed *transaction, uint32_t subxid, walsift_error *error)
{
    if (!reserve_doubt(transaction))
        return FAIL_NOMEM(error);
    spool_range *doubts = transaction->doubts;
    uint32_t age = subxid - transaction->xid;
    while (transaction->writer_count > 0 &&
           transaction->writers[transaction->writer_count - 1] - transaction->xid >= age)
        transaction->writer_count--;

    size_t first = first_at_least(transaction, age);
    if (first < transaction->subtransaction_count) {
        walsift_spool_cut(&transaction->changes, transaction->subtransactions[first].offset);
        transaction->messages_from = transaction->subtransactions[first].messages_from;
        transaction->subtransaction_count = first;
    }
    while (transaction->doubt_count > 0 &&
           doubts[transaction->doubt_count - 1].from >= transaction->messages_from)
        transaction->doubt_count--;
    if (transaction->messages_from < transaction->changes.size)
        doubts[transaction->doubt_count++] =
            (spool_range){ transaction->messages_from, transaction->changes.size };
    return WALSIFT_OK;
}

static int compare_xids(const void *a, const void *b)
{
    uint32_t x = *(const uint32_t *)a;
    uint32_t y = *(const uint32_t *)b;
    return (x > y) - (x < y);
}

void walsift_streamed_list_writers(streamed *transaction)
{
    uint32_t *writers = transaction->writers;
    size_t kept = 0;
    if (transaction->writer_count > 1)
        qsort(writers, transaction->writer_count, sizeof *writers, compare_xids);
    for (size_t i = 0; i < transaction->writer_count; i++) {
        if (kept == 0 || writers[kept - 1] != writers[i])
            writers[kept++] = writers[i];
    }
    transaction->writer_count = kept;
}

bool walsift_streamed_is_writer(const streamed *transaction, uint32_t subxid)
{
    return transaction->writer_count > 0 &&
           bsearch(&subxid, transaction->writers, transaction->writer_count, sizeof subxid, compare_xids);
}

walsift_status walsift_streamed_set_aborted(streamed *transaction, const uint32_t *xids, size_t count,
                                            walsift_error *error)
{
    for (size_t i = 0; i < count; i++) {
        if (i >= transaction->writer_count || !walsift_streamed_is_writer(transaction, xids[i]))
            return FAIL(error, WALSIFT_ERR_USAGE, "subtransaction %" PRIu32 " was not asked about", xids[i]);
    }
    /* The stream does not show where that rollback happened, so it may have undone any message. */
    if (count > 0 && transaction->has_messages) {
        if (!reserve_doubt(transaction))
            return FAIL_NOMEM(error);
        transaction->doubts[0] = (spool_range){ 0, transaction->changes.size };
        transaction->doubt_count = 1;
    }
    if (count > 0)
        memmove(transaction->writers, xids, count * sizeof *xids);
    transaction->writer_count = count;
    walsift_streamed_list_writers(transaction);
    return WALSIFT_OK;
}
