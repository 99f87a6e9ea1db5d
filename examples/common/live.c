#include "live.h"

#include "commands.h"
#include "metrics.h"
#include "recvlogical_options.h"
#include "status.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    OPTION_PUBLICATION = INT16_MAX - 200,
    OPTION_CREATE_PUBLICATION,
    OPTION_CREATE_SLOT,
    OPTION_TEMPORARY,
    OPTION_FAILOVER,
    OPTION_STREAMING,
    OPTION_BINARY,
    OPTION_MESSAGES,
    OPTION_ORIGIN,
    OPTION_STATE,
    OPTION_FETCH_UNCHANGED,
    OPTION_CATCH_UP,
    OPTION_CATCH_UP_RANGE,
    OPTION_CHECK,
    OPTION_DROP_SLOT,
    OPTION_METRICS,
    OPTION_AFTER_UPGRADE,
    OPTION_SNAPSHOT,
    OPTION_SCHEMA_CHANGES
};

enum {
    FLAGS_WITHOUT_FACTS = WALSIFT_JSON_WAL2JSON | WALSIFT_JSON_XIDS | WALSIFT_JSON_LSNS |
                          WALSIFT_JSON_TIMESTAMPS | WALSIFT_JSON_NUMBERS_AS_STRINGS,
    CLOSE_TIMEOUT_MS = 5000,
    VERBOSE_INTERVAL_MS = 10000,
    MOST_WORKERS = 64
};

const cli_option live_options[] = {
    { 'S', "slot", "SLOT", "the replication slot" },
    { OPTION_PUBLICATION, "publication", "NAME", "a publication, by its raw name; may be given again" },
    { OPTION_CREATE_PUBLICATION, "create-publication", NULL,
      "derive it from the specs if it and the slot are missing" },
    { OPTION_CREATE_SLOT, "create-slot", NULL, "create the slot if it is missing" },
    { OPTION_TEMPORARY, "temporary", NULL, "create it as a temporary slot, which goes with the connection" },
    { OPTION_FAILOVER, "failover", NULL, "create it as a failover slot, which standbys can take over" },
    { 'E', "endpos", "LSN", "stop after all that commits up to this position" },
    { 'j', "jobs", "WORKERS", "connections that copy tables, or catch up (default 2)" },
    { OPTION_STREAMING, "streaming", NULL, "receive large transactions while they run" },
    { OPTION_BINARY, "binary", NULL, "receive values in binary form" },
    { OPTION_MESSAGES, "messages", NULL, "receive logical decoding messages" },
    { OPTION_ORIGIN, "origin", "any|none",
      "with none, leave out changes that were replicated to the server" },
    { OPTION_STATE, "state", "DIR", "keep the checkpoint and row memory there" },
    { OPTION_FETCH_UNCHANGED, "fetch-unchanged", NULL, "fill in the TOAST values that the server left out" },
    { OPTION_CATCH_UP, "catch-up", NULL,
      "read a backlog through SQL, on up to -j connections, and then stream" },
    { OPTION_CATCH_UP_RANGE, "catch-up-range", "SIZE",
      "the most WAL that one of them decodes at once (default 256MB)" },
    { OPTION_CHECK, "check", NULL, "list every problem with its mend, create nothing, and exit" },
    { OPTION_DROP_SLOT, "drop-slot", NULL, "drop the slot, and exit" },
    { OPTION_METRICS, "metrics", "FILE", "keep the counters there, in Prometheus's text format" },
    { OPTION_AFTER_UPGRADE, "after-upgrade", NULL,
      "go on from the checkpoint on a cluster that pg_upgrade has made" },
    { 0 },
};

const cli_option feed_options[] = {
    { OPTION_SNAPSHOT, "snapshot", NULL, "create the slot, and first write the existing rows as inserts" },
    { OPTION_SCHEMA_CHANGES, "schema-changes", NULL,
      "also write a line for each change to a table or its partitions" },
    { 0 },
};

static walsift_consumer *consumer;
static const char *state_folder;
static bool shows_status;
static int64_t status_line_interval_ms;
static bool has_reports;

bool live_take_option(live_settings *settings, int id, const char *value)
{
    static const char *const origins[] = { "any", "none", NULL };
    walsift_client_options *options = &settings->client;
    switch (id) {
    case 'S':
        options->slot = value;
        break;
    case 'j':
        options->copy_workers = (uint32_t)cli_number("-j", value, 1, MOST_WORKERS);
        break;
    case 'E':
        /* To the stream 0 means no end, and nothing commits before 1 either. */
        settings->shared.stream.end_lsn = cli_lsn("-E", value);
        settings->shared.stream.end_lsn += settings->shared.stream.end_lsn == 0;
        break;
    case OPTION_PUBLICATION:
        append_value(&settings->publications, &settings->publication_count, value);
        break;
    case OPTION_TEMPORARY:
    case OPTION_FAILOVER:
        options->slot_flags |= id == OPTION_TEMPORARY ? WALSIFT_SLOT_TEMPORARY : WALSIFT_SLOT_FAILOVER;
        options->flags |= WALSIFT_CLIENT_CREATE_SLOT;
        break;
    case OPTION_CREATE_PUBLICATION:
        options->flags |= WALSIFT_CLIENT_CREATE_PUBLICATION;
        break;
    case OPTION_CREATE_SLOT:
        options->flags |= WALSIFT_CLIENT_CREATE_SLOT;
        break;
    case OPTION_STREAMING:
        options->flags |= WALSIFT_CLIENT_STREAMING;
        break;
    case OPTION_BINARY:
        options->flags |= WALSIFT_CLIENT_BINARY;
        break;
    case OPTION_MESSAGES:
        options->flags |= WALSIFT_CLIENT_MESSAGES;
        break;
    case OPTION_ORIGIN:
        options->flags |= cli_choice("--origin", value, origins) ? WALSIFT_CLIENT_ORIGIN_NONE : 0U;
        break;
    case OPTION_STATE:
        settings->consumer.state = value;
        break;
    case OPTION_FETCH_UNCHANGED:
    case OPTION_SCHEMA_CHANGES:
        settings->shared.stream.flags |=
            id == OPTION_SCHEMA_CHANGES ? WALSIFT_STREAM_SCHEMA_CHANGES : WALSIFT_STREAM_FETCH_UNCHANGED;
        break;
    case OPTION_CATCH_UP:
        options->flags |= WALSIFT_CLIENT_CATCH_UP;
        break;
    case OPTION_CATCH_UP_RANGE:
        options->catch_up_range_bytes = cli_bytes("--catch-up-range", value);
        break;
    case OPTION_CHECK:
        settings->checks = true;
        break;
    case OPTION_DROP_SLOT:
        settings->drops_slot = true;
        break;
    case OPTION_METRICS:
        settings->metrics = value;
        break;
    case OPTION_AFTER_UPGRADE:
        settings->shared.stream.flags |= WALSIFT_STREAM_AFTER_UPGRADE;
        break;
    case OPTION_SNAPSHOT:
        settings->snapshot = true;
        break;
    default:
        return connection_take_option(&settings->connection, id, value) ||
               recvlogical_take_option(settings, id, value) ||
               stream_take_option(&settings->shared, id, value);
    }
    return true;
}

void live_use_events(live_settings *settings, bool capture)
{
    stream_settings *shared = &settings->shared;
    if ((shared->stream.flags & WALSIFT_STREAM_SCHEMA_CHANGES) && capture)
        cli_usage_error("--schema-changes needs JSON, since a capture has no form for such a change");
    stream_check_format(shared, capture);
    /* A value that an update left alone is not shown, so only a row that is new to the reader needs it. */
    if (!capture && (shared->json.flags & WALSIFT_JSON_CHANGED_ONLY) &&
        (shared->stream.flags & WALSIFT_STREAM_FETCH_UNCHANGED))
        shared->stream.flags = (shared->stream.flags & ~(uint32_t)WALSIFT_STREAM_FETCH_UNCHANGED) |
                               WALSIFT_STREAM_FETCH_ENTERING;
    if (!(shared->json.flags & ~(uint32_t)FLAGS_WITHOUT_FACTS) &&
        stream_output_form(shared, capture) != OUTPUT_RECORDS)
        settings->client.flags |= WALSIFT_CLIENT_FEW_FACTS;
    shared->stream.flags |= WALSIFT_STREAM_CHEAP_MIGRATIONS;
    settings->consumer.flags |= WALSIFT_CONSUMER_EVENTS |
                                (settings->snapshot ? 0U : WALSIFT_CONSUMER_NO_COPY) |
                                (settings->consumer.state ? 0U : WALSIFT_CONSUMER_NO_CHECKPOINTS);
}

/* The library checks -d as it was typed, so that no message shows a password that was badly quoted. */
static void check_usage(live_settings *settings)
{
    if (!settings->client.slot)
        cli_usage_error("-S SLOT is required");
    walsift_client *trial;
    walsift_error error;
    settings->client.conninfo = settings->connection.dbname;
    walsift_status status = walsift_client_new(&settings->client, &trial, &error);
    if (status == WALSIFT_ERR_USAGE)
        cli_usage_error("%s", error.message);
    cli_check(status, &error);
    walsift_client_free(trial);
}

void live_finish_options(live_settings *settings)
{
    static const char *const any_publication[] = { "any" };
    walsift_client_options *options = &settings->client;
    bool only_creates = settings->names_plugin && settings->publication_count == 0 &&
                        (options->flags & WALSIFT_CLIENT_CREATE_SLOT);
    if (!settings->drops_slot && !only_creates)
        return;
    if (settings->checks)
        cli_usage_error("--check changes nothing, so it cannot %s a slot",
                        settings->drops_slot ? "drop" : "create");
    options->publications = any_publication;
    options->publication_count = 1;
    check_usage(settings);
    options->conninfo = connection_string(&settings->connection);
    options->slot_flags |=
        settings->shared.stream.flags & WALSIFT_STREAM_TWO_PHASE ? WALSIFT_SLOT_TWO_PHASE : 0U;
    exit(settings->drops_slot ? command_drop_slot(options) : command_create_slot(options));
}

void live_check(void)
{
    exit(command_check(walsift_consumer_client(consumer)));
}

static void start_reports(const live_settings *settings, walsift_client *client)
{
    uint32_t interval_ms = settings->client.status_interval_ms;
    shows_status = settings->is_verbose || isatty(STDERR_FILENO);
    status_line_interval_ms = !settings->is_verbose ? 0 : interval_ms ? interval_ms : VERBOSE_INTERVAL_MS;
    has_reports = shows_status || settings->metrics;
    if (settings->metrics)
        metrics_start(settings->metrics, settings->client.slot, client);
}

/* The folder would be created, or be in use. A check needs only to know that there would be row memory. */
static void leave_state_alone(live_settings *settings)
{
    static walsift_row_store *store;
    walsift_error error;
    settings->consumer.state = NULL;
    if (settings->snapshot)
        cli_check(walsift_memory_store_new(NULL, &store, &error), &error);
    settings->shared.stream.row_store = store;
}

walsift_consumer *live_open(live_settings *settings)
{
    if (settings->client.slot && settings->publication_count == 0)
        cli_usage_error("--publication NAME is required");
    if (settings->checks && settings->consumer.state)
        leave_state_alone(settings);
    settings->client.publications = settings->publications;
    settings->client.publication_count = (uint32_t)settings->publication_count;
    check_usage(settings);
    settings->client.conninfo = connection_string(&settings->connection);
    settings->client.stream = &settings->shared.stream;
    settings->consumer.client = &settings->client;
    settings->consumer.flags |= WALSIFT_CONSUMER_NOTICES;
    walsift_error error;
    cli_check(walsift_consumer_new(&settings->consumer, &consumer, &error), &error);
    free(settings->publications);
    settings->publications = NULL;
    while (settings->name_list_count > 0)
        free((void *)settings->name_lists[--settings->name_list_count]);
    walsift_client *client = walsift_consumer_client(consumer);
    stream_add_specs(&settings->shared, walsift_stream_filter(walsift_client_stream(client)));
    state_folder = settings->consumer.state;
    if (settings->checks && !walsift_stream_router(walsift_client_stream(client)))
        live_check();
    if (settings->checks)
        return consumer;
    start_reports(settings, client);
    /* A full disk or a size limit then fails the write, and is reported. */
    sigaction(SIGXFSZ, &(struct sigaction){ .sa_handler = SIG_IGN }, NULL);
    signals_start(client);
    return consumer;
}

walsift_status live_next(int32_t timeout_ms, const walsift_step **step, walsift_error *error)
{
    if (has_reports) {
        if (shows_status)
            status_show(walsift_consumer_client(consumer), status_line_interval_ms);
        timeout_ms = timeout_ms < 0 || timeout_ms > STATUS_INTERVAL_MS ? STATUS_INTERVAL_MS : timeout_ms;
    }
    for (;;) {
        walsift_status status = walsift_consumer_next(consumer, timeout_ms, step, error);
        if (has_reports)
            metrics_update(walsift_consumer_client(consumer));
        const walsift_event *event = status == WALSIFT_OK ? (*step)->event : NULL;
        if (!event || event->kind != WALSIFT_EVENT_NOTICE || event->route_count > 0)
            return status == WALSIFT_INTERRUPTED && !signals_ask_to_stop() ? WALSIFT_AGAIN : status;
        cli_say("%.*s", (int)event->content.size, event->content.data);
    }
}

int live_close(walsift_status status, const walsift_error *error)
{
    walsift_client *client = walsift_consumer_client(consumer);
    signals_stop();
    cli_status(NULL);
    int code = status < 0 ? stream_report(walsift_client_stream(client), error) : EXIT_SUCCESS;
    if (status == WALSIFT_ERR_RESYNC && state_folder && !strstr(error->message, "--after-upgrade"))
        cli_say("to start afresh, remove %s and the slot if it is there, and run with --snapshot",
                state_folder);
    /* Nothing is lost if this fails, so it is only worth a word. */
    walsift_error unconfirmed;
    if (walsift_client_close(client, CLOSE_TIMEOUT_MS, &unconfirmed) != WALSIFT_OK && status >= 0)
        cli_report(&unconfirmed, NULL);
    metrics_finish(client);
    return code;
}
