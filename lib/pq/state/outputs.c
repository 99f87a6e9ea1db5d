/* Buffers what goes to a state's files, and keeps their sizes in step with its commits. */
#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): for syncfs().
#include "pq/state/state.h"

#include <sys/stat.h>
#include <unistd.h>

enum {
    MOST_OPEN_FILES = 8,
    MOST_WAITING_BYTES = 32 << 20,
    MOST_WAITING_FOR_ONE = 256 << 10
};

static void note_change(walsift_output *o)
{
    if (!o->in_changed.prev)
        walsift_list_append(&o->state->changed, &o->in_changed);
}

static void drop_waiting(walsift_output *o, size_t kept)
{
    o->state->waiting_bytes -= o->waiting.size - kept;
    o->waiting.size = kept;
}

static void free_output(walsift_output *o)
{
    walsift_output_close(o);
    walsift_list_remove(&o->state->changed, &o->in_changed);
    walsift_map_remove(&o->state->outputs, o->name, strlen(o->name));
    walsift_buffer_free(&o->waiting);
    walsift_dealloc(&o->state->allocator, o);
}

void walsift_outputs_free(walsift_state *state)
{
    walsift_output *o;
    MAP_FOREACH(o, &state->outputs)
        free_output(o);
}

walsift_status walsift_state_add_output(walsift_state *state, const char *name, const char *path,
                                        walsift_output **out, walsift_error *error)
{
    *out = NULL;
    walsift_output *o = walsift_map_get(&state->outputs, name, strlen(name));
    if (!*name || (o && (!o->is_removed || strcmp(o->path, path) != 0)))
        return FAIL(error, WALSIFT_ERR_USAGE, "each output needs a name of its own, which \"%s\" is not",
                    name);
    if (o) {
        o->is_removed = false;
        o->has_older_contents |= o->written + o->waiting.size > 0;
        *out = o;
        return WALSIFT_OK;
    }
    size_t name_size = strlen(name) + 1, path_size = strlen(path) + 1;
    o = walsift_alloc(&state->allocator, sizeof *o + name_size + path_size);
    if (!o)
        return FAIL_NOMEM(error);
    *o = (walsift_output){ .state = state, .descriptor = -1, .waiting.allocator = &state->allocator };
    memcpy(o->name, name, name_size);
    o->path = memcpy(o->name + name_size, path, path_size);
    walsift_status status = walsift_map_put(&state->outputs, name, name_size - 1, o)
                                ? walsift_output_open(o, true, error)
                                : FAIL_NOMEM(error);
    if (status != WALSIFT_OK) {
        free_output(o);
        return status;
    }
    walsift_output_close(o);
    if (o->needs_cut)
        note_change(o);
    *out = o;
    return WALSIFT_OK;
}

/* Leaves the file open. */
static walsift_status write_out(walsift_output *o, walsift_error *error)
{
    walsift_state *state = o->state;
    uint64_t before = o->written, start = o->transaction_start;
    TRY(walsift_output_open(o, false, error));
    /* What waits goes to a new file after a rotation. */
    o->transaction_start = start + o->written - before;
    if (state->has_unflushed_outputs)
        TRY(state->parts->flush(state->parts->context, error));
    state->has_unflushed_outputs = false;
    o->is_unsynced |= o->needs_cut || o->waiting.size > 0;
    if (o->needs_cut && ftruncate(o->descriptor, (off_t)o->written) != 0)
        return FAIL_ERRNO(error, "cut", o->path);
    o->needs_cut = false;
    for (size_t done = 0; done < o->waiting.size;) {
        ssize_t count =
            pwrite(o->descriptor, o->waiting.data + done, o->waiting.size - done, (off_t)(o->written + done));
        o->needs_cut = count < 0 && errno != EINTR;
        if (o->needs_cut)
            return FAIL_ERRNO(error, "write", o->path);
        done += count > 0 ? (size_t)count : 0;
    }
    o->written += o->waiting.size;
    drop_waiting(o, 0);
    if (state->open_count > 1)
        walsift_buffer_free(&o->waiting);
    return WALSIFT_OK;
}

/* A file that stays open until the commit can be renamed meanwhile. */
static walsift_status make_room(walsift_output *o, walsift_error *error)
{
    TRY(write_out(o, error));
    if (o->state->open_count > MOST_OPEN_FILES)
        walsift_output_close(o);
    return WALSIFT_OK;
}

static void cut(walsift_output *o, uint64_t size)
{
    drop_waiting(o, size > o->written ? (size_t)(size - o->written) : 0);
    o->needs_cut |= size < o->written;
    o->written = size < o->written ? size : o->written;
    o->in_transaction = false;
}

walsift_status walsift_output_write(walsift_output *o, const walsift_event *event, walsift_bytes bytes,
                                    walsift_error *error)
{
    uint32_t kind = event ? event->kind : 0;
    if (kind == WALSIFT_EVENT_DISCARD && o->in_transaction)
        cut(o, o->transaction_start);
    /* Some formats have no bytes for the start or the end of a transaction. */
    bool begins = kind == WALSIFT_EVENT_BEGIN || kind == WALSIFT_EVENT_BEGIN_PREPARE;
    bool ends = kind == WALSIFT_EVENT_COMMIT || kind == WALSIFT_EVENT_PREPARE;
    if (kind == WALSIFT_EVENT_DISCARD || (bytes.size == 0 && !begins && !ends))
        return WALSIFT_OK;
    size_t before = o->waiting.size;
    o->waiting.failed = false;
    buffer_add(&o->waiting, bytes.data, bytes.size);
    if (o->waiting.failed)
        return FAIL_NOMEM(error);
    if (begins) {
        o->transaction_start = o->written + before;
        o->in_transaction = true;
    }
    o->in_transaction &= !ends;
    note_change(o);
    o->state->waiting_bytes += bytes.size;
    if (o->waiting.size > MOST_WAITING_FOR_ONE)
        TRY(make_room(o, error));
    LIST_FOREACH(walsift_output, other,
                 o->state->waiting_bytes > MOST_WAITING_BYTES ? o->state->changed : NULL, in_changed)
        TRY(make_room(other, error));
    return WALSIFT_OK;
}

walsift_status walsift_output_reopen(walsift_output *o, walsift_error *error)
{
    if (o->in_changed.prev)
        return WALSIFT_OK;
    TRY(write_out(o, error));
    walsift_output_close(o);
    return WALSIFT_OK;
}

bool walsift_output_has_older_contents(const walsift_output *o)
{
    return o->has_older_contents;
}

void walsift_output_remove(walsift_output *o)
{
    o->is_removed = true;
    note_change(o);
}

static uint64_t committed_end(const walsift_output *o)
{
    return o->in_transaction ? o->transaction_start : o->written;
}

/* With many files, one call for the whole file system is far quicker than one for each. */
static walsift_status sync_output(walsift_output *o, bool among_many, dev_t *synced, walsift_error *error)
{
    struct stat file;
    if (fstat(o->descriptor, &file) != 0)
        return FAIL_ERRNO(error, "read", o->path);
    if (among_many ? file.st_dev != *synced && syncfs(o->descriptor) != 0
                   : o->is_unsynced && fdatasync(o->descriptor) != 0)
        return FAIL_ERRNO(error, "write", o->path);
    *synced = file.st_dev;
    if (o->is_new && !among_many)
        TRY(walsift_sync_parent(o->path, &o->state->allocator, error));
    o->is_unsynced = o->is_new = false;
    return WALSIFT_OK;
}

/* No size goes into the store before every file is written, since a rotation flushes the store. */
walsift_status walsift_outputs_prepare(walsift_state *state, walsift_error *error)
{
    size_t count = 0;
    LIST_FOREACH(walsift_output, o, state->changed, in_changed) {
        TRY(make_room(o, error));
        count++;
    }
    dev_t synced = (dev_t)-1;
    LIST_FOREACH(walsift_output, o, state->changed, in_changed) {
        TRY(walsift_output_open(o, false, error));
        TRY(sync_output(o, count > MOST_OPEN_FILES, &synced, error));
        if (o->is_removed)
            TRY(state->parts->put(state->parts->context, SPACE_OF_OUTPUTS,
                                  (walsift_bytes){ o->name, strlen(o->name) }, (walsift_bytes){ 0 }, error));
        else
            TRY(walsift_output_record(o, committed_end(o), error));
        if (!o->in_transaction || state->open_count > MOST_OPEN_FILES)
            walsift_output_close(o);
    }
    return WALSIFT_OK;
}

void walsift_outputs_finish(walsift_state *state)
{
    state->has_unflushed_outputs = false;
    LIST_FOREACH(walsift_output, o, state->changed, in_changed) {
        o->committed = committed_end(o);
        if (o->is_removed)
            free_output(o);
        else if (!o->in_transaction)
            walsift_list_remove(&state->changed, &o->in_changed);
    }
}

walsift_status walsift_outputs_roll_back(walsift_state *state, walsift_error *error)
{
    LIST_FOREACH(walsift_output, o, state->changed, in_changed) {
        bool has_written = o->written > o->committed;
        cut(o, o->committed);
        if (has_written)
            TRY(make_room(o, error));
    }
    return WALSIFT_OK;
}
