/* Specs on a live server, while the catalog changes under them. */
#include "reader.h"

#include <string.h>

static test_server *partitioned_source(const char *published)
{
    test_server *s = server_new(NULL);
    server_sql(s,
               "CREATE TABLE parent (id int PRIMARY KEY, v text) PARTITION BY RANGE (id);"
               "CREATE TABLE early PARTITION OF parent FOR VALUES FROM (0) TO (100);"
               "CREATE TABLE loose (v text, id int PRIMARY KEY); CREATE PUBLICATION p FOR %s",
               published);
    source_add_slot(s);
    return s;
}

static void expect_new_partitions_covered(const char *published, const char *attached_row)
{
    test_server *s = partitioned_source(published);
    reader *r = READER(s, .spec = "parent WHERE (id % 2 = 1)");
    /* Before 15, a server that has once found a table unpublished overlooks its ATTACH. */
    if (s->version >= 15 || strcmp(published, "ALL TABLES") == 0)
        server_sql(s, "INSERT INTO loose VALUES ('before', 201)");
    server_sql(s, "INSERT INTO parent VALUES (1), (2)");
    EXPECT_TAKES(r, 1, "B 1 C");
    server_sql(s, "CREATE TABLE late PARTITION OF parent FOR VALUES FROM (100) TO (200); INSERT INTO parent "
                  "VALUES (101), (102)");
    EXPECT_TAKES(r, 1, "B 101 C");
    server_sql(s, "ALTER TABLE parent ATTACH PARTITION loose FOR VALUES FROM (200) TO (300)");
    server_sql(s, "INSERT INTO parent VALUES (203, 'odd'), (204, 'even')");
    EXPECT_TAKES(r, 1, attached_row);
    server_sql(
        s, "CREATE TABLE middle PARTITION OF parent FOR VALUES FROM (300) TO (400) PARTITION BY HASH (id);"
           "CREATE TABLE leaf PARTITION OF middle FOR VALUES WITH (MODULUS 1, REMAINDER 0);"
           "INSERT INTO parent VALUES (301), (302)");
    EXPECT_TAKES(r, 1, "B 301 C");
    cr_expect_eq(reader_reconnects(r), 0);
    reader_free(r);
}

Test(live_specs, cover_partitions_that_are_created_or_attached_later)
{
    expect_new_partitions_covered("TABLE parent", "B odd C");
}

Test(live_specs, cover_a_published_table_once_it_is_attached)
{
    expect_new_partitions_covered("ALL TABLES", "B odd C");
}

Test(live_specs, cover_new_partitions_under_their_root)
{
    expect_new_partitions_covered("TABLE parent WITH (publish_via_partition_root)", "B 203 C");
}

Test(live_specs, cover_a_partition_that_is_dropped_before_its_rows_are_read)
{
    test_server *s = partitioned_source("TABLE parent");
    server_sql(s, "CREATE TABLE brief PARTITION OF parent FOR VALUES FROM (100) TO (200); INSERT INTO parent "
                  "VALUES (101), (102)");
    server_sql(s, "DROP TABLE brief");
    reader *r = READER(s, .spec = "parent WHERE (id % 2 = 1)");
    EXPECT_TAKES(r, 1, "B 101 C");
    reader_await_notice(r, "taken for one of its partitions");
    reader_free(r);
}

Test(live_specs, cover_a_partition_that_is_detached_before_its_rows_are_read)
{
    test_server *s = partitioned_source("TABLE parent");
    server_sql(s, "CREATE TABLE spare PARTITION OF parent DEFAULT; INSERT INTO parent VALUES (1), (2)");
    server_sql(s, "ALTER TABLE parent DETACH PARTITION early");
    server_sql(s, "INSERT INTO parent VALUES (5)");
    reader *r = READER(s, .spec = "parent WHERE (id % 2 = 1)", .stream.end_lsn = server_lsn(s));
    EXPECT_TAKES(r, 2, "B 1 C B 5 C");
    reader_free(r);
}

Test(live_specs, read_a_backlog_under_the_names_and_columns_of_its_time)
{
    test_server *s = source_without_slot(NULL);
    server_sql(s, "ALTER TABLE t ADD n int DEFAULT 1%s",
               s->version >= 18 ? ", ADD g int GENERATED ALWAYS AS (id) VIRTUAL" : "");
    source_add_slot(s);
    source_insert(s, 1, 1);
    server_sql(s,
               "ALTER TABLE t ALTER n TYPE text, REPLICA IDENTITY FULL; ALTER SCHEMA public RENAME TO later");
    reader *r = READER(s, .stream.end_lsn = server_lsn(s));
    const walsift_event *event;
    do
        cr_assert_eq(walsift_client_wait(r->client, PATIENCE * 1000, &event, &r->error), WALSIFT_OK, "%s",
                     r->error.message);
    while (event->kind != WALSIFT_EVENT_INSERT);
    cr_expect_str_eq(event->relation->schema, "public");
    cr_expect_eq(event->relation->identity, WALSIFT_IDENTITY_DEFAULT);
    cr_expect_eq(event->relation->columns[2]->type_oid, 23);
    reader_free(r);
}

Test(live_specs, a_failover_slot_starts_while_its_standby_is_missing)
{
    test_server *s = source_without_slot(NULL);
    if (s->version < 17)
        cr_skip_test("failover slots need PostgreSQL 17");
    server_sql(s, "SELECT pg_create_logical_replication_slot('s', 'pgoutput', failover => true)");
    server_sql(s, "SELECT pg_create_physical_replication_slot('standby')");
    server_sql(s, "ALTER SYSTEM SET synchronized_standby_slots = 'standby'");
    server_sql(s, "SELECT pg_reload_conf()");
    server_await(s, "SELECT current_setting('synchronized_standby_slots') = 'standby'");
    source_insert(s, 1, 1);
    reader *r = READER(s, .spec = "t");
    reader_await(r, "SELECT count(*) = 1 FROM pg_stat_activity WHERE query LIKE 'START_REPLICATION%%'");
    server_sql(s, "ALTER SYSTEM RESET synchronized_standby_slots");
    server_sql(s, "SELECT pg_reload_conf()");
    EXPECT_TAKES(r, 1, "B 1 C");
    cr_expect_eq(reader_reconnects(r), 0, "%s", r->notices.data);
    reader_free(r);
}

Test(live_specs, follow_a_rename_also_through_a_reconnect)
{
    test_server *s = source_new(NULL);
    reader *r = READER(s, .spec = "t WHERE (id > 0)");
    reader_catch_up(r);
    server_sql(s, "ALTER TABLE t RENAME TO u; INSERT INTO u VALUES (-1), (1)");
    EXPECT_TAKES(r, 1, "B 1 C");
    server_sql(s, "SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots");
    server_await(s, "SELECT NOT active FROM pg_replication_slots");
    server_sql(s, "INSERT INTO u VALUES (-2), (2)");
    EXPECT_TAKES(r, 1, "B 2 C");
    reader_free(r);
}

Test(live_specs, a_row_that_fails_holds_the_stream_until_the_caller_decides)
{
    test_server *s = source_new(NULL);
    source_insert(s, 0, 1);
    reader *r = READER(s, .spec = "t WHERE (1 / id = 1)");
    for (int attempt = 0; attempt < 2; attempt++)
        reader_expect_failure(r, WALSIFT_ERR_VALUE, "22012", "division by zero");
    walsift_filter *filter = walsift_stream_filter(walsift_client_stream(r->client));
    cr_expect_eq(walsift_filter_decide(filter, WALSIFT_DECISION_SKIP, NULL), WALSIFT_OK);
    EXPECT_TAKES(r, 1, "B 1 C");
    cr_expect(reader_count(r)->rows_skipped == 1 && reader_reconnects(r) == 0);
    reader_free(r);
}

Test(live_specs, a_refused_second_connection_costs_only_a_reconnect)
{
    test_server *s = partitioned_source("TABLE parent");
    server_sql(s, "CREATE ROLE single LOGIN REPLICATION CONNECTION LIMIT 0");
    reader *r = READER(s, .spec = "parent", .client.conninfo = format_text("%s user=single", s->conninfo));
    reader_catch_up(r);
    server_sql(s, "CREATE TABLE late PARTITION OF parent FOR VALUES FROM (100) TO (200); INSERT INTO parent "
                  "VALUES (101)");
    const char *taken = reader_take(r, 1);
    cr_expect_str_eq(strchr(taken, 'X') ? reader_take(r, 1) : taken, "B 101 C");
    cr_expect(strstr(r->notices.data, "second connection"), "%s", r->notices.data);
    reader_free(r);
}

Test(live_facts, tell_keys_identities_and_generated_columns)
{
    enum {
        KEY = WALSIFT_COLUMN_PRIMARY_KEY,
        DEFERRABLE = WALSIFT_COLUMN_DEFERRABLE_KEY,
        IDENTITY = WALSIFT_COLUMN_IDENTITY
    };
    static const struct {
        const char *table;
        const char *column;
        uint32_t identity;
        uint32_t flags;
    } rows[] = {
        { "plain", "id", 'd', KEY | IDENTITY },
        { "plain", "twice", 'd', WALSIFT_COLUMN_GENERATED | WALSIFT_COLUMN_UNPUBLISHED },
        { "indexed", "id", 'i', KEY },
        { "indexed", "u", 'i', IDENTITY },
        { "whole", "id", 'f', DEFERRABLE | IDENTITY },
        { "whole", "v", 'f', IDENTITY },
        { "shifting", "id", 'd', DEFERRABLE },
        { "root", "id", 'd', DEFERRABLE | IDENTITY },
    };
    test_server *s = server_new(NULL);
    server_sql(
        s,
        "CREATE TABLE plain (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (id * 2) STORED);"
        "CREATE TABLE indexed (id int PRIMARY KEY, u int NOT NULL UNIQUE);"
        "ALTER TABLE indexed REPLICA IDENTITY USING INDEX indexed_u_key;"
        "CREATE TABLE whole (id int PRIMARY KEY DEFERRABLE, v text);"
        "ALTER TABLE whole REPLICA IDENTITY FULL; CREATE TABLE shifting (id int PRIMARY KEY DEFERRABLE);"
        "CREATE TABLE root (id int PRIMARY KEY) PARTITION BY RANGE (id);"
        "CREATE TABLE leaf (id int PRIMARY KEY DEFERRABLE); ALTER TABLE root ATTACH PARTITION leaf DEFAULT;"
        "CREATE PUBLICATION p FOR ALL TABLES WITH (publish_via_partition_root)");
    source_add_slot(s);
    reader *r = READER(s, .spec = NULL);
    reader_connect(r);
    const walsift_catalog *catalog = walsift_client_catalog(r->client);
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        const walsift_table_facts *table = walsift_catalog_find_table(catalog, "public", rows[i].table);
        uint32_t flags = walsift_catalog_find_column(catalog, table->oid, rows[i].column)->flags;
        cr_expect_eq(table->identity, rows[i].identity, "%s", rows[i].table);
        cr_expect_eq(flags, rows[i].flags, "%s.%s has flags %u", rows[i].table, rows[i].column, flags);
    }
    reader_free(r);
}

Test(live_facts, tell_the_time_zone_of_an_ordinary_query)
{
    static const struct {
        const char *conninfo;
        const char *zone;
    } rows[] = {
        { "", "Asia/Tokyo" },
        { "user=roaming", "Europe/Oslo" },
        { "user=roaming options=-cTimeZone=America/Lima", "America/Lima" },
    };
    test_server *s = source_new(NULL);
    server_sql(s,
               "ALTER DATABASE postgres SET TimeZone = 'Asia/Tokyo'; CREATE ROLE roaming LOGIN REPLICATION;"
               "ALTER ROLE roaming SET TimeZone = 'Europe/Oslo'");
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        reader *r = READER(s, .client.conninfo = format_text("%s %s", s->conninfo, rows[i].conninfo));
        reader_connect(r);
        cr_expect_str_eq(walsift_catalog_get_database(walsift_client_catalog(r->client))->time_zone,
                         rows[i].zone);
        reader_free(r);
    }
}

Test(live_facts, tell_nullability_defaults_and_the_order_of_the_key)
{
    test_server *s = server_new(NULL);
    server_sql(
        s,
        "CREATE TABLE t (a serial, b text DEFAULT 'it''s', c int, g int GENERATED ALWAYS AS (c + 1) STORED,"
        " PRIMARY KEY (c, a)); CREATE PUBLICATION p FOR TABLE t");
    source_add_slot(s);
    reader *r = READER(s, .spec = NULL);
    reader_connect(r);
    const walsift_catalog *catalog = walsift_client_catalog(r->client);
    uint32_t oid = walsift_catalog_find_table(catalog, "public", "t")->oid;
    const char *got = walsift_catalog_get_database(catalog)->name;
    for (const walsift_column_facts *c = NULL; (c = walsift_catalog_next_column(catalog, oid, c)) != NULL;)
        got = format_text("%s\n%s %u %u %s", got, c->name, c->not_null, c->key_position,
                          c->default_expression ? c->default_expression : "-");
    expect_same_lines(
        "facts", got,
        "postgres\na 1 2 nextval('public.t_a_seq'::regclass)\nb 0 0 'it''s'::text\nc 1 1 -\ng 0 0 -");
    reader_free(r);
}
