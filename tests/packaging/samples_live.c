/* The README, the tutorial and the Python example, followed as a new user would, against a server. */
#include "packaging/installed.h"
#include "support/support.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#define README "README.md"
#define TUTORIAL "docs/tutorial.md"
#define PYTHON_EXAMPLE (SOURCE_ROOT "/examples/python/tail.py")
#define BIG_ORDERS "orders WHERE (total > 100)"

/* A page's samples in one language that hold `text`. */
static const char *sample(const char *page, const char *language, const char *text)
{
    const char *script = SOURCE_ROOT "/tests/packaging/samples.py";
    const char *path = format_text("%s/%s", SOURCE_ROOT, page);
    return process_output(ARGS("python3", script, path, language, text), NO_INPUT).data;
}

static void follow(const char *page, const char *text)
{
    in_scratch(format_text("set -e\n%s", sample(page, "sh", text)));
}

/* What `examples/demo --shell` gives. */
static test_server *enter_shell(void)
{
    install_build();
    test_server *s = server_new(NULL);
    setenv("PATH", format_text("%s:%s", s->bindir, getenv("PATH")), 1);
    setenv("PGHOST", s->host, 1);
    setenv("PGPORT", format_text("%d", s->port), 1);
    setenv("PGUSER", "postgres", 1);
    setenv("PGDATABASE", "postgres", 1);
    cr_assert_eq(chdir(scratch_path("")), 0);
    return s;
}

static void save_program(const char *page, const char *name)
{
    blob code = blob_of(sample(page, "c", ""));
    file_write(name, code.data, code.size);
}

/* A loop that never acknowledged would make its server keep WAL for ever. */
static void await_confirmation(test_server *s)
{
    server_await(s, "SELECT confirmed_flush_lsn >= '%s' FROM pg_replication_slots WHERE NOT temporary",
                 server_lsn_text(s));
}

static test_process *start_sample(const char *command)
{
    return process_start(ARGS("sh", "-c", sample(README, "sh", command)), NULL);
}

static void await_file(test_process *p, const char *path, const char *text)
{
    for (deadline d = deadline_in(PATIENCE); access(path, F_OK) != 0;)
        cr_assert(deadline_pause(&d) && process_running(p), "no %s%s", path, file_tail(p->err_path));
    process_await(p, path, text);
}

Test(packaging, the_readme_program_and_command_write_what_the_readme_shows)
{
    test_server *s = enter_shell();
    save_program(README, "cdc.c");
    follow(README, "CREATE PUBLICATION");
    test_process *p = start_sample("./cdc");
    await_file(p, "orders.log", "put 2");
    follow(README, "UPDATE orders");
    expect_same_lines("log", process_await(p, "orders.log", "delete 2\n").data, sample(README, "text", ""));
    await_confirmation(s);

    await_file(start_sample("walsift-tail"), "orders.jsonl", "\"C\"");
    expect_same_lines("lines", file_read("orders.jsonl").data, sample(README, "json", ""));
}

static test_process *start_revenue(void)
{
    return process_start(ARGS("./revenue"), NULL);
}

static void kill_program(test_server *s, test_process *p)
{
    process_signal(p, SIGKILL);
    process_result result = process_wait(p, PATIENCE);
    cr_assert_eq(result.status, 128 + SIGKILL, "%s", result.err.data);
    server_await(s, "SELECT count(*) = 0 FROM pg_stat_replication");
}

Test(packaging, the_readme_program_logs_each_change_once_through_kills)
{
    test_server *s = enter_shell();
    save_program(README, "cdc.c");
    follow(README, "CREATE PUBLICATION");
    in_scratch("cc cdc.c $(pkg-config --cflags --libs walsift-pq) -o cdc");
    server_sql(s, "TRUNCATE orders; INSERT INTO orders SELECT n, 101 FROM generate_series(1, 50000) n");
    for (int tries = 1; tries <= 12; tries++) {
        test_process *doomed = process_start(ARGS("./cdc"), NULL);
        sleep_seconds(0.02 * tries);
        kill_program(s, doomed);
        server_sql(s, "INSERT INTO orders SELECT n + %d, 101 FROM generate_series(1, 1000) n",
                   49000 + tries * 1000);
    }
    test_process *p = process_start(ARGS("./cdc"), NULL);
    server_await(s, "SELECT count(*) = 1 FROM pg_stat_replication WHERE state = 'streaming'");
    server_sql(s, "INSERT INTO orders VALUES (0, 999)");
    await_file(p, "orders.log", "put 0 999\n");
    await_confirmation(s);
    kill_program(s, p);
    /* A copy that is not resumed starts with another "empty". */
    const char *counts =
        shell_run("tac orders.log | sed /empty/q | sort | uniq -c | awk '{ print $1 }' | uniq -c").out.data;
    cr_expect_str_eq(counts, "  62002 1\n");
}

static test_server *begin_tutorial(void)
{
    test_server *s = enter_shell();
    follow(TUTORIAL, "CREATE PUBLICATION");
    save_program(TUTORIAL, "revenue.c");
    follow(TUTORIAL, "cc revenue.c");
    return s;
}

Test(packaging, the_tutorial_prints_what_it_shows)
{
    test_server *s = begin_tutorial();
    test_process *p = start_revenue();
    process_await(p, p->out_path, "\n");
    follow(TUTORIAL, "UPDATE sales");
    const char *shown = sample(TUTORIAL, "text", "");
    expect_same_lines("output", process_await(p, p->out_path, " 350 cents\n").data, shown);
    kill_program(s, p);
    follow(TUTORIAL, "pg_drop_replication_slot");
}

static void await_exact_total(test_server *s, test_process *p)
{
    process_await(p, p->out_path,
                  server_value(s, "SELECT format(E'%%s paid, %%s cents\\n', count(*), sum(cents))"
                                  " FROM sales WHERE status = 'paid'"));
}

Test(packaging, the_tutorial_stays_exact_through_kills_and_reconnects)
{
    static const char *const changes[] = {
        "INSERT INTO sales SELECT n, 'paid', n FROM generate_series(10, 20000) n",
        "UPDATE sales SET cents = cents + 1, status = CASE WHEN id % 3 = 0 THEN 'open' ELSE 'paid' END",
        "DELETE FROM sales WHERE id % 5 = 0",
        "ALTER TABLE sales ALTER cents TYPE bigint USING cents * 2",
        "TRUNCATE sales; INSERT INTO sales SELECT n, 'paid', n FROM generate_series(1, 9000) n",
    };
    test_server *s = begin_tutorial();
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        server_sql(s, "%s", changes[i]);
        for (int tries = 1; tries <= 3; tries++) {
            test_process *doomed = start_revenue();
            sleep_seconds(0.005 * tries * tries);
            kill_program(s, doomed);
        }

        test_process *p = start_revenue();
        server_sql(s, "UPDATE sales SET cents = cents + 1 WHERE id = 11");
        await_exact_total(s, p);
        server_sql(s, "UPDATE sales SET cents = cents + 3");
        server_sql(s, "SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots");
        await_exact_total(s, p);
        kill_program(s, p);
    }
}

Test(packaging, python_filters_a_live_stream_and_resumes)
{
    test_server *s = enter_shell();
    server_sql(s, "CREATE TABLE orders (id integer PRIMARY KEY, total integer); CREATE PUBLICATION shop FOR "
                  "TABLE orders");
    server_sql(s, "SELECT pg_create_logical_replication_slot('big_orders', 'pgoutput')");
    server_sql(s, "INSERT INTO orders VALUES (1, 281), (2, 50)");
    const char *const *arguments = ARGS(PYTHON_EXAMPLE, s->conninfo, "big_orders", "shop", BIG_ORDERS);
    test_process *p = process_start(arguments, NULL);
    await_confirmation(s);
    process_signal(p, SIGINT);
    blob output = process_require_success("tail.py", process_wait(p, PATIENCE));
    expect_same_lines("output", output.data, sample(README, "json", ""));

    server_sql(s, "INSERT INTO orders VALUES (3, 100), (4, 101)");
    p = process_start(arguments, NULL);
    output = process_await(p, p->out_path, "\"C\"");
    cr_expect(count_matches(output.data, "\n") == 3 && count_matches(output.data, "101") == 1, "%s",
              output.data);
}

Test(packaging, python_creates_its_slot_and_reports_errors)
{
    test_server *s = enter_shell();
    server_sql(s, "CREATE TABLE orders (id integer PRIMARY KEY); CREATE PUBLICATION shop FOR TABLE orders");
    test_process *p = process_start(ARGS(PYTHON_EXAMPLE, "", "made", "shop", "orders"), NULL);
    server_await(s,
                 "SELECT count(confirmed_flush_lsn) = 1 FROM pg_replication_slots WHERE slot_name = 'made'");
    process_signal(p, SIGINT);
    process_result result = process_run(ARGS(PYTHON_EXAMPLE, "", "other", "shop", BIG_ORDERS), NO_INPUT);
    cr_expect_eq(result.status, 1);
    cr_expect(count_matches(result.err.data, "\n") == count_matches(result.err.data, "tail.py: ") &&
                  count_matches(result.err.data, "\"total\"") == 1,
              "%s", result.err.data);
}
