/*
 * The catalog's part of a checkpoint: a u32 generation, and then records. Each starts with a letter, and a 0
 * ends them. Numbers are u32, a list has its length first, and strings are terminated.
 *
 * - T, a table: OID, flags, identity, the generation at which it left, its ancestors, schema and name. The
 *   records up to the next T are about it.
 * - C, a column, and c, its former facts: number, type, modifier, collation, flags, since, until, whether its
 *   missing value is NULL (0), known (1) or unknown (2), that value, and its name.
 * - n, a former name: until, schema and name. a, its former ancestors: until, and the list.
 * - Y, a type: OID, kind, base type, modifier, schema, name, and a list of labels, each an OID and a text.
 * - y, more about a type that came before: OID, flags, extension, whether its fields are known, and a list of
 *   them, each a type, a collation and a name.
 * - l, a former label: the type's OID, its own, and the text.
 */
#include "base/catalog.h"
#include "base/error.h"

enum {
    DEEPEST_SAVED_FIELD = 64
};

enum {
    MISSING_NULL,
    MISSING_KNOWN,
    MISSING_UNKNOWN
};

static void add_numbers(buffer *out, const uint32_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        buffer_add_u32(out, numbers[i]);
}

#define ADD_RECORD(out, letter, ...)                                                                         \
    (buffer_add_u8(out, letter), add_numbers(out, (const uint32_t[]){ __VA_ARGS__ },                         \
                                             sizeof((const uint32_t[]){ __VA_ARGS__ }) / sizeof(uint32_t)))

static void save_details(const walsift_type_facts *type, buffer *out)
{
    ADD_RECORD(out, 'y', type->oid, type->flags);
    buffer_add_string(out, type->extension ? type->extension : "");
    add_numbers(out, (const uint32_t[]){ type->field_types != NULL, type->field_count }, 2);
    for (uint32_t i = 0; type->field_types && i < type->field_count; i++) {
        add_numbers(out, (const uint32_t[]){ type->field_types[i], type->field_collations[i] }, 2);
        buffer_add_string(out, type->field_names[i]);
    }
}

/* Writes a type and those that it is made of, unless `written` has them. */
static void save_types(const walsift_catalog *catalog, uint32_t oid, int depth, map *written, buffer *out)
{
    for (const walsift_type_facts *type; (type = walsift_catalog_get_type(catalog, oid)) != NULL &&
                                         !walsift_map_get(written, &oid, sizeof oid) && !out->failed;
         oid = type->base_oid) {
        out->failed |= !walsift_map_put(written, &oid, sizeof oid, written);
        ADD_RECORD(out, 'Y', oid, type->kind, type->base_oid, (uint32_t)type->base_typmod);
        buffer_add_string(out, type->schema);
        buffer_add_string(out, type->name);
        buffer_add_u32(out, type->label_count);
        for (uint32_t i = 0; i < type->label_count; i++) {
            buffer_add_u32(out, type->label_oids ? type->label_oids[i] : 0);
            buffer_add_string(out, type->labels[i]);
        }
        if (type->flags || type->extension || type->field_types)
            save_details(type, out);
        for (uint32_t i = 0; type->field_types && i < type->field_count && depth < DEEPEST_SAVED_FIELD; i++)
            save_types(catalog, type->field_types[i], depth + 1, written, out);
    }
}

static void save_columns(const walsift_catalog *catalog, const map *columns, uint8_t letter, map *types,
                         buffer *out)
{
    const column_entry *column;
    MAP_FOREACH(column, columns) {
        const walsift_column_facts *facts = &column->facts;
        ADD_RECORD(out, letter, facts->number, facts->type_oid, (uint32_t)facts->typmod, facts->collation_oid,
                   facts->flags, column->since, column->until,
                   facts->missing_is_unknown ? MISSING_UNKNOWN
                   : facts->missing_value    ? MISSING_KNOWN
                                             : MISSING_NULL);
        buffer_add_string(out, facts->missing_value ? facts->missing_value : "");
        buffer_add_string(out, facts->name);
        save_types(catalog, facts->type_oid, 0, types, out);
    }
}

static void save_table(const walsift_catalog *catalog, const table_entry *table, map *types, buffer *out)
{
    const walsift_table_facts *facts = &table->facts;
    const table_history *history = table->history;
    ADD_RECORD(out, 'T', facts->oid, facts->flags, facts->identity, table->left_at, facts->ancestor_count);
    add_numbers(out, facts->ancestor_oids, facts->ancestor_count);
    buffer_add_string(out, facts->schema);
    buffer_add_string(out, facts->name);
    /* Thousands of partitions would each repeat their root's columns. */
    const walsift_table_facts *parent =
        facts->ancestor_count ? walsift_catalog_get_table(catalog, facts->ancestor_oids[0]) : NULL;
    if (!parent || !(parent->flags & WALSIFT_TABLE_PARTITIONED) ||
        (facts->flags & WALSIFT_TABLE_PARTITIONED)) {
        save_columns(catalog, &table->columns, 'C', types, out);
        if (history)
            save_columns(catalog, &history->columns, 'c', types, out);
    }
    if (!history)
        return;
    const former_name *name;
    MAP_FOREACH(name, &history->names) {
        ADD_RECORD(out, 'n', name->until);
        buffer_add_string(out, name->key);
        buffer_add_string(out, name->key + strlen(name->key) + 1);
    }
    if (history->ancestor_count > 0) {
        ADD_RECORD(out, 'a', history->ancestors_until, history->ancestor_count);
        add_numbers(out, history->ancestors, history->ancestor_count);
    }
}

void walsift_catalog_save(const walsift_catalog *catalog, table_selector *selects, void *context, buffer *out)
{
    map types = { .allocator = out->allocator };
    buffer_add_u32(out, catalog->generation);
    const table_entry *table;
    MAP_FOREACH(table, &catalog->tables) {
        if ((table->left_at || !(table->facts.flags & WALSIFT_TABLE_LEFT)) && selects(context, table))
            save_table(catalog, table, &types, out);
    }
    const former_label *former;
    MAP_FOREACH(former, &catalog->former_labels) {
        if (!walsift_map_get(&types, &former->type_oid, sizeof former->type_oid))
            continue;
        ADD_RECORD(out, 'l', former->type_oid, former->label_oid);
        buffer_add_string(out, former->label);
    }
    buffer_add_u8(out, 0);
    walsift_map_clear(&types);
}

typedef struct {
    walsift_catalog *catalog;
    cursor *body;
    table_entry *table; /* That of the last T. */
    buffer numbers, texts;
} restoration;

/* Reads a list into `numbers`, and with `with_texts` each one's text into `texts`. Returns its length. */
static uint32_t read_list(restoration *r, bool with_texts)
{
    uint32_t count = cursor_u32(r->body);
    buffer_clear(&r->numbers);
    buffer_clear(&r->texts);
    for (uint32_t i = 0; i < count && !r->body->failed; i++) {
        buffer_add(&r->numbers, &(uint32_t){ cursor_u32(r->body) }, sizeof(uint32_t));
        if (with_texts)
            buffer_add(&r->texts, &(const char *){ cursor_string(r->body) }, sizeof(const char *));
    }
    return count;
}

static bool is_whole(const restoration *r)
{
    return !r->body->failed && !r->numbers.failed && !r->texts.failed;
}

static walsift_status restore_table(restoration *r)
{
    walsift_table_facts facts = { .struct_size = sizeof facts, .oid = cursor_u32(r->body) };
    facts.flags = cursor_u32(r->body);
    facts.identity = cursor_u32(r->body);
    uint32_t left_at = cursor_u32(r->body);
    facts.ancestor_count = read_list(r, false);
    facts.ancestor_oids = (const void *)r->numbers.data;
    facts.schema = cursor_string(r->body);
    facts.name = cursor_string(r->body);
    TRY(is_whole(r) ? walsift_catalog_set_table(r->catalog, &facts, NULL) : WALSIFT_ERR_NOMEM);
    r->table = catalog_entry(r->catalog, facts.oid);
    r->table->left_at = left_at;
    return WALSIFT_OK;
}

static walsift_status restore_column(restoration *r, bool former)
{
    column_entry column = { .facts = { .struct_size = sizeof column.facts,
                                       .table_oid = r->table->facts.oid } };
    walsift_column_facts *facts = &column.facts;
    facts->number = cursor_u32(r->body);
    facts->type_oid = cursor_u32(r->body);
    facts->typmod = (int32_t)cursor_u32(r->body);
    facts->collation_oid = cursor_u32(r->body);
    facts->flags = cursor_u32(r->body);
    column.since = cursor_u32(r->body);
    column.until = cursor_u32(r->body);
    uint32_t missing = cursor_u32(r->body);
    const char *value = cursor_string(r->body);
    facts->missing_value = missing == MISSING_KNOWN ? value : NULL;
    facts->missing_is_unknown = missing == MISSING_UNKNOWN;
    facts->name = cursor_string(r->body);
    if (r->body->failed)
        return WALSIFT_ERR_CORRUPT;
    if (former)
        return walsift_history_add_column(r->catalog, r->table, &column) ? WALSIFT_OK : WALSIFT_ERR_NOMEM;
    TRY(walsift_catalog_set_column(r->catalog, facts, NULL));
    ((column_entry *)walsift_map_get(&r->table->columns, facts->name, strlen(facts->name)))->since =
        column.since;
    return WALSIFT_OK;
}

static walsift_status restore_type(restoration *r)
{
    walsift_type_facts facts = { .struct_size = sizeof facts, .oid = cursor_u32(r->body) };
    facts.kind = cursor_u32(r->body);
    facts.base_oid = cursor_u32(r->body);
    facts.base_typmod = (int32_t)cursor_u32(r->body);
    facts.schema = cursor_string(r->body);
    facts.name = cursor_string(r->body);
    facts.label_count = read_list(r, true);
    facts.label_oids = (const void *)r->numbers.data;
    facts.labels = (const void *)r->texts.data;
    return is_whole(r) ? walsift_catalog_set_type(r->catalog, &facts, NULL) : WALSIFT_ERR_NOMEM;
}

static walsift_status restore_details(restoration *r)
{
    const walsift_type_facts *known = walsift_catalog_get_type(r->catalog, cursor_u32(r->body));
    if (!known)
        return WALSIFT_ERR_CORRUPT;
    walsift_type_facts facts = *known;
    facts.flags = cursor_u32(r->body);
    const char *extension = cursor_string(r->body);
    facts.extension = extension[0] ? extension : NULL;
    bool has_fields = cursor_u32(r->body);
    facts.field_count = cursor_u32(r->body);
    if (r->body->failed || facts.field_count > cursor_left(r->body) / 9)
        return WALSIFT_ERR_CORRUPT;
    buffer_clear(&r->texts);
    const char **names =
        (void *)buffer_reserve(&r->texts, facts.field_count * (sizeof *names + 2 * sizeof(uint32_t)));
    if (!names)
        return WALSIFT_ERR_NOMEM;
    uint32_t *types = (void *)(names + facts.field_count), *collations = types + facts.field_count;
    for (uint32_t i = 0; i < facts.field_count; i++) {
        types[i] = cursor_u32(r->body);
        collations[i] = cursor_u32(r->body);
        names[i] = cursor_string(r->body);
    }
    facts.field_types = has_fields ? types : NULL;
    facts.field_collations = has_fields ? collations : NULL;
    facts.field_names = has_fields ? names : NULL;
    return r->body->failed ? WALSIFT_ERR_CORRUPT : walsift_catalog_set_type(r->catalog, &facts, NULL);
}

/* False without the memory, or if the record is cut off. */
static bool restore_former(restoration *r, uint8_t letter)
{
    uint32_t first = cursor_u32(r->body);
    if (letter == 'a') {
        uint32_t count = read_list(r, false);
        r->body->failed |= count == 0;
        return is_whole(r) && walsift_history_set_ancestors(r->catalog, r->table,
                                                            (const void *)r->numbers.data, count, first);
    }
    uint32_t label_oid = letter == 'l' ? cursor_u32(r->body) : 0;
    const char *text = cursor_string(r->body);
    if (letter == 'l')
        return is_whole(r) && walsift_history_add_label(r->catalog, first, text, label_oid);
    const char *name = cursor_string(r->body);
    char key[NAME_KEY_BYTES];
    r->body->failed = r->body->failed || walsift_name_key(key, text, name) == 0;
    return is_whole(r) && walsift_history_add_name(r->catalog, r->table, text, name, first);
}

static walsift_status restore_record(restoration *r, uint8_t letter)
{
    if (letter == 'T')
        return restore_table(r);
    if (letter == 'Y')
        return restore_type(r);
    if (letter == 'y')
        return restore_details(r);
    if (!r->table || !strchr("Ccnal", letter))
        return WALSIFT_ERR_CORRUPT;
    if (letter == 'C' || letter == 'c')
        return restore_column(r, letter == 'c');
    return restore_former(r, letter) ? WALSIFT_OK : WALSIFT_ERR_NOMEM;
}

walsift_status walsift_catalog_restore(walsift_catalog *catalog, cursor *body, walsift_error *error)
{
    restoration r = { catalog, body, .numbers.allocator = &catalog->allocator,
                      .texts.allocator = &catalog->allocator };
    uint32_t generation = cursor_u32(body);
    walsift_status status = WALSIFT_OK;
    for (uint8_t letter; status == WALSIFT_OK && (letter = cursor_u8(body)) != 0;)
        status = restore_record(&r, letter);
    catalog->generation = generation ? generation : 1;
    walsift_buffer_free(&r.numbers);
    walsift_buffer_free(&r.texts);
    body->failed |= status != WALSIFT_OK && status != WALSIFT_ERR_NOMEM;
    return status == WALSIFT_ERR_NOMEM && !body->failed ? FAIL_NOMEM(error) : WALSIFT_OK;
}
