#include "sync/passed_xids.h"

#include <walsift/xid.h>

enum {
    MOST_KEPT_BYTES = 16 << 20,
    /* A checkpoint has so many one by one. A span of the rest can make a copy wait for an unrelated one. */
    MOST_SAVED = 32
};

static void widen(xid_span *span, uint32_t xid)
{
    if (!xid)
        return;
    if (!span->first || walsift_xid_precedes(xid, span->first))
        span->first = xid;
    if (!span->last || walsift_xid_precedes(span->last, xid))
        span->last = xid;
}

static uint32_t xid_at(const passed_xids *p, size_t index)
{
    return load_u32(p->xids.data + index * sizeof(uint32_t));
}

void walsift_passed_add(passed_xids *p, uint32_t xid)
{
    size_t before = p->xids.size;
    if (before < MOST_KEPT_BYTES)
        buffer_add_u32(&p->xids, xid);
    if (p->xids.size == before)
        widen(&p->overflow, xid);
    p->xids.failed = false;
}

/* The part of a span from its first to its last xid that the snapshot does not see. */
static xid_span unseen_part(xid_span span, const walsift_snapshot *snapshot)
{
    xid_span unseen = { 0 };
    uint32_t horizon = (uint32_t)walsift_snapshot_xmin(snapshot);
    for (uint32_t xid = walsift_xid_precedes(span.first, horizon) ? horizon : span.first;
         span.first && (int32_t)(span.last - xid) >= 0; xid++) {
        if (!walsift_snapshot_is_visible(snapshot, xid))
            widen(&unseen, xid);
    }
    return unseen;
}

bool walsift_passed_see(passed_xids *p, const walsift_snapshot *snapshot)
{
    size_t kept = 0, awaited = 0;
    for (size_t i = 0; i < p->xids.size / sizeof(uint32_t); i++) {
        uint32_t xid = xid_at(p, i);
        if (walsift_snapshot_is_visible(snapshot, xid))
            continue;
        awaited += i < p->awaited;
        store_u32(p->xids.data + kept++ * sizeof xid, xid);
    }
    p->xids.size = kept * sizeof(uint32_t);
    p->awaited = awaited;
    p->overflow = unseen_part(p->overflow, snapshot);
    p->older = (xid_span){ 0 };
    p->older_count = 0;
    p->enabled = true;
    return awaited == 0 && !p->overflow.first;
}

void walsift_passed_save(passed_xids *p, buffer *out)
{
    size_t count = p->xids.size / sizeof(uint32_t);
    while (p->older_count + MOST_SAVED < count)
        widen(&p->older, xid_at(p, p->older_count++));
    xid_span span = p->older;
    widen(&span, p->overflow.first);
    widen(&span, p->overflow.last);
    buffer_add_u32(out, span.first);
    buffer_add_u32(out, span.last);
    buffer_add_u8(out, (uint8_t)(count - p->older_count));
    for (size_t i = p->older_count; i < count; i++)
        buffer_add_u32(out, xid_at(p, i));
}

void walsift_passed_restore(passed_xids *p, cursor *body)
{
    p->overflow.first = cursor_u32(body);
    p->overflow.last = cursor_u32(body);
    for (uint8_t count = cursor_u8(body); count > 0 && !body->failed; count--)
        walsift_passed_add(p, cursor_u32(body));
}
