/* What walsift-nats stores. Subjects, ids and partitions here are frozen: existing streams depend on them. */
#include "examples/nats_fixture.h"

#include <string.h>

TestSuite(nats_format, .fini = fixture_close);

#define TOASTED "repeat('x', 3000)"

static const char *long_text(void)
{
    return memset(test_memory(3001), 'x', 3000);
}

Test(nats_format, a_change_is_a_json_line_and_a_key_change_is_two)
{
    nats_fixture *f = fixture_new("CREATE TABLE t (id int PRIMARY KEY, v text)", 1, "");
    server_sql(f->db, "INSERT INTO t VALUES (1, 'a'); UPDATE t SET v = 'b'; UPDATE t SET id = 2;"
                      "DELETE FROM t");
    cr_expect_str_empty(fixture_publish(f, NO_OPTIONS));
    expect_same_lines(
        "messages", stream_listing(f),
        "cdc.public.t.2 {action:I,schema:public,table:t,columns:[{id=2},{v=b}]}\n"
        "cdc.public.t.2 {action:D,schema:public,table:t,identity:[{id=2}]}\n"
        "cdc.public.t.15 {action:I,schema:public,table:t,columns:[{id=1},{v=a}]}\n"
        "cdc.public.t.15 {action:U,schema:public,table:t,columns:[{id=1},{v=b}],identity:[{id=1}]}\n"
        "cdc.public.t.15 {action:D,schema:public,table:t,identity:[{id=1}]}\n");
    stored_messages all = stream_read(f);
    bool found = false;
    for (size_t i = 0; i < all.count; i++)
        found |=
            strcmp(all.items[i].body, "{\"action\":\"D\",\"schema\":\"public\",\"table\":\"t\",\"identity\":"
                                      "[{\"name\":\"id\",\"type\":\"integer\",\"value\":2}]}") == 0;
    cr_expect(found, "the body is the exact line, without its newline");
}

Test(nats_format, a_key_has_one_partition_in_text_and_binary)
{
    /* Of 1000, computed in Python from the manual's definition. */
    static const struct {
        const char *name, *columns, *values;
        unsigned partition;
    } rows[] = {
        { "small", "k smallint PRIMARY KEY", "7", 623 },
        { "big", "v text, k bigint PRIMARY KEY", "'other', 7", 623 },
        { "negative", "k int PRIMARY KEY", "-5", 974 },
        { "word", "k text PRIMARY KEY", "'é'", 990 },
        { "uuid", "k uuid PRIMARY KEY", "'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11'", 9 },
        { "moment", "k timestamptz PRIMARY KEY", "'2024-02-29 13:00+01'", 653 },
        { "price", "k numeric(6, 2) PRIMARY KEY", "12.5", 605 },
        { "label", "k mood PRIMARY KEY", "'happy'", 738 },
        { "pair", "a int, b text, PRIMARY KEY (a, b)", "7, 'x'", 189 },
        { "swapped", "c text, d int, PRIMARY KEY (c, d)", "'x', 7", 189 },
    };
    nats_fixture *f = fixture_new("CREATE TYPE mood AS ENUM ('happy')", 1, "");
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        server_sql(f->db, "CREATE TABLE %s (%s); INSERT INTO %s VALUES (%s); DELETE FROM %s", rows[i].name,
                   rows[i].columns, rows[i].name, rows[i].values, rows[i].name);
    fixture_publish(f, ARGS("--partitions", "1000"));

    /* Another slot has other ids, so it adds to the stream. */
    f->slot = "start";
    fixture_publish(f, f->db->version >= 14 ? ARGS("--binary") : NO_OPTIONS);
    const char *listing = stream_listing(f);
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        cr_expect_eq(
            count_matches(listing, format_text("cdc.public.%s.%u ", rows[i].name, rows[i].partition)), 4,
            "%s:\n%s", rows[i].name, listing);
}

Test(nats_format, names_cannot_act_as_wildcards)
{
    static const struct {
        const char *table, *subject;
    } rows[] = {
        { "\"*\"", "cdc.public.%2A.0" },
        { "\">\"", "cdc.public.%3E.0" },
        { "\"%2A\"", "cdc.public.%252A.0" },
        { "\"a.b\".\"c d\"", "cdc.a%2Eb.c%20d.0" },
        { "\"\r\n\t\"", "cdc.public.%0D%0A%09.0" },
        { "\"Größe_1-$\"", "cdc.public.Gr%C3%B6%C3%9Fe_1-%24.0" },
    };
    nats_fixture *f = fixture_new("CREATE SCHEMA \"a.b\"", 1, "");
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        server_sql(f->db, "CREATE TABLE %s (v int); INSERT INTO %s VALUES (1)", rows[i].table, rows[i].table);
    fixture_publish(f, NO_OPTIONS);
    stored_messages all = stream_read(f);
    cr_assert_eq(all.count, COUNT_OF(rows));
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        cr_expect_str_eq(all.items[i].subject, rows[i].subject);
}

Test(nats_format, the_primary_key_decides_and_not_the_identity)
{
    nats_fixture *f =
        fixture_new("CREATE TABLE f (id int PRIMARY KEY, v int); ALTER TABLE f REPLICA IDENTITY FULL;"
                    "CREATE TABLE n (id int PRIMARY KEY); ALTER TABLE n REPLICA IDENTITY NOTHING;"
                    "CREATE TABLE log (v int); ALTER TABLE log REPLICA IDENTITY FULL;"
                    "CREATE TABLE x (id int PRIMARY KEY, c int NOT NULL UNIQUE);"
                    "ALTER TABLE x REPLICA IDENTITY USING INDEX x_c_key",
                    1, "");
    server_sql(f->db, "INSERT INTO f VALUES (1, 1); UPDATE f SET v = 2; INSERT INTO n VALUES (2);"
                      "INSERT INTO log VALUES (1); UPDATE log SET v = 2;"
                      "INSERT INTO x VALUES (1, 3); DELETE FROM x");
    fixture_publish(f, NO_OPTIONS);
    expect_same_lines(
        "messages", stream_listing(f),
        "cdc.public.log.0 {action:I,schema:public,table:log,columns:[{v=1}]}\n"
        "cdc.public.log.0 {action:U,schema:public,table:log,columns:[{v=2}],identity:[{v=1}]}\n"
        "cdc.public.x.0 {action:I,schema:public,table:x,columns:[{id=1},{c=3}]}\n"
        "cdc.public.x.0 {action:D,schema:public,table:x,identity:[{c=3}]}\n"
        "cdc.public.n.2 {action:I,schema:public,table:n,columns:[{id=2}]}\n"
        "cdc.public.f.15 {action:I,schema:public,table:f,columns:[{id=1},{v=1}]}\n"
        "cdc.public.f.15 {action:U,schema:public,table:f,columns:[{id=1},{v=2}],identity:[{id=1},{v=1}]}\n");
}

Test(nats_format, a_partitioned_table_spreads_only_if_each_part_sends_the_key)
{
    nats_fixture *f =
        fixture_new("CREATE TABLE a (id int PRIMARY KEY) PARTITION BY RANGE (id);"
                    "CREATE TABLE a1 PARTITION OF a DEFAULT;"
                    "CREATE TABLE b (id int PRIMARY KEY, c int NOT NULL) PARTITION BY RANGE (id);"
                    "CREATE TABLE b1 PARTITION OF b DEFAULT; CREATE UNIQUE INDEX by_c ON b1 (c);"
                    "ALTER TABLE b1 REPLICA IDENTITY USING INDEX by_c",
                    1, "");
    server_sql(f->db, "ALTER PUBLICATION p SET (publish_via_partition_root)");
    server_sql(f->db, "INSERT INTO a VALUES (1); DELETE FROM a; INSERT INTO b VALUES (1, 2); DELETE FROM b");
    fixture_publish(f, NO_OPTIONS);
    const char *listing = stream_listing(f);
    cr_expect_eq(count_matches(listing, "cdc.public.a.15 "), 2, "%s", listing);
    cr_expect_eq(count_matches(listing, "cdc.public.b.0 "), 2, "%s", listing);
}

Test(nats_format, a_truncate_reaches_every_partition_in_its_place)
{
    nats_fixture *f = fixture_new("CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY);"
                                  "CREATE TABLE log (v int)",
                                  1, "");
    server_sql(f->db, "INSERT INTO a VALUES (1); TRUNCATE a, b, log; INSERT INTO a VALUES (2)");
    for (int run = 0; run < 2; run++) {
        fixture_rewind(f);
        fixture_publish(f, ARGS("--partitions", "2"));
        expect_same_lines("messages", stream_listing(f),
                          "cdc.public.a.0 {action:T,schema:public,table:a}\n"
                          "cdc.public.b.0 {action:T,schema:public,table:b}\n"
                          "cdc.public.log.0 {action:T,schema:public,table:log}\n"
                          "cdc.public.a.0 {action:I,schema:public,table:a,columns:[{id=2}]}\n"
                          "cdc.public.a.1 {action:I,schema:public,table:a,columns:[{id=1}]}\n"
                          "cdc.public.a.1 {action:T,schema:public,table:a}\n"
                          "cdc.public.b.1 {action:T,schema:public,table:b}\n");
    }
}

Test(nats_format, an_unchanged_toast_key_stays_in_its_partition)
{
    nats_fixture *f =
        fixture_new("CREATE TABLE t (k text PRIMARY KEY, v int); ALTER TABLE t ALTER k SET STORAGE "
                    "EXTERNAL",
                    1, "");
    server_sql(f->db, "INSERT INTO t VALUES (repeat('k', 2500), 1); UPDATE t SET v = 2; DELETE FROM t");
    fixture_publish(f, ARGS("--partitions", "1000"));
    stored_messages all = stream_read(f);
    cr_assert_eq(all.count, 3);
    cr_expect(strstr(all.items[1].body, "\"unchanged\":[\"k\"]"), "the server left the key out of the row");
    cr_expect_str_eq(all.items[1].subject, all.items[0].subject);
    cr_expect_str_eq(all.items[2].subject, all.items[0].subject);
}

static nats_fixture *fixture_with_toast(const char *identity)
{
    return fixture_new(format_text("CREATE TABLE t (id int PRIMARY KEY, body text);"
                                   "ALTER TABLE t ALTER body SET STORAGE EXTERNAL, REPLICA IDENTITY %s;"
                                   "INSERT INTO t VALUES (1, " TOASTED ")",
                                   identity),
                       1, "");
}

Test(nats_format, a_key_change_takes_toast_values_from_a_full_old_row)
{
    nats_fixture *f = fixture_with_toast("FULL");
    server_sql(f->db, "UPDATE t SET id = 2");
    cr_expect_str_empty(fixture_publish(f, NO_OPTIONS));
    expect_same_lines(
        "messages", stream_listing(f),
        format_text("cdc.public.t.2 {action:I,schema:public,table:t,columns:[{id=2},{body=%s}]}\n"
                    "cdc.public.t.15 {action:D,schema:public,table:t,identity:[{id=1},{body=%s}]}\n",
                    long_text(), long_text()));
}

Test(nats_format, a_key_change_marks_toast_values_that_were_never_sent)
{
    nats_fixture *f = fixture_with_toast("DEFAULT");
    server_sql(f->db, "UPDATE t SET id = 2");
    cr_expect(strstr(fixture_publish(f, NO_OPTIONS), "REPLICA IDENTITY FULL avoids that"));
    expect_same_lines("messages", stream_listing(f),
                      "cdc.public.t.2 "
                      "{action:I,schema:public,table:t,columns:[{id=2}],identity:[{id=1}],unchanged:[body]}\n"
                      "cdc.public.t.15 {action:D,schema:public,table:t,identity:[{id=1}]}\n");
}

Test(nats_format, filtered_rows_stay_update_only)
{
    nats_fixture *f = fixture_with_toast("DEFAULT");
    server_sql(f->db, "UPDATE t SET id = 1; UPDATE t SET id = 2");
    fixture_publish(f, ARGS("--policy=converge", "--table", "t WHERE (body <> '')"));
    expect_same_lines("messages", stream_listing(f),
                      "cdc.public.t.2 {action:I,schema:public,table:t,columns:[{id=2}],identity:[{id=1}],"
                      "unchanged:[body],update_only:true}\n"
                      "cdc.public.t.15 {action:U,schema:public,table:t,columns:[{id=1}],identity:[{id=1}],"
                      "unchanged:[body],update_only:true}\n"
                      "cdc.public.t.15 {action:D,schema:public,table:t,identity:[{id=1}],uncertain:true}\n");
}

Test(nats_format, filtered_rows_stay_uncertain)
{
    nats_fixture *f =
        fixture_new("CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 0)", 1, "");
    server_sql(f->db, "UPDATE t SET id = 2, v = 1; UPDATE t SET id = 3, v = 0");
    fixture_publish(f, ARGS("--policy=converge", "--table", "t WHERE (v > 0)"));
    expect_same_lines(
        "messages", stream_listing(f),
        "cdc.public.t.2 {action:I,schema:public,table:t,columns:[{id=2},{v=1}],uncertain:true}\n"
        "cdc.public.t.2 {action:D,schema:public,table:t,identity:[{id=2}],uncertain:true}\n"
        "cdc.public.t.15 {action:D,schema:public,table:t,identity:[{id=1}],uncertain:true}\n");
}

Test(nats_format, ids_name_the_cluster_slot_commit_and_place_before_filtering)
{
    nats_fixture *f = fixture_new("CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE other (v int)", 1, "");
    server_sql(f->db, "INSERT INTO other VALUES (0); INSERT INTO t VALUES (1); UPDATE t SET id = 1;"
                      "UPDATE t SET id = 2; TRUNCATE other, t");
    /* The Begin message holds the commit's LSN after its first byte. */
    const char *stem = server_value(
        f->db, "SELECT format('%%s:s:%%s', system_identifier, (encode(substr(data, 2, 4), 'hex') || '/' ||"
               " encode(substr(data, 6, 4), 'hex'))::pg_lsn) FROM pg_control_system(), "
               "pg_logical_slot_peek_binary_changes("
               "'s', NULL, NULL, 'proto_version', '1', 'publication_names', 'p') LIMIT 1");
    const char *const places[] = {
        "2:I",
        "3:U",
        "4:D",
        "4:I",
        server_value(f->db, "SELECT '5:T:' || 't'::regclass::oid || ':0'"),
        "1:I",
        server_value(f->db, "SELECT '5:T:' || 'other'::regclass::oid || ':0'"),
    };
    fixture_publish(f, ARGS("--partitions", "1", "--table", "t"));
    cr_expect_eq(stream_count(f), 5);

    /* Without the filter, a replay adds only what that had dropped. */
    fixture_rewind(f);
    fixture_publish(f, NO_OPTIONS);
    stored_messages all = stream_read(f);
    cr_assert_eq(all.count, COUNT_OF(places));
    for (size_t i = 0; i < COUNT_OF(places); i++)
        cr_expect_str_eq(all.items[i].id, format_text("%s:%s", stem, places[i]));
}

Test(nats_format, logical_messages_have_a_subject_of_their_own)
{
    nats_fixture *f = fixture_new("CREATE TABLE log (v int)", 1, "");
    if (server_lacks(f->db, 14, "--messages"))
        return;
    server_sql(f->db, "SELECT pg_logical_emit_message(false, 'a', '1'), pg_logical_emit_message(false, 'a', "
                      "'2'), pg_logical_emit_message(true, '*', '3'); INSERT INTO log VALUES (4)");
    for (int run = 0; run < 2; run++) {
        fixture_rewind(f);
        fixture_publish(f, ARGS("--messages"));
        expect_same_lines("messages", stream_listing(f),
                          "cdc.%.messages.0 {action:M,transactional:false,prefix:a,content:1}\n"
                          "cdc.%.messages.0 {action:M,transactional:false,prefix:a,content:2}\n"
                          "cdc.%.messages.0 {action:M,transactional:true,prefix:*,content:3}\n"
                          "cdc.public.log.0 {action:I,schema:public,table:log,columns:[{v=4}]}\n");
    }
}

Test(nats_format, a_deferrable_key_gets_the_net_effect_of_each_transaction)
{
    nats_fixture *f =
        fixture_new("CREATE TABLE t (id int PRIMARY KEY DEFERRABLE, v text);"
                    "ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (1, 'a'), (2, 'b')",
                    1, "");
    server_sql(f->db, "UPDATE t SET id = 3 - id");
    server_sql(f->db,
               "SET CONSTRAINTS ALL DEFERRED; INSERT INTO t VALUES (1, 'c'); DELETE FROM t WHERE v = 'c'");
    server_sql(f->db, "DELETE FROM t WHERE id = 2");
    process_result limited = fixture_run(f, ARGS("--max-held", "100"));
    cr_expect(limited.status == 1 && strstr(limited.err.data, "raise --max-held"), "%s", limited.err.data);
    cr_expect_str_empty(fixture_publish(f, NO_OPTIONS));
    expect_same_lines(
        "messages", stream_listing(f),
        "cdc.public.t.2 {action:U,schema:public,table:t,columns:[{id=2},{v=a}],identity:[{id=2},{v=b}]}\n"
        "cdc.public.t.2 {action:D,schema:public,table:t,identity:[{id=2},{v=a}]}\n"
        "cdc.public.t.15 {action:U,schema:public,table:t,columns:[{id=1},{v=b}],identity:[{id=1},{v=a}]}\n");
}

Test(nats_format, debezium_records_have_their_keys_in_a_header_and_come_once)
{
    nats_fixture *f = fixture_new("CREATE TABLE t (id int PRIMARY KEY)", 1, "");
    server_sql(f->db, "INSERT INTO t VALUES (1); UPDATE t SET id = 2; TRUNCATE t");
    const char *const *options = ARGS("--format", "debezium", "--partitions", "1", "-o",
                                      "schemas.enable=false", "-o", "provide.transaction.metadata");
    fixture_publish(f, options);
    fixture_rewind(f);
    fixture_publish(f, options);
    static const struct {
        const char *subject, *key, *part;
    } rows[] = {
        { "cdc.%.transaction.0", NULL, "\"BEGIN\"" },
        { "cdc.public.t.0", "{\"id\":1}", "\"op\":\"c\"" },
        { "cdc.public.t.0", "{\"id\":1}", "\"op\":\"d\"" },
        { "cdc.public.t.0", "{\"id\":1}", "" },
        { "cdc.public.t.0", "{\"id\":2}", "\"op\":\"c\"" },
        { "cdc.public.t.0", "", "\"op\":\"t\"" },
        { "cdc.%.transaction.0", NULL, "\"event_count\":4," },
    };
    stored_messages all = stream_read(f);
    cr_assert_eq(all.count, COUNT_OF(rows));
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        const stored_message *m = &all.items[i];
        cr_expect_str_eq(m->subject, rows[i].subject);
        cr_expect(!rows[i].key || strcmp(m->key, rows[i].key) == 0, "%zu: %s", i, m->key);
        cr_expect(*rows[i].part ? strstr(m->body, rows[i].part) != NULL : !*m->body, "%zu: %s", i, m->body);
    }
}

Test(nats_format, each_change_is_an_object_in_format_1)
{
    nats_fixture *f = fixture_new("CREATE TABLE t (id int PRIMARY KEY)", 1, "");
    server_sql(f->db, "INSERT INTO t VALUES (1); DELETE FROM t");
    fixture_publish(f, ARGS("--format", "wal2json-1", "-o", "include-types=0"));
    expect_same_lines(
        "messages", stream_listing(f),
        "cdc.public.t.15 {change:[{kind:insert,schema:public,table:t,columnnames:[id],columnvalues:[1]}]}\n"
        "cdc.public.t.15 "
        "{change:[{kind:delete,schema:public,table:t,oldkeys:{keynames:[id],keyvalues:[1]}}]}\n");
}
