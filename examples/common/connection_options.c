#define _DEFAULT_SOURCE // NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): for getpass().
#include "connection_options.h"

#include <libpq-fe.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const cli_option connection_options[] = {
    { 'd', "dbname", "CONNINFO", "the database: a name, key=value pairs or a URI" },
    { 'h', "host", "HOST", "the server's host, or the folder of its socket" },
    { 'p', "port", "PORT", "the server's port" },
    { 'U', "username", "USER", "the user to connect as" },
    { 'w', "no-password", NULL, "never ask for a password" },
    { 'W', "password", NULL, "ask for a password before connecting" },
    { 0 },
};

bool connection_take_option(connection_settings *settings, int id, const char *value)
{
    if (id == 'd')
        settings->dbname = value;
    else if (id == 'h')
        settings->host = value;
    else if (id == 'p')
        settings->port = value;
    else if (id == 'U')
        settings->user = value;
    else if (id == 'w' || id == 'W')
        settings->prompt = id == 'w' ? PROMPT_NEVER : PROMPT_ALWAYS;
    else
        return false;
    return true;
}

static void add_pair(FILE *pairs, const char *keyword, const char *value)
{
    if (!value || !*value)
        return;
    fprintf(pairs, "%s='", keyword);
    for (; *value; value++) {
        if (*value == '\'' || *value == '\\')
            fputc('\\', pairs);
        fputc(*value, pairs);
    }
    fputs("' ", pairs);
}

/* Of two pairs with the same keyword, libpq takes the later. */
static const char *combine(const connection_settings *settings, const char *password)
{
    static char *combined;
    static size_t size;
    free(combined);
    FILE *pairs = check_alloc(open_memstream(&combined, &size));
    add_pair(pairs, "host", settings->host);
    add_pair(pairs, "port", settings->port);
    add_pair(pairs, "user", settings->user);
    add_pair(pairs, "password", password);
    /* A plain name does not parse. */
    PQconninfoOption *parsed = settings->dbname ? PQconninfoParse(settings->dbname, NULL) : NULL;
    if (!parsed)
        add_pair(pairs, "dbname", settings->dbname);
    for (const PQconninfoOption *option = parsed; option && option->keyword; option++)
        add_pair(pairs, option->keyword, option->val);
    PQconninfoFree(parsed);
    return check_alloc(fclose(pairs) == 0 ? combined : NULL);
}

/* Any other failure is left for the client to report. */
static bool needs_password(const char *conninfo)
{
    const char *const keywords[] = { "connect_timeout", "dbname", "replication", NULL };
    const char *const values[] = { "10", conninfo, "database", NULL };
    PGconn *probe = PQconnectdbParams(keywords, values, 1);
    bool needed = PQstatus(probe) == CONNECTION_BAD && PQconnectionNeedsPassword(probe);
    PQfinish(probe);
    return needed;
}

const char *connection_string(const connection_settings *settings)
{
    const char *conninfo =
        settings->host || settings->port || settings->user ? combine(settings, NULL) : settings->dbname;
    bool asks = settings->prompt == PROMPT_ALWAYS ||
                (settings->prompt == PROMPT_IF_NEEDED && isatty(STDIN_FILENO) && needs_password(conninfo));
    return asks ? combine(settings, getpass("Password: ")) : conninfo;
}
