#include "stream/commit_history.h"

#include "base/crc32c.h"
#include "base/error.h"
#include "base/lsn.h"

#include <inttypes.h>

static commit_mark last_before(const commit_history *h, walsift_lsn position)
{
    return h->newest.lsn < position ? h->newest : h->settled;
}

walsift_lsn walsift_history_attach(commit_history *h, const walsift_source *source, walsift_lsn position)
{
    const char *text = source->plugin_options;
    uint32_t options = text ? walsift_crc32c(0, text, strlen(text)) | 1 : 0;
    bool comparable = options && options == h->options;
    h->options = options;
    h->newest = h->settled =
        comparable ? last_before(h, position) : (commit_mark){ .lsn = position - (position > 0) };
    h->check_until = comparable && source->slot_position < position ? position : 0;
    h->awaits_newest = h->newest.xid && source->slot_position <= h->newest.lsn;
    atomic_store(&h->cap, h->check_until ? source->slot_position : 0);
    if (!h->check_until)
        return position;
    return h->newest.lsn > source->slot_position ? h->newest.lsn : source->slot_position;
}

static walsift_status refuse(const commit_history *h, const char *what, uint32_t xid, walsift_lsn lsn,
                             walsift_error *error)
{
    return FAIL(error, WALSIFT_ERR_RESYNC,
                "resync needed: the server %s transaction %" PRIu32
                " at %s, before our position %s; was it put back "
                "to a snapshot or a backup?",
                what, xid, LSN_TEXT(lsn), LSN_TEXT(h->check_until));
}

walsift_status walsift_history_reach(commit_history *h, walsift_lsn lsn, walsift_error *error)
{
    if (h->awaits_newest && lsn > h->newest.lsn)
        return refuse(h, "does not have the delivered", h->newest.xid, h->newest.lsn, error);
    if (lsn >= h->check_until) {
        h->check_until = 0;
        atomic_store(&h->cap, 0);
    }
    return WALSIFT_OK;
}

walsift_status walsift_history_check(commit_history *h, const walsift_event *end, bool must_be_known,
                                     walsift_error *error)
{
    const commit_mark *newest = &h->newest;
    if (end->commit_lsn == newest->lsn && end->xid == newest->xid && end->commit_time == newest->time)
        h->awaits_newest = false;
    else if (must_be_known && end->commit_lsn >= newest->lsn)
        return refuse(h, "has an undelivered", end->xid, end->commit_lsn, error);
    return WALSIFT_OK;
}

void walsift_history_save(const commit_history *h, walsift_lsn position, buffer *out)
{
    commit_mark last = last_before(h, position);
    buffer_add_u32(out, h->options);
    buffer_add_u64(out, last.lsn);
    buffer_add_u32(out, last.xid);
    buffer_add_u64(out, (uint64_t)last.time);
}

void walsift_history_restore(commit_history *h, cursor *body)
{
    h->options = cursor_u32(body);
    h->newest.lsn = cursor_u64(body);
    h->newest.xid = cursor_u32(body);
    h->newest.time = (walsift_time)cursor_u64(body);
    h->settled = h->newest;
}
