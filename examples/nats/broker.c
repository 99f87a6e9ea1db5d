#include "broker.h"

#include "../common/clock.h"
#include "../common/failure.h"
#include "../common/live.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Stands in the stream's description, before the count. */
#define PARTITIONS_LABEL "walsift-partitions="
#define NANOSECONDS_PER_MS INT64_C(1000000)

enum {
    DEFAULT_PARTITIONS = 16,
    DEFAULT_REPLICAS = 3,
    DEFAULT_WINDOW_SECONDS = 120,
    RETRY_MS = 250,
    REQUEST_TIMEOUT_MS = 2000,
    /* A node that hangs is left after three such pauses. */
    PING_INTERVAL_MS = 2000,
    WRITE_TIMEOUT_MS = 5000
};

/* The client library would put localhost in the place of a missing host. */
static bool names_hosts(const char *urls)
{
    for (;;) {
        const char *end = urls + strcspn(urls, ",");
        const char *scheme_end = strstr(urls, "://");
        const char *host = scheme_end && scheme_end < end ? scheme_end + 3 : urls + strspn(urls, " ");
        for (const char *at = host; at < end; at++)
            host = *at == '@' ? at + 1 : host;
        if (host == end || strchr(":/ ", *host))
            return false;
        if (!*end)
            return true;
        urls = end + 1;
    }
}

void broker_check_settings(const broker_settings *settings)
{
    static const char allowed[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-";
    if (!settings->urls)
        cli_usage_error("--nats URL is required");
    if (!names_hosts(settings->urls))
        cli_usage_error("--nats takes URLs such as nats://host:4222, with commas between them");
    if (!settings->stream)
        cli_usage_error("--stream NAME is required");
    size_t size = strspn(settings->stream, allowed);
    if (size == 0 || size > LONGEST_STREAM_NAME || settings->stream[size])
        cli_usage_error("--stream takes up to %d letters, digits, hyphens and underscores",
                        LONGEST_STREAM_NAME);
}

static natsStatus set_servers(natsOptions *options, const char *urls)
{
    char *copy = strdup(urls);
    const char **list = calloc(strlen(urls), sizeof *list);
    natsStatus status = NATS_NO_MEMORY;
    if (copy && list) {
        int count = 0;
        char *rest;
        for (char *url = strtok_r(copy, ", ", &rest); url; url = strtok_r(NULL, ", ", &rest))
            list[count++] = url;
        status = natsOptions_SetServers(options, list, count);
    }
    free(list);
    free(copy);
    return status;
}

/* The client library's own handler would print the server's words raw. */
static void print_failure(natsConnection *connection, natsSubscription *subscription, natsStatus status,
                          void *context)
{
    (void)connection;
    (void)subscription;
    (void)context;
    cli_say("NATS: %s", natsStatus_GetText(status));
}

static natsStatus connect_to(const char *urls, natsConnection **out)
{
    natsOptions *options = NULL;
    natsStatus status = natsOptions_Create(&options);
    if (status == NATS_OK)
        status = set_servers(options, urls);
    if (status == NATS_OK)
        status = natsOptions_SetName(options, program.name);
    if (status == NATS_OK && strstr(urls, "tls://"))
        status = natsOptions_SetSecure(options, true);
    if (status == NATS_OK) {
        /* These fail only for values out of range. Each message is waited for, so none may linger. */
        natsOptions_SetErrorHandler(options, print_failure, NULL);
        natsOptions_SetSendAsap(options, true);
        natsOptions_SetMaxReconnect(options, -1);
        natsOptions_SetReconnectWait(options, RETRY_MS);
        natsOptions_SetPingInterval(options, PING_INTERVAL_MS);
        natsOptions_SetWriteDeadline(options, WRITE_TIMEOUT_MS);
        status = natsConnection_Connect(out, options);
    }
    natsOptions_Destroy(options);
    return status;
}

static uint32_t or_default(uint32_t given, uint32_t otherwise)
{
    return given ? given : otherwise;
}

static natsStatus create_stream(jsCtx *js, const broker_settings *settings, jsStreamInfo **info,
                                jsErrCode *code)
{
    char subjects[LONGEST_STREAM_NAME + sizeof ".>"];
    char description[sizeof PARTITIONS_LABEL + 10];
    snprintf(subjects, sizeof subjects, "%s.>", settings->stream);
    snprintf(description, sizeof description, PARTITIONS_LABEL "%" PRIu32,
             or_default(settings->partitions, DEFAULT_PARTITIONS));
    jsStreamConfig config;
    jsStreamConfig_Init(&config);
    config.Name = settings->stream;
    config.Description = description;
    config.Subjects = (const char *[]){ subjects };
    config.SubjectsLen = 1;
    config.Storage = js_FileStorage;
    config.Replicas = or_default(settings->replicas, DEFAULT_REPLICAS);
    config.Duplicates =
        NANOSECONDS_PER_MS * 1000 * or_default(settings->window_seconds, DEFAULT_WINDOW_SECONDS);
    natsStatus status = js_AddStream(info, js, &config, NULL, code);
    /* This is the answer of a server that is part of no cluster. */
    if (*code == JSStreamReplicasNotSupportedErr && !settings->replicas) {
        config.Replicas = 1;
        *code = 0;
        status = js_AddStream(info, js, &config, NULL, code);
    }
    return status;
}

/*
 * What a cluster says while it starts or elects a leader, or when another program has just made the stream.
 */
static bool is_transient(natsStatus status, jsErrCode code)
{
    return status == NATS_TIMEOUT || code == JSClusterNotAvailErr || code == JSClusterNoPeersErr ||
           code == JSStreamOfflineErr || code == JSStreamNameExistErr;
}

static walsift_status find_or_create(jsCtx *js, const broker_settings *settings, jsStreamInfo **info,
                                     walsift_error *error)
{
    int64_t deadline = now_ms() + (int64_t)settings->timeout_seconds * 1000;
    for (;;) {
        jsErrCode code = 0;
        natsStatus status = js_GetStreamInfo(info, js, settings->stream, NULL, &code);
        bool absent = status == NATS_NOT_FOUND;
        if (absent) {
            code = 0;
            status = create_stream(js, settings, info, &code);
        }
        if (status == NATS_OK)
            return WALSIFT_OK;
        if (status == NATS_NO_RESPONDERS)
            return fail(error, WALSIFT_ERR_SERVER, "the NATS server does not run JetStream");
        if (!is_transient(status, code) || now_ms() >= deadline) {
            /* The server's words come after the place in the client's source. */
            const char *detail = code ? nats_GetLastError(NULL) : NULL;
            const char *words = detail ? strstr(detail, "): ") : NULL;
            return fail(error, WALSIFT_ERR_SERVER, "cannot %s the stream %s: %s%s",
                        absent ? "create" : "find", settings->stream,
                        words ? words + 3 : natsStatus_GetText(status),
                        absent && !settings->replicas
                            ? "; on a cluster it takes three nodes, unless --replicas says otherwise"
                            : "");
        }
        if (signals_ask_to_stop())
            return WALSIFT_INTERRUPTED;
        nats_Sleep(RETRY_MS);
    }
}

static bool takes_our_subjects(const jsStreamConfig *config)
{
    size_t size = strlen(config->Name);
    for (int i = 0; i < config->SubjectsLen; i++) {
        const char *subject = config->Subjects[i];
        if (strncmp(subject, config->Name, size) == 0 && strcmp(subject + size, ".>") == 0)
            return true;
    }
    return false;
}

/* Another count would move keys to other partitions, where they could overtake their own past. */
static walsift_status choose_partitions(broker *b, const char *description, uint32_t wanted,
                                        walsift_error *error)
{
    const char *label = description ? strstr(description, PARTITIONS_LABEL) : NULL;
    if (!label) {
        b->partitions = or_default(wanted, DEFAULT_PARTITIONS);
        cli_say("add " PARTITIONS_LABEL "%" PRIu32 " to the description of the stream %s, so that the count "
                "cannot change by accident",
                b->partitions, b->stream);
        return WALSIFT_OK;
    }
    unsigned long count = strtoul(label + strlen(PARTITIONS_LABEL), NULL, 10);
    if (count < 1 || count > MOST_PARTITIONS)
        return fail(error, WALSIFT_ERR_SERVER,
                    "the description of the stream %s needs a number from 1 to %d after " PARTITIONS_LABEL,
                    b->stream, MOST_PARTITIONS);
    if (wanted && wanted != count)
        return fail(error, WALSIFT_ERR_SERVER,
                    "the stream %s has %lu partitions, not %" PRIu32 "; another count needs another stream",
                    b->stream, count, wanted);
    b->partitions = (uint32_t)count;
    return WALSIFT_OK;
}

/* PostgreSQL forgets what is acknowledged, so a stream that one crash can empty must be the user's choice. */
static walsift_status check_durability(const jsStreamInfo *info, const broker_settings *settings,
                                       walsift_error *error)
{
    const jsStreamConfig *config = info->Config;
    if (config->Replicas > 1 || settings->replicas == 1)
        return WALSIFT_OK;
    if (info->Cluster && info->Cluster->Name && *info->Cluster->Name)
        return fail(
            error, WALSIFT_ERR_SERVER,
            "the stream %s is on one node of the cluster, whose crash can lose acknowledged changes; run "
            "\"nats stream edit %s --replicas=3\", or accept that with --replicas 1",
            config->Name, config->Name);
    if (config->Storage == js_MemoryStorage)
        return fail(
            error, WALSIFT_ERR_SERVER,
            "the stream %s is in one server's memory, so a restart loses acknowledged changes; use a stream "
            "on disk, or accept that with --replicas 1",
            config->Name);
    return WALSIFT_OK;
}

static walsift_status check_stream(broker *b, const jsStreamConfig *config, const broker_settings *settings,
                                   walsift_error *error)
{
    if (!takes_our_subjects(config))
        return fail(error, WALSIFT_ERR_SERVER, "the stream %s exists, but %s.> is not among its subjects",
                    b->stream, b->stream);
    if (config->NoAck)
        return fail(error, WALSIFT_ERR_SERVER, "the stream %s is set not to acknowledge what it stores",
                    b->stream);
    b->keeps_by_interest = config->Retention == js_InterestPolicy;
    b->window_ms = config->Duplicates / NANOSECONDS_PER_MS;
    b->largest_message = config->MaxMsgSize;
    if (settings->replicas && settings->replicas != config->Replicas)
        cli_say("the stream %s exists, and keeps its replica count of %" PRId64, b->stream, config->Replicas);
    if (settings->window_seconds && settings->window_seconds != b->window_ms / 1000)
        cli_say("the stream %s exists, and keeps its duplicate window of %" PRId64 " s", b->stream,
                b->window_ms / 1000);
    return choose_partitions(b, config->Description, settings->partitions, error);
}

walsift_status broker_open(broker *b, const broker_settings *settings, walsift_error *error)
{
    *b = (broker){ .stream = settings->stream, .timeout_seconds = settings->timeout_seconds };
    jsCtx *js = NULL;
    jsOptions options;
    jsOptions_Init(&options);
    options.Wait = REQUEST_TIMEOUT_MS;
    natsStatus connected = connect_to(settings->urls, &b->connection);
    if (connected == NATS_OK)
        connected = natsConnection_JetStream(&js, b->connection, &options);
    /* Not the client's detailed message, which can quote the URL. */
    if (connected != NATS_OK)
        return fail(error, WALSIFT_ERR_RETRY, "cannot connect to NATS: %s", natsStatus_GetText(connected));

    jsStreamInfo *info = NULL;
    walsift_status status = find_or_create(js, settings, &info, error);
    if (status == WALSIFT_OK && info)
        status = check_durability(info, settings, error);
    if (status == WALSIFT_OK && info)
        status = check_stream(b, info->Config, settings, error);
    jsStreamInfo_Destroy(info);
    jsCtx_Destroy(js);
    return status;
}

void broker_close(broker *b)
{
    natsConnection_Destroy(b->connection);
    nats_CloseAndWait(REQUEST_TIMEOUT_MS);
}
