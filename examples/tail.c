/* walsift-tail: a live stream, filtered and rid of empty transactions, acknowledged once it is written. */
#include "common/append.h"
#include "common/live.h"
#include "common/writer.h"

#include <stdlib.h>
#include <string.h>

enum {
    OPTION_FORMAT = FIRST_LONG_OPTION,
    OPTION_ENABLE_TWO_PHASE
};

enum {
    /* How long part of a transaction may wait in the buffer. */
    LINGER_MS = 20,
    IDLE_CHECK_MS = 500,
    BATCH_BYTES = 4 * 1024 * 1024
};

static const cli_option own_options[] = {
    { 'f', "file", "FILE",
      "append there exactly once, with the state in FILE.state unless --state is given" },
    { OPTION_FORMAT, "format", "FORMAT", "what to write: json (default), " FORMAT_NAMES " or capture" },
    { 't', "two-phase", NULL, "write prepared transactions at their PREPARE; for captures only" },
    { OPTION_ENABLE_TWO_PHASE, "enable-two-phase", NULL, "the same" },
    { 0 },
};

const cli_program program = {
    .name = "walsift-tail",
    .synopsis = LIVE_SYNOPSIS " [OPTION]...",
    .about = "Prints a PostgreSQL change stream, and acknowledges each transaction once it is written.",
    .options = { connection_options, live_options, feed_options, own_options, spec_options, filter_options,
                 json_options, spill_options, recvlogical_options },
};

static event_writer writer;
static destination out;

static walsift_status take(walsift_consumer *consumer, const walsift_step *step, walsift_error *error)
{
    bool commits = step->kind == WALSIFT_STEP_COMMIT;
    walsift_status status =
        commits ? writer_finish(&writer, error) : writer_take(&writer, step->event, error);
    if (status == WALSIFT_OK)
        status = commits ? output_sync(error) : writer_write(&writer, &out, step->event, error);
    return status == WALSIFT_OK && commits ? walsift_consumer_commit(consumer, error) : status;
}

static walsift_status follow(walsift_consumer *consumer, walsift_error *error)
{
    walsift_status status = WALSIFT_OK;
    while (status == WALSIFT_OK) {
        const walsift_step *step;
        status = live_next(output_buffered() ? LINGER_MS : IDLE_CHECK_MS, &step, error);
        if (status == WALSIFT_OK) {
            status = take(consumer, step, error);
        } else if (status == WALSIFT_AGAIN && out.file) {
            status = signals_take_hangup() ? walsift_output_reopen(out.file, error) : WALSIFT_OK;
        } else if (status == WALSIFT_AGAIN) {
            output_is_closed();
            status = output_flush(error);
        }
    }
    return status;
}

/* All that came before a change which cannot be written is still acknowledged. */
static void commit_complete(walsift_consumer *consumer)
{
    const walsift_step *step;
    walsift_error ignored;
    if (walsift_consumer_stop(consumer, &step, NULL) == WALSIFT_OK)
        take(consumer, step, &ignored);
}

/* If it stopped inside a transaction, a Discard tells the reader so. */
static void write_last_events(walsift_consumer *consumer)
{
    walsift_error ignored;
    const walsift_event *event;
    while (!out.file && walsift_client_next(walsift_consumer_client(consumer), &event, NULL) == WALSIFT_OK) {
        writer_take(&writer, event, &ignored);
        writer_write(&writer, &out, event, &ignored);
    }
    writer_finish(&writer, &ignored);
    output_flush(NULL);
    if (out.file)
        walsift_state_roll_back(walsift_consumer_state(consumer), NULL);
}

static void open_file(walsift_state *state, const char *path, output_form form)
{
    walsift_error error;
    append_check_path(path, form);
    const char *first = walsift_state_get_checkpoint(state).size == 0 ? append_prepare_path(path, form) : "";
    cli_check(walsift_state_add_output(state, "file", path, &out.file, &error), &error);
    cli_check(walsift_output_write(out.file, NULL, (walsift_bytes){ first, strlen(first) }, &error), &error);
    signals_catch_hangup();
}

int main(int argc, char **argv)
{
    static live_settings settings = LIVE_SETTINGS_INIT;
    static char *beside_file;
    bool capture = false;
    const char *value, *path = NULL;
    for (int id; (id = cli_next_option(argc, argv, &value)) != 0;) {
        if (id == OPTION_FORMAT)
            capture = format_is_capture(&settings.shared.json, value);
        else if (id == 'f')
            path = strcmp(value, "-") == 0 ? NULL : value;
        else if (id == 't' || id == OPTION_ENABLE_TWO_PHASE)
            settings.shared.stream.flags |= WALSIFT_STREAM_TWO_PHASE;
        else
            live_take_option(&settings, id, value);
    }
    cli_operand(argc, argv, NULL);
    live_finish_options(&settings);
    if ((settings.shared.stream.flags & WALSIFT_STREAM_TWO_PHASE) && !capture)
        cli_usage_error("--two-phase needs --format capture");
    if (path && !settings.consumer.state)
        settings.consumer.state = beside_file = cli_format("%s.state", path);
    live_use_events(&settings, capture);
    settings.consumer.flags |=
        (format_use_keyed(&settings.shared.json) ? 0U : WALSIFT_CONSUMER_KEEP_KEY_CHANGES) |
        (path ? WALSIFT_CONSUMER_WHOLE_COPIES : WALSIFT_CONSUMER_NO_RESUME);
    settings.consumer.batch_bytes = path ? 0 : BATCH_BYTES;
    output_form form = stream_output_form(&settings.shared, capture);
    if (!path && !settings.checks)
        output_open(form, signals_ask_to_stop);

    walsift_consumer *consumer = live_open(&settings);
    if (path)
        open_file(walsift_consumer_state(consumer), path, form);
    writer_open(&writer, walsift_consumer_client(consumer), &settings.shared, capture, path != NULL);
    walsift_error error;
    walsift_status status = follow(consumer, &error);
    if (status < 0 && status != WALSIFT_ERR_IO)
        commit_complete(consumer);
    int code = live_close(status, &error);
    write_last_events(consumer);
    writer_close(&writer);
    walsift_consumer_free(consumer);
    free(beside_file);
    return code;
}
