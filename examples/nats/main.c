/* walsift-nats: a live stream fanned out to NATS JetStream, acknowledged once the broker has stored it. */
#include "../common/clock.h"
#include "../common/live.h"
#include "publisher.h"

#include <signal.h>
#include <string.h>

enum {
    OPTION_NATS = FIRST_LONG_OPTION,
    OPTION_STREAM,
    OPTION_REPLICAS,
    OPTION_PARTITIONS,
    OPTION_DUPLICATE_WINDOW,
    OPTION_BROKER_TIMEOUT,
    OPTION_MAX_HELD
};

enum {
    MOST_REPLICAS = 5,
    DEFAULT_TIMEOUT_SECONDS = 60,
    /* The longest wait for the broker before a look at the database. */
    TURN_MS = 5,
    /* How long the broker may take over the backlog after a signal. */
    GRACE_MS = 2000
};

static const cli_option own_options[] = {
    { OPTION_NATS, "nats", "URL", "the broker: nats://host:port, or several with commas between them" },
    { OPTION_STREAM, "stream", "NAME", "the JetStream stream, which is created if it is absent" },
    { OPTION_REPLICAS, "replicas", "N", "how many nodes keep a new stream (default 3 on a cluster)" },
    { OPTION_PARTITIONS, "partitions", "N", "how many partitions a new stream has (default 16)" },
    { OPTION_DUPLICATE_WINDOW, "duplicate-window", "SECONDS",
      "how long a new stream drops replays (default 120)" },
    { OPTION_BROKER_TIMEOUT, "broker-timeout", "SECONDS", "how long to retry a message (default 60)" },
    { OPTION_MAX_HELD, "max-held", "SIZE",
      "memory for a transaction's rows with deferrable keys (default 1GB)" },
    { 0 },
};

const cli_program program = {
    .name = "walsift-nats",
    .synopsis = LIVE_SYNOPSIS " --nats URL --stream NAME [OPTION]...",
    .about = "Publishes each row change of a PostgreSQL change stream to NATS JetStream, in order per key.",
    .options = { connection_options, live_options, feed_options, own_options, spec_options, filter_options,
                 format_options, json_options, spill_options, recvlogical_options },
};

static bool take_option(broker_settings *settings, int id, const char *value)
{
    if (id == OPTION_NATS)
        settings->urls = value;
    else if (id == OPTION_STREAM)
        settings->stream = value;
    else if (id == OPTION_REPLICAS)
        settings->replicas = (uint32_t)cli_number("--replicas", value, 1, MOST_REPLICAS);
    else if (id == OPTION_PARTITIONS)
        settings->partitions = (uint32_t)cli_number("--partitions", value, 1, MOST_PARTITIONS);
    else if (id == OPTION_DUPLICATE_WINDOW)
        settings->window_seconds = (uint32_t)cli_number("--duplicate-window", value, 1, INT32_MAX);
    else if (id == OPTION_BROKER_TIMEOUT)
        settings->timeout_seconds = (uint32_t)cli_number("--broker-timeout", value, 1, INT32_MAX);
    else
        return false;
    return true;
}

static walsift_status drain(outbox *o, walsift_error *error)
{
    walsift_status status = WALSIFT_OK;
    int64_t deadline = INT64_MAX;
    while (status == WALSIFT_OK && !outbox_is_empty(o) && now_ms() < deadline) {
        if (signals_ask_to_stop() && deadline == INT64_MAX)
            deadline = now_ms() + GRACE_MS;
        status = outbox_work(o, TURN_MS, error);
    }
    return status;
}

/* A checkpoint may only cover what the broker has stored. */
static walsift_status commit(walsift_consumer *consumer, outbox *o, walsift_error *error)
{
    walsift_status status = drain(o, error);
    return status != WALSIFT_OK ? status
           : outbox_is_empty(o) ? walsift_consumer_commit(consumer, error)
                                : WALSIFT_INTERRUPTED;
}

/* WALSIFT_AGAIN if there is no step, or no room. */
static walsift_status take_step(walsift_consumer *consumer, publisher *p, walsift_error *error)
{
    if (outbox_is_full(p->outbox))
        return signals_ask_to_stop() ? WALSIFT_INTERRUPTED : WALSIFT_AGAIN;
    const walsift_step *step;
    walsift_status status = live_next(outbox_is_empty(p->outbox) ? -1 : 0, &step, error);
    if (status == WALSIFT_ERR_LIMIT && strstr(error->message, "deferrable"))
        return fail(error, status, "%s; raise --max-held", error->message);
    if (status != WALSIFT_OK)
        return status;
    bool has_state = walsift_consumer_state(consumer) != NULL;
    if (step->kind == WALSIFT_STEP_COMMIT)
        return has_state ? commit(consumer, p->outbox, error) : WALSIFT_OK;
    status = publisher_add(p, step->event, error);
    /* Without a checkpoint, each transaction is acknowledged as soon as the broker has it. */
    return status == WALSIFT_OK && !has_state && step->event->position
               ? outbox_add_position(p->outbox, step->event->position, error)
               : status;
}

static walsift_status follow(walsift_consumer *consumer, publisher *p, walsift_error *error)
{
    walsift_status taken;
    while ((taken = take_step(consumer, p, error)) == WALSIFT_OK || taken == WALSIFT_AGAIN) {
        walsift_status status = outbox_work(p->outbox, taken == WALSIFT_AGAIN ? TURN_MS : 0, error);
        if (status != WALSIFT_OK)
            return status;
    }
    /* All that came before a bad change still goes out. */
    walsift_error later;
    walsift_status drained = drain(p->outbox, taken < 0 ? &later : error);
    return taken < 0 ? taken : drained;
}

static walsift_status run(walsift_consumer *consumer, const broker *b, walsift_json_options json_settings,
                          walsift_error *error)
{
    publisher p = { .broker = b,
                    .client = walsift_consumer_client(consumer),
                    .options = &json_settings,
                    .run = (uint64_t)nats_NowInNanoSeconds() };
    walsift_value_reader_options reader_settings = WALSIFT_INIT(walsift_value_reader_options);
    reader_settings.catalog = json_settings.catalog = walsift_client_catalog(p.client);
    walsift_status status = walsift_json_new(&json_settings, &p.json, error);
    if (status == WALSIFT_OK) {
        walsift_json_set_position(p.json,
                                  walsift_stream_get_counters(walsift_client_stream(p.client))->delivered);
        status = walsift_value_reader_new(&reader_settings, &p.reader, error);
    }
    if (status == WALSIFT_OK)
        status = outbox_new(b, p.client, &p.outbox, error);
    if (status == WALSIFT_OK)
        status = follow(consumer, &p, error);
    outbox_free(p.outbox);
    walsift_value_reader_free(p.reader);
    walsift_json_free(p.json);
    return status;
}

int main(int argc, char **argv)
{
    static live_settings settings = LIVE_SETTINGS_INIT;
    broker_settings wanted = { .timeout_seconds = DEFAULT_TIMEOUT_SECONDS };
    const char *value;
    for (int id; (id = cli_next_option(argc, argv, &value)) != 0;) {
        if (id == OPTION_MAX_HELD)
            settings.consumer.max_held_bytes = cli_bytes("--max-held", value);
        else if (!take_option(&wanted, id, value))
            live_take_option(&settings, id, value);
    }
    cli_operand(argc, argv, NULL);
    live_finish_options(&settings);
    if (!settings.checks)
        broker_check_settings(&wanted);
    live_use_events(&settings, false);
    format_use_keyed(&settings.shared.json);
    settings.consumer.flags |= WALSIFT_CONSUMER_WHOLE_TRANSACTIONS;
    signal(SIGPIPE, SIG_IGN);

    /* The client connects only when it is asked for an event, so a wrong broker leaves no slot behind. */
    walsift_consumer *consumer = live_open(&settings);
    broker b;
    walsift_error error;
    walsift_status status = broker_open(&b, &wanted, &error);
    if (status == WALSIFT_OK)
        status = run(consumer, &b, settings.shared.json, &error);
    int code = live_close(status, &error);
    walsift_consumer_free(consumer);
    broker_close(&b);
    return code;
}
