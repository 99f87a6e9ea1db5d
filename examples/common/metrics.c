#define _DEFAULT_SOURCE // NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): for realpath().
#include "metrics.h"

#include "cli.h"
#include "clock.h"

#include <errno.h>
#include <limits.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* Only the thread that takes events may read the stream, so the other one goes by this copy. */
static struct {
    pthread_mutex_t lock;
    const char *path, *slot;
    int64_t taken_at, written_at;
    bool has_failed;
    walsift_client_counters client;
    walsift_stream_counters stream;
    walsift_sync_counters sync;
    walsift_router_counters router;
} kept = { .lock = PTHREAD_MUTEX_INITIALIZER };

typedef struct {
    const char *name;
    const char *help;
    double value;
} metric;

/* A slot's name needs no escaping. A name that ends in _total is a counter. */
static void put(FILE *file, const metric *all, size_t count)
{
    for (const metric *m = all; m < all + count; m++) {
        fprintf(file, "# HELP walsift_%s %s.\n# TYPE walsift_%s %s\nwalsift_%s{slot=\"%s\"} ", m->name,
                m->help, m->name, strstr(m->name, "_total") ? "counter" : "gauge", m->name, kept.slot);
        fprintf(file,
                isinf(m->value)               ? "+Inf\n"
                : strstr(m->name, "_seconds") ? "%.6f\n"
                                              : "%.0f\n",
                m->value);
    }
}

#define PUT(file, ...)                                                                                       \
    put(file, (const metric[]){ __VA_ARGS__ }, sizeof(metric[]){ __VA_ARGS__ } / sizeof(metric))

static void put_stream(FILE *file, int64_t stalled_ms)
{
    const walsift_client_counters *c = &kept.client;
    const walsift_stream_counters *s = &kept.stream;
    PUT(file, { "replicating", "1 while replication runs", c->replicating },
        { "catching_up", "1 while a backlog is read through SQL", c->catching_up },
        { "updated_timestamp_seconds", "When this file was written", (double)time(NULL) },
        { "lag_seconds", "The age of the oldest commit that is not acknowledged",
          (double)s->lag_microseconds / 1e6 + (double)stalled_ms / 1e3 },
        { "send_delay_seconds", "From the last commit to its sending by the server",
          (double)s->send_delay_microseconds / 1e6 },
        { "retained_wal_bytes", "The WAL that the slot makes the server keep",
          (double)c->retained_wal_bytes },
        { "wal_room_bytes", "The WAL that may still be written before the slot is invalidated",
          c->wal_room_bytes < 0 ? (double)INFINITY : (double)c->wal_room_bytes },
        { "received_lsn", "All that commits before this position has arrived", (double)s->received },
        { "delivered_lsn", "All before this position is delivered or dropped", (double)s->delivered },
        { "acknowledged_lsn", "All before this position is acknowledged", (double)s->acknowledged },
        { "confirmed_lsn", "The last position that the server was told", (double)c->confirmed },
        { "reconnects_total", "Times that replication has started again", (double)c->reconnects },
        { "open_transactions", "Streamed transactions that have not ended", s->open_transactions },
        { "rows_kept_total", "Row changes that were delivered", (double)s->rows_kept },
        { "rows_dropped_total", "Row changes outside every spec", (double)s->rows_dropped },
        { "rows_skipped_total", "Row changes that a filter failed on, and that were skipped",
          (double)s->rows_skipped },
        { "transactions_kept_total", "Transactions that were delivered", (double)s->transactions_kept },
        { "transactions_dropped_total", "Transactions of which nothing was left",
          (double)s->transactions_dropped },
        { "saved_bytes_total", "Bytes of the dropped transactions", (double)s->bytes_saved },
        { "spilled_bytes_total", "Bytes written to spill files", (double)s->spilled_bytes });
}

static void put_parts(FILE *file)
{
    const walsift_sync_counters *s = &kept.sync;
    const walsift_router_counters *r = &kept.router;
    if (s->struct_size)
        PUT(file, { "tables", "Tables that are followed", s->tables },
            { "copy_tables_pending", "Tables whose copy is not complete", s->tables_pending },
            { "copy_tables_total", "Copies of tables that are complete", s->tables_copied },
            { "copy_rows_total", "Rows that copies have read", (double)s->rows },
            { "copy_bytes_total", "Bytes that copies have read", (double)s->bytes },
            { "copy_estimated_rows", "Rows of all planned copies, by the server's statistics",
              (double)s->estimated_rows },
            { "copy_estimated_bytes", "The size of all planned copies on the server",
              (double)s->estimated_bytes },
            { "copy_routes_waiting", "Routes that wait for their copy to start", (double)s->routes_waiting });
    if (r->struct_size)
        PUT(file, { "routes", "Routes in any phase", (double)r->routes },
            { "routes_failed", "Routes that have failed, and hold the slot", (double)r->failed_routes },
            { "route_evaluations_total", "Times that a row was tried on a route", (double)r->evaluations },
            { "route_matches_total", "Times that a row went to a route", (double)r->matches });
}

/* A reader must never see half a file. */
static bool write_file(int64_t now)
{
    char *draft = cli_format("%s.new", kept.path);
    FILE *file = fopen(draft, "we");
    if (file) {
        put_stream(file, now - kept.taken_at);
        put_parts(file);
    }
    bool is_written = file && !(ferror(file) | fclose(file)) && rename(draft, kept.path) == 0;
    free(draft);
    kept.written_at = now;
    return is_written;
}

static void take_counters(walsift_client *client, int64_t now)
{
    walsift_stream *stream = walsift_client_stream(client);
    kept.client = *walsift_client_get_counters(client);
    kept.stream = *walsift_stream_get_counters(stream);
    if (walsift_stream_sync(stream))
        kept.sync = *walsift_sync_get_counters(walsift_stream_sync(stream));
    if (walsift_stream_router(stream))
        kept.router = *walsift_router_get_counters(walsift_stream_router(stream));
    kept.taken_at = now;
}

/* The file is replaced at each write, which must not happen to a link or a device. */
void metrics_start(const char *path, const char *slot, walsift_client *client)
{
    static char target[PATH_MAX];
    struct stat found;
    if (stat(path, &found) == 0 && !S_ISREG(found.st_mode))
        cli_usage_error("--metrics takes a regular file, and %s is none", path);
    kept.path = realpath(path, target) ? target : path;
    kept.slot = slot;
    take_counters(client, now_ms());
    if (!write_file(kept.taken_at))
        cli_exit_errno("write", path);
}

/* The stream matters more than its figures, so it goes on without them. */
static void write_or_report(int64_t now)
{
    bool has_failed = !write_file(now);
    if (has_failed && !kept.has_failed)
        cli_say("cannot write %s: %s", kept.path, strerror(errno));
    kept.has_failed = has_failed;
}

/* The copy is kept fresh between writes, since the thread can be held up at any event. */
void metrics_update(walsift_client *client)
{
    int64_t now = kept.path ? now_ms() : 0;
    if (now == kept.taken_at)
        return;
    pthread_mutex_lock(&kept.lock);
    take_counters(client, now);
    if (now - kept.written_at >= METRICS_INTERVAL_MS)
        write_or_report(now);
    pthread_mutex_unlock(&kept.lock);
}

void metrics_finish(walsift_client *client)
{
    if (!kept.path)
        return;
    /* Closing makes the stream forget a transaction that was cut off. */
    int64_t lag_before_close = kept.stream.lag_microseconds;
    take_counters(client, now_ms());
    kept.stream.lag_microseconds = lag_before_close;
    write_or_report(kept.taken_at);
}

/* It is held up by a change that it has not acknowledged, so the lag grows with the time. */
void metrics_update_if_stalled(walsift_client *client)
{
    if (!kept.path)
        return;
    pthread_mutex_lock(&kept.lock);
    int64_t now = now_ms();
    if (now - kept.taken_at >= METRICS_INTERVAL_MS && now - kept.written_at >= METRICS_INTERVAL_MS) {
        kept.client = *walsift_client_get_counters(client);
        write_file(now);
    }
    pthread_mutex_unlock(&kept.lock);
}

walsift_client_counters metrics_client_counters(walsift_client *client)
{
    pthread_mutex_lock(&kept.lock);
    walsift_client_counters counters = *walsift_client_get_counters(client);
    pthread_mutex_unlock(&kept.lock);
    return counters;
}
