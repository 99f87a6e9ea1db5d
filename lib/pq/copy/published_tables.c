#include "pq/copy/published_tables.h"

#include "pq/catalog/facts.h"

enum {
    RESULT_TABLES = FACTS_RESULTS,
    RESULT_COLUMNS,
    RESULT_POSITION,
    RESULT_COUNT
};

/* One table's rows in the two results. */
typedef struct {
    result_row table;
    result_row first_column;
    uint32_t column_count; /* With the dropped ones. */
    bool binary;
    bool sends_generated;
} table_rows;

static bool is_listed(const char *list, uint32_t number)
{
    for (; list; list = strchr(list + 1, ' ')) {
        if (strtoul(list, NULL, 10) == number)
            return true;
    }
    return false;
}

static bool is_sent(const table_rows *rows, result_row row)
{
    const char *list = row_text(rows->table, "listed");
    const char *generated = row_text(row, "attgenerated");
    if (!row_text(row, "attname") || !generated)
        return false;
    if (*generated && (*generated != 's' || !rows->sends_generated))
        return false;
    if (list)
        return is_listed(list, row_u32(row, "attnum"));
    return !*generated || row_bool(rows->table, "with_generated");
}

static void add_to_select(published_table *table, const table_rows *rows, result_row row, const char *name)
{
    bool as_text = rows->binary && !row_bool(row, "has_binary");
    buffer_add_text(&table->binary_kinds, as_text ? "t" : "b");
    buffer_add_text(&table->names, table->names.size ? ", " : "");
    buffer_add_identifier(&table->names, name);
    buffer_add_text(&table->columns, table->columns.size ? ", " : "");
    if (as_text) {
        /*
         * The stream prints such a value with its type's output function, as format() does and a cast may
         * not.
         */
        buffer_add_text(&table->columns, "CASE WHEN num_nulls(");
        buffer_add_identifier(&table->columns, name);
        buffer_add_text(&table->columns, ") = 0 THEN format('%s', ");
    }
    buffer_add_identifier(&table->columns, name);
    buffer_add_text(&table->columns, as_text ? ") END" : "");
    table->needs_select |= as_text || *row_string(row, "attgenerated");
}

static walsift_column take_column(published_table *table, const table_rows *rows, result_row row)
{

    bool identity = row_bool(row, "in_identity");
    walsift_column column = {
        .struct_size = sizeof column,
        .name = row_text(row, "attname"),
        .type_schema = row_text(row, "nspname"),
        .type_name = row_text(row, "typname"),
        .type_oid = row_u32(row, "atttypid"),
        .typmod = (int32_t)row_number(row, "atttypmod"),
        .flags = identity ? WALSIFT_COLUMN_IDENTITY : 0,
    };
    uint32_t number = row_u32(row, "attnum");
    uint64_t hash = EMPTY_HASH;
    static const char *const definition[] = { "attname", "atttypid", "atttypmod" };
    for (size_t i = 0; i < COUNT_OF(definition); i++)
        hash = walsift_fingerprint_hash(hash, row_text(row, definition[i]));
    /* Only money that is not printed as under C adds to the hash, so that other columns keep theirs. */
    if (row_text(row, "money_form"))
        hash = walsift_fingerprint_hash(hash, row_text(row, "money_form"));
    walsift_fingerprint_set_column(table->fingerprint, number, hash);
    table->head.column_versions =
        walsift_fingerprint_hash(table->head.column_versions, row_text(row, "xmin"));
    table->head.label = walsift_fingerprint_hash(table->head.label, identity ? column.name : "");
    if (row_bool(row, "filled"))
        table->last_filled = number;
    add_to_select(table, rows, row, column.name);
    return column;
}

static void take_table(published_table *table, const table_rows *rows)
{
    table->partitioned = row_bool(rows->table, "partitioned");
    table->splittable = row_bool(rows->table, "splittable");
    table->unsettled = row_bool(rows->table, "unsettled");
    table->rows = row_number(rows->table, "tuples");
    table->bytes = row_number(rows->table, "bytes");
    table->blocks = row_number(rows->table, "blocks");
    /* Versions, not names, so that a change that was undone again still shows. */
    table->head =
        (fingerprint_head){ walsift_fingerprint_hash(EMPTY_HASH, row_string(rows->table, "membership")),
                            walsift_fingerprint_hash(EMPTY_HASH, row_string(rows->table, "files")),
                            walsift_fingerprint_hash(EMPTY_HASH, row_string(rows->table, "toast")),
                            walsift_fingerprint_hash(EMPTY_HASH, row_string(rows->table, "row_version")) };

    buffer_add_text(&table->condition, row_string(rows->table, "row_filter"));
    buffer_add_identifier(&table->source, row_string(rows->table, "nspname"));
    buffer_add_text(&table->source, ".");
    buffer_add_identifier(&table->source, row_string(rows->table, "relname"));
    /* A name resolves as of now, and may have passed to another table. */
    buffer_add_literal(&table->unchanged, buffer_text(&table->source));
    walsift_buffer_format(&table->unchanged, "::regclass = %s::oid%s", row_string(rows->table, "oid"),
                          row_string(rows->table, "unchanged"));
}

static walsift_status read_table(published_table *table, const table_rows *rows,
                                 const walsift_catalog *catalog, const walsift_allocator *allocator,
                                 walsift_error *error)
{
    uint32_t numbers = rows->column_count;
    table->binary_kinds = table->columns = table->names = table->source = table->condition =
        table->unchanged = (buffer){ .allocator = allocator };
    table->fingerprint_size = walsift_fingerprint_size(numbers);
    table->fingerprint = walsift_alloc_zeroed(allocator, table->fingerprint_size, 1);
    table->numbers = walsift_alloc_zeroed(allocator, numbers, sizeof *table->numbers);
    size_t size = sizeof(walsift_column) + sizeof(walsift_column *);
    walsift_column *columns =
        table->fingerprint && table->numbers ? walsift_alloc_zeroed(allocator, numbers, size) : NULL;
    if (!columns)
        return FAIL_NOMEM(error);
    const walsift_column **listed = (void *)(columns + numbers);
    take_table(table, rows);
    walsift_relation_options relation = {
        .struct_size = sizeof relation,
        .oid = row_u32(rows->table, "oid"),
        .allocator = allocator,
        .schema = row_string(rows->table, "nspname"),
        .name = row_string(rows->table, "relname"),
        .identity = (unsigned char)*row_string(rows->table, "relreplident"),
        .columns = listed,
        .catalog = catalog,
    };
    for (result_row row = rows->first_column; row.index < rows->first_column.index + (int)numbers;
         row.index++) {
        if (!is_sent(rows, row))
            continue;
        table->numbers[relation.column_count] = (int)row_u32(row, "attnum");
        listed[relation.column_count] = &columns[relation.column_count];
        columns[relation.column_count++] = take_column(table, rows, row);
    }
    bool failed = table->binary_kinds.failed || table->columns.failed || table->names.failed ||
                  table->source.failed || table->condition.failed || table->unchanged.failed;
    walsift_status status =
        failed ? FAIL_NOMEM(error) : walsift_relation_new(&relation, &table->relation, error);
    walsift_dealloc(allocator, columns);
    return status;
}

/* Other specs select other rows, so they count as a change of membership. */
static walsift_status select_table(published_table *table, walsift_sync *sync, walsift_error *error)
{
    uint64_t specs;
    TRY(walsift_sync_select(sync, table->relation, &specs, error));
    table->selected = specs != 0;
    table->head.membership ^= specs;
    walsift_fingerprint_set_head(table->fingerprint, &table->head);
    return WALSIFT_OK;
}

walsift_status walsift_published_read(published_tables *out, const client_context *context, const session *s,
                                      walsift_error *error)
{
    const walsift_allocator *allocator = &s->endpoint->allocator;
    TRY(walsift_session_expect(s, RESULT_COUNT, error));
    TRY(walsift_facts_store(context, s, 0, error));
    table_rows rows = { .table = session_row(s, RESULT_TABLES),
                        .binary = context->options.flags & WALSIFT_CLIENT_BINARY,
                        .sends_generated = session_major_version(s) >= 18 };
    size_t count = (size_t)PQntuples(rows.table.result);
    *out = (published_tables){ walsift_alloc_zeroed(allocator, count, sizeof *out->tables), 0,
                               row_lsn(session_row(s, RESULT_POSITION), NULL),
                               row_text(session_row(s, RESULT_POSITION), "snapshot") };
    if (!out->tables)
        return FAIL_NOMEM(error);
    for (result_row next = session_row(s, RESULT_COLUMNS); out->count < count; rows.table.index++) {
        uint32_t oid = row_u32(rows.table, "oid");
        while (row_text(next, "attrelid") && row_u32(next, "attrelid") < oid)
            next.index++;
        for (rows.first_column = next; row_u32(next, "attrelid") == oid;)
            next.index++;
        rows.column_count = (uint32_t)(next.index - rows.first_column.index);
        published_table *table = &out->tables[out->count++];
        TRY(read_table(table, &rows, context->catalog, allocator, error));
        TRY(select_table(table, walsift_stream_sync(context->stream), error));
    }
    return WALSIFT_OK;
}

static int compare_oid(const void *key, const void *element)
{
    uint32_t wanted = *(const uint32_t *)key;
    uint32_t oid = ((const published_table *)element)->relation->oid;
    return (wanted > oid) - (wanted < oid);
}

void walsift_published_remove_others(const published_tables *found, walsift_sync *sync, bool only_held,
                                     walsift_lsn position)
{
    for (const walsift_sync_table *known = NULL; (known = walsift_sync_next_table(sync, known)) != NULL;) {
        uint32_t oid = known->relation->oid;
        const published_table *table = bsearch(&oid, found->tables, found->count, sizeof *table, compare_oid);
        if ((!table || !table->selected) && (!only_held || known->phase == WALSIFT_SYNC_HELD))
            walsift_sync_remove(sync, oid, position);
    }
}

void walsift_published_free(published_tables *found, const walsift_allocator *allocator)
{
    for (size_t i = 0; i < found->count; i++) {
        published_table *table = &found->tables[i];
        walsift_relation_release(table->relation);
        walsift_buffer_free(&table->binary_kinds);
        walsift_buffer_free(&table->columns);
        walsift_buffer_free(&table->names);
        walsift_dealloc(allocator, table->numbers);
        walsift_buffer_free(&table->source);
        walsift_buffer_free(&table->condition);
        walsift_buffer_free(&table->unchanged);
        walsift_dealloc(allocator, table->fingerprint);
    }
    walsift_dealloc(allocator, found->tables);
    *found = (published_tables){ 0 };
}
