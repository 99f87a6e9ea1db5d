/* Makes a client from its options, and frees it. */
#include "pq/client/client.h"

#include "base/options.h"
#include "pq/connection/failure.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    KNOWN_FLAGS = (WALSIFT_CLIENT_CATCH_UP << 1) - 1,
    FREE_TIMEOUT_MS = 1000
};

static walsift_status load_options(walsift_client_options *options, const walsift_client_options *given,
                                   walsift_error *error)
{
    TRY(walsift_options_load(options, sizeof *options, given, error));
    TRY(walsift_options_check_flags(options->flags, KNOWN_FLAGS, error));
    TRY(walsift_options_check_flags(options->slot_flags, KNOWN_SLOT_FLAGS, error));
    options->conninfo = options->conninfo ? options->conninfo : "";
    options->status_interval_ms = options->status_interval_ms ? options->status_interval_ms : 10000;
    options->reconnect_min_ms = options->reconnect_min_ms ? options->reconnect_min_ms : 50;
    options->reconnect_max_ms = options->reconnect_max_ms ? options->reconnect_max_ms : 5000;
    options->poll_interval_ms = options->poll_interval_ms ? options->poll_interval_ms : 5000;
    options->copy_workers = options->copy_workers ? options->copy_workers : 2;
    options->copy_split_bytes = options->copy_split_bytes ? options->copy_split_bytes : 64 << 20;
    options->catch_up_range_bytes = options->catch_up_range_bytes ? options->catch_up_range_bytes : 256 << 20;
    TRY(walsift_slot_check_name(options->slot, error));
    TRY(walsift_failure_check_conninfo(options->conninfo, error));
    if (options->publication_count == 0 || !options->publications)
        return FAIL(error, WALSIFT_ERR_USAGE, "at least one publication is required");
    for (uint32_t i = 0; i < options->publication_count; i++) {
        if (!options->publications[i] || !*options->publications[i])
            return FAIL(error, WALSIFT_ERR_USAGE, "a publication's name is empty");
    }
    if (options->copy_workers > MOST_WORKERS)
        return FAIL(error, WALSIFT_ERR_USAGE, "at most %d workers can copy", MOST_WORKERS);
    return WALSIFT_OK;
}

static const char *after(const char *string)
{
    return string + strlen(string) + 1;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* The publications are sorted, because a checkpoint compares the plugin's options as text. */
static walsift_status keep_strings(client_context *context, buffer *strings, walsift_error *error)
{
    const walsift_client_options *options = &context->options;
    buffer identifiers = { .allocator = strings->allocator };
    buffer_add_string(strings, options->conninfo);
    buffer_add_string(strings, options->slot);
    const char **names = walsift_alloc_zeroed(strings->allocator, options->publication_count, sizeof *names);
    if (!names)
        return FAIL_NOMEM(error);
    memcpy(names, options->publications, options->publication_count * sizeof *names);
    qsort(names, options->publication_count, sizeof *names, compare_names);
    for (uint32_t i = 0; i < options->publication_count; i++) {
        buffer_add_text(strings, i ? "," : "");
        buffer_add_literal(strings, names[i]);
        buffer_add_text(&identifiers, i ? "," : "");
        buffer_add_identifier(&identifiers, names[i]);
    }
    walsift_dealloc(strings->allocator, names);
    buffer_add_u8(strings, 0);
    buffer_add_text(strings, "publication_names ");
    buffer_add_literal(strings, buffer_text(&identifiers));
    buffer_add_text(strings, context->stream_flags & WALSIFT_STREAM_TWO_PHASE ? ", two_phase 'on'" : "");
    buffer_add_text(strings, options->flags & WALSIFT_CLIENT_MESSAGES ? ", messages 'true'" : "");
    buffer_add_string(strings, options->flags & WALSIFT_CLIENT_ORIGIN_NONE ? ", origin 'none'" : "");
    buffer_add_text(strings, "'publication_names', ");
    buffer_add_literal(strings, buffer_text(&identifiers));
    buffer_add_text(strings, options->flags & WALSIFT_CLIENT_MESSAGES ? ", 'messages', 'true'" : "");
    buffer_add_string(strings, options->flags & WALSIFT_CLIENT_ORIGIN_NONE ? ", 'origin', 'none'" : "");
    bool failed = strings->failed || identifiers.failed;
    walsift_buffer_free(&identifiers);
    if (failed)
        return FAIL_NOMEM(error);
    context->endpoint.conninfo = strings->data;
    context->options.slot = after(context->endpoint.conninfo);
    context->publications = after(context->options.slot);
    context->plugin_options = after(context->publications);
    context->function_options = after(context->plugin_options);
    return WALSIFT_OK;
}

static walsift_status make_stream(walsift_client *client, walsift_error *error)
{
    client_context *context = &client->context;
    walsift_stream_options options;
    TRY(walsift_options_load(&options, sizeof options, context->options.stream, error));
    if (options.flags & (WALSIFT_STREAM_OFFLINE | WALSIFT_STREAM_ASK_FOR_FACTS))
        return FAIL(error, WALSIFT_ERR_USAGE,
                    "a client's stream is neither offline nor asks the caller for facts");
    walsift_catalog_options catalog = { sizeof catalog, 0, &context->endpoint.allocator };
    TRY(walsift_catalog_new(&catalog, &context->catalog, error));
    /* A row that enters a filter, or a part of a copy, has to come whole. */
    if (options.row_store || (options.flags & WALSIFT_STREAM_RESUME_COPIES))
        options.flags |= WALSIFT_STREAM_FETCH_ENTERING;
    context->stream_flags = options.flags | (options.checkpoint.size ? WALSIFT_STREAM_STRICT : 0U);
    context->end_lsn = options.end_lsn;
    options.flags |= WALSIFT_STREAM_KEEPALIVES | WALSIFT_STREAM_ASK_FOR_FACTS | WALSIFT_STREAM_ASK_FOR_ABORTS;
    context->heartbeat = options.heartbeat;
    options.heartbeat = (walsift_heartbeat){ &client->feedback, walsift_feedback_beat };
    options.framing = WALSIFT_FRAMING_CAPTURE;
    options.allocator = &context->endpoint.allocator;
    options.catalog = context->catalog;
    TRY(walsift_stream_new(&options, &context->stream, error));
    return walsift_stream_share_history(context->stream, context->catalog, error);
}

static walsift_status set_up(walsift_client *client, walsift_error *error)
{
    client_context *context = &client->context;
    walsift_client_options *options = &context->options;
    TRY(make_stream(client, error));
    if (context->stream_flags & WALSIFT_STREAM_TWO_PHASE)
        options->slot_flags |= WALSIFT_SLOT_TWO_PHASE;
    else if (options->slot_flags & WALSIFT_SLOT_TWO_PHASE)
        return FAIL(error, WALSIFT_ERR_USAGE, "a two-phase slot needs WALSIFT_STREAM_TWO_PHASE");
    if ((options->flags & WALSIFT_CLIENT_STREAMING) && (options->flags & WALSIFT_CLIENT_MESSAGES) &&
        !(context->stream_flags & WALSIFT_STREAM_UNCERTAIN_MESSAGES)) {
        options->flags &= ~(uint32_t)WALSIFT_CLIENT_STREAMING;
        walsift_notify(&client->notices, "",
                       "streaming is left off, because with it the server does not say which "
                       "messages a rolled-back savepoint undid");
    }
    if (options->start_lsn && (context->stream_flags & WALSIFT_STREAM_SYNC))
        return FAIL(error, WALSIFT_ERR_USAGE,
                    "a copy of the tables would miss the changes before a position to start at");
    TRY(keep_strings(context, &client->strings, error));
    if (walsift_stream_sync(context->stream) &&
        !(client->copier = walsift_copier_new(context, &client->poll)))
        return FAIL_NOMEM(error);
    client->startup.copier = client->copier;
    int sockets[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, sockets) != 0)
        return FAIL(error, WALSIFT_ERR_IO, "cannot make a pair of sockets; are too many files open?");
    memcpy(client->wait.sockets, sockets, sizeof sockets);
    return WALSIFT_OK;
}

walsift_status walsift_client_new(const walsift_client_options *options, walsift_client **out,
                                  walsift_error *error)
{
    *out = NULL;
    walsift_client_options chosen;
    TRY(load_options(&chosen, options, error));
    walsift_allocator allocator = allocator_or_default(chosen.allocator);
    walsift_client *client = walsift_alloc(&allocator, sizeof *client);
    if (!client)
        return FAIL_NOMEM(error);
    const client_context *context = &client->context;
    *client = (walsift_client){
        .context = { .options = chosen,
                     .endpoint = { allocator, NULL, chosen.connect_timeout_ms, walsift_notice_queue_receive,
                                   &client->notices, chosen.password },
                     .replication = &client->replication,
                     .notices = &client->notices,
                     .usage = &client->usage,
                     .server = &client->server,
                     .objects = &client->objects },
        .strings.allocator = &context->endpoint.allocator,
        .notices.allocator = &context->endpoint.allocator,
        .objects.allocator = &context->endpoint.allocator,
        .catalog = { .context = context, .fetch.snapshot.allocator = &context->endpoint.allocator },
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .intake.frames.allocator = &context->endpoint.allocator,
        .catch_up.context = context,
        .recoder.out.allocator = &context->endpoint.allocator,
        .usage.room_bytes = -1,
        .startup = { .context = &client->context,
                     .catalog = &client->catalog,
                     .recoder = &client->recoder,
                     .catch_up = &client->catch_up,
                     .problems = { .memory.allocator = &context->endpoint.allocator,
                                   .all.allocator = &context->endpoint.allocator },
                     .server = &client->server,
                     .session = &client->replication,
                     .feedback = &client->feedback },
        .feedback.context = context,
        .wait.sockets = { -1, -1 },
    };
    walsift_poll_init(&client->poll, context);
    walsift_status status = set_up(client, error);
    if (status == WALSIFT_OK)
        *out = client;
    else
        walsift_client_free(client);
    return status;
}

void walsift_client_free(walsift_client *client)
{
    if (!client)
        return;
    walsift_client_close(client, FREE_TIMEOUT_MS, NULL);
    while (walsift_notice_queue_next(&client->notices)) {
    }
    for (int i = 0; i < 2 && client->wait.sockets[i] >= 0; i++)
        close(client->wait.sockets[i]);
    walsift_copier_free(client->copier);
    walsift_poll_free(&client->poll);
    walsift_intake_reset(&client->intake);
    walsift_recoder_free(&client->recoder);
    walsift_problems_clear(&client->startup.problems);
    walsift_stream_free(client->context.stream);
    walsift_catalog_free(client->context.catalog);
    walsift_objects_free(&client->objects);
    pthread_mutex_destroy(&client->lock);
    walsift_buffer_free(&client->strings);
    walsift_dealloc(&client->context.endpoint.allocator, client);
}

walsift_status walsift_client_add_spec(walsift_client *client, const walsift_spec *spec, walsift_error *error)
{
    if (client->loop.phase != PHASE_WAITING || client->startup.starts > 0)
        return FAIL(error, WALSIFT_ERR_USAGE, "a client takes specs only before it connects");
    return walsift_filter_add_spec(walsift_stream_filter(client->context.stream), spec, error);
}

walsift_stream *walsift_client_stream(walsift_client *client)
{
    return client->context.stream;
}

const walsift_catalog *walsift_client_catalog(const walsift_client *client)
{
    return client->context.catalog;
}

const walsift_client_counters *walsift_client_get_counters(walsift_client *client)
{
    pthread_mutex_lock(&client->lock);
    client->counters = (walsift_client_counters){
        .struct_size = sizeof client->counters,
        .replicating = context_is_replicating(&client->context),
        .confirmed = client->feedback.confirmed,
        .reconnects = client->startup.starts ? client->startup.starts - 1 : 0,
        .catching_up = client->catch_up.state == CATCH_UP_READING,
        .retained_wal_bytes = client->usage.retained_bytes,
        .wal_room_bytes = client->usage.room_bytes,
    };
    pthread_mutex_unlock(&client->lock);
    return &client->counters;
}
