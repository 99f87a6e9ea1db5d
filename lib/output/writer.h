/* The state of a JSON writer, shared by its files. */
#ifndef WALSIFT_OUTPUT_WRITER_H
#define WALSIFT_OUTPUT_WRITER_H

#include "base/arena.h"
#include "base/map.h"
#include "base/oid_cache.h"
#include "output/escape.h"

#include <walsift/json.h>

/* What one destination has had of its open transaction. */
typedef struct {
    const void *destination;
    bool is_open;
    bool has_changes;
    bool lacks_end_lsn; /* Its Begin had none. */
    uint64_t event_count;
    map collections; /* Debezium's counts, by table. */
} open_transaction;

struct walsift_json {
    uint32_t flags; /* Only those that are for its format. Format 1 has WALSIFT_JSON_WAL2JSON too. */
    uint32_t format;
    uint32_t skipped_actions;
    text_escaper *escape;
    const walsift_catalog *catalog;
    const uint64_t *facts_version; /* The catalog's, if prepared tables depend on it; else a constant. */
    buffer line;
    map tables;              /* Of json_table, by OID. */
    oid_cache recent_tables; /* Some of those, by the address of their relation. */
    size_t table_bytes;
    arena scratch; /* For the text of binary values and times. */
    buffer spare;  /* For text that one function builds, and then moves. */

    /* The "xid" and "timestamp" keys, which stay the same through a transaction. */
    struct {
        uint32_t xid;
        walsift_time time;
        buffer text;
    } transaction_keys;

    open_transaction transaction; /* Of the destination NULL. */
    map other_transactions;       /* Of open_transaction, by destination. */
    char *message_prefixes, *skipped_message_prefixes;
    struct debezium_writer *debezium; /* NULL in other formats. */
    walsift_record record;
    walsift_allocator allocator;
};

static inline bool imitates_wal2json(const walsift_json *json)
{
    return json->flags & WALSIFT_JSON_WAL2JSON;
}

/* Each writes an event that the writer has accepted for its format. */
walsift_status walsift_json_write_line(walsift_json *json, const walsift_event *event, walsift_error *error);
walsift_status walsift_json_write_wal2json_1(walsift_json *json, const open_transaction *transaction,
                                             const walsift_event *event, walsift_error *error);

#endif
