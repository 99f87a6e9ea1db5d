/* wal2json's format version 1: the object around a transaction's changes, and those that are not rows. */
#include "output/wal2json_1.h"

#include "output/keys.h"
#include "output/schema_change.h"
#include "output/table.h"
#include "types/scan.h"

static walsift_status open_object(walsift_json *json, const walsift_event *event, walsift_error *error)
{
    buffer *line = &json->line;
    /* A message that stands alone has none of these, even where its transaction had an id. */
    bool is_placed = event->commit_lsn != 0;
    char before = '{';
    if (is_placed && (json->flags & WALSIFT_JSON_XIDS)) {
        char digits[16];
        add_member(json, line, before, 1, "xid");
        buffer_add(line, digits, (size_t)(put_digits(digits, event->xid, 1) - digits));
        before = ',';
    }
    if (event->kind == WALSIFT_EVENT_BEGIN && event->end_lsn && (json->flags & WALSIFT_JSON_LSNS)) {
        add_member(json, line, before, 1, "nextlsn");
        walsift_json_add_lsn(line, "", event->end_lsn);
        before = ',';
    }
    if (is_placed && (json->flags & WALSIFT_JSON_TIMESTAMPS)) {
        add_member(json, line, before, 1, "timestamp");
        TRY(walsift_json_add_time(json, line, event->commit_time, error));
        before = ',';
    }
    add_member(json, line, before, 1, "change");
    buffer_add_text(line, "[");
    return WALSIFT_OK;
}

/* `end_lsn` is 0 unless it is still to be written. */
static void close_object(walsift_json *json, bool in_chunks, walsift_lsn end_lsn)
{
    buffer *line = &json->line;
    if (is_pretty(json))
        buffer_add_text(line, in_chunks ? "\t" : "\n\t");
    buffer_add_text(line, "]");
    if (end_lsn) {
        add_member(json, line, ',', 1, "nextlsn");
        walsift_json_add_lsn(line, "", end_lsn);
    }
    add_break(json, line, 0);
    buffer_add_text(line, "}\n");
}

static void add_kind(walsift_json *json, const char *quoted_kind)
{
    add_member(json, &json->line, '{', 3, "kind");
    buffer_add_text(&json->line, quoted_kind);
}

static walsift_status add_message(walsift_json *json, const walsift_event *event, walsift_error *error)
{
    add_kind(json, "\"message\"");
    add_member(json, &json->line, ',', 3, "transactional");
    buffer_add_text(&json->line, event->flags & WALSIFT_FLAG_TRANSACTIONAL ? "true" : "false");
    add_member(json, &json->line, ',', 3, "prefix");
    TRY(walsift_json_add_text(json, "", bytes_of(event->name), "a message's prefix", error));
    add_member(json, &json->line, ',', 3, "content");
    return walsift_json_add_content(json, "", event, error);
}

static walsift_status add_truncate(walsift_json *json, const walsift_relation *relation, walsift_error *error)
{
    const json_table *table;
    TRY(json_find_table(json, relation, &table, error));
    add_kind(json, "\"truncate\"");
    buffer_add(&json->line, table->names.data, table->names.size);
    return WALSIFT_OK;
}

/* Only a Truncate has more than one change. */
static inline walsift_status add_change(walsift_json *json, const walsift_event *event, uint32_t index,
                                        walsift_error *error)
{
    switch (event->kind) {
    case WALSIFT_EVENT_MESSAGE:
        return add_message(json, event, error);
    case WALSIFT_EVENT_TRUNCATE:
        return add_truncate(json, event->relations[index], error);
    case WALSIFT_EVENT_RESET:
        return add_truncate(json, event->relation, error);
    case WALSIFT_EVENT_SCHEMA_CHANGE:
    case WALSIFT_EVENT_PARTITION_CHANGE:
        add_kind(json, "\"schema\"");
        return walsift_json_add_schema_change(json, event, error);
    default:
        return walsift_json_add_change(json, event, error);
    }
}

static walsift_status add_changes(walsift_json *json, const open_transaction *transaction,
                                  const walsift_event *event, uint32_t count, walsift_error *error)
{
    buffer *line = &json->line;
    bool is_open = transaction->is_open, in_chunks = is_open && (json->flags & WALSIFT_JSON_CHUNKS);
    if (!is_open)
        TRY(open_object(json, event, error));
    for (uint32_t i = 0; i < count; i++) {
        if (is_pretty(json))
            buffer_add_text(line, in_chunks ? "\t\t" : "\n\t\t");
        if (i > 0 || (is_open && transaction->has_changes))
            buffer_add_text(line, ",");
        TRY(add_change(json, event, i, error));
        add_break(json, line, 2);
        buffer_add_text(line, "}");
        if (in_chunks)
            buffer_add_text(line, "\n");
    }
    if (!is_open)
        close_object(json, false, 0);
    return WALSIFT_OK;
}

walsift_status walsift_json_write_wal2json_1(walsift_json *json, const open_transaction *transaction,
                                             const walsift_event *event, walsift_error *error)
{
    bool in_chunks = json->flags & WALSIFT_JSON_CHUNKS;
    switch (event->kind) {
    case WALSIFT_EVENT_INSERT:
    case WALSIFT_EVENT_UPDATE:
    case WALSIFT_EVENT_DELETE:
    case WALSIFT_EVENT_MESSAGE:
    case WALSIFT_EVENT_RESET:
    case WALSIFT_EVENT_SCHEMA_CHANGE:
    case WALSIFT_EVENT_PARTITION_CHANGE:
    case WALSIFT_EVENT_TRUNCATE:
        return add_changes(json, transaction, event,
                           event->kind == WALSIFT_EVENT_TRUNCATE ? event->relation_count : 1, error);
    case WALSIFT_EVENT_BEGIN:
    case WALSIFT_EVENT_DISCARD:
        if (transaction->is_open && !in_chunks)
            buffer_add_text(&json->line, "\n");
        if (event->kind == WALSIFT_EVENT_DISCARD)
            return WALSIFT_OK;
        TRY(open_object(json, event, error));
        if (in_chunks)
            buffer_add_text(&json->line, "\n");
        return WALSIFT_OK;
    case WALSIFT_EVENT_COMMIT:
        if (transaction->is_open)
            close_object(json, in_chunks,
                         transaction->lacks_end_lsn && (json->flags & WALSIFT_JSON_LSNS) ? event->end_lsn
                                                                                         : 0);
        return WALSIFT_OK;
    default:
        return WALSIFT_OK;
    }
}
