#include "pq/catalog/drop_detector.h"

#include <inttypes.h>
#include <string.h>

enum {
    LEAST_GROWTH = 256
};
enum {
    RESULT_HORIZON,
    RESULT_ABSENT,
    RESULT_POSITION,
    RESULT_COUNT
};

void walsift_drops_free(drop_detector *d)
{
    walsift_dealloc(d->allocator, d->objects);
}

bool walsift_drops_note(drop_detector *d, uint32_t oid, uint32_t xid)
{
    size_t place = 0;
    for (size_t end = d->count; place < end;) {
        size_t middle = place + (end - place) / 2;
        if (d->objects[middle].oid < oid)
            place = middle + 1;
        else
            end = middle;
    }
    if (place == d->count || d->objects[place].oid != oid) {
        known_object *grown =
            walsift_grow(d->allocator, d->objects, &d->capacity, d->count + 1, sizeof *grown);
        if (!grown)
            return false;
        d->objects = grown;
        known_object *at = d->objects + place;
        memmove(at + 1, at, (d->count++ - place) * sizeof *at);
    }
    d->objects[place] = (known_object){ .oid = oid, .xid = xid };
    return true;
}

void walsift_drops_reset(drop_detector *d)
{
    d->missed_at = 0;
}

bool walsift_drops_check_is_due(const drop_detector *d, const walsift_stream *stream)
{
    if (d->missed_at)
        return walsift_stream_position(stream) >= d->missed_at;
    return d->count >= d->kept + d->kept / 2 + LEAST_GROWTH;
}

void walsift_drops_add_queries(buffer *command, const drop_detector *d)
{
    buffer_add_text(command, "SELECT pg_snapshot_xmin(pg_current_snapshot()); SELECT unnest('{");
    for (size_t i = 0; i < d->count; i++)
        walsift_buffer_format(command, "%s%" PRIu32, i ? "," : "", d->objects[i].oid);
    buffer_add_text(command, "}'::oid[]) EXCEPT SELECT oid FROM pg_class EXCEPT SELECT oid FROM pg_type"
                             " ORDER BY 1; SELECT " END_OF_WAL_SQL);
}

/* Marks the objects that `absent` lists or, if `again`, keeps only such marks. Says whether any is marked. */
static bool mark(drop_detector *d, result_row absent, uint32_t horizon, bool again)
{
    bool any = false;

    for (known_object *object = d->objects; object < d->objects + d->count; object++) {
        bool listed = row_u32(absent, NULL) == object->oid;
        absent.index += listed;
        if (object->xid && walsift_xid_precedes(object->xid, horizon))
            object->xid = 0;
        object->missing = listed && !object->xid && (object->missing || !again);
        any |= object->missing;
    }
    return any;
}

static void forget_marked(drop_detector *d, const client_context *context)
{
    size_t kept = 0;
    for (size_t i = 0; i < d->count; i++) {
        known_object object = d->objects[i];
        if (!object.missing || walsift_stream_forget_table(context->stream, object.oid, NULL) != WALSIFT_OK) {
            d->objects[kept++] = object;
        } else {
            walsift_catalog_forget_table(context->catalog, object.oid);
            walsift_catalog_forget_type(context->catalog, object.oid);
        }
    }
    d->count = kept;
}

walsift_status walsift_drops_take(drop_detector *d, const client_context *context, const session *s,
                                  walsift_error *error)
{
    TRY(walsift_session_expect(s, RESULT_COUNT, error));
    uint32_t horizon = row_u32(session_row(s, RESULT_HORIZON), NULL);
    bool again = d->missed_at != 0;
    bool waits = mark(d, session_row(s, RESULT_ABSENT), horizon, again) && !again;
    if (again)
        forget_marked(d, context);
    d->missed_at = waits ? row_lsn(session_row(s, RESULT_POSITION), NULL) : 0;
    if (!waits)
        d->kept = d->count;
    return WALSIFT_OK;
}
