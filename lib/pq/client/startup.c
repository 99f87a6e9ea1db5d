#include "pq/client/startup.h"

#include "base/lsn.h"
#include "pq/check/inspection.h"
#include "pq/client/binary_mode.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    FIRST_WITH_IDLE_SLOT_TIMEOUT = 18,
    LONGEST_SLOT_REST_MS = 10000,
    LONGEST_STANDBY_WAIT_MS = 2000
};

static bool wants(const startup *s, uint32_t flag)
{
    return (s->context->options.flags & flag) != 0;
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
    return await(s, STARTUP_INSPECTING, walsift_inspection_send(s->session, s->context, error));
}

static walsift_status take_settings(startup *s, walsift_error *error)
{
    result_row settings = session_row(s->session, INSPECTED_SETTINGS);
    bool standby = row_bool(settings, "standby");
    s->server->sender_timeout_ms = (instant)row_number(settings, "wal_sender_timeout");
    walsift_feedback_configure(s->feedback, s->server->sender_timeout_ms, row_bool(settings, "synchronous"));
    s->server->is_standby = standby;
    s->server->is_synchronous = !standby && row_bool(settings, "awaited");
    instant idle_ms = (instant)row_number(settings, "idle_replication_slot_timeout") * 1000;
    s->slot_rest_ms = session_major_version(s->session) < FIRST_WITH_IDLE_SLOT_TIMEOUT
                          ? 0
                          : earlier(idle_ms ? idle_ms / 4 : NEVER, LONGEST_SLOT_REST_MS);
    usage_take(s->context->usage, session_row(s->session, INSPECTED_SLOT_USAGE));
    s->source = (walsift_source){ .struct_size = sizeof s->source,
                                  .flags = (standby ? WALSIFT_SOURCE_STANDBY : 0U) |
                                           (s->server->is_synchronous ? WALSIFT_SOURCE_SYNCHRONOUS : 0U),
                                  .wal_end = row_lsn(settings, "wal_end"),
                                  .slot = s->context->options.slot,
                                  .plugin_options = s->context->plugin_options };
    /* From here on the sync notes which transactions a copy's snapshot has to see. */
    return s->copier && !standby
               ? walsift_sync_see(s->copier->sync, row_string(settings, "snapshot"), NULL, error)
               : WALSIFT_OK;
}

/* A process id counts only on the server that gave it, and since its start. */
static void name_process(const startup *s, uint32_t process, char out[PROCESS_NAME_BYTES])
{
    snprintf(out, PROCESS_NAME_BYTES, "%" PRIu32 " %s", process,
             row_string(session_row(s->session, INSPECTED_SETTINGS), "started"));
}

static walsift_status take_slot(startup *s, result_row slot, walsift_error *error)
{
    const walsift_client_options *options = &s->context->options;
    bool resumes = walsift_stream_get_source(s->context->stream) != NULL;
    uint32_t lacking = options->slot_flags &
                       (WALSIFT_SLOT_TEMPORARY | (row_bool(slot, "failover") ? 0U : WALSIFT_SLOT_FAILOVER));
    if (lacking && s->starts == 0)
        walsift_notify(s->context->notices, "", "slot \"%s\" exists already, and is not a %s slot",
                       options->slot, lacking & WALSIFT_SLOT_TEMPORARY ? "temporary" : "failover");
    if (s->copier && !context_is_strict(s->context) && !resumes)
        walsift_notify(
            s->context->notices, "",
            "slot \"%s\" exists, so the tables are taken as copied already; drop it to copy them again",
            options->slot);
    s->source.slot_position = row_lsn(slot, "confirmed_flush_lsn");
    s->slot_xmin = row_u32(slot, "catalog_xmin");
    s->is_failover = row_bool(slot, "failover");
    if (!resumes && options->start_lsn > s->source.wal_end)
        return FAIL_SQL(error, WALSIFT_ERR_SERVER, "22023",
                        "the position to start at, %s, is past the end of the WAL, %s",
                        LSN_TEXT(options->start_lsn), LSN_TEXT(s->source.wal_end));
    if (!resumes && options->start_lsn > s->source.slot_position)
        s->source.slot_position = options->start_lsn;
    return WALSIFT_OK;
}

static walsift_status identify(startup *s, walsift_error *error)
{
    return await(s, STARTUP_IDENTIFYING, walsift_session_send_format(s->session, error, "IDENTIFY_SYSTEM"));
}

static walsift_status create_slot(startup *s, walsift_error *error)
{
    if (s->copier) {
        s->step = STARTUP_EXPORTING;
        return walsift_copier_start_first(s->copier, error);
    }
    TRY(walsift_slot_send_create(s->session, s->context->options.slot, s->context->options.slot_flags,
                                 s->context->options.slot_timeout_ms, error));
    s->step = STARTUP_CREATING;
    return WALSIFT_OK;
}

static walsift_status refuse_problems(startup *s, walsift_error *error)
{
    const client_context *context = s->context;
    result_row slot = session_row(s->session, INSPECTED_SLOT);
    walsift_problems_clear(&s->problems);
    walsift_check_server(s->session, context, &s->problems);
    TRY(walsift_problems_refuse(&s->problems, error));
    TRY(take_settings(s, error));
    TRY(walsift_inspection_store(s->session, context, error));
    TRY(walsift_stream_check_publication(
        context->stream, context_publication_flags(context) | WALSIFT_PUBLICATION_FRESH_FACTS, error));
    TRY(walsift_stream_check_specs(
        context->stream,
        row_text(slot, NULL) ? row_lsn(session_row(s->session, INSPECTED_SETTINGS), "flushed") : 0, error));
    walsift_check_slot(s->session, context, &s->problems);
    walsift_check_tables(s->session, context, &s->problems);
    return walsift_problems_refuse(&s->problems, error);
}

/* The commit must not wait for a synchronous standby, which can be this very client. */
static walsift_status create_publication(startup *s, const char *name, walsift_error *error)
{
    const char *sql;
    TRY(walsift_inspection_publication_sql(s->session, s->context, &sql, error));
    walsift_notify(s->context->notices, "", "creating publication \"%s\" from the specs", name);
    return await(s, STARTUP_PUBLISHING,
                 walsift_session_send_format(s->session, error, "SET synchronous_commit = local; %s", sql));
}

static walsift_status take_inspection(startup *s, walsift_error *error)
{
    result_row slot = session_row(s->session, INSPECTED_SLOT);
    char holder[PROCESS_NAME_BYTES];
    name_process(s, row_u32(slot, "active_pid"), holder);
    /* After a half-open connection our own last walsender holds the slot until it times out. */
    if (strcmp(holder, s->last_sender) == 0)
        return await(s, STARTUP_ENDING_SENDER,
                     walsift_session_send_format(s->session, error,
                                                 "SELECT pg_terminate_backend(%" PRIu32 ")",
                                                 row_u32(slot, "active_pid")));
    name_process(s, s->session->backend, s->sender);
    TRY(refuse_problems(s, error));
    const char *planned = walsift_planned_publication(s->session, s->context);
    if (planned)
        return create_publication(s, planned, error);
    walsift_problems_notify(&s->problems, s->context->notices);
    walsift_binary_check_catalog(s->context);
    s->has_backlog = row_text(slot, NULL);
    if (!s->has_backlog)
        return create_slot(s, error);
    TRY(take_slot(s, slot, error));
    return catalog_connection_has_leftover(s->catalog)
               ? await(s, STARTUP_READING_TABLE,
                       walsift_catalog_connection_send_leftover(s->catalog, s->session, error))
               : identify(s, error);
}

static walsift_status await_slot(startup *s, walsift_error *error)
{
    walsift_status status = walsift_slot_step_create(s->session, s->context->options.slot, error);
    const server_wait *wait = walsift_session_take_wait(s->session);
    if (wait) {
        char cause[SLOT_WAIT_BYTES];
        walsift_slot_describe_wait(wait, s->server->is_standby, cause);
        walsift_notify(s->context->notices, "", "creating slot \"%s\" waits for %s", s->context->options.slot,
                       cause);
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
    bool streaming = wants(s, WALSIFT_CLIENT_STREAMING) && !s->omits_streaming;
    buffer command = session_new_command(s->session);
    walsift_buffer_format(&command, "START_REPLICATION SLOT \"%s\" LOGICAL %s (proto_version '%d', ",
                          s->context->options.slot, LSN_TEXT(s->start),
                          (s->context->stream_flags & WALSIFT_STREAM_TWO_PHASE) ? 3 : 1 + streaming);
    if (s->recoder->is_on)
        walsift_recode_for_server(s->recoder, s->context->plugin_options, &command);
    else
        buffer_add_text(&command, s->context->plugin_options);
    walsift_buffer_format(&command, "%s%s)", streaming ? ", streaming 'on'" : "",
                          wants(s, WALSIFT_CLIENT_BINARY) ? ", binary 'true'" : "");
    memcpy(s->last_sender, s->sender, sizeof s->sender);
    return await(s, STARTUP_STARTING, walsift_session_send(s->session, &command, error));
}

static walsift_status set_encoding(startup *s, walsift_error *error)
{
    if (!s->recoder->is_on)
        return start_replication(s, error);
    return await(
        s, STARTUP_SETTING_ENCODING,
        walsift_session_send_format(s->session, error,
                                    "SELECT set_config('client_encoding', getdatabaseencoding(), false)"));
}

/*
 * Our queries have filled the walsender's caches with today's catalog, and it would decode the backlog by
 * them: it would drop the rows of a partition that is detached by now, for one. A peek empties the caches,
 * even if it reads nothing or is cancelled. On a failover slot it waits for standbys that may not exist.
 */
static walsift_status clear_caches(startup *s, walsift_error *error)
{
    if (!s->has_backlog)
        return set_encoding(s, error);
    memcpy(s->last_sender, s->sender, sizeof s->sender);
    return await(
        s, STARTUP_CLEARING_CACHES,
        walsift_session_send_format(
            s->session, error,
            "SET LOCAL statement_timeout = %d; SELECT count(*) FROM pg_logical_slot_peek_binary_changes("
            "'%s', '0/1', NULL, 'proto_version', '1', 'publication_names', 'none')",
            s->is_failover ? LONGEST_STANDBY_WAIT_MS : 0, s->context->options.slot));
}

/* Moving the slot to where it stands counts as using it. A refusal of that leaves things as they were. */
walsift_status walsift_startup_tend(startup *s, walsift_error *error)
{
    if (s->step != STARTUP_COPYING)
        return WALSIFT_OK;
    if (s->session->state == SESSION_IDLE && clock_now() >= s->touch_at) {
        s->touch_at = clock_now() + s->slot_rest_ms;
        TRY(walsift_session_send_format(s->session, error,
                                        "SELECT pg_replication_slot_advance(slot_name, confirmed_flush_lsn)"
                                        " FROM pg_replication_slots WHERE slot_name = '%s'",
                                        s->context->options.slot));
    }
    walsift_status status = walsift_session_step(s->session, error);
    return status < 0 && s->session->state != SESSION_IDLE ? status : WALSIFT_OK;
}

walsift_status walsift_startup_stream_from(startup *s, walsift_lsn position, walsift_error *error)
{
    s->start = position;
    return clear_caches(s, error);
}

static void count_start(startup *s)
{
    s->created_slot = false;
    s->started_at = clock_now();
    if (s->starts++ > 0)
        walsift_notify(s->context->notices, "", "connected again");
}

static walsift_status await_copy(startup *s, walsift_error *error)
{
    TRY(walsift_startup_tend(s, error));
    if ((s->copier && s->copier->first) || s->session->state != SESSION_IDLE)
        return WALSIFT_AGAIN;
    if (walsift_catch_up_start(s->catch_up, s->start, s->source.slot_position)) {
        s->step = STARTUP_CATCHING_UP;
        session_set_catching_up(s->session, true);
        count_start(s);
        return WALSIFT_OK;
    }
    return clear_caches(s, error);
}

/* An upgrade keeps the OIDs of all tables. */
static bool has_copied_tables(const startup *s)
{
    const walsift_sync_table *copied = s->copier ? walsift_sync_next_table(s->copier->sync, NULL) : NULL;
    for (const walsift_sync_table *table = copied; table;
         table = walsift_sync_next_table(s->copier->sync, table)) {
        const walsift_table_facts *now = walsift_catalog_get_table(s->context->catalog, table->relation->oid);
        if (now && (now->flags & WALSIFT_TABLE_PUBLISHED))
            return true;
    }
    return !copied;
}

static walsift_status attach(startup *s, const char *history, walsift_error *error)
{
    walsift_stream *stream = s->context->stream;
    const walsift_source *before = walsift_stream_get_source(stream);
    bool is_other = before && before->system_id != s->source.system_id;
    walsift_lsn position = walsift_stream_get_counters(stream)->delivered;
    if (is_other && (s->context->stream_flags & WALSIFT_STREAM_AFTER_UPGRADE) && !has_copied_tables(s))
        return FAIL(error, WALSIFT_ERR_RESYNC,
                    "resync needed: this is another cluster, and no upgrade of ours: it publishes none of "
                    "the copied tables");
    s->source.timeline_history = history;
    s->step = STARTUP_COPYING;
    s->touch_at = s->slot_rest_ms ? clock_now() + s->slot_rest_ms : NEVER;
    TRY(walsift_stream_attach(stream, &s->source, &s->start, error));
    if (is_other) {
        s->server->upgrade_xid = s->slot_xmin;
        walsift_notify(s->context->notices, "",
                       "going on after the upgrade, from our position %s to the slot's, %s",
                       LSN_TEXT(position), LSN_TEXT(s->source.slot_position));
    }
    return WALSIFT_OK;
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
    s->omits_streaming = false;
    if (!s->session->is_catching_up)
        count_start(s);
    session_set_catching_up(s->session, false);
    walsift_feedback_start(s->feedback);
    return WALSIFT_OK;
}

static walsift_status await_answer(startup *s, walsift_error *error)
{
    walsift_status status = walsift_session_step(s->session, error);
    if (status == WALSIFT_ERR_TIMEOUT)
        return FAIL_SQL(error, WALSIFT_ERR_RETRY, "08006",
                        "the server stopped answering while replication was set up");
    if (status < 0 && s->step == STARTUP_CLEARING_CACHES && s->is_failover &&
        strcmp(error->sqlstate, "57014") == 0)
        return WALSIFT_OK;
    /* The slot was dropped or invalidated since we looked. */
    if (status == WALSIFT_ERR_SERVER && s->step >= STARTUP_CLEARING_CACHES &&
        strstr(error->message, "slot") &&
        (strcmp(error->sqlstate, "42704") == 0 || strcmp(error->sqlstate, "55000") == 0)) {
        walsift_error_prefix(error, "resync needed: ");
        status = error->status = WALSIFT_ERR_RESYNC;
    }
    return status;
}

walsift_status walsift_startup_inspect(startup *s, bool replication, walsift_error *error)
{
    if (s->step == STARTUP_CLOSED) {
        s->step = STARTUP_CONNECTING;
        s->search = (host_search){ 0 };
        TRY(walsift_session_open(s->session, &s->context->endpoint, replication, error));
    }
    for (bool stays = false; !stays;) {
        walsift_status status = await_answer(s, error);
        /* The database's encoding lacks the currency's sign, so no query there can use money under that
         * locale. */
        if (status == WALSIFT_ERR_SERVER && s->step == STARTUP_INSPECTING && !*s->session->monetary &&
            strncmp(error->sqlstate, "22", 2) == 0) {
            walsift_session_note_monetary(s->session, "C");
            status = replication ? WALSIFT_OK : walsift_session_send_format(s->session, error, "ROLLBACK");
            s->step = STARTUP_CONNECTING;
        }
        if (status < 0 && s->step == STARTUP_CONNECTING) {
            TRY(walsift_search_take_failure(&s->search, s->session, replication, s->context, error));
            continue;
        }
        TRY(status);
        if (s->step == STARTUP_CONNECTING) {
            TRY(s->session->state == SESSION_IDLE ? inspect(s, error) : WALSIFT_OK);
            continue;
        }
        TRY(walsift_session_expect(s->session, INSPECTION_RESULTS, error));
        s->step = STARTUP_CONNECTING;
        TRY(walsift_search_take_host(&s->search, s->session, s->context, &stays, error));
    }
    return WALSIFT_OK;
}

/* Without the right to end it, the client waits for the server to do so. */
static walsift_status await_own_sender(startup *s, walsift_error *error)
{
    walsift_status status = await_answer(s, error);
    if (status == WALSIFT_AGAIN)
        return status;
    return FAIL_SQL(error, WALSIFT_ERR_RETRY, "55006",
                    "slot \"%s\" is in use by the walsender of our last connection, which %s",
                    s->context->options.slot,
                    status == WALSIFT_OK ? "is told to end" : "ends at wal_sender_timeout");
}

/* All is inspected again, also if another client was quicker to create it. */
static walsift_status await_publication(startup *s, walsift_error *error)
{
    walsift_status status = await_answer(s, error);
    bool is_refused = status == WALSIFT_ERR_SERVER;
    if (is_refused && strcmp(error->sqlstate, "42710") != 0 && strcmp(error->sqlstate, "23505") != 0) {
        walsift_error_prefix(error, "cannot create the publication, whose SQL --check shows: ");
        return status;
    }
    TRY(is_refused ? WALSIFT_OK : status);
    walsift_startup_close(s, false);
    return WALSIFT_OK;
}

static walsift_status advance(startup *s, walsift_error *error)
{
    if (s->step <= STARTUP_INSPECTING) {
        TRY(walsift_startup_inspect(s, true, error));
        return take_inspection(s, error);
    }
    if (s->step == STARTUP_ENDING_SENDER)
        return await_own_sender(s, error);
    if (s->step == STARTUP_PUBLISHING)
        return await_publication(s, error);
    if (s->step == STARTUP_CREATING)
        return await_slot(s, error);
    if (s->step == STARTUP_EXPORTING) {
        s->source.slot_position = s->copier->cut;
        return s->copier->slot_is_ready ? identify(s, error) : WALSIFT_AGAIN;
    }
    if (s->step == STARTUP_COPYING)
        return await_copy(s, error);
    TRY(await_answer(s, error));
    switch (s->step) {
    case STARTUP_READING_TABLE:
        TRY(walsift_catalog_connection_take_leftover(s->catalog, s->session, error));
        return identify(s, error);
    case STARTUP_IDENTIFYING:
        return take_identity(s, error);
    case STARTUP_READING_HISTORY:
        TRY(walsift_session_expect(s->session, 1, error));
        return attach(s, row_text(session_row(s->session, 0), "content"), error);
    case STARTUP_CLEARING_CACHES:
        return set_encoding(s, error);
    case STARTUP_SETTING_ENCODING:
        return start_replication(s, error);
    default:
        return begin_streaming(s, error);
    }
}

walsift_status walsift_startup_run(startup *s, walsift_error *error)
{
    while (s->step != STARTUP_DONE && s->step != STARTUP_CATCHING_UP)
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
    walsift_catch_up_stop(s->catch_up);
    walsift_session_close(s->session);
}
