#include "oracle.h"

#include <stdlib.h>
#include <string.h>

static void open_times(oracle *o)
{
    test_server *server = server_new(NULL);
    server_sql(server,
               "CREATE TYPE stay AS RANGE (subtype = timestamptz);"
               "CREATE TYPE pair AS (at timestamptz, n int); CREATE DOMAIN period AS tstzrange;"
               "CREATE TABLE t (id int, tz timestamptz, ts timestamp, d date, iv interval, written text,"
               " during tstzrange, p period, c pair, bin bytea, f float8, own stay);"
               "CREATE PUBLICATION everything FOR TABLE t");
    oracle_open(
        o, server,
        "INSERT INTO t SELECT id, w::timestamptz, w::timestamp, w::date, id * interval '7 hours', w,"
        " '[2024-03-01,)', '[2024-03-01,)', '(2024-03-01,1)', 'abc', 0.1::float8 + 0.2, '[2024-03-01,)' FROM "
        "unnest(ARRAY["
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
    "hashtext(age(tz, '2024-01-31 20:00Z')::text) < 0",
    "tz::text ~~ ANY ('{%00+09,%-03:30,%+05:45%,% 14:%,%+00:07:30}')",
    "tz || '' = written",
    "concat(id, tz) ~~ '%03-01%'",
    "array_to_string(ARRAY[tz], ',') ~~ '%03-01%'",
    "ARRAY[tz]::text ~~ '%03-01%'",
    "(ARRAY[tz]::text[])[1] ~~ '%03-01%'",
    "replace(written, '+00', '')::timestamptz < tz",
    "during::text ~~ '%03-01%'",
    "p::text ~~ '%+00%'",
    "own::text ~~ '%03-01%'",
    "c::text ~~ '%03-01%'",
    "during @> '2024-03-01 02:00'::timestamptz",
    "tz::timetz::text ~~ '%+09'",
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
    "(c).at = tz OR own @> tz",
    "during IS NULL OR c IS NULL",
};

Test(expr_settings, follows_the_databases_zone)
{
    static const char *const zones[] = { "UTC",
                                         "Etc/Zulu",
                                         "9",
                                         "-3.5",
                                         "0.125",
                                         "+09:00",
                                         "Etc/GMT-9",
                                         "UTC+3",
                                         "gmt-9",
                                         "<+0545>-05:45",
                                         "INTERVAL '-03:30:00'",
                                         "Asia/Tokyo",
                                         "europe/london",
                                         "America/St_Johns",
                                         "CET-1CEST,M3.5.0,M10.5.0/3" };
    oracle o;
    open_times(&o);
    for (size_t z = 0; z < COUNT_OF(zones); z++) {
        oracle_set(&o, "TimeZone", zones[z]);
        for (size_t i = 0; i < COUNT_OF(in_the_zone); i++)
            oracle_expect(&o, format_text("%s /* %s */", in_the_zone[i], zones[z]), AGREED);
        for (size_t i = 0; i < COUNT_OF(in_any_zone); i++)
            oracle_expect(&o, format_text("%s /* %s */", in_any_zone[i], zones[z]), AGREED);
    }
    oracle_close(&o);
}

Test(expr_settings, refuses_only_what_needs_a_zone_that_has_no_file_here)
{
    oracle o;
    open_times(&o);
    oracle_set(&o, "TimeZone", "Asia/Tokyo");
    cr_assert_eq(setenv("TZDIR", scratch_path("no-zones"), 1), 0);
    for (size_t i = 0; i < COUNT_OF(in_the_zone); i++) {
        cr_expect_null(oracle_compile(&o, in_the_zone[i]), "%s", in_the_zone[i]);
        cr_expect(o.error.status == WALSIFT_ERR_UNSUPPORTED && strstr(o.error.message, "Asia/Tokyo") &&
                      strstr(o.error.message, "install tzdata"),
                  "%s", o.error.message);
    }
    for (size_t i = 0; i < COUNT_OF(in_any_zone); i++)
        oracle_expect(&o, in_any_zone[i], AGREED);
    oracle_close(&o);
}

/* Each row has a zone and a time near one of its changes, and what the server makes of them. */
Test(expr_settings, follows_each_change_of_the_clocks)
{
    test_server *server = server_new(NULL);
    server_sql(server, "CREATE TABLE t (id serial, zone text, tz timestamptz[], ts timestamp[]);"
                       "CREATE PUBLICATION everything FOR TABLE t");
    oracle o;
    oracle_open(
        &o, server,
        "INSERT INTO t (zone, tz, ts) SELECT zone, array_agg(at), array_agg(at AT TIME ZONE zone + '30 min')"
        " FROM "
        "unnest('{America/New_York,Europe/Dublin,Australia/Lord_Howe,America/Sao_Paulo,Pacific/Apia,Asia/"
        "Jerusalem,"
        "America/Santiago,\"<-03>3<-02>,M3.5.0/-2,M10.5.0/-1\",\"A3B,J60,300/25\"}'::text[]) zone,"
        " unnest('{1883,1918,1975,2011,2024,2040,9999}'::int[]) year,"
        " generate_series(make_date(year, 1, 1)::timestamptz, make_date(year, 12, 31), '1 day') day,"
        " generate_series(day, day + '24 hours', '1 hour') at"
        " WHERE (day + '24 hours') AT TIME ZONE zone - day AT TIME ZONE zone <> '24 hours'"
        " AND abs(extract(epoch FROM (at + '2 hours') AT TIME ZONE zone - (at - interval '2 hours') AT TIME "
        "ZONE zone) - 14400) > 0"
        " GROUP BY zone, day");
    cr_assert_gt(o.row_count, 70);
    for (int i = 1; i <= 4; i++) {
        oracle_expect(&o, format_text("tz[%d] AT TIME ZONE zone + '30 min' = ts[%d]", i, i), AGREED);
        for (int shift = -90; shift <= 90; shift += 30)
            oracle_expect(
                &o, format_text("hashtext(((ts[%d] + '%d min') AT TIME ZONE zone)::text) > 0", i, shift),
                AGREED);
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
