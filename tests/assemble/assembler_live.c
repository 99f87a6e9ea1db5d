#include "stream/slot_reader.h"

enum {
    WRITERS = 4,
    DEEPEST = 4
};

static const char streaming[] = "proto_version '2', streaming 'on', messages 'on', publication_names 'p'";

static test_server *streaming_server(const char *schema)
{
    test_server *s = server_new(&(server_options){ .settings = "logical_decoding_work_mem = 64kB" });
    server_sql(s, "%s; CREATE PUBLICATION p FOR ALL TABLES", schema);
    server_sql(s, "SELECT pg_create_logical_replication_slot('s', 'pgoutput')");
    return s;
}

/* Each has a table and a share of the common table to itself, so none ever waits for another. */
typedef struct {
    PGconn *connection;
    int number;
    enum {
        IDLE,
        RUNNING,
        PREPARED
    } state;
    bool commits;
    size_t depth;
    const char *gid;
} writer;

typedef struct {
    test_random random;
    int serial;
} workload;

static void change_rows(workload *load, const writer *w)
{
    test_random *r = &load->random;
    const char *table = random_one_in(r, 3) ? "common" : format_text("own%d", w->number);
    int first = ++load->serial * 1000;
    if (random_one_in(r, 2))
        connection_sql(
            w->connection,
            "INSERT INTO %s (id, writer, n, v) SELECT %d + g, %d, g %% 100, repeat('v', g %% 7 * 150) "
            "FROM generate_series(1, %zu) g",
            table, first, w->number, 1 + random_below(r, random_one_in(r, 2) ? 250 : 5));
    else if (random_one_in(r, 3))
        connection_sql(w->connection, "DELETE FROM %s WHERE writer = %d AND id %% 5 = %zu", table, w->number,
                       random_below(r, 5));
    else
        connection_sql(w->connection,
                       "UPDATE %s SET n = (n + 37) %% 100 WHERE writer = %d AND id %% 17 = %zu", table,
                       w->number, random_below(r, 17));
}

/* The server itself can fail to stream a table whose rewrite is rolled back. */
static void change_table(workload *load, const writer *w)
{
    static const char *const changes[] = { "ADD IF NOT EXISTS e mood DEFAULT 'glad'", "DROP IF EXISTS e",
                                           "REPLICA IDENTITY FULL", "REPLICA IDENTITY DEFAULT" };
    static const char *const rewrites[] = { "ALTER n TYPE bigint", "ALTER n TYPE int" };
    test_random *r = &load->random;
    if (w->depth > 0 || !w->commits || random_one_in(r, 4))
        connection_sql(w->connection, "ALTER TABLE own%d %s", w->number, RANDOM_PICK(r, changes));
    else if (random_one_in(r, 2))
        connection_sql(w->connection, "ALTER TABLE own%d %s", w->number, RANDOM_PICK(r, rewrites));
    else
        connection_sql(w->connection, "TRUNCATE own%d", w->number);
}

static void move_savepoint(workload *load, writer *w)
{
    if (w->depth == 0 || (w->depth < DEEPEST && random_one_in(&load->random, 2))) {
        connection_sql(w->connection, "SAVEPOINT s%zu", ++w->depth);
        return;
    }
    size_t level = 1 + random_below(&load->random, w->depth);
    bool keep = random_one_in(&load->random, 3);
    connection_sql(w->connection, "%s s%zu", keep ? "RELEASE" : "ROLLBACK TO", level);
    w->depth = level - keep;
}

/* The GID says how the transaction will end. */
static void finish(workload *load, writer *w)
{
    if (w->state == RUNNING && random_one_in(&load->random, 3)) {
        w->gid = format_text("%s%d", w->commits ? "kept" : "undone", ++load->serial);
        connection_sql(w->connection, "PREPARE TRANSACTION '%s'", w->gid);
        w->state = PREPARED;
        return;
    }
    if (w->state == PREPARED)
        connection_sql(w->connection, "%s PREPARED '%s'", w->commits ? "COMMIT" : "ROLLBACK", w->gid);
    else
        connection_sql(w->connection, "%s", w->commits ? "COMMIT" : "ROLLBACK");
    w->state = IDLE;
    w->depth = 0;
}

static void take_step(workload *load, writer *w)
{
    if (w->state == IDLE) {
        connection_sql(w->connection, "BEGIN");
        w->state = RUNNING;
        w->commits = !random_one_in(&load->random, 4);
    }
    size_t roll = random_below(&load->random, 100);
    if (w->state == PREPARED || roll < 9)
        finish(load, w);
    else if (roll < 38)
        move_savepoint(load, w);
    else if (roll < 48)
        change_table(load, w);
    else if (roll < 50)
        connection_sql(w->connection, "SELECT pg_logical_emit_message(false, 'p', '%d')", ++load->serial);
    else
        change_rows(load, w);
}

static void run_workload(test_server *s)
{
    workload load = { .random = random_start() };
    writer writers[WRITERS];
    for (int i = 0; i < WRITERS; i++)
        writers[i] = (writer){ .connection = server_connect(s, NULL), .number = i };
    for (size_t step = 0; step < test_size(500); step++)
        take_step(&load, &writers[random_below(&load.random, WRITERS)]);
    for (writer *w = writers; w < writers + WRITERS; w++) {
        while (w->state != IDLE)
            finish(&load, w);
        PQfinish(w->connection);
    }
}

/*
 * The server may stop decoding a prepared transaction anywhere once it is rolled back, so its rows are left
 * out.
 */
static const char *lasting_changes(blob capture)
{
    const walsift_event **events = parse_events(capture);
    blob words = { 0 };
    bool undone = false;
    for (size_t i = 0; events[i]; i++) {
        uint32_t kind = events[i]->kind;
        undone = kind == WALSIFT_EVENT_BEGIN_PREPARE ? *events[i]->name == 'u'
                                                     : undone && kind != WALSIFT_EVENT_PREPARE;
        if (!undone && kind != WALSIFT_EVENT_RELATION && kind != WALSIFT_EVENT_TYPE &&
            kind != WALSIFT_EVENT_KEEPALIVE) {
            script_describe(&words, events[i]);
            blob_printf(&words, "\n");
        }
    }
    free_events(events);
    return blob_keep(words).data;
}

/* With messages, the client streams only after the opt-in. */
#define EVERYTHING                                                                                           \
    "--publication", "p", "--messages", "--uncertain-messages", "--xids", "--lsns", "--timestamps"
#define SOME                                                                                                 \
    EVERYTHING, "--policy", "converge", "--table", "common WHERE (n > 50)", "--table",                       \
        "own0 WHERE (n < 30), own1 (id, n), own2"
#define PREPARES "--publication", "p", "--format", "capture", "--two-phase"
#define SPILLING "--streaming", "--memory-budget", "64kB", "--spill-directory", scratch_path("")

Test(assembler_live, streaming_changes_nothing_in_a_random_workload)
{
    test_server *s = streaming_server("CREATE TYPE mood AS ENUM ('glad');"
                                      "CREATE TABLE common (id int PRIMARY KEY, writer int, n int, v text)");
    if (server_lacks(s, 14, "--streaming"))
        return;
    for (int i = 0; i < WRITERS; i++)
        server_sql(s, "CREATE TABLE own%d (LIKE common INCLUDING ALL)", i);
    server_sql(s, "SELECT pg_create_logical_replication_slot('two', 'pgoutput', false, true)");
    run_workload(s);

    blob capture = server_capture(s, "s", streaming);
    stream_setup spilling = { .stream = { .memory_budget = 64 * 1024, .spill_directory = scratch_path("") } };
    cr_assert_gt(scripted_run(&spilling, capture).counters.spilled_bytes, 0);
    cr_assert(parse_input(capture, 0, NULL).kinds & 1U << WALSIFT_EVENT_STREAM_ABORT);

    const char *all = tail_output(s, "s", ARGS(EVERYTHING)).data;
    cr_assert_gt(count_matches(all, "\n"), 1000);
    expect_same_lines("streaming", tail_output(s, "s", ARGS(EVERYTHING, "--streaming")).data, all);
    expect_same_lines("spilling", tail_output(s, "s", ARGS(EVERYTHING, SPILLING)).data, all);

    const char *some = tail_output(s, "s", ARGS(SOME)).data;
    cr_assert(count_matches(some, "\n") > 100 && strlen(some) < strlen(all));
    expect_same_lines("filtered", tail_output(s, "s", ARGS(SOME, "--streaming")).data, some);
    expect_same_lines("filtered and spilling", tail_output(s, "s", ARGS(SOME, SPILLING)).data, some);
    server_await(
        s,
        "SELECT count(*) = 4 FROM pg_stat_replication_slots WHERE slot_name ^@ 'copy' AND stream_txns > 0");

    if (s->version >= 15) {
        const char *prepared = lasting_changes(tail_output(s, "two", ARGS(PREPARES)));
        cr_assert_gt(count_matches(prepared, " K"), 0);
        expect_same_lines("two-phase", lasting_changes(tail_output(s, "two", ARGS(PREPARES, SPILLING))),
                          prepared);
    }
}

static const char *rows_from(int first, int count)
{
    return format_text("INSERT INTO a SELECT generate_series(%d, %d)", first, first + count - 1);
}

static scripted_result assembled(test_server *s, const char *options, uint32_t flags)
{
    return scripted_run(&(stream_setup){ .stream.flags = flags }, server_capture(s, "s", options));
}

Test(assembler_live, only_what_committed_arrives)
{
    test_server *s = streaming_server("CREATE TABLE a (id int)");
    PGconn *kept = server_connect(s, NULL);
    PGconn *lost = server_connect(s, NULL);
    connection_sql(kept, "BEGIN; %s", rows_from(1000, 500));
    connection_sql(lost, "BEGIN; SAVEPOINT x; %s; RELEASE x; %s", rows_from(-9000, 10),
                   rows_from(-5000, 2000));
    server_sql(s, "%s", rows_from(1, 1));
    connection_sql(kept, "SAVEPOINT x; %s; ROLLBACK TO x; %s", rows_from(-2000, 1000), rows_from(2000, 5));
    connection_sql(lost, "ROLLBACK");
    connection_sql(kept, "COMMIT");
    connection_sql(lost, "BEGIN; SAVEPOINT x; %s; ROLLBACK TO x; COMMIT", rows_from(-5000, 2000));
    PQfinish(kept);
    PQfinish(lost);

    /* PostgreSQL 18 sends a Stream Abort here even without streaming. */
    scripted_result plain = assembled(s, "proto_version '1', publication_names 'p'", 0);
    cr_expect_eq(plain.status, WALSIFT_END, "%s", plain.error.message);
    cr_expect(plain.counters.transactions_kept == 2 && plain.counters.rows_kept == 506);
    if (server_lacks(s, 14, "--streaming"))
        return;
    scripted_result streamed = assembled(s, streaming, 0);
    cr_expect_eq(streamed.status, WALSIFT_END, "%s", streamed.error.message);
    cr_expect(streamed.counters.transactions_kept == 2 && streamed.counters.rows_kept == 506);
    cr_expect_null(strstr(streamed.words, "(-"));
}

Test(assembler_live, each_row_keeps_the_definition_of_its_time)
{
    test_server *s =
        streaming_server("CREATE SCHEMA old; CREATE TABLE old.a (id int); CREATE TABLE b (id int)");
    if (server_lacks(s, 14, "--streaming"))
        return;
    PGconn *large = server_connect(s, NULL);
    connection_sql(large, "BEGIN; ALTER TABLE b ADD v text; INSERT INTO b VALUES (1, 'x');"
                          "INSERT INTO old.a SELECT generate_series(1, 2000)");
    server_sql(s, "ALTER SCHEMA old RENAME TO new");
    server_sql(s, "INSERT INTO new.a VALUES (-1)");
    connection_sql(large, "COMMIT");
    PQfinish(large);
    server_sql(s, "INSERT INTO new.a VALUES (-2); INSERT INTO b VALUES (2, 'y')");
    const char *lines = tail_output(s, "s", ARGS("--publication", "p", "--streaming")).data;
    const char *last = strstr(lines, "\"value\":-2}");
    cr_assert_not_null(last);
    while (last[-1] != '\n')
        last--;
    cr_expect(strstr(last, "\"schema\":\"new\"") && strstr(last, "\"value\":\"y\""), "%s", last);
    cr_expect_eq(count_matches(lines, "\"action\":\"I\""), 2004);
}

Test(assembler_live, a_message_that_may_be_rolled_back_is_never_passed_as_certain)
{
    test_server *s = streaming_server("CREATE TABLE a (id int)");
    if (server_lacks(s, 14, "--streaming"))
        return;
    server_sql(
        s,
        "BEGIN; SELECT pg_logical_emit_message(true, 'p', 'sure'); INSERT INTO a VALUES (1); SAVEPOINT x;"
        "SELECT pg_logical_emit_message(true, 'p', 'early'); INSERT INTO a VALUES (2);"
        "SELECT pg_logical_emit_message(true, 'p', 'late'); %s; ROLLBACK TO x; COMMIT",
        rows_from(10, 2000));
    const char *words = assembled(s, streaming, WALSIFT_STREAM_UNCERTAIN_MESSAGES).words;
    cr_expect_str_eq(strchr(words, ' '), " Msure Ra(id) Ia(1) Mearly? C", "%s", words);
    cr_expect_eq(assembled(s, streaming, 0).status, WALSIFT_ERR_UNSUPPORTED);
    const char *lines = tail_output(s, "s", ARGS("--publication", "p", "--messages", "--streaming")).data;
    cr_expect(strstr(lines, "sure") && count_matches(lines, "\"action\":\"M\"") == 1, "%s", lines);
}

Test(assembler_live, a_spill_that_fails_acknowledges_nothing)
{
    test_server *s = streaming_server("CREATE TABLE a (id int)");
    if (server_lacks(s, 14, "--streaming"))
        return;
    server_sql(s, "%s", rows_from(1, 5000));
    process_result failed = process_run(ARGS("walsift-tail", "-d", s->conninfo, "-S", "s", "--publication",
                                             "p", "-E", server_lsn_text(s), "--streaming", "--memory-budget",
                                             "32kB", "--spill-directory", scratch_path("absent")),
                                        NO_INPUT);
    cr_expect(failed.status == 1 && failed.out.size == 0 && strstr(failed.err.data, "spill file"), "%s",
              failed.err.data);
    server_await(s, "SELECT NOT active FROM pg_replication_slots");
    cr_expect_eq(assembled(s, streaming, 0).counters.rows_kept, 5000);
}
