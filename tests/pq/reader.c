#include "reader.h"

#include <stdlib.h>
#include <string.h>

enum {
    STATUS_INTERVAL_MS = 20,
    TURN_MS = 15
};

void source_add_tables(test_server *s)
{
    server_sql(s, "CREATE TABLE t (id int PRIMARY KEY, v text); CREATE TABLE other (n int);"
                  "CREATE PUBLICATION p FOR TABLE t");
}

void source_add_slot(test_server *s)
{
    server_sql(s, "SELECT pg_create_logical_replication_slot('s', 'pgoutput')");
}

test_server *source_without_slot(const char *settings)
{
    test_server *s = server_new(&(server_options){ .settings = settings });
    source_add_tables(s);
    return s;
}

test_server *source_new(const char *settings)
{
    test_server *s = source_without_slot(settings);
    source_add_slot(s);
    return s;
}

void source_insert(test_server *s, int first_id, int last_id)
{
    server_sql(s, "INSERT INTO t SELECT generate_series(%d, %d)", first_id, last_id);
}

void source_insert_wide(test_server *s, int first_id, int last_id)
{
    server_sql(s, "INSERT INTO t SELECT generate_series(%d, %d), repeat('x', 1000)", first_id, last_id);
}

walsift_lsn source_confirmed(test_server *s)
{
    const char *bytes =
        server_value(s, "SELECT confirmed_flush_lsn - '0/0' FROM pg_replication_slots WHERE slot_name = 's'");
    return strtoull(bytes, NULL, 10);
}

const char *lsn_text(walsift_lsn lsn)
{
    return walsift_lsn_format(lsn, test_memory(WALSIFT_LSN_TEXT_SIZE));
}

const char *slot_reaches(walsift_lsn position)
{
    return format_text("SELECT confirmed_flush_lsn >= '%s' FROM pg_replication_slots WHERE slot_name = 's'",
                       lsn_text(position));
}

const char *slot_names(test_server *s)
{
    return server_value(
        s, "SELECT coalesce(string_agg(slot_name, ' ' ORDER BY slot_name), '') FROM pg_replication_slots");
}

void source_promote(test_server *standby)
{
    server_sql(standby, "SELECT pg_promote(false)");
    server_await(standby, "SELECT NOT pg_is_in_recovery()");
}

reader *reader_new(test_server *s, reader_options options)
{
    reader *r = test_memory(sizeof *r);
    r->server = s;
    blob_add(&r->notices, "", 0);
    blob_add(&r->transcript, "", 0);
    walsift_client_options *client = &options.client;
    client->struct_size = sizeof *client;
    options.stream.struct_size = sizeof options.stream;
    client->stream = &options.stream;
    client->conninfo = client->conninfo ? client->conninfo : s->conninfo;
    client->slot = client->slot ? client->slot : "s";
    client->status_interval_ms = client->status_interval_ms ? client->status_interval_ms : STATUS_INTERVAL_MS;
    const char *publication = options.publication ? options.publication : "p";
    if (client->publication_count == 0) {
        client->publications = &publication;
        client->publication_count = 1;
    }
    const walsift_spec *spec = NULL;
    if (walsift_client_new(client, &r->client, &r->error) != WALSIFT_OK ||
        (options.spec && (walsift_spec_new(options.spec, NULL, &spec, &r->error) != WALSIFT_OK ||
                          walsift_client_add_spec(r->client, spec, &r->error) != WALSIFT_OK)))
        fail_test("cannot make a client: %s", r->error.message);
    walsift_spec_release(spec);
    return r;
}

void reader_free(reader *r)
{
    walsift_client_free(r->client);
    blob_free(&r->notices);
    blob_free(&r->transcript);
}

static void end_range(reader *r)
{
    if (r->range_last > r->range_first)
        blob_printf(&r->transcript, "..%ld", r->range_last);
    r->range_first = r->range_last = 0;
}

static void note_row(reader *r, const char *prefix, const walsift_value *first)
{
    char word[24] = "";
    if (first->size < sizeof word && !*prefix)
        memcpy(word, first->data, first->size);
    long id = strtol(word, NULL, 10);
    if (r->range_first > 0 && id == r->range_last + 1) {
        r->range_last = id;
        return;
    }
    end_range(r);
    r->range_first = r->range_last = id;
    blob_printf(&r->transcript, " %s%.*s", prefix, (int)first->size, first->data);
}

bool reader_note(reader *r, const walsift_event *event)
{
    static const char letters[WALSIFT_EVENT_NOTICE + 1] = {
        [WALSIFT_EVENT_BEGIN] = 'B',
        [WALSIFT_EVENT_COMMIT] = 'C',
        [WALSIFT_EVENT_MESSAGE] = 'M',
        [WALSIFT_EVENT_BEGIN_PREPARE] = 'B',
        [WALSIFT_EVENT_PREPARE] = 'P',
        [WALSIFT_EVENT_COMMIT_PREPARED] = 'K',
        [WALSIFT_EVENT_ROLLBACK_PREPARED] = 'R',
        [WALSIFT_EVENT_POSITION] = '@',
        [WALSIFT_EVENT_DISCARD] = 'X',
    };
    if (event->kind == WALSIFT_EVENT_NOTICE) {
        blob_printf(&r->notices, "%s %.*s\n", event->name, (int)event->content.size, event->content.data);
    } else if (event->new_values) {
        note_row(r, event->kind == WALSIFT_EVENT_UPDATE ? "U" : "", event->new_values);
    } else if (event->old_values) {
        note_row(r, "D", event->old_values);
    } else if (event->kind < sizeof letters && letters[event->kind]) {
        end_range(r);
        blob_printf(&r->transcript, " %c", letters[event->kind]);
    }
    if (event->position)
        r->position = event->position;
    return event->position || event->kind == WALSIFT_EVENT_DISCARD;
}

const char *reader_transcript(reader *r)
{
    end_range(r);
    const char *transcript = format_text("%s", r->transcript.data + (r->transcript.size > 0));
    blob_clear(&r->transcript);
    return transcript;
}

walsift_status reader_step(reader *r, int32_t timeout_ms)
{
    const walsift_event *event;
    walsift_status status = walsift_client_wait(r->client, timeout_ms, &event, &r->error);
    if (status == WALSIFT_OK)
        reader_note(r, event);
    return status;
}

static _Noreturn void give_up(reader *r, const char *awaited, walsift_status status)
{
    fail_test("waiting for %s: %s %s\ntranscript: %.500s\nnotices:\n%s\nserver log:\n%s", awaited,
              walsift_status_name(status), status < 0 ? r->error.message : "", reader_transcript(r),
              text_tail(r->notices), file_tail(r->server->process->err_path));
}

const char *reader_take(reader *r, size_t count)
{
    for (double end = seconds_now() + PATIENCE; count > 0;) {
        const walsift_event *event;
        walsift_status status = walsift_client_wait(r->client, PATIENCE * 1000, &event, &r->error);
        if (status != WALSIFT_OK || seconds_now() > end)
            give_up(r, "a transaction", status);
        count -= reader_note(r, event);
    }
    return reader_transcript(r);
}

void reader_ack(reader *r)
{
    cr_assert_eq(walsift_client_ack(r->client, r->position, &r->error), WALSIFT_OK, "%s", r->error.message);
}

walsift_bytes reader_checkpoint(reader *r)
{
    walsift_bytes saved;
    if (walsift_stream_checkpoint(walsift_client_stream(r->client), &saved, &r->error) != WALSIFT_OK)
        fail_test("%s", r->error.message);
    return (walsift_bytes){ memcpy(test_memory(saved.size), saved.data, saved.size), saved.size };
}

static void idle(reader *r, double end, const char *awaited)
{
    walsift_status status = reader_step(r, TURN_MS);
    if (status < 0 || r->transcript.size > 0 || seconds_now() > end)
        give_up(r, awaited, status);
}

void reader_await(reader *r, const char *query)
{
    for (double end = seconds_now() + PATIENCE; strcmp(server_rows(r->server, "%s", query), "t\n") != 0;)
        idle(r, end, query);
}

void reader_await_notice(reader *r, const char *words)
{
    for (double end = seconds_now() + PATIENCE; !strstr(r->notices.data, words);)
        idle(r, end, words);
}

void reader_connect(reader *r)
{
    for (double end = seconds_now() + PATIENCE; !walsift_client_get_counters(r->client)->replicating;) {
        walsift_status status = reader_step(r, 1);
        if (status < 0 || seconds_now() > end)
            give_up(r, "a connection", status);
    }
}

void reader_catch_up(reader *r)
{
    reader_await(
        r,
        format_text(
            "SELECT write_lsn >= '%s' FROM pg_stat_replication JOIN pg_replication_slots ON pid = active_pid"
            " WHERE slot_name = 's'",
            server_lsn_text(r->server)));
}

void reader_expect_failure(reader *r, walsift_status status, const char *sqlstate, const char *words)
{
    walsift_status got;
    for (double end = seconds_now() + PATIENCE; (got = reader_step(r, TURN_MS)) >= 0;) {
        if (seconds_now() > end)
            give_up(r, words, got);
    }
    cr_expect(got == status && r->error.status == got && strcmp(r->error.sqlstate, sqlstate) == 0 &&
                  strstr(r->error.message, words),
              "wanted %s %s \"%s\", got %s %s \"%s\"", walsift_status_name(status), sqlstate, words,
              walsift_status_name(got), r->error.sqlstate, r->error.message);
}

void expect_refusal(reader *r, walsift_status status, const char *sqlstate, const char *words)
{
    reader_expect_failure(r, status, sqlstate, words);
    cr_expect_eq(r->transcript.size, 0, "%s: it gave%s", words, r->transcript.data);
    reader_free(r);
}

uint64_t reader_reconnects(reader *r)
{
    return walsift_client_get_counters(r->client)->reconnects;
}

const walsift_stream_counters *reader_count(reader *r)
{
    return walsift_stream_get_counters(walsift_client_stream(r->client));
}
