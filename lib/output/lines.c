/* A line for each event, in the shape of wal2json's format version 2. */
#include "output/keys.h"
#include "output/put.h"
#include "output/row.h"
#include "output/schema_change.h"
#include "output/table.h"
#include "pgoutput/event.h"
#include "types/scan.h"

enum {
    TRANSACTION_KEY_FLAGS = WALSIFT_JSON_XIDS | WALSIFT_JSON_TIMESTAMPS,
    SHOWN_EVENT_FLAGS = WALSIFT_FLAG_FETCHED | WALSIFT_FLAG_OUTDATED | WALSIFT_FLAG_UNCERTAIN |
                        WALSIFT_FLAG_UPDATE_ONLY | WALSIFT_FLAG_CASCADE | WALSIFT_FLAG_RESTART_IDENTITY
};

#define LINE_OPENING "{\"action\":\"?\""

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
            TRY(walsift_json_add_time(json, out, time, error));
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

/* Opens a line, with the keys that the options ask for. */
static inline walsift_status open_line(walsift_json *json, const walsift_event *event, char action,
                                       walsift_lsn lsn, walsift_error *error)
{
    char *at = reserve_room(&json->line, 0);
    if (!at)
        return FAIL_NOMEM(error);
    PUT_LITERAL(at, LINE_OPENING)[-2] = action;
    json->line.size += strlen(LINE_OPENING);
    if (json->flags & TRANSACTION_KEY_FLAGS)
        TRY(add_transaction_keys(json, event, error));
    if (json->flags & WALSIFT_JSON_LSNS)
        walsift_json_add_lsn(&json->line, ",\"lsn\":", lsn);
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
    if (UNLIKELY(json->flags & WALSIFT_JSON_MARK_COPIED) && (event->flags & WALSIFT_FLAG_COPIED))
        buffer_add_text(&json->line, ",\"copied\":true");
    buffer_add_text(&json->line, "}\n");
}

/* The start or the end of a transaction. `gid` is NULL unless it is a prepared one. */
static walsift_status write_boundary(walsift_json *json, const walsift_event *event, char action,
                                     const char *gid, walsift_error *error)
{
    if (!gid && (json->flags & WALSIFT_JSON_NO_TRANSACTIONS))
        return WALSIFT_OK;
    TRY(open_line(json, event, action, event->commit_lsn ? event->commit_lsn : event->end_lsn, error));
    if (json->flags & WALSIFT_JSON_LSNS && event->end_lsn)
        walsift_json_add_lsn(&json->line, ",\"nextlsn\":", event->end_lsn);
    if (gid)
        TRY(walsift_json_add_text(json, ",\"gid\":", bytes_of(gid), "a prepared transaction's name", error));
    close_line(json, event);
    return WALSIFT_OK;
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
    buffer_add_text(&json->line,
                    event->kind == WALSIFT_EVENT_RESET_RANGE ? "{\"action\":\"E\"" : "{\"action\":\"S\"");
    if (event->kind == WALSIFT_EVENT_RESET_RANGE) {
        const json_table *table;
        TRY(json_find_table(json, event->relation, &table, error));
        buffer_add(&json->line, table->names.data, table->names.size);
        TRY(walsift_json_add_text(json, ",\"where\":", event->content, "a range's filter", error));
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
    TRY(walsift_json_add_text(json, ",\"prefix\":", bytes_of(event->name), "a message's prefix", error));

    walsift_bytes content = message_content(json, event);
    if (imitates_wal2json(json) || walsift_json_is_utf8(content.data, content.size))
        TRY(walsift_json_add_content(json, ",\"content\":", event, error));
    else
        add_hex_content(&json->line, content);
    close_line(json, event);
    return WALSIFT_OK;
}

NOINLINE static walsift_status write_other(walsift_json *json, const walsift_event *event,
                                           walsift_error *error)
{
    switch (event->kind) {
    case WALSIFT_EVENT_TRUNCATE:
        return write_truncate(json, event, event->relations, event->relation_count, error);
    case WALSIFT_EVENT_RESET:
        return write_truncate(json, event, &event->relation, 1, error);
    case WALSIFT_EVENT_RESET_RANGE:
    case WALSIFT_EVENT_SCHEMA_CHANGE:
    case WALSIFT_EVENT_PARTITION_CHANGE:
        return write_own_line(json, event, error);
    case WALSIFT_EVENT_MESSAGE:
        return write_message(json, event, error);
    case WALSIFT_EVENT_BEGIN:
        return write_boundary(json, event, 'B', NULL, error);
    case WALSIFT_EVENT_COMMIT:
        return write_boundary(json, event, 'C', NULL, error);
    case WALSIFT_EVENT_BEGIN_PREPARE:
        return write_boundary(json, event, 'B', event->name, error);
    case WALSIFT_EVENT_PREPARE:
        return write_boundary(json, event, 'P', event->name, error);
    case WALSIFT_EVENT_COMMIT_PREPARED:
        return write_boundary(json, event, 'K', event->name, error);
    case WALSIFT_EVENT_ROLLBACK_PREPARED:
        return write_boundary(json, event, 'R', event->name, error);
    case WALSIFT_EVENT_DISCARD:
        if (!imitates_wal2json(json))
            buffer_add_text(&json->line, "{\"action\":\"X\"}\n");
        return WALSIFT_OK;
    default:
        return WALSIFT_OK;
    }
}

walsift_status walsift_json_write_line(walsift_json *json, const walsift_event *event, walsift_error *error)
{
    return LIKELY(event_is_row(event))
               ? write_row(json, event, "IUD"[event->kind - WALSIFT_EVENT_INSERT], error)
               : write_other(json, event, error);
}
