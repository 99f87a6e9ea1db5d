/* Debezium's records: the state of a writer for them, and what the files that write them share. */
#ifndef WALSIFT_OUTPUT_DEBEZIUM_RECORDS_H
#define WALSIFT_OUTPUT_DEBEZIUM_RECORDS_H

#include "output/table.h"
#include "types/scan.h"

enum {
    MOST_PREFIX_BYTES = 200,
    TOPIC_BYTES = MOST_PREFIX_BYTES + sizeof ".transaction",
    MOST_DIGITS = 24
};

/* A number with its text, which ends in the middle of `room` so that it can be copied as one block. */
typedef struct {
    uint64_t value;
    size_t size; /* 0 before the first. */
    char room[2 * MOST_DIGITS];
} printed_number;

/* How many events a transaction has had for one table. */
typedef struct {
    uint64_t count;
    size_t size;
    char name[]; /* As a JSON string, not terminated. */
} collection;

/* Where a record lies in the writer's line. An absent part has the size 0. */
typedef struct {
    const char *topic;
    size_t key_at, key_size, value_at, value_size;
    collection *counted; /* The one that counts it, or NULL. */
    uint32_t other;      /* With a `header`, the index of the record whose key that holds. */
    const char *header;
} record_place;

typedef struct debezium_writer {
    uint32_t decimals;
    bool has_clock, knows_database;
    walsift_time clock;
    walsift_lsn last_commit;
    walsift_lsn origin_commit; /* The commit LSN of the transaction that `origin` is for. */
    printed_number now, changed_at, last_lsn, lsn, xid;
    buffer records;    /* Of record_place. */
    buffer source_top; /* ,"source":{"version":"…","connector":"postgresql","name":"…","ts_ms": */
    buffer database;   /* As a JSON string. */
    buffer origin;     /* "origin":"a","origin_lsn":1 */
    char prefix[TOPIC_BYTES], message_topic[TOPIC_BYTES], transaction_topic[TOPIC_BYTES];
} debezium_writer;

static inline bool is_in_topic(char c)
{
    return ascii_is_letter(c) || ascii_is_digit(c) || c == '.' || c == '_' || c == '-';
}

static inline record_place *record_places(const debezium_writer *d, size_t *count)
{
    *count = d->records.size / sizeof(record_place);
    return (record_place *)(void *)d->records.data;
}

/* records.c */

walsift_status walsift_debezium_write(walsift_json *json, open_transaction *transaction,
                                      const walsift_event *event, walsift_error *error);

/* writer.c */

/* After a failure, close it all the same. */
walsift_status walsift_debezium_open(walsift_json *json, const walsift_json_options *options,
                                     walsift_error *error);
/* Accepts a writer of another format. */
void walsift_debezium_close(walsift_json *json);

/* False past the last. */
bool walsift_debezium_record(const walsift_json *json, uint32_t index, walsift_record *out);

/* source.c */

walsift_status walsift_debezium_note_database(walsift_json *json, const char *name, walsift_error *error);
walsift_status walsift_debezium_note_origin(walsift_json *json, const walsift_event *event,
                                            walsift_error *error);

/* Each adds members to the writer's line, after a comma. `names` are "schema" and "table". */
void walsift_debezium_add_source(walsift_json *json, const walsift_event *event, walsift_bytes names);
void walsift_debezium_add_operation(walsift_json *json, const walsift_event *event, char operation);
void walsift_debezium_add_millis(walsift_json *json, walsift_time time);

/* The clock, or what stands in for it. */
static inline walsift_time time_of_writing(const debezium_writer *d, const walsift_event *event)
{
    return d->has_clock ? d->clock : event->send_time ? event->send_time : event->commit_time;
}

/* schema_change.c. It adds the value of a Schema Change or a Partition Change to the writer's line. */
walsift_status walsift_debezium_add_schema_change(walsift_json *json, const walsift_event *event,
                                                  walsift_error *error);

#endif
