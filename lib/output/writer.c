#include "output/writer.h"

#include "base/options.h"
#include "output/row.h"
#include "output/schema_change.h"
#include "output/table.h"
#include "pgoutput/encoder.h"
#include "types/scan.h"
#include "types/type.h"

enum {
    TRANSACTION_KEY_FLAGS = WALSIFT_JSON_XIDS | WALSIFT_JSON_TIMESTAMPS,
    KNOWN_FLAGS =
        TRANSACTION_KEY_FLAGS | WALSIFT_JSON_LSNS | WALSIFT_JSON_WAL2JSON | WALSIFT_JSON_NUMBERS_AS_STRINGS,
    SHOWN_EVENT_FLAGS = WALSIFT_FLAG_FETCHED | WALSIFT_FLAG_OUTDATED | WALSIFT_FLAG_UNCERTAIN |
                        WALSIFT_FLAG_UPDATE_ONLY | WALSIFT_FLAG_CASCADE | WALSIFT_FLAG_RESTART_IDENTITY
};

walsift_status walsift_json_new(const walsift_json_options *options, walsift_json **out, walsift_error *error)
{
    *out = NULL;
    walsift_json_options o;
    TRY(walsift_options_load(&o, sizeof o, options, error));
    TRY(walsift_options_check_flags(o.flags, KNOWN_FLAGS, error));
    walsift_allocator allocator = allocator_or_default(o.allocator);
    walsift_json *json = walsift_alloc_zeroed(&allocator, 1, sizeof *json);
    if (!json)
        return FAIL_NOMEM(error);

    text_escaper *vector = walsift_json_vector_escaper();
    json->escape = vector ? vector : walsift_json_escape_portable;
    json->flags = o.flags;
    json->catalog = o.catalog;
    json->allocator = allocator;
    json->line.allocator = json->transaction_keys.text.allocator = json->scratch.allocator = &json->allocator;
    walsift_oid_map_init(&json->tables, &json->allocator);
    *out = json;
    return WALSIFT_OK;
}

void walsift_json_free(walsift_json *json)
{
    if (!json)
        return;
    walsift_json_forget_tables(json);
    walsift_buffer_free(&json->line);
    walsift_buffer_free(&json->transaction_keys.text);
    walsift_arena_free(&json->scratch);
    walsift_dealloc(&json->allocator, json);
}

static bool imitates_wal2json(const walsift_json *json)
{
    return json->flags & WALSIFT_JSON_WAL2JSON;
}

static walsift_status add_time(walsift_json *json, buffer *out, walsift_time time, walsift_error *error)
{
    type_context context = { .arena = &json->scratch, .error = error };
    const sql_type *type = walsift_type_by_oid(OID_TIMESTAMPTZ);

    /* Reading it as the wire has it refuses a time outside the type's range. */
    char wire[8];
    store_u64(wire, (uint64_t)time);
    datum value;
    walsift_bytes text;
    TRY(type_read_binary(type, (walsift_bytes){ wire, sizeof wire }, &value, &context));
    TRY(type->print(&value, &text, &context));
    walsift_json_add_string(out, json->escape, text);
    return WALSIFT_OK;
}

/* An `xid` of 0 stands for no transaction, and gives nulls. */
static walsift_status make_transaction_keys(walsift_json *json, buffer *out, uint32_t xid, walsift_time time,
                                            walsift_error *error)
{
    if (json->flags & WALSIFT_JSON_XIDS) {
        char number[16] = "null";
        if (xid)
            *put_digits(number, xid, 1) = '\0';
        buffer_add_text(out, ",\"xid\":");
        buffer_add_text(out, number);
    }
    if (json->flags & WALSIFT_JSON_TIMESTAMPS) {
        buffer_add_text(out, ",\"timestamp\":");
        if (xid)
            TRY(add_time(json, out, time, error));
        else
            buffer_add_text(out, "null");
    }
    return out->failed ? FAIL_NOMEM(error) : WALSIFT_OK;
}

static walsift_status add_transaction_keys(walsift_json *json, const walsift_event *event,
                                           walsift_error *error)
{
    bool alone = event->kind == WALSIFT_EVENT_MESSAGE && !(event->flags & WALSIFT_FLAG_TRANSACTIONAL);
    uint32_t xid = alone ? 0 : event->xid;
    buffer *text = &json->transaction_keys.text;
    if (text->size == 0 || xid != json->transaction_keys.xid ||
        event->commit_time != json->transaction_keys.time) {
        buffer_clear(text);
        walsift_status status = make_transaction_keys(json, text, xid, event->commit_time, error);
        if (status != WALSIFT_OK) {
            buffer_clear(text);
            return status;
        }
        json->transaction_keys.xid = xid;
        json->transaction_keys.time = event->commit_time;
    }
    buffer_add(&json->line, text->data, text->size);
    return WALSIFT_OK;
}

static void add_lsn(buffer *line, const char *key, walsift_lsn lsn)
{
    char text[WALSIFT_LSN_TEXT_SIZE];
    buffer_add_text(line, key);
    buffer_add_text(line, "\"");
    buffer_add_text(line, walsift_lsn_format(lsn, text));
    buffer_add_text(line, "\"");
}

/* Opens a line, with the keys that the options ask for. */
static inline walsift_status open_line(walsift_json *json, const walsift_event *event, char action,
                                       walsift_lsn lsn, walsift_error *error)
{
    buffer_add_text(&json->line, "{\"action\":\"");
    buffer_add(&json->line, (char[]){ action, '"' }, 2);
    if (json->flags & TRANSACTION_KEY_FLAGS)
        TRY(add_transaction_keys(json, event, error));
    if (json->flags & WALSIFT_JSON_LSNS)
        add_lsn(&json->line, ",\"lsn\":", lsn);
    return WALSIFT_OK;
}

static void add_flags(buffer *line, uint32_t flags)
{
    if (flags & WALSIFT_FLAG_UNCERTAIN)
        buffer_add_text(line, ",\"uncertain\":true");
    if (flags & WALSIFT_FLAG_UPDATE_ONLY)
        buffer_add_text(line, ",\"update_only\":true");
    if (flags & WALSIFT_FLAG_FETCHED)
        buffer_add_text(line, ",\"fetched\":true");
    if (flags & WALSIFT_FLAG_OUTDATED)
        buffer_add_text(line, ",\"outdated\":true");
    if (flags & WALSIFT_FLAG_CASCADE)
        buffer_add_text(line, ",\"cascade\":true");
    if (flags & WALSIFT_FLAG_RESTART_IDENTITY)
        buffer_add_text(line, ",\"restart_identity\":true");
}

static inline void close_line(walsift_json *json, const walsift_event *event)
{
    if (UNLIKELY(event->flags & SHOWN_EVENT_FLAGS) && !imitates_wal2json(json))
        add_flags(&json->line, event->flags);
    buffer_add_text(&json->line, "}\n");
}

static walsift_status add_text(walsift_json *json, const char *key, walsift_bytes text, const char *what,
                               walsift_error *error)
{
    buffer_add_text(&json->line, key);
    if (!walsift_json_add_string(&json->line, json->escape, text))
        return FAIL_SQL(error, WALSIFT_ERR_VALUE, "22021", "%s is not UTF-8, which JSON needs", what);
    return WALSIFT_OK;
}

/* The start or the end of a transaction. `gid` is NULL unless it is a prepared one. */
static walsift_status write_boundary(walsift_json *json, const walsift_event *event, char action,
                                     const char *gid, walsift_error *error)
{
    TRY(open_line(json, event, action, event->commit_lsn ? event->commit_lsn : event->end_lsn, error));
    if (json->flags & WALSIFT_JSON_LSNS && event->end_lsn)
        add_lsn(&json->line, ",\"nextlsn\":", event->end_lsn);
    if (gid)
        TRY(add_text(json, ",\"gid\":", bytes_of(gid), "a prepared transaction's name", error));
    close_line(json, event);
    return WALSIFT_OK;
}

static walsift_status write_two_phase(walsift_json *json, const walsift_event *event, char action,
                                      walsift_error *error)
{
    if (imitates_wal2json(json))
        return FAIL(error, WALSIFT_ERR_UNSUPPORTED, "wal2json's format has no line for a %s",
                    walsift_event_kind_name(event->kind));
    return write_boundary(json, event, action, event->name, error);
}

static walsift_status write_row(walsift_json *json, const walsift_event *event, char action,
                                walsift_error *error)
{
    TRY(open_line(json, event, action, event->lsn, error));
    TRY(walsift_json_add_row(json, event, error));
    close_line(json, event);
    return WALSIFT_OK;
}

static walsift_status write_truncate(walsift_json *json, const walsift_event *event,
                                     const walsift_relation *const *relations, uint32_t count,
                                     walsift_error *error)
{
    for (uint32_t i = 0; i < count; i++) {
        const json_table *table;
        TRY(json_find_table(json, relations[i], &table, error));
        TRY(open_line(json, event, 'T', event->lsn, error));
        buffer_add(&json->line, table->names.data, table->names.size);
        close_line(json, event);
    }
    return WALSIFT_OK;
}

static walsift_status write_own_line(walsift_json *json, const walsift_event *event, walsift_error *error)
{
    if (imitates_wal2json(json) && event->kind == WALSIFT_EVENT_RESET_RANGE)
        return FAIL(error, WALSIFT_ERR_UNSUPPORTED, "wal2json's format has no line for a %s",
                    walsift_event_kind_name(event->kind));
    buffer_add_text(&json->line,
                    event->kind == WALSIFT_EVENT_RESET_RANGE ? "{\"action\":\"E\"" : "{\"action\":\"S\"");
    if (event->kind == WALSIFT_EVENT_RESET_RANGE) {
        const json_table *table;
        TRY(json_find_table(json, event->relation, &table, error));
        buffer_add(&json->line, table->names.data, table->names.size);
        TRY(add_text(json, ",\"where\":", event->content, "a range's filter", error));
    } else {
        TRY(walsift_json_add_schema_change(json, event, error));
    }
    close_line(json, event);
    return WALSIFT_OK;
}

static void add_hex_content(buffer *line, walsift_bytes content)
{
    buffer_add_text(line, ",\"content_hex\":\"");
    char *at = reserve_room(line, (uint64_t)content.size * 2);
    if (!at)
        return;
    for (size_t i = 0; i < content.size; i++)
        at = put_hex_byte(at, (uint8_t)content.data[i]);
    line->size += content.size * 2;
    buffer_add_text(line, "\"");
}

static walsift_status write_message(walsift_json *json, const walsift_event *event, walsift_error *error)
{
    TRY(open_line(json, event, 'M', event->end_lsn, error));
    buffer_add_text(&json->line, ",\"transactional\":");
    buffer_add_text(&json->line, event->flags & WALSIFT_FLAG_TRANSACTIONAL ? "true" : "false");
    TRY(add_text(json, ",\"prefix\":", bytes_of(event->name), "a message's prefix", error));

    /* wal2json takes the content for a C string. */
    walsift_bytes content = event->content;
    if (imitates_wal2json(json) && content.size)
        content.size = strnlen(content.data, content.size);
    if (imitates_wal2json(json) || walsift_json_is_utf8(content.data, content.size))
        TRY(add_text(json, ",\"content\":", content, "a message's content", error));
    else
        add_hex_content(&json->line, content);
    close_line(json, event);
    return WALSIFT_OK;
}

static walsift_status refuse_unassembled(walsift_error *error)
{
    return FAIL(
        error, WALSIFT_ERR_UNSUPPORTED,
        "a streamed transaction may yet roll back, so it must be assembled before it is written as JSON");
}

static walsift_status write_event(walsift_json *json, const walsift_event *event, walsift_error *error)
{
    if (UNLIKELY(event->flags & FLAGS_THAT_CHANGE_MEANING) && imitates_wal2json(json))
        return walsift_refuse_flagged(event, "wal2json's format", error);
    bool streamed = event->flags & WALSIFT_FLAG_STREAMED;
    switch (event->kind) {
    case WALSIFT_EVENT_INSERT:
    case WALSIFT_EVENT_UPDATE:
    case WALSIFT_EVENT_DELETE:
        return streamed ? refuse_unassembled(error)
                        : write_row(json, event, "IUD"[event->kind - WALSIFT_EVENT_INSERT], error);
    case WALSIFT_EVENT_TRUNCATE:
        return streamed ? refuse_unassembled(error)
                        : write_truncate(json, event, event->relations, event->relation_count, error);
    case WALSIFT_EVENT_RESET:
        return write_truncate(json, event, &event->relation, 1, error);
    case WALSIFT_EVENT_RESET_RANGE:
    case WALSIFT_EVENT_SCHEMA_CHANGE:
    case WALSIFT_EVENT_PARTITION_CHANGE:
        return write_own_line(json, event, error);
    case WALSIFT_EVENT_MESSAGE:
        return streamed ? refuse_unassembled(error) : write_message(json, event, error);
    case WALSIFT_EVENT_BEGIN:
        return write_boundary(json, event, 'B', NULL, error);
    case WALSIFT_EVENT_COMMIT:
        return write_boundary(json, event, 'C', NULL, error);
    case WALSIFT_EVENT_BEGIN_PREPARE:
        return write_two_phase(json, event, 'B', error);
    case WALSIFT_EVENT_PREPARE:
        return write_two_phase(json, event, 'P', error);
    case WALSIFT_EVENT_COMMIT_PREPARED:
        return write_two_phase(json, event, 'K', error);
    case WALSIFT_EVENT_ROLLBACK_PREPARED:
        return write_two_phase(json, event, 'R', error);
    case WALSIFT_EVENT_DISCARD:
        if (!imitates_wal2json(json))
            buffer_add_text(&json->line, "{\"action\":\"X\"}\n");
        return WALSIFT_OK;
    case WALSIFT_EVENT_STREAM_START:
    case WALSIFT_EVENT_STREAM_STOP:
    case WALSIFT_EVENT_STREAM_COMMIT:
    case WALSIFT_EVENT_STREAM_ABORT:
    case WALSIFT_EVENT_STREAM_PREPARE:
        return refuse_unassembled(error);
    default:
        return WALSIFT_OK;
    }
}

walsift_status walsift_json_write(walsift_json *json, const walsift_event *event, walsift_bytes *out,
                                  walsift_error *error)
{
    *out = (walsift_bytes){ "", 0 };
    if (UNLIKELY(json->line.capacity > MAX_KEPT_BYTES))
        walsift_buffer_free(&json->line);
    if (json->scratch.newest)
        walsift_arena_reset(&json->scratch);
    buffer_clear(&json->line);

    TRY(write_event(json, event, error));
    if (UNLIKELY(json->line.failed))
        return FAIL_NOMEM(error);
    *out = buffer_bytes(&json->line);
    return WALSIFT_OK;
}
