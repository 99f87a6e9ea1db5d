/* The options that name a server and a user, as psql takes them. */
#ifndef WALSIFT_EXAMPLES_CONNECTION_OPTIONS_H
#define WALSIFT_EXAMPLES_CONNECTION_OPTIONS_H

#include "cli.h"

extern const cli_option connection_options[];

typedef enum {
    PROMPT_IF_NEEDED,
    PROMPT_NEVER,
    PROMPT_ALWAYS
} password_prompt;

/* Each text is NULL unless its option was given. */
typedef struct {
    const char *dbname;
    const char *host;
    const char *port;
    const char *user;
    password_prompt prompt;
} connection_settings;

/* False if the option is not in `connection_options`. */
bool connection_take_option(connection_settings *settings, int id, const char *value);

/*
 * One connection string for all the settings, after asking for a password if that is due. What `dbname` says
 * overrides the others, and must be well-formed. The result lasts until the next call.
 */
const char *connection_string(const connection_settings *settings);

#endif
