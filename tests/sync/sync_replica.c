#include "sync/sync_replica.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    MOST_COLUMNS = 6
};

typedef struct {
    const walsift_value *cells[MOST_COLUMNS]; /* NULL for SQL's NULL. The row is absent without the first. */
} row;

struct replica_table {
    const walsift_relation *relation;
    uint32_t stage; /* The last of Reset, Copy Start, Copy End and Handover. */
    blob rows;
    replica_table *next;
};

void replica_describe(blob *words, const walsift_event *event)
{
    static const char *const markers[] = { "Reset", "Start", "End", "Handover", "Changed", "Left", "Synced" };
    if (event->kind < WALSIFT_EVENT_RESET) {
        size_t tag_at = words->size + (words->size > 0);
        script_describe(words, event);
        if (event->flags & WALSIFT_FLAG_COPIED)
            words->data[tag_at] = '+';
        if (event->kind != WALSIFT_EVENT_COMMIT)
            return;
    } else {
        blob_printf(words, "%s%s", words->size ? " " : "", markers[event->kind - WALSIFT_EVENT_RESET]);
    }
    if (event->relation)
        blob_printf(words, "(%s)", event->relation->name);
    if (event->position)
        blob_printf(words, "=%" PRIu64, event->position);
}

static void require(const replica *r, bool condition, const char *complaint)
{
    if (!condition)
        fail_test("%s, after: %s", complaint, r->log.data + (r->log.size > 600 ? r->log.size - 600 : 0));
}

static size_t row_count(const replica_table *table)
{
    return table->rows.size / sizeof(row);
}

static row *row_at(const replica_table *table, size_t index)
{
    return (row *)(void *)table->rows.data + index;
}

static row *row_of(replica_table *table, const walsift_value *key)
{
    size_t index = 0;
    for (uint32_t i = 0; i < key->size; i++)
        index = index * 10 + (size_t)(key->data[i] - '0');
    while (row_count(table) <= index)
        blob_add(&table->rows, &(row){ { NULL } }, sizeof(row));
    return row_at(table, index);
}

/* Columns match by name. */
static void reshape(replica_table *table, const walsift_relation *relation)
{
    bool changed = table->relation != relation && walsift_relation_changes(table->relation, relation);
    for (size_t i = 0; changed && i < row_count(table); i++) {
        row before = *row_at(table, i);
        for (uint32_t column = 1; column < relation->column_count; column++) {
            int32_t old = walsift_relation_find_column(table->relation, relation->columns[column]->name);
            row_at(table, i)->cells[column] = old < 0 ? NULL : before.cells[old];
        }
    }
    table->relation = relation;
}

static replica_table **link_of(replica *r, uint32_t oid)
{
    replica_table **link = &r->tables;
    while (*link && (*link)->relation->oid != oid)
        link = &(*link)->next;
    return link;
}

static replica_table *table_of(replica *r, const walsift_relation *relation)
{
    replica_table **link = link_of(r, relation->oid);
    if (!*link)
        *link = test_memory(sizeof **link);
    require(r, relation->column_count <= MOST_COLUMNS, "too many columns");
    reshape(*link, relation);
    return *link;
}

static bool is_same(const walsift_value *have, const walsift_value *old)
{
    if (old->kind != WALSIFT_VALUE_TEXT)
        return old->kind == WALSIFT_VALUE_NOT_SENT || !have;
    return have && have->size == old->size && memcmp(have->data, old->data, old->size) == 0;
}

static void apply_row(replica *r, const walsift_event *event)
{
    replica_table *table = table_of(r, event->relation);
    bool copied = event->flags & WALSIFT_FLAG_COPIED;
    require(r, copied ? table->stage == WALSIFT_EVENT_COPY_START : table->stage >= WALSIFT_EVENT_COPY_END,
            "a row comes at the wrong stage of its table");
    require(r, copied || r->in_transaction, "a change comes outside a transaction");
    if (event->kind != WALSIFT_EVENT_INSERT) {
        row *old = row_of(table, event->old_values ? event->old_values : event->new_values);
        require(r, old->cells[0], "a changed row is missing");
        for (uint32_t i = 0; event->old_values && i < event->relation->column_count; i++)
            require(r, is_same(old->cells[i], &event->old_values[i]), "a changed row has other values");
        old->cells[0] = NULL;
    }
    if (event->kind == WALSIFT_EVENT_DELETE)
        return;
    row *new = row_of(table, event->new_values);
    require(r, !new->cells[0], "a row comes twice");
    for (uint32_t i = 0; i < event->relation->column_count; i++)
        new->cells[i] = event->new_values[i].kind == WALSIFT_VALUE_NULL ? NULL : &event->new_values[i];
}

static void apply_stage(replica *r, const walsift_event *event)
{
    replica_table *table = table_of(r, event->relation);
    if (event->kind == WALSIFT_EVENT_RESET)
        blob_clear(&table->rows);
    else
        require(r,
                table->stage + 1 == event->kind || (!table->stage && event->kind == WALSIFT_EVENT_COPY_START),
                "a marker comes out of order");
    table->stage = event->kind;
}

static void drop_table(replica_table **link)
{
    if (!*link)
        return;
    blob_free(&(*link)->rows);
    *link = (*link)->next;
}

static void apply(replica *r, const walsift_event *event)
{
    if (event->kind >= WALSIFT_EVENT_INSERT && event->kind <= WALSIFT_EVENT_DELETE)
        apply_row(r, event);
    if (event->kind >= WALSIFT_EVENT_RESET && event->kind <= WALSIFT_EVENT_HANDOVER)
        apply_stage(r, event);
    if (event->kind == WALSIFT_EVENT_TABLE_CHANGED)
        table_of(r, event->relation);
    if (event->kind == WALSIFT_EVENT_TABLE_LEFT)
        drop_table(link_of(r, event->relation->oid));
    for (uint32_t i = 0; i < event->relation_count; i++)
        blob_clear(&table_of(r, event->relations[i])->rows);
    if (event->kind == WALSIFT_EVENT_BEGIN || event->kind == WALSIFT_EVENT_COMMIT) {
        require(r, r->in_transaction == (event->kind == WALSIFT_EVENT_COMMIT), "transactions overlap");
        r->in_transaction = !r->in_transaction;
    }
    require(r, !event->position || !r->in_transaction, "a position comes inside a transaction");
}

static void go_back(replica *r, size_t size)
{
    const walsift_event **events = (void *)r->journal.data;
    while (r->tables)
        drop_table(&r->tables);
    r->in_transaction = false;
    for (size_t i = 0; i < r->journal.size / sizeof(void *); i++) {
        if (i < size / sizeof(void *))
            apply(r, events[i]);
        else
            walsift_event_free(events[i]);
    }
    r->journal.size = size;
}

void replica_take(replica *r, const walsift_event *event)
{
    replica_describe(&r->log, event);
    if (event->kind == WALSIFT_EVENT_DISCARD) {
        require(r, r->in_transaction, "a Discard comes outside a transaction");
        go_back(r, r->begun);
        return;
    }
    if (event->kind == WALSIFT_EVENT_BEGIN)
        r->begun = r->journal.size;
    const walsift_event *copy;
    require(r, walsift_event_copy(event, NULL, &copy, NULL) == WALSIFT_OK, "an event cannot be copied");
    blob_add(&r->journal, &copy, sizeof(void *));
    apply(r, copy);
}

walsift_status replica_store(replica *r, walsift_stream *stream)
{
    walsift_bytes checkpoint;
    walsift_status status = walsift_stream_checkpoint(stream, &checkpoint, NULL);
    if (status != WALSIFT_OK)
        return status;
    blob_clear(&r->checkpoint);
    blob_add(&r->checkpoint, checkpoint.data, checkpoint.size);
    r->stored = r->journal.size;
    return WALSIFT_OK;
}

void replica_crash(replica *r)
{
    blob_printf(&r->log, " crash");
    go_back(r, r->stored);
}

const char *replica_rows(const replica *r, const char *name)
{
    const replica_table *table = r->tables;
    while (table && strcmp(table->relation->name, name) != 0)
        table = table->next;
    if (!table)
        return NULL;
    blob lines = { 0 };
    blob_add(&lines, "", 0);
    for (size_t i = 0; i < row_count(table); i++) {
        const walsift_value *const *cells = row_at(table, i)->cells;
        for (uint32_t column = 0; cells[0] && column < table->relation->column_count; column++) {
            if (cells[column])
                blob_add(&lines, cells[column]->data, cells[column]->size);
            blob_add(&lines, column + 1 < table->relation->column_count ? "|" : "\n", 1);
        }
    }
    return blob_keep(lines).data;
}

void replica_free(replica *r)
{
    go_back(r, 0);
    blob_free(&r->journal);
    blob_free(&r->checkpoint);
    blob_free(&r->log);
    *r = (replica){ .tables = NULL };
}
