#include "pq/catch_up/slot_keeper.h"

enum {
    LOOK_LASTS_MS = 200,
    /* A move reads the WAL from the slot's restart point, so a slow one makes the next wait longer. */
    LEAST_ADVANCE_GAP_MS = 1000,
    ADVANCE_GAP_FACTOR = 2,
    CHEAP_REREAD_BYTES = 64 << 20,
    FIRST_WITH_FAILOVER = 17
};

void walsift_keeper_start(slot_keeper *k, const client_context *context, walsift_lsn slot_position)
{
    *k = (slot_keeper){ .context = context,
                        .confirmed = slot_position,
                        .advance_at = deadline_after(LEAST_ADVANCE_GAP_MS) };
}

static walsift_status send(slot_keeper *k, keeper_state state, buffer *command, walsift_error *error)
{
    k->state = state;
    k->sent_at = clock_now();
    return walsift_session_send(k->context->replication, command, error);
}

/* A standby's slot that is missing or invalid has confirmed nothing. */
static walsift_status look(slot_keeper *k, walsift_error *error)
{
    const session *s = k->context->replication;
    buffer command = session_new_command(s);
    walsift_buffer_format(&command,
                          "SELECT confirmed_flush_lsn, restart_lsn, active_pid, least(" FLUSHED_WAL_SQL
                          "%s) AS readable, has_function_privilege('pg_replication_slot_advance(name, "
                          "pg_lsn)', 'EXECUTE') AS may_advance"
                          " FROM pg_replication_slots WHERE slot_name = '%s' AND wal_status <> 'lost'",
                          session_major_version(s) < FIRST_WITH_FAILOVER
                              ? ""
                              : ", (SELECT min(coalesce(p.restart_lsn, '0/0')) FROM "
                                "regexp_matches(current_setting('synchronized_standby_slots'),"
                                " '\\w+', 'g') m LEFT JOIN pg_replication_slots p ON p.slot_name = "
                                "lower(m[1]) AND p.invalidation_reason IS NULL"
                                " AND p.slot_type = 'physical' WHERE pg_replication_slots.failover AND NOT "
                                "pg_is_in_recovery())",
                          k->context->options.slot);
    return send(k, KEEPER_LOOKING, &command, error);
}

static walsift_status advance(slot_keeper *k, walsift_lsn position, walsift_error *error)
{
    char from[WALSIFT_LSN_TEXT_SIZE], to[WALSIFT_LSN_TEXT_SIZE];
    buffer command = session_new_command(k->context->replication);
    walsift_buffer_format(
        &command,
        "SELECT (pg_replication_slot_advance(slot_name, '%s')).end_lsn FROM pg_replication_slots"
        " WHERE slot_name = '%s' AND confirmed_flush_lsn = '%s' AND NOT active",
        walsift_lsn_format(position > k->confirmed ? position : k->confirmed, to), k->context->options.slot,
        walsift_lsn_format(k->confirmed, from));
    k->advances_due -= k->advances_due > 0;
    return send(k, KEEPER_ADVANCING, &command, error);
}

static walsift_status take_look(slot_keeper *k, result_row slot, walsift_error *error)
{
    const char *name = k->context->options.slot;
    walsift_lsn confirmed = row_lsn(slot, "confirmed_flush_lsn");
    if (!confirmed)
        return FAIL_SQL(error, WALSIFT_ERR_RESYNC, "42704",
                        "resync needed: slot \"%s\" was dropped or invalidated while we were catching up",
                        name);
    if (row_text(slot, "active_pid"))
        return FAIL_SQL(error, WALSIFT_ERR_SERVER, "55006",
                        "server process %s has taken slot \"%s\" while we were catching up; a slot has one "
                        "reader at a time",
                        row_string(slot, "active_pid"), name);
    bool has_lost_changes =
        confirmed > k->confirmed && confirmed > walsift_stream_position(k->context->stream);
    if (has_lost_changes || (k->has_looked && confirmed != k->confirmed))
        return FAIL_SQL(error, has_lost_changes ? WALSIFT_ERR_RESYNC : WALSIFT_ERR_SERVER, "55000",
                        "%ssomebody else has moved slot \"%s\" to %s while we were catching up",
                        has_lost_changes ? "resync needed: " : "", name,
                        row_string(slot, "confirmed_flush_lsn"));
    k->round_trip_ms = earlier(k->has_looked ? k->round_trip_ms : NEVER, clock_now() - k->sent_at);
    k->has_looked = true;
    k->may_advance = row_bool(slot, "may_advance");
    k->confirmed = confirmed;
    k->restart = row_lsn(slot, "restart_lsn");
    k->readable = row_lsn(slot, "readable");
    k->looked_at = k->sent_at;
    return WALSIFT_OK;
}

static walsift_status take_answer(slot_keeper *k, walsift_error *error)
{
    session *s = k->context->replication;
    walsift_status status = walsift_session_step(s, error);
    if (status == WALSIFT_AGAIN || s->state != SESSION_IDLE)
        return status;
    keeper_state finished = k->state;
    k->state = KEEPER_IDLE;
    if (status != WALSIFT_OK)
        return finished == KEEPER_ADVANCING && strcmp(error->sqlstate, "55006") == 0 ? look(k, error)
                                                                                     : status;
    TRY(walsift_session_expect(s, 1, error));
    if (finished == KEEPER_LOOKING)
        return take_look(k, session_row(s, 0), error);
    k->confirmed = row_text(session_row(s, 0), NULL) ? row_lsn(session_row(s, 0), NULL) : k->confirmed;
    instant gap_ms = (clock_now() - k->sent_at) * ADVANCE_GAP_FACTOR;
    k->advance_at = clock_now() + (gap_ms > LEAST_ADVANCE_GAP_MS ? gap_ms : LEAST_ADVANCE_GAP_MS);
    return look(k, error);
}

static instant look_age(const slot_keeper *k, instant now)
{
    return k->looked_at ? now - k->looked_at - 2 * k->round_trip_ms : NEVER;
}

static instant advance_due_at(const slot_keeper *k)
{
    if (!k->may_advance)
        return NEVER;
    return k->advances_due                                              ? 0
           : walsift_stream_position(k->context->stream) > k->confirmed ? k->advance_at
                                                                        : NEVER;
}

walsift_status walsift_keeper_tend(slot_keeper *k, walsift_error *error)
{
    walsift_status status = k->state == KEEPER_IDLE ? WALSIFT_OK : take_answer(k, error);
    if (status != WALSIFT_OK || k->state != KEEPER_IDLE || clock_now() < advance_due_at(k))
        return status == WALSIFT_AGAIN ? WALSIFT_OK : status;
    return look_age(k, clock_now()) < LOOK_LASTS_MS
               ? advance(k, walsift_stream_position(k->context->stream), error)
               : look(k, error);
}

/* While our own move runs, nobody else can have the slot. */
walsift_status walsift_keeper_verify(slot_keeper *k, walsift_error *error)
{
    TRY(walsift_keeper_tend(k, error));
    instant age = look_age(k, clock_now());
    if (k->state == KEEPER_IDLE && age >= LOOK_LASTS_MS / 2)
        TRY(look(k, error));
    return age < LOOK_LASTS_MS || (k->state == KEEPER_ADVANCING && k->looked_at) ? WALSIFT_OK : WALSIFT_AGAIN;
}

void walsift_keeper_prepare_streaming(slot_keeper *k)
{
    walsift_lsn position = walsift_stream_position(k->context->stream);
    k->advances_due = position > k->restart + CHEAP_REREAD_BYTES ? 2 : 0;
}

walsift_status walsift_keeper_release(slot_keeper *k, walsift_error *error)
{
    k->advance_at = NEVER;
    TRY(walsift_keeper_tend(k, error));
    if (k->state == KEEPER_IDLE && look_age(k, clock_now()) >= LOOK_LASTS_MS)
        TRY(look(k, error));
    return k->state == KEEPER_IDLE ? WALSIFT_OK : WALSIFT_AGAIN;
}

void walsift_keeper_watch(const slot_keeper *k, wait_list *list)
{
    if (k->state != KEEPER_IDLE)
        walsift_session_watch(k->context->replication, list);
    else
        list->deadline = earlier(list->deadline, advance_due_at(k));
}
