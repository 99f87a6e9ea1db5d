#include "pq/poll/published_tables.h"

#include "pq/catalog/facts.h"

enum {
    LOOK_SNAPSHOT,
    LOOK_SIGNATURE,
    LOOK_MISSING,
    LOOK_RESULTS
};

enum {
    RESULT_TABLES = FACTS_RESULTS,
    RESULT_PARTITIONS,
    RESULT_TYPES,
    RESULT_COUNT
};

/* One table's first row in each result. */
typedef struct {
    published_tables *out;
    const session *session;
    result_row table, column, partition;
    bool failed; /* For lack of memory. */
} list_reader;

walsift_status walsift_published_read_look(catalog_look *out, const session *s, walsift_error *error)
{
    TRY(walsift_session_expect(s, LOOK_RESULTS, error));
    result_row first = session_row(s, LOOK_SNAPSHOT), second = session_row(s, LOOK_SIGNATURE);
    *out = (catalog_look){ row_string(first, "snapshot"), row_string(second, "signature"),
                           row_string(second, "publishers"), row_lsn(first, "position") };
    /* Otherwise every table would seem to have left. */
    const char *missing = row_text(session_row(s, LOOK_MISSING), NULL);
    return missing
               ? FAIL_SQL(error, WALSIFT_ERR_SERVER, "42704", "publication \"%s\" no longer exists", missing)
               : WALSIFT_OK;
}

static const char *keep_text(list_reader *r, result_row row, const char *name)
{
    const char *text = row_text(row, name);
    const char *copy = text ? walsift_arena_copy(&r->out->memory, text, strlen(text)) : NULL;
    r->failed |= text && !copy;
    return copy;
}

static result_row find_type(const session *s, uint32_t oid)
{
    result_row row = session_row(s, RESULT_TYPES);
    for (int end = PQntuples(row.result); row.index < end;) {
        result_row middle = { row.result, row.index + (end - row.index) / 2 };
        if (row_u32(middle, NULL) < oid)
            row.index = middle.index + 1;
        else
            end = middle.index;
    }
    return row;
}

static walsift_column read_column(list_reader *r, result_row row, published_column *out)
{
    result_row type = find_type(r->session, row_u32(row, "atttypid"));
    *out = (published_column){ .xmin = row_u32(row, "xmin"),
                               .collation = row_u32(row, "attcollation"),
                               .money_form = keep_text(r, type, "money_form"),
                               .fields = keep_text(r, type, "fields"),
                               .labels = keep_text(r, type, "labels"),
                               .is_filled = row_text(row, "missing") != NULL,
                               .is_generated = *row_string(row, "attgenerated") != '\0',
                               .has_binary = row_bool(type, "has_binary") };
    return (walsift_column){ .struct_size = sizeof(walsift_column),
                             .flags = row_bool(row, "in_identity") ? WALSIFT_COLUMN_IDENTITY : 0,
                             .name = row_text(row, "attname"),
                             .type_oid = row_u32(row, "atttypid"),
                             .typmod = (int32_t)row_u32(row, "atttypmod"),
                             .type_schema = row_text(type, "typname") ? row_text(type, "nspname") : NULL,
                             .type_name = row_text(type, "typname"),
                             .number = row_u32(row, "attnum") };
}

static walsift_status read_relation(list_reader *r, published_table *table, const walsift_catalog *catalog,
                                    walsift_error *error)
{
    const walsift_allocator *allocator = r->out->memory.allocator;
    size_t most = (size_t)(walsift_facts_next_object(r->column).index - r->column.index);
    table->columns = arena_alloc(&r->out->memory, most * sizeof *table->columns);
    table->key = arena_alloc(&r->out->memory, most * sizeof *table->key);
    walsift_column *columns = table->columns && table->key
                                  ? walsift_alloc_zeroed(allocator, most, sizeof *columns + sizeof(void *))
                                  : NULL;
    if (!columns)
        return FAIL_NOMEM(error);
    const walsift_column **list = (void *)(columns + most);
    walsift_relation_options relation = { sizeof relation,
                                          row_u32(r->column, "oid"),
                                          allocator,
                                          row_string(r->column, "nspname"),
                                          row_string(r->column, "relname"),
                                          (unsigned char)*row_string(r->column, "relreplident"),
                                          0,
                                          list,
                                          catalog };
    uint64_t label = hash_text(EMPTY_HASH, row_text(r->table, "row_version"));
    uint32_t highest_position = 0;
    for (result_row row = r->column; row.index < r->column.index + (int)most; row.index++) {
        table->highest_number = row_u32(row, "attnum");
        uint32_t position = row_u32(row, "order_position");
        highest_position = position > highest_position ? position : highest_position;
        if (!walsift_facts_is_sent(r->session, row))
            continue;
        uint32_t i = relation.column_count++;
        if (position && position <= most)
            table->key[position - 1] = i;
        table->key_count += position > 0;
        columns[i] = read_column(r, row, &table->columns[i]);
        list[i] = &columns[i];
        label = hash_text(label, columns[i].flags ? columns[i].name : "");
    }
    table->label = fold_hash(label);
    table->key_count = table->key_count == highest_position ? table->key_count : 0;
    walsift_status status = walsift_relation_new(&relation, &table->relation, error);
    walsift_dealloc(allocator, columns);
    return status;
}

static void read_partitions(list_reader *r, published_table *table)
{
    size_t count = row_u32(r->partition, NULL) == table->relation->oid
                       ? (size_t)(walsift_facts_next_object(r->partition).index - r->partition.index)
                       : 0;
    table->partitions = count ? arena_alloc(&r->out->memory, count * sizeof *table->partitions) : NULL;
    r->failed |= count && !table->partitions;
    for (; table->partitions && table->partition_count < count; r->partition.index++) {
        result_row row = r->partition;
        const char *bounds = keep_text(r, row, "bounds");
        table->is_hashed |= row_bool(row, "hashed");
        table->partitions[table->partition_count++] = (published_partition){
            .oid = row_u32(row, "oid"),
            .file = row_u32(row, "relfilenode"),
            .ties = fold_hash(hash_text(EMPTY_HASH, row_text(row, "ties"))),
            .is_logged = row_bool(row, "logged"),
            .was_born = row_bool(row, "born"),
            .schema = keep_text(r, row, "nspname"),
            .name = keep_text(r, row, "relname"),
            .bounds = bounds ? bounds : "",
        };
    }
}

static walsift_status read_table(list_reader *r, published_table *table, const walsift_catalog *catalog,
                                 walsift_error *error)
{
    uint32_t oid = row_u32(r->table, NULL);
    while (row_text(r->column, NULL) && row_u32(r->column, NULL) < oid)
        r->column.index++;
    /* Versions, not names, so that a change that was undone again still shows. */
    *table = (published_table){ .membership = hash_text(EMPTY_HASH, row_text(r->table, "membership")),
                                .file = row_u32(r->table, "relfilenode"),
                                .toast = row_u32(r->table, "reltoastrelid"),
                                .filters = keep_text(r, r->table, "filters"),
                                .publishers = keep_text(r, r->table, "publishers"),
                                .is_partitioned = row_bool(r->column, "partitioned"),
                                .may_have_been_unlogged = row_bool(r->table, "may_have_been_unlogged") };
    if (row_u32(r->column, NULL) != oid)
        return FAIL(error, WALSIFT_ERR_PROTOCOL, "the server's lists of tables do not agree");
    TRY(read_relation(r, table, catalog, error));
    read_partitions(r, table);
    return r->failed ? FAIL_NOMEM(error) : WALSIFT_OK;
}

walsift_status walsift_published_read(published_tables *out, const client_context *context, const session *s,
                                      facts_read *read, walsift_error *error)
{
    TRY(walsift_session_expect(s, RESULT_COUNT, error));
    TRY(walsift_facts_store(context, s, read, error));
    list_reader r = { out,
                      s,
                      session_row(s, RESULT_TABLES),
                      session_row(s, FACTS_OF_TABLES),
                      session_row(s, RESULT_PARTITIONS),
                      false };
    size_t count = (size_t)PQntuples(r.table.result);
    out->tables = arena_alloc(&out->memory, (count + 1) * sizeof *out->tables);
    if (!out->tables)
        return FAIL_NOMEM(error);
    for (; out->count < count; r.table.index++)
        TRY(read_table(&r, &out->tables[out->count++], context->catalog, error));
    return WALSIFT_OK;
}

static int compare_oids(uint32_t a, uint32_t b)
{
    return (a > b) - (a < b);
}

static int compare_table(const void *key, const void *element)
{
    return compare_oids(*(const uint32_t *)key, ((const published_table *)element)->relation->oid);
}

static int compare_partition(const void *key, const void *element)
{
    return compare_oids(*(const uint32_t *)key, ((const published_partition *)element)->oid);
}

published_table *walsift_published_find(const published_tables *found, uint32_t oid)
{
    return found->count ? bsearch(&oid, found->tables, found->count, sizeof *found->tables, compare_table)
                        : NULL;
}

const published_partition *walsift_published_find_partition(const published_table *table, uint32_t oid)
{
    return table->partition_count ? bsearch(&oid, table->partitions, table->partition_count,
                                            sizeof *table->partitions, compare_partition)
                                  : NULL;
}

static bool is_same_definition(const walsift_relation *a, const walsift_relation *b)
{
    bool same = walsift_relation_changes(a, b) == 0;
    for (uint32_t i = 0; same && i < a->column_count; i++)
        same = a->columns[i]->number == b->columns[i]->number && a->columns[i]->flags == b->columns[i]->flags;
    return same;
}

walsift_status walsift_published_select(published_table *table, const client_context *context,
                                        walsift_error *error)
{
    walsift_sync *sync = walsift_stream_sync(context->stream);
    /* Every route is bound anew for each other object, so a copy takes the one that the stream uses. */
    const walsift_sync_table *known = walsift_sync_get_table(sync, table->relation->oid);
    if (known && known->relation != table->relation && is_same_definition(known->relation, table->relation) &&
        !walsift_catalog_was_detached(context->catalog, known->relation)) {
        walsift_relation_release(table->relation);
        table->relation = walsift_relation_retain(known->relation);
    }
    return walsift_sync_select(sync, table->relation, &table->specs, error);
}

void walsift_published_free(published_tables *found)
{
    for (size_t i = 0; i < found->count; i++)
        walsift_relation_release(found->tables[i].relation);
    walsift_arena_free(&found->memory);
    *found = (published_tables){ .memory.allocator = found->memory.allocator };
}
