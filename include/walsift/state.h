/**
 * @file
 * State in a folder, for a program without a database: the checkpoint, row memory, a few bytes of the
 * program's own, and files that it appends to exactly once. It is part of walsift-pq, and needs a build with
 * SQLite.
 *
 * A commit makes all of that durable at once. After a crash everything is as the last commit left it. One
 * thread may use a state and its outputs at a time. After a failure with WALSIFT_ERR_IO, free it and open it
 * again.
 */
#ifndef WALSIFT_STATE_H
#define WALSIFT_STATE_H

#include <walsift/walsift.h>

WALSIFT_BEGIN_DECLS

/** A folder with state, locked against other processes. */
typedef struct walsift_state walsift_state;

/** A file that is appended to. Its state owns it. */
typedef struct walsift_output walsift_output;

/**
 * Opens a folder, and creates it if it is missing.
 *
 * @param allocator NULL means the C library's. SQLite always uses that.
 * @retval WALSIFT_ERR_USAGE   Another process has it open.
 * @retval WALSIFT_ERR_CORRUPT It holds something else, or is damaged.
 */
WALSIFT_API walsift_status walsift_state_new(const char *folder, const walsift_allocator *allocator,
                                             walsift_state **out, walsift_error *error);

/** Frees a state and its outputs, after the stream that uses it. What is not committed is given up. */
WALSIFT_API void walsift_state_free(walsift_state *state);

/** The checkpoint that it was opened with, for the stream's options; empty in a new one. It lasts as the
 * state does. */
WALSIFT_API walsift_bytes walsift_state_get_checkpoint(const walsift_state *state);

/** The store for the stream's row memory. The state owns it. */
WALSIFT_API const walsift_row_store *walsift_state_row_store(walsift_state *state);

/**
 * The program's own `size` bytes, as the last commit had them; zeros in a new state. Change them in place.
 * The state owns them, and they are aligned for any type.
 *
 * @retval WALSIFT_ERR_USAGE It holds data of another size.
 */
WALSIFT_API walsift_status walsift_state_data(walsift_state *state, size_t size, void **out,
                                              walsift_error *error);

/** Takes a checkpoint of the stream, and stores it with the data and the outputs. Acknowledge afterwards. */
WALSIFT_API walsift_status walsift_state_commit(walsift_state *state, walsift_stream *stream,
                                                walsift_error *error);

/** Takes the data and the outputs back to the last commit. */
WALSIFT_API walsift_status walsift_state_roll_back(walsift_state *state, walsift_error *error);

/**
 * Opens a file, and creates it if it is missing. What an earlier run wrote after its last commit is cut off
 * at the first write or commit. There may be more outputs than the process can have files open.
 *
 * A file that is renamed is finished up to the next commit, and a new one then takes its name.
 *
 * @param name Under which the state knows it, so that the file may move with the state. It is copied, as
 * `path` is.
 * @retval WALSIFT_ERR_CORRUPT The file lacks what was committed.
 */
WALSIFT_API walsift_status walsift_state_add_output(walsift_state *state, const char *name, const char *path,
                                                    walsift_output **out, walsift_error *error);

/**
 * Appends bytes, which may wait in memory until the next commit.
 *
 * @param event NULL, or the event that they stand for. Then a Discard takes the file back to before its
 * Begin, and a commit leaves an unfinished transaction out.
 */
WALSIFT_API walsift_status walsift_output_write(walsift_output *output, const walsift_event *event,
                                                walsift_bytes bytes, walsift_error *error);

/** After a rename, creates the new file without waiting for something to write. */
WALSIFT_API walsift_status walsift_output_reopen(walsift_output *output, walsift_error *error);

/** Whether the file had contents already when this state first opened it. */
WALSIFT_API bool walsift_output_has_older_contents(const walsift_output *output);

/** Has the next commit finish the file, forget it, and free `output`. Adding it again before that undoes
 * this. */
WALSIFT_API void walsift_output_remove(walsift_output *output);

WALSIFT_END_DECLS
#endif
