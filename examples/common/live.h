/* The options, signals and ending of a program that reads a server. */
#ifndef WALSIFT_EXAMPLES_LIVE_H
#define WALSIFT_EXAMPLES_LIVE_H

#include "connection_options.h"
#include "stream_options.h"

#include <walsift/pq.h>

#define LIVE_SYNOPSIS "[-d CONNINFO] -S SLOT --publication NAME..."

extern const cli_option live_options[];

typedef struct {
    stream_settings shared;
    connection_settings connection;
    walsift_client_options client;
    const char **publications;
    size_t publication_count;
} live_settings;

#define LIVE_SETTINGS_INIT                                                                                   \
    {                                                                                                        \
        .shared = STREAM_SETTINGS_INIT, .client = WALSIFT_INIT(walsift_client_options)                       \
    }

/* Takes an option of `connection_options` or `live_options`, or one that stream_take_option() takes. */
bool live_take_option(live_settings *settings, int id, const char *value);

/* Makes the client, and has SIGINT and SIGTERM interrupt it. It exits if that fails. */
walsift_client *live_open(live_settings *settings);

/* As walsift_client_wait(), but prints notices, and keeps a status line on a terminal. */
walsift_status live_wait(int32_t timeout_ms, const walsift_event **event, walsift_error *error);

/*
 * Keeps the client connected while the program is held up. As walsift_client_keepalive(), or -1 after a
 * signal.
 */
int32_t live_keepalive(void);

/* Reports how the main loop ended, closes the client, and returns the program's exit code. */
int live_close(walsift_status status, const walsift_error *error);

#endif
