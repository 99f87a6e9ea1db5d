/* Debezium's records from a real server. The wanted values are worked out from Debezium's source. */
#include "output/plugin_fixture.h"

#include <stdlib.h>
#include <string.h>

#define PLAIN(type) "{\"type\":\"" type "\",\"optional\":true"
#define NAMED(type, name) PLAIN(type) ",\"name\":\"io.debezium." name "\",\"version\":1"
#define DECIMAL(parameters)                                                                                  \
    PLAIN("bytes")                                                                                           \
    ",\"name\":\"org.apache.kafka.connect.data.Decimal\",\"version\":1,\"parameters\":{" parameters "}"
#define DIGITS(precision, scale)                                                                             \
    DECIMAL("\"scale\":\"" #scale "\",\"connect.decimal.precision\":\"" #precision "\"")
#define BITS(length) NAMED("bytes", "data.Bits") ",\"parameters\":{\"length\":\"" #length "\"}"
#define ARRAY_OF(items) "{\"type\":\"array\",\"items\":" items "},\"optional\":true"
#define STRUCT(name, version, doc)                                                                           \
    "],\"optional\":true,\"name\":\"io.debezium.data." name "\",\"version\":" #version ",\"doc\":\"" doc "\""
#define VARIABLE STRUCT("VariableScaleDecimal", 1, "Variable scaled decimal")
#define GEOMETRY STRUCT("geometry.Geometry", 2, "Geometry")
#define ZONED NAMED("string", "time.ZonedTimestamp")
#define MOOD NAMED("string", "data.Enum") ",\"parameters\":{\"allowed\":\"sad,ok\"}"
#define POINT "{\"x\":1.5,\"y\":-2.0,\"wkb\":\"AQEAAAAAAAAAAAD4PwAAAAAAAADA\",\"srid\":null}"
#define SEGMENT                                                                                              \
    "{\"wkb\":\"AQIAAAACAAAAAAAAAAAA8D8AAAAAAAAAQAAAAAAAAAhAAAAAAAAAEEA=\",\"srid\":null,\"extensions\":"
#define UNAVAILABLE "__debezium_unavailable_value"

/* `schema` is how the field's schema ends, before its name. */
static const struct {
    const char *type, *literal, *want, *schema;
} mappings[] = {
    { "boolean", "t", "true", PLAIN("boolean") },
    { "smallint", "-32768", "-32768", PLAIN("int16") },
    { "integer", "7", "7", PLAIN("int32") },
    { "bigint", "9223372036854775807", "9223372036854775807", PLAIN("int64") },
    { "oid", "4294967295", "4294967295", PLAIN("int64") },
    { "real", "2", "2.0", PLAIN("float") },
    { "float8", "-1.5e300", "-1.5e+300", PLAIN("double") },
    { "numeric(10,2)", "120.5", "\"LxI=\"", DIGITS(10, 2) },
    { "numeric(10,2)", "-5.5", "\"/do=\"", DIGITS(10, 2) },
    { "numeric(10,2)", "0", "\"AA==\"", DIGITS(10, 2) },
    { "numeric(3)", "128", "\"AIA=\"", DIGITS(3, 0) },
    { "numeric(3)", "-128", "\"gA==\"", DIGITS(3, 0) },
    { "numeric(3)", "-129", "\"/38=\"", DIGITS(3, 0) },
    { "numeric(39,9)", "123456789012345678901234567890.123456789", "\"XODppWAV/sWq36MorjmBFQ==\"",
      DIGITS(39, 9) },
    { "numeric", "1.500", "{\"scale\":1,\"value\":\"Dw==\"}", VARIABLE },
    { "numeric", "100", "{\"scale\":0,\"value\":\"ZA==\"}", VARIABLE },
    { "money", "1234.56", "\"AeJA\"", DECIMAL("\"scale\":\"2\"") },
    { "money", "-1", "\"nA==\"", DECIMAL("\"scale\":\"2\"") },
    { "text", "é\"\t", "\"é\\\"\\t\"", PLAIN("string") },
    { "varchar(3)", "a", "\"a\"", PLAIN("string") },
    { "char(3)", "a", "\"a  \"", PLAIN("string") },
    { "citext", "Ab", "\"Ab\"", PLAIN("string") },
    { "bytea", "\\x00ff10fb", "\"AP8Q+w==\"", PLAIN("bytes") },
    { "bit(1)", "1", "true", PLAIN("boolean") },
    { "bit(10)", "1000000011", "\"AwI=\"", BITS(10) },
    { "varbit", "000000000101", "\"BQ==\"", BITS(2147483647) },
    { "date", "2024-02-29", "19782", NAMED("int32", "time.Date") },
    { "date", "1969-12-31", "-1", NAMED("int32", "time.Date") },
    { "time(3)", "00:00:01.5", "1500", NAMED("int32", "time.Time") },
    { "time", "24:00", "86400000000", NAMED("int64", "time.MicroTime") },
    { "timestamp(3)", "1969-12-31 23:59:59.999", "-1", NAMED("int64", "time.Timestamp") },
    { "timestamp", "2024-02-29 12:30:45.123456", "1709209845123456", NAMED("int64", "time.MicroTimestamp") },
    { "timestamp", "infinity", "9223372036825200000", NAMED("int64", "time.MicroTimestamp") },
    { "timestamp", "-infinity", "-9223372036832400000", NAMED("int64", "time.MicroTimestamp") },
    { "timestamptz", "2024-02-29 13:30:45.5+01", "\"2024-02-29T12:30:45.500000Z\"", ZONED },
    { "timestamptz(3)", "2024-02-29 12:30+00", "\"2024-02-29T12:30:00.000Z\"", ZONED },
    { "timestamptz(0)", "2024-02-29 12:30+00", "\"2024-02-29T12:30:00Z\"", ZONED },
    { "timestamptz(2)", "0044-03-15 12:00:00.5+00 BC", "\"-0043-03-15T12:00:00.50Z\"", ZONED },
    { "timestamptz(1)", "12345-06-07 00:00+00", "\"+12345-06-07T00:00:00.0Z\"", ZONED },
    { "timestamptz", "-infinity", "\"-infinity\"", ZONED },
    { "timetz", "01:00:00.25+05:30", "\"19:30:00.25Z\"", NAMED("string", "time.ZonedTime") },
    { "timetz", "24:00+00", "\"24:00:00Z\"", NAMED("string", "time.ZonedTime") },
    { "interval", "1 year 2 mons 3 days 04:05:06.78", "37091106780000",
      NAMED("int64", "time.MicroDuration") },
    { "json", "{\"a\" : 1}", "\"{\\\"a\\\" : 1}\"", NAMED("string", "data.Json") },
    { "jsonb", "[1,2]", "\"[1, 2]\"", NAMED("string", "data.Json") },
    { "hstore", "a=>\"x\\\"y\", bb=>NULL", "\"{\\\"a\\\":\\\"x\\\\\\\"y\\\",\\\"bb\\\":null}\"",
      NAMED("string", "data.Json") },
    { "uuid", "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11", "\"a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11\"",
      NAMED("string", "data.Uuid") },
    { "xml", "<a/>", "\"<a/>\"", NAMED("string", "data.Xml") },
    { "ltree", "a.b", "\"a.b\"", NAMED("string", "data.Ltree") },
    { "tsvector", "cat:1", "\"'cat':1\"", NAMED("string", "data.Tsvector") },
    { "mood", "ok", "\"ok\"", MOOD },
    { "inet", "192.0.2.1", "\"192.0.2.1\"", PLAIN("string") },
    { "cidr", "192.0.2.0/24", "\"192.0.2.0/24\"", PLAIN("string") },
    { "macaddr", "08002b010203", "\"08:00:2b:01:02:03\"", PLAIN("string") },
    { "int4range", "[1,2]", "\"[1,3)\"", PLAIN("string") },
    { "price", "1.5", "\"AJY=\"", DIGITS(6, 2) },
    { "integer[]", "{1,NULL}", "[1,null]", ARRAY_OF(PLAIN("int32")) },
    { "text[]", "{\"a,b\",\"NULL\"}", "[\"a,b\",\"NULL\"]", ARRAY_OF(PLAIN("string")) },
    { "boolean[]", "{}", "[]", ARRAY_OF(PLAIN("boolean")) },
    { "timestamptz[]", "{2024-02-29}", "[\"2024-02-29T00:00:00.000000Z\"]", ARRAY_OF(ZONED) },
    { "price[]", "{1.5}", "[\"AJY=\"]", ARRAY_OF(DIGITS(6, 2)) },
    { "prices[]", "{\"{1.5,NULL}\",NULL,\"{}\"}", "[[\"AJY=\",null],null,[]]",
      ARRAY_OF(ARRAY_OF(DIGITS(6, 2))) },
    { "words[]", "{\"{\\\"a,b\\\"}\"}", "[[\"a,b\"]]", ARRAY_OF(ARRAY_OF(PLAIN("string"))) },
    { "mood[]", "{sad}", "[\"sad\"]", ARRAY_OF(MOOD) },
    { "point", "(1.5,-2)", POINT, STRUCT("geometry.Point", 1, "Geometry (POINT)") },
    { "circle", "<(1.5,-2),3>", "{\"center\":" POINT ",\"radius\":3.0}",
      STRUCT("geometry.Circle", 1, "Geometry (CIRCLE)") },
    { "line", "{1,2,3}", "{\"a\":1.0,\"b\":2.0,\"c\":3.0}", STRUCT("geometry.Line", 1, "Geometry (LINE)") },
    { "lseg", "[(1,2),(3,4)]", SEGMENT "{\"type\":\"lseg\"}}", GEOMETRY },
    { "path", "[(1,2),(3,4)]", SEGMENT "{\"type\":\"path\",\"closed\":\"false\"}}", GEOMETRY },
    { "path", "((1,2),(3,4))", SEGMENT "{\"type\":\"path\",\"closed\":\"true\"}}", GEOMETRY },
    { "box", "(1,2),(3,4)",
      "{\"wkb\":"
      "\"AQMAAAABAAAABQAAAAAAAAAAAAhAAAAAAAAAEEAAAAAAAAAIQAAAAAAAAABAAAAAAAAA8D8AAAAAAAAAQAAAAAAAAPA/"
      "AAAAAAAAEEAAAAAAAAAIQAAAAAAAABBA\",\"srid\":null,\"extensions\":{\"type\":\"box\"}}",
      GEOMETRY },
    { "polygon", "((0,0),(1,0),(0,1))",
      "{\"wkb\":"
      "\"AQMAAAABAAAABAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAADwPwAAAAAAAAAAAAAAAAAAAAAAAAAAAADwPwAAAAAAAAAAAAAA"
      "AAAAAAA=\",\"srid\":null,\"extensions\":{\"type\":\"polygon\"}}",
      GEOMETRY },
    /* Debezium leaves these out, fails on them, or garbles them. */
    { "pg_lsn", "1/A", "\"1/A\"", PLAIN("string") },
    { "pair", "(1,a)", "\"(1,a)\"", PLAIN("string") },
    { "interval[]", "{1 s}", "[1000000]", ARRAY_OF(NAMED("int64", "time.MicroDuration")) },
    { "box[]", "{(1,1),(0,0);(2,2),(1,1)}", "\"{(1,1),(0,0);(2,2),(1,1)}\"", PLAIN("string") },
    { "numeric(10,2)", "NaN", "\"NaN\"", PLAIN("string") },
    { "numeric", "-Infinity", "\"-Infinity\"", PLAIN("string") },
    { "float8", "NaN", "\"NaN\"", PLAIN("string") },
    { "date", "infinity", "\"infinity\"", PLAIN("string") },
    { "timestamp", "294276-12-31", "\"294276-12-31 00:00:00\"", PLAIN("string") },
    { "interval", "1000000 years", "\"1000000 years\"", PLAIN("string") },
    { "integer[]", "{{1},{2}}", "\"{{1},{2}}\"", PLAIN("string") },
};

static test_server *server_with(const char *tables)
{
    test_server *s = server_new(NULL);
    server_sql(s, "%s; CREATE PUBLICATION everything FOR ALL TABLES", tables);
    server_sql(s, "SELECT pg_create_logical_replication_slot('ours', 'pgoutput')");
    return s;
}

/* Each record must fit its own schema blocks. */
static const char *checked_records(test_server *s, const char *options)
{
    const char *records = replayed_slot(s, format_text("--format debezium %s", options));
    as_own_lines("debezium", records);
    return records;
}

static void expect_has(const char *name, const char *got, const char *part)
{
    cr_expect(strstr(got, part), "%s lacks %s in %.3000s", name, part, got);
}

/* Each record without schemas and "source", and without quotes. */
static const char *brief_records(test_server *s, const char *options)
{
    return process_output(
               ARGS("sed", "-E",
                    "s/,\"source\":\\{[^}]*\\}//; s/,\"ts_.s\":[0-9]+//g; s/,\"transaction\":null//;"
                    "s/\"id\":\"[0-9]+:[0-9]+\"/ID/g; s/\"//g; s/\\t/ /g"),
               blob_of(
                   replayed_slot(s, format_text("--format debezium -o schemas.enable=false %s", options))))
        .data;
}

Test(debezium, each_mapping_gives_its_value_and_its_schema)
{
    test_server *s = server_with(
        "CREATE EXTENSION hstore; CREATE EXTENSION ltree; CREATE EXTENSION citext; CREATE TYPE mood AS ENUM "
        "('sad', 'ok');"
        "CREATE DOMAIN price AS numeric(6,2); CREATE DOMAIN prices AS price[]; CREATE DOMAIN words AS text[];"
        "CREATE TYPE pair AS (a int, b text); CREATE TABLE t ()");
    for (size_t i = 0; i < COUNT_OF(mappings); i++)
        server_sql(s, "ALTER TABLE t ADD c%zu %s DEFAULT $$%s$$", i, mappings[i].type, mappings[i].literal);
    server_sql(s, "ALTER TABLE t ADD last int; INSERT INTO t DEFAULT VALUES");
    const char *runs[] = { checked_records(s, ""), checked_records(s, "--binary"),
                           process_require_success(
                               "copy", shell_run("walsift-tail -d '%s' -S copy --publication everything "
                                                 "--snapshot --format debezium -E 0/1",
                                                 s->conninfo))
                               .data };
    for (size_t run = 0; run < COUNT_OF(runs); run++) {
        for (size_t i = 0; i < COUNT_OF(mappings); i++) {
            const char *value = strstr(runs[run], format_text("\"c%zu\":", i));
            cr_expect(strstr(runs[run], format_text("\"c%zu\":%s,\"", i, mappings[i].want)),
                      "run %zu, %s: %.200s", run, mappings[i].type, value ? value : "absent");
            cr_expect(strstr(runs[run], format_text("%s,\"field\":\"c%zu\"}", mappings[i].schema, i)),
                      "run %zu: the schema of %s", run, mappings[i].type);
        }
    }
    expect_has("a copied row", runs[2], "\"snapshot\":\"true\",\"db\":\"postgres\"");
    expect_has("a copied row", runs[2], "\"transaction\":null,\"op\":\"r\"");
}

Test(debezium, awkward_rows_and_every_type_fit_their_schemas)
{
    test_server *s = server_new(NULL);
    create_awkward_table(s);
    server_sql(s, "SELECT pg_create_logical_replication_slot('ours', 'pgoutput')");
    change_awkward_table(s);
    cr_expect_gt(count_matches(
                     checked_records(s, "--messages --schema-changes -o provide.transaction.metadata"), "\n"),
                 400);
    checked_records(s, "-o decimal.handling.mode=double");
    expect_same_lines("binary", brief_records(s, "--binary"), brief_records(s, ""));

    /* The old row of this delete has a filler of each type. */
    server_sql(s, "SELECT pg_replication_slot_advance('ours', pg_current_wal_lsn()); DROP TABLE t; DROP "
                  "PUBLICATION everything");
    create_table_of_all_types(s);
    server_sql(s, "SELECT pg_replication_slot_advance('ours', '%s')", server_lsn_text(s));
    server_sql(s, "ALTER TABLE t ADD id int PRIMARY KEY; INSERT INTO t (id) VALUES (1); DELETE FROM t;"
                  "DO $$ DECLARE name text; BEGIN FOR name IN SELECT attname FROM pg_attribute WHERE "
                  "attrelid = 't'::regclass"
                  " AND attnum > 0 LOOP EXECUTE format('ALTER TABLE t ALTER %%I SET NOT NULL', name); END "
                  "LOOP; END $$");
    const char *before = strstr(checked_records(s, ""), "\"payload\":{\"before\":{");
    cr_assert(before && strstr(before, "\"after\":null"));
    cr_expect_eq(count_matches(format_text("%.*s", (int)(strstr(before, "\"after\":null") - before), before),
                               ":null,\"c"),
                 0);
}

Test(debezium, random_decimals_come_back_as_they_were)
{
    test_server *s =
        server_with("CREATE TABLE t (id int PRIMARY KEY, a numeric, b numeric(17,4), c numeric(60,20),"
                    " d numeric(18), e numeric(9,2))");
    test_random r = random_start();
    server_sql(
        s,
        "SELECT setseed(%zu / 1000.0); INSERT INTO t SELECT i, trim_scale(n), n %% 1e13, n %% 1e40, n %% "
        "1e17,"
        " n %% 1e7 / 100 FROM (SELECT i, (CASE WHEN i < 260 THEN 2::numeric ^ (i / 4) + i %% 2 - 1 ELSE"
        " round(random()::numeric * 10::numeric ^ (i %% 70 - 20), i %% 30) END) * (1 - i %% 4 / 2 * 2)"
        " FROM generate_series(0, 700) i) v (i, n)",
        random_below(&r, 1000));
    const char *lines = as_own_lines("debezium", replayed_slot(s, "--format debezium"));
    expect_same_lines(
        "rows",
        process_output(ARGS("sed", "-E",
                            "s/, \"identity.*//; s/\"(name|action|schema|table)\": \"[^\"]*\", //g;"
                            "s/\\}, \\{/|/g; s/\"value\": |\"columns\": |[][{}\"]//g"),
                       blob_of(lines))
            .data,
        server_rows(s, "SELECT * FROM t ORDER BY id"));
}

Test(debezium, decimals_have_three_modes)
{
    test_server *s = server_with("CREATE TABLE t (a numeric(5,2), b numeric, c money, d numeric[])");
    server_sql(s, "INSERT INTO t VALUES (1.5, 100, -1234.5, '{NaN,Infinity,-Infinity}')");
    expect_same_lines(
        "string", brief_records(s, "-o decimal.handling.mode=string"),
        " {before:null,after:{a:1.50,b:100,c:-1234.50,d:[NAN,POSITIVE_INFINITY,NEGATIVE_INFINITY]},op:c}\n");
    expect_has("string", checked_records(s, "-o decimal.handling.mode=string"),
               "{\"a\":\"1.50\",\"b\":\"100\",\"c\":\"-1234.50\"");
    expect_has("double", checked_records(s, "-o decimal.handling.mode=double"),
               "{\"a\":1.50,\"b\":100.0,\"c\":-1234.50");
}

Test(debezium, operations_keys_and_transaction_metadata)
{
    test_server *s = server_with(
        "CREATE TABLE t (a int, b int, c text, PRIMARY KEY (b, a)); CREATE TABLE \"no key\" (a int);"
        "CREATE TABLE by_index (a int PRIMARY KEY, u int NOT NULL UNIQUE);"
        "ALTER TABLE \"no key\" REPLICA IDENTITY FULL; ALTER TABLE by_index REPLICA IDENTITY USING INDEX "
        "by_index_u_key");
    server_sql(s, "INSERT INTO t VALUES (1, 2, 'x'); UPDATE t SET c = 'y'; UPDATE t SET a = 3;"
                  "INSERT INTO \"no key\" VALUES (1); UPDATE \"no key\" SET a = 2; DELETE FROM \"no key\";"
                  "INSERT INTO by_index VALUES (1, 2); UPDATE by_index SET u = 3;"
                  "SELECT pg_logical_emit_message(true, 'p', 'hi'); TRUNCATE t");
    expect_same_lines("records", brief_records(s, "--messages -o print.topic -o topic.prefix=shop"),
                      "shop.public.t {b:2,a:1} {before:null,after:{a:1,b:2,c:x},op:c}\n"
                      "shop.public.t {b:2,a:1} {before:null,after:{a:1,b:2,c:y},op:u}\n"
                      "shop.public.t {b:2,a:1} {before:{a:1,b:2,c:null},after:null,op:d}\n"
                      "shop.public.t {b:2,a:1} \n"
                      "shop.public.t {b:2,a:3} {before:null,after:{a:3,b:2,c:y},op:c}\n"
                      "shop.public.no_key  {before:null,after:{a:1},op:c}\n"
                      "shop.public.no_key  {before:{a:1},after:{a:2},op:u}\n"
                      "shop.public.no_key  {before:{a:2},after:null,op:d}\n"
                      "shop.public.by_index {u:2} {before:null,after:{a:1,u:2},op:c}\n"
                      "shop.public.by_index {u:2} {before:{a:0,u:2},after:null,op:d}\n"
                      "shop.public.by_index {u:2} \n"
                      "shop.public.by_index {u:3} {before:null,after:{a:1,u:3},op:c}\n"
                      "shop.message {prefix:p} {op:m,message:{prefix:p,content:aGk=}}\n"
                      "shop.public.t  {before:null,after:null,op:t}\n");
    expect_same_lines(
        "metadata",
        brief_records(
            s, "-o provide.transaction.metadata -o skipped.operations=c,u,t -o tombstones.on.delete=false"),
        "{ID} {status:BEGIN,ID,event_count:null,data_collections:null}\n"
        "{b:2,a:1} "
        "{before:{a:1,b:2,c:null},after:null,transaction:{ID,total_order:1,data_collection_order:1},op:d}\n"
        " {before:{a:2},after:null,transaction:{ID,total_order:2,data_collection_order:1},op:d}\n"
        "{ID} {status:END,ID,event_count:2,data_collections:[{data_collection:public.t,event_count:1},"
        "{data_collection:public.no key,event_count:1}]}\n");
}

Test(debezium, an_old_key_is_filled_up_with_defaults)
{
    test_server *s = server_with("CREATE TABLE t (id serial PRIMARY KEY, a int NOT NULL DEFAULT -5, b text "
                                 "NOT NULL DEFAULT 'it''s', c int DEFAULT 1,"
                                 " d numeric(5,2) NOT NULL DEFAULT 1.5, e timestamptz NOT NULL DEFAULT "
                                 "now(), f bool NOT NULL DEFAULT true,"
                                 " g int NOT NULL DEFAULT 1 + 1, h int[] NOT NULL DEFAULT '{1}', i date NOT "
                                 "NULL DEFAULT CURRENT_DATE, j interval NOT NULL)");
    server_sql(s, "INSERT INTO t (c, j) VALUES (NULL, '1 s'); DELETE FROM t");
    const char *records = checked_records(s, "");
    expect_has("before", records,
               "\"before\":{\"id\":1,\"a\":-5,\"b\":\"it's\",\"c\":null,\"d\":\"AJY=\",\"e\":\"1970-01-01T00:"
               "00:00.000000Z\","
               "\"f\":true,\"g\":0,\"h\":[],\"i\":0,\"j\":0}");
    expect_has("key", records,
               "{\"schema\":{\"type\":\"struct\",\"fields\":[{\"type\":\"int32\",\"optional\":false,"
               "\"default\":0,\"field\":\"id\"}],"
               "\"optional\":false,\"name\":\"walsift.public.t.Key\"},\"payload\":{\"id\":1}}\t");
    expect_has("NOT NULL", records, "{\"type\":\"int32\",\"optional\":false,\"default\":-5,\"field\":\"a\"}");
    expect_has("nullable", records, "{\"type\":\"int32\",\"optional\":true,\"field\":\"c\"}");
    expect_has("an expression", records, "{\"type\":\"int32\",\"optional\":false,\"field\":\"g\"}");
}

Test(debezium, a_default_is_what_the_column_would_hold)
{
    test_server *s = server_with(
        "CREATE DOMAIN code AS char(2); CREATE TABLE t (id int PRIMARY KEY, a timestamp(0) NOT NULL DEFAULT "
        "'1970-01-01 00:00:01.7', b char(3) NOT NULL DEFAULT 'x', c numeric(4,1) NOT NULL DEFAULT 1.26,"
        "d time(1) NOT NULL DEFAULT '00:00:00.26', e timestamptz(0) NOT NULL DEFAULT '1970-01-01 "
        "00:00:01.7+00',"
        "f interval(0) NOT NULL DEFAULT '1.7 s', g code NOT NULL DEFAULT 'y', h varchar(2) NOT NULL DEFAULT "
        "'z   ')");
    server_sql(s, "INSERT INTO t VALUES (1); DELETE FROM t");
    const char *records = brief_records(s, "");
    const char *row = "{id:1,a:2000,b:x  ,c:DQ==,d:300,e:1970-01-01T00:00:02Z,f:2000000,g:y ,h:z }";
    expect_has("the server's row", records, format_text("after:%s", row));
    expect_has("the defaults", records, format_text("before:%s", row));
    expect_has("the schema", checked_records(s, ""), "\"default\":\"x  \"");
}

Test(debezium, the_sequence_goes_on_after_a_restart)
{
    test_server *s = server_with("CREATE TABLE t (id int PRIMARY KEY)");
    for (int id = 1; id <= 2; id++) {
        server_sql(s, "INSERT INTO t VALUES (%d)", id);
        process_require_success("run",
                                shell_run("walsift-tail -d '%s' -S ours --publication everything --format "
                                          "debezium -o schemas.enable=false --file '%s' -E %s",
                                          s->conninfo, scratch_path("out"), server_lsn_text(s)));
    }
    const char *second = strchr(file_read(scratch_path("out")).data, '\n');
    const char *key = "\"sequence\":\"[\\\"", *sequence = strstr(second, key);
    cr_assert(sequence, "%s", second);
    unsigned long long resumed = strtoull(sequence + strlen(key), NULL, 10);
    cr_expect_gt(
        resumed,
        strtoull(strstr(file_read(scratch_path("out")).data, "\"lsn\":") + strlen("\"lsn\":"), NULL, 10));
    cr_expect_leq(resumed, strtoull(strstr(second, "\"lsn\":") + strlen("\"lsn\":"), NULL, 10));
}

Test(debezium, an_unchanged_value_is_a_placeholder_unless_it_is_known_or_fetched)
{
    test_server *s = server_with(
        "CREATE TABLE t (id int PRIMARY KEY, n int, a text, b bytea, c text[], d int[], e uuid[], f bool[]);"
        "ALTER TABLE t ALTER a SET STORAGE EXTERNAL, ALTER b SET STORAGE EXTERNAL, ALTER c SET STORAGE "
        "EXTERNAL,"
        " ALTER d SET STORAGE EXTERNAL, ALTER e SET STORAGE EXTERNAL, ALTER f SET STORAGE EXTERNAL;"
        "INSERT INTO t SELECT 1, 0, x, x::bytea, ARRAY[x], array_fill(1, '{3000}'), "
        "array_fill(md5('')::uuid, '{300}'),"
        " array_fill(true, '{3000}') FROM repeat('x', 3000) x");
    server_sql(s, "UPDATE t SET n = 1");
    expect_has("placeholders", checked_records(s, ""),
               "\"a\":\"" UNAVAILABLE
               "\",\"b\":\"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==\",\"c\":[\"" UNAVAILABLE "\"],"
               "\"d\":[95,95,100,101,98,101,122,105,117,109,95,117,110,97,118,97,105,108,97,98,108,101,95,"
               "118,97,108,117,101],"
               "\"e\":[\"b68a35a7-17ad-35b3-af2a-ae46edb4545a\"],\"f\":\"" UNAVAILABLE "\"}");
    expect_has("fetched", checked_records(s, "--fetch-unchanged"), "\"n\":1,\"a\":\"xxxx");
    expect_has("fetched for format 1", replayed_slot(s, "--format wal2json-1 --fetch-unchanged"),
               "[1,1,\"xxxx");
    server_sql(s, "ALTER TABLE t REPLICA IDENTITY FULL; UPDATE t SET n = 2");
    expect_has("from the old row", checked_records(s, ""), "\"after\":{\"id\":1,\"n\":2,\"a\":\"xxxx");
}

Test(debezium, rows_that_share_a_deferrable_key_are_not_deleted)
{
    test_server *s =
        server_with("CREATE TABLE t (id int PRIMARY KEY DEFERRABLE); ALTER TABLE t REPLICA IDENTITY FULL;"
                    "INSERT INTO t VALUES (1), (2)");
    server_sql(s, "UPDATE t SET id = id + 1");
    const char *records = brief_records(s, "");
    cr_expect(strstr(records, "{id:1} \n") && strstr(records, "{id:3} {before:null") &&
                  !strstr(records, "{id:2} \n"),
              "%s", records);
}

Test(debezium, source_has_the_servers_ids_and_times)
{
    test_server *s = server_with("CREATE TABLE t (id int); SELECT pg_replication_origin_create('up')");
    server_sql(s, "SELECT pg_replication_origin_session_setup('up'); BEGIN;"
                  "SELECT pg_replication_origin_xact_setup('0/FF', '2024-02-29 12:30:45.123456+00'); INSERT "
                  "INTO t VALUES (1); COMMIT");
    const char *place =
        server_value(s, "SELECT format('\"txId\":%%s,\"lsn\":%%s,', xid, lsn - '0/0') FROM "
                        "pg_logical_slot_peek_binary_changes('ours', NULL, NULL, 'proto_version', '1', "
                        "'publication_names', 'everything') WHERE get_byte(data, 0) = ascii('I')");
    const char *before = server_value(s, "SELECT (extract(epoch FROM clock_timestamp()) * 1000)::bigint - 1");
    const char *record = checked_records(s, "");
    expect_has("source", record,
               "\"name\":\"walsift\",\"ts_ms\":1709209845123,\"snapshot\":\"false\",\"db\":\"postgres\",");
    expect_has("source", record,
               format_text("\"ts_us\":1709209845123456,\"ts_ns\":1709209845123456000,\"schema\":\"public\","
                           "\"table\":\"t\",%s"
                           "\"xmin\":null,\"origin\":\"up\",\"origin_lsn\":255}",
                           place));
    const char *now = strstr(record, "\"op\":\"c\",\"ts_ms\":");
    cr_assert(now);
    cr_expect_str_eq(server_value(s,
                                  "SELECT %.13s BETWEEN %s AND extract(epoch FROM clock_timestamp()) * 1000",
                                  now + strlen("\"op\":\"c\",\"ts_ms\":"), before),
                     "t");
}

Test(debezium, changes_of_schema_come_in_every_format)
{
    test_server *s = server_with("CREATE TABLE t (id int PRIMARY KEY)");
    server_sql(s, "INSERT INTO t VALUES (1)");
    server_sql(s, "ALTER TABLE t ADD v varchar(3) NOT NULL DEFAULT 'a'; INSERT INTO t VALUES (2)");
    const char *records = checked_records(s, "--schema-changes");
    expect_has("key", records, "\"payload\":{\"databaseName\":\"postgres\"}}\t");
    expect_has("value", records,
               "{\"type\":\"ALTER\",\"id\":\"\\\"public\\\".\\\"t\\\"\",\"table\":{\"primaryKeyColumnNames\":"
               "[\"id\"],\"columns\":[");
    expect_has(
        "column", records,
        "{\"name\":\"v\",\"jdbcType\":12,\"nativeType\":1043,\"typeName\":\"varchar\",\"typeExpression\":"
        "\"character "
        "varying(3)\",\"position\":2,\"optional\":false,\"defaultValueExpression\":\"'a'::character "
        "varying\"}");
    const char *objects = replayed_slot(s, "--schema-changes --format wal2json-1");
    cr_expect_eq(count_matches(as_own_lines("wal2json-1", objects), "\n"), 2);
    expect_has("format 1", objects,
               "{\"kind\":\"schema\",\"change\":\"altered\",\"schema\":\"public\",\"table\":\"t\"");
    expect_has("format 2", replayed_slot(s, "--schema-changes --wal2json"),
               "{\"action\":\"S\",\"change\":\"altered\"");
}

/* The broker is librdkafka's mock, which the reading kcat holds. */
Test(debezium, kcat_takes_keys_values_and_tombstones_to_a_broker)
{
    test_server *s = server_with("CREATE TABLE t (id int PRIMARY KEY, v text)");
    server_sql(s, "INSERT INTO t VALUES (1, E'a\\tb\\n'); DELETE FROM t");
    test_process *reader = process_start(ARGS("kcat", "-C", "-b", "unused", "-X", "test.mock.num.brokers=1",
                                              "-t", "shop.public.t", "-u", "-c", "3", "-Z", "-f", "%k %s\\n"),
                                         NULL);
    const char *address = strstr(process_await(reader, reader->err_path, "Reached end").data, "127.0.0.1:");
    cr_assert(address);
    replayed_slot(
        s, format_text(
               "--format debezium -o schemas.enable=false | kcat -P -b %.*s -t shop.public.t -K '\\t' -Z",
               (int)strcspn(address, " \n"), address));
    const char *got = process_require_success("kcat", process_wait(reader, PATIENCE)).data;
    expect_has("insert", got,
               "{\"id\":1} {\"before\":null,\"after\":{\"id\":1,\"v\":\"a\\tb\\n\"},\"source\":");
    expect_has("tombstone", got, "}\n{\"id\":1} NULL\n");
}
