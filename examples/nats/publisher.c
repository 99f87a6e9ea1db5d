#include "publisher.h"

#include "../common/cli.h"
#include "../common/failure.h"
#include "../common/writer.h"
#include "key.h"
#include "names.h"

#include <inttypes.h>
#include <stdio.h>

static walsift_status add_record(publisher *p, const walsift_event *event, uint32_t partition, uint32_t index,
                                 const walsift_record *record, walsift_error *error)
{
    char subject[SUBJECT_SIZE];
    char id[ID_SIZE];
    /* A copy that comes again must not pass for a duplicate, since a truncate has gone before it. */
    bool has_place = event->kind == WALSIFT_EVENT_MESSAGE || event->commit_lsn;
    if (!has_place)
        snprintf(id, sizeof id, "copy:%" PRIu64 ":%" PRIu64, p->run, ++p->unplaced);
    if (!name_subject(subject, p->broker->stream, event, partition) ||
        (has_place &&
         !name_id(id, walsift_stream_get_source(walsift_client_stream(p->client)), event, partition, index)))
        return fail(error, WALSIFT_ERR_LIMIT, "the name of a table or of the slot is too long for NATS");
    message m = { .partition = partition,
                  .subject = subject,
                  .id = id,
                  .key = record->key,
                  .body = record->value,
                  .commit_time = event->commit_time };
    return outbox_add(p->outbox, &m, error);
}

/* Publishes the event's records in `count` partitions from `first` on. */
static walsift_status add(publisher *p, const walsift_event *event, uint32_t first, uint32_t count,
                          walsift_error *error)
{
    walsift_bytes lines;
    format_prepare_for(p->json, p->options, event, true);
    walsift_status status = walsift_json_write(p->json, event, &lines, error);
    const walsift_record *record;
    for (uint32_t i = 0; status == WALSIFT_OK && (record = walsift_json_record(p->json, i)) != NULL; i++) {
        for (uint32_t partition = first; status == WALSIFT_OK && partition < first + count; partition++)
            status = add_record(p, event, partition, i, record, error);
    }
    return status;
}

/* Before a copy, nothing says which partitions have rows of the table. */
static walsift_status add_emptying(publisher *p, walsift_event draft, const walsift_relation *table,
                                   walsift_error *error)
{
    draft.struct_size = sizeof draft;
    const walsift_event *event;
    walsift_status status = walsift_event_copy(&draft, NULL, &event, error);
    if (status == WALSIFT_OK)
        status = add(p, event, 0,
                     walsift_keyed_has_key(table) || !draft.commit_lsn ? p->broker->partitions : 1, error);
    walsift_event_free(event);
    return status;
}

static walsift_status add_truncate(publisher *p, const walsift_event *event, walsift_error *error)
{
    walsift_status status = WALSIFT_OK;
    for (uint32_t i = 0; status == WALSIFT_OK && i < event->relation_count; i++) {
        walsift_event one_table = *event;
        one_table.relations = &event->relations[i];
        one_table.relation_count = 1;
        status = add_emptying(p, one_table, event->relations[i], error);
    }
    return status;
}

static walsift_status add_row(publisher *p, const walsift_event *event, walsift_error *error)
{
    if (event->kind == WALSIFT_EVENT_INSERT && event->old_values && !p->told_of_unchanged) {
        cli_say("a key of table \"%s.%s\" changed, and the server left out the row's TOAST values, which "
                "consumers must fetch; REPLICA IDENTITY FULL avoids that",
                event->relation->schema, event->relation->name);
        p->told_of_unchanged = true;
    }
    uint32_t partition = 0;
    walsift_status status = WALSIFT_OK;
    if (walsift_keyed_has_key(event->relation))
        status = key_partition(p->reader, event, p->broker->partitions, &partition, error);
    return status == WALSIFT_OK ? add(p, event, partition, 1, error) : status;
}

walsift_status publisher_add(publisher *p, const walsift_event *event, walsift_error *error)
{
    switch (event->kind) {
    case WALSIFT_EVENT_INSERT:
    case WALSIFT_EVENT_UPDATE:
    case WALSIFT_EVENT_DELETE:
        return add_row(p, event, error);
    case WALSIFT_EVENT_TRUNCATE:
        return add_truncate(p, event, error);
    case WALSIFT_EVENT_TABLE_LEFT:
    case WALSIFT_EVENT_RESET: {
        walsift_status status = event->kind == WALSIFT_EVENT_RESET
                                    ? WALSIFT_OK
                                    : repeat_successor(p->client, event->relation, error);
        return status == WALSIFT_OK
                   ? add_emptying(p,
                                  (walsift_event){ .kind = WALSIFT_EVENT_RESET, .relation = event->relation },
                                  event->relation, error)
                   : status;
    }
    case WALSIFT_EVENT_BEGIN:
    case WALSIFT_EVENT_COMMIT:
        p->commit_lsn = event->kind == WALSIFT_EVENT_BEGIN ? event->commit_lsn : 0;
        p->schema_changes = 0;
        /* Only Debezium's records say something of the transaction. In format 1 each change is an object. */
        return p->options->format == WALSIFT_FORMAT_DEBEZIUM ? add(p, event, 0, 1, error) : WALSIFT_OK;
    case WALSIFT_EVENT_SCHEMA_CHANGE: {
        walsift_event placed = *event;
        placed.commit_lsn = p->commit_lsn;
        placed.sequence = ++p->schema_changes;
        return add(p, &placed, 0, 1, error);
    }
    case WALSIFT_EVENT_MESSAGE:
    case WALSIFT_EVENT_PARTITION_CHANGE:
    case WALSIFT_EVENT_ORIGIN:
        return add(p, event, 0, 1, error);
    default:
        return WALSIFT_OK;
    }
}
