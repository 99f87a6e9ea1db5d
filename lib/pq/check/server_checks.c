/* Checks the server's settings, the login and the slot. */
#include "pq/check/inspection.h"
#include "pq/connection/slot.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    MEND_BYTES = 400,
    FIRST_THAT_DECODES_ON_DEMAND = 19,
    SPARE_CONNECTIONS = 10
};

#define ON_A_SERVICE " (a managed service has this among its parameters)"

static bool wants(const client_context *context, uint32_t flag)
{
    return (context->options.flags & flag) != 0;
}

static void check_version(const session *s, const client_context *context, problem_list *out)
{
    bool creates = wants(context, WALSIFT_CLIENT_CREATE_SLOT) && PQntuples(s->results[INSPECTED_SLOT]) == 0;
    const struct {
        bool wanted;
        int major;
        const char *name;
    } features[] = {
        { wants(context, WALSIFT_CLIENT_STREAMING), 14, "streaming" },
        { wants(context, WALSIFT_CLIENT_BINARY), 14, "binary mode" },
        { wants(context, WALSIFT_CLIENT_MESSAGES), 14, "the messages option" },
        { (context->stream_flags & WALSIFT_STREAM_TWO_PHASE), 15, "two-phase decoding" },
        { wants(context, WALSIFT_CLIENT_ORIGIN_NONE), 16, "the origin option" },
        { row_bool(session_row(s, INSPECTED_SETTINGS), "standby"), 16, "decoding on a standby" },
        { creates && (context->options.slot_flags & WALSIFT_SLOT_FAILOVER), 17, "a failover slot" },
    };
    for (size_t i = 0; i < COUNT_OF(features); i++) {
        walsift_error lacking;
        if (features[i].wanted &&
            walsift_require_version(s, features[i].major, features[i].name, &lacking) != WALSIFT_OK)
            walsift_problems_add_failure(out, &lacking, NULL);
    }
}

/* From 19 on, the first logical slot of a primary raises the level by itself. */
static void check_wal_level(const session *s, result_row settings, problem_list *out)
{
    const char *level = row_string(settings, "wal_level");
    if (strcmp(level, "logical") == 0 ||
        strcmp(row_string(settings, "effective_wal_level"), "logical") == 0 ||
        (strcmp(level, "replica") == 0 && session_major_version(s) >= FIRST_THAT_DECODES_ON_DEMAND &&
         !row_bool(settings, "standby")))
        return;
    const char *parameter = row_bool(settings, "on_rds")         ? "rds.logical_replication to 1"
                            : row_bool(settings, "on_cloud_sql") ? "cloudsql.logical_decoding to on"
                                                                 : NULL;
    if (parameter)
        walsift_problems_add(out, PROBLEM_REFUSED, "55000", NULL,
                             "the server has wal_level = %s; set the service's parameter %s, and restart it",
                             level, parameter);
    else
        walsift_problems_add(out, PROBLEM_REFUSED, "55000", "ALTER SYSTEM SET wal_level = logical;",
                             "the server has wal_level = %s, and needs a restart with logical" ON_A_SERVICE,
                             level);
}

static void check_standby(result_row settings, problem_list *out)
{
    if (!row_bool(settings, "standby"))
        return;
    if (strcmp(row_string(settings, "hot_standby_feedback"), "on") != 0)
        walsift_problems_add(out, PROBLEM_RISK, "55000",
                             "ALTER SYSTEM SET hot_standby_feedback = on; SELECT pg_reload_conf();",
                             "this standby has hot_standby_feedback off, so a vacuum on the primary can "
                             "invalidate the slot" ON_A_SERVICE);
    if (row_text(settings, "primary_slot_name") && !*row_string(settings, "primary_slot_name"))
        walsift_problems_add(out, PROBLEM_ASIDE, "55000",
                             "ALTER SYSTEM SET primary_slot_name = 'standby'; SELECT pg_reload_conf();",
                             "this standby has no primary_slot_name, so its feedback lapses whenever it is "
                             "disconnected; first "
                             "run SELECT pg_create_physical_replication_slot('standby') on the primary");
}

static void check_right_to_peek(result_row settings, problem_list *out)
{
    if (row_bool(settings, "may_peek"))
        return;
    char mend[MEND_BYTES];
    snprintf(mend, sizeof mend, "GRANT EXECUTE ON FUNCTION pg_logical_slot_peek_binary_changes TO %s;",
             row_string(settings, "role"));
    walsift_problems_add(out, PROBLEM_REFUSED, "42501", mend,
                         "the user may not peek at a slot, and without that a walsender would decode a "
                         "backlog by today's catalog");
}

void walsift_check_server(const session *s, const client_context *context, problem_list *out)
{
    result_row settings = session_row(s, INSPECTED_SETTINGS);
    check_version(s, context, out);
    check_wal_level(s, settings, out);
    check_right_to_peek(settings, out);
    walsift_check_missing_publications(s, context, out);
    if (!row_bool(settings, "standby") && row_bool(settings, "awaited") &&
        (context->stream_flags & WALSIFT_STREAM_FETCH_UNCHANGED)) {
        walsift_error refusal;
        (void)FAIL_SQL(&refusal, WALSIFT_ERR_UNSUPPORTED, "55000",
                       "synchronous_standby_names takes in this client, so fetching unchanged values would "
                       "wait for a commit that "
                       "waits for the client; set an application_name that the list does not match, or use "
                       "REPLICA IDENTITY FULL");
        walsift_problems_add_failure(out, &refusal, NULL);
    }
    check_standby(settings, out);
    if (strcmp(row_string(settings, "max_slot_wal_keep_size"), "-1") == 0)
        walsift_problems_add(out, PROBLEM_ASIDE, "53100",
                             "ALTER SYSTEM SET max_slot_wal_keep_size = '10GB'; SELECT pg_reload_conf();",
                             "max_slot_wal_keep_size sets no bound, so a slot that nobody reads can fill the "
                             "disk with WAL" ON_A_SERVICE);
}

static void raise_setting(char mend[MEND_BYTES], result_row settings, const char *name)
{
    snprintf(mend, MEND_BYTES, "ALTER SYSTEM SET %s = %" PRIu32 ";", name,
             row_u32(settings, name) + SPARE_CONNECTIONS);
}

/* A first copy has a second walsender make the slot. Without checkpoints it makes a temporary one first. */
static void check_room(const session *s, const client_context *context, problem_list *out)
{
    result_row settings = session_row(s, INSPECTED_SETTINGS);
    bool copies = context->stream_flags & WALSIFT_STREAM_SYNC;
    bool needs_two =
        copies && !context_is_strict(context) && !(context->options.slot_flags & WALSIFT_SLOT_TEMPORARY);
    char mend[MEND_BYTES];
    raise_setting(mend, settings, "max_replication_slots");
    if (row_u32(settings, "slots") + 1 + needs_two > row_u32(settings, "max_replication_slots"))
        walsift_problems_add(
            out, PROBLEM_REFUSED, "53400", mend,
            "%s, and %s of max_replication_slots = %s are in use; free one, or restart the server with "
            "more" ON_A_SERVICE,
            needs_two
                ? "the copy needs two free replication slots, since its temporary one is copied at the end"
                : "a new replication slot is needed",
            row_string(settings, "slots"), row_string(settings, "max_replication_slots"));
    raise_setting(mend, settings, "max_wal_senders");
    if (copies && s->replication && row_u32(settings, "senders") >= row_u32(settings, "max_wal_senders"))
        walsift_problems_add(
            out, PROBLEM_FAULT, "53300", mend,
            "the first copy needs a second replication connection, and max_wal_senders = %s has no room; "
            "restart the server with more" ON_A_SERVICE,
            row_string(settings, "max_wal_senders"));
}

static walsift_status refuse_missing_slot(const session *s, const client_context *context,
                                          walsift_error *error)
{
    const char *name = context->options.slot;
    bool resumes = walsift_stream_get_source(context->stream) != NULL;
    if (resumes && row_bool(session_row(s, INSPECTED_SETTINGS), "standby"))
        return FAIL_SQL(error, WALSIFT_ERR_RESYNC, "42704",
                        "resync needed: this server is a standby without slot \"%s\"", name);
    if (resumes)
        return FAIL_SQL(
            error, WALSIFT_ERR_RESYNC, "42704",
            "resync needed: slot \"%s\" no longer exists, so the changes since our position are gone", name);
    if (!wants(context, WALSIFT_CLIENT_CREATE_SLOT))
        return FAIL_SQL(error, WALSIFT_ERR_RESYNC, "42704",
                        "slot \"%s\" does not exist; check the name, or create it (if it once existed, a "
                        "resync is needed)",
                        name);
    return WALSIFT_OK;
}

static walsift_status refuse_slot(const session *s, const client_context *context, result_row slot,
                                  walsift_error *error)
{
    const char *name = context->options.slot;
    const char *plugin = row_text(slot, "plugin");
    const char *lost = row_text(slot, "lost");
    if (!plugin || strcmp(plugin, "pgoutput") != 0)
        return FAIL_SQL(error, WALSIFT_ERR_SERVER, "55000",
                        "slot \"%s\" is for %s, and walsift reads pgoutput; use another slot", name,
                        plugin ? plugin : "physical replication");
    if (!row_bool(slot, "is_here"))
        return FAIL_SQL(error, WALSIFT_ERR_SERVER, "55000",
                        "slot \"%s\" belongs to database \"%s\"; connect to that one", name,
                        row_string(slot, "database"));
    if (lost)
        return FAIL_SQL(error, WALSIFT_ERR_RESYNC, "55000",
                        "resync needed: the server has invalidated slot \"%s\" (%s); drop it, create it "
                        "again, and copy the tables",
                        name, strcmp(lost, "true") == 0 ? "what it needs was removed" : lost);
    if (row_bool(slot, "two_phase") && !(context->stream_flags & WALSIFT_STREAM_TWO_PHASE) &&
        session_major_version(s) >= 15)
        return FAIL_SQL(
            error, WALSIFT_ERR_UNSUPPORTED, "55000",
            "slot \"%s\" is a two-phase slot, which sends changes that may still be rolled back; opt in to "
            "two-phase, or use an ordinary slot, which gives committed data only",
            name);
    if (row_bool(slot, "synced") && row_bool(session_row(s, INSPECTED_SETTINGS), "standby"))
        return FAIL_SQL(error, WALSIFT_ERR_RETRY, "55000",
                        "slot \"%s\" is a failover copy, usable once this standby is promoted", name);
    /* While somebody reads it, its position can still move. */
    if (row_text(slot, "active_pid"))
        return FAIL_SQL(error, WALSIFT_ERR_RETRY, "55006",
                        "slot \"%s\" is in use by server process %s; a slot has one reader at a time", name,
                        row_string(slot, "active_pid"));
    return WALSIFT_OK;
}

void walsift_check_slot(const session *s, const client_context *context, problem_list *out)
{
    result_row slot = session_row(s, INSPECTED_SLOT);
    bool exists = row_text(slot, NULL) != NULL;
    walsift_error refusal;
    if ((exists ? refuse_slot(s, context, slot, &refusal) : refuse_missing_slot(s, context, &refusal)) !=
        WALSIFT_OK) {
        char mend[MEND_BYTES];
        uint32_t flags = context->options.slot_flags;
        snprintf(mend, sizeof mend, "SELECT pg_create_logical_replication_slot('%s', 'pgoutput'%s%s);",
                 context->options.slot, flags & WALSIFT_SLOT_TWO_PHASE ? ", twophase => true" : "",
                 flags & WALSIFT_SLOT_FAILOVER ? ", failover => true" : "");
        bool is_mendable = !exists && !walsift_stream_get_source(context->stream) &&
                           !walsift_planned_publication(s, context);
        walsift_problems_add_failure(out, &refusal, is_mendable ? mend : NULL);
    }
    if (!exists && (context->options.slot_flags & WALSIFT_SLOT_FAILOVER) &&
        row_bool(session_row(s, INSPECTED_SETTINGS), "standby"))
        walsift_problems_add(out, PROBLEM_REFUSED, "0A000", NULL,
                             "a failover slot is created on the primary, and this is a standby");
    if (!exists)
        check_room(s, context, out);
}

void walsift_check_login(const session *s, const walsift_error *failure, bool is_replication,
                         problem_list *out)
{
    char mend[MEND_BYTES] = "";
    result_row settings = session_row(s, INSPECTED_SETTINGS);
    const char *role = row_string(settings, "role");
    bool is_full = strcmp(failure->sqlstate, "53300") == 0;
    if (is_replication && strcmp(failure->sqlstate, "42501") == 0)
        snprintf(mend, sizeof mend,
                 row_bool(settings, "on_rds") ? "GRANT rds_replication TO %s;" : "ALTER ROLE %s REPLICATION;",
                 role);
    else if (is_full && strstr(failure->message, "for role"))
        snprintf(mend, sizeof mend, "ALTER ROLE %s CONNECTION LIMIT %d;", role, SPARE_CONNECTIONS);
    else if (is_full && !strstr(failure->message, "for database"))
        raise_setting(mend, settings, is_replication ? "max_wal_senders" : "max_connections");
    walsift_problems_add(
        out, PROBLEM_REFUSED, failure->sqlstate, *mend ? mend : NULL, "%s connection fails: %s%s",
        is_replication ? "the replication" : "an ordinary", failure->message,
        strstr(mend, "ALTER SYSTEM") ? "; end another, or restart the server with more" ON_A_SERVICE : "");
}
