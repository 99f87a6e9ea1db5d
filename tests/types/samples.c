#include "samples.h"

#include "types/scan.h"

#include <stdio.h>
#include <stdlib.h>

#define FLOAT_SPELLINGS                                                                                      \
    "0|-0|1|-1|2|0.5|-2.5|1.5|0.1|3|.5|5.|+1e3| 1 "                                                          \
    "|1E-5|NaN|nan|-inf|Infinity|+infinity|1e23|1e15|123456789012345|"                                       \
    "0.0001|16777217|9007199254740993|3.4028235e38|3.4028236e38|1e-45|7e-46|4.9e-324|2.4e-324|2.5e-324|"     \
    "2.2250738585072014e-308|1.7976931348623157e308|1.7976931348623159e308|9223372036854775807|2147483647."  \
    "5|"                                                                                                     \
    "0e999999999999|1e|e1|.||1,5|1 2|infinit|1_0|9007199254740993.00000000000000000000000000001"

#define MOMENT_SPELLINGS                                                                                     \
    "2024-02-29|2023-02-29|2024-01-31 12:30:45.123456|2024-01-31T12:30:45Z|2024-02-28 19:00-05|2000-01-01|"  \
    "1999-12-31 23:59:59.9999995|2024-01-01 24:00|2024-01-01 24:00:01|2024-01-01 23:59:60|2024-01-01 1:2:3|" \
    "2024-01-01 12:00:00+05:45|2024-01-01 12:00 +0530|1883-11-18 12:00:00-04:56:02|2024-01-01 12:00+16|"     \
    "0044-03-15 BC|0001-01-01 00:00:00+00 BC|0000-01-01|4714-11-24 BC|4714-11-23 BC|20000-06-07|"            \
    "294276-12-31 23:59:59.999999|294277-01-01|5874897-12-31|5874898-01-01|infinity|-Infinity|+infinity|"    \
    "epoch|20240229|20240229T101112|2024/2/9|January 8, 1999|8 Jan 1999 04:05 PM|1999-Jan-08|08-Jan-1999|"   \
    "Fri, 25 Dec 2026 12:00:00 GMT|2024-01-01 12:00 am UTC|2024-01-01 13:00 pm|2024-13-01|2021-01-03||abc"

#define MOMENT_PATTERNS                                                                                      \
    "20##-0#-1#|19##-1#-0# 1#:3#:4#.*|####-0#-2# 0#:0#+0#:30|###-0#-3# BC|#####-12-3# 2#:5#:5#.###-1#|"      \
    "####-0#-## 1#:3#:##.###+00|20##-1#-## 2#:0#:5#|"                                                        \
    "200#-01-0#|####-0#-0# 0#:00:0#.# BC|2942##-0#-1# 1#:00:00.######"

#define JSON_SPELLINGS                                                                                       \
    "{}|[]|null|true|false|42|-0|-0.0|1.50|1.5|1e3|1E-2|\"a\"|\"\"|[1, 2, [3], "                             \
    "\"a\"]|[[3]]|[\"a\"]|[1]|[null]|"                                                                       \
    "{\"a\": null}| { \"b\" : 1 ,\"a\":[ ] , \"b\":2 } |{\"a\": {\"b\": [7, {\"a\": 1}]}, \"1\": \"x\"}|"    \
    "{\"aa\": 1, \"b\": 2}|{\"a\": {}}|{\"\\u0061\": \"\\u00e9\\n\\/\\ud83d\\ude00\\u001F\"}|\"\\u0000\"|"   \
    "\"\\ud83d\"|\"\\u000a\"|{\"\\n\": 1, \"A\": 2, \"\\\"\": "                                              \
    "3}|1e200000|01|1.|[1,]|{\"a\"}|tru|nulls|\"\\x\"||[1] 2"

#define JSON_PATTERNS                                                                                        \
    "~#.#|[#, ~#.#0, \"@\"]|{\"@\": #, \"@\": [#, {\"@\": \"@\"}]}|{\"a\": [#], \"b\": ~1*}|[[#], [#, #]]"

#define NETWORK_SPELLINGS                                                                                    \
    "192.0.2.1|192.0.2.0/24|192.0.2.1/24|192.0.2.128/25|0.0.0.0/0|255.255.255.255|10|10/8|10.1/16|10.1/24|"  \
    "224|128.1|192.0.2.1.|010.0.0.1|256.0.0.1|192.0.2.1/33|192.0.2.1/|::|::1|::/0|2001:db8::1|2001:DB8::/"   \
    "32|"                                                                                                    \
    "::ffff:192.0.2.1|::192.0.2.1|1:0:0:2:0:0:0:3|1:0:2:3:4:5:6:7|1::2::3|1:2:3:4:5:6:7::8|:1|1:|::1/129||x"

#define NETWORK_PATTERNS                                                                                     \
    "192.0.2.##|1#.#.0.0/2#|192.0.#.0/24|2001:db8:@::@@/1##|@:0:0:@:0:@:0:0|2001:db8::@@@@|@@@@::/1#"

#define INTEGER_SPELLINGS                                                                                    \
    "0|1|-1|2|3|7|12|24|-3|+5| 42 |007|32767|-32768|32768|2147483647|-2147483648|2147483648|4294967296|"     \
    "9223372036854775807|-9223372036854775808|9223372036854775808|0x1F|-0o17|0b101|1_000|_1|1__0|0x_f|0x|1." \
    "0|-||1 2"

#define STRING_SPELLINGS "|a|b|1|A|a |abc|naïve|\\101|\\377|-1"

const type_samples all_samples[] = {
    { "bool", "t|f|TRUE| false |y|n|ye|no|on|of|o|1|0|2||truer", "t|f" },
    { "int2", INTEGER_SPELLINGS, "~#|~#####" },
    { "int4", INTEGER_SPELLINGS, "~#|#|#|~##|~*" },
    { "int8", INTEGER_SPELLINGS, "~#|~*" },
    { "oid", INTEGER_SPELLINGS, "~*" },
    { "numeric",
      "0|0.00|-0|1|-1|2|3|10|1.50|-2.5|0.5|.5|5.|1e-20|1E+30| 1 |NaN|-NaN|Infinity|-inf|9999|10000|0.0001|"
      "999999999999999999|1000000000000000000|9223372036854775807.5|-9223372036854775808|1e131071|1e131072|"
      "1e-16383|1e-16384|0e200000|1e9999999999|0x1F|1_000.0_1|1._5|1e 2|1e|.||1.2.3|1,5",
      "~#|~##.##|~*.*|~***.**|~0.0000*|~*e~##|~999999999999999999#.99999999#|~1000000000000000000*" },
    { "float4", FLOAT_SPELLINGS, "~#.#|~*.*|~#.*e~##|~*" },
    { "float8", FLOAT_SPELLINGS, "~#.#|~*.*|~#.*e~##|~#.**e~###|~*|~0.*" },
    { "text", STRING_SPELLINGS, "@" },
    { "varchar", STRING_SPELLINGS, "@@" },
    { "bpchar", STRING_SPELLINGS, "@ |@" },
    { "name", STRING_SPELLINGS, "*******é*é" },
    { "char", "|a|abc|A|\\101", "@" },
    { "bytea", "|\\x|\\x00|\\xDEADbeef|\\x 61 62|\\x6|\\xzz|abc|a\\\\b|\\000\\377|\\400|a\\",
      "\\x@@@@|@\\0##" },
    { "uuid",
      "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11|{A0EEBC999C0B4EF8BB6D6BB9BD380A11}|a0ee-bc99-9c0b-4ef8-bb6d-6bb9-"
      "bd38-0a11|"
      "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11-|a0-eebc999c0b4ef8bb6d6bb9bd380a11|not-a-uuid|",
      "@@@@@@@@-@@@@-@@@@-@@@@-@@@@@@@@@@@@" },
    { "date", MOMENT_SPELLINGS, MOMENT_PATTERNS },
    { "timestamp", MOMENT_SPELLINGS, MOMENT_PATTERNS },
    { "timestamptz", MOMENT_SPELLINGS, MOMENT_PATTERNS },
    { "time",
      "00:00|24:00|24:00:00.000001|12:00|9:5|23:59:59.9999999|23:59:60|12:60|04:05 PM|12:00 am|040506|0405|"
      "04:05:06+02|04:05:06.5Z|2024-01-01 04:05|allballs||noon",
      "0#:##|1#:3#:4#.*" },
    { "interval",
      "0|1|1 day|24 hours|1 mon|30 days|-1 day +02:03:04.5|1 year 2 mons|-1 years -2 mons +3 days "
      "-04:05:06|1-2|"
      "-1-2 3 4:05:06|1-12|3 4:05|1.5 weeks|1.75 months|1.55 years|1h30m|@ 1 minute ago|1 decade 1 century|"
      "2 millennia|5 ms 3 us|1.5 sec 1 ms|1 day 1 day|10:30.5|1:61|15 "
      "minutes|-05:30|P1Y2M3DT4H5M6.5S|P1.5W|PT-36H|"
      "178956970 years 7 mons|178956971 years|2147483647 days|2147483648 days|infinity|-infinity|1 "
      "fortnight||day",
      "~# years ~## mons ~## days ~##:3#:4#.*|~#.* days|~##.# mons ~#.## hours|~####:0#|~#### "
      "years|P~#.#MT~#.*S" },
    { "json", JSON_SPELLINGS, JSON_PATTERNS },
    { "jsonb", JSON_SPELLINGS, JSON_PATTERNS },
    { "timetz",
      "00:00+00|24:00-15:59|12:30:45.5+05:30|01:02:03-04:56:02|12:00|07:00-05|12:00Z|1:00 pm "
      "+3|12:00+16|allballs|x",
      "0#:3#+0#|1#:0#:5#.###-0#:30|2#:00:0#.*" },
    { "money",
      "0|-0.05|$999.99|1,234,567.895|(5)|5-| $ + $ 1.2 |.5||-92233720368547758.08|92233720368547758.08|"
      "92233720368547758.07|1.2.3|1e3|abc|1.23,4",
      "~#|~###.##|~*.*|$#,###.#" },
    { "bit", "1|0|101100111|b10|xA5|X|2|xg|", "1|10|01|110|x@|x@@@" },
    { "varbit", "|1|10|100|10110011|B1| 1", "0|1|00|x@|x@@@@@" },
    { "macaddr",
      "08:00:2b:01:02:03|8-0-2B-1-2-3|08002b:010203|08002b-010203|0800.2b01.0203|0800-2b01-0203|"
      " 08002b010203 |08:00|",
      "@@:@@:@:@@:@@:@@|@@@@.@@@@.@@@@" },
    { "macaddr8",
      "08:00:2b:01:02:03:04:ff|08-00-2b-01-02-03|08002b:0102030405| 0800.2b01.0203.0405 |08:00-2b:01:02:03|"
      "08002b01020304||08:00:2b:ff:fe:01:02:03",
      "@@:@@:@@:ff:fe:@@:@@:@@|@@@@@@@@@@@@@@@@" },
    { "int4range",
      "empty| Empty "
      "|[1,5]|(,)|[,]|(1,2)|[3,3)|[5,1]|[1,2147483647]|[\"1\",\\2)|[1,2|1,2|[1,2,3]|[a,b)|[1,2)x",
      "[#,#)|(~#,1#]|(,#]|[#,)|[#,#]" },
    { "int8range", "(,9007199254740993)|[1,9223372036854775807]|empty", "[#,1#)|(~#,#]|[~*,*)" },
    { "numrange", "(1.50,2.5]|[1,1]|[1,1)|[1,NaN]|(,)|empty", "[#,#]|(#,#)|[#.#,#.#)|(#,)|(,#]" },
    { "daterange", "[0044-03-15 BC,infinity)|[-infinity,infinity]|(-infinity,2024-01-01]|empty",
      "[2024-01-1#,2024-01-2#]|(2024-01-1#,)" },
    { "tsrange", "[2024-01-01,)|empty|(,infinity]", "[2024-01-1# 12:00,2024-01-2#]|(,2024-01-1#)" },
    { "tstzrange", "[2024-01-01,2024-02-01]|empty", "[\"2024-01-1# 12:00+0#\",2024-01-2#)" },
    { "int4multirange", "{}| { } |{[1,2],[5,)}|{empty, [3,4),[1,3)}|{(,)}|{[1,2),}|[1,2)|{[1,2)",
      "{[#,1#),[1#,2#]}|{(,#),[#,#],(#,)}|{[#,#)}" },
    { "int8multirange", "{[1,2]}|{}", "{[#,1#),[1#,2#]}" },
    { "nummultirange", "{[1.0,2]}|{}|{[1,2),(2,3)}|{[1,2.0),[2,3.00],(1.0,3]}",
      "{[#,#],(#,1#),[1#,2#)}|{(,#.#),(#,)}" },
    { "datemultirange", "{[2024-01-01,)}|{}", "{[2024-01-1#,2024-01-2#],[2024-01-2#,2024-02-01)}" },
    { "tsmultirange", "{[2024-01-01,)}|{}", "{[2024-01-1#,2024-01-2#],(2024-01-2#,)}" },
    { "tstzmultirange", "{[2024-01-01,)}|{}", "{[2024-01-1#,2024-01-2#],(2024-01-2#,)}" },
    { "inet", NETWORK_SPELLINGS, NETWORK_PATTERNS },
    { "cidr", NETWORK_SPELLINGS, NETWORK_PATTERNS },
    { "_int4",
      "{}| { } |{1}|{1,2,3}|{ 1 , \"2\" "
      "}|{42,NULL}|{{1,2},{3,4}}|[0:1]={5,7}|[2]={1,2}|[-1:0][3:3]={{1},{2}}|"
      "[0:2]={5,7}|[1:0]={}|{{1},{2,3}}|{1,{2}}|{{},{}}|{{{{{{1}}}}}}|{{{{{{{1}}}}}}}|{1,}|{,}|{1|{1}x|1||{"
      "x}",
      "{#,#}|{{#,#}}|[#:9]={#}|{#,NULL,#}" },
    { "_text",
      "{}|{a}|{a,b}|{a,b,1}|{a,b,-1,a}|{2,0}|{\" "
      "0\"}|{a,NULL}|{null,\"null\",\\NULL}|{\"a,b\",\"\",\"q\\\"x\",b\\\\s}|"
      "{ a b , c\\  }|{\"a\"b}|{a\"b\"}|{{a},{b}}",
      "{@}|{@,#}" },
    { "_timestamptz", "{\"2024-01-01 00:00+02\",infinity,NULL}", "{20##-01-01}" },
    { "_numeric", "{1.50,NaN}|{1.5,NaN}", "{~*.*}" },
    { "_jsonb", "{\"{\\\"b\\\":1,\\\"a\\\":2}\",null,\"null\"}", "{#}" },
    { "_bytea", "{\"\\\\x00\",a}", "{@}" },
    { NULL, NULL, NULL },
};

const char *next_in_list(const char *list, char *out)
{
    size_t size = strcspn(list, "|");
    memcpy(out, list, size);
    out[size] = '\0';
    return list[size] ? list + size + 1 : NULL;
}

void random_from_list(test_random *r, const char *list, char *out)
{
    char candidate[SAMPLE_BYTES];
    for (size_t seen = 1; list; seen++) {
        list = next_in_list(list, candidate);
        if (random_below(r, seen) == 0)
            memcpy(out, candidate, strlen(candidate) + 1);
    }
}

void random_sample(test_random *r, const sql_type *type, char *out)
{
    const type_samples *samples = all_samples;
    while (strcmp(samples->type_name, type->name) != 0)
        samples++;
    char pattern[SAMPLE_BYTES] = "";
    if (random_one_in(r, 2)) {
        random_from_list(r, samples->spellings, out);
        return;
    }
    random_from_list(r, samples->patterns, pattern);
    for (const char *p = pattern; *p; p++) {
        if (*p == '#' || *p == '@' || *p == '*')
            for (size_t count = *p == '*' ? 1 + random_below(r, 20) : 1; count > 0; count--)
                *out++ = "0123456789abcdef"[random_below(r, *p == '@' ? 16 : 10)];
        else if (*p != '~' || random_one_in(r, 3))
            *out++ = (char)(*p == '~' ? '-' : *p);
    }
    *out = '\0';
}

void comparison_start(server_comparison *c)
{
    *c = (server_comparison){ .server =
                                  server_new(&(server_options){ .settings = "log_min_messages = fatal\n" }),
                              .random = random_start(),
                              .memory = { .allocator = &c->allocator } };
    c->context = (type_context){ .arena = &c->memory,
                                 .error = &c->error,
                                 .session = &c->session,
                                 .server_version = (uint32_t)PQserverVersion(c->server->connection) };
}

void comparison_finish(server_comparison *c)
{
    walsift_arena_free(&c->memory);
    cr_assert_eq(c->disagreements, 0, "%zu disagreements with seed %llu", c->disagreements,
                 (unsigned long long)c->random.seed);
}

const char *comparison_valid_sample(server_comparison *c, const sql_type *type, datum *out)
{
    char *text = arena_alloc(&c->memory, SAMPLE_BYTES);
    do
        random_sample(&c->random, type, text);
    while (type_read_text(type, bytes_of(text), out, &c->context) != WALSIFT_OK);
    return text;
}

void comparison_expect_same(server_comparison *c, const char *what, walsift_status status, walsift_bytes ours,
                            PGresult *theirs)
{
    const char *sqlstate = PQresultErrorField(theirs, PG_DIAG_SQLSTATE);
    cr_assert(sqlstate || PQntuples(theirs) == 1, "%s: %s", what, PQresultErrorMessage(theirs));
    const char *wanted = sqlstate                    ? sqlstate
                         : PQgetisnull(theirs, 0, 0) ? "(null)"
                                                     : PQgetvalue(theirs, 0, 0);
    walsift_bytes got = status != WALSIFT_OK ? bytes_of(c->error.sqlstate)
                        : ours.data          ? ours
                                             : bytes_of("(null)");
    if (status != (sqlstate ? WALSIFT_ERR_VALUE : WALSIFT_OK) || bytes_compare(got, bytes_of(wanted)) != 0) {
        c->disagreements++;
        cr_expect_fail("%s: we give %.*s, the server %.100s", what, (int)(got.size < 100 ? got.size : 100),
                       got.data, wanted);
    }
    PQclear(theirs);
}

char *exact_copy(const char *data, size_t size)
{
    char *copy = malloc(size ? size : 1);
    cr_assert(copy);
    return memcpy(copy, data, size);
}

void comparison_survive_damage(server_comparison *c, uint32_t oid, walsift_bytes binary)
{
    for (int round = 0; round < 8; round++) {
        size_t size = round % 2 ? binary.size : random_below(&c->random, binary.size + 1);
        char *damaged = exact_copy(binary.data, size);
        if (size && round % 4)
            damaged[random_below(&c->random, size)] = (char)random_u64(&c->random);
        walsift_bytes text;
        walsift_status status = walsift_binary_to_text(&(walsift_column){ .type_oid = oid }, NULL,
                                                       (walsift_bytes){ damaged, size }, &text, &c->context);
        cr_assert(status == WALSIFT_OK || status == WALSIFT_ERR_VALUE, "type %u: %s", oid, c->error.message);
        free(damaged);
    }
}
