#include "pq/client/host_search.h"

#include "pq/check/inspection.h"

enum {
    FIRST_WITH_STANDBY_SLOTS = 16
};

static host_rank rank_of(const session *s, const client_context *context)
{
    result_row slot = session_row(s, INSPECTED_SLOT);
    bool is_standby = row_bool(session_row(s, INSPECTED_SETTINGS), "standby");
    bool needs_primary =
        walsift_stream_get_source(context->stream) || (context->options.slot_flags & WALSIFT_SLOT_FAILOVER);
    if (!row_text(slot, NULL))
        return is_standby && (needs_primary || session_major_version(s) < FIRST_WITH_STANDBY_SLOTS)
                   ? HOST_CANNOT_DECODE
                   : HOST_LACKS_SLOT;
    return is_standby && row_bool(slot, "synced") ? HOST_HAS_FAILOVER_COPY
           : row_text(slot, "lost")               ? HOST_HAS_LOST_SLOT
                                                  : HOST_HAS_SLOT;
}

/* Whether the hosts that are away do not matter: the slot cannot be on a standby, or the user has ruled some
 * out. */
static bool has_last_word(const session *s, const client_context *context)
{
    const walsift_source *before = walsift_stream_get_source(context->stream);
    if (row_bool(session_row(s, INSPECTED_SETTINGS), "standby"))
        return !before && s->is_choosy;
    return before ? !(before->flags & WALSIFT_SOURCE_STANDBY)
                  : s->is_choosy || session_major_version(s) < FIRST_WITH_STANDBY_SLOTS ||
                        (context->options.slot_flags & WALSIFT_SLOT_FAILOVER);
}

/* A host that is away may have the slot.  */
static walsift_status end_pass(host_search *h, session *s, bool replication, const client_context *context,
                               walsift_error *error)
{
    bool is_conclusive = h->answers >= h->host_count || h->has_last_word || h->best == HOST_HAS_FAILOVER_COPY;
    if (h->is_second_pass || !is_conclusive)
        return FAIL_SQL(error, WALSIFT_ERR_RETRY, "08001",
                        "slot \"%s\" cannot be read on the hosts that answer, and another may have it",
                        context->options.slot);
    h->is_second_pass = true;
    return walsift_session_open(s, &context->endpoint, replication, error);
}

walsift_status walsift_search_take_host(host_search *h, session *s, const client_context *context,
                                        bool *stays, walsift_error *error)
{
    host_rank rank = rank_of(s, context);
    *stays = s->host_count == 1 || rank == HOST_HAS_SLOT || (h->is_second_pass && rank >= h->best);
    if (*stays)
        return WALSIFT_OK;
    bool replication = s->replication;
    h->answers++;
    h->host_count = s->host_count;
    h->has_last_word |= has_last_word(s, context);
    h->best = rank > h->best ? rank : h->best;
    walsift_status status = walsift_session_try_other_hosts(s, error);
    if (status < 0)
        return walsift_search_take_failure(h, s, replication, context, error);
    return status == WALSIFT_END ? end_pass(h, s, replication, context, error) : status;
}

walsift_status walsift_search_take_failure(host_search *h, session *s, bool replication,
                                           const client_context *context, walsift_error *error)
{
    /* A host that refuses us for good has to be named, unless it does not matter. */
    if (h->answers == 0 || h->is_second_pass || (error->status != WALSIFT_ERR_RETRY && !h->has_last_word))
        return error->status;
    walsift_error cause = *error;
    walsift_status status = end_pass(h, s, replication, context, error);
    if (status == WALSIFT_ERR_RETRY)
        (void)FAIL_SQL(error, status, cause.sqlstate, "%s: %s", error->message, cause.message);
    return status;
}
