#include "publisher.h"

#include "../common/cli.h"
#include "../common/failure.h"
#include "../common/writer.h"
#include "key.h"
#include "names.h"

#include <inttypes.h>
#include <stdio.h>

static walsift_status add(publisher *p, const walsift_event *event, uint32_t partition, walsift_error *error)
{
    char subject[SUBJECT_SIZE];
    char id[ID_SIZE];
    /* A copy that comes again must not pass for a duplicate, since a truncate has gone before it. */
    bool has_place = event->kind == WALSIFT_EVENT_MESSAGE || event->commit_lsn;
    if (!has_place)
        snprintf(id, sizeof id, "copy:%" PRIu64 ":%" PRIu64, p->run, ++p->unplaced);
    if (!name_subject(subject, p->broker->stream, event, partition) ||
        (has_place &&
         !name_id(id, walsift_stream_get_source(walsift_client_stream(p->client)), event, partition)))
        return fail(error, WALSIFT_ERR_LIMIT, "the name of a table or of the slot is too long for NATS");
    message m = { .partition = partition, .subject = subject, .id = id, .commit_time = event->commit_time };
    walsift_status status = walsift_json_write(p->json, event, &m.body, error);
    if (status != WALSIFT_OK)
        return status;
    m.body.size--; /* The newline. */
    return outbox_add(p->outbox, &m, error);
}

/* Before a copy, nothing says which partitions have rows of the table. */
static walsift_status add_truncate(publisher *p, const walsift_event *event,
                                   const walsift_relation *const *tables, uint32_t count,
                                   walsift_error *error)
{
    walsift_status status = WALSIFT_OK;
    for (uint32_t i = 0; status == WALSIFT_OK && i < count; i++) {
        walsift_event draft = *event;
        draft.struct_size = sizeof draft;
        draft.relations = &tables[i];
        draft.relation_count = 1;
        const walsift_event *one_table;
        status = walsift_event_copy(&draft, NULL, &one_table, error);
        uint32_t copies = walsift_keyed_has_key(tables[i]) || !event->commit_lsn ? p->broker->partitions : 1;
        for (uint32_t partition = 0; status == WALSIFT_OK && partition < copies; partition++)
            status = add(p, one_table, partition, error);
        walsift_event_free(one_table);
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
    return status == WALSIFT_OK ? add(p, event, partition, error) : status;
}

walsift_status publisher_add(publisher *p, const walsift_event *event, walsift_error *error)
{
    switch (event->kind) {
    case WALSIFT_EVENT_INSERT:
    case WALSIFT_EVENT_UPDATE:
    case WALSIFT_EVENT_DELETE:
        return add_row(p, event, error);
    case WALSIFT_EVENT_TRUNCATE:
        return add_truncate(p, event, event->relations, event->relation_count, error);
    case WALSIFT_EVENT_TABLE_LEFT:
    case WALSIFT_EVENT_RESET: {
        walsift_status status = event->kind == WALSIFT_EVENT_RESET
                                    ? WALSIFT_OK
                                    : repeat_successor(p->client, event->relation, error);
        return status == WALSIFT_OK ? add_truncate(p, &(walsift_event){ .kind = WALSIFT_EVENT_TRUNCATE },
                                                   &event->relation, 1, error)
                                    : status;
    }
    case WALSIFT_EVENT_BEGIN:
    case WALSIFT_EVENT_COMMIT:
        p->commit_lsn = event->kind == WALSIFT_EVENT_BEGIN ? event->commit_lsn : 0;
        p->schema_changes = 0;
        return WALSIFT_OK;
    case WALSIFT_EVENT_SCHEMA_CHANGE: {
        walsift_event placed = *event;
        placed.commit_lsn = p->commit_lsn;
        placed.sequence = ++p->schema_changes;
        return add(p, &placed, 0, error);
    }
    case WALSIFT_EVENT_MESSAGE:
    case WALSIFT_EVENT_PARTITION_CHANGE:
        return add(p, event, 0, error);
    default:
        return WALSIFT_OK;
    }
}
