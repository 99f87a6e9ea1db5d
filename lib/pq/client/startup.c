#include "pq/client/startup.h"

#include "base/lsn.h"
#include "pq/catalog/facts.h"

#include <inttypes.h>

enum {
    RESULT_SETTINGS,
    RESULT_MONETARY,
    RESULT_MISSING_PUBLICATIONS,
    RESULT_SLOT,
    RESULT_FACTS
};

enum {
    SLOW_CREATION_MS = 2000
};

static bool wants(const startup *s, uint32_t flag)
{
    return (s->context->options.flags & flag) != 0;
}

static walsift_status check_features(const startup *s, walsift_error *error)
{
    const struct {
        bool wanted;
        int major;
        const char *name;
    } features[] = {
        { wants(s, WALSIFT_CLIENT_STREAMING), 14, "streaming" },
        { wants(s, WALSIFT_CLIENT_BINARY), 14, "binary mode" },
        { wants(s, WALSIFT_CLIENT_MESSAGES), 14, "the messages option" },
        { (s->context->stream_flags & WALSIFT_STREAM_TWO_PHASE), 15, "two-phase decoding" },
        { wants(s, WALSIFT_CLIENT_ORIGIN_NONE), 16, "the origin option" },
    };
    for (size_t i = 0; i < sizeof features / sizeof features[0]; i++) {
        if (features[i].wanted)
            TRY(walsift_require_version(s->session, features[i].major, features[i].name, error));
    }
    return WALSIFT_OK;
}

/* Enters the step that awaits the answer to a command that was `sent`, and should be quick. */
static walsift_status await(startup *s, startup_step next, walsift_status sent)
{
    TRY(sent);
    walsift_session_set_deadline(s->session, session_command_deadline(s->session));
    s->step = next;
    return WALSIFT_OK;
}

static walsift_status inspect(startup *s, walsift_error *error)
{
    TRY(check_features(s, error));
    buffer command = session_new_command(s->session);
    buffer_add_text(&command, *s->session->monetary ? "SET lc_monetary = 'C';" : "");
    buffer_add_text(
        &command,
        "SELECT r.*, synchronous_standby_names <> '' AS synchronous, pg_is_in_recovery() AS standby,"
        " EXISTS (SELECT FROM regexp_matches(synchronous_standby_names, "
        "'\"((?:[^\"]|\"\")*)\"|([^\\s,()]+)', 'g') m"
        " WHERE lower(coalesce(replace(m[1], '\"\"', '\"'), m[2])) IN ('*', "
        "lower(current_setting('application_name')))) AS awaited,"
        " pg_current_snapshot() AS snapshot, " FLUSHED_WAL_SQL " AS flushed, " END_OF_WAL_SQL
        " AS wal_end, n::money AS positive, (-n)::money AS negative"
        " FROM CAST(repeat('1', 19 - scale(0::money::numeric)) AS numeric) n,"
        " jsonb_to_record((SELECT jsonb_object_agg(lower(name), reset_val) FROM pg_settings))"
        " r(wal_level text, wal_sender_timeout text, synchronous_standby_names text, timezone text,"
        " datestyle text, intervalstyle text, bytea_output text, extra_float_digits text);"
        "SELECT set_config('lc_monetary', " MONETARY_SQL ", false);");
    walsift_buffer_format(&command, MISSING_PUBLICATIONS_SQL, s->context->publications);
    /* After a half-open connection our own last walsender can hold the slot until it times out. */
    walsift_buffer_format(
        &command,
        "SELECT *, database = current_database() AS is_here, coalesce(j ->> 'invalidation_reason',"
        " nullif(wal_status = 'lost' OR (j ->> 'conflicting')::bool, false)::text) AS lost,"
        " CASE WHEN active_pid = %d THEN pg_terminate_backend(active_pid) END"
        " FROM (SELECT *, to_jsonb(s) AS j FROM pg_replication_slots s) s WHERE slot_name = '%s';",
        s->last_backend, s->context->options.slot);
    walsift_facts_add_queries(&command, s->session, s->context->publications, (table_scope){ 0 });
    return await(s, STARTUP_INSPECTING, walsift_session_send(s->session, &command, error));
}

static walsift_status take_settings(startup *s, walsift_error *error)
{
    result_row settings = session_row(s->session, RESULT_SETTINGS);
    const char *wal_level = row_text(settings, "wal_level");
    if (wal_level && strcmp(wal_level, "logical") != 0)
        return FAIL_SQL(
            error, WALSIFT_ERR_SERVER, "55000",
            "the server has wal_level = %s; run ALTER SYSTEM SET wal_level = logical, and restart it",
            wal_level);
    const char *missing = row_text(session_row(s->session, RESULT_MISSING_PUBLICATIONS), NULL);
    if (missing)
        return FAIL_SQL(
            error, WALSIFT_ERR_SERVER, "42704",
            "publication \"%s\" does not exist in database \"%s\"; check the name, whose case counts, or "
            "run CREATE PUBLICATION before creating the slot",
            missing, PQdb(s->session->connection));
    bool standby = row_bool(settings, "standby");
    if (standby)
        TRY(walsift_require_version(s->session, 16, "decoding on a standby", error));
    walsift_feedback_configure(s->feedback, (instant)row_number(settings, "wal_sender_timeout"),
                               row_bool(settings, "synchronous"));
    *s->server = (server_role){ standby, !standby && row_bool(settings, "awaited") };
    if (s->server->is_synchronous && (s->context->stream_flags & WALSIFT_STREAM_FETCH_UNCHANGED))
        return FAIL_SQL(error, WALSIFT_ERR_UNSUPPORTED, "55000",
                        "synchronous_standby_names takes in this client, so fetching unchanged values would "
                        "wait for a commit that "
                        "waits for the client; set an application_name that the list does not match, or use "
                        "REPLICA IDENTITY FULL");
    /* From here on the sync notes which transactions a copy's snapshot has to see. */
    if (s->copier && !standby)
        TRY(walsift_sync_see(s->copier->sync, row_string(settings, "snapshot"), NULL, error));
    s->source = (walsift_source){ .struct_size = sizeof s->source,
                                  .flags = (standby ? WALSIFT_SOURCE_STANDBY : 0U) |
                                           (s->server->is_synchronous ? WALSIFT_SOURCE_SYNCHRONOUS : 0U),
                                  .slot = s->context->options.slot,
                                  .plugin_options = s->context->plugin_options };
    walsift_database_facts database = {
        .struct_size = sizeof database,
        .server_version = (uint32_t)PQserverVersion(s->session->connection),
        .encoding = PQparameterStatus(s->session->connection, "server_encoding"),
        .time_zone = row_text(settings, "timezone"),
        .date_style = row_text(settings, "datestyle"),
        .interval_style = row_text(settings, "intervalstyle"),
        .bytea_output = row_text(settings, "bytea_output"),
        .extra_float_digits = row_text(settings, "extra_float_digits"),
        .money_sample = row_text(settings, "positive"),
        .negative_money_sample = row_text(settings, "negative"),
        .name = PQdb(s->session->connection),
    };
    walsift_session_note_monetary(s->session, row_string(session_row(s->session, RESULT_MONETARY), NULL));
    return walsift_catalog_set_database(s->context->catalog, &database, error);
}

/* A column that the server's version lacks reads as NULL. */
static walsift_status take_slot(startup *s, result_row slot, walsift_error *error)
{
    const char *name = s->context->options.slot;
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
    if (row_bool(slot, "two_phase") && !(s->context->stream_flags & WALSIFT_STREAM_TWO_PHASE) &&
        session_major_version(s->session) >= 15)
        return FAIL_SQL(
            error, WALSIFT_ERR_UNSUPPORTED, "55000",
            "slot \"%s\" is a two-phase slot, which sends changes that may still be rolled back; opt in to "
            "two-phase, or use an ordinary slot, which gives committed data only",
            name);
    if (row_bool(slot, "synced") && (s->source.flags & WALSIFT_SOURCE_STANDBY))
        return FAIL_SQL(error, WALSIFT_ERR_RETRY, "55000",
                        "slot \"%s\" is a failover copy, usable once this standby is promoted", name);
    /* While somebody reads it, its position can still move. */
    if (row_text(slot, "active_pid"))
        return FAIL_SQL(error, WALSIFT_ERR_RETRY, "55006",
                        "slot \"%s\" is in use by server process %s; a slot has one reader at a time", name,
                        row_string(slot, "active_pid"));
    uint32_t lacking = s->context->options.slot_flags &
                       (WALSIFT_SLOT_TEMPORARY | (row_bool(slot, "failover") ? 0U : WALSIFT_SLOT_FAILOVER));
    if (lacking && s->starts == 0)
        walsift_notify(s->context->notices, "", "slot \"%s\" exists already, and is not a %s slot", name,
                       lacking & WALSIFT_SLOT_TEMPORARY ? "temporary" : "failover");
    s->source.slot_position = row_lsn(slot, "confirmed_flush_lsn");
    return WALSIFT_OK;
}

static walsift_status identify(startup *s, walsift_error *error)
{
    return await(s, STARTUP_IDENTIFYING, walsift_session_send_format(s->session, error, "IDENTIFY_SYSTEM"));
}

static walsift_status create_slot(startup *s, walsift_error *error)
{
    bool resumes = walsift_stream_get_source(s->context->stream) != NULL;
    if (resumes && (s->source.flags & WALSIFT_SOURCE_STANDBY))
        return FAIL_SQL(error, WALSIFT_ERR_RESYNC, "42704",
                        "resync needed: this server is a standby without slot \"%s\"",
                        s->context->options.slot);
    if (resumes)
        return FAIL_SQL(
            error, WALSIFT_ERR_RESYNC, "42704",
            "resync needed: slot \"%s\" no longer exists, so the changes since our position are gone",
            s->context->options.slot);
    if (!wants(s, WALSIFT_CLIENT_CREATE_SLOT))
        return FAIL_SQL(error, WALSIFT_ERR_RESYNC, "42704",
                        "slot \"%s\" does not exist; check the name, or create it (if it once existed, a "
                        "resync is needed)",
                        s->context->options.slot);
    if (s->copier) {
        s->step = STARTUP_EXPORTING;
        return walsift_copier_start_first(s->copier, error);
    }
    TRY(walsift_slot_send_create(s->session, s->context->options.slot, s->context->options.slot_flags,
                                 s->context->options.slot_timeout_ms, error));
    s->slow_notice_at = deadline_after(SLOW_CREATION_MS);
    s->step = STARTUP_CREATING;
    return WALSIFT_OK;
}

static walsift_status take_inspection(startup *s, walsift_error *error)
{
    TRY(walsift_session_expect(s->session, RESULT_FACTS + FACTS_RESULTS, error));
    TRY(take_settings(s, error));
    result_row settings = session_row(s->session, RESULT_SETTINGS),
               slot = session_row(s->session, RESULT_SLOT);
    /* The snapshot's text starts with its xmin. */
    facts_read read = {
        RESULT_FACTS, true, UINT64_MAX, row_lsn(settings, "flushed"), row_u32(settings, "snapshot"), false
    };
    s->source.wal_end = row_lsn(settings, "wal_end");
    TRY(walsift_facts_store(s->context, s->session, &read, error));
    TRY(walsift_stream_check_specs(s->context->stream, PQntuples(slot.result) > 0 ? read.flushed : 0, error));
    if (PQntuples(slot.result) == 0)
        return create_slot(s, error);
    TRY(take_slot(s, slot, error));
    if (s->copier && !context_is_strict(s->context) && !walsift_stream_get_source(s->context->stream))
        walsift_notify(
            s->context->notices, "",
            "slot \"%s\" exists, so the tables are taken as copied already; drop it to copy them again",
            s->context->options.slot);
    return identify(s, error);
}

static walsift_status await_slot(startup *s, walsift_error *error)
{
    walsift_status status = walsift_slot_step_create(s->session, s->context->options.slot, error);
    if (status == WALSIFT_AGAIN && clock_now() >= s->slow_notice_at) {
        s->slow_notice_at = NEVER;
        walsift_notify(s->context->notices, "",
                       "creating slot \"%s\" waits for the cluster's open writing transactions to end",
                       s->context->options.slot);
    }
    TRY(status);
    s->created_slot = true;
    s->source.slot_position = row_lsn(session_row(s->session, 0), "consistent_point");
    walsift_notify(s->context->notices, "",
                   "created slot \"%s\" at %s; it starts afresh, and earlier changes are not in it",
                   s->context->options.slot, LSN_TEXT(s->source.slot_position));
    return identify(s, error);
}

static walsift_status start_replication(startup *s, walsift_error *error)
{
    if (s->copier && s->copier->first)
        return WALSIFT_AGAIN;

    bool streaming = wants(s, WALSIFT_CLIENT_STREAMING) && !s->omits_streaming;

    s->last_backend = PQbackendPID(s->session->connection);
    return await(
        s, STARTUP_STARTING,
        walsift_session_send_format(s->session, error,
                                    "START_REPLICATION SLOT \"%s\" LOGICAL %s (proto_version '%d', %s%s%s)",
                                    s->context->options.slot, LSN_TEXT(s->start),
                                    (s->context->stream_flags & WALSIFT_STREAM_TWO_PHASE) ? 3 : 1 + streaming,
                                    s->context->plugin_options, streaming ? ", streaming 'on'" : "",
                                    wants(s, WALSIFT_CLIENT_BINARY) ? ", binary 'true'" : ""));
}

static walsift_status attach(startup *s, const char *history, walsift_error *error)
{
    s->source.timeline_history = history;
    s->step = STARTUP_COPYING;
    return walsift_stream_attach(s->context->stream, &s->source, &s->start, error);
}

static walsift_status take_identity(startup *s, walsift_error *error)
{
    TRY(walsift_session_expect(s->session, 1, error));
    result_row system = session_row(s->session, 0);
    s->source.system_id = row_number(system, "systemid");
    s->source.timeline = row_u32(system, "timeline");
    /* A copy's cut can lie in WAL that is not flushed yet, and must not pass for one that a crash has lost.
     */
    walsift_lsn flushed = row_lsn(system, "xlogpos");
    s->source.wal_end = flushed > s->source.wal_end ? flushed : s->source.wal_end;
    const walsift_source *before = walsift_stream_get_source(s->context->stream);
    if (!before || before->timeline >= s->source.timeline || before->system_id != s->source.system_id)
        return attach(s, NULL, error);
    return await(
        s, STARTUP_READING_HISTORY,
        walsift_session_send_format(s->session, error, "TIMELINE_HISTORY %" PRIu32, s->source.timeline));
}

static walsift_status begin_streaming(startup *s, walsift_error *error)
{
    if (s->session->state != SESSION_COPYING)
        return FAIL(error, WALSIFT_ERR_PROTOCOL, "the server did not start replication");
    s->step = STARTUP_DONE;
    s->created_slot = s->omits_streaming = false;
    s->started_at = clock_now();

    if (s->starts++ > 0)
        walsift_notify(s->context->notices, "", "connected again");
    walsift_feedback_start(s->feedback);
    return WALSIFT_OK;
}

static walsift_status await_answer(startup *s, walsift_error *error)
{
    walsift_status status = walsift_session_step(s->session, error);
    if (status == WALSIFT_ERR_TIMEOUT)
        return FAIL_SQL(error, WALSIFT_ERR_RETRY, "08006",
                        "the server stopped answering while replication was set up");
    /* The slot was dropped or invalidated since we looked. */
    if (status == WALSIFT_ERR_SERVER && s->step == STARTUP_STARTING && strstr(error->message, "slot") &&
        (strcmp(error->sqlstate, "42704") == 0 || strcmp(error->sqlstate, "55000") == 0)) {
        walsift_error_prefix(error, "resync needed: ");
        status = error->status = WALSIFT_ERR_RESYNC;
    }
    return status;
}

static walsift_status advance(startup *s, walsift_error *error)
{
    if (s->step == STARTUP_CLOSED) {
        s->step = STARTUP_CONNECTING;
        return walsift_session_open(s->session, &s->context->endpoint, true, error);
    }
    if (s->step == STARTUP_CREATING)
        return await_slot(s, error);
    if (s->step == STARTUP_EXPORTING) {
        s->source.slot_position = s->copier->cut;
        return s->copier->slot_is_ready ? identify(s, error) : WALSIFT_AGAIN;
    }
    if (s->step == STARTUP_COPYING)
        return start_replication(s, error);
    walsift_status status = await_answer(s, error);
    /* The database's encoding lacks the currency's sign, so no query there can use money under that locale.
     */
    if (status == WALSIFT_ERR_SERVER && s->step == STARTUP_INSPECTING && !*s->session->monetary &&
        strncmp(error->sqlstate, "22", 2) == 0) {
        walsift_session_note_monetary(s->session, "C");
        return inspect(s, error);
    }
    TRY(status);
    switch (s->step) {
    case STARTUP_CONNECTING:
        return inspect(s, error);
    case STARTUP_INSPECTING:
        return take_inspection(s, error);
    case STARTUP_IDENTIFYING:
        return take_identity(s, error);
    case STARTUP_READING_HISTORY:
        TRY(walsift_session_expect(s->session, 1, error));
        return attach(s, row_text(session_row(s->session, 0), "content"), error);
    default:
        return begin_streaming(s, error);
    }
}

walsift_status walsift_startup_run(startup *s, walsift_error *error)
{
    while (s->step != STARTUP_DONE)
        TRY(advance(s, error));
    return WALSIFT_OK;
}

void walsift_startup_omit_streaming(startup *s)
{
    s->omits_streaming = true;
}

void walsift_startup_close(startup *s, bool final)
{
    bool unfinished = s->step == STARTUP_CREATING && s->session->state == SESSION_BUSY;
    if (unfinished || (s->created_slot && final && s->session->state == SESSION_IDLE))
        walsift_slot_abandon(s->session, s->context->options.slot);
    /* By the next connection, a slot of this name may be somebody else's. */
    s->created_slot = false;
    s->step = STARTUP_CLOSED;
    walsift_session_close(s->session);
}
