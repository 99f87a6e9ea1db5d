/* Which records an event gives, and the line of each. */
#include "output/debezium/records.h"

#include "output/debezium/schemas.h"
#include "output/keys.h"
#include "pgoutput/event.h"

#include <inttypes.h>

/* One event on its way to records. */
typedef struct {
    walsift_json *json;
    open_transaction *transaction;
    const walsift_event *event;
    walsift_error *error;
    record_place *record; /* The last, until another is opened. */
} record_writer;

/* A record is written in the order of these three calls, with its key and its value between them. */
static inline walsift_status open_record(record_writer *r, const char *topic)
{
    walsift_json *json = r->json;
    r->record = (record_place *)(void *)buffer_reserve(&json->debezium->records, sizeof *r->record);
    if (!r->record)
        return FAIL_NOMEM(r->error);
    json->debezium->records.size += sizeof *r->record;
    if (json->flags & WALSIFT_JSON_TOPICS) {
        buffer_add_text(&json->line, topic);
        buffer_add_text(&json->line, "\t");
    }
    *r->record = (record_place){ .topic = topic, .key_at = json->line.size };
    return WALSIFT_OK;
}

static inline void end_key(record_writer *r)
{
    buffer *line = &r->json->line;
    r->record->key_size = line->size - r->record->key_at;
    buffer_add_text(line, "\t");
    r->record->value_at = line->size;
}

static inline void end_value(record_writer *r)
{
    buffer *line = &r->json->line;
    r->record->value_size = line->size - r->record->value_at;
    buffer_add_text(line, "\n");
}

static void add_payload_key(record_writer *r, uint32_t flag, const char *schema)
{
    if (!(r->json->flags & flag))
        walsift_buffer_format(&r->json->line, SCHEMA_KEY "%s" PAYLOAD_KEY, schema);
}

/* The same three calls for a record whose schemas are always the same. */
static walsift_status open_fixed_record(record_writer *r, const char *topic, const fixed_schemas *schemas)
{
    TRY(open_record(r, topic));
    add_payload_key(r, WALSIFT_JSON_NO_KEY_SCHEMA, schemas->key);
    return WALSIFT_OK;
}

static void end_fixed_key(record_writer *r, const fixed_schemas *schemas)
{
    buffer_add_text(&r->json->line, r->json->flags & WALSIFT_JSON_NO_KEY_SCHEMA ? "" : "}");
    end_key(r);
    add_payload_key(r, WALSIFT_JSON_NO_VALUE_SCHEMA, schemas->value);
}

static void end_fixed_value(record_writer *r)
{
    buffer_add_text(&r->json->line, r->json->flags & WALSIFT_JSON_NO_VALUE_SCHEMA ? "" : "}");
    end_value(r);
}

static void add_transaction_id(record_writer *r, const char *before)
{
    walsift_buffer_format(&r->json->line, "%s\"id\":\"%" PRIu32 ":%" PRIu64 "\"", before, r->event->xid,
                          r->event->commit_lsn);
}

static bool has_metadata(const record_writer *r)
{
    return (r->json->flags & WALSIFT_JSON_TRANSACTION_METADATA) && r->event->commit_lsn;
}

NOINLINE static walsift_status count_event(record_writer *r, walsift_bytes name)
{
    map *collections = &r->transaction->collections;
    collection *c = walsift_map_get(collections, name.data, name.size);
    if (!c) {
        c = walsift_alloc_zeroed(&r->json->allocator, 1, sizeof *c + name.size);
        if (!c || !walsift_map_put(collections, name.data, name.size, c)) {
            walsift_dealloc(&r->json->allocator, c);
            return FAIL_NOMEM(r->error);
        }
        c->size = name.size;
        put_bytes(c->name, name);
    }
    r->record->counted = c;
    add_transaction_id(r, ",\"transaction\":{");
    walsift_buffer_format(&r->json->line,
                          ",\"total_order\":%" PRIu64 ",\"data_collection_order\":%" PRIu64 "}",
                          ++r->transaction->event_count, ++c->count);
    return WALSIFT_OK;
}

static inline walsift_status add_transaction_block(record_writer *r, walsift_bytes name)
{
    if (has_metadata(r) && r->transaction->is_open)
        return count_event(r, name);
    buffer_add_text(&r->json->line, ",\"transaction\":null");
    return WALSIFT_OK;
}

/* Adds a prepared schema, if there is one, and gives the departures from it for a payload of so many rows. */
static inline walsift_status open_payload(record_writer *r, const json_table *table, fragment opening,
                                          size_t rows, uint8_t **departures)
{
    *departures = NULL;
    if (opening.size == 0)
        return WALSIFT_OK;
    size_t size = rows * table->column_count;
    if ((*departures = arena_alloc(&r->json->scratch, size)) == NULL)
        return FAIL_NOMEM(r->error);
    memset(*departures, AS_DECLARED, size);
    buffer_add(&r->json->line, opening.data, opening.size);
    return WALSIFT_OK;
}

/* If a value departed from the prepared schema, one that says so takes its place. A key has one row. */
static void close_payload(record_writer *r, const json_table *table, fragment opening, size_t rows,
                          const uint8_t *departures)
{
    buffer *line = &r->json->line, *schema = &r->json->spare;
    size_t count = table->column_count, start = rows == 1 ? r->record->key_at : r->record->value_at;
    buffer_add_text(line, "}");
    if (!memchr(departures, AS_STRING, rows * count) && !memchr(departures, AS_OPTIONAL, rows * count))
        return;
    buffer_clear(schema);
    buffer_add_text(schema, SCHEMA_KEY);
    if (rows == 1)
        walsift_debezium_add_key_schema(schema, table, departures);
    else
        walsift_debezium_add_envelope_schema(schema, table, departures, departures + count);
    buffer_add_text(schema, PAYLOAD_KEY);
    line->failed |= schema->failed;
    if (line->failed || !buffer_reserve(line, schema->size))
        return;
    size_t payload_size = line->size - start - opening.size;
    memmove(line->data + start + schema->size, line->data + start + opening.size, payload_size);
    memcpy(line->data + start, schema->data, schema->size);
    line->size = start + schema->size + payload_size;
}

/* `row` is NULL for a record without a key. */
static walsift_status open_with_key(record_writer *r, const json_table *table, const text_row *row)
{
    const record_table *details = table->details;
    TRY(open_record(r, details->topic.data));
    if (row && details->key_count) {
        uint8_t *departures;
        TRY(open_payload(r, table, details->key_opening, 1, &departures));
        TRY(walsift_debezium_add_key(r->json, table, row, departures, r->error));
        if (departures)
            close_payload(r, table, details->key_opening, 1, departures);
    }
    end_key(r);
    return WALSIFT_OK;
}

static walsift_status write_envelope(record_writer *r, const json_table *table, char operation,
                                     const text_row *before, const text_row *after)
{
    walsift_json *json = r->json;
    const record_table *details = table->details;
    uint8_t *departures;
    TRY(open_with_key(r, table, after ? after : before));
    TRY(open_payload(r, table, details->value_opening, 2, &departures));
    uint8_t *after_departures = departures ? departures + table->column_count : NULL;
    if (before) {
        buffer_add_text(&json->line, "{\"before\":");
        TRY(walsift_debezium_add_row(json, table, before, departures, r->error));
        buffer_add_text(&json->line, ",\"after\":");
    } else {
        buffer_add_text(&json->line, "{\"before\":null,\"after\":");
    }
    if (after)
        TRY(walsift_debezium_add_row(json, table, after, after_departures, r->error));
    else
        buffer_add_text(&json->line, "null");
    walsift_debezium_add_source(json, r->event, table->names);
    TRY(add_transaction_block(r, details->collection));
    walsift_debezium_add_operation(json, r->event, operation);
    buffer_add_text(&json->line, "}");
    if (departures)
        close_payload(r, table, details->value_opening, 2, departures);
    end_value(r);
    return WALSIFT_OK;
}

static walsift_status write_delete(record_writer *r, const json_table *table, const text_row *row)
{
    TRY(write_envelope(r, table, 'd', row, NULL));
    if (r->record->key_size && !(r->json->flags & WALSIFT_JSON_NO_TOMBSTONES)) {
        TRY(open_with_key(r, table, row));
        end_value(r);
    }
    return WALSIFT_OK;
}

static walsift_status write_key_change(record_writer *r, const text_change *change)
{
    TRY(write_delete(r, change->table, &change->old_row));
    TRY(write_envelope(r, change->table, 'c', NULL, &change->new_row));
    size_t count;
    record_place *all = record_places(r->json->debezium, &count);
    for (size_t i = 0; i < count; i++) {
        all[i].header = i + 1 < count ? "__debezium.newkey" : "__debezium.oldkey";
        all[i].other = i + 1 < count ? (uint32_t)count - 1 : 0;
    }
    return WALSIFT_OK;
}

static bool changes_key(const text_change *change)
{
    const record_table *details = change->table->details;
    for (uint32_t k = 0; k < details->key_count; k++) {
        const walsift_value *old = &change->old_row.values[details->key[k]];
        if (old->kind != WALSIFT_VALUE_NOT_SENT && !same_value(old, &change->new_row.values[details->key[k]]))
            return true;
    }
    return false;
}

static walsift_status fill_from_old_row(record_writer *r, text_change *change)
{
    walsift_event text = *r->event;
    text.old_values = change->old_row.values;
    text.new_values = change->new_row.values;
    walsift_value *values = walsift_json_copy_row(r->json, change->table, &change->new_row);
    if (!values)
        return FAIL_NOMEM(r->error);
    walsift_event_fill_row(&text, values);
    change->new_row.room += change->old_row.room;
    return WALSIFT_OK;
}

static walsift_status write_row(record_writer *r)
{
    const walsift_event *event = r->event;
    text_change change;
    TRY(read_change(r->json, event, &change, r->error));
    if (event->kind == WALSIFT_EVENT_DELETE)
        return write_delete(r, change.table, &change.old_row);
    const text_row *before = change.old_row.values ? &change.old_row : NULL;
    if (before && change.new_row.has_unchanged)
        TRY(fill_from_old_row(r, &change));
    if (event->kind == WALSIFT_EVENT_INSERT)
        return write_envelope(r, change.table, event->flags & WALSIFT_FLAG_COPIED ? 'r' : 'c', NULL,
                              &change.new_row);
    return before && changes_key(&change) ? write_key_change(r, &change)
                                          : write_envelope(r, change.table, 'u', before, &change.new_row);
}

static walsift_status write_truncate(record_writer *r, const walsift_relation *const *relations,
                                     uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        const json_table *table;
        TRY(json_find_table(r->json, relations[i], &table, r->error));
        TRY(write_envelope(r, table, 't', NULL, NULL));
    }
    return WALSIFT_OK;
}

static walsift_status write_message(record_writer *r)
{
    walsift_json *json = r->json;
    const walsift_event *event = r->event;
    TRY(open_fixed_record(r, json->debezium->message_topic, &walsift_message_schemas));
    TRY(walsift_json_add_text(json, "{\"prefix\":", bytes_of(event->name), "a message's prefix", r->error));
    buffer_add_text(&json->line, "}");
    end_fixed_key(r, &walsift_message_schemas);
    buffer_add_text(&json->line, "{\"op\":\"m\"");
    walsift_debezium_add_millis(json, time_of_writing(json->debezium, event));
    walsift_debezium_add_source(json, event, bytes_of(",\"schema\":\"\",\"table\":\"\""));
    TRY(add_transaction_block(r, bytes_of("\"LOGICAL_DECODING_MESSAGE\"")));
    TRY(walsift_json_add_text(json, ",\"message\":{\"prefix\":", bytes_of(event->name), "a message's prefix",
                              r->error));
    buffer_add_text(&json->line, ",\"content\":");
    walsift_convert_add_base64(&json->line, event->content.data, event->content.size);
    buffer_add_text(&json->line, "}}");
    end_fixed_value(r);
    return WALSIFT_OK;
}

static void add_counts(record_writer *r)
{
    buffer *line = &r->json->line;
    walsift_buffer_format(line, ",\"event_count\":%" PRIu64 ",\"data_collections\":[",
                          r->transaction->event_count);
    const char *separator = "";
    const collection *c;
    MAP_FOREACH(c, &r->transaction->collections) {
        if (c->count) {
            walsift_buffer_format(line, "%s{\"data_collection\":%.*s,\"event_count\":%" PRIu64 "}", separator,
                                  (int)c->size, c->name, c->count);
            separator = ",";
        }
    }
    buffer_add_text(line, "]");
}

static walsift_status write_boundary(record_writer *r)
{
    buffer *line = &r->json->line;
    bool begins = r->event->kind == WALSIFT_EVENT_BEGIN;
    if (!has_metadata(r) || (!begins && !r->transaction->is_open))
        return WALSIFT_OK;
    TRY(open_fixed_record(r, r->json->debezium->transaction_topic, &walsift_transaction_schemas));
    add_transaction_id(r, "{");
    buffer_add_text(line, "}");
    end_fixed_key(r, &walsift_transaction_schemas);
    add_transaction_id(r, begins ? "{\"status\":\"BEGIN\"," : "{\"status\":\"END\",");
    if (begins)
        buffer_add_text(line, ",\"event_count\":null,\"data_collections\":null");
    else
        add_counts(r);
    walsift_debezium_add_millis(r->json, r->event->commit_time);
    buffer_add_text(line, "}");
    end_fixed_value(r);
    return WALSIFT_OK;
}

static walsift_status write_schema_change(record_writer *r)
{
    debezium_writer *d = r->json->debezium;
    TRY(open_fixed_record(r, d->prefix, &walsift_schema_change_schemas));
    walsift_buffer_format(&r->json->line, "{\"databaseName\":%s}", buffer_text(&d->database));
    end_fixed_key(r, &walsift_schema_change_schemas);
    TRY(walsift_debezium_add_schema_change(r->json, r->event, r->error));
    end_fixed_value(r);
    return WALSIFT_OK;
}

static inline walsift_status write_records(record_writer *r)
{
    const walsift_event *event = r->event;
    if (LIKELY(event_is_row(event)))
        return write_row(r);
    switch (event->kind) {
    case WALSIFT_EVENT_TRUNCATE:
        return write_truncate(r, event->relations, event->relation_count);
    case WALSIFT_EVENT_RESET:
        return write_truncate(r, &event->relation, 1);
    case WALSIFT_EVENT_MESSAGE:
        return write_message(r);
    case WALSIFT_EVENT_COMMIT:
        r->json->debezium->last_commit = event->end_lsn ? event->end_lsn : r->json->debezium->last_commit;
        return write_boundary(r);
    case WALSIFT_EVENT_BEGIN:
        return write_boundary(r);
    case WALSIFT_EVENT_ORIGIN:
        return walsift_debezium_note_origin(r->json, event, r->error);
    case WALSIFT_EVENT_SCHEMA_CHANGE:
    case WALSIFT_EVENT_PARTITION_CHANGE:
        return write_schema_change(r);
    default:
        return WALSIFT_OK;
    }
}

walsift_status walsift_debezium_write(walsift_json *json, open_transaction *transaction,
                                      const walsift_event *event, walsift_error *error)
{
    debezium_writer *d = json->debezium;
    if (UNLIKELY(!d->knows_database))
        TRY(walsift_debezium_note_database(json, NULL, error));
    buffer_clear(&d->records);
    record_writer r = { .json = json, .transaction = transaction, .event = event, .error = error };
    walsift_status status = write_records(&r);
    if (UNLIKELY(status != WALSIFT_OK || json->line.failed)) {
        /* The event may be written again, and must then count once. */
        size_t count;
        for (const record_place *place = record_places(d, &count); count > 0; count--, place++) {
            if (place->counted) {
                place->counted->count--;
                transaction->event_count--;
            }
        }
    }
    return status;
}
