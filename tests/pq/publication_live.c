/* Publications that are derived from specs: what they send, what they refuse, and how they are widened. */
#include "reader.h"

#define CREATING "--create-publication --create-slot"
#define TABLES                                                                                               \
    "CREATE TYPE mood AS ENUM ('ok', 'sad'); CREATE DOMAIN small AS int;"                                    \
    "CREATE COLLATION own FROM \"C\";"                                                                       \
    "CREATE TABLE k (id int, tenant int2, n int, big text, PRIMARY KEY (id, tenant));"                       \
    "ALTER TABLE k ALTER big SET STORAGE EXTERNAL;"                                                          \
    "CREATE TABLE f (id int8, n numeric, s text, v varchar(9), b bool, d date, z timestamptz, u uuid,"       \
    " m mood, o small, c text COLLATE own, r float8); ALTER TABLE f REPLICA IDENTITY FULL;"

/* The slot and the publication both have `name`, unless `options` name a publication. */
static process_result tail(test_server *s, const char *name, const char *options)
{
    return shell_run("walsift-tail -d '%s' -S %s %s%s -E %s %s", s->conninfo, name,
                     strstr(options, "--publication") ? "" : "--publication ",
                     strstr(options, "--publication") ? "" : name, server_lsn_text(s), options);
}

static const char *tail_ok(test_server *s, const char *name, const char *options)
{
    return process_require_success(options, tail(s, name, options)).data;
}

static const char *expect_refused(test_server *s, const char *name, const char *options, const char *words)
{
    process_result result = tail(s, name, options);
    cr_expect(result.status == 1 && strstr(result.err.data, words), "%s: %d, %s", options, result.status,
              result.err.data);
    return result.err.data;
}

static void run_mend(test_server *s, const char *message)
{
    const char *start = strstr(message, "BEGIN; "), *end = start ? strstr(start, "COMMIT;") : NULL;
    cr_assert(end, "no SQL in: %s", message);
    server_sql(s, "%.*sCOMMIT", (int)(end - start), start);
}

/* Each table that the publication lists, with its row filter. */
static const char *listed(test_server *s, const char *name)
{
    return server_value(
        s,
        "SELECT coalesce(string_agg(concat_ws(' ', prrelid::regclass, %s), ', ' ORDER BY "
        "prrelid::regclass::text), '') FROM pg_publication_rel JOIN pg_publication p ON p.oid = "
        "prpubid WHERE pubname = '%s'",
        s->version < 15 ? "NULL" : "pg_get_expr(prqual, prrelid)", name);
}

static const char *created(test_server *s)
{
    return format_text("%s/%s", server_value(s, "SELECT count(*) FROM pg_publication"), slot_names(s));
}

static test_server *server_with_filters(const char *setup)
{
    test_server *s = server_new(NULL);
    if (s->version < 15)
        cr_skip_test("row filters need PostgreSQL 15");
    server_sql(s, "%s", setup);
    return s;
}

static void change_rows(test_server *s)
{
    server_sql(
        s, "INSERT INTO k SELECT g, g %% 4, g, repeat('x', 2100 * (g %% 2)) FROM generate_series(1, 12) g;"
           "INSERT INTO f SELECT g, nullif(g %% 5, 0) / 2.0, (ARRAY['a', 'b''\\', 'é', NULL])[1 + g %% 4],"
           " (ARRAY['a', 'b', NULL])[1 + g %% 3], (ARRAY[true, false, NULL])[1 + g / 3 %% 3],"
           " date '2024-01-01' + g %% 7, timestamptz '2024-01-01 00:00+00' + g %% 6 * interval '1 day',"
           " md5((g %% 2)::text)::uuid, (enum_range(NULL::mood))[g %% 3], g %% 3, 'a', g"
           " FROM generate_series(1, 60) g;"
           "UPDATE k SET tenant = (tenant + 1) %% 4; UPDATE k SET n = n + 1; DELETE FROM k WHERE id %% 3 = 0;"
           "UPDATE f SET id = id + 7, n = n + 0.5, b = NOT b, s = v, v = s, d = d + 1;"
           "DELETE FROM f WHERE id %% 2 = 0; TRUNCATE k, f");
}

/* The later runs also show that each spec is known to fit the publication that was derived from it. */
static void expect_same_events(test_server *s, const char *const *options, size_t count)
{
    server_sql(s, "CREATE PUBLICATION everything FOR ALL TABLES");
    server_sql(s, "SELECT pg_create_logical_replication_slot('first', 'pgoutput')");
    change_rows(s);
    for (size_t i = 0; i < count; i++) {
        const char *outputs[2];
        for (size_t whole = 0; whole < 2; whole++) {
            server_sql(s, "SELECT pg_copy_logical_replication_slot('first', 's%zu')", whole);
            outputs[whole] = tail_ok(s, format_text("s%zu", whole),
                                     format_text("--policy converge --publication %s %s",
                                                 whole ? "everything" : format_text("p%zu", i), options[i]));
        }
        cr_expect_str_eq(outputs[0], outputs[1], "%s", options[i]);
        server_await(s, "SELECT NOT bool_or(active) FROM pg_replication_slots");
        server_sql(s, "SELECT pg_drop_replication_slot('s0'), pg_drop_replication_slot('s1')");
    }
}

static void derive(test_server *s, size_t number, const char *options)
{
    tail_ok(s, format_text("p%zu", number), format_text("--create-publication --temporary %s", options));
}

Test(publication, takes_only_safe_terms_and_changes_no_event)
{
    static const struct {
        const char *options, *listed;
    } rows[] = {
        { "--table 'k WHERE (tenant = 1)'", "k (tenant = '1'::smallint)" },
        { "--table 'k (id, tenant) WHERE (tenant = 1 AND n > 4)'", "k (tenant = '1'::smallint)" },
        { "--table 'k WHERE (tenant = 1 OR n > 4)'", "k" },
        { "--table 'k WHERE (id > 6 AND 12 / (id - 2) > 1)'", "k (id > 6)" },
        { "--table 'k WHERE (id < 3)' --table 'k WHERE (id > 9), f'", "f, k ((id < 3) OR (id > 9))" },
        { "--table 'k WHERE (id < 3)' --table k", "k" },
        { "--table 'k WHERE (tenant IN (1, 70000))'",
          "k (tenant = ANY (ARRAY[('1'::smallint)::bigint, '70000'::bigint]))" },
        { "--table \"TABLES LIKE 'public.%' EXCEPT (TABLE f)\"", "k" },
        { "--table 'k WHERE (id < $1)' --parameter 5", "k (id < 5)" },
        { "--table \"k WHERE (tenant = 1) WITH (publish = 'update')\"", "k" },
        { "--table \"k WHERE (tenant = 1) WITH (publish = 'insert')\" --table f", "f, k" },
        { "--table \"k WHERE (tenant = 1) WITH (publish = 'insert')\"", "k (tenant = '1'::smallint)" },
        { "--table \"k WITH (publish = 'truncate')\"", "k false" },
        { "--table \"f WHERE (m = 'ok' AND o = 1 AND c = 'a' AND m IS NOT NULL AND r > 3 AND s > 'a')\"",
          "f" },
        { "--table \"f WHERE (b AND s IS NOT NULL AND lower(v) = 'a')\"", "f (b AND (s IS NOT NULL))" },
        { "--table \"f WHERE (s = 'b''\\\\')\"", "f (s = 'b''\\'::text)" },
        { "--table \"f WHERE (z < '2024-01-03' AND z::date > '2024-01-01')\"",
          "f (z < '2024-01-03 00:00:00+00'::timestamp with time zone)" },
        { "", "f, k" },
    };
    test_server *s = server_new(NULL);
    server_sql(s, TABLES);
    const char *options[COUNT_OF(rows)];
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        derive(s, i, options[i] = rows[i].options);
        const char *found = listed(s, format_text("p%zu", i));
        if (s->version >= 15)
            cr_expect_str_eq(found, rows[i].listed, "%s: %s", rows[i].options, found);
    }
    expect_same_events(s, options, COUNT_OF(rows));
}

static const char *random_filter(test_random *r, int depth)
{
    static const char *const terms[] = {
        "id < 20",
        "id >= 33",
        "id IN (3, 9, 10, 40)",
        "id NOT IN (4, 11)",
        "id BETWEEN 5 AND 25",
        "7 <> id",
        "id NOT IN (4, NULL)",
        "n > 1",
        "n = 1.5",
        "n IS NULL",
        "s = 'é'",
        "s <> 'a'",
        "s NOT IN ('a', 'b')",
        "v IN ('a', 'é')",
        "v <> 'b'",
        "b",
        "b = false",
        "b IS TRUE",
        "d <= '2024-01-03'",
        "z > '2024-01-02'",
        "u = 'cfcd2084-95d5-65ef-66e7-dff9f98764da'",
        "m = 'sad'",
        "o > 0",
        "r < 30",
        "id % 2 = 0",
        "NULL",
    };
    if (depth == 0 || random_one_in(r, 5))
        return format_text("%s(%s)", random_one_in(r, 4) ? "NOT " : "",
                           terms[random_below(r, COUNT_OF(terms))]);
    const char *left = random_filter(r, depth - 1), *right = random_filter(r, depth - 1);
    const char *negation = random_one_in(r, 5) ? "NOT " : "";
    return format_text("%s(%s %s %s)", negation, left, random_one_in(r, 3) ? "OR" : "AND", right);
}

/* Half of the publications are first derived from another filter, and widened only if that is asked for. */
Test(publication, random_filters_lose_no_row)
{
    test_server *s = server_with_filters(TABLES);
    test_random r = random_start();
    size_t count = test_size(30), filtered = 0, widened = 0;
    const char **options = test_memory(count * sizeof *options);
    for (size_t i = 0; i < count; i++) {
        const char *name = format_text("p%zu", i);
        options[i] = format_text("--table \"f WHERE (%s)\"", random_filter(&r, 3));
        derive(s, i, i % 2 ? format_text("--table \"f WHERE (%s)\"", random_filter(&r, 1)) : options[i]);
        process_result check = tail(s, name, format_text("--check --create-slot %s", options[i]));
        cr_expect(check.status == 0 || i % 2, "%s: %s", options[i], check.out.data);
        widened += check.status != 0;
        if (check.status != 0)
            run_mend(s, check.out.data);
        filtered += strlen(listed(s, name)) > strlen("f");
    }
    cr_expect(filtered > count / 4 && widened > 0, "%zu filtered, %zu widened", filtered, widened);
    expect_same_events(s, options, count);
}

/* The first multiples of 3, each between `before` and `after`. */
static const char *long_list(const char *before, const char *after, int count)
{
    blob text = { 0 };
    for (int i = count - 1; i >= 0; i--)
        blob_printf(&text, "%s%d%s%s", before, 3 * i, after, i ? "," : "");
    const char *list = format_text("%s", text.data);
    blob_free(&text);
    return list;
}

/* The server would compare each row with every value of one long list. */
Test(publication, has_the_server_search_long_lists)
{
    test_server *s = server_with_filters(TABLES);
    blob specs = { 0 };
    for (int i = 0; i < 90; i++)
        blob_printf(&specs, " --table 'f WHERE (id = %d AND r > 0)'", i * 7 % 45 * 2 - 10);
    const char *options[] = {
        format_text("--table 'f WHERE (id IN (%s))'", long_list("", "", 70)),
        format_text("--table 'f WHERE (b AND id NOT IN (%s))'", long_list("", "", 70)),
        format_text("--table 'f WHERE (n IN (%s))'", long_list("", " / 6.0", 40)),
        format_text("--table \"f WHERE (s IN ('a', 'é', 'Z', %s))\"", long_list("'b,", "'", 40)),
        format_text("--table \"f WHERE (v NOT IN ('a', %s))\"", long_list("'", "'", 40)),
        format_text("--table \"f WHERE (z IN (%s))\"", long_list("'2024-01-02 00:", "+00'", 20)),
        specs.data,
    };
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        derive(s, i, options[i]);
        const char *found = listed(s, format_text("p%zu", i));
        cr_expect(strstr(found, " >= "), "%s", found);
        for (const char *list = found; (list = strstr(list + 1, "ARRAY[")) != NULL;)
            cr_expect_lt(count_matches(format_text("%.*s", (int)strcspn(list, "]"), list), ", "), 16);
    }
    expect_same_events(s, options, COUNT_OF(options));
    blob_free(&specs);
    tail_ok(s, "p0", "--temporary --table 'f WHERE (id IN (0, 105, 207))'");
    expect_refused(s, "p0", "--temporary --table 'f WHERE (id IN (0, 106, 207))'", "all the wanted rows");
}

Test(publication, takes_lists_up_to_the_limit)
{
    test_server *s = server_with_filters(TABLES);
    for (int count = 50000; count <= 50001; count++) {
        const char *name = format_text("p%d", count);
        reader *r = READER(
            s, .publication = name, .spec = format_text("f WHERE (id IN (%s))", long_list("", "", count)),
            .client = { .slot = name,
                        .flags = WALSIFT_CLIENT_CREATE_PUBLICATION | WALSIFT_CLIENT_CREATE_SLOT });
        reader_connect(r);
        reader_free(r);
        cr_expect_eq(strcmp(listed(s, name), "f") == 0, count > 50000);
    }
}

Test(publication, refuses_a_later_spec_that_needs_more_until_its_sql_is_run)
{
    static const struct {
        const char *first, *later, *lacks;
    } rows[] = {
        { "k WHERE (id > 5)", "k WHERE (id >= 7 AND n = 1)", NULL },
        { "k WHERE (id > 5)", "k WHERE (id IN (6, 9))", NULL },
        { "k WHERE (id NOT IN (1, 2))", "k WHERE (id > 2)", NULL },
        { "k WHERE (id IN (1, 2) OR tenant = 3)", "k WHERE (id = 2 OR (n > 0 AND tenant = 3))", NULL },
        { "f WHERE (s IS NOT NULL)", "f WHERE (s = 'a')", NULL },
        { "k WHERE (id > 5)", "k WHERE (id >= 5)", "all the wanted rows of table \"public.k\"" },
        { "k WHERE (id IN (1, 2))", "k WHERE (id IN (2, 3))", "all the wanted rows" },
        { "k WHERE (id NOT IN (1, 2))", "k WHERE (id <> 1)", "all the wanted rows" },
        { "k WHERE (id > 5)", "k WHERE (tenant > 5)", "all the wanted rows" },
        { "k WHERE (id > 5)", "k WHERE (id > 5) WITH (publish = 'update')", "all the wanted rows" },
        { "k WHERE (id > 5)", "k", "all the wanted rows" },
        { "k", "f WHERE (b)", "table \"public.f\"" },
        { "k", "TABLES IN SCHEMA public", "table \"public.f\"" },
        { "k WITH (publish = 'insert')", "k", "the updates of table \"public.k\"" },
    };
    test_server *s = server_with_filters(TABLES);
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        const char *name = format_text("p%zu", i);
        const char *first = format_text("--temporary --table \"%s\"", rows[i].first);
        const char *later = format_text("--temporary --table \"%s\"", rows[i].later);
        derive(s, i, first);
        if (rows[i].lacks)
            run_mend(s, expect_refused(s, name, later, format_text("does not send %s", rows[i].lacks)));
        tail_ok(s, name, later);
        tail_ok(s, name, first);
    }
    cr_expect_str_eq(listed(s, "p11"), "f b, k");

    /* Without specs, only a client that would derive all tables needs them. Without the comment, none does.
     */
    tail_ok(s, "p0", "--temporary");
    expect_refused(s, "p0", "--temporary --create-publication", "does not send");
    server_sql(s, "COMMENT ON PUBLICATION p0 IS NULL");
    tail_ok(s, "p0", "--temporary --create-publication --table k");
    cr_expect_str_eq(listed(s, "p0"), "k (id > 5)");
}

Test(publication, creates_nothing_unless_all_is_well)
{
    static const struct {
        const char *options, *words;
    } rows[] = {
        { CREATING " --table keyless", "\"public.keyless\" has no replica identity" },
        { CREATING, "has no replica identity" },
        { CREATING " --table late", "has no replica identity" },
        { CREATING " --table absent", "matches no published table" },
        { CREATING " --table 'k WHERE (absent = 1)'", "\"absent\" does not exist" },
        { CREATING " --table k --publication a --publication b", "only one can be derived" },
        { CREATING " --table k -S older", "is not created for slot \"older\"" },
        { "--create-publication --table k", "add --create-slot" },
    };
    test_server *s = server_new(NULL);
    server_sql(s, TABLES "CREATE TABLE keyless (n int); CREATE TABLE late (id int PRIMARY KEY DEFERRABLE)");
    server_sql(s, "SELECT pg_create_logical_replication_slot('older', 'pgoutput')");
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        expect_refused(s, "p", rows[i].options, rows[i].words);
    const char *shown = tail_ok(s, "p", CREATING " --check --table 'k WHERE (id = 1)'");
    cr_expect_str_eq(created(s), "0/older");
    run_mend(s, shown);
    cr_expect_str_eq(listed(s, "p"), s->version < 15 ? "k" : "k (id = 1)");

    /* Inserts need no key, but a later spec that wants updates has the table given one first. */
    tail_ok(s, "q", CREATING " --table \"keyless WITH (publish = 'insert')\"");
    server_sql(s, "INSERT INTO keyless VALUES (1); UPDATE keyless SET n = 2");
    run_mend(s, expect_refused(s, "q", "--table k", "REPLICA IDENTITY FULL"));
    server_sql(s, "UPDATE keyless SET n = 3");
    cr_expect(strstr(tail_ok(s, "q", "--table k,keyless"), "\"action\":\"U\""));
}

Test(publication, names_the_right_that_is_missing)
{
    static const struct {
        const char *words, *grant;
    } steps[] = {
        { "without CREATE on database",
          "DO $$BEGIN EXECUTE format('GRANT CREATE ON DATABASE %I TO reader', current_database()); END$$" },
        { "without owning table public.k", "ALTER TABLE k OWNER TO reader" },
    };
    test_server *s = server_new(NULL);
    server_sql(s, TABLES "CREATE ROLE reader LOGIN REPLICATION");
    const char *options = format_text(CREATING " --table k -d '%s user=reader'", s->conninfo);
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        expect_refused(s, "p", options, steps[i].words);
        process_result check = tail(s, "p", format_text("--check %s", options));
        cr_expect(check.status == 1 && strstr(check.out.data, steps[i].words) &&
                      strstr(check.out.data, "CREATE PUBLICATION"),
                  "%s", check.out.data);
        server_sql(s, "%s", steps[i].grant);
    }
    cr_expect_str_eq(created(s), "0/");
    tail_ok(s, "p", options);
    cr_expect_str_eq(listed(s, "p"), "k");
}

Test(publication, keeps_names_and_values_as_text)
{
    test_server *s = server_with_filters("CREATE TABLE \"t\"\"';\n\\\" (\"c'\t\" text PRIMARY KEY)");
    const char *value = "'); DROP TABLE x; --\\\n\u00e9";
    reader_options options = { .client.flags = WALSIFT_CLIENT_CREATE_PUBLICATION | WALSIFT_CLIENT_CREATE_SLOT,
                               .publication = "P\"'%s",
                               .spec = format_text("\"t\"\"';\n\\\" WHERE (\"c'\t\" = $v$%s$v$)", value) };
    reader *r = reader_new(s, options);
    const char *sql;
    cr_assert_eq(walsift_client_publication_sql(r->client, &sql, &r->error), WALSIFT_OK, "%s",
                 r->error.message);
    cr_expect_null(strpbrk(sql, "\n\t"), "%s", sql);
    cr_expect_str_eq(created(s), "0/");
    server_sql(s, "SET standard_conforming_strings = off");
    server_sql(s, "%s", sql);
    cr_assert_eq(walsift_client_publication_sql(r->client, &sql, &r->error), WALSIFT_OK, "%s",
                 r->error.message);
    cr_expect_str_eq(sql, "");
    reader_connect(r);
    server_sql(s, "INSERT INTO \"t\"\"';\n\\\" VALUES ('other'), ($v$%s$v$)", value);
    reader_take(r, 1);
    cr_expect_eq(reader_count(r)->rows_kept, 1);
    cr_expect_eq(reader_count(r)->rows_dropped, 0);
    reader_free(r);
}

/* The server makes an insert of the update, without the value that decides whether the row is wanted. */
Test(publication, inserts_no_row_that_may_be_outside_the_filter)
{
    test_server *s = server_new(NULL);
    server_sql(s, TABLES "INSERT INTO k VALUES (1, 1, 1, repeat('x', 2100))");
    const char *specs = "--policy converge --table \"k WHERE (tenant = 2 AND big LIKE 'y%')\"";
    tail_ok(s, "p", format_text(CREATING " %s", specs));
    server_sql(s, "UPDATE k SET tenant = 2");
    const char *lines = tail_ok(s, "p", specs);
    cr_expect(strstr(lines, "\"action\":\"U\"") && strstr(lines, "\"uncertain\":true,\"update_only\":true"),
              "%s", lines);
}

Test(publication, goes_by_each_partitions_identity)
{
    test_server *s = server_with_filters(
        "CREATE TABLE keyed (id int PRIMARY KEY, n int) PARTITION BY RANGE (id);"
        "CREATE TABLE keyed_1 PARTITION OF keyed FOR VALUES FROM (0) TO (10);"
        "CREATE TABLE keyed_2 PARTITION OF keyed FOR VALUES FROM (10) TO (20);"
        "ALTER TABLE keyed_2 REPLICA IDENTITY FULL;"
        "CREATE TABLE bare (n int) PARTITION BY LIST (n); CREATE TABLE bare_1 PARTITION OF bare FOR VALUES "
        "IN (1);"
        "ALTER TABLE bare_1 REPLICA IDENTITY FULL;"
        "CREATE TABLE parent (id int PRIMARY KEY); CREATE TABLE child (n int PRIMARY KEY) INHERITS (parent)");
    const char *specs = "--policy converge --table 'keyed WHERE (n = 1), bare, parent WHERE (id = 1)'";
    tail_ok(s, "p", format_text(CREATING " %s", specs));
    cr_expect_str_eq(listed(s, "p"), "bare_1, child, keyed, keyed_1, keyed_2 (n = 1), parent (id = 1)");
    server_sql(
        s,
        "CREATE TABLE keyed_3 PARTITION OF keyed DEFAULT; INSERT INTO keyed VALUES (1, 1), (11, 1), (21, 1);"
        "UPDATE keyed SET n = 1; UPDATE parent SET id = 1; DELETE FROM bare");
    cr_expect_eq(count_matches(tail_ok(s, "p", specs), "\"table\":\"keyed_"), 6);

    /* A running client notices one that the publication could not safely have brought in. */
    reader *r = READER(s, .spec = "bare", .client = { .slot = "p", .poll_interval_ms = 20 });
    reader_connect(r);
    server_sql(s, "CREATE TABLE bare_2 PARTITION OF bare DEFAULT; UPDATE bare SET n = n");
    reader_expect_failure(r, WALSIFT_ERR_BIND, "55000", "does not send table \"public.bare_2\"");
    run_mend(s, r->error.message);
    reader_free(r);
    server_sql(s, "INSERT INTO bare VALUES (2); UPDATE bare SET n = n");
    server_await(s, "SELECT NOT bool_or(active) FROM pg_replication_slots");
    cr_expect_eq(count_matches(tail_ok(s, "p", specs), "bare_2"), 2);
}

Test(publication, brings_in_later_partitions_unless_one_is_excepted)
{
    test_server *s = server_new(NULL);
    server_sql(s, "CREATE TABLE a (id int PRIMARY KEY) PARTITION BY LIST (id);"
                  "CREATE TABLE b (id int PRIMARY KEY) PARTITION BY LIST (id);"
                  "CREATE TABLE a_1 PARTITION OF a FOR VALUES IN (1); CREATE TABLE b_1 PARTITION OF b FOR "
                  "VALUES IN (1);"
                  "CREATE TABLE b_2 PARTITION OF b DEFAULT; ALTER TABLE b_2 REPLICA IDENTITY NOTHING");
    const char *specs = "--table 'ALL TABLES EXCEPT (TABLE b_2)'";
    tail_ok(s, "p", format_text(CREATING " %s", specs));
    cr_expect_str_eq(listed(s, "p"), "a, a_1, b_1");
    server_sql(s,
               "CREATE TABLE a_2 PARTITION OF a DEFAULT; INSERT INTO a VALUES (2); INSERT INTO b VALUES (2);"
               "DELETE FROM b");
    const char *lines = tail_ok(s, "p", specs);
    cr_expect(count_matches(lines, "\"table\":") == 1 && strstr(lines, "a_2"), "%s", lines);
}

Test(publication, leaves_out_a_root_that_the_server_would_refuse)
{
    test_server *s = server_new(NULL);
    if (s->version >= 18)
        cr_skip_test("PostgreSQL 18 has no unlogged partitioned tables");
    server_sql(s, "CREATE UNLOGGED TABLE root (id int PRIMARY KEY) PARTITION BY LIST (id);"
                  "CREATE TABLE part PARTITION OF root DEFAULT");
    tail_ok(s, "p", CREATING " --table root");
    cr_expect_str_eq(listed(s, "p"), "part");
    server_sql(s, "INSERT INTO root VALUES (1)");
    cr_expect_eq(count_matches(tail_ok(s, "p", "--table root"), "\"table\":\"part\""), 1);
}

Test(publication, adds_updates_without_harm_to_other_slots_or_the_application)
{
    test_server *s = server_new(NULL);
    server_sql(s, TABLES
               "CREATE TABLE log (n int) PARTITION BY LIST (n); ALTER TABLE k REPLICA IDENTITY FULL;"
               "CREATE TABLE log_1 PARTITION OF log FOR VALUES IN (1); INSERT INTO k VALUES (1, 1, 0)");
    const char *inserts = "--table \"k WHERE (n = 1), log WITH (publish = 'insert')\"";
    tail_ok(s, "p", format_text(CREATING " %s", inserts));
    server_sql(s, "ALTER TABLE k REPLICA IDENTITY DEFAULT");
    const char *said = expect_refused(s, "p", "--table f", "\"public.log\" has no primary key");
    cr_expect_null(strstr(said, "BEGIN"), "%s", said);

    server_sql(s, "ALTER TABLE log ADD PRIMARY KEY (n)");
    run_mend(s, tail(s, "p", "--check --table f").out.data);
    cr_expect_str_eq(listed(s, "p"), "f, k, log, log_1");
    server_sql(s,
               "UPDATE k SET n = 1; CREATE TABLE log_2 PARTITION OF log DEFAULT; INSERT INTO log VALUES (2);"
               "UPDATE log SET n = 3");
    const char *lines = tail_ok(s, "p", inserts);
    cr_expect(count_matches(lines, "\"table\":") == 1 && strstr(lines, "log_2"), "%s", lines);
}

Test(publication, lets_tables_with_generated_columns_be_updated)
{
    test_server *s = server_new(NULL);
    server_sql(s, "CREATE TABLE g (n int, twice int GENERATED ALWAYS AS (2 * n) STORED);"
                  "ALTER TABLE g REPLICA IDENTITY FULL; INSERT INTO g VALUES (1)");
    tail_ok(s, "p", CREATING " --table 'g WHERE (n > 0)'");
    server_sql(s, "UPDATE g SET n = 2");
    cr_expect_eq(strstr(tail_ok(s, "p", "--table 'g WHERE (n > 0)'"), "twice") != NULL, s->version >= 18);
    if (s->version < 18)
        return;
    server_sql(
        s,
        "CREATE TABLE v (n int, twice int GENERATED ALWAYS AS (2 * n)); ALTER TABLE v REPLICA IDENTITY FULL");
    expect_refused(s, "q", CREATING " --table v", "without a virtual column");
    expect_refused(s, "p", "--table v", "without a virtual column");
    server_sql(s, "ALTER TABLE g ADD thrice int GENERATED ALWAYS AS (3 * n)");
    const char *said = tail(s, "p", "--table 'g WHERE (n > 0)'").err.data;
    cr_expect(strstr(said, "on table public.g fail") && strstr(said, "a virtual column"), "%s", said);
}

/* Reading the row filter puts today's table into the walsender's caches. */
Test(publication, decodes_a_backlog_by_the_table_as_it_was)
{
    test_server *s = server_new(NULL);
    server_sql(s, "CREATE TABLE t (id int PRIMARY KEY, gone int)");
    tail_ok(s, "p", CREATING " --table 't WHERE (id > 0)'");
    server_sql(s, "INSERT INTO t VALUES (1, 77)");
    server_sql(s, "ALTER TABLE t DROP gone, ADD later int; ALTER TABLE t RENAME TO u");
    const char *lines = tail_ok(s, "p", "");
    cr_expect(strstr(lines, "\"table\":\"t\"") && strstr(lines, "77") && !strstr(lines, "later"), "%s",
              lines);
}

Test(publication, waits_for_no_lock_to_read_a_row_filter)
{
    test_server *s = server_with_filters(TABLES);
    tail_ok(s, "s", CREATING " --publication p --table 'k WHERE (id = 1)'");
    PGconn *other = server_connect(s, NULL);
    connection_sql(other, "BEGIN; LOCK k");
    reader *r = READER(s, .spec = "k", .client.poll_interval_ms = 20);
    reader_connect(r);
    reader_catch_up(r);
    connection_sql(other, "ROLLBACK");
    reader_expect_failure(r, WALSIFT_ERR_BIND, "55000", "does not send all the wanted rows");
    reader_free(r);
}

static walsift_status run_out_of_memory(test_server *s, const walsift_allocator *allocator, test_allocator *a,
                                        size_t fail_at, const char *publication)
{
    reader *r = READER(s, .client = { .allocator = allocator, .flags = WALSIFT_CLIENT_CREATE_PUBLICATION },
                       .publication = publication, .spec = "k WHERE (id IN (1, 2)), f WHERE (b)");
    const char *sql;
    cr_assert_eq(walsift_client_publication_sql(r->client, &sql, &r->error), WALSIFT_OK);
    const char *whole = format_text("%s", sql);
    walsift_stream *stream = walsift_client_stream(r->client);
    bool is_new = strcmp(publication, "new") == 0;
    walsift_status status;
    do {
        a->mode = FAIL_ONCE;
        a->fail_at = a->calls + fail_at++;
        a->refused = 0;
        status = walsift_stream_publication_sql(stream, is_new ? publication : NULL, 0, &sql, NULL);
        cr_assert(status == WALSIFT_OK ? strcmp(sql, whole) == 0 : status == WALSIFT_ERR_NOMEM, "%s", sql);
    } while (a->refused);
    a->mode = FAIL_NEVER;
    reader_free(r);
    return fail_at > 10 ? status : WALSIFT_ERR_USAGE;
}

Test(publication, gives_whole_sql_or_none_when_memory_runs_out)
{
    test_server *s = server_with_filters(TABLES);
    derive(s, 0, "--table 'k WHERE (id = 1)'");
    for (const char *const *name = ARGS("new", "p0"); *name; name++) {
        test_allocator a;
        cr_expect_eq(run_out_of_memory(s, test_allocator_init(&a, 0, FAIL_NEVER), &a, 1, *name), WALSIFT_OK);
        cr_expect_eq(a.live, 0);
    }
}
