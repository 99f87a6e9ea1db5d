#include "pq/catalog/drop_detector.h"

#include <inttypes.h>
#include <string.h>

enum {
    LEAST_GROWTH = 256
};
enum {
    RESULT_HORIZON,
    RESULT_TABLES,
    RESULT_TYPES,
    RESULT_POSITION,
    RESULT_COUNT
};

void walsift_drops_free(drop_detector *d)
{
    walsift_dealloc(d->allocator, d->tables.objects);
    walsift_dealloc(d->allocator, d->types.objects);
}

bool walsift_drops_note(const drop_detector *d, known_objects *kind, uint32_t oid, uint32_t xid)
{
    size_t place = 0;
    for (size_t end = kind->count; place < end;) {
        size_t middle = place + (end - place) / 2;
        if (kind->objects[middle].oid < oid)
            place = middle + 1;
        else
            end = middle;
    }
    if (place == kind->count || kind->objects[place].oid != oid) {
        known_object *grown =
            walsift_grow(d->allocator, kind->objects, &kind->capacity, kind->count + 1, sizeof *grown);
        if (!grown)
            return false;
        kind->objects = grown;
        known_object *at = kind->objects + place;
        memmove(at + 1, at, (kind->count++ - place) * sizeof *at);
    }
    kind->objects[place] = (known_object){ .oid = oid, .xid = xid };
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
    return d->tables.count + d->types.count >= d->kept + d->kept / 2 + LEAST_GROWTH;
}

static void add_query(buffer *command, const known_objects *kind, const char *catalog_name)
{
    buffer_add_text(command, "SELECT unnest('{");
    for (size_t i = 0; i < kind->count; i++)
        walsift_buffer_format(command, "%s%" PRIu32, i ? "," : "", kind->objects[i].oid);
    walsift_buffer_format(command, "}'::oid[]) EXCEPT SELECT oid FROM %s ORDER BY 1;", catalog_name);
}

void walsift_drops_add_queries(buffer *command, const drop_detector *d)
{
    buffer_add_text(command, "SELECT pg_snapshot_xmin(pg_current_snapshot());");
    add_query(command, &d->tables, "pg_class");
    add_query(command, &d->types, "pg_type");
    buffer_add_text(command, "SELECT " END_OF_WAL_SQL);
}

/* Marks the objects that `absent` lists or, if `again`, keeps only such marks. Says whether any is marked. */
static bool mark(known_objects *kind, const PGresult *absent, uint32_t horizon, bool again)
{
    bool any = false;
    int row = 0;
    for (known_object *object = kind->objects; object < kind->objects + kind->count; object++) {
        bool listed = row < PQntuples(absent) && walsift_result_number(absent, row, 0) == object->oid;
        row += listed;
        if (object->xid && walsift_xid_precedes(object->xid, horizon))
            object->xid = 0;
        object->missing = listed && !object->xid && (object->missing || !again);
        any |= object->missing;
    }
    return any;
}

/* `stream` is NULL for types. */
static void forget_marked(known_objects *kind, walsift_stream *stream, walsift_catalog *catalog)
{
    size_t kept = 0;
    for (size_t i = 0; i < kind->count; i++) {
        known_object object = kind->objects[i];
        if (!object.missing ||
            (stream && walsift_stream_forget_table(stream, object.oid, NULL) != WALSIFT_OK))
            kind->objects[kept++] = object;
        else if (stream)
            walsift_catalog_forget_table(catalog, object.oid);
        else
            walsift_catalog_forget_type(catalog, object.oid);
    }
    kind->count = kept;
}

walsift_status walsift_drops_take(drop_detector *d, const session *s, walsift_stream *stream,
                                  walsift_catalog *catalog, walsift_error *error)
{
    TRY(walsift_session_expect(s, RESULT_COUNT, error));
    uint32_t horizon = (uint32_t)walsift_result_number(s->results[RESULT_HORIZON], 0, 0);
    bool again = d->missed_at != 0;
    bool tables_missing = mark(&d->tables, s->results[RESULT_TABLES], horizon, again);
    bool types_missing = mark(&d->types, s->results[RESULT_TYPES], horizon, again);
    if (again) {
        forget_marked(&d->tables, stream, catalog);
        forget_marked(&d->types, NULL, catalog);
    }
    bool waits = !again && (tables_missing || types_missing);
    d->missed_at = waits ? walsift_result_lsn(s->results[RESULT_POSITION], 0, 0) : 0;
    if (!waits)
        d->kept = d->tables.count + d->types.count;
    return WALSIFT_OK;
}
