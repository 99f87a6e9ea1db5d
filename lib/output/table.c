#include "output/table.h"

#include "output/type_name.h"
#include "types/scan.h"
#include "types/type.h"

enum {
    /* The stream never says that a table is dropped, so the cache starts afresh at this size. */
    MAX_CACHED_BYTES = 16 << 20,
    /* "false" and "}," are the most that a column adds to its opening and its value's bytes. */
    COLUMN_EXTRA = 8
};

static value_style style_of(uint32_t oid)
{
    switch (oid) {
    case OID_INT2:
    case OID_INT4:
    case OID_INT8:
    case OID_OID:
    case OID_FLOAT4:
    case OID_FLOAT8:
    case OID_NUMERIC:
        return STYLE_NUMBER;
    case OID_BOOL:
        return STYLE_BOOLEAN;
    case OID_BYTEA:
        return STYLE_BYTEA;
    default:
        return STYLE_STRING;
    }
}

static void choose_style(json_column *c, const walsift_column *column, const column_type *type,
                         uint32_t flags)
{
    /* wal2json does not look through a domain, and so prints its values as strings. */
    bool is_opaque = type->is_array || (column->type_name && flags & WALSIFT_JSON_WAL2JSON);
    uint32_t oid = is_opaque ? 0 : type->builtin_oid;
    value_style style = style_of(oid);
    c->style =
        (uint8_t)(style == STYLE_NUMBER && flags & WALSIFT_JSON_NUMBERS_AS_STRINGS ? STYLE_STRING : style);
    c->binary_is_text = oid == OID_TEXT || oid == OID_VARCHAR || oid == OID_BPCHAR || oid == OID_JSON;
}

/* Gathers the fragments in `text`, one after the other, and notes only their sizes. */
typedef struct {
    walsift_json *json;
    buffer text;
    buffer type_name;
    bool not_utf8;
} builder;

/* Returns the size of the string. */
static size_t add_key(builder *b, const char *key, walsift_bytes value)
{
    buffer_add_text(&b->text, key);
    size_t start = b->text.size;
    b->not_utf8 |= !walsift_json_add_string(&b->text, b->json->escape, value);
    return b->text.size - start;
}

static void describe_column(builder *b, json_column *c, const walsift_column *column)
{
    column_type type = walsift_json_column_type(column, b->json->catalog);
    choose_style(c, column, &type, b->json->flags);
    b->type_name.size = 0;
    walsift_json_add_type_name(&b->type_name, column, &type);

    size_t start = b->text.size;
    c->name_size = (uint32_t)add_key(b, NAME_KEY, bytes_of(column->name));
    add_key(b, ",\"type\":", buffer_bytes(&b->type_name));
    buffer_add_text(&b->text, ",\"value\":");
    c->opening.size = b->text.size - start;
}

static void describe_table(builder *b, json_table *table, const walsift_relation *relation)
{
    add_key(b, ",\"schema\":", bytes_of(relation->schema));
    add_key(b, ",\"table\":", bytes_of(relation->name));
    table->names.size = b->text.size;
    for (uint32_t i = 0; i < relation->column_count; i++) {
        json_column *c = &table->columns[i];
        describe_column(b, c, relation->columns[i]);
        c->in_key = relation->identity != WALSIFT_IDENTITY_FULL &&
                    relation->columns[i]->flags & WALSIFT_COLUMN_IDENTITY;
        table->has_key |= c->in_key;
    }
    table->fixed_size = b->text.size + (size_t)relation->column_count * COLUMN_EXTRA;
}

/* Moves the text into the table's own allocation, after the columns. NULL leaves the table as it was. */
static json_table *attach_text(builder *b, json_table *table, size_t table_size, uint32_t column_count)
{
    table = walsift_realloc(&b->json->allocator, table, table_size + b->text.size + WRITE_SLACK);
    if (!table)
        return NULL;
    char *at = (char *)table + table_size;
    table->size = table_size + b->text.size;
    memset(put_bytes(at, buffer_bytes(&b->text)), 0, WRITE_SLACK);
    table->names.data = at;
    at += table->names.size;
    for (uint32_t i = 0; i < column_count; i++) {
        table->columns[i].opening.data = at;
        at += table->columns[i].opening.size;
    }
    return table;
}

static walsift_status make_table(walsift_json *json, const walsift_relation *relation, json_table **out,
                                 walsift_error *error)
{
    size_t size = sizeof(json_table) + relation->column_count * sizeof(json_column);
    json_table *draft = walsift_alloc_zeroed(&json->allocator, 1, size);
    if (!draft)
        return FAIL_NOMEM(error);

    builder b = { .json = json, .text.allocator = &json->allocator, .type_name.allocator = &json->allocator };
    describe_table(&b, draft, relation);
    bool whole = !b.not_utf8 && !b.text.failed && !b.type_name.failed;
    *out = whole ? attach_text(&b, draft, size, relation->column_count) : NULL;
    walsift_buffer_free(&b.text);
    walsift_buffer_free(&b.type_name);
    if (*out) {
        (*out)->relation = walsift_relation_retain(relation);
        json->table_bytes += (*out)->size;
        return WALSIFT_OK;
    }
    walsift_dealloc(&json->allocator, draft);
    if (b.not_utf8)
        return FAIL_SQL(error, WALSIFT_ERR_VALUE, "22021",
                        "a name in the table with OID %u is not UTF-8, which JSON needs", relation->oid);
    return FAIL_NOMEM(error);
}

static void free_table(walsift_json *json, json_table *table)
{
    if (!table)
        return;
    json->table_bytes -= table->size;
    walsift_relation_release(table->relation);
    walsift_dealloc(&json->allocator, table);
}

void walsift_json_forget_tables(walsift_json *json)
{
    json_table *table;
    MAP_FOREACH(table, &json->tables.entries)
        free_table(json, table);
    walsift_oid_map_clear(&json->tables);
}

walsift_status walsift_json_prepare_table(walsift_json *json, const walsift_relation *relation,
                                          const json_table **out, walsift_error *error)
{
    if (json->table_bytes >= MAX_CACHED_BYTES)
        walsift_json_forget_tables(json);

    json_table *table = NULL;
    TRY(make_table(json, relation, &table, error));
    json_table *replaced = oid_map_get(&json->tables, relation->oid);
    if (!walsift_oid_map_put(&json->tables, relation->oid, table)) {
        free_table(json, table);
        return FAIL_NOMEM(error);
    }
    free_table(json, replaced);
    *out = table;
    return WALSIFT_OK;
}
