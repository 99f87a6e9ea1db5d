/* Subqueries behind a consumer: without memory, in large transactions, and as they are stored. */
#include "match/subquery_parts.h"
#include "support/support.h"

#include <stdlib.h>
#include <string.h>
#include <walsift/consumer.h>

#define SPEC "t WHERE (n IN (SELECT id FROM groups WHERE owner IN (SELECT id FROM users WHERE active)))"
#define FIRST_ROWS                                                                                           \
    "TRUNCATE t, groups, users; INSERT INTO users VALUES (1, true), (2, false);"                             \
    "INSERT INTO groups VALUES (1, 1), (2, 2), (3, 3); INSERT INTO t VALUES (1, 1), (2, 2), (3, 3)"

/* The rows that a consumer has, as a bit for each id. Row 3 is never to be seen. */
typedef struct {
    walsift_consumer *consumer;
    const test_allocator *allocator;
    uint32_t rows, committed;
} replica;

static test_server *start_server(void)
{
    test_server *s = server_new(&(server_options){ .settings = "logical_decoding_work_mem = 64kB" });
    /* Each collation that the client reads would be more of the same allocations. */
    server_sql(s, "DELETE FROM pg_collation WHERE oid > 1000; CREATE TABLE t (id int PRIMARY KEY, n int);"
                  "CREATE TABLE groups (id int PRIMARY KEY, owner int); CREATE TABLE users (id int PRIMARY "
                  "KEY, active bool);"
                  "CREATE PUBLICATION p FOR ALL TABLES;" FIRST_ROWS);
    return s;
}

static walsift_status open_replica(replica *r, test_server *s, const walsift_client_options *client)
{
    walsift_consumer_options options = { .struct_size = sizeof options,
                                         .conninfo = s->conninfo,
                                         .slot = "s",
                                         .publication = "p",
                                         .spec = SPEC,
                                         .client = client,
                                         .flags = WALSIFT_CONSUMER_NOTICES };
    return walsift_consumer_new(&options, &r->consumer, NULL);
}

static uint32_t bit_of(const walsift_event *row, bool is_old)
{
    const walsift_value *id = is_old && row->old_values ? row->old_values : row->new_values;
    cr_assert(id->size == 1 && *id->data != '3');
    return 1U << (*id->data - '0');
}

static void await_rows(replica *r, uint32_t rows)
{
    size_t failing = r->allocator ? r->allocator->fail_at : 0;
    for (double end = seconds_now() + PATIENCE; r->committed != rows;) {
        const walsift_step *step;
        walsift_error error;
        walsift_status status = walsift_consumer_next(r->consumer, 5, &step, &error);
        cr_assert(status >= 0 || (status == WALSIFT_ERR_NOMEM && failing), "allocation %zu: %s", failing,
                  error.message);
        cr_assert_lt(seconds_now(), end, "allocation %zu: it has the rows %#x, not %#x", failing,
                     r->committed, rows);
        uint32_t kind = status == WALSIFT_OK ? step->kind : 0;
        if (kind == WALSIFT_STEP_PUT)
            r->rows |= bit_of(step->event, false);
        else if (kind == WALSIFT_STEP_DELETE)
            r->rows &= ~bit_of(step->event, true);
        else if (kind == WALSIFT_STEP_EMPTY || kind == WALSIFT_STEP_ROLL_BACK)
            r->rows = kind == WALSIFT_STEP_EMPTY ? 0 : r->committed;
        else if (kind == WALSIFT_STEP_COMMIT && walsift_consumer_commit(r->consumer, NULL) == WALSIFT_OK)
            r->committed = r->rows;
    }
}

Test(subquery_consumer, a_failed_allocation_loses_nothing_and_leaks_nothing)
{
    test_random random = random_start();
    test_server *s = start_server();
    test_allocator a;
    for (size_t run = 0, calls = 0; run <= test_size(20); run++) {
        walsift_client_options client = { .struct_size = sizeof client,
                                          .reconnect_min_ms = 1,
                                          .allocator = &a.allocator };
        test_allocator_init(&a, run ? 1 + random_below(&random, calls) : 0, run ? FAIL_ONCE : FAIL_NEVER);
        replica r = { .allocator = &a };
        if (open_replica(&r, s, &client) == WALSIFT_OK) {
            await_rows(&r, 1 << 1);
            server_sql(s, "INSERT INTO t VALUES (4, 2), (5, 1); UPDATE users SET active = NOT active");
            await_rows(&r, 1 << 2 | 1 << 4);
            walsift_consumer_free(r.consumer);
        }
        cr_assert_eq(a.live, 0, "allocation %zu leaks", a.fail_at);
        calls = run ? calls : a.calls;
        server_await(s, "SELECT NOT EXISTS (SELECT FROM pg_replication_slots WHERE active)");
        server_sql(s, "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots");
        server_sql(s, FIRST_ROWS);
    }
}

Test(subquery_consumer, a_streamed_transaction_beyond_the_budget_is_judged_at_its_commit)
{
    test_server *s = start_server();
    walsift_stream_options stream = { .struct_size = sizeof stream, .memory_budget = 65536 };
    replica r = { 0 };
    cr_assert_eq(open_replica(&r, s,
                              &(walsift_client_options){ .struct_size = sizeof(walsift_client_options),
                                                         .flags = WALSIFT_CLIENT_STREAMING,
                                                         .stream = &stream }),
                 WALSIFT_OK);
    await_rows(&r, 1 << 1);
    server_sql(s, "BEGIN; INSERT INTO t VALUES (4, 2); SAVEPOINT s; INSERT INTO users VALUES (3, true);"
                  "INSERT INTO t SELECT i, 1 FROM generate_series(10, 5000) i; ROLLBACK TO s; UPDATE t SET n "
                  "= n WHERE id = 3;"
                  "INSERT INTO t SELECT i, 1 FROM generate_series(10, 20000) i; UPDATE users SET active = "
                  "NOT active; COMMIT");
    await_rows(&r, 1 << 2 | 1 << 4);
    walsift_consumer_free(r.consumer);
}

static int compare_texts(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* In hex, with the name of an inner table in place of its OID. */
static const char *stored_text(walsift_bytes bytes, uint32_t groups, uint32_t users)
{
    const char *text = "";
    for (size_t at = 0; at < bytes.size;) {
        uint32_t oid = at + 4 <= bytes.size ? load_u32(bytes.data + at) : 0;
        const char *name = oid == groups ? "<groups>" : oid == users ? "<users>" : NULL;
        text = name ? format_text("%s%s", text, name) : format_text("%s%02x", text, (uint8_t)bytes.data[at]);
        at += name ? 4 : 1;
    }
    return text;
}

Test(subquery_consumer, stores_the_frozen_form)
{
    test_server *s = start_server();
    walsift_row_store *store;
    cr_assert_eq(walsift_memory_store_new(NULL, &store, NULL), WALSIFT_OK);
    walsift_stream_options stream = { .struct_size = sizeof stream, .row_store = store };
    replica r = { 0 };
    cr_assert_eq(open_replica(&r, s,
                              &(walsift_client_options){ .struct_size = sizeof(walsift_client_options),
                                                         .stream = &stream }),
                 WALSIFT_OK);
    await_rows(&r, 1 << 1);
    walsift_consumer_free(r.consumer);

    uint32_t groups = (uint32_t)strtoul(server_rows(s, "SELECT 'groups'::regclass::oid"), NULL, 10);
    uint32_t users = (uint32_t)strtoul(server_rows(s, "SELECT 'users'::regclass::oid"), NULL, 10);
    const uint64_t spaces[] = {
        SUBQUERY_SPACE,           INNER_TABLE_SPACE,  WANTED_SPACE, INNER_ROW_SPACES + groups,
        INNER_ROW_SPACES + users, INNER_VERSION_SPACE
    };
    const char *lines[32];
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(spaces); i++) {
        for (walsift_bytes key = { 0 }, value;
             store->next(store->context, spaces[i], key, &key, NULL) == WALSIFT_OK;) {
            key.data = memcpy(test_memory(key.size), key.data, key.size);
            cr_assert(count < COUNT_OF(lines) &&
                      store->get(store->context, spaces[i], key, &value, NULL) == WALSIFT_OK);
            /* A version is made of the server's xids. */
            const char *shown = spaces[i] == INNER_VERSION_SPACE ? format_text("<%zu bytes>", value.size)
                                                                 : stored_text(value, groups, users);
            lines[count++] = format_text("%zu %s %s\n", i, stored_text(key, groups, users), shown);
        }
    }
    walsift_memory_store_free(store);
    qsort((void *)lines, count, sizeof *lines, compare_texts);
    const char *text = "";
    for (size_t i = 0; i < count; i++)
        text = format_text("%s%s", text, lines[i]);
    expect_same_lines("row memory", text,
                      frozen_fixture("tests/match/fixtures/subqueries-1.txt", text, strlen(text)).data);
}
