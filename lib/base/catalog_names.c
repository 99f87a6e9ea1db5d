/* What a name, a column or a label of the stream or of a spec stands for, by the facts and their history. */
#include "base/catalog.h"

enum {
    /* Of domains. It bounds a walk through facts that form a loop. */
    DEEPEST_DOMAIN = 32
};

const walsift_column_facts *walsift_catalog_column_by_number(const walsift_catalog *catalog,
                                                             uint32_t table_oid, uint32_t number)
{
    const table_entry *table = number ? catalog_entry(catalog, table_oid) : NULL;
    const walsift_column_facts *facts;
    if (!table)
        return NULL;
    MAP_FOREACH(facts, &table->columns) {
        if (facts->number == number)
            return facts;
    }
    return NULL;
}

const walsift_column_facts *walsift_catalog_describe_column(const walsift_catalog *catalog,
                                                            uint32_t table_oid, const walsift_column *column)
{
    const walsift_column_facts *now = walsift_catalog_find_column(catalog, table_oid, column->name);
    if (!column->number || (now && !now->number))
        return now && (!now->type_oid || now->type_oid == column->type_oid) ? now : NULL;
    if (!now || now->number != column->number)
        now = walsift_catalog_column_by_number(catalog, table_oid, column->number);
    const table_entry *table = catalog_entry(catalog, table_oid);
    if (!table || !table->history || (now && now->type_oid == column->type_oid))
        return now;
    const walsift_column_facts *former;
    MAP_FOREACH(former, &table->history->columns) {
        if (former->number == column->number && former->type_oid == column->type_oid)
            now = former;
    }
    return now;
}

static uint32_t collation_by_name(const walsift_catalog *catalog, uint32_t table_oid, const char *name)
{
    const walsift_column_facts *facts = walsift_catalog_find_column(catalog, table_oid, name);
    return facts && facts->number ? facts->collation_oid : 0;
}

uint32_t walsift_catalog_column_collation(const walsift_catalog *catalog, const walsift_relation *relation,
                                          const walsift_column *column)
{
    const walsift_column_facts *facts = walsift_catalog_describe_column(catalog, relation->oid, column);
    if (facts)
        return facts->collation_oid;
    /* A partition has the collations of its parent, and a table that replaces another is made like it. */
    uint32_t count, found = 0;
    const uint32_t *ancestors = walsift_catalog_ancestors(catalog, relation->oid, 0, &count);
    for (uint32_t i = 0; i < count && !found; i++)
        found = collation_by_name(catalog, ancestors[i], column->name);
    const walsift_table_facts *successor =
        walsift_catalog_find_table(catalog, relation->schema, relation->name);
    return found || !successor ? found : collation_by_name(catalog, successor->oid, column->name);
}

/* The number of the column that had the name at generation `at`, if its facts have changed since; else 0. */
static uint32_t number_then(const table_entry *table, const char *name, uint32_t at)
{
    const column_entry *column;
    if (!table || !table->history || !at)
        return 0;
    MAP_FOREACH(column, &table->history->columns) {
        if (column->since <= at && at < column->until && strcmp(column->facts.name, name) == 0)
            return column->facts.number;
    }
    return 0;
}

/* The number of the last column that is known to have had the name; else 0. */
static uint32_t number_ever(const table_entry *table, const char *name)
{
    uint32_t number = 0;
    const column_entry *column;
    if (!table || !table->history)
        return 0;
    MAP_FOREACH(column, &table->history->columns)
        number = strcmp(column->facts.name, name) == 0 ? column->facts.number : number;
    return number;
}

/* A partition is renamed with its ancestors, whose history may be the only one that was kept. */
static uint32_t number_through_ancestors(const walsift_catalog *catalog, uint32_t oid, const char *name,
                                         uint32_t at)
{
    uint32_t count;
    const uint32_t *ancestors = walsift_catalog_ancestors(catalog, oid, 0, &count);
    for (uint32_t i = 0; i < count; i++) {
        const table_entry *ancestor = catalog_entry(catalog, ancestors[i]);
        uint32_t number = at ? number_then(ancestor, name, at) : number_ever(ancestor, name);
        const walsift_column_facts *there = walsift_catalog_column_by_number(catalog, ancestors[i], number);
        const walsift_column_facts *here =
            there ? walsift_catalog_find_column(catalog, oid, there->name) : NULL;
        if (here)
            return here->number;
    }
    return 0;
}

static int32_t index_of_number(const walsift_relation *relation, uint32_t number)
{
    for (uint32_t i = 0; number && i < relation->column_count; i++) {
        if (relation->columns[i]->number == number)
            return (int32_t)i;
    }
    return -1;
}

static bool was_added_later(const walsift_relation *relation, const walsift_column_facts *facts)
{
    uint32_t last = relation->column_count ? relation->columns[relation->column_count - 1]->number : 0;
    return facts && facts->number > last && (last || relation->column_count == 0) &&
           !(facts->flags & (WALSIFT_COLUMN_GENERATED | WALSIFT_COLUMN_UNPUBLISHED));
}

int32_t walsift_catalog_resolve_column(const walsift_catalog *catalog, const walsift_relation *relation,
                                       const char *name, uint32_t named_at,
                                       const walsift_column_facts **added)
{
    const table_entry *table = catalog_entry(catalog, relation->oid);
    const column_entry *now = table ? walsift_map_get(&table->columns, name, strlen(name)) : NULL;
    uint32_t tied = number_then(table, name, named_at);
    if (!tied && named_at)
        tied = number_through_ancestors(catalog, relation->oid, name, named_at);
    if (!tied && now)
        tied = now->facts.number;
    int32_t index = index_of_number(relation, tied);
    /* Where that column is dropped, or not there yet, the one that has its name stands in. */
    for (uint32_t i = 0; index < 0 && i < relation->column_count; i++)
        index = strcmp(relation->columns[i]->name, name) == 0 ? (int32_t)i : -1;
    *added = NULL;
    if (index >= 0)
        return index;
    const uint32_t numbers[] = { tied, now ? now->facts.number : 0, number_ever(table, name),
                                 number_through_ancestors(catalog, relation->oid, name, 0) };
    for (size_t i = 0; i < sizeof numbers / sizeof numbers[0] && index < 0 && !*added; i++) {
        const walsift_column_facts *facts =
            walsift_catalog_column_by_number(catalog, relation->oid, numbers[i]);
        index = index_of_number(relation, numbers[i]);
        *added = index < 0 && was_added_later(relation, facts) ? facts : NULL;
    }
    return index;
}

static bool has_lost_column(const walsift_catalog *catalog, uint32_t oid, const char *name)
{
    const table_entry *table = catalog_entry(catalog, oid);
    const walsift_column_facts *former;
    MAP_FOREACH(former, table && table->history ? &table->history->columns : &(map){ 0 }) {
        if (strcmp(former->name, name) == 0 &&
            !walsift_catalog_column_by_number(catalog, oid, former->number))
            return true;
    }
    return false;
}

bool walsift_catalog_name_was_dropped(const walsift_catalog *catalog, uint32_t table_oid, const char *name)
{
    uint32_t count;
    const uint32_t *ancestors = walsift_catalog_ancestors(catalog, table_oid, 0, &count);
    bool found = has_lost_column(catalog, table_oid, name);
    for (uint32_t i = 0; i < count && !found; i++)
        found = has_lost_column(catalog, ancestors[i], name);
    return found;
}

const walsift_type_facts *walsift_catalog_base_type(const walsift_catalog *catalog, uint32_t oid)
{
    const walsift_type_facts *type = walsift_catalog_get_type(catalog, oid);
    for (int depth = 0; type && type->kind == WALSIFT_TYPE_DOMAIN && depth < DEEPEST_DOMAIN; depth++)
        type = walsift_catalog_get_type(catalog, type->base_oid);
    return type;
}

walsift_column walsift_catalog_stream_column(const walsift_catalog *catalog,
                                             const walsift_column_facts *facts)
{
    const walsift_type_facts *type = walsift_catalog_base_type(catalog, facts->type_oid);
    return (walsift_column){ .struct_size = sizeof(walsift_column),
                             .flags = facts->flags & WALSIFT_COLUMN_IDENTITY,
                             .name = facts->name,
                             .type_oid = facts->type_oid,
                             .typmod = facts->number ? facts->typmod : -1,
                             .type_schema = type ? type->schema : NULL,
                             .type_name = type ? type->name : NULL,
                             .number = facts->number };
}

bool walsift_catalog_table_has_name(const walsift_catalog *catalog, uint32_t oid, const char *schema,
                                    const char *name, uint32_t named_at)
{
    const table_entry *table = catalog_entry(catalog, oid);
    if (!table)
        return false;
    if (strcmp(table->facts.schema, schema) == 0 && (!name || strcmp(table->facts.name, name) == 0))
        return true;
    char key[NAME_KEY_BYTES];
    size_t size =
        name && table->history && table->history->names.first ? walsift_name_key(key, schema, name) : 0;
    const former_name *former = size ? walsift_map_get(&table->history->names, key, size) : NULL;
    return former &&
           ((named_at && named_at < former->until) || !walsift_catalog_find_table(catalog, schema, name));
}

const uint32_t *walsift_catalog_ancestors(const walsift_catalog *catalog, uint32_t oid, uint32_t xid,
                                          uint32_t *count)
{
    const table_entry *table = catalog_entry(catalog, oid);
    *count = table ? table->facts.ancestor_count : 0;
    if (!table)
        return NULL;
    /* A table that is not published by itself can only have sent changes through its former ancestors. */
    if (!xid || !table->history || table->history->ancestor_count == 0 ||
        ((table->facts.flags & WALSIFT_TABLE_PUBLISHED) && !xid_may_be_earlier(xid, table->facts.detach_xid)))
        return table->facts.ancestor_oids;
    *count = table->history->ancestor_count;
    return table->history->ancestors;
}

const char *walsift_catalog_current_label(const walsift_catalog *catalog, const walsift_type_facts *type,
                                          walsift_bytes label)
{
    for (uint32_t i = 0; i < type->label_count; i++) {
        if (strnlen(type->labels[i], label.size + 1) == label.size &&
            memcmp(type->labels[i], label.data, label.size) == 0)
            return type->labels[i];
    }
    char key[sizeof type->oid + NAME_KEY_BYTES];
    if (!type->label_oids || label.size > NAME_KEY_BYTES)
        return NULL;
    memcpy(key, &type->oid, sizeof type->oid);
    memcpy(key + sizeof type->oid, label.data, label.size);
    const former_label *former = walsift_map_get(&catalog->former_labels, key, sizeof type->oid + label.size);
    for (uint32_t i = 0; former && i < type->label_count; i++) {
        if (type->label_oids[i] == former->label_oid)
            return type->labels[i];
    }
    return NULL;
}

uint32_t walsift_catalog_last_renamed_label(const walsift_catalog *catalog, uint32_t type_oid)
{
    const walsift_type_facts *type = walsift_catalog_base_type(catalog, type_oid);
    uint32_t highest = 0;
    const former_label *former;
    MAP_FOREACH(former, type ? &catalog->former_labels : &(map){ 0 })
        highest = former->type_oid == type->oid && former->label_oid > highest ? former->label_oid : highest;
    return highest;
}
