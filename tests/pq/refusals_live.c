/* Failures that somebody has to act on: each says how, and leaves no slot behind. */
#include "reader.h"

#include <string.h>

static void expect_advice(test_server *s, const char *more_conninfo, const char *sqlstate, const char *advice)
{
    const char *conninfo = format_text("%s %s", s->conninfo, more_conninfo);
    reader *r = READER(s, .client = { .conninfo = conninfo, .flags = WALSIFT_CLIENT_CREATE_SLOT });
    expect_refusal(r, WALSIFT_ERR_SERVER, sqlstate, advice);
    cr_expect(!strstr(r->error.message, "hunter2") && !strpbrk(r->error.message, "\n\t") &&
                  !strstr(r->error.message, "LOCATION"),
              "%s", r->error.message);

    walsift_slot_options slot = { .struct_size = sizeof slot, .conninfo = conninfo, .slot = "s" };
    walsift_error error;
    cr_expect_eq(walsift_slot_create(&slot, NULL, &error), WALSIFT_ERR_SERVER);
    cr_expect_str_eq(error.sqlstate, sqlstate, "%s", error.message);
    cr_expect_str_eq(slot_names(s), "");
}

Test(refusals, of_a_login_say_what_to_do)
{
    test_server *s = source_without_slot("password_encryption = 'scram-sha-256'");
    server_sql(s, "CREATE ROLE guarded LOGIN REPLICATION PASSWORD 'right'; CREATE ROLE plain LOGIN;"
                  "CREATE ROLE barred LOGIN REPLICATION; CREATE ROLE unlisted LOGIN REPLICATION;"
                  "REVOKE CONNECT ON DATABASE postgres FROM PUBLIC");
    static const char rules[] = "local all guarded scram-sha-256\nlocal all postgres,plain,barred trust\n";
    file_write(format_text("%s/pg_hba.conf", s->data_directory), rules, strlen(rules));
    server_stop(s, STOP_FAST);
    server_start(s);

    static const struct {
        const char *conninfo;
        const char *sqlstate;
        const char *advice;
    } rows[] = {
        { "user=guarded password=hunter2", "28P01", "check the password" },
        { "user=guarded passfile=/nonexistent", "28P01", "check the password" },
        { "user=unlisted password=hunter2", "28000", "pg_hba.conf admits it" },
        { "user=plain", "42501", "ALTER ROLE ... REPLICATION" },
        { "user=barred", "42501", "GRANT CONNECT" },
        { "dbname=absent password=hunter2", "3D000", "\"absent\" does not exist" },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        expect_advice(s, rows[i].conninfo, rows[i].sqlstate, rows[i].advice);
}

Test(refusals, of_a_low_wal_level_say_what_to_set)
{
    expect_advice(source_without_slot("wal_level = replica"), "", "55000", "wal_level = logical");
    expect_advice(source_without_slot("wal_level = minimal\nmax_wal_senders = 0"), "", "53300",
                  "wal_level = logical");
}

Test(refusals, come_before_the_slot_is_created)
{
    test_server *s = source_without_slot(NULL);
    expect_refusal(READER(s, .client = { .flags = WALSIFT_CLIENT_CREATE_SLOT,
                                         .publications = ARGS("p", "P"),
                                         .publication_count = 2 }),
                   WALSIFT_ERR_SERVER, "42704",
                   "publication \"P\" does not exist in database \"postgres\"; check the name");
    expect_refusal(READER(s, .spec = "other", .client.flags = WALSIFT_CLIENT_CREATE_SLOT), WALSIFT_ERR_BIND,
                   "42P01", "matches no published table");
    cr_expect_str_eq(slot_names(s), "");
}

/* From 18 on the server only warns about these, and would let the slot pass the changes by. */
Test(refusals, of_a_publication_that_is_younger_than_the_slot)
{
    test_server *s = source_new(NULL);
    source_insert(s, 1, 1);
    walsift_lsn change = server_lsn(s);
    server_sql(s, "CREATE PUBLICATION late FOR TABLE t");
    source_insert(s, 2, 2);
    for (int attempt = 0; attempt < 2; attempt++)
        expect_refusal(READER(s, .publication = "late"), WALSIFT_ERR_SERVER, "42704",
                       "create the slot again");
    cr_expect_lt(source_confirmed(s), change);
}

Test(refusals, of_a_publication_that_is_dropped_in_mid_stream)
{
    test_server *s = source_new(NULL);
    reader *r = READER(s, .spec = NULL);
    source_insert(s, 1, 1);
    EXPECT_TAKES(r, 1, "B 1 C");
    reader_ack(r);
    server_sql(s, "DROP PUBLICATION p");
    source_insert(s, 2, 2);
    walsift_lsn change = server_lsn(s);
    expect_refusal(r, WALSIFT_ERR_SERVER, "42704", "publication \"p\"");
    cr_expect_lt(source_confirmed(s), change);
}

Test(refusals, of_a_slot_of_the_wrong_kind)
{
    test_server *s = source_new(NULL);
    server_sql(s, "SELECT pg_create_physical_replication_slot('physical')");
    PGconn *elsewhere = server_connect(s, "dbname=template1");
    connection_sql(elsewhere, "SELECT pg_create_logical_replication_slot('far', 'pgoutput')");
    PQfinish(elsewhere);
    expect_refusal(READER(s, .client.slot = "physical"), WALSIFT_ERR_SERVER, "55000", "physical replication");
    expect_refusal(READER(s, .client.slot = "far"), WALSIFT_ERR_SERVER, "55000",
                   "belongs to database \"template1\"");
}

Test(refusals, name_the_option_that_the_server_is_too_old_for)
{
    static const struct {
        const char *name;
        int major;
        uint32_t flags;
        uint32_t slot_flags;
        uint32_t stream_flags;
    } rows[] = {
        { "streaming", 14, WALSIFT_CLIENT_STREAMING, 0, 0 },
        { "binary mode", 14, WALSIFT_CLIENT_BINARY, 0, 0 },
        { "the messages option", 14, WALSIFT_CLIENT_MESSAGES, 0, 0 },
        { "two-phase decoding", 15, 0, WALSIFT_SLOT_TWO_PHASE, WALSIFT_STREAM_TWO_PHASE },
        { "the origin option", 16, WALSIFT_CLIENT_ORIGIN_NONE, 0, 0 },
        { "a failover slot", 17, 0, WALSIFT_SLOT_FAILOVER, 0 },
    };
    test_server *s = source_without_slot(NULL);
    for (int i = 0; i < (int)COUNT_OF(rows); i++) {
        reader *r = READER(s, .stream.flags = rows[i].stream_flags,
                           .client = { .flags = rows[i].flags | WALSIFT_CLIENT_CREATE_SLOT,
                                       .slot_flags = rows[i].slot_flags });
        if (s->version < rows[i].major) {
            expect_refusal(r, WALSIFT_ERR_UNSUPPORTED, "0A000",
                           format_text("%s needs PostgreSQL %d", rows[i].name, rows[i].major));
        } else {
            reader_connect(r);
            source_insert(s, i, i);
            EXPECT_TAKES(r, 1, rows[i].flags == WALSIFT_CLIENT_BINARY ? "B  C" : format_text("B %d C", i));
            reader_free(r);
            server_await(s, "SELECT NOT active FROM pg_replication_slots");
            server_sql(s, "SELECT pg_drop_replication_slot('s')");
        }
        cr_expect_str_eq(slot_names(s), "", "%s", rows[i].name);
    }
}

Test(refusals, never_quote_a_password)
{
    test_server *s = source_new(NULL);
    const char *where = format_text("?host=%s&port=%d", s->host, s->port);
    const char *const conninfos[] = {
        format_text("%s password=hunter2 hunter2", s->conninfo),
        format_text("%s password='hunter2", s->conninfo),
        format_text("%s user= password=hunter2", s->conninfo),
        format_text("%s dbname=postgres;password=hunter2", s->conninfo),
        format_text("%s port=1 password=hunter2", s->conninfo),
        format_text("%s sslmode=wrong password=hunter2", s->conninfo),
        format_text("%s dbname=postgres://me:hunter2@/postgres", s->conninfo),
        format_text("postgres://me:hunter2@/postgres%s", where),
        format_text("postgres://me:hunter2%%zz@/postgres%s", where),
        format_text("postgres://me:a/hunter2@/postgres%s", where),
        format_text("postgres://me:a@b/hunter2@/postgres%s", where),
        format_text("postgres://me:hunter2/@/postgres?host=%s", s->host),
        format_text("postgre://me:hunter2@/postgres%s", where),
    };
    for (size_t i = 0; i < COUNT_OF(conninfos); i++) {
        walsift_slot_options options = { .struct_size = sizeof options,
                                         .conninfo = conninfos[i],
                                         .slot = "s" };
        walsift_error error;
        cr_expect_lt(walsift_slot_create(&options, NULL, &error), 0, "%s", conninfos[i]);
        cr_expect_null(strstr(error.message, "hunter2"), "%s: %s", conninfos[i], error.message);
    }
}
