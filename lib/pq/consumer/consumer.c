#include "pq/consumer/consumer.h"

#include "base/options.h"

enum {
    KNOWN_FLAGS = (WALSIFT_CONSUMER_NOTICES << 1) - 1,
    DEFAULT_BATCH_MS = 250,
    DEFAULT_BATCH_BYTES = 64 << 20
};

static walsift_status choose_flags(walsift_consumer *c, const walsift_consumer_options *chosen,
                                   walsift_stream_options *stream, walsift_error *error)
{
    uint32_t flags = chosen->flags;
    if (stream->flags & (WALSIFT_STREAM_ROUTER | WALSIFT_STREAM_TWO_PHASE))
        flags |= WALSIFT_CONSUMER_EVENTS |
                 (stream->flags & WALSIFT_STREAM_ROUTER ? WALSIFT_CONSUMER_KEEP_KEY_CHANGES : 0U);
    if ((stream->flags & WALSIFT_STREAM_ROUTER) && (flags & WALSIFT_CONSUMER_WHOLE_TRANSACTIONS))
        return FAIL(
            error, WALSIFT_ERR_UNSUPPORTED,
            "a route can fail in mid-transaction, so give each route a walsift_event_spool of its own");
    if ((chosen->state != NULL) + (stream->checkpoint.size > 0) +
            ((flags & WALSIFT_CONSUMER_NO_CHECKPOINTS) != 0) >
        1)
        return FAIL(error, WALSIFT_ERR_USAGE,
                    "a consumer has a checkpoint, a state or no checkpoints, but only one of them");
    stream->flags |= (flags & WALSIFT_CONSUMER_NO_CHECKPOINTS ? 0U : WALSIFT_STREAM_STRICT) |
                     (flags & WALSIFT_CONSUMER_NO_COPY ? 0U : WALSIFT_STREAM_SYNC) |
                     (flags & (WALSIFT_CONSUMER_KEEP_UNCHANGED | WALSIFT_CONSUMER_EVENTS)
                          ? 0U
                          : WALSIFT_STREAM_FETCH_UNCHANGED);
    if (!(flags & (WALSIFT_CONSUMER_NO_COPY | WALSIFT_CONSUMER_NO_CHECKPOINTS |
                   WALSIFT_CONSUMER_WHOLE_TRANSACTIONS | WALSIFT_CONSUMER_NO_RESUME)))
        stream->flags |= WALSIFT_STREAM_RESUME_COPIES;
    c->flags = flags;
    return WALSIFT_OK;
}

static walsift_status choose_stores(walsift_consumer *c, const char *folder, walsift_stream_options *stream,
                                    walsift_error *error)
{
    if (folder) {
        TRY(walsift_state_new(folder, &c->allocator, &c->state, error));
        stream->checkpoint = walsift_state_get_checkpoint(c->state);
    }
    if (stream->row_store || (c->flags & (WALSIFT_CONSUMER_NO_COPY | WALSIFT_CONSUMER_NO_CHECKPOINTS)))
        return WALSIFT_OK;
    /* The other policies do without row memory, and so without a copy after each start. */
    if (!folder && (stream->policy == WALSIFT_POLICY_DEFAULT || stream->policy == WALSIFT_POLICY_FAIL))
        TRY(walsift_memory_store_new(&c->allocator, &c->memory_store, error));
    stream->row_store = folder ? walsift_state_row_store(c->state) : c->memory_store;
    return WALSIFT_OK;
}

static walsift_status add_spec(walsift_consumer *c, const walsift_spec *spec, walsift_error *error)
{
    return spec ? walsift_client_add_spec(c->client, spec, error) : WALSIFT_OK;
}

static walsift_status set_up(walsift_consumer *c, const walsift_consumer_options *chosen,
                             walsift_client_options client, const walsift_spec *spec, walsift_error *error)
{
    walsift_stream_options stream;
    TRY(walsift_options_load(&stream, sizeof stream, client.stream, error));
    stream.checkpoint = chosen->checkpoint.size ? chosen->checkpoint : stream.checkpoint;
    TRY(choose_flags(c, chosen, &stream, error));
    TRY(choose_stores(c, chosen->state, &stream, error));
    client.stream = &stream;
    client.flags |= WALSIFT_CLIENT_PRINTABLE;
    client.flags |= c->flags & WALSIFT_CONSUMER_NO_COPY ? 0U : WALSIFT_CLIENT_CREATE_SLOT;
    client.conninfo = chosen->conninfo ? chosen->conninfo : client.conninfo;
    client.slot = chosen->slot ? chosen->slot : client.slot;
    client.publications = chosen->publication ? &chosen->publication : client.publications;
    client.publication_count = chosen->publication ? 1 : client.publication_count;
    TRY(walsift_client_new(&client, &c->client, error));
    c->stream = walsift_client_stream(c->client);
    c->sync = walsift_stream_sync(c->stream);
    TRY(add_spec(c, spec, error));
    walsift_assembler_options spool = { .struct_size = sizeof spool,
                                        .allocator = &c->allocator,
                                        .memory_budget = stream.memory_budget,
                                        .spill_directory = stream.spill_directory };
    TRY(walsift_event_spool_new(&spool, &c->spool, error));
    walsift_keyed_options keyed = { sizeof keyed, 0, &c->allocator, chosen->max_held_bytes };
    return walsift_steps_init(&c->steps, c->flags, &keyed, walsift_client_catalog(c->client), error);
}

walsift_status walsift_consumer_new(const walsift_consumer_options *options, walsift_consumer **out,
                                    walsift_error *error)
{
    *out = NULL;
    walsift_consumer_options chosen;
    walsift_client_options client;
    TRY(walsift_options_load(&chosen, sizeof chosen, options, error));
    TRY(walsift_options_check_flags(chosen.flags, KNOWN_FLAGS, error));
    TRY(walsift_options_check_flags(chosen.reserved, 0, error));
    TRY(walsift_options_load(&client, sizeof client, chosen.client, error));
    const walsift_spec *spec = NULL;
    if (chosen.spec)
        TRY(walsift_spec_new(
            chosen.spec,
            &(walsift_expr_options){ sizeof(walsift_expr_options), .allocator = client.allocator }, &spec,
            error));
    walsift_allocator allocator = allocator_or_default(client.allocator);
    walsift_consumer *c = walsift_alloc(&allocator, sizeof *c);
    if (c)
        *c = (walsift_consumer){ .batch_ms = chosen.batch_ms ? chosen.batch_ms : DEFAULT_BATCH_MS,
                                 .stretches = !chosen.batch_ms,
                                 .batch_bytes = chosen.batch_bytes ? chosen.batch_bytes : DEFAULT_BATCH_BYTES,
                                 .allocator = allocator };
    walsift_status status = c ? set_up(c, &chosen, client, spec, error) : FAIL_NOMEM(error);
    walsift_spec_release(spec);
    if (status == WALSIFT_OK)
        *out = c;
    else
        walsift_consumer_free(c);
    return status;
}

void walsift_consumer_free(walsift_consumer *c)
{
    if (!c)
        return;
    walsift_steps_free(&c->steps);
    walsift_event_spool_free(c->spool);
    walsift_client_free(c->client);
    walsift_memory_store_free(c->memory_store);
    walsift_state_free(c->state);
    walsift_dealloc(&c->allocator, c);
}

walsift_client *walsift_consumer_client(walsift_consumer *c)
{
    return c->client;
}

walsift_state *walsift_consumer_state(walsift_consumer *c)
{
    return c->state;
}
