/* walsift-tail as a user runs it: into files, slow pipes and terminals, until it is stopped. */
#include "pq/reader.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define COMMIT_LINE "{\"action\":\"C\"}\n"

static const char *tail_command(const test_server *s, const char *more)
{
    return format_text("exec walsift-tail -d '%s' -S s --publication p %s", s->conninfo, more);
}

static test_process *start_tail(const test_server *s, const char *more)
{
    return process_start(ARGS("sh", "-c", tail_command(s, more)), NULL);
}

/* What the slot still holds. */
static const char *drain(test_server *s)
{
    test_process *p = start_tail(s, format_text("-E %s", server_lsn_text(s)));
    return process_require_success("walsift-tail", process_wait(p, PATIENCE)).data;
}

/* Starts the program into a pipe, and returns the reading end once something is in it. */
static int start_piped(const test_server *s, const char *more, test_process **p)
{
    const char *path = scratch_path("pipe");
    mkfifo(path, 0600);
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    *p = start_tail(s, format_text("%s > %s", more, path));
    if (fd < 0 || poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, PATIENCE * 1000) != 1)
        fail_test("nothing comes through the pipe: %s", file_tail((*p)->err_path));
    fcntl(fd, F_SETFL, 0);
    return fd;
}

static const char *read_to_end(int fd)
{
    blob all = { 0 };
    char chunk[65536];
    for (ssize_t size; (size = read(fd, chunk, sizeof chunk)) > 0;)
        blob_add(&all, chunk, (size_t)size);
    blob_add(&all, "", 0);
    close(fd);
    return blob_keep(all).data;
}

static long peak_kilobytes(const test_process *p)
{
    return strtol(shell_run("sed -n 's/^VmHWM://p' /proc/%d/status", (int)p->pid).out.data, NULL, 10);
}

static const char *order_line(char action, int id, int total)
{
    const char *row = format_text("[{\"name\":\"id\",\"type\":\"integer\",\"value\":%d},"
                                  "{\"name\":\"total\",\"type\":\"numeric\",\"value\":%d}]",
                                  id, total);
    return format_text("{\"action\":\"B\"}\n{\"action\":\"%c\",\"schema\":\"public\",\"table\":\"orders\",\"%"
                       "s\":%s}\n" COMMIT_LINE,
                       action, action == 'D' ? "identity" : "columns", row);
}

Test(tail, prints_the_changes_that_a_spec_selects_and_no_empty_transaction)
{
    test_server *s = server_new(NULL);
    server_sql(
        s,
        "CREATE TABLE orders (id int PRIMARY KEY, total numeric); ALTER TABLE orders REPLICA IDENTITY FULL;"
        "CREATE TABLE notes (n int); CREATE TABLE unpublished (n int); CREATE PUBLICATION p FOR TABLE "
        "orders, notes");
    test_process *p = start_tail(s, "--create-slot --table 'orders WHERE (total > 100)'");
    server_await(s, "SELECT count(confirmed_flush_lsn) = 1 FROM pg_replication_slots");
    static const char *const transactions[] = {
        "INSERT INTO orders VALUES (1, 50), (2, 150), (3, NULL)",
        "INSERT INTO orders VALUES (4, 100)",
        "INSERT INTO notes VALUES (1)",
        "INSERT INTO unpublished VALUES (1)",
        "UPDATE orders SET total = 101 WHERE id = 1",
        "UPDATE orders SET total = 5 WHERE id = 2",
        "DELETE FROM orders",
    };
    for (size_t i = 0; i < COUNT_OF(transactions); i++)
        server_sql(s, "%s", transactions[i]);
    server_await(s, "%s", slot_reaches(server_lsn(s)));
    process_signal(p, SIGTERM);
    process_result result = process_wait(p, PATIENCE);
    expect_same_lines("output", process_require_success(p->name, result).data,
                      format_text("%s%s%s%s", order_line('I', 2, 150), order_line('I', 1, 101),
                                  order_line('D', 2, 150), order_line('D', 1, 101)));
    cr_expect(count_matches(result.err.data, "\n") == 1 && strstr(result.err.data, "starts afresh"), "%s",
              result.err.data);
    cr_expect_str_eq(drain(s), "");
}

Test(tail, survives_a_reader_that_stalls_for_five_timeouts_in_bounded_memory)
{
    test_server *s = source_new("wal_sender_timeout = 2s");
    source_insert_wide(s, 1, 30000);
    test_process *p;
    int fd = start_piped(s, format_text("-E %s", server_lsn_text(s)), &p);
    const char *sender = server_value(s, "SELECT active_pid FROM pg_replication_slots");
    long before = peak_kilobytes(p);
    sleep_seconds(5 * 2);
    cr_expect(before > 0 && peak_kilobytes(p) - before < 8192, "it grew from %ld to %ld kB", before,
              peak_kilobytes(p));
    cr_expect_str_eq(server_rows(s, "SELECT active_pid FROM pg_replication_slots"),
                     format_text("%s\n", sender));
    /* So the backlog is still on the server. */
    server_await(s, "SELECT wait_event ILIKE 'WalSenderWriteData' FROM pg_stat_activity WHERE pid = %s",
                 sender);

    const char *out = read_to_end(fd);
    size_t lines = 0;
    for (; *out; out++)
        lines += *out == '\n';
    cr_expect_eq(lines, 30002);
    process_result result = process_wait(p, PATIENCE);
    cr_expect(result.status == 0 && result.err.size == 0, "%s", result.err.data);
}

Test(tail, lets_the_server_shut_down_while_its_reader_stalls)
{
    test_server *s = source_new("wal_sender_timeout = 0");
    source_insert_wide(s, 1, 2000);
    test_process *p;
    int fd = start_piped(s, format_text("-E %s", server_lsn_text(s)), &p);
    server_stop(s, STOP_FAST);
    server_start(s);
    const char *discard = strstr(read_to_end(fd), "{\"action\":\"X\"}\n");
    cr_assert_not_null(discard);
    cr_expect_eq(count_matches(discard, "\n"), 1 + 2002);
    cr_expect_eq(process_wait(p, PATIENCE).status, 0);
}

/* Enough transactions to fill any pipe, and to be acknowledged in several steps. */
enum {
    TRANSACTIONS = 600
};

static void write_transactions(test_server *s)
{
    server_sql(
        s,
        "DO $$BEGIN FOR i IN 1..%d LOOP INSERT INTO t VALUES (i, repeat('x', 1000)); COMMIT; END LOOP; END$$",
        TRANSACTIONS);
}

static long first_id(const char *lines)
{
    const char *value = strstr(lines, "\"value\":");
    return value ? strtol(value + strlen("\"value\":"), NULL, 10) : TRANSACTIONS + 1;
}

Test(tail, on_a_signal_confirms_what_it_wrote_and_no_more)
{
    static const int signals[] = { SIGINT, SIGTERM };
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        test_server *s = source_new(NULL);
        source_insert(s, 0, 0);
        test_process *p = start_tail(s, "");
        process_await(p, p->out_path, COMMIT_LINE);
        process_signal(p, signals[i]);
        cr_expect_eq(process_wait(p, PATIENCE).status, 0);
        cr_expect_str_eq(drain(s), "");

        write_transactions(s);
        int fd = start_piped(s, "", &p);
        process_signal(p, signals[i]);
        cr_expect_eq(process_wait(p, PATIENCE).status, 0);
        long written = (long)count_matches(read_to_end(fd), COMMIT_LINE);
        cr_expect_lt(written, TRANSACTIONS);
        cr_expect_leq(first_id(drain(s)), written + 1);
        server_stop(s, STOP_IMMEDIATE);
    }
}

Test(tail, exits_when_its_output_is_closed_or_full)
{
    test_server *s = source_new(NULL);
    source_insert(s, 0, 0);
    test_process *p;
    int fd = start_piped(s, "", &p);
    server_await(s, "%s", slot_reaches(server_lsn(s)));
    close(fd);
    process_result idle = process_wait(p, PATIENCE);
    cr_expect(idle.status == 1 && strstr(idle.err.data, "Broken pipe"), "%s", idle.err.data);

    write_transactions(s);
    process_result full = process_wait(start_tail(s, "> /dev/full"), PATIENCE);
    cr_expect(full.status == 1 && strstr(full.err.data, "No space"), "%s", full.err.data);
    cr_expect_eq(process_wait(start_tail(s, "<&- >&-"), PATIENCE).status, 1);

    /* A pipe holds far less than the one transaction that this adds. */
    cr_expect_eq(first_id(drain(s)), 1);
    source_insert_wide(s, 1001, 3000);
    close(start_piped(s, "", &p));
    cr_expect_eq(process_wait(p, PATIENCE).status, 1);
    cr_expect_eq(first_id(drain(s)), 1001);
}

Test(tail, shows_a_status_line_on_a_terminal)
{
    test_server *s = source_new(NULL);
    source_insert(s, 1, 3);
    source_insert(s, 4, 4);
    const char *command = format_text("stty cols 200; echo $$ > %s; %s", scratch_path("pid"),
                                      tail_command(s, "--table 't WHERE (id < 3)' > /dev/null"));
    test_process *p =
        process_start(ARGS("script", "--quiet", "--flush", "--return", "--command", command, "/dev/null"),
                      &(process_options){ .environment = ARGS("SHELL=/bin/sh") });
    blob shown =
        process_await(p, p->out_path, "rows 2 kept, 2 dropped  transactions 1 kept, 1 dropped  reconnects 0");
    cr_expect(strstr(shown.data, "\rconfirmed 0/") && strstr(shown.data, "  lag "), "%s", shown.data);
    kill((pid_t)strtol(file_read(scratch_path("pid")).data, NULL, 10), SIGINT);
    process_result result = process_wait(p, PATIENCE);
    cr_expect_eq(result.status, 0);
    cr_expect_str_eq(strrchr(result.out.data, '\r'), "\r\033[K", "the line is left on the screen");
}

Test(tail, reports_a_failure_or_wrong_usage_on_standard_error)
{
    test_server *s = source_without_slot(NULL);
    static const struct {
        const char *options;
        int status;
        const char *words;
    } rows[] = {
        { "", 1, "slot \"s\" does not exist" },
        { "--create-slot --publication absent", 1, "CREATE PUBLICATION" },
        { "--create-slot --table other", 1, "matches no published table" },
        { "--create-slot --table 't WHERE (id >)'", 2, "^" },
        { "--create-slot --two-phase", 2, "--format capture" },
        { "--create-slot -S Upper", 2, "cannot name a slot" },
        { "--create-slot -d 'password=hunter2 hunter2'", 2, "malformed" },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        process_result result = process_wait(start_tail(s, rows[i].options), PATIENCE);
        cr_expect(result.status == rows[i].status && result.out.size == 0 &&
                      strstr(result.err.data, rows[i].words) && !strstr(result.err.data, "hunter2"),
                  "%s: %d, %s", rows[i].options, result.status, result.err.data);
    }
    cr_expect_str_eq(slot_names(s), "");
}

Test(tail, takes_the_connection_options_of_psql)
{
    test_server *s = source_new(NULL);
    server_sql(s, "CREATE ROLE \"o'neil\" LOGIN REPLICATION PASSWORD 'it''s \\ mine'");
    static const char rules[] = "local all postgres trust\nlocal all all scram-sha-256\n";
    file_write(format_text("%s/pg_hba.conf", s->data_directory), rules, strlen(rules));
    server_stop(s, STOP_FAST);
    server_start(s);

    const char *place = format_text("-h %s -p %d", s->host, s->port);
    const char *guest = format_text("%s -U \"o'neil\" -d postgres", place);
    const struct {
        const char *name, *options;
        bool on_terminal;
        int status;
        const char *said;
    } rows[] = {
        { "no -d", format_text("%s -U postgres", place), false, 0, "" },
        { "a URI", format_text("%s -d postgresql://postgres@/postgres", place), false, 0, "" },
        { "-d overrides", format_text("%s -U nobody -d 'user=postgres dbname=postgres'", place), false, 0,
          "" },
        { "-d is checked", format_text("%s -d 'password=hunter2 hunter2'", place), false, 2, "malformed" },
        { "-W", format_text("%s -W", guest), false, 0, "Password: " },
        { "no terminal", guest, false, 1, "password" },
        { "a terminal", guest, true, 0, "Password: " },
        { "-w", format_text("%s -w", guest), true, 1, "password" },
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        server_await(s, "SELECT NOT bool_or(active) FROM pg_replication_slots");
        const char *command =
            format_text("walsift-tail -S s --publication p -E 0/1 %s 2>&1", rows[i].options);
        /* The prompt drops what was typed before it, so the password is typed again and again. */
        file_write(scratch_path("command"), command, strlen(command));
        process_result result = shell_run(
            "unset PGDATABASE; while printf '%%s\\n' \"it's \\\\ mine\"; do sleep 0.1; done | %s 'sh %s' %s",
            rows[i].on_terminal ? "SHELL=/bin/sh script --quiet --return --command" : "setsid --wait sh -c",
            scratch_path("command"), rows[i].on_terminal ? "/dev/null" : "");
        cr_expect(result.status == rows[i].status && strstr(result.out.data, rows[i].said) &&
                      !strstr(result.out.data, "hunter2"),
                  "%s: %d, %s", rows[i].name, result.status, result.out.data);
    }
}
