#include "live.h"

#include "status.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    OPTION_PUBLICATION = INT16_MAX - 200,
    OPTION_CREATE_SLOT,
    OPTION_TEMPORARY,
    OPTION_FAILOVER,
    OPTION_STREAMING,
    OPTION_BINARY,
    OPTION_MESSAGES,
    OPTION_ORIGIN
};

enum {
    CLOSE_TIMEOUT_MS = 5000,
    MOST_WORKERS = 64
};

const cli_option live_options[] = {
    { 'S', "slot", "SLOT", "the replication slot" },
    { OPTION_PUBLICATION, "publication", "NAME", "a publication, by its raw name; may be given again" },
    { OPTION_CREATE_SLOT, "create-slot", NULL, "create the slot if it is missing" },
    { OPTION_TEMPORARY, "temporary", NULL, "create it as a temporary slot, which goes with the connection" },
    { OPTION_FAILOVER, "failover", NULL, "create it as a failover slot, which standbys can take over" },
    { 'E', "endpos", "LSN", "stop after all that commits up to this position" },
    { 'j', "jobs", "WORKERS", "connections that copy tables (default 2)" },
    { OPTION_STREAMING, "streaming", NULL, "receive large transactions while they run" },
    { OPTION_BINARY, "binary", NULL, "receive values in binary form" },
    { OPTION_MESSAGES, "messages", NULL, "receive logical decoding messages" },
    { OPTION_ORIGIN, "origin", "any|none",
      "with none, leave out changes that were replicated to the server" },
    { 0 },
};

static walsift_client *volatile client;
static volatile sig_atomic_t stopping;
static bool on_terminal;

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
    default:
        return connection_take_option(&settings->connection, id, value) ||
               stream_take_option(&settings->shared, id, value);
    }
    return true;
}

static void stop(int signal_number)
{
    (void)signal_number;
    stopping = 1;
    if (client)
        walsift_client_interrupt(
            client); // NOLINT(bugprone-signal-handler,cert-sig30-c): it is made for this.
}

static walsift_client *new_client(const walsift_client_options *options)
{
    walsift_client *made;
    walsift_error error;
    walsift_status status = walsift_client_new(options, &made, &error);
    if (status == WALSIFT_ERR_USAGE)
        cli_usage_error("%s", error.message);
    cli_check(status, &error);
    return made;
}

walsift_client *live_open(live_settings *settings)
{
    if (!settings->client.slot)
        cli_usage_error("-S SLOT is required");
    if (settings->publication_count == 0)
        cli_usage_error("--publication NAME is required");
    settings->client.publications = settings->publications;
    settings->client.publication_count = (uint32_t)settings->publication_count;
    settings->client.stream = &settings->shared.stream;

    /* The library checks -d as it was typed, so that no message shows a password that was badly quoted. */
    settings->client.conninfo = settings->connection.dbname;
    walsift_client *made = new_client(&settings->client);
    settings->client.conninfo = connection_string(&settings->connection);
    if (settings->client.conninfo != settings->connection.dbname) {
        walsift_client_free(made);
        made = new_client(&settings->client);
    }
    free(settings->publications);
    client = made;
    stream_add_specs(&settings->shared, walsift_stream_filter(walsift_client_stream(made)));

    on_terminal = isatty(STDERR_FILENO);
    struct sigaction action = { .sa_handler = stop };
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    return made;
}

walsift_status live_wait(int32_t timeout_ms, const walsift_event **event, walsift_error *error)
{
    if (on_terminal) {
        status_show(client);
        timeout_ms = timeout_ms < 0 || timeout_ms > STATUS_INTERVAL_MS ? STATUS_INTERVAL_MS : timeout_ms;
    }
    for (;;) {
        walsift_status status = walsift_client_wait(client, timeout_ms, event, error);
        if (status != WALSIFT_OK || (*event)->kind != WALSIFT_EVENT_NOTICE)
            return status;
        cli_say("%.*s", (int)(*event)->content.size, (*event)->content.data);
    }
}

int32_t live_keepalive(void)
{
    return stopping ? -1 : !client ? STATUS_INTERVAL_MS : walsift_client_keepalive(client);
}

int live_close(walsift_status status, const walsift_error *error)
{
    walsift_client *closing = client;
    client = NULL;
    cli_status(NULL);
    int code = status < 0 ? stream_report(walsift_client_stream(closing), error) : EXIT_SUCCESS;
    /* Nothing is lost if this fails, so it is only worth a word. */
    walsift_error unconfirmed;
    if (walsift_client_close(closing, CLOSE_TIMEOUT_MS, &unconfirmed) != WALSIFT_OK && status >= 0)
        cli_report(&unconfirmed, NULL);
    return code;
}
