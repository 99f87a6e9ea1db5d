#include "recvlogical_options.h"

#include <ctype.h>
#include <string.h>

enum {
    OPTION_START = INT16_MAX - 500,
    OPTION_IF_NOT_EXISTS,
    OPTION_ENABLE_FAILOVER,
    MOST_SECONDS = 86400
};

const cli_option recvlogical_options[] = {
    { OPTION_START, "start", NULL, "stream, which is the default" },
    { OPTION_IF_NOT_EXISTS, "if-not-exists", NULL, "take a slot that exists already, which is the default" },
    { OPTION_ENABLE_FAILOVER, "enable-failover", NULL, "with --create-slot, the same as --failover" },
    { 'P', "plugin", "pgoutput", "with --create-slot and no publication, create the slot and exit" },
    { 'o', "option", "NAME[=VALUE]", "an option of pgoutput, such as publication_names=a,b" },
    { 'I', "startpos", "LSN", "leave out for good what commits before this position" },
    { 'n', "no-loop", NULL, "exit when the connection is lost" },
    { 's', "status-interval", "SECONDS", "the longest time between reports to the server (default 10)" },
    { 'F', "fsync-interval", "SECONDS", "the longest time between syncs of the output (default 0.25)" },
    { 'v', "verbose", NULL, "print the status as a line at that interval" },
    { 0 },
};

/* As the server reads the list: a name is folded to lower case unless it is quoted. The names are kept for
 * good. */
static void add_publications(live_settings *settings, const char *list)
{
    char *name = cli_format("%s", list), *to = name;
    append_value(&settings->name_lists, &settings->name_list_count, name);
    for (bool is_quoted = false;; list++) {
        if (*list == '"' && !(is_quoted && list[1] == '"')) {
            is_quoted = !is_quoted;
        } else if (*list && is_quoted) {
            *to++ = *list;
            list += *list == '"';
        } else if (*list && *list != ',') {
            *to = (char)tolower((unsigned char)*list);
            to += *list != ' ';
        } else if (is_quoted) {
            cli_usage_error("-o publication_names has a quote that is not closed");
        } else {
            *to++ = '\0';
            append_value(&settings->publications, &settings->publication_count, name);
            name = to;
            if (!*list)
                return;
        }
    }
}

static bool is_on(const char *value)
{
    static const char *const words[] = {
        "off", "false", "0", "no", "on", "true", "1", "yes", "parallel", NULL
    };
    return !value || cli_choice("-o", value, words) >= 4;
}

static void take_plugin_option(live_settings *settings, const char *option)
{
    static const char *const names[] = { "publication_names", "proto_version", "binary",    "streaming",
                                         "messages",          "origin",        "two_phase", NULL };
    static const char *const origins[] = { "any", "none", NULL };
    static const uint32_t flags[] = { 0, 0, WALSIFT_CLIENT_BINARY, WALSIFT_CLIENT_STREAMING,
                                      WALSIFT_CLIENT_MESSAGES };
    const char *value = strchr(option, '=') ? strchr(option, '=') + 1 : NULL;
    char name[32] = "";
    strncat(name, option, strcspn(option, "=") < sizeof name ? strcspn(option, "=") : sizeof name - 1);
    uint32_t which = cli_choice("-o", name, names);
    if (strcmp(names[which], "publication_names") == 0)
        add_publications(settings, value ? value : "");
    else if (strcmp(names[which], "origin") == 0)
        settings->client.flags |=
            cli_choice("-o origin", value ? value : "", origins) ? WALSIFT_CLIENT_ORIGIN_NONE : 0U;
    else if (strcmp(names[which], "two_phase") == 0)
        settings->shared.stream.flags |= is_on(value) ? WALSIFT_STREAM_TWO_PHASE : 0U;
    /* The client picks the protocol's version by the other options. */
    else if (flags[which] && is_on(value))
        settings->client.flags |= flags[which];
}

bool recvlogical_take_option(live_settings *settings, int id, const char *value)
{
    static const char *const plugins[] = { "pgoutput", NULL };
    walsift_client_options *client = &settings->client;
    if (id == 'P')
        settings->names_plugin = cli_choice("-P", value, plugins) == 0;
    else if (id == 'o' && !format_has_option(value))
        take_plugin_option(settings, value);
    else if (id == 'I')
        client->start_lsn = cli_lsn("-I", value);
    else if (id == 'n')
        client->flags |= WALSIFT_CLIENT_NO_RECONNECT;
    else if (id == 's')
        client->status_interval_ms = (uint32_t)cli_number("-s", value, 0, MOST_SECONDS) * 1000;
    else if (id == 'F')
        settings->consumer.batch_ms = (uint32_t)cli_number("-F", value, 0, MOST_SECONDS) * 1000;
    else if (id == 'v')
        settings->is_verbose = true;
    else if (id == OPTION_ENABLE_FAILOVER)
        client->slot_flags |= WALSIFT_SLOT_FAILOVER;
    else
        return id == OPTION_START || id == OPTION_IF_NOT_EXISTS;
    return true;
}
