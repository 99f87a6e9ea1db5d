#include "pq/client/reconnect.h"

enum {
    /* The walsender of a killed client can outlive it for a moment, and a server can be starting. */
    FIRST_PATIENCE_MS = 5000
};

static bool may_retry(const walsift_client_options *options, const walsift_error *cause, instant outage,
                      bool has_worked)
{
    /* The client has chosen to convert text itself, or to give up binary mode. A new one would fail alike. */
    bool changes_mode = strcmp(cause->sqlstate, "22P05") == 0 || strcmp(cause->sqlstate, "0A000") == 0;
    if (cause->status != WALSIFT_ERR_RETRY ||
        ((options->flags & WALSIFT_CLIENT_NO_RECONNECT) && !changes_mode) ||
        (options->reconnect_timeout_ms && outage >= options->reconnect_timeout_ms))
        return false;
    /* A first connection that fails is most likely misconfigured, and the user wants to hear so now. */
    return has_worked || (outage < FIRST_PATIENCE_MS &&
                          (strcmp(cause->sqlstate, "55006") == 0 || strcmp(cause->sqlstate, "57P03") == 0));
}

bool walsift_backoff_schedule(backoff *b, const client_context *context, const walsift_error *cause,
                              bool has_worked)
{
    const walsift_client_options *options = &context->options;
    instant now = clock_now();
    instant since = b->outage_since ? b->outage_since : now;
    bool retries = may_retry(options, cause, now - since, has_worked);
    b->outage_since = retries ? since : 0;
    b->wait_ms = (uint32_t)earlier(b->wait_ms ? (instant)b->wait_ms * 2 : options->reconnect_min_ms,
                                   options->reconnect_max_ms);
    /* Clients that lost the same server should not all come back at once. */
    uint64_t scatter = ((uint64_t)now ^ (uintptr_t)b) * UINT64_C(0x9E3779B97F4A7C15) >> 32;
    uint32_t wait_ms = b->wait_ms - (uint32_t)(scatter % (b->wait_ms / 4 + 1));
    b->connect_at = now + wait_ms;
    if (retries && options->reconnect_timeout_ms)
        b->connect_at = earlier(b->connect_at, since + options->reconnect_timeout_ms);
    if (retries && has_worked)
        walsift_notify(context->notices, cause->sqlstate, "%s; connecting again in %u ms", cause->message,
                       wait_ms);
    return retries;
}
