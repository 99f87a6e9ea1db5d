/*
 * Keeps the facts that newer ones replace. Setting a table moves all of its columns into the history, and
 * each that is then set as it was comes back out.
 */
#include "base/catalog.h"
#include "base/list.h"

enum {
    COLUMN_KEY_BYTES = 4 * sizeof(uint32_t) + NAME_KEY_BYTES
};

static table_history *history_of(walsift_catalog *catalog, table_entry *table)
{
    if (!table->history &&
        (table->history = walsift_alloc(&catalog->allocator, sizeof *table->history)) != NULL)
        *table->history = (table_history){ .columns.allocator = &catalog->allocator,
                                           .names.allocator = &catalog->allocator,
                                           .oid = table->facts.oid };
    return table->history;
}

void walsift_table_history_free(walsift_catalog *catalog, table_history *history)
{
    if (!history)
        return;
    if (walsift_map_get(&catalog->renamed_tables, &history->oid, sizeof history->oid) == history)
        walsift_map_remove(&catalog->renamed_tables, &history->oid, sizeof history->oid);
    walsift_map_free_values(&history->columns);
    walsift_map_free_values(&history->names);
    walsift_dealloc(&catalog->allocator, history->ancestors);
    walsift_dealloc(&catalog->allocator, history);
}

/* Takes over `value`, which is NULL if making it ran out of memory. */
static bool put(map *m, const void *key, size_t key_size, void *value)
{
    void *old = value ? walsift_map_get(m, key, key_size) : NULL;
    bool stored = value && walsift_map_put(m, key, key_size, value);
    walsift_dealloc(m->allocator, stored ? old : value);
    return stored;
}

/* A column can have a name more than once, and a spec may be from any of those times. */
static size_t column_key(char key[COLUMN_KEY_BYTES], const column_entry *column)
{
    const walsift_column_facts *facts = &column->facts;
    uint32_t numbers[] = { facts->number, facts->type_oid, facts->collation_oid, column->since };
    size_t name_size = strnlen(facts->name, NAME_KEY_BYTES);
    memcpy(key, numbers, sizeof numbers);
    memcpy(key + sizeof numbers, facts->name, name_size);
    return sizeof numbers + name_size;
}

bool walsift_history_add_column(walsift_catalog *catalog, table_entry *table, const column_entry *column)
{
    column_entry *copy =
        history_of(catalog, table) ? walsift_column_entry_new(catalog, &column->facts) : NULL;
    if (!copy)
        return false;
    copy->since = column->since;
    copy->until = column->until;
    char key[COLUMN_KEY_BYTES];
    return put(&table->history->columns, key, column_key(key, column), copy);
}

bool walsift_history_add_name(walsift_catalog *catalog, table_entry *table, const char *schema,
                              const char *name, uint32_t until)
{
    char key[NAME_KEY_BYTES];
    size_t size = walsift_name_key(key, schema, name);
    former_name *former =
        history_of(catalog, table) ? walsift_alloc(&catalog->allocator, sizeof *former + size) : NULL;
    if (!former)
        return false;
    former->until = until;
    memcpy(former->key, key, size);
    return put(&table->history->names, key, size, former) &&
           walsift_map_put(&catalog->renamed_tables, &table->facts.oid, sizeof table->facts.oid,
                           table->history);
}

bool walsift_history_set_ancestors(walsift_catalog *catalog, table_entry *table, const uint32_t *oids,
                                   uint32_t count, uint32_t until)
{
    uint32_t *copy =
        history_of(catalog, table) ? walsift_alloc(&catalog->allocator, count * sizeof *copy) : NULL;
    if (!copy)
        return false;
    memcpy(copy, oids, count * sizeof *copy);
    walsift_dealloc(&catalog->allocator, table->history->ancestors);
    table->history->ancestors = copy;
    table->history->ancestor_count = count;
    table->history->ancestors_until = until;
    return true;
}

static bool loses_an_ancestor(const walsift_table_facts *before, const walsift_table_facts *after)
{
    for (uint32_t i = 0; i < before->ancestor_count; i++) {
        bool kept = false;
        for (uint32_t k = 0; k < after->ancestor_count; k++)
            kept |= after->ancestor_oids[k] == before->ancestor_oids[i];
        if (!kept)
            return true;
    }
    return false;
}

bool walsift_history_replace_table(walsift_catalog *catalog, table_entry *old,
                                   const walsift_table_facts *facts)
{
    if (facts->column_xid_count == 0)
        return true;
    if (!history_of(catalog, old))
        return false;
    const walsift_table_facts *before = &old->facts;
    uint32_t next = old->history->replaced_at = catalog->generation + 1;
    bool renamed = strcmp(before->name, facts->name) != 0 || strcmp(before->schema, facts->schema) != 0;
    bool detached = loses_an_ancestor(before, facts);
    if ((renamed && !walsift_history_add_name(catalog, old, before->schema, before->name, next)) ||
        (detached &&
         !walsift_history_set_ancestors(catalog, old, before->ancestor_oids, before->ancestor_count, next)))
        return false;
    bool altered =
        before->column_xid_count != facts->column_xid_count ||
        memcmp(before->column_xids, facts->column_xids, facts->column_xid_count * sizeof(uint32_t)) != 0;
    if (renamed || detached || altered)
        catalog->generation = next;
    column_entry *column;
    MAP_FOREACH(column, &old->columns) {
        if (column->facts.number &&
            !walsift_history_add_column(catalog, old, &(column_entry){ column->facts, column->since, next }))
            return false;
    }
    return true;
}

/* The facts that the column had until just now, or NULL. */
static const column_entry *just_replaced(const table_history *history, uint32_t number)
{
    const column_entry *column;
    MAP_FOREACH(column, &history->columns) {
        if (column->facts.number == number && column->until == history->replaced_at)
            return column;
    }
    return NULL;
}

column_entry *walsift_history_new_column(walsift_catalog *catalog, table_entry *table,
                                         const walsift_column_facts *facts)
{
    table_history *history = table->history;
    if (!history || !facts->number)
        return walsift_column_entry_new(catalog, facts);
    const column_entry *before = just_replaced(history, facts->number);
    walsift_column_facts merged = *facts;
    /* The server forgets this value when it rewrites the table. */
    if (before && facts->missing_is_unknown && before->facts.type_oid == facts->type_oid) {
        merged.missing_value = before->facts.missing_value;
        merged.missing_is_unknown = before->facts.missing_is_unknown;
    }
    column_entry *column = walsift_column_entry_new(catalog, &merged);
    if (!column)
        return NULL;
    bool keeps_name = before && strcmp(before->facts.name, facts->name) == 0;
    column->since = keeps_name ? before->since : history->replaced_at;
    if (!keeps_name && catalog->generation < history->replaced_at)
        catalog->generation = history->replaced_at;
    char key[COLUMN_KEY_BYTES];
    walsift_dealloc(&catalog->allocator, walsift_map_remove(&history->columns, key, column_key(key, column)));
    return column;
}

static size_t label_key_size(const former_label *former)
{
    return sizeof former->type_oid + strlen(former->label);
}

bool walsift_history_add_label(walsift_catalog *catalog, uint32_t type_oid, const char *label,
                               uint32_t label_oid)
{
    former_label *former = walsift_alloc(&catalog->allocator, sizeof *former + strlen(label) + 1);
    if (!former)
        return false;
    *former = (former_label){ label_oid, type_oid };
    memcpy(former->label, label, strlen(label) + 1);
    catalog->label_renames++;
    return put(&catalog->former_labels, &former->type_oid, label_key_size(former), former);
}

bool walsift_history_replace_type(walsift_catalog *catalog, const walsift_type_facts *facts)
{
    const walsift_type_facts *old = walsift_catalog_get_type(catalog, facts->oid);
    catalog->version++;
    /* Labels are only ever added, so the old ones come in their order among the new. */
    for (uint32_t i = 0, k = 0; old && old->label_oids && facts->label_oids && i < old->label_count; i++) {
        while (k < facts->label_count && facts->label_oids[k] != old->label_oids[i])
            k++;
        if (k < facts->label_count && strcmp(old->labels[i], facts->labels[k]) != 0 &&
            !walsift_history_add_label(catalog, old->oid, old->labels[i], old->label_oids[i]))
            return false;
    }
    return true;
}

void walsift_history_forget_type(walsift_catalog *catalog, uint32_t oid)
{
    former_label *former;
    MAP_FOREACH(former, &catalog->former_labels) {
        if (former->type_oid == oid)
            walsift_dealloc(
                &catalog->allocator,
                walsift_map_remove(&catalog->former_labels, &former->type_oid, label_key_size(former)));
    }
}

uint32_t walsift_catalog_generation(const walsift_catalog *catalog)
{
    return catalog ? catalog->generation : 1;
}

static void forget_columns(walsift_catalog *catalog, const table_entry *table, uint32_t generation)
{
    const column_entry *column;
    MAP_FOREACH(column, &table->history->columns) {
        const walsift_column_facts *now =
            walsift_catalog_column_by_number(catalog, table->facts.oid, column->facts.number);
        /* A spec may still use a former name. */
        if (column->until > generation ||
            (now && OWNER_OF(now, const column_entry, facts)->since > column->since))
            continue;
        char key[COLUMN_KEY_BYTES];
        size_t size = column_key(key, column);
        walsift_dealloc(&catalog->allocator, walsift_map_remove(&table->history->columns, key, size));
    }
}

void walsift_catalog_forget_history(walsift_catalog *catalog, uint32_t generation)
{
    table_entry *table;
    catalog->version++;
    MAP_FOREACH(table, &catalog->tables) {
        table->left_at = table->left_at > generation ? table->left_at : 0;
        if (!table->history)
            continue;
        forget_columns(catalog, table, generation);
        if (table->history->ancestors_until <= generation)
            table->history->ancestor_count = 0;
    }
}
