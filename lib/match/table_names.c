/* Names only narrow down which routes and entries to ask. Each entry decides whether it covers a table. */
#include "base/catalog.h"
#include "match/matcher.h"
#include "pgoutput/relation.h"

table_name *walsift_name_get(route_matcher *m, const char *schema, const char *name)
{
    buffer *key = &m->scratch;
    buffer_clear(key);
    buffer_add_string(key, schema);
    if (name)
        buffer_add_string(key, name);
    if (key->failed)
        return NULL;
    table_name *found = walsift_map_get(&m->names, key->data, key->size);
    if (!found) {
        found = walsift_alloc_zeroed(m->options.allocator, 1, sizeof *found + key->size);
        if (!found || !walsift_map_put(&m->names, key->data, key->size, found)) {
            walsift_dealloc(m->options.allocator, found);
            return NULL;
        }
        found->key_size = key->size;
        memcpy(found->key, key->data, key->size);
    }
    found->references++;
    return found;
}

void walsift_name_release(route_matcher *m, table_name *name)
{
    if (name && --name->references == 0) {
        walsift_map_remove(&m->names, name->key, name->key_size);
        walsift_dealloc(m->options.allocator, name);
    }
}

static bool add_name(route_matcher *m, matched_table *table, table_name *name)
{
    for (size_t i = 0; i < table->name_count; i++) {
        if (table->names[i] == name)
            return true;
    }
    table_name **names = walsift_grow(m->options.allocator, table->names, &table->name_capacity,
                                      table->name_count + 1, sizeof(table_name *));
    if (!names)
        return false;
    table->names = names;
    names[table->name_count++] = name;
    name->references++;
    return true;
}

bool walsift_table_add_name(route_matcher *m, matched_table *table, const char *schema, const char *name)
{
    table_name *found = walsift_name_get(m, schema, name);
    bool added = found && add_name(m, table, found);
    walsift_name_release(m, found);
    return added;
}

static bool add_name_and_schema(route_matcher *m, matched_table *table, const char *schema, const char *name)
{
    return walsift_table_add_name(m, table, schema, name) && walsift_table_add_name(m, table, schema, NULL);
}

static bool add_former_names(route_matcher *m, matched_table *table)
{
    const table_entry *entry = catalog_entry(m->options.catalog, table->oid);
    const former_name *former;
    MAP_FOREACH(former, entry && entry->history ? &entry->history->names : &(map){ 0 }) {
        if (!walsift_table_add_name(m, table, former->key, former->key + strlen(former->key) + 1))
            return false;
    }
    return true;
}

/* A spec follows an ancestor through a rename, so its earlier names count too. */
static bool add_ancestor(route_matcher *m, matched_table *table, uint32_t oid)
{
    const walsift_table_facts *facts = walsift_catalog_get_table(m->options.catalog, oid);
    matched_table *ancestor = walsift_matcher_table(m, oid);
    if (!ancestor || (facts && !add_name_and_schema(m, ancestor, facts->schema, facts->name)) ||
        !add_former_names(m, ancestor))
        return false;
    for (size_t i = 0; i < ancestor->name_count; i++) {
        if (!add_name(m, table, ancestor->names[i]))
            return false;
    }
    return true;
}

/* A table whose lineage the catalog may not know can be taken for a partition of any partitioned one. */
static bool add_possible_parents(route_matcher *m, matched_table *table)
{
    for (const walsift_table_facts *facts = NULL;
         (facts = walsift_catalog_next_table(m->options.catalog, facts)) != NULL;) {
        if ((facts->flags & WALSIFT_TABLE_PARTITIONED) && !add_ancestor(m, table, facts->oid))
            return false;
    }
    return true;
}

bool walsift_table_learn_names(route_matcher *m, matched_table *table, const walsift_relation *relation)
{
    const walsift_table_facts *facts = walsift_catalog_get_table(m->options.catalog, relation->oid);
    if (!add_name_and_schema(m, table, relation->schema, relation->name) ||
        (m->has_patterns && !walsift_table_add_name(m, table, ANY_SCHEMA, NULL)))
        return false;
    if (walsift_lineage_is_unknown(m->options.catalog, relation->oid, relation_xid(relation)) &&
        !add_possible_parents(m, table))
        return false;
    if (!facts)
        return true;
    uint32_t count;
    const uint32_t *ancestors =
        walsift_catalog_ancestors(m->options.catalog, relation->oid, relation_xid(relation), &count);
    for (uint32_t i = 0; i < count; i++) {
        if (!add_ancestor(m, table, ancestors[i]))
            return false;
    }
    return add_former_names(m, table) && walsift_table_add_name(m, table, facts->schema, facts->name);
}

void walsift_table_release_names(route_matcher *m, const matched_table *table)
{
    for (size_t i = 0; i < table->name_count; i++)
        walsift_name_release(m, table->names[i]);
    walsift_dealloc(m->options.allocator, table->names);
}
