/* Table sync together with the stream's other flags. */
#include "pq/reader.h"

#include <string.h>

/* Acknowledges all that comes, until a row with this id has. Returns the transcript. */
static const char *take_until(reader *r, const char *name, const char *id)
{
    for (double end = seconds_now() + PATIENCE; !strstr(r->transcript.data, id);) {
        walsift_status status = reader_step(r, 10);
        cr_assert(status >= 0 && seconds_now() < end, "%s: no %s in %s: %s", name, id, r->transcript.data,
                  status < 0 ? r->error.message : r->notices.data);
        if (r->position)
            reader_ack(r);
    }
    return r->transcript.data;
}

Test(combinations, tables_are_copied_and_then_streamed_under_any_flags)
{
    static const struct {
        const char *name;
        uint32_t flags;
    } rows[] = {
        { "two-phase", WALSIFT_STREAM_TWO_PHASE },
        { "two-phase with checkpoints", WALSIFT_STREAM_TWO_PHASE | WALSIFT_STREAM_STRICT },
        { "routes with checkpoints", WALSIFT_STREAM_ROUTER | WALSIFT_STREAM_STRICT },
        { "all", WALSIFT_STREAM_ROUTER | WALSIFT_STREAM_STRICT | WALSIFT_STREAM_TWO_PHASE },
    };
    test_server *s = source_without_slot("max_prepared_transactions = 2");
    if (s->version < 15)
        cr_skip_test("two-phase decoding needs PostgreSQL 15");
    const walsift_spec *spec;
    cr_assert_eq(walsift_spec_new("t", NULL, &spec, NULL), WALSIFT_OK);
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        const char *name = rows[i].name;
        server_sql(s, "TRUNCATE t; INSERT INTO t VALUES (110)");
        reader *r =
            READER(s, .client = { .flags = WALSIFT_CLIENT_CREATE_SLOT, .slot = format_text("s%zu", i) },
                   .stream.flags = WALSIFT_STREAM_SYNC | rows[i].flags);
        walsift_stream *stream = walsift_client_stream(r->client);
        walsift_route *route;
        walsift_lsn first;
        if (rows[i].flags & WALSIFT_STREAM_ROUTER)
            cr_assert_eq(
                walsift_router_add_route(
                    walsift_stream_router(stream), spec,
                    &(walsift_route_options){ .struct_size = sizeof(walsift_route_options), .id = "r" },
                    &route, &first, &r->error),
                WALSIFT_OK, "%s", r->error.message);
        take_until(r, name, "110");
        while (!walsift_client_get_counters(r->client)->replicating) {
            cr_assert_geq(reader_step(r, 10), 0, "%s: %s", name, r->error.message);
            reader_ack(r);
        }
        server_sql(s, "BEGIN; INSERT INTO t VALUES (220); PREPARE TRANSACTION 'g'");
        server_sql(s, "COMMIT PREPARED 'g'");
        source_insert(s, 330, 330);
        const char *got = take_until(r, name, "330");
        const char *second = rows[i].flags & WALSIFT_STREAM_TWO_PHASE ? "B 220 P" : "B 220 C";
        cr_expect(count_matches(got, "110") == 1 && count_matches(got, "220") == 1 && strstr(got, second),
                  "%s: %s", name, got);

        /* A second copy, under a snapshot of its own, has all three rows. */
        if (rows[i].flags & WALSIFT_STREAM_STRICT) {
            reader_transcript(r);
            walsift_sync *sync = walsift_stream_sync(stream);
            cr_assert_eq(walsift_sync_repeat(sync, walsift_sync_next_table(sync, NULL)->relation->oid, NULL),
                         WALSIFT_OK);
            cr_expect(strstr(take_until(r, name, "330"), "110 220 330"), "%s: %s", name, r->transcript.data);
        }
        reader_free(r);
    }
    walsift_spec_release(spec);
}
