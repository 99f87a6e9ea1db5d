#include "pq/copy/published_tables.h"

#include "pq/catalog/facts.h"

#include <stdlib.h>

enum {
    RESULT_TABLES = FACTS_RESULTS,
    RESULT_COLUMNS,
    RESULT_POSITION,
    RESULT_COUNT
};
enum {
    TABLE_OID,
    TABLE_SCHEMA,
    TABLE_NAME,
    TABLE_IDENTITY,
    TABLE_PARTITIONED,
    TABLE_MEMBERSHIP,
    TABLE_COLUMN_LIST,
    TABLE_WITH_GENERATED,
    TABLE_CONDITION,
    TABLE_FILES,
    TABLE_UNCHANGED,
    TABLE_ROWS,
    TABLE_BYTES,
    TABLE_BLOCKS,
    TABLE_SPLITTABLE,
    TABLE_UNSETTLED,
    TABLE_VERSION,
    TABLE_TOAST
};
enum {
    COLUMN_TABLE,
    COLUMN_NUMBER,
    COLUMN_NAME,
    COLUMN_TYPE,
    COLUMN_TYPMOD,
    COLUMN_TYPE_SCHEMA,
    COLUMN_TYPE_NAME,
    COLUMN_IDENTITY,
    COLUMN_GENERATED,
    COLUMN_HAS_BINARY,
    COLUMN_VERSION,
    COLUMN_FILLED,
    COLUMN_MONEY_FORM
};

/* One table's rows in the two results. */
typedef struct {
    const PGresult *tables;
    int table;
    const PGresult *columns;
    int first_column;
    int end_column;
    bool binary;
    bool sends_generated;
} table_rows;

static const char *table_text(const table_rows *rows, int column)
{
    const char *field = walsift_result_text(rows->tables, rows->table, column);
    return field ? field : "";
}

static bool is_listed(const char *list, uint32_t number)
{
    for (; list; list = strchr(list + 1, ' ')) {
        if (strtoul(list, NULL, 10) == number)
            return true;
    }
    return false;
}

static bool is_sent(const table_rows *rows, int row)
{
    const char *list = walsift_result_text(rows->tables, rows->table, TABLE_COLUMN_LIST);
    const char *generated = walsift_result_text(rows->columns, row, COLUMN_GENERATED);
    if (!walsift_result_text(rows->columns, row, COLUMN_NAME) || !generated)
        return false;
    if (*generated && (*generated != 's' || !rows->sends_generated))
        return false;
    if (list)
        return is_listed(list, (uint32_t)walsift_result_number(rows->columns, row, COLUMN_NUMBER));
    return !*generated || walsift_result_bool(rows->tables, rows->table, TABLE_WITH_GENERATED);
}

static void add_to_select(published_table *table, const table_rows *rows, int row, const char *name)
{
    bool as_text = rows->binary && !walsift_result_bool(rows->columns, row, COLUMN_HAS_BINARY);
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
    table->needs_select |= as_text || *PQgetvalue(rows->columns, row, COLUMN_GENERATED);
}

static walsift_column take_column(published_table *table, const table_rows *rows, int row)
{
    const PGresult *result = rows->columns;
    bool identity = walsift_result_bool(result, row, COLUMN_IDENTITY);
    walsift_column column = {
        .struct_size = sizeof column,
        .name = walsift_result_text(result, row, COLUMN_NAME),
        .type_schema = walsift_result_text(result, row, COLUMN_TYPE_SCHEMA),
        .type_name = walsift_result_text(result, row, COLUMN_TYPE_NAME),
        .type_oid = (uint32_t)walsift_result_number(result, row, COLUMN_TYPE),
        .typmod = (int32_t)walsift_result_number(result, row, COLUMN_TYPMOD),
        .flags = identity ? WALSIFT_COLUMN_IDENTITY : 0,
    };
    uint32_t number = (uint32_t)(row - rows->first_column) + 1;
    uint64_t hash = EMPTY_HASH;
    for (int field = COLUMN_NAME; field <= COLUMN_TYPMOD; field++)
        hash = walsift_fingerprint_hash(hash, walsift_result_text(result, row, field));
    /* Only money that is not printed as under C adds to the hash, so that other columns keep theirs. */
    if (walsift_result_text(result, row, COLUMN_MONEY_FORM))
        hash = walsift_fingerprint_hash(hash, walsift_result_text(result, row, COLUMN_MONEY_FORM));
    walsift_fingerprint_set_column(table->fingerprint, number, hash);
    table->head.column_versions = walsift_fingerprint_hash(table->head.column_versions,
                                                           walsift_result_text(result, row, COLUMN_VERSION));
    table->head.label = walsift_fingerprint_hash(table->head.label, identity ? column.name : "");
    if (walsift_result_bool(result, row, COLUMN_FILLED))
        table->last_filled = number;
    add_to_select(table, rows, row, column.name);
    return column;
}

static void take_table(published_table *table, const table_rows *rows)
{
    table->partitioned = walsift_result_bool(rows->tables, rows->table, TABLE_PARTITIONED);
    table->splittable = walsift_result_bool(rows->tables, rows->table, TABLE_SPLITTABLE);
    table->unsettled = walsift_result_bool(rows->tables, rows->table, TABLE_UNSETTLED);
    table->rows = walsift_result_number(rows->tables, rows->table, TABLE_ROWS);
    table->bytes = walsift_result_number(rows->tables, rows->table, TABLE_BYTES);
    table->blocks = walsift_result_number(rows->tables, rows->table, TABLE_BLOCKS);
    /* Versions, not names, so that a change that was undone again still shows. */
    table->head =
        (fingerprint_head){ walsift_fingerprint_hash(EMPTY_HASH, table_text(rows, TABLE_MEMBERSHIP)),
                            walsift_fingerprint_hash(EMPTY_HASH, table_text(rows, TABLE_FILES)),
                            walsift_fingerprint_hash(EMPTY_HASH, table_text(rows, TABLE_TOAST)),
                            walsift_fingerprint_hash(EMPTY_HASH, table_text(rows, TABLE_VERSION)) };

    buffer_add_text(&table->condition, table_text(rows, TABLE_CONDITION));
    buffer_add_identifier(&table->source, table_text(rows, TABLE_SCHEMA));
    buffer_add_text(&table->source, ".");
    buffer_add_identifier(&table->source, table_text(rows, TABLE_NAME));
    /* A name resolves as of now, and may have passed to another table. */
    buffer_add_literal(&table->unchanged, buffer_text(&table->source));
    walsift_buffer_format(&table->unchanged, "::regclass = %s::oid%s", table_text(rows, TABLE_OID),
                          table_text(rows, TABLE_UNCHANGED));
}

static walsift_status read_table(published_table *table, const table_rows *rows,
                                 const walsift_catalog *catalog, const walsift_allocator *allocator,
                                 walsift_error *error)
{
    uint32_t numbers = (uint32_t)(rows->end_column - rows->first_column);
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
        .oid = (uint32_t)walsift_result_number(rows->tables, rows->table, TABLE_OID),
        .allocator = allocator,
        .schema = table_text(rows, TABLE_SCHEMA),
        .name = table_text(rows, TABLE_NAME),
        .identity = (unsigned char)*table_text(rows, TABLE_IDENTITY),
        .columns = listed,
        .catalog = catalog,
    };
    for (int row = rows->first_column; row < rows->end_column; row++) {
        if (!is_sent(rows, row))
            continue;
        table->numbers[relation.column_count] = row - rows->first_column + 1;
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
    table_rows rows = { .tables = s->results[RESULT_TABLES],
                        .columns = s->results[RESULT_COLUMNS],
                        .binary = context->options.flags & WALSIFT_CLIENT_BINARY,
                        .sends_generated = session_major_version(s) >= 18 };
    size_t count = (size_t)PQntuples(rows.tables);
    *out = (published_tables){ walsift_alloc_zeroed(allocator, count, sizeof *out->tables), 0,
                               walsift_result_lsn(s->results[RESULT_POSITION], 0, 0) };
    if (!out->tables)
        return FAIL_NOMEM(error);
    for (; out->count < count; rows.table++) {
        uint64_t oid = walsift_result_number(rows.tables, rows.table, TABLE_OID);
        rows.first_column = rows.end_column;
        for (; rows.end_column < PQntuples(rows.columns); rows.end_column++) {
            uint64_t owner = walsift_result_number(rows.columns, rows.end_column, COLUMN_TABLE);
            if (owner > oid)
                break;
            rows.first_column += owner < oid;
        }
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
