#include "pq/catalog/known_objects.h"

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

void walsift_objects_free(known_objects *k)
{
    walsift_dealloc(k->allocator, k->objects);
}

static size_t place_of(const known_objects *k, uint32_t oid)
{
    size_t place = 0;
    for (size_t end = k->count; place < end;) {
        size_t middle = place + (end - place) / 2;
        if (k->objects[middle].oid < oid)
            place = middle + 1;
        else
            end = middle;
    }
    return place;
}

const known_object *walsift_objects_find(const known_objects *k, uint32_t oid)
{
    size_t place = place_of(k, oid);
    return place < k->count && k->objects[place].oid == oid ? &k->objects[place] : NULL;
}

static known_object *note(known_objects *k, uint32_t oid, uint32_t xid)
{
    size_t place = place_of(k, oid);
    if (place == k->count || k->objects[place].oid != oid) {
        known_object *grown =
            walsift_grow(k->allocator, k->objects, &k->capacity, k->count + 1, sizeof *grown);
        if (!grown)
            return NULL;
        k->objects = grown;
        memmove(grown + place + 1, grown + place, (k->count++ - place) * sizeof *grown);
        grown[place] = (known_object){ .oid = oid };
    }
    k->objects[place].xid = xid;
    k->objects[place].missing = false;
    return &k->objects[place];
}

bool walsift_objects_note_shown(known_objects *k, uint32_t oid, uint32_t xid)
{
    return note(k, oid, xid) != NULL;
}

void walsift_objects_begin_store(known_objects *k, facts_read *read)
{
    read->taken_after = read->taken_after < k->stores ? read->taken_after : k->stores;
    k->stores++;
}

bool walsift_objects_is_newer(const known_objects *k, uint32_t oid, facts_read *read)
{
    const known_object *object = walsift_objects_find(k, oid);
    bool is_newer = object && object->stored_by > read->taken_after && object->stored_by != k->stores;
    read->was_overtaken |= is_newer;
    return is_newer;
}

bool walsift_objects_note_read(known_objects *k, uint32_t oid, const facts_read *read)
{
    known_object *object = note(k, oid, 0);
    if (object)
        object->stored_by = k->stores;
    if (object && read->flushed) {
        object->flushed = read->flushed;
        object->horizon = read->horizon;
    }
    return object != NULL;
}

void walsift_objects_age_history(known_objects *k, const client_context *context, walsift_lsn position)
{
    if (k->aged_at && walsift_stream_position(context->stream) >= k->aged_at) {
        walsift_catalog_forget_history(context->catalog, k->aging_generation);
        k->aged_at = 0;
    }
    uint32_t generation = walsift_catalog_generation(context->catalog);
    if (!k->aged_at && generation != k->aging_generation) {
        k->aging_generation = generation;
        k->aged_at = position;
    }
}

void walsift_objects_reset(known_objects *k)
{
    k->missed_at = k->aged_at = k->aging_generation = 0;
}

bool walsift_drops_check_is_due(const known_objects *k, const walsift_stream *stream)
{
    if (k->missed_at)
        return walsift_stream_position(stream) >= k->missed_at;
    return k->count >= k->kept + k->kept / 2 + LEAST_GROWTH;
}

void walsift_drops_add_queries(buffer *command, const known_objects *k)
{
    buffer_add_text(command, "SELECT pg_snapshot_xmin(pg_current_snapshot()); SELECT unnest('{");
    for (size_t i = 0; i < k->count; i++)
        walsift_buffer_format(command, "%s%" PRIu32, i ? "," : "", k->objects[i].oid);
    buffer_add_text(command, "}'::oid[]) EXCEPT SELECT oid FROM pg_class EXCEPT SELECT oid FROM pg_type"
                             " ORDER BY 1; SELECT " END_OF_WAL_SQL);
}

/* Marks the objects that `absent` lists or, if `again`, keeps only such marks. Says whether any is marked. */
static bool mark(known_objects *k, result_row absent, uint32_t horizon, bool again)
{
    bool any = false;

    for (known_object *object = k->objects; object < k->objects + k->count; object++) {
        bool listed = row_u32(absent, NULL) == object->oid;
        absent.index += listed;
        if (object->xid && walsift_xid_precedes(object->xid, horizon))
            object->xid = 0;
        object->missing = listed && !object->xid && (object->missing || !again);
        any |= object->missing;
    }
    return any;
}

static void forget_marked(known_objects *k, const client_context *context)
{
    size_t kept = 0;
    for (size_t i = 0; i < k->count; i++) {
        known_object object = k->objects[i];
        if (!object.missing || walsift_stream_forget_table(context->stream, object.oid, NULL) != WALSIFT_OK) {
            k->objects[kept++] = object;
        } else {
            walsift_catalog_forget_table(context->catalog, object.oid);
            walsift_catalog_forget_type(context->catalog, object.oid);
        }
    }
    k->count = kept;
}

walsift_status walsift_drops_take(known_objects *k, const client_context *context, const session *s,
                                  walsift_error *error)
{
    TRY(walsift_session_expect(s, RESULT_COUNT, error));
    uint32_t horizon = row_u32(session_row(s, RESULT_HORIZON), NULL);
    bool again = k->missed_at != 0;
    bool waits = mark(k, session_row(s, RESULT_ABSENT), horizon, again) && !again;
    if (again)
        forget_marked(k, context);
    k->missed_at = waits ? row_lsn(session_row(s, RESULT_POSITION), NULL) : 0;
    if (!waits)
        k->kept = k->count;
    return WALSIFT_OK;
}
