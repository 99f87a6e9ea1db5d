/* Ordinary connections behind PgBouncer in transaction mode, whose sessions the application shares. */
#include "pq/sync_follower.h"
#include "support/proxy.h"

#define SETTINGS_SQL "SELECT string_agg(name || '=' || setting, ' ' ORDER BY name) FROM pg_settings"

static test_server start_pooler(const test_server *s)
{
    test_server pooler = { .host = s->host, .port = 6432 };
    pooler.conninfo = format_text("host=%s port=%d user=postgres dbname=postgres", pooler.host, pooler.port);
    const char *path = scratch_path("pgbouncer.ini");
    blob settings = { 0 };
    blob_printf(&settings,
                "[databases]\npostgres = host=%s port=%d user=postgres\n[pgbouncer]\nunix_socket_dir = %s\n"
                "listen_port = %d\nauth_type = any\npool_mode = transaction\ndefault_pool_size = 1\n"
                "ignore_startup_parameters = replication\n",
                s->host, s->port, pooler.host, pooler.port);
    file_write(path, settings.data, settings.size);
    blob_free(&settings);
    give_to_server_account(path);
    pooler.process =
        process_start(ARGS("/usr/sbin/pgbouncer", path), &(process_options){ .as_server_user = true });
    process_await(pooler.process, pooler.process->err_path, "process up");
    return pooler;
}

Test(pooler, copies_polls_and_catalog_reads_leave_the_pooled_session_as_it_was)
{
    test_server *s = server_new(NULL);
    make_table(s, "a", 3);
    server_sql(s,
               "CREATE PUBLICATION p FOR ALL TABLES; ALTER DATABASE postgres SET statement_timeout = '100s';"
               "ALTER DATABASE postgres SET default_transaction_isolation = serializable;"
               "ALTER DATABASE postgres SET bytea_output = escape");
    test_server pooler = start_pooler(s);
    test_proxy *proxy = proxy_new(s);
    proxy_point_ordinary_at(proxy, &pooler);
    PGconn *application = PQconnectdb(format_text("%s application_name=app", pooler.conninfo));
    const char *before = connection_value(application, SETTINGS_SQL);

    follower f = { s, .stream.flags = WALSIFT_STREAM_STRICT, .options.copy_workers = 1,
                   .options.conninfo =
                       format_text("%s sslmode=disable gssencmode=disable", proxy_conninfo(proxy)) };
    follower_start(&f);
    follower_catch_up(&f);
    cr_expect_str_eq(connection_value(application, SETTINGS_SQL), before, "after the copy");

    /* The pool has one session. A pooler replaces one that is left in a transaction. */
    const char *backend = connection_value(application, "SELECT pg_backend_pid()");
    server_sql(
        s, "ALTER TABLE a ADD w int; INSERT INTO a VALUES (4, 'streamed', 4); DELETE FROM a WHERE id < 4");
    follower_await_words(&f, "Ia(4,streamed,4)");
    follower_catch_up(&f);
    follower_catch_up(&f);
    cr_expect_str_eq(connection_value(application, SETTINGS_SQL), before, "after reading the catalog");
    cr_expect_str_eq(connection_value(application, "SELECT pg_backend_pid()"), backend);

    server_sql(s, "CREATE TABLE b (id int PRIMARY KEY, v bytea); INSERT INTO b VALUES (1, 'x')");
    follower_catch_up(&f);
    follower_expect_table(&f, "pinned settings hold in a later copy", "b");
    PQfinish(application);
    follower_finish(&f);
    proxy_free(proxy);
}

Test(pooler, one_that_cannot_replicate_is_named_and_its_session_stays_as_it_was)
{
    test_server *s = server_new(NULL);
    server_sql(s, "CREATE PUBLICATION p FOR ALL TABLES");
    test_server pooler = start_pooler(s);
    PGconn *application = PQconnectdb(format_text("%s application_name=app", pooler.conninfo));
    const char *before = connection_value(application, SETTINGS_SQL);
    const char *tail =
        format_text("walsift-tail -d '%s' -S s --create-slot --publication p -E 0/1", pooler.conninfo);
    process_result run = shell_run("%s", tail), check = shell_run("%s --check", tail);
    cr_expect(run.status == 1 && strstr(run.err.data, "no replication connection; a pooler"), "%s",
              run.err.data);
    cr_expect(check.status == 1 && strstr(check.out.data, "a pooler") &&
                  strstr(check.out.data, "max_slot_wal_keep_size"),
              "%s", check.out.data);
    cr_expect_str_eq(connection_value(application, SETTINGS_SQL), before);
    PQfinish(application);
}
