/*
 * The stream carries no DDL, so the transport reports a version of each table after a subquery's FROM. Kept
 * rows count only while that is the version under which they were read.
 */
#include "match/subquery_parts.h"

uint32_t walsift_subqueries_next_root(const subqueries *q, uint32_t oid)
{
    uint32_t next = 0;
    const inner_name *name;
    MAP_FOREACH(name, &q->names) {
        if (name->relation && name->root > oid && (!next || name->root < next))
            next = name->root;
    }
    return next;
}

static bool has_been_read(const subqueries *q, const inner_name *name)
{
    const subquery *s;
    MAP_FOREACH(s, &q->all) {
        if (s->from == name && s->has_rows)
            return true;
    }
    return false;
}

static walsift_status read_again(subqueries *q, const inner_name *name, walsift_error *error)
{
    for (size_t at = 0; at < name->oids.size; at += sizeof(uint32_t)) {
        inner_table *table = oid_map_get(&q->tables, load_u32(name->oids.data + at));
        if (!table)
            continue;
        TRY(walsift_inner_start_over(q, table, error));
        /* A lookup that is under way may be from before the change. */
        wanted_table *wanted = oid_map_get(&q->wanted, table->oid);
        if (wanted)
            wanted->takes_inner_rows = false;
    }
    return WALSIFT_OK;
}

static walsift_status take_version(subqueries *q, const inner_name *name, uint64_t version,
                                   walsift_error *error)
{
    walsift_bytes key = { name->key, name->key_size }, stored;
    TRY(walsift_memory_settle(q->memory, error));
    TRY(journal_get(&q->memory->journal, INNER_VERSION_SPACE, key, &stored, error));
    if (version && stored.size == sizeof version && load_u64(stored.data) == version)
        return WALSIFT_OK;
    bool is_first = version && stored.size == 0 && !has_been_read(q, name);
    TRY(walsift_subqueries_begin_writing(q, error));
    if (!is_first)
        TRY(read_again(q, name, error));
    char record[sizeof version];
    store_u64(record, version);
    return walsift_memory_put(q->memory, INNER_VERSION_SPACE, key, (walsift_bytes){ record, sizeof record },
                              error);
}

walsift_status walsift_subqueries_set_version(subqueries *q, uint32_t root, uint64_t version,
                                              walsift_error *error)
{
    /* The stored version stays, so the next report finds the difference. */
    if (!q->is_restored || q->undos != q->memory->undos)
        return WALSIFT_OK;
    const inner_name *name;
    MAP_FOREACH(name, &q->names) {
        if (name->relation && name->root == root)
            TRY(walsift_subqueries_note_outcome(q, take_version(q, name, version, error)));
    }
    return WALSIFT_OK;
}

void walsift_subqueries_see_partition(subqueries *q, uint32_t root, uint32_t oid)
{
    const walsift_catalog *catalog = matcher_of(q)->options.catalog;
    const walsift_table_facts *parent =
        oid_map_get(&q->tables, root) ? walsift_catalog_get_table(catalog, root) : NULL;
    if (!parent || !(parent->flags & WALSIFT_TABLE_PARTITIONED) || oid == root)
        return;
    const walsift_table_facts *table = walsift_catalog_get_table(catalog, oid);
    for (uint32_t i = 0; table && !(table->flags & WALSIFT_TABLE_LEFT) && i < table->ancestor_count; i++) {
        if (table->ancestor_oids[i] == root)
            return;
    }
    walsift_subqueries_distrust_table(q, root);
}
