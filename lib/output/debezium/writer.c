/* A writer's state for Debezium's format, and its last records for the caller. */
#include "output/debezium/records.h"

#include <stdio.h>

walsift_status walsift_debezium_open(walsift_json *json, const walsift_json_options *options,
                                     walsift_error *error)
{
    const char *prefix = options->topic_prefix ? options->topic_prefix : "walsift";
    scanner s = scan_over(bytes_of(prefix));
    if (scan_while(&s, is_in_topic).size - 1 >= MOST_PREFIX_BYTES || !scan_done(&s))
        return FAIL(error, WALSIFT_ERR_USAGE,
                    "a topic prefix has 1 to %d ASCII letters, digits, dots, hyphens and underscores",
                    MOST_PREFIX_BYTES);
    debezium_writer *d = json->debezium = walsift_alloc_zeroed(&json->allocator, 1, sizeof *d);
    if (!d)
        return FAIL_NOMEM(error);
    d->records.allocator = d->source_top.allocator = d->database.allocator = d->origin.allocator =
        &json->allocator;
    d->decimals = options->decimals;
    snprintf(d->prefix, sizeof d->prefix, "%s", prefix);
    snprintf(d->message_topic, sizeof d->message_topic, "%s.message", prefix);
    snprintf(d->transaction_topic, sizeof d->transaction_topic, "%s.transaction", prefix);
    walsift_buffer_format(
        &d->source_top,
        ",\"source\":{\"version\":\"walsift-%s\",\"connector\":\"postgresql\",\"name\":\"%s\",\"ts_ms\":",
        walsift_version(), prefix);
    return d->source_top.failed ? FAIL_NOMEM(error)
                                : walsift_debezium_note_database(json, options->database, error);
}

void walsift_debezium_close(walsift_json *json)
{
    debezium_writer *d = json->debezium;
    if (!d)
        return;
    walsift_buffer_free(&d->records);
    walsift_buffer_free(&d->source_top);
    walsift_buffer_free(&d->database);
    walsift_buffer_free(&d->origin);
    walsift_dealloc(&json->allocator, d);
}

void walsift_json_set_time(walsift_json *json, walsift_time now)
{
    if (json->debezium) {
        json->debezium->clock = now;
        json->debezium->has_clock = true;
    }
}

static walsift_bytes part_of_line(const walsift_json *json, size_t start, size_t size)
{
    return (walsift_bytes){ size ? json->line.data + start : NULL, size };
}

bool walsift_debezium_record(const walsift_json *json, uint32_t index, walsift_record *out)
{
    size_t count;
    const record_place *all = record_places(json->debezium, &count);
    if (index >= count)
        return false;
    const record_place *place = &all[index];
    out->topic = place->topic;
    out->key = part_of_line(json, place->key_at, place->key_size);
    out->value = part_of_line(json, place->value_at, place->value_size);
    out->header = place->header;
    if (place->header)
        out->header_value = part_of_line(json, all[place->other].key_at, all[place->other].key_size);
    return true;
}

void walsift_json_set_position(walsift_json *json, walsift_lsn position)
{
    if (json->debezium)
        json->debezium->last_commit = position;
}
