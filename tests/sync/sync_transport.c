#include "sync/sync_transport.h"

void transport_drain(transport *t)
{
    while (!t->crashed) {
        const walsift_event *event;
        walsift_error error;
        walsift_status status;
        PERSIST(status, walsift_stream_next(t->stream, &event, &error));
        if (status == WALSIFT_AGAIN)
            return;
        if (status != WALSIFT_OK)
            fail_test("%s, after: %s", error.message, t->replica.log.data);
        replica_take(&t->replica, event);
        t->crashed = t->crashes && random_one_in(t->crashes, 150);
        if (event->position && !t->crashed) {
            PERSIST(status, replica_store(&t->replica, t->stream));
            if (status != WALSIFT_OK || walsift_stream_ack(t->stream, event->position, NULL) != WALSIFT_OK)
                fail_test("cannot store and acknowledge, after: %s", t->replica.log.data);
        }
    }
}

void transport_reconnect(transport *t)
{
    walsift_source source = { .struct_size = sizeof source,
                              .system_id = 42,
                              .wal_end = UINT32_MAX,
                              .timeline = 1 + t->later_timelines,
                              .timeline_history = t->later_timelines ? "1\t0/186A0\tpromoted\n" : NULL,
                              .slot = "s",
                              .slot_position = 50 };
    walsift_stream_reset(t->stream);
    walsift_status status;
    PERSIST(status, walsift_stream_attach(t->stream, &source, &t->start, NULL));
    if (status != WALSIFT_OK)
        fail_test("cannot attach");
    transport_drain(t);
}

void transport_restart(transport *t)
{
    if (t->stream)
        replica_crash(&t->replica);
    walsift_stream_free(t->stream);
    t->setup.stream.flags |= WALSIFT_STREAM_SYNC | WALSIFT_STREAM_STRICT;
    t->setup.stream.checkpoint = (walsift_bytes){ t->replica.checkpoint.data, t->replica.checkpoint.size };
    t->stream = scripted_stream_new(&t->setup);
    t->sync = walsift_stream_sync(t->stream);
    t->crashed = false;
    transport_reconnect(t);
}

void transport_free(transport *t)
{
    walsift_stream_free(t->stream);
    replica_free(&t->replica);
}

void transport_send(transport *t, const char *bytes, size_t size)
{
    if (walsift_stream_feed(t->stream, bytes, size, NULL) != WALSIFT_OK)
        fail_test("cannot feed");
    transport_drain(t);
}

const walsift_relation *transport_relation(const char *name)
{
    const walsift_column *const columns[] = {
        NEW_COLUMN(.name = "id", .type_oid = 23, .typmod = -1, .flags = WALSIFT_COLUMN_IDENTITY),
        NEW_COLUMN(.name = "v", .type_oid = 25, .typmod = -1),
    };
    walsift_relation_options options = { .struct_size = sizeof options,
                                         .oid = SCRIPT_TABLE_OID(*name),
                                         .name = name,
                                         .column_count = 2,
                                         .columns = columns };
    const walsift_relation *relation;
    if (walsift_relation_new(&options, &relation, NULL) != WALSIFT_OK)
        fail_test("cannot make a relation");
    return relation;
}

void transport_request(transport *t, const char *name)
{
    const walsift_relation *relation = transport_relation(name);
    walsift_status status;
    PERSIST(status, walsift_sync_request(t->sync, relation, NULL));
    walsift_relation_release(relation);
    if (status != WALSIFT_OK)
        fail_test("cannot request %s", name);
}

walsift_status transport_plan(transport *t, const char *name, walsift_lsn cut)
{
    walsift_sync_plan_options plan = { .struct_size = sizeof plan,
                                       .relation = transport_relation(name),
                                       .cut = cut,
                                       .stamp = { "planned", strlen("planned") } };
    walsift_status status;
    PERSIST(status, walsift_sync_plan(t->sync, &plan, NULL));
    walsift_relation_release(plan.relation);
    return status;
}

walsift_status transport_copy(transport *t, const char *name, const char *row)
{
    uint32_t oid = SCRIPT_TABLE_OID(*name);
    walsift_status status;
    PERSIST(status, row ? walsift_sync_feed(t->sync, oid, row, strlen(row), NULL)
                        : walsift_sync_finish(t->sync, oid, NULL));
    transport_drain(t);
    return status;
}

walsift_status transport_update(transport *t, const char *name, walsift_lsn position)
{
    const walsift_relation *relation = transport_relation(name);
    walsift_status status;
    PERSIST(status, walsift_sync_update(t->sync, relation, (walsift_bytes){ "updated", strlen("updated") },
                                        position, NULL));
    walsift_relation_release(relation);
    transport_drain(t);
    return status;
}
