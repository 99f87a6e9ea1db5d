/* walsift-tail: a live stream, filtered and rid of empty transactions, acknowledged once it is written. */
#include "common/live.h"
#include "common/offline.h"
#include "common/output.h"

enum {
    OPTION_FORMAT = FIRST_LONG_OPTION,
    OPTION_SNAPSHOT,
    OPTION_TWO_PHASE
};

enum {
    /* How long part of a transaction may wait in the buffer. */
    LINGER_MS = 20,
    IDLE_CHECK_MS = 500,
    /* When the stream never pauses, what is written is acknowledged in steps of about this size. */
    ACK_BYTES = 4 * 1024 * 1024
};

static const cli_option own_options[] = {
    { OPTION_SNAPSHOT, "snapshot", NULL, "create the slot, and first print the existing rows as inserts" },
    { OPTION_FORMAT, "format", "json|capture", "what to write (default json)" },
    { OPTION_TWO_PHASE, "two-phase", NULL,
      "write prepared transactions at their PREPARE; for captures only" },
    { 0 },
};

const cli_program program = {
    .name = "walsift-tail",
    .synopsis = LIVE_SYNOPSIS " [OPTION]...",
    .about = "Prints a PostgreSQL change stream, and acknowledges each transaction once it is written.",
    .options = { connection_options, live_options, own_options, spec_options, filter_options, json_options,
                 spill_options },
};

typedef struct {
    walsift_client *client;
    event_handler *write;
    void *writer;
    walsift_lsn unacknowledged; /* The last position that has gone into the output. */
} tail;

static walsift_status acknowledge_written(tail *t, walsift_error *error)
{
    if (!t->unacknowledged)
        return output_flush(error);
    walsift_status status = output_sync(error);
    if (status == WALSIFT_OK)
        status = walsift_client_ack(t->client, t->unacknowledged, error);
    t->unacknowledged = 0;
    return status;
}

static walsift_status follow(tail *t, walsift_error *error)
{
    walsift_status status = WALSIFT_OK;
    while (status == WALSIFT_OK) {
        const walsift_event *event;
        int32_t timeout_ms = t->unacknowledged ? 0 : output_buffered() ? LINGER_MS : IDLE_CHECK_MS;
        status = live_wait(timeout_ms, &event, error);
        if (status == WALSIFT_AGAIN) {
            if (timeout_ms == IDLE_CHECK_MS)
                output_is_closed();
            status = acknowledge_written(t, error);
        } else if (status == WALSIFT_OK) {
            status = t->write(t->writer, event, error);
            if (status == WALSIFT_OK && event->position)
                t->unacknowledged = event->position;
            if (status == WALSIFT_OK && event->position && output_unsynced() >= ACK_BYTES)
                status = acknowledge_written(t, error);
        }
    }
    return status;
}

/* If it stopped inside a transaction, a Discard tells the reader so. */
static void write_last_events(tail *t)
{
    const walsift_event *event;
    while (walsift_client_next(t->client, &event, NULL) == WALSIFT_OK)
        t->write(t->writer, event, NULL);
    output_flush(NULL);
}

int main(int argc, char **argv)
{
    live_settings settings = LIVE_SETTINGS_INIT;
    bool capture = false;
    const char *value;
    for (int id; (id = cli_next_option(argc, argv, &value)) != 0;) {
        if (id == OPTION_FORMAT)
            capture = format_is_capture(value);
        else if (id == OPTION_SNAPSHOT)
            settings.shared.stream.flags |= WALSIFT_STREAM_SYNC;
        else if (id == OPTION_TWO_PHASE)
            settings.shared.stream.flags |= WALSIFT_STREAM_TWO_PHASE;
        else
            live_take_option(&settings, id, value);
    }
    cli_operand(argc, argv, NULL);
    if ((settings.shared.stream.flags & WALSIFT_STREAM_TWO_PHASE) && !capture)
        cli_usage_error("--two-phase needs --format capture");
    if (settings.shared.stream.flags & WALSIFT_STREAM_SYNC)
        settings.client.flags |= WALSIFT_CLIENT_CREATE_SLOT;
    stream_check_format(&settings.shared, capture);
    output_open(stream_output_form(&settings.shared, capture), live_keepalive);

    tail t = { .client = live_open(&settings) };
    walsift_encoder *encoder = NULL;
    walsift_json *json = NULL;
    walsift_error error;
    settings.shared.json.catalog = walsift_client_catalog(t.client);
    cli_check(capture ? walsift_encoder_new(NULL, &encoder, &error)
                      : walsift_json_new(&settings.shared.json, &json, &error),
              &error);
    t.write = capture ? write_capture : write_json;
    t.writer = capture ? (void *)encoder : json;

    walsift_status status = follow(&t, &error);
    walsift_status acknowledged = acknowledge_written(&t, status < 0 ? NULL : &error);
    int code = live_close(status < 0 ? status : acknowledged, &error);
    write_last_events(&t);
    walsift_encoder_free(encoder);
    walsift_json_free(json);
    walsift_client_free(t.client);
    return code;
}
