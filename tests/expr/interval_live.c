#include "oracle.h"

/* Each amount is at, or next to, the largest or least that some unit takes. */
static const char *const amounts[] = {
    "9223372036854775806",
    "9223372036854775807",
    "9223372036854775808",
    "9223372036854775809",
    "09223372036854775807",
    "9223372036854775807.4",
    "9223372036854775807.6",
    "9223372036854775808.6",
    "18446744073709551617",
    "9223372036854775.807",
    "9223372036854775.808",
    "9223372036854775.809",
    "9223372036854.775807",
    "9223372036854.775808",
    "9223372036854.775809",
    "153722867280",
    "153722867281",
    "2562047788",
    "2562047789",
    "2147483647",
    "2147483648",
    "2147483649",
    "2147483647.9",
    "306783378",
    "306783379",
    "178956970",
    "178956971",
    "17895697",
    "1789570",
    "178957",
};

static const char *const units[] = { "",          "us",     "ms",       "s",       "min",     "hours",
                                     "days",      "weeks",  "mons",     "years",   "decades", "centuries",
                                     "millennia", "us ago", "days ago", "mons ago" };

static const char *const spellings[] = {
    "2562047788:00:54.775807",
    "2562047788:00:54.775808",
    "2562047788:00:54.775809",
    "2562047789:00",
    "2147483647:00",
    "2147483648:00",
    "9223372036854775807:00",
    "9223372036854775808:00",
    "1:9223372036854775808",
    "1:2147483648",
    "1:00:2147483648",
    "2147483648:00.5",
    "178956970-7",
    "178956970-8",
    "178956970-9",
    "2147483648-0",
    "1-2147483648",
    "9223372036854775808-0",
    "178956970 years 7 mons",
    "178956970 years -8 mons",
    "178956970 years 8 mons",
    "1 ms 9223372036854775807 us",
    "2147483647 mons 2147483647 days 9223372036854775807 us",
    "2147483648 mons -2147483648 days -9223372036854775808 us",
    "2147483647 mons 2147483647 days 9223372036854775806 us",
    "2147483647 days 1 week",
};

static const char *const iso_spellings[] = { "P2147483647D",
                                             "P2147483648D",
                                             "P-2147483648D",
                                             "P-2147483649M",
                                             "P178956970Y7M",
                                             "P178956970Y8M",
                                             "PT2562047788H54.775807S",
                                             "PT2562047788H54.775808S",
                                             "PT-2562047788H-54.775808S",
                                             "PT2147483648S" };

static void expect_read_alike(oracle *o, const char *literal)
{
    /* The column holds the largest and least times, as the server prints them. */
    const char *filter = format_text("iv <= '%s'", literal);
    verdict got = oracle_compare(o, filter);
    /* Before version 15 the server lets a large field wrap around, and we refuse to. */
    cr_expect(got != WE_LACK_IT || o->server->version < 15, "%s: %s", filter, o->error.message);
}

Test(expr_interval, the_largest_and_least_literals_are_read_as_on_the_server)
{
    test_server *server = server_new(NULL);
    server_sql(server, "CREATE TABLE t (id int, iv interval); CREATE PUBLICATION everything FOR TABLE t");
    oracle o;
    oracle_open(&o, server,
                server->version < 15
                    ? "INSERT INTO t VALUES (1, '0'), (2, '2147483647 hours'), (3, '-2147483647 hours')"
                    : "INSERT INTO t VALUES (1, '0'), (2, '9223372036854775807 us'), (3, "
                      "'-9223372036854775807 us'), (4, '-9223372036854775808 us')");
    for (const char *const *sign = ARGS("", "-"); *sign; sign++) {
        for (size_t a = 0; a < COUNT_OF(amounts); a++)
            for (size_t u = 0; u < COUNT_OF(units); u++)
                expect_read_alike(&o, format_text("%s%s %s", *sign, amounts[a], units[u]));
        for (size_t i = 0; i < COUNT_OF(spellings); i++)
            expect_read_alike(&o, format_text("%s%s", *sign, spellings[i]));
    }
    for (size_t i = 0; i < COUNT_OF(iso_spellings); i++)
        expect_read_alike(&o, iso_spellings[i]);
    oracle_close(&o);
}
