/* From a closed connection to running replication. Every check comes before a slot is created. */
#include "pq/client.h"
#include "pq/facts.h"
#include "pq/slot.h"

#include <inttypes.h>
#include <string.h>

enum {
    RESULT_SETTINGS,
    RESULT_MISSING_PUBLICATIONS,
    RESULT_SLOT,
    RESULT_FACTS
};
enum {
    SETTING_WAL_LEVEL,
    SETTING_SENDER_TIMEOUT,
    SETTING_SYNCHRONOUS,
    SETTING_STANDBY,
    SETTING_POSITION,
    SETTING_TIME_ZONE,
    SETTING_DATE_STYLE,
    SETTING_INTERVAL_STYLE,
    SETTING_BYTEA_OUTPUT,
    SETTING_FLOAT_DIGITS
};
enum {
    SLOT_PLUGIN,
    SLOT_DATABASE,
    SLOT_IS_HERE,
    SLOT_READER,
    SLOT_POSITION,
    SLOT_LOST,
    SLOT_TWO_PHASE,
    SLOT_SYNCED,
    SLOT_FAILOVER
};
enum {
    SYSTEM_ID,
    SYSTEM_TIMELINE,
    SYSTEM_WAL_END
};

enum {
    DEFAULT_STATUS_INTERVAL_MS = 10000,
    USUAL_SENDER_TIMEOUT_MS = 60000,
    LEAST_GRACE_MS = 4000,
    MOST_GRACE_MS = 15000,
    COMMAND_TIMEOUT_FACTOR = 4,
    SLOW_CREATION_MS = 2000
};

static bool wants(const walsift_client *client, uint32_t flag)
{
    return (client->options.flags & flag) != 0;
}

static bool wants_two_phase(const walsift_client *client)
{
    return (client->stream_flags & WALSIFT_STREAM_TWO_PHASE) != 0;
}

static walsift_status check_features(const walsift_client *client, walsift_error *error)
{
    const struct {
        bool wanted;
        int major;
        const char *name;
    } features[] = {
        { wants(client, WALSIFT_CLIENT_STREAMING), 14, "streaming" },
        { wants(client, WALSIFT_CLIENT_BINARY), 14, "binary mode" },
        { wants(client, WALSIFT_CLIENT_MESSAGES), 14, "the messages option" },
        { wants_two_phase(client), 15, "two-phase decoding" },
        { wants(client, WALSIFT_CLIENT_ORIGIN_NONE), 16, "the origin option" },
    };
    for (size_t i = 0; i < sizeof features / sizeof features[0]; i++) {
        if (features[i].wanted)
            PROCEED(walsift_require_version(&client->main, features[i].major, features[i].name, error));
    }
    return WALSIFT_OK;
}

/* Sends a command that should be quick, and enters the phase that awaits its answer. */
static walsift_status ask(walsift_client *client, text *command, client_phase next, walsift_error *error)
{
    PROCEED(walsift_session_send(&client->main, command, error));
    client->main.deadline =
        walsift_pq_now() + (instant)client->main.connect_timeout_ms * COMMAND_TIMEOUT_FACTOR;
    client->phase = next;
    return WALSIFT_OK;
}

static walsift_status inspect(walsift_client *client, walsift_error *error)
{
    PROCEED(check_features(client, error));
    text command = { .allocator = &client->endpoint.allocator };
    walsift_text_add(
        &command,
        "SELECT current_setting('wal_level'), (SELECT setting FROM pg_settings WHERE name = "
        "'wal_sender_timeout'),"
        " current_setting('synchronous_standby_names') <> '', pg_is_in_recovery(),"
        " CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_flush_lsn() END,"
        " (SELECT reset_val FROM pg_settings WHERE name = 'TimeZone'),"
        " (SELECT reset_val FROM pg_settings WHERE name = 'DateStyle'),"
        " (SELECT reset_val FROM pg_settings WHERE name = 'IntervalStyle'),"
        " (SELECT reset_val FROM pg_settings WHERE name = 'bytea_output'),"
        " (SELECT reset_val FROM pg_settings WHERE name = 'extra_float_digits');"
        "SELECT wanted FROM unnest(ARRAY[");
    walsift_text_add_text(&command, &client->publication_literals, false);
    /*
     * After a half-open connection our own last walsender can hold the slot until it times out, or for ever.
     */
    walsift_text_format(
        &command,
        "]::name[]) wanted WHERE wanted NOT IN (SELECT pubname FROM pg_publication);"
        "SELECT plugin, database, database = current_database(), active_pid, confirmed_flush_lsn,"
        " coalesce(j ->> 'invalidation_reason', nullif(wal_status = 'lost' OR (j ->> 'conflicting')::bool, "
        "false)::text),"
        " j ->> 'two_phase', j ->> 'synced', j ->> 'failover',"
        " CASE WHEN active_pid = %d THEN pg_terminate_backend(active_pid) END"
        " FROM (SELECT *, to_jsonb(s) AS j FROM pg_replication_slots s) s WHERE slot_name = ",
        client->last_backend);
    walsift_text_add_text(&command, &client->slot, true);
    walsift_text_add(&command, ";");
    walsift_facts_add_queries(&command, &client->main, &client->publication_literals, 0);
    return ask(client, &command, PHASE_INSPECTING, error);
}

static void set_timers(walsift_client *client, instant sender_timeout)
{
    instant interval =
        client->options.status_interval_ms ? client->options.status_interval_ms : DEFAULT_STATUS_INTERVAL_MS;
    if (sender_timeout > 0)
        interval = earlier(interval, sender_timeout / 4 + 1);
    else
        sender_timeout = USUAL_SENDER_TIMEOUT_MS;
    instant grace = sender_timeout < LEAST_GRACE_MS ? LEAST_GRACE_MS : earlier(sender_timeout, MOST_GRACE_MS);
    instant silence =
        client->options.receive_timeout_ms ? client->options.receive_timeout_ms : sender_timeout + grace;
    client->feedback.interval_ms = (uint32_t)interval;
    /* A server that is busy decoding is silent too. Growing patience keeps it from starting over for ever. */
    client->feedback.silence_limit_ms =
        (uint32_t)earlier(silence << earlier(client->silent_losses, 8), INT32_MAX);
}

static walsift_status take_settings(walsift_client *client, walsift_error *error)
{
    const PGresult *settings = client->main.results[RESULT_SETTINGS];
    const char *wal_level = walsift_cell_text(settings, 0, SETTING_WAL_LEVEL);
    if (wal_level && strcmp(wal_level, "logical") != 0)
        return REFUSE_SQL(
            error, WALSIFT_ERR_SERVER, "55000",
            "the server has wal_level = %s; run ALTER SYSTEM SET wal_level = logical, and restart it",
            wal_level);
    const char *missing = walsift_cell_text(client->main.results[RESULT_MISSING_PUBLICATIONS], 0, 0);
    if (missing)
        return REFUSE_SQL(
            error, WALSIFT_ERR_SERVER, "42704",
            "publication \"%s\" does not exist in database \"%s\"; check the name, whose case counts, or "
            "run CREATE PUBLICATION before creating the slot",
            missing, PQdb(client->main.connection));
    bool standby = walsift_cell_bool(settings, 0, SETTING_STANDBY);
    if (standby)
        PROCEED(walsift_require_version(&client->main, 16, "decoding on a standby", error));
    set_timers(client, (instant)walsift_cell_number(settings, 0, SETTING_SENDER_TIMEOUT));
    client->feedback.synchronous = walsift_cell_bool(settings, 0, SETTING_SYNCHRONOUS);
    client->facts_position = walsift_cell_lsn(settings, 0, SETTING_POSITION);
    client->source = (walsift_source){ .struct_size = sizeof client->source,
                                       .flags = standby ? WALSIFT_SOURCE_STANDBY : 0,
                                       .slot = client->slot.data };
    walsift_database_facts database = {
        .struct_size = sizeof database,
        .server_version = (uint32_t)PQserverVersion(client->main.connection),
        .encoding = PQparameterStatus(client->main.connection, "server_encoding"),
        .time_zone = walsift_cell_text(settings, 0, SETTING_TIME_ZONE),
        .date_style = walsift_cell_text(settings, 0, SETTING_DATE_STYLE),
        .interval_style = walsift_cell_text(settings, 0, SETTING_INTERVAL_STYLE),
        .bytea_output = walsift_cell_text(settings, 0, SETTING_BYTEA_OUTPUT),
        .extra_float_digits = walsift_cell_text(settings, 0, SETTING_FLOAT_DIGITS)
    };
    return walsift_catalog_set_database(client->catalog, &database, error);
}

static walsift_status take_slot(walsift_client *client, const PGresult *slot, walsift_error *error)
{
    const char *name = client->slot.data;
    const char *plugin = walsift_cell_text(slot, 0, SLOT_PLUGIN);
    const char *lost = walsift_cell_text(slot, 0, SLOT_LOST);
    if (!plugin || strcmp(plugin, "pgoutput") != 0)
        return REFUSE_SQL(error, WALSIFT_ERR_SERVER, "55000",
                          "slot \"%s\" is for %s, and walsift reads pgoutput; use another slot", name,
                          plugin ? plugin : "physical replication");
    if (!walsift_cell_bool(slot, 0, SLOT_IS_HERE))
        return REFUSE_SQL(error, WALSIFT_ERR_SERVER, "55000",
                          "slot \"%s\" belongs to database \"%s\"; connect to that one", name,
                          PQgetvalue(slot, 0, SLOT_DATABASE));
    if (lost)
        return REFUSE_SQL(error, WALSIFT_ERR_RESYNC, "55000",
                          "resync needed: the server has invalidated slot \"%s\" (%s); drop it, create it "
                          "again, and copy the tables",
                          name, strcmp(lost, "true") == 0 ? "what it needs was removed" : lost);
    if (walsift_cell_bool(slot, 0, SLOT_TWO_PHASE) && !wants_two_phase(client) &&
        PQserverVersion(client->main.connection) >= 150000)
        return REFUSE_SQL(
            error, WALSIFT_ERR_UNSUPPORTED, "55000",
            "slot \"%s\" is a two-phase slot, which sends changes that may still be rolled back; opt in to "
            "two-phase, or use an ordinary slot, which gives committed data only",
            name);
    if (walsift_cell_bool(slot, 0, SLOT_SYNCED) && (client->source.flags & WALSIFT_SOURCE_STANDBY))
        return REFUSE_SQL(error, WALSIFT_ERR_RETRY, "55000",
                          "slot \"%s\" is a failover copy, usable once this standby is promoted", name);
    /* While somebody reads it, its position can still move. */
    if (walsift_cell_text(slot, 0, SLOT_READER))
        return REFUSE_SQL(error, WALSIFT_ERR_RETRY, "55006",
                          "slot \"%s\" is in use by server process %s; a slot has one reader at a time", name,
                          PQgetvalue(slot, 0, SLOT_READER));
    uint32_t lacking =
        client->options.slot_flags &
        (WALSIFT_SLOT_TEMPORARY | (walsift_cell_bool(slot, 0, SLOT_FAILOVER) ? 0U : WALSIFT_SLOT_FAILOVER));
    if (lacking && client->starts == 0)
        walsift_client_notify(client, "", "slot \"%s\" exists already, and is not a %s slot", name,
                              lacking & WALSIFT_SLOT_TEMPORARY ? "temporary" : "failover");
    client->source.slot_position = walsift_cell_lsn(slot, 0, SLOT_POSITION);
    return WALSIFT_OK;
}

static walsift_status identify(walsift_client *client, walsift_error *error)
{
    text command = { .allocator = &client->endpoint.allocator };
    walsift_text_add(&command, "IDENTIFY_SYSTEM");
    return ask(client, &command, PHASE_IDENTIFYING, error);
}

static walsift_status create_slot(walsift_client *client, walsift_error *error)
{
    bool resumes = walsift_stream_get_source(client->stream) != NULL;
    if (resumes && (client->source.flags & WALSIFT_SOURCE_STANDBY))
        return REFUSE_SQL(error, WALSIFT_ERR_RESYNC, "42704",
                          "resync needed: this server is a standby without slot \"%s\"", client->slot.data);
    if (resumes)
        return REFUSE_SQL(
            error, WALSIFT_ERR_RESYNC, "42704",
            "resync needed: slot \"%s\" no longer exists, so the changes since our position are gone",
            client->slot.data);
    if (!wants(client, WALSIFT_CLIENT_CREATE_SLOT))
        return REFUSE_SQL(error, WALSIFT_ERR_RESYNC, "42704",
                          "slot \"%s\" does not exist; check the name, or create it (if it once existed, a "
                          "resync is needed)",
                          client->slot.data);
    if (client->copier) {
        client->phase = PHASE_EXPORTING;
        return walsift_copier_start_first(client, error);
    }
    uint32_t flags = client->options.slot_flags | (wants_two_phase(client) ? WALSIFT_SLOT_TWO_PHASE : 0U);
    PROCEED(walsift_slot_send_create(&client->main, client->slot.data, flags, client->options.slot_timeout_ms,
                                     error));
    client->slow_notice_at = deadline_after(SLOW_CREATION_MS);
    client->phase = PHASE_CREATING;
    return WALSIFT_OK;
}

static walsift_status take_inspection(walsift_client *client, walsift_error *error)
{
    PROCEED(walsift_session_expect(&client->main, RESULT_FACTS + FACTS_RESULTS, error));
    PROCEED(take_settings(client, error));
    PROCEED(walsift_facts_store(client->catalog, &client->census, &client->main, RESULT_FACTS, error));
    PROCEED(walsift_filter_resolve(walsift_stream_filter(client->stream), error));
    if (walsift_stream_router(client->stream))
        PROCEED(walsift_router_resolve(walsift_stream_router(client->stream), error));
    const PGresult *slot = client->main.results[RESULT_SLOT];
    if (PQntuples(slot) == 0)
        return create_slot(client, error);
    PROCEED(take_slot(client, slot, error));
    if (client->copier && !client->copier->strict && !walsift_stream_get_source(client->stream))
        walsift_client_notify(
            client, "",
            "slot \"%s\" exists, so the tables are taken as copied already; drop it to copy them again",
            client->slot.data);
    return identify(client, error);
}

static walsift_status await_slot(walsift_client *client, walsift_error *error)
{
    walsift_status status = walsift_slot_step_create(&client->main, client->slot.data, error);
    if (status == WALSIFT_AGAIN && walsift_pq_now() >= client->slow_notice_at) {
        client->slow_notice_at = NEVER;
        walsift_client_notify(client, "",
                              "creating slot \"%s\" waits for the cluster's open writing transactions to end",
                              client->slot.data);
    }
    PROCEED(status);
    client->created_slot = true;
    client->source.slot_position = walsift_cell_lsn(client->main.results[0], 0, CREATED_POSITION);
    return identify(client, error);
}

static walsift_status start_replication(walsift_client *client, walsift_error *error)
{
    if (client->copier && client->copier->first)
        return WALSIFT_AGAIN;
    walsift_lsn start = walsift_stream_get_counters(client->stream)->delivered;
    char start_text[WALSIFT_LSN_TEXT_SIZE];
    bool streaming = wants(client, WALSIFT_CLIENT_STREAMING);

    text command = { .allocator = &client->endpoint.allocator };
    walsift_text_add(&command, "START_REPLICATION SLOT ");
    walsift_text_add_identifier(&command, client->slot.data);
    walsift_text_format(&command, " LOGICAL %s (proto_version '%d', publication_names ",
                        walsift_lsn_format(start, start_text), wants_two_phase(client) ? 3 : 1 + streaming);
    walsift_text_add_text(&command, &client->publication_identifiers, true);
    walsift_text_format(&command, "%s%s%s%s%s)", streaming ? ", streaming 'on'" : "",
                        wants_two_phase(client) ? ", two_phase 'on'" : "",
                        wants(client, WALSIFT_CLIENT_BINARY) ? ", binary 'true'" : "",
                        wants(client, WALSIFT_CLIENT_MESSAGES) ? ", messages 'true'" : "",
                        wants(client, WALSIFT_CLIENT_ORIGIN_NONE) ? ", origin 'none'" : "");
    client->last_backend = PQbackendPID(client->main.connection);
    return ask(client, &command, PHASE_STARTING, error);
}

static walsift_status attach(walsift_client *client, const char *history, walsift_error *error)
{
    walsift_lsn start;
    client->source.timeline_history = history;
    client->phase = PHASE_COPYING;
    client->intake.more = true;
    return walsift_stream_attach(client->stream, &client->source, &start, error);
}

static walsift_status await_export(walsift_client *client, walsift_error *error)
{
    if (!client->copier->slot_is_ready)
        return WALSIFT_AGAIN;
    client->source.slot_position = client->copier->cut;
    return identify(client, error);
}

static walsift_status take_identity(walsift_client *client, walsift_error *error)
{
    PROCEED(walsift_session_expect(&client->main, 1, error));
    const PGresult *system = client->main.results[0];
    client->source.system_id = walsift_cell_number(system, 0, SYSTEM_ID);
    client->source.timeline = (uint32_t)walsift_cell_number(system, 0, SYSTEM_TIMELINE);
    client->source.wal_end = walsift_cell_lsn(system, 0, SYSTEM_WAL_END);
    const walsift_source *before = walsift_stream_get_source(client->stream);
    if (!before || before->timeline >= client->source.timeline ||
        before->system_id != client->source.system_id)
        return attach(client, NULL, error);
    text command = { .allocator = &client->endpoint.allocator };
    walsift_text_format(&command, "TIMELINE_HISTORY %" PRIu32, client->source.timeline);
    return ask(client, &command, PHASE_READING_HISTORY, error);
}

static walsift_status begin_streaming(walsift_client *client, walsift_error *error)
{
    if (client->main.state != SESSION_COPYING)
        return REFUSE(error, WALSIFT_ERR_PROTOCOL, "the server did not start replication");
    client->phase = PHASE_STREAMING;
    client->created_slot = false;
    client->started_at = walsift_pq_now();
    client->intake = (intake){ .must_read = true };
    if (client->starts++ > 0)
        walsift_client_notify(client, "", "connected again");
    walsift_feedback_start(client);
    return WALSIFT_OK;
}

static walsift_status await_answer(walsift_client *client, walsift_error *error)
{
    walsift_status status = walsift_session_step(&client->main, error);
    if (status == WALSIFT_ERR_TIMEOUT)
        return REFUSE_SQL(error, WALSIFT_ERR_RETRY, "08006",
                          "the server stopped answering while replication was set up");
    /* The slot was dropped or invalidated since we looked. */
    if (status == WALSIFT_ERR_SERVER && client->phase == PHASE_STARTING && strstr(error->message, "slot") &&
        (strcmp(error->sqlstate, "42704") == 0 || strcmp(error->sqlstate, "55000") == 0))
        return REFUSE_SQL(error, WALSIFT_ERR_RESYNC, error->sqlstate, "resync needed: %s", error->message);
    return status;
}

static walsift_status advance(walsift_client *client, walsift_error *error)
{
    if (client->phase == PHASE_WAITING) {
        if (walsift_pq_now() < client->connect_at)
            return WALSIFT_AGAIN;
        client->phase = PHASE_CONNECTING;
        return walsift_session_open(&client->main, &client->endpoint, true, error);
    }
    if (client->phase == PHASE_CREATING)
        return await_slot(client, error);
    if (client->phase == PHASE_EXPORTING)
        return await_export(client, error);
    if (client->phase == PHASE_COPYING)
        return start_replication(client, error);
    PROCEED(await_answer(client, error));
    switch (client->phase) {
    case PHASE_CONNECTING:
        return inspect(client, error);
    case PHASE_INSPECTING:
        return take_inspection(client, error);
    case PHASE_IDENTIFYING:
        return take_identity(client, error);
    case PHASE_READING_HISTORY:
        PROCEED(walsift_session_expect(&client->main, 1, error));
        return attach(client, walsift_cell_text(client->main.results[0], 0, 1), error);
    default:
        return begin_streaming(client, error);
    }
}

walsift_status walsift_client_start(walsift_client *client, walsift_error *error)
{
    while (client->phase < PHASE_STREAMING)
        PROCEED(advance(client, error));
    return WALSIFT_OK;
}
