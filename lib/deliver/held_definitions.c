#include "deliver/held_definitions.h"

#include "base/error.h"
#include "pgoutput/parser.h"

typedef struct {
    walsift_lsn lsn, wal_end;
    walsift_time send_time;
} frame;

typedef struct {
    list_link in_fresh;
    uint32_t oid;
    uint64_t bytes;
    buffer frames; /* Those of its Types, and then its own. */
} held_definition;

void walsift_held_init(held_definitions *h, const walsift_allocator *allocator)
{
    *h = (held_definitions){ .types.allocator = allocator, .released.allocator = allocator };
    walsift_oid_map_init(&h->tables, allocator);
}

void walsift_held_free(held_definitions *h)
{
    const held_definition *held;
    MAP_FOREACH(held, &h->tables.entries)
        walsift_held_release(h, held->oid, false);
    walsift_oid_map_clear(&h->tables);
    walsift_buffer_free(&h->types);
    walsift_buffer_free(&h->released);
}

static bool add_frame(buffer *frames, const walsift_event *event)
{
    frames->failed = false;
    buffer_add(frames, &(frame){ event->lsn, event->wal_end, event->send_time }, sizeof(frame));
    return !frames->failed;
}

walsift_status walsift_held_add_type(held_definitions *h, const walsift_event *type, walsift_error *error)
{
    if (h->types.size >= MAX_COLUMNS * sizeof(frame))
        return FAIL(error, WALSIFT_ERR_PROTOCOL,
                    "more Type messages come in a row than a table can have columns");
    return add_frame(&h->types, type) ? WALSIFT_OK : FAIL_NOMEM(error);
}

/* A frame with a tag, an OID and two names, of which the server leaves out pg_catalog. */
static size_t named_message_bytes(const char *schema, const char *name)
{
    return HEADERS_BYTES + ROW_HEAD_BYTES +
           (schema && strcmp(schema, "pg_catalog") != 0 ? strlen(schema) : 0) + strlen(name) + 2;
}

static uint64_t definition_bytes(const walsift_relation *relation)
{
    uint64_t bytes = named_message_bytes(relation->schema, relation->name) + 1 + sizeof(uint16_t);
    for (uint32_t i = 0; i < relation->column_count; i++) {
        const walsift_column *column = relation->columns[i];
        bytes += 1 + strlen(column->name) + 1 + 2 * sizeof(uint32_t);
        bytes += column->type_name ? named_message_bytes(column->type_schema, column->type_name) : 0;
    }
    return bytes;
}

walsift_status walsift_held_add_relation(held_definitions *h, const walsift_event *event,
                                         const walsift_relation *output, walsift_error *error)
{
    const walsift_allocator *allocator = h->types.allocator;
    uint32_t oid = event->relation->oid;
    walsift_held_release(h, oid, false);
    if (!output) {
        buffer_clear(&h->types);
        return WALSIFT_OK;
    }
    held_definition *held = walsift_alloc(allocator, sizeof *held);
    if (!held || !walsift_oid_map_put(&h->tables, oid, held) || !add_frame(&h->types, event)) {
        walsift_oid_map_remove(&h->tables, oid);
        walsift_dealloc(allocator, held);
        return FAIL_NOMEM(error);
    }
    *held = (held_definition){ .oid = oid, .bytes = definition_bytes(output), .frames = h->types };
    h->types = (buffer){ .allocator = allocator };
    walsift_list_append(&h->fresh, &held->in_fresh);
    h->bytes += held->bytes;
    h->count++;
    return WALSIFT_OK;
}

uint32_t walsift_held_first_fresh(const held_definitions *h)
{
    return OWNER_OF(h->fresh, held_definition, in_fresh)->oid;
}

bool walsift_held_is_fresh(held_definitions *h, uint32_t oid)
{
    const held_definition *held = oid_map_get(&h->tables, oid);
    return held && held->in_fresh.prev;
}

void walsift_held_release(held_definitions *h, uint32_t oid, bool sent)
{
    held_definition *held = walsift_oid_map_remove(&h->tables, oid);
    if (sent) {
        walsift_buffer_free(&h->released);
        h->frames_given = 0;
    }
    if (!held)
        return;
    if (sent) {
        h->released = held->frames;
        h->bytes -= held->bytes;
    } else {
        walsift_buffer_free(&held->frames);
    }
    walsift_list_remove(&h->fresh, &held->in_fresh);
    walsift_dealloc(h->types.allocator, held);
    h->count--;
}

void walsift_held_restore_frame(held_definitions *h, walsift_event *event)
{
    size_t count = h->released.size / sizeof(frame);
    if (h->frames_given == count)
        return;
    size_t index = event->kind == WALSIFT_EVENT_RELATION ? count - 1 : h->frames_given;
    const frame *kept = (const frame *)(const void *)h->released.data + index;
    h->frames_given += index < count - 1;
    event->lsn = kept->lsn;
    event->wal_end = kept->wal_end;
    event->send_time = kept->send_time;
}

void walsift_held_end_transaction(held_definitions *h)
{
    while (h->fresh)
        walsift_list_remove(&h->fresh, h->fresh);
    /* Types that were cut off from their Relation come again with it. */
    buffer_clear(&h->types);
}
