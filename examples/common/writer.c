#include "writer.h"

static walsift_status put(void *context, const walsift_event *event, walsift_bytes bytes,
                          walsift_error *error)
{
    const destination *to = context;
    return to->file ? walsift_output_write(to->file, to->gets_own ? NULL : event, bytes, error)
                    : output_write(bytes, error);
}

void writer_open(event_writer *w, walsift_client *client, const stream_settings *settings, bool capture,
                 bool to_files)
{
    *w = (event_writer){ .client = client,
                         .format = { .put = put,
                                     .catalog = walsift_client_catalog(client),
                                     .can_cut = to_files,
                                     .is_routed = settings->stream.flags & WALSIFT_STREAM_ROUTER } };
    formatter_open(&w->format, settings, capture);
    if (!capture)
        walsift_json_set_position(w->format.json,
                                  walsift_stream_get_counters(walsift_client_stream(client))->delivered);
}

void writer_close(event_writer *w)
{
    formatter_close(&w->format);
}

walsift_status repeat_successor(walsift_client *client, const walsift_relation *left, walsift_error *error)
{
    const walsift_table_facts *successor =
        walsift_catalog_find_table(walsift_client_catalog(client), left->schema, left->name);
    walsift_sync *sync = walsift_stream_sync(walsift_client_stream(client));
    return successor && walsift_sync_get_table(sync, successor->oid)
               ? walsift_sync_repeat(sync, successor->oid, error)
               : WALSIFT_OK;
}

walsift_status writer_take(event_writer *w, const walsift_event *event, walsift_error *error)
{
    w->format.formatted = NULL;
    return event->kind == WALSIFT_EVENT_TABLE_LEFT ? repeat_successor(w->client, event->relation, error)
                                                   : WALSIFT_OK;
}

static walsift_status put_own(event_writer *w, destination *to, uint32_t kind, const walsift_relation *table,
                              walsift_error *error)
{
    walsift_event draft = { .struct_size = sizeof draft, .kind = kind, .relation = table };
    const walsift_event *event;
    w->format.formatted = NULL;
    to->gets_own = true;
    walsift_status status = walsift_event_copy(&draft, NULL, &event, error);
    if (status == WALSIFT_OK)
        status = formatter_write(&w->format, to, event, error);
    walsift_event_free(event);
    w->format.formatted = NULL;
    to->gets_own = false;
    return status;
}

static walsift_status set_wrapped(event_writer *w, destination *to, bool wraps, walsift_error *error)
{
    if (to->is_wrapped == wraps)
        return WALSIFT_OK;
    if (!to->is_listed) {
        to->next = w->listed;
        w->listed = to;
    }
    to->is_listed = true;
    to->is_wrapped = wraps;
    return put_own(w, to, wraps ? WALSIFT_EVENT_BEGIN : WALSIFT_EVENT_COMMIT, NULL, error);
}

walsift_status writer_finish(event_writer *w, walsift_error *error)
{
    walsift_status status = WALSIFT_OK;
    for (; w->listed && status == WALSIFT_OK; w->listed = w->listed->next) {
        status = set_wrapped(w, w->listed, false, error);
        w->listed->is_listed = false;
    }
    return status;
}

static bool empties_table(const destination *to, const walsift_event *event)
{
    return event->kind == WALSIFT_EVENT_TABLE_LEFT || event->kind == WALSIFT_EVENT_RESET ||
           (event->kind == WALSIFT_EVENT_COPY_START && !(event->flags & WALSIFT_FLAG_PARTIAL) && to->file &&
            walsift_output_has_older_contents(to->file));
}

walsift_status writer_write(event_writer *w, destination *to, const walsift_event *event,
                            walsift_error *error)
{
    uint32_t kind = event->kind;
    bool begins = kind == WALSIFT_EVENT_BEGIN || kind == WALSIFT_EVENT_BEGIN_PREPARE;
    bool empties = empties_table(to, event);
    bool is_lines = w->format.options.format == WALSIFT_FORMAT_LINES;
    walsift_status status = WALSIFT_OK;
    /* Readers of lines expect each row in a transaction, but with checkpoints a copy comes outside them. */
    if (!to->in_transaction && is_lines &&
        (empties || (event->flags & WALSIFT_FLAG_COPIED) ||
         (w->format.encoder && (kind == WALSIFT_EVENT_RELATION || kind == WALSIFT_EVENT_TYPE))))
        status = set_wrapped(w, to, true, error);
    else if (to->is_wrapped && (begins || event->position))
        status = set_wrapped(w, to, false, error);
    to->in_transaction = begins || (to->in_transaction && kind != WALSIFT_EVENT_COMMIT &&
                                    kind != WALSIFT_EVENT_PREPARE && kind != WALSIFT_EVENT_DISCARD);
    if (status != WALSIFT_OK)
        return status;
    return empties ? put_own(w, to, WALSIFT_EVENT_RESET, event->relation, error)
                   : formatter_write(&w->format, to, event, error);
}
