/* Records which definition of a table was last sent on, so that another goes before a change that needs it.
 */
#ifndef WALSIFT_ASSEMBLE_SENT_RELATIONS_H
#define WALSIFT_ASSEMBLE_SENT_RELATIONS_H

#include "base/oid_map.h"
#include "pgoutput/relation_emitter.h"

/* One table, for one recipient. It starts as zero. Raising the generation makes every definition unsent. */
typedef struct {
    const walsift_relation *relation; /* Retained. */
    uint64_t generation;
} sent_relation;

static inline bool relation_is_sent(const sent_relation *sent, const walsift_relation *relation,
                                    uint64_t generation)
{
    return sent->relation == relation && sent->generation == generation;
}

static inline void relation_mark_sent(sent_relation *sent, const walsift_relation *relation,
                                      uint64_t generation)
{
    walsift_relation_retain(relation);
    walsift_relation_release(sent->relation);
    *sent = (sent_relation){ relation, generation };
}

/* Every table, for the stage after the assembler. */
typedef struct {
    oid_map tables;
    uint64_t generation;
    relation_emitter emitter;
    uint32_t tables_checked; /* Of the event in hand. */
} sent_relations;

/* It must not move afterwards. */
void walsift_sent_relations_init(sent_relations *s, const walsift_allocator *allocator);
void walsift_sent_relations_free(sent_relations *s);

/* Makes it send every definition again, as after a Discard. */
void walsift_sent_relations_reset(sent_relations *s);

void walsift_sent_relations_forget(sent_relations *s, uint32_t oid);

/*
 * Call this with the same event until it gives WALSIFT_AGAIN, handing on each event that it gives, and then
 * hand on the event itself.
 */
walsift_status walsift_sent_relations_precede(sent_relations *s, const walsift_event *event,
                                              const walsift_event **out, walsift_error *error);

/* Notes a Relation event that is handed on, and gives it with the changes since the definition last sent. */
walsift_status walsift_sent_relations_relay(sent_relations *s, const walsift_event *event,
                                            const walsift_event **out, walsift_error *error);

static inline bool sent_relations_include(const sent_relations *s, const walsift_relation *relation)
{
    const sent_relation *sent = oid_map_cached(&s->tables, relation->oid);
    return sent && relation_is_sent(sent, relation, s->generation);
}

#endif
