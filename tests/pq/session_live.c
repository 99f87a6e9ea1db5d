/*
 * What the connection must not change: values, names and notices, whatever the settings, encoding or
 * transport.
 */
#include "reader.h"

#include <string.h>
#include <sys/stat.h>

static const char *take_row(reader *r)
{
    const walsift_event *event;
    do
        cr_assert_eq(walsift_client_wait(r->client, PATIENCE * 1000, &event, &r->error), WALSIFT_OK, "%s",
                     r->error.message);
    while (event->kind != WALSIFT_EVENT_INSERT);
    const char *row = format_text("%s/%s", event->relation->schema, event->relation->name);
    for (uint32_t i = 0; i < event->relation->column_count; i++)
        row = format_text("%s|%s=%.*s", row, event->relation->columns[i]->name,
                          (int)event->new_values[i].size, event->new_values[i].data);
    return row;
}

#define EXPECT_ROW(r, want)                                                                                  \
    do {                                                                                                     \
        const char *row = take_row(r);                                                                       \
        cr_expect_str_eq(row, want, "%s", row);                                                              \
    } while (0)

Test(session, values_do_not_depend_on_anybodys_settings)
{
    static const char *const settings[][2] = {
        { "DateStyle", "German" },
        { "TimeZone", "Asia/Kathmandu" },
        { "IntervalStyle", "iso_8601" },
        { "extra_float_digits", "-3" },
        { "bytea_output", "escape" },
        { "search_path", "public" },
        { "quote_all_identifiers", "on" },
        { "client_encoding", "LATIN1" },
        { "standard_conforming_strings", "off" },
    };
    static const char want[] =
        "public/k|d=2020-03-04|z=2020-03-04 05:06:07+00|i=1 day 02:00:00|f=0.30000000000000004"
        "|b=\\x00ff|r=public.t|m=$1,234.50|s=é€";
    test_server *s = source_without_slot(NULL);
    server_sql(
        s,
        "CREATE TABLE k (d date, z timestamptz, i interval, f float8, b bytea, r regclass, m money, s text);"
        "CREATE PUBLICATION \"back\\slash\" FOR TABLE k; CREATE ROLE odd LOGIN REPLICATION");
    source_add_slot(s);
    static const char insert[] =
        "INSERT INTO k VALUES ('2020-03-04', '2020-03-04 05:06:07Z', '1 day 2 h', 0.1::float8 + 0.2,"
        " decode('00ff', 'hex'), 't', 1234.5, chr(233) || chr(8364))";
    const char *options = "";
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        server_sql(s, "ALTER ROLE odd SET %s = '%s'", settings[i][0], settings[i][1]);
        server_sql(s, "ALTER SYSTEM SET %s = '%s'", settings[i][0], settings[i][1]);
        options = format_text("%s -c %s=%s", options, settings[i][0], settings[i][1]);
    }
    /* The last one has the server's settings change under it, and the one after that starts with them. */
    const char *const conninfos[] = {
        "user=odd", format_text("client_encoding=LATIN1 replication=false options='%s'", options), "", ""
    };
    for (size_t i = 0; i < COUNT_OF(conninfos); i++) {
        reader *r = READER(s, .publication = "back\\slash",
                           .client.conninfo = format_text("%s %s", s->conninfo, conninfos[i]));
        reader_connect(r);
        if (i == 2) {
            server_sql(s, "SELECT pg_reload_conf()");
            server_await(s, "SELECT current_setting('bytea_output') = 'escape'");
            server_sql(s, "INSERT INTO other VALUES (1)");
            reader_catch_up(r);
        }
        server_sql(s, "%s", insert);
        EXPECT_ROW(r, want);
        reader_take(r, 1);
        reader_ack(r);
        reader_free(r);
    }
}

Test(session, the_roles_timeouts_do_not_end_the_stream)
{
    test_server *s = source_without_slot(NULL);
    server_sql(s, "CREATE ROLE hasty LOGIN REPLICATION; ALTER ROLE hasty SET lock_timeout = 50;"
                  "ALTER ROLE hasty SET statement_timeout = 700");
    PGconn *writer = server_connect(s, NULL);
    connection_sql(writer, "BEGIN; INSERT INTO t VALUES (1)");
    reader *r = READER(s, .client = { .conninfo = format_text("%s user=hasty", s->conninfo),
                                      .flags = WALSIFT_CLIENT_CREATE_SLOT });
    cr_expect_eq(reader_step(r, 1000), WALSIFT_AGAIN, "%s", r->error.message);
    PQfinish(writer);
    reader_connect(r);
    source_insert(s, 2, 2);
    EXPECT_TAKES(r, 1, "B 2 C");
    reader_free(r);
}

Test(session, text_is_utf8_whatever_the_databases_encoding)
{
    static const struct {
        const char *encoding;
        const char *bytes;
        const char *want;
    } rows[] = {
        { "LATIN1", "e9", "é" },
        { "SQL_ASCII", "c3a9", "é" },
        /* Such a database can hold what is not UTF-8, and that must not end the stream. */
        { "SQL_ASCII", "e9", "\xe9" },
    };
    test_server *s = server_new(NULL);
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        server_sql(s, "CREATE DATABASE d%zu TEMPLATE template0 ENCODING '%s'", i, rows[i].encoding);
        PGconn *writer = server_connect(s, format_text("dbname=d%zu client_encoding=UTF8", i));
        connection_sql(writer, "CREATE TABLE café (größe text); CREATE PUBLICATION süß FOR TABLE café");
        reader *r = READER(s, .publication = "süß", .spec = "café",
                           .client = { .conninfo = format_text("%s dbname=d%zu", s->conninfo, i),
                                       .slot = format_text("s%zu", i),
                                       .flags = WALSIFT_CLIENT_CREATE_SLOT });
        reader_connect(r);
        connection_sql(writer, "INSERT INTO café VALUES (convert_from('\\x%s', '%s'))", rows[i].bytes,
                       rows[i].encoding);
        EXPECT_ROW(r, format_text("public/café|größe=%s", rows[i].want));
        reader_free(r);
        PQfinish(writer);
    }
}

Test(session, any_legal_name_works)
{
    const char *const publications[] = { "Mixed Case", "a,b",    "it's",
                                         "say \"x\"",  "back\\", " ; --\n%s",
                                         "select",     "日本語", format_text("%070d", 7) };
    const char *const slots[] = { "0", "logical", format_text("%063d", 1) };
    test_server *s = server_new(NULL);
    server_sql(s, "CREATE DATABASE \"odd 'db'\"");
    const char *conninfo = "dbname='odd \\'db\\''";
    PGconn *writer = server_connect(s, conninfo);
    connection_sql(writer,
                   "CREATE SCHEMA \"a.b\"; CREATE TABLE \"a.b\".\"Order \"\"x\"\"\" (\"select\" int)");
    for (size_t i = 0; i < COUNT_OF(publications); i++) {
        char *quoted = PQescapeIdentifier(writer, publications[i], strlen(publications[i]));
        connection_sql(writer, "CREATE PUBLICATION %s FOR ALL TABLES", quoted);
        PQfreemem(quoted);
    }
    for (size_t i = 0; i < COUNT_OF(slots); i++) {
        reader *r = READER(s, .spec = "\"a.b\".\"Order \"\"x\"\"\" WHERE (\"select\" > 0)",
                           .client = { .conninfo = format_text("%s %s", s->conninfo, conninfo),
                                       .slot = slots[i],
                                       .flags = WALSIFT_CLIENT_CREATE_SLOT,
                                       .publications = publications,
                                       .publication_count = COUNT_OF(publications) });
        reader_connect(r);
        connection_sql(writer, "INSERT INTO \"a.b\".\"Order \"\"x\"\"\" VALUES (0), (7)");
        EXPECT_ROW(r, "a.b/Order \"x\"|select=7");
        reader_free(r);
    }
    PQfinish(writer);
}

Test(session, notices_reach_the_caller)
{
    test_server *s = source_new(NULL);
    server_sql(s, "CREATE ROLE gone; CREATE ROLE warned LOGIN REPLICATION IN ROLE gone;"
                  "ALTER ROLE warned SET role = gone; DROP ROLE gone");
    reader *r = READER(s, .client.conninfo = format_text("%s user=warned password=hunter2", s->conninfo));
    reader_await_notice(r, "WARNING: role \"gone\" does not exist");
    reader_catch_up(r);
    server_stop(s, STOP_IMMEDIATE);
    reader_await_notice(r, "08001");
    cr_expect_null(strstr(r->notices.data, "hunter2"));
    reader_free(r);

    r = READER(s, .client.flags = WALSIFT_CLIENT_STREAMING | WALSIFT_CLIENT_MESSAGES);
    reader_await_notice(r, "streaming is left off");
    reader_free(r);
}

static const char *make_certificate(const char *name)
{
    const char *path = scratch_path(name);
    process_require_success(
        "openssl",
        shell_run("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2"
                  " -subj /CN=127.0.0.1 -keyout %s.key -out %s",
                  path, path));
    chmod(format_text("%s.key", path), 0600);
    give_to_server_account(format_text("%s.key", path));
    give_to_server_account(path);
    return path;
}

Test(session, tls_with_scram_carries_a_backlog_and_holds_nothing_back)
{
    const char *certificate = make_certificate("server");
    static const char rules[] = "local all postgres trust\nhostssl all secure 127.0.0.1/32 scram-sha-256\n";
    file_write(scratch_path("hba"), rules, strlen(rules));
    give_to_server_account(scratch_path("hba"));
    test_server *s = server_new(&(server_options){
        .tcp = true,
        .settings = format_text("ssl = on\nssl_cert_file = '%s'\nssl_key_file = '%s.key'\nhba_file = '%s'\n"
                                "password_encryption = 'scram-sha-256'\nwal_sender_timeout = 0",
                                certificate, certificate, scratch_path("hba")) });
    source_add_tables(s);
    source_add_slot(s);
    server_sql(s, "CREATE ROLE secure LOGIN REPLICATION PASSWORD 'hunter2'; ALTER TABLE t ALTER v SET "
                  "STORAGE EXTERNAL");
    const char *conninfo =
        format_text("host=127.0.0.1 port=%d user=secure dbname=postgres password=hunter2 sslmode=verify-full "
                    "channel_binding=require sslrootcert=%s",
                    s->port, certificate);
    expect_refusal(READER(s, .client.conninfo = format_text("%s password=wrong", conninfo)),
                   WALSIFT_ERR_SERVER, "28P01", "check the password");
    expect_refusal(READER(s, .client.conninfo =
                                 format_text("%s sslrootcert=%s", conninfo, make_certificate("stranger"))),
                   WALSIFT_ERR_SERVER, "08001", "certificate");

    /* Without timers, bytes that wait inside the TLS library would wait for ever. */
    source_insert_wide(s, 1, 20000);
    reader *r = READER(
        s,
        .client = { .conninfo = conninfo, .status_interval_ms = NEVER_MS, .receive_timeout_ms = NEVER_MS });
    EXPECT_TAKES(r, 1, "B 1..20000 C");
    server_sql(s, "ALTER TABLE t ADD w int");
    test_random random = random_start();
    for (int id = 20001; id <= 20100; id++) {
        server_sql(s, "INSERT INTO t VALUES (%d, repeat('x', %zu))", id,
                   random_below(&random, id % 10 ? 40000 : 400000));
        EXPECT_TAKES(r, 1, format_text("B %d C", id));
    }
    reader_ack(r);
    reader_await(r, slot_reaches(r->position));
    cr_expect_eq(reader_reconnects(r), 0);
    reader_free(r);
}

Test(session, the_order_of_the_publications_does_not_change_the_plugins_options)
{
    test_server *s = source_new("log_replication_commands = on");
    server_sql(s, "CREATE PUBLICATION a");
    const char *const orders[][2] = { { "p", "a" }, { "a", "p" } };
    for (size_t i = 0; i < COUNT_OF(orders); i++) {
        reader *r = READER(s, .client = { .publications = orders[i], .publication_count = 2 });
        reader_connect(r);
        reader_free(r);
    }
    cr_expect(strstr(server_log(s), "'\"a\",\"p\"'") && !strstr(server_log(s), "\"p\",\"a\""), "%s",
              server_log(s));
}

Test(session, control_characters_reach_no_notice_and_no_error)
{
    test_server *s = source_new(NULL);
    expect_refusal(READER(s, .publication = "a\033[2J\nb"), WALSIFT_ERR_SERVER, "42704", "a\\x1b[2J\\x0ab");
    server_sql(s, "ALTER DATABASE postgres SET role = E'a\\033[2J\\nb'");
    reader *r = READER(s, .publication = "p");
    reader_connect(r);
    cr_expect(strstr(r->notices.data, "a\\x1b[2J\\x0ab") && !strchr(r->notices.data, '\033'), "%s",
              r->notices.data);
    reader_free(r);
}

/* Stands in for a slow processor: the first beats take twice wal_sender_timeout in all. */
static void slow_beat(void *context)
{
    size_t *beats = context;
    if (++*beats <= 16)
        sleep_seconds(0.25);
}

Test(session, a_slow_filter_does_not_cost_the_connection)
{
    test_server *s = source_new("wal_sender_timeout = 2s");
    size_t beats = 0;
    reader *r = READER(s, .spec = "t WHERE (v ~ 'x.*[yz]$')", .stream.heartbeat = { &beats, slow_beat });
    server_sql(s, "INSERT INTO t VALUES (1, repeat('x', 20000000) || 'y')");
    EXPECT_TAKES(r, 1, "B 1 C");
    server_sql(s, "INSERT INTO t VALUES (2, 'xy')");
    EXPECT_TAKES(r, 1, "B 2 C");
    cr_expect_geq(beats, 16);
    cr_expect_eq(reader_reconnects(r), 0, "%s", r->notices.data);
    reader_free(r);
}
