#include "base/catalog.h"

#include "base/error.h"
#include "base/options.h"
#include "base/pack.h"

#include <inttypes.h>

enum {
    TABLE_FLAGS = (WALSIFT_TABLE_DERIVED_ROOT << 1) - 1,
    COLUMN_FLAGS = ((WALSIFT_COLUMN_VIRTUAL << 1) - 1) & ~WALSIFT_COLUMN_PARTIAL_KEY
};

/* Each copies one kind of facts into a pack. */
typedef void pack_facts(pack *p, const void *facts);

static void pack_database(pack *p, const void *facts)
{
    walsift_database_facts copy = *(const walsift_database_facts *)facts;
    walsift_database_facts *head = pack_add(p, NULL, sizeof copy);
    copy.encoding = pack_string(p, copy.encoding);
    copy.time_zone = pack_string(p, copy.time_zone);
    copy.date_style = pack_string(p, copy.date_style);
    copy.interval_style = pack_string(p, copy.interval_style);
    copy.bytea_output = pack_string(p, copy.bytea_output);
    copy.extra_float_digits = pack_string(p, copy.extra_float_digits);
    copy.name = pack_string(p, copy.name);
    copy.money_sample = pack_string(p, copy.money_sample);
    copy.negative_money_sample = pack_string(p, copy.negative_money_sample);
    if (head)
        *head = copy;
}

static const char *const *pack_strings(pack *p, const char *const *strings, uint32_t count)
{
    const char **packed = pack_add(p, NULL, count * sizeof *packed);
    for (uint32_t i = 0; i < count; i++) {
        const char *string = pack_string(p, strings[i]);
        if (packed)
            packed[i] = string;
    }
    return packed;
}

static void pack_type(pack *p, const void *facts)
{
    walsift_type_facts copy = *(const walsift_type_facts *)facts;
    walsift_type_facts *head = pack_add(p, NULL, sizeof copy);
    copy.labels = pack_strings(p, copy.labels, copy.label_count);
    copy.extension = pack_string(p, copy.extension);
    if (copy.field_types) {
        copy.field_types = pack_add(p, copy.field_types, copy.field_count * sizeof(uint32_t));
        copy.field_collations = pack_add(p, copy.field_collations, copy.field_count * sizeof(uint32_t));
        copy.field_names = pack_strings(p, copy.field_names, copy.field_count);
    } else {
        copy.field_collations = NULL;
        copy.field_names = NULL;
    }
    if (copy.label_oids)
        copy.label_oids = pack_add(p, copy.label_oids, copy.label_count * sizeof *copy.label_oids);
    copy.schema = pack_string(p, copy.schema);
    copy.name = pack_string(p, copy.name);
    if (head)
        *head = copy;
}

static void pack_collation(pack *p, const void *facts)
{
    walsift_collation_facts copy = *(const walsift_collation_facts *)facts;
    walsift_collation_facts *head = pack_add(p, NULL, sizeof copy);
    copy.name = pack_string(p, copy.name);
    copy.collate = pack_string(p, copy.collate);
    copy.ctype = pack_string(p, copy.ctype);
    copy.rules = pack_string(p, copy.rules);
    copy.version = pack_string(p, copy.version);
    if (head)
        *head = copy;
}

static void pack_table(pack *p, const void *facts)
{
    walsift_table_facts copy = *(const walsift_table_facts *)facts;
    table_entry *head = pack_add(p, NULL, sizeof *head);
    copy.ancestor_oids = pack_add(p, copy.ancestor_oids, copy.ancestor_count * sizeof *copy.ancestor_oids);
    copy.hash_key_types = pack_add(p, copy.hash_key_types, copy.hash_key_count * sizeof *copy.hash_key_types);
    copy.column_xids = pack_add(p, copy.column_xids, copy.column_xid_count * sizeof *copy.column_xids);
    copy.schema = pack_string(p, copy.schema);
    copy.name = pack_string(p, copy.name);
    copy.derived_publication = pack_string(p, copy.derived_publication);
    copy.derived_filter = pack_string(p, copy.derived_filter);
    if (head)
        *head = (table_entry){ .facts = copy };
}

static void pack_column(pack *p, const void *facts)
{
    walsift_column_facts copy = *(const walsift_column_facts *)facts;
    column_entry *head = pack_add(p, NULL, sizeof *head);
    copy.default_expression = pack_string(p, copy.default_expression);
    copy.missing_value = pack_string(p, copy.missing_value);
    copy.name = pack_string(p, copy.name);
    if (head)
        *head = (column_entry){ .facts = copy };
}

static void *copy_facts(walsift_catalog *catalog, pack_facts *packer, const void *facts)
{
    pack p = { 0 };
    packer(&p, facts);
    if (pack_allocate(&p, &catalog->allocator))
        packer(&p, facts);
    return p.block;
}

column_entry *walsift_column_entry_new(walsift_catalog *catalog, const walsift_column_facts *facts)
{
    return copy_facts(catalog, pack_column, facts);
}

/* Takes over `copy`, which is NULL if copying ran out of memory. */
static walsift_status replace(map *m, const void *key, size_t key_size, void *copy, walsift_error *error)
{
    void *old = walsift_map_get(m, key, key_size);
    if (!copy || !walsift_map_put(m, key, key_size, copy)) {
        walsift_dealloc(m->allocator, copy);
        return FAIL_NOMEM(error);
    }
    walsift_dealloc(m->allocator, old);
    return WALSIFT_OK;
}

size_t walsift_name_key(char key[NAME_KEY_BYTES], const char *schema, const char *name)
{
    size_t schema_size = strlen(schema) + 1;
    size_t name_size = strlen(name) + 1;
    if (schema_size + name_size > NAME_KEY_BYTES)
        return 0;
    memcpy(key, schema, schema_size);
    memcpy(key + schema_size, name, name_size);
    return schema_size + name_size;
}

walsift_status walsift_catalog_new(const walsift_catalog_options *options, walsift_catalog **out,
                                   walsift_error *error)
{
    *out = NULL;
    walsift_catalog_options chosen;
    TRY(walsift_options_load(&chosen, sizeof chosen, options, error));
    TRY(walsift_options_check_flags(chosen.flags, 0, error));
    walsift_allocator allocator = allocator_or_default(chosen.allocator);
    walsift_catalog *catalog = walsift_alloc(&allocator, sizeof *catalog);
    if (!catalog)
        return FAIL_NOMEM(error);
    map empty = { .allocator = &catalog->allocator };
    *catalog =
        (walsift_catalog){ allocator, NULL, empty, empty, empty, empty, empty, empty, .generation = 1 };
    *out = catalog;
    return WALSIFT_OK;
}

void walsift_catalog_free(walsift_catalog *catalog)
{
    if (!catalog)
        return;
    table_entry *table;
    MAP_FOREACH(table, &catalog->tables)
        walsift_catalog_forget_table(catalog, table->facts.oid);
    walsift_map_free_values(&catalog->former_labels);
    walsift_map_free_values(&catalog->types);
    walsift_map_free_values(&catalog->collations);
    walsift_map_clear(&catalog->table_names);
    walsift_dealloc(&catalog->allocator, catalog->database);
    walsift_dealloc(&catalog->allocator, catalog);
}

walsift_status walsift_catalog_set_database(walsift_catalog *catalog, const walsift_database_facts *facts,
                                            walsift_error *error)
{
    walsift_database_facts given;
    TRY(walsift_options_load(&given, sizeof given, facts, error));
    walsift_database_facts *copy = copy_facts(catalog, pack_database, &given);
    if (!copy)
        return FAIL_NOMEM(error);
    walsift_dealloc(&catalog->allocator, catalog->database);
    catalog->database = copy;
    return WALSIFT_OK;
}

walsift_status walsift_catalog_set_type(walsift_catalog *catalog, const walsift_type_facts *facts,
                                        walsift_error *error)
{
    walsift_type_facts given;
    TRY(walsift_options_load(&given, sizeof given, facts, error));
    bool whole = given.schema && given.name;
    for (uint32_t i = 0; whole && i < given.label_count; i++)
        whole = given.labels && given.labels[i];
    for (uint32_t i = 0; whole && i < given.field_count; i++)
        whole = given.field_types && given.field_collations && given.field_names && given.field_names[i];
    TRY(walsift_options_check_flags(given.flags, WALSIFT_TYPE_TEXT_ONLY | WALSIFT_TYPE_OWN_ORDER, error));
    if (!whole)
        return FAIL(error, WALSIFT_ERR_USAGE,
                    "a type's facts need a schema, a name, and every label and field counted");
    if (!walsift_history_replace_type(catalog, &given))
        return FAIL_NOMEM(error);
    return replace(&catalog->types, &given.oid, sizeof given.oid, copy_facts(catalog, pack_type, &given),
                   error);
}

walsift_status walsift_catalog_set_collation(walsift_catalog *catalog, const walsift_collation_facts *facts,
                                             walsift_error *error)
{
    walsift_collation_facts given;
    TRY(walsift_options_load(&given, sizeof given, facts, error));
    if (!given.name)
        return FAIL(error, WALSIFT_ERR_USAGE, "a collation's facts need a name");
    void *copy = copy_facts(catalog, pack_collation, &given);
    return replace(&catalog->collations, &given.oid, sizeof given.oid, copy, error);
}

static void release_name(walsift_catalog *catalog, const table_entry *table)
{
    char key[NAME_KEY_BYTES];
    size_t key_size = walsift_name_key(key, table->facts.schema, table->facts.name);
    if (walsift_map_get(&catalog->table_names, key, key_size) == table)
        walsift_map_remove(&catalog->table_names, key, key_size);
}

static void free_table(walsift_catalog *catalog, table_entry *table)
{
    release_name(catalog, table);
    walsift_map_free_values(&table->columns);
    walsift_table_history_free(catalog, table->history);
    walsift_dealloc(&catalog->allocator, table);
}

walsift_status walsift_catalog_set_table(walsift_catalog *catalog, const walsift_table_facts *facts,
                                         walsift_error *error)
{
    walsift_table_facts given;
    TRY(walsift_options_load(&given, sizeof given, facts, error));
    TRY(walsift_options_check_flags(given.flags, TABLE_FLAGS, error));
    TRY(walsift_options_check_flags(given.reserved, 0, error));
    if (!given.schema || !given.name || (given.ancestor_count && !given.ancestor_oids) ||
        (given.column_xid_count && !given.column_xids) || (given.hash_key_count && !given.hash_key_types))
        return FAIL(error, WALSIFT_ERR_USAGE,
                    "a table's facts need a schema, a name and every ancestor counted");
    char key[NAME_KEY_BYTES];
    size_t key_size = walsift_name_key(key, given.schema, given.name);
    if (key_size == 0)
        return FAIL(error, WALSIFT_ERR_LIMIT, "a table's schema and name exceed %d bytes", NAME_KEY_BYTES);

    table_entry *old = walsift_map_get(&catalog->tables, &given.oid, sizeof given.oid);
    table_entry *table = copy_facts(catalog, pack_table, &given);
    if (!table)
        return FAIL_NOMEM(error);
    table->columns.allocator = &catalog->allocator;
    catalog->version++;
    bool takes_name = !(given.flags & WALSIFT_TABLE_LEFT);
    if ((old && !walsift_history_replace_table(catalog, old, &given)) ||
        !walsift_map_put(&catalog->tables, &given.oid, sizeof given.oid, table) ||
        (takes_name && !walsift_map_put(&catalog->table_names, key, key_size, table))) {
        if (old)
            walsift_map_put(&catalog->tables, &given.oid, sizeof given.oid, old);
        else
            walsift_map_remove(&catalog->tables, &given.oid, sizeof given.oid);
        free_table(catalog, table);
        return FAIL_NOMEM(error);
    }
    if (old) {
        table->seen_alone = old->seen_alone || (old->facts.ancestor_count == 0 && !old->facts.detach_xid &&
                                                (old->facts.flags & WALSIFT_TABLE_PUBLISHED));
        table->history = old->history;
        old->history = NULL;
        free_table(catalog, old);
    }
    return WALSIFT_OK;
}

walsift_status walsift_catalog_set_column(walsift_catalog *catalog, const walsift_column_facts *facts,
                                          walsift_error *error)
{
    walsift_column_facts given;
    TRY(walsift_options_load(&given, sizeof given, facts, error));
    TRY(walsift_options_check_flags(given.flags, COLUMN_FLAGS, error));
    table_entry *table = walsift_map_get(&catalog->tables, &given.table_oid, sizeof given.table_oid);
    if (!given.name)
        return FAIL(error, WALSIFT_ERR_USAGE, "a column's facts need a name");
    if (!table)
        return FAIL(error, WALSIFT_ERR_USAGE, "set table %" PRIu32 " before its columns", given.table_oid);
    column_entry *copy = walsift_history_new_column(catalog, table, &given);
    catalog->version++;
    return replace(&table->columns, given.name, strlen(given.name), copy, error);
}

void walsift_catalog_leave_table(walsift_catalog *catalog, uint32_t oid)
{
    table_entry *table = catalog_entry(catalog, oid);
    if (!table || (table->facts.flags & WALSIFT_TABLE_LEFT))
        return;
    release_name(catalog, table);
    table->seen_alone |= table->facts.ancestor_count == 0 && (table->facts.flags & WALSIFT_TABLE_PUBLISHED);
    table->facts.flags = (table->facts.flags & ~(uint32_t)WALSIFT_TABLE_PUBLISHED) | WALSIFT_TABLE_LEFT;
    table->left_at = ++catalog->generation;
    catalog->version++;
}

void walsift_catalog_forget_type(walsift_catalog *catalog, uint32_t oid)
{
    walsift_dealloc(&catalog->allocator, walsift_map_remove(&catalog->types, &oid, sizeof oid));
    walsift_history_forget_type(catalog, oid);
}

void walsift_catalog_forget_table(walsift_catalog *catalog, uint32_t oid)
{
    table_entry *table = walsift_map_remove(&catalog->tables, &oid, sizeof oid);
    catalog->version += table != NULL;
    if (table)
        free_table(catalog, table);
}

const walsift_database_facts *walsift_catalog_get_database(const walsift_catalog *catalog)
{
    return catalog ? catalog->database : NULL;
}

const walsift_type_facts *walsift_catalog_get_type(const walsift_catalog *catalog, uint32_t oid)
{
    return catalog ? walsift_map_get(&catalog->types, &oid, sizeof oid) : NULL;
}

const walsift_type_facts *walsift_catalog_find_type(const walsift_catalog *catalog, const char *schema,
                                                    const char *name)
{
    const walsift_type_facts *preferred = NULL;
    const walsift_type_facts *elsewhere = NULL;
    const walsift_type_facts *type;
    if (!catalog)
        return NULL;
    /* The last one wins: an earlier type of the same name has been dropped. */
    MAP_FOREACH(type, &catalog->types) {
        if (strcmp(type->name, name) != 0)
            continue;
        if (strcmp(type->schema, schema ? schema : "public") == 0)
            preferred = type;
        else if (!schema)
            elsewhere = type;
    }
    return preferred ? preferred : elsewhere;
}

const walsift_collation_facts *walsift_catalog_get_collation(const walsift_catalog *catalog, uint32_t oid)
{
    return catalog ? walsift_map_get(&catalog->collations, &oid, sizeof oid) : NULL;
}

const walsift_collation_facts *walsift_catalog_find_collation(const walsift_catalog *catalog,
                                                              const char *name)
{
    const walsift_collation_facts *found = NULL;
    const walsift_collation_facts *collation;
    if (!catalog)
        return NULL;
    MAP_FOREACH(collation, &catalog->collations) {
        if (strcmp(collation->name, name) == 0)
            found = collation;
    }
    return found;
}

const walsift_table_facts *walsift_catalog_get_table(const walsift_catalog *catalog, uint32_t oid)
{
    return catalog ? walsift_map_get(&catalog->tables, &oid, sizeof oid) : NULL;
}

const walsift_table_facts *walsift_catalog_find_table(const walsift_catalog *catalog, const char *schema,
                                                      const char *name)
{
    char key[NAME_KEY_BYTES];
    size_t key_size = walsift_name_key(key, schema, name);
    return catalog && key_size ? walsift_map_get(&catalog->table_names, key, key_size) : NULL;
}

const walsift_table_facts *walsift_catalog_next_table(const walsift_catalog *catalog,
                                                      const walsift_table_facts *previous)
{
    if (!catalog)
        return NULL;
    map_entry *position = previous ? walsift_map_after(&catalog->tables, &previous->oid, sizeof previous->oid)
                                   : catalog->tables.first;
    return walsift_map_step(&position);
}

const walsift_column_facts *walsift_catalog_find_column(const walsift_catalog *catalog, uint32_t table_oid,
                                                        const char *name)
{
    const table_entry *table = catalog_entry(catalog, table_oid);
    return table ? walsift_map_get(&table->columns, name, strlen(name)) : NULL;
}

const walsift_column_facts *walsift_catalog_next_column(const walsift_catalog *catalog, uint32_t table_oid,
                                                        const walsift_column_facts *previous)
{
    const table_entry *table = catalog_entry(catalog, table_oid);
    if (!table)
        return NULL;
    map_entry *position = previous
                              ? walsift_map_after(&table->columns, previous->name, strlen(previous->name))
                              : table->columns.first;
    return walsift_map_step(&position);
}
