#include "stream/slot_reader.h"

#include <stdlib.h>

enum {
    IDS = 40
};

/* Long enough to be stored out of line, and told apart by its first letter. */
static const char *random_text(test_random *r)
{
    static const char *const texts[] = {
        "NULL", "'a'", "'b'", "repeat('a', 2500)", "repeat('b', 2500)", "repeat('a', 2600)"
    };
    return RANDOM_PICK(r, texts);
}

static void add_statement(blob *sql, test_random *r, const char *table)
{
    size_t id = random_below(r, IDS);
    size_t other = random_below(r, IDS);
    const char *n = random_one_in(r, 10) ? "NULL" : format_text("%zu", random_below(r, 100));
    size_t roll = random_below(r, 100);
    if (roll < 35)
        blob_printf(sql, "INSERT INTO %s (id, n, v) VALUES (%zu, %s, %s) ON CONFLICT DO NOTHING;", table, id,
                    n, random_text(r));
    else if (roll < 55)
        blob_printf(sql, "UPDATE %s SET n = %s WHERE id %% 13 = %zu;", table, n, id % 13);
    else if (roll < 70)
        blob_printf(sql, "UPDATE %s SET v = %s WHERE id = %zu;", table, random_text(r), id);
    else if (roll < 90)
        blob_printf(sql,
                    "UPDATE %s SET id = %zu WHERE id = %zu AND NOT EXISTS (SELECT FROM %s WHERE id = %zu);",
                    table, other, id, table, other);
    else
        blob_printf(sql, "DELETE FROM %s WHERE id = %zu;", table, id);
}

static void run_workload(test_server *s, const char *const *tables, size_t table_count, size_t transactions)
{
    test_random r = random_start();
    blob sql = { 0 };
    for (size_t i = 0; i < transactions; i++) {
        blob_printf(&sql, "BEGIN;");
        for (size_t left = 1 + random_below(&r, 4); left > 0; left--)
            add_statement(&sql, &r, tables[random_below(&r, table_count)]);
        if (i % 150 == 100)
            blob_printf(&sql, "TRUNCATE %s, %s;", tables[i / 150 % table_count],
                        tables[(i / 150 + 1) % table_count]);
        blob_printf(&sql, "COMMIT;");
    }
    server_sql(s, "%s", blob_keep(sql).data);
}

/* PostgreSQL 14 sends a Begin and a Commit for everything. */
static blob changes_in(blob capture)
{
    blob changes = { 0 };
    size_t begun = 0;
    char previous = 0;
    for (capture_frame frame = { 0 }; capture_next_frame(capture, &frame);) {
        char tag = frame.message.size ? *frame.message.data : 'k';
        if (!strchr("BIUDTC", tag))
            continue;
        begun = tag == 'B' ? changes.size : begun;
        blob_add(&changes, frame.message.data, frame.message.size);
        if (tag == 'C' && previous == 'B')
            changes.size = begun;
        previous = tag;
    }
    return blob_keep(changes);
}

typedef struct {
    const char *specs[2]; /* Each is also a publication. */
    int least_version;
} publication_case;

static void create_publications(test_server *s, const publication_case *cases, size_t count, const char *with)
{
    for (size_t i = 0; i < count * 2; i++) {
        const char *spec = cases[i / 2].specs[i % 2];
        if (spec && s->version >= cases[i / 2].least_version)
            server_sql(s, "CREATE PUBLICATION p%zu_%zu FOR TABLE %s %s", i / 2, i % 2, spec, with);
    }
    server_sql(s, "CREATE PUBLICATION everything FOR ALL TABLES %s", with);
    server_sql(s, "SELECT pg_create_logical_replication_slot('s', 'pgoutput')");
}

static void expect_as_the_server(test_server *s, const publication_case *cases, size_t i, blob ours,
                                 const char *binary)
{
    const char *second = cases[i].specs[1] ? format_text(",p%zu_1", i) : "";
    blob theirs = changes_in(server_capture(
        s, "s", format_text("proto_version '1', publication_names 'p%zu_0%s'%s", i, second, binary)));
    cr_expect_gt(theirs.size, 1000, "%s", cases[i].specs[0]);
    cr_expect(blob_equal(changes_in(ours), theirs), "%s%s", cases[i].specs[0], binary);
    size_t empty = scripted_run(&(stream_setup){ 0 }, ours).counters.transactions_dropped;
    cr_expect_eq(empty, 0, "%s: an empty transaction is left", cases[i].specs[0]);
}

#define SPECS_OF(c) "--table", (c).specs[0], (c).specs[1] ? "--table" : NULL, (c).specs[1]

Test(filter_live, gives_the_bytes_of_the_servers_own_publication)
{
    static const publication_case cases[] = {
        { { "keyed, indexed" }, 13 },
        { { "whole WITH (publish = 'insert, truncate')", "keyed WITH (publish = 'update')" }, 13 },
        { { "whole WHERE (n > 50), keyed WHERE (id % 3 = 0)" }, 15 },
        { { "whole WHERE (v LIKE 'a%' AND id < 30 OR n IS NULL)" }, 15 },
        { { "whole WHERE (n < 20)", "whole WHERE (length(v) > 100), indexed WHERE (id BETWEEN 10 AND 25)" },
          15 },
        { { "keyed (v, id) WHERE (id > 15), indexed (id)" }, 15 },
        { { "keyed WHERE (n > 50) WITH (publish = 'insert')",
            "keyed WHERE (id < 20) WITH (publish = 'update, truncate')" },
          15 },
        { { "whole WHERE (n > 50)", "whole WITH (publish = 'delete')" }, 15 },
    };
    static const char *const tables[] = { "keyed", "whole", "indexed" };
    test_server *s = server_new(NULL);
    server_sql(
        s, "CREATE TABLE keyed (id int PRIMARY KEY, n int, v text); ALTER TABLE keyed ALTER v SET STORAGE "
           "EXTERNAL;"
           "CREATE TABLE whole (LIKE keyed INCLUDING ALL); ALTER TABLE whole REPLICA IDENTITY FULL;"
           "CREATE TABLE indexed (LIKE keyed INCLUDING STORAGE); CREATE UNIQUE INDEX by_id ON indexed (id);"
           "ALTER TABLE indexed REPLICA IDENTITY USING INDEX by_id");
    create_publications(s, cases, COUNT_OF(cases), "");
    run_workload(s, tables, COUNT_OF(tables), test_size(450));
    for (size_t mode = 0; mode < (s->version >= 14 ? 2U : 1U); mode++) {
        const char *binary = mode ? ", binary 'on'" : "";
        blob all = server_capture(s, "s",
                                  format_text("proto_version '1', publication_names 'everything'%s", binary));
        for (size_t i = 0; i < COUNT_OF(cases) && s->version >= cases[i].least_version; i++) {
            blob filtered = process_output(ARGS("walsift-filter", SPECS_OF(cases[i])), all);
            expect_as_the_server(s, cases, i, process_output(ARGS("walsift-suppress"), filtered), binary);
        }
    }
}

static void expect_families(const publication_case *cases, size_t count, const char *with)
{
    static const char *const tables[] = { "parted", "parent", "child" };
    test_server *s = server_new(NULL);
    server_sql(s, "CREATE TABLE parted (id int PRIMARY KEY, n int, v text) PARTITION BY RANGE (id);"
                  "CREATE TABLE low PARTITION OF parted FOR VALUES FROM (0) TO (20);"
                  "CREATE TABLE high (v text, n int, id int PRIMARY KEY);"
                  "ALTER TABLE parted ATTACH PARTITION high FOR VALUES FROM (20) TO (99);"
                  "CREATE TABLE parent (id int PRIMARY KEY, n int, v text);"
                  "CREATE TABLE child (extra int, PRIMARY KEY (id)) INHERITS (parent)");
    create_publications(s, cases, count, with);
    run_workload(s, tables, COUNT_OF(tables), test_size(300));
    for (size_t i = 0; i < count && s->version >= cases[i].least_version; i++)
        expect_as_the_server(
            s, cases, i,
            tail_output(s, "s",
                        ARGS("--publication", "everything", "--format", "capture", SPECS_OF(cases[i]))),
            "");
}

Test(filter_live, covers_partitions_and_children_as_the_server_does)
{
    static const publication_case cases[] = {
        { { "parted" }, 13 },
        { { "high, ONLY parent" }, 13 },
        { { "parent" }, 13 },
        { { "parent WHERE (id > 12), high WHERE (id % 2 = 0)" }, 15 },
    };
    expect_families(cases, COUNT_OF(cases), "");
}

Test(filter_live, covers_a_published_root_as_the_server_does)
{
    static const publication_case cases[] = {
        { { "parted" }, 13 },
        { { "parted (id, v) WHERE (id % 2 = 0)" }, 15 },
    };
    expect_families(cases, COUNT_OF(cases), "WITH (publish_via_partition_root)");
}

/* A consumer as the converge policy asks for one. It puts off what it has to fetch until the end. */
typedef struct {
    struct replica_row {
        bool present;
        bool must_fetch;
        const char *n;
        const char *v;
    } rows[IDS];
    size_t fetches;
} replica;

static const char *text_of(const walsift_value *value)
{
    return format_text("%.*s", (int)value->size, value->size ? value->data : "");
}

static struct replica_row *row_of(replica *copy, const walsift_value *values)
{
    return &copy->rows[strtoul(text_of(values), NULL, 10)];
}

static void apply(void *context, const walsift_event *event)
{
    replica *copy = context;
    if (event->kind == WALSIFT_EVENT_TRUNCATE)
        memset(copy->rows, 0, sizeof copy->rows);
    if (!event->relation || event->kind == WALSIFT_EVENT_RELATION)
        return;
    struct replica_row *old = row_of(copy, event->old_values ? event->old_values : event->new_values);
    struct replica_row row = *old;
    *old = (struct replica_row){ 0 };
    if (!event->new_values)
        return;
    bool unchanged = event->new_values[2].kind == WALSIFT_VALUE_UNCHANGED;
    bool update_only = event->flags & WALSIFT_FLAG_UPDATE_ONLY;
    bool fetch = update_only ? event->flags & WALSIFT_FLAG_UNCERTAIN : unchanged && !row.present;
    copy->fetches += fetch;
    *row_of(copy, event->new_values) =
        (struct replica_row){ row.present || !update_only, fetch || (unchanged && row.must_fetch),
                              text_of(&event->new_values[1]),
                              unchanged ? row.v : text_of(&event->new_values[2]) };
}

static const char *replica_rows(test_server *s, const replica *copy, const char *filter)
{
    blob rows = { 0 };
    blob_add(&rows, "", 0);
    for (int id = 0; id < IDS; id++) {
        const struct replica_row *row = &copy->rows[id];
        if (row->must_fetch)
            blob_printf(&rows, "%s", server_rows(s, "SELECT * FROM t WHERE id = %d AND (%s)", id, filter));
        else if (row->present)
            blob_printf(&rows, "%d|%s|%s\n", id, row->n, row->v);
    }
    return blob_keep(rows).data;
}

Test(filter_live, a_replica_converges_without_the_old_rows)
{
    static const struct {
        const char *filter;
        bool fetches;
    } rows[] = {
        { "n > 50", true },
        { "n IS NULL OR id < 10", true },
        { "v LIKE 'a%'", false },
        { "length(v) IS DISTINCT FROM 2500", false },
        { "v LIKE 'a%' AND n > 30", true },
        { "v LIKE 'b%' OR n > 70 OR id > 35", true },
    };
    static const char *const tables[] = { "t" };
    test_server *s = server_new(NULL);
    server_sql(
        s, "CREATE TABLE t (id int PRIMARY KEY, n int, v text); ALTER TABLE t ALTER v SET STORAGE EXTERNAL");
    create_publications(s, NULL, 0, "");
    run_workload(s, tables, 1, test_size(400));
    blob capture = server_capture(s, "s", "proto_version '1', publication_names 'everything'");
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        replica copy = { 0 };
        const char *filter = rows[i].filter;
        stream_setup r = { .stream.policy = WALSIFT_POLICY_CONVERGE,
                           .specs = format_text("t WHERE (%s)", filter),
                           .watch = apply,
                           .context = &copy };
        cr_assert_eq(scripted_run(&r, capture).status, WALSIFT_END, "%s", filter);
        const char *want = server_rows(s, "SELECT * FROM t WHERE %s ORDER BY id", filter);
        cr_expect_neq(*want, 0, "%s", filter);
        expect_same_lines(filter, replica_rows(s, &copy, filter), want);
        cr_expect_eq(copy.fetches > 0, rows[i].fetches, "%s", filter);
    }
}

Test(filter_live, a_full_root_over_default_leaves_is_not_trusted)
{
    test_server *s = server_new(NULL);
    server_sql(s, "CREATE TABLE t (id int PRIMARY KEY, v text) PARTITION BY HASH (id);"
                  "CREATE TABLE leaf PARTITION OF t FOR VALUES WITH (MODULUS 1, REMAINDER 0);"
                  "ALTER TABLE t REPLICA IDENTITY FULL");
    create_publications(s, NULL, 0, "WITH (publish_via_partition_root)");
    server_sql(s, "INSERT INTO t VALUES (1, 'in'), (2, 'in'); UPDATE t SET v = 'out' WHERE id = 1; DELETE "
                  "FROM t WHERE id = 2");
    const char *lines = tail_output(s, "s",
                                    ARGS("--publication", "everything", "--policy", "converge", "--table",
                                         "t WHERE (v = 'in')"))
                            .data;
    const char *first = strstr(lines, "\"action\":\"D\"");
    cr_expect(first && strstr(first + 1, "\"action\":\"D\"") && strstr(first, "uncertain"), "%s", lines);
    process_result failed =
        tail_slot(s, "s", ARGS("--publication", "everything", "--table", "t WHERE (v = 'in')"));
    cr_expect(failed.status == 1 && strstr(failed.err.data, "on each partition"), "%s", failed.err.data);
}

Test(filter_live, follows_a_table_through_changes_while_it_runs)
{
    test_server *s = server_new(NULL);
    server_sql(
        s, "CREATE TYPE mood AS ENUM ('sad', 'fine', 'glad'); CREATE TABLE t (id int PRIMARY KEY, e mood)");
    create_publications(s, NULL, 0, "");
    test_process *tail = process_start(ARGS("walsift-tail", "-d", s->conninfo, "-S", "s", "--publication",
                                            "everything", "--table", "t WHERE (e > 'fine')"),
                                       NULL);
    server_sql(s, "INSERT INTO t VALUES (-1, 'sad'), (101, 'glad')");
    process_await(tail, tail->out_path, ":101}");
    server_sql(
        s, "ALTER TYPE mood ADD VALUE 'wild' BEFORE 'glad'; ALTER TYPE mood ADD VALUE 'grim' BEFORE 'sad'");
    server_sql(s, "INSERT INTO t VALUES (-2, 'grim'), (102, 'wild')");
    process_await(tail, tail->out_path, ":102}");
    server_sql(s, "ALTER TABLE t RENAME TO u; ALTER TABLE u ADD v text; INSERT INTO u VALUES (-3, 'fine'), "
                  "(103, 'glad')");
    server_sql(s, "CREATE TABLE t (e mood, id int); INSERT INTO t VALUES ('sad', -4), ('wild', 104)");
    blob lines = process_await(tail, tail->out_path, ":104}");
    cr_expect(count_matches(lines.data, "\"action\":\"I\"") == 4 && !strstr(lines.data, ":-"), "%s",
              lines.data);

    server_sql(s, "ALTER TABLE u DROP e; INSERT INTO u VALUES (105)");
    process_result result = process_wait(tail, PATIENCE);
    cr_expect(result.status == 1 &&
                  strstr(result.err.data, "table \"public.u\": column \"e\" does not exist"),
              "%s", result.err.data);
}

/* The statements after `before` in a message, up to the alternative. */
static const char *advised_sql(const char *message, const char *before)
{
    const char *start = strstr(message, before);
    const char *end = start ? strstr(start, " or ALTER TABLE") : NULL;
    if (!end)
        fail_test("no SQL in: %s", message);
    start += strlen(before);
    return format_text("%.*s", (int)(end - start), start);
}

Test(filter_live, the_default_policy_stops_and_its_advice_makes_the_filter_exact)
{
    test_server *s = server_new(NULL);
    server_sql(s, "CREATE TABLE \"It's\" (id int PRIMARY KEY, \"order\" int, n int);"
                  "INSERT INTO \"It's\" VALUES (1, 1, 0), (2, 2, 0)");
    create_publications(s, NULL, 0, "");
    server_sql(s, "UPDATE \"It's\" SET n = 1");
    const char *const *arguments =
        ARGS("--publication", "everything", "--table", "\"It's\" WHERE (\"order\" = 1)");
    process_result stopped = tail_slot(s, "s", arguments);
    cr_expect(stopped.status == 1 && !strstr(stopped.out.data, "identity"), "%s", stopped.out.data);
    const char *sql = advised_sql(stopped.err.data, "run this: ");
    cr_expect_str_eq(advised_sql(stopped.err.data, "For later changes only: "), sql);

    server_sql(s, "%s", sql);
    server_sql(s, "SELECT pg_replication_slot_advance('s', pg_current_wal_lsn())");
    server_sql(s, "UPDATE \"It's\" SET n = 2; UPDATE \"It's\" SET \"order\" = 3");
    process_result exact = tail_slot(s, "s", arguments);
    cr_expect(exact.status == 0 && exact.err.size == 0, "%s", exact.err.data);
    cr_expect(strstr(exact.out.data, "\"action\":\"U\"") && strstr(exact.out.data, "\"action\":\"D\"") &&
                  !strstr(exact.out.data, "\"name\":\"id\",\"type\":\"integer\",\"value\":2"),
              "%s", exact.out.data);
}

Test(filter_live, a_key_that_is_sent_only_in_part_stops_the_stream)
{
    test_server *s = server_new(NULL);
    if (s->version >= 18)
        cr_skip_test("the server refuses such a delete itself");
    server_sql(s,
               "CREATE TABLE t (a int, b int, g int GENERATED ALWAYS AS (b * 2) STORED, PRIMARY KEY (a, g))");
    create_publications(s, NULL, 0, "");
    server_sql(s, "INSERT INTO t VALUES (1, 1), (1, 2); DELETE FROM t WHERE b = 2");
    process_result stopped = tail_slot(s, "s", ARGS("--publication", "everything"));
    cr_expect(stopped.status == 1 && strstr(stopped.err.data, "generated") &&
                  !strstr(stopped.out.data, "\"D\""),
              "%s", stopped.err.data);
    cr_expect_eq(
        tail_slot(s, "s", ARGS("--publication", "everything", "--table", "t WITH (publish = 'insert')"))
            .status,
        0);
}
