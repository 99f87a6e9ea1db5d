/*
 * The saved form is a u32 count, and for each table its u32 OID, u8 identity, schema, name and u16 count of
 * columns. Each of those has a u32 number, type, modifier and flags, its name, and its type's schema and name
 * or "".
 */
#include "stream/schema_log.h"

#include "base/error.h"
#include "pgoutput/relation.h"
#include "pgoutput/stage.h"

typedef struct {
    uint32_t oid;
    const walsift_relation *told; /* Retained, like the next. */
    const walsift_relation
        *committed; /* While it is in `changed`, what was told before that transaction, or NULL. */
    list_link in_changed;
} logged_table;

typedef struct {
    list_link link;
    walsift_lsn position;
    const walsift_event *event; /* Owned. */
} noted_event;

static const walsift_allocator *allocator_of(const schema_log *log)
{
    return log->tables.entries.allocator;
}

void walsift_schema_log_init(schema_log *log, const walsift_allocator *allocator)
{
    *log = (schema_log){ 0 };
    walsift_oid_map_init(&log->tables, allocator);
}

static void set_relation(const walsift_relation **place, const walsift_relation *relation)
{
    const walsift_relation *old = *place;
    *place = walsift_relation_retain(relation);
    walsift_relation_release(old);
}

static void forget_table(schema_log *log, logged_table *table)
{
    walsift_list_remove(&log->changed, &table->in_changed);
    walsift_oid_map_remove(&log->tables, table->oid);
    walsift_relation_release(table->told);
    walsift_relation_release(table->committed);
    walsift_dealloc(allocator_of(log), table);
}

void walsift_schema_log_free(schema_log *log)
{
    logged_table *table;
    MAP_FOREACH(table, &log->tables.entries)
        forget_table(log, table);
    walsift_oid_map_clear(&log->tables);
    LIST_FOREACH(noted_event, noted, log->noted, link) {
        walsift_event_free(noted->event);
        walsift_dealloc(allocator_of(log), noted);
    }
    walsift_event_free(log->given);
    walsift_relation_release(log->made.relation);
    walsift_relation_release(log->made.previous_relation);
}

static logged_table *add_table(schema_log *log, uint32_t oid)
{
    logged_table *table = walsift_alloc(allocator_of(log), sizeof *table);
    if (table && walsift_oid_map_put(&log->tables, oid, table)) {
        *table = (logged_table){ .oid = oid };
        return table;
    }
    walsift_dealloc(allocator_of(log), table);
    return NULL;
}

/* `relation` is NULL for a table that is gone. */
static walsift_status tell(schema_log *log, uint32_t oid, const walsift_relation *relation,
                           bool in_transaction, const walsift_event **out, walsift_error *error)
{
    *out = NULL;
    logged_table *table = oid_map_get(&log->tables, oid);
    if (table && relation ? !walsift_relation_was_altered(table->told, relation) : !table && !relation)
        return WALSIFT_OK;
    if (!table && (table = add_table(log, oid)) == NULL)
        return FAIL_NOMEM(error);
    walsift_event *made = &log->made;
    set_relation(&made->previous_relation, table->told);
    set_relation(&made->relation, relation);
    made->struct_size = sizeof *made;
    made->kind = WALSIFT_EVENT_SCHEMA_CHANGE;
    made->changes = relation ? walsift_relation_changes(table->told, relation) : 0;
    if (in_transaction && !table->in_changed.prev) {
        set_relation(&table->committed, table->told);
        walsift_list_append(&log->changed, &table->in_changed);
    }
    set_relation(&table->told, relation);
    if (!relation)
        forget_table(log, table);
    *out = made;
    return WALSIFT_OK;
}

walsift_status walsift_schema_log_see(schema_log *log, const walsift_event *event, bool in_transaction,
                                      const walsift_event **out, walsift_error *error)
{
    *out = NULL;
    if (!event->relation || (event->flags & WALSIFT_FLAG_COPIED))
        return WALSIFT_OK;
    bool is_gone = event->kind == WALSIFT_EVENT_TABLE_LEFT;
    return tell(log, event->relation->oid, is_gone ? NULL : event->relation, in_transaction, out, error);
}

void walsift_schema_log_end(schema_log *log, bool discarded)
{
    LIST_FOREACH(logged_table, table, log->changed, in_changed) {
        walsift_list_remove(&log->changed, &table->in_changed);
        if (discarded)
            set_relation(&table->told, table->committed);
        set_relation(&table->committed, NULL);
        if (!table->told)
            forget_table(log, table);
    }
}

walsift_status walsift_schema_log_note(schema_log *log, const walsift_event *event, walsift_lsn position,
                                       walsift_error *error)
{
    noted_event *noted = walsift_alloc_zeroed(allocator_of(log), 1, sizeof *noted);
    walsift_status status =
        noted ? walsift_event_copy(event, allocator_of(log), &noted->event, error) : FAIL_NOMEM(error);
    if (status != WALSIFT_OK) {
        walsift_dealloc(allocator_of(log), noted);
        return status;
    }
    noted->position = position;
    walsift_list_append(&log->noted, &noted->link);
    return WALSIFT_OK;
}

walsift_lsn walsift_schema_log_due_at(const schema_log *log)
{
    return log->noted ? OWNER_OF(log->noted, noted_event, link)->position : UINT64_MAX;
}

walsift_status walsift_schema_log_next(schema_log *log, const walsift_event **out, walsift_error *error)
{
    noted_event *noted = OWNER_OF(log->noted, noted_event, link);
    const walsift_event *event = *out = noted->event;
    if (event->kind == WALSIFT_EVENT_SCHEMA_CHANGE)
        TRY(tell(log, (event->relation ? event->relation : event->previous_relation)->oid, event->relation,
                 false, out, error));
    walsift_event_free(log->given);
    log->given = event;
    walsift_list_remove(&log->noted, &noted->link);
    walsift_dealloc(allocator_of(log), noted);
    return WALSIFT_OK;
}

static void save_relation(const walsift_relation *relation, buffer *out)
{
    buffer_add_u32(out, relation->oid);
    buffer_add_u8(out, (uint8_t)relation->identity);
    buffer_add_string(out, relation->schema);
    buffer_add_string(out, relation->name);
    buffer_add_u16(out, (uint16_t)relation->column_count);
    for (uint32_t i = 0; i < relation->column_count; i++) {
        const walsift_column *column = relation->columns[i];
        const uint32_t numbers[] = { column->number, column->type_oid, (uint32_t)column->typmod,
                                     column->flags };
        for (size_t k = 0; k < COUNT_OF(numbers); k++)
            buffer_add_u32(out, numbers[k]);
        buffer_add_string(out, column->name);
        buffer_add_string(out, column->type_name ? column->type_schema : "");
        buffer_add_string(out, column->type_name ? column->type_name : "");
    }
}

void walsift_schema_log_save(const schema_log *log, buffer *out)
{
    size_t count_at = out->size;
    uint32_t count = 0;
    buffer_add_u32(out, 0);
    const logged_table *table;
    MAP_FOREACH(table, &log->tables.entries) {
        const walsift_relation *relation = table->in_changed.prev ? table->committed : table->told;
        if (relation)
            save_relation(relation, out);
        count += relation != NULL;
    }
    if (!out->failed)
        store_u32(out->data + count_at, count);
}

static walsift_status restore_relation(const walsift_allocator *allocator, cursor *body,
                                       const walsift_relation **out)
{
    walsift_relation_options options = { sizeof options, cursor_u32(body), .allocator = allocator };
    options.identity = cursor_u8(body);
    options.schema = cursor_string(body);
    options.name = cursor_string(body);
    uint32_t count = options.column_count = cursor_u16(body);
    walsift_column *columns = walsift_alloc_zeroed(allocator, count, sizeof *columns + sizeof(void *));
    if (!columns)
        return WALSIFT_ERR_NOMEM;
    const walsift_column **list = (const walsift_column **)(void *)(columns + count);
    for (uint32_t i = 0; i < count && !body->failed; i++) {
        walsift_column *column = &columns[i];
        *column = (walsift_column){ .struct_size = sizeof *column, .number = cursor_u32(body) };
        column->type_oid = cursor_u32(body);
        column->typmod = (int32_t)cursor_u32(body);
        column->flags = cursor_u32(body);
        column->name = cursor_string(body);
        column->type_schema = cursor_string(body);
        column->type_name = cursor_string(body);
        column->type_name = !body->failed && *column->type_name ? column->type_name : NULL;
        list[i] = column;
    }
    options.columns = list;
    walsift_status status = body->failed ? WALSIFT_ERR_CORRUPT : walsift_relation_new(&options, out, NULL);
    walsift_dealloc(allocator, columns);
    return status;
}

walsift_status walsift_schema_log_restore(schema_log *log, const walsift_allocator *allocator, cursor *body,
                                          walsift_error *error)
{
    for (uint32_t count = cursor_u32(body); count > 0 && !body->failed; count--) {
        const walsift_relation *relation;
        const walsift_event *unused;
        walsift_status status = restore_relation(allocator, body, &relation);
        if (status == WALSIFT_OK) {
            status = log ? tell(log, relation->oid, relation, false, &unused, NULL) : WALSIFT_OK;
            walsift_relation_release(relation);
        }
        if (status == WALSIFT_ERR_NOMEM)
            return FAIL_NOMEM(error);
        body->failed |= status != WALSIFT_OK;
    }
    return WALSIFT_OK;
}
