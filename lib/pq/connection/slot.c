#include "pq/connection/slot.h"

#include "base/options.h"
#include "pq/connection/failure.h"

#include <stdio.h>
#include <string.h>

enum {
    CANCEL_ATTEMPTS = 10,
    CANCEL_WAIT_MS = 500
};

walsift_status walsift_slot_check_name(const char *slot, walsift_error *error)
{
    size_t size = slot ? strlen(slot) : 0;
    if (size == 0)
        return FAIL(error, WALSIFT_ERR_USAGE, "a slot's name is required");
    if (size > LONGEST_NAME || strspn(slot, "abcdefghijklmnopqrstuvwxyz0123456789_") != size)
        return FAIL_SQL(
            error, WALSIFT_ERR_USAGE, "42602",
            "\"%.80s\" cannot name a slot: use up to 63 lower-case letters, digits and underscores", slot);
    return WALSIFT_OK;
}

walsift_status walsift_require_version(const session *s, int major, const char *feature, walsift_error *error)
{
    int actual = session_major_version(s);
    if (actual >= major)
        return WALSIFT_OK;
    return FAIL_SQL(error, WALSIFT_ERR_UNSUPPORTED, "0A000",
                    "%s needs PostgreSQL %d or later, and the server is %d", feature, major, actual);
}

walsift_status walsift_slot_send_create(session *s, const char *slot, uint32_t flags, uint32_t timeout_ms,
                                        walsift_error *error)
{
    if (flags & WALSIFT_SLOT_TWO_PHASE)
        TRY(walsift_require_version(s, 15, "a two-phase slot", error));
    if (flags & WALSIFT_SLOT_FAILOVER)
        TRY(walsift_require_version(s, 17, "a failover slot", error));
    buffer command = session_new_command(s);
    walsift_buffer_format(&command, "CREATE_REPLICATION_SLOT \"%s\"%s LOGICAL pgoutput ", slot,
                          flags & WALSIFT_SLOT_TEMPORARY ? " TEMPORARY" : "");
    if (session_major_version(s) < 15)
        buffer_add_text(&command, flags & SLOT_EXPORTS_SNAPSHOT ? "EXPORT_SNAPSHOT" : "NOEXPORT_SNAPSHOT");
    else
        walsift_buffer_format(&command, "(SNAPSHOT '%s'%s%s)",
                              flags & SLOT_EXPORTS_SNAPSHOT ? "export" : "nothing",
                              flags & WALSIFT_SLOT_TWO_PHASE ? ", TWO_PHASE true" : "",
                              flags & WALSIFT_SLOT_FAILOVER ? ", FAILOVER true" : "");
    TRY(walsift_session_send(s, &command, error));
    walsift_session_set_deadline(s, deadline_after(timeout_ms));
    return WALSIFT_OK;
}

static walsift_status drop(session *s, const char *slot, uint32_t timeout_ms, walsift_error *error)
{
    TRY(walsift_session_send_format(s, error, "DROP_REPLICATION_SLOT \"%s\" WAIT", slot));
    walsift_session_set_deadline(s, deadline_after(timeout_ms));
    return walsift_session_finish(s, error);
}

void walsift_slot_abandon(session *s, const char *slot)
{
    walsift_status status = s->state == SESSION_IDLE ? WALSIFT_OK : WALSIFT_ERR_TIMEOUT;
    /* A cancel that overtakes its command is lost, so it may take another. */
    for (int attempt = 0; attempt < CANCEL_ATTEMPTS && s->state == SESSION_BUSY; attempt++) {
        walsift_session_cancel(s);
        walsift_session_set_deadline(s, deadline_after(CANCEL_WAIT_MS));
        status = walsift_session_finish(s, NULL);
    }
    if (status == WALSIFT_OK)
        drop(s, slot, CANCEL_ATTEMPTS * CANCEL_WAIT_MS, NULL);
    walsift_session_close(s);
}

walsift_status walsift_slot_step_create(session *s, const char *slot, walsift_error *error)
{
    walsift_status status = walsift_session_step(s, error);
    if (status != WALSIFT_ERR_TIMEOUT)
        return status == WALSIFT_OK ? walsift_session_expect(s, 1, error) : status;
    walsift_slot_abandon(s, slot);
    return FAIL_SQL(error, WALSIFT_ERR_TIMEOUT, "57014",
                    "creating slot \"%s\" timed out; it waits for every open writing transaction, so look in "
                    "pg_stat_activity and pg_prepared_xacts",
                    slot);
}

void walsift_slot_describe_wait(const server_wait *wait, bool is_standby, char out[SLOT_WAIT_BYTES])
{
    if (is_standby && (wait->is_for_wal || !wait->is_known))
        snprintf(out, SLOT_WAIT_BYTES,
                 "the primary to log which transactions run; if it is idle, run SELECT "
                 "pg_log_standby_snapshot() there");
    else
        snprintf(out, SLOT_WAIT_BYTES, "%s open writing transactions to end%s%s",
                 is_standby ? "the primary's" : "the cluster's", *wait->blockers ? ", now for " : "",
                 wait->blockers);
}

static walsift_status connect_for(const walsift_slot_options *options, walsift_slot_options *chosen,
                                  endpoint *to, session *s, walsift_error *error)
{
    TRY(walsift_options_load(chosen, sizeof *chosen, options, error));
    TRY(walsift_options_check_flags(chosen->flags, KNOWN_SLOT_FLAGS, error));
    TRY(walsift_options_check_flags(chosen->reserved, 0, error));
    TRY(walsift_slot_check_name(chosen->slot, error));
    if (chosen->flags & WALSIFT_SLOT_TEMPORARY)
        return FAIL(error, WALSIFT_ERR_USAGE,
                    "a temporary slot would be gone when this call returns; let the client create it");
    *to = (endpoint){ .allocator = allocator_or_default(chosen->allocator),
                      .conninfo = chosen->conninfo ? chosen->conninfo : "" };
    TRY(walsift_failure_check_conninfo(to->conninfo, error));
    TRY(walsift_session_open(s, to, true, error));
    return walsift_session_finish(s, error);
}

/* After a host has refused a command. If no other can be reached, that becomes the cause. */
static bool moves_to_other_host(session *s, walsift_error *cause)
{
    return s->state == SESSION_IDLE && walsift_session_try_other_hosts(s, cause) == WALSIFT_OK &&
           walsift_session_finish(s, cause) == WALSIFT_OK;
}

static walsift_status create(session *s, const walsift_slot_options *options, walsift_error *error)
{
    walsift_status status =
        walsift_slot_send_create(s, options->slot, options->flags, options->timeout_ms, error);
    while (status >= 0 && (status = walsift_slot_step_create(s, options->slot, error)) == WALSIFT_AGAIN)
        walsift_session_block(s, session_due_at(s));
    return status;
}

/* A standby cannot have every kind of slot. */
static walsift_status create_on_some_host(session *s, const walsift_slot_options *options,
                                          walsift_error *error)
{
    walsift_error cause;
    while (create(s, options, &cause) != WALSIFT_OK) {
        if (strcmp(cause.sqlstate, "0A000") != 0 || !moves_to_other_host(s, &cause))
            return repeat_failure(error, &cause);
    }
    return WALSIFT_OK;
}

walsift_status walsift_slot_create(const walsift_slot_options *options, walsift_lsn *start,
                                   walsift_error *error)
{
    walsift_slot_options chosen;
    endpoint to;
    session s = { 0 };
    walsift_status status = connect_for(options, &chosen, &to, &s, error);
    if (status == WALSIFT_OK)
        status = create_on_some_host(&s, &chosen, error);
    if (status == WALSIFT_OK && start)
        *start = row_lsn(session_row(&s, 0), "consistent_point");
    walsift_session_close(&s);
    return status;
}

/* A host may lack the slot, or have only a standby's copy of it. */
static walsift_status drop_on_some_host(session *s, const walsift_slot_options *options, walsift_error *error)
{
    walsift_error cause;
    while (drop(s, options->slot, options->timeout_ms, &cause) != WALSIFT_OK) {
        if (!moves_to_other_host(s, &cause))
            return repeat_failure(error, &cause);
    }
    return WALSIFT_OK;
}

walsift_status walsift_slot_drop(const walsift_slot_options *options, walsift_error *error)
{
    walsift_slot_options chosen;
    endpoint to;
    session s = { 0 };
    walsift_status status = connect_for(options, &chosen, &to, &s, error);
    if (status == WALSIFT_OK)
        status = drop_on_some_host(&s, &chosen, error);
    if (status == WALSIFT_ERR_TIMEOUT) {
        walsift_session_cancel(&s);
        (void)FAIL_SQL(error, status, "55006", "dropping slot \"%s\" timed out, because it is in use",
                       chosen.slot);
    }
    walsift_session_close(&s);
    return status;
}
