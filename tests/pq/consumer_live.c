/* The steps of a consumer, and its state folder. */
#include "support/proxy.h"
#include "support/support.h"

#include <string.h>
#include <walsift/consumer.h>

#define REQUIRE_OK(call) ((call) == WALSIFT_OK ? (void)0 : fail_test("line %d: %s", __LINE__, error.message))
#define ROWS(from, to) "INSERT INTO t SELECT i, 1, md5(i::text) FROM generate_series(" #from ", " #to ") i"

static walsift_error error;

/* A store with transactions, which keeps only a line for each step. */
typedef struct {
    test_server *server;
    walsift_consumer_options options;
    blob checkpoint, steps;
    size_t committed_size;
    size_t puts, roll_backs, commits;
    walsift_status note_status; /* What reading a Put's note has to give. */
    uint32_t key;               /* That of the last row. */
} store;

static store store_new(const char *rows)
{
    test_server *s = server_new(NULL);
    server_sql(s,
               "CREATE TABLE t (id int PRIMARY KEY, n int, note text); CREATE PUBLICATION p FOR TABLE t;"
               "ALTER TABLE t ALTER note SET STORAGE EXTERNAL; %s",
               rows);
    return (store){ s, .options = { sizeof(walsift_consumer_options), .conninfo = s->conninfo, .slot = "s",
                                    .publication = "p" } };
}

static void take(store *t, walsift_consumer *consumer, const walsift_step *step)
{
    static const char *const names[] = {
        "", "put", "delete", "empty", "", "", "", "ready", "remove", "event"
    };
    int64_t id = 0;
    walsift_bytes note = { 0 }, key;
    if (step->row)
        REQUIRE_OK(walsift_field_int64(step->row, "id", &id, &error));
    if (step->kind == WALSIFT_STEP_PUT)
        cr_assert_eq(walsift_field_text(step->row, "note", &note, &error), t->note_status, "%s",
                     error.message);
    if (step->row)
        REQUIRE_OK(walsift_row_key(step->row, step->key, &key, &error));
    t->key = step->row ? step->key : t->key;
    if (*names[step->kind])
        blob_printf(&t->steps, "%s %d %zu\n", names[step->kind], (int)id, note.size);
    t->puts += step->kind == WALSIFT_STEP_PUT;
    if (step->kind == WALSIFT_STEP_ROLL_BACK) {
        t->roll_backs++;
        t->steps.size = t->committed_size;
    } else if (step->kind == WALSIFT_STEP_COMMIT) {
        t->commits++;
        t->committed_size = t->steps.size;
        blob_clear(&t->checkpoint);
        blob_add(&t->checkpoint, step->checkpoint.data, step->checkpoint.size);
        REQUIRE_OK(walsift_consumer_commit(consumer, &error));
    }
}

/* Runs to the end of the WAL, or ends as in a crash after so many Puts. Gives the steps that it committed. */
static const char *run(store *t, size_t most_puts)
{
    server_await(t->server, "SELECT NOT EXISTS (SELECT FROM pg_replication_slots WHERE active)");
    walsift_stream_options stream = { sizeof stream, .end_lsn = server_lsn(t->server) };
    walsift_client_options client = { sizeof client, .stream = &stream, .copy_split_bytes = 1 << 20 };
    walsift_consumer_options options = t->options;
    options.client = &client;
    options.checkpoint = (walsift_bytes){ t->checkpoint.data, t->checkpoint.size };
    walsift_consumer *consumer;
    REQUIRE_OK(walsift_consumer_new(&options, &consumer, &error));
    t->puts = t->commits = t->committed_size = 0;
    blob_add(&t->steps, "", 0);
    const walsift_step *step;
    walsift_status status = WALSIFT_END;
    while (t->puts < most_puts && (status = walsift_consumer_next(consumer, -1, &step, &error)) == WALSIFT_OK)
        take(t, consumer, step);
    cr_assert(status == WALSIFT_END || t->puts == most_puts, "%s", error.message);
    walsift_consumer_free(consumer);
    const char *steps = format_text("%.*s", (int)t->committed_size, t->steps.data);
    blob_free(&t->steps);
    return steps;
}

Test(consumer, copies_first_and_gives_each_row_whole_under_one_key)
{
    store t = store_new("INSERT INTO t VALUES (1, 1, repeat('x', 5000)), (2, 2, 'other')");
    t.options.spec = "t WHERE (n = 1)";
    t.options.state = scratch_path("state");
    expect_same_lines("copy", run(&t, SIZE_MAX), "empty 0 0\nput 1 5000\nready 0 0\n");
    server_sql(t.server, "UPDATE t SET id = id + 2; UPDATE t SET n = 3 - n; DELETE FROM t WHERE id = 4");
    expect_same_lines("moves", run(&t, SIZE_MAX),
                      "delete 1 0\ndelete 3 0\ndelete 3 0\nput 4 5\ndelete 4 0\n");
    server_sql(t.server, "UPDATE t SET n = 1; UPDATE t SET id = 5");
    server_sql(t.server, "UPDATE t SET n = 1");
    expect_same_lines("TOAST", run(&t, SIZE_MAX), "put 5 5000\nput 5 5000\n");
    server_sql(t.server, "TRUNCATE t");
    expect_same_lines("truncate", run(&t, SIZE_MAX), "empty 0 0\n");
    blob_free(&t.checkpoint);
}

#define LARGE_ROW "INSERT INTO t VALUES (1, 1, repeat('x', 5000));"

Test(consumer, fetches_the_values_that_a_migration_has_left)
{
    store t = store_new(LARGE_ROW "ALTER TABLE t ADD gone text; ALTER TABLE t ALTER gone SET STORAGE "
                                  "EXTERNAL; UPDATE t SET gone = note || ''");
    run(&t, SIZE_MAX);
    server_sql(t.server, "UPDATE t SET n = 2; ALTER TABLE t DROP gone");
    cr_expect_str_eq(run(&t, SIZE_MAX), "put 1 5000\n");
    blob_free(&t.checkpoint);
}

Test(consumer, makes_up_no_delete_where_deletes_are_not_published)
{
    for (int in_spec = 0; in_spec < 2; in_spec++) {
        store t =
            store_new(in_spec ? LARGE_ROW : LARGE_ROW "ALTER PUBLICATION p SET (publish = 'insert, update')");
        t.options.spec = in_spec ? "t WITH (publish = 'insert, update')" : NULL;
        run(&t, SIZE_MAX);
        server_sql(t.server, "UPDATE t SET n = 2; DELETE FROM t");
        t.note_status = WALSIFT_IS_UNCHANGED;
        cr_expect_str_eq(run(&t, SIZE_MAX), "put 1 0\n");
        blob_free(&t.checkpoint);
    }
}

Test(consumer, says_which_key_its_steps_go_by)
{
    static const struct {
        const char *table, *update, *steps;
        uint32_t key;
    } rows[] = {
        { "ALTER TABLE t DROP CONSTRAINT t_pkey, REPLICA IDENTITY FULL", "n = 2", "delete 1 0\nput 1 5000\n",
          WALSIFT_KEY_IDENTITY },
        { "ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id) DEFERRABLE, REPLICA IDENTITY FULL",
          "n = 2", "put 1 5000\n", WALSIFT_KEY_ANY_PRIMARY },
        { "ALTER TABLE t ALTER n SET NOT NULL; CREATE UNIQUE INDEX i ON t (id, n); ALTER TABLE t DROP "
          "CONSTRAINT t_pkey, REPLICA IDENTITY USING INDEX i",
          "n = 2", "delete 1 0\nput 1 5000\n", WALSIFT_KEY_IDENTITY },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        store t = store_new(format_text(LARGE_ROW "%s", rows[i].table));
        run(&t, SIZE_MAX);
        server_sql(t.server, "UPDATE t SET %s", rows[i].update);
        expect_same_lines(rows[i].table, run(&t, SIZE_MAX), rows[i].steps);
        cr_expect_eq(t.key, rows[i].key, "%s", rows[i].table);
        blob_free(&t.checkpoint);
    }
}

Test(consumer, puts_many_transactions_into_one_commit)
{
    store t = store_new("");
    run(&t, SIZE_MAX);
    server_sql(t.server,
               "DO $$ BEGIN FOR i IN 1..2000 LOOP INSERT INTO t VALUES (i, 1, ''); COMMIT; END LOOP; END $$");
    cr_expect_eq(count_matches(run(&t, SIZE_MAX), "put"), 2000);
    cr_expect_lt(t.commits, 500);
    blob_free(&t.checkpoint);
}

static size_t count_roll_backs_at_cuts(uint32_t flags)
{
    store t = store_new("");
    t.options.flags = flags;
    run(&t, SIZE_MAX);
    server_sql(t.server, ROWS(1, 60000));
    test_proxy *proxy = proxy_new(t.server);
    proxy_cut_after(proxy, 4000000);
    t.options.conninfo = proxy_conninfo(proxy);
    cr_expect_eq(count_matches(run(&t, SIZE_MAX), "put"), 60000);
    proxy_free(proxy);
    blob_free(&t.checkpoint);
    return t.roll_backs;
}

Test(consumer, rolls_back_a_large_transaction_that_is_cut_off)
{
    cr_expect_eq(count_roll_backs_at_cuts(0), 1);
}

Test(consumer, never_rolls_back_a_store_without_transactions)
{
    cr_expect_eq(count_roll_backs_at_cuts(WALSIFT_CONSUMER_WHOLE_TRANSACTIONS), 0);
}

Test(consumer, resumes_a_copy_inside_its_table_while_keys_move)
{
    store t = store_new(ROWS(1, 40000));
    t.options.batch_bytes = 10000;
    const char *first = run(&t, 20000);
    cr_assert(strstr(first, "put 19000 ") && !strstr(first, "ready"));
    server_sql(t.server, "UPDATE t SET id = 50000 WHERE id = 7; UPDATE t SET id = 7 WHERE id = 39000");
    const char *second = run(&t, SIZE_MAX);
    cr_expect(!strstr(second, "empty") && strstr(second, "ready"));
    cr_expect_eq(count_matches(first, "put") + count_matches(second, "put") - count_matches(second, "delete"),
                 40000);
    cr_expect(strstr(second, "delete 7 0\n") && strstr(second, "put 7 ") && !strstr(second, " 39000 "));
    cr_expect_eq(count_matches(second, "put 50000 "), 1);
    blob_free(&t.checkpoint);
}

static void replace_by_fixture(const char *name)
{
    const char *path = format_text("%s/%s.db", scratch_path("state"), name);
    blob made = file_read(path);
    blob fixture = frozen_fixture(format_text("tests/pq/fixtures/%s-1.db", name), made.data, made.size);
    file_write(path, fixture.data, fixture.size);
}

Test(consumer, opens_the_frozen_state)
{
    static const walsift_bytes key = { "key", 3 };
    store t = store_new(ROWS(1, 3));
    t.options.spec = "t WHERE (n = 1)";
    t.options.state = scratch_path("state");
    walsift_consumer *consumer;
    void *data;
    REQUIRE_OK(walsift_consumer_new(&t.options, &consumer, &error));
    walsift_state *state = walsift_consumer_state(consumer);
    REQUIRE_OK(walsift_state_data(state, sizeof "mine", &data, &error));
    memcpy(data, "mine", sizeof "mine");
    for (const walsift_step *step; !t.puts || t.committed_size < t.steps.size; take(&t, consumer, step))
        REQUIRE_OK(walsift_consumer_next(consumer, -1, &step, &error));
    const walsift_row_store *rows = walsift_state_row_store(state);
    REQUIRE_OK(rows->put(rows->context, 12345, key, key, &error));
    REQUIRE_OK(rows->flush(rows->context, &error));
    walsift_consumer_free(consumer);
    blob_free(&t.checkpoint);
    blob_free(&t.steps);
    replace_by_fixture("state");
    replace_by_fixture("rows");

    REQUIRE_OK(walsift_state_new(t.options.state, NULL, &state, &error));
    REQUIRE_OK(walsift_state_data(state, sizeof "mine", &data, &error));
    cr_expect_str_eq(data, "mine");
    rows = walsift_state_row_store(state);
    walsift_bytes value;
    REQUIRE_OK(rows->get(rows->context, 12345, key, &value, &error));
    cr_expect(value.size == key.size && memcmp(value.data, key.data, key.size) == 0);
    walsift_stream_options options = { sizeof options, WALSIFT_STREAM_STRICT | WALSIFT_STREAM_SYNC,
                                       .checkpoint = walsift_state_get_checkpoint(state) };
    walsift_stream *stream;
    REQUIRE_OK(walsift_stream_new(&options, &stream, &error));
    cr_expect_eq(walsift_sync_get_counters(walsift_stream_sync(stream))->tables, 1);
    walsift_stream_free(stream);
    walsift_state_free(state);

    file_write(format_text("%s/state.db", t.options.state), "some notes of mine",
               strlen("some notes of mine"));
    cr_expect_eq(walsift_state_new(t.options.state, NULL, &state, &error), WALSIFT_ERR_CORRUPT);
}

static walsift_consumer *open_with(store *t, const walsift_stream_options *stream)
{
    walsift_client_options client = { sizeof client, .stream = stream };
    walsift_consumer_options options = t->options;
    options.client = &client;
    walsift_consumer *consumer;
    REQUIRE_OK(walsift_consumer_new(&options, &consumer, &error));
    return consumer;
}

/* Commits each batch, until an event of this kind comes. */
static const walsift_step *await_event(walsift_consumer *consumer, uint32_t kind)
{
    for (const walsift_step *step;;) {
        REQUIRE_OK(walsift_consumer_next(consumer, (int32_t)(PATIENCE * 1000), &step, &error));
        if (step->kind == WALSIFT_STEP_COMMIT)
            REQUIRE_OK(walsift_consumer_commit(consumer, &error));
        else if (step->event && step->event->kind == kind)
            return step;
    }
}

Test(consumer, fetches_for_a_prepared_transaction_at_its_commit)
{
    store t = store_new(LARGE_ROW);
    if (t.server->version < 15)
        cr_skip_test("two-phase decoding needs PostgreSQL 15");
    walsift_consumer *consumer = open_with(
        &t, &(walsift_stream_options){ sizeof(walsift_stream_options),
                                       .flags = WALSIFT_STREAM_TWO_PHASE | WALSIFT_STREAM_FETCH_UNCHANGED });
    await_event(consumer, WALSIFT_EVENT_SYNCED);
    server_sql(t.server, "BEGIN; UPDATE t SET n = 2; PREPARE TRANSACTION 'g'");
    walsift_bytes note;
    cr_expect_eq(walsift_field_text(await_event(consumer, WALSIFT_EVENT_UPDATE)->row, "note", &note, &error),
                 WALSIFT_IS_UNCHANGED);
    server_sql(t.server, "COMMIT PREPARED 'g'");
    await_event(consumer, WALSIFT_EVENT_COMMIT_PREPARED);
    REQUIRE_OK(walsift_field_text(await_event(consumer, WALSIFT_EVENT_UPDATE)->row, "note", &note, &error));
    cr_expect_eq(note.size, 5000);
    walsift_consumer_free(consumer);
}

Test(consumer, lets_the_slot_pass_a_route_that_has_failed_for_too_long)
{
    store t = store_new("");
    walsift_consumer *consumer = open_with(&t, &(walsift_stream_options){ sizeof(walsift_stream_options),
                                                                          .flags = WALSIFT_STREAM_ROUTER,
                                                                          .max_failed_bytes = 100000 });
    const walsift_spec *spec;
    walsift_route *route;
    REQUIRE_OK(walsift_spec_new("t WHERE (1 / n = 1)", NULL, &spec, &error));
    REQUIRE_OK(walsift_router_add_route(
        walsift_stream_router(walsift_client_stream(walsift_consumer_client(consumer))), spec,
        &(walsift_route_options){ sizeof(walsift_route_options), .id = "a" }, &route, NULL, &error));
    walsift_spec_release(spec);
    await_event(consumer, WALSIFT_EVENT_SYNCED);
    server_sql(t.server, "INSERT INTO t VALUES (0, 0)");
    await_event(consumer, WALSIFT_EVENT_ROUTE_FAILED);
    cr_expect_neq(walsift_route_get_state(route)->failure->status, WALSIFT_ERR_RESYNC);
    server_sql(t.server, ROWS(1, 5000));
    const char *moved = format_text("SELECT confirmed_flush_lsn >= '%s' FROM pg_replication_slots",
                                    server_lsn_text(t.server));
    await_event(consumer, WALSIFT_EVENT_ROUTE_FAILED);
    cr_expect_eq(walsift_route_get_state(route)->failure->status, WALSIFT_ERR_RESYNC);
    for (int turns = 0; *server_rows(t.server, "%s", moved) != 't'; turns++) {
        cr_assert_lt(turns, 1000, "the slot stays");
        const walsift_step *step;
        if (walsift_consumer_next(consumer, 50, &step, &error) == WALSIFT_OK &&
            step->kind == WALSIFT_STEP_COMMIT)
            REQUIRE_OK(walsift_consumer_commit(consumer, &error));
    }
    walsift_consumer_free(consumer);
}
