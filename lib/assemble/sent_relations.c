#include "assemble/sent_relations.h"

#include "pgoutput/stage.h"

void walsift_sent_relations_init(sent_relations *s, const walsift_allocator *allocator)
{
    *s = (sent_relations){ 0 };
    walsift_oid_map_init(&s->tables, allocator);
}

void walsift_sent_relations_forget(sent_relations *s, uint32_t oid)
{
    const sent_relation *sent = walsift_oid_map_remove(&s->tables, oid);
    if (sent)
        walsift_relation_release(sent->relation);
    walsift_dealloc(s->tables.entries.allocator, sent);
}

void walsift_sent_relations_free(sent_relations *s)
{
    const sent_relation *sent;
    MAP_FOREACH(sent, &s->tables.entries)
        walsift_sent_relations_forget(s, sent->relation->oid);
    walsift_oid_map_clear(&s->tables);
    walsift_emitter_clear(&s->emitter);
}

void walsift_sent_relations_reset(sent_relations *s)
{
    s->generation++;
    s->tables_checked = 0;
    walsift_emitter_clear(&s->emitter);
}

/* Starts the emitter on a relation. */
static walsift_status send(sent_relations *s, const walsift_event *neighbour,
                           const walsift_relation *relation, walsift_error *error)
{
    sent_relation *sent = oid_map_get(&s->tables, relation->oid);
    if (!sent) {
        sent = walsift_alloc_zeroed(s->tables.entries.allocator, 1, sizeof *sent);
        if (!sent || !walsift_oid_map_put(&s->tables, relation->oid, sent)) {
            walsift_dealloc(s->tables.entries.allocator, sent);
            return FAIL_NOMEM(error);
        }
    }
    walsift_emitter_start(&s->emitter, neighbour, relation, sent->relation);
    relation_mark_sent(sent, relation, s->generation);
    return WALSIFT_OK;
}

walsift_status walsift_sent_relations_precede(sent_relations *s, const walsift_event *event,
                                              const walsift_event **out, walsift_error *error)
{
    const walsift_relation *const *tables;
    for (uint32_t count = changed_tables(event, &tables); !s->emitter.active && s->tables_checked < count;
         s->tables_checked++) {
        const walsift_relation *relation = tables[s->tables_checked];
        const sent_relation *sent = oid_map_get(&s->tables, relation->oid);
        if (!sent || !relation_is_sent(sent, relation, s->generation))
            TRY(send(s, event, relation, error));
    }
    *out = walsift_emitter_next(&s->emitter);
    if (*out)
        return WALSIFT_OK;
    s->tables_checked = 0;
    return WALSIFT_AGAIN;
}

walsift_status walsift_sent_relations_relay(sent_relations *s, const walsift_event *event,
                                            const walsift_event **out, walsift_error *error)
{
    TRY(send(s, event, event->relation, error));
    /* Its Type events went before it. */
    *out = walsift_emitter_skip_types(&s->emitter, event);
    return WALSIFT_OK;
}
