/* lc_monetary decides what a stored money value is worth, so it cannot always be pinned to C. */
#include "pq/reader.h"
#include "pq/sync_follower.h"

#include <stdlib.h>
#include <string.h>

static test_server *server_with_locales(const char *const *locales, const server_options *options)
{
    const char *folder = scratch_path("locales");
    for (; *locales; locales++)
        process_require_success(
            "localedef",
            shell_run("mkdir -p '%s' && localedef -i %s -f UTF-8 '%s/%s.UTF-8' && chmod -R a+rX '%s'", folder,
                      *locales, folder, *locales, folder));
    cr_assert_eq(setenv("LOCPATH", folder, 1), 0);
    return server_new(options);
}

static void set_monetary(test_server *s, const char *locale)
{
    server_sql(s, "ALTER DATABASE postgres SET lc_monetary = '%s'; SET lc_monetary = '%s'", locale, locale);
}

static const char *tail(test_server *s, const char *options)
{
    return process_require_success(options, shell_run("walsift-tail -d '%s' -S s --publication p -E %s %s",
                                                      s->conninfo, server_lsn_text(s), options))
        .data;
}

Test(money, the_amount_is_kept_in_the_copy_and_the_stream_as_text_and_binary)
{
    static const struct {
        const char *name;
        const char *locale;
        const char *printed_under;
    } rows[] = {
        { "no decimals", "ja_JP.UTF-8", "ja_JP.UTF-8" },
        { "three decimals", "ar_KW.UTF-8", "ar_KW.UTF-8" },
        { "two decimals", "de_DE.UTF-8", "C" },
    };
    static const char amounts[] = "SELECT n::money, ARRAY[n::money] FROM unnest('{0, 0.005, -1, 1500, "
                                  "-1234567.125, 9007199254740993}'::numeric[]) n";
    test_server *s = server_with_locales(ARGS("ja_JP", "ar_KW", "de_DE"), NULL);
    server_sql(s, "CREATE TABLE t (m money, a money[]); CREATE PUBLICATION p FOR TABLE t");
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        for (int binary = 0; binary <= (s->version >= 14); binary++) {
            set_monetary(s, rows[i].locale);
            server_sql(s, "TRUNCATE t; INSERT INTO t %s", amounts);
            const char *copied = tail(s, binary ? "--snapshot --binary" : "--snapshot");
            server_sql(s, "INSERT INTO t %s", amounts);
            const char *streamed = tail(s, binary ? "--binary" : "");
            server_sql(s, "SET lc_monetary = '%s'", rows[i].printed_under);
            for (int row = 0; row < 6; row++) {
                const char *want = server_value(s, "SELECT to_json(m::text) FROM t LIMIT 1 OFFSET %d", row);
                const char *array = server_value(s, "SELECT to_json(a::text) FROM t LIMIT 1 OFFSET %d", row);
                cr_expect(strstr(copied, want) && strstr(copied, array), "%s: no %s in %s", rows[i].name,
                          want, copied);
                cr_expect(strstr(streamed, want) && strstr(streamed, array), "%s: no %s in %s", rows[i].name,
                          want, streamed);
            }
            server_await(s, "SELECT NOT bool_or(active) FROM pg_replication_slots");
            server_sql(s, "SELECT pg_drop_replication_slot('s')");
        }
        /* A filter counts in the currency's own units, whichever form the stream has. */
        const char *kept = tail(
            s, "--snapshot --table \"t WHERE (m = '1500' AND m::numeric = 1500 AND a[1] = 1500::money)\"");
        cr_expect_eq(count_matches(kept, "\"action\":\"I\""), 2, "%s: %s", rows[i].name, kept);
        server_await(s, "SELECT NOT bool_or(active) FROM pg_replication_slots");
        server_sql(s, "SELECT pg_drop_replication_slot('s')");
        PGconn *own = server_connect(s, NULL);
        connection_sql(own, "BEGIN; %s", walsift_transaction_settings());
        cr_expect_str_eq(connection_value(own, "SHOW lc_monetary"), rows[i].printed_under, "%s",
                         rows[i].name);
        PQfinish(own);
    }
}

/* A copy under the C locale has the fingerprints, and the amounts, that walsift 1.0 gave under any. */
Test(money, only_tables_with_wrong_amounts_are_copied_again)
{
    static const struct {
        const char *table;
        const char *type;
        const char *value;
        size_t copies;
    } rows[] = {
        { "plain", "money", "15", 2 },     { "listed", "money[]", "{15}", 2 },
        { "domained", "price", "15", 2 },  { "nested", "item[]", "{(15)}", 2 },
        { "ranged", "span", "[1,15]", 2 }, { "other", "numeric", "15", 1 },
    };
    test_server *s = server_with_locales(ARGS("ja_JP", "de_DE"), NULL);
    server_sql(s, "CREATE DOMAIN price AS money; CREATE TYPE item AS (p price);"
                  "CREATE TYPE span AS RANGE (subtype = money); CREATE PUBLICATION p FOR ALL TABLES");
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        server_sql(s, "CREATE TABLE %s (id int PRIMARY KEY, v %s); INSERT INTO %s VALUES (1, '%s')",
                   rows[i].table, rows[i].type, rows[i].table, rows[i].value);
    follower f = { s, .stream.flags = WALSIFT_STREAM_STRICT };
    for (const char *const *locale = ARGS("C", "de_DE.UTF-8", "ja_JP.UTF-8", "ja_JP.UTF-8"); *locale;
         locale++) {
        set_monetary(s, *locale);
        follower_start(&f);
        follower_catch_up(&f);
        follower_crash(&f);
    }
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        cr_expect_eq(follower_count(&f, format_text("Start(%s)", rows[i].table)), rows[i].copies, "%s",
                     rows[i].table);
        follower_expect_table(&f, "in yen", rows[i].table);
    }
    follower_finish(&f);
}

Test(money, a_filter_never_reads_its_text_in_another_form_than_the_databases)
{
    test_server *s = server_with_locales(ARGS("de_DE"), NULL);
    server_sql(s, "CREATE TABLE t (m money PRIMARY KEY); CREATE PUBLICATION p FOR TABLE t");
    set_monetary(s, "de_DE.UTF-8");
    source_add_slot(s);
    server_sql(s, "INSERT INTO t VALUES (1)");
    reader *r = READER(s, .spec = "t WHERE (m::text = '$1.00')");
    reader_expect_failure(r, WALSIFT_ERR_UNSUPPORTED, "0A000", "lc_monetary");
    reader_free(r);
}

Test(money, a_currency_sign_that_the_encoding_lacks_stops_nothing)
{
    test_server *s = server_with_locales(ARGS("de_DE"),
                                         &(server_options){ .initdb_arguments = ARGS("--encoding=LATIN1") });
    source_add_tables(s);
    source_add_slot(s);
    set_monetary(s, "de_DE.UTF-8");
    source_insert(s, 1, 1);
    reader *r = READER(s, .publication = "p");
    EXPECT_TAKES(r, 1, "B 1 C");
    reader_free(r);
    connection_sql(server_connect(s, NULL), "%s", walsift_connection_settings());
}
