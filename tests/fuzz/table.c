#include "fuzz/table.h"

#include "types/type.h"

enum {
    MOOD = 20000,
    SCORE,
    MOODS,
    SCORES,
    PAIR,
    CIRCULAR,
    CITEXT,
    LTREE,
    LQUERY,
    TABLE_OID
};

/* Those from "ms" on are not in the filter cases. */
static const struct {
    const char *name;
    uint32_t type_oid;
    const char *sample;
} columns[TABLE_COLUMNS] = {
    { "id", OID_INT4, "1234" },
    { "b", OID_BOOL, "t" },
    { "i2", OID_INT2, "7" },
    { "i4", OID_INT4, "42" },
    { "i8", OID_INT8, "2147483648" },
    { "n", OID_NUMERIC, "1.50" },
    { "price", OID_NUMERIC, "9.99" },
    { "f4", OID_FLOAT4, "0.1" },
    { "f8", OID_FLOAT8, "-2.5" },
    { "s", OID_TEXT, "naïve abc" },
    { "v", OID_VARCHAR, "EU" },
    { "c", OID_BPCHAR, "abc  " },
    { "bin", OID_BYTEA, "\\xdeadbeef" },
    { "u", OID_UUID, "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11" },
    { "d", OID_DATE, "2024-02-29" },
    { "tm", OID_TIME, "09:30:00.5" },
    { "ts", OID_TIMESTAMP, "2024-01-31 12:30:45.123456" },
    { "tz", OID_TIMESTAMPTZ, "2024-02-29 00:00:00+00" },
    { "iv", OID_INTERVAL, "1 mon -1 days +02:03:04.5" },
    { "j", OID_JSONB, "{\"k\": \"v\", \"n\": 1.50, \"o\": {\"p\": [7, null]}}" },
    { "ip", OID_INET, "192.0.2.1" },
    { "ints", 1007, "{1,2,NULL}" },
    { "tags", OID_TEXT_ARRAY, "{a,b}" },
    { "m", MOOD, "ok" },
    { "sc", SCORE, "50" },
    { "Mixed Case", OID_TEXT, "x" },
    { "ms", MOODS, "{sad,happy}" },
    { "p", PAIR, "(1,)" },
    { "mail", CITEXT, "Ann" },
    { "path", LTREE, "a.b" },
    { "cash", OID_MONEY, "$5.00" },
    { "ttz", OID_TIMETZ, "07:00:00-05" },
    { "bits", OID_BIT, "1010" },
    { "mac", OID_MACADDR, "08:00:2b:01:02:03" },
    { "ri", 3904, "[1,5)" },
    { "mi", 4451, "{[1,3),[5,9)}" },
    { "jp", OID_JSONPATH, "$.k" },
};

const char *table_sample(uint32_t column)
{
    return columns[column].sample;
}

const walsift_relation *table_new(void)
{
    walsift_column definitions[TABLE_COLUMNS];
    const walsift_column *listed[TABLE_COLUMNS];
    for (size_t i = 0; i < TABLE_COLUMNS; i++) {
        uint32_t oid = columns[i].type_oid;
        listed[i] = &definitions[i];
        definitions[i] = (walsift_column){
            .struct_size = sizeof(walsift_column),
            .name = columns[i].name,
            .type_schema = oid >= MOOD && oid != SCORE ? "public" : NULL,
            .type_name = oid == MOOD    ? "mood"
                         : oid == SCORE ? "int4"
                         : oid == MOODS ? "_mood"
                         : oid == PAIR  ? "pair"
                                        : NULL,
            .type_oid = oid,
            .typmod = -1,
            .flags = WALSIFT_COLUMN_IDENTITY,
        };
    }
    walsift_relation_options options = { .struct_size = sizeof options,
                                         .oid = TABLE_OID,
                                         .name = "t",
                                         .identity = WALSIFT_IDENTITY_FULL,
                                         .column_count = TABLE_COLUMNS,
                                         .columns = listed };
    const walsift_relation *relation;
    walsift_error error;
    REQUIRE_OK(walsift_relation_new(&options, &relation, &error));
    return relation;
}

walsift_catalog *table_facts_new(uint32_t server_version)
{
    static const char *const moods[] = { "sad", "ok", "happy" };
    static const char *const field_names[] = { "x", "y" };
    static const uint32_t field_types[] = { OID_INT4, OID_TIMESTAMPTZ }, no_collations[2] = { 0 };
    static const walsift_type_facts types[] = {
        { .oid = MOOD, .name = "mood", .kind = WALSIFT_TYPE_ENUM, .label_count = 3, .labels = moods },
        { .oid = SCORE, .name = "score", .kind = WALSIFT_TYPE_DOMAIN, .base_oid = OID_INT4 },
        { .oid = MOODS, .name = "_mood", .kind = WALSIFT_TYPE_ARRAY, .base_oid = MOOD },
        { .oid = SCORES, .name = "_score", .kind = WALSIFT_TYPE_ARRAY, .base_oid = SCORE },
        { .oid = PAIR,
          .name = "pair",
          .kind = WALSIFT_TYPE_COMPOSITE,
          .field_count = 2,
          .field_types = field_types,
          .field_collations = no_collations,
          .field_names = field_names },
        { .oid = CIRCULAR, .name = "circular", .kind = WALSIFT_TYPE_DOMAIN, .base_oid = CIRCULAR },
        { .oid = CITEXT, .name = "citext", .extension = "citext" },
        { .oid = LTREE, .name = "ltree", .extension = "ltree" },
        { .oid = LQUERY, .name = "lquery", .extension = "ltree" },
    };
    walsift_catalog *catalog;
    walsift_error error;
    REQUIRE_OK(walsift_catalog_new(NULL, &catalog, &error));
    walsift_database_facts database = { .struct_size = sizeof database,
                                        .server_version = server_version,
                                        .time_zone = server_version % 20000   ? "GMT-5:45"
                                                     : server_version % 40000 ? "America/New_York"
                                                                              : NULL };
    REQUIRE_OK(walsift_catalog_set_database(catalog, &database, &error));
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        walsift_type_facts type = types[i];
        type.struct_size = sizeof type;
        type.schema = "public";
        type.base_typmod = -1;
        REQUIRE_OK(walsift_catalog_set_type(catalog, &type, &error));
    }
    return catalog;
}
