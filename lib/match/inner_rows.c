/* The rows that are kept of an inner table, and the members of results that each stands for. */
#include "match/subquery_parts.h"

#include "expr/shared_row.h"
#include "pgoutput/relation.h"

enum {
    RECORD_VERSION = 1
};

typedef struct inner_row {
    set_member **members;
    uint32_t member_count;
    uint32_t key_size, record_size;
    struct row_link *links;
    char bytes[]; /* The key, and then the record that the store has. */
} inner_row;

typedef struct {
    list_link link;
    site_operand operand;
    map buckets;
} column_rows;

/* The rows that have one value in a column. */
typedef struct {
    list_link *links;
    column_rows *column;
    size_t size;
    char part[];
} row_bucket;

typedef struct row_link {
    list_link in_bucket;
    row_bucket *bucket;
    inner_row *row;
    struct row_link *next;
} row_link;

/* Why a row is being judged. */
typedef enum {
    AS_KEPT,
    AS_CHANGED,
    AS_LOOKED_UP
} occasion;

static walsift_bytes key_of(const inner_row *row)
{
    return (walsift_bytes){ row->bytes, row->key_size };
}

static walsift_bytes record_of(const inner_row *row)
{
    return (walsift_bytes){ row->bytes + row->key_size, row->record_size };
}

/* The row's values, of which those that it lacks are not sent. They last until the next call. */
static walsift_value *values_of(subqueries *q, const inner_table *table, const inner_row *row)
{
    uint32_t count = table->relation->column_count;
    buffer_clear(&q->values);
    walsift_value *values = (void *)buffer_reserve(&q->values, count * sizeof *values);
    for (uint32_t i = 0; values && i < count; i++)
        values[i] = (walsift_value){ .kind = WALSIFT_VALUE_NOT_SENT };
    if (!values || !row)
        return values;
    cursor record = cursor_over(record_of(row).data, row->record_size);
    for (cursor_u8(&record); cursor_left(&record) > 0 && !record.failed;) {
        uint16_t column = cursor_u16(&record);
        walsift_value value = { .kind = cursor_u8(&record) };
        value.size = cursor_u32(&record);
        value.data = (const char *)cursor_take(&record, value.size);
        if (!record.failed && column < count)
            values[column] = value;
    }
    return values;
}

static inner_row *new_row(subqueries *q, walsift_bytes key, walsift_bytes record)
{
    inner_row *row = walsift_alloc(allocator_of(q), sizeof *row + key.size + record.size);
    if (!row)
        return NULL;
    *row = (inner_row){ .key_size = (uint32_t)key.size, .record_size = (uint32_t)record.size };
    memcpy(row->bytes, key.data, key.size);
    memcpy(row->bytes + key.size, record.data, record.size);
    return row;
}

static void free_row(subqueries *q, inner_row *row)
{
    for (row_link *link = row->links, *next; link; link = next) {
        row_bucket *bucket = link->bucket;
        next = link->next;
        walsift_list_remove(&bucket->links, &link->in_bucket);
        if (!bucket->links)
            walsift_dealloc(allocator_of(q),
                            walsift_map_remove(&bucket->column->buckets, bucket->part, bucket->size));
        walsift_dealloc(allocator_of(q), link);
    }
    walsift_dealloc(allocator_of(q), (void *)row->members);
    walsift_dealloc(allocator_of(q), row);
}

static void release_row(subqueries *q, inner_row *row)
{
    for (uint32_t i = 0; i < row->member_count; i++)
        walsift_set_remove_row(row->members[i]);
    free_row(q, row);
}

static walsift_status remove_row(subqueries *q, inner_table *table, inner_row *row, walsift_error *error)
{
    TRY(walsift_memory_put(q->memory, INNER_ROW_SPACES + table->oid, key_of(row), (walsift_bytes){ "", 0 },
                           error));
    release_row(q, walsift_map_remove(&table->rows, row->bytes, row->key_size));
    return WALSIFT_OK;
}

static void free_columns(subqueries *q, inner_table *table)
{
    LIST_FOREACH(column_rows, column, table->columns, link)
        walsift_dealloc(allocator_of(q), column);
    table->columns = NULL;
}

walsift_status walsift_rows_remove_all(subqueries *q, inner_table *table, walsift_error *error)
{
    inner_row *row;
    MAP_FOREACH(row, &table->rows) {
        walsift_memory_count_work(q->memory);
        TRY(remove_row(q, table, row, error));
    }
    free_columns(q, table);
    return WALSIFT_OK;
}

void walsift_rows_free(subqueries *q, inner_table *table)
{
    inner_row *row;
    MAP_FOREACH(row, &table->rows)
        free_row(q, row);
    walsift_map_clear(&table->rows);
    free_columns(q, table);
}

typedef struct {
    subqueries *owner;
    inner_table *table;
} restoring;

static walsift_status restore_row(void *context, walsift_bytes key, walsift_bytes record,
                                  walsift_error *error)
{
    const restoring *r = context;
    inner_row *row = new_row(r->owner, key, record);
    if (row && walsift_map_put(&r->table->rows, key.data, key.size, row))
        return WALSIFT_OK;
    walsift_dealloc(allocator_of(r->owner), row);
    return FAIL_NOMEM(error);
}

walsift_status walsift_rows_restore(subqueries *q, inner_table *table, walsift_error *error)
{
    return walsift_memory_scan(q->memory, INNER_ROW_SPACES + table->oid, restore_row,
                               &(restoring){ q, table }, error);
}

/* A value that cannot be read is left out. Evaluation fails on it, and that has the table read again. */
static bool link_row(subqueries *q, column_rows *column, inner_row *row, const walsift_value *values)
{
    const walsift_value *value = &values[column->operand.column];
    type_context context = { .arena = &q->search.memory };
    datum read;
    walsift_arena_reset(context.arena);
    walsift_status status = value_is_present(value)
                                ? type_read_value(column->operand.stored, value, &read, &context)
                                : WALSIFT_END;
    if (status != WALSIFT_OK)
        return status != WALSIFT_ERR_NOMEM;
    buffer *part = &q->item;
    buffer_clear(part);
    walsift_key_add(part, column->operand.type, &read, &context);
    row_link *link = part->failed ? NULL : walsift_alloc(allocator_of(q), sizeof *link);
    row_bucket *bucket = link ? walsift_map_get(&column->buckets, part->data, part->size) : NULL;
    if (!bucket) {
        bucket = link ? walsift_alloc(allocator_of(q), sizeof *bucket + part->size) : NULL;
        if (!bucket || !walsift_map_put(&column->buckets, part->data, part->size, bucket)) {
            walsift_dealloc(allocator_of(q), bucket);
            walsift_dealloc(allocator_of(q), link);
            return false;
        }
        *bucket = (row_bucket){ .column = column, .size = part->size };
        memcpy(bucket->part, part->data, part->size);
    }
    *link = (row_link){ .bucket = bucket, .row = row, .next = row->links };
    row->links = link;
    walsift_list_append(&bucket->links, &link->in_bucket);
    return true;
}

/* A failure on a row that has changed again since is none of today's query, so only a lookup's counts. */
static walsift_status take_failure(subqueries *q, inner_source *source, occasion why, walsift_error *cause,
                                   walsift_error *error)
{
    if (cause->status == WALSIFT_ERR_NOMEM)
        return FAIL_NOMEM(error);
    TRY(walsift_inner_reload(q, source, error));
    if (why != AS_LOOKED_UP)
        return WALSIFT_OK;
    walsift_error_prefix(cause,
                         "a subquery fails on a row of table \"%s.%s\": ", source->table->relation->schema,
                         source->table->relation->name);
    return walsift_subquery_fail(q, source->subquery, cause, error);
}

/* Adds the row's member to `q->members` if it passes. */
static walsift_status try_source(subqueries *q, inner_source *source, const walsift_value *values,
                                 occasion why, walsift_error *error)
{
    uint32_t truth;
    walsift_error cause;
    if (walsift_evaluator_run_on_row(q->evaluator, source->program, values, &truth, &cause) != WALSIFT_OK)
        return take_failure(q, source, why, &cause, error);
    /* The change has left out a TOAST value. From now on the table keeps those of all rows. */
    if (truth == WALSIFT_TRUTH_UNDECIDED && why == AS_CHANGED && !source->table->keeps_all)
        TRY(walsift_inner_keep_all(q, source->table, error));
    if (truth == WALSIFT_TRUTH_UNDECIDED && why == AS_CHANGED && !source->is_loading)
        return walsift_inner_reload(q, source, error);
    if (truth != WALSIFT_TRUTH_TRUE)
        return WALSIFT_OK;
    set_member *member = walsift_set_add_emitted(&q->results);
    buffer_add(&q->members, (const void *)&member, sizeof(set_member *));
    return member ? WALSIFT_OK : FAIL_NOMEM(error);
}

static walsift_status keep_members(subqueries *q, inner_row *row, walsift_error *error)
{
    uint32_t count = (uint32_t)(q->members.size / sizeof(set_member *));
    if (q->members.failed)
        return FAIL_NOMEM(error);
    if (count > row->member_count) {
        void *members = walsift_realloc(allocator_of(q), (void *)row->members, q->members.size);
        if (!members)
            return FAIL_NOMEM(error);
        row->members = members;
    }
    if (count > 0)
        memcpy((void *)row->members, q->members.data, q->members.size);
    row->member_count = count;
    return WALSIFT_OK;
}

/* A kept row is tried on `only` or, if that is NULL, on the due sources. Any other is tried on all. */
static walsift_status judge(subqueries *q, inner_table *table, inner_row *row, inner_source *only,
                            occasion why, walsift_error *error)
{
    const walsift_value *values = values_of(q, table, row);
    if (!values)
        return FAIL_NOMEM(error);
    buffer_clear(&q->members);
    for (uint32_t i = 0; i < row->member_count; i++) {
        const subquery *s = OWNER_OF(row->members[i]->set, const subquery, set);
        if (only ? s == only->subquery : s->due_in == table)
            walsift_set_remove_row(row->members[i]);
        else
            buffer_add(&q->members, (const void *)&row->members[i], sizeof(set_member *));
    }
    walsift_evaluator_start_row(q->evaluator);
    if (only) {
        TRY(try_source(q, only, values, why, error));
        return keep_members(q, row, error);
    }
    walsift_index_search(&table->index,
                         &(walsift_event){ .kind = WALSIFT_EVENT_INSERT, .new_values = values }, &q->search);
    for (size_t i = 0; i < q->search.count; i++) {
        inner_source *source = OWNER_OF(q->search.found[i], inner_source, item);
        if (why != AS_KEPT || source->is_due)
            TRY(try_source(q, source, values, why, error));
    }
    return keep_members(q, row, error);
}

walsift_status walsift_rows_judge_all(subqueries *q, inner_table *table, walsift_error *error)
{
    inner_row *row;
    MAP_FOREACH(row, &table->rows) {
        walsift_memory_count_work(q->memory);
        TRY(judge(q, table, row, NULL, AS_KEPT, error));
        if (row->member_count == 0 && !table->keeps_all)
            TRY(remove_row(q, table, row, error));
    }
    return WALSIFT_OK;
}

static column_rows *get_column(subqueries *q, inner_table *table, const site_operand *operand)
{
    LIST_FOREACH(column_rows, column, table->columns, link) {
        if (column->operand.column == operand->column && column->operand.type == operand->type)
            return column;
    }
    column_rows *column = walsift_alloc(allocator_of(q), sizeof *column);
    if (!column)
        return NULL;
    *column = (column_rows){ .operand = *operand, .buckets.allocator = allocator_of(q) };
    walsift_list_append(&table->columns, &column->link);
    inner_row *row;
    MAP_FOREACH(row, &table->rows) {
        const walsift_value *values = values_of(q, table, row);
        walsift_memory_count_work(q->memory);
        if (!values || !link_row(q, column, row, values))
            return NULL;
    }
    return column;
}

walsift_status walsift_rows_judge_some(subqueries *q, inner_source *source, const site_operand *operand,
                                       walsift_bytes part, walsift_error *error)
{
    column_rows *column = get_column(q, source->table, operand);
    if (!column)
        return FAIL_NOMEM(error);
    const row_bucket *bucket = walsift_map_get(&column->buckets, part.data, part.size);
    LIST_FOREACH(const row_link, link, bucket ? bucket->links : NULL, in_bucket) {
        walsift_memory_count_work(q->memory);
        TRY(judge(q, source->table, link->row, source, AS_KEPT, error));
    }
    return WALSIFT_OK;
}

/* Fills `q->record` with the values that sources read. Returns whether it has them all. */
static bool write_record(subqueries *q, const inner_table *table, const walsift_event *change,
                         const walsift_value *kept)
{
    bool is_whole = true;
    buffer_clear(&q->record);
    buffer_add_u8(&q->record, RECORD_VERSION);
    for (uint32_t i = 0; i < table->uses.size; i++) {
        const walsift_value *value = &change->new_values[i];
        if (value->kind == WALSIFT_VALUE_UNCHANGED)
            value = change->old_values && value_is_present(&change->old_values[i]) ? &change->old_values[i]
                                                                                   : &kept[i];
        bool is_known = value_is_present(value) || value->kind == WALSIFT_VALUE_NULL;
        is_whole &= is_known || !table->uses.data[i];
        if (!is_known || !table->uses.data[i])
            continue;
        buffer_add_u16(&q->record, (uint16_t)i);
        buffer_add_u8(&q->record, (uint8_t)value->kind);
        buffer_add_u32(&q->record, value->size);
        buffer_add(&q->record, value->data, value->size);
    }
    return is_whole;
}

/* It takes the row, also after a failure. */
static walsift_status put_row(subqueries *q, inner_table *table, inner_row *row, occasion why,
                              walsift_error *error)
{
    inner_row *old = walsift_map_get(&table->rows, row->bytes, row->key_size);
    walsift_status status = judge(q, table, row, NULL, why, error);
    bool keeps = status == WALSIFT_OK && (row->member_count > 0 || table->keeps_all);
    if (keeps && !walsift_map_put(&table->rows, row->bytes, row->key_size, row))
        status = FAIL_NOMEM(error);
    if (!keeps || status != WALSIFT_OK) {
        free_row(q, row);
        return status == WALSIFT_OK && old ? remove_row(q, table, old, error) : status;
    }
    if (old)
        release_row(q, old);
    const walsift_value *values = (const void *)q->values.data;
    LIST_FOREACH(column_rows, column, table->columns, link)
        TRY(link_row(q, column, row, values) ? WALSIFT_OK : FAIL_NOMEM(error));
    return walsift_memory_put(q->memory, INNER_ROW_SPACES + table->oid, key_of(row), record_of(row), error);
}

/* Fills `key` and `old_key`. Keys in text and in binary differ, so a change of mode starts the table over. */
static walsift_status read_keys(subqueries *q, inner_table *table, const walsift_event *change,
                                bool *has_keys, walsift_error *error)
{
    buffer_clear(&q->key);
    buffer_clear(&q->old_key);
    uint32_t kind = walsift_add_row_key(&q->old_key, change->relation,
                                        change->old_values ? change->old_values : change->new_values, NULL);
    if (change->new_values &&
        !walsift_add_row_key(&q->key, change->relation, change->new_values, change->old_values))
        kind = 0;
    if (q->key.failed || q->old_key.failed)
        return FAIL_NOMEM(error);
    if ((*has_keys = kind != 0) && kind == table->key_kind)
        return WALSIFT_OK;
    if (!kind || table->key_kind)
        TRY(walsift_inner_start_over(q, table, error));
    table->key_kind = (uint8_t)kind;
    return walsift_inner_save(q, table, error);
}

walsift_status walsift_rows_apply(subqueries *q, inner_table *table, const walsift_event *change,
                                  walsift_error *error)
{
    bool has_keys;
    TRY(read_keys(q, table, change, &has_keys, error));
    if (!has_keys)
        return WALSIFT_OK;
    inner_row *old = walsift_map_get(&table->rows, q->old_key.data, q->old_key.size);
    bool moves = q->key.size != q->old_key.size || memcmp(q->key.data, q->old_key.data, q->key.size) != 0;
    if (change->new_values) {
        const walsift_value *kept = values_of(q, table, old);
        bool is_whole = kept && write_record(q, table, change, kept);
        inner_row *row =
            kept && !q->record.failed ? new_row(q, buffer_bytes(&q->key), buffer_bytes(&q->record)) : NULL;
        TRY(row ? put_row(q, table, row, change->flags & WALSIFT_FLAG_COPIED ? AS_LOOKED_UP : AS_CHANGED,
                          error)
                : FAIL_NOMEM(error));
        /* A lookup fills in the values that a change left out, but not under a new key. */
        if (!is_whole && moves && table->keeps_all)
            TRY(walsift_inner_keep_all(q, table, error));
    }
    return moves && old ? remove_row(q, table, old, error) : WALSIFT_OK;
}
