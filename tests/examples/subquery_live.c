/* Filters with subqueries in the programs, against the server's own answers. */
#include "examples/feed_fixture.h"
#include "examples/mirror_fixture.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>

enum {
    USERS = 3,
    TEAMS = 4,
    PROJECTS = 10,
    TASKS = 120
};

/* Each change to a task gives it a new `version`. */
#define TABLES                                                                                               \
    "CREATE SEQUENCE versions; CREATE TABLE members (id int PRIMARY KEY, usr int, team int);"                \
    "CREATE TABLE projects (id int PRIMARY KEY, team bigint, open bool, doc text);"                          \
    "CREATE TABLE tasks (id int PRIMARY KEY, project int, usr int, version int DEFAULT nextval('versions')," \
    " note text);" EXTERNAL("tasks", "note") EXTERNAL("projects", "doc") PUBLISH_ALL
#define OF_USER(n)                                                                                           \
    "project IN (SELECT id FROM projects WHERE team IN (SELECT team FROM members WHERE usr = " n "))"

static const char *route_path(size_t index)
{
    return format_text("%s/r%zu.jsonl", scratch_path("out"), index);
}

static void write_routes(const char *table, const char *const *conditions, size_t count)
{
    blob text = { 0 };
    for (size_t i = 0; i < count; i++)
        blob_printf(&text, "r%zu: %s WHERE (%s)\n", i, table, conditions[i]);
    file_write(scratch_path("routes.new"), text.data, text.size);
    cr_assert_eq(rename(scratch_path("routes.new"), scratch_path("routes")), 0);
    blob_free(&text);
}

static feed route_feed(test_server *s, const char *options)
{
    return feed_new(s, "s",
                    format_text("walsift-route --snapshot --routes '%s' --out '%s' %s",
                                scratch_path("routes"), scratch_path("out"), options));
}

static feed tail_feed(test_server *s, const char *condition, const char *options)
{
    return feed_new(s, "s",
                    format_text("walsift-tail --snapshot --file '%s' --table \"tasks WHERE (%s)\" %s",
                                scratch_path("tail.jsonl"), condition, options));
}

static void expect_rows(test_server *s, const char *path, const char *table, const char *condition)
{
    expect_same_lines(
        condition, replayed_rows(path, true),
        server_rows(s,
                    "SELECT 'public.%s ' || (SELECT string_agg(key || '=' || coalesce(value, ''), ',' "
                    "ORDER BY key COLLATE \"C\") FROM json_each_text(to_json(%s))) FROM %s WHERE %s "
                    "ORDER BY id",
                    table, table, table, condition));
}

static void expect_no_reset(const char *path)
{
    cr_expect_eq(count_matches(file_read(path).data, "\"action\":\"T\""), 0, "%s was emptied", path);
}

static const char *const nested[] = {
    OF_USER("0"),
    OF_USER("0") " AND id % 2 = 0",
    OF_USER("1") " OR usr = 1",
    "NOT (" OF_USER("2") ")",
    "EXISTS (SELECT FROM projects p WHERE p.id = tasks.project AND open AND NOT EXISTS (SELECT FROM members "
    "m "
    "WHERE m.team = p.team AND usr = 1))",
    "(usr, project) IN (SELECT usr, team FROM members)",
    "project IN (SELECT id FROM projects WHERE open AND doc LIKE '1%') AND note < '5'",
    "usr = 2",
    "project IN (SELECT project FROM tasks WHERE usr = 0 AND id < 10)",
    OF_USER("1"),
    OF_USER("2"),
};

static const char *maybe_null(test_random *r, size_t limit)
{
    return random_one_in(r, 12) ? "NULL" : format_text("%zu", random_below(r, limit));
}

static const char *random_inner_change(test_random *r)
{
    size_t id = random_below(r, PROJECTS), other = random_below(r, PROJECTS);
    switch (random_below(r, 8)) {
    case 0:
    case 1:
        return format_text(
            "INSERT INTO members VALUES (%zu, %s, %s) ON CONFLICT (id) DO UPDATE SET team = excluded.team",
            id, maybe_null(r, USERS), maybe_null(r, TEAMS));
    case 2:
        return format_text("DELETE FROM members WHERE id = %zu", id);
    case 3:
        return format_text("INSERT INTO projects VALUES (%zu, %s, true, " BIG(
                               "'%zu'") ") ON CONFLICT (id) DO UPDATE SET doc = excluded.doc",
                           id, maybe_null(r, TEAMS), other % 3);
    case 4:
        return format_text("UPDATE projects SET open = NOT open WHERE id = %zu", id);
    case 5:
        return format_text(
            "UPDATE projects SET id = %zu WHERE id = %zu AND %zu NOT IN (SELECT id FROM projects)", other, id,
            other);
    case 6:
        return random_one_in(r, 10) ? "TRUNCATE members"
                                    : format_text("DELETE FROM projects WHERE id = %zu", id);
    default:
        return format_text("UPDATE projects SET team = %s WHERE id = %zu", maybe_null(r, TEAMS), id);
    }
}

static const char *random_outer_change(test_random *r)
{
    size_t id = random_below(r, TASKS), other = random_below(r, TASKS);
    const char *update = "UPDATE tasks SET version = DEFAULT";
    switch (random_below(r, 7)) {
    case 0:
    case 1:
        return format_text(
            "INSERT INTO tasks VALUES (%zu, %s, %s, DEFAULT, " BIG("'%zu'") ") ON CONFLICT DO NOTHING", id,
            maybe_null(r, PROJECTS), maybe_null(r, USERS), other % 10);
    case 2:
        return format_text("DELETE FROM tasks WHERE id = %zu", id);
    case 3:
        return format_text("%s, note = " BIG("'%zu'") " WHERE id = %zu", update, other % 10, id);
    case 4:
        return format_text("%s, id = %zu WHERE id = %zu AND %zu NOT IN (SELECT id FROM tasks)", update, other,
                           id, other);
    case 5:
        return format_text("%s WHERE id BETWEEN %zu AND %zu", update, id, id + 10);
    default:
        return format_text("%s, project = %s WHERE id IN (%zu, %zu)", update, maybe_null(r, PROJECTS), id,
                           other);
    }
}

/* Each commit notes the versions that a route may see, its own earlier ones too. There is one writer. */
static test_server *start_audited_server(const char *const *conditions, size_t count, const char *more)
{
    test_server *s = server_new(NULL);
    blob audit = { 0 };
    for (size_t i = 0; i < count; i++)
        blob_printf(
            &audit,
            "INSERT INTO allowed SELECT %zu, version FROM (TABLE tasks UNION ALL TABLE replaced) tasks"
            " WHERE %s ON CONFLICT DO NOTHING;",
            i, conditions[i]);
    server_sql(
        s,
        TABLES
        "%s; CREATE UNLOGGED TABLE allowed (route int, version int, PRIMARY KEY (route, version));"
        "CREATE UNLOGGED TABLE replaced (LIKE tasks); CREATE FUNCTION keep() RETURNS trigger LANGUAGE "
        "plpgsql AS"
        " $$ BEGIN INSERT INTO replaced SELECT new.*; RETURN NULL; END $$;"
        "CREATE TRIGGER keep AFTER INSERT OR UPDATE ON tasks FOR EACH ROW EXECUTE FUNCTION keep();"
        "CREATE PROCEDURE audit() LANGUAGE plpgsql AS $$ BEGIN %s DELETE FROM replaced; END $$;"
        "INSERT INTO members SELECT i, i %% %d, i %% %d FROM generate_series(0, 4) i;"
        "INSERT INTO projects SELECT i, i %% %d, i < 7, " BIG(
            "(i %% 3)::text") " FROM generate_series(0, %d) i;"
                              "INSERT INTO tasks SELECT i, i / 2 %% %d, i %% %d, nextval('versions'), " BIG(
                                  "(i %% 10)::text") " FROM generate_series(0, %d, 2) i; CALL audit()",
        more, audit.data, USERS, TEAMS, TEAMS, PROJECTS - 2, PROJECTS, USERS, TASKS);
    blob_free(&audit);
    return s;
}

static void change_both_sides(test_server *s, test_random *r, size_t transactions)
{
    for (; transactions > 0; transactions--) {
        const char *sql = "";
        for (size_t i = random_one_in(r, 3) ? 4 : 1; i > 0; i--)
            sql = format_text("%s%s;", sql,
                              random_one_in(r, 3) ? random_inner_change(r) : random_outer_change(r));
        server_sql(s, "%s CALL audit()", sql);
        sleep_seconds(random_one_in(r, 8) ? 0.02 : 0.001);
    }
}

static void expect_no_leak(test_server *s, const char *path, size_t route)
{
    static const char before[] = "\"name\":\"version\",\"type\":\"integer\",\"value\":";
    blob versions = { 0 };
    blob_printf(&versions, "NULL");
    for (const char *at = file_read(path).data; (at = strstr(at, before)) != NULL;)
        blob_printf(&versions, ",%ld", strtol(at += strlen(before), NULL, 10));
    const char *leaked = server_rows(
        s, "SELECT unnest(('{%s}'::int[])[2:]) EXCEPT SELECT version FROM allowed WHERE route = %zu",
        versions.data, route);
    cr_expect_str_empty(leaked, "route %zu saw the versions %s, which no commit allowed it", route, leaked);
    blob_free(&versions);
}

/* Before the program has a handler, the signal would end it. Its own connection tells that it has. */
static void have_reread(feed *f)
{
    server_await(f->server, "SELECT active FROM pg_replication_slots WHERE slot_name = 's'");
    process_signal(f->process, SIGHUP);
}

static void run_routes_under_load(const char *options, const char *setup, size_t rounds)
{
    test_random r = random_start();
    test_server *s = start_audited_server(nested, COUNT_OF(nested), setup);
    size_t count = COUNT_OF(nested) - 3;
    write_routes("tasks", nested, count);
    feed f = route_feed(s, options);
    feed_finish(&f);
    for (size_t round = 0; round < test_size(rounds); round++) {
        /* Without the program, the routes fall behind. */
        if (!random_one_in(&r, 4))
            feed_start(&f);
        if (f.process && count < COUNT_OF(nested) && random_one_in(&r, 3)) {
            write_routes("tasks", nested, ++count);
            have_reread(&f);
        }
        change_both_sides(s, &r, random_below(&r, 40));
        /* A program whose first start fails does not try again. */
        if (random_one_in(&r, 6))
            server_sql(s, "SELECT pg_terminate_backend(pid) FROM pg_stat_replication WHERE state = "
                          "'streaming' OR reply_time IS NOT NULL");
        if (random_one_in(&r, 2))
            feed_kill(&f);
        if (!f.process && random_one_in(&r, 5)) {
            feed_finish(&f);
            expect_rows(s, route_path(round % count), "tasks", nested[round % count]);
        }
    }
    feed_finish(&f);
    for (size_t i = 0; i < count; i++) {
        expect_rows(s, route_path(i), "tasks", nested[i]);
        expect_no_leak(s, route_path(i), i);
        if (i < COUNT_OF(nested) - 3)
            expect_no_reset(route_path(i));
    }
}

Test(subquery, each_route_equals_its_query_while_both_sides_change_under_kills)
{
    run_routes_under_load("", "", 30);
}

Test(subquery, so_it_does_in_binary_with_whole_old_rows_and_fetched_values)
{
    run_routes_under_load("--binary --fetch-unchanged", "ALTER TABLE members REPLICA IDENTITY FULL", 12);
}

Test(subquery, tail_follows_both_sides_under_kills_and_shows_no_inner_table)
{
    test_random r = random_start();
    test_server *s = start_audited_server(nested + 2, 1, "ALTER TABLE tasks REPLICA IDENTITY FULL");
    feed f = tail_feed(s, nested[2], "--schema-changes");
    feed_finish(&f);
    for (size_t round = 0; round < test_size(10); round++) {
        feed_start(&f);
        change_both_sides(s, &r, random_below(&r, 40));
        if (random_one_in(&r, 2))
            feed_kill(&f);
    }
    feed_finish(&f);
    const char *path = scratch_path("tail.jsonl");
    expect_rows(s, path, "tasks", nested[2]);
    expect_no_leak(s, path, 0);
    expect_no_reset(path);
    cr_expect_null(strstr(file_read(path).data, "members"));
}

Test(subquery, the_mirror_follows_both_sides_under_kills)
{
    test_random r = random_start();
    test_server *s = start_audited_server(nested, 1, "");
    const char *spec = format_text("--table 'tasks WHERE (%s)'", nested[0]);
    mirror_run(s, spec);
    for (size_t round = 0; round < test_size(5); round++) {
        test_process *p = mirror_start(s, spec);
        change_both_sides(s, &r, random_below(&r, 60));
        process_signal(p, SIGKILL);
        process_wait(p, PATIENCE);
        server_await(s, "SELECT NOT active FROM pg_replication_slots");
    }
    mirror_run(s, spec);
    expect_mirrored_as(s, "tasks", format_text("SELECT * FROM tasks WHERE %s", nested[0]));
    cr_expect_null(strstr(mirror_rows(MIRRORED_NAMES), "members"));
}

Test(subquery, every_form_has_the_servers_answer_with_its_null_rules)
{
    static const char *const forms[] = {
        "a IN (SELECT a FROM i)",
        "a NOT IN (SELECT a FROM i)",
        "a = ANY (SELECT DISTINCT a AS x FROM public.i) AND b <> ALL (SELECT b FROM ONLY i)",
        "(a IN (SELECT a FROM i WHERE b = 1)) IS NULL",
        "(a, b) IN (SELECT a, b FROM i)",
        "(a, b) NOT IN (SELECT a, b FROM i)",
        "a NOT IN (SELECT i.a FROM i WHERE i.b = o.b)",
        "EXISTS (SELECT * FROM i WHERE (i.a, i.b) = (o.a, o.b) LIMIT 1)",
        "NOT EXISTS (SELECT 1 FROM i AS x WHERE o.a = x.a + 1)",
        "EXISTS (SELECT FROM i WHERE a = 2) AND b = 1",
        "2 IN (SELECT a FROM i) OR b = 0",
        "'1' NOT IN (SELECT b FROM i)",
        "a + b IN (SELECT a::int8 * 2 FROM i)",
        "CASE WHEN a IN (SELECT b FROM i) THEN b ELSE 0 END = 1",
        "a IN (SELECT a FROM i WHERE b NOT IN (SELECT b FROM i WHERE a = 0))",
        "a IN (SELECT a FROM i WHERE EXISTS (SELECT FROM o WHERE id = 0 AND b = 1))",
        "a NOT IN (SELECT a FROM i WHERE false)",
        "t IN (SELECT t FROM i)",
        "upper(t) NOT IN (SELECT upper(t) FROM i WHERE t IS NOT NULL)",
        "t::char(6) IN (SELECT t::char(9) FROM i)",
        "a IN (SELECT a * 1.00 FROM i)",
        "a / -2.0::float8 IN (SELECT a / 2.0::float4 FROM i)",
        "u IN (SELECT u FROM i)",
        "d IN (SELECT d FROM i)",
        "m IN (SELECT m FROM i)",
    };
    test_random r = random_start();
    test_server *s = server_new(NULL);
    server_sql(
        s,
        "CREATE TYPE mood AS ENUM ('m0', 'm1', 'm2');"
        "CREATE TABLE o (id int PRIMARY KEY, a int, b int2, t varchar, u uuid, d date, m mood);"
        "CREATE TABLE i (LIKE o INCLUDING ALL); CREATE FUNCTION made(int, int, int) RETURNS o LANGUAGE sql AS"
        " $$ SELECT $1, $2, $3::int2, ('it''s' || $2)::varchar, md5($2::text)::uuid, date '2020-01-01' + $3,"
        " ('m' || $2)::mood $$; INSERT INTO o SELECT (made(n, nullif(n / 4, 3), nullif(n %% 4, 3))).*"
        " FROM generate_series(0, 15) n;" PUBLISH_ALL);
    write_routes("o", forms, COUNT_OF(forms));
    feed f = route_feed(s, "");
    for (size_t round = 0; round < test_size(7); round++) {
        feed_finish(&f);
        const char *sql = "";
        for (size_t i = 0; i < COUNT_OF(forms); i++)
            sql = format_text("%s UNION ALL SELECT %zu, id FROM o WHERE %s", sql, i, forms[i]);
        /* Each line inserts or deletes a row, so one with an odd count is there. */
        const char *have =
            shell_run("cd '%s'; grep -o '\"[ID]\".*\"name\":\"id\",\"type\":\"integer\",\"value\":[0-9]*' "
                      "r*.jsonl |"
                      " sed 's/^r//; s/.jsonl.*:/|/' | sort -t '|' -k 1,1n -k 2,2n | uniq -c |"
                      " awk '$1 %% 2 { print $2 }'",
                      scratch_path("out"))
                .out.data;
        expect_same_lines(server_rows(s, "SELECT a, b FROM i"), have,
                          server_rows(s, "SELECT 0, 0 WHERE false %s ORDER BY 1, 2", sql));
        server_sql(s,
                   "DELETE FROM i WHERE id %% 3 = %zu OR %zu = 5; DELETE FROM o WHERE id = 0; INSERT INTO o "
                   "SELECT (made(0, 0, %zu)).*",
                   random_below(&r, 3), round, round % 2);
        for (size_t i = round == 5 ? 0 : 1 + round / 2; i > 0; i--)
            server_sql(
                s,
                "INSERT INTO i SELECT (made(%zu, nullif(%zu, 3), nullif(%zu, 3))).* ON CONFLICT DO NOTHING",
                random_below(&r, 4), random_below(&r, 4), random_below(&r, 4));
    }
}

#define MEMBER_OF "project IN (SELECT team FROM members WHERE usr = 1)"

Test(subquery, the_commit_decides_and_a_route_that_lags_sees_nothing_after_its_access)
{
    test_server *s = server_new(NULL);
    server_sql(s,
               TABLES "INSERT INTO members VALUES (1, 1, 1); INSERT INTO tasks VALUES (1, 1, 0, 0, 'stays'),"
                      " (2, 2, 0, 0, 'before'), (3, 9, 0, 0, " BIG("'x'") "), (4, 4, 0, 0, 'enters')");
    feed f = tail_feed(s, MEMBER_OF, "");
    feed_finish(&f);
    static const char *const commits[] = {
        "INSERT INTO members VALUES (2, 1, 2)",
        "UPDATE tasks SET project = 2 WHERE id = 3",
        "INSERT INTO tasks VALUES (5, 2, 0, 0, 'secret'); DELETE FROM members WHERE id = 2",
        "UPDATE tasks SET note = " BIG("'secret'") " WHERE id IN (2, 3)",
        ("INSERT INTO members VALUES (3, 1, 3); INSERT INTO tasks VALUES (6, 3, 0, 0, 'secret');"
         "DELETE FROM members WHERE id = 3"),
        "INSERT INTO tasks VALUES (7, 4, 0, 0, 'with its access'); INSERT INTO members VALUES (4, 1, 4)",
        "DELETE FROM members WHERE id = 1; INSERT INTO members VALUES (5, 1, 1)",
    };
    for (size_t i = 0; i < COUNT_OF(commits); i++)
        server_sql(s, "%s", commits[i]);
    feed_finish(&f);
    const char *lines = file_read(scratch_path("tail.jsonl")).data;
    expect_rows(s, scratch_path("tail.jsonl"), "tasks", MEMBER_OF);
    cr_expect_null(strstr(lines, "secret"));
    cr_expect_eq(count_matches(lines, "\"action\":\"I\""), 3, "%s", lines);
    cr_expect_eq(count_matches(lines, "\"action\":\"D\""), 0, "%s", lines);
}

Test(subquery, a_row_that_never_rests_enters_with_its_toast_value)
{
    test_server *s = server_new(NULL);
    server_sql(s, TABLES "INSERT INTO tasks VALUES (1, 1, 0, 0, " BIG("'x'") " || 'end')");
    feed f = tail_feed(s, MEMBER_OF, "");
    feed_finish(&f);
    PGconn *writer = server_connect(s, NULL);
    PQsendQuery(writer, "DO $$ BEGIN LOOP UPDATE tasks SET version = version + 1; COMMIT; PERFORM "
                        "pg_sleep(0.0005); END LOOP; END $$");
    feed_start(&f);
    server_sql(s, "INSERT INTO members VALUES (1, 1, 1)");
    process_await(f.process, scratch_path("tail.jsonl"), "xend");
    server_sql(s, "SELECT pg_terminate_backend(%d, 10000)", PQbackendPID(writer));
    feed_finish(&f);
    expect_rows(s, scratch_path("tail.jsonl"), "tasks", MEMBER_OF);
    PQfinish(writer);
}

Test(subquery, follows_migrations_and_partitions_of_the_inner_table_without_a_reset)
{
    static const char *const conditions[] = { "project IN (SELECT team FROM parts WHERE usr = 1)",
                                              "project NOT IN (SELECT team FROM parts)" };
    static const char *const steps[] = {
        "INSERT INTO parts VALUES (2, 1, 2)",
        "ALTER TABLE parts ADD extra int DEFAULT 5; INSERT INTO parts VALUES (3, 1, 3)",
        ("CREATE TABLE high (LIKE parts); INSERT INTO high VALUES (15, 1, 5);"
         "ALTER TABLE parts ATTACH PARTITION high FOR VALUES FROM (10) TO (20)"),
        "ALTER TABLE parts ALTER team TYPE bigint USING team + 1",
        "ALTER TABLE parts DETACH PARTITION low",
        ("ALTER TABLE parts RENAME TO renamed; INSERT INTO renamed VALUES (16, 1, 8);"
         "ALTER TABLE renamed RENAME TO parts"),
    };
    test_server *s = server_new(NULL);
    server_sql(
        s, TABLES
        "CREATE TABLE parts (id int PRIMARY KEY, usr int, team int) PARTITION BY RANGE (id);"
        "CREATE TABLE low PARTITION OF parts FOR VALUES FROM (0) TO (10); INSERT INTO parts VALUES (1, 1, 1);"
        "INSERT INTO tasks SELECT i, i FROM generate_series(0, 9) i");
    write_routes("tasks", conditions, COUNT_OF(conditions));
    feed f = route_feed(s, "");
    feed_finish(&f);
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        server_sql(s, "%s", steps[i]);
        feed_finish(&f);
        for (size_t k = 0; k < COUNT_OF(conditions); k++)
            expect_rows(s, route_path(k), "tasks", conditions[k]);
    }
    expect_no_reset(route_path(0));
}

Test(subquery, a_route_fails_alone_when_its_table_is_no_longer_published_whole)
{
    static const char *const conditions[] = { "project NOT IN (SELECT team FROM members)", "id > 0" };
    test_server *s = server_new(NULL);
    server_sql(s, TABLES "DROP PUBLICATION p; CREATE PUBLICATION p FOR TABLE tasks, members;"
                         "INSERT INTO members VALUES (1, 1, 1); INSERT INTO tasks VALUES (1, 2)");
    write_routes("tasks", conditions, COUNT_OF(conditions));
    feed f = route_feed(s, "");
    feed_finish(&f);
    feed_start(&f);
    server_await(s, "SELECT active FROM pg_replication_slots");
    server_sql(
        s, "ALTER PUBLICATION p DROP TABLE members; CREATE TABLE surprise (); ALTER TABLE tasks ADD more int;"
           "INSERT INTO tasks VALUES (2, 1, 0, 0, 'secret')");
    process_await(f.process, f.process->err_path, "must be published with all actions and no row filter");
    process_await(f.process, route_path(1), "secret");
    server_sql(s, "INSERT INTO members VALUES (2, 1, 2); ALTER PUBLICATION p ADD TABLE members; INSERT INTO "
                  "tasks VALUES (3, 3)");
    feed_finish(&f);
    expect_rows(s, route_path(0), "tasks", conditions[0]);
    cr_expect_null(strstr(file_read(route_path(0)).data, "secret"));
}

Test(subquery, lost_state_or_a_new_spec_brings_the_right_rows)
{
    test_server *s = server_new(NULL);
    server_sql(s, TABLES "INSERT INTO members VALUES (1, 1, 1), (2, 2, 2); INSERT INTO tasks SELECT i, i "
                         "FROM generate_series(0, 3) i");
    mirror_run(s, "--table members");
    const char *spec = "--table 'tasks WHERE (" MEMBER_OF ")'";
    mirror_run(s, spec);
    expect_mirror_rows("SELECT id FROM tasks", "1\n");
    cr_expect_null(strstr(mirror_rows(MIRRORED_NAMES), "\nmembers"));
    cr_expect_neq(strncmp(mirror_rows(MIRRORED_NAMES), "members", 7), 0);
    server_sql(s, "UPDATE members SET usr = 3 - usr");
    cr_assert_eq(shell_run("rm -r '%s'/*-rows", scratch_path("")).status, 0);
    mirror_run(s, spec);
    expect_mirror_rows("SELECT id FROM tasks", "2\n");
    mirror_run(s, "--table 'members, tasks WHERE (project NOT IN (SELECT team FROM members))'");
    expect_mirror_rows("SELECT id FROM tasks ORDER BY 1", "0\n3\n");
    expect_mirrored(s, "members");
}

Test(subquery, refusals_name_their_cause)
{
    static const struct {
        const char *spec, *options, *message;
        int since;
    } rows[] = {
        { "tasks WHERE (" MEMBER_OF ")", "--create-slot", "--snapshot --state", 0 },
        { "tasks WHERE (" MEMBER_OF ")", "--snapshot", "--snapshot --state", 0 },
        { "tasks WHERE (id IN (SELECT id FROM outside))", NULL, "all actions and no row filter", 0 },
        { "tasks WHERE (id IN (SELECT id FROM inserts_only))", NULL, "have only in part", 0 },
        { "tasks WHERE (id IN (SELECT id FROM parted))", NULL, "have only in part", 0 },
        { "tasks WHERE (id IN (SELECT id FROM unlogged))", NULL, "have only in part", 0 },
        { "tasks WHERE (id IN (SELECT id FROM projects))", NULL, "have only in part", 15 },
        { "tasks WHERE (id IN (SELECT id FROM keyless))", NULL, "needs a primary key", 0 },
        { "keyless WHERE (id IN (SELECT id FROM members))", NULL, "needs a primary key", 0 },
        { "tasks (note) WHERE (" MEMBER_OF ")", NULL, "in the column list", 0 },
        { "tasks WHERE (" MEMBER_OF ") WITH (publish = insert)", NULL, "inserts, updates and deletes", 0 },
        { "tasks WHERE (id IN (SELECT id, usr FROM members))", NULL, "too many columns", 0 },
        { "tasks WHERE (id IN (SELECT nope FROM members))", NULL, "\"nope\" does not exist", 0 },
        { "tasks WHERE (EXISTS (SELECT FROM members WHERE team < project))", NULL, "one side of an equality",
          0 },
        { "tasks WHERE (EXISTS (SELECT max(id) FROM members))", NULL, "max", 0 },
        { "tasks WHERE (note IN (SELECT id FROM members))", NULL, "operator does not exist", 0 },
        { "tasks WHERE (id / 2.0 IN (SELECT id FROM members))", NULL, "cast both to one type", 0 },
        { "tasks WHERE (id IN (SELECT 1 / (id - 1) FROM members))", NULL, "division by zero", 0 },
        { "tasks WHERE (id IN (SELECT twice FROM odd))", NULL,
          "of table \"public.odd\" is not in the stream: it is a generated", 0 },
        { "tasks WHERE (id IN (SELECT id FROM listed WHERE usr = 1))", NULL,
          "of table \"public.listed\" is not in the stream: the publication's column list", 15 },
        { "tasks WHERE (note IN (SELECT loose FROM odd))", NULL, "add COLLATE \"C\"", 0 },
        { "odd WHERE (loose IN (SELECT note FROM tasks))", NULL, "add COLLATE \"C\"", 0 },
        { "odd WHERE (mail IN (SELECT mail FROM odd))", NULL, "lower(x::text)", 0 },
    };
    test_server *s = server_new(NULL);
    bool has_icu =
        *server_value(s, "SELECT EXISTS (SELECT FROM pg_collation WHERE collprovider = 'i')") == 't';
    server_sql(s,
               TABLES
               "DROP PUBLICATION p; CREATE TABLE outside (LIKE members INCLUDING ALL); CREATE TABLE keyless "
               "(id int);"
               "CREATE TABLE inserts_only (LIKE members INCLUDING ALL); INSERT INTO members VALUES (1);"
               "CREATE TABLE parted (id int PRIMARY KEY) PARTITION BY LIST (id); CREATE TABLE one PARTITION "
               "OF parted"
               " FOR VALUES IN (1); CREATE TABLE two PARTITION OF parted FOR VALUES IN (2);"
               "CREATE TABLE unlogged (LIKE parted INCLUDING ALL) PARTITION BY LIST (id);"
               "CREATE UNLOGGED TABLE three PARTITION OF unlogged DEFAULT;"
               "CREATE TABLE four PARTITION OF unlogged FOR VALUES IN (4);"
               "CREATE EXTENSION citext; CREATE TABLE listed (LIKE members INCLUDING ALL);"
               "CREATE COLLATION loose %s;"
               "CREATE TABLE odd (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (id * 2) STORED,"
               " loose text COLLATE loose, mail citext);"
               "CREATE PUBLICATION p FOR TABLE tasks, members, keyless, one, unlogged, odd, projects %s;"
               "CREATE PUBLICATION q FOR TABLE inserts_only WITH (publish = insert)",
               has_icu ? "(provider = icu, locale = 'und-u-ks-level2', deterministic = false)" : "FROM \"C\"",
               s->version >= 15 ? "WHERE (id > 0), listed (id)" : "");
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        const char *state = format_text("--snapshot --state '%s%zu'", scratch_path("state"), i);
        if (s->version < rows[i].since || (!has_icu && strstr(rows[i].spec, "loose")))
            continue;
        process_result result =
            shell_run("walsift-tail -d '%s' -S s%zu --publication p --publication q --table '%s' %s -E 0/1",
                      s->conninfo, i, rows[i].spec, rows[i].options ? rows[i].options : state);
        cr_expect(result.status != 0 && strstr(result.err.data, rows[i].message), "%s: %s", rows[i].spec,
                  result.err.data);
        cr_expect_null(strstr(result.out.data, "\"I\""));
    }
}
