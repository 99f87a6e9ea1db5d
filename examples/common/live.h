/* The options, signals and ending of a program that reads a server. */
#ifndef WALSIFT_EXAMPLES_LIVE_H
#define WALSIFT_EXAMPLES_LIVE_H

#include "connection_options.h"
#include "signals.h"
#include "stream_options.h"

#include <walsift/consumer.h>

#define LIVE_SYNOPSIS "[-d CONNINFO] -S SLOT --publication NAME..."

extern const cli_option live_options[];
extern const cli_option recvlogical_options[];
/* For a program that writes events, and leaves the copy to its user. */
extern const cli_option feed_options[];

typedef struct {
    stream_settings shared;
    connection_settings connection;
    walsift_client_options client;
    walsift_consumer_options consumer;
    bool snapshot;
    bool checks, drops_slot, names_plugin, is_verbose;
    const char *metrics;
    const char **name_lists; /* Owned. Some publications' names point into them. */
    size_t name_list_count;
    const char **publications;
    size_t publication_count;
} live_settings;

#define LIVE_SETTINGS_INIT                                                                                   \
    {                                                                                                        \
        .shared = STREAM_SETTINGS_INIT, .client = WALSIFT_INIT(walsift_client_options),                      \
        .consumer = WALSIFT_INIT(walsift_consumer_options)                                                   \
    }

/* Takes an option of `connection_options`, `live_options`, `recvlogical_options` or `feed_options`, or one
 * that stream_take_option() takes. */
bool live_take_option(live_settings *settings, int id, const char *value);

/* Call it after the last option. It exits if they ask only for a slot to be dropped or created. */
void live_finish_options(live_settings *settings);

/* Chooses the consumer's flags for a program with `feed_options`, and checks that its format fits the
 * options. */
void live_use_events(live_settings *settings, bool capture);

/*
 * Makes the consumer, and starts what signals.h has. It exits if that fails, and after --check. With a router
 * the program adds its routes first, and then calls live_check().
 */
walsift_consumer *live_open(live_settings *settings);
_Noreturn void live_check(void);

/*
 * As walsift_consumer_next(), but prints the notices that are for no route, and keeps a status line on a
 * terminal. After SIGHUP it gives WALSIFT_AGAIN.
 */
walsift_status live_next(int32_t timeout_ms, const walsift_step **step, walsift_error *error);

/* Reports how the main loop ended, closes the client, and returns the program's exit code. */
int live_close(walsift_status status, const walsift_error *error);

#endif
