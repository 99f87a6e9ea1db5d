#include "match/fetched_rows.h"

#include "base/error.h"
#include "pgoutput/event.h"
#include "pgoutput/relation.h"
#include "types/type.h"

enum {
    FIRST_BATCH_ROWS = 32,
    MOST_BATCH_ROWS = 8192,
    BATCH_GROWTH = 8,
    /* An answer aims at half of this, and what comes past it is asked for again. */
    MOST_BYTES = 32 << 20,
    /* Beside the WALSIFT_FETCH_* bits of a column. */
    COLUMN_OMITTED = 64
};

void walsift_fetched_init(fetched_rows *f, const walsift_allocator *allocator, const walsift_catalog *catalog)
{
    *f = (fetched_rows){ .batch_rows = FIRST_BATCH_ROWS, .catalog = catalog };
    f->columns = f->keys = f->asked = f->key = (buffer){ .allocator = allocator };
    walsift_oid_map_init(&f->tables, allocator);
}

static void free_table(fetched_rows *f, uint32_t oid)
{
    fetched_table *table = walsift_oid_map_remove(&f->tables, oid);
    if (!table)
        return;
    f->bytes -= table->bytes;
    walsift_relation_release(table->relation);
    walsift_snapshot_free(table->snapshot);
    walsift_map_clear(&table->rows);
    walsift_arena_free(&table->memory);
    walsift_dealloc(f->key.allocator, table);
}

static void close_request(fetched_rows *f)
{
    walsift_copy_reader_free(f->reader);
    walsift_buffer_free(&f->columns);
    walsift_buffer_free(&f->keys);
    walsift_buffer_free(&f->asked);
    f->reader = NULL;
    f->open = NULL;
}

void walsift_fetched_clear(fetched_rows *f)
{
    close_request(f);
    const fetched_table *table;
    MAP_FOREACH(table, &f->tables.entries)
        free_table(f, table->relation->oid);
    walsift_oid_map_clear(&f->tables);
    walsift_buffer_free(&f->key);
}

static bool make_key(fetched_rows *f, const walsift_event *row)
{
    buffer_clear(&f->key);
    return walsift_add_row_key(&f->key, row->relation, row->new_values, row->old_values) != 0;
}

walsift_status walsift_fetched_find(fetched_rows *f, const walsift_event *row, fetched_row *out,
                                    walsift_error *error)
{
    *out = (fetched_row){ make_key(f, row) ? ROW_NOT_ASKED_FOR : ROW_UNAVAILABLE, { NULL } };
    if (f->key.failed)
        return FAIL_NOMEM(error);
    const fetched_table *table = oid_map_get(&f->tables, row->relation->oid);
    if (out->outcome == ROW_UNAVAILABLE || !table || !table->is_finished || table->relation != row->relation)
        return WALSIFT_OK;
    const fetched_row *found = walsift_map_get(&table->rows, f->key.data, f->key.size);
    if (found && !table->snapshot)
        *out = (fetched_row){ table->refusal ? ROW_REFUSED : ROW_UNAVAILABLE, .refusal = table->refusal };
    else if (found && walsift_snapshot_is_visible(table->snapshot, row->xid))
        *out = *found;
    return WALSIFT_OK;
}

walsift_status walsift_fetched_open(fetched_rows *f, const walsift_event *row, walsift_error *error)
{
    const walsift_allocator *allocator = f->key.allocator;
    const walsift_relation *relation = row->relation;
    close_request(f);
    free_table(f, relation->oid);
    if (f->bytes > MOST_BYTES / 2)
        walsift_fetched_clear(f);
    TRY(walsift_copy_reader_new(
        &(walsift_copy_reader_options){ sizeof(walsift_copy_reader_options), 0, allocator, relation, NULL },
        &f->reader, error));
    for (uint32_t i = 0; i < relation->column_count; i++)
        buffer_add_u8(&f->columns, column_finds_row(relation, relation->columns[i]) ? WALSIFT_FETCH_KEY : 0);
    fetched_table *table = f->columns.failed ? NULL : walsift_alloc(allocator, sizeof *table);
    if (!table || !walsift_oid_map_put(&f->tables, relation->oid, table)) {
        walsift_dealloc(allocator, table);
        return FAIL_NOMEM(error);
    }
    *table = (fetched_table){ walsift_relation_retain(relation), .rows.allocator = allocator,
                              .memory.allocator = allocator };
    f->open = table;
    f->request =
        (walsift_fetch_request){ sizeof f->request, 0, relation, (const uint8_t *)f->columns.data, NULL,
                                 row->xid,          0 };
    return WALSIFT_OK;
}

static walsift_status add_key_texts(fetched_rows *f, const walsift_event *row, walsift_error *error)
{
    cursor key = cursor_over(f->key.data, f->key.size);
    for (uint32_t i = 0; i < row->relation->column_count; i++) {
        if (!(f->columns.data[i] & WALSIFT_FETCH_KEY))
            continue;
        walsift_bytes text = { .size = cursor_u32(&key) };
        text.data = (const char *)cursor_take(&key, text.size);
        const walsift_value *sent = value_is_present(&row->new_values[i]) ? row->new_values : row->old_values;
        if (sent[i].kind == WALSIFT_VALUE_BINARY)
            TRY(walsift_binary_to_text(row->relation->columns[i], f->catalog, text, &text,
                                       &(type_context){ .arena = &f->open->memory, .error = error }));
        buffer_add(&f->keys, text.data, text.size);
        buffer_add_u8(&f->keys, 0);
    }
    return WALSIFT_OK;
}

walsift_status walsift_fetched_ask(fetched_rows *f, const walsift_event *row, const uint8_t *uses,
                                   bool all_kept, walsift_error *error)
{
    for (uint32_t i = 0; i < row->relation->column_count; i++) {
        if (uses[i] & COLUMN_READ)
            f->columns.data[i] |= WALSIFT_FETCH_VALUE | WALSIFT_FETCH_FILTERED;
        else if ((uses[i] & COLUMN_KEPT) && (all_kept || row->new_values[i].kind == WALSIFT_VALUE_UNCHANGED))
            f->columns.data[i] |= WALSIFT_FETCH_VALUE;
    }
    if (!make_key(f, row) || walsift_map_get(&f->open->rows, f->key.data, f->key.size))
        return f->key.failed ? FAIL_NOMEM(error) : WALSIFT_OK;
    fetched_row *asked = f->key.failed ? NULL : arena_alloc(&f->open->memory, sizeof *asked);
    if (!asked || !walsift_map_put(&f->open->rows, f->key.data, f->key.size, asked))
        return FAIL_NOMEM(error);
    *asked = (fetched_row){ ROW_GONE, { NULL } };
    buffer_add(&f->asked, &asked, sizeof(fetched_row *));
    TRY(add_key_texts(f, row, error));
    f->request.keys = f->keys.data;
    f->request.row_count++;
    return f->keys.failed || f->asked.failed ? FAIL_NOMEM(error) : WALSIFT_OK;
}

static walsift_status keep_values(fetched_rows *f, const walsift_value *values, fetched_row *out,
                                  walsift_error *error)
{
    uint32_t count = f->open->relation->column_count;
    walsift_value *kept = arena_alloc(&f->open->memory, count * sizeof *kept);
    for (uint32_t i = 0; kept && i < count; i++) {
        uint32_t absent =
            f->columns.data[i] & COLUMN_OMITTED ? WALSIFT_VALUE_UNCHANGED : WALSIFT_VALUE_NOT_SENT;
        kept[i] = f->columns.data[i] & WALSIFT_FETCH_VALUE ? values[i] : (walsift_value){ .kind = absent };
        if (value_is_present(&kept[i]) &&
            !(kept[i].data = walsift_arena_copy(&f->open->memory, kept[i].data, kept[i].size)))
            kept = NULL;
    }
    *out = (fetched_row){ kept ? ROW_FOUND : ROW_NOT_ASKED_FOR, { kept } };
    return kept ? WALSIFT_OK : FAIL_NOMEM(error);
}

void walsift_fetched_omit(fetched_rows *f, uint32_t column)
{
    f->columns.data[column] = COLUMN_OMITTED;
}

walsift_status walsift_fetched_refuse(fetched_rows *f, const walsift_error *cause, walsift_error *error)
{
    walsift_error *kept = arena_alloc(&f->open->memory, sizeof *kept);
    if (!kept)
        return FAIL_NOMEM(error);
    *kept = *cause;
    f->open->refusal = kept;
    return walsift_fetched_finish(f, NULL, error);
}

walsift_status walsift_fetched_feed(fetched_rows *f, walsift_bytes line, walsift_error *error)
{
    size_t index = 0, digits = 0;
    for (; digits < line.size && line.data[digits] >= '0' && line.data[digits] <= '9' &&
           index < f->request.row_count;
         digits++)
        index = index * 10 + (size_t)(line.data[digits] - '0');
    if (digits == 0 || digits == line.size || line.data[digits] != '\t' || index >= f->request.row_count)
        return FAIL(error, WALSIFT_ERR_PROTOCOL,
                    "a fetched row does not start with its index in the request");
    fetched_row *row = ((fetched_row **)(void *)f->asked.data)[index];
    f->open->bytes += line.size;
    f->bytes += line.size;
    /* Partitions that each have a key of their own can share a value of it. */
    if (row->outcome != ROW_GONE || (index > 0 && f->open->bytes > MOST_BYTES)) {
        row->outcome = row->outcome == ROW_GONE || row->outcome == ROW_NOT_ASKED_FOR ? ROW_NOT_ASKED_FOR
                                                                                     : ROW_UNAVAILABLE;
        return WALSIFT_OK;
    }
    const walsift_event *read;
    TRY(walsift_copy_reader_read(f->reader, line.data + digits + 1, line.size - digits - 1, &read, error));
    return keep_values(f, read->new_values, row, error);
}

walsift_status walsift_fetched_finish(fetched_rows *f, const char *snapshot, walsift_error *error)
{
    fetched_table *table = f->open;
    if (snapshot)
        TRY(walsift_snapshot_new(
            snapshot, &(walsift_snapshot_options){ sizeof(walsift_snapshot_options), 0, f->key.allocator },
            &table->snapshot, error));
    table->is_finished = true;
    size_t fitting = (size_t)MOST_BYTES / 2 / (table->bytes / f->request.row_count + 1) + 1;
    size_t grown = fetched_has_room(f) ? f->batch_rows : (size_t)f->batch_rows * BATCH_GROWTH;
    grown = grown < fitting ? grown : fitting;
    f->batch_rows = (uint32_t)(grown < MOST_BATCH_ROWS ? grown : MOST_BATCH_ROWS);
    close_request(f);
    return WALSIFT_OK;
}
