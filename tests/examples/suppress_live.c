#include "stream/scripted_stream.h"

static size_t count_begins(blob capture)
{
    size_t count = 0;
    for (capture_frame frame = { 0 }; capture_next_frame(capture, &frame);)
        count += frame.message.size > 0 && *frame.message.data == 'B';
    return count;
}

static void note_begin(void *context, const walsift_event *event)
{
    if (event->kind == WALSIFT_EVENT_BEGIN)
        blob_printf(context, "%u\n", event->xid);
}

static void expect_exactly(const char *name, blob input, const char *xids)
{
    process_result result = process_run(ARGS("walsift-suppress"), input);
    blob left = { 0 };
    stream_setup r = { .stream.flags = WALSIFT_STREAM_KEEP_EMPTY, .watch = note_begin, .context = &left };
    cr_assert_eq(scripted_run(&r, process_require_success(name, result)).status, WALSIFT_END, "%s", name);
    expect_same_lines(name, blob_keep(left).data, xids);
    size_t total = count_begins(input);
    if (total > count_matches(xids, "\n") &&
        !(parse_input(input, 0, NULL).kinds & 1U << WALSIFT_EVENT_STREAM_START))
        cr_expect_str_eq(
            result.err.data,
            format_text("walsift-suppress: dropped %zu of %zu transactions, and saved %zu bytes\n",
                        total - count_matches(xids, "\n"), total, input.size - result.out.size));
}

Test(suppress_live, leaves_exactly_the_transactions_with_changes)
{
    static const char *const empty[] = {
        "INSERT INTO other VALUES (1)",
        "CREATE TEMPORARY TABLE scrap (); DROP TABLE scrap",
        "ANALYZE kept",
        "BEGIN; SAVEPOINT x; INSERT INTO kept VALUES (0); ROLLBACK TO x; COMMIT",
        "INSERT INTO other SELECT generate_series(1, 1000)",
    };
    test_server *s = server_new(&(server_options){ .settings = "logical_decoding_work_mem = 64kB" });
    server_sql(
        s,
        "CREATE TYPE mood AS ENUM ('glad'); CREATE TABLE kept (id int, e mood); CREATE TABLE other (id int);"
        "CREATE PUBLICATION p FOR TABLE kept; CREATE PUBLICATION everything FOR ALL TABLES");
    server_sql(s, "SELECT pg_create_logical_replication_slot('s', 'pgoutput')");
    test_random r = random_start();
    for (size_t i = 0; i < 30; i++) {
        server_sql(s, "%s", empty[i % COUNT_OF(empty)]);
        if (random_one_in(&r, 2))
            server_sql(s, "INSERT INTO kept VALUES (%zu, 'glad')", i);
    }
    const char *xids = server_rows(s, "SELECT xmin FROM kept ORDER BY id");
    size_t changed = count_matches(xids, "\n");

    blob plain = server_capture(s, "s", "proto_version '1', publication_names 'p'");
    cr_expect_eq(count_begins(plain) > changed, s->version < 15);
    expect_exactly("as sent", plain, xids);

    blob all = server_capture(s, "s", "proto_version '1', publication_names 'everything'");
    blob emptied = process_output(ARGS("walsift-filter", "--table", "kept"), all);
    cr_expect_gt(count_begins(emptied), changed);
    expect_exactly("emptied by a filter", emptied, xids);

    if (server_lacks(s, 14, "--streaming"))
        return;
    blob streamed = server_capture(s, "s", "proto_version '2', streaming 'on', publication_names 'p'");
    cr_expect(parse_input(streamed, 0, NULL).kinds & 1U << WALSIFT_EVENT_STREAM_COMMIT);
    expect_exactly("streamed", streamed, xids);
}
