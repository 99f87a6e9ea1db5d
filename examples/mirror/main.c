/* walsift-mirror: a SQLite copy of the published tables, kept current exactly once. */
#include "../common/clock.h"
#include "../common/live.h"
#include "mirror.h"
#include "sql.h"
#include "store.h"

#include <string.h>
#include <unistd.h>

enum {
    /* A batch is committed when the stream pauses for so long, or else at this age. */
    PAUSE_MS = 2,
    BATCH_MS = 250
};

const cli_program program = {
    .name = "walsift-mirror",
    .synopsis = LIVE_SYNOPSIS " [OPTION]... FILE.db",
    .about = "Copies the published tables into a SQLite database, and keeps them current.",
    .options = { connection_options, live_options, spec_options, converging_filter_options, spill_options },
};

typedef struct {
    walsift_client *client;
    fetcher *fetch;
    mirror *tables;
    bool connected;
    bool in_batch;
    int64_t batch_began_ms;
    bool in_transaction;
    bool at_boundary; /* Outside the open transaction, the data is what a checkpoint would say. */
    walsift_lsn unacknowledged;
} batch_loop;

/* The checkpoint goes into the same SQLite transaction as the data, and only then is the server told. */
static void commit_batch(batch_loop *f)
{
    walsift_stream *stream = walsift_client_stream(f->client);
    walsift_bytes checkpoint;
    walsift_error error;
    cli_check(walsift_stream_checkpoint(stream, &checkpoint, &error), &error);
    store_commit_batch(checkpoint, walsift_stream_get_counters(stream)->delivered);
    if (f->unacknowledged)
        cli_check(walsift_client_ack(f->client, f->unacknowledged, &error), &error);
    f->unacknowledged = 0;
    f->in_batch = false;
}

static bool can_commit(const batch_loop *f)
{
    return f->in_batch && f->at_boundary && !f->in_transaction;
}

static void discard_transaction(batch_loop *f)
{
    if (!f->in_transaction)
        return;
    mirror_forget(f->tables);
    store_undo_transaction();
    f->in_transaction = false;
}

static void take(batch_loop *f, const walsift_event *event)
{
    if (!f->connected)
        fetcher_resolve(f->fetch);
    f->connected = true;
    if (!f->in_batch) {
        store_begin_batch();
        f->batch_began_ms = now_ms();
        f->in_batch = true;
    }
    if (event->kind == WALSIFT_EVENT_BEGIN) {
        store_begin_transaction();
        f->in_transaction = true;
    } else if (event->kind == WALSIFT_EVENT_COMMIT) {
        store_keep_transaction();
        f->in_transaction = false;
    } else if (event->kind == WALSIFT_EVENT_DISCARD) {
        discard_transaction(f);
    } else {
        mirror_apply(f->tables, event);
    }
    if (event->position)
        f->unacknowledged = event->position;
    /* Part of a copy may be committed, since the checkpoint has that table copied again. */
    f->at_boundary =
        f->in_transaction || (event->kind != WALSIFT_EVENT_RELATION && event->kind != WALSIFT_EVENT_TYPE);
}

static walsift_status follow(batch_loop *f, walsift_error *error)
{
    walsift_status status;
    do {
        const walsift_event *event;
        status = live_wait(can_commit(f) ? PAUSE_MS : -1, &event, error);
        if (status == WALSIFT_OK)
            take(f, event);
        else if (status != WALSIFT_AGAIN)
            discard_transaction(f);
        if (can_commit(f) && (status != WALSIFT_OK || now_ms() - f->batch_began_ms >= BATCH_MS))
            commit_batch(f);
    } while (status == WALSIFT_OK || status == WALSIFT_AGAIN);
    return status;
}

static void check_slot(const batch_loop *f, const char *slot)
{
    const walsift_source *followed = walsift_stream_get_source(walsift_client_stream(f->client));
    if (followed && strcmp(followed->slot, slot) != 0)
        sql_refuse("it mirrors the slot \"%s\", not \"%s\"; name that slot, or a new file", followed->slot,
                   slot);
}

int main(int argc, char **argv)
{
    /* Static, so that an early exit leaks nothing. The fetcher compiles the specs for itself. */
    static live_settings settings = LIVE_SETTINGS_INIT;
    static stream_settings fetch_specs = STREAM_SETTINGS_INIT;
    static batch_loop f;
    /* The mirror knows which rows it holds, so it can apply uncertain changes exactly. */
    settings.shared.stream.policy = WALSIFT_POLICY_CONVERGE;
    const char *value;
    for (int id; (id = cli_next_option(argc, argv, &value)) != 0;) {
        live_take_option(&settings, id, value);
        stream_take_option(&fetch_specs, id, value);
    }
    const char *path = cli_operand(argc, argv, "FILE.db");
    if (!path)
        cli_usage_error("FILE.db is required");
    settings.shared.stream.flags |= WALSIFT_STREAM_SYNC | WALSIFT_STREAM_STRICT;
    settings.client.flags |= WALSIFT_CLIENT_CREATE_SLOT;

    /* Wrong usage should leave no file behind. */
    bool exists = access(path, F_OK) == 0;
    if (exists) {
        store_open(path);
        settings.shared.stream.checkpoint = store_checkpoint();
    }
    f.client = live_open(&settings);
    if (!exists)
        store_open(path);
    check_slot(&f, settings.client.slot);
    sql_keep_client_alive();
    f.fetch = fetcher_new(f.client, settings.client.conninfo, &fetch_specs);
    f.tables = mirror_new(f.client, f.fetch);

    walsift_error error;
    walsift_status status = follow(&f, &error);
    mirror_free(f.tables);
    fetcher_free(f.fetch);
    store_close();
    int code = live_close(status, &error);
    walsift_client_free(f.client);
    return code;
}
