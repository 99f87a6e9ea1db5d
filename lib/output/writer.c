/* The public calls: which events a format gets, and each destination's open transaction. */
#include "output/writer.h"

#include "base/catalog.h"
#include "base/options.h"
#include "output/debezium/records.h"
#include "output/table.h"
#include "pgoutput/encoder.h"
#include "pgoutput/event.h"
#include "types/scan.h"

enum {
    /* The stream never says that a table is dropped, so the cache starts afresh at this size. */
    MAX_CACHED_BYTES = 16 << 20,
    KNOWN_FLAGS = 2 * WALSIFT_JSON_KEYED - 1,
    KNOWN_ACTIONS = 2 * WALSIFT_JSON_TRUNCATE - 1,
    FORMAT_1_FLAGS = WALSIFT_JSON_NO_TYPMODS | WALSIFT_JSON_PRETTY | WALSIFT_JSON_CHUNKS |
                     WALSIFT_JSON_EVERY_PRIMARY_KEY | WALSIFT_JSON_TRUNCATES,
    OWN_FLAGS = WALSIFT_JSON_MARK_COPIED | WALSIFT_JSON_NESTED_VALUES | WALSIFT_JSON_CHANGED_ONLY,
    DEBEZIUM_FLAGS = KNOWN_FLAGS & -WALSIFT_JSON_NO_KEY_SCHEMA,
    FLAGS_THAT_READ_FACTS = WALSIFT_JSON_PRIMARY_KEY | WALSIFT_JSON_NOT_NULL | WALSIFT_JSON_DEFAULTS |
                            WALSIFT_JSON_POSITIONS | WALSIFT_JSON_DOMAIN_NAMES | WALSIFT_JSON_NESTED_VALUES
};

static walsift_status choose_format(walsift_json *json, const walsift_json_options *o, walsift_error *error)
{
    static const uint32_t flags_of_format[] = {
        [WALSIFT_FORMAT_LINES] = KNOWN_FLAGS & ~(FORMAT_1_FLAGS | DEBEZIUM_FLAGS),
        [WALSIFT_FORMAT_WAL2JSON_1] = KNOWN_FLAGS & ~(OWN_FLAGS | DEBEZIUM_FLAGS),
        [WALSIFT_FORMAT_DEBEZIUM] = DEBEZIUM_FLAGS,
    };
    static const uint64_t unchanging = 0;
    TRY(walsift_options_check_flags(o->flags, KNOWN_FLAGS, error));
    TRY(walsift_options_check_flags(o->skipped_actions, KNOWN_ACTIONS, error));
    if (o->format >= COUNT_OF(flags_of_format) || o->decimals > WALSIFT_DECIMALS_STRING)
        return FAIL(error, WALSIFT_ERR_USAGE, "the JSON writer's format or mode for decimals is unknown");
    json->format = o->format;
    json->flags = o->flags & flags_of_format[o->format];
    json->skipped_actions = o->skipped_actions;
    if (o->format == WALSIFT_FORMAT_WAL2JSON_1) {
        json->flags |= WALSIFT_JSON_WAL2JSON;
        json->skipped_actions |= o->flags & WALSIFT_JSON_TRUNCATES ? 0U : WALSIFT_JSON_TRUNCATE;
    }
    bool reads_facts = o->format == WALSIFT_FORMAT_DEBEZIUM || (json->flags & FLAGS_THAT_READ_FACTS);
    json->facts_version = o->catalog && reads_facts ? &o->catalog->version : &unchanging;
    return o->format == WALSIFT_FORMAT_DEBEZIUM ? walsift_debezium_open(json, o, error) : WALSIFT_OK;
}

static walsift_status keep_list(walsift_json *json, const char *list, char **out, walsift_error *error)
{
    if (!list || bytes_trim(bytes_of(list)).size == 0)
        return WALSIFT_OK;
    *out = walsift_strdup(&json->allocator, list);
    return *out ? WALSIFT_OK : FAIL_NOMEM(error);
}

walsift_status walsift_json_new(const walsift_json_options *options, walsift_json **out, walsift_error *error)
{
    *out = NULL;
    walsift_json_options o;
    TRY(walsift_options_load(&o, sizeof o, options, error));
    walsift_allocator allocator = allocator_or_default(o.allocator);
    walsift_json *json = walsift_alloc_zeroed(&allocator, 1, sizeof *json);
    if (!json)
        return FAIL_NOMEM(error);

    text_escaper *vector = walsift_json_vector_escaper();
    json->escape = vector ? vector : walsift_json_escape_portable;
    json->catalog = o.catalog;
    json->allocator = allocator;
    json->line.allocator = json->spare.allocator = json->transaction_keys.text.allocator = &json->allocator;
    json->scratch.allocator = json->transaction.collections.allocator = &json->allocator;
    json->other_transactions.allocator = &json->allocator;
    json->tables.allocator = &json->allocator;
    walsift_oid_cache_init(&json->recent_tables);
    walsift_status status = choose_format(json, &o, error);
    if (status == WALSIFT_OK)
        status = keep_list(json, o.message_prefixes, &json->message_prefixes, error);
    if (status == WALSIFT_OK)
        status = keep_list(json, o.skipped_message_prefixes, &json->skipped_message_prefixes, error);
    if (status == WALSIFT_OK)
        *out = json;
    else
        walsift_json_free(json);
    return status;
}

static void close_transaction(walsift_json *json, open_transaction *transaction)
{
    if (transaction->collections.first)
        walsift_map_free_values(&transaction->collections);
    transaction->is_open = false;
    if (transaction == &json->transaction)
        return;
    walsift_map_remove(&json->other_transactions, (const void *)&transaction->destination, sizeof(void *));
    walsift_dealloc(&json->allocator, transaction);
}

void walsift_json_free(walsift_json *json)
{
    if (!json)
        return;
    open_transaction *transaction;
    MAP_FOREACH(transaction, &json->other_transactions)
        close_transaction(json, transaction);
    close_transaction(json, &json->transaction);
    walsift_debezium_close(json);
    walsift_json_forget_tables(json);
    walsift_buffer_free(&json->line);
    walsift_buffer_free(&json->spare);
    walsift_buffer_free(&json->transaction_keys.text);
    walsift_arena_free(&json->scratch);
    walsift_dealloc(&json->allocator, json->message_prefixes);
    walsift_dealloc(&json->allocator, json->skipped_message_prefixes);
    walsift_dealloc(&json->allocator, json);
}

bool walsift_json_depends_on_destination(const walsift_json *json)
{
    return json->format == WALSIFT_FORMAT_WAL2JSON_1 || (json->flags & WALSIFT_JSON_TRANSACTION_METADATA);
}

static bool list_has(const char *list, const char *prefix)
{
    for (size_t size; list; list = list[size] ? list + size + 1 : NULL) {
        size = strcspn(list, ",");
        if (bytes_compare(bytes_trim((walsift_bytes){ list, size }), bytes_of(prefix)) == 0)
            return true;
    }
    return false;
}

NOINLINE static bool is_skipped(const walsift_json *json, const walsift_event *event)
{
    if (event->kind == WALSIFT_EVENT_MESSAGE)
        return list_has(json->skipped_message_prefixes, event->name) ||
               (json->message_prefixes && !list_has(json->message_prefixes, event->name));
    return (event_is_row(event) || event->kind == WALSIFT_EVENT_TRUNCATE) &&
           (json->skipped_actions >> (event->kind - WALSIFT_EVENT_INSERT) & 1) &&
           !(event->flags & WALSIFT_FLAG_COPIED);
}

/* A reader of Debezium's records upserts by key and gets repeats, so an uncertain row needs no mark. */
NOINLINE static walsift_status check_event(const walsift_json *json, const walsift_event *event,
                                           walsift_error *error)
{
    bool is_change = event->kind >= WALSIFT_EVENT_INSERT && event->kind <= WALSIFT_EVENT_MESSAGE;
    if (event_is_unassembled(event) || (is_change && (event->flags & WALSIFT_FLAG_STREAMED)))
        return FAIL(
            error, WALSIFT_ERR_UNSUPPORTED,
            "a streamed transaction may yet roll back, so it must be assembled before it is written as JSON");
    if (!imitates_wal2json(json) && !json->debezium)
        return WALSIFT_OK;
    const char *format = json->debezium ? "Debezium's format" : "wal2json's format";
    if (event->flags &
        (json->debezium && event->relation ? WALSIFT_FLAG_UPDATE_ONLY : FLAGS_THAT_CHANGE_MEANING))
        return walsift_refuse_flagged(event, format, error);
    if (event->kind == WALSIFT_EVENT_RESET_RANGE ||
        (event->kind >= WALSIFT_EVENT_BEGIN_PREPARE && event->kind <= WALSIFT_EVENT_ROLLBACK_PREPARED))
        return FAIL(error, WALSIFT_ERR_UNSUPPORTED, "%s has no line for a %s", format,
                    walsift_event_kind_name(event->kind));
    return WALSIFT_OK;
}

/* NULL when out of memory. Outside its transactions, a destination has a closed one that is not kept. */
static open_transaction *find_transaction(walsift_json *json, const void *destination, bool begins,
                                          open_transaction *closed)
{
    if (!destination || !walsift_json_depends_on_destination(json))
        return &json->transaction;
    const void *key = (const void *)&destination;
    open_transaction *found = walsift_map_get(&json->other_transactions, key, sizeof destination);
    *closed = (open_transaction){ .destination = destination, .collections.allocator = &json->allocator };
    if (found || !begins)
        return found ? found : closed;
    found = walsift_alloc(&json->allocator, sizeof *found);
    if (!found || !walsift_map_put(&json->other_transactions, key, sizeof destination, found)) {
        walsift_dealloc(&json->allocator, found);
        return NULL;
    }
    *found = *closed;
    return found;
}

NOINLINE static walsift_status write_in_transaction(walsift_json *json, const void *destination,
                                                    const walsift_event *event, walsift_error *error)
{
    bool begins = event->kind == WALSIFT_EVENT_BEGIN;
    /* The Begin around a copy is none of the server's, and a whole copy would be too large for one object. */
    if (UNLIKELY(begins && !event->xid && !event->commit_lsn))
        return WALSIFT_OK;
    open_transaction closed, *transaction = find_transaction(json, destination, begins, &closed);
    if (!transaction)
        return FAIL_NOMEM(error);
    TRY(json->debezium ? walsift_debezium_write(json, transaction, event, error)
                       : walsift_json_write_wal2json_1(json, transaction, event, error));
    if (UNLIKELY(json->line.failed))
        return FAIL_NOMEM(error);
    transaction->has_changes |= json->line.size > 0;
    if (begins) {
        if (transaction->collections.first)
            walsift_map_free_values(&transaction->collections);
        transaction->is_open = true;
        transaction->has_changes = false;
        transaction->lacks_end_lsn = !event->end_lsn;
        transaction->event_count = 0;
    } else if ((event->kind == WALSIFT_EVENT_COMMIT || event->kind == WALSIFT_EVENT_DISCARD) &&
               transaction != &closed) {
        close_transaction(json, transaction);
    }
    return WALSIFT_OK;
}

static inline walsift_status write_event(walsift_json *json, const void *destination,
                                         const walsift_event *event, walsift_error *error)
{
    bool is_ordinary = event->kind <= WALSIFT_EVENT_DELETE && !json->skipped_actions &&
                       !(event->flags & (FLAGS_THAT_CHANGE_MEANING | WALSIFT_FLAG_STREAMED));
    if (!is_ordinary) {
        if (is_skipped(json, event))
            return WALSIFT_OK;
        TRY(check_event(json, event, error));
    }
    if (json->format != WALSIFT_FORMAT_LINES)
        return write_in_transaction(json, destination, event, error);
    TRY(walsift_json_write_line(json, event, error));
    return UNLIKELY(json->line.failed) ? FAIL_NOMEM(error) : WALSIFT_OK;
}

walsift_status walsift_json_write_for(walsift_json *json, const void *destination, const walsift_event *event,
                                      walsift_bytes *out, walsift_error *error)
{
    if (UNLIKELY(json->line.capacity > MAX_KEPT_BYTES)) {
        walsift_buffer_free(&json->line);
        walsift_buffer_free(&json->spare);
    }
    if (UNLIKELY(json->table_bytes >= MAX_CACHED_BYTES))
        walsift_json_forget_tables(json);
    if (json->scratch.newest)
        walsift_arena_reset(&json->scratch);
    buffer_clear(&json->line);

    walsift_status status = write_event(json, destination, event, error);
    if (UNLIKELY(status != WALSIFT_OK))
        buffer_clear(&json->line);
    *out = buffer_bytes(&json->line);
    return status;
}

walsift_status walsift_json_write(walsift_json *json, const walsift_event *event, walsift_bytes *out,
                                  walsift_error *error)
{
    return walsift_json_write_for(json, NULL, event, out, error);
}

const walsift_record *walsift_json_record(walsift_json *json, uint32_t index)
{
    walsift_record *record = &json->record;
    *record =
        (walsift_record){ .struct_size = sizeof *record, .topic = "", .value = buffer_bytes(&json->line) };
    if (json->line.size == 0)
        return NULL;
    if (json->debezium)
        return walsift_debezium_record(json, index, record) ? record : NULL;
    record->value.size -= record->value.data[record->value.size - 1] == '\n';
    return index == 0 ? record : NULL;
}
