#include "pgoutput/relation_emitter.h"

#include "pgoutput/event.h"

void walsift_emitter_start(relation_emitter *e, const walsift_event *neighbour,
                           const walsift_relation *relation, const walsift_relation *previous)
{
    walsift_event event = event_beside(neighbour, WALSIFT_EVENT_RELATION);
    event.relation = walsift_relation_retain(relation);
    event.previous_relation = walsift_relation_retain(previous);
    event.changes = walsift_relation_changes(previous, relation);
    walsift_emitter_clear(e);
    e->relation_event = event;
    e->column = 0;
    e->active = true;
}

const walsift_event *walsift_emitter_next(relation_emitter *e)
{
    if (!e->active)
        return NULL;
    const walsift_relation *relation = e->relation_event.relation;
    while (e->column < relation->column_count) {
        const walsift_column *column = relation->columns[e->column++];
        if (!column->type_name)
            continue;
        e->type_event = event_beside(&e->relation_event, WALSIFT_EVENT_TYPE);
        e->type_event.type_oid = column->type_oid;
        e->type_event.schema = column->type_schema;
        e->type_event.name = column->type_name;
        return &e->type_event;
    }
    e->active = false;
    return &e->relation_event;
}

const walsift_event *walsift_emitter_skip_types(relation_emitter *e, const walsift_event *original)
{
    e->active = false;
    e->relation_event.lsn = original->lsn;
    e->relation_event.wal_end = original->wal_end;
    return &e->relation_event;
}

void walsift_emitter_clear(relation_emitter *e)
{
    walsift_relation_release(e->relation_event.relation);
    walsift_relation_release(e->relation_event.previous_relation);
    e->relation_event.relation = e->relation_event.previous_relation = NULL;
    e->active = false;
}
