/*
 * walsift-tail under load, while it, the server and the network fail at random. WALSIFT_TEST_FAULTS sets how
 * often.
 */
#include "row_audit.h"
#include "support/proxy.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    USUAL_FAULTS = 30,
    SENDER_TIMEOUT_MS = 1000
};

typedef enum {
    KILL_CLIENT,
    RESTART_SERVER,
    CRASH_SERVER,
    CUT_CONNECTION,
    STALL_CONNECTION,
    FAULT_KINDS
} fault;

typedef struct {
    const char *flags;
    int least_version;
    bool capture;
    bool has_standby; /* It leads the list of hosts, and the proxy reports outages with a code of its own. */
    bool careless;    /* A buffer after the program holds rows that are acknowledged, but not yet written. */
} consumer_kind;

typedef struct {
    consumer_kind kind;
    test_random random;
    test_server *server;
    test_proxy *proxy;
    const char *conninfo;
    test_process *load;
    test_process *consumer;
    row_audit audit;
} trial;

static off_t written(const trial *t)
{
    struct stat file;
    return stat(t->consumer->out_path, &file) == 0 ? file.st_size : 0;
}

static void start_consumer(trial *t, const char *more)
{
    const char *command = format_text("exec walsift-tail -d '%s' -S s --publication p %s %s %s", t->conninfo,
                                      t->kind.flags, more, t->kind.careless ? "| dd obs=64k" : "");
    t->consumer = process_start(ARGS("sh", "-c", command), NULL);
}

static void audit_run(trial *t)
{
    const char *path = t->consumer->out_path;
    if (t->kind.capture) {
        path = scratch_path("lines");
        process_result dump = shell_run("walsift-dump %s > %s", t->consumer->out_path, path);
        cr_assert(dump.status == 0 || strstr(dump.err.data, "cut off"), "%s", dump.err.data);
    }
    audit_read_output(&t->audit, path);
    unlink(t->consumer->out_path);
}

static void kill_consumer(trial *t)
{
    kill(-t->consumer->pid, SIGKILL);
    for (deadline d = deadline_in(PATIENCE); process_running(t->consumer);)
        cr_assert(deadline_pause(&d));
    audit_run(t);
}

/* The program gives up only if its very first connection fails. */
static void supervise(trial *t)
{
    if (process_running(t->consumer))
        return;
    const char *complaint = file_tail(t->consumer->err_path);
    cr_assert(written(t) == 0 && !strstr(complaint, "resync") && t->consumer->status <= 1,
              "seed %" PRIu64 ": the consumer ended with %d: %s", t->random.seed, t->consumer->status,
              complaint);
    start_consumer(t, "");
}

static void await_output(trial *t)
{
    supervise(t);
    off_t before = written(t);
    for (deadline d = deadline_in(PATIENCE); written(t) == before; supervise(t))
        cr_assert(deadline_pause(&d), "seed %" PRIu64 ": nothing comes any more:\n%s\n%s", t->random.seed,
                  file_tail(t->consumer->err_path), file_tail(t->load->err_path));
}

static void pause_up_to(trial *t, size_t milliseconds)
{
    sleep_seconds((double)random_below(&t->random, milliseconds) / 1000);
}

static void inject(trial *t, fault kind)
{
    if (kind == KILL_CLIENT) {
        kill_consumer(t);
        start_consumer(t, "");
    } else if (kind == RESTART_SERVER || kind == CRASH_SERVER) {
        server_stop(t->server, kind == CRASH_SERVER ? STOP_IMMEDIATE : STOP_FAST);
        server_start(t->server);
        audit_stop_load(t->server, t->load);
        t->load = audit_start_load(t->server, random_u64(&t->random));
    } else if (kind == CUT_CONNECTION) {
        if (random_one_in(&t->random, 2))
            proxy_cut(t->proxy);
        else
            proxy_cut_after(t->proxy, random_below(&t->random, 30000));
    } else {
        proxy_stall(t->proxy);
        pause_up_to(t, 200);
        if (random_one_in(&t->random, 6))
            sleep_seconds(SENDER_TIMEOUT_MS / 1000.0);
        (random_one_in(&t->random, 2) ? proxy_cut : proxy_resume)(t->proxy);
    }
}

/*
 * Every kind comes once in each round, in a random order. Most strike a running stream, the rest a recovery.
 */
static void inject_faults(trial *t, size_t count)
{
    fault round[FAULT_KINDS] = { KILL_CLIENT, RESTART_SERVER, CRASH_SERVER, CUT_CONNECTION,
                                 STALL_CONNECTION };
    for (size_t i = 0; i < count; i++) {
        size_t place = i % FAULT_KINDS;
        size_t pick = place + random_below(&t->random, FAULT_KINDS - place);
        fault kind = round[pick];
        round[pick] = round[place];
        round[place] = kind;
        if (!random_one_in(&t->random, 4))
            await_output(t);
        pause_up_to(t, 100);
        supervise(t);
        inject(t, kind);
    }
}

static audit_result run_trial(trial *t, size_t faults)
{
    server_sql(t->server, "SELECT pg_create_logical_replication_slot('s', 'pgoutput')");
    t->load = audit_start_load(t->server, random_u64(&t->random));
    start_consumer(t, "");
    inject_faults(t, faults);
    await_output(t);
    audit_stop_load(t->server, t->load);
    kill_consumer(t);

    proxy_cut_after(t->proxy, SIZE_MAX);
    server_await(t->server, "SELECT NOT active FROM pg_replication_slots");
    start_consumer(t, format_text("-E %s", server_lsn_text(t->server)));
    process_require_success("the last run", process_wait(t->consumer, PATIENCE));
    audit_run(t);
    return audit_finish(&t->audit, t->server);
}

static trial trial_new(consumer_kind kind)
{
    const char *settings =
        format_text("logical_decoding_work_mem = 64kB\nwal_keep_size = 256MB\nwal_sender_timeout = %d",
                    SENDER_TIMEOUT_MS);
    trial t = { .kind = kind,
                .random = random_start(),
                .server = server_new(&(server_options){ .settings = settings }) };
    t.proxy = proxy_new(t.server);
    t.conninfo = proxy_conninfo(t.proxy);
    audit_create(t.server);
    if (kind.has_standby) {
        test_server *standby = server_new(
            &(server_options){ .standby_of = t.server, .settings = "wal_retrieve_retry_interval = 100" });
        t.conninfo = format_text("%s host=%s,127.0.0.1 port=%d,%d", t.conninfo, standby->host, standby->port,
                                 proxy_port(t.proxy));
        proxy_report_outages_as(t.proxy, "XX000");
    }
    return t;
}

static void expect_nothing_lost(consumer_kind kind)
{
    trial t = trial_new(kind);
    if (t.server->version < kind.least_version) {
        start_consumer(&t, "--create-slot");
        process_result refusal = process_wait(t.consumer, PATIENCE);
        cr_expect(refusal.status == 1 && strstr(refusal.err.data, "needs PostgreSQL"), "%s",
                  refusal.err.data);
        cr_skip_test("%s needs PostgreSQL %d", kind.flags, kind.least_version);
    } else {
        const char *wanted = getenv("WALSIFT_TEST_FAULTS");
        size_t faults = wanted ? strtoul(wanted, NULL, 10) : USUAL_FAULTS;
        audit_result result = run_trial(&t, faults);
        const char *summary = format_text(
            "seed %" PRIu64
            ", %zu faults, %zu runs: %zu rows, %zu lost, %zu invented, %zu repeated within a run; %zu "
            "transactions, %zu prepares, %zu discards",
            t.random.seed, faults, t.audit.runs, result.rows, result.lost, result.invented, t.audit.repeats,
            t.audit.transactions, t.audit.prepares, t.audit.discards);
        cr_log_info("%s", summary);
        cr_expect(result.rows > 0 && result.lost + result.invented + t.audit.repeats == 0, "%s", summary);
        cr_expect_eq(t.audit.prepares > 0, kind.capture, "%s", summary);
    }
    proxy_free(t.proxy);
}

Test(faults, lose_nothing_with_a_standby_among_the_hosts)
{
    expect_nothing_lost((consumer_kind){ .flags = "", .has_standby = true });
}

Test(faults, lose_nothing_with_streaming)
{
    expect_nothing_lost((consumer_kind){ .flags = "--streaming --memory-budget 64kB", .least_version = 14 });
}

Test(faults, lose_nothing_with_streaming_and_two_phase)
{
    expect_nothing_lost((consumer_kind){
        .flags = "--streaming --two-phase --format capture", .least_version = 15, .capture = true });
}

Test(faults, lose_rows_that_are_acknowledged_before_they_are_written)
{
    trial t = trial_new((consumer_kind){ .flags = "", .careless = true });
    audit_result result = run_trial(&t, 15);
    cr_expect_gt(result.lost, 0, "the check overlooks a careless consumer");
    proxy_free(t.proxy);
}
