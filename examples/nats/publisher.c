#include "publisher.h"

#include "../common/cli.h"
#include "../common/failure.h"
#include "key.h"
#include "names.h"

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

static walsift_status add_truncate(publisher *p, const walsift_event *event, walsift_error *error)
{
    walsift_status status = WALSIFT_OK;
    for (uint32_t i = 0; status == WALSIFT_OK && i < event->relation_count; i++) {
        walsift_event draft = *event;
        draft.struct_size = sizeof draft;
        draft.relations = &event->relations[i];
        draft.relation_count = 1;
        const walsift_event *one_table;
        status = walsift_event_copy(&draft, NULL, &one_table, error);
        uint32_t copies = walsift_keyed_has_key(event->relations[i]) ? p->broker->partitions : 1;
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

static walsift_status add_change(publisher *p, const walsift_event *event, walsift_error *error)
{
    switch (event->kind) {
    case WALSIFT_EVENT_INSERT:
    case WALSIFT_EVENT_UPDATE:
    case WALSIFT_EVENT_DELETE:
        return add_row(p, event, error);
    case WALSIFT_EVENT_TRUNCATE:
        return add_truncate(p, event, error);
    case WALSIFT_EVENT_MESSAGE:
        return add(p, event, 0, error);
    default:
        return WALSIFT_OK;
    }
}

/*
 * A transaction that a reconnect cut off comes again whole. It was committed, so what went out of it stands,
 * and is passed over here however long the outage was.
 */
walsift_status publisher_push(publisher *p, const walsift_event *event, walsift_error *error)
{
    if (event->kind == WALSIFT_EVENT_BEGIN && event->commit_lsn != p->commit_lsn) {
        p->commit_lsn = event->commit_lsn;
        p->furthest = 0;
    }
    if (event->kind == WALSIFT_EVENT_BEGIN)
        p->sequence = 0;
    bool is_change = event->commit_lsn && event->sequence;
    if (is_change)
        p->sequence = event->sequence;
    /* A Relation can release held rows. They went out before only if a later change did. */
    if (event->kind == WALSIFT_EVENT_RELATION)
        p->repeating = p->sequence < p->furthest;
    else
        p->repeating = is_change && p->sequence <= p->furthest;
    if (p->sequence > p->furthest)
        p->furthest = p->sequence;
    return walsift_keyed_push(p->keyed, event, error);
}

walsift_status publisher_step(publisher *p, walsift_error *error)
{
    const walsift_event *event;
    walsift_status status = walsift_keyed_next(p->keyed, &event, error);
    if (status == WALSIFT_ERR_LIMIT)
        return fail(error, status, "%s; raise --max-held", error->message);
    if (status == WALSIFT_OK && !p->repeating)
        status = add_change(p, event, error);
    if (status == WALSIFT_OK && event->position)
        status = outbox_add_position(p->outbox, event->position, error);
    return status;
}
