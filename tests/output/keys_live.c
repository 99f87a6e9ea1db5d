/* A change is given no key but the whole one that its table had then. */
#include "support/support.h"

#include <string.h>

#define RECORDS "--format debezium -o schemas.enable=false"
#define FULL_TABLE "CREATE TABLE t (id int PRIMARY KEY, v text NOT NULL); ALTER TABLE t REPLICA IDENTITY FULL"
#define NEW_KEY "ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (v)"

static test_server *server_with(const char *tables)
{
    test_server *s = server_new(NULL);
    server_sql(s, "%s; CREATE PUBLICATION p FOR ALL TABLES WITH (publish_via_partition_root)", tables);
    server_sql(s, "SELECT pg_create_logical_replication_slot('s', 'pgoutput')");
    return s;
}

/* Reads a copy of the slot, and prints without quotes. */
static const char *read_all(test_server *s, const char *options)
{
    static int count;
    server_sql(s,
               "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name <> 's' "
               "AND NOT active;"
               "SELECT pg_copy_logical_replication_slot('s', 'c%d')",
               ++count);
    blob out = process_require_success(
        options, shell_run("walsift-tail -d '%s' -S c%d -E %s %s %s", s->conninfo, count, server_lsn_text(s),
                           strstr(options, "--publication") ? "" : "--publication p", options));
    return process_output(ARGS("tr", "-d", "\""), out).data;
}

/* Each record's key, and then a semicolon. */
static const char *keys_in(const char *records)
{
    return process_output(ARGS("sh", "-c", "cut -f1 | tr -d '\"' | tr '\\n' ';'"), blob_of(records)).data;
}

static void expect_count(const char *got, const char *part, size_t want)
{
    cr_expect_eq(count_matches(got, part), want, "%s in %s", part, got);
}

Test(keys, a_column_list_that_cuts_a_key_leaves_none)
{
    static const char *const identities[] = { "DEFAULT", "FULL", "USING INDEX t_pkey", "NOTHING" };
    test_server *s = server_with("CREATE TABLE t (a int, b int, v int, PRIMARY KEY (a, b))");
    if (s->version >= 15)
        server_sql(s, "CREATE PUBLICATION cut FOR TABLE t (a, v) WITH (publish = 'insert')");
    const char *lists[] = { "--table \"t (a, v) WITH (publish = 'insert')\"", "--publication cut" };
    for (size_t i = 0; i < COUNT_OF(identities); i++) {
        server_sql(s, "ALTER TABLE t REPLICA IDENTITY %s; TRUNCATE t", identities[i]);
        server_sql(s, "SELECT pg_replication_slot_advance('s', '%s')", server_lsn_text(s));
        server_sql(s, "INSERT INTO t VALUES (1, 1, 1), (1, 2, 2)");
        for (size_t k = 0; k < (s->version >= 15 ? 2U : 1U); k++) {
            cr_expect_str_eq(keys_in(read_all(s, format_text(RECORDS " %s", lists[k]))), ";;", "%s, %s",
                             identities[i], lists[k]);
            expect_count(read_all(s, format_text("--primary-key %s", lists[k])), "pk:[]", 2);
        }
        cr_expect_str_eq(keys_in(read_all(s, RECORDS " --table 't (a, b)'")), "{a:1,b:1};{a:1,b:2};", "%s",
                         identities[i]);
    }
}

Test(keys, a_backlog_does_not_get_a_later_key)
{
    test_server *s = server_with(FULL_TABLE);
    server_sql(s, "INSERT INTO t VALUES (1, 'a'), (2, 'a')");
    server_sql(
        s,
        "ALTER TABLE t RENAME CONSTRAINT t_pkey TO other; ALTER TABLE t RENAME CONSTRAINT other TO t_pkey");
    server_sql(s, "REINDEX TABLE CONCURRENTLY t");
    cr_expect_str_eq(keys_in(read_all(s, RECORDS)), "{id:1};{id:2};");

    server_sql(s, "DELETE FROM t WHERE id = 2;" NEW_KEY);
    server_sql(s, "INSERT INTO t VALUES (1, 'b')");
    cr_expect_str_eq(keys_in(read_all(s, RECORDS)), ";;;{v:b};");
    cr_expect_str_eq(keys_in(read_all(s, RECORDS " --table 't WHERE (id > 0)'")), ";;;{v:b};");
    expect_count(read_all(s, "--primary-key"), "pk:null", 3);
    expect_count(read_all(s, "--format wal2json-2 -o include-pk"), "pk:[]", 3);
    expect_count(read_all(s, "--format wal2json-1 -o include-every-pk"), "pknames", 1);
}

Test(keys, a_backlog_keeps_a_key_that_is_widened)
{
    test_server *s = server_with(FULL_TABLE);
    server_sql(s, "INSERT INTO t VALUES (1, 'a'), (2, 'a')");
    server_sql(s, "ALTER TABLE t ALTER id TYPE bigint");
    cr_expect_str_eq(keys_in(read_all(s, RECORDS)), "{id:1};{id:2};");
}

Test(keys, rows_from_before_the_first_key_have_none)
{
    test_server *s = server_with("CREATE TABLE t (id int); ALTER TABLE t REPLICA IDENTITY FULL");
    server_sql(s, "INSERT INTO t VALUES (NULL), (1)");
    server_sql(s, "DELETE FROM t WHERE id IS NULL");
    server_sql(s, "ALTER TABLE t ADD PRIMARY KEY (id)");
    server_sql(s, "DELETE FROM t");
    server_sql(
        s,
        "CREATE TABLE u (id int PRIMARY KEY); ALTER TABLE u REPLICA IDENTITY FULL; INSERT INTO u VALUES (7)");
    cr_expect_str_eq(keys_in(read_all(s, RECORDS)), ";;;{id:1};{id:1};{id:7};");
}

Test(keys, a_running_reader_follows_a_new_key)
{
    test_server *s = server_with(FULL_TABLE);
    test_process *reader = process_start(ARGS("walsift-tail", "-d", s->conninfo, "-S", "s", "--publication",
                                              "p", "--format", "debezium", "-o", "schemas.enable=false"),
                                         NULL);
    server_sql(s, "INSERT INTO t VALUES (1, 'a')");
    process_await(reader, reader->out_path, "\"a\"");
    server_sql(s, NEW_KEY);
    server_sql(s, "INSERT INTO t VALUES (2, 'b')");
    process_await(reader, reader->out_path, "\"b\"");

    /* The server describes the table to a transaction that is older than the key, and then no more. */
    PGconn *older = server_connect(s, NULL);
    connection_sql(older, "BEGIN; SELECT txid_current()");
    server_sql(s, "ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id)");
    connection_sql(older, "INSERT INTO t VALUES (3, 'older'); COMMIT");
    process_await(reader, reader->out_path, "\"older\"");
    server_sql(s, "INSERT INTO t VALUES (4, 'last')");
    cr_expect_str_eq(keys_in(process_await(reader, reader->out_path, "\"last\"").data),
                     "{id:1};{v:b};;{id:4};");
}

Test(keys, an_update_of_a_partition_without_an_old_row_has_the_key)
{
    test_server *s =
        server_with("CREATE TABLE t (id int PRIMARY KEY, v int) PARTITION BY RANGE (id); ALTER TABLE t "
                    "REPLICA IDENTITY FULL;"
                    "CREATE TABLE t1 PARTITION OF t DEFAULT; INSERT INTO t VALUES (1, 1);"
                    "CREATE TABLE u (id int, v int) PARTITION BY RANGE (id);"
                    "CREATE TABLE u1 PARTITION OF u (PRIMARY KEY (id)) DEFAULT; INSERT INTO u VALUES (1, 1)");
    server_sql(s, "UPDATE t SET v = 2; UPDATE u SET v = 2");
    expect_count(read_all(s, ""), "identity:[{name:id,type:integer,value:1}]", 2);
    expect_count(read_all(s, "--format wal2json-2"), "identity:[{name:id,type:integer,value:1}]", 2);
    expect_count(read_all(s, "--format wal2json-1"),
                 "oldkeys:{keynames:[id],keytypes:[integer],keyvalues:[1]}", 2);
}
