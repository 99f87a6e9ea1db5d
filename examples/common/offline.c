#include "offline.h"

#include "formatter.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    CHUNK_BYTES = 128 * 1024
};

/* What the options say of the database, or NULL. It lasts as long as the stream. */
static walsift_catalog *catalog;

const char *offline_read_arguments(int argc, char **argv, stream_settings *settings)
{
    const char *value;
    for (int id; (id = cli_next_option(argc, argv, &value)) != 0;)
        stream_take_option(settings, id, value);
    return cli_operand(argc, argv, "FILE");
}

walsift_stream *offline_stream(stream_settings *settings)
{
    walsift_stream *stream;
    walsift_error error;
    settings->stream.flags |= WALSIFT_STREAM_OFFLINE;
    if (!(settings->stream.flags & WALSIFT_STREAM_ROUTER))
        settings->stream.flags |=
            WALSIFT_STREAM_KEEP_EMPTY | WALSIFT_STREAM_TWO_PHASE | WALSIFT_STREAM_KEEPALIVES;
    if (settings->time_zone) {
        walsift_database_facts facts = WALSIFT_INIT(walsift_database_facts);
        facts.time_zone = settings->time_zone;
        cli_check(walsift_catalog_new(NULL, &catalog, &error), &error);
        cli_check(walsift_catalog_set_database(catalog, &facts, &error), &error);
        settings->stream.catalog = catalog;
    }
    settings->stream.framing = WALSIFT_FRAMING_DETECT;
    cli_check(walsift_stream_new(&settings->stream, &stream, &error), &error);
    stream_add_specs(settings, walsift_stream_filter(stream));
    return stream;
}

static walsift_status put_on_output(void *destination, const walsift_event *event, walsift_bytes bytes,
                                    walsift_error *error)
{
    (void)destination;
    (void)event;
    return output_write(bytes, error);
}

static walsift_status write_formatted(void *context, const walsift_event *event, walsift_error *error)
{
    formatter *f = context;
    f->formatted = NULL;
    return formatter_write(f, NULL, event, error);
}

int offline_print(walsift_stream *stream, const char *path, stream_settings *settings, bool capture)
{
    stream_check_format(settings, capture);
    output_open(stream_output_form(settings, capture), NULL);
    formatter f = { .put = put_on_output };
    formatter_open(&f, settings, capture);
    int code = offline_run(stream, path, write_formatted, &f);
    formatter_close(&f);
    return code;
}

walsift_status write_capture(void *context, const walsift_event *event, walsift_error *error)
{
    walsift_bytes frame;
    walsift_status status = walsift_encoder_write(context, event, &frame, error);
    return status == WALSIFT_OK ? output_write(frame, error) : status;
}

static walsift_status cannot_read(const char *name, walsift_error *error)
{
    return fail(error, WALSIFT_ERR_IO, "cannot read %s: %s", name, strerror(errno));
}

static walsift_status feed_chunk(walsift_stream *stream, int input, const char *name, walsift_error *error)
{
    static char chunk[CHUNK_BYTES];
    /* The read may block, as in a pipe from a live program, and whoever reads us should not wait for that. */
    walsift_status status = output_flush(error);
    if (status != WALSIFT_OK)
        return status;
    ssize_t size = read(input, chunk, sizeof chunk);
    if (size > 0)
        return walsift_stream_feed(stream, chunk, (size_t)size, error);
    if (size == 0)
        walsift_stream_finish(stream);
    return size == 0 || errno == EINTR ? WALSIFT_OK : cannot_read(name, error);
}

int offline_run(walsift_stream *stream, const char *path, event_handler *handle, void *context)
{
    bool piped = !path || strcmp(path, "-") == 0;
    if (!path && isatty(STDIN_FILENO))
        cli_usage_error("give it a FILE, or pipe a capture into it");
    walsift_error error;
    int input = piped ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
    walsift_status status = input < 0 ? cannot_read(path, &error) : WALSIFT_OK;
    while (status == WALSIFT_OK) {
        const walsift_event *event;
        status = walsift_stream_next(stream, &event, &error);
        if (status == WALSIFT_AGAIN)
            status = feed_chunk(stream, input, piped ? "standard input" : path, &error);
        else if (status == WALSIFT_OK && event->kind == WALSIFT_EVENT_NOTICE && event->route_count == 0)
            cli_say("%.*s", (int)event->content.size, event->content.data);
        else if (status == WALSIFT_OK)
            status = handle(context, event, &error);
    }

    walsift_status flushed = output_flush(status < 0 ? NULL : &error);
    int code = status < 0 || flushed < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
    /* A reader that has seen enough, such as head, needs no message. */
    if (code != EXIT_SUCCESS && !(error.status == WALSIFT_ERR_IO && output_is_closed()))
        stream_report(stream, &error);
    if (!piped && input >= 0)
        close(input);
    walsift_stream_free(stream);
    walsift_catalog_free(catalog);
    return code;
}
