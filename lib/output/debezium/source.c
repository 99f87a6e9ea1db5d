/* Where and when a change was made: a record's "source", and its times. */
#include "output/debezium/records.h"

#include "output/debezium/values.h"
#include "types/datetime.h"

enum {
    /* For all that is written here, besides names. */
    FIXED_BYTES = 512
};

/* Up to here, nanoseconds since 1970 fit their field. */
#define LAST_TIME (INT64_MAX / 1000 - WALSIFT_UNIX_EPOCH_OFFSET)

static void print_number(printed_number *n, uint64_t value)
{
    static const char pairs[] =
        "00010203040506070809101112131415161718192021222324252627282930313233343536373839"
        "40414243444546474849505152535455565758596061626364656667686970717273747576777879"
        "8081828384858687888990919293949596979899";
    char *at = n->room + MOST_DIGITS;
    uint64_t rest = value, old = n->value;
    n->value = value;
    /* LSNs and times grow by little, so the digits that differ are mostly the last few. */
    for (bool keeps = n->size > 0; rest > 0 || at == n->room + MOST_DIGITS; rest /= 10000, old /= 10000) {
        if (keeps && rest == old && rest > 0)
            return;
        at -= 4;
        memcpy(at, pairs + 2 * (rest % 10000 / 100), 2);
        memcpy(at + 2, pairs + 2 * (rest % 100), 2);
    }
    while (*at == '0' && at + 1 < n->room + MOST_DIGITS)
        at++;
    n->size = (size_t)(n->room + MOST_DIGITS - at);
}

static inline char *put_printed(char *at, printed_number *n, uint64_t value)
{
    if (value != n->value || n->size == 0)
        print_number(n, value);
    memcpy(at, n->room + MOST_DIGITS - n->size, MOST_DIGITS);
    return at + n->size;
}

/* LSNs are signed in Java. */
static inline char *put_lsn(char *at, printed_number *n, walsift_lsn lsn)
{
    return LIKELY(lsn <= INT64_MAX) ? put_printed(at, n, lsn) : put_integer(at, (int64_t)lsn);
}

static inline bool is_usual(walsift_time time)
{
    return LIKELY(time >= 1000 - WALSIFT_UNIX_EPOCH_OFFSET && time <= LAST_TIME);
}

static inline char *put_millis(char *at, printed_number *n, walsift_time time)
{
    return is_usual(time) ? put_printed(at, n, (uint64_t)(time + WALSIFT_UNIX_EPOCH_OFFSET)) - 3
                          : put_integer(at, floor_divide(time, 1000) + WALSIFT_UNIX_EPOCH_OFFSET / 1000);
}

static inline char *put_finer_times(char *at, printed_number *n, walsift_time time)
{
    if (!is_usual(time))
        return PUT_LITERAL(at, ",\"ts_us\":null,\"ts_ns\":null");
    uint64_t micros = (uint64_t)(time + WALSIFT_UNIX_EPOCH_OFFSET);
    at = put_printed(PUT_LITERAL(at, ",\"ts_us\":"), n, micros);
    return PUT_LITERAL(put_printed(PUT_LITERAL(at, ",\"ts_ns\":"), n, micros), "000");
}

static inline char *put_in_sequence(char *at, printed_number *n, walsift_lsn lsn)
{
    return lsn ? PUT_LITERAL(put_lsn(PUT_LITERAL(at, "\\\""), n, lsn), "\\\"") : PUT_LITERAL(at, "null");
}

void walsift_debezium_add_source(walsift_json *json, const walsift_event *event, walsift_bytes names)
{
    debezium_writer *d = json->debezium;
    char *at = reserve_room(&json->line, FIXED_BYTES + d->source_top.size + d->database.size +
                                             d->origin.size + names.size);
    if (!at)
        return;
    walsift_time time = event->commit_time ? event->commit_time : time_of_writing(d, event);
    walsift_lsn lsn = event->kind == WALSIFT_EVENT_MESSAGE ? event->end_lsn : event->lsn;
    bool is_copied = event->kind == WALSIFT_EVENT_INSERT && (event->flags & WALSIFT_FLAG_COPIED);
    at = put_millis(put_bytes(at, buffer_bytes(&d->source_top)), &d->changed_at, time);
    at = is_copied ? PUT_LITERAL(at, ",\"snapshot\":\"true\",\"db\":")
                   : PUT_LITERAL(at, ",\"snapshot\":\"false\",\"db\":");
    at = PUT_LITERAL(put_bytes(at, buffer_bytes(&d->database)), ",\"sequence\":\"[");
    at = PUT_LITERAL(put_in_sequence(at, &d->last_lsn, d->last_commit), ",");
    at = PUT_LITERAL(put_in_sequence(at, &d->lsn, lsn), "]\"");
    at = PUT_LITERAL(put_bytes(put_finer_times(at, &d->changed_at, time), names), ",\"txId\":");
    at =
        PUT_LITERAL(event->xid ? put_printed(at, &d->xid, event->xid) : PUT_LITERAL(at, "null"), ",\"lsn\":");
    at = PUT_LITERAL(lsn ? put_lsn(at, &d->lsn, lsn) : PUT_LITERAL(at, "null"), ",\"xmin\":null,");
    at = UNLIKELY(d->origin.size && d->origin_commit == event->commit_lsn)
             ? PUT_LITERAL(put_bytes(at, buffer_bytes(&d->origin)), "}")
             : PUT_LITERAL(at, "\"origin\":null,\"origin_lsn\":null}");
    json->line.size = (size_t)(at - json->line.data);
}

void walsift_debezium_add_operation(walsift_json *json, const walsift_event *event, char operation)
{
    debezium_writer *d = json->debezium;
    char *at = reserve_room(&json->line, FIXED_BYTES);
    if (!at)
        return;
    walsift_time now = time_of_writing(d, event);
    at = PUT_LITERAL(at, ",\"op\":\"");
    *at++ = operation;
    at = put_finer_times(put_millis(PUT_LITERAL(at, "\",\"ts_ms\":"), &d->now, now), &d->now, now);
    json->line.size = (size_t)(at - json->line.data);
}

void walsift_debezium_add_millis(walsift_json *json, walsift_time time)
{
    char *at = reserve_room(&json->line, FIXED_BYTES);
    if (at)
        json->line.size = (size_t)(put_millis(PUT_LITERAL(at, ",\"ts_ms\":"), &json->debezium->now, time) -
                                   json->line.data);
}

static walsift_status add_name(walsift_json *json, buffer *out, const char *name, walsift_error *error)
{
    bool is_utf8 = walsift_json_add_string(out, json->escape, bytes_of(name));
    if (is_utf8 && !out->failed)
        return WALSIFT_OK;
    buffer_clear(out);
    return is_utf8 ? FAIL_NOMEM(error)
                   : FAIL_SQL(error, WALSIFT_ERR_VALUE, "22021",
                              "the name of the database or of an origin is not UTF-8, which JSON needs");
}

/* A client learns the name only when it connects. */
walsift_status walsift_debezium_note_database(walsift_json *json, const char *name, walsift_error *error)
{
    debezium_writer *d = json->debezium;
    const walsift_database_facts *facts = walsift_catalog_get_database(json->catalog);
    name = name || !facts ? name : facts->name;
    if (!name && d->database.size)
        return WALSIFT_OK;
    buffer_clear(&d->database);
    TRY(add_name(json, &d->database, name ? name : "", error));
    d->knows_database = name || !json->catalog;
    return WALSIFT_OK;
}

walsift_status walsift_debezium_note_origin(walsift_json *json, const walsift_event *event,
                                            walsift_error *error)
{
    debezium_writer *d = json->debezium;
    d->origin_commit = event->commit_lsn;
    buffer_clear(&d->origin);
    /* With this room, nothing after the name can fail. */
    reserve_room(&d->origin, (uint64_t)strlen(event->name) * ESCAPE_GROWTH + FIXED_BYTES);
    buffer_add_text(&d->origin, "\"origin\":");
    TRY(add_name(json, &d->origin, event->name, error));
    buffer_add_text(&d->origin, ",\"origin_lsn\":");
    walsift_convert_add_integer(&d->origin, (int64_t)event->origin_lsn);
    return WALSIFT_OK;
}
