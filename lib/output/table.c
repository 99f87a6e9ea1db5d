#include "output/table.h"

#include "output/type_name.h"
#include "types/scan.h"
#include "types/type.h"

enum {
    /* "false" and "}," are the most that a column adds to its fragments and its value's bytes. */
    COLUMN_EXTRA = 8
};

void *walsift_builder_make_details(table_builder *b, size_t size)
{
    b->table->details = walsift_alloc_zeroed(&b->json->allocator, 1, size);
    b->table->size += size;
    b->text.failed |= !b->table->details;
    return b->table->details;
}

size_t walsift_builder_add_string(table_builder *b, const char *key, walsift_bytes value)
{
    buffer_add_text(&b->text, key);
    size_t start = b->text.size;
    b->not_utf8 |= !walsift_json_add_string(&b->text, b->json->escape, value);
    return b->text.size - start;
}

void walsift_builder_end_fragment(table_builder *b, fragment *out)
{
    out->size = b->text.size - b->start;
    b->start = b->text.size;
    buffer_add(&b->fragments, (const void *)&out, sizeof(fragment *));
}

/* Copies the fragments so far to `to`, with WRITE_SLACK bytes after them. */
static void place_fragments(table_builder *b, char *to)
{
    memset(put_bytes(to, buffer_bytes(&b->text)), 0, WRITE_SLACK);
    fragment *const *all = (fragment *const *)(void *)b->fragments.data;
    for (size_t i = 0; i < b->fragments.size / sizeof(fragment *); i++) {
        all[i]->data = to;
        to += all[i]->size;
    }
    b->table->fixed_size += b->text.size;
    b->table->size += b->text.size + WRITE_SLACK;
    b->text.size = b->fragments.size = b->start = 0;
}

/* NULL when out of memory, now or while the fragments were added. */
static char *allocate_with_text(table_builder *b, size_t size)
{
    char *block = b->text.failed || b->fragments.failed
                      ? NULL
                      : walsift_alloc(&b->json->allocator, size + b->text.size + WRITE_SLACK);
    b->text.failed = !block;
    return block;
}

bool walsift_builder_seal(table_builder *b)
{
    b->table->sealed_text = allocate_with_text(b, 0);
    if (b->table->sealed_text)
        place_fragments(b, b->table->sealed_text);
    return b->table->sealed_text;
}

/* Moves the table, which has `size` bytes, into one block with its text. */
static bool finish_table(table_builder *b, size_t size)
{
    char *block = allocate_with_text(b, size);
    if (!block)
        return false;
    place_fragments(b, block + size);
    memcpy(block, b->table, size);
    walsift_dealloc(&b->json->allocator, b->table);
    b->table = (json_table *)(void *)block;
    return true;
}

static void describe_table(table_builder *b)
{
    const walsift_relation *relation = b->relation;
    /* Whatever a root's identity says, it is a partition's that decides whether an update has an old row. */
    uint32_t key_flags = relation->identity != WALSIFT_IDENTITY_FULL
                             ? WALSIFT_COLUMN_IDENTITY | WALSIFT_COLUMN_PARTITION_KEY
                         : walsift_relation_sends_primary_key(relation) ? WALSIFT_COLUMN_PRIMARY_KEY
                                                                        : 0;
    for (uint32_t i = 0; i < relation->column_count; i++) {
        json_column *c = &b->table->columns[i];
        column_type type = walsift_json_column_type(relation->columns[i], b->json->catalog);
        uint32_t oid = type.is_array ? 0 : type.builtin_oid;
        c->binary_is_text = oid == OID_TEXT || oid == OID_VARCHAR || oid == OID_BPCHAR || oid == OID_JSON;
        c->in_key = relation->columns[i]->flags & key_flags;
        b->table->has_key |= c->in_key;
    }
    if (b->json->format == WALSIFT_FORMAT_LINES)
        walsift_json_describe_for_lines(b);
    else if (b->json->format == WALSIFT_FORMAT_WAL2JSON_1)
        walsift_json_describe_for_wal2json_1(b);
    else
        walsift_json_describe_for_debezium(b);
}

static void free_table(walsift_json *json, json_table *table)
{
    if (!table)
        return;
    json->table_bytes -= table->size;
    oid_cache_forget(&json->recent_tables, relation_place(table->relation));
    walsift_relation_release(table->relation);
    walsift_dealloc(&json->allocator, table->details);
    walsift_dealloc(&json->allocator, table->sealed_text);
    walsift_dealloc(&json->allocator, table);
}

void walsift_json_forget_tables(walsift_json *json)
{
    json_table *table;
    MAP_FOREACH(table, &json->tables)
        free_table(json, table);
    walsift_map_clear(&json->tables);
    walsift_oid_cache_free(&json->recent_tables, &json->allocator);
}

/* `*kept` is the table's earlier form or NULL, and then the new one. */
static walsift_status prepare_table(walsift_json *json, const walsift_relation *relation, json_table **kept,
                                    walsift_error *error)
{
    size_t size = sizeof(json_table) + relation->column_count * sizeof(json_column);
    json_table *table = walsift_alloc_zeroed(&json->allocator, 1, size);
    if (!table)
        return FAIL_NOMEM(error);
    table->relation = walsift_relation_retain(relation);
    table->column_count = relation->column_count;
    table->facts_version = *json->facts_version;
    table->fixed_size = (size_t)relation->column_count * COLUMN_EXTRA;
    table->size = size;

    table_builder b = { .json = json, .relation = relation, .table = table };
    b.text.allocator = b.fragments.allocator = &json->allocator;
    describe_table(&b);
    bool is_kept = !b.not_utf8 && finish_table(&b, size) &&
                   walsift_map_put(&json->tables, &relation->oid, sizeof relation->oid, b.table);
    table = b.table;
    walsift_buffer_free(&b.text);
    walsift_buffer_free(&b.fragments);
    json->table_bytes += table->size;
    free_table(json, is_kept ? *kept : table);
    *kept = is_kept ? table : NULL;
    if (b.not_utf8)
        return FAIL_SQL(error, WALSIFT_ERR_VALUE, "22021",
                        "a name in the table with OID %u is not UTF-8, which JSON needs", relation->oid);
    return is_kept ? WALSIFT_OK : FAIL_NOMEM(error);
}

walsift_status walsift_json_search_table(walsift_json *json, const walsift_relation *relation,
                                         const json_table **out, walsift_error *error)
{
    json_table *table = walsift_map_get(&json->tables, &relation->oid, sizeof relation->oid);
    if (!table || table->relation != relation || table->facts_version != *json->facts_version)
        TRY(prepare_table(json, relation, &table, error));
    if (!walsift_oid_cache_reserve(&json->recent_tables, walsift_map_count(&json->tables), &json->allocator))
        return FAIL_NOMEM(error);
    walsift_oid_cache_put(&json->recent_tables, relation_place(relation),
                          (oid_slot){ (uintptr_t)relation, table });
    *out = table;
    return WALSIFT_OK;
}
