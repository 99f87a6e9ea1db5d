#include "pq/sync_follower.h"

#include "pq/client/client.h"

enum {
    STEP_MS = 5,
    POLL_INTERVAL_MS = 60
};

void follower_start(follower *f)
{
    static const char *const publications[] = { "p", "q" };
    walsift_client_options options = f->options;
    options.struct_size = sizeof options;
    options.flags |= WALSIFT_CLIENT_CREATE_SLOT;
    options.conninfo = format_text("%s %s", f->server->conninfo, options.conninfo ? options.conninfo : "");
    options.slot = "s";
    options.publications = publications;
    options.publication_count += options.publication_count == 0;
    options.poll_interval_ms = options.poll_interval_ms ? options.poll_interval_ms : POLL_INTERVAL_MS;
    options.stream = &f->stream;
    f->stream.struct_size = sizeof f->stream;
    f->stream.flags |= WALSIFT_STREAM_SYNC;
    f->stream.checkpoint = (walsift_bytes){ f->replica.checkpoint.data, f->replica.checkpoint.size };
    blob_add(&f->notices, "", 0);
    blob_add(&f->replica.log, "", 0);
    const walsift_spec *spec = NULL;
    if (walsift_client_new(&options, &f->client, &f->error) != WALSIFT_OK ||
        (f->spec && (walsift_spec_new(f->spec, NULL, &spec, &f->error) != WALSIFT_OK ||
                     walsift_client_add_spec(f->client, spec, &f->error) != WALSIFT_OK)))
        fail_test("%s", f->error.message);
    walsift_spec_release(spec);
}

void follower_crash(follower *f)
{
    walsift_client_free(f->client);
    f->client = NULL;
    replica_crash(&f->replica);
}

void follower_finish(follower *f)
{
    walsift_client_free(f->client);
    f->client = NULL;
    replica_free(&f->replica);
    blob_free(&f->notices);
    server_await(f->server, "SELECT count(*) = 0 FROM pg_replication_slots WHERE active OR slot_name <> 's'");
    server_sql(f->server, "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots");
}

walsift_status follower_step(follower *f)
{
    const walsift_event *event;
    walsift_status status = walsift_client_wait(f->client, STEP_MS, &event, &f->error);
    f->last_kind = event ? event->kind : 0;
    if (!event)
        return status;
    if (event->kind == WALSIFT_EVENT_NOTICE)
        blob_printf(&f->notices, "%.*s\n", (int)event->content.size, event->content.data);
    else
        replica_take(&f->replica, event);
    if (event->position && (f->stream.flags & WALSIFT_STREAM_STRICT))
        status = replica_store(&f->replica, walsift_client_stream(f->client));
    return event->position && status == WALSIFT_OK ? walsift_client_ack(f->client, event->position, &f->error)
                                                   : status;
}

static void check_time(const follower *f, double start, const char *goal)
{
    const blob *log = &f->replica.log;
    if (seconds_now() - start > PATIENCE)
        fail_test("waited in vain for %s, after: %s\n%s", goal,
                  log->data + (log->size > 600 ? log->size - 600 : 0), text_tail(f->notices));
}

walsift_status follower_run(follower *f)
{
    double start = seconds_now();
    walsift_status status;
    while ((status = follower_step(f)) == WALSIFT_OK || status == WALSIFT_AGAIN)
        check_time(f, start, "the end");
    return status;
}

static void step_towards(follower *f, double start, const char *goal)
{
    walsift_status status = follower_step(f);
    if (status != WALSIFT_OK && status != WALSIFT_AGAIN)
        fail_test("while waiting for %s: %s", goal, status < 0 ? f->error.message : "the end");
    check_time(f, start, goal);
}

void follower_await_words(follower *f, const char *words)
{
    size_t searched = f->replica.log.size;
    for (double start = seconds_now(); !strstr(f->replica.log.data + searched, words);) {
        searched = f->replica.log.size;
        step_towards(f, start, words);
    }
}

void follower_await_notice(follower *f, const char *part)
{
    for (double start = seconds_now(); !strstr(f->notices.data, part);)
        step_towards(f, start, part);
}

void follower_await_query(follower *f, const char *query)
{
    for (double start = seconds_now(); f->last_kind || *server_value(f->server, "%s", query) != 't';)
        step_towards(f, start, query);
}

static bool is_idle(const copier *c)
{
    return c->state == COPIER_IDLE && c->poll->state == POLL_IDLE;
}

/* No public call says whether a poll has ended. */
static bool is_settled(follower *f)
{
    const copier *c = f->client->copier;
    return !f->last_kind && context_is_replicating(c->context) && is_idle(c) && c->poll->due_at != 0 &&
           walsift_sync_get_counters(c->sync)->tables_pending == 0;
}

void follower_catch_up(follower *f)
{
    double start = seconds_now();
    while (!is_idle(f->client->copier))
        step_towards(f, start, "a pause");
    f->client->poll.due_at = 0;
    while (!is_settled(f))
        step_towards(f, start, "the copies");
    walsift_lsn end = server_lsn(f->server);
    while (f->last_kind || walsift_stream_get_counters(walsift_client_stream(f->client))->received < end)
        step_towards(f, start, "the end of the WAL");
}

size_t follower_count(const follower *f, const char *words)
{
    return count_matches(f->replica.log.data, words);
}

void follower_expect_table(follower *f, const char *test_name, const char *table)
{
    const char *rows = replica_rows(&f->replica, table);
    expect_same_lines(format_text("%s: table %s", test_name, table), rows ? rows : "no such table",
                      server_rows(f->server, "SELECT * FROM %s ORDER BY 1", table));
}

void make_table(test_server *s, const char *name, int rows)
{
    server_sql(s,
               "CREATE TABLE %s (id int PRIMARY KEY, v text); ALTER TABLE %s REPLICA IDENTITY FULL;"
               "INSERT INTO %s SELECT g, md5(g::text) FROM generate_series(1, %d) g",
               name, name, name, rows);
}
