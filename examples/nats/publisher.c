#include "publisher.h"

#include "../common/cli.h"
#include "../common/failure.h"
#include "key.h"
#include "names.h"

#include <stdlib.h>

static walsift_status add(publisher *p, const walsift_event *event, uint32_t partition, walsift_error *error)
{
    char subject[SUBJECT_SIZE];
    char id[ID_SIZE];
    if (!name_subject(subject, p->broker->stream, event, partition) ||
        !name_id(id, walsift_stream_get_source(p->stream), event, partition))
        return fail(error, WALSIFT_ERR_LIMIT, "the name of a table or of the slot is too long for NATS");
    message m = { .partition = partition, .subject = subject, .id = id, .commit_time = event->commit_time };
    walsift_status status = walsift_json_write(p->json, event, &m.body, error);
    if (status != WALSIFT_OK)
        return status;
    m.body.size--; /* The newline. */
    return outbox_add(p->outbox, &m, error);
}

static walsift_status add_by_key(publisher *p, const walsift_event *event, const walsift_value *row,
                                 walsift_error *error)
{
    uint32_t partition;
    walsift_status status =
        key_partition(p->reader, event->relation, row, p->broker->partitions, &partition, error);
    return status == WALSIFT_OK ? add(p, event, partition, error) : status;
}

/* Adds an event of our own making: for one row, or for the first `copies` partitions. */
static walsift_status add_draft(publisher *p, walsift_event draft, uint32_t copies, walsift_error *error)
{
    const walsift_event *event;
    draft.struct_size = sizeof draft;
    walsift_status status = walsift_event_copy(&draft, NULL, &event, error);
    if (status == WALSIFT_OK && event->kind != WALSIFT_EVENT_TRUNCATE)
        status = add_by_key(p, event, event->new_values ? event->new_values : event->old_values, error);
    for (uint32_t i = 0; status == WALSIFT_OK && i < copies; i++)
        status = add(p, event, i, error);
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
        uint32_t copies = walsift_relation_sends_primary_key(event->relations[i]) ? p->broker->partitions : 1;
        status = add_draft(p, one_table, copies, error);
    }
    return status;
}

/* The two keys can belong to different consumers, so each gets a change that it can apply alone. */
static walsift_status add_key_change(publisher *p, const walsift_event *update, const walsift_value *row,
                                     bool whole, walsift_error *error)
{
    if (!whole && !p->told_of_unchanged) {
        cli_say("a key of table \"%s.%s\" changed, and the server left out the row's TOAST values, which "
                "consumers must fetch; REPLICA IDENTITY FULL avoids that",
                update->relation->schema, update->relation->name);
        p->told_of_unchanged = true;
    }
    walsift_event removal = *update;
    removal.kind = WALSIFT_EVENT_DELETE;
    removal.new_values = NULL;
    if (update->flags & WALSIFT_FLAG_UPDATE_ONLY)
        removal.flags = (update->flags & ~(uint32_t)WALSIFT_FLAG_UPDATE_ONLY) | WALSIFT_FLAG_UNCERTAIN;

    /* A row with gaps keeps its old key, which says whose values fill them. */
    walsift_event arrival = *update;
    arrival.kind = WALSIFT_EVENT_INSERT;
    arrival.new_values = row;
    arrival.old_values = whole ? NULL : update->old_values;

    walsift_status status = add_draft(p, removal, 0, error);
    return status == WALSIFT_OK ? add_draft(p, arrival, 0, error) : status;
}

static walsift_status add_row(publisher *p, const walsift_event *event, walsift_error *error)
{
    if (!walsift_relation_sends_primary_key(event->relation))
        return add(p, event, 0, error);
    if (!event->old_values || !event->new_values)
        return add_by_key(p, event, event->new_values ? event->new_values : event->old_values, error);

    walsift_value *row = malloc(event->relation->column_count * sizeof *row);
    if (!row)
        return fail_without_memory(error);
    bool whole = walsift_event_fill_row(event, row) == 0;
    walsift_status status = walsift_event_changes_key(event, WALSIFT_KEY_PRIMARY)
                                ? add_key_change(p, event, row, whole, error)
                                : add_by_key(p, event, row, error);
    free(row);
    return status;
}

/*
 * A transaction that a reconnect cut off comes again whole. It was committed, so what went out of it stands,
 * and is passed over here however long the outage was.
 */
static bool is_new(publisher *p, const walsift_event *event)
{
    if (event->commit_lsn && event->commit_lsn == p->commit_lsn && event->sequence <= p->sequence)
        return false;
    if (event->commit_lsn) {
        p->commit_lsn = event->commit_lsn;
        p->sequence = event->sequence;
    }
    return true;
}

static walsift_status add_change(publisher *p, const walsift_event *event, walsift_error *error)
{
    switch (event->kind) {
    case WALSIFT_EVENT_INSERT:
    case WALSIFT_EVENT_UPDATE:
    case WALSIFT_EVENT_DELETE:
        return is_new(p, event) ? add_row(p, event, error) : WALSIFT_OK;
    case WALSIFT_EVENT_TRUNCATE:
        return is_new(p, event) ? add_truncate(p, event, error) : WALSIFT_OK;
    case WALSIFT_EVENT_MESSAGE:
        return is_new(p, event) ? add(p, event, 0, error) : WALSIFT_OK;
    default:
        return WALSIFT_OK;
    }
}

walsift_status publish(publisher *p, const walsift_event *event, walsift_error *error)
{
    walsift_status status = add_change(p, event, error);
    if (status == WALSIFT_OK && event->position)
        status = outbox_add_position(p->outbox, event->position, error);
    return status;
}
