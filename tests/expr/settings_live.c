#include "oracle.h"

#include <string.h>

static void open_times(oracle *o)
{
    test_server *server = server_new(NULL);
    server_sql(server,
               "CREATE TYPE pair AS (at timestamptz, n int); CREATE DOMAIN period AS tstzrange;"
               "CREATE TABLE t (id int, tz timestamptz, ts timestamp, d date, iv interval, written text,"
               " during tstzrange, p period, c pair, bin bytea, f float8);"
               "CREATE PUBLICATION everything FOR TABLE t");
    oracle_open(
        o, server,
        "INSERT INTO t SELECT id, w::timestamptz, w::timestamp, w::date, id * interval '7 hours', w,"
        " '[2024-03-01,)', '[2024-03-01,)', '(2024-03-01,1)', 'abc', 0.1::float8 + 0.2 FROM unnest(ARRAY["
        "'2024-02-29 14:00+00', '2024-02-29 15:00+00', '2024-03-01 00:00+00', '2024-03-01 03:29:59.5+00',"
        "'2024-01-30 20:00+00', '2023-12-31 23:00+00', '0001-01-01 01:00+00', '4714-11-25 00:00+00 BC',"
        "'294276-12-31 23:00+00', 'infinity', '-infinity', NULL]) WITH ORDINALITY AS x (w, id)");
}

static const char *const in_the_zone[] = {
    "tz >= '2024-03-01'",
    "tz >= '2024-03-01 00:00:00'",
    "tz >= 'March 1, 2024 3:00 AM'",
    "tz = ANY ('{2024-03-01,2024-03-01 09:00}')",
    "tz IN (date '2024-03-01', date '2024-02-29')",
    "tz >= '2024-03-01'::text::timestamptz",
    "tz::date = '2024-03-01'",
    "date(tz) = d",
    "tz::time < '12:00'",
    "tz::timestamp > ts",
    "ts::timestamptz > tz",
    "d::timestamptz >= '2024-03-01 00:00Z'",
    "tz > d",
    "d >= tz",
    "tz < ts",
    "ts <= tz",
    "ts < ANY (ARRAY[tz])",
    "(ARRAY[tz]::date[])[1] = d",
    "COALESCE(ts, tz) = tz",
    "tz + '1 month' = '2024-02-29 20:00Z'",
    "tz - interval '1 day' < '2024-02-29 00:00Z'",
    "tz + iv > '2024-03-01 00:00Z'",
    "extract(hour FROM tz) < 12",
    "extract(dow FROM tz) = 5",
    "extract(julian FROM tz) > 2460371",
    "date_part('year', tz) = 2024",
    "extract(timezone FROM tz) IN (32400, -12600)",
    "extract(timezone_hour FROM tz) IN (9, -3)",
    "extract(timezone_minute FROM tz) IN (45, -30)",
    "date_trunc('hour', tz) = tz",
    "date_trunc('day', tz) = tz",
    "date_trunc('week', tz) < '2024-02-26 00:00Z'",
    "date_trunc('month', tz) >= '2024-02-29 00:00Z'",
    "date_trunc('day', d) = tz",
    "age(tz, '2024-01-31 20:00Z')::text ~~ '%mon%'",
    "tz::text ~~ ANY ('{%00+09,%-03:30,%+05:45%,% 14:%,%+00:07:30}')",
    "tz || '' = written",
    "concat(id, tz) ~~ '%03-01%'",
    "array_to_string(ARRAY[tz], ',') ~~ '%03-01%'",
    "ARRAY[tz]::text ~~ '%03-01%'",
    "(ARRAY[tz]::text[])[1] ~~ '%03-01%'",
    "replace(written, '+00', '')::timestamptz < tz",
};

static const char *const in_any_zone[] = {
    "tz >= '2024-03-01 00:00+09'",
    "tz >= '2024-03-01 00:00:00+00'",
    "tz = ANY ('{2024-03-01 00:00Z,epoch,infinity}')",
    "tz > '2024-03-01 00:00 UTC'",
    "(tz AT TIME ZONE 'UTC')::date = '2024-03-01'",
    "extract(hour FROM tz AT TIME ZONE INTERVAL '+09:00') < 12",
    "ts AT TIME ZONE 'GMT' = tz",
    "extract(epoch FROM tz) > 1709251199",
    "tz + '90 minutes' > '2024-03-01 01:00Z'",
    "tz - '2024-03-01 00:00Z' > '1 hour' AND isfinite(tz)",
    "date_trunc('second', tz) = tz",
    "date_trunc('day', tz, 'UTC') = tz",
    "ts >= '2024-03-01' AND ts::date = d AND ts > d",
    "written::timestamptz = tz",
    "during IS NULL OR c IS NULL",
};

static const char *const printed_by_the_server[] = { "during::text ~~ '%+00%'", "p::text ~~ '%+00%'" };

Test(expr_settings, a_fixed_zone_is_followed_and_a_named_one_refused)
{
    static const struct {
        const char *setting;
        verdict in_zone, of_opaque;
    } zones[] = {
        { "UTC", AGREED, AGREED },
        { "Etc/Zulu", AGREED, AGREED },
        { "9", AGREED, WE_LACK_IT },
        { "-3.5", AGREED, WE_LACK_IT },
        { "0.125", AGREED, WE_LACK_IT },
        { "+09:00", AGREED, WE_LACK_IT },
        { "Etc/GMT-9", AGREED, WE_LACK_IT },
        { "UTC+3", AGREED, WE_LACK_IT },
        { "gmt-9", AGREED, WE_LACK_IT },
        { "<+0545>-05:45", AGREED, WE_LACK_IT },
        { "INTERVAL '-03:30:00'", AGREED, WE_LACK_IT },
        { "Asia/Tokyo", WE_LACK_IT, WE_LACK_IT },
        { "Europe/London", WE_LACK_IT, WE_LACK_IT },
        { "EST5EDT", WE_LACK_IT, WE_LACK_IT },
    };
    oracle o;
    open_times(&o);
    for (size_t z = 0; z < COUNT_OF(zones); z++) {
        oracle_set(&o, "TimeZone", zones[z].setting);
        for (size_t i = 0; i < COUNT_OF(in_the_zone); i++) {
            oracle_expect(&o, format_text("%s /* %s */", in_the_zone[i], zones[z].setting), zones[z].in_zone);
            if (zones[z].in_zone == WE_LACK_IT)
                cr_expect(strstr(o.error.message, zones[z].setting) &&
                              strstr(o.error.message, "AT TIME ZONE INTERVAL '+09:00'"),
                          "%s", o.error.message);
        }
        for (size_t i = 0; i < COUNT_OF(in_any_zone); i++)
            oracle_expect(&o, format_text("%s /* %s */", in_any_zone[i], zones[z].setting), AGREED);
        for (size_t i = 0; i < COUNT_OF(printed_by_the_server); i++)
            oracle_expect(&o, printed_by_the_server[i], zones[z].of_opaque);
        if (zones[z].of_opaque == WE_LACK_IT)
            oracle_expect(&o, "c::text ~~ '%+00%'", WE_LACK_IT);
    }
    oracle_close(&o);
}

Test(expr_settings, other_styles_give_the_servers_answer_or_a_refusal)
{
    static const struct {
        const char *name, *value, *filter;
        verdict wanted;
    } rows[] = {
        { "DateStyle", "ISO, DMY", "d::text = '2024-03-01'", AGREED },
        { "DateStyle", "ISO, DMY", "d = '01/03/2024'", WE_LACK_IT },
        { "DateStyle", "ISO, DMY", "d IN ('Mar 1 2024', '29 Feb 2024', '2024/01/30')", AGREED },
        { "DateStyle", "ISO, YMD", "d IN ('Mar 1 2024', '29-Feb-2024', '20240130')", AGREED },
        { "DateStyle", "German", "d::text = '2024-03-01'", WE_LACK_IT },
        { "DateStyle", "SQL", "concat(ts) = ''", WE_LACK_IT },
        { "DateStyle", "Postgres", "d = '2024-03-01' AND ts::time::text = '00:00:00'", AGREED },
        { "IntervalStyle", "iso_8601", "iv::text = '07:00:00'", WE_LACK_IT },
        { "IntervalStyle", "iso_8601", "-iv > '-1 day 2 hours'", AGREED },
        { "IntervalStyle", "sql_standard", "-iv > '-1 day 4 hours'", WE_LACK_IT },
        { "IntervalStyle", "sql_standard", "-iv > ('-1 day ' || id || ' hours')::interval", WE_LACK_IT },
        { "IntervalStyle", "sql_standard", "-iv > ALL ('{-1 day +4 hours,-2 days}')", AGREED },
        { "bytea_output", "escape", "bin::text = 'abc'", WE_LACK_IT },
        { "bytea_output", "escape", "bin = 'abc'", AGREED },
        { "extra_float_digits", "0", "f::text = '0.3'", WE_LACK_IT },
        { "extra_float_digits", "2", "f::text = '0.3'", AGREED },
    };
    oracle o;
    open_times(&o);
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        oracle_set(&o, rows[i].name, rows[i].value);
        oracle_expect(&o, rows[i].filter, rows[i].wanted);
    }
    oracle_close(&o);
}
