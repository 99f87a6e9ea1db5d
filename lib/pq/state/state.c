#include "pq/state/state.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

static walsift_bytes key_of(const char *name)
{
    return (walsift_bytes){ name, strlen(name) };
}

static walsift_status load_part(const walsift_state *state, const char *name, buffer *out,
                                walsift_error *error)
{
    walsift_bytes value;
    TRY(state->parts->get(state->parts->context, SPACE_OF_PARTS, key_of(name), &value, error));
    buffer_add(out, value.data, value.size);
    return out->failed ? FAIL_NOMEM(error) : WALSIFT_OK;
}

static walsift_status store_part(const walsift_state *state, const char *name, walsift_bytes value,
                                 walsift_error *error)
{
    return state->parts->put(state->parts->context, SPACE_OF_PARTS, key_of(name), value, error);
}

static walsift_status open_store(walsift_state *state, const char *folder, const char *name,
                                 walsift_row_store **out, walsift_error *error)
{
    buffer path = { .allocator = &state->allocator };
    /* SQLite gives a name that starts with "file:" a meaning of its own. */
    walsift_buffer_format(&path, "%s%s/%s", *folder == '/' ? "" : "./", folder, name);
    walsift_status status = path.failed
                                ? FAIL_NOMEM(error)
                                : walsift_disk_store_new(buffer_text(&path), &state->allocator, out, error);
    walsift_buffer_free(&path);
    return status;
}

/* Row memory holds keys, so only the owner may read the folder. */
static walsift_status open_folder(walsift_state *state, const char *folder, walsift_error *error)
{
    if (mkdir(folder, 0700) == 0)
        TRY(walsift_sync_parent(folder, &state->allocator, error));
    else if (errno != EEXIST)
        return FAIL_ERRNO(error, "create", folder);
    state->lock = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (state->lock < 0)
        return FAIL_ERRNO(error, "open the folder", folder);
    if (flock(state->lock, LOCK_EX | LOCK_NB) != 0)
        return errno == EWOULDBLOCK ? FAIL_SQL(error, WALSIFT_ERR_USAGE, "55006",
                                               "the state in %s is in use by another process", folder)
                                    : FAIL_ERRNO(error, "lock", folder);
    TRY(open_store(state, folder, "state.db", &state->parts, error));
    TRY(open_store(state, folder, "rows.db", &state->rows, error));
    TRY(load_part(state, "routes", &state->checkpoint, error));
    TRY(load_part(state, "rest", &state->checkpoint, error));
    return load_part(state, "data", &state->committed_data, error);
}

walsift_status walsift_state_new(const char *folder, const walsift_allocator *allocator, walsift_state **out,
                                 walsift_error *error)
{
    *out = NULL;
    if (!folder || !*folder)
        return FAIL(error, WALSIFT_ERR_USAGE, "a state needs the name of its folder");
    walsift_allocator chosen = allocator_or_default(allocator);
    walsift_state *state = walsift_alloc(&chosen, sizeof *state);
    if (!state)
        return FAIL_NOMEM(error);
    buffer empty = { .allocator = &state->allocator };
    *state = (walsift_state){ chosen,
                              -1,
                              .checkpoint = empty,
                              .data = empty,
                              .committed_data = empty,
                              .outputs.allocator = empty.allocator };
    walsift_status status = open_folder(state, folder, error);
    if (status == WALSIFT_OK)
        *out = state;
    else
        walsift_state_free(state);
    return status;
}

void walsift_state_free(walsift_state *state)
{
    if (!state)
        return;
    walsift_outputs_free(state);
    walsift_disk_store_free(state->rows);
    walsift_disk_store_free(state->parts);
    if (state->lock >= 0)
        close(state->lock);
    walsift_buffer_free(&state->checkpoint);
    walsift_buffer_free(&state->data);
    walsift_buffer_free(&state->committed_data);
    walsift_dealloc(&state->allocator, state);
}

walsift_bytes walsift_state_get_checkpoint(const walsift_state *state)
{
    return buffer_bytes(&state->checkpoint);
}

const walsift_row_store *walsift_state_row_store(walsift_state *state)
{
    return state->rows;
}

walsift_status walsift_state_data(walsift_state *state, size_t size, void **out, walsift_error *error)
{
    *out = NULL;
    buffer *committed = &state->committed_data;
    if (size == 0 || (committed->size && committed->size != size))
        return FAIL(error, WALSIFT_ERR_USAGE, "the state holds %zu bytes of data, not %zu", committed->size,
                    size);
    if (!committed->size && buffer_reserve(committed, size))
        memset(committed->data, 0, committed->size = size);
    if (!state->data.size)
        buffer_add(&state->data, committed->data, committed->size);
    *out = state->data.size ? state->data.data : NULL;
    return *out ? WALSIFT_OK : FAIL_NOMEM(error);
}

walsift_status walsift_state_commit(walsift_state *state, walsift_stream *stream, walsift_error *error)
{
    walsift_bytes checkpoint;
    size_t routes_size;
    TRY(walsift_stream_checkpoint(stream, &checkpoint, error));
    state->has_routes &= !walsift_stream_checkpoint_routes(stream, &routes_size);
    TRY(walsift_outputs_prepare(state, error));
    if (!state->has_routes)
        TRY(store_part(state, "routes", (walsift_bytes){ checkpoint.data, routes_size }, error));
    TRY(store_part(state, "rest",
                   (walsift_bytes){ checkpoint.data + routes_size, checkpoint.size - routes_size }, error));
    if (state->data.size)
        TRY(store_part(state, "data", buffer_bytes(&state->data), error));
    TRY(state->parts->flush(state->parts->context, error));
    state->has_routes = true;
    if (state->data.size)
        memcpy(state->committed_data.data, state->data.data, state->data.size);
    walsift_outputs_finish(state);
    return WALSIFT_OK;
}

walsift_status walsift_state_roll_back(walsift_state *state, walsift_error *error)
{
    if (state->data.size)
        memcpy(state->data.data, state->committed_data.data, state->data.size);
    return walsift_outputs_roll_back(state, error);
}
