#include "output/plugin_fixture.h"

test_server *server_with_plugin(void)
{
    test_server *s = server_new(&(server_options){ .bindir = debian_bindir() });

    /* Recent minor releases load only the plugins that this setting names, and older ones lack it. */
    if (server_value(s, "SELECT current_setting('output_plugin_libraries', true)")) {
        server_sql(s, "ALTER SYSTEM SET output_plugin_libraries = pgoutput, wal2json");
        server_sql(s, "SELECT pg_reload_conf()");
        server_await(s, "SELECT current_setting('output_plugin_libraries') LIKE '%%wal2json'");
    }
    return s;
}

void create_slots(test_server *s)
{
    server_sql(s, "SELECT pg_create_logical_replication_slot('ours', 'pgoutput'), "
                  "pg_create_logical_replication_slot('theirs', 'wal2json')");
}

void change_awkward_table(test_server *s)
{
    static const char *const statements[] = {
        "CALL fill()",
        "UPDATE t SET i4 = 3, s = s || E'\\t\\b\\f\\r\\x01\\x1f\\x7f/\"' WHERE id % 3 = 0",
        "DELETE FROM t WHERE id % 5 = 0",
        "UPDATE t SET s = (SELECT string_agg(md5(g::text), 'é\"') FROM generate_series(1, 3000) g) WHERE id "
        "= 1",
        "UPDATE t SET i2 = 9 WHERE id = 1",
        "ALTER TABLE t REPLICA IDENTITY DEFAULT; UPDATE t SET i2 = 10 WHERE id < 4",
        "UPDATE t SET id = -id WHERE id < 4; DELETE FROM t WHERE id < 9",
        "CREATE UNIQUE INDEX by_two ON other (b, a); ALTER TABLE other REPLICA IDENTITY USING INDEX by_two; "
        "INSERT INTO other VALUES (1, 2, 3); UPDATE other SET c = 4; UPDATE other SET a = 5; DELETE FROM "
        "other",
        "ALTER TABLE other RENAME TO \"o\"\"ü\\\"; INSERT INTO \"o\"\"ü\\\" VALUES "
        "(1, 1)",
        "INSERT INTO bare DEFAULT VALUES",
        "TRUNCATE t, bare",
        "SELECT pg_logical_emit_message(true, 'pre\"fix', E'con\\ntent é')",
        "SELECT pg_logical_emit_message(false, 'alone', '\\x610062'::bytea)",
        "INSERT INTO t (id) VALUES (1)",
    };
    for (size_t i = 0; i < COUNT_OF(statements); i++)
        server_sql(s, "%s", statements[i]);
}

void create_awkward_table(test_server *s)
{
    server_sql(s, "%s", server_cases_sql(s));
    server_sql(s, "CREATE TABLE other (a integer NOT NULL, b bigint NOT NULL, c oid); CREATE TABLE bare (); "
                  "ALTER PUBLICATION everything ADD TABLE other, bare");
}

static const char table_of_all_types[] =
    "DO $$ DECLARE name text; n integer := 0; BEGIN "
    "CREATE TABLE t (); CREATE PUBLICATION everything FOR TABLE t; "
    "FOR name IN SELECT unnest(ARRAY[base, base || '[]']) FROM ("
    "  SELECT oid::regtype::text FROM pg_type WHERE typcategory <> 'A' AND typtype <> 'd' AND"
    "    (oid < 10000 OR oid >= 16384 AND typname <> 't') OR typname LIKE '%%vector' UNION ALL"
    "  SELECT unnest('{bpchar, char(7), varchar(1), varchar(10485760), \"\\\"bit\\\"\", bit(9), varbit(3), "
    "numeric(5),"
    "    \"numeric(1000,999)\", time(0), timetz(3), timestamp(6), timestamptz(1), interval(2), interval year,"
    "    interval month, interval day, interval hour, interval minute, interval second, interval second(0),"
    "    interval year to month, interval day to hour, interval day to minute, interval day to second(3),"
    "    interval hour to minute, interval hour to second, interval minute to second(6)%s}'::text[])) types "
    "(base) "
    "LOOP BEGIN n := n + 1; EXECUTE format('ALTER TABLE t ADD c%%s %%s', n, name); "
    "EXCEPTION WHEN invalid_table_definition OR undefined_object THEN END; END LOOP; END $$";

void create_table_of_all_types(test_server *s)
{
    server_sql(s, table_of_all_types, s->version >= 15 ? ", \"numeric(3,-2)\", \"numeric(2,5)\"" : "");
}

const char *replayed_slot(test_server *s, const char *options)
{
    static unsigned runs;
    server_sql(
        s, "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name ~ '^run' "
           "AND NOT active");
    server_sql(s, "SELECT pg_copy_logical_replication_slot('ours', 'run%u')", ++runs);
    return process_require_success(
               options, shell_run("walsift-tail -d '%s' -S run%u --publication everything -E %s %s",
                                  s->conninfo, runs, server_lsn_text(s), options))
        .data;
}

const char *as_own_lines(const char *format, const char *input)
{
    const char *script = SOURCE_ROOT "/tests/output/formats.py";
    return process_output(ARGS("python3", script, format), blob_of(input)).data;
}
