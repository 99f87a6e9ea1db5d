#include "pgoutput/definitions.h"

#include "pgoutput/relation.h"

#include <string.h>

enum {
    /* The server repeats a table's types before its Relation, so the names of dropped ones need not pile up.
     */
    MOST_KEPT_TYPES = 100
};

typedef struct stream_definitions {
    oid_map relations;
    uint64_t doubted_up_to; /* Arrivals before the last subtransaction abort. */
} stream_definitions;

static const walsift_allocator *allocator_of(const definitions *d)
{
    return d->committed.entries.allocator;
}

void walsift_definitions_init(definitions *d, const walsift_allocator *allocator)
{
    *d = (definitions){ 0 };
    walsift_oid_map_init(&d->committed, allocator);
    walsift_oid_cache_init(&d->heads);
    walsift_oid_map_init(&d->streams, allocator);
    walsift_oid_map_init(&d->types, allocator);
}

static void clear_relations(oid_map *relations)
{
    definition *entry;
    MAP_FOREACH(entry, &relations->entries) {
        walsift_relation_release(entry->relation);
        walsift_dealloc(relations->entries.allocator, entry);
    }
    walsift_oid_map_clear(relations);
}

static void free_stream(definitions *d, stream_definitions *stream)
{
    if (stream)
        clear_relations(&stream->relations);
    walsift_dealloc(allocator_of(d), stream);
}

void walsift_definitions_drop_streams(definitions *d)
{
    stream_definitions *stream;
    MAP_FOREACH(stream, &d->streams.entries)
        free_stream(d, stream);
    walsift_oid_map_clear(&d->streams);
    d->block = NULL;
}

static void clear_types(definitions *d)
{
    type_name *type;
    MAP_FOREACH(type, &d->types.entries)
        walsift_dealloc(allocator_of(d), type);
    walsift_oid_map_clear(&d->types);
}

void walsift_definitions_free(definitions *d)
{
    walsift_definitions_drop_streams(d);
    clear_relations(&d->committed);
    walsift_oid_cache_free(&d->heads, allocator_of(d));
    clear_types(d);
    walsift_relation_release(d->replaced);
}

const definition *walsift_definitions_find(definitions *d, uint32_t oid)
{
    const definition *own = d->block ? oid_map_get(&d->block->relations, oid) : NULL;
    return own ? own : oid_map_get(&d->committed, oid);
}

static bool store(oid_map *relations, const walsift_relation *relation, uint64_t arrival)
{
    definition *entry = oid_map_get(relations, relation->oid);
    if (!entry) {
        entry = walsift_alloc_zeroed(relations->entries.allocator, 1, sizeof *entry);
        if (!entry || !walsift_oid_map_put(relations, relation->oid, entry)) {
            walsift_dealloc(relations->entries.allocator, entry);
            return false;
        }
    }
    const walsift_relation *old = entry->relation;
    *entry = (definition){ walsift_relation_retain(relation), relation->column_count, arrival };
    walsift_relation_release(old);
    return true;
}

static bool store_committed(definitions *d, const walsift_relation *relation, uint64_t arrival)
{
    oid_cache_forget(&d->heads, relation->oid);
    return walsift_oid_cache_reserve(&d->heads, walsift_map_count(&d->committed.entries) + 1,
                                     allocator_of(d)) &&
           store(&d->committed, relation, arrival);
}

bool walsift_definitions_add(definitions *d, const walsift_relation **relation,
                             const walsift_relation **previous)
{
    const walsift_relation *parsed = *relation;
    const definition *known = walsift_definitions_find(d, parsed->oid);
    walsift_relation_release(d->replaced);
    *previous = d->replaced = walsift_relation_retain(known ? known->relation : NULL);
    /* The same message can stand for another primary key, which only newer facts will show. */
    if (walsift_relation_same(*previous, parsed) &&
        (!((const relation_object *)*previous)->facts_settled || walsift_relation_names_primary_key(parsed)))
        *relation = *previous;
    uint64_t arrival = ++d->arrivals;
    bool stored =
        d->block ? store(&d->block->relations, *relation, arrival) : store_committed(d, *relation, arrival);
    walsift_relation_release(parsed);
    if (stored && walsift_map_count(&d->types.entries) > MOST_KEPT_TYPES)
        clear_types(d);
    return stored;
}

void walsift_definitions_replace(definitions *d, const walsift_relation *relation)
{
    const definition *known = oid_map_get(&d->committed, relation->oid);
    oid_cache_forget(&d->heads, relation->oid);
    store(&d->committed, relation, known->arrival);
}

void walsift_definitions_forget(definitions *d, uint32_t oid)
{
    oid_cache_forget(&d->heads, oid);
    definition *entry = walsift_oid_map_remove(&d->committed, oid);
    if (entry)
        walsift_relation_release(entry->relation);
    walsift_dealloc(allocator_of(d), entry);
}

bool walsift_definitions_add_type(definitions *d, uint32_t oid, const char *schema, const char *name)
{
    size_t schema_size = strlen(schema) + 1;
    size_t name_size = strlen(name) + 1;
    type_name *old = oid_map_get(&d->types, oid);
    type_name *type = walsift_alloc(allocator_of(d), sizeof *type + schema_size + name_size);
    if (!type || !walsift_oid_map_put(&d->types, oid, type)) {
        walsift_dealloc(allocator_of(d), type);
        return false;
    }
    char *text = (char *)(type + 1);
    type->schema = memcpy(text, schema, schema_size);
    type->name = memcpy(text + schema_size, name, name_size);
    walsift_dealloc(allocator_of(d), old);
    return true;
}

bool walsift_definitions_has_stream(definitions *d, uint32_t xid)
{
    return oid_map_get(&d->streams, xid) != NULL;
}

bool walsift_definitions_enter_block(definitions *d, uint32_t xid, bool first)
{
    stream_definitions *stream = oid_map_get(&d->streams, xid);
    if (!stream) {
        stream = walsift_alloc_zeroed(allocator_of(d), 1, sizeof *stream);
        if (!stream || !walsift_oid_map_put(&d->streams, xid, stream)) {
            walsift_dealloc(allocator_of(d), stream);
            return false;
        }
        walsift_oid_map_init(&stream->relations, allocator_of(d));
    } else if (first) {
        clear_relations(&stream->relations);
    }
    d->block = stream;
    return true;
}

bool walsift_definitions_commit_stream(definitions *d, uint32_t xid)
{
    stream_definitions *stream = oid_map_get(&d->streams, xid);
    const definition *own;
    MAP_FOREACH(own, &stream->relations.entries) {
        const definition *shared = oid_map_get(&d->committed, own->relation->oid);
        /* One in doubt may show DDL that was rolled back, so it never displaces another. */
        bool wins = !shared || (own->arrival > shared->arrival && own->arrival > stream->doubted_up_to);
        if (wins && !store_committed(d, own->relation, own->arrival))
            return false;
    }
    free_stream(d, walsift_oid_map_remove(&d->streams, xid));
    return true;
}

void walsift_definitions_abort_stream(definitions *d, uint32_t xid, bool whole)
{
    stream_definitions *stream = oid_map_get(&d->streams, xid);
    if (stream && whole)
        free_stream(d, walsift_oid_map_remove(&d->streams, xid));
    else if (stream)
        stream->doubted_up_to = d->arrivals;
}
